//! Where the front end of a job, and each rank's agent, join the command language. The commands
//! here only say that there is no job: with one, its front end carries them out.

use crate::settings::Field;
use crate::table::{Class, CommandId, Complete, Table};
use crate::{Debugger, Result};
use std::os::fd::OwnedFd;

/// Serves a job's links whenever the debugger waits, and may take over its commands.
pub trait Companion {
    /// Readable when there is something to serve.
    fn doorbell(&self) -> Option<OwnedFd>;

    /// Never waits for news. Says whether there was any.
    fn serve(&self, debugger: &mut Debugger) -> bool;

    /// At start-up, when a process would be attached to.
    fn start(&self, _debugger: &mut Debugger) -> Result {
        Ok(())
    }

    fn execute(&self, debugger: &mut Debugger, command: CommandId, arguments: &str) -> Result {
        debugger.run_command(command, arguments)
    }

    /// For `if` and `while`.
    fn truth(&self, debugger: &mut Debugger, condition: &str) -> Result<bool> {
        Ok(debugger.session.evaluate_truth(condition)?)
    }

    /// `None` while there is no job.
    fn rank_map(&self) -> Option<RankMap> {
        None
    }

    /// For `-return-child-result`.
    fn exit_status(&self) -> Option<i32> {
        None
    }

    fn shut_down(&self, _debugger: &mut Debugger) {}
}

/// A job, as the full-screen interface shows it.
pub struct RankMap {
    pub groups: Vec<RankGroup>,
    /// The ranks that commands act on, in words, and where the first of them has stopped.
    pub chosen: String,
    pub position: Option<wb_symbols::SourcePosition>,
}

/// Ranks that are in the same state.
pub struct RankGroup {
    pub runs: Vec<std::ops::Range<u32>>,
    pub label: String,
    pub state: RankState,
    pub description: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RankState {
    Running,
    Stopped,
    Ended,
    /// It has had a signal, ended badly, or cannot be reached.
    Failed,
}

pub struct JobOptions {
    /// In seconds.
    pub patience: Option<usize>,
    pub address: String,
    pub agent: String,
    pub remote_shell: String,
}

impl Default for JobOptions {
    fn default() -> Self {
        Self {
            patience: Some(5),
            address: String::new(),
            agent: String::new(),
            remote_shell: "ssh -o BatchMode=yes".into(),
        }
    }
}

fn no_job(_: &mut Debugger, _: &str) -> Result {
    bail!("No job is being debugged; start wavebreak with --launcher, --job or --slurm-job.")
}

pub fn register(table: &mut Table) {
    table.class = Class::Running;
    table.add(
        "info ranks",
        no_job,
        "List a job's ranks, those in the same state together.\nUsage: info ranks [RANKS | \
         all]\nWith an argument, each rank has a line, with its process id.",
    );
    table
        .add(
            "ranks",
            no_job,
            "Choose the ranks that commands act on, or say which they are.\nUsage: ranks [RANKS | \
             all]\nRANKS is a list such as 0-7 12.",
        )
        .once();
    table
        .add(
            "rank",
            no_job,
            "Debug one rank as if it were the only program.\nUsage: rank N | all\n\"print \
             -ranks\", \"backtrace -merged\" and \"explain\" still show the ranks that \"ranks\" chose.",
        )
        .once();
    table
        .add(
            "rank apply",
            no_job,
            "Run a command in some ranks, and show equal answers once.\nUsage: rank apply RANKS | \
             all COMMAND",
        )
        .complete(Complete::Command);
    table.class = Class::Support;
    table.setting(
        "parallel patience",
        Field::Limit(|it| &mut it.options.parallel.patience),
        "Seconds to wait for more ranks to stop: {}.",
        "how many seconds a job's other ranks are waited for, after the last one that stopped.",
    );
    table.setting(
        "parallel address",
        Field::Text(|it| &mut it.options.parallel.address),
        "The address for other nodes to call is \"{}\".",
        "the address of this machine that a job's other nodes are to call.\nWith none, they try \
         each IPv4 address that it has.",
    );
    table.setting(
        "parallel agent",
        Field::Text(|it| &mut it.options.parallel.agent),
        "The path of wavebreak on the nodes is \"{}\".",
        "the path of wavebreak on a job's nodes.\nWith none, it is the same as here.",
    );
    table.setting(
        "parallel remote-shell",
        Field::Text(|it| &mut it.options.parallel.remote_shell),
        "The command that reaches a node is \"{}\".",
        "the command that --job uses to reach other nodes.\nIt is given a host's name and a command line.",
    );
}

impl Debugger {
    pub(crate) fn truth(&mut self, condition: &str) -> Result<bool> {
        match self.interfaces.companion.clone() {
            Some(companion) => companion.truth(self, condition),
            None => Ok(self.session.evaluate_truth(condition)?),
        }
    }

    pub fn rank_map(&self) -> Option<RankMap> {
        self.interfaces.companion.as_ref()?.rank_map()
    }

    /// Says what an empty line is to run.
    pub fn repeat_as(&mut self, line: &str) {
        line.clone_into(&mut self.scripts.repeat);
    }
}
