//! Passes what a rank prints to the front end, line by line.
//!
//! The rank inherits the agent's standard streams, which become terminals of our own, so that it
//! writes each line out as it would under a debugger of one program.

use super::uplink::Uplink;
use crate::protocol::{News, Text};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};
use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, PoisonError};

/// A longer line is sent in parts.
const LONGEST_LINE: usize = 64 << 10;
/// So is one that stays unfinished for this long.
const PAUSE: Timespec = Timespec { tv_sec: 0, tv_nsec: 500_000_000 };
/// This is more than a terminal holds, so a drain gets all that was written before it began.
const MOST_READS: usize = 64;

pub struct RankOutput {
    uplink: Uplink,
    /// For standard output, and standard error.
    terminals: [OwnedFd; 2],
    unfinished: Mutex<[Vec<u8>; 2]>,
}

/// Our end and the program's.
fn open_terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let ours = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    unlockpt(&ours)?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let theirs = rustix::fs::open(ptsname(&ours, Vec::new())?, flags, Mode::empty())?;
    let mut modes = tcgetattr(&theirs)?;
    modes.make_raw();
    tcsetattr(&theirs, OptionalActions::Now, &modes)?;
    rustix::io::ioctl_fionbio(&ours, true)?;
    Ok((ours, theirs))
}

impl RankOutput {
    pub fn capture(uplink: Uplink) -> io::Result<Arc<Self>> {
        let (output, programs_output) = open_terminal()?;
        let (errors, programs_errors) = open_terminal()?;
        rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;
        rustix::stdio::dup2_stdout(programs_output)?;
        rustix::stdio::dup2_stderr(programs_errors)?;
        let shared =
            Arc::new(Self { uplink, terminals: [output, errors], unfinished: Mutex::default() });
        let watched = Arc::clone(&shared);
        std::thread::spawn(move || watched.watch());
        Ok(shared)
    }

    fn watch(&self) {
        loop {
            let is_tidy = self.unfinished.lock().is_ok_and(|lines| lines.iter().all(Vec::is_empty));
            let mut watched = self.terminals.each_ref().map(|it| PollFd::new(it, PollFlags::IN));
            match poll(&mut watched, if is_tidy { None } else { Some(&PAUSE) }) {
                Ok(0) => self.finish_lines(),
                _ => self.drain(),
            }
        }
    }

    /// Sends the whole lines that have been written so far.
    pub fn drain(&self) {
        self.send(false);
    }

    /// Also sends those that have only been begun.
    pub fn finish_lines(&self) {
        self.send(true);
    }

    fn send(&self, with_unfinished: bool) {
        let mut unfinished = self.unfinished.lock().unwrap_or_else(PoisonError::into_inner);
        for (index, (terminal, line)) in self.terminals.iter().zip(&mut *unfinished).enumerate() {
            let tell = |line: &mut Vec<u8>| {
                let text = wb_sys::text::from_bytes(&std::mem::take(line));
                self.uplink.tell(News::Output(Text { is_error: index == 1, text }));
            };
            let mut buffer = [0; 4096];
            for _ in 0..MOST_READS {
                let Ok(count @ 1..) = rustix::io::read(terminal, &mut buffer) else { break };
                let end =
                    buffer[..count].iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
                line.extend(&buffer[..end]);
                if end > 0 || line.len() >= LONGEST_LINE {
                    tell(line);
                }
                line.extend(&buffer[end..count]);
            }
            if with_unfinished && !line.is_empty() {
                tell(line);
            }
        }
    }
}
