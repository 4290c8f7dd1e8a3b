//! Watchpoints. A back end reports accesses; whether the value has changed is decided here.

use super::arrival::{Arrival, Purpose};
use super::{Breakpoint, Hits, Kind};
use crate::evaluate::{Observation, Subject};
use crate::{
    Cause, Change, Engine, Error, InferiorId, Result, Selection, StopReport, Thread, ThreadKey,
};
use serde::{Deserialize, Serialize};
use wb_symbols::FrameId;
use wb_target::{
    AddressSpace, Gpu, Lane, LaneMask, Machine, Watch, WatchId, WatchKind, Watchpoints,
};

#[derive(Clone)]
pub struct Watchpoint {
    pub text: String,
    pub kind: WatchKind,
    /// No back end watches it: its thread is stepped, and the value looked at after each
    /// instruction.
    pub single_steps: bool,
    pub inferior: InferiorId,
    subject: Subject,
    /// The thread and lane whose locals, private or shared memory it is about.
    owner: Option<(ThreadKey, u32)>,
    /// The call that it ends with, and where that returns to.
    frame: Option<(FrameId, Option<u64>)>,
    last: Observation,
    planted: Vec<(WatchId, Watch)>,
    /// The debug registers have run out, and the user has been told that only the GPU watches it.
    blind_on_host: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct WatchReport {
    pub number: u32,
    pub kind: WatchKind,
    /// See [`Watchpoint::single_steps`].
    pub single_steps: bool,
    pub expression: String,
    /// Given when the value has changed.
    pub old: Option<String>,
    pub new: String,
    /// The wave may have run on after the access.
    pub imprecise: bool,
    /// The runtime made the access, for a copy or a fill.
    pub by_copy: bool,
}

impl Watchpoint {
    /// It is about a call's locals or a wave's memory, and ends with that.
    pub fn is_local(&self) -> bool {
        self.owner.is_some()
    }

    /// The memory that `watch -location` found in a running program.
    pub fn fixed_memory(&self) -> Option<&wb_expr::Value> {
        match &self.subject {
            Subject::Location(value) => Some(value),
            _ => None,
        }
    }

    fn is_about(&self, thread: &Thread) -> bool {
        let owned_by_thread = self.owner.map(|(owner, _)| owner == thread.key);
        self.inferior == thread.key.inferior
            && if thread.is_wave() {
                owned_by_thread == Some(true)
            } else {
                owned_by_thread != Some(false)
            }
    }
}

fn can_watch(device: &dyn Gpu, kind: WatchKind) -> bool {
    match device.capabilities().watchpoints {
        Watchpoints::None(_) => false,
        Watchpoints::Writes => kind == WatchKind::Write,
        Watchpoints::All => true,
    }
}

fn has_watchpoints(device: &dyn Gpu) -> bool {
    can_watch(device, WatchKind::Write)
}

impl Engine {
    fn watchpoints(&self) -> impl Iterator<Item = (&Breakpoint, &Watchpoint)> {
        self.breakpoints.watchpoints().filter_map(|it| {
            if let Kind::Watch(watchpoint) = &it.kind { Some((it, &**watchpoint)) } else { None }
        })
    }

    fn watchpoint_numbers(&self, wanted: impl Fn(&Watchpoint) -> bool) -> Vec<u32> {
        self.watchpoints()
            .filter(|(_, watchpoint)| wanted(watchpoint))
            .map(|(breakpoint, _)| breakpoint.number)
            .collect()
    }

    /// Lends a watchpoint to `work`, which needs the rest of the engine too.
    fn with_watchpoint<T>(
        &mut self,
        number: u32,
        work: impl FnOnce(&mut Self, &mut Watchpoint, bool) -> T,
    ) -> Option<T> {
        let (enabled, mut watchpoint) = self
            .watchpoints()
            .find(|(it, _)| it.number == number)
            .map(|(it, own)| (it.enabled, own.clone()))?;
        let result = work(self, &mut watchpoint, enabled);
        self.breakpoints.get_mut(number)?.kind = Kind::Watch(Box::new(watchpoint));
        Some(result)
    }

