//! Sending the warps that come to a hook through a filter, and on to a pad.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use wb_sass::filter::Filter;
use wb_sass::{SIZE, assemble};
use wb_target::Condition;

use super::{Hook, Hooks, Origin, PAD_SIZE, Pad, write_code};
use crate::api::Api;
use crate::sites::Site;

/// Room for one filter, and the stand-in for the hook's instruction after it.
const BLOCK_SIZE: u64 = 1024 * SIZE;

struct Armed {
    hook: Hook,
    pad: Pad,
    /// Those that it has used before, while lanes are still there.
    earlier_pads: Vec<Pad>,
    condition: Option<Condition>,
    block: u64,
    /// With none, every warp goes to the pad.
    filter: Option<Filter>,
    /// No warp is sent to it any more, but some may be in it.
    is_retired: bool,
    /// Its pad now leads into the filter of this block, which must stay while it has lanes.
    feeds: Option<u64>,
    /// Its pad leads back to itself.
    is_closed: bool,
}

/// Why the card cannot test a condition.
#[derive(Clone, Copy)]
pub enum Obstacle {
    /// The function has no hooks.
    Function,
    /// The instruction cannot be moved.
    Instruction,
    Stack,
    Condition,
    /// Other breakpoints have all the function's pads.
    Pads,
}

#[derive(Default)]
pub struct Arming {
    all: Vec<Armed>,
    free_blocks: Vec<u64>,
}

fn filter_for(condition: &Condition, hook: Hook, pad: u64) -> Option<Filter> {
    let filter = Filter::compile(condition, hook.frame, pad)?;
    ((filter.code.len() as u64 + 2) * SIZE <= BLOCK_SIZE).then_some(filter)
}

impl Pad {
    fn stretches(self) -> [Range<u64>; 2] {
        [self.address..self.address + PAD_SIZE, self.link..self.link + SIZE]
    }

    fn contains(self, pc: u64) -> bool {
        self.stretches().iter().any(|stretch| stretch.contains(&pc))
    }

    fn is_empty(self, occupied: &BTreeSet<u64>) -> bool {
        self.stretches().into_iter().all(|stretch| occupied.range(stretch).next().is_none())
    }
}

impl Armed {
    fn stand_in(&self) -> u64 {
        self.block + self.filter.as_ref().map_or(0, |filter| filter.code.len() as u64 * SIZE)
    }

    fn pads(&self) -> impl Iterator<Item = Pad> {
        [self.pad].into_iter().chain(self.earlier_pads.iter().copied())
    }

    /// Everywhere that its lanes can be.
    fn stretches(&self) -> impl Iterator<Item = Range<u64>> {
        let block = std::iter::once(self.block..self.block + BLOCK_SIZE);
        block.chain(self.pads().flat_map(Pad::stretches))
    }

    fn write_way_from_pad(&self, api: &Api) -> crate::api::Result {
        write_code(api, self.pad.link, &[assemble::jump(self.stand_in())])
    }

    /// Points its code at its pad, and the pad back.
    fn write_way_to_pad(&self, api: &Api) -> crate::api::Result {
        self.write_way_from_pad(api)?;
        let jump = self.filter.as_ref().map(|filter| self.block + filter.jump as u64 * SIZE);
        write_code(api, jump.unwrap_or(self.hook.gate().0), &[assemble::jump(self.pad.address)])
    }

    fn site(&self) -> Site {
        Site::Hooked { pad: self.pad.address }
    }
}

impl Arming {
    pub fn origin(&self, pc: u64) -> Option<Origin<'_>> {
        let armed = self.all.iter().find(|it| it.stretches().any(|it| it.contains(&pc)))?;
        let is_in_filter = (armed.block..armed.stand_in()).contains(&pc);
        let index = (pc.wrapping_sub(armed.block) / SIZE) as usize;
        Some(Origin {
            pc: armed.hook.address + if pc == armed.stand_in() + SIZE { SIZE } else { 0 },
            filter: if is_in_filter { armed.filter.as_ref().map(|it| (it, index)) } else { None },
        })
    }

    pub fn is_returning(&self, pc: u64) -> bool {
        self.all.iter().any(|armed| pc == armed.stand_in() + SIZE)
    }

    pub fn forget(&mut self, function: Range<u64>) {
        let gone = self.all.extract_if(.., |armed| function.contains(&armed.hook.address));
        self.free_blocks.extend(gone.map(|armed| armed.block));
    }

    fn current(&mut self, address: u64) -> Option<&mut Armed> {
        self.all.iter_mut().find(|armed| armed.hook.address == address && !armed.is_retired)
    }

    fn disarm(&mut self, api: &Api, address: u64) -> crate::api::Result {
        let Some(armed) = self.current(address) else { return Ok(()) };
        armed.is_retired = true;
        let (gate, closed) = armed.hook.gate();
        write_code(api, gate, &[closed])
    }
}

