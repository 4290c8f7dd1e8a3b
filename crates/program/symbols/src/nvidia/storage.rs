//! Where a variable of CUDA code is. nvcc gives the address space beside the expression, and
//! registers by PTX name.

use std::ops::Range;

use gimli::constants::*;
use wb_sass::SIZE;
use wb_target::nvidia::{STACK_POINTER, general};
use wb_target::{Address, AddressSpace, BinaryOp, Condition, Machine, RegisterId};

use super::register_map::Span;
use super::tracking::{Assignment, Body};
use crate::bytes::Cursor;
use crate::dwarf::{Die, cached};
use crate::frame::cfi::CfaRule;
use crate::{Absence, Error, Formula, Frame, Location, Piece, Result, Storage, Variable};

/// Thirty-two bits of a value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Word {
    Register(RegisterId),
    /// A register that still holds the value, but no longer for this variable, which must not write
    /// to it.
    Leftover(RegisterId),
    UpperHalf(RegisterId),
    /// In the lane's private memory, at an offset from a register or from 0.
    Spilled(Option<RegisterId>, i64),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum NvccStorage {
    Fixed(Address),
    InFrame(i64),
    /// What the kernel was passed, which all its threads share and so must not write to; and its
    /// size.
    Argument(Address, u64),
    Words(Vec<Word>),
    /// At an offset from the address that the words hold.
    Behind(Vec<Word>, AddressSpace, i64),
    Absent(Absence),
}

/// The expressions that nvcc writes.
#[derive(PartialEq)]
enum Shape {
    Address(u64),
    InFrame(i64),
    Register(String),
    Behind(String, i64),
}

impl Shape {
    fn parse(expression: &[u8]) -> Option<Self> {
        let mut input = Cursor::new(expression);
        // The number of a register is its name, read as big-endian text.
        let name = |number: u64| {
            number.to_be_bytes().into_iter().filter(|&byte| byte != 0).map(char::from).collect()
        };
        let mut shape = match DwOp(input.u8().ok()?) {
            DW_OP_addr => Self::Address(input.unsigned(8).ok()?),
            DW_OP_fbreg => Self::InFrame(input.sleb().ok()?),
            DW_OP_regx => Self::Register(name(input.uleb().ok()?)),
            DW_OP_bregx => Self::Behind(name(input.uleb().ok()?), input.sleb().ok()?),
            _ => return None,
        };
        while let Ok(opcode) = input.u8() {
            match (DwOp(opcode), &mut shape) {
                (DW_OP_nop, _) => {}
                (DW_OP_plus_uconst, Self::Address(address)) => {
                    *address = address.wrapping_add(input.uleb().ok()?)
                }
                (DW_OP_plus_uconst, Self::InFrame(offset) | Self::Behind(_, offset)) => {
                    *offset = offset.wrapping_add_unsigned(input.uleb().ok()?);
                }
                _ => return None,
            }
        }
        Some(shape)
    }

    fn register(&self) -> Option<&str> {
        if let Self::Register(name) | Self::Behind(name, _) = self { Some(name) } else { None }
    }
}

/// The PTX register that a variable starts in.
pub(super) fn first_register(variable: &Variable) -> Option<String> {
    let first = |_: &Die, list: Vec<(Range<u64>, &[u8])>| {
        Some(Shape::parse(list.first()?.1)?.register()?.to_owned())
    };
    variable.with_expressions(first).ok()??
}

fn space_of(die: &Die) -> AddressSpace {
    match die.constant(DW_AT_address_class) {
        Some(6) => AddressSpace::PrivateLane,
        Some(7) => AddressSpace::Parameter,
        Some(8) => AddressSpace::Local,
        Some(4 | 5) => AddressSpace::Global,
        _ => AddressSpace::Generic,
    }
}

/// For `info address` and `info scope`.
pub(crate) fn describe(die: &Die, expression: &[u8]) -> Option<String> {
    Some(match Shape::parse(expression)? {
        Shape::Address(0) if space_of(die) == AddressSpace::Global => {
            "static storage that is not loaded".into()
        }
        Shape::Address(address) => {
            format!("static storage at address {}", Address::new(space_of(die), address))
        }
        Shape::InFrame(offset) => format!("a variable at frame base offset {offset}"),
        Shape::Register(name) => format!("a variable in PTX register {name}"),
        Shape::Behind(name, offset) => {
            format!("a variable at offset {offset} from PTX register {name}")
        }
    })
}

