//! The x86-64 System V calling convention.

use wb_symbols::{FloatFormat, Location, Piece, Storage, Type, TypeKind};
use wb_target::{Address, RegisterId, x86};

use super::{Call, leaves, padding};
use crate::builtin::Classify;
use crate::evaluate::members;
use crate::{Context, Result, Value};

pub(super) const RESULT_REGISTERS: [RegisterId; 6] =
    [x86::RAX, x86::RDX, x86::xmm(0), x86::xmm(1), x86::st(0), x86::st(1)];
const INTEGER_ARGUMENTS: [RegisterId; 6] =
    [x86::RDI, x86::RSI, x86::RDX, x86::RCX, x86::R8, x86::R9];
const VECTOR_ARGUMENTS: u32 = 8;
/// What a function may use below the stack pointer without moving it.
const RED_ZONE: u64 = 128;
const HIDDEN_COPY_CONSTRUCTOR: &str =
    "the debug information does not say whether default arguments give it a copy constructor";

/// The class of eight bytes of a value. Where members of two classes share them, the later one here
/// wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    Empty,
    /// The upper half of the previous one's register.
    VectorTop,
    Vector,
    Integer,
    Extended,
}

/// Why it cannot be told where a value of this type is passed, if so.
pub(crate) fn unknown_convention(ty: &Type) -> Option<&'static str> {
    let is_whole_vector = |(part, _, _): &(Type, u64, u64)| {
        matches!(part.bare_kind(), TypeKind::Array { vector: true, .. }) && part.size() == ty.size()
    };
    if ty.is_record() && ty.bare().language() == Some(wb_symbols::Language::Rust) {
        Some("Rust does not pass it as C does")
    } else if matches!(ty.bare_kind(), TypeKind::Array { vector: false, .. }) {
        Some("C has no way to pass an array")
    } else if ty.size() <= 16 && ty.may_have_hidden_copy_constructor() {
        Some(HIDDEN_COPY_CONSTRUCTOR)
    } else if matches!(ty.size(), 32 | 64)
        && !(ty.is_record() && ty.is_passed_by_reference())
        && leaves(ty, 256)
            .is_some_and(|parts| !parts.is_empty() && parts.iter().all(is_whole_vector))
    {
        Some("where a vector of this size goes depends on the compiler's options")
    } else {
        None
    }
}

/// `None` for a value that goes in memory.
fn classify(ty: &Type) -> Option<Vec<Class>> {
    if ty.size() > 16 || ty.is_record() && ty.is_passed_by_reference() {
        return None;
    }
    let mut classes = vec![Class::Empty; ty.size().div_ceil(8) as usize];
    let parts = leaves(ty, 256)?;
    for (part, offset, bits) in &parts {
        let is_whole = *bits == part.size() * 8;
        if is_whole && offset % (part.alignment() * 8) != 0 {
            return None;
        }
        for (index, word) in (offset / 64..(offset + bits).div_ceil(64)).enumerate() {
            let class = match part.bare_kind() {
                TypeKind::Float(FloatFormat::Extended) if parts.len() > 1 => return None,
                TypeKind::Float(FloatFormat::Extended) => Class::Extended,
                TypeKind::Float(_) | TypeKind::Decimal | TypeKind::Array { .. } if index == 0 => {
                    Class::Vector
                }
                TypeKind::Float(_) | TypeKind::Decimal | TypeKind::Array { .. } => Class::VectorTop,
                _ => Class::Integer,
            };
            let merged = classes.get_mut(word as usize)?;
            *merged = class.max(*merged);
        }
    }
    Some(classes)
}

fn extended_result(register: u32) -> [Piece; 2] {
    [Piece { location: Location::register(x86::st(register)), bits: 80 }, padding(48)]
}

