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
const PAGE: usize = 4096;
/// On AMD's processors, which alone have SSE4a, Linux copies three times as slowly to a target that lies so much further into
/// its page than the source, as large blocks from `malloc` do. Such a copy goes through a buffer of
/// this size, which lies half a page from both.
const SLOW_LEAD: std::ops::Range<usize> = 1..32;
const DETOUR: usize = 256 << 10;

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
    let transfer = move |ours: usize, theirs: usize, iov_len: usize| {
        let [local, remote] = [ours, theirs].map(|address| libc::iovec {
            iov_base: std::ptr::with_exposed_provenance_mut(address),
            iov_len,
        });
        let call = match direction {
            Direction::FromProgram => libc::process_vm_readv,
            Direction::ToProgram => libc::process_vm_writev,
        };
        // SAFETY: our bytes are the caller's or a buffer's, and Linux checks the program's.
        unsafe { call(process.as_raw_pid(), &local, 1, &remote, 1, 0) == iov_len as isize }
    };
    let theirs = theirs as usize;
    let takes_detour = matches!(direction, Direction::ToProgram)
        && SLOW_LEAD.contains(&(theirs.wrapping_sub(ours) % PAGE))
        && std::arch::is_x86_feature_detected!("sse4a");
    let copy_part = move |start: usize, end: usize| {
        if !takes_detour {
            let call = |at: usize| transfer(ours + at, theirs + at, LONGEST_CALL.min(end - at));
            return (start..end).step_by(LONGEST_CALL).all(call);
        }
        let mut room = vec![0u8; DETOUR + PAGE];
        let skipped = (ours + start + PAGE / 2).wrapping_sub(room.as_ptr().addr()) % PAGE;
        let buffer = room[skipped..].as_mut_ptr();
        (start..end).step_by(DETOUR).all(|at| {
            let count = DETOUR.min(end - at);
            // SAFETY: the caller vouches for our bytes, and the buffer has room for so many.
            unsafe { buffer.copy_from(std::ptr::with_exposed_provenance(ours + at), count) };
            transfer(buffer.expose_provenance(), theirs + at, count)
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
