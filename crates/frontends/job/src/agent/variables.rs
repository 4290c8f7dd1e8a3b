//! A rank's variables, as an editor's tree shows them.

use crate::protocol::{Inspection, Variable};
use wb_commands::{Debugger, Result};
use wb_engine::Selection;
use wb_expr::Context;
use wb_session::variables::{self as tree, Holding};
use wb_symbols::Type;

fn describe(name: String, expression: String, context: &dyn Context) -> wb_expr::Result<Variable> {
    let value = wb_expr::evaluate(&expression, context)?;
    let text =
        wb_expr::format_plain(&value, context).unwrap_or_else(|error| format!("<error: {error}>"));
    let length =
        Holding::of(&value, context).map(|it| it.length).or(tree::array_length(value.ty()));
    let has_children = length.unwrap_or_else(|| tree::child_count(value.ty(), context)) > 0;
    Ok(Variable {
        name,
        expression,
        text,
        type_name: wb_expr::type_name(value.ty(), context),
        length,
        has_children,
    })
}

fn local_names(context: &dyn Context) -> wb_expr::Result<Vec<String>> {
    if context.frame().is_some_and(|frame| frame.interpreted().is_some()) {
        return Ok(wb_expr::language::python::variables(context)?
            .into_iter()
            .map(|it| it.name)
            .collect());
    }
    let mut seen = std::collections::HashSet::new();
    let mut visible = context.scope().variables();
    visible.retain(|variable| !variable.is_internal() && seen.insert(variable.name()));
    visible.sort_by_key(|variable| !variable.is_parameter());
    Ok(visible.iter().map(|variable| variable.name()).collect())
}

/// An anonymous struct's or union's members stand among their parent's.
fn members(
    expression: &str,
    ty: &Type,
    range: std::ops::Range<u64>,
    context: &dyn Context,
) -> Vec<tree::Child> {
    let flatten = |child: tree::Child| match &child.anonymous {
        Some(inner) => members(expression, inner, 0..u64::MAX, context),
        None => vec![child],
    };
    tree::children("", expression, ty, range, context).into_iter().flat_map(flatten).collect()
}

pub fn inspect(debugger: &mut Debugger, frame: usize, what: Inspection) -> Result<Vec<Variable>> {
    let context = debugger.session.evaluation(Selection { frame, ..debugger.session.selection() });
    let rows: Vec<(String, String)> = match what {
        Inspection::Value(text) => return Ok(vec![describe(text.clone(), text, &context)?]),
        Inspection::Locals => {
            local_names(&context)?.into_iter().map(|it| (it.clone(), it)).collect()
        }
        Inspection::Children { expression, range } => {
            let value = wb_expr::evaluate(&expression, &context)?;
            let children = match Holding::of(&value, &context) {
                Some(holding) => (range.start..range.end.min(holding.length))
                    .map(|it| holding.item(&expression, it))
                    .collect(),
                None => members(&expression, value.ty(), range, &context),
            };
            children.into_iter().map(|child| (child.label, child.expression)).collect()
        }
    };
    let row = |(name, expression): (String, String)| {
        describe(name.clone(), expression, &context).unwrap_or_else(|error| Variable {
            name,
            text: format!("<error: {error}>"),
            ..Variable::default()
        })
    };
    Ok(rows.into_iter().map(row).collect())
}
