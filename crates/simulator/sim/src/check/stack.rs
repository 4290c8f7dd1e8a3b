//! Which dwords of a wave's private memory have been written, and how deep its stack has gone.

use wb_target::{Address, AddressSpace, Finding};

use super::Checking;
use crate::CheckFailure;
use crate::exec::access::{Space, access_of};
use crate::exec::buffer::scratch_offset;
use crate::exec::{Context, Op, OperandWord};
use crate::registers::Registers;

#[derive(Default)]
pub struct Stack {
    /// For each dword, the lanes that have written any of it.
    written: Vec<u64>,
    /// Whether the stack pointer counts the bytes of the whole wave, as buffer instructions need.
    pub is_scaled: bool,
    /// Its stack pointer no longer says what is in use.
    has_overflowed: bool,
}

impl Stack {
    pub fn clear(&mut self) {
        self.written.clear();
        self.has_overflowed = false;
    }

    /// What a function that has returned left behind is no variable's value.
    pub fn forget_above(&mut self, stack_pointer: u32, lanes: usize) {
        let bytes = stack_pointer as usize / if self.is_scaled { lanes } else { 1 };
        if !self.has_overflowed
            && let Some(above) = self.written.get_mut(bytes.div_ceil(4)..)
        {
            above.fill(0);
        }
    }

    /// Notes an access by lanes that have one address. False if the stack must grow first, or if it
    /// reads something unwritten.
    #[inline(always)]
    pub fn touch(&mut self, address: u64, bytes: u8, lanes: u64, writes: bool) -> bool {
        let dwords = address as usize / 4..(address as usize + usize::from(bytes)).div_ceil(4);
        let Some(dwords) = self.written.get_mut(dwords) else { return false };
        if writes {
            dwords.iter_mut().for_each(|written| *written |= lanes);
            return true;
        }
        dwords.iter().all(|written| written & lanes == lanes)
    }

    /// The lanes that have written the dword with this byte.
    pub fn writers(&self, address: u64) -> u64 {
        self.written.get(address as usize / 4).copied().unwrap_or(0)
    }
}

impl Checking<'_> {
    /// Makes room for an access that ends at `end`, unless it is about to fault.
    #[inline(always)]
    pub(super) fn grow_stack(&mut self, op: &Op, context: &Context<'_>, lanes: u64, end: u64) {
        if end > 4 * self.wave.stack.written.len() as u64 && context.scratch.holds(end, 0) {
            self.wave.stack.written.resize(end.div_ceil(4) as usize, 0);
            let limit = context.dispatch.private_size_on_a_card();
            if end > limit.into() {
                self.wave.stack.has_overflowed = true;
                self.report_overflow(op, lanes, end, limit);
            }
        }
    }

    #[cold]
    fn report_overflow(&mut self, op: &Op, lanes: u64, end: u64, limit: u32) {
        let access = access_of(op).describe();
        let address = Address::new(AddressSpace::PrivateLane, end - access.bytes);
        let finding = Finding::StackOverflow { access, limit };
        // Once for the kernel, since every later call goes further.
        let site = super::Site { pc: self.group.kernel, callers: 0 };
        self.knowledge.report(finding.kind(), [site; 2], || {
            CheckFailure::new(op.pc, lanes, Some(address), finding)
        });
    }
}

/// Whether an access is at a fixed place in its frame, if it is of private memory at all.
#[inline(always)]
pub fn may_be_spill(op: &Op) -> bool {
    const STACK_AND_FRAME_POINTERS: [OperandWord; 2] =
        [OperandWord::scalar(32), OperandWord::scalar(33)];
    let base = op.sources[2];
    !op.sources[0].is_row()
        && match access_of(op).space {
            Space::Private => {
                base.as_constant().is_some() || STACK_AND_FRAME_POINTERS.contains(&base)
            }
            space => matches!(space, Space::Buffer(_)),
        }
}

/// The address of an access that [`may_be_spill`], if it is of private memory.
#[inline(always)]
pub fn fixed_address(registers: &Registers, op: &Op, lanes: usize) -> Option<u64> {
    let base = match access_of(op).space {
        Space::Private => registers.get(op.sources[2]),
        Space::Buffer(_) => scratch_offset(registers, op)? >> lanes.trailing_zeros(),
        _ => return None,
    };
    Some(base.wrapping_add(registers.get(op.sources[0])).wrapping_add(op.immediate as u32).into())
}
