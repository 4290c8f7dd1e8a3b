//! Showing and searching source text.

use crate::arguments::basic_regex;
use crate::settings::Field;
use crate::style::Style;
use crate::table::{Class, Complete, Table};
use crate::{Debugger, Result};
use wb_engine::location::{Line, SourceSpec, Spec};
use wb_symbols::{Function, SourceFile, SourcePosition};

pub fn register(table: &mut Table) {
    table.class = Class::Files;
    table
        .add(
            "list",
            list,
            "Show source lines.\nUsage: list [LOCATION | FIRST,[LAST] | ,LAST | + | - | .]\nWith \
             nothing or +, it goes on from the last listing; - goes back; . returns to where the \
             frame is.",
        )
        .alias(&["l"])
        .complete(Complete::Location);
    table
        .add(
            "forward-search",
            |debugger, text| search(debugger, text, true),
            "Show the next line that matches.\nUsage: forward-search PATTERN",
        )
        .alias(&["search", "fo"]);
    table
        .add(
            "reverse-search",
            |debugger, text| search(debugger, text, false),
            "Show the nearest earlier line that matches.\nUsage: reverse-search PATTERN",
        )
        .alias(&["rev"]);
    table
        .add(
            "edit",
            edit,
            "Open a location, or the current line, in $EDITOR.\nUsage: edit [LOCATION]",
        )
        .complete(Complete::Location)
        .once();
    table.setting(
        "listsize",
        Field::Limit(|it| &mut it.data.list_size),
        "Number of source lines gdb will list by default is {}.",
        "how many lines `list` shows.",
    );
}

/// What a location means in the source, where a line need not have code.
#[derive(Clone)]
pub(super) struct Target {
    pub position: Option<SourcePosition>,
    /// The address of the function that was named.
    pub entry: Option<u64>,
    symbol: Option<String>,
}

impl Target {
    fn at(position: Option<SourcePosition>) -> Self {
        Self { position, entry: None, symbol: None }
    }

    fn of_function(function: &Function) -> Self {
        let opening = function.module().line_at(function.entry()).map(|line| line.position());
        let declared = function.declared_at();
        let is_own = |opening: &SourcePosition| {
            declared.as_ref().is_none_or(|at| {
                at.file == opening.file && (at.line..at.line + 10).contains(&opening.line)
            })
        };
        let position = opening
            .filter(|opening| !function.is_inlined() && is_own(opening))
            .or(declared.clone());
        Self { position, entry: Some(function.entry()), symbol: Some(function.signature()) }
    }

    fn describe(&self) -> String {
        let (file, line) = self
            .position
            .as_ref()
            .map_or(("", 0), |position| (position.file.name(), position.line));
        format!(
            "file: \"{}\", line number: {line}, symbol: \"{}\"",
            Style::File.of(file),
            Style::Plain.of(self.symbol.as_deref().unwrap_or("???"))
        )
    }
}

impl Debugger {
    /// Where listing starts when nothing has been shown: the frame's line, or else the head of
    /// `main`.
    fn listing_origin(&self) -> Result<SourcePosition> {
        let from_frame = self
            .session
            .engine()
            .frame(self.session.selection())
            .ok()
            .map(|frame| frame.position());
        let position = from_frame.unwrap_or_else(|| self.program().main_function()?.declared_at());
        position.ok_or_else(|| {
            match self.program().modules().iter().any(|loaded| loaded.module.has_debug_info()) {
                true => error!(
                    "Insufficient debug info for showing source lines at the current location."
                ),
                false => error!("No symbol table is loaded.  Use the \"file\" command."),
            }
        })
    }

