//! Moving a stopped thread on.

use super::split_background;
use crate::breakpoints::ignore_text;
use crate::settings::Field;

use crate::table::{Complete, Table};
use crate::{Debugger, Result};
use wb_engine::StepKind;
use wb_engine::location::Spec;
use wb_session::{BreakpointChange, Direction, Movement, Resume};

pub fn register(table: &mut Table) {
    table
        .add(
            "continue",
            |it, arguments| resume(it, arguments, false),
            "Let the program go on.\nUsage: continue [-a] [N] [&]\nN passes the breakpoint that \
             it stopped at N-1 more times. In non-stop mode, -a resumes every thread.",
        )
        .alias(&["c", "cont", "fg"]);
    table
        .add(
            "step",
            |debugger, count| step(debugger, count, StepKind::Into, false),
            "Run to another line, entering calls.\nUsage: step [N]\nA wave runs on while the \
             selected lane is inactive.",
        )
        .alias(&["s"]);
    table
        .add(
            "next",
            |debugger, count| step(debugger, count, StepKind::Over, false),
            "Run to another line of this function.\nUsage: next [N]\nA wave runs on while the \
             selected lane is inactive.",
        )
        .alias(&["n"]);
    table
        .add(
            "stepi",
            |it, count| step(it, count, StepKind::Instruction, false),
            "Execute one instruction.\nUsage: stepi [N]",
        )
        .alias(&["si"]);
    table
        .add(
            "nexti",
            |it, count| step(it, count, StepKind::InstructionOver, false),
            "Execute one instruction, or a whole call.\nUsage: nexti [N]",
        )
        .alias(&["ni"]);
    table
        .add(
            "finish",
            |it, arguments| finish(it, arguments, false),
            "Run until the selected frame returns, and show its value.",
        )
        .alias(&["fin"]);
    table
        .add(
            "until",
            until,
            "Run to a later line, or to a location in this frame.\nUsage: until [LOCATION]\nIt \
             also stops when the frame returns.",
        )
        .alias(&["u"])
        .complete(Complete::Location);
    table
        .add(
            "advance",
            advance,
            "Run to a location, or until the frame returns.\nUsage: advance LOCATION",
        )
        .complete(Complete::Location);
    table
        .add("jump", jump, "Go on from another place.\nUsage: jump LOCATION")
        .alias(&["j"])
        .complete(Complete::Location)
        .once();
    table
        .add(
            "return",
            pop_frame,
            "Leave the selected frame now, without running the rest of it.\nUsage: return [VALUE]",
        )
        .complete(Complete::Expression)
        .once();
    table.setting(
        "step-mode",
        Field::Flag(|it| &mut it.session.settings_mut().step_without_lines),
        "Mode of the step operation is {}.",
        "whether \"step\" stops in functions that have no line numbers.",
    );
}

pub(super) fn resume(debugger: &mut Debugger, arguments: &str, in_reverse: bool) -> Result {
    let (arguments, wait) = split_background(arguments);
    let (count, movement) = match arguments.strip_prefix("-a") {
        Some(rest) => (rest.trim(), Movement::ContinueAll),
        None => (arguments, Movement::Continue),
    };
    let request = Resume { movement, in_reverse, wait };
    debugger.session.check_resume(&request)?;
    if !count.is_empty() {
        ignore_last_hits(debugger, count)?;
    }
    if debugger.is_typed() {
        say!(debugger, "Continuing.");
    }
    debugger.resume(request)
}

fn ignore_last_hits(debugger: &mut Debugger, count: &str) -> Result {
    let crossings = debugger.session.evaluate_integer(count)?.saturating_sub(1).max(0) as u64;
    let mut hit = debugger.session.last_stop().breakpoints.clone();
    hit.retain(|&number| debugger.session.engine().breakpoint(number).is_ok());
    for &number in &hit {
        debugger.session.change_breakpoint(number, BreakpointChange::IgnoreCount(crossings))?;
        out!(debugger, "{}  ", ignore_text(number, crossings));
    }
    if hit.is_empty() {
        say!(debugger, "Not stopped at any breakpoint; argument ignored.");
    }
    Ok(())
}

