//! `info common`, `info modules` and `info module`.

use std::collections::{BTreeMap, BTreeSet};

use wb_expr::{Context, format_variable, language};
use wb_symbols::{Category, Declaration};

use super::listings::{Query, declaration_text};
use crate::arguments::basic_regex;
use crate::style::{Style, plain};
use crate::table::Table;
use crate::{Debugger, Result};

pub fn register(table: &mut Table) {
    table.add(
        "info common",
        common_blocks,
        "Show the Fortran common blocks that the selected frame declares.\nUsage: info common \
         [NAME]",
    );
    table.add(
        "info modules",
        modules,
        "List the Fortran modules whose names match.\nUsage: info modules [-q] [PATTERN]",
    );
    table.group("info module", "List what Fortran modules hold.");
    table.add(
        "info module functions",
        |debugger, text| members(debugger, text, Category::Functions, "functions"),
        "List the procedures of Fortran modules.\nUsage: info module functions [-q] [-m \
         MODULE-PATTERN] [-t TYPE-PATTERN] [PATTERN]",
    );
    table.add(
        "info module variables",
        |debugger, text| members(debugger, text, Category::Variables, "variables"),
        "List the variables of Fortran modules.\nUsage: info module variables [-q] [-m \
         MODULE-PATTERN] [-t TYPE-PATTERN] [PATTERN]",
    );
}

fn common_blocks(debugger: &mut Debugger, name: &str) -> Result {
    let shown = debugger.evaluating(|context| {
        let Some(frame) = context.frame() else { return Ok(None) };
        let mut shown = Vec::new();
        for block in frame.scope().common_blocks() {
            if !name.is_empty() && !block.name.eq_ignore_ascii_case(name.trim_matches('/')) {
                continue;
            }
            let mut text = format!("Contents of F77 COMMON block '{}':", block.name);
            for variable in &block.variables {
                text +=
                    &format!("\n{} = {}", variable.name(), format_variable(variable, 0, context));
            }
            shown.push(text);
        }
        Ok(Some(shown))
    })?;
    let shown = shown.ok_or_else(|| error!("No frame selected."))?;
    match (shown.is_empty(), name) {
        (true, "") => say!(debugger, "No common blocks."),
        (true, _) => say!(debugger, "No common block '{name}'."),
        (false, _) => say!(debugger, "{}", plain(&shown.join("\n\n"))),
    }
    Ok(())
}

/// Lines of a listing, by file and then by name.
#[derive(Default)]
struct Listing(BTreeMap<String, BTreeSet<(String, String)>>);

impl Listing {
    fn add(&mut self, declaration: &Declaration, text: &str) {
        let (file, line) = match &declaration.position {
            Some(at) => (at.file.name().to_owned(), format!("{}:", at.line)),
            None => Default::default(),
        };
        self.0
            .entry(file)
            .or_default()
            .insert((declaration.name.clone(), format!("{line}\t{text}")));
    }

    fn show(&self, debugger: &Debugger) {
        for (file, lines) in &self.0 {
            say!(debugger, "\nFile {}:", Style::File.of(file));
            for (_, line) in lines {
                say!(debugger, "{}", plain(line));
            }
        }
    }
}

fn modules(debugger: &mut Debugger, text: &str) -> Result {
    let query = Query::parse(text)?;
    let names = basic_regex(query.pattern)?;
    let mut listing = Listing::default();
    for module in debugger.program().declarations(Category::Modules, &|name| names.is_match(name)) {
        listing.add(&module, &module.name);
    }
    if !query.quiet {
        say!(debugger, "{}", query.heading("module"));
    }
    listing.show(debugger);
    Ok(())
}

fn members_heading(query: &Query, noun: &str) -> String {
    let matching = |pattern: &str| format!("matching regular expression \"{pattern}\"");
    let mut conditions = Vec::new();
    if !query.pattern.is_empty() {
        conditions.push(matching(query.pattern));
    }
    if !query.type_pattern.is_empty() {
        conditions.push(format!("with type {}", matching(&query.type_pattern)));
    }
    conditions.push(match &*query.module_pattern {
        "" => "in all modules".to_owned(),
        pattern => format!("in all modules {}", matching(pattern)),
    });
    format!("All {noun} {}:", conditions.join(" "))
}

fn members(debugger: &mut Debugger, text: &str, category: Category, noun: &str) -> Result {
    let query = Query::parse(text)?;
    let names = basic_regex(query.pattern)?;
    let types = basic_regex(&query.type_pattern)?;
    let module_names = basic_regex(&query.module_pattern)?;
    let members =
        debugger.program().module_members(category, &|name| module_names.is_match(name), &|name| {
            names.is_match(name)
        });
    let mut by_module: BTreeMap<&str, Listing> = BTreeMap::new();
    for (module, members) in &members {
        for member in members {
            if types.is_match(&language::declare(&member.ty, "", member.language)) {
                let text = declaration_text(member, category);
                by_module.entry(module).or_default().add(member, &text);
            }
        }
    }
    if !query.quiet {
        say!(debugger, "{}", members_heading(&query, noun));
    }
    for (module, listing) in by_module {
        say!(debugger, "\nModule \"{}\":", plain(module));
        listing.show(debugger);
    }
    Ok(())
}
