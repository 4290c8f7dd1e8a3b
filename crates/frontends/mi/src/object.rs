//! A variable object: an expression, kept with the thread, lane and frame that it was made in.

use crate::Tuple;
use crate::stack::Values;
use std::ops::Range;
use std::rc::Rc;
use wb_commands::Debugger;
use wb_engine::Selection;
use wb_expr::library::Labels;
use wb_expr::{Context, Expression, Overlay, PrintOptions, Value};
use wb_session::variables::{self as tree, Child, Holding};
use wb_symbols::{Access, FrameId, Program, Type, TypeKind};

pub const FORMATS: [(&str, Option<char>); 6] = [
    ("natural", None),
    ("binary", Some('t')),
    ("decimal", Some('d')),
    ("hexadecimal", Some('x')),
    ("octal", Some('o')),
    ("zero-hexadecimal", Some('z')),
];

/// Where an object and all its children are evaluated.
#[derive(Clone)]
pub struct Home {
    pub selection: Selection,
    /// The call that it lives in, and its expression, to tell whether its block is still open.
    pub frame: Option<(FrameId, Expression)>,
    /// The names that it could see when it was made. A floating object follows the selection
    /// instead.
    pub names: Option<wb_symbols::LexicalScope>,
    pub is_cpp: bool,
}

#[derive(Clone)]
pub struct Object {
    pub home: Home,
    pub node: Child,
    /// In C++, a class's members hang under one child for each of `public`, `private` and
    /// `protected`.
    pub section: Option<Access>,
    /// The expression that its children build on: the node's, or that cast to the object's true
    /// class.
    whole: String,
    ty: Option<Type>,
    pub type_name: String,
    /// None while it is out of scope.
    pub value: Option<String>,
    /// A standard container shows its items, if the client has asked for that.
    pub shows_contents: bool,
    pub holding: Option<Rc<Holding>>,
    /// Its parent's script gave it as a string.
    is_text: bool,
    /// The script's way of showing it that the client has named.
    pub visualiser: Option<String>,
    /// Its names have gone with their program or library, for good.
    pub is_invalid: bool,
    pub format: usize,
    pub editable: bool,
    pub frozen: bool,
    pub assigned: bool,
    pub child_count: u64,
    pub children: Vec<String>,
    /// The children that the client has asked to hear of.
    pub range: Option<Range<u64>>,
}

impl Home {
    /// The thread, if it is tied to a frame.
    pub fn owner(&self) -> Option<wb_engine::ThreadKey> {
        if self.frame.is_some() { self.selection.thread } else { None }
    }

    pub fn within<T>(
        &self,
        debugger: &mut Debugger,
        work: impl FnOnce(&dyn Context) -> T,
    ) -> Option<T> {
        let is_bound = self.frame.is_some()
            || self.selection.inferior != debugger.session.selection().inferior;
        let mut selection = if is_bound { self.selection } else { debugger.session.selection() };
        if let Some((id, root)) = &self.frame {
            selection.frame = debugger.session.engine().find_frame(selection, *id)?;
            debugger
                .session
                .engine()
                .frame(selection)
                .ok()
                .filter(|frame| root.is_visible_in(&frame.scope()))?;
        }
        let base = debugger.evaluation(selection);
        // A library's addresses change from run to run, so the names of an earlier one are no use.
        let names = self
            .names
            .clone()
            .filter(|names| self.frame.is_some() || names.program().is_same(base.program()));
        Some(work(&Overlay { scope: names, ..Overlay::new(&base) }))
    }

