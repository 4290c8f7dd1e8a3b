//! Structs, classes and unions.

use std::sync::{Arc, OnceLock};

use gimli::constants::*;
use wb_target::{Address, Machine};

use super::{MAX_TYPE_DEPTH, Signature, Type, TypeKind};
use crate::dwarf::index::Kind;
use crate::dwarf::{Die, Dwarf, is_class_tag};
use crate::location::{Evaluator, constant_bytes};
use crate::names::{NamePattern, base_name, canonical_name};
use crate::{Error, Program, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordKeyword {
    Struct,
    Class,
    Union,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Public,
    Protected,
    Private,
}

pub struct Record {
    pub keyword: RecordKeyword,
    declaration: bool,
    members: OnceLock<Members>,
    /// For a declaration: the definition in the same module, or else in another.
    own_definition: OnceLock<Option<Type>>,
    foreign_definition: OnceLock<Type>,
}

#[derive(Default)]
struct Members {
    bases: Vec<Base>,
    fields: Vec<Field>,
}

#[derive(Clone)]
pub struct Field {
    /// Empty for an anonymous struct or union.
    pub name: String,
    pub ty: Type,
    pub bit_offset: u64,
    /// Set for bit-fields.
    pub bit_size: Option<u32>,
    pub access: Access,
    pub is_static: bool,
    /// Added by the compiler, as the pointer to the virtual table is.
    pub artificial: bool,
    /// The bytes of a static constant that has no storage.
    pub constant: Option<Vec<u8>>,
}

impl Field {
    pub fn new(name: &str, ty: Type, offset: u64) -> Self {
        let name = name.to_owned();
        let bit_offset = offset * 8;
        let access = Access::Public;
        Self {
            name,
            ty,
            bit_offset,
            bit_size: None,
            access,
            is_static: false,
            artificial: false,
            constant: None,
        }
    }
}

#[derive(Clone)]
pub struct Base {
    pub ty: Type,
    /// In bytes. Meaningless for a virtual base: see [`Base::address_in`].
    pub offset: u64,
    pub is_virtual: bool,
    pub access: Access,
    die: Die,
}

impl Base {
    /// Where this base is within the derived object at `object`.
    pub fn address_in(&self, object: Address, machine: &dyn Machine) -> Result<Address> {
        match self.die.attribute(DW_AT_data_member_location).and_then(|location| location.block()) {
            Some(expression) if self.is_virtual => {
                Evaluator::member_address(&self.die, expression, object, machine)
            }
            _ if self.is_virtual => Err(Error::malformed("a virtual base class has no location")),
            _ => Ok(object.plus(self.offset)),
        }
    }
}

#[derive(Clone)]
pub struct Method {
    pub name: String,
    pub linkage_name: Option<String>,
    /// With `this` first, unless it is static.
    pub signature: Signature,
    pub access: Access,
    pub is_virtual: bool,
    pub virtual_slot: Option<u64>,
    pub artificial: bool,
    die: Die,
}

impl Method {
    /// Its code, if that is in the unit that declares it. The methods of lambdas have no name to be
    /// found by.
    pub fn definition(&self, program: &crate::Program) -> Option<crate::Function> {
        let module = program.modules().iter().find(|loaded| loaded.describes(&self.die))?;
        let functions = self.die.tree().nodes.iter().filter(|node| node.tag == DW_TAG_subprogram);
        let mut functions = functions.map(|node| self.die.at(node.offset));
        let die = functions.find(|die| {
            !die.ranges().is_empty() && die.lineage().any(|origin| origin == self.die)
        })?;
        Some(crate::Function::described(module, die))
    }

    pub fn is_static(&self) -> bool {
        self.signature.artificial == 0
    }
}

/// A typedef, class or enum declared inside a class.
#[derive(Clone)]
pub struct NestedType {
    pub name: String,
    pub ty: Type,
    pub access: Access,
}

#[derive(Clone)]
pub struct TemplateArgument {
    pub name: String,
    pub ty: Type,
    /// Set when the argument is a constant of type `ty`, not `ty` itself. It is empty for an
    /// address, which is [`Self::address`], and for one that the compiler has left out.
    pub value: Option<Vec<u8>>,
    located: Option<Die>,
}

impl TemplateArgument {
    /// A pointer or a reference depends on where its file is loaded, as a variable does.
    pub fn address(&self, program: &crate::Program) -> Option<crate::Variable> {
        let die = self.located.clone()?;
        let module = program.modules().iter().find(|module| module.describes(&die))?;
        Some(crate::Variable::new(module, die))
    }
}

impl Record {
    fn new(keyword: RecordKeyword, declaration: bool, members: OnceLock<Members>) -> Self {
        Self {
            keyword,
            declaration,
            members,
            own_definition: OnceLock::new(),
            foreign_definition: OnceLock::new(),
        }
    }

    pub(super) fn described(keyword: RecordKeyword, die: &Die) -> Self {
        Self::new(
            keyword,
            die.flag(DW_AT_declaration) && !die.has(DW_AT_byte_size),
            OnceLock::new(),
        )
    }

    pub(super) fn definition(&self, ty: &Type) -> Option<&Type> {
        if !self.declaration {
            return None;
        }
        let own = self
            .own_definition
            .get_or_init(|| find_definition(&ty.0.die.as_ref()?.dwarf, ty.name()?));
        if own.is_none()
            && self.foreign_definition.get().is_none()
            && let Some(known) = ty.name().and_then(known_layout)
        {
            self.foreign_definition.get_or_init(|| known);
        }
        own.as_ref().or(self.foreign_definition.get())
    }
}

/// Clang only declares `std::string`, leaving it to the library's debug information. Its layout is
/// part of the ABI.
fn known_layout(name: &str) -> Option<Type> {
    if !name.ends_with("> >") {
        return None;
    }
    let character = name.strip_prefix("std::__cxx11::basic_string<")?.split(',').next()?;
    let size = [("char", 1), ("wchar_t", 4)].iter().find(|(own, _)| *own == character)?.1;
    let character = Type::new(TypeKind::Character { signed: true }, Some(character), size);
    let fields = vec![
        Field::new("_M_p", character.pointer(), 0),
        Field::new("_M_string_length", Type::integer("unsigned long", 8, false), 8),
        Field::new("_M_local_buf", character.array(Some(16 / size)), 16),
    ];
    Some(Type::record(RecordKeyword::Class, Some(name), 32, fields))
}

fn find_definition(dwarf: &Arc<Dwarf>, name: &str) -> Option<Type> {
    let pattern = NamePattern::exact(name);
    let found = crate::scope::indexed(dwarf, &pattern, |kind| kind == Kind::Tag, None)
        .find(|(_, d)| is_class_tag(d.tag()));
    found.map(|(_, die)| Type::from_die(&die))
}

fn access(die: &Die, class: &Die) -> Access {
    match die.constant(DW_AT_accessibility).map(|value| DwAccess(value as u8)) {
        Some(DW_ACCESS_protected) => Access::Protected,
        Some(DW_ACCESS_private) => Access::Private,
        None if class.tag() == DW_TAG_class_type && class.unit.header.encoding.version > 2 => {
            Access::Private
        }
        _ => Access::Public,
    }
}

/// A constant, or the expression that some compilers write for one.
fn member_offset(die: &Die, name: DwAt) -> Option<u64> {
    let attribute = die.attribute(name)?;
    attribute.constant().or_else(|| match attribute.block()? {
        [op, operand @ ..] if [DW_OP_plus_uconst, DW_OP_constu].contains(&DwOp(*op)) => {
            crate::bytes::Cursor::new(operand).uleb().ok()
        }
        [op] => op.checked_sub(DW_OP_lit0.0).filter(|&literal| literal < 32).map(u64::from),
        _ => None,
    })
}

pub(super) fn read_field(die: &Die, class: &Die) -> Field {
    // GNU C's are worked out by `resolve_lengths`.
    let is_computed = class.language() != crate::Language::C
        && die.has(DW_AT_data_member_location)
        && member_offset(die, DW_AT_data_member_location).is_none();
    let ty = match is_computed {
        true => Type::not_understood("a member at a computed offset"),
        false => Type::of_entry(die),
    };
    let bit_size =
        die.constant(DW_AT_bit_size).map(|bits| bits.min(128) as u32).filter(|&bits| bits > 0);
    let mut bit_offset =
        member_offset(die, DW_AT_data_member_location).unwrap_or(0).wrapping_mul(8);
    if let Some(from_top) = die.constant(DW_AT_bit_offset) {
        let storage = die.constant(DW_AT_byte_size).unwrap_or_else(|| ty.size()).wrapping_mul(8);
        bit_offset = bit_offset
            .wrapping_add(storage)
            .wrapping_sub(from_top)
            .wrapping_sub(bit_size.unwrap_or(0).into());
    }
    Field {
        name: die.name().unwrap_or_default(),
        bit_offset: die.constant(DW_AT_data_bit_offset).unwrap_or(bit_offset),
        bit_size,
        access: access(die, class),
        is_static: die.tag() == DW_TAG_variable || die.flag(DW_AT_declaration),
        artificial: die.flag(DW_AT_artificial),
        constant: constant_bytes(die, &ty),
        ty,
    }
}

fn read_members(class: &Die) -> Members {
    let mut members = Members::default();
    for die in class
        .children_tagged(|tag| matches!(tag, DW_TAG_member | DW_TAG_variable | DW_TAG_inheritance))
    {
        if !die.is_base_class() {
            members.fields.push(read_field(&die, class));
            continue;
        }
        members.bases.push(Base {
            ty: Type::of_entry(&die),
            offset: member_offset(&die, DW_AT_data_member_location).unwrap_or(0),
            is_virtual: die.flag(DW_AT_virtuality),
            access: access(&die, class),
            die,
        });
    }
    members
}

fn read_template_arguments(parent: &Die, arguments: &mut Vec<TemplateArgument>) {
    for die in parent.children() {
        match die.tag() {
            DW_TAG_GNU_template_parameter_pack => read_template_arguments(&die, arguments),
            tag @ (DW_TAG_template_type_parameter | DW_TAG_template_value_parameter) => {
                let ty = Type::of_entry(&die);
                let value = (tag == DW_TAG_template_value_parameter)
                    .then(|| constant_bytes(&die, &ty).unwrap_or_default());
                arguments.push(TemplateArgument {
                    name: die.name().unwrap_or_default(),
                    ty,
                    value,
                    located: die.has(DW_AT_location).then_some(die),
                });
            }
            _ => {}
        }
    }
}

/// These look through typedefs and qualifiers, and find nothing in a type that is no class.
impl Type {
    pub fn record(
        keyword: RecordKeyword,
        name: Option<&str>,
        size: u64,
        fields: Vec<Field>,
    ) -> Self {
        let members = Members { bases: Vec::new(), fields };
        Self::new(TypeKind::Record(Record::new(keyword, false, members.into())), name, size)
    }

    /// Whether this is a class that was declared, and whose definition has not been found.
    pub fn is_incomplete(&self) -> bool {
        matches!(self.bare_kind(), TypeKind::Record(record) if record.declaration)
    }

    /// Looks in all of `program` for the definition of an incomplete class, and remembers it.
    pub fn complete_from(&self, program: &Program) {
        if let (TypeKind::Record(record), true) = (self.bare_kind(), self.is_incomplete())
            && let Some(name) = self.bare().name()
            && let Some(found) = program
                .modules()
                .iter()
                .find_map(|loaded| find_definition(loaded.module.dwarf()?, name))
        {
            record.foreign_definition.get_or_init(|| found);
        }
    }

    pub(super) fn class_entry(&self) -> Option<&Die> {
        self.bare().0.die.as_ref().filter(|die| is_class_tag(die.tag()))
    }

    fn members(&self) -> Option<&Members> {
        let TypeKind::Record(record) = self.bare_kind() else { return None };
        Some(
            record.members.get_or_init(|| self.class_entry().map(read_members).unwrap_or_default()),
        )
    }

    pub fn fields(&self) -> &[Field] {
        self.members().map_or(&[], |members| &members.fields)
    }

    pub fn bases(&self) -> &[Base] {
        self.members().map_or(&[], |members| &members.bases)
    }

    /// The class's own methods whose names pass `wanted`.
    pub fn methods(&self, wanted: impl Fn(&str) -> bool) -> Vec<Method> {
        let Some(class) = self.class_entry() else { return Vec::new() };
        let method = |die: Die| {
            // The bodies of a local class's methods are inside it too, but have no name of their
            // own.
            let name =
                Some(canonical_name(&die.string(DW_AT_name)?)).filter(|name| wanted(name))?;
            let ty = Self::from_die(&die);
            let TypeKind::Function(signature) = ty.kind() else { return None };
            Some(Method {
                die: die.clone(),
                name,
                linkage_name: die.linkage_name(),
                signature: signature.clone(),
                access: access(&die, class),
                is_virtual: die.flag(DW_AT_virtuality),
                virtual_slot: member_offset(&die, DW_AT_vtable_elem_location),
                artificial: die.flag(DW_AT_artificial),
            })
        };
        class.children_tagged(|tag| tag == DW_TAG_subprogram).filter_map(method).collect()
    }

    /// The types declared in the class whose names pass `wanted`. Unnamed ones have an empty name.
    pub fn nested_types(&self, wanted: impl Fn(&str) -> bool) -> Vec<NestedType> {
        let Some(class) = self.class_entry() else { return Vec::new() };
        let nested = |die: Die| {
            let name = Some(canonical_name(&die.name().unwrap_or_default()))
                .filter(|name| wanted(name))?;
            Some(NestedType { name, ty: Self::from_die(&die), access: access(&die, class) })
        };
        let is_type =
            |tag| is_class_tag(tag) || matches!(tag, DW_TAG_typedef | DW_TAG_enumeration_type);
        class.children_tagged(is_type).filter_map(nested).collect()
    }

    pub fn nested_enums(&self) -> Vec<Self> {
        let enums = self
            .class_entry()
            .into_iter()
            .flat_map(|class| class.children_tagged(|tag| tag == DW_TAG_enumeration_type));
        enums.map(|die| Self::from_die(&die)).collect()
    }

    /// The arguments of a class template's or function template's instance.
    pub fn template_arguments(&self) -> Vec<TemplateArgument> {
        let mut arguments = Vec::new();
        for die in self.bare().0.die.iter().flat_map(Die::lineage) {
            if arguments.is_empty() {
                read_template_arguments(&die, &mut arguments);
            }
        }
        arguments
    }

    /// Whether objects of the class start with a pointer to a virtual table.
    pub fn is_dynamic_class(&self) -> bool {
        self.any_class(MAX_TYPE_DEPTH, false, &|class| {
            // The second is nvcc's.
            class.fields().iter().any(|field| {
                field.artificial && field.name.starts_with("_vptr") || field.name == "__vptr"
            })
        })
    }

    /// Whether a copy constructor, destructor or virtual table keeps the class out of registers.
    pub fn is_passed_by_reference(&self) -> bool {
        match self.class_entry().and_then(|die| die.constant(DW_AT_calling_convention)) {
            Some(stated) => stated == u64::from(DW_CC_pass_by_reference.0),
            None => self.any_class(MAX_TYPE_DEPTH, true, &|class| {
                class.is_dynamic_class() || class.has_special_members()
            }),
        }
    }

    /// `T(const T &, int)` is a copy constructor if the `int` has a default. g++ records neither
    /// that, nor how the class is passed.
    pub fn may_have_hidden_copy_constructor(&self) -> bool {
        self.class_entry().is_some_and(|die| die.constant(DW_AT_calling_convention).is_none())
            && !self.is_passed_by_reference()
            && self.any_class(MAX_TYPE_DEPTH, true, &Self::copies_only_with_more_arguments)
    }

    fn copies_only_with_more_arguments(&self) -> bool {
        let Some(class) = self.class_entry() else { return false };
        let own_name = class.name().unwrap_or_default();
        // Whether each constructor that takes the class first is one that moves.
        let mut plain = Vec::new();
        let mut longer = Vec::new();
        for method in class.children_tagged(|tag| tag == DW_TAG_subprogram) {
            if method.name().unwrap_or_default() != base_name(&own_name) {
                continue;
            }
            let function = Self::from_die(&method);
            let TypeKind::Function(signature) = function.kind() else { continue };
            let [first, rest @ ..] = &signature.parameters[signature.artificial..] else {
                continue;
            };
            match first.bare_kind() {
                TypeKind::Reference { target, rvalue, .. } if target.is_same(self) => {
                    if rest.is_empty() { plain.push(*rvalue) } else { longer.push(*rvalue) }
                }
                _ => {}
            }
        }
        // Beside a plain one of its kind, defaults would make every copy ambiguous.
        longer.iter().any(|moves| !plain.contains(moves))
    }

    fn has_special_members(&self) -> bool {
        let Some(class) = self.class_entry() else { return false };
        let own_name = class.name().unwrap_or_default();
        let mut copies = 0;
        let mut deleted = 0;
        for method in class.children_tagged(|tag| tag == DW_TAG_subprogram) {
            let name = method.name().unwrap_or_default();
            let provided =
                !method.flag(DW_AT_artificial) && method.constant(DW_AT_defaulted) != Some(1);
            let takes_itself = || match Self::from_die(&method).kind() {
                TypeKind::Function(signature) => {
                    let [only] = &signature.parameters[signature.artificial..] else {
                        return false;
                    };
                    match only.bare_kind() {
                        TypeKind::Reference { target, .. } => target.is_same(self),
                        _ => false,
                    }
                }
                _ => false,
            };
            let copying = name == base_name(&own_name) && takes_itself();
            copies += usize::from(copying);
            if method.flag(DW_AT_deleted) {
                deleted += usize::from(copying);
            } else if provided && (copying || name.starts_with('~')) {
                return true;
            }
        }
        copies > 0 && copies == deleted
    }

    fn any_class(&self, depth: usize, with_fields: bool, test: &dyn Fn(&Self) -> bool) -> bool {
        let Some(depth) = depth.checked_sub(1) else { return false };
        if let TypeKind::Array { element, .. } = self.bare_kind() {
            return with_fields && element.any_class(depth, true, test);
        }
        let fields = self
            .fields()
            .iter()
            .filter(|field| with_fields && !field.is_static)
            .map(|field| &field.ty);
        let mut parts = self.bases().iter().map(|base| &base.ty).chain(fields);
        test(self) || parts.any(|part| part.any_class(depth, with_fields, test))
    }
}
