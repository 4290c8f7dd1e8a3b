//! Which rank a process is, by the variables that its launcher has set.

use crate::ranks::MOST_RANKS;

/// The variables for the rank and for the count of ranks. One launcher often runs under another,
/// so the innermost come first.
pub const VARIABLES: [(&str, &str); 4] = [
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    pub rank: u32,
    pub size: u32,
    /// An index into [`VARIABLES`].
    pub launcher: usize,
}

impl Placement {
    pub fn own() -> Option<Self> {
        Self::read(|name| std::env::var(name).ok())
    }

    pub fn of_process(pid: u32) -> Option<Self> {
        crate::processes::Process::read(pid)?.placement()
    }

    pub fn is_slurms(self) -> bool {
        self.launcher == VARIABLES.len() - 1
    }

    pub fn read(variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        VARIABLES.iter().enumerate().find_map(|(launcher, (rank, size))| {
            let rank = variable(rank)?.parse().ok()?;
            let size = variable(size)?.parse().ok()?;
            (rank < size && size <= MOST_RANKS).then_some(Self { rank, size, launcher })
        })
    }
}
