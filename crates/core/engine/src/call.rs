//! Calling a function of the program, in a stopped host thread.

use crate::plan::{Activity, Plan};
use crate::thread::Pending;
use crate::{
    Cause, Engine, Error, Event, InferiorId, Result, Scope, StopReport, ThreadKey, View, signals,
};
use std::time::{Duration, Instant};
use wb_expr::Call;
use wb_target::{Address, Machine, RegisterId, Signal, x86};

/// A call runs alone at first, so that looking at a value moves nothing else. After this long it is
/// taken to be waiting for another thread, and they all run.
const ALONE_FOR: Duration = Duration::from_secs(1);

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
    running: bool,
    activity: Option<Activity>,
    pending: Option<Pending>,
}

fn enter(view: &View, call: &Call, return_address: u64) -> Result {
    let top = call.stack_pointer.wrapping_sub(8);
    view.write_memory(Address::global(top), &return_address.to_le_bytes())?;
    call.registers
        .iter()
        .try_for_each(|(register, bytes)| view.write_register(*register, bytes))?;
    view.write_register(x86::RSP, &top.to_le_bytes())?;
    Ok(view.write_register(x86::RIP, &call.address.to_le_bytes())?)
}

impl Engine {
    /// The unfinished calls of a thread count from the innermost.
    pub(crate) fn abandoned_call(&self, scope: Scope, index: usize) -> Option<&SavedState> {
        self.control
            .abandoned_calls
            .iter()
            .rev()
            .filter(|call| Some(call.thread) == scope.thread)
            .nth(index)
    }

    fn is_in_call(&self, key: ThreadKey) -> bool {
        self.control.calls.contains(&key)
            || self.control.abandoned_calls.iter().any(|call| call.thread == key)
    }

