//! Taking a program's symbols from another file than its code.

use crate::{Engine, InferiorId, Result};
use wb_symbols::Module;

impl Engine {
    /// Keeps the inferior's program, and describes it by `source`, or by nothing.
    pub fn use_symbols(&mut self, id: InferiorId, source: Option<&Module>) -> Result {
        let inferior = self.inferior_mut(id)?;
        let Some(main) = &inferior.main else { return Ok(()) };
        inferior.main = Some(main.with_symbols_of(source)?);
        match self.keys_of(id).first() {
            Some(&thread) => self.map_program(thread),
            None => self.reset_program(id),
        }
        Ok(())
    }
}
