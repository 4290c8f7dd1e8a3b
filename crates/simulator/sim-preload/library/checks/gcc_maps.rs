//! GCC's OpenMP runtime puts all of a construct's maps in one block, where none has bounds of its
//! own. So each is first given a data region, and thereby a block. The construct then finds it
//! present, as it would within a `target data` that the program had written.

use core::ffi::{c_int, c_uint, c_void};
use core::slice::from_raw_parts;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64};

use crate::c::Hidden;

crate::runtime::export! {
    "GOMP_target_ext" at "GOMP_4.5" => target,
    "GOMP_target_data_ext" at "GOMP_4.5" => begin_data,
    "GOMP_target_end_data" at "GOMP_4.0" => end_data,
}

unsafe extern "C" {
    fn malloc(size: usize) -> *mut c_void;
    fn free(block: *mut c_void);
    fn pthread_once(control: *mut u32, function: extern "C" fn()) -> c_int;
    fn pthread_key_create(key: *mut u32, destructor: *const c_void) -> c_int;
    safe fn pthread_getspecific(key: u32) -> *mut OpenRegion;
    safe fn pthread_setspecific(key: u32, value: *mut OpenRegion) -> c_int;
}

/// The thread that is giving a map its block, and the map's size.
static MAPPING_THREAD: AtomicU32 = AtomicU32::new(0);
static MAPPED_SIZE: AtomicU64 = AtomicU64::new(0);

/// The runtime asks for seven bytes more than a map has, which would hide a small overrun.
pub fn exact_size(asked: u64) -> u64 {
    let mapped = MAPPED_SIZE.load(Relaxed);
    let is_for_map =
        asked == mapped.wrapping_add(7) && MAPPING_THREAD.load(Relaxed) == crate::c::thread_id();
    if is_for_map { mapped } else { asked }
}

/// A construct's maps, as three arrays.
#[derive(Clone, Copy)]
struct Maps {
    count: usize,
    addresses: *const usize,
    sizes: *const usize,
    kinds: *const u16,
}

/// # Safety
/// As for `GOMP_target_data_ext`.
unsafe fn begin_region(device: c_int, maps: Maps) {
    static HIDDEN: Hidden = Hidden::new(c"GOMP_target_data_ext");
    type Function = unsafe extern "C" fn(c_int, usize, *const usize, *const usize, *const u16);
    // SAFETY: this is the function's type.
    unsafe { HIDDEN.get::<Function>()(device, maps.count, maps.addresses, maps.sizes, maps.kinds) }
}

fn end_regions(count: usize) {
    static HIDDEN: Hidden = Hidden::new(c"GOMP_target_end_data");
    for _ in 0..count {
        // SAFETY: this is the function's type.
        unsafe { HIDDEN.get::<unsafe extern "C" fn()>()() }
    }
}

/// Begins a region for each map that can stand alone, and counts them.
///
/// # Safety
/// The maps must be a construct's.
unsafe fn map_apart(device: c_int, maps: Maps) -> usize {
    /// Its size counts the members that follow, which must stay together.
    const STRUCTURES: [u8; 2] = [0x1c, 0x54];
    /// `alloc`, `to`, `from` and `tofrom`: plain, `always` and implicit.
    fn is_plain(kind: u8) -> bool {
        matches!(kind, 0..=3 | 0x11..=0x13 | 0x60..=0x63)
    }
    if maps.count == 0 {
        return 0;
    }
    // SAFETY: the caller vouches for them.
    let (addresses, sizes, kinds) = unsafe {
        (
            from_raw_parts(maps.addresses, maps.count),
            from_raw_parts(maps.sizes, maps.count),
            from_raw_parts(maps.kinds, maps.count),
        )
    };
    let end = |index: usize| addresses[index].saturating_add(sizes[index].max(1));
    let mut regions = 0;
    let mut index = 0;
    while index < maps.count {
        let kind = kinds[index] as u8;
        // Of two maps of one array, only the last region to end would be copied back.
        let overlaps = |other: usize| {
            other != index && addresses[other] < end(index) && addresses[index] < end(other)
        };
        if STRUCTURES.contains(&kind) {
            index = index.saturating_add(sizes[index]);
        } else if is_plain(kind) && sizes[index] > 0 && !(0..maps.count).any(overlaps) {
            // The block will start a page, so it needs no room for alignment.
            let unaligned = u16::from(kind);
            let one = Maps {
                count: 1,
                addresses: &addresses[index],
                sizes: &sizes[index],
                kinds: &unaligned,
            };
            MAPPED_SIZE.store(sizes[index] as u64, Relaxed);
            MAPPING_THREAD.store(crate::c::thread_id(), Relaxed);
            // SAFETY: it is one of the construct's.
            unsafe { begin_region(device, one) };
            MAPPING_THREAD.store(0, Relaxed);
            regions += 1;
        }
        index = index.saturating_add(1);
    }
    regions
}

