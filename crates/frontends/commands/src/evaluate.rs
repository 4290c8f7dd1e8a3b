//! Expressions as commands' arguments.

use crate::{Debugger, Result};

impl Debugger {
    pub fn evaluate_integer(&mut self, text: &str) -> Result<i64> {
        // Counts and ids are nearly always plain digits, which need no symbols.
        match text.trim().parse() {
            Ok(number) if !text.trim().starts_with('0') => Ok(number),
            _ => Ok(self.engine.evaluate_integer(self.scope, text)?),
        }
    }

    pub fn evaluate_address(&mut self, text: &str) -> Result<u64> {
        Ok(self.engine.evaluate_address(self.scope, text)?)
    }

    pub fn evaluate_truth(&mut self, text: &str) -> Result<bool> {
        Ok(self.engine.evaluate_truth(self.scope, text)?)
    }
}
