//! The index of names: for each unit, the hash and offset of everything that can be looked up from
//! outside a function. A look-up scans the hashes, then reads the few entries that match.

use gimli::constants::*;

use super::form::{Abbreviation, Attribute};
use super::unit::Unit;
use crate::bytes::{Cursor, text};
use crate::names::{ANONYMOUS_NAMESPACE, canonical_name, name_hash};
use crate::{Language, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Code, or the abstract instance of an inlined function.
    Function,
    Variable,
    /// An `extern` declaration, whose definition may have no debug information.
    VariableDeclaration,
    /// A struct, class, union or enum.
    Tag,
    /// A typedef or base type.
    Typedef,
    Enumerator,
    Namespace,
    /// Fortran's.
    Module,
}

#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub hash: u32,
    pub offset: u32,
    pub kind: Kind,
    /// Known to lie inside a named namespace or class.
    pub scoped: bool,
}

#[derive(Default)]
struct Summary<'a> {
    name: Option<Attribute<'a>>,
    origin: Option<Attribute<'a>>,
    sibling: Option<u32>,
    declaration: bool,
    has_code: bool,
    has_value: bool,
    enum_class: bool,
    transparent: bool,
}

#[derive(Clone, Copy, Default)]
struct Level {
    scoped: bool,
    in_class: bool,
    in_function: bool,
    in_common_block: bool,
}

pub(crate) struct Indexer<'a> {
    unit: &'a Unit,
    input: Cursor<'a>,
    /// Hashes the name of an entry in another unit.
    foreign_hash: &'a dyn Fn(&Attribute) -> Option<u32>,
    pub entries: Vec<Entry>,
}

impl<'a> Indexer<'a> {
    pub fn new(unit: &'a Unit, foreign_hash: &'a dyn Fn(&Attribute) -> Option<u32>) -> Self {
        let input = Cursor::at(&unit.header.data, unit.header.root as usize);
        Self { unit, input, foreign_hash, entries: Vec::new() }
    }

    pub fn run(&mut self) -> Result<()> {
        let abbreviations = &self.unit.abbreviations;
        // An inlined function is found through its abstract instance, unless that is in another
        // unit.
        let inlines_foreign_code = abbreviations.any(|tag, spec| {
            let foreign =
                matches!(spec.form, DW_FORM_ref_addr | DW_FORM_GNU_ref_alt | DW_FORM_ref_sup4);
            tag == DW_TAG_inlined_subroutine && spec.name == DW_AT_abstract_origin && foreign
        });
        let cpp = self.unit.language.is_none_or(|language| language.is_cpp());
        let fortran = self.unit.language == Some(Language::Fortran);
        let mut levels = Vec::new();
        let mut level = Level::default();
        while !self.input.at_end() {
            let offset = self.input.position as u32;
            let Some(abbreviation) = abbreviations.read(&mut self.input)? else {
                let Some(outer) = levels.pop() else { break };
                level = outer;
                continue;
            };
            let tag = abbreviation.tag();
            let mut inner = level;
            if !is_of_interest(tag, level, inlines_foreign_code) {
                abbreviations.skip_all(abbreviation, &mut self.input)?;
            } else {
                let summary = self.summarize(abbreviation)?;
                self.add(tag, offset, &summary, level);
                match tag {
                    // Contained procedures and common blocks are found from outside.
                    DW_TAG_subprogram if fortran => {
                        inner.in_function = true;
                        inner.scoped = true;
                    }
                    DW_TAG_module => inner.scoped = true,
                    DW_TAG_common_block => {
                        inner.in_common_block = true;
                        inner.scoped &= !level.in_function;
                    }
                    DW_TAG_subprogram => {
                        let searched = summary.has_code && inlines_foreign_code;
                        if let Some(sibling) =
                            summary.sibling.filter(|&sibling| !searched && sibling > offset)
                        {
                            self.input.position = sibling as usize;
                            continue;
                        }
                        inner.in_function = true;
                    }
                    DW_TAG_namespace => {
                        inner.scoped |= summary.name.is_some() && !summary.transparent
                    }
                    DW_TAG_enumeration_type => inner.scoped |= summary.enum_class,
                    _ => {
                        inner = Level {
                            scoped: cpp && (level.scoped || summary.name.is_some()),
                            in_class: true,
                            ..level
                        }
                    }
                }
            }
            if abbreviation.has_children {
                levels.push(level);
                level = inner;
            }
        }
        Ok(())
    }

