//! A launcher's own table of its ranks, by PMIx or MPIR.

use crate::parts::Part;
use crate::pmix::Entry;
use crate::processes::Process;
use crate::ranks::MOST_RANKS;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;
use wb_commands::{Debugger, Result};
use wb_session::Session;
use wb_target::{Address, little_endian};

const LONGEST_NAME: usize = 256;

pub fn read(debugger: &mut Debugger, launcher: &Process) -> Result<Vec<Entry>> {
    let mut table =
        by_mpir(debugger, launcher.pid).or_else(|error| match pmix_library(launcher.pid) {
            Some(library) => by_pmix(launcher, library),
            None => Err(error),
        })?;
    table.retain(|entry| entry.rank < MOST_RANKS);
    Ok(table)
}

/// Another user's launcher must not choose what we load.
fn pmix_library(launcher: u32) -> Option<PathBuf> {
    let owner = std::fs::metadata(format!("/proc/{launcher}")).ok()?.uid();
    let maps = std::fs::read_to_string(format!("/proc/{launcher}/maps")).ok()?;
    let line = maps.lines().find(|line| line.contains("/libpmix.so"))?;
    (owner == rustix::process::geteuid().as_raw()).then_some(line[line.find('/')?..].into())
}

/// Where the launcher has left word of how to reach it. Given all of `/tmp`, PMIx would search all of it.
fn session_directory(launcher: &Process) -> PathBuf {
    let temporary = PathBuf::from(launcher.variable("TMPDIR").unwrap_or("/tmp"));
    let pid = launcher.pid.to_string();
    let is_its_own = |entry: &std::fs::DirEntry| {
        let is_ours = entry
            .metadata()
            .is_ok_and(|it| it.is_dir() && it.uid() == rustix::process::geteuid().as_raw());
        is_ours && entry.file_name().to_string_lossy().split('.').skip(1).any(|part| part == pid)
    };
    let own = std::fs::read_dir(&temporary).into_iter().flatten().flatten().filter(is_its_own);
    // An earlier launcher with the same id may have left its own behind.
    own.max_by_key(|entry| entry.metadata().map_or(0, |it| it.mtime()))
        .map_or(temporary, |entry| entry.path())
}

fn by_pmix(launcher: &Process, library: PathBuf) -> Result<Vec<Entry>> {
    let part = Part::Table { launcher: launcher.pid, library };
    let mut command = Command::new(std::env::current_exe()?);
    command.args(part.arguments(None).iter().map(|word| wb_sys::text::to_os(word)));
    command.env("TMPDIR", session_directory(launcher));
    let output = command.output()?;
    if !output.status.success() {
        bail!(
            "The launcher gives no table of ranks: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        );
    }
    let entry = |line: &str| {
        let mut words = line.split(' ');
        Some(Entry {
            rank: words.next()?.parse().ok()?,
            pid: words.next()?.parse().ok()?,
            host: words.next()?.into(),
        })
    };
    Ok(String::from_utf8_lossy(&output.stdout).lines().filter_map(entry).collect())
}

/// The launcher is stopped for as long as this takes.
fn by_mpir(debugger: &mut Debugger, launcher: u32) -> Result<Vec<Entry>> {
    let session = &mut debugger.session;
    let own = session.selection();
    let inferior = session.add_inferior();
    session.select(wb_engine::Selection::of_inferior(inferior));
    let table = session.attach(launcher).map_err(Into::into).and_then(|_| {
        let table = read_mpir(session);
        session.detach(inferior)?;
        table
    });
    while session.next_event().is_some() {}
    session.select(own);
    session.remove_inferior(inferior)?;
    table
}

fn read_mpir(session: &mut Session) -> Result<Vec<Entry>> {
    // Its host's name, its executable's, and its process id.
    const ENTRY_SIZE: usize = 24;
    let count = session.evaluate_integer("*(int *) &MPIR_proctable_size").unwrap_or(0);
    if !(1..=i64::from(MOST_RANKS)).contains(&count) {
        bail!("The launcher has neither MPIR nor PMIx.");
    }
    let start = session.evaluate_address("*(void **) &MPIR_proctable")?;
    let bytes = session.read_memory(Address::global(start), count as usize * ENTRY_SIZE)?;
    let entry = |(bytes, rank): (&[u8], u32)| {
        let name =
            session.read_memory(Address::global(little_endian(&bytes[..8])), LONGEST_NAME)?;
        let host =
            wb_sys::text::from_bytes(name.split(|&byte| byte == 0).next().unwrap_or_default());
        Ok(Entry { rank, host, pid: little_endian(&bytes[16..20]) as u32 })
    };
    bytes.chunks_exact(ENTRY_SIZE).zip(0..).map(entry).collect()
}
