//! The process group of a rank that the agent has started, so that nothing of it is left behind.

use rustix::process::{
    Pid, Signal, kill_process_group, test_kill_process, test_kill_process_group,
};
use std::cell::RefCell;

#[derive(Default)]
pub struct Groups(RefCell<Vec<Pid>>);

/// For a group whose leader has been killed or has ended. One that was let go still has its leader.
fn is_still_ours(group: Pid) -> bool {
    // Its id is taken for as long as it has members, so a process with that id is a stranger.
    test_kill_process(group).is_err() && test_kill_process_group(group).is_ok()
}

impl Groups {
    pub fn add(&self, leader: u32) {
        self.0.borrow_mut().extend(Pid::from_raw(leader as i32));
    }

    /// To be called when no process is being debugged.
    pub fn forget_finished(&self) {
        self.0.borrow_mut().retain(|&group| is_still_ours(group));
    }

    pub fn kill(&self) {
        for group in self.0.take().into_iter().filter(|&group| is_still_ours(group)) {
            _ = kill_process_group(group, Signal::KILL);
        }
    }
}
