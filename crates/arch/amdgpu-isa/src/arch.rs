//! The processors we know, and what sets them apart.

use std::fmt;

/// A family of processors that share their instruction formats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Generation {
    Gfx9,
    Gfx10,
    Gfx11,
    Gfx12,
}

/// An instruction set. Near relatives, such as gfx1031 or gfx1102, go by the member listed here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Arch {
    Gfx900,
    Gfx906,
    Gfx908,
    Gfx90a,
    Gfx942,
    Gfx950,
    Gfx1010,
    Gfx1030,
    Gfx1100,
    Gfx1150,
    Gfx1201,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WaveSize {
    Wave32,
    Wave64,
}

impl WaveSize {
    pub fn lanes(self) -> usize {
        match self {
            WaveSize::Wave32 => 32,
            WaveSize::Wave64 => 64,
        }
    }

    /// The lane mask with every lane set.
    pub fn all_lanes(self) -> u64 {
        u64::MAX >> (64 - self.lanes())
    }
}

/// Each processor's name, its number in an ELF header's `e_flags`, and its instruction set.
const PROCESSORS: &[(&str, u32, Arch)] = &[
    ("gfx900", 0x2c, Arch::Gfx900),
    ("gfx902", 0x2d, Arch::Gfx900),
    ("gfx909", 0x31, Arch::Gfx900),
    ("gfx90c", 0x32, Arch::Gfx900),
    ("gfx906", 0x2f, Arch::Gfx906),
    ("gfx908", 0x30, Arch::Gfx908),
    ("gfx90a", 0x3f, Arch::Gfx90a),
    ("gfx940", 0x40, Arch::Gfx942),
    ("gfx941", 0x4b, Arch::Gfx942),
    ("gfx942", 0x4c, Arch::Gfx942),
    ("gfx9-4-generic", 0x5f, Arch::Gfx942),
    ("gfx950", 0x4f, Arch::Gfx950),
    ("gfx9-generic", 0x51, Arch::Gfx900),
    ("gfx1010", 0x33, Arch::Gfx1010),
    ("gfx1011", 0x34, Arch::Gfx1010),
    ("gfx1012", 0x35, Arch::Gfx1010),
    ("gfx1013", 0x42, Arch::Gfx1010),
    ("gfx10-1-generic", 0x52, Arch::Gfx1010),
    ("gfx1030", 0x36, Arch::Gfx1030),
    ("gfx1031", 0x37, Arch::Gfx1030),
    ("gfx1032", 0x38, Arch::Gfx1030),
    ("gfx1033", 0x39, Arch::Gfx1030),
    ("gfx1034", 0x3e, Arch::Gfx1030),
    ("gfx1035", 0x3d, Arch::Gfx1030),
    ("gfx1036", 0x45, Arch::Gfx1030),
    ("gfx10-3-generic", 0x53, Arch::Gfx1030),
    ("gfx1100", 0x41, Arch::Gfx1100),
    ("gfx1101", 0x46, Arch::Gfx1100),
    ("gfx1102", 0x47, Arch::Gfx1100),
    ("gfx1103", 0x44, Arch::Gfx1100),
    ("gfx11-generic", 0x54, Arch::Gfx1100),
    ("gfx1150", 0x43, Arch::Gfx1150),
    ("gfx1151", 0x4a, Arch::Gfx1150),
    ("gfx1152", 0x55, Arch::Gfx1150),
    ("gfx1153", 0x58, Arch::Gfx1150),
    ("gfx1200", 0x48, Arch::Gfx1201),
    ("gfx1201", 0x4e, Arch::Gfx1201),
    ("gfx12-generic", 0x59, Arch::Gfx1201),
];

impl Arch {
    pub const ALL: [Arch; 11] = [
        Arch::Gfx900,
        Arch::Gfx906,
        Arch::Gfx908,
        Arch::Gfx90a,
        Arch::Gfx942,
        Arch::Gfx950,
        Arch::Gfx1010,
        Arch::Gfx1030,
        Arch::Gfx1100,
        Arch::Gfx1150,
        Arch::Gfx1201,
    ];

