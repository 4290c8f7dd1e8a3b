//! `-var-*`: variable objects, which keep an expression with the thread, lane and frame that it was made in.

use crate::record::{list, named};
use crate::stack::{Values, parse_values};
use crate::{Handler, Reply, Request, Session, Tuple};
use std::collections::HashMap;
use wb_commands::inspect::{self, Child};
use wb_commands::{Debugger, Result};
use wb_engine::Scope;
use wb_expr::{Context, Expression, Overlay, PrintOptions};
use wb_symbols::{Access, FrameId, Language, Type};

pub const COMMANDS: &[(&str, Handler)] = &[
    ("var-create", create),
    ("var-delete", delete),
    ("var-list-children", list_children),
    ("var-update", update),
    ("var-assign", assign),
    ("var-evaluate-expression", evaluate),
    ("var-set-format", set_format),
    ("var-set-frozen", set_frozen),
    ("var-show-format", |it, request| Ok(tuple! { "format" => FORMATS[it.variables.named(request)?.format].0 })),
    ("var-show-attributes", |it, request| {
        Ok(tuple! { "attr" => if it.variables.named(request)?.editable { "editable" } else { "noneditable" } })
    }),
    ("var-info-num-children", |it, request| Ok(tuple! { "numchild" => it.variables.named(request)?.child_count })),
    ("var-info-type", |it, request| Ok(tuple! { "type" => &it.variables.named(request)?.type_name })),
    ("var-info-expression", |it, request| {
        let object = it.variables.named(request)?;
        Ok(tuple! { "lang" => if object.home.is_cpp { "C++" } else { "C" }, "exp" => &object.node.label })
    }),
    ("var-info-path-expression", |it, request| {
        let object = it.variables.named(request)?;
        Ok(
            tuple! { "path_expr" => if object.section.is_some() || object.node.anonymous.is_some() { "" } else { &object.node.expression } },
        )
    }),
];

const FORMATS: [(&str, Option<char>); 6] = [
    ("natural", None),
    ("binary", Some('t')),
    ("decimal", Some('d')),
    ("hexadecimal", Some('x')),
    ("octal", Some('o')),
    ("zero-hexadecimal", Some('z')),
];

/// Where an object and all its children are evaluated.
#[derive(Clone)]
struct Home {
    scope: Scope,
    /// The call that it lives in, and its expression, to tell whether its block is still open.
    frame: Option<(FrameId, Expression)>,
    /// The names that it could see when it was made. A floating object follows the selection instead.
    names: Option<wb_symbols::Scope>,
    is_cpp: bool,
}

#[derive(Clone)]
struct Object {
    home: Home,
    node: Child,
    /// In C++, a class's members hang under one child for each of `public`, `private` and `protected`.
    section: Option<Access>,
    ty: Option<Type>,
    type_name: String,
    /// None while it is out of scope.
    value: Option<String>,
    format: usize,
    editable: bool,
    frozen: bool,
    assigned: bool,
    child_count: u64,
    children: Vec<String>,
}

#[derive(Default)]
pub struct Variables {
    objects: HashMap<String, Object>,
    roots: Vec<String>,
    made: usize,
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
        let children =
            self.objects.get_mut(name).map(|object| std::mem::take(&mut object.children)).unwrap_or_default();
        children
            .iter()
            .map(|child| self.delete_children(child) + usize::from(self.objects.remove(child).is_some()))
            .sum()
    }
}

impl Home {
    fn within<T>(&self, debugger: &mut Debugger, work: impl FnOnce(&dyn Context) -> T) -> Option<T> {
        let mut scope = if self.frame.is_some() || self.scope.inferior != debugger.scope.inferior {
            self.scope
        } else {
            debugger.scope
        };
        if let Some((id, root)) = &self.frame {
            scope.frame = debugger.engine.find_frame(scope, *id)?;
            debugger.engine.frame(scope).ok().filter(|frame| root.is_visible_in(&frame.scope()))?;
        }
        let base = debugger.engine.evaluation(scope);
        // A library's addresses change from run to run, so the names of an earlier one are no use.
        let names = self.names.clone().filter(|names| self.frame.is_some() || names.program().is_same(base.program()));
        Some(work(&Overlay { scope: names, ..Overlay::new(&base) }))
    }
}

fn section_name(access: Access) -> &'static str {
    match access {
        Access::Public => "public",
        Access::Private => "private",
        Access::Protected => "protected",
    }
}

