//! Properties that hold for every opcode of every architecture.

mod rig;

use std::collections::BTreeSet;

use rig::{DATA, Random, Rig, assemble_for, dwords};
use wb_amdgpu_isa::format::{Field, Format};
use wb_amdgpu_isa::table::{self, Opcode, RegisterFile, Slot};
use wb_amdgpu_isa::{Encoding, decode};
use wb_sim::{Arch, Executor, Outcome, SimdLevel, Translation, is_implemented};
use wb_target::amdgpu::{EXEC, STATUS, VCC, sgpr, vgpr};
use wb_target::{RegisterId, ResumeMode};

/// Each opcode, as an instruction on plain registers.
fn instructions(arch: Arch) -> Vec<(&'static Opcode, Encoding, Vec<u8>)> {
    let mut opcodes: Vec<_> = table::opcodes(arch).iter().collect();
    opcodes.sort_by_key(|(key, _)| **key);
    let encode = |(&(encoding, number), opcode): (&(Encoding, u32), &'static Opcode)| {
        let format =
            Format::all(arch.generation()).find(|format| format.encoding == encoding).unwrap();
        let mut bits = format.blank(number) | if encoding == Encoding::Vopd { 8 << 22 } else { 0 };
        for (&slot, register) in opcode.slots.iter().zip([0, 8, 12, 16, 20]) {
            bits = match slot {
                Slot::Register { field, file: RegisterFile::Scalar, .. } | Slot::Mask(field) => {
                    format.set(bits, field, register)
                }
                Slot::Register { field, .. } => format.set(bits, field, 256 + register),
                Slot::Immediate(field) => {
                    format.set(bits, field, if opcode.name.contains("_rtn") { 131 } else { 1 })
                }
                _ => bits,
            };
        }
        bits = format.set(format.set(bits, Field::OpSelHi, 3), Field::OpSelHi2, 1);
        (opcode, encoding, bits.to_le_bytes().to_vec())
    };
    opcodes.into_iter().map(encode).collect()
}

#[test]
fn the_manual_counts_what_is_executed() {
    let manual =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../../docs/simulator.md"))
            .unwrap();
    let mut missing = Vec::new();
    let mut all_refused = BTreeSet::new();
    for arch in Arch::ALL {
        let mut executed = BTreeSet::new();
        let mut graphics = BTreeSet::new();
        let mut refused = BTreeSet::new();
        for (opcode, encoding, bytes) in instructions(arch) {
            let instruction = decode(arch, arch.default_wave_size(), &bytes).unwrap();
            let is_graphics = encoding.is_graphics()
                || ["interp", "format", "bvh", "gs_reg"]
                    .iter()
                    .any(|word| opcode.name.contains(word));
            match is_implemented(&instruction, arch.default_wave_size()) {
                true => executed.insert(opcode.name),
                false if is_graphics => graphics.insert(opcode.name),
                false => refused.insert(opcode.name),
            };
        }
        let row =
            format!("| {arch} | {} | {} | {} |", executed.len(), graphics.len(), refused.len());
        missing.extend((!manual.contains(&row)).then_some(row));
        all_refused.append(&mut refused);
    }
    assert!(
        missing.is_empty(),
        "docs/simulator.md lacks:\n{}\nRefused: {all_refused:?}",
        missing.join("\n")
    );
}

fn observed_registers() -> impl Iterator<Item = RegisterId> {
    (0..24).map(vgpr).chain((0..24).map(sgpr)).chain([VCC, EXEC])
}

/// Starts the wave again with random registers, in which special values are common.
fn scramble(rig: &mut Rig, random: &mut Random) {
    const SPECIAL: [u32; 12] = [
        0,
        1,
        31,
        32,
        u32::MAX,
        1 << 31,
        0x3f80_0000,
        0x7f80_0000,
        0x7fc0_0000,
        0x7ff0_0000,
        0x3c00_7c00,
        0x4f00_0000,
    ];
    rig.group.reset(&rig.dispatch, 0);
    let wave = &mut rig.group.waves_mut()[0];
    for register in observed_registers() {
        let size = wave.read_register(register).unwrap().len();
        let mut value = || {
            if register != EXEC && random.bits().is_multiple_of(3) {
                random.pick(&SPECIAL)
            } else {
                random.bits()
            }
        };
        let bytes: Vec<u8> = (0..size / 4).flat_map(|_| value().to_le_bytes()).collect();
        wave.write_register(register, &bytes).unwrap();
    }
    wave.resume(ResumeMode::Step, false);
}

/// Processors differ in which NaN an operation on NaNs gives.
fn without_payload(name: &str, bits: u32) -> u32 {
    let half = |bits: u32| if bits & 0x7fff > 0x7c00 { 0x7fff } else { bits & 0xffff };
    match name {
        _ if !["f16", "f32", "f64"].iter().any(|kind| name.contains(kind)) => bits,
        _ if f32::from_bits(bits).is_nan() && !name.contains("16") => u32::MAX,
        _ if name.contains("mma") && f32::from_bits(bits).is_nan() => u32::MAX,
        _ if name.contains("16") => half(bits) | half(bits >> 16) << 16,
        _ => bits,
    }
}

