//! `-stack-*`, and the `frame` tuple.

use crate::record::{Field, address, list, named};
use crate::{Exchange, Handler, Reply, Request, Tuple, scripted};
use wb_commands::extension::FrameParts;
use wb_commands::{Debugger, Result};
use wb_engine::Selection;
use wb_expr::language::python::{self, PythonVariable};
use wb_session::variables as tree;
use wb_symbols::{SourcePosition, Variable};

pub const COMMANDS: &[(&str, Handler)] = &[
    ("stack-list-frames", frames),
    ("stack-info-depth", depth),
    ("stack-info-frame", info_frame),
    ("stack-select-frame", select),
    ("stack-list-arguments", arguments),
    ("stack-list-locals", |it, request| variables(it, request, false)),
    ("stack-list-variables", |it, request| variables(it, request, true)),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Values {
    None,
    All,
    /// Types, and the values of scalars.
    Simple,
}

pub fn parse_values(word: &str) -> Result<Values> {
    match word {
        "0" | "--no-values" => Ok(Values::None),
        "1" | "--all-values" => Ok(Values::All),
        "2" | "--simple-values" => Ok(Values::Simple),
        _ => bail!(
            "Unknown value for PRINT_VALUES: must be: 0 or \"--no-values\", 1 or \
             \"--all-values\", 2 or \"--simple-values\""
        ),
    }
}

pub fn source_fields(debugger: &Debugger, position: Option<&SourcePosition>) -> Tuple {
    let fields = |it: &SourcePosition| {
        tuple![
            "file" = it.file.name(),
            "fullname" = wb_sys::text::from_os(debugger.session.sources().find_or_copy(&it.file)),
            "line" = it.line
        ]
    };
    position.map(fields).unwrap_or_default()
}

pub fn frame(
    debugger: &mut Debugger,
    selection: Selection,
    with_level: bool,
    with_arguments: bool,
) -> Option<Tuple> {
    let info = debugger.session.frame_info(selection).ok()?;
    let head = tuple!["level" = with_level.then_some(selection.frame), "addr" = address(info.pc)];
    if let Some(name) = info.role.placeholder() {
        return Some(head.with("func", name));
    }
    let frame = debugger.session.engine().frame(selection).ok()?;
    let arguments = with_arguments.then(|| {
        let context = debugger.evaluation(selection);
        let pairs = frame
            .arguments()
            .into_iter()
            .flat_map(|argument| wb_expr::format_argument(&argument, &context))
            .chain(wb_expr::format_passed_arguments(&context, true));
        list(pairs.map(|(name, value)| tuple!["name" = name, "value" = value]))
    });
    let fields =
        head.and(tuple!["func" = info.function.unwrap_or("??".into()), "args" = arguments]);
    let fields = fields.and(source_fields(debugger, info.position.as_ref()));
    Some(fields.and(tuple!["from" = info.library, "arch" = info.arch.to_string()]))
}

/// The selections of all the frames, or of those from LOW to HIGH.
fn levels(
    exchange: &Exchange,
    request: &Request,
    bounds: &[String],
    usage: &str,
) -> Result<Vec<Selection>> {
    let debugger = &exchange.debugger;
    let (low, high) = match bounds {
        [] => (0, usize::MAX),
        [low, high] => (low.parse()?, high.parse().unwrap_or(usize::MAX)),
        _ => return request.usage(usage),
    };
    debugger.session.selected_frame("No registers.")?;
    let count = debugger
        .session
        .engine()
        .backtrace(debugger.session.selection())
        .take(high.saturating_add(1))
        .count();
    if low >= count {
        bail!("-{}: Not enough frames in stack.", request.name);
    }
    Ok((low..count).map(|frame| Selection { frame, ..debugger.session.selection() }).collect())
}

fn span(selections: &[Selection]) -> std::ops::Range<usize> {
    let first = selections.first().map_or(0, |it| it.frame);
    first..first + selections.len()
}

fn frames(exchange: &mut Exchange, request: &Request) -> Reply {
    let options = request.options(&["--no-frame-filters"], &[])?;
    let selections =
        levels(exchange, request, options.rest, "[--no-frame-filters] [FRAME_LOW FRAME_HIGH]")?;
    let wanted = FrameParts { arguments: false, locals: false };
    if let Some(frames) = scripted::filtered_frames(exchange, request, span(&selections), wanted)? {
        let frames = frames.iter().map(|it| scripted::frame(exchange.debugger, it));
        return Ok(tuple!["stack" = named("frame", frames)]);
    }
    Ok(tuple![
        "stack" = named(
            "frame",
            selections.into_iter().map(|selection| frame(
                exchange.debugger,
                selection,
                true,
                false
            ))
        )
    ])
}

fn depth(exchange: &mut Exchange, request: &Request) -> Reply {
    let limit = match &request.arguments[..] {
        [] => usize::MAX,
        [limit] => limit.parse().unwrap_or(usize::MAX),
        _ => return request.usage("[MAX_DEPTH]"),
    };
    exchange.debugger.session.selected_frame("No registers.")?;
    Ok(tuple![
        "depth" = exchange
            .debugger
            .session
            .engine()
            .backtrace(exchange.debugger.session.selection())
            .take(limit)
            .count()
    ])
}

fn info_frame(exchange: &mut Exchange, request: &Request) -> Reply {
    if !request.arguments.is_empty() {
        bail!("-stack-info-frame: No arguments allowed");
    }
    exchange.debugger.session.selected_frame("No registers.")?;
    let selection = exchange.debugger.session.selection();
    Ok(tuple!["frame" = frame(exchange.debugger, selection, true, false)])
}

fn select(exchange: &mut Exchange, request: &Request) -> Reply {
    let [level] = &request.arguments[..] else { return request.usage("FRAME_SPEC") };
    exchange.debugger.select_frame(level).and(crate::done())
}

/// `marked` says which are arguments, in a list that mixes them with locals.
fn variable_list(
    debugger: &mut Debugger,
    selection: Selection,
    variables: &[Variable],
    values: Values,
    marked: bool,
) -> Field {
    if values == Values::None && !marked {
        return named("name", variables.iter().map(Variable::name));
    }
    let mut context = debugger.evaluation(selection);
    let wb_expr::PrintOptions { raw_values, raw_frame_arguments, .. } = context.options;
    list(variables.iter().enumerate().map(|(index, variable)| {
        context.options.raw_values =
            if variable.is_parameter() { raw_frame_arguments } else { raw_values };
        let name = variable.name();
        let ty = wb_expr::variable_type(variable, &context);
        let shown = values == Values::All || values == Values::Simple && !tree::is_aggregate(&ty);
        let value = shown.then(|| wb_expr::format_variable(variable, 0, &context));
        // Variables of one name are told apart by where they are declared. The innermost comes
        // first.
        let is_namesake = |other: &Variable| other.name() == name;
        let is_shadowed = variables[..index].iter().any(is_namesake);
        let has_namesake = is_shadowed || variables[index + 1..].iter().any(is_namesake);
        let place = if has_namesake { variable.declared_at() } else { None };
        tuple![
            "name" = &name,
            "arg" = (marked && variable.is_parameter()).then_some("1"),
            "type" = (values == Values::Simple).then(|| wb_expr::type_name(&ty, &context)),
            "value" = value,
            "filename" = place.as_ref().map(|place| place.file.name()),
            "fullname" = place.as_ref().map(|place| wb_sys::text::from_os(place.file.path())),
            "line" = place.as_ref().map(|place| place.line),
            "shadowed" = is_shadowed.then_some(true)
        ]
    }))
}

fn python_variable_list(variables: &[PythonVariable], values: Values, marked: bool) -> Field {
    if values == Values::None && !marked {
        return named("name", variables.iter().map(|it| &it.name));
    }
    list(variables.iter().map(|it| {
        tuple![
            "name" = &it.name,
            "arg" = (marked && it.is_argument).then_some("1"),
            "value" = (values != Values::None).then_some(&it.text)
        ]
    }))
}

fn print_values<'a>(request: &'a Request, usage: &str) -> Result<(Values, &'a [String])> {
    let skipped = request
        .arguments
        .iter()
        .take_while(|it| matches!(it.as_str(), "--no-frame-filters" | "--skip-unavailable"))
        .count();
    let [values, rest @ ..] = &request.arguments[skipped..] else { return request.usage(usage) };
    Ok((parse_values(values)?, rest))
}

