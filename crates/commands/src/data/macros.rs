//! Preprocessor macros: the program's, if it was built with `-g3`, and the user's own.

use crate::style::Style;
use crate::table::{Class, Table};
use crate::{Debugger, Result};
use wb_expr::{expand_macros, visible_macros};
use wb_symbols::Macro;

pub fn register(table: &mut Table) {
    table.class = Class::Data;
    table.group("macro", "Expand and define preprocessor macros.");
    table.add("macro expand", expand, "Show an expression with its macros expanded.\nUsage: macro expand EXPRESSION");
    table.add(
        "macro define",
        define,
        "Define a macro for use in expressions.\nUsage: macro define NAME[(PARAMETERS)] [BODY]",
    );
    table.add("macro undef", undefine, "Remove a macro that `macro define` made.\nUsage: macro undef NAME");
    table.add("macro list", list, "List the macros that `macro define` made.");
    table.add("info macro", describe, "Show a macro's definition, and where it comes from.\nUsage: info macro NAME");
}

fn expand(debugger: &mut Debugger, text: &str) -> Result {
    if text.is_empty() {
        bail!("You must follow the `macro expand' command with the expression you\nwant to expand.");
    }
    let expansion = debugger.evaluating(|context| expand_macros(text, &visible_macros(context)))?;
    say!(debugger, "expands to: {}", Style::Plain.of(expansion.text));
    Ok(())
}

fn define(debugger: &mut Debugger, text: &str) -> Result {
    let defined =
        Macro::parse(text).ok_or_else(|| error!("usage: macro define NAME[(ARGUMENT-LIST)] [REPLACEMENT-LIST]"))?;
    debugger.engine.values.store.macros.borrow_mut().insert(defined.name.clone(), defined);
    Ok(())
}

fn undefine(debugger: &mut Debugger, name: &str) -> Result {
    debugger.engine.values.store.macros.borrow_mut().remove(name);
    Ok(())
}

fn list(debugger: &mut Debugger, _: &str) -> Result {
    let mut definitions: Vec<String> =
        debugger.engine.values.store.macros.borrow().values().map(Macro::to_string).collect();
    definitions.sort();
    definitions.iter().for_each(|definition| say!(debugger, "macro define {definition}"));
    Ok(())
}

fn describe(debugger: &mut Debugger, name: &str) -> Result {
    let Some(found) = debugger.evaluating(|context| Ok(visible_macros(context).remove(name)))? else {
        let place = debugger
            .current_position()
            .map_or("<user-defined>:-1".into(), |at| format!("{}:{}", at.file.path().display(), at.line));
        say!(
            debugger,
            "The symbol `{name}' has no definition as a C/C++ preprocessor macro\nat {}",
            Style::File.of(place)
        );
        return Ok(());
    };
    for (index, position) in found.origin.iter().enumerate() {
        let lead = if index == 0 { "Defined" } else { "  included" };
        say!(debugger, "{lead} at {}:{}", Style::File.of(position.file.path().display()), position.line);
    }
    match found.origin.first() {
        Some(position) if position.line == 0 => say!(debugger, "-D{}={}", found.name, Style::Plain.of(&found.body)),
        _ => say!(debugger, "#define {}", Style::Plain.of(&found)),
    }
    Ok(())
}
