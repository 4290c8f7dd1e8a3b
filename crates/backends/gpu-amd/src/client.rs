//! What the library calls back for.

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_void};
use std::fs::File;
use std::os::unix::fs::FileExt;

use crate::api::{Handle, Status, status};

/// One process, as the callbacks know it.
pub struct Client {
    pub pid: u32,
    pub memory: File,
    /// Host breakpoints to plant, or with no address to remove. They wait until the host is at
    /// hand.
    pub breakpoint_changes: RefCell<Vec<(Handle, Option<u64>)>>,
}

thread_local! {
    /// The logging callback is told nothing about whom it serves.
    static MESSAGES: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

pub fn take_messages() -> Vec<String> {
    MESSAGES.take()
}

/// `amd_dbgapi_callbacks_t`, which is a row of function pointers, as a minor version of the library
/// has it.
pub fn callbacks(version: u32) -> Vec<*const c_void> {
    // Each change to the row came in a version of its own.
    let with_memory_callback = version >= 72;
    let asks_questions = version >= 74;
    let describe = if asks_questions { describe_process as *const c_void } else { give_pid as _ };
    let mut callbacks = vec![
        libc::malloc as _,
        libc::free as _,
        describe,
        insert_breakpoint as _,
        remove_breakpoint as _,
    ];
    callbacks.extend(with_memory_callback.then_some(transfer_memory as *const c_void));
    callbacks.push(log as _);
    callbacks
}

extern "C" fn give_pid(client: &Client, pid: &mut u32) -> Status {
    *pid = client.pid;
    status::SUCCESS
}

unsafe extern "C" fn describe_process(
    client: &Client,
    query: u32,
    size: usize,
    answer: *mut u32,
) -> Status {
    const PID: u32 = 1;
    if (query, size) != (PID, size_of::<u32>()) {
        return status::NOT_AVAILABLE;
    }
    // SAFETY: the library passes room for an answer of that size.
    give_pid(client, unsafe { &mut *answer })
}

extern "C" fn insert_breakpoint(client: &Client, address: u64, breakpoint: Handle) -> Status {
    client.breakpoint_changes.borrow_mut().push((breakpoint, Some(address)));
    status::SUCCESS
}

extern "C" fn remove_breakpoint(client: &Client, breakpoint: Handle) -> Status {
    client.breakpoint_changes.borrow_mut().push((breakpoint, None));
    status::SUCCESS
}

unsafe extern "C" fn transfer_memory(
    client: &Client,
    address: u64,
    size: &mut u64,
    to: *mut u8,
    from: *const u8,
) -> Status {
    if *size == 0 {
        return status::SUCCESS;
    }
    // SAFETY: exactly one of the buffers is given, and it has that size.
    let moved = unsafe {
        match to.is_null() {
            true => {
                client.memory.write_at(std::slice::from_raw_parts(from, *size as usize), address)
            }
            false => {
                client.memory.read_at(std::slice::from_raw_parts_mut(to, *size as usize), address)
            }
        }
    };
    match moved {
        Ok(0) => status::PROCESS_EXITED,
        Ok(count) => {
            *size = count as u64;
            status::SUCCESS
        }
        Err(_) => status::MEMORY_ACCESS,
    }
}

unsafe extern "C" fn log(_level: u32, message: *const c_char) {
    // SAFETY: the library passes a C string.
    let message = unsafe { CStr::from_ptr(message) }.to_string_lossy();
    let message = format!(
        "amd-dbgapi: {}",
        message.trim_start_matches("warning: ").lines().next().unwrap_or_default()
    );
    let _ = MESSAGES.try_with(|messages| messages.borrow_mut().push(message));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_version_gets_its_own_row_of_callbacks() {
        let shape = |version| {
            let row = callbacks(version);
            (row.len(), row[2] == describe_process as *const c_void)
        };
        assert_eq!(
            [70, 71, 72, 73, 74, 75, 80].map(shape),
            [(6, false), (6, false), (7, false), (7, false), (7, true), (7, true), (7, true)]
        );
    }
}
