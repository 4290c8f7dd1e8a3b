//! Where a kernel was launched, from the notes that the program keeps.

use serde::{Deserialize, Serialize};
use wb_launch_notes::{Kernel, NotedCall, NotedFrame, Notes};
use wb_symbols::{Function, Program};
use wb_target::{Fault, Problem};

use crate::breakpoint::launch::is_launcher_function;
use crate::python_frames::{is_python_glue, python_position};
use crate::{CodePosition, Engine, InferiorId, Selection, ThreadKey, View};

/// A call of the host's that launched or captured a kernel.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LaunchOrigin {
    pub thread: LaunchThread,
    /// From the caller of the runtime, outwards.
    pub frames: Vec<CodePosition>,
    /// There were more frames.
    pub is_cut: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum LaunchThread {
    Known(ThreadKey),
    /// By the system's number for it. It may have ended.
    Unknown(u32),
}

/// Where a list has several, they cannot be told apart, and the latest is first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LaunchOrigins {
    pub launches: Vec<LaunchOrigin>,
    /// The launches are those of graphs.
    pub is_in_graph: bool,
    pub captures: Vec<LaunchOrigin>,
}

/// What tells a kernel's launch from others.
#[derive(Clone, Debug)]
pub struct LaunchedKernel(Kernel);

const MOST_UNWOUND: usize = 64;

struct NamedFrame {
    position: CodePosition,
    function: Option<Function>,
    is_native: bool,
}

fn native_frames(address: u64, program: &Program) -> Vec<NamedFrame> {
    let within = address.wrapping_sub(1);
    let module = program.module_at(within).map(|loaded| loaded.module.name().to_owned());
    let frame = |(function, position): (Option<Function>, _)| {
        let name = function.as_ref().map(Function::name);
        let position = CodePosition { address, function: name, position, module: module.clone() };
        NamedFrame { position, function, is_native: true }
    };
    program.calls_at(within).into_iter().map(frame).collect()
}

fn named_frames(frame: &NotedFrame, view: &View) -> Vec<NamedFrame> {
    match frame {
        NotedFrame::Native { return_address } => {
            native_frames(*return_address, &view.inferior.program)
        }
        NotedFrame::Python { function, file, line } => {
            let file = wb_sys::text::from_bytes(file);
            let position = CodePosition {
                address: 0,
                function: Some(wb_sys::text::from_bytes(function)),
                position: line.map(|line| python_position(&file, line, view)),
                module: None,
            };
            vec![NamedFrame { position, function: None, is_native: false }]
        }
    }
}

impl NamedFrame {
    fn is_in(&self, is_library: impl Fn(&str) -> bool) -> bool {
        self.position.module.as_deref().is_some_and(is_library)
    }

    fn is_named(&self, name: &str) -> bool {
        self.is_native && self.position.function.as_deref() == Some(name)
    }

    fn is_runtimes(&self) -> bool {
        self.is_in(wb_arch::is_runtime_library) || self.is_in(crate::loader::is_our_path)
    }

    /// The compiler's own frames lie between the launcher and the line that the user wrote.
    fn is_part_of_launch(&self) -> bool {
        self.function.as_ref().is_some_and(|it| it.is_kernel_stub() || is_launcher_function(it))
    }
}

/// Without the runtime's frames at one end, the C library's at the other, and Python's glue.
fn callers(mut frames: Vec<NamedFrame>, program: &Program) -> Vec<CodePosition> {
    let has_python = frames.iter().any(|frame| !frame.is_native);
    let last = match frames.iter().rposition(|frame| !frame.is_native) {
        Some(outermost) => Some(outermost),
        None => frames.iter().position(|frame| frame.is_named("main")),
    };
    frames.truncate(last.map_or(usize::MAX, |last| last + 1));
    while frames.pop_if(|it| it.is_in(crate::gpu::is_system_library)).is_some() {}
    let first = frames.iter().rposition(NamedFrame::is_part_of_launch).map_or(0, |at| at + 1);
    let is_glue = |frame: &NamedFrame| {
        let loaded = program.module_at(frame.position.address.wrapping_sub(1));
        let name = || frame.position.function.clone();
        has_python && loaded.is_some_and(|loaded| is_python_glue(program, loaded, name))
    };
    let outside = frames.into_iter().skip(first).skip_while(NamedFrame::is_runtimes);
    outside.filter(|frame| !is_glue(frame)).map(|frame| frame.position).collect()
}

fn symbol_at(program: &Program, address: u64) -> Option<Vec<u8>> {
    Some(program.symbol_at(address)?.linkage_name.into_bytes())
}

impl Engine {
    pub fn launched_kernel(&self, wave: ThreadKey) -> Option<LaunchedKernel> {
        let thread = self.thread(wave).ok()?;
        let place = thread.wave.as_ref()?.place?;
        let inferior = self.inferior(wave.inferior).ok()?;
        let gpu = inferior.gpu()?;
        let packet = || {
            let queues = gpu.queues().ok()?;
            let queues: Vec<_> = queues.into_iter().filter(|it| it.indices.is_some()).collect();
            queues.first()?;
            let dispatch = gpu.dispatches().ok()?.into_iter().find(|it| it.id == place.dispatch)?;
            Some((queues.iter().find(|it| it.id == dispatch.queue)?.address, dispatch.packet_id))
        };
        Some(LaunchedKernel(Kernel {
            symbol: symbol_at(&inferior.program, place.kernel_entry).unwrap_or_default(),
            sizes: Some((place.groups_in_grid(), place.group_size)),
            packet: packet(),
            may_have_ended: false,
            arguments: gpu.argument_bytes(thread.id, wb_launch_notes::format::ARGUMENT_BYTES),
        }))
    }

