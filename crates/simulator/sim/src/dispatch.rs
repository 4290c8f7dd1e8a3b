//! A kernel launch, and the state in which its waves begin.

use std::sync::{Arc, OnceLock};

use wb_amdgpu_isa::{Arch, Generation, WaveSize, scalar};
use wb_target::{Apertures, WavePlace};

use crate::global_barrier::GlobalBarriers;
use crate::lower::mode;
use crate::registers::{EXEC, Registers, Row, row, slot};
use crate::scratch::SCRATCH_BASE;
use crate::{LaunchFacts, MemoryMap};

/// Where generic addresses of local and private memory lie. The driver must tell the runtime the
/// same.
pub const APERTURES: Apertures =
    Apertures { local_base: 1 << 48, private_base: 2 << 48, size: 1 << 32 };

const MAX_GROUP_SIZE: u64 = 1024;
/// The most private memory that the hardware can give a lane of a wave64.
pub(crate) const MAX_PRIVATE_SIZE: u32 = 128 << 10;
/// Local memory is handed out in pieces of this many bytes.
const LOCAL_GRANULE: u32 = 512;

/// The contents of a dispatch packet, and where it came from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Launch {
    /// The caller's name for this dispatch, which comes back in [`WavePlace`].
    pub id: u64,
    /// The address of a kernel descriptor, or of an `amd_kernel_code_t`.
    pub kernel_object: u64,
    pub kernel_arguments: u64,
    /// In work-items.
    pub grid_size: [u32; 3],
    pub group_size: [u32; 3],
    pub local_size: u32,
    pub private_size: u32,
    /// GPU addresses of the packet and of its queue's descriptor, and the packet's index in the
    /// queue.
    pub packet_address: u64,
    pub queue_address: u64,
    pub packet_id: u64,
    /// The card's registers have ECC.
    pub has_ecc: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LaunchError {
    #[error("the kernel's descriptor or arguments at {0:#x} are not mapped")]
    Unmapped(u64),
    #[error("a work-group of {}x{}x{} is empty or has more than {MAX_GROUP_SIZE} work-items", .0[0], .0[1], .0[2])]
    GroupSize([u32; 3]),
    #[error("the grid has too many work-groups")]
    GridSize,
    #[error("the kernel needs {needed} bytes of shared memory, but the device has {available}")]
    LocalSize { needed: u32, available: u32 },
}

/// The fields that a kernel descriptor and the older header have in the same places.
#[derive(Clone, Copy)]
struct Descriptor {
    local_size: u32,
    private_size: u32,
    entry_offset: u64,
    rsrc1: u32,
    rsrc2: u32,
    rsrc3: u32,
    properties: u32,
}

fn bits(word: u32, low: u32, width: u32) -> u32 {
    word >> low & ((1 << width) - 1)
}

impl Descriptor {
    fn read(memory: &MemoryMap, address: u64) -> Result<Descriptor, LaunchError> {
        let mut bytes = [0; 64];
        memory.read(address, &mut bytes).map_err(LaunchError::Unmapped)?;
        let dword =
            |offset: usize| u32::from_le_bytes(std::array::from_fn(|index| bytes[offset + index]));
        Ok(Descriptor {
            local_size: dword(0),
            private_size: dword(4),
            entry_offset: u64::from(dword(16)) | u64::from(dword(20)) << 32,
            rsrc3: dword(44),
            rsrc1: dword(48),
            rsrc2: dword(52),
            properties: dword(56),
        })
    }

    /// Any register after these is the wave's offset in scratch, and stays zero.
    fn system_slots(&self) -> [usize; 4] {
        let mut next = bits(self.rsrc2, 1, 5) as usize..;
        [7, 8, 9, 10].map(|bit| {
            (bits(self.rsrc2, bit, 1) != 0).then(|| next.next()).flatten().unwrap_or(slot::DISCARD)
        })
    }

    fn has_property(&self, bit: u32) -> bool {
        bits(self.properties, bit, 1) != 0
    }
}

pub struct Dispatch {
    arch: Arch,
    launch: Launch,
    descriptor: Descriptor,
    wave_size: WaveSize,
    groups: [u32; 3],
    /// The scalar registers that are the same in every wave.
    scalars: [u32; slot::DISCARD],
    /// The slots for a group's position on each axis, and for the word that describes a wave's place in it.
    system_slots: [usize; 4],
    /// For each wave of a whole group, the rows of work-item ids that it starts with.
    work_item_ids: Vec<Vec<Row>>,
    pub(crate) global_barriers: GlobalBarriers,
    /// For the checks: its number, counting from 1, and when this one began.
    pub(crate) checked: OnceLock<(u32, u64)>,
    facts: OnceLock<LaunchFacts>,
}