/// The x87's registers are a stack, which must hold the results among `pieces` and nothing else.
pub(crate) fn push_extended_results(pieces: &[Piece], cx: &dyn Context) -> Result<()> {
    const TOP: u32 = 11;
    let count = pieces.iter().filter(|piece| piece.bits == 80).count() as u32;
    if count > 0 {
        let status =
            cx.machine().read_register_u64(x86::FSTAT)? as u32 & !(7 << TOP) | (8 - count) << TOP;
        cx.machine().write_register(x86::FSTAT, &status.to_le_bytes())?;
        cx.machine().write_register(x86::FTAG, &(0xffffu32 >> (2 * count)).to_le_bytes())?;
    }
    Ok(())
}

pub(crate) fn result_location(ty: &Type) -> Option<Location> {
    if unknown_convention(ty).is_some() {
        return None;
    }
    if let TypeKind::Complex(part) = ty.bare_kind()
        && part.float_format() == Some(FloatFormat::Extended)
    {
        return Some(Location::composite([extended_result(0), extended_result(1)].concat()));
    }
    let mut integers = [x86::RAX, x86::RDX].into_iter();
    let mut vectors = 0;
    let mut pieces = Vec::new();
    for class in classify(ty)? {
        let location = match class {
            Class::Extended => return Some(Location::composite(extended_result(0).to_vec())),
            Class::Empty => padding(64).location,
            Class::Integer => Location::register(integers.next()?),
            Class::VectorTop if vectors > 0 => {
                Location::register(x86::xmm(vectors - 1)).plus_bytes(8)
            }
            Class::Vector | Class::VectorTop => {
                vectors += 1;
                Location::register(x86::xmm(vectors - 1))
            }
        };
        pieces.push(Piece { location, bits: 64 });
    }
    Some(Location::composite(pieces))
}

#[derive(Default)]
struct Arguments {
    integers: Vec<Vec<u8>>,
    vectors: Vec<Vec<u8>>,
    stack: Vec<u8>,
}

impl Arguments {
    fn add(&mut self, value: &Value, cx: &dyn Context) -> Result<()> {
        let ty = value.ty();
        let mut bytes = if ty.is_integral() {
            value.to_integer(cx)?.to_le_bytes().to_vec()
        } else {
            value.bytes(cx)?.to_vec()
        };
        bytes.resize(ty.size().next_multiple_of(8) as usize, 0);
        let fits = |classes: &Vec<Class>| {
            let count = |wanted| classes.iter().filter(|&&class| class == wanted).count();
            count(Class::Extended) == 0
                && self.integers.len() + count(Class::Integer) <= INTEGER_ARGUMENTS.len()
                && self.vectors.len() + count(Class::Vector) <= VECTOR_ARGUMENTS as usize
        };
        let Some(classes) = classify(ty).filter(fits) else {
            self.stack
                .resize(self.stack.len().next_multiple_of(ty.alignment().clamp(8, 64) as usize), 0);
            self.stack.extend(bytes);
            return Ok(());
        };
        for (class, word) in classes.into_iter().zip(bytes.chunks(8)) {
            match (class, self.vectors.last_mut()) {
                (Class::Integer, _) => self.integers.push(word.to_vec()),
                (Class::VectorTop, Some(register)) => register.extend(word),
                (Class::Vector | Class::VectorTop, _) => self.vectors.push(word.to_vec()),
                _ => {}
            }
        }
        Ok(())
    }
}

/// A class that cannot be copied bit by bit is passed as the address of a copy that its own
/// constructor makes.
fn copy_of(value: &Value, cx: &dyn Context) -> Result<Value> {
    let blank = Value::from_bytes(value.ty().clone(), value.bytes(cx)?.to_vec());
    let copy = Value::pointer(value.ty(), super::memory_address(&blank, cx)?);
    let takes_itself = |method: &wb_symbols::Method| {
        let [only] = &method.signature.parameters[method.signature.artificial..] else {
            return false;
        };
        match only.bare_kind() {
            TypeKind::Reference { target, rvalue: false, .. } => target.is_same(value.ty()),
            _ => false,
        }
    };
    let name = members::class_name(value.ty());
    if let Some(constructor) = members::own_methods(value.ty(), members::constructor_name(name))
        .into_iter()
        .find(takes_itself)
    {
        let code = members::method_value(value.ty(), &constructor, cx);
        let code = code.map_err(|_| {
            error!(
                "expression cannot be evaluated because a copy constructor for the type '{name}' \
                 could not be found (maybe inlined?)"
            )
        })?;
        super::call_function(&code, &[copy.clone(), value.clone()], None, cx)?;
    }
    Ok(copy)
}