fn word_at(span: &Span) -> Option<Word> {
    let number = span.storage & 0xff_ffff;
    Some(match span.storage >> 24 {
        2 | 5 | 9 | 11 => Word::Register(RegisterId(span.storage)),
        4 if number.is_multiple_of(2) => Word::Register(general(number / 2)),
        4 => Word::UpperHalf(general(number / 2)),
        6 => Word::Spilled(None, number.into()),
        7 => Word::Spilled(Some(general(number >> 16)), (number & 0xffff).into()),
        _ => return None,
    })
}

impl Body<'_> {
    /// Where a word of a PTX register is before the instruction at `pc`, which may be the one that
    /// sets it.
    fn span(&self, name: &str, word: u32, pc: u64) -> Option<&Span> {
        let spans = || {
            self.map.spans(name).iter().filter(|span| span.word == word && span.code.contains(&pc))
        };
        let is_set_here = |span: &&Span| {
            let instruction = self.code.get((pc / SIZE) as usize);
            span.general_register().zip(instruction).is_none_or(|(register, instruction)| {
                instruction.written().1.contains(&register)
                    && instruction.copy() != Some((register, register))
            })
        };
        spans()
            .find(|span| *span.code.start() < pc)
            .or_else(|| spans().find(|span| !is_set_here(span)))
    }

    fn assignments(&self, list: &[(Range<u64>, Option<Shape>)], word: u32) -> Vec<Assignment> {
        let assignment = |(range, (code, shape)): (usize, &(Range<u64>, Option<Shape>))| {
            let name = shape.as_ref().and_then(Shape::register).unwrap_or_default();
            // A parameter's range starts before its register has been loaded.
            let loads = self
                .map
                .spans(name)
                .iter()
                .filter(|span| span.word == word && code.contains(span.code.start()));
            let later = || loads.map(|span| span.code.start() + SIZE).min().unwrap_or(code.start);
            let at = if code.start == 0 && self.span(name, word, 0).is_none() {
                later()
            } else {
                code.start
            };
            Assignment {
                at,
                range,
                register: self.span(name, word, at).and_then(Span::general_register),
            }
        };
        let mut all: Vec<_> = list.iter().enumerate().map(assignment).collect();
        all.sort_by_key(|assignment| assignment.at);
        all
    }

    /// A word of a variable that is assigned once. After its last use it may still be in a
    /// register.
    fn single_word(&self, name: &str, word: u32, pc: u64) -> Option<Word> {
        if let Some(span) = self.span(name, word, pc) {
            return word_at(span);
        }
        let spans = self
            .map
            .spans(name)
            .iter()
            .filter(|span| span.word == word && span.code.start() < span.code.end());
        let mut known: Vec<_> = spans
            .map(|span| Assignment {
                at: span.code.start() + SIZE,
                range: 0,
                register: span.general_register(),
            })
            .collect();
        known.sort_by_key(|assignment| assignment.at);
        self.follow(&known, pc.next_multiple_of(SIZE))
            .registers()
            .next()
            .map(|it| Word::Leftover(general(it)))
    }

    /// A word of a variable that has a list of locations, and the range that it was last assigned
    /// from.
    fn tracked_word(
        &self,
        list: &[(Range<u64>, Option<Shape>)],
        word: u32,
        pc: u64,
    ) -> (Option<Word>, Option<usize>) {
        let holders = self.follow(&self.assignments(list, word), pc.next_multiple_of(SIZE));
        let live = |range: usize| self.span(list[range].1.as_ref()?.register()?, word, pc);
        let holds = |span: &&Span| {
            span.general_register().is_some_and(|register| holders.contains(register))
        };
        let own = (0..list.len()).filter_map(live).find(holds);
        // Only general registers are followed. A value that is elsewhere is taken to stay in its
        // PTX register.
        let elsewhere =
            || holders.range.and_then(live).filter(|span| span.general_register().is_none());
        let leftover =
            || holders.registers().next().map(|register| Word::Leftover(general(register)));
        (own.or_else(elsewhere).and_then(word_at).or_else(leftover), holders.range)
    }
}

