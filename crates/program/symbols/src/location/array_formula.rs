//! Where an array's elements are, as formulas for a compiled condition. The bounds may be in a
//! descriptor or in variables, and so differ from one hit to the next.

use gimli::constants::*;
use wb_target::{AddressSpace, BinaryOp, Condition, UnaryOp};

use super::Formula;
use super::symbolic::{attribute_formula, binary};
use crate::dwarf::Die;
use crate::types::array::{default_first, ranges};
use crate::{DynamicLength, Length, LoadedModule, Program, Type, TypeKind, Variable};

pub struct ArrayFormula {
    pub space: AddressSpace,
    /// The first element's address: zero if the array is not allocated.
    pub data: Condition,
    /// The fastest first.
    pub dimensions: Vec<DimensionFormula>,
    pub element: Type,
}

pub struct DimensionFormula {
    pub first: Condition,
    /// `None` in an assumed-size array. It may be negative in an empty one.
    pub count: Option<Condition>,
    /// In bytes. `None` if it follows from the faster dimensions.
    pub stride: Option<Condition>,
}

struct Bounds<'a> {
    program: &'a Program,
    pc: u64,
    object: (AddressSpace, &'a Condition),
}

impl Bounds<'_> {
    fn module(&self, entry: &Die) -> Option<&LoadedModule> {
        self.program.module_at(self.pc).filter(|module| module.describes(entry))
    }

    fn expression(&self, entry: &Die, code: &[u8]) -> Option<(AddressSpace, Condition)> {
        attribute_formula(self.program.module_at(self.pc)?, entry, code, self.pc, self.object)
    }

    fn number(&self, entry: &Die, name: DwAt) -> Option<Condition> {
        let attribute = entry.attribute(name)?;
        if let Some(code) = attribute.block() {
            return Some(self.expression(entry, code)?.1);
        }
        if let Some(constant) = attribute.constant() {
            return Some(Condition::Constant(constant));
        }
        let variable = Variable::new(self.module(entry)?, entry.follow(&attribute)?);
        // A host's variable is in another frame.
        if variable.needs_frame() && variable.function() != self.program.function_at(self.pc) {
            return None;
        }
        let size = variable.ty().size();
        let bits = match variable.formula_at(self.program, self.pc)? {
            _ if size != 4 && size != 8 => return None,
            Formula::Memory(space, address) => {
                Condition::Load { space, size: size as u8, address: address.into() }
            }
            Formula::Bits(bits, good) if good >= 8 * size => bits,
            Formula::Bits(..) => return None,
        };
        Some(if size == 4 { Condition::Unary(UnaryOp::SignExtend(32), bits.into()) } else { bits })
    }

    fn dimension(&self, range: &Die) -> Option<DimensionFormula> {
        // The outer `None` is a failure, and the inner an attribute that is not there.
        let optional = |name| match range.has(name) {
            true => self.number(range, name).map(Some),
            false => Some(None),
        };
        let first = optional(DW_AT_lower_bound)?
            .unwrap_or_else(|| Condition::Constant(default_first(range) as u64));
        let up_to = |last| {
            let difference = binary(BinaryOp::Subtract, last, first.clone());
            binary(BinaryOp::Add, difference, Condition::Constant(1))
        };
        let count = optional(DW_AT_count)?.or(optional(DW_AT_upper_bound)?.map(up_to));
        Some(DimensionFormula { first, count, stride: optional(DW_AT_byte_stride)? })
    }
}

impl Type {
    /// The layout of an array of this type at `object`, whenever a thread is at `pc`.
    pub fn array_formula(
        &self,
        object: &Formula,
        program: &Program,
        pc: u64,
    ) -> Option<ArrayFormula> {
        let Formula::Memory(space, address) = object else { return None };
        let bounds = Bounds { program, pc, object: (*space, address) };
        if let Some(entry) = self.descriptor_entry() {
            if entry.tag() != DW_TAG_array_type || self.is_assumed_rank() {
                return None;
            }
            let (space, data) =
                bounds.expression(entry, entry.attribute(DW_AT_data_location)?.block()?)?;
            let dimensions =
                ranges(entry).iter().map(|range| bounds.dimension(range)).collect::<Option<_>>()?;
            return Some(ArrayFormula { space, data, dimensions, element: Self::of_entry(entry) });
        }
        let mut dimensions = Vec::new();
        let mut ty = self;
        while let TypeKind::Array { element, length, first, .. } = ty.bare_kind()
            && !ty.is_string()
        {
            let first = Condition::Constant(*first as u64);
            dimensions.push(match length {
                Length::Dynamic(DynamicLength(range)) => bounds.dimension(range)?,
                _ => {
                    let count = ty.array_length().map(Condition::Constant);
                    DimensionFormula { first, count, stride: None }
                }
            });
            ty = element;
        }
        dimensions.reverse();
        Some(ArrayFormula { space: *space, data: address.clone(), dimensions, element: ty.clone() })
    }
}
