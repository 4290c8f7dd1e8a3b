//! Stops a rank that calls `MPI_Abort` or meets a fatal error, before the launcher ends the job and
//! all that shows why.

use crate::protocol::{AbortReason, Cause};
use wb_commands::{Debugger, Result};
use wb_engine::Selection;
use wb_engine::location::{SourceSpec, Spec};
use wb_session::{BreakpointChange, NewBreakpoint, Session, Trigger};

/// Every MPI has this name too, and its other languages and profilers call it.
const ABORT: &str = "PMPI_Abort";
/// Open MPI comes here once it has printed the error. MPICH exports no such function.
const FATAL_ERROR: &str = "ompi_mpi_abort";

/// The numbers of breakpoints that the user does not see.
#[derive(Clone, Copy)]
pub struct Breakpoints {
    call: u32,
    fatal_error: u32,
}

impl Breakpoints {
    pub fn add(session: &mut Session) -> Result<Self> {
        Ok(Self {
            call: add_breakpoint(session, ABORT)?,
            fatal_error: add_breakpoint(session, FATAL_ERROR)?,
        })
    }

    /// For a new process.
    pub fn reset(self, session: &mut Session) {
        _ = session.change_breakpoint(self.fatal_error, BreakpointChange::Enable(true));
    }

    /// The cause of a stop, if it is at one of these.
    pub fn cause(self, debugger: &mut Debugger, hit: &[u32], place: Selection) -> Option<Cause> {
        if hit.contains(&self.call) {
            // `MPI_Abort` goes on to the other function, where it must not stop again.
            _ = debugger
                .session
                .change_breakpoint(self.fatal_error, BreakpointChange::Enable(false));
            return Some(Cause::Abort {
                reason: AbortReason::Call,
                code: error_code(debugger, place),
            });
        }
        hit.contains(&self.fatal_error)
            .then_some(Cause::Abort { reason: AbortReason::FatalError, code: None })
    }
}

fn add_breakpoint(session: &mut Session, function: &str) -> Result<u32> {
    let place =
        SourceSpec { function: Some(function.into()), qualified: true, ..Default::default() };
    let request = NewBreakpoint::new(Trigger::Code { spec: Spec::Source(place), hardware: false });
    let mut draft = session.draft_breakpoint(session.selection(), request)?;
    draft.breakpoint.is_internal = true;
    draft.breakpoint.commands = vec!["silent".into()];
    Ok(session.add_drafted(draft)?)
}

/// For a thread at the start of `MPI_Abort`.
fn error_code(debugger: &mut Debugger, place: Selection) -> Option<i32> {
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
