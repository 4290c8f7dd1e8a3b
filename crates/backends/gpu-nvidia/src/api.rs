//! The calls of the API, with their arguments and the layouts of what they give.

use std::cell::Cell;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use wb_target::{AddressSpace, TargetError, little_endian};

use crate::Source;
use crate::driver::Argument::{In, Number, Out};
use crate::driver::{Argument, Call, Driver, Notifier, Status};
use crate::library::Library;
use crate::recording::{Recorder, Replayer, question};
use crate::warps::DeviceState;

/// The kind of event that is made up when it is time to look for a fault that the driver has not
/// announced. The driver's own use of it, for a time-out, has ended.
pub const TIME_TO_LOOK: u32 = 9;

#[derive(Clone, Copy, Debug)]
pub struct Failure(pub Call, pub Status);

pub type Result<T = ()> = std::result::Result<T, Failure>;

impl From<Failure> for TargetError {
    fn from(Failure(call, status): Failure) -> Self {
        Self::Failed(format!("The CUDA driver refused {call:?}: {status}."))
    }
}

/// Where a warp is on the card. It may be elsewhere after the device has run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct WarpSlot {
    pub device: u32,
    pub sm: u32,
    pub warp: u32,
}

impl WarpSlot {
    fn of_warp(self) -> Vec<Argument<'static>> {
        numbers(&[self.device.into(), self.sm.into(), self.warp.into()])
    }

    fn of_lane(self, lane: u32) -> Vec<Argument<'static>> {
        with(self.of_warp(), [Number(lane.into())])
    }
}

pub enum Event {
    ContextCreated { device: u32 },
    ContextDestroyed { device: u32 },
    ImageLoaded { device: u32, handle: u64, size: u64, is_drivers: bool },
    ImageUnloaded { handle: u64 },
    FunctionsLoaded { handle: u64 },
    Suspended,
    TimeToLook,
    AttachComplete,
    DetachComplete,
    InternalError(Status),
    Other,
}

pub enum GridStatus {
    NotLaunched,
    Unfinished,
    /// It has ended, or the driver cannot tell.
    Other,
}

#[derive(Clone, Copy)]
pub struct GridInfo {
    pub entry: u64,
    pub blocks: [u32; 3],
    pub block_size: [u32; 3],
    /// In blocks. All 1 for a kernel without clusters.
    pub cluster_size: [u32; 3],
    pub is_drivers: bool,
}

pub fn u32_at(bytes: &[u8], at: usize) -> u32 {
    u64_at(bytes, at) as u32
}

pub fn u64_at(bytes: &[u8], at: usize) -> u64 {
    bytes.get(at..).map_or(0, little_endian)
}

pub fn triple_at(bytes: &[u8], at: usize) -> [u32; 3] {
    [0, 4, 8].map(|axis| u32_at(bytes, at + axis))
}

pub fn text(bytes: &[u8]) -> String {
    std::ffi::CStr::from_bytes_until_nul(bytes).unwrap_or_default().to_string_lossy().into_owned()
}

fn numbers(values: &[u64]) -> Vec<Argument<'static>> {
    values.iter().copied().map(Number).collect()
}

fn with<'a>(
    mut first: Vec<Argument<'a>>,
    rest: impl IntoIterator<Item = Argument<'a>>,
) -> Vec<Argument<'a>> {
    first.extend(rest);
    first
}

/// An initialised API. Dropping it finalises it.
pub struct Api {
    driver: Box<dyn Driver>,
    is_finalised: Cell<bool>,
    has_hung: Cell<bool>,
}

