//! Fortran.

pub(crate) mod arrays;
mod call;
mod children;
mod classes;
mod compile;
pub(crate) mod components;
pub(crate) mod descriptor;
mod evaluate;
mod intrinsics;
mod literal;
mod operators;
mod parse;
mod print;
mod syntax;
mod types;

use std::ops::Range;

pub(crate) use evaluate::evaluate;
pub(crate) use syntax::FortranNode;
use wb_symbols::Type;

use super::{Parsed, Part, Rules};
use crate::print::Printer;
use crate::{Context, Result, TypeFlags, Value};

pub(super) struct Fortran;

impl Rules for Fortran {
    /// What is not Fortran is tried as C, which has casts, shifts and `'file'::name`.
    fn parse<'t>(&self, text: &'t str, commas: bool, cx: &dyn Context) -> Result<Parsed<'t>> {
        let is_whole = |parsed: &Result<Parsed>| {
            parsed
                .as_ref()
                .is_ok_and(|it| it.rest.is_empty() || !commas && it.rest.starts_with(','))
        };
        let own = parse::parse(text, cx);
        if is_whole(&own) {
            return own;
        }
        let as_c = super::c::C { cpp: false }.parse(text, commas, cx);
        if is_whole(&as_c) { as_c } else { own }
    }

    fn truth_type(&self) -> Type {
        types::Intrinsic::Logical.default_type()
    }

    fn types_depend_on_values(&self) -> bool {
        true
    }

    fn shown_type(&self, value: &Value, cx: &dyn Context) -> Type {
        components::with_current_bounds(value, cx)
    }

    fn print(&self, printer: &mut Printer, value: &Value, depth: usize) -> Result<bool> {
        print::print(printer, value, depth)
    }

    fn declare(&self, ty: &Type, name: &str) -> String {
        types::declare(ty, name)
    }

    fn describe_type(&self, ty: &Type, _: TypeFlags, cx: &dyn Context) -> String {
        types::describe(ty, cx)
    }

    fn parts(
        &self,
        expression: &str,
        ty: &Type,
        range: Range<u64>,
        cx: &dyn Context,
    ) -> Option<Vec<Part>> {
        children::parts(expression, ty, range, cx)
    }

    fn subscripts(&self, subscripts: &[String]) -> String {
        let fastest_first: Vec<&str> = subscripts.iter().rev().map(String::as_str).collect();
        format!("({})", fastest_first.join(","))
    }
}