    /// With `by_location`, it is the memory that the expression names now that is watched.
    pub fn draft_watchpoint(
        &mut self,
        selection: Selection,
        text: &str,
        kind: WatchKind,
        by_location: bool,
    ) -> Result<Watchpoint> {
        if wb_expr::Expression::parse(text, &self.evaluation(selection))?.is_interpreted() {
            return Err(Error::new("Python's variables cannot be watched."));
        }
        let subject = Subject::new(self, selection, text, by_location)?;
        let last = subject.observe(self, selection);
        let frame = subject.needs_frame().then(|| self.frame(selection)).transpose()?;
        let view = self.view(selection)?;
        let frame = frame.map(|frame| (frame.id(), frame.return_address(&view).ok().flatten()));
        let is_private = |it: &Observation| {
            it.in_registers
                || it
                    .memory
                    .iter()
                    .any(|(address, _)| resolved(&view, *address).space != AddressSpace::Global)
        };
        let has_owner = frame.is_some() || is_private(&last);
        let owner =
            if has_owner { selection.thread.map(|key| (key, selection.lane)) } else { None };
        let on_host = view.thread.is_none_or(|thread| !thread.is_wave());
        let is_ours = last.memory.is_empty() && text.starts_with('$');
        let single_steps =
            last.in_registers || is_ours || on_host && !self.settings.hardware_watchpoints;
        if single_steps && kind != WatchKind::Write {
            return Err(Error::new(match self.settings.hardware_watchpoints {
                true => "Expression cannot be implemented with read/access watchpoint.",
                false => "Can't set read/access watchpoint when hardware watchpoints are disabled.",
            }));
        }
        let text = if by_location { format!("-location {text}") } else { text.to_owned() };
        let inferior = selection.inferior;
        let planted = Vec::new();
        Ok(Watchpoint {
            text,
            kind,
            single_steps,
            inferior,
            subject,
            owner,
            frame,
            last,
            planted,
            blind_on_host: false,
        })
    }

    pub fn add_watchpoint(&mut self, mut breakpoint: Breakpoint) -> Result<u32> {
        if let Kind::Watch(watchpoint) = &mut breakpoint.kind {
            watchpoint.owner.iter().for_each(|(owner, _)| _ = self.thread_mut(*owner));
            self.plant(watchpoint).inspect_err(|_| self.disarm(watchpoint))?;
        }
        Ok(self.add_breakpoint(breakpoint))
    }

    /// Makes a watchpoint one on memory that another debugger found, under the name that it had.
    pub fn fix_watched_memory(&mut self, number: u32, text: &str, memory: wb_expr::Value) {
        self.with_watchpoint(number, |_, watchpoint, _| {
            watchpoint.text = text.into();
            watchpoint.subject = Subject::Location(memory);
        });
        self.rearm_watchpoint(number);
    }

