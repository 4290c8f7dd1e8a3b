//! Arrays and strings whose bounds, strides and data are found through a descriptor: Fortran's
//! allocatable, pointer, assumed-shape and assumed-rank ones.

use gimli::constants::*;
use wb_target::{Address, AddressSpace, Machine};

use super::array::{self, ArrayForm};
use super::{Type, TypeKind};
use crate::dwarf::Die;
use crate::location::Evaluator;
use crate::{Absence, Error, Frame, Location, Program, Result, Step, Variable};

/// Fortran's limit.
const MAX_RANK: u64 = 15;
/// No array spans more bytes than a process can address.
const MAX_SPAN: u64 = 1 << 48;

/// What the parts of a type that are computed at run time are computed from.
#[derive(Clone, Copy)]
pub struct RunTime<'a> {
    pub program: &'a Program,
    pub frame: Option<&'a Frame>,
    pub machine: &'a dyn Machine,
}

/// Evaluates the attributes of a type's entries.
pub(super) struct Attributes<'a> {
    pub at: RunTime<'a>,
    pub descriptor: Option<&'a Location>,
}

fn wild() -> Error {
    Error::Absent(Absence::because("its descriptor is corrupt or was never set"))
}

impl Attributes<'_> {
    fn evaluator<'e>(&'e self, entry: &'e Die) -> Evaluator<'e> {
        let own = self.at.frame.and_then(Frame::module).into_iter();
        let module = own.chain(self.at.program.modules()).find(|module| module.describes(entry));
        let evaluator = Evaluator {
            entry: Some(entry),
            module,
            object_location: self.descriptor,
            ..Evaluator::new(self.at.machine)
        };
        evaluator.in_frame(self.at.frame)
    }

    /// A constant, an expression or a reference to a variable. An assumed-rank array's expressions
    /// start from the number of a `dimension`.
    pub fn number(&self, entry: &Die, name: DwAt, dimension: Option<u64>) -> Result<u64> {
        let absent = || Error::Absent(Absence::OptimizedOut);
        let attribute = entry.attribute(name).ok_or_else(absent)?;
        let evaluator = self.evaluator(entry);
        if let Some(expression) = attribute.block() {
            let initial = dimension.map(|number| Location::memory(Address::global(number)));
            return evaluator.number(expression, initial);
        }
        if let Some(constant) = attribute.constant() {
            return Ok(constant);
        }
        let holder = entry.follow(&attribute).ok_or_else(absent)?;
        let variable =
            Variable::new(evaluator.module.ok_or_else(absent)?, holder).instance_in(self.at.frame);
        let number = variable.number(evaluator)?;
        let ty = variable.ty();
        Ok(match (ty.bare_kind(), ty.size()) {
            (TypeKind::Integer { signed: true }, 4) => number as i32 as u64,
            _ => number,
        })
    }

    /// In characters. An expression gives where the length is, not the length.
    pub fn string_length(&self, string: &Die) -> Result<u64> {
        let absent = || Error::Absent(Absence::OptimizedOut);
        let attribute = string.attribute(DW_AT_string_length).ok_or_else(absent)?;
        let length = if string.follow(&attribute).is_some() {
            self.number(string, DW_AT_string_length, None)?
        } else {
            let evaluator = self.evaluator(string);
            let pc = self.at.frame.zip(evaluator.module);
            let pc = pc.map_or(0, |(frame, module)| module.to_file(frame.lookup_pc()));
            let expressions = string.unit.locations(&attribute)?;
            let (_, expression) =
                expressions.iter().find(|(range, _)| range.contains(&pc)).ok_or_else(absent)?;
            let size = string
                .constant(DW_AT_string_length_byte_size)
                .or(string.constant(DW_AT_byte_size))
                .unwrap_or(8);
            evaluator.location(expression, None)?.read_number(self.at.machine, size as usize)?
        };
        if length > MAX_SPAN { Err(wild()) } else { Ok(length) }
    }

    fn data(&self, entry: &Die) -> Result<Address> {
        for (name, why) in
            [(DW_AT_allocated, Absence::NotAllocated), (DW_AT_associated, Absence::NotAssociated)]
        {
            if entry.has(name) && self.number(entry, name, None)? == 0 {
                return Err(Error::Absent(why));
            }
        }
        let data = match entry.attribute(DW_AT_data_location).and_then(|it| it.block()) {
            Some(expression) => self.evaluator(entry).location(expression, None)?.address(),
            None => self.descriptor.and_then(Location::address),
        };
        let data = data.ok_or(Error::Absent(Absence::OptimizedOut))?;
        Ok(match (data.space, self.at.machine.apertures()) {
            (AddressSpace::Generic, Some(windows)) => windows.resolve(data),
            _ => data,
        })
    }

    /// The entry of each dimension, the fastest first, and its number if they share one entry.
    fn dimensions(&self, entry: &Die) -> Result<Vec<(Die, Option<u64>)>> {
        let generic = entry.children_tagged(|tag| tag == DW_TAG_generic_subrange).next();
        let Some(generic) = generic else {
            return Ok(array::ranges(entry).into_iter().map(|range| (range, None)).collect());
        };
        let rank = self.number(entry, DW_AT_rank, None)?;
        if rank > MAX_RANK {
            return Err(wild());
        }
        Ok((0..rank).map(|number| (generic.clone(), Some(number))).collect())
    }

    /// Flang describes the strings of an array as empty, when their length is in its descriptor.
    fn flang_string(&self, array: &Die, element: &Type) -> Result<Option<Type>> {
        /// Of `elem_len` in a `CFI_cdesc_t`.
        const LENGTH_OFFSET: u64 = 8;
        let (Some(descriptor), Some(character)) = (self.descriptor, element.target()) else {
            return Ok(None);
        };
        let is_flangs =
            || array.root().string(DW_AT_producer).is_some_and(|it| it.contains("flang"));
        if !element.is_string() || element.size() > 0 || !is_flangs() {
            return Ok(None);
        }
        let bytes = descriptor.plus_bytes(LENGTH_OFFSET).read_number(self.at.machine, 8)?;
        Ok(Some(Type::string(character, Some(bytes / character.size()))))
    }

    fn array(&self, entry: &Die, form: ArrayForm) -> Result<(Type, Location)> {
        let data = self.data(entry)?;
        let mut element = Type::of_entry(entry);
        // The length of each string in an array is in the array's descriptor.
        if let Some(string) = element.descriptor_entry().filter(|it| it.tag() == DW_TAG_string_type)
        {
            element = array::string(string, Some(self.string_length(string)?));
        }
        let mut element = element.resolve_lengths(self.at);
        if let Some(string) = self.flang_string(entry, &element)? {
            element = string;
        }
        let mut ty = element.clone();
        let mut steps = Vec::new();
        let mut span = element.size();
        for (range, dimension) in self.dimensions(entry)? {
            let (first, length) =
                array::extent(&range, |name| self.number(&range, name, dimension))?;
            let stride = if range.has(DW_AT_byte_stride) {
                self.number(&range, DW_AT_byte_stride, dimension)? as i64
            } else {
                ty.size() as i64
            };
            // An assumed-size array has no last extent, and no gaps.
            let count = length.unwrap_or(1);
            span =
                span.saturating_add(count.saturating_sub(1).saturating_mul(stride.unsigned_abs()));
            steps.push(Step { count, stride });
            ty = array::with_bounds(ty, first, length);
        }
        let is_empty = steps.iter().any(|step| step.count == 0);
        if !is_empty && (span > MAX_SPAN || ty.size() > MAX_SPAN) {
            return Err(wild());
        }
        if !steps.is_empty() {
            ty = ty.in_form(ArrayForm { has_descriptor: false, ..form }, None);
        }
        Ok((ty, Location::strided(data, element.size(), &steps)))
    }

    fn string(&self, entry: &Die) -> Result<(Type, Location)> {
        let data = self.data(entry)?;
        if data.offset == 0 {
            return Err(Error::Absent(Absence::NotAllocated));
        }
        let length = match entry.constant(DW_AT_byte_size) {
            Some(length) if !entry.has(DW_AT_string_length) => length,
            _ => self.string_length(entry)?,
        };
        Ok((array::string(entry, Some(length)), Location::memory(data)))
    }
}

