//! A work-group: its waves and the local memory that they share.

use std::sync::Arc;

use wb_target::{Address, AddressSpace, RegisterInfo, ResumeMode, ThreadId, WavePlace, amdgpu};

use crate::check::GroupChecks;
use crate::history::Link;
use crate::scratch::{Scratch, unswizzle};
use crate::shuffle::Shuffle;
use crate::wave::Progress;
use crate::{APERTURES, Dispatch, MemoryMap, Wave};

pub struct WorkGroup {
    pub(crate) dispatch: Arc<Dispatch>,
    pub(crate) index: u64,
    pub(crate) position: [u32; 3],
    /// The first `wave_count` are in use; the rest are kept from a larger group.
    pub(crate) waves: Vec<Wave>,
    pub(crate) wave_count: usize,
    pub(crate) local: Vec<u8>,
    /// The wave whose turn it is.
    pub(crate) turn: usize,
    pub(crate) has_run: bool,
    pub(crate) checks: GroupChecks,
    pub(crate) link: Option<Link>,
    pub(crate) shuffle: Option<Shuffle>,
}

impl WorkGroup {
    /// The group with this index, which must be below [`Dispatch::group_count`], ready to run.
    pub fn new(dispatch: &Arc<Dispatch>, index: u64) -> WorkGroup {
        let waves = Vec::new();
        let local = Vec::new();
        let mut group = WorkGroup {
            dispatch: dispatch.clone(),
            index,
            position: [0; 3],
            waves,
            wave_count: 0,
            local,
            turn: 0,
            has_run: false,
            checks: GroupChecks::default(),
            link: None,
            shuffle: None,
        };
        group.reset(dispatch, index);
        group
    }

    /// Makes this another group, of any dispatch. It is much cheaper than a new one.
    pub fn reset(&mut self, dispatch: &Arc<Dispatch>, index: u64) {
        if !Arc::ptr_eq(&self.dispatch, dispatch) {
            self.dispatch = dispatch.clone();
        }
        self.index = index;
        self.position = dispatch.group_position(index);
        self.turn = 0;
        self.has_run = false;
        self.link = None;
        self.shuffle = None;
        self.checks.invalidate();
        self.local.clear();
        self.local.resize(dispatch.allocated_local_size(), 0);

        let size = dispatch.clipped_size(self.position);
        self.wave_count =
            (size.iter().product::<u32>() as usize).div_ceil(dispatch.wave_size().lanes());
        while self.waves.len() < self.wave_count {
            self.waves.push(Wave::new(dispatch.arch()));
        }
        let entry = dispatch.entry();
        let private_limit = dispatch.private_limit();
        for (number, wave) in self.waves[..self.wave_count].iter_mut().enumerate() {
            wave.id = ThreadId(0);
            wave.arch = dispatch.arch();
            wave.size = dispatch.wave_size();
            wave.pc = entry;
            wave.progress = Progress::Ready;
            wave.mode = Some(ResumeMode::Continue);
            wave.followed = false;
            wave.step_over = false;
            wave.stepped = false;
            wave.completed = None;
            wave.scratch.reset(private_limit);
            dispatch.initialise(
                &mut wave.registers,
                self.position,
                size,
                (number, self.wave_count),
            );
        }
    }

    pub fn dispatch(&self) -> &Arc<Dispatch> {
        &self.dispatch
    }

    pub fn index(&self) -> u64 {
        self.index
    }

    /// Waves keep their places when they end.
    #[inline]
    pub fn waves(&self) -> &[Wave] {
        &self.waves[..self.wave_count]
    }

    #[inline]
    pub fn waves_mut(&mut self) -> &mut [Wave] {
        &mut self.waves[..self.wave_count]
    }

    /// To be called when anything but running it changes the group, so that a recording copies it
    /// afresh.
    pub fn note_change(&mut self) {
        self.link.iter_mut().for_each(|link| link.episode = None);
    }

