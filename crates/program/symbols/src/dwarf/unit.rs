//! One compilation, partial or type unit.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use gimli::constants::*;
use gimli::{EndianSlice, LittleEndian};

use super::form::{Abbreviations, Attribute, Encoding};
use super::lines::{Files, LineTable};
use super::sections::{Id, Sections};
use super::tree::Tree;
use crate::bytes::{Bytes, Cursor, string_at, text};
use crate::{Error, Result};

pub(crate) fn slice(bytes: &[u8]) -> EndianSlice<'_, LittleEndian> {
    EndianSlice::new(bytes, LittleEndian)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Language {
    #[default]
    C,
    Cpp,
    Hip,
    Assembly,
    Rust,
    Fortran,
    OpenCl,
    Python,
    Other,
}

impl Language {
    fn from_dwarf(code: u64) -> Self {
        match code {
            0x01 | 0x02 | 0x0c | 0x1d | 0x2c | 0x3e => Self::C,
            0x04 | 0x19 | 0x1a | 0x21 | 0x2a | 0x2b | 0x3a => Self::Cpp,
            0x30 | 0x8100 => Self::Hip,
            0x8001 | 0x31 => Self::Assembly,
            0x15 => Self::OpenCl,
            0x1c => Self::Rust,
            0x07 | 0x08 | 0x0e | 0x22 | 0x23 | 0x2d => Self::Fortran,
            _ => Self::Other,
        }
    }

    /// Whether the language has C++'s scopes and spelling of types.
    pub fn is_cpp(self) -> bool {
        matches!(self, Self::Cpp | Self::Hip | Self::Rust)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::C => "c",
            Self::Cpp => "c++",
            Self::Hip => "hip",
            Self::Assembly => "asm",
            Self::Rust => "rust",
            Self::Fortran => "fortran",
            Self::OpenCl => "opencl",
            Self::Python => "python",
            Self::Other => "minimal",
        }
    }
}

/// Where a unit is, known without reading its abbreviations.
#[derive(Clone)]
pub(crate) struct Header {
    pub sections: Arc<Sections>,
    pub offset: u64,
    pub data: Bytes,
    pub encoding: Encoding,
    pub root: u32,
    abbreviations: u64,
    /// A type unit's signature and the offset of its type.
    pub signature: Option<(u64, u32)>,
    pub split_id: Option<u64>,
}

impl Header {
    /// The units of a section, up to the first broken one.
    pub fn list(sections: &Arc<Sections>, id: Id) -> (Vec<Self>, Option<Error>) {
        let mut headers = Vec::new();
        let mut offset = 0;
        while offset < sections.get(id).len() as u64 {
            match Self::parse(sections, id, offset) {
                Ok(header) => {
                    offset += header.data.len() as u64;
                    headers.push(header);
                }
                Err(error) => return (headers, Some(error)),
            }
        }
        (headers, None)
    }

    fn parse(sections: &Arc<Sections>, id: Id, offset: u64) -> Result<Self> {
        let section = sections.get(id);
        let mut input = Cursor::at(section, offset as usize);
        let (length, offset_size) = input.initial_length()?;
        let size = length.saturating_add(input.position as u64 - offset);
        let data = if size <= u32::MAX.into() { section.slice(offset, size) } else { None };
        let data =
            data.ok_or_else(|| Error::malformed("a unit runs past the end of its section"))?;
        let version = input.unsigned(2)? as u16;
        let (kind, address_size, abbreviations) = match version {
            2..=4 => {
                let abbreviations = input.unsigned(offset_size)?;
                (
                    if id == Id::Types { DW_UT_type } else { DW_UT_compile },
                    input.u8()?,
                    abbreviations,
                )
            }
            5 => (DwUt(input.u8()?), input.u8()?, input.unsigned(offset_size)?),
            _ => return Err(Error::malformed(format!("unsupported DWARF version {version}"))),
        };
        if !matches!(address_size, 4 | 8) {
            return Err(Error::malformed(format!("unsupported address size {address_size}")));
        }
        let mut signature = None;
        let mut split_id = None;
        match kind {
            DW_UT_type | DW_UT_split_type => {
                signature = Some((input.unsigned(8)?, input.unsigned(offset_size)? as u32))
            }
            DW_UT_skeleton | DW_UT_split_compile => split_id = Some(input.unsigned(8)?),
            _ => {}
        }
        let encoding = Encoding { version, address_size, offset_size };
        let root = input.position as u64 - offset;
        let sections = sections.clone();
        Ok(Self {
            sections,
            offset,
            data,
            encoding,
            root: root as u32,
            abbreviations,
            signature,
            split_id,
        })
    }
}