pub(super) fn step(
    debugger: &mut Debugger,
    arguments: &str,
    kind: StepKind,
    in_reverse: bool,
) -> Result {
    let (count, wait) = split_background(arguments);
    debugger.session.engine().stopped_thread(debugger.session.selection())?;
    let count =
        if count.is_empty() { 1 } else { debugger.session.evaluate_integer(count)?.max(0) as u64 };
    debugger.resume(Resume { movement: Movement::Step { kind, count }, in_reverse, wait })
}

pub(super) fn finish(debugger: &mut Debugger, arguments: &str, in_reverse: bool) -> Result {
    let (arguments, wait) = split_background(arguments);
    debugger.session.engine().stopped_thread(debugger.session.selection())?;
    if !arguments.is_empty() {
        bail!("The \"finish\" command does not take any arguments.");
    }
    let request = Resume { movement: Movement::Finish, in_reverse, wait };
    let direction = debugger.session.check_resume(&request)?;
    if debugger.is_typed() {
        let frame = debugger.describe_frame(debugger.session.selection(), true);
        let verb =
            if direction == Direction::Backward { "back to call of" } else { "till exit from" };
        say!(debugger, "Run {verb} {frame}");
    }
    debugger.resume(request)
}

impl Debugger {
    /// A location with nothing after it, for a thread that is to go there.
    pub fn parse_destination(&mut self, text: &str) -> Result<Spec> {
        self.session.engine().stopped_thread(self.session.selection())?;
        let (spec, rest) = self.session.parse_location(text)?;
        if !rest.trim().is_empty() {
            bail!("Junk at end of arguments.");
        }
        Ok(spec)
    }
}

fn until(debugger: &mut Debugger, arguments: &str) -> Result {
    let (location, wait) = split_background(arguments);
    let movement = match location {
        "" => Movement::Step { kind: StepKind::Forward, count: 1 },
        _ => Movement::Reach { location: debugger.parse_destination(location)?, this_frame: true },
    };
    debugger.move_on(movement, wait)
}

fn advance(debugger: &mut Debugger, arguments: &str) -> Result {
    debugger.session.engine().stopped_thread(debugger.session.selection())?;
    if arguments.is_empty() {
        bail!("Argument required (a location).");
    }
    let (location, wait) = split_background(arguments);
    let location = debugger.parse_destination(location)?;
    debugger.move_on(Movement::Reach { location, this_frame: false }, wait)
}

fn jump(debugger: &mut Debugger, arguments: &str) -> Result {
    let (location, wait) = split_background(arguments);
    debugger.session.engine().stopped_thread(debugger.session.selection())?;
    if location.is_empty() {
        bail!("Argument required (starting address).");
    }
    let location = debugger.parse_destination(location)?;
    let target = debugger.session.jump_target(&location)?;
    debugger.show_events();
    if let Some(function) = &target.leaves
        && !debugger
            .confirm(&format!("Line {} is not in `{function}'.  Jump anyway? ", target.line))?
    {
        bail!("Not confirmed.");
    }
    let request = Resume::new(Movement::Jump { address: target.address }, wait);
    debugger.session.check_resume(&request)?;
    if debugger.is_typed() {
        say!(debugger, "Continuing at {:#x}.", target.address);
    }
    debugger.resume(request)
}

fn pop_frame(debugger: &mut Debugger, value: &str) -> Result {
    let prepared = debugger.session.prepare_return(value)?;
    let frame = debugger.session.engine().frame(debugger.session.selection())?;
    let name = frame
        .function()
        .filter(|it| it.has_debug_info())
        .map_or("selected stack frame".into(), |function| function.signature());
    if debugger.is_typed() && !debugger.confirm(&format!("Make {name} return now? "))? {
        bail!("Not confirmed");
    }
    debugger.session.force_return(prepared)?;
    if debugger.is_typed() { debugger.show_frame(true) } else { Ok(()) }
}
