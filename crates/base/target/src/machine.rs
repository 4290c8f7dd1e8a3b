//! What one thread, or one lane of a wave, can see.

use crate::{Address, Apertures, TargetResult};
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Arch {
    X86_64,
    /// The digits of the name, read as hexadecimal: gfx90a is 0x90a, gfx1030 is 0x1030.
    Amdgpu(u16),
    /// The compute capability: sm_90 is 90.
    Nvidia(u16),
}

impl Arch {
    pub fn is_gpu(self) -> bool {
        self != Self::X86_64
    }

    pub fn pc_register(self) -> RegisterId {
        // Both x86-64 and AMDGPU number it 16, and the NVIDIA back end follows them.
        RegisterId(16)
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::X86_64 => f.write_str("i386:x86-64"),
            Self::Amdgpu(gfx) => write!(f, "amdgcn:gfx{gfx:x}"),
            Self::Nvidia(sm) => write!(f, "nvptx:sm_{sm}"),
        }
    }
}

/// A register's DWARF number where it has one; see [`crate::x86`] and [`crate::amdgpu`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RegisterId(pub u32);

/// A named run of bits in a flags register. A single bit is shown by its name when set, a wider
/// field as `NAME=N`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FlagField {
    pub name: &'static str,
    pub shift: u8,
    pub bits: u8,
}

impl FlagField {
    pub const fn bit(name: &'static str, shift: u8) -> Self {
        Self { name, shift, bits: 1 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegisterKind {
    Signed,
    Unsigned,
    CodePointer,
    DataPointer,
    Flags(&'static [FlagField]),
    /// An 80-bit x87 number.
    Extended,
    /// An SSE or AVX register, seen as a union of arrays.
    Packed,
    /// One signed 32-bit value for each lane, lane 0 first.
    PerLane,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegisterGroup {
    General,
    Float,
    Vector,
    Scalar,
    System,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RegisterInfo {
    pub id: RegisterId,
    pub name: String,
    /// In bytes; for [`RegisterKind::PerLane`], of all lanes together.
    pub size: u32,
    pub kind: RegisterKind,
    pub groups: &'static [RegisterGroup],
}

/// The values behind `threadIdx`, `blockIdx`, `blockDim` and `gridDim`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkItem {
    pub thread_index: [u32; 3],
    pub block_index: [u32; 3],
    pub block_size: [u32; 3],
    /// In work-groups.
    pub grid_size: [u32; 3],
}

/// The memory and registers of a stopped host thread, or of one lane of a stopped wave.
/// With no process it serves memory from the program's file and has no registers.
pub trait Machine {
    fn arch(&self) -> Arch;
    fn read_memory(&self, address: Address, buffer: &mut [u8]) -> TargetResult<()>;
    fn write_memory(&self, address: Address, bytes: &[u8]) -> TargetResult<()>;
    /// The whole register, little-endian: a vector register comes with all its lanes.
    fn read_register(&self, register: RegisterId) -> TargetResult<Vec<u8>>;
    fn write_register(&self, register: RegisterId, bytes: &[u8]) -> TargetResult<()>;
    /// The registers that this thread has, in the order they are listed.
    fn registers(&self) -> Vec<RegisterInfo>;

    fn lane(&self) -> u32 {
        0
    }

    /// Lanes in a full wave; 1 on the host.
    fn wave_size(&self) -> u32 {
        1
    }

    fn apertures(&self) -> Option<Apertures> {
        None
    }

    fn work_item(&self) -> Option<WorkItem> {
        None
    }

    /// The first instruction of the kernel that this wave runs.
    fn kernel_entry(&self) -> Option<u64> {
        None
    }

    /// The global address of the arguments that were passed to that kernel, on an AMD GPU.
    fn kernel_arguments(&self) -> Option<u64> {
        None
    }

    /// The low 64 bits of a register.
    fn read_register_u64(&self, register: RegisterId) -> TargetResult<u64> {
        self.read_register(register).map(|bytes| little_endian(&bytes))
    }

    fn read_u64(&self, address: Address) -> TargetResult<u64> {
        let mut bytes = [0; 8];
        self.read_memory(address, &mut bytes)?;
        Ok(u64::from_le_bytes(bytes))
    }
}

/// The number in the first eight bytes, or in all of them if there are fewer.
pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().take(8).rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}
