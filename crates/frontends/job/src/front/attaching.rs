//! Taking on a job that is running, or the core files that it has left.

use super::Front;
use super::job::Job;
use super::launcher::Role;
use super::live::Live;
use super::rank_table;
use super::starting::{listen, start};
use super::wording::{ranks_text, ranks_that};
use crate::RankSet;
use crate::parts::{Part, Subject};
use crate::processes::Processes;
use crate::protocol::{Identity, News, Request, State};
use crate::ranks::MOST_RANKS;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;
use wb_commands::{Debugger, Result};

/// The last number in the file's name.
fn rank_in_name(path: &Path) -> Option<u32> {
    let name = path.file_name()?.to_str()?;
    name.rsplit(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty())?.parse().ok()
}

fn is_this_host(name: &str) -> bool {
    let short = |name: &str| name.split('.').next().map(String::from);
    name == "localhost" || short(name) == short(&Identity::own().host)
}

impl Front {
    pub(super) fn attach_to_launcher(&self, debugger: &mut Debugger, pid: u32) -> Result {
        let processes = Processes::list()?;
        let Some(launcher) = processes.get(pid) else { bail!("There is no process {pid}.") };
        let local =
            processes.ranks_under(pid).map_err(|reason| error!("Cannot attach: {reason}."))?;
        let hydra_hosts = processes.hydra_hosts(pid);
        let mut size = local.size;
        // By host, where `None` is this one.
        let mut hosts: BTreeMap<Option<String>, Vec<(u32, Subject)>> = BTreeMap::new();
        for (&rank, &pid) in &local.pids {
            hosts.entry(None).or_default().push((rank, Subject::Process(pid)));
        }
        if !hydra_hosts.is_empty() {
            return self.attach_to_hydra(debugger, size, hosts.remove(&None), hydra_hosts);
        }
        if size == 0 || local.pids.len() < size as usize {
            match rank_table::read(debugger, launcher) {
                Ok(table) => {
                    size = size.max(table.iter().map(|entry| entry.rank + 1).max().unwrap_or(0));
                    for entry in table.into_iter().filter(|it| !local.pids.contains_key(&it.rank)) {
                        let host = Some(entry.host).filter(|host| !is_this_host(host));
                        hosts
                            .entry(host)
                            .or_default()
                            .push((entry.rank, Subject::Process(entry.pid)));
                    }
                }
                Err(error) if size == 0 => {
                    bail!("No ranks were found under process {pid}. {error}")
                }
                Err(error) => {
                    warning!(
                        debugger,
                        "Only the ranks on this machine are known. {error} If each node has its own, \
                         give --job HOST:PID for each."
                    )
                }
            }
        }
        self.start_agents(debugger, size, hosts, None)
    }

    pub(super) fn attach_to_nodes(
        &self,
        debugger: &mut Debugger,
        launchers: &[(Option<String>, u32)],
    ) -> Result {
        let mut job = Job::new()?;
        let route = listen(debugger, &mut job)?;
        for (host, launcher) in launchers {
            let part = Part::Under { route: route.clone(), launcher: *launcher };
            let host = host.clone().filter(|host| !is_this_host(host));
            self.start_on(debugger, &mut job, host, &part)?;
        }
        self.adopt(debugger, Live::new(job, true), None, None)?;
        self.open(debugger)
    }

    fn attach_to_hydra(
        &self,
        debugger: &mut Debugger,
        size: u32,
        local: Option<Vec<(u32, Subject)>>,
        control_ports: BTreeMap<String, String>,
    ) -> Result {
        let mut job = Job::new()?;
        let route = listen(debugger, &mut job)?;
        if let Some(subjects) = local {
            let part = Part::Existing { route: route.clone(), size, subjects };
            self.start_on(debugger, &mut job, None, &part)?;
        }
        for (host, control_port) in control_ports {
            let part = Part::Hydra { route: route.clone(), control_port };
            self.start_on(debugger, &mut job, Some(host), &part)?;
        }
        self.adopt(debugger, Live::new(job, true), None, None)?;
        self.open(debugger)
    }

    /// With no `host`, on this one.
    fn start_on(
        &self,
        debugger: &Debugger,
        job: &mut Job,
        host: Option<String>,
        part: &Part,
    ) -> Result {
        let shell = wb_commands::arguments::quoted_words(&debugger.options.parallel.remote_shell)?;
        let command = match host {
            // The name comes from another program's memory.
            Some(host) if host.starts_with('-') => bail!("{host:?} is not a host's name."),
            Some(host) => {
                self.agent_command(debugger, &[shell, vec![host]].concat(), part, true)?
            }
            None => self.agent_command(debugger, &[], part, false)?,
        };
        start(job, command, Role::Attaches)
    }