/// Where a unit's share of the indexed sections starts.
#[derive(Clone, Copy, Default)]
pub(super) struct Bases {
    pub strings: u64,
    pub addresses: u64,
    pub ranges: u64,
    pub locations: u64,
    pub low_pc: u64,
}

pub(crate) struct Unit {
    /// The unit's place in its `Dwarf`.
    pub index: u32,
    pub header: Header,
    pub abbreviations: Abbreviations,
    /// The program's own sections: for split DWARF, addresses and lines stay there.
    pub linked: Arc<Sections>,
    pub supplement: Option<Arc<Sections>>,
    pub(super) bases: Bases,
    pub language: Option<Language>,
    pub is_from_nvcc: bool,
    pub name: String,
    pub directory: String,
    pub line_program: Option<u64>,
    pub ranges: Vec<Range<u64>>,
    pub(super) tree: OnceLock<Tree>,
    pub(super) files: OnceLock<Files>,
    pub(super) lines: OnceLock<LineTable>,
}

impl Unit {
    /// With `root_only`, no entry but the first can be read afterwards.
    pub fn parse(
        index: u32,
        header: Header,
        supplement: Option<Arc<Sections>>,
        root_only: bool,
    ) -> Result<Self> {
        let root_code = Cursor::at(&header.data, header.root as usize).uleb()?;
        let table = Cursor::at(header.sections.get(Id::Abbrev), header.abbreviations as usize);
        let abbreviations =
            Abbreviations::parse(table, header.encoding, root_only.then_some(root_code))?;
        let mut unit = Self {
            index,
            linked: header.sections.clone(),
            header,
            abbreviations,
            supplement,
            bases: Bases::default(),
            language: None,
            is_from_nvcc: false,
            name: String::new(),
            directory: String::new(),
            line_program: None,
            ranges: Vec::new(),
            tree: OnceLock::new(),
            files: OnceLock::new(),
            lines: OnceLock::new(),
        };
        unit.read_root();
        Ok(unit)
    }

    fn read_root(&mut self) {
        let root = self.header.root;
        let number = |name| self.attribute(root, name).map(|attribute| attribute.number);
        // A split unit has no base attributes: its tables start after their section's header.
        let has_headers = self.header.sections.split && self.header.encoding.version >= 5;
        let after_header = |fields: u64| {
            if has_headers { 2 * u64::from(self.offset_size()) - 4 + fields } else { 0 }
        };
        let bases = Bases {
            strings: number(DW_AT_str_offsets_base).unwrap_or(after_header(4)),
            addresses: number(DW_AT_addr_base).or(number(DW_AT_GNU_addr_base)).unwrap_or(0),
            ranges: number(DW_AT_rnglists_base).unwrap_or(after_header(8)),
            locations: number(DW_AT_loclists_base).unwrap_or(after_header(8)),
            low_pc: 0,
        };
        let language = number(DW_AT_language).map(Language::from_dwarf);
        self.line_program = number(DW_AT_stmt_list);
        self.language = language;
        self.bases = bases;
        self.bases.low_pc =
            self.attribute(root, DW_AT_low_pc).and_then(|low| self.address(&low)).unwrap_or(0);
        self.is_from_nvcc =
            self.root_string(DW_AT_producer).is_some_and(|producer| producer.starts_with("lgenfe"));
        self.name = self.root_string(DW_AT_name).unwrap_or_default();
        self.directory = self.root_string(DW_AT_comp_dir).unwrap_or_default();
        self.ranges = self.ranges_of(root);
    }

    /// Makes this split unit stand in for its skeleton.
    pub fn adopt(&mut self, skeleton: Self) {
        if self.header.encoding.version < 5 {
            self.bases.ranges = skeleton
                .attribute(skeleton.header.root, DW_AT_GNU_ranges_base)
                .map_or(0, |a| a.number);
        }
        self.bases.addresses = skeleton.bases.addresses;
        self.bases.low_pc = skeleton.bases.low_pc;
        self.linked = skeleton.linked;
        self.line_program = skeleton.line_program;
        self.directory = skeleton.directory;
        self.ranges = skeleton.ranges;
    }

