//! Where a value's bits are, and the DWARF expressions that say so.

mod array_formula;
mod describe;
mod evaluate;
mod number;
pub(crate) mod operation;
mod strided;
mod symbolic;

use std::ops::Range;
use std::sync::Arc;

pub use array_formula::{ArrayFormula, DimensionFormula};
pub(crate) use evaluate::{Evaluator, Object};
use gimli::constants::*;
pub use strided::Step;
pub use symbolic::Formula;
use wb_target::{Address, Machine, RegisterId};

use crate::dwarf::Die;
use crate::{Absence, Error, LoadedModule, Result, Type, Variable};

/// The first bit of a value. How many bits follow is for its type to say.
#[derive(Clone, Debug)]
pub struct Location {
    pub storage: Storage,
    /// Below eight for memory.
    pub bit_offset: u64,
}

#[derive(Clone, Debug)]
pub enum Storage {
    Memory(Address),
    /// One of the thread's registers as they are now. In a vector register the offset picks the
    /// lane.
    Register(RegisterId),
    /// Bits that are stored nowhere.
    Value(Arc<[u8]>),
    Composite(Arc<[Piece]>),
    /// In memory, with gaps. The offset counts as if there were none.
    Strided(Arc<strided::Strided>),
    /// At an offset in the module's block of thread-local storage, which only the engine can find.
    ThreadLocal(LoadedModule, u64),
    ImplicitPointer(ImplicitPointer),
    Absent(Absence),
}

#[derive(Clone, Debug)]
pub struct Piece {
    pub location: Location,
    pub bits: u64,
}

/// A pointer that was optimised away, to a variable that still has a value.
#[derive(Clone, Debug)]
pub struct ImplicitPointer {
    pub target: Variable,
    pub offset: i64,
}

impl From<Storage> for Location {
    fn from(storage: Storage) -> Self {
        Self { storage, bit_offset: 0 }
    }
}

impl Location {
    pub fn memory(address: Address) -> Self {
        Storage::Memory(address).into()
    }

    pub fn register(register: RegisterId) -> Self {
        Storage::Register(register).into()
    }

    pub fn value(bytes: &[u8]) -> Self {
        Storage::Value(bytes.into()).into()
    }

    pub fn absent(why: Absence) -> Self {
        Storage::Absent(why).into()
    }

    pub fn composite(pieces: Vec<Piece>) -> Self {
        Storage::Composite(pieces.into()).into()
    }

    /// The address, if the value starts on a byte in memory.
    pub fn address(&self) -> Option<Address> {
        if let (Storage::Memory(address), 0) = (&self.storage, self.bit_offset) {
            Some(*address)
        } else {
            None
        }
    }

    /// Moves by a number of bytes, which wraps to go backwards.
    #[must_use]
    pub fn plus_bytes(&self, bytes: u64) -> Self {
        match &self.storage {
            Storage::Memory(address) => {
                Self { storage: Storage::Memory(address.plus(bytes)), bit_offset: self.bit_offset }
            }
            _ => self.plus_bits(bytes.wrapping_mul(8)),
        }
    }

    #[must_use]
    pub fn plus_bits(&self, bits: u64) -> Self {
        let bit_offset = self.bit_offset.wrapping_add(bits);
        match &self.storage {
            Storage::Memory(address) => Self {
                storage: Storage::Memory(address.plus(bit_offset / 8)),
                bit_offset: bit_offset % 8,
            },
            storage => Self { storage: storage.clone(), bit_offset },
        }
    }

    /// The first `bits` bits as pieces that are not composite themselves.
    pub fn pieces(&self, bits: u64) -> Vec<Piece> {
        let pieces = match &self.storage {
            Storage::Composite(pieces) => pieces,
            Storage::Strided(array) => return array.pieces(self.bit_offset, bits),
            _ => return vec![Piece { location: self.clone(), bits }],
        };
        let mut flat = Vec::new();
        let mut skip = self.bit_offset;
        let mut left = bits;
        for piece in pieces.iter() {
            let taken = piece.bits.saturating_sub(skip).min(left);
            if taken > 0 {
                flat.extend(piece.location.plus_bits(skip).pieces(taken));
            }
            skip = skip.saturating_sub(piece.bits);
            left -= taken;
        }
        flat.extend(
            (left > 0).then(|| Piece { location: Self::absent(Absence::OptimizedOut), bits: left }),
        );
        flat
    }

    /// Reads `bits` bits into the start of `buffer`, and returns the ranges of bits that do not
    /// exist.
    pub fn read_partly(
        &self,
        machine: &dyn Machine,
        bits: u64,
        buffer: &mut [u8],
    ) -> Result<Vec<(Range<u64>, Absence)>> {
        if let (Some(address), 0) = (self.address(), bits % 8) {
            machine.read_memory(address, &mut buffer[..bits as usize / 8])?;
            return Ok(Vec::new());
        }
        let mut holes = Vec::new();
        let mut done = 0;
        for Piece { location, bits } in self.pieces(bits) {
            let mut present = 0;
            let mut why = Absence::OptimizedOut;
            match location.holding_bytes(machine, bits) {
                Ok(storage) => {
                    present =
                        (storage.len() as u64 * 8).saturating_sub(location.bit_offset).min(bits);
                    copy_bits(&storage, location.bit_offset, buffer, done, present);
                }
                Err(Error::Absent(absence)) => why = absence,
                Err(error) => return Err(error),
            }
            holes.extend((present < bits).then_some((done + present..done + bits, why)));
            done += bits;
        }
        Ok(holes)
    }

