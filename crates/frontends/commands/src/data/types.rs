//! `ptype`, `whatis` and `info vtbl`.

use crate::arguments::next_word;
use crate::style::plain;
use crate::table::{Class, Complete, Table};
use crate::{Debugger, Result};
use wb_expr::{
    Context, Expression, Overlay, TypeFlags, describe_type, describe_virtual_tables, dynamic_value,
    evaluate, type_name,
};
use wb_symbols::{Type, TypeKind};

pub fn register(table: &mut Table) {
    table.class = Class::Data;
    table
        .add(
            "ptype",
            |debugger, text| show_type(debugger, text, true),
            "Show a type, or that of an expression, with its members.\nUsage: ptype[/FLAGS] TYPE \
             | EXPRESSION\n/o gives offsets and sizes (/x in hexadecimal, /d in decimal), /m and \
             /t leave out methods and typedefs,\n/M and /T put them in, and /r spells out \
             template arguments.",
        )
        .complete(Complete::Expression);
    table
        .add(
            "whatis",
            |debugger, text| show_type(debugger, text, false),
            "Name the type of an expression, or what a typedef stands for.\nUsage: whatis TYPE | \
             EXPRESSION",
        )
        .complete(Complete::Expression);
    table
        .add(
            "info vtbl",
            virtual_tables,
            "Show the virtual tables of an object.\nUsage: info vtbl EXPRESSION",
        )
        .complete(Complete::Expression);
}

fn parse_flags<'a>(text: &'a str, flags: &mut TypeFlags) -> Result<&'a str> {
    let Some((letters, rest)) = text.strip_prefix('/').map(next_word) else { return Ok(text) };
    if letters.is_empty() {
        bail!("flag expected");
    }
    for letter in letters.chars() {
        match letter {
            'r' => flags.raw = true,
            'm' | 'M' => flags.methods = letter == 'M',
            't' | 'T' => flags.typedefs = letter == 'T',
            'x' | 'd' => flags.hexadecimal = letter == 'x',
            'o' => (flags.offsets, flags.methods, flags.typedefs) = (true, false, false),
            _ => bail!("unrecognized flag '{letter}'"),
        }
    }
    Ok(rest)
}

/// The type that the object behind an expression really has, under `set print object`.
fn real_type(expression: &Expression, ty: &Type, context: &dyn Context) -> Option<Type> {
    let class = ty.target().unwrap_or(ty);
    if !context.options().object || !class.is_dynamic_class() {
        return None;
    }
    let value = expression.evaluate(&Overlay::new(context)).ok()?;
    let object = if ty.target().is_some() {
        wb_expr::Value::at(
            class.clone(),
            value.to_address(context).ok().or(value.referent(context).ok()?.address())?,
        )
    } else {
        value
    };
    let real = dynamic_value(&object, context)?.ty().clone();
    Some(match ty.bare_kind() {
        TypeKind::Pointer { space, .. } => real.pointer_in(*space),
        TypeKind::Reference { space, rvalue, .. } => real.reference_in(*space, *rvalue),
        _ => real,
    })
}

fn show_type(debugger: &mut Debugger, text: &str, in_full: bool) -> Result {
    let mut flags = TypeFlags::new(&debugger.session.engine().values.options);
    let text = parse_flags(text, &mut flags)?;
    debugger.require_history(text)?;
    let shown = debugger.evaluating(|context| {
        let expression = Expression::parse(if text.is_empty() { "$" } else { text }, context)?;
        let ty = match expression
            .named_type()
            .map(|named| (named.qualifiers(), named.unqualified().kind()))
        {
            Some((qualifiers, TypeKind::Typedef(meaning))) if !in_full => {
                meaning.qualified(qualifiers)
            }
            _ if let Some(placeholder) = expression
                .undescribed_type(context)
                .filter(|ty| !in_full || matches!(ty.kind(), TypeKind::Unknown)) =>
            {
                placeholder
            }
            _ => expression.ty(context)?,
        };
        let real = real_type(&expression, &ty, context)
            .map(|real| format!("/* real type = {} */\n", type_name(&real, context)));
        let has_layout = in_full && flags.offsets && matches!(ty.bare_kind(), TypeKind::Record(_));
        let heading = if has_layout { "/* offset      |    size */  " } else { "" };
        let body = if in_full {
            describe_type(&ty, flags, context)
        } else if flags.raw {
            type_name(&ty, context)
        } else {
            wb_expr::scripted_type_name(&ty, context)
        };
        Ok(format!("{heading}type = {}{body}", real.unwrap_or_default()))
    })?;
    say!(debugger, "{}", plain(&shown));
    Ok(())
}

fn virtual_tables(debugger: &mut Debugger, text: &str) -> Result {
    let shown = debugger
        .evaluating(|context| describe_virtual_tables(&evaluate(text, context)?, context))?;
    out!(debugger, "{}", plain(&shown));
    Ok(())
}
