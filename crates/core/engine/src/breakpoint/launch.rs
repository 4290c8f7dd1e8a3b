//! `catch launch`: a stop in the first work-item of a dispatch, with the host stack that launched
//! it.
//!
//! The host has moved on by the time that a kernel starts, so its stack is noted at each call of
//! the runtime that launches one, and matched with the dispatch by the place in the queue.

use super::{Caught, Hits, KernelLaunch};
use crate::location::Found;
use crate::{CodePosition, Engine, Inferior, LaunchOrigin, LaunchThread, Selection, ThreadKey};
use std::collections::{BTreeMap, VecDeque};
use wb_arch::{HOST, RUNTIMES};
use wb_symbols::{Frame, Function};
use wb_target::WavePlace;

/// Makes a back end stop just one wave of each dispatch.
pub(super) const FIRST_WORK_ITEM: &str = "blockIdx.x == 0 && blockIdx.y == 0 && blockIdx.z == 0 \
                                          && threadIdx.x == 0 && threadIdx.y == 0 && threadIdx.z \
                                          == 0";

const MOST_FRAMES: usize = 24;
/// More than a queue holds.
const MOST_CALLS: usize = 1 << 16;

struct LaunchCall {
    /// Without its scope and template arguments, if the call shows which kernel it is for.
    kernel: Option<String>,
    /// A graph launches many.
    is_graph: bool,
    /// How many packets each queue had been given before.
    packets: BTreeMap<u64, u64>,
    origin: LaunchOrigin,
}

#[derive(Default)]
pub(crate) struct Launches {
    calls: VecDeque<LaunchCall>,
    /// The dispatch that each catchpoint last saw, and where that came from.
    last: BTreeMap<u32, (u64, Option<LaunchOrigin>)>,
}

impl Launches {
    fn take_by_packet(&mut self, kernel: &str, queue: u64, packet: u64) -> Option<LaunchOrigin> {
        let fits = |call: &LaunchCall| {
            call.kernel.as_ref().is_none_or(|name| name == kernel)
                && call.packets.get(&queue).is_none_or(|&before| before <= packet)
        };
        // A call has written its packet before the next is made, so of those made before the packet
        // it is the last.
        let index = self.calls.iter().rposition(fits)?;
        if self.calls[index].is_graph {
            return Some(self.calls[index].origin.clone());
        }
        self.calls.remove(index).map(|call| call.origin)
    }

    /// Order alone proves nothing: a kernel may have been launched before the catchpoint was set,
    /// or by a library whose calls are not seen. `later` launches of it are still waiting.
    fn take_by_name(&mut self, kernel: &str, later: usize) -> Option<LaunchOrigin> {
        let fits = |call: &LaunchCall| call.kernel.as_deref() == Some(kernel);
        let calls: Vec<_> = self.calls.iter().filter(|call| fits(call)).collect();
        let first = &calls.first().filter(|_| calls.len() > later)?.origin;
        if !calls.iter().all(|call| call.origin.reads_as(first)) {
            // Streams overtake each other, so it is not known which are left either.
            self.calls.retain(|call| !fits(call));
            return None;
        }
        self.calls.remove(self.calls.iter().position(fits)?).map(|call| call.origin)
    }
}

fn bare_name(name: &str) -> String {
    let name = name.replace("__device_stub__", "");
    let components = wb_symbols::names::split_name(&name).components;
    let last = wb_symbols::names::base_name(components.last().unwrap_or(&""));
    last.rsplit(' ').next().unwrap_or_default().to_owned()
}

pub(super) fn is_runtime(library: &wb_symbols::LoadedModule) -> bool {
    wb_arch::is_api_library(library.module.name())
}

fn launchers() -> impl Iterator<Item = &'static str> {
    RUNTIMES.into_iter().flat_map(|runtime| runtime.launchers()).copied()
}

pub(crate) fn is_launcher(frame: &Frame) -> bool {
    frame.function().is_some_and(is_launcher_function)
}

