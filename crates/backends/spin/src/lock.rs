//! Lanes that have left a loop. The compiler gathers them in a mask, takes that from `exec` each
//! time round, and lets them go on only once no lane is left.

use super::WaveCopy;
use wb_amdgpu_isa::{Instruction, MAX_INSTRUCTION_SIZE, Value, WaveSize, decode, scalar};
use wb_sim::{Environment, Event, Observers, Outcome};
use wb_target::{Address, Arch, LaneMask, ResumeMode, amdgpu, little_endian};

/// Enough to go round a loop that is not optimised, with the calls that it makes.
const MAX_STEPS: usize = 4000;

fn is_exchange(name: &str) -> bool {
    ["atomic_cmpswap", "atomic_swap", "atomic_or", "ds_cmpst", "ds_wrxchg", "ds_storexchg"]
        .iter()
        .any(|part| name.contains(part))
}

impl WaveCopy<'_> {
    fn next_instruction(&self) -> Option<Instruction> {
        let Arch::Amdgpu(gfx) = self.machine.arch() else { return None };
        let arch = wb_amdgpu_isa::Arch::from_name(&format!("gfx{gfx:x}"))?;
        let size = if self.machine.wave_size() == 32 { WaveSize::Wave32 } else { WaveSize::Wave64 };
        let mut bytes = [0; MAX_INSTRUCTION_SIZE];
        self.machine.read_memory(Address::global(self.pc()), &mut bytes).ok()?;
        decode(arch, size, &bytes).ok()
    }

    /// The lanes that an instruction takes out of `exec`, if it is the one that does so.
    fn lanes_removed_by(&self, instruction: &Instruction) -> Option<LaneMask> {
        let is_and_not =
            ["s_andn2_b", "s_and_not1_b"].iter().any(|it| instruction.name.starts_with(it));
        let destination = instruction.destination()?;
        let mask = instruction.source(1)?;
        let Value::Scalar(first) = mask.value else { return None };
        if !is_and_not || destination.value != Value::Scalar(scalar::EXEC) {
            return None;
        }
        let wave = &self.group.waves()[self.index];
        let word = |index: u8| wave.read_register(amdgpu::sgpr((first + index).into()));
        let bytes = match first {
            scalar::VCC => wave.read_register(amdgpu::VCC)?,
            _ => (0..mask.dwords).map(word).collect::<Option<Vec<_>>>()?.concat(),
        };
        Some(little_endian(&bytes))
    }

    fn step(&mut self) -> Option<()> {
        let observers = Observers::default();
        let mut budget = super::LAP;
        let environment = Environment { memory: &self.map, observers: &observers, code_version: 0 };
        self.group.waves_mut()[self.index].resume(ResumeMode::Step, true);
        while budget > 0 {
            match self.executor.run(&mut self.group, &environment, &mut budget) {
                Outcome::Event { event: Event::Stepped, .. } => return Some(()),
                Outcome::Sleeping | Outcome::Preempted => {}
                _ => break,
            }
        }
        None
    }

    /// For a wave that is in its loop: the lanes that have left it, if it tries an exchange.
    pub(super) fn lanes_past_lock(&mut self) -> Option<LaneMask> {
        let mut exchanges = 0;
        let mut left = 0;
        for _ in 0..MAX_STEPS {
            let instruction = self.next_instruction()?;
            exchanges += usize::from(is_exchange(instruction.name));
            if exchanges == 2 {
                return Some(left);
            }
            left |= self.lanes_removed_by(&instruction).unwrap_or(0);
            self.step()?;
        }
        None
    }
}