#[allow(clippy::too_many_arguments)]
unsafe extern "C" fn target(
    device: c_int,
    function: usize,
    count: usize,
    addresses: *const usize,
    sizes: *const usize,
    kinds: *const u16,
    flags: c_uint,
    dependences: usize,
    arguments: usize,
) {
    static HIDDEN: Hidden = Hidden::new(c"GOMP_target_ext");
    type Function = unsafe extern "C" fn(
        c_int,
        usize,
        usize,
        *const usize,
        *const usize,
        *const u16,
        c_uint,
        usize,
        usize,
    );
    const NO_WAIT: c_uint = 1;
    // Otherwise the data may not be ready now, or the region may outlast this call.
    let runs_now = flags & NO_WAIT == 0 && dependences == 0;
    // SAFETY: this is the function's type, and these are its own arguments.
    unsafe {
        let maps = Maps { count, addresses, sizes, kinds };
        let regions = if runs_now { map_apart(device, maps) } else { 0 };
        HIDDEN.get::<Function>()(
            device,
            function,
            count,
            addresses,
            sizes,
            kinds,
            flags,
            dependences,
            arguments,
        );
        end_regions(regions);
    }
}

/// One of a thread's data regions, with the count of ours around it.
#[repr(C)]
struct OpenRegion {
    outer: *mut OpenRegion,
    added: usize,
}

/// Under it each thread has its innermost [`OpenRegion`].
fn key() -> u32 {
    static ONCE: AtomicU32 = AtomicU32::new(0);
    static KEY: AtomicU32 = AtomicU32::new(0);
    extern "C" fn create() {
        // SAFETY: a key is 32 bits, and needs no destructor.
        unsafe { pthread_key_create(KEY.as_ptr(), core::ptr::null()) };
    }
    // SAFETY: a `pthread_once_t` is 32 bits that start as zero.
    unsafe { pthread_once(ONCE.as_ptr(), create) };
    KEY.load(Relaxed)
}

unsafe extern "C" fn begin_data(
    device: c_int,
    count: usize,
    addresses: *const usize,
    sizes: *const usize,
    kinds: *const u16,
) {
    let maps = Maps { count, addresses, sizes, kinds };
    // SAFETY: these are the construct's maps, and the block is of the size that is written.
    unsafe {
        let region = malloc(size_of::<OpenRegion>()).cast::<OpenRegion>();
        assert!(!region.is_null());
        region.write(OpenRegion {
            outer: pthread_getspecific(key()),
            added: map_apart(device, maps),
        });
        pthread_setspecific(key(), region);
        begin_region(device, maps);
    }
}

extern "C" fn end_data() {
    end_regions(1);
    let region = pthread_getspecific(key());
    if !region.is_null() {
        // SAFETY: `begin_data` made it, and it is unlinked here.
        let OpenRegion { outer, added } = unsafe { region.read() };
        pthread_setspecific(key(), outer);
        // SAFETY: it came from `malloc`.
        unsafe { free(region.cast()) };
        end_regions(added);
    }
}
