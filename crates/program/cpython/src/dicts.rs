//! Dictionaries. Those of a class's instances share one table of keys, and keep only values.

use std::collections::HashMap;

use crate::{Contents, Error, Object, Python, Result};

type Pairs = Vec<(Object, Object)>;

impl Python<'_> {
    /// Keys and values, in the order in which the program would meet them.
    pub fn dict_items(&self, dict: Object) -> Result<Pairs> {
        let keys = self.field(dict, 16)?;
        let pairs = match self.field(dict, 24)? {
            0 => {
                let entries = self.entries(keys)?.into_iter();
                entries.filter_map(|(key, value)| Some((Object(key), Object::at(value)?))).collect()
            }
            values => self.shared_items(keys, values)?,
        };
        if !self.base_names(dict)?.iter().any(|name| name == "collections.OrderedDict") {
            return Ok(pairs);
        }
        let values: HashMap<Object, Object> = pairs.into_iter().collect();
        let pair = |node| {
            let key = Object(self.word(node, 0)?);
            Ok((key, *values.get(&key).ok_or(Error::Damaged(dict.0))?))
        };
        self.chain(self.field(dict, 32)?, 16)?.into_iter().map(pair).collect()
    }

    /// Each entry's key and value. A deleted one has no value.
    fn entries(&self, keys: u64) -> Result<Vec<(u64, u64)>> {
        let (count, start, has_hashes) = if self.layout.minor == 10 {
            let size = self.word(keys, 8)?;
            let index_width = match size {
                ..=0xff => 1,
                0x100..=0xffff => 2,
                _ => 4,
            };
            (self.word(keys, 32)?, size.wrapping_mul(index_width).wrapping_add(40), true)
        } else {
            let index_size = 1u64 << (self.number(keys, 9, 1)? & 63);
            (self.word(keys, 24)?, 32 + index_size, self.number(keys, 10, 1)? == 0)
        };
        let width = if has_hashes { 3 } else { 2 };
        let words = self.words(keys.wrapping_add(start), count.saturating_mul(width as u64))?;
        Ok(words.chunks(width).map(|entry| (entry[width - 2], entry[width - 1])).collect())
    }

    pub(crate) fn shared_items(&self, keys: u64, values: u64) -> Result<Pairs> {
        let entries = self.entries(keys)?;
        let (first, order): (u64, Vec<u64>) = match self.layout.minor {
            10 => (0, (0..entries.len() as u64).collect()),
            11 | 12 => {
                let count = self.number(values.wrapping_sub(2), 0, 1)?;
                let order = self.bytes(values.wrapping_sub(2 + count), count)?;
                (0, order.into_iter().rev().map(u64::from).collect())
            }
            _ => {
                let capacity = self.number(values, 0, 1)?;
                let count = self.number(values, 1, 1)?;
                let order = self.bytes(values.wrapping_add(8 + 8 * capacity), count)?;
                (8, order.into_iter().map(u64::from).collect())
            }
        };
        let mut pairs = Vec::new();
        for index in order {
            let &(key, _) = entries.get(index as usize).ok_or(Error::Damaged(values))?;
            let value = Object::at(self.word(values, first + 8 * index)?);
            pairs.extend(value.map(|value| (Object(key), value)));
        }
        Ok(pairs)
    }

    /// The pairs whose keys are strings.
    pub(crate) fn named(&self, pairs: Pairs) -> Result<Vec<(String, Object)>> {
        let mut named = Vec::new();
        let mut text_type = None;
        for (key, value) in pairs {
            let ty = Some(self.type_of(key)?);
            if ty == text_type || matches!(self.contents(key)?, Contents::Text(_)) {
                text_type = ty;
                named.push((self.whole_text(key)?, value));
            }
        }
        Ok(named)
    }

    /// The same of what may be null, or a mapping of another kind.
    pub(crate) fn names_in(&self, address: u64) -> Result<Vec<(String, Object)>> {
        match Object::at(address) {
            Some(dict) if matches!(self.contents(dict)?, Contents::Dict(_)) => {
                self.named(self.dict_items(dict)?)
            }
            _ => Ok(Vec::new()),
        }
    }
}
