//! C++ names: demangling, one spelling for each, and matching what a user typed.

mod bounded;
mod canonical;
mod pattern;

pub use canonical::canonical_name;
pub use pattern::NamePattern;
pub(crate) use pattern::is_transparent;

pub const ANONYMOUS_NAMESPACE: &str = "(anonymous namespace)";

/// Demangles an Itanium name, leaving out the return type. A version or `@plt` suffix is kept.
pub fn demangle(linkage_name: &str) -> Option<String> {
    if !linkage_name.starts_with("_Z") {
        return None;
    }
    let (mangled, suffix) =
        linkage_name.split_at(linkage_name.find('@').unwrap_or(linkage_name.len()));
    let name = bounded::demangle(mangled)?;
    Some(without_internal_namespaces(gnu_spelling(name)) + suffix)
}

/// nvcc puts a file's static device functions in a namespace `_INTERNAL_HASH_FILE`, which no source
/// has.
fn without_internal_namespaces(name: String) -> String {
    let Some((start, rest)) = name.split_once("_INTERNAL_") else { return name };
    let mut plain = start.to_owned();
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    for piece in rest.split("_INTERNAL_") {
        let has_hash = piece
            .split_once('_')
            .is_some_and(|(hash, _)| hash.len() == 8 && u32::from_str_radix(hash, 16).is_ok());
        match piece.trim_start_matches(is_word).strip_prefix("::") {
            Some(rest) if has_hash && !plain.ends_with(is_word) => plain += rest,
            _ => plain.extend(["_INTERNAL_", piece]),
        }
    }
    plain
}

/// Rewrites the places where the demangler's output differs from that of the GNU tools.
fn gnu_spelling(mut name: String) -> String {
    for (ours, theirs) in [("{vtable(", "vtable for "), ("{vtt(", "VTT for ")] {
        if let Some(class) = name.strip_prefix(ours).and_then(|rest| rest.strip_suffix(")}")) {
            return format!("{theirs}{}", gnu_spelling(class.to_owned()));
        }
    }
    if let Some(thunk) =
        name.strip_prefix("{virtual override thunk(").and_then(|rest| rest.strip_suffix(")}"))
        && let Some((offset, function)) = thunk.split_once("}, ")
    {
        let kind = if offset.starts_with("{virtual") { "virtual" } else { "non-virtual" };
        return format!("{kind} thunk to {}", gnu_spelling(function.to_owned()));
    }
    const LITERALS: [(&str, &str); 5] = [
        ("(unsigned int)", "u"),
        ("(unsigned long)", "ul"),
        ("(long)", "l"),
        ("(unsigned long long)", "ull"),
        ("(long long)", "ll"),
    ];
    for (cast, suffix) in LITERALS {
        let mut from = 0;
        while let Some(at) = name[from..].find(cast).map(|at| at + from) {
            let number = &name[at + cast.len()..];
            let length =
                number.find(|c: char| !c.is_ascii_digit() && c != '-').unwrap_or(number.len());
            if length > 0 {
                let literal = format!("{}{suffix}", &number[..length]);
                name.replace_range(at..at + cast.len() + length, &literal);
            }
            from = at + 1;
        }
    }
    // Empty parameter packs leave their commas behind.
    for (ours, theirs) in [(", , ", ", "), (", >", ">"), (", )", ")")] {
        if name.contains(ours) {
            name = name.replace(ours, theirs);
        }
    }
    name
}

pub(crate) fn is_identifier_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$' || byte >= 0x80
}

/// If `text` starts with the name of an operator function, that name's length.
pub fn operator_name_length(text: &str) -> Option<usize> {
    const SYMBOLS: [&str; 40] = [
        "->*", "<<=", ">>=", "<=>", "()", "[]", "->", "<<", ">>", "<=", ">=", "==", "!=", "&&",
        "||", "++", "--", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "\"\"", "+", "-", "*",
        "/", "%", "^", "&", "|", "~", "!", "=", "<", ">", ",",
    ];
    let after = text
        .strip_prefix("operator")
        .filter(|rest| !rest.bytes().next().is_some_and(is_identifier_byte))?;
    let rest = after.trim_start();
    let start = text.len() - rest.len();
    if let Some(symbol) = SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)) {
        return Some(start + symbol.len());
    }
    for (open, close) in [('(', ')'), ('[', ']')] {
        if let Some(tail) =
            rest.strip_prefix(open).and_then(|inside| inside.trim_start().strip_prefix(close))
        {
            return Some(text.len() - tail.len());
        }
    }
    // `new`, `delete` or a conversion: everything up to the parameters.
    let mut depth = 0;
    let end = rest.find(|c| {
        depth += i32::from(c == '<') - i32::from(c == '>');
        c == '(' && depth == 0
    });
    let name = rest[..end.unwrap_or(rest.len())].trim_end();
    (!name.is_empty()).then_some(start + name.len())
}

