//! The interpreter of DWARF expressions. Its stack holds locations as well as numbers.

use crate::processor::{self, Processor};
use gimli::constants::*;
use wb_target::{Address, AddressSpace, Arch, Machine, RegisterId};

use super::number::{Class, GENERIC, Number, NumberType, Provenance};
use super::operation::{Operation, decode};
use super::{ImplicitPointer, Location, Piece, Storage};
use crate::dwarf::Die;
use crate::dwarf::form::{Attribute, Encoding};
use crate::frame::Registers;
use crate::{Absence, Error, Frame, LoadedModule, Result, Variable};

const MAX_STEPS: usize = 100_000;
/// How far expressions may go through other expressions: frame bases, calls, callers' values.
const MAX_NESTING: u32 = 24;
const MAX_REPEATED_PIECES: u64 = 1024;

/// What is known of the variable whose location is wanted.
#[derive(Clone, Copy)]
pub(crate) struct Object {
    pub size: u64,
    pub aggregate: bool,
    /// Whether it is a `bool`.
    pub truth: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Evaluator<'a> {
    pub machine: &'a dyn Machine,
    pub module: Option<&'a LoadedModule>,
    /// The entry that the expression belongs to. Call frame information has none.
    pub entry: Option<&'a Die>,
    pub frame: Option<&'a Frame>,
    pub registers: Option<&'a Registers>,
    pub object: Option<Object>,
    /// What `DW_OP_push_object_address` pushes: an array's descriptor.
    pub object_location: Option<&'a Location>,
    pub nesting: u32,
}

#[derive(Clone)]
enum Item {
    Number(Number),
    Location(Location),
    /// A composite that further pieces are added to.
    Pieces(Vec<Piece>),
}

struct Run<'a> {
    context: Evaluator<'a>,
    stack: Vec<Item>,
    /// Whether lanes and address spaces are left unsaid, as upstream LLVM leaves them.
    implicit: bool,
}

impl<'a> Evaluator<'a> {
    pub fn new(machine: &'a dyn Machine) -> Self {
        Self {
            machine,
            module: None,
            entry: None,
            frame: None,
            registers: None,
            object: None,
            object_location: None,
            nesting: 0,
        }
    }

    pub fn in_frame(self, frame: Option<&'a Frame>) -> Self {
        Self { frame, registers: frame.map(Frame::registers), ..self }
    }

    pub fn member_address(
        entry: &Die,
        expression: &[u8],
        object: Address,
        machine: &dyn Machine,
    ) -> Result<Address> {
        let evaluator = Evaluator { entry: Some(entry), ..Evaluator::new(machine) };
        let member = evaluator.location(expression, Some(Location::memory(object)))?.address();
        member.ok_or_else(|| Error::malformed("a member is not in memory"))
    }

    /// For an expression that this one depends on.
    pub fn nested(&self) -> Result<Self> {
        if self.nesting >= MAX_NESTING {
            return Err(Error::Absent(Absence::OptimizedOut));
        }
        Ok(Self { nesting: self.nesting + 1, object: None, ..*self })
    }

    fn encoding(&self) -> Encoding {
        self.entry.map_or(Encoding { version: 5, address_size: 8, offset_size: 4 }, |die| {
            die.unit.header.encoding
        })
    }

    fn arch(&self) -> Arch {
        self.module.map_or_else(|| self.machine.arch(), |loaded| loaded.module.arch())
    }

