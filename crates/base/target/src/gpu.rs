//! The GPU seam. It works on sets, because a card holds thousands of waves and each round trip
//! costs.

use crate::{
    Apertures, Arch, LaneMask, Machine, RegisterId, Stop, Target, TargetResult, ThreadId, WatchId,
    WorkItem,
};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::fd::BorrowedFd;
use std::path::Path;

/// One kind of GPU, for the life of the debugger.
pub trait GpuBackend {
    /// Adjusts the environment of a program that is about to be started.
    fn prepare_launch(
        &mut self,
        program: &Path,
        environment: &mut BTreeMap<OsString, OsString>,
    ) -> TargetResult<()>;

    /// Called, with a host thread stopped, whenever the libraries of a process that has no [`Gpu`]
    /// have changed (before their initialisers run), and after an attach or a fork. Must be cheap
    /// while the runtime is absent. An error is shown once, as a warning, and host debugging goes
    /// on.
    fn probe(&mut self, host: &mut dyn HostAccess) -> TargetResult<Option<Box<dyn Gpu>>>;

    /// Where the GPUs of only one process can be debugged at a time, chooses that process. Gives
    /// the one that must be let go first.
    fn reserve_for(&mut self, _pid: u32) -> Option<u32> {
        None
    }

    /// Opens a file of the kind that [`Gpu::write_dump`] and the GPU's driver write. `None` for any
    /// other kind. A fault comes as an event, after [`Gpu::pause`], and so does a warning if the
    /// file is of another process than the host's `core`.
    fn open_dump(
        &self,
        _path: &Path,
        _core: Option<&dyn crate::Host>,
    ) -> Option<TargetResult<Box<dyn Gpu>>> {
        None
    }
}

/// What a GPU back end may ask of the process's host side.
pub trait HostAccess {
    fn pid(&self) -> u32;
    /// Whether a loaded library's file name starts with `prefix`.
    fn has_library(&self, prefix: &str) -> bool;
    /// Whether the program or a loaded library has an ELF section of this name.
    fn has_section(&self, name: &str) -> bool;
    /// The address of an ELF symbol in a loaded library whose file name starts with `library` (""
    /// for any).
    fn symbol(&self, library: &str, name: &str) -> Option<u64>;
    fn read(&self, address: u64, buffer: &mut [u8]) -> TargetResult<()>;
    fn write(&self, address: u64, bytes: &[u8]) -> TargetResult<()>;
    /// The host thread that is stopped for this call, if there is one.
    fn stopped_thread(&self) -> Option<Box<dyn Machine + '_>>;
    /// [`crate::Host::has_shadow_stack`], for that thread.
    fn has_shadow_stack(&self) -> bool;
    /// Plants a breakpoint that the user never sees; hits go to [`Gpu::host_breakpoint_hit`].
    fn add_breakpoint(&mut self, address: u64) -> TargetResult<()>;
    fn remove_breakpoint(&mut self, address: u64) -> TargetResult<()>;
}

/// The GPU side of one process. Dropping it, at exec or exit, releases whatever it holds.
///
/// A wave is running, *stopped* (it reported a [`Stop`] and waits for [`Target::resume`]) or
/// *paused* with the whole device. Stopped and paused waves can be read and written.
pub trait Gpu: Target {
    fn capabilities(&self) -> Capabilities;
    /// The library or driver in use.
    fn version(&self) -> String;

    /// Readable when [`Gpu::take_events`] may have something. `None` while there is nothing to wait
    /// for.
    fn notifier(&self) -> Option<BorrowedFd<'_>>;
    /// Never blocks. The engine also calls it after `probe`, `host_breakpoint_hit` and `pause`.
    fn take_events(&mut self, host: &mut dyn HostAccess) -> TargetResult<Vec<GpuEvent>>;
    /// The engine has acted on the events so far: breakpoints are in the new code objects.
    fn acknowledge_events(&mut self) -> TargetResult<()> {
        Ok(())
    }
    /// The host thread stays stopped until the events that this causes have been acknowledged.
    fn host_breakpoint_hit(&mut self, address: u64, host: &mut dyn HostAccess) -> TargetResult<()>;

    /// Asked before a host thread's `SIGSEGV`, with its address, or its `SIGTRAP` is acted on.
    fn examine_host_signal(&self, _thread: ThreadId, _address: Option<u64>) -> crate::HostSignal {
        crate::HostSignal::Foreign
    }

