//! Writing a core file of a stopped process.

use crate::layout::*;
use crate::regions::{self, Region};
use crate::snapshot::{SavedCode, Snapshot};
use object::{Object, ObjectSection, SectionKind};
use std::fs::File;
use std::io::{self, Seek, Write};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use wb_sys::files::{NewFile, Readers};
use wb_target::{Address, Gpu, Host, Signal, TargetResult, ThreadId};

const HEADER_SIZE: u64 = 64;
const SEGMENT_SIZE: u64 = 56;
const SECTION_SIZE: u64 = 64;
/// A count of segments that says that the real one is in the first section header.
const PN_XNUM: u16 = u16::MAX;
const CHUNK: u64 = 1 << 20;

/// A lane of the GPU's own dump: its agent, its multiprocessor, its wave's slot there, and its index.
pub type LaneInDump = [u64; 4];

/// The thread or wave that the core is to open on.
pub struct OpeningThread {
    pub thread: ThreadId,
    pub is_wave: bool,
    pub lane: u32,
    pub lane_in_dump: Option<LaneInDump>,
    pub signal: Option<Signal>,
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
    regions: &[Region],
    selection: &OpeningThread,
) -> TargetResult<Vec<u8>> {
    let mut notes = Vec::new();
    let mut info = [0; PRPSINFO_SIZE];
    info[PRPSINFO_PID..][..4].copy_from_slice(&host.pid().to_le_bytes());
    for (file, field) in [("comm", PRPSINFO_NAME), ("cmdline", PRPSINFO_ARGUMENTS)] {
        let text =
            wb_sys::text::from_bytes(&std::fs::read(format!("/proc/{}/{file}", host.pid()))?)
                .replace('\0', " ");
        info[field.start..field.end - 1]
            .iter_mut()
            .zip(wb_sys::text::to_bytes(text.trim_end()))
            .for_each(|(byte, new)| *byte = new);
    }
    add_note(&mut notes, "CORE", NT_PRPSINFO, &info)?;
    let mut threads = host.threads();
    threads.sort_by_key(|&thread| selection.is_wave || thread != selection.thread);
    for thread in threads {
        let saved = host.save_registers(thread)?;
        let (general, extended) = saved.split_at(PRSTATUS_REGISTERS.len());
        let is_selected = !selection.is_wave && thread == selection.thread;
        let signal = if is_selected { selection.signal.unwrap_or(0) } else { 0 };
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
    let files: Vec<_> = regions.iter().filter(|it| it.is_file()).map(|it| &it.mapping).collect();
    let numbers = [files.len() as u64, PAGE]
        .into_iter()
        .chain(files.iter().flat_map(|it| [it.range.start, it.range.end, it.file_offset / PAGE]));
    let names = files
        .iter()
        .flat_map(|mapping| mapping.name.as_os_str().as_bytes().iter().copied().chain([0]));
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

/// Everything before the notes. `loads` has each segment's flags, address, saved size and size.
fn headers(loads: &[(u32, u64, u64, u64)], notes_size: u64) -> Vec<u8> {
    let count = loads.len() as u64 + 1;
    let short_count = u16::try_from(count).unwrap_or(PN_XNUM);
    let sections = u64::from(short_count == PN_XNUM);
    let table_end = HEADER_SIZE + SEGMENT_SIZE * count;
    let notes_offset = table_end + sections * SECTION_SIZE;
    let mut bytes = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0\x04\0\x3e\0\x01\0\0\0".to_vec();
    bytes.extend([0, HEADER_SIZE, sections * table_end].into_iter().flat_map(u64::to_le_bytes));
    let sizes =
        [0, 0, HEADER_SIZE, SEGMENT_SIZE, short_count.into(), sections * SECTION_SIZE, sections, 0];
    bytes.extend(sizes.into_iter().flat_map(|size| (size as u16).to_le_bytes()));
    bytes.extend(segment(4, 4, notes_offset, 0, notes_size, 0));
    let mut offset = (notes_offset + notes_size).next_multiple_of(PAGE);
    for &(flags, address, saved, size) in loads {
        bytes.extend(segment(1, flags, offset, address, saved, size));
        offset += saved;
    }
    if sections > 0 {
        // Its `sh_size` is the number of sections, and its `sh_info` that of segments.
        bytes.extend([0, 0, 0, 0, 1, count << 32, 0, 0].into_iter().flat_map(u64::to_le_bytes));
    }
    bytes
}

/// Writes from start to end, as a pipe needs. In a file, zeros become holes and take no room.
struct Sparse<'a> {
    file: &'a File,
    can_seek: bool,
    /// How many zeros are still to be written.
    zeros: u64,
}

impl Sparse<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let zeros = std::mem::take(&mut self.zeros);
        if zeros > 0 && self.can_seek {
            self.file.seek_relative(zeros as i64)?;
        } else {
            io::copy(&mut io::Read::take(io::repeat(0), zeros), &mut self.file)?;
        }
        self.file.write_all(bytes)
    }

    fn write_pages(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        let is_zero = |page: &[u8]| page == [0; PAGE as usize];
        while let Some(first) = bytes.chunks(PAGE as usize).next() {
            let alike =
                bytes.chunks(PAGE as usize).take_while(|page| is_zero(page) == is_zero(first));
            let (run, rest) = bytes.split_at(alike.map(<[u8]>::len).sum());
            if is_zero(first) {
                self.zeros += run.len() as u64;
            } else {
                self.write(run)?;
            }
            bytes = rest;
        }
        Ok(())
    }

    fn finish(mut self) -> io::Result<()> {
        if self.zeros == 0 {
            return Ok(());
        }
        self.zeros -= 1;
        self.write(&[0])
    }
}

