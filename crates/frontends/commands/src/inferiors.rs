//! Several programs at once.

use crate::arguments::{expand_home, quoted_words};
use crate::grid::{Grid, marker};
use crate::settings::Field;
use crate::style::Style;
use crate::table::{Class, Complete, Table};
use crate::{Debugger, Result};
use wb_engine::{Inferior, InferiorId, Selection};

pub fn register(table: &mut Table) {
    table.class = Class::Running;
    table.add(
        "inferior",
        select,
        "Select an inferior, or say which is selected.\nUsage: inferior [NUMBER]",
    );
    table.add("info inferiors", list, "List the inferiors.\nUsage: info inferiors [NUMBER...]");
    table
        .add(
            "add-inferior",
            add,
            "Add inferiors that have no process yet.\nUsage: add-inferior [-copies N] [-exec \
             PROGRAM]",
        )
        .complete(Complete::File);
    table.add(
        "clone-inferior",
        clone,
        "Add inferiors with the program and settings of another.\nUsage: clone-inferior [-copies \
         N] [NUMBER]",
    );
    table.add(
        "remove-inferiors",
        remove,
        "Remove inferiors that have no process.\nUsage: remove-inferiors NUMBER...",
    );
    table.add(
        "kill inferiors",
        |it, list| each_live(it, list, Debugger::kill),
        "Kill the processes of some inferiors.\nUsage: kill inferiors NUMBER...",
    );
    table.add(
        "detach inferiors",
        |it, list| each_live(it, list, Debugger::detach),
        "Let the processes of some inferiors go.\nUsage: detach inferiors NUMBER...",
    );
    table.setting(
        "follow-fork-mode",
        Field::Choice {
            words: &["parent", "child"],
            get: |it| it.session.engine().settings.follow_child.into(),
            set: |it, index| {
                it.session.settings_mut().follow_child = index == 1;
                Ok(())
            },
        },
        "Debugger response to a program call of fork or vfork is \"{}\".",
        "which process is followed after a fork: parent or child.",
    );
    table.setting(
        "detach-on-fork",
        Field::Flag(|it| &mut it.session.settings_mut().detach_on_fork),
        "Whether gdb will detach the child of a fork is {}.",
        "whether the process that is not followed after a fork is let go.",
    );
    table.setting(
        "follow-exec-mode",
        Field::Choice {
            words: &["same", "new"],
            get: |it| it.session.engine().settings.new_inferior_on_exec.into(),
            set: |it, index| {
                it.session.settings_mut().new_inferior_on_exec = index == 1;
                Ok(())
            },
        },
        "Follow exec mode is \"{}\".",
        "whether an exec goes on in the same inferior or a new one.",
    );
    table.setting(
        "schedule-multiple",
        Field::Flag(|it| &mut it.session.settings_mut().schedule_multiple),
        "Resuming the execution of threads of all processes is {}.",
        "whether all-stop commands let every inferior run, not only the selected one.",
    );
    table.setting(
        "print inferior-events",
        Field::Flag(|it| &mut it.session.settings_mut().inferior_events),
        "Printing of inferior events is {}.",
        "whether processes that are forked, killed or let go are announced.",
    );
}

fn description(inferior: &Inferior) -> String {
    inferior.pid().map_or("<null>".into(), |pid| format!("process {pid}"))
}

fn heading(inferior: &Inferior) -> String {
    let program =
        inferior.executable.as_ref().map_or("<noexec>".into(), |path| path.display().to_string());
    format!("{} [{}] ({})", inferior.id, description(inferior), Style::File.of(program))
}

impl Debugger {
    pub(crate) fn switch_to_inferior(&mut self, id: InferiorId) -> Result {
        say!(self, "[Switching to inferior {}]", heading(self.session.engine().inferior(id)?));
        let selection = self.session.selection_in(id);
        if selection.thread.is_some() {
            return self.switch_to(selection);
        }
        self.session.select(selection);
        Ok(())
    }

    pub fn announce_inferior(&mut self, id: InferiorId, is_connected: bool) {
        self.show_events();
        let connection = if is_connected { " on connection 1 (native)" } else { "" };
        say!(self, "[New inferior {id}]\nAdded inferior {id}{connection}");
    }

    fn inferior_numbers(&mut self, text: &str) -> Result<Vec<InferiorId>> {
        if text.is_empty() {
            bail!("Requires argument (inferior id(s)).");
        }
        let numbers = self.parse_numbers(text)?;
        let ids = numbers.iter().take(1 << 16).map(|number| InferiorId(number as u32));
        Ok(ids
            .filter(|&id| {
                self.session
                    .engine()
                    .inferior(id)
                    .inspect_err(|error| warning!(self, "{error}"))
                    .is_ok()
            })
            .collect())
    }
}

