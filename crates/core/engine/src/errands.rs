//! Running the program for a GPU back end whose driver attaches and detaches from inside it.

use crate::{Engine, Error, Event, InferiorId, Result};
use std::time::Instant;
use wb_expr::Call;
use wb_target::{Errand, Machine, x86};

/// More than the 128 bytes below the stack pointer that a function may use unannounced.
const RED_ZONE: u64 = 256;

impl Engine {
    /// The process is stopped before and after, unless it ends meanwhile. The stops of others wait.
    pub(crate) fn run_gpu_errands(&mut self, id: InferiorId, leaving: bool) {
        let told = self.events.len();
        self.control.on_errand = Some(id);
        let result = self.run_errands(id, leaving);
        self.control.on_errand = None;
        // To the user it has not run.
        let mut news = self.events.split_off(told.min(self.events.len()));
        news.retain(|event| !matches!(event, Event::Resumed(_)));
        self.events.extend(news);
        result.unwrap_or_else(|error| self.warn(error));
    }

    fn run_errands(&mut self, id: InferiorId, leaving: bool) -> Result {
        while let Some(process) = self.process_mut(id).ok().filter(|process| process.gpu.is_some())
        {
            let Some(errand) =
                process.with_gpu(None, |gpu, host| gpu.next_errand(leaving, host))?
            else {
                break;
            };
            let outcome = match errand {
                Errand::Call(address) => self.call_for_gpu(id, address),
                Errand::Run(time) => {
                    self.free_inferior(id);
                    self.control.work_left = true;
                    let deadline = Instant::now() + time;
                    while let Some(left) = deadline.checked_duration_since(Instant::now()) {
                        self.turn_for(None, Some(left));
                    }
                    Ok(())
                }
            };
            self.stop_inferior_quietly(id);
            self.await_host_threads(id);
            outcome?;
        }
        Ok(())
    }

    fn call_for_gpu(&mut self, id: InferiorId, address: u64) -> Result {
        let hosts: Vec<_> = self
            .threads_of(id)
            .filter(|thread| !thread.is_wave())
            .map(|thread| thread.key)
            .collect();
        let (&caller, others) = hosts.split_first().ok_or_else(Error::not_running)?;
        let scope = self.scope_of(caller);
        let stack_pointer =
            self.view(scope)?.read_register_u64(x86::RSP)?.wrapping_sub(RED_ZONE) & !15;
        self.control.free.insert(id);
        others.iter().for_each(|&key| self.mark_running(key));
        let may_call = std::mem::replace(&mut self.settings.may_call_functions, true);
        let name = self.inferior(id)?.code_name(address).unwrap_or_default();
        let result = self
            .call_function(scope, &Call { address, name, stack_pointer, registers: Vec::new() });
        self.settings.may_call_functions = may_call;
        result.map(drop)
    }
}