impl Hooks {
    /// `occupied` has the pc of every lane that is in our code.
    pub fn disarm_all_but(
        &mut self,
        api: &Api,
        wanted: &[u64],
        occupied: &BTreeSet<u64>,
    ) -> crate::api::Result {
        let armed: Vec<u64> = self.arming.all.iter().map(|armed| armed.hook.address).collect();
        for address in armed.into_iter().filter(|address| !wanted.contains(address)) {
            self.arming.disarm(api, address)?;
        }
        for armed in &mut self.arming.all {
            armed.earlier_pads.retain(|pad| !pad.is_empty(occupied));
        }
        let fed: Vec<u64> = self.arming.all.iter().filter_map(|armed| armed.feeds).collect();
        let is_done_with = |armed: &mut Armed| {
            let is_empty = |stretch| occupied.range(stretch).next().is_none();
            armed.is_retired && !fed.contains(&armed.block) && armed.stretches().all(is_empty)
        };
        let done = self.arming.all.extract_if(.., is_done_with);
        self.arming.free_blocks.extend(done.map(|armed| armed.block));
        Ok(())
    }

    /// A pad that no other hook's warps may still come to; if possible, one that nobody's may.
    fn free_pad(&self, hook: u64) -> Option<Pad> {
        let users =
            |pad: Pad| self.arming.all.iter().filter(move |armed| armed.pads().any(|it| it == pad));
        let is_own = |armed: &Armed| armed.hook.address == hook && armed.feeds.is_none();
        let pads = self.function_at(hook)?.pads.iter().copied();
        pads.filter(|&pad| users(pad).all(is_own)).min_by_key(|&pad| users(pad).count())
    }

    /// Those of the `wanted` hooks whose function has two pads for each.
    pub fn with_pads_to_spare(&self, wanted: &[u64]) -> BTreeSet<u64> {
        let mut by_function: BTreeMap<u64, (usize, Vec<u64>)> = BTreeMap::new();
        for &address in wanted.iter().filter(|&&address| self.is_hook(address)) {
            if let Some(function) = self.function_at(address) {
                let empty = (function.pads.len(), Vec::new());
                by_function.entry(function.end).or_insert(empty).1.push(address);
            }
        }
        let roomy = by_function.into_values().filter(|(pads, hooks)| 2 * hooks.len() <= *pads);
        roomy.flat_map(|(_, hooks)| hooks).collect()
    }

    /// Has a hook use another pad, if warps are at its own. They then go on from where there is no
    /// breakpoint. The driver does not always get them off one, and they would stop twice.
    pub fn leave_pad(
        &mut self,
        api: &Api,
        address: u64,
        occupied: &BTreeSet<u64>,
    ) -> crate::api::Result {
        let is_unused =
            |pad: &Pad| self.arming.all.iter().flat_map(Armed::pads).all(|it| it != *pad);
        let pads = self.function_at(address).map_or(&[][..], |function| &function.pads);
        let unused = pads.iter().copied().find(is_unused);
        let armed = self.arming.current(address).filter(|armed| !armed.pad.is_empty(occupied));
        let (Some(armed), Some(pad)) = (armed, unused) else { return Ok(()) };
        armed.earlier_pads.push(std::mem::replace(&mut armed.pad, pad));
        armed.write_way_to_pad(api)
    }

    /// For a run of the whole device. A warp that comes to a pad while the driver has its breakpoints
    /// lifted then goes round until they are back.
    pub fn close_pads(&mut self, api: &Api, occupied: &BTreeSet<u64>) -> crate::api::Result {
        let in_use = self.arming.all.iter_mut().filter(|armed| !armed.is_retired);
        for armed in in_use.filter(|armed| armed.pad.is_empty(occupied)) {
            write_code(api, armed.pad.link, &[assemble::jump(armed.pad.address)])?;
            armed.is_closed = true;
        }
        Ok(())
    }

