//! Unwinding an AMDGPU frame for which the compiler wrote no call frame information.

use std::sync::Arc;

use wb_amdgpu_isa::{ControlFlow, WaveSize, scalar};
use wb_target::amdgpu::{EXEC, agpr, sgpr, vgpr};
use wb_target::{Address, AddressSpace, Machine, RegisterId};

use super::code::{self, FRAME_POINTER, RETURN_ADDRESS, Register, STACK_POINTER};
use super::prologue::{Analysis, Keeper, Origin, Scalar, State, Vector};
use crate::dwarf::cached;
use crate::frame::{Site, Unwound};
use crate::{Absence, Error, LoadedModule, Location, Piece, Result};

/// Where the caller's registers are at one instruction. It is the same for every wave there.
pub(super) struct Plan {
    state: State,
    stack_unit: i32,
    /// The scalar registers that have changed, each with a place that has its old value plus an
    /// amount.
    scalars: Vec<(u8, Option<(Keeper, i32)>)>,
    vectors: Vec<Register>,
}

impl Plan {
    fn at(
        module: &LoadedModule,
        wave_size: WaveSize,
        pc: u64,
        after_call: bool,
    ) -> Option<Arc<Self>> {
        let file = &module.module;
        let pc = module.to_file(pc);
        let caches = &file.caches.amdgpu;
        cached(&caches.plans, (pc, after_call), || {
            let symbol = file.symbol_at(pc.wrapping_sub(after_call.into()))?;
            let arch = code::arch_of(file)?;
            let bytes = code::bytes_of(file, &symbol)?;
            let analyse = || Arc::new(Analysis::new(arch, wave_size, symbol.address, bytes));
            let analysis = cached(&caches.analyses, symbol.address, analyse);
            let state = if after_call { analysis.during_call(pc) } else { analysis.before(pc) }?;
            let is_changed = |&number: &u8| {
                state.scalar(number) != Some(Scalar { origin: Origin::Entry(number), plus: 0 })
            };
            let scalars = (0..arch.sgpr_count() as u8).filter(is_changed);
            let scalars =
                scalars.map(|number| (number, state.keeper(Origin::Entry(number)))).collect();
            let vectors = (0..=u8::MAX)
                .flat_map(|number| [Register::Vector(number), Register::Accumulation(number)]);
            let vectors = vectors.filter(|&register| !state.is_unchanged(register)).collect();
            Some(Arc::new(Self { state, stack_unit: analysis.stack_unit, scalars, vectors }))
        })
    }
}

fn id_of(register: Register) -> RegisterId {
    match register {
        Register::Scalar(number) => sgpr(number.into()),
        Register::Vector(number) => vgpr(number.into()),
        Register::Accumulation(number) => agpr(number.into()),
    }
}

struct Unwinder<'a> {
    site: &'a Site<'a>,
    machine: &'a dyn Machine,
    module: &'a LoadedModule,
    wave_size: WaveSize,
    plan: Arc<Plan>,
}

