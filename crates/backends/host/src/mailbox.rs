//! The one door for waiting. A status is kept here until the process that owns its thread asks for
//! it.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};
use wb_sys::Pid;
use wb_sys::ptrace::{self, Restart};
use wb_sys::wait::{self, Status};

#[derive(Clone, Default)]
pub struct Mailbox(Rc<RefCell<VecDeque<(Pid, Status)>>>);

impl Mailbox {
    pub fn collect(&self) {
        self.0.borrow_mut().extend(std::iter::from_fn(wait::poll_any));
    }

    pub fn take(&self, wanted: impl Fn(Pid) -> bool) -> Option<(Pid, Status)> {
        let mut statuses = self.0.borrow_mut();
        let index = statuses.iter().position(|(tid, _)| wanted(*tid))?;
        statuses.remove(index)
    }

    /// Looks for a moment, which is quicker than sleeping and being woken when a status is about to
    /// come.
    pub fn take_soon(&self, wanted: impl Fn(Pid) -> bool) -> Option<(Pid, Status)> {
        let deadline = Instant::now() + Duration::from_micros(100);
        while Instant::now() < deadline {
            std::thread::yield_now();
            if let Some(status) = wait::poll_any() {
                self.0.borrow_mut().push_back(status);
                return self.take(wanted);
            }
        }
        None
    }

    pub fn put_back(&self, tid: Pid, status: Status) {
        self.0.borrow_mut().push_front((tid, status));
    }

    /// Blocks, so it is only for what the kernel does at once: one instruction, a birth, a death.
    pub fn wait(&self, wanted: impl Fn(Pid) -> bool) -> Option<(Pid, Status)> {
        self.take(&wanted).or_else(|| {
            loop {
                let (tid, status) = wait::wait_any()?;
                if wanted(tid) {
                    return Some((tid, status));
                }
                self.0.borrow_mut().push_back((tid, status));
            }
        })
    }

    /// If the process is killed meanwhile, its first thread's end is told only after the others'.
    /// So threads that are on their way out are let go.
    pub fn wait_for_step(&self, tid: Pid) -> Option<Status> {
        let let_go = |&(other, status): &(Pid, Status)| {
            if other != tid && matches!(status, Status::Exiting) {
                _ = ptrace::restart(other, Restart::Continue, 0);
            }
        };
        if let Some((_, status)) = self.take(|other| other == tid) {
            return Some(status);
        }
        self.0.borrow().iter().for_each(let_go);
        loop {
            match wait::wait_any()? {
                (other, status) if other == tid => return Some(status),
                news => {
                    let_go(&news);
                    self.0.borrow_mut().push_back(news);
                }
            }
        }
    }

    /// For a status that depends on no other's being taken, as a birth or a death does.
    pub fn wait_for_alone(&self, tid: Pid) -> Option<Status> {
        self.take(|other| other == tid).map(|(_, status)| status).or_else(|| wait::wait_for(tid))
    }

    pub fn wait_for(&self, tid: Pid) -> Option<Status> {
        self.wait(|other| other == tid).map(|(_, status)| status)
    }
}
