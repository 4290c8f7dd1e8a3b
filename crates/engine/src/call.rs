//! Calling a function of the program, in a stopped host thread.

use crate::plan::{Activity, Plan};
use crate::thread::Pending;
use crate::{Cause, Engine, Error, Event, Result, Scope, StopReport, ThreadKey, View, signals};
use std::time::{Duration, Instant};
use wb_expr::Call;
use wb_target::{Address, Machine, RegisterId, Signal, x86};

/// A call runs alone at first, so that looking at a value moves nothing else. After this long it is taken to be
/// waiting for another thread, and they all run.
const ALONE_FOR: Duration = Duration::from_secs(1);

/// A thread as it was before a call.
pub(crate) struct SavedState {
    pub thread: ThreadKey,
    everything: Vec<u8>,
    general: Vec<(RegisterId, Vec<u8>)>,
    signal: Option<Signal>,
    seen_pc: Option<u64>,
    unentered_calls: usize,
}

impl SavedState {
    pub fn register(&self, wanted: RegisterId) -> Option<Vec<u8>> {
        self.general.iter().find(|(register, _)| *register == wanted).map(|(_, bytes)| bytes.clone())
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
    call.registers.iter().try_for_each(|(register, bytes)| view.write_register(*register, bytes))?;
    view.write_register(x86::RSP, &top.to_le_bytes())?;
    Ok(view.write_register(x86::RIP, &call.address.to_le_bytes())?)
}

impl Engine {
    /// The unfinished calls of a thread count from the innermost.
    pub(crate) fn abandoned_call(&self, scope: Scope, index: usize) -> Option<&SavedState> {
        self.control.abandoned_calls.iter().rev().filter(|call| Some(call.thread) == scope.thread).nth(index)
    }

    fn save_state(&mut self, key: ThreadKey) -> Result<SavedState> {
        let view = self.view(self.scope_of(key))?;
        let general =
            (0..=x86::RIP.0).map(RegisterId).map(|id| Ok((id, view.read_register(id)?))).collect::<Result<_>>()?;
        let everything = self.process(key.inferior)?.host.save_registers(self.thread(key)?.id)?;
        let thread = self.thread_mut(key)?;
        let (signal, seen_pc, unentered_calls) = (thread.signal.take(), thread.seen_pc.take(), thread.unentered_calls);
        Ok(SavedState { thread: key, everything, general, signal, seen_pc, unentered_calls })
    }

    fn restore_state(&mut self, saved: &SavedState) -> Result {
        self.process(saved.thread.inferior)?
            .host
            .restore_registers(self.thread(saved.thread)?.id, &saved.everything)?;
        let thread = self.thread_mut(saved.thread)?;
        (thread.signal, thread.seen_pc, thread.unentered_calls) = (saved.signal, saved.seen_pc, saved.unentered_calls);
        thread.forget_frames();
        Ok(())
    }

    /// Runs the event loop until the function returns, and gives the registers that its result may be in.
    pub(crate) fn call_function(&mut self, scope: Scope, call: &Call) -> Result<Vec<(RegisterId, Vec<u8>)>> {
        let key = scope.thread.filter(|_| self.inferior(scope.inferior).is_ok_and(|inferior| inferior.is_live()));
        let key = key.ok_or_else(|| Error::new("You can't do that without a process to debug."))?;
        let thread = self.thread(key)?;
        match () {
            () if thread.is_wave() => return Err(Error::new("This target does not support function calls.")),
            () if self.is_replaying(key.inferior) => {
                return Err(Error::new("Host functions cannot be called in the past. Use \"record goto end\" first."));
            }
            () if !thread.held => {
                return Err(Error::new("Cannot call functions while the selected thread is running."));
            }
            () if !self.settings.may_call_functions => {
                return Err(Error::new("Cannot call functions in the program: may-call-functions is off."));
            }
            () => {}
        }
        let (scope, saved) = (self.scope_of(key), self.save_state(key)?);
        let return_address = self.process(key.inferior)?.loader.entry;
        let outcome = enter(&self.view(scope)?, call, return_address).and_then(|()| self.run_call(key, return_address));
        match outcome {
            Ok(report) if report.causes.iter().any(|cause| matches!(cause, Cause::CallReturned)) => {
                let view = self.view(scope)?;
                let result = Call::RESULT_REGISTERS.into_iter().map(|id| Ok((id, view.read_register(id)?))).collect();
                self.restore_state(&saved).and(result)
            }
            Ok(report) => Err(self.abandon_call(saved, report, &call.name)),
            Err(error) => self.restore_state(&saved).and(Err(error)),
        }
    }

