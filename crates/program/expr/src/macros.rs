//! Expands preprocessor macros in an expression's text.

use wb_symbols::{Macro, Macros};

use crate::{Context, MAX_NESTING, Result};

/// An expansion may produce this many tokens in all.
const MAX_TOKENS: usize = 1 << 18;

#[derive(Clone)]
struct Token {
    text: String,
    /// The macros that it came out of, which it must not name again.
    hidden: Vec<String>,
    /// Its offset in the text as typed, or that of the macro that it came from.
    offset: usize,
}

impl Token {
    fn is_space(&self) -> bool {
        self.text.trim().is_empty()
    }
}

fn tokens(text: &str) -> Vec<Token> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_' || c == '$';
    let mut all = Vec::new();
    let mut offset = 0;
    while let Some(first) = text[offset..].chars().next() {
        let rest = &text[offset..];
        let mut escaped = false;
        let closes = |c: char| {
            let was_escaped = escaped;
            escaped = c == '\\' && !was_escaped;
            c == first && !was_escaped
        };
        let length = match first {
            '"' | '\'' => rest[1..].find(closes).map(|at| at + 2),
            '#' if rest.starts_with("##") => Some(2),
            _ if is_word(first) => rest.find(|c| !is_word(c)),
            _ => Some(first.len_utf8()),
        };
        all.push(Token {
            text: rest[..length.unwrap_or(rest.len())].to_owned(),
            hidden: Vec::new(),
            offset,
        });
        offset += length.unwrap_or(rest.len());
    }
    all
}

fn join(tokens: &[Token]) -> String {
    tokens.iter().map(|token| token.text.as_str()).collect()
}

struct Expander<'a> {
    macros: &'a Macros,
    produced: usize,
}

impl Expander<'_> {
    fn expand(&mut self, input: Vec<Token>, depth: usize) -> Result<Vec<Token>> {
        let (mut pending, mut output): (Vec<Token>, Vec<Token>) =
            (input.into_iter().rev().collect(), Vec::new());
        while let Some(token) = pending.pop() {
            let is_called = || {
                pending.iter().rfind(|next| !next.is_space()).is_some_and(|next| next.text == "(")
            };
            let usable = |found: &&Macro| {
                !token.hidden.contains(&found.name) && (found.parameters.is_none() || is_called())
            };
            let Some(found) = self.macros.get(&token.text).filter(usable) else {
                output.push(token);
                continue;
            };
            let arguments = if found.parameters.is_some() {
                take_arguments(found, &mut pending)?
            } else {
                Vec::new()
            };
            let replacement = self.substitute(found, &arguments, depth)?;
            self.produced += replacement.len() + token.hidden.len() + 1;
            if self.produced > MAX_TOKENS || depth > MAX_NESTING {
                bail!("The expansion of macro `{}' is too large.", found.name);
            }
            pending.extend(replacement.into_iter().rev().map(|mut new| {
                new.hidden.extend(token.hidden.iter().chain([&found.name]).cloned());
                Token { offset: token.offset, ..new }
            }));
        }
        Ok(output)
    }

    fn substitute(
        &mut self,
        found: &Macro,
        arguments: &[Vec<Token>],
        depth: usize,
    ) -> Result<Vec<Token>> {
        if depth > MAX_NESTING {
            bail!("Macros are nested more than {MAX_NESTING} deep.");
        }
        let argument = |token: &Token| {
            let names = |parameter: &String| {
                parameter.trim_end_matches("...") == token.text
                    || parameter == "..." && token.text == "__VA_ARGS__"
            };
            arguments.get(found.parameters.as_ref()?.iter().position(names)?)
        };
        let body = resolve_optional(
            tokens(&found.body),
            arguments.last().is_some_and(|last| !last.is_empty()),
        )?;
        let mut output: Vec<Token> = Vec::new();
        for (index, token) in body.iter().enumerate() {
            let before = body[..index]
                .iter()
                .rfind(|token| !token.is_space())
                .map(|token| token.text.as_str());
            let after = body[index + 1..].iter().find(|token| !token.is_space());
            let is_pasted = before == Some("##") || after.is_some_and(|next| next.text == "##");
            let mut new = match argument(token) {
                _ if token.text == "##"
                    || token.is_space() && (is_pasted || before == Some("#")) =>
                {
                    continue;
                }
                _ if token.text == "#" && after.and_then(argument).is_some() => continue,
                Some(given) if before == Some("#") => tokens(&format!(
                    "\"{}\"",
                    join(given).replace('\\', "\\\\").replace('"', "\\\"")
                )),
                Some(given) if is_pasted => given.clone(),
                Some(given) => self.expand(given.clone(), depth + 1)?,
                None => vec![token.clone()],
            };
            if before == Some("##")
                && let Some(last) = output.last_mut()
            {
                if last.text == "," && new.is_empty() {
                    output.pop();
                } else if last.text != "," && !new.is_empty() {
                    last.text += &new.remove(0).text;
                }
            }
            output.extend(new);
        }
        Ok(output)
    }
}

