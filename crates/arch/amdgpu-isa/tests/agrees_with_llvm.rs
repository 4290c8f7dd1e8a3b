//! Every opcode of every architecture, with random operands and modifiers, must print as `llvm-mc`
//! prints it.

mod llvm;

use wb_amdgpu_isa::format::{Field, Format};
use wb_amdgpu_isa::table::{self, Opcode, RegisterFile, Slot};
use wb_amdgpu_isa::{
    Arch, DecodeError, Encoding, Generation, MAX_INSTRUCTION_SIZE, Role, WaveSize, decode,
};

const SAMPLES_PER_OPCODE: usize = 12;

struct Random(fastrand::Rng);

impl Random {
    fn bits(&mut self) -> u32 {
        self.0.u32(..)
    }

    fn below(&mut self, limit: u32) -> u32 {
        self.0.u32(..limit.max(1))
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u32) as usize]
    }

    fn scalar_register(&mut self, dwords: u8) -> u32 {
        match self.below(6) {
            0 if dwords <= 2 => self.pick(&[106, 108, 126]),
            _ => self.below(20) * 4,
        }
    }

    /// A source of any kind; in a format that can have one, also a literal.
    fn source(&mut self, file: RegisterFile, dwords: u8) -> u32 {
        match self.below(8) {
            0 => 128 + self.below(81),
            1 => 240 + self.below(9),
            2 => 255,
            3 => self.scalar_register(dwords),
            _ if file == RegisterFile::Scalar => self.scalar_register(dwords),
            _ => 256 + self.below(100) * 2,
        }
    }
}

fn is_float(name: &str) -> bool {
    let is_conversion = ["cvt", "ldexp", "class", "trig", "dot", "mfma", "mma", "frexp"]
        .iter()
        .any(|word| name.contains(word));
    !is_conversion && ["_f16", "_f32", "_f64"].iter().any(|suffix| name.ends_with(suffix))
}

/// The fields other than operands that are worth varying for an opcode.
fn modifier_fields(arch: Arch, encoding: Encoding, opcode: &Opcode) -> Vec<Field> {
    use Field::*;
    let is_data_access = opcode
        .slots
        .iter()
        .any(|slot| matches!(slot, Slot::Register { field: Vdst | Vdata | Sdata, .. }));
    let mut policy = vec![Glc, Slc, Dlc, TemporalHint, Scope];
    policy.extend(arch.has_unified_registers().then_some([Acc, Scc]).into_iter().flatten());
    match encoding {
        Encoding::Vop3 if is_float(opcode.name) && !opcode.slots.contains(&Slot::Mask(Sdst)) => {
            vec![Abs, Neg, Clamp]
        }
        Encoding::Vop3p if opcode.name.starts_with("v_mfma") && !opcode.name.contains("scale") => {
            vec![Abs, OpSel, Neg]
        }
        Encoding::Vop3p if opcode.name.starts_with("v_pk") || opcode.name.contains("mix") => {
            vec![OpSel, OpSelHi, Neg, Abs]
        }
        Encoding::Ds if opcode.dwords(Vaddr).is_some() && !opcode.name.contains("swizzle") => {
            vec![Offset]
        }
        Encoding::Smem if opcode.name.starts_with("s_load") => {
            vec![Offset, Glc, OffsetIsImmediate, Scope]
        }
        Encoding::Flat | Encoding::Global | Encoding::Scratch if is_data_access => {
            [policy, vec![Offset]].concat()
        }
        Encoding::Mubuf if is_data_access => [policy, vec![Offset, Offen, Idxen, Srsrc]].concat(),
        _ => Vec::new(),
    }
}