fn arguments(exchange: &mut Exchange, request: &Request) -> Reply {
    const USAGE: &str =
        "[--no-frame-filters] [--skip-unavailable] PRINT_VALUES [FRAME_LOW FRAME_HIGH]";
    let (values, bounds) = print_values(request, USAGE)?;
    let selections = levels(exchange, request, bounds, USAGE)?;
    let wanted = FrameParts { arguments: true, locals: false };
    if let Some(frames) = scripted::filtered_frames(exchange, request, span(&selections), wanted)? {
        let frames = frames.iter().map(|it| scripted::arguments(exchange.debugger, it, values));
        return Ok(tuple!["stack-args" = named("frame", frames)]);
    }
    let frames = selections.into_iter().map(|selection| {
        if let Ok(mut all) = python::variables(&exchange.debugger.evaluation(selection)) {
            all.retain(|it| it.is_argument);
            return tuple![
                "level" = selection.frame,
                "args" = python_variable_list(&all, values, false)
            ];
        }
        let arguments = exchange
            .debugger
            .session
            .engine()
            .frame(selection)
            .map(|frame| frame.arguments())
            .unwrap_or_default();
        tuple![
            "level" = selection.frame,
            "args" = variable_list(exchange.debugger, selection, &arguments, values, false)
        ]
    });
    Ok(tuple!["stack-args" = named("frame", frames)])
}

fn variables(exchange: &mut Exchange, request: &Request, with_arguments: bool) -> Reply {
    let (values, _) =
        print_values(request, "[--no-frame-filters] [--skip-unavailable] PRINT_VALUES")?;
    let frame = exchange.debugger.session.selected_frame("No frame selected.")?;
    let selection = exchange.debugger.session.selection();
    let name = if with_arguments { "variables" } else { "locals" };
    if frame.interpreted().is_some() {
        let mut all = python::variables(&exchange.debugger.evaluation(selection))?;
        all.retain(|it| with_arguments || !it.is_argument);
        return Ok(Tuple::default().with(name, python_variable_list(&all, values, with_arguments)));
    }
    let wanted = FrameParts { arguments: with_arguments, locals: true };
    let filtered = scripted::filtered_frames(exchange, request, span(&[selection]), wanted)?;
    if let Some(filtered) = filtered.iter().flatten().next() {
        let list = scripted::variables(exchange.debugger, filtered, values, with_arguments, true);
        return Ok(Tuple::default().with(name, list));
    }
    let all =
        [if with_arguments { frame.arguments() } else { Vec::new() }, frame.locals()].concat();
    Ok(Tuple::default()
        .with(name, variable_list(exchange.debugger, selection, &all, values, with_arguments)))
}
