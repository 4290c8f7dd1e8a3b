//! Operations: the small steps that instructions are lowered to, and the handlers that carry them
//! out.
//!
//! A block is an array of operations that ends with one that always exits. Each handler ends by
//! calling the next operation's, which the optimiser turns into a jump; blocks are short enough for
//! the stack if it does not.

pub mod access;
pub mod atomic;
pub mod buffer;
pub mod control;
pub mod cross_lane;
pub mod exceptions;
pub mod footprint;
pub mod formatted;
pub mod image;
pub mod lanewise;
pub mod matrix;
pub mod repack;
pub mod simd;
pub mod texel_format;
pub mod texture;
pub mod transfer;

use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::offset_of;
use std::ops::Deref;
use std::ptr::NonNull;

use wb_target::ThreadId;

use crate::check::Checking;
use crate::debug::Watching;
use crate::history::tape::Tape;
use crate::registers::{Registers, Row, row, slot};
use crate::scratch::Scratch;
use crate::{Dispatch, Event, Fault, MemoryMap};

const ROWS_AT: u32 = offset_of!(Registers, rows) as u32;

/// One dword of an operand: a byte offset into [`Registers`], which is always in bounds.
/// A constant is the zero slot with its bits added, so that reading any scalar needs no branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OperandWord {
    at: u32,
    constant: u32,
}

impl OperandWord {
    pub const ZERO: OperandWord = OperandWord::constant(0);
    pub const DISCARD: OperandWord = OperandWord::scalar(slot::DISCARD);

    pub const fn constant(constant: u32) -> OperandWord {
        OperandWord { at: slot::ZERO as u32 * 4, constant }
    }

    pub const fn scalar(index: usize) -> OperandWord {
        assert!(index < slot::COUNT);
        OperandWord { at: index as u32 * 4, constant: 0 }
    }

    pub const fn row(index: usize) -> OperandWord {
        assert!(index < row::COUNT);
        OperandWord { at: ROWS_AT + (index * size_of::<Row>()) as u32, constant: 0 }
    }

    #[inline(always)]
    pub fn is_row(self) -> bool {
        self.at >= ROWS_AT
    }

    pub fn as_constant(self) -> Option<u32> {
        (self.at == OperandWord::ZERO.at).then_some(self.constant)
    }

    /// The index of its row, or of its scalar slot.
    #[inline(always)]
    pub fn index(self) -> usize {
        if self.is_row() {
            (self.at - ROWS_AT) as usize / size_of::<Row>()
        } else {
            self.at as usize / 4
        }
    }

    /// The register that comes `count` after this one.
    pub fn plus(self, count: usize) -> OperandWord {
        if self.is_row() {
            OperandWord::row(self.index() + count)
        } else {
            OperandWord::scalar(self.index() + count)
        }
    }
}

impl Registers {
    /// The first dword of a place. A row's 64 dwords may be used through it.
    #[inline(always)]
    fn pointer(&mut self, place: OperandWord) -> *mut u32 {
        std::ptr::from_mut(self).cast::<u32>().wrapping_byte_add(place.at as usize)
    }

    /// A scalar's value, or lane 0 of a row.
    #[inline(always)]
    pub fn get(&self, place: OperandWord) -> u32 {
        // SAFETY: a place is in bounds and aligned.
        unsafe {
            std::ptr::from_ref(self).cast::<u32>().byte_add(place.at as usize).read()
                | place.constant
        }
    }

    #[inline(always)]
    pub fn get_pair(&self, low: OperandWord, high: OperandWord) -> u64 {
        u64::from(self.get(low)) | u64::from(self.get(high)) << 32
    }

    #[inline(always)]
    pub fn set(&mut self, place: OperandWord, value: u32) {
        // SAFETY: a place is in bounds and aligned.
        unsafe { self.pointer(place).write(value) }
    }

    #[inline(always)]
    fn lane_place(place: OperandWord, lane: usize) -> OperandWord {
        OperandWord {
            at: place.at + if place.is_row() { (lane as u32 & 63) * 4 } else { 0 },
            ..place
        }
    }

    /// What one lane reads from a place.
    #[inline(always)]
    pub fn lane(&self, place: OperandWord, lane: usize) -> u32 {
        self.get(Self::lane_place(place, lane))
    }