    /// Has the back ends watch whatever memory the last look at the value read.
    fn plant(&mut self, watchpoint: &mut Watchpoint) -> Result {
        let selection =
            watchpoint.owner.map_or(Selection::of_inferior(watchpoint.inferior), |(key, lane)| {
                Selection::of_lane(key, lane)
            });
        let view = self.view(selection)?;
        let is_planted = view.inferior.is_live() && !watchpoint.single_steps;
        let memory = if is_planted { &watchpoint.last.memory[..] } else { &[] };
        let count = watchpoint.last.memory.len();
        if let Some(gpu) = view.inferior.gpu()
            && let Watchpoints::None(refusal) = gpu.capabilities().watchpoints
        {
            let is_on_device = |&(address, _): &(wb_target::Address, u64)| {
                resolved(&view, address).space != AddressSpace::Global
                    || gpu.is_device_memory(address.offset)
            };
            if view.thread.is_some_and(Thread::is_wave)
                || watchpoint.last.memory.iter().any(is_on_device)
            {
                return Err(Error::of_kind(crate::ErrorKind::Unsupported, refusal));
            }
        }
        let wanted = memory.iter().enumerate().map(|(index, &(address, length))| {
            let address = resolved(&view, address);
            let lane = view.thread.map(|it| Lane { thread: it.id, index: selection.lane });
            let owner = if address.space == AddressSpace::Global { None } else { lane };
            // What only leads to the value matters when it changes, not when it is read.
            Watch {
                address,
                length,
                owner,
                kind: if index + 1 == count { watchpoint.kind } else { WatchKind::Write },
            }
        });
        let wanted: Vec<Watch> = wanted.collect();
        if wanted.iter().eq(watchpoint.planted.iter().map(|(_, watch)| watch)) {
            return Ok(());
        }
        self.disarm(watchpoint);
        watchpoint.planted.clear();
        let mut fits_host = true;
        for watch in wanted {
            self.breakpoints.last_watch_id += 1;
            let id = WatchId(self.breakpoints.last_watch_id);
            let process = self.process_mut(watchpoint.inferior)?;
            fits_host &= watch.address.space != AddressSpace::Global
                || process.host.set_watchpoint(id, &watch).is_ok();
            watchpoint.planted.push((id, watch.clone()));
            if let Some(gpu) = process
                .gpu
                .as_mut()
                .filter(|gpu| gpu.started && can_watch(&*gpu.device, watch.kind))
            {
                gpu.device.set_watchpoint(id, &watch)?;
            }
        }
        if fits_host { Ok(()) } else { self.do_without_debug_registers(watchpoint) }
    }

    fn do_without_debug_registers(&mut self, watchpoint: &mut Watchpoint) -> Result {
        let is_host_local = watchpoint
            .owner
            .is_some_and(|(key, _)| self.thread(key).is_ok_and(|thread| !thread.is_wave()));
        if self.inferior(watchpoint.inferior)?.gpu().is_some_and(has_watchpoints) && !is_host_local
        {
            if !std::mem::replace(&mut watchpoint.blind_on_host, true) {
                let text = &watchpoint.text;
                self.warn(format!(
                    "The processor's four debug registers do not suffice for `{text}'. Accesses \
                     by the GPU and copies by its runtime are still seen; those of host threads \
                     are not."
                ));
            }
            return Ok(());
        }
        if watchpoint.kind != WatchKind::Write {
            return Err(Error::new(
                "The processor's four debug registers do not suffice for this read/access \
                 watchpoint.",
            ));
        }
        self.disarm(watchpoint);
        watchpoint.planted.clear();
        watchpoint.single_steps = true;
        Ok(())
    }

    pub(super) fn disarm(&mut self, watchpoint: &Watchpoint) {
        let Ok(process) = self.process_mut(watchpoint.inferior) else { return };
        for (id, _) in &watchpoint.planted {
            _ = process.host.remove_watchpoint(*id);
            process
                .gpu
                .iter_mut()
                .filter(|gpu| gpu.started)
                .for_each(|gpu| _ = gpu.device.remove_watchpoint(*id));
        }
    }

    /// As in ROCgdb, a kind of watchpoint that the GPU lacks can be set, but the program does not
    /// run with it.
    pub(crate) fn check_watchpoints_fit_gpu(&self, id: InferiorId) -> Result {
        let gpu = self
            .process(id)?
            .gpu
            .as_ref()
            .filter(|gpu| gpu.started && has_watchpoints(&*gpu.device));
        let Some(gpu) = gpu else { return Ok(()) };
        let mut armed =
            self.watchpoints().filter(|(it, watchpoint)| it.enabled && watchpoint.inferior == id);
        match armed.find(|(_, watchpoint)| !can_watch(&*gpu.device, watchpoint.kind)) {
            Some((Breakpoint { number, .. }, _)) => Err(Error::new(format!(
                "Could not insert hardware watchpoint {number}.\nThis GPU can watch only for \
                 writes.\nCommand aborted."
            ))),
            None => Ok(()),
        }
    }

