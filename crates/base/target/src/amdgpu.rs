//! The registers of AMD GPUs. Ids are the DWARF numbers for wave64, in either wave size.

use crate::{FlagField, RegisterGroup, RegisterId, RegisterInfo, RegisterKind};

pub const PC: RegisterId = RegisterId(16);
pub const EXEC: RegisterId = RegisterId(17);
pub const VCC: RegisterId = RegisterId(768);

// These have no DWARF number.
pub const M0: RegisterId = RegisterId(0x1000);
pub const STATUS: RegisterId = RegisterId(0x1001);
pub const MODE: RegisterId = RegisterId(0x1002);
pub const TRAPSTS: RegisterId = RegisterId(0x1003);
pub const FLAT_SCRATCH: RegisterId = RegisterId(0x1004);
pub const XNACK_MASK: RegisterId = RegisterId(0x1005);

pub const fn sgpr(n: u32) -> RegisterId {
    RegisterId(if n < 64 { 32 + n } else { 1088 + n - 64 })
}

pub const fn vgpr(n: u32) -> RegisterId {
    RegisterId(2560 + n)
}

pub const fn agpr(n: u32) -> RegisterId {
    RegisterId(3072 + n)
}

/// What an id names, for matching.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Register {
    Scalar(u32),
    Vector(u32),
    Accumulation(u32),
    Special(RegisterId),
}

pub fn classify(id: RegisterId) -> Register {
    match id.0 {
        n @ 32..96 => Register::Scalar(n - 32),
        n @ 1088..1130 => Register::Scalar(n - 1088 + 64),
        n @ 2560..2816 => Register::Vector(n - 2560),
        n @ 3072..3328 => Register::Accumulation(n - 3072),
        _ => Register::Special(id),
    }
}

/// Folds DWARF's wave32 numbers onto ours.
pub fn from_dwarf(number: u32) -> RegisterId {
    match number {
        1 => EXEC,
        512 => VCC,
        n @ 1536..1792 => vgpr(n - 1536),
        n @ 2048..2304 => agpr(n - 2048),
        n => RegisterId(n),
    }
}

const fn field(name: &'static str, shift: u8, bits: u8) -> FlagField {
    FlagField { name, shift, bits }
}

const STATUS_FIELDS: &[FlagField] = &[
    field("SCC", 0, 1),
    field("SPI_PRIO", 1, 2),
    field("USER_PRIO", 3, 2),
    field("PRIV", 5, 1),
    field("TRAP_EN", 6, 1),
    field("EXECZ", 9, 1),
    field("VCCZ", 10, 1),
    field("IN_TG", 11, 1),
    field("IN_BARRIER", 12, 1),
    field("HALT", 13, 1),
    field("TRAP", 14, 1),
    field("VALID", 16, 1),
];

/// Whether a wave with this status waits at a barrier.
pub fn is_in_barrier(status: u32) -> bool {
    status & 1 << 12 != 0
}

const MODE_FIELDS: &[FlagField] = &[
    field("FP_ROUND", 0, 4),
    field("FP_DENORM", 4, 4),
    field("DX10_CLAMP", 8, 1),
    field("IEEE", 9, 1),
    field("DEBUG_EN", 11, 1),
    field("EXCP_EN.INVALID", 12, 1),
    field("EXCP_EN.DENORM", 13, 1),
    field("EXCP_EN.DIV0", 14, 1),
    field("EXCP_EN.OVERFLOW", 15, 1),
    field("EXCP_EN.UNDERFLOW", 16, 1),
    field("EXCP_EN.INEXACT", 17, 1),
    field("EXCP_EN.INT_DIV0", 18, 1),
    field("EXCP_EN.ADDR_WATCH", 19, 1),
    field("FP16_OVFL", 23, 1),
];

const TRAPSTS_FIELDS: &[FlagField] = &[
    field("EXCP.INVALID", 0, 1),
    field("EXCP.DENORM", 1, 1),
    field("EXCP.DIV0", 2, 1),
    field("EXCP.OVERFLOW", 3, 1),
    field("EXCP.UNDERFLOW", 4, 1),
    field("EXCP.INEXACT", 5, 1),
    field("EXCP.INT_DIV0", 6, 1),
    field("EXCP.ADDR_WATCH", 7, 1),
    field("EXCP.MEM_VIOL", 8, 1),
    field("SAVE_CTX", 10, 1),
    field("ILLEGAL_INST", 11, 1),
];

/// The registers of a wave that was given so many of each kind.
pub fn registers(wave_size: u32, sgprs: u32, vgprs: u32, agprs: u32) -> Vec<RegisterInfo> {
    use RegisterGroup::{General, Scalar, System, Vector};
    use RegisterKind::{CodePointer, Flags, PerLane, Signed, Unsigned};
    let mut all = Vec::new();
    let mut add = |name: &str, id, size, kind, groups| {
        all.push(RegisterInfo { id, name: name.into(), size, kind, groups })
    };
    (0..vgprs)
        .for_each(|n| add(&format!("v{n}"), vgpr(n), 4 * wave_size, PerLane, &[General, Vector]));
    (0..agprs)
        .for_each(|n| add(&format!("a{n}"), agpr(n), 4 * wave_size, PerLane, &[General, Vector]));
    (0..sgprs).for_each(|n| add(&format!("s{n}"), sgpr(n), 4, Signed, &[General, Scalar]));
    add("m0", M0, 4, Unsigned, &[General]);
    add("pc", PC, 8, CodePointer, &[General]);
    add("exec", EXEC, wave_size / 8, Unsigned, &[General]);
    add("vcc", VCC, wave_size / 8, Unsigned, &[General]);
    add("status", STATUS, 4, Flags(STATUS_FIELDS), &[System]);
    add("mode", MODE, 4, Flags(MODE_FIELDS), &[System]);
    add("trapsts", TRAPSTS, 4, Flags(TRAPSTS_FIELDS), &[System]);
    add("flat_scratch", FLAT_SCRATCH, 8, Unsigned, &[System]);
    add("xnack_mask", XNACK_MASK, wave_size / 8, Unsigned, &[System]);
    all
}

/// Whether the kernel with this descriptor is one of the runtime's own. ROCr's belong to no code
/// object: their code follows a 256-byte header. HIP's are in a small one, whose symbols lie
/// between its ELF header and its descriptors.
pub fn is_runtime_kernel(descriptor: u64, read: impl Fn(u64, &mut [u8]) -> bool) -> bool {
    const PAGE: u64 = 4096;
    const PAGES_SEARCHED: u64 = 64;
    const PREFIX: &[u8] = b"__amd_rocclr_";
    let holds = |address: u64, expected: &[u8]| {
        let mut bytes = vec![0; expected.len()];
        read(address, &mut bytes) && bytes == expected
    };
    let mut pages = (0..PAGES_SEARCHED)
        .filter_map(|back| (descriptor / PAGE).checked_sub(back))
        .map(|page| page * PAGE);
    holds(descriptor.wrapping_add(16), &256u64.to_le_bytes())
        || pages.find(|&page| holds(page, b"\x7fELF")).is_some_and(|header| {
            let mut head = vec![0; (descriptor - header) as usize];
            read(header, &mut head) && head.windows(PREFIX.len()).any(|text| text == PREFIX)
        })
}
