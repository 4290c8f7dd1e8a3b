//! Memory instructions in full generality, one lane at a time. [`super::transfer`] has the fast
//! paths.
//!
//! An address is the sum of a vector part (sources 0 and 1), a scalar part (2 and 3) and the
//! immediate. A buffer has its offset and index in the first two, and its descriptor and scalar
//! offset in the next two. Sources 4 and 5 are the first registers of the data and of an atomic's
//! second operand.

use wb_target::{AccessKind, Address, AddressSpace, BadAddress, Problem};

use super::atomic::{Atomic, update_global};
use super::buffer::{self, Addressing};
use super::control::handlers;
use super::{Context, Cursor, Detail, Exit, Op, OperandWord};
use crate::registers::{Registers, lanes_of};
use crate::{APERTURES, Backing, Fault, FaultKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Global,
    Generic,
    Local,
    Private,
    Buffer(Addressing),
    /// Global memory. The scalar part is a texel's size, and a lane with no address takes no part.
    Texel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Load { signed: bool },
    Store,
    Atomic(Atomic),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub space: Space,
    pub kind: Kind,
    /// 1, 2, or up to 16 dwords.
    pub bytes: u8,
    /// It happens once for the wave, whatever exec says.
    pub is_scalar: bool,
    /// It bypasses the caches, as atomic and volatile loads and stores do.
    pub is_coherent: bool,
}

impl Access {
    pub fn reads(self) -> bool {
        self.kind != Kind::Store
    }

    pub fn writes(self) -> bool {
        !matches!(self.kind, Kind::Load { .. })
    }

    pub fn describe(self) -> wb_target::Access {
        let kind = match self.kind {
            Kind::Load { .. } => AccessKind::Load,
            Kind::Store => AccessKind::Store,
            Kind::Atomic(_) => AccessKind::Atomic,
        };
        wb_target::Access { kind, bytes: self.bytes.into() }
    }
}

#[inline(always)]
pub fn access_of(op: &Op) -> Access {
    let Detail::Access(access) = op.detail else {
        unreachable!("a memory operation is made with its access")
    };
    access
}

/// Where one lane's access goes. Bytes beyond `length` are out of range: they read as zero and are
/// not written.
#[derive(Clone, Copy, Default)]
pub struct Target {
    pub address: Address,
    pub length: usize,
}

#[inline(always)]
pub fn target(registers: &Registers, op: &Op, context: &Context<'_>, lane: usize) -> Target {
    let access = access_of(op);
    let length = usize::from(access.bytes);
    let vector = u64::from(registers.lane(op.sources[0], lane))
        | u64::from(registers.lane(op.sources[1], lane)) << 32;
    let sum = vector
        .wrapping_add(registers.get_pair(op.sources[2], op.sources[3]))
        .wrapping_add(op.immediate);
    let narrow = sum & 0xffff_ffff;
    match access.space {
        Space::Global => Target { address: Address::global(sum), length },
        Space::Generic => {
            let address = resolve_generic(sum);
            // The checks report this, and the program goes on as it would have with an LDS
            // instruction.
            let is_dropped = address.space == AddressSpace::Local
                && (context.checking.is_some()
                    || context.tape.as_ref().is_some_and(|tape| tape.is_replaying()))
                && address.offset as usize + length > context.local.len();
            Target { address, length: if is_dropped { 0 } else { length } }
        }
        Space::Private => {
            Target { address: Address::new(AddressSpace::PrivateLane, narrow), length }
        }
        Space::Local => {
            let room = context.local.len().saturating_sub(narrow as usize).min(length);
            Target {
                address: Address::new(AddressSpace::Local, narrow),
                length: room - room % length.min(4),
            }
        }
        Space::Texel => {
            let length = if vector == 0 { 0 } else { registers.get(op.sources[2]) as usize };
            Target { address: Address::global(vector), length }
        }
        Space::Buffer(addressing) => buffer::target(registers, op, context, lane, addressing),
    }
}

/// Addresses have 48 bits, and are sign-extended.
fn is_canonical(address: u64) -> bool {
    matches!(address as i64 >> 47, 0 | -1)
}

/// Why the access may not go ahead, if there is a reason.
fn objection(context: &Context<'_>, access: Access, target: Target) -> Option<BadAddress> {
    let Target { address: Address { space, offset }, length } = target;
    let is_atomic = matches!(access.kind, Kind::Atomic(_));
    Some(match space {
        _ if length == 0 => return None,
        AddressSpace::Local if offset as usize + length > context.local.len() => {
            BadAddress::BeyondShared(context.dispatch.local_size())
        }
        AddressSpace::PrivateLane if !context.scratch.holds(offset, length) => {
            BadAddress::BeyondStack(context.scratch.limit())
        }
        AddressSpace::Global if !is_canonical(offset) => BadAddress::OutsideAddressRange,
        AddressSpace::Global => match context.memory.check(offset, length, access.writes()) {
            Err(bad) if context.memory.region(bad).is_some() => BadAddress::ReadOnly,
            Err(bad) if bad != offset => BadAddress::UnmappedFrom(bad),
            Err(_) => BadAddress::Unmapped,
            Ok(()) if is_atomic && !offset.is_multiple_of(length as u64) => BadAddress::Misaligned,
            Ok(()) => return None,
        },
        _ => return None,
    })
}