impl Unwinder<'_> {
    fn lanes(&self) -> u64 {
        self.wave_size.lanes() as u64
    }

    /// The address in the wave's memory that a value of the stack pointer stands for.
    fn wave_address(&self, stack_pointer: u32) -> Address {
        Address::new(
            AddressSpace::PrivateWave,
            u64::from(stack_pointer) * self.lanes() / self.plan.stack_unit as u64,
        )
    }

    fn vector(&self, vector: Vector) -> Option<Location> {
        match vector {
            Vector::Register(register) => Some(self.site.registers.location(id_of(register))),
            Vector::Stack(origin, offset) => {
                // Only registers can say where the stack is, or this would never end.
                let Some((keeper @ Keeper::Register(_), plus)) = self.plan.state.keeper(origin)
                else {
                    return None;
                };
                let base = self.wave_address(*self.values((keeper, plus)).first()?);
                Some(Location::memory(base.plus((i64::from(offset) * self.lanes() as i64) as u64)))
            }
        }
    }

    /// Where a scalar is. There are several places, likeliest first, if a callee saved only some
    /// lanes of the vector register that holds it and nothing says which.
    fn places(&self, keeper: Keeper) -> Vec<Location> {
        let registers = self.site.registers;
        match keeper {
            Keeper::Register(number @ scalar::EXEC..) => {
                vec![registers.location(EXEC).plus_bytes(4 * u64::from(number - scalar::EXEC))]
            }
            Keeper::Register(number @ scalar::VCC..) if number <= scalar::VCC + 1 => {
                vec![
                    registers
                        .location(wb_target::amdgpu::VCC)
                        .plus_bytes(4 * u64::from(number - scalar::VCC)),
                ]
            }
            Keeper::Register(number) => vec![registers.location(sgpr(number.into()))],
            Keeper::Lane(vector, lane) => {
                let others = if let Vector::Register(register) = vector {
                    registers.alternatives(id_of(register))
                } else {
                    &[]
                };
                others
                    .iter()
                    .cloned()
                    .chain(self.vector(vector))
                    .map(|all| all.plus_bytes(4 * u64::from(lane)))
                    .collect()
            }
        }
    }

    fn values(&self, (keeper, plus): (Keeper, i32)) -> Vec<u32> {
        let read = self
            .places(keeper)
            .into_iter()
            .filter_map(|place| place.read_number(self.machine, 4).ok());
        let mut values: Vec<u32> =
            read.map(|value| (value as u32).wrapping_sub(plus as u32)).collect();
        values.dedup();
        values
    }

    fn values_on_entry(&self, number: u8) -> Vec<u32> {
        self.plan
            .state
            .keeper(Origin::Entry(number))
            .map_or_else(Vec::new, |kept| self.values(kept))
    }

    fn certain_value_on_entry(&self, number: u8) -> Option<u32> {
        if let [value] = self.values_on_entry(number)[..] { Some(value) } else { None }
    }

    fn scalar(&self, kept: Option<(Keeper, i32)>) -> Option<Location> {
        let (keeper, plus) = kept?;
        match &self.places(keeper)[..] {
            [place] if plus == 0 => {
                Some(Location::composite(vec![Piece { location: place.clone(), bits: 32 }]))
            }
            _ => {
                if let [value] = self.values((keeper, plus))[..] {
                    Some(Location::value(&value.to_le_bytes()))
                } else {
                    None
                }
            }
        }
    }

    fn follows_a_call(&self, address: u64) -> bool {
        let file = &self.module.module;
        let call = self.module.to_file(address).wrapping_sub(4);
        let decoded = code::arch_of(file)
            .zip(file.bytes_from(call))
            .and_then(|(arch, bytes)| wb_amdgpu_isa::decode(arch, self.wave_size, bytes).ok());
        decoded.is_some_and(|instruction| {
            matches!(
                instruction.control_flow(call),
                ControlFlow::Call { .. } | ControlFlow::IndirectCall { .. }
            )
        })
    }

    fn return_address(&self) -> Option<u64> {
        let lows = self.values_on_entry(RETURN_ADDRESS);
        let highs = self.values_on_entry(RETURN_ADDRESS + 1);
        let mut addresses = lows
            .iter()
            .flat_map(|&low| highs.iter().map(move |&high| u64::from(high) << 32 | u64::from(low)));
        addresses.find(|&address| lows.len() * highs.len() == 1 || self.follows_a_call(address))
    }

    /// The caller's frame pointer by the size of its frame, for when the saved one cannot be found.
    fn callers_frame_pointer(&self, return_address: u64, stack_pointer: u32) -> Option<u32> {
        let caller = self.module.symbol_at(return_address.wrapping_sub(1))?;
        if Some(caller.address) == self.machine.kernel_entry() {
            return Some(0);
        }
        let plan = Plan::at(self.module, self.wave_size, return_address, true)?;
        let stack = plan.state.scalar(STACK_POINTER)?;
        let frame = plan.state.scalar(FRAME_POINTER)?;
        (stack.origin == frame.origin)
            .then(|| stack_pointer.wrapping_add_signed(frame.plus.wrapping_sub(stack.plus)))
    }

    fn lanes_on_entry(&self) -> Option<u64> {
        let high = if self.wave_size == WaveSize::Wave64 {
            self.certain_value_on_entry(scalar::EXEC + 1)?
        } else {
            0
        };
        Some(u64::from(high) << 32 | u64::from(self.certain_value_on_entry(scalar::EXEC)?))
    }

    /// The lanes of `mask` from `chosen`, and the others from `rest`.
    fn blend(&self, mask: u64, chosen: &Location, rest: &Location) -> Location {
        if mask == self.wave_size.all_lanes() {
            return chosen.clone();
        }
        let piece = |lane: u64| Piece {
            location: if mask >> lane & 1 != 0 { chosen } else { rest }.plus_bytes(4 * lane),
            bits: 32,
        };
        Location::composite((0..self.lanes()).map(piece).collect())
    }

    fn add_vector(&self, register: Register, lanes_on_entry: Option<u64>, unwound: &mut Unwound) {
        let id = id_of(register);
        let registers = self.site.registers;
        let copy = self
            .plan
            .state
            .copy_of(register)
            .and_then(|(at, copy)| Some((self.vector(at)?, copy.all_lanes)));
        let Some((copy, all_lanes)) = copy else {
            return unwound.saved.push((id, Location::absent(Absence::NotSaved)));
        };
        let bits = 32 * self.lanes();
        let copy = Location::composite(vec![Piece { location: copy, bits }]);
        let inner = registers.alternatives(id).iter().cloned();
        let (location, alternatives) = match lanes_on_entry {
            _ if all_lanes => (copy, Vec::new()),
            Some(mask) => (
                self.blend(mask, &copy, &registers.location(id)),
                inner.map(|rest| self.blend(mask, &copy, &rest)).collect(),
            ),
            None => {
                // A lane that is active now was active then.
                let active = self.machine.read_register_u64(EXEC).unwrap_or(0);
                let alternatives = inner
                    .chain([registers.location(id)])
                    .map(|rest| self.blend(active, &copy, &rest))
                    .collect();
                (copy, alternatives)
            }
        };
        unwound.saved.push((id, location));
        unwound.alternatives.push((id, alternatives));
    }

    fn unwind(&self) -> Result<Unwound> {
        let lost =
            |what: &str| Error::Unwind(format!("this device function's {what} cannot be found"));
        let stack_pointer =
            self.certain_value_on_entry(STACK_POINTER).ok_or_else(|| lost("frame"))?;
        let return_address = self.return_address().ok_or_else(|| lost("return address"))?;
        let mut unwound = Unwound::outermost(self.wave_address(stack_pointer));
        unwound.return_address = Some(Location::value(&return_address.to_le_bytes()));

        let not_saved = || Location::absent(Absence::NotSaved);
        for &(number, kept) in &self.plan.scalars {
            let by_size = || self.callers_frame_pointer(return_address, stack_pointer);
            let location = self.scalar(kept).or_else(|| {
                (number == FRAME_POINTER)
                    .then(by_size)?
                    .map(|value| Location::value(&value.to_le_bytes()))
            });
            unwound.saved.push((sgpr(number.into()), location.unwrap_or_else(not_saved)));
        }
        let lanes = self.lanes_on_entry();
        let exec =
            lanes.map(|mask| Location::value(&mask.to_le_bytes()[..self.lanes() as usize / 8]));
        unwound.saved.push((EXEC, exec.unwrap_or_else(not_saved)));
        self.plan
            .vectors
            .iter()
            .for_each(|&register| self.add_vector(register, lanes, &mut unwound));
        Ok(unwound)
    }
}

