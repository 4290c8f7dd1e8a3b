//! Why a thread stopped, and whether the user is to hear of it.

use crate::breakpoint::{Caught, Hits};
use crate::thread::Pending;
use crate::{Cause, Change, Engine, Result, StopReport, Thread, ThreadKey, signals};

use wb_target::{Fault, Host, HostSignal, LaneMask, Signal, Stop, StopReason};

/// How many stops are looked at before the loop attends to other things.
const STOPS_PER_TURN: usize = 8192;

/// The part of a stop's examination that depends on whether a breakpoint stops the thread.
pub(crate) enum Sequel {
    Place { pc: u64, executed: bool },
    Signal { signal: Signal, fault: Option<Fault> },
    Fork { child: Box<dyn Host>, vfork: bool },
}

impl Engine {
    /// The first waiting thread whose stop may be looked at now.
    pub(crate) fn next_stop(&self) -> Option<ThreadKey> {
        if self.halting.is_underway() {
            return None;
        }
        if let Some(caller) = self.calls.caller() {
            if self.calls.has_outcome() {
                return None;
            }
            let running = |key: &&ThreadKey| {
                self.calls.is_shared() && self.threads.get(key).is_some_and(|it| it.is_running())
            };
            // The call may be waiting for a library that another thread is loading.
            let is_loading = |key: &&ThreadKey| {
                let thread = &self.threads[key];
                let hook = self.process(key.inferior).ok().and_then(|it| it.loader.hook);
                let is_hook = |pc: u64| Some(pc) == hook && !self.has_breakpoint_at(**key, pc);
                thread.is_running() && filed_breakpoint(thread).is_some_and(is_hook)
            };
            let next = self
                .waiting
                .get(&caller)
                .or_else(|| self.waiting.iter().find(|it| running(it) || is_loading(it)));
            return next.copied();
        }
        if self.question.is_open() {
            return None;
        }
        let is_due = |thread: &&Thread| {
            let held_back = self.held_hits.holds_hit(thread.is_wave())
                && filed_breakpoint(thread)
                    .is_some_and(|pc| self.has_breakpoint_at(thread.key, pc));
            !self.held_hits.holds_inferior(thread.key.inferior)
                && thread.is_running()
                && (thread.activity.is_some() || !held_back)
        };
        let commanded = self.scheduler.commanded().filter(|key| self.waiting.contains(key));
        commanded
            .chain(self.waiting.iter().copied())
            .filter_map(|key| self.threads.get(&key))
            .find(is_due)
            .map(|thread| thread.key)
    }

    pub(crate) fn act_on_stops(&mut self) -> bool {
        self.held_hits.end_step_if_overdue();
        let mut count = 0;
        while count < STOPS_PER_TURN
            && let Some(key) = self.next_stop()
        {
            count += 1;
            self.waiting.remove(&key);
            let Some(pending) = self.threads.get_mut(&key).and_then(|thread| thread.pending.take())
            else {
                continue;
            };
            let mut hits = Hits::new(!self.calls.is_active());
            if let Err(error) = self.examine(key, pending, &mut hits) {
                hits.fail(error);
            }
            if hits.is_undecided() {
                self.put_question(key, hits);
            } else {
                self.conclude(key, hits);
            }
        }
        count > 0
    }

    /// For a stop whose scripts have had their say.
    pub(crate) fn finish_examining(&mut self, key: ThreadKey, mut hits: Hits) {
        if let Some(Err(error)) = hits.sequel.take().map(|it| self.go_on_with(key, it, &mut hits)) {
            hits.fail(error);
        }
        self.conclude(key, hits);
    }

    fn go_on_with(&mut self, key: ThreadKey, sequel: Sequel, hits: &mut Hits) -> Result {
        match sequel {
            _ if hits.is_undecided() => hits.sequel = Some(sequel),
            Sequel::Place { pc, executed } => {
                self.advance_activity(key, executed, hits)?;
                // Whatever its command, a thread must not run on from where an abandoned call
                // returns to.
                hits.stop = hits.stop || self.finish_abandoned_call(key, pc)?;
            }
            Sequel::Signal { .. } if hits.stop => {}
            Sequel::Signal { signal, fault } => self.handle_signal(key, signal, fault, hits)?,
            // A fork that is caught is followed when the program goes on, so the user can still
            // choose how.
            Sequel::Fork { child, vfork } if hits.stop => {
                self.file_stop(key, Pending::CaughtFork { child, vfork })
            }
            Sequel::Fork { child, vfork } => _ = self.follow_fork(key, child, vfork)?,
        }
        Ok(())
    }

