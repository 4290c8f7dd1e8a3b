//! The GPU's state as the note holds it: a length, that much JSON, then the bytes that the JSON
//! refers to.

use serde::{Deserialize, Serialize};
use wb_target::{
    Address, AddressSpace, Agent, Dispatch, Gpu, Lane, Queue, Signal, TargetError, TargetResult,
    ThreadId, Wave, amdgpu,
};

/// Their registers are asked for together, since a wave has hundreds and each request costs.
const WAVES_AT_A_TIME: usize = 64;

/// How far to read for a wave whose dispatch is not known: for each lane, and for its group.
const MOST_PRIVATE: u64 = 256 << 10;
const MOST_LOCAL: u64 = 160 << 10;

/// Some of the bytes after the JSON or, for an AMD core file, of the process's memory.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Span {
    pub start: usize,
    pub length: usize,
    #[serde(skip)]
    pub is_in_memory: bool,
}

impl Span {
    pub fn in_memory(address: u64, length: u64) -> Self {
        Self { start: address as usize, length: length as usize, is_in_memory: true }
    }
}

#[derive(Serialize, Deserialize)]
pub struct SavedWave {
    pub wave: Wave,
    pub registers: Vec<(u32, Span)>,
    /// Its scratch, without the zeros at the end, and the size with them.
    pub private: (Span, u64),
    /// Its work-group's local memory, likewise. Waves of one group refer to the same bytes.
    pub local: (Span, u64),
}

#[derive(Serialize, Deserialize)]
pub struct SavedCode {
    pub uri: String,
    pub load_bias: u64,
    pub image: Span,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Snapshot {
    /// By dispatch, where the device could tell. The first files of version 1 lack it.
    #[serde(default)]
    pub unstarted_groups: std::collections::BTreeMap<u64, Vec<std::ops::Range<u64>>>,
    pub agents: Vec<Agent>,
    pub queues: Vec<Queue>,
    pub dispatches: Vec<Dispatch>,
    pub code: Vec<SavedCode>,
    pub waves: Vec<SavedWave>,
    /// The wave and lane that were selected, and the signal that the wave had stopped with.
    pub selected: Option<(ThreadId, u32, Option<Signal>)>,
    #[serde(skip)]
    pub bytes: Vec<u8>,
}

impl Snapshot {
    pub fn keep(&mut self, bytes: &[u8]) -> Span {
        let span = Span { start: self.bytes.len(), length: bytes.len(), is_in_memory: false };
        self.bytes.extend(bytes);
        span
    }

    pub fn get(&self, span: Span) -> Option<&[u8]> {
        self.bytes.get(span.start..)?.get(..span.length)
    }

    fn keep_space(
        &mut self,
        gpu: &dyn Gpu,
        wave: ThreadId,
        space: AddressSpace,
        size: u64,
    ) -> (Span, u64) {
        let mut bytes = vec![0; size as usize];
        // What cannot be read is left out, and is then unreadable in the core too.
        let lane = Some(Lane { thread: wave, index: 0 });
        let start = Address::new(space, 0);
        match gpu.read_memory(lane, start, &mut bytes) {
            Ok(()) => {}
            Err(TargetError::Memory(end)) if end.space == space => {
                bytes.truncate(end.offset as usize);
                if gpu.read_memory(lane, start, &mut bytes).is_err() {
                    bytes.clear();
                }
            }
            Err(_) => bytes.clear(),
        }
        (self.keep_trimmed(&bytes), bytes.len() as u64)
    }

    fn keep_trimmed(&mut self, bytes: &[u8]) -> Span {
        const BLOCK: [u8; 64] = [0; 64];
        let zeros = bytes.rchunks_exact(BLOCK.len()).take_while(|block| **block == BLOCK).count();
        self.keep(&bytes[..bytes.len() - zeros * BLOCK.len()])
    }

    pub fn take(gpu: &dyn Gpu) -> TargetResult<Self> {
        let mut snapshot = Self {
            agents: gpu.agents()?,
            queues: gpu.queues()?,
            dispatches: gpu.dispatches()?,
            ..Self::default()
        };
        let unstarted =
            snapshot.dispatches.iter().filter_map(|it| Some((it.id, gpu.unstarted_groups(it.id)?)));
        snapshot.unstarted_groups = unstarted.collect();
        let mut groups = std::collections::HashMap::new();
        let waves = gpu.waves()?;
        for (index, mut wave) in waves.iter().cloned().enumerate() {
            if index % WAVES_AT_A_TIME == 0 {
                let batch: Vec<ThreadId> =
                    waves[index..].iter().take(WAVES_AT_A_TIME).map(|wave| wave.id).collect();
                gpu.prefetch(
                    &batch,
                    &gpu.registers(wave.id).iter().map(|it| it.id).collect::<Vec<_>>(),
                );
            }
            let read = |id| gpu.read_register(wave.id, id);
            let position = [amdgpu::PC, amdgpu::EXEC]
                .map(|id| read(id).map(|bytes| wb_target::little_endian(&bytes)).ok());
            let registers = gpu
                .registers(wave.id)
                .into_iter()
                .map(|it| Ok((it.id.0, snapshot.keep(&read(it.id)?))))
                .collect::<TargetResult<_>>()?;
            let dispatch = snapshot
                .dispatches
                .iter()
                .find(|it| wave.place.is_some_and(|place| place.dispatch == it.id));
            let (private_size, local_size) = dispatch.map_or((MOST_PRIVATE, MOST_LOCAL), |it| {
                (u64::from(it.private_size), u64::from(it.local_size))
            });
            let private = match gpu.touched_scratch(wave.id) {
                Some((bytes, size)) => (snapshot.keep_trimmed(&bytes), size),
                None => snapshot.keep_space(
                    gpu,
                    wave.id,
                    AddressSpace::PrivateWave,
                    private_size * u64::from(wave.size),
                ),
            };
            let group =
                groups.entry(wave.place.map(|place| (place.dispatch, place.group)).ok_or(wave.id));
            let local = *group.or_insert_with(|| {
                snapshot.keep_space(gpu, wave.id, AddressSpace::Local, local_size)
            });
            wave.position = wave.position.or(position[0].zip(position[1]));
            snapshot.waves.push(SavedWave { wave, registers, private, local });
        }
        Ok(snapshot)
    }

    pub fn encode(&self) -> serde_json::Result<Vec<u8>> {
        let json = serde_json::to_vec(self)?;
        Ok([&(json.len() as u64).to_le_bytes()[..], &json, &self.bytes].concat())
    }

    pub fn decode(note: &[u8]) -> Option<Self> {
        let (length, rest) = note.split_first_chunk()?;
        let (json, bytes) = rest.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)?;
        Some(Self { bytes: bytes.to_vec(), ..serde_json::from_slice(json).ok()? })
    }
}
