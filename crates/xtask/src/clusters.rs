//! The tests of jobs that need root: several hosts made of namespaces, Slurm, and other launchers.

use crate::packages::{self, Package};
use crate::shell::{Result, privileged, run, test_program};

const PACKAGES: &[Package] = &[
    ("iproute2", "ip"),
    ("munge", "munged"),
    ("slurmctld", "slurmctld"),
    ("slurmd", "slurmd"),
    ("slurm-client", "srun"),
    ("openssh-client", "ssh"),
];

pub fn main(filter: &[String]) -> Result {
    packages::require(packages::TESTS)?;
    packages::require(PACKAGES)?;
    // Debian's own would start a server on the real network.
    let sshd = packages::from_conda("openssh", "openssh", "sshd")?;
    let mpirun = packages::from_conda("openmpi-5", "openmpi=5", "mpirun")?;
    let torchrun =
        packages::from_conda("python-torch", "python=3.13 numpy pytorch-cpu nomkl", "torchrun")?;
    let tools = [("SSHD", sshd), ("MPIRUN_5", mpirun), ("TORCHRUN", torchrun)];
    run(privileged("env")
        .args(tools.map(|(name, path)| format!("{name}={}", path.display())))
        .args([&test_program("jobs")?, "--ignored", "--test-threads=1"])
        .args(filter))
}
