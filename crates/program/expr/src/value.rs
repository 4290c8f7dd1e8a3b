//! A typed value, which is read from the program only when its contents are needed.

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

use wb_symbols::{Absence, Location, RunTime, Storage, Type, TypeKind, copy_bits};
use wb_target::{Address, AddressSpace};

use crate::builtin::Classify;
use crate::decimal::Decimal;
use crate::float::Float;
use crate::language::rules;
use crate::{Builtin, Context, Error, Result};

/// No value is larger than this, whatever `max-value-size` says.
const MAX_SIZE: u64 = 1 << 32;

#[derive(Clone)]
pub struct Value {
    ty: Type,
    pub(crate) home: Home,
    /// The width of a bit-field.
    pub(crate) bits: Option<u32>,
    /// Values in the history are not assigned to, though they remember where they were.
    pub(crate) read_only: bool,
    contents: OnceCell<Contents>,
}

#[derive(Clone)]
pub(crate) enum Home {
    Nowhere,
    Program(Location),
    /// In a convenience variable: the whole of it, or a part at this bit offset.
    Variable(Rc<str>, Option<u64>),
}

/// A window on bytes that the parts of one value share.
#[derive(Clone)]
struct Contents {
    whole: Rc<Fetched>,
    start: usize,
}

struct Fetched {
    bytes: Vec<u8>,
    /// The ranges of bits that do not exist.
    holes: Vec<(Range<u64>, Absence)>,
}

impl Contents {
    fn new(bytes: Vec<u8>, holes: Vec<(Range<u64>, Absence)>) -> Self {
        Self { whole: Rc::new(Fetched { bytes, holes }), start: 0 }
    }

    /// The holes that overlap some bits, in offsets from the first of those.
    fn holes(&self, from: u64, count: u64) -> impl Iterator<Item = (Range<u64>, &Absence)> {
        let start = self.start as u64 * 8 + from;
        let end = start.saturating_add(count);
        let overlapping =
            self.whole.holes.iter().filter(move |(hole, _)| hole.start < end && start < hole.end);
        overlapping
            .map(move |(hole, why)| (hole.start.max(start) - start..hole.end.min(end) - start, why))
    }

    fn bytes(&self, size: u64) -> Option<&[u8]> {
        self.whole.bytes.get(self.start..)?.get(..size as usize)
    }
}

pub(crate) fn wide_number(bytes: &[u8]) -> u128 {
    bytes.iter().take(16).rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte))
}

/// The number in the low `bits` bits.
pub(crate) fn extend(value: u128, bits: u64, signed: bool) -> i128 {
    let unused = 128 - bits.clamp(1, 128) as u32;
    if signed { (value << unused) as i128 >> unused } else { (value << unused >> unused) as i128 }
}

impl Value {
    pub fn from_bytes(ty: Type, mut bytes: Vec<u8>) -> Self {
        bytes.resize(ty.size().min(MAX_SIZE) as usize, 0);
        Self {
            ty,
            home: Home::Nowhere,
            bits: None,
            read_only: false,
            contents: Contents::new(bytes, Vec::new()).into(),
        }
    }

    /// Cut to the type's width.
    pub fn from_integer(ty: Type, value: i128) -> Self {
        Self::from_bytes(ty, value.to_le_bytes().to_vec())
    }

    /// An `int`, or a `long` if it needs one.
    pub fn integer(value: i64) -> Self {
        Self::from_integer(
            if i32::try_from(value).is_ok() { Builtin::Int } else { Builtin::Long }.ty(),
            value.into(),
        )
    }

    pub fn void() -> Self {
        Self::from_bytes(Type::void(), Vec::new())
    }

    /// A pointer to a `target`.
    pub fn pointer(target: &Type, address: Address) -> Self {
        Self::from_integer(target.pointer_in(address.space), address.offset.into())
    }

    pub(crate) fn from_float(ty: Type, value: Float) -> Self {
        let bits = ty.float_format().map_or(0, |format| value.to_bits(format));
        Self::from_integer(ty, bits as i128)
    }

    pub fn located(ty: Type, location: Location) -> Self {
        Self {
            ty,
            home: Home::Program(location),
            bits: None,
            read_only: false,
            contents: OnceCell::new(),
        }
    }

    pub fn at(ty: Type, address: Address) -> Self {
        Self::located(ty, Location::memory(address))
    }

    /// The contents of a computed variable, whose assignments go to
    /// [`Context::set_computed_variable`].
    #[must_use]
    pub fn in_variable(self, name: &str) -> Self {
        Self { home: Home::Variable(name.into(), Some(0)), ..self }
    }

