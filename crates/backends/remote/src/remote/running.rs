//! Setting the stub going with the threads that are meant to run, and halting it.

use super::{Event, Motion, Remote};
use crate::reply::{Id, Reply};
use crate::signals;
use crate::stub::shown;
use rustix::time::{Itimerspec, TimerfdTimerFlags, Timespec, timerfd_settime};
use std::io::Write;
use std::time::{Duration, Instant};
use wb_target::{HostEvent, Resume, ResumeMode, StopReason, TargetError, TargetResult};

/// After a stop, how long the other threads wait to see whether the engine wants them stopped too.
pub const PAUSE: Duration = Duration::from_millis(50);
const HALT_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Interrupt {
    #[default]
    None,
    Sent,
    /// Another stop has overtaken it, and its signal may yet come.
    Overtaken,
}

impl Remote {
    pub(super) fn go_after(&mut self, delay: Duration) {
        self.due = Some(Instant::now() + delay);
        // A time of 0 would stop the timer.
        let it_value = Timespec::try_from(delay + Duration::from_nanos(1)).unwrap_or_default();
        let once = Itimerspec { it_interval: Timespec::default(), it_value };
        _ = timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &once);
    }

    /// The stub hears of it in the engine's next turn, with whatever else has been let go by then.
    pub fn resume(&mut self, process: u32, requests: &[Resume]) -> TargetResult<()> {
        if self.process(process).catches_syscalls && !self.stub.has("QCatchSyscalls") {
            return Err(TargetError::Unsupported("This stub cannot catch system calls.".into()));
        }
        for request in requests {
            if let Some(thread) = self.threads.get_mut(&Id { process, thread: request.thread.0 }) {
                let steps = request.mode != ResumeMode::Continue;
                thread.motion = Some(Motion { steps, steps_over: request.step_over, is_new: true });
                thread.signal = request.signal.or(thread.signal);
            }
        }
        self.go_after(Duration::ZERO);
        self.ask_to_halt()
    }

    pub fn stop(&mut self, ids: impl Iterator<Item = Id>) -> TargetResult<()> {
        for id in ids {
            self.threads.entry(id).and_modify(|thread| thread.is_to_stop = thread.motion.is_some());
        }
        if !self.is_running {
            self.report_requested_stops();
        }
        self.ask_to_halt()
    }

    pub(super) fn report_requested_stops(&mut self) {
        let waiting = self.threads.iter().filter(|(_, thread)| thread.is_to_stop);
        for id in waiting.map(|(&id, _)| id).collect::<Vec<_>>() {
            self.report(id, StopReason::Requested);
        }
    }

    fn ask_to_halt(&mut self) -> TargetResult<()> {
        if self.is_running && self.interrupt != Interrupt::Sent {
            self.interrupt = Interrupt::Sent;
            self.stub.attempt(|packets| packets.interrupt())?;
        }
        Ok(())
    }

    /// For a request while threads run. They go on afterwards, and the engine never knows.
    pub fn halt(&mut self) -> TargetResult<()> {
        self.ask_to_halt()?;
        while self.is_running {
            if !self.take_reply(HALT_PATIENCE)? {
                return Err(TargetError::Unsupported(
                    "This stub cannot be interrupted while the program runs.".into(),
                ));
            }
        }
        Ok(())
    }

    /// Says whether there was one.
    fn take_reply(&mut self, patience: Duration) -> TargetResult<bool> {
        let Some(packet) = self.stub.attempt(|packets| packets.receive(patience))? else {
            return Ok(false);
        };
        match Reply::parse(&packet) {
            // It is the program's own output.
            Some(Reply::Output(text)) => _ = std::io::stdout().write_all(&text),
            Some(reply) if self.is_running => self.on_stop(reply)?,
            _ => {
                return Err(self
                    .stub
                    .give_up(format!("The stub sent \"{}\" out of turn.", shown(&packet))));
            }
        }
        Ok(true)
    }

    /// Takes in what has happened, and sets the threads going if that is due. Never blocks on them.
    pub fn collect(&mut self) {
        if let Err(error) = self.advance() {
            let reason = self.stub.give_up(error.to_string()).to_string();
            self.threads.clear();
            for process in self.processes.values_mut().filter(|process| !process.is_gone) {
                process.is_gone = true;
                process.events.push(Event::Plain(HostEvent::Lost(reason.clone())));
            }
        }
    }

    fn advance(&mut self) -> TargetResult<()> {
        while self.take_reply(Duration::ZERO)? {}
        if !self.is_running && self.due.take_if(|due| *due <= Instant::now()).is_some() {
            self.go()?;
        }
        Ok(())
    }

    pub fn is_moving(&self, id: Id) -> TargetResult<bool> {
        Ok(self.threads.get(&id).ok_or(TargetError::Exited)?.motion.is_some())
    }

    fn moving(&self) -> Vec<(Id, Motion)> {
        let all = self.threads.iter().filter_map(|(&id, thread)| Some((id, thread.motion?)));
        all.filter(|(id, _)| self.in_vfork.is_none_or(|only| only == *id)).collect()
    }

    /// Stubs differ in what they do with a thread that starts on a breakpoint, so none is let.
    fn go(&mut self) -> TargetResult<()> {
        for (id, mut motion) in self.moving().into_iter().filter(|(_, motion)| motion.is_new) {
            let pc = self.stub.read_word(id, "rip").unwrap_or(0);
            self.threads.entry(id).and_modify(|thread| {
                motion.steps_over |= thread.yet_to_leave.take_if(|at| *at == pc).is_some();
                thread.motion = Some(motion);
            });
            let is_on_breakpoint = self.has_breakpoint(id, pc) && !self.are_lifted(id.process);
            if is_on_breakpoint && self.threads[&id].signal.is_none() {
                if !motion.steps_over && self.admits(id, pc) {
                    self.report(id, StopReason::Breakpoint);
                    return Ok(());
                }
                self.lift_for_step(id, pc, true)?;
                self.stepping_over = Some((id, pc));
                return self.send_going(vec![(id, "s".into())], false);
            }
            let place = (pc, self.stub.read_word(id, "rsp").unwrap_or(0));
            self.threads.entry(id).and_modify(|thread| {
                if is_on_breakpoint && motion.steps_over {
                    thread.interrupted_at = Some(place);
                }
                thread.motion = Some(Motion { is_new: false, steps_over: false, ..motion });
            });
        }
        let moving = self.moving();
        // Then a thread that is born meanwhile runs too.
        let is_everything = moving.len() == self.threads.len();
        let mut actions = Vec::new();
        for (id, motion) in moving {
            let signal = self
                .threads
                .get_mut(&id)
                .and_then(|it| it.signal.take())
                .and_then(signals::to_wire);
            let action = match (motion.steps, signal) {
                (true, Some(signal)) => format!("S{signal:02x}"),
                (false, Some(signal)) => format!("C{signal:02x}"),
                (true, None) => "s".into(),
                (false, None) => "c".into(),
            };
            actions.push((id, action));
        }
        self.send_going(actions, is_everything)
    }

    pub(super) fn lift_for_step(&mut self, id: Id, pc: u64, lift: bool) -> TargetResult<()> {
        if self.process(id.process).breakpoints.contains_key(&pc) {
            self.plant(id.process, pc, !lift)?;
        }
        if self.process(id.process).hardware_breakpoints.contains(&pc) {
            let request = format!("{}1,{pc:x},1", if lift { 'z' } else { 'Z' });
            self.enter(id.process)?.order(&request, "set a hardware breakpoint")?;
        }
        Ok(())
    }

    fn send_going(
        &mut self,
        mut actions: Vec<(Id, String)>,
        is_everything: bool,
    ) -> TargetResult<()> {
        actions.sort_by_key(|(_, action)| action == "c");
        let Some((first, its_action)) = actions.first() else { return Ok(()) };
        let request = if self.names_threads {
            let mut parts: Vec<String> = actions
                .iter()
                .map(|(id, action)| {
                    if action == "c" && is_everything {
                        ";c".into()
                    } else {
                        format!(";{action}:{id}")
                    }
                })
                .collect();
            parts.dedup();
            format!("vCont{}", parts.concat())
        } else {
            self.stub.ask(&format!("Hc{first}"))?;
            its_action.clone()
        };
        self.stub.forget_state();
        self.stub.attempt(|packets| packets.send(&request))?;
        self.is_running = true;
        Ok(())
    }
}
