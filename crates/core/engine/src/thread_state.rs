//! Whether a thread runs: what the user takes it to do, and what its back end has it do.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ThreadState {
    /// For the user and in its back end.
    Stopped,
    /// Stopped for the user only: a wave of a paused device, or a host thread whose stop is on its
    /// way.
    Paused,
    Running,
    /// Running for the user, while the engine deals with a stop of it.
    Held,
    /// Running, and asked for a stop that is to be reported.
    Stopping,
    /// Held, and its stop is to be reported whatever it is for.
    StoppingHeld,
}

use ThreadState::{Held, Paused, Running, Stopped, Stopping, StoppingHeld};

impl ThreadState {
    /// As the user sees it.
    pub fn is_running(self) -> bool {
        !matches!(self, Stopped | Paused)
    }

    /// Its back end has it stopped.
    pub fn is_held(self) -> bool {
        matches!(self, Stopped | Held | StoppingHeld)
    }

    pub fn is_stopping(self) -> bool {
        matches!(self, Stopping | StoppingHeld)
    }

    /// The user lets it run, or sees it stop.
    pub fn set_running(&mut self, running: bool) {
        *self = match (*self, running) {
            (Stopped, true) => Held,
            (Paused, true) => Running,
            (Held | StoppingHeld, false) => Stopped,
            (Running | Stopping, false) => Paused,
            (same, _) => same,
        };
    }

    /// Its back end has stopped it, or let it go.
    pub fn set_held(&mut self, held: bool) {
        *self = match (*self, held) {
            (Paused, true) => Stopped,
            (Running, true) => Held,
            (Stopping, true) => StoppingHeld,
            (Stopped, false) => Paused,
            (Held, false) => Running,
            (StoppingHeld, false) => Stopping,
            (same, _) => same,
        };
    }

    /// One that the user sees as stopped stays as it is.
    pub fn ask_to_stop(&mut self) {
        *self = match *self {
            Running => Stopping,
            Held => StoppingHeld,
            same => same,
        };
    }
}
