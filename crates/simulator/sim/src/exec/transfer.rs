//! Fast paths for accesses whose lanes all fall in one directly mapped piece of memory.
//!
//! Anything else, every fault included, is left to [`super::access`] before any effect has
//! happened.

use std::cell::Cell;

use wb_target::AddressSpace;

use super::access::{self, Access, Kind, Space, access_of};
use super::atomic::{Atomic, add, update};
use super::buffer::{self, scratch_offset};
use super::lanewise::{Source, write_half};
use super::simd::{Kernel, Lanes, Level, Simd, for_lanes, opaque};
use super::{Context, Cursor, Exit, Handler, Op, OperandWord};
use crate::registers::{EXEC, Registers, Row, lanes_of};
use crate::{APERTURES, Backing};

/// How far a window reaches to either side of its first lane, so that offsets stay below 2^31.
const REACH: u64 = (1 << 30) - 64;
const ROW_BYTES: usize = size_of::<Row>();

/// The handler for a vector memory operation. With `watched`, it looks out for watchpoints.
pub fn handler(level: Level, access: Access, watched: bool) -> Handler {
    fn by_direction<const SPACE: u8>(level: Level, access: Access) -> Handler {
        match (access.writes(), access.bytes == 4) {
            (false, true) => level.handler::<Transfer<SPACE, false, true>>(),
            (false, false) => level.handler::<Transfer<SPACE, false, false>>(),
            (true, true) => level.handler::<Transfer<SPACE, true, true>>(),
            (true, false) => level.handler::<Transfer<SPACE, true, false>>(),
        }
    }
    match access.space {
        _ if matches!(access.kind, Kind::Atomic(_)) && watched => access::by_lanes,
        _ if matches!(access.kind, Kind::Atomic(_)) => {
            level.handler::<Transfer<ATOMIC, true, false>>()
        }
        _ if watched => by_direction::<WATCHED>(level, access),
        Space::Global => by_direction::<GLOBAL>(level, access),
        Space::Local => by_direction::<LOCAL>(level, access),
        _ => by_direction::<ANY>(level, access),
    }
}

const GLOBAL: u8 = 0;
const LOCAL: u8 = 1;
const ANY: u8 = 2;
const WATCHED: u8 = 3;
const ATOMIC: u8 = 4;

/// Memory in which the access is allowed at every offset from `base` up to `limit`.
#[derive(Clone, Copy)]
struct Window {
    base: *mut u8,
    limit: u32,
    /// The low dword of the vector address that stands for `base`.
    origin: u32,
}

/// The bytes before and after a global address that an access of `bytes` may start at, and the
/// address's mapping. `hint` is the region to try first.
#[inline(always)]
pub fn reach(
    hint: &Cell<u32>,
    context: &Context<'_>,
    address: u64,
    bytes: u64,
    write: bool,
) -> Option<(*mut u8, u64, u64)> {
    let regions = context.memory.regions();
    let region = match regions.get(hint.get() as usize) {
        Some(region) if region.contains(address) => region,
        _ => {
            let index = context.memory.index_of(address)?;
            hint.set(index as u32);
            &regions[index]
        }
    };
    let Backing::Direct(base) = region.backing else { return None };
    let before = address - region.start;
    if write && !region.writable {
        return None;
    }
    let after = (region.length - before).checked_sub(bytes)?;
    Some((base.wrapping_add(before as usize), before, after))
}

/// One wave's access. With `DWORD` it is known to be of four bytes.
struct Transfer<const SPACE: u8, const STORE: bool, const DWORD: bool>;

impl<const SPACE: u8, const STORE: bool, const DWORD: bool> Kernel
    for Transfer<SPACE, STORE, DWORD>
{
    #[inline(always)]
    fn run<'a>(
        simd: impl Simd,
        registers: &mut Registers,
        op: Cursor<'a>,
        context: &mut Context<'_>,
    ) -> Exit<'a> {
        if registers.exec() == 0 || Self::attempt(simd, registers, &op, context).is_some() {
            op.proceed(registers, context)
        } else {
            access::by_lanes(registers, op, context)
        }
    }
}

