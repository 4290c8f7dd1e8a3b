//! GDB/MI, versions 2 to 4, with ROCgdb's additions for waves and lanes.

#[macro_use(bail)]
extern crate wb_commands;

#[macro_use]
mod record;

mod breakpoints;
mod client;
mod console;
mod data;
mod events;
mod exchange;
mod execution;
mod gpu;
mod object;
mod processes;
mod request;

mod scripted;
mod stack;
mod support;
mod symbols;
mod threads;
mod variables;

pub use client::{offer, run};

use exchange::{Exchange, done};
use record::Tuple;
use request::Request;

type Reply = wb_commands::Result<Tuple>;
type Handler = fn(&mut Exchange, &Request) -> Reply;

const COMMANDS: [&[(&str, Handler)]; 9] = [
    breakpoints::COMMANDS,
    data::COMMANDS,
    execution::COMMANDS,
    gpu::COMMANDS,
    stack::COMMANDS,
    support::COMMANDS,
    symbols::COMMANDS,
    threads::COMMANDS,
    variables::COMMANDS,
];

fn handler(name: &str) -> Option<Handler> {
    COMMANDS.into_iter().flatten().find(|(known, _)| *known == name).map(|(_, handler)| *handler)
}
