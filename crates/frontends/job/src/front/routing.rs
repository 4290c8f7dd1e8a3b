//! Which commands are the front end's own, and which are the ranks'.

use super::Front;
use crate::protocol::Outcome;
use wb_commands::arguments::next_word;
use wb_commands::table::{Action, Class, Command, CommandId};
use wb_commands::{Debugger, Error, Result};

enum Side {
    Here,
    Ranks,
    /// A setting, which every agent must have too, now and in later runs.
    Both,
}

fn side_of(command: &Command, arguments: &str) -> Side {
    let name = command.name.as_str();
    match (name, next_word(name).0) {
        _ if matches!(command.action, Action::Script(_) | Action::Group) => Side::Here,
        // These are about a process, or the values in its session.
        ("set" | "set variable" | "set exec-direction" | "show exec-direction", _)
        | ("show values" | "show convenience" | "show language" | "show architecture", _)
        | ("maintenance print register-groups", _)
        | ("maintenance flush register-cache" | "maintenance info line-table", _) => Side::Ranks,
        ("skip" | "skip file" | "skip function", _) if arguments.is_empty() => Side::Ranks,
        ("handle" | "directory" | "path" | "tty" | "alias" | "define-prefix", _)
        | ("macro define" | "macro undef", _)
        | (_, "skip" | "unset") => Side::Both,
        _ if name.starts_with("add-auto-load") || name.starts_with("set auto-load") => Side::Both,
        ("set data-directory" | "set python print-stack", _) => Side::Both,
        (_, "set") if command.class != Class::Support => Side::Both,
        ("cd" | "pwd" | "info win", _) | (_, "show") => Side::Here,
        _ if command.class == Class::Support => Side::Here,
        _ => Side::Ranks,
    }
}

/// The expression of `print -ranks`. With none, or an operator, a variable is being negated.
fn after_ranks_flag(arguments: &str) -> Option<&str> {
    let (flag, rest) = next_word(arguments);
    let is_operand =
        rest.is_empty() || ["+ ", "- ", "* ", "/ "].iter().any(|it| rest.starts_with(it));
    (flag == "-ranks" && !is_operand).then(|| rest.strip_prefix("-- ").unwrap_or(rest))
}

impl Front {
    pub(super) fn route(&self, debugger: &mut Debugger, id: CommandId, arguments: &str) -> Result {
        let command = debugger.table[id].clone();
        if matches!(command.action, Action::Script(_)) {
            return debugger.run_command(id, arguments);
        }
        let name = command.name.as_str();
        let line = format!("{name} {arguments}");
        let is_ssh = self.is_ssh();
        match name {
            "run" | "start" | "starti" => return self.run(debugger, name, arguments),
            "info ranks" => return self.list_ranks(debugger, arguments),
            "ranks" => return self.choose_ranks(debugger, arguments),
            "rank" => return self.select_rank(debugger, arguments),
            "rank apply" => return self.apply_to_ranks(debugger, arguments),
            "print" if let Some(expression) = after_ranks_flag(arguments) => {
                return self.print_by_rank(debugger, expression);
            }
            "backtrace" if !is_ssh && !self.is_applying_to_one() => match next_word(arguments) {
                ("-merged", "") => return self.show_merged_stacks(debugger, false),
                ("-merged", "-all") => return self.show_merged_stacks(debugger, true),
                _ => {}
            },
            "explain" if !is_ssh && !self.is_applying_to_one() => return self.explain(debugger),
            "python" if !self.is_running_own_script.take() => {
                let mut lines = vec![line];
                if arguments.is_empty() {
                    lines.extend(debugger.read_text()?);
                    lines.push("end".into());
                }
                return self.run_python(debugger, &command, lines);
            }
            "source" if arguments.ends_with(".py") && !self.is_running_own_script.take() => {
                return self.run_python(debugger, &command, vec![line]);
            }
            "quit" => self.confirm_quit(debugger)?,
            "define" => return self.define(debugger, id, arguments),
            "attach" | "core-file" | "disconnect" | "monitor" | "add-inferior"
            | "clone-inferior"
                if !is_ssh =>
            {
                bail!("\"{name}\" is for one program; it cannot be used with a job.")
            }
            _ if name.starts_with("target ") && !is_ssh => {
                bail!("\"{name}\" is for one program; it cannot be used with a job.")
            }
            "new-ui" | "interpreter-exec" if !arguments.starts_with("console") => {
                bail!("MI cannot be spoken for a job.")
            }
            _ => {}
        }
        // Whatever its class, a command of Python's may look at the process.
        let is_pythons = Some(id) > self.last_built_in && matches!(command.action, Action::Run(_))
            || name == "python-interactive";
        let side =
            if is_pythons && self.is_live() { Side::Ranks } else { side_of(&command, arguments) };
        if matches!(side, Side::Both) {
            debugger.run_command(id, arguments)?;
            return self.share_setting(debugger, vec![line]);
        }
        if !self.is_live() {
            if matches!(side, Side::Ranks) && !self.plan.can_run() {
                return self.live().map(drop);
            }
            debugger.run_command(id, arguments)?;
            // Its value may be each rank's own, as that of `$_rank` is.
            if matches!(name, "set" | "set variable" | "init-if-undefined") {
                self.settings.borrow_mut().push(vec![line]);
            }
            return Ok(());
        }
        match (name, side) {
            ("with", _) => self.with_setting(debugger, id, arguments),
            ("eval", _) => self.eval(debugger, arguments),
            (_, Side::Here | Side::Both) => debugger.run_command(id, arguments),
            (_, Side::Ranks) => self.send_command(debugger, &command, arguments),
        }
    }

