//! Scopes, variables and expressions. On a wave, every value can be opened to show it in all lanes.

use crate::arguments::{self, Filter, Format};
use crate::bodies::{self, Details, Evaluated, Event, Field, Value, Variable, field};
use crate::{Adapter, events};
use wb_commands::Result;
use wb_engine::Selection;
use wb_expr::Context;
use wb_session::variables::{self as tree, Child};
use wb_symbols::Type;
use wb_target::{Machine, RegisterGroup};

const ALL_LANES: &str = "[all lanes]";
const LANE: &str = "$_lane";
/// The most children that one response holds. Clients ask for the rest by index.
const PAGE: u64 = 10_000;

#[derive(Clone)]
pub enum Node {
    Locals,
    Registers,
    WorkItem,
    Value { expression: String, ty: Type },
    Items { expression: String, holding: std::rc::Rc<tree::Holding> },
    Lanes(String),
}

/// A row to show: its name, its expression, and the selection to evaluate that in.
struct Row {
    name: String,
    expression: String,
    selection: Selection,
    anonymous: Option<Type>,
    /// The text to show, where it is not simply the expression's value.
    text: Option<String>,
}

impl Adapter {
    fn reference(&mut self, selection: Selection, node: Node) -> usize {
        self.nodes.push((selection, node));
        self.nodes.len()
    }

    fn node(&self, id: usize) -> Result<(Selection, Node)> {
        let Some(node) = self.nodes.get(id.wrapping_sub(1)) else {
            bail!("There is no variable {id}; the program has moved since.")
        };
        Ok(node.clone())
    }

    fn rows(
        &mut self,
        selection: Selection,
        node: &Node,
        range: std::ops::Range<u64>,
    ) -> Result<Vec<Row>> {
        let row = |name: String, expression: String| Row {
            name,
            expression,
            selection,
            anonymous: None,
            text: None,
        };
        let named = |name: String| row(name.clone(), name);
        if let Node::Lanes(expression) = node {
            let Some(key) = selection.thread else { return Ok(Vec::new()) };
            let values = self
                .debugger
                .session
                .values_in_lanes(key, selection.frame, expression, None)?
                .into_iter()
                .zip(0..);
            let in_lane = |(value, lane): (wb_session::gpu::LaneValue, u32)| Row {
                selection: Selection { lane, ..selection },
                text: Some(value.text),
                ..row(format!("lane {lane}"), expression.clone())
            };
            return Ok(values.map(in_lane).collect());
        }
        let context = self.debugger.evaluation(selection);
        Ok(match node {
            Node::Locals if context.frame().is_some_and(|it| it.interpreted().is_some()) => {
                let variables = wb_expr::language::python::variables(&context)?;
                variables.into_iter().map(|variable| named(variable.name)).collect()
            }
            Node::Locals => {
                let mut seen = std::collections::HashSet::new();
                let mut visible: Vec<_> = context
                    .scope()
                    .variables()
                    .into_iter()
                    .filter(|variable| !variable.is_internal() && seen.insert(variable.name()))
                    .collect();
                visible.sort_by_key(|variable| !variable.is_parameter());
                visible.into_iter().map(|variable| named(variable.name())).collect()
            }
            Node::Registers => context
                .registers()
                .into_iter()
                .filter(|it| it.groups.contains(&RegisterGroup::General))
                .map(|it| named(format!("${}", it.name)))
                .collect(),
            Node::WorkItem => [LANE, "threadIdx", "blockIdx", "blockDim", "gridDim"]
                .map(|name| named(name.into()))
                .into(),
            Node::Value { expression, ty } => {
                let children = tree::children("", expression, ty, range, &context).into_iter();
                children
                    .map(|child| Row {
                        anonymous: child.anonymous,
                        ..row(child.label, child.expression)
                    })
                    .collect()
            }
            Node::Items { expression, holding } => {
                let item = |index: u64| {
                    if holding.labels != Some(wb_expr::library::Labels::Keys) {
                        let Child { label, expression, .. } = holding.item(expression, index);
                        return row(label, expression);
                    }
                    let [key, value] = holding.entry(expression, index);
                    let key = wb_expr::evaluate(&key.expression, &context)
                        .and_then(|key| wb_expr::format_plain(&key, &context))
                        .unwrap_or_else(|_| "?".into());
                    // The index keeps the name unique, and lets the item be found again by it.
                    row(format!("[{index}] {key}"), value.expression)
                };
                (range.start..range.end.min(holding.length)).map(item).collect()
            }
            Node::Lanes(_) => Vec::new(),
        })
    }

