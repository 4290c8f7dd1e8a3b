//! NVIDIA's GPUs.

use crate::{Architecture, Code, Decoded, Disassembler, Spin, SpinCache, StoppedWave};
use std::collections::BTreeSet;
use wb_sass::{Flow, Instruction, SIZE};
use wb_target::{Address, Arch, LaneMask, Machine, lanes_of, nvidia};

pub struct Nvidia;

impl Architecture for Nvidia {
    fn disassemble(
        &self,
        code: &Code,
        address: u64,
        bytes: &[u8],
        disassembler: &Disassembler,
    ) -> Result<Decoded, String> {
        let (sm, instruction) = match code.arch {
            Arch::Nvidia(sm)
                if address.is_multiple_of(SIZE)
                    && let Some(it) = Instruction::decode(sm, bytes) =>
            {
                (sm, it)
            }
            _ => return Err(format!("No instruction starts at {address:#x}.")),
        };
        // Starting nvdisasm takes half a second, so it is given the whole function.
        let range = (code.section_at)(address).unwrap_or(address..address + SIZE);
        let mut function = vec![0; (range.end - range.start) as usize];
        code.machine
            .read_memory(Address::global(range.start), &mut function)
            .map_err(|error| error.to_string())?;
        // A script may have given other bytes than the memory's.
        let own = function.iter_mut().skip((address - range.start) as usize);
        own.zip(&bytes[..SIZE as usize]).for_each(|(byte, given)| *byte = *given);
        let mut text = disassembler.listings.line(sm, function, address - range.start)?;
        let reference = match instruction.flow(address) {
            Flow::Jump(target) | Flow::Branch(target) | Flow::Call(Some(target)) => Some(target),
            _ => None,
        };
        text.extend(reference.map(|target| format!("  # {target:#x}")));
        Ok(Decoded { length: SIZE as usize, text, reference, is_illegal: false })
    }

    fn wave_nouns(&self) -> (&'static str, &'static str) {
        ("CUDA Warp", "CUDA Lane")
    }

    fn lanes_have_own_pc(&self) -> bool {
        true
    }

    fn live_lanes(&self, wave: &dyn Machine) -> Option<LaneMask> {
        wave.read_register_u64(nvidia::LIVE).ok()
    }

    fn awaited_barrier(&self, wave: &dyn Machine, _: Option<u64>) -> Option<u64> {
        wave.read_register_u64(nvidia::BARRIER).ok().filter(|&address| address != 0)
    }

    /// The lanes may each be somewhere else. The first at each place is tried, the active one
    /// before the others.
    fn find_spin(
        &self,
        wave: &dyn StoppedWave,
        SpinCache(code): &mut SpinCache,
    ) -> Result<Option<Spin>, String> {
        let read = |lane: &dyn Machine, register| {
            lane.read_register_u64(register).map_err(|error| error.to_string())
        };
        let first = wave.lane(0)?;
        let active = read(&*first, nvidia::EXEC)?;
        let live = read(&*first, nvidia::LIVE)?;
        let mut tried = BTreeSet::new();
        for index in lanes_of(active).chain(lanes_of(live)) {
            let lane = wave.lane(index)?;
            if !tried.insert(read(&*lane, nvidia::STOP_PC)?) {
                continue;
            }
            let places = wave.call_stack(index);
            code.extend(&wb_sass::disassembler()?, &*lane, places, &|at| wave.section_at(at))?;
            if let Some(polling) = wb_sass::find_spin(&*lane, code) {
                return Ok(Some(Spin { polling, past_lock: 0, lane: Some(index) }));
            }
        }
        Ok(None)
    }

    fn merges_loop_rows(&self) -> bool {
        true
    }

    fn loads_functions_apart(&self) -> bool {
        true
    }
}
