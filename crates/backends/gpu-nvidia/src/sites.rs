//! The reasons to stop at an address, and the driver's breakpoints that serve them.
//!
//! Breakpoints are planted only as warps are about to move, and so only while the devices are
//! suspended: on a running device the driver accepts one, and may never hit it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use wb_target::{BinaryOp, Builtin, Condition, TargetError, TargetResult, ThreadId, Trigger};

use crate::card::Card;
use crate::driver::Call;
use crate::placement::{ControlFlow, Placement};

/// What is done about one address while the whole device runs.
#[derive(Clone, PartialEq)]
pub enum Site {
    Planted(Placement),
    /// Its hook sends the warps that are to stop to a breakpoint in the function's padding.
    Hooked {
        pad: u64,
    },
}

/// How warps are to be stopped at one address, before the pads have been shared out.
struct Wish {
    address: u64,
    placement: Placement,
    condition: Option<Condition>,
    /// Whether a pad is worth using even if no warp can be filtered out.
    may_stop_all: bool,
}

#[derive(Default)]
pub struct Sites {
    pub breakpoints: BTreeMap<u64, Vec<Trigger>>,
    /// The loads and stores that warps stop at to have their addresses checked, each with the
    /// address that the engine knows its piece of code by.
    pub checked: BTreeMap<u64, u64>,
    /// Since warps that had stopped were last sent through the filters.
    has_changed: bool,
    /// Where assertions fail.
    pub guards: BTreeSet<u64>,
    /// Where the last move was to end, besides.
    pub fences: BTreeSet<u64>,
    /// For the last run of the whole device, or the one that is being prepared.
    pub plan: BTreeMap<u64, Site>,
    /// The driver's breakpoints.
    planted: BTreeSet<u64>,
    placements: HashMap<u64, Placement>,
}

impl Sites {
    pub fn is_breakpoint(&self, address: u64) -> bool {
        self.breakpoints.contains_key(&address) || self.stops_every_warp(address)
    }

    /// Whether a warp that comes to an address must be looked at there.
    pub fn is_wanted(&self, address: u64) -> bool {
        self.is_breakpoint(address) || self.plan.contains_key(&address)
    }

    fn stops_every_warp(&self, address: u64) -> bool {
        self.guards.contains(&address) || self.checked.contains_key(&address)
    }

    pub fn remove(&mut self, address: u64) {
        self.breakpoints.remove(&address);
        self.checked.retain(|_, start| *start != address);
    }

    /// Whether a warp that has trapped at an address has done so for us.
    pub fn explains_trap_at(&self, address: u64) -> bool {
        self.fences.contains(&address) || self.planted.contains(&address)
    }

    /// Whether the plan has a breakpoint of the user's with no pad.
    pub fn has_unhooked_breakpoint(&self) -> bool {
        self.plan.iter().any(|(address, site)| {
            matches!(site, Site::Planted(_))
                && (self.breakpoints.contains_key(address) || self.checked.contains_key(address))
        })
    }

    pub fn is_pad(&self, address: u64) -> bool {
        self.plan.values().any(|site| *site == Site::Hooked { pad: address })
    }

    /// Forgets what was in code that has gone.
    pub fn retain(&mut self, is_code: impl Fn(u64) -> bool) {
        self.breakpoints.retain(|&address, _| is_code(address));
        self.checked.retain(|&address, _| is_code(address));
        self.plan.retain(|&address, _| is_code(address));
        for addresses in [&mut self.guards, &mut self.fences, &mut self.planted] {
            addresses.retain(|&address| is_code(address));
        }
        self.placements.clear();
    }
}

fn binary(op: BinaryOp, a: Condition, b: Condition) -> Condition {
    Condition::Binary(op, a.into(), b.into())
}

fn select(test: Condition, then: Condition, otherwise: Condition) -> Condition {
    Condition::Select { test: test.into(), then: then.into(), otherwise: otherwise.into() }
}

fn and(a: Condition, b: Condition) -> Condition {
    select(a, b, Condition::Constant(0))
}

