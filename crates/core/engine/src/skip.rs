//! Functions that `step` does not enter.

use regex_lite::Regex;
use wb_symbols::Function;

#[derive(Clone, Debug)]
pub enum FilePattern {
    Name(String),
    Glob(String),
}

impl FilePattern {
    pub fn glob(text: String) -> crate::Result<Self> {
        let refuse = |why: String| Err(crate::Error::new(format!("skip glob regexp: {why}")));
        if let Some((class, _)) = text.split_once("[[:").and_then(|(_, rest)| rest.split_once(":]"))
        {
            return refuse(format!("unsupported character class '[:{class}:]'"));
        }
        let bracketed: Vec<char> = text
            .split_once('[')
            .map_or("", |(_, rest)| rest.rsplit_once(']').map_or("", |it| it.0))
            .chars()
            .collect();
        match (
            bracketed.windows(3).find(|range| range[1] == '-' && range[0] > range[2]),
            glob::Pattern::new(&text),
        ) {
            (Some(range), _) => {
                refuse(format!("invalid character range {}", String::from_iter(range)))
            }
            (None, Err(error)) => refuse(error.msg.into()),
            (None, Ok(_)) => Ok(Self::Glob(text)),
        }
    }
}

#[derive(Clone, Debug)]
pub enum FunctionPattern {
    Name(String),
    Regex(Regex),
}

#[derive(Clone, Debug)]
pub struct Skip {
    pub number: u64,
    pub enabled: bool,
    pub file: Option<FilePattern>,
    pub function: Option<FunctionPattern>,
}

#[derive(Default)]
pub struct Skips {
    pub list: Vec<Skip>,
    last_number: u64,
}

/// In a toolkit's headers `threadIdx.x` and `__syncthreads()` are functions that nobody means to
/// step into.
fn is_toolkit_header(path: &std::path::Path, depth: usize) -> bool {
    wb_arch::RUNTIMES.iter().any(|runtime| runtime.is_header(path, depth))
}

/// Also true of the template libraries that come with a toolkit, which `step` does enter: they call
/// the user's code.
pub fn is_library_source(path: &std::path::Path) -> bool {
    is_toolkit_header(path, usize::MAX)
}

fn file_of(function: &Function) -> Option<wb_symbols::SourceFile> {
    let entry =
        if function.is_inlined() { None } else { function.module().line_at(function.entry()) };
    entry.map(|line| line.file).or_else(|| function.declared_at().map(|position| position.file))
}

fn is_in_toolkit(function: &Function) -> bool {
    function.module().module.arch().is_gpu()
        && file_of(function).is_some_and(|file| is_toolkit_header(file.path(), 2))
}

fn glob_matches(glob: &str, path: &std::path::Path) -> bool {
    let options =
        glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
    let pattern = if glob.starts_with('/') { glob.to_owned() } else { format!("**/{glob}") };
    glob::Pattern::new(&pattern).is_ok_and(|pattern| pattern.matches_path_with(path, options))
}

impl Skips {
    pub fn add(&mut self, file: Option<FilePattern>, function: Option<FunctionPattern>) {
        self.last_number += 1;
        self.list.push(Skip { number: self.last_number, enabled: true, file, function });
    }

    pub(crate) fn covers(&self, function: &Function) -> bool {
        if self.list.is_empty() || is_in_toolkit(function) {
            return is_in_toolkit(function);
        }
        let file = file_of(function);
        self.list.iter().filter(|skip| skip.enabled).any(|skip| {
            let file_matches = skip.file.as_ref().is_none_or(|pattern| {
                file.as_ref().is_some_and(|file| match pattern {
                    FilePattern::Name(name) => file.matches(name),
                    FilePattern::Glob(glob) => glob_matches(glob, file.path()),
                })
            });
            file_matches
                && skip.function.as_ref().is_none_or(|pattern| match pattern {
                    FunctionPattern::Name(name) => {
                        *name == function.name() || *name == function.signature()
                    }
                    FunctionPattern::Regex(regex) => regex.is_match(&function.signature()),
                })
        })
    }
}
