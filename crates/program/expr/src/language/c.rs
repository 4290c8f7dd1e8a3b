//! C and its family. Every language without rules of its own is read and shown this way.

use std::ops::Range;

use wb_symbols::{Spelling, Type};

use super::{Parsed, Part, Rules};
use crate::parse::Parser;
use crate::print::Printer;
use crate::{Builtin, Context, Result, TypeFlags, Value};

pub(super) struct C {
    pub cpp: bool,
}

impl Rules for C {
    fn parse<'t>(&self, text: &'t str, commas: bool, cx: &dyn Context) -> Result<Parsed<'t>> {
        // Rust's printers ask for its empty tuple.
        if text.trim() == "()" && cx.language() == wb_symbols::Language::Rust {
            let unit = Type::record(wb_symbols::RecordKeyword::Struct, Some("()"), 0, Vec::new());
            let root = crate::syntax::Node::Literal(Value::from_bytes(unit, Vec::new()));
            return Ok(Parsed { root, rest: "", uses: Default::default() });
        }
        let mut parser = Parser::new(text, cx);
        let root = parser.whole(commas)?;
        Ok(Parsed { root, rest: parser.rest(), uses: parser.uses })
    }

    fn truth_type(&self) -> Type {
        if self.cpp { Builtin::Bool.ty() } else { Builtin::Int.ty() }
    }

    fn types_depend_on_values(&self) -> bool {
        false
    }

    fn shown_type(&self, value: &Value, _: &dyn Context) -> Type {
        value.ty().clone()
    }

    fn print(&self, printer: &mut Printer, value: &Value, depth: usize) -> Result<bool> {
        Ok(printer.cx.language() == wb_symbols::Language::Rust
            && super::rust::print(printer, value, depth)?)
    }

    fn declare(&self, ty: &Type, name: &str) -> String {
        Spelling::new(self.cpp).declare(ty, name)
    }

    fn describe_type(&self, ty: &Type, flags: TypeFlags, cx: &dyn Context) -> String {
        crate::print::describe_c_type(ty, flags, cx)
    }

    fn parts(&self, _: &str, _: &Type, _: Range<u64>, _: &dyn Context) -> Option<Vec<Part>> {
        None
    }

    fn subscripts(&self, subscripts: &[String]) -> String {
        subscripts.iter().map(|subscript| format!("[{subscript}]")).collect()
    }
}
