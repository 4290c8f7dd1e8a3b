//! The debug information names the registers of PTX. This table says where each of them is in the
//! machine code.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::Result;
use crate::bytes::{Cursor, text};

pub(super) const SECTION: &str = ".nv_debug_info_reg_sass";

/// One 32-bit word of a PTX register, for a stretch of its function.
pub(super) struct Span {
    pub word: u32,
    /// A class in the top byte, and a register or an offset below.
    pub storage: u32,
    /// From the instruction that sets it, or the first of a block, to the last that needs it.
    pub code: RangeInclusive<u64>,
}

impl Span {
    pub fn general_register(&self) -> Option<u32> {
        (self.storage >> 8 == wb_target::nvidia::general(0).0 >> 8).then_some(self.storage & 0xff)
    }
}

/// A function's spans, by PTX name.
#[derive(Default)]
pub(super) struct RegisterMap(HashMap<String, Vec<Span>>);

impl RegisterMap {
    pub fn spans(&self, name: &str) -> &[Span] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn all(&self) -> impl Iterator<Item = &Span> {
        self.0.values().flatten()
    }

    /// The instruction that sets the last of a register's words for the first time.
    pub fn first_use(&self, name: &str) -> Option<u64> {
        let first = |word| {
            self.spans(name).iter().filter(|it| it.word == word).map(|it| *it.code.start()).min()
        };
        first(0).max(first(1))
    }
}

/// By function. A table that is damaged counts up to the damage.
pub(super) fn parse(section: &[u8]) -> HashMap<String, Arc<RegisterMap>> {
    let mut input = Cursor::new(section);
    let mut function = || -> Result<(String, Arc<RegisterMap>)> {
        let name = text(input.string()?);
        let mut map = RegisterMap::default();
        for _ in 0..input.unsigned(4)? {
            let word = input.unsigned(4)? as u32 & 3;
            let register = text(input.string()?);
            let storage = input.unsigned(4)? as u32;
            let code = input.unsigned(4)?..=input.unsigned(4)?;
            map.0.entry(register).or_default().push(Span { word, storage, code });
        }
        Ok((name, Arc::new(map)))
    };
    std::iter::from_fn(|| function().ok()).collect()
}
