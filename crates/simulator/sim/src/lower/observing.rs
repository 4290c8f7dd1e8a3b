//! The operations that checks, recording and shuffling put around an instruction's own.

use wb_amdgpu_isa::ControlFlow;

use super::builder::{Builder, NOWHERE};
use super::{mode, watched};
use crate::exec::access::{Access, Space};
use crate::exec::exceptions::{self, Raises};
use crate::exec::lanewise::Function;
use crate::exec::{Detail, Handler, Op, OperandWord, Role, control};
use crate::history::tape;
use crate::registers::row;
use crate::{check, shuffle};

/// An operation with the operands of another.
fn beside(handler: Handler, op: &Op, detail: Detail) -> Op {
    let immediate = if matches!(detail, Detail::None) { 0 } else { op.immediate };
    Op::new(handler)
        .reading(&op.sources)
        .writing(&op.results)
        .with_immediate(immediate)
        .with_detail(detail)
}

impl Builder {
    pub fn is_observed_for(&self, kinds: u8) -> bool {
        self.variant.watched & kinds != 0
    }

    pub fn follows_undefined(&self) -> bool {
        self.is_observed_for(watched::CHECKS) && self.variant.mode & mode::HOLDS_UNDEFINED != 0
    }

    /// Adds an operation for the checks, with the operands of the one that it will precede.
    pub fn push_check(&mut self, handler: Handler, before: &Op, detail: Detail) {
        self.ops.push(beside(handler, before, detail));
        self.may_find = true;
    }

    pub fn push(&mut self, op: Op) {
        match op.detail {
            Detail::Access(access) => {
                if self.is_observed_for(watched::CHECKS) {
                    let is_simple = !(access.writes()
                        || access.is_scalar
                        || access.is_coherent
                        || self.follows_undefined());
                    let handler = match access.space {
                        Space::Local if is_simple => self.level.handler::<check::CheckSharedLoad>(),
                        _ if check::may_be_spill(&op) && !self.follows_undefined() => {
                            check::check_spill
                        }
                        _ => check::check_access,
                    };
                    self.push_check(handler, &op, Detail::Access(access));
                }
                let is_of_interest = self.is_observed_for(watched::SPECIALS) && !access.writes();
                let after = is_of_interest
                    .then(|| beside(check::note_loaded_specials, &op, Detail::Access(access)));
                self.push_access(op, access);
                return self.ops.extend(after);
            }
            Detail::Function(_) => {}
            _ if self.follows_undefined() && op.results != [OperandWord::DISCARD; 4] => {
                self.push_check(check::forget_results, &op, Detail::None)
            }
            _ => {}
        }
        self.ops.push(op);
    }

    /// Adds a `Pull`, which takes undefined values with it and may make some.
    pub fn push_shuffle(&mut self, op: Op) {
        if self.is_observed_for(watched::CHECKS) {
            self.ops.push(
                beside(check::follow_shuffle, &op, Detail::None).with_immediate(op.immediate),
            );
            self.may_find = true;
        }
        self.ops.push(op);
    }

    /// Adds an operation whose result takes so many registers.
    pub fn push_wide(&mut self, op: Op, dwords: u8) {
        if self.follows_undefined() {
            self.ops.push(
                Op::new(check::forget_results).writing(&op.results).with_immediate(dwords.into()),
            );
        }
        self.push(op);
    }

    /// Adds a memory operation that the checks cannot see, since only a descriptor says how large it
    /// is.
    pub fn push_texture_access(&mut self, op: Op, access: Access) {
        if self.is_observed_for(watched::CHECKS) {
            self.ops.push(Op::new(check::note_texture));
        }
        self.push_access(op, access);
    }