    /// The bytes that hold a simple location's bits, from the one that `bit_offset` counts from.
    fn holding_bytes(&self, machine: &dyn Machine, bits: u64) -> Result<Vec<u8>> {
        match &self.storage {
            Storage::Memory(address) => {
                let mut bytes = vec![0; (self.bit_offset + bits).div_ceil(8) as usize];
                machine.read_memory(*address, &mut bytes)?;
                Ok(bytes)
            }
            Storage::Register(register) => Ok(machine.read_register(*register)?),
            Storage::Value(bytes) => Ok(bytes.to_vec()),
            Storage::ImplicitPointer(_) => Err(Error::Absent(Absence::SyntheticPointer)),
            Storage::Absent(why) => Err(Error::Absent(why.clone())),
            Storage::ThreadLocal(..) | Storage::Composite(_) | Storage::Strided(_) => {
                Err(Error::Absent(Absence::because("a part of it is in thread-local storage")))
            }
        }
    }

    /// Fills `buffer`, or fails with [`Error::Absent`] if any of it does not exist.
    pub fn read(&self, machine: &dyn Machine, buffer: &mut [u8]) -> Result<()> {
        match self.read_partly(machine, buffer.len() as u64 * 8, buffer)?.into_iter().next() {
            Some((_, why)) => Err(Error::Absent(why)),
            None => Ok(()),
        }
    }

    /// Reads a number of at most eight bytes.
    pub fn read_number(&self, machine: &dyn Machine, size: usize) -> Result<u64> {
        let mut bytes = [0; 8];
        self.read(machine, &mut bytes[..size.min(8)])?;
        Ok(u64::from_le_bytes(bytes))
    }

    pub fn write(&self, machine: &dyn Machine, bytes: &[u8]) -> Result<()> {
        self.write_bits(machine, bytes.len() as u64 * 8, bytes)
    }

    /// Writes the first `bits` bits of `bytes`, or nothing if some of them have no storage.
    pub fn write_bits(&self, machine: &dyn Machine, bits: u64, bytes: &[u8]) -> Result<()> {
        if let (Some(address), 0) = (self.address(), bits % 8) {
            return Ok(machine.write_memory(address, &bytes[..bits as usize / 8])?);
        }
        let not_writable =
            || Error::Unsupported("Left operand of assignment is not an lvalue.".to_owned());
        let pieces = self.pieces(bits);
        for piece in &pieces {
            match &piece.location.storage {
                Storage::Memory(_) | Storage::Register(_) => {}
                Storage::Absent(why) => return Err(Error::Absent(why.clone())),
                _ => return Err(not_writable()),
            }
        }
        let mut done = 0;
        for Piece { location, bits } in pieces {
            let mut storage = location.holding_bytes(machine, bits)?;
            if location.bit_offset.saturating_add(bits) > storage.len() as u64 * 8 {
                return Err(not_writable());
            }
            copy_bits(bytes, done, &mut storage, location.bit_offset, bits);
            match location.storage {
                Storage::Register(register) => machine.write_register(register, &storage)?,
                Storage::Memory(address) => machine.write_memory(address, &storage)?,
                _ => {}
            }
            done += bits;
        }
        Ok(())
    }
}

/// Copies `count` bits, lowest first.
pub fn copy_bits(source: &[u8], from: u64, target: &mut [u8], to: u64, count: u64) {
    let whole = if from.is_multiple_of(8) && to.is_multiple_of(8) { count as usize / 8 } else { 0 };
    if whole > 0 {
        target[to as usize / 8..][..whole].copy_from_slice(&source[from as usize / 8..][..whole]);
    }
    for bit in whole as u64 * 8..count {
        let from = from + bit;
        let to = to + bit;
        let byte = &mut target[to as usize / 8];
        *byte =
            *byte & !(1 << (to % 8)) | (source[from as usize / 8] >> (from % 8) & 1) << (to % 8);
    }
}

/// The bytes of an entry's `DW_AT_const_value`, as a value of type `ty`.
pub(crate) fn constant_bytes(die: &Die, ty: &Type) -> Option<Vec<u8>> {
    let attribute = die.attribute(DW_AT_const_value)?;
    if let Some(number) = attribute.constant() {
        let wide = if attribute.is_signed() { i128::from(number as i64) } else { number.into() };
        return Some(wide.to_le_bytes()[..ty.size().min(16) as usize].to_vec());
    }
    Some(
        die.unit
            .string(&attribute)
            .map_or_else(|| attribute.bytes.to_vec(), |string| [string, &[0]].concat()),
    )
}
