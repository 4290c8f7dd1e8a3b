//! The local memory that a function's code reaches, and the functions that it calls.
//!
//! One pass in address order follows constants through registers, lanes and spills. It is enough to
//! see where an address starts from; nothing here is taken as proof but an address that has no
//! variable part at all.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use wb_amdgpu_isa::{ControlFlow, Instruction, Operand, Role, Special};

use super::code::{self, Register};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub pc: u64,
    /// The constant part of the local address.
    pub offset: i64,
    /// In bytes. The optimiser may have merged accesses to neighbouring variables.
    pub width: i64,
    /// There is no other part.
    pub exact: bool,
    /// An index was seen to be added.
    pub indexed: bool,
}

#[derive(Debug, Default)]
pub struct Uses {
    pub accesses: Vec<Access>,
    /// It also reaches local memory at offsets that it looks up.
    pub looks_up: bool,
    pub callees: Vec<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Value {
    Constant(i32),
    /// A constant on one path, or one that passed through an operation which is followed only
    /// roughly.
    Likely(i32),
    /// A constant plus something unknown.
    Indexed(i32),
    /// The high half of a generic pointer to local memory, or the field of a hardware register that
    /// it is made from.
    Aperture,
    /// The low half of an address in the file.
    Code(u32),
    /// Loaded from such an address, as a variable's offset is when it differs from kernel to
    /// kernel.
    LookedUp,
}

const UNKNOWN: Value = Value::Indexed(0);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Holder {
    Register(Register),
    Stack(i32),
}

#[derive(Clone, Default)]
struct Values {
    whole: HashMap<Holder, Value>,
    /// The scalars that are kept in lanes, which move with their vector when it is spilled.
    lanes: HashMap<Holder, Rc<HashMap<u32, Value>>>,
}

fn sum(first: Value, second: Value) -> Value {
    use Value::*;
    match (first, second) {
        (Constant(a), Constant(b)) => Constant(a.wrapping_add(b)),
        (Constant(a) | Likely(a), Constant(b) | Likely(b)) => Likely(a.wrapping_add(b)),
        (Constant(a) | Likely(a) | Indexed(a), Constant(b) | Likely(b) | Indexed(b)) => {
            Indexed(a.wrapping_add(b))
        }
        (Code(address), Constant(distance)) => Code(address.wrapping_add_signed(distance)),
        (Code(address), _) | (_, Code(address)) => Code(address),
        (Aperture, _) | (_, Aperture) => Aperture,
        (LookedUp, _) | (_, LookedUp) => LookedUp,
    }
}

fn inexact(value: Value) -> Value {
    if let Value::Constant(number) = value { Value::Likely(number) } else { value }
}

impl Values {
    fn get(&self, place: Holder) -> Value {
        self.whole.get(&place).copied().unwrap_or(UNKNOWN)
    }

    fn set(&mut self, place: Holder, value: Value) {
        _ = if value == UNKNOWN {
            self.whole.remove(&place)
        } else {
            self.whole.insert(place, value)
        };
    }

    fn read(&self, operand: &Operand, dword: u8) -> Value {
        match (Register::of(operand, dword), code::constant(operand, dword)) {
            (Some(register), _) => self.get(Holder::Register(register)),
            (_, Some(bits)) => Value::Constant(bits as i32),
            _ if operand.value == wb_amdgpu_isa::Value::Special(Special::SharedBase)
                && dword == 1 =>
            {
                Value::Aperture
            }
            _ => UNKNOWN,
        }
    }

    fn lane(&self, vector: Option<&Operand>, lane: Option<&Operand>) -> Option<(Holder, u32)> {
        Some((Holder::Register(Register::of(vector?, 0)?), code::constant(lane?, 0)?))
    }

