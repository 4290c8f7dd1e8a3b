//! Split DWARF: the rest of a skeleton unit is in a `.dwo` file, or in the program's `.dwp`
//! package.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use gimli::constants::*;

use super::sections::{Id, Sections, Warnings};
use super::unit::{Header, Unit, slice};
use crate::elf::Elf;

pub(crate) struct Package {
    sections: Sections,
}

impl Package {
    pub fn open(program: &Path, warnings: &Warnings) -> Option<Self> {
        let mut path = program.as_os_str().to_owned();
        path.push(".dwp");
        Some(Self {
            sections: Sections::new(Arc::new(Elf::open(path.as_ref())?), true, warnings.clone()),
        })
    }

    fn find(&self, id: u64) -> Option<Sections> {
        use gimli::IndexSectionId as Section;
        let table = self.sections.elf.contents(".debug_cu_index").ok()?;
        let index = gimli::DebugCuIndex::from(slice(&table)).index().ok()?;
        let contributions = index.sections(index.find(id)?).ok()?.filter_map(|part| {
            let id = match part.section {
                Section::DebugAbbrev => Id::Abbrev,
                Section::DebugInfo => Id::Info,
                Section::DebugLoc => Id::Loc,
                Section::DebugLocLists => Id::LocLists,
                Section::DebugRngLists => Id::RngLists,
                Section::DebugStrOffsets => Id::StrOffsets,
                _ => return None,
            };
            Some((id, part.offset.into(), part.size.into()))
        });
        Some(self.sections.narrowed(&contributions.collect::<Vec<_>>()))
    }
}

pub(crate) fn split_file_name(unit: &Unit) -> Option<String> {
    unit.root_string(DW_AT_dwo_name).or_else(|| unit.root_string(DW_AT_GNU_dwo_name))
}

fn split_id(unit: &Unit) -> Option<u64> {
    unit.header
        .split_id
        .or_else(|| Some(unit.attribute(unit.header.root, DW_AT_GNU_dwo_id)?.number))
}

/// The full unit that `skeleton` stands for.
pub(crate) fn find_unit(
    skeleton: &Unit,
    name: &str,
    program: Option<&Path>,
    package: Option<&Package>,
    warnings: &Warnings,
) -> Option<Unit> {
    let id = split_id(skeleton)?;
    let unit_in = |sections: Sections| {
        let (headers, _) = Header::list(&Arc::new(sections), Id::Info);
        let mut units = headers
            .into_iter()
            .filter_map(|header| Unit::parse(skeleton.index, header, None, false).ok());
        units.find(|unit| split_id(unit) == Some(id))
    };
    let beside_program = program.and_then(Path::parent).unwrap_or(Path::new("."));
    let places: [PathBuf; 4] = [
        wb_sys::text::to_path(&skeleton.directory).join(name),
        beside_program.join(name),
        beside_program.join(Path::new(name).file_name()?),
        name.into(),
    ];
    package.and_then(|package| unit_in(package.find(id)?)).or_else(|| {
        places.iter().find_map(|path| {
            unit_in(Sections::new(Arc::new(Elf::open(path)?), true, warnings.clone()))
        })
    })
}
