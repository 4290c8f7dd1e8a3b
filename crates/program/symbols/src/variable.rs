//! Variables and parameters.

use std::ops::Range;

use gimli::constants::*;
use wb_target::{Address, AddressSpace, Machine};

use crate::dwarf::Die;
use crate::function::is_function_tag;
use crate::location::operation::{Operation, decode};
use crate::location::{Evaluator, Object, constant_bytes};
use crate::openmp::{
    CounterSlot, array_of_data, counter_slot, end_of_slot, shared_type, unwrapped_type,
};
use crate::processor::OwnLocations;
use crate::{
    Absence, Error, Frame, Function, Language, LoadedModule, Location, Program, Result,
    SourcePosition, Storage, SymbolKind, Type, TypeKind,
};

#[derive(Clone, PartialEq)]
pub struct Variable {
    pub(crate) die: Die,
    module: LoadedModule,
}

impl std::fmt::Debug for Variable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name())
    }
}

impl Variable {
    pub(crate) fn new(module: &LoadedModule, die: Die) -> Self {
        Self { die, module: module.clone() }
    }

    pub fn module(&self) -> &LoadedModule {
        &self.module
    }

    pub fn name(&self) -> String {
        array_of_data(&self.die).or_else(|| self.die.name()).unwrap_or_default()
    }

    /// Whether it is all that an OpenMP region has of an assumed-shape array: where its data are.
    pub fn is_data_of_array(&self) -> bool {
        array_of_data(&self.die).is_some()
    }

    /// Whether it is given one place for the whole of optimised code, though it is there for only
    /// some of that. GCC does not follow variables through a GPU's code.
    pub(crate) fn is_untracked(&self) -> bool {
        self.module.module.arch().is_gpu()
            && self.die.unit.gcc_optimises() == Some(true)
            && self.needs_frame()
    }

    pub fn qualified_name(&self) -> String {
        self.die.qualified_name().unwrap_or_default()
    }

    pub fn linkage_name(&self) -> String {
        self.die.linkage_name().unwrap_or_else(|| self.name())
    }

    /// The declared type. See also [`Type::resolve_lengths`].
    pub fn ty(&self) -> Type {
        let corrected = unwrapped_type(&self.die).or_else(|| shared_type(&self.die));
        corrected.unwrap_or_else(|| Type::of_entry(&self.die))
    }

    pub fn is_parameter(&self) -> bool {
        self.die.tag() == DW_TAG_formal_parameter
    }

    pub fn language(&self) -> Language {
        self.die.language()
    }

    /// Whether the compiler made it up, as it does the length of a Fortran string.
    pub fn is_artificial(&self) -> bool {
        self.die.inherited_flag(DW_AT_artificial)
    }

    /// Whether it is the compiler's own, with a name that no source could have: `.omp.iv`.
    pub fn is_internal(&self) -> bool {
        self.is_artificial() && (self.name().starts_with('.') || self.name() == "dyn_ptr")
    }

    /// Whether a Fortran parameter is passed as itself rather than by its address. DWARF does not
    /// say, but such a one starts out in a register or in its own frame.
    pub fn is_passed_by_value(&self) -> bool {
        let is_own = self.with_expressions(|die, expressions| {
            let operations = decode(expressions.first()?.1, die.unit.header.encoding).ok()?;
            Some(matches!(
                operations[..],
                [(_, Operation::Register(_) | Operation::FrameOffset(_))]
            ))
        });
        is_own.ok().flatten().flatten().unwrap_or(false)
    }

    /// What compiled it, in that compiler's words.
    pub fn producer(&self) -> Option<String> {
        self.die.declaration().root().string(DW_AT_producer)
    }

    pub fn is_external(&self) -> bool {
        self.die.inherited_flag(DW_AT_external)
    }

    /// Whether this only declares a variable that is defined elsewhere.
    pub fn is_declaration(&self) -> bool {
        self.die.flag(DW_AT_declaration)
            && !self.die.has(DW_AT_const_value)
            && !self.die.has(DW_AT_location)
    }

    pub fn declared_at(&self) -> Option<SourcePosition> {
        self.die.declared_at()
    }