fn select(debugger: &mut Debugger, number: &str) -> Result {
    if number.is_empty() {
        say!(debugger, "[Current inferior is {}]", heading(debugger.inferior()));
        return Ok(());
    }
    let id = InferiorId(debugger.session.evaluate_integer(number)? as u32);
    debugger.switch_to_inferior(id)
}

fn list(debugger: &mut Debugger, wanted: &str) -> Result {
    let numbers = debugger.parse_numbers(wanted)?;
    let mut grid = Grid::new(&[
        ("", 1),
        ("Num", 4),
        ("Description", 17),
        ("Connection", 20),
        ("Executable", 17),
    ]);
    for inferior in debugger
        .session
        .engine()
        .inferiors()
        .filter(|inferior| numbers.admits(inferior.id.0.into()))
    {
        let connection =
            inferior.host().map_or("", |host| match (host.is_local(), host.is_live()) {
                (true, _) => "1 (native)",
                (false, true) => "1 (remote)",
                (false, false) => "1 (core)",
            });
        let program =
            Style::File.of(inferior.executable.clone().unwrap_or_default().display().to_string());
        let relation = match (
            inferior.vfork_parent(),
            debugger
                .session
                .engine()
                .inferiors()
                .find(|other| other.vfork_parent() == Some(inferior.id)),
        ) {
            (Some(parent), _) => format!("\n\tis vfork child of inferior {parent}"),
            (None, Some(child)) => format!("\n\tis vfork parent of inferior {}", child.id),
            (None, None) => inferior
                .core_file
                .as_ref()
                .map(|path| format!("\n\tcore file {}", Style::File.of(path.display())))
                .unwrap_or_default(),
        };
        let selected = marker(inferior.id == debugger.session.selection().inferior);
        grid.row(vec![
            selected,
            inferior.id.to_string(),
            description(inferior),
            connection.into(),
            format!("{program} {relation}"),
        ]);
    }
    if grid.is_empty() {
        say!(debugger, "No inferiors.")
    } else {
        out!(debugger, "{grid}")
    }
    Ok(())
}

/// The number of copies, the `-exec` program, and any other word.
fn creation_options(
    debugger: &mut Debugger,
    text: &str,
) -> Result<(i64, Option<String>, Option<String>)> {
    let mut copies = 1;
    let mut program = None;
    let mut other = None;
    let mut words = quoted_words(text)?.into_iter();
    while let Some(word) = words.next() {
        match word.as_str() {
            "-copies" => {
                copies = debugger.session.evaluate_integer(
                    &words.next().ok_or_else(|| error!("No argument to -copies"))?,
                )?
            }
            "-exec" => program = Some(words.next().ok_or_else(|| error!("No argument to -exec"))?),
            "-no-connection" => {}
            _ if word.starts_with('-') || other.is_some() => bail!("Invalid argument"),
            _ => other = Some(word),
        }
    }
    if !(0..=1024).contains(&copies) {
        bail!("The number of copies must be from 0 to 1024.");
    }
    Ok((copies, program, other))
}

fn add(debugger: &mut Debugger, arguments: &str) -> Result {
    let (copies, program, None) = creation_options(debugger, arguments)? else {
        bail!("Invalid argument")
    };
    for _ in 0..copies {
        let id = debugger.session.add_inferior();
        let is_connected = debugger.inferior().is_live() && !arguments.contains("-no-connection");
        debugger.announce_inferior(id, is_connected);
        if let Some(program) = &program {
            debugger.with_selection(Selection::of_inferior(id), |debugger| {
                debugger.load_program(&expand_home(program))
            })?;
        }
    }
    Ok(())
}

fn clone(debugger: &mut Debugger, arguments: &str) -> Result {
    let (copies, None, number) = creation_options(debugger, arguments)? else {
        bail!("Invalid argument")
    };
    let original = number.map(|number| debugger.session.evaluate_integer(&number)).transpose()?;
    for _ in 0..copies {
        let id = debugger
            .session
            .clone_inferior(original.map_or(debugger.session.selection().inferior, |number| {
                InferiorId(number as u32)
            }))?;
        say!(debugger, "[New inferior {id}]\nAdded inferior {id}.");
    }
    Ok(())
}

fn remove(debugger: &mut Debugger, list: &str) -> Result {
    for id in debugger.inferior_numbers(list)? {
        if debugger.session.is_in_use(id) {
            warning!(debugger, "Can not remove current inferior {id}.");
        } else if let Err(error) = debugger.session.remove_inferior(id) {
            warning!(debugger, "{error}");
        }
    }
    Ok(())
}

fn each_live(
    debugger: &mut Debugger,
    list: &str,
    action: fn(&mut Debugger, InferiorId) -> Result,
) -> Result {
    for id in debugger.inferior_numbers(list)? {
        if debugger.session.engine().inferior(id)?.is_live() {
            action(debugger, id)?;
        } else {
            warning!(debugger, "Inferior ID {id} is not running.");
        }
    }
    Ok(())
}
