//! The tests of Python's frames, with each version of CPython and each library of arrays.

use crate::packages;
use crate::shell::{Result, cargo, run};

/// A name, conda-forge's packages, and the ignored test to run in place of the usual ones.
const ENVIRONMENTS: &[(&str, &str, Option<&str>)] = &[
    ("3.9", "python=3.9", Some("an_unknown_version")),
    ("3.10", "python=3.10 numpy", None),
    ("3.12", "python=3.12 numpy", None),
    ("3.13", "python=3.13 numpy", None),
    ("3.13t", "python-freethreading=3.13 numpy", None),
    ("3.14", "python=3.14 numpy", None),
    ("3.14t", "python-freethreading=3.14 numpy", None),
    ("3.15", "python=3.15 numpy", None),
    ("torch", "python=3.13 numpy pytorch-cpu nomkl", Some("torch")),
    ("cupy", "python=3.13 numpy cupy-core", Some("cupy")),
];

pub fn main(names: &[String]) -> Result {
    if let Some(unknown) = names.iter().find(|name| ENVIRONMENTS.iter().all(|it| it.0 != *name)) {
        return Err(format!("no Python is called {unknown}").into());
    }
    let mut failed = Vec::new();
    for &(name, wanted, only) in ENVIRONMENTS {
        if !names.is_empty() && !names.iter().any(|it| it == name) {
            continue;
        }
        println!("{name}");
        let python = packages::from_conda(&format!("python-{name}"), wanted, "python")?;
        // CuPy looks for CUDA there.
        let prefix = python.ancestors().nth(2).ok_or("Python is in no folder")?.to_owned();
        let only = only.into_iter().flat_map(|test| ["--ignored", test]);
        if run(cargo()
            .args(["test", "--test=python", "--"])
            .args(only)
            .envs([("PYTHON", python), ("CONDA_PREFIX", prefix)]))
        .is_err()
        {
            failed.push(name);
        }
    }
    if failed.is_empty() { Ok(()) } else { Err(format!("failed: {}", failed.join(", ")).into()) }
}
