//! Carrying convenience variables and displays from one debugger to another.

use crate::protocol::{SavedDisplay, SavedType, SavedVariable};
use wb_commands::{Debugger, Display, Format, Result};
use wb_expr::{Builtin, Context, Expression, Value};
use wb_symbols::{Type, TypeKind};

/// The debugger's own variables describe one session, and stay in it.
fn is_users(name: &str) -> bool {
    !name.starts_with('_') && name != "bpnum"
}

pub fn saved_type(ty: &Type, size: usize, context: &dyn Context) -> SavedType {
    match (ty.kind(), size) {
        (TypeKind::Integer { signed: true }, 4) => SavedType::Int,
        (TypeKind::Integer { signed: true }, 8) => SavedType::Long,
        (TypeKind::Float(_), 4) => SavedType::Float,
        (TypeKind::Float(_), 8) => SavedType::Double,
        _ => SavedType::Named(wb_expr::type_name(ty, context)),
    }
}

pub fn find_type(saved: &SavedType, context: &dyn Context) -> Option<Type> {
    match saved {
        SavedType::Int => Some(Builtin::Int.ty()),
        SavedType::Long => Some(Builtin::Long.ty()),
        SavedType::Float => Some(Builtin::Float.ty()),
        SavedType::Double => Some(Builtin::Double.ty()),
        SavedType::Named(name) => Expression::parse(name, context).ok()?.named_type().cloned(),
    }
}

pub fn variables(debugger: &mut Debugger) -> Vec<SavedVariable> {
    let context = debugger.session.evaluation(debugger.session.selection());
    let all = context.store().variables().into_iter();
    all.filter(|(name, value)| is_users(name) && !value.is_void())
        .filter_map(|(name, value)| {
            let bytes = value.bytes(&context).ok()?.to_vec();
            Some(SavedVariable { name, ty: saved_type(value.ty(), bytes.len(), &context), bytes })
        })
        .collect()
}

/// If it fails, the variable is left void.
pub fn restore_variable(debugger: &mut Debugger, saved: &SavedVariable) -> Result {
    let SavedVariable { name, ty, bytes } = saved;
    let context = debugger.session.evaluation(debugger.session.selection());
    context.store().remove_variable(name);
    let Some(ty) = find_type(ty, &context).filter(|it| it.size() == bytes.len() as u64) else {
        bail!("${name} could not be kept, as its type is not known while the program does not run.")
    };
    context.store().set_variable(name, Value::from_bytes(ty, bytes.clone()));
    Ok(())
}

pub fn displays(debugger: &Debugger) -> Vec<SavedDisplay> {
    let save = |Display { number, enabled, text, format, function }| {
        let Format { count, letter, size, raw } = format;
        SavedDisplay { number, enabled, text, function, count, letter, size, raw }
    };
    debugger.displays().iter().cloned().map(save).collect()
}

pub fn restore_displays(debugger: &mut Debugger, saved: &[SavedDisplay]) {
    let restore = |SavedDisplay { number, enabled, text, function, count, letter, size, raw }| {
        Display { number, enabled, text, function, format: Format { count, letter, size, raw } }
    };
    debugger.set_displays(saved.iter().cloned().map(restore).collect());
}
