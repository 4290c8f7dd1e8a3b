//! fork, vfork and exec.

use crate::inferior::{Inferior, Process, Vfork};
use crate::thread::Pending;
use crate::{Cause, Change, Engine, InferiorId, Result, StopReport, ThreadKey};
use wb_target::Host;

impl Engine {
    /// Deals with the child as the settings say, and gives the thread in which the forking thread's
    /// command goes on.
    pub(crate) fn follow_fork(
        &mut self,
        parent: ThreadKey,
        mut child: Box<dyn Host>,
        vfork: bool,
    ) -> Result<ThreadKey> {
        let id = parent.inferior;
        let pid = child.pid();
        let verb = if vfork { "vfork" } else { "fork" };
        let follow_child = self.settings.follow_child;
        let detach = self.settings.detach_on_fork;
        if detach && !follow_child {
            self.announce_process(format!("[Detaching after {verb} from child process {pid}]"));
            child.detach(&[])?;

            return Ok(parent);
        }
        if follow_child {
            self.announce_process(format!(
                "[Attaching after {} {verb} to child process {pid}]",
                self.thread(parent)?.label()
            ));
        }
        let key = self.adopt_child(
            id,
            child,
            vfork.then_some(Vfork::Child { parent: id, detach_parent: detach }),
        )?;
        let was_free = self.scheduler.is_free(id);
        let both_run = self.non_stop || self.settings.schedule_multiple && was_free;
        if vfork && (follow_child || !both_run) {
            self.process_mut(id)?.vfork = Some(Vfork::HeldParent);
        }
        if both_run || follow_child {
            self.free_inferior(key.inferior);
        }
        if !follow_child {
            if self.process(id)?.vfork == Some(Vfork::HeldParent) {
                self.process_mut(id)?.vfork = None;
                return Err(crate::Error::new(
                    "Can not resume the parent process over vfork in the foreground while holding \
                     the child stopped.  Set \"detach-on-fork\" or \"schedule-multiple\".",
                ));
            }
            return Ok(parent);
        }
        let activity = self.thread_mut(parent)?.activity.take();
        self.scheduler.set_has_command(parent, false);
        self.update_sites(id)?;
        self.set_activity(key, activity)?;
        self.tell(Change::Followed(key));
        if detach {
            self.move_watchpoints(parent, key);
        }
        // Another thread's step cannot end in the child, which would therefore run to its end.
        let strands_step =
            !both_run && self.scheduler.commanded().any(|other| other.inferior == id);
        if detach && !vfork {
            self.detach_parent(
                id,
                &format!(
                    "[Detaching after fork from parent process {}]",
                    self.process(id)?.host.pid()
                ),
            );
        } else if !both_run {
            self.stop_inferior_quietly(id);
        } else {
            self.scheduler.queue(parent);
        }
        if strands_step {
            let reason = "Not resuming: switched threads before following fork child.";
            self.warn(reason);
            self.report(StopReport::new(key, Cause::Arrived));
        }
        Ok(key)
    }

    fn announce_process(&mut self, message: impl Into<String>) {
        if self.settings.inferior_events {
            self.notice(message);
        }
    }

    /// Removes the inferiors that a fork added and whose processes are gone, unless they are
    /// `in_use`.
    pub fn prune_inferiors(&mut self, in_use: &[InferiorId]) {
        let is_spent =
            |it: &&Inferior| it.is_forked && it.process.is_none() && !in_use.contains(&it.id);
        for id in self.inferiors().filter(is_spent).map(|it| it.id).collect::<Vec<_>>() {
            _ = self.remove_inferior(id);
        }
    }

    fn adopt_child(
        &mut self,
        parent: InferiorId,
        child: Box<dyn Host>,
        vfork: Option<Vfork>,
    ) -> Result<ThreadKey> {
        let id = self.clone_inferior(parent)?;
        let pid = child.pid();
        let thread = wb_target::ThreadId(child.pid().into());
        let original = self.process(parent)?;
        let mut process = Process::new(child, original.attached);
        process.loader = original.loader.for_child();
        process.sites = original.sites.for_child();
        process.vfork = vfork;
        let inferior = self.inferior_mut(id)?;
        inferior.process = Some(process);
        inferior.is_forked = true;
        self.announce_process(format!("[New inferior {id} (process {pid})]"));
        self.tell(Change::ProcessStarted { inferior: id, pid });
        let key = self.add_host_thread(id, thread, false);
        self.apply_host_settings(id);
        self.rebuild_program(id);
        self.probe_gpu(id, Some(thread));
        Ok(key)
    }

