//! `skip`: functions that `step` passes over.

use crate::arguments::quoted_words;
use crate::grid::Grid;
use crate::table::{Complete, Table};
use crate::{Debugger, Result};
use wb_engine::skip::{FilePattern, FunctionPattern};

pub fn register(table: &mut Table) {
    table
        .add(
            "skip",
            skip,
            "Keep \"step\" out of some functions.\nUsage: skip [FUNCTION]\n       skip [-file \
             NAME | -gfile GLOB] [-function NAME | -rfunction REGEXP]\nOn the GPU, the functions \
             of the toolkit's own headers are always skipped.",
        )
        .complete(Complete::Location);
    table
        .add(
            "skip function",
            skip_function,
            "Skip a function, by default the current one.\nUsage: skip function [NAME]",
        )
        .complete(Complete::Location);
    table
        .add(
            "skip file",
            skip_file,
            "Skip the functions of a file, by default the current one.\nUsage: skip file [NAME]",
        )
        .complete(Complete::File);
    table.add(
        "skip enable",
        |it, list| change(it, list, Some(true)),
        "Enable skips.\nUsage: skip enable [NUMBER...]",
    );
    table.add(
        "skip disable",
        |it, list| change(it, list, Some(false)),
        "Disable skips.\nUsage: skip disable [NUMBER...]",
    );
    table.add(
        "skip delete",
        |it, list| change(it, list, None),
        "Delete skips.\nUsage: skip delete [NUMBER...]",
    );
    for verb in ["enable", "disable", "delete"] {
        let command = table.declare(&format!("skip {verb}"));
        table[command].complete = Complete::Skips;
        table.add_alias(&format!("{verb} skip"), command, "");
    }
    table
        .add(
            "save skip",
            save,
            "Write the skips as a script for \"source\".\nUsage: save skip FILE",
        )
        .complete(Complete::File);
    table
        .add("info skip", list, "List the skips.\nUsage: info skip [NUMBER...]")
        .complete(Complete::Skips);
}

fn skip(debugger: &mut Debugger, arguments: &str) -> Result {
    if !arguments.starts_with('-') {
        return skip_function(debugger, arguments);
    }
    let mut file = None;
    let mut function = None;
    let mut words = quoted_words(arguments)?.into_iter();
    while let Some(option) = words.next() {
        let known = ["-fi", "-file", "-gfi", "-gfile", "-fu", "-function", "-rfu", "-rfunction"]
            .contains(&option.as_str());
        let value = match words.next() {
            _ if option.starts_with('-') && !known => bail!("Invalid skip option: {option}"),
            _ if !known => bail!("Junk after arguments: {option}"),
            value => {
                let full = ["-file", "-gfile", "-function", "-rfunction"]
                    .into_iter()
                    .find(|full| full.starts_with(&option));
                value.ok_or_else(|| error!("{} requires an argument", full.unwrap_or_default()))?
            }
        };
        match &option[..3] {
            "-fi" | "-gf" if file.is_some() => bail!("Cannot specify both -file and -gfile."),
            "-fu" | "-rf" if function.is_some() => {
                bail!("Cannot specify both -function and -rfunction.")
            }
            "-fi" => file = Some(FilePattern::Name(value)),
            "-gf" => file = Some(FilePattern::glob(value)?),
            "-fu" => function = Some(FunctionPattern::Name(value)),
            _ => {
                function = Some(FunctionPattern::Regex(
                    regex_lite::Regex::new(&value).map_err(crate::Error::new)?,
                ))
            }
        }
    }
    let name = |noun: &str, (is_pattern, text): (bool, &str)| {
        format!("{noun}{} {text}", if is_pattern { "(s)" } else { "" })
    };
    let subject = match (function.as_ref().map(function_text), file.as_ref().map(file_text)) {
        (Some(function), Some(file)) => {
            format!("{} in {}", name("Function", function), name("file", file))
        }
        (Some(function), None) => name("Function", function),
        (None, file) => name("File", file.unwrap_or_default()),
    };
    say!(debugger, "{subject} will be skipped when stepping.");
    debugger.session.skips_mut().add(file, function);
    Ok(())
}

fn file_text(pattern: &FilePattern) -> (bool, &str) {
    match pattern {
        FilePattern::Name(name) => (false, name),
        FilePattern::Glob(glob) => (true, glob),
    }
}

