//! Having the program allocate the device memory that hooks jump to.

use wb_target::{HostAccess, TargetResult};

use super::MEMORY;
use crate::detour::Parameter::{Number, Pointer, Stored};
use crate::detour::{Detour, Step};
use crate::process::export;

/// The driver puts later allocations next to ours, so this much on each side is kept unmapped.
const MARGIN: u64 = 16 << 30;

// Offsets in the calls' scratch memory.
const ADDRESS: u64 = 0;
const HANDLE: u64 = 8;
const PROPERTIES: u64 = 16;
const ACCESS: u64 = 48;

/// The calls that map [`MEMORY`] on the current context's device. Unlike `cuMemAlloc`, these can
/// choose the address, and do not spoil a graph that is being captured.
pub fn allocation(host: &dyn HostAccess) -> TargetResult<Detour> {
    const PINNED: u32 = 1;
    const ON_DEVICE: u32 = 1;
    const READ_WRITE: u32 = 3;
    let mut scratch = [0u32; 16];
    scratch[4..7].copy_from_slice(&[PINNED, 0, ON_DEVICE]);
    scratch[12..15].copy_from_slice(&[ON_DEVICE, 0, READ_WRITE]);
    let start = Number(MEMORY.start);
    let size = Number(MEMORY.end - MEMORY.start);
    let around = [Number(MEMORY.start - MARGIN), Number(MEMORY.end - MEMORY.start + 2 * MARGIN)];
    let calls = [
        ("cuCtxGetDevice", vec![Pointer(PROPERTIES + 12)]),
        ("cuCtxGetDevice", vec![Pointer(ACCESS + 4)]),
        ("cuMemAddressReserve", vec![Pointer(ADDRESS), around[1], Number(0), around[0], Number(0)]),
        ("cuMemCreate", vec![Pointer(HANDLE), size, Pointer(PROPERTIES), Number(0)]),
        // This fails if the address was not to be had.
        ("cuMemMap", vec![start, size, Number(0), Stored(HANDLE), Number(0)]),
        ("cuMemSetAccess", vec![start, size, Pointer(ACCESS), Number(1)]),
    ];
    let steps = calls
        .into_iter()
        .map(|(name, parameters)| Ok(Step { function: export(host, name)?, parameters }));
    let scratch = scratch.iter().flat_map(|word| word.to_le_bytes()).collect();
    Ok(Detour::new(steps.collect::<TargetResult<_>>()?, scratch))
}
