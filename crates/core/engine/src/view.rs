//! Looking through one thread and lane.

use crate::{Engine, Error, Inferior, InferiorId, Result, Thread, ThreadKey};
use serde::{Deserialize, Serialize};
use wb_arch::HOST;
use wb_target::{
    Address, AddressSpace, Apertures, Arch, Lane, Machine, RegisterId, RegisterInfo, Target,
    TargetError, TargetResult, WorkItem,
};

/// Whom a request is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selection {
    pub inferior: InferiorId,
    pub thread: Option<ThreadKey>,
    pub lane: u32,
    /// 0 is the innermost.
    pub frame: usize,
}

impl Selection {
    pub fn of_inferior(inferior: InferiorId) -> Self {
        Self { inferior, thread: None, lane: 0, frame: 0 }
    }

    pub fn of_lane(thread: ThreadKey, lane: u32) -> Self {
        Self { inferior: thread.inferior, thread: Some(thread), lane, frame: 0 }
    }
}

/// The [`Machine`] of a selection. With no process it reads the program's file.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub inferior: &'a Inferior,
    pub thread: Option<&'a Thread>,
    pub lane: u32,
    /// The registers from before a call by the debugger, for the frames outside it.
    pub(crate) saved: Option<&'a crate::call::SavedState>,
}

impl Engine {
    pub fn view(&self, selection: Selection) -> Result<View<'_>> {
        let thread = selection.thread.and_then(|key| self.threads.get(&key));
        Ok(View {
            inferior: self.inferior(selection.inferior)?,
            thread,
            lane: selection.lane,
            saved: self.saved_state_for(selection),
        })
    }

    /// The innermost frame of a thread, in the lane that it remembers.
    pub fn selection_of(&self, thread: ThreadKey) -> Selection {
        Selection::of_lane(thread, self.threads.get(&thread).map_or(0, |thread| thread.lane))
    }

    pub fn write_memory(&mut self, selection: Selection, address: Address, bytes: &[u8]) -> Result {
        self.view(selection)?.write_memory(address, bytes)?;
        self.state_changed(selection);
        Ok(())
    }

    /// To be called after memory or registers have been written through a [`View`].
    pub fn state_changed(&mut self, selection: Selection) {
        self.threads_of(selection.inferior).for_each(Thread::forget_frames);
        self.values.store.forget_listings();
        self.refresh_watched_values(selection.inferior);
        let Ok(view) = self.view(selection) else { return };
        if let Some(thread) = view.thread
            && let Some(exec) = thread.architecture().exec_register()
        {
            let key = thread.key;
            let position = view.pc().ok().zip(view.read_register_u64(exec).ok());
            if let Some(wave) = self.threads.get_mut(&key).and_then(|thread| thread.wave.as_mut()) {
                wave.position = position.or(wave.position);
            }
        }
    }
}

impl View<'_> {
    pub fn pc(&self) -> Result<u64> {
        self.read_register_u64(self.arch().pc_register()).map_err(Error::from)
    }

    /// At most a page of it.
    pub fn read_c_string(&self, address: u64) -> String {
        let mut bytes = [0; 4096];
        // A read that runs off the mapping has still filled in the start.
        _ = self.read_memory(Address::global(address), &mut bytes[..4095]);
        std::ffi::CStr::from_bytes_until_nul(&bytes)
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    }

    fn own_target(&self) -> TargetResult<(&dyn Target, &Thread)> {
        let thread = self.thread.ok_or(TargetError::NoRegisters)?;
        let target: Option<&dyn Target> = if thread.is_wave() {
            self.inferior.gpu().map(|gpu| gpu as _)
        } else {
            self.inferior.host().map(|host| host as _)
        };
        Ok((target.ok_or(TargetError::NoRegisters)?, thread))
    }

    /// Tries this thread's own side first. Global memory that only the other side maps is reached
    /// through that one.
    fn access(
        &self,
        address: Address,
        mut transfer: impl FnMut(&dyn Target, Option<Lane>) -> TargetResult<()>,
    ) -> TargetResult<()> {
        let host = self.inferior.host().ok_or(TargetError::Memory(address))?;
        let wave = self
            .thread
            .filter(|thread| thread.is_wave())
            .map(|thread| Lane { thread: thread.id, index: self.lane });
        let is_global = self.apertures().map_or(address, |it| it.resolve(address)).space
            == AddressSpace::Global;
        let Some(gpu) = self.inferior.gpu() else { return transfer(host, None) };
        if is_global && gpu.is_device_memory(address.offset) {
            return transfer(gpu, wave);
        }
        // Only the GPU's back end knows what its breakpoints have replaced.
        let is_gpu_code = || {
            self.inferior
                .program
                .module_at(address.offset)
                .is_some_and(|it| it.module.arch().is_gpu())
        };
        let (first, second): (&dyn Target, &dyn Target) =
            if wave.is_some() || is_gpu_code() { (gpu, host) } else { (host, gpu) };
        transfer(first, wave).or_else(|error| {
            if is_global { transfer(second, None).map_err(|_| error) } else { Err(error) }
        })
    }
}

