//! Finding the ranks of a running job among this machine's processes.

use crate::placement::Placement;
use std::collections::{BTreeMap, HashMap};
use std::os::unix::fs::MetadataExt;

/// A process that has one of these is a rank, rather than a script around one.
const LIBRARIES: [&str; 4] = ["/libmpi", "/librccl", "/libnccl", "/libtorch"];
const WRAPPERS: [&str; 9] =
    ["sh", "dash", "bash", "zsh", "tcsh", "time", "timeout", "perf", "starter"];

pub struct Process {
    pub pid: u32,
    parent: u32,
    name: String,
    environment: HashMap<String, String>,
}

impl Process {
    pub fn read(pid: u32) -> Option<Self> {
        let status = std::fs::read(format!("/proc/{pid}/status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let field = |name: &str| status.lines().find_map(|line| line.strip_prefix(name));
        let environment = std::fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        let environment = String::from_utf8_lossy(&environment)
            .split('\0')
            .filter_map(|entry| entry.split_once('='))
            .map(|(name, value)| (name.into(), value.into()))
            .collect();
        let parent = field("PPid:\t")?.parse().ok()?;
        Some(Self { pid, parent, name: field("Name:\t")?.into(), environment })
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.environment.get(name).map(String::as_str)
    }

    /// Its command line, if that runs one of hydra's proxies, here or through a remote shell.
    fn hydra_proxy(&self) -> Option<HydraProxy> {
        let line = std::fs::read(format!("/proc/{}/cmdline", self.pid)).ok()?;
        HydraProxy::of(&String::from_utf8_lossy(&line).split('\0').collect::<Vec<_>>())
    }

    pub fn placement(&self) -> Option<Placement> {
        // The shell that `salloc` gives is a step of one task, with a reserved id, but no rank.
        const FIRST_RESERVED_STEP: u32 = 0xffff_fff0;
        let step = self.variable("SLURM_STEP_ID").and_then(|step| step.parse::<u32>().ok());
        let is_shell = step.is_some_and(|step| step >= FIRST_RESERVED_STEP);
        let variable =
            |name: &str| self.variable(name).filter(|_| !is_shell || name != "SLURM_PROCID");
        Placement::read(|name| variable(name).map(String::from))
    }

    fn communicates(&self) -> bool {
        let maps = std::fs::read(format!("/proc/{}/maps", self.pid)).unwrap_or_default();
        let maps = String::from_utf8_lossy(&maps);
        LIBRARIES.iter().any(|library| maps.contains(library))
    }

    /// A simulated GPU's process has its rank's environment, as an agent may.
    fn is_wavebreak(&self) -> bool {
        let file = |path: &str| std::fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
        file(&format!("/proc/{}/exe", self.pid)) == file("/proc/self/exe")
    }
}

/// hydra has no table of ranks, but starts a proxy on each host, of which the ranks are children.
#[derive(Debug, PartialEq, Eq)]
pub struct HydraProxy {
    /// `None` for the proxy itself, rather than the remote shell that runs it.
    pub host: Option<String>,
    /// Where it calls the launcher, which tells one job from another.
    pub control_port: String,
}

impl HydraProxy {
    fn of(words: &[&str]) -> Option<Self> {
        let at = words.iter().position(|it| it.trim_matches('"').ends_with("hydra_pmi_proxy"))?;
        let port = words[at..].iter().skip_while(|&&word| word != "--control-port").nth(1)?;
        let is_remote_shell = |word: &&str| word.ends_with("ssh") || word.ends_with("rsh");
        let host = match &words[..at] {
            [] => None,
            [shell @ .., host] if shell.iter().any(is_remote_shell) => Some((*host).into()),
            _ => return None,
        };
        Some(Self { host, control_port: (*port).into() })
    }
}

pub struct Processes(HashMap<u32, Process>);

/// The ranks that are on this machine.
#[derive(Default)]
pub struct Found {
    pub size: u32,
    /// By rank.
    pub pids: BTreeMap<u32, u32>,
}

impl Processes {
    pub fn list() -> std::io::Result<Self> {
        let entries = std::fs::read_dir("/proc")?.flatten();
        let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        Ok(Self(pids.filter_map(Process::read).map(|it| (it.pid, it)).collect()))
    }

    pub fn get(&self, pid: u32) -> Option<&Process> {
        self.0.get(&pid)
    }

    /// The process, its parent, and so on.
    fn line_of(&self, pid: u32) -> impl Iterator<Item = &Process> {
        std::iter::successors(self.get(pid), |it| self.get(it.parent)).take(self.0.len())
    }

    fn under(&self, root: u32) -> impl Iterator<Item = &Process> {
        self.0.values().filter(move |it| self.line_of(it.pid).any(|elder| elder.pid == root))
    }

    /// Of the processes that share a rank's variables, the one that does the rank's work.
    fn worker<'a>(&self, candidates: impl Iterator<Item = &'a Process>) -> Option<u32> {
        let order = |it: &&Process| {
            let is_wrapper = WRAPPERS.contains(&it.name.as_str());
            (!it.communicates(), is_wrapper, self.line_of(it.pid).count(), it.pid)
        };
        candidates.filter(|it| !it.is_wavebreak()).min_by_key(order).map(|it| it.pid)
    }

    /// A launcher's table may name a script that has started the rank.
    pub fn worker_under(&self, pid: u32) -> u32 {
        self.worker(self.under(pid)).unwrap_or(pid)
    }

    pub fn ranks_under(&self, launcher: u32) -> Result<Found, String> {
        let inherited = self.get(launcher).and_then(Process::placement);
        self.ranks(self.under(launcher).filter(|it| it.placement() != inherited))
    }

    /// The other hosts on which hydra has started proxies, each with its control port.
    pub fn hydra_hosts(&self, launcher: u32) -> BTreeMap<String, String> {
        let proxies = self.under(launcher).filter_map(Process::hydra_proxy);
        proxies.filter_map(|proxy| Some((proxy.host?, proxy.control_port))).collect()
    }

    pub fn ranks_of_hydra(&self, control_port: &str) -> Result<Found, String> {
        let wanted = Some(HydraProxy { host: None, control_port: control_port.into() });
        let proxies = self.0.values().filter(|it| it.hydra_proxy() == wanted);
        self.ranks(proxies.flat_map(|proxy| self.under(proxy.pid)))
    }

    /// `id` is a job's, or `JOB.STEP`. The step that is asking is left out.
    pub fn ranks_of_slurm_job(&self, id: &str) -> Result<Found, String> {
        let own_step = std::env::var("SLURM_STEP_ID").ok();
        let is_wanted = |it: &&Process| {
            let (Some(job), Some(step)) =
                (it.variable("SLURM_JOB_ID"), it.variable("SLURM_STEP_ID"))
            else {
                return false;
            };
            (id == job || id == format!("{job}.{step}")) && Some(step) != own_step.as_deref()
        };
        // An `mpirun` in a job's script starts its own node's ranks outside any step.
        let is_outside_steps = |it: &&Process| {
            it.variable("SLURM_JOB_ID") == Some(id) && it.variable("SLURM_STEP_ID").is_none()
        };
        self.ranks(self.0.values().filter(|it| is_wanted(it) || is_outside_steps(it)))
    }

    fn ranks<'a>(&self, candidates: impl Iterator<Item = &'a Process>) -> Result<Found, String> {
        let placed: Vec<(&Process, Placement)> =
            candidates.filter_map(|it| Some((it, it.placement()?))).collect();
        let innermost = placed.iter().map(|(_, placement)| placement.launcher).min();
        let mut by_rank: BTreeMap<u32, Vec<&Process>> = BTreeMap::new();
        let mut jobs = Vec::new();
        for (process, placement) in placed.iter().filter(|it| Some(it.1.launcher) == innermost) {
            by_rank.entry(placement.rank).or_default().push(process);
            let names = ["SLURM_STEP_ID", "PMIX_NAMESPACE"].map(|name| process.variable(name));
            jobs.push((placement.size, names));
        }
        jobs.dedup();
        if jobs.len() > 1 {
            return Err("the processes belong to several jobs or steps; name one launcher, or \
                        one step as JOB.STEP"
                .into());
        }
        let workers = by_rank
            .into_iter()
            .filter_map(|(rank, candidates)| Some((rank, self.worker(candidates.into_iter())?)));
        Ok(Found { size: jobs.first().map_or(0, |job| job.0), pids: workers.collect() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remote_shell_names_the_host_of_hydras_proxy() {
        let host = |start: &str| {
            let line = format!("{start} --control-port head:4242 --rmk user --proxy-id 0");
            let proxy = HydraProxy::of(&line.split(' ').collect::<Vec<_>>())?;
            assert_eq!(proxy.control_port, "head:4242");
            Some(proxy.host)
        };
        assert_eq!(host("/usr/bin/hydra_pmi_proxy"), Some(None));
        assert_eq!(host("ssh -x node1 \"/usr/bin/hydra_pmi_proxy\""), Some(Some("node1".into())));
        assert_eq!(host("srun -N 2 --input none /usr/bin/hydra_pmi_proxy"), None);
    }
}
