//! Values and expressions in C, C++, HIP, Fortran and Python: parsing, evaluating and printing them.
//!
//! Everything takes a [`Context`], which names the program, thread and frame to work in. An
//! [`Expression`] has its names bound when it is parsed, and can then be evaluated any number of
//! times.

#[macro_use]
mod error;

mod arch;
mod builtin;
mod call;
mod compile;
mod context;
mod decimal;
mod evaluate;
mod expression;
pub mod extension;
mod float;
pub mod gpu_types;
pub mod language;
pub mod library;
pub mod listing;
mod macros;
mod opencl;
pub mod operations;
mod parse;
mod print;
mod printf;
mod registers;
pub mod small_floats;
mod store;
mod syntax;
mod value;

pub use builtin::{Builtin, code_pointer, string_value};
pub use call::{Call, call_function, return_value, set_return_value};
pub use context::{Context, Overlay};
pub use error::{Error, ErrorKind, Result};
pub use evaluate::convert::convert as converted;
pub use evaluate::{
    cast, dynamic_value, inactive_lane_note, member, setting_value, variable_type, variable_value,
};
pub use expression::{Expression, Watched, evaluate};
pub use macros::{Expansion, expand_macros, visible_macros};
pub use parse::MAX_NESTING;
pub use print::*;
pub use printf::{format_printf, parse_escapes};
pub use registers::register_value;
pub use store::Store;
pub use value::Value;
