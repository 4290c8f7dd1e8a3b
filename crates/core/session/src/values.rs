//! Expressions and memory.

use crate::{Result, Session};
use wb_engine::{Evaluation, Selection};
use wb_target::{Address, Machine, TargetError};

impl Session {
    pub fn evaluation(&mut self, selection: Selection) -> Evaluation<'_> {
        self.engine.evaluation(selection)
    }

    pub fn evaluate_integer(&mut self, text: &str) -> Result<i64> {
        // Counts and ids are nearly always plain digits, which need no symbols.
        match text.trim().parse() {
            Ok(number) if !text.trim().starts_with('0') => Ok(number),
            _ => self.engine.evaluate_integer(self.selection, text),
        }
    }

    pub fn evaluate_address(&mut self, text: &str) -> Result<u64> {
        self.engine.evaluate_address(self.selection, text)
    }

    pub fn evaluate_truth(&mut self, text: &str) -> Result<bool> {
        self.engine.evaluate_truth(self.selection, text)
    }

    /// Sets a convenience variable, named without its `$`, or with `None` makes it void.
    pub fn set_integer(&mut self, name: &str, value: Option<i64>) {
        self.engine.set_integer(name, value);
    }

    /// As much as can be read from the start. It fails if that is nothing.
    pub fn read_memory(&self, start: Address, count: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; count];
        match self.engine.view(self.selection)?.read_memory(start, &mut bytes) {
            Ok(()) => Ok(bytes),
            Err(TargetError::Memory(end))
                if (1..count as u64).contains(&end.offset.wrapping_sub(start.offset)) =>
            {
                self.read_memory(start, (end.offset - start.offset) as usize)
            }
            Err(error) => Err(error.into()),
        }
    }

    pub fn write_memory(&mut self, address: Address, bytes: &[u8]) -> Result {
        self.engine.write_memory(self.selection, address, bytes)
    }
}