/// An instruction with this opcode. LLVM rejects some of them, which are then not compared.
fn sample(
    random: &mut Random,
    arch: Arch,
    format: &Format,
    number: u32,
    opcode: &Opcode,
) -> Vec<u8> {
    let encoding = format.encoding;
    let generation = arch.generation();
    let mut bits = format.blank(number);
    let mut set = |field: Field, value: u32| bits = format.set(bits, field, value);
    // Large enough not to be an inline constant, and small enough for any type. Where it is not
    // needed, LLVM reads it as the next instruction, which must then be complete.
    let mut extension = 0x1000 + random.below(0x80);
    let is_long = matches!(encoding, Encoding::Vop3 | Encoding::Vop3p);
    match encoding {
        Encoding::Vop3 if opcode.name.starts_with("v_cmpx") => set(Field::Vdst, 126),
        Encoding::Vop3
            if opcode.takes_op_sel
                && opcode.name.ends_with("16")
                && !opcode.name.contains("dot") =>
        {
            set(Field::OpSel, random.below(2))
        }
        Encoding::Vop3p if !opcode.name.contains("fma") => {
            [Field::OpSelHi, Field::OpSelHi2].into_iter().for_each(|field| set(field, 3))
        }
        Encoding::Vopd => bits |= 8 << 22 | u128::from(random.below(256)) << 56,
        Encoding::Smem => {
            set(Field::OffsetIsImmediate, opcode.dwords(Field::Sbase).is_some().into())
        }
        Encoding::Mubuf if opcode.name.contains("store_lds") => set(Field::Lds, 1),
        Encoding::Ds
            if opcode.name.contains("gws")
                || opcode.name.contains("ordered")
                || opcode.name.contains("gs_reg") =>
        {
            set(Field::Gds, 1)
        }
        Encoding::Ds if opcode.name.contains("swizzle") => set(Field::Offset, random.below(0x8100)),
        Encoding::Mtbuf => set(Field::DataFormat, 1),
        Encoding::Mubuf if opcode.name.starts_with("tbuffer") => set(Field::DataFormat, 1),
        Encoding::Flat | Encoding::Global | Encoding::Scratch => {
            let off = [0x7f, 0x7d, 0x7c, 0x7c][generation as usize];
            let flat = if generation == Generation::Gfx9 { 0 } else { off };
            set(
                Field::Saddr,
                if encoding == Encoding::Flat { flat } else { random.pick(&[off, off, 8]) },
            );
            set(
                Field::VaddrEnable,
                if encoding == Encoding::Scratch { random.below(2) } else { 0 },
            );
        }
        _ => {}
    }
    for &slot in &opcode.slots {
        let (field, value) = match slot {
            Slot::Register {
                field: field @ (Field::Src0 | Field::Src1 | Field::Src2),
                file,
                dwords,
                ..
            } => (field, random.source(file, dwords)),
            Slot::Register { field: Field::Sbase, .. } => (Field::Sbase, random.below(20) * 2),
            Slot::Register { field, file: RegisterFile::Scalar, dwords, .. } => {
                (field, random.scalar_register(dwords))
            }
            Slot::Register { field, .. } => (field, random.below(100) * 2),
            Slot::Mask(field) => (field, random.below(50) * 2),
            Slot::Immediate(field) if opcode.name.contains("sendmsg") => (field, 1),
            Slot::Immediate(field) if opcode.name.contains("etreg") => {
                (field, random.bits() & 0xffc0 | random.pick(&[1, 2, 5, 6]))
            }
            Slot::Immediate(field) if opcode.name == "s_delay_alu" => {
                (field, random.below(12) | random.below(6) << 4 | random.below(12) << 7)
            }
            Slot::Immediate(field)
                if encoding == Encoding::Sopk && opcode.name != "s_version"
                    || opcode.name.contains("wait")
                    || opcode.name.contains("branch") =>
            {
                (field, random.bits())
            }
            Slot::Immediate(field) if opcode.name != "s_version" => (field, random.below(16)),
            _ => continue,
        };
        // Few operands of a matrix instruction may be anything but a vector register.
        let is_matrix = opcode.name.contains("mma") || opcode.name.contains("smfmac");
        let value = if is_matrix && field != Field::Vdst { 256 + value % 200 } else { value };
        let literal_fits = !is_long || generation > Generation::Gfx9;
        bits = format.set(bits, field, if value == 255 && !literal_fits { 256 } else { value });
    }
    let sources = opcode.slots.iter().filter(|slot| {
        matches!(slot, Slot::Register { field: Field::Src0 | Field::Src1 | Field::Src2, .. })
    });
    let source_bits = (1 << sources.count()) - 1;
    for field in modifier_fields(arch, encoding, opcode) {
        let mask =
            if is_long && !opcode.name.starts_with("v_mfma") { source_bits } else { u32::MAX };
        if random.below(3) == 0 {
            bits = format.set(
                bits,
                field,
                random.bits() & if field == Field::Offset { 0x7fc } else { mask },
            );
        }
    }
    if matches!(encoding, Encoding::Vop1 | Encoding::Vop2 | Encoding::Vopc)
        && opcode.suffix == "_e32"
    {
        let register = random.below(50) * 2;
        let second = if encoding == Encoding::Vop1 { 0 } else { random.below(7) };
        let destination =
            if encoding == Encoding::Vopc { 0 } else { random.below(7) | random.below(3) << 3 };
        let control = random.pick(&[0x1b, 0x103, 0x11f, 0x128, 0x140, 0x141, 0x151]);
        let (marker, word) = match random.below(6) {
            0 if generation < Generation::Gfx11 => {
                (0xf9, destination << 8 | random.below(7) << 16 | second << 24)
            }
            1 => (0xfa, control << 8 | random.below(2) << 19 | random.bits() << 24),
            2 if generation > Generation::Gfx9 => (0xe9, random.bits() << 8),
            _ => (format.get(bits, Field::Src0), extension),
        };
        bits = format.set(bits, Field::Src0, marker);
        extension = if word == extension { word } else { word | register };
    }
    let size = usize::from(format.dwords) * 4;
    (bits | u128::from(extension) << (8 * size)).to_le_bytes()[..size + 4].to_vec()
}