    /// Before a run it may define printers and commands, which the agents need too. During one,
    /// only they have a process for it to look at.
    fn run_python(&self, debugger: &mut Debugger, command: &Command, lines: Vec<String>) -> Result {
        if self.is_live() {
            return self.forward(debugger, command, lines);
        }
        self.is_running_own_script.set(true);
        let result = debugger.run_lines(lines.clone());
        self.is_running_own_script.set(false);
        result.map_err(|(_, error)| error)?;
        self.share_setting(debugger, lines)
    }

    /// Both sides have the setting for the command.
    fn with_setting(&self, debugger: &mut Debugger, id: CommandId, arguments: &str) -> Result {
        let change =
            arguments.split_once(" -- ").map_or(arguments.trim_end_matches("--"), |it| it.0);
        let outer = self.prefix.borrow().clone();
        self.prefix.replace(format!("{outer}with {change} -- "));
        let result = debugger.run_command(id, arguments);
        self.prefix.replace(outer);
        result
    }

    /// A breakpoint's commands run in the agents, and may use the definition. Hooks run here.
    fn define(&self, debugger: &mut Debugger, id: CommandId, name: &str) -> Result {
        debugger.run_command(id, name)?;
        let defined = &debugger.table[debugger.table.resolve(name)?.0];
        let is_hook = defined
            .name
            .rsplit(' ')
            .next()
            .is_some_and(|word| word.starts_with("hook-") || word.starts_with("hookpost-"));
        let (Action::Script(body), false) = (&defined.action, is_hook) else { return Ok(()) };
        let lines = [&[format!("define {}", defined.name)], &body[..], &["end".into()]].concat();
        self.share_setting(debugger, lines)
    }

    fn eval(&self, debugger: &mut Debugger, arguments: &str) -> Result {
        let request = self.commands(debugger, vec![format!("printf {arguments}")])?;
        let answer = self.common_answer(debugger, request)?;
        let Outcome::Done = answer.outcome else { return Err(Error::Interrupted) };
        let text: String =
            answer.printed.into_iter().filter(|it| !it.is_error).map(|it| it.text).collect();
        let line = debugger.substitute_arguments(&text)?;
        debugger.execute(&if line.starts_with("echo ") { line.replace('\n', "\\n") } else { line })
    }

    fn confirm_quit(&self, debugger: &mut Debugger) -> Result {
        let Ok(live) = self.live() else { return Ok(()) };
        let ranks = live.job.with_process();
        let fate = if live.is_attached { "detached" } else { "killed" };
        drop(live);
        if ranks.is_empty() || !debugger.is_typed() || matches!(self.plan, super::Plan::Cores(_)) {
            return Ok(());
        }
        let who = if self.is_ssh() {
            "The program will be killed, or detached if it was attached to".into()
        } else {
            format!("{} will be {fate}", super::wording::subject(&ranks))
        };
        if !debugger
            .confirm(&format!("A debugging session is active.\n\n\t{who}.\n\nQuit anyway? "))?
        {
            bail!("Not confirmed.");
        }
        Ok(())
    }
}
