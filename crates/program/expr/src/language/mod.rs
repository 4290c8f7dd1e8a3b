//! The seam between languages. Values, arithmetic and the tree of an expression are shared; how
//! text is read and written is each language's own.

mod c;
pub(crate) mod fortran;
pub mod python;
mod rust;

use std::ops::Range;

use wb_symbols::{Language, Type, TypeKind};

use crate::parse::Uses;
use crate::print::Printer;
use crate::syntax::Node;
use crate::{Context, Result, TypeFlags, Value};

/// As much of a text as is an expression.
pub(crate) struct Parsed<'t> {
    pub root: Node,
    pub uses: Uses,
    pub rest: &'t str,
}

pub(crate) trait Rules {
    /// Without `commas`, a comma ends the expression.
    fn parse<'t>(&self, text: &'t str, commas: bool, cx: &dyn Context) -> Result<Parsed<'t>>;

    /// The type of a comparison's result.
    fn truth_type(&self) -> Type;

    /// Whether memory has to be read to find a type, as the bounds of an array may be there.
    fn types_depend_on_values(&self) -> bool;

    /// The type that `ptype` shows for a value.
    fn shown_type(&self, value: &Value, cx: &dyn Context) -> Type;

    /// Prints a value that exists. False if it has no form of its own in this language.
    fn print(&self, printer: &mut Printer, value: &Value, depth: usize) -> Result<bool>;

    /// The declaration of `name` as a `ty`; with no name, the name of the type.
    fn declare(&self, ty: &Type, name: &str) -> String;

    /// A type with its members.
    fn describe_type(&self, ty: &Type, flags: TypeFlags, cx: &dyn Context) -> String;

    /// See [`parts`].
    fn parts(
        &self,
        expression: &str,
        ty: &Type,
        range: Range<u64>,
        cx: &dyn Context,
    ) -> Option<Vec<Part>>;

    /// What follows an array's name to pick an element. The slowest subscript is given first.
    fn subscripts(&self, subscripts: &[String]) -> String;
}

pub(crate) fn rules(language: Language) -> &'static dyn Rules {
    match language {
        Language::Fortran => &fortran::Fortran,
        Language::Python => &python::Python,
        _ if language.is_cpp() => &c::C { cpp: true },
        _ => &c::C { cpp: false },
    }
}

/// The declaration of `name` as a `ty`; with an empty name, the name of the type.
pub fn declare(ty: &Type, name: &str, language: Language) -> String {
    rules(language).declare(ty, name)
}

/// Such as `[2][1]` in C and `(1,2)` in Fortran. The slowest subscript is given first.
pub fn subscripts(subscripts: &[String], language: Language) -> String {
    rules(language).subscripts(subscripts)
}

/// An element or component of a value.
pub struct Part {
    pub label: String,
    pub expression: String,
}

/// The parts of `expression`, which is a `ty`; of an array, those in `range`. `None` if they are
/// written as in C.
pub fn parts(
    expression: &str,
    ty: &Type,
    range: Range<u64>,
    cx: &dyn Context,
) -> Option<Vec<Part>> {
    rules(cx.language()).parts(expression, ty, range, cx)
}

/// One dimension of an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dimension {
    pub first: i64,
    pub length: Option<u64>,
}

/// An array's dimensions, the fastest in memory first, and its element. A Fortran string is one
/// element.
pub fn dimensions(mut ty: &Type) -> (Vec<Dimension>, &Type) {
    let mut dimensions = Vec::new();
    while let TypeKind::Array { element, first, .. } = ty.bare_kind()
        && !ty.is_string()
    {
        dimensions.push(Dimension { first: *first, length: ty.array_length() });
        ty = element;
    }
    dimensions.reverse();
    (dimensions, ty)
}