    fn run_call(&mut self, key: ThreadKey, return_address: u64) -> Result<StopReport> {
        let thread = self.thread_mut(key)?;
        thread.forget_frames();
        let suspended = Suspended {
            running: std::mem::take(&mut thread.running),
            activity: thread.activity.take(),
            pending: thread.pending.take(),
        };
        let (was_waiting, holding) = (self.waiting.remove(&key), self.control.hold_hits_until);
        self.control.calls.push(key);
        let started = self.start(self.scope_of(key), Some(Plan::call_returning_to(return_address)), false);
        // A breakpoint on the function's first instruction is to be hit.
        self.threads.entry(key).and_modify(|thread| thread.seen_pc = None);
        let outcome = started.map(|()| self.await_call(key));
        self.control.calls.pop();
        self.control.hold_hits_until = holding;
        _ = self.set_activity(key, suspended.activity);
        if let Some(thread) = self.threads.get_mut(&key) {
            (thread.running, thread.pending) = (suspended.running, suspended.pending);
            self.waiting.extend(was_waiting.then_some(key));
        }
        outcome
    }

    fn await_call(&mut self, key: ThreadKey) -> StopReport {
        let mut deadline =
            (!self.non_stop && !self.control.free.contains(&key.inferior)).then(|| Instant::now() + ALONE_FOR);
        let mut freed = false;
        let report = loop {
            let wake = self.turn_for(None, deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())));
            if let Some(report) = self.control.call_outcome.take() {
                break report;
            }
            if wake.interrupt || wake.terminate {
                self.request_stop(key);
            }
            if deadline.take_if(|deadline| *deadline <= Instant::now()).is_some() {
                self.free_inferior(key.inferior);
                (freed, self.control.work_left) = (true, true);
            }
        };
        if freed {
            self.halt_now();
        }
        report
    }

    /// Says why a call did not return. The thread stays in it, unless the user has asked for it to be put back.
    fn abandon_call(&mut self, saved: SavedState, report: StopReport, name: &str) -> Error {
        let abandoned = format!("Evaluation of the expression containing the function\n({name}) will be abandoned.");
        let signal = report
            .causes
            .iter()
            .find_map(|cause| if let Cause::Signal { signal, .. } = cause { Some(*signal) } else { None });
        if let Some(signal) = signal.filter(|_| self.settings.unwind_on_signal && self.restore_state(&saved).is_ok()) {
            let (name, description) = (signals::name(signal), signals::description(signal));
            return Error::new(format!(
                "The program being debugged received signal {name}, {description}\nwhile in a function called from GDB.  \
                 GDB has restored the context\nto what it was before the call.  To change this behavior use\n\
                 \"set unwind-on-signal off\".  {abandoned}"
            ));
        }
        let stays = "When the function is done executing, GDB will silently stop it.";
        let message = match (report.thread, signal) {
            (None, _) => format!("The program being debugged exited while in a function called from GDB.\n{abandoned}"),
            (_, Some(_)) => format!(
                "The program being debugged was signaled while in a function called from GDB.\n\
                 GDB remains in the frame where the signal was received.\n\
                 To change this behavior use \"set unwind-on-signal on\".\n{abandoned}\n{stays}"
            ),
            (_, None) => {
                format!("The program being debugged stopped while in a function called from GDB.\n{abandoned}\n{stays}")
            }
        };
        if report.thread.is_some() {
            self.control.abandoned_calls.push(saved);
            self.refresh_sites(report.inferior);
        }
        // A condition that made the call reports the stop itself.
        if report.thread.is_none_or(|key| self.thread(key).is_ok_and(|thread| !thread.running)) {
            self.events.push_back(Event::Stopped(Box::new(report)));
        }
        Error::new(message)
    }

    /// If an abandoned call has returned at last, puts its thread back as it was. Says whether it has.
    pub(crate) fn finish_abandoned_call(&mut self, key: ThreadKey, pc: u64) -> Result<bool> {
        let returned = !self.control.calls.contains(&key) && self.process(key.inferior)?.loader.entry == pc;
        let Some(index) = self.control.abandoned_calls.iter().rposition(|call| returned && call.thread == key) else {
            return Ok(false);
        };
        let saved = self.control.abandoned_calls.remove(index);
        self.refresh_sites(key.inferior);
        self.restore_state(&saved).map(|()| true)
    }

    /// Makes the caller of the scope's frame the innermost frame.
    pub(crate) fn unwind_to_caller(&mut self, scope: Scope) -> Result {
        let key = self.stopped_thread(scope)?;
        let outer = Scope { frame: scope.frame + 1, ..scope };
        let caller =
            self.frames_from(outer).next().ok_or_else(|| Error::new("Cannot return from the outermost frame."))?;
        if self.saved_state_for(outer).is_some() {
            return Err(Error::new(
                "Cannot return across a function that the debugger called; return from that one first.",
            ));
        }
        caller.make_innermost(&self.view(scope)?)?;
        self.thread_mut(key)?.unentered_calls = 0;
        self.finish_abandoned_call(key, caller.pc())?;
        self.state_changed(scope);
        Ok(())
    }
}
