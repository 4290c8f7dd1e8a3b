//! Code built with `-lineinfo` has a line table, in which a private opcode marks what is inlined,
//! and no entries. This writes the entries that the table implies, so that the rest of the crate
//! needs to know nothing of it.

use std::collections::BTreeMap;
use std::ops::Range;

use gimli::constants::*;
use gimli::{EndianSlice, LineInstruction, LittleEndian};

use crate::bytes::{Bytes, Cursor, string_at, text};
use crate::elf::symbols::Symbols;
use crate::elf::{Elf, Section};
use crate::names::{demangle, split_name};
use crate::{MAX_ENTRY_DEPTH, Result, Symbol};

/// Its operands are the row of the call, counted from 1 in its sequence, and the callee's name in
/// `.debug_str`.
const INLINED_AT: DwLne = DwLne(0x90);

const UNIT: u8 = 1;
const FUNCTION: u8 = 2;
const ABSTRACT_FUNCTION: u8 = 3;
const INLINED_CALL: u8 = 4;

struct Row {
    address: u64,
    file: u64,
    line: u64,
    /// The row of the call, and the offset of the callee's name.
    inlined: Option<(usize, u64)>,
}

/// An inlined call is known by its file and line, and the offset of the callee's name.
type Calls = BTreeMap<(u64, u64, u64), Instance>;

#[derive(Default)]
struct Instance {
    ranges: Vec<Range<u64>>,
    calls: Calls,
}

impl Instance {
    fn cover(&mut self, range: &Range<u64>) {
        match self.ranges.last_mut() {
            Some(last) if last.end == range.start => last.end = range.end,
            _ => self.ranges.push(range.clone()),
        }
    }
}

type Program<'a> = gimli::IncompleteLineProgram<EndianSlice<'a, LittleEndian>>;

fn sequences(program: Program) -> Result<Vec<Vec<Row>>> {
    let header = program.header().clone();
    let mut instructions = header.instructions();
    let mut rows = program.rows();
    let mut all = Vec::new();
    let mut sequence = Vec::new();
    let mut inlined = None;
    while let Some(instruction) = instructions.next_instruction(&header)? {
        match instruction {
            LineInstruction::UnknownExtended(INLINED_AT, operands) => {
                let mut operands = Cursor::new(operands.slice());
                let call = operands.uleb()? as usize;
                let name = operands.uleb()?;
                inlined = call
                    .checked_sub(1)
                    .filter(|&call| call < sequence.len())
                    .map(|call| (call, name));
            }
            LineInstruction::Copy | LineInstruction::Special(_) | LineInstruction::EndSequence => {
                let Some((_, row)) = rows.next_row()? else { break };
                let line = row.line().map_or(0, u64::from);
                sequence.push(Row {
                    address: row.address(),
                    file: row.file_index(),
                    line,
                    inlined,
                });
                if row.end_sequence() {
                    all.push(std::mem::take(&mut sequence));
                    inlined = None;
                }
            }
            _ => {}
        }
    }
    Ok(all)
}

#[derive(Default)]
struct Writer {
    info: Vec<u8>,
    ranges: Vec<u8>,
    unit_start: usize,
    /// The abstract entry of each inlined function in this unit, by the offset of its name.
    abstracts: BTreeMap<u64, u32>,
}

impl Writer {
    fn word(&mut self, value: u64) {
        self.info.extend((value as u32).to_le_bytes());
    }

    fn string(&mut self, text: &str) {
        self.info.extend(text.bytes().chain([0]));
    }

    fn names(&mut self, linkage_name: &str) {
        let signature = demangle(linkage_name);
        let name = signature
            .as_deref()
            .and_then(|signature| split_name(signature).components.last().copied());
        self.string(name.unwrap_or(linkage_name));
        self.string(linkage_name);
    }

    fn range_list(&mut self, ranges: &[Range<u64>]) {
        self.word(self.ranges.len() as u64);
        let bounds = ranges.iter().flat_map(|range| [range.start, range.end]).chain([0, 0]);
        self.ranges.extend(bounds.flat_map(u64::to_le_bytes));
    }

    fn calls(&mut self, calls: &Calls) {
        for (&(file, line, name), instance) in calls {
            self.info.push(INLINED_CALL);
            [self.abstracts[&name].into(), file, line]
                .into_iter()
                .for_each(|value| self.word(value));
            self.range_list(&instance.ranges);
            self.calls(&instance.calls);
        }
        self.info.push(0);
    }

