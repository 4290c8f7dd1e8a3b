//! Carrying breakpoints, with their numbers, from one debugger to another.

use crate::protocol::{SavedBreakpoint, Watched};
use crate::saved_values::{find_type, saved_type};
use wb_commands::breakpoints::script_for;
use wb_commands::{Debugger, Result};
use wb_engine::breakpoint::{Breakpoint, Disposition, Kind};
use wb_expr::Value;
use wb_target::Address;

/// A script's watchpoint is made on this, and then moved to [`Watched::Memory`].
const STAND_IN: &str = "-location *(char *) 0";

fn watched(debugger: &mut Debugger, breakpoint: &Breakpoint) -> Option<Watched> {
    let Kind::Watch(watchpoint) = &breakpoint.kind else { return None };
    if watchpoint.is_local() {
        return Some(Watched::Local);
    }
    let memory = watchpoint.fixed_memory()?;
    let context = debugger.session.evaluation(debugger.session.selection());
    Some(Watched::Memory {
        text: watchpoint.text.clone(),
        address: memory.address()?.offset,
        ty: saved_type(memory.ty(), memory.ty().size() as usize, &context),
    })
}

fn save(debugger: &mut Debugger, breakpoint: &Breakpoint) -> SavedBreakpoint {
    let mut script = script_for(debugger, breakpoint);
    if let (Disposition::Disable(hits @ 1..), true) = (breakpoint.disposition, breakpoint.enabled) {
        script += &format!("enable count {hits} $bpnum\n");
    }
    let watched = watched(debugger, breakpoint);
    if let Some(Watched::Memory { text, .. }) = &watched {
        script = format!("with language c -- {}", script.replacen(text, STAND_IN, 1));
    }
    SavedBreakpoint { number: breakpoint.number, script, watched }
}

pub fn all(debugger: &mut Debugger) -> Vec<SavedBreakpoint> {
    let breakpoints: Vec<Breakpoint> = debugger.session.engine().breakpoints().cloned().collect();
    breakpoints.iter().map(|breakpoint| save(debugger, breakpoint)).collect()
}

pub fn hits(debugger: &Debugger) -> Vec<(u32, u64)> {
    let breakpoints = debugger.session.engine().breakpoints();
    breakpoints.filter(|it| it.hits > 0).map(|it| (it.number, it.hits)).collect()
}

/// They must come in the order of their numbers.
pub fn restore(debugger: &mut Debugger, saved: &SavedBreakpoint) -> Result {
    let number = saved.number;
    let memory = match &saved.watched {
        None => None,
        Some(Watched::Local) => bail!(
            "Watchpoint {number} deleted because the program has left the block in which its \
             expression is valid."
        ),
        Some(Watched::Memory { text, address, ty }) => {
            let context = debugger.session.evaluation(debugger.session.selection());
            let Some(ty) = find_type(ty, &context) else {
                bail!(
                    "Watchpoint {number} deleted, as its type is not known while the program does \
                     not run."
                )
            };
            Some((text, Value::at(ty, Address::global(*address))))
        }
    };
    debugger.session.set_last_breakpoint_number(number.saturating_sub(1));
    let lines = saved.script.lines().map(String::from).collect();
    let (_, result) = debugger.capture(|it| it.run_lines(lines).map_err(|(_, error)| error));
    if let Some((text, memory)) = memory {
        debugger.session.fix_watched_memory(number, text, memory);
    }
    result.map_err(|error| error!("Breakpoint {number} could not be set again: {error}"))
}
