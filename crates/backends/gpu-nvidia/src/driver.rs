//! The API as a table of calls that all look alike, so that they can be recorded and replayed
//! without knowing them.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use rustix::event::{EventfdFlags, eventfd};

use crate::warps::DeviceState;

macro_rules! calls {
    ($($name:ident = $slot:literal,)*) => {
        /// The calls that are used, each with its place in the table of revision 163.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Call { $($name = $slot,)* }

        impl Call {
            pub fn from_name(name: &str) -> Option<Self> {
                match name { $(stringify!($name) => Some(Self::$name),)* _ => None }
            }
        }
    };
}

calls! {
    Initialize = 0,
    Finalize = 1,
    SuspendDevice = 2,
    ResumeDevice = 3,
    ReadCodeMemory = 14,
    ReadParamMemory = 17,
    ReadSharedMemory = 18,
    ReadLocalMemory = 19,
    ReadRegister = 20,
    WriteParamMemory = 25,
    WriteSharedMemory = 26,
    WriteLocalMemory = 27,
    WriteRegister = 28,
    GetSmType = 34,
    GetNumDevices = 35,
    GetNumSms = 36,
    GetNumWarps = 37,
    SetBreakpoint = 60,
    UnsetBreakpoint = 61,
    AcknowledgeSyncEvents = 79,
    GetGridStatus = 88,
    SetKernelLaunchNotificationMode = 89,
    GetDevicePciBusInfo = 90,
    GetNextEvent = 94,
    GetElfImageByHandle = 95,
    ResumeWarpsUntilPc = 96,
    ReadGenericMemory = 99,
    WriteGenericMemory = 100,
    ReadGlobalMemory = 101,
    WriteGlobalMemory = 102,
    RequestCleanupOnDetach = 105,
    ReadPredicates = 106,
    WritePredicates = 107,
    GetDeviceName = 111,
    ReadDeviceExceptionState = 113,
    GetNumUniformRegisters = 114,
    ReadUniformRegisterRange = 115,
    WriteUniformRegister = 116,
    ReadUniformPredicates = 118,
    WriteUniformPredicates = 119,
    GenerateCoredump = 127,
    GetDeviceInfoSizes = 129,
    GetDeviceInfo = 130,
    GetConstBankAddress = 131,
    SingleStepWarp = 132,
    ReadAllVirtualReturnAddresses = 133,
    ReadSmException = 135,
    GetGridInfo = 137,
    ReadWarpResources = 141,
    // Ours, and not in the table. As calls, they are recorded with the rest.
    ReadProgram = 1000,
    WriteProgram = 1001,
}

pub enum Argument<'a> {
    Number(u64),
    In(&'a [u8]),
    /// At least as large as what the call writes there.
    Out(&'a mut [u8]),
}

/// A call's result code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status(pub u32);

impl Status {
    pub const SUCCESS: Self = Self(0);
    pub const INVALID_ARGUMENTS: Self = Self(0x04);
    pub const UNINITIALISED: Self = Self(0x05);
    pub const BAD_ACCESS: Self = Self(0x08);
    pub const ALREADY_SUSPENDED: Self = Self(0x0f);
    pub const RUNNING: Self = Self(0x10);
    pub const NO_EVENT: Self = Self(0x16);
    pub const NOT_ON_DEVICE: Self = Self(0x1e);
    pub const ATTACH_NOT_POSSIBLE: Self = Self(0x28);
    pub const CANNOT_RESUME_WARP: Self = Self(0x29);
    pub const NOT_IN_DUMP: Self = Self(0x2d);
    /// Ours: this call, or an earlier one, has never returned.
    pub const HUNG: Self = Self(0xfffc);
    /// Ours: the driver gave up waiting for the device to stop.
    pub const DID_NOT_STOP: Self = Self(0xfffd);
    /// Ours: a dump cannot be changed or run.
    pub const NOT_LIVE: Self = Self(0xfffe);
    /// Ours: a recording does not have the call.
    pub const NOT_RECORDED: Self = Self(0xffff);
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.0 {
            0x0a => f.write_str("an internal error of the driver"),
            0x0b => f.write_str("the card cannot be debugged"),
            0x10 => f.write_str("the device is running"),
            0x14 => f.write_str(
                "the driver could not start its debugger; check that libcudadebugger.so.1 is \
                 installed",
            ),
            0x17 | 0x18 => {
                f.write_str("the card drives a display, whose watchdog forbids stopping it")
            }
            0x1c => f.write_str("the connection to the program was lost"),
            0x20 => f.write_str(
                "the driver's libraries do not match its kernel module; reboot after an upgrade",
            ),
            0x27 => {
                f.write_str("there is no CUDA device; see `nvidia-smi` and CUDA_VISIBLE_DEVICES")
            }
            0x28 => f.write_str(
                "the driver does not allow attaching, as under its multi-process service",
            ),
            0x2d => f.write_str("the dump does not hold that"),
            0x2e => f.write_str("the driver or the card does not support this"),
            0xfffc => f.write_str(
                "the driver's debugger library has hung, and serves no program until wavebreak is \
                 started again",
            ),
            0xfffd => f.write_str("the card did not stop, so its kernels cannot be seen"),
            0xfffe => f.write_str("a dump cannot be changed or run"),
            0xffff => f.write_str("the recording does not have this call"),
            code => write!(f, "error {code:#x} of the CUDA debugger API"),
        }
    }
}

pub trait Driver {
    fn call(&self, call: Call, arguments: &mut [Argument]) -> Status;

    /// What [`Call::Initialize`] came to. `None` while it goes on in the background, when any other
    /// call would wait.
    fn start_outcome(&self) -> Option<Status> {
        Some(Status::SUCCESS)
    }

    /// The warps of a device that does not run, which need no decoding.
    fn saved_state(&self, _device: u32) -> Option<DeviceState> {
        None
    }

    /// Runs work that makes very many calls.
    fn batch(&self, work: &mut dyn FnMut()) {
        work();
    }
}

/// Wakes the event loop, from any thread.
#[derive(Clone)]
pub struct Notifier(Arc<OwnedFd>);

impl Notifier {
    pub fn new() -> std::io::Result<Self> {
        Ok(Self(Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?)))
    }

    pub fn notify(&self) {
        _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }

    pub fn clear(&self) {
        _ = rustix::io::read(&self.0, &mut [0; 8]);
    }
}

impl AsFd for Notifier {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
