//! Starting jobs and the debugger, and matching what they print.

use crate::support::compile::{compile, marked_line, source_path};
use crate::support::terminal::{PROMPT, Terminal};
use rustix::process::{Pid, Signal, kill_process};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// Lets MPI run as root, on few cores, and on this machine's loopback alone.
pub const ENVIRONMENT: &[(&str, &str)] = &[
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
    ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
    ("OMPI_MCA_hwloc_base_binding_policy", "none"),
    ("OMPI_MCA_mpi_yield_when_idle", "1"),
    ("OMPI_MCA_pml", "ob1"),
    ("OMPI_MCA_btl", "self,vader"),
    ("OMPI_MCA_oob_tcp_if_include", "lo"),
    ("HYDRA_IFACE", "lo"),
    ("UCX_TLS", "self,posix"),
    ("UCX_HANDLE_ERRORS", "none"),
    ("HWLOC_COMPONENTS", "-opencl,-gl"),
];

#[derive(Clone, Copy)]
pub enum Mpi {
    Open,
    Hydra,
}

impl Mpi {
    pub fn launcher(self, ranks: u32) -> String {
        match self {
            Self::Open => format!("mpirun.openmpi -np {ranks}"),
            Self::Hydra => format!("mpiexec.hydra -np {ranks}"),
        }
    }

    pub fn compile(self, name: &str) -> String {
        let (headers, library) = match self {
            Self::Open => ("-I/usr/lib/x86_64-linux-gnu/openmpi/include", "-l:libmpi.so.40"),
            Self::Hydra => ("-I/usr/include/x86_64-linux-gnu/mpich", "-lmpich"),
        };
        text(compile(&format!("jobs/{name}"), &[headers, library]))
    }
}

pub fn text(path: PathBuf) -> String {
    path.to_str().unwrap().to_owned()
}

/// The program that needs no MPI.
pub fn tasks() -> String {
    text(compile("jobs/tasks.c", &[]))
}

pub fn plain_launcher(ranks: u32) -> String {
    format!("{} {ranks}", source_path("jobs/launch").display())
}

/// As `ring.c:17`.
pub fn place(file: &str, marker: &str) -> String {
    format!("{file}:{}", marked_line(&format!("jobs/{file}"), marker).unwrap())
}

/// The end of the first line that matches, where `...` stands for any text.
pub fn find_line(text: &str, pattern: &str) -> Option<usize> {
    let pieces: Vec<String> = pattern.split("...").map(regex_lite::escape).collect();
    let line = regex_lite::Regex::new(&format!(r"(?m)^(\(gdb\) )?{} *\n", pieces.join(".*")));
    Some(line.unwrap().find(text)?.end())
}

#[track_caller]
pub fn assert_lines(text: &str, patterns: &[&str]) {
    let mut rest = text;
    for pattern in patterns {
        let Some(end) = find_line(rest, pattern) else { panic!("no `{pattern}` in:\n{text}") };
        rest = &rest[end..];
    }
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(120), "it never came about that {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

pub fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

pub fn status_field(pid: u32, name: &str) -> Option<String> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    Some(status.lines().find_map(|line| line.strip_prefix(name))?.trim().to_owned())
}

pub fn parent(pid: u32) -> Option<u32> {
    status_field(pid, "PPid:")?.parse().ok()
}

pub fn is_alive(pid: u32) -> bool {
    status_field(pid, "State:").is_some_and(|state| !state.starts_with('Z'))
}

pub fn all_processes() -> impl Iterator<Item = u32> {
    std::fs::read_dir("/proc").unwrap().filter_map(|it| it.ok()?.file_name().to_str()?.parse().ok())
}

pub fn descendants(root: u32) -> Vec<u32> {
    let is_under =
        |&pid: &u32| std::iter::successors(parent(pid), |&it| parent(it)).any(|it| it == root);
    all_processes().filter(is_under).collect()
}

pub struct Prompt(pub Terminal);

impl Prompt {
    pub fn start(environment: &[(&str, &str)], arguments: &[&str]) -> Self {
        let arguments = [&["-iex", "set confirm off"], arguments].concat();
        let mut terminal = Terminal::start(&[ENVIRONMENT, environment].concat(), &arguments);
        assert!(terminal.read_until(|shown| shown.contains(PROMPT)), "{}", terminal.shown);
        Self(terminal)
    }

    /// It waits for every rank, however busy the machine is.
    pub fn launch(launcher: &str, program: &str) -> Self {
        Self::start(
            &[],
            &["-iex", "set parallel patience unlimited", "--launcher", launcher, program],
        )
    }

    #[track_caller]
    pub fn expect(&mut self, command: &str, patterns: &[&str]) -> String {
        let printed = self.0.command(command);
        assert_lines(&printed, patterns);
        printed
    }

    /// For a line that may come after the prompt.
    #[track_caller]
    pub fn await_line(&mut self, pattern: &str) {
        let has_come = self.0.read_until(|shown| find_line(shown, pattern).is_some());
        assert!(has_come, "no `{pattern}` in:\n{}", self.0.shown);
    }

    /// Repeats a command until it prints these lines.
    #[track_caller]
    pub fn await_answer(&mut self, commands: &[&str], pattern: &str) {
        eventually(pattern, || {
            let mut printed = String::new();
            for command in commands {
                printed += &self.0.command(command);
                if command.ends_with('&') {
                    std::thread::sleep(Duration::from_millis(500));
                }
            }
            find_line(&printed, pattern).is_some()
        });
    }

    pub fn pid_of(&mut self, rank: u32) -> u32 {
        let listed = self.0.command(&format!("info ranks {rank}"));
        listed.lines().nth(1).unwrap()[1..].split_whitespace().nth(2).unwrap().parse().unwrap()
    }
}

/// A job with no debugger. If it is dropped early, its launcher is told to end it.
pub struct Background {
    pub launcher: Child,
    log: tempfile::NamedTempFile,
}

impl Background {
    pub fn start(line: &str) -> Self {
        Self::of(Command::new("sh").args(["-c", &format!("exec {line}")]))
    }

    pub fn of(command: &mut Command) -> Self {
        let log = tempfile::NamedTempFile::new().unwrap();
        let output = std::fs::File::options().append(true).open(log.path()).unwrap();
        command.envs(ENVIRONMENT.iter().copied()).stdin(Stdio::null());
        let launcher = command.stderr(output.try_clone().unwrap()).stdout(output).spawn().unwrap();
        Self { launcher, log }
    }

    pub fn pid(&self) -> String {
        self.launcher.id().to_string()
    }

    pub fn printed(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.log.path()).unwrap()).into_owned()
    }

    #[track_caller]
    pub fn await_text(&self, text: &str, times: usize) {
        eventually(&format!("the job printed {text}"), || {
            self.printed().matches(text).count() >= times
        });
    }

    #[track_caller]
    pub fn await_end(&mut self) -> bool {
        eventually("the job ended", || self.launcher.try_wait().unwrap().is_some());
        self.launcher.wait().unwrap().success()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Ok(None) = self.launcher.try_wait() {
            let family = descendants(self.launcher.id());
            for pid in family.into_iter().chain([self.launcher.id()]) {
                _ = kill_process(Pid::from_raw(pid as i32).unwrap(), Signal::TERM);
            }
            _ = self.launcher.wait();
        }
    }
}

/// Gives whether it succeeded, and all that it printed.
pub fn batch(arguments: &[&str]) -> (bool, String) {
    let mut job = Background::of(
        Command::new(crate::support::debugger()).args(["-batch", "-nx"]).args(arguments),
    );
    (job.await_end(), job.printed())
}
