//! Registers as values.

use wb_symbols::{Field, FloatFormat, Location, RecordKeyword, Signature, Type, TypeKind};
use wb_target::{Arch, RegisterId, RegisterInfo, RegisterKind, TargetError};

use crate::arch::processor;
use crate::{Builtin, Context, Result, Value};

/// The value of a register in the selected frame.
pub fn register_value(register: &RegisterInfo, cx: &dyn Context) -> Result<Value> {
    Ok(Value::located(register_type(register), location(register.id, cx)?))
}

fn location(id: RegisterId, cx: &dyn Context) -> Result<Location> {
    match cx.frame() {
        Some(frame) => Ok(frame.register(id)),
        None if cx.is_dry_run() => Ok(Location::register(id)),
        None => {
            Err(cx.machine().read_register(id).err().unwrap_or(TargetError::NoRegisters).into())
        }
    }
}

fn sized_integer(size: u32, signed: bool) -> Type {
    let prefix = if signed { "" } else { "u" };
    Type::integer(&format!("{prefix}int{}_t", size * 8), size.into(), signed)
}

pub(crate) fn register_type(register: &RegisterInfo) -> Type {
    let size = register.size;
    match register.kind {
        RegisterKind::Signed => sized_integer(size, true),
        RegisterKind::Unsigned => sized_integer(size, false),
        RegisterKind::DataPointer => Type::void().pointer(),
        RegisterKind::CodePointer => {
            let code = Signature {
                result: Type::void(),
                parameters: Vec::new(),
                artificial: 0,
                variadic: false,
                prototyped: false,
            };
            Type::function(code).pointer()
        }
        RegisterKind::Flags(fields) => Type::new(
            TypeKind::Flags(fields),
            Some(&format!("{}_flags", register.name)),
            size.into(),
        ),
        RegisterKind::Extended => {
            Type::new(TypeKind::Float(FloatFormat::Extended), Some("i387_ext"), size.into())
        }
        RegisterKind::PerLane => sized_integer(4, true).vector((size / 4).into()),
        RegisterKind::Packed => {
            let floats =
                [Builtin::Brain, Builtin::Half, Builtin::Float, Builtin::Double].map(Builtin::ty);
            let floats =
                floats.into_iter().map(|ty| (ty.name().unwrap_or_default().to_owned(), ty));
            let integers =
                [1, 2, 4, 8].map(|size| (format!("int{}", size * 8), sized_integer(size, true)));
            let widest = (size > 16).then(|| ("int128".to_owned(), sized_integer(16, true)));
            let view = |(name, element): (String, Type)| {
                let count = u64::from(size) / element.size();
                Field::new(&format!("v{count}_{name}"), element.vector(count), 0)
            };
            let whole = (size == 16).then(|| Field::new("uint128", sized_integer(16, false), 0));
            let fields = floats.chain(integers).chain(widest).map(view).chain(whole).collect();
            Type::record(
                RecordKeyword::Union,
                Some(&format!("vec{}", size * 8)),
                size.into(),
                fields,
            )
        }
    }
}

/// The register of a name among those of `arch`, and the part of it that is meant.
pub(crate) fn find_register(
    name: &str,
    arch: Arch,
    cx: &dyn Context,
) -> Option<(RegisterInfo, Option<(u64, u32)>)> {
    let own = if cx.machine().arch() == arch { cx.machine().registers() } else { Vec::new() };
    let processor = processor(arch);
    let registers = if own.is_empty() { processor.all_registers() } else { own };
    let named = |name: &str| registers.iter().find(|register| register.name == name).cloned();
    if let Some(register) = named(processor.standard_register(name).unwrap_or(name)) {
        return Some((register, None));
    }
    let (whole, offset, size) = processor.register_part(name)?;
    Some((named(&whole)?, Some((offset, size))))
}

pub(crate) fn named_register_value(name: &str, cx: &dyn Context) -> Result<Value> {
    let (register, part) =
        find_register(name, cx.machine().arch(), cx).ok_or(TargetError::NoSuchRegister)?;
    let whole = register_value(&register, cx)?;
    Ok(part.map_or(whole.clone(), |(offset, size)| {
        whole.part(sized_integer(size, true), offset * 8, None)
    }))
}
