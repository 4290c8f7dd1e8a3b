//! Scopes, variables and expressions. On a wave, every value can be opened to show it in all lanes.

use crate::{Adapter, Handler, Json, Reply, events, number, text};
use serde_json::json;
use wb_commands::Result;
use wb_engine::Scope;
use wb_expr::Context;
use wb_session::variables::{self as tree, Child};
use wb_symbols::Type;
use wb_target::{Machine, RegisterGroup};

pub const REQUESTS: &[(&str, Handler)] = &[
    ("scopes", scopes),
    ("variables", variables),
    ("evaluate", evaluate),
    ("setVariable", |adapter, arguments| {
        let (scope, expression) = adapter.child_expression(arguments)?;
        assign(adapter, scope, &expression, arguments)
    }),
    ("setExpression", |adapter, arguments| {
        assign(adapter, adapter.frame_scope(arguments)?, text(arguments, "expression")?, arguments)
    }),
];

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

/// A row to show: its name, its expression, and the scope to evaluate that in.
struct Row {
    name: String,
    expression: String,
    scope: Scope,
    anonymous: Option<Type>,
    /// The text to show, where it is not simply the expression's value.
    text: Option<String>,
}

impl Adapter {
    fn reference(&mut self, scope: Scope, node: Node) -> usize {
        self.nodes.push((scope, node));
        self.nodes.len()
    }

    fn node(&self, arguments: &Json) -> Result<(Scope, Node)> {
        let id = number(arguments, "variablesReference")?;
        let Some(node) = self.nodes.get((id as usize).wrapping_sub(1)) else {
            bail!("There is no variable {id}; the program has moved since.")
        };
        Ok(node.clone())
    }

    fn rows(&mut self, scope: Scope, node: &Node, range: std::ops::Range<u64>) -> Result<Vec<Row>> {
        let row = |name: String, expression: String| Row {
            name,
            expression,
            scope,
            anonymous: None,
            text: None,
        };
        let named = |name: String| row(name.clone(), name);
        if let Node::Lanes(expression) = node {
            let Some(key) = scope.thread else { return Ok(Vec::new()) };
            let values = self
                .debugger
                .session
                .values_in_lanes(key, scope.frame, expression, None)?
                .into_iter()
                .zip(0..);
            let in_lane = |(value, lane): (wb_session::gpu::LaneValue, u32)| Row {
                scope: Scope { lane, ..scope },
                text: Some(value.text),
                ..row(format!("lane {lane}"), expression.clone())
            };
            return Ok(values.map(in_lane).collect());
        }
        let context = self.debugger.session.evaluation(scope);
        Ok(match node {
            Node::Locals => {
                let mut seen = std::collections::HashSet::new();
                let mut visible: Vec<_> = context
                    .scope()
                    .variables()
                    .into_iter()
                    .filter(|variable| seen.insert(variable.name()))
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
                    let Child { label, expression, .. } = holding.item(expression, index);
                    if holding.labels != Some(wb_expr::library::Labels::Keys) {
                        return row(label, expression);
                    }
                    // The index keeps the name unique, and lets the item be found again by it.
                    let key = wb_expr::evaluate(&format!("{expression}.first"), &context);
                    let key = key
                        .and_then(|key| wb_expr::format_plain(&key, &context))
                        .unwrap_or_else(|_| "?".into());
                    row(format!("{label} {key}"), format!("{expression}.second"))
                };
                (range.start..range.end.min(holding.length)).map(item).collect()
            }
            Node::Lanes(_) => Vec::new(),
        })
    }

    /// The scope and the expression of the child that a request names.
    pub fn child_expression(&mut self, arguments: &Json) -> Result<(Scope, String)> {
        let ((scope, node), name) = (self.node(arguments)?, text(arguments, "name")?);
        let index = name
            .trim_start_matches('[')
            .split(']')
            .next()
            .and_then(|it| it.parse::<u64>().ok())
            .unwrap_or(0);
        let found = self
            .rows(scope, &node, index..index.saturating_add(1))?
            .into_iter()
            .find(|row| row.name == name);
        let Some(row) = found else { bail!("There is no variable \"{name}\" there.") };
        Ok((row.scope, row.expression))
    }

    fn describe(&mut self, row: Row, arguments: &Json) -> Result<Json> {
        let mut context = self.debugger.session.evaluation(row.scope);
        context.options.format = (arguments["format"]["hex"] == true).then_some('x');
        let value = wb_expr::evaluate(&row.expression, &context)?;
        let ty = row.anonymous.clone().unwrap_or_else(|| value.ty().clone());
        let text = match row.text.clone().or(row.anonymous.as_ref().map(|_| "{...}".into())) {
            Some(text) => text,
            None => wb_expr::format_plain(&value, &context)
                .unwrap_or_else(|error| format!("<error: {error}>")),
        };
        let is_pointer = matches!(ty.bare_kind(), wb_symbols::TypeKind::Pointer { .. });
        let memory = if is_pointer { value.to_address(&context).ok() } else { value.address() };
        let holding = tree::Holding::of(&value, &context).filter(|_| row.anonymous.is_none());
        let length = holding.as_ref().map(|holding| holding.length).or(tree::array_length(&ty));
        let has_lanes = context.arch().is_gpu() && row.text.is_none();
        let opens = length.unwrap_or_else(|| tree::child_count(&ty, &context)) > 0 || has_lanes;
        // An editor has no use for a base class where the whole object is known.
        let derived = tree::most_derived(&row.expression, &value, &context)
            .filter(|_| row.anonymous.is_none());
        let (expression, ty) = derived.unwrap_or((row.expression, ty));
        let (type_name, named) =
            (wb_expr::type_name(&ty, &context), length.filter(|_| has_lanes).map(|_| 1));
        drop(context);
        let node = match holding {
            Some(holding) => Node::Items { expression, holding: holding.into() },
            None => Node::Value { expression, ty },
        };
        let reference = if opens { self.reference(row.scope, node) } else { 0 };
        let length = length.map(|length| length.min(i32::MAX as u64));
        Ok(
            json!({ "value": text, "type": type_name, "variablesReference": reference, "indexedVariables": length, "namedVariables": named, "memoryReference": memory.map(|it| it.to_string()) }),
        )
    }
}

