//! nvcc describes no namespaces and no members. What is declared inside one stands at the top of
//! the unit, and only a mangled name says where it belongs.

use gimli::constants::*;

use super::Die;
use crate::names::{demangle, split_name};

/// The scopes that a mangled name gives, outermost first, and then the name itself.
pub(super) fn components(mangled: &str) -> Option<Vec<String>> {
    Some(split_name(&demangle(mangled)?).components.into_iter().map(str::to_owned).collect())
}

/// The name that the source has. A class may be described once more, without its tail padding, for
/// use as a base.
pub(super) fn plain_name(name: &str) -> Option<String> {
    let as_base = name.strip_prefix("__SO__").map(|class| format!("_Z{class}"));
    components(as_base.as_deref().unwrap_or(name))?.pop()
}

impl Die {
    pub(super) fn nvcc_scope_names(&self) -> Option<Vec<String>> {
        let mangled = match self.tag() {
            _ if !self.unit.is_from_nvcc => None,
            DW_TAG_subprogram | DW_TAG_inlined_subroutine => self.linkage_name(),
            _ => self.string(DW_AT_name),
        };
        let mut names = components(&mangled?)?;
        names.pop().map(|_| names)
    }

    /// nvcc describes a base class as a member with a name of its own making.
    pub fn is_base_class(&self) -> bool {
        self.tag() == DW_TAG_inheritance
            || self.unit.is_from_nvcc
                && self.string(DW_AT_name).is_some_and(|name| name.starts_with("__b_"))
    }

    /// A function's static or shared variable that stands outside it, as when the function is
    /// written on one line.
    pub fn is_stray_local(&self) -> bool {
        self.unit.is_from_nvcc
            && self.linkage_name().is_some_and(|name| name.starts_with("_ZZ"))
            && self.tag() == DW_TAG_variable
    }

    pub fn stray_locals(&self) -> Vec<Self> {
        let is_function = self.unit.is_from_nvcc
            && matches!(self.tag(), DW_TAG_subprogram | DW_TAG_inlined_subroutine);
        let Some(function) = is_function.then(|| self.linkage_name()).flatten() else {
            return Vec::new();
        };
        let start = match function.strip_prefix("_Z") {
            Some(encoding) => format!("_ZZ{encoding}E"),
            None => format!("_ZZ{}{function}E", function.len()),
        };
        let root = self.root();
        let variables = root.children_tagged(|tag| tag == DW_TAG_variable);
        variables
            .filter(|variable| variable.linkage_name().is_some_and(|name| name.starts_with(&start)))
            .collect()
    }
}