impl<const SPACE: u8, const STORE: bool, const DWORD: bool> Transfer<SPACE, STORE, DWORD> {
    #[inline(always)]
    fn bytes(op: &Op) -> u32 {
        if DWORD { 4 } else { access_of(op).bytes.into() }
    }

    #[inline(always)]
    fn attempt(
        simd: impl Simd,
        registers: &mut Registers,
        op: &Op,
        context: &mut Context<'_>,
    ) -> Option<()> {
        let exec = [registers.scalars[EXEC], registers.scalars[EXEC + 1]];
        let first = registers.exec().trailing_zeros() as usize;
        let low = registers.lane(op.sources[0], first);
        let high = registers.lane(op.sources[1], first);
        let vector = u64::from(low) | u64::from(high) << 32;
        let mut address = vector
            .wrapping_add(registers.get_pair(op.sources[2], op.sources[3]))
            .wrapping_add(op.immediate);
        // How much further a buffer's own bounds let a lane reach.
        let mut room = REACH;
        let space = match (SPACE, access_of(op).space) {
            (GLOBAL, _) => AddressSpace::Global,
            (LOCAL, _) | (_, Space::Local) => AddressSpace::Local,
            (_, Space::Texel) => return None,
            (_, Space::Private) => AddressSpace::PrivateLane,
            (_, Space::Generic) if address >> 32 == APERTURES.private_base >> 32 => {
                AddressSpace::PrivateLane
            }
            (_, Space::Generic) if address >> 32 == APERTURES.local_base >> 32 => {
                AddressSpace::Local
            }
            (_, Space::Global | Space::Generic) => AddressSpace::Global,
            (_, Space::Buffer(addressing)) => match scratch_offset(registers, op) {
                Some(wave_offset) => {
                    let frame = wave_offset >> context.lanes.trailing_zeros();
                    address = low.wrapping_add(frame).wrapping_add(op.immediate as u32).into();
                    AddressSpace::PrivateLane
                }
                None => {
                    let (base, size) = buffer::raw_range(registers, op, context, addressing)?;
                    let offset = u64::from(low) + op.immediate;
                    address = base + offset;
                    room = size.checked_sub(offset + u64::from(Self::bytes(op)))?;
                    AddressSpace::Global
                }
            },
        };
        let file = std::ptr::from_mut(registers);
        if SPACE != LOCAL && op.sources[1].is_row() {
            // SAFETY: `file` is the running wave's, and outlives the source.
            let highs = unsafe { Source::new(file, op.sources[1], 1) };
            if !all_equal(simd, highs, exec, high) {
                return None;
            }
        }

        let bytes = u64::from(Self::bytes(op));
        let (pointer, mut before, mut after) = if space == AddressSpace::Global {
            reach(&op.region_hint, context, address, bytes, STORE)?
        } else {
            address &= 0xffff_ffff;
            let size = if space == AddressSpace::Local {
                context.local.len() as u64
            } else {
                context.scratch.limit().into()
            };
            (
                context.local.as_mut_ptr().wrapping_add(address as usize),
                address,
                size.checked_sub(address + bytes)?,
            )
        };
        if SPACE == WATCHED {
            (before, after) =
                context.watching.clear_span(space, address, bytes, STORE, (before, after))?;
        }
        // A lane's own low dword must not wrap, since its high one is taken to be the first lane's.
        if SPACE != LOCAL {
            before = before.min(low.into()).min(REACH);
            after = after.min((!low).into()).min(room.min(REACH));
        }
        let window = Window {
            base: pointer.wrapping_sub(before as usize),
            limit: (before + after) as u32,
            origin: low.wrapping_sub(before as u32),
        };
        // SAFETY: `file` is the running wave's, and outlives the source.
        let lows = unsafe { Source::new(file, op.sources[0], 0) };
        if SPACE == ATOMIC {
            if space == AddressSpace::PrivateLane {
                return None;
            }
            let offsets = offsets_within(simd, lows, exec, window)?;
            // SAFETY: every active lane's offset is within the window, and `file` is the running
            // wave's.
            return unsafe {
                update_lanes(&mut *file, op, window.base, &offsets, space == AddressSpace::Global)
            };
        }
        if space == AddressSpace::PrivateLane {
            if address.is_multiple_of(4)
                && bytes >= 4
                && (!op.sources[0].is_row() || all_equal(simd, lows, exec, low))
            {
                return Self::whole_rows(simd, file, op, context, exec, address);
            }
            return Self::private_lanes(
                simd,
                file,
                op,
                context,
                exec,
                lows,
                window,
                (address - before) as u32,
            );
        }
        let is_whole =
            before >= 4 * first as u64 && after >= 4 * (context.lanes - 1 - first) as u64;
        // Other groups may be writing between the active lanes.
        let is_own = !STORE || space == AddressSpace::Local;
        if DWORD
            && is_whole
            && (is_own || exec.iter().all(|&half| half == 0 || half == u32::MAX))
            && is_dense(simd, lows, exec, low.wrapping_sub(4 * first as u32))
        {
            // SAFETY: the window has room for a dword of every lane.
            unsafe { move_row::<STORE>(simd, file, op, exec, pointer.sub(4 * first).cast()) };
            return Some(());
        }
        let offsets = offsets_within(simd, lows, exec, window)?;
        // SAFETY: every active lane's offset is within the window.
        unsafe { Self::move_data(simd, file, op, exec, window, &offsets, 4) };
        Some(())
    }

