//! The calls that move single warps cannot be interrupted, and the driver does not always return
//! from them. They are made on a thread of their own, which is given up if it takes too long.

use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

type Job<T> = Box<dyn FnOnce() -> T + Send>;

pub struct Watchdog<T> {
    jobs: Sender<Job<T>>,
    results: Receiver<T>,
}

impl<T: Send + 'static> Watchdog<T> {
    pub fn start() -> Self {
        let (jobs, waiting) = mpsc::channel::<Job<T>>();
        let (finished, results) = mpsc::channel();
        std::thread::spawn(move || waiting.into_iter().try_for_each(|job| finished.send(job())));
        Self { jobs, results }
    }

    /// `None` if the job has not ended in time. No other may be run after that.
    pub fn run(&self, limit: Duration, job: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        self.jobs.send(Box::new(job)).ok()?;
        self.results.recv_timeout(limit).ok()
    }
}