    pub(crate) fn install_watchpoints_on_gpu(&mut self, id: InferiorId) {
        let own = self.watchpoints().filter(|(_, watchpoint)| watchpoint.inferior == id);
        let planted: Vec<_> = own
            .flat_map(|(it, watchpoint)| {
                watchpoint.planted.iter().map(|piece| (it.number, piece.clone()))
            })
            .collect();
        for (number, (watch_id, watch)) in planted {
            let gpu = self.process_mut(id).ok().and_then(|process| process.gpu.as_mut());
            let gpu = gpu.filter(|gpu| can_watch(&*gpu.device, watch.kind));
            if let Some(Err(error)) = gpu.map(|gpu| gpu.device.set_watchpoint(watch_id, &watch)) {
                self.warn(format!(
                    "Could not insert hardware watchpoint {number} on the GPU, so only the host \
                     is watched: {error}"
                ));
            }
        }
    }

    /// Looks at the value again, through its owner if that is stopped and otherwise through
    /// `witness`.
    fn observe(&mut self, watchpoint: &Watchpoint, witness: Selection) -> Observation {
        let owner = watchpoint.owner.map(|(key, lane)| Selection::of_lane(key, lane));
        let is_stopped = |owner: &Selection| {
            owner
                .thread
                .and_then(|key| self.threads.get(&key))
                .is_some_and(|it| it.state.is_held() || !it.is_running())
        };
        match (owner.filter(is_stopped), watchpoint.frame) {
            (Some(owner), Some((frame, _))) => match self.find_frame(owner, frame) {
                Some(frame) => watchpoint.subject.observe(self, Selection { frame, ..owner }),
                None => watchpoint.last.clone(),
            },
            (Some(owner), None) => watchpoint.subject.observe(self, owner),
            (None, _) if owner.is_some() => watchpoint.last.again(self, witness),
            (None, _) => watchpoint.subject.observe(self, witness),
        }
    }

    /// Takes the present value as the old one, as after an assignment by the user, and plants or
    /// lifts the watch.
    pub(super) fn rearm_watchpoint(&mut self, number: u32) {
        self.with_watchpoint(number, |engine, watchpoint, enabled| {
            if !enabled {
                engine.disarm(watchpoint);
                return watchpoint.planted.clear();
            }
            let thread = engine
                .threads_of(watchpoint.inferior)
                .find(|thread| thread.state.is_held())
                .map(|thread| thread.key);
            watchpoint.last = engine.observe(
                watchpoint,
                Selection { thread, ..Selection::of_inferior(watchpoint.inferior) },
            );
            engine.plant(watchpoint).unwrap_or_else(|error| engine.warn(error));
        });
    }

    /// The program has been loaded afresh or elsewhere, so global names are looked up again.
    pub(super) fn rearm_watchpoints(&mut self, id: InferiorId) {
        for number in self.watchpoint_numbers(|it| {
            it.inferior == id && it.owner.is_none() && it.planted.is_empty()
        }) {
            let is_there = self.with_watchpoint(number, |engine, watchpoint, _| {
                watchpoint.subject.rebind(engine, id)
            });
            self.rearm_watchpoint(number);
            // A variable of a library that has not been loaded again must not be watched where it
            // once was.
            self.with_watchpoint(number, |engine, watchpoint, _| {
                let is_in_program = |address: u64| {
                    engine.inferior(id).is_ok_and(|it| it.program.section_at(address).is_some())
                };
                let is_placed = watchpoint
                    .last
                    .memory
                    .first()
                    .is_some_and(|(address, _)| is_in_program(address.offset));
                if is_there == Some(false) && !(is_placed && watchpoint.last.is_readable()) {
                    engine.disarm(watchpoint);
                    watchpoint.planted.clear();
                }
            });
        }
    }

