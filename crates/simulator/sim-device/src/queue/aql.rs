//! The queues that launch kernels. Each is served in order, one packet at a time.

use super::{QueueError, Ring};
use crate::layout::{layouts, read};
use crate::memory::{Memory, Unmapped};
use crate::signal;

pub const PACKET_SIZE: u64 = 64;
/// How far the queue's descriptor starts before its read index.
pub const READ_INDEX_OFFSET: u64 = 128;

const VENDOR: u8 = 0;
const INVALID: u8 = 1;
const KERNEL_DISPATCH: u8 = 2;
const BARRIER_AND: u8 = 3;
const BARRIER_OR: u8 = 5;

const VENDOR_COMMAND_BUFFER: u8 = 1;
const VENDOR_BARRIER_VALUE: u8 = 2;

layouts! {
    /// `hsa_kernel_dispatch_packet_t`.
    struct KernelDispatch {
        header: u16,
        setup: u16,
        group_size: [u16; 3],
        _reserved: u16,
        grid_size: [u32; 3],
        private_size: u32,
        local_size: u32,
        kernel_descriptor: u64,
        arguments: u64,
        _reserved_word: u64,
        completion_signal: u64,
    }

    /// `hsa_barrier_and_packet_t`, and the same for "or". Every packet starts and ends like it.
    struct Barrier {
        first_dword: u32,
        _reserved: u32,
        dependencies: [u64; 5],
        _reserved_word: u64,
        completion_signal: u64,
    }

    /// `hsa_amd_barrier_value_packet_t`.
    struct BarrierValue {
        _header: u64,
        signal: u64,
        reference: i64,
        mask: i64,
        condition: u32,
    }
}

#[derive(Clone, Copy, Debug)]
pub struct DispatchPacket {
    pub address: u64,
    pub index: u64,
    pub header: u16,
    pub dimensions: u8,
    pub group_size: [u32; 3],
    /// In work-items.
    pub grid_size: [u32; 3],
    pub private_size: u32,
    pub local_size: u32,
    pub kernel_descriptor: u64,
    pub arguments: u64,
    pub completion_signal: u64,
}

pub enum Progress {
    /// The queue is empty, or waits for a signal.
    Idle,
    Retired,
    /// The runtime flushed the caches, as it does after loading code.
    CodeChanged,
    /// The packet stays in the ring, where the kernel may read it, until [`retire`] is called.
    Dispatch(DispatchPacket),
}

pub fn advance(memory: &Memory, ring: &mut Ring) -> Result<Progress, QueueError> {
    let address = packet_address(ring);
    if memory.load_u64(ring.write_pointer)? <= ring.position
        || memory.load_u32(address)? as u8 == INVALID
    {
        return Ok(Progress::Idle);
    }
    let packet: [u8; PACKET_SIZE as usize] = memory.read_array(address)?;
    let Barrier { first_dword, dependencies, completion_signal, .. } = read(&packet);
    let dependencies = || dependencies.into_iter().filter(|&signal| signal != 0);
    let satisfied = || -> Result<usize, Unmapped> {
        dependencies()
            .map(|dependency| Ok(usize::from(signal::value(memory, dependency)? == 0)))
            .sum()
    };
    let progress = match (packet[0], packet[2]) {
        (KERNEL_DISPATCH, _) => {
            return Ok(Progress::Dispatch(dispatch_packet(&packet, address, ring.position)));
        }
        (BARRIER_AND, _) if satisfied()? < dependencies().count() => return Ok(Progress::Idle),
        (BARRIER_OR, _) if satisfied()? == 0 && dependencies().count() > 0 => {
            return Ok(Progress::Idle);
        }
        (VENDOR, VENDOR_BARRIER_VALUE) if !value_reached(memory, &packet)? => {
            return Ok(Progress::Idle);
        }
        (BARRIER_AND | BARRIER_OR, _) | (VENDOR, VENDOR_BARRIER_VALUE) => Progress::Retired,
        (VENDOR, VENDOR_COMMAND_BUFFER) => Progress::CodeChanged,
        _ => {
            return Err(QueueError::BadPacket(format!(
                "packet {first_dword:#010x} is not supported"
            )));
        }
    };
    retire(memory, ring, completion_signal, signal::now())?;
    Ok(progress)
}

/// Gives the current packet's slot back, and completes its signal.
pub fn retire(
    memory: &Memory,
    ring: &mut Ring,
    completion_signal: u64,
    started: u64,
) -> Result<(), Unmapped> {
    memory.store_u32(packet_address(ring), INVALID.into())?;
    ring.position += 1;
    memory.store_u64(ring.read_pointer, ring.position)?;
    signal::complete(memory, completion_signal, started)
}

/// The arguments of the packet with this index, if it launches a kernel. It may have been retired.
pub fn kernel_arguments(memory: &Memory, ring: &Ring, index: u64) -> Option<Vec<u8>> {
    const SIZE_IN_DESCRIPTOR: u64 = 8;
    const LARGEST: u32 = 4096;
    let address = packet_address(&Ring { position: index, ..*ring });
    let packet: [u8; PACKET_SIZE as usize] = memory.read_array(address).ok()?;
    let packet = dispatch_packet(&packet, address, index);
    let size = memory.load_u32(packet.kernel_descriptor.checked_add(SIZE_IN_DESCRIPTOR)?).ok()?;
    let mut bytes = vec![0; size.min(LARGEST) as usize];
    memory.read(packet.arguments, &mut bytes).ok()?;
    Some(bytes)
}

fn packet_address(ring: &Ring) -> u64 {
    ring.address + ring.position * PACKET_SIZE % ring.size
}

fn value_reached(memory: &Memory, packet: &[u8]) -> Result<bool, Unmapped> {
    let BarrierValue { signal: watched, reference, mask, condition, .. } = read(packet);
    if watched == 0 {
        return Ok(true);
    }
    let value = signal::value(memory, watched)? & mask;
    Ok(match condition {
        0 => value == reference,
        1 => value != reference,
        2 => value < reference,
        _ => value >= reference,
    })
}

fn dispatch_packet(packet: &[u8], address: u64, index: u64) -> DispatchPacket {
    let packet: KernelDispatch = read(packet);
    let dimensions = packet.setup as u8 & 3;
    let used = |axis: usize, size: u32| if axis < usize::from(dimensions) { size } else { 1 };
    DispatchPacket {
        address,
        index,
        header: packet.header,
        dimensions,
        group_size: [0, 1, 2].map(|axis| used(axis, packet.group_size[axis].into())),
        grid_size: [0, 1, 2].map(|axis| used(axis, packet.grid_size[axis])),
        private_size: packet.private_size,
        local_size: packet.local_size,
        kernel_descriptor: packet.kernel_descriptor,
        arguments: packet.arguments,
        completion_signal: packet.completion_signal,
    }
}
