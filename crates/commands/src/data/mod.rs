//! Looking at values, types and symbols.

use crate::Debugger;
use crate::table::Table;

#[derive(Default)]
pub struct State {}

pub fn register(_: &mut Table) {}

impl Debugger {
    pub fn show_displays(&mut self) {
        let State {} = self.data;
    }
}
