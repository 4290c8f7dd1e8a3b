//! An owned handle to one debugging information entry.

use std::ops::Range;
use std::sync::Arc;

use gimli::constants::*;

use super::form::Attribute;
use super::tree::Tree;
use super::{Dwarf, Language, Unit};
use crate::bytes::text;
use crate::names::{ANONYMOUS_NAMESPACE, canonical_name};
use crate::source::SourcePosition;

/// Chains of origins and specifications are short; a longer one is a loop.
const MAX_ORIGINS: usize = 16;
const MAX_SCOPES: usize = 256;

#[derive(Clone)]
pub(crate) struct Die {
    pub dwarf: Arc<Dwarf>,
    pub unit: Arc<Unit>,
    pub offset: u32,
}

impl PartialEq for Die {
    fn eq(&self, other: &Self) -> bool {
        self.offset == other.offset && Arc::ptr_eq(&self.unit, &other.unit)
    }
}

pub(crate) fn is_class_tag(tag: DwTag) -> bool {
    matches!(tag, DW_TAG_structure_type | DW_TAG_class_type | DW_TAG_union_type)
}

impl Die {
    /// Another entry of the same unit.
    pub fn at(&self, offset: u32) -> Self {
        Self { offset, ..self.clone() }
    }

    pub fn root(&self) -> Self {
        self.at(self.unit.header.root)
    }

    /// Tells entries of one module apart.
    pub fn key(&self) -> u64 {
        u64::from(self.unit.index) << 32 | u64::from(self.offset)
    }

    pub fn tree(&self) -> &Tree {
        self.dwarf.tree(&self.unit)
    }

    pub fn tag(&self) -> DwTag {
        self.unit.tag(self.offset)
    }

    pub fn language(&self) -> Language {
        self.unit.language.unwrap_or_else(|| self.dwarf.main_language())
    }