pub(crate) fn is_launcher_function(function: &Function) -> bool {
    let own = function.linkage_name();
    launchers().any(|name| name == own)
}

/// The starts of the kernels that `name` means, or of all, and the runtime's ways to launch one.
pub(super) fn locate(inferior: &Inferior, name: Option<&str>) -> Vec<Found> {
    let program = &inferior.program;
    let modules = inferior.program.modules().iter();
    let functions: Vec<Function> = match name {
        Some(name) => program.find_functions(name, false),
        None => (modules.clone().filter(|loaded| loaded.module.arch().is_gpu()))
            .flat_map(|loaded| loaded.module.symbols().map(|symbol| loaded.relocate(symbol)))
            .filter_map(|symbol| {
                program.outer_function_at(Some(symbol).filter(|it| it.is_code())?.address)
            })
            .collect(),
    };
    let is_programs = |kernel: &Function| {
        kernel.is_kernel() && !RUNTIMES.iter().any(|it| it.is_own_kernel(&kernel.name()))
    };
    let kernels = functions.into_iter().filter(is_programs).map(|kernel| {
        let location = kernel.breakpoint_location();
        Found {
            address: location.address,
            function: Some(kernel),
            position: location.position,
            on_gpu: true,
        }
    });
    let on_host = modules
        .filter(|loaded| Some(*loaded) == program.executable() || is_runtime(loaded))
        .flat_map(|loaded| launchers().filter_map(|name| loaded.symbol(name)))
        .filter(|symbol| symbol.kind == wb_symbols::SymbolKind::Function)
        .map(|symbol| Found {
            address: symbol.address,
            function: None,
            position: None,
            on_gpu: false,
        });
    let mut places: Vec<Found> = kernels.chain(on_host).collect();
    places.sort_by_key(|place| place.address);
    places.dedup_by_key(|place| place.address);
    places
}

impl Engine {
    /// Every catchpoint for launches has the host's sites, and the first of them keeps the notes
    /// for all.
    pub(super) fn on_launch_site(&mut self, key: ThreadKey, number: u32, hits: &mut Hits) {
        let Ok(thread) = self.thread(key) else { return };
        let is_launch =
            |(_, catch): &(u32, &super::Catch)| matches!(catch, super::Catch::Launch(_));
        match thread.wave.as_ref().map(|wave| wave.place) {
            None if self
                .catchpoints()
                .find(is_launch)
                .is_some_and(|(first, _)| first == number) =>
            {
                self.note_launch_call(key)
            }
            Some(Some(place @ WavePlace { group: [0, 0, 0], index_in_group: 0, .. })) => {
                self.on_dispatch_started(key, number, place, hits)
            }
            _ => {}
        }
    }

