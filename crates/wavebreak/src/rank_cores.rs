//! The core files of `wavebreak run --core` under a launcher: one for each rank that faults.

use std::fs::File;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use wb_job::Placement;

/// How long ranks that fault at about the same time have to begin their core files, and to end them.
const GRACE: Duration = Duration::from_secs(3);
const PATIENCE: Duration = Duration::from_secs(120);

/// It is read from the faulting program, whose variables a simulated GPU does not inherit.
pub fn rank_of(pid: u32) -> Option<u32> {
    Placement::of_process(pid).filter(|it| it.size > 1).map(|it| it.rank)
}

/// The core file to leave, if one is wanted.
pub fn core_path(rank: Option<u32>) -> Option<PathBuf> {
    path_with("", rank)
}

/// The one for the last crash, once another process of the run has left a file. A test that crashes
/// a child on purpose must not cost the file of a real crash, nor a later crash that of its cause.
pub fn last_core_path(rank: Option<u32>) -> Option<PathBuf> {
    path_with("-last", rank)
}

fn path_with(suffix: &str, rank: Option<u32>) -> Option<PathBuf> {
    let mut name = std::env::var_os(crate::fault_report::CORE_VARIABLE)?;
    name.push(suffix);
    let path = PathBuf::from(name);
    Some(match rank {
        Some(rank) => path.with_added_extension(rank.to_string()),
        None => path,
    })
}

/// A launcher kills the job when one rank aborts. So each rank that is saving a core file holds a
/// shared lock on its directory, and none aborts before all are done.
pub struct Saving(File);

impl Saving {
    pub fn begin(rank: Option<u32>) -> Option<Self> {
        let directory = File::open(core_path(Some(rank?))?.parent()?).ok()?;
        // It fails only while another rank looks whether all are done.
        retry(GRACE, || directory.try_lock_shared().is_ok()).then_some(Self(directory))
    }
}

fn retry(patience: Duration, attempt: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while start.elapsed() < patience {
        if attempt() {
            return true;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    false
}

impl Drop for Saving {
    fn drop(&mut self) {
        _ = self.0.unlock();
        std::thread::sleep(GRACE);
        retry(PATIENCE, || self.0.try_lock().is_ok());
    }
}