fn destroy(pointer: &Value, cx: &dyn Context) -> Result<()> {
    let class = pointer.ty().target().unwrap_or(pointer.ty());
    let destructor = class.methods(|name| name.starts_with('~')).pop();
    if let Some(address) = destructor.and_then(|method| members::method_address(class, &method, cx))
    {
        let code = Value::at(crate::builtin::undescribed_function(""), Address::global(address));
        super::call_function(&code, std::slice::from_ref(pointer), Some(&Type::void()), cx)?;
    }
    Ok(())
}

pub(super) fn call(
    address: u64,
    name: String,
    values: &[Value],
    result: &Type,
    chain: Option<u64>,
    cx: &dyn Context,
) -> Result<Value> {
    const STATIC_CHAIN: RegisterId = RegisterId(10);
    let mut unknown = values.iter().map(Value::ty).chain([result]).find_map(unknown_convention);
    // A large result is in memory either way, but a large argument may be a copy or its address.
    if values.iter().any(|value| value.ty().may_have_hidden_copy_constructor()) {
        unknown = Some(HIDDEN_COPY_CONSTRUCTOR);
    }
    if let Some(why) = unknown {
        bail!("Cannot call {name}, because of an argument or its result: {why}.");
    }
    let machine = cx.machine();
    let mut top = machine.read_register_u64(x86::RSP)?.wrapping_sub(RED_ZONE);
    let mut arguments = Arguments::default();
    let mut copies = Vec::new();
    let in_registers =
        if result.is_void() { Some(Location::value(&[0])) } else { result_location(result) };
    if in_registers.is_none() {
        top = top.wrapping_sub(result.size()) & !63;
        arguments.integers.push(top.to_le_bytes().to_vec());
    }
    for value in values {
        if value.ty().is_record() && value.ty().is_passed_by_reference() {
            copies.push(copy_of(value, cx)?);
            arguments.add(&copies[copies.len() - 1], cx)?;
        } else {
            arguments.add(value, cx)?;
        }
    }
    let stack_pointer = top.wrapping_sub(arguments.stack.len() as u64) & !63;
    if !arguments.stack.is_empty() {
        machine.write_memory(Address::global(stack_pointer), &arguments.stack)?;
    }
    // A variadic function is told how many vector registers hold arguments.
    let mut registers = vec![(x86::RAX, (arguments.vectors.len() as u64).to_le_bytes().to_vec())];
    registers.extend(chain.map(|chain| (STATIC_CHAIN, chain.to_le_bytes().to_vec())));
    registers.extend(INTEGER_ARGUMENTS.into_iter().zip(arguments.integers));
    arguments.vectors.iter_mut().for_each(|register| register.resize(16, 0));
    registers.extend((0..).map(x86::xmm).zip(arguments.vectors));
    let returned = cx.call(&Call { address, name, stack_pointer, registers })?;

    let location = in_registers.map_or(Location::memory(Address::global(top)), |location| {
        let mut pieces = location.pieces(result.size() * 8);
        for Piece { location, .. } in &mut pieces {
            if let Some((_, bytes)) = returned
                .iter()
                .find(|(id, _)| matches!(location.storage, Storage::Register(own) if own == *id))
            {
                location.storage = Storage::Value(bytes.as_slice().into());
            }
        }
        Location::composite(pieces)
    });
    let value = Value::located(result.clone(), location).detached(cx)?;
    copies.iter().rev().try_for_each(|copy| destroy(copy, cx))?;
    Ok(value)
}
