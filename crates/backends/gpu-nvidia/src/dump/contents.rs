//! A dump's tables. Registers and memory stay in the file until they are asked for.
//!
//! The offsets are those of NVIDIA's `cudacoredump.h`. A field that an older driver did not write
//! reads as 0.

use std::cell::Cell;
use std::collections::BTreeMap;

use wb_target::nvidia::WARP_SIZE;

use super::file::{DumpFile, Kind, Section};
use crate::api::{WarpSlot, triple_at, u32_at, u64_at};
use crate::faults::ASSERT;
use crate::warps::{DeviceState, Warp};

// More than any card has, so that a damaged table costs little.
const MOST_DEVICES: u64 = 64;
const MOST_MULTIPROCESSORS: u64 = 256;
const MOST_WARPS: u64 = 64;
const MOST_ROWS: u64 = 1 << 16;
const MOST_THREADS_IN_BLOCK: u64 = 1024;

/// A table, and one of its rows.
pub type Row = (Section, u32);

pub struct SavedDevice {
    pub row: Vec<u8>,
    pub has_context: bool,
    /// The generic addresses of shared and of local memory.
    pub windows: (u64, u64),
    pub grids: BTreeMap<u64, (Row, Vec<u8>)>,
    /// By multiprocessor: the code, and the pc if it is known.
    pub exceptions: BTreeMap<u32, (u32, Option<u64>)>,
    pub state: DeviceState,
}

pub struct SavedWarp {
    pub block: Row,
    pub row: Row,
    pub grid: u64,
    lanes: Section,
    /// For each lane, its row in `lanes`.
    rows: [Option<u8>; WARP_SIZE as usize],
}

pub struct SavedImage {
    pub device: u32,
    pub handle: u64,
    pub bytes: Section,
}

pub struct Dump {
    pub file: DumpFile,
    pub devices: Vec<SavedDevice>,
    pub warps: BTreeMap<WarpSlot, SavedWarp>,
    pub images: Vec<SavedImage>,
    /// Global and managed memory, by address.
    pub memory: BTreeMap<u64, Section>,
    /// Of the host thread that made the first context.
    pub thread_id: u32,
    pub events_given: Cell<usize>,
}

/// The thread of a warp's lane 0, from that of another lane.
fn first_thread([x, y, z]: [u32; 3], lane: u32, size: [u32; 3]) -> Option<[u32; 3]> {
    let [width, height, depth] = size;
    let threads = size.into_iter().try_fold(1u64, |all, it| all.checked_mul(it.into()))?;
    if x >= width || y >= height || z >= depth || threads > MOST_THREADS_IN_BLOCK {
        return None;
    }
    let flat = ((z * height + y) * width + x).checked_sub(lane)?;
    Some([flat % width, flat / width % height, flat / width / height])
}

impl Dump {
    pub fn read(file: DumpFile) -> Result<Self, String> {
        let devices = file.roots(Kind::Devices).next().ok_or("the dump has no table of devices")?;
        let memory = file.roots(Kind::GlobalMemory).chain(file.roots(Kind::ManagedMemory));
        let mut dump = Self {
            memory: memory.map(|section| (section.address, section)).collect(),
            file,
            devices: Vec::new(),
            warps: BTreeMap::new(),
            images: Vec::new(),
            thread_id: 0,
            events_given: Cell::new(0),
        };
        for (index, row) in dump.file.rows(devices, MOST_DEVICES) {
            let device = dump.read_device((devices, index), row);
            dump.devices.push(device);
        }
        Ok(dump)
    }

    fn rows_below(&self, (table, row): Row, kind: Kind, most: u64) -> Vec<(Row, Vec<u8>)> {
        let Some(child) = self.file.child(table, row, kind) else { return Vec::new() };
        let rows = self.file.rows(child, most).into_iter();
        rows.map(|(index, bytes)| ((child, index), bytes)).collect()
    }

