//! A core file's host side.

use crate::amd;
use crate::gpu::SavedGpu;
use crate::layout::*;
use crate::memory::SavedMemory;
use crate::snapshot::Snapshot;
use object::Endianness;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use wb_target::*;

const AT_ENTRY: u64 = 9;

/// An opened core file.
pub struct Core {
    pub host: Box<dyn Host>,
    pub gpu: Option<Box<dyn Gpu>>,
    pub command_line: String,
    pub signal: Option<Signal>,
    /// The wave and lane that had been selected.
    pub wave: Option<(ThreadId, u32)>,
    pub lane_in_dump: Option<crate::LaneInDump>,
    pub warnings: Vec<String>,
}

#[derive(Default)]
struct SavedThread {
    id: u64,
    general: Vec<u8>,
    extended: Vec<u8>,
    signal_info: Option<Vec<u8>>,
}

/// One file, read as far as its notes.
pub(crate) struct Part {
    pub path: PathBuf,
    host: SavedHost<SavedMemory>,
    command_line: String,
    signal: Option<Signal>,
    snapshot: Option<Snapshot>,
    pub amd_note: Option<amd::Note>,
    lane_in_dump: Option<crate::LaneInDump>,
    is_truncated: bool,
    pub warnings: Vec<String>,
}

/// Its memory is shared with the GPU's side once it has all been found.
struct SavedHost<Memory = Rc<SavedMemory>> {
    pid: u32,
    name: String,
    threads: Vec<SavedThread>,
    auxiliary_vector: Vec<(u64, u64)>,
    memory: Memory,
}

pub(crate) fn not_live<T>() -> TargetResult<T> {
    Err(TargetError::Unsupported("A core file cannot be changed or run.".into()))
}

fn text(bytes: Option<&[u8]>) -> String {
    wb_sys::text::from_bytes(
        bytes.unwrap_or_default().split(|&byte| byte == 0).next().unwrap_or_default(),
    )
    .trim_end()
    .to_owned()
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.chunks_exact(8).map(little_endian)
}

fn add_mapped_files(note: &[u8], memory: &mut SavedMemory) -> Option<()> {
    let (count, page) = words(note).next().zip(words(note).nth(1))?;
    let (table, names) =
        note[16..].split_at_checked(usize::try_from(count).ok()?.checked_mul(24)?)?;
    for (entry, name) in table.chunks_exact(24).zip(names.split(|&byte| byte == 0)) {
        let [start, end, pages] = [0, 8, 16].map(|at| little_endian(&entry[at..]));
        let path = <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(name);
        memory.add_file(start..end, path.into(), pages.wrapping_mul(page));
    }
    Some(())
}

/// A host side with no threads and no memory, for a GPU's dump that comes without a core file.
pub fn no_host(dump: &Path) -> TargetResult<Box<dyn Host>> {
    Ok(Box::new(SavedHost::empty(File::open(dump)?).share()))
}

