//! Recording kernels, and running them backwards.

use super::motion::{finish, resume, step};
use crate::settings::Field;
use crate::table::{Handler, Table};
use crate::{Debugger, Result};
use wb_engine::StepKind;

pub fn register(table: &mut Table) {
    table
        .add(
            "record",
            start,
            "Record what the simulated GPU does, so that it can be run backwards.\nUsage: record\n\
             The history is that of one dispatch, and is kept until the next one starts.",
        )
        .alias(&["rec"])
        .once();
    table.add("record full", start, "The same as \"record\".").once();
    table
        .add("record stop", stop, "Stop recording, drop the history and return to the present.")
        .once();
    table
        .add("record goto", go_to, "Go to one end of the history.\nUsage: record goto begin|end")
        .once();
    table.add(
        "info record",
        describe,
        "Say how much has been recorded, and where in it the program is shown.",
    );
    table
        .add(
            "reverse-continue",
            |it, rest| backwards(it, rest, resume),
            "Go back until any wave meets a breakpoint or a watchpoint.\nUsage: reverse-continue [N]",
        )
        .alias(&["rc"]);
    table
        .add(
            "reverse-step",
            |it, count| backwards(it, count, |it, count| step(it, count, StepKind::Into)),
            "Go back to the start of a line, entering calls at their ends.\nUsage: reverse-step [N]",
        )
        .alias(&["rs"]);
    table
        .add(
            "reverse-next",
            |it, count| backwards(it, count, |it, count| step(it, count, StepKind::Over)),
            "Go back to the start of a line of this function.\nUsage: reverse-next [N]",
        )
        .alias(&["rn"]);
    table
        .add(
            "reverse-stepi",
            |it, count| backwards(it, count, |it, count| step(it, count, StepKind::Instruction)),
            "Undo one instruction.\nUsage: reverse-stepi [N]",
        )
        .alias(&["rsi"]);
    table
        .add(
            "reverse-nexti",
            |it, count| {
                backwards(it, count, |it, count| step(it, count, StepKind::InstructionOver))
            },
            "Undo one instruction, or a whole call.\nUsage: reverse-nexti [N]",
        )
        .alias(&["rni"]);
    table.add(
        "reverse-finish",
        |it, rest| backwards(it, rest, finish),
        "Go back to the call of the selected frame.",
    );
    table.setting(
        "exec-direction",
        Field::Choice {
            words: &["forward", "reverse"],
            get: |it| it.run.is_reversed.into(),
            set: |it, index| {
                if index == 1 && !it.engine.is_recording(it.scope.inferior) {
                    bail!("Target does not support this operation without a recording: use \"record\".");
                }
                it.run.is_reversed = index == 1;
                Ok(())
            },
        },
        "The direction of execution is {}.",
        "which way \"continue\", \"step\" and their kin go.",
    );
    table.setting(
        "record memory-limit",
        Field::Limit(|it| &mut it.engine.settings.record_limit),
        "The most mebibytes that a dispatch's history may take is {}.",
        "how many MiB a dispatch's history may take, before its oldest part is dropped.",
    );
}

fn start(debugger: &mut Debugger, arguments: &str) -> Result {
    if !arguments.is_empty() {
        bail!("Undefined record command: \"{arguments}\".  Try \"help record\".");
    }
    if debugger.engine.is_recording(debugger.scope.inferior) {
        bail!(
            "The process is already being recorded.  Use \"record stop\" to stop recording first."
        );
    }
    Ok(debugger.engine.set_recording(debugger.scope.inferior, true)?)
}

fn require_recording(debugger: &Debugger) -> Result {
    if !debugger.engine.is_recording(debugger.scope.inferior) {
        bail!("No recording is currently active.");
    }
    Ok(())
}

fn stop(debugger: &mut Debugger, _: &str) -> Result {
    require_recording(debugger)?;
    if debugger.engine.is_replaying(debugger.scope.inferior) {
        go_to(debugger, "end")?;
    }
    debugger.engine.set_recording(debugger.scope.inferior, false)?;
    debugger.run.is_reversed = false;
    say!(debugger, "Process record is stopped and all execution logs are deleted.");
    Ok(())
}

fn go_to(debugger: &mut Debugger, place: &str) -> Result {
    require_recording(debugger)?;
    let is_start = crate::settings::parse_choice(&["begin", "start", "end"], place)? < 2;
    debugger.engine.go_to_end_of_history(debugger.scope, is_start)?;
    debugger.after_resume(false)
}

fn describe(debugger: &mut Debugger, _: &str) -> Result {
    if !debugger.engine.is_recording(debugger.scope.inferior) {
        say!(debugger, "No recording is currently active.");
        return Ok(());
    }
    say!(debugger, "Active record target: the simulated GPU");
    let Some(recording) = debugger.engine.recording(debugger.scope)? else {
        say!(debugger, "No instructions have been logged.");
        return Ok(());
    };
    let (dispatch, count) = (recording.dispatch, recording.behind + recording.ahead);
    let mebibytes = recording.bytes as f64 / f64::from(1 << 20);
    say!(
        debugger,
        "Log contains {count} instructions of dispatch {dispatch}, in {mebibytes:.1} MiB."
    );
    if recording.is_cut {
        say!(debugger, "Earlier ones have been dropped: see \"show record memory-limit\".");
    }
    if recording.ahead > 0 {
        say!(debugger, "Replay mode: {} of them have been undone.", recording.ahead);
    }
    Ok(())
}

fn backwards(debugger: &mut Debugger, arguments: &str, handler: Handler) -> Result {
    if debugger.run.is_reversed {
        bail!("Already in reverse mode. Use the forward command, or 'set exec-dir forward'.");
    }
    debugger.run.is_reversed = true;
    let result = handler(debugger, arguments);
    debugger.run.is_reversed = false;
    result
}
