//! Finds and loads the library, and wraps its calls so that the rest of the crate is safe code.

use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use wb_target::TargetError;

use crate::api::{self, Allocated, Functions, Handle, HandleList, List, Query, Status, status};
use crate::client::{self, Client};
use crate::redirect::{self, Driver};
use crate::search::{self, FILE_NAME};

/// Minor versions of 0.x: ROCm 5.7 has the first, and ROCm 10.2 has 0.82. Any new one may change a
/// function's arguments.
const KNOWN_VERSIONS: std::ops::RangeInclusive<u32> = 70..=84;

pub struct Library {
    functions: Functions,
    set_alu_precision: Option<unsafe extern "C" fn(Handle, u32) -> Status>,
    convert_address: Convert,
    version: [u32; 3],
    path: PathBuf,
    driver: Option<Driver>,
    calls: Cell<u64>,
    /// Never unloaded: it registers destructors.
    _loaded: std::mem::ManuallyDrop<libloading::Library>,
}

/// `amd_dbgapi_convert_address_space`, which takes the process first from 0.81 on.
enum Convert {
    ByWave(api::ConvertByWave),
    ByProcess(api::ConvertByProcess),
}

impl Library {
    pub fn load(driver: Option<&Driver>, runtime_directory: Option<&Path>) -> Result<Self, String> {
        let loaded = search::open(runtime_directory)?;
        let broken = |error: libloading::Error| {
            format!("{FILE_NAME} is not as expected: {}", search::linkers_words(&error))
        };
        let mut version = [0u32; 3];
        // SAFETY: this function has the same type in every version, and writes three numbers.
        unsafe {
            let get = loaded
                .get::<unsafe extern "C" fn(*mut u32, *mut u32, *mut u32)>("amd_dbgapi_get_version")
                .map_err(broken)?;
            let [major, minor, patch] = &mut version;
            get(major, minor, patch);
        }
        if version[0] != 0 || !KNOWN_VERSIONS.contains(&version[1]) {
            let cure = if version < [0, 70, 0] {
                "install that of ROCm 5.7 or later"
            } else {
                "look for a newer wavebreak, or use the library and runtime of ROCm 10.2 or earlier"
            };
            let (first, last) = KNOWN_VERSIONS.into_inner();
            return Err(format!(
                "{FILE_NAME} is version {}.{}, not one of 0.{first} to 0.{last}; {cure}",
                version[0], version[1]
            ));
        }
        // SAFETY: the version is known, and the library is never unloaded.
        let (functions, set_alu_precision) = unsafe {
            (
                Functions::load(&loaded).map_err(broken)?,
                loaded.get("amd_dbgapi_set_alu_exceptions_precision").ok().map(|found| *found),
            )
        };
        const CONVERT: &str = "amd_dbgapi_convert_address_space";
        // SAFETY: as above.
        let convert_address = unsafe {
            if version[1] >= 81 {
                Convert::ByProcess(*loaded.get(CONVERT).map_err(broken)?)
            } else {
                Convert::ByWave(*loaded.get(CONVERT).map_err(broken)?)
            }
        };
        let (path, base) = redirect::origin_of(functions.initialize as usize)
            .ok_or(format!("{FILE_NAME} was loaded, but cannot be found"))?;
        if let Some(driver) = driver {
            // SAFETY: the loader gave the path and the base, and only this thread calls the library.
            unsafe { driver.install(&path, base)? };
        }
        Ok(Self {
            functions,
            convert_address,
            set_alu_precision,
            version,
            path,
            driver: driver.copied(),
            calls: Cell::new(0),
            _loaded: std::mem::ManuallyDrop::new(loaded),
        })
    }

    pub fn describe(&self) -> String {
        let [major, minor, patch] = self.version;
        let costs = self.driver.map(|driver| {
            format!(
                "\nOn the simulated driver: {} calls, {} suspensions",
                self.calls.get(),
                (driver.suspensions)()
            )
        });
        format!(
            "ROCdbgapi {major}.{minor}.{patch}\nLoaded from {}{}",
            self.path.display(),
            costs.unwrap_or_default()
        )
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub status: Status,
    text: &'static str,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "amd-dbgapi: {}", self.text)
    }
}

