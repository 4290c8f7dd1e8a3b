//! Operations in which a lane reads another lane, or a register chosen at run time.

use super::control::handlers;
use super::simd::{Kernel, Simd};
use super::{Context, Cursor, Detail, Exit, OperandWord};
use crate::registers::{EXEC, Registers, lanes_of, row};

/// Bits of a permutation's immediate.
pub const ZERO_WITHOUT_SOURCE: u64 = 1;
pub const FETCH_INACTIVE: u64 = 2;

#[inline(always)]
fn write_lanes(
    simd: impl Simd,
    registers: &mut Registers,
    place: OperandWord,
    mask: u64,
    values: &[u32; 64],
) {
    let halves = registers.rows[place.index()].0.as_chunks_mut::<32>().0;
    for (half, (old, new)) in halves.iter_mut().zip(values.as_chunks::<32>().0).enumerate() {
        simd.update(old, (mask >> (32 * half)) as u32, *new);
    }
}

/// Each active lane reads the first source of the lane that the second source names, in bytes. An
/// inactive lane gives zero, unless the fourth source is set. The third source is added to the
/// address, and the immediate masks the lane's number, whose other bits are the reader's own.
pub struct Pull;

impl Kernel for Pull {
    #[inline(always)]
    fn run<'a>(
        simd: impl Simd,
        registers: &mut Registers,
        op: Cursor<'a>,
        context: &mut Context<'_>,
    ) -> Exit<'a> {
        let exec = registers.exec();
        let readable = if registers.get(op.sources[3]) != 0 { u64::MAX } else { exec };
        let data = registers.all_lanes(op.sources[0]);
        let addresses = registers.all_lanes(op.sources[1]);
        let offset = registers.get(op.sources[2]);
        let reach = op.immediate as u32;
        let mut offered = [0; 64];
        for (half, (offered, data)) in
            offered.as_chunks_mut::<32>().0.iter_mut().zip(data.as_chunks().0).enumerate()
        {
            *offered = simd.select((readable >> (32 * half)) as u32, *data, [0; 32]);
        }
        let mut values = [0; 64];
        for lane in 0..64 {
            let from = addresses[lane].wrapping_add(offset) >> 2 & reach | lane as u32 & !reach;
            values[lane] = offered[from as usize & 63];
        }
        write_lanes(simd, registers, op.results[0], exec, &values);
        op.proceed(registers, context)
    }
}

/// Moves lanes by a fixed table. Lanes that are left with no source are taken out of exec, or read
/// zero.
pub struct Permute;

impl Kernel for Permute {
    #[inline(always)]
    fn run<'a>(
        simd: impl Simd,
        registers: &mut Registers,
        op: Cursor<'a>,
        context: &mut Context<'_>,
    ) -> Exit<'a> {
        let Detail::Permutation(table) = &op.detail else {
            unreachable!("a permutation is made with its table")
        };
        let exec = registers.exec();
        let readable = if op.immediate & FETCH_INACTIVE != 0 { u64::MAX } else { exec };
        let mut served = 0;
        for lane in 0..64 {
            served |= (u64::from(table[lane] < 64) & readable >> (table[lane] & 63)) << lane;
        }
        for dword in 0..2 {
            if op.results[dword].is_row() {
                let data = registers.all_lanes(op.sources[dword]);
                let mut values = [0; 64];
                for lane in 0..64 {
                    values[lane] = data[usize::from(table[lane] & 63)];
                }
                write_lanes(simd, registers, op.results[dword], exec, &[0; 64]);
                write_lanes(simd, registers, op.results[dword], exec & served, &values);
            }
        }
        let enabled = registers.get_pair(op.sources[2], op.sources[3]);
        let served = if op.immediate & ZERO_WITHOUT_SOURCE != 0 { u64::MAX } else { served };
        registers.set_pair(EXEC, exec & enabled & served);
        op.proceed(registers, context)
    }
}

