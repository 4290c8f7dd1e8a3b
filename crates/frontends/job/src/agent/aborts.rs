//! Stops a rank that calls `MPI_Abort`, before the launcher ends the job and all that shows why.

use wb_commands::{Debugger, Result};
use wb_engine::Selection;
use wb_engine::location::{SourceSpec, Spec};
use wb_session::{NewBreakpoint, Session, Trigger};

/// Every MPI has this name too, and its other languages and profilers call it.
const FUNCTION: &str = "PMPI_Abort";

/// Gives the number of a breakpoint that the user does not see.
pub fn add_breakpoint(session: &mut Session) -> Result<u32> {
    let place =
        SourceSpec { function: Some(FUNCTION.into()), qualified: true, ..Default::default() };
    let request = NewBreakpoint::new(Trigger::Code { spec: Spec::Source(place), hardware: false });
    let mut draft = session.draft_breakpoint(session.selection(), request)?;
    draft.breakpoint.is_internal = true;
    draft.breakpoint.commands = vec!["silent".into()];
    Ok(session.add_drafted(draft)?)
}

/// For a thread at that breakpoint.
pub fn error_code(debugger: &mut Debugger, place: Selection) -> Option<i32> {
    let engine = debugger.session.engine();
    // With lines, the breakpoint is past the prologue, which may have reused the register.
    if engine.frame(place).ok()?.position().is_some() {
        let saved = debugger.session.select_for_now(place);
        let code = debugger.session.evaluate_integer("errorcode");
        debugger.session.restore_selection(saved);
        return code.ok().map(|code| code as i32);
    }
    wb_arch::HOST.argument(&engine.view(place).ok()?, 1).ok().map(|code| code as i32)
}