impl Part {
    pub fn read(path: &Path) -> TargetResult<Self> {
        let failed = |error: std::io::Error| {
            TargetError::Failed(format!("{}: {}.", path.display(), wb_sys::describe(&error)))
        };
        let not_core = || {
            TargetError::Failed(format!(
                "\"{}\" is not a core dump: file format not recognized",
                path.display()
            ))
        };
        let file = File::open(path).map_err(failed)?;
        let size = file.metadata().map_err(failed)?.len();
        let read = |offset: u64, length: u64| {
            let mut bytes = vec![0; length.min(size.saturating_sub(offset)) as usize];
            file.read_exact_at(&mut bytes, offset).map(|()| bytes).map_err(failed)
        };
        let start = object::ReadCache::new(&file);
        let endian = Endianness::Little;
        let header = FileHeader64::<Endianness>::parse(&start).map_err(|_| not_core())?;
        let is_of_device = header.e_machine(endian) == elf::EM_AMDGPU;
        if header.e_type(endian) != elf::ET_CORE
            || header.e_machine(endian) != elf::EM_X86_64 && !is_of_device
        {
            return Err(not_core());
        }
        let segments = header.program_headers(endian, &start).map_err(|_| {
            TargetError::Failed(format!("\"{}\" is truncated within its headers.", path.display()))
        })?;
        let mut amd_note = None;
        let mut lane_in_dump = None;
        let mut of_device = Vec::new();
        let mut host = SavedHost::empty(file.try_clone()?);
        let mut command_line = String::new();
        let mut signal = None;
        let mut snapshot = None;
        let mut warnings = Vec::new();
        // The kernel writes a thread before the process, and debuggers the other way round.
        let mut is_from_kernel = false;
        let mut is_truncated = false;
        for segment in segments {
            let offset = segment.p_offset(endian);
            let saved = segment.p_filesz(endian);
            let address = segment.p_vaddr(endian);
            // At the limit on a core's size, AMD's runtime leaves the remaining headers blank.
            let is_blank = is_of_device && segment.p_type(endian) == elf::PT_NULL;
            is_truncated |= is_blank || offset.saturating_add(saved) > size && saved > 0;
            let is_load = segment.p_type(endian) == elf::PT_LOAD;
            if is_load && (is_of_device || segment.p_align(endian) == amd::SEGMENT_ALIGNMENT) {
                of_device.push(amd::Segment { address, offset, size: saved });
            } else if is_load {
                let writable = segment.p_flags(endian).0 & elf::PF_W.0 != 0;
                host.memory.add_segment(address, offset, saved, segment.p_memsz(endian), writable);
            } else if segment.p_type(endian) == elf::PT_NOTE {
                let bytes = read(offset, saved)?;
                for note in NoteIterator::<FileHeader64<Endianness>>::new(endian, 4, &bytes)
                    .map_err(|_| not_core())?
                    .map_while(Result::ok)
                {
                    let contents = note.desc();
                    let kind = note.n_type(endian).0;
                    let number = |at: usize| contents.get(at..at + 4).map_or(0, little_endian);
                    match (kind, host.threads.last_mut()) {
                        (GPU_NOTE_VERSION, _) if note.name() == GPU_NOTE_OWNER.as_bytes() => {
                            snapshot = Snapshot::decode(contents);
                            warnings.extend(snapshot.is_none().then(|| {
                                "The GPU's state in the core file is damaged; only the host's is \
                                 shown."
                                    .into()
                            }));
                        }
                        _ if note.name() == GPU_NOTE_OWNER.as_bytes() => warnings.push(
                            "The GPU's state was written by a newer wavebreak; only the host's is \
                             shown."
                                .into(),
                        ),
                        (LANE_NOTE_VERSION, _) if note.name() == LANE_NOTE_OWNER.as_bytes() => {
                            lane_in_dump = words(contents).collect::<Vec<_>>().try_into().ok();
                        }
                        (amd::NOTE_TYPE, _) if note.name() == amd::NOTE_OWNER => {
                            match amd::Note::parse(contents) {
                                Ok(note) => amd_note = Some(note),
                                Err(warning) => warnings.push(warning),
                            }
                        }
                        _ if !matches!(note.name(), b"CORE" | b"LINUX") => {}
                        (NT_PRSTATUS, previous)
                            if let Some(general) = contents.get(PRSTATUS_REGISTERS) =>
                        {
                            signal = signal.or(Some(i32::from(contents[PRSTATUS_SIGNAL]))
                                .filter(|&signal| signal != 0 && previous.is_none()));
                            host.threads.push(SavedThread {
                                id: number(PRSTATUS_TID),
                                general: general.into(),
                                ..SavedThread::default()
                            });
                        }
                        (NT_FPREGSET | NT_X86_XSTATE, Some(thread))
                            if contents.len() > thread.extended.len() =>
                        {
                            thread.extended = contents.into()
                        }
                        (NT_SIGINFO, Some(thread)) => thread.signal_info = Some(contents.into()),
                        (NT_PRPSINFO, thread) => {
                            is_from_kernel = thread.is_some();
                            host.pid = number(PRPSINFO_PID) as u32;
                            host.name = text(contents.get(PRPSINFO_NAME));
                            command_line = text(contents.get(PRPSINFO_ARGUMENTS));
                        }
                        (NT_AUXV, _) => {
                            host.auxiliary_vector = words(contents)
                                .step_by(2)
                                .zip(words(contents).skip(1).step_by(2))
                                .collect()
                        }
                        (NT_FILE, _) => _ = add_mapped_files(contents, &mut host.memory),
                        _ => {}
                    }
                }
            }
        }
        if host.threads.is_empty() && !is_of_device {
            return Err(TargetError::Failed(format!(
                "\"{}\" has no threads' registers; it may be truncated.",
                path.display()
            )));
        }
        if is_truncated {
            let name = path.display();
            warnings.insert(
                0,
                format!("{name} is truncated: some of the program's memory is missing."),
            );
        }
        if !amd::add_segments(&mut host.memory, &file, &of_device, is_of_device) {
            warnings.push(format!(
                "{} has no GPU code by which to check its offsets. If ROCm 7.2 wrote it, device \
                 memory is shown some bytes off.",
                path.display()
            ));
        }
        if is_from_kernel {
            host.memory.doubt_zeros();
        }
        Ok(Self {
            path: path.into(),
            host,
            command_line,
            signal,
            snapshot,
            amd_note,
            lane_in_dump,
            is_truncated,
            warnings,
        })
    }

