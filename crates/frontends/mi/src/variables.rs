//! `-var-*`: the tree of variable objects, by name.

use crate::object::{FORMATS, Home, Object};
use crate::record::{list, named};
use crate::stack::{Values, parse_values};
use crate::{Exchange, Handler, Reply, Request, Tuple};
use std::collections::HashMap;
use std::ops::Range;
use wb_commands::Result;
use wb_expr::{Context, Expression};
use wb_session::variables::Child;

/// The most children that one command makes. A container that has not been initialised may claim
/// any length.
const MOST_CHILDREN: u64 = 100_000;

pub const COMMANDS: &[(&str, Handler)] = &[
    ("var-create", create),
    ("var-delete", delete),
    ("var-list-children", list_children),
    ("var-update", update),
    ("var-assign", assign),
    ("var-evaluate-expression", evaluate),
    ("var-set-format", set_format),
    ("var-set-frozen", set_frozen),
    ("var-set-update-range", set_update_range),
    ("var-set-visualizer", set_visualizer),
    ("var-show-format", |it, request| {
        Ok(tuple!["format" = FORMATS[it.variables.named(request)?.format].0])
    }),
    ("var-show-attributes", |it, request| {
        Ok(tuple![
            "attr" = if it.variables.named(request)?.editable { "editable" } else { "noneditable" }
        ])
    }),
    ("var-info-num-children", |it, request| {
        Ok(tuple!["numchild" = it.variables.named(request)?.known_children()])
    }),
    ("var-info-type", |it, request| Ok(tuple!["type" = &it.variables.named(request)?.type_name])),
    ("var-info-expression", |it, request| {
        let object = it.variables.named(request)?;
        Ok(tuple![
            "lang" = if object.home.is_cpp { "C++" } else { "C" },
            "exp" = &object.node.label
        ])
    }),
    ("var-info-path-expression", |it, request| {
        let object = it.variables.named(request)?;
        Ok(tuple![
            "path_expr" = if object.section.is_some() || object.node.anonymous.is_some() {
                ""
            } else {
                &object.node.expression
            }
        ])
    }),
];

#[derive(Default)]
pub struct Variables {
    objects: HashMap<String, Object>,
    roots: Vec<String>,
    made: usize,
    /// Objects made from now on show what a standard container holds, in place of its members.
    pub shows_contents: bool,
}

impl Variables {
    fn get(&mut self, name: &str) -> Result<&mut Object> {
        match self.objects.get_mut(name) {
            Some(object) => Ok(object),
            None => bail!("Variable object not found"),
        }
    }

    fn named(&mut self, request: &Request) -> Result<&mut Object> {
        let [name] = &request.arguments[..] else { return request.usage("NAME.") };
        self.get(name)
    }

    /// Gives how many objects went.
    fn delete_children(&mut self, name: &str) -> usize {
        let children = self
            .objects
            .get_mut(name)
            .map(|object| std::mem::take(&mut object.children))
            .unwrap_or_default();
        children
            .iter()
            .map(|child| {
                self.delete_children(child) + usize::from(self.objects.remove(child).is_some())
            })
            .sum()
    }
}

/// Whether an expression names a register, which belongs to a frame as a local variable does.
fn names_register(text: &str, context: &dyn Context) -> bool {
    let mut names = text
        .split('$')
        .skip(1)
        .filter_map(|rest| rest.split(|c: char| !c.is_alphanumeric() && c != '_').next());
    let registers = context.machine().registers();
    names.any(|name| {
        matches!(name, "pc" | "sp" | "fp" | "ps")
            || registers.iter().any(|register| register.name == name)
    })
}

