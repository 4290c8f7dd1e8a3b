//! Rows of coloured text. All that is drawn passes through here, so the program's text cannot steer
//! the terminal.

use unicode_width::UnicodeWidthChar;
use wb_commands::style::Style;

const TAB_STOP: usize = 8;

/// The parameters of a terminal's "select graphic rendition" sequence.
pub type Ink = &'static str;

pub const PLAIN: Ink = "";
pub const DIM: Ink = "2";
pub const BOLD: Ink = "1";
pub const RED: Ink = "31";
pub const GREEN: Ink = "32";
pub const YELLOW: Ink = "33";
pub const BLUE: Ink = "94";
pub const MAGENTA: Ink = "35";
pub const CYAN: Ink = "36";
pub const REVERSE: Ink = "7";

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Row {
    /// A character that takes two columns is followed by none in the second.
    cells: Vec<(Option<char>, Ink)>,
}

impl Row {
    pub fn of(ink: Ink, text: &str) -> Self {
        Self::default().with(ink, text)
    }

    pub fn width(&self) -> usize {
        self.cells.len()
    }

    pub fn push(&mut self, ink: Ink, text: &str) {
        let mut current = ink;
        for c in text.chars() {
            match (Style::of_mark(c), c.width()) {
                (Some(Style::Plain), _) => current = ink,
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

    pub fn with(mut self, ink: Ink, text: &str) -> Self {
        self.push(ink, text);
        self
    }

    pub fn then(mut self, more: Self) -> Self {
        self.cells.extend(more.cells);
        self
    }

    pub fn fill(&mut self, ink: Ink, filler: char, width: usize) {
        self.cells.resize(width.max(self.width()), (Some(filler), ink));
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

    pub fn inked(mut self, ink: Ink) -> Self {
        self.cells.iter_mut().for_each(|cell| cell.1 = ink);
        self
    }

    /// Without `colour`, only what marks the selection is kept.
    pub fn render(&self, colour: bool) -> String {
        let (mut text, mut current) = (String::new(), PLAIN);
        for &(c, ink) in &self.cells {
            let ink = if colour || [REVERSE, BOLD, DIM].contains(&ink) { ink } else { PLAIN };
            if std::mem::replace(&mut current, ink) != ink {
                text += &if ink == PLAIN { "\x1b[m".into() } else { format!("\x1b[0;{ink}m") };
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
        assert_eq!(Row::of(PLAIN, "字字字").fitted(4).inked(PLAIN).render(false), "字… ");
    }
}