    pub fn pid(&self) -> u32 {
        self.host.pid
    }

    pub fn memory(&self) -> &SavedMemory {
        &self.host.memory
    }

    pub fn is_device_only(&self) -> bool {
        self.host.threads.is_empty()
    }

    pub fn lacks_gpu(&self) -> bool {
        !self.is_device_only() && self.snapshot.is_none() && self.amd_note.is_none()
    }

    pub fn join(mut self, device: Part) -> Self {
        self.host.memory.add_device(device.host.memory);
        self.amd_note = device.amd_note;
        self.is_truncated |= device.is_truncated;
        self.warnings.extend(device.warnings);
        self
    }

    pub fn finish(self, program_code: &[&[u8]]) -> Core {
        let Self {
            mut host,
            command_line,
            signal,
            snapshot,
            amd_note,
            lane_in_dump,
            is_truncated,
            mut warnings,
            ..
        } = self;
        warnings.extend(host.memory.check_files());
        let host = host.share();
        let (gpu, selected) = match (snapshot, amd_note) {
            (Some(snapshot), _) => {
                let selected = snapshot.selected;
                (Some(SavedGpu::new(snapshot)), selected)
            }
            (None, Some(note)) => {
                let reading = amd::read(&note, &host.memory, program_code, is_truncated);
                warnings.extend(reading.warnings);
                // With no wave at fault, a signal is some host thread's.
                let is_hosts =
                    |(.., own): &(_, _, Option<Signal>)| own.is_none() && !host.threads.is_empty();
                (Some(reading.gpu), reading.selected.filter(|selected| !is_hosts(selected)))
            }
            (None, None) if host.threads.is_empty() => {
                (Some(SavedGpu::new(Snapshot::default())), None)
            }
            (None, None) => (None, None),
        };
        let (wave, signal) =
            selected.map_or((None, signal), |(wave, lane, signal)| (Some((wave, lane)), signal));
        let gpu = gpu.map(|gpu| Box::new(gpu) as Box<dyn Gpu>);
        Core { host: Box::new(host), gpu, command_line, signal, wave, lane_in_dump, warnings }
    }
}

impl SavedHost<SavedMemory> {
    fn empty(file: File) -> Self {
        Self {
            pid: 0,
            name: String::new(),
            threads: Vec::new(),
            auxiliary_vector: Vec::new(),
            memory: SavedMemory::new(file),
        }
    }

    fn share(self) -> SavedHost {
        let Self { pid, name, threads, auxiliary_vector, memory } = self;
        SavedHost { pid, name, threads, auxiliary_vector, memory: Rc::new(memory) }
    }
}

impl SavedHost {
    fn thread(&self, id: ThreadId) -> TargetResult<&SavedThread> {
        self.threads.iter().find(|thread| thread.id == id.0).ok_or(TargetError::Exited)
    }
}