    /// The selection and the expression of the child that a request names.
    pub fn child_expression(&mut self, parent: usize, name: &str) -> Result<(Selection, String)> {
        let (selection, node) = self.node(parent)?;
        let index =
            name.trim_start_matches('[').split(']').next().and_then(|it| it.parse::<i64>().ok());
        // A Fortran array's elements are named from its lower bound.
        let first = match &node {
            Node::Value { ty, .. } => ty.first_index(),
            _ => 0,
        };
        let index = index.map_or(0, |index| index.wrapping_sub(first) as u64);
        // A script's names for its children say nothing of their places.
        let is_named = matches!(node, Node::Items { .. }) && !name.starts_with('[');
        let range = if is_named { 0..PAGE } else { index..index.saturating_add(1) };
        let found = self.rows(selection, &node, range)?.into_iter().find(|row| row.name == name);
        let Some(row) = found else { bail!("There is no variable \"{name}\" there.") };
        Ok((row.selection, row.expression))
    }

    fn describe(&mut self, row: Row, format: Format) -> Result<Value> {
        let mut context = self.debugger.evaluation(row.selection);
        context.options.format = format.hex.then_some('x');
        let value = wb_expr::evaluate(&row.expression, &context)?;
        let ty = row.anonymous.clone().unwrap_or_else(|| value.ty().clone());
        let text = match row.text.clone().or(row.anonymous.as_ref().map(|_| "{...}".into())) {
            Some(text) => text,
            None => wb_expr::format_plain(&value, &context)
                .unwrap_or_else(|error| format!("<error: {error}>")),
        };
        let is_pointer = matches!(ty.bare_kind(), wb_symbols::TypeKind::Pointer { .. });
        let memory = if is_pointer { value.to_address(&context).ok() } else { value.address() };
        let holding =
            if row.anonymous.is_none() { tree::Holding::of(&value, &context) } else { None };
        let length = holding.as_ref().map(|holding| holding.length).or(tree::array_length(&ty));
        let has_lanes = context.arch().is_gpu() && row.text.is_none();
        let opens = length.unwrap_or_else(|| tree::child_count(&ty, &context)) > 0 || has_lanes;
        // An editor has no use for a base class where the whole object is known.
        let derived = match row.anonymous {
            None => tree::most_derived(&row.expression, &value, &context),
            Some(_) => None,
        };
        let (expression, ty) = derived.unwrap_or((row.expression, ty));
        let type_name = wb_expr::scripted_type_name(&ty, &context);
        drop(context);
        let node = match holding {
            Some(holding) => Node::Items { expression, holding: holding.into() },
            None => Node::Value { expression, ty },
        };
        let reference = if opens { self.reference(row.selection, node) } else { 0 };
        let details = Details {
            type_name: Some(type_name),
            variables_reference: reference,
            indexed_variables: length.map(|length| length.min(i32::MAX as u64)),
            named_variables: (length.is_some() && has_lanes).then_some(1),
            memory_reference: memory.map(|it| it.to_string()),
        };
        Ok(Value { value: text, details })
    }
}

pub fn scopes(
    adapter: &mut Adapter,
    request: arguments::Scopes,
) -> Result<Field<Vec<bodies::Scope>>> {
    let selection = adapter.frame_selection(request.frame_id)?;
    let on_gpu = adapter.debugger.session.engine().view(selection)?.arch().is_gpu();
    let context = adapter.debugger.evaluation(selection);
    let frame = wb_expr::Context::frame(&context);
    let is_inactive = frame.and_then(|it| wb_expr::inactive_lane_note(&it, &context)).is_some();
    drop(context);
    let locals = if is_inactive { "Locals (inactive lane: may be stale)" } else { "Locals" };
    let all = [
        (locals, Some("locals"), Node::Locals),
        ("Work-item", None, Node::WorkItem),
        ("Registers", Some("registers"), Node::Registers),
    ];
    let shown = all.into_iter().filter(|(_, hint, _)| on_gpu || hint.is_some());
    let rows = shown.map(|(name, presentation_hint, node)| bodies::Scope {
        name: name.into(),
        presentation_hint,
        expensive: false,
        variables_reference: adapter.reference(selection, node),
    });
    Ok(field("scopes", rows.collect()))
}

