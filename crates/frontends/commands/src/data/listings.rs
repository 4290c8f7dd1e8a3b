//! Listing a program's functions, variables, types and source files.

use crate::arguments::{basic_regex, next_word};
use crate::style::Style;
use crate::table::{Class, Table};
use crate::{Debugger, Result};
use std::collections::{BTreeMap, BTreeSet};
use wb_expr::language::declare;
use wb_symbols::{Category, Declaration, Language, Spelling, TypeKind};

pub fn register(table: &mut Table) {
    table.class = Class::Status;
    table.add(
        "info functions",
        |debugger, text| declarations(debugger, text, Category::Functions),
        "List the functions whose names match.\nUsage: info functions [-q] [-n] [-t TYPE-PATTERN] \
         [PATTERN]\n-q leaves out the heading, -n those without debug information.",
    );
    table.add(
        "info variables",
        |debugger, text| declarations(debugger, text, Category::Variables),
        "List the global and static variables whose names match.\nUsage: info variables [-q] [-n] \
         [-t TYPE-PATTERN] [PATTERN]",
    );
    table.add(
        "info types",
        |debugger, text| declarations(debugger, text, Category::Types),
        "List the types whose names match.\nUsage: info types [-q] [PATTERN]",
    );
    table.add("info main", main_name, "Name the function in which the program starts.");
    table.add("info source", source, "Describe the current source file.");
    table.add(
        "info sources",
        sources,
        "List the source files of each module.\nUsage: info sources [-dirname | -basename] [--] \
         [PATTERN]",
    );
}

#[derive(Default)]
pub(super) struct Query<'a> {
    pub quiet: bool,
    described_only: bool,
    pub type_pattern: String,
    pub module_pattern: String,
    pub pattern: &'a str,
}

impl<'a> Query<'a> {
    pub fn parse(mut text: &'a str) -> Result<Self> {
        let mut query = Self::default();
        while text.starts_with('-') {
            let flag;
            (flag, text) = next_word(text);
            match flag {
                "--" => break,
                "-q" => query.quiet = true,
                "-n" => query.described_only = true,
                "-t" | "-m" => {
                    let quoted =
                        text.strip_prefix(['\'', '"']).and_then(|rest| rest.split_once(&text[..1]));
                    let (pattern, rest) = quoted.unwrap_or_else(|| next_word(text));
                    let slot = if flag == "-t" {
                        &mut query.type_pattern
                    } else {
                        &mut query.module_pattern
                    };
                    pattern.clone_into(slot);
                    text = rest.trim_start();
                }
                _ => bail!("Unrecognized option at: {flag} {text}"),
            }
        }
        Ok(Self { pattern: text, ..query })
    }

    pub fn heading(&self, noun: &str) -> String {
        match (self.pattern, &*self.type_pattern) {
            ("", "") => format!("All defined {noun}s:"),
            ("", ty) => {
                format!("All defined {noun}s with type matching regular expression \"{ty}\" :")
            }
            (name, "") => format!("All {noun}s matching regular expression \"{name}\":"),
            (name, ty) => format!(
                "All {noun}s matching regular expression \"{name}\" with type matching regular \
                 expression \"{ty}\":"
            ),
        }
    }
}

pub fn declaration_text(declaration: &Declaration, category: Category) -> String {
    let (spelling, Declaration { name, ty, .. }) =
        (Spelling::new(declaration.language.is_cpp()), declaration);
    let linkage = if declaration.is_external { "" } else { "static " };
    match (category, ty.kind()) {
        (Category::Types, TypeKind::Record(_)) if declaration.language == Language::Fortran => {
            format!("{};", declare(ty, "", declaration.language))
        }
        (Category::Functions | Category::Variables, _)
            if declaration.language == Language::Fortran =>
        {
            format!("{};", declare(ty, name, declaration.language))
        }
        (Category::Types, TypeKind::Typedef(meaning)) => {
            format!("typedef {} {name};", spelling.name(meaning))
        }
        (Category::Types, TypeKind::Record(_) | TypeKind::Enum(_)) => {
            format!("{};", spelling.name(ty))
        }
        (Category::Types, _) => name.clone(),
        (_, TypeKind::Function(signature)) if name.contains('(') => {
            format!("{linkage}{};", spelling.declare(&signature.result, name))
        }
        _ => format!("{linkage}{};", spelling.declare(ty, name)),
    }
}

