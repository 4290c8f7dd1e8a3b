//! The front end of a job. While there is none, its own session holds the program's symbols, the
//! settings and the breakpoints.

mod attaching;
mod choosing;
mod explain;
mod forwarding;
mod handle;
mod job;
mod kept_breakpoints;
mod kept_values;
mod launcher;
mod live;
mod rank_table;
mod routing;
mod stacks;
mod starting;
mod telling;
mod wording;

pub use handle::{Group, JobHandle};

use crate::protocol::State;
use kept_breakpoints::KeptBreakpoints;
use kept_values::KeptValues;
use live::Live;
use std::cell::{Cell, RefCell, RefMut};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::rc::Rc;
use wb_commands::jobs::Companion;
use wb_commands::table::{CommandId, ROOT};
use wb_commands::{Debugger, Result, parse_pid};

/// Where the job comes from.
#[derive(Clone, Debug)]
pub enum Plan {
    /// `run` starts it with these words.
    Launch(Vec<String>),
    /// One program on another machine, which these words reach.
    Ssh {
        words: Vec<String>,
        program: Option<PathBuf>,
    },
    /// It is running, under the launcher with this process id.
    AttachToLauncher(u32),
    /// It is running, under a launcher on each of some hosts, where `None` is this one.
    AttachToNodes(Vec<(Option<String>, u32)>),
    /// It is running, with this id.
    AttachToSlurm(String),
    Cores(Vec<PathBuf>),
}

impl Plan {
    /// For the value of `--launcher`. If the program is another machine's, it is taken.
    pub fn of_launcher(
        text: &str,
        program: &mut Option<PathBuf>,
    ) -> std::result::Result<Self, String> {
        let words = shlex::split(text).ok_or("--launcher has an unmatched quote")?;
        // Otherwise it would give the agent to Python, as a script.
        let runs_python = words.iter().any(|word| word.rsplit('/').next() == Some("torchrun"))
            && !words.iter().any(|word| word == "--no-python" || word == "--no_python");
        if runs_python {
            return Err("torchrun needs --no-python, with the interpreter as the program: \
                        --launcher='torchrun ... --no-python' python3 SCRIPT"
                .into());
        }
        match words.first().and_then(|word| word.rsplit('/').next()) {
            None => Err("--launcher needs a command, such as 'mpirun -np 4'".into()),
            Some("ssh") => Ok(Self::Ssh { words, program: program.take() }),
            Some(_) => Ok(Self::Launch(words)),
        }
    }

    /// For the values of `--job`, each of which is `PID` or `HOST:PID`.
    pub fn of_running(texts: &[String]) -> Result<Self> {
        let launcher = |text: &String| match text.rsplit_once(':') {
            Some((host, _)) if host.is_empty() || host.starts_with('-') => {
                bail!("{host:?} is not a host's name.")
            }
            Some((host, pid)) => Ok((Some(host.to_owned()), parse_pid(pid)?)),
            None => Ok((None, parse_pid(text)?)),
        };
        let launchers: Vec<_> = texts.iter().map(launcher).collect::<Result<_>>()?;
        Ok(match launchers[..] {
            [(None, pid)] => Self::AttachToLauncher(pid),
            _ => Self::AttachToNodes(launchers),
        })
    }

    fn can_run(&self) -> bool {
        matches!(self, Self::Launch(_) | Self::Ssh { .. })
    }
}

struct Front {
    plan: Plan,
    gpu: Option<String>,
    /// Any command after it is the user's own.
    last_built_in: Option<CommandId>,
    live: RefCell<Option<Live>>,
    /// The commands, each of some lines, that make a new agent's settings like ours.
    settings: RefCell<Vec<Vec<String>>>,
    breakpoints: RefCell<KeptBreakpoints>,
    values: RefCell<KeptValues>,
    /// The `with` commands in progress, as the start of a line.
    prefix: RefCell<String>,
    exit_status: Cell<Option<i32>>,
    /// A script that has been read is being run in this session.
    is_running_own_script: Cell<bool>,
}

