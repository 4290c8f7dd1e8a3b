//! What the kernel knows of a process: `info proc` and `info auxv`.

use crate::grid::Grid;
use crate::style::Style;
use crate::table::Table;
use crate::{Debugger, Result, file_error};
use std::path::{Path, PathBuf};

type Part = fn(&Debugger, &Path) -> Result;

pub fn register(table: &mut Table) {
    table.add(
        "info proc",
        |it, pid| show(it, pid, &[command_line, directory, program]),
        "Show a process's command line, directory and file.\nUsage: info proc [WHAT] [PID]",
    );
    table.add(
        "info proc cmdline",
        |it, pid| show(it, pid, &[command_line]),
        "Show a process's command line.",
    );
    table.add(
        "info proc cwd",
        |it, pid| show(it, pid, &[directory]),
        "Show a process's working directory.",
    );
    table.add(
        "info proc exe",
        |it, pid| show(it, pid, &[program]),
        "Show the file that a process runs.",
    );
    table.add(
        "info proc environ",
        |it, pid| show(it, pid, &[environment]),
        "Show the environment that a process began with.",
    );
    table.add("info proc mappings", mappings_of, "List a process's mapped memory.");
    table
        .add(
            "info proc status",
            |it, pid| show(it, pid, &[status]),
            "Show a process's state and its use of resources.",
        )
        .alias(&["info proc stat"]);
    table.add(
        "info proc all",
        |it, pid| show(it, pid, &[command_line, directory, program, mappings, status]),
        "Show all of these but the environment.",
    );
    table.add(
        "info auxv",
        auxiliary_vector,
        "List what the kernel told the program as it started.",
    );
}

fn show(debugger: &mut Debugger, pid: &str, parts: &[Part]) -> Result {
    let pid = match pid {
        "" => debugger.inferior().live_pid(),
        _ => Some(pid.parse().map_err(|_| error!("Too many parameters: {pid}"))?),
    };
    let pid = pid.ok_or_else(|| error!("No current process: you must name one."))?;
    say!(debugger, "process {pid}");
    parts.iter().try_for_each(|part| part(debugger, &PathBuf::from(format!("/proc/{pid}"))))
}

fn read(process: &Path, name: &str) -> Result<String> {
    let path = process.join(name);
    Ok(String::from_utf8_lossy(&std::fs::read(&path).map_err(|error| file_error(&path, &error))?)
        .into_owned())
}

fn command_line(debugger: &Debugger, process: &Path) -> Result {
    say!(
        debugger,
        "cmdline = '{}'",
        Style::Plain.of(read(process, "cmdline")?.replace('\0', " ").trim_end())
    );
    Ok(())
}

fn link(debugger: &Debugger, process: &Path, name: &str) -> Result {
    let path = process.join(name);
    let target = std::fs::read_link(&path).map_err(|error| file_error(&path, &error))?;
    say!(debugger, "{name} = '{}'", Style::File.of(target.display()));
    Ok(())
}

fn directory(debugger: &Debugger, process: &Path) -> Result {
    link(debugger, process, "cwd")
}

fn program(debugger: &Debugger, process: &Path) -> Result {
    link(debugger, process, "exe")
}

fn environment(debugger: &Debugger, process: &Path) -> Result {
    say!(debugger, "Environment variables:\n");
    for entry in read(process, "environ")?.split_terminator('\0') {
        say!(debugger, "  {}", Style::Plain.of(entry));
    }
    Ok(())
}

fn status(debugger: &Debugger, process: &Path) -> Result {
    for line in read(process, "status")?.lines() {
        say!(debugger, "{}", Style::Plain.of(line));
    }
    Ok(())
}

fn mapping_grid() -> Grid {
    Grid::new(&[
        ("Start Addr", 18),
        ("End Addr", 18),
        ("Size", 18),
        ("Offset", 18),
        ("Perms", 5),
        ("File", 0),
    ])
}

fn mapping_row([start, end, offset]: [u64; 3], permissions: &str, name: &str) -> Vec<String> {
    let numbers = [
        format!("{start:#018x}"),
        format!("{end:#018x}"),
        format!("{:#x}", end - start),
        format!("{offset:#x}"),
    ];
    numbers.into_iter().chain([permissions.into(), Style::File.of(name).to_string()]).collect()
}