    #[inline(always)]
    pub fn set_lane(&mut self, place: OperandWord, lane: usize, value: u32) {
        self.set(Self::lane_place(place, lane), value);
    }

    /// What every lane reads from a place.
    #[inline(always)]
    pub fn all_lanes(&self, place: OperandWord) -> [u32; 64] {
        if place.is_row() { self.rows[place.index()].0 } else { [self.get(place); 64] }
    }
}

/// What only some operations need.
#[repr(u8)]
pub enum Detail {
    None,
    Function(lanewise::OneLane),
    /// A function whose operands the checks look at.
    Followed(Box<lanewise::Function>),
    Access(access::Access),
    /// For each lane, the lane to read, or 64 and more for none.
    Permutation(Box<[u8; 64]>),
    Matrix(Box<matrix::Product>),
    Conversion(Box<repack::Conversion>),
    Transposition(Box<repack::Transposition>),
    Image(Box<image::Request>),
    Fault(Box<Fault>),
    Site(Box<crate::site::Site>),
}

/// What the translator needs to know of an operation.
#[derive(Clone)]
pub enum Role {
    /// Only the interpreter runs it.
    Other,
    Function(lanewise::Signature),
    Access,
    /// The two around an access that is recorded.
    BeforeLogged,
    AfterLogged,
    StopIfWatched,
    Breakpoint,
    Jump,
    IndirectJump,
    Branch {
        if_zero: bool,
    },
    NarrowExec,
    ReadLane,
    ReadFirstLane,
    WriteLane,
    GiveWay,
    End,
}

/// # Safety
///
/// The processor must have the features of the [`simd::Level`] that the handler was chosen for.
pub type Handler = for<'a> unsafe fn(&mut Registers, Cursor<'a>, &mut Context<'_>) -> Exit<'a>;

pub struct Op {
    pub run: Handler,
    /// Up to four operands, each as its low and its high dword.
    pub sources: [OperandWord; 8],
    /// The low and high dwords of the result, then those of a mask or a flag.
    pub results: [OperandWord; 4],
    pub immediate: u64,
    pub detail: Detail,
    pub role: Role,
    /// One more than the number of its anchor, where native code may start.
    pub anchor: Cell<u32>,
    /// The memory region that this operation used last.
    pub region_hint: Cell<u32>,
    /// How many instructions of the block have begun, this one included.
    pub instructions: u16,
    /// The size and address of the instruction.
    pub size: u8,
    pub pc: u64,
}

impl Op {
    pub fn new(run: Handler) -> Op {
        Op {
            run,
            sources: [OperandWord::ZERO; 8],
            results: [OperandWord::DISCARD; 4],
            immediate: 0,
            detail: Detail::None,
            role: Role::Other,
            anchor: Cell::new(0),
            region_hint: Cell::new(0),
            instructions: 0,
            size: 0,
            pc: 0,
        }
    }

    pub fn reading(mut self, sources: &[OperandWord]) -> Op {
        self.sources[..sources.len()].copy_from_slice(sources);
        self
    }

    pub fn writing(mut self, results: &[OperandWord]) -> Op {
        self.results[..results.len()].copy_from_slice(results);
        self
    }

    pub fn with_immediate(self, immediate: u64) -> Op {
        Op { immediate, ..self }
    }

    pub fn with_detail(self, detail: Detail) -> Op {
        Op { detail, ..self }
    }

    pub fn with_role(self, role: Role) -> Op {
        Op { role, ..self }
    }

    pub fn jump(target: u64) -> Op {
        Op::new(control::jump).with_immediate(target).with_role(Role::Jump)
    }

    /// A copy that can run by itself. It has the detail only of a function or an access.
    pub fn detached(&self) -> Op {
        let detail = match self.detail {
            Detail::Function(function) => Detail::Function(function),
            Detail::Access(access) => Detail::Access(access),
            _ => Detail::None,
        };
        Op {
            detail,
            role: Role::Other,
            anchor: Cell::new(0),
            region_hint: self.region_hint.clone(),
            ..*self
        }
    }

    pub fn next_pc(&self) -> u64 {
        self.pc.wrapping_add(self.size.into())
    }
}

/// Operations, of which the last is a jump.
pub struct Block(Box<[Op]>);

