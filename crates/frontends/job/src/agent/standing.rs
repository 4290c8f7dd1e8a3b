//! What a stopped rank is waiting for.

use super::library_names::{
    communication_call, is_collectives_library, is_collectives_work, is_communication_kernel,
};
use super::places::{frames, host_threads, summarise, up_to_call};
use crate::protocol::{CollectiveKernel, Place, Standing, Whereabouts};
use wb_commands::{Debugger, Result};
use wb_engine::{CodePosition, Selection, ThreadKey};
use wb_faults::Call;
use wb_session::gpu::kernel_name;

/// How many of a kernel's waves are looked at, to find which collective it is running.
const MOST_WAVES: usize = 8;

/// Without its parameters.
fn bare(name: &str) -> String {
    name.rsplit_once('(').filter(|_| name.ends_with(')')).map_or(name, |it| it.0).to_owned()
}

/// The call that has launched a wave's kernel, or has captured it in a graph.
fn launch_of(debugger: &Debugger, wave: ThreadKey) -> Option<Whereabouts> {
    let origins = debugger.session.engine().launch_origins(wave);
    let [origin] = &(if origins.is_in_graph { origins.captures } else { origins.launches })[..]
    else {
        return None;
    };
    let is_librarys = |it: &&CodePosition| it.module.as_deref().is_some_and(is_collectives_library);
    let outside: Vec<_> = origin.frames.iter().skip_while(is_librarys).collect();
    let host = Selection::of_lane(*host_threads(debugger).ok()?.first()?, 0);
    let called = debugger.session.function_called_at(host, outside.first()?.address);
    let calls: Vec<Call> = outside.into_iter().map(Call::of_position).collect();
    let Call { function, position, .. } = Call::best_of(&calls).clone();
    let place = Place { function, position: Some(position?), library: None };
    Some(Whereabouts { inside: called.as_deref().and_then(communication_call), place })
}

pub fn standing(debugger: &mut Debugger) -> Result<Standing> {
    let threads = host_threads(debugger)?;
    let stacks: Vec<_> =
        threads.iter().map(|&key| frames(debugger, Selection::of_lane(key, 0))).collect();
    let in_calls = stacks.iter().filter(|frames| frames.iter().any(|frame| frame.communicates));
    let mut calls: Vec<Whereabouts> =
        in_calls.map(|frames| summarise(up_to_call(frames))).collect();
    calls.dedup();

    let all_waves = debugger.session.stopped_waves()?;
    let dispatches = debugger.session.gpu_items(|gpu| gpu.dispatches())?;
    let engine = debugger.session.engine();
    let mut kernels = Vec::new();
    let mut has_other_work = dispatches.is_empty() && !all_waves.is_empty();
    for (inferior, dispatch) in &dispatches {
        let name = kernel_name(inferior, dispatch);
        if !is_communication_kernel(&name) {
            has_other_work = true;
            continue;
        }
        let is_its_own = |key: &ThreadKey| {
            let place = engine.thread(*key).ok().and_then(|it| it.wave.as_ref()?.place);
            key.inferior == inferior.id && place.is_some_and(|it| it.dispatch == dispatch.id)
        };
        let waves: Vec<_> = all_waves.iter().copied().filter(is_its_own).take(MOST_WAVES).collect();
        let places = waves.iter().flat_map(|&key| frames(debugger, engine.selection_of(key)));
        let work = places.filter_map(|it| it.place.function).find(|it| is_collectives_work(it));
        let launch = waves.first().and_then(|&wave| launch_of(debugger, wave));
        let kernel =
            CollectiveKernel { name: bare(&name), work: work.as_deref().map(bare), launch };
        if !kernels.contains(&kernel) {
            kernels.push(kernel);
        }
    }
    // Where a collective's waves spin is the library's affair, and differs from rank to rank.
    let waves = has_other_work.then(|| {
        let (text, result) = debugger.capture(Debugger::explain_for_merging);
        result.map_or_else(|error| format!("{error}\n"), |()| text)
    });
    let first_thread = stacks.first().map(|frames| summarise(frames)).unwrap_or_default();
    let is_in_torch = stacks.iter().flatten().any(|frame| frame.is_torchs);
    Ok(Standing { calls, is_in_torch, kernels, first_thread, waves })
}
