//! Where a rank's threads and waves are.

use crate::protocol::{Place, Stack, Standing, Whereabouts};
use std::collections::BTreeSet;
use wb_commands::{Debugger, Result};
use wb_engine::{Selection, ThreadKey};
use wb_session::gpu::kernel_name;
use wb_symbols::Frame;

/// A runaway recursion's stack is cut here.
const MOST_FRAMES: usize = 512;

/// The name that users know a function of MPI, RCCL or NCCL by.
fn communication_call(function: &str) -> Option<String> {
    // The profiling interface's names are aliases, and Open MPI's Fortran has names of its own.
    let name = function.strip_prefix("ompi_").and_then(|rest| rest.strip_suffix("_f"));
    let name = name.map_or(function.into(), |name| format!("mpi_{name}"));
    let name = name.strip_prefix(['P', 'p']).unwrap_or(&name);
    let is_nccl = name.strip_prefix("nccl").is_some_and(|it| it.starts_with(char::is_uppercase));
    let is_mpi = ["MPI_", "MPIX_", "mpi_"].iter().any(|prefix| name.starts_with(prefix));
    (is_nccl || is_mpi).then(|| name.trim_end_matches('_').to_owned())
}

/// PyTorch's collectives wait in Python's frames, or in its own library with a back end such as Gloo.
fn torch_call(function: &str, frame: &Frame) -> Option<String> {
    if frame.interpreted().is_none() {
        let waits = ["c10d::Work::wait", "c10d::Reducer::finalize_backward"];
        return waits.into_iter().find(|name| function.starts_with(name)).map(String::from);
    }
    let is_its_file = frame.position()?.file.path().ends_with("distributed/distributed_c10d.py");
    (is_its_file && function.starts_with(char::is_lowercase))
        .then(|| format!("torch.distributed.{function}"))
}

fn is_communication_kernel(name: &str) -> bool {
    ["ncclKernel", "ncclDevKernel", "rcclKernel", "mscclKernel"].iter().any(|it| name.contains(it))
}

struct KnownFrame {
    level: usize,
    place: Place,
    is_own: bool,
    /// It is a function of MPI, RCCL, NCCL or `torch.distributed`.
    communicates: bool,
    is_torchs: bool,
}

fn know(level: usize, frame: &Frame, on_gpu: bool) -> KnownFrame {
    let mut call = wb_faults::Call::of_frame(frame);
    // The C library may have lines too, which would only keep waiting ranks from merging.
    let is_installed =
        |path: &String| ["/usr/lib", "/lib", "/opt/rocm"].iter().any(|it| path.starts_with(it));
    if frame.interpreted().is_none() && !on_gpu && call.library.as_ref().is_some_and(is_installed) {
        call.position = None;
    }
    let file =
        frame.module().map(|it| it.module.name().rsplit('/').next().unwrap_or_default().to_owned());
    let is_own = match (&call.position, frame.interpreted()) {
        (Some(position), Some(_)) => {
            let path = position.file.path().to_string_lossy();
            !["/lib/python3", "/site-packages/", "<frozen "].iter().any(|it| path.contains(it))
        }
        _ => call.is_users(),
    };
    let function = frame.function().map(|it| it.name()).or_else(|| frame.name());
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

/// Innermost first, without the frames of Python's interpreter.
fn frames(debugger: &Debugger, selection: Selection) -> Vec<KnownFrame> {
    let engine = debugger.session.engine();
    let selection = Selection { frame: 0, ..selection };
    let on_gpu =
        selection.thread.is_some_and(|key| engine.thread(key).is_ok_and(|it| it.is_wave()));
    let is_hidden = engine.interpreter_frames(selection);
    let all = engine.backtrace(selection).take(MOST_FRAMES).enumerate();
    all.filter(|(level, frame)| !is_hidden(*level, frame))
        .map(|(level, frame)| know(level, &frame, on_gpu))
        .collect()
}

/// Drops what goes on inside a call of MPI, RCCL or NCCL, where no two ranks are alike.
fn up_to_call(frames: &[KnownFrame]) -> &[KnownFrame] {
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

fn summarise(frames: &[KnownFrame]) -> Whereabouts {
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

fn host_threads(debugger: &Debugger) -> Result<Vec<ThreadKey>> {
    let engine = debugger.session.engine();
    if engine.is_anything_running() {
        bail!("Running; \"interrupt\" stops it.");
    }
    Ok(engine.threads().filter(|thread| !thread.is_wave()).map(|thread| thread.key).collect())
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
        let frames =
            outermost_first(&frames(debugger, debugger.session.engine().selection_of(key)));
        match stacks.iter_mut().find(|stack| stack.waves > 0 && stack.frames == frames) {
            Some(stack) => stack.waves += 1,
            None => stacks.push(Stack { waves: 1, frames }),
        }
    }
    Ok(stacks)
}

pub fn standing(debugger: &mut Debugger) -> Result<Standing> {
    let threads = host_threads(debugger)?;
    let stacks: Vec<_> =
        threads.iter().map(|&key| frames(debugger, Selection::of_lane(key, 0))).collect();
    let in_calls = stacks.iter().filter(|frames| frames.iter().any(|frame| frame.communicates));
    let mut calls: Vec<Whereabouts> =
        in_calls.map(|frames| summarise(up_to_call(frames))).collect();
    calls.dedup();
    let dispatches = debugger.session.gpu_items(|gpu| gpu.dispatches())?;
    let names = dispatches.iter().map(|(inferior, dispatch)| kernel_name(inferior, dispatch));
    let kernels: BTreeSet<String> = names.filter(|name| is_communication_kernel(name)).collect();
    let has_work = !dispatches.is_empty();
    let mut waves = None;
    if has_work || !debugger.session.stopped_waves()?.is_empty() {
        let (text, result) = debugger.capture(Debugger::explain_for_merging);
        waves = Some(result.map_or_else(|error| format!("{error}\n"), |()| text));
    }
    let first_thread = stacks.first().map(|frames| summarise(frames)).unwrap_or_default();
    let is_in_torch = stacks.iter().flatten().any(|frame| frame.is_torchs);
    Ok(Standing { calls, is_in_torch, kernels: kernels.into_iter().collect(), first_thread, waves })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_go_by_the_names_that_users_write() {
        for (symbol, name) in [
            ("PMPI_Allreduce", Some("MPI_Allreduce")),
            ("pmpi_barrier_", Some("mpi_barrier")),
            ("ompi_recv_f", Some("mpi_recv")),
            ("pncclGroupEnd", Some("ncclGroupEnd")),
            ("ompi_request_default_wait", None),
            ("MPIR_Barrier", None),
            ("poll", None),
        ] {
            assert_eq!(communication_call(symbol).as_deref(), name);
        }
    }
}
