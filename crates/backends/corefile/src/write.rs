//! Writing a core file of a stopped process.

use crate::layout::*;
use crate::snapshot::{SavedCode, Snapshot};
use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use wb_target::{Address, Gpu, Host, Signal, Target, TargetResult, ThreadId};

const HEADER_SIZE: u64 = 64;
const SEGMENT_SIZE: u64 = 56;
const CHUNK: u64 = 1 << 20;

/// The thread or wave that the core is to open on.
pub struct Selection {
    pub thread: ThreadId,
    pub is_wave: bool,
    pub lane: u32,
    pub signal: Option<Signal>,
}

struct Mapping {
    range: std::ops::Range<u64>,
    /// As ELF has them: 1 execute, 2 write, 4 read.
    flags: u32,
    file_offset: u64,
    name: String,
    shared: bool,
    /// The process has pages of its own in it.
    changed: bool,
}

impl Mapping {
    fn is_file(&self) -> bool {
        self.name.starts_with('/') && !self.name.ends_with("(deleted)")
    }

    /// How much of it must be saved: what no file holds, and the first page of each file, which
    /// identifies it.
    fn saved_size(&self) -> u64 {
        match () {
            () if self.name.starts_with("[vvar") || self.name == "[vsyscall]" => 0,
            () if self.changed || self.name == "[vdso]" || self.shared && !self.is_file() => {
                self.range.end - self.range.start
            }
            () if self.is_file() && self.file_offset == 0 && self.flags != 0 => PAGE,
            () => 0,
        }
    }
}

fn mappings(pid: u32) -> io::Result<Vec<Mapping>> {
    let mut all: Vec<Mapping> = Vec::new();
    for line in String::from_utf8_lossy(&std::fs::read(format!("/proc/{pid}/smaps"))?).lines() {
        let hex = |text: &str| u64::from_str_radix(text, 16).unwrap_or(0);
        match line.splitn(6, ' ').collect::<Vec<_>>()[..] {
            [range, permissions, offset, _, _, name]
                if let Some((start, end)) = range.split_once('-') =>
            {
                let flags = [('x', 1), ('w', 2), ('r', 4)]
                    .iter()
                    .filter(|(letter, _)| permissions.contains(*letter))
                    .map(|(_, bit)| bit)
                    .sum();
                let (name, shared) = (name.trim().to_owned(), permissions.ends_with('s'));
                all.push(Mapping {
                    range: hex(start)..hex(end),
                    flags,
                    file_offset: hex(offset),
                    name,
                    shared,
                    changed: false,
                });
            }
            ["Anonymous:" | "Swap:", ..] if !line.ends_with(" 0 kB") => {
                all.last_mut().into_iter().for_each(|last| last.changed = true)
            }
            _ => {}
        }
    }
    Ok(all)
}

fn add_note(notes: &mut Vec<u8>, owner: &str, kind: u32, contents: &[u8]) -> io::Result<()> {
    let size = u32::try_from(contents.len())
        .map_err(|_| io::Error::other("the GPU's state is over 4 GiB"))?;
    notes.extend([owner.len() as u32 + 1, size, kind].into_iter().flat_map(u32::to_le_bytes));
    for part in [&[owner.as_bytes(), &[0]].concat()[..], contents] {
        notes.extend(part);
        notes.resize(notes.len().next_multiple_of(4), 0);
    }
    Ok(())
}

fn host_notes(
    host: &dyn Host,
    mappings: &[Mapping],
    selection: &Selection,
) -> TargetResult<Vec<u8>> {
    let mut notes = Vec::new();
    let mut info = [0; PRPSINFO_SIZE];
    info[PRPSINFO_PID..][..4].copy_from_slice(&host.pid().to_le_bytes());
    for (file, field) in [("comm", PRPSINFO_NAME), ("cmdline", PRPSINFO_ARGUMENTS)] {
        let text = String::from_utf8_lossy(&std::fs::read(format!("/proc/{}/{file}", host.pid()))?)
            .replace('\0', " ");
        info[field.start..field.end - 1]
            .iter_mut()
            .zip(text.trim_end().bytes())
            .for_each(|(byte, new)| *byte = new);
    }
    add_note(&mut notes, "CORE", NT_PRPSINFO, &info)?;
    let mut threads = host.threads();
    threads.sort_by_key(|&thread| selection.is_wave || thread != selection.thread);
    for thread in threads {
        let saved = host.save_registers(thread)?;
        let (general, extended) = saved.split_at(PRSTATUS_REGISTERS.len());
        let signal = selection
            .signal
            .filter(|_| !selection.is_wave && thread == selection.thread)
            .unwrap_or(0);
        let mut status = [0; PRSTATUS_SIZE];
        status[PRSTATUS_SIGNAL] = signal as u8;
        status[PRSTATUS_TID..][..4].copy_from_slice(&(thread.0 as u32).to_le_bytes());
        status[PRSTATUS_REGISTERS].copy_from_slice(general);
        add_note(&mut notes, "CORE", NT_PRSTATUS, &status)?;
        add_note(&mut notes, "CORE", NT_FPREGSET, &extended[..FXSAVE_SIZE])?;
        add_note(&mut notes, "LINUX", NT_X86_XSTATE, extended)?;
        if let Ok(info) = host.signal_info(thread) {
            add_note(&mut notes, "CORE", NT_SIGINFO, &info)?;
        }
    }
    let auxiliary = host
        .auxiliary_vector()
        .into_iter()
        .flat_map(|(key, value)| [key, value])
        .flat_map(u64::to_le_bytes);
    add_note(&mut notes, "CORE", NT_AUXV, &auxiliary.collect::<Vec<_>>())?;
    let files: Vec<&Mapping> = mappings.iter().filter(|mapping| mapping.is_file()).collect();
    let numbers = [files.len() as u64, PAGE]
        .into_iter()
        .chain(files.iter().flat_map(|it| [it.range.start, it.range.end, it.file_offset / PAGE]));
    let names = files.iter().flat_map(|mapping| mapping.name.bytes().chain([0]));
    add_note(
        &mut notes,
        "CORE",
        NT_FILE,
        &numbers.flat_map(u64::to_le_bytes).chain(names).collect::<Vec<_>>(),
    )?;
    Ok(notes)
}

