#![allow(dead_code)] // Each test file uses some of this.

pub mod damage;
pub mod exercise;

use std::path::{Path, PathBuf};
use std::process::Command;

pub const SOURCE: &str = include_str!("../programs/shapes.cc");

/// Runs a shell script in a directory of its own, which must leave a file named `program` there.
pub fn build(name: &str, script: &str) -> PathBuf {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("symbols").join(name);
    let _ = std::fs::remove_dir_all(&directory);
    std::fs::create_dir_all(&directory).unwrap();
    std::fs::write(directory.join("shapes.cc"), SOURCE).unwrap();
    let output = Command::new("sh").args(["-ec", script]).current_dir(&directory).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    directory.join("program")
}
