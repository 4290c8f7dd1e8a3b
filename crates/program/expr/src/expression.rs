//! An expression that is parsed once and evaluated often.

use std::cell::RefCell;
use std::rc::Rc;

use wb_symbols::{Function, LexicalScope, Type, Variable};
use wb_target::{
    Address, Apertures, Arch, Machine, RegisterId, RegisterInfo, TargetResult, WorkItem,
};

use crate::language::fortran::FortranNode;
use crate::language::rules;
use crate::parse::Uses;
use crate::syntax::Node;
use crate::{Context, Error, Overlay, Result, Value};

#[derive(Clone)]
pub struct Expression {
    text: Rc<str>,
    root: Rc<Node>,
    uses: Rc<Uses>,
}

/// One evaluation of a watched expression.
pub struct Watched {
    /// Already read, so that it can be compared by [`Value::same_contents`].
    pub value: Result<Value>,
    /// The memory that was read, or that could not be, with its length.
    pub memory: Vec<(Address, u64)>,
    /// Whether the value depends on a register, beyond where its frame is.
    pub uses_registers: bool,
}

/// Parses and evaluates.
pub fn evaluate(text: &str, cx: &dyn Context) -> Result<Value> {
    Expression::parse(text, cx)?.evaluate(cx)
}

impl Expression {
    /// Binds the names in `cx.scope()`, which needs no process: this also checks a condition.
    pub fn parse(text: &str, cx: &dyn Context) -> Result<Self> {
        match Self::parse_until(text, true, cx)? {
            (expression, "") => Ok(expression),
            (_, rest) if rest.starts_with(')') => Err(malformed!("Junk after end of expression.")),
            (_, rest) => Err(Error::Syntax(rest.to_owned())),
        }
    }

