//! Call frame information: `.eh_frame` and `.debug_frame`, with LLVM's address spaces.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use gimli::constants::*;

use crate::bytes::{Bytes, Cursor};
use crate::dwarf::cached;
use crate::elf::{Elf, SegmentKind};
use crate::{Error, Result};

const MAX_REMEMBERED_STATES: usize = 256;

#[derive(Clone, Debug)]
pub(crate) enum Rule {
    Undefined,
    SameValue,
    Offset(i64),
    ValueOffset(i64),
    Register(u32),
    Expression(Arc<[u8]>),
    ValueExpression(Arc<[u8]>),
}

#[derive(Clone, Debug, Default)]
pub(crate) enum CfaRule {
    #[default]
    Undefined,
    Register {
        register: u32,
        offset: i64,
        space: Option<u64>,
    },
    Expression(Arc<[u8]>),
}

/// The rules in force at one address.
#[derive(Clone, Debug, Default)]
pub(crate) struct Row {
    pub cfa: CfaRule,
    pub rules: BTreeMap<u32, Rule>,
    pub return_register: u32,
    pub is_signal_frame: bool,
}

struct Table {
    data: Bytes,
    address: u64,
    is_eh: bool,
    /// The offsets of the common entries, if each serves those after it whatever they say: NVIDIA's
    /// linker moves entries, and does not mend their references.
    commons: Vec<usize>,
    /// The start of each function and the offset of its entry, sorted.
    index: OnceLock<Vec<(u64, usize)>>,
}

struct Common<'a> {
    code_factor: u64,
    data_factor: i64,
    return_register: u32,
    pointer_encoding: u8,
    has_augmentation_data: bool,
    is_signal_frame: bool,
    instructions: Cursor<'a>,
}

struct Description<'a> {
    common: Common<'a>,
    range: Range<u64>,
    instructions: Cursor<'a>,
}

type FoundRow = Result<Option<Arc<Row>>>;

pub(crate) struct CallFrameInfo {
    elf: Arc<Elf>,
    debug_elf: Arc<Elf>,
    eh_frame: Table,
    debug_frame: OnceLock<Table>,
    rows: Mutex<HashMap<u64, FoundRow>>,
}

fn pointer(input: &mut Cursor, encoding: u8, section_address: u64) -> Result<u64> {
    let base = if encoding & 0x70 == 0x10 {
        section_address.wrapping_add(input.position as u64)
    } else {
        0
    };
    let value = match encoding & 0x0f {
        0 | 4 | 12 => input.unsigned(8)?,
        1 => input.uleb()?,
        2 => input.unsigned(2)?,
        3 => input.unsigned(4)?,
        9 => input.sleb()? as u64,
        10 => input.signed(2)? as u64,
        11 => input.signed(4)? as u64,
        _ => return Err(Error::malformed(format!("unknown pointer encoding {encoding:#x}"))),
    };
    Ok(base.wrapping_add(value))
}

impl CallFrameInfo {
    pub fn new(elf: Arc<Elf>, debug_elf: Arc<Elf>) -> Self {
        let address = elf.section(".eh_frame").map_or(0, |section| section.address);
        let eh_frame = Table::new(elf.contents(".eh_frame").unwrap_or_default(), address, true);
        Self { elf, debug_elf, eh_frame, debug_frame: OnceLock::new(), rows: Mutex::default() }
    }

    /// The row at a file address. An entry with no rules, which upstream LLVM writes for GPUs,
    /// counts as none.
    pub fn row_at(&self, address: u64) -> FoundRow {
        cached(&self.rows, address, || {
            let eh_offset =
                self.search_header(address).unwrap_or_else(|| self.eh_frame.search(address));
            if let Some(row) = self.eh_frame.row(eh_offset, address)? {
                return Ok(Some(row));
            }
            let table = self.debug_frame.get_or_init(|| Table::of_debug_file(&self.debug_elf));
            table.row(table.search(address), address)
        })
    }

    /// Searches the linker's sorted table, if there is one in the usual form.
    fn search_header(&self, address: u64) -> Option<Option<usize>> {
        let start = self.elf.segment(SegmentKind::UnwindIndex)?.address;
        let mut header = Cursor::new(self.elf.bytes_from(start)?);
        let &[1, frame_encoding, count_encoding, 0x3b] = header.take(4).ok()? else { return None };
        pointer(&mut header, frame_encoding, start).ok()?;
        let count = pointer(&mut header, count_encoding, start).ok()?;
        let (entries, _) = header.take(count.checked_mul(8)?).ok()?.as_chunks::<8>();
        let field = |entry: &[u8; 8], at| {
            start.wrapping_add_signed(Cursor::at(entry, at).signed(4).unwrap_or(0))
        };
        let before = &entries[..entries.partition_point(|entry| field(entry, 0) <= address)];
        Some(
            before.last().map(|entry| field(entry, 4).wrapping_sub(self.eh_frame.address) as usize),
        )
    }
}

