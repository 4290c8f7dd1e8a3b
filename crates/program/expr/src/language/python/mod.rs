//! Python, in the frames of a CPython program: names, attributes and subscripts. Numbers become
//! ordinary values, and parts of arrays become ordinary arrays.

mod arrays;
mod evaluate;
mod parse;
mod values;

use std::ops::Range;

pub(crate) use evaluate::evaluate;
pub use evaluate::variable;
pub(crate) use parse::Path;
pub use values::{PythonVariable, array_data, format_arguments, object_text, variables};
use wb_symbols::{FloatFormat, Type, TypeKind};

use super::c::C;
use super::{Parsed, Part, Rules};
use crate::parse::Uses;
use crate::print::Printer;
use crate::syntax::Node;
use crate::{Context, Error, Result, TypeFlags, Value};

const AS_C: C = C { cpp: true };

pub(super) struct Python;

impl From<wb_cpython::Error> for Error {
    fn from(error: wb_cpython::Error) -> Self {
        match error {
            wb_cpython::Error::Target(error) => Self::Target(error),
            other => Self::Other(other.to_string()),
        }
    }
}

impl Rules for Python {
    /// What has none of the frame's names is C, such as `$sp` or `*(float *) 0x1000@4`.
    fn parse<'t>(&self, text: &'t str, commas: bool, cx: &dyn Context) -> Result<Parsed<'t>> {
        match parse::path(text.trim_start()) {
            Some((path, rest)) if rest.is_empty() || !commas && rest.starts_with(',') => {
                let uses = Uses { state: true, ..Uses::default() };
                Ok(Parsed { root: Node::Python(path.into()), uses, rest })
            }
            _ if parse::names(text).any(|name| evaluate::is_defined(name, cx)) => bail!(
                "In a Python frame, only names, attributes, subscripts and len() can be \
                 evaluated, and nothing can be assigned."
            ),
            _ => AS_C.parse(text, commas, cx),
        }
    }

    fn truth_type(&self) -> Type {
        AS_C.truth_type()
    }

    fn types_depend_on_values(&self) -> bool {
        true
    }

    fn shown_type(&self, value: &Value, _: &dyn Context) -> Type {
        value.ty().clone()
    }

    fn print(&self, printer: &mut Printer, value: &Value, _: usize) -> Result<bool> {
        let text = match value.ty().bare_kind() {
            _ if printer.number_format().is_some() => return Ok(false),
            TypeKind::Bool if value.is_true(printer.cx)? => "True".into(),
            TypeKind::Bool => "False".into(),
            TypeKind::Float(FloatFormat::Double) => {
                wb_cpython::float_repr(f64::from_bits(value.raw_number(printer.cx)? as u64))
            }
            _ => return Ok(false),
        };
        printer.out += &text;
        Ok(true)
    }

    fn declare(&self, ty: &Type, name: &str) -> String {
        AS_C.declare(ty, name)
    }

    fn describe_type(&self, ty: &Type, flags: TypeFlags, cx: &dyn Context) -> String {
        if values::is_object(ty) { self.declare(ty, "") } else { AS_C.describe_type(ty, flags, cx) }
    }

    fn parts(
        &self,
        expression: &str,
        ty: &Type,
        range: Range<u64>,
        _: &dyn Context,
    ) -> Option<Vec<Part>> {
        let indices = range.start..range.end.min(ty.array_length()?);
        let part = |index: u64| Part {
            label: index.to_string(),
            expression: format!("{expression}[{index}]"),
        };
        Some(indices.map(part).collect())
    }

    fn subscripts(&self, subscripts: &[String]) -> String {
        format!("[{}]", subscripts.join(", "))
    }
}