    pub(super) fn open_cores(&self, debugger: &mut Debugger, files: &[PathBuf]) -> Result {
        let Some(program) = debugger.inferior().executable.clone() else {
            bail!("Core files need their program, named before them.")
        };
        let named: Vec<u32> = files.iter().filter_map(|path| rank_in_name(path)).collect();
        let distinct: BTreeSet<&u32> = named.iter().filter(|&&rank| rank < MOST_RANKS).collect();
        let ranks = if distinct.len() == files.len() {
            named
        } else {
            warning!(debugger, "The files' names give no ranks, so they count from 0, in order.");
            (0..files.len() as u32).collect()
        };
        let subjects = ranks.into_iter().zip(files.iter().cloned().map(Subject::Core)).collect();
        let load =
            Request::Load { program: wb_sys::text::from_os(program), arguments: String::new() };
        // The job's size is not known, so no rank counts as missing.
        self.start_agents(debugger, 0, BTreeMap::from([(None, subjects)]), Some(load))
    }

    fn start_agents(
        &self,
        debugger: &mut Debugger,
        size: u32,
        hosts: BTreeMap<Option<String>, Vec<(u32, Subject)>>,
        program: Option<Request>,
    ) -> Result {
        let expected: RankSet = hosts.values().flatten().map(|(rank, _)| *rank).collect();
        let mut job = Job::new()?;
        let route = listen(debugger, &mut job)?;
        for (host, subjects) in hosts {
            let part = Part::Existing { route: route.clone(), size, subjects };
            self.start_on(debugger, &mut job, host, &part)?;
        }
        self.adopt(debugger, Live::new(job, true), Some(&expected), program)?;
        self.open(debugger)
    }

    /// A step of its own runs once on each of the job's nodes, and finds the ranks there.
    pub(super) fn attach_to_slurm(&self, debugger: &mut Debugger, id: &str) -> Result {
        let (number, step) = id.split_once('.').unwrap_or((id, "0"));
        if number.parse::<u64>().is_err() || step.parse::<u32>().is_err() {
            bail!("\"{id}\" is not a Slurm job's id, or JOB.STEP.");
        }
        let mut squeue = Command::new("squeue");
        squeue.args(["--noheader", "--states=RUNNING", "--format=%D", "--jobs", number]);
        let listed = squeue
            .output()
            .map_err(|error| error!("Cannot run squeue: {}.", wb_sys::describe(&error)))?;
        let Ok(nodes) = String::from_utf8_lossy(&listed.stdout).trim().parse::<u32>() else {
            bail!("{}Slurm has no running job {number}.", String::from_utf8_lossy(&listed.stderr))
        };
        let srun = format!(
            "srun --jobid={number} --overlap --nodes={nodes} --ntasks={nodes} --ntasks-per-node=1 \
             --mpi=none --cpu-bind=none --job-name=wavebreak"
        );
        let words: Vec<String> = srun.split(' ').map(String::from).collect();
        let mut job = Job::new()?;
        let part = Part::Slurm { route: listen(debugger, &mut job)?, job: id.into() };
        let mut command = self.agent_command(debugger, &words, &part, false)?;
        // In a job's script these would be taken for options.
        for (name, _) in std::env::vars_os() {
            if name
                .to_str()
                .is_some_and(|name| name.starts_with("SLURM_") && !name.starts_with("SLURM_CONF"))
            {
                command.env_remove(name);
            }
        }
        start(&mut job, command, Role::Attaches)?;
        self.adopt(debugger, Live::new(job, true), None, None)?;
        self.open(debugger)
    }

    /// Fails only if no rank could be taken on.
    fn open(&self, debugger: &mut Debugger) -> Result {
        let mut live = self.live()?;
        let all = live.job.members.clone();
        let answers = live.ask(debugger, &all, Request::Open)?;
        let (_, result) = live.show_answers(debugger, answers);
        let opened = live.job.with_process();
        if opened.is_empty() {
            drop(live);
            self.end_job(debugger);
            return result.and(Err(error!("No rank has answered.")));
        }
        result.unwrap_or_else(|error| complain!(debugger, "{error}"));
        let missing = RankSet::below(live.job.size).without(&all);
        if !missing.is_empty() {
            warning!(debugger, "{} not found.", ranks_that(&missing, "was", "were"));
        }
        if !matches!(self.plan, super::Plan::Cores(_)) {
            say!(debugger, "Attached to {}.", ranks_text(&opened));
        } else {
            let live = &mut *live;
            for (ranks, state) in live.job.states.iter() {
                if let State::Stopped(stop) = state
                    && !live.teller.holds(ranks)
                {
                    live.teller.take(debugger, ranks, News::Stop(stop.clone()));
                }
            }
        }
        live.show_held(debugger);
        Ok(())
    }
}
