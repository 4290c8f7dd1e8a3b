//! Preprocessor macros: the program's, if it was built with `-g3`, and the user's own.

use crate::style::Style;
use crate::table::{Class, Table};
use crate::{Debugger, Result};
use wb_expr::{Context, expand_macros, visible_macros};
use wb_symbols::Macro;

pub fn register(table: &mut Table) {
    table.class = Class::Data;
    table.group("macro", "Expand and define preprocessor macros.");
    table.add(
        "macro expand",
        expand,
        "Show an expression with its macros expanded.\nUsage: macro expand EXPRESSION",
    );
    table.add(
        "macro define",
        define,
        "Define a macro for use in expressions.\nUsage: macro define NAME[(PARAMETERS)] [BODY]",
    );
    table.add(
        "macro undef",
        undefine,
        "Remove a macro that `macro define` made.\nUsage: macro undef NAME",
    );
    table.add("macro list", list, "List the macros that `macro define` made.");
    table.add(
        "info macro",
        describe,
        "Show a macro's definition, or with -all each in this unit.\nUsage: info macro [-all] \
         [--] NAME",
    );
    table.add(
        "info macros",
        list_visible,
        "List the macros in force at a place.\nUsage: info macros [LOCATION]",
    );
}

fn expand(debugger: &mut Debugger, text: &str) -> Result {
    if text.is_empty() {
        bail!(
            "You must follow the `macro expand' command with the expression you\nwant to expand."
        );
    }
    let expansion = debugger.evaluating(|context| expand_macros(text, &visible_macros(context)))?;
    say!(debugger, "expands to: {}", Style::Plain.of(expansion.text));
    Ok(())
}

fn define(debugger: &mut Debugger, text: &str) -> Result {
    let defined = Macro::parse(text)
        .ok_or_else(|| error!("usage: macro define NAME[(ARGUMENT-LIST)] [REPLACEMENT-LIST]"))?;
    debugger
        .session
        .engine()
        .values
        .store
        .macros
        .borrow_mut()
        .insert(defined.name.clone(), defined);
    Ok(())
}

fn undefine(debugger: &mut Debugger, name: &str) -> Result {
    if name.is_empty() {
        bail!("usage: macro undef NAME");
    }
    debugger.session.engine().values.store.macros.borrow_mut().remove(name);
    Ok(())
}

fn list(debugger: &mut Debugger, _: &str) -> Result {
    let mut definitions: Vec<String> = debugger
        .session
        .engine()
        .values
        .store
        .macros
        .borrow()
        .values()
        .map(Macro::to_string)
        .collect();
    definitions.sort();
    definitions.iter().for_each(|definition| say!(debugger, "macro define {definition}"));
    Ok(())
}

fn list_visible(debugger: &mut Debugger, location: &str) -> Result {
    let mut scope = debugger.evaluating(|context| Ok(context.scope()))?;
    if !location.is_empty() {
        let (spec, _) = debugger.session.parse_location(location)?;
        let found = debugger.session.resolve_location(&spec)?;
        scope = found.first().map_or(scope, |found| debugger.program().scope_at(found.address));
    }
    let macros: std::collections::BTreeMap<String, Macro> = scope.macros().into_iter().collect();
    if macros.is_empty() {
        say!(debugger, "There is no macro information for that code; build it with -g3.");
    }
    for found in macros.values() {
        show_definition(debugger, found);
    }
    Ok(())
}

fn describe(debugger: &mut Debugger, text: &str) -> Result {
    let (flags, name) = crate::arguments::take_flags(text, &["-all"]);
    if name.starts_with('-') && !text.contains("-- ") {
        bail!(
            "Unrecognized option '{name}' to info macro command.  Try \"help info macro\" for \
             details."
        );
    }
    if name.is_empty() {
        bail!(
            "The `info macro' command must be followed by the name\nof a preprocessor macro.  Try \
             \"help info macro\" for details."
        );
    }
    if !flags.is_empty() {
        let all = debugger.evaluating(|context| Ok(context.scope().macro_definitions(name)))?;
        for found in all.iter() {
            show_definition(debugger, found);
        }
        return Ok(());
    }
    let Some(found) = debugger.evaluating(|context| Ok(visible_macros(context).remove(name)))?
    else {
        let place = debugger.session.current_position().map_or("<user-defined>:-1".into(), |at| {
            format!("{}:{}", at.file.path().display(), at.line)
        });
        say!(
            debugger,
            "The symbol `{name}' has no definition as a C/C++ preprocessor macro\nat {}",
            Style::File.of(place)
        );
        return Ok(());
    };
    show_definition(debugger, &found);
    Ok(())
}

fn show_definition(debugger: &Debugger, found: &Macro) {
    for (index, position) in found.origin.iter().enumerate() {
        let lead = if index == 0 { "Defined" } else { "  included" };
        say!(
            debugger,
            "{lead} at {}:{}",
            Style::File.of(position.file.path().display()),
            position.line
        );
    }
    match found.origin.first() {
        Some(position) if position.line == 0 => {
            say!(debugger, "-D{}={}", found.name, Style::Plain.of(&found.body))
        }
        _ => say!(debugger, "#define {}", Style::Plain.of(found)),
    }
}
