//! The API's calls, answered from a dump.

use super::contents::{Dump, Row, SavedDevice};
use super::file::{Kind, Section};
use crate::api::{WarpSlot, u32_at, u64_at};
use crate::driver::{Argument, Call, Driver, Status};
use crate::warps::DeviceState;

/// Of the generic addresses of shared memory, and of local memory.
const WINDOW_SIZE: u64 = 1 << 24;
const MOST_BANKS: u64 = 64;

/// Fills as much of `buffer` as there are bytes for.
fn put(buffer: &mut [u8], at: usize, bytes: &[u8]) {
    buffer.iter_mut().skip(at).zip(bytes).for_each(|(byte, value)| *byte = *value);
}

/// Some bytes of a row, or as many as it has.
fn field(row: &[u8], at: usize, size: usize) -> &[u8] {
    let rest = row.get(at..).unwrap_or_default();
    &rest[..size.min(rest.len())]
}

impl Dump {
    fn below(&self, (table, row): Row, kind: Kind) -> Option<Section> {
        self.file.child(table, row, kind)
    }

    /// A context for each device that had one, and then each image.
    fn next_event(&self, event: &mut [u8]) -> Option<()> {
        const IMAGE_LOADED: u32 = 1;
        const CONTEXT_CREATED: u32 = 7;
        let mut contexts = (0u32..).zip(&self.devices).filter(|(_, device)| device.has_context);
        let index = self.events_given.get();
        let count = contexts.clone().count();
        if let Some((device, _)) = contexts.nth(index) {
            put(event, 0, &[CONTEXT_CREATED, device].map(u32::to_le_bytes).concat());
        } else {
            let image = self.images.get(index - count)?;
            put(event, 0, &[IMAGE_LOADED, image.device].map(u32::to_le_bytes).concat());
            // The handle is the image's index, which no damage can make ambiguous.
            put(
                event,
                24,
                &[image.bytes.size, (index - count) as u64].map(u64::to_le_bytes).concat(),
            );
        }
        self.events_given.set(index + 1);
        Some(())
    }

    fn read_global(&self, mut address: u64, mut buffer: &mut [u8]) -> Option<()> {
        while !buffer.is_empty() {
            let (start, &section) = self.memory.range(..=address).next_back()?;
            let left = section.size.checked_sub(address - start).filter(|&left| left > 0)?;
            let part = buffer.split_off_mut(..left.min(buffer.len() as u64) as usize)?;
            self.file.read(section, address - start, part)?;
            address = address.checked_add(part.len() as u64)?;
        }
        Some(())
    }

    fn read_shared(&self, slot: WarpSlot, address: u64, buffer: &mut [u8]) -> Option<()> {
        let section = self.below(self.warps.get(&slot)?.block, Kind::SharedMemory)?;
        self.file.read(section, address, buffer)
    }

    fn read_local(&self, slot: WarpSlot, lane: u64, address: u64, buffer: &mut [u8]) -> Option<()> {
        let section = self.below(self.lane(slot, lane as u32)?, Kind::LocalMemory)?;
        self.file.read(section, address.checked_sub(section.address)?, buffer)
    }

    fn about_device(
        &self,
        call: Call,
        device: &SavedDevice,
        numbers: &[u64],
        results: &mut [&mut [u8]],
    ) -> Option<()> {
        let row = &device.row;
        match (call, numbers, results) {
            (Call::GetSmType, _, [name]) => {
                put(name, 0, format!("sm_{}{}", u32_at(row, 56), u32_at(row, 60)).as_bytes());
            }
            (Call::GetDeviceName, _, [name]) => {
                put(name, 0, self.file.string(u64_at(row, 0)).unwrap_or_default().as_bytes());
            }
            (Call::GetNumSms, _, [count]) => put(count, 0, field(row, 36, 2)),
            (Call::GetNumWarps, _, [count]) => put(count, 0, field(row, 40, 2)),
            (Call::GetNumUniformRegisters, _, [count]) => put(count, 0, field(row, 72, 4)),
            (Call::GetDevicePciBusInfo, _, [bus, slot]) => {
                put(bus, 0, field(row, 28, 4));
                put(slot, 0, field(row, 32, 4));
            }
            (Call::GetDeviceInfoSizes | Call::SuspendDevice, ..) => {}
            (Call::GetElfImageByHandle, &[handle, ..], [image]) => {
                self.file.read(self.images.get(handle as usize)?.bytes, 0, image)?;
            }
            (Call::GetGridInfo, [grid], [info]) => {
                let (_, grid) = device.grids.get(grid)?;
                // The entry, the sizes, the kernel's type and the cluster's size.
                for (to, from, size) in [(40, 24, 8), (48, 72, 24), (72, 56, 4), (88, 104, 12)] {
                    put(info, to, field(grid, from, size));
                }
            }
            (Call::GetConstBankAddress, &[grid, number], [address, _]) => {
                let banks = self.below(device.grids.get(&grid)?.0, Kind::ConstantBanks)?;
                let mut banks = self.file.rows(banks, MOST_BANKS).into_iter();
                put(address, 0, &banks.find(|(_, it)| u64::from(u32_at(it, 12)) == number)?.1);
            }
            (Call::ReadDeviceExceptionState, _, [mask]) => {
                for &sm in device.exceptions.keys() {
                    *mask.get_mut(sm as usize / 8)? |= 1 << (sm % 8);
                }
            }
            (Call::ReadSmException, &[sm], [code, pc, is_known]) => {
                let &(exception, place) = device.exceptions.get(&(sm as u32))?;
                put(code, 0, &exception.to_le_bytes());
                put(pc, 0, &place.unwrap_or(0).to_le_bytes());
                put(is_known, 0, &[place.is_some().into()]);
            }
            _ => return None,
        }
        Some(())
    }

