//! One traced thread: its registers, and what it was told to do.

use crate::memory::Memory;
use std::cell::{Cell, RefCell};
use wb_sys::Pid;
use wb_sys::ptrace::{self, Registers, Restart, SignalInfo};
use wb_target::{
    Address, Arch, Machine, RegisterId, RegisterInfo, ResumeMode, Signal, TargetError,
    TargetResult, x86,
};
use wb_x86::registers;

/// A pc and a stack pointer, which together tell one visit to an instruction from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PcAndStack {
    pub pc: u64,
    pub sp: u64,
}

pub struct Thread {
    pub tid: Pid,
    /// Between a resume and the next event, whatever stops we handle ourselves meanwhile.
    pub resumed: bool,
    pub exiting: bool,
    /// `clone` made it a process of its own, which only shares the memory.
    pub is_own_process: bool,
    pub stop_requested: bool,
    pub mode: ResumeMode,
    /// A step is suspended while a signal's handler runs, and goes on when the thread is back here.
    pub detour: Option<PcAndStack>,
    /// A breakpoint here was reported before a signal's handler ran, and must not be again after
    /// it.
    pub seen_breakpoint: Option<PcAndStack>,
    /// Signals that arrived while we stepped over a breakpoint, and that we sent again.
    pub postponed: Vec<SignalInfo>,
    pub debug_generation: u64,
    /// Whether the kernel delivers a signal passed to the next restart, as it does only after a
    /// signal's stop.
    pub takes_signal: bool,
    /// The signal that it stopped for and that the program is owed, should the debugger die.
    pub undelivered: Option<Signal>,
    /// Its registers and that signal, from before the debugger made it call a function.
    pub before_call: Option<(Vec<u8>, Option<Signal>)>,
    /// Its real registers, while the kernel has those from before the call.
    pub parked: RefCell<Option<Vec<u8>>>,
    /// The child of its last vfork.
    pub vfork_child: Option<Pid>,
    /// It is to go on, with or without stepping over a breakpoint, when that child lets it.
    pub deferred_step_over: Option<bool>,
    /// The kernel keeps a thread stepping until it is restarted in another way.
    pub was_stepped: Cell<bool>,
    general: Cell<Option<Registers>>,
}

impl Thread {
    pub fn new(tid: Pid) -> Self {
        Self {
            tid,
            resumed: false,
            exiting: false,
            is_own_process: false,
            stop_requested: false,
            mode: ResumeMode::Continue,
            detour: None,
            seen_breakpoint: None,
            postponed: Vec::new(),
            debug_generation: 0,
            takes_signal: false,
            undelivered: None,
            before_call: None,
            parked: RefCell::default(),
            vfork_child: None,
            deferred_step_over: None,
            was_stepped: Cell::new(false),
            general: Cell::new(None),
        }
    }

    pub fn is_stepping(&self) -> bool {
        self.mode != ResumeMode::Continue && self.detour.is_none()
    }

    pub fn general(&self) -> TargetResult<Registers> {
        if let Some(registers) = self.general.get() {
            return Ok(registers);
        }
        let registers = ptrace::registers(self.tid).map_err(|_| TargetError::Exited)?;
        self.general.set(Some(registers));
        Ok(registers)
    }

    pub fn set_general(&self, registers: Registers) -> TargetResult<()> {
        ptrace::set_registers(self.tid, &registers)?;
        self.general.set(Some(registers));
        Ok(())
    }

    pub fn place(&self) -> TargetResult<PcAndStack> {
        self.general().map(|registers| PcAndStack { pc: registers.rip, sp: registers.rsp })
    }

    /// A failure means that the thread has been killed, which waiting will report.
    pub fn restart(&self, how: Restart, signal: i32) {
        self.general.set(None);
        self.was_stepped.set(how == Restart::Step);
        _ = ptrace::restart(self.tid, how, signal);
    }

    pub fn save_registers(&self) -> TargetResult<Vec<u8>> {
        let general =
            ptrace::registers_to_words(self.general()?).into_iter().flat_map(u64::to_le_bytes);
        Ok(general.chain(ptrace::extended_state(self.tid)?).collect())
    }

    /// Makes a thread that is stopped in a call go on from before it, should we die now.
    pub fn park(&self) {
        if let Some((before, _)) = &self.before_call
            && self.parked.borrow().is_none()
            && let Ok(real) = self.save_registers()
        {
            self.parked.replace(Some(real));
            _ = self.restore_registers(before);
        }
    }

    /// Says whether it was parked.
    pub fn unpark(&self) -> bool {
        self.parked.take().map(|real| self.restore_registers(&real)).is_some()
    }

    pub fn restore_registers(&self, saved: &[u8]) -> TargetResult<()> {
        let (general, extended) =
            saved.split_at_checked(8 * ptrace::REGISTER_WORDS).ok_or(TargetError::NoRegisters)?;
        let words = std::array::from_fn(|index| wb_target::little_endian(&general[8 * index..]));
        self.set_general(ptrace::registers_from_words(words))?;
        Ok(ptrace::set_extended_state(self.tid, extended)?)
    }

    pub fn read_register(&self, register: RegisterId) -> TargetResult<Vec<u8>> {
        match registers::general_slot(register) {
            Some((index, size)) => {
                Ok(ptrace::registers_to_words(self.general()?)[index].to_le_bytes()[..size].into())
            }
            None => registers::read_extended(&ptrace::extended_state(self.tid)?, register)
                .ok_or(TargetError::NoSuchRegister),
        }
    }

    pub fn write_register(&self, register: RegisterId, bytes: &[u8]) -> TargetResult<()> {
        let Some((index, _)) = registers::general_slot(register) else {
            let mut state = ptrace::extended_state(self.tid)?;
            registers::write_extended(&mut state, register, bytes)
                .ok_or(TargetError::NoSuchRegister)?;
            return Ok(ptrace::set_extended_state(self.tid, &state)?);
        };
        let mut words = ptrace::registers_to_words(self.general()?);
        words[index] = wb_target::little_endian(bytes);
        let mut general = ptrace::registers_from_words(words);
        if register == x86::RIP {
            // Or the kernel would restart an interrupted system call, two bytes before the new pc.
            general.orig_rax = u64::MAX;
        }
        self.set_general(general)?;
        // The kernel masks some bits.
        self.general.set(None);
        Ok(())
    }
}

/// A thread as a compiled condition sees it.
pub struct ThreadView<'a>(pub &'a Thread, pub &'a Memory);

impl Machine for ThreadView<'_> {
    fn arch(&self) -> Arch {
        Arch::X86_64
    }

    fn read_memory(&self, address: Address, buffer: &mut [u8]) -> TargetResult<()> {
        self.1.read(address.offset, buffer)
    }

    fn write_memory(&self, address: Address, bytes: &[u8]) -> TargetResult<()> {
        self.1.write(address.offset, bytes)
    }

    fn read_register(&self, register: RegisterId) -> TargetResult<Vec<u8>> {
        self.0.read_register(register)
    }

    fn write_register(&self, register: RegisterId, bytes: &[u8]) -> TargetResult<()> {
        self.0.write_register(register, bytes)
    }

    fn registers(&self) -> Vec<RegisterInfo> {
        x86::registers()
    }
}
