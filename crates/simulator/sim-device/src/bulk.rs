//! Long copies between the program's own memory and ours, on several cores.

use std::num::NonZero;
use std::sync::LazyLock;

use rustix::process::Pid;

/// A shorter copy gains nothing here.
pub const LEAST: u64 = 64 << 10;
/// The least that is worth a thread, and the most that Linux copies in a call.
const LEAST_SHARE: usize = 1 << 20;
const LONGEST_CALL: usize = 1 << 30;
const MAX_THREADS: usize = 4;

#[derive(Clone, Copy)]
pub enum Direction {
    FromProgram,
    ToProgram,
}

/// Whether all of it was copied. Linux refuses pages that the program has protected, and may refuse
/// the whole process.
///
/// # Safety
///
/// `length` bytes at `ours` must be writable, and nothing may hold a reference to them.
pub unsafe fn copy(
    process: Pid,
    direction: Direction,
    theirs: u64,
    ours: *mut u8,
    length: usize,
) -> bool {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));
    let ours = ours.expose_provenance();
    let copy_part = move |start: usize, end: usize| {
        (start..end).step_by(LONGEST_CALL).all(|at| {
            let iov_len = LONGEST_CALL.min(end - at);
            let [local, remote] = [ours, theirs as usize].map(|base| libc::iovec {
                iov_base: std::ptr::with_exposed_provenance_mut(base + at),
                iov_len,
            });
            let call = match direction {
                Direction::FromProgram => libc::process_vm_readv,
                Direction::ToProgram => libc::process_vm_writev,
            };
            // SAFETY: the caller vouches for our bytes, and Linux checks the program's.
            unsafe { call(process.as_raw_pid(), &local, 1, &remote, 1, 0) == iov_len as isize }
        })
    };
    let share = length.div_ceil((length / LEAST_SHARE).clamp(1, MAX_THREADS.min(*CORES)));
    std::thread::scope(|scope| {
        let start_helper = |start: usize| {
            let work = move || copy_part(start, length.min(start + share));
            std::thread::Builder::new().spawn_scoped(scope, work)
        };
        let helpers: Vec<_> = (share..length).step_by(share).map(start_helper).collect();
        copy_part(0, share)
            && helpers.into_iter().all(|helper| helper.is_ok_and(|it| it.join().unwrap_or(false)))
    })
}
