//! The one loop: it waits on the host, each GPU and the front end, and files what the back ends
//! report.

use crate::thread::Pending;
use crate::{Engine, Event, InferiorId, ThreadKey};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use wb_target::{HostEvent, Stop, StopReason, ThreadId};

/// What, apart from the programs, ended a wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wake {
    pub input: bool,
    /// Ctrl-C reached the debugger.
    pub interrupt: bool,
    /// The debugger has been told to end, or has lost its terminal.
    pub terminate: bool,
}

/// Counts the requests to interrupt that a front end has received, on a thread of its own, and has
/// not come to yet.
#[derive(Clone, Default)]
pub struct QueuedInterrupts(Arc<AtomicUsize>);

impl QueuedInterrupts {
    pub fn add(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }

    pub fn remove(&self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Engine {
    pub fn queued_interrupts(&self) -> QueuedInterrupts {
        self.queued_interrupts.clone()
    }

    /// For a wait in the middle of a request. A client may send its requests far ahead, so one to
    /// interrupt is taken to be about this wait only once that has lasted a while.
    pub fn should_give_up(&self, started: Instant) -> bool {
        const PATIENCE: Duration = Duration::from_secs(1);
        let is_asked = self.queued_interrupts.0.load(Ordering::Relaxed) > 0;
        is_asked && started.elapsed() > PATIENCE || self.is_told_to_end()
    }

    pub fn next_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    pub fn peek_event(&self) -> Option<&Event> {
        self.events.front()
    }

    /// Whether a stop is among the events still to be taken, or is about to be.
    pub fn is_stop_due(&self) -> bool {
        self.halting.is_underway()
            || self.events.iter().any(|event| matches!(event, Event::Stopped(_)))
    }

    /// Whether long work should be given up.
    pub fn take_interrupt(&self) -> bool {
        self.interrupts.take() || self.is_told_to_end()
    }

    /// Whether the debugger has been told to end, or has lost its terminal.
    pub fn is_told_to_end(&self) -> bool {
        self.terminations.has_arrived()
    }

    /// Waits until something happens or an input is readable, but no longer than `patience`, and
    /// deals with it.
    pub fn turn(&mut self, inputs: &[BorrowedFd<'_>], patience: Option<Duration>) -> Wake {
        let until_deadline = self.held_hits.time_left();
        let now = std::mem::take(&mut self.work_left).then_some(Duration::ZERO);
        let timeout = [patience, until_deadline, now]
            .into_iter()
            .flatten()
            .min()
            .and_then(|it| Timespec::try_from(it).ok());
        let own =
            [self.interrupts.as_fd(), self.terminations.as_fd(), self.host_backend.notifier()];
        let gpus: Vec<_> =
            self.inferiors().filter_map(|it| Some((it.id, it.gpu()?.notifier()?))).collect();
        let descriptors = own
            .into_iter()
            .chain(gpus.iter().map(|(_, notifier)| *notifier))
            .chain(inputs.iter().copied());
        let mut watched: Vec<PollFd> =
            descriptors.map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN)).collect();
        // A signal that interrupts the wait has also written to its pipe.
        _ = rustix::io::retry_on_intr(|| poll(&mut watched, timeout.as_ref()));
        let mut ready = watched.iter().map(|it| !it.revents().is_empty());
        let [interrupt, terminate, host] = std::array::from_fn(|_| ready.next() == Some(true));
        let gpus = gpus.iter().zip(&mut ready).filter(|(_, is_ready)| *is_ready);
        let ready_gpus: Vec<InferiorId> = gpus.map(|((id, _), _)| *id).collect();
        let input = ready.any(|is_ready| is_ready);
        let wake = Wake { input, interrupt: interrupt && self.interrupts.take(), terminate };
        if host {
            self.host_backend.collect();
        }
        for id in ready_gpus {
            self.take_gpu_events(id);
            self.catch_code_objects(id);
        }
        self.settle();
        wake
    }

    /// Acts on all that is known, until only waiting can bring more. Threads that keep stopping for
    /// nothing must not keep the user from being heard, though.
    pub(crate) fn settle(&mut self) {
        const MOST_ROUNDS: usize = 16;
        for _ in 0..MOST_ROUNDS {
            let mut progressed = false;
            for id in self.inferior_ids() {
                progressed |= self.take_host_events(id);
            }
            let told = self.events.len();
            progressed |= self.act_on_stops();
            // What the user is told of a stop must come before what the program prints after it.
            if self.events.len() > told {
                self.work_left = true;
                return self.finish_halting();
            }
            progressed |= self.let_threads_go();
            self.acknowledge_watch_stops();
            self.finish_halting();
            if !progressed {
                return;
            }
            if !self.events.is_empty() {
                break;
            }
        }
        self.work_left = true;
    }

    /// Waits for host threads that have been asked to stop, which they do at once.
    pub(crate) fn await_host_threads(&mut self, id: InferiorId) {
        self.take_host_events(id);
        while !self.moving_host_threads(id).is_empty() {
            self.await_host_events(id);
            for key in self.keys_of(id) {
                self.threads.entry(key).and_modify(|thread| thread.state.set_running(false));
            }
        }
        self.work_left = true;
    }

    /// Holds the host threads that run, so that their stacks can be read. To the user they still
    /// run, and the event loop lets them go again.
    pub(crate) fn hold_host_threads(&mut self, id: InferiorId) {
        let moving = self.moving_host_threads(id);
        if moving.is_empty() {
            return;
        }
        let Ok(Ok(())) = self.process_mut(id).map(|process| process.host.stop(&moving)) else {
            return;
        };
        self.take_host_events(id);
        while self.moving_host_threads(id).iter().any(|thread| moving.contains(thread)) {
            self.await_host_events(id);
        }
        self.work_left = true;
    }

    fn moving_host_threads(&self, id: InferiorId) -> Vec<ThreadId> {
        let hosts = self.threads_of(id).filter(|thread| !thread.is_wave());
        hosts.filter(|thread| !thread.state.is_held()).map(|thread| thread.id).collect()
    }

    fn await_host_events(&mut self, id: InferiorId) {
        let notifier = PollFd::from_borrowed_fd(self.host_backend.notifier(), PollFlags::IN);
        _ = poll(&mut [notifier], None);
        self.host_backend.collect();
        self.take_host_events(id);
    }

    fn take_host_events(&mut self, id: InferiorId) -> bool {
        let events =
            self.process_mut(id).map(|process| process.host.take_events()).unwrap_or_default();
        let any = !events.is_empty();
        for event in events {
            match event {
                HostEvent::Stopped(stop) => {
                    self.file_host_stop(id, stop.thread, Pending::Stop(stop))
                }
                HostEvent::Forked { thread, child, vfork } => {
                    self.file_host_stop(id, thread, Pending::Fork { child, vfork })
                }
                HostEvent::VforkDone(thread) => self.file_host_stop(id, thread, Pending::VforkDone),
                HostEvent::ThreadCreated(thread) => self.on_thread_created(id, thread),
                HostEvent::ThreadExited(thread) => {
                    if let Some(&key) =
                        self.process(id).ok().and_then(|process| process.host_threads.get(&thread))
                    {
                        self.on_thread_ended(key, true);
                    }
                }
                HostEvent::Executed => self.on_exec(id),
                HostEvent::Exited(exit) => self.on_process_exit(id, exit),
                HostEvent::Lost(reason) => self.on_process_lost(id, reason),
            }
        }
        any
    }

    fn on_thread_created(&mut self, id: InferiorId, thread: ThreadId) {
        let running = self.new_threads_run(id);
        let key = self.add_host_thread(id, thread, true);
        self.threads.entry(key).and_modify(|thread| thread.state.set_running(running));
        self.scheduler.queue(key);
    }

    fn file_host_stop(&mut self, id: InferiorId, thread: ThreadId, pending: Pending) {
        if let Some(&key) =
            self.process(id).ok().and_then(|process| process.host_threads.get(&thread))
        {
            self.file_stop(key, pending);
            if self.threads.get(&key).is_some_and(|thread| thread.handle == 0) {
                self.read_handle(key);
            }
        }
    }

    /// Notes that a thread has stopped. Why is looked at later, when and if the thread is meant to
    /// be running.
    pub(crate) fn file_stop(&mut self, key: ThreadKey, pending: Pending) {
        let Some(thread) = self.threads.get_mut(&key) else { return };
        if let Pending::Stop(stop) = &pending {
            tracing::debug!(?key, ?stop, "stopped");
        }
        self.values.store.forget_listings();
        thread.state.set_held(true);
        thread.forget_frames();
        self.halting.stop_awaiting(key);
        if matches!(pending, Pending::Stop(Stop { reason: StopReason::Requested, .. }))
            && !thread.state.is_stopping()
        {
            self.scheduler.queue(key);
        } else {
            thread.pending = Some(pending);
            self.waiting.insert(key);
        }
    }
}