    /// Returns once no wave runs and none can start. Stops that came first are then ready in
    /// `take_events`; the other waves report nothing, and a step in progress is forgotten. While
    /// the device is paused, [`Target::resume`] lets exactly the named waves run (scheduler
    /// locking), until the next `pause`.
    fn pause(&mut self) -> TargetResult<()>;
    /// Lets paused waves run, and new ones start. Stopped waves stay stopped.
    fn unpause(&mut self) -> TargetResult<()>;
    /// Both, for a back end on which the resumed waves should have no head start.
    fn resume_and_unpause(&mut self, waves: &[crate::Resume]) -> TargetResult<()> {
        self.resume(waves).and_then(|()| self.unpause())
    }

    fn code_objects(&self, host: &dyn HostAccess) -> TargetResult<Vec<CodeObject>>;
    fn agents(&self) -> TargetResult<Vec<Agent>>;
    fn queues(&self) -> TargetResult<Vec<Queue>>;
    /// Dispatches that have resident waves.
    fn dispatches(&self) -> TargetResult<Vec<Dispatch>>;
    /// All resident waves in dispatch order, less those of the runtime's own kernels.
    fn waves(&self) -> TargetResult<Vec<Wave>>;

    /// The numbers of a dispatch's work-groups that are yet to start, in order, if the device can
    /// tell.
    fn unstarted_groups(&self, _dispatch: u64) -> Option<Vec<std::ops::Range<u64>>> {
        None
    }

    /// The start of a wave's `private_wave` space, after which all is zero, and the space's size,
    /// if the device can tell.
    fn touched_scratch(&self, _wave: ThreadId) -> Option<(Vec<u8>, u64)> {
        None
    }

    /// A hint that these registers, and the top of each stack, are about to be read.
    fn prefetch(&self, _waves: &[ThreadId], _registers: &[RegisterId]) {}

    fn recorder(&mut self) -> Option<&mut dyn crate::Recorder> {
        None
    }
    fn caller(&mut self) -> Option<&mut dyn crate::Caller> {
        None
    }

    fn set_precise_memory(&mut self, on: bool) -> TargetResult<()>;
    fn set_precise_alu_exceptions(&mut self, on: bool) -> TargetResult<()>;

    /// Whether a global address is one that only the device can read. The host may seem to read it
    /// too, as zeros.
    fn is_device_memory(&self, _address: u64) -> bool {
        false
    }

    /// Whether the host's threads, other than the runtime's own, are to stay stopped for now, though
    /// they are meant to run. The notifier is ready when that ends.
    fn holds_host(&self) -> bool {
        false
    }

    /// The first bytes of the arguments that a wave's kernel was given, on a device whose dispatches
    /// have no place in a queue to be known by.
    fn argument_bytes(&self, _wave: ThreadId, _most: usize) -> Vec<u8> {
        Vec::new()
    }

    /// On such a device, how often a wave's kernel has been launched since with the same sizes.
    fn later_launches(&self, _wave: ThreadId) -> Option<usize> {
        None
    }

    /// The core that a wave is on, and its slot there, if the device tells.
    fn hardware_slot(&self, _wave: ThreadId) -> Option<(u32, u32)> {
        None
    }

    /// Saves the paused devices in a file of their driver's own format. `None` if their state
    /// belongs in the host's core file.
    fn write_dump(&self, _path: &Path) -> Option<TargetResult<()>> {
        None
    }

    /// What the program must do next for an attach to be complete or, with `leaving`, before
    /// [`Gpu::detach`].
    fn next_driver_call(
        &mut self,
        _leaving: bool,
        _host: &mut dyn HostAccess,
    ) -> TargetResult<Option<DriverCall>> {
        Ok(None)
    }

    /// Why the process must not go on without the debugger.
    fn obstacle_to_detach(&self) -> Option<&'static str> {
        None
    }

    /// Removes every breakpoint and watchpoint, lets all waves go, and leaves the process able to
    /// use its GPU.
    fn detach(&mut self, host: &mut dyn HostAccess) -> TargetResult<()>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DriverCall {
    /// Call this function, which takes nothing, while the other threads run.
    Call(u64),
    /// Run for this long.
    Run(std::time::Duration),
}

