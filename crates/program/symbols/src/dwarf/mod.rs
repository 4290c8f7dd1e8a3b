//! A module's DWARF. Nothing is read until it is asked for, and what covers all units is read in
//! parallel.

pub(crate) mod clang;
mod die;
pub(crate) mod form;
pub(crate) mod index;
pub(crate) mod lines;
mod nvcc;
pub(crate) mod sections;
mod split;
mod tree;
mod unit;

use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

pub(crate) use die::{Die, is_class_tag};
use form::Attribute;
use gimli::constants::*;
use index::{Entry, Indexer};
use lines::{Files, LineTable};
use rayon::prelude::*;
use sections::{Id, Sections, Warnings};
pub use tree::MAX_ENTRY_DEPTH;
use tree::Tree;
pub use unit::Language;
pub(crate) use unit::Unit;
use unit::{Header, slice};

use crate::elf::Elf;
use crate::names::{NamePattern, is_identifier_byte, name_hash};
use crate::{Error, Result};

struct Slot {
    header: Header,
    unit: OnceLock<Option<Arc<Unit>>>,
}

struct Units {
    /// Those of `.debug_info`, then of the supplementary file, then of `.debug_types`.
    slots: Vec<Slot>,
    main: Range<usize>,
    supplementary: Range<usize>,
    by_signature: HashMap<u64, u32>,
}

/// An entry of the index and the unit that it is in.
pub(crate) type Hit = (u32, Entry);

pub(crate) struct Dwarf {
    pub sections: Arc<Sections>,
    supplement: Option<Arc<Sections>>,
    program_path: Option<PathBuf>,
    package: OnceLock<Option<split::Package>>,
    warnings: Warnings,
    units: OnceLock<Units>,
    by_address: OnceLock<Vec<(Range<u64>, u32)>>,
    index: OnceLock<Vec<Box<[Entry]>>>,
    lookups: Mutex<HashMap<u32, Arc<[Hit]>>>,
    units_by_file: Mutex<HashMap<String, Arc<[u32]>>>,
}

impl Dwarf {
    pub fn new(
        elf: Arc<Elf>,
        supplement: Option<Elf>,
        program_path: Option<PathBuf>,
        warnings: Warnings,
    ) -> Self {
        let sections = |elf| Arc::new(Sections::new(elf, false, warnings.clone()));
        Self {
            sections: sections(elf),
            supplement: supplement.map(|elf| sections(Arc::new(elf))),
            program_path,
            package: OnceLock::new(),
            units: OnceLock::new(),
            by_address: OnceLock::new(),
            index: OnceLock::new(),
            lookups: Mutex::default(),
            units_by_file: Mutex::default(),
            warnings,
        }
    }

    fn warn(&self, error: &Error) {
        self.warnings.add(format!("{error}; some symbols will be missing"));
    }

    fn or_warn<T: Default>(&self, result: Result<T>) -> T {
        result.inspect_err(|error| self.warn(error)).unwrap_or_default()
    }

    fn units(&self) -> &Units {
        self.units.get_or_init(|| {
            let mut slots = Vec::new();
            let mut add = |sections: Option<&Arc<Sections>>, id| {
                let start = slots.len();
                let (headers, error) =
                    sections.map(|sections| Header::list(sections, id)).unwrap_or_default();
                error.inspect(|error| self.warn(error));
                slots.extend(
                    headers.into_iter().map(|header| Slot { header, unit: OnceLock::new() }),
                );
                start..slots.len()
            };
            let main = add(Some(&self.sections), Id::Info);
            let supplementary = add(self.supplement.as_ref(), Id::Info);
            add(Some(&self.sections), Id::Types);
            let signatures =
                slots.iter().zip(0..).filter_map(|(slot, at)| Some((slot.header.signature?.0, at)));
            Units { by_signature: signatures.collect(), slots, main, supplementary }
        })
    }

    pub fn unit_count(&self) -> u32 {
        self.units().slots.len() as u32
    }

    /// Reads a unit without keeping it.
    fn parse_unit(&self, index: u32, root_only: bool) -> Option<Unit> {
        let header = self.units().slots.get(index as usize)?.header.clone();
        let unit = Unit::parse(index, header, self.supplement.clone(), root_only);
        let skeleton = unit.inspect_err(|error| self.warn(error)).ok()?;
        if root_only {
            return Some(skeleton);
        }
        let Some(name) = split::split_file_name(&skeleton) else {
            return Some(skeleton);
        };
        let program = self.program_path.as_deref();
        let package = self.package.get_or_init(|| split::Package::open(program?, &self.warnings));
        let Some(mut unit) =
            split::find_unit(&skeleton, &name, program, package.as_ref(), &self.warnings)
        else {
            self.warnings.add(format!(
                "could not find the split debug file {name}; its symbols will be missing"
            ));
            return Some(skeleton);
        };
        unit.adopt(skeleton);
        Some(unit)
    }

