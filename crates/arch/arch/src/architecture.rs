//! An instruction set, and how its waves behave.

use crate::amdgpu::Amdgpu;
use crate::nvidia::Nvidia;
use crate::x86::X86;
use crate::{Syntax, TileLayout, TileShape};
use std::ops::Range;
use wb_target::{
    Address, Agent, Arch, Dispatch, LaneMask, Machine, Polling, Queue, RegisterId, TargetError,
    TargetResult, Wave,
};

/// Longer than any instruction of any architecture.
pub const LONGEST_INSTRUCTION: usize = 32;

pub fn architecture(arch: Arch) -> &'static dyn Architecture {
    match arch {
        Arch::X86_64 => &X86,
        Arch::Amdgpu(_) => &Amdgpu,
        Arch::Nvidia(_) => &Nvidia,
    }
}

/// The defaults suit a host processor.
pub trait Architecture {
    /// `bytes` are those at `address`.
    fn disassemble(
        &self,
        code: &Code,
        address: u64,
        bytes: &[u8],
        disassembler: &Disassembler,
    ) -> Result<Decoded, String>;

    /// What the vendor's own debugger calls a wave and a lane.
    fn wave_nouns(&self) -> (&'static str, &'static str) {
        ("Thread", "Thread")
    }

    /// Whether each lane has its own pc and registers.
    fn lanes_have_own_pc(&self) -> bool {
        false
    }

    /// The register that says which lanes are active, where they share a pc.
    fn exec_register(&self) -> Option<RegisterId> {
        None
    }

    /// The lanes whose work-items have not ended, where they end one by one.
    fn live_lanes(&self, _wave: &dyn Machine) -> Option<LaneMask> {
        None
    }

    /// The registers that showing a wave's innermost frame reads.
    fn frame_registers(&self) -> Vec<RegisterId> {
        Vec::new()
    }

    /// A barrier that a wave at `pc` may be waiting at. It reads no register, since those cost a
    /// round trip for each wave.
    fn barrier_near(&self, _code: &Code, _pc: u64) -> Option<u64> {
        None
    }

    /// The barrier that a wave does wait at, given what [`Self::barrier_near`] found.
    fn awaited_barrier(&self, _wave: &dyn Machine, _near: Option<u64>) -> Option<u64> {
        None
    }

    /// The loop that a wave cannot leave by itself, if it is in one or on its way to one.
    fn find_spin(
        &self,
        _wave: &dyn StoppedWave,
        _cache: &mut SpinCache,
    ) -> Result<Option<Spin>, String> {
        Ok(None)
    }

    /// How the matrix instructions in `function` spread a result of this shape over the lanes.
    fn tile_layout(
        &self,
        _code: &Code,
        _function: &[Range<u64>],
        _shape: TileShape,
    ) -> Result<TileLayout, String> {
        Err("Only the matrix instructions of AMD GPUs have a known layout.".into())
    }

    /// Whether its compiler gives a loop's test one line-table row with the code before the loop,
    /// so that going round lands in the middle of a row.
    fn merges_loop_rows(&self) -> bool {
        false
    }

    /// Whether its loader places each function by itself and patches it, so that a file's segments
    /// say nothing of memory.
    fn loads_functions_apart(&self) -> bool {
        false
    }
}

/// Code, as one thread reads it.
pub struct Code<'a> {
    pub arch: Arch,
    pub machine: &'a dyn Machine,
    pub section_at: &'a dyn Fn(u64) -> Option<Range<u64>>,
}

impl Code<'_> {
    /// Enough bytes for one instruction, or as many as there are.
    pub fn bytes_at(&self, address: u64) -> TargetResult<Vec<u8>> {
        let mut bytes = vec![0; LONGEST_INSTRUCTION];
        match self.machine.read_memory(Address::global(address), &mut bytes) {
            Err(TargetError::Memory(end)) if end.offset > address => {
                bytes.truncate((end.offset - address) as usize);
                self.machine.read_memory(Address::global(address), &mut bytes)?;
            }
            result => result?,
        }
        Ok(bytes)
    }
}

/// What lasts from one instruction to the next.
#[derive(Clone, Default)]
pub struct Disassembler {
    pub syntax: Syntax,
    pub(crate) listings: std::rc::Rc<wb_sass::Listings>,
}

pub struct Decoded {
    pub length: usize,
    pub text: String,
    /// The address that the text ends with, whose name may follow it.
    pub reference: Option<u64>,
    /// The bytes are no instruction.
    pub is_illegal: bool,
}

/// A wave that is examined for a spin.
pub trait StoppedWave {
    fn lane(&self, lane: u32) -> Result<Box<dyn Machine + '_>, String>;
    /// The pc of each frame of a lane.
    fn call_stack(&self, lane: u32) -> Vec<u64>;
    fn section_at(&self, address: u64) -> Option<Range<u64>>;
    /// Runs a copy of the wave on the simulator.
    fn simulate(&self) -> Option<Spin>;
}

/// Code that has been read for the waves of one stop.
#[derive(Default)]
pub struct SpinCache(pub(crate) wb_sass::Code);

pub struct Spin {
    pub polling: Polling,
    /// The lanes that have got through the loop in which the others spin on a lock.
    pub past_lock: LaneMask,
    /// One that spins, where each lane has its own pc.
    pub lane: Option<u32>,
}

/// As `AMDGPU Wave 1:1:1:3`, and the same for its lanes.
pub fn wave_labels(wave: &Wave) -> (String, String) {
    let dispatch = wave.place.map_or("?".into(), |place| place.dispatch.to_string());
    let path = match wave.arch {
        Arch::Nvidia(_) => format!("{}:{dispatch}:{}", wave.agent, wave.id.0),
        _ => format!("{}:{}:{dispatch}:{}", wave.agent, wave.queue, wave.id.0),
    };
    let (wave_noun, lane_noun) = architecture(wave.arch).wave_nouns();
    (format!("{wave_noun} {path}"), format!("{lane_noun} {path}"))
}

pub fn agent_label(agent: &Agent) -> String {
    match agent.arch {
        Arch::Nvidia(_) => format!("CUDA Device {}", agent.gpu_id),
        _ => format!("AMDGPU Agent (GPUID {})", agent.gpu_id),
    }
}

pub fn queue_label(queue: &Queue) -> String {
    format!("AMDGPU Queue {}:{} (QID {})", queue.agent, queue.id, queue.os_id)
}

pub fn dispatch_label(dispatch: &Dispatch) -> String {
    let Dispatch { agent, queue, id, packet_id, .. } = dispatch;
    // Only NVIDIA's back end knows of no queues.
    if *queue == 0 {
        return format!("CUDA Kernel {agent}:{id} (grid {})", *packet_id as i64);
    }
    format!("AMDGPU Dispatch {agent}:{queue}:{id} (PKID {packet_id})")
}

/// Without the family, as `gfx90a`.
pub fn processor_name(arch: Arch) -> String {
    match arch {
        Arch::X86_64 => "x86-64".into(),
        Arch::Amdgpu(gfx) => format!("gfx{gfx:x}"),
        Arch::Nvidia(sm) => format!("sm_{sm}"),
    }
}
