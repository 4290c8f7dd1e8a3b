//! Calling a function of the program, in a stopped host thread.

use crate::plan::{Activity, Plan};
use crate::thread::Pending;
use crate::thread_state::ThreadState;
use crate::{
    Cause, Engine, Error, ErrorKind, Event, InferiorId, Result, Selection, StopReport, ThreadKey,
    View, signals,
};
use std::time::{Duration, Instant};
use wb_arch::HOST;
use wb_expr::Call;
use wb_target::{Machine, RegisterId, Signal};

/// A call runs alone at first, so that looking at a value moves nothing else. After this long it is
/// taken to be waiting for another thread, and they all run.
const ALONE_FOR: Duration = Duration::from_secs(1);

/// How often a call that is waited for looks at the clock and at the front end.
const LOOK_UP_EVERY: Duration = Duration::from_millis(50);
const TERMINATE: &str = "_ZSt9terminatev";

/// A thread as it was before a call.
pub(crate) struct SavedState {
    pub thread: ThreadKey,
    /// The thread was in no other call of ours.
    is_outermost: bool,
    everything: Vec<u8>,
    general: Vec<(RegisterId, Vec<u8>)>,
    signal: Option<Signal>,
    seen_pc: Option<u64>,
    unentered_calls: usize,
}

impl SavedState {
    pub fn register(&self, wanted: RegisterId) -> Option<Vec<u8>> {
        self.general
            .iter()
            .find(|(register, _)| *register == wanted)
            .map(|(_, bytes)| bytes.clone())
    }
}

/// What a thread was in the middle of when a condition or a `dprintf` made it call.
struct Suspended {
    state: ThreadState,
    activity: Option<Activity>,
    pending: Option<Pending>,
}

fn enter(view: &View, call: &Call, return_address: u64) -> Result {
    for (register, bytes) in &call.registers {
        view.write_register(*register, bytes)?;
    }
    Ok(HOST.enter_call(view, call.address, call.stack_pointer, return_address)?)
}

/// What a call may do, beside return.
#[derive(Clone, Copy)]
pub(crate) struct CallLimits {
    pub timeout: Option<Duration>,
    pub unwind_on_timeout: bool,
    pub unwind_on_signal: bool,
}

impl Engine {
    /// The unfinished calls of a thread count from the innermost.
    pub(crate) fn abandoned_call(&self, selection: Selection, index: usize) -> Option<&SavedState> {
        self.calls.abandoned_in(selection.thread?).nth(index)
    }

    fn is_in_call(&self, key: ThreadKey) -> bool {
        self.calls.is_active_in(key) || self.calls.abandoned_in(key).next().is_some()
    }

    /// Gives up the unfinished calls of a process that is to go on without us. They would return to
    /// its entry point.
    pub(crate) fn unwind_calls(&mut self, id: InferiorId) {
        for saved in self.calls.take_abandoned_of(id).into_iter().filter(|call| call.is_outermost) {
            // What the thread stopped for in the call, a fault above all, is not the program's.
            if let Some(thread) = self.threads.get_mut(&saved.thread) {
                thread.pending.take_if(|pending| matches!(pending, Pending::Stop(_)));
            }
            _ = self.restore_state(&saved);
        }
    }

    /// The processor would end the program at the first return that its shadow stack does not hold.
    fn refuse_with_shadow_stack(&self, key: ThreadKey, action: &str) -> Result {
        let thread = self.thread(key)?;
        if !thread.is_wave() && self.process(key.inferior)?.host.has_shadow_stack(thread.id) {
            return Err(Error::new(format!(
                "Cannot {action} in a thread that has a shadow stack."
            )));
        }
        Ok(())
    }

    fn save_state(&mut self, key: ThreadKey) -> Result<SavedState> {
        let view = self.view(self.selection_of(key))?;
        let general = HOST
            .general_registers()
            .into_iter()
            .map(|id| Ok((id, view.read_register(id)?)))
            .collect::<Result<_>>()?;
        let everything = self.process(key.inferior)?.host.save_registers(self.thread(key)?.id)?;
        let id = self.thread(key)?.id;
        let is_outermost = !self.is_in_call(key);
        if is_outermost {
            self.process_mut(key.inferior)?.host.set_state_before_call(id, Some(&everything));
        }
        let thread = self.thread_mut(key)?;
        let signal = thread.signal.take();
        let seen_pc = thread.seen_pc.take();
        let unentered_calls = thread.unentered_calls;
        Ok(SavedState {
            thread: key,
            is_outermost,
            everything,
            general,
            signal,
            seen_pc,
            unentered_calls,
        })
    }

