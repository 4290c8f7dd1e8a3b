//! Reads from source text which variable a pointer was made from.
//!
//! It answers only where that is plain to see: the pointer is given one value, by its declaration or
//! by a call, and then at most moves along.

use super::expressions::{is_in_name, is_member, name_at_start};

/// The places where a name stands as a whole word, and as no member.
fn places_of<'a>(text: &'a [u8], name: &'a str) -> impl Iterator<Item = usize> + 'a {
    (0..text.len()).filter(move |&at| {
        text[at..].starts_with(name.as_bytes())
            && name_at_start(&text[at..]).len() == name.len()
            && !text[..at].last().is_some_and(is_in_name)
            && !is_member(&text[..at])
    })
}

fn nesting(byte: u8) -> i32 {
    match byte {
        b'(' | b'[' | b'{' => 1,
        b')' | b']' | b'}' => -1,
        _ => 0,
    }
}

/// The length of the expression that starts the text.
fn expression_length(text: &[u8]) -> Option<usize> {
    let mut depth = 0;
    text.iter().position(|&byte| {
        depth += nesting(byte);
        depth < 0 || depth == 0 && b",;".contains(&byte)
    })
}

/// What follows the brackets that start the text.
fn after_brackets(text: &[u8]) -> Option<&[u8]> {
    let mut depth = 0;
    let end = text.iter().position(|&byte| {
        depth += nesting(byte);
        depth == 0
    })?;
    Some(text[end + 1..].trim_ascii_start())
}

/// The items of the list in parentheses that starts the text.
pub fn list_at(text: &[u8]) -> Option<Vec<&[u8]>> {
    let mut rest = text.trim_ascii_start().strip_prefix(b"(")?;
    let mut items = Vec::new();
    loop {
        let (item, after) = rest.split_at(expression_length(rest)?);
        items.push(item);
        match after.strip_prefix(b",") {
            Some(next) => rest = next,
            None => return Some(items),
        }
    }
}

/// The variable of `tile`, `tile + n`, `tile[y]`, `&tile[y][x]` or `(float *)tile`.
pub fn root_of(expression: &[u8]) -> Option<&str> {
    if expression.contains(&b'?') {
        return None;
    }
    let mut text = expression.trim_ascii();
    if text.starts_with(b"(") {
        let rest = after_brackets(text)?;
        let cast = text[..text.len() - rest.len()].trim_ascii_end().strip_suffix(b")")?;
        if !cast.trim_ascii_end().ends_with(b"*") {
            return None;
        }
        text = rest;
    }
    let takes_address = text.starts_with(b"&");
    if takes_address {
        text = text[1..].trim_ascii_start();
        text = text.strip_prefix(b"(").and_then(|it| it.strip_suffix(b")")).unwrap_or(text);
    }
    let name = name_at_start(text);
    let mut rest = text[name.len()..].trim_ascii_start();
    if name.is_empty() || takes_address && !rest.starts_with(b"[") {
        return None;
    }
    while rest.starts_with(b"[") {
        rest = after_brackets(rest)?;
    }
    let moves_along = rest.starts_with(b"+") || rest.starts_with(b"-") && !rest.starts_with(b"->");
    if rest.is_empty() || moves_along { str::from_utf8(name).ok() } else { None }
}

/// Whether the text may give a pointer another variable to point into, before its block ends.
fn is_redirected(text: &[u8], pointer: &str) -> bool {
    let mut depth = 0;
    let end = text.iter().position(|&byte| {
        depth += i32::from(byte == b'{') - i32::from(byte == b'}');
        depth < 0
    });
    let Some(end) = end else { return true };
    places_of(&text[..end], pointer).any(|at| {
        let before = text[..at].trim_ascii_end();
        let after = text[at + pointer.len()..].trim_ascii_start();
        let stores_through = before.strip_suffix(b"*").is_some_and(|statement| {
            statement.trim_ascii_end().last().is_none_or(|byte| b";{})".contains(byte))
        });
        let is_assigned = after.starts_with(b"=") && !after.starts_with(b"==") && !stores_through;
        let is_whole = !after.starts_with(b"[");
        let statement = before.rsplit(|byte| b";{}".contains(byte)).next().unwrap_or_default();
        let is_swapped = statement.windows(4).any(|word| word.eq_ignore_ascii_case(b"swap"));
        is_assigned || is_whole && (before.ends_with(b"&") || is_swapped)
    })
}

