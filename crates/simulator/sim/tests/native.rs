//! Random programs leave the same state, after every turn, whether they are interpreted or run as
//! native code.

mod rig;

use rig::{CODE, DATA, DESCRIPTOR, Random, Rig, assemble_for};
use wb_sim::{
    Arch, Dispatch, Environment, Event, Executor, Groups, History, Launch, Outcome, SimdLevel,
    Translation, WorkGroup,
};
use wb_target::amdgpu::{EXEC, PC, STATUS, VCC, sgpr, vgpr};
use wb_target::{
    Address, AddressSpace, BinaryOp, Builtin, Condition, RegisterId, ResumeMode, Trigger, Watch,
    WatchId, WatchKind,
};

/// `V` is a vector register and `W` a pair, `S` and `P` are the same for scalars, `X` is any source
/// and `Y` one that is not scalar. `M` is a mask, `L` a lane, and `O` and `B` are offsets of a dword
/// and a byte. v20 is an offset, v[22:23] a global address, and v[24:25] and v[26:27] are private and
/// shared ones.
const COMMON: &str = "v_mov_b32 V, X; v_mov_b32 V, X; v_mov_b32 V, S; v_and_b32 V, X, V; v_or_b32 V, X, V
    v_xor_b32 V, X, V; v_not_b32 V, X; v_lshlrev_b32 V, X, V; v_lshrrev_b32 V, X, V
    v_ashrrev_i32 V, X, V; v_lshlrev_b64 W, X, W; v_lshrrev_b64 W, X, W; v_ashrrev_i64 W, X, W
    v_add3_u32 V, X, Y, Y; v_lshl_add_u32 V, X, Y, Y; v_mul_lo_u32 V, X, Y; v_mul_hi_u32 V, X, Y
    v_bfe_u32 V, X, Y, Y; v_bfe_i32 V, X, Y, Y; v_min_i32 V, X, V; v_max_u32 V, X, V
    v_mad_u64_u32 W, M, X, Y, W; v_cndmask_b32 V, Y, Y, M; v_cmp_lt_u32 M, X, Y; v_cmp_ge_i32 M, X, Y
    v_cmp_ne_u32 M, X, Y; v_cmp_gt_u64 M, W, W; v_cmp_nlt_f32 M, X, Y; v_cmp_u_f32 M, X, Y
    v_add_f32 V, X, V; v_mul_f32 V, -V, |V|; v_sub_f32 V, X, V; v_fma_f32 V, X, Y, Y; v_fmac_f32 V, X, V
    v_max_f32 V, X, V; v_rcp_f32 V, X; v_cvt_f32_u32 V, X; v_add_f64 W, W, W; v_bcnt_u32_b32 V, X, Y
    v_sad_u8 V, X, Y, Y; v_mov_b32 V, V row_shr:1; v_readlane_b32 S, V, L; v_writelane_b32 V, S, L
    v_readlane_b32 S, v2, L; v_writelane_b32 v2, S, L; v_readfirstlane_b32 S, V
    s_mov_b32 S, K; s_mov_b32 S, S; s_mov_b64 P, P; s_add_u32 S, S, K; s_addc_u32 S, S, S
    s_sub_i32 S, S, S; s_subb_u32 S, K, S; s_and_b64 P, P, P; s_or_b64 P, P, P; s_xor_b64 P, P, P
    s_andn2_b64 P, P, P; s_lshl_b64 P, P, K; s_lshr_b32 S, S, S; s_cselect_b32 S, S, K; s_mul_i32 S, S, S
    s_cmp_lt_i32 S, K; s_bcnt1_i32_b32 S, S; s_bfe_u32 S, S, K; s_min_u32 S, S, S; s_getpc_b64 P
    s_load_dword S, s[4:5], O; s_load_dwordx2 P, s[4:5], O; v_and_b32 v20, 0x1fc, V
    v_lshlrev_b32 v20, 2, v0; v_and_b32 v24, 28, V; v_mov_b32 v24, O; v_mov_b32 v24, O
    global_load_dword V, v20, s[4:5] offset:O; global_load_dwordx4 v[4:7], v[22:23], off offset:O
    global_load_dword V, v[22:23], off offset:B; global_load_sbyte V, v20, s[4:5] offset:B
    global_store_dword v20, V, s[4:5] offset:O; global_store_dwordx2 v[22:23], W, off offset:O
    global_store_dword v[22:23], V, off offset:O; global_load_dwordx2 W, v20, s[4:5] offset:O
    v_lshlrev_b32 v20, 4, v0 + global_load_dwordx4 v[4:7], v20, s[4:5] + global_store_dwordx4 v20, v[4:7], s[4:5] offset:16
    v_lshlrev_b32 v20, 3, v0 + global_load_dwordx2 W, v20, s[4:5] offset:O; v_mul_u32_u24 v20, 12, v0 + ds_read_b96 v[4:6], v20
    v_lshlrev_b32 v20, 3, v0 + v_mov_b32 v4, S + v_mov_b32 v5, K + global_store_dwordx2 v20, v[4:5], s[4:5]
    v_lshrrev_b32 v20, 4, v0 + v_lshlrev_b32 v20, 6, v20; v_and_b32 v20, 15, v0 + v_lshlrev_b32 v20, 2, v20
    v_xor_b32 v20, 12, v20; v_ashrrev_i32 v21, 31, v20 + v_lshlrev_b64 v[22:23], 2, v[20:21] + v_or_b32 v23, s5, v23
    ds_read_b32 V, v20 offset:O; ds_read2_b32 W, v20 offset1:L; ds_write_b32 v20, V offset:O
    ds_read_b128 v[8:11], v20 offset:O; ds_write2_b32 v20, V, V offset1:L; ds_add_rtn_u32 V, v20, V
    flat_load_dword V, v[24:25]; flat_store_dword v[24:25], V; flat_store_dwordx2 v[24:25], W
    flat_load_sbyte V, v[24:25] offset:B; flat_store_byte v[24:25], V offset:B
    flat_load_ushort V, v[24:25] offset:B; flat_store_short v[24:25], V offset:2
    flat_load_dword V, v[22:23]; flat_load_dword V, v[26:27]; flat_store_dword v[26:27], V
    v_mov_b32 v27, v25; buffer_store_dword V, off, s[0:3], s32 offset:O
    buffer_load_dword V, off, s[0:3], s32 offset:O; buffer_load_dword V, v24, s[0:3], 0 offen";
