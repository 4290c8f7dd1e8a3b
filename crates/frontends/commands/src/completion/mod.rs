//! Finishing what the user has started to type.

mod locations;

use crate::arguments::expand_home;
use crate::console::Completions;
use crate::settings::Field;
use crate::table::{Class, CommandId, Complete, ROOT, Table, split_word};
use crate::{Debugger, Result};
use wb_expr::Context;
use wb_symbols::{Category, Type};

pub fn register(table: &mut Table) {
    table.class = Class::Support;
    table.add("complete", complete, "List the ways to finish a line.\nUsage: complete TEXT").once();
    table.setting(
        "max-completions",
        Field::Limit(|it| &mut it.options.max_completions),
        "Maximum number of completion candidates is {}.",
        "how many completions are offered at most.",
    );
}

fn complete(debugger: &mut Debugger, _: &str) -> Result {
    // Spaces at the end matter here, and ordinary arguments have lost them.
    let line = split_word(&debugger.scripts.current_line).1.trim_start().to_owned();
    let Completions { start, candidates } = debugger.complete(&line);
    candidates.iter().for_each(|candidate| say!(debugger, "{}{candidate}", &line[..start]));
    if Some(candidates.len()) == debugger.options.max_completions {
        say!(debugger, "{line} *** List may be truncated, max-completions reached. ***");
    }
    Ok(())
}

fn files(text: &str) -> Vec<String> {
    let (directory, prefix) = text.split_at(text.rfind('/').map_or(0, |at| at + 1));
    let entries =
        std::fs::read_dir(expand_home(if directory.is_empty() { "." } else { directory }))
            .into_iter()
            .flatten()
            .flatten();
    let names = entries
        .filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path().is_dir())));
    let wanted = names.filter(|(name, _)| {
        name.starts_with(prefix) && (!prefix.is_empty() || !name.starts_with('.'))
    });
    wanted
        .map(|(name, is_directory)| {
            format!("{directory}{name}{}", if is_directory { "/" } else { "" })
        })
        .collect()
}

/// Where the last run of characters that `belongs` accepts starts.
fn tail(text: &str, belongs: impl Fn(char) -> bool) -> usize {
    text.trim_end_matches(belongs).len()
}

fn member_names(ty: &Type) -> Vec<String> {
    let ty = ty.bare().target().unwrap_or(ty).bare();
    let own = ty.fields().iter().flat_map(|field| {
        if field.name.is_empty() { member_names(&field.ty) } else { vec![field.name.clone()] }
    });
    let is_constructor =
        |method: &str| ty.name().is_some_and(|class| class.rsplit("::").next() == Some(method));
    let methods = ty.methods(|name| !is_constructor(name)).into_iter().map(|method| method.name);
    own.chain(methods).chain(ty.bases().iter().flat_map(|base| member_names(&base.ty))).collect()
}

/// A member of `object`, or else a variable, function, type or register.
fn complete_name(
    context: &dyn Context,
    object: Option<&str>,
    prefix: &str,
    limit: usize,
) -> Vec<String> {
    let mut names: Vec<String> = if let Some(object) = object {
        let ty = wb_expr::Expression::parse(object, context)
            .and_then(|expression| expression.ty(context));
        ty.map(|ty| member_names(&ty)).unwrap_or_default()
    } else if prefix.starts_with('$') {
        let stored = context.store().variables().into_iter().map(|(name, _)| name);
        let registers = context.machine().registers().into_iter().map(|register| register.name);
        stored
            .chain(context.store().functions())
            .chain(registers)
            .chain(wb_engine::Engine::COMPUTED_VARIABLES.map(String::from))
            .map(|name| format!("${name}"))
            .collect()
    } else {
        let everything =
            [Category::Variables, Category::Functions, Category::Types, Category::Enumerators];
        let built_in = if context.machine().arch().is_gpu() {
            vec!["threadIdx", "blockIdx", "blockDim", "gridDim", "warpSize"]
        } else {
            Vec::new()
        };
        let locals = context.scope().variables().into_iter().map(|variable| variable.name());
        let macros = wb_expr::visible_macros(context).into_keys();
        locals
            .chain(macros)
            .chain(built_in.into_iter().map(String::from))
            .chain(context.program().complete(prefix, &everything, limit))
            .collect()
    };
    names.retain(|name| name.starts_with(prefix));
    names
}

impl Debugger {
    pub fn complete(&mut self, line: &str) -> Completions {
        let mut completions = self.complete_command(ROOT, line, 0);
        completions.candidates.retain(|candidate| !candidate.contains(char::is_control));
        completions.candidates.sort();
        completions.candidates.dedup();
        completions.candidates.truncate(self.options.max_completions.unwrap_or(usize::MAX));
        completions
    }

