//! Testing a breakpoint's condition on the card, so that warps which cannot match do not stop.
//!
//! Loaded code cannot be changed. So before a `-G` function is loaded, the first instruction of
//! each of its lines is replaced with a *hook*: a jump to a slot in memory of our own, which holds
//! that instruction and a jump back. That memory can be written later, to send warps through a
//! filter first. A warp cannot stop in it, so those that are to stop go on to a *pad*, which is two
//! instructions in the function's padding.
//!
//! None of this is shown: the code reads as it was compiled, and a lane that is in our memory or at
//! a pad is said to be at its hook.

mod arming;
mod loading;
mod memory;

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use wb_sass::filter::Filter;
use wb_sass::{Flow, Instruction, SIZE, assemble};

use crate::api::Api;
use crate::driver::Argument::In;
pub use arming::Obstacle;
pub use loading::USUAL_STACK;
pub use memory::allocation;

/// Our memory on the device.
const MEMORY: Range<u64> = 0x3d00_0000_0000..0x3d00_0080_0000;

const SLOT_SIZE: u64 = 2 * SIZE;
const PAD_SIZE: u64 = 2 * SIZE;

/// An instruction that has been replaced with a jump to `slot`.
#[derive(Clone, Copy)]
struct Hook {
    address: u64,
    original: Instruction,
    slot: u64,
    /// How much of the stack its function is sure to have taken.
    frame: u32,
}

impl Hook {
    /// Code that does what the instruction did, from anywhere, and goes back.
    fn stand_in(&self) -> [Instruction; 2] {
        let back = assemble::jump(self.successor());
        match self.original.flow(self.address) {
            Flow::Jump(_) => [back, back],
            _ => [self.original, back],
        }
    }

    /// The instruction of its slot that is changed to send warps to a filter, and what it is
    /// otherwise. Lanes that wait for each other must do so at one place, whatever is changed.
    fn gate(&self) -> (u64, Instruction) {
        let [moved, back] = self.stand_in();
        if self.original.joins_all_lanes() { (self.slot + SIZE, back) } else { (self.slot, moved) }
    }

    fn successor(&self) -> u64 {
        match self.original.flow(self.address) {
            Flow::Jump(target) => target,
            _ => self.address + SIZE,
        }
    }
}

/// A place to stop at, and then a jump to `link` in our memory, which says where to go on.
#[derive(Clone, Copy, PartialEq)]
struct Pad {
    address: u64,
    link: u64,
}

/// A loaded function that has hooks.
struct Function {
    image: u64,
    end: u64,
    pads: Vec<Pad>,
    /// Whether the stack is sure to have room for a filter's use.
    has_room_on_stack: bool,
}

/// What a lane that is in our code is doing.
pub struct Origin<'a> {
    /// Where it is shown.
    pub pc: u64,
    /// The filter that it is in, and the index of its next instruction.
    pub filter: Option<(&'a Filter, usize)>,
}

#[derive(Default)]
pub struct Hooks {
    /// The device that has our memory.
    pub device: Option<u32>,
    /// The program has made the threads' stacks smaller than a filter counts on.
    pub is_stack_small: bool,
    /// How much of our memory has been given out. None is used twice, but for filters.
    used: u64,
    images: HashMap<u64, loading::PatchedImage>,
    /// By their first address.
    functions: BTreeMap<u64, Function>,
    by_address: BTreeMap<u64, Hook>,
    /// The address of each slot's hook.
    by_slot: BTreeMap<u64, u64>,
    arming: arming::Arming,
}

fn write_code(api: &Api, address: u64, code: &[Instruction]) -> crate::api::Result {
    let bytes: Vec<u8> = code.iter().flat_map(|instruction| instruction.bytes()).collect();
    api.global_memory(address, In(&bytes))
}

impl Hooks {
    /// The device reads instructions ahead, so what is given out later must not lie next to it.
    fn allocate(&mut self, size: u64) -> Option<u64> {
        const GAP: u64 = 1024;
        let start = MEMORY.start + self.used;
        let size = (size + GAP).next_multiple_of(GAP);
        (start + size <= MEMORY.end).then(|| {
            self.used += size;
            start
        })
    }

    pub fn is_hook(&self, address: u64) -> bool {
        self.by_address.contains_key(&address)
    }

    /// Where a hook's instruction leads.
    pub fn successor(&self, address: u64) -> Option<u64> {
        self.by_address.get(&address).map(Hook::successor)
    }

    /// Whether the instruction at an address is a jump of ours.
    pub fn has_replaced(&self, address: u64) -> bool {
        let pads = self.function_at(address).map_or(&[][..], |function| &function.pads);
        self.is_hook(address) || pads.iter().any(|pad| pad.address + SIZE == address)
    }

    fn function_at(&self, address: u64) -> Option<&Function> {
        let (_, function) = self.functions.range(..=address).next_back()?;
        (address < function.end).then_some(function)
    }

    /// `None` for a pc in the program's own code.
    pub fn origin(&self, pc: u64) -> Option<Origin<'_>> {
        if let Some(origin) = self.arming.origin(pc) {
            return Some(origin);
        }
        if !MEMORY.contains(&pc) {
            return None;
        }
        let (&slot, &hook) = self.by_slot.range(..=pc).next_back()?;
        (pc < slot + SLOT_SIZE).then(|| Origin { pc: hook + (pc - slot), filter: None })
    }

    pub fn shown_pc(&self, pc: u64) -> u64 {
        self.origin(pc).map_or(pc, |origin| origin.pc)
    }

    /// Whether a lane has executed a hook's instruction, and has only the jump back left.
    pub fn is_returning(&self, pc: u64) -> bool {
        let is_in_slot = self.by_slot.contains_key(&pc.wrapping_sub(SIZE));
        is_in_slot || self.arming.is_returning(pc)
    }
}
