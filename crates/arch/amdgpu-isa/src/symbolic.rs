//! Names for the immediates that LLVM prints symbolically.

use crate::{Arch, ControlFlow, Encoding, Generation, Instruction};

fn field(bits: u32, low: u32, width: u32) -> u32 {
    bits >> low & ((1 << width) - 1)
}

pub fn small_number(bits: u32) -> String {
    if bits <= 64 { bits.to_string() } else { format!("{bits:#x}") }
}

pub fn immediate(instruction: &Instruction, bits: u32) -> String {
    let arch = instruction.arch;
    let is_branch = matches!(
        instruction.control_flow(0),
        ControlFlow::Jump { .. }
            | ControlFlow::ConditionalJump { .. }
            | ControlFlow::Call { .. }
            | ControlFlow::End
    );
    match instruction.name {
        _ if is_branch => bits.to_string(),
        "s_waitcnt" => wait_counts(arch, bits),
        "s_version" => version(bits),
        "s_delay_alu" => delay(bits),
        "s_waitcnt_depctr" | "s_wait_alu" => dependency_counters(arch, bits),
        "s_getreg_b32" | "s_setreg_b32" | "s_setreg_imm32_b32" => hardware_register(arch, bits),
        "s_set_gpr_idx_on" | "s_set_gpr_idx_mode" if bits < 16 => {
            let parts = ["SRC0", "SRC1", "SRC2", "DST"]
                .into_iter()
                .enumerate()
                .filter(|part| bits >> part.0 & 1 != 0);
            format!("gpr_idx({})", parts.map(|part| part.1).collect::<Vec<_>>().join(","))
        }
        name if name.starts_with("s_sendmsg") => message(arch, bits),
        "s_clause"
        | "s_inst_prefetch"
        | "s_set_inst_prefetch_distance"
        | "s_round_mode"
        | "s_ttracedata_imm" => {
            format!("{bits:#x}")
        }
        name if instruction.encoding == Encoding::Sopk
            || name.starts_with("s_wait_") && name.ends_with("cnt") =>
        {
            format!("{bits:#x}")
        }
        _ => small_number(bits),
    }
}

/// Lists the counters, given as name, value and largest value, that wait for something; or all if
/// none does.
fn counters(all: &[(&str, u32, u32)]) -> String {
    let none_waits = all.iter().all(|counter| counter.1 == counter.2);
    let shown = all.iter().filter(|counter| none_waits || counter.1 != counter.2);
    shown.map(|(name, value, _)| format!("{name}({value})")).collect::<Vec<_>>().join(" ")
}

fn wait_counts(arch: Arch, bits: u32) -> String {
    let split_vm = field(bits, 0, 4) | field(bits, 14, 2) << 4;
    let (vm, export, lgkm, lgkm_limit) = match arch.generation() {
        Generation::Gfx9 => (split_vm, field(bits, 4, 3), field(bits, 8, 4), 15),
        Generation::Gfx10 => (split_vm, field(bits, 4, 3), field(bits, 8, 6), 63),
        _ => (field(bits, 10, 6), field(bits, 0, 3), field(bits, 4, 6), 63),
    };
    counters(&[("vmcnt", vm, 63), ("expcnt", export, 7), ("lgkmcnt", lgkm, lgkm_limit)])
}

fn dependency_counters(arch: Arch, bits: u32) -> String {
    const FIELDS: [(&str, u32, u32); 7] = [
        ("depctr_hold_cnt", 7, 1),
        ("depctr_sa_sdst", 0, 1),
        ("depctr_va_vdst", 12, 4),
        ("depctr_va_sdst", 9, 3),
        ("depctr_va_ssrc", 8, 1),
        ("depctr_va_vcc", 1, 1),
        ("depctr_vm_vsrc", 2, 3),
    ];
    let (fields, unused) =
        if arch == Arch::Gfx1010 { (&FIELDS[1..], 0xe0) } else { (&FIELDS[..], 0x60) };
    if bits & unused != 0 {
        return format!("{bits:#x}");
    }
    let describe = |&(name, low, width): &(&'static str, u32, u32)| {
        (name, field(bits, low, width), (1 << width) - 1)
    };
    counters(&fields.iter().map(describe).collect::<Vec<_>>())
}

