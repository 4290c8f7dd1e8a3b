//! AMD's GPUs.

use crate::{
    Architecture, Code, Decoded, Disassembler, Spin, SpinCache, StoppedWave, TileLayout, TileShape,
    processor_name, tiles,
};
use std::collections::BTreeSet;
use std::ops::Range;
use wb_amdgpu_isa::{ControlFlow, Instruction, WaveSize};
use wb_target::amdgpu::{self, sgpr};
use wb_target::{Arch, Machine, RegisterId};

pub struct Amdgpu;

/// `None` for bytes that are no instruction.
fn decode(code: &Code, bytes: &[u8]) -> Result<Option<Instruction>, String> {
    let name = processor_name(code.arch);
    let arch = wb_amdgpu_isa::Arch::from_name(&name)
        .ok_or_else(|| format!("Cannot disassemble code for {name}."))?;
    let wave_size = match code.machine.wave_size() {
        32 => WaveSize::Wave32,
        64 => WaveSize::Wave64,
        _ => arch.default_wave_size(),
    };
    Ok(wb_amdgpu_isa::decode(arch, wave_size, bytes).ok())
}

fn instruction_at(code: &Code, address: u64) -> Result<Option<Instruction>, String> {
    decode(code, &code.bytes_at(address).map_err(|error| error.to_string())?)
}

/// The sides of the tiles that a function makes in this many registers.
fn tile_sides(
    code: &Code,
    function: &[Range<u64>],
    registers: usize,
) -> Result<BTreeSet<usize>, String> {
    let mut sides = BTreeSet::new();
    for mut range in function.iter().cloned() {
        while !range.is_empty() {
            let instruction = instruction_at(code, range.start)?;
            let shape = instruction.as_ref().and_then(|it| tiles::result_shape(&it.to_string()));
            sides.extend(shape.filter(|(_, size)| *size == registers).map(|(side, _)| side));
            range.start += instruction.map_or(4, |it| it.size.into());
        }
    }
    Ok(sides)
}

impl Architecture for Amdgpu {
    fn disassemble(
        &self,
        code: &Code,
        address: u64,
        bytes: &[u8],
        _: &Disassembler,
    ) -> Result<Decoded, String> {
        let Some(instruction) = decode(code, bytes)? else {
            let text = "<illegal instruction>".into();
            return Ok(Decoded {
                length: bytes.len().min(4),
                text,
                reference: None,
                is_illegal: true,
            });
        };
        let reference = match instruction.control_flow(address) {
            ControlFlow::Jump { target }
            | ControlFlow::ConditionalJump { target }
            | ControlFlow::Call { target, .. } => Some(target),
            _ => None,
        };
        let note = reference.map(|target| format!("  # {target:#x}")).unwrap_or_default();
        Ok(Decoded {
            length: instruction.size.into(),
            text: format!("{instruction}{note}"),
            reference,
            is_illegal: false,
        })
    }

    fn wave_nouns(&self) -> (&'static str, &'static str) {
        ("AMDGPU Wave", "AMDGPU Lane")
    }

    fn exec_register(&self) -> Option<RegisterId> {
        Some(amdgpu::EXEC)
    }

    fn frame_registers(&self) -> Vec<RegisterId> {
        // The return address, and the stack and frame pointers.
        vec![amdgpu::PC, amdgpu::EXEC, sgpr(30), sgpr(31), sgpr(32), sgpr(33)]
    }

    fn barrier_near(&self, code: &Code, pc: u64) -> Option<u64> {
        [pc.wrapping_sub(4), pc].into_iter().find(|&address| {
            let instruction = instruction_at(code, address).ok().flatten();
            instruction.is_some_and(|it| it.name.starts_with("s_barrier"))
        })
    }

    fn awaited_barrier(&self, wave: &dyn Machine, near: Option<u64>) -> Option<u64> {
        // Asking the wave costs a round trip, and most are near no barrier.
        let barrier = near?;
        amdgpu::is_in_barrier(wave).then_some(barrier)
    }

    fn find_spin(&self, wave: &dyn StoppedWave, _: &mut SpinCache) -> Result<Option<Spin>, String> {
        Ok(wave.simulate())
    }

    fn tile_layout(
        &self,
        code: &Code,
        function: &[Range<u64>],
        shape: TileShape,
    ) -> Result<TileLayout, String> {
        let TileShape { stated_side, element_size, count } = shape;
        let is_one_tile = count * code.machine.wave_size() as usize == 256;
        let side = match (code.arch, element_size) {
            (Arch::Amdgpu(0x1100..0x1200), 4) if is_one_tile => return Ok(TileLayout::Interleaved),
            (Arch::Amdgpu(0x1200..), 4) if is_one_tile => return Ok(TileLayout::Halves),
            (Arch::Amdgpu(0x908..0x1000), 8) if is_one_tile => return Ok(TileLayout::Interleaved),
            (Arch::Amdgpu(0x908..0x1000), 4) if stated_side.is_some() => stated_side,
            (Arch::Amdgpu(0x908..0x1000), 4) => {
                match Vec::from_iter(tile_sides(code, function, count)?)[..] {
                    [] => Some(if is_one_tile { 16 } else { 32 }),
                    [side] => Some(side),
                    _ => {
                        return Err("This function makes tiles of several shapes. Say which, as \
                                    in \"print -tile 16x16 NAME\"."
                            .into());
                    }
                }
            }
            _ => None,
        };
        match (side, count) {
            (Some(side @ 4), 4) | (Some(side @ 16), 4 | 16) | (Some(side @ 32), 16 | 32) => {
                Ok(TileLayout::Mfma { side })
            }
            _ => Err("No matrix instruction of this GPU leaves such a result in each lane.".into()),
        }
    }
}