fn create(exchange: &mut Exchange, request: &Request) -> Reply {
    let [name, frame, text] = &request.arguments[..] else {
        return request.usage("NAME FRAME EXPRESSION.");
    };
    let Exchange { debugger, variables, .. } = exchange;
    variables.made += usize::from(name == "-");
    let name = if name == "-" { format!("var{}", variables.made) } else { name.clone() };
    if !name.starts_with(char::is_alphabetic) {
        bail!("-var-create: name of object must begin with a letter");
    }
    let mut selection = debugger.session.selection();
    if !matches!(frame.as_str(), "*" | "@") {
        let wanted = debugger.session.evaluate_address(frame)?;
        let found = debugger.session.engine().backtrace(selection).position(|frame| {
            [frame.id().stack, wb_arch::HOST.frame_base(frame.id().stack)].contains(&wanted)
        });
        let Some(level) = found else { bail!("Failed to find the specified frame") };
        selection.frame = level;
    }
    let context = debugger.evaluation(selection);
    let Ok(root) = Expression::parse(text, &context) else {
        bail!("-var-create: unable to create variable object")
    };
    if root.named_type().is_some() {
        exchange.wire.complain("Attempt to use a type name as an expression.\n");
        bail!("-var-create: unable to create variable object");
    }
    if variables.objects.contains_key(&name) {
        bail!("Duplicate variable object name");
    }
    let is_fixed = frame != "@";
    let is_tied = is_fixed && (root.needs_frame() || names_register(text, &context));
    let call = if is_tied { context.frame().map(|frame| (frame.id(), root)) } else { None };
    let home = Home {
        selection,
        frame: call,
        names: is_fixed.then(|| context.scope()),
        is_cpp: context.language().is_cpp(),
    };
    drop(context);
    let node =
        Child { label: text.clone(), expression: text.clone(), access: None, anonymous: None };
    let mut object = Object::new(home, node, variables.shows_contents);
    object.refresh(debugger);
    let reply = tuple!["name" = &name]
        .and(object.describe(debugger, Values::All))
        .with("has_more", object.has_more());
    variables.objects.insert(name.clone(), object);
    variables.roots.push(name);
    Ok(reply)
}

fn delete(exchange: &mut Exchange, request: &Request) -> Reply {
    let options = request.options(&["-c"], &[])?;
    let variables = &mut exchange.variables;
    let [name] = options.rest else { return request.usage("[-c] EXPRESSION.") };
    variables.get(name)?;
    let mut count = variables.delete_children(name);
    if !options.has("-c") {
        count += 1;
        variables.objects.remove(name);
        variables.roots.retain(|root| root != name);
    }
    Ok(tuple!["ndeleted" = count])
}

/// A negative bound means all.
fn parse_range(from: &str, to: &str) -> Range<u64> {
    from.parse().ok().zip(to.parse().ok()).map_or(0..u64::MAX, |(from, to)| from..to)
}

/// Makes those children in `range` that do not exist yet. Gives the names of them all, and whether
/// each is new.
fn make_children(
    exchange: &mut Exchange,
    name: &str,
    range: Range<u64>,
) -> Result<Vec<(String, bool)>> {
    let Exchange { debugger, variables, .. } = exchange;
    let range = range.start..range.end.min(range.start.saturating_add(MOST_CHILDREN));
    let children = variables
        .get(name)?
        .new_children(range, &debugger.evaluation(debugger.session.selection()));
    let mut names = Vec::new();
    for (index, mut child) in children {
        debugger.check_interrupt()?;
        let is_anonymous = child.node.anonymous.is_some() && child.section.is_none();
        let own = if is_anonymous {
            format!("{name}.{index}_anonymous")
        } else {
            format!("{name}.{}", child.node.label)
        };
        let is_new = !variables.objects.contains_key(&own);
        if is_new {
            child.refresh(debugger);
            variables.objects.insert(own.clone(), child);
            variables.get(name)?.children.push(own.clone());
        }
        names.push((own, is_new));
    }
    Ok(names)
}

fn child_row(exchange: &Exchange, name: &str, values: Values) -> Option<Tuple> {
    let child = exchange.variables.objects.get(name)?;
    Some(
        tuple!["name" = name, "exp" = &child.node.label]
            .and(child.describe(exchange.debugger, values)),
    )
}

