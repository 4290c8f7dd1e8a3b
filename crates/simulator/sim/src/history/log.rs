//! A sequence that grows at its end and is dropped from its start, in which an item keeps its
//! index.

use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
use std::collections::VecDeque;
use std::ops::{Index, IndexMut};

const CHUNK_BYTES: usize = 1 << 20;

pub struct Log<T> {
    chunks: VecDeque<Vec<T>>,
    /// The one after those, which is being filled.
    latest: Vec<T>,
    dropped_chunks: usize,
    /// Used again, since touching fresh pages costs more than filling them.
    spare: Vec<Vec<T>>,
}

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self { chunks: VecDeque::new(), latest: Vec::new(), dropped_chunks: 0, spare: Vec::new() }
    }
}

impl<T: Copy> Log<T> {
    const CHUNK: usize = CHUNK_BYTES / size_of::<T>().next_power_of_two();

    /// The index after the last item.
    #[inline(always)]
    pub fn end(&self) -> u64 {
        ((self.dropped_chunks + self.chunks.len()) * Self::CHUNK + self.latest.len()) as u64
    }

    /// Where `count` items that follow `index` begin: they never straddle two chunks.
    fn fit(index: u64, count: usize) -> u64 {
        if index as usize % Self::CHUNK + count > Self::CHUNK {
            index.next_multiple_of(Self::CHUNK as u64)
        } else {
            index
        }
    }

    /// Returns the index of the first item.
    #[inline(always)]
    pub fn append(&mut self, items: &[T]) -> u64 {
        let first = self.make_room(items.len());
        self.latest.extend_from_slice(items);
        first
    }

    #[inline(always)]
    pub fn push(&mut self, item: T) -> u64 {
        let index = self.make_room(1);
        self.latest.push(item);
        index
    }

    #[inline(always)]
    fn make_room(&mut self, count: usize) -> u64 {
        if self.latest.len() + count > self.latest.capacity().min(Self::CHUNK) {
            self.add_chunk();
        }
        // A log outgrows the caches, and the processor does not foresee the next page.
        let ahead = self.latest.as_ptr_range().end.cast::<i8>().wrapping_add(4096);
        for line in 0..(count * size_of::<T>()).div_ceil(64) {
            // SAFETY: a prefetch may be of any address.
            unsafe { _mm_prefetch::<_MM_HINT_T1>(ahead.wrapping_add(64 * line)) };
        }
        self.end()
    }

    #[cold]
    fn add_chunk(&mut self) {
        let chunk = self.spare.pop().unwrap_or_else(|| {
            let mut chunk: Vec<T> = Vec::with_capacity(Self::CHUNK);
            let start = chunk.as_mut_ptr().map_addr(|address| address & !4095);
            // SAFETY: this only asks for mapped pages to be made present, all in one fault.
            unsafe {
                libc::madvise(start.cast(), Self::CHUNK * size_of::<T>(), libc::MADV_POPULATE_WRITE)
            };
            chunk
        });
        let full = std::mem::replace(&mut self.latest, chunk);
        if !full.is_empty() {
            self.chunks.push_back(full);
        }
    }

    /// `None` if the chunk with this item has been dropped, or is yet to come.
    #[inline(always)]
    fn chunk_mut(&mut self, index: usize) -> Option<&mut Vec<T>> {
        let number = (index / Self::CHUNK).checked_sub(self.dropped_chunks)?;
        if number == self.chunks.len() {
            Some(&mut self.latest)
        } else {
            self.chunks.get_mut(number)
        }
    }

    /// The items that were appended together at `cursor`, which moves past them.
    pub fn take(&mut self, cursor: &mut u64, count: usize) -> Option<&mut [T]> {
        let first = Self::fit(*cursor, count) as usize;
        *cursor = (first + count) as u64;
        self.chunk_mut(first)?.get_mut(first % Self::CHUNK..)?.get_mut(..count)
    }

    pub fn drop_before(&mut self, index: u64) {
        while self.dropped_chunks < index as usize / Self::CHUNK
            && let Some(mut chunk) = self.chunks.pop_front()
        {
            chunk.clear();
            self.spare.push(chunk);
            self.dropped_chunks += 1;
        }
    }

    pub fn clear(&mut self) {
        self.drop_before(u64::MAX);
        self.dropped_chunks = 0;
        self.latest.clear();
    }
}

impl<T: Copy> Index<u64> for Log<T> {
    type Output = T;

    fn index(&self, index: u64) -> &T {
        let chunk = self.chunks.get(index as usize / Self::CHUNK - self.dropped_chunks);
        &chunk.unwrap_or(&self.latest)[index as usize % Self::CHUNK]
    }
}

impl<T: Copy> IndexMut<u64> for Log<T> {
    #[inline(always)]
    fn index_mut(&mut self, index: u64) -> &mut T {
        &mut self.chunk_mut(index as usize).expect("the item is kept")[index as usize % Self::CHUNK]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_skips_the_gaps_that_the_writer_left() {
        let mut log = Log::<u32>::default();
        let starts: Vec<u64> = (0..3000).map(|number| log.append(&[number; 300])).collect();
        log.drop_before(starts[1000]);
        let mut cursor = starts[1000];
        assert!(
            (1000..3000).all(|number| log
                .take(&mut cursor, 300)
                .is_some_and(|items| *items == [number; 300]))
        );
        assert_eq!(log.take(&mut 0, 300), None);
    }
}
