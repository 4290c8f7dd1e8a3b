//! How and when a wave that the simulator has stopped would have entered a card's trap handler.
//!
//! A card goes on past a load or store, so what comes of one is noticed some instructions later,
//! and perhaps together with a breakpoint.

use wb_amdgpu_isa::{Arch, ControlFlow, Instruction, MAX_INSTRUCTION_SIZE, decode};
use wb_amdgpu_saved::Causes;
use wb_sim::{Event, FaultKind, Wave};
use wb_target::{GpuEvent, ResumeMode, ThreadId, amdgpu};

use super::{PRECISE_MEMORY, WAVE_MEMORY_VIOLATION};
use crate::Device;
use crate::memory::Memory;
use crate::queue::exception;
use crate::schedule::State;

const DEBUG_TRAP: u8 = 3;
/// The most instructions by which the news of an access is late.
const LATENESS: u8 = 3;

#[derive(Clone)]
pub(super) struct Trap {
    pub pc: u64,
    /// Of the `s_trap`, or 0.
    pub id: u8,
    pub causes: Causes,
    /// What the runtime is to hear of, if the debugger passes it on.
    event: Option<Event>,
    /// Instructions that the wave may still execute first.
    delay: u8,
}

fn instruction_at(memory: &Memory, arch: Arch, wave: &Wave, pc: u64) -> Option<Instruction> {
    decode(arch, wave.size(), &memory.read_array::<MAX_INSTRUCTION_SIZE>(pc).ok()?).ok()
}

/// Whether a wave gets through this instruction without waiting for its earlier accesses.
fn overtakes_accesses(instruction: &Instruction) -> bool {
    const QUICK: [&str; 5] = ["v_", "s_mov_", "s_add", "s_nop", "s_delay_alu"];
    QUICK.iter().any(|start| instruction.name.starts_with(start))
        || matches!(instruction.control_flow(0), ControlFlow::Trap { .. })
}

impl Trap {
    pub fn of(memory: &Memory, arch: Arch, wave: &Wave, event: Option<&Event>) -> Self {
        let mut trap =
            Self { pc: wave.pc(), id: 0, causes: Causes::default(), event: None, delay: 0 };
        match event {
            Some(Event::Trap(id)) => {
                trap.id = *id;
                trap.event = event.cloned();
                // The simulator has moved past a debug trap already.
                trap.pc += if *id == DEBUG_TRAP { 0 } else { 4 };
            }
            Some(Event::Watchpoint { hits, .. }) => {
                trap.causes.watches = hits.iter().fold(0, |all, hit| all | 1 << (hit.0 % 4));
                trap.delay = LATENESS;
            }
            Some(Event::Fault(fault)) => {
                trap.event = event.cloned();
                // A card traps after the access, where the simulator stops before it.
                if (fault.address.is_some() || fault.kind == FaultKind::Arithmetic)
                    && let Some(instruction) = instruction_at(memory, arch, wave, trap.pc)
                {
                    trap.pc += u64::from(instruction.size);
                    trap.delay = if fault.address.is_some() { LATENESS } else { 0 };
                }
                match fault.kind {
                    FaultKind::Memory { .. } => trap.causes.page_fault = true,
                    FaultKind::Address => trap.causes.bad_address = true,
                    FaultKind::Arithmetic => {}
                    _ => trap.causes.illegal_instruction = true,
                }
            }
            _ => {}
        }
        trap
    }

    /// Adds what the wave has brought along from an earlier instruction.
    fn join(&mut self, earlier: Trap) {
        self.causes.watches |= earlier.causes.watches;
        self.causes.page_fault |= earlier.causes.page_fault;
        self.causes.bad_address |= earlier.causes.bad_address;
        self.delay = if self.event.is_some() { 0 } else { earlier.delay - 1 };
        self.event = earlier.event.or(self.event.take());
    }

    /// The driver's code for it.
    fn exception(&self) -> u64 {
        let Some(Event::Fault(fault)) = &self.event else { return exception::WAVE_TRAP };
        match fault.kind {
            FaultKind::Memory { .. } => WAVE_MEMORY_VIOLATION,
            FaultKind::Address => exception::WAVE_ADDRESS_ERROR,
            FaultKind::Arithmetic => exception::WAVE_MATH_ERROR,
            _ => exception::WAVE_ILLEGAL_INSTRUCTION,
        }
    }
}

impl State {
    /// Turns the stops so far into the exceptions that their trap handlers would have raised. A
    /// wave that `is_saved` next waits for its accesses, so nothing stays late.
    pub(super) fn raise_exceptions(&mut self, device: &Device, is_saved: bool) {
        for event in self.take_events() {
            if let GpuEvent::WaveStopped(wave, _) = event {
                self.take_stop(device, wave.id, is_saved);
            }
        }
        if is_saved && let Some(session) = self.session() {
            for wave in Vec::from_iter(session.late.keys().copied()) {
                self.take_stop(device, wave, true);
                self.debugger.iter_mut().for_each(crate::debug::DebugServer::notify);
            }
        }
        // The copy engine has no watch registers.
        self.queues.values_mut().for_each(|queue| queue.held = false);
    }

    fn take_stop(&mut self, device: &Device, id: ThreadId, is_saved: bool) -> Option<()> {
        let found = self.find(id);
        let debugger = self.debugger.as_mut()?;
        let event = debugger.stopped.remove(&id).and_then(|halt| halt.event);
        let session = debugger.session.as_mut()?;
        let earlier = session.late.remove(&id);
        let (queue, group, index) = found?;
        let queue = self.queues.get_mut(&queue)?;
        let run = queue.run.as_mut()?;
        let arch = run.dispatch.arch();
        let wave = &mut run.groups.get_mut(&group)?.waves_mut()[index];

        let mut trap = Trap::of(&device.memory, arch, wave, event.as_ref());
        let is_stepped = wave.followed && earlier.is_none();
        trap.causes.single_step = is_stepped && trap.id == 0;
        if let Some(earlier) = earlier {
            trap.join(earlier);
        }
        let is_exact = is_saved || is_stepped || session.flags & PRECISE_MEMORY != 0;
        if trap.delay > 0
            && !is_exact
            && instruction_at(&device.memory, arch, wave, trap.pc)
                .is_some_and(|next| overtakes_accesses(&next))
        {
            wave.write_register(amdgpu::PC, &trap.pc.to_le_bytes());
            wave.followed = true;
            wave.resume(ResumeMode::Step, false);
            session.late.insert(id, trap);
            self.let_go();
            return Some(());
        }
        wave.halt();
        run.refresh();
        match &trap.event {
            Some(event) if session.enabled_exceptions & trap.exception() == 0 => {
                queue.fail_for_wave(device, event)
            }
            _ => queue.exceptions |= trap.exception(),
        }
        if trap.causes.page_fault {
            session.faulted_card = Some(queue.card);
            session.last_fault = trap.event.clone();
        }
        queue.context.traps.insert(id, trap);
        Some(())
    }
}