fn list_children(exchange: &mut Exchange, request: &Request) -> Reply {
    let (values, name, range) = match &request.arguments[..] {
        [name] => (Values::None, name, 0..u64::MAX),
        [values, name] => (parse_values(values)?, name, 0..u64::MAX),
        [name, from, to] => (Values::None, name, parse_range(from, to)),
        [values, name, from, to] => (parse_values(values)?, name, parse_range(from, to)),
        _ => return request.usage("[PRINT_VALUES] NAME [FROM TO]"),
    };
    let names = make_children(exchange, name, range.clone())?;
    let rows: Vec<Tuple> =
        names.iter().filter_map(|(child, _)| child_row(exchange, child, values)).collect();
    let parent = exchange.variables.get(name)?;
    parent.range = Some(0..range.end.max(parent.range.as_ref().map_or(0, |range| range.end)));
    let mut hint = parent.dynamic_fields();
    hint.0.retain(|(field, _)| *field == "displayhint");
    let has_more = u32::from(range.start.saturating_add(rows.len() as u64) < parent.child_count);
    let count = tuple!["numchild" = rows.len()];
    Ok(count.and(hint).and(tuple![
        "children" = (!rows.is_empty()).then(|| named("child", rows)),
        "has_more" = has_more
    ]))
}

/// Brings the listed children of a container into line with its length. Gives the new ones, if
/// their number changed.
fn follow_length(exchange: &mut Exchange, name: &str) -> Result<Option<Vec<String>>> {
    let object = exchange.variables.get(name)?;
    let (Some(range), Some(_)) = (object.range.clone(), &object.holding) else {
        return Ok(None);
    };
    let before = object.children.clone();
    let wanted = make_children(exchange, name, range)?;
    let kept: std::collections::HashSet<&String> = wanted.iter().map(|(child, _)| child).collect();
    for child in before.iter().filter(|child| !kept.contains(child)) {
        exchange.variables.delete_children(child);
        exchange.variables.objects.remove(child);
    }
    exchange.variables.get(name)?.children.retain(|child| kept.contains(child));
    let new: Vec<String> =
        wanted.iter().filter(|(_, is_new)| *is_new).map(|(child, _)| child.clone()).collect();
    Ok((wanted.len() != before.len() || !new.is_empty()).then_some(new))
}

fn update_tree(
    exchange: &mut Exchange,
    name: &str,
    by_name: bool,
    values: Values,
    changes: &mut Vec<Tuple>,
) -> Result {
    let Some(object) =
        exchange.variables.objects.get_mut(name).filter(|object| by_name || !object.frozen)
    else {
        return Ok(());
    };
    let owner = object.home.owner();
    if owner.is_some_and(|key| {
        exchange.debugger.session.engine().thread(key).is_ok_and(|thread| thread.is_running())
    }) {
        return Ok(());
    }
    let value = object.value.clone();
    let type_name = object.type_name.clone();
    let had_more = object.has_more();
    object.refresh(exchange.debugger);
    if object.is_invalid {
        changes.push(tuple!["name" = name, "in_scope" = "invalid", "has_more" = 0]);
        return Ok(());
    }
    let in_scope = object.value.is_some();
    let type_changed = object.type_name != type_name;
    let has_changed = std::mem::take(&mut object.assigned)
        || object.value != value
        || object.has_more() != had_more;
    if type_changed {
        object.range = None;
        exchange.variables.delete_children(name);
    }
    let new_children = if in_scope { follow_length(exchange, name)? } else { None };
    let object = &exchange.variables.objects[name];
    if has_changed || type_changed || new_children.is_some() {
        let fields = tuple![
            "name" = name,
            "value" = if in_scope { object.shown_value(values) } else { None },
            "in_scope" = in_scope,
            "type_changed" = type_changed,
            "new_type" = type_changed.then_some(&object.type_name),
            "new_num_children" =
                (type_changed || new_children.is_some()).then_some(object.known_children())
        ];
        let rows = new_children.filter(|names| !names.is_empty());
        let rows =
            rows.map(|names| list(names.iter().map(|child| child_row(exchange, child, values))));
        changes.push(
            fields
                .and(object.dynamic_fields())
                .with("has_more", object.has_more())
                .with("new_children", rows),
        );
    }
    let children = if in_scope { object.children.clone() } else { Vec::new() };
    children.iter().try_for_each(|child| update_tree(exchange, child, false, values, changes))
}

