//! `autostep`: exact faults in some lines of a kernel.

use crate::table::{Complete, Table};
use crate::{Debugger, Result};
use wb_session::{NewBreakpoint, Trigger};

pub fn register(table: &mut Table) {
    table
        .add(
            "autostep",
            autostep,
            "Make a bad load or store in some lines of a kernel stop at the very instruction, \
             with its lane and address.\nUsage: autostep LOCATION [for N lines]\nIt is listed, \
             disabled and deleted like a breakpoint. In code with no lines it covers the rest of \
             the function.",
        )
        .complete(Complete::Location);
}

fn autostep(debugger: &mut Debugger, arguments: &str) -> Result {
    let (location, length) = arguments.rsplit_once(" for ").unwrap_or((arguments, "1"));
    let lines = match length.split_whitespace().collect::<Vec<_>>()[..] {
        [count] => count.parse().ok(),
        [count, unit] if "lines".starts_with(unit) => count.parse().ok(),
        _ => None,
    };
    let (spec, rest) = debugger.session.parse_location(location)?;
    let (Some(lines @ 1..), "") = (lines, rest.trim()) else {
        bail!("Usage: autostep LOCATION [for N lines]");
    };
    debugger.place_breakpoint(NewBreakpoint::new(Trigger::Autostep { spec, lines }))
}
