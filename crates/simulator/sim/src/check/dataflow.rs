//! Whether what a store writes comes from what a load has read.

use std::collections::HashSet;

use wb_amdgpu_isa::{
    ControlFlow, Encoding, Instruction, MAX_INSTRUCTION_SIZE, Operand, Role, Value, decode,
};

use crate::exec::Context;

const FURTHEST: u64 = 4096;

/// Where a value can be kept.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Home {
    Scalar(u16),
    Vector(u16),
    Accumulation(u16),
    /// A slot that registers are spilled to, by its offset.
    Spill(i32),
    /// Any variable of unoptimised code, until the next branch.
    Variable,
}

pub fn registers_of(operand: &Operand) -> impl Iterator<Item = Home> + use<> {
    let value = operand.value;
    (0..u16::from(operand.dwords)).filter_map(move |dword| match value {
        Value::Scalar(first) => Some(Home::Scalar(u16::from(first) + dword)),
        Value::Vector(first) => Some(Home::Vector(u16::from(first) + dword)),
        Value::Accumulation(first) => Some(Home::Accumulation(u16::from(first) + dword)),
        _ => None,
    })
}

fn homes(instruction: &Instruction, wanted: impl Fn(Role) -> bool) -> Vec<Home> {
    let operands = instruction.operands.iter().filter(|operand| wanted(operand.role));
    operands.flat_map(registers_of).collect()
}

/// The homes that an instruction's result is made from, and those that it goes to.
fn flow(instruction: &Instruction) -> (Vec<Home>, Vec<Home>) {
    let mut from = homes(instruction, |role| matches!(role, Role::Source(_) | Role::Data(_)));
    let mut to = homes(instruction, |role| role == Role::Destination);
    let is_spill = matches!(instruction.encoding, Encoding::Mubuf | Encoding::Scratch)
        && homes(instruction, |role| role == Role::Address).is_empty();
    if is_spill {
        let slots = (0..).step_by(4).map(|at| Home::Spill(instruction.modifiers.offset + at));
        if to.is_empty() {
            to = slots.take(from.len()).collect();
        } else {
            from = slots.take(to.len()).collect();
        }
    } else if instruction.encoding == Encoding::Flat && !to.is_empty() {
        from.push(Home::Variable);
    } else if instruction.name.contains("mac_") || instruction.name.starts_with("s_addk") {
        from.extend(&to);
    }
    (from, to)
}

pub fn fetch(context: &Context<'_>, pc: u64) -> Option<Instruction> {
    let mut bytes = [0; MAX_INSTRUCTION_SIZE];
    context.memory.read(pc, &mut bytes).ok()?;
    decode(context.dispatch.arch(), context.dispatch.wave_size(), &bytes).ok()
}

/// Reads the code between the two in a straight line, so a constant that is stored because of what
/// was read, as in `if (!*found) *found = 1`, does not count.
pub fn reaches(context: &Context<'_>, load: u64, store: u64) -> bool {
    if store.wrapping_sub(load) > FURTHEST {
        return false;
    }
    let mut pc = load;
    let mut holders = HashSet::new();
    while let Some(instruction) = fetch(context, pc) {
        for part in [Some(&instruction), instruction.dual.as_deref()].into_iter().flatten() {
            let (from, to) = flow(part);
            let carries = pc == load || from.iter().any(|home| holders.contains(home));
            if pc >= store {
                return carries;
            }
            holders.retain(|home| !to.contains(home));
            if carries {
                holders.extend(to);
                if part.name.starts_with("flat_store") {
                    holders.insert(Home::Variable);
                }
            }
        }
        if instruction.control_flow(pc) != ControlFlow::Next {
            holders.remove(&Home::Variable);
        }
        pc += u64::from(instruction.size);
    }
    false
}
