//! The full-screen interface with 4,096 waves stopped, beside the plain command line.

use super::{Bench, report};
use crate::shell::Result;
use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
use std::fs::File;
use std::io::{Read, Write};
use std::process::Command;
use std::time::{Duration, Instant};

const REPEATS: u32 = 20;

fn await_prompt(terminal: &mut File, after: &str) -> Result {
    let mut shown = String::new();
    while !shown.split_once(after).is_some_and(|(_, rest)| rest.contains("(gdb) ")) {
        let mut buffer = [0; 65536];
        let count = terminal.read(&mut buffer)?;
        shown += &String::from_utf8_lossy(&buffer[..count]);
    }
    Ok(())
}

/// The mean time from typing a command to the next prompt.
fn time_of(terminal: &mut File, command: &str, repeats: u32) -> Result<Duration> {
    let started = Instant::now();
    for _ in 0..repeats {
        write!(terminal, "{command}\r")?;
        await_prompt(terminal, "\n")?;
    }
    Ok(started.elapsed() / repeats)
}

pub fn run(bench: &Bench) -> Result {
    let program = bench.program("tests/programs/gpu/plate.hip", "-O0")?;
    let mut terminal =
        File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?);
    unlockpt(&terminal)?;
    rustix::termios::tcsetwinsize(
        &terminal,
        rustix::termios::Winsize { ws_row: 50, ws_col: 160, ws_xpixel: 0, ws_ypixel: 0 },
    )?;
    let name = ptsname(&terminal, Vec::new())?;
    let side =
        || rustix::fs::open(&name, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty());
    let mut command = Command::new("setsid");
    command.arg("--ctty").arg(&bench.wavebreak).args(["-nx", "-q", "--gpu=sim"]);
    let start = [
        "break plate.hip:21",
        "run",
        "delete 1",
        "set scheduler-locking on",
        "display heat",
        "display x + y",
    ];
    command.args(start.iter().flat_map(|line| ["-ex", line])).arg("--args").arg(program).arg("512");
    command.env("TERM", "xterm").env("XDG_STATE_HOME", crate::shell::target_directory());
    let mut debugger = command.stdin(side()?).stdout(side()?).stderr(side()?).spawn()?;
    drop(command);
    let mut measure = || -> Result {
        await_prompt(&mut terminal, "")?;
        for (work, command) in [("stepi", "stepi"), ("choosing a lane", "lane 3")] {
            time_of(&mut terminal, "tui disable", 1)?;
            let plain = time_of(&mut terminal, command, REPEATS)?;
            time_of(&mut terminal, "layout gpu", 1)?;
            let drawn = time_of(&mut terminal, command, REPEATS)?;
            report(
                &format!("{work}, with 4,096 waves and two displays on screen"),
                drawn,
                "the plain command line",
                plain,
            );
        }
        Ok(())
    };
    let result = measure();
    debugger.kill()?;
    debugger.wait()?;
    result
}
