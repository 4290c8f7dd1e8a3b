//! Arrays whose elements lie apart in memory, such as a row of a Fortran matrix.
//!
//! Such a value's type is that of a packed array. Only its location knows of the gaps, so reading,
//! writing and taking parts of it work as for any other.

use std::sync::Arc;

use wb_target::Address;

use super::{Location, Piece, Storage};

/// One dimension of an array in memory.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub count: u64,
    /// In bytes, from one element to the next.
    pub stride: i64,
}

#[derive(Debug)]
pub struct Strided {
    start: Address,
    /// How many bytes lie side by side. Never zero.
    run: u64,
    /// From run to run, the fastest first. Each counts at least two.
    steps: Vec<Step>,
}

impl Strided {
    /// Where the byte at `offset` of the packed array is.
    fn address_of(&self, offset: u64) -> Address {
        let mut address = self.start.plus(offset % self.run);
        let mut index = offset / self.run;
        for step in &self.steps {
            address = address.plus((index % step.count).wrapping_mul(step.stride as u64));
            index /= step.count;
        }
        address
    }

    pub(super) fn pieces(&self, mut bit_offset: u64, mut bits: u64) -> Vec<Piece> {
        let run_bits = self.run.saturating_mul(8);
        let mut pieces = Vec::new();
        while bits > 0 {
            let taken = bits.min(run_bits - bit_offset % run_bits);
            let byte = Location::memory(self.address_of(bit_offset / 8));
            pieces.push(Piece { location: byte.plus_bits(bit_offset % 8), bits: taken });
            bit_offset = bit_offset.wrapping_add(taken);
            bits -= taken;
        }
        pieces
    }
}

impl Location {
    /// An array whose first element is at `start`. `steps` has the fastest dimension first.
    pub fn strided(start: Address, element_size: u64, steps: &[Step]) -> Self {
        let mut run = element_size;
        let mut apart = Vec::new();
        for step in steps.iter().filter(|step| step.count != 1) {
            if step.count == 0 || apart.is_empty() && step.stride as u64 == run {
                run = run.saturating_mul(step.count);
            } else {
                apart.push(*step);
            }
        }
        if apart.is_empty() || run == 0 {
            return Self::memory(start);
        }
        Storage::Strided(Arc::new(Strided { start, run, steps: apart })).into()
    }

    /// Where the byte at `offset` of the value is, if that is in memory.
    pub fn address_of_byte(&self, offset: u64) -> Option<Address> {
        match &self.storage {
            Storage::Strided(array) => {
                Some(array.address_of(offset.wrapping_add(self.bit_offset / 8)))
            }
            _ => Some(self.address()?.plus(offset)),
        }
    }

    /// The same location, as plain memory if its first `bits` bits have no gap.
    #[must_use]
    pub fn narrowed_to(self, bits: u64) -> Self {
        let Storage::Strided(array) = &self.storage else { return self };
        let run_bits = array.run.saturating_mul(8);
        if bits > run_bits - self.bit_offset % run_bits {
            return self;
        }
        Self::memory(array.address_of(self.bit_offset / 8)).plus_bits(self.bit_offset % 8)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn runs(steps: &[(u64, i64)]) -> Vec<(u64, u64)> {
        let steps: Vec<Step> =
            steps.iter().map(|&(count, stride)| Step { count, stride }).collect();
        let bits = steps.iter().map(|step| step.count).product::<u64>() * 32;
        let pieces = Location::strided(Address::global(100), 4, &steps).pieces(bits);
        pieces.iter().map(|it| (it.location.address().unwrap().offset, it.bits / 8)).collect()
    }

    #[test]
    fn elements_that_touch_are_one_piece() {
        assert_eq!(runs(&[(2, 4), (1, 999), (3, 8)]), [(100, 24)]);
        assert_eq!(runs(&[(2, 4), (2, 40)]), [(100, 8), (140, 8)]);
        assert_eq!(runs(&[(2, -4), (2, 8)]), [(100, 4), (96, 4), (108, 4), (104, 4)]);
    }
}