    /// Stops one inferior's threads with nothing reported, while other inferiors run.
    pub(crate) fn stop_inferior_quietly(&mut self, id: InferiorId) {
        self.scheduler.restrain(id);
        let mut moving = Vec::new();
        for key in self.keys_of(id) {
            if let Some(thread) = self.threads.get_mut(&key) {
                thread.state.set_running(false);
                moving.extend((!thread.state.is_held() && !thread.is_wave()).then_some(thread.id));
            }
        }
        if let Ok(process) = self.process_mut(id) {
            _ = process.host.stop(&moving);
        }
        self.pause_gpu(id);
    }

    fn detach_parent(&mut self, id: InferiorId, message: &str) {
        self.announce_process(message);
        self.stop_inferior_quietly(id);
        self.await_host_threads(id);
        self.run_for_driver(id, true);
        let Some(pid) = self.inferior(id).ok().and_then(|inferior| inferior.pid()) else { return };
        match self.detach_stopped(id).inspect(|()| self.drop_locations_of(id)) {
            Ok(()) => self.announce_process(format!("[Inferior {id} (process {pid}) detached]")),
            Err(error) => self.warn(error),
        }
    }

    /// If this process is a vfork child, it has now left its parent's memory.
    pub(crate) fn end_vfork(&mut self, id: InferiorId) {
        let Some(Vfork::Child { parent, detach_parent }) =
            self.process_mut(id).ok().and_then(|it| it.vfork.take())
        else {
            return;
        };
        let exited = self.process(id).is_ok_and(|process| process.host.is_exiting());
        let Ok(process) = self.process_mut(parent) else { return };
        process.vfork = None;
        if detach_parent {
            let pid = process.host.pid();
            let what = if exited { "exit" } else { "exec" };
            self.detach_parent(
                parent,
                &format!("[Detaching vfork parent process {pid} after child {what}]"),
            );
        } else {
            self.scheduler.queue_all(self.keys_of(parent));
        }
    }

    pub(crate) fn on_vfork_done(&mut self, id: InferiorId) {
        if let Ok(process) = self.process_mut(id) {
            process.vfork = None;
            self.scheduler.queue_all(self.keys_of(id));
        }
    }

    /// The old program is gone at once, whether or not the user hears of it yet.
    pub(crate) fn on_exec(&mut self, old: InferiorId) {
        let running = self.threads_of(old).any(|thread| thread.is_running());
        for key in self.keys_of(old) {
            self.threads.entry(key).and_modify(|thread| thread.activity = None);
            self.scheduler.set_has_command(key, false);
        }
        self.end_vfork(old);
        let Ok(Process { host, attached, host_threads, .. }) = self
            .inferior_mut(old)
            .and_then(|it| it.process.take().ok_or_else(crate::Error::not_running))
        else {
            return;
        };
        let pid = host.pid();
        let path = host.executable();
        let leader = wb_target::ThreadId(pid.into());
        let survivor = if self.settings.new_inferior_on_exec {
            None
        } else {
            host_threads.get(&leader).copied()
        };
        for key in self.keys_of(old).into_iter().filter(|&key| Some(key) != survivor) {
            self.remove_thread(key, false);
        }
        self.on_process_gone(old);
        self.notice(format!(
            "process {pid} is executing new program: {}",
            path.clone().unwrap_or_default().display()
        ));
        let mut id = old;
        if self.settings.new_inferior_on_exec {
            self.tell(Change::ProcessEnded { inferior: old, exit: None });
            id = self.clone_inferior(old).unwrap_or(old);
            self.notice(format!("[New inferior {id}]\n[New process {pid}]"));
            self.tell(Change::ProcessStarted { inferior: id, pid });
            if self.scheduler.restrain(old) {
                self.scheduler.free(id);
            }
        }
        self.load_program_of(id, &*host);
        let mut process = Process::new(host, attached);
        process.host_threads.extend(survivor.map(|key| (leader, key)));
        self.inferiors.entry(id).and_modify(|inferior| inferior.process = Some(process));
        let key = survivor.unwrap_or_else(|| self.add_host_thread(id, leader, false));
        self.threads.entry(key).and_modify(|thread| {
            thread.state.set_running(running);
            thread.handle = 0;
            thread.seen_pc = None;
        });
        if id != old {
            self.tell(Change::Followed(key));
        }
        self.file_stop(key, Pending::Exec);
        self.map_program(key);
    }
}