impl Machine for View<'_> {
    fn arch(&self) -> Arch {
        self.thread.and_then(|thread| thread.wave.as_ref()).map_or(HOST.arch(), |wave| wave.arch)
    }

    fn read_memory(&self, address: Address, buffer: &mut [u8]) -> TargetResult<()> {
        let result = self.access(address, |target, lane| target.read_memory(lane, address, buffer));
        // With no process there is only the file, and a core file leaves out what the file has.
        // What it has left out of the variables, though, may have changed since.
        let may_have_changed = || {
            let section = self.inferior.program.section_at(address.offset);
            self.inferior.host().is_some() && section.is_some_and(|(_, it)| it.writable)
        };
        if result.is_err()
            && !self.inferior.is_live()
            && address.space == AddressSpace::Global
            && !may_have_changed()
        {
            let count = self.inferior.program.read(address.offset, buffer);
            return match result {
                _ if count == buffer.len() => Ok(()),
                Err(_) if count > 0 => Err(TargetError::Memory(address.plus(count as u64))),
                result => result,
            };
        }
        result
    }

    fn write_memory(&self, address: Address, bytes: &[u8]) -> TargetResult<()> {
        self.access(address, |target, lane| target.write_memory(lane, address, bytes))
    }

    fn read_register(&self, register: RegisterId) -> TargetResult<Vec<u8>> {
        let (target, thread) = self.own_target()?;
        match self.saved {
            Some(saved) => saved.register(register).ok_or(TargetError::NoSuchRegister),
            None => {
                target.read_lane_register(Lane { thread: thread.id, index: self.lane }, register)
            }
        }
    }

    fn write_register(&self, register: RegisterId, bytes: &[u8]) -> TargetResult<()> {
        let (target, thread) = self.own_target()?;
        if self.saved.is_some() {
            return Err(TargetError::Unsupported(
                "The registers of a frame outside a call by the debugger cannot be changed.".into(),
            ));
        }
        target.write_lane_register(Lane { thread: thread.id, index: self.lane }, register, bytes)
    }

    fn registers(&self) -> Vec<RegisterInfo> {
        self.own_target()
            .map_or_else(|_| HOST.registers(), |(target, thread)| target.registers(thread.id))
    }

    fn lane(&self) -> u32 {
        self.lane
    }

    fn wave_size(&self) -> u32 {
        self.thread.and_then(|thread| thread.wave.as_ref()).map_or(1, |wave| wave.size)
    }

    fn apertures(&self) -> Option<Apertures> {
        Some(self.thread?.wave.as_ref()?.apertures)
    }

    fn work_item(&self) -> Option<WorkItem> {
        let wave = self.thread?.wave.as_ref()?;
        Some(wave.place?.work_item(wave.size, self.lane))
    }

    fn kernel_entry(&self) -> Option<u64> {
        Some(self.thread?.wave.as_ref()?.place?.kernel_entry)
    }

    fn kernel_arguments(&self) -> Option<u64> {
        Some(self.thread?.wave.as_ref()?.place?.kernel_arguments).filter(|&address| address != 0)
    }
}