impl From<Error> for TargetError {
    fn from(error: Error) -> Self {
        match error.status {
            status::INVALID_WAVE | status::PROCESS_EXITED => Self::Exited,
            status::WAVE_NOT_STOPPED => Self::Running,
            status::REGISTER_NOT_AVAILABLE => Self::NoSuchRegister,
            // The library logs the reason for a fatal error, and the status says only that there
            // was one.
            _ => Self::Failed(
                [client::take_messages(), vec![format!("{error}.")]].concat().join("\n"),
            ),
        }
    }
}

/// The library, between its `initialize` and its `finalize`.
///
/// Every call below is sound for any handle and number: the library checks those, and answers with
/// a status.
pub struct InitializedLibrary(Rc<Library>);

/// Calls a function whose pointer arguments, if any, are references of the right types.
macro_rules! call {
    ($session:expr, $function:ident($($argument:expr),*)) => {{
        // SAFETY: see the comment on this macro, and that on `InitializedLibrary`.
        let status = unsafe { ($session.0.functions.$function)($($argument),*) };
        $session.check(format_args!(stringify!($function)), status)
    }};
}

/// Copies and frees an array that the library has allocated.
///
/// # Safety
/// `items` must be null, or come from the library with `count` items.
unsafe fn take<T: Copy>(items: Allocated<T>, count: usize) -> Vec<T> {
    // SAFETY: the caller vouches for the array, and our allocator is `malloc`.
    unsafe {
        let copy = if items.is_null() {
            Vec::new()
        } else {
            std::slice::from_raw_parts(items, count).to_vec()
        };
        libc::free(items.cast());
        copy
    }
}

impl InitializedLibrary {
    pub fn begin(library: Rc<Library>) -> Result<Self> {
        const WARNINGS: u32 = 2;
        let session = std::mem::ManuallyDrop::new(Self(library));
        let callbacks = client::callbacks(session.0.version[1]);
        // SAFETY: it takes a number.
        unsafe { (session.0.functions.set_log_level)(WARNINGS) };
        call!(session, initialize(callbacks.as_ptr()))?;
        Ok(std::mem::ManuallyDrop::into_inner(session))
    }

    /// Whether the library can debug the processor with this number in ELF headers.
    pub fn knows_processor(library: &Rc<Library>, elf_machine: u32) -> bool {
        // It fails if a session is under way, which then serves.
        let _own = Self::begin(Rc::clone(library));
        std::mem::ManuallyDrop::new(Self(Rc::clone(library))).architecture(elf_machine).is_ok()
    }

    pub fn describe(&self) -> String {
        self.0.describe()
    }

    fn check(&self, call: std::fmt::Arguments, status: Status) -> Result<()> {
        tracing::debug!("{call} = {status:?}");
        self.0.calls.update(|calls| calls + 1);
        if status == status::SUCCESS {
            return Ok(());
        }
        let mut text = c"unknown error".as_ptr();
        // SAFETY: it stores a pointer to a static string, or leaves ours.
        let text = unsafe {
            (self.0.functions.get_status_string)(status, &mut text);
            CStr::from_ptr(text)
        };
        Err(Error { status, text: text.to_str().unwrap_or_default() })
    }

    pub fn info<T>(&self, handle: Handle, query: Query<T>) -> Result<T> {
        let mut answer = MaybeUninit::<T>::uninit();
        // SAFETY: the query names the answer's type, and the library checks its size and fills it
        // on success.
        unsafe {
            self.check(
                format_args!("query {} of {handle}", query.number),
                (query.function)(&self.0.functions)(
                    handle,
                    query.number,
                    size_of::<T>(),
                    answer.as_mut_ptr().cast(),
                ),
            )?;
            Ok(answer.assume_init())
        }
    }

    pub fn text(&self, handle: Handle, query: Query<Allocated<c_char>>) -> Result<String> {
        let text = self.info(handle, query)?;
        // SAFETY: the answer is a C string that is now ours.
        Ok(String::from_utf8_lossy(&unsafe { take(text.cast(), libc::strlen(text)) }).into())
    }

