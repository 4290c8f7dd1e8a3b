//! The standard library's objects that hold their contents in C structures of their own.

use crate::objects::type_field;
use crate::{Contents, Error, Object, Python, Result};

impl Python<'_> {
    fn is_kind_of(&self, object: Object, base: &str) -> Result<bool> {
        const IMMUTABLE: u64 = 1 << 8;
        for ty in self.chain(self.type_of(object)?.0, self.layout.header + type_field::BASE)? {
            let ty = Object(ty);
            if self.field(ty, type_field::FLAGS)? & IMMUTABLE != 0 && self.name_of_type(ty)? == base
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The tuple of an exception's arguments.
    pub(crate) fn exception_arguments(&self, object: Object) -> Result<Option<Object>> {
        if !self.is_kind_of(object, "BaseException")? {
            return Ok(None);
        }
        Ok(Object::at(self.field(object, 8)?))
    }

    /// A bytearray's first bytes, and its length.
    pub(crate) fn bytearray(&self, object: Object, most: u64) -> Result<Option<(Vec<u8>, u64)>> {
        if !self.is_kind_of(object, "bytearray")? {
            return Ok(None);
        }
        let length = self.field(object, 0)?;
        let bytes = match length.min(most) {
            0 => Vec::new(),
            count => self.bytes(self.field(object, 24)?, count)?,
        };
        Ok(Some((bytes, length)))
    }

    /// A deque's first items, and its length. They lie in a list of blocks, each between its links.
    pub(crate) fn deque(&self, object: Object, most: u64) -> Result<Option<(Vec<Object>, u64)>> {
        const BLOCK: u64 = 64;
        if !self.is_kind_of(object, "collections.deque")? {
            return Ok(None);
        }
        let length = self.field(object, 0)?;
        let mut block = self.field(object, 8)?;
        let mut first = self.field(object, 24)?;
        if first >= BLOCK {
            return Err(Error::Damaged(object.0));
        }
        let mut left = length.min(most);
        let mut items = Vec::new();
        while left > 0 {
            let count = left.min(BLOCK - first);
            items.extend(
                self.words(block.wrapping_add(8 + 8 * first), count)?.into_iter().map(Object),
            );
            left -= count;
            first = 0;
            block = self.word(block, 8 + 8 * BLOCK)?;
        }
        Ok(Some((items, length)))
    }

    /// What a named tuple's descriptor of a field gives.
    pub(crate) fn tuple_field(&self, tuple: Object, descriptor: Object) -> Result<Option<Object>> {
        if !self.type_name(descriptor)?.ends_with("collections._tuplegetter") {
            return Ok(None);
        }
        let index = self.field(descriptor, 0)?;
        match self.contents(tuple)? {
            Contents::Tuple(length) if index < length => self.item(tuple, index).map(Some),
            _ => Ok(None),
        }
    }
}
