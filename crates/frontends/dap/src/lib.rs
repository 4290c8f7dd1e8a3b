//! The Debug Adapter Protocol, over the same session as the command line.

#[macro_use(bail)]
extern crate wb_commands;

mod adapter;
mod breakpoints;
mod events;
mod execution;
mod inspection;

mod variables;
mod wire;

pub use adapter::run;

use adapter::Adapter;
use serde_json::Value as Json;

type Reply = wb_commands::Result<Json>;
type Handler = fn(&mut Adapter, &Json) -> Reply;

const REQUESTS: [&[(&str, Handler)]; 4] =
    [execution::REQUESTS, breakpoints::REQUESTS, inspection::REQUESTS, variables::REQUESTS];

fn text<'a>(arguments: &'a Json, name: &str) -> wb_commands::Result<&'a str> {
    let Some(text) = arguments[name].as_str() else {
        bail!("The request needs a string \"{name}\".")
    };
    Ok(text)
}

fn number(arguments: &Json, name: &str) -> wb_commands::Result<u64> {
    let Some(number) = arguments[name].as_u64() else {
        bail!("The request needs a number \"{name}\".")
    };
    Ok(number)
}

fn items<'a>(arguments: &'a Json, name: &str) -> &'a [Json] {
    arguments[name].as_array().map_or(&[], Vec::as_slice)
}