/// Replaces each `__VA_OPT__(...)` with what it holds, or with nothing.
fn resolve_optional(body: Vec<Token>, is_kept: bool) -> Result<Vec<Token>> {
    let mut output = Vec::new();
    let mut body = body.into_iter();
    while let Some(token) = body.next() {
        if token.text != "__VA_OPT__" {
            output.push(token);
            continue;
        }
        if body.find(|next| !next.is_space()).is_none_or(|next| next.text != "(") {
            bail!("__VA_OPT__ must be followed by an open parenthesis");
        }
        let mut depth = 1;
        loop {
            let inner = body.next().ok_or_else(|| error!("Unterminated __VA_OPT__"))?;
            depth += i32::from(inner.text == "(") - i32::from(inner.text == ")");
            if depth == 0 {
                break;
            }
            output.extend(is_kept.then_some(inner));
        }
    }
    Ok(output)
}

/// Takes a parenthesised list off the end of `pending`, which holds the tokens to come in reverse.
fn take_arguments(found: &Macro, pending: &mut Vec<Token>) -> Result<Vec<Vec<Token>>> {
    let parameters = found.parameters.as_deref().unwrap_or_default();
    let is_variadic = parameters.last().is_some_and(|last| last.ends_with("..."));
    let mut arguments = Vec::new();
    let mut current = Vec::<Token>::new();
    let mut depth = 0;
    loop {
        let token = pending
            .pop()
            .ok_or_else(|| error!("Malformed argument list for macro `{}'.", found.name))?;
        depth += i32::from(token.text == "(") - i32::from(token.text == ")");
        let separates = token.text == ","
            && depth == 1
            && !(is_variadic && arguments.len() + 1 == parameters.len());
        let is_last = token.text == ")" && depth == 0;
        if separates || is_last {
            current.truncate(
                current.iter().rposition(|token| !token.is_space()).map_or(0, |last| last + 1),
            );
            arguments.push(std::mem::take(&mut current));
        } else if !(token.is_space() && current.is_empty() || token.text == "(" && depth == 1) {
            current.push(token);
        }
        if is_last {
            break;
        }
    }
    let is_complete = arguments.len() == parameters.len()
        || is_variadic && arguments.len() + 1 == parameters.len()
        || parameters.is_empty() && matches!(&arguments[..], [only] if only.is_empty());
    if !is_complete {
        bail!(
            "Wrong number of arguments to macro `{}' (expected {}, got {}).",
            found.name,
            parameters.len(),
            arguments.len()
        );
    }
    arguments.resize(parameters.len(), Vec::new());
    Ok(arguments)
}

/// The program's macros where `cx` is, and the user's own.
pub fn visible_macros(cx: &dyn Context) -> Macros {
    let mut macros = cx.scope().macros();
    macros.extend(cx.store().macros.borrow().clone());
    macros
}

pub struct Expansion {
    pub text: String,
    /// For each token, its offset in `text` and in what was typed.
    offsets: Vec<(usize, usize)>,
}

impl Expansion {
    /// Where in the typed text the part came from that starts at `offset` of the expanded one.
    pub(crate) fn typed_offset(&self, offset: usize) -> Option<usize> {
        self.offsets.iter().find(|&&(expanded, _)| expanded >= offset).map(|&(_, typed)| typed)
    }
}

pub fn expand_macros(text: &str, macros: &Macros) -> Result<Expansion> {
    let mut expansion = Expansion { text: String::new(), offsets: Vec::new() };
    for token in (Expander { macros, produced: 0 }).expand(tokens(text), 0)? {
        // Signs that were apart must not run together into one operator.
        let is_foreign = !token.hidden.is_empty()
            && expansion.offsets.last().is_some_and(|&(_, typed)| typed != token.offset);
        if is_foreign
            && matches!(&*token.text, "-" | "+" | "&")
            && expansion.text.ends_with(&token.text)
        {
            expansion.text.push(' ');
        }
        expansion.offsets.push((expansion.text.len(), token.offset));
        expansion.text += &token.text;
    }
    Ok(expansion)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expands_as_the_preprocessor_does() {
        let definitions = [
            "N -4",
            "SELF (SELF + N)",
            "MAX(a, b) ((a) > (b) ? (a) : (b))",
            "CAT(a, b) a ## b",
            "STR(x) #x",
            "OPT(a, ...) f(a __VA_OPT__(,) __VA_ARGS__)",
            "LOG(f, ...) p(f, ## __VA_ARGS__)",
        ];
        let macros = definitions
            .into_iter()
            .filter_map(Macro::parse)
            .map(|found| (found.name.clone(), found))
            .collect();
        let expanded = |text| expand_macros(text, &macros).map(|expansion| expansion.text);
        assert_eq!(expanded("SELF -N \"N\" MAX").unwrap(), "(SELF + -4) - -4 \"N\" MAX");
        assert_eq!(expanded("MAX(f(1, 2), N)").unwrap(), "((f(1, 2)) > (-4) ? (f(1, 2)) : (-4))");
        assert_eq!(
            expanded("CAT(ST, R)(a \"b\") LOG(x) LOG(x, 1, 2)").unwrap(),
            r#""a \"b\"" p(x) p(x,1, 2)"#
        );
        assert_eq!(expanded("OPT(1) OPT(1, 2)").unwrap(), "f(1  ) f(1 , 2)");
        assert!(
            expanded("MAX(1)").is_err()
                && expanded(&("MAX(".repeat(40) + "1" + &", 1)".repeat(40))).is_err()
        );
    }
}
