//! The driver's library, in the debugger's own process.

// It calls a C library, and is called back by it.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

use crate::driver::{Argument, Call, Driver, Notifier, Status};
use crate::look_timer::LookTimer;
use crate::process::{client_variables, memory_of};
use crate::watchdog::Watchdog;

/// The version that the calls and structures here are those of. Later drivers serve it too.
const VERSION: [u32; 3] = [13, 0, 163];
/// That of driver 570, the first with every call that is used.
const OLDEST_REVISION: u32 = 150;
pub const NO_DRIVER: &str =
    "there is no NVIDIA driver; install version 570 or later, and check it with `nvidia-smi`";

const SET_CALLBACK: usize = 147;
/// The form before revision 163, which passes no data of ours.
const SET_OLD_CALLBACK: usize = 73;
/// The driver waits this long for a device to stop, and then says that it has.
const SUSPEND_TIME_OUT: Duration = Duration::from_secs(5);
/// A move usually takes 20 ms, and one through a barrier 300.
const MOVE_TIME_OUT: Duration = Duration::from_secs(10);
const HEAD_START: Duration = Duration::from_millis(100);
const READY_WITHIN: Duration = Duration::from_secs(5);
const MAX_ARGUMENTS: usize = 8;

/// Every argument is an integer or a pointer, and the System V ABI lets a function ignore those
/// that it lacks.
type Function = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64) -> u32;

#[derive(Clone, Copy)]
struct Table(*const Function);

// SAFETY: the table is constant, and its library is never unloaded.
unsafe impl Send for Table {}

impl Table {
    /// # Safety
    /// The slot must be in the table of the version that was asked for, and the words must be the
    /// arguments that its function is declared with.
    unsafe fn call(self, slot: usize, [a, b, c, d, e, f, g, h]: [u64; MAX_ARGUMENTS]) -> Status {
        // SAFETY: the caller vouches for both.
        Status(unsafe { self.0.add(slot).read()(a, b, c, d, e, f, g, h) })
    }

    fn initialise(self) -> Status {
        // SAFETY: every version has it, and it takes nothing.
        unsafe { self.call(Call::Initialize as usize, [0; MAX_ARGUMENTS]) }
    }

    fn finalise(self) -> Status {
        // SAFETY: every version has it, and it takes nothing.
        unsafe { self.call(Call::Finalize as usize, [0; MAX_ARGUMENTS]) }
    }

    fn set_callback(self) -> Status {
        let slot = if version_in_use() == VERSION { SET_CALLBACK } else { SET_OLD_CALLBACK };
        let mut words = [0; MAX_ARGUMENTS];
        words[0] = (on_event as *const ()).expose_provenance() as u64;
        // SAFETY: the slot suits the version. Both forms take a function of one pointer, and the
        // newer one also data for it, which may be null.
        unsafe { self.call(slot, words) }
    }
}

/// The library's threads may call back after a session has ended, so this outlives them all.
static NOTIFIER: Mutex<Option<Notifier>> = Mutex::new(None);

/// The library serves one call at a time, so after one that never returns it is not called again.
static HAS_HUNG: AtomicBool = AtomicBool::new(false);

extern "C" fn on_event(_: *mut c_void) {
    _ = NOTIFIER.lock().map(|notifier| notifier.as_ref().map(Notifier::notify));
}

pub fn has_device() -> bool {
    std::path::Path::new("/dev/nvidiactl").exists()
}

pub fn has_kernel_driver() -> bool {
    has_device() || load().is_ok()
}

/// It is never unloaded, because it leaves threads behind.
fn load() -> Result<&'static libloading::Library, String> {
    static LOADED: OnceLock<Option<libloading::Library>> = OnceLock::new();
    // SAFETY: the library's initialisers only set up its own state.
    let open = || unsafe { libloading::Library::new("libcuda.so.1") }.ok();
    LOADED.get_or_init(open).as_ref().ok_or_else(|| NO_DRIVER.into())
}

fn export<T: Copy>(name: &str) -> Result<T, String> {
    // SAFETY: each caller gives the type that the API's header declares, and the library stays
    // loaded.
    let symbol = unsafe { load()?.get::<T>(name) };
    symbol
        .map(|symbol| *symbol)
        .map_err(|_| format!("libcuda.so.1 lacks {name}, so it is a stub: {NO_DRIVER}"))
}

fn drivers_version() -> Result<[u32; 3], String> {
    let get_version: unsafe extern "C" fn(*mut u32, *mut u32, *mut u32) -> u32 =
        export("cudbgGetAPIVersion")?;
    let [mut major, mut minor, mut revision] = [0; 3];
    // SAFETY: it only writes through its pointers.
    unsafe { get_version(&raw mut major, &raw mut minor, &raw mut revision) };
    Ok([major, minor, revision])
}

