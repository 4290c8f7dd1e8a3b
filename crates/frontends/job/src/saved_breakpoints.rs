//! Carrying breakpoints, with their numbers, from one debugger to another.

use crate::protocol::SavedBreakpoint;
use wb_commands::breakpoints::script_for;
use wb_commands::{Debugger, Result};
use wb_engine::breakpoint::Disposition;

pub fn all(debugger: &Debugger) -> Vec<SavedBreakpoint> {
    let breakpoints = debugger.session.engine().breakpoints();
    breakpoints
        .map(|it| {
            let mut script = script_for(debugger, it);
            if let (Disposition::Disable(hits @ 1..), true) = (it.disposition, it.enabled) {
                script += &format!("enable count {hits} $bpnum\n");
            }
            SavedBreakpoint { number: it.number, script }
        })
        .collect()
}

pub fn hits(debugger: &Debugger) -> Vec<(u32, u64)> {
    let breakpoints = debugger.session.engine().breakpoints();
    breakpoints.filter(|it| it.hits > 0).map(|it| (it.number, it.hits)).collect()
}

/// They must come in the order of their numbers.
pub fn restore(debugger: &mut Debugger, saved: &SavedBreakpoint) -> Result {
    debugger.session.set_last_breakpoint_number(saved.number.saturating_sub(1));
    let lines = saved.script.lines().map(String::from).collect();
    let (_, result) = debugger.capture(|it| it.run_lines(lines).map_err(|(_, error)| error));
    result.map_err(|error| error!("Breakpoint {} could not be set again: {error}", saved.number))
}