    /// The program goes on in a fork's child, and what was watched in the parent is watched there.
    pub(crate) fn move_watchpoints(&mut self, parent: ThreadKey, child: ThreadKey) {
        let is_inherited = |it: &Watchpoint| {
            it.inferior == parent.inferior && it.owner.is_none_or(|(owner, _)| owner == parent)
        };
        for number in self.watchpoint_numbers(is_inherited) {
            self.with_watchpoint(number, |engine, watchpoint, _| {
                engine.disarm(watchpoint);
                watchpoint.planted.clear();
                watchpoint.inferior = child.inferior;
                watchpoint.owner = watchpoint.owner.map(|_| (child, 0));
            });
            self.rearm_watchpoint(number);
        }
        self.refresh_sites(child.inferior);
    }

    pub(crate) fn refresh_watched_values(&mut self, id: InferiorId) {
        self.watchpoint_numbers(|it| it.inferior == id)
            .into_iter()
            .for_each(|number| self.rearm_watchpoint(number));
    }

    pub(crate) fn needs_single_steps(&self, thread: &Thread) -> bool {
        !self.calls.is_active()
            && self
                .watchpoints()
                .any(|(it, own)| it.enabled && own.single_steps && own.is_about(thread))
    }

    pub(crate) fn gather_stepped_watch_hits(&mut self, key: ThreadKey, hits: &mut Hits) {
        let Some(thread) = self.threads.get(&key).filter(|thread| self.needs_single_steps(thread))
        else {
            return;
        };
        for number in self
            .watchpoint_numbers(|watchpoint| watchpoint.single_steps && watchpoint.is_about(thread))
        {
            self.check_watchpoint(number, self.selection_of(key), true, false, hits);
        }
    }

    pub(crate) fn gather_watch_hits(
        &mut self,
        key: ThreadKey,
        fired: &[WatchId],
        lanes: LaneMask,
        hits: &mut Hits,
    ) {
        let selection = self.accessor(key, lanes);
        for (number, value_itself) in self.touched(fired) {
            self.check_watchpoint(number, selection, value_itself, false, hits);
        }
        self.gather_stepped_watch_hits(key, hits);
    }

    /// One of the lanes that made an access, and the selected one if it did.
    fn accessor(&self, key: ThreadKey, lanes: LaneMask) -> Selection {
        let selected = self.selection_of(key).lane;
        let lane = if lanes == 0 || lanes >> selected & 1 == 1 {
            selected
        } else {
            lanes.trailing_zeros()
        };
        Selection::of_lane(key, lane)
    }

    /// Each watchpoint's number, and whether it was its value that was touched.
    fn touched(&self, fired: &[WatchId]) -> Vec<(u32, bool)> {
        let touched = self
            .watchpoints()
            .filter(|(_, it)| it.planted.iter().any(|(id, _)| fired.contains(id)));
        let touched = touched.map(|(it, own)| {
            (it.number, own.planted.last().is_some_and(|(id, _)| fired.contains(id)))
        });
        touched.collect()
    }

    fn check_watchpoint(
        &mut self,
        number: u32,
        selection: Selection,
        value_touched: bool,
        by_copy: bool,
        hits: &mut Hits,
    ) {
        let report = self.look_at(number, selection, value_touched, by_copy);
        let (Some(key), Some(report)) = (selection.thread, report) else { return };
        let purpose = Purpose::Report(Cause::Watchpoint(report));
        self.arrive(key, Arrival { number, lanes: 1 << selection.lane, test: None, purpose }, hits);
    }

    /// Takes the present value as the last one, and gives a report if the access counts.
    fn look_at(
        &mut self,
        number: u32,
        selection: Selection,
        value_touched: bool,
        by_copy: bool,
    ) -> Option<WatchReport> {
        let key = selection.thread?;
        let on_wave = self.thread(key).is_ok_and(Thread::is_wave);
        let is_exact = self
            .inferior(key.inferior)
            .ok()
            .and_then(|it| it.gpu())
            .is_some_and(|gpu| gpu.capabilities().always_exact);
        let imprecise = on_wave && !is_exact && !self.gpu_precision(key.inferior).0;
        let report = self.with_watchpoint(number, |engine, watchpoint, enabled| {
            let now = enabled.then(|| engine.observe(watchpoint, selection))?;
            let changed = now.differs_from(&watchpoint.last);
            let before = std::mem::replace(&mut watchpoint.last, now);
            engine.plant(watchpoint).unwrap_or_else(|error| engine.warn(error));
            // The processor cannot watch for reads alone, so there an access that changed the value
            // was no read.
            let counts = match watchpoint.kind {
                WatchKind::Write => changed,
                WatchKind::Read => value_touched && (!changed || on_wave || by_copy),
                WatchKind::Access => value_touched,
            };
            counts.then(|| WatchReport {
                number,
                kind: watchpoint.kind,
                single_steps: watchpoint.single_steps,
                expression: watchpoint.text.clone(),
                old: (changed && watchpoint.kind != WatchKind::Read).then_some(before.text),
                new: watchpoint.last.text.clone(),
                imprecise: imprecise && !watchpoint.single_steps,
                by_copy,
            })
        });
        report.flatten()
    }

