//! The debugger on a pseudo-terminal.

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

pub const PROMPT: &str = "(gdb) ";

/// Only a hang takes this long, however busy the machine is.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Terminal {
    master: File,
    pub debugger: Child,
    /// Everything that has been shown, without carriage returns.
    pub shown: String,
    pub patience: Duration,
}

impl Terminal {
    pub fn start(environment: &[(&str, &str)], arguments: &[&str]) -> Self {
        let master =
            openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        unlockpt(&master).unwrap();
        let name = ptsname(&master, Vec::new()).unwrap();
        let flags =
            rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC;
        let side =
            || File::from(rustix::fs::open(&name, flags, rustix::fs::Mode::empty()).unwrap());
        let debugger = Command::new("setsid")
            .arg("--ctty")
            .arg(super::debugger())
            .args(["-nx", "-q"])
            .args(arguments)
            .env("TERM", "dumb")
            .env_remove("DEBUGINFOD_URLS")
            .envs(environment.iter().copied())
            .stdin(side())
            .stdout(side())
            .stderr(side())
            .spawn()
            .unwrap();
        Self { master: master.into(), debugger, shown: String::new(), patience: PATIENCE }
    }

    pub fn type_keys(&mut self, keys: &str) {
        self.master.write_all(keys.as_bytes()).unwrap();
    }

    /// Reads until `done` accepts all that has been shown. False if the debugger ends or hangs
    /// first.
    pub fn read_until(&mut self, mut done: impl FnMut(&str) -> bool) -> bool {
        let deadline = Instant::now() + self.patience;
        while !done(&self.shown) {
            let left =
                Timespec::try_from(deadline.saturating_duration_since(Instant::now())).unwrap();
            if poll(&mut [PollFd::new(&self.master, PollFlags::IN)], Some(&left)) == Ok(0) {
                return false;
            }
            let mut buffer = [0; 65536];
            let Ok(count @ 1..) = self.master.read(&mut buffer) else { return false };
            self.shown += &String::from_utf8_lossy(&buffer[..count]).replace('\r', "");
        }
        true
    }

    /// Runs a command, and gives what it printed.
    pub fn command(&mut self, line: &str) -> String {
        let start = self.shown.len();
        self.type_keys(&format!("{line}\n"));
        let answer = |shown: &str| {
            Some(
                shown[start..].split_once(&format!("{line}\n"))?.1.split_once(PROMPT)?.0.to_owned(),
            )
        };
        assert!(
            self.read_until(|shown| answer(shown).is_some()),
            "no prompt after `{line}`:\n{}",
            self.shown
        );
        answer(&self.shown).unwrap()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        _ = self.debugger.kill();
        _ = self.debugger.wait();
    }
}
