//! Handing the terminal to the program, and taking it back.

use crate::signals::with_blocked;
use rustix::process::{Pid, getpgid, getpgrp};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetpgrp, tcsetattr, tcsetpgrp};
use std::io::stdin;

/// The terminal on standard input. Does nothing if there is none, or if we are not its foreground
/// job.
#[derive(Default)]
pub struct Terminal {
    /// Our modes, while the program has the terminal.
    ours: Option<Termios>,
    /// The modes that the program last had, and its group.
    theirs: Option<(Pid, Termios)>,
}

fn is_foreground_job() -> bool {
    // SAFETY: it has no arguments and cannot fail. It gives 0 if the group's leader is outside our
    // PID namespace, which rustix's wrapper does not allow for.
    let ours = unsafe { libc::getpgrp() };
    tcgetpgrp(stdin()).is_ok_and(|foreground| foreground.as_raw_pid() == ours)
}

impl Terminal {
    pub fn give_to(&mut self, pid: u32) {
        if self.ours.is_some() || !is_foreground_job() {
            return;
        }
        let Ok(group) = getpgid(Pid::from_raw(pid as i32)) else { return };
        let Ok(ours) = tcgetattr(stdin()) else { return };
        with_blocked(libc::SIGTTOU, || {
            // This fails for a program in another session, which has a terminal of its own.
            if tcsetpgrp(stdin(), group).is_ok() {
                self.ours = Some(ours);
                if let Some((_, modes)) = self.theirs.take().filter(|(owner, _)| *owner == group) {
                    _ = tcsetattr(stdin(), OptionalActions::Now, &modes);
                }
            }
        });
    }

    pub fn take_back(&mut self) {
        let Some(ours) = self.ours.take() else { return };
        self.theirs = tcgetpgrp(stdin()).ok().zip(tcgetattr(stdin()).ok());
        with_blocked(libc::SIGTTOU, || {
            _ = tcsetpgrp(stdin(), getpgrp());
            _ = tcsetattr(stdin(), OptionalActions::Now, &ours);
        });
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.take_back();
    }
}
