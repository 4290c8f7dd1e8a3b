//! The copy of a lane. Registers and memory are fetched when first read, and what is written stays
//! here.

use std::collections::{BTreeMap, BTreeSet};

use wb_target::nvidia::{Register, STOP_PC, classify, constant_bank};
use wb_target::{Address, AddressSpace, Machine, RegisterId, little_endian};

use super::syntax::{Operand, Term};

/// A loop that touches more bytes than this is at work, and each fetch costs a round trip to the
/// card.
const MOST_BYTES: usize = 2048;

/// What no other lane can see.
#[derive(Clone, PartialEq)]
pub struct Own {
    pub pc: u64,
    registers: BTreeMap<u32, u32>,
    stack: BTreeMap<u64, u8>,
}

#[derive(Default)]
pub struct Traffic {
    pub reads: Vec<(Address, usize)>,
    pub changed: bool,
}

pub struct Lane<'a> {
    machine: &'a dyn Machine,
    pub own: Own,
    shared: BTreeMap<u64, u8>,
    global: BTreeMap<u64, u8>,
    constants: BTreeMap<(u32, u64), u32>,
    pub traffic: Traffic,
    /// For a copy that is behind the lane: the general registers that no longer hold what they did.
    /// Nor are the other kinds trusted then.
    pub changed_since: Option<BTreeSet<u32>>,
}

fn is_general_but_not(id: u32, numbers: &BTreeSet<u32>) -> bool {
    matches!(classify(RegisterId(id)), Register::General(number) if !numbers.contains(&number))
}

impl<'a> Lane<'a> {
    pub fn copy(machine: &'a dyn Machine) -> Option<Self> {
        let pc = machine.read_register_u64(STOP_PC).ok()?;
        let own = Own { pc, registers: BTreeMap::new(), stack: BTreeMap::new() };
        let (shared, global, constants, traffic) = Default::default();
        Some(Self { machine, own, shared, global, constants, traffic, changed_since: None })
    }

    /// After an instruction that could not be copied, which writes these general registers.
    pub fn forget(&mut self, written: &BTreeSet<u32>) {
        self.own.registers.retain(|&id, _| is_general_but_not(id, written));
    }

    fn register(&mut self, id: u32) -> Option<u32> {
        if let Some(&value) = self.own.registers.get(&id) {
            return Some(value);
        }
        if self.changed_since.as_ref().is_some_and(|changed| !is_general_but_not(id, changed)) {
            return None;
        }
        let value = self.machine.read_register_u64(RegisterId(id)).ok()? as u32;
        self.own.registers.insert(id, value);
        Some(value)
    }

    fn constant(&mut self, bank: u32, offset: u64) -> Option<u32> {
        if let Some(&value) = self.constants.get(&(bank, offset)) {
            return Some(value);
        }
        let start = self.machine.read_register_u64(constant_bank(bank)).ok()?;
        let mut bytes = [0; 4];
        self.machine.read_memory(Address::global(start.wrapping_add(offset)), &mut bytes).ok()?;
        self.constants.insert((bank, offset), u32::from_le_bytes(bytes));
        if self.constants.len() >= MOST_BYTES / 4 {
            return None;
        }
        Some(u32::from_le_bytes(bytes))
    }

    fn special(&self, name: &str) -> Option<u32> {
        let axis = |axis: &str| ["X", "Y", "Z"].iter().position(|it| *it == axis);
        let windows = || self.machine.apertures().filter(|windows| windows.size > 0);
        Some(match name.split_once('.').unwrap_or((name, "")) {
            ("SR_TID", which) => self.machine.work_item()?.thread_index[axis(which)?],
            ("SR_CTAID", which) => self.machine.work_item()?.block_index[axis(which)?],
            ("SR_LANEID", _) => self.machine.lane(),
            ("SR_SWINHI", _) => (windows()?.local_base >> 32) as u32,
            // The block's rank in its cluster, which picks its window on shared memory.
            ("SR_CgaCtaId", _) => windows()?.local_base as u32 >> 24,
            // The stack's limit. A loop that has been running has not passed it.
            ("SR_LMEMHIOFF", _) => 0,
            _ => return None,
        })
    }

