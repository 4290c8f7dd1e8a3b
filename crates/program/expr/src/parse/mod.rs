//! A recursive-descent parser. Whether a name is a type decides how C reads, so names are looked up
//! as they are met.

pub(crate) mod literal;
pub(crate) mod name;
mod types;
mod uses;

pub(crate) use uses::{Uses, unknown_name};
use wb_symbols::LexicalScope;
use wb_target::AddressSpace;

use crate::syntax::{BINARY_OPERATORS, BinaryOp, CastKind, Node, UnaryOp};
use crate::{Builtin, Context, Error, Result, Value};

/// How deep an expression's tree may be: brackets, and operators in a row, each count.
pub const MAX_NESTING: usize = 400;

const PUNCTUATION: [&str; 26] = [
    "->*", "<<=", ">>=", "...", "->", "++", "--", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||",
    "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "::", ".*", "#",
];

/// C++'s other spellings of operators.
const ALTERNATIVES: [(&str, &str); 11] = [
    ("and", "&&"),
    ("or", "||"),
    ("not", "!"),
    ("xor", "^"),
    ("bitand", "&"),
    ("bitor", "|"),
    ("compl", "~"),
    ("not_eq", "!="),
    ("and_eq", "&="),
    ("or_eq", "|="),
    ("xor_eq", "^="),
];

pub(crate) struct Parser<'t, 'c> {
    rest: &'t str,
    cx: &'c dyn Context,
    scope: LexicalScope,
    cpp: bool,
    depth: usize,
    pub uses: Uses,
}

fn is_word_character(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$' || !c.is_ascii() && !c.is_whitespace()
}

impl<'t, 'c> Parser<'t, 'c> {
    pub fn new(text: &'t str, cx: &'c dyn Context) -> Self {
        Self {
            rest: text.trim_start(),
            cx,
            scope: cx.scope(),
            cpp: cx.language().is_cpp(),
            depth: 0,
            uses: Uses::default(),
        }
    }