/// The payload of a double goes on in the register before the one that marks it as a NaN.
fn comparable(name: &str, results: &[u32], lanes: usize) -> impl Iterator<Item = u32> {
    let is_nan = move |high: &u32| name.contains("f64") && high & 0x7ff0_0000 == 0x7ff0_0000;
    let plain = move |(at, &bits)| {
        if results.get(at + lanes).is_some_and(is_nan) { 0 } else { without_payload(name, bits) }
    };
    results.iter().enumerate().map(plain)
}

#[test]
fn every_simd_level_gives_the_same_results() {
    let mut differing = BTreeSet::new();
    for arch in [Arch::Gfx90a, Arch::Gfx950, Arch::Gfx1030, Arch::Gfx1201] {
        let rig_for = |level| {
            Rig::empty(arch, arch.default_wave_size(), 64).with_executor(Executor::new(level))
        };
        let mut rigs: Vec<Rig> = SimdLevel::available().into_iter().map(rig_for).collect();
        let lanes = rigs[0].group.waves()[0].read_register(vgpr(0)).unwrap().len() / 4;
        for ((opcode, _, bytes), seed) in instructions(arch)
            .into_iter()
            .zip(0..)
            .filter(|((opcode, ..), _)| opcode.name.starts_with("v_"))
        {
            let mut results = rigs.iter_mut().map(|rig| {
                rig.load(std::slice::from_ref(&bytes));
                scramble(rig, &mut Random(fastrand::Rng::with_seed(seed)));
                rig.run();
                let wave = &rig.group.waves()[0];
                observed_registers()
                    .flat_map(|register| dwords(&wave.read_register(register).unwrap()))
                    .collect::<Vec<u32>>()
            });
            let first = results.next().unwrap();
            for other in results {
                let comparable = |results| comparable(opcode.name, results, lanes);
                let difference = comparable(&first).zip(comparable(&other)).find(|(a, b)| a != b);
                differing.extend(
                    difference.map(|(a, b)| format!("{} gave {a:#x} and {b:#x}", opcode.name)),
                );
            }
        }
    }
    assert!(differing.is_empty(), "{differing:#?}");
}

#[test]
fn native_code_gives_the_same_bits() {
    let mut differing = BTreeSet::new();
    for arch in [Arch::Gfx90a, Arch::Gfx950, Arch::Gfx1030, Arch::Gfx1201] {
        let trap = assemble_for(arch, arch.default_wave_size(), "s_trap 3").concat();
        let mut rigs = [Translation::Never, Translation::Always].map(|translation| {
            let executor = Executor::with_translation(SimdLevel::best(), translation);
            Rig::empty(arch, arch.default_wave_size(), 32).with_executor(executor)
        });
        for ((opcode, _, bytes), seed) in instructions(arch).into_iter().zip(0..) {
            let instruction = decode(arch, arch.default_wave_size(), &bytes).unwrap();
            let is_alone = instruction.control_flow(0) == wb_amdgpu_isa::ControlFlow::Next;
            // A transposing load gives nothing defined unless all lanes are on.
            let varies = ["time", "sendmsg", "_tr_"].iter().any(|word| opcode.name.contains(word));
            if !is_alone || varies {
                continue;
            }
            let code = [bytes[..instruction.size.into()].to_vec(), trap.clone()];
            rigs.iter_mut().for_each(|rig| rig.load(&code));
            // The first run is recorded, and the others use what was made of it. It takes more of
            // them for two different NaNs to meet.
            let is_arithmetic = ["add_f32", "sub_f32", "subrev_f32", "mul_f32", "fma"]
                .iter()
                .any(|word| opcode.name.contains(word));
            for round in 0..if is_arithmetic { 60 } else { 4 } {
                let [interpreted, native] = rigs.each_mut().map(|rig| {
                    scramble(rig, &mut Random(fastrand::Rng::with_seed(60 * seed + round)));
                    rig.group.waves_mut()[0].resume(ResumeMode::Continue, false);
                    let outcome = rig.run();
                    let wave = &rig.group.waves()[0];
                    let registers = observed_registers().chain([STATUS]);
                    (outcome, registers.map(|id| wave.read_register(id)).collect::<Vec<_>>())
                });
                differing.extend((interpreted != native).then_some(opcode.name));
            }
        }
    }
    assert!(differing.is_empty(), "{differing:#?}");
}

#[test]
fn no_instruction_with_any_operands_brings_the_simulator_down() {
    let mut random = Random(fastrand::Rng::with_seed(3));
    for arch in Arch::ALL {
        let mut rig = Rig::empty(arch, arch.default_wave_size(), 32);
        for (_, _, plain) in instructions(arch) {
            for _ in 0..4 {
                let sparse = |random: &mut Random| (random.bits() & random.bits()) as u8;
                let noise: Vec<u8> = (0..16)
                    .map(|byte| if (2..4).contains(&byte) { 0 } else { sparse(&mut random) })
                    .collect();
                rig.load(&[plain.iter().zip(noise).map(|(byte, noise)| byte ^ noise).collect()]);
                rig.group.reset(&rig.dispatch, 0);
                let wave = &mut rig.group.waves_mut()[0];
                wave.write_register(sgpr(8), &(DATA as u32 + 4090).to_le_bytes()).unwrap();
                wave.resume(ResumeMode::Step, false);
                assert!(matches!(
                    rig.run(),
                    Outcome::Event { .. }
                        | Outcome::Finished
                        | Outcome::Sleeping
                        | Outcome::Blocked
                ));
            }
        }
    }
}