impl Table {
    fn new(data: Bytes, address: u64, is_eh: bool) -> Self {
        Self { data, address, is_eh, commons: Vec::new(), index: OnceLock::new() }
    }

    fn of_debug_file(elf: &Elf) -> Self {
        let mut table = Self::new(elf.contents(".debug_frame").unwrap_or_default(), 0, false);
        if crate::processor::of_file(elf).is_some_and(|it| it.places_sections_singly()) {
            table.commons = table
                .offsets()
                .filter(|&offset| matches!(table.record(offset), Ok((_, None))))
                .collect();
        }
        table
    }

    fn offsets(&self) -> impl Iterator<Item = usize> {
        let next = |&offset: &usize| {
            self.record(offset).ok().map(|(body, _)| body.position + body.rest().len())
        };
        std::iter::successors(Some(0), next)
    }

    /// The body of the record at `offset`, and the offset of its common entry unless it is one.
    fn record(&self, offset: usize) -> Result<(Cursor<'_>, Option<usize>)> {
        let mut input = Cursor::at(&self.data, offset);
        let (length, offset_size) = input.initial_length()?;
        let start = input.position;
        input.take(length)?;
        let mut body = Cursor::at(&self.data[..input.position], start);
        let id = body.unsigned(if self.is_eh { 4 } else { offset_size })?;
        let common = match self.is_eh {
            true => (id != 0).then(|| start.wrapping_sub(id as usize)),
            false => (id != u64::MAX >> (64 - 8 * offset_size)).then_some(id as usize),
        };
        Ok((body, common))
    }

    fn search(&self, address: u64) -> Option<usize> {
        let index = self.index.get_or_init(|| {
            let described = |offset| Some((self.description(offset).ok()??.range.start, offset));
            let mut index: Vec<_> = self.offsets().filter_map(described).collect();
            index.sort_unstable();
            index
        });
        index[..index.partition_point(|&(start, _)| start <= address)]
            .last()
            .map(|&(_, offset)| offset)
    }

    fn common(&self, offset: usize) -> Result<Common<'_>> {
        let (mut input, _) = self.record(offset)?;
        let version = input.u8()?;
        let augmentation = input.string()?;
        if version >= 4 {
            input.take(2)?;
        }
        let code_factor = input.uleb()?;
        let data_factor = input.sleb()?;
        let return_register = if version == 1 { input.u8()?.into() } else { input.uleb()? as u32 };
        let mut pointer_encoding = 0;
        let has_augmentation_data = augmentation.starts_with(b"z");
        if has_augmentation_data {
            let mut data = Cursor::new(input.block()?);
            for letter in augmentation.iter().take_while(|&&letter| letter != b'[') {
                match letter {
                    b'R' => pointer_encoding = data.u8()?,
                    b'L' => _ = data.u8()?,
                    b'P' => _ = data.u8().and_then(|encoding| pointer(&mut data, encoding, 0))?,
                    _ => {}
                }
            }
        }
        let is_signal_frame = augmentation.contains(&b'S');
        Ok(Common {
            code_factor,
            data_factor,
            return_register,
            pointer_encoding,
            has_augmentation_data,
            is_signal_frame,
            instructions: input,
        })
    }

    fn description(&self, offset: usize) -> Result<Option<Description<'_>>> {
        let (mut input, Some(common)) = self.record(offset)? else { return Ok(None) };
        let preceding =
            self.commons[..self.commons.partition_point(|&start| start < offset)].last();
        let common = self.common(*preceding.unwrap_or(&common))?;
        let start = pointer(&mut input, common.pointer_encoding, self.address)?;
        let length = pointer(&mut input, common.pointer_encoding & 0x0f, 0)?;
        if common.has_augmentation_data {
            input.block()?;
        }
        Ok(Some(Description {
            common,
            range: start..start.saturating_add(length),
            instructions: input,
        }))
    }

    fn row(&self, offset: Option<usize>, address: u64) -> FoundRow {
        let description = offset.map(|offset| self.description(offset)).transpose()?.flatten();
        let Some(Description { common, range, instructions }) =
            description.filter(|d| d.range.contains(&address))
        else {
            return Ok(None);
        };
        let row = Row {
            return_register: common.return_register,
            is_signal_frame: common.is_signal_frame,
            ..Row::default()
        };
        let mut state =
            State { row, initial: BTreeMap::new(), remembered: Vec::new(), location: range.start };
        state.run(self, &common, common.instructions.clone(), address)?;
        state.initial = state.row.rules.clone();
        state.run(self, &common, instructions, address)?;
        Ok((!matches!(state.row.cfa, CfaRule::Undefined)).then(|| Arc::new(state.row)))
    }
}

struct State {
    row: Row,
    initial: BTreeMap<u32, Rule>,
    remembered: Vec<Row>,
    location: u64,
}

