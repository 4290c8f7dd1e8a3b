//! Finding types, taking them apart, and making others of them.

use crate::datum::Datum;
use crate::host::{Held, Host};
use std::rc::Rc;
use wb_commands::Result;
use wb_expr::{Context, Expression, Overlay, operations};
use wb_symbols::{Block, Domain, Entity, Length, Named, Qualifiers, RecordKeyword, Type, TypeKind};

requests![
    lookup_type,
    integer_type,
    type_code,
    type_name,
    type_text,
    type_size,
    type_alignment,
    type_is_signed,
    type_is_dynamic,
    type_module,
    type_target,
    type_range,
    type_fields,
    template_arguments,
    derived_type,
    array_type,
    types_are_equal,
];

fn lookup_type(
    host: &mut Host,
    name: String,
    block: Option<Rc<Block>>,
) -> Result<Option<Rc<Type>>> {
    let block = block.map(|block| super::symbols::current_block(host, &block)).transpose()?;
    let base = host.evaluation(host.selection());
    let scope = block.map_or_else(|| base.scope(), |block| block.scope(base.program()));
    // A variable does not hide a type here, as it would in an expression.
    let by_name = || {
        let found = scope
            .local(&name, Domain::Qualifier)
            .or_else(|| scope.global(&name, Domain::Qualifier));
        if let Some(Entity::Type(ty)) = found { Some(ty) } else { None }
    };
    let context = Overlay { scope: Some(scope.clone()), ..Overlay::new(&base) };
    let parsed = Expression::parse(&name, &context).ok().and_then(|it| it.named_type().cloned());
    let found = parsed.or_else(by_name).filter(|ty| !matches!(ty.kind(), TypeKind::Namespace));
    Ok(found.inspect(|ty| ty.complete_from(base.program())).map(Rc::new))
}

/// With no size, `void`.
fn integer_type(_: &mut Host, bits: Option<u64>, is_signed: bool) -> Result<Rc<Type>> {
    let sign = if is_signed { "" } else { "u" };
    let integer = |bits| Type::integer(&format!("{sign}int{bits}_t"), bits / 8, is_signed);
    Ok(Rc::new(bits.map_or_else(Type::void, integer)))
}

/// As in the name of a `TYPE_CODE_` constant.
fn type_code(_: &mut Host, ty: Rc<Type>) -> Result<&'static str> {
    let is_function = |ty: &Type| matches!(ty.bare_kind(), TypeKind::Function(_));
    Ok(match ty.unqualified().kind() {
        TypeKind::Void => "VOID",
        TypeKind::Bool => "BOOL",
        TypeKind::Character { .. }
            if matches!(ty.unqualified().name(), Some("char8_t" | "char16_t" | "char32_t")) =>
        {
            "CHAR"
        }
        TypeKind::Integer { .. } | TypeKind::Character { .. } => "INT",
        TypeKind::Float(_) => "FLT",
        TypeKind::Decimal => "DECFLOAT",
        TypeKind::Complex(_) => "COMPLEX",
        TypeKind::Enum(_) => "ENUM",
        TypeKind::Pointer { .. } => "PTR",
        TypeKind::Reference { rvalue: false, .. } => "REF",
        TypeKind::Reference { rvalue: true, .. } => "RVALUE_REF",
        TypeKind::Array { .. } if ty.is_string() => "STRING",
        TypeKind::Array { .. } => "ARRAY",
        TypeKind::Record(record) if record.keyword == RecordKeyword::Union => "UNION",
        TypeKind::Record(_) => "STRUCT",
        TypeKind::Function(signature) if signature.artificial > 0 => "METHOD",
        TypeKind::Function(_) => "FUNC",
        TypeKind::MemberPointer { target, .. } if is_function(target) => "METHODPTR",
        TypeKind::MemberPointer { .. } => "MEMBERPTR",
        TypeKind::Typedef(_) => "TYPEDEF",
        TypeKind::Flags(_) => "FLAGS",
        TypeKind::Namespace => "NAMESPACE",
        TypeKind::Unknown if wb_expr::extension::function_name(&ty).is_some() => {
            "INTERNAL_FUNCTION"
        }
        TypeKind::Unknown | TypeKind::Qualified(..) => "ERROR",
    })
}

fn type_name(_: &mut Host, ty: Rc<Type>) -> Result<Option<String>> {
    Ok(ty.unqualified().written_name())
}

fn type_text(host: &mut Host, ty: Rc<Type>) -> Result<String> {
    if let (Some(wb_symbols::Language::Rust), Some(name)) = (ty.language(), ty.written_name()) {
        return Ok(name);
    }
    Ok(wb_expr::type_name(&ty, &host.evaluation(host.selection())))
}

fn type_size(host: &mut Host, ty: Rc<Type>) -> Result<u64> {
    ty.complete_from(host.program()?);
    Ok(ty.size())
}

fn type_alignment(_: &mut Host, ty: Rc<Type>) -> Result<u64> {
    Ok(ty.alignment())
}

fn type_is_signed(_: &mut Host, ty: Rc<Type>) -> Result<bool> {
    Ok(operations::is_signed(&ty) || matches!(ty.bare_kind(), TypeKind::Float(_)))
}

