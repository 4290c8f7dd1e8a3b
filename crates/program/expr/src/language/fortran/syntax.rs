//! The parts of an expression's tree that only Fortran has.

use wb_symbols::Variable;

use super::intrinsics::Function;
use crate::Value;
use crate::syntax::{BinaryOp, Node};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operator {
    /// One that C has too.
    Common(BinaryOp),
    Power,
    Concatenate,
    Equivalent,
    NotEquivalent,
}

#[derive(Clone)]
pub(crate) enum Subscript {
    Index(Node),
    /// `first:last:step`.
    Range(Box<[Option<Node>; 3]>),
}

#[derive(Clone)]
pub(crate) enum FortranNode {
    /// A real literal with no kind. It is held in double precision, and is rounded to single where
    /// it meets a single, so that `x == 0.1` holds as it does in the program.
    Real(Value),
    /// A variable or component as an operand: a pointer stands for its target.
    Target(Node),
    /// `*x`. An array or string stands for itself, as its descriptor has been followed already.
    Dereference(Node),
    /// `&1`: the address of a copy in the program.
    Temporary(Node),
    Negate(Node),
    Not(Node),
    Binary(Operator, Node, Node),
    Assign(Node, Node),
    Component(Node, String),
    /// `x(...)`: an element, a section, a substring or a call, by the type of `x`.
    Apply(Node, Vec<Subscript>),
    /// With the arguments in the standard's order.
    Intrinsic(Function, Vec<Option<Node>>),
    /// `[a, b]`.
    Constructor(Vec<Node>),
    Namelist(String, Vec<Variable>),
}

impl From<FortranNode> for Node {
    fn from(node: FortranNode) -> Self {
        Self::Fortran(node.into())
    }
}

/// Whether a node is a real literal with no kind, perhaps with a sign.
pub(super) fn is_default_real(node: &Node) -> bool {
    match node {
        Node::Fortran(node) => match &**node {
            FortranNode::Real(_) => true,
            FortranNode::Negate(operand) => is_default_real(operand),
            _ => false,
        },
        _ => false,
    }
}
