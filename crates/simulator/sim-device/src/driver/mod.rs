//! The kernel driver's part: answers the program's ioctls. Offsets are those of Linux's
//! `kfd_ioctl.h`.

mod allocations;
mod buffer;
mod exports;
mod lacking;
mod program_maps;
mod registered;
mod render;
mod shared_virtual;
pub mod topology;
mod virtual_memory;

use std::io::IoSlice;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use rustix::io::Errno;
use rustix::net::{RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use wb_sim::APERTURES;
use wb_sim_preload::calls::CHECK_IOCTL;
use wb_sim_preload::protocol::{IoctlMessage, MOVE_IOCTL, SharedRange};

use crate::bytes::Fields;
use crate::card::Card;
use crate::debug::kernel::{self, Context};
use crate::memory::DOORBELL_OFFSET;
use crate::queue::{Queue, QueueKind, Ring};
use crate::settings::is_like_linux;
use crate::{Device, signal};
use allocations::Allocations;
use exports::Exports;
use lacking::Lacking;
use registered::Registered;
use shared_virtual::SharedVirtual;
use virtual_memory::VirtualMemory;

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
const GET_DMABUF_INFO: u8 = 0x1c;
const IMPORT_DMABUF: u8 = 0x1d;
const ALLOCATE_QUEUE_GWS: u8 = 0x1e;
const SHARED_VIRTUAL_MEMORY: u8 = 0x20;
const SET_XNACK_MODE: u8 = 0x21;
const AVAILABLE_MEMORY: u8 = 0x23;
const EXPORT_DMABUF: u8 = 0x24;
const RUNTIME_ENABLE: u8 = 0x25;
const DEBUG_TRAP: u8 = 0x26;
/// AMD's own driver has these two.
const IMPORT_HANDLE: u8 = 0x80;
const EXPORT_HANDLE: u8 = 0x81;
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

/// What goes back to the program besides an ioctl's argument.
#[derive(Default)]
struct Reply {
    share: Option<SharedRange>,
    descriptor: Option<OwnedFd>,
}

/// Answers until the program has gone, by exit or by exec.
pub fn serve(device: &'static Device, socket: BorrowedFd) {
    let mut driver = Driver {
        device,
        allocations: Allocations::new(&device.memory),
        exports: Exports::new(&device.memory),
        virtual_memory: VirtualMemory::new(&device.memory),
        shared_virtual: SharedVirtual::new(device),
        registered: Registered::new(device),
        lacking: Lacking::default(),
    };
    let mut message = IoctlMessage::EMPTY;
    while rustix::io::retry_on_intr(|| {
        rustix::net::recv(socket, bytes_of(&mut message), RecvFlags::empty())
    })
    .is_ok_and(|(length, _)| length > 0)
    {
        let reply = driver.answer(&mut message).unwrap_or_else(|error| {
            message.error = error.raw_os_error();
            Reply::default()
        });
        if let Some(share) = reply.share {
            message.share = share;
        }
        let descriptors: Vec<BorrowedFd> = reply.descriptor.iter().map(AsFd::as_fd).collect();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut rights = SendAncillaryBuffer::new(&mut space);
        if !descriptors.is_empty() {
            rights.push(SendAncillaryMessage::ScmRights(&descriptors));
        }
        let data = [IoSlice::new(bytes_of(&mut message))];
        let _ = rustix::net::sendmsg(socket, &data, &mut rights, SendFlags::NOSIGNAL);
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

struct Driver {
    device: &'static Device,
    allocations: Allocations,
    exports: Exports,
    virtual_memory: VirtualMemory,
    shared_virtual: SharedVirtual,
    registered: Registered,
    lacking: Lacking,
}

impl Driver {
    fn answer(&mut self, message: &mut IoctlMessage) -> Result<Reply, Errno> {
        let [number, family, ..] = message.request.to_le_bytes();
        match family {
            b'K' => return self.memory_ioctl(number, message),
            CHECK_IOCTL => {
                let checks = self.device.checks.as_ref().ok_or(Errno::NOTTY)?;
                checks.serve(self.device, number, &mut message.argument)?
            }
            MOVE_IOCTL => self.registered.serve(number, &mut message.argument)?,
            _ => return render::ioctl(self, number, message),
        }
        Ok(Reply::default())
    }

    /// Passes any that is not about memory on to [`Driver::ioctl`].
    fn memory_ioctl(&mut self, number: u8, message: &mut IoctlMessage) -> Result<Reply, Errno> {
        let argument = &mut message.argument[..];
        let mut reply = Reply::default();
        match number {
            ALLOCATE_MEMORY => {
                let start = argument.u64_at(0);
                self.shared_virtual
                    .forget_freed_in(&(start..start.saturating_add(argument.u64_at(8))));
                reply = self.allocations.allocate(argument)?;
            }
            FREE_MEMORY => {
                self.exports.forget_closed_descriptors();
                let freed = self.allocations.free(argument.u64_at(0))?;
                if let (Some(range), Some(checks)) = (freed, &self.device.checks) {
                    checks.forget(range);
                }
            }
            MAP_MEMORY => {
                argument.set_u32(20, argument.u32_at(16));
                reply = self.allocations.map(argument.u64_at(0))?;
            }
            DEBUG_TRAP if is_like_linux() => {
                let mut state = self.device.halted();
                state.own_driver_call(self.device, argument)?;
                if argument.u32_at(4) == kernel::operation::DISABLE {
                    let ranges = self.allocations.on_render_node().chain(state.saved_scratch());
                    reply.descriptor = Some(program_maps::listing_of_render_node(ranges)?);
                }
            }
            UNMAP_MEMORY => argument.set_u32(20, argument.u32_at(16)),
            AVAILABLE_MEMORY => argument.set_u64(0, self.allocations.available(argument.u32_at(8))),
            SHARED_VIRTUAL_MEMORY => reply = self.shared_virtual.serve(argument)?,
            EXPORT_DMABUF => {
                reply.descriptor =
                    Some(self.exports.descriptor(self.allocations.buffer(argument.u64_at(0))?)?);
            }
            GET_DMABUF_INFO => {
                let description =
                    self.exports.import(message.buffer_name)?.description.lock().clone();
                argument.set_u64(0, description.size);
                argument.set_u32(16, 0);
                argument.set_u32(20, description.gpu_id);
                argument.set_u32(24, description.flags);
            }
            IMPORT_DMABUF => {
                let buffer = self.exports.import(message.buffer_name)?;
                argument.set_u64(8, self.import(buffer, argument.u64_at(0), argument.u32_at(16)));
            }
            EXPORT_HANDLE => {
                let buffer = self.allocations.buffer(argument.u64_at(0))?;
                buffer.description.lock().runtime_flags = argument.u32_at(28);
                let [key, number] = self.exports.name(buffer)?;
                argument.set_u64(8, key);
                argument.set_u64(16, number);
            }
            IMPORT_HANDLE => {
                let buffer = self.exports.import([argument.u64_at(24), argument.u64_at(32)])?;
                argument.set_u64(16, buffer.mapping_offset());
                argument.set_u32(44, buffer.description.lock().runtime_flags);
                argument.set_u64(0, self.import(buffer, argument.u64_at(8), argument.u32_at(40)));
            }
            _ => self.ioctl(number, message)?,
        }
        Ok(reply)
    }

    fn import(&mut self, buffer: std::sync::Arc<buffer::Buffer>, start: u64, gpu_id: u32) -> u64 {
        self.shared_virtual.forget_freed_in(&(start..start.saturating_add(buffer.size)));
        self.allocations.import(buffer, start, gpu_id)
    }

    fn ioctl(&mut self, number: u8, message: &mut IoctlMessage) -> Result<(), Errno> {
        let device = self.device;
        let argument = &mut message.argument[..];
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
            SET_XNACK_MODE if (argument.u32_at(0) as i32) < 0 => {
                argument.set_u32(0, device.cards[0].xnack.into())
            }
            SET_XNACK_MODE if (argument.u32_at(0) != 0) != device.cards[0].xnack => {
                return Err(Errno::PERM);
            }
            RUNTIME_ENABLE => {
                // Claiming to dump cores ourselves keeps the runtime from trying to after a fault.
                const DRIVER_DUMPS_CORES: u32 = 1 << 31;
                const RECORD_ORIGINS: u32 = 2;
                argument.set_u32(12, if is_like_linux() { 0 } else { DRIVER_DUMPS_CORES });
                device.lock().records_origins = argument.u32_at(8) & RECORD_ORIGINS != 0;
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
            _ => return Err(self.lacking.refuse(message.request)),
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
            let local = APERTURES.local_base;
            let private = APERTURES.private_base;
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
            _ => {
                crate::say("the simulated GPU does not provide queues of PM4 packets.");
                return Err(Errno::INVAL);
            }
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
}
