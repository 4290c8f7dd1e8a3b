//! Calls a function in one lane, in a copy of its wave.

use wb_amdgpu_isa::{ControlFlow, MAX_INSTRUCTION_SIZE, Value, decode};
use wb_target::{CallProgress, DeviceCall, ResumeMode, Trigger};

use crate::dispatch::MAX_PRIVATE_SIZE;
use crate::registers::{EXEC, row, slot};
use crate::snapshot::WaveSnapshot;
use crate::wave::Progress;
use crate::{
    Dispatch, Environment, Event, Executor, MemoryMap, Observers, Outcome, Wave, WorkGroup,
};

/// No code can be there.
const RETURN_ADDRESS: u64 = 4;
const RESULT_REGISTERS: usize = 32;

// Where a function expects things, by the calling convention.
const SCRATCH_DESCRIPTOR: usize = 0;
const POINTERS: usize = 4;
const GROUP_POSITION: usize = 12;
const KERNEL_NUMBER: u8 = 15;
const LINK: usize = 30;
const STACK_POINTER: usize = 32;
const WORK_ITEM_IDS: usize = row::VECTOR + 31;

pub struct Call {
    /// A group of the one wave, so a barrier holds nothing up.
    group: WorkGroup,
    /// The shared memory as the call found it.
    local: Vec<u8>,
    lane: usize,
    area: u64,
    area_size: usize,
    executor: Executor,
    observers: Observers,
}

/// The number by which functions find this kernel's shared variables. Only its code says what that
/// is.
fn kernel_number(dispatch: &Dispatch, memory: &MemoryMap) -> Option<u32> {
    let mut pc = dispatch.entry();
    let mut number = None;
    loop {
        let mut bytes = [0; MAX_INSTRUCTION_SIZE];
        memory.read(pc, &mut bytes).ok()?;
        let instruction = decode(dispatch.arch(), dispatch.wave_size(), &bytes).ok()?;
        if matches!(
            instruction.control_flow(pc),
            ControlFlow::IndirectCall { .. } | ControlFlow::End
        ) {
            return number;
        }
        if instruction.name == "s_mov_b32"
            && instruction.destination()?.value == Value::Scalar(KERNEL_NUMBER)
        {
            number = if let Value::Integer(value) = instruction.source(0)?.value {
                Some(value as u32)
            } else {
                None
            };
        }
        pc += u64::from(instruction.size);
    }
}

impl Wave {
    /// A private address above all that the wave may use.
    pub fn call_area(&self) -> u64 {
        u64::from(self.scratch.limit()).next_multiple_of(256) + 256
    }
}