    pub fn place(&self, wave: usize) -> WavePlace {
        self.dispatch.place(self.position, wave)
    }

    pub fn is_finished(&self) -> bool {
        self.waves().iter().all(Wave::has_ended)
    }

    /// Whether running the group would get anywhere.
    pub fn can_run(&self) -> bool {
        self.waves().iter().any(Wave::can_run)
            || self.barrier_is_complete()
                && self.waves().iter().any(|wave| wave.is_at_barrier() && !wave.is_halted())
    }

    /// Whether there are waves at a barrier, and all that are left have arrived.
    pub(crate) fn barrier_can_open(&self) -> bool {
        self.barrier_is_complete() && !self.is_finished()
    }

    pub(crate) fn open_barrier(&mut self) {
        self.waves_mut()
            .iter_mut()
            .filter(|wave| wave.is_at_barrier())
            .for_each(|wave| wave.progress = Progress::Ready);
    }

    fn barrier_is_complete(&self) -> bool {
        self.waves().iter().all(|wave| wave.progress != Progress::Ready)
    }

    pub fn registers(&self) -> Vec<RegisterInfo> {
        let (sgprs, vgprs, agprs) = self.dispatch.register_counts();
        amdgpu::registers(self.dispatch.wave_size().lanes() as u32, sgprs, vgprs, agprs)
    }

    /// Reads any space as one lane of one wave sees it. `None` if any byte is out of reach.
    pub fn read_memory(
        &self,
        memory: &MemoryMap,
        (wave, lane): (usize, u32),
        address: Address,
        buffer: &mut [u8],
    ) -> Option<()> {
        let wave = self.waves().get(wave)?;
        read_as_lane(
            memory,
            &self.local,
            &wave.scratch,
            (lane as usize, wave.size.lanes()),
            address,
            buffer,
        )
    }

    /// After writing to code, tell every executor through [`crate::Environment::code_version`].
    pub fn write_memory(
        &mut self,
        memory: &MemoryMap,
        (wave, lane): (usize, u32),
        address: Address,
        bytes: &[u8],
    ) -> Option<()> {
        // Reading first keeps a write that would fail from taking effect in part.
        self.read_memory(memory, (wave, lane), address, &mut vec![0; bytes.len()])?;
        let Address { space, offset } = APERTURES.resolve(address);
        let wave = &mut self.waves[wave];
        match space {
            AddressSpace::Local => {
                self.local[offset as usize..][..bytes.len()].copy_from_slice(bytes);
                Some(())
            }
            AddressSpace::PrivateLane => wave.scratch.write(lane as usize, offset, bytes),
            AddressSpace::PrivateWave => bytes.iter().zip(offset..).try_for_each(|(&byte, at)| {
                let (lane, address) = unswizzle(at, wave.size.lanes());
                wave.scratch.write(lane, address, &[byte])
            }),
            _ => memory.write(offset, bytes).ok(),
        }
    }
}

pub(crate) fn read_as_lane(
    memory: &MemoryMap,
    local: &[u8],
    scratch: &Scratch,
    (lane, lanes): (usize, usize),
    address: Address,
    buffer: &mut [u8],
) -> Option<()> {
    let Address { space, offset } = APERTURES.resolve(address);
    match space {
        AddressSpace::Global => memory.read(offset, buffer).ok(),
        AddressSpace::Local => {
            buffer.copy_from_slice(local.get(offset as usize..)?.get(..buffer.len())?);
            Some(())
        }
        AddressSpace::PrivateLane if lane < lanes => scratch.read(lane, offset, buffer),
        AddressSpace::PrivateWave => buffer.iter_mut().zip(0..).try_for_each(|(byte, index)| {
            let (lane, address) = unswizzle(offset.saturating_add(index), lanes);
            scratch.read(lane, address, std::slice::from_mut(byte))
        }),
        _ => None,
    }
}
