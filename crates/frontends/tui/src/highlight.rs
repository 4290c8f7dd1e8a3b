//! Colours for C, C++, HIP and CUDA, and for the Python that some kernels are written in.

use crate::text::{BLUE, CYAN, Colour, DIM, GREEN, MAGENTA, PLAIN, RED, Row, YELLOW};

const KEYWORDS: &str = "alignas alignof asm break case catch class co_await co_return const \
                        constexpr const_cast continue decltype default delete do dynamic_cast \
                        else enum explicit extern false final for friend goto if inline mutable \
                        namespace new noexcept nullptr operator override private protected public \
                        register reinterpret_cast requires return sizeof static static_assert \
                        static_cast struct switch template this throw true try typedef typename \
                        union using virtual volatile while";
const PYTHON_KEYWORDS: &str = "and as assert break class continue def del elif else except False \
                               finally for from if import in is lambda None not or pass raise \
                               return True try while with yield";
const TYPES: &str = "auto bool char dim3 double float half int long short signed unsigned void";
const BUILT_INS: &str = "threadIdx blockIdx blockDim gridDim warpSize";

fn is_among(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

/// It is given a file's lines in order, since a comment may run on.
#[derive(Clone, Copy)]
pub struct Highlighter {
    is_python: bool,
    in_comment: bool,
}

impl Highlighter {
    pub fn for_file(name: &str) -> Self {
        Self { is_python: name.ends_with(".py"), in_comment: false }
    }

    fn word_colour(self, word: &str, rest: &str) -> Colour {
        if word.starts_with(|c: char| c.is_ascii_digit()) {
            RED
        } else if is_among(if self.is_python { PYTHON_KEYWORDS } else { KEYWORDS }, word) {
            BLUE
        } else if is_among(TYPES, word) || word.ends_with("_t") {
            GREEN
        } else if is_among(BUILT_INS, word) || word.starts_with("__") {
            MAGENTA
        } else if rest.starts_with('(') {
            YELLOW
        } else {
            PLAIN
        }
    }

    /// The length and colour of the token that `text` starts with.
    fn token(&mut self, text: &str, first: char, starts_line: bool) -> (usize, Colour) {
        let (open, close, remark) =
            if self.is_python { ("\"\"\"", "\"\"\"", "#") } else { ("/*", "*/", "//") };
        let word_end = |from: usize, also: &[char]| {
            let ends = |c: char| !c.is_alphanumeric() && c != '_' && !also.contains(&c);
            text[from..].find(ends).map_or(text.len(), |at| from + at)
        };
        if self.in_comment || text.starts_with(open) {
            let from = if self.in_comment { 0 } else { open.len() };
            let end = text[from..].find(close).map(|at| from + at + close.len());
            self.in_comment = end.is_none();
            return (end.unwrap_or(text.len()), DIM);
        }
        match first {
            _ if text.starts_with(remark) => (text.len(), DIM),
            '#' | '@' if starts_line => (word_end(1, &['.']), MAGENTA),
            '"' | '\'' => {
                let mut escaped = false;
                let closes = |c: char| {
                    let was_escaped = escaped;
                    escaped = c == '\\' && !was_escaped;
                    c == first && !was_escaped
                };
                (text[1..].find(closes).map_or(text.len(), |at| at + 2), CYAN)
            }
            _ if first.is_alphanumeric() || first == '_' => {
                let end = word_end(0, if first.is_ascii_digit() { &['.', '\''] } else { &[] });
                (end, self.word_colour(&text[..end], &text[end..]))
            }
            _ => (first.len_utf8(), PLAIN),
        }
    }

    fn tokens<'a>(&mut self, mut line: &'a str) -> impl Iterator<Item = (&'a str, Colour)> {
        let mut starts_line = true;
        std::iter::from_fn(move || {
            let first = line.chars().next()?;
            let (length, colour) = self.token(line, first, starts_line);
            starts_line &= first.is_whitespace();
            let token;
            (token, line) = line.split_at(length);
            Some((token, colour))
        })
    }

    /// For a line that is not shown.
    pub fn pass(&mut self, line: &str) {
        if line.contains(if self.is_python { "\"\"\"" } else { "*" }) {
            self.tokens(line).for_each(drop);
        }
    }

    pub fn row(&mut self, line: &str) -> Row {
        self.tokens(line).fold(Row::default(), |row, (token, colour)| row.with(colour, token))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_hide_comments_and_comments_run_on() {
        let mut highlighter = Highlighter::for_file("a.hip");
        let first: Vec<_> = highlighter.tokens(r#"f("/*\"",1.5f);/* x"#).collect();
        let string = (r#""/*\"""#, CYAN);
        assert_eq!(first[..5], [("f", YELLOW), ("(", PLAIN), string, (",", PLAIN), ("1.5f", RED)]);
        let second: Vec<_> = highlighter.tokens("int */int").collect();
        assert_eq!(second, [("int */", DIM), ("int", GREEN)]);
    }
}
