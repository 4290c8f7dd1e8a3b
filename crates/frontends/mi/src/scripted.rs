//! What scripts give to the client: the results of their commands, and their view of the stack.

use crate::record::{Field, address, list, named};
use crate::stack::Values;
use crate::{Exchange, Request, Tuple};
use std::ops::Range;
use wb_commands::extension::{FilteredFrame, FrameParts, Tree};
use wb_commands::{Debugger, Result, filtered_text};
use wb_engine::Selection;
use wb_expr::Value;

pub fn has_command(debugger: &Debugger, name: &str) -> bool {
    debugger.extension().is_some_and(|extension| extension.has_machine_command(name))
}

pub fn run_command(exchange: &mut Exchange, request: &Request) -> Result<Tuple> {
    let extension = exchange.debugger.start_extension()?;
    let results =
        extension.run_machine_command(exchange.debugger, &request.name, &request.arguments)?;
    Ok(fields(&results))
}

pub fn fields(results: &[(String, Tree)]) -> Tuple {
    let pair =
        |(name, tree): &(String, Tree)| ("", Field::Pair(name.clone(), Box::new(field(tree))));
    Tuple(results.iter().map(pair).collect())
}

fn field(tree: &Tree) -> Field {
    match tree {
        Tree::Text(text) => Field::Text(text.clone()),
        Tree::List(items) => list(items.iter().map(field)),
        Tree::Fields(results) => Field::Tuple(fields(results)),
    }
}

/// `None` unless the client has asked for filters, and there are some.
pub fn filtered_frames(
    exchange: &mut Exchange,
    request: &Request,
    levels: Range<usize>,
    wanted: FrameParts,
) -> Result<Option<Vec<FilteredFrame>>> {
    let is_wanted = exchange.debugger.extensions.filters_machine_frames
        && !request.arguments.iter().any(|it| it == "--no-frame-filters");
    match exchange.debugger.extension() {
        Some(extension) if is_wanted => extension.filter_frames(exchange.debugger, levels, wanted),
        _ => Ok(None),
    }
}

fn with_elided(
    own: Tuple,
    frame: &FilteredFrame,
    show: impl FnMut(&FilteredFrame) -> Tuple,
) -> Tuple {
    own.with(
        "children",
        (!frame.elided.is_empty()).then(|| named("frame", frame.elided.iter().map(show))),
    )
}

pub fn frame(debugger: &mut Debugger, filtered: &FilteredFrame) -> Tuple {
    let selection = Selection { frame: filtered.level, ..debugger.session.selection() };
    let info = debugger.session.frame_info(selection).ok();
    let position = info.as_ref().and_then(|it| it.position.as_ref());
    let own_file =
        position.map(|it| &it.file).filter(|it| Some(it.name()) == filtered.file.as_deref());
    let own = tuple![
        "level" = filtered.level,
        "addr" = filtered.address.map(address),
        "func" = filtered.function.as_deref().unwrap_or("??"),
        "file" = filtered.file.as_ref(),
        "fullname" =
            own_file.map(|it| wb_sys::text::from_os(debugger.session.sources().find_or_copy(it))),
        "line" = filtered.line,
        "arch" = info.as_ref().map(|it| it.arch.to_string())
    ];
    with_elided(own, filtered, |elided| frame(debugger, elided))
}

pub fn arguments(debugger: &mut Debugger, filtered: &FilteredFrame, values: Values) -> Tuple {
    let arguments = variables(debugger, filtered, values, true, false);
    let own = tuple!["level" = filtered.level, "args" = arguments];
    with_elided(own, filtered, |elided| self::arguments(debugger, elided, values))
}

pub fn variables(
    debugger: &mut Debugger,
    filtered: &FilteredFrame,
    values: Values,
    with_arguments: bool,
    with_locals: bool,
) -> Field {
    let mut context =
        debugger.evaluation(Selection { frame: filtered.level, ..debugger.session.selection() });
    let wb_expr::PrintOptions { raw_values, raw_frame_arguments, .. } = context.options;
    let marked = with_arguments && with_locals;
    let mut all: Vec<(&(String, wb_expr::Result<Value>), bool)> = Vec::new();
    if with_arguments {
        all.extend(filtered.arguments.iter().map(|it| (it, true)));
    }
    if with_locals {
        all.extend(filtered.locals.iter().map(|it| (it, false)));
    }
    if values == Values::None && !marked {
        return named("name", all.iter().map(|((name, _), _)| name));
    }
    list(all.into_iter().map(|((name, value), is_argument)| {
        context.options.raw_values = if is_argument { raw_frame_arguments } else { raw_values };
        let ty = value.as_ref().ok().map(Value::ty);
        let is_simple = !ty.is_some_and(wb_session::variables::is_aggregate);
        let is_shown = values == Values::All || values == Values::Simple && is_simple;
        tuple![
            "name" = name,
            "arg" = (marked && is_argument).then_some("1"),
            "type" =
                ty.filter(|_| values == Values::Simple).map(|it| wb_expr::type_name(it, &context)),
            "value" = is_shown.then(|| filtered_text(value, false, &context))
        ]
    }))
}