impl Api {
    pub fn start(
        source: &Source,
        notifier: &Notifier,
        (pid, session): (u32, u32),
        in_background: bool,
    ) -> std::result::Result<Self, String> {
        let library = || Library::open(notifier, pid, session, in_background).map(Box::new);
        let driver: Box<dyn Driver> = match source {
            Source::Card => library()?,
            Source::Record(path) => Box::new(Recorder::new(library()?, path)?),
            Source::Replay(path) => Box::new(Replayer::open(path, notifier)?),
        };
        let status = driver.call(Call::Initialize, &mut []);
        tracing::debug!("Initialize for process {pid} = {:#x}", status.0);
        match status {
            Status::SUCCESS => Ok(Self::over(driver)),
            status => Err(status.to_string()),
        }
    }

    /// For a driver that is ready for calls.
    pub fn over(driver: Box<dyn Driver>) -> Self {
        Self { driver, is_finalised: Cell::new(false), has_hung: Cell::new(false) }
    }

    /// Leaves the library free for another process. Every call fails from then on.
    pub fn finalise(&self) {
        _ = self.command(Call::Finalize, &[]);
        self.is_finalised.set(true);
    }

    pub fn is_finalised(&self) -> bool {
        self.is_finalised.get()
    }

    pub fn has_hung(&self) -> bool {
        self.has_hung.get()
    }

    pub fn saved_state(&self, device: u32) -> Option<DeviceState> {
        self.driver.saved_state(device)
    }

    pub fn start_outcome(&self) -> Option<Status> {
        self.driver.start_outcome()
    }

    fn call(&self, call: Call, mut arguments: Vec<Argument>) -> Result {
        if self.is_finalised() {
            return Err(Failure(call, Status::UNINITIALISED));
        }
        // Before the call too, so that one which never returns is the last in the log.
        tracing::debug!("{}", question(call, &arguments));
        let status = self.driver.call(call, &mut arguments);
        tracing::debug!("{call:?} = {:#x}", status.0);
        if status == Status::HUNG {
            self.has_hung.set(true);
        }
        if status == Status::SUCCESS { Ok(()) } else { Err(Failure(call, status)) }
    }

    /// For a call whose arguments are all numbers.
    pub fn command(&self, call: Call, values: &[u64]) -> Result {
        self.call(call, numbers(values))
    }

    /// For a call whose last argument points to its result.
    fn get<const SIZE: usize>(
        &self,
        call: Call,
        arguments: Vec<Argument<'static>>,
    ) -> Result<[u8; SIZE]> {
        let mut bytes = [0; SIZE];
        self.call(call, with(arguments, [Out(&mut bytes)])).map(|()| bytes)
    }

    pub fn count(&self, call: Call, values: &[u64]) -> Result<u32> {
        self.get(call, numbers(values)).map(u32::from_le_bytes)
    }

    pub fn name(&self, call: Call, device: u32) -> Result<String> {
        let mut bytes = [0; 256];
        self.call(call, vec![Number(device.into()), Out(&mut bytes), Number(255)])
            .map(|()| text(&bytes))
    }

    pub fn batch(&self, mut work: impl FnMut()) {
        self.driver.batch(&mut work);
    }

    pub fn pci_location(&self, device: u32) -> Result<String> {
        let mut bus = [0; 4];
        let mut slot = [0; 4];
        self.call(
            Call::GetDevicePciBusInfo,
            vec![Number(device.into()), Out(&mut bus), Out(&mut slot)],
        )?;
        Ok(format!("{:02x}:{:02x}.0", u32::from_le_bytes(bus), u32::from_le_bytes(slot)))
    }

    /// From the queue that must be acknowledged (0), or the other (1).
    pub fn next_event(&self, queue: u64) -> Result<Option<Event>> {
        let event: [u8; 92] = match self.get(Call::GetNextEvent, numbers(&[queue])) {
            Err(Failure(_, Status::NO_EVENT)) => return Ok(None),
            event => event?,
        };
        let device = u32_at(&event, 4);
        let handle = u64_at(&event, 32);
        Ok(Some(match u32_at(&event, 0) {
            1 => Event::ImageLoaded {
                device,
                handle,
                size: u64_at(&event, 24),
                is_drivers: event[40] & 1 != 0,
            },
            4 => Event::InternalError(Status(u32_at(&event, 4))),
            7 => Event::ContextCreated { device },
            8 => Event::ContextDestroyed { device },
            TIME_TO_LOOK => Event::TimeToLook,
            10 => Event::AttachComplete,
            11 => Event::DetachComplete,
            12 => Event::ImageUnloaded { handle },
            13 => Event::FunctionsLoaded { handle: u64_at(&event, 20) },
            14 => Event::Suspended,
            _ => Event::Other,
        }))
    }