    pub(crate) fn conclude(&mut self, key: ThreadKey, mut hits: Hits) {
        if let Some(causes) = self.calls.take_broken_condition() {
            hits = Hits::stopping_for(causes);
        }
        let Some(thread) = self.threads.get(&key) else { return };
        // The interrupt must show, or a count of steps would go on.
        if thread.state.is_stopping() && matches!(hits.causes[..], [Cause::Stepped { .. }]) {
            hits.causes = vec![Cause::Interrupted];
        }
        if !hits.stop && thread.state.is_stopping() && thread.pending.is_none() {
            hits.causes.push(Cause::Interrupted);
        } else if !hits.stop {
            return self.scheduler.queue(key);
        }
        let selection = crate::Selection::of_lane(key, hits.lane.unwrap_or(thread.lane));
        let pc = self.view(selection).and_then(|view| view.pc()).ok();
        let faulted = hits.causes.iter().any(|cause| matches!(cause, Cause::Signal { .. }));
        let unentered = match (hits.unentered_calls, pc) {
            (Some(count), _) => count,
            (None, Some(pc)) if !faulted => {
                self.unentered_calls_at(key, pc, hits.function.as_ref())
            }
            (None, _) => 0,
        };
        if let Ok(thread) = self.thread_mut(key) {
            thread.lane = selection.lane;
            thread.unentered_calls = unentered;
            thread.seen_pc = pc;
        }
        self.report(StopReport {
            inferior: key.inferior,
            thread: Some(key),
            causes: hits.causes,
            commands: hits.commands,
            breakpoints: hits.breakpoints,
        });
    }

    /// Inlined calls that start at `pc` are shown as yet to be made, down to the function that a
    /// breakpoint meant.
    pub fn unentered_calls_at(
        &self,
        key: ThreadKey,
        pc: u64,
        meant: Option<&wb_symbols::Function>,
    ) -> usize {
        let Ok(inferior) = self.inferior(key.inferior) else { return 0 };
        let depth =
            inferior.program.functions_at(pc).iter().position(|function| Some(function) == meant);
        inferior.program.inlined_entries_at(pc).min(depth.unwrap_or(usize::MAX))
    }

    fn examine(&mut self, key: ThreadKey, pending: Pending, hits: &mut Hits) -> Result {
        match pending {
            Pending::Stop(stop) => return self.examine_stop(key, stop, hits),
            Pending::Fork { child, vfork } => {
                self.gather_catches(key, Caught::Fork { pid: child.pid(), vfork }, hits);
                self.go_on_with(key, Sequel::Fork { child, vfork }, hits)?;
            }
            Pending::CaughtFork { child, vfork } => _ = self.follow_fork(key, child, vfork)?,
            Pending::VforkDone => self.on_vfork_done(key.inferior),
            Pending::Exec => {
                let program = self.inferior(key.inferior)?.executable.clone().unwrap_or_default();
                let execve = crate::breakpoint::syscall_number("execve").unwrap_or_default();
                self.gather_catches(key, Caught::Syscall { number: execve, entering: false }, hits);
                self.gather_catches(
                    key,
                    Caught::Exec { program: wb_sys::text::from_os(program) },
                    hits,
                );
            }
        }
        Ok(())
    }

    pub(crate) fn examine_stop(&mut self, key: ThreadKey, stop: Stop, hits: &mut Hits) -> Result {
        let view = self.view(self.selection_of(key))?;
        let moved = view.thread.is_some_and(|it| !it.is_wave()) && view.pc()? != stop.pc;
        let active = if self.settings.lane_divergence {
            stop.active_lanes
        } else {
            self.used_lane_mask(key)
        };
        match stop.reason {
            StopReason::Requested => {}
            StopReason::Signal { signal, fault } => {
                self.examine_signal(key, signal, fault, hits)?
            }
            StopReason::Syscall { number, entering } => {
                self.gather_catches(key, Caught::Syscall { number, entering }, hits);
            }
            // The user has moved the thread since it stopped.
            _ if moved => {}
            StopReason::Breakpoint => self.examine_place(key, stop.pc, active, false, hits)?,
            StopReason::Stepped => {
                self.gather_stepped_watch_hits(key, hits);
                self.examine_place(key, stop.pc, active, true, hits)?;
            }
            StopReason::Watchpoints { hits: fired, lanes } => {
                self.gather_watch_hits(key, &fired, lanes, hits);
                self.examine_place(key, stop.pc, active, true, hits)?;
            }
        }
        Ok(())
    }

    fn gather_code_object_catches(&mut self, key: ThreadKey, hits: &mut Hits) {
        let Ok(process) = self.process_mut(key.inferior) else { return };
        let changes = std::mem::take(&mut process.loader.changed_code_objects);
        if !changes.is_empty() {
            self.gather_library_catches(key, &changes, hits);
        }
    }

    /// For a back end that learns of code objects with no host thread stopped.
    pub(crate) fn catch_code_objects(&mut self, id: crate::InferiorId) {
        let running =
            self.threads_of(id).find(|it| it.is_running() && !it.is_wave()).map(|it| it.key);
        if let Some(key) = running
            && !self.held_hits.is_for_driver()
        {
            let mut hits = Hits::default();
            self.gather_code_object_catches(key, &mut hits);
            self.report_for_gpu(key, hits);
        } else if let Ok(process) = self.process_mut(id) {
            process.loader.changed_code_objects.clear();
        }
    }

    fn used_lane_mask(&self, key: ThreadKey) -> LaneMask {
        self.thread(key)
            .map_or(1, |thread| LaneMask::MAX >> (LaneMask::BITS - thread.used_lanes().max(1)))
    }