    pub fn absent(ty: Type, why: Absence) -> Self {
        Self::located(ty, Location::absent(why))
    }

    pub fn ty(&self) -> &Type {
        &self.ty
    }

    pub fn location(&self) -> Option<&Location> {
        if let Home::Program(location) = &self.home { Some(location) } else { None }
    }

    /// Where the value is, if that is in memory.
    pub fn address(&self) -> Option<Address> {
        self.location()?.address()
    }

    /// The bytes of memory that hold the value, a bit-field included.
    pub fn extent(&self) -> Option<(Address, u64)> {
        let Location { storage: wb_symbols::Storage::Memory(address), bit_offset } =
            self.location()?
        else {
            return None;
        };
        Some((*address, (bit_offset + self.bits.map_or(self.ty.size() * 8, u64::from)).div_ceil(8)))
    }

    /// Whether its contents are still in the program.
    pub fn is_unread(&self) -> bool {
        self.contents.get().is_none()
    }

    /// The same place, to be read afresh.
    pub fn unread(&self) -> Self {
        Self { contents: OnceCell::new(), ..self.clone() }
    }

    /// Whether it can be assigned to.
    pub fn is_assignable(&self) -> bool {
        let has_storage = |location: &Location| {
            matches!(
                location.storage,
                Storage::Memory(_)
                    | Storage::Register(_)
                    | Storage::Composite(_)
                    | Storage::Strided(_)
            )
        };
        !self.read_only
            && (matches!(self.home, Home::Variable(..)) || self.location().is_some_and(has_storage))
    }

    pub fn is_void(&self) -> bool {
        self.ty.is_void()
    }

    /// The same bits seen as another type, which must be no larger unless they are still to be
    /// read.
    pub fn with_type(&self, ty: Type) -> Self {
        let fits = ty.size() <= self.ty.size() || self.location().is_none();
        let contents = if fits { self.contents.clone() } else { OnceCell::new() };
        Self { ty, contents, ..self.clone() }
    }

    /// The same as another type of the same size.
    pub(crate) fn retyped(self, ty: Type) -> Self {
        Self { ty, ..self }
    }

    /// The array that a descriptor describes; any other value as it is. A descriptor that is not in
    /// the program has to be given as `copy`.
    pub(crate) fn through_descriptor(
        self,
        copy: Option<Location>,
        frame: Option<&wb_symbols::Frame>,
        cx: &dyn Context,
    ) -> Result<Self> {
        /// Both compilers write the address of the data, or the word after it, when they allocate
        /// or associate. Watching the bounds too would take more debug registers than there are.
        const WATCHED_BYTES: usize = 16;
        if !self.ty.has_descriptor() {
            return Ok(self);
        }
        let Some(descriptor) = copy.as_ref().or(self.location()) else {
            return Ok(self);
        };
        let at = RunTime { program: cx.program(), frame, machine: cx.unwatched_machine() };
        if let (Some(address), true) = (descriptor.address(), self.ty.has_changing_descriptor()) {
            _ = cx.machine().read_memory(address, &mut [0; WATCHED_BYTES]);
        }
        match self.ty.through_descriptor(descriptor, at) {
            Ok((ty, location)) => {
                Ok(Self { read_only: self.read_only, ..Self::located(ty, location) })
            }
            Err(_) if cx.is_dry_run() => Ok(Self::absent(self.ty, Absence::NotAllocated)),
            Err(error) => Err(error.into()),
        }
    }

    fn contents(&self, cx: &dyn Context) -> Result<&Contents> {
        if let Some(contents) = self.contents.get() {
            return Ok(contents);
        }
        let fetched = self.fetch(cx)?;
        Ok(self.contents.get_or_init(|| fetched))
    }

    /// How many bytes may be read. Of a long array that is enough to print its start.
    fn readable_size(&self, cx: &dyn Context) -> Result<u64> {
        let size = self.ty.size();
        let options = cx.options();
        let limit = options.max_value_size.map_or(MAX_SIZE, |limit| limit as u64).min(MAX_SIZE);
        if size <= limit {
            return Ok(size);
        }
        let element =
            std::iter::successors(
                Some(&self.ty),
                |ty| if ty.is_array() { ty.target() } else { None },
            )
            .last();
        let printed = options
            .elements
            .zip(element)
            .map(|(count, element)| element.size().saturating_mul(count as u64));
        match (printed, self.ty.name()) {
            (Some(printed), _) if self.ty.is_array() && printed <= limit => Ok(limit),
            (_, Some(name)) => bail!(
                "value of type `{name}' requires {size} bytes, which is more than max-value-size"
            ),
            (_, None) => bail!("value requires {size} bytes, which is more than max-value-size"),
        }
    }

