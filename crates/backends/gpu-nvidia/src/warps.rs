//! The state of all of a device's warps, which one call gives as nested records.

use std::collections::BTreeMap;

use wb_target::lanes_of;
use wb_target::nvidia::WARP_SIZE;

use crate::api::{triple_at, u32_at, u64_at};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Warp {
    pub grid: u64,
    pub block: [u32; 3],
    pub first_thread: [u32; 3],
    /// The lanes whose threads have not ended.
    pub live: u32,
    pub active: u32,
    /// In the program's own code. See [`crate::hooks`].
    pub pcs: [u64; WARP_SIZE as usize],
    pub real_pcs: [u64; WARP_SIZE as usize],
    /// Stopped by a breakpoint or a trap. Moving another warp of its multiprocessor clears this.
    pub broken: bool,
    /// The lanes that are in a routine of the driver. Their pc is that after the call, and their
    /// registers the routine's.
    pub in_driver: u32,
    pub exception: Option<u32>,
    pub error_pc: Option<u64>,
}

impl Warp {
    pub fn first_active(&self) -> u32 {
        lanes_of(self.active).chain(lanes_of(self.live)).next().unwrap_or(0)
    }

    /// That of the active lanes.
    pub fn pc(&self) -> u64 {
        self.pcs[self.first_active() as usize]
    }

    /// Where the active lanes really are, which may be in code of ours.
    pub fn real_pc(&self) -> u64 {
        self.real_pcs[self.first_active() as usize]
    }

    pub fn is_live(&self, lane: u32) -> bool {
        lane < WARP_SIZE && self.live >> lane & 1 == 1
    }

    /// The pc that the user is shown: that of the fault, or of the call that the driver is serving.
    pub fn shown_pc(&self, lane: u32) -> u64 {
        let real = self.pc_of(lane);
        let in_driver = self.is_live(lane) && self.in_driver >> lane & 1 == 1;
        match self.error_pc {
            Some(error_pc) if real == self.pc() => error_pc,
            _ if in_driver => real.wrapping_sub(wb_sass::SIZE),
            _ => real,
        }
    }

    /// A lane that has ended is shown where the warp is.
    pub fn pc_of(&self, lane: u32) -> u64 {
        if self.is_live(lane) { self.pcs[lane as usize] } else { self.pc() }
    }
}

/// The size of one kind of record, and of each attribute that may follow it.
struct Layout<'a>(&'a [u8]);

type Attributes<'a> = [Option<&'a [u8]>; 32];

impl Layout<'_> {
    fn record<'a>(&self, input: &mut &'a [u8]) -> Option<&'a [u8]> {
        input.split_off(..u32_at(self.0, 0) as usize)
    }

    fn attributes<'a>(&self, flags: u32, input: &mut &'a [u8]) -> Option<Attributes<'a>> {
        let mut found = [None; 32];
        for bit in lanes_of(flags).map(|bit| bit as usize) {
            found[bit] = Some(input.split_off(..u32_at(self.0, 4 + 4 * bit) as usize)?);
        }
        Some(found)
    }
}

#[derive(Clone, Default)]
pub struct DeviceState {
    /// By multiprocessor, and place in it.
    pub warps: BTreeMap<(u32, u32), Warp>,
}

impl DeviceState {
    /// Works out where each lane is in the program's own code.
    pub fn place_lanes(&mut self, shown_pc: impl Fn(u64) -> u64) {
        let mut last = (0, 0);
        for warp in self.warps.values_mut() {
            for (pc, &real) in warp.pcs.iter_mut().zip(&warp.real_pcs) {
                if real != last.0 {
                    last = (real, shown_pc(real));
                }
                *pc = last.1;
            }
            warp.error_pc = warp.error_pc.map(&shown_pc);
        }
    }

    /// Takes in a whole state or the changes to one. `None` if it does not fit the sizes.
    pub fn update(&mut self, sizes: &[u8], sm_count: u32, mut input: &[u8]) -> Option<()> {
        const WHOLE: u32 = 0;
        let [device, sm_layout, warp_layout, lane_layout] =
            [0, 1, 2, 3].map(|level| Layout(&sizes[4 + 132 * level..]));
        let header = device.record(&mut input)?;
        let [changed, busy, ..] = device.attributes(u32_at(header, 4), &mut input)?;
        let has = |mask: &[u8], sm: u32| {
            mask.get(sm as usize / 8).is_some_and(|byte| byte >> (sm % 8) & 1 == 1)
        };
        if u32_at(header, 0) == WHOLE {
            self.warps.clear();
        }
        for sm in (0..sm_count).filter(|&sm| changed.is_none_or(|mask| has(mask, sm))) {
            let mut valid = 0;
            let mut broken = 0;
            let mut changed = 0;
            if has(busy?, sm) {
                let record = sm_layout.record(&mut input)?;
                let [changed_warps, ..] = sm_layout.attributes(u32_at(record, 16), &mut input)?;
                valid = u64_at(record, 0);
                broken = u64_at(record, 8);
                changed = changed_warps.map_or(u64::MAX, |mask| u64_at(mask, 0));
            }
            self.warps
                .extract_if((sm, 0)..(sm, 64), |(_, place), _| valid >> place & 1 == 0)
                .for_each(drop);
            for place in (0..64).filter(|place| valid >> place & 1 == 1) {
                let warp = self.warps.entry((sm, place)).or_default();
                warp.broken = broken >> place & 1 == 1;
                if changed >> place & 1 == 1 {
                    read_warp(warp, &warp_layout, &lane_layout, &mut input)?;
                }
            }
        }
        input.is_empty().then_some(())
    }
}

fn read_warp(
    warp: &mut Warp,
    layout: &Layout,
    lane_layout: &Layout,
    input: &mut &[u8],
) -> Option<()> {
    let record = layout.record(input)?;
    let [changed, lanes_have_attributes, exception, error_pc, _, _, _, in_driver, ..] =
        layout.attributes(u32_at(record, 40), input)?;
    warp.grid = u64_at(record, 0);
    warp.block = triple_at(record, 8);
    warp.first_thread = triple_at(record, 20);
    warp.live = u32_at(record, 32);
    warp.active = u32_at(record, 36);
    warp.in_driver = in_driver.map_or(0, |mask| u32_at(mask, 0));
    warp.exception = exception.map(|it| u32_at(it, 0));
    warp.error_pc = error_pc.map(|it| u64_at(it, 0));
    for lane in lanes_of(warp.live & changed.map_or(u32::MAX, |mask| u32_at(mask, 0))) {
        warp.real_pcs[lane as usize] = u64_at(lane_layout.record(input)?, 0);
        if lanes_have_attributes.is_some() {
            let flags = u32_at(input.split_off(..4)?, 0);
            lane_layout.attributes(flags, input)?;
        }
    }
    Some(())
}