    fn targets_of(&mut self, spec: &Spec, base: Option<SourcePosition>) -> Result<Vec<Target>> {
        let program = self.program().clone();
        let mut targets: Vec<Target> = match spec {
            Spec::Source(SourceSpec { line: Some(line), function: None, file, .. }) => {
                let base = || {
                    base.clone()
                        .or_else(|| self.session.sources().position().cloned())
                        .map_or_else(|| self.listing_origin(), Ok)
                };
                let line = match *line {
                    Line::Number(line) => line,
                    Line::Offset(offset) => {
                        (i64::from(base()?.line) + offset).clamp(1, u32::MAX.into()) as u32
                    }
                };
                let files = file.as_ref().map_or_else(
                    || base().map(|base| vec![base.file]),
                    |name| Ok(program.find_source_files(name)),
                )?;
                files
                    .into_iter()
                    .map(|file| Target::at(Some(SourcePosition { file, line })))
                    .collect()
            }
            Spec::Source(SourceSpec {
                function: Some(name), label: None, file, qualified, ..
            }) => {
                let mut functions = program.find_functions(name, *qualified);
                if functions.iter().all(|function| !function.has_debug_info()) {
                    functions
                        .extend(program.embedded_device_code().find_functions(name, *qualified));
                }
                functions
                    .retain(|function| file.as_ref().is_none_or(|file| function.is_in_file(file)));
                let mut variables =
                    if functions.is_empty() { program.find_variables(name) } else { Vec::new() };
                variables.retain(|variable| {
                    file.as_ref().is_none_or(|file| {
                        variable.declared_at().is_some_and(|at| at.file.matches(file))
                    })
                });
                let variables = variables.iter().map(|variable| Target {
                    symbol: Some(variable.qualified_name()),
                    ..Target::at(variable.declared_at())
                });
                functions.iter().map(Target::of_function).chain(variables).collect()
            }
            _ => Vec::new(),
        };
        if targets.is_empty() {
            let spec = self.session.anchor_location(spec.clone())?;
            let found = self.session.resolve_location(&spec)?;
            targets.extend(
                found.into_iter().map(|found| Target {
                    entry: Some(found.address),
                    ..Target::at(found.position)
                }),
            );
        }
        let mut seen = std::collections::HashSet::new();
        targets.retain(|target| {
            seen.insert((
                target.position.clone(),
                if target.position.is_none() { target.entry } else { None },
            ))
        });
        targets.sort_by_key(|target| {
            target
                .position
                .as_ref()
                .map(|position| (position.file.path().to_owned(), position.line))
        });
        Ok(targets)
    }

    pub(super) fn source_targets(
        &mut self,
        text: &str,
        base: Option<SourcePosition>,
    ) -> Result<Vec<Target>> {
        match self.session.parse_relative_location(text)? {
            (spec, "") => self.targets_of(&spec, base),
            (_, junk) => bail!("malformed linespec error: unexpected string, \"{junk}\""),
        }
    }

    fn list_size(&self) -> u32 {
        self.data.list_size.map_or(u32::MAX, |size| size as u32)
    }

    fn show_lines(&mut self, file: &SourceFile, first: u32, last: u32) -> Result {
        let position = |line| SourcePosition { file: file.clone(), line };
        let text =
            self.session.sources().text(file).map_err(|error| {
                error!("{}", self.missing_source_text(&position(first), &error).0)
            })?;
        let length = text.lines.len() as u32;
        if first > length {
            bail!("Line number {first} out of range; {} has {length} lines.", file.name());
        }
        for line in first..=last.min(length) {
            self.check_interrupt()?;
            say!(self, "{line}\t{}", Style::Plain.of(&text.lines[line as usize - 1]));
        }
        let last = last.clamp(first, length);
        let middle = position(last.min(first.saturating_add(self.list_size() / 2)));
        self.session.note_listing(middle, first, last);
        Ok(())
    }

    fn show_from(&mut self, file: &SourceFile, first: u32) -> Result {
        self.show_lines(file, first, first.saturating_add(self.list_size() - 1))
    }

    fn show_until(&mut self, file: &SourceFile, last: u32) -> Result {
        self.show_lines(file, last.saturating_sub(self.list_size() - 1).max(1), last)
    }

    fn show_around(&mut self, SourcePosition { file, line }: &SourcePosition) -> Result {
        self.show_from(file, line.saturating_sub(self.list_size() / 2).max(1))
    }

    fn list_onwards(&mut self, backwards: bool) -> Result {
        let position =
            self.session.sources().position().cloned().map_or_else(|| self.listing_origin(), Ok)?;
        let file = &position.file;
        match self.session.sources().listed() {
            None if backwards && self.list_size() == 1 => {
                self.show_until(file, position.line.saturating_sub(1).max(1))
            }
            None => self.show_around(&position),
            Some((1, _)) if backwards => bail!("Already at the start of {}.", file.name()),
            Some((first, _)) if backwards => self.show_until(file, first - 1),
            Some((_, last))
                if self
                    .session
                    .sources()
                    .text(file)
                    .is_ok_and(|text| last as usize >= text.lines.len()) =>
            {
                bail!(
                    "End of the file was already reached, use \"list .\" to list the current \
                     location again"
                )
            }
            Some((_, last)) => self.show_from(file, last + 1),
        }
    }

    /// The one position that an end of a range means. If there are several, it lists them instead.
    fn range_end(
        &self,
        targets: &[Target],
        which: &str,
        text: &str,
    ) -> Result<Option<SourcePosition>> {
        if let [only] = targets {
            return only
                .position
                .clone()
                .map(Some)
                .ok_or_else(|| error!("No line number known for {text}."));
        }
        match which {
            "" => say!(self, "Specified line is ambiguous:"),
            _ => say!(self, "Specified {which} line '{text}' is ambiguous:"),
        }
        targets.iter().for_each(|target| say!(self, "{}", target.describe()));
        Ok(None)
    }

