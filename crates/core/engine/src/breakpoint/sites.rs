//! What is planted in a process. At each address where something has changed it is worked out
//! afresh from all the reasons to stop, and only the difference is sent.

use super::{Catch, Kind, Site};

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
    /// False when every address is to be looked at again.
    is_settled: bool,
    /// The addresses that are looked at every time: our own, and those that could not be planted.
    watched: BTreeSet<u64>,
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
        self.unsettle();
    }

    /// For a change that may bear on any breakpoint.
    pub fn unsettle(&mut self) {
        self.is_settled = false;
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
    addresses: &BTreeSet<u64>,
    wanted: Planted,
) -> Vec<(u64, TargetError)> {
    for address in addresses {
        if !wanted.contains_key(address) && planted.remove(address).is_some() {
            // Its code may have gone, and then so has it.
            _ = target.remove_breakpoint(*address);
        }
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
    let (Some(lane), true) = (lane, site.place.on_gpu) else { return compiled };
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
    fn add_users_sites(&self, id: InferiorId, address: u64, wanted: &mut Wanted) {
        for breakpoint in self.breakpoints.at(id, address) {
            let thread = breakpoint.thread.and_then(|key| self.threads.get(&key));
            let site = breakpoint.armed(id).map(|(_, site)| site).find(|site| {
                site.place.address == address
                    && thread.is_none_or(|it| it.is_wave() == site.place.on_gpu)
            });
            let Some(site) = site else { continue };
            let on_gpu = site.place.on_gpu;
            if matches!(breakpoint.kind, Kind::Autostep { .. }) {
                if let Some(trigger) = self.autostep_trigger(id, address) {
                    wanted.add(on_gpu, address, trigger);
                }
                continue;
            }
            if matches!(breakpoint.kind, Kind::Code { hardware: true, .. }) && !on_gpu {
                wanted.hardware.insert(address);
                continue;
            }
            let is_launch = matches!(breakpoint.kind, Kind::Catch(Catch::Launch(_)));
            let is_tested_there = on_gpu || self.settings.conditions_in_target;
            let trigger = Trigger {
                thread: thread.map(|thread| thread.id),
                condition: if is_tested_there {
                    lane_condition(site, breakpoint.lane)
                } else {
                    None
                },
                without_lanes: !self.settings.lane_divergence,
                holds_dispatch: is_launch && on_gpu && !self.non_stop,
                checks_accesses_until: None,
            };
            let stops_every_thread = !on_gpu && thread.is_none() && trigger.condition.is_none();
            wanted.add(on_gpu, address, trigger);
            if stops_every_thread {
                return;
            }
        }
    }

    /// Where the debugger itself wants a stop, and whether that is on the GPU.
    fn own_sites(&self, id: InferiorId) -> Result<Vec<(bool, u64, Trigger)>> {
        let process = self.process(id)?;
        let hooks = process.gpu.iter().flat_map(|gpu| &gpu.hooks).chain(&process.loader.hook);
        let hooks = hooks.copied().chain(process.compiler_hooks());
        let mut sites: Vec<_> = hooks.map(|address| (false, address, Trigger::default())).collect();
        let busy = self.scheduler.commanded().filter_map(|key| self.threads.get(&key));
        let waypoints = busy.flat_map(|thread| {
            thread.activity.iter().flat_map(|it| &it.waypoints).map(|it| (thread.key, it.address))
        });
        let calls = self.calls.abandoned().map(|call| (call.thread, process.loader.entry));
        let calls = calls.chain(process.resolver_calls.return_addresses());
        let own: Vec<(ThreadKey, u64)> = waypoints
            .chain(calls)
            .chain(self.watch_exits())
            .chain(process.api_calls.return_addresses())
            .collect();
        for (thread, address) in own
            .into_iter()
            .filter(|(key, _)| key.inferior == id)
            .filter_map(|(key, at)| Some((self.threads.get(&key)?, at)))
        {
            let trigger =
                Trigger { thread: Some(thread.id), without_lanes: true, ..Trigger::default() };
            sites.push((thread.is_wave(), address, trigger));
        }
        Ok(sites)
    }

    pub(crate) fn update_sites(&mut self, id: InferiorId) -> Result {
        let mut addresses = self.breakpoints.take_unsettled(id);
        if !self.inferior(id)?.is_live() {
            return Ok(());
        }
        let own = self.own_sites(id)?;
        let mut watched: BTreeSet<u64> = own.iter().map(|&(_, address, _)| address).collect();
        let sites = &self.process(id)?.sites;
        addresses.extend(watched.iter().chain(&sites.watched));
        if !sites.is_settled {
            addresses.extend(self.breakpoints.addresses(id));
            addresses.extend(sites.host.keys().chain(sites.gpu.keys()).chain(&sites.hardware));
        }
        let mut wanted = Wanted::default();
        addresses.iter().for_each(|&address| self.add_users_sites(id, address, &mut wanted));
        own.into_iter().for_each(|(on_gpu, address, trigger)| wanted.add(on_gpu, address, trigger));

        let process = self.process_mut(id)?;
        let mut failures =
            apply(&mut *process.host, &mut process.sites.host, &addresses, wanted.host);
        if let Some(gpu) = process.gpu.as_mut().filter(|gpu| gpu.started) {
            failures.extend(apply(
                &mut *gpu.device,
                &mut process.sites.gpu,
                &addresses,
                wanted.gpu,
            ));
        } else {
            // What a runtime held has ended with it.
            process.sites.gpu.clear();
            watched.extend(wanted.gpu.keys());
        }
        let is_unwanted =
            |address: &u64| addresses.contains(address) && !wanted.hardware.contains(address);
        for address in process.sites.hardware.extract_if(.., is_unwanted) {
            _ = process.host.set_hardware_breakpoint(address, false);
        }
        for address in &wanted.hardware - &process.sites.hardware {
            match process.host.set_hardware_breakpoint(address, true) {
                Ok(()) => _ = process.sites.hardware.insert(address),
                Err(error) => failures.push((address, error)),
            }
        }
        watched.extend(failures.iter().map(|(address, _)| address));
        process.sites.watched = watched;
        process.sites.is_settled = true;
        let describe = |(address, error): (u64, TargetError)| {
            let owner = self
                .breakpoints
                .at(id, address)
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

    /// For a change of the settings, which may bear on any breakpoint.
    pub(crate) fn refresh_all_sites(&mut self, id: InferiorId) {
        if let Ok(process) = self.process_mut(id) {
            process.sites.unsettle();
        }
        self.refresh_sites(id);
    }

    /// For changes that the user has no part in. What fails is refused when the program is next
    /// resumed.
    pub(crate) fn refresh_sites(&mut self, id: InferiorId) {
        _ = self.update_sites(id);
    }
}