fn mappings(debugger: &Debugger, process: &Path) -> Result {
    let mut grid = mapping_grid();
    for line in read(process, "maps")?.lines() {
        let [range, permissions, offset, _, _, name] = line.splitn(6, ' ').collect::<Vec<_>>()[..]
        else {
            continue;
        };
        let (start, end) = range.split_once('-').unwrap_or_default();
        grid.row(mapping_row(
            [start, end, offset].map(|it| u64::from_str_radix(it, 16).unwrap_or(0)),
            permissions,
            name.trim(),
        ));
    }
    out!(debugger, "Mapped address spaces:\n\n{grid}");
    Ok(())
}

fn mappings_of(debugger: &mut Debugger, pid: &str) -> Result {
    let (Some(path), "") = (&debugger.inferior().core_file, pid) else {
        return show(debugger, pid, &[mappings]);
    };
    let Some(mapped) = crate::cores::mapped_files(path)? else {
        bail!("The core file does not list its mappings.")
    };
    let mut grid = mapping_grid();
    for it in mapped {
        grid.row(mapping_row([it.start, it.end, it.offset], "", &it.name));
    }
    out!(debugger, "Mapped address spaces:\n\n{grid}");
    Ok(())
}

/// Each entry's number, name and meaning, and whether it is a number (`d`), an address or bits
/// (`x`), or a string (`s`).
const AUXILIARY: [(u64, &str, &str, char); 25] = [
    (0, "NULL", "End of vector", 'x'),
    (3, "PHDR", "The program's headers", 'x'),
    (4, "PHENT", "The size of one of those", 'd'),
    (5, "PHNUM", "How many there are", 'd'),
    (6, "PAGESZ", "The size of a page", 'd'),
    (7, "BASE", "The dynamic linker's address", 'x'),
    (8, "FLAGS", "Flags", 'x'),
    (9, "ENTRY", "The program's entry point", 'x'),
    (11, "UID", "Real user", 'd'),
    (12, "EUID", "Effective user", 'd'),
    (13, "GID", "Real group", 'd'),
    (14, "EGID", "Effective group", 'd'),
    (15, "PLATFORM", "The platform's name", 's'),
    (16, "HWCAP", "The processor's features", 'x'),
    (17, "CLKTCK", "Clock ticks in a second", 'd'),
    (23, "SECURE", "Whether it gained privileges", 'd'),
    (25, "RANDOM", "Sixteen random bytes", 'x'),
    (26, "HWCAP2", "More of its features", 'x'),
    (27, "RSEQ_FEATURE_SIZE", "The size of rseq's area", 'd'),
    (28, "RSEQ_ALIGN", "Its alignment", 'd'),
    (29, "HWCAP3", "More of its features", 'x'),
    (30, "HWCAP4", "More of its features", 'x'),
    (31, "EXECFN", "The program's file", 's'),
    (33, "SYSINFO_EHDR", "The vDSO's header", 'x'),
    (51, "MINSIGSTKSZ", "The least stack for a signal", 'x'),
];

fn auxiliary_vector(debugger: &mut Debugger, _: &str) -> Result {
    let host = debugger
        .inferior()
        .host()
        .ok_or_else(|| error!("The program has no auxiliary information now."))?;
    for (number, value) in host.auxiliary_vector() {
        let known = AUXILIARY.iter().find(|(own, ..)| *own == number);
        let (name, meaning) = known
            .map_or(("???".into(), ""), |(_, name, meaning, _)| (format!("AT_{name}"), *meaning));
        let text = match known.map(|(.., kind)| kind) {
            Some('d') => value.to_string(),
            Some('s') => format!(
                "{value:#x} \"{}\"",
                Style::Plain.of(debugger
                    .session
                    .engine()
                    .view(debugger.session.selection())?
                    .read_c_string(value))
            ),
            _ => format!("{value:#x}"),
        };
        say!(debugger, "{number:<4} {name:20} {meaning:30} {text}");
    }
    Ok(())
}