const OF_GFX9: &str =
    "v_add_u32 V, X, V; v_sub_co_u32 V, M, X, Y; v_pk_mov_b32 W, W, W op_sel:[1,0]
    v_add_co_u32 V, vcc, X, V + v_addc_co_u32 V, vcc, Y, V, vcc; v_subb_co_u32 V, M, Y, Y, M
    v_accvgpr_write_b32 a1, V; v_accvgpr_read_b32 V, a1; v_pk_fma_f32 W, W, W, W
    v_add_co_u32 v22, vcc, K, v22 + v_addc_co_u32 v23, vcc, 0, v23, vcc; v_add_u32 v20, S, v0
    v_add_co_u32 v22, vcc, -8, v22 + v_addc_co_u32 v23, vcc, -1, v23, vcc
    global_atomic_add V, v20, V, s[4:5] glc; v_add_u32 v20, 4, v20";
const OF_GFX10: &str = "v_add_nc_u32 V, X, V; v_sub_co_u32 V, M, X, Y; v_add_nc_u32 v20, 4, v20
    v_add_co_u32 V, vcc_lo, X, V + v_add_co_ci_u32 V, vcc_lo, Y, V, vcc_lo
    scratch_store_dword off, V, s32 offset:O; scratch_load_dwordx2 W, v24, off";