    fn processor(&self) -> &'static dyn Processor {
        processor::of(self.arch())
    }

    fn run(&self, expression: &[u8], initial: Option<Location>) -> Result<Run<'a>> {
        let mut operations = decode(expression, self.encoding())?;
        let implicit =
            self.entry.is_some() && self.processor().rewrite(&mut operations, self.object)?;
        let mut run = Run {
            context: *self,
            stack: initial.into_iter().map(Item::Location).collect(),
            implicit,
        };
        run.execute(&operations)?;
        Ok(run)
    }

    pub fn location(&self, expression: &[u8], initial: Option<Location>) -> Result<Location> {
        let mut run = self.run(expression, initial)?;
        match (run.stack.last(), self.object) {
            (None, _) => Ok(Location::absent(Absence::OptimizedOut)),
            (_, Some(object)) => run.pop_sized(object.size.saturating_mul(8)),
            _ => run.pop_location(),
        }
    }

    /// The result as a number: the contents of a register, or the address of memory.
    pub fn number(&self, expression: &[u8], initial: Option<Location>) -> Result<u64> {
        Ok(self.run(expression, initial)?.pop_number()?.integer() as u64)
    }

    fn typed_number(&self, expression: &[u8]) -> Result<Number> {
        self.run(expression, None)?.pop_number()
    }

    pub fn frame(&self) -> Result<&'a Frame> {
        self.frame.ok_or(Error::NoFrame)
    }

    fn entry(&self) -> Result<&'a Die> {
        self.entry.ok_or_else(|| Error::malformed("call frame information refers to a unit"))
    }

    fn module(&self) -> Result<&'a LoadedModule> {
        self.module.ok_or_else(|| Error::malformed("an address where none is allowed"))
    }

    pub fn register_id(&self, number: u32) -> RegisterId {
        crate::frame::register_id(self.arch(), number)
    }

    fn variable_at(&self, offset: u64) -> Result<Variable> {
        let die =
            self.entry()?.follow(&Attribute { form: DW_FORM_ref_addr, number: offset, bytes: &[] });
        Ok(Variable::new(
            self.module()?,
            die.ok_or_else(|| Error::malformed("an expression refers to no entry"))?,
        ))
    }

    fn number_type(&self, offset: u32) -> Result<NumberType> {
        if offset == 0 {
            return Ok(GENERIC);
        }
        let die = self.entry()?.at(offset);
        let size = die.constant(DW_AT_byte_size).filter(|size| (1..=16).contains(size));
        let class = match DwAte(die.constant(DW_AT_encoding).unwrap_or(0) as u8) {
            DW_ATE_float => Class::Float,
            DW_ATE_signed | DW_ATE_signed_char => Class::Signed,
            _ => Class::Unsigned,
        };
        // LLVM's one-bit type has a size of zero bytes, and its signed forms cannot be honoured.
        Ok(NumberType { class, size: size.ok_or(Error::Absent(Absence::OptimizedOut))? as u8 })
    }
}

fn underflow() -> Error {
    Error::malformed("an expression's stack is empty")
}