/// Makes a debugger the front end of a job. `gpu` is the value of `--gpu`, for the agents.
pub fn lead(debugger: &mut Debugger, plan: Plan, gpu: Option<String>) -> JobHandle {
    let front = Rc::new(Front {
        plan,
        gpu,
        last_built_in: debugger.table.descendants(ROOT).into_iter().max(),
        live: RefCell::new(None),
        settings: RefCell::default(),
        breakpoints: RefCell::default(),
        values: RefCell::default(),
        prefix: RefCell::default(),
        exit_status: Cell::new(None),
        is_running_own_script: Cell::new(false),
    });
    debugger.interfaces.companion = Some(Rc::clone(&front) as _);
    JobHandle(front)
}

impl Front {
    /// No command may be executed while this is held.
    fn live(&self) -> Result<RefMut<'_, Live>> {
        RefMut::filter_map(self.live.borrow_mut(), Option::as_mut).map_err(|_| {
            if self.plan.can_run() {
                error!("The job is not being run.")
            } else {
                error!("No job is being debugged.")
            }
        })
    }

    fn is_live(&self) -> bool {
        self.live.borrow().is_some()
    }

    fn is_ssh(&self) -> bool {
        matches!(self.plan, Plan::Ssh { .. })
    }

    /// Shows the stops that have been held back, and ends a job that has no process left.
    fn settle(&self, debugger: &mut Debugger) {
        let Ok(mut live) = self.live() else { return };
        live.show_held(debugger);
        let remains = |state: &State| match state {
            State::Running | State::Stopped(_) => true,
            State::NoProcess | State::Ended(_) => self.is_ssh(),
            State::Lost => false,
        };
        let is_over = live.job.states.ranks_where(remains).is_empty();
        drop(live);
        if is_over {
            self.end_job(debugger);
        }
    }

    fn end_job(&self, debugger: &mut Debugger) {
        let Some(mut live) = self.live.take() else { return };
        let left = kept_values::collect(debugger, &mut live);
        let status = live.close(debugger);
        self.exit_status.set(status);
        debugger.session.set_integer("_exitcode", status.map(i64::from));
        if self.plan.can_run() && live.has_begun {
            let mut kept = self.breakpoints.take();
            kept.take_over(debugger, &live.job);
            self.breakpoints.replace(kept);
            kept_values::add_up_hits(debugger, &left);
        }
        let values = KeptValues::take_over(debugger, &live.job.members, &left);
        self.values.replace(values);
    }
}

impl Companion for Front {
    fn doorbell(&self) -> Option<OwnedFd> {
        self.live().ok()?.job.doorbell().try_clone_to_owned().ok()
    }

    fn serve(&self, debugger: &mut Debugger) -> bool {
        let has_news = self.live().is_ok_and(|mut live| live.take_news(debugger));
        if has_news {
            self.settle(debugger);
            debugger.paint();
        }
        has_news
    }

    fn start(&self, debugger: &mut Debugger) -> Result {
        match &self.plan {
            Plan::Launch(_) => Ok(()),
            Plan::Ssh { .. } => self.launch(debugger),
            Plan::AttachToLauncher(pid) => self.attach_to_launcher(debugger, *pid),
            Plan::AttachToNodes(launchers) => self.attach_to_nodes(debugger, launchers),
            Plan::AttachToSlurm(id) => self.attach_to_slurm(debugger, id),
            Plan::Cores(files) => self.open_cores(debugger, files),
        }
    }

    fn execute(&self, debugger: &mut Debugger, command: CommandId, arguments: &str) -> Result {
        // A script has not waited at a prompt, where news is taken.
        self.serve(debugger);
        let result = self.route(debugger, command, arguments);
        self.settle(debugger);
        result
    }

    fn truth(&self, debugger: &mut Debugger, condition: &str) -> Result<bool> {
        if self.is_live() {
            self.common_truth(debugger, condition)
        } else {
            Ok(debugger.session.evaluate_truth(condition)?)
        }
    }

    fn shut_down(&self, debugger: &mut Debugger) {
        if let Some(mut live) = self.live.take() {
            live.close(debugger);
        }
    }

    fn rank_map(&self) -> Option<wb_commands::jobs::RankMap> {
        self.map()
    }

    fn exit_status(&self) -> Option<i32> {
        let code = |live: RefMut<Live>| match live.job.states.iter().next()? {
            (_, State::Ended(crate::protocol::Ending::Code(code))) => Some(*code),
            _ => None,
        };
        self.live().ok().filter(|_| self.is_ssh()).and_then(code).or(self.exit_status.get())
    }
}
