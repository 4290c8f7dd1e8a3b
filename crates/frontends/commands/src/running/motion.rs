//! Moving a stopped thread on.

use super::split_background;
use crate::settings::Field;
use crate::style::Style;
use crate::table::{Complete, Table};
use crate::{Debugger, Result};
use wb_engine::location::Found;
use wb_engine::{Motion, Scope, StepKind};
use wb_target::Machine;

pub fn register(table: &mut Table) {
    table
        .add(
            "continue",
            resume,
            "Let the program go on.\nUsage: continue [-a] [N] [&]\n\
             N passes the breakpoint that it stopped at N-1 more times. In non-stop mode, -a resumes every thread.",
        )
        .alias(&["c", "cont", "fg"]);
    table
        .add(
            "step",
            |debugger, count| step(debugger, count, StepKind::Into),
            "Run to another line, entering calls.\nUsage: step [N]\nA wave runs on while the selected lane is inactive.",
        )
        .alias(&["s"]);
    table
        .add(
            "next",
            |debugger, count| step(debugger, count, StepKind::Over),
            "Run to another line of this function.\nUsage: next [N]\nA wave runs on while the selected lane is inactive.",
        )
        .alias(&["n"]);
    table
        .add(
            "stepi",
            |it, count| step(it, count, StepKind::Instruction),
            "Execute one instruction.\nUsage: stepi [N]",
        )
        .alias(&["si"]);
    table
        .add(
            "nexti",
            |it, count| step(it, count, StepKind::InstructionOver),
            "Execute one instruction, or a whole call.\nUsage: nexti [N]",
        )
        .alias(&["ni"]);
    table
        .add("finish", finish, "Run until the selected frame returns, and show its value.")
        .alias(&["fin"]);
    table
        .add("until", until, "Run to a later line, or to a location in this frame.\nUsage: until [LOCATION]\nIt also stops when the frame returns.")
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
        Field::Flag(|it| &mut it.engine.settings.step_without_lines),
        "Mode of the step operation is {}.",
        "whether \"step\" stops in functions that have no line numbers.",
    );
}

pub(super) fn resume(debugger: &mut Debugger, arguments: &str) -> Result {
    let (arguments, background) = split_background(arguments);
    let (count, all) =
        arguments.strip_prefix("-a").map_or((arguments, false), |rest| (rest.trim(), true));
    if all && !debugger.engine.is_non_stop() {
        bail!("`-a' is meaningless in all-stop mode.");
    }
    if !debugger
        .engine
        .inferiors()
        .any(|inferior| inferior.is_live() && (all || inferior.id == debugger.scope.inferior))
    {
        return Err(wb_engine::Error::not_running().into());
    }
    if !all && (debugger.thread().is_some() || debugger.engine.is_non_stop()) {
        debugger.engine.stopped_thread(debugger.scope)?;
    }
    if !count.is_empty() {
        let crossings = debugger.evaluate_integer(count)?.saturating_sub(1).max(0) as u64;
        let hit: Vec<u32> = debugger
            .run
            .last_hits
            .iter()
            .copied()
            .filter(|&it| debugger.engine.breakpoint(it).is_ok())
            .collect();
        for &number in &hit {
            let message = debugger.ignore_breakpoint(number, crossings)?;
            out!(debugger, "{message}  ");
        }
        if hit.is_empty() {
            say!(debugger, "Not stopped at any breakpoint; argument ignored.");
        }
    }
    if debugger.is_typed() {
        say!(debugger, "Continuing.");
    }
    if !all {
        return debugger.move_thread(Motion::Continue, background);
    }
    debugger.engine.resume_all()?;
    debugger.run.any_stop_will_do = true;
    let result = debugger.after_resume(background);
    debugger.run.any_stop_will_do = false;
    result
}

pub(super) fn step(debugger: &mut Debugger, arguments: &str, kind: StepKind) -> Result {
    let (count, background) = split_background(arguments);
    debugger.engine.stopped_thread(debugger.scope)?;
    let count = if count.is_empty() { 1 } else { debugger.evaluate_integer(count)? };
    if background && count > 1 {
        return debugger.step_in_background(kind, count);
    }
    for left in (0..count).rev() {
        let frame = debugger.engine.frame(Scope { frame: 0, ..debugger.scope })?;
        let by_line = matches!(kind, StepKind::Into | StepKind::Over)
            && !debugger.engine.settings.step_without_lines;
        if let Some(function) =
            frame.function().cloned().filter(|_| by_line && frame.position().is_none())
        {
            let name = Style::Function.of(function.name());
            say!(
                debugger,
                "Single stepping until exit from function {name},\nwhich has no line number information."
            );
        }
        debugger.run.mid_count = left > 0;
        let result = debugger.move_thread(Motion::Step(kind), background);
        debugger.run.mid_count = false;
        result?;
        if !debugger.run.step_completed {
            break;
        }
        debugger.check_interrupt()?;
    }
    Ok(())
}