    /// Adds a memory operation that the checks have been shown, or are not to see.
    pub fn push_access(&mut self, op: Op, access: Access) {
        if self.is_observed_for(watched::RECORDING | watched::REPLAY) && tape::is_logged(access) {
            let [before, after] = [tape::before_access, tape::after_access]
                .map(|handler| beside(handler, &op, Detail::Access(access)));
            self.ops.push(before.with_role(Role::BeforeLogged));
            // A scalar access would happen whatever exec says.
            if !(access.is_scalar && self.is_observed_for(watched::REPLAY)) {
                self.ops.push(op);
            }
            self.ops.push(after.with_role(Role::AfterLogged));
        } else {
            self.ops.push(op);
        }
        if self.is_observed_for(watched::SHUFFLING)
            && access.space != Space::Private
            && !access.is_scalar
        {
            self.ops.push(Op::new(shuffle::count_access));
            self.may_yield = true;
        }
    }

    /// `tick` is in nanoseconds.
    pub fn read_clock(&mut self, results: &[OperandWord], tick: u64) {
        self.push(Op::new(control::read_clock).writing(results).with_immediate(tick));
        if self.is_observed_for(watched::RECORDING | watched::REPLAY) {
            self.ops.push(Op::new(tape::after_clock).writing(results));
        }
    }

    /// Runs a float function once more beforehand, so that its result can be seen beside the
    /// arguments it may replace.
    pub fn try_for_specials(&mut self, function: Function, op: &Op) {
        let Some(first_argument) = function.makes_specials_from else { return };
        if self.is_observed_for(watched::SPECIALS)
            && function.is_vector
            && function.result.is_float()
        {
            let results = [OperandWord::row(row::TRIAL), OperandWord::row(row::TRIAL + 1)];
            let trial = beside(op.run, op, Detail::Function(function.one_lane))
                .writing([results, NOWHERE].as_flattened());
            let note = beside(check::note_specials, &trial, Detail::Followed(Box::new(function)));
            self.ops.extend([trial, note.with_immediate(first_argument.into())]);
        }
    }

    /// Records the exceptions of the function that comes next, under that SSE control register.
    pub fn try_for_exceptions(&mut self, function: Function, op: &Op, float_control: u32) {
        if function.raises == Raises::Nothing
            || self.variant.mode & (mode::TRAPS | mode::RECORDS_EXCEPTIONS) == 0
        {
            return;
        }
        let results = match function.is_vector {
            true => [OperandWord::row(row::TRIAL), OperandWord::row(row::TRIAL + 1)],
            false => NOWHERE,
        };
        self.ops.extend([
            Op::new(control::set_float_control).with_immediate(float_control.into()),
            beside(op.run, op, Detail::Function(function.one_lane))
                .writing([results, NOWHERE].as_flattened()),
            beside(exceptions::record_raised, op, Detail::Followed(Box::new(function))),
        ]);
        self.may_trap = self.variant.mode & mode::TRAPS != 0;
    }

    pub fn follow_calls(&mut self, flow: ControlFlow, jump: &Op) {
        let handler: Handler = match flow {
            _ if !self.is_observed_for(watched::CHECKS) => return,
            ControlFlow::Call { .. } | ControlFlow::IndirectCall { .. } => check::note_call,
            ControlFlow::Return | ControlFlow::IndirectJump => check::note_return,
            _ => return,
        };
        self.ops.push(beside(handler, jump, Detail::None));
    }

    pub fn finish_instruction(&mut self, goes_on: bool) {
        if self.may_trap {
            self.ops.push(Op::new(exceptions::stop_if_trapped));
        }
        let is_checked = self.may_find && goes_on;
        // A turn ends before the checks can leave for another block, or it would last longer.
        if self.may_yield {
            self.ops.extend(is_checked.then(|| Op::new(check::stop_only_if_found)));
            self.ops.push(Op::new(shuffle::yield_if_due));
        }
        if is_checked {
            let lowered_for = self.variant.mode & mode::HOLDS_UNDEFINED;
            self.ops.push(Op::new(check::stop_if_found).with_immediate(lowered_for.into()));
        }
    }
}
