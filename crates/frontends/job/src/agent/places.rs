//! Where a rank's threads and waves are.

use super::library_names::{
    communication_call, file_name, is_collectives_library, is_collectives_work,
    is_communication_kernel, is_thread_library, torch_call,
};
use crate::protocol::{Place, Stack, Whereabouts};
use wb_commands::{Debugger, Result};
use wb_engine::{Selection, ThreadKey};
use wb_symbols::Frame;

/// A runaway recursion's stack is cut here.
const MOST_FRAMES: usize = 512;

pub struct KnownFrame {
    level: usize,
    pub place: Place,
    is_own: bool,
    /// It is a function of MPI, RCCL, NCCL or `torch.distributed`.
    pub communicates: bool,
    pub is_torchs: bool,
}

/// `entry` is the name that the frame's library was called by, where the frame does not have that.
fn know(level: usize, frame: &Frame, on_gpu: bool, entry: Option<String>) -> KnownFrame {
    let mut call = wb_faults::Call::of_frame(frame);
    // The C library and Python's modules may have lines too, which would only keep waiting ranks from merging.
    let is_installed = |path: &String| {
        ["/usr/lib", "/lib", "/opt/rocm"].iter().any(|it| path.starts_with(it))
            || path.contains("/lib-dynload/")
    };
    if frame.interpreted().is_none() && !on_gpu && call.library.as_ref().is_some_and(is_installed) {
        call.position = None;
    }
    let file = module_of(frame).map(|path| file_name(path).to_owned());
    let is_own = match (&call.position, frame.interpreted()) {
        (Some(position), Some(_)) => {
            let path = position.file.path().to_string_lossy();
            !["/lib/python3", "/site-packages/", "<frozen "].iter().any(|it| path.contains(it))
        }
        _ => call.is_users(),
    };
    let function = entry.or_else(|| frame.function().map(|it| it.name())).or_else(|| frame.name());
    // The user's own `mpi_setup` is no call of MPI's.
    let is_in_library = file.as_ref().is_some_and(|file| {
        ["mpi", "ccl"].iter().any(|it| file.contains(it) && file.contains(".so"))
    });
    let may_communicate =
        !on_gpu && frame.interpreted().is_none() && (is_in_library || call.position.is_none());
    let torchs = function.as_deref().and_then(|function| torch_call(function, frame));
    let is_torchs = torchs.is_some();
    let others = function.as_deref().filter(|_| may_communicate).and_then(communication_call);
    if let Some(name) = torchs.or(others) {
        let place = Place { function: Some(name), ..Place::default() };
        return KnownFrame { level, place, is_own: false, communicates: true, is_torchs };
    }
    let library = file.filter(|_| call.position.is_none() && !on_gpu);
    KnownFrame {
        level,
        place: Place { function, position: call.position, library },
        is_own,
        communicates: false,
        is_torchs: false,
    }
}

fn module_of(frame: &Frame) -> Option<&str> {
    frame.module().map(|it| it.module.name())
}

/// Innermost first, without the frames of Python's interpreter.
pub fn frames(debugger: &Debugger, selection: Selection) -> Vec<KnownFrame> {
    let engine = debugger.session.engine();
    let selection = Selection { frame: 0, ..selection };
    let thread = selection.thread.and_then(|key| engine.thread(key).ok());
    let on_gpu = thread.is_some_and(|it| it.is_wave());
    let is_hidden = engine.interpreter_frames(selection);
    let all: Vec<Frame> = engine.backtrace(selection).take(MOST_FRAMES).collect();
    let known = |(level, frame): (usize, &Frame)| {
        let caller = all.get(level + 1).filter(|it| !on_gpu && module_of(it) != module_of(frame));
        let enters_collectives =
            caller.is_some() && module_of(frame).is_some_and(is_collectives_library);
        // The functions of RCCL and HIP jump through a table to code that has no name.
        let caller = caller.filter(|_| enters_collectives || frame.name().is_none());
        let entry = caller.and_then(|it| debugger.session.function_called_at(selection, it.pc()));
        let mut known = know(level, frame, on_gpu, entry);
        if enters_collectives && !known.communicates {
            let library = file_name(module_of(frame).unwrap_or_default());
            let function = Some(format!("a function of {library}"));
            known.place = Place { function, ..Place::default() };
            (known.communicates, known.is_own) = (true, false);
        }
        known
    };
    let shown = all.iter().enumerate().filter(|(level, frame)| !is_hidden(*level, frame));
    let mut frames: Vec<KnownFrame> = shown.map(known).collect();
    // RCCL's and NCCL's own threads are in their functions all the time, with no call made.
    let is_first = thread.map(|it| it.id.0) == debugger.inferior().pid().map(u64::from);
    let start = all.iter().rposition(|frame| !module_of(frame).is_some_and(is_thread_library));
    let is_started_in_call = |start: usize| {
        start + 1 < all.len() && frames.iter().any(|it| it.level == start && it.communicates)
    };
    if !is_first && start.is_some_and(is_started_in_call) {
        frames.iter_mut().for_each(|frame| frame.communicates = false);
    }
    frames
}

/// Drops what goes on inside a call of MPI, RCCL or NCCL, where no two ranks are alike.
pub fn up_to_call(frames: &[KnownFrame]) -> &[KnownFrame] {
    &frames[frames.iter().rposition(|frame| frame.communicates).unwrap_or(0)..]
}