/// The version that is spoken: ours, or that of an older driver.
pub fn version_in_use() -> [u32; 3] {
    drivers_version().ok().filter(|version| version[2] < VERSION[2]).unwrap_or(VERSION)
}

/// The table of calls, and the version of the driver's API.
fn table() -> Result<(Table, String), String> {
    let get_table: unsafe extern "C" fn(u32, u32, u32, *mut *const Function) -> u32 =
        export("cudbgGetAPI")?;
    let version = drivers_version()?.map(|number| number.to_string()).join(".");
    let [major, minor, revision] = version_in_use();
    if revision < OLDEST_REVISION {
        return Err(format!(
            "the driver's debugger API is version {version}, and revision {OLDEST_REVISION} is \
             needed; install driver 570 or later"
        ));
    }
    let mut table = std::ptr::null();
    // SAFETY: it only writes through its pointer.
    match Status(unsafe { get_table(major, minor, revision, &raw mut table) }) {
        Status::SUCCESS if !table.is_null() => Ok((Table(table), version)),
        _ => Err(format!(
            "the driver's debugger API is version {version}, and no longer serves \
             {major}.{minor}.{revision}; update wavebreak"
        )),
    }
}

/// The version of the driver's API, or why it cannot be used and the cure.
pub fn describe_library() -> Result<String, String> {
    table().map(|(_, version)| format!("CUDA debugger API {version}"))
}

/// Each card's name and architecture.
pub fn describe_cards() -> Result<Vec<String>, String> {
    const CAPABILITY: [i32; 2] = [75, 76];
    let start: unsafe extern "C" fn(u32) -> u32 = export("cuInit")?;
    let get_name: unsafe extern "C" fn(*mut u8, i32, i32) -> u32 = export("cuDeviceGetName")?;
    let get_attribute: unsafe extern "C" fn(*mut i32, i32, i32) -> u32 =
        export("cuDeviceGetAttribute")?;
    // SAFETY: it takes no pointers.
    if let error @ 1.. = unsafe { start(0) } {
        return Err(format!("the driver does not start (CUDA error {error}); see `nvidia-smi`"));
    }
    let describe = |device: i32| {
        let mut name = [0; 256];
        let mut capability = [0; 2];
        // SAFETY: the buffer has the stated size, and each attribute is one `int`.
        let found = unsafe {
            get_name(name.as_mut_ptr(), 255, device) == 0
                && (0..2)
                    .all(|at| get_attribute(&raw mut capability[at], CAPABILITY[at], device) == 0)
        };
        found.then(|| format!("{}, sm_{}{}", crate::api::text(&name), capability[0], capability[1]))
    };
    Ok((0..).map_while(describe).collect())
}

pub struct Library {
    table: Table,
    /// Where the library's threads run.
    processor: usize,
    is_in_background: bool,
    /// What initialising it gave.
    outcome: Arc<OnceLock<Status>>,
    program: File,
    timer: LookTimer,
    watchdog: Watchdog<(Status, u64)>,
}

impl Library {
    /// With `is_in_background`, [`Call::Initialize`] ends while the program runs, and then wakes
    /// the engine.
    pub fn open(
        notifier: &Notifier,
        pid: u32,
        session: u32,
        is_in_background: bool,
    ) -> Result<Self, String> {
        if HAS_HUNG.load(Relaxed) {
            return Err(Status::HUNG.to_string());
        }
        let (table, _) = table()?;
        for (name, value) in client_variables(session) {
            let variable: *mut u32 = export(name)?;
            // SAFETY: these exports are 32-bit variables, which the library reads only once it has
            // been initialised.
            unsafe { variable.write(value) };
        }
        _ = NOTIFIER.lock().map(|mut slot| *slot = Some(notifier.clone()));
        Ok(Self {
            table,
            processor: sched_getcpu(),
            is_in_background,
            outcome: Arc::default(),
            program: memory_of(pid).map_err(|error| error.to_string())?,
            timer: LookTimer::start(notifier),
            watchdog: Watchdog::start(),
        })
    }

