//! Small reports on the session: what has been typed, how programs are reached, and whether memory
//! matches the file.

use crate::grid::{Grid, marker};
use crate::style::Style;
use crate::table::{Class, Table};
use crate::{Debugger, Result};
use wb_target::{Address, Machine};

const COMMANDS_SHOWN: usize = 10;

pub fn register(table: &mut Table) {
    table.class = Class::Status;
    table.add(
        "info connections",
        connections,
        "Say whether each program is a process or a core file.",
    );
    table.add(
        "show commands",
        commands,
        "List the last ten commands typed in this session, or ten around number N.\nUsage: show \
         commands [N]",
    );
    table.class = Class::Data;
    table.add(
        "compare-sections",
        compare_sections,
        "Check the program's sections in memory against its file; with -r only those that are \
         read-only.\nUsage: compare-sections [-r | SECTION]",
    );
}

fn connections(debugger: &mut Debugger, _: &str) -> Result {
    let mut grid = Grid::new(&[("", 1), ("Num", 4), ("What", 7), ("Description", 17)]);
    let kind =
        |host: &dyn wb_target::Host| (host.is_local() || !host.is_live()).then(|| host.is_live());
    let selected = debugger.inferior().host().and_then(kind);
    if let Some(connection) = debugger.session.engine().connection() {
        let kind = if connection.is_extended { "extended-remote" } else { "remote" };
        let what = format!("{kind} {}", Style::Plain.of(connection.address));
        grid.row(vec![marker(selected.is_none()), "1".into(), what, "Remote target".into()]);
    }
    for (is_live, what, description) in
        [(true, "native", "Native process"), (false, "core", "Local core dump file")]
    {
        if debugger.session.engine().inferiors().any(|it| it.host().and_then(kind) == Some(is_live))
        {
            grid.row(vec![
                marker(selected == Some(is_live)),
                "1".into(),
                what.into(),
                description.into(),
            ]);
        }
    }
    if grid.is_empty() {
        say!(debugger, "No connections.")
    } else {
        out!(debugger, "{grid}")
    }
    Ok(())
}

fn commands(debugger: &mut Debugger, text: &str) -> Result {
    let middle = if text.is_empty() {
        usize::MAX
    } else {
        debugger.session.evaluate_integer(text)?.max(0) as usize
    };
    let typed = &debugger.scripts.typed;
    let first = middle
        .saturating_sub(COMMANDS_SHOWN / 2 + 1)
        .min(typed.len().saturating_sub(COMMANDS_SHOWN));
    for (index, line) in typed.iter().enumerate().skip(first).take(COMMANDS_SHOWN) {
        say!(debugger, "{:5}  {}", index + 1, Style::Plain.of(line));
    }
    Ok(())
}

fn compare_sections(debugger: &mut Debugger, wanted: &str) -> Result {
    let Some(main) = debugger.program().executable().cloned() else {
        bail!("command cannot be used without an exec file")
    };
    let is_wanted = |section: &&wb_symbols::Section| match wanted {
        _ if !section.allocated || !section.has_contents || section.size == 0 => false,
        "" => true,
        "-r" => !section.writable,
        name => section.name == name,
    };
    let mut is_any = false;
    let mut is_same = true;
    for section in main.module.sections().iter().filter(is_wanted) {
        let range = main.range_to_runtime(section.range());
        let machine = debugger.session.evaluation(debugger.session.selection());
        let matches = range.clone().step_by(4096).all(|address| {
            let length = (range.end - address).min(4096) as usize;
            let mut in_file = vec![0; length];
            let mut in_memory = vec![0; length];
            main.module.read(main.to_file(address), &mut in_file) == length
                && machine.read_memory(Address::global(address), &mut in_memory).is_ok()
                && in_file == in_memory
        });
        drop(machine);
        let name = Style::Plain.of(&section.name);
        let verdict = if matches { "matched." } else { "MIS-MATCHED!" };
        say!(debugger, "Section {name}, range {:#x} -- {:#x}: {verdict}", range.start, range.end);
        is_any = true;
        is_same = is_same && matches;
    }
    if !is_any {
        bail!("No loaded section named '{wanted}'.");
    }
    if !is_same {
        warning!(
            debugger,
            "One or more sections of the target image does not match the loaded file."
        );
    }
    Ok(())
}
