//! The processes that a job adds. Each is this executable again, with [`ARGUMENT`] and a [`Part`].

use crate::agent;
use crate::net::hub::Hub;
use crate::net::link::{Link, Secret, Wire};
use crate::net::relay;
use crate::net::route::{self, Endpoint, Route};
use crate::placement::Placement;
use crate::processes::{Found, Processes};
use crate::protocol::Identity;
use rustix::process::Signal;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;
use wb_commands::table::Table;
use wb_session::Session;
use wb_sys::text;

pub const ARGUMENT: &str = "--job-part";
/// What a lone agent prints before its link begins, after whatever a login shell has printed.
pub(crate) const LINK_FOLLOWS: &str = "wavebreak: the link follows.";
/// It is longer than a relay takes to give up on the front end.
const PATIENCE: Duration = Duration::from_secs(120);

/// What users send to a job's ranks through its launcher, as for a checkpoint.
pub(crate) const USERS_SIGNALS: [i32; 3] =
    [Signal::USR1.as_raw(), Signal::USR2.as_raw(), Signal::ALARM.as_raw()];

/// What an agent debugs, if it does not start the program itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Subject {
    Process(u32),
    Core(PathBuf),
}

impl Subject {
    fn word(&self, rank: u32) -> String {
        match self {
            Self::Process(pid) => format!("{rank}:pid:{pid}"),
            Self::Core(path) => format!("{rank}:core:{}", text::from_os(path)),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    /// An agent that a launcher has started in place of a rank.
    Rank(Route),
    /// An agent whose link is its standard input and output.
    Lone,
    /// Its standard input is the socket that the node's agents call.
    Relay(Route),
    /// An agent for a rank that is running, or has left a core file.
    Agent { route: Route, size: u32, rank: u32, subject: Subject },
    /// Starts an agent for each of some ranks, which are on this machine.
    Existing { route: Route, size: u32, subjects: Vec<(u32, Subject)> },
    /// Prints a launcher's table of ranks, which it asks for through this PMIx library.
    Table { launcher: u32, library: PathBuf },
    /// Starts an agent for each of the ranks that a Slurm job has on this machine.
    Slurm { route: Route, job: String },
    /// The same for the ranks under the hydra proxy that calls its launcher at this address.
    Hydra { route: Route, control_port: String },
    /// The same for the ranks under a launcher on this machine.
    Under { route: Route, launcher: u32 },
}

impl Part {
    pub fn arguments(&self, gpu: Option<&str>) -> Vec<String> {
        let mut words = vec![ARGUMENT.into(), format!("gpu={}", gpu.unwrap_or_default())];
        match self {
            Self::Rank(route) => words.extend(["rank".into(), route.to_string()]),
            Self::Table { launcher, library } => {
                words.extend(["table".into(), launcher.to_string(), text::from_os(library)])
            }
            Self::Lone => words.push("lone".into()),
            Self::Relay(route) => words.extend(["relay".into(), route.to_string()]),
            Self::Slurm { route, job } => {
                words.extend(["slurm".into(), route.to_string(), job.clone()])
            }
            Self::Hydra { route, control_port } => {
                words.extend(["hydra".into(), route.to_string(), control_port.clone()])
            }
            Self::Under { route, launcher } => {
                words.extend(["under".into(), route.to_string(), launcher.to_string()])
            }
            Self::Existing { route, size, subjects } => {
                words.extend(["existing".into(), route.to_string(), size.to_string()]);
                words.extend(subjects.iter().map(|(rank, subject)| subject.word(*rank)));
            }
            Self::Agent { route, size, rank, subject } => words.extend([
                "agent".into(),
                route.to_string(),
                size.to_string(),
                subject.word(*rank),
            ]),
        }
        words
    }

    fn parse(words: &[&str]) -> Option<Self> {
        let subject = |word: &&str| {
            let (rank, rest) = word.split_once(':')?;
            let subject = match rest.split_once(':')? {
                ("pid", pid) => Subject::Process(pid.parse().ok()?),
                ("core", path) => Subject::Core(text::to_path(path)),
                _ => return None,
            };
            Some((rank.parse().ok()?, subject))
        };
        Some(match words {
            ["rank", route] => Self::Rank(route.parse().ok()?),
            ["table", launcher, library] => {
                Self::Table { launcher: launcher.parse().ok()?, library: text::to_path(library) }
            }
            ["lone"] => Self::Lone,
            ["relay", route] => Self::Relay(route.parse().ok()?),
            ["slurm", route, job] => Self::Slurm { route: route.parse().ok()?, job: (*job).into() },
            ["hydra", route, port] => {
                Self::Hydra { route: route.parse().ok()?, control_port: (*port).into() }
            }
            ["under", route, launcher] => {
                Self::Under { route: route.parse().ok()?, launcher: launcher.parse().ok()? }
            }
            ["agent", route, size, word] => {
                let (rank, subject) = subject(word)?;
                Self::Agent { route: route.parse().ok()?, size: size.parse().ok()?, rank, subject }
            }
            ["existing", route, size, subjects @ ..] => Self::Existing {
                route: route.parse().ok()?,
                size: size.parse().ok()?,
                subjects: subjects.iter().map(subject).collect::<Option<_>>()?,
            },
            _ => return None,
        })
    }
}

/// Makes an agent's session and commands, given the value of `--gpu`.
pub type Equip = fn(Option<&str>) -> Result<(Session, Table), String>;

struct Context<'a> {
    secret: Secret,
    gpu: Option<&'a str>,
    equip: Equip,
}

/// Takes the words after [`ARGUMENT`], and gives the exit status.
pub fn main(arguments: &[OsString], equip: Equip) -> Result<u8, String> {
    let words: Vec<String> = arguments.iter().map(text::from_os).collect();
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    let host = Identity::own().host;
    let (gpu, part) = words
        .split_first()
        .and_then(|(gpu, rest)| Some((gpu.strip_prefix("gpu=")?, Part::parse(rest)?)))
        .ok_or_else(|| {
            let version = crate::protocol::VERSION;
            format!("{host} has {version}, which does not know this part of a job.")
        })?;
    let gpu = Some(gpu).filter(|choice| !choice.is_empty());
    // That part joins no job, and is given no secret.
    let secret = if matches!(part, Part::Table { .. }) { Secret::new() } else { Secret::receive() };
    secret
        .and_then(|secret| Context { secret, gpu, equip }.play(part))
        .map_err(|error| format!("on {host}: {}.", wb_sys::describe(&error).trim_end_matches('.')))
}

fn print_table(launcher: u32, library: PathBuf) -> io::Result<u8> {
    const PMIX_PATIENCE: Duration = Duration::from_secs(20);
    let (sender, outcome) = std::sync::mpsc::channel();
    std::thread::spawn(move || sender.send(crate::pmix::table(&library, launcher)));
    let silence = |_| io::Error::other("PMIx did not answer");
    for entry in outcome.recv_timeout(PMIX_PATIENCE).map_err(silence)?? {
        writeln!(io::stdout(), "{} {} {}", entry.rank, entry.pid, entry.host)?;
    }
    Ok(0)
}

impl Context<'_> {
    fn play(&self, part: Part) -> io::Result<u8> {
        USERS_SIGNALS.into_iter().try_for_each(wb_sys::signals::survive)?;
        if part != Part::Lone {
            wb_sys::heap::prefer_small();
        }
        match part {
            Part::Rank(route) => {
                let (rank, size) = Placement::own().map_or((0, 1), |it| (it.rank, it.size));
                self.be_agent(self.call_relay(&route)?, rank, size, None)
            }
            Part::Lone => self.be_agent(self.call_over_streams()?, 0, 1, None),
            Part::Table { launcher, library } => print_table(launcher, library),
            Part::Relay(route) => self.be_relay(&route),
            Part::Agent { route, size, rank, subject } => {
                self.be_agent(self.call_relay(&route)?, rank, size, Some(subject))
            }
            Part::Existing { route, size, mut subjects } => {
                let processes = Processes::list()?;
                for (_, subject) in &mut subjects {
                    if let Subject::Process(pid) = subject {
                        *pid = processes.worker_under(*pid);
                    }
                }
                self.start_agents(&route, size, subjects)
            }
            Part::Slurm { route, job } => {
                self.start_agents_for(&route, Processes::list()?.ranks_of_slurm_job(&job))
            }
            Part::Hydra { route, control_port } => {
                self.start_agents_for(&route, Processes::list()?.ranks_of_hydra(&control_port))
            }
            Part::Under { route, launcher } => match Processes::list()?.ranks_under(launcher) {
                Ok(found) if found.pids.is_empty() => {
                    Err(io::Error::other(format!("no ranks were found under process {launcher}")))
                }
                found => self.start_agents_for(&route, found),
            },
        }
    }

