//! A client's messages. A thread reads ahead, so that a request to interrupt is noticed while an
//! earlier one is still being served.

use std::fs::File;
use std::io::{self, BufReader, PipeReader, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::mpsc::{Receiver, sync_channel};
use wb_engine::QueuedInterrupts;

const MOST_QUEUED: usize = 256;

pub struct Inbox {
    /// Each with whether it asks to interrupt.
    messages: Receiver<(String, bool)>,
    /// It has a byte for each message, and ends with the input.
    arrivals: PipeReader,
    interrupts: QueuedInterrupts,
}

impl Inbox {
    /// `read` gives `None` at the end of the input.
    pub fn start(
        input: File,
        read: fn(&mut BufReader<File>) -> Option<String>,
        is_interrupt: fn(&str) -> bool,
        interrupts: QueuedInterrupts,
    ) -> io::Result<Self> {
        let (arrivals, mut announcer) = io::pipe()?;
        let (sender, messages) = sync_channel(MOST_QUEUED);
        let queued = interrupts.clone();
        let mut input = BufReader::new(input);
        std::thread::Builder::new().name("client input".into()).spawn(move || {
            while let Some(message) = read(&mut input) {
                let interrupts = is_interrupt(&message);
                if interrupts {
                    queued.add();
                }
                if sender.send((message, interrupts)).is_err() || announcer.write_all(&[0]).is_err()
                {
                    return;
                }
            }
        })?;
        Ok(Self { messages, arrivals, interrupts })
    }

    /// To be called when the inbox is readable. `None` at the end of the input.
    pub fn take(&mut self) -> Option<String> {
        self.arrivals.read_exact(&mut [0]).ok()?;
        let (message, interrupts) = self.messages.recv().ok()?;
        if interrupts {
            self.interrupts.remove();
        }
        Some(message)
    }
}

impl AsFd for Inbox {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.arrivals.as_fd()
    }
}