fn scopes(adapter: &mut Adapter, arguments: &Json) -> Reply {
    let scope = adapter.frame_scope(arguments)?;
    let on_gpu = adapter.debugger.session.engine().view(scope)?.arch().is_gpu();
    let context = adapter.debugger.session.evaluation(scope);
    let frame = wb_expr::Context::frame(&context);
    let is_inactive = frame.and_then(|it| wb_expr::inactive_lane_note(&it, &context)).is_some();
    drop(context);
    let locals = if is_inactive { "Locals (inactive lane: may be stale)" } else { "Locals" };
    let all = [
        (locals, Some("locals"), Node::Locals),
        ("Work-item", None, Node::WorkItem),
        ("Registers", Some("registers"), Node::Registers),
    ];
    let rows = all.into_iter().filter(|(_, hint, _)| on_gpu || hint.is_some()).map(|(name, hint, node)| {
        json!({ "name": name, "presentationHint": hint, "expensive": false, "variablesReference": adapter.reference(scope, node) })
    });
    Ok(json!({ "scopes": rows.collect::<Vec<_>>() }))
}

fn variables(adapter: &mut Adapter, arguments: &Json) -> Reply {
    let (scope, node) = adapter.node(arguments)?;
    let (start, count) = (
        arguments["start"].as_u64().unwrap_or(0),
        arguments["count"].as_u64().filter(|&count| count > 0).unwrap_or(PAGE),
    );
    let is_array = matches!(&node, Node::Value { ty, .. } if tree::array_length(ty).is_some())
        || matches!(node, Node::Items { .. });
    let mut rows = adapter.rows(scope, &node, start..start.saturating_add(count.min(PAGE)))?;
    rows.retain(|_| arguments["filter"] != if is_array { "named" } else { "indexed" });
    let mut described = Vec::new();
    for row in rows.into_iter().skip(if is_array { 0 } else { start as usize }).take(count as usize)
    {
        let (name, expression) = (row.name.clone(), row.expression.clone());
        let mut fields = adapter.describe(row, arguments).unwrap_or_else(
            |error| json!({ "value": format!("<error: {error}>"), "variablesReference": 0 }),
        );
        fields["name"] = name.into();
        fields["evaluateName"] = expression.into();
        described.push(fields);
    }
    if let Node::Value { expression, .. } | Node::Items { expression, .. } = node
        && start == 0
        && arguments["filter"] != "indexed"
        && adapter.debugger.session.engine().view(scope)?.arch().is_gpu()
    {
        described.push(json!({ "name": ALL_LANES, "value": "", "variablesReference": adapter.reference(scope, Node::Lanes(expression)) }));
    }
    Ok(json!({ "variables": described }))
}