impl Object {
    fn new(home: Home, node: Child, section: Option<Access>, ty: Option<Type>) -> Self {
        let (type_name, children) = (String::new(), Vec::new());
        Self {
            home,
            node,
            section,
            ty,
            type_name,
            value: None,
            format: 0,
            editable: false,
            frozen: false,
            assigned: false,
            child_count: 0,
            children,
        }
    }

    fn child_nodes(&self, range: std::ops::Range<u64>, context: &dyn Context) -> Vec<(Child, Option<Access>)> {
        let Some(ty) = &self.ty else { return Vec::new() };
        let all = inspect::children(&self.node.label, &self.node.expression, ty, range, context);
        if !self.home.is_cpp || inspect::record_of(ty).is_none() {
            return all.into_iter().map(|child| (child, None)).collect();
        }
        let wrapped = |child: &Child| match child.access.filter(|_| child.anonymous.is_none()) {
            Some(_) => Child { expression: format!("({})", child.expression), ..child.clone() },
            None => child.clone(),
        };
        let mut nodes: Vec<_> =
            all.iter().filter(|child| child.access == self.section).map(|child| (wrapped(child), None)).collect();
        let used = |access: &Access| self.section.is_none() && all.iter().any(|child| child.access == Some(*access));
        let sections = [Access::Public, Access::Private, Access::Protected].into_iter().filter(used);
        nodes.extend(
            sections.map(|access| (Child { label: section_name(access).into(), ..self.node.clone() }, Some(access))),
        );
        nodes
    }

    fn text(&self, format: usize, context: &dyn Context) -> String {
        let options = PrintOptions { format: FORMATS[format].1, ..context.options().clone() };
        let context = Overlay::with_options(context, &options);
        match (&self.ty, self.ty.as_ref().and_then(inspect::array_length)) {
            _ if self.section.is_some() => String::new(),
            (_, Some(length)) => format!("[{length}]"),
            (Some(ty), _) if inspect::is_aggregate(ty) => "{...}".into(),
            _ => wb_expr::evaluate(&self.node.expression, &context)
                .and_then(|value| wb_expr::format_plain(&value.referent(&context)?, &context))
                .unwrap_or_default(),
        }
    }

    fn refresh(&mut self, debugger: &mut Debugger) {
        let seen = self.home.clone().within(debugger, |context| {
            if self.section.is_none() {
                let parsed = Expression::parse(&self.node.expression, context).ok()?;
                let ty = self.node.anonymous.clone().or_else(|| parsed.ty(context).ok())?;
                let is_place = parsed.evaluate(&Overlay::dry(context)).is_ok_and(|value| value.is_assignable());
                self.editable = is_place
                    && !inspect::is_aggregate(&ty)
                    && !matches!(ty.bare_kind(), wb_symbols::TypeKind::Function(_));
                (self.type_name, self.ty) = (wb_expr::type_name(&ty, context), Some(ty));
            }
            let length = self.ty.as_ref().and_then(inspect::array_length);
            self.child_count = length.unwrap_or_else(|| self.child_nodes(0..0, context).len() as u64);
            Some(self.text(self.format, context))
        });
        self.value = seen.flatten();
    }

    fn shown_value(&self, values: Values) -> Option<String> {
        let is_simple = self.section.is_some() || !self.ty.as_ref().is_some_and(inspect::is_aggregate);
        (values == Values::All || values == Values::Simple && is_simple).then(|| self.value.clone().unwrap_or_default())
    }

    fn describe(&self, debugger: &Debugger, values: Values) -> Tuple {
        let thread = self
            .home
            .scope
            .thread
            .filter(|_| self.home.frame.is_some())
            .and_then(|key| debugger.engine.thread(key).ok());
        tuple! {
            "numchild" => self.child_count,
            "value" => self.shown_value(values),
            "type" => self.section.is_none().then_some(&self.type_name),
            "thread-id" => thread.map(|thread| thread.global),
            "lane-id" => thread.filter(|thread| thread.is_wave()).map(|_| self.home.scope.lane),
            "frozen" => self.frozen.then_some("1"),
        }
    }
}