    fn complete_command(&mut self, parent: CommandId, line: &str, from: usize) -> Completions {
        let (word, rest) = split_word(&line[from..]);
        let start = line.len() - rest.len() - word.len();
        let candidates = self.table.words(parent, word);
        if rest.is_empty() && !candidates.is_empty() {
            return Completions { start, candidates };
        }
        let named =
            self.table.resolve(&format!("{} {word}", self.table[parent].name)).map(|(id, _)| id);
        match named.ok().filter(|&id| id != parent && !rest.is_empty()) {
            Some(id) => self.complete_command(id, line, line.len() - rest.len()),
            None => self.complete_argument(self.table[parent].complete, line, start),
        }
    }

    pub(crate) fn complete_argument(
        &mut self,
        kind: Complete,
        line: &str,
        from: usize,
    ) -> Completions {
        let word_start = tail(line, |c| !c.is_whitespace()).max(from);
        let limit = self.options.max_completions.unwrap_or(usize::MAX);
        let (start, candidates) = match kind {
            Complete::Nothing => (from, Vec::new()),
            Complete::Scripted(id) => return self.complete_by_script(id, line, from),
            Complete::Words(words) => (
                from,
                words
                    .iter()
                    .filter(|word| word.starts_with(&line[from..]))
                    .map(|&word| word.into())
                    .collect(),
            ),
            Complete::Breakpoints | Complete::Skips => {
                let numbers: Vec<String> = match kind {
                    Complete::Skips => self
                        .session
                        .engine()
                        .skips
                        .list
                        .iter()
                        .map(|skip| skip.number.to_string())
                        .collect(),
                    _ => self
                        .session
                        .engine()
                        .breakpoints()
                        .map(|breakpoint| breakpoint.number.to_string())
                        .collect(),
                };
                (
                    word_start,
                    numbers
                        .into_iter()
                        .filter(|number| number.starts_with(&line[word_start..]))
                        .collect(),
                )
            }
            Complete::Syscalls => {
                let words = crate::breakpoints::syscall_words().into_iter();
                (word_start, words.filter(|word| word.starts_with(&line[word_start..])).collect())
            }
            Complete::Expression
                if line[from..].starts_with('-')
                    && line[word_start..].starts_with('-')
                    && !line.contains(" -- ") =>
            {
                let flags = wb_expr::PrintOptions::FLAGS
                    .into_iter()
                    .filter(|flag| flag.starts_with(&line[word_start..]));
                (word_start, flags.map(String::from).collect())
            }
            Complete::Expression
                if let keyword @ ("struct" | "union" | "enum" | "class") =
                    line[from..word_start].trim() =>
            {
                let context = self.session.evaluation(self.session.selection());
                let mut names =
                    context.program().complete(&line[word_start..], &[Category::Types], limit);
                names.retain(|name| {
                    wb_expr::Expression::parse(&format!("{keyword} {name}"), &context).is_ok()
                });
                (word_start, names)
            }
            Complete::File => (word_start, files(&line[word_start..])),
            Complete::Command => {
                let after_ids = line[from..].split_inclusive(' ').take_while(|word| {
                    word.ends_with(' ')
                        && (*word == "all " || !word.starts_with(char::is_alphabetic))
                });
                return self.complete_command(
                    ROOT,
                    line,
                    from + after_ids.map(str::len).sum::<usize>(),
                );
            }
            Complete::Location
                if !line[from..].contains(" if ") && !line[from..].starts_with('*') =>
            {
                let (replaced, names) = self.complete_location(&line[from..], limit);
                (line.len() - replaced, names)
            }
            Complete::Condition
                if !line[from..].trim_start_matches("-force ").contains(' ')
                    && !line[word_start..].starts_with('$') =>
            {
                let numbers = self
                    .session
                    .engine()
                    .breakpoints()
                    .map(|breakpoint| breakpoint.number.to_string());
                let words = numbers.chain((word_start == from).then(|| "-force".into()));
                (word_start, words.filter(|word| word.starts_with(&line[word_start..])).collect())
            }
            Complete::Location | Complete::Expression | Complete::Condition => {
                let start = tail(line, |c| c.is_alphanumeric() || "_$:".contains(c)).max(from);
                let before = line[from..start]
                    .strip_suffix(['.', '%'])
                    .or_else(|| line[from..start].strip_suffix("->"));
                let object = before.map(|before| {
                    &before[tail(before, |c| c.is_alphanumeric() || "_$.->[]%".contains(c))..]
                });
                (
                    start,
                    complete_name(
                        &self.session.evaluation(self.session.selection()),
                        object,
                        &line[start..],
                        limit,
                    ),
                )
            }
        };
        Completions { start, candidates }
    }
}
