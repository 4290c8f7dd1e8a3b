//! `catch launch`: a stop in the first work-item of a dispatch, with the host stack that launched
//! it.
//!
//! The host has moved on by the time that a kernel starts, so its stack is noted at each call of
//! the runtime that launches one, and matched with the dispatch by the place in the queue.

use super::Hits;
use crate::location::Found;
use crate::{Engine, Inferior, InferiorId, Scope, ThreadKey};
use std::collections::{BTreeMap, VecDeque};
use wb_symbols::{Frame, Function};
use wb_target::{Machine, WavePlace, x86};

/// Makes a back end stop just one wave of each dispatch.
pub(super) const FIRST_WORK_ITEM: &str = "blockIdx.x == 0 && blockIdx.y == 0 && blockIdx.z == 0 && threadIdx.x == 0 && threadIdx.y == 0 && threadIdx.z == 0";

/// Their first argument is the kernel's host stub or handle, or else something with no name.
const LAUNCHERS: [&str; 17] = [
    "hipLaunchKernel",
    "hipLaunchKernel_spt",
    "hipLaunchByPtr",
    "hipExtLaunchKernel",
    "hipLaunchCooperativeKernel",
    "hipModuleLaunchKernel",
    "hipModuleLaunchCooperativeKernel",
    "hipExtModuleLaunchKernel",
    "_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j",
    "hipGraphLaunch",
    "cudaLaunchKernel",
    "cudaLaunchKernel_ptsz",
    "cudaLaunchKernelExC",
    "cudaLaunchCooperativeKernel",
    "cudaGraphLaunch",
    "cuLaunchKernel",
    "cuLaunchKernelEx",
];
const RUNTIMES: [&str; 3] = ["libamdhip64", "libcudart", "libcuda.so"];
const MOST_FRAMES: usize = 24;
/// More than a queue holds.
const MOST_CALLS: usize = 1 << 16;

struct LaunchCall {
    inferior: InferiorId,
    /// Without its scope and template arguments, if the call shows which kernel it is for.
    kernel: Option<String>,
    /// A graph launches many.
    is_graph: bool,
    /// How many packets each queue had been given before.
    packets: BTreeMap<u64, u64>,
    stack: String,
}

#[derive(Default)]
pub(crate) struct Launches {
    calls: VecDeque<LaunchCall>,
    /// The dispatch that each catchpoint last saw, and where that came from.
    last: BTreeMap<u32, (InferiorId, u64, String)>,
}

impl Launches {
    pub(super) fn forget(&mut self, inferior: InferiorId) {
        self.calls.retain(|call| call.inferior != inferior);
        self.last.retain(|_, (owner, ..)| *owner != inferior);
    }
}

fn bare_name(name: &str) -> String {
    let name = name.replace("__device_stub__", "");
    let components = wb_symbols::names::split_name(&name).components;
    let last = wb_symbols::names::base_name(components.last().unwrap_or(&""));
    last.rsplit(' ').next().unwrap_or_default().to_owned()
}

pub(super) fn is_runtime(library: &wb_symbols::LoadedModule) -> bool {
    RUNTIMES.iter().any(|name| library.module.name().contains(name))
}

fn is_in_runtime(frame: &Frame) -> bool {
    frame.module().is_some_and(is_runtime)
        || frame.function().is_some_and(|it| LAUNCHERS.contains(&it.linkage_name().as_str()))
}

