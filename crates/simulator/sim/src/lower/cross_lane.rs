//! Instructions that move data between lanes, or between registers chosen at run time.

use wb_amdgpu_isa::{Dpp, DppControl, Generation, Half, Instruction, Operand, Role};

use super::builder::{Builder, LANE, Pair, constant};
use crate::exec::cross_lane::{self, FETCH_INACTIVE, Permute, Pull, ZERO_WITHOUT_SOURCE};
use crate::exec::lanewise::{Type, plain};
use crate::exec::{self, Detail, Handler, Op, OperandWord};

/// The lane that `lane` reads under a DPP control, if any.
fn dpp_source(control: DppControl, lane: u8) -> Option<u8> {
    let row = lane & 48;
    let column = lane & 15;
    Some(match control {
        DppControl::QuadPermute(choices) => lane & 60 | choices >> (lane % 4 * 2) & 3,
        DppControl::Permute8(choices) => lane & 56 | (choices >> (lane % 8 * 3) & 7) as u8,
        DppControl::RowShiftLeft(by) => row + Some(column + by).filter(|&column| column < 16)?,
        DppControl::RowShiftRight(by) => row + column.checked_sub(by)?,
        DppControl::RowRotateRight(by) => row + (column + 16 - by) % 16,
        DppControl::WaveShiftLeft => Some(lane + 1).filter(|&lane| lane < 64)?,
        DppControl::WaveRotateLeft => (lane + 1) % 64,
        DppControl::WaveShiftRight => lane.checked_sub(1)?,
        DppControl::WaveRotateRight => (lane + 63) % 64,
        DppControl::RowMirror => lane ^ 15,
        DppControl::RowHalfMirror => lane ^ 7,
        DppControl::RowBroadcast15 => row.checked_sub(1)?,
        DppControl::RowBroadcast31 => (lane >= 32).then_some(31)?,
        DppControl::RowShare(column) => row + column,
        DppControl::RowXor(mask) => lane ^ mask,
    })
}

/// The lane that `lane` reads under a `ds_swizzle_b32` pattern.
fn swizzle_source(pattern: u32, lane: u32) -> u32 {
    let mask = pattern & 31;
    let within = lane & 31;
    let source = match pattern {
        0xe000.. => (within.reverse_bits() >> 27 >> mask.count_ones()) | within & mask,
        0xc000.. => {
            let distance = pattern >> 5 & 31;
            let rotated = if pattern & 0x400 != 0 {
                within.wrapping_sub(distance)
            } else {
                within + distance
            };
            within & mask | rotated & !mask
        }
        0x8000.. => within & 28 | pattern >> (lane % 4 * 2) & 3,
        _ => (within & mask | pattern >> 5) ^ pattern >> 10,
    };
    lane & 32 | source & 31
}

impl Builder {
    fn permute(&mut self, table: [u8; 64], from: Pair, to: Pair, enabled: u64, options: u64) {
        let op = Op::new(self.level.handler::<Permute>())
            .reading([from, constant(enabled)].as_flattened())
            .writing(&to);
        self.push(op.with_immediate(options).with_detail(Detail::Permutation(Box::new(table))));
    }

    /// Fetches a DPP source. Lanes that are not to be written leave exec, which the caller
    /// restores.
    pub fn move_lanes(&mut self, operand: &Operand, dpp: Dpp) -> Option<Pair> {
        let table = std::array::from_fn(|lane| dpp_source(dpp.control, lane as u8).unwrap_or(64));
        let is_enabled =
            |lane: &u32| dpp.row_mask >> (lane / 16) & dpp.bank_mask >> (lane / 4 % 4) & 1 != 0;
        let enabled = (0..64).filter(is_enabled).map(|lane| 1 << lane).sum();
        let options = (u64::from(dpp.bound_control) * ZERO_WITHOUT_SOURCE)
            | (u64::from(dpp.fetch_inactive) * FETCH_INACTIVE);
        let from = self.source(operand, Type::U64)?;
        let to = self.temporary_rows(operand.dwords.into());
        self.permute(table, from, to, enabled, options);
        Some(to)
    }

    /// The permutations that are encoded as LDS instructions, though they touch no memory.
    pub fn permute_through_local(&mut self, instruction: &Instruction) -> Option<()> {
        let target = self.target(instruction.destination()?)?;
        let address = self.source(instruction.operand(Role::Address)?, Type::U32)?;
        let offset = instruction.modifiers.offset as u32;
        if instruction.name == "ds_swizzle_b32" {
            let table = std::array::from_fn(|lane| swizzle_source(offset, lane as u32) as u8);
            self.permute(table, address, target, u64::MAX, ZERO_WITHOUT_SOURCE);
            return Some(());
        }
        let data = self.source(instruction.operand(Role::Data(0))?, Type::U32)?[0];
        // On gfx10 and gfx11 the two halves of a wave64 are permuted apart.
        let whole_wave =
            !self.is_wave32() && matches!(self.generation(), Generation::Gfx9 | Generation::Gfx12);
        let sources = [
            data,
            address[0],
            OperandWord::constant(offset),
            OperandWord::constant(instruction.name.contains("_fi_").into()),
        ];
        let reach = if whole_wave { 63 } else { 31 };
        let op = |handler: Handler| {
            Op::new(handler).reading(&sources).writing(&target).with_immediate(reach)
        };
        if instruction.name == "ds_permute_b32" {
            self.push(op(cross_lane::push));
        } else {
            self.push_shuffle(op(self.level.handler::<Pull>()));
        }
        Some(())
    }

