//! Pieces of argument syntax that several commands share.

use crate::{Debugger, Result};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use wb_sys::text::to_path;

/// The first word, and what follows it.
pub fn next_word(text: &str) -> (&str, &str) {
    let text = text.trim_start();
    let (word, rest) = text.split_at(text.find(char::is_whitespace).unwrap_or(text.len()));
    (word, rest.trim_start())
}

/// Words as a shell would split them, for file names.
pub fn quoted_words(text: &str) -> Result<Vec<String>> {
    let has_quoted_word = text.split_whitespace().any(|word| word.starts_with(['"', '\'']));
    let escaped =
        if has_apostrophe(text) && !has_quoted_word { &text.replace('\'', "\\'") } else { text };
    shlex::split(escaped).ok_or_else(|| error!("Unmatched quote in: {text}"))
}

/// In `bob's/ann's` a shell would see quotes, and so find another file.
fn has_apostrophe(text: &str) -> bool {
    text.split_once('\'').is_some_and(|(before, _)| before.ends_with(char::is_alphanumeric))
}

/// A file's name, with `~` expanded.
pub fn expand_home(name: &str) -> PathBuf {
    match (
        name.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/')),
        std::env::home_dir(),
    ) {
        (Some(rest), Some(home)) => home.join(to_path(rest.trim_start_matches('/'))),
        _ => to_path(name),
    }
}

/// The whole text as one file's name: quoted, or bare with its spaces.
pub fn file_name(text: &str) -> PathBuf {
    let literal = expand_home(text);
    let is_quoted = text.starts_with(['"', '\'']);

    match shlex::split(text).as_deref() {
        Some([name]) if is_quoted || !has_apostrophe(text) && !literal.exists() => {
            expand_home(name)
        }
        _ => literal,
    }
}

/// A file's name that other arguments follow: one word, or anything in quotes.
pub fn next_file_name(text: &str) -> (String, &str) {
    let text = text.trim_start();
    let quoted = ['"', '\''].into_iter().find_map(|it| text.strip_prefix(it)?.split_once(it));
    let (name, rest) = quoted.unwrap_or_else(|| next_word(text));
    (name.to_owned(), rest.trim_start())
}

/// Takes leading flags that are among `known`, by any unambiguous abbreviation, up to an optional
/// `--`.
pub fn take_flags<'a>(mut text: &'a str, known: &[&'static str]) -> (Vec<&'static str>, &'a str) {
    let mut flags = Vec::new();
    loop {
        let (word, rest) = next_word(text);
        let matches: Vec<_> =
            known.iter().copied().filter(|flag| word.len() > 1 && flag.starts_with(word)).collect();
        match (known.iter().find(|flag| **flag == word), matches.as_slice()) {
            (Some(flag), _) | (None, [flag]) => flags.push(*flag),
            _ => return (flags, if word == "--" { rest } else { text.trim_start() }),
        }
        text = rest;
    }
}

/// A list such as `1 4-7 $last`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Numbers(pub Vec<RangeInclusive<u64>>);

impl Numbers {
    /// An empty list stands for everything.
    pub fn admits(&self, number: u64) -> bool {
        self.0.is_empty() || self.0.iter().any(|range| range.contains(&number))
    }

    pub fn iter(&self) -> impl Iterator<Item = u64> {
        self.0.iter().cloned().flatten()
    }
}

impl Debugger {
    /// Digits, or a convenience variable or history value that holds an integer.
    pub fn parse_signed(&mut self, word: &str) -> Result<i128> {
        if word.starts_with('$') {
            let context = self.session.evaluation(self.session.selection());
            let value = wb_expr::evaluate(word, &context)?;
            if !matches!(value.ty().bare_kind(), wb_symbols::TypeKind::Integer { .. }) {
                bail!("Convenience variable must have integer value.");
            }
            return Ok(value.to_integer(&context)?);
        }
        if word
            .strip_prefix('-')
            .is_some_and(|digits| digits.starts_with(|c: char| c.is_ascii_digit() || c == '$'))
        {
            return Ok(-self.parse_signed(&word[1..]).unwrap_or(1).max(1));
        }
        word.parse::<u64>()
            .map(i128::from)
            .map_err(|_| error!("Arguments must be numbers or '$' variables."))
    }

    pub fn parse_number(&mut self, word: &str) -> Result<u64> {
        u64::try_from(self.parse_signed(word)?).map_err(|_| error!("negative value"))
    }

    pub fn parse_range(&mut self, word: &str) -> Result<RangeInclusive<u64>> {
        let (first, last) =
            word.split_once('-').filter(|(first, _)| !first.is_empty()).unwrap_or((word, word));
        let range = self.parse_number(first)?..=self.parse_number(last)?;
        if range.is_empty() {
            bail!("inverted range");
        }
        Ok(range)
    }

    pub fn parse_numbers(&mut self, text: &str) -> Result<Numbers> {
        text.split_whitespace()
            .map(|word| self.parse_range(word))
            .collect::<Result<_>>()
            .map(Numbers)
    }
}

/// Splits a leading list of ids from the command that follows it.
pub fn split_id_list(text: &str) -> (&str, &str) {
    let mut rest = text.trim_start();
    while rest
        .strip_prefix('-')
        .unwrap_or(rest)
        .starts_with(|c: char| c.is_ascii_digit() || c == '$' || c == '*')
    {
        rest = next_word(rest).1;
    }
    (text[..text.len() - rest.len()].trim(), rest)
}

/// A pattern as GDB takes it: POSIX basic syntax, in which parentheses, braces and `|` are
/// themselves unless escaped.
pub fn basic_regex(pattern: &str) -> Result<regex_lite::Regex> {
    let mut translated = String::new();
    let mut characters = pattern.chars();
    while let Some(c) = characters.next() {
        match (c, (c == '\\').then(|| characters.next()).flatten()) {
            (_, Some(operator @ ('(' | ')' | '|' | '{' | '}'))) => translated.push(operator),
            (_, Some(escaped)) => translated.extend(['\\', escaped]),
            ('(' | ')' | '|' | '{' | '}', None) => translated.extend(['\\', c]),
            ('+', None)
                if translated.ends_with("operator") || translated.ends_with("operator\\+") =>
            {
                translated.push_str("\\+")
            }
            ('^', None) if !translated.is_empty() && !translated.ends_with(['[', '(', '|']) => {
                translated.push_str("\\^")
            }
            _ => translated.push(c),
        }
    }
    regex_lite::Regex::new(&translated)
        .map_err(|error| error!("Invalid regexp ({error}): {pattern}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_apostrophe_inside_a_name_is_no_quote() {
        assert_eq!(quoted_words("bob's/ann's x").unwrap(), ["bob's/ann's", "x"]);
        assert_eq!(file_name("'a b'"), PathBuf::from("a b"));
        assert_eq!(file_name("bob's and ann's"), PathBuf::from("bob's and ann's"));
    }
}
