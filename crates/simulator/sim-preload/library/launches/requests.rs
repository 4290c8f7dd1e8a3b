//! Asks a runtime what a launch is of, so that it can be known again on the GPU.

use core::ffi::{CStr, c_char, c_int};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use crate::c::{self, Hidden};
use crate::launch_format::{ARGUMENT_BYTES, ArgumentDigest, Launch, hash_of, kind, mix};

pub const LEGACY_STREAM: u64 = 1;
pub const PER_THREAD_STREAM: u64 = 2;

/// A launch as its caller has described it.
pub struct Request {
    pub function: u64,
    pub groups: [u32; 3],
    pub group_size: [u32; 3],
    pub stream: u64,
    /// Null, or a pointer to each of the kernel's arguments.
    pub arguments: *const *const u32,
}

impl Request {
    /// # Safety
    /// `query` must be the runtime's function that says whether a stream is being captured.
    unsafe fn is_captured(&self, query: &Hidden) -> bool {
        const ACTIVE: c_int = 1;
        let mut status = 0;
        self.stream > LEGACY_STREAM
            // SAFETY: the launch is about to be given the same stream.
            && unsafe { query.get::<unsafe extern "C" fn(u64, &mut c_int) -> c_int>()(self.stream, &mut status) } == 0
            && status == ACTIVE
    }

    fn launch(&self, kind: u32, name: &CStr) -> Launch {
        let Self { groups, group_size, .. } = *self;
        Launch { kind, kernel: hash_of(name.to_bytes()), groups, group_size, ..Launch::default() }
    }
}

/// # Safety
/// The request must be one that HIP is about to be given.
pub unsafe fn hip_capture(request: &Request, is_by_host_function: bool) -> Option<Launch> {
    static IS_CAPTURING: Hidden = Hidden::new(c"hipStreamIsCapturing");
    static BY_HOST_FUNCTION: Hidden = Hidden::new(c"hipKernelNameRefByPtr");
    static BY_HANDLE: Hidden = Hidden::new(c"hipKernelNameRef");
    let query = if is_by_host_function { &BY_HOST_FUNCTION } else { &BY_HANDLE };
    // SAFETY: these are the functions' types, and the launch is about to be given the same.
    unsafe {
        if !request.is_captured(&IS_CAPTURING) {
            return None;
        }
        let query: unsafe extern "C" fn(u64, u64) -> *const c_char = query.get();
        Some(request.launch(kind::CAPTURE, c::text(query(request.function, request.stream))?))
    }
}

/// A note of something in a stream of the thread's context.
pub fn in_cuda_stream(kind: u32, stream: u64) -> Option<Launch> {
    static CURRENT: Hidden = Hidden::new(c"cuCtxGetCurrent");
    let mut context = 0;
    // SAFETY: this is the function's type.
    unsafe { CURRENT.try_get::<unsafe extern "C" fn(&mut u64) -> c_int>()?(&mut context) };
    Some(Launch { kind, context, stream, ..Launch::default() })
}

/// The driver's questions about one kind of handle.
struct Queries {
    name: Hidden,
    argument: Hidden,
}

static QUERIES: [Queries; 2] = [
    Queries { name: Hidden::new(c"cuFuncGetName"), argument: Hidden::new(c"cuFuncGetParamInfo") },
    Queries {
        name: Hidden::new(c"cuKernelGetName"),
        argument: Hidden::new(c"cuKernelGetParamInfo"),
    },
];

/// A handle's kind and its count of arguments are only learnt from questions that fail, which are
/// slow, so they are remembered. They are hints: a handle may since have been given to other code.
static HINTS: [AtomicU64; 1 << 12] = [const { AtomicU64::new(0) }; _];

/// # Safety
/// The request must be one that the driver is about to be given.
pub unsafe fn cuda_launch(request: &Request) -> Option<Launch> {
    static IS_CAPTURING: Hidden = Hidden::new(c"cuStreamIsCapturing");
    const MOST_ARGUMENTS: u64 = 32;
    const HINT_BITS: u64 = 0xff;
    let key = mix(0, request.function);
    let entry = &HINTS[(key >> 32) as usize % HINTS.len()];
    let hint = Some(entry.load(Relaxed)).filter(|hint| (hint ^ key) & !HINT_BITS == 0);
    let (first_kind, most) = hint.map_or((0, MOST_ARGUMENTS), |it| (it & 1, (it & HINT_BITS) >> 1));
    // SAFETY: these are the functions' types. The driver is about to read the same arguments.
    unsafe {
        let (handle_kind, name) = [first_kind, 1 - first_kind].into_iter().find_map(|kind| {
            type Query = unsafe extern "C" fn(&mut *const c_char, u64) -> c_int;
            let mut name = core::ptr::null();
            let status =
                QUERIES[kind as usize].name.try_get::<Query>()?(&mut name, request.function);
            Some((kind, c::text(name).filter(|_| status == 0)?))
        })?;
        let query = QUERIES[handle_kind as usize].argument.try_get()?;
        let (arguments, count) = digest(request, query, most);
        if !request.arguments.is_null() {
            entry.store(key & !HINT_BITS | count << 1 | handle_kind, Relaxed);
        }
        let kind = if request.is_captured(&IS_CAPTURING) { kind::CAPTURE } else { kind::KERNEL };
        let Launch { context, stream, .. } = in_cuda_stream(kind, request.stream)?;
        Some(Launch { arguments, context, stream, ..request.launch(kind, name) })
    }
}

type ArgumentQuery = unsafe extern "C" fn(u64, u64, &mut usize, &mut usize) -> c_int;

/// Also gives how many arguments it covers.
unsafe fn digest(request: &Request, query: ArgumentQuery, most: u64) -> (ArgumentDigest, u64) {
    let mut digest = ArgumentDigest::default();
    let mut count = 0;
    let mut offset = 0;
    let mut size = 0;
    // SAFETY: the driver has just said that the kernel has this argument, of this size.
    unsafe {
        while count < most
            && !request.arguments.is_null()
            && query(request.function, count, &mut offset, &mut size) == 0
            && let value = *request.arguments.add(count as usize)
            && !value.is_null()
        {
            let words = if offset % 4 == 0 { size.min(ARGUMENT_BYTES) / 4 } else { 0 };
            (0..words).for_each(|it| digest.add(offset / 4 + it, value.add(it).read_unaligned()));
            count += 1;
        }
    }
    (digest, count)
}