impl Card {
    pub fn set_breakpoint(&mut self, address: u64, triggers: &[Trigger]) -> TargetResult<()> {
        if self.images.code_at(address).is_none() || !address.is_multiple_of(wb_sass::SIZE) {
            return Err(TargetError::Failed(format!(
                "No instruction of the program's CUDA code starts at {address:#x}."
            )));
        }
        self.sites.remove(address);
        for trigger in triggers {
            let Some(end) = trigger.checks_accesses_until else {
                self.sites.breakpoints.entry(address).or_default().push(trigger.clone());
                continue;
            };
            let end = end.min(self.images.function_at(address).end);
            for at in (address..end).step_by(wb_sass::SIZE as usize) {
                if self.images.instruction_at(at).is_some_and(|it| it.memory_access().is_some()) {
                    self.sites.checked.insert(at, address);
                }
            }
        }
        self.sites.has_changed = true;
        // It is planted when they go on.
        self.notifier.notify();
        self.suspend()
    }

    /// Makes these the driver's only breakpoints.
    fn plant_only(&mut self, wanted: BTreeSet<u64>) -> crate::api::Result {
        for address in &self.sites.planted ^ &wanted {
            let is_new = wanted.contains(&address);
            if let Some((device, _)) = self.images.code_at(address) {
                let call = if is_new { Call::SetBreakpoint } else { Call::UnsetBreakpoint };
                self.api.command(call, &[device.into(), address])?;
            }
            if is_new {
                self.sites.planted.insert(address);
            } else {
                self.sites.planted.remove(&address);
            }
        }
        Ok(())
    }

    /// The entry of each kernel that could take a warp to one of the user's breakpoints.
    pub fn kernels_with_breakpoints(&self) -> BTreeSet<u64> {
        let addresses = self.sites.breakpoints.keys().chain(self.sites.checked.keys());
        self.images.kernels_near(addresses.copied())
    }

    /// For a move of some warps, in which no breakpoint may be in their way. New blocks can start
    /// meanwhile, so they are held at the start of each kernel that could take them to one.
    pub fn plant_for_move(&mut self, movers: &[ThreadId], stops: &[u64]) -> crate::api::Result {
        let mut wanted = self.kernels_with_breakpoints();
        for (_, warp) in movers.iter().filter_map(|&id| self.warp(id).ok()) {
            wanted.remove(&warp.pc());
        }
        wanted.extend(stops);
        self.plant_only(wanted)
    }

    fn placement(&mut self, address: u64) -> Placement {
        if let Some(known) = self.sites.placements.get(&address) {
            return known.clone();
        }
        let code = |at| self.images.instruction_at(at);
        let placement =
            ControlFlow::new(&code, self.images.function_at(address)).placement(address);
        self.sites.placements.insert(address, placement.clone());
        placement
    }

    /// True in the lanes of one warp, and of its like in other launches.
    fn is_warp(&self, id: ThreadId) -> Option<Condition> {
        use Condition::Constant;
        let (slot, warp) = self.warp(id).ok()?;
        let (place, _) = self.grid_of(slot, warp).place(warp);
        let thread = |axis| Condition::Builtin(Builtin::ThreadIndex, axis);
        let flat = [1, 0].into_iter().fold(thread(2), |outer, axis| {
            let size = Constant(place.group_size[usize::from(axis)].into());
            binary(BinaryOp::Add, binary(BinaryOp::Multiply, outer, size), thread(axis))
        });
        let equals = |value, number: u32| binary(BinaryOp::Equal, value, Constant(number.into()));
        let warp = binary(BinaryOp::UnsignedShiftRight, flat, Constant(5));
        Some((0..).zip(place.group).fold(equals(warp, place.index_in_group), |all, (axis, at)| {
            and(all, equals(Condition::Builtin(Builtin::BlockIndex, axis), at))
        }))
    }

