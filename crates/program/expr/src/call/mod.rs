//! Calling the program's functions, and finding what a function has returned.

pub(crate) mod system_v;

use wb_symbols::{Location, Type, TypeKind};
use wb_target::{Address, RegisterId};

use crate::arch::{call_device_function, processor};
use crate::builtin::{Classify, undescribed_function};
use crate::evaluate::convert::{convert, decay};
use crate::{Builtin, Context, Result, Value};

pub(crate) const INDIRECT_FUNCTION: &str = "<text gnu-indirect-function variable, no debug info>";

/// A call whose arguments are in place, but for the registers.
#[derive(Clone, Debug)]
pub struct Call {
    pub address: u64,
    /// For messages.
    pub name: String,
    /// Aligned to 16, with the stack arguments already written above it. The return address goes
    /// below.
    pub stack_pointer: u64,
    /// Whole registers.
    pub registers: Vec<(RegisterId, Vec<u8>)>,
}

impl Call {
    pub const RESULT_REGISTERS: [RegisterId; 6] = system_v::RESULT_REGISTERS;
}

/// The address of a value. A string or array that has none is copied to the program's heap.
pub(crate) fn memory_address(value: &Value, cx: &dyn Context) -> Result<Address> {
    if let Some(address) = value.address().or(cx.is_dry_run().then_some(Address::global(0))) {
        return Ok(address);
    }
    if value.location().is_some() {
        value.bytes(cx)?;
        bail!("Attempt to take address of value not located in memory.");
    }
    if cx.frame().is_none() {
        bail!("evaluation of this expression requires the target program to be active");
    }
    let malloc = cx.scope().linked_symbol("malloc").ok_or_else(|| {
        error!("evaluation of this expression requires the program to have a function \"malloc\".")
    })?;
    let malloc = Value::at(undescribed_function(""), Address::global(malloc.address));
    let size = Value::from_integer(Builtin::UnsignedLong.ty(), value.ty().size().into());
    let address =
        call_function(&malloc, &[size], Some(&Type::void().pointer()), cx)?.to_address(cx)?;
    if address.offset == 0 {
        bail!("No memory available to program: call to malloc failed");
    }
    cx.machine().write_memory(address, value.bytes(cx)?)?;
    Ok(address)
}

/// An argument as the function is to get it: converted to the parameter's type, or else promoted.
fn prepare(
    argument: &Value,
    parameter: Option<&Type>,
    prototyped: bool,
    cx: &dyn Context,
) -> Result<Value> {
    let value = match parameter {
        Some(parameter) if parameter.is_reference() => {
            let referent = argument.referent(cx)?;
            let target = parameter.referent();
            let object = if target.is_record() || target.is_same(referent.ty()) {
                referent
            } else {
                convert(&referent, target, cx)?
            };
            return convert(
                &Value::at(object.ty().clone(), memory_address(&object, cx)?),
                parameter,
                cx,
            );
        }
        Some(parameter) => convert(argument, parameter, cx)?,
        None => decay(argument, cx)?,
    };
    let is_single = value.ty().float_format().is_some() && value.ty().size() < 8;
    if is_single && !(prototyped && parameter.is_some()) {
        convert(&value, &Builtin::Double.ty(), cx)
    } else {
        Ok(value)
    }
}

/// Calls a function or a pointer to one. `result` is the type to assume if the function has no
/// debug information.
pub fn call_function(
    function: &Value,
    arguments: &[Value],
    result: Option<&Type>,
    cx: &dyn Context,
) -> Result<Value> {
    call_with_chain(function, arguments, result, None, cx)
}

/// The same, for a nested function that reaches its host's variables through `chain`.
pub(crate) fn call_with_chain(
    function: &Value,
    arguments: &[Value],
    result: Option<&Type>,
    chain: Option<u64>,
    cx: &dyn Context,
) -> Result<Value> {
    let function = function.referent(cx)?;
    let ty = if function.ty().is_pointer() {
        function.ty().target().unwrap_or(function.ty())
    } else {
        function.ty()
    };
    let Some(signature) = ty.signature() else {
        bail!("Invalid data type for function to be called.")
    };
    let mut address = function.to_address(cx)?.offset;
    if ty.name() == Some(INDIRECT_FUNCTION) && !cx.is_dry_run() {
        let resolver = Value::at(undescribed_function(""), Address::global(address));
        address = call_function(&resolver, &[], Some(&Type::void().pointer()), cx)?
            .to_address(cx)?
            .offset;
    }
    let name = cx
        .program()
        .outer_function_at(address)
        .map_or_else(|| format!("at {address:#x}"), |function| function.signature());
    let described = ty.name().and_then(|_| cx.program().outer_function_at(address)?.return_type());
    let result = match (signature.result.bare_kind(), result.or(described.as_ref())) {
        (TypeKind::Unknown, Some(result)) => result,
        (TypeKind::Unknown, None) => {
            bail!("'{name}' has unknown return type; cast the call to its declared return type")
        }
        _ => &signature.result,
    };
    result.complete_from(cx.program());
    if cx.is_dry_run() {
        return Ok(Value::at(result.clone(), Address::global(0)));
    }
    if cx.frame().is_none() {
        bail!("You can't do that without a process to debug.");
    }
    if arguments.len() < signature.parameters.len() {
        bail!("Too few arguments in function call.");
    }
    if arguments.len() > signature.parameters.len() && signature.prototyped && !signature.variadic {
        bail!("Too many arguments in function call.");
    }
    if cx.machine().arch().is_gpu()
        || cx.program().module_at(address).is_some_and(|it| it.module.arch().is_gpu())
    {
        return call_device_function(address, arguments, &signature.parameters, result, cx);
    }
    let prepared = arguments.iter().enumerate().map(|(index, argument)| {
        prepare(argument, signature.parameters.get(index), signature.prototyped, cx)
    });
    system_v::call(address, name, &prepared.collect::<Result<Vec<_>>>()?, result, chain, cx)
}

