//! Operations on elements that are packed across several registers: scaled conversions and
//! transposing loads.

use super::control::handlers;
use super::{Context, Cursor, Detail, Exit, Op, OperandWord};
use crate::registers::{Registers, lanes_of};
use crate::semantics::narrow::{Format, scale_factor};

/// Sources 0 and 1 are the first registers of the elements, 2 is the seed and 3 the scale.
pub struct Conversion {
    pub from: Format,
    pub to: Format,
    pub count: usize,
    /// Where the first element lies in its register. The result's other bits are kept.
    pub source_bit: usize,
    pub result_bit: usize,
    /// The elements come from the two sources in turn.
    pub is_interleaved: bool,
    pub is_stochastic: bool,
    pub saturates: bool,
}

/// A constant repeats.
fn field(registers: &Registers, first: OperandWord, lane: usize, bit: usize, width: usize) -> u32 {
    let dword =
        |bit: usize| {
            u64::from(registers.lane(
                if first.as_constant().is_some() { first } else { first.plus(bit / 32) },
                lane,
            ))
        };
    ((dword(bit) | dword(bit + width - 1) << 32) >> (bit % 32)) as u32 & u32::MAX >> (32 - width)
}

fn set_field(
    registers: &mut Registers,
    first: OperandWord,
    lane: usize,
    bit: usize,
    width: usize,
    value: u32,
) {
    let mask = u64::from(u32::MAX >> (32 - width)) << (bit % 32);
    let value = u64::from(value) << (bit % 32);
    for part in 0..(bit % 32 + width).div_ceil(32) {
        let place = first.plus(bit / 32 + part);
        let mask = (mask >> (32 * part)) as u32;
        registers.set_lane(
            place,
            lane,
            registers.lane(place, lane) & !mask | (value >> (32 * part)) as u32 & mask,
        );
    }
}

#[inline(never)]
fn convert_lanes(registers: &mut Registers, op: &Op, conversion: &Conversion) {
    let Conversion { from, to, count, .. } = *conversion;
    for lane in lanes_of(registers.exec()) {
        let mut seed = registers.lane(op.sources[2], lane);
        let scale = registers.lane(op.sources[3], lane);
        let factor = f64::from(scale_factor((scale >> 23) as u8));
        let factor = if to.bits() < from.bits() { 1.0 / factor } else { factor };
        let mut results = [0; 32];
        for (index, result) in results[..count].iter_mut().enumerate() {
            let (source, element) =
                if conversion.is_interleaved { (index % 2, index / 2) } else { (0, index) };
            let bits = field(
                registers,
                op.sources[source],
                lane,
                conversion.source_bit + element * from.bits(),
                from.bits(),
            );
            let value = (f64::from(from.decode(bits)) * factor) as f32;
            *result =
                to.encode(value, conversion.is_stochastic.then_some(seed), conversion.saturates);
            seed = seed << 1 ^ if seed >> 31 != 0 { 197 } else { 0 };
        }
        for (index, &result) in results[..count].iter().enumerate() {
            set_field(
                registers,
                op.results[0],
                lane,
                conversion.result_bit + index * to.bits(),
                to.bits(),
                result,
            );
        }
    }
}

/// In each group of lanes, the elements that were loaded are the rows of a matrix, and each lane
/// gets one column.
#[derive(Clone, Copy)]
pub struct Transposition {
    pub group_lanes: usize,
    pub elements: usize,
    pub element_bits: usize,
    /// Where a row takes several lanes, neighbouring lanes load the same part of this many rows.
    pub rows_together: usize,
}

#[inline(never)]
fn transpose_lanes(registers: &mut Registers, op: &Op, shape: Transposition) {
    let Transposition { group_lanes, elements, element_bits, rows_together } = shape;
    for lane in lanes_of(registers.exec()) {
        let column = lane % group_lanes;
        for row in 0..elements {
            let part = (row / rows_together * group_lanes + column) / elements;
            let from = lane - column + part * rows_together + row % rows_together;
            let value = field(
                registers,
                op.sources[0],
                from,
                column % elements * element_bits,
                element_bits,
            );
            set_field(registers, op.results[0], lane, row * element_bits, element_bits, value);
        }
    }
}

handlers! {
    pub fn repack(registers, op, context) {
        match &op.detail {
            Detail::Conversion(conversion) => convert_lanes(registers, &op, conversion),
            Detail::Transposition(shape) => transpose_lanes(registers, &op, **shape),
            _ => unreachable!("the operation is made with what it does"),
        }
        op.proceed(registers, context)
    }
}