pub(super) fn finish(debugger: &mut Debugger, arguments: &str) -> Result {
    let (arguments, background) = split_background(arguments);
    debugger.engine.stopped_thread(debugger.scope)?;
    if !arguments.is_empty() {
        bail!("The \"finish\" command does not take any arguments.");
    }
    if debugger.engine.frame_at(debugger.scope, debugger.scope.frame + 1).ok().flatten().is_none() {
        bail!("\"finish\" not meaningful in the outermost frame.");
    }
    if debugger.is_typed() {
        let frame = debugger.describe_frame(debugger.scope, true);
        let verb = if debugger.run.is_reversed { "back to call of" } else { "till exit from" };
        say!(debugger, "Run {verb} {frame}");
    }
    debugger.move_thread(Motion::Finish, background)
}

impl Debugger {
    /// The places that a location means for the selected thread: on the GPU for a wave, and
    /// otherwise on the host.
    fn places_for_thread(&mut self, text: &str) -> Result<Vec<Found>> {
        let (spec, rest) = self.parse_location(text)?;
        if !rest.trim().is_empty() {
            bail!("Junk at end of arguments.");
        }
        if let Some(displacement) = self.engine.displacement(self.scope.inferior, &spec) {
            warning!(self, "{displacement}");
        }
        let on_gpu = self.thread().is_some_and(|thread| thread.is_wave());
        let mut places =
            self.engine.resolve_location(self.scope, &spec).map_err(wb_engine::Error::from)?;
        places.retain(|place| place.on_gpu == on_gpu);
        if places.is_empty() {
            bail!(
                "That location is in {} code, which this thread does not run.",
                if on_gpu { "host" } else { "GPU" }
            );
        }
        Ok(places)
    }
}

fn reach(debugger: &mut Debugger, arguments: &str, this_frame: bool) -> Result {
    let (location, background) = split_background(arguments);
    debugger.engine.stopped_thread(debugger.scope)?;
    let places = debugger.places_for_thread(location)?;
    let unentered = |place: &Found| {
        let depth = debugger
            .program()
            .functions_at(place.address)
            .iter()
            .position(|it| Some(it) == place.function.as_ref());
        debugger.program().inlined_entries_at(place.address).min(depth.unwrap_or(usize::MAX))
    };
    let addresses = places.iter().map(|place| (place.address, unentered(place))).collect();
    debugger.move_thread(Motion::Reach { addresses, this_frame }, background)
}

fn until(debugger: &mut Debugger, arguments: &str) -> Result {
    match split_background(arguments) {
        ("", background) => debugger.move_thread(Motion::Step(StepKind::Forward), background),
        _ => reach(debugger, arguments, true),
    }
}

fn advance(debugger: &mut Debugger, arguments: &str) -> Result {
    debugger.engine.stopped_thread(debugger.scope)?;
    if arguments.is_empty() {
        bail!("Argument required (a location).");
    }
    reach(debugger, arguments, false)
}

fn jump(debugger: &mut Debugger, arguments: &str) -> Result {
    let (location, background) = split_background(arguments);
    debugger.engine.stopped_thread(debugger.scope)?;
    if location.is_empty() {
        bail!("Argument required (starting address).");
    }
    let mut places = debugger.places_for_thread(location)?;
    let current =
        debugger.engine.frame(wb_engine::Scope { frame: 0, ..debugger.scope })?.function().cloned();
    let is_here =
        |place: &Found| current.as_ref().is_none_or(|function| function.contains(place.address));
    if places.iter().any(is_here) {
        places.retain(is_here);
    }
    let [place] = &places[..] else { bail!("Unreasonable jump request") };
    if let Some(function) = current.as_ref().filter(|_| !is_here(place)) {
        let line = place.position.as_ref().map_or(0, |position| position.line);
        if !debugger
            .confirm(&format!("Line {line} is not in `{}'.  Jump anyway? ", function.signature()))?
        {
            bail!("Not confirmed.");
        }
    }
    if debugger.run.is_reversed {
        bail!("This command cannot be run in reverse.");
    }
    if debugger.is_typed() {
        say!(debugger, "Continuing at {:#x}.", place.address);
    }
    let view = debugger.engine.view(debugger.scope)?;
    view.write_register(view.arch().pc_register(), &place.address.to_le_bytes())?;
    debugger.engine.state_changed(debugger.scope);
    debugger.move_thread(Motion::Jumped, background)
}

fn pop_frame(debugger: &mut Debugger, value: &str) -> Result {
    let frame = debugger.selected_frame("No selected thread.")?;
    if frame.kind() == wb_symbols::FrameKind::Inlined {
        bail!("Can not force return from an inlined function.");
    }
    let prepared = debugger.engine.prepare_return(debugger.scope, value)?;
    let name = frame
        .function()
        .cloned()
        .filter(|it| it.has_debug_info())
        .map_or("selected stack frame".into(), |function| function.signature());
    if debugger.is_typed() && !debugger.confirm(&format!("Make {name} return now? "))? {
        bail!("Not confirmed");
    }
    debugger.engine.pop_frame(debugger.scope, prepared)?;
    debugger.scope.frame = 0;
    if debugger.is_typed() { debugger.show_frame(true) } else { Ok(()) }
}