    /// The `index`th 32 bits of an operand. A predicate is 0 or 1.
    pub fn word_at(&mut self, operand: &Operand, index: u32) -> Option<u32> {
        match operand {
            Operand::Register(id) => id.map_or(Some(0), |id| self.register(id.0 + index)),
            Operand::Predicate(id) => {
                id.map_or(Some(1), |id| self.register(id.0).map(|it| (it != 0).into()))
            }
            Operand::Number(number) => number.checked_shr(32 * index).map(|it| it as u32),
            Operand::Constant(bank, terms) => {
                let offset = self.sum(terms, false)? as u32;
                self.constant(*bank, u64::from(offset) + 4 * u64::from(index))
            }
            _ if index > 0 => None,
            Operand::Float(number) => Some(number.to_bits()),
            Operand::Negated(inner) => self.word(inner).map(u32::wrapping_neg),
            Operand::Inverted(inner) if matches!(**inner, Operand::Predicate(_)) => {
                Some(self.word(inner)? ^ 1)
            }
            Operand::Inverted(inner) => Some(!self.word(inner)?),
            Operand::Name(name) => self.special(name),
            Operand::Memory(_) => None,
        }
    }

    pub fn word(&mut self, operand: &Operand) -> Option<u32> {
        self.word_at(operand, 0)
    }

    pub fn holds(&mut self, predicate: &Operand) -> Option<bool> {
        self.word(predicate).map(|it| it == 1)
    }

    pub fn words(&mut self, operand: &Operand, count: u32) -> Option<u128> {
        (0..count).try_fold(0, |all, index| {
            Some(all | u128::from(self.word_at(operand, index)?) << (32 * index))
        })
    }

    pub fn pair(&mut self, operand: &Operand) -> Option<u64> {
        match operand {
            Operand::Negated(inner) => self.pair(inner).map(u64::wrapping_neg),
            _ => self.words(operand, 2).map(|it| it as u64),
        }
    }

    pub fn set_words(&mut self, operand: &Operand, value: u128, count: u32) -> Option<()> {
        let (Operand::Register(id) | Operand::Predicate(id)) = operand else { return None };
        let words = id
            .iter()
            .flat_map(|id| (0..count).map(|index| (id.0 + index, (value >> (32 * index)) as u32)));
        self.own.registers.extend(words);
        Some(())
    }

    pub fn set(&mut self, operand: &Operand, value: impl Into<u32>) -> Option<()> {
        self.set_words(operand, value.into().into(), 1)
    }

    fn sum(&mut self, terms: &[Term], is_wide: bool) -> Option<u64> {
        terms.iter().try_fold(0u64, |sum, Term { operand, suffix }| {
            let value = match suffix.as_str() {
                "64" => self.pair(operand)?,
                "" if is_wide => self.pair(operand)?,
                "" | "U32" => self.word(operand)?.into(),
                scale => {
                    u64::from(self.word(operand)?) * scale.strip_prefix('X')?.parse::<u64>().ok()?
                }
            };
            Some(sum.wrapping_add(value))
        })
    }

    pub fn address(&mut self, operand: &Operand, space: AddressSpace) -> Option<Address> {
        let Operand::Memory(terms) = operand else { return None };
        let is_wide = matches!(space, AddressSpace::Generic | AddressSpace::Global);
        let offset = self.sum(terms, is_wide)?;
        match space {
            AddressSpace::Global => Some(Address::global(offset)),
            AddressSpace::Generic => {
                Some(self.machine.apertures()?.resolve(Address::new(space, offset)))
            }
            // The bits above are the block's rank in its cluster.
            _ => Some(Address::new(space, offset & 0xff_ffff)),
        }
    }

    fn bytes_of(&mut self, space: AddressSpace) -> &mut BTreeMap<u64, u8> {
        match space {
            AddressSpace::PrivateLane => &mut self.own.stack,
            AddressSpace::Local => &mut self.shared,
            _ => &mut self.global,
        }
    }

    fn peek(&mut self, address: Address, size: usize) -> Option<u128> {
        let machine = self.machine;
        let known = self.bytes_of(address.space);
        let range = address.offset..address.offset.checked_add(size as u64)?;
        let mut bytes = [0; 16];
        if known.range(range.clone()).count() < size {
            machine
                .read_memory(address, &mut bytes[..size])
                .ok()
                .filter(|()| known.len() < MOST_BYTES)?;
        }
        range.zip(&mut bytes).for_each(|(at, byte)| *byte = *known.entry(at).or_insert(*byte));
        Some(u128::from(little_endian(&bytes[8..])) << 64 | u128::from(little_endian(&bytes)))
    }

    pub fn load(&mut self, address: Address, size: usize) -> Option<u128> {
        if address.space != AddressSpace::PrivateLane
            && !self.traffic.reads.contains(&(address, size))
        {
            self.traffic.reads.push((address, size));
        }
        self.peek(address, size)
    }

    pub fn store(&mut self, address: Address, size: usize, value: u128) -> Option<()> {
        let bytes = &value.to_le_bytes()[..size];
        if address.space != AddressSpace::PrivateLane {
            self.traffic.changed |= self.peek(address, size)?.to_le_bytes()[..size] != *bytes;
        }
        self.bytes_of(address.space).extend((address.offset..).zip(bytes.iter().copied()));
        Some(())
    }
}