fn function_text(pattern: &FunctionPattern) -> (bool, &str) {
    match pattern {
        FunctionPattern::Name(name) => (false, name),
        FunctionPattern::Regex(regex) => (true, regex.as_str()),
    }
}

fn skip_function(debugger: &mut Debugger, name: &str) -> Result {
    let current = || {
        Some(
            debugger
                .session
                .engine()
                .frame(debugger.session.selection())
                .ok()?
                .function()
                .cloned()?
                .signature(),
        )
    };
    let name = if name.is_empty() {
        current().ok_or_else(|| error!("No default function now."))?
    } else {
        name.to_owned()
    };
    say!(debugger, "Function {name} will be skipped when stepping.");
    debugger.session.skips_mut().add(None, Some(FunctionPattern::Name(name)));
    Ok(())
}

fn skip_file(debugger: &mut Debugger, name: &str) -> Result {
    let current = || {
        Some(
            debugger
                .session
                .engine()
                .frame(debugger.session.selection())
                .ok()?
                .position()?
                .file
                .path()
                .display()
                .to_string(),
        )
    };
    let name = if name.is_empty() {
        current().ok_or_else(|| error!("No default file now."))?
    } else {
        name.to_owned()
    };
    say!(debugger, "File {name} will be skipped when stepping.");
    debugger.session.skips_mut().add(Some(FilePattern::Name(name)), None);
    Ok(())
}

fn save(debugger: &mut Debugger, name: &str) -> Result {
    if name.is_empty() {
        bail!("Argument required (file name in which to save skips).");
    }
    let option = |plain: &str, patterned: &str, (is_pattern, text): (bool, &str)| {
        format!(
            " {} {}",
            if is_pattern { patterned } else { plain },
            shlex::try_quote(text).unwrap_or_default()
        )
    };
    let lines =
        debugger.session.engine().skips.list.iter().filter(|skip| skip.enabled).map(|skip| {
            let file = skip.file.as_ref().map(|file| option("-file", "-gfile", file_text(file)));
            let function = skip
                .function
                .as_ref()
                .map(|function| option("-function", "-rfunction", function_text(function)));
            format!("skip{}{}\n", file.unwrap_or_default(), function.unwrap_or_default())
        });
    let path = crate::arguments::file_name(name);
    wb_sys::files::write(&path, &wb_sys::text::to_bytes(&lines.collect::<String>()))
        .map_err(|error| crate::file_error(&path, &error))
}

/// Enables, disables, or with `None` deletes.
fn change(debugger: &mut Debugger, list: &str, enabled: Option<bool>) -> Result {
    let numbers = debugger.parse_numbers(list)?;
    let skips = &mut debugger.session.skips_mut().list;
    if !list.is_empty() && !skips.iter().any(|skip| numbers.admits(skip.number)) {
        bail!("No skiplist entries found with number {list}.");
    }
    match enabled {
        Some(enabled) => skips
            .iter_mut()
            .filter(|skip| numbers.admits(skip.number))
            .for_each(|skip| skip.enabled = enabled),
        None => skips.retain(|skip| !numbers.admits(skip.number)),
    }
    Ok(())
}

fn list(debugger: &mut Debugger, list: &str) -> Result {
    let numbers = debugger.parse_numbers(list)?;
    let mut grid =
        Grid::new(&[("Num", 5), ("Enb", 3), ("Glob", 4), ("File", 20), ("RE", 2), ("Function", 0)]);
    let letter = |yes: bool| if yes { "y" } else { "n" }.to_owned();
    for skip in
        debugger.session.engine().skips.list.iter().filter(|skip| numbers.admits(skip.number))
    {
        let (is_glob, file) = skip.file.as_ref().map_or((false, "<none>"), file_text);
        let (is_regex, function) = skip.function.as_ref().map_or((false, "<none>"), function_text);
        grid.row(vec![
            skip.number.to_string(),
            letter(skip.enabled),
            letter(is_glob),
            file.into(),
            letter(is_regex),
            function.into(),
        ]);
    }
    if !grid.is_empty() {
        out!(debugger, "{}", grid.to_string().replacen(" \n", "\n", 1));
    } else if list.is_empty() {
        say!(debugger, "Not skipping any files or functions.");
    } else {
        say!(debugger, "No skiplist entries found with number {list}.");
    }
    Ok(())
}