    /// With the addresses of what has been loaded so far filled in.
    pub fn image(&self, device: u32, handle: u64, size: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; size as usize];
        let arguments = with(numbers(&[device.into(), handle, 1]), [Out(&mut bytes), Number(size)]);
        self.call(Call::GetElfImageByHandle, arguments).map(|()| bytes)
    }

    pub fn record_sizes(&self, device: u32) -> Result<[u8; 532]> {
        self.get(Call::GetDeviceInfoSizes, numbers(&[device.into()]))
    }

    /// Gives the length. After the first call of a stop, the answer holds only what has changed.
    pub fn device_state(&self, device: u32, buffer: &mut [u8]) -> Result<usize> {
        let mut length = [0; 4];
        let room = buffer.len() as u64;
        self.call(
            Call::GetDeviceInfo,
            with(numbers(&[device.into(), 0]), [Out(buffer), Number(room), Out(&mut length)]),
        )?;
        Ok(u32::from_le_bytes(length).min(room as u32) as usize)
    }

    /// The sizes of a block and of the grid, where the kernel reads them.
    fn sizes_in_constants(&self, device: u32, sm: u16, grid: u64) -> Option<[[u32; 3]; 2]> {
        let (start, to_grid) = if sm >= 100 { (0x360, 16) } else { (0, 12) };
        let bytes: [u8; 28] = self.driver_constants(device, grid, start)?;
        Some([triple_at(&bytes, 0), triple_at(&bytes, to_grid)])
    }

    pub fn grid_status(&self, device: u32, grid: u64) -> Result<GridStatus> {
        let status = self.get(Call::GetGridStatus, numbers(&[device.into(), grid]))?;
        Ok(match u32::from_le_bytes(status) {
            0 => GridStatus::NotLaunched,
            1..=3 => GridStatus::Unfinished,
            _ => GridStatus::Other,
        })
    }

    pub fn grid(&self, device: u32, sm: u16, grid: u64) -> Result<GridInfo> {
        let info: [u8; 112] = self.get(Call::GetGridInfo, numbers(&[device.into(), grid]))?;
        let mut blocks = triple_at(&info, 48);
        let block_size = triple_at(&info, 60);
        // The API says of every cooperative launch that it has one block.
        if blocks == [1; 3]
            && let Some([same_size, real]) = self.sizes_in_constants(device, sm, grid)
            && same_size == block_size
            && !real.contains(&0)
        {
            blocks = real;
        }
        let cluster_size = triple_at(&info, 88).map(|size| size.max(1));
        Ok(GridInfo {
            entry: u64_at(&info, 40),
            blocks,
            block_size,
            cluster_size,
            is_drivers: u32_at(&info, 72) == 1,
        })
    }

    /// Some of the constants that the driver gives every kernel.
    pub fn driver_constants<const SIZE: usize>(
        &self,
        device: u32,
        grid: u64,
        offset: u64,
    ) -> Option<[u8; SIZE]> {
        let bank = self.constant_bank(device, grid, 0).ok()?;
        let mut bytes = [0; SIZE];
        self.global_memory(bank.wrapping_add(offset), Out(&mut bytes)).ok().map(|()| bytes)
    }

    /// The address of a bank. Bank 0 has what the driver gives every kernel, and the arguments.
    pub fn constant_bank(&self, device: u32, grid: u64, bank: u32) -> Result<u64> {
        let mut address = [0; 8];
        let mut size = [0; 4];
        let arguments =
            with(numbers(&[device.into(), grid, bank.into()]), [Out(&mut address), Out(&mut size)]);
        self.call(Call::GetConstBankAddress, arguments).map(|()| u64::from_le_bytes(address))
    }

    /// The bytes of shared memory, and the number of registers.
    pub fn resources(&self, slot: WarpSlot) -> Result<(u32, u32)> {
        self.get::<8>(Call::ReadWarpResources, slot.of_warp())
            .map(|it| (u32_at(&it, 0), u32_at(&it, 4)))
    }

    /// The multiprocessors that hold an exception, whether or not its warp is still there.
    pub fn faulted_sms(&self, device: u32, count: u32) -> Result<Vec<u32>> {
        let words = count.div_ceil(64);
        let mut mask = vec![0; 8 * words as usize];
        let arguments = vec![Number(device.into()), Out(&mut mask), Number(words.into())];
        self.call(Call::ReadDeviceExceptionState, arguments)?;
        Ok((0..count).filter(|sm| mask[*sm as usize / 8] >> (sm % 8) & 1 == 1).collect())
    }

    /// The code of the exception, and its pc if that is known.
    pub fn sm_exception(&self, device: u32, sm: u32) -> Result<(u32, Option<u64>)> {
        let mut code = [0; 4];
        let mut pc = [0; 8];
        let mut is_known = [0];
        let arguments = with(
            numbers(&[device.into(), sm.into()]),
            [Out(&mut code), Out(&mut pc), Out(&mut is_known)],
        );
        self.call(Call::ReadSmException, arguments)?;
        Ok((u32::from_le_bytes(code), (is_known != [0]).then(|| u64::from_le_bytes(pc))))
    }

    /// Innermost first.
    pub fn return_addresses(&self, slot: WarpSlot, lane: u32) -> Result<Vec<u64>> {
        const ROOM: usize = wb_target::nvidia::RETURN_ADDRESSES as usize;
        let mut addresses = [0; 8 * ROOM];
        let mut depth = [0; 4];
        let mut in_driver = [0; 4];
        let results =
            [Out(&mut addresses), Number(ROOM as u64), Out(&mut depth), Out(&mut in_driver)];
        self.call(Call::ReadAllVirtualReturnAddresses, with(slot.of_lane(lane), results))?;
        Ok(addresses
            .chunks(8)
            .take(u32::from_le_bytes(depth) as usize)
            .map(little_endian)
            .collect())
    }

    pub fn read_code(&self, device: u32, address: u64, buffer: &mut [u8]) -> Result {
        let size = Number(buffer.len() as u64);
        self.call(
            Call::ReadCodeMemory,
            with(numbers(&[device.into(), address]), [Out(buffer), size]),
        )
    }

    /// Of the program's own memory, on the host.
    pub fn read_program(&self, address: u64, buffer: &mut [u8]) -> Result {
        self.call(Call::ReadProgram, vec![Number(address), Out(buffer)])
    }

    pub fn write_program(&self, address: u64, bytes: &[u8]) -> Result {
        self.call(Call::WriteProgram, vec![Number(address), In(bytes)])
    }

    /// With all memory, but without a second copy of each cubin.
    pub fn write_dump(&self, path: &Path) -> Result {
        const SKIP_UNRELOCATED_IMAGES: u64 = 1;
        let name = [path.as_os_str().as_bytes(), b"\0"].concat();
        self.call(Call::GenerateCoredump, vec![In(&name), Number(SKIP_UNRELOCATED_IMAGES)])
    }

    pub fn global_memory(&self, address: u64, data: Argument) -> Result {
        let too_large = Err(Failure(Call::ReadGlobalMemory, Status::INVALID_ARGUMENTS));
        self.transfer(AddressSpace::Global, None, address, data).unwrap_or(too_large)
    }

    /// Reads into an `Out`, or writes an `In`. Only global memory needs no lane.
    pub fn transfer(
        &self,
        space: AddressSpace,
        lane: Option<(WarpSlot, u32)>,
        address: u64,
        data: Argument,
    ) -> Option<Result> {
        let ([read, write], place) = match (space, lane) {
            (AddressSpace::Global, _) => {
                ([Call::ReadGlobalMemory, Call::WriteGlobalMemory], Vec::new())
            }
            (AddressSpace::Generic, Some((slot, lane))) => {
                ([Call::ReadGenericMemory, Call::WriteGenericMemory], slot.of_lane(lane))
            }
            (AddressSpace::PrivateLane, Some((slot, lane))) => {
                ([Call::ReadLocalMemory, Call::WriteLocalMemory], slot.of_lane(lane))
            }
            (AddressSpace::Local, Some((slot, _))) => {
                ([Call::ReadSharedMemory, Call::WriteSharedMemory], slot.of_warp())
            }
            (AddressSpace::Parameter, Some((slot, _))) => {
                ([Call::ReadParamMemory, Call::WriteParamMemory], slot.of_warp())
            }
            _ => return None,
        };
        let (call, size) = match &data {
            Out(bytes) => (read, bytes.len()),
            In(bytes) => (write, bytes.len()),
            Number(_) => return None,
        };
        Some(self.call(
            call,
            with(place, [Number(address), data, Number(u32::try_from(size).ok()?.into())]),
        ))
    }

    pub fn register(&self, slot: WarpSlot, lane: u32, number: u32) -> Result<[u8; 4]> {
        self.get(Call::ReadRegister, with(slot.of_lane(lane), [Number(number.into())]))
    }

    pub fn set_register(&self, slot: WarpSlot, lane: u32, number: u32, value: u32) -> Result {
        self.call(
            Call::WriteRegister,
            with(slot.of_lane(lane), numbers(&[number.into(), value.into()])),
        )
    }

    pub fn uniform_register(&self, slot: WarpSlot, number: u32) -> Result<[u8; 4]> {
        self.get(Call::ReadUniformRegisterRange, with(slot.of_warp(), numbers(&[number.into(), 1])))
    }

    pub fn set_uniform_register(&self, slot: WarpSlot, number: u32, value: u32) -> Result {
        self.call(
            Call::WriteUniformRegister,
            with(slot.of_warp(), numbers(&[number.into(), value.into()])),
        )
    }

    /// Eight words: a lane's, or with no lane the uniform ones.
    pub fn predicates(&self, slot: WarpSlot, lane: Option<u32>) -> Result<[u8; 32]> {
        match lane {
            Some(lane) => self.get(Call::ReadPredicates, with(slot.of_lane(lane), [Number(8)])),
            None => self.get(Call::ReadUniformPredicates, with(slot.of_warp(), [Number(8)])),
        }
    }

    pub fn set_predicates(&self, slot: WarpSlot, lane: Option<u32>, words: &[u8; 32]) -> Result {
        match lane {
            Some(lane) => {
                self.call(Call::WritePredicates, with(slot.of_lane(lane), [Number(8), In(words)]))
            }
            None => self
                .call(Call::WriteUniformPredicates, with(slot.of_warp(), [Number(8), In(words)])),
        }
    }

    /// One instruction of the active lanes. Where lanes wait for each other, that may only change
    /// which are active.
    pub fn step(&self, slot: WarpSlot) -> Result {
        const ANY_LANE: u64 = u32::MAX as u64;
        const NOT_OVER_WARP_BARRIERS: u64 = 1;
        let arguments = with(slot.of_warp(), numbers(&[ANY_LANE, 1, NOT_OVER_WARP_BARRIERS]));
        self.get::<8>(Call::SingleStepWarp, arguments).map(drop)
    }
}

impl Drop for Api {
    fn drop(&mut self) {
        self.finalise();
    }
}