fn set_update_range(exchange: &mut Exchange, request: &Request) -> Reply {
    let [name, from, to] = &request.arguments[..] else { return request.usage("VAROBJ FROM TO") };
    exchange.variables.get(name)?.range = Some(parse_range(from, to));
    Ok(Tuple::default())
}

fn set_visualizer(exchange: &mut Exchange, request: &Request) -> Reply {
    let [name, visualizer] = &request.arguments[..] else {
        return request.usage("NAME VISUALIZER_FUNCTION.");
    };
    let is_named = !matches!(visualizer.as_str(), "None" | "gdb.default_visualizer");
    if is_named {
        exchange.debugger.start_extension()?;
    }
    let object = exchange.variables.get(name)?;
    object.shows_contents = visualizer != "None";
    object.visualiser = is_named.then(|| visualizer.clone());
    exchange.variables.delete_children(name);
    exchange.variables.get(name)?.refresh(exchange.debugger);
    Ok(Tuple::default())
}

fn update(exchange: &mut Exchange, request: &Request) -> Reply {
    let (values, name) = match &request.arguments[..] {
        [name] => (Values::None, name),
        [values, name] => (parse_values(values)?, name),
        _ => return request.usage("[PRINT_VALUES] VARIABLE_NAME."),
    };
    let mut changes = Vec::new();
    if name == "*" || name == "@" {
        for root in exchange.variables.roots.clone().iter().rev() {
            if name == "*" || exchange.variables.get(root)?.home.names.is_none() {
                update_tree(exchange, root, false, values, &mut changes)?;
            }
        }
    } else {
        exchange.variables.get(name)?;
        update_tree(exchange, name, true, values, &mut changes)?;
    }
    Ok(tuple!["changelist" = list(changes)])
}

fn assign(exchange: &mut Exchange, request: &Request) -> Reply {
    let [name, text] = &request.arguments[..] else { return request.usage("NAME EXPRESSION.") };
    let object = exchange.variables.get(name)?;
    if !object.editable {
        bail!("-var-assign: Variable object is not editable");
    }
    let assignment = format!("({}) = ({text})", object.node.expression);
    let Some(result) = object
        .home
        .within(exchange.debugger, |context| wb_expr::evaluate(&assignment, context).map(drop))
    else {
        bail!("-var-assign: Could not assign expression to variable object");
    };
    result?;
    let before = object.value.clone();
    object.refresh(exchange.debugger);
    object.assigned |= object.value != before;
    Ok(tuple!["value" = object.value.as_ref()])
}

fn parse_format(word: &str) -> Result<usize> {
    match FORMATS.iter().position(|(name, _)| !word.is_empty() && name.starts_with(word)) {
        Some(format) => Ok(format),
        None => bail!(
            "Must specify the format as: \"natural\", \"binary\", \"decimal\", \"hexadecimal\", \
             \"octal\" or \"zero-hexadecimal\""
        ),
    }
}

fn evaluate(exchange: &mut Exchange, request: &Request) -> Reply {
    let options = request.options(&[], &["-f"])?;
    let [name] = options.rest else { return request.usage("[-f FORMAT] NAME") };
    let object = exchange.variables.get(name)?;
    let value = match options.value("-f").map(parse_format).transpose()? {
        Some(format) => {
            object.home.within(exchange.debugger, |context| object.text(format, context))
        }
        None => object.value.clone(),
    };
    Ok(tuple!["value" = value.unwrap_or_default()])
}

fn set_format(exchange: &mut Exchange, request: &Request) -> Reply {
    let [name, format] = &request.arguments[..] else { return request.usage("NAME FORMAT.") };
    let object = exchange.variables.get(name)?;
    object.format = parse_format(format)?;
    object.refresh(exchange.debugger);
    Ok(tuple![
        "format" = FORMATS[object.format].0,
        "value" = object.value.clone().unwrap_or_default()
    ])
}

fn set_frozen(exchange: &mut Exchange, request: &Request) -> Reply {
    let [name, flag] = &request.arguments[..] else { return request.usage("NAME FROZEN_FLAG.") };
    exchange.variables.get(name)?.frozen = flag == "1";
    Ok(Tuple::default())
}