fn compare(arch: Arch, wave_size: WaveSize) {
    let mut random = Random(fastrand::Rng::with_seed(arch as u64));
    let mut opcodes: Vec<_> =
        table::opcodes(arch).iter().filter(|((encoding, _), _)| !encoding.is_graphics()).collect();
    opcodes.retain(|(_, opcode)| !opcode.name.starts_with("v_interp"));
    opcodes
        .retain(|((encoding, _), _)| *encoding != Encoding::Vopd || wave_size == WaveSize::Wave32);
    opcodes.sort_by_key(|(key, _)| **key);
    let mut samples = Vec::new();
    for &(&(encoding, number), opcode) in &opcodes {
        let format =
            Format::all(arch.generation()).find(|format| format.encoding == encoding).unwrap();
        samples.extend(
            (0..SAMPLES_PER_OPCODE).map(|_| sample(&mut random, arch, format, number, opcode)),
        );
    }
    let answers = llvm::disassemble(arch, wave_size, &samples);

    let mut complaints = Vec::new();
    let batches = samples.chunks(SAMPLES_PER_OPCODE).zip(answers.chunks(SAMPLES_PER_OPCODE));
    for ((_, opcode), (samples, answers)) in opcodes.iter().zip(batches) {
        if answers.iter().all(Option::is_none) {
            complaints.push(format!("LLVM accepts no sample of {}{}", opcode.name, opcode.suffix));
        }
        let differences = samples.iter().zip(answers).filter_map(|(bytes, answer)| {
            let ours = decode(arch, wave_size, bytes)
                .map_or_else(|error| error.to_string(), |decoded| decoded.to_string());
            answer
                .as_ref()
                .filter(|theirs| **theirs != ours)
                .map(|theirs| format!("ours {ours}\n  llvm {theirs}"))
        });
        complaints.extend(differences.take(1));
    }
    assert!(
        complaints.is_empty(),
        "{} opcodes of {arch} differ:\n{}",
        complaints.len(),
        complaints.join("\n")
    );
}

macro_rules! architectures {
    ($($name:ident: $arch:ident $size:ident,)*) => {$(
        #[test]
        fn $name() {
            compare(Arch::$arch, WaveSize::$size);
        }
    )*};
}