    fn fetch(&self, cx: &dyn Context) -> Result<Contents> {
        let size = self.readable_size(cx)?;
        let mut bytes = vec![0; size as usize];
        let is_needed = !cx.is_dry_run() || rules(cx.language()).types_depend_on_values();
        let has_contents = size > 0 && !self.ty.is_void() && self.ty.signature().is_none();
        let (Some(location), true) = (self.location(), has_contents && is_needed) else {
            return Ok(Contents::new(bytes, Vec::new()));
        };
        let bits = self.bits.map_or(size * 8, |bits| u64::from(bits).min(size * 8));
        if let Some(address) = location.address() {
            crate::evaluate::variables::note_pending_barrier(address, cx);
        }
        let read = location.read_partly(cx.machine(), bits, &mut bytes);
        let mut holes = if cx.is_dry_run() { Vec::new() } else { read? };
        if self.bits.is_some() {
            bytes = self.widen_field(&bytes, bits);
            holes.truncate(1);
            holes.iter_mut().for_each(|(range, _)| *range = 0..size * 8);
        }
        if size < self.ty.size() {
            holes.push((size * 8..u64::MAX, Absence::because("beyond max-value-size")));
        }
        Ok(Contents::new(bytes, holes))
    }

    fn widen_field(&self, bytes: &[u8], bits: u64) -> Vec<u8> {
        extend(wide_number(bytes), bits, self.ty.is_signed()).to_le_bytes().to_vec()
    }

    /// Reads the value now, if it has not been read.
    pub fn read(&self, cx: &dyn Context) -> Result<()> {
        self.contents(cx).map(|_| ())
    }

    /// A copy for the history.
    pub(crate) fn frozen(&self, cx: &dyn Context) -> Result<Self> {
        self.read(cx)?;
        let home = if self.location().is_some() { self.home.clone() } else { Home::Nowhere };
        Ok(Self { read_only: true, home, ..self.clone() })
    }

    /// The contents alone, with no place in the program.
    pub fn detached(&self, cx: &dyn Context) -> Result<Self> {
        self.read(cx)?;
        Ok(Self { home: Home::Nowhere, bits: None, read_only: false, ..self.clone() })
    }

    /// Fails if any part of the value does not exist.
    pub fn bytes(&self, cx: &dyn Context) -> Result<&[u8]> {
        let contents = self.contents(cx)?;
        let size = self.ty.size();
        if let Some((_, why)) = contents.holes(0, size.saturating_mul(8)).next() {
            return Err(Error::Absent(why.clone()));
        }
        contents
            .bytes(size)
            .ok_or_else(|| error!("A part of the value lies outside the object that holds it."))
    }

    /// The bytes up to the first that does not exist.
    pub(crate) fn leading_bytes(&self, cx: &dyn Context) -> Result<&[u8]> {
        let contents = self.contents(cx)?;
        let bits = self.ty.size().saturating_mul(8);
        let present = contents.holes(0, bits).map(|(hole, _)| hole.start).min().unwrap_or(bits);
        Ok(contents.bytes(present / 8).unwrap_or_default())
    }

    /// Why none of the value exists, if none does.
    pub fn absence(&self, cx: &dyn Context) -> Result<Option<Absence>> {
        if let Some(Location { storage: Storage::Absent(why), .. }) = self.location() {
            return Ok(Some(why.clone()));
        }
        let contents = self.contents(cx)?;
        let bits = self.ty.size().saturating_mul(8);
        let missing: u64 = contents.holes(0, bits).map(|(hole, _)| hole.end - hole.start).sum();
        if missing < bits {
            return Ok(None);
        }
        Ok(contents.holes(0, bits).next().map(|(_, why)| why.clone()))
    }

    /// Whether two values that have been read have the same bits, and lack the same ones.
    pub fn same_contents(&self, other: &Self) -> bool {
        let (Some(ours), Some(theirs)) = (self.contents.get(), other.contents.get()) else {
            return false;
        };
        let size = self.ty.size();
        let bits = self.ty.size().saturating_mul(8);
        let present = |contents: &Contents| {
            size.min(contents.whole.bytes.len().saturating_sub(contents.start) as u64)
        };
        size == other.ty.size()
            && ours.bytes(present(ours)) == theirs.bytes(present(theirs))
            && ours.holes(0, bits).eq(theirs.holes(0, bits))
    }