impl Dispatch {
    pub fn new(
        arch: Arch,
        memory: &MemoryMap,
        launch: Launch,
    ) -> Result<Arc<Dispatch>, LaunchError> {
        let descriptor = Descriptor::read(memory, launch.kernel_object)?;
        let items = launch
            .group_size
            .iter()
            .fold(1u64, |product, &size| product.saturating_mul(size.into()));
        if !(1..=MAX_GROUP_SIZE).contains(&items) {
            return Err(LaunchError::GroupSize(launch.group_size));
        }
        let groups = [0, 1, 2].map(|axis| launch.grid_size[axis].div_ceil(launch.group_size[axis]));
        let waves = groups
            .iter()
            .try_fold(MAX_GROUP_SIZE, |product, &count| product.checked_mul(count.into()));
        waves.ok_or(LaunchError::GridSize)?;
        let needed = launch.local_size.max(descriptor.local_size);
        let available = Self::local_capacity(arch);
        if needed > available {
            return Err(LaunchError::LocalSize { needed, available });
        }
        let narrow = arch.generation() > Generation::Gfx9 && descriptor.has_property(10);
        let wave_size = if narrow { WaveSize::Wave32 } else { WaveSize::Wave64 };
        let mut dispatch = Dispatch {
            arch,
            launch,
            descriptor,
            wave_size,
            groups,
            scalars: [0; _],
            system_slots: descriptor.system_slots(),
            work_item_ids: Vec::new(),
            global_barriers: GlobalBarriers::default(),
            checked: OnceLock::new(),
            facts: OnceLock::new(),
        };
        dispatch.fill_scalars(memory)?;
        let size = dispatch.launch.group_size;
        let waves = (items as usize).div_ceil(wave_size.lanes());
        dispatch.work_item_ids = (0..waves).map(|wave| dispatch.id_rows(size, wave)).collect();
        Ok(Arc::new(dispatch))
    }

    /// The bytes of local memory that a work-group can have.
    pub fn local_capacity(arch: Arch) -> u32 {
        if arch == Arch::Gfx950 { 160 << 10 } else { 64 << 10 }
    }

    pub fn arch(&self) -> Arch {
        self.arch
    }

    pub fn launch(&self) -> &Launch {
        &self.launch
    }

    /// Tells the checks of it. That has no effect once it has begun to run.
    pub fn set_facts(&self, facts: LaunchFacts) {
        self.facts.get_or_init(|| facts);
    }

    #[inline(always)]
    pub fn facts(&self) -> &LaunchFacts {
        self.facts.get_or_init(LaunchFacts::default)
    }

    pub fn wave_size(&self) -> WaveSize {
        self.wave_size
    }

    /// The address of the kernel's symbol.
    pub fn kernel_address(&self) -> u64 {
        self.launch.kernel_object.wrapping_add(self.descriptor.entry_offset)
    }

    /// Where its waves start.
    pub fn entry(&self) -> u64 {
        // Code that takes preloaded arguments begins with 256 bytes for firmware that cannot
        // preload them.
        let skipped = if self.preloaded_dwords() > 0 { 256 } else { 0 };
        self.kernel_address().wrapping_add(skipped)
    }

    /// Work-groups are numbered from 0, with x changing fastest.
    pub fn group_count(&self) -> u64 {
        self.groups.iter().map(|&count| u64::from(count)).product()
    }

    /// How many work-groups there are along each axis.
    pub fn groups(&self) -> [u32; 3] {
        self.groups
    }

    /// A group at the edge of the grid may have fewer.
    #[inline]
    pub fn waves_per_group(&self) -> usize {
        self.work_item_ids.len()
    }

    pub fn group_position(&self, index: u64) -> [u32; 3] {
        let [across, down, _] = self.groups.map(|count| u64::from(count.max(1)));
        if index < across {
            return [index as u32, 0, 0];
        }
        [index % across, index / across % down, index / across / down]
            .map(|coordinate| coordinate as u32)
    }