/// Instructions with no operands to choose. `N` is the size of a mask, `C` and `E` are vcc and exec,
/// and `D` saves exec at one depth.
const IF: &str = "s_and_saveexec_bN D, C";
const ELSE: &str = "s_andn2_bN E, D, E";
const END_IF: &str = "s_or_bN E, E, D";
const WHOLE_WAVE: &str = "s_or_saveexec_bN D, -1";
const INACTIVE_LANES: &str = "s_xor_saveexec_bN D, -1";
const RESTORE: &str = "s_mov_bN E, D";
const DROP_LANES: &str = "s_and_bN E, E, C";
const DEPTHS: usize = 3;

/// Each is chosen often, and is a piece of a program.
struct Pieces {
    plain: Vec<Vec<u8>>,
    comparisons: Vec<Vec<u8>>,
    /// For each depth, the machine code of some lines.
    structure: Vec<Vec<(String, Vec<u8>)>>,
}

fn fill(template: &str, random: &mut Random, arch: Arch, depth: usize) -> String {
    let is_wide = arch.default_wave_size().lanes() == 64;
    let mask = |first: usize| {
        if is_wide { format!("s[{first}:{}]", first + 1) } else { format!("s{first}") }
    };
    let fill_letter = |letter: char| {
        let one = random.0.usize(1..12);
        let even = 2 + one % 5 * 2;
        let constant = random.pick(&[0, 0, 1, 2, -1, 31, 32, 5]).to_string();
        match letter {
            'V' => format!("v{one}"),
            'W' => format!("v[{even}:{}]", even + 1),
            'S' => format!("s{}", 8 + one),
            'P' => format!("s[{}:{}]", 8 + even, 9 + even),
            'K' => constant,
            'X' => {
                random.pick(&[format!("v{one}"), format!("s{}", 8 + one), constant, "v0".into()])
            }
            'Y' => random.pick(&[format!("v{one}"), format!("v{one}"), constant]),
            'M' => random.pick(&[mask(8 + even), if is_wide { "vcc" } else { "vcc_lo" }.into()]),
            'L' => random.pick(&[0, 1, 2, 33]).to_string(),
            'O' => (one % 6 * 4).to_string(),
            'B' => one.to_string(),
            'N' => if is_wide { "64" } else { "32" }.into(),
            'C' => if is_wide { "vcc" } else { "vcc_lo" }.into(),
            'E' => if is_wide { "exec" } else { "exec_lo" }.into(),
            'D' => mask(40 + 2 * depth),
            'I' => format!("s{}", 50 + depth),
            '+' => "\n".into(),
            other => other.into(),
        }
    };
    template.chars().map(fill_letter).collect()
}

impl Pieces {
    fn new(arch: Arch, random: &mut Random) -> Pieces {
        let assemble = |lines: &[String]| {
            let code = assemble_for(arch, arch.default_wave_size(), &lines.join("\n"));
            let mut code = code.into_iter();
            let piece =
                |line: &String| code.by_ref().take(line.lines().count()).flatten().collect();
            lines.iter().map(piece).collect::<Vec<Vec<u8>>>()
        };
        let mut variants = |templates: &[&str]| {
            let each = templates.iter().flat_map(|list| list.split([';', '\n']));
            let lines = each.flat_map(|template| [template.trim(); 12]);
            assemble(&lines.map(|template| fill(template, random, arch, 0)).collect::<Vec<_>>())
        };
        let plain = variants(&[COMMON, if arch == Arch::Gfx90a { OF_GFX9 } else { OF_GFX10 }]);
        let comparisons =
            variants(&["v_cmp_lt_u32 C, X, Y; v_cmp_gt_i32 C, X, v0; v_cmp_eq_u32 C, X, Y"]);
        let lines = [
            IF,
            ELSE,
            END_IF,
            WHOLE_WAVE,
            INACTIVE_LANES,
            RESTORE,
            DROP_LANES,
            "s_mov_bN D, E",
            "s_mov_b32 I, 5",
            "s_sub_u32 I, I, 1",
            "s_cbranch_scc0 0",
            "s_cbranch_execz 0",
            "s_cbranch_vccnz 0",
            "s_branch 0",
            "s_barrier",
            "s_call_b64 s[30:31], 0",
            "s_setpc_b64 s[30:31]",
            "s_trap 3",
            "s_endpgm",
        ];
        let mut at_depth = |depth: usize| {
            let code = assemble(&lines.map(|line| fill(line, random, arch, depth)));
            lines.map(String::from).into_iter().zip(code).collect()
        };
        Pieces { plain, comparisons, structure: (0..DEPTHS).map(&mut at_depth).collect() }
    }

