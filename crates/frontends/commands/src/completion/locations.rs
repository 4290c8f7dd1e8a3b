//! Completing a location: files, functions, labels, options, and the keywords that may follow.

use crate::Debugger;
use crate::arguments::next_word;
use wb_symbols::Category;

const OPTIONS: [&str; 5] = ["-function", "-label", "-line", "-qualified", "-source"];
const KEYWORDS: [&str; 5] = ["-force-condition", "if", "inferior", "task", "thread"];

/// The parts of a location that have been given so far.
#[derive(Default)]
struct Given<'a> {
    source: Option<&'a str>,
    function: Option<&'a str>,
}

impl Debugger {
    fn function_names(&self, prefix: &str, source: Option<&str>, limit: usize) -> Vec<String> {
        let program = self.program();
        let mut names = program.complete(
            prefix,
            &[Category::Functions],
            if source.is_some() { usize::MAX } else { limit },
        );
        names.extend(program.embedded_device_code().complete(
            prefix,
            &[Category::Functions],
            limit,
        ));
        if let Some(source) = source {
            let declared = program.declarations(Category::Functions, &|name| name.contains(prefix));
            let in_file: Vec<_> = declared
                .into_iter()
                .filter(|it| it.position.as_ref().is_some_and(|at| at.file.matches(source)))
                .collect();
            names.retain(|name| {
                in_file.iter().any(|it| it.name == *name || it.name.ends_with(&format!("::{name}")))
            });
        }
        names
    }

    /// Of the function that was named, or else of the selected frame's.
    fn label_names(&self, given: &Given) -> Vec<String> {
        let current = || {
            self.session
                .engine()
                .frame(self.session.selection())
                .ok()
                .and_then(|frame| frame.function().cloned())
                .into_iter()
                .collect()
        };
        let functions: Vec<_> =
            given.function.map_or_else(current, |name| self.program().find_functions(name, false));
        let in_file = functions
            .iter()
            .filter(|function| given.source.is_none_or(|source| function.is_in_file(source)));
        in_file.flat_map(|function| function.labels()).map(|(name, _)| name).collect()
    }

    fn following_words(&self, with_options: bool) -> Vec<String> {
        let has_gpu_code = !self.program().embedded_device_code().modules().is_empty();
        let options = if with_options { &OPTIONS[..] } else { &[] };
        options
            .iter()
            .copied()
            .chain(KEYWORDS)
            .chain(has_gpu_code.then_some("lane"))
            .map(String::from)
            .collect()
    }

    /// The candidates for the end of `text`, and how many of its last bytes they replace.
    pub(super) fn complete_location(&self, text: &str, limit: usize) -> (usize, Vec<String>) {
        let mut given = Given::default();
        let mut rest = text;
        let mut explicit = false;
        loop {
            let (word, after) = next_word(rest);
            let option = ["-line"]
                .iter()
                .chain(&OPTIONS)
                .find(|option| word.len() > 1 && option.starts_with(word));
            let (Some(&option), true) = (option, rest.len() > word.len()) else { break };
            if option == "-qualified" {
                rest = after;
                continue;
            }
            let (value, following) = next_word(after);
            if value.len() == after.len() {
                return self.complete_part(value, |prefix| match option {
                    "-source" if !prefix.is_empty() => self.program().complete_source_file(prefix),
                    "-function" => self.function_names(prefix, given.source, limit),
                    "-label" => self.label_names(&given),
                    _ => Vec::new(),
                });
            }
            match option {
                "-source" => given.source = Some(value.trim_matches(['\'', '"'])),
                "-function" => given.function = Some(value.trim_matches(['\'', '"'])),
                "-line" if value.parse::<i64>().is_err() => return (0, Vec::new()),
                _ => {}
            }
            rest = following;
            explicit = true;
        }
        let is_closed = rest.matches('(').count() == rest.matches(')').count()
            && rest.matches('\'').count().is_multiple_of(2);
        let last_word = if is_closed { rest.rsplit_once(' ') } else { None };
        match last_word {
            _ if explicit && !rest.contains(' ') => {
                self.complete_part(rest, |_| self.following_words(true))
            }
            Some((_, last)) => self.complete_part(last, |_| self.following_words(false)),
            None if rest.starts_with('-') => {
                self.complete_part(rest, |_| OPTIONS.map(String::from).into())
            }
            None => self.complete_linespec(rest, limit),
        }
    }

    fn complete_linespec(&self, text: &str, limit: usize) -> (usize, Vec<String>) {
        let is_separator = |&(at, _): &(usize, &str)| {
            !text[..at].ends_with(':') && !text[at + 1..].starts_with(':')
        };
        let Some((at, _)) = text.rmatch_indices(':').find(is_separator) else {
            return self.complete_part(text, |prefix| {
                let others = if prefix.is_empty() {
                    OPTIONS.map(String::from).into()
                } else {
                    self.program().complete_source_file(prefix)
                };
                [self.function_names(prefix, None, limit), others].concat()
            });
        };
        let before = text[..at].trim_matches(['\'', '"']);
        self.complete_part(&text[at + 1..], |prefix| {
            match self.program().find_source_files(before).is_empty() {
                true => {
                    self.label_names(&Given { source: None, function: before.rsplit(':').next() })
                }
                false => self.function_names(prefix, Some(before), limit),
            }
        })
    }

    /// A part may start with a quote, which a candidate then closes.
    fn complete_part(
        &self,
        part: &str,
        candidates: impl FnOnce(&str) -> Vec<String>,
    ) -> (usize, Vec<String>) {
        let prefix = part.trim_start_matches(['\'', '"']);
        let quote = &part[..part.len() - prefix.len()];
        (
            prefix.len(),
            candidates(prefix)
                .into_iter()
                .filter(|name| name.starts_with(prefix))
                .map(|name| name + quote)
                .collect(),
        )
    }
}
