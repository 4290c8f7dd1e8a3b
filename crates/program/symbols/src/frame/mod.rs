//! The frames of a stopped thread or lane. They describe one stop: make new ones after it has run,
//! or after its registers or stack were written.

pub(crate) mod cfi;
mod claim;
mod tail_calls;
mod unwind;

use crate::processor;
use std::rc::Rc;

pub use claim::Claim;
use gimli::constants::*;
pub(crate) use unwind::{
    Registers, Site, Unwound, apply_row, canonical_frame_address, register_id,
};
use wb_target::{Address, Arch, Machine, RegisterId};

use crate::dwarf::Die;
use crate::function::{blocks_at, is_function_tag};
use crate::location::Evaluator;
use crate::location::operation::Operation;
use crate::{
    Absence, Error, Function, LexicalScope, LineInfo, LoadedModule, Location, Program, Result,
    SourcePosition, Variable,
};

/// Names a call for as long as it lasts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FrameId {
    /// The canonical frame address; 0 if the frame could not be unwound.
    pub stack: u64,
    /// The entry of the function, or of the inlined instance.
    pub code: u64,
    /// The entry of the function that is not inlined.
    pub outer_code: u64,
    /// How many inlined calls deep this is; 0 for a real frame.
    pub inline_depth: u32,
    grows_upwards: bool,
    outermost: bool,
}

impl FrameId {
    /// The real frame that this one is inlined in, or this one.
    #[must_use]
    pub fn physical(self) -> Self {
        Self { code: self.outer_code, inline_depth: 0, ..self }
    }