fn declarations(debugger: &mut Debugger, text: &str, category: Category) -> Result {
    let query = Query::parse(text)?;
    let names = basic_regex(query.pattern)?;
    let types = basic_regex(&query.type_pattern)?;
    let wanted = |name: &str| names.is_match(name);
    let program = debugger.program();
    let mut by_file: BTreeMap<String, BTreeSet<(bool, String, String)>> = BTreeMap::new();
    for declaration in program.declarations(category, &wanted) {
        if query.type_pattern.is_empty()
            || types.is_match(&declare(&declaration.ty, "", declaration.language))
        {
            let (file, line) = declaration.position.as_ref().map_or_else(Default::default, |at| {
                (at.file.name().to_owned(), format!("{}:", at.line))
            });
            let text = format!("{line}\t{}", declaration_text(&declaration, category));
            by_file.entry(file).or_default().insert((
                category == Category::Variables && !declaration.is_external,
                declaration.name,
                text,
            ));
        }
    }
    if !query.quiet {
        say!(debugger, "{}", query.heading(["function", "variable", "type"][category as usize]));
    }
    let unplaced = by_file.remove_entry("");
    for (file, lines) in by_file.into_iter().chain(unplaced) {
        debugger.check_interrupt()?;
        say!(
            debugger,
            "{}",
            if file.is_empty() {
                String::new()
            } else {
                format!("\nFile {}:", Style::File.of(file))
            }
        );
        lines.iter().for_each(|(.., text)| say!(debugger, "{}", Style::Plain.of(text)));
    }
    if category != Category::Types && !query.described_only && query.type_pattern.is_empty() {
        for (index, symbol) in program.undescribed_symbols(category, &wanted).iter().enumerate() {
            out!(debugger, "{}", if index == 0 { "\nNon-debugging symbols:\n" } else { "" });
            say!(
                debugger,
                "{}  {}",
                Style::Address.of(format!("{:#018x}", symbol.address)),
                Style::Plain.of(symbol.name())
            );
        }
    }
    Ok(())
}

fn main_name(debugger: &mut Debugger, _: &str) -> Result {
    say!(
        debugger,
        "{}",
        debugger
            .program()
            .main_function()
            .ok_or_else(|| error!("There is no function \"main\"."))?
            .name()
    );
    Ok(())
}

fn source(debugger: &mut Debugger, _: &str) -> Result {
    let Some(file) = debugger.session.sources().position().map(|position| &position.file) else {
        say!(debugger, "No current source file.");
        return Ok(());
    };
    say!(debugger, "Current source file is {}", Style::File.of(file.name()));
    say!(debugger, "Compilation directory is {}", Style::File.of(file.compilation_directory()));
    if let Ok(text) = debugger.session.sources().text(file) {
        say!(debugger, "Located in {}", Style::File.of(text.path.display()));
        say!(
            debugger,
            "Contains {} line{}.",
            text.lines.len(),
            if text.lines.len() == 1 { "" } else { "s" }
        );
    }
    if let Some(unit) = debugger.program().unit_of(file) {
        say!(debugger, "Source language is {}.", unit.language.name());
        say!(
            debugger,
            "Producer is {}.",
            Style::Plain.of(unit.producer.as_deref().unwrap_or("unknown"))
        );
        say!(debugger, "Compiled with DWARF {} debugging format.", unit.dwarf_version);
        say!(
            debugger,
            "{} preprocessor macro info.",
            if unit.has_macros { "Includes" } else { "Does not include" }
        );
    }
    Ok(())
}

fn sources(debugger: &mut Debugger, text: &str) -> Result {
    let (flags, pattern) = crate::arguments::take_flags(text, &["-dirname", "-basename"]);
    let pattern = basic_regex(pattern)?;
    if debugger.program().modules().is_empty() {
        bail!("No symbol table is loaded.  Use the \"file\" command.");
    }
    for loaded in debugger.program().modules() {
        let paths = loaded.source_files().into_iter().map(|file| file.path().to_owned());
        let matching = paths.filter(|path| {
            let part = match flags.first() {
                Some(&"-dirname") => path.parent().map(|directory| directory.as_os_str()),
                Some(_) => path.file_name(),
                None => Some(path.as_os_str()),
            };
            pattern.is_match(&part.unwrap_or_default().to_string_lossy())
        });
        let names: Vec<String> =
            matching.map(|path| Style::File.of(path.display()).to_string()).collect();
        say!(debugger, "{}:", Style::File.of(loaded.module.name()));
        out!(
            debugger,
            "{}",
            if loaded.module.has_debug_info() {
                ""
            } else {
                "(Objfile has no debug information.)\n"
            }
        );
        say!(debugger, "\n{}{}", names.join(", "), if names.is_empty() { "" } else { "\n" });
    }
    Ok(())
}