    /// The instruction set of a processor, such as `gfx1031`. Target features (`gfx90a:xnack-`) are
    /// ignored.
    pub fn from_name(name: &str) -> Option<Arch> {
        let processor = name.split(':').next()?;
        PROCESSORS.iter().find(|entry| entry.0 == processor).map(|entry| entry.2)
    }

    /// The instruction set of a code object, from its ELF header's `e_flags`.
    pub fn from_elf_flags(flags: u32) -> Option<Arch> {
        Self::from_name(Self::processor_of_elf_flags(flags)?)
    }

    /// The exact processor that a code object was built for.
    pub fn processor_of_elf_flags(flags: u32) -> Option<&'static str> {
        PROCESSORS.iter().find(|entry| entry.1 == flags & 0xff).map(|entry| entry.0)
    }

    pub fn name(self) -> &'static str {
        match self {
            Arch::Gfx900 => "gfx900",
            Arch::Gfx906 => "gfx906",
            Arch::Gfx908 => "gfx908",
            Arch::Gfx90a => "gfx90a",
            Arch::Gfx942 => "gfx942",
            Arch::Gfx950 => "gfx950",
            Arch::Gfx1010 => "gfx1010",
            Arch::Gfx1030 => "gfx1030",
            Arch::Gfx1100 => "gfx1100",
            Arch::Gfx1150 => "gfx1150",
            Arch::Gfx1201 => "gfx1201",
        }
    }

    pub fn generation(self) -> Generation {
        match self {
            Arch::Gfx900
            | Arch::Gfx906
            | Arch::Gfx908
            | Arch::Gfx90a
            | Arch::Gfx942
            | Arch::Gfx950 => Generation::Gfx9,
            Arch::Gfx1010 | Arch::Gfx1030 => Generation::Gfx10,
            Arch::Gfx1100 | Arch::Gfx1150 => Generation::Gfx11,
            Arch::Gfx1201 => Generation::Gfx12,
        }
    }

    /// The wave size that compilers choose unless told otherwise.
    pub fn default_wave_size(self) -> WaveSize {
        if self.generation() == Generation::Gfx9 { WaveSize::Wave64 } else { WaveSize::Wave32 }
    }

    pub fn has_accumulation_registers(self) -> bool {
        self == Arch::Gfx908 || self.has_unified_registers()
    }

    /// Whether accumulation registers share one file with the vector registers, and memory
    /// instructions reach them.
    pub fn has_unified_registers(self) -> bool {
        matches!(self, Arch::Gfx90a | Arch::Gfx942 | Arch::Gfx950)
    }

    /// Whether its registers can have ECC. They do unless it has been switched off.
    pub fn supports_ecc(self) -> bool {
        self == Arch::Gfx906 || self.has_accumulation_registers()
    }

    /// Whether matrix and dot products take 16-bit denormals for zero, whatever the mode says.
    pub fn flushes_narrow_products(self) -> bool {
        self == Arch::Gfx90a
    }

    /// Whether an atomic addition of singles in global memory takes denormals for zero, whatever
    /// the mode.
    pub fn flushes_atomic_sums(self) -> bool {
        matches!(self, Arch::Gfx908 | Arch::Gfx90a)
    }

    pub fn is_gfx94x(self) -> bool {
        matches!(self, Arch::Gfx942 | Arch::Gfx950)
    }

    /// Whether the stack is reached by `scratch_*` instructions, so that s32 and s33 count bytes of
    /// a lane.
    pub fn has_architected_scratch(self) -> bool {
        self.is_gfx94x() || self.generation() >= Generation::Gfx11
    }

    /// Whether the three work-item ids arrive packed in v0.
    pub fn has_packed_work_item_ids(self) -> bool {
        self.has_unified_registers() || self.generation() >= Generation::Gfx11
    }

    /// How many general scalar registers a wave can name.
    pub fn sgpr_count(self) -> usize {
        if self.generation() == Generation::Gfx9 { 102 } else { 106 }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