    /// The function or inlined instance that the variable belongs to.
    pub fn function(&self) -> Option<Function> {
        let mut enclosing = std::iter::successors(self.die.parent(), Die::parent);
        enclosing
            .find(|die| is_function_tag(die.tag()))
            .map(|die| Function::described(&self.module, die))
    }

    /// This variable as `frame` has it, if it is declared by a function that is inlined there.
    #[must_use]
    pub fn instance_in(&self, frame: Option<&Frame>) -> Self {
        if self.die.has(DW_AT_location) {
            return self.clone();
        }
        let instance = frame.and_then(|frame| frame.instance_of(&self.die));
        instance.map_or_else(|| self.clone(), |die| Self::new(&self.module, die))
    }

    /// The bytes of a constant that has no storage.
    pub fn constant(&self) -> Option<Vec<u8>> {
        if self.die.has(DW_AT_location) {
            return None;
        }
        constant_bytes(&self.die.holder(DW_AT_const_value)?, &self.ty())
    }

    /// The entry with the location: a static local's is in the abstract instance of its function.
    pub(crate) fn located(&self) -> Option<Die> {
        self.die.holder(DW_AT_location)
    }

    /// The expressions for the variable, each with the run-time addresses where it holds.
    pub(crate) fn with_expressions<T>(
        &self,
        read: impl FnOnce(&Die, Vec<(Range<u64>, &[u8])>) -> T,
    ) -> Result<Option<T>> {
        let Some(die) = self.located() else { return Ok(None) };
        let Some(attribute) = die.attribute(DW_AT_location) else { return Ok(None) };
        if let Some(CounterSlot::At(offset)) = counter_slot(&die) {
            let expression = in_frame(offset);
            return Ok(Some(read(&die, vec![(0..u64::MAX, &expression)])));
        }
        let mut expressions = die.unit.locations(&attribute)?;
        if attribute.block().is_none() {
            if let [(range, expression)] = &mut expressions[..] {
                range.end = end_of_slot(&die, expression).unwrap_or(range.end);
            }
            expressions
                .iter_mut()
                .for_each(|(range, _)| *range = self.module.range_to_runtime(range.clone()));
        }
        Ok(Some(read(&die, expressions)))
    }