/// What a function returned, in a thread that has just come back from it. `None` if that cannot be
/// known.
pub fn return_value(ty: &Type, cx: &dyn Context) -> Result<Option<Value>> {
    ty.complete_from(cx.program());
    let processor = processor(cx.machine().arch());
    if !processor.knows_convention(ty) {
        return Ok(None);
    }
    match processor.result_location(ty, cx) {
        Some(location) => Value::located(ty.clone(), location).detached(cx).map(Some),
        None => Ok(processor.result_address(cx)?.map(|address| Value::at(ty.clone(), address))),
    }
}

/// Puts `value` where a function that returns a `ty` leaves its result. False if that place is not
/// known.
pub fn set_return_value(ty: &Type, value: &Value, cx: &dyn Context) -> Result<bool> {
    let mut value = convert(value, ty, cx)?;
    // A caller may count on a narrow integer having been extended.
    if ty.is_integral() && ty.size() < 4 {
        value = convert(&value, &Builtin::Int.ty(), cx)?;
    }
    let Some(location) = processor(cx.machine().arch()).result_location(value.ty(), cx) else {
        return Ok(false);
    };
    let bytes = value.bytes(cx)?;
    let mut done = 0;
    for piece in location.pieces(bytes.len() as u64 * 8) {
        let mut part = vec![0; piece.bits.div_ceil(8) as usize];
        wb_symbols::copy_bits(bytes, done, &mut part, 0, piece.bits);
        if matches!(piece.location.storage, wb_symbols::Storage::Register(_)) {
            piece.location.write_bits(cx.machine(), piece.bits, &part)?;
        }
        done += piece.bits;
    }
    processor(cx.machine().arch()).after_writing_result(&location.pieces(done), cx)?;
    Ok(true)
}

/// The scalars and vectors that make up a type, each with its bit offset and width. `None` past
/// `limit` of them.
pub(crate) fn leaves(ty: &Type, limit: usize) -> Option<Vec<(Type, u64, u64)>> {
    let mut pending = vec![(ty.clone(), 0u64, None::<u32>)];
    let mut leaves = Vec::new();
    for _ in 0..16 * limit {
        let Some((ty, offset, bits)) = pending.pop() else {
            return (leaves.len() <= limit).then_some(leaves);
        };
        let repeated = |part: &Type, count: u64| -> Vec<_> {
            (0..count.min(limit as u64 + 1))
                .map(|index| {
                    (part.clone(), offset.wrapping_add(index.wrapping_mul(part.size() * 8)), None)
                })
                .collect()
        };
        let parts = match ty.bare_kind() {
            TypeKind::Array { element, vector: false, .. } => {
                repeated(element, ty.array_length().unwrap_or(0))
            }
            TypeKind::Complex(part) => repeated(part, 2),
            TypeKind::Record(_) => {
                let bases = ty.bases().iter().map(|base| {
                    (base.ty.clone(), offset.wrapping_add(base.offset.wrapping_mul(8)), None)
                });
                let fields = ty.fields().iter().filter(|field| !field.is_static);
                bases
                    .chain(fields.map(|field| {
                        (field.ty.clone(), offset.wrapping_add(field.bit_offset), field.bit_size)
                    }))
                    .collect()
            }
            _ => {
                leaves.push((
                    ty.clone(),
                    offset,
                    bits.map_or(ty.size().saturating_mul(8), u64::from),
                ));
                continue;
            }
        };
        pending.extend(parts.into_iter().rev());
    }
    None
}

/// Bits of a value that no register holds.
pub(crate) fn padding(bits: u64) -> wb_symbols::Piece {
    wb_symbols::Piece { location: Location::value(&vec![0; bits.div_ceil(8) as usize]), bits }
}