/// The starts of the kernels that `name` means, or of all, and the runtime's ways to launch one.
pub(super) fn locate(inferior: &Inferior, name: Option<&str>) -> Vec<Found> {
    let (program, modules) = (&inferior.program, inferior.program.modules().iter());
    let functions: Vec<Function> = match name {
        Some(name) => program.find_functions(name, false),
        None => (modules.clone().filter(|loaded| loaded.module.arch().is_gpu()))
            .flat_map(|loaded| loaded.module.symbols().map(|symbol| loaded.relocate(symbol)))
            .filter_map(|symbol| {
                program.outer_function_at(Some(symbol).filter(|it| it.is_code())?.address)
            })
            .collect(),
    };
    let is_programs =
        |kernel: &Function| kernel.is_kernel() && !kernel.name().starts_with("__amd_rocclr_");
    let kernels = functions.into_iter().filter(is_programs).map(|kernel| {
        let location = kernel.breakpoint_location();
        Found {
            address: location.address,
            function: Some(kernel),
            position: location.position,
            on_gpu: true,
        }
    });
    let launchers = modules
        .filter(|loaded| Some(*loaded) == program.executable() || is_runtime(loaded))
        .flat_map(|loaded| LAUNCHERS.iter().filter_map(|name| loaded.symbol(name)))
        .filter(|symbol| symbol.kind == wb_symbols::SymbolKind::Function)
        .map(|symbol| Found {
            address: symbol.address,
            function: None,
            position: None,
            on_gpu: false,
        });
    let mut places: Vec<Found> = kernels.chain(launchers).collect();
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
        let scope = Scope::of_lane(key, 0);
        let (Ok(view), frames) =
            (self.view(scope), self.backtrace(scope).take(MOST_FRAMES).collect::<Vec<_>>())
        else {
            return;
        };
        // One launcher may call another, and only the outer call is the program's.
        if frames.iter().skip(1).any(is_in_runtime) {
            return;
        }
        let is_stub = |frame: &&Frame| frame.function().is_some_and(Function::is_kernel_stub);
        let handle = view.read_register_u64(x86::RDI).ok();
        let handle = handle.and_then(|at| {
            view.inferior.program.symbol_at(at).filter(|symbol| symbol.address == at)
        });
        let describe = |(level, frame): (usize, &Frame)| {
            let name = frame.function().map_or("??".into(), Function::name);
            match (frame.position(), frame.module()) {
                (Some(position), _) => {
                    format!("\n  #{level:<2} {name} at {}:{}", position.file.name(), position.line)
                }
                (None, Some(loaded)) => {
                    format!("\n  #{level:<2} {name} from {}", loaded.module.name())
                }
                (None, None) => format!("\n  #{level:<2} {:#x}", frame.pc()),
            }
        };
        // The compiler's own frames lie between the launcher and the line that the user wrote.
        let stub = frames.iter().rposition(|frame| is_stub(&frame));
        let callers = frames.iter().skip(1 + stub.unwrap_or(0));
        // CUDA's handle has no name, but the outermost of nvcc's frames has the kernel's.
        let stand_in = stub
            .and_then(|at| frames[at].function())
            .map(Function::name)
            .filter(|name| !name.contains("_stub_"));
        let queues = view.inferior.gpu().and_then(|gpu| gpu.queues().ok()).unwrap_or_default();
        let call = LaunchCall {
            inferior: key.inferior,
            kernel: handle.map(|symbol| symbol.name()).or(stand_in).map(|name| bare_name(&name)),
            is_graph: frames
                .first()
                .and_then(Frame::function)
                .is_some_and(|it| it.name().contains("Graph")),
            packets: queues.iter().filter_map(|queue| Some((queue.id, queue.indices?.1))).collect(),
            stack: format!(
                "Launched by thread {} from:{}",
                self.thread_id_text(key),
                callers.enumerate().map(describe).collect::<String>()
            ),
        };
        let calls = &mut self.control.launches.calls;
        if calls.len() == MOST_CALLS {
            calls.pop_front();
        }
        calls.push_back(call);
    }

    fn take_launch_stack(
        &mut self,
        id: InferiorId,
        place: WavePlace,
        kernel: &str,
    ) -> Option<String> {
        let gpu = self.inferior(id).ok()?.gpu()?;
        let dispatch =
            gpu.dispatches().ok()?.into_iter().find(|dispatch| dispatch.id == place.dispatch)?;
        let counts_packets =
            gpu.queues().ok()?.iter().any(|it| it.id == dispatch.queue && it.indices.is_some());
        let (calls, kernel) = (&mut self.control.launches.calls, bare_name(kernel));
        let fits = |call: &LaunchCall| {
            call.inferior == id
                && call.kernel.as_ref().is_none_or(|name| *name == kernel)
                && call
                    .packets
                    .get(&dispatch.queue)
                    .is_none_or(|&before| before <= dispatch.packet_id)
        };
        // A call has written its packet before the next is made, so of those made before the packet
        // it is the last.
        let index = if counts_packets {
            calls.iter().rposition(fits)
        } else {
            calls.iter().position(fits)
        }?;
        if calls[index].is_graph && counts_packets {
            return Some(calls[index].stack.clone());
        }
        calls.remove(index).map(|call| call.stack)
    }

    fn on_dispatch_started(
        &mut self,
        key: ThreadKey,
        number: u32,
        place: WavePlace,
        hits: &mut Hits,
    ) {
        let is_this = |(inferior, dispatch, _): &&(InferiorId, u64, String)| {
            (*inferior, *dispatch) == (key.inferior, place.dispatch)
        };
        if self.control.launches.last.get(&number).is_some_and(|last| is_this(&last)) {
            return;
        }
        let function = self
            .inferior(key.inferior)
            .ok()
            .and_then(|it| it.program.outer_function_at(place.kernel_entry));
        let kernel = function.as_ref().map_or("??".into(), Function::name);
        let seen =
            self.control.launches.last.values().find(is_this).map(|(.., stack)| stack.clone());
        let stack = seen.or_else(|| self.take_launch_stack(key.inferior, place, &kernel));
        let stack = stack.unwrap_or_else(|| {
            "The host's call was not seen; it may have come before the catchpoint.".into()
        });
        let sizes = |[x, y, z]: [u32; 3]| format!("({x},{y},{z})");
        let what = format!(
            "launch of {kernel}<<<{}, {}>>>",
            sizes(place.groups_in_grid()),
            sizes(place.group_size)
        );
        self.control.launches.last.insert(number, (key.inferior, place.dispatch, stack.clone()));
        hits.function = hits.function.take().or(function);
        self.hit_catchpoint(key, number, &what, Some(stack), hits);
    }
}