/// A name taken apart: `scopes::last(parameters) qualifiers`.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct SplitName<'a> {
    /// Outermost first, each with its template arguments.
    pub components: Vec<&'a str>,
    /// Without the parentheses.
    pub parameters: Option<&'a str>,
    pub qualifiers: &'a str,
    /// The text before the parameters.
    pub name: &'a str,
}

pub fn split_name(text: &str) -> SplitName<'_> {
    let bytes = text.as_bytes();
    let mut components = Vec::new();
    let mut start = 0;
    let mut at = 0;
    let mut depth = 0usize;
    let mut parentheses: Option<(usize, usize)> = None;
    while at < bytes.len() {
        let word_start = at == 0 || !is_identifier_byte(bytes[at - 1]);
        match bytes[at] {
            b'o' if word_start && let Some(length) = operator_name_length(&text[at..]) => {
                at += length - 1
            }
            b'(' if text[at..].starts_with(ANONYMOUS_NAMESPACE) => {
                at += ANONYMOUS_NAMESPACE.len() - 1
            }
            b'-' if bytes.get(at + 1) == Some(&b'>') => at += 1,
            open @ (b'(' | b'<' | b'[' | b'{') => {
                if open == b'(' && depth == 0 && parentheses.is_none() {
                    parentheses = Some((at, bytes.len()));
                }
                depth += 1;
            }
            close @ (b')' | b'>' | b']' | b'}') => {
                depth = depth.saturating_sub(1);
                if close == b')'
                    && depth == 0
                    && let Some((_, end)) = &mut parentheses
                {
                    *end = at.min(*end);
                }
            }
            b':' if depth == 0 && bytes.get(at + 1) == Some(&b':') => {
                components.push(text[start..at].trim());
                parentheses = None;
                at += 1;
                start = at + 1;
            }
            _ => {}
        }
        at += 1;
    }
    let name_end = parentheses.map_or(text.len(), |(open, _)| open);
    components.push(text[start..name_end].trim());
    SplitName {
        components,
        parameters: parentheses.map(|(open, close)| text[open + 1..close].trim()),
        qualifiers: parentheses
            .and_then(|(_, close)| text.get(close + 1..))
            .unwrap_or_default()
            .trim(),
        name: text[..name_end].trim(),
    }
}

/// One component without its template arguments and ABI tags.
pub fn base_name(component: &str) -> &str {
    let from = operator_name_length(component).unwrap_or(0);
    let end = component[from..].find(['<', '[']).map_or(component.len(), |at| at + from);
    if end == 0 { component } else { component[..end].trim_end() }
}

/// The hash that the index files a name under. Template arguments and spaces are left out, and all
/// operators share one hash, since compilers spell them in many ways.
pub(crate) fn name_hash(component: &[u8]) -> u32 {
    let length = component.iter().position(|&byte| !is_identifier_byte(byte) && byte != b'~');
    let word = &component[..length.unwrap_or(component.len())];
    word.iter().fold(0x811c_9dc5, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn demangles_as_the_gnu_tools_do() {
        assert_eq!(demangle("_Z3fooILj6EEvv").unwrap(), "foo<6u>()");
        assert_eq!(demangle("_ZTV4Base").unwrap(), "vtable for Base");
        assert_eq!(demangle("_ZThn16_N1D1fEv").unwrap(), "non-virtual thunk to D::f()");
        assert_eq!(demangle("_Z3barPKc@plt").unwrap(), "bar(char const*)@plt");
        assert_eq!(demangle("main"), None);
    }

    #[test]
    fn drops_only_the_namespaces_that_nvcc_invents() {
        let atomic = "_ZN35_INTERNAL_a2e6b63b_9_hangs_hip_lock9atomicCASEPiii";
        assert_eq!(demangle(atomic).unwrap(), "atomicCAS(int*, int, int)");
        assert_eq!(demangle("_ZN14_INTERNAL_mine1fEv").unwrap(), "_INTERNAL_mine::f()");
    }

    #[test]
    fn splits_at_the_outer_level_only() {
        let split =
            split_name("(anonymous namespace)::A<x::y, f(int)>::operator<<(int, B::C) const");
        assert_eq!(split.components, [ANONYMOUS_NAMESPACE, "A<x::y, f(int)>", "operator<<"]);
        assert_eq!((split.parameters, split.qualifiers), (Some("int, B::C"), "const"));
        assert_eq!(
            split_name("f(int)::{lambda()#1}::operator()() const").name,
            "f(int)::{lambda()#1}::operator()"
        );
    }
}