    /// All lanes use the same private address, as they do for every variable on the stack.
    #[inline(always)]
    fn whole_rows(
        simd: impl Simd,
        file: *mut Registers,
        op: &Op,
        context: &mut Context<'_>,
        exec: [u32; 2],
        address: u64,
    ) -> Option<()> {
        let rows = context.scratch.rows_up_to(address + u64::from(Self::bytes(op)))?;
        for (dword, row) in
            rows[address as usize / 4..][..Self::bytes(op) as usize / 4].iter_mut().enumerate()
        {
            for (half, lanes) in row.0.as_chunks_mut::<32>().0.iter_mut().enumerate() {
                if STORE {
                    // SAFETY: `file` is the running wave's, and outlives the source.
                    let values = unsafe { Source::new(file, data_row(op.sources[4], dword), 2) };
                    simd.update(lanes, exec[half], values.half(half));
                } else {
                    // SAFETY: a load's results are rows of the running wave.
                    unsafe {
                        write_half(
                            simd,
                            file,
                            data_row(op.results[0], dword),
                            half,
                            exec[half],
                            *lanes,
                        )
                    };
                }
            }
        }
        Some(())
    }

    /// `start` is the private address of the window's origin.
    #[inline(always)]
    #[allow(clippy::too_many_arguments)]
    fn private_lanes(
        simd: impl Simd,
        file: *mut Registers,
        op: &Op,
        context: &mut Context<'_>,
        exec: [u32; 2],
        lows: Source,
        window: Window,
        start: u32,
    ) -> Option<()> {
        let bytes = Self::bytes(op);
        let mut offsets = offsets_within(simd, lows, exec, window)?;
        let mut highest = 0;
        let mut all_bits = 0;
        for half in 0..2 {
            let addresses = simd.select(
                exec[half],
                offsets[half].map(|offset| offset.wrapping_add(start)),
                [0; 32],
            );
            for lane in 0..32 {
                highest = highest.max(addresses[lane]);
                all_bits |= addresses[lane];
                offsets[half][lane] = addresses[lane] / 4 * ROW_BYTES as u32
                    + (half * 32 + lane) as u32 * 4
                    + addresses[lane] % 4;
            }
        }
        if all_bits % bytes.min(4) != 0 {
            return None;
        }
        let rows = context.scratch.rows_up_to((highest + bytes).into())?;
        let limit = size_of_val(rows) - (bytes.div_ceil(4) as usize - 1) * ROW_BYTES - 4;
        let window = Window { base: rows.as_mut_ptr().cast(), limit: limit as u32, origin: 0 };
        // SAFETY: the rows reach the highest lane's last byte, and no lane's dword straddles two
        // rows.
        unsafe { Self::move_data(simd, file, op, exec, window, &offsets, ROW_BYTES) };
        Some(())
    }

