//! Memory for machine code, which is never writable and executable at once.

use std::ptr::NonNull;

use libc::{PROT_EXEC, PROT_READ, PROT_WRITE};

const PAGE: usize = 4096;
const PIECE: usize = 1 << 20;

#[derive(Default)]
pub struct Pages {
    /// Each mapping and its length. Code is added to the last.
    pieces: Vec<(NonNull<u8>, usize)>,
    used: usize,
}

impl Pages {
    pub fn size(&self) -> usize {
        self.pieces.iter().map(|piece| piece.1).sum()
    }

    /// Where the code now is. `None` if the system refuses, and earlier code may then not run
    /// either.
    pub fn add(&mut self, code: &[u8]) -> Option<NonNull<u8>> {
        if self.pieces.last().is_none_or(|piece| self.used + code.len() > piece.1) {
            let length = code.len().next_multiple_of(PIECE);
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            // SAFETY: a fresh anonymous mapping disturbs nothing.
            let start =
                unsafe { libc::mmap(std::ptr::null_mut(), length, libc::PROT_NONE, flags, -1, 0) };
            let start = NonNull::new(start).filter(|_| start != libc::MAP_FAILED)?;
            self.pieces.push((start.cast(), length));
            self.used = 0;
        }
        let (piece, _) = *self.pieces.last()?;
        let at = self.used;
        self.used = (at + code.len()).next_multiple_of(64);
        let first = at - at % PAGE;
        // SAFETY: the range is in our mapping, whose code only this thread runs, and not just now.
        unsafe {
            let protect = |rights| {
                libc::mprotect(piece.add(first).as_ptr().cast(), self.used - first, rights)
            };
            if protect(PROT_READ | PROT_WRITE) != 0 {
                return None;
            }
            piece.add(at).as_ptr().copy_from_nonoverlapping(code.as_ptr(), code.len());
            (protect(PROT_READ | PROT_EXEC) == 0).then(|| piece.add(at))
        }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        for &(start, length) in &self.pieces {
            // SAFETY: the mapping is ours, and the traces in it go with it.
            unsafe { libc::munmap(start.as_ptr().cast(), length) };
        }
    }
}
