//! The program's file and its libraries.

use crate::arguments::{file_name, take_flags};
use crate::grid::Grid;
use crate::settings::Field;
use crate::style::Style;
use crate::table::{Class, Complete, Table};
use crate::{Debugger, Result};
use std::path::Path;
use wb_session::find_program;

pub fn register(table: &mut Table) {
    table.class = Class::Files;
    table
        .add(
            "file",
            file,
            "Debug this program, or with no name forget the present one.\nUsage: file [PROGRAM]",
        )
        .complete(Complete::File)
        .once();
    table
        .add(
            "info sharedlibrary",
            info_libraries,
            "List the loaded libraries and GPU code objects.\nUsage: info sharedlibrary [REGEXP]",
        )
        .alias(&["info dll"]);
    table.add(
        "nosharedlibrary",
        |it, _| {
            it.session.discard_library_symbols(true);
            Ok(())
        },
        "Stop using the symbols of host libraries, until the libraries next change.",
    );
    table
        .add(
            "add-symbol-file",
            add_symbol_file,
            "Use a file's symbols for code that the dynamic linker does not know of.\nUsage: \
             add-symbol-file FILE [TEXT-ADDRESS | -o OFFSET | -s SECTION ADDRESS]\nThe file moves \
             as a whole, so that the section, by default .text, lies at the address.",
        )
        .complete(Complete::File)
        .once();
    table
        .add(
            "remove-symbol-file",
            remove_symbol_file,
            "Undo \"add-symbol-file\".\nUsage: remove-symbol-file FILE | -a ADDRESS",
        )
        .complete(Complete::File)
        .once();
    table.add(
        "info probes",
        info_probes,
        "List SystemTap's probes.\nUsage: info probes [stap] [PROVIDER [NAME [FILE]]]\nEach is a \
         pattern.",
    );
    table.setting(
        "sysroot",
        Field::Custom {
            get: |it| it.session.engine().settings.sysroot.clone(),
            set: |it, path| {
                it.session.settings_mut().sysroot =
                    wb_sys::text::from_os(file_name(path.trim_start_matches("target:")));
                it.session.reopen_libraries();
                Ok(())
            },
        },
        "The current system root is \"{}\".",
        "the directory that stands for / in the paths of libraries, as for a core file from \
         another machine.",
    );
    table.setting(
        "solib-search-path",
        Field::Custom {
            get: |it| it.session.engine().settings.library_path.clone(),
            set: |it, path| {
                it.session.settings_mut().library_path = path.into();
                it.session.reopen_libraries();
                Ok(())
            },
        },
        "The search path for loading non-absolute shared library symbol files is {}.",
        "the directories, with colons between them, to look in for a library that is not at its \
         path.",
    );
    table
        .add("info files", info_files, "List the sections of the program and its libraries.")
        .alias(&["info target"]);
    table.add(
        "maintenance info sections",
        list_sections,
        "List the program's sections, with their offsets in its file and their flags.",
    );
    table.add(
        "sharedlibrary",
        |it, _| {
            it.session.discard_library_symbols(false);
            Ok(())
        },
        "Use the symbols of every library again.",
    );
    table.setting(
        "stop-on-solib-events",
        Field::Flag(|it| &mut it.session.settings_mut().stop_on_library_events),
        "Stopping for shared library events is {}.",
        "whether the program stops when its libraries change.",
    );
}

impl Debugger {
    pub fn load_program(&mut self, path: &Path) -> Result {
        let path = find_program(path);
        self.session.load_program(Some(&path))?;
        if !self.options.batch {
            say!(self, "Reading symbols from {}...", Style::File.of(path.display()));
            self.show_events();
            if !self.inferior().main_module().is_some_and(|module| module.has_debug_info()) {
                say!(self, "(No debugging symbols found in {})", Style::File.of(path.display()));
            }
        }
        Ok(())
    }
}

