//! The back end for AMD cards, and AMD's core files, where a card differs from the simulator. These
//! need AMD's debugger library and a runtime to match, so `cargo xtask test --gpu=amd-on-sim` runs
//! them in a root that has both. `WAVEBREAK_GPU` and `TEST_HIP_TARGET` name the card.

mod cores;
mod live;
#[allow(dead_code)]
#[path = "../support/mod.rs"]
mod support;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use support::compile::{compile, marked_line};

const SOURCE: &str = "gpu/card.hip";

fn program() -> PathBuf {
    compile(SOURCE, &[])
}

fn line(marker: &str) -> String {
    format!("card.hip:{}", marked_line(SOURCE, marker).unwrap())
}

fn directory() -> tempfile::TempDir {
    tempfile::tempdir_in(support::scratch()).unwrap()
}

fn debugger(program: &Path, commands: &[&str]) -> Command {
    let mut command = Command::new(support::debugger());
    command.args(["-nx", "-batch"]).arg(program);
    command.args(commands.iter().flat_map(|command| ["-ex", command]));
    command
}

/// Waits until the command has exited, and it and its children have printed these in order. Gives
/// all that they printed.
#[track_caller]
fn expect(command: &mut Command, texts: &[&str]) -> String {
    let log = tempfile::Builder::new().append(true).tempfile_in(support::scratch()).unwrap();
    let copy = || log.as_file().try_clone().unwrap();
    let mut child = command.stdin(Stdio::null()).stdout(copy()).stderr(copy()).spawn().unwrap();
    let mut deadline = Instant::now() + Duration::from_secs(240);
    loop {
        let has_exited = child.try_wait().unwrap().is_some();
        if has_exited {
            deadline = deadline.min(Instant::now() + Duration::from_secs(10));
        }
        let output = String::from_utf8_lossy(&std::fs::read(log.path()).unwrap()).into_owned();
        let rest =
            texts.iter().try_fold(&*output, |rest, text| Ok(rest.split_once(text).ok_or(text)?.1));
        let missing: Option<&&str> = rest.err();
        if has_exited && missing.is_none() {
            return output;
        }
        if Instant::now() > deadline {
            _ = child.kill();
            _ = child.wait();
            panic!("{output}\nexited: {has_exited}; missing: {missing:?}");
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}
