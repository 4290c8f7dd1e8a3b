//! Marking parts of the output, for a console to colour or not.
//!
//! A mark is a character from a private plane, so styled text goes through `format!` like any
//! other.

use std::fmt::{self, Write};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Plain,
    Address,
    File,
    Function,
    Variable,
    /// Words of ours inside the program's data, such as `<optimized out>`.
    Metadata,
    Title,
    /// From 0, the coldest, to 7.
    Heat(u8),
}

const STYLES: [Style; 7] = [
    Style::Plain,
    Style::Address,
    Style::File,
    Style::Function,
    Style::Variable,
    Style::Metadata,
    Style::Title,
];
const HEAT: [&str; 8] =
    ["38;5;27", "38;5;33", "38;5;44", "38;5;42", "38;5;148", "38;5;220", "38;5;208", "38;5;196"];
const FIRST_MARK: u32 = 0x10_ff00;

impl Style {
    fn all() -> impl Iterator<Item = Self> {
        STYLES.into_iter().chain((0..HEAT.len() as u8).map(Self::Heat))
    }

    fn mark(self) -> char {
        let index = Self::all().position(|style| style == self).unwrap_or(0);
        char::from_u32(FIRST_MARK + index as u32).unwrap_or(char::REPLACEMENT_CHARACTER)
    }

    pub fn of_mark(mark: char) -> Option<Self> {
        u32::from(mark).checked_sub(FIRST_MARK).and_then(|index| Self::all().nth(index as usize))
    }

    /// The parameters of the sequence that makes a terminal show it.
    pub fn rendition(self) -> &'static str {
        match self {
            Self::Heat(level) => HEAT[usize::from(level)],
            _ => crate::look::rendition(self),
        }
    }

    /// Shows `text` in this style. Control characters in it are spelled out, since it may come from
    /// the program.
    pub fn of<T: fmt::Display>(self, text: T) -> Styled<T> {
        Styled(self, text)
    }
}

pub struct Styled<T>(Style, T);

impl<T: fmt::Display> fmt::Display for Styled<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char(self.0.mark())?;
        for c in self.1.to_string().chars() {
            match c {
                '\t' => f.write_char(c)?,
                _ if let Some(byte) = wb_sys::text::stray_byte(c) => write!(f, "\\{byte:03o}")?,
                _ if c.is_control() || Style::of_mark(c).is_some() => {
                    write!(f, "\\{:03o}", u32::from(c))?
                }
                _ => f.write_char(c)?,
            }
        }
        f.write_char(Style::Plain.mark())
    }
}

/// The text with a terminal's sequences in place of its marks.
pub fn coloured(text: &str) -> String {
    let mut rendered = String::with_capacity(text.len());
    let mut current = "";
    for c in text.chars() {
        match Style::of_mark(c).map(Style::rendition) {
            None => rendered.push(c),
            Some(wanted) if std::mem::replace(&mut current, wanted) != wanted => {
                rendered += &format!("\x1b[{wanted}m");
            }
            Some(_) => {}
        }
    }
    rendered
}

/// The text without its marks.
pub fn plain(text: &str) -> String {
    text.chars().filter(|&c| Style::of_mark(c).is_none()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_carry_a_control_sequence() {
        assert_eq!(plain(&Style::Function.of("a\x1b[2J\nb").to_string()), "a\\033[2J\\012b");
    }
}