fn version(bits: u32) -> String {
    let known = [(0, "GFX7"), (4, "GFX10"), (6, "GFX11"), (9, "GFX12")]
        .into_iter()
        .find(|known| known.0 == bits & 0x1fff);
    let Some((_, generation)) = known else { return format!("{bits:#x}") };
    let flags = [(13, "W64_BIT"), (14, "W32_BIT"), (15, "MDP_BIT")]
        .into_iter()
        .filter(|flag| bits >> flag.0 & 1 != 0);
    let parts: Vec<String> = [generation]
        .into_iter()
        .chain(flags.map(|flag| flag.1))
        .map(|part| format!("UC_VERSION_{part}"))
        .collect();
    parts.join("|")
}

fn delay(bits: u32) -> String {
    let dependency = |id: u32| match id {
        1..=4 => format!("VALU_DEP_{id}"),
        5..=7 => format!("TRANS32_DEP_{}", id - 4),
        8 => "FMA_ACCUM_CYCLE_1".to_string(),
        9..=11 => format!("SALU_CYCLE_{}", id - 8),
        _ => id.to_string(),
    };
    let first = field(bits, 0, 4);
    let skip = field(bits, 4, 3);
    let second = field(bits, 7, 4);
    let parts = [
        (first != 0).then(|| format!("instid0({})", dependency(first))),
        (skip == 1).then(|| "instskip(NEXT)".to_string()),
        (skip > 1).then(|| format!("instskip(SKIP_{})", skip - 1)),
        (second != 0).then(|| format!("instid1({})", dependency(second))),
    ];
    let parts: Vec<String> = parts.into_iter().flatten().collect();
    if parts.is_empty() { "0".to_string() } else { parts.join(" | ") }
}

fn hardware_register(arch: Arch, bits: u32) -> String {
    use Generation::{Gfx9, Gfx10, Gfx11, Gfx12};
    let id = field(bits, 0, 6);
    let offset = field(bits, 6, 5);
    let size = field(bits, 11, 5) + 1;
    let name = match (id, arch.generation()) {
        (1, Gfx12) => "WAVE_MODE",
        (2, Gfx12) => "WAVE_STATUS",
        (4, Gfx12) => "WAVE_STATE_PRIV",
        (5, Gfx12) => "WAVE_GPR_ALLOC",
        (6, Gfx12) => "WAVE_LDS_ALLOC",
        (17, Gfx12) => "WAVE_EXCP_FLAG_PRIV",
        (18, Gfx12) => "WAVE_EXCP_FLAG_USER",
        (19, Gfx12) => "WAVE_TRAP_CTRL",
        (20, Gfx12) => "WAVE_SCRATCH_BASE_LO",
        (21, Gfx12) => "WAVE_SCRATCH_BASE_HI",
        (23, Gfx12) => "WAVE_HW_ID1",
        (24, Gfx12) => "WAVE_HW_ID2",
        (29, Gfx12) => "SHADER_CYCLES_LO",
        (30, Gfx12) => "SHADER_CYCLES_HI",
        (1, _) => "MODE",
        (2, _) => "STATUS",
        (3, Gfx9 | Gfx10 | Gfx11) => "TRAPSTS",
        (4, Gfx9) => "HW_ID",
        (5, _) => "GPR_ALLOC",
        (6, _) => "LDS_ALLOC",
        (7, _) => "IB_STS",
        (15, Gfx9 | Gfx10 | Gfx11) => "SH_MEM_BASES",
        (16, Gfx9 | Gfx10) => "TBA_LO",
        (17, Gfx9 | Gfx10) => "TBA_HI",
        (18, Gfx9 | Gfx10) => "TMA_LO",
        (19, Gfx9 | Gfx10) => "TMA_HI",
        (20, Gfx9) if arch.is_gfx94x() => "XCC_ID",
        (20, Gfx10 | Gfx11) => "FLAT_SCR_LO",
        (21, Gfx10 | Gfx11) => "FLAT_SCR_HI",
        (23, Gfx10 | Gfx11) => "HW_ID1",
        (24, Gfx10 | Gfx11) => "HW_ID2",
        (25, Gfx10) => "POPS_PACKER",
        (29, Gfx10 | Gfx11) if arch != Arch::Gfx1010 => "SHADER_CYCLES",
        _ => "",
    };
    let register = if name.is_empty() { id.to_string() } else { format!("HW_REG_{name}") };
    if (offset, size) == (0, 32) {
        format!("hwreg({register})")
    } else {
        format!("hwreg({register}, {offset}, {size})")
    }
}