fn file(debugger: &mut Debugger, arguments: &str) -> Result {
    let (flags, name) = take_flags(arguments, &["-readnow", "-readnever"]);
    if flags.contains(&"-readnever") {
        warning!(
            debugger,
            "-readnever has no effect: debug information is read when it is needed."
        );
    }
    let question =
        "A program is being debugged already.\nAre you sure you want to change the file? ";
    if debugger.is_typed() && debugger.inferior().is_live() && !debugger.confirm(question)? {
        bail!("File not changed.");
    }
    let current = if debugger.is_typed() { debugger.inferior().executable.clone() } else { None };
    if !name.is_empty() {
        let path = file_name(name);
        let question = format!("Load new symbol table from \"{}\"? ", path.display());
        if current.is_some() && find_program(&path).exists() && !debugger.confirm(&question)? {
            bail!("Not confirmed.");
        }
        return debugger.load_program(&path);
    }
    say!(debugger, "No executable file now.");
    if let Some(current) = current
        && !debugger.confirm(&format!("Discard symbol table from `{}'? ", current.display()))?
    {
        bail!("Not confirmed.");
    }
    debugger.session.load_program(None)?;
    say!(debugger, "No symbol file now.");
    Ok(())
}

fn add_symbol_file(debugger: &mut Debugger, arguments: &str) -> Result {
    let words = crate::arguments::quoted_words(arguments)?;
    let words: Vec<&str> = words
        .iter()
        .map(String::as_str)
        .filter(|word| !matches!(*word, "-readnow" | "-readnever"))
        .collect();
    let (name, section, number) = match words[..] {
        [] => bail!("add-symbol-file takes a file name"),
        [name] => (name, None, "0"),
        [name, "-o", offset] | ["-o", offset, name] => (name, None, offset),
        [name, "-s", section, address, ..] => (name, Some(section), address),
        [name, address] | [name, address, "-s", ..] => (name, Some(".text"), address),
        _ => bail!("Unrecognized argument \"{}\"", words[1]),
    };
    let path = crate::arguments::expand_home(name);
    let number = debugger.session.evaluate_address(number)?;
    let module = wb_symbols::Module::open(&path)?;
    let start = section.map(|section| {
        module
            .section(section)
            .map(|it| it.address)
            .ok_or_else(|| error!("{name} has no section {section}."))
    });
    let bias = number.wrapping_sub(start.transpose()?.unwrap_or(0));
    let place =
        section.map(|section| format!(" at\n\t{section}_addr = {number:#x}")).unwrap_or_default();
    say!(debugger, "add symbol table from file \"{}\"{place}", path.display());
    if debugger.is_typed() && !debugger.confirm("")? {
        bail!("Not confirmed.");
    }
    say!(debugger, "Reading symbols from {}...", Style::File.of(path.display()));
    Ok(debugger.session.add_symbols(wb_symbols::LoadedModule::new(module, bias))?)
}

fn remove_symbol_file(debugger: &mut Debugger, arguments: &str) -> Result {
    let address = arguments
        .strip_prefix("-a ")
        .map(|address| debugger.session.evaluate_address(address))
        .transpose()?;
    let path = file_name(arguments);
    Ok(debugger.session.remove_symbols(|it| {
        address.map_or(it.module.path() == Some(&path), |at| it.contains(at))
    })?)
}

fn info_probes(debugger: &mut Debugger, arguments: &str) -> Result {
    let words = arguments.split_whitespace().skip_while(|word| matches!(*word, "stap" | "all"));
    let patterns = words.map(crate::arguments::basic_regex).collect::<Result<Vec<_>>>()?;
    let mut grid = Grid::new(&[
        ("Type", 4),
        ("Provider", 8),
        ("Name", 4),
        ("Where", 18),
        ("Semaphore", 9),
        ("Object", 0),
    ]);
    for loaded in debugger.program().modules() {
        let mut probes = loaded.module.probes();
        let file = loaded.module.name();
        probes.retain(|it| {
            patterns
                .iter()
                .zip([&*it.provider, &it.name, file])
                .all(|(pattern, text)| pattern.is_match(text))
        });
        probes.sort();
        for probe in probes {
            let [place, semaphore] = [Some(probe.address), probe.semaphore].map(|it| {
                it.map(|at| format!("{:#018x}", loaded.to_runtime(at))).unwrap_or_default()
            });
            let [provider, name] =
                [probe.provider, probe.name].map(|text| Style::Plain.of(text).to_string());
            grid.row(vec![
                "stap".into(),
                provider,
                name,
                place,
                semaphore,
                Style::File.of(file).to_string(),
            ]);
        }
    }
    if grid.is_empty() {
        say!(debugger, "No probes matched.")
    } else {
        out!(debugger, "{grid}")
    }
    Ok(())
}

