//! The part of `amd-dbgapi.h` that is used. Every handle there is a structure of one 64-bit number.

use std::ffi::{c_char, c_int, c_void};

pub type Handle = u64;
pub type Status = c_int;

pub mod status {
    use super::Status;
    pub const SUCCESS: Status = 0;
    pub const NOT_AVAILABLE: Status = -4;
    pub const NOT_SUPPORTED: Status = -5;
    pub const RESTRICTION: Status = -10;
    pub const ILLEGAL_INSTRUCTION: Status = -13;
    pub const PROCESS_EXITED: Status = -17;
    pub const INVALID_WAVE: Status = -21;
    pub const WAVE_NOT_STOPPED: Status = -22;
    pub const NO_DISPLACED_STEPPING_BUFFER: Status = -27;
    pub const NO_WATCHPOINT_AVAILABLE: Status = -31;
    pub const MEMORY_ACCESS: Status = -37;
    pub const REGISTER_NOT_AVAILABLE: Status = -44;
}

pub mod event {
    pub const WAVE_STOP: u32 = 1;
    pub const WAVE_COMMAND_TERMINATED: u32 = 2;
    pub const CODE_OBJECTS_UPDATED: u32 = 3;
    pub const RUNTIME: u32 = 5;
    pub const QUEUE_ERROR: u32 = 6;

    pub const RUNTIME_LOADED: u32 = 1;
    pub const RUNTIME_UNLOADED: u32 = 2;
}

pub mod stop_reason {
    pub const BREAKPOINT: u32 = 1;
    pub const WATCHPOINT: u32 = 1 << 1;
    pub const SINGLE_STEP: u32 = 1 << 2;
    pub const ARITHMETIC: u32 = 0x7f << 3;
    pub const DEBUG_TRAP: u32 = 1 << 10;
    pub const ASSERT_TRAP: u32 = 1 << 11;
    pub const TRAP: u32 = 1 << 12;
    pub const MEMORY_VIOLATION: u32 = 1 << 13;
    pub const ADDRESS_ERROR: u32 = 1 << 14;
    pub const ILLEGAL_INSTRUCTION: u32 = 1 << 15;
    pub const HARDWARE_ERROR: u32 = 3 << 16;
}

pub const WAVE_STATE_STOP: u32 = 3;
pub const GLOBAL_SPACE: Handle = 1;
pub const NO_LANE: u32 = u32::MAX;

/// A question for one of the `*_get_info` functions, with the type of its answer.
pub struct Query<T> {
    pub function: fn(&Functions) -> GetInfo,
    pub number: u32,
    pub answer: std::marker::PhantomData<T>,
}

pub type GetInfo = unsafe extern "C" fn(Handle, u32, usize, *mut c_void) -> Status;
pub type List = unsafe extern "C" fn(Handle, *mut usize, *mut *mut Handle, *mut u32) -> Status;
pub type PlainList = unsafe extern "C" fn(Handle, *mut usize, *mut *mut Handle) -> Status;

pub type ConvertByWave =
    unsafe extern "C" fn(Handle, u32, Handle, u64, Handle, *mut u64, *mut u64) -> Status;
pub type ConvertByProcess =
    unsafe extern "C" fn(Handle, Handle, u32, Handle, u64, Handle, *mut u64, *mut u64) -> Status;

/// A string or an array that the library has allocated with our allocator.
pub type Allocated<T> = *mut T;

macro_rules! queries {
    ($($function:ident { $($name:ident: $answer:ty = $number:literal,)* })*) => {$($(
        pub const $name: Query<$answer> =
            Query { function: |functions| functions.$function, number: $number, answer: std::marker::PhantomData };
    )*)*};
}

queries! {
    architecture_get_info {
        ARCHITECTURE_NAME: Allocated<c_char> = 1,
        BREAKPOINT_SIZE: u64 = 5,
        BREAKPOINT_INSTRUCTION: Allocated<u8> = 6,
        BREAKPOINT_PC_ADJUST: u64 = 7,
    }
    process_get_info {
        PROCESS_NOTIFIER: c_int = 1,
    }
    code_object_get_info {
        CODE_OBJECT_URI: Allocated<c_char> = 2,
        CODE_OBJECT_BIAS: u64 = 3,
    }
    agent_get_info {
        AGENT_NAME: Allocated<c_char> = 2,
        AGENT_ARCHITECTURE: Handle = 3,
        AGENT_STATE: u32 = 4,
        AGENT_PCI_DOMAIN: u16 = 5,
        AGENT_PCI_SLOT: u16 = 6,
        AGENT_CORES: usize = 9,
        AGENT_WAVES_PER_CORE: usize = 10,
        AGENT_OS_ID: u64 = 11,
    }
    queue_get_info {
        QUEUE_AGENT: Handle = 1,
        QUEUE_TYPE: u32 = 4,
        QUEUE_ADDRESS: u64 = 7,
        QUEUE_SIZE: u64 = 8,
        QUEUE_OS_ID: u64 = 9,
    }
    dispatch_get_info {
        DISPATCH_QUEUE: Handle = 1,
        DISPATCH_AGENT: Handle = 2,
        DISPATCH_PACKET: u64 = 5,
        DISPATCH_BARRIER: u32 = 6,
        DISPATCH_ACQUIRE: u32 = 7,
        DISPATCH_RELEASE: u32 = 8,
        DISPATCH_DIMENSIONS: u32 = 9,
        DISPATCH_GROUP_SIZE: [u16; 3] = 10,
        DISPATCH_GRID_SIZE: [u32; 3] = 11,
        DISPATCH_PRIVATE_SIZE: u64 = 12,
        DISPATCH_LOCAL_SIZE: u64 = 13,
        DISPATCH_ARGUMENTS: u64 = 14,
        DISPATCH_DESCRIPTOR: u64 = 15,
        DISPATCH_ENTRY: u64 = 16,
        DISPATCH_COMPLETION: u64 = 17,
    }
    wave_get_info {
        WAVE_STATE: u32 = 1,
        WAVE_STOP_REASON: u32 = 2,
        WAVE_WATCHPOINTS: HandleList = 3,
        WAVE_DISPATCH: Handle = 5,
        WAVE_QUEUE: Handle = 6,
        WAVE_AGENT: Handle = 7,
        WAVE_ARCHITECTURE: Handle = 9,
        WAVE_PC: u64 = 10,
        WAVE_EXEC: u64 = 11,
        WAVE_GROUP: [u32; 3] = 12,
        WAVE_INDEX_IN_GROUP: u32 = 13,
        WAVE_LANES: usize = 14,
    }
    watchpoint_get_info {
        WATCHPOINT_ADDRESS: u64 = 2,
        WATCHPOINT_SIZE: u64 = 3,
    }
    register_get_info {
        REGISTER_NAME: Allocated<c_char> = 2,
        REGISTER_SIZE: u64 = 3,
    }
    event_get_info {
        EVENT_WAVE: Handle = 3,
        EVENT_RUNTIME_STATE: u32 = 6,
    }
}

