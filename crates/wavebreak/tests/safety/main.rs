//! What must never be lost: a stop, the program, a file, or the match between symbols and memory.

mod builds;
mod endings;
mod files;
mod stops;
#[allow(dead_code)]
#[path = "../support/mod.rs"]
mod support;

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

fn debugger(commands: &[&str]) -> Command {
    let mut debugger = Command::new(support::debugger());
    debugger.args(["-nx", "-batch"]).args(commands.iter().flat_map(|line| ["-ex", line]));
    debugger.env_remove("DEBUGINFOD_URLS").stdin(Stdio::null());
    debugger
}

/// Standard output, then standard error.
fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.code().is_some(), "{}:\n{text}", output.status);
    text
}

#[track_caller]
fn assert_has(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "no {wanted:?} in:\n{text}");
}

#[track_caller]
fn wait_until(mut is_so: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !is_so() {
        assert!(Instant::now() < deadline, "it never came about");
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn send_signal(pid: u32, signal: rustix::process::Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_raw(pid as i32).unwrap(), signal)
        .unwrap();
}

/// A program that has said that it is ready, and that runs until its input closes.
struct Running {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Running {
    fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap());
        let mut first = String::new();
        output.read_line(&mut first).unwrap();
        assert_eq!(first, "ready\n");
        Self { child, output }
    }

    fn on_simulator(program: &Path) -> Self {
        Self::start(Command::new(support::debugger()).arg("run").arg(program))
    }

    fn pid(&self) -> u32 {
        self.child.id()
    }

    fn is_traced(&self) -> bool {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        !status.contains("TracerPid:\t0\n")
    }

    /// The rest of its output, and how it ended.
    fn finish(&mut self) -> String {
        self.child.stdin.take();
        wait_until(|| self.child.try_wait().unwrap().is_some());
        let mut rest = String::new();
        self.output.read_to_string(&mut rest).unwrap();
        format!("{rest}{}", self.child.wait().unwrap())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