    /// The library looks for the program's copy as it is initialised, and then only every half
    /// second. So it is first initialised in order to see that it can be, since a program that is
    /// left waiting for it hangs or crashes; and then afresh, once the program has had time to set
    /// its copy up.
    fn initialise(&self) -> Status {
        let table = self.table;
        let processor = self.processor;
        let outcome = Arc::clone(&self.outcome);
        let delay = if self.is_in_background { HEAD_START } else { Duration::ZERO };
        if self.is_in_background {
            let mut status = Status::SUCCESS;
            self.batch(&mut || status = table.initialise());
            if status != Status::SUCCESS {
                return status;
            }
            table.finalise();
        }
        std::thread::spawn(move || {
            std::thread::sleep(delay);
            // The threads that it starts keep this one's processor.
            keep_to(processor);
            let mut status = table.initialise();
            // A program that is being attached to may not have its side ready yet.
            let deadline = Instant::now() + READY_WITHIN;
            while status == Status::UNINITIALISED && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(1));
                status = table.initialise();
            }
            if status == Status::SUCCESS {
                status = table.set_callback();
            }
            _ = outcome.set(status);
            on_event(std::ptr::null_mut());
        });
        if self.is_in_background { Status::SUCCESS } else { *self.outcome.wait() }
    }

    fn call_table(&self, call: Call, arguments: &mut [Argument]) -> Status {
        match (*self.outcome.wait(), call) {
            (_, Call::GetNextEvent) if HAS_HUNG.load(Relaxed) => Status::NO_EVENT,
            _ if HAS_HUNG.load(Relaxed) => Status::HUNG,
            (Status::SUCCESS, Call::SingleStepWarp | Call::ResumeWarpsUntilPc) => {
                self.move_warps(call, arguments)
            }
            // SAFETY: `Api` gives each call the arguments that it is declared with, and buffers of
            // the sizes that it passes.
            (Status::SUCCESS, _) => unsafe { self.table.call(call as usize, words_of(arguments)) },
            (failure, _) => failure,
        }
    }

    fn move_warps(&self, call: Call, arguments: &mut [Argument]) -> Status {
        let table = self.table;
        let mut words = words_of(arguments);
        let mask_at = arguments.iter().position(|it| matches!(it, Argument::Out(_)));
        let job = move || {
            // The caller's buffer would not outlive a call that is given up.
            let mut moved = 0u64;
            if let Some(at) = mask_at {
                words[at] = (&raw mut moved).expose_provenance() as u64;
            }
            // SAFETY: `Api` gives these calls numbers, and at most a pointer to one 64-bit mask.
            let status = unsafe { table.call(call as usize, words) };
            (status, moved)
        };
        let Some((status, moved)) = self.watchdog.run(MOVE_TIME_OUT, job) else {
            HAS_HUNG.store(true, Relaxed);
            return Status::HUNG;
        };
        if let Some(Argument::Out(mask)) = arguments.last_mut() {
            mask.copy_from_slice(&moved.to_le_bytes());
        }
        status
    }
}

fn words_of(arguments: &mut [Argument]) -> [u64; MAX_ARGUMENTS] {
    let mut words = [0; MAX_ARGUMENTS];
    for (word, argument) in words.iter_mut().zip(arguments) {
        *word = match argument {
            Argument::Number(number) => *number,
            Argument::In(bytes) => bytes.as_ptr().expose_provenance() as u64,
            Argument::Out(bytes) => bytes.as_mut_ptr().expose_provenance() as u64,
        };
    }
    words
}

fn keep_to(processor: usize) {
    let mut only = CpuSet::new();
    only.set(processor);
    _ = sched_setaffinity(None, &only);
}

impl Driver for Library {
    fn call(&self, call: Call, arguments: &mut [Argument]) -> Status {
        use Argument::{In, Number, Out};
        let status_of =
            |result: std::io::Result<()>| result.map_or(Status::BAD_ACCESS, |()| Status::SUCCESS);
        match (call, &mut *arguments) {
            (Call::Initialize, _) => return self.initialise(),
            (Call::ReadProgram, [Number(address), Out(buffer)]) => {
                return status_of(self.program.read_exact_at(buffer, *address));
            }
            (Call::WriteProgram, [Number(address), In(bytes)]) => {
                return status_of(self.program.write_all_at(bytes, *address));
            }
            _ => {}
        }
        let started = Instant::now();
        let status = self.call_table(call, arguments);
        match (call, status, arguments) {
            (Call::SuspendDevice, Status::SUCCESS, _) if started.elapsed() >= SUSPEND_TIME_OUT => {
                return Status::DID_NOT_STOP;
            }
            (Call::SuspendDevice, ..) => self.timer.note_suspended(started.elapsed()),
            (Call::ResumeDevice, ..) => self.timer.note_resumed(),
            (Call::GetNextEvent, Status::NO_EVENT, [Number(1), Out(event)])
                if self.timer.take_due() =>
            {
                event[..4].copy_from_slice(&crate::api::TIME_TO_LOOK.to_le_bytes());
                return Status::SUCCESS;
            }
            _ => {}
        }
        status
    }

    fn start_outcome(&self) -> Option<Status> {
        self.outcome.get().copied()
    }

    /// Each call is a message to a thread of the library, and is answered much sooner from the same
    /// processor.
    fn batch(&self, work: &mut dyn FnMut()) {
        let before = sched_getaffinity(None);
        keep_to(self.processor);
        work();
        _ = before.map(|set| sched_setaffinity(None, &set));
    }
}