    fn about_warp(
        &self,
        call: Call,
        slot: WarpSlot,
        numbers: &[u64],
        results: &mut [&mut [u8]],
    ) -> Option<()> {
        let device = self.devices.get(slot.device as usize)?;
        let warp = self.warps.get(&slot)?;
        let of_lane = |lane: u64, kind| self.below(self.lane(slot, lane as u32)?, kind);
        match (call, numbers, results) {
            (Call::ReadWarpResources, _, [resources]) => {
                let shared = self.below(warp.block, Kind::SharedMemory).map_or(0, |it| it.size);
                let registers = (0..32).find_map(|lane| of_lane(lane, Kind::Registers));
                let sizes = [shared, registers.map_or(0, |it| it.size / 4)];
                put(resources, 0, &sizes.map(|size| (size as u32).to_le_bytes()).concat());
                Some(())
            }
            (Call::ReadAllVirtualReturnAddresses, &[lane, room], [addresses, depth, _]) => {
                let frames = self.file.rows(of_lane(lane, Kind::Backtrace)?, room);
                for (index, frame) in &frames {
                    put(addresses, 8 * *index as usize, field(frame, 8, 8));
                }
                put(depth, 0, &(frames.len() as u32).to_le_bytes());
                Some(())
            }
            (Call::ReadRegister, &[lane, number], [word]) => {
                self.file.read(of_lane(lane, Kind::Registers)?, 4 * number, word)
            }
            (Call::ReadPredicates, &[lane, _], [words]) => {
                self.file.read(of_lane(lane, Kind::Predicates)?, 0, words.get_mut(..28)?)
            }
            (Call::ReadUniformRegisterRange, &[number, _], [word]) => {
                self.file.read(self.below(warp.row, Kind::UniformRegisters)?, 4 * number, word)
            }
            (Call::ReadUniformPredicates, _, [words]) => {
                let section = self.below(warp.row, Kind::UniformPredicates)?;
                self.file.read(section, 0, words.get_mut(..28)?)
            }
            (Call::ReadParamMemory, &[address, _], [buffer]) => {
                let (at, grid) = device.grids.get(&warp.grid)?;
                let offset = address.checked_sub(u64_at(grid, 48))?;
                self.file.read(self.below(*at, Kind::Parameters)?, offset, buffer)
            }
            (Call::ReadSharedMemory, &[address, _], [buffer]) => {
                self.read_shared(slot, address, buffer)
            }
            (Call::ReadLocalMemory, &[lane, address, _], [buffer]) => {
                self.read_local(slot, lane, address, buffer)
            }
            (Call::ReadGenericMemory, &[lane, address, _], [buffer]) => {
                let (shared, local) = device.windows;
                match (address.wrapping_sub(shared), address.wrapping_sub(local)) {
                    (offset @ ..WINDOW_SIZE, _) => self.read_shared(slot, offset, buffer),
                    (_, offset @ ..WINDOW_SIZE) => self.read_local(slot, lane, offset, buffer),
                    _ => self.read_global(address, buffer),
                }
            }
            _ => None,
        }
    }

    fn answer(&self, call: Call, numbers: &[u64], results: &mut [&mut [u8]]) -> Option<()> {
        match (call, numbers, &mut *results) {
            (Call::Finalize | Call::AcknowledgeSyncEvents, ..) => Some(()),
            (Call::SetKernelLaunchNotificationMode, ..) => Some(()),
            (Call::GetNumDevices, _, [count]) => {
                put(count, 0, &(self.devices.len() as u32).to_le_bytes());
                Some(())
            }
            (Call::GetNextEvent, _, [event]) => self.next_event(event),
            (Call::ReadGlobalMemory, &[address, _], [buffer]) => self.read_global(address, buffer),
            (_, &[device, ref rest @ ..], _) => {
                let of_device = self.devices.get(device as usize)?;
                self.about_device(call, of_device, rest, results).or_else(|| {
                    let (&[sm, warp], rest) = rest.split_first_chunk()?;
                    let slot = WarpSlot { device: device as u32, sm: sm as u32, warp: warp as u32 };
                    self.about_warp(call, slot, rest, results)
                })
            }
            _ => None,
        }
    }
}

impl Driver for Dump {
    fn call(&self, call: Call, arguments: &mut [Argument]) -> Status {
        let mut numbers = Vec::new();
        let mut results = Vec::new();
        for argument in arguments {
            match argument {
                Argument::Number(number) => numbers.push(*number),
                Argument::Out(bytes) => results.push(&mut **bytes),
                Argument::In(_) => {}
            }
        }
        match self.answer(call, &numbers, &mut results) {
            Some(()) => Status::SUCCESS,
            None if call == Call::GetNextEvent => Status::NO_EVENT,
            None if results.is_empty() => Status::NOT_LIVE,
            None => Status::NOT_IN_DUMP,
        }
    }

    fn saved_state(&self, device: u32) -> Option<DeviceState> {
        self.devices.get(device as usize).map(|device| device.state.clone())
    }
}