fn locate(
    variable: &Variable,
    die: &Die,
    list: Vec<(Range<u64>, &[u8])>,
    pc: Option<u64>,
) -> Option<NvccStorage> {
    let simple = |shape: &Shape| match *shape {
        Shape::Address(0) if space_of(die) == AddressSpace::Global => {
            Some(NvccStorage::Absent(Absence::because("the driver has not given it an address")))
        }
        Shape::Address(address) => Some(NvccStorage::Fixed(Address::new(space_of(die), address))),
        Shape::InFrame(offset) => Some(NvccStorage::InFrame(offset)),
        _ => None,
    };
    let is_single = matches!(list[..], [(Range { start: 0, end: u64::MAX }, _)]);
    let mut list: Vec<_> =
        list.into_iter().map(|(range, expression)| (range, Shape::parse(expression))).collect();
    let is_loaded_argument = is_single
        && pc.is_some()
        && space_of(die) == AddressSpace::Parameter
        && !variable.object().aggregate;
    if let Some(register) =
        is_loaded_argument.then(|| super::arguments::loaded_into(variable)).flatten()
    {
        list[0].1 = Some(Shape::Register(register));
    }
    if is_single && let Some(storage) = list.first().and_then(|(_, shape)| simple(shape.as_ref()?))
    {
        return Some(storage);
    }
    let loaded = variable.module();
    let function = loaded.symbol_at(pc?)?;
    let map = loaded.module.register_map(&function.linkage_name)?;
    // nvcc may drop the assignment of a comparison to a `bool`, and keep its initial value as if
    // that were the only one.
    if let [(_, Some(Shape::Register(name)))] = &list[..]
        && variable.ty().name() == Some("bool")
        && super::ptx::is_constant(&loaded.module, &function.linkage_name, name) == Some(true)
    {
        return Some(NvccStorage::Absent(Absence::because(
            "nvcc describes only its initial value",
        )));
    }
    let offsets = (0..function.size).step_by(SIZE as usize);
    let code = offsets
        .map_while(|offset| loaded.module.cuda_instruction(function.address + offset))
        .collect();
    let body = Body { code, map: &map };
    let pc = pc? - function.address;
    let word_count = |shape: &Shape| match shape {
        Shape::Behind(name, _) => 1 + u32::from(map.spans(name).iter().any(|span| span.word == 1)),
        _ => variable.ty().size().div_ceil(4).clamp(1, 4) as u32,
    };
    let mut is_unassigned = is_single;
    let (shape, words): (&Shape, Option<Vec<Word>>) = if is_single {
        let shape = list[0].1.as_ref()?;
        let words: Option<_> = (0..word_count(shape))
            .map(|word| body.single_word(shape.register()?, word, pc))
            .collect();
        (shape, words)
    } else {
        for (range, _) in &mut list {
            *range = range.start.wrapping_sub(function.address)
                ..range.end.wrapping_sub(function.address);
        }
        let (first, range) = body.tracked_word(&list, 0, pc);
        is_unassigned = range == Some(0);
        let is_in_registers =
            |(_, shape): &(_, Option<Shape>)| matches!(shape, Some(Shape::Register(_)));
        let shape =
            list[range.or(list.iter().all(is_in_registers).then_some(0))?..].first()?.1.as_ref()?;
        let others = (1..word_count(shape)).map(|word| body.tracked_word(&list, word, pc).0);
        (shape, std::iter::once(first).chain(others).collect())
    };
    match shape {
        Shape::Register(_) => words.map(NvccStorage::Words).or_else(|| {
            if !is_unassigned {
                return None;
            }
            Some(NvccStorage::Argument(
                super::arguments::passed_at(variable)?,
                variable.ty().size(),
            ))
        }),
        Shape::Behind(_, offset) => Some(NvccStorage::Behind(words?, space_of(die), *offset)),
        other => simple(other),
    }
}

/// Where a variable is for a lane at `pc`; in a caller, that is an address inside the call.
pub(crate) fn storage_of(variable: &Variable, pc: Option<u64>) -> NvccStorage {
    let key = (variable.die.unit.index, variable.die.offset, pc.unwrap_or(0));
    cached(&variable.module().module.caches.nvidia.storage, key, || {
        let found = variable.with_expressions(|die, list| locate(variable, die, list, pc));
        found.ok().flatten().flatten().unwrap_or(NvccStorage::Absent(Absence::OptimizedOut))
    })
}