fn value_of(adapter: &mut Adapter, scope: Scope, expression: &str, arguments: &Json) -> Reply {
    adapter.describe(
        Row {
            name: String::new(),
            expression: expression.into(),
            scope,
            anonymous: None,
            text: None,
        },
        arguments,
    )
}

fn assign(adapter: &mut Adapter, mut scope: Scope, expression: &str, arguments: &Json) -> Reply {
    let value = text(arguments, "value")?;
    if let Some(key) = scope.thread
        && expression == LANE
    {
        scope.lane = adapter.debugger.session.evaluate_lane(key, value)?;
        adapter.debugger.session.select_lane(scope)?;
        adapter.afterwards.push(("invalidated", json!({ "areas": ["all"] })));
    } else {
        wb_expr::evaluate(
            &format!("({expression}) = ({value})"),
            &adapter.debugger.session.evaluation(scope),
        )?;
    }
    value_of(adapter, scope, expression, arguments)
}

fn evaluate(adapter: &mut Adapter, arguments: &Json) -> Reply {
    let (scope, expression) = (adapter.frame_scope(arguments)?, text(arguments, "expression")?);
    // In the console, what starts with no command's name is an expression.
    if let Ok((id, _)) = adapter.debugger.table.resolve(expression)
        && arguments["context"] == "repl"
    {
        let name = adapter.debugger.table[id].name.trim_start_matches("reverse-");
        // These must not wait for the stop, or the editor could not pause the program.
        let resumes = [
            "continue", "next", "step", "nexti", "stepi", "finish", "until", "advance", "run",
            "start",
        ];
        let line = format!(
            "{expression}{}",
            if resumes.contains(&name) && !expression.ends_with('&') { " &" } else { "" }
        );
        adapter.debugger.session.select(scope);
        let resumptions = adapter.debugger.session.resumptions();
        let result = adapter.command(&line)?;
        if adapter.debugger.session.resumptions() != resumptions {
            adapter.forget_handles();
            let thread = adapter.debugger.thread().filter(|thread| thread.is_running());
            let body = thread
                .map(|thread| json!({ "threadId": thread.global, "allThreadsContinued": true }));
            adapter.afterwards.extend(body.map(|body| ("continued", body)));
        } else if (
            adapter.debugger.session.selection().thread,
            adapter.debugger.session.selection().lane,
        ) != (scope.thread, scope.lane)
        {
            adapter.afterwards.push(("stopped", events::stopped(&adapter.debugger, "goto")));
        }
        return Ok(json!({ "result": result.trim_end(), "variablesReference": 0 }));
    }
    // Pointing at something must not change it.
    if arguments["context"] == "hover"
        && wb_expr::Expression::parse(expression, &adapter.debugger.session.evaluation(scope))?
            .is_assignment()
    {
        bail!("An assignment is not evaluated for a hover.");
    }
    let mut fields = value_of(adapter, scope, expression, arguments)?;
    fields["result"] = fields["value"].take();
    Ok(fields)
}