    /// What must hold for a warp to stop at an address. `None` if every warp does.
    pub fn condition_at(&self, address: u64, walker: Option<ThreadId>) -> Option<Condition> {
        if self.sites.stops_every_warp(address) {
            return None;
        }
        let mut fence = None;
        if self.sites.fences.contains(&address) {
            fence = Some(Trigger { thread: walker, ..Trigger::default() });
        }
        let triggers = self.sites.breakpoints.get(&address).into_iter().flatten().chain(&fence);
        // Warps that are filtered out run on, and a short kernel would end before the device stops.
        if triggers.clone().any(|trigger| trigger.holds_dispatch) {
            return None;
        }
        let each = triggers.map(|trigger| {
            let warp = trigger.thread.and_then(|id| self.is_warp(id));
            warp.into_iter().chain(trigger.condition.clone()).reduce(and)
        });
        let each: Vec<Condition> = each.collect::<Option<_>>()?;
        each.into_iter().reduce(|a, b| select(a, Condition::Constant(1), b))
    }

    /// Leaves it to the card to test the many warps that have stopped at a hook before it had its
    /// condition. Those that match will stop again.
    pub fn refilter_hits(&mut self) -> TargetResult<()> {
        /// Fewer are tested here as quickly.
        const MANY: usize = 256;
        if self.hits.untested.len() < MANY || !std::mem::take(&mut self.sites.has_changed) {
            return Ok(());
        }
        let mut by_pc: BTreeMap<u64, Vec<(ThreadId, u64)>> = BTreeMap::new();
        for &id in &self.hits.untested {
            let Ok((_, warp)) = self.warp(id) else { continue };
            by_pc.entry(warp.pc()).or_default().push((id, warp.real_pc()));
        }
        for (pc, warps) in by_pc {
            if let Some(condition) = self.condition_at(pc, None)
                && self.hooks.arm_for_stopped_warps(&self.api, pc, condition)?
            {
                for (id, _) in warps.into_iter().filter(|it| self.hooks.is_before_filter(it.1)) {
                    self.hits.untested.remove(&id);
                    self.hits.seen_at.remove(&id);
                    self.hits.trapped_at.remove(&id);
                    self.hits.left_to_filter.insert(id);
                }
            }
        }
        Ok(())
    }

    /// Decides how to stop at each breakpoint, and `walker` at each fence, and arms the hooks.
    pub fn plan_run(&mut self, walker: Option<ThreadId>) -> TargetResult<()> {
        let Sites { breakpoints, checked, guards, fences, .. } = &self.sites;
        let mut addresses: Vec<u64> = breakpoints.keys().chain(guards).copied().collect();
        addresses.extend(checked.keys().filter(|address| !breakpoints.contains_key(address)));
        addresses.extend(fences.iter().filter(|&&address| !self.sites.is_breakpoint(address)));
        // Warps never have to be moved off a pad, which is slow, while there is another.
        let with_pads_to_spare = self.hooks.with_pads_to_spare(&addresses);
        let mut wishes = Vec::new();
        for address in addresses {
            let placement = self.placement(address);
            let may_stop_all =
                placement != Placement::Plain || with_pads_to_spare.contains(&address);
            let condition = self.condition_at(address, walker);
            wishes.push(Wish { address, placement, condition, may_stop_all });
        }
        let to_hook = wishes.iter().filter(|wish| wish.condition.is_some() || wish.may_stop_all);
        let to_hook: Vec<u64> = to_hook.map(|wish| wish.address).collect();
        let occupied = self.displaced_pcs();
        self.hooks.disarm_all_but(&self.api, &to_hook, &occupied)?;
        self.sites.plan.clear();
        for Wish { address, placement, condition, may_stop_all } in wishes {
            self.hooks.leave_pad(&self.api, address, &occupied)?;
            let hooked = self.hooks.arm(&self.api, address, condition, may_stop_all)?;
            self.sites.plan.insert(address, hooked.unwrap_or(Site::Planted(placement)));
        }
        Ok(())
    }

    pub fn plant_plan(&mut self) -> crate::api::Result {
        let mut wanted = BTreeSet::new();
        for (&address, site) in &self.sites.plan {
            match site {
                Site::Hooked { pad } => wanted.extend([pad]),
                Site::Planted(Placement::Relayed { traps, .. }) => wanted.extend(traps),
                Site::Planted(_) => wanted.extend([address]),
            }
        }
        self.plant_only(wanted)
    }
}