fn type_is_dynamic(_: &mut Host, ty: Rc<Type>) -> Result<bool> {
    let has_own_length =
        matches!(ty.bare_kind(), TypeKind::Array { length: Length::Dynamic(_), .. });
    Ok(has_own_length || ty.has_descriptor() || ty.has_variants())
}

fn type_module(host: &mut Host, ty: Rc<Type>) -> Result<Option<usize>> {
    Ok(Named::of_type(&ty, host.program()?)
        .map(|it| super::programs::module_id(it.unit().module())))
}

fn type_target(host: &mut Host, ty: Rc<Type>) -> Result<Option<Rc<Type>>> {
    let target = match ty.unqualified().kind() {
        TypeKind::Typedef(inner) | TypeKind::Complex(inner) => Some(inner),
        TypeKind::MemberPointer { target, .. } => Some(target),
        TypeKind::Function(signature) => Some(&signature.result),
        TypeKind::Enum(enumeration) => enumeration.underlying.as_ref(),
        _ => ty.target(),
    };
    let program = host.program()?;
    Ok(target.inspect(|it| it.complete_from(program)).cloned().map(Rc::new))
}

/// An array's first index, and its length if that is known.
fn type_range(_: &mut Host, ty: Rc<Type>) -> Result<(i64, Option<u64>)> {
    Ok((ty.first_index(), ty.array_length()))
}

fn type_fields(host: &mut Host, ty: Rc<Type>) -> Result<Vec<Datum>> {
    ty.complete_from(host.program()?);
    let handle = |ty: &Type| Rc::new(ty.clone());
    let mut fields = Vec::new();
    match ty.bare_kind() {
        TypeKind::Enum(enumeration) => {
            let enumerators = enumeration.enumerators.iter();
            fields.extend(enumerators.map(|(name, value)| record! {"name": format!("{}{name}", enumeration.prefix), "enumval": *value}));
        }
        TypeKind::Function(signature) => {
            let parameters = signature.parameters.iter().enumerate();
            fields.extend(parameters.map(|(index, ty)| record! {"type": handle(ty), "bitpos": 0, "artificial": index < signature.artificial}));
        }
        _ => {
            for (index, base) in ty.bases().iter().enumerate() {
                fields.push(record! {
                    "name": base.ty.name(),
                    "type": handle(&base.ty),
                    "bitpos": (!base.is_virtual).then_some(8 * base.offset),
                    "is_base_class": true,
                    "_index": index,
                });
            }
            for (index, field) in ty.fields().iter().enumerate() {
                fields.push(record! {
                    "name": Some(field.name.as_str()).filter(|name| !name.is_empty()),
                    "type": handle(&field.ty),
                    "bitpos": field.bit_offset,
                    "bitsize": field.bit_size.unwrap_or(0),
                    "artificial": field.artificial,
                    "_is_static": field.is_static,
                    "_index": index,
                });
            }
        }
    }
    Ok(fields)
}

/// Each one's type, and its value if it is a constant.
type TemplateArguments = Vec<(Rc<Type>, Option<Rc<Held>>)>;

fn template_arguments(host: &mut Host, ty: Rc<Type>) -> Result<TemplateArguments> {
    ty.complete_from(host.program()?);
    let described = ty.bare().template_arguments().into_iter().map(|argument| {
        let value = operations::template_value(&argument, &host.evaluation(host.selection()));
        let value = value.map(|value| host.hold(value?));
        argument.ty.complete_from(host.program()?);
        Ok((Rc::new(argument.ty), value.transpose()?))
    });
    described.collect()
}

fn derived_type(_: &mut Host, ty: Rc<Type>, how: String) -> Result<Rc<Type>> {
    Ok(Rc::new(match how.as_str() {
        "pointer" => ty.pointer(),
        "reference" => ty.reference_in(Default::default(), false),
        "const" => ty.qualified(Qualifiers::CONST),
        "volatile" => ty.qualified(Qualifiers { volatile: true, ..Default::default() }),
        "unqualified" => ty.unqualified().clone(),
        "stripped" => ty.bare().qualified(ty.qualifiers()),
        _ => bail!("No type is derived as \"{how}\"."),
    }))
}

fn array_type(
    _: &mut Host,
    ty: Rc<Type>,
    first: i64,
    length: u64,
    is_vector: bool,
) -> Result<Rc<Type>> {
    Ok(Rc::new(if is_vector { ty.vector(length) } else { ty.array_from(first, length) }))
}

fn types_are_equal(_: &mut Host, left: Rc<Type>, right: Rc<Type>) -> Result<bool> {
    let levels = |ty: &Type| -> Vec<Qualifiers> {
        std::iter::successors(Some(ty), |ty| ty.target()).map(Type::qualifiers).collect()
    };
    let is_rvalue = |ty: &Type| matches!(ty.bare_kind(), TypeKind::Reference { rvalue: true, .. });
    Ok(left.is_same(&right)
        && levels(&left) == levels(&right)
        && is_rvalue(&left) == is_rvalue(&right))
}