    pub fn architecture(&self, elf_machine: u32) -> Result<Handle> {
        let mut architecture = 0;
        call!(self, get_architecture(elf_machine, &mut architecture)).map(|()| architecture)
    }

    pub fn breakpoint_instruction(&self, architecture: Handle) -> Result<Vec<u8>> {
        let size = self.info(architecture, api::BREAKPOINT_SIZE)?;
        // SAFETY: the answer has that size, and is now ours.
        self.info(architecture, api::BREAKPOINT_INSTRUCTION)
            .map(|bytes| unsafe { take(bytes, size as usize) })
    }

    pub fn triggered_watchpoints(&self, wave: Handle) -> Result<Vec<Handle>> {
        // SAFETY: the answer's array has that count, and is now ours.
        self.info(wave, api::WAVE_WATCHPOINTS)
            .map(|HandleList { count, handles }| unsafe { take(handles, count) })
    }

    pub fn list(&self, process: Handle, which: fn(&Functions) -> List) -> Result<Vec<Handle>> {
        let mut count = 0;
        let mut handles = std::ptr::null_mut();
        // SAFETY: without the last pointer it always stores a count and an array, which is then
        // ours.
        unsafe {
            self.check(
                format_args!("a list of process {process}"),
                which(&self.0.functions)(process, &mut count, &mut handles, std::ptr::null_mut()),
            )?;
            Ok(take(handles, count))
        }
    }

    pub fn wave_registers(&self, wave: Handle) -> Result<Vec<Handle>> {
        let mut count = 0;
        let mut handles = std::ptr::null_mut();
        // SAFETY: the array has that count, and is now ours.
        call!(self, wave_register_list(wave, &mut count, &mut handles))
            .map(|()| unsafe { take(handles, count) })
    }

    /// The read and write indices.
    pub fn packet_indices(&self, queue: Handle) -> Result<(u64, u64)> {
        let mut read = 0;
        let mut write = 0;
        let mut size = 0;
        call!(
            self,
            queue_packet_list(queue, &mut read, &mut write, &mut size, std::ptr::null_mut())
        )
        .map(|()| (read, write))
    }

    /// # Safety
    /// `client` must stay where it is until the process has been detached.
    pub unsafe fn attach(&self, client: &Client) -> Result<Handle> {
        let mut process = 0;
        call!(self, process_attach(std::ptr::from_ref(client).cast(), &mut process))
            .map(|()| process)
    }

    pub fn detach(&self, process: Handle) -> Result<()> {
        call!(self, process_detach(process))
    }

    /// While progress is not needed, a queue that the library suspends for one call stays so for
    /// the next.
    pub fn need_progress(&self, process: Handle, needed: bool) -> Result<()> {
        call!(self, process_set_progress(process, u32::from(!needed)))
    }

    pub fn allow_new_waves(&self, process: Handle, allowed: bool) -> Result<()> {
        call!(self, process_set_wave_creation(process, u32::from(!allowed)))
    }

    /// An event and its kind.
    pub fn next_event(&self, process: Handle) -> Result<Option<(Handle, u32)>> {
        let mut event = 0;
        let mut kind = 0;
        call!(self, process_next_pending_event(process, &mut event, &mut kind))
            .map(|()| (event != 0).then_some((event, kind)))
    }

    pub fn event_processed(&self, event: Handle) -> Result<()> {
        call!(self, event_processed(event))
    }

    pub fn report_breakpoint_hit(&self, breakpoint: Handle) -> Result<()> {
        // The thread is held until all events have been acknowledged in any case, so its name and
        // the answer are idle.
        call!(self, report_breakpoint_hit(breakpoint, std::ptr::dangling(), &mut 0))
    }

    pub fn set_precise_memory(&self, process: Handle, on: bool) -> Result<()> {
        call!(self, set_memory_precision(process, on.into()))
    }

    /// `None` if this version has no such setting.
    pub fn set_precise_alu_exceptions(&self, process: Handle, on: bool) -> Option<Result<()>> {
        let set = self.0.set_alu_precision?;
        // SAFETY: it takes a handle and a number.
        let status = unsafe { set(process, on.into()) };
        Some(self.check(format_args!("set_alu_exceptions_precision"), status))
    }

