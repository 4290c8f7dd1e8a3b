//! The structures of the debugger's operations in Linux's `kfd_ioctl.h`, up to their last field that
//! is used.

use crate::layout::layouts;

layouts! {
    /// The start of every operation that has a mask of exceptions.
    pub struct OfExceptions {
        pub mask: u64,
    }

    /// Of `SEND_RUNTIME_EVENT` and `QUERY_EVENT`.
    pub struct Event {
        pub mask: u64,
        pub gpu_id: u32,
        pub queue_id: u32,
    }

    /// Of `SET_LAUNCH_OVERRIDE`.
    pub struct LaunchOverride {
        _mode: u32,
        pub enabled: u32,
        pub supported: u32,
    }

    /// Of `SET_LAUNCH_MODE` and `SET_FLAGS`.
    pub struct Setting {
        pub value: u32,
    }

    /// Of `SET_WATCH`.
    pub struct SetWatch {
        pub address: u64,
        pub mode: u32,
        pub mask: u32,
        pub gpu_id: u32,
        pub id: u32,
    }

    /// Of `CLEAR_WATCH`.
    pub struct ClearWatch {
        pub gpu_id: u32,
        pub id: u32,
    }

    /// Of `QUERY_EXCEPTION`.
    pub struct QueryException {
        _buffer: u64,
        _size: u32,
        _source: u32,
        pub code: u32,
        pub clears: u32,
    }

    /// Of the two snapshots. `ENABLE` and `SUSPEND_QUEUES` start in the same way.
    pub struct Snapshot {
        pub mask: u64,
        pub buffer: u64,
        pub count: u32,
        pub entry_size: u32,
    }
}