    /// For a wave. They are empty if its launch was not seen.
    pub fn launch_origins(&self, wave: ThreadKey) -> LaunchOrigins {
        if !self.thread(wave).is_ok_and(|thread| thread.is_wave()) {
            return LaunchOrigins::default();
        }
        let later = || {
            let gpu = self.inferior(wave.inferior).ok()?.gpu()?;
            gpu.later_launches(self.thread(wave).ok()?.id)
        };
        let noted = self.noted_origins(wave.inferior, || self.launched_kernel(wave), later);
        let mut origins = noted.unwrap_or_default();
        if origins.launches.is_empty() {
            origins.launches.extend(self.caught_launch_origin(wave));
        }
        origins
    }

    /// For a kernel that may have been seen elsewhere, as in a dump.
    pub fn launch_origins_in(&self, id: InferiorId, kernel: LaunchedKernel) -> LaunchOrigins {
        self.noted_origins(id, || Some(kernel), || None).unwrap_or_default()
    }

    /// For a signal that a thread has stopped with. A host thread stands in for a wave that has
    /// ended.
    pub fn launch_origins_of_signal(&self, key: ThreadKey, fault: Option<&Fault>) -> LaunchOrigins {
        if !fault.is_some_and(|fault| matches!(fault.problem, Problem::OfEndedWave { .. })) {
            return self.launch_origins(key);
        }
        let kernel = || self.kernel_of_ended_fault(key.inferior);
        self.noted_origins(key.inferior, kernel, || None).unwrap_or_default()
    }

    pub fn kernel_of_ended_fault(&self, id: InferiorId) -> Option<LaunchedKernel> {
        let pc = self.process(id).ok()?.gpu.as_ref()?.ended_fault_pc?;
        let program = &self.inferior(id).ok()?.program;
        let entry = program.outer_function_at(pc).filter(Function::is_kernel)?.entry();
        Some(LaunchedKernel(Kernel {
            symbol: symbol_at(program, entry)?,
            may_have_ended: true,
            ..Kernel::default()
        }))
    }

    fn noted_origins(
        &self,
        id: InferiorId,
        kernel: impl FnOnce() -> Option<LaunchedKernel>,
        later: impl FnOnce() -> Option<usize>,
    ) -> Option<LaunchOrigins> {
        let host = self.threads_of(id).find(|thread| !thread.is_wave())?;
        let view = self.view(Selection::of_lane(host.key, 0)).ok()?;
        let mut ours = view.inferior.process.as_ref()?.loader.named(crate::loader::OUR_PREFIX);
        let variable = ours.find_map(|library| library.symbol(wb_launch_notes::format::SYMBOL))?;
        let notes = Notes::read(&view, variable)?;
        let found = notes.origins(&kernel()?.0, later, |thread| self.may_be_launching(id, thread));
        let origins = |calls: &[NotedCall]| -> Vec<LaunchOrigin> {
            let mut all: Vec<LaunchOrigin> = Vec::new();
            for origin in calls.iter().map(|call| self.named_origin(call, &view)) {
                if !origin.frames.is_empty() && !all.iter().any(|it| it.reads_as(&origin)) {
                    all.push(origin);
                }
            }
            all
        };
        Some(LaunchOrigins {
            launches: origins(&found.launches),
            is_in_graph: found.is_in_graph,
            captures: origins(&found.captures),
        })
    }

    fn host_thread_numbered(&self, id: InferiorId, number: u32) -> Option<&crate::Thread> {
        self.threads_of(id).find(|thread| !thread.is_wave() && thread.id.0 == u64::from(number))
    }

    fn may_be_launching(&self, id: InferiorId, thread: u32) -> bool {
        self.host_thread_numbered(id, thread).is_none_or(|thread| {
            let frames = self.backtrace(Selection::of_lane(thread.key, 0)).take(MOST_UNWOUND);
            let mut functions = frames.filter_map(|frame| frame.function().cloned());
            thread.is_running() || functions.any(|function| is_launcher_function(&function))
        })
    }

    fn named_origin(&self, call: &NotedCall, view: &View) -> LaunchOrigin {
        let thread = self.host_thread_numbered(view.inferior.id, call.thread);
        let frames = call.stack.frames.iter().flat_map(|frame| named_frames(frame, view));
        LaunchOrigin {
            thread: thread
                .map_or(LaunchThread::Unknown(call.thread), |it| LaunchThread::Known(it.key)),
            frames: callers(frames.collect(), &view.inferior.program),
            is_cut: call.stack.is_cut,
        }
    }
}

impl LaunchOrigin {
    /// Calls from one line may come by different ways through the runtime or the interpreter.
    pub(crate) fn reads_as(&self, other: &Self) -> bool {
        let place = |frame: &CodePosition| (frame.function.clone(), frame.position.clone());
        self.thread == other.thread
            && self.frames.iter().map(place).eq(other.frames.iter().map(place))
    }
}
