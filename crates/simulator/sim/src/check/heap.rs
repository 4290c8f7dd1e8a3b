//! The blocks that kernels get from `malloc` and `new`. The allocator's own code is not checked.

use wb_target::{Address, Finding, FindingKind};

use super::{Allocation, Checking, Contents, Owner, poison_for};
use crate::exec::{Context, OperandWord};
use crate::registers::{Registers, lanes_of, row};
use crate::{CheckFailure, MemoryMap};

/// What is added to each request, so that an overrun meets no other block.
const MARGIN: u64 = 16;

/// A call of the allocator that has not returned.
pub struct HeapCall {
    depth: usize,
    pc: u64,
    /// For each lane that allocates: its number, the size that it wants, and the size asked for.
    requests: Vec<(usize, u64, u64)>,
}

/// A function's first argument, and its result.
fn first_pair(registers: &Registers, lane: usize) -> u64 {
    let dword = |index: usize| u64::from(registers.rows[row::VECTOR + index].0[lane]);
    dword(0) | dword(1) << 32
}

#[cold]
pub fn note_call(registers: &mut Registers, pc: u64, target: u64, context: &mut Context<'_>) {
    let Some([allocate, _]) = context.dispatch.facts().heap_functions else { return };
    // A recording is played again without the checks, and must find the same registers.
    let margin = if context.tape.is_some() { 0 } else { MARGIN };
    let Some(checking) = &mut context.checking else { return };
    if checking.wave.heap_call.is_some() {
        return;
    }
    let mut requests = Vec::new();
    for lane in lanes_of(registers.exec()) {
        let argument = first_pair(registers, lane);
        if target != allocate {
            free(checking, pc, lane, argument);
        } else if (1..1 << 31).contains(&argument) {
            registers.set_lane(OperandWord::row(row::VECTOR), lane, (argument + margin) as u32);
            requests.push((lane, argument, argument + margin));
        }
    }
    let depth = checking.wave.calls.depth();
    checking.wave.heap_call = Some(Box::new(HeapCall { depth, pc, requests }));
}

fn free(checking: &mut Checking<'_>, pc: u64, lane: usize, address: u64) {
    let checker = checking.checker;
    let block = checker.block_at(address).filter(|it| it.allocation.owner == Owner::Kernel);
    let Some(block) = block else { return };
    // The call has been entered, so its own place comes twice.
    let stack = checker.backtrace(checking.site(pc)).split_off(1);
    if block.allocation.start == address && block.freed_at.is_none() {
        checker.add(block.allocation.clone(), Contents::Freed(stack));
        checking.knowledge.forget_blocks();
        return;
    }
    let finding = Finding::InvalidFree {
        function: "free".into(),
        bounds: Some(block.allocation.bounds()),
        was_freed: block.freed_at.is_some(),
    };
    let site = checking.site(pc);
    checking.knowledge.report(finding.kind(), [site; 2], || {
        block.add_history(CheckFailure::new(pc, 1 << lane, Some(Address::global(address)), finding))
    });
}

#[cold]
pub fn note_return(registers: &Registers, checking: &mut Checking<'_>, memory: &MemoryMap) {
    let depth = checking.wave.calls.depth();
    let Some(call) = checking.wave.heap_call.take_if(|call| depth < call.depth) else { return };
    let stack = checking.checker.backtrace(checking.site(call.pc));
    for (lane, size, padded) in call.requests {
        let start = first_pair(registers, lane);
        if start != 0 {
            let reserved = start..start.saturating_add(padded);
            let allocated_at = stack.clone();
            let allocation =
                Allocation { start, size, reserved, owner: Owner::Kernel, allocated_at };
            let dwords = start..start + size.next_multiple_of(4);
            let is_poisoned = padded > size
                && checking.checker.kinds.contains(FindingKind::Uninitialised)
                && memory.write(start, &poison_for(dwords)).is_ok();
            let contents = if is_poisoned { Contents::Poisoned } else { Contents::Written };
            checking.checker.add(allocation, contents);
        }
    }
    checking.knowledge.forget_blocks();
}
