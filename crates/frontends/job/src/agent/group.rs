//! The process group of a rank that the agent has started. It gets the launcher's signals, and
//! nothing of it is left behind.

use crate::parts::USERS_SIGNALS;
use crate::placement::Placement;
use rustix::process::{
    Pid, Signal, kill_process_group, test_kill_process, test_kill_process_group,
};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

#[derive(Clone, Default)]
pub struct Groups(Arc<Mutex<Vec<Pid>>>);

/// For a group whose leader has been killed or has ended. One that was let go still has its leader.
fn is_still_ours(group: Pid) -> bool {
    // Its id is taken for as long as it has members, so a process with that id is a stranger.
    test_kill_process(group).is_err() && test_kill_process_group(group).is_ok()
}

impl Groups {
    fn all(&self) -> MutexGuard<'_, Vec<Pid>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The launcher takes the agent for the rank.
    pub fn pass_on_signals(&self) -> std::io::Result<()> {
        // Slurm signals every process of a step itself.
        if Placement::is_slurms_task(|name| std::env::var(name).ok()) {
            return Ok(());
        }
        let groups = self.clone();
        wb_sys::signals::on_each(&USERS_SIGNALS, move |signal| {
            if let Some(group) = groups.all().last() {
                wb_sys::signals::send_to_process(-group.as_raw_pid(), signal);
            }
        })
    }

    pub fn add(&self, leader: u32) {
        self.all().extend(Pid::from_raw(leader as i32));
    }

    /// To be called when no process is being debugged.
    pub fn forget_finished(&self) {
        self.all().retain(|&group| is_still_ours(group));
    }

    pub fn kill(&self) {
        for group in self.all().drain(..).filter(|&group| is_still_ours(group)) {
            _ = kill_process_group(group, Signal::KILL);
        }
    }
}
