//! Builds types from their DWARF entries.

use gimli::constants::*;

use super::*;
use crate::dwarf::is_class_tag;
use crate::names::canonical_name;
use crate::processor;

/// Bounds the work on entries that refer to themselves without passing through a class.
const MAX_ENTRIES_PER_TYPE: usize = 20_000;

pub(super) fn type_name(die: &Die) -> Option<String> {
    match die.tag() {
        DW_TAG_base_type | DW_TAG_unspecified_type => die.name().map(|name| canonical_name(&name)),
        DW_TAG_subprogram | DW_TAG_inlined_subroutine | DW_TAG_array_type | DW_TAG_string_type => {
            None
        }
        // A class with no name of its own is known by that of the typedef that declared it.
        _ => die
            .qualified_name()
            .or_else(|| crate::names::demangle(&format!("_Z{}", die.linkage_name()?))),
    }
}

struct Reader {
    budget: usize,
    depth: usize,
}

impl Type {
    pub(crate) fn from_die(die: &Die) -> Self {
        Reader { budget: MAX_ENTRIES_PER_TYPE, depth: 0 }.read(die)
    }

    /// The type that an entry has, or returns.
    pub(crate) fn of_entry(die: &Die) -> Self {
        Reader { budget: MAX_ENTRIES_PER_TYPE, depth: 0 }.type_of(die)
    }

    /// Fills in the lengths of variable-length arrays and strings as they are now.
    #[must_use]
    pub fn resolve_lengths(&self, at: RunTime) -> Self {
        self.resolved(at).unwrap_or_else(|| self.clone())
    }

    /// `None` when nothing in the type varies.
    fn resolved(&self, at: RunTime) -> Option<Self> {
        let resolved = |inner: &Self| inner.resolved(at);
        Some(match self.kind() {
            _ if self.has_descriptor() => return None,
            TypeKind::Array { element, length: Length::Dynamic(DynamicLength(range)), .. } => {
                let element = resolved(element).unwrap_or_else(|| element.clone());
                array::resolved(element, range, at)
            }
            TypeKind::Array { element, first, .. } => {
                array::with_bounds(resolved(element)?, *first, self.array_length())
            }
            TypeKind::Pointer { target, space } => resolved(target)?.pointer_in(*space),
            TypeKind::Reference { target, space, rvalue } => {
                resolved(target)?.reference_in(*space, *rvalue)
            }
            TypeKind::Qualified(qualifiers, inner) => resolved(inner)?.qualified(*qualifiers),
            TypeKind::Typedef(inner) => {
                Self::new(TypeKind::Typedef(resolved(inner)?), self.name(), 0)
            }
            TypeKind::Record(record) if self.size() == 0 && !self.is_incomplete() => {
                self.with_varying_fields(record.keyword, |ty| resolved(ty))?
            }
            _ => return None,
        })
    }

    /// GNU C's structs may hold such arrays. GCC then gives no size, and no offsets for what
    /// follows one.
    fn with_varying_fields(
        &self,
        keyword: RecordKeyword,
        resolved: impl Fn(&Self) -> Option<Self>,
    ) -> Option<Self> {
        let mut fields = self.fields().to_vec();
        let mut end = 0u64;
        let mut varies = false;
        for field in &mut fields {
            if varies && keyword != RecordKeyword::Union {
                field.bit_offset = field
                    .bit_size
                    .map_or_else(|| end.next_multiple_of(8 * field.ty.alignment()), |_| end);
            }
            // A pointer may lead back to the struct.
            if !matches!(field.ty.bare_kind(), TypeKind::Pointer { .. })
                && let Some(ty) = resolved(&field.ty)
            {
                field.ty = ty;
                varies = true;
            }
            let bits = field.bit_size.map_or(field.ty.size().checked_mul(8)?, u64::from);
            end = end.max(field.bit_offset.checked_add(bits).filter(|&end| end < 1 << 48)?);
        }
        varies.then(|| {
            Self::record(
                keyword,
                self.name(),
                end.div_ceil(8).next_multiple_of(self.alignment()),
                fields,
            )
        })
    }
}

fn unreadable() -> Type {
    Type::new(TypeKind::Unknown, Some("<unknown type>"), 0)
}

impl Reader {
    fn type_of(&mut self, die: &Die) -> Type {
        match die.holder(DW_AT_type) {
            Some(holder) => {
                holder.reference(DW_AT_type).map_or_else(unreadable, |target| self.read(&target))
            }
            None => Type::void(),
        }
    }

