//! The ways to name a place in the code: `FILE:LINE`, `FUNCTION`, `*ADDRESS`, `-source FILE -line
//! N` and so on.

use crate::{Error, Result};
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Line {
    Number(u32),
    /// From the current line.
    Offset(i64),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceSpec {
    pub file: Option<String>,
    pub function: Option<String>,
    pub label: Option<String>,
    pub line: Option<Line>,
    /// The function's name is complete: `f` does not match `A::f`.
    pub qualified: bool,
    /// Written with options, so that each part is known for what it is. Otherwise a `file` may turn
    /// out to be a function, and a `function` a label.
    pub explicit: bool,
    /// No file was named: `file` is the one that the user was looking at.
    pub in_current_file: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Spec {
    /// Nothing was given: the selected frame's pc.
    Here,
    Address(String),
    Source(SourceSpec),
}

const KEYWORDS: [&str; 7] =
    ["if", "thread", "task", "inferior", "lane", "-lane", "-force-condition"];
const OPTIONS: [&str; 5] = ["-source", "-function", "-qualified", "-label", "-line"];

/// Whether the text starts with a word that ends a location.
pub fn starts_with_keyword(text: &str) -> bool {
    let is_keyword = |word: &str| {
        KEYWORDS.contains(&word)
            || word.len() > 1 && word.starts_with('-') && "-force-condition".starts_with(word)
    };
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    let argument = rest.split_whitespace().next();
    // In `break thread if x`, `thread` is a function.
    let has_argument = argument.is_some_and(|next| word == "if" || !KEYWORDS.contains(&next));
    text.starts_with("if(") || is_keyword(word) && (has_argument || word.starts_with("-f"))
}

/// Whether a quotation mark after this text is one, and not the apostrophe of `bob's/a.c`.
fn opens_quote(before: &str) -> bool {
    !before.ends_with(|c: char| c.is_alphanumeric() || "/_.".contains(c))
}

fn closes_quote(after: &str) -> bool {
    !after.starts_with(|c: char| c.is_alphanumeric() || "/_.".contains(c))
}

/// A name as a part of a location, whatever is in it.
pub fn quoted(name: &str) -> String {
    let ends_early =
        |quote: char| name.match_indices(quote).any(|(at, _)| closes_quote(&name[at + 1..]));
    if name.contains('\'') && !ends_early('"') {
        format!("\"{name}\"")
    } else {
        format!("'{name}'")
    }
}

/// The offsets of the characters that stand outside quotes, brackets and operators' names.
fn top_level(text: &str) -> Result<Vec<usize>> {
    let mut offsets = Vec::new();
    let mut quote = None;
    let mut depth = 0usize;
    let mut skip_to = 0;
    for (at, c) in text.char_indices() {
        if at < skip_to {
            continue;
        }
        if quote.is_none() && depth == 0 {
            offsets.push(at);
            if at > 0 && text[..at].ends_with(' ') && starts_with_keyword(&text[at..]) || c == ',' {
                return Ok(offsets);
            }
        }
        match (c, quote) {
            (_, Some(open)) => {
                quote = (c != open || !closes_quote(&text[at + 1..])).then_some(open)
            }
            ('"' | '\'', None) if opens_quote(&text[..at]) => quote = Some(c),
            ('(' | '<' | '[', None) => depth += 1,
            (')' | '>' | ']', None) => depth = depth.saturating_sub(1),
            ('o', None) if let Some(after) = text[at..].strip_prefix("operator") => {
                skip_to = text.len()
                    - after.trim_start().trim_start_matches(['<', '>', '-', '=', ',']).len();
            }
            _ => {}
        }
    }
    if quote.is_some() {
        return Err(Error::new("unmatched quote"));
    }
    Ok(offsets)
}

/// Where a location ends: at a comma, a keyword, or what `also` accepts at the start of a word.
fn end_of_location(text: &str, also: impl Fn(&str) -> bool) -> Result<usize> {
    let ends = |&at: &usize| {
        let starts_word = text[..at].ends_with(char::is_whitespace);
        text[at..].starts_with(',')
            || starts_word && (starts_with_keyword(&text[at..]) || also(&text[at..]))
    };
    Ok(top_level(text)?.into_iter().find(ends).unwrap_or(text.len()))
}

fn unquoted(text: &str) -> String {
    let text = text.trim();
    let inner = ['"', '\''].into_iter().find_map(|quote| {
        let rest = text.strip_prefix(quote)?;
        let (end, _) = rest.match_indices(quote).find(|(at, _)| closes_quote(&rest[at + 1..]))?;
        Some((&rest[..end], &rest[end + 1..]))
    });
    inner.map_or_else(|| text.to_owned(), |(inside, after)| format!("{inside}{after}"))
}

fn parse_line(text: &str) -> Option<Line> {
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
    if text.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let number = if digits.is_empty() { 0 } else { digits.parse().unwrap_or(u32::MAX) };
    Some(match text.as_bytes()[0] {
        b'+' => Line::Offset(number.into()),
        b'-' => Line::Offset(-i64::from(number)),
        _ => Line::Number(number),
    })
}

fn starts_with_option(text: &str) -> bool {
    text.strip_prefix('-').is_some_and(|name| name.starts_with(|c: char| c.is_ascii_alphabetic()))
}

impl Spec {
    /// Takes a location off the front of `text`. `variable` gives the line number that a `$name`
    /// holds.
    pub fn parse<'a>(
        text: &'a str,
        variable: &mut dyn FnMut(&str) -> Result<Option<u32>>,
    ) -> Result<(Self, &'a str)> {
        let mut text = text.trim_start();
        let mut place = SourceSpec::default();
        while starts_with_option(text) && (text.starts_with("-f ") || !starts_with_keyword(text)) {
            text = place.take_option(text)?;
        }
        if place.explicit {
            if place.function.is_none() && place.label.is_none() && place.line.is_none() {
                return Err(Error::new(
                    "Source filename requires function, label, or line offset.",
                ));
            }
            return Ok((Self::Source(place), text));
        }
        if text.is_empty() || starts_with_keyword(text) {
            return Ok((Self::Here, text));
        }
        if let Some(expression) = text.strip_prefix('*') {
            // `<` and `>` are operators here, not brackets.
            let end = end_of_location(&expression.replace(['<', '>'], "?"), |_| false)?;
            return Ok((Self::Address(expression[..end].trim().to_owned()), &expression[end..]));
        }
        let (text, rest) = text.split_at(end_of_location(text, |_| false)?);
        place.take_parts(text.trim(), variable)?;
        Ok((Self::Source(place), rest))
    }
}

impl SourceSpec {
    fn take_option<'a>(&mut self, text: &'a str) -> Result<&'a str> {
        let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        let rest = rest.trim_start();
        let option = ["-line"].iter().chain(&OPTIONS).find(|option| option.starts_with(word));
        let option = *option
            .ok_or_else(|| Error::new(format!("invalid explicit location argument, \"{word}\"")))?;
        if option == "-qualified" {
            self.qualified = true;
            return Ok(rest);
        }
        let end = match option {
            "-function" => end_of_location(rest, starts_with_option)?,
            _ => end_of_location(rest, |_| true)?,
        };
        let value = unquoted(&rest[..end]);
        if value.is_empty() {
            return Err(Error::new(format!("missing argument for \"{word}\"")));
        }
        self.explicit = true;
        match option {
            "-source" => self.file = Some(value),
            "-function" => self.function = Some(value),
            "-label" => self.label = Some(value),
            _ => {
                self.line = Some(
                    parse_line(&value)
                        .ok_or_else(|| Error::new(format!("malformed line offset: \"{value}\"")))?,
                )
            }
        }
        Ok(&rest[end..])
    }

    fn take_parts(
        &mut self,
        text: &str,
        variable: &mut dyn FnMut(&str) -> Result<Option<u32>>,
    ) -> Result<()> {
        let is_separator = |text: &str, at: usize| {
            let is_drive = at == 1 && text[at..].starts_with(":/");
            text[at..].starts_with(':')
                && !text[at + 1..].starts_with(':')
                && !text[..at].ends_with(':')
                && !is_drive
        };
        let split = |text: &str| -> Result<Vec<String>> {
            let cuts: Vec<usize> =
                top_level(text)?.into_iter().filter(|&at| is_separator(text, at)).collect();
            let starts = [0].into_iter().chain(cuts.iter().map(|cut| cut + 1));
            Ok(starts
                .zip(cuts.iter().copied().chain([text.len()]))
                .map(|(from, to)| unquoted(&text[from..to]))
                .collect())
        };
        let mut parts = split(text)?;
        if let [whole] = &parts[..]
            && whole != text
        {
            parts = split(whole).unwrap_or(parts);
        }
        let malformed =
            |what: String| Err(Error::new(format!("malformed linespec error: unexpected {what}")));
        match parts.iter().position(String::is_empty) {
            Some(at) if at + 1 == parts.len() && at > 0 => return malformed("end of input".into()),
            Some(_) => return malformed("colon".into()),
            None => {}
        }
        let last = parts.last().cloned().unwrap_or_default();
        if let Some((_, junk)) =
            last.split_once(char::is_whitespace).filter(|(first, _)| parse_line(first).is_some())
        {
            let junk = junk.trim();
            return malformed(format!(
                "{}, \"{junk}\"",
                if parse_line(junk).is_some() { "number" } else { "string" }
            ));
        }
        self.line = if last.starts_with('$') {
            variable(&last)?.map(Line::Number)
        } else {
            parse_line(&last)
        };
        if self.line.is_some() {
            parts.pop();
        } else if parts.len() == 1 {
            self.function = parts.pop();
        }
        if parts.len() > 3 || parts.first().is_some_and(|first| parse_line(first).is_some()) {
            return malformed("colon".into());
        }
        let mut parts = parts.into_iter();
        self.file = parts.next();
        self.function = self.function.take().or_else(|| parts.next());
        self.label = parts.next();
        Ok(())
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Offset(offset) => write!(f, "{offset:+}"),
        }
    }
}

