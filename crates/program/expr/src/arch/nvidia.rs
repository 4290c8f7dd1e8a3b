use wb_symbols::{Location, Piece, Type};
use wb_target::nvidia::general;

use super::Processor;
use crate::Context;
use crate::builtin::Classify;

pub(super) struct Nvidia;

impl Processor for Nvidia {
    fn standard_register(&self, name: &str) -> Option<&'static str> {
        (name == "sp").then_some("R1")
    }

    /// The value's bytes, as they would lie in memory, are in the registers from `R4` on.
    fn result_location(&self, ty: &Type, _: &dyn Context) -> Option<Location> {
        const LARGEST_IN_REGISTERS: u64 = 48;
        if ty.size() > LARGEST_IN_REGISTERS || ty.is_record() && ty.is_passed_by_reference() {
            return None;
        }
        let word = |n| Piece { location: Location::register(general(4 + n)), bits: 32 };
        Some(Location::composite((0..ty.size().div_ceil(4) as u32).map(word).collect()))
    }
}
