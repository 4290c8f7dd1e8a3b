//! Translates memory operations. A variable on the stack is one more register. Anything else is a
//! call, unless it can be [`super::direct`].

use super::frame::ARGUMENT_ROWS;
use super::graph::{Place, Primitive, Value, ZERO};
use super::plan::Sequel;
use super::record::{Observation, Seen, address_operands};
use super::translate::{Translator, place_of};
use crate::exec::access::{Kind, Space, access_of};
use crate::exec::{Op, OperandWord};

impl Translator<'_> {
    /// `logging` are the operations around it, if it is recorded.
    pub fn access(&mut self, observation: &Observation, logging: Option<[&Op; 2]>) -> Option<()> {
        let op = &*observation.at.op;
        let access = access_of(op);
        if !access.is_scalar {
            if observation.exec == 0 {
                self.guard_lanes(false);
                return Some(());
            }
            self.assume_exec(observation.exec);
        }
        match observation.seen {
            Seen::Slot { address, operands } => self.private_slot(op, address, operands),
            Seen::Nothing if self.has_usual_data(op) => self
                .direct_access(observation, logging.is_some())
                .or_else(|| self.call_access(observation, logging)),
            _ => None,
        }
    }

    fn has_usual_data(&self, op: &Op) -> bool {
        let access = access_of(op);
        let dwords = usize::from(access.bytes).div_ceil(4);
        let result = op.results[0];
        let has_usual_result = match access.is_scalar {
            true => !access.writes() && (0..dwords).all(|it| self.takes_scalar(result.plus(it))),
            false => dwords <= 4 && (result.is_row() || result == OperandWord::DISCARD),
        };
        // A scalar load that is discarded is not logged.
        has_usual_result
            && (access.writes() || result != OperandWord::DISCARD)
            && op.sources[4..6].iter().all(|it| it.is_row() || it.as_constant().is_some())
    }

    fn private_slot(&mut self, op: &Op, address: u32, seen: [u32; 5]) -> Option<()> {
        let access = access_of(op);
        let bytes = u32::from(access.bytes);
        if matches!(access.kind, Kind::Atomic(_)) || !address.is_multiple_of(bytes.min(4)) {
            return None;
        }
        let operands = address_operands(op).map(|word| self.active(word));
        operands.iter().all(|&value| self.pin(value)).then_some(())?;
        self.guard_lanes(true);
        for (value, seen) in operands.into_iter().zip(seen) {
            if self.graph.get_mut().varies(value) {
                let difference = self.binary(Primitive::Xor, value, Value::Constant(seen));
                let exec = self.exec();
                self.guard_zero_in(difference, exec);
            } else {
                self.guard(value, seen, true);
            }
        }

        let unused = Value::Constant(32 - 8 * bytes.min(4));
        let low = Value::Constant(address % 4 * 8);
        for dword in 0..bytes.div_ceil(4) {
            let slot = Place::Private(address / 4 + dword);
            let whole = self.read(slot);
            let old = self.active_part(whole);
            if let Kind::Load { signed } = access.kind {
                let distance = self.binary(Primitive::Subtract, unused, low);
                let top = self.binary(Primitive::ShiftLeft, old, distance);
                let extend =
                    if signed { Primitive::ShiftRightSigned } else { Primitive::ShiftRight };
                let value = self.binary(extend, top, unused);
                self.write_lanes(place_of(op.results[0].plus(dword as usize)), value);
            } else {
                let mask = (u32::MAX >> (32 - 8 * bytes.min(4))) << (address % 4 * 8);
                let data = self.active(op.sources[4].plus(dword as usize));
                let moved = self.binary(Primitive::ShiftLeft, data, low);
                let new = self.binary(Primitive::And, moved, Value::Constant(mask));
                let kept = self.binary(Primitive::And, old, Value::Constant(!mask));
                let value = self.binary(Primitive::Or, new, kept);
                self.write_lanes(slot, value);
            }
        }
        self.private_rows = self.private_rows.max((address + bytes).div_ceil(4) as usize);
        Some(())
    }

    /// A trace's calls find no private memory, so a lane that goes there after all ends the trace.
    fn call_access(&mut self, observation: &Observation, logging: Option<[&Op; 2]>) -> Option<()> {
        const DESCRIPTOR: usize = 8;
        let op = &*observation.at.op;
        let access = access_of(op);
        let dwords = usize::from(access.bytes).div_ceil(4);
        let result = op.results[0];
        let has_result = result != OperandWord::DISCARD;
        let mut call = self.begin_call();
        let mut renamed = op.detached();
        for index in 0..4 {
            let word = op.sources[index];
            let value =
                if index < 2 && !access.is_scalar { self.active(word) } else { self.scalar(word) };
            renamed.sources[index] = self.pass(&mut call, index, value);
        }
        if let Space::Buffer(_) = access.space {
            renamed.sources[2] = OperandWord::scalar(DESCRIPTOR);
            for word in 0..4 {
                let value = self.scalar(address_operands(op)[2].plus(word));
                call.arguments.push((Place::Scalar((DESCRIPTOR + word) as u32), value));
            }
        }
        for index in (4..6).filter(|&index| access.writes() && op.sources[index].is_row()) {
            // A store has no second operand, whatever its instruction has.
            if index == 5 && access.kind == Kind::Store {
                continue;
            }
            renamed.sources[index] = OperandWord::row(ARGUMENT_ROWS + 4 * (index - 3));
            for dword in 0..dwords {
                let value = self.active(op.sources[index].plus(dword));
                call.arguments.push((place_of(renamed.sources[index].plus(dword)), value));
            }
        }
        let is_partial = self.exec() != self.full_exec();
        let mut loaded = [ZERO; 16];
        for dword in (0..dwords).filter(|_| has_result) {
            let (word, value) =
                if access.is_scalar { self.take_scalar(&mut call) } else { self.take_row() };
            loaded[dword] = value;
            self.note_result(observation, dword, value);
            if dword == 0 {
                renamed.results[0] = word;
            }
            // The log gets the inactive lanes too.
            if logging.is_some() && is_partial && !access.is_scalar {
                call.arguments.push((place_of(word), self.whole(result.plus(dword))));
            }
        }

        let instructions = op.instructions + self.at.finished as u16;
        let Op { sources, results, .. } = renamed;
        let around = |op: &Op| Op { sources, results, instructions, ..op.detached() };
        let ops = match logging {
            Some([before, after]) => vec![around(before), renamed, around(after)],
            None => vec![renamed],
        };
        // A failed store may be logged twice, which undoes it no differently.
        let exit = self.exit(Sequel::Interpreter);
        self.finish_call(call, ops, Some(exit));
        for dword in (0..dwords).filter(|_| has_result) {
            let place = place_of(result.plus(dword));
            if access.is_scalar {
                self.write(place, loaded[dword]);
            } else {
                self.write_lanes(place, loaded[dword]);
            }
        }
        Some(())
    }
}
