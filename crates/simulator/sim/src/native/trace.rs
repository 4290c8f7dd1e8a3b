//! A trace that is ready to run.

use std::ptr::NonNull;

use super::emit::{self, Homes};
use super::frame::Frame;
use super::pages::Pages;
use super::plan::{Plan, Reach, Sequel, Step};
use super::record::Position;
use crate::exec::Context;
use crate::registers::{Registers, Row};

/// Takes the wave's registers, the frame, the wave's private memory and its context.
pub type Code = unsafe extern "C" fn(*mut Registers, *mut Frame, *mut Row, *mut Context<'_>) -> u32;

pub struct Trace {
    code: Code,
    /// The instructions in the blocks that it finishes.
    pub instructions: u32,
    /// Owns what the code calls.
    plan: Plan,
    homes: Homes,
    /// For each exit, what brings the wave up to date, from when it was first taken.
    epilogues: Vec<Option<Code>>,
    /// That of the memory map which its spans' windows show.
    memory_version: u64,
}

fn place(pages: &mut Pages, code: &[u8]) -> Option<Code> {
    // SAFETY: all that `emit` writes starts with `Assembler::enter`.
    pages.add(code).map(|start| unsafe { std::mem::transmute::<NonNull<u8>, Code>(start) })
}

impl Trace {
    /// `None` if the system refuses executable memory.
    pub fn new(plan: Plan, pages: &mut Pages) -> Option<Trace> {
        let (code, homes) = emit::trace(&plan);
        let end = plan.exits.last()?;
        Some(Trace {
            code: place(pages, &code)?,
            instructions: end.at.finished,
            epilogues: vec![None; plan.exits.len()],
            plan,
            homes,
            memory_version: 0,
        })
    }

    #[cold]
    fn forget_windows(&mut self, memory_version: u64) {
        self.memory_version = memory_version;
        for step in &self.plan.steps {
            if let Step::Reach { reach: Reach::Global { span, .. }, .. } = step {
                span.window.take();
            }
        }
    }

    /// Gives where the wave has got to, and what is to happen there.
    ///
    /// # Safety
    ///
    /// The pages that it was made with must be given, and the blocks that it was made from must be
    /// alive. The processor must have AVX2, and nothing else may use the frame.
    #[inline(always)]
    pub unsafe fn run(
        &mut self,
        registers: &mut Registers,
        context: &mut Context<'_>,
        frame: *mut Frame,
        pages: &mut Pages,
    ) -> Option<(Position, Sequel)> {
        if self.memory_version != context.memory.version {
            self.forget_windows(context.memory.version);
        }
        let touched = context.scratch.touched_rows();
        let limit = context.scratch.limit();
        context.scratch.holds(4 * self.plan.private_rows as u64, 0).then_some(())?;
        let private = context.scratch.rows_up_to(4 * self.homes.private_rows as u64)?.as_mut_ptr();
        context.scratch.set_limit(0);
        // SAFETY: the code stays within the registers, the frame, the memory whose range it has
        // tested, and those private rows, which its calls cannot move while the limit is 0.
        let taken = unsafe {
            (*frame).local = [context.local.as_mut_ptr().expose_provenance(), context.local.len()];
            (self.code)(registers, frame, private, context) as usize
        };
        context.scratch.set_limit(limit);
        let exit = &self.plan.exits[taken];
        if taken + 1 < self.plan.exits.len() {
            let rows = context.scratch.rows_up_to(4 * exit.private_rows as u64);
            let private = rows.expect("the limit has been checked").as_mut_ptr();
            if exit.writes > 0 {
                let epilogue = self.epilogues[taken].get_or_insert_with(|| {
                    place(pages, &emit::exit(&self.plan, &self.homes, taken))
                        .expect("the system has stopped giving executable memory")
                });
                // SAFETY: as above, and the frame is as the trace left it.
                unsafe { epilogue(registers, frame, private, context) };
            }
            context.scratch.truncate(touched.max(exit.private_rows));
            context.event = None;
        }
        Some((exit.at, exit.sequel))
    }
}
