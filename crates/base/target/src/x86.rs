//! The registers of x86-64.

use crate::{FlagField, RegisterGroup, RegisterId, RegisterInfo, RegisterKind};

pub const RAX: RegisterId = RegisterId(0);
pub const RDX: RegisterId = RegisterId(1);
pub const RCX: RegisterId = RegisterId(2);
pub const RBX: RegisterId = RegisterId(3);
pub const RSI: RegisterId = RegisterId(4);
pub const RDI: RegisterId = RegisterId(5);
pub const RBP: RegisterId = RegisterId(6);
pub const RSP: RegisterId = RegisterId(7);
pub const R8: RegisterId = RegisterId(8);
pub const R9: RegisterId = RegisterId(9);
pub const R10: RegisterId = RegisterId(10);
pub const RIP: RegisterId = RegisterId(16);
pub const EFLAGS: RegisterId = RegisterId(49);
pub const ES: RegisterId = RegisterId(50);
pub const CS: RegisterId = RegisterId(51);
pub const SS: RegisterId = RegisterId(52);
pub const DS: RegisterId = RegisterId(53);
pub const FS: RegisterId = RegisterId(54);
pub const GS: RegisterId = RegisterId(55);
pub const FS_BASE: RegisterId = RegisterId(58);
pub const GS_BASE: RegisterId = RegisterId(59);
pub const MXCSR: RegisterId = RegisterId(64);
pub const FCTRL: RegisterId = RegisterId(65);
pub const FSTAT: RegisterId = RegisterId(66);

// These have no DWARF number.
pub const FTAG: RegisterId = RegisterId(0x1000);
pub const ORIG_RAX: RegisterId = RegisterId(0x1001);

pub const fn xmm(n: u32) -> RegisterId {
    RegisterId(17 + n)
}

pub const fn st(n: u32) -> RegisterId {
    RegisterId(33 + n)
}

pub const fn ymm(n: u32) -> RegisterId {
    RegisterId(0x1100 + n)
}

const EFLAGS_FIELDS: &[FlagField] = &[
    FlagField::bit("CF", 0),
    FlagField::bit("PF", 2),
    FlagField::bit("AF", 4),
    FlagField::bit("ZF", 6),
    FlagField::bit("SF", 7),
    FlagField::bit("TF", 8),
    FlagField::bit("IF", 9),
    FlagField::bit("DF", 10),
    FlagField::bit("OF", 11),
    FlagField::bit("NT", 14),
    FlagField::bit("RF", 16),
    FlagField::bit("VM", 17),
    FlagField::bit("AC", 18),
    FlagField::bit("ID", 21),
];

const MXCSR_FIELDS: &[FlagField] = &[
    FlagField::bit("IE", 0),
    FlagField::bit("DE", 1),
    FlagField::bit("ZE", 2),
    FlagField::bit("OE", 3),
    FlagField::bit("UE", 4),
    FlagField::bit("PE", 5),
    FlagField::bit("DAZ", 6),
    FlagField::bit("IM", 7),
    FlagField::bit("DM", 8),
    FlagField::bit("ZM", 9),
    FlagField::bit("OM", 10),
    FlagField::bit("UM", 11),
    FlagField::bit("PM", 12),
    FlagField::bit("FZ", 15),
];

/// Every register, in the order of `info all-registers`.
pub fn registers() -> Vec<RegisterInfo> {
    use RegisterGroup::{Float, General, System, Vector};
    use RegisterKind::{CodePointer, DataPointer, Extended, Flags, Packed, Signed};
    let mut all = Vec::new();
    let mut add = |name: &str, id, size, kind, groups| {
        all.push(RegisterInfo { id, name: name.into(), size, kind, groups })
    };
    for (name, id) in
        [("rax", RAX), ("rbx", RBX), ("rcx", RCX), ("rdx", RDX), ("rsi", RSI), ("rdi", RDI)]
    {
        add(name, id, 8, Signed, &[General]);
    }
    add("rbp", RBP, 8, DataPointer, &[General]);
    add("rsp", RSP, 8, DataPointer, &[General]);
    (8..16).for_each(|n| add(&format!("r{n}"), RegisterId(n), 8, Signed, &[General]));
    add("rip", RIP, 8, CodePointer, &[General]);
    add("eflags", EFLAGS, 4, Flags(EFLAGS_FIELDS), &[General]);
    for (name, id) in [("cs", CS), ("ss", SS), ("ds", DS), ("es", ES), ("fs", FS), ("gs", GS)] {
        add(name, id, 4, Signed, &[General]);
    }
    (0..8).for_each(|n| add(&format!("st{n}"), st(n), 10, Extended, &[Float]));
    for (name, id) in [("fctrl", FCTRL), ("fstat", FSTAT), ("ftag", FTAG)] {
        add(name, id, 4, Signed, &[Float]);
    }
    (0..16).for_each(|n| add(&format!("xmm{n}"), xmm(n), 16, Packed, &[Vector]));
    add("mxcsr", MXCSR, 4, Flags(MXCSR_FIELDS), &[Vector]);
    (0..16).for_each(|n| add(&format!("ymm{n}"), ymm(n), 32, Packed, &[Vector]));
    add("fs_base", FS_BASE, 8, Signed, &[General]);
    add("gs_base", GS_BASE, 8, Signed, &[General]);
    add("orig_rax", ORIG_RAX, 8, Signed, &[System]);
    all
}