    /// A member or element: `bits` is the width of a bit-field.
    pub fn part(&self, ty: Type, bit_offset: u64, bits: Option<u32>) -> Self {
        let home = match &self.home {
            Home::Nowhere => Home::Nowhere,
            Home::Program(location) => Home::Program(
                location.plus_bits(bit_offset).narrowed_to(ty.size().saturating_mul(8)),
            ),
            Home::Variable(name, at) => {
                Home::Variable(name.clone(), Some(at.unwrap_or(0).wrapping_add(bit_offset)))
            }
        };
        let part = Self { ty, home, bits, read_only: self.read_only, contents: OnceCell::new() };
        let Some(contents) = self.contents.get() else { return part };
        let width = bits.map_or(part.ty.size().saturating_mul(8), |bits| bits.min(128).into());
        let held = contents.bytes(bit_offset.saturating_add(width).div_ceil(8));
        let contents = match held {
            // What lies beyond, as the elements of a flexible array do, is read from the program.
            None if self.location().is_some_and(|it| it.address_of_byte(0).is_some()) => {
                return part;
            }
            None => Contents::new(Vec::new(), vec![(0..u64::MAX, Absence::OptimizedOut)]),
            Some(held) if bits.is_some() => {
                let mut field = [0; 16];
                copy_bits(held, bit_offset, &mut field, 0, width);
                let hole = contents
                    .holes(bit_offset, width)
                    .next()
                    .map(|(_, why)| (0..u64::MAX, why.clone()));
                Contents::new(part.widen_field(&field, width), hole.into_iter().collect())
            }
            Some(_) => Contents {
                whole: contents.whole.clone(),
                start: contents.start + (bit_offset / 8) as usize,
            },
        };
        Self { contents: contents.into(), ..part }
    }

    /// A record with variants as the one that it is now; any other value as it is.
    pub fn active_variant(&self, cx: &dyn Context) -> Result<Self> {
        if !self.ty.has_variants() {
            return Ok(self.clone());
        }
        // The type depends on the contents, so they are read even in a dry run.
        let cx = &crate::Overlay { dry_run: false, ..crate::Overlay::new(cx) };
        let discriminant = match self.ty.discriminant() {
            Some(field) => self.part(field.ty, field.bit_offset, field.bit_size).raw_number(cx)?,
            None => 0,
        };
        Ok(self.with_type(self.ty.variant(discriminant)))
    }

    pub fn element(&self, element: &Type, index: u64) -> Self {
        self.part(element.clone(), index.wrapping_mul(element.size()).wrapping_mul(8), None)
    }

    pub(crate) fn raw_number(&self, cx: &dyn Context) -> Result<u128> {
        self.bytes(cx).map(wide_number)
    }

    /// An integer, character, enumerator or pointer as a number; a float is truncated.
    pub fn to_integer(&self, cx: &dyn Context) -> Result<i128> {
        use TypeKind::*;
        match self.ty.bare_kind() {
            Float(_) | Decimal => Ok(self.to_float(cx)?.to_integer()),
            Reference { .. } => self.referent(cx)?.to_integer(cx),
            Array { .. } | Function(_) if let Some(address) = self.address() => {
                Ok(address.offset.into())
            }
            Bool
            | Integer { .. }
            | Character { .. }
            | Enum(_)
            | Flags(_)
            | Pointer { .. }
            | MemberPointer { .. } => {
                Ok(extend(self.raw_number(cx)?, self.ty.size() * 8, self.ty.is_signed()))
            }
            _ => bail!("Value can't be converted to integer."),
        }
    }

    pub(crate) fn to_float(&self, cx: &dyn Context) -> Result<Float> {
        match self.ty.float_format() {
            Some(format) => Ok(Float::from_bits(self.raw_number(cx)?, format)),
            None if let Some(decimal) = self.to_decimal(cx)? => {
                decimal.to_float().ok_or_else(|| error!("Invalid cast."))
            }
            None => Ok(Float::from_integer(self.to_integer(cx)?, self.ty.is_signed())),
        }
    }

    /// `None` for a value of any other type.
    pub(crate) fn to_decimal(&self, cx: &dyn Context) -> Result<Option<Decimal>> {
        let is_decimal = matches!(self.ty.bare_kind(), TypeKind::Decimal);
        is_decimal.then(|| Ok(Decimal::from_bits(self.raw_number(cx)?, self.ty.size()))).transpose()
    }

