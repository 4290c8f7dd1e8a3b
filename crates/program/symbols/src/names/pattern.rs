//! Matching the name that a user typed against the names in a program.

use super::{
    ANONYMOUS_NAMESPACE, base_name, canonical_name, demangle, is_identifier_byte, split_name,
};

/// A name as typed. It may leave out ABI tags, anonymous and versioning namespaces and the
/// parameter list; when wild, also leading scopes and template arguments.
#[derive(Clone, Debug)]
pub struct NamePattern {
    text: String,
    components: Vec<String>,
    parameters: Option<String>,
    qualifiers: String,
    anchored: bool,
    any_template_arguments: bool,
}

impl NamePattern {
    /// The matching of breakpoint locations; `qualified` is their `-qualified`.
    pub fn function(text: &str, qualified: bool) -> Self {
        let text = text.trim();
        let canonical = demangle(text).unwrap_or_else(|| canonical_name(text));
        let split = split_name(canonical.strip_prefix("::").unwrap_or(&canonical));
        Self {
            text: text.to_owned(),
            components: split.components.iter().map(|component| comparable(component)).collect(),
            parameters: split.parameters.map(comparable_parameters),
            qualifiers: comparable(split.qualifiers),
            anchored: qualified || text.starts_with("::") || text.starts_with("_Z"),
            any_template_arguments: true,
        }
    }

    /// The matching of names in expressions: all scopes and template arguments are spelled out.
    pub fn exact(text: &str) -> Self {
        Self { any_template_arguments: false, ..Self::function(text, true) }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn has_parameters(&self) -> bool {
        self.parameters.is_some()
    }

    fn last(&self) -> &str {
        self.components.last().map_or("", String::as_str)
    }

    /// The identifier that the last component starts with.
    pub(crate) fn word(&self) -> &str {
        let last = self.last();
        &last[..last.bytes().take_while(|&byte| is_identifier_byte(byte) || byte == b'~').count()]
    }

    /// Whether only an entity outside all namespaces and classes can match.
    pub(crate) fn is_top_level(&self) -> bool {
        self.anchored && self.components.len() == 1
    }

    /// Text that the linkage name of every match contains.
    pub(crate) fn linkage_fragment(&self) -> &str {
        let identifier = |component: &'_ str| {
            let word = base_name(component).trim_start_matches('~');
            // Locations try a file's name as a function's too. No operator has a dot.
            word.contains('.') && !word.contains(['(', ' '])
                || !word.starts_with("operator") && word.bytes().all(is_identifier_byte)
        };
        if self.text.contains(" for ") || self.text.contains(" thunk to ") {
            return "_ZT";
        }
        match self
            .components
            .iter()
            .rev()
            .find(|component| identifier(component) && *component != "std")
        {
            Some(component) => base_name(component).trim_start_matches('~'),
            None if self.text.contains('@') => &self.text,
            None => "_Z",
        }
    }

    pub(crate) fn matches_linkage_name(&self, linkage_name: &str) -> bool {
        if !linkage_name.starts_with("_Z") {
            return linkage_name == self.text.strip_prefix("::").unwrap_or(&self.text);
        }
        linkage_name == self.text
            || demangle(linkage_name)
                .is_some_and(|name| !name.ends_with(']') && self.matches(&name))
    }

    /// A quick test of an entity's own name, before its scopes are worked out.
    pub(crate) fn matches_last(&self, name: &str) -> bool {
        name == self.last()
            || component_matches(self.last(), &canonical_name(name), self.any_template_arguments)
    }

    pub(crate) fn matches_parameters(&self, name: &str) -> bool {
        let Some(wanted) = &self.parameters else { return true };
        let split = split_name(name);
        let same_qualifiers = self.qualifiers.is_empty() && !self.anchored
            || self.qualifiers == comparable(split.qualifiers);
        split.parameters.map(comparable_parameters).as_ref() == Some(wanted) && same_qualifiers
    }

    /// Whether the canonical, fully qualified `name` matches.
    pub fn matches(&self, name: &str) -> bool {
        if !self.matches_parameters(name) {
            return false;
        }
        let split = split_name(name);
        let mut found = split.components.iter().rev();
        for (index, wanted) in self.components.iter().rev().enumerate() {
            let any_arguments = self.any_template_arguments && (index == 0 || !self.anchored);
            let matches = |component: &str| component_matches(wanted, component, any_arguments);
            let next = found
                .find(|component| index == 0 || !is_transparent(component) || matches(component));
            if !next.is_some_and(|component| matches(component)) {
                return false;
            }
        }
        !self.anchored || found.all(|component| is_transparent(component))
    }
}

fn component_matches(wanted: &str, found: &str, any_arguments: bool) -> bool {
    let found = comparable(found);
    wanted == found
        || wanted == without_abi_tags(&found)
        || any_arguments && wanted == base_name(&found)
}

/// Scopes that need not be typed.
pub(crate) fn is_transparent(component: &str) -> bool {
    matches!(component, ANONYMOUS_NAMESPACE | "__cxx11" | "__1" | "_V2")
}

fn without_abi_tags(component: &str) -> String {
    let mut parts = component.split("[abi:");
    let head = parts.next().unwrap_or_default();
    parts.fold(head.to_owned(), |name, part| {
        name + part.split_once(']').map_or("", |(_, rest)| rest)
    })
}

fn comparable_parameters(parameters: &str) -> String {
    if parameters == "void" { String::new() } else { comparable(parameters) }
}

/// Drops the spaces that do not separate words, and the suffixes of integer literals.
fn comparable(canonical: &str) -> String {
    if canonical == ANONYMOUS_NAMESPACE {
        return canonical.to_owned();
    }
    let mut out = String::with_capacity(canonical.len());
    let mut in_number = false;
    let mut spaced = false;
    for c in canonical.chars() {
        let is_word = |c: char| !c.is_ascii() || is_identifier_byte(c as u8);
        let after_word = out.chars().next_back().is_some_and(is_word);
        if c == ' ' || in_number && matches!(c, 'u' | 'U' | 'l' | 'L') {
            spaced = c == ' ';
            continue;
        }
        if spaced && (after_word && is_word(c) || c == '<' && out.ends_with('<')) {
            out.push(' ');
        }
        in_number = c.is_ascii_digit() && (in_number || !after_word);
        spaced = false;
        out.push(c);
    }
    out
}

#[cfg(test)]
mod tests {
    use super::NamePattern;

    #[test]
    fn a_files_name_is_not_compared_with_every_mangled_name() {
        for file in ["lane-kept.hip", "operators.cu", "main.c"] {
            assert_eq!(NamePattern::function(file, false).linkage_fragment(), file);
        }
        assert_eq!(NamePattern::function("Box::operator-", false).linkage_fragment(), "Box");
    }

    #[test]
    fn wild_matching_ignores_what_was_left_out() {
        let name = "ns::(anonymous namespace)::Box<int, 4ul>::get[abi:cxx11](char const*) const";
        for typed in [
            "get",
            "Box::get",
            "ns::Box<int,4>::get",
            "get(const char *)",
            "get(const char*) const",
        ] {
            assert!(NamePattern::function(typed, false).matches(name), "{typed}");
        }
        for typed in
            ["ns::get", "Box<long>::get", "get(int)", "::get", "other::ns::Box::get", "Box"]
        {
            assert!(!NamePattern::function(typed, false).matches(name), "{typed}");
        }
        assert!(!NamePattern::function("Box::get", true).matches(name));
    }
}