    fn restore_state(&mut self, saved: &SavedState) -> Result {
        self.process(saved.thread.inferior)?
            .host
            .restore_registers(self.thread(saved.thread)?.id, &saved.everything)?;
        if saved.is_outermost {
            let id = self.thread(saved.thread)?.id;
            self.process_mut(saved.thread.inferior)?.host.set_state_before_call(id, None);
        }
        let thread = self.thread_mut(saved.thread)?;
        thread.signal = saved.signal;
        thread.seen_pc = saved.seen_pc;
        thread.unentered_calls = saved.unentered_calls;
        thread.forget_frames();
        Ok(())
    }

    /// Makes a call for an expression, as the user's settings allow.
    pub(crate) fn call_function(
        &mut self,
        selection: Selection,
        call: &Call,
    ) -> Result<Vec<(RegisterId, Vec<u8>)>> {
        let key = self.callable_thread(selection)?;
        self.check_calls_are_allowed()?;
        self.call_within(key, call, self.call_limits(key))
    }

    pub(crate) fn check_calls_are_allowed(&self) -> Result {
        if !self.settings.may_call_functions {
            return Err(Error::new(
                "Cannot call functions in the program: may-call-functions is off.",
            ));
        }
        Ok(())
    }

    pub(crate) fn call_limits(&self, key: ThreadKey) -> CallLimits {
        let settings = &self.settings;
        let seconds = if self.thread(key).is_ok_and(|thread| thread.is_running()) {
            settings.indirect_call_timeout
        } else {
            settings.direct_call_timeout
        };
        CallLimits {
            timeout: seconds.map(|seconds| Duration::from_secs(seconds as u64)),
            unwind_on_timeout: settings.unwind_on_timeout,
            unwind_on_signal: settings.unwind_on_signal,
        }
    }

    pub(crate) fn callable_thread(&self, selection: Selection) -> Result<ThreadKey> {
        let (Some(key), true) = (selection.thread, self.inferior(selection.inferior)?.is_live())
        else {
            return Err(Error::of_kind(
                ErrorKind::NotRunning,
                "You can't do that without a process to debug.",
            ));
        };
        let thread = self.thread(key)?;
        let (kind, refusal) = if thread.is_wave() {
            (ErrorKind::Unsupported, "This target does not support function calls.")
        } else if self.is_replaying(key.inferior) {
            (
                ErrorKind::Unsupported,
                "Host functions cannot be called in the past. Use \"record goto end\" first.",
            )
        } else if !thread.state.is_held() {
            (ErrorKind::Running, "Cannot call functions while the selected thread is running.")
        } else {
            return Ok(key);
        };
        Err(Error::of_kind(kind, refusal))
    }

    /// Runs the event loop until the function returns, and gives the registers that its result may
    /// be in.
    pub(crate) fn call_within(
        &mut self,
        key: ThreadKey,
        call: &Call,
        limits: CallLimits,
    ) -> Result<Vec<(RegisterId, Vec<u8>)>> {
        self.refuse_with_shadow_stack(key, "call a function")?;
        let selection = self.selection_of(key);
        let saved = self.save_state(key)?;
        let return_address = self.process(key.inferior)?.loader.entry;
        let mut ends = vec![return_address];
        if self.settings.unwind_on_terminate {
            ends.extend(self.process(key.inferior)?.loader.named("").filter_map(|it| {
                Some(it.loaded.to_runtime(it.loaded.module.exported_symbol(TERMINATE)?.address))
            }));
        }
        let outcome = enter(&self.view(selection)?, call, return_address)
            .and_then(|()| self.run_call(key, &ends, limits.timeout));
        let pc = self.view(selection).and_then(|view| view.pc());
        match outcome {
            Ok(_) if pc.is_ok_and(|pc| ends[1..].contains(&pc)) => {
                self.restore_state(&saved).and(Err(Error::new(format!(
                    "The program being debugged entered a std::terminate call, most \
                     likely\ncaused by an unhandled C++ exception.  GDB blocked this call in \
                     order\nto prevent the program from being terminated, and has restored \
                     the\ncontext to its original state before the call.\nTo change this behavior \
                     use \"set unwind-on-terminating-exception off\".\nEvaluation of the \
                     expression containing the function ({})\nwill be abandoned.",
                    call.name
                ))))
            }
            Ok(report)
                if report.causes.iter().any(|cause| matches!(cause, Cause::CallReturned)) =>
            {
                let view = self.view(selection)?;
                let result = Call::RESULT_REGISTERS
                    .into_iter()
                    .map(|id| Ok((id, view.read_register(id)?)))
                    .collect();
                self.restore_state(&saved).and(result)
            }
            Ok(report) => Err(self.abandon_call(saved, report, &call.name, limits)),
            Err(error) => self.restore_state(&saved).and(Err(error)),
        }
    }

