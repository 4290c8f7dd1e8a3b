//! Executing the one instruction that a breakpoint covers.
//!
//! With no other thread running, the breakpoint is lifted for that instruction. Otherwise a copy of
//! it runs at the program's entry point, which no thread returns to, and no other thread can slip
//! past meanwhile.

use crate::memory::INT3;
use crate::process::Process;
use wb_sys::ptrace::{self, Registers, Restart};
use wb_sys::wait::Status;
use wb_sys::{Pid, signals};
use wb_target::TargetResult;
use wb_x86::Displaced;

/// General registers by their number in an instruction's encoding.
fn encoded_register(registers: &mut Registers, number: usize) -> &mut u64 {
    let Registers {
        rax,
        rcx,
        rdx,
        rbx,
        rsp,
        rbp,
        rsi,
        rdi,
        r8,
        r9,
        r10,
        r11,
        r12,
        r13,
        r14,
        r15,
        ..
    } = registers;
    let all = [rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15];
    all.into_iter().nth(number).expect("x86-64 has sixteen general registers")
}

impl Process {
    /// Gives the thread the effect of the instruction at its pc, if that is simple. Says whether it
    /// was.
    pub(crate) fn emulate(&self, tid: Pid) -> TargetResult<bool> {
        let mut general = self.threads[&tid].general()?;
        let mut bytes = [0; wb_x86::MAX_LENGTH];
        _ = self.memory.read(general.rip, &mut bytes);
        let registers = std::array::from_fn(|number| *encoded_register(&mut general, number));
        let load = |address, size| {
            if self.debug_registers.is_watching() { None } else { ptrace::load(tid, address, size) }
        };
        let Some(effect) = wb_x86::emulate(&bytes, general.rip, &registers, load) else {
            return Ok(false);
        };
        effect
            .assignment
            .into_iter()
            .for_each(|(number, value)| *encoded_register(&mut general, number) = value);
        general.rip += effect.length as u64;
        self.threads[&tid].set_general(general).map(|()| true)
    }

    /// Returns the status that ended the step: usually its trap, or the entry to a system call.
    pub(crate) fn step_over(&mut self, tid: Pid, pc: u64) -> TargetResult<Status> {
        let mut bytes = [0; wb_x86::MAX_LENGTH];
        // The instruction may be the last in its mapping.
        _ = self.memory.read(pc, &mut bytes);
        let instruction = wb_x86::displace(&bytes);
        let alone = !self.memory.is_shared()
            && self.threads.values().all(|other| other.tid == tid || !other.resumed);

        if !alone
            && let Some((instruction, scratch)) = instruction.as_ref().zip(self.scratch_address())
        {
            return self.step_copy(tid, pc, scratch, instruction);
        }
        self.memory.withdraw_jumps(pc..pc + 1);
        self.memory.write_raw(pc, &bytes[..1])?;
        let status = self.step_once(tid, pc, instruction.as_ref());
        _ = self.memory.write_raw(pc, &[INT3]);
        Ok(status)
    }

    /// The entry point itself is where the debugger's calls return to, which one may do just now.
    pub(crate) fn scratch_address(&self) -> Option<u64> {
        self.auxiliary_vector
            .iter()
            .find(|(key, _)| *key == libc::AT_ENTRY)
            .map(|&(_, entry)| entry + 1)
    }

    fn step_copy(
        &mut self,
        tid: Pid,
        pc: u64,
        scratch: u64,
        instruction: &Displaced,
    ) -> TargetResult<Status> {
        let after = pc + instruction.bytes.len() as u64;
        let mut before = self.threads[&tid].general()?;
        let mut moved = Registers { rip: scratch, ..before };
        if let Some(number) = instruction.rip_substitute {
            *encoded_register(&mut moved, number) = after;
        }
        let mut saved = instruction.bytes.clone();
        self.memory.read_raw(scratch, &mut saved)?;
        self.memory.write_raw(scratch, &instruction.bytes)?;
        self.threads[&tid].set_general(moved)?;
        let status = self.step_once(tid, scratch, Some(instruction));
        _ = self.memory.write_raw(scratch, &saved);

        let Ok(mut now) = self.threads[&tid].general() else { return Ok(status) };
        let executed = now.rip != scratch || status == Status::Signal(libc::SIGTRAP);
        if instruction.relative_pc || !executed {
            now.rip = now.rip.wrapping_sub(scratch).wrapping_add(pc);
        }
        if let Some(number) = instruction.rip_substitute {
            *encoded_register(&mut now, number) = *encoded_register(&mut before, number);
        }
        if instruction.is_call && executed {
            self.memory.write_raw(now.rsp, &after.to_le_bytes())?;
            if let Some(top) = ptrace::shadow_stack_pointer(tid) {
                self.memory.write_raw(top, &after.to_le_bytes())?;
            }
        }
        self.threads[&tid].set_general(now)?;
        Ok(status)
    }

    pub(crate) fn step_once(
        &mut self,
        tid: Pid,
        pc: u64,
        instruction: Option<&Displaced>,
    ) -> Status {
        let how = if instruction.is_some_and(|it| it.is_syscall) {
            Restart::Syscall
        } else {
            Restart::Step
        };
        let repeats = instruction.is_some_and(|it| it.repeats);
        let Some(thread) = self.threads.get_mut(&tid) else { return Status::Exiting };
        let already_postponed = thread.postponed.len();
        let status = loop {
            thread.restart(how, 0);
            match self.mailbox.wait_for_step(tid).unwrap_or(Status::Exiting) {
                // An old interrupt, or the return from the system call that the thread was stopped
                // in.
                Status::Paused => {}
                Status::Syscall if ptrace::is_syscall_entry(tid).is_ok_and(|entry| !entry) => {}
                Status::Signal(signal) => match ptrace::signal_info(tid) {
                    Ok(info) if !info.is_synchronous() => thread.postponed.push(info),
                    // The trap of a step that only completed the system call that the thread was
                    // stopped in.
                    Ok(info)
                        if (signal, info.code()) == (libc::SIGTRAP, libc::TRAP_BRKPT)
                            && thread.place().is_ok_and(|at| at.pc == pc) => {}
                    _ if signal == libc::SIGTRAP
                        && repeats
                        && thread.place().is_ok_and(|at| at.pc == pc) => {}
                    _ => break Status::Signal(signal),
                },
                status => break status,
            }
        };
        for info in &thread.postponed[already_postponed..] {
            signals::send_to_thread(self.pid, tid, info.signal());
        }
        status
    }
}
