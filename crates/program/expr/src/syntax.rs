//! The tree of a parsed expression, with its names already looked up.

use wb_symbols::{Function, LoadedModule, Symbol, Type, Variable};
use wb_target::AddressSpace;

use crate::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BinaryOp {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    ShiftLeft,
    ShiftRight,
    BitAnd,
    BitOr,
    BitXor,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    And,
    Or,
    /// `@`, which makes an array of what follows a value in memory.
    Repeat,
}

/// Each operator's text and how tightly it binds.
pub(crate) const BINARY_OPERATORS: [(&str, BinaryOp, u8); 19] = [
    ("||", BinaryOp::Or, 1),
    ("&&", BinaryOp::And, 2),
    ("|", BinaryOp::BitOr, 3),
    ("^", BinaryOp::BitXor, 4),
    ("&", BinaryOp::BitAnd, 5),
    ("==", BinaryOp::Equal, 6),
    ("!=", BinaryOp::NotEqual, 6),
    ("<", BinaryOp::Less, 7),
    ("<=", BinaryOp::LessOrEqual, 7),
    (">", BinaryOp::Greater, 7),
    (">=", BinaryOp::GreaterOrEqual, 7),
    ("<<", BinaryOp::ShiftLeft, 8),
    (">>", BinaryOp::ShiftRight, 8),
    ("@", BinaryOp::Repeat, 9),
    ("+", BinaryOp::Add, 10),
    ("-", BinaryOp::Subtract, 10),
    ("*", BinaryOp::Multiply, 11),
    ("/", BinaryOp::Divide, 11),
    ("%", BinaryOp::Remainder, 11),
];

impl BinaryOp {
    pub fn text(self) -> &'static str {
        BINARY_OPERATORS.iter().find(|(_, op, _)| *op == self).map_or("", |(text, ..)| text)
    }

    pub fn is_comparison(self) -> bool {
        use BinaryOp::*;
        matches!(self, Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum UnaryOp {
    Negate,
    Plus,
    Not,
    Complement,
    Dereference,
    AddressOf,
}

impl UnaryOp {
    pub const ALL: [Self; 6] =
        [Self::Negate, Self::Plus, Self::Not, Self::Complement, Self::Dereference, Self::AddressOf];

    pub fn text(self) -> &'static str {
        ["-", "+", "!", "~", "*", "&"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CastKind {
    Plain,
    Reinterpret,
    Dynamic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WorkItemName {
    Vector(wb_target::Builtin),
    WarpSize,
}

/// A member's name, perhaps with the class that it is to be looked for in.
#[derive(Clone)]
pub(crate) struct MemberName {
    pub class: Option<Type>,
    pub name: String,
    /// Picks one overload of a method.
    pub parameters: Option<Parameters>,
}

#[derive(Clone)]
pub(crate) struct Parameters {
    pub types: Vec<Type>,
    pub qualifiers: wb_symbols::Qualifiers,
}

#[derive(Clone)]
pub(crate) enum Node {
    Literal(Value),
    Variable(Variable),
    /// A name's overloads. In C++ there may be none until the arguments' namespaces are searched.
    Functions(String, Vec<Function>),
    /// Something with no debug information.
    Symbol(LoadedModule, Symbol),
    Type(Type),
    /// `Class::name`, with the `this` that it may be a member of.
    Scoped(MemberName, Option<Box<Node>>),
    WorkItem(WorkItemName),
    /// Such as `get_global_id(0)`.
    WorkItemQuery(crate::opencl::Query, Box<Node>),
    /// An `extern __shared__` array of this type.
    ExternShared(Type),
    /// Positive for `$N`; otherwise back from the last value.
    History(i64),
    Register(String),
    Convenience(String),
    EntryValue(Variable),
    Array(Vec<Node>),
    Unary(UnaryOp, Box<Node>),
    Binary(BinaryOp, Box<Node>, Box<Node>),
    Assign(Option<BinaryOp>, Box<Node>, Box<Node>),
    Increment {
        op: BinaryOp,
        postfix: bool,
        operand: Box<Node>,
    },
    Conditional(Box<Node>, Box<Node>, Box<Node>),
    Comma(Box<Node>, Box<Node>),
    Member {
        object: Box<Node>,
        member: MemberName,
        arrow: bool,
    },
    /// `.*` or `->*`.
    ThroughMemberPointer(Box<Node>, Box<Node>),
    Index(Box<Node>, Box<Node>),
    Call(Box<Node>, Vec<Node>),
    Cast(CastKind, Type, Box<Node>),
    /// `{TYPE} ADDRESS`.
    At(Type, Box<Node>),
    InSpace(AddressSpace, Box<Node>),
    SizeOf(Box<Node>),
    AlignOf(Box<Node>),
    TypeId(Box<Node>),
    Fortran(Box<crate::language::fortran::FortranNode>),
    Python(Box<crate::language::python::Path>),
}
