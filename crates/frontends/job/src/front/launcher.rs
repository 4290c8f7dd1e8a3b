//! A command that starts agents: the user's launcher, `srun`, `ssh` or this executable.

use crate::net::hub::Inbox;
use crate::net::link::{Secret, Wire};
use crate::parts::LINK_FOLLOWS;
use rustix::process::{Pid, Signal, kill_process_group};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::Duration;

const LONGEST_LINE: u64 = 64 << 10;

pub enum LauncherEvent {
    Line(String),
    /// It has started new agents, after the job's end.
    Restarted,
    Ended {
        pid: u32,
        status: ExitStatus,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It ends when the front end does, even while it is queueing for nodes.
    Launches,
    /// The same, and its standard input and output are the link.
    CarriesLink,
    /// It is left to finish when the front end dies, since its agents have ranks to let go.
    Attaches,
}

pub struct Launcher {
    pub pid: u32,
    pub name: String,
    pub status: Option<ExitStatus>,
}

fn next_line(input: &mut impl BufRead) -> Option<String> {
    let mut line = Vec::new();
    let count = input.take(LONGEST_LINE).read_until(b'\n', &mut line).ok()?;
    (count > 0).then(|| wb_sys::text::from_bytes(&line))
}

fn serve_link(socket: &UnixStream, inbox: &Inbox<LauncherEvent>) -> io::Result<()> {
    let mut input = BufReader::with_capacity(1, socket);
    while let Some(line) = next_line(&mut input) {
        if line.trim_end().ends_with(LINK_FOLLOWS) {
            inbox.serve(inbox.secure(Wire::of_socket(socket.try_clone()?)?)?);
            break;
        }
        inbox.post(LauncherEvent::Line(line));
    }
    Ok(())
}

impl Launcher {
    /// The secret goes both into its environment and to its standard input, since `ssh` passes on
    /// only the one, and MPI's launchers only the other to most ranks.
    pub fn start(
        mut command: Command,
        role: Role,
        secret: &Secret,
        inbox: Inbox<LauncherEvent>,
    ) -> io::Result<Self> {
        let name = command.get_program().to_string_lossy().into_owned();
        let (printed, printer) = io::pipe()?;
        let secret_line = secret.to_text() + "\n";
        if role == Role::CarriesLink {
            let (mut ours, theirs) = UnixStream::pair()?;
            ours.write_all(secret_line.as_bytes())?;
            command.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs));
            let inbox = inbox.clone();
            std::thread::spawn(move || {
                if let Err(error) = serve_link(&ours, &inbox) {
                    inbox.post(LauncherEvent::Line(format!("No link to the agent: {error}.\n")));
                }
            });
        } else {
            let (input, mut feeder) = io::pipe()?;
            feeder.write_all(secret_line.as_bytes())?;
            command.stdin(input).stdout(Stdio::from(printer.try_clone()?));
            command.env(Secret::VARIABLE, secret.to_text());
        }
        // Ctrl-C is for the ranks, not for the launcher.
        command.stderr(printer).process_group(0);
        if role != Role::Attaches {
            wb_sys::spawn::end_with_this_thread(&mut command);
        }

        let (reading, all_read) = mpsc::channel::<()>();
        let lines = inbox.clone();
        std::thread::spawn(move || {
            let _reading = reading;
            let mut input = BufReader::new(printed);
            while let Some(line) = next_line(&mut input) {
                lines.post(LauncherEvent::Line(line));
            }
        });
        // As another thread's child, it is not reaped by the engine's waiting.
        let (started, outcome) = mpsc::channel();
        std::thread::spawn(move || {
            let child = command.spawn();
            drop(command);
            let mut child = match child {
                Ok(child) => child,
                Err(error) => {
                    _ = started.send(Err(error));
                    return;
                }
            };
            _ = started.send(Ok(child.id()));
            let status = child.wait().unwrap_or_default();
            // Something that it started may hold the pipe for longer.
            _ = all_read.recv_timeout(Duration::from_secs(1));
            inbox.post(LauncherEvent::Ended { pid: child.id(), status });
        });
        Ok(Self { pid: outcome.recv().map_err(io::Error::other)??, name, status: None })
    }

    pub fn signal(&self, signal: Signal) {
        if let (Some(group), None) = (Pid::from_raw(self.pid as i32), self.status) {
            _ = kill_process_group(group, signal);
        }
    }
}
