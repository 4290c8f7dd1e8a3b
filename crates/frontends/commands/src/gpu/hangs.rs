//! `explain`: who waits for whom.

use super::crowds::{counted, position_text};
use crate::style::Style;
use crate::table::Table;
use crate::{Debugger, Result};
use wb_engine::ThreadKey;
use wb_session::gpu::{BarrierWait, HostWait, PolledPlace, SpinningWaves, WavesAtWork};

pub fn register(table: &mut Table) {
    table.add(
        "explain",
        |debugger, _| Explainer { debugger, is_for_merging: false }.explain(),
        "Say who waits for whom: which waves stand at a barrier and which have not come,\nwhich \
         spin on which address, and which host calls are waiting for which kernels.",
    );
}

impl Debugger {
    /// `explain`, without the waves' ids and the addresses, which differ between a job's ranks.
    pub fn explain_for_merging(&mut self) -> Result {
        Explainer { debugger: self, is_for_merging: true }.explain()
    }
}

struct Explainer<'a> {
    debugger: &'a mut Debugger,
    is_for_merging: bool,
}

impl Explainer<'_> {
    fn crowd(&self, waves: &[ThreadKey]) -> String {
        if self.is_for_merging { counted(waves.len(), "wave") } else { self.debugger.crowd(waves) }
    }

    fn place_text(&self, PolledPlace { address, name, value }: &PolledPlace) -> String {
        let address = Style::Address.of(address);
        let place = match (name, self.is_for_merging) {
            (Some(name), false) => format!("{address} ({})", Style::Variable.of(name)),
            (Some(name), true) => Style::Variable.of(name).to_string(),
            (None, false) => address.to_string(),
            (None, true) => "an address".into(),
        };
        let value = value.map(|value| format!(", which holds {value}")).unwrap_or_default();
        format!("{place}{value}")
    }

    fn spin_text(&self, SpinningWaves { polling, places, .. }: &SpinningWaves) -> String {
        let more = polling.reads.len() - places.len();
        let mut places: Vec<String> = places.iter().map(|place| self.place_text(place)).collect();
        if more > 0 {
            places.push(counted(more, "other place"));
        }
        let (now, later, object) = match (places.is_empty(), polling.repeats_exactly) {
            (true, _) => ("Looping", "loop", "for ever, whatever other waves do".into()),
            (false, true) => ("Spinning", "spin", format!("on {}", places.join("; "))),
            (false, false) => ("Reading", "read", format!("over and over {}", places.join("; "))),
        };
        if polling.has_begun {
            format!("{now} {object}")
        } else {
            format!("Going to {later} {object}")
        }
    }

    fn show_spins(&self, waves: &WavesAtWork, indent: &str) {
        for spin in &waves.spins {
            say!(self.debugger, "{indent}{}: {}.", self.spin_text(spin), self.crowd(&spin.waves));
            if let Some((lane, position)) = &spin.apart {
                say!(
                    self.debugger,
                    "{indent}  That is in lanes that are apart from the rest, such as lane {lane}, in {}.",
                    position_text(position)
                );
            }
            for &(key, lane) in &spin.past_lock {
                say!(
                    self.debugger,
                    "{indent}  In thread {}, inactive lane {lane} got through this loop, and is \
                     masked off until the wave's other lanes do. If it holds the lock, it cannot \
                     release it.",
                    self.debugger.session.engine().thread_id_text(key)
                );
            }
        }
        for (what, keys) in
            [("Spinning on other addresses", &waves.unlisted), ("Not examined", &waves.unexamined)]
        {
            if !keys.is_empty() {
                say!(self.debugger, "{indent}{what}: {}.", self.crowd(keys));
            }
        }
    }

    fn show_barrier_wait(&self, BarrierWait { crowd, groups, late }: &BarrierWait) {
        let position = position_text(&crowd.position);
        let groups = counted(*groups, "work-group");
        say!(
            self.debugger,
            "At the barrier in {position}: {} of {groups}.",
            self.crowd(&crowd.waves)
        );
        for late in late {
            let position = position_text(&late.crowd.position);
            say!(
                self.debugger,
                "  Not there yet: {}, in {position}.",
                self.crowd(&late.crowd.waves)
            );
            self.show_spins(late, "    ");
        }
    }

    fn show_host_wait(&self, HostWait { thread, function, caller, kernels }: &HostWait) {
        let kernels: Vec<String> =
            kernels.iter().map(|(name, id)| format!("{name} (dispatch {id})")).collect();
        let work = if kernels.is_empty() {
            "No kernel is running".into()
        } else {
            format!("Unfinished: {}", Style::Function.of(kernels.join(", ")))
        };
        let id = self.debugger.session.engine().thread_id_text(*thread);
        let function = Style::Function.of(function);
        say!(
            self.debugger,
            "Thread {id} is in {function}, called from {}. {work}.",
            position_text(caller)
        );
    }

    fn explain(self) -> Result {
        let report = self.debugger.session.explain()?;
        let debugger = &*self.debugger;
        report.barriers.iter().for_each(|wait| self.show_barrier_wait(wait));
        for waves in &report.others {
            let position = position_text(&waves.crowd.position);
            say!(debugger, "In {position}: {}.", self.crowd(&waves.crowd.waves));
            self.show_spins(waves, "  ");
        }
        if let Some(trouble) = &report.trouble {
            say!(debugger, "Some warps could not be examined for a spin: {trouble}");
        }
        report.unstarted.iter().for_each(|it| debugger.show_unstarted(it));
        report.host_waits.iter().for_each(|wait| self.show_host_wait(wait));
        let at_barriers = report.barriers.iter().map(|wait| &wait.crowd);
        let crowds = at_barriers.chain(report.others.iter().map(|waves| &waves.crowd));
        debugger.show_launches_of(crowds.flat_map(|crowd| crowd.waves.iter().copied()));
        if report.barriers.is_empty() && report.others.is_empty() {
            say!(debugger, "No waves are resident.");
        }
        Ok(())
    }
}
