//! Making the engine's events of a stub's stops.

use super::running::{Interrupt, PAUSE};
use super::{Event, Motion, Process, Remote, Thread};
use crate::reply::{Id, Reason, Reply};
use crate::signals;
use std::time::Duration;
use wb_target::{Exit, HostEvent, Stop, StopReason, TargetResult, ThreadId};

const TRAP_INSTRUCTION: u8 = 0xcc;

impl Remote {
    fn tell(&mut self, process: u32, event: Event) {
        self.process(process).events.push(event);
        self.go_after(PAUSE);
    }

    fn hold(&mut self, id: Id) {
        self.threads.entry(id).and_modify(|thread| {
            thread.motion = None;
            thread.is_to_stop = false;
        });
    }

    pub(super) fn report(&mut self, id: Id, reason: StopReason) {
        let pc = self.stub.read_word(id, "rip").unwrap_or(0);
        if let Some(thread) = self.threads.get_mut(&id)
            && reason == StopReason::Requested
            && thread.motion.is_some_and(|motion| motion.is_new && motion.steps_over)
        {
            thread.yet_to_leave = Some(pc);
        }
        self.hold(id);
        let stop = Stop { thread: ThreadId(id.thread), pc, active_lanes: 1, reason };
        self.tell(id.process, Event::Plain(HostEvent::Stopped(stop)));
    }

    pub(super) fn has_breakpoint(&self, id: Id, pc: u64) -> bool {
        let has = |it: &Process| {
            it.breakpoints.contains_key(&pc) || it.hardware_breakpoints.contains(&pc)
        };
        self.processes.get(&id.process).is_some_and(has)
    }

    /// Conditions are left to the engine.
    pub(super) fn admits(&mut self, id: Id, pc: u64) -> bool {
        let process = self.process(id.process);
        let mut triggers = process.breakpoints.get(&pc).into_iter().flatten();
        process.hardware_breakpoints.contains(&pc)
            || triggers.any(|trigger| trigger.thread.is_none_or(|only| only.0 == id.thread))
    }

    pub(super) fn on_stop(&mut self, reply: Reply) -> TargetResult<()> {
        self.is_running = false;
        self.go_after(Duration::ZERO);
        let stepped_over = self.stepping_over.take();
        let interrupt = self.interrupt;
        if interrupt == Interrupt::Sent {
            self.interrupt = Interrupt::Overtaken;
        }
        match reply {
            Reply::Ended { process, was_killed, value } => {
                let process = process.filter(|it| self.processes.contains_key(it));
                let process =
                    process.or(self.threads.keys().next().map(|id| id.process)).unwrap_or(0);
                let exit = if was_killed {
                    Exit::Signal(signals::from_wire(value).unwrap_or(libc::SIGKILL))
                } else {
                    Exit::Code(value.into())
                };
                self.tell(process, Event::Plain(HostEvent::Exited(exit)));
                self.forget(process);
                self.put_back(stepped_over);
            }
            Reply::Stopped { signal, thread, reason } => {
                let Some(id) = thread.or(self.threads.keys().next().copied()) else {
                    return Ok(());
                };
                if reason == Reason::Exec {
                    self.on_exec(id)?;
                } else {
                    self.update_threads()?;
                    self.put_back(stepped_over);
                    self.on_thread_stop(
                        id,
                        signal,
                        reason,
                        stepped_over.map(|it| it.0),
                        interrupt,
                    )?;
                }
            }
            Reply::NothingRuns | Reply::Output(_) => {
                self.update_threads()?;
                self.put_back(stepped_over);
            }
        }
        self.report_requested_stops();
        Ok(())
    }

    fn put_back(&mut self, stepped_over: Option<(Id, u64)>) {
        if let Some((id, pc)) =
            stepped_over.filter(|(id, _)| !self.threads_of(id.process).is_empty())
        {
            _ = self.lift_for_step(id, pc, false);
        }
    }

    /// Births and deaths are seen only at stops.
    fn update_threads(&mut self) -> TargetResult<()> {
        let listed = self.stub.threads()?;
        let ended: Vec<Id> =
            self.threads.keys().copied().filter(|id| !listed.contains_key(id)).collect();
        for id in ended {
            self.threads.remove(&id);
            self.tell(id.process, Event::Plain(HostEvent::ThreadExited(ThreadId(id.thread))));
        }
        for (id, name) in listed {
            if self.processes.get(&id.process).is_none_or(|process| process.is_gone) {
                continue;
            }
            if !self.threads.contains_key(&id) {
                self.tell(id.process, Event::Plain(HostEvent::ThreadCreated(ThreadId(id.thread))));
            }
            self.threads.entry(id).or_default().name = name;
        }
        Ok(())
    }

