//! The names in an expression, in any language: their nodes, and what they make it depend on.

use wb_symbols::{Entity, LexicalScope, Type, TypeKind, Variable};
use wb_target::Arch;

use crate::syntax::Node;
use crate::{Context, Error, Result, Value};

/// What an expression refers to.
#[derive(Default)]
pub(crate) struct Uses {
    /// The variables that live in a frame.
    pub locals: Vec<Variable>,
    pub registers: bool,
    /// Anything that can change.
    pub state: bool,
}

/// That of the code where the expression will be evaluated.
pub(super) fn arch(scope: &LexicalScope, cx: &dyn Context) -> Arch {
    match (scope.module(), scope.pc()) {
        (Some(loaded), Some(_)) => loaded.module.arch(),
        _ => cx.machine().arch(),
    }
}

pub(super) fn has_symbols(cx: &dyn Context) -> bool {
    let mut modules = cx.program().modules().iter();
    modules.any(|loaded| loaded.module.has_symbols() || loaded.module.has_debug_info())
}

pub(crate) fn unknown_name(name: &str, cx: &dyn Context) -> Error {
    if has_symbols(cx) {
        return Error::no_symbol(name);
    }
    Error::UnknownName("No symbol table is loaded.  Use the \"file\" command.".to_owned())
}

impl Uses {
    pub(super) fn note(&mut self, node: &Node) {
        match node {
            Node::Variable(variable) => {
                self.state = true;
                self.locals.extend(variable.needs_frame().then(|| variable.clone()));
            }
            Node::Member { object, .. } | Node::Scoped(_, Some(object)) => self.note(object),
            Node::Literal(_) | Node::Functions(..) | Node::Type(_) => {}
            _ => self.state = true,
        }
    }

    /// The node for what `name` was found to mean.
    pub fn entity(&mut self, name: String, entity: Entity) -> Result<Node> {
        let node = match entity {
            Entity::Variable(variable) => Node::Variable(variable),
            Entity::Functions(functions) => Node::Functions(name, functions),
            Entity::Type(ty) => Node::Type(ty),
            Entity::Constant(ty, bytes) => Node::Literal(Value::from_bytes(ty, bytes)),
            Entity::Namespace(name) | Entity::FortranModule(name) => {
                Node::Type(Type::new(TypeKind::Namespace, Some(&name), 0))
            }
            Entity::Symbol(module, symbol) => Node::Symbol(module, symbol),
            Entity::Ambiguous(names) => {
                let names = names.join(" and ");
                bail!("Reference to \"{name}\" is ambiguous, possibilities are: {names}")
            }
        };
        self.note(&node);
        Ok(node)
    }

    /// The node for `$name`: a value of the history, a register or a convenience variable.
    pub fn dollar(&mut self, name: &str, scope: &LexicalScope, cx: &dyn Context) -> Node {
        self.state = true;
        let in_history = match name.strip_prefix('$') {
            Some("") => Some(-1),
            Some(count) => count.parse::<i64>().ok().map(|count| -count),
            None if name.is_empty() => Some(0),
            None => name.parse().ok(),
        };
        if let Some(number) = in_history {
            return Node::History(number);
        }
        if !name.starts_with('_')
            && crate::registers::find_register(name, arch(scope, cx), cx).is_some()
        {
            self.registers = true;
            return Node::Register(name.to_owned());
        }
        Node::Convenience(name.to_owned())
    }
}
