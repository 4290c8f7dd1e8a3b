//! Where the standard streams carry a protocol, the program must neither write into it nor read
//! from it.

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
use rustix::stdio;
use rustix::termios::{OptionalActions, OutputModes, tcgetattr, tcsetattr};
use std::fs::File;
use std::io::{self, Read};
use std::sync::{Arc, Mutex, PoisonError};

/// A process that writes without a pause must not hold up the debugger.
const MOST_READS: usize = 64;

struct Source {
    master: File,
    decoder: encoding_rs::Decoder,
    deliver: Box<dyn Fn(&str) + Send>,
}

/// Puts a terminal in place of the standard streams, for all that we start to inherit, and passes
/// on its output.
#[derive(Clone)]
pub struct Relay(Arc<Mutex<Source>>);

/// Copies of standard input and output, to be taken before the relay starts.
pub fn protocol_streams() -> io::Result<(File, File)> {
    Ok((stdio::stdin().try_clone_to_owned()?.into(), stdio::stdout().try_clone_to_owned()?.into()))
}

impl Relay {
    /// `deliver` is called from any thread.
    pub fn start(deliver: impl Fn(&str) + Send + 'static) -> io::Result<Self> {
        let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
        unlockpt(&master)?;
        rustix::io::ioctl_fionbio(&master, true)?;
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let side = rustix::fs::open(ptsname(&master, Vec::new())?, flags, Mode::empty())?;
        let mut modes = tcgetattr(&side)?;
        modes.output_modes -= OutputModes::OPOST;
        tcsetattr(&side, OptionalActions::Now, &modes)?;
        stdio::dup2_stdin(&side).and(stdio::dup2_stdout(&side)).and(stdio::dup2_stderr(&side))?;
        let watched = master.try_clone()?;
        let decoder = encoding_rs::UTF_8.new_decoder_without_bom_handling();
        let relay = Self(Arc::new(Mutex::new(Source {
            master: master.into(),
            decoder,
            deliver: Box::new(deliver),
        })));
        let own = relay.clone();
        std::thread::Builder::new().name("program output".into()).spawn(move || {
            loop {
                _ = poll(&mut [PollFd::new(&watched, PollFlags::IN)], None);
                own.drain();
            }
        })?;
        Ok(relay)
    }

    /// Passes on what has been written so far, so that it comes before the news of a stop or an
    /// exit.
    pub fn drain(&self) {
        let mut source = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut buffer = [0; 4096];
        for _ in 0..MOST_READS {
            let Ok(count @ 1..) = source.master.read(&mut buffer) else { return };
            // Each byte can become a replacement character, and a few may be left from the last
            // read.
            let mut text = String::with_capacity(3 * count + 16);
            _ = source.decoder.decode_to_string(&buffer[..count], &mut text, false);
            (source.deliver)(&text);
        }
    }
}