    fn on_exec(&mut self, id: Id) -> TargetResult<()> {
        self.threads.retain(|other, _| other.process != id.process);
        self.threads.insert(id, Thread::default());
        let process = self.process(id.process);
        process.breakpoints.clear();
        process.hardware_breakpoints.clear();
        process.watches.clear();
        process.vfork_parent = None;
        self.tell(id.process, Event::Plain(HostEvent::Executed));
        self.stub.select(id)?;
        self.stub.read_layout()
    }

    fn on_fork(&mut self, id: Id, child: Id, vfork: bool) {
        let parent = self.process(id.process);
        let copy = Process {
            breakpoints: parent.breakpoints.clone(),
            was_attached: parent.was_attached,
            vfork_parent: vfork.then_some(id),
            ..Process::default()
        };
        self.processes.insert(child.process, copy);
        self.threads.insert(child, Thread::default());
        self.hold(id);
        self.tell(
            id.process,
            Event::Forked { thread: ThreadId(id.thread), child: child.process, vfork },
        );
    }

    fn on_thread_stop(
        &mut self,
        id: Id,
        signal: u8,
        reason: Reason,
        stepping_over: Option<Id>,
        interrupt: Interrupt,
    ) -> TargetResult<()> {
        match reason {
            Reason::Fork { child, vfork } => self.on_fork(id, child, vfork),
            Reason::VforkDone => {
                // A child that was followed has had its own way with the memory.
                if self.in_vfork.take().is_none() {
                    self.plant_all(id.process, false);
                }
                self.plant_all(id.process, true);
                self.hold(id);
                self.tell(id.process, Event::Plain(HostEvent::VforkDone(ThreadId(id.thread))));
            }
            Reason::Syscall { number, entering } => {
                self.report(id, StopReason::Syscall { number, entering })
            }
            Reason::Watch(address) => {
                // The processor watches aligned words, and the stub may name the word.
                let watches = self.process(id.process).watches.iter().filter(|(_, watch)| {
                    let start = watch.address.offset;
                    (start & !7..start.saturating_add(watch.length)).contains(&address)
                });
                let hits = watches.map(|(&id, _)| id).collect();
                self.report(id, StopReason::Watchpoints { hits, lanes: 1 })
            }
            _ if signal == signals::TRAP => {
                return self.on_trap(id, &reason, stepping_over, interrupt);
            }
            _ if signal == signals::INTERRUPT && interrupt != Interrupt::None => {
                self.interrupt = Interrupt::None
            }
            _ => {
                if let Some(signal) = signals::from_wire(signal) {
                    self.report(id, StopReason::Signal { signal, fault: None })
                }
            }
        }
        Ok(())
    }

    fn on_trap(
        &mut self,
        id: Id,
        reason: &Reason,
        stepping_over: Option<Id>,
        interrupt: Interrupt,
    ) -> TargetResult<()> {
        let pc = self.stub.read_word(id, "rip")?;
        let place = (pc, self.stub.read_word(id, "rsp")?);
        let thread = self.threads.entry(id).or_default();
        let steps = thread.motion.is_some_and(|motion| motion.steps);
        let mut byte = [0];
        let is_programs_own = *reason == Reason::Trap
            && !self.has_breakpoint(id, pc)
            && self.enter(id.process)?.read_memory(pc, &mut byte).is_ok()
            && byte == [TRAP_INSTRUCTION];
        if is_programs_own {
            self.stub.set_pc(id, pc + 1)?;
            self.report(id, StopReason::Signal { signal: libc::SIGTRAP, fault: None });
        } else if *reason == Reason::Trap && (steps || stepping_over == Some(id)) {
            // The stub has kept this hit from an earlier halt, and the step has yet to be made.
            self.go_again(id, true);
        } else if steps {
            self.report(id, StopReason::Stepped);
        } else if stepping_over == Some(id) {
            // The next instruction may have a breakpoint too.
            self.go_again(id, false);
        } else if self.has_breakpoint(id, pc) {
            let thread = self.threads.entry(id).or_default();
            let was_seen = thread.interrupted_at.take_if(|at| *at == place).is_some();
            if was_seen || !self.admits(id, pc) {
                self.go_again(id, true);
            } else {
                self.report(id, StopReason::Breakpoint);
            }
        } else if interrupt != Interrupt::None {
            // Valgrind tells of an interrupt as a trap.
            self.interrupt = Interrupt::None;
        } else if *reason != Reason::Trap {
            self.report(id, StopReason::Signal { signal: libc::SIGTRAP, fault: None });
        }
        Ok(())
    }

    fn go_again(&mut self, id: Id, steps_over: bool) {
        let thread = self.threads.entry(id).or_default();
        thread.motion = thread.motion.map(|motion| Motion { steps_over, is_new: true, ..motion });
    }
}
