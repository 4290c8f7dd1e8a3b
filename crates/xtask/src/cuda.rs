//! Packs the tests that need an NVIDIA card, so that they run where there is no Rust.

use std::fs;
use std::process::Command;

use crate::shell::{Result, build_release, run, target_directory, test_program, workspace};

pub fn suite(arguments: &[String]) -> Result {
    let bundle = target_directory().join("cuda-suite");
    _ = fs::remove_dir_all(&bundle);
    fs::create_dir_all(&bundle)?;
    run(Command::new("strip").arg(build_release()?).arg("-o").arg(bundle.join("wavebreak")))?;
    run(Command::new("strip").arg(test_program("cuda")?).arg("-o").arg(bundle.join("run")))?;
    run(Command::new("cp").arg("-r").arg(workspace().join("tests")).arg(&bundle))?;
    if arguments.is_empty() {
        println!(
            "Copy {} to a machine with an NVIDIA card and nvcc, and start its `run`.",
            bundle.display()
        );
        return Ok(());
    }
    run(Command::new(bundle.join("run")).args(arguments.iter().filter(|word| *word != "--all")))?;
    if arguments.iter().any(|word| word == "--record") {
        run(Command::new("cp")
            .arg("-r")
            .arg(bundle.join("tests/cuda/recordings"))
            .arg(workspace().join("tests/cuda")))?;
    }
    Ok(())
}