impl Block {
    /// Closes `ops`, which hold so many instructions, with a jump to `next_pc`.
    pub fn new(mut ops: Vec<Op>, instructions: u16, next_pc: u64) -> Block {
        ops.push(Op { instructions, pc: next_pc, ..Op::jump(next_pc) });
        Block(ops.into())
    }

    /// Runs a block of detached operations. Gives the place in it of the one that left it, and why.
    #[inline(always)]
    pub fn run(&self, registers: &mut Registers, context: &mut Context<'_>) -> (usize, Reason) {
        let start = self.start();
        let exit = Cursor(start, PhantomData).run(registers, context);
        ((exit.at.0.addr().get() - start.addr().get()) / size_of::<Op>(), exit.reason)
    }

    pub fn start(&self) -> NonNull<Op> {
        NonNull::from(&*self.0).cast()
    }
}

/// An operation within its block.
#[derive(Clone, Copy)]
pub struct Cursor<'a>(NonNull<Op>, PhantomData<&'a Op>);

impl Deref for Cursor<'_> {
    type Target = Op;

    #[inline(always)]
    fn deref(&self) -> &Op {
        // SAFETY: it points into a block that is borrowed for its lifetime.
        unsafe { self.0.as_ref() }
    }
}

impl<'a> Cursor<'a> {
    /// # Safety
    ///
    /// `start` must come from [`Block::start`], of a block that lives for `'a`.
    #[inline(always)]
    pub unsafe fn from_raw(start: NonNull<Op>) -> Cursor<'a> {
        Cursor(start, PhantomData)
    }

    /// # Safety
    ///
    /// This must not be the last operation of its block.
    #[inline(always)]
    pub unsafe fn next(self) -> Cursor<'a> {
        // SAFETY: the caller says that there is another.
        Cursor(unsafe { self.0.add(1) }, PhantomData)
    }

    #[inline(always)]
    pub fn run(self, registers: &mut Registers, context: &mut Context<'_>) -> Exit<'a> {
        // SAFETY: handlers are chosen by a `Level`, which exists only for features that the
        // processor has.
        unsafe { (self.run)(registers, self, context) }
    }

    #[inline(always)]
    pub fn proceed(self, registers: &mut Registers, context: &mut Context<'_>) -> Exit<'a> {
        // SAFETY: only handlers call this, on their own operation. `Block::new` makes the last one
        // a jump, whose handler does not.
        unsafe { self.next() }.run(registers, context)
    }

    #[inline(always)]
    pub fn exit(self, reason: Reason) -> Exit<'a> {
        Exit { at: self, reason }
    }

    /// Leaves the block, with the pc still on this instruction.
    #[cold]
    pub fn fault(self, context: &mut Context<'_>, fault: Box<Fault>) -> Exit<'a> {
        context.event = Some(Box::new(Event::Fault(fault)));
        self.exit(Reason::EventBefore)
    }
}

pub struct Exit<'a> {
    pub at: Cursor<'a>,
    pub reason: Reason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// To [`Context::target`].
    Jump,
    End,
    Barrier,
    Sleep,
    /// The wave's turn is over.
    Yield,
    /// The same, but the instruction has yet to run.
    GiveWay,
    /// The instruction has to wait for other work-groups, and then runs again.
    Retry,
    /// [`Context::event`] happened, and the pc stays on the instruction.
    EventBefore,
    /// [`Context::event`] happened, and the instruction is complete.
    EventAfter,
    /// The same, but the pc is to show the instruction.
    Finding,
}

/// What a running wave can reach besides its registers.
pub struct Context<'a> {
    pub memory: &'a MemoryMap,
    pub dispatch: &'a Dispatch,
    pub local: &'a mut [u8],
    pub scratch: &'a mut Scratch,
    pub watching: &'a mut Watching,
    /// Lanes in a full wave.
    pub lanes: usize,
    pub level: simd::Level,
    /// The wave's id, and its index in its group.
    pub wave: (ThreadId, usize),
    /// The group's place in the grid.
    pub position: [u32; 3],
    pub target: u64,
    pub event: Option<Box<Event>>,
    pub(crate) checking: Option<Checking<'a>>,
    pub(crate) tape: Option<&'a mut Tape>,
}