    pub fn stop_wave(&self, wave: Handle) -> Result<()> {
        call!(self, wave_stop(wave))
    }

    pub fn resume_wave(&self, wave: Handle, single_step: bool, exceptions: u32) -> Result<()> {
        call!(self, wave_resume(wave, single_step.into(), exceptions))
    }

    /// `original` is what the breakpoint instruction replaced.
    pub fn start_displaced_step(&self, wave: Handle, original: &[u8]) -> Result<Handle> {
        let mut step = 0;
        let padded = [original, &[0; 16]].concat();
        call!(self, displaced_stepping_start(wave, padded.as_ptr(), &mut step)).map(|()| step)
    }

    pub fn complete_displaced_step(&self, wave: Handle, step: Handle) -> Result<()> {
        call!(self, displaced_stepping_complete(wave, step))
    }

    pub fn watch_writes(&self, process: Handle, address: u64, size: u64) -> Result<Handle> {
        const STORES_AND_ATOMICS: u32 = 2;
        let mut watchpoint = 0;
        call!(self, set_watchpoint(process, address, size, STORES_AND_ATOMICS, &mut watchpoint))
            .map(|()| watchpoint)
    }

    pub fn remove_watchpoint(&self, watchpoint: Handle) -> Result<()> {
        call!(self, remove_watchpoint(watchpoint))
    }

    pub fn read_register(&self, wave: Handle, register: Handle, buffer: &mut [u8]) -> Result<()> {
        call!(self, read_register(wave, register, 0, buffer.len() as u64, buffer.as_mut_ptr()))
    }

    pub fn write_register(&self, wave: Handle, register: Handle, bytes: &[u8]) -> Result<()> {
        call!(self, write_register(wave, register, 0, bytes.len() as u64, bytes.as_ptr()))
    }

    pub fn address_space(&self, architecture: Handle, dwarf_number: u64) -> Result<Handle> {
        let mut space = 0;
        call!(self, dwarf_address_space_to_address_space(architecture, dwarf_number, &mut space))
            .map(|()| space)
    }

    pub fn convert_address(&self, process: Handle, at: LibraryAddress, to: Handle) -> Result<u64> {
        let LibraryAddress { wave, lane, space, address } = at;
        let mut converted = 0;
        let mut contiguous = 0;
        // SAFETY: both pointers are references to numbers.
        let status = unsafe {
            match self.0.convert_address {
                Convert::ByWave(convert) => {
                    convert(wave, lane, space, address, to, &mut converted, &mut contiguous)
                }
                Convert::ByProcess(convert) => convert(
                    process,
                    wave,
                    lane,
                    space,
                    address,
                    to,
                    &mut converted,
                    &mut contiguous,
                ),
            }
        };
        self.check(format_args!("convert_address_space"), status).map(|()| converted)
    }

    /// How many bytes were read.
    pub fn read_memory(
        &self,
        process: Handle,
        at: LibraryAddress,
        buffer: &mut [u8],
    ) -> Result<usize> {
        let mut size = buffer.len() as u64;
        call!(
            self,
            read_memory(
                process,
                at.wave,
                at.lane,
                at.space,
                at.address,
                &mut size,
                buffer.as_mut_ptr()
            )
        )
        .map(|()| size as usize)
    }

    pub fn write_memory(&self, process: Handle, at: LibraryAddress, bytes: &[u8]) -> Result<usize> {
        let mut size = bytes.len() as u64;
        call!(
            self,
            write_memory(
                process,
                at.wave,
                at.lane,
                at.space,
                at.address,
                &mut size,
                bytes.as_ptr()
            )
        )
        .map(|()| size as usize)
    }
}

impl Drop for InitializedLibrary {
    fn drop(&mut self) {
        let _ = call!(self, finalize());
    }
}

/// An address as the library takes it.
#[derive(Clone, Copy)]
pub struct LibraryAddress {
    pub wave: Handle,
    pub lane: u32,
    pub space: Handle,
    pub address: u64,
}

impl LibraryAddress {
    pub fn global(address: u64) -> Self {
        Self { wave: 0, lane: api::NO_LANE, space: api::GLOBAL_SPACE, address }
    }
}