/// All that a back end can or cannot do. The engine refuses the rest by name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Capabilities {
    /// One wave can be stopped while others run, which non-stop mode needs.
    pub stops_single_waves: bool,
    /// Faults and watchpoints stop at the very instruction, whatever `precise-memory` says.
    pub always_exact: bool,
    pub watchpoints: Watchpoints,
    /// An interrupt or an attach selects a running wave, rather than a host thread.
    pub is_selected_by_interrupts: bool,
    /// It serves [`crate::Trigger::checks_accesses_until`].
    pub checks_accesses: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Watchpoints {
    /// With the sentence that tells the user so.
    None(&'static str),
    #[default]
    Writes,
    All,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum GpuEvent {
    /// The runtime has started; agents can be listed, and watchpoints and settings applied.
    RuntimeStarted,
    RuntimeEnded,
    CodeObjectsChanged,
    WaveStopped(Box<Wave>, Stop),
    /// A wave that was followed, or asked to stop, has ended.
    WaveExited(ThreadId),
    /// A followed wave waits at a barrier for waves that are stopped or paused. It is still
    /// running.
    WaveBlocked(ThreadId),
    /// A copy or fill by the runtime touched watched memory. Its queue is held until the events are
    /// acknowledged.
    WatchedByCopy(Vec<WatchId>),
    /// A line for the user, such as the notice that the simulator has started.
    Notice(String),
    Warning(String),
    /// The kinds of memory that a dump was written without.
    MemoryOmitted(Vec<String>),
    /// A wave faulted at this pc, if that is known, and had ended when the device noticed.
    FaultOfEndedWave {
        signal: crate::Signal,
        pc: Option<u64>,
        description: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CodeObject {
    /// `file:///PATH#offset=N&size=N` or `memory://PID#offset=0xN&size=N`.
    pub uri: String,
    pub load_bias: u64,
    pub source: CodeSource,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CodeSource {
    /// With no size, to the end of the file.
    File {
        path: std::path::PathBuf,
        offset: u64,
        size: Option<u64>,
    },
    HostMemory {
        address: u64,
        size: u64,
    },
    Bytes(Vec<u8>),
    /// Bytes that the back end keeps too.
    #[serde(skip)]
    Shared(std::sync::Arc<[u8]>),
}

impl CodeSource {
    /// Reads the name that AMD's runtime gives a code object.
    pub fn from_uri(uri: &str) -> Option<Self> {
        let (place, fields) = uri.split_once(['#', '?']).unwrap_or((uri, ""));
        let field = |name: &str| {
            let text =
                fields.split('&').find_map(|field| field.strip_prefix(name)?.strip_prefix('='))?;
            text.strip_prefix("0x")
                .map_or_else(|| text.parse().ok(), |digits| u64::from_str_radix(digits, 16).ok())
        };
        if place.starts_with("memory://") {
            return Some(Self::HostMemory { address: field("offset")?, size: field("size")? });
        }
        let mut pieces = place.strip_prefix("file://")?.split('%');
        let mut path = pieces.next()?.as_bytes().to_vec();
        for piece in pieces {
            let (digits, rest) = piece.split_at_checked(2)?;
            path.push(u8::from_str_radix(digits, 16).ok()?);
            path.extend(rest.bytes());
        }
        let path = <OsString as std::os::unix::ffi::OsStringExt>::from_vec(path).into();
        Some(Self::File { path, offset: field("offset").unwrap_or(0), size: field("size") })
    }
}

/// Agent, queue, dispatch and wave ids count from 1, across all processes of one back end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Agent {
    pub id: u64,
    pub gpu_id: u64,
    pub arch: Arch,
    pub name: String,
    pub debuggable: bool,
    pub cores: u32,
    pub waves_per_core: u32,
    /// The PCI address, as `0000:4a:00.0`.
    pub location: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Queue {
    pub id: u64,
    pub agent: u64,
    pub os_id: u64,
    /// `HSA`, `PM4`, `DMA`, `XGMI` or `Unknown`.
    pub kind: String,
    /// The read and write packet indices.
    pub indices: Option<(u64, u64)>,
    pub size: u64,
    pub address: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dispatch {
    pub id: u64,
    pub agent: u64,
    pub queue: u64,
    pub packet_id: u64,
    pub dimensions: u8,
    /// In work-items.
    pub grid_size: [u32; 3],
    pub group_size: [u32; 3],
    pub barrier: bool,
    /// Fence scopes: 0 none, 1 agent, 2 system.
    pub acquire_scope: u8,
    pub release_scope: u8,
    pub local_size: u32,
    pub private_size: u32,
    pub kernel_descriptor: u64,
    pub kernel_arguments: u64,
    pub completion_signal: u64,
    pub kernel_entry: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wave {
    pub id: ThreadId,
    pub arch: Arch,
    pub agent: u64,
    pub queue: u64,
    /// Lanes in a full wave.
    pub size: u32,
    pub apertures: Apertures,
    /// Unknown for a wave that a card launched before the debugger attached.
    pub place: Option<WavePlace>,
    /// The pc and exec mask, unless it is running.
    pub position: Option<(u64, LaneMask)>,
}

/// A wave's loop that changes no memory which others can see.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Polling {
    /// The global and local memory that it reads, with the sizes.
    pub reads: Vec<(crate::Address, usize)>,
    /// Each time round is the same, so only a change of that memory can end it.
    pub repeats_exactly: bool,
    /// The wave is in the loop already, not just on its way there.
    pub has_begun: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WavePlace {
    pub dispatch: u64,
    pub kernel_entry: u64,
    /// As in [`Dispatch`]; 0 if the device does not say.
    #[serde(default)]
    pub kernel_arguments: u64,
    /// In work-items.
    pub grid_size: [u32; 3],
    pub group_size: [u32; 3],
    pub group: [u32; 3],
    pub index_in_group: u32,
}

impl WavePlace {
    /// The size of this wave's group, which is smaller at the grid's edge.
    fn clipped_group_size(&self) -> [u32; 3] {
        [0, 1, 2].map(|axis| {
            let before = self.group[axis].saturating_mul(self.group_size[axis]);
            self.group_size[axis].min(self.grid_size[axis].saturating_sub(before)).max(1)
        })
    }

    pub fn groups_in_grid(&self) -> [u32; 3] {
        [0, 1, 2].map(|axis| self.grid_size[axis].div_ceil(self.group_size[axis].max(1)))
    }

    /// How many lanes have a work-item.
    pub fn used_lanes(&self, wave_size: u32) -> u32 {
        let items: u32 = self.clipped_group_size().iter().product();
        items.saturating_sub(self.index_in_group * wave_size).min(wave_size)
    }

    pub fn work_item(&self, wave_size: u32, lane: u32) -> WorkItem {
        let [width, height, _] = self.clipped_group_size();
        let flat = self.index_in_group * wave_size + lane;
        WorkItem {
            thread_index: [flat % width, flat / width % height, flat / width / height],
            block_index: self.group,
            block_size: self.group_size,
            grid_size: self.groups_in_grid(),
        }
    }

    /// This wave's rank in its dispatch, and the number of ranks. Both are the same on every run.
    pub fn rank(&self, wave_size: u32) -> (u64, u64) {
        let per_group = u64::from(self.group_size.iter().product::<u32>().div_ceil(wave_size));
        let [across, down, deep] = self.groups_in_grid().map(u64::from);
        let [x, y, z] = self.group.map(u64::from);
        let group = (z * down + y) * across + x;
        (
            group * per_group + u64::from(self.index_in_group),
            (across * down).saturating_mul(deep * per_group),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_objects_uri_says_where_its_bytes_are() {
        let file = CodeSource::File { path: "/my app/é".into(), offset: 8192, size: Some(63) };
        assert_eq!(CodeSource::from_uri("file:///my%20app/%C3%A9#offset=8192&size=63"), Some(file));
        let memory = CodeSource::HostMemory { address: 0x7f00, size: 9 };
        assert_eq!(CodeSource::from_uri("memory://12#offset=0x7f00&size=9"), Some(memory));
    }

    #[test]
    fn a_group_at_the_edge_of_the_grid_is_clipped() {
        let place = WavePlace {
            dispatch: 1,
            kernel_entry: 0,
            kernel_arguments: 0,
            grid_size: [21, 16, 1],
            group_size: [16, 16, 1],
            group: [1, 0, 0],
            index_in_group: 1,
        };
        assert_eq!(place.used_lanes(64), 16);
        assert_eq!(place.work_item(64, 3).thread_index, [2, 13, 0]);
        assert_eq!(place.rank(64), (5, 8));
    }
}