architectures! {
    gfx900: Gfx900 Wave64,
    gfx906: Gfx906 Wave64,
    gfx908: Gfx908 Wave64,
    gfx90a: Gfx90a Wave64,
    gfx942: Gfx942 Wave64,
    gfx950: Gfx950 Wave64,
    gfx1010: Gfx1010 Wave32,
    gfx1030: Gfx1030 Wave32,
    gfx1030_wave64: Gfx1030 Wave64,
    gfx1100: Gfx1100 Wave32,
    gfx1100_wave64: Gfx1100 Wave64,
    gfx1201_wave64: Gfx1201 Wave64,
    gfx1150: Gfx1150 Wave32,
    gfx1201: Gfx1201 Wave32,
}

#[test]
fn any_bytes_decode_or_are_refused() {
    let mut random = Random(fastrand::Rng::with_seed(1));
    for arch in Arch::ALL {
        for _ in 0..20_000 {
            let bytes: Vec<u8> = (0..MAX_INSTRUCTION_SIZE).map(|_| random.bits() as u8).collect();
            let Ok(instruction) = decode(arch, arch.default_wave_size(), &bytes) else { continue };
            assert!(instruction.to_string().starts_with(instruction.name));
            instruction.control_flow(u64::MAX);
            let short = &bytes[..usize::from(instruction.size) - 1];
            assert!(matches!(
                decode(arch, arch.default_wave_size(), short),
                Err(DecodeError::Truncated | DecodeError::Illegal(_))
            ));
        }
    }
}

#[test]
fn image_instructions_agree_wherever_both_take_them_apart() {
    for arch in [Arch::Gfx906, Arch::Gfx90a, Arch::Gfx1030, Arch::Gfx1100, Arch::Gfx1201] {
        let mut random = Random(fastrand::Rng::with_seed(arch as u64));
        let mut keys: Vec<_> =
            table::opcodes(arch).keys().filter(|key| key.0.is_graphics()).collect();
        keys.sort();
        let mut samples = Vec::new();
        for &(encoding, number) in keys.into_iter().cycle().take(4000) {
            let format =
                Format::all(arch.generation()).find(|format| format.encoding == encoding).unwrap();
            let mut bits = format.blank(number);
            // gfx90a wants even registers.
            for field in [Field::Vaddr, Field::Vdata] {
                bits = format.set(bits, field, random.bits() & 0xe);
            }
            for field in [Field::Srsrc, Field::Dmask, Field::Dim, Field::D16, Field::A16] {
                bits = format.set(bits, field, random.bits() & 0xf);
            }
            bits = format.set(bits, Field::ExtraDwords, random.bits() & 1) | 0x0907_0500 << 64;
            let Ok(ours) = decode(arch, arch.default_wave_size(), &bits.to_le_bytes()) else {
                continue;
            };
            // An encoding may have room for a list of addresses that the instruction cannot use.
            let addresses = ours.operands.iter().filter(|it| it.role == Role::Address);
            let addresses: u8 = addresses.map(|it| it.dwords).sum();
            let most = if arch.generation() == Generation::Gfx10 { 5 } else { u8::MAX };
            let is_valid =
                format.get(bits, Field::ExtraDwords) == 0 || (2..=most).contains(&addresses);
            if ours.modifiers.image.is_some() && is_valid {
                samples.push((bits.to_le_bytes()[..ours.size.into()].to_vec(), ours.to_string()));
            }
        }
        let (bytes, ours): (Vec<_>, Vec<_>) = samples.into_iter().unzip();
        let answers = llvm::disassemble(arch, arch.default_wave_size(), &bytes);
        let both: Vec<_> = ours
            .into_iter()
            .zip(answers)
            .filter_map(|(ours, theirs)| Some((ours, theirs?.replace("  ", " "))))
            .collect();
        let agreeing = both.iter().filter(|(ours, theirs)| ours == theirs).count();
        let differing: Vec<_> =
            both.iter().filter(|(ours, theirs)| ours != theirs).take(8).collect();
        assert!(
            agreeing > 50 && differing.is_empty(),
            "{arch}: {agreeing} agree, but {differing:#?}"
        );
    }
}