    fn read(&mut self, die: &Die) -> Type {
        if self.budget == 0 || self.depth >= MAX_TYPE_DEPTH {
            return unreadable();
        }
        self.budget -= 1;
        self.depth += 1;
        let ty = match die.reference(DW_AT_signature) {
            Some(definition) => self.read(&definition),
            None => self.read_entry(die),
        };
        self.depth -= 1;
        ty
    }

    fn read_entry(&mut self, die: &Die) -> Type {
        let mut size = die.constant(DW_AT_byte_size).unwrap_or(0);
        let none = Qualifiers::default();
        let kind = match die.tag() {
            _ if die.constant(DW_AT_endianity) == Some(DW_END_big.0.into()) => {
                return Type::not_understood("a big-endian number");
            }
            tag if is_class_tag(tag) && die.has(DW_AT_data_location) => {
                return Type::not_understood("a record with a descriptor");
            }
            DW_TAG_base_type => base_kind(die, size),
            DW_TAG_unspecified_type if die.name().is_some_and(|name| name.contains("nullptr")) => {
                size = 8;
                TypeKind::Pointer { target: Type::void(), space: AddressSpace::Global }
            }
            // This is how nvcc writes it.
            DW_TAG_unspecified_type if die.name().is_some_and(|name| name == "void") => {
                return Type::void();
            }
            DW_TAG_unspecified_type => TypeKind::Unknown,
            // Such as a `__ptr32`. On a GPU the address space gives the size.
            DW_TAG_pointer_type if size == 4 && pointer_space(die) == AddressSpace::Global => {
                let target = self.type_of(die);
                return Type::new(
                    TypeKind::Pointer { target, space: AddressSpace::Global },
                    None,
                    4,
                );
            }
            // These keep their entry, since their null depends on who compiled them.
            DW_TAG_pointer_type if pointer_space(die).address_bits() == 32 => {
                size = 4;
                TypeKind::Pointer { target: self.type_of(die), space: pointer_space(die) }
            }
            DW_TAG_pointer_type => return self.type_of(die).pointer_in(pointer_space(die)),
            DW_TAG_reference_type => {
                return self.type_of(die).reference_in(pointer_space(die), false);
            }
            DW_TAG_rvalue_reference_type => {
                return self.type_of(die).reference_in(pointer_space(die), true);
            }
            DW_TAG_const_type => return self.type_of(die).qualified(Qualifiers::CONST),
            DW_TAG_volatile_type => {
                return self.type_of(die).qualified(Qualifiers { volatile: true, ..none });
            }
            DW_TAG_restrict_type => {
                return self.type_of(die).qualified(Qualifiers { restrict: true, ..none });
            }
            DW_TAG_atomic_type => {
                return self.type_of(die).qualified(Qualifiers { atomic: true, ..none });
            }
            DW_TAG_array_type => return array::read(die, self.type_of(die)),
            DW_TAG_string_type => return array::read_string(die),
            DW_TAG_ptr_to_member_type => {
                let class = die
                    .reference(DW_AT_containing_type)
                    .map_or_else(unreadable, |class| self.read(&class));
                return self.type_of(die).member_pointer(&class);
            }
            DW_TAG_typedef | DW_TAG_template_alias => TypeKind::Typedef(self.type_of(die)),
            DW_TAG_enumeration_type => {
                let enumeration = self.enumeration(die);
                size = size.max(enumeration.underlying.as_ref().map_or(0, Type::size));
                TypeKind::Enum(enumeration)
            }
            DW_TAG_structure_type => {
                TypeKind::Record(Record::described(RecordKeyword::Struct, die))
            }
            DW_TAG_class_type => TypeKind::Record(Record::described(RecordKeyword::Class, die)),
            DW_TAG_union_type => TypeKind::Record(Record::described(RecordKeyword::Union, die)),
            DW_TAG_subroutine_type | DW_TAG_subprogram | DW_TAG_inlined_subroutine => {
                size = 1;
                TypeKind::Function(self.signature(die))
            }
            _ => return unreadable(),
        };
        let die = Some(die.clone());
        Type(Arc::new(TypeData {
            kind,
            size,
            name: OnceLock::new(),
            die,
            form: ArrayForm::default(),
        }))
    }

