//! Follows each wave's calls, so that any access can be given a backtrace later.

use std::collections::HashMap;

use super::{Checker, Checking, heap, lock};
use crate::exec::control::handlers;
use crate::exec::{Context, Cursor, Exit};
use crate::registers::Registers;

/// Deeper calls have the callers of this depth.
const MAX_NAMED_DEPTH: usize = 32;
/// Code that leaves its functions by some other way must not fill memory.
const MAX_DEPTH: usize = 1 << 16;
const STACK_POINTER: usize = 32;
const FRAME_POINTER: usize = 33;

/// Stands for a chain of calls. The kernel itself has 0.
pub type Callers = u16;

/// An instruction, and the calls that led to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Site {
    pub pc: u64,
    pub callers: Callers,
}

/// Numbers the calls that have been seen.
#[derive(Default)]
pub struct CallTree {
    calls: Vec<Site>,
    numbers: HashMap<Site, Callers>,
}

impl CallTree {
    fn number(&mut self, call: Site) -> Callers {
        let Ok(next) = Callers::try_from(self.calls.len() + 1) else {
            return self.numbers.get(&call).copied().unwrap_or(call.callers);
        };
        *self.numbers.entry(call).or_insert_with(|| {
            self.calls.push(call);
            next
        })
    }
}

impl Checker {
    /// Innermost first.
    pub(super) fn backtrace(&self, site: Site) -> Vec<u64> {
        let tree = lock(&self.calls);
        let caller = |site: &Site| Some(tree.calls[usize::from(site.callers.checked_sub(1)?)]);
        std::iter::successors(Some(site), caller).map(|site| site.pc).collect()
    }
}

/// What one executor has lately asked the tree.
pub struct RecentCalls(Box<[(Site, Callers); 256]>);

impl Default for RecentCalls {
    fn default() -> Self {
        Self(Box::new([Default::default(); _]))
    }
}

impl RecentCalls {
    fn number(&mut self, call: Site, checker: &Checker) -> Callers {
        let entry = &mut self.0[(call.pc as usize / 4 + 31 * usize::from(call.callers)) % 256];
        if entry.0 != call {
            *entry = (call, lock(&checker.calls).number(call));
        }
        entry.1
    }
}

/// A call that has not returned.
#[derive(Clone, Copy, Default)]
pub struct Frame {
    pub callers: Callers,
    /// These two are the caller's.
    pub stack_pointer: u32,
    frame_pointer: u32,
    return_address: u64,
}

#[derive(Default)]
pub struct CallStack {
    pub innermost: Frame,
    outer: Vec<Frame>,
}

impl CallStack {
    pub fn depth(&self) -> usize {
        self.outer.len()
    }

    /// The scalar registers that place each caller's variables, innermost first, as pairs of a number
    /// and a value.
    pub fn callers_registers(&self) -> Vec<[(usize, u32); 2]> {
        if self.depth() > MAX_NAMED_DEPTH {
            return Vec::new();
        }
        let frames = [&self.innermost].into_iter().chain(self.outer.iter().rev());
        let pointers =
            |it: &Frame| [(STACK_POINTER, it.stack_pointer), (FRAME_POINTER, it.frame_pointer)];
        frames.take(self.depth()).map(pointers).collect()
    }

    pub fn clear(&mut self) {
        self.innermost = Frame::default();
        self.outer.clear();
    }
}

impl Checking<'_> {
    #[inline(always)]
    pub(super) fn site(&self, pc: u64) -> Site {
        Site { pc, callers: self.wave.calls.innermost.callers }
    }

    #[inline(never)]
    fn enter_function(&mut self, registers: &Registers, pc: u64, return_address: u64) {
        let call = self.site(pc);
        let stack = &mut self.wave.calls;
        let callers = match stack.depth() {
            MAX_DEPTH.. => return,
            MAX_NAMED_DEPTH.. => call.callers,
            _ => self.knowledge.recent_calls.number(call, self.checker),
        };
        stack.outer.push(stack.innermost);
        let stack_pointer = registers.scalars[STACK_POINTER];
        let frame_pointer = registers.scalars[FRAME_POINTER];
        stack.innermost = Frame { callers, stack_pointer, frame_pointer, return_address };
    }

    #[inline(never)]
    fn leave_function(&mut self, registers: &Registers, lanes: usize) {
        let wave = &mut *self.wave;
        let left = wave.calls.innermost;
        wave.calls.innermost = wave.calls.outer.pop().unwrap_or_default();
        if left.stack_pointer != 0 && left.stack_pointer == registers.scalars[STACK_POINTER] {
            wave.stack.forget_above(left.stack_pointer, lanes);
        }
        if let Some(specials) = &mut wave.specials {
            specials.leave_function(registers, left.return_address, wave.calls.depth());
        }
    }
}

handlers! {
    /// Comes before a call's jump, with the same operands.
    pub(crate) fn note_call(registers, op, context) {
        let target = registers.get_pair(op.sources[0], op.sources[1]);
        if let Some(checking) = &mut context.checking {
            checking.enter_function(registers, op.pc, op.next_pc());
        }
        if context.dispatch.facts().heap_functions.is_some_and(|both| both.contains(&target)) {
            heap::note_call(registers, op.pc, target, context);
        }
        op.proceed(registers, context)
    }

    /// Comes before an indirect jump, with the same operands.
    pub(crate) fn note_return(registers, op, context) {
        let target = registers.get_pair(op.sources[0], op.sources[1]);
        if let Some(checking) = &mut context.checking
            && checking.wave.calls.innermost.return_address == target
        {
            checking.leave_function(registers, context.lanes);
            if checking.wave.heap_call.is_some() {
                heap::note_return(registers, checking, context.memory);
            }
        }
        op.proceed(registers, context)
    }
}