    /// Parses as much as is an expression, up to a comma at most, and returns the rest.
    pub fn parse_argument<'t>(text: &'t str, cx: &dyn Context) -> Result<(Self, &'t str)> {
        Self::parse_until(text, false, cx)
    }

    fn parse_until<'t>(text: &'t str, commas: bool, cx: &dyn Context) -> Result<(Self, &'t str)> {
        if text.trim().is_empty() {
            return Err(malformed!("Argument required (expression to compute)."));
        }
        let macros = crate::visible_macros(cx);
        let expansion =
            (!macros.is_empty()).then(|| crate::expand_macros(text, &macros)).transpose()?;
        let expanded = expansion.as_ref().map_or(text, |expansion| &expansion.text);
        let parsed =
            rules(cx.language()).parse(expanded, commas, cx).map_err(|error| match error {
                Error::Syntax(rest) if rest.is_empty() => {
                    malformed!("A syntax error in expression, near the end of `{}'.", text.trim())
                }
                other => other,
            })?;
        let end = expanded.len() - parsed.rest.len();
        let rest = &text[expansion
            .as_ref()
            .map_or(Some(end), |expansion| expansion.typed_offset(end))
            .unwrap_or(text.len())..];
        Ok((
            Self {
                text: text[..text.len() - rest.len()].trim().into(),
                root: Rc::new(parsed.root),
                uses: Rc::new(parsed.uses),
            },
            rest,
        ))
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn evaluate(&self, cx: &dyn Context) -> Result<Value> {
        crate::evaluate::evaluate(&self.root, cx)
    }

    pub fn holds(&self, cx: &dyn Context) -> Result<bool> {
        self.evaluate(cx)?.is_true(cx)
    }

    /// The type, if the text names one rather than a value.
    pub fn named_type(&self) -> Option<&Type> {
        if let Node::Type(ty) = &*self.root { Some(ty) } else { None }
    }

    /// The type of the result, found without side effects.
    pub fn ty(&self, cx: &dyn Context) -> Result<Type> {
        if let Some(ty) = self.named_type() {
            return Ok(ty.clone());
        }
        let cx = &Overlay::dry(cx);
        Ok(rules(cx.language()).shown_type(&self.evaluate(cx)?, cx))
    }

    /// What stands for the type of a lone variable that has no debug information.
    pub fn undescribed_type(&self, cx: &dyn Context) -> Option<Type> {
        let Node::Symbol(module, symbol) = &*self.root else { return None };
        Some(crate::evaluate::symbol_value(module, symbol, &Overlay::dry(cx)).ok()?.ty().clone())
    }

    /// Whether the outermost operator changes something.
    pub fn is_assignment(&self) -> bool {
        match &*self.root {
            Node::Fortran(node) => matches!(**node, FortranNode::Assign(..)),
            node => matches!(node, Node::Assign(..) | Node::Increment { .. } | Node::Comma(..)),
        }
    }

    /// The name of the convenience variable that the expression assigns to.
    pub fn assigned_variable(&self) -> Option<&str> {
        let Node::Assign(None, target, _) = &*self.root else { return None };
        if let Node::Convenience(name) = &**target { Some(name) } else { None }
    }

    /// Whether it uses variables that end with their frame.
    pub fn needs_frame(&self) -> bool {
        !self.uses.locals.is_empty()
    }

    /// The function whose frame those variables are in.
    pub fn function(&self) -> Option<Function> {
        self.uses.locals.first().and_then(Variable::function)
    }

    /// Whether all those variables can be seen from `scope`.
    pub fn is_visible_in(&self, scope: &LexicalScope) -> bool {
        if self.is_interpreted() {
            return scope.language() == Some(wb_symbols::Language::Python);
        }
        self.uses.locals.iter().all(|variable| scope.holds(variable))
    }

    /// Whether it names an interpreter's objects, which are replaced and not written.
    pub fn is_interpreted(&self) -> bool {
        matches!(*self.root, Node::Python(_))
    }

    /// Whether nothing in it can change.
    pub fn is_constant(&self) -> bool {
        !self.uses.state
    }

    /// The expression as a test that back ends can run at `cx.scope()`'s pc, unless it needs the
    /// full evaluator.
    pub fn compile(&self, cx: &dyn Context) -> Option<wb_target::Condition> {
        crate::compile::Compiler { cx, pc: cx.scope().pc()? }.condition(&self.root)
    }

    /// Evaluates, and notes what the result depends on.
    pub fn watch(&self, cx: &dyn Context) -> Watched {
        let recorder = Recorder { machine: cx.machine(), memory: RefCell::default() };
        let recording =
            Overlay { machine: Some(&recorder), unwatched: Some(cx.machine()), ..Overlay::new(cx) };
        let value = self.evaluate(&recording).and_then(|value| value.referent(&recording));
        let value = value.and_then(|value| value.read(&recording).map(|()| value));
        let in_register = |variable: &Variable| {
            let value = crate::evaluate::variables::stored_value(variable, cx);
            value.is_ok_and(|value| value.address().is_none())
        };
        let uses_registers = self.uses.registers || self.uses.locals.iter().any(in_register);
        let mut memory = recorder.memory.into_inner();
        memory.sort();
        memory.dedup();
        Watched { value, memory, uses_registers }
    }
}

struct Recorder<'a> {
    machine: &'a dyn Machine,
    memory: RefCell<Vec<(Address, u64)>>,
}

impl Machine for Recorder<'_> {
    fn read_memory(&self, address: Address, buffer: &mut [u8]) -> TargetResult<()> {
        self.memory.borrow_mut().push((address, buffer.len() as u64));
        self.machine.read_memory(address, buffer)
    }

    fn arch(&self) -> Arch {
        self.machine.arch()
    }

    fn write_memory(&self, address: Address, bytes: &[u8]) -> TargetResult<()> {
        self.machine.write_memory(address, bytes)
    }

    fn read_register(&self, register: RegisterId) -> TargetResult<Vec<u8>> {
        self.machine.read_register(register)
    }

    fn write_register(&self, register: RegisterId, bytes: &[u8]) -> TargetResult<()> {
        self.machine.write_register(register, bytes)
    }

    fn registers(&self) -> Vec<RegisterInfo> {
        self.machine.registers()
    }

    fn lane(&self) -> u32 {
        self.machine.lane()
    }

    fn wave_size(&self) -> u32 {
        self.machine.wave_size()
    }

    fn apertures(&self) -> Option<Apertures> {
        self.machine.apertures()
    }

    fn work_item(&self) -> Option<WorkItem> {
        self.machine.work_item()
    }

    fn kernel_entry(&self) -> Option<u64> {
        self.machine.kernel_entry()
    }

    fn kernel_arguments(&self) -> Option<u64> {
        self.machine.kernel_arguments()
    }
}