impl Target for SavedHost {
    fn read_memory(
        &self,
        _: Option<Lane>,
        address: Address,
        buffer: &mut [u8],
    ) -> TargetResult<()> {
        if !matches!(address.space, AddressSpace::Global | AddressSpace::Generic) {
            return Err(TargetError::Memory(address));
        }
        let unreadable = |offset| TargetError::Memory(Address::new(address.space, offset));
        self.memory.read(address.offset, buffer).map_err(unreadable)
    }

    fn write_memory(&self, _: Option<Lane>, _: Address, _: &[u8]) -> TargetResult<()> {
        not_live()
    }

    fn registers(&self, _: ThreadId) -> Vec<RegisterInfo> {
        x86::registers()
    }

    fn read_register(&self, thread: ThreadId, register: RegisterId) -> TargetResult<Vec<u8>> {
        let thread = self.thread(thread)?;
        match wb_x86::registers::general_slot(register) {
            Some((index, size)) => Ok(thread.general[8 * index..][..size].into()),
            None => wb_x86::registers::read_extended(&thread.extended, register)
                .ok_or(TargetError::NoSuchRegister),
        }
    }

    fn write_register(&self, _: ThreadId, _: RegisterId, _: &[u8]) -> TargetResult<()> {
        not_live()
    }

    fn set_breakpoint(&mut self, _: u64, _: &[Trigger]) -> TargetResult<()> {
        not_live()
    }

    fn remove_breakpoint(&mut self, _: u64) -> TargetResult<()> {
        not_live()
    }

    fn set_watchpoint(&mut self, _: WatchId, _: &Watch) -> TargetResult<()> {
        not_live()
    }

    fn remove_watchpoint(&mut self, _: WatchId) -> TargetResult<()> {
        not_live()
    }

    fn resume(&mut self, _: &[Resume]) -> TargetResult<()> {
        not_live()
    }

    fn stop(&mut self, _: &[ThreadId]) -> TargetResult<()> {
        Ok(())
    }
}

impl Host for SavedHost {
    fn pid(&self) -> u32 {
        self.pid
    }

    fn is_live(&self) -> bool {
        false
    }

    fn is_exiting(&self) -> bool {
        false
    }

    fn executable(&self) -> Option<PathBuf> {
        let (_, entry) = self.auxiliary_vector.iter().find(|(key, _)| *key == AT_ENTRY)?;
        self.memory.file_at(*entry).map(|path| wb_sys::maps::without_deleted_mark(path).to_owned())
    }

    fn auxiliary_vector(&self) -> Vec<(u64, u64)> {
        self.auxiliary_vector.clone()
    }

    fn threads(&self) -> Vec<ThreadId> {
        self.threads.iter().map(|thread| ThreadId(thread.id)).collect()
    }

    fn thread_name(&self, thread: ThreadId) -> Option<String> {
        (thread.0 == u64::from(self.pid)).then(|| self.name.clone())
    }

    fn set_signal_info(&self, _: ThreadId, _: &[u8]) -> TargetResult<()> {
        not_live()
    }

    fn signal_info(&self, thread: ThreadId) -> TargetResult<Vec<u8>> {
        self.thread(thread)?
            .signal_info
            .clone()
            .ok_or_else(|| TargetError::Failed("Unable to read siginfo".into()))
    }

    fn take_events(&mut self) -> Vec<HostEvent> {
        Vec::new()
    }

    fn save_registers(&self, _: ThreadId) -> TargetResult<Vec<u8>> {
        not_live()
    }

    fn restore_registers(&self, _: ThreadId, _: &[u8]) -> TargetResult<()> {
        not_live()
    }

    fn set_hardware_breakpoint(&mut self, _: u64, _: bool) -> TargetResult<()> {
        not_live()
    }

    fn forget_breakpoint(&mut self, _: u64) {}

    fn catch_syscalls(&mut self, _: bool) {}

    fn pass_signals(&mut self, _: &[Signal]) {}

    fn detach(&mut self, _: &[(ThreadId, Signal)]) -> TargetResult<()> {
        Ok(())
    }

    fn kill(&mut self) {}
}