    fn run_call(
        &mut self,
        key: ThreadKey,
        ends: &[u64],
        timeout: Option<Duration>,
    ) -> Result<StopReport> {
        let thread = self.thread_mut(key)?;
        thread.forget_frames();
        let suspended = Suspended {
            state: std::mem::replace(&mut thread.state, ThreadState::Stopped),
            activity: thread.activity.take(),
            pending: thread.pending.take(),
        };
        let was_waiting = self.waiting.remove(&key);
        let held_hits = self.held_hits;
        self.calls.begin(key);
        let started = self.start(self.selection_of(key), Some(Plan::call_ending_at(ends)), false);
        // A breakpoint on the function's first instruction is to be hit.
        self.threads.entry(key).and_modify(|thread| thread.seen_pc = None);
        let is_alone = match self.non_stop {
            true => !suspended.state.is_running(),
            false => !self.scheduler.is_free(key.inferior),
        };
        let outcome = started.map(|()| self.await_call(key, timeout, is_alone));
        self.calls.end();
        self.held_hits = held_hits;
        _ = self.set_activity(key, suspended.activity);
        if let Some(thread) = self.threads.get_mut(&key) {
            thread.state.set_running(suspended.state.is_running());
            if suspended.state.is_stopping() {
                thread.state.ask_to_stop();
            }
            thread.pending = suspended.pending;
            self.waiting.extend(was_waiting.then_some(key));
        }
        outcome
    }

    fn await_call(
        &mut self,
        key: ThreadKey,
        timeout: Option<Duration>,
        mut is_alone: bool,
    ) -> StopReport {
        let started = Instant::now();
        let mut is_stopping = false;
        let mut timed_out = false;
        let mut report = loop {
            let wake = self.turn(&[], Some(LOOK_UP_EVERY));
            if let Some(report) = self.calls.take_outcome() {
                break report;
            }
            let is_overdue = timeout.is_some_and(|timeout| started.elapsed() >= timeout);
            if !is_stopping && (wake.interrupt || is_overdue || self.should_give_up(started)) {
                is_stopping = true;
                timed_out = is_overdue;
                self.request_stop(key);
                self.work_left = true;
            }
            if is_alone && started.elapsed() >= ALONE_FOR {
                is_alone = false;
                // In non-stop mode the others run already, but their stops have not been looked at.
                if !self.non_stop {
                    self.free_inferior(key.inferior);
                }
                self.calls.set_shared(true);
                self.work_left = true;
            }
        };
        if self.calls.is_shared() && !self.non_stop {
            self.calls.set_shared(false);
            self.halt_now();
        }
        if timed_out && matches!(report.causes[..], [Cause::Interrupted]) {
            report.causes.push(Cause::TimedOut);
        }
        report
    }