/// The frame's address, and where its caller's pc and changed registers are.
pub(crate) fn unwind_without_cfi(site: &Site, machine: &dyn Machine) -> Result<Unwound> {
    let function = site.function.as_ref();
    if function.is_some_and(|function| {
        Some(function.entry()) == machine.kernel_entry() || function.is_kernel()
    }) {
        return Ok(Unwound::outermost(Address::new(AddressSpace::PrivateWave, 0)));
    }
    let wave_size = code::wave_size_of(machine);
    let Some(module) = site.module else { return after_a_wild_call(site, machine) };
    let plan = Plan::at(module, wave_size, site.pc, site.after_call);
    let plan = plan
        .ok_or_else(|| Error::Unwind("this device code belongs to no known function".to_owned()))?;
    Unwinder { site, machine, module, wave_size, plan }.unwind()
}

/// A call through a bad pointer has changed nothing but the pc.
fn after_a_wild_call(site: &Site, machine: &dyn Machine) -> Result<Unwound> {
    if site.after_call {
        return Err(Error::Unwind("the return address is in no code object".to_owned()));
    }
    let register = |number: u8| site.registers.location(sgpr(number.into()));
    let frame = super::frame_address(
        machine.arch(),
        machine.wave_size(),
        register(STACK_POINTER).read_number(machine, 4)?,
    );
    let halves = [RETURN_ADDRESS, RETURN_ADDRESS + 1]
        .map(|number| Piece { location: register(number), bits: 32 });
    let cfa =
        Address::new(AddressSpace::PrivateWave, frame.offset * u64::from(machine.wave_size()));
    Ok(Unwound {
        return_address: Some(Location::composite(halves.into())),
        ..Unwound::outermost(cfa)
    })
}
