//! The kernel driver's part: answers the program's ioctls.

mod allocations;
mod buffer;
mod drm;
mod exports;
pub(crate) mod kfd;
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
use zerocopy::IntoBytes;

use crate::card::Card;
use crate::debug::kernel::{self, Context};
use crate::layout::{read, view};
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
        rustix::net::recv(socket, message.as_mut_bytes(), RecvFlags::empty())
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
        let data = [IoSlice::new(message.as_mut_bytes())];
        let _ = rustix::net::sendmsg(socket, &data, &mut rights, SendFlags::NOSIGNAL);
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
                let request: &mut kfd::AllocateMemory = view(argument);
                let end = request.address.saturating_add(request.size);
                self.shared_virtual.forget_freed_in(&(request.address..end));
                reply = self.allocations.allocate(request)?;
            }
            FREE_MEMORY => {
                self.exports.forget_closed_descriptors();
                let freed = self.allocations.free(read::<kfd::OfBuffer>(argument).handle)?;
                if let (Some(range), Some(checks)) = (freed, &self.device.checks) {
                    checks.forget(range);
                }
            }
            MAP_MEMORY | UNMAP_MEMORY => {
                let request: &mut kfd::MapMemory = view(argument);
                request.done_count = request.gpu_count;
                if number == MAP_MEMORY {
                    reply = self.allocations.map(request.handle)?;
                }
            }
            DEBUG_TRAP if is_like_linux() => {
                let call: &mut kfd::DebugTrap = view(argument);
                let mut state = self.device.halted();
                state.own_driver_call(self.device, call)?;
                if call.operation == kernel::operation::DISABLE {
                    let ranges = self.allocations.on_render_node().chain(state.saved_scratch());
                    reply.descriptor = Some(program_maps::listing_of_render_node(ranges)?);
                }
            }
            AVAILABLE_MEMORY => {
                let request: &mut kfd::AvailableMemory = view(argument);
                request.bytes = self.allocations.available(request.gpu_id);
            }
            SHARED_VIRTUAL_MEMORY => reply = self.shared_virtual.serve(argument)?,
            EXPORT_DMABUF => {
                let buffer = self.allocations.buffer(read::<kfd::OfBuffer>(argument).handle)?;
                reply.descriptor = Some(self.exports.descriptor(buffer)?);
            }
            GET_DMABUF_INFO => {
                let description =
                    self.exports.import(message.buffer_name)?.description.lock().clone();
                let info: &mut kfd::DmabufInfo = view(argument);
                info.size = description.size;
                info.metadata_size = 0;
                info.gpu_id = description.gpu_id;
                info.flags = description.flags;
            }
            IMPORT_DMABUF => {
                let request: &mut kfd::ImportDmabuf = view(argument);
                let buffer = self.exports.import(message.buffer_name)?;
                request.handle = self.import(buffer, request.address, request.gpu_id);
            }
            EXPORT_HANDLE => {
                let request: &mut kfd::ExportHandle = view(argument);
                let buffer = self.allocations.buffer(request.handle)?;
                buffer.description.lock().runtime_flags = request.flags;
                request.name = self.exports.name(buffer)?;
            }
            IMPORT_HANDLE => {
                let request: &mut kfd::ImportHandle = view(argument);
                let buffer = self.exports.import(request.name)?;
                request.mapping_offset = buffer.mapping_offset();
                request.flags = buffer.description.lock().runtime_flags;
                request.handle = self.import(buffer, request.address, request.gpu_id);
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
            GET_VERSION => *view(argument) = kfd::Version { major: 1, minor: 17 },
            GET_CLOCK_COUNTERS => {
                let now = signal::now();
                let system_frequency = 1_000_000_000;
                *view(argument) =
                    kfd::ClockCounters { gpu: now, cpu: now, system: now, system_frequency };
            }
            GET_APERTURES => self.apertures(view(argument))?,
            CREATE_QUEUE => self.create_queue(view(argument))?,
            DESTROY_QUEUE => {
                device.halted().remove_queue(read::<kfd::DestroyQueue>(argument).queue_id)
            }
            UPDATE_QUEUE => {
                let request: kfd::UpdateQueue = read(argument);
                device.halted().enable_queue(request.queue_id, request.percentage & 0xff != 0)
            }
            SET_XNACK_MODE => {
                let request: &mut kfd::XnackMode = view(argument);
                if request.mode < 0 {
                    request.mode = device.cards[0].xnack.into();
                } else if (request.mode != 0) != device.cards[0].xnack {
                    return Err(Errno::PERM);
                }
            }
            RUNTIME_ENABLE => {
                // Claiming to dump cores ourselves keeps the runtime from trying to after a fault.
                const DRIVER_DUMPS_CORES: u32 = 1 << 31;
                const RECORD_ORIGINS: u32 = 2;
                let request: &mut kfd::RuntimeEnable = view(argument);
                request.capabilities = if is_like_linux() { 0 } else { DRIVER_DUMPS_CORES };
                device.lock().records_origins = request.mode & RECORD_ORIGINS != 0;
                message.announce =
                    self.runtime_changed(request.loader_state, request.mode & 1 != 0);
            }
            OLD_DEBUG_TRAP => {
                const OPERATION_VERSION: u32 = 7;
                const OPERATION_RUNTIME_ENABLE: u32 = 13;
                let call: &mut kfd::OldDebugTrap = view(argument);
                match call.operation {
                    OPERATION_VERSION => call.data = [10, 3],
                    OPERATION_RUNTIME_ENABLE => {
                        message.announce = self.runtime_changed(call.pointer, call.data[0] != 0);
                    }
                    _ => return Err(Errno::INVAL),
                }
            }
            SET_SCRATCH_BACKING => {
                let request: kfd::ScratchBacking = read(argument);
                let card = self.card(request.gpu_id)?.index as usize;
                device.lock().scratch_apertures.insert(card, request.shifted_address << 16);
            }
            SET_MEMORY_POLICY
            | GET_TILE_CONFIG
            | SET_TRAP_HANDLER
            | ACQUIRE_VM
            | SET_COMPUTE_UNIT_MASK
            | ALLOCATE_QUEUE_GWS => {}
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

    fn apertures(&self, request: &mut kfd::Apertures) -> Result<(), Errno> {
        let limit = |base: u64| base + APERTURES.size - 1;
        let room = request.count as usize;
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
            request.entries,
            &entries.flat_map(u64::to_le_bytes).collect::<Vec<u8>>(),
        )?;
        request.count = self.device.cards.len() as u32;
        Ok(())
    }

    fn create_queue(&self, request: &mut kfd::CreateQueue) -> Result<(), Errno> {
        let kind = match request.kind {
            2 => QueueKind::Compute,
            1 | 3 | 4 => QueueKind::Copy,
            _ => {
                crate::say("the simulated GPU does not provide queues of PM4 packets.");
                return Err(Errno::INVAL);
            }
        };
        let ring = Ring {
            address: request.ring_address,
            size: Some(request.ring_size.into()).filter(|&size| size >= 64).ok_or(Errno::INVAL)?,
            write_pointer: request.write_pointer,
            read_pointer: request.read_pointer,
            position: 0,
        };
        let context = Context::new(
            request.context_address,
            request.context_size.into(),
            request.control_stack_size.into(),
        );
        let queue = Queue::new(kind, self.card(request.gpu_id)?.index as usize, ring, context);
        let id = self.device.lock().add_queue(queue).ok_or(Errno::NOMEM)?;
        request.queue_id = id;
        request.doorbell_offset = DOORBELL_OFFSET + 8 * u64::from(id);
        Ok(())
    }
}
