//! What is planted in a process. It is worked out afresh from all the reasons to stop, and only the
//! difference is sent.

use super::{Kind, Site};

use crate::{Engine, Error, InferiorId, Result, ThreadKey};
use std::collections::{BTreeMap, BTreeSet};
use wb_symbols::LoadedModule;
use wb_target::{BinaryOp, Condition, Host, Target, TargetError, Trigger};

type Planted = BTreeMap<u64, Vec<Trigger>>;

#[derive(Default)]
pub(crate) struct Sites {
    host: Planted,
    gpu: Planted,
    hardware: BTreeSet<u64>,
    /// The process began as a copy of another.
    pub inherited: bool,
}

impl Sites {
    /// A child has its parent's breakpoint instructions, and has yet to be told what they are for.
    pub fn for_child(&self) -> Self {
        Self {
            host: self.host.keys().map(|&address| (address, Vec::new())).collect(),
            inherited: true,
            ..Self::default()
        }
    }

    pub fn forget_gpu(&mut self) {
        self.gpu.clear();
    }

    pub fn forget_unmapped(&mut self, host: &mut dyn Host, module: &LoadedModule) {
        self.host
            .extract_if(.., |&address, _| module.contains(address))
            .for_each(|(address, _)| host.forget_breakpoint(address));
    }
}

/// Gives the addresses that could not be planted.
fn apply(
    target: &mut dyn Target,
    planted: &mut Planted,
    wanted: Planted,
) -> Vec<(u64, TargetError)> {
    for (address, _) in planted.extract_if(.., |address, _| !wanted.contains_key(address)) {
        // Its code may have gone, and then so has it.
        _ = target.remove_breakpoint(address);
    }
    let mut failures = Vec::new();
    for (address, triggers) in wanted {
        if planted.get(&address) != Some(&triggers) {
            match target.set_breakpoint(address, &triggers) {
                Ok(()) => _ = planted.insert(address, triggers),
                Err(error) => failures.push((address, error)),
            }
        }
    }
    failures
}

#[derive(Default)]
struct Wanted {
    host: Planted,
    gpu: Planted,
    hardware: BTreeSet<u64>,
}

impl Wanted {
    fn add(&mut self, on_gpu: bool, address: u64, trigger: Trigger) {
        if on_gpu { &mut self.gpu } else { &mut self.host }
            .entry(address)
            .or_default()
            .push(trigger);
    }
}

fn lane_condition(site: &Site, lane: Option<u32>) -> Option<Condition> {
    let compiled = site.test.as_ref().and_then(|test| test.compiled.clone());
    let Some(lane) = lane.filter(|_| site.place.on_gpu) else { return compiled };
    let test = Condition::Binary(
        BinaryOp::Equal,
        Condition::Lane.into(),
        Condition::Constant(lane.into()).into(),
    );
    let then = compiled.unwrap_or(Condition::Constant(1));
    Some(Condition::Select {
        test: test.into(),
        then: then.into(),
        otherwise: Condition::Constant(0).into(),
    })
}

impl Engine {
    fn wanted_sites(&self, id: InferiorId) -> Result<Wanted> {
        let process = self.process(id)?;
        let mut wanted = Wanted::default();
        let hooks = process.gpu.iter().flat_map(|gpu| &gpu.hooks).chain(&process.loader.hook);
        hooks.for_each(|&address| wanted.add(false, address, Trigger::default()));
        for breakpoint in self.breakpoints() {
            let thread = breakpoint.thread.and_then(|key| self.threads.get(&key));
            for (_, site) in breakpoint
                .armed(id)
                .filter(|(_, site)| thread.is_none_or(|it| it.is_wave() == site.place.on_gpu))
            {
                if matches!(breakpoint.kind, Kind::Code { hardware: true, .. })
                    && !site.place.on_gpu
                {
                    wanted.hardware.insert(site.place.address);
                    continue;
                }
                let (condition, without_lanes) =
                    (lane_condition(site, breakpoint.lane), !self.settings.lane_divergence);
                let condition =
                    condition.filter(|_| site.place.on_gpu || self.settings.conditions_in_target);
                let is_launch = matches!(breakpoint.kind, Kind::Catch(super::Catch::Launch(_)));
                let holds_dispatch = is_launch && site.place.on_gpu && !self.non_stop;
                let trigger = Trigger {
                    thread: thread.map(|thread| thread.id),
                    condition,
                    without_lanes,
                    holds_dispatch,
                };
                wanted.add(site.place.on_gpu, site.place.address, trigger);
            }
        }
        let busy = self.control.busy.iter().filter_map(|key| self.threads.get(key));
        let waypoints = busy.flat_map(|thread| {
            thread.activity.iter().flat_map(|it| &it.waypoints).map(|it| (thread.key, it.address))
        });
        let calls =
            self.control.abandoned_calls.iter().map(|call| (call.thread, process.loader.entry));
        let calls =
            calls.chain(self.control.resolving.iter().map(|it| (it.thread, it.return_address)));
        let own: Vec<(ThreadKey, u64)> =
            waypoints.chain(calls).chain(self.watch_exits()).chain(self.api_returns()).collect();
        for (thread, address) in own
            .into_iter()
            .filter(|(key, _)| key.inferior == id)
            .filter_map(|(key, at)| Some((self.threads.get(&key)?, at)))
        {
            wanted.add(
                thread.is_wave(),
                address,
                Trigger { thread: Some(thread.id), without_lanes: true, ..Trigger::default() },
            );
        }
        Ok(wanted)
    }

    pub(crate) fn update_sites(&mut self, id: InferiorId) -> Result {
        if !self.inferior(id)?.is_live() {
            return Ok(());
        }
        let wanted = self.wanted_sites(id)?;
        let process = self.process_mut(id)?;
        let mut failures = apply(&mut *process.host, &mut process.sites.host, wanted.host);
        if let Some(gpu) = process.gpu.as_mut().filter(|gpu| gpu.started) {
            failures.extend(apply(&mut *gpu.device, &mut process.sites.gpu, wanted.gpu));
        }
        for address in
            process.sites.hardware.extract_if(.., |address| !wanted.hardware.contains(address))
        {
            _ = process.host.set_hardware_breakpoint(address, false);
        }
        for address in &wanted.hardware - &process.sites.hardware {
            match process.host.set_hardware_breakpoint(address, true) {
                Ok(()) => _ = process.sites.hardware.insert(address),
                Err(error) => failures.push((address, error)),
            }
        }
        let describe = |(address, error): (u64, TargetError)| {
            let owner = self
                .breakpoints()
                .find(|it| it.armed(id).any(|(_, site)| site.place.address == address));
            format!(
                "Cannot insert breakpoint {}.\n{error}\n",
                owner.map_or(0, |breakpoint| breakpoint.number)
            )
        };
        let text: String = failures.into_iter().map(describe).collect();
        if text.is_empty() {
            Ok(())
        } else {
            Err(Error::new(format!("Warning:\n{text}\nCommand aborted.")))
        }
    }

    /// For changes that the user has no part in. What fails is refused when the program is next
    /// resumed.
    pub(crate) fn refresh_sites(&mut self, id: InferiorId) {
        _ = self.update_sites(id);
    }
}