    /// Whether the function that it lives in is no longer part of the program.
    fn has_lost_its_code(&self, program: &Program) -> bool {
        let Some(function) = self.frame.as_ref().and_then(|(_, root)| root.function()) else {
            return false;
        };
        program
            .modules()
            .iter()
            .all(|loaded| loaded.module.name() != function.module().module.name())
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
    pub fn new(home: Home, node: Child, shows_contents: bool) -> Self {
        Self {
            home,
            whole: node.expression.clone(),
            node,
            section: None,
            ty: None,
            type_name: String::new(),
            value: None,
            shows_contents,
            holding: None,
            is_text: false,
            visualiser: None,
            is_invalid: false,
            format: 0,
            editable: false,
            frozen: false,
            assigned: false,
            child_count: 0,
            children: Vec::new(),
            range: None,
        }
    }

    /// Those of its children that are in `range`, each with its place among them all.
    pub fn new_children(&self, range: Range<u64>, context: &dyn Context) -> Vec<(u64, Self)> {
        let child = |node: Child| Self::new(self.home.clone(), node, self.shows_contents);
        let indices = range.start..range.end.min(self.child_count);
        if let Some(holding) = &self.holding {
            // A map's keys and values take turns.
            let item = |index: u64| match holding.labels {
                Some(Labels::Keys) => {
                    holding.entry(&self.whole, index / 2)[index as usize % 2].clone()
                }
                _ => holding.item(&self.whole, index),
            };
            let object = |index| Self { is_text: holding.is_text(index), ..child(item(index)) };
            return indices.map(|index| (index, object(index))).collect();
        }
        let Some(ty) = &self.ty else { return Vec::new() };
        let all = tree::children(&self.node.label, &self.whole, ty, range.clone(), context);
        if tree::array_length(ty).is_some() {
            return indices.zip(all.into_iter().map(child)).collect();
        }
        if !self.home.is_cpp || tree::record_of(ty).is_none() {
            return (0..)
                .zip(all.into_iter().map(child))
                .filter(|(index, _)| range.contains(index))
                .collect();
        }
        let wrapped = |node: &Child| match (node.access, &node.anonymous) {
            (Some(_), None) => {
                Child { expression: format!("({})", node.expression), ..node.clone() }
            }
            _ => node.clone(),
        };
        let members =
            all.iter().filter(|node| node.access == self.section).map(|node| child(wrapped(node)));
        let used = |access: &Access| {
            self.section.is_none() && all.iter().any(|node| node.access == Some(*access))
        };
        let sections = [Access::Public, Access::Private, Access::Protected]
            .into_iter()
            .filter(used)
            .map(|access| {
                let node = Child {
                    label: section_name(access).into(),
                    expression: self.whole.clone(),
                    ..self.node.clone()
                };
                Self { section: Some(access), ty: self.ty.clone(), ..child(node) }
            });
        (0..).zip(members.chain(sections)).filter(|(index, _)| range.contains(index)).collect()
    }

    pub fn text(&self, format: usize, context: &dyn Context) -> String {
        self.text_of(
            wb_expr::evaluate(&self.node.expression, context).ok().as_ref(),
            format,
            context,
        )
    }

    fn text_of(&self, value: Option<&Value>, format: usize, context: &dyn Context) -> String {
        let mut options =
            PrintOptions { format: FORMATS[format].1, object: false, ..context.options().clone() };
        // Its children are those of what it points to, so no script's printer is to speak for it.
        options.raw_values |= !self.shows_contents
            && self
                .ty
                .as_ref()
                .is_some_and(|ty| matches!(ty.bare_kind(), TypeKind::Pointer { .. }));
        let context = Overlay::with_options(context, &options);
        let plain = |value: &Value| wb_expr::format_plain(&value.referent(&context)?, &context);
        match (&self.ty, self.ty.as_ref().and_then(tree::array_length)) {
            _ if self.section.is_some() => String::new(),
            _ if let Some(holding) = &self.holding => holding.summary.clone(),
            (_, Some(length)) => format!("[{length}]"),
            (Some(ty), _) if tree::is_aggregate(ty) => "{...}".into(),
            _ => value.and_then(|value| plain(value).ok()).unwrap_or_default(),
        }
    }

    /// Evaluates it once, since that may have effects. `None` if it means nothing here, and
    /// `Some(None)` if it has a type but no value.
    fn evaluate(&mut self, context: &dyn Context) -> Option<Option<Value>> {
        let parsed = Expression::parse(&self.node.expression, context).ok();
        self.is_invalid =
            parsed.is_none() && self.home.frame.is_none() && self.home.names.is_some();
        let parsed = parsed?;
        let value = self.node.anonymous.is_none().then(|| parsed.evaluate(context).ok()).flatten();
        // An item's type is found by way of its container's contents, which asking for the type
        // alone does not read.
        let of_value = || Some(value.as_ref()?.ty().clone());
        let ty =
            self.node.anonymous.clone().or_else(|| parsed.ty(context).ok()).or_else(of_value)?;
        let is_place = value.as_ref().is_some_and(Value::is_assignable);
        self.editable = is_place
            && !tree::is_aggregate(&ty)
            && !matches!(ty.bare_kind(), TypeKind::Function(_));
        let holding = match &value {
            Some(value) if let Some(maker) = &self.visualiser => {
                Holding::by_script(value, Some(maker), context)
            }
            Some(value) if self.is_text => Holding::of_text(value, context),
            Some(value) if self.shows_contents => Holding::of(value, context),
            _ => None,
        };
        let derived = if context.options().object { value.as_ref() } else { None };
        let derived =
            derived.and_then(|value| tree::most_derived(&self.node.expression, value, context));
        let (whole, ty) = derived.unwrap_or((self.node.expression.clone(), ty));
        self.whole = whole;
        self.holding = holding.map(Rc::new);
        self.type_name = wb_expr::scripted_type_name(&ty, context);
        self.ty = Some(ty);
        Some(value)
    }

    pub fn refresh(&mut self, debugger: &mut Debugger) {
        let inferior = debugger.session.engine().inferior(self.home.selection.inferior);
        self.is_invalid |= inferior.map_or(true, |it| self.home.has_lost_its_code(&it.program));
        let home = (!self.is_invalid).then(|| self.home.clone());
        let look = |context: &dyn Context| {
            let value = if self.section.is_none() { self.evaluate(context)? } else { None };
            self.child_count = match (&self.holding, self.ty.as_ref().and_then(tree::array_length))
            {
                (Some(holding), _) => {
                    holding.length << u8::from(holding.labels == Some(Labels::Keys))
                }
                (None, Some(length)) => length,
                (None, None) => self.new_children(0..u64::MAX, context).len() as u64,
            };
            Some(self.text_of(value.as_ref(), self.format, context))
        };
        self.value = home.and_then(|home| home.within(debugger, look)).flatten();
        if self.is_invalid {
            self.type_name.clear();
        }
    }

    pub fn shown_value(&self, values: Values) -> Option<String> {
        let is_simple = self.section.is_some()
            || self.holding.is_some()
            || !self.ty.as_ref().is_some_and(tree::is_aggregate);
        (values == Values::All || values == Values::Simple && is_simple)
            .then(|| self.value.clone().unwrap_or_default())
    }

    /// The fields that only a container or a string has.
    pub fn dynamic_fields(&self) -> Tuple {
        let hint = self.holding.as_ref().and_then(|holding| holding.hint());
        tuple!["displayhint" = hint, "dynamic" = self.holding.as_ref().map(|_| "1")]
    }

    /// A container's children count once the client has listed them.
    pub fn known_children(&self) -> u64 {
        if self.holding.is_some() { self.children.len() as u64 } else { self.child_count }
    }

    pub fn has_more(&self) -> u32 {
        u32::from(
            self.holding.is_some()
                && self.range.as_ref().map_or(0, |range| range.end) < self.child_count,
        )
    }

    pub fn describe(&self, debugger: &Debugger, values: Values) -> Tuple {
        let owner = self.home.owner();
        let thread = owner.and_then(|key| debugger.session.engine().thread(key).ok());
        let fields = tuple![
            "numchild" = self.known_children(),
            "value" = self.shown_value(values),
            "type" = self.section.is_none().then_some(&self.type_name),
            "thread-id" = thread.map(|thread| thread.global),
            "lane-id" = thread.filter(|thread| thread.is_wave()).map(|_| self.home.selection.lane),
            "frozen" = self.frozen.then_some("1")
        ];
        fields.and(self.dynamic_fields())
    }
}