fn message(arch: Arch, bits: u32) -> String {
    let recent = arch.generation() >= Generation::Gfx11;
    let name = match bits {
        1 => "INTERRUPT",
        3 if recent => "DEALLOC_VGPRS",
        10 if !recent => "GET_DOORBELL",
        128 if recent => "RTN_GET_DOORBELL",
        129 if recent => "RTN_GET_DDID",
        130 if recent => "RTN_GET_TMA",
        131 if recent => "RTN_GET_REALTIME",
        132 if recent => "RTN_SAVE_WAVE",
        133 if recent => "RTN_GET_TBA",
        _ => return bits.to_string(),
    };
    format!("sendmsg(MSG_{name})")
}

pub fn swizzle(bits: u32) -> String {
    let and = field(bits, 0, 5);
    let or = field(bits, 5, 5);
    let xor = field(bits, 10, 5);
    let group = 32 - and;
    let pattern = match bits {
        0xe000.. => format!("FFT,{and}"),
        0xc000.. => format!("ROTATE,{},{or}", field(bits, 10, 1)),
        0x8100.. => return bits.to_string(),
        0x8000.. => format!(
            "QUAD_PERM,{}",
            [0, 2, 4, 6].map(|low| field(bits, low, 2).to_string()).join(",")
        ),
        _ if (and, or) == (31, 0) && xor.is_power_of_two() => format!("SWAP,{xor}"),
        _ if (and, or) == (31, 0) && xor > 0 && (xor + 1).is_power_of_two() => {
            format!("REVERSE,{}", xor + 1)
        }
        _ if group > 1 && group.is_power_of_two() && or < group && xor == 0 => {
            format!("BROADCAST,{group},{or}")
        }
        _ => {
            let from_zero = or ^ xor;
            let from_one = (and | or) ^ xor;
            let letter = |bit: u32| {
                ['0', 'p', 'i', '1']
                    [(field(from_zero, bit, 1) * 2 + field(from_one, bit, 1)) as usize]
            };
            format!("BITMASK_PERM,\"{}\"", (0..5).rev().map(letter).collect::<String>())
        }
    };
    format!("swizzle({pattern})")
}

/// The ` format:` modifier of a typed buffer instruction, which is left out for the default.
pub fn data_format(arch: Arch, format: u8) -> String {
    const SIZES: [&str; 16] = [
        "INVALID",
        "8",
        "16",
        "8_8",
        "32",
        "16_16",
        "10_11_11",
        "11_11_10",
        "10_10_10_2",
        "2_10_10_10",
        "8_8_8_8",
        "32_32",
        "16_16_16_16",
        "32_32_32",
        "32_32_32_32",
        "RESERVED_15",
    ];
    const KINDS: [&str; 8] =
        ["UNORM", "SNORM", "USCALED", "SSCALED", "UINT", "SINT", "RESERVED_6", "FLOAT"];
    if format == 1 {
        return String::new();
    }
    if arch.generation() != Generation::Gfx9 {
        return format!(" format:{format}");
    }
    let size = usize::from(format & 15);
    let kind = usize::from(format >> 4);
    let parts = [
        (size != 1).then(|| format!("BUF_DATA_FORMAT_{}", SIZES[size])),
        (kind != 0).then(|| format!("BUF_NUM_FORMAT_{}", KINDS[kind])),
    ];
    format!(" format:[{}]", parts.into_iter().flatten().collect::<Vec<_>>().join(","))
}

pub fn temporal_hint(instruction: &Instruction) -> String {
    let hint = usize::from(instruction.modifiers.temporal_hint);
    let scope = instruction.modifiers.scope;
    let (kind, names) = if instruction.name.contains("atomic") {
        let cascades = if scope >= 2 { ["CASCADE_RT", "CASCADE_NT"] } else { ["", ""] };
        (
            "ATOMIC",
            ["", "RETURN", "NT", "NT_RETURN", cascades[0], cascades[0], cascades[1], cascades[1]],
        )
    } else if instruction.name.contains("store") {
        (
            "STORE",
            [
                "",
                "NT",
                "HT",
                if scope == 3 { "BYPASS" } else { "WB" },
                "NT_RT",
                "RT_NT",
                "NT_HT",
                "NT_WB",
            ],
        )
    } else {
        (
            "LOAD",
            [
                "",
                "NT",
                "HT",
                if scope == 3 { "BYPASS" } else { "LU" },
                "NT_RT",
                "RT_NT",
                "NT_HT",
                "",
            ],
        )
    };
    match names[hint] {
        "" if kind == "ATOMIC" => format!("TH_ATOMIC_{hint:#x}"),
        "" => format!("{hint:#x}"),
        name => format!("TH_{kind}_{name}"),
    }
}
