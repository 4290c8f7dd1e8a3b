//! The part of Python's syntax that only looks things up.

const DEEPEST: usize = 16;

#[derive(Clone)]
pub(crate) struct Path {
    pub start: Start,
    pub steps: Vec<Step>,
}

#[derive(Clone)]
pub(crate) enum Start {
    Name(String),
    Length(Box<Path>),
}

#[derive(Clone)]
pub(crate) enum Step {
    Attribute(String),
    Subscripts(Vec<Subscript>),
}

#[derive(Clone)]
pub(crate) enum Subscript {
    Key(Operand),
    /// `start:stop:step`.
    Slice([Option<Operand>; 3]),
}

#[derive(Clone)]
pub(crate) enum Operand {
    Integer(i64),
    Text(String),
    Path(Path),
}

fn is_in_name(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// The words of a text that could be variables.
pub(super) fn names(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|letter| !is_in_name(letter) && letter != '$');
    words.filter(|word| word.starts_with(|first: char| first.is_alphabetic() || first == '_'))
}

/// A path, and the text after it.
pub(super) fn path(text: &str) -> Option<(Path, &str)> {
    let mut parser = Parser { rest: text };
    Some((parser.path(0)?, parser.rest))
}

struct Parser<'t> {
    rest: &'t str,
}

impl<'t> Parser<'t> {
    fn eat(&mut self, letter: char) -> bool {
        let rest = self.rest.strip_prefix(letter);
        self.rest = rest.map_or(self.rest, str::trim_start);
        rest.is_some()
    }

    fn word(&mut self) -> &'t str {
        let end = self.rest.find(|letter| !is_in_name(letter)).unwrap_or(self.rest.len());
        let (word, rest) = self.rest.split_at(end);
        self.rest = rest.trim_start();
        word
    }

    fn name(&mut self) -> Option<String> {
        let word = self.word();
        word.starts_with(|first: char| !first.is_ascii_digit()).then(|| word.to_owned())
    }

    fn path(&mut self, depth: usize) -> Option<Path> {
        if depth > DEEPEST {
            return None;
        }
        let name = self.name()?;
        if name == "len" && self.eat('(') {
            let start = Start::Length(self.path(depth + 1)?.into());
            return self.eat(')').then_some(Path { start, steps: Vec::new() });
        }
        let mut steps = Vec::new();
        loop {
            if self.eat('.') {
                steps.push(Step::Attribute(self.name()?));
            } else if self.eat('[') {
                steps.push(Step::Subscripts(self.subscripts(depth)?));
            } else {
                return Some(Path { start: Start::Name(name), steps });
            }
        }
    }

    fn subscripts(&mut self, depth: usize) -> Option<Vec<Subscript>> {
        let mut subscripts = vec![self.subscript(depth)?];
        while self.eat(',') {
            subscripts.push(self.subscript(depth)?);
        }
        self.eat(']').then_some(subscripts)
    }

    fn subscript(&mut self, depth: usize) -> Option<Subscript> {
        let start = self.optional_operand(depth)?;
        if !self.eat(':') {
            return Some(Subscript::Key(start?));
        }
        let stop = self.optional_operand(depth)?;
        let step = if self.eat(':') { self.optional_operand(depth)? } else { None };
        Some(Subscript::Slice([start, stop, step]))
    }

    fn optional_operand(&mut self, depth: usize) -> Option<Option<Operand>> {
        if self.rest.starts_with([':', ',', ']']) {
            Some(None)
        } else {
            self.operand(depth).map(Some)
        }
    }

    fn operand(&mut self, depth: usize) -> Option<Operand> {
        match self.rest.chars().next()? {
            quote @ ('\'' | '"') => {
                let (text, rest) = self.rest[1..].split_once(quote)?;
                self.rest = rest.trim_start();
                (!text.contains('\\')).then(|| Operand::Text(text.to_owned()))
            }
            '-' | '0'..='9' => {
                let sign = if self.eat('-') { -1 } else { 1 };
                Some(Operand::Integer(sign * self.word().parse::<i64>().ok()?))
            }
            _ => self.path(depth + 1).map(Operand::Path),
        }
    }
}
