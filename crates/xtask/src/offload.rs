//! Plays the transcripts of `tests/offload`, whose compilers and runtimes are in Debian's `sid`.

use crate::roots;
use crate::shell::{Result, run, test_program};

const PACKAGES: &str = "gcc-offload-amdgcn gfortran clang-21 flang-21 lld-21 liboffload-21-dev \
                        libomp-21-dev rocm-opencl-icd ocl-icd-opencl-dev";

pub fn main(filter: &[String]) -> Result {
    let player = test_program("transcripts")?;
    let root = roots::prepare("sid")?;
    roots::install("sid", &root, PACKAGES)?;
    run(roots::enter(&root)?.args(["TRANSCRIPTS=tests/offload", &player]).args(filter))
}
