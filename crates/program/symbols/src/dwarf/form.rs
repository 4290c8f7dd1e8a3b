//! Abbreviations and attribute forms. An abbreviation knows its size where that is fixed, so that
//! the many entries of no interest are passed over in one step.

use gimli::constants::*;

use crate::bytes::Cursor;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Encoding {
    pub version: u16,
    pub address_size: u8,
    pub offset_size: u8,
}

impl Encoding {
    pub fn for_gimli(self) -> gimli::Encoding {
        let format =
            if self.offset_size == 8 { gimli::Format::Dwarf64 } else { gimli::Format::Dwarf32 };
        gimli::Encoding { address_size: self.address_size, format, version: self.version }
    }
}

const VARIABLE_SIZE: u8 = u8::MAX;

#[derive(Clone, Copy)]
pub(crate) struct Spec {
    pub name: DwAt,
    pub form: DwForm,
    size: u8,
    implicit: i64,
}

#[derive(Clone, Default)]
pub(crate) struct Abbreviation {
    tag: u16,
    pub has_children: bool,
    fixed_size: Option<u32>,
    specs: std::ops::Range<u32>,
}

impl Abbreviation {
    pub fn tag(&self) -> DwTag {
        DwTag(self.tag)
    }
}

pub(crate) struct Abbreviations {
    /// Sorted by code, which is nearly always the position plus one.
    entries: Vec<(u64, Abbreviation)>,
    specs: Vec<Spec>,
    encoding: Encoding,
}

/// An attribute's value as stored: `Unit` and `Die` know what it refers to.
#[derive(Clone, Copy)]
pub(crate) struct Attribute<'a> {
    pub form: DwForm,
    pub number: u64,
    pub bytes: &'a [u8],
}

impl<'a> Attribute<'a> {
    pub fn block(&self) -> Option<&'a [u8]> {
        matches!(
            self.form,
            DW_FORM_exprloc | DW_FORM_block | DW_FORM_block1 | DW_FORM_block2 | DW_FORM_block4
        )
        .then_some(self.bytes)
    }

    pub fn constant(&self) -> Option<u64> {
        let sized =
            matches!(self.form, DW_FORM_data1 | DW_FORM_data2 | DW_FORM_data4 | DW_FORM_data8);
        (sized || matches!(self.form, DW_FORM_udata | DW_FORM_sdata | DW_FORM_implicit_const))
            .then_some(self.number)
    }

    pub fn is_signed(&self) -> bool {
        matches!(self.form, DW_FORM_sdata | DW_FORM_implicit_const)
    }

    /// The offset of the entry that this refers to, when that is in the same unit.
    pub fn local_reference(&self) -> Option<u32> {
        let local = matches!(
            self.form,
            DW_FORM_ref1 | DW_FORM_ref2 | DW_FORM_ref4 | DW_FORM_ref8 | DW_FORM_ref_udata
        );
        local.then_some(self.number as u32)
    }
}

fn form_size(form: DwForm, encoding: Encoding) -> u8 {
    match form {
        DW_FORM_flag_present | DW_FORM_implicit_const => 0,
        DW_FORM_data1 | DW_FORM_flag | DW_FORM_ref1 | DW_FORM_strx1 | DW_FORM_addrx1 => 1,
        DW_FORM_data2 | DW_FORM_ref2 | DW_FORM_strx2 | DW_FORM_addrx2 => 2,
        DW_FORM_strx3 | DW_FORM_addrx3 => 3,
        DW_FORM_data4 | DW_FORM_ref4 | DW_FORM_strx4 | DW_FORM_addrx4 | DW_FORM_ref_sup4 => 4,
        DW_FORM_data8 | DW_FORM_ref8 | DW_FORM_ref_sig8 | DW_FORM_ref_sup8 => 8,
        DW_FORM_data16 => 16,
        DW_FORM_addr => encoding.address_size,
        DW_FORM_ref_addr if encoding.version == 2 => encoding.address_size,
        DW_FORM_ref_addr | DW_FORM_strp | DW_FORM_line_strp | DW_FORM_sec_offset
        | DW_FORM_strp_sup | DW_FORM_GNU_ref_alt | DW_FORM_GNU_strp_alt => encoding.offset_size,
        _ => VARIABLE_SIZE,
    }
}

impl Abbreviations {
    /// Reads a table, or only as far as the code `until`.
    pub fn parse(mut input: Cursor, encoding: Encoding, until: Option<u64>) -> Result<Self> {
        let mut table = Self { entries: Vec::new(), specs: Vec::new(), encoding };
        while !input.at_end() {
            let code = input.uleb()?;
            if code == 0 {
                break;
            }
            let abbreviation = table.parse_one(&mut input)?;
            table.entries.push((code, abbreviation));
            if until == Some(code) {
                break;
            }
        }
        table.entries.sort_by_key(|&(code, _)| code);
        Ok(table)
    }