    pub(crate) fn own_locations(&self) -> Option<&'static dyn OwnLocations> {
        self.module.module.processor().own_locations()
    }

    /// Whether the variable lives in a frame, and so ends with it.
    pub fn needs_frame(&self) -> bool {
        if let Some(own) = self.own_locations() {
            return own.needs_frame(self);
        }
        let uses_frame = |operation: &Operation| {
            use Operation::*;
            matches!(
                operation,
                Register(_)
                    | RegisterOffset(..)
                    | TypedRegister(..)
                    | FrameOffset(_)
                    | CallFrameAddress
                    | EntryValue(_)
                    | ParameterValue(_)
                    | ImplicitPointer(..)
            )
        };
        let needs = self.with_expressions(|die, expressions| match expressions[..] {
            [(Range { start: 0, end: u64::MAX }, expression)] => {
                let operations = decode(expression, die.unit.header.encoding).unwrap_or_default();
                let private = operations.windows(2).any(|pair| {
                    matches!(pair, [(_, Operation::Constant(5)), (_, Operation::FormSpaceAddress)])
                });
                private || operations.iter().any(|(_, operation)| uses_frame(operation))
            }
            _ => true,
        });
        needs.ok().flatten().unwrap_or(false)
    }

    /// Where the variable is. `frame` must be one of its function's if it [needs
    /// one](Self::needs_frame).
    pub fn location(
        &self,
        program: &Program,
        frame: Option<&Frame>,
        machine: &dyn Machine,
    ) -> Result<Location> {
        if frame.is_some_and(|frame| self.is_yet_to_be_set(frame.lookup_pc())) {
            return Ok(Location::absent(Absence::because(
                "the code of this line has yet to set it",
            )));
        }
        if self.is_stale_counter() {
            return Ok(Location::absent(Absence::because(
                "clang describes a copy of it that the loop does not use",
            )));
        }
        if self.is_untracked() {
            return Ok(Location::absent(Absence::because(
                "gcc does not follow variables through optimised GPU code",
            )));
        }
        if frame.is_some_and(Frame::is_waiting_copy) && self.needs_frame() {
            return Ok(Location::absent(Absence::because("only the team's first thread has it")));
        }
        // The slot holds zero until the library has been linked.
        let read = |slot| machine.read_u64(Address::global(slot)).ok();
        if let Some(address @ 1..) = self.binding_slot(program).and_then(read) {
            return Ok(Location::memory(Address::global(address)));
        }
        if let Some(location) = self.linked_location(program) {
            return Ok(location);
        }
        if self.module.module.arch().is_gpu()
            && !program.modules().contains(&self.module)
            && self.constant().is_none()
        {
            return Ok(Location::absent(Absence::because("its GPU code has not been loaded")));
        }
        if let Some(address) = self.second_definition() {
            return Ok(Location::memory(Address::global(address)));
        }
        let location = match self
            .evaluate(Evaluator::new(machine).in_frame(frame), frame.map(Frame::lookup_pc))
        {
            Err(Error::Absent(why)) => Location::absent(why),
            located => located?,
        };
        match &location.storage {
            Storage::Memory(address) if self.is_in_own_file(*address) => {
                match self.managed_pointer().is_none().then(|| self.undescribed_twin(program)) {
                    Some(Some(on_device)) => Ok(on_device),
                    _ => self.module.behind_indirection(address.offset, machine),
                }
            }
            Storage::Absent(why) if self.is_parameter() => {
                Ok(self.lost_parameter(why, frame, machine).unwrap_or(location))
            }
            _ => Ok(location),
        }
    }

    pub(crate) fn is_stale_counter(&self) -> bool {
        matches!(counter_slot(&self.die), Some(CounterSlot::Unknown))
    }

    fn is_in_own_file(&self, address: Address) -> bool {
        address.space == AddressSpace::Global && self.module.contains(address.offset)
    }

    /// What is still known of a parameter that has no location.
    fn lost_parameter(
        &self,
        why: &Absence,
        frame: Option<&Frame>,
        machine: &dyn Machine,
    ) -> Option<Location> {
        let passed = self.passed_to_kernel(machine);
        // A constant parameter of a kernel is still what was passed.
        if passed.is_some() && self.ty().qualifiers().constant {
            return passed;
        }
        let on_entry = passed.or_else(|| self.entry_location(frame?, machine))?;
        let is_known = on_entry.read_number(machine, self.ty().size() as usize).is_ok();
        (is_known && *why == Absence::OptimizedOut)
            .then(|| Location::absent(Absence::KnownOnEntry(self.name().into())))
    }

    /// The linker's word counts for a variable that is only declared, and for one that a library
    /// defines but the executable holds a copy of.
    pub(crate) fn linked_location(&self, program: &Program) -> Option<Location> {
        let executable = program.executable()?;
        let modules = if self.is_declaration() {
            program.modules()
        } else if *executable != self.module
            && !self.module.module.arch().is_gpu()
            && self.is_external()
        {
            self.module.module.exported_symbol(&self.linkage_name())?;
            let copy = executable
                .module
                .exported_symbol(&self.linkage_name())
                .filter(|s| s.kind == SymbolKind::Data)?;
            return Some(Location::memory(Address::global(executable.to_runtime(copy.address))));
        } else {
            return None;
        };
        let same_side =
            modules.iter().filter(|other| other.module.arch() == self.module.module.arch());
        same_side.into_iter().find_map(|module| {
            let symbol = module.symbol(&self.linkage_name())?;
            Some(match symbol.kind {
                SymbolKind::ThreadLocal => {
                    Storage::ThreadLocal(module.clone(), symbol.address).into()
                }
                _ => Location::memory(Address::global(symbol.address)),
            })
        })
    }

    pub(crate) fn object(&self) -> Object {
        let ty = self.ty();
        Object {
            truth: matches!(ty.bare_kind(), TypeKind::Bool),
            size: ty.size(),
            aggregate: matches!(ty.bare_kind(), TypeKind::Record(_) | TypeKind::Array { .. }),
        }
    }

    fn evaluate(&self, evaluator: Evaluator, pc: Option<u64>) -> Result<Location> {
        if let Some(bytes) = self.constant() {
            return Ok(Location::value(&bytes));
        }
        if let Some(own) = self.own_locations() {
            return own.location(self, &evaluator);
        }
        let processor = self.module.module.processor();
        let located = self.with_expressions(|die, expressions| {
            let holds = |range: &Range<u64>| {
                pc.map_or(range.start == 0 && range.end == u64::MAX, |pc| range.contains(&pc))
            };
            let Some((_, expression)) = expressions.into_iter().find(|(range, _)| holds(range))
            else {
                return pc.map(|_| Location::absent(Absence::OptimizedOut)).ok_or(Error::NoFrame);
            };
            let operations = decode(expression, die.unit.header.encoding)?;
            if let Some(shared) =
                processor.find_in_shared_memory(self, Some(&operations), &evaluator)
            {
                return Ok(shared);
            }
            if is_discarded(die, &operations) {
                return Ok(Location::absent(Absence::OptimizedOut));
            }
            let object = self.module.module.arch().is_gpu().then(|| self.object());
            Evaluator { module: Some(&self.module), entry: Some(die), object, ..evaluator }
                .location(expression, None)
        })?;
        located.unwrap_or_else(|| {
            let shared = processor.find_in_shared_memory(self, None, &evaluator);
            Ok(shared.unwrap_or_else(|| Location::absent(Absence::OptimizedOut)))
        })
    }

    /// The value of an integer variable that another entry depends on.
    pub(crate) fn number(&self, evaluator: Evaluator) -> Result<u64> {
        // The types in an OpenMP region refer to the routine's variables, which are not in its frame.
        let region = evaluator.frame.and_then(Frame::outer_function).filter(|it| it.is_outlined());
        let is_foreign = |owner: Function| !owner.is_inlined() && Some(&owner) != region;
        if region.is_some() && self.needs_frame() && self.function().is_some_and(is_foreign) {
            let machine = evaluator.machine;
            let is_flangs = region.and_then(Function::flang_level).is_some();
            let flang = if is_flangs { evaluator.frame } else { None };
            let copy = flang.and_then(|frame| self.copy_around_flang_loop(frame, machine));
            let (copy, frame) = copy.ok_or(Error::Absent(Absence::OptimizedOut))?;
            return copy.number(Evaluator::new(machine).in_frame(Some(&frame)));
        }
        let location = self.evaluate(evaluator, evaluator.frame.map(Frame::lookup_pc))?;
        location.read_number(evaluator.machine, self.ty().size() as usize)
    }

    /// The value that a parameter had when the function was called, where the caller records it.
    pub fn entry_location(&self, frame: &Frame, machine: &dyn Machine) -> Option<Location> {
        let entry = frame.function().filter(|function| !function.is_inlined())?.entry();
        let on_entry = self.with_expressions(|die, expressions| {
            let (_, expression) =
                expressions.into_iter().find(|(range, _)| range.contains(&entry))?;
            let [(_, Operation::Register(_))] =
                decode(expression, die.unit.header.encoding).ok()?[..]
            else {
                return None;
            };
            let wrapped = [
                &[DW_OP_entry_value.0, expression.len() as u8],
                expression,
                &[DW_OP_stack_value.0],
            ]
            .concat();
            let evaluator = Evaluator {
                module: Some(&self.module),
                entry: Some(die),
                ..Evaluator::new(machine)
            };
            evaluator.in_frame(Some(frame)).location(&wrapped, None).ok()
        });
        on_entry.ok()??
    }
}

/// The expression for a slot of the frame. LEB128 allows a number more bytes than it needs.
fn in_frame(offset: i64) -> Vec<u8> {
    let group = |index: u32| (offset >> (7 * index)) as u8 & 0x7f;
    [DW_OP_fbreg.0].into_iter().chain((0..7).map(|it| group(it) | 0x80)).chain([group(7)]).collect()
}

/// The linker leaves 0 or -1 as the address of a variable that it dropped.
fn is_discarded(die: &Die, operations: &[(usize, Operation)]) -> bool {
    let address = match operations {
        [(_, Operation::Address(address))] => Some(*address),
        [(_, Operation::IndexedAddress(index))] => die.unit.indexed_address(*index),
        _ => None,
    };
    matches!(address, Some(0 | u64::MAX))
}