    pub(crate) fn from_decimal(ty: Type, value: Decimal) -> Self {
        let bits = value.to_bits(ty.size());
        Self::from_integer(ty, bits as i128)
    }

    /// The address that a pointer or reference holds, as it is written in it.
    pub(crate) fn stored_address(&self, cx: &dyn Context) -> Result<Address> {
        match self.ty.bare_kind() {
            TypeKind::Pointer { space, .. } | TypeKind::Reference { space, .. } => {
                Ok(Address::new(*space, self.raw_number(cx)? as u64))
            }
            _ => Ok(Address::global(self.to_integer(cx)? as u64)),
        }
    }

    /// The address that the value stands for: a pointer's target, a function, an array, or a
    /// number.
    pub fn to_address(&self, cx: &dyn Context) -> Result<Address> {
        let value = self.referent(cx)?;
        match value.address() {
            Some(address) if value.ty.is_array() || value.ty.signature().is_some() => Ok(address),
            _ => Ok(resolve_generic(value.stored_address(cx)?, cx)),
        }
    }

    /// What a reference refers to; any other value as it is.
    pub fn referent(&self, cx: &dyn Context) -> Result<Self> {
        match self.ty.bare_kind() {
            TypeKind::Reference { target, .. } => self.follow(target, cx),
            _ => Ok(self.clone()),
        }
    }

    /// The `target` that this pointer or reference leads to.
    pub(crate) fn follow(&self, target: &Type, cx: &dyn Context) -> Result<Self> {
        target.complete_from(cx.program());
        let first_piece = self
            .location()
            .and_then(|location| location.pieces(self.ty.size() * 8).into_iter().next());
        if let Some(Storage::ImplicitPointer(pointer)) =
            first_piece.map(|piece| piece.location.storage)
        {
            let variable = pointer.target.instance_in(cx.frame().as_ref());
            let location = variable.location(cx.program(), cx.frame().as_ref(), cx.machine())?;
            return Ok(Self::located(target.clone(), location.plus_bytes(pointer.offset as u64)));
        }
        let object = Self::at(target.clone(), resolve_generic(self.stored_address(cx)?, cx));
        if target.has_descriptor() {
            return object.through_descriptor(None, cx.frame().as_ref(), cx);
        }
        Ok(object)
    }

    pub fn is_true(&self, cx: &dyn Context) -> Result<bool> {
        let value = crate::gpu_types::unwrapped(self.referent(cx)?, cx)?;
        match value.ty.bare_kind() {
            TypeKind::Float(_) | TypeKind::Decimal => Ok(!value.to_float(cx)?.is_zero()),
            TypeKind::Pointer { .. } => Ok(value.raw_number(cx)? != value.ty.null().into()),
            TypeKind::Array { .. } if cx.language() == wb_symbols::Language::Fortran => {
                bail!("An array is neither true nor false. Use any() or all().")
            }
            TypeKind::Array { vector: false, .. } | TypeKind::Function(_) => Ok(true),
            TypeKind::Void => bail!("Invalid type combination in equality test."),
            TypeKind::Record(_)
                if let Some(negated) =
                    crate::library::operator("!", std::slice::from_ref(&value), cx) =>
            {
                Ok(!negated?.is_true(cx)?)
            }
            _ => Ok(value.bytes(cx)?.iter().any(|&byte| byte != 0)),
        }
    }

    /// Whether this is `0` or `nullptr` as typed, which stand for the null of any pointer type.
    pub(crate) fn is_null_constant(&self, cx: &dyn Context) -> bool {
        let is_plain_pointer = self.ty.pointer_space() == Some(Default::default());
        self.location().is_none()
            && (self.ty.is_integral() || is_plain_pointer)
            && self.is_true(cx) == Ok(false)
    }

    /// The characters of a `char` array, or those that a pointer leads to, up to the first NUL.
    pub fn to_text(&self, cx: &dyn Context) -> Result<String> {
        Ok(String::from_utf8_lossy(&crate::printf::string_bytes(self, 1, cx)?).into_owned())
    }
}

/// The space that an address really is in. A number cast to a pointer may be a generic address too.
pub(crate) fn resolve_generic(address: Address, cx: &dyn Context) -> Address {
    match (address.space, cx.machine().apertures()) {
        (AddressSpace::Global | AddressSpace::Generic, Some(windows)) => {
            windows.resolve(Address::new(AddressSpace::Generic, address.offset))
        }
        (AddressSpace::Generic, None) => Address::global(address.offset),
        _ => address,
    }
}