    fn line(&self, text: &str, depth: usize) -> Vec<u8> {
        self.structure[depth].iter().find(|line| line.0 == text).unwrap().1.clone()
    }

    /// A jump by so many bytes from its own end.
    fn jump(&self, name: &str, bytes: isize) -> Vec<u8> {
        let mut code = self.line(&format!("{name} 0"), 0);
        code[..2].copy_from_slice(&((bytes / 4) as i16).to_le_bytes());
        code
    }

    fn straight(&self, random: &mut Random) -> Vec<u8> {
        (0..random.0.usize(1..10)).flat_map(|_| random.pick(&self.plain)).collect()
    }

    /// The code is to be at `at`, and may call the function that is at 4.
    fn body(&self, random: &mut Random, depth: usize, at: usize) -> Vec<u8> {
        let mut code = self.straight(random);
        while depth < DEPTHS
            && at + code.len() < 2000
            && random.0.usize(..4 + depth) < 4 - depth.min(1) - usize::from(code.len() > 600)
        {
            let line = |text: &str| self.line(text, depth);
            let choice = random.0.usize(..8);
            code.extend(random.pick(&self.comparisons));
            code.extend(match choice {
                0..3 => line(IF),
                3 => [line("s_mov_bN D, E"), line("s_mov_b32 I, 5")].concat(),
                4 => line(random.pick(&[WHOLE_WAVE, INACTIVE_LANES])),
                5 => line("s_barrier"),
                6 => self.jump("s_call_b64 s[30:31],", -((at + code.len()) as isize)),
                _ => Vec::new(),
            });
            let skips = [0, 1, 7].contains(&choice);
            let inner = self.body(random, depth + 1, at + code.len() + 4 * usize::from(skips));
            let length = inner.len() as isize;
            code.extend(match choice {
                0 => [self.jump("s_cbranch_execz", length), inner, line(END_IF)].concat(),
                1 => [
                    self.jump("s_cbranch_execz", length),
                    inner,
                    line(ELSE),
                    self.straight(random),
                    line(END_IF),
                ]
                .concat(),
                2 => [inner, line(END_IF)].concat(),
                3 => {
                    let leaving = if random.0.bool() { line(DROP_LANES) } else { Vec::new() };
                    let pass = [inner, leaving, line("s_sub_u32 I, I, 1")].concat();
                    let back = self.jump("s_cbranch_scc0", -(pass.len() as isize) - 4);
                    [pass, back, line(RESTORE)].concat()
                }
                4 => [inner, line(RESTORE)].concat(),
                7 => [self.jump("s_cbranch_vccnz", length), inner].concat(),
                _ => inner,
            });
        }
        code
    }

    /// It traps before it ends, so that its registers can be seen.
    fn program(&self, random: &mut Random) -> Vec<u8> {
        let function = [self.straight(random), self.line("s_setpc_b64 s[30:31]", 0)].concat();
        let mut code = [self.jump("s_branch", function.len() as isize), function].concat();
        code.extend(self.body(random, 0, code.len()));
        [code, self.line("s_trap 3", 0), self.line("s_endpgm", 0)].concat()
    }
}

