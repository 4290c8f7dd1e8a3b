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

    /// Whether the rank is itself a task of a Slurm step, whichever MPI's variables it also has.
    pub fn is_slurms_task(variable: impl Fn(&str) -> Option<String>) -> bool {
        let task = Self::read(|name| variable(name).filter(|_| name.starts_with("SLURM_")));
        let both = task.zip(Self::read(variable));
        both.is_some_and(|(task, own)| (task.rank, task.size) == (own.rank, own.size))
    }

    pub fn read(variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        VARIABLES.iter().enumerate().find_map(|(launcher, (rank, size))| {
            let rank = variable(rank)?.parse().ok()?;
            let size = variable(size)?.parse().ok()?;
            (rank < size && size <= MOST_RANKS).then_some(Self { rank, size, launcher })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rank_is_slurms_task_only_if_slurm_counts_it_so() {
        let is_task = |variables: &str| {
            Placement::is_slurms_task(|name| {
                let pairs = variables.split(' ').filter_map(|it| it.split_once('='));
                pairs.filter(|pair| pair.0 == name).map(|pair| pair.1.into()).next()
            })
        };
        assert!(is_task("SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=4 PMI_RANK=1 PMI_SIZE=4"));
        assert!(!is_task("SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 RANK=1 WORLD_SIZE=4"));
        assert!(!is_task("PMI_RANK=1 PMI_SIZE=4"));
    }
}
