//! The line table with its columns, which tell one expression of a line from another.

use std::ops::Range;

use crate::dwarf::{Die, lines};
use crate::{LoadedModule, SourcePosition};

/// Line or column 0 means that the code has none, as when it was merged from several places.
#[derive(Clone, Debug)]
pub struct ColumnRow {
    pub range: Range<u64>,
    pub position: SourcePosition,
    pub column: u32,
}

impl LoadedModule {
    /// Every row of the unit that holds an address, as the compiler wrote them. Nothing is cached.
    pub fn column_rows(&self, address: u64) -> Vec<ColumnRow> {
        let Some(Die { dwarf, unit, .. }) = &self.unit_at(address) else { return Vec::new() };
        let Ok(Some(program)) = lines::program(unit) else { return Vec::new() };
        let mut all = Vec::new();
        let mut rows = program.rows();
        let mut last: Option<gimli::LineRow> = None;
        while let Ok(Some((_, &next))) = rows.next_row() {
            if let Some(row) = last.replace(next)
                && !row.end_sequence()
                && row.address() < next.address()
                && let Some(file) = dwarf.files(unit).get(row.file_index())
            {
                let line = row.line().map_or(0, |line| line.get() as u32);
                all.push(ColumnRow {
                    range: self.range_to_runtime(row.address()..next.address()),
                    position: SourcePosition { file, line },
                    column: match row.column() {
                        gimli::ColumnType::Column(column) => column.get() as u32,
                        gimli::ColumnType::LeftEdge => 0,
                    },
                });
            }
        }
        all
    }
}