    fn note_launch_call(&mut self, key: ThreadKey) {
        let selection = Selection::of_lane(key, 0);
        let (Ok(view), frames) =
            (self.view(selection), self.backtrace(selection).take(MOST_FRAMES).collect::<Vec<_>>())
        else {
            return;
        };
        // One launcher may call another, and only the outer call is the program's.
        let is_called_by_runtime = frames.get(1).and_then(Frame::module).is_some_and(is_runtime);
        if is_called_by_runtime || frames.iter().skip(1).any(is_launcher) {
            return;
        }
        let is_stub = |frame: &&Frame| frame.function().is_some_and(Function::is_kernel_stub);
        let handle = HOST.argument(&view, 0).ok();
        let handle = handle.and_then(|at| {
            view.inferior.program.symbol_at(at).filter(|symbol| symbol.address == at)
        });
        // The compiler's own frames lie between the launcher and the line that the user wrote.
        let stub = frames.iter().rposition(|frame| is_stub(&frame));
        let first = 1 + stub.unwrap_or(0);
        let callers = self
            .frames_to_python(selection, first)
            .unwrap_or_else(|| frames.iter().skip(first).cloned().collect());
        // Where the handle has no name, the outermost of the compiler's frames has the kernel's.
        let stand_in = stub
            .and_then(|at| frames[at].function())
            .map(Function::name)
            .filter(|name| !name.contains("_stub_"));
        let queues = view.inferior.gpu().and_then(|gpu| gpu.queues().ok()).unwrap_or_default();
        let call = LaunchCall {
            kernel: handle.map(|symbol| symbol.name()).or(stand_in).map(|name| bare_name(&name)),
            is_graph: frames
                .first()
                .and_then(Frame::function)
                .is_some_and(|it| it.name().contains("Graph")),
            packets: queues.iter().filter_map(|queue| Some((queue.id, queue.indices?.1))).collect(),
            origin: LaunchOrigin {
                thread: LaunchThread::Known(key),
                is_cut: false,
                frames: callers.iter().take(MOST_FRAMES).map(CodePosition::of).collect(),
            },
        };
        let Ok(process) = self.process_mut(key.inferior) else { return };
        let calls = &mut process.launches.calls;
        if calls.len() == MOST_CALLS {
            calls.pop_front();
        }
        calls.push_back(call);
    }

    /// For the dispatch that a catchpoint last saw.
    pub(crate) fn caught_launch_origin(&self, wave: ThreadKey) -> Option<LaunchOrigin> {
        let place = self.thread(wave).ok()?.wave.as_ref()?.place?;
        let mut caught = self.process(wave.inferior).ok()?.launches.last.values();
        caught.find(|(dispatch, _)| *dispatch == place.dispatch)?.1.clone()
    }

    fn take_launch_origin(
        &mut self,
        wave: ThreadKey,
        place: WavePlace,
        kernel: &str,
    ) -> Option<LaunchOrigin> {
        let gpu = self.inferior(wave.inferior).ok()?.gpu()?;
        let dispatch =
            gpu.dispatches().ok()?.into_iter().find(|dispatch| dispatch.id == place.dispatch)?;
        let counts_packets =
            gpu.queues().ok()?.iter().any(|it| it.id == dispatch.queue && it.indices.is_some());
        let kernel = bare_name(kernel);
        if counts_packets {
            let launches = &mut self.process_mut(wave.inferior).ok()?.launches;
            return launches.take_by_packet(&kernel, dispatch.queue, dispatch.packet_id);
        }
        let later = gpu.later_launches(self.thread(wave).ok()?.id)?;
        self.process_mut(wave.inferior).ok()?.launches.take_by_name(&kernel, later)
    }

    fn on_dispatch_started(
        &mut self,
        key: ThreadKey,
        number: u32,
        place: WavePlace,
        hits: &mut Hits,
    ) {
        let Ok(process) = self.process(key.inferior) else { return };
        let last = &process.launches.last;
        if last.get(&number).is_some_and(|(dispatch, _)| *dispatch == place.dispatch) {
            return;
        }
        let seen = last.values().find(|(dispatch, _)| *dispatch == place.dispatch).cloned();
        let function = self
            .inferior(key.inferior)
            .ok()
            .and_then(|it| it.program.outer_function_at(place.kernel_entry));
        let kernel = function.as_ref().map_or("??".into(), Function::name);
        let origin = match seen {
            Some((_, origin)) => origin,
            None => self.take_launch_origin(key, place, &kernel).or_else(|| {
                let [only] = <[_; 1]>::try_from(self.launch_origins(key).launches).ok()?;
                Some(only)
            }),
        };
        if let Ok(process) = self.process_mut(key.inferior) {
            process.launches.last.insert(number, (place.dispatch, origin.clone()));
        }
        hits.function = hits.function.take().or(function);
        let launch = KernelLaunch {
            kernel,
            grid_size: place.groups_in_grid(),
            group_size: place.group_size,
            origin,
        };
        self.hit_catchpoint(key, number, Caught::Launch(launch), hits);
    }
}
