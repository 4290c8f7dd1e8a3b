//! Writes `tables/*.txt` by asking `llvm-mc` about every opcode of every format.
//!
//! An opcode exists if some plain instruction with it disassembles. Changing one field at a time
//! then shows which printed operand each field is, and how wide.

#[path = "../tests/llvm/mod.rs"]
mod llvm;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use wb_amdgpu_isa::format::{Field, Format};
use wb_amdgpu_isa::{Arch, Encoding, Generation, WaveSize};

/// An opcode's plainest instruction, and its text.
type Plain = (u128, String);
/// A format, an opcode and its description.
type Line = (Encoding, u32, String);

const LITERAL: u128 = 0x1234_5678;
/// A register number that suits every alignment.
const PROBE: u32 = 32;
/// The source that stands for 1.0, which LLVM prints as bits for a 16-bit integer.
const INLINE_ONE: u32 = 242;
const OPERAND_FIELDS: [Field; 12] = [
    Field::Sdst,
    Field::Vdst,
    Field::Src0,
    Field::Src1,
    Field::Vsrc1,
    Field::Src2,
    Field::Simm16,
    Field::Sdata,
    Field::Sbase,
    Field::Vaddr,
    Field::Vdata,
    Field::Vdata1,
];

/// Bits to add to a blank instruction, in the order to try them.
fn presets(arch: Arch, format: &Format) -> Vec<u128> {
    let with = |fields: &[(Field, u32)]| {
        fields.iter().fold(0, |bits, &(field, value)| format.set(bits, field, value))
    };
    let vgprs = [(Field::Src0, 256), (Field::Src1, 256), (Field::Src2, 256)];
    let returning = [(Field::Glc, 1), (Field::TemporalHint, 1), (Field::VaddrEnable, 1)];
    match format.encoding {
        Encoding::Vop1 | Encoding::Vop2 | Encoding::Vopc => vec![with(&vgprs[..1]), 0],
        Encoding::Vop3 | Encoding::Vop3p => {
            let high = with(&[(Field::OpSelHi, 3), (Field::OpSelHi2, 1)]);
            let sources = (0..=3).rev().map(|count| with(&vgprs[..count]));
            sources
                .flat_map(|bits| [bits | high, bits, bits | with(&[(Field::Vdst, 0x7e)])])
                .collect()
        }
        Encoding::Vopd => vec![8 << 22],
        Encoding::Smem => {
            vec![with(&[(Field::OffsetIsImmediate, 1)]), with(&[(Field::Soffset, 0x7c)]), 0]
        }
        Encoding::Ds => vec![0, with(&[(Field::Gds, 1)])],
        Encoding::Flat | Encoding::Global | Encoding::Scratch => {
            let off = if arch.generation() == Generation::Gfx10 { 0x7d } else { 0x7c };
            let off = with(&[(Field::Saddr, off)]);
            let plain = with(&returning[..2]);
            vec![with(&returning), plain, plain | off, 0, off, with(&[(Field::Saddr, 0x7f)])]
        }
        Encoding::Mubuf | Encoding::Mtbuf => vec![0, with(&returning), with(&[(Field::Lds, 1)])],
        Encoding::Image | Encoding::Sample if arch.generation() == Generation::Gfx12 => {
            vec![1 << 22, 3 << 22, 0xf << 22, 0xf << 22 | 0x10]
        }
        Encoding::Image => vec![0x100, 0x1100, 0x1300, 0xf00, 0x9f00, 0x8f80],
        _ => vec![0],
    }
}

fn encode(format: &Format, bits: u128) -> Vec<u8> {
    let size = usize::from(format.dwords) * 4;
    (bits | LITERAL << (size * 8)).to_le_bytes()[..size + 4].to_vec()
}