    fn offset_size(&self) -> u8 {
        self.header.encoding.offset_size
    }

    pub fn root_string(&self, name: DwAt) -> Option<String> {
        self.string(&self.attribute(self.header.root, name)?).map(text)
    }

    pub fn tag(&self, entry: u32) -> DwTag {
        let abbreviation =
            self.abbreviations.read(&mut Cursor::at(&self.header.data, entry as usize));
        abbreviation.ok().flatten().map_or(DW_TAG_null, |abbreviation| abbreviation.tag())
    }

    pub fn attribute(&self, entry: u32, name: DwAt) -> Option<Attribute<'_>> {
        let mut input = Cursor::at(&self.header.data, entry as usize);
        let specs = self.abbreviations.specs(self.abbreviations.read(&mut input).ok()??);
        let position = specs.iter().position(|spec| spec.name == name)?;
        specs[..position]
            .iter()
            .try_for_each(|spec| self.abbreviations.skip(spec, &mut input))
            .ok()?;
        self.abbreviations.value(&specs[position], &mut input).ok()
    }

    fn table_entry(section: &[u8], base: u64, index: u64, size: u8) -> Option<u64> {
        let position = base.checked_add(index.checked_mul(size.into())?)?;
        Cursor::at(section, position as usize).unsigned(size).ok()
    }

    /// A string attribute's bytes up to the end of their section: cheaper than finding the NUL.
    pub fn string_start<'a>(&'a self, attribute: &Attribute<'a>) -> Option<&'a [u8]> {
        let sections = &self.header.sections;
        let (section, offset) = match attribute.form {
            DW_FORM_string => return Some(attribute.bytes),
            DW_FORM_strp => (sections.get(Id::Str), attribute.number),
            DW_FORM_line_strp => (sections.get(Id::LineStr), attribute.number),
            DW_FORM_GNU_strp_alt | DW_FORM_strp_sup => {
                (self.supplement.as_ref()?.get(Id::Str), attribute.number)
            }
            DW_FORM_strx
            | DW_FORM_strx1
            | DW_FORM_strx2
            | DW_FORM_strx3
            | DW_FORM_strx4
            | DW_FORM_GNU_str_index => {
                let offsets = sections.get(Id::StrOffsets);
                let offset = Self::table_entry(
                    offsets,
                    self.bases.strings,
                    attribute.number,
                    self.offset_size(),
                )?;
                (sections.get(Id::Str), offset)
            }
            _ => return None,
        };
        section.get(offset as usize..)
    }

    pub fn string<'a>(&'a self, attribute: &Attribute<'a>) -> Option<&'a [u8]> {
        let start = self.string_start(attribute)?;
        Some(string_at(start, 0).unwrap_or(start))
    }

    pub fn indexed_address(&self, index: u64) -> Option<u64> {
        Self::table_entry(
            self.linked.get(Id::Addr),
            self.bases.addresses,
            index,
            self.header.encoding.address_size,
        )
    }

    pub fn address(&self, attribute: &Attribute) -> Option<u64> {
        match attribute.form {
            DW_FORM_addr => Some(attribute.number),
            DW_FORM_addrx
            | DW_FORM_addrx1
            | DW_FORM_addrx2
            | DW_FORM_addrx3
            | DW_FORM_addrx4
            | DW_FORM_GNU_addr_index => self.indexed_address(attribute.number),
            _ => None,
        }
    }

    /// Linkers leave the debug information of discarded code behind, at addresses that hold no
    /// code.
    pub fn is_live(&self, address: u64) -> bool {
        self.linked
            .elf
            .sections
            .iter()
            .any(|section| section.executable && section.range().contains(&address))
    }

    /// The code of an entry, in the order given: the first range holds a function's entry point.
    pub fn ranges_of(&self, entry: u32) -> Vec<Range<u64>> {
        let mut ranges = match self.attribute(entry, DW_AT_ranges) {
            Some(list) => self.range_list(&list).unwrap_or_default(),
            None => self.single_range(entry).into_iter().collect(),
        };
        // GCC gives an inlined call no bytes if its work became an operand of the caller's next
        // instruction. Its lines are still there, and must not be taken for the caller's.
        if let [only] = &mut ranges[..]
            && only.start == only.end
            && self.tag(entry) == DW_TAG_inlined_subroutine
        {
            only.end = only.start.saturating_add(1);
        }
        ranges.retain(|range| !range.is_empty() && self.is_live(range.start));
        ranges
    }

    fn single_range(&self, entry: u32) -> Option<Range<u64>> {
        let low = self.address(&self.attribute(entry, DW_AT_low_pc)?)?;
        let high = self.attribute(entry, DW_AT_high_pc)?;
        Some(low..self.address(&high).or_else(|| low.checked_add(high.number))?)
    }

    fn list_offset(&self, attribute: &Attribute, section: &[u8], base: u64) -> Option<usize> {
        let offset = match attribute.form {
            DW_FORM_rnglistx | DW_FORM_loclistx => base.checked_add(Self::table_entry(
                section,
                base,
                attribute.number,
                self.offset_size(),
            )?)?,
            _ => attribute.number,
        };
        Some(offset as usize)
    }

    fn range_list(&self, attribute: &Attribute) -> Option<Vec<Range<u64>>> {
        let (section, offset) = if self.header.encoding.version >= 5 {
            let section = self.header.sections.get(Id::RngLists);
            (section, self.list_offset(attribute, section, self.bases.ranges)?)
        } else {
            (self.linked.get(Id::Ranges), attribute.number.checked_add(self.bases.ranges)? as usize)
        };
        let lists = gimli::RangeLists::new(slice(section).into(), slice(section).into());
        let addresses = gimli::DebugAddr::from(slice(self.linked.get(Id::Addr)));
        let encoding = self.header.encoding.for_gimli();
        let base = gimli::DebugAddrBase(self.bases.addresses as usize);
        let list = lists
            .ranges(gimli::RangeListsOffset(offset), encoding, self.bases.low_pc, &addresses, base)
            .ok()?;
        Some(list.map_while(|range| range.ok()).map(|range| range.begin..range.end).collect())
    }

    /// The expressions of a location attribute, each with the file addresses where it holds.
    pub fn locations<'a>(
        &'a self,
        attribute: &Attribute<'a>,
    ) -> Result<Vec<(Range<u64>, &'a [u8])>> {
        if let Some(expression) = attribute.block() {
            return Ok(vec![(0..u64::MAX, expression)]);
        }
        let sections = &self.header.sections;
        let section =
            sections.get(if self.header.encoding.version >= 5 { Id::LocLists } else { Id::Loc });
        let offset = self.list_offset(attribute, section, self.bases.locations);
        let offset = gimli::LocationListsOffset(
            offset.ok_or_else(|| Error::malformed("bad location list index"))?,
        );
        let lists = gimli::LocationLists::new(slice(section).into(), slice(section).into());
        let addresses = gimli::DebugAddr::from(slice(self.linked.get(Id::Addr)));
        let encoding = self.header.encoding.for_gimli();
        let base = gimli::DebugAddrBase(self.bases.addresses as usize);
        let mut list = if sections.split {
            lists.locations_dwo(offset, encoding, self.bases.low_pc, &addresses, base)?
        } else {
            lists.locations(offset, encoding, self.bases.low_pc, &addresses, base)?
        };
        let mut entries = Vec::new();
        while let Some(entry) = list.next()? {
            entries.push((entry.range.begin..entry.range.end, entry.data.0.slice()));
        }
        Ok(entries)
    }

    pub fn is_from_clang(&self) -> bool {
        self.root_string(DW_AT_producer).is_some_and(|producer| producer.contains("clang"))
    }

    pub fn is_from_gcc(&self) -> bool {
        self.root_string(DW_AT_producer).is_some_and(|producer| producer.starts_with("GNU "))
    }

    /// `None` if it is not GCC's.
    pub fn gcc_optimises(&self) -> Option<bool> {
        let producer = self.root_string(DW_AT_producer).filter(|it| it.starts_with("GNU "))?;
        let level = producer.split(' ').rfind(|option| option.starts_with("-O"));
        Some(level.is_some_and(|level| level != "-O0"))
    }

    /// As far as GCC's record of its options tells.
    pub fn has_outlined_code(&self) -> bool {
        self.root_string(DW_AT_producer).is_some_and(|producer| producer.contains(" -fopen"))
    }

    /// Location lists mean optimised code, whose variables are described from the first instruction
    /// on.
    pub fn has_location_lists(&self) -> bool {
        let is_list = |form| matches!(form, DW_FORM_sec_offset | DW_FORM_loclistx);
        self.abbreviations.any(|_, spec| spec.name == DW_AT_location && is_list(spec.form))
    }
}
