//! Which GPU's copy of a `__device__` variable a thread would use.
//!
//! No debugger interface says which GPU a host thread has made current, nor which one a code object
//! was loaded for. So where there are several, the runtime is asked, by calls that only look.

use crate::{Engine, Scope};
use wb_expr::Call;
use wb_symbols::{Absence, SegmentKind, Variable};
use wb_target::{Address, Agent, Machine, RegisterId, little_endian, x86};

/// `rdi`, `rsi`, `rdx`, `rcx` and `r8`.
const ARGUMENT_REGISTERS: [u32; 5] = [5, 4, 1, 2, 8];
const RED_ZONE: u64 = 128;
const ANSWER_SIZE: usize = 48;
/// Where `hsa_amd_pointer_info_t` has `agentOwner`.
const OWNER_OFFSET: usize = 40;
const HSA_AMD_AGENT_INFO_BDFID: u64 = 0xa006;
const HSA_AMD_AGENT_INFO_DOMAIN: u64 = 0xa00f;

#[derive(Clone, Copy)]
enum Argument {
    Number(u64),
    /// The address of room for the answer.
    Answer,
}

/// The one agent at a PCI address. Those that are partitions of one card cannot be told apart.
fn agent_at(agents: &[Agent], location: &str) -> Option<u64> {
    let (slot, _) = location.rsplit_once('.')?;
    let mut there = agents.iter().filter(|agent| agent.location.starts_with(slot));
    there.next().filter(|_| there.next().is_none()).map(|agent| agent.id)
}

impl Engine {
    /// Also gives the copy's agent, if there are several that it could have been.
    pub(super) fn copy_in_use(
        &mut self,
        scope: Scope,
        copies: &[Variable],
    ) -> Result<(Variable, Option<u64>), Absence> {
        let gpu = self.inferior(scope.inferior).ok().and_then(|inferior| inferior.gpu());
        let agents = gpu.and_then(|gpu| gpu.agents().ok()).unwrap_or_default();
        if agents.len() < 2 {
            return Ok((copies[0].clone(), None));
        }
        let Some((current, owners)) = self.ask_for_owners(scope, &agents, copies) else {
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

    /// The agent that the scope's thread uses, and that of each copy.
    fn ask_for_owners(
        &mut self,
        scope: Scope,
        agents: &[Agent],
        copies: &[Variable],
    ) -> Option<(u64, Vec<u64>)> {
        let thread = self.thread(scope.thread?).ok()?;
        let (current, host) = match thread.wave.as_ref().map(|wave| wave.agent) {
            Some(agent) => {
                let mut threads = self.threads_of(scope.inferior);
                (agent, self.scope_of(threads.find(|it| !it.is_wave() && it.held)?.key))
            }
            None => {
                let host = self.scope_of(thread.key);
                (self.current_agent(host, agents)?, host)
            }
        };
        let owner = |copy: &Variable| self.owner_of(host, agents, copy.static_address()?);
        Some((current, copies.iter().map(owner).collect::<Option<_>>()?))
    }

    fn current_agent(&mut self, host: Scope, agents: &[Agent]) -> Option<u64> {
        use Argument::{Answer, Number};
        let state = self.runtime_state(host);
        let location = self.ask(host, "hipGetDevice", &[Answer]).and_then(|device| {
            let arguments =
                [Answer, Number(ANSWER_SIZE as u64), Number(little_endian(&device[..4]))];
            self.ask(host, "hipDeviceGetPCIBusId", &arguments)
        });
        if let Some((start, before)) = state {
            self.restore_last_error(host, start, &before);
        }
        agent_at(agents, std::ffi::CStr::from_bytes_until_nul(&location?).ok()?.to_str().ok()?)
    }

    /// Where HIP keeps what it knows of a thread, and those bytes.
    fn runtime_state(&self, host: Scope) -> Option<(Address, Vec<u8>)> {
        let view = self.view(host).ok()?;
        let program = &view.inferior.program;
        let runtime =
            program.modules().iter().find(|it| it.module.name().contains("libamdhip64"))?;
        let start = view.inferior.thread_local_block(view.thread?.id, runtime).ok()?;
        let block = runtime.module.segment(SegmentKind::ThreadLocal)?.range();
        let mut bytes = vec![0; (block.end - block.start) as usize];
        view.read_memory(Address::global(start), &mut bytes).ok()?;
        Some((Address::global(start), bytes))
    }

    /// A call that succeeds clears the error that `hipGetLastError` would give the program.
    fn restore_last_error(&self, host: Scope, start: Address, before: &[u8]) {
        let (Some((_, after)), Ok(view)) = (self.runtime_state(host), self.view(host)) else {
            return;
        };
        for (index, (old, new)) in (0..).zip(before.chunks(4).zip(after.chunks(4))) {
            if old != new && little_endian(new) == 0 {
                _ = view.write_memory(start.plus(4 * index), old);
            }
        }
    }

    fn owner_of(&mut self, host: Scope, agents: &[Agent], address: u64) -> Option<u64> {
        use Argument::{Answer, Number};
        let arguments = [Number(address), Answer, Number(0), Number(0), Number(0)];
        let block = self.ask(host, "hsa_amd_pointer_info", &arguments)?;
        let owner = Number(little_endian(&block[OWNER_OFFSET..]));
        let mut property = |which: u64| {
            let answer = self.ask(host, "hsa_agent_get_info", &[owner, Number(which), Answer])?;
            Some(little_endian(&answer[..4]))
        };
        let domain = property(HSA_AMD_AGENT_INFO_DOMAIN)?;
        let id = property(HSA_AMD_AGENT_INFO_BDFID)?;
        agent_at(agents, &format!("{domain:04x}:{:02x}:{:02x}.0", id >> 8 & 0xff, id >> 3 & 0x1f))
    }

    /// Calls a function of the runtime, and gives what it wrote if it returned success.
    fn ask(
        &mut self,
        host: Scope,
        name: &str,
        arguments: &[Argument],
    ) -> Option<[u8; ANSWER_SIZE]> {
        let view = self.view(host).ok()?;
        let mut modules = view.inferior.program.modules().iter();
        let address = modules.find_map(|loaded| {
            Some(loaded.to_runtime(loaded.module.exported_symbol(name)?.address))
        })?;
        let top = view.read_register_u64(x86::RSP).ok()?;
        let room = top.checked_sub(RED_ZONE + ANSWER_SIZE as u64)? & !15;
        // A struct that is to be filled in starts with its own size.
        let mut answer = [0; ANSWER_SIZE];
        answer[0] = ANSWER_SIZE as u8;
        view.write_memory(Address::global(room), &answer).ok()?;
        let registers = ARGUMENT_REGISTERS.iter().zip(arguments).map(|(&register, argument)| {
            let value = if let Argument::Number(number) = argument { *number } else { room };
            (RegisterId(register), value.to_le_bytes().to_vec())
        });
        let call = Call {
            address,
            name: name.into(),
            stack_pointer: room,
            registers: registers.collect(),
        };

        // The thread may have been stopped holding a lock that the call needs.
        let before = self.settings.clone();
        self.settings.direct_call_timeout = Some(1);
        self.settings.indirect_call_timeout = Some(1);
        self.settings.unwind_on_timeout = true;
        self.settings.unwind_on_signal = true;
        let result = self.call_function(host, &call);
        self.settings = before;

        let (_, status) = result.ok()?.into_iter().find(|(register, _)| *register == x86::RAX)?;
        self.view(host).ok()?.read_memory(Address::global(room), &mut answer).ok()?;
        (little_endian(&status[..4]) == 0).then_some(answer)
    }
}
