//! Calling the driver's functions in a thread that has stopped at the entry of another.
//!
//! Each call returns to that entry, where our breakpoint still is, so the other threads never stop.

use std::collections::VecDeque;

use wb_target::x86::{R8, R9, RAX, RCX, RDI, RDX, RIP, RSI, RSP};
use wb_target::{Address, HostAccess, Machine, RegisterId, TargetError, TargetResult};

const ARGUMENTS: [RegisterId; 6] = [RDI, RSI, RDX, RCX, R8, R9];

#[derive(Clone, Copy)]
pub enum Parameter {
    Number(u64),
    /// To this offset in the scratch memory.
    Pointer(u64),
    /// What is at this offset by then.
    Stored(u64),
}

pub struct Step {
    pub function: u64,
    pub parameters: Vec<Parameter>,
}

/// Where the thread was, and what it was about to pass.
struct Start {
    entry: u64,
    stack_pointer: u64,
    arguments: Vec<u64>,
}

pub struct Detour {
    steps: VecDeque<Step>,
    scratch: Vec<u8>,
    start: Option<Start>,
}

pub enum Progress {
    /// A call is being made, by this thread or another.
    UnderWay,
    /// The thread is as it was. It has the last call's result; a call that gives other than 0 is
    /// the last.
    Done(u32),
}

impl Detour {
    pub fn new(steps: VecDeque<Step>, scratch: Vec<u8>) -> Self {
        Self { steps, scratch, start: None }
    }

    /// For each hit of a breakpoint at a function's entry, from the first until it is done.
    pub fn advance(&mut self, entry: u64, host: &dyn HostAccess) -> TargetResult<Progress> {
        let thread = host.stopped_thread().ok_or(TargetError::Running)?;
        let stack_pointer = thread.read_register_u64(RSP)?;
        let is_first = self.start.is_none();
        // It would refuse a return to where no call was made.
        if is_first && host.has_shadow_stack() {
            return Err(TargetError::Unsupported("the program has a shadow stack".into()));
        }
        let arguments = ARGUMENTS.iter().map(|&register| thread.read_register_u64(register));
        let arguments = arguments.collect::<TargetResult<_>>()?;
        let start = self.start.get_or_insert(Start { entry, stack_pointer, arguments });
        let scratch = (start.stack_pointer - self.scratch.len() as u64 - 8) & !15;
        if is_first {
            host.write(scratch, &self.scratch)?;
        } else if (entry, stack_pointer) != (start.entry, scratch) {
            return Ok(Progress::UnderWay);
        }
        let result = if is_first { 0 } else { thread.read_register_u64(RAX)? as u32 };
        let next = if result == 0 { self.steps.pop_front() } else { None };
        let Some(step) = next else {
            enter(&*thread, entry, start.stack_pointer, &start.arguments)?;
            return Ok(Progress::Done(result));
        };
        let values = step.parameters.iter().map(|parameter| match *parameter {
            Parameter::Number(number) => Ok(number),
            Parameter::Pointer(offset) => Ok(scratch + offset),
            Parameter::Stored(offset) => thread.read_u64(Address::global(scratch + offset)),
        });
        let values: Vec<u64> = values.collect::<TargetResult<_>>()?;
        host.write(scratch - 8, &entry.to_le_bytes())?;
        enter(&*thread, step.function, scratch - 8, &values)?;
        Ok(Progress::UnderWay)
    }
}

fn enter(thread: &dyn Machine, pc: u64, stack_pointer: u64, arguments: &[u64]) -> TargetResult<()> {
    let registers = ARGUMENTS.into_iter().zip(arguments.iter().copied());
    registers
        .chain([(RSP, stack_pointer), (RIP, pc)])
        .try_for_each(|(register, value)| thread.write_register(register, &value.to_le_bytes()))
}
