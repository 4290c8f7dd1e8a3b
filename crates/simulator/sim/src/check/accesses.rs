//! Checks one memory operation, just before it takes effect: for all its lanes at once if that
//! settles it, and otherwise by an inspection of each.

use wb_target::{Address, AddressSpace, Bounds, Finding, FindingKind, Omission};

use super::inspection::inspect;
use super::races::{Stamp, flag};
use super::streams::habit;
use super::{Checking, stack};
use crate::CheckFailure;
use crate::exec::access::{self, Kind, Space, access_of};
use crate::exec::buffer::scratch_offset;
use crate::exec::control::handlers;
use crate::exec::footprint::Footprint;
use crate::exec::{Context, Cursor, Exit, Op, OperandWord};
use crate::registers::{Registers, lanes_of};

#[inline(always)]
pub fn stamp(op: &Op, context: &Context<'_>, checking: &Checking<'_>, time: u64) -> Stamp {
    Stamp {
        moment: time << 16 | u64::from(checking.group.dispatch as u16),
        wave: (checking.group_index as u32) << 5 | context.wave.1 as u32,
        pc: op.pc.wrapping_sub(context.dispatch.entry()) as i32,
        callers: checking.wave.calls.innermost.callers,
        lane: 0,
        flags: if checking.wave.clock.has_fenced { flag::FENCED } else { 0 },
    }
}

/// The lane that a scalar access is ascribed to.
#[inline(always)]
pub fn scalar_lane(registers: &Registers) -> usize {
    lanes_of(registers.exec()).next().unwrap_or(0)
}

/// The registers that a store or an atomic operation writes from, or that a load fills.
pub fn data_registers(op: &Op) -> impl Iterator<Item = OperandWord> + use<> {
    let access = access_of(op);
    let first = if access.writes() { op.sources[4] } else { op.results[0] };
    let count = if first.as_constant().is_some() { 0 } else { access.bytes.div_ceil(4) };
    (0..usize::from(count)).map(move |dword| first.plus(dword))
}

/// Whether it is known without looking at the lanes that an access is of private memory.
#[inline(always)]
pub fn is_on_stack(registers: &Registers, op: &Op) -> bool {
    match access_of(op).space {
        Space::Private => true,
        Space::Buffer(_) => scratch_offset(registers, op).is_some(),
        _ => false,
    }
}