fn segment(
    kind: u32,
    flags: u32,
    offset: u64,
    address: u64,
    saved: u64,
    size: u64,
) -> impl Iterator<Item = u8> {
    let alignment = if kind == 1 { PAGE } else { 4 };
    [u64::from(kind) | u64::from(flags) << 32, offset, address, 0, saved, size, alignment]
        .into_iter()
        .flat_map(u64::to_le_bytes)
}

/// Pages of zeros become holes in the file, so reserved memory takes no room.
fn copy_memory(
    sources: &[&dyn Target],
    address: u64,
    size: u64,
    file: &File,
    offset: u64,
) -> io::Result<()> {
    let mut chunk = Vec::new();
    for done in (0..size).step_by(CHUNK as usize) {
        chunk.clear();
        chunk.resize(CHUNK.min(size - done) as usize, 0);
        _ = sources.iter().any(|source| {
            source.read_memory(None, Address::global(address + done), &mut chunk).is_ok()
        });
        for (index, page) in
            chunk.chunks(PAGE as usize).enumerate().filter(|(_, page)| **page != [0; PAGE as usize])
        {
            file.write_all_at(page, offset + done + index as u64 * PAGE)?;
        }
    }
    Ok(())
}

fn write_to(
    file: &File,
    host: &dyn Host,
    gpu: Option<&dyn Gpu>,
    notes: &[u8],
    mappings: &[Mapping],
) -> io::Result<()> {
    // Reserved address space that nothing can touch is left out.
    let mappings: Vec<&Mapping> = mappings
        .iter()
        .filter(|it| it.saved_size() > 0 || it.flags != 0 && !it.is_file())
        .collect();
    let count = u16::try_from(mappings.len() + 1).ok().filter(|&count| count < u16::MAX);
    let count =
        count.ok_or_else(|| io::Error::other("the process has more than 65,533 mappings"))?;
    let mut header = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0\x04\0\x3e\0\x01\0\0\0".to_vec();
    header.extend([0, HEADER_SIZE, 0].into_iter().flat_map(u64::to_le_bytes));
    header.extend(
        [0, 0, HEADER_SIZE as u16, SEGMENT_SIZE as u16, count, 0, 0, 0]
            .into_iter()
            .flat_map(u16::to_le_bytes),
    );
    let notes_offset = HEADER_SIZE + SEGMENT_SIZE * u64::from(count);
    header.extend(segment(4, 4, notes_offset, 0, notes.len() as u64, 0));
    let sources: Vec<&dyn Target> =
        [host as &dyn Target].into_iter().chain(gpu.map(|gpu| gpu as &dyn Target)).collect();
    let mut offset = (notes_offset + notes.len() as u64).next_multiple_of(PAGE);
    for mapping in mappings {
        let saved = mapping.saved_size();
        let size = if mapping.is_file() { saved } else { mapping.range.end - mapping.range.start };
        header.extend(segment(1, mapping.flags, offset, mapping.range.start, saved, size));
        copy_memory(&sources, mapping.range.start, saved, file, offset)?;
        offset += saved;
    }
    file.write_all_at(&[&header[..], notes].concat(), 0)?;
    file.set_len(offset)?;
    file.sync_all()
}

/// `code` gives each GPU code object's URI, load bias and image. The file appears whole or not at
/// all.
pub fn write(
    path: &Path,
    host: &dyn Host,
    gpu: Option<&dyn Gpu>,
    code: &[(&str, u64, &[u8])],
    selection: &Selection,
) -> TargetResult<()> {
    let mappings = mappings(host.pid())?;
    let mut notes = host_notes(host, &mappings, selection)?;
    if let Some(gpu) = gpu {
        let mut snapshot = Snapshot::take(gpu)?;
        snapshot.code = code
            .iter()
            .map(|&(uri, load_bias, image)| SavedCode {
                uri: uri.into(),
                load_bias,
                image: snapshot.keep(image),
            })
            .collect();
        snapshot.selected =
            selection.is_wave.then_some((selection.thread, selection.lane, selection.signal));
        add_note(
            &mut notes,
            GPU_NOTE_OWNER,
            GPU_NOTE_VERSION,
            &snapshot.encode().map_err(io::Error::from)?,
        )?;
    }
    let unfinished = path.with_added_extension(format!("{}.unfinished", std::process::id()));
    let failed = |error: io::Error| {
        wb_target::TargetError::Failed(format!("{}: {}.", path.display(), wb_sys::describe(&error)))
    };
    let file = File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(&unfinished)
        .map_err(failed)?;
    let written = write_to(&file, host, gpu, &notes, &mappings)
        .and_then(|()| std::fs::rename(&unfinished, path));
    written.inspect_err(|_| _ = std::fs::remove_file(&unfinished)).map_err(failed)
}
