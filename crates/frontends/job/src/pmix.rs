//! A launcher's table of ranks, by PMIx, which Open MPI 5 has in place of MPIR.
//!
//! The launcher's own library asks it. That happens in a process of its own, since the library
//! starts threads, and can hang.

// PMIx is a C library.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::io;
use std::path::Path;

const STRING: u16 = 3;
const PID: u16 = 5;
const INFO: u16 = 24;
const PROCESS_INFO: u16 = 38;
const DATA_ARRAY: u16 = 39;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub rank: u32,
    pub pid: u32,
    pub host: String,
}

#[repr(C)]
struct Name {
    namespace: [u8; 256],
    rank: u32,
}

#[repr(C)]
struct Info {
    key: [u8; 512],
    flags: u32,
    value: Value,
}

#[repr(C)]
struct Value {
    kind: u16,
    /// A union, whose members that matter here all lie in the first word.
    data: [usize; 3],
}

#[repr(C)]
struct Query {
    keys: *const *const c_char,
    qualifiers: *const Info,
    qualifier_count: usize,
}

#[repr(C)]
struct DataArray {
    kind: u16,
    size: usize,
    array: *const c_void,
}

#[repr(C)]
struct ProcessInfo {
    name: Name,
    host: *const c_char,
    executable: *const c_char,
    pid: c_int,
    exit_code: c_int,
    state: u8,
}

type Init = unsafe extern "C" fn(*mut Name, *const Info, usize) -> c_int;
type Ask = unsafe extern "C" fn(*const Query, usize, *mut *const Info, *mut usize) -> c_int;
type Finalize = unsafe extern "C" fn() -> c_int;

fn info(name: &str, kind: u16, data: usize) -> Info {
    let mut key = [0; 512];
    key[..name.len()].copy_from_slice(name.as_bytes());
    Info { key, flags: 0, value: Value { kind, data: [data, 0, 0] } }
}

#[derive(Default)]
struct Results {
    namespaces: Vec<String>,
    entries: Vec<Entry>,
}

impl Results {
    /// # Safety
    /// `start` must point to `count` items of this kind, as the library makes them.
    unsafe fn add(&mut self, kind: u16, start: *const c_void, count: usize) {
        if start.is_null() {
            return;
        }
        // SAFETY: the caller's promise, and each value's kind says what its data points to.
        unsafe {
            for index in 0..count {
                match kind {
                    INFO => self.add_info(&*start.cast::<Info>().add(index)),
                    DATA_ARRAY => {
                        let array = &*start.cast::<DataArray>().add(index);
                        self.add(array.kind, array.array, array.size)
                    }
                    PROCESS_INFO => {
                        let process = &*start.cast::<ProcessInfo>().add(index);
                        if !process.host.is_null() && process.pid > 0 {
                            let host = CStr::from_ptr(process.host).to_string_lossy().into_owned();
                            self.entries.push(Entry {
                                rank: process.name.rank,
                                pid: process.pid as u32,
                                host,
                            });
                        }
                    }
                    _ => {}
                }
            }
        }
    }

    /// # Safety
    /// The library must have made it.
    unsafe fn add_info(&mut self, Info { key, value, .. }: &Info) {
        let pointer = value.data[0] as *const c_void;
        // SAFETY: the value's kind says what its data points to.
        unsafe {
            if value.kind == STRING && key.starts_with(b"pmix.qry.ns\0") && !pointer.is_null() {
                let list = CStr::from_ptr(pointer.cast()).to_string_lossy();
                self.namespaces.extend(list.split(',').map(String::from));
            } else if matches!(value.kind, DATA_ARRAY | PROCESS_INFO) {
                self.add(value.kind, pointer, 1);
            }
        }
    }
}

fn check(status: c_int) -> io::Result<()> {
    if status == 0 {
        Ok(())
    } else {
        Err(io::Error::other(format!("PMIx failed with status {status}")))
    }
}

fn query(ask: Ask, key: &CStr, qualifiers: &[Info]) -> io::Result<Results> {
    let keys = [key.as_ptr(), std::ptr::null()];
    let query = Query {
        keys: keys.as_ptr(),
        qualifiers: if qualifiers.is_empty() { std::ptr::null() } else { qualifiers.as_ptr() },
        qualifier_count: qualifiers.len(),
    };
    let mut start = std::ptr::null();
    let mut count = 0;
    let mut results = Results::default();
    // SAFETY: the query outlives the call, which gives an array of infos. The process ends too
    // soon for that to need freeing.
    unsafe {
        check(ask(&query, 1, &mut start, &mut count))?;
        results.add(INFO, start.cast(), count);
    }
    Ok(results)
}

pub fn table(library: &Path, launcher: u32) -> io::Result<Vec<Entry>> {
    // SAFETY: it is the library that the launcher runs on, and these are the standard's signatures.
    // It is never unloaded.
    let (init, ask, finalize) = unsafe {
        let library =
            Box::leak(Box::new(libloading::Library::new(library).map_err(io::Error::other)?));
        (
            *library.get::<Init>("PMIx_tool_init").map_err(io::Error::other)?,
            *library.get::<Ask>("PMIx_Query_info").map_err(io::Error::other)?,
            *library.get::<Finalize>("PMIx_tool_finalize").map_err(io::Error::other)?,
        )
    };
    let mut own = Name { namespace: [0; 256], rank: 0 };
    let server = info("pmix.srvr.pidinfo", PID, launcher as usize);
    // SAFETY: both outlive the call.
    check(unsafe { init(&mut own, &server, 1) })?;
    let tables = query(ask, c"pmix.qry.ns", &[]).map(|results| {
        let table = |name: String| {
            let name = CString::new(name).ok()?;
            let qualifier = info("pmix.nspace", STRING, name.as_ptr() as usize);
            Some(query(ask, c"pmix.qry.ptable", &[qualifier]).ok()?.entries)
        };
        results.namespaces.into_iter().filter_map(table).collect::<Vec<_>>()
    });
    // SAFETY: it has been initialised.
    unsafe { finalize() };
    // The launcher's daemons have a namespace too.
    let is_daemons = |table: &[Entry]| table.iter().any(|it| it.rank == 0 && it.pid == launcher);
    let job = tables?.into_iter().find(|table| !table.is_empty() && !is_daemons(table));
    job.ok_or_else(|| io::Error::other("PMIx lists no ranks"))
}
