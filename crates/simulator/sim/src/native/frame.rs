//! Where a running trace keeps its values, and the calls that it makes.
//!
//! A frame begins with a register file, so that an operation's own handler can run on it once its
//! operands have been renamed.

use std::cell::Cell;
use std::mem::offset_of;
use std::panic::{AssertUnwindSafe, catch_unwind};

use wb_target::AddressSpace;

use super::assembler::{Address, Base};
use super::graph::Place;
use crate::exec::{Block, Context, OperandWord, Reason, transfer};
use crate::registers::{Registers, Row, row};
use crate::site::Site;

/// No trace grows once it has this many nodes. Each may need a few homes.
pub const MAX_NODES: usize = 4096;
const SPARE_ROWS: usize = 8 * MAX_NODES;
const SPARE_SCALARS: usize = 16 * MAX_NODES;

/// The rows that hold calls' operands, and those that take their results.
pub const ARGUMENT_ROWS: usize = row::TEMPORARY;
pub const PRODUCED_ROWS: std::ops::Range<usize> = row::VECTOR..row::COUNT;

#[repr(C)]
pub struct Frame {
    registers: Registers,
    /// The address and the length of the group's local memory.
    pub local: [usize; 2],
    scalars: [u32; SPARE_SCALARS],
    rows: [Row; SPARE_ROWS],
}

pub const LOCAL: Address = Address { base: Base::Frame, offset: offset_of!(Frame, local) as u32 };

/// The address of a place of the wave's, or with [`Base::Frame`] of the frame's own registers.
pub fn address_of(place: Place, registers: Base) -> Address {
    let row = size_of::<Row>() as u32;
    match place {
        Place::Scalar(index) => Address { base: registers, offset: 4 * index },
        Place::Row(index) => {
            Address { base: registers, offset: offset_of!(Registers, rows) as u32 + row * index }
        }
        Place::Private(index) => Address { base: Base::Private, offset: row * index },
    }
}

/// Hands out a frame's spare room.
#[derive(Clone, Copy, Default)]
pub struct Room {
    scalars: usize,
    rows: usize,
}

impl Room {
    pub fn dwords(&mut self, count: usize) -> Address {
        let first = self.scalars.next_multiple_of(count);
        self.scalars = first + count;
        assert!(self.scalars <= SPARE_SCALARS, "a trace has too many scalars");
        Address { base: Base::Frame, offset: (offset_of!(Frame, scalars) + 4 * first) as u32 }
    }

    pub fn row(&mut self) -> Address {
        self.rows += 1;
        assert!(self.rows <= SPARE_ROWS, "a trace has too many rows");
        let offset = offset_of!(Frame, rows) + size_of::<Row>() * (self.rows - 1);
        Address { base: Base::Frame, offset: offset as u32 }
    }
}

/// What a trace leaves to compiled Rust.
pub enum Callee {
    Operations(Block),
    /// Adds registers to the recording: rows, or else scalars.
    Log {
        words: Vec<OperandWord>,
        are_rows: bool,
    },
    /// It fails if a watchpoint has been set off.
    Watchpoints,
    /// It fails if a breakpoint, whose conditions read no register or memory, may admit the wave.
    Breakpoint(Box<Site>),
}

/// Gives 1 if the trace may go on. Otherwise nothing has happened, and the interpreter will find
/// out why when it runs the same operation.
pub extern "C" fn call(frame: &mut Registers, context: &mut Context<'_>, callee: &Callee) -> u32 {
    let goes_on = catch_unwind(AssertUnwindSafe(|| match callee {
        Callee::Operations(block) => block.run(frame, context).1 == Reason::Jump,
        Callee::Log { words, are_rows } => {
            let Some(tape) = &mut context.tape else { return true };
            for &word in words {
                match context.lanes {
                    _ if !are_rows => tape.log(&[frame.get(word)]),
                    64 if word.is_row() => tape.log(&frame.rows[word.index()].0),
                    lanes => tape.log(&frame.all_lanes(word)[..lanes]),
                }
            }
            true
        }
        Callee::Watchpoints => !context.watching.has_hits(),
        Callee::Breakpoint(site) => site.is_ruled_out(context),
    }));
    goes_on.unwrap_or(false).into()
}

/// The addresses at which a span may start with nothing more to do.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Window {
    first: u64,
    count: u64,
    /// Where the first is mapped.
    mapping: usize,
}

/// An access of neighbouring bytes of global memory.
#[repr(C)]
pub struct Span {
    /// The code looks here before it calls [`reach`].
    pub window: Cell<Window>,
    pub bytes: u32,
    pub writes: bool,
    /// The region that it used last.
    pub hint: Cell<u32>,
    /// For a store that is recorded, how many of the trace's instructions come before it.
    pub logged_after: Option<u32>,
}

impl Span {
    /// Where it is mapped, and how far it could lie to either side in that region, if all of it may
    /// be touched.
    #[inline(always)]
    pub fn find(&self, context: &Context<'_>, address: u64) -> Option<(*mut u8, u64, u64)> {
        let bytes = self.bytes.into();
        let found = transfer::reach(&self.hint, context, address, bytes, self.writes)?;
        context.watching.clear_span(AddressSpace::Global, address, bytes, self.writes, (0, 0))?;
        Some(found)
    }
}

/// Gives null unless the access may go ahead.
pub extern "C" fn reach(
    _: &mut Registers,
    context: &mut Context<'_>,
    span: &Span,
    address: u64,
) -> *mut u8 {
    let Some((pointer, before, after)) = span.find(context, address) else {
        return std::ptr::null_mut();
    };
    if span.logged_after.is_none() && !context.watching.is_active() {
        let mapping = pointer.expose_provenance() - before as usize;
        span.window.set(Window { first: address - before, count: before + after + 1, mapping });
    }
    if let (Some(instructions), Some(tape)) = (span.logged_after, &mut context.tape) {
        // SAFETY: the span's bytes are mapped there, and are only copied.
        let old = unsafe { std::slice::from_raw_parts(pointer, span.bytes as usize) };
        tape.note_displaced(address, old, tape.executed + instructions);
    }
    pointer
}
