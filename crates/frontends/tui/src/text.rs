//! Rows of coloured text. All that is drawn passes through here, so the program's text cannot steer
//! the terminal.

use unicode_width::UnicodeWidthChar;
use wb_commands::style::Style;

const TAB_STOP: usize = 8;

/// The parameters of a terminal's "select graphic rendition" sequence.
pub type Colour = &'static str;

pub const PLAIN: Colour = "";
pub const DIM: Colour = "2";
pub const BOLD: Colour = "1";
pub const RED: Colour = "31";
pub const GREEN: Colour = "32";
pub const YELLOW: Colour = "33";
pub const BLUE: Colour = "94";
pub const MAGENTA: Colour = "35";
pub const CYAN: Colour = "36";
pub const REVERSE: Colour = "7";

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Row {
    /// A character that takes two columns is followed by none in the second.
    cells: Vec<(Option<char>, Colour)>,
}

impl Row {
    pub fn of(colour: Colour, text: &str) -> Self {
        Self::default().with(colour, text)
    }

    pub fn width(&self) -> usize {
        self.cells.len()
    }

    pub fn push(&mut self, colour: Colour, text: &str) {
        let mut current = colour;
        for c in text.chars() {
            match (Style::of_mark(c), c.width()) {
                (Some(Style::Plain), _) => current = colour,
                (Some(style), _) => current = style.rendition(),
                _ if c == '\t' => {
                    self.fill(current, ' ', (self.width() + 1).next_multiple_of(TAB_STOP))
                }
                (None, None) => self.push(DIM, &format!("\\{:03o}", u32::from(c))),
                (None, Some(0)) => {}
                (None, Some(width)) => {
                    self.cells.extend([(Some(c), current), (None, current)].into_iter().take(width))
                }
            }
        }
    }

    pub fn with(mut self, colour: Colour, text: &str) -> Self {
        self.push(colour, text);
        self
    }

    pub fn then(mut self, more: Self) -> Self {
        self.cells.extend(more.cells);
        self
    }

    pub fn fill(&mut self, colour: Colour, filler: char, width: usize) {
        self.cells.resize(width.max(self.width()), (Some(filler), colour));
    }

    /// Exactly this wide.
    pub fn fitted(mut self, width: usize) -> Self {
        if self.width() > width {
            let splits_a_character = |at: usize| self.cells[at].0.is_none();
            let kept = width.saturating_sub(1);
            self.cells.truncate(kept - usize::from(splits_a_character(kept)));
            self.cells.extend((width > 0).then_some((Some('…'), DIM)));
        }
        self.fill(PLAIN, ' ', width);
        self
    }

    pub fn coloured(mut self, colour: Colour) -> Self {
        self.cells.iter_mut().for_each(|cell| cell.1 = colour);
        self
    }

    /// Without `has_colour`, only what marks the selection is kept.
    pub fn render(&self, has_colour: bool) -> String {
        let mut text = String::new();
        let mut current = PLAIN;
        for &(c, colour) in &self.cells {
            let colour =
                if has_colour || [REVERSE, BOLD, DIM].contains(&colour) { colour } else { PLAIN };
            if std::mem::replace(&mut current, colour) != colour {
                text +=
                    &if colour == PLAIN { "\x1b[m".into() } else { format!("\x1b[0;{colour}m") };
            }
            text.extend(c);
        }
        if current == PLAIN { text } else { text + "\x1b[m" }
    }
}

#[derive(Clone, Copy)]
pub struct Size {
    pub width: usize,
    pub height: usize,
}

/// What a window has to show, below the line with its title.
pub struct Pane {
    pub title: String,
    pub rows: Vec<Row>,
}

impl Pane {
    pub fn message(title: &str, text: &str) -> Self {
        Self { title: title.into(), rows: vec![Row::default(), Row::of(DIM, "  ").with(DIM, text)] }
    }

    /// Exactly this size, title included.
    pub fn framed(self, size: Size, has_focus: bool) -> Vec<Row> {
        let mut title = Row::of(DIM, "─ ")
            .with(if has_focus { REVERSE } else { BOLD }, &self.title)
            .with(PLAIN, " ");
        title.fill(DIM, '─', size.width);
        let rows = [title].into_iter().chain(self.rows).chain(std::iter::repeat(Row::default()));
        rows.take(size.height).map(|row| row.fitted(size.width)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(
            Row::of(GREEN, "a\x1b[2J\u{9b}").render(false),
            "a\x1b[0;2m\\033\x1b[m[2J\x1b[0;2m\\233\x1b[m"
        );
    }

    #[test]
    fn tabs_and_wide_characters_take_their_columns() {
        assert_eq!(Row::of(PLAIN, "ab\t字").width(), 10);
        assert_eq!(Row::of(PLAIN, "字字字").fitted(4).coloured(PLAIN).render(false), "字… ");
    }
}