    /// Says why a call did not return. The thread stays in it, unless the user has asked for it to
    /// be put back.
    fn abandon_call(
        &mut self,
        saved: SavedState,
        report: StopReport,
        name: &str,
        limits: CallLimits,
    ) -> Error {
        let abandoned = format!(
            "Evaluation of the expression containing the function\n({name}) will be abandoned."
        );
        let signal = report.causes.iter().find_map(|cause| {
            if let Cause::Signal { signal, .. } = cause { Some(*signal) } else { None }
        });
        let elsewhere = report.thread.is_some_and(|key| key != saved.thread);
        let timed_out = report.causes.iter().any(|cause| matches!(cause, Cause::TimedOut));
        // An editor's interrupt is its Ctrl-C.
        let is_interrupted = matches!(report.causes[..], [Cause::Interrupted]);
        let unwinding = match signal.or(is_interrupted.then_some(signals::SIGINT)) {
            _ if timed_out && limits.unwind_on_timeout => Some(("timed out".to_owned(), "timeout")),
            Some(signal) if limits.unwind_on_signal && !elsewhere => Some((
                format!(
                    "received signal {}, {}",
                    signals::name(signal),
                    signals::description(signal)
                ),
                "signal",
            )),
            _ => None,
        };
        if let Some((what, setting)) = unwinding
            && self.restore_state(&saved).is_ok()
        {
            return Error::new(format!(
                "The program being debugged {what}\nwhile in a function called from GDB.  GDB has \
                 restored the context\nto what it was before the call.  To change this behavior \
                 use\n\"set unwind-on-{setting} off\".  Evaluation of the expression \
                 containing\nthe function ({name}) will be abandoned."
            ));
        }
        let stays = "When the function is done executing, GDB will silently stop.";
        let message = match (report.thread, signal) {
            _ if elsewhere => {
                let what = if signal.is_some() { "received a signal" } else { "stopped" };
                format!(
                    "The program {what} in another thread while\nmaking a function call from \
                     GDB.\n{abandoned}\n{stays}"
                )
            }
            _ if timed_out => format!(
                "The program being debugged timed out while in a function called from GDB.\nGDB \
                 remains in the frame where the timeout occurred.\nTo change this behavior use \
                 \"set unwind-on-timeout on\".\n{abandoned}\n{stays}"
            ),
            (None, _) => format!(
                "The program being debugged exited while in a function called from \
                 GDB.\n{abandoned}"
            ),
            (_, Some(_)) => format!(
                "The program being debugged was signaled while in a function called from \
                 GDB.\nGDB remains in the frame where the signal was received.\nTo change this \
                 behavior use \"set unwind-on-signal on\".\n{abandoned}\n{stays}"
            ),
            (_, None) => {
                format!(
                    "The program being debugged stopped while in a function called from \
                     GDB.\n{abandoned}\n{stays}"
                )
            }
        };
        if report.thread.is_some() {
            self.calls.abandon(saved);
            self.refresh_sites(report.inferior);
        }
        // A condition that made the call reports the stop itself.
        if report.thread.is_none_or(|key| self.thread(key).is_ok_and(|thread| !thread.is_running()))
        {
            self.events.push_back(Event::Stopped(Box::new(report)));
        } else {
            self.calls.break_condition(report.causes);
        }
        Error::new(message)
    }

    /// If an abandoned call has returned at last, puts its thread back as it was. Says whether it
    /// has.
    pub(crate) fn finish_abandoned_call(&mut self, key: ThreadKey, pc: u64) -> Result<bool> {
        if self.calls.is_active_in(key) || self.process(key.inferior)?.loader.entry != pc {
            return Ok(false);
        }
        let Some(saved) = self.calls.take_innermost_abandoned(key) else { return Ok(false) };
        self.refresh_sites(key.inferior);
        self.restore_state(&saved).map(|()| true)
    }

    /// Puts a thread back as it was, if `finish` has brought it to the end of a call that the
    /// debugger made. Says whether it has.
    pub fn leave_finished_call(&mut self, key: ThreadKey) -> Result<bool> {
        self.finish_abandoned_call(key, self.view(self.selection_of(key))?.pc()?)
    }

    /// Makes the caller of the selected frame the innermost frame.
    pub(crate) fn unwind_to_caller(&mut self, selection: Selection) -> Result {
        let key = self.stopped_thread(selection)?;
        self.refuse_with_shadow_stack(key, "force a return")?;
        let outer = Selection { frame: selection.frame + 1, ..selection };
        let caller = self
            .frames_from(outer)
            .find(|frame| !frame.is_gone() && frame.interpreted().is_none())
            .ok_or_else(|| Error::new("Cannot return from the outermost frame."))?;
        // The calls that the debugger made in between are given up.
        let depth = self
            .saved_state_for(outer)
            .and_then(|saved| self.calls.abandoned_in(key).position(|it| std::ptr::eq(it, saved)));
        let given_up = depth.and_then(|depth| {
            (0..=depth).filter_map(|_| self.calls.take_innermost_abandoned(key)).last()
        });
        if let Some(outermost) = given_up {
            self.restore_state(&outermost)?;
            self.refresh_sites(key.inferior);
        }
        caller.make_innermost(&self.view(Selection { frame: 0, ..selection })?)?;
        self.thread_mut(key)?.unentered_calls = 0;
        self.finish_abandoned_call(key, caller.pc())?;
        self.state_changed(selection);
        Ok(())
    }
}
