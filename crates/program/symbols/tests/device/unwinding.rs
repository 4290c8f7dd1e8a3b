//! Steps through a kernel, and at every instruction compares the unwound stack with the calls that
//! were really made.

use wb_amdgpu_isa::ControlFlow;
use wb_sim::{Event, Outcome};
use wb_symbols::Frame;
use wb_target::amdgpu::{sgpr, vgpr};
use wb_target::{Machine, RegisterId, ResumeMode};

use crate::harness::{Wave, compile};

/// Some of the registers that every version of the calling convention preserves.
const PRESERVED: [RegisterId; 8] =
    [sgpr(32), sgpr(33), sgpr(34), sgpr(36), vgpr(40), vgpr(41), vgpr(43), vgpr(45)];

struct Call {
    return_address: u64,
    lane: usize,
    registers: [Vec<u8>; PRESERVED.len()],
}

fn compare(wave: &Wave, calls: &[Call]) -> Result<(), String> {
    let outermost_of = |mut frame: Frame| {
        while frame.is_inlined() {
            frame = frame.caller(wave).unwrap().unwrap();
        }
        frame
    };
    let mut frame = outermost_of(Frame::innermost(&wave.program, wave, 0).unwrap());
    for (level, call) in calls.iter().rev().enumerate() {
        let caller = frame.caller(wave).map_err(|error| format!("level {level}: {error}"))?;
        frame = outermost_of(caller.ok_or(format!("the stack ends at level {level}"))?);
        if frame.pc() != call.return_address {
            return Err(format!(
                "level {level} returns to {:#x}, not {:#x}",
                frame.pc(),
                call.return_address
            ));
        }
        for (register, expected) in PRESERVED.into_iter().zip(&call.registers) {
            let offset = if expected.len() > 4 { 4 * call.lane } else { 0 };
            let found =
                frame.register(register).plus_bytes(offset as u64).read_number(wave, 4).ok();
            let is_needed = expected.len() > 4 || register == sgpr(32) || register == sgpr(33);
            if found != Some(wb_target::little_endian(&expected[offset..offset + 4]))
                && (found.is_some() || is_needed)
            {
                return Err(format!("level {level} has {found:x?} for {register:?}"));
            }
        }
    }
    frame.caller(wave).unwrap().map_or(Ok(()), |_| Err("there are frames beyond the kernel".into()))
}

fn check(build: (u32, &str, u32)) {
    let mut wave =
        Wave::start(&compile("calls", include_str!("../programs/calls.hip"), build), "kernel", 12);
    let mut calls = Vec::<Call>::new();
    let mut deepest = 0;
    let mut seen = std::collections::HashSet::new();
    loop {
        let pc = wave.group.waves()[0].pc();
        let exec = wave.group.waves()[0].exec();
        let is_new = seen.insert((
            pc,
            calls.last().map(|call| call.return_address),
            exec.count_ones() == 12,
        ));
        if let Some(Err(problem)) = is_new.then(|| compare(&wave, &calls)) {
            panic!("{build:?} at {:?}: {problem}", wave.program.describe_address(pc));
        }
        let mut bytes = [0; wb_amdgpu_isa::MAX_INSTRUCTION_SIZE];
        wave.program.read(pc, &mut bytes);
        let dispatch = wave.group.dispatch();
        let flow = wb_amdgpu_isa::decode(dispatch.arch(), dispatch.wave_size(), &bytes)
            .unwrap()
            .control_flow(pc);
        if let ControlFlow::Call { .. } | ControlFlow::IndirectCall { .. } = flow {
            let registers = PRESERVED.map(|register| wave.read_register(register).unwrap());
            calls.push(Call {
                return_address: pc + 4,
                lane: exec.trailing_zeros() as usize % 64,
                registers,
            });
        }
        wave.group.waves_mut()[0].resume(ResumeMode::Step, false);
        match wave.run() {
            Outcome::Event { event: Event::Stepped, .. } => {}
            Outcome::Finished => break,
            other => panic!("{build:?}: {other:?}"),
        }
        calls.pop_if(|call| {
            flow == ControlFlow::Return && call.return_address == wave.group.waves()[0].pc()
        });
        deepest = deepest.max(calls.len());
    }
    assert!(deepest >= 4, "{build:?} made no deep calls");
}

#[test]
fn clang_15() {
    (0..=3).for_each(|level| check((15, "gfx90a", level)));
    [0, 2].into_iter().for_each(|level| check((15, "gfx1030", level)));
}

#[test]
fn clang_19() {
    for processor in ["gfx90a", "gfx942", "gfx1100"] {
        [0, 2].into_iter().for_each(|level| check((19, processor, level)));
    }
}

#[test]
fn clang_22() {
    for processor in ["gfx908", "gfx90a", "gfx950", "gfx1030"] {
        [0, 3].into_iter().for_each(|level| check((22, processor, level)));
    }
}
