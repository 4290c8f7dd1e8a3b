//! A unit's line table and the files that it names.

use std::ops::Range;

use gimli::{AttributeValue, EndianSlice, LittleEndian};

use super::sections::Id;
use super::unit::{Unit, slice};
use crate::Result;
use crate::bytes::{string_at, text};
use crate::source::SourceFile;
use crate::unsaved_sources::{NAMELESS_FILE, name_source};

type Program<'a> = gimli::IncompleteLineProgram<EndianSlice<'a, LittleEndian>>;

pub(crate) fn program(unit: &Unit) -> Result<Option<Program<'_>>> {
    let Some(offset) = unit.line_program else { return Ok(None) };
    let section = gimli::DebugLine::from(slice(unit.linked.get(Id::Line)));
    let address_size = unit.header.encoding.address_size;
    Ok(Some(section.program(gimli::DebugLineOffset(offset as usize), address_size, None, None)?))
}

fn string<'a>(unit: &'a Unit, value: AttributeValue<EndianSlice<'a, LittleEndian>>) -> &'a [u8] {
    let found = match value {
        AttributeValue::String(string) => Some(string.slice()),
        AttributeValue::DebugLineStrRef(offset) => {
            string_at(unit.linked.get(Id::LineStr), offset.0 as u64)
        }
        AttributeValue::DebugStrRef(offset) => string_at(unit.linked.get(Id::Str), offset.0 as u64),
        _ => None,
    };
    found.unwrap_or_default()
}

/// Whether the unit's table has a file of this base name. Builds nothing.
pub(crate) fn mentions(unit: &Unit, base_name: &str) -> bool {
    let Ok(Some(program)) = program(unit) else { return false };
    program
        .header()
        .file_names()
        .iter()
        .any(|file| string(unit, file.path_name()).ends_with(&wb_sys::text::to_bytes(base_name)))
}

/// Files by the numbers that DWARF uses for them.
#[derive(Default)]
pub(crate) struct Files(Vec<SourceFile>);

impl Files {
    pub fn read(unit: &Unit) -> Result<Self> {
        let Some(program) = program(unit)? else { return Ok(Self::default()) };
        let header = program.header();
        let build_id = unit.linked.elf.build_id().unwrap_or_default();
        let primary = SourceFile::in_module(&unit.name, &unit.directory, build_id);
        let mut files = if header.version() < 5 { vec![primary.clone()] } else { Vec::new() };
        for entry in header.file_names() {
            let mut name = text(string(unit, entry.path_name()));
            let directory =
                entry.directory(header).map(|value| text(string(unit, value))).unwrap_or_default();
            if !name.starts_with('/') && !directory.is_empty() {
                name = format!("{}/{name}", directory.trim_end_matches('/'));
            }
            // The first directory is where the compiler ran, which a relative name already implies.
            let in_home = entry.directory_index() == 0
                && !directory.starts_with('/')
                && header.version() >= 5;
            let file =
                SourceFile::in_module(&name, if in_home { "" } else { &unit.directory }, build_id);
            if header.file_has_md5() && name.ends_with(NAMELESS_FILE) {
                name_source(&file, entry.md5());
            }
            files.push(if file == primary && file.path().is_absolute() {
                primary.clone()
            } else {
                file
            });
        }
        Ok(Self(files))
    }

    pub fn get(&self, number: u64) -> Option<SourceFile> {
        self.0.get(number as usize).cloned()
    }