/// Its lanes are yet to be filled in.
#[cold]
fn bad_access(op: &Op, address: Address, reason: BadAddress) -> Fault {
    let access = access_of(op);
    let kind = match reason {
        BadAddress::OutsideAddressRange | BadAddress::Misaligned => FaultKind::Address,
        _ => FaultKind::Memory { write: access.writes() },
    };
    let problem =
        Problem::BadAccess { access: access.describe(), address: Some(address.offset), reason };
    Fault { kind, pc: op.pc, lanes: 0, address: Some(address), problem }
}

pub fn read(context: &Context<'_>, lane: usize, address: Address, buffer: &mut [u8]) -> Option<()> {
    match address.space {
        _ if buffer.is_empty() => {}
        AddressSpace::Local => {
            buffer.copy_from_slice(&context.local[address.offset as usize..][..buffer.len()])
        }
        AddressSpace::PrivateLane => context.scratch.read(lane, address.offset, buffer)?,
        _ => context.memory.read(address.offset, buffer).ok()?,
    }
    Some(())
}

fn write(context: &mut Context<'_>, lane: usize, address: Address, bytes: &[u8]) -> Option<()> {
    match address.space {
        _ if bytes.is_empty() => {}
        AddressSpace::Local => {
            context.local[address.offset as usize..][..bytes.len()].copy_from_slice(bytes)
        }
        AddressSpace::PrivateLane => context.scratch.write(lane, address.offset, bytes)?,
        _ => context.memory.write(address.offset, bytes).ok()?,
    }
    Some(())
}

/// Puts one lane's data registers into `buffer`, whose length is a whole number of dwords.
fn pack(registers: &Registers, first: OperandWord, lane: usize, buffer: &mut [u8]) {
    for (index, dword) in buffer.as_chunks_mut().0.iter_mut().enumerate() {
        *dword = registers
            .lane(if first.as_constant().is_some() { first } else { first.plus(index) }, lane)
            .to_le_bytes();
    }
}

fn unpack(registers: &mut Registers, op: &Op, lane: usize, bytes: &[u8]) {
    let signed = access_of(op).kind == Kind::Load { signed: true };
    match *bytes {
        [byte] => registers.set_lane(
            op.results[0],
            lane,
            if signed { byte as i8 as u32 } else { byte.into() },
        ),
        [low, high] => {
            let value = u16::from_le_bytes([low, high]);
            registers.set_lane(
                op.results[0],
                lane,
                if signed { value as i16 as u32 } else { value.into() },
            );
        }
        _ => {
            for (index, &dword) in bytes.as_chunks().0.iter().enumerate() {
                registers.set_lane(op.results[0].plus(index), lane, u32::from_le_bytes(dword));
            }
        }
    }
}

fn perform(
    registers: &mut Registers,
    op: &Op,
    context: &mut Context<'_>,
    lane: usize,
    target: Target,
) -> Option<()> {
    let access = access_of(op);
    let bytes = usize::from(access.bytes);
    let mut buffer = [0; 64];
    match access.kind {
        Kind::Load { .. } => read(context, lane, target.address, &mut buffer[..target.length])?,
        Kind::Store => {
            pack(registers, op.sources[4], lane, &mut buffer[..bytes.max(4)]);
            return write(context, lane, target.address, &buffer[..target.length]);
        }
        Kind::Atomic(_) if target.length < bytes => {}
        Kind::Atomic(atomic) => {
            let [data, second] = [op.sources[4], op.sources[5]].map(|first| {
                let mut operand = [0; 8];
                pack(registers, first, lane, &mut operand[..bytes]);
                u64::from_le_bytes(operand)
            });
            let change = |old: u64| atomic.apply(bytes, old, data, second);
            if target.address.space == AddressSpace::Global {
                let old = update_global(context.memory, target.address.offset, bytes, change)?;
                buffer[..8].copy_from_slice(&old.to_le_bytes());
            } else {
                read(context, lane, target.address, &mut buffer[..bytes])?;
                let new = change(wb_target::little_endian(&buffer));
                write(context, lane, target.address, &new.to_le_bytes()[..bytes])?;
            }
        }
    }
    unpack(registers, op, lane, &buffer[..bytes]);
    Some(())
}

