//! Which function answers which request.

use crate::{Adapter, breakpoints, execution, inspection, variables};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use wb_commands::{Error, Result};

pub fn answer(adapter: &mut Adapter, command: &str, arguments: &Json) -> Result<Json> {
    if adapter.job.is_some() {
        return crate::job::answer(adapter, command, arguments);
    }
    match command {
        "initialize" => call(adapter, arguments, execution::initialize),
        "launch" => call(adapter, arguments, execution::launch),
        "attach" => call(adapter, arguments, execution::attach),
        "configurationDone" => call(adapter, arguments, execution::configuration_done),
        "continue" => call(adapter, arguments, execution::go_on),
        "next" => call(adapter, arguments, execution::next),
        "stepIn" => call(adapter, arguments, execution::step_in),
        "stepOut" => call(adapter, arguments, execution::step_out),
        "stepBack" => call(adapter, arguments, execution::step_back),
        "reverseContinue" => call(adapter, arguments, execution::reverse_continue),
        "pause" => call(adapter, arguments, execution::pause),
        "exceptionInfo" => call(adapter, arguments, execution::exception_info),
        "gotoTargets" => call(adapter, arguments, execution::goto_targets),
        "goto" => call(adapter, arguments, execution::goto),
        "terminate" => call(adapter, arguments, execution::terminate),
        "disconnect" => call(adapter, arguments, execution::disconnect),
        "setBreakpoints" => call(adapter, arguments, breakpoints::at_lines),
        "setFunctionBreakpoints" => call(adapter, arguments, breakpoints::at_functions),
        "setInstructionBreakpoints" => call(adapter, arguments, breakpoints::at_instructions),
        "setExceptionBreakpoints" => call(adapter, arguments, breakpoints::at_exceptions),
        "setDataBreakpoints" => call(adapter, arguments, breakpoints::at_data),
        "dataBreakpointInfo" => call(adapter, arguments, breakpoints::data_info),
        "threads" => call(adapter, arguments, inspection::threads),
        "stackTrace" => call(adapter, arguments, inspection::stack_trace),
        "source" => call(adapter, arguments, inspection::source_text),
        "modules" => call(adapter, arguments, inspection::modules),
        "completions" => call(adapter, arguments, inspection::completions),
        "readMemory" => call(adapter, arguments, inspection::read_memory),
        "writeMemory" => call(adapter, arguments, inspection::write_memory),
        "disassemble" => call(adapter, arguments, inspection::disassemble),
        "scopes" => call(adapter, arguments, variables::scopes),
        "variables" => call(adapter, arguments, variables::variables),
        "evaluate" => call(adapter, arguments, variables::evaluate),
        "setVariable" => call(adapter, arguments, variables::set_variable),
        "setExpression" => call(adapter, arguments, variables::set_expression),
        _ => bail!("The request \"{command}\" is not supported."),
    }
}

pub fn call<Arguments: DeserializeOwned, Body: Serialize>(
    adapter: &mut Adapter,
    arguments: &Json,
    handler: fn(&mut Adapter, Arguments) -> Result<Body>,
) -> Result<Json> {
    let arguments = serde_path_to_error::deserialize(arguments)
        .map_err(|error| Error::new(format!("The request's arguments are wrong: {error}")))?;
    serde_json::to_value(handler(adapter, arguments)?).map_err(Error::new)
}