    pub fn all(&self) -> &[SourceFile] {
        &self.0
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Row {
    pub address: u64,
    pub file: u32,
    /// Zero in the row that ends a sequence.
    pub line: u32,
    pub is_statement: bool,
    pub prologue_end: bool,
}

/// Rows sorted by address.
#[derive(Default)]
pub(crate) struct LineTable {
    pub rows: Vec<Row>,
    /// Code that the compiler gave no line, such as what it merged from several. The row before it
    /// covers it.
    lineless: Vec<Range<u64>>,
}

impl LineTable {
    /// A row at one of `entries` stays, even if it only repeats the line of the row before it.
    pub fn read(unit: &Unit, entries: &[u64]) -> Result<Self> {
        let Some(program) = program(unit)? else { return Ok(Self::default()) };
        let mut sequences: Vec<Vec<Row>> = Vec::new();
        let mut sequence: Vec<Row> = Vec::new();
        let mut discriminated = false;
        let mut pending_prologue_end = false;
        let mut start = None;
        let mut lineless = Vec::new();
        let mut lineless_from = None;
        let mut rows = program.rows();
        while let Some((_, raw)) = rows.next_row()? {
            let mut row = Row {
                address: raw.address(),
                file: raw.file_index() as u32,
                line: raw.line().map_or(0, |line| line.get() as u32),
                is_statement: raw.is_stmt(),
                prologue_end: raw.prologue_end() || pending_prologue_end,
            };
            let first_address = *start.get_or_insert(row.address);
            lineless.extend(lineless_from.take().map(|from| from..row.address));
            if raw.end_sequence() {
                sequence
                    .truncate(sequence.partition_point(|earlier| earlier.address < row.address));
                sequence.push(Row { line: 0, ..row });
                let finished = std::mem::take(&mut sequence);
                if unit.is_live(first_address) && finished.len() > 1 {
                    sequences.push(finished);
                }
                start = None;
                pending_prologue_end = false;
                continue;
            }
            // Code of no line belongs to the line before it, so that stepping does not stop there.
            pending_prologue_end = row.line == 0 && row.prologue_end;
            if row.line == 0 {
                lineless_from = unit.is_live(first_address).then_some(row.address);
                continue;
            }
            let last = sequence.last();
            let same_line = last.is_some_and(|last| (last.file, last.line) == (row.file, row.line))
                && entries.binary_search(&row.address).is_err();
            discriminated = raw.discriminator() != 0 || (same_line && discriminated);
            let adds_statement = row.is_statement && last.is_some_and(|last| !last.is_statement);
            if same_line && discriminated && !row.prologue_end && !adds_statement {
                continue;
            }
            row.is_statement |= row.prologue_end;
            sequence.push(row);
        }
        sequences.sort_by_key(|sequence| sequence[0].address);
        sequences.dedup_by_key(|sequence| sequence[0].address);
        lineless.sort_by_key(|range| (range.start, range.end));
        let mut rows = sequences.concat();
        if let Some(processor) = crate::processor::of_file(&unit.linked.elf) {
            processor.mend_lines(&unit.linked.elf, &mut rows);
        }
        Ok(Self { rows, lineless })
    }

    pub fn is_lineless(&self, address: u64) -> bool {
        let started =
            &self.lineless[..self.lineless.partition_point(|range| range.start <= address)];
        started.last().is_some_and(|range| range.contains(&address))
    }

    /// The row in force at `address`, and the addresses that it covers.
    pub fn row_at(&self, address: u64) -> Option<(Row, Range<u64>)> {
        let after = self.rows.partition_point(|row| row.address <= address);
        let last = *self.rows[..after].last().filter(|row| row.line != 0)?;
        // Statements that start here count only at the start: the instructions belong to the last
        // row.
        let same_address =
            self.rows[..after].iter().rev().take_while(|r| r.address == address && r.line != 0);
        let row = same_address.copied().find(|row| row.is_statement).unwrap_or(last);
        Some((row, last.address..self.rows.get(after)?.address))
    }

    pub fn rows_in<'a>(&'a self, range: &Range<u64>) -> impl Iterator<Item = &'a Row> + use<'a> {
        let end = range.end;
        let from = &self.rows[self.rows.partition_point(|row| row.address < range.start)..];
        from.iter().take_while(move |row| row.address < end).filter(|row| row.line != 0)
    }
}
