//! Running an ordinary command in the ranks, and showing their answers.

use super::live::{Answers, Live};
use super::wording::{ranks_text, ranks_that, state_text, subject};
use super::{Front, Plan};
use crate::RankSet;
use crate::protocol::{Answer, Detail, News, Outcome, Request, State};
use wb_commands::style::plain;
use wb_commands::table::{Class, Command};
use wb_commands::{Debugger, Result};

/// A name may mean a local in the ranks that have stopped, and a global in the others.
const RUNNING_NOTE: &str = " running, so only globals are seen there, and they may be changing.";

impl Live {
    /// Says why some of `ranks` will give no answer, and gives the others.
    pub fn leave_out_absent(&self, debugger: &Debugger, ranks: &RankSet) -> RankSet {
        if self.teller.is_lone {
            return ranks.clone();
        }
        let present = ranks.within(&self.job.with_process()).without(&self.job.silent);
        for (absent, state) in
            self.job.states.among(&ranks.without(&present).without(&self.job.silent))
        {
            say!(debugger, "{absent} <{}>", state_text(state));
        }
        let silent = ranks.within(&self.job.silent);
        if !silent.is_empty() {
            say!(debugger, "{silent} <silent>");
        }
        present
    }

    /// Shows what was printed, and gives the ranks that wait for a stop and the failures.
    pub fn show_answers(&mut self, debugger: &mut Debugger, answers: Answers) -> (RankSet, Result) {
        let mut resumed = RankSet::default();
        let mut failures = String::new();
        for (ranks, Answer { printed, outcome }) in answers {
            self.teller.take(debugger, &ranks, News::Text(printed));
            match outcome {
                Outcome::Resumed => resumed.add(&ranks),
                Outcome::Failed(error) => failures += &self.teller.label(&ranks, &(error + "\n")),
                _ => {}
            }
        }
        self.teller.show_fresh(debugger);
        let result =
            if failures.is_empty() { Ok(()) } else { Err(error!("{}", failures.trim_end())) };
        (resumed, result)
    }

    /// For a request that prints nothing unless it fails.
    pub fn ask_quietly(
        &mut self,
        debugger: &mut Debugger,
        ranks: &RankSet,
        request: Request,
    ) -> Result {
        let mut answers = self.ask(debugger, ranks, request)?;
        answers.iter_mut().for_each(|(_, answer)| answer.printed.clear());
        self.show_answers(debugger, answers).1
    }
}

impl Front {
    pub(super) fn commands(&self, debugger: &Debugger, mut lines: Vec<String>) -> Result<Request> {
        let live = self.live()?;
        let is_one = live.teller.is_lone || live.choice.is_on_one();
        lines[0].insert_str(0, &self.prefix.borrow());
        Ok(Request::Commands {
            lines,
            detail: if is_one { Detail::Full } else { Detail::Brief },
            last_breakpoint: debugger.session.engine().last_breakpoint_number(),
        })
    }

    pub(super) fn share_setting(&self, debugger: &mut Debugger, lines: Vec<String>) -> Result {
        self.settings.borrow_mut().push(lines.clone());
        let Ok(request) = self.commands(debugger, lines) else { return Ok(()) };
        let mut live = self.live()?;
        let all = live.job.members.clone();
        live.ask_quietly(debugger, &all, request)
    }