/// Where a GPU code object's instructions are.
fn instruction_ranges(image: &[u8], load_bias: u64) -> Vec<Range<u64>> {
    let Ok(file) = object::File::parse(image) else { return Vec::new() };
    let text = file.sections().filter(|section| section.kind() == SectionKind::Text);
    text.map(|it| load_bias + it.address()..load_bias + it.address() + it.size()).collect()
}

/// What a process's memory is read through.
struct Reader<'a> {
    host: &'a dyn Host,
    gpu: Option<&'a dyn Gpu>,
    /// A card's breakpoints are trap instructions there, which only its back end hides.
    gpu_code: Vec<Range<u64>>,
}

impl Reader<'_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        let at = Address::global(address);
        self.host.read_memory(None, at, buffer).is_ok()
            || self.gpu.is_some_and(|gpu| gpu.read_memory(None, at, buffer).is_ok())
    }

    fn hide_breakpoints(&self, address: u64, buffer: &mut [u8]) {
        let Some(gpu) = self.gpu else { return };
        for code in &self.gpu_code {
            let start = code.start.max(address);
            let end = code.end.min(address + buffer.len() as u64);
            if start < end {
                let part = &mut buffer[(start - address) as usize..(end - address) as usize];
                _ = gpu.read_memory(None, Address::global(start), part);
            }
        }
    }
}

fn copy_memory(reader: &Reader, range: Range<u64>, output: &mut Sparse) -> io::Result<()> {
    let mut chunk = Vec::new();
    for address in range.clone().step_by(CHUNK as usize) {
        chunk.clear();
        chunk.resize(CHUNK.min(range.end - address) as usize, 0);
        if !reader.read(address, &mut chunk) {
            // One page that cannot be read must not lose the others.
            let addresses = (address..).step_by(PAGE as usize);
            for (address, page) in addresses.zip(chunk.chunks_mut(PAGE as usize)) {
                reader.read(address, page);
            }
        }
        reader.hide_breakpoints(address, &mut chunk);
        output.write_pages(&chunk)?;
    }
    Ok(())
}

fn write_to(file: &File, reader: &Reader, notes: &[u8], regions: &[Region]) -> io::Result<()> {
    let touched = regions::Touched::of(live_thread(reader.host));
    let mut saved = Vec::new();
    for region in regions.iter().filter(|region| region.size() > 0) {
        let parts = touched.parts(region);
        // A mapping that a driver lets no one read would otherwise be shown as zeros.
        let is_readable = |part: &Range<u64>| reader.read(part.start, &mut [0]);
        if parts.iter().all(Range::is_empty) || parts.iter().any(is_readable) {
            saved.push((region, parts));
        }
    }
    let loads: Vec<_> = saved
        .iter()
        .map(|(it, _)| (it.flags(), it.mapping.range.start, it.saved_size(), it.size()))
        .collect();
    let start = [&headers(&loads, notes.len() as u64), notes].concat();
    let mut output = Sparse { file, can_seek: file.metadata()?.is_file(), zeros: 0 };
    output.write(&start)?;
    output.zeros = (start.len() as u64).wrapping_neg() % PAGE;
    for (region, parts) in saved {
        let mut done = region.mapping.range.start;
        for part in parts {
            output.zeros += part.start - done;
            done = part.end;
            copy_memory(reader, part, &mut output)?;
        }
        output.zeros += region.mapping.range.start + region.saved_size() - done;
    }
    output.finish()
}

/// `/proc` shows no memory under the id of a first thread that has ended.
fn live_thread(host: &dyn Host) -> u32 {
    host.threads().first().map_or(host.pid(), |thread| thread.0 as u32)
}

/// `code` gives each GPU code object's URI, load bias and image. The file appears whole or not at
/// all.
pub fn write(
    path: &Path,
    host: &dyn Host,
    gpu: Option<&dyn Gpu>,
    code: &[(&str, u64, &[u8])],
    selection: &OpeningThread,
) -> TargetResult<()> {
    let regions = regions::read(live_thread(host))?;
    let mut notes = host_notes(host, &regions, selection)?;
    if let Some(lane) = selection.lane_in_dump {
        add_note(
            &mut notes,
            LANE_NOTE_OWNER,
            LANE_NOTE_VERSION,
            lane.map(u64::to_le_bytes).as_flattened(),
        )?;
    }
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

    let failed = |error: io::Error| {
        wb_target::TargetError::Failed(format!("{}: {}.", path.display(), wb_sys::describe(&error)))
    };
    let new = NewFile::create(path, Readers::Owner).map_err(failed)?;
    let gpu_code = code.iter().flat_map(|&(_, bias, image)| instruction_ranges(image, bias));
    let reader = Reader { host, gpu, gpu_code: gpu_code.collect() };
    write_to(&new.file, &reader, &notes, &regions).and_then(|()| new.finish()).map_err(failed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_core_with_more_segments_than_its_header_can_count_opens() {
        const COUNT: u64 = 80_000;
        let mut notes = Vec::new();
        add_note(&mut notes, "CORE", NT_PRSTATUS, &[0; PRSTATUS_SIZE]).unwrap();
        let loads: Vec<_> = (0..COUNT).map(|index| (6, index * PAGE, 8, 8)).collect();
        let mut bytes = [headers(&loads, notes.len() as u64), notes].concat();
        bytes.resize(bytes.len().next_multiple_of(PAGE as usize), 0);
        bytes.extend((0..COUNT).flat_map(u64::to_le_bytes));
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        let core = crate::open(file.path(), &Default::default()).unwrap();
        let mut word = [0; 8];
        core.host.read_memory(None, Address::global((COUNT - 1) * PAGE), &mut word).unwrap();
        assert_eq!(u64::from_le_bytes(word), COUNT - 1);
    }
}
