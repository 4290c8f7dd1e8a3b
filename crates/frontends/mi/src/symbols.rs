//! `-symbol-*`, and the lists of source files.

use crate::record::{address, list};
use crate::{Exchange, Handler, Reply, Request, Tuple};
use std::collections::BTreeMap;
use wb_commands::arguments::basic_regex;
use wb_symbols::{Category, SourceFile, SourcePosition, Spelling};

pub const COMMANDS: &[(&str, Handler)] = &[
    ("symbol-info-functions", |it, request| declarations(it, request, Category::Functions)),
    ("symbol-info-variables", |it, request| declarations(it, request, Category::Variables)),
    ("symbol-info-types", |it, request| declarations(it, request, Category::Types)),
    ("symbol-list-lines", lines),
    ("file-list-exec-source-file", current_source),
    ("file-list-exec-source-files", all_sources),
];

fn declarations(exchange: &mut Exchange, request: &Request, category: Category) -> Reply {
    let options =
        request.options(&["--include-nondebug"], &["--name", "--type", "--max-results"])?;
    let [names, types] =
        ["--name", "--type"].map(|option| basic_regex(options.value(option).unwrap_or_default()));
    let names = names?;
    let types = types?;
    let program = exchange.debugger.program();
    let mut room = match options.value("--max-results").map(|text| (text, text.parse())) {
        Some((text, Err(_))) => bail!("invalid value for --max-results argument: {text}"),
        Some((_, Ok(most))) => most,
        None => usize::MAX,
    };
    let wanted = |name: &str| names.is_match(name);
    let mut by_file: BTreeMap<(String, String), BTreeMap<(String, u32), Tuple>> = BTreeMap::new();
    for declaration in program.declarations(category, &wanted) {
        let ty = Spelling::new(declaration.language.is_cpp()).name(&declaration.ty);
        let position = declaration.position.as_ref();
        let is_type = category == Category::Types;
        if room == 0 || !types.is_match(&ty) {
            continue;
        }
        let file =
            position.map(|at| (at.file.name().to_owned(), wb_sys::text::from_os(at.file.path())));
        let line = position.map(|position| position.line);
        let description = (!is_type).then(|| wb_commands::declaration_text(&declaration, category));
        let row = tuple![
            "line" = line,
            "name" = &declaration.name,
            "type" = (!is_type).then_some(ty),
            "description" = description
        ];
        let rows = by_file.entry(file.unwrap_or_default()).or_default();
        room -= usize::from(rows.insert((declaration.name, line.unwrap_or(0)), row).is_none());
    }
    let files = by_file.into_iter().map(|((name, path), rows)| {
        // A built-in type belongs to no file.
        let (name, path) =
            if name.is_empty() { ("<unknown>".into(), "<unknown>".into()) } else { (name, path) };
        tuple!["filename" = name, "fullname" = path, "symbols" = list(rows.into_values())]
    });
    let lists_plain =
        options.has("--include-nondebug") && !options.has("--type") && category != Category::Types;
    let plain =
        if lists_plain { program.undescribed_symbols(category, &wanted) } else { Vec::new() };
    let plain = plain
        .iter()
        .take(room)
        .map(|it| tuple!["address" = address(it.address), "name" = it.name()]);
    let [files, plain] = [files.collect(), plain.collect()]
        .map(|rows: Vec<Tuple>| (!rows.is_empty()).then(|| list(rows)));
    Ok(tuple!["symbols" = tuple!["debug" = files, "nondebug" = plain]])
}

fn lines(exchange: &mut Exchange, request: &Request) -> Reply {
    let [name] = &request.arguments[..] else { return request.usage("SOURCE_FILENAME") };
    let debugger = &*exchange.debugger;
    let mut rows = Vec::new();
    let Some(file) = debugger.program().find_source_files(name).into_iter().next() else {
        bail!("-symbol-list-lines: Unknown source file name.")
    };
    for line in 1..=debugger.session.sources().text(&file)?.lines.len() as u32 {
        debugger.check_interrupt()?;
        let code = debugger.program().code_of_line(&SourcePosition { file: file.clone(), line });
        rows.extend(
            code.into_iter()
                .filter(|(_, row)| row.line == line)
                .map(|(_, row)| (row.range.start, line)),
        );
    }
    rows.sort_unstable();
    Ok(tuple![
        "lines" =
            list(rows.into_iter().map(|(pc, line)| tuple!["pc" = address(pc), "line" = line]))
    ])
}

fn current_source(exchange: &mut Exchange, _: &Request) -> Reply {
    let debugger = &exchange.debugger;
    let Some(position) = debugger.session.current_position() else {
        bail!("-file-list-exec-source-file: No symtab")
    };
    let has_macros = debugger.program().unit_of(&position.file).is_some_and(|unit| unit.has_macros);
    Ok(tuple![
        "line" = position.line,
        "file" = position.file.name(),
        "fullname" = wb_sys::text::from_os(debugger.session.sources().find(&position.file)),
        "macro-info" = u32::from(has_macros)
    ])
}

fn all_sources(exchange: &mut Exchange, request: &Request) -> Reply {
    let options = request.options(&["--group-by-objfile", "--basename", "--dirname"], &[])?;
    let pattern = basic_regex(&options.rest.join(" "))?;
    let matches = |file: &&SourceFile| {
        let part = match (options.has("--basename"), options.has("--dirname")) {
            (true, _) => file.path().file_name(),
            (_, true) => file.path().parent().map(|directory| directory.as_os_str()),
            _ => Some(file.path().as_os_str()),
        };
        pattern.is_match(&part.unwrap_or_default().to_string_lossy())
    };
    let row = |file: &SourceFile| {
        tuple![
            "file" = file.name(),
            "fullname" = wb_sys::text::from_os(file.path()),
            "debug-fully-read" = true
        ]
    };
    let rows_of =
        |files: Vec<SourceFile>| files.iter().filter(matches).map(row).collect::<Vec<_>>();
    let modules = exchange.debugger.program().modules().iter();
    if !options.has("--group-by-objfile") {
        return Ok(tuple![
            "files" = list(modules.flat_map(|loaded| rows_of(loaded.source_files())))
        ]);
    }
    let groups = modules.map(|loaded| {
        let state = if loaded.module.has_debug_info() { "fully-read" } else { "none" };
        tuple![
            "filename" = loaded.module.name(),
            "debug-info" = state,
            "sources" = list(rows_of(loaded.source_files()))
        ]
    });
    Ok(tuple!["files" = list(groups)])
}