/// Drops what goes on inside the library's function that the user's code has called.
fn up_to_library(frames: &[KnownFrame]) -> &[KnownFrame] {
    let own = frames.iter().position(|frame| frame.is_own).unwrap_or(0);
    let called = frames[..own].iter().rposition(|frame| frame.place.function.is_some());
    if frames.first().is_some_and(|frame| frame.communicates) {
        frames
    } else {
        &frames[called.unwrap_or(0)..]
    }
}

pub fn summarise(frames: &[KnownFrame]) -> Whereabouts {
    let own = frames.iter().position(|frame| frame.is_own);
    let Some(first) = frames.first() else { return Whereabouts::default() };
    // An installed Python package has no frame of the user's own, but it has lines.
    let with_line = frames.iter().position(|frame| frame.place.position.is_some());
    let other = (first.communicates && frames.len() > 1).then(|| with_line.unwrap_or(1));
    let caller = own.or(other).unwrap_or(0);
    let inside = if first.communicates && caller > 0 {
        first.place.function.clone()
    } else {
        frames[..caller].iter().rev().find_map(|frame| frame.place.function.clone())
    };
    Whereabouts { inside, place: frames[caller].place.clone() }
}

pub fn whereabouts(debugger: &Debugger, selection: Selection) -> Whereabouts {
    whereabouts_in(&frames(debugger, selection))
}

/// For a thread that a signal has stopped.
pub fn signalled_whereabouts(debugger: &Debugger, selection: Selection) -> Whereabouts {
    let level = wb_faults::crashed_level(debugger.session.engine(), selection);
    let mut frames = frames(debugger, selection);
    frames.retain(|frame| frame.level >= level);
    whereabouts_in(&frames)
}

fn whereabouts_in(frames: &[KnownFrame]) -> Whereabouts {
    // A function of the user's that MPI has called back is where the user wants to be.
    let is_own = frames.first().is_some_and(|frame| frame.is_own);
    summarise(if is_own { frames } else { up_to_call(frames) })
}

/// The level of the innermost of the user's own frames, or 0.
pub fn own_level(debugger: &Debugger, selection: Selection) -> usize {
    up_to_call(&frames(debugger, selection)).iter().find(|it| it.is_own).map_or(0, |it| it.level)
}

pub fn selected_frames(debugger: &Debugger) -> Result<Vec<(usize, Place)>> {
    let selection = debugger.session.selection();
    debugger.session.engine().frame(selection)?;
    Ok(frames(debugger, selection).into_iter().map(|frame| (frame.level, frame.place)).collect())
}

pub fn host_threads(debugger: &Debugger) -> Result<Vec<ThreadKey>> {
    let engine = debugger.session.engine();
    if engine.is_anything_running() {
        bail!("Running; \"interrupt\" stops it.");
    }
    Ok(engine.threads().filter(|thread| !thread.is_wave()).map(|thread| thread.key).collect())
}

/// Of a collective's kernel, outermost first, leaves only the names that say which it is.
fn drop_collectives_insides(places: &mut Vec<Place>) {
    if places.first().and_then(|it| it.function.as_deref()).is_some_and(is_communication_kernel) {
        let names = places.drain(..).filter_map(|place| place.function).enumerate();
        let kept = names.filter(|(depth, name)| *depth == 0 || is_collectives_work(name));
        *places =
            kept.map(|(_, name)| Place { function: Some(name), ..Place::default() }).collect();
    }
}

/// Unless `whole`, leaves out the insides of libraries, and their own threads.
pub fn stacks(debugger: &mut Debugger, whole: bool) -> Result<Vec<Stack>> {
    let outermost_first = |frames: &[KnownFrame]| {
        let mut places: Vec<Place> = frames.iter().rev().map(|it| it.place.clone()).collect();
        places.dedup_by(|a, b| a.function.is_none() && a == b);
        if frames.len() == MOST_FRAMES {
            places.insert(0, Place { function: Some("(more frames)".into()), ..Place::default() });
        }
        places
    };
    let mut stacks: Vec<Stack> = Vec::new();
    for (index, key) in host_threads(debugger)?.into_iter().enumerate() {
        let frames = frames(debugger, Selection::of_lane(key, 0));
        if whole {
            stacks.push(Stack { waves: 0, frames: outermost_first(&frames) });
        } else if index == 0 || frames.iter().any(|frame| frame.is_own || frame.communicates) {
            let is_own = frames.first().is_some_and(|frame| frame.is_own);
            let shown = if is_own { &frames } else { up_to_library(up_to_call(&frames)) };
            stacks.push(Stack { waves: 0, frames: outermost_first(shown) });
        }
    }
    for key in debugger.session.stopped_waves()? {
        debugger.check_interrupt()?;
        let mut frames =
            outermost_first(&frames(debugger, debugger.session.engine().selection_of(key)));
        if !whole {
            drop_collectives_insides(&mut frames);
        }
        match stacks.iter_mut().find(|stack| stack.waves > 0 && stack.frames == frames) {
            Some(stack) => stack.waves += 1,
            None => stacks.push(Stack { waves: 1, frames }),
        }
    }
    Ok(stacks)
}
