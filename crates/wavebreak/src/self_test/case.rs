//! Plays one case of the self-test.

use std::fs::File;
use std::io;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(60);
/// How long a program that has been let go may take to finish.
const AFTERMATH: Duration = Duration::from_secs(10);

pub struct Bench<'a> {
    /// It has the program, `subject`.
    pub directory: &'a Path,
    pub gpu: &'a str,
}

/// Ends with the case, however that goes.
struct Started(Child);

impl Drop for Started {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// Gives whether it came about in time.
fn wait_until(limit: Duration, mut is_so: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !is_so() {
        if start.elapsed() > limit {
            return false;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    true
}

fn first_missing<'a>(script: &'a str, mut output: &str) -> Option<&'a str> {
    let is_expected = |line: &&str| !line.starts_with("(gdb) ") && !line.starts_with("$ ");
    for expected in script.lines().filter(is_expected) {
        match output.split_once(expected) {
            Some((_, rest)) => output = rest,
            None => return Some(expected),
        }
    }
    None
}

impl Bench<'_> {
    fn wavebreak(&self, log: &File) -> io::Result<Command> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(format!("--gpu={}", self.gpu)).current_dir(self.directory);
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
        Ok(command)
    }

    /// Gives all that was printed, and what was wrong with it.
    pub fn play(&self, script: &str) -> io::Result<(String, Option<String>)> {
        let log = tempfile::Builder::new().append(true).tempfile_in(self.directory)?;
        let output =
            || String::from_utf8_lossy(&std::fs::read(log.path()).unwrap_or_default()).into_owned();
        let mut debugger = self.wavebreak(log.as_file())?;
        debugger.args(["-nx", "-batch", "subject"]);
        let mut program: Option<Started> = None;
        for line in script.lines() {
            if let Some(argument) = line.strip_prefix("$ start ") {
                let mut command = self.wavebreak(log.as_file())?;
                program = Some(Started(command.args(["run", "./subject", argument]).spawn()?));
                wait_until(PATIENCE, || !output().is_empty());
            } else if let Some(command) = line.strip_prefix("(gdb) ") {
                let pid = program.as_ref().map_or(0, |program| program.0.id());
                debugger.args(["-ex", &command.replace("{pid}", &pid.to_string())]);
            }
        }
        let mut debugger = Started(debugger.spawn()?);
        let has_ended = wait_until(PATIENCE, || !matches!(debugger.0.try_wait(), Ok(None)));
        wait_until(AFTERMATH, || first_missing(script, &output()).is_none());
        let output = output();
        let failure = match first_missing(script, &output) {
            Some(expected) => Some(format!("{expected:?} is missing from the output")),
            None if !has_ended => Some("the debugger did not exit".into()),
            None => None,
        };
        Ok((output, failure))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn expected_text_must_come_in_order() {
        let script = "(gdb) run\none\ntwo";
        assert_eq!(super::first_missing(script, "a one\nb two\n"), None);
        assert_eq!(super::first_missing(script, "two\none\n"), Some("two"));
    }
}