    /// The first two dwords of the destination.
    fn results(&self, instruction: &Instruction, pc: u64) -> [Value; 2] {
        /// `hwreg(HW_REG_SH_MEM_BASES, 16, 16)`
        const SHARED_BASE_FIELD: u32 = 15 << 11 | 16 << 6 | 15;
        let dword = |index: u8, dword: u8| {
            instruction.source(index).map_or(UNKNOWN, |from| self.read(from, dword))
        };
        let source = |index: u8| dword(index, 0);
        let low = |value: Value| [value, UNKNOWN];
        if let Some((first, second, false)) = code::scalar_sum(instruction) {
            return low(sum(self.read(first, 0), self.read(second, 0)));
        }
        if instruction.modifiers.sdwa.is_some() || instruction.modifiers.dpp.is_some() {
            return low(UNKNOWN);
        }
        match instruction.name {
            _ if code::is_move(instruction) => [source(0), dword(0, 1)],
            "v_pk_mov_b32" => {
                [0, 1].map(|index| dword(index, instruction.modifiers.op_sel >> index & 1))
            }
            "v_readfirstlane_b32" => low(source(0)),
            "v_readlane_b32" => low(self
                .lane(instruction.source(0), instruction.source(1))
                .and_then(|(at, lane)| self.lanes.get(&at)?.get(&lane).copied())
                .unwrap_or(UNKNOWN)),
            name if name.contains("_load_") => {
                let is_code = |role| {
                    instruction
                        .operand(role)
                        .is_some_and(|at| matches!(self.read(at, 0), Value::Code(_)))
                };
                low(if is_code(Role::Base) || is_code(Role::Address) {
                    Value::LookedUp
                } else {
                    UNKNOWN
                })
            }
            "s_getpc_b64" => low(Value::Code(pc as u32 + 4)),
            "s_getreg_b32" if instruction.immediate() == SHARED_BASE_FIELD => low(Value::Aperture),
            "s_lshl_b32" if source(0) == Value::Aperture => low(Value::Aperture),
            "s_lshr_b64" if inexact(source(1)) == Value::Likely(32) => low(dword(0, 1)),
            "v_lshrrev_b64" if inexact(source(0)) == Value::Likely(32) => low(dword(1, 1)),
            // A cast to a generic pointer picks the null pointer for local address -1.
            "s_cselect_b32" => low(inexact(source(0))),
            "v_cndmask_b32" => low(inexact(source(1))),
            "v_add_u32" | "v_add_nc_u32" | "v_dual_add_nc_u32" | "v_add_co_u32" => {
                low(sum(source(0), source(1)))
            }
            "v_or_b32" | "s_or_b32" | "v_addc_co_u32" | "v_add_co_ci_u32" | "s_addc_u32"
            | "s_add_co_ci_u32" => low(inexact(sum(source(0), source(1)))),
            "v_add3_u32" | "v_or3_b32" => low(inexact(sum(sum(source(0), source(1)), source(2)))),
            "v_sub_u32" | "v_sub_nc_u32" | "s_sub_i32" => low(sum(source(0), UNKNOWN)),
            "s_add_nc_u64" => [0, 1].map(|half| inexact(sum(dword(0, half), dword(1, half)))),
            "v_lshl_add_u64" if source(1) == Value::Constant(0) => {
                [0, 1].map(|half| inexact(sum(dword(0, half), dword(2, half))))
            }
            "v_lshl_add_u32" | "v_lshl_or_b32" | "v_and_or_b32" | "v_mad_u32_u24"
            | "v_mad_i32_i24" | "v_lshl_add_u64" | "v_mad_u64_u32" | "v_mad_i64_i32" => {
                [sum(source(2), UNKNOWN), inexact(dword(2, 1))]
            }
            _ => low(UNKNOWN),
        }
    }

    fn move_lanes(&mut self, instruction: &Instruction) -> Option<()> {
        let register = |operand: &Operand| Register::of(operand, 0).map(Holder::Register);
        let (from, to) = match code::stack_access(instruction) {
            Some(access) if access.stores => (register(access.data)?, Holder::Stack(access.offset)),
            Some(access) => (Holder::Stack(access.offset), register(access.data)?),
            None if code::is_move(instruction) => {
                (register(instruction.source(0)?)?, register(instruction.destination()?)?)
            }
            None => return None,
        };
        self.lanes.insert(to, Rc::clone(self.lanes.get(&from)?)).map(drop)
    }

    fn execute(&mut self, instruction: &Instruction, pc: u64) {
        self.move_lanes(instruction);
        let mut changes: Vec<(Holder, Value)> = Vec::new();
        for operation in [Some(instruction), instruction.dual.as_deref()].into_iter().flatten() {
            if let ("v_writelane_b32", Some(source)) = (operation.name, operation.source(0)) {
                let value = inexact(self.read(source, 0));
                if let Some((at, lane)) = self.lane(operation.destination(), operation.source(1)) {
                    Rc::make_mut(self.lanes.entry(at).or_default()).insert(lane, value);
                }
                continue;
            }
            changes.extend(
                code::written(operation).map(|register| (Holder::Register(register), UNKNOWN)),
            );
            let register =
                |operand: &Operand, dword: u8| Register::of(operand, dword).map(Holder::Register);
            if let Some(access) = code::stack_access(operation) {
                for dword in 0..access.data.dwords {
                    let slot = Holder::Stack(access.offset + 4 * i32::from(dword));
                    match access.stores {
                        true => changes.push((slot, self.read(access.data, dword))),
                        false => {
                            changes.extend(register(access.data, dword).zip(Some(self.get(slot))))
                        }
                    }
                }
            } else if let Some(destination) = operation.destination()
                && code::written(operation).next().is_some()
            {
                let results = (0..destination.dwords).zip(self.results(operation, pc));
                changes.extend(
                    results
                        .filter_map(|(dword, value)| Some((register(destination, dword)?, value))),
                );
            }
        }
        changes.into_iter().for_each(|(place, value)| self.set(place, value));
    }