impl Run<'_> {
    fn execute(&mut self, operations: &[(usize, Operation)]) -> Result<()> {
        let mut next = 0;
        for _ in 0..MAX_STEPS {
            let Some(&(_, operation)) = operations.get(next) else { return Ok(()) };
            next += 1;
            let index_of = |target| operations.partition_point(|&(offset, _)| offset < target);
            let result = match operation {
                Operation::Jump(target) => {
                    next = index_of(target);
                    continue;
                }
                Operation::Branch(target) => self
                    .pop_number()
                    .map(|test| next = if test.bits != 0 { index_of(target) } else { next }),
                operation => self.step(operation),
            };
            // A piece that has no value leaves the other pieces theirs.
            let is_piece =
                |(_, operation): &(usize, Operation)| matches!(operation, Operation::Piece { .. });
            match result {
                Err(Error::Absent(why))
                    if let Some(distance) = operations[next..].iter().position(is_piece) =>
                {
                    self.stack.retain(|item| matches!(item, Item::Pieces(_)));
                    self.push(Location::absent(why));
                    next += distance;
                }
                result => result?,
            }
        }
        Err(Error::malformed("an expression does not end"))
    }

    fn push(&mut self, location: Location) {
        self.stack.push(Item::Location(location));
    }

    fn pop_number(&mut self) -> Result<Number> {
        let location = match self.stack.pop().ok_or_else(underflow)? {
            Item::Number(number) => return Ok(number),
            Item::Location(location) => location,
            Item::Pieces(pieces) => Location::composite(pieces),
        };
        match location.address() {
            Some(address) => Ok(address_number(address)),
            None => self.load(&location, self.word_size(), GENERIC),
        }
    }

    fn pop_u64(&mut self) -> Result<u64> {
        Ok(self.pop_number()?.integer() as u64)
    }

    fn pop_location(&mut self) -> Result<Location> {
        Ok(match self.stack.pop().ok_or_else(underflow)? {
            Item::Location(location) => location,
            Item::Pieces(pieces) => Location::composite(pieces),
            Item::Number(number) => {
                let space = match number.provenance {
                    Provenance::Plain => AddressSpace::Global,
                    Provenance::Address(space) => space,
                    Provenance::NarrowRegister => AddressSpace::PrivateLane,
                };
                Location::memory(Address::new(space, number.bits as u64).plus(0))
            }
        })
    }

    /// Pops the location of `bits` bits. Past its own 32, a lane would read its neighbour's.
    fn pop_sized(&mut self, bits: u64) -> Result<Location> {
        let location = self.pop_location()?;
        let is_gpu_variable = self.context.entry.is_some() && self.context.arch().is_gpu();
        let too_wide =
            is_gpu_variable && bits > 32 && matches!(location.storage, Storage::Register(_));
        Ok(if too_wide {
            Location::composite(vec![Piece { location, bits: 32 }])
        } else {
            location
        })
    }

    fn pop_space(&mut self) -> Result<AddressSpace> {
        self.context.processor().address_space(self.pop_u64()?)
    }

    fn word_size(&self) -> u8 {
        if self.context.arch().is_gpu() { 4 } else { 8 }
    }

    fn load(&self, location: &Location, size: u8, ty: NumberType) -> Result<Number> {
        let mut bytes = [0; 16];
        let size = usize::from(size).min(16);
        location.read(self.context.machine, &mut bytes[..size])?;
        Ok(Number::from_bytes(&bytes[..size], ty))
    }

    fn register(&self, number: u32) -> Result<Location> {
        let id = self.context.register_id(number);
        let location = self.context.registers.ok_or(Error::NoFrame)?.location(id);
        if let (Some(entry), Some(frame)) = (self.context.entry, self.context.frame)
            && frame.may_have_clobbered(id, entry)
        {
            return Ok(Location::absent(Absence::OptimizedOut));
        }
        if self.context.entry.is_some()
            && let Some(frame) = self.context.frame
            && let Some(base) = frame.own_frame_pointer(id, self.context.machine)
        {
            return Ok(base);
        }
        let location = match location.storage {
            Storage::Absent(Absence::NotSaved) if self.context.entry.is_some() => {
                Location::absent(Absence::OptimizedOut)
            }
            _ => location,
        };
        let in_lane = self.implicit && self.context.processor().is_vector_register(id);
        Ok(if in_lane {
            location.plus_bytes(4 * u64::from(self.context.machine.lane()))
        } else {
            location
        })
    }

    fn register_offset(&self, number: u32, offset: i64) -> Result<Number> {
        let value = self.load(&self.register(number)?, self.word_size(), GENERIC)?.bits as u64;
        let context = &self.context;
        Ok(
            match context.processor().counts_lane_bytes(context.arch(), context.register_id(number))
            {
                Some(counts_lane_bytes) if self.implicit => {
                    let unit =
                        if counts_lane_bytes { 1 } else { context.machine.wave_size().max(1) };
                    let frame = Address::new(AddressSpace::PrivateLane, value / u64::from(unit));
                    address_number(frame.plus(offset as u64))
                }
                _ if self.implicit => Number::generic(value.wrapping_add_signed(offset))
                    .with(Provenance::NarrowRegister),
                _ => Number::generic(value.wrapping_add_signed(offset)),
            },
        )
    }

    fn lane_bit(&self, low: u32, high: Option<u32>) -> Result<Location> {
        let machine = self.context.machine;
        let is_mask = self.context.processor().is_condition_mask(self.context.register_id(low));
        let word =
            |number, size| self.load(&self.register(number)?, size, GENERIC).map(|word| word.bits);
        let mask = word(low, if is_mask { (machine.wave_size() / 8) as u8 } else { 4 })?
            | high.map_or(Ok(0), |high| word(high, 4))? << 32;
        let first = mask as u8 & 1;
        let own = (mask >> (machine.lane() % 64)) as u8 & 1;
        // One register holds a plain number, unless that is all that a mask takes. Then it may be
        // either.
        Ok(match (high.is_some() || is_mask, machine.wave_size()) {
            (true, _) => Location::value(&[own]),
            (false, 32) if first != own => Location::absent(Absence::because(
                "its register may hold a number or a mask of lanes",
            )),
            (false, _) => Location::value(&[first]),
        })
    }

    fn frame_base(&self) -> Result<Number> {
        let frame = self.context.frame()?;
        let Some((function, expression)) = frame.base_expression()? else {
            // An optimised kernel names no base: its frame starts the lane's private memory.
            let in_kernel = self.implicit
                && frame.outer_function().is_some_and(|function| function.is_kernel());
            let base =
                in_kernel.then(|| address_number(Address::new(AddressSpace::PrivateLane, 0)));
            return base.ok_or_else(|| Error::malformed("a function has no frame base"));
        };
        match decode(expression, function.unit.header.encoding)?[..] {
            [(_, Operation::Register(number))] => self.register_offset(number, 0),
            _ => Evaluator { entry: Some(function), ..self.context.nested()? }
                .typed_number(expression),
        }
    }

    /// The value that a parameter had on entry, as the caller's description of the call gives it.
    fn entry_value(
        &self,
        is_parameter: &dyn Fn(&Die) -> bool,
        attribute: [DwAt; 2],
    ) -> Result<Number> {
        let unknown = || Error::Absent(Absence::OptimizedOut);
        let (caller, site) =
            self.context.frame()?.calling_site(self.context.machine).ok_or_else(unknown)?;
        let parameter = site.children().find(is_parameter).ok_or_else(unknown)?;
        let expression = attribute
            .iter()
            .find_map(|&name| parameter.attribute(name)?.block())
            .ok_or_else(unknown)?;
        let context = Evaluator {
            entry: Some(&parameter),
            module: caller.module(),
            ..self.context.nested()?
        };
        context.in_frame(Some(&caller)).typed_number(expression)
    }

    fn register_on_entry(&self, expression: &[u8]) -> Result<Number> {
        const VALUE: [DwAt; 2] = [DW_AT_call_value, DW_AT_GNU_call_site_value];
        const POINTEE: [DwAt; 2] = [DW_AT_call_data_value, DW_AT_GNU_call_site_data_value];
        let encoding = self.context.encoding();
        let (register, attribute, ty) = match decode(expression, encoding)?[..] {
            [(_, Operation::Register(register))] => (register, VALUE, None),
            [(_, Operation::TypedRegister(register, ty))] => {
                (register, VALUE, Some(self.context.number_type(ty)?))
            }
            [(_, Operation::RegisterOffset(register, 0)), (_, Operation::Load { .. })] => {
                (register, POINTEE, None)
            }
            _ => return Err(Error::Absent(Absence::OptimizedOut)),
        };
        let is_parameter = |parameter: &Die| {
            let operations = parameter
                .attribute(DW_AT_location)
                .and_then(|at| decode(at.block()?, encoding).ok());
            operations.is_some_and(|operations| operations == [(0, Operation::Register(register))])
        };
        let value = self.entry_value(&is_parameter, attribute)?;
        Ok(ty.map_or(value, |ty| Number::new(value.bits, ty)))
    }

    fn stack_value(&mut self) -> Result<Location> {
        let number = self.pop_number()?;
        let wide = self.context.object.is_some_and(|object| object.size > 4);
        let mut bytes = number.bits.to_le_bytes();
        let size = match number.provenance {
            Provenance::NarrowRegister => 4,
            // A pointer to a local variable is a generic one.
            Provenance::Address(space @ AddressSpace::PrivateLane) if wide => {
                let address = Address::new(space, number.bits as u64);
                let generic = self
                    .context
                    .machine
                    .apertures()
                    .and_then(|windows| windows.to_generic(address));
                bytes =
                    u128::from(generic.ok_or(Error::Absent(Absence::OptimizedOut))?).to_le_bytes();
                8
            }
            _ => number.ty.size,
        };
        Ok(Location::value(&bytes[..size.into()]))
    }

    fn piece(&mut self, bits: u64, offset: u64) -> Result<()> {
        let location = match self.stack.last() {
            None | Some(Item::Pieces(_)) => Location::absent(Absence::OptimizedOut),
            _ => self.pop_sized(bits)?.plus_bits(offset),
        };
        match self.stack.last_mut() {
            Some(Item::Pieces(pieces)) => pieces.push(Piece { location, bits }),
            _ => self.stack.push(Item::Pieces(vec![Piece { location, bits }])),
        }
        Ok(())
    }

    fn repeated(bits: u64, count: u64, location: impl Fn(u64) -> Location) -> Result<Location> {
        if count > MAX_REPEATED_PIECES {
            return Err(Error::malformed("a location has too many pieces"));
        }
        Ok(Location::composite(
            (0..count).map(|index| Piece { location: location(index), bits }).collect(),
        ))
    }

    fn step(&mut self, operation: Operation) -> Result<()> {
        let depth = self.stack.len();
        let below_top = |count: usize| depth.checked_sub(count).ok_or_else(underflow);
        match operation {
            Operation::Nop | Operation::Jump(_) | Operation::Branch(_) => {}
            Operation::Pick(index) => {
                self.stack.push(self.stack[below_top(usize::from(index) + 1)?].clone())
            }
            Operation::Drop => self.stack.truncate(below_top(1)?),
            Operation::Swap => self.stack[below_top(2)?..].rotate_right(1),
            Operation::Rotate => self.stack[below_top(3)?..].rotate_right(1),
            Operation::Piece { bits, offset } => self.piece(bits, offset)?,
            Operation::Call(offset) => {
                let procedure = self.context.entry()?.at(offset);
                let expression =
                    procedure.attribute(DW_AT_location).and_then(|location| location.block());
                let outer = self.context.nesting;
                self.context.nesting = self.context.nested()?.nesting;
                self.execute(&decode(expression.unwrap_or_default(), self.context.encoding())?)?;
                self.context.nesting = outer;
            }
            operation => match self.compute_location(operation)? {
                Some(location) => self.push(location),
                None => {
                    let number = self.compute_number(operation)?;
                    self.stack.push(Item::Number(number));
                }
            },
        }
        Ok(())
    }

    /// The operations whose result is a location.
    fn compute_location(&mut self, operation: Operation) -> Result<Option<Location>> {
        let context = self.context;
        Ok(Some(match operation {
            Operation::Register(number) | Operation::EntryRegister(number)
                if context.entry.is_none() =>
            {
                let registers = context.registers.ok_or(Error::NoFrame)?;
                let id = context.register_id(number);
                if operation == Operation::Register(number) {
                    registers.location(id)
                } else {
                    registers.on_entry(id)
                }
            }
            Operation::Register(number) => self.register(number)?,
            Operation::EntryRegister(number) => {
                context.frame()?.register_on_entry(context.register_id(number))
            }
            Operation::ObjectAddress => context
                .object_location
                .cloned()
                .ok_or_else(|| Error::malformed("an expression refers to no object"))?,
            // A descriptor that is not in memory has parts all the same.
            Operation::PlusConstant(bytes)
                if context.object_location.is_some()
                    && let Some(Item::Location(location)) = self.stack.last()
                    && location.address().is_none() =>
            {
                self.pop_location()?.plus_bytes(bytes)
            }
            Operation::CallFrameAddress => Location::memory(context.frame()?.known_cfa()?),
            Operation::StackValue => self.stack_value()?,
            Operation::LaneBit(low, high) => self.lane_bit(low, high)?,
            Operation::ImplicitValue(bytes) => Location::value(bytes),
            Operation::ImplicitPointer(entry, offset) => {
                Storage::ImplicitPointer(ImplicitPointer {
                    target: context.variable_at(entry)?,
                    offset,
                })
                .into()
            }
            Operation::ThreadLocal => {
                Storage::ThreadLocal(context.module()?.clone(), self.pop_u64()?).into()
            }
            Operation::Undefined => Location::absent(Absence::OptimizedOut),
            Operation::PieceEnd => self.pop_location()?,
            Operation::FormSpaceAddress => {
                Location::memory(Address::new(self.pop_space()?, self.pop_u64()?).plus(0))
            }
            Operation::SpaceRegisterOffset(number, offset) => {
                let base =
                    self.load(&self.register(number)?, self.word_size(), GENERIC)?.bits as u64;
                Location::memory(Address::new(self.pop_space()?, base).plus(offset as u64))
            }
            Operation::OffsetConstant(bytes) => self.pop_location()?.plus_bytes(bytes),
            Operation::Offset | Operation::BitOffset => {
                let by = self.pop_u64()?;
                let location = self.pop_location()?;
                if operation == Operation::Offset {
                    location.plus_bytes(by)
                } else {
                    location.plus_bits(by)
                }
            }
            Operation::Extend { bits, count } => {
                let location = self.pop_location()?;
                Self::repeated(bits, count, |_| location.clone())?
            }
            Operation::SelectPieces { bits, count } => {
                let mask = self.pop_u64()?;
                let set = self.pop_location()?;
                let clear = self.pop_location()?;
                let pick = |index: u64| {
                    if mask.checked_shr(index as u32).unwrap_or(0) & 1 == 1 { &set } else { &clear }
                };
                Self::repeated(bits, count, |index| {
                    pick(index).plus_bits(index.wrapping_mul(bits))
                })?
            }
            _ => return Ok(None),
        }))
    }

    fn compute_number(&mut self, operation: Operation) -> Result<Number> {
        let context = self.context;
        let indexed = |index| {
            context
                .entry()?
                .unit
                .indexed_address(index)
                .ok_or_else(|| Error::malformed("bad address index"))
        };
        Ok(match operation {
            Operation::Constant(value) => Number::generic(value),
            Operation::Address(address) => Number::generic(context.module()?.to_runtime(address)),
            Operation::IndexedAddress(index) => {
                Number::generic(context.module()?.to_runtime(indexed(index)?))
            }
            Operation::IndexedConstant(index) => Number::generic(indexed(index)?),
            Operation::TypedConstant(ty, bytes) => {
                Number::from_bytes(bytes, context.number_type(ty)?)
            }
            Operation::PushLane => Number::generic(context.machine.lane().into()),
            Operation::RegisterOffset(number, offset) => self.register_offset(number, offset)?,
            Operation::TypedRegister(number, ty) => {
                let ty = context.number_type(ty)?;
                self.load(&self.register(number)?, ty.size, ty)?
            }
            Operation::FrameOffset(offset) => {
                self.frame_base()?.binary(DW_OP_plus, Number::generic(offset as u64))?
            }
            Operation::Unary(op) => self.pop_number()?.unary(op)?,
            Operation::Binary(op) => {
                let right = self.pop_number()?;
                self.pop_number()?.binary(op, right)?
            }
            Operation::PlusConstant(addend) => {
                self.pop_number()?.binary(DW_OP_plus, Number::generic(addend))?
            }
            Operation::Load { size, ty } => {
                let location = self.pop_location()?;
                let size = context.processor().readable_size(&location, size, context.machine);
                let loaded = self.load(&location, size, context.number_type(ty)?)?;
                if self.implicit && size == 8 {
                    loaded.with(Provenance::Address(AddressSpace::Generic))
                } else {
                    loaded
                }
            }
            Operation::LoadFromSpace { size } => {
                let offset = self.pop_u64()?;
                let location = Location::memory(Address::new(self.pop_space()?, offset));
                self.load(&location, size, GENERIC)?
            }
            Operation::Convert(ty) => self.pop_number()?.convert(context.number_type(ty)?)?,
            Operation::Reinterpret(ty) => {
                Number::new(self.pop_number()?.bits, context.number_type(ty)?)
            }
            Operation::EntryValue(expression) => self.register_on_entry(expression)?,
            Operation::ParameterValue(offset) => {
                let wanted = context.entry()?.at(offset);
                let refers = |die: &Die, name| die.reference(name).as_ref() == Some(&wanted);
                let is_parameter = |die: &Die| {
                    refers(die, DW_AT_call_parameter) || refers(die, DW_AT_abstract_origin)
                };
                self.entry_value(&is_parameter, [DW_AT_call_value, DW_AT_GNU_call_site_value])?
            }
            Operation::VariableValue(entry) => {
                Number::generic(context.variable_at(entry)?.number(context.nested()?)?)
            }
            other => {
                return Err(Error::Unsupported(format!(
                    "Unhandled dwarf expression operation {other:?}"
                )));
            }
        })
    }
}

fn address_number(address: Address) -> Number {
    let known = address.space != AddressSpace::Global;
    Number::generic(address.offset).with(if known {
        Provenance::Address(address.space)
    } else {
        Provenance::Plain
    })
}