    /// The checks raise signals in host threads, and guard memory from them.
    fn ask_gpu_about_signal(&self, key: ThreadKey, signal: Signal) -> HostSignal {
        const ADDRESS_IN_SIGINFO: usize = 16;
        let ask = || {
            let thread = self.thread(key).ok()?;
            let process = self.process(key.inferior).ok()?;
            let address = match signal {
                _ if thread.is_wave() => return None,
                signals::SIGTRAP => None,
                signals::SIGSEGV => {
                    let info = process.host.signal_info(thread.id).ok()?;
                    Some(wb_target::little_endian(info.get(ADDRESS_IN_SIGINFO..)?))
                }
                _ => return None,
            };
            Some(self.inferior(key.inferior).ok()?.gpu()?.examine_host_signal(thread.id, address))
        };
        ask().unwrap_or(HostSignal::Foreign)
    }

    fn examine_signal(
        &mut self,
        key: ThreadKey,
        signal: Signal,
        fault: Option<Fault>,
        hits: &mut Hits,
    ) -> Result {
        match self.ask_gpu_about_signal(key, signal) {
            HostSignal::Foreign => {}
            HostSignal::Internal => {
                self.thread_mut(key)?.signal = (signal != signals::SIGTRAP).then_some(signal);
                return self.step_around_handler(key);
            }
            HostSignal::Finding(fault) => {
                self.thread_mut(key)?.signal = (signal != signals::SIGTRAP).then_some(signal);
                hits.causes.push(Cause::Signal { signal: signals::SIGTRAP, fault: Some(fault) });
                hits.stop = true;
                return Ok(());
            }
        }
        self.thread_mut(key)?.signal = self.signals[signal].pass.then_some(signal);
        self.gather_catches(key, Caught::Signal(signal), hits);
        self.go_on_with(key, Sequel::Signal { signal, fault }, hits)
    }

    /// Does what `handle` says with a signal that no catchpoint has stopped for.
    fn handle_signal(
        &mut self,
        key: ThreadKey,
        signal: Signal,
        fault: Option<Fault>,
        hits: &mut Hits,
    ) -> Result {
        let handling = self.signals[signal];
        if handling.stop || signal == signals::SIGINT && self.calls.is_active() {
            // Where the culprit is not known, it is at least one of the active lanes.
            let lanes = fault.as_ref().map(|fault| fault.lanes).filter(|&lanes| lanes != 0);
            let lanes = lanes.unwrap_or(self.active_lanes(self.thread(key)?));
            hits.lane = (lanes != 0).then(|| lanes.trailing_zeros());
            let (memory, arithmetic) = self.gpu_precision(key.inferior);
            let is_precise = if signal == signals::SIGFPE { arithmetic } else { memory }
                || self
                    .inferior(key.inferior)?
                    .gpu()
                    .is_some_and(|gpu| gpu.capabilities().always_exact);
            let fault = fault.map(|fault| Fault { exact: fault.exact && is_precise, ..fault });
            hits.causes.push(Cause::Signal { signal, fault });
            hits.stop = true;
            return Ok(());
        }
        if handling.print {
            self.tell(Change::SignalPassed { thread: key, signal });
        }
        self.step_around_handler(key)
    }

    /// The thread is before the instruction at `pc`; with `executed`, it got there by executing at
    /// least one.
    fn examine_place(
        &mut self,
        key: ThreadKey,
        pc: u64,
        active: LaneMask,
        executed: bool,
        hits: &mut Hits,
    ) -> Result {
        let process = self.process(key.inferior)?;
        let is_linker_hook = process.loader.hook == Some(pc);
        let is_gpu_hook = process.gpu.as_ref().is_some_and(|gpu| gpu.hooks.contains(&pc));
        self.threads.entry(key).and_modify(|thread| {
            thread.seen_pc = Some(pc);
            thread.unentered_calls = 0;
        });
        if is_gpu_hook {
            self.on_gpu_hook(key, pc);
            self.gather_code_object_catches(key, hits);
        }
        if is_linker_hook {
            let changes = self.rescan_libraries(key);
            self.gather_library_catches(key, &changes, hits);
        }
        // A `finish` first shows the call's value; the thread is put back when it next moves.
        if !self.has_command(key) && self.finish_abandoned_call(key, pc)? {
            hits.stop = true;
            return Ok(());
        }
        self.follow_compilers(key, pc);
        self.take_resolver_result(key, pc);
        self.gather_watch_exits(key, pc, hits);
        self.gather_api_result(key, pc, hits);
        if active != 0 {
            self.gather_code_hits(key, pc, active, hits);
        }
        self.go_on_with(key, Sequel::Place { pc, executed }, hits)
    }
}

/// The pc of a breakpoint's stop that is yet to be examined.
fn filed_breakpoint(thread: &Thread) -> Option<u64> {
    match thread.pending {
        Some(Pending::Stop(Stop { reason: StopReason::Breakpoint, pc, .. })) => Some(pc),
        _ => None,
    }
}