impl Checking<'_> {
    #[cold]
    fn report_overrun(&mut self, op: &Op, footprint: &Footprint, bounds: Bounds) {
        let start = |lane: usize| footprint.base + u64::from(footprint.offsets[lane]);
        let is_outside = |&lane: &usize| {
            start(lane) < bounds.start
                || start(lane) + u64::from(footprint.bytes) > bounds.start + bounds.size
        };
        let Some(lane) = lanes_of(footprint.lanes).find(is_outside) else { return };
        let address = Address::new(footprint.space, start(lane));
        let finding = Finding::OutOfBounds { access: access_of(op).describe(), bounds };
        let site = self.site(op.pc);
        self.knowledge.report(finding.kind(), [site; 2], || {
            CheckFailure::new(op.pc, 1 << lane, Some(address), finding)
        });
    }

    /// For lanes that have one private address.
    #[inline(always)]
    fn clear_uniform(&mut self, op: &Op, context: &Context<'_>, address: u64, lanes: u64) -> bool {
        let access = access_of(op);
        self.grow_stack(op, context, lanes, address + u64::from(access.bytes));
        if !self.wave.stack.touch(address, access.bytes, lanes, access.writes()) {
            return false;
        }
        let Some(shadow) = &mut self.wave.shadow else { return true };
        let is_plain = address.is_multiple_of(4)
            && access.bytes >= 4
            && !matches!(access.kind, Kind::Atomic(_));
        if is_plain {
            for (register, at) in data_registers(op).zip((address..).step_by(4)) {
                shadow.move_private(register, at, lanes, access.writes());
            }
        }
        is_plain
    }

    #[inline(always)]
    fn clear_private(&mut self, op: &Op, context: &Context<'_>, footprint: &Footprint) -> bool {
        if footprint.highest_offset == 0 {
            return self.clear_uniform(op, context, footprint.base, footprint.lanes);
        }
        let access = access_of(op);
        self.grow_stack(op, context, footprint.lanes, footprint.span().end);
        self.wave.shadow.is_none()
            && lanes_of(footprint.lanes).all(|lane| {
                let address = footprint.base + u64::from(footprint.offsets[lane]);
                self.wave.stack.touch(address, access.bytes, 1 << lane, access.writes())
            })
    }

    /// Whether an access is known to be no fault without a look at each lane.
    #[inline(always)]
    fn is_cleared(&mut self, registers: &Registers, op: &Op, context: &Context<'_>) -> bool {
        const KERNEL_ARGUMENTS: u64 = 4096;
        let access = access_of(op);
        let lanes = registers.exec();
        if lanes == 0 && !access.is_scalar {
            return true;
        }
        self.wave.stack.is_scaled |=
            matches!(access.space, Space::Buffer(_)) && is_on_stack(registers, op);
        if stack::may_be_spill(op)
            && let Some(address) = stack::fixed_address(registers, op, context.lanes)
        {
            return self.clear_uniform(op, context, address, lanes);
        }
        let has_sound_address = self
            .wave
            .shadow
            .as_ref()
            .is_none_or(|shadow| op.sources[..4].iter().all(|&place| shadow.is_clean(place)));
        let footprint = match access.space {
            Space::Global if access.is_scalar => {
                let address = access::target(registers, op, context, 0).address.offset;
                let into_arguments =
                    address.wrapping_sub(context.dispatch.launch().kernel_arguments);
                if into_arguments < KERNEL_ARGUMENTS && !access.writes() {
                    self.forget_results(op, lanes);
                    return true;
                }
                Footprint::of_scalar(address, access.bytes.into(), scalar_lane(registers))
            }
            Space::Buffer(_) => Footprint::of_stack_buffer(registers, op, context.lanes),
            _ => Footprint::measure(registers, op),
        };
        let (Some(footprint), true) = (&footprint, has_sound_address) else { return false };
        if !access.is_scalar
            && let Some(bounds) =
                self.array_overrun(registers, op, context, (footprint.space, footprint.span()))
        {
            self.report_overrun(op, footprint, bounds);
        }
        if footprint.space == AddressSpace::PrivateLane {
            return self.clear_private(op, context, footprint);
        }
        if !access.is_scalar {
            self.note_activity(op.pc, lanes, access.writes());
        }
        let needs_inspection = access.is_coherent
            || matches!(access.kind, Kind::Atomic(_))
            || self.checker.kinds.contains(FindingKind::Misaligned)
                && !access.is_scalar
                && !footprint.is_aligned()
            || access.writes()
                && self
                    .wave
                    .shadow
                    .as_ref()
                    .is_some_and(|shadow| !data_registers(op).all(|it| shadow.is_clean(it)));
        if needs_inspection {
            return false;
        }
        // After a fence, any store may be a signal.
        let is_release = self.wave.clock.has_fenced && access.writes();
        let time = if is_release { self.checker.tick() } else { self.checker.now() };
        let stamp = stamp(op, context, self, time);
        let is_cleared = self.clear_quickly(footprint, access.writes(), stamp, context);
        if is_cleared {
            self.forget_results(op, lanes);
        }
        is_cleared
    }

    /// What an access loads is defined.
    #[inline(always)]
    fn forget_results(&mut self, op: &Op, lanes: u64) {
        if let Some(shadow) = &mut self.wave.shadow {
            for dword in 0..usize::from(access_of(op).bytes).div_ceil(4) {
                shadow.clear(op.results[0].plus(dword), lanes);
            }
        }
    }
}

#[inline(never)]
fn check(registers: &mut Registers, op: &Op, context: &mut Context<'_>) {
    let Some(mut checking) = context.checking.take() else { return };
    if checking.wave.heap_call.is_some() {
        checking.forget_results(op, registers.exec());
    } else if !context.level.vectorise(
        #[inline(always)]
        || checking.is_cleared(registers, op, context),
    ) {
        inspect(registers, op, context, &mut checking);
    }
    let access = access_of(op);
    if checking.wave.specials.is_some() && access.writes() && !is_on_stack(registers, op) {
        super::finite::check_stored(registers, op, access, &mut checking);
    }
    context.checking = Some(checking);
}

handlers! {
    /// Comes before a memory operation, with the same operands.
    pub(crate) fn check_access(registers, op, context) {
        check(registers, &op, context);
        op.proceed(registers, context)
    }

    /// The same, for what is probably a spill, while the wave holds nothing undefined. Unoptimised
    /// code does little else.
    pub(crate) fn check_spill(registers, op, context) {
        let access = access_of(&op);
        if let Some(address) = stack::fixed_address(registers, &op, context.lanes)
            && let Some(checking) = &mut context.checking
            && checking.wave.stack.touch(address, access.bytes, registers.exec(), access.writes())
        {
            return op.proceed(registers, context);
        }
        check_access(registers, op, context)
    }

    /// Comes before an access whose extent only a descriptor knows.
    pub(crate) fn note_texture(registers, op, context) {
        if let Some(checking) = &context.checking {
            checking.checker.note_omission(Omission::Textures);
        }
        op.proceed(registers, context)
    }

    /// For one that reaches beyond the work-group.
    pub(crate) fn note_fence(registers, op, context) {
        if let Some(checking) = &mut context.checking {
            checking.wave.clock.fence();
            if let Some(operation) = &context.dispatch.facts().operation {
                operation.note_habit(habit::FENCES);
            }
        }
        op.proceed(registers, context)
    }
}
