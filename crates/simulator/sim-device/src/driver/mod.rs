//! The kernel driver's part: answers the program's ioctls. Offsets are those of Linux's
//! `kfd_ioctl.h`.

mod allocations;
mod render;
pub mod topology;

use std::os::fd::BorrowedFd;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags};
use wb_sim::APERTURES;
use wb_sim_preload::protocol::{BLOCK_IOCTL, IoctlMessage, SharedRange};

use crate::bytes::Fields;
use crate::card::Card;
use crate::debug::kernel::{self, Context};
use crate::memory::DOORBELL_OFFSET;
use crate::queue::{Queue, QueueKind, Ring};
use crate::{Device, signal};
use allocations::Allocations;

const GET_VERSION: u8 = 0x01;
const CREATE_QUEUE: u8 = 0x02;
const DESTROY_QUEUE: u8 = 0x03;
const SET_MEMORY_POLICY: u8 = 0x04;
const GET_CLOCK_COUNTERS: u8 = 0x05;
const UPDATE_QUEUE: u8 = 0x07;
const SET_SCRATCH_BACKING: u8 = 0x11;
const GET_TILE_CONFIG: u8 = 0x12;
const SET_TRAP_HANDLER: u8 = 0x13;
const GET_APERTURES: u8 = 0x14;
const ACQUIRE_VM: u8 = 0x15;
const ALLOCATE_MEMORY: u8 = 0x16;
const FREE_MEMORY: u8 = 0x17;
const MAP_MEMORY: u8 = 0x18;
const UNMAP_MEMORY: u8 = 0x19;
const SET_COMPUTE_UNIT_MASK: u8 = 0x1a;
const ALLOCATE_QUEUE_GWS: u8 = 0x1e;
const SHARED_VIRTUAL_MEMORY: u8 = 0x20;
const SET_XNACK_MODE: u8 = 0x21;
const AVAILABLE_MEMORY: u8 = 0x23;
const RUNTIME_ENABLE: u8 = 0x25;
/// The debugger interface of AMD's own driver in ROCm 5, through which that runtime announces
/// itself.
const OLD_DEBUG_TRAP: u8 = 0x82;

fn host_memory_size() -> u64 {
    static SIZE: LazyLock<u64> = LazyLock::new(|| {
        let text = std::fs::read_to_string("/proc/meminfo").unwrap_or_default();
        let kilobytes = text.split_whitespace().nth(1).and_then(|total| total.parse::<u64>().ok());
        kilobytes.map_or(8 << 30, |total| (total << 10).next_multiple_of(1 << 30))
    });
    *SIZE
}

/// Pages count only once they are touched, but a program that fills "all free memory" should still
/// fit.
fn device_memory_size() -> u64 {
    (host_memory_size() / 2).clamp(4 << 30, 64 << 30)
}

fn write_program(device: &Device, address: u64, bytes: &[u8]) -> Result<(), Errno> {
    device.memory.program().write_all_at(bytes, address).or(Err(Errno::FAULT))
}

/// Answers until the program has gone, by exit or by exec.
pub fn serve(device: &Device, socket: BorrowedFd) {
    let mut driver = Driver { device, allocations: Allocations::default() };
    let mut message = IoctlMessage::EMPTY;
    while rustix::io::retry_on_intr(|| {
        rustix::net::recv(socket, bytes_of(&mut message), RecvFlags::empty())
    })
    .is_ok_and(|(length, _)| length > 0)
    {
        let result = match message.request.to_le_bytes() {
            [number, b'K', ..] => driver.ioctl(number, &mut message),
            [number, BLOCK_IOCTL, ..] => match &device.checks {
                Some(checks) => {
                    checks.serve(&device.memory.snapshot(), number, &mut message.argument)
                }
                None => Err(Errno::NOTTY),
            },
            [number, ..] => render::ioctl(device, number, &mut message.argument),
        };
        message.error = result.err().map_or(0, Errno::raw_os_error);
        let _ = rustix::net::send(socket, bytes_of(&mut message), SendFlags::NOSIGNAL);
    }
}

fn bytes_of(message: &mut IoctlMessage) -> &mut [u8] {
    // SAFETY: the message is plain integers with no padding.
    unsafe {
        std::slice::from_raw_parts_mut(
            std::ptr::from_mut(message).cast(),
            size_of::<IoctlMessage>(),
        )
    }
}

struct Driver<'a> {
    device: &'a Device,
    allocations: Allocations,
}