    pub fn place(&self, group: [u32; 3], wave: usize) -> WavePlace {
        WavePlace {
            dispatch: self.launch.id,
            kernel_entry: self.kernel_address(),
            kernel_arguments: self.launch.kernel_arguments,
            grid_size: self.launch.grid_size,
            group_size: self.launch.group_size,
            group,
            index_in_group: wave as u32,
        }
    }

    /// How many scalar, vector and accumulation registers the kernel was given.
    pub fn register_counts(&self) -> (u32, u32, u32) {
        let blocks = bits(self.descriptor.rsrc1, 0, 6) + 1;
        let sgprs = self.arch.sgpr_count() as u32;
        if self.arch.has_unified_registers() {
            let vgprs = (bits(self.descriptor.rsrc3, 0, 6) + 1) * 4;
            let agprs = (blocks * 8).saturating_sub(vgprs);
            return (sgprs, vgprs, agprs.min(256));
        }
        let vgprs = (blocks * if self.wave_size == WaveSize::Wave32 { 8 } else { 4 }).min(256);
        (sgprs, vgprs, if self.arch.has_accumulation_registers() { vgprs } else { 0 })
    }

    /// The bytes of local memory that the kernel asked for.
    pub fn local_size(&self) -> u32 {
        self.launch.local_size.max(self.descriptor.local_size)
    }

    pub(crate) fn allocated_local_size(&self) -> usize {
        self.local_size().next_multiple_of(LOCAL_GRANULE) as usize
    }

    /// The bytes of private memory that the runtime has set aside for each lane.
    pub(crate) fn private_size_on_a_card(&self) -> u32 {
        let size = self.launch.private_size.max(self.descriptor.private_size);
        size.min(4 * MAX_PRIVATE_SIZE).next_multiple_of(16)
    }

    /// The bytes of private memory that a lane may touch. A stack whose depth the compiler could
    /// not know gets the most there is, since the runtime only guesses at it.
    pub(crate) fn private_limit(&self) -> u32 {
        let size =
            self.launch.private_size.max(self.descriptor.private_size).min(4 * MAX_PRIVATE_SIZE);
        let dynamic = self.descriptor.has_property(11) || size >= 16 << 10;
        size.max(if dynamic { MAX_PRIVATE_SIZE } else { 0 }).next_multiple_of(16)
    }

    fn preloaded_dwords(&self) -> u32 {
        if self.arch.has_unified_registers() {
            bits(self.descriptor.properties, 16, 7).min(16)
        } else {
            0
        }
    }

    /// Swizzled, with the lane's number as the index.
    pub(crate) fn scratch_descriptor(&self) -> [u32; 4] {
        let index_stride = if self.wave_size == WaveSize::Wave64 { 3 } else { 2 };
        [
            SCRATCH_BASE as u32,
            (SCRATCH_BASE >> 32) as u32 | 1 << 31,
            u32::MAX,
            1 << 23 | index_stride << 21,
        ]
    }

    /// How many vector registers a wave starts with values in.
    pub(crate) fn work_item_id_rows(&self) -> usize {
        self.work_item_ids[0].len()
    }

    fn fill_scalars(&mut self, memory: &MemoryMap) -> Result<(), LaunchError> {
        let pair = |value: u64| vec![value as u32, (value >> 32) as u32];
        let launch = &self.launch;
        let optional = [
            self.scratch_descriptor().into(),
            pair(launch.packet_address),
            pair(launch.queue_address),
            pair(launch.kernel_arguments),
            pair(launch.packet_id),
            pair(SCRATCH_BASE),
            vec![launch.private_size],
        ];
        let wanted =
            optional.into_iter().zip(0..).filter(|(_, bit)| self.descriptor.has_property(*bit));
        let mut user: Vec<u32> = wanted.flat_map(|(values, _)| values).collect();
        for index in 0..self.preloaded_dwords() {
            let offset = u64::from(bits(self.descriptor.properties, 23, 9) + index) * 4;
            let mut bytes = [0; 4];
            memory
                .read(launch.kernel_arguments.wrapping_add(offset), &mut bytes)
                .map_err(LaunchError::Unmapped)?;
            user.push(u32::from_le_bytes(bytes));
        }
        self.scalars[..user.len()].copy_from_slice(&user);

        let rsrc1 = self.descriptor.rsrc1;
        self.scalars[slot::MODE] = bits(rsrc1, 12, 8) | bits(rsrc1, 26, 1) << 23;
        if self.arch.generation() < Generation::Gfx12 {
            self.scalars[slot::MODE] |= bits(rsrc1, 21, 1) << 8 | bits(rsrc1, 23, 1) << 9;
        }
        let has_trap_control = self.arch.generation() >= Generation::Gfx12;
        self.scalars[if has_trap_control { slot::EXTRA_MODE } else { slot::MODE }] |=
            bits(self.descriptor.rsrc2, 24, 7) << mode::TRAPS.trailing_zeros();
        if launch.has_ecc {
            self.scalars[slot::EXTRA_MODE] |= mode::HAS_ECC;
        }
        Ok(())
    }