    /// # Safety
    ///
    /// Each active lane's offset must be in the window, where its dwords lie `stride` bytes apart.
    #[inline(always)]
    unsafe fn move_data(
        simd: impl Simd,
        file: *mut Registers,
        op: &Op,
        exec: [u32; 2],
        window: Window,
        offsets: &[Lanes; 2],
        stride: usize,
    ) {
        let bytes = Self::bytes(op) as usize;
        if bytes < 4 {
            // SAFETY: the caller vouches for the offsets, and `file` is the running wave's.
            return unsafe { move_narrow::<STORE>(&mut *file, op, exec, window.base, offsets) };
        }
        match (bytes, stride) {
            (8, 4) => {
                // SAFETY: as above.
                return unsafe {
                    move_wide::<STORE, 2>(simd, file, op, exec, window.base, offsets)
                };
            }
            (16, 4) => {
                // SAFETY: as above.
                return unsafe {
                    move_wide::<STORE, 4>(simd, file, op, exec, window.base, offsets)
                };
            }
            _ => {}
        }
        for dword in 0..bytes / 4 {
            let base = window.base.wrapping_add(dword * stride);
            for half in 0..2 {
                if exec[half] == 0 {
                    continue;
                }
                // SAFETY: the caller vouches for the offsets, and a load's results are rows of the
                // running wave.
                unsafe {
                    if STORE {
                        let values =
                            Source::new(file, data_row(op.sources[4], dword), 2).half(half);
                        simd.scatter(base, &offsets[half], exec[half], values);
                    } else {
                        let lanes = file
                            .byte_add(data_row(op.results[0], dword).at as usize)
                            .cast::<Lanes>()
                            .add(half);
                        simd.gather(base, window.limit, &offsets[half], exec[half], &mut *lanes);
                    }
                }
            }
        }
    }
}

/// Lowering has made sure that all of an access's data registers are rows.
#[inline(always)]
fn data_row(first: OperandWord, dword: usize) -> OperandWord {
    OperandWord { at: first.at + (dword * ROW_BYTES) as u32, constant: 0 }
}

#[inline(always)]
fn all_equal(simd: impl Simd, source: Source, exec: [u32; 2], expected: u32) -> bool {
    offsets_within(
        simd,
        source,
        exec,
        Window { base: std::ptr::null_mut(), limit: 0, origin: expected },
    )
    .is_some()
}

/// Whether each active lane holds `start` plus four times its number.
#[inline(always)]
fn is_dense(simd: impl Simd, lows: Source, exec: [u32; 2], start: u32) -> bool {
    let last = (u64::from(exec[0]) | u64::from(exec[1]) << 32).ilog2();
    if lows.lane(last as usize / 32, last as usize) != start.wrapping_add(4 * last) {
        return false;
    }
    let mut astray = 0;
    for half in 0..2 {
        let mut starts = lows.half(half);
        for lane in 0..32 {
            starts[lane] = starts[lane].wrapping_sub(4 * (32 * half + lane) as u32);
        }
        astray |= simd.rebase(starts, start, 0).1 & exec[half];
    }
    astray == 0
}

