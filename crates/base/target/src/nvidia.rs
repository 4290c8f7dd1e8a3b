//! The registers of NVIDIA GPUs, as one lane sees them. Ids are the DWARF numbers: a class, and a
//! number within it.

use crate::{RegisterGroup, RegisterId, RegisterInfo, RegisterKind};

pub const WARP_SIZE: u32 = 32;

/// Each lane has its own. After a fault it is the faulting instruction, where the hardware says
/// which.
pub const PC: RegisterId = RegisterId(16);
/// The active lanes.
pub const EXEC: RegisterId = RegisterId(17);

// These have no DWARF number.
/// The lanes whose threads have not ended.
pub const LIVE: RegisterId = RegisterId(0x1000);
/// Where the lane really is, which after a fault may be well past [`PC`].
pub const STOP_PC: RegisterId = RegisterId(0x1001);
/// The address of the barrier at which the warp waits for the rest of its block, or 0.
pub const BARRIER: RegisterId = RegisterId(0x1002);
/// How many of the lane's calls the driver is asked about.
pub const RETURN_ADDRESSES: u32 = 64;

/// Where a call returns to, counting from the innermost, or 0. For when the registers cannot be
/// unwound.
pub const fn return_address(depth: u32) -> RegisterId {
    RegisterId(0xff << 24 | depth)
}

/// The global address of a bank of constants, as the lane's kernel sees it.
pub const fn constant_bank(bank: u32) -> RegisterId {
    RegisterId(0xfe << 24 | bank)
}

pub const STACK_POINTER: RegisterId = general(1);

pub const fn general(n: u32) -> RegisterId {
    RegisterId(5 << 24 | n)
}

pub const fn predicate(n: u32) -> RegisterId {
    RegisterId(2 << 24 | n)
}

pub const fn uniform(n: u32) -> RegisterId {
    RegisterId(11 << 24 | n)
}

pub const fn uniform_predicate(n: u32) -> RegisterId {
    RegisterId(9 << 24 | n)
}

/// What an id names, for matching.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Register {
    General(u32),
    Predicate(u32),
    Uniform(u32),
    UniformPredicate(u32),
    ReturnAddress(u32),
    ConstantBank(u32),
    Special(RegisterId),
}

pub fn classify(id: RegisterId) -> Register {
    match (id.0 >> 24, id.0 & 0xff_ffff) {
        (5, n @ 0..255) => Register::General(n),
        (2, n @ 0..7) => Register::Predicate(n),
        (11, n @ 0..255) => Register::Uniform(n),
        (9, n @ 0..7) => Register::UniformPredicate(n),
        (0xfe, n) => Register::ConstantBank(n),
        (0xff, n) => Register::ReturnAddress(n),
        _ => Register::Special(id),
    }
}

/// The registers of a lane that was given `count` general ones, on a card with so many uniform
/// ones.
pub fn registers(count: u32, uniform_count: u32) -> Vec<RegisterInfo> {
    use RegisterGroup::{General, Scalar, System};
    use RegisterKind::{CodePointer, Signed, Unsigned};
    let mut all = Vec::new();
    let mut add = |name: &str, id, size, kind, groups| {
        all.push(RegisterInfo { id, name: name.into(), size, kind, groups })
    };
    (0..count).for_each(|n| add(&format!("R{n}"), general(n), 4, Signed, &[General]));
    (0..7).for_each(|n| add(&format!("P{n}"), predicate(n), 4, Unsigned, &[General]));
    (0..uniform_count).for_each(|n| add(&format!("UR{n}"), uniform(n), 4, Signed, &[Scalar]));
    (0..7).for_each(|n| add(&format!("UP{n}"), uniform_predicate(n), 4, Unsigned, &[Scalar]));
    add("pc", PC, 8, CodePointer, &[General]);
    add("exec", EXEC, 4, Unsigned, &[General]);
    add("live", LIVE, 4, Unsigned, &[System]);
    add("stop_pc", STOP_PC, 8, CodePointer, &[System]);
    all
}
