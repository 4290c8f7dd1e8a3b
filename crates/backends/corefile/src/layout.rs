//! The numbers of Linux's core format for x86-64.

pub const NT_PRSTATUS: u32 = 1;
pub const NT_FPREGSET: u32 = 2;
pub const NT_PRPSINFO: u32 = 3;
pub const NT_AUXV: u32 = 6;
pub const NT_X86_XSTATE: u32 = 0x202;
pub const NT_SIGINFO: u32 = 0x5349_4749;
pub const NT_FILE: u32 = 0x4649_4c45;

/// Our note. Its type is the version of its contents.
pub const GPU_NOTE_OWNER: &str = "WAVEBREAK";
pub const GPU_NOTE_VERSION: u32 = 1;
/// Of the note that has a [`crate::LaneInDump`].
pub const LANE_NOTE_OWNER: &str = "WAVEBREAK-LANE";
pub const LANE_NOTE_VERSION: u32 = 0x4c01;

pub const PRSTATUS_SIZE: usize = 336;
pub const PRSTATUS_SIGNAL: usize = 12;
pub const PRSTATUS_TID: usize = 32;
pub const PRSTATUS_REGISTERS: std::ops::Range<usize> = 112..328;

pub const PRPSINFO_SIZE: usize = 136;
pub const PRPSINFO_PID: usize = 24;
pub const PRPSINFO_NAME: std::ops::Range<usize> = 40..56;
pub const PRPSINFO_ARGUMENTS: std::ops::Range<usize> = 56..136;

pub const FXSAVE_SIZE: usize = 512;
pub const PAGE: u64 = 4096;
