//! Locations in code: as the user writes them, and as addresses.

mod resolve;
mod spec;

pub use resolve::{Found, Unresolved};
pub use spec::{Line, SourceSpec, Spec, quoted, starts_with_keyword};