    /// The local address in a pair of registers, if they hold a generic pointer to local memory.
    fn local_pointer(&self, low: u8) -> Option<Value> {
        let get = |number: u8| self.get(Holder::Register(Register::Vector(number)));
        (get(low.checked_add(1)?) == Value::Aperture).then(|| get(low))
    }

    /// The local addresses that an instruction reaches, stores as a pointer, or passes to a
    /// function.
    fn addresses(&self, instruction: &Instruction, calls: bool) -> Vec<Value> {
        let name = instruction.name;
        let offset = instruction.modifiers.offset;
        let pointer = |role: Role| match instruction
            .operand(role)
            .filter(|operand| operand.dwords == 2)?
            .value
        {
            wb_amdgpu_isa::Value::Vector(low) => self.local_pointer(low),
            _ => None,
        };
        if calls {
            return (0..31).filter_map(|low| self.local_pointer(low)).map(inexact).collect();
        }
        if !name.starts_with("ds_")
            || instruction.modifiers.gds
            || name.contains("permute")
            || name.contains("swizzle")
        {
            let address = if name.starts_with("flat_") { pointer(Role::Address) } else { None };
            let address = address.map(|address| sum(address, Value::Constant(offset)));
            return address.into_iter().chain(pointer(Role::Data(0)).map(inexact)).collect();
        }
        let Some(base) = instruction.operand(Role::Address).map(|address| self.read(address, 0))
        else {
            return Vec::new();
        };
        let offsets = if instruction.has_two_addresses() {
            let stride = if name.contains("st64") || name.contains("stride64") { 64 } else { 1 };
            let unit = stride * if name.ends_with("64") { 8 } else { 4 };
            vec![(offset & 0xff) * unit, (offset >> 8 & 0xff) * unit]
        } else {
            vec![offset]
        };
        offsets.into_iter().map(|offset| sum(base, Value::Constant(offset))).collect()
    }
}

fn width_of(instruction: &Instruction) -> i64 {
    let bits = instruction.name.rsplit('_').find_map(|part| part.get(1..)?.parse::<i64>().ok());
    match bits {
        Some(bits) if instruction.name.starts_with("ds_") => (bits / 8).max(1),
        _ => 1,
    }
}

/// A kernel knows the offsets of its variables, so nothing that it loads is taken for one.
pub fn find(instructions: &[(u64, Instruction)], is_kernel: bool) -> Uses {
    let target_of = |(pc, instruction): &(u64, Instruction)| match instruction.control_flow(*pc) {
        ControlFlow::Jump { target } | ControlFlow::ConditionalJump { target } => Some(target),
        _ => None,
    };
    let targets: HashSet<u64> = instructions.iter().filter_map(target_of).collect();
    let mut uses = Uses::default();
    let mut values = Values::default();
    for (pc, instruction) in instructions {
        if targets.contains(pc) {
            // Another path may bring other values.
            values.whole.values_mut().for_each(|value| *value = inexact(*value));
        }
        let flow = instruction.control_flow(*pc);
        let calls = matches!(
            flow,
            ControlFlow::Call { .. } | ControlFlow::IndirectCall { .. } | ControlFlow::IndirectJump
        );
        let addresses = values.addresses(instruction, calls);
        let width = width_of(instruction);
        uses.looks_up |= !is_kernel && addresses.contains(&Value::LookedUp);
        uses.accesses.extend(addresses.into_iter().filter_map(|address| {
            let (Value::Constant(offset) | Value::Likely(offset) | Value::Indexed(offset)) =
                address
            else {
                return None;
            };
            let exact = address == Value::Constant(offset);
            let indexed = address == Value::Indexed(offset);
            Some(Access { pc: *pc, offset: offset.into(), width, exact, indexed })
        }));
        match (flow, instruction.source(0).map(|pair| values.read(pair, 0))) {
            (ControlFlow::Call { target, .. }, _) => uses.callees.push(target),
            (_, Some(Value::Code(target))) if calls => uses.callees.push(target.into()),
            _ => {}
        }
        values.execute(instruction, *pc);
        if calls {
            (0..32)
                .for_each(|number| values.set(Holder::Register(Register::Vector(number)), UNKNOWN));
        }
    }
    if uses.looks_up {
        // These may be offsets from the table that were lost on the way.
        uses.accesses.retain(|access| !access.indexed || access.offset != 0);
    }
    uses
}
