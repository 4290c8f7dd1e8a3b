//! Shared byte ranges, and a checked little-endian reader over them.

use std::ops::{Deref, Range};
use std::sync::Arc;

pub(crate) use wb_target::little_endian;

use crate::{Error, Result};

/// A cheaply cloned view of a mapped file or a buffer.
#[derive(Clone)]
pub struct Bytes {
    owner: Arc<dyn AsRef<[u8]> + Send + Sync>,
    range: Range<usize>,
}

impl Bytes {
    pub fn new(owner: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        let range = 0..owner.as_ref().len();
        Self { owner: Arc::new(owner), range }
    }

    /// The `size` bytes at `offset`, if they are all there.
    pub fn slice(&self, offset: u64, size: u64) -> Option<Self> {
        let start = self.range.start.checked_add(usize::try_from(offset).ok()?)?;
        let end = start.checked_add(usize::try_from(size).ok()?)?;
        (end <= self.range.end).then(|| Self { owner: self.owner.clone(), range: start..end })
    }
}

impl Default for Bytes {
    fn default() -> Self {
        Self::new([0u8; 0])
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &(*self.owner).as_ref()[self.range.clone()]
    }
}

/// The NUL-terminated string at `offset` of a string table.
pub(crate) fn string_at(table: &[u8], offset: u64) -> Option<&[u8]> {
    let tail = table.get(usize::try_from(offset).ok()?..)?;
    Some(&tail[..memchr::memchr(0, tail)?])
}

pub(crate) fn text(bytes: &[u8]) -> String {
    wb_sys::text::from_bytes(bytes)
}

#[derive(Clone)]
pub(crate) struct Cursor<'a> {
    data: &'a [u8],
    pub position: usize,
}

#[cold]
fn truncated() -> Error {
    Error::malformed("data ends early")
}

impl<'a> Cursor<'a> {
    pub fn new(data: &'a [u8]) -> Self {
        Self { data, position: 0 }
    }

    pub fn at(data: &'a [u8], position: usize) -> Self {
        Self { data, position }
    }

    #[inline]
    pub fn at_end(&self) -> bool {
        self.position >= self.data.len()
    }

    pub fn rest(&self) -> &'a [u8] {
        self.data.get(self.position..).unwrap_or_default()
    }

    #[inline]
    pub fn take(&mut self, count: u64) -> Result<&'a [u8]> {
        let end = self.position.saturating_add(count as usize);
        let bytes = self.data.get(self.position..end).ok_or_else(truncated)?;
        self.position = end;
        Ok(bytes)
    }

    #[inline]
    pub fn u8(&mut self) -> Result<u8> {
        let byte = *self.data.get(self.position).ok_or_else(truncated)?;
        self.position += 1;
        Ok(byte)
    }

    #[inline]
    pub fn unsigned(&mut self, size: u8) -> Result<u64> {
        Ok(match *self.take(size.into())? {
            [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
            ref bytes => little_endian(bytes),
        })
    }

    pub fn signed(&mut self, size: u8) -> Result<i64> {
        let unused = 64 - 8 * u32::from(size.clamp(1, 8));
        Ok((self.unsigned(size)? << unused) as i64 >> unused)
    }

    #[inline]
    pub fn uleb(&mut self) -> Result<u64> {
        let first = self.u8()?;
        if first < 0x80 { Ok(first.into()) } else { Ok(self.long_leb(first)?.0) }
    }

    pub fn sleb(&mut self) -> Result<i64> {
        let first = self.u8()?;
        let (value, bits) = self.long_leb(first)?;
        let unused = 64u32.saturating_sub(bits);
        Ok((value << unused) as i64 >> unused)
    }

    fn long_leb(&mut self, mut byte: u8) -> Result<(u64, u32)> {
        let mut value = 0u64;
        let mut bits = 0u32;
        loop {
            value |= u64::from(byte & 0x7f).checked_shl(bits).unwrap_or(0);
            bits = bits.saturating_add(7);
            if byte < 0x80 {
                return Ok((value, bits));
            }
            byte = self.u8()?;
        }
    }

    pub fn string(&mut self) -> Result<&'a [u8]> {
        let string = string_at(self.data, self.position as u64).ok_or_else(truncated)?;
        self.position += string.len() + 1;
        Ok(string)
    }

    /// A block that starts with its ULEB128 length.
    pub fn block(&mut self) -> Result<&'a [u8]> {
        let length = self.uleb()?;
        self.take(length)
    }

    /// A DWARF initial length, and the size of offsets in the record that it starts.
    pub fn initial_length(&mut self) -> Result<(u64, u8)> {
        match self.unsigned(4)? {
            0xffff_ffff => Ok((self.unsigned(8)?, 8)),
            length => Ok((length, 4)),
        }
    }
}
