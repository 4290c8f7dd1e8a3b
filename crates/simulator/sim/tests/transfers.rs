//! Loads and stores give what one lane at a time would, whatever the pattern of addresses and the
//! SIMD level.

mod rig;

use rig::{DATA, Random, Rig, assemble_for};
use wb_sim::{Arch, Executor, SimdLevel, WaveSize};
use wb_target::amdgpu::{EXEC, vgpr};
use wb_target::{Address, AddressSpace, ResumeMode};

/// All of the rig's local memory, so that its end is reached.
const SPAN: u32 = 1024;

/// Each with its size, and whether it extends the sign.
const LOADS: [(&str, usize, bool); 16] = [
    ("global_load_ubyte v4, v1, s[4:5]", 1, false),
    ("global_load_sbyte v4, v1, s[4:5]", 1, true),
    ("global_load_ushort v4, v1, s[4:5]", 2, false),
    ("global_load_sshort v4, v1, s[4:5]", 2, true),
    ("global_load_dword v4, v1, s[4:5]", 4, false),
    ("global_load_dwordx2 v[4:5], v1, s[4:5]", 8, false),
    ("global_load_dwordx3 v[4:6], v1, s[4:5]", 12, false),
    ("global_load_dwordx4 v[4:7], v1, s[4:5]", 16, false),
    ("ds_read_u8 v4, v1", 1, false),
    ("ds_read_i8 v4, v1", 1, true),
    ("ds_read_u16 v4, v1", 2, false),
    ("ds_read_i16 v4, v1", 2, true),
    ("ds_read_b32 v4, v1", 4, false),
    ("ds_read_b64 v[4:5], v1", 8, false),
    ("ds_read_b96 v[4:6], v1", 12, false),
    ("ds_read_b128 v[4:7], v1", 16, false),
];

const STORES: [(&str, usize); 10] = [
    ("global_store_byte v1, v4, s[4:5]", 1),
    ("global_store_short v1, v4, s[4:5]", 2),
    ("global_store_dword v1, v4, s[4:5]", 4),
    ("global_store_dwordx2 v1, v[4:5], s[4:5]", 8),
    ("global_store_dwordx4 v1, v[4:7], s[4:5]", 16),
    ("ds_write_b8 v1, v4", 1),
    ("ds_write_b16 v1, v4", 2),
    ("ds_write_b32 v1, v4", 4),
    ("ds_write_b64 v1, v[4:5]", 8),
    ("ds_write_b128 v1, v[4:7]", 16),
];

/// The state around one instruction: memory, and each lane's v[4:7].
#[derive(Clone, Debug, PartialEq)]
struct State {
    memory: Vec<u8>,
    data: Vec<[u8; 16]>,
}

struct Case {
    exec: u64,
    offsets: Vec<u32>,
    before: State,
}

impl Case {
    fn random(random: &mut Random, lanes: usize, bytes: usize) -> Case {
        let any = u64::from(random.bits()) << 32 | u64::from(random.bits());
        let exec = random.pick(&[
            u64::MAX,
            u64::MAX,
            any,
            u64::MAX << (any % 64),
            u64::MAX >> (any % 64),
            1 << (any % 64),
        ]);
        let slots = SPAN / bytes as u32;
        let pattern = random.bits() % 6;
        let anywhere = random.bits();
        let start = random.pick(&[0, slots - 32, slots - 64, slots - 3, anywhere % slots]);
        let offsets = (0..lanes as u32).map(|lane| {
            let slot = [lane, lane / 16, lane % 4, lane ^ 5, 2 * lane, random.bits() % slots]
                [pattern as usize];
            // An inactive lane's address may be anything.
            let is_wild = exec >> lane & 1 == 0 && anywhere.is_multiple_of(2);
            if is_wild { random.bits() } else { (start + slot) % slots * bytes as u32 }
        });
        let offsets = offsets.collect();
        let memory = (0..SPAN).map(|_| random.bits() as u8).collect();
        let data = (0..lanes).map(|_| std::array::from_fn(|_| random.bits() as u8)).collect();
        Case { exec, offsets, before: State { memory, data } }
    }

    fn active(&self) -> impl Iterator<Item = (usize, usize)> {
        self.offsets
            .iter()
            .enumerate()
            .filter(|(lane, _)| self.exec >> lane & 1 != 0)
            .map(|(lane, &at)| (lane, at as usize))
    }

    fn run(&self, rig: &mut Rig, address: Address) -> State {
        let lanes = self.offsets.len();
        rig.group.reset(&rig.dispatch, 0);
        rig.group.write_memory(&rig.memory, (0, 0), address, &self.before.memory).unwrap();
        let wave = &mut rig.group.waves_mut()[0];
        wave.write_register(EXEC, &self.exec.to_le_bytes()[..lanes / 8]).unwrap();
        wave.write_register(
            vgpr(1),
            &self.offsets.iter().flat_map(|it| it.to_le_bytes()).collect::<Vec<_>>(),
        )
        .unwrap();
        for dword in 0..4 {
            let row: Vec<u8> =
                self.before.data.iter().flat_map(|lane| lane.as_chunks::<4>().0[dword]).collect();
            wave.write_register(vgpr(4 + dword as u32), &row).unwrap();
        }
        wave.resume(ResumeMode::Step, false);
        rig.run();

        let mut memory = vec![0; SPAN as usize];
        rig.group.read_memory(&rig.memory, (0, 0), address, &mut memory).unwrap();
        let rows = [4, 5, 6, 7].map(|register| rig.lanes(register));
        let data = (0..lanes)
            .map(|lane| std::array::from_fn(|byte| rows[byte / 4][lane].to_le_bytes()[byte % 4]));
        State { memory, data: data.collect() }
    }
}

fn check(instruction: &str, bytes: usize, effect: impl Fn(&mut State, usize, usize)) {
    let is_local = instruction.starts_with("ds_");
    let address =
        if is_local { Address::new(AddressSpace::Local, 0) } else { Address::global(DATA) };
    for wave_size in [WaveSize::Wave32, WaveSize::Wave64] {
        let code = assemble_for(Arch::Gfx1030, wave_size, instruction);
        for level in SimdLevel::available() {
            let lanes = wave_size.lanes();
            let mut rig = Rig::empty(Arch::Gfx1030, wave_size, lanes as u32)
                .with_executor(Executor::new(level));
            rig.load(&code);
            for seed in 0..100 {
                let case = Case::random(&mut Random(fastrand::Rng::with_seed(seed)), lanes, bytes);
                let mut expected = case.before.clone();
                case.active().for_each(|(lane, offset)| effect(&mut expected, lane, offset));
                assert!(
                    case.run(&mut rig, address) == expected,
                    "{instruction}, {lanes} lanes, {level:?}, seed {seed}"
                );
            }
        }
    }
}

#[test]
fn a_load_fills_the_active_lanes_and_no_others() {
    for (instruction, bytes, is_signed) in LOADS {
        check(instruction, bytes, |state, lane, offset| {
            let loaded = &state.memory[offset..][..bytes];
            state.data[lane][..4].fill(if is_signed && loaded[bytes - 1] >= 0x80 {
                0xff
            } else {
                0
            });
            state.data[lane][..bytes].copy_from_slice(loaded);
        });
    }
}

#[test]
fn a_store_writes_the_active_lanes_lowest_first() {
    for (instruction, bytes) in STORES {
        check(instruction, bytes, |state, lane, offset| {
            state.memory[offset..][..bytes].copy_from_slice(&state.data[lane][..bytes]);
        });
    }
}
