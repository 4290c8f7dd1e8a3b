//! What waves exchange with the world outside their work-group, and the operations that log it and
//! play it back.

use wb_target::AddressSpace;

use super::log::Log;
use crate::MemoryMap;
use crate::exec::access::{self, Access, Space, access_of};
use crate::exec::control::handlers;
use crate::exec::footprint::Footprint;
use crate::exec::{Context, Cursor, Exit, Op, OperandWord};
use crate::registers::{EXEC, Registers, lanes_of};

/// Bytes of global memory that an instruction wrote.
#[derive(Clone, Copy)]
pub struct Store {
    pub address: u64,
    /// Where [`Tape::displaced`] has what the memory does not hold at present: the old bytes, until
    /// it is undone.
    pub bytes: u64,
    pub length: u32,
    /// The instruction's place in its slice.
    pub step: u32,
}

#[derive(Default)]
pub struct Tape {
    /// The registers that loads from global memory and readings of the clock have filled.
    pub(super) loaded: Log<u32>,
    pub(super) stores: Log<Store>,
    pub(super) displaced: Log<u8>,
    /// Where a replay is in `loaded`. `None` while recording.
    pub(super) cursor: Option<u64>,
    /// How many instructions of the slice ran before the current block.
    pub executed: u32,
    /// For the current instruction: the lanes that reach global memory, and exec as it really is.
    global_lanes: u64,
    exec: u64,
}

impl Tape {
    pub fn is_replaying(&self) -> bool {
        self.cursor.is_some()
    }

    #[inline(always)]
    pub fn log(&mut self, loaded: &[u32]) {
        self.loaded.append(loaded);
    }

    pub fn note_store(&mut self, memory: &MemoryMap, address: u64, length: usize, step: u32) {
        let mut buffer = [0; 1024];
        for done in (0..length).step_by(buffer.len()) {
            let address = address.wrapping_add(done as u64);
            let old = &mut buffer[..(length - done).min(1024)];
            if memory.read(address, old).is_ok() {
                self.note_displaced(address, old, step);
            }
        }
    }

    /// The same, for at most 1024 bytes that have been read already.
    #[inline(always)]
    pub fn note_displaced(&mut self, address: u64, old: &[u8], step: u32) {
        let bytes = self.displaced.append(old);
        self.stores.push(Store { address, bytes, length: old.len() as u32, step });
    }

    /// Undoes a store, or does it again. Memory that has gone since is left alone.
    pub(super) fn exchange(&mut self, memory: &MemoryMap, index: u64) {
        let Store { address, mut bytes, length, .. } = self.stores[index];
        let current = &mut [0; 1024][..length as usize];
        if let Some(other) = self.displaced.take(&mut bytes, length as usize)
            && memory.read(address, current).is_ok()
            && memory.write(address, other).is_ok()
        {
            other.copy_from_slice(current);
        }
    }

    /// Logs a register, or in a replay fills it.
    #[inline(always)]
    fn pass(&mut self, registers: &mut Registers, place: OperandWord, lanes: usize) {
        let dwords = match place.is_row() {
            true => &mut registers.rows[place.index()].0[..lanes],
            false => &mut registers.scalars[place.index()..][..1],
        };
        match &mut self.cursor {
            None => _ = self.loaded.append(dwords),
            Some(cursor) => self
                .loaded
                .take(cursor, dwords.len())
                .into_iter()
                .for_each(|it| dwords.copy_from_slice(it)),
        }
    }
}

/// Whether an access may reach beyond its work-group.
pub fn is_logged(access: Access) -> bool {
    !matches!(access.space, Space::Local | Space::Private)
}

#[inline(always)]
fn global_lanes(registers: &Registers, op: &Op, context: &Context<'_>) -> u64 {
    let access = access_of(op);
    let is_global = |&lane: &usize| {
        access::target(registers, op, context, lane).address.space == AddressSpace::Global
    };
    match access.space {
        _ if access.is_scalar => 1,
        Space::Buffer(_) if crate::exec::buffer::scratch_offset(registers, op).is_some() => 0,
        Space::Generic => match Footprint::of(registers, op, context) {
            Some(footprint) if footprint.space == AddressSpace::Global => registers.exec(),
            Some(_) => 0,
            None => lanes_of(registers.exec()).filter(is_global).map(|lane| 1 << lane).sum(),
        },
        _ => registers.exec(),
    }
}

#[inline(never)]
fn log_overwritten(registers: &Registers, op: &Op, context: &Context<'_>, tape: &mut Tape) {
    let step = tape.executed + u32::from(op.instructions) - 1;
    if let Some(span) =
        Footprint::of(registers, op, context).and_then(|footprint| footprint.dense_span())
    {
        return tape.note_store(context.memory, span.start, (span.end - span.start) as usize, step);
    }
    let mut start = 0u64;
    let mut length = 0;
    for target in
        lanes_of(tape.global_lanes).map(|lane| access::target(registers, op, context, lane))
    {
        if target.address.offset != start.wrapping_add(length as u64) {
            tape.note_store(context.memory, start, length, step);
            start = target.address.offset;
            length = 0;
        }
        length += target.length;
    }
    tape.note_store(context.memory, start, length, step);
}

#[inline(never)]
fn show_to_watchpoints(registers: &Registers, op: &Op, context: &mut Context<'_>, lanes: u64) {
    let access = access_of(op);
    for lane in lanes_of(lanes) {
        let target = access::target(registers, op, context, lane);
        let reported = if access.is_scalar { registers.exec() } else { 1 << lane };
        context.watching.observe(access, lane, reported, target.address, target.length);
    }
}

handlers! {
    /// Comes before a memory operation, with the same operands. In a replay, it leaves that
    /// operation only the lanes that stay within the work-group.
    pub fn before_access(registers, op, context) {
        if let Some(tape) = context.tape.take() {
            tape.global_lanes = global_lanes(registers, &op, context);
            tape.exec = registers.exec();
            if tape.is_replaying() {
                if context.watching.is_active() {
                    show_to_watchpoints(registers, &op, context, tape.global_lanes);
                }
                registers.set_pair(EXEC, tape.exec & !tape.global_lanes);
            } else if tape.global_lanes != 0 && access_of(&op).writes() {
                log_overwritten(registers, &op, context, tape);
            }
            context.tape = Some(tape);
        }
        op.proceed(registers, context)
    }

    pub fn after_access(registers, op, context) {
        if let Some(tape) = &mut context.tape {
            if tape.is_replaying() {
                registers.set_pair(EXEC, tape.exec);
            }
            if tape.global_lanes != 0 && op.results[0] != OperandWord::DISCARD {
                for dword in 0..usize::from(access_of(&op).bytes).div_ceil(4) {
                    tape.pass(registers, op.results[0].plus(dword), context.lanes);
                }
            }
        }
        op.proceed(registers, context)
    }

    /// Follows a reading of the clock, with the same results.
    pub fn after_clock(registers, op, context) {
        if let Some(tape) = &mut context.tape {
            op.results[..2].iter().for_each(|&place| tape.pass(registers, place, context.lanes));
        }
        op.proceed(registers, context)
    }
}