    pub fn attribute(&self, name: DwAt) -> Option<Attribute<'_>> {
        self.unit.attribute(self.offset, name)
    }

    pub fn has(&self, name: DwAt) -> bool {
        self.attribute(name).is_some()
    }

    pub fn constant(&self, name: DwAt) -> Option<u64> {
        self.attribute(name)?.constant()
    }

    pub fn flag(&self, name: DwAt) -> bool {
        self.attribute(name).is_some_and(|attribute| attribute.number != 0)
    }

    pub fn string(&self, name: DwAt) -> Option<String> {
        self.unit.string(&self.attribute(name)?).map(text)
    }

    pub fn address(&self, name: DwAt) -> Option<u64> {
        self.unit.address(&self.attribute(name)?)
    }

    pub fn reference(&self, name: DwAt) -> Option<Self> {
        self.follow(&self.attribute(name)?)
    }

    pub fn follow(&self, attribute: &Attribute) -> Option<Self> {
        match attribute.local_reference() {
            Some(offset) => Some(self.at(offset)),
            None => self.dwarf.follow(&self.unit, attribute),
        }
    }

    /// This entry, then the ones that it is an instance or the definition of.
    pub fn lineage(&self) -> impl Iterator<Item = Self> + use<> {
        let origin = |die: &Self| {
            die.reference(DW_AT_abstract_origin).or_else(|| die.reference(DW_AT_specification))
        };
        let mut last: Option<Self> = None;
        let mut first = Some(self.clone());
        let next = move || {
            last = first.take().or_else(|| origin(last.as_ref()?));
            last.clone()
        };
        std::iter::from_fn(next).take(MAX_ORIGINS)
    }

    /// The entry where this one was first declared, which is the one inside its namespace or class.
    pub fn declaration(&self) -> Self {
        self.lineage().last().unwrap_or_else(|| self.clone())
    }

    /// The first of the lineage that has the attribute.
    pub fn holder(&self, name: DwAt) -> Option<Self> {
        self.lineage().find(|die| die.has(name))
    }

    pub fn inherited_flag(&self, name: DwAt) -> bool {
        self.holder(name).is_some_and(|die| die.flag(name))
    }

    pub fn name(&self) -> Option<String> {
        let name = self.lineage().find_map(|die| die.string(DW_AT_name))?;
        if self.unit.is_from_nvcc {
            return super::nvcc::plain_name(&name).or(Some(name));
        }
        self.variable_template_name(&name).or(Some(name))
    }

    /// Compilers give all instances of a variable template the same name, without its arguments.
    fn variable_template_name(&self, name: &str) -> Option<String> {
        if self.tag() != DW_TAG_variable {
            return None;
        }
        let mangled = self.linkage_name().filter(|it| it.contains(&format!("{name}I")))?;
        let own = super::nvcc::components(&mangled)?.pop()?;
        own.strip_prefix(name)?.starts_with('<').then_some(own)
    }

    pub fn linkage_name(&self) -> Option<String> {
        self.lineage().find_map(|die| {
            die.string(DW_AT_linkage_name).or_else(|| die.string(DW_AT_MIPS_linkage_name))
        })
    }

    pub fn parent(&self) -> Option<Self> {
        self.tree().parent(self.offset).map(|offset| self.at(offset))
    }

    pub fn children(&self) -> impl Iterator<Item = Self> {
        self.tree().children(self.offset).map(|node| self.at(node.offset))
    }

    pub fn children_tagged(&self, wanted: impl Fn(DwTag) -> bool) -> impl Iterator<Item = Self> {
        self.tree()
            .children(self.offset)
            .filter(move |node| wanted(node.tag))
            .map(|node| self.at(node.offset))
    }

    pub fn ranges(&self) -> Vec<Range<u64>> {
        self.unit.ranges_of(self.offset)
    }

    pub fn covers(&self, address: u64) -> bool {
        self.ranges().iter().any(|range| range.contains(&address))
    }

    pub fn position(&self, file: DwAt, line: DwAt) -> Option<SourcePosition> {
        let holder = self.holder(file)?;
        let file = holder.dwarf.files(&holder.unit).get(holder.constant(file)?)?;
        Some(SourcePosition { file, line: self.holder(line)?.constant(line)? as u32 })
    }

    pub fn declared_at(&self) -> Option<SourcePosition> {
        self.position(DW_AT_decl_file, DW_AT_decl_line)
    }

    /// The namespaces and classes around the entry, innermost first. A function ends the list.
    pub fn scopes(&self) -> Vec<Self> {
        let outer = |die: &Self| die.declaration().parent();
        let is_scope = |die: &Self| {
            is_class_tag(die.tag())
                || matches!(die.tag(), DW_TAG_namespace | DW_TAG_enumeration_type | DW_TAG_module)
        };
        std::iter::successors(outer(self), outer).take(MAX_SCOPES).take_while(is_scope).collect()
    }

    /// The entry's name as a part of qualified names; unnamed classes and plain enums have none.
    pub fn scope_name(&self) -> Option<String> {
        match self.tag() {
            DW_TAG_namespace => Some(self.name().unwrap_or_else(|| ANONYMOUS_NAMESPACE.to_owned())),
            DW_TAG_enumeration_type if !self.flag(DW_AT_enum_class) => None,
            _ => self
                .name()
                .or_else(|| self.reference(DW_AT_signature)?.name())
                .map(|name| canonical_name(&name)),
        }
    }

    /// The names of the scopes, outermost first.
    pub fn scope_names(&self) -> Vec<String> {
        self.nvcc_scope_names()
            .unwrap_or_else(|| self.scopes().iter().rev().filter_map(Self::scope_name).collect())
    }

    /// The scopes as text, ending in `::` unless there are none.
    pub fn scope_prefix(&self) -> String {
        match self.language() {
            Language::Fortran => self.fortran_prefix(),
            language if language.is_cpp() => {
                self.scope_names().into_iter().map(|name| name + "::").collect()
            }
            _ => String::new(),
        }
    }

    /// A procedure or variable is named after its module, and a contained procedure after its host.
    fn fortran_prefix(&self) -> String {
        let is_procedure = self.declaration().tag() == DW_TAG_subprogram;
        if !is_procedure && !matches!(self.tag(), DW_TAG_variable | DW_TAG_constant) {
            return String::new();
        }
        // What the compiler outlines has its host's name in its own.
        if self.name().is_some_and(|name| name.contains('.')) {
            return String::new();
        }
        let outer = |die: &Self| die.declaration().parent();
        let around = std::iter::successors(outer(self), outer).take(MAX_SCOPES);
        let mut prefix = String::new();
        for scope in around.take_while(|die| is_procedure || die.tag() != DW_TAG_subprogram) {
            if let (DW_TAG_module | DW_TAG_subprogram, Some(name)) = (scope.tag(), scope.name()) {
                prefix = format!("{name}::{prefix}");
            }
        }
        prefix
    }

    pub fn qualified_name(&self) -> Option<String> {
        let name = self.name()?;
        Some(if self.language().is_cpp() {
            self.scope_prefix() + &canonical_name(&name)
        } else {
            self.scope_prefix() + &name
        })
    }
}
