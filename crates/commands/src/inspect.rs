//! A value as a tree, for editors. Each node is an expression, so it can be evaluated again after the program has moved.

use wb_expr::Context;
use wb_symbols::{Access, Type, TypeKind};

#[derive(Clone)]
pub struct Child {
    /// A member's name, an index, a base class, or `*name`.
    pub label: String,
    pub expression: String,
    /// For a member of a class.
    pub access: Option<Access>,
    /// An anonymous struct or union has no expression of its own: its members are reached through its parent's.
    pub anonymous: Option<Type>,
}

fn without_reference(ty: &Type) -> &Type {
    if let TypeKind::Reference { target, .. } = ty.bare_kind() { target.bare() } else { ty.bare() }
}

/// The record whose members a value shows: its own type, or the one that it points to.
pub fn record_of(ty: &Type) -> Option<&Type> {
    let ty = without_reference(ty);
    let shown = if let TypeKind::Pointer { target, .. } = ty.kind() { target.bare() } else { ty };
    matches!(shown.kind(), TypeKind::Record(_)).then_some(shown)
}

/// Whether the value is shown only through its children.
pub fn is_aggregate(ty: &Type) -> bool {
    matches!(without_reference(ty).kind(), TypeKind::Record(_) | TypeKind::Array { .. })
}

pub fn array_length(ty: &Type) -> Option<u64> {
    let ty = without_reference(ty);
    matches!(ty.kind(), TypeKind::Array { .. }).then(|| ty.array_length().unwrap_or(0))
}

pub fn child_count(ty: &Type, context: &dyn Context) -> u64 {
    array_length(ty).unwrap_or_else(|| children("", "", ty, 0..u64::MAX, context).len() as u64)
}

/// Of an array, only the elements in `range` are given.
pub fn children(
    label: &str,
    expression: &str,
    ty: &Type,
    range: std::ops::Range<u64>,
    context: &dyn Context,
) -> Vec<Child> {
    let child = |label: String, expression: String| Child { label, expression, access: None, anonymous: None };
    if let Some(length) = array_length(ty) {
        return (range.start..range.end.min(length))
            .map(|index| child(index.to_string(), format!("({expression})[{index}]")))
            .collect();
    }
    let pointee = if let TypeKind::Pointer { target, .. } = without_reference(ty).kind() { Some(target) } else { None };
    let Some(record) = record_of(ty) else {
        let leads_somewhere =
            pointee.is_some_and(|target| !matches!(target.bare_kind(), TypeKind::Void | TypeKind::Function(_)));
        return leads_somewhere.then(|| child(format!("*{label}"), format!("*({expression})"))).into_iter().collect();
    };
    record.complete_from(context.program());
    let bases = record.bases().iter().map(|base| {
        let name = wb_expr::type_name(&base.ty, context);
        let cast = if pointee.is_some() {
            format!("(*(class {name}*) {expression})")
        } else {
            format!("((class {name}) {expression})")
        };
        child(name, cast)
    });
    let members = record.fields().iter().filter(|field| !field.is_static && !field.artificial).map(|field| {
        let arrow = if pointee.is_some() { "->" } else { "." };
        let member = child(field.name.clone(), format!("({expression}){arrow}{}", field.name));
        if !field.name.is_empty() {
            return Child { access: Some(field.access), ..member };
        }
        let keyword = if wb_expr::type_name(&field.ty, context).starts_with("union") { "union" } else { "struct" };
        let object = if pointee.is_some() { format!("*({expression})") } else { expression.to_owned() };
        Child {
            label: format!("<anonymous {keyword}>"),
            expression: object,
            access: Some(field.access),
            anonymous: Some(field.ty.clone()),
        }
    });
    bases.chain(members).collect()
}