    pub fn cross_lane(&mut self, instruction: &Instruction, name: &str) -> Option<()> {
        let target = self.target(instruction.destination()?)?;
        let sources = (0..instruction.source_count())
            .map(|index| Some(self.source(instruction.source(index)?, Type::U32)?[0]));
        let sources: Vec<OperandWord> = sources.collect::<Option<_>>()?;
        let simple = |handler: Handler| Op::new(handler).reading(&sources).writing(&target);
        match name {
            "readlane_b32" => {
                self.push(simple(cross_lane::read_lane).with_role(exec::Role::ReadLane))
            }
            "readfirstlane_b32" => {
                self.push(simple(cross_lane::read_first_lane).with_role(exec::Role::ReadFirstLane))
            }
            "writelane_b32" => {
                self.push(simple(cross_lane::write_lane).with_role(exec::Role::WriteLane))
            }
            "permlane64_b32" if self.is_wave32() => {}
            "permlane64_b32" => {
                let table = std::array::from_fn(|lane| lane as u8 ^ 32);
                self.permute(table, [sources[0]; 2], target, u64::MAX, FETCH_INACTIVE);
            }
            _ if name.starts_with("movrel") => {
                let (from, to) = self.relative_distances(name);
                let mut value = sources[0];
                if from != OperandWord::ZERO {
                    value = self.temporary_row();
                    self.push(
                        Op::new(cross_lane::read_relative)
                            .reading(&[sources[0], from])
                            .writing(&[value]),
                    );
                }
                self.push(
                    Op::new(cross_lane::write_relative).reading(&[value, to]).writing(&target),
                );
            }
            _ if !sources[0].is_row() => return None,
            "permlane16_swap_b32" | "permlane32_swap_b32" => {
                let length = if name.contains("16") { 16 } else { 32 };
                self.push(
                    Op::new(cross_lane::swap_rows)
                        .writing(&[target[0], sources[0]])
                        .with_immediate(length),
                );
            }
            "swap_b32" | "swaprel_b32" => {
                let (from, to) = if name == "swap_b32" {
                    (OperandWord::ZERO, OperandWord::ZERO)
                } else {
                    self.relative_distances(name)
                };
                let ends = [
                    (sources[0], from, self.temporary_row()),
                    (target[0], to, self.temporary_row()),
                ];
                for (register, distance, saved) in ends {
                    self.push(
                        Op::new(cross_lane::read_relative)
                            .reading(&[register, distance])
                            .writing(&[saved]),
                    );
                }
                for ((register, distance, _), (.., other)) in
                    [(ends[0], ends[1]), (ends[1], ends[0])]
                {
                    self.push(
                        Op::new(cross_lane::write_relative)
                            .reading(&[other, distance])
                            .writing(&[register]),
                    );
                }
            }
            "swap_b16" => {
                let low = |operand: &Operand| if operand.half == Some(Half::High) { 16 } else { 0 };
                let ends = [
                    (sources[0], low(instruction.source(0)?)),
                    (target[0], low(instruction.destination()?)),
                ];
                let values = ends.map(|(place, low)| {
                    self.compute(plain(u32::wrapping_shr), &[place, OperandWord::constant(low)])
                });
                self.insert(ends[0].0, values[1], ends[0].1, 16);
                self.insert(ends[1].0, values[0], ends[1].1, 16);
            }
            _ => {
                let choose = plain(|low: u32, high: u32, lane: u32| {
                    (if lane & 8 == 0 { low } else { high }) >> (lane % 8 * 4)
                });
                let choices = if name.contains("var") {
                    *sources.get(1)?
                } else {
                    self.compute(choose, &[*sources.get(1)?, *sources.get(2)?, LANE])
                };
                let row_change =
                    OperandWord::constant(if name.starts_with("permlanex") { 16 } else { 0 });
                let op_sel = u64::from(instruction.modifiers.op_sel);
                let options =
                    ((op_sel & 1) * FETCH_INACTIVE) | ((op_sel >> 1 & 1) * ZERO_WITHOUT_SOURCE);
                self.push(
                    simple(cross_lane::permute_rows)
                        .reading(&[sources[0], choices, row_change])
                        .with_immediate(options),
                );
            }
        }
        Some(())
    }
}