    /// The root entry of a unit.
    pub fn root(self: &Arc<Self>, index: u32) -> Option<Die> {
        let slot = self.units().slots.get(index as usize)?;
        let unit = slot.unit.get_or_init(|| self.parse_unit(index, false).map(Arc::new)).clone()?;
        Some(Die { dwarf: self.clone(), offset: unit.header.root, unit })
    }

    pub fn entry(self: &Arc<Self>, unit: u32, offset: u32) -> Option<Die> {
        Some(Die { offset, ..self.root(unit)? })
    }

    /// The language of units that name none, which `dwz` makes out of what the others share.
    pub fn main_language(self: &Arc<Self>) -> Language {
        let last = self.units().main.end.saturating_sub(1) as u32;
        self.root(last).and_then(|root| root.unit.language).unwrap_or_default()
    }

    /// Follows a reference out of the unit `from`.
    fn follow(self: &Arc<Self>, from: &Unit, attribute: &Attribute) -> Option<Die> {
        let units = self.units();
        let candidates = match attribute.form {
            DW_FORM_ref_sig8 => {
                let index = *units.by_signature.get(&attribute.number)?;
                return self.entry(index, units.slots[index as usize].header.signature?.1);
            }
            DW_FORM_ref_addr if from.header.sections.split => {
                return self
                    .entry(from.index, attribute.number.checked_sub(from.header.offset)? as u32);
            }
            DW_FORM_ref_addr if !units.supplementary.contains(&(from.index as usize)) => {
                units.main.clone()
            }
            DW_FORM_ref_addr | DW_FORM_GNU_ref_alt | DW_FORM_ref_sup4 | DW_FORM_ref_sup8 => {
                units.supplementary.clone()
            }
            _ => return None,
        };
        let index = self.unit_holding(candidates, attribute.number)?;
        self.entry(index, (attribute.number - units.slots[index as usize].header.offset) as u32)
    }

    fn unit_holding(&self, candidates: Range<usize>, offset: u64) -> Option<u32> {
        let before = self.units().slots[candidates.clone()]
            .partition_point(|slot| slot.header.offset <= offset);
        Some((candidates.start + before.checked_sub(1)?) as u32)
    }