    pub fn rest(&self) -> &'t str {
        self.rest
    }

    fn continue_at(&mut self, rest: &'t str) {
        self.rest = rest.trim_start();
    }

    /// The next word or operator as it is written.
    fn raw_token(&self) -> &'t str {
        let word = self.rest.find(|c| !is_word_character(c)).unwrap_or(self.rest.len());
        let symbol = || {
            PUNCTUATION
                .iter()
                .find(|symbol| self.rest.starts_with(**symbol))
                .map(|symbol| symbol.len())
        };
        &self.rest[..if word > 0 {
            word
        } else {
            symbol().or(self.rest.chars().next().map(char::len_utf8)).unwrap_or(0)
        }]
    }

    fn peek(&self) -> &'t str {
        let token = self.raw_token();
        ALTERNATIVES
            .iter()
            .find(|(word, _)| self.cpp && *word == token)
            .map_or(token, |(_, symbol)| symbol)
    }

    fn advance(&mut self) -> &'t str {
        let token = self.peek();
        self.continue_at(&self.rest[self.raw_token().len()..]);
        token
    }

    fn eat(&mut self, token: &str) -> bool {
        let found = self.peek() == token;
        if found {
            self.advance();
        }
        found
    }

    fn syntax_error(&self) -> Error {
        match self.rest.chars().next() {
            Some(c @ ('#' | '`' | '\\' | ';')) => {
                malformed!("Invalid character '{c}' in expression.")
            }
            _ => Error::Syntax(self.rest.to_owned()),
        }
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.syntax_error()) }
    }

    /// Counts one more level of the tree.
    fn deepen(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > MAX_NESTING {
            bail!("Expression is nested more than {MAX_NESTING} deep.");
        }
        Ok(())
    }

    /// Runs `parse`, and forgets the levels that it counted.
    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let depth = self.depth;
        let parsed = parse(self);
        self.depth = depth;
        parsed
    }

    /// Runs `parse`, and goes back if it finds nothing.
    fn attempt<T>(
        &mut self,
        parse: impl FnOnce(&mut Self) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let start = self.rest;
        let parsed = self.nested(parse)?;
        if parsed.is_none() {
            self.rest = start;
        }
        Ok(parsed)
    }

    /// An expression, or the name of a type.
    pub fn whole(&mut self, commas: bool) -> Result<Node> {
        let alone = |parser: &mut Self| {
            let ty = parser.type_name()?;
            Ok(if matches!(parser.peek(), "" | ")") { ty } else { None })
        };
        match self.attempt(alone)? {
            Some(ty) => Ok(Node::Type(ty)),
            None if commas => self.expression(),
            None => self.assignment(),
        }
    }

    fn expression(&mut self) -> Result<Node> {
        self.nested(|parser| {
            let mut node = parser.assignment()?;
            while parser.eat(",") {
                parser.deepen()?;
                node = Node::Comma(node.into(), parser.assignment()?.into());
            }
            Ok(node)
        })
    }

    fn assignment(&mut self) -> Result<Node> {
        let left = self.binary(1)?;
        self.nested(|parser| {
            if parser.eat("?") {
                parser.deepen()?;
                let then = parser.expression()?;
                parser.expect(":")?;
                return Ok(Node::Conditional(
                    left.into(),
                    then.into(),
                    parser.assignment()?.into(),
                ));
            }
            let op = match parser.peek().strip_suffix('=') {
                Some("") => None,
                Some(text)
                    if let Some(&(_, op, _)) =
                        BINARY_OPERATORS.iter().find(|(own, ..)| *own == text) =>
                {
                    Some(op)
                }
                _ => return Ok(left),
            };
            parser.advance();
            parser.deepen()?;
            Ok(Node::Assign(op, left.into(), parser.assignment()?.into()))
        })
    }

    fn binary(&mut self, weakest: u8) -> Result<Node> {
        self.nested(|parser| {
            let mut node = parser.unary()?;
            while let Some(&(_, op, strength)) =
                BINARY_OPERATORS.iter().find(|(text, ..)| *text == parser.peek())
            {
                if strength < weakest || parser.rest.starts_with("-force-condition") {
                    break;
                }
                parser.advance();
                parser.deepen()?;
                node = match node {
                    Node::Variable(variable) if op == BinaryOp::Repeat && parser.eat("entry") => {
                        parser.postfix(Node::EntryValue(variable))?
                    }
                    left => Node::Binary(op, left.into(), parser.binary(strength + 1)?.into()),
                };
            }
            Ok(node)
        })
    }

    fn unary(&mut self) -> Result<Node> {
        self.nested(|parser| {
            parser.deepen()?;
            if let Some(node) = parser.attempt(Self::prefixed)? {
                return Ok(node);
            }
            let primary = parser.primary()?;
            parser.postfix(primary)
        })
    }

    /// A type between brackets, the first of which has been read.
    fn bracketed_type(&mut self, close: &str) -> Result<Option<wb_symbols::Type>> {
        Ok(match self.type_name()? {
            Some(ty) if self.eat(close) => Some(ty),
            _ => None,
        })
    }

    fn prefixed(&mut self) -> Result<Option<Node>> {
        let token = self.advance();
        if let Some(op) = UnaryOp::ALL.into_iter().find(|op| op.text() == token) {
            self.uses.state |= op == UnaryOp::Dereference;
            return Ok(Some(Node::Unary(op, self.unary()?.into())));
        }
        Ok(Some(match token {
            "++" | "--" => {
                let op = if token == "++" { BinaryOp::Add } else { BinaryOp::Subtract };
                Node::Increment { op, postfix: false, operand: self.unary()?.into() }
            }
            "sizeof" | "_Alignof" | "alignof" | "__alignof__" => {
                let ty = self.attempt(|parser| {
                    if parser.eat("(") { parser.bracketed_type(")") } else { Ok(None) }
                })?;
                let operand = ty.map_or_else(|| self.unary(), |ty| Ok(Node::Type(ty)))?.into();
                if token == "sizeof" { Node::SizeOf(operand) } else { Node::AlignOf(operand) }
            }
            "(" if let Some(ty) = self.bracketed_type(")")? => {
                Node::Cast(CastKind::Plain, ty, self.unary()?.into())
            }
            "{" if let Some(ty) = self.bracketed_type("}")? => {
                self.uses.state = true;
                Node::At(ty, self.unary()?.into())
            }
            _ if token.starts_with(is_word_character) && self.eat("#") => {
                let space = AddressSpace::from_name(token)
                    .ok_or_else(|| error!("Address space \"{token}\" is not known."))?;
                Node::InSpace(space, self.unary()?.into())
            }
            _ => return Ok(None),
        }))
    }

    fn list(&mut self, close: &str) -> Result<Vec<Node>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(self.assignment()?);
        }
        Ok(items)
    }

    fn postfix(&mut self, mut node: Node) -> Result<Node> {
        loop {
            let token = self.peek();
            if !matches!(token, "[" | "(" | "." | "->" | ".*" | "->*" | "++" | "--") {
                return Ok(node);
            }
            self.advance();
            self.deepen()?;
            self.uses.state = true;
            let operand = Box::new(node);
            node = match token {
                "[" => {
                    let index = self.expression()?;
                    self.expect("]")?;
                    Node::Index(operand, index.into())
                }
                "(" => Node::Call(operand, self.list(")")?),
                "." | "->" => Node::Member {
                    object: operand,
                    member: self.member_name()?,
                    arrow: token == "->",
                },
                ".*" | "->*" => Node::ThroughMemberPointer(operand, self.unary()?.into()),
                _ => Node::Increment {
                    op: if token == "++" { BinaryOp::Add } else { BinaryOp::Subtract },
                    postfix: true,
                    operand,
                },
            };
        }
    }

    fn primary(&mut self) -> Result<Node> {
        for literal in [Self::number, Self::string_literal, Self::character_literal] {
            if let Some(value) = literal(self)? {
                return Ok(Node::Literal(value));
            }
        }
        if self.eat("(") {
            let inner = self.expression()?;
            return self.expect(")").map(|()| inner);
        }
        if self.eat("{") {
            return self.list("}").map(Node::Array);
        }
        if self.peek().starts_with('$') {
            let name = &self.advance()[1..];
            return Ok(self.uses.dollar(name, &self.scope, self.cx));
        }
        if let Some(query) = self.attempt(Self::work_item_query)? {
            return Ok(query);
        }
        match self.attempt(Self::keyword)? {
            Some(node) => Ok(node),
            None => self.named(),
        }
    }

    fn work_item_query(&mut self) -> Result<Option<Node>> {
        let Some(query) = crate::opencl::Query::named(self.advance()) else { return Ok(None) };
        if !self.is_opencl() || !self.eat("(") {
            return Ok(None);
        }
        self.deepen()?;
        self.uses.state = true;
        let dimension = self.expression()?;
        self.expect(")").map(|()| Some(Node::WorkItemQuery(query, dimension.into())))
    }

    /// Without debug information, any kernel may be.
    fn is_opencl(&self) -> bool {
        self.cx.language() == wb_symbols::Language::OpenCl
            || self.arch().is_gpu() && self.scope.language().is_none()
    }

    fn keyword(&mut self) -> Result<Option<Node>> {
        if !self.cpp {
            return Ok(None);
        }
        let kind = match self.advance() {
            word @ ("true" | "false") => {
                return Ok(Some(Node::Literal(Value::from_integer(
                    Builtin::Bool.ty(),
                    (word == "true").into(),
                ))));
            }
            "nullptr" => {
                return Ok(Some(Node::Literal(Value::from_integer(
                    wb_symbols::Type::void().pointer(),
                    0,
                ))));
            }
            "typeid" if self.eat("(") => {
                let operand = self.whole(true)?;
                return self.expect(")").map(|()| Some(Node::TypeId(operand.into())));
            }
            "static_cast" | "const_cast" => CastKind::Plain,
            "reinterpret_cast" => CastKind::Reinterpret,
            "dynamic_cast" => CastKind::Dynamic,
            _ => return Ok(None),
        };
        self.expect("<")?;
        let ty = self.required_type()?;
        self.expect(">")?;
        self.expect("(")?;
        let operand = self.expression()?;
        self.expect(")").map(|()| Some(Node::Cast(kind, ty, operand.into())))
    }

    fn arch(&self) -> wb_target::Arch {
        uses::arch(&self.scope, self.cx)
    }
}