impl Call {
    pub fn new(
        original: &WorkGroup,
        (index, lane): (usize, u32),
        call: &DeviceCall,
        memory: &MemoryMap,
    ) -> Call {
        let dispatch = &original.dispatch;
        let lane = lane as usize & 63;
        let mut group = WorkGroup::new(dispatch, original.index);
        group.wave_count = 1;
        group.local.copy_from_slice(&original.local);
        let wave = &mut group.waves[0];
        WaveSnapshot::of(&original.waves[index], dispatch).restore(wave);
        wave.pc = call.address;
        wave.progress = Progress::Ready;

        let area = wave.call_area();
        wave.scratch.set_limit(
            (area as u32 + call.memory.len() as u32).next_multiple_of(4) + MAX_PRIVATE_SIZE,
        );
        wave.scratch.write(lane, area, &call.memory);
        let registers = &mut *wave.registers;
        let launch = dispatch.launch();
        registers.scalars[SCRATCH_DESCRIPTOR..][..4]
            .copy_from_slice(&dispatch.scratch_descriptor());
        let hidden_arguments =
            call.hidden_arguments.map_or(0, |offset| launch.kernel_arguments.wrapping_add(offset));
        let pointers =
            [launch.packet_address, launch.queue_address, hidden_arguments, launch.packet_id];
        (POINTERS..)
            .step_by(2)
            .zip(pointers)
            .for_each(|(first, pointer)| registers.set_pair(first, pointer));
        registers.scalars[GROUP_POSITION..][..3].copy_from_slice(&original.position);
        registers.scalars[usize::from(KERNEL_NUMBER)] =
            kernel_number(dispatch, memory).unwrap_or(0);
        let unit = if dispatch.arch().has_architected_scratch() {
            1
        } else {
            dispatch.wave_size().lanes() as u64
        };
        registers.scalars[STACK_POINTER] = ((area + call.stack_offset) * unit) as u32;
        registers.scalars[slot::WHOLE_WAVE] = 0;
        registers.set_pair(LINK, RETURN_ADDRESS);
        registers.set_pair(EXEC, 1 << lane);
        let id = |axis: usize| {
            dispatch.work_item_ids(original.position, index, axis)[lane] << (10 * axis)
        };
        registers.rows[WORK_ITEM_IDS].0[lane] = (0..3).map(id).sum();
        registers.rows[row::VECTOR..]
            .iter_mut()
            .zip(&call.vectors)
            .for_each(|(row, &dword)| row.0[lane] = dword);

        let mut observers = Observers::default();
        observers.set_breakpoint(
            RETURN_ADDRESS,
            &[Trigger { without_lanes: true, ..Trigger::default() }],
        );
        let local = original.local.clone();
        let executor = Executor::default();
        Call { group, local, lane, area, area_size: call.memory.len(), executor, observers }
    }

    /// Runs about `budget` instructions. `interrupt` is given each message that the wave sends.
    pub fn run(
        &mut self,
        memory: &MemoryMap,
        mut budget: i64,
        mut interrupt: impl FnMut(u32),
    ) -> CallProgress {
        let environment = Environment { memory, observers: &self.observers, code_version: 0 };
        loop {
            let outcome = self.executor.run(&mut self.group, &environment, &mut budget);
            let wave = &mut self.group.waves[0];
            let reason = match outcome {
                Outcome::Event { event: Event::Breakpoint, .. } => {
                    let vectors = wave.registers.rows[row::VECTOR..][..RESULT_REGISTERS]
                        .iter()
                        .map(|row| row.0[self.lane]);
                    let mut memory = vec![0; self.area_size];
                    wave.scratch.read(self.lane, self.area, &mut memory);
                    return CallProgress::Returned { vectors: vectors.collect(), memory };
                }
                Outcome::Event { event: Event::Message(message), .. } => {
                    interrupt(message);
                    continue;
                }
                Outcome::Event { event: Event::Trap(3), .. } => {
                    wave.resume(ResumeMode::Continue, false);
                    continue;
                }
                Outcome::Event { event: Event::Fault(fault), .. } => fault.problem.to_string(),
                Outcome::Event { .. } => "it trapped, as a failed assertion does".into(),
                Outcome::Finished | Outcome::Blocked => "it ended the wave".into(),
                _ => return CallProgress::Running { waiting: outcome == Outcome::Sleeping },
            };
            return CallProgress::Failed { pc: wave.pc, reason };
        }
    }

    /// Gives the original wave what the function wrote to its private and shared memory.
    pub fn keep_effects(&self, original: &mut WorkGroup, index: usize) {
        original.note_change();
        for ((byte, &before), &after) in
            original.local.iter_mut().zip(&self.local).zip(&self.group.local)
        {
            *byte = if before == after { *byte } else { after };
        }
        let scratch = &mut original.waves[index].scratch;
        let mut before = vec![0; scratch.limit() as usize];
        let mut after = vec![0; scratch.limit() as usize];
        scratch.read(self.lane, 0, &mut before);
        self.group.waves[0].scratch.read(self.lane, 0, &mut after);
        if let Some(last) = before.iter().zip(&after).rposition(|(before, after)| before != after) {
            scratch.write(self.lane, 0, &after[..=last]);
        }
    }
}