    fn enumeration(&mut self, die: &Die) -> Enumeration {
        let underlying = die.has(DW_AT_type).then(|| self.type_of(die));
        let enumerator = |entry: Die| {
            let value = entry.attribute(DW_AT_const_value)?;
            Some((
                entry.name()?,
                if value.is_signed() { (value.number as i64).into() } else { value.number.into() },
            ))
        };
        let enumerators: Vec<(String, i128)> = die.children().filter_map(enumerator).collect();
        let signed = match underlying.as_ref().map(Type::bare_kind) {
            Some(TypeKind::Integer { signed } | TypeKind::Character { signed }) => *signed,
            _ => enumerators.iter().any(|&(_, value)| value < 0),
        };
        let prefix =
            die.children().next().map(|enumerator| enumerator.scope_prefix()).unwrap_or_default();
        // nvcc does not flag an `enum class`, but names its enumerators after it.
        let scoped = die.flag(DW_AT_enum_class)
            || die.unit.is_from_nvcc && prefix.len() > die.scope_prefix().len();
        Enumeration { enumerators, signed, scoped, underlying, prefix }
    }

    fn signature(&mut self, die: &Die) -> Signature {
        // An instance may have lost parameters to the optimiser; what it is an instance of has them
        // all.
        let described = die
            .lineage()
            .find(|entry| !entry.has(DW_AT_abstract_origin))
            .unwrap_or_else(|| die.clone());
        let mut signature = Signature {
            result: self.type_of(die),
            parameters: Vec::new(),
            artificial: 0,
            variadic: false,
            prototyped: die.language().is_cpp()
                || die.language() == Language::Fortran
                || die.inherited_flag(DW_AT_prototyped),
        };
        for child in described.children() {
            let parameters = match child.tag() {
                DW_TAG_formal_parameter => vec![child],
                DW_TAG_GNU_formal_parameter_pack => child.children().collect(),
                tag => {
                    signature.variadic |= tag == DW_TAG_unspecified_parameters;
                    continue;
                }
            };
            for parameter in parameters {
                let mut ty = self.type_of(&parameter);
                if parameter.inherited_flag(DW_AT_artificial)
                    && die.language() != Language::Fortran
                    && signature.artificial == signature.parameters.len()
                {
                    // GCC declares a constructor with hidden parameters that the variants which
                    // exist do not take.
                    if signature.artificial > 0 {
                        continue;
                    }
                    ty = ty.qualified(Qualifiers::CONST);
                    signature.artificial = 1;
                }
                signature.parameters.push(ty);
            }
        }
        signature
    }
}

fn base_kind(die: &Die, size: u64) -> TypeKind {
    let name = die.name().unwrap_or_default();
    let float = |size| match size {
        2 if name.contains("bf") => Some(FloatFormat::Brain),
        2 => Some(FloatFormat::Half),
        4 => Some(FloatFormat::Single),
        8 => Some(FloatFormat::Double),
        // Fortran names its types by their kinds.
        16 if name.contains("128")
            || name.contains("kind=16")
            || name.ends_with("*16")
            || name.ends_with("*32") =>
        {
            Some(FloatFormat::Quad)
        }
        10 | 12 | 16 => Some(FloatFormat::Extended),
        _ => None,
    };
    match DwAte(die.constant(DW_AT_encoding).unwrap_or(0) as u8) {
        DW_ATE_float => float(size).map_or(TypeKind::Unknown, TypeKind::Float),
        DW_ATE_complex_float => float(size / 2).map_or(TypeKind::Unknown, |format| {
            let part = match format {
                FloatFormat::Single => "float",
                FloatFormat::Double => "double",
                FloatFormat::Extended => "long double",
                _ => name.trim_start_matches("complex "),
            };
            TypeKind::Complex(Type::new(TypeKind::Float(format), Some(part), size / 2))
        }),
        _ if !(1..=16).contains(&size) => TypeKind::Unknown,
        DW_ATE_decimal_float if matches!(size, 4 | 8 | 16) => TypeKind::Decimal,
        DW_ATE_boolean => TypeKind::Bool,
        DW_ATE_signed if name == "wchar_t" => TypeKind::Character { signed: true },
        DW_ATE_unsigned if name.starts_with("character") => TypeKind::Character { signed: false },
        DW_ATE_signed => TypeKind::Integer { signed: true },
        DW_ATE_unsigned | DW_ATE_address => TypeKind::Integer { signed: false },
        DW_ATE_signed_char => TypeKind::Character { signed: true },
        DW_ATE_unsigned_char | DW_ATE_UTF | DW_ATE_ASCII | DW_ATE_UCS => {
            TypeKind::Character { signed: false }
        }
        _ => TypeKind::Unknown,
    }
}

fn pointer_space(die: &Die) -> AddressSpace {
    processor::of_file(&die.dwarf.sections.elf)
        .map_or(AddressSpace::Generic, |it| it.pointer_space(die))
}
