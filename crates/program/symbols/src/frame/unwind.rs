//! One step of unwinding: from a frame's registers to its caller's.

use std::collections::BTreeMap;
use std::sync::Arc;

use wb_target::{Address, Arch, Machine, RegisterId};

use super::cfi::{CfaRule, Row, Rule};
use crate::location::Evaluator;
use crate::{Absence, Error, Function, LoadedModule, Location, Result, processor};

pub(crate) fn register_id(arch: Arch, dwarf_number: u32) -> RegisterId {
    processor::of(arch).register_id(dwarf_number)
}

/// Where a frame's registers are now. Those that no callee has touched are in the thread's own.
#[derive(Clone, Default)]
pub(crate) struct Registers {
    moved: BTreeMap<RegisterId, Location>,
    /// While a row is being applied: the registers as they were on entry, as far as that is known.
    on_entry: BTreeMap<RegisterId, Location>,
    /// See [`Unwound::alternatives`].
    alternatives: BTreeMap<RegisterId, Vec<Location>>,
}

impl Registers {
    pub fn location(&self, id: RegisterId) -> Location {
        self.moved.get(&id).cloned().unwrap_or_else(|| Location::register(id))
    }

    pub fn on_entry(&self, id: RegisterId) -> Location {
        self.on_entry.get(&id).cloned().unwrap_or_else(|| self.location(id))
    }

    pub fn alternatives(&self, id: RegisterId) -> &[Location] {
        self.alternatives.get(&id).map_or(&[], Vec::as_slice)
    }

    pub fn of_caller(&self, unwound: &Unwound, arch: Arch) -> Self {
        let mut moved = self.moved.clone();
        moved.extend(unwound.saved.iter().cloned());
        moved.extend(unwound.return_address.clone().map(|location| (arch.pc_register(), location)));
        let mut alternatives = self.alternatives.clone();
        alternatives.retain(|id, _| unwound.saved.iter().all(|(saved, _)| saved != id));
        alternatives.extend(unwound.alternatives.iter().cloned());
        Self { moved, on_entry: BTreeMap::new(), alternatives }
    }
}

/// A frame that is to be unwound.
pub(crate) struct Site<'a> {
    pub pc: u64,
    /// Whether `pc` is a return address, rather than where the thread stopped.
    pub after_call: bool,
    pub module: Option<&'a LoadedModule>,
    /// The function around `pc`, not an inlined one.
    pub function: Option<Function>,
    pub registers: &'a Registers,
}

impl Site<'_> {
    /// An address inside the instruction being executed.
    pub fn lookup_pc(&self) -> u64 {
        self.pc.wrapping_sub(self.after_call.into())
    }

    pub fn row_at(&self, pc: u64) -> Result<Option<Arc<Row>>> {
        self.module
            .map_or(Ok(None), |loaded| loaded.module.call_frames().row_at(loaded.to_file(pc)))
    }

    fn evaluator<'a>(&'a self, machine: &'a dyn Machine) -> Evaluator<'a> {
        Evaluator {
            module: self.module,
            registers: Some(self.registers),
            ..Evaluator::new(machine)
        }
    }
}

#[derive(Clone)]
pub(crate) struct Unwound {
    /// The canonical frame address, which stays the same all through a call. Where the stack
    /// grows upwards, it is the bottom of the frame.
    pub cfa: Address,
    /// `None` in the outermost frame.
    pub return_address: Option<Location>,
    /// The caller's registers that are not where this frame has them.
    pub saved: Vec<(RegisterId, Location)>,
    /// Other places where lanes of a vector register may be, when it is not known which of its
    /// lanes were saved.
    pub alternatives: Vec<(RegisterId, Vec<Location>)>,
    pub is_signal_frame: bool,
}

impl Unwound {
    pub fn outermost(cfa: Address) -> Self {
        Self {
            cfa,
            return_address: None,
            saved: Vec::new(),
            alternatives: Vec::new(),
            is_signal_frame: false,
        }
    }
}

pub(super) fn unwind(site: &Site, machine: &dyn Machine) -> Result<Unwound> {
    processor::of(machine.arch()).unwind(site, machine)
}

pub(crate) fn canonical_frame_address(
    row: &Row,
    site: &Site,
    machine: &dyn Machine,
) -> Result<Address> {
    let processor = processor::of(machine.arch());
    match row.cfa {
        CfaRule::Register { register, offset, space } => {
            let location = site.registers.location(processor.register_id(register));
            Ok(processor.frame_address_in(&location, space, machine)?.plus(offset as u64))
        }
        CfaRule::Expression(ref expression) => site
            .evaluator(machine)
            .location(expression, None)?
            .address()
            .ok_or_else(|| Error::malformed("a frame is not in memory")),
        CfaRule::Undefined => Err(Error::malformed("a frame has no address")),
    }
}

pub(crate) fn apply_row(row: &Row, cfa: Address, site: &Site, machine: &dyn Machine) -> Unwound {
    let arch = machine.arch();
    let processor = processor::of(arch);
    let evaluator = site.evaluator(machine);
    let locate = |evaluator: &Evaluator, id: RegisterId, rule: &Rule| {
        let located = match rule {
            Rule::Expression(expression)
                if id == arch.pc_register() && processor.computes_return_address(cfa) =>
            {
                evaluator
                    .number(expression, None)
                    .map(|value| Location::value(&value.to_le_bytes()))
            }
            Rule::Undefined => Ok(Location::absent(Absence::NotSaved)),
            Rule::SameValue => Ok(site.registers.location(id)),
            Rule::Offset(offset) => Ok(Location::memory(cfa.plus(*offset as u64))),
            Rule::ValueOffset(offset) => {
                Ok(Location::value(&cfa.plus(*offset as u64).offset.to_le_bytes()))
            }
            Rule::Register(other) => Ok(site.registers.location(register_id(arch, *other))),
            Rule::Expression(expression) => {
                evaluator.location(expression, Some(Location::memory(cfa)))
            }
            Rule::ValueExpression(expression) => evaluator
                .number(expression, Some(Location::memory(cfa)))
                .map(|value| Location::value(&value.to_le_bytes())),
        };
        located.unwrap_or_else(|_| Location::absent(Absence::NotSaved))
    };
    let rules = || row.rules.iter().map(|(&number, rule)| (register_id(arch, number), rule));

    // The rules for vector registers depend on which lanes were active on entry.
    let with_exec =
        rules().find(|&(id, _)| Some(id) == processor.lane_mask()).map(|(id, rule)| Registers {
            on_entry: [(id, locate(&evaluator, id, rule))].into(),
            ..site.registers.clone()
        });
    let evaluator =
        Evaluator { registers: with_exec.as_ref().or(evaluator.registers), ..evaluator };
    let mut saved: Vec<_> = rules().map(|(id, rule)| (id, locate(&evaluator, id, rule))).collect();
    if let Some((id, value)) = processor
        .caller_stack_pointer(cfa, machine)
        .filter(|(id, _)| saved.iter().all(|(other, _)| other != id))
    {
        saved.push((id, Location::value(&value.to_le_bytes())));
    }

    let return_id = register_id(arch, row.return_register);
    let return_address = match row.rules.get(&row.return_register) {
        Some(Rule::Undefined) => None,
        Some(_) => {
            saved.iter().find(|(id, _)| *id == return_id).map(|(_, location)| location.clone())
        }
        None => (return_id != arch.pc_register()).then(|| site.registers.location(return_id)),
    };
    Unwound {
        cfa,
        return_address,
        saved,
        alternatives: Vec::new(),
        is_signal_frame: row.is_signal_frame,
    }
}