pub fn variables(
    adapter: &mut Adapter,
    request: arguments::Variables,
) -> Result<Field<Vec<Variable>>> {
    let (selection, node) = adapter.node(request.variables_reference)?;
    let start = request.start;
    let count = if request.count == 0 { PAGE } else { request.count };
    let is_array = matches!(&node, Node::Value { ty, .. } if tree::array_length(ty).is_some())
        || matches!(node, Node::Items { .. });
    let mut rows = adapter.rows(selection, &node, start..start.saturating_add(count.min(PAGE)))?;
    if request.filter == Some(if is_array { Filter::Named } else { Filter::Indexed }) {
        rows.clear();
    }
    let mut described = Vec::new();
    for row in rows.into_iter().skip(if is_array { 0 } else { start as usize }).take(count as usize)
    {
        let name = row.name.clone();
        let evaluate_name = Some(row.expression.clone());
        let value = adapter.describe(row, request.format).unwrap_or_else(|error| Value {
            value: format!("<error: {error}>"),
            ..Value::default()
        });
        described.push(Variable { name, evaluate_name, value });
    }
    if let Node::Value { expression, .. } | Node::Items { expression, .. } = node
        && start == 0
        && request.filter != Some(Filter::Indexed)
        && adapter.debugger.session.engine().view(selection)?.arch().is_gpu()
    {
        let mut value = Value::default();
        value.details.variables_reference = adapter.reference(selection, Node::Lanes(expression));
        described.push(Variable { name: ALL_LANES.into(), evaluate_name: None, value });
    }
    Ok(field("variables", described))
}

fn value_of(
    adapter: &mut Adapter,
    selection: Selection,
    expression: &str,
    format: Format,
) -> Result<Value> {
    let expression = expression.into();
    let row = Row { name: String::new(), expression, selection, anonymous: None, text: None };
    adapter.describe(row, format)
}

pub fn set_variable(adapter: &mut Adapter, request: arguments::SetVariable) -> Result<Value> {
    let (selection, expression) =
        adapter.child_expression(request.variables_reference, &request.name)?;
    let selection = assign(adapter, selection, &expression, &request.value)?;
    value_of(adapter, selection, &expression, request.format)
}

pub fn set_expression(adapter: &mut Adapter, request: arguments::SetExpression) -> Result<Value> {
    let selection = adapter.frame_selection(request.frame_id)?;
    let selection = assign(adapter, selection, &request.expression, &request.value)?;
    value_of(adapter, selection, &request.expression, request.format)
}

/// Gives where the new value can be read.
fn assign(
    adapter: &mut Adapter,
    mut selection: Selection,
    expression: &str,
    value: &str,
) -> Result<Selection> {
    if let Some(key) = selection.thread
        && expression == LANE
    {
        selection.lane = adapter.debugger.session.evaluate_lane(key, value)?;
        adapter.debugger.session.select_lane(selection)?;
        adapter.afterwards.push(Event::Invalidated { areas: ["all"] });
    } else {
        wb_expr::evaluate(
            &format!("({expression}) = ({value})"),
            &adapter.debugger.evaluation(selection),
        )?;
    }
    Ok(selection)
}

pub fn evaluate(adapter: &mut Adapter, request: arguments::Evaluate) -> Result<Evaluated> {
    let selection = adapter.frame_selection(request.frame_id)?;
    let expression = &request.expression;
    // In the console, what starts with no command's name is an expression.
    if request.context == "repl"
        && let Ok((id, _)) = adapter.debugger.table.resolve(expression)
    {
        // These must not wait for the stop, or the editor could not pause the program.
        const RESUMING: [&str; 10] = [
            "continue", "next", "step", "nexti", "stepi", "finish", "until", "advance", "run",
            "start",
        ];
        let name = adapter.debugger.table[id].name.trim_start_matches("reverse-");
        let suffix = if RESUMING.contains(&name) && !expression.ends_with('&') { " &" } else { "" };
        let result = run_in_console(adapter, selection, &format!("{expression}{suffix}"))?;
        return Ok(Evaluated { result: result.trim_end().into(), details: Details::default() });
    }
    // Pointing at something must not change it.
    if request.context == "hover"
        && wb_expr::Expression::parse(expression, &adapter.debugger.evaluation(selection))?
            .is_assignment()
    {
        bail!("An assignment is not evaluated for a hover.");
    }
    let Value { value: result, details } =
        value_of(adapter, selection, expression, request.format)?;
    Ok(Evaluated { result, details })
}

/// The editor is told if the command resumes the program, or selects another thread or lane.
fn run_in_console(adapter: &mut Adapter, selection: Selection, line: &str) -> Result<String> {
    adapter.debugger.session.select(selection);
    let resumptions = adapter.debugger.session.resumptions();
    let output = adapter.command(line)?;
    let now = adapter.debugger.session.selection();
    if adapter.debugger.session.resumptions() != resumptions {
        adapter.forget_handles();
        if let Some(thread) = adapter.debugger.thread().filter(|thread| thread.is_running()) {
            let thread_id = thread.global;
            adapter.afterwards.push(Event::Continued { thread_id, all_threads_continued: true });
        }
    } else if (now.thread, now.lane) != (selection.thread, selection.lane) {
        adapter.afterwards.push(Event::Stopped(events::stopped(&adapter.debugger, "goto")));
    }
    Ok(output)
}
