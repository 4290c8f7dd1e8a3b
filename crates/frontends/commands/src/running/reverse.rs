//! Recording kernels, and running them backwards.

use super::motion::{finish, resume, step};
use crate::settings::Field;
use crate::table::Table;
use crate::{Debugger, Result};
use wb_engine::StepKind;
use wb_session::{Direction, Movement, Wait};

pub fn register(table: &mut Table) {
    table
        .add(
            "record",
            start,
            "Record what the simulated GPU does, so that it can be run backwards.\nUsage: \
             record\nThe history is that of one dispatch, and is kept until the next one starts.",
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
            |it, rest| resume(it, rest, true),
            "Go back until any wave meets a breakpoint or a watchpoint.\nUsage: reverse-continue \
             [N]",
        )
        .alias(&["rc"]);
    table
        .add(
            "reverse-step",
            |it, count| step(it, count, StepKind::Into, true),
            "Go back to the start of a line, entering calls at their ends.\nUsage: reverse-step \
             [N]",
        )
        .alias(&["rs"]);
    table
        .add(
            "reverse-next",
            |it, count| step(it, count, StepKind::Over, true),
            "Go back to the start of a line of this function.\nUsage: reverse-next [N]",
        )
        .alias(&["rn"]);
    table
        .add(
            "reverse-stepi",
            |it, count| step(it, count, StepKind::Instruction, true),
            "Undo one instruction.\nUsage: reverse-stepi [N]",
        )
        .alias(&["rsi"]);
    table
        .add(
            "reverse-nexti",
            |it, count| step(it, count, StepKind::InstructionOver, true),
            "Undo one instruction, or a whole call.\nUsage: reverse-nexti [N]",
        )
        .alias(&["rni"]);
    table.add(
        "reverse-finish",
        |it, rest| finish(it, rest, true),
        "Go back to the call of the selected frame.",
    );
    table.setting(
        "exec-direction",
        Field::Choice {
            words: &["forward", "reverse"],
            get: |it| (it.session.direction() == Direction::Backward).into(),
            set: |it, index| {
                Ok(it.session.set_direction([Direction::Forward, Direction::Backward][index])?)
            },
        },
        "The direction of execution is {}.",
        "which way \"continue\", \"step\" and their kin go.",
    );
    table.setting(
        "record memory-limit",
        Field::Limit(|it| &mut it.session.settings_mut().record_limit),
        "The most mebibytes that a dispatch's history may take is {}.",
        "how many MiB a dispatch's history may take, before its oldest part is dropped.",
    );
}

fn start(debugger: &mut Debugger, arguments: &str) -> Result {
    if !arguments.is_empty() {
        bail!("Undefined record command: \"{arguments}\".  Try \"help record\".");
    }
    if debugger.session.engine().is_recording(debugger.session.selection().inferior) {
        bail!(
            "The process is already being recorded.  Use \"record stop\" to stop recording first."
        );
    }
    Ok(debugger.session.set_recording(true)?)
}

fn require_recording(debugger: &Debugger) -> Result {
    if !debugger.session.engine().is_recording(debugger.session.selection().inferior) {
        bail!("No recording is currently active.");
    }
    Ok(())
}

fn stop(debugger: &mut Debugger, _: &str) -> Result {
    require_recording(debugger)?;
    if debugger.session.engine().is_replaying(debugger.session.selection().inferior) {
        go_to(debugger, "end")?;
    }
    debugger.session.set_recording(false)?;
    say!(debugger, "Process record is stopped and all execution logs are deleted.");
    Ok(())
}

fn go_to(debugger: &mut Debugger, place: &str) -> Result {
    require_recording(debugger)?;
    let is_start = crate::settings::parse_choice(&["begin", "start", "end"], place)? < 2;
    let movement = if is_start { Movement::ToStartOfHistory } else { Movement::ToEndOfHistory };
    debugger.move_on(movement, Wait::Foreground)
}

fn describe(debugger: &mut Debugger, _: &str) -> Result {
    if !debugger.session.engine().is_recording(debugger.session.selection().inferior) {
        say!(debugger, "No recording is currently active.");
        return Ok(());
    }
    say!(debugger, "Active record target: the simulated GPU");
    let Some(recording) = debugger.session.recording()? else {
        say!(debugger, "No instructions have been logged.");
        return Ok(());
    };
    let dispatch = recording.dispatch;
    let count = recording.behind + recording.ahead;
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
