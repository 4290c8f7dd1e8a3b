//! `NT_AMDGPU_CORE_STATE`. Offsets are those of the snapshots in Linux's `kfd_ioctl.h`.

use wb_target::{Agent, Apertures, little_endian};

use crate::memory::SavedMemory;

pub const NOTE_OWNER: &[u8] = b"AMDGPU";
pub const NOTE_TYPE: u32 = 33;

pub struct Card {
    pub gpu_id: u32,
    pub apertures: Apertures,
    location: u32,
    device_id: u32,
    /// 90010 for gfx90a.
    version: u32,
    cores: u32,
    waves_per_core: u32,
    /// Each has a save area and a share of the scratch to itself.
    pub dies: u32,
    pub engines_per_die: u32,
    pub always_records_origins: bool,
}

pub struct QueueEntry {
    pub ring: u64,
    pub ring_size: u64,
    pub write_pointer: u64,
    pub read_pointer: u64,
    pub save_area: u64,
    pub save_area_size: u64,
    pub id: u32,
    pub gpu_id: u32,
    pub kind: u32,
}

pub struct Note {
    /// The address of the runtime's list of code objects, an `r_debug`.
    pub loader_state: u64,
    pub records_origins: bool,
    pub cards: Vec<Card>,
    pub queues: Vec<QueueEntry>,
}

/// Zero for a field that an older driver did not have.
pub(super) fn u32_at(bytes: &[u8], offset: usize) -> u32 {
    bytes.get(offset..offset + 4).map_or(0, little_endian) as u32
}

pub(super) fn u64_at(bytes: &[u8], offset: usize) -> u64 {
    bytes.get(offset..offset + 8).map_or(0, little_endian)
}

impl Card {
    fn parse(entry: &[u8]) -> Self {
        const MOST_DIES: u32 = 64;
        Self {
            gpu_id: u32_at(entry, 56),
            apertures: Apertures {
                local_base: u64_at(entry, 8),
                private_base: u64_at(entry, 24),
                size: 1 << 32,
            },
            location: u32_at(entry, 60),
            device_id: u32_at(entry, 68),
            version: u32_at(entry, 88),
            cores: u32_at(entry, 92),
            waves_per_core: u32_at(entry, 96),
            dies: u32_at(entry, 108).clamp(1, MOST_DIES),
            engines_per_die: u32_at(entry, 100) / u32_at(entry, 104).max(1),
            always_records_origins: u32_at(entry, 116) & 0x400 != 0,
        }
    }

    pub fn processor(&self) -> String {
        let version = self.version;
        format!("gfx{}{:x}{:x}", version / 10_000, version / 100 % 100, version % 100)
    }

    pub fn arch(&self) -> wb_target::Arch {
        wb_target::Arch::Amdgpu(u16::from_str_radix(&self.processor()[3..], 16).unwrap_or(0))
    }

    pub fn describe(&self, id: u64, debuggable: bool) -> Agent {
        let slot = self.location;
        Agent {
            id,
            gpu_id: self.gpu_id.into(),
            arch: self.arch(),
            name: format!("Device {:04x}", self.device_id),
            debuggable,
            cores: self.cores,
            waves_per_core: self.waves_per_core,
            // The note has no PCI domain.
            location: format!("{:02x}:{:02x}.{}", slot >> 8, slot >> 3 & 0x1f, slot & 7),
        }
    }
}

impl QueueEntry {
    fn parse(entry: &[u8]) -> Self {
        Self {
            ring: u64_at(entry, 8),
            write_pointer: u64_at(entry, 16),
            read_pointer: u64_at(entry, 24),
            save_area: u64_at(entry, 32),
            id: u32_at(entry, 40),
            gpu_id: u32_at(entry, 44),
            ring_size: u32_at(entry, 48).into(),
            kind: u32_at(entry, 52),
            save_area_size: u32_at(entry, 56).into(),
        }
    }
}

impl Note {
    /// An error is a warning for the user.
    pub fn parse(contents: &[u8]) -> Result<Self, String> {
        const HEADER_SIZE: usize = 40;
        let damaged = "The note on the GPU's state is damaged, so no waves are shown.";
        let (header, rest) = contents.split_at_checked(HEADER_SIZE).ok_or(damaged)?;
        let version = u64_at(header, 0);
        if version != 1 {
            return Err(format!(
                "The note on the GPU's state has the unknown version {version}, so no waves are \
                 shown."
            ));
        }
        let (runtime, mut rest) =
            rest.split_at_checked(u64_at(header, 16) as usize).ok_or(damaged)?;
        let mut entries = |at: usize| {
            let count = u32_at(header, at) as usize;
            let size = u32_at(header, at + 4) as usize;
            let all = rest.split_off(..count * size).ok_or(damaged)?;
            Ok::<_, &str>(all.chunks(size.max(1)))
        };
        Ok(Self {
            loader_state: u64_at(runtime, 0),
            records_origins: u32_at(runtime, 12) != 0,
            cards: entries(24)?.map(Card::parse).collect(),
            queues: entries(32)?.map(QueueEntry::parse).collect(),
        })
    }

    /// As [`Self::is_of`], or a truncated file has a segment in the right place.
    pub fn may_be_of(&self, memory: &SavedMemory) -> bool {
        self.is_of(memory) || memory.is_cut_off(self.loader_state)
    }

    /// Whether this memory includes the host's, of the process that the note is about.
    pub fn is_of(&self, memory: &SavedMemory) -> bool {
        const PLAUSIBLE_VERSIONS: std::ops::Range<u32> = 1..64;
        let state = memory.bytes(self.loader_state, 4);
        state.is_some_and(|state| PLAUSIBLE_VERSIONS.contains(&u32_at(&state, 0)))
    }
}