    /// For the commands that ask first, read more lines, or must be put another way for a job.
    pub(super) fn send_command(
        &self,
        debugger: &mut Debugger,
        command: &Command,
        arguments: &str,
    ) -> Result {
        let name = command.name.as_str();
        let mut lines = vec![format!("{name} {arguments}")];
        let acting = self.live()?.acting();
        let is_several = acting.len() > 1;
        match name {
            "commands" => {
                if debugger.is_typed() {
                    say!(
                        debugger,
                        "Type the commands, one per line.\nEnd with a line saying just \"end\"."
                    );
                }
                lines.extend(debugger.read_block(0)?);
                lines.push("end".into());
            }
            "delete" | "delete breakpoints" if arguments.is_empty() && debugger.is_typed() => {
                let question =
                    "Delete all breakpoints, watchpoints, tracepoints, and catchpoints? ";
                if !debugger.confirm(question)? {
                    return Ok(());
                }
            }
            "interrupt" => return self.interrupt(debugger),
            "kill" => return self.kill(debugger, command),
            "detach" if matches!(self.plan, Plan::Launch(_)) => {
                bail!(
                    "A job that was launched here ends with the debugger, so it cannot be detached."
                )
            }
            "detach" if !self.is_ssh() => return self.give_up(debugger, command, "detached"),
            "file" | "exec-file" if !self.is_ssh() => bail!("End the job first, with \"kill\"."),
            "edit" => bail!("\"edit\" cannot be used with a job."),
            "generate-core-file" if is_several && !arguments.is_empty() => {
                let path = wb_commands::arguments::file_name(arguments);
                let format = path.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\"");
                lines[0] = format!("eval \"{name} {}.%d\", $_rank", format.replace('%', "%%"));
            }
            _ if is_several
                && ["dump ", "append ", "save "].iter().any(|it| name.starts_with(it)) =>
            {
                bail!("Every rank would write the same file; select one with \"rank N\".")
            }
            "x" | "list" => debugger.repeat_as(if arguments == "-" { &lines[0] } else { name }),
            "continue" if debugger.is_typed() => {
                let live = self.live()?;
                if acting == live.job.members {
                    say!(debugger, "Continuing.");
                } else {
                    say!(debugger, "Continuing {} only.", ranks_text(&acting));
                }
            }
            _ => {}
        }
        self.forward(debugger, command, lines)
    }

    pub(super) fn forward(
        &self,
        debugger: &mut Debugger,
        command: &Command,
        lines: Vec<String>,
    ) -> Result {
        let is_in_background = lines[0].ends_with('&');
        let request = self.commands(debugger, lines)?;
        let mut live = self.live()?;
        let acting = live.acting();
        let is_start = matches!(command.name.as_str(), "run" | "start" | "starti");
        // `continue` also waits for the ranks that an earlier one left running.
        let mut awaited = RankSet::default();
        let asked = match command.class {
            _ if is_start => acting,
            _ if command.name == "continue" => {
                awaited = acting.within(&live.job.running());
                let with_process = acting.within(&live.job.with_process());
                if with_process.is_empty() { acting } else { with_process.without(&awaited) }
            }
            // A silent rank must not have missed one when it is heard again.
            Class::Breakpoints => acting,
            _ => live.leave_out_absent(debugger, &acting),
        };
        let running = asked.within(&live.job.running());
        if command.class == Class::Data && !running.is_empty() && !live.teller.is_lone {
            say!(debugger, "{}", ranks_that(&running, "is", "are") + RUNNING_NOTE);
        }
        if ["continue", "next", "step", "finish", "until", "advance"].contains(&&*command.name) {
            live.job.expect_abort(&asked);
        }
        live.teller.has_shown_stop = false;
        live.teller.has_failure = false;
        let answers = live.ask(debugger, &asked, request)?;
        let is_aborted = live.job.aborting.is_some() && asked.meets(&live.job.unlinked);
        if answers.is_empty() && awaited.is_empty() && !is_aborted {
            bail!("No rank has answered.");
        }
        let (resumed, result) = live.show_answers(debugger, answers);
        awaited.add(&resumed);
        if awaited.is_empty() || is_in_background {
            return result;
        }
        drop(live);
        debugger.paint();
        let mut live = self.live()?;
        live.await_stops(debugger, &awaited)?;
        live.show_held(debugger);
        let has_stopped = live.teller.has_shown_stop;
        let has_failure = live.teller.has_failure;
        drop(live);
        if has_stopped {
            debugger.run_stop_hook();
        }
        if has_failure && result.is_ok() && !debugger.is_typed() {
            bail!("The command failed.");
        }
        result
    }

    fn interrupt(&self, debugger: &mut Debugger) -> Result {
        let mut live = self.live()?;
        let running = live.acting().within(&live.job.running());
        live.job.send(&running, Request::Interrupt);
        live.await_stops(debugger, &running)
    }

    fn kill(&self, debugger: &mut Debugger, command: &Command) -> Result {
        if matches!(self.plan, Plan::Cores(_)) || self.live()?.job.with_process().is_empty() {
            bail!("The program is not being run.");
        }
        let acting = self.live()?.acting();
        let whom =
            if self.is_ssh() { "the program being debugged".into() } else { ranks_text(&acting) };
        if !debugger.confirm(&format!("Kill {whom}? "))? {
            bail!("Not confirmed.");
        }
        self.give_up(debugger, command, "killed")
    }

    /// With every rank chosen it ends the job, even if some are silent.
    fn give_up(&self, debugger: &mut Debugger, command: &Command, fate: &str) -> Result {
        let request = self.commands(debugger, vec![command.name.clone()])?;
        let mut live = self.live()?;
        let acting = live.acting();
        let asked = acting.within(&live.job.with_process());
        let result = live.ask_quietly(debugger, &asked, request);
        let done = asked.within(&live.job.states.ranks_where(|state| *state == State::NoProcess));
        if live.teller.is_lone {
            return result.map(|()| say!(debugger, "[The program was {fate}]"));
        }
        if !done.is_empty() {
            say!(debugger, "{} {fate}.", ranks_that(&done, "was", "were"));
        }
        let is_whole = acting == live.job.members;
        drop(live);
        if is_whole {
            self.end_job(debugger);
        }
        result
    }

    /// For what decides the course of a script, which cannot go two ways.
    pub(super) fn common_answer(
        &self,
        debugger: &mut Debugger,
        request: Request,
    ) -> Result<Answer> {
        let mut live = self.live()?;
        let mut asked = live.acting();
        if !live.teller.is_lone {
            asked = asked.within(&live.job.with_process());
        }
        let mut answers = live.ask(debugger, &asked, request)?;
        if answers.iter().any(|(_, answer)| matches!(answer.outcome, Outcome::Failed(_))) {
            answers.iter_mut().for_each(|(_, answer)| answer.printed.clear());
            live.show_answers(debugger, answers.clone()).1?;
        }
        match &answers[..] {
            [] => bail!("No rank has answered."),
            [(_, answer)] => Ok(answer.clone()),
            [(some, _), (others, _), ..] => bail!(
                "{} and {} disagree; select one with \"rank N\".",
                subject(some),
                ranks_text(others)
            ),
        }
    }

    pub(super) fn common_truth(&self, debugger: &mut Debugger, condition: &str) -> Result<bool> {
        let answer = self.common_answer(debugger, Request::Truth(condition.into()))?;
        Ok(answer.outcome == Outcome::Truth(true))
    }

    pub(super) fn print_by_rank(&self, debugger: &mut Debugger, expression: &str) -> Result {
        let request = self.commands(debugger, vec![format!("output {expression}")])?;
        let mut live = self.live()?;
        let chosen = live.chosen();
        let asked = chosen.within(&live.job.with_process()).without(&live.job.silent);
        let running = asked.within(&live.job.running());
        if !running.is_empty() {
            say!(debugger, "{}", ranks_that(&running, "is", "are") + RUNNING_NOTE);
        }
        let answers = live.ask(debugger, &asked, request)?;
        let has_value = answers.iter().any(|(_, answer)| answer.outcome == Outcome::Done);
        if !has_value && !answers.is_empty() {
            return live.show_answers(debugger, answers).1;
        }
        for (ranks, Answer { printed, outcome }) in answers {
            let (warnings, value): (Vec<_>, Vec<_>) =
                printed.into_iter().partition(|it| it.is_error);
            live.teller.take(debugger, &ranks, News::Text(warnings));
            match outcome {
                Outcome::Failed(error) => say!(debugger, "{ranks} <error: {error}>"),
                _ => {
                    let text: String = value.into_iter().map(|it| it.text).collect();
                    say!(debugger, "{ranks} = {}", plain(&text));
                }
            }
        }
        live.leave_out_absent(debugger, &chosen);
        Ok(())
    }
}