    fn start_agents_for(&self, route: &Route, found: Result<Found, String>) -> io::Result<u8> {
        let Found { size, pids } = found.map_err(io::Error::other)?;
        let subjects = pids.into_iter().map(|(rank, pid)| (rank, Subject::Process(pid)));
        self.start_agents(route, size, subjects.collect())
    }

    fn be_agent(
        &self,
        link: Link,
        rank: u32,
        size: u32,
        subject: Option<Subject>,
    ) -> io::Result<u8> {
        let (session, table) = (self.equip)(self.gpu).map_err(io::Error::other)?;
        agent::serve(session, table, link, agent::Post { rank, size, subject })
    }

    fn command(&self, part: &Part) -> io::Result<Command> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(part.arguments(self.gpu).iter().map(|word| text::to_os(word)));
        command.env(Secret::VARIABLE, self.secret.to_text());
        Ok(command)
    }

    fn start_agents(
        &self,
        route: &Route,
        size: u32,
        subjects: Vec<(u32, Subject)>,
    ) -> io::Result<u8> {
        let mut agents = Vec::new();
        for (rank, subject) in subjects {
            let part = Part::Agent { route: route.clone(), size, rank, subject };
            agents.push(self.command(&part)?.stdin(Stdio::null()).spawn()?);
        }
        let mut has_failed = false;
        for mut agent in agents {
            has_failed |= !agent.wait()?.success();
        }
        Ok(has_failed.into())
    }

    /// The first agent of a node to get the relay's address starts the relay.
    fn call_relay(&self, route: &Route) -> io::Result<Link> {
        if let Ok(socket) = route.bind(Endpoint::Relay) {
            rustix::net::listen(&socket, 4096)?;
            let mut relay = self.command(&Part::Relay(route.clone()))?;
            // In a group of its own, it outlives a launcher's signal to this rank.
            relay.stdin(socket).stdout(Stdio::null()).process_group(0).spawn()?;
        }
        // Another agent may be between binding and listening.
        let mut wire = route.connect(Endpoint::Relay);
        for _ in 0..200 {
            if wire.is_ok() {
                break;
            }
            std::thread::sleep(Duration::from_millis(50));
            wire = route.connect(Endpoint::Relay);
        }
        wire.and_then(|wire| route::call(wire, &self.secret, PATIENCE)).map_err(|error| {
            io::Error::other(format!("no link to the relay: {}", wb_sys::describe(&error)))
        })
    }

    fn call_over_streams(&self) -> io::Result<Link> {
        if Placement::own().is_some_and(|it| it.size > 1) {
            let advice = "ssh can carry one program; for a job, start wavebreak on this machine";
            return Err(io::Error::other(advice));
        }
        let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        writeln!(output, "{LINK_FOLLOWS}")?;
        route::call(Wire { input, output }, &self.secret, PATIENCE)
    }

    fn be_relay(&self, route: &Route) -> io::Result<u8> {
        crate::net::allow_many_links();
        let link = route.call_front_end(&self.secret)?;
        // A launcher may wait until all that hold its pipes have gone.
        rustix::stdio::dup2_stderr(File::create("/dev/null")?)?;
        let mut hub = Hub::new(self.secret.clone())?;
        hub.listen(io::stdin().as_fd().try_clone_to_owned()?)?;
        relay::serve(hub, link);
        Ok(0)
    }
}