/// The mnemonic and the operands, without trailing modifiers.
fn split(text: &str) -> (&str, Vec<&str>) {
    let text = text.rsplit(" :: ").next().unwrap_or(text);
    let (name, rest) = text.split_once(' ').unwrap_or((text, ""));
    let mut operands = Vec::new();
    let mut depth = 0;
    let mut start = 0;
    for (at, character) in rest.char_indices().chain([(rest.len(), ' ')]) {
        match character {
            '(' | '[' => depth += 1,
            ')' | ']' => depth -= 1,
            ',' if depth == 0 => {
                operands.push(&rest[start..at]);
                start = at + 2;
            }
            ' ' if depth == 0 && at >= start => {
                operands.extend(Some(&rest[start..at]).filter(|operand| !operand.is_empty()));
                break;
            }
            _ => {}
        }
    }
    (name, operands)
}

/// The register file and width of a printed register, as in `v2`, `s1` or `v1h` for half a
/// register.
fn register_shape(operand: &str) -> Option<String> {
    let (file, rest) = operand.split_at_checked(1)?;
    if !matches!(file, "v" | "s" | "a") {
        return None;
    }
    if let Some((first, last)) = rest.trim_matches(['[', ']']).split_once(':') {
        return Some(format!(
            "{file}{}",
            last.parse::<u32>().ok()? - first.parse::<u32>().ok()? + 1
        ));
    }
    let number = rest.strip_suffix(".l");
    number
        .unwrap_or(rest)
        .parse::<u32>()
        .ok()
        .map(|_| format!("{file}1{}", if number.is_some() { "h" } else { "" }))
}

fn is_lane_mask(name: &str, encoding: Encoding, field: Field) -> bool {
    let takes_mask =
        ["v_cndmask", "v_addc", "v_subb"].iter().any(|prefix| name.starts_with(prefix));
    encoding == Encoding::Vop3
        && match field {
            Field::Sdst => true,
            Field::Vdst => name.starts_with("v_cmp"),
            Field::Src2 => takes_mask || name.contains("_co_ci_"),
            _ => false,
        }
}

/// Describes an opcode, given its plain text and its text with each probed field changed.
fn describe(format: &Format, plain: &str, probes: &[(Field, Option<String>)]) -> String {
    let (name, operands) = split(plain);
    let mut line = name.to_string();
    if format.encoding.is_graphics() || name.starts_with("v_interp") {
        return line;
    }
    for (position, operand) in operands.iter().enumerate() {
        let changes = probes.iter().filter(|(field, _)| OPERAND_FIELDS.contains(field)).filter_map(
            |(field, text)| {
                let (probed_name, probed) = split(text.as_deref()?);
                let changed = probed
                    .get(position)
                    .filter(|changed| probed_name == name && *changed != operand)?;
                Some((*field, *changed))
            },
        );
        let changes: Vec<(Field, &str)> = changes.collect();
        let moved = changes.iter().find_map(|&(field, changed)| {
            // In the long formats one field overlaps modifiers, which can change the look of other
            // operands.
            let is_long = matches!(format.encoding, Encoding::Vop3 | Encoding::Vop3p);
            (!is_long || changed.contains(&PROBE.to_string()))
                .then(|| (field, register_shape(changed)))
        });
        let integer = if changes.iter().any(|change| change.1 == "0x3c00") { "i" } else { "" };
        let description = match moved {
            Some((field, _)) if is_lane_mask(name, format.encoding, field) => {
                format!("{}:mask", field.name())
            }
            Some((field, Some(shape))) => format!("{}:{shape}{integer}", field.name()),
            Some((field, None)) => format!("{}:imm", field.name()),
            None if operand.starts_with("vcc") => "vcc".to_string(),
            None if operand.starts_with("0x") && operand.ends_with("5678") => "literal".to_string(),
            None => continue,
        };
        write!(line, " {description}").unwrap();
    }
    let has = |field: Field, needle: &str| {
        probes.iter().any(|(probed, text)| {
            *probed == field && text.as_deref().is_some_and(|text| text.contains(needle))
        })
    };
    if line == name && format.encoding == Encoding::Sopp && has(Field::Simm16, " ") {
        line += " simm16:imm";
    }
    if format.encoding == Encoding::Vop3 && has(Field::OpSel, "op_sel:") {
        line += " +op_sel";
    }
    line
}

