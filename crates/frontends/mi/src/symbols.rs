//! `-symbol-*`, and the lists of source files.

use crate::record::{address, list};
use crate::{Exchange, Handler, Reply, Request, Tuple};
use std::collections::BTreeMap;
use wb_commands::arguments::basic_regex;
use wb_symbols::{Category, Declaration, SourceFile, SourcePosition};

pub const COMMANDS: &[(&str, Handler)] = &[
    ("symbol-info-functions", |it, request| declarations(it, request, Category::Functions)),
    ("symbol-info-variables", |it, request| declarations(it, request, Category::Variables)),
    ("symbol-info-types", |it, request| declarations(it, request, Category::Types)),
    ("symbol-info-modules", |it, request| declarations(it, request, Category::Modules)),
    ("symbol-info-module-functions", |it, request| {
        module_members(it, request, Category::Functions)
    }),
    ("symbol-info-module-variables", |it, request| {
        module_members(it, request, Category::Variables)
    }),
    ("symbol-list-lines", lines),
    ("file-list-exec-source-file", current_source),
    ("file-list-exec-source-files", all_sources),
];

fn type_of(declaration: &Declaration) -> String {
    wb_expr::language::declare(&declaration.ty, "", declaration.language)
}

/// By a file's name and path, and then by name and line.
#[derive(Default)]
struct Listing(BTreeMap<(String, String), BTreeMap<(String, u32), Tuple>>);

impl Listing {
    /// False if it was there already.
    fn add(&mut self, declaration: Declaration, category: Category) -> bool {
        let position = declaration.position.as_ref();
        let file =
            position.map(|at| (at.file.name().to_owned(), wb_sys::text::from_os(at.file.path())));
        let line = position.map(|position| position.line);
        let has_type = !matches!(category, Category::Types | Category::Modules);
        let row = tuple![
            "line" = line,
            "name" = &declaration.name,
            "type" = has_type.then(|| type_of(&declaration)),
            "description" = has_type.then(|| wb_commands::declaration_text(&declaration, category))
        ];
        let rows = self.0.entry(file.unwrap_or_default()).or_default();
        rows.insert((declaration.name, line.unwrap_or(0)), row).is_none()
    }

    fn files(self) -> impl Iterator<Item = Tuple> {
        self.0.into_iter().map(|((name, path), rows)| {
            // A built-in type belongs to no file.
            let (name, path) = if name.is_empty() {
                ("<unknown>".into(), "<unknown>".into())
            } else {
                (name, path)
            };
            tuple!["filename" = name, "fullname" = path, "symbols" = list(rows.into_values())]
        })
    }
}

fn module_members(exchange: &mut Exchange, request: &Request, category: Category) -> Reply {
    let options = request.options(&[], &["--module", "--name", "--type"])?;
    let pattern = |option| basic_regex(options.value(option).unwrap_or_default());
    let modules = pattern("--module")?;
    let names = pattern("--name")?;
    let types = pattern("--type")?;
    let members = exchange.debugger.program().module_members(
        category,
        &|name| modules.is_match(name),
        &|name| names.is_match(name),
    );
    let mut rows = Vec::new();
    for (module, mut members) in members {
        members.retain(|member| types.is_match(&type_of(member)));
        if members.is_empty() {
            continue;
        }
        let mut listing = Listing::default();
        for member in members {
            listing.add(member, category);
        }
        rows.push(tuple!["module" = module, "files" = list(listing.files())]);
    }
    Ok(tuple!["symbols" = list(rows)])
}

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
    let mut listing = Listing::default();
    for declaration in program.declarations(category, &wanted) {
        if room > 0 && types.is_match(&type_of(&declaration)) {
            room -= usize::from(listing.add(declaration, category));
        }
    }
    let files = listing.files();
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
        "fullname" = wb_sys::text::from_os(debugger.session.sources().find_or_copy(&position.file)),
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