impl State {
    fn run(&mut self, table: &Table, common: &Common, mut input: Cursor, until: u64) -> Result<()> {
        while !input.at_end() && self.location <= until {
            let opcode = input.u8()?;
            let advance = match DwCfa(opcode) {
                _ if opcode & 0xc0 == DW_CFA_advance_loc.0 => u64::from(opcode & 0x3f),
                DW_CFA_advance_loc1 => input.unsigned(1)?,
                DW_CFA_advance_loc2 => input.unsigned(2)?,
                DW_CFA_advance_loc4 => input.unsigned(4)?,
                DW_CFA_set_loc => {
                    self.location = pointer(&mut input, common.pointer_encoding, table.address)?;
                    0
                }
                _ => self.change_rule(opcode, common.data_factor, &mut input).map(|()| 0)?,
            };
            self.location =
                self.location.saturating_add(advance.saturating_mul(common.code_factor));
        }
        Ok(())
    }

    fn change_rule(&mut self, opcode: u8, factor: i64, input: &mut Cursor) -> Result<()> {
        let unsigned =
            |input: &mut Cursor| input.uleb().map(|offset| (offset as i64).wrapping_mul(factor));
        let signed = |input: &mut Cursor| input.sleb().map(|offset| offset.wrapping_mul(factor));
        let restored = |register: u64| {
            (register, self.initial.get(&(register as u32)).cloned().unwrap_or(Rule::SameValue))
        };
        let (register, rule) = match DwCfa(opcode) {
            _ if opcode & 0xc0 == DW_CFA_offset.0 => {
                ((opcode & 0x3f).into(), Rule::Offset(unsigned(input)?))
            }
            _ if opcode & 0xc0 == DW_CFA_restore.0 => restored((opcode & 0x3f).into()),
            DW_CFA_restore_extended => restored(input.uleb()?),
            DW_CFA_offset_extended => (input.uleb()?, Rule::Offset(unsigned(input)?)),
            DW_CFA_offset_extended_sf => (input.uleb()?, Rule::Offset(signed(input)?)),
            DW_CFA_GNU_negative_offset_extended => {
                (input.uleb()?, Rule::Offset(unsigned(input)?.wrapping_neg()))
            }
            DW_CFA_val_offset => (input.uleb()?, Rule::ValueOffset(unsigned(input)?)),
            DW_CFA_val_offset_sf => (input.uleb()?, Rule::ValueOffset(signed(input)?)),
            DW_CFA_undefined => (input.uleb()?, Rule::Undefined),
            DW_CFA_same_value => (input.uleb()?, Rule::SameValue),
            DW_CFA_register => (input.uleb()?, Rule::Register(input.uleb()? as u32)),
            DW_CFA_expression => (input.uleb()?, Rule::Expression(input.block()?.into())),
            DW_CFA_val_expression => (input.uleb()?, Rule::ValueExpression(input.block()?.into())),
            other => return self.change_frame(other, factor, input),
        };
        self.row.rules.insert(register as u32, rule);
        Ok(())
    }

    fn change_frame(&mut self, opcode: DwCfa, factor: i64, input: &mut Cursor) -> Result<()> {
        let (old_register, old_offset, old_space) = match self.row.cfa {
            CfaRule::Register { register, offset, space } => (register.into(), offset, space),
            _ => (0, 0, None),
        };
        let (register, offset, space) = match opcode {
            DW_CFA_def_cfa => (input.uleb()?, input.uleb()? as i64, None),
            DW_CFA_def_cfa_sf => (input.uleb()?, input.sleb()?.wrapping_mul(factor), None),
            DW_CFA_def_cfa_register => (input.uleb()?, old_offset, old_space),
            DW_CFA_def_cfa_offset => (old_register, input.uleb()? as i64, old_space),
            DW_CFA_def_cfa_offset_sf => {
                (old_register, input.sleb()?.wrapping_mul(factor), old_space)
            }
            // `DW_CFA_LLVM_def_aspace_cfa`, and its signed form.
            DwCfa(0x30) => (input.uleb()?, input.uleb()? as i64, Some(input.uleb()?)),
            DwCfa(0x31) => (input.uleb()?, input.sleb()?.wrapping_mul(factor), Some(input.uleb()?)),
            _ => return self.change_state(opcode, input),
        };
        self.row.cfa = CfaRule::Register { register: register as u32, offset, space };
        Ok(())
    }

    fn change_state(&mut self, opcode: DwCfa, input: &mut Cursor) -> Result<()> {
        match opcode {
            DW_CFA_def_cfa_expression => self.row.cfa = CfaRule::Expression(input.block()?.into()),
            DW_CFA_remember_state if self.remembered.len() < MAX_REMEMBERED_STATES => {
                self.remembered.push(self.row.clone())
            }
            DW_CFA_restore_state if let Some(row) = self.remembered.pop() => self.row = row,
            DW_CFA_GNU_args_size => _ = input.uleb()?,
            DW_CFA_nop => {}
            _ => {
                return Err(Error::malformed(format!(
                    "bad call frame instruction {:#x}",
                    opcode.0
                )));
            }
        }
        Ok(())
    }
}