    /// Whether this call was made, at whatever depth, during `other`.
    pub fn is_inner_than(&self, other: &Self) -> bool {
        if self.physical() == other.physical() {
            self.inline_depth > other.inline_depth
        } else if self.outermost || other.outermost {
            // A kernel that uses no stack has the same frame address as what it calls.
            !self.outermost
        } else if self.grows_upwards {
            self.stack > other.stack
        } else {
            self.stack < other.stack
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameKind {
    Normal,
    Inlined,
    /// Its function ended by jumping to another. Nothing of it is left on the stack.
    TailCall,
    /// The trampoline that a signal handler returns to.
    Signal,
}

/// What a real frame shares with those inlined in it.
#[derive(Clone)]
struct Physical {
    program: Program,
    arch: Arch,
    pc: u64,
    after_call: bool,
    module: Option<LoadedModule>,
    /// Innermost first.
    blocks: Vec<Die>,
    functions: Vec<Function>,
    registers: Registers,
    unwound: Result<Unwound>,
    /// For the frame of a tail call: the tail calls before it, and the real caller.
    tail_call: Option<(Vec<u64>, Rc<Physical>)>,
    is_waiting_copy: bool,
    /// The stack and code addresses of a [`Claim`].
    claimed: Option<(u64, u64)>,
}

#[derive(Clone)]
pub struct Frame {
    physical: Rc<Physical>,
    /// The index of this frame's function in `physical.functions`.
    depth: usize,
    /// The frame stands for this call, which the native one is running.
    interpreted: Option<Rc<InterpretedCall>>,
}

/// A call in a language that an interpreter runs.
#[derive(Clone, Debug)]
pub struct InterpretedCall {
    pub language: crate::Language,
    /// Of the interpreter's record of the call.
    pub address: u64,
    pub function: String,
    pub position: Option<SourcePosition>,
}

impl Physical {
    fn new(
        program: &Program,
        machine: &dyn Machine,
        pc: u64,
        after_call: bool,
        registers: Registers,
    ) -> Self {
        let lookup_pc = pc.wrapping_sub(after_call.into());
        let module = program.module_at(lookup_pc).cloned();
        let blocks = module.as_ref().map(|module| blocks_at(module, lookup_pc)).unwrap_or_default();
        let functions: Vec<Function> = match &module {
            Some(module) if !blocks.is_empty() => {
                let functions = blocks.iter().filter(|block| is_function_tag(block.tag()));
                functions.map(|die| Function::described(module, die.clone())).collect()
            }
            _ => program.functions_at(lookup_pc),
        };
        let site = Site {
            pc,
            after_call,
            module: module.as_ref(),
            function: functions.last().cloned(),
            registers: &registers,
        };
        let unwound = unwind::unwind(&site, machine);
        let program = program.clone();
        let arch = machine.arch();
        Self {
            program,
            arch,
            pc,
            after_call,
            module,
            blocks,
            functions,
            registers,
            unwound,
            tail_call: None,
            is_waiting_copy: false,
            claimed: None,
        }
    }

    /// The frame of the last of `jumps`, or with none left `caller`. `callee` is the frame that
    /// they led to.
    fn of_tail_call(
        mut jumps: Vec<u64>,
        caller: Rc<Self>,
        callee: &Unwound,
        machine: &dyn Machine,
    ) -> Rc<Self> {
        let Some(pc) = jumps.pop() else { return caller };
        let number = |value: u64| Location::value(&value.to_le_bytes());
        let with_stack = |pointer: u64, pc: u64| Unwound {
            return_address: Some(number(pc)),
            saved: Vec::from_iter(
                processor::of(machine.arch())
                    .caller_stack_pointer(Address::global(pointer), machine)
                    .map(|(id, value)| (id, number(value))),
            ),
            ..Unwound::outermost(callee.cfa)
        };
        let registers = caller
            .registers
            .of_caller(&with_stack(callee.cfa.offset.wrapping_sub(8), pc), caller.arch);
        let frame = Self::new(&caller.program, machine, pc, true, registers);
        Rc::new(Self {
            unwound: Ok(with_stack(callee.cfa.offset, caller.pc)),
            tail_call: Some((jumps, caller)),
            ..frame
        })
    }
}

impl Frame {
    /// Frame 0. `hidden_inlined` innermost inlined calls are left out, as not entered yet: see
    /// [`Program::inlined_entries_at`].
    pub fn innermost(
        program: &Program,
        machine: &dyn Machine,
        hidden_inlined: usize,
    ) -> Result<Self> {
        let pc = machine.read_register_u64(machine.arch().pc_register())?;
        let physical = Rc::new(Physical::new(program, machine, pc, false, Registers::default()));
        Ok(Self {
            depth: hidden_inlined.min(physical.functions.len().saturating_sub(1)),
            physical,
            interpreted: None,
        })
    }

    /// The next frame out, or `None` after the outermost. It does not stop at `main`.
    pub fn caller(&self, machine: &dyn Machine) -> Result<Option<Self>> {
        self.revised_caller(machine, |caller| caller)
    }

    /// The same. A caller with a place on the stack is first given to `revise`, which may make it
    /// [claimed](Self::claimed).
    pub fn revised_caller(
        &self,
        machine: &dyn Machine,
        revise: impl FnOnce(Self) -> Self,
    ) -> Result<Option<Self>> {
        let physical = &self.physical;
        if self.interpreted.is_some() {
            return Self { interpreted: None, ..self.clone() }.revised_caller(machine, revise);
        }
        if self.is_inlined() {
            return Ok(Some(Self { depth: self.depth + 1, ..self.clone() }));
        }
        let unwound = physical.unwound.as_ref().map_err(Error::clone)?;
        if let Some((jumps, caller)) = physical.tail_call.clone() {
            return Ok(Some(Self {
                physical: Physical::of_tail_call(jumps, caller, unwound, machine),
                depth: 0,
                interpreted: None,
            }));
        }
        let Some(pc) =
            self.return_address(machine)?.filter(|&pc| pc != 0 || unwound.is_signal_frame)
        else {
            return Ok(None);
        };
        let registers = physical.registers.of_caller(unwound, physical.arch);
        let mut caller =
            Physical::new(&physical.program, machine, pc, !unwound.is_signal_frame, registers);
        caller.is_waiting_copy = physical.arch.is_gpu()
            && self.function().is_some_and(|it| it.linkage_name() == crate::openmp::WORKER_ENTRY);
        let caller = revise(Self { physical: Rc::new(caller), depth: 0, interpreted: None });

        // A handler may run on a stack of its own, anywhere.
        let same_stack = !unwound.is_signal_frame
            && caller.kind() != FrameKind::Signal
            && caller.cfa().is_some();
        let ours = self.id().physical();
        let theirs = caller.id().physical();
        if same_stack && ours == theirs {
            return Err(Error::Unwind(
                "previous frame identical to this frame (corrupt stack?)".to_owned(),
            ));
        }
        let may_switch = self.switches_stacks() || self.is_claimed() || caller.is_claimed();
        if same_stack && theirs.is_inner_than(&ours) && !may_switch {
            return Err(Error::Unwind(
                "previous frame inner to this frame (corrupt stack?)".to_owned(),
            ));
        }
        let callee = if same_stack { self.function() } else { None };
        let jumps =
            callee.map(|callee| tail_calls::between(&caller, callee, machine)).unwrap_or_default();
        Ok(Some(Self {
            physical: Physical::of_tail_call(jumps, caller.physical, unwound, machine),
            ..caller
        }))
    }

    /// Whether it has a place on the stack, as an inlined call and a tail call have not.
    pub fn is_real(&self) -> bool {
        !self.is_inlined() && !self.is_gone() && self.interpreted.is_none()
    }

    /// Whether it is, or is inlined in, a function that has ended with a tail call.
    pub fn is_gone(&self) -> bool {
        self.physical.tail_call.is_some()
    }

    /// Whether this is an OpenMP kernel's frame in a thread that never runs the kernel's own code.
    pub fn is_waiting_copy(&self) -> bool {
        self.physical.is_waiting_copy
    }

    fn switches_stacks(&self) -> bool {
        self.function().is_some_and(|function| function.linkage_name() == "__morestack")
    }

    /// Where the real frame returns to.
    pub fn return_address(&self, machine: &dyn Machine) -> Result<Option<u64>> {
        let unwound = self.physical.unwound.as_ref().map_err(Error::clone)?;
        let read = unwound
            .return_address
            .as_ref()
            .map(|location| location.read_number(machine, 8))
            .transpose();
        read.map_err(|error| match error {
            Error::Absent(_) => Error::Unwind("frame did not save the PC".to_owned()),
            error => error,
        })
    }

    /// The frame of a call that this one, which is an interpreter's, is running.
    #[must_use]
    pub fn running(&self, call: InterpretedCall) -> Self {
        Self { interpreted: Some(call.into()), ..self.clone() }
    }

    pub fn interpreted(&self) -> Option<&InterpretedCall> {
        self.interpreted.as_deref()
    }

    /// That of its function, compiled or interpreted.
    pub fn name(&self) -> Option<String> {
        self.interpreted()
            .map(|call| call.function.clone())
            .or_else(|| self.function().map(Function::name))
    }

    pub fn program(&self) -> &Program {
        &self.physical.program
    }

    pub fn arch(&self) -> Arch {
        self.physical.arch
    }

    pub fn pc(&self) -> u64 {
        self.physical.pc
    }

    /// An address inside the instruction being executed: in a caller, that is the call.
    pub fn lookup_pc(&self) -> u64 {
        self.pc().wrapping_sub(self.physical.after_call.into())
    }

    pub fn module(&self) -> Option<&LoadedModule> {
        self.physical.module.as_ref()
    }

    pub fn function(&self) -> Option<&Function> {
        if self.interpreted.is_some() { None } else { self.physical.functions.get(self.depth) }
    }

    /// The function that is not inlined.
    pub fn outer_function(&self) -> Option<&Function> {
        self.physical.functions.last()
    }

    pub fn is_inlined(&self) -> bool {
        self.depth + 1 < self.physical.functions.len()
    }

    pub fn kind(&self) -> FrameKind {
        match &self.physical.unwound {
            _ if self.is_inlined() => FrameKind::Inlined,
            _ if self.is_gone() => FrameKind::TailCall,
            Ok(unwound) if unwound.is_signal_frame => FrameKind::Signal,
            _ => FrameKind::Normal,
        }
    }

    /// Whether this is the program's `main`, where backtraces end.
    pub fn is_main(&self) -> bool {
        let is_main = |function: &Function| {
            function.linkage_name() == "main" && function.name() == "main"
                || function.is_main_program()
        };
        !self.is_inlined()
            && self.module() == self.program().executable()
            && self.function().is_some_and(is_main)
    }

    pub fn cfa(&self) -> Option<Address> {
        self.known_cfa().ok()
    }

    pub(crate) fn known_cfa(&self) -> Result<Address> {
        self.physical.unwound.as_ref().map(|unwound| unwound.cfa).map_err(Error::clone)
    }

    pub fn id(&self) -> FrameId {
        let (stack, nameless_code) =
            self.physical.claimed.unwrap_or_else(|| (self.cfa().map_or(0, |cfa| cfa.offset), 0));
        let entry = |function: Option<&Function>| function.map_or(nameless_code, Function::entry);
        let on_gpu = self.arch().is_gpu();
        FrameId {
            stack,
            code: self.interpreted().map_or_else(|| entry(self.function()), |call| call.address),
            outer_code: entry(self.outer_function()),
            inline_depth: self.physical.functions.len().saturating_sub(self.depth + 1) as u32,
            grows_upwards: processor::of(self.arch()).stack_grows_upwards(),
            outermost: on_gpu
                && self
                    .physical
                    .unwound
                    .as_ref()
                    .is_ok_and(|unwound| unwound.return_address.is_none()),
        }
    }

    /// The inlined call that this frame is in the middle of, or about to make.
    fn inlined_callee(&self) -> Option<&Function> {
        self.physical.functions.get(self.depth.checked_sub(1)?)
    }

    /// The row of the line table at the pc, whatever is inlined there.
    pub fn line_info(&self) -> Option<LineInfo> {
        if self.interpreted.is_some() { None } else { self.module()?.line_at(self.lookup_pc()) }
    }

    /// The line that the frame is at: for one that has inlined another, that of the call.
    pub fn position(&self) -> Option<SourcePosition> {
        if let Some(call) = self.interpreted() {
            return call.position.clone();
        }
        match self.inlined_callee() {
            Some(callee) => callee.call_site(),
            None => self.line_info().as_ref().map(LineInfo::position),
        }
    }

    /// Whether showing the line alone, without the pc, says where the frame is.
    pub fn is_at_line_start(&self) -> bool {
        self.interpreted.is_some()
            || self.inlined_callee().is_some()
            || self.line_info().is_some_and(|line| line.range.start == self.pc())
    }

    /// The names that the frame's code can see.
    pub fn scope(&self) -> LexicalScope {
        if let Some(call) = self.interpreted() {
            return LexicalScope::at(self.program(), None, Vec::new(), self.pc())
                .in_language(call.language);
        }
        let mut per_function =
            self.physical.blocks.split_inclusive(|block| is_function_tag(block.tag()));
        let blocks = per_function.nth(self.depth).unwrap_or_default().to_vec();
        LexicalScope::at(self.program(), self.module(), blocks, self.lookup_pc())
    }

    pub fn arguments(&self) -> Vec<Variable> {
        let parameters = self.function().map(Function::parameters).unwrap_or_default();
        parameters.into_iter().filter(|parameter| !parameter.is_internal()).collect()
    }

    /// The innermost block's first.
    pub fn locals(&self) -> Vec<Variable> {
        let is_argument = |it: &Variable| it.is_parameter() && !self.has_borrowed_variables();
        let variables = self.scope().variables().into_iter();
        variables.filter(|it| !is_argument(it) && !it.is_internal()).collect()
    }

    /// Whether its variables are those of the functions around it.
    fn has_borrowed_variables(&self) -> bool {
        self.function().is_some_and(|it| it.flang_level().is_some() && it.parameters().is_empty())
    }

    pub(crate) fn registers(&self) -> &Registers {
        &self.physical.registers
    }

    /// Where this frame's value of a register is now, to be read or written.
    pub fn register(&self, register: RegisterId) -> Location {
        self.registers().location(register)
    }

    /// The caller's registers that this frame has moved, with the return address under the pc's id.
    pub fn saved_registers(&self) -> Vec<(RegisterId, Location)> {
        let Ok(unwound) = &self.physical.unwound else { return Vec::new() };
        let pc = self.arch().pc_register();
        let others = unwound.saved.iter().filter(|(id, _)| *id != pc).cloned();
        let mut saved: Vec<_> =
            others.chain(unwound.return_address.clone().map(|location| (pc, location))).collect();
        saved.sort_by_key(|(id, _)| *id);
        saved
    }

    /// Makes this the innermost frame, by giving the thread the registers that the frame has.
    pub fn make_innermost(&self, machine: &dyn Machine) -> Result<()> {
        let mut values = Vec::new();
        for register in machine.registers() {
            let location = self.register(register.id);
            let mut bytes = vec![0; register.size as usize];
            let in_place =
                matches!(location.storage, crate::Storage::Register(id) if id == register.id);
            match (!in_place).then(|| location.read(machine, &mut bytes)) {
                Some(Ok(())) => values.push((register.id, bytes)),
                None | Some(Err(Error::Absent(_))) => {}
                Some(Err(error)) => return Err(error),
            }
        }
        values.iter().try_for_each(|(id, bytes)| Ok(machine.write_register(*id, bytes)?))
    }

    pub(crate) fn register_on_entry(&self, register: RegisterId) -> Location {
        match &self.physical.unwound {
            Ok(unwound) => self.registers().of_caller(unwound, self.arch()).location(register),
            Err(_) => Location::absent(Absence::NotSaved),
        }
    }

    /// Clang says that a variable is in a scratch register until after a call has overwritten it.
    /// GCC says so only when it knows that the callee leaves the register alone.
    pub(crate) fn may_have_clobbered(&self, register: RegisterId, variable: &Die) -> bool {
        self.physical.after_call
            && processor::of(self.arch()).is_scratch_register(register)
            && variable.unit.is_from_clang()
    }

    /// Compilers name the frame pointer as a function's base even in its prologue and epilogue,
    /// where it holds the caller's. There this gives the value that it has in the body.
    pub(crate) fn own_frame_pointer(
        &self,
        register: RegisterId,
        machine: &dyn Machine,
    ) -> Option<Location> {
        let processor = processor::of(self.arch());
        let (pointer, size) = processor.frame_pointer()?;
        (register == pointer && !self.physical.after_call).then_some(())?;
        let (function, base) = self.base_expression().ok()??;
        let base = crate::location::operation::decode(base, function.unit.header.encoding).ok()?;
        let [(_, Operation::Register(number))] = base[..] else { return None };
        let cfa = self.cfa()?.offset;
        let current = self.register(pointer).read_number(machine, size).ok()?;
        let own = processor.frame_pointer_in_body(cfa, current, machine)?;
        if processor.register_id(number) != pointer {
            return None;
        }
        let nodes = function
            .tree()
            .descendants(function.offset)
            .iter()
            .filter(|node| node.tag == DW_TAG_variable);
        let realigned = nodes.map(|node| function.at(node.offset)).any(|variable| {
            variable
                .constant(DW_AT_alignment)
                .unwrap_or(0)
                .max(crate::Type::of_entry(&variable).alignment())
                > 16
        });
        Some(match realigned && self.arch().is_gpu() {
            true => {
                Location::absent(Absence::because("its frame is not set up at this instruction"))
            }
            false => Location::value(&own.to_le_bytes()),
        })
    }

    /// The function's entry and the expression for its frame base here.
    pub(crate) fn base_expression(&self) -> Result<Option<(&Die, &[u8])>> {
        let (Some(function), Some(module)) = (self.physical.blocks.last(), self.module()) else {
            return Ok(None);
        };
        let Some(attribute) = function.attribute(DW_AT_frame_base) else { return Ok(None) };
        if self.is_gone() {
            return Err(Error::Absent(Absence::OptimizedOut));
        }
        let pc = module.to_file(self.lookup_pc());
        let found =
            function.unit.locations(&attribute)?.into_iter().find(|(range, _)| range.contains(&pc));
        Ok(Some((function, found.ok_or(Error::Absent(Absence::OptimizedOut))?.1)))
    }

    /// The caller and its description of the call, if that call is known to have come straight
    /// here.
    pub(crate) fn calling_site(&self, machine: &dyn Machine) -> Option<(Self, Die)> {
        let real = Self { depth: self.physical.functions.len().checked_sub(1)?, ..self.clone() };
        let caller = real.caller(machine).ok()??;
        let site = caller.site_in_progress()?;
        let function = real.function()?;
        let is_target = caller.calls(&site, function, machine);
        // After a tail call to itself, the caller's arguments would be those of an earlier call.
        let calls_itself = |site: Die| {
            is_tail_call(&site)
                && called_function(&site).is_some_and(|called| {
                    Some(called.declaration()) == function.die().map(Die::declaration)
                })
        };
        (is_target && !call_sites(function.die()?).any(calls_itself)).then_some((caller, site))
    }

    /// The description of the call that this frame is in the middle of.
    fn site_in_progress(&self) -> Option<Die> {
        let module = self.module()?;
        call_sites(self.physical.blocks.last()?)
            .find(|site| tail_calls::address_after(site, module) == Some(self.pc()))
    }

    /// Whether a call that this frame is making is known to be of `function`.
    fn calls(&self, site: &Die, function: &Function, machine: &dyn Machine) -> bool {
        let Some((called, module)) = called_function(site).zip(self.module()) else {
            return self.call_target(site, machine) == Some(function.entry());
        };
        let name = Function::described(module, called).linkage_name();
        let own = function.module();
        name == function.linkage_name()
            || own
                .module
                .exported_symbol(&name)
                .is_some_and(|alias| own.to_runtime(alias.address) == function.entry())
    }

    /// Where a call through a pointer went, if the pointer can still be found.
    fn call_target(&self, site: &Die, machine: &dyn Machine) -> Option<u64> {
        let target = [DW_AT_call_target, DW_AT_GNU_call_site_target]
            .iter()
            .find_map(|&at| site.attribute(at))?;
        let evaluator =
            Evaluator { entry: Some(site), module: self.module(), ..Evaluator::new(machine) };
        let is_entry_value =
            |byte: &u8| [DW_OP_entry_value.0, DW_OP_GNU_entry_value.0].contains(byte);
        let expression = target.block().filter(|code| !code.iter().any(is_entry_value))?;
        evaluator.in_frame(Some(self)).number(expression, None).ok()
    }

    /// In an inlined or cloned function, entries refer to the abstract variable and not to this
    /// frame's.
    pub(crate) fn instance_of(&self, variable: &Die) -> Option<Die> {
        let mut instances = self.physical.blocks.iter().flat_map(|block| block.children());
        instances.find(|child| child.reference(DW_AT_abstract_origin).as_ref() == Some(variable))
    }
}

fn call_sites(function: &Die) -> impl Iterator<Item = Die> {
    let nodes = function.tree().descendants(function.offset).iter();
    nodes
        .filter(|node| matches!(node.tag, DW_TAG_call_site | DW_TAG_GNU_call_site))
        .map(|node| function.at(node.offset))
}

fn is_tail_call(site: &Die) -> bool {
    site.flag(DW_AT_call_tail_call) || site.flag(DW_AT_GNU_tail_call)
}

fn called_function(site: &Die) -> Option<Die> {
    site.reference(DW_AT_call_origin).or_else(|| site.reference(DW_AT_abstract_origin))
}

impl std::fmt::Debug for Frame {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:#x} in {:?}", self.pc(), self.name())
    }
}

/// A thread's frames, unwound as far as they have been asked for.
#[derive(Clone)]
pub struct Stack {
    frames: Vec<Frame>,
    /// Set once the last frame is known.
    end: Option<Result<()>>,
    past_main: bool,
}

impl Stack {
    /// Signal frames let a corrupt stack run in a circle, so its length has a limit.
    pub const MAX_FRAMES: usize = 2_000_000;

    /// See [`Frame::innermost`]. The stack ends at `main` unless `past_main`.
    pub fn new(
        program: &Program,
        machine: &dyn Machine,
        hidden_inlined: usize,
        past_main: bool,
    ) -> Result<Self> {
        Ok(Self {
            frames: vec![Frame::innermost(program, machine, hidden_inlined)?],
            end: None,
            past_main,
        })
    }

    /// The frame at a level, or `None` if the stack is not that deep.
    pub fn frame(&mut self, level: usize, machine: &dyn Machine) -> Option<&Frame> {
        while self.frames.len() <= level && self.end.is_none() {
            let last = self.frames.last()?;
            match if !self.past_main && last.is_main() { Ok(None) } else { last.caller(machine) } {
                Ok(Some(_)) if self.frames.len() >= Self::MAX_FRAMES => {
                    self.end =
                        Some(Err(Error::Unwind(format!("more than {} frames", Self::MAX_FRAMES))));
                }
                Ok(Some(caller)) => self.frames.push(caller),
                ended => self.end = Some(ended.map(|_| ())),
            }
        }
        self.frames.get(level)
    }

    /// Unwinds to the end.
    pub fn all(&mut self, machine: &dyn Machine) -> &[Frame] {
        self.frame(usize::MAX, machine);
        &self.frames
    }

    /// The frame with an id, if that call is still in progress.
    pub fn find(&mut self, id: FrameId, machine: &dyn Machine) -> Option<&Frame> {
        let level = (0..)
            .map_while(|level| self.frame(level, machine).map(Frame::id))
            .position(|found| found == id)?;
        self.frames.get(level)
    }

    /// Why unwinding ended early, if it has.
    pub fn error(&self) -> Option<&Error> {
        self.end.as_ref()?.as_ref().err()
    }
}