    fn summarize(&mut self, abbreviation: &Abbreviation) -> Result<Summary<'a>> {
        let abbreviations = &self.unit.abbreviations;
        let input = &mut self.input;
        let mut summary = Summary::default();
        for spec in abbreviations.specs(abbreviation) {
            match spec.name {
                DW_AT_name => summary.name = Some(abbreviations.value(spec, input)?),
                DW_AT_specification | DW_AT_abstract_origin => {
                    summary.origin = Some(abbreviations.value(spec, input)?)
                }
                DW_AT_sibling => {
                    summary.sibling = abbreviations.value(spec, input)?.local_reference()
                }
                DW_AT_declaration => {
                    summary.declaration = abbreviations.value(spec, input)?.number != 0
                }
                name => {
                    summary.has_code |= matches!(name, DW_AT_low_pc | DW_AT_ranges);
                    summary.has_value |=
                        matches!(name, DW_AT_location | DW_AT_const_value | DW_AT_inline);
                    summary.enum_class |= name == DW_AT_enum_class;
                    summary.transparent |= name == DW_AT_export_symbols;
                    abbreviations.skip(spec, input)?;
                }
            }
        }
        Ok(summary)
    }

    fn add(&mut self, tag: DwTag, offset: u32, summary: &Summary<'a>, level: Level) {
        let kind = match tag {
            DW_TAG_subprogram if summary.has_code || summary.has_value => Kind::Function,
            DW_TAG_inlined_subroutine
                if summary.origin.is_some_and(|o| o.local_reference().is_none()) =>
            {
                Kind::Function
            }
            DW_TAG_subprogram | DW_TAG_inlined_subroutine => return,
            DW_TAG_variable if summary.declaration && !summary.has_value => {
                Kind::VariableDeclaration
            }
            DW_TAG_common_block => return,
            DW_TAG_variable | DW_TAG_constant => Kind::Variable,
            DW_TAG_typedef | DW_TAG_base_type | DW_TAG_unspecified_type => Kind::Typedef,
            DW_TAG_enumerator => Kind::Enumerator,
            DW_TAG_namespace => Kind::Namespace,
            _ if summary.declaration => return,
            DW_TAG_module => Kind::Module,
            _ => Kind::Tag,
        };
        let mangled = match summary.name {
            Some(name) if self.unit.is_from_nvcc => self.unit.string(&name),
            _ => None,
        };
        if let Some([scopes @ .., name]) =
            mangled.and_then(|it| super::nvcc::components(&text(it))).as_deref()
        {
            let scoped = scopes.iter().any(|scope| scope != ANONYMOUS_NAMESPACE);
            return self.entries.push(Entry {
                hash: name_hash(name.as_bytes()),
                offset,
                kind,
                scoped,
            });
        }
        let hash = match (&summary.name, &summary.origin) {
            (Some(name), _) if tag == DW_TAG_base_type => self
                .unit
                .string(name)
                .map(|name| name_hash(canonical_name(&String::from_utf8_lossy(name)).as_bytes())),
            (Some(name), _) => self.unit.string_start(name).map(name_hash),
            (None, Some(origin)) => self.origin_hash(*origin),
            (None, None) => None,
        };
        if let Some(hash) = hash {
            // Fortran's types go by their own names alone.
            let is_plain = kind == Kind::Tag && self.unit.language == Some(Language::Fortran);
            self.entries.push(Entry { hash, offset, kind, scoped: level.scoped && !is_plain });
        }
    }

    fn origin_hash(&self, mut origin: Attribute<'a>) -> Option<u32> {
        for _ in 0..8 {
            let Some(entry) = origin.local_reference() else { return (self.foreign_hash)(&origin) };
            if let Some(name) = self.unit.attribute(entry, DW_AT_name) {
                return self.unit.string_start(&name).map(name_hash);
            }
            let specification = self.unit.attribute(entry, DW_AT_specification);
            origin = specification.or_else(|| self.unit.attribute(entry, DW_AT_abstract_origin))?;
        }
        None
    }
}

fn is_of_interest(tag: DwTag, level: Level, inlines_foreign_code: bool) -> bool {
    match tag {
        DW_TAG_inlined_subroutine => inlines_foreign_code,
        DW_TAG_subprogram | DW_TAG_common_block => true,
        DW_TAG_variable if level.in_common_block => true,
        _ if level.in_function => false,
        DW_TAG_structure_type | DW_TAG_class_type | DW_TAG_union_type | DW_TAG_enumeration_type => {
            true
        }
        DW_TAG_module | DW_TAG_constant => true,
        DW_TAG_namespace | DW_TAG_enumerator | DW_TAG_base_type | DW_TAG_unspecified_type => true,
        // Members of a class are found through the class.
        DW_TAG_typedef | DW_TAG_variable => !level.in_class,
        _ => false,
    }
}