/// Starts the group again. `taste` decides which registers are uniform, and `random` their values.
fn scramble(rig: &mut Rig, taste: u64, random: &mut Random) {
    const SPECIAL: [u32; 8] = [0, 1, 32, 70, u32::MAX, 1 << 31, 0x3f80_0000, 0x7f80_0000];
    let value =
        |random: &mut Random| if random.0.bool() { random.pick(&SPECIAL) } else { random.bits() };
    rig.group.reset(&rig.dispatch, 0);
    let data: Vec<u8> = (0..1024).flat_map(|_| value(random).to_le_bytes()).collect();
    rig.memory.write(DATA, &data).unwrap();
    for wave in rig.group.waves_mut() {
        let lanes = wave.size().lanes() as u32;
        let mut set = |id: RegisterId, values: Vec<u32>| {
            let bytes: Vec<u8> = values.into_iter().flat_map(u32::to_le_bytes).collect();
            wave.write_register(id, &bytes).unwrap();
        };
        for register in 1..20 {
            let first = value(random);
            let lane = |lane: u32| match taste >> (2 * register) & 3 {
                0 => first,
                1 => first.wrapping_add(4 * lane),
                _ => value(random),
            };
            set(vgpr(register), (0..lanes).map(lane).collect());
        }
        let stride = [4, 4, 0, 8][taste as usize % 4];
        // Now and then the last lanes are beyond the end.
        let start = if random.0.usize(..12) == 0 { 4000 } else { 4 * random.0.u32(..100) };
        let starts = [(20, start % 400, stride), (22, start, stride), (26, start % 400, 4)];
        for (register, start, stride) in starts {
            set(vgpr(register), (0..lanes).map(|lane| start + stride * lane).collect());
        }
        let slot = random.pick(&[8, 8, 8, 12]);
        for (register, value) in
            [(21, 0), (23, (DATA >> 32) as u32), (24, slot), (25, 2 << 16), (27, 1 << 16)]
        {
            set(vgpr(register), vec![value; lanes as usize]);
        }
        set(wb_target::amdgpu::agpr(1), vec![0; lanes as usize]);
        (8..32).for_each(|register| set(sgpr(register), vec![value(random)]));
    }
}

fn state(group: &WorkGroup, rig: &Rig) -> Vec<(String, Vec<u8>)> {
    let mut state = Vec::new();
    for (index, wave) in group.waves().iter().enumerate().filter(|it| !it.1.has_ended()) {
        let scalars = (0..54).map(sgpr).chain([PC, EXEC, VCC, STATUS]);
        for id in (0..28).map(vgpr).chain([wb_target::amdgpu::agpr(1)]).chain(scalars) {
            state.push((format!("{id:?} of wave {index}"), wave.read_register(id).unwrap()));
        }
        state.push(("active lanes".into(), wave.active_lanes().to_le_bytes().into()));
        state.push(("private memory".into(), wave.scratch_bytes()));
    }
    for (address, size) in
        [(Address::global(DATA), 4096), (Address::new(AddressSpace::Local, 0), 1024)]
    {
        let mut bytes = vec![0; size];
        group.read_memory(&rig.memory, (0, 0), address, &mut bytes).unwrap();
        state.push((format!("{:?} memory", address.space), bytes));
    }
    state
}

fn assert_same(states: [Vec<(String, Vec<u8>)>; 2], case: &str) {
    assert_eq!(states[0].len(), states[1].len(), "{case}");
    for ((name, interpreted), (_, native)) in states[0].iter().zip(&states[1]) {
        assert!(interpreted == native, "{case}: {name} is\n{native:x?}, not\n{interpreted:x?}");
    }
}

fn observe(rig: &mut Rig, seed: u64, length: usize) {
    let thread = Box::new(Condition::Builtin(Builtin::ThreadIndex, 0));
    let wanted = Box::new(Condition::Constant([70, 500][seed as usize / 4 % 2]));
    let trigger = Trigger {
        condition: Some(Condition::Binary(BinaryOp::Equal, thread, wanted)),
        ..Trigger::default()
    };
    rig.observers = Default::default();
    if seed % 4 == 1 {
        for offset in (0..length as u64).step_by(52) {
            rig.observers.set_breakpoint(CODE + offset, std::slice::from_ref(&trigger));
        }
    } else if seed % 4 == 2 {
        let address = Address::global(DATA + 300);
        rig.observers.set_watchpoint(
            WatchId(1),
            &Watch { address, length: 4, kind: WatchKind::Access, owner: None },
        );
    }
}