/// Text that parses back to the same location.
impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = match self {
            Self::Here => return Ok(()),
            Self::Address(expression) => return write!(f, "*{expression}"),
            Self::Source(place) => place,
        };
        let needs_quotes = |file: &str| {
            file.contains([',', ':', '(', '<', '[', '\'', '"'])
                || file.starts_with(['*', '-'])
                || file.split(' ').skip(1).any(|word| KEYWORDS.contains(&word))
                || place.explicit && file.contains(' ')
        };
        let file = place
            .file
            .as_ref()
            .map(|file| if needs_quotes(file) { quoted(file) } else { file.clone() });
        let line = place.line.map(|line| line.to_string());
        let parts = [
            ("-source", &file),
            ("-function", &place.function),
            ("-label", &place.label),
            ("-line", &line),
        ];
        let parts = parts.into_iter().filter_map(|(option, part)| Some((option, part.as_deref()?)));
        let text = if place.explicit {
            parts.map(|(option, part)| format!("{option} {part}")).collect::<Vec<_>>().join(" ")
        } else {
            parts.map(|(_, part)| part).collect::<Vec<_>>().join(":")
        };
        write!(f, "{}{text}", if place.qualified { "-qualified " } else { "" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(text: &str) -> std::result::Result<(String, &str), String> {
        let result = Spec::parse(text, &mut |_| Ok(Some(7)));
        result.map(|(spec, rest)| (spec.to_string(), rest)).map_err(|error| error.to_string())
    }

    #[test]
    fn a_location_ends_at_a_keyword_or_a_comma() {
        for (text, location, rest) in [
            ("blur.hip:21 if i == 326", "blur.hip:21", "if i == 326"),
            ("my file.c:$line thread 2", "my file.c:7", "thread 2"),
            ("'a.c:f'", "a.c:f", ""),
            ("/bob's/ann's/a.c:3 if x", "\"/bob's/ann's/a.c\":3", "if x"),
            ("-s '/it's here/a.c' -li 3", "-source \"/it's here/a.c\" -line 3", ""),
            ("\"/users' files/a.c\":3", "\"/users' files/a.c\":3", ""),
            ("A<int, 2>::f(int, char) const,\"%d\"", "A<int, 2>::f(int, char) const", ",\"%d\""),
            ("A::operator<< if c == '\\''", "A::operator<<", "if c == '\\''"),
            ("*p->next + 4 if x", "*p->next + 4", "if x"),
            ("thread if x", "thread", "if x"),
            ("-q main", "-qualified main", ""),
            ("-li 3 -s a.c thread 1", "-source a.c -line 3", "thread 1"),
            ("if x > 1", "", "if x > 1"),
        ] {
            assert_eq!(parsed(text), Ok((location.into(), rest)), "{text}");
        }
    }

    #[test]
    fn malformed_locations_say_what_is_wrong() {
        assert_eq!(parsed("a.c:"), Err("malformed linespec error: unexpected end of input".into()));
        assert_eq!(
            parsed("a.c:3 x"),
            Err("malformed linespec error: unexpected string, \"x\"".into())
        );
        assert_eq!(parsed("-source"), Err("missing argument for \"-source\"".into()));
        assert_eq!(parsed("'main"), Err("unmatched quote".into()));
    }
}