fn create(session: &mut Session, request: &Request) -> Reply {
    let [name, frame, text] = &request.arguments[..] else { return request.usage("NAME FRAME EXPRESSION.") };
    let Session { debugger, variables, .. } = session;
    variables.made += usize::from(name == "-");
    let name = if name == "-" { format!("var{}", variables.made) } else { name.clone() };
    if !name.starts_with(char::is_alphabetic) {
        bail!("-var-create: name of object must begin with a letter");
    }
    if variables.objects.contains_key(&name) {
        bail!("Duplicate variable object name");
    }
    let mut scope = debugger.scope;
    if !matches!(frame.as_str(), "*" | "@") {
        let wanted = debugger.evaluate_address(frame)?;
        let found = debugger
            .engine
            .backtrace(scope)
            .position(|frame| [frame.id().stack, frame.id().stack.wrapping_sub(16)].contains(&wanted));
        let Some(level) = found else { bail!("Failed to find the specified frame") };
        scope.frame = level;
    }
    let context = debugger.engine.evaluation(scope);
    let Ok(root) = Expression::parse(text, &context) else { bail!("-var-create: unable to create variable object") };
    if root.named_type().is_some() {
        session.wire.send("&\"Attempt to use a type name as an expression.\\n\"\n");
        bail!("-var-create: unable to create variable object");
    }
    let is_fixed = frame != "@";
    let call = context
        .frame()
        .filter(|_| is_fixed && (root.needs_frame() || text.starts_with('$')))
        .map(|frame| (frame.id(), root));
    let home = Home {
        scope,
        frame: call,
        names: is_fixed.then(|| context.scope()),
        is_cpp: context.language() != Language::C,
    };
    drop(context);
    let mut object = Object::new(
        home,
        Child { label: text.clone(), expression: text.clone(), access: None, anonymous: None },
        None,
        None,
    );
    object.refresh(debugger);
    let reply = tuple! { "name" => &name }.and(object.describe(debugger, Values::All)).with("has_more", 0);
    variables.objects.insert(name.clone(), object);
    variables.roots.push(name);
    Ok(reply)
}

fn delete(session: &mut Session, request: &Request) -> Reply {
    let (options, variables) = (request.options(&["-c"], &[])?, &mut session.variables);
    let [name] = options.rest else { return request.usage("[-c] EXPRESSION.") };
    variables.get(name)?;
    let mut count = variables.delete_children(name);
    if !options.has("-c") {
        count += 1;
        variables.objects.remove(name);
        variables.roots.retain(|root| root != name);
    }
    Ok(tuple! { "ndeleted" => count })
}

fn list_children(session: &mut Session, request: &Request) -> Reply {
    let (values, name, range) = match &request.arguments[..] {
        [name] => (Values::None, name, 0..u64::MAX),
        [values, name] => (parse_values(values)?, name, 0..u64::MAX),
        [name, from, to] => (Values::None, name, from.parse().unwrap_or(0)..to.parse().unwrap_or(u64::MAX)),
        [values, name, from, to] => {
            (parse_values(values)?, name, from.parse().unwrap_or(0)..to.parse().unwrap_or(u64::MAX))
        }
        _ => return request.usage("[PRINT_VALUES] NAME [FROM TO]"),
    };
    let Session { debugger, variables, .. } = session;
    let parent = variables.get(name)?.clone();
    let mut nodes: Vec<_> = parent
        .child_nodes(range.clone(), &debugger.engine.evaluation(debugger.scope))
        .into_iter()
        .enumerate()
        .collect();
    if parent.ty.as_ref().and_then(inspect::array_length).is_none() {
        nodes.retain(|(index, _)| range.contains(&(*index as u64)));
    }
    let mut rows = Vec::new();
    for (index, (node, section)) in nodes {
        let is_anonymous = node.anonymous.is_some() && section.is_none();
        let child_name =
            if is_anonymous { format!("{name}.{index}_anonymous") } else { format!("{name}.{}", node.label) };
        if !variables.objects.contains_key(&child_name) {
            let mut child = Object::new(parent.home.clone(), node, section, section.and(parent.ty.clone()));
            child.refresh(debugger);
            variables.objects.insert(child_name.clone(), child);
            variables.get(name)?.children.push(child_name.clone());
        }
        let child = variables.get(&child_name)?;
        rows.push(tuple! { "name" => &child_name, "exp" => &child.node.label }.and(child.describe(debugger, values)));
    }
    let has_more = u32::from(range.end < parent.child_count);
    Ok(
        tuple! { "numchild" => rows.len(), "children" => (!rows.is_empty()).then(|| named("child", rows)), "has_more" => has_more },
    )
}

