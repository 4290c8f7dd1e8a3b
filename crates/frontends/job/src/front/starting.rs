//! Starting a job's agents, and its ranks.

use super::job::Job;
use super::launcher::Role;
use super::live::Live;
use super::{Front, Plan};
use crate::RankSet;
use crate::net::route::Route;
use crate::parts::Part;
use crate::protocol::{Detail, Request};
use std::process::Command;
use wb_commands::style::Style;
use wb_commands::{Debugger, Result};
use wb_sys::terminal::Terminal;
use wb_sys::text;

pub fn listen(debugger: &Debugger, job: &mut Job) -> Result<Route> {
    let address = Some(debugger.options.parallel.address.as_str()).filter(|it| !it.is_empty());
    job.listen(address).map_err(|error| {
        let place = address.map(|address| format!(" at {address}")).unwrap_or_default();
        error!("Cannot listen for the agents{place}: {}.", wb_sys::describe(&error))
    })
}

pub fn start(job: &mut Job, command: Command, role: Role) -> Result {
    let name = command.get_program().to_owned();
    job.start(command, role)
        .map_err(|error| error!("Cannot run {}: {}.", name.display(), wb_sys::describe(&error)))
}

impl Front {
    /// `words`, followed by the agent's executable and its arguments. `ssh` gives those to a shell.
    pub(super) fn agent_command(
        &self,
        debugger: &Debugger,
        words: &[String],
        part: &Part,
        through_shell: bool,
    ) -> Result<Command> {
        let executable = match debugger.options.parallel.agent.as_str() {
            named if !named.is_empty() && !words.is_empty() => named.to_owned(),
            _ => text::from_os(std::env::current_exe()?),
        };
        let mut own = vec![executable];
        own.extend(part.arguments(self.gpu.as_deref()));
        if through_shell {
            let quoted = shlex::try_join(own.iter().map(String::as_str));
            own = vec![quoted.map_err(|error| error!("{error}"))?];
        }
        let mut all = words.iter().chain(&own).map(|word| text::to_os(word));
        let mut command = Command::new(all.next().unwrap_or_default());
        command.args(all);
        // We may ourselves be a task of a batch job, and the agents must not take its rank.
        for (rank, _) in crate::placement::VARIABLES {
            command.env_remove(rank);
        }
        Ok(command)
    }

    /// Makes it the job once its agents have joined and have the settings. If that fails, nothing
    /// is left of it.
    pub(super) fn adopt(
        &self,
        debugger: &mut Debugger,
        mut live: Live,
        expected: Option<&RankSet>,
        program: Option<Request>,
    ) -> Result {
        // ssh may have to ask for a password.
        let mut terminal = Terminal::default();
        if let (true, Some(ssh)) = (live.teller.is_lone, live.job.launchers.first()) {
            debugger.output.console().flush();
            terminal.give_to(ssh.pid);
            ssh.signal(rustix::process::Signal::CONT);
        }
        let joined = live.await_agents(debugger, expected);
        terminal.take_back();
        if let Err(error) = joined.and_then(|()| self.equip(debugger, &mut live, program)) {
            live.close(debugger);
            return Err(error);
        }
        live.has_begun = true;
        self.live.replace(Some(live));
        Ok(())
    }

    fn equip(&self, debugger: &mut Debugger, live: &mut Live, program: Option<Request>) -> Result {
        let all = live.job.members.clone();
        let last_breakpoint = debugger.session.engine().last_breakpoint_number();
        let commands = |lines| Request::Commands { lines, detail: Detail::Brief, last_breakpoint };
        if let Some(program) = program {
            live.ask_quietly(debugger, &all, program)?;
        }
        let settings = self.settings.borrow().clone().into_iter();
        let mut requests: Vec<_> = settings.map(|lines| (all.clone(), commands(lines))).collect();
        requests.extend(self.values.borrow().for_ranks(debugger, &all));
        let breakpoints = self.breakpoints.borrow().for_ranks(debugger, &all).into_iter();
        requests.extend(breakpoints.map(|(ranks, saved)| (ranks, Request::Restore(saved))));
        for (ranks, request) in requests {
            match live.ask_quietly(debugger, &ranks, request) {
                Err(error) if error.is_failure() => warning!(debugger, "{error}"),
                other => other?,
            }
        }
        Ok(())
    }

    /// Starts the launcher. The agents do not start the program yet.
    pub(super) fn launch(&self, debugger: &mut Debugger) -> Result {
        let mut job = Job::new()?;
        let program = match &self.plan {
            Plan::Ssh { words, program } => {
                let command = self.agent_command(debugger, words, &Part::Lone, true)?;
                start(&mut job, command, Role::CarriesLink)?;
                program.clone()
            }
            Plan::Launch(words) => {
                let Some(program) = debugger.inferior().executable.clone() else {
                    bail!(
                        "No executable file specified.\nUse the \"file\" or \"exec-file\" command."
                    )
                };
                let part = Part::Rank(listen(debugger, &mut job)?);
                start(
                    &mut job,
                    self.agent_command(debugger, words, &part, false)?,
                    Role::Launches,
                )?;
                Some(program)
            }
            _ => bail!("This job was not started here; give --launcher to start one."),
        };
        let mut live = Live::new(job, false);
        live.teller.is_lone = self.is_ssh();
        let arguments = debugger.inferior().setup.arguments.clone();
        let load = program.map(|path| Request::Load { program: text::from_os(path), arguments });
        self.adopt(debugger, live, None, load)
    }

    /// `name` is `run`, `start` or `starti`.
    pub(super) fn run(&self, debugger: &mut Debugger, name: &str, arguments: &str) -> Result {
        let is_running = self.live().is_ok_and(|live| !live.job.with_process().is_empty());
        let question =
            "The program being debugged has been started already.\nStart it from the beginning? ";
        if self.plan.can_run()
            && is_running
            && debugger.is_typed()
            && !debugger.confirm(question)?
        {
            bail!("Program not restarted.");
        }
        let own_arguments = arguments.trim_end_matches('&').trim_end();
        if !own_arguments.is_empty() {
            own_arguments.clone_into(&mut debugger.session.setup_mut().arguments);
        }
        if let Plan::Launch(words) = &self.plan {
            self.end_job(debugger);
            if let (true, Some(program)) = (debugger.is_typed(), &debugger.inferior().executable) {
                let program = Style::File.of(program.display());
                let arguments = &debugger.inferior().setup.arguments;
                say!(debugger, "Starting job: {} {program} {arguments}", words.join(" "));
            }
        }
        if !self.is_ssh() || !self.is_live() {
            self.launch(debugger)?;
        }
        let mut line = format!("{name} {}", debugger.inferior().setup.arguments);
        if arguments.ends_with('&') {
            line += " &";
        }
        let command = debugger.table[debugger.table.resolve(name)?.0].clone();
        self.forward(debugger, &command, vec![line])
    }
}
