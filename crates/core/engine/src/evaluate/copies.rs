//! Which GPU's copy of a `__device__` variable a thread would use.
//!
//! No debugger interface says which GPU a host thread has made current, nor which one a code object
//! was loaded for. So where there are several, the runtime is asked, by calls that only look.

use crate::call::CallLimits;
use crate::{Engine, Selection};
use std::time::Duration;
use wb_arch::{ANSWER_SIZE, Argument, Asker, HOST, RUNTIMES};
use wb_expr::Call;
use wb_symbols::{Absence, SegmentKind, Variable};
use wb_target::{Address, Agent, Machine, little_endian};

/// The one agent at a PCI address. Those that are partitions of one card cannot be told apart.
fn agent_at(agents: &[Agent], location: &str) -> Option<u64> {
    let (slot, _) = location.rsplit_once('.')?;
    let mut there = agents.iter().filter(|agent| agent.location.starts_with(slot));
    match (there.next(), there.next()) {
        (Some(only), None) => Some(only.id),
        _ => None,
    }
}

impl Engine {
    /// Also gives the copy's agent, if there are several that it could have been.
    pub(super) fn copy_in_use(
        &mut self,
        selection: Selection,
        copies: &[Variable],
    ) -> Result<(Variable, Option<u64>), Absence> {
        let gpu = self.inferior(selection.inferior).ok().and_then(|inferior| inferior.gpu());
        let agents = gpu.and_then(|gpu| gpu.agents().ok()).unwrap_or_default();
        if agents.len() < 2 {
            return Ok((copies[0].clone(), None));
        }
        let Some((current, owners)) = self.ask_for_owners(selection, &agents, copies) else {
            if let [only] = copies {
                return Ok((only.clone(), None));
            }
            let addresses = copies.iter().filter_map(Variable::static_address);
            let addresses: Vec<String> = addresses.map(|it| format!("{it:#x}")).collect();
            return Err(Absence::because(&format!(
                "GPUs have copies at {}, and which one this thread uses is not known",
                addresses.join(" and ")
            )));
        };
        match owners.iter().position(|&owner| owner == current) {
            Some(index) => Ok((copies[index].clone(), Some(current))),
            None => Err(Absence::because(&format!(
                "its code has not been loaded on agent {current}, which this thread uses"
            ))),
        }
    }

    /// The agent that the selected thread uses, and that of each copy.
    fn ask_for_owners(
        &mut self,
        selection: Selection,
        agents: &[Agent],
        copies: &[Variable],
    ) -> Option<(u64, Vec<u64>)> {
        let loader = &self.process(selection.inferior).ok()?.loader;
        let mut all = RUNTIMES.iter().filter_map(|runtime| runtime.devices());
        let queries = all.find(|queries| loader.named(queries.library()).next().is_some())?;
        let thread = self.thread(selection.thread?).ok()?;
        let (current, host) = match thread.wave.as_ref().map(|wave| wave.agent) {
            Some(agent) => {
                let mut threads = self.threads_of(selection.inferior);
                (
                    agent,
                    self.selection_of(threads.find(|it| !it.is_wave() && it.state.is_held())?.key),
                )
            }
            None => {
                let host = self.selection_of(thread.key);
                let state = self.runtime_state(host, queries.library());
                let location =
                    queries.current_device(&mut HostThread { engine: self, selection: host });
                if let Some((start, before)) = state {
                    self.restore_last_error(host, start, &before);
                }
                (agent_at(agents, &location?)?, host)
            }
        };
        let mut thread = HostThread { engine: self, selection: host };
        let owner = |copy: &Variable| {
            agent_at(agents, &queries.owner_of(&mut thread, copy.static_address()?)?)
        };
        Some((current, copies.iter().map(owner).collect::<Option<_>>()?))
    }

    /// Where the runtime keeps what it knows of a thread, and those bytes.
    fn runtime_state(&self, host: Selection, library: &str) -> Option<(Address, Vec<u8>)> {
        let view = self.view(host).ok()?;
        let program = &view.inferior.program;
        let runtime = program.modules().iter().find(|it| it.module.name().contains(library))?;
        let start = view.inferior.thread_local_block(view.thread?.id, runtime).ok()?;
        let block = runtime.module.segment(SegmentKind::ThreadLocal)?.range();
        let mut bytes = vec![0; (block.end - block.start) as usize];
        view.read_memory(Address::global(start), &mut bytes).ok()?;
        Some((Address::global(start), bytes))
    }

    /// A call that succeeds clears the error that the program would be given as its last.
    fn restore_last_error(&self, host: Selection, start: Address, before: &[u8]) {
        let Ok(view) = self.view(host) else { return };
        let mut after = vec![0; before.len()];
        if view.read_memory(start, &mut after).is_err() {
            return;
        }
        for (index, (old, new)) in (0..).zip(before.chunks(4).zip(after.chunks(4))) {
            if old != new && little_endian(new) == 0 {
                _ = view.write_memory(start.plus(4 * index), old);
            }
        }
    }
}

struct HostThread<'a> {
    engine: &'a mut Engine,
    selection: Selection,
}

impl Asker for HostThread<'_> {
    fn ask(&mut self, name: &str, arguments: &[Argument]) -> Option<[u8; ANSWER_SIZE]> {
        let engine = &mut *self.engine;
        let key = engine.callable_thread(self.selection).ok()?;
        engine.check_calls_are_allowed().ok()?;
        let view = engine.view(self.selection).ok()?;
        let mut modules = view.inferior.program.modules().iter();
        let address = modules.find_map(|loaded| {
            Some(loaded.to_runtime(loaded.module.exported_symbol(name)?.address))
        })?;
        let room = HOST.free_stack(&view, ANSWER_SIZE as u64).ok()?;
        let mut answer = [0; ANSWER_SIZE];
        answer[0] = ANSWER_SIZE as u8;
        view.write_memory(Address::global(room), &answer).ok()?;
        let registers =
            HOST.argument_registers().into_iter().zip(arguments).map(|(register, argument)| {
                let value = if let Argument::Number(number) = argument { *number } else { room };
                (register, value.to_le_bytes().to_vec())
            });
        let call = Call {
            address,
            name: name.into(),
            stack_pointer: room,
            registers: registers.collect(),
        };
        // The thread may have been stopped holding a lock that the call needs.
        let limits = CallLimits {
            timeout: Some(Duration::from_secs(1)),
            unwind_on_timeout: true,
            unwind_on_signal: true,
        };
        let results = engine.call_within(key, &call, limits).ok()?;
        let (_, status) =
            results.into_iter().find(|(register, _)| *register == HOST.result_register())?;
        engine.view(self.selection).ok()?.read_memory(Address::global(room), &mut answer).ok()?;
        (little_endian(&status[..4]) == 0).then_some(answer)
    }
}