fn update_tree(session: &mut Session, name: &str, asked_by_name: bool, values: Values, changes: &mut Vec<Tuple>) {
    let Some(object) = session.variables.objects.get_mut(name).filter(|object| asked_by_name || !object.frozen) else {
        return;
    };
    let owner = object.home.scope.thread.filter(|_| object.home.frame.is_some());
    if owner.is_some_and(|key| session.debugger.engine.thread(key).is_ok_and(|thread| thread.is_running())) {
        return;
    }
    let (value, type_name) = (object.value.clone(), object.type_name.clone());
    object.refresh(&mut session.debugger);
    let (in_scope, type_changed) = (object.value.is_some(), object.type_name != type_name);
    if std::mem::take(&mut object.assigned) || type_changed || object.value != value {
        changes.push(tuple! {
            "name" => name,
            "value" => object.shown_value(values).filter(|_| in_scope),
            "in_scope" => in_scope,
            "type_changed" => type_changed,
            "new_type" => type_changed.then_some(&object.type_name),
            "new_num_children" => type_changed.then_some(object.child_count),
            "has_more" => 0,
        });
    }
    if type_changed {
        session.variables.delete_children(name);
    } else if in_scope {
        object.children.clone().iter().for_each(|child| update_tree(session, child, false, values, changes));
    }
}

fn update(session: &mut Session, request: &Request) -> Reply {
    let (values, name) = match &request.arguments[..] {
        [name] => (Values::None, name),
        [values, name] => (parse_values(values)?, name),
        _ => return request.usage("[PRINT_VALUES] VARIABLE_NAME."),
    };
    let mut changes = Vec::new();
    if name == "*" || name == "@" {
        for root in session.variables.roots.clone().iter().rev() {
            if name == "*" || session.variables.get(root)?.home.names.is_none() {
                update_tree(session, root, false, values, &mut changes);
            }
        }
    } else {
        session.variables.get(name)?;
        update_tree(session, name, true, values, &mut changes);
    }
    Ok(tuple! { "changelist" => list(changes) })
}

fn assign(session: &mut Session, request: &Request) -> Reply {
    let [name, text] = &request.arguments[..] else { return request.usage("NAME EXPRESSION.") };
    let object = session.variables.get(name)?;
    if !object.editable {
        bail!("-var-assign: Variable object is not editable");
    }
    let assignment = format!("({}) = ({text})", object.node.expression);
    let Some(result) =
        object.home.within(&mut session.debugger, |context| wb_expr::evaluate(&assignment, context).map(drop))
    else {
        bail!("-var-assign: Could not assign expression to variable object");
    };
    result?;
    let before = object.value.clone();
    object.refresh(&mut session.debugger);
    object.assigned |= object.value != before;
    Ok(tuple! { "value" => object.value.as_ref() })
}

fn parse_format(word: &str) -> Result<usize> {
    match FORMATS.iter().position(|(name, _)| !word.is_empty() && name.starts_with(word)) {
        Some(format) => Ok(format),
        None => bail!(
            "Must specify the format as: \"natural\", \"binary\", \"decimal\", \"hexadecimal\", \"octal\" or \"zero-hexadecimal\""
        ),
    }
}

fn evaluate(session: &mut Session, request: &Request) -> Reply {
    let options = request.options(&[], &["-f"])?;
    let [name] = options.rest else { return request.usage("[-f FORMAT] NAME") };
    let object = session.variables.get(name)?;
    let value = match options.value("-f").map(parse_format).transpose()? {
        Some(format) => object.home.within(&mut session.debugger, |context| object.text(format, context)),
        None => object.value.clone(),
    };
    Ok(tuple! { "value" => value.unwrap_or_default() })
}

fn set_format(session: &mut Session, request: &Request) -> Reply {
    let [name, format] = &request.arguments[..] else { return request.usage("NAME FORMAT.") };
    let object = session.variables.get(name)?;
    object.format = parse_format(format)?;
    object.refresh(&mut session.debugger);
    Ok(tuple! { "format" => FORMATS[object.format].0, "value" => object.value.clone().unwrap_or_default() })
}

fn set_frozen(session: &mut Session, request: &Request) -> Reply {
    let [name, flag] = &request.arguments[..] else { return request.usage("NAME FROZEN_FLAG.") };
    session.variables.get(name)?.frozen = flag == "1";
    Ok(Tuple::default())
}