/// Runs one group both ways, with the same budgets.
fn compare_run(rigs: &mut [Rig; 2], seed: u64, random: &mut Random, case: &str) {
    let is_recorded = seed % 4 == 3;
    let mut histories = [0, 1].map(|side| History::new(&rigs[side].dispatch, u64::MAX, None));
    let mut moments = Vec::new();
    while !rigs[0].group.is_finished() {
        let budget = random.pick(&[30, 200, 100_000, 100_000]);
        let outcomes = [0, 1].map(|side| {
            let Rig { memory, observers, executor, group, .. } = &mut rigs[side];
            let environment = Environment { memory, observers, code_version: seed };
            let history = is_recorded.then_some(&mut *histories[side]);
            let mut left = budget;
            let outcome = executor.run_recording(group, &environment, history, &mut left);
            (outcome, left, histories[side].now())
        });
        assert_eq!(outcomes[0], outcomes[1], "{case}");
        assert_same([0, 1].map(|side| state(&rigs[side].group, &rigs[side])), case);
        moments.push(outcomes[0].2);
        let Outcome::Event { wave, event } = &outcomes[0].0 else { continue };
        for rig in rigs.iter_mut() {
            let wave = &mut rig.group.waves_mut()[*wave];
            match event {
                Event::Fault(_) => wave.kill(),
                _ => wave.resume(ResumeMode::Continue, *event == Event::Breakpoint),
            }
            rig.group.note_change();
        }
    }
    if is_recorded {
        let mut groups = [Groups::new(), Groups::new()];
        for &moment in moments.iter().rev().step_by(3) {
            let states = [0, 1].map(|side| {
                histories[side].go_to(moment, &mut groups[side], &rigs[side].memory, seed);
                state(groups[side].get(&0).map_or(&rigs[side].group, |it| it), &rigs[side])
            });
            assert_same(states, &format!("{case}, replayed"));
        }
    }
}

/// Gives how many traces were made.
fn compare_programs(arch: Arch, pieces: &Pieces, programs: u64) -> usize {
    let mut rigs = [Translation::Never, Translation::Always].map(|translation| {
        let executor = Executor::with_translation(SimdLevel::best(), translation);
        let mut rig = Rig::empty(arch, arch.default_wave_size(), 150).with_executor(executor);
        // The kernel has 32 vector registers, and some to accumulate in.
        rig.memory.write(DESCRIPTOR + 44, &[7]).unwrap();
        rig.memory.write(DESCRIPTOR + 48, &[4]).unwrap();
        rig.dispatch = Dispatch::new(arch, &rig.memory, rig.dispatch.launch().clone()).unwrap();
        rig
    });
    for seed in 0..programs {
        let mut random = Random(fastrand::Rng::with_seed(seed));
        let program = pieces.program(&mut random);
        let taste = random.0.u64(..);
        for rig in &mut rigs {
            rig.load(std::slice::from_ref(&program));
            observe(rig, seed, program.len());
        }
        for round in 0..4 {
            let values = random.0.u64(..);
            for rig in &mut rigs {
                scramble(rig, taste, &mut Random(fastrand::Rng::with_seed(values)));
            }
            compare_run(
                &mut rigs,
                seed,
                &mut random,
                &format!("{arch}, seed {seed}, round {round}"),
            );
        }
    }
    assert_eq!(rigs[0].executor.translated_traces(), 0);
    rigs[1].executor.translated_traces()
}

fn compare_many_programs(arch: Arch) {
    let programs = std::env::var("PROGRAMS").map_or(150, |count| count.parse().unwrap());
    let pieces = Pieces::new(arch, &mut Random(fastrand::Rng::with_seed(programs)));
    let traces = compare_programs(arch, &pieces, programs);
    assert!(SimdLevel::available().len() == 1 || traces > programs as usize);
}

