//! The runtime's signals, and the driver's events that wake those who wait on them.

use std::num::NonZeroU32;
use std::sync::atomic::Ordering::SeqCst;

use rustix::thread::futex;
use wb_sim_preload::protocol::{EVENT_COUNT, EVENT_KIND_MEMORY_FAULT, EVENT_KIND_SIGNAL, wake_bit};

use crate::memory::{Memory, Unmapped};

// Offsets in `amd_signal_t`.
const VALUE: u64 = 8;
const MAILBOX: u64 = 16;
const EVENT_ID: u64 = 24;
const START_TIME: u64 = 32;
const END_TIME: u64 = 40;

/// The device's clock, in nanoseconds.
pub fn now() -> u64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub fn value(memory: &Memory, signal: u64) -> Result<i64, Unmapped> {
    memory.load_u64(signal.wrapping_add(VALUE)).map(|value| value as i64)
}

/// Marks the work that began at `started` as done. A null signal means that nobody asked.
pub fn complete(memory: &Memory, signal: u64, started: u64) -> Result<(), Unmapped> {
    if signal == 0 {
        return Ok(());
    }
    // The signal may be destroyed as soon as its value changes, so everything else comes first.
    let event = event_of(memory, signal)?;
    memory.store_u64(signal + START_TIME, started)?;
    memory.store_u64(signal + END_TIME, now())?;
    memory.add_u64(signal + VALUE, u64::MAX)?;
    event.inspect(|&id| set_event(memory, id));
    Ok(())
}

fn event_of(memory: &Memory, signal: u64) -> Result<Option<u32>, Unmapped> {
    let has_mailbox = memory.load_u64(signal.wrapping_add(MAILBOX))? != 0;
    has_mailbox.then(|| memory.load_u32(signal + EVENT_ID)).transpose()
}

pub fn set_event(memory: &Memory, id: u32) {
    let control = memory.control();
    if let (true, Some(bit)) = (control.mark_event(id), NonZeroU32::new(wake_bit(id))) {
        let _ =
            futex::wake_bitset(&control.event_changes, futex::Flags::empty(), i32::MAX as u32, bit);
    }
}

/// Serves a wave's interrupt. Old device libraries send only the low 8 bits of the event's id, so
/// all events that end in them are set: a waiter looks at its signal's value again in any case.
pub fn interrupt(memory: &Memory, message: u32) {
    for id in (message & 0xff..EVENT_COUNT as u32).step_by(0x100) {
        if memory
            .control()
            .event(id)
            .is_some_and(|event| event.kind.load(SeqCst) == EVENT_KIND_SIGNAL)
        {
            set_event(memory, id);
        }
    }
}

pub fn report_memory_fault(memory: &Memory, gpu_id: u32, address: u64, read_only: bool) {
    let control = memory.control();
    control.fault.address.store(address, SeqCst);
    control.fault.gpu_id.store(gpu_id, SeqCst);
    control.fault.read_only.store(read_only.into(), SeqCst);
    control.fault.is_unheard.store(1, SeqCst);
    (0..EVENT_COUNT as u32)
        .filter(|&id| {
            control
                .event(id)
                .is_some_and(|event| event.kind.load(SeqCst) == EVENT_KIND_MEMORY_FAULT)
        })
        .for_each(|id| set_event(memory, id));
}