    fn list_range(&mut self, first: Option<(Vec<Target>, &str)>, last: &str) -> Result {
        let start = match first {
            Some((targets, text)) => match self.range_end(&targets, "first", text)? {
                None => return Ok(()),
                start => start,
            },
            None => None,
        };
        if let (Some(start), "") = (&start, last) {
            return self.show_from(&start.file, start.line.max(1));
        }
        let targets = self.source_targets(last, start.clone())?;
        match (start, self.range_end(&targets, "last", last)?) {
            (_, None) => Ok(()),
            (None, Some(end)) => self.show_until(&end.file, end.line),
            (Some(start), Some(end)) if start.file != end.file => {
                bail!("Specified first and last lines are in different files.")
            }
            (Some(start), Some(end)) => self.show_lines(&start.file, start.line.max(1), end.line),
        }
    }
}

pub(crate) fn list(debugger: &mut Debugger, text: &str) -> Result {
    if debugger.is_typed() && text != "-" {
        debugger.scripts.repeat = "list".into();
    }
    match text {
        "" | "+" | "-" => return debugger.list_onwards(text == "-"),
        "." => return debugger.show_around(&debugger.listing_origin()?),
        _ if let Some(last) = text.strip_prefix(',') => {
            return debugger.list_range(None, last.trim());
        }
        _ => {}
    }
    let (spec, rest) = debugger.session.parse_relative_location(text)?;
    if !rest.is_empty() && !rest.starts_with(',') {
        bail!("Junk at end of line specification.");
    }
    let targets = debugger.targets_of(&spec, None)?;
    if let Some(last) = rest.strip_prefix(',') {
        return debugger
            .list_range(Some((targets, text[..text.len() - rest.len()].trim())), last.trim());
    }

    let placed: Vec<&Target> = targets.iter().filter(|target| target.position.is_some()).collect();
    if placed.is_empty() {
        bail!("No line number known for {text}.");
    }
    for target in &placed {
        let Some(position) = &target.position else { continue };
        if let (Spec::Address(_), Some(address)) = (&spec, target.entry) {
            let function = debugger
                .program()
                .function_at(address)
                .map(|function| format!("in {} ", Style::Function.of(function.signature())));
            let place = format!("{}:{}", Style::File.of(position.file.name()), position.line);
            say!(
                debugger,
                "{address:#x} is {}.",
                function.map_or(format!("at {place}"), |function| format!("{function}({place})"))
            );
        } else if placed.len() > 1 {
            say!(debugger, "{}", target.describe());
        }
        debugger.show_around(position)?;
    }
    Ok(())
}

fn edit(debugger: &mut Debugger, text: &str) -> Result {
    let targets = debugger.source_targets(if text.is_empty() { "+0" } else { text }, None)?;
    let Some(SourcePosition { file, line }) = debugger.range_end(&targets, "", text)? else {
        return Ok(());
    };
    let path = debugger.session.sources().find(&file);
    let quoted = shlex::try_quote(&path.to_string_lossy()).map_err(crate::Error::new)?.into_owned();
    crate::shell::run_shell(debugger, &format!("${{EDITOR:-vi}} +{line} {quoted}"), None)
}

fn search(debugger: &mut Debugger, text: &str, forwards: bool) -> Result {
    if !text.is_empty() {
        text.clone_into(&mut debugger.data.last_search);
    } else if debugger.data.last_search.is_empty() {
        bail!("No previous regular expression");
    }
    let pattern = basic_regex(&debugger.data.last_search)?;
    let from = debugger.session.sources().position().cloned().map_or_else(
        || debugger.listing_origin().map(|origin| SourcePosition { line: 0, ..origin }),
        Ok,
    )?;
    let source = debugger
        .session
        .sources()
        .text(&from.file)
        .map_err(|error| crate::file_error(from.file.path(), &error))?;
    let mut matches = (1..)
        .zip(&source.lines)
        .filter(|(_, line)| pattern.is_match(line))
        .map(|(number, _)| number);
    let found = if forwards {
        matches.find(|&number| number > from.line)
    } else {
        matches.take_while(|&number| number < from.line).last()
    };
    let line = found.ok_or_else(|| error!("Expression not found"))?;
    debugger.show_lines(&from.file, line, line)?;
    debugger.session.sources_mut().look_at(SourcePosition { line, ..from });
    debugger.session.set_integer("_", Some(line.into()));
    Ok(())
}