/// From now on this thread may make no memory executable, as under a strict security policy.
#[allow(unsafe_code)]
fn refuse_executable_memory() {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W};
    const CALL_NUMBER: u32 = 0;
    const THIRD_ARGUMENT: u32 = 32;
    let step = |code: u32, k: u32, jf: u8| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, CALL_NUMBER, 0),
        step(BPF_JMP | BPF_JEQ, libc::SYS_mprotect as u32, 3),
        step(BPF_LD | BPF_W | BPF_ABS, THIRD_ARGUMENT, 0),
        step(BPF_JMP | BPF_JSET, libc::PROT_EXEC as u32, 1),
        step(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EACCES as u32, 0),
        step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let filter = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // SAFETY: Linux only reads the filter, which outlives the call.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
        assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &filter), 0);
    }
}

#[test]
fn waves_are_interpreted_where_executable_memory_is_refused() {
    // The assembler is started first, since it would inherit the refusal.
    let pieces = Pieces::new(Arch::Gfx90a, &mut Random(fastrand::Rng::with_seed(0)));
    let refused = move || {
        refuse_executable_memory();
        compare_programs(Arch::Gfx90a, &pieces, 8)
    };
    assert_eq!(std::thread::spawn(refused).join().unwrap(), 0);
}

#[test]
fn waves_of_64_run_as_they_are_interpreted() {
    compare_many_programs(Arch::Gfx90a);
}

#[test]
fn waves_of_32_run_as_they_are_interpreted() {
    compare_many_programs(Arch::Gfx1030);
}

#[test]
fn native_code_faults_on_memory_that_has_been_unmapped_since_it_last_ran() {
    let source = "v_lshlrev_b32 v1, 2, v0\nglobal_store_dword v1, v0, s[4:5]\ns_endpgm";
    let executor = Executor::with_translation(SimdLevel::best(), Translation::Always);
    let mut rig = Rig::new(Arch::Gfx90a, 256, source).with_executor(executor);
    assert_eq!(rig.run(), Outcome::Finished);
    assert_eq!(rig.data()[..256], (0..256).collect::<Vec<_>>());
    rig.memory.remove(DATA + 600, 4);
    rig.group.reset(&rig.dispatch, 0);
    let Outcome::Event { wave: 2, event: Event::Fault(fault) } = rig.run() else { panic!() };
    assert_eq!(fault.lanes, 1 << 22);
}

#[test]
fn a_condition_stops_its_one_group_wherever_that_is_in_the_grid() {
    const GROUPS: [u32; 3] = [150, 2, 1];
    let source = "v_mov_b32 v1, v0\nv_mov_b32 v2, v0\ns_endpgm";
    for wanted in [0, 1, 63, 64, 65, 127, 128, 149] {
        let executor = Executor::with_translation(SimdLevel::best(), Translation::Always);
        let mut rig = Rig::new(Arch::Gfx90a, 128, source).with_executor(executor);
        let grid_size = [128 * GROUPS[0], GROUPS[1], 1];
        let launch = Launch { grid_size, ..rig.dispatch.launch().clone() };
        let dispatch = Dispatch::new(Arch::Gfx90a, &rig.memory, launch).unwrap();
        let is = |axis: u8, value: u64| {
            let index = Box::new(Condition::Builtin(Builtin::BlockIndex, axis));
            Box::new(Condition::Binary(
                BinaryOp::Equal,
                index,
                Box::new(Condition::Constant(value)),
            ))
        };
        let condition = Some(Condition::Binary(BinaryOp::And, is(0, wanted), is(1, 1)));
        rig.observers
            .set_breakpoint(rig.addresses[1], &[Trigger { condition, ..Trigger::default() }]);
        let stops = |&index: &u64| {
            rig.group.reset(&dispatch, index);
            rig.run() != Outcome::Finished
        };
        let stopped: Vec<u64> = (0..dispatch.group_count()).filter(stops).collect();
        assert_eq!(stopped, [u64::from(GROUPS[0]) + wanted]);
    }
}