    pub fn is_in_closed_pad(&self, pc: u64) -> bool {
        self.arming.all.iter().any(|armed| armed.is_closed && armed.pad.contains(pc))
    }

    pub fn open_pads(&mut self, api: &Api) -> crate::api::Result {
        for armed in self.arming.all.iter_mut().filter(|armed| armed.is_closed) {
            armed.write_way_from_pad(api)?;
            armed.is_closed = false;
        }
        Ok(())
    }

    /// Whether a lane that is shown at an armed hook has its filter still to come.
    pub fn is_before_filter(&self, pc: u64) -> bool {
        let feeds = |armed: &Armed| armed.feeds.is_some() && armed.pad.contains(pc);
        self.is_hook(pc) || self.arming.all.iter().any(feeds)
    }

    /// Whether a lane that is shown at an armed hook could still be sent to its pad.
    pub fn is_before_pad(&self, pc: u64) -> bool {
        self.is_before_filter(pc) || self.origin(pc).is_some_and(|origin| origin.filter.is_some())
    }

    /// Arms a hook with a new condition, and sends the warps that have stopped at its pad through
    /// the filter too. Says whether there is such a filter.
    pub fn arm_for_stopped_warps(
        &mut self,
        api: &Api,
        address: u64,
        condition: Condition,
    ) -> crate::api::Result<bool> {
        let before = self.arming.current(address).map(|armed| armed.block);
        self.arm(api, address, Some(condition), true)?;
        let Some(new) = self.arming.current(address).filter(|armed| armed.filter.is_some()) else {
            return Ok(false);
        };
        let block = new.block;
        let pad = new.pad;
        let old = self.arming.all.iter_mut().find(|it| Some(it.block) == before && it.pad != pad);
        if let Some(old) = old {
            old.feeds = Some(block);
            write_code(api, old.pad.link, &[assemble::jump(block)])?;
        }
        Ok(true)
    }

    pub fn obstacle(&self, address: u64, condition: &Condition) -> Option<Obstacle> {
        let Some(function) = self.function_at(address).filter(|it| !it.pads.is_empty()) else {
            return Some(Obstacle::Function);
        };
        match self.by_address.get(&address) {
            None => Some(Obstacle::Instruction),
            Some(_) if !function.has_room_on_stack || self.is_stack_small => Some(Obstacle::Stack),
            Some(&hook) if filter_for(condition, hook, 0).is_none() => Some(Obstacle::Condition),
            Some(_) => self.free_pad(address).is_none().then_some(Obstacle::Pads),
        }
    }

    /// Has the warps in which `condition` may hold stop at a pad. `None` if there is no hook or pad
    /// for that, or if it would stop every warp and `may_stop_all` is false.
    pub fn arm(
        &mut self,
        api: &Api,
        address: u64,
        condition: Option<Condition>,
        may_stop_all: bool,
    ) -> crate::api::Result<Option<Site>> {
        let has_room = self.function_at(address).is_some_and(|it| it.has_room_on_stack);
        let condition = if has_room && !self.is_stack_small { condition } else { None };
        if let Some(armed) = self
            .arming
            .current(address)
            .filter(|it| it.condition == condition && (may_stop_all || it.filter.is_some()))
        {
            return Ok(Some(armed.site()));
        }
        self.arming.disarm(api, address)?;
        let (Some(&hook), Some(pad)) = (self.by_address.get(&address), self.free_pad(address))
        else {
            return Ok(None);
        };
        let filter = condition.as_ref().and_then(|it| filter_for(it, hook, pad.address));
        if filter.is_none() && !may_stop_all {
            return Ok(None);
        }
        let Some(block) = self.arming.free_blocks.pop().or_else(|| self.allocate(BLOCK_SIZE))
        else {
            return Ok(None);
        };
        let armed = Armed {
            hook,
            pad,
            earlier_pads: Vec::new(),
            condition,
            block,
            filter,
            is_retired: false,
            feeds: None,
            is_closed: false,
        };
        let test = armed.filter.as_ref().map_or(&[][..], |filter| &filter.code);
        write_code(api, block, &[test, &hook.stand_in()].concat())?;
        armed.write_way_to_pad(api)?;
        if armed.filter.is_some() {
            write_code(api, hook.gate().0, &[assemble::jump(block)])?;
        }
        let site = armed.site();
        self.arming.all.push(armed);
        Ok(Some(site))
    }
}
