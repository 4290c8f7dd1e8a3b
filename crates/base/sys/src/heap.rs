//! Keeping the C library's heap small, for a process of which a machine runs many.

/// One arena serves all threads, and large blocks go back to the system as they are freed.
pub fn prefer_small() {
    // SAFETY: no pointers are involved, and the allocator takes its own lock.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10);
    }
}

pub fn release_unused() {
    // SAFETY: as above.
    unsafe { libc::malloc_trim(0) };
}