/// Moves the active lanes between a register and neighbouring dwords. A store writes the others
/// back as they are.
///
/// # Safety
///
/// Each half with an active lane must be allowed at `memory`, and `file` be the running wave's.
#[inline(always)]
unsafe fn move_row<const STORE: bool>(
    simd: impl Simd,
    file: *mut Registers,
    op: &Op,
    exec: [u32; 2],
    memory: *mut Lanes,
) {
    for half in 0..2 {
        if exec[half] == 0 {
            continue;
        }
        // SAFETY: the caller vouches for the memory, and a load's result is a row.
        unsafe {
            let memory = memory.add(half);
            if STORE {
                let mut values = Source::new(file, data_row(op.sources[4], 0), 2).half(half);
                if exec[half] != u32::MAX {
                    values = simd.select(exec[half], values, memory.read_unaligned());
                }
                memory.write_unaligned(values);
            } else {
                write_half(simd, file, op.results[0], half, exec[half], memory.read_unaligned());
            }
        }
    }
}

/// Each lane's offset in the window, unless an active lane is outside it.
#[inline(always)]
fn offsets_within(
    simd: impl Simd,
    lows: Source,
    exec: [u32; 2],
    window: Window,
) -> Option<[Lanes; 2]> {
    let (first, first_outside) = simd.rebase(lows.half(0), window.origin, window.limit);
    if first_outside & exec[0] != 0 {
        return None;
    }
    let (second, second_outside) = simd.rebase(lows.half(1), window.origin, window.limit);
    (second_outside & exec[1] == 0).then_some([first, second])
}

/// # Safety
///
/// The access must be allowed at `base` plus each active lane's offset.
#[inline(never)]
unsafe fn update_lanes(
    registers: &mut Registers,
    op: &Op,
    base: *mut u8,
    offsets: &[Lanes; 2],
    shared: bool,
) -> Option<()> {
    let Access { kind: Kind::Atomic(atomic), bytes, .. } = access_of(op) else { return None };
    let bytes = usize::from(bytes);
    let offsets = offsets.as_flattened();
    let exec = registers.exec();
    let is_misaligned = |offset: u32| (base.addr() + offset as usize) & (bytes - 1) != 0;
    let all_offsets = offsets.iter().fold(0, |all, offset| all | offset);
    if (is_misaligned(0) || is_misaligned(all_offsets))
        && lanes_of(exec).any(|lane| is_misaligned(offsets[lane]))
    {
        return None;
    }
    let pair = |first: OperandWord| {
        [first, if bytes == 8 && first.is_row() { first.plus(1) } else { OperandWord::ZERO }]
    };
    let data = pair(op.sources[4]);
    let second = pair(op.sources[5]);
    let result = op.results[0];
    if atomic == Atomic::Add && bytes == 4 && data[0].is_row() {
        let mut values = registers.all_lanes(data[0]);
        for lane in lanes_of(registers.exec()) {
            // SAFETY: the caller vouches for the offset, and it is aligned.
            values[lane] = unsafe { add(base.add(offsets[lane] as usize), values[lane], shared) };
        }
        if result.is_row() {
            lanes_of(registers.exec())
                .for_each(|lane| registers.set_lane(result, lane, values[lane]));
        }
        return Some(());
    }
    for lane in lanes_of(registers.exec()) {
        let value = |[low, high]: [OperandWord; 2]| {
            u64::from(registers.lane(low, lane)) | u64::from(registers.lane(high, lane)) << 32
        };
        let data = value(data);
        let second = value(second);
        // SAFETY: the caller vouches for the offset, and it is aligned.
        let old = unsafe {
            update(base.add(offsets[lane] as usize), bytes, shared, |old| {
                atomic.apply(bytes, old, data, second)
            })
        };
        registers.set_lane(result, lane, old as u32);
        if bytes == 8 {
            registers.set_lane(result.plus(1), lane, (old >> 32) as u32);
        }
    }
    Some(())
}