    /// The size of a group, which is smaller at the edge of the grid.
    pub(crate) fn clipped_size(&self, group: [u32; 3]) -> [u32; 3] {
        let Launch { grid_size, group_size, .. } = self.launch;
        let clip = |axis: usize| {
            group_size[axis]
                .min(grid_size[axis].saturating_sub(group[axis].saturating_mul(group_size[axis])))
        };
        [clip(0), clip(1), clip(2)]
    }

    /// One axis of `threadIdx`, for each lane of a wave.
    pub(crate) fn work_item_ids(&self, group: [u32; 3], wave: usize, axis: usize) -> [u32; 64] {
        let size = self.clipped_size(group);
        let first = (wave * self.wave_size.lanes()) as u32;
        if size[1..] == [1, 1] {
            return std::array::from_fn(|lane| if axis == 0 { first + lane as u32 } else { 0 });
        }
        self.lane_positions(size, wave).map(|id| id[axis])
    }

    fn lane_positions(&self, [width, height, _]: [u32; 3], wave: usize) -> [[u32; 3]; 64] {
        let first = (wave * self.wave_size.lanes()) as u32;
        let mut id = [first % width, first / width % height, first / width / height];
        std::array::from_fn(|_| {
            let current = id;
            id = match id {
                [x, y, z] if x + 1 < width => [x + 1, y, z],
                [_, y, z] if y + 1 < height => [0, y + 1, z],
                [_, _, z] => [0, 0, z + 1],
            };
            current
        })
    }

    #[cold]
    fn id_rows(&self, size: [u32; 3], wave: usize) -> Vec<Row> {
        let ids = self.lane_positions(size, wave);
        let axes = (bits(self.descriptor.rsrc2, 11, 2) as usize + 1).min(3);
        if self.arch.has_packed_work_item_ids() {
            return vec![Row(ids.map(|id| (0..axes).map(|axis| id[axis] << (10 * axis)).sum()))];
        }
        (0..axes).map(|axis| Row(ids.map(|id| id[axis]))).collect()
    }

    /// Sets up the registers of one wave of a group whose clipped size is `size`.
    #[inline(always)]
    pub(crate) fn initialise(
        &self,
        registers: &mut Registers,
        group: [u32; 3],
        size: [u32; 3],
        (wave, waves): (usize, usize),
    ) {
        let lanes = self.wave_size.lanes();
        let items = size.iter().product::<u32>() as usize;
        registers.scalars[..self.scalars.len()].copy_from_slice(&self.scalars);
        registers.set_pair(EXEC, u64::MAX >> (64 - (items - wave * lanes).min(lanes)));

        let info =
            u32::from(wave == 0) << 31 | (wave as u32) << 20 | (wave as u32) << 6 | waves as u32;
        for (slot, value) in self.system_slots.into_iter().zip([group[0], group[1], group[2], info])
        {
            registers.scalars[slot] = value;
        }
        let ttmp = &mut registers.scalars[usize::from(scalar::TTMP)..];
        if self.arch.generation() == Generation::Gfx12 {
            ttmp[7..10].copy_from_slice(&[
                group[1] & 0xffff | group[2] << 16,
                (wave as u32) << 25,
                group[0],
            ]);
        } else {
            ttmp[8..12].copy_from_slice(&[group[0], group[1], group[2], wave as u32]);
        }

        let mut set_ids =
            |ids: &[Row]| registers.rows[row::VECTOR..][..ids.len()].copy_from_slice(ids);
        if size == self.launch.group_size || self.launch.group_size[1..] == [1, 1] {
            set_ids(&self.work_item_ids[wave]);
        } else {
            set_ids(&self.id_rows(size, wave));
        }
    }
}
