//! The opcode tables.
//!
//! A line of `tables/*.txt` holds a format, an opcode, the mnemonic, and then the operands in
//! printed order:
//!
//! - `FIELD:v2` is two vector registers (`s` scalar, `a` accumulation), and `v1h` half of one; a
//!   final `i` marks a 16-bit integer;
//! - `FIELD:mask` is a lane mask, and `FIELD:imm` the field's own bits;
//! - `vcc` and `literal` have no field.
//!
//! `+op_sel` marks VOP3 instructions that take that modifier, and `@A,B` limits a line to some of
//! its generation.

use std::collections::HashMap;
use std::sync::OnceLock;

use crate::format::Field;
use crate::{Arch, Encoding, Generation};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegisterFile {
    Scalar,
    Vector,
    Accumulation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    Register { field: Field, file: RegisterFile, dwords: u8, half: bool, integer: bool },
    Mask(Field),
    Immediate(Field),
    Vcc,
    Literal,
}

#[derive(Debug)]
pub struct Opcode {
    pub name: &'static str,
    /// `_e32`, `_e64` or nothing.
    pub suffix: &'static str,
    pub slots: Vec<Slot>,
    pub takes_op_sel: bool,
}

impl Opcode {
    /// How many registers the operand in `field` takes, if there is one.
    pub fn dwords(&self, wanted: Field) -> Option<u8> {
        self.slots.iter().find_map(|slot| match *slot {
            Slot::Register { field, dwords, .. } if field == wanted => Some(dwords),
            _ => None,
        })
    }
}

pub type Table = HashMap<(Encoding, u32), Opcode>;

/// Every opcode of an architecture.
pub fn opcodes(arch: Arch) -> &'static Table {
    static TABLES: [OnceLock<Table>; Arch::ALL.len()] =
        [const { OnceLock::new() }; Arch::ALL.len()];
    TABLES[arch as usize].get_or_init(|| {
        let text = match arch.generation() {
            Generation::Gfx9 => include_str!("../tables/gfx9.txt"),
            Generation::Gfx10 => include_str!("../tables/gfx10.txt"),
            Generation::Gfx11 => include_str!("../tables/gfx11.txt"),
            Generation::Gfx12 => include_str!("../tables/gfx12.txt"),
        };
        let applies = |line: &'static str| match line.split_once(" @") {
            Some((line, archs)) => archs.split(',').any(|name| name == arch.name()).then_some(line),
            None => Some(line),
        };
        let lines = text.lines().filter(|line| !line.starts_with('#')).filter_map(applies);
        lines
            .map(|line| {
                parse_line(line).unwrap_or_else(|| panic!("bad line in an opcode table: {line}"))
            })
            .collect()
    })
}

fn parse_line(line: &'static str) -> Option<((Encoding, u32), Opcode)> {
    let (line, takes_op_sel) =
        line.strip_suffix(" +op_sel").map_or((line, false), |line| (line, true));
    let mut words = line.split(' ');
    let key = (Encoding::from_name(words.next()?)?, words.next()?.parse().ok()?);
    let printed = words.next()?;
    let name = printed.strip_suffix("_e32").or(printed.strip_suffix("_e64")).unwrap_or(printed);
    let slots = words.map(parse_slot).collect::<Option<_>>()?;
    Some((key, Opcode { name, suffix: &printed[name.len()..], slots, takes_op_sel }))
}

fn parse_slot(word: &str) -> Option<Slot> {
    let Some((field, shape)) = word.split_once(':') else {
        return [("vcc", Slot::Vcc), ("literal", Slot::Literal)]
            .iter()
            .find(|slot| slot.0 == word)
            .map(|slot| slot.1);
    };
    let field = Field::from_name(field)?;
    let (file, width) = match (shape, shape.split_at_checked(1)?) {
        ("mask", _) => return Some(Slot::Mask(field)),
        ("imm", _) => return Some(Slot::Immediate(field)),
        (_, ("s", width)) => (RegisterFile::Scalar, width),
        (_, ("v", width)) => (RegisterFile::Vector, width),
        (_, ("a", width)) => (RegisterFile::Accumulation, width),
        _ => return None,
    };
    let dwords = width.trim_end_matches(['h', 'i']).parse().ok()?;
    Some(Slot::Register {
        field,
        file,
        dwords,
        half: width.contains('h'),
        integer: width.contains('i'),
    })
}
