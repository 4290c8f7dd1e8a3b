//! What Fortran's compilers do not record, and only the source tells: where a construct ends, and
//! how a procedure declares its arguments.

use std::ops::RangeInclusive;

use crate::{Function, SourceFile};

/// In small letters, without blanks, its comment or its label.
struct Statement {
    /// Where it starts.
    line: u32,
    text: String,
}

/// The rest of a line that fixed form marks, in its sixth column, as a continuation.
fn fixed_continuation(line: &str) -> Option<&str> {
    let is_mark = |letter: char| {
        letter.is_ascii_punctuation() && letter != '!' || ('1'..='9').contains(&letter)
    };
    line.strip_prefix("     ")?.strip_prefix(is_mark)
}

fn statements(source: &str) -> Vec<Statement> {
    let mut all: Vec<Statement> = Vec::new();
    let mut is_continued = false;
    for (line, text) in (1..).zip(source.lines()) {
        let continuation = fixed_continuation(text);
        is_continued |= continuation.is_some();
        let code = code_of(continuation.unwrap_or(text));
        if code.is_empty() {
            continue;
        }
        for (index, piece) in code.trim_matches('&').split(';').enumerate() {
            match all.last_mut() {
                Some(last) if is_continued && index == 0 => last.text += piece,
                _ => {
                    let text = piece.trim_start_matches(|c: char| c.is_ascii_digit()).to_owned();
                    all.push(Statement { line, text });
                }
            }
        }
        is_continued = code.ends_with('&');
    }
    all
}

/// A line without its comment, its blanks or what its strings hold.
fn code_of(line: &str) -> String {
    let mut code = String::new();
    let mut quote = None;
    for letter in line.chars() {
        match (quote, letter) {
            (Some(open), _) if letter == open => quote = None,
            (Some(_), _) | (None, ' ' | '\t') => {}
            (None, '!') => break,
            (None, '\'' | '"') => quote = Some(letter),
            (None, _) => code.push(letter.to_ascii_lowercase()),
        }
    }
    code
}

fn read(file: &SourceFile) -> Option<Vec<Statement>> {
    Some(statements(&String::from_utf8_lossy(&file.read()?)))
}

fn is_in_name(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

/// The lines of each `block`, `associate` and `select` of a file.
pub(crate) struct Constructs(Vec<RangeInclusive<u32>>);

impl Constructs {
    pub fn of_file(file: &SourceFile) -> Option<Self> {
        read(file).map(|statements| Self::among(&statements))
    }

    fn among(statements: &[Statement]) -> Self {
        const OPENERS: [&str; 4] = ["associate(", "selecttype(", "selectrank(", "selectcase("];
        let mut open = Vec::new();
        let mut closed = Vec::new();
        for Statement { line, text } in statements {
            let after_name = text.trim_start_matches(is_in_name).strip_prefix(':');
            let text = after_name.filter(|rest| !rest.starts_with(':')).unwrap_or(text);
            let ends = |keyword| text.starts_with(keyword) && text.chars().all(is_in_name);
            if text == "block" || OPENERS.iter().any(|opener| text.starts_with(opener)) {
                open.push(*line);
            } else if ["endblock", "endassociate", "endselect"].into_iter().any(ends) {
                closed.extend(open.pop().map(|first| first..=*line));
            }
        }
        Self(closed)
    }

    /// Whether a name that line `declared` declares can be used on line `here`.
    pub fn reaches(&self, declared: u32, here: u32) -> bool {
        let mut around = self.0.iter().filter(|lines| lines.contains(&declared));
        around.all(|lines| lines.contains(&here) && here > *lines.start())
    }
}

/// How the source declares a procedure.
pub struct ProcedureHeading {
    pub is_subroutine: bool,
    /// Of the statement after it.
    pub next_line: u32,
    /// In order, each with whether it is known to be `optional`.
    pub arguments: Vec<(String, bool)>,
}

fn heading(statements: &[Statement], line: u32, name: &str) -> Option<ProcedureHeading> {
    let at = statements.iter().rposition(|statement| statement.line <= line)?;
    let text = &statements[at].text;
    let after = |keyword: &str| Some(text.split_once(&format!("{keyword}{name}"))?.1);
    let is_subroutine = after("subroutine").is_some();
    let names = match after("subroutine").or_else(|| after("function"))?.strip_prefix('(') {
        Some(list) => list.split_once(')')?.0,
        None => "",
    };
    // What follows any of these may be another procedure's.
    let is_past = |text: &str| {
        ["contains", "end"].contains(&text)
            || ["endsubroutine", "endfunction", "interface"].iter().any(|it| text.starts_with(it))
    };
    let body = statements[at + 1..].iter().take_while(|statement| !is_past(&statement.text));
    let optional: Vec<&str> = body
        .filter_map(|statement| statement.text.split_once("::"))
        .filter(|(attributes, _)| outside_parentheses(attributes).contains(&"optional"))
        .flat_map(|(_, declared)| outside_parentheses(declared))
        .collect();
    let names = names.split(',').filter(|name| !name.is_empty());
    let arguments = names.map(|name| (name.to_owned(), optional.contains(&name))).collect();
    Some(ProcedureHeading { is_subroutine, next_line: statements.get(at + 1)?.line, arguments })
}

/// The `a` and `b` of `a(n,m),b`.
fn outside_parentheses(list: &str) -> Vec<&str> {
    let mut depth = 0;
    let items = list.split(|letter| {
        match letter {
            '(' => depth += 1,
            ')' => depth -= 1,
            _ => {}
        }
        letter == ',' && depth == 0
    });
    items.filter_map(|item| item.split(|letter| !is_in_name(letter)).next()).collect()
}

impl Function {
    /// `None` if its source cannot be read or understood.
    pub fn fortran_heading(&self) -> Option<ProcedureHeading> {
        let declared = self.declared_at()?;
        heading(&read(&declared.file)?, declared.line, &self.die()?.name()?)
    }
}

#[cfg(test)]
mod tests {
    use super::{Constructs, heading, statements};

    #[test]
    fn a_name_reaches_to_the_end_of_its_construct() {
        let source = "integer :: i\nouter: ASSOCIATE (x => a, &\n y => b)\nblock ! end block\n\
                      real :: i\nprint *, 'a; end block'\n10 end block\nendblocks = 1\n\
                      end associate outer\ni = 1";
        let constructs = Constructs::among(&statements(source));
        let reached = |declared| -> Vec<u32> {
            (1..=10).filter(|&here| constructs.reaches(declared, here)).collect()
        };
        assert_eq!(reached(1).len(), 10);
        assert_eq!(reached(3), [3, 4, 5, 6, 7, 8, 9]);
        assert_eq!(reached(5), [5, 6, 7]);
    }

    #[test]
    fn a_heading_gives_the_arguments_and_which_are_optional() {
        let source = "pure real(dp) function F(a, n, & ! (x)\n & b) result(r)\n\
                      real, dimension(2,2), optional :: a(n,n), b\ninteger :: n\nend function\n\
                      subroutine g(n)\ninteger, optional :: n";
        let found = heading(&statements(source), 1, "f").unwrap();
        assert!(!found.is_subroutine);
        assert_eq!(found.next_line, 3);
        let fixed =
            heading(&statements("      SUBROUTINE G(A,\n     $  B)\n      END"), 1, "g").unwrap();
        assert_eq!((fixed.arguments.len(), fixed.next_line), (2, 3));
        let expected = [("a", true), ("n", false), ("b", true)];
        assert_eq!(found.arguments, expected.map(|(name, optional)| (name.to_owned(), optional)));
    }
}