    fn read_device(&mut self, at: Row, row: Vec<u8>) -> SavedDevice {
        let contexts = self.rows_below(at, Kind::Contexts, MOST_DEVICES);
        for (context, _) in &contexts {
            for ((table, index), module) in self.rows_below(*context, Kind::Modules, MOST_ROWS) {
                let image = self.file.child(table, index, Kind::Image);
                let handle = u64_at(&module, 0);
                self.images.extend(image.map(|bytes| SavedImage { device: at.1, handle, bytes }));
            }
        }
        let first_context = contexts.first().map_or(&[][..], |(_, row)| row);
        if self.thread_id == 0 {
            self.thread_id = u32_at(first_context, 36);
        }
        let grids = self.rows_below(at, Kind::Grids, MOST_ROWS).into_iter();
        let mut device = SavedDevice {
            row,
            has_context: !contexts.is_empty(),
            windows: (u64_at(first_context, 8), u64_at(first_context, 16)),
            grids: grids.map(|(at, grid)| (u64_at(&grid, 0), (at, grid))).collect(),
            exceptions: BTreeMap::new(),
            state: DeviceState::default(),
        };
        for (sm_at, sm) in self.rows_below(at, Kind::Multiprocessors, MOST_MULTIPROCESSORS) {
            let number = u32_at(&sm, 0);
            let code = u32_at(&sm, 8);
            if code != 0 {
                let pc = (u32_at(&sm, 12) != 0).then(|| u64_at(&sm, 16));
                device.exceptions.insert(number, (code, pc));
            }
            for (block_at, block) in self.rows_below(sm_at, Kind::Blocks, MOST_WARPS) {
                for (warp_at, warp) in self.rows_below(block_at, Kind::Warps, MOST_WARPS) {
                    let slot = WarpSlot { device: at.1, sm: number, warp: u32_at(&warp, 8) };
                    if let Some((state, saved)) =
                        self.read_warp(&device, (block_at, &block), (warp_at, &warp))
                    {
                        device.state.warps.insert((slot.sm, slot.warp), state);
                        self.warps.insert(slot, saved);
                    }
                }
            }
        }
        device
    }

    fn read_warp(
        &self,
        device: &SavedDevice,
        (block_at, block): (Row, &[u8]),
        (at, row): (Row, &[u8]),
    ) -> Option<(Warp, SavedWarp)> {
        let grid = u64_at(block, 0);
        let lanes = self.file.child(at.0, at.1, Kind::Lanes)?;
        let block_size = triple_at(&device.grids.get(&grid)?.1, 84);
        let mut saved = SavedWarp { block: block_at, row: at, grid, lanes, rows: [None; _] };
        let mut warp = Warp {
            grid,
            block: triple_at(block, 8),
            broken: u32_at(row, 20) != 0,
            error_pc: (u32_at(row, 24) != 0).then(|| u64_at(row, 0)),
            ..Warp::default()
        };
        for (index, thread) in self.file.rows(lanes, WARP_SIZE.into()) {
            let lane = u32_at(&thread, 16);
            *saved.rows.get_mut(lane as usize)? = Some(index as u8);
            warp.first_thread = first_thread(triple_at(&thread, 20), lane, block_size)?;
            warp.real_pcs[lane as usize] = u64_at(&thread, 0);
            warp.live |= 1 << lane;
            warp.in_driver |= u32::from(u32_at(&thread, 40) != 0) << lane;
            warp.exception = warp.exception.or(Some(u32_at(&thread, 32)).filter(|&code| code != 0));
        }
        warp.active = u32_at(row, 16) & warp.live;
        // The driver's routine for a failed assertion has used the registers.
        if warp.exception == Some(ASSERT) {
            warp.in_driver |= warp.active;
        }
        Some((warp, saved))
    }

    pub fn lane(&self, slot: WarpSlot, lane: u32) -> Option<Row> {
        let warp = self.warps.get(&slot)?;
        Some((warp.lanes, (*warp.rows.get(lane as usize)?)?.into()))
    }

    /// The kinds of memory that the driver was told to leave out.
    pub fn omitted_memory(&self) -> Vec<String> {
        let mut kinds = vec![(Kind::GlobalMemory, "global")];
        if !self.warps.is_empty() {
            kinds.extend([(Kind::SharedMemory, "shared"), (Kind::LocalMemory, "local")]);
        }
        kinds
            .into_iter()
            .filter(|(kind, _)| !self.file.has(*kind))
            .map(|(_, name)| name.into())
            .collect()
    }
}