/// The row that is `distance` beyond a vector register, if that is still one.
fn relative_row(place: OperandWord, distance: u32) -> Option<OperandWord> {
    let index = place.index() + distance as usize;
    (place.is_row() && index < row::ACCUMULATION).then(|| OperandWord::row(index))
}

fn copy_active_lanes(registers: &mut Registers, from: OperandWord, to: OperandWord) {
    for lane in lanes_of(registers.exec()) {
        registers.set_lane(to, lane, registers.lane(from, lane));
    }
}

handlers! {
    pub fn read_lane(registers, op, context) {
        let lane = registers.get(op.sources[1]) as usize & (context.lanes - 1);
        registers.set(op.results[0], registers.lane(op.sources[0], lane));
        op.proceed(registers, context)
    }

    pub fn read_first_lane(registers, op, context) {
        let lane = registers.exec().trailing_zeros() as usize % 64;
        registers.set(op.results[0], registers.lane(op.sources[0], lane));
        op.proceed(registers, context)
    }

    pub fn write_lane(registers, op, context) {
        let lane = registers.get(op.sources[1]) as usize & (context.lanes - 1);
        registers.set_lane(op.results[0], lane, registers.get(op.sources[0]));
        op.proceed(registers, context)
    }

    /// The reverse of [`Pull`]: each active lane sends to the lane that it names, and the highest
    /// sender wins.
    pub fn push(registers, op, context) {
let offset = registers.get(op.sources[2]);
let reach = op.immediate as usize;
        let mut received = [0; 64];
        for lane in lanes_of(registers.exec()) {
            let named = registers.lane(op.sources[1], lane).wrapping_add(offset) as usize >> 2;
            received[(named & reach | lane & !reach) & 63] = registers.lane(op.sources[0], lane);
        }
        for lane in lanes_of(registers.exec()) {
            registers.set_lane(op.results[0], lane, received[lane]);
        }
        op.proceed(registers, context)
    }

    /// `v_permlane16` and its kin. The second source holds each lane's choice within a row of 16,
    /// and the third is 16 to read the neighbouring row.
    pub fn permute_rows(registers, op, context) {
let exec = registers.exec();
let data = registers.all_lanes(op.sources[0]);
        let row_change = registers.get(op.sources[2]) as usize;
        for lane in lanes_of(exec) {
            let from = (lane & 48 ^ row_change | registers.lane(op.sources[1], lane) as usize & 15) & 63;
            if op.immediate & FETCH_INACTIVE != 0 || exec >> from & 1 != 0 {
                registers.set_lane(op.results[0], lane, data[from]);
            } else if op.immediate & ZERO_WITHOUT_SOURCE != 0 {
                registers.set_lane(op.results[0], lane, 0);
            }
        }
        op.proceed(registers, context)
    }

    /// Exchanges the odd rows of the first result with the even rows of the second; the immediate
    /// is a row's length.
    pub fn swap_rows(registers, op, context) {
let exec = registers.exec();
let length = op.immediate as usize;
let first = registers.all_lanes(op.results[0]);
let second = registers.all_lanes(op.results[1]);
        for lane in lanes_of(exec) {
            if lane & length != 0 {
                registers.set_lane(op.results[0], lane, second[lane - length]);
            } else {
                registers.set_lane(op.results[1], lane, first[lane + length]);
            }
        }
        op.proceed(registers, context)
    }

    /// Copies from the register that is the second source beyond the first. Out of range, it reads
    /// v0.
    pub fn read_relative(registers, op, context) {
        let from = relative_row(op.sources[0], registers.get(op.sources[1])).unwrap_or(OperandWord::row(row::VECTOR));
        copy_active_lanes(registers, from, op.results[0]);
        op.proceed(registers, context)
    }

    /// Copies to the register that is the second source beyond the result. Out of range, nothing is
    /// written.
    pub fn write_relative(registers, op, context) {
        if let Some(to) = relative_row(op.results[0], registers.get(op.sources[1])) {
            copy_active_lanes(registers, op.sources[0], to);
        }
        op.proceed(registers, context)
    }
}
