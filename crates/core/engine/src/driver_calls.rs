//! Running the program for a GPU back end whose driver attaches and detaches from inside it.

use crate::gpu::is_in_runtime;
use crate::{Change, Engine, Error, Event, InferiorId, Result, ThreadKey};
use std::time::{Duration, Instant};
use wb_arch::HOST;
use wb_expr::Call;
use wb_target::DriverCall;

/// For this long, threads that are not in the runtime stay where they are. After it, one of them is
/// taken to hold a lock that the driver needs.
const HOLD_BYSTANDERS: Duration = Duration::from_secs(3);

impl Engine {
    /// The process is stopped before and after, unless it ends meanwhile. The stops of others wait.
    pub(crate) fn run_for_driver(&mut self, id: InferiorId, leaving: bool) {
        let told = self.events.len();
        self.held_hits.hold_for_driver(Some(id));
        let mut has_run = false;
        let result = self.make_driver_calls(id, leaving, &mut has_run);
        if has_run || result.is_err() {
            self.stop_for_driver(id);
        }
        self.held_hits.hold_for_driver(None);
        // To the user it has not run.
        let mut news = self.events.split_off(told.min(self.events.len()));
        news.retain(|event| !matches!(event, Event::Changed(Change::Resumed(_))));
        self.events.extend(news);
        result.unwrap_or_else(|error| self.warn(error));
    }

    fn stop_for_driver(&mut self, id: InferiorId) {
        self.stop_inferior_quietly(id);
        self.await_host_threads(id);
    }

    fn make_driver_calls(&mut self, id: InferiorId, leaving: bool, has_run: &mut bool) -> Result {
        let started = Instant::now();
        let mut bystanders = None;
        while let Some(process) = self.process_mut(id).ok().filter(|process| process.gpu.is_some())
        {
            let Some(task) =
                process.with_gpu(None, |gpu, host| gpu.next_driver_call(leaving, host))?
            else {
                break;
            };
            let held: &[ThreadKey] = if leaving || started.elapsed() > HOLD_BYSTANDERS {
                &[]
            } else {
                bystanders.get_or_insert_with(|| self.threads_outside_runtime(id))
            };
            match task {
                DriverCall::Call(address) => {
                    self.stop_for_driver(id);
                    self.call_for_gpu(id, address)?;
                    self.stop_for_driver(id);
                }
                // It is not stopped between two runs: the driver takes an interrupted system call
                // for a failure.
                DriverCall::Run(time) => {
                    self.scheduler.free(id);
                    let keys = self.keys_of(id).into_iter().filter(|key| !held.contains(key));
                    keys.for_each(|key| self.mark_running(key));
                    self.work_left = true;
                    let deadline = Instant::now() + time;
                    while let Some(left) = deadline.checked_duration_since(Instant::now()) {
                        self.turn(&[], Some(left));
                    }
                }
            }
            *has_run = true;
        }
        Ok(())
    }

    fn threads_outside_runtime(&self, id: InferiorId) -> Vec<ThreadKey> {
        let is_outside = |&key: &ThreadKey| {
            !self.frames_from(self.selection_of(key)).take(64).any(|frame| is_in_runtime(&frame))
        };
        self.threads_of(id).filter(|it| !it.is_wave()).map(|it| it.key).filter(is_outside).collect()
    }

    fn call_for_gpu(&mut self, id: InferiorId, address: u64) -> Result {
        let hosts: Vec<_> = self
            .threads_of(id)
            .filter(|thread| !thread.is_wave())
            .map(|thread| thread.key)
            .collect();
        let (&caller, others) = hosts.split_first().ok_or_else(Error::not_running)?;
        let selection = self.selection_of(caller);
        let stack_pointer = HOST.free_stack(&self.view(selection)?, 0)?;
        self.scheduler.free(id);
        // The call may need a lock of the C library, and then would never return.
        others.iter().for_each(|&key| self.mark_running(key));
        let name = self.inferior(id)?.code_name(address).unwrap_or_default();
        let call = Call { address, name, stack_pointer, registers: Vec::new() };
        self.call_within(self.callable_thread(selection)?, &call, self.call_limits(caller))
            .map(drop)
    }
}