    fn parse_one(&mut self, input: &mut Cursor) -> Result<Abbreviation> {
        let tag = input.uleb()? as u16;
        let has_children = input.u8()? != 0;
        let first = self.specs.len() as u32;
        let mut fixed_size = Some(0u32);
        loop {
            let name = DwAt(input.uleb()? as u16);
            let form = DwForm(input.uleb()? as u16);
            if name.0 == 0 && form.0 == 0 {
                let specs = first..self.specs.len() as u32;
                return Ok(Abbreviation { tag, has_children, fixed_size, specs });
            }
            let implicit = if form == DW_FORM_implicit_const { input.sleb()? } else { 0 };
            let size = form_size(form, self.encoding);
            fixed_size = match fixed_size {
                Some(sum) if size != VARIABLE_SIZE => sum.checked_add(size.into()),
                _ => None,
            };
            self.specs.push(Spec { name, form, size, implicit });
        }
    }

    /// Reads an entry's code. `None` ends a list of children.
    #[inline]
    pub fn read(&self, input: &mut Cursor) -> Result<Option<&Abbreviation>> {
        let code = input.uleb()?;
        if code == 0 {
            return Ok(None);
        }
        match self.entries.get(code as usize - 1) {
            Some((found, abbreviation)) if *found == code => Ok(Some(abbreviation)),
            _ => match self.entries.binary_search_by_key(&code, |&(code, _)| code) {
                Ok(index) => Ok(Some(&self.entries[index].1)),
                Err(_) => Err(Error::malformed(format!("unknown abbreviation {code}"))),
            },
        }
    }

    #[inline]
    pub fn specs(&self, abbreviation: &Abbreviation) -> &[Spec] {
        &self.specs[abbreviation.specs.start as usize..abbreviation.specs.end as usize]
    }

    /// Whether any kind of entry has an attribute for which `test` holds.
    pub fn any(&self, test: impl Fn(DwTag, &Spec) -> bool) -> bool {
        self.entries
            .iter()
            .any(|(_, entry)| self.specs(entry).iter().any(|spec| test(entry.tag(), spec)))
    }

    #[inline]
    pub fn skip_all(&self, abbreviation: &Abbreviation, input: &mut Cursor) -> Result<()> {
        match abbreviation.fixed_size {
            Some(size) => input.position += size as usize,
            None => self.specs(abbreviation).iter().try_for_each(|spec| self.skip(spec, input))?,
        }
        Ok(())
    }

    #[inline]
    pub fn skip(&self, spec: &Spec, input: &mut Cursor) -> Result<()> {
        if spec.size == VARIABLE_SIZE {
            self.variable_value(spec.form, input)?;
        } else {
            input.position += usize::from(spec.size);
        }
        Ok(())
    }

    #[inline]
    pub fn value<'a>(&self, spec: &Spec, input: &mut Cursor<'a>) -> Result<Attribute<'a>> {
        let (number, bytes): (u64, &[u8]) = match spec.size {
            VARIABLE_SIZE => return self.variable_value(spec.form, input),
            0 if spec.form == DW_FORM_flag_present => (1, &[]),
            0 => (spec.implicit as u64, &[]),
            16 => (0, input.take(16)?),
            size => (input.unsigned(size)?, &[]),
        };
        Ok(Attribute { form: spec.form, number, bytes })
    }

    fn variable_value<'a>(&self, form: DwForm, input: &mut Cursor<'a>) -> Result<Attribute<'a>> {
        let mut sized_block = |size| input.unsigned(size).and_then(|length| input.take(length));
        let (number, bytes): (u64, &[u8]) = match form {
            DW_FORM_block1 => (0, sized_block(1)?),
            DW_FORM_block2 => (0, sized_block(2)?),
            DW_FORM_block4 => (0, sized_block(4)?),
            DW_FORM_exprloc | DW_FORM_block => (0, input.block()?),
            DW_FORM_string => (0, input.string()?),
            DW_FORM_sdata => (input.sleb()? as u64, &[]),
            DW_FORM_udata
            | DW_FORM_ref_udata
            | DW_FORM_strx
            | DW_FORM_addrx
            | DW_FORM_loclistx
            | DW_FORM_rnglistx
            | DW_FORM_GNU_str_index
            | DW_FORM_GNU_addr_index => (input.uleb()?, &[]),
            DW_FORM_indirect => match DwForm(input.uleb()? as u16) {
                DW_FORM_indirect => {
                    return Err(Error::malformed("an indirect form refers to another"));
                }
                form => {
                    let spec = Spec {
                        name: DW_AT_null,
                        form,
                        size: form_size(form, self.encoding),
                        implicit: 0,
                    };
                    return self.value(&spec, input);
                }
            },
            _ => return Err(Error::malformed(format!("unknown attribute form {:#x}", form.0))),
        };
        Ok(Attribute { form, number, bytes })
    }
}