impl Driver<'_> {
    fn ioctl(&mut self, number: u8, message: &mut IoctlMessage) -> Result<(), Errno> {
        let (device, argument) = (self.device, &mut message.argument[..]);
        let share: &mut SharedRange = &mut message.share;
        match number {
            GET_VERSION => {
                argument.set_u32(0, 1);
                argument.set_u32(4, 17);
            }
            GET_CLOCK_COUNTERS => {
                let now = signal::now();
                [0, 8, 16].into_iter().for_each(|clock| argument.set_u64(clock, now));
                argument.set_u64(24, 1_000_000_000);
            }
            GET_APERTURES => self.apertures(argument)?,
            CREATE_QUEUE => self.create_queue(argument)?,
            DESTROY_QUEUE => device.halted().remove_queue(argument.u32_at(0)),
            UPDATE_QUEUE => {
                device.halted().enable_queue(argument.u32_at(8), argument.u32_at(16) & 0xff != 0)
            }
            ALLOCATE_MEMORY => self.allocations.allocate(&device.memory, argument, share)?,
            FREE_MEMORY => self.allocations.free(&device.memory, argument.u64_at(0))?,
            MAP_MEMORY | UNMAP_MEMORY => argument.set_u32(20, argument.u32_at(16)),
            AVAILABLE_MEMORY => argument.set_u64(0, self.allocations.available(argument.u32_at(8))),
            SHARED_VIRTUAL_MEMORY => self.shared_virtual_memory(argument),
            SET_XNACK_MODE if (argument.u32_at(0) as i32) < 0 => {
                argument.set_u32(0, device.cards[0].xnack.into())
            }
            SET_XNACK_MODE if (argument.u32_at(0) != 0) != device.cards[0].xnack => {
                return Err(Errno::PERM);
            }
            RUNTIME_ENABLE => {
                // Claiming to dump cores ourselves keeps the runtime from trying to after a fault.
                const DRIVER_DUMPS_CORES: u32 = 1 << 31;
                argument.set_u32(12, DRIVER_DUMPS_CORES);
                message.announce =
                    self.runtime_changed(argument.u64_at(0), argument.u32_at(8) & 1 != 0);
            }
            OLD_DEBUG_TRAP => {
                const OPERATION_VERSION: u32 = 7;
                const OPERATION_RUNTIME_ENABLE: u32 = 13;
                match argument.u32_at(20) {
                    OPERATION_VERSION => argument.set_u64(24, 3 << 32 | 10),
                    OPERATION_RUNTIME_ENABLE => {
                        message.announce =
                            self.runtime_changed(argument.u64_at(8), argument.u32_at(24) != 0);
                    }
                    _ => return Err(Errno::INVAL),
                }
            }
            SET_SCRATCH_BACKING => {
                let card = self.card(argument.u32_at(8))?.index as usize;
                device.lock().scratch_apertures.insert(card, argument.u64_at(0) << 16);
            }
            SET_MEMORY_POLICY
            | GET_TILE_CONFIG
            | SET_TRAP_HANDLER
            | ACQUIRE_VM
            | SET_COMPUTE_UNIT_MASK
            | ALLOCATE_QUEUE_GWS
            | SET_XNACK_MODE => {}
            _ => return Err(Errno::INVAL),
        }
        Ok(())
    }

    fn runtime_changed(&self, loader_state: u64, enabled: bool) -> u64 {
        self.device.lock().loader_state = if enabled { loader_state } else { 0 };
        kernel::announce_runtime(self.device);
        1
    }

    fn card(&self, gpu_id: u32) -> Result<&Card, Errno> {
        self.device.cards.iter().find(|card| card.gpu_id() == gpu_id).ok_or(Errno::INVAL)
    }

    fn apertures(&self, argument: &mut [u8]) -> Result<(), Errno> {
        let limit = |base: u64| base + APERTURES.size - 1;
        let room = argument.u32_at(8) as usize;
        let entries = self.device.cards.iter().take(room).flat_map(|card| {
            let (local, private) = (APERTURES.local_base, APERTURES.private_base);
            [
                local,
                limit(local),
                private,
                limit(private),
                0x1_0000,
                (1 << 47) - 1,
                card.gpu_id().into(),
            ]
        });
        write_program(
            self.device,
            argument.u64_at(0),
            &entries.flat_map(u64::to_le_bytes).collect::<Vec<u8>>(),
        )?;
        argument.set_u32(8, self.device.cards.len() as u32);
        Ok(())
    }

    fn create_queue(&self, argument: &mut [u8]) -> Result<(), Errno> {
        let kind = match argument.u32_at(40) {
            2 => QueueKind::Compute,
            1 | 3 | 4 => QueueKind::Copy,
            _ => return Err(Errno::INVAL),
        };
        let ring = Ring {
            address: argument.u64_at(0),
            size: Some(argument.u32_at(32).into())
                .filter(|&size| size >= 64)
                .ok_or(Errno::INVAL)?,
            write_pointer: argument.u64_at(8),
            read_pointer: argument.u64_at(16),
            position: 0,
        };
        let context = Context::new(
            argument.u64_at(72),
            argument.u32_at(80).into(),
            argument.u32_at(84).into(),
        );
        let queue = Queue::new(kind, self.card(argument.u32_at(36))?.index as usize, ring, context);
        let id = self.device.lock().add_queue(queue).ok_or(Errno::NOMEM)?;
        argument.set_u32(52, id);
        argument.set_u64(24, DOORBELL_OFFSET + 8 * u64::from(id));
        Ok(())
    }

    /// All attributes are advice to us. Setting any makes the range known, and a query is answered
    /// with zeros.
    fn shared_virtual_memory(&self, argument: &[u8]) {
        const SET_ATTRIBUTES: u32 = 0;
        if argument.u32_at(16) == SET_ATTRIBUTES {
            let start = argument.u64_at(0);
            self.device.memory.map_shared_virtual(start, start.saturating_add(argument.u64_at(8)));
        }
    }
}