    fn unit(
        &mut self,
        offset: usize,
        program: Program,
        functions: &[Symbol],
        strings: &[u8],
    ) -> Result<()> {
        let header = program.header().clone();
        let sequences = sequences(program)?;
        // By their index in `functions`, each with its first row.
        let mut found: BTreeMap<usize, (&Row, Instance)> = BTreeMap::new();
        for rows in &sequences {
            for (row, next) in
                rows.iter().zip(&rows[1..]).filter(|(row, next)| row.address < next.address)
            {
                // A function that is called lies inside its kernel's symbol, after the kernel's own
                // code.
                let index =
                    functions.partition_point(|it| it.address <= row.address).checked_sub(1);
                let Some(index) =
                    index.filter(|&at| row.address - functions[at].address < functions[at].size)
                else {
                    continue;
                };
                let chain = std::iter::successors(row.inlined, |&(call, _)| rows[call].inlined);
                let chain: Vec<_> = chain.take(MAX_ENTRY_DEPTH / 2).collect();
                let own_row = chain.last().map_or(row, |&(call, _)| &rows[call]);
                let mut instance =
                    &mut found.entry(index).or_insert((own_row, Instance::default())).1;
                instance.cover(&(row.address..next.address));
                for &(call, name) in chain.iter().rev() {
                    instance =
                        instance.calls.entry((rows[call].file, rows[call].line, name)).or_default();
                    instance.cover(&(row.address..next.address));
                }
            }
        }
        let Some((first, _)) = found.values().next() else { return Ok(()) };
        let spelled = |value: gimli::AttributeValue<EndianSlice<LittleEndian>>| match value {
            gimli::AttributeValue::String(name) => text(name.slice()),
            _ => String::new(),
        };
        let file = header.file(first.file);
        self.unit_start = self.info.len();
        self.info.extend([0, 0, 0, 0, 4, 0, 0, 0, 0, 0, 8, UNIT, DW_LANG_C_plus_plus.0 as u8]);
        self.string(&file.map(|file| spelled(file.path_name())).unwrap_or_default());
        self.string(
            &file.and_then(|file| file.directory(&header)).map(spelled).unwrap_or_default(),
        );
        self.word(offset as u64);
        self.range_list(&found.values().flat_map(|(_, it)| it.ranges.clone()).collect::<Vec<_>>());
        self.abstracts.clear();
        for (_, name) in sequences.iter().flatten().filter_map(|row| row.inlined) {
            if !self.abstracts.contains_key(&name) {
                self.abstracts.insert(name, (self.info.len() - self.unit_start) as u32);
                self.info.extend([ABSTRACT_FUNCTION, DW_INL_inlined.0]);
                self.names(&text(string_at(strings, name).unwrap_or(b"??")));
            }
        }
        for (&index, (row, instance)) in &found {
            self.info.push(FUNCTION);
            self.names(&functions[index].linkage_name);
            [row.file, row.line].into_iter().for_each(|value| self.word(value));
            self.range_list(&instance.ranges);
            self.calls(&instance.calls);
        }
        self.info.push(0);
        let length = (self.info.len() - self.unit_start - 4) as u32;
        self.info[self.unit_start..][..4].copy_from_slice(&length.to_le_bytes());
        Ok(())
    }
}

fn abbreviations() -> Vec<u8> {
    let [name, linkage_name] = [DW_AT_name, DW_AT_linkage_name].map(|it| (it, DW_FORM_string));
    let ranges = (DW_AT_ranges, DW_FORM_sec_offset);
    let word = |attribute| (attribute, DW_FORM_data4);
    let directory = (DW_AT_comp_dir, DW_FORM_string);
    let lines = (DW_AT_stmt_list, DW_FORM_sec_offset);
    let origin = (DW_AT_abstract_origin, DW_FORM_ref4);
    type Kind<'a> = (u8, DwTag, &'a [(DwAt, DwForm)]);
    let kinds: [Kind; 4] = [
        (
            UNIT,
            DW_TAG_compile_unit,
            &[(DW_AT_language, DW_FORM_data1), name, directory, lines, ranges],
        ),
        (
            FUNCTION,
            DW_TAG_subprogram,
            &[name, linkage_name, word(DW_AT_decl_file), word(DW_AT_decl_line), ranges],
        ),
        (
            ABSTRACT_FUNCTION,
            DW_TAG_subprogram,
            &[(DW_AT_inline, DW_FORM_data1), name, linkage_name],
        ),
        (
            INLINED_CALL,
            DW_TAG_inlined_subroutine,
            &[origin, word(DW_AT_call_file), word(DW_AT_call_line), ranges],
        ),
    ];
    // Every code here is below 128, and so is its own LEB128 form.
    let encode = |(code, tag, attributes): Kind| {
        let pairs =
            attributes.iter().flat_map(|(attribute, form)| [attribute.0 as u8, form.0 as u8]);
        [code, tag.0 as u8, (code != ABSTRACT_FUNCTION).into()]
            .into_iter()
            .chain(pairs)
            .chain([0, 0])
            .collect::<Vec<_>>()
    };
    kinds.into_iter().flat_map(encode).chain([0]).collect()
}

/// Appends the new sections to a copy of the file. A table that is damaged counts up to the damage.
pub(super) fn add_to(file: &mut Elf) {
    let Some(model) = file.section(".debug_line").cloned() else { return };
    let [lines, strings] =
        [".debug_line", ".debug_str"].map(|name| file.contents(name).unwrap_or_default());
    let mut functions: Vec<Symbol> =
        Symbols::new(file, None).all().filter(Symbol::is_code).collect();
    functions.sort_by_key(|function| function.address);
    let mut writer = Writer::default();
    let mut offset = 0;
    let section = gimli::DebugLine::new(&lines, LittleEndian);
    while let Ok(program) = section.program(gimli::DebugLineOffset(offset), 8, None, None) {
        let size = program.header().unit_length()
            + usize::from(program.header().format().initial_length_size());
        if writer.unit(offset, program, &functions, &strings).is_err() {
            break;
        }
        offset += size;
    }
    let mut data = file.data.to_vec();
    for (name, contents) in [
        (".debug_info", writer.info),
        (".debug_ranges", writer.ranges),
        (".debug_abbrev", abbreviations()),
    ] {
        file.sections.iter_mut().filter(|old| old.name == name).for_each(|old| old.name.clear());
        let file_offset = data.len() as u64;
        let size = contents.len() as u64;
        file.sections.push(Section {
            name: name.into(),
            file_offset,
            size,
            compressed: false,
            ..model.clone()
        });
        data.extend(contents);
    }
    file.data = Bytes::new(data);
}