/// `amd_dbgapi_watchpoint_list_t`
#[repr(C)]
#[derive(Clone, Copy)]
pub struct HandleList {
    pub count: usize,
    pub handles: Allocated<Handle>,
}

macro_rules! functions {
    ($($name:ident: $ty:ty,)*) => {
        pub struct Functions {
            $(pub $name: $ty,)*
        }

        impl Functions {
            /// # Safety
            /// The library must be `librocm-dbgapi` of a known version, and outlive the result.
            pub unsafe fn load(library: &libloading::Library) -> Result<Self, libloading::Error> {
                // SAFETY: each type below is that of the header's declaration.
                Ok(Self { $($name: unsafe { *library.get::<$ty>(concat!("amd_dbgapi_", stringify!($name)))? },)* })
            }
        }
    };
}

functions! {
    get_status_string: unsafe extern "C" fn(Status, *mut *const c_char) -> Status,
    set_log_level: unsafe extern "C" fn(u32),
    initialize: unsafe extern "C" fn(*const *const c_void) -> Status,
    finalize: unsafe extern "C" fn() -> Status,

    architecture_get_info: GetInfo,
    process_get_info: GetInfo,
    code_object_get_info: GetInfo,
    agent_get_info: GetInfo,
    queue_get_info: GetInfo,
    dispatch_get_info: GetInfo,
    wave_get_info: GetInfo,
    watchpoint_get_info: GetInfo,
    register_get_info: GetInfo,
    event_get_info: GetInfo,

    process_code_object_list: List,
    process_agent_list: List,
    process_queue_list: List,
    process_dispatch_list: List,
    process_wave_list: List,
    wave_register_list: PlainList,
    queue_packet_list: unsafe extern "C" fn(Handle, *mut u64, *mut u64, *mut usize, *mut *mut c_void) -> Status,

    get_architecture: unsafe extern "C" fn(u32, *mut Handle) -> Status,
    process_attach: unsafe extern "C" fn(*const c_void, *mut Handle) -> Status,
    process_detach: unsafe extern "C" fn(Handle) -> Status,
    process_set_progress: unsafe extern "C" fn(Handle, u32) -> Status,
    process_set_wave_creation: unsafe extern "C" fn(Handle, u32) -> Status,
    process_next_pending_event: unsafe extern "C" fn(Handle, *mut Handle, *mut u32) -> Status,
    event_processed: unsafe extern "C" fn(Handle) -> Status,
    report_breakpoint_hit: unsafe extern "C" fn(Handle, *const c_void, *mut u32) -> Status,
    set_memory_precision: unsafe extern "C" fn(Handle, u32) -> Status,

    wave_stop: unsafe extern "C" fn(Handle) -> Status,
    wave_resume: unsafe extern "C" fn(Handle, u32, u32) -> Status,
    displaced_stepping_start: unsafe extern "C" fn(Handle, *const u8, *mut Handle) -> Status,
    displaced_stepping_complete: unsafe extern "C" fn(Handle, Handle) -> Status,
    set_watchpoint: unsafe extern "C" fn(Handle, u64, u64, u32, *mut Handle) -> Status,
    remove_watchpoint: unsafe extern "C" fn(Handle) -> Status,

    read_register: unsafe extern "C" fn(Handle, Handle, u64, u64, *mut u8) -> Status,
    write_register: unsafe extern "C" fn(Handle, Handle, u64, u64, *const u8) -> Status,
    dwarf_address_space_to_address_space: unsafe extern "C" fn(Handle, u64, *mut Handle) -> Status,
    read_memory: unsafe extern "C" fn(Handle, Handle, u32, Handle, u64, *mut u64, *mut u8) -> Status,
    write_memory: unsafe extern "C" fn(Handle, Handle, u32, Handle, u64, *mut u64, *const u8) -> Status,
}
