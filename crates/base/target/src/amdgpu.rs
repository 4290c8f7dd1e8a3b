//! The registers of AMD GPUs. Ids are the DWARF numbers for wave64, in either wave size.

use crate::{Address, FlagField, Machine, RegisterGroup, RegisterId, RegisterInfo, RegisterKind};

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
// gfx12 has these in place of `trapsts`, and of parts of `status` and `mode`.
pub const STATE_PRIV: RegisterId = RegisterId(0x1006);
pub const TRAP_CTRL: RegisterId = RegisterId(0x1007);
pub const EXCP_FLAG_PRIV: RegisterId = RegisterId(0x1008);
pub const EXCP_FLAG_USER: RegisterId = RegisterId(0x1009);

pub const STATUS_SCC: u32 = 1;
pub const STATUS_IN_BARRIER: u32 = 1 << 12;
pub const STATUS_HALT: u32 = 1 << 13;
pub const STATE_PRIV_BARRIER_COMPLETE: u32 = 1 << 2;
pub const STATE_PRIV_SCC: u32 = 1 << 9;
pub const STATE_PRIV_HALT: u32 = 1 << 14;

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

/// gfx12's `status` with SCC and the halt bit where earlier processors have them.
pub fn status_with(status: u32, state_priv: u32) -> u32 {
    let moved = |from: u32, to: u32| if state_priv & from != 0 { to } else { 0 };
    status & !(STATUS_SCC | STATUS_HALT)
        | moved(STATE_PRIV_SCC, STATUS_SCC)
        | moved(STATE_PRIV_HALT, STATUS_HALT)
}

/// Whether a stopped wave waits at a barrier. On gfx12 it then stands on its `s_barrier_wait`.
pub fn is_in_barrier(wave: &dyn Machine) -> bool {
    const S_BARRIER_WAIT: [u8; 2] = [0x94, 0xbf];
    let read = |id: RegisterId| wave.read_register_u64(id);
    let Ok(state) = read(STATE_PRIV) else {
        return read(STATUS).is_ok_and(|status| status as u32 & STATUS_IN_BARRIER != 0);
    };
    let mut code = [0; 4];
    state as u32 & STATE_PRIV_BARRIER_COMPLETE == 0
        && read(PC).and_then(|pc| wave.read_memory(Address::global(pc), &mut code)).is_ok()
        && code.ends_with(&S_BARRIER_WAIT)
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

const GFX12_STATUS_FIELDS: &[FlagField] = &[
    field("PRIV", 5, 1),
    field("TRAP_EN", 6, 1),
    field("EXECZ", 9, 1),
    field("VCCZ", 10, 1),
    field("IN_WG", 11, 1),
    field("TRAP", 14, 1),
    field("VALID", 16, 1),
    field("NO_VGPRS", 24, 1),
    field("WAVE64", 29, 1),
];

const GFX12_MODE_FIELDS: &[FlagField] =
    &[field("FP_ROUND", 0, 4), field("FP_DENORM", 4, 4), field("FP16_OVFL", 23, 1)];

const STATE_PRIV_FIELDS: &[FlagField] = &[
    field("BARRIER_COMPLETE", 2, 1),
    field("SCC", 9, 1),
    field("SYS_PRIO", 10, 2),
    field("USER_PRIO", 12, 2),
    field("HALT", 14, 1),
    field("SCRATCH_EN", 18, 1),
];

/// Of `trap_ctrl`, which enables them, and of `excp_flag_user`.
const ARITHMETIC_FIELDS: &[FlagField] = &[
    field("INVALID", 0, 1),
    field("DENORM", 1, 1),
    field("DIV0", 2, 1),
    field("OVERFLOW", 3, 1),
    field("UNDERFLOW", 4, 1),
    field("INEXACT", 5, 1),
    field("INT_DIV0", 6, 1),
];

const EXCP_FLAG_PRIV_FIELDS: &[FlagField] = &[
    field("ADDR_WATCH", 0, 4),
    field("MEMVIOL", 4, 1),
    field("SAVE_CONTEXT", 5, 1),
    field("ILLEGAL_INST", 6, 1),
    field("TRAP_AFTER_INST", 11, 1),
    field("XNACK_ERROR", 12, 1),
];

/// Those of a wave's possible registers that it `has`, under the names of its processor.
pub fn registers_among(wave_size: u32, has: impl Fn(RegisterId) -> bool) -> Vec<RegisterInfo> {
    let mut all = registers(wave_size, 106, 256, 256);
    if has(STATE_PRIV) {
        all.retain(|register| ![STATUS, MODE, FLAT_SCRATCH].contains(&register.id));
        let mut add = |name: &str, id, size, kind| {
            all.push(RegisterInfo {
                id,
                name: name.into(),
                size,
                kind,
                groups: &[RegisterGroup::System],
            })
        };
        add("status", STATUS, 4, RegisterKind::Flags(GFX12_STATUS_FIELDS));
        add("state_priv", STATE_PRIV, 4, RegisterKind::Flags(STATE_PRIV_FIELDS));
        add("mode", MODE, 4, RegisterKind::Flags(GFX12_MODE_FIELDS));
        add("trap_ctrl", TRAP_CTRL, 4, RegisterKind::Flags(ARITHMETIC_FIELDS));
        add("excp_flag_priv", EXCP_FLAG_PRIV, 4, RegisterKind::Flags(EXCP_FLAG_PRIV_FIELDS));
        add("excp_flag_user", EXCP_FLAG_USER, 4, RegisterKind::Flags(ARITHMETIC_FIELDS));
        add("scratch_base", FLAT_SCRATCH, 8, RegisterKind::Unsigned);
    }
    all.retain(|register| has(register.id));
    all
}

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
            read(header, &mut head) && memchr::memmem::find(&head, PREFIX).is_some()
        })
}
