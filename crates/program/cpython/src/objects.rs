//! What the built-in kinds of object hold. Offsets count from the end of an object's header.

use crate::{Array, Error, Python, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Object(pub u64);

impl Object {
    pub(crate) fn at(address: u64) -> Option<Self> {
        (address != 0).then_some(Self(address))
    }
}

/// An object, as far as it can be read at once. A subclass counts as its base.
pub enum Contents {
    None,
    Bool(bool),
    /// In decimal.
    Int(String),
    Float(f64),
    Complex(f64, f64),
    /// With their lengths.
    Text(u64),
    Bytes(u64),
    Tuple(u64),
    List(u64),
    Dict(u64),
    Set(u64),
    Range([Object; 3]),
    Cell(Option<Object>),
    Function,
    Module,
    Type,
    Array(Array),
    Other,
}

pub(crate) mod type_field {
    pub const NAME: u64 = 8;
    pub const BASIC_SIZE: u64 = 16;
    pub const FLAGS: u64 = 152;
    pub const BASE: u64 = 240;
    pub const DICT: u64 = 248;
    pub const DICT_OFFSET: u64 = 272;
    pub const MRO: u64 = 328;
}

impl Python<'_> {
    pub fn type_of(&self, object: Object) -> Result<Object> {
        Ok(Object(self.word(object.0, self.layout.header - 8)?))
    }

    pub fn type_name(&self, object: Object) -> Result<String> {
        self.name_of_type(self.type_of(object)?)
    }

    pub(crate) fn name_of_type(&self, ty: Object) -> Result<String> {
        const PIECE: u64 = 32;
        let mut address = self.field(ty, type_field::NAME)?;
        let mut name = Vec::new();
        while !name.contains(&0) && name.len() < 512 {
            // No piece crosses into a page that may not be there.
            let length = PIECE - address % PIECE;
            name.extend(self.bytes(address, length)?);
            address += length;
        }
        let name = name.split(|&byte| byte == 0).next().unwrap_or_default();
        Ok(String::from_utf8_lossy(name).escape_debug().to_string())
    }

    /// The names of an object's type, and of those whose layout that extends.
    pub(crate) fn base_names(&self, object: Object) -> Result<Vec<String>> {
        let bases = self.chain(self.type_of(object)?.0, self.layout.header + type_field::BASE)?;
        bases.into_iter().map(|base| self.name_of_type(Object(base))).collect()
    }

    /// A class that the program has given a built-in's name is not that built-in.
    fn built_in_base(&self, object: Object) -> Result<String> {
        const IMMUTABLE: u64 = 1 << 8;
        for base in self.chain(self.type_of(object)?.0, self.layout.header + type_field::BASE)? {
            let name = self.name_of_type(Object(base))?;
            let is_built_in = self.field(Object(base), type_field::FLAGS)? & IMMUTABLE != 0;
            if is_built_in && !name.contains('.') {
                return Ok(name);
            }
        }
        Err(Error::Damaged(object.0))
    }

    pub fn contents(&self, object: Object) -> Result<Contents> {
        let field = |offset| self.field(object, offset);
        let float = |offset| field(offset).map(f64::from_bits);
        Ok(match self.built_in_base(object)?.as_str() {
            "NoneType" => Contents::None,
            "bool" => Contents::Bool(self.decimal(object)? != "0"),
            "int" => Contents::Int(self.decimal(object)?),
            "float" => Contents::Float(float(0)?),
            "complex" => Contents::Complex(float(0)?, float(8)?),
            "str" => Contents::Text(field(0)?),
            "bytes" => Contents::Bytes(field(0)?),
            "tuple" => Contents::Tuple(field(0)?),
            "list" => Contents::List(field(0)?),
            "dict" => Contents::Dict(field(0)?),
            "set" | "frozenset" => Contents::Set(field(8)?),
            "range" => Contents::Range([Object(field(0)?), Object(field(8)?), Object(field(16)?)]),
            "cell" => Contents::Cell(Object::at(field(0)?)),
            "function" => Contents::Function,
            "module" => Contents::Module,
            "type" => Contents::Type,
            _ => self.library_contents(object)?,
        })
    }

    fn decimal(&self, object: Object) -> Result<String> {
        const MOST_DIGITS: u64 = 1000;
        const BILLION: u64 = 1_000_000_000;
        let tag = self.field(object, 0)?;
        let (count, is_negative) = match self.layout.minor {
            ..=11 => ((tag as i64).unsigned_abs(), (tag as i64) < 0),
            _ => (tag >> 3, tag & 3 == 2),
        };
        if count > MOST_DIGITS {
            return Ok(format!("<an int of about {} digits>", count.saturating_mul(9)));
        }
        // From base 2^30 to base 10^9, each with its lowest digit first.
        let mut converted = vec![0];
        for digit in self.bytes(self.field_address(object, 8), 4 * count)?.chunks(4).rev() {
            let mut carry = wb_target::little_endian(digit);
            for own in &mut converted {
                carry += *own << 30;
                *own = carry % BILLION;
                carry /= BILLION;
            }
            while carry != 0 {
                converted.push(carry % BILLION);
                carry /= BILLION;
            }
        }
        let highest = converted.pop().unwrap_or(0);
        let rest: String = converted.iter().rev().map(|digit| format!("{digit:09}")).collect();
        Ok(format!("{}{highest}{rest}", if is_negative { "-" } else { "" }))
    }

    /// The first code points of a string. They may be lone surrogates.
    pub fn code_points(&self, text: Object, most: u64) -> Result<Vec<u32>> {
        let layout = &self.layout;
        let first_bit = if layout.is_free_threaded && layout.minor >= 14 { 8 } else { 2 };
        let state = self.field(text, 16)? >> first_bit;
        let width = state & 7;
        let is_compact = state & 8 != 0;
        let is_ascii = state & 16 != 0;
        let (after_ascii, after_compact) = if layout.minor <= 11 { (32, 56) } else { (24, 40) };
        let start = match (is_compact, is_ascii) {
            (true, true) => self.field_address(text, after_ascii),
            (true, false) => self.field_address(text, after_compact),
            (false, _) => self.field(text, after_compact)?,
        };
        if !matches!(width, 1 | 2 | 4) {
            return Err(Error::Damaged(text.0));
        }
        let bytes = self.bytes(start, self.field(text, 0)?.min(most).saturating_mul(width))?;
        Ok(bytes.chunks(width as usize).map(|it| wb_target::little_endian(it) as u32).collect())
    }

    pub fn whole_text(&self, text: Object) -> Result<String> {
        let points = self.code_points(text, u64::MAX)?.into_iter();
        Ok(points.map(|it| char::from_u32(it).unwrap_or(char::REPLACEMENT_CHARACTER)).collect())
    }

    pub(crate) fn first_bytes(&self, bytes: Object, most: u64) -> Result<Vec<u8>> {
        self.bytes(self.field_address(bytes, 16), self.field(bytes, 0)?.min(most))
    }

    pub(crate) fn bytes_of(&self, bytes: Object) -> Result<Vec<u8>> {
        self.first_bytes(bytes, u64::MAX)
    }

    fn tuple_start(&self, tuple: Object) -> u64 {
        self.field_address(tuple, if self.layout.minor >= 14 { 16 } else { 8 })
    }

    pub(crate) fn tuple_items(&self, tuple: Object, most: u64) -> Result<Vec<Object>> {
        let count = self.field(tuple, 0)?.min(most);
        Ok(self.words(self.tuple_start(tuple), count)?.into_iter().map(Object).collect())
    }

    /// Of a list or a tuple, which is known to be long enough.
    pub fn item(&self, sequence: Object, index: u64) -> Result<Object> {
        let start = match self.contents(sequence)? {
            Contents::List(_) => self.field(sequence, 8)?,
            _ => self.tuple_start(sequence),
        };
        Ok(Object(self.word(start, index.wrapping_mul(8))?))
    }

    pub(crate) fn list_items(&self, list: Object, most: u64) -> Result<Vec<Object>> {
        let count = self.field(list, 0)?.min(most);
        Ok(self.words(self.field(list, 8)?, count)?.into_iter().map(Object).collect())
    }

    pub(crate) fn set_items(&self, set: Object, most: u64) -> Result<Vec<Object>> {
        const DELETED_HASH: u64 = u64::MAX;
        let size = self.field(set, 16)?.saturating_add(1);
        let table = self.words(self.field(set, 24)?, size.saturating_mul(2))?;
        let used = table.chunks(2).filter(|entry| entry[1] != DELETED_HASH);
        Ok(used.filter_map(|entry| Object::at(entry[0])).take(most as usize).collect())
    }
}