    /// Gives up the unfinished calls of a process that is to go on without us. They would return to
    /// its entry point.
    pub(crate) fn unwind_calls(&mut self, id: InferiorId) {
        let calls = self.control.abandoned_calls.extract_if(.., |call| call.thread.inferior == id);
        for saved in calls.filter(|call| call.is_outermost).collect::<Vec<_>>() {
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
        let view = self.view(self.scope_of(key))?;
        let general = (0..=x86::RIP.0)
            .map(RegisterId)
            .map(|id| Ok((id, view.read_register(id)?)))
            .collect::<Result<_>>()?;
        let everything = self.process(key.inferior)?.host.save_registers(self.thread(key)?.id)?;
        let (id, is_outermost) = (self.thread(key)?.id, !self.is_in_call(key));
        if is_outermost {
            self.process_mut(key.inferior)?.host.set_state_before_call(id, Some(&everything));
        }
        let thread = self.thread_mut(key)?;
        let (signal, seen_pc, unentered_calls) =
            (thread.signal.take(), thread.seen_pc.take(), thread.unentered_calls);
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
        (thread.signal, thread.seen_pc, thread.unentered_calls) =
            (saved.signal, saved.seen_pc, saved.unentered_calls);
        thread.forget_frames();
        Ok(())
    }

    /// Runs the event loop until the function returns, and gives the registers that its result may
    /// be in.
    pub(crate) fn call_function(
        &mut self,
        scope: Scope,
        call: &Call,
    ) -> Result<Vec<(RegisterId, Vec<u8>)>> {
        let key = scope
            .thread
            .filter(|_| self.inferior(scope.inferior).is_ok_and(|inferior| inferior.is_live()));
        let key = key.ok_or_else(|| Error::new("You can't do that without a process to debug."))?;
        let thread = self.thread(key)?;
        match () {
            () if thread.is_wave() => {
                return Err(Error::new("This target does not support function calls."));
            }
            () if self.is_replaying(key.inferior) => {
                return Err(Error::new(
                    "Host functions cannot be called in the past. Use \"record goto end\" first.",
                ));
            }
            () if !thread.held => {
                return Err(Error::new(
                    "Cannot call functions while the selected thread is running.",
                ));
            }
            () if !self.settings.may_call_functions => {
                return Err(Error::new(
                    "Cannot call functions in the program: may-call-functions is off.",
                ));
            }
            () => {}
        }
        self.refuse_with_shadow_stack(key, "call a function")?;
        let (scope, saved) = (self.scope_of(key), self.save_state(key)?);
        let return_address = self.process(key.inferior)?.loader.entry;
        let libraries = self
            .process(key.inferior)?
            .loader
            .named("")
            .filter(|_| self.settings.unwind_on_terminate);
        let terminate = libraries.filter_map(|it| {
            Some(it.loaded.to_runtime(it.loaded.module.exported_symbol(TERMINATE)?.address))
        });
        let ends: Vec<u64> = [return_address].into_iter().chain(terminate).collect();
        let outcome = enter(&self.view(scope)?, call, return_address)
            .and_then(|()| self.run_call(key, &ends));
        let pc = self.view(scope).and_then(|view| view.pc());
        match outcome {
            Ok(_) if pc.is_ok_and(|pc| ends[1..].contains(&pc)) => {
                self.restore_state(&saved).and(Err(Error::new(format!(
                    "The program being debugged entered a std::terminate call, most likely\n\
                 caused by an unhandled C++ exception.  GDB blocked this call in order\n\
                 to prevent the program from being terminated, and has restored the\n\
                 context to its original state before the call.\n\
                 To change this behavior use \"set unwind-on-terminating-exception off\".\n\
                 Evaluation of the expression containing the function ({})\nwill be abandoned.",
                    call.name
                ))))
            }
            Ok(report)
                if report.causes.iter().any(|cause| matches!(cause, Cause::CallReturned)) =>
            {
                let view = self.view(scope)?;
                let result = Call::RESULT_REGISTERS
                    .into_iter()
                    .map(|id| Ok((id, view.read_register(id)?)))
                    .collect();
                self.restore_state(&saved).and(result)
            }
            Ok(report) => Err(self.abandon_call(saved, report, &call.name)),
            Err(error) => self.restore_state(&saved).and(Err(error)),
        }
    }

    fn run_call(&mut self, key: ThreadKey, ends: &[u64]) -> Result<StopReport> {
        let thread = self.thread_mut(key)?;
        thread.forget_frames();
        let suspended = Suspended {
            running: std::mem::take(&mut thread.running),
            activity: thread.activity.take(),
            pending: thread.pending.take(),
        };
        let (was_waiting, holding) = (self.waiting.remove(&key), self.control.hold_hits_until);
        self.control.calls.push(key);
        let started = self.start(self.scope_of(key), Some(Plan::call_ending_at(ends)), false);
        // A breakpoint on the function's first instruction is to be hit.
        self.threads.entry(key).and_modify(|thread| thread.seen_pc = None);
        let limit = if suspended.running {
            self.settings.indirect_call_timeout
        } else {
            self.settings.direct_call_timeout
        };
        let outcome = started.map(|()| {
            self.await_call(key, limit.map(|seconds| Duration::from_secs(seconds as u64)))
        });
        self.control.calls.pop();
        self.control.hold_hits_until = holding;
        _ = self.set_activity(key, suspended.activity);
        if let Some(thread) = self.threads.get_mut(&key) {
            (thread.running, thread.pending) = (suspended.running, suspended.pending);
            self.waiting.extend(was_waiting.then_some(key));
        }
        outcome
    }

    fn await_call(&mut self, key: ThreadKey, limit: Option<Duration>) -> StopReport {
        let is_alone = !self.non_stop && !self.control.free.contains(&key.inferior);
        let (mut deadline, mut end) = (
            is_alone.then(|| Instant::now() + ALONE_FOR),
            limit.map(|limit| Instant::now() + limit),
        );
        let (mut freed, was_shared) = (false, std::mem::take(&mut self.control.call_is_shared));
        let report = loop {
            let wake = self.turn_for(
                None,
                deadline
                    .into_iter()
                    .chain(end)
                    .min()
                    .map(|next| next.saturating_duration_since(Instant::now())),
            );
            if let Some(report) = self.control.call_outcome.take() {
                break report;
            }
            if wake.interrupt
                || wake.terminate
                || end.take_if(|end| *end <= Instant::now()).is_some()
            {
                self.request_stop(key);
                self.control.work_left = true;
            }
            if deadline.take_if(|deadline| *deadline <= Instant::now()).is_some() {
                self.free_inferior(key.inferior);
                (freed, self.control.work_left, self.control.call_is_shared) = (true, true, true);
            }
        };
        self.control.call_is_shared = was_shared;
        if freed {
            self.halt_now();
        }
        let timed_out =
            limit.is_some() && end.is_none() && matches!(report.causes[..], [Cause::Interrupted]);
        if timed_out {
            StopReport { causes: vec![Cause::Interrupted, Cause::TimedOut], ..report }
        } else {
            report
        }
    }

    /// Says why a call did not return. The thread stays in it, unless the user has asked for it to
    /// be put back.
    fn abandon_call(&mut self, saved: SavedState, report: StopReport, name: &str) -> Error {
        let abandoned = format!(
            "Evaluation of the expression containing the function\n({name}) will be abandoned."
        );
        let signal = report.causes.iter().find_map(|cause| {
            if let Cause::Signal { signal, .. } = cause { Some(*signal) } else { None }
        });
        let elsewhere = report.thread.is_some_and(|key| key != saved.thread);
        let timed_out = report.causes.iter().any(|cause| matches!(cause, Cause::TimedOut));
        let unwinding = match signal {
            _ if timed_out && self.settings.unwind_on_timeout => {
                Some(("timed out".to_owned(), "timeout"))
            }
            Some(signal) if self.settings.unwind_on_signal && !elsewhere => Some((
                format!(
                    "received signal {}, {}",
                    signals::name(signal),
                    signals::description(signal)
                ),
                "signal",
            )),
            _ => None,
        };
        if let Some((what, setting)) = unwinding.filter(|_| self.restore_state(&saved).is_ok()) {
            return Error::new(format!(
                "The program being debugged {what}\nwhile in a function called from GDB.  \
                 GDB has restored the context\nto what it was before the call.  To change this behavior use\n\
                 \"set unwind-on-{setting} off\".  Evaluation of the expression containing\n\
                 the function ({name}) will be abandoned."
            ));
        }
        let stays = "When the function is done executing, GDB will silently stop.";
        let message = match (report.thread, signal) {
            _ if elsewhere => {
                let what = if signal.is_some() { "received a signal" } else { "stopped" };
                format!(
                    "The program {what} in another thread while\nmaking a function call from GDB.\n{abandoned}\n{stays}"
                )
            }
            _ if timed_out => format!(
                "The program being debugged timed out while in a function called from GDB.\n\
                 GDB remains in the frame where the timeout occurred.\n\
                 To change this behavior use \"set unwind-on-timeout on\".\n{abandoned}\n{stays}"
            ),
            (None, _) => format!(
                "The program being debugged exited while in a function called from GDB.\n{abandoned}"
            ),
            (_, Some(_)) => format!(
                "The program being debugged was signaled while in a function called from GDB.\n\
                 GDB remains in the frame where the signal was received.\n\
                 To change this behavior use \"set unwind-on-signal on\".\n{abandoned}\n{stays}"
            ),
            (_, None) => {
                format!(
                    "The program being debugged stopped while in a function called from GDB.\n{abandoned}\n{stays}"
                )
            }
        };
        if report.thread.is_some() {
            self.control.abandoned_calls.push(saved);
            self.refresh_sites(report.inferior);
        }
        // A condition that made the call reports the stop itself.
        if report.thread.is_none_or(|key| self.thread(key).is_ok_and(|thread| !thread.running)) {
            self.events.push_back(Event::Stopped(Box::new(report)));
        } else {
            self.control.broken_condition = Some(report.causes);
        }
        Error::new(message)
    }

    /// If an abandoned call has returned at last, puts its thread back as it was. Says whether it
    /// has.
    pub(crate) fn finish_abandoned_call(&mut self, key: ThreadKey, pc: u64) -> Result<bool> {
        let returned =
            !self.control.calls.contains(&key) && self.process(key.inferior)?.loader.entry == pc;
        let Some(index) =
            self.control.abandoned_calls.iter().rposition(|call| returned && call.thread == key)
        else {
            return Ok(false);
        };
        let saved = self.control.abandoned_calls.remove(index);
        self.refresh_sites(key.inferior);
        self.restore_state(&saved).map(|()| true)
    }

    /// Puts a thread back as it was, if `finish` has brought it to the end of a call that the
    /// debugger made.
    pub fn leave_finished_call(&mut self, key: ThreadKey) -> Result {
        self.finish_abandoned_call(key, self.view(self.scope_of(key))?.pc()?).map(drop)
    }

    /// Makes the caller of the scope's frame the innermost frame.
    pub(crate) fn unwind_to_caller(&mut self, scope: Scope) -> Result {
        let key = self.stopped_thread(scope)?;
        self.refuse_with_shadow_stack(key, "force a return")?;
        let outer = Scope { frame: scope.frame + 1, ..scope };
        let caller = self
            .frames_from(outer)
            .find(|frame| !frame.is_gone())
            .ok_or_else(|| Error::new("Cannot return from the outermost frame."))?;
        // The calls that the debugger made in between are given up.
        let outermost = self.saved_state_for(outer).and_then(|saved| {
            self.control.abandoned_calls.iter().position(|it| std::ptr::eq(it, saved))
        });
        if let Some(index) = outermost {
            let given_up: Vec<SavedState> =
                self.control.abandoned_calls.extract_if(index.., |it| it.thread == key).collect();
            self.restore_state(&given_up[0])?;
            self.refresh_sites(key.inferior);
        }
        caller.make_innermost(&self.view(Scope { frame: 0, ..scope })?)?;
        self.thread_mut(key)?.unentered_calls = 0;
        self.finish_abandoned_call(key, caller.pc())?;
        self.state_changed(scope);
        Ok(())
    }
}