    fn tree<'u>(&self, unit: &'u Unit) -> &'u Tree {
        unit.tree.get_or_init(|| {
            let (tree, result) = Tree::build(unit);
            self.or_warn(result);
            tree
        })
    }

    pub fn files<'u>(&self, unit: &'u Unit) -> &'u Files {
        unit.files.get_or_init(|| self.or_warn(Files::read(unit)))
    }

    pub fn lines<'u>(&self, unit: &'u Unit) -> &'u LineTable {
        unit.lines.get_or_init(|| {
            // GCC starts one outlined function on the line that the one before it ends on.
            let functions =
                if unit.has_outlined_code() { &self.tree(unit).functions[..] } else { &[] };
            let entries: Vec<u64> = functions.iter().map(|(range, _)| range.start).collect();
            self.or_warn(LineTable::read(unit, &entries))
        })
    }

    /// The root entry of the unit whose code holds a file address.
    pub fn unit_at(self: &Arc<Self>, address: u64) -> Option<Die> {
        let ranges = self.by_address.get_or_init(|| self.map_addresses());
        let before = &ranges[..ranges.partition_point(|(range, _)| range.start <= address)];
        // An inline function that several units define lies in each one's ranges; the first kept
        // it.
        let start = before.last()?.0.start;
        let same_start = before.iter().rev().take_while(|(range, _)| range.start == start);
        let (_, index) = same_start.filter(|(range, _)| range.contains(&address)).last()?;
        self.root(*index)
    }

    fn map_addresses(&self) -> Vec<(Range<u64>, u32)> {
        let mut ranges = self.address_table().unwrap_or_default();
        let mut listed = vec![false; self.units().main.end];
        ranges.iter().for_each(|&(_, index)| listed[index as usize] = true);
        let unlisted: Vec<u32> =
            (0..listed.len() as u32).filter(|&index| !listed[index as usize]).collect();

        let by_function = crate::processor::of_file(&self.sections.elf)
            .is_some_and(|it| it.places_sections_singly());
        for unit in unlisted.into_iter().filter_map(|index| self.parse_unit(index, !by_function)) {
            let functions = if by_function && unit.ranges.is_empty() {
                &self.tree(&unit).functions[..]
            } else {
                &[]
            };
            let own = unit.ranges.iter().chain(functions.iter().map(|(range, _)| range));
            ranges.extend(own.map(|range| (range.clone(), unit.index)));
        }
        ranges.sort_by_key(|(range, index)| (range.start, *index));
        ranges
    }

    fn address_table(&self) -> Result<Vec<(Range<u64>, u32)>> {
        let code: Vec<_> =
            self.sections.elf.sections.iter().filter(|section| section.executable).collect();
        let mut ranges = Vec::new();
        let mut headers =
            gimli::DebugAranges::from(slice(self.sections.get(Id::Aranges))).headers();
        while let Some(header) = headers.next()? {
            let offset = header.debug_info_offset().0 as u64;
            let Some(index) = self.unit_holding(self.units().main.clone(), offset) else {
                continue;
            };
            let mut entries = header.entries();
            while let Some(entry) = entries.next()? {
                if entry.length() > 0
                    && code.iter().any(|section| section.range().contains(&entry.address()))
                {
                    ranges.push((entry.range().begin..entry.range().end, index));
                }
            }
        }
        Ok(ranges)
    }

    /// Unpacks the sections that a pass over all units needs, side by side. This is done first
    /// because a pool thread that waited for a section could otherwise be the one that is to load
    /// it.
    fn prepare(&self, sections: &[Id]) {
        sections.par_iter().for_each(|&id| _ = self.sections.get(id));
        self.units();
    }

    /// The entries of every unit, by unit.
    pub fn index(self: &Arc<Self>) -> &[Box<[Entry]>] {
        if let Some(index) = self.index.get() {
            return index;
        }
        self.prepare(&[Id::Info, Id::Abbrev, Id::Str]);
        let count = self.unit_count();
        let done = Arc::new(std::sync::atomic::AtomicU32::new(0));
        let seen = Arc::clone(&done);
        let order = std::sync::atomic::Ordering::Relaxed;
        let _task = crate::progress::Task::begin(move || {
            format!("Indexing debug information: {} of {count} units", seen.load(order))
        });
        let indexed = (0..count).into_par_iter().map(|index| self.index_unit(index));
        let built = indexed.inspect(|_| _ = done.fetch_add(1, order)).collect();
        self.index.get_or_init(|| built)
    }

    fn index_unit(self: &Arc<Self>, index: u32) -> Box<[Entry]> {
        let Some(unit) = self.parse_unit(index, false) else { return Box::default() };
        let foreign_hash =
            |origin: &Attribute| Some(name_hash(self.follow(&unit, origin)?.name()?.as_bytes()));
        let mut indexer = Indexer::new(&unit, &foreign_hash);
        self.or_warn(indexer.run());
        indexer.entries.into()
    }

    /// Whether a name is known to be absent without unpacking and indexing a distribution's debug
    /// file. Compilers keep all but the shortest names in the string section, which is small.
    fn lacks(&self, word: &str) -> bool {
        const SHORTEST_SHARED_NAME: usize = 4;
        let is_worth_it = self.index.get().is_none()
            && self.sections.elf.section(".debug_info").is_some_and(|info| info.compressed);
        let has_other_strings =
            self.supplement.is_some() || self.sections.elf.section(".debug_addr").is_some();
        let strings = || self.sections.get(Id::Str);
        let ends_a_name = |at: usize| {
            strings().get(at + word.len()).is_none_or(|&next| !is_identifier_byte(next))
        };
        is_worth_it
            && !has_other_strings
            && word.len() >= SHORTEST_SHARED_NAME
            && !memchr::memmem::find_iter(strings(), word).any(ends_a_name)
    }

    /// The entries whose names may be the pattern's, in the order of their units.
    pub fn lookup(self: &Arc<Self>, pattern: &NamePattern) -> Arc<[Hit]> {
        if self.lacks(pattern.word()) {
            return Arc::default();
        }
        let hash = name_hash(pattern.word().as_bytes());
        cached(&self.lookups, hash, || {
            let in_unit = |(entries, unit): (&[Entry], u32)| -> Vec<Hit> {
                entries
                    .iter()
                    .filter(|entry| entry.hash == hash)
                    .map(|entry| (unit, *entry))
                    .collect()
            };
            self.index().iter().map(|entries| &**entries).zip(0..).flat_map(in_unit).collect()
        })
    }

    /// The units whose line tables name a file with this base name.
    pub fn units_mentioning(self: &Arc<Self>, base_name: &str) -> Vec<Die> {
        let units = cached(&self.units_by_file, base_name.to_owned(), || {
            self.prepare(&[Id::Line, Id::LineStr]);
            let bytes = wb_sys::text::to_bytes(base_name);
            let names = |id| memchr::memmem::find(self.sections.get(id), &bytes).is_some();
            if !names(Id::Line) && !names(Id::LineStr) {
                return Arc::default();
            }
            let mentions = |&index: &u32| {
                self.parse_unit(index, true).is_some_and(|u| lines::mentions(&u, base_name))
            };
            (0..self.units().main.end as u32)
                .into_par_iter()
                .filter(mentions)
                .collect::<Vec<_>>()
                .into()
        });
        units.iter().filter_map(|&index| self.root(index)).collect()
    }
}

/// Looks `key` up in a cache, without holding the lock while a missing value is computed.
pub(crate) fn cached<K: std::hash::Hash + Eq, V: Clone>(
    cache: &Mutex<HashMap<K, V>>,
    key: K,
    compute: impl FnOnce() -> V,
) -> V {
    if let Some(value) = cache.lock().ok().and_then(|cache| cache.get(&key).cloned()) {
        return value;
    }
    let value = compute();
    if let Ok(mut cache) = cache.lock() {
        cache.insert(key, value.clone());
    }
    value
}