    /// No thread made the access, so the stop is given to the first host thread.
    pub(crate) fn on_watched_copy(&mut self, id: InferiorId, fired: &[WatchId]) {
        let Some(key) = self.keys_of(id).first().copied() else { return };
        let mut hits = Hits::default();
        for (number, value_itself) in self.touched(fired) {
            self.check_watchpoint(number, self.selection_of(key), value_itself, true, &mut hits);
        }
        self.report_for_gpu(key, hits);
    }

    /// Stops a host thread for something that has happened on the GPU, if there are hits.
    pub(crate) fn report_for_gpu(&mut self, key: ThreadKey, hits: Hits) {
        if !hits.stop {
            return;
        }
        let report = StopReport {
            breakpoints: hits.breakpoints,
            inferior: key.inferior,
            thread: Some(key),
            causes: hits.causes,
            commands: hits.commands,
        };
        if self.non_stop {
            self.halting.defer(report);
            self.request_stop(key);
        } else {
            self.report(report);
        }
    }

    /// Where each watched call returns to.
    pub(super) fn watch_exits(&self) -> impl Iterator<Item = (ThreadKey, u64)> {
        self.watchpoints()
            .filter_map(|(_, watchpoint)| Some((watchpoint.owner?.0, watchpoint.frame?.1?)))
    }

    pub(crate) fn gather_watch_exits(&mut self, key: ThreadKey, pc: u64, hits: &mut Hits) {
        let has_ended = |watchpoint: &Watchpoint| {
            let frame = watchpoint.frame.filter(|(_, exit)| {
                *exit == Some(pc) && watchpoint.owner.is_some_and(|(owner, _)| owner == key)
            });
            frame.is_some_and(|(frame, _)| self.find_frame(self.selection_of(key), frame).is_none())
        };
        for number in self.watchpoint_numbers(has_ended) {
            if self.breakpoint(number).is_ok_and(|breakpoint| breakpoint.enabled) {
                hits.stop = true;
                hits.causes.push(Cause::WatchpointLeftScope(number));
            }
            _ = self.delete_breakpoint(number);
            self.tell(Change::BreakpointChanged(number));
        }
    }

    pub(super) fn drop_watchpoints_of_thread(&mut self, key: ThreadKey) {
        for number in self.watchpoint_numbers(|watchpoint| {
            watchpoint.owner.is_some_and(|(owner, _)| owner == key)
        }) {
            self.notice(format!(
                "\nWatchpoint {number} deleted because the program has left the block in\nwhich \
                 its expression is valid."
            ));
            _ = self.delete_breakpoint(number);
            self.tell(Change::BreakpointChanged(number));
        }
    }

    pub(super) fn drop_watchpoints_of_process(&mut self, id: InferiorId) {
        for number in self.watchpoint_numbers(|watchpoint| watchpoint.inferior == id) {
            self.with_watchpoint(number, |_, watchpoint, _| watchpoint.planted.clear());
        }
    }
}

fn resolved(view: &crate::View, address: wb_target::Address) -> wb_target::Address {
    match view.apertures() {
        Some(apertures) => apertures.resolve(address),
        None if address.space == AddressSpace::Generic => {
            wb_target::Address::global(address.offset)
        }
        None => address,
    }
}
