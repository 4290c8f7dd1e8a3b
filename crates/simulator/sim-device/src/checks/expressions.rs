//! Reads from a line of source which variable an instruction's expression is of.
//!
//! Clang gives a load the column of its name, and a store that of its operator.

pub fn is_in_name(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_'
}

fn ends_operand(byte: &u8) -> bool {
    is_in_name(byte) || b")]".contains(byte)
}

pub fn name_at_start(text: &[u8]) -> &[u8] {
    &text[..text.iter().take_while(|byte| is_in_name(byte)).count()]
}

pub fn is_member(before: &[u8]) -> bool {
    [&b"."[..], b"->", b"::"].iter().any(|sign| before.trim_ascii_end().ends_with(sign))
}

/// The variable at the start of a chain of subscripts and members that ends the text.
fn root_of_chain(mut text: &[u8]) -> Option<Named<'_>> {
    loop {
        text = text.trim_ascii_end();
        let is_subscripted = text.ends_with(b"]");
        while text.ends_with(b"]") {
            let mut depth = 0;
            let opening = text.iter().rposition(|&byte| {
                depth += i32::from(byte == b']') - i32::from(byte == b'[');
                depth == 0
            })?;
            text = text[..opening].trim_ascii_end();
        }
        let (before, name) =
            text.split_at(text.len() - text.iter().rev().take_while(|it| is_in_name(it)).count());
        match before.strip_suffix(b".") {
            Some(owner) => text = owner,
            None if is_member(before) => return None,
            None => {
                let is_dereferenced = before.trim_ascii() == b"*" && !is_subscripted;
                return Named::new(name, is_subscripted || is_dereferenced);
            }
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Named<'a> {
    pub name: &'a str,
    pub is_subscripted: bool,
}

impl<'a> Named<'a> {
    fn new(name: &'a [u8], is_subscripted: bool) -> Option<Self> {
        let is_name = name.first().is_some_and(|first| !first.is_ascii_digit());
        is_name.then_some(Self { name: str::from_utf8(name).ok()?, is_subscripted })
    }

    fn at_start(text: &'a [u8]) -> Option<Self> {
        let name = name_at_start(text);
        Self::new(name, text[name.len()..].trim_ascii_start().starts_with(b"["))
    }
}

/// Columns count bytes, from 1.
pub fn variable_at(line: &[u8], column: u32) -> Option<Named<'_>> {
    let (before, rest) = line.split_at_checked(column.checked_sub(1)? as usize)?;
    if rest.first().is_some_and(is_in_name) {
        return match before.strip_suffix(b".") {
            Some(owner) => root_of_chain(owner),
            None if is_member(before) || before.last().is_some_and(is_in_name) => None,
            None => Named::at_start(rest),
        };
    }
    if let Some(after) = rest.strip_prefix(b"*").filter(|after| !after.starts_with(b"=")) {
        let is_product = before.trim_ascii_end().last().is_some_and(ends_operand)
            && !before.trim_ascii_end().ends_with(b"return");
        let pointer = Named::at_start(after.strip_prefix(b"(").unwrap_or(after))?;
        return (!is_product && !pointer.is_subscripted)
            .then_some(Named { is_subscripted: true, ..pointer });
    }
    if let Some(after) = rest.strip_prefix(b"++").or(rest.strip_prefix(b"--")) {
        return Named::at_start(after).or_else(|| root_of_chain(before));
    }
    let assignments = ["=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="];
    let assigns =
        assignments.iter().any(|it| rest.starts_with(it.as_bytes())) && !rest.starts_with(b"==");
    if assigns { root_of_chain(before) } else { None }
}

/// The macro that an instruction's expression may be a use of, as in `TILE(y, x)` or `TILE(y, x) = 1`.
pub fn macro_at(line: &[u8], column: u32) -> Option<&[u8]> {
    let (before, rest) = line.split_at_checked(column.checked_sub(1)? as usize)?;
    let call = if rest.first().is_some_and(is_in_name) { rest } else { before.trim_ascii() };
    let name = name_at_start(call);
    (!name.is_empty() && call[name.len()..].starts_with(b"(")).then_some(name)
}

/// The array that a line defines a macro to subscript, as `#define TILE(y, x) tile[y][x]` does.
pub fn array_of_macro<'a>(line: &'a [u8], name: &[u8]) -> Option<&'a str> {
    let definition = line.trim_ascii_start().strip_prefix(b"#define")?.trim_ascii_start();
    let rest = definition.strip_prefix(name)?.strip_prefix(b"(")?;
    let (parameters, body) = rest.split_at(rest.iter().position(|&byte| byte == b')')?);
    let body = body[1..].trim_ascii();
    let body = body.strip_prefix(b"(").and_then(|it| it.strip_suffix(b")")).unwrap_or(body);
    let array = Named::at_start(body).filter(|it| it.is_subscripted)?;
    let mut parameters = parameters.split(|&byte| byte == b',').map(<[u8]>::trim_ascii);
    let is_plain = root_of_chain(body).is_some_and(|root| root == array)
        && !parameters.any(|parameter| parameter == array.name.as_bytes());
    is_plain.then_some(array.name)
}

/// The array of `atomicAdd(&bins[i], 1)` and the like, if the line has just one such call.
pub fn atomic_target(line: &[u8]) -> Option<&str> {
    let mut calls = (0..line.len()).filter(|&at| line[at..].starts_with(b"atomic"));
    let (call, None) = (&line[calls.next()?..], calls.next()) else { return None };
    let arguments = super::pointers::list_at(&call[name_at_start(call).len()..])?;
    super::pointers::root_of(arguments.first()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_leads_to_its_array() {
        let cases = [
            ("o[t] = ^x[t] + y[t];", Some("x")),
            ("tile[ids[t]][u + 1] ^+= 1;", Some("tile")),
            ("cells[t].mass ^= 1;", Some("cells")),
            ("sum += cells[t].^mass;", Some("cells")),
            ("^++bins[b];", Some("bins")),
            ("bins[b]^++;", Some("bins")),
            ("grid->cells[t] ^= 1;", None),
            ("s.^cells[t]", None),
            ("x[t] ^== y[t]", None),
            ("f(a)[t] ^= 1;", None),
            ("sum += ^*(row + t);", Some("row")),
            ("  *row ^= 1;", Some("row")),
            ("sum = a ^*b;", None),
        ];
        for (marked, array) in cases {
            let line = marked.replace('^', "");
            let column = marked.find('^').unwrap() as u32 + 1;
            let named = variable_at(line.as_bytes(), column).filter(|it| it.is_subscripted);
            assert_eq!(named.map(|it| it.name), array, "{marked}");
        }
        assert_eq!(atomic_target(b"  atomicAdd(&bins[v % 9], 1);"), Some("bins"));
        assert_eq!(array_of_macro(b"#define AS(y, x) (as[y][x])", b"AS"), Some("as"));
        assert_eq!(array_of_macro(b"#define AT(as, x) as[x]", b"AT"), None);
        assert_eq!(array_of_macro(b"#define SUM(x) a[x] + b[x]", b"SUM"), None);
        assert_eq!(atomic_target(b"atomicAdd(&a[0], atomicOr(&b[0], 1));"), None);
    }
}
