//! A core file's GPU side. Global memory is in the host's segments.

use crate::host::not_live;
use crate::memory::SavedMemory;
use crate::snapshot::{SavedWave, Snapshot, Span};
use std::os::fd::BorrowedFd;
use std::rc::Rc;
use wb_target::*;

pub struct SavedGpu {
    snapshot: Snapshot,
    events: Vec<GpuEvent>,
    /// Code objects besides the snapshot's own.
    code: Vec<CodeObject>,
    memory: Option<Rc<SavedMemory>>,
}

impl SavedGpu {
    pub fn new(mut snapshot: Snapshot) -> Self {
        snapshot.waves.retain(|saved| matches!(saved.wave.size, 32 | 64));
        snapshot.waves.sort_by_key(|saved| saved.wave.id);
        let events = vec![GpuEvent::RuntimeStarted, GpuEvent::CodeObjectsChanged];
        Self { snapshot, events, code: Vec::new(), memory: None }
    }

    /// For a snapshot that refers to the process's memory.
    pub fn in_memory(snapshot: Snapshot, code: Vec<CodeObject>, memory: Rc<SavedMemory>) -> Self {
        Self { code, memory: Some(memory), ..Self::new(snapshot) }
    }

    fn wave(&self, id: ThreadId) -> TargetResult<&SavedWave> {
        let waves = &self.snapshot.waves;
        waves
            .binary_search_by_key(&id, |saved| saved.wave.id)
            .map(|index| &waves[index])
            .map_err(|_| TargetError::Exited)
    }

    /// Past its span, a space is zeros up to its size.
    fn read_space(&self, (span, size): (Span, u64), offset: u64, buffer: &mut [u8]) -> Option<()> {
        if offset.checked_add(buffer.len() as u64)? > size {
            return None;
        }
        if span.is_in_memory {
            return self
                .memory
                .as_ref()?
                .read((span.start as u64).checked_add(offset)?, buffer)
                .ok();
        }
        let kept = self.snapshot.get(span)?.get(offset as usize..).unwrap_or_default();
        let count = kept.len().min(buffer.len());
        buffer[..count].copy_from_slice(&kept[..count]);
        buffer[count..].fill(0);
        Some(())
    }
}

impl Target for SavedGpu {
    fn read_memory(
        &self,
        lane: Option<Lane>,
        address: Address,
        buffer: &mut [u8],
    ) -> TargetResult<()> {
        let lane = lane.ok_or(TargetError::Memory(address))?;
        let saved = self.wave(lane.thread)?;
        for (index, byte) in buffer.chunks_mut(1).enumerate() {
            let at = address.plus(index as u64);
            let Address { space, offset } = saved.wave.apertures.resolve(at);
            let found = match space {
                AddressSpace::Local => self.read_space(saved.local, offset, byte),
                AddressSpace::PrivateWave => self.read_space(saved.private, offset, byte),
                // Scratch holds one word of every lane, then the next word of every lane.
                AddressSpace::PrivateLane => self.read_space(
                    saved.private,
                    (offset / 4 * u64::from(saved.wave.size) + u64::from(lane.index)) * 4
                        + offset % 4,
                    byte,
                ),
                _ => None,
            };
            found.ok_or(TargetError::Memory(at))?;
        }
        Ok(())
    }

    fn write_memory(&self, _: Option<Lane>, _: Address, _: &[u8]) -> TargetResult<()> {
        not_live()
    }

    fn registers(&self, thread: ThreadId) -> Vec<RegisterInfo> {
        let Ok(saved) = self.wave(thread) else { return Vec::new() };
        let ids: std::collections::HashSet<u32> =
            saved.registers.iter().map(|(id, _)| *id).collect();
        amdgpu::registers_among(saved.wave.size, |id| ids.contains(&id.0))
    }

    fn read_register(&self, thread: ThreadId, register: RegisterId) -> TargetResult<Vec<u8>> {
        let saved = self.wave(thread)?.registers.iter().find(|(id, _)| *id == register.0);
        let bytes = saved.and_then(|&(_, span)| {
            if span.is_in_memory {
                self.memory.as_ref()?.bytes(span.start as u64, span.length)
            } else {
                self.snapshot.get(span).map(<[u8]>::to_vec)
            }
        });
        bytes.ok_or(TargetError::NoSuchRegister)
    }

    fn write_register(&self, _: ThreadId, _: RegisterId, _: &[u8]) -> TargetResult<()> {
        not_live()
    }

    fn set_breakpoint(&mut self, _: u64, _: &[Trigger]) -> TargetResult<()> {
        not_live()
    }

    fn remove_breakpoint(&mut self, _: u64) -> TargetResult<()> {
        not_live()
    }

    fn set_watchpoint(&mut self, _: WatchId, _: &Watch) -> TargetResult<()> {
        not_live()
    }

    fn remove_watchpoint(&mut self, _: WatchId) -> TargetResult<()> {
        not_live()
    }

    fn resume(&mut self, _: &[Resume]) -> TargetResult<()> {
        not_live()
    }

    fn stop(&mut self, _: &[ThreadId]) -> TargetResult<()> {
        Ok(())
    }
}

impl Gpu for SavedGpu {
    fn capabilities(&self) -> Capabilities {
        Capabilities { stops_single_waves: true, ..Capabilities::default() }
    }

    fn version(&self) -> String {
        "A core file".into()
    }

    fn notifier(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    fn take_events(&mut self, _: &mut dyn HostAccess) -> TargetResult<Vec<GpuEvent>> {
        Ok(std::mem::take(&mut self.events))
    }

    fn host_breakpoint_hit(&mut self, _: u64, _: &mut dyn HostAccess) -> TargetResult<()> {
        not_live()
    }

    fn pause(&mut self) -> TargetResult<()> {
        Ok(())
    }

    fn unpause(&mut self) -> TargetResult<()> {
        not_live()
    }

    fn code_objects(&self, _: &dyn HostAccess) -> TargetResult<Vec<CodeObject>> {
        let objects = self.snapshot.code.iter().map(|code| {
            let source =
                CodeSource::Bytes(self.snapshot.get(code.image).unwrap_or_default().into());
            CodeObject { uri: code.uri.clone(), load_bias: code.load_bias, source }
        });
        Ok(objects.chain(self.code.iter().cloned()).collect())
    }

    fn agents(&self) -> TargetResult<Vec<Agent>> {
        Ok(self.snapshot.agents.clone())
    }

    fn queues(&self) -> TargetResult<Vec<Queue>> {
        Ok(self.snapshot.queues.clone())
    }

    fn dispatches(&self) -> TargetResult<Vec<Dispatch>> {
        Ok(self.snapshot.dispatches.clone())
    }

    fn waves(&self) -> TargetResult<Vec<Wave>> {
        Ok(self.snapshot.waves.iter().map(|saved| saved.wave.clone()).collect())
    }

    fn unstarted_groups(&self, dispatch: u64) -> Option<Vec<std::ops::Range<u64>>> {
        self.snapshot.unstarted_groups.get(&dispatch).cloned()
    }

    fn set_precise_memory(&mut self, _: bool) -> TargetResult<()> {
        Ok(())
    }

    fn set_precise_alu_exceptions(&mut self, _: bool) -> TargetResult<()> {
        Ok(())
    }

    fn detach(&mut self, _: &mut dyn HostAccess) -> TargetResult<()> {
        Ok(())
    }
}
