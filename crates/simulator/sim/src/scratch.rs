//! A wave's private memory, which takes space only as far as it has been touched.

use crate::registers::Row;

/// The base address in the scratch descriptor that we hand to kernels. No process can map it.
pub const SCRATCH_BASE: u64 = 0xc000_0000_0000;

/// Row `n` holds dword `n` of every lane, as on the hardware, so that a spill is one copy.
#[derive(Clone, Default)]
pub struct Scratch {
    rows: Vec<Row>,
    /// Bytes for each lane; a multiple of four.
    limit: u32,
}

impl Scratch {
    pub fn reset(&mut self, limit: u32) {
        self.rows.clear();
        self.limit = limit;
    }

    pub fn set_limit(&mut self, limit: u32) {
        self.limit = limit;
    }

    pub fn touched_rows(&self) -> usize {
        self.rows.len()
    }

    /// Forgets rows that were made ready but never touched.
    pub fn truncate(&mut self, rows: usize) {
        self.rows.truncate(rows);
    }

    pub fn limit(&self) -> u32 {
        self.limit
    }

    pub fn holds(&self, address: u64, length: usize) -> bool {
        address.saturating_add(length as u64) <= self.limit.into()
    }

    /// The rows that hold the first `bytes` of each lane, unless that is beyond the limit.
    #[inline(always)]
    pub fn rows_up_to(&mut self, bytes: u64) -> Option<&mut [Row]> {
        if bytes > self.rows.len() as u64 * 4 {
            self.grow(bytes)?;
        }
        Some(&mut self.rows)
    }

    /// The row at an aligned address, if it has been touched.
    pub fn row_at(&self, address: u64) -> Option<&Row> {
        if address.is_multiple_of(4) { self.rows.get(address as usize / 4) } else { None }
    }

    #[cold]
    fn grow(&mut self, bytes: u64) -> Option<()> {
        self.holds(bytes, 0)
            .then(|| self.rows.resize_with(bytes.div_ceil(4) as usize, || Row([0; 64])))
    }

    pub fn read(&self, lane: usize, address: u64, buffer: &mut [u8]) -> Option<()> {
        self.holds(address, buffer.len()).then(|| {
            for (at, byte) in (address as usize..).zip(buffer) {
                *byte = self.rows.get(at / 4).map_or(0, |row| row.0[lane].to_le_bytes()[at % 4]);
            }
        })
    }

    pub fn write(&mut self, lane: usize, address: u64, bytes: &[u8]) -> Option<()> {
        let rows = self.rows_up_to(address.saturating_add(bytes.len() as u64))?;
        for (at, &byte) in (address as usize..).zip(bytes) {
            let mut dword = rows[at / 4].0[lane].to_le_bytes();
            dword[at % 4] = byte;
            rows[at / 4].0[lane] = u32::from_le_bytes(dword);
        }
        Some(())
    }
}

/// The lane and the lane's own address for a byte of the wave's interleaved scratch.
pub fn unswizzle(wave_address: u64, lanes: usize) -> (usize, u64) {
    let dword = wave_address / 4;
    ((dword % lanes as u64) as usize, dword / lanes as u64 * 4 + wave_address % 4)
}
