//! The driver's events, served in the program: the runtime polls them far too often for a message
//! each time.

use core::ffi::c_int;
use core::sync::atomic::Ordering::SeqCst;

use crate::c;
use crate::device::Device;
use crate::protocol::{Control, EVENT_KIND_MEMORY_FAULT, EVENT_KIND_SIGNAL, Event, wake_bit};

const CREATE: u8 = 0x08;
const DESTROY: u8 = 0x09;
const SET: u8 = 0x0a;
const RESET: u8 = 0x0b;
const WAIT: u8 = 0x0c;

/// Timeouts from here up mean for ever.
const FOREVER: u32 = 0xffff_fffe;
/// The milliseconds between a waiting thread's looks at whether the device is still there.
const LOOK_INTERVAL: u32 = 1000;
const WAIT_COMPLETE: u32 = 0;
const WAIT_TIMED_OUT: u32 = 1;

#[repr(C)]
struct CreateArguments {
    page_offset: u64,
    trigger_data: u32,
    kind: u32,
    auto_reset: u32,
    node: u32,
    id: u32,
    slot: u32,
}

#[repr(C)]
struct WaitArguments {
    entries: *mut WaitEntry,
    count: u32,
    wait_for_all: u32,
    timeout: u32,
    result: u32,
}

#[repr(C)]
struct WaitEntry {
    /// A signal event's age, or a memory fault's description.
    data: [u64; 4],
    extension: u64,
    id: u32,
    padding: u32,
}

/// Serves an ioctl if it is about events.
///
/// # Safety
/// `argument` must be that ioctl's structure.
pub unsafe fn serve(device: &Device, number: u8, argument: *mut u8) -> Option<Result<(), c_int>> {
    let control = device.control;
    // SAFETY: the caller vouches for the structure; those of DESTROY, SET and RESET begin with the
    // id.
    unsafe {
        let named = || control.event(*argument.cast::<u32>()).ok_or(c::EINVAL);
        Some(match number {
            CREATE => create(control, &mut *argument.cast()),
            DESTROY => set(control, *argument.cast())
                .and(named())
                .map(|event| event.in_use.store(0, SeqCst)),
            SET => set(control, *argument.cast()),
            RESET => named().map(|event| event.signalled.store(0, SeqCst)),
            WAIT => {
                let arguments = &mut *argument.cast::<WaitArguments>();
                let entries =
                    core::slice::from_raw_parts_mut(arguments.entries, arguments.count as usize);
                wait(device, entries, arguments.wait_for_all != 0, arguments.timeout)
                    .map(|result| arguments.result = result)
            }
            _ => return None,
        })
    }
}

fn create(control: &Control, arguments: &mut CreateArguments) -> Result<(), c_int> {
    let claim = |event: &Event| event.in_use.load(SeqCst) == 0 && event.in_use.swap(1, SeqCst) == 0;
    // As in Linux, no event has the id 0.
    let (id, event) =
        (0..).zip(&control.events).skip(1).find(|(_, event)| claim(event)).ok_or(c::ENOMEM)?;
    event.kind.store(arguments.kind, SeqCst);
    event.auto_reset.store(arguments.auto_reset, SeqCst);
    event.signalled.store(0, SeqCst);
    event.set_at.store(0, SeqCst);
    arguments.id = id;
    arguments.slot = id;
    arguments.trigger_data = id;
    arguments.page_offset = 1 << 31;
    Ok(())
}

fn set(control: &Control, id: u32) -> Result<(), c_int> {
    if !control.mark_event(id) {
        return Err(c::EINVAL);
    }
    c::futex_wake(&control.event_changes, wake_bit(id));
    Ok(())
}

/// Ages start at 1, since 0 in a request means that the caller does not use them.
fn age(event: &Event) -> u64 {
    event.set_at.load(SeqCst) + 1
}

fn wait(device: &Device, entries: &mut [WaitEntry], all: bool, timeout: u32) -> Result<u32, c_int> {
    let control = device.control;
    let began = control.event_clock.load(SeqCst);
    let has_fired = |entry: &WaitEntry| {
        let event = control.event(entry.id)?;
        let aged = event.kind.load(SeqCst) == EVENT_KIND_SIGNAL
            && entry.data[0] != 0
            && entry.data[0] != age(event);
        Some(aged || event.signalled.load(SeqCst) != 0 || event.set_at.load(SeqCst) > began)
    };
    let bits = entries.iter().fold(0, |bits, entry| bits | wake_bit(entry.id));
    let mut left = timeout;
    let mut unheard_for = 0;
    let mut deadline = c::deadline_after(left.min(LOOK_INTERVAL));
    loop {
        let changes = control.event_changes.load(SeqCst);
        let mut fired = 0;
        for entry in entries.iter() {
            fired += usize::from(has_fired(entry).ok_or(c::EINVAL)?);
        }
        if fired == entries.len() || (fired > 0 && !all) {
            break;
        }
        if timeout == 0 {
            return Ok(WAIT_TIMED_OUT);
        }
        device.wake();
        if !c::futex_wait(&control.event_changes, changes, bits, Some(&deadline)) {
            if left <= LOOK_INTERVAL {
                return Ok(WAIT_TIMED_OUT);
            }
            device.abort_if_gone();
            if control.fault.is_unheard.load(SeqCst) != 0 {
                unheard_for += LOOK_INTERVAL;
                abort_if_long_unheard(unheard_for);
            }
            if timeout < FOREVER {
                left -= LOOK_INTERVAL;
            }
            deadline = c::deadline_after(left.min(LOOK_INTERVAL));
        }
    }
    for entry in entries {
        if let (Some(true), Some(event)) = (has_fired(entry), control.event(entry.id)) {
            collect(control, event, entry);
        }
    }
    Ok(WAIT_COMPLETE)
}

/// ROCm 5's thread for events spins when another waits for the same signal, and then never asks for
/// a fault. The program would wait for ever for a kernel that cannot end.
fn abort_if_long_unheard(milliseconds: u32) {
    if milliseconds >= 2000 {
        c::complain(b"wavebreak: the runtime has not acted on the GPU's memory fault; ending the program as it would.\n");
        c::abort();
    }
}

fn collect(control: &Control, event: &Event, entry: &mut WaitEntry) {
    if event.auto_reset.load(SeqCst) != 0 {
        event.signalled.store(0, SeqCst);
    }
    match event.kind.load(SeqCst) {
        EVENT_KIND_SIGNAL if entry.data[0] != 0 => entry.data[0] = age(event),
        EVENT_KIND_MEMORY_FAULT => {
            let fault = &control.fault;
            fault.is_unheard.store(0, SeqCst);
            // The first word has two flags: page not present, then page read-only.
            let reason = if fault.read_only.load(SeqCst) != 0 { 1 << 32 } else { 1 };
            entry.data = [reason, 0, fault.address.load(SeqCst), fault.gpu_id.load(SeqCst).into()];
        }
        _ => {}
    }
}
