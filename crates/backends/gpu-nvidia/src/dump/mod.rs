//! The files that NVIDIA's driver writes when a kernel faults, or when asked. One stands in for the
//! driver, so its warps are shown by the same code as a live card's.

mod answers;
mod contents;
mod file;

use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;
use std::rc::Rc;

use wb_target::nvidia::{general, predicate};
use wb_target::{GpuEvent, Host, Lane, TargetError, TargetResult, ThreadId, lanes_of};

use crate::api::Api;
use crate::card::{Card, Phase};
use crate::driver::Notifier;
use contents::Dump;
use file::{DumpFile, Kind};

fn failed(path: &Path, reason: impl std::fmt::Display) -> TargetError {
    TargetError::Failed(format!("{}: {reason}.", path.display()))
}

/// `None` if the file is not such a dump.
pub fn open(path: &Path, core: Option<&dyn Host>) -> Option<TargetResult<Card>> {
    let file = DumpFile::open(std::fs::File::open(path).ok()?)?;
    let read = || {
        let dump = file.and_then(Dump::read).map_err(|reason| failed(path, reason))?;
        let omitted = dump.omitted_memory();
        let mut warnings = Vec::new();
        if dump.file.is_cut_short {
            warnings
                .push("is truncated: some of its warps, registers or memory are missing".into());
        }
        let pid = dump.thread_id;
        if core.is_some_and(|core| !core.threads().contains(&ThreadId(pid.into()))) {
            warnings.push(format!("may be of another process: the core file has no thread {pid}"));
        }
        let mut card =
            Card::new(Rc::new(Api::over(Box::new(dump))), Notifier::new()?, pid, Phase::Saved);
        let warn = |warning| GpuEvent::Warning(format!("{} {warning}.", path.display()));
        card.events.extend(warnings.into_iter().map(warn));
        if !omitted.is_empty() {
            card.events.push(GpuEvent::MemoryOmitted(omitted));
        }
        card.events.extend([GpuEvent::CodeObjectsChanged, GpuEvent::RuntimeStarted]);
        card.paused = true;
        card.read_events()?;
        Ok(card)
    };
    Some(read())
}

/// Has the driver write a dump. An older file stays as it was unless all goes well.
pub fn write(card: &Card, path: &Path) -> TargetResult<()> {
    let unfinished = std::path::absolute(path)?.with_added_extension("unfinished");
    let written = card.api.write_dump(&unfinished).map_err(TargetError::from);
    let finished = written
        .and_then(|()| hide_hooks(card, &unfinished))
        .and_then(|()| Ok(std::fs::rename(&unfinished, path)?));
    finished.inspect_err(|_| _ = std::fs::remove_file(&unfinished))
}

fn hide_hooks(card: &Card, path: &Path) -> TargetResult<()> {
    let output = std::fs::File::options().read(true).write(true).open(path)?;
    // As for a core file: it holds the program's data.
    output.set_permissions(std::fs::Permissions::from_mode(0o600))?;
    let file = DumpFile::open(output.try_clone()?).ok_or_else(|| failed(path, "it is no dump"))?;
    let dump = file.and_then(Dump::read).map_err(|reason| failed(path, reason))?;
    for image in &dump.images {
        let clean =
            card.images.bytes(image.handle).filter(|it| it.len() as u64 == image.bytes.size);
        clean.map_or(Ok(()), |bytes| output.write_all_at(bytes, image.bytes.offset))?;
    }
    for &thread in card.slots.keys() {
        let (slot, warp) = card.warp(thread)?;
        let is_displaced = |&lane: &u32| warp.pc_of(lane) != warp.real_pcs[lane as usize];
        for index in lanes_of(warp.live).filter(is_displaced) {
            let Some((table, row)) = dump.lane(slot, index) else { continue };
            output.write_all_at(&warp.pc_of(index).to_le_bytes(), table.offset_of_row(row))?;
            let lane = Lane { thread, index };
            for (kind, register) in
                [(Kind::Registers, general as fn(_) -> _), (Kind::Predicates, predicate)]
            {
                let Some(section) = dump.file.child(table, row, kind) else { continue };
                for number in (0..section.size / 4)
                    .filter(|&n| card.is_in_filters_use(lane, register(n as u32)))
                {
                    let value = card.read_register(lane, register(number as u32))?;
                    output.write_all_at(&value, section.offset + 4 * number)?;
                }
            }
        }
    }
    Ok(())
}
