//! Instructions as text. The driver's own disassembler gives empty strings, so this runs the
//! toolkit's.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::SIZE;

pub fn find_disassembler() -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let roots = ["CUDA_HOME", "CUDA_PATH"]
        .into_iter()
        .filter_map(std::env::var_os)
        .chain(["/usr/local/cuda".into()]);
    let directories =
        std::env::split_paths(&path).chain(roots.map(|root| PathBuf::from(root).join("bin")));
    directories.map(|directory| directory.join("nvdisasm")).find(|program| program.is_file())
}

/// The same, for a command that cannot do without.
pub fn disassembler() -> Result<PathBuf, &'static str> {
    find_disassembler().ok_or(
        "Disassembling CUDA code needs the CUDA toolkit's nvdisasm, on PATH or under CUDA_HOME.",
    )
}

/// The functions that have been disassembled, by their code.
#[derive(Default)]
pub struct Listings(RefCell<HashMap<Vec<u8>, Vec<String>>>);

impl Listings {
    pub fn line(&self, sm: u16, function: Vec<u8>, offset: u64) -> Result<String, String> {
        let mut known = self.0.borrow_mut();
        if !known.contains_key(&function) {
            known.insert(function.clone(), disassemble(&disassembler()?, sm, &function)?);
        }
        Ok(known[&function].get((offset / SIZE) as usize).cloned().unwrap_or_default())
    }
}

/// One line for each instruction. Targets of relative jumps count from the start of `code`.
pub fn disassemble(program: &Path, sm: u16, code: &[u8]) -> Result<Vec<String>, String> {
    let run = || {
        let mut file = tempfile::NamedTempFile::new()?;
        file.write_all(code)?;
        // Hopper's and later chips' own instructions decode only under the name with an `a`.
        let architecture = format!("SM{sm}{}", if sm >= 90 { "a" } else { "" });
        Command::new(program).args(["--binary", &architecture]).arg(file.path()).output()
    };
    let output = run().map_err(|error| format!("{}: {error}", program.display()))?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).trim().to_owned());
    }
    let mut lines = vec![String::new(); code.len() / SIZE as usize];
    for line in String::from_utf8_lossy(&output.stdout).lines() {
        let Some((offset, text)) =
            line.trim_start().strip_prefix("/*").and_then(|rest| rest.split_once("*/"))
        else {
            continue;
        };
        if let Some(slot) =
            u64::from_str_radix(offset, 16).ok().and_then(|at| lines.get_mut((at / SIZE) as usize))
        {
            *slot = text.trim().trim_end_matches([';', ' ']).to_owned();
        }
    }
    Ok(lines)
}