/// Serves a load or store of indirect memory with a call for each run of neighbouring lanes,
/// instead of each lane.
fn perform_in_runs(
    registers: &mut Registers,
    op: &Op,
    context: &Context<'_>,
    targets: &[(usize, Target)],
) -> Option<()> {
    let access = access_of(op);
    let bytes = usize::from(access.bytes);
    let adjoins =
        |a: &(usize, Target), b: &(usize, Target)| a.1.address.plus(bytes as u64) == b.1.address;
    let mut buffer = [0; 64 * 16 + 4];
    for run in targets.chunk_by(adjoins) {
        let start = run[0].1.address.offset;
        let length = run.len() * bytes;
        if access.writes() {
            for (&(lane, _), at) in run.iter().zip((0..).step_by(bytes)) {
                pack(registers, op.sources[4], lane, &mut buffer[at..][..bytes.max(4)]);
            }
            context.memory.write(start, &buffer[..length]).ok()?;
        } else {
            context.memory.read(start, &mut buffer[..length]).ok()?;
            run.iter()
                .zip(buffer.chunks(bytes))
                .for_each(|(&(lane, _), data)| unpack(registers, op, lane, data));
        }
    }
    Some(())
}

fn is_indirect(context: &Context<'_>, access: Access, target: Target) -> bool {
    let region = context.memory.region(target.address.offset);
    target.address.space == AddressSpace::Global
        && target.length == usize::from(access.bytes)
        && region.is_some_and(|region| matches!(region.backing, Backing::Indirect { .. }))
}

/// Checks every lane, and only then lets any of them take effect. `reported` maps lanes to those
/// that the user is told.
fn access_lanes(
    registers: &mut Registers,
    op: &Op,
    context: &mut Context<'_>,
    targets: &[(usize, Target)],
    reported: impl Fn(usize) -> u64,
) -> Result<(), Fault> {
    let access = access_of(op);
    let mut fault: Option<Fault> = None;
    for &(lane, target) in targets {
        if let Some(reason) = objection(context, access, target) {
            let fault = fault.get_or_insert_with(|| bad_access(op, target.address, reason));
            fault.lanes |= reported(lane);
        }
    }
    fault.map_or(Ok(()), Err)?;

    if context.watching.is_active() {
        for &(lane, target) in targets {
            context.watching.observe(access, lane, reported(lane), target.address, target.length);
        }
    }
    // The host can unmap indirect memory at any time, so this much can still fail.
    let gone = |&(lane, target): &(usize, Target)| Fault {
        lanes: reported(lane),
        ..bad_access(op, target.address, BadAddress::UnmappedByHost)
    };
    let is_plain = !matches!(access.kind, Kind::Atomic(_)) && access.bytes <= 16;
    if is_plain
        && targets.len() > 1
        && targets.iter().all(|&(_, target)| is_indirect(context, access, target))
    {
        return perform_in_runs(registers, op, context, targets).ok_or_else(|| gone(&targets[0]));
    }
    targets.iter().try_for_each(|entry| {
        perform(registers, op, context, entry.0, entry.1).ok_or_else(|| gone(entry))
    })
}

#[inline(never)]
pub fn access_active_lanes(
    registers: &mut Registers,
    op: &Op,
    context: &mut Context<'_>,
) -> Result<(), Box<Fault>> {
    let mut targets = [(0, Target::default()); 64];
    let exec = registers.exec();
    for (entry, lane) in targets.iter_mut().zip(lanes_of(exec)) {
        *entry = (lane, target(registers, op, context, lane));
    }
    access_lanes(registers, op, context, &targets[..exec.count_ones() as usize], |lane| 1 << lane)
        .map_err(Box::new)
}

#[inline(never)]
fn access_once(
    registers: &mut Registers,
    op: &Op,
    context: &mut Context<'_>,
) -> Result<(), Box<Fault>> {
    let mut target = target(registers, op, context, 0);
    target.address.offset &= !(u64::from(access_of(op).bytes.min(4)) - 1);
    let exec = registers.exec();
    access_lanes(registers, op, context, &[(0, target)], |_| exec).map_err(Box::new)
}

handlers! {
    pub fn by_lanes(registers, op, context) {
        match access_active_lanes(registers, &op, context) {
            Ok(()) => op.proceed(registers, context),
            Err(fault) => op.fault(context, fault),
        }
    }

    /// A scalar access, which happens whatever exec says.
    pub fn by_scalar_unit(registers, op, context) {
        match access_once(registers, &op, context) {
            Ok(()) => op.proceed(registers, context),
            Err(fault) => op.fault(context, fault),
        }
    }
}

/// [`wb_target::Apertures::resolve`] for the simulator's own apertures, to be inlined.
#[inline(always)]
pub fn resolve_generic(address: u64) -> Address {
    let local = address.wrapping_sub(APERTURES.local_base);
    let private = address.wrapping_sub(APERTURES.private_base);
    if local < APERTURES.size {
        Address { space: AddressSpace::Local, offset: local }
    } else if private < APERTURES.size {
        Address { space: AddressSpace::PrivateLane, offset: private }
    } else {
        Address { space: AddressSpace::Global, offset: address }
    }
}