impl Word {
    fn location(self, frame: &Frame, machine: &dyn Machine) -> Result<Location> {
        let register = |id| match frame.register(id) {
            Location { storage: Storage::Absent(_), .. } => Location::absent(Absence::OptimizedOut),
            location => location,
        };
        Ok(match self {
            Self::Register(id) => register(id),
            Self::Leftover(id) => {
                Location::value(&register(id).read_number(machine, 4)?.to_le_bytes())
            }
            Self::UpperHalf(id) => register(id).plus_bytes(2),
            Self::Spilled(base, offset) => {
                let base = base.map_or(Ok(0), |id| register(id).read_number(machine, 4))?;
                Location::memory(Address::new(AddressSpace::PrivateLane, base).plus(offset as u64))
            }
        })
    }

    fn condition(self) -> Condition {
        match self {
            Self::Register(id) | Self::Leftover(id) => Condition::Register(id),
            Self::UpperHalf(id) => {
                with_constant(BinaryOp::UnsignedShiftRight, Condition::Register(id), 16)
            }
            Self::Spilled(base, offset) => {
                let address = with_constant(
                    BinaryOp::Add,
                    base.map_or(Condition::Constant(0), Condition::Register),
                    offset,
                );
                Condition::Load {
                    space: AddressSpace::PrivateLane,
                    size: 4,
                    address: address.into(),
                }
            }
        }
    }
}

fn with_constant(op: BinaryOp, value: Condition, constant: i64) -> Condition {
    Condition::Binary(op, value.into(), Condition::Constant(constant as u64).into())
}

impl NvccStorage {
    pub fn needs_frame(&self) -> bool {
        matches!(self, Self::InFrame(_) | Self::Absent(Absence::OptimizedOut))
    }

    pub fn location(&self, frame: Option<&Frame>, machine: &dyn Machine) -> Result<Location> {
        let joined = |words: &[Word]| {
            let piece = |word: &Word| {
                Ok(Piece {
                    location: word.location(frame.ok_or(Error::NoFrame)?, machine)?,
                    bits: 32,
                })
            };
            words.iter().map(piece).collect::<Result<_>>().map(Location::composite)
        };
        Ok(match self {
            Self::Fixed(address) => Location::memory(*address),
            Self::InFrame(offset) => match frame.ok_or(Error::NoFrame)?.known_cfa()? {
                Address { offset: 0, .. } => {
                    Location::absent(Absence::because("the lane's stack pointer is not known"))
                }
                frame => Location::memory(frame.plus(*offset as u64)),
            },
            Self::Argument(address, size) => {
                let mut bytes = vec![0; *size.min(&16) as usize];
                machine.read_memory(*address, &mut bytes)?;
                Location::value(&bytes)
            }
            Self::Words(words) => joined(words)?,
            Self::Behind(words, space, offset) => {
                let base = joined(words)?.read_number(machine, 4 * words.len())?;
                // A 64-bit pointer to private or shared memory is a generic one.
                let space = if base >> 32 == 0 { *space } else { AddressSpace::Generic };
                Location::memory(Address::new(space, base).plus(*offset as u64))
            }
            Self::Absent(why) => Location::absent(why.clone()),
        })
    }

    pub fn formula(&self, variable: &Variable, pc: u64) -> Option<Formula> {
        let joined = |words: &[Word]| match *words {
            [only] => Some(only.condition()),
            [low, high] => {
                let high = with_constant(BinaryOp::ShiftLeft, high.condition(), 32);
                Some(Condition::Binary(BinaryOp::Or, low.condition().into(), high.into()))
            }
            _ => None,
        };
        Some(match self {
            Self::Fixed(address) | Self::Argument(address, _) => {
                Formula::Memory(address.space, Condition::Constant(address.offset))
            }
            Self::InFrame(offset) => {
                let row = variable.module().module.call_frames().row_at(pc).ok()??;
                let CfaRule::Register { offset: size, .. } = row.cfa else { return None };
                let address = with_constant(
                    BinaryOp::Add,
                    Condition::Register(STACK_POINTER),
                    size.wrapping_add(*offset),
                );
                Formula::Memory(AddressSpace::PrivateLane, address)
            }
            Self::Words(words) => Formula::Bits(joined(words)?, 32 * words.len() as u64),
            Self::Behind(..) | Self::Absent(_) => return None,
        })
    }
}