/// What a local pointer is made from. The text starts with the line that declares it.
pub fn root_of_local<'a>(text: &'a [u8], pointer: &str) -> Option<&'a str> {
    let declared = places_of(text, pointer).next()?;
    let value = text[declared + pointer.len()..].trim_ascii_start().strip_prefix(b"=")?;
    let (value, rest) = value.split_at(expression_length(value)?);
    if is_redirected(rest, pointer) { None } else { root_of(value) }
}

/// The list after the only mention of a function in the text's first line, and what follows it.
fn list_after<'a>(text: &'a [u8], function: &str) -> Option<(Vec<&'a [u8]>, &'a [u8])> {
    let line = text.split(|&byte| byte == b'\n').next()?;
    let mut mentions = (0..line.len()).filter(|&at| {
        name_at_start(&line[at..]) == function.as_bytes()
            && !line[..at].last().is_some_and(is_in_name)
    });
    let (at, None) = (mentions.next()?, mentions.next()) else { return None };
    let mut rest = text[at + function.len()..].trim_ascii_start();
    if rest.starts_with(b"<") {
        rest = rest[rest.iter().position(|&byte| byte == b'>')? + 1..].trim_ascii_start();
    }
    Some((list_at(rest)?, after_brackets(rest)?))
}

/// What a parameter is made from. The texts start with the lines of the function's name in its
/// definition and in the call.
pub fn root_of_parameter<'a>(
    definition: &[u8],
    call: &'a [u8],
    function: &str,
    pointer: &str,
) -> Option<&'a str> {
    let (parameters, rest) = list_after(definition, function)?;
    let (arguments, _) = list_after(call, function)?;
    let body = &rest[rest.iter().position(|&byte| byte == b'{')? + 1..];
    // A comma among a template's arguments would shift the rest.
    if parameters.len() != arguments.len() || is_redirected(body, pointer) {
        return None;
    }
    let index = parameters.iter().position(|it| places_of(it, pointer).next().is_some())?;
    let is_split = |item: &&[u8]| item.contains(&b'<') && !item.contains(&b'>');
    if parameters[..index].iter().chain(&arguments[..index]).any(is_split) {
        return None;
    }
    root_of(arguments[index])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_local_pointer_leads_to_its_array_unless_it_may_change() {
        let cases = [
            ("float *p = tile + 4 * y; p[x] = 1; p += 2; *p = 3; }", Some("tile")),
            ("float *q = a, *p = &tile[y][0]; f(p); } p = other;", Some("tile")),
            ("float *p = (float *)bytes; }", Some("bytes")),
            ("float *p = odd ? a : b; }", None),
            ("float *p = a; for (;;) { p = b; } }", None),
            ("float *p = a, *q = b; std::swap(p, q); }", None),
            ("float *p = a; advance(&p); }", None),
            ("float *p = grid->cells; }", None),
            ("float *p = rows[y].cells; }", None),
            ("float *p = find(a); }", None),
        ];
        for (text, root) in cases {
            assert_eq!(root_of_local(text.as_bytes(), "p"), root, "{text}");
        }
    }

    #[test]
    fn a_parameter_leads_to_its_argument() {
        let root = |definition: &str, call: &'static str| {
            root_of_parameter(definition.as_bytes(), call.as_bytes(), "get", "p")
        };
        let definition = "int get(int, const int *p,\n int i) const { return p[i]; }";
        assert_eq!(root(definition, "x = get<4>(f(1, 2),\n &b[8], t);"), Some("b"));
        assert_eq!(root(definition, "x = get(1, a, t) + get(1, b, t);"), None);
        assert_eq!(root("int get(int *p) { p = other; return *p; }", "get(a);"), None);
    }
}
