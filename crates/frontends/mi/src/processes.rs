//! The system's processes, for a client's "attach" dialogue.

use crate::record::list;
use crate::{Reply, Tuple};
use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Of a task's `stat` line, counting from the field after its name.
const PROCESSOR_FIELD: usize = 36;

fn cores(process: &Path) -> BTreeSet<u32> {
    let core = |task: fs::DirEntry| {
        let line = fs::read_to_string(task.path().join("stat")).ok()?;
        line.rsplit_once(')')?.1.split_whitespace().nth(PROCESSOR_FIELD)?.parse().ok()
    };
    fs::read_dir(process.join("task")).into_iter().flatten().flatten().filter_map(core).collect()
}

/// `wanted` holds process ids, with or without an `i`; none means all.
pub fn available(wanted: &[String]) -> Reply {
    let users = fs::read_to_string("/etc/passwd").unwrap_or_default();
    let describe = |pid: u32| -> Option<Tuple> {
        let directory = Path::new("/proc").join(pid.to_string());
        let uid = directory.metadata().ok()?.uid().to_string();
        let user = users
            .lines()
            .find(|line| line.split(':').nth(2) == Some(&uid))
            .and_then(|it| it.split(':').next());
        let read = |name: &str| {
            Some(String::from_utf8_lossy(&fs::read(directory.join(name)).ok()?).replace('\0', " "))
        };
        let command = read("cmdline").filter(|line| !line.is_empty()).or_else(|| read("comm"))?;
        Some(tuple![
            "id" = pid,
            "type" = "process",
            "description" = command.trim_end(),
            "user" = user.unwrap_or(&uid),
            "cores" = list(cores(&directory))
        ])
    };
    let pids: BTreeSet<u32> = fs::read_dir("/proc")?
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .collect();
    let is_wanted = |pid: &u32| {
        wanted.is_empty() || wanted.iter().any(|id| id.trim_start_matches('i').parse() == Ok(*pid))
    };
    Ok(tuple!["groups" = list(pids.into_iter().filter(is_wanted).filter_map(describe))])
}