fn info_libraries(debugger: &mut Debugger, pattern: &str) -> Result {
    let regex =
        regex_lite::Regex::new(pattern).map_err(|error| error!("Invalid regexp: {error}"))?;
    let mut grid =
        Grid::new(&[("From", 19), ("To", 19), ("Syms Read", 11), ("Shared Object Library", 0)]);
    let mut any_bare = false;
    for library in debugger.inferior().libraries().filter(|library| regex.is_match(&library.name)) {
        let module = &library.loaded.module;
        let loads = || {
            module
                .segments()
                .iter()
                .filter(|segment| segment.kind == wb_symbols::SegmentKind::Load)
                .map(|it| it.range())
        };
        let is_scattered = wb_arch::architecture(module.arch()).loads_functions_apart();
        let functions = module.sections().iter().filter(|it| it.executable).map(|it| it.range());
        let ranges: Vec<_> = if is_scattered { functions.collect() } else { loads().collect() };
        let from = ranges.iter().map(|range| range.start).min();
        let to = ranges.iter().map(|range| range.end).max();
        let [from, to] = [from, to].map(|it| {
            Style::Address
                .of(format!("{:#018x}", library.loaded.to_runtime(it.unwrap_or(0))))
                .to_string()
        });
        any_bare |= !module.has_debug_info();
        let symbols = if module.has_debug_info() { "Yes" } else { "Yes (*)" };
        grid.row(vec![from, to, symbols.into(), Style::File.of(&library.name).to_string()]);
    }
    if !grid.is_empty() {
        out!(debugger, "{}", grid.to_string().replacen(" \n", "\n", 1));
    } else if pattern.is_empty() {
        say!(debugger, "No shared libraries loaded at this time.");
    } else {
        say!(debugger, "No shared libraries matched.");
    }
    if any_bare {
        say!(debugger, "(*): Shared library is missing debugging information.");
    }
    Ok(())
}

fn list_sections(debugger: &mut Debugger, arguments: &str) -> Result {
    if !arguments.is_empty() {
        bail!("\"maintenance info sections\" takes no arguments.");
    }
    let Some(main) = debugger.program().executable() else { return Ok(()) };
    let name = Style::File.of(main.module.name());
    say!(debugger, "Exec file: `{name}', file type {}.", wb_arch::HOST.file_format());
    let sections = main.module.sections().iter().filter(|section| !section.name.is_empty());
    for (index, section) in sections.enumerate() {
        let mut range = section.range();
        if section.allocated {
            range = main.range_to_runtime(range);
        }
        let is_loaded = section.allocated && section.has_contents;
        let flags = [
            (section.allocated, " ALLOC"),
            (is_loaded, " LOAD"),
            (!section.writable, " READONLY"),
            (section.executable, " CODE"),
            (is_loaded && !section.executable, " DATA"),
            (section.has_contents, " HAS_CONTENTS"),
        ];
        let flags: String = flags.iter().filter(|(has, _)| *has).map(|(_, word)| *word).collect();
        say!(
            debugger,
            " {:8} {:#010x}->{:#010x} at {:#010x}: {}{flags}",
            format!("[{index}]"),
            range.start,
            range.end,
            section.file_offset,
            Style::Plain.of(&section.name)
        );
    }
    Ok(())
}

fn info_files(debugger: &mut Debugger, _: &str) -> Result {
    let Some(main) = debugger.program().executable() else { return Ok(()) };
    let name = Style::File.of(main.module.name());
    say!(debugger, "Symbols from \"{name}\".");
    match debugger.inferior().host() {
        Some(host) if host.is_live() && !host.is_local() => {
            say!(debugger, "Remote process {}:", host.pid())
        }
        Some(host) if host.is_live() => {
            say!(debugger, "Native process:\n\tUsing the running image of process {}.", host.pid())
        }
        Some(_) => say!(debugger, "Local core dump file:"),
        None => {}
    }
    say!(
        debugger,
        "Local exec file:\n\t`{name}', file type {}.\n\tEntry point: {:#x}",
        wb_arch::HOST.file_format(),
        main.to_runtime(main.module.entry())
    );
    for loaded in debugger.program().modules() {
        let owner = if loaded == main {
            String::new()
        } else {
            format!(" in {}", Style::File.of(loaded.module.name()))
        };
        for section in loaded.module.sections().iter().filter(|section| section.allocated) {
            let range = loaded.range_to_runtime(section.range());
            say!(
                debugger,
                "\t{:#018x} - {:#018x} is {}{owner}",
                range.start,
                range.end,
                Style::Plain.of(&section.name)
            );
        }
    }
    Ok(())
}