fn probe_format(arch: Arch, format: &Format) -> Vec<(u32, String)> {
    let wave_size = arch.default_wave_size();
    let presets = presets(arch, format);
    let own = |bits: &u128| {
        Format::of(arch.generation(), *bits as u32).is_some_and(|f| f.encoding == format.encoding)
    };
    let candidates: Vec<u128> = (0..format.opcode_count())
        .flat_map(|opcode| presets.iter().map(move |preset| format.blank(opcode) | preset))
        .filter(own)
        .collect();
    let run = |size: WaveSize, all: &[u128]| {
        llvm::disassemble(
            arch,
            size,
            &all.iter().map(|&bits| encode(format, bits)).collect::<Vec<_>>(),
        )
    };
    let mut found: BTreeMap<u32, Plain> = BTreeMap::new();
    for (&bits, text) in candidates.iter().zip(run(wave_size, &candidates)) {
        if let Some(text) = text {
            found.entry(format.opcode(bits)).or_insert((bits, text));
        }
    }

    let mut fields: Vec<Field> =
        OPERAND_FIELDS.into_iter().filter(|&field| format.width(field) > 0).collect();
    fields.push(Field::OpSel);
    // A source is tried as a vector and as a scalar register, since some take only one of them.
    let changes: Vec<(Field, u32)> = fields
        .iter()
        .flat_map(|&field| match field {
            Field::OpSel => vec![(field, 1), (field, 8)],
            Field::Src0 | Field::Src1 | Field::Src2 => {
                vec![(field, 256 + PROBE), (field, PROBE), (field, INLINE_ONE)]
            }
            _ => vec![(field, PROBE)],
        })
        .collect();
    let changed: Vec<u128> = found
        .values()
        .flat_map(|(bits, _)| {
            changes.iter().map(move |&(field, value)| format.set(*bits, field, value))
        })
        .collect();
    let texts = run(wave_size, &changed);
    let describe_one = |((&opcode, (_, plain)), texts): ((&u32, &Plain), &[Option<String>])| {
        let probes: Vec<_> =
            changes.iter().map(|change| change.0).zip(texts.iter().cloned()).collect();
        (opcode, describe(format, plain, &probes))
    };
    found.iter().zip(texts.chunks(changes.len())).map(describe_one).collect()
}

fn main() -> std::io::Result<()> {
    let mut tables: BTreeMap<Generation, BTreeMap<Line, Vec<Arch>>> = BTreeMap::new();
    for arch in Arch::ALL {
        for format in Format::all(arch.generation()) {
            for (opcode, line) in probe_format(arch, format) {
                tables
                    .entry(arch.generation())
                    .or_default()
                    .entry((format.encoding, opcode, line))
                    .or_default()
                    .push(arch);
            }
        }
    }
    for (generation, table) in tables {
        let members = Arch::ALL.iter().filter(|arch| arch.generation() == generation).count();
        let mut text = String::from(
            "# Made by examples/generate_tables.rs. src/table.rs explains the columns.\n",
        );
        for ((encoding, opcode, line), archs) in table {
            write!(text, "{} {opcode} {line}", encoding.name()).unwrap();
            if archs.len() < members {
                write!(
                    text,
                    " @{}",
                    archs.iter().map(|arch| arch.name()).collect::<Vec<_>>().join(",")
                )
                .unwrap();
            }
            text.push('\n');
        }
        let name = format!("tables/{generation:?}.txt").to_lowercase();
        std::fs::write(Path::new(env!("CARGO_MANIFEST_DIR")).join(name), text)?;
    }
    Ok(())
}