/// # Safety
///
/// The access must be allowed at `base` plus each active lane's offset.
#[inline(always)]
unsafe fn move_narrow<const STORE: bool>(
    registers: &mut Registers,
    op: &Op,
    exec: [u32; 2],
    base: *mut u8,
    offsets: &[Lanes; 2],
) {
    let access = access_of(op);
    let signed = access.kind == Kind::Load { signed: true };
    let row = &mut registers.rows[if STORE { op.sources[4] } else { op.results[0] }.index()].0;
    for ((data, offsets), mask) in
        row.as_chunks_mut::<32>().0.iter_mut().zip(opaque(offsets)).zip(exec)
    {
        let at = |lane: usize| base.wrapping_add(offsets[lane] as usize);
        // SAFETY: the caller vouches for these lanes' offsets.
        unsafe {
            match (STORE, access.bytes, signed) {
                (true, 1, _) => for_lanes(mask, |lane| at(lane).write(data[lane] as u8)),
                (true, ..) => for_lanes(mask, |lane| {
                    at(lane).cast::<u16>().write_unaligned(data[lane] as u16)
                }),
                (false, 1, false) => for_lanes(mask, |lane| data[lane] = at(lane).read().into()),
                (false, 1, true) => {
                    for_lanes(mask, |lane| data[lane] = at(lane).read() as i8 as u32)
                }
                (false, _, false) => for_lanes(mask, |lane| {
                    data[lane] = at(lane).cast::<u16>().read_unaligned().into()
                }),
                (false, _, true) => for_lanes(mask, |lane| {
                    data[lane] = at(lane).cast::<i16>().read_unaligned() as u32
                }),
            }
        }
    }
}

/// # Safety
///
/// `N` dwords must be allowed at `base`, and there plus each active lane's offset. `file` must be
/// the running wave's.
#[inline(always)]
unsafe fn move_wide<const STORE: bool, const N: usize>(
    simd: impl Simd,
    file: *mut Registers,
    op: &Op,
    exec: [u32; 2],
    base: *mut u8,
    offsets: &[Lanes; 2],
) {
    for half in 0..2 {
        if exec[half] == 0 {
            continue;
        }
        // SAFETY: the caller vouches for the offsets and for offset 0, and a load's results are
        // rows.
        unsafe {
            if STORE {
                let mut values = [[0; 32]; N];
                for (dword, values) in values.iter_mut().enumerate() {
                    *values = Source::new(file, data_row(op.sources[4], dword), 2).half(half);
                }
                simd.scatter_wide(base, &offsets[half], exec[half], values);
            } else {
                let rows =
                    simd.gather_wide::<N>(base, &simd.select(exec[half], offsets[half], [0; 32]));
                for dword in 0..N {
                    write_half(
                        simd,
                        file,
                        data_row(op.results[0], dword),
                        half,
                        exec[half],
                        rows[dword],
                    );
                }
            }
        }
    }
}

/// A scalar load of so many dwords from global memory.
pub fn scalar_load<'a, const DWORDS: usize>(
    registers: &mut Registers,
    op: Cursor<'a>,
    context: &mut Context<'_>,
) -> Exit<'a> {
    let base = registers.get_pair(op.sources[2], op.sources[3]);
    let address =
        base.wrapping_add(registers.get(op.sources[0]).into()).wrapping_add(op.immediate) & !3;
    let Some((pointer, ..)) = reach(&op.region_hint, context, address, 4 * DWORDS as u64, false)
    else {
        return access::by_scalar_unit(registers, op, context);
    };
    // SAFETY: the region holds all the bytes.
    let dwords = unsafe { pointer.cast::<[u32; DWORDS]>().read_unaligned() };
    registers.scalars[op.results[0].index()..][..DWORDS].copy_from_slice(&dwords);
    op.proceed(registers, context)
}
