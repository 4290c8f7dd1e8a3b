//! Long copies between the program's own memory and ours, on several cores.

use std::num::NonZero;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use rayon::{ThreadPool, ThreadPoolBuilder};
use rustix::process::Pid;

/// A shorter copy gains nothing here.
pub const LEAST: u64 = 64 << 10;
/// What a thread takes at a time, so that one which starts late holds up nobody.
const PIECE: usize = 256 << 10;
const MAX_THREADS: usize = 4;
const PAGE: usize = 4096;
/// On AMD's processors, which alone have SSE4a, Linux copies three times as slowly to a target that lies so much further into
/// its page than the source, as large blocks from `malloc` do. Such a copy goes through a buffer,
/// which lies half a page from both.
const SLOW_LEAD: std::ops::Range<usize> = 1..32;

/// The threads that work beside the caller. They are kept, since a long copy comes in many packets.
static HELPERS: LazyLock<Option<ThreadPool>> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    let count = NonZero::new(cores.min(MAX_THREADS) - 1)?.get();
    ThreadPoolBuilder::new()
        .num_threads(count)
        .thread_name(|index| format!("gpu-copier-{index}"))
        .build()
        .ok()
});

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
    let next = AtomicUsize::new(0);
    let is_refused = AtomicBool::new(false);
    let work = || {
        let mut room = Vec::<u8>::with_capacity(if takes_detour { PIECE + PAGE } else { 0 });
        let skipped = (ours + PAGE / 2).wrapping_sub(room.as_ptr().addr()) % PAGE;
        while let at = next.fetch_add(PIECE, Relaxed)
            && at < length
            && !is_refused.load(Relaxed)
        {
            let count = PIECE.min(length - at);
            let mut start = ours + at;
            if takes_detour {
                let buffer = room.as_mut_ptr().wrapping_add(skipped);
                // SAFETY: the caller vouches for our bytes, and the buffer has room for so many.
                unsafe { buffer.copy_from(std::ptr::with_exposed_provenance(start), count) };
                start = buffer.expose_provenance();
            }
            is_refused.fetch_or(!transfer(start, theirs + at, count), Relaxed);
        }
    };
    match (length > 2 * PIECE).then(|| HELPERS.as_ref()).flatten() {
        Some(helpers) => helpers.in_place_scope(|scope| {
            scope.spawn_broadcast(|_, _| work());
            work();
        }),
        None => work(),
    }
    !is_refused.into_inner()
}