impl Type {
    /// Whether an object of this type is only a descriptor. See [`Self::through_descriptor`].
    pub fn has_descriptor(&self) -> bool {
        self.bare().0.form.has_descriptor
    }

    pub fn is_assumed_rank(&self) -> bool {
        self.descriptor_entry().is_some_and(|entry| entry.has(DW_AT_rank))
    }

    /// Whether the program can make the descriptor lead elsewhere.
    pub fn has_changing_descriptor(&self) -> bool {
        self.descriptor_entry().is_some_and(|entry| {
            entry.has(DW_AT_allocated)
                || entry.has(DW_AT_associated)
                || entry.tag() == DW_TAG_string_type
        })
    }

    pub(crate) fn descriptor_entry(&self) -> Option<&Die> {
        if self.has_descriptor() { self.bare().0.die.as_ref() } else { None }
    }

    /// The array that a descriptor describes now, and where it is. One that does not exist keeps
    /// this type, and its location says why.
    pub fn through_descriptor(
        &self,
        descriptor: &Location,
        at: RunTime,
    ) -> Result<(Self, Location)> {
        let Some(entry) = self.descriptor_entry() else {
            return Ok((self.clone(), descriptor.clone()));
        };
        let attributes = Attributes { at, descriptor: Some(descriptor) };
        let described = match entry.tag() {
            DW_TAG_string_type => attributes.string(entry),
            _ => attributes.array(entry, self.bare().0.form),
        };
        match described {
            Err(Error::Absent(why)) => Ok((self.clone(), Location::absent(why))),
            other => other,
        }
    }
}
