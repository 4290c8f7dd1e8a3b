//! When to stop running devices, only to look for a fault that the driver has not announced.

use std::cell::Cell;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use crate::driver::Notifier;

const TICK: Duration = Duration::from_millis(250);
const SHORTEST_RUN: Duration = Duration::from_millis(750);
/// The devices run for at least this many times as long as it last took to stop them.
const RUN_PER_STOP: u32 = 50;

pub struct LookTimer {
    /// `None` while they are suspended.
    due: Cell<Option<Instant>>,
    interval: Cell<Duration>,
    /// Dropping it ends the thread that notifies.
    _ticking: Sender<()>,
}

impl LookTimer {
    pub fn start(notifier: &Notifier) -> Self {
        let ((sender, receiver), notifier) = (mpsc::channel(), notifier.clone());
        std::thread::spawn(move || {
            while receiver.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                notifier.notify();
            }
        });
        let due = Cell::new(Some(Instant::now() + SHORTEST_RUN));
        Self { due, interval: Cell::new(SHORTEST_RUN), _ticking: sender }
    }

    pub fn note_suspended(&self, time_taken: Duration) {
        self.due.set(None);
        self.interval.set(SHORTEST_RUN.max(time_taken * RUN_PER_STOP));
    }

    pub fn note_resumed(&self) {
        self.due.set(Some(Instant::now() + self.interval.get()));
    }

    pub fn take_due(&self) -> bool {
        let is_due = self.due.get().is_some_and(|due| due <= Instant::now());
        if is_due {
            self.note_resumed();
        }
        is_due
    }
}
