//! Faults, breakpoints, stepping and watchpoints.

mod rig;

use rig::{DATA, Random, Rig};
use wb_sim::{APERTURES, Arch, Event, Fault, FaultKind, Outcome};
use wb_target::amdgpu::{sgpr, vgpr};
use wb_target::{
    Address, AddressSpace, BinaryOp, Builtin, Condition, Lane, Machine, RegisterId, RegisterInfo,
    ResumeMode, TargetResult, ThreadId, Trigger, UnaryOp, Watch, WatchId, WatchKind, WorkItem,
};

fn event(wave: usize, event: Event) -> Outcome {
    Outcome::Event { wave, event }
}

fn fault_of(rig: &mut Rig) -> Fault {
    match rig.run() {
        Outcome::Event { event: Event::Fault(fault), .. } => *fault,
        other => panic!("expected a fault, not {other:?}"),
    }
}

#[test]
fn a_bad_store_names_its_lanes_and_has_no_effect() {
    let mut rig = Rig::new(
        Arch::Gfx90a,
        64,
        "v_mul_u32_u24 v1, 68, v0\n global_store_dword v1, v0, s[4:5]\n s_endpgm",
    );
    let fault = fault_of(&mut rig);
    assert_eq!((fault.kind, fault.lanes), (FaultKind::Memory { write: true }, 0b111 << 61));
    assert_eq!(
        fault.problem.to_string(),
        format!("4-byte store to unmapped address {:#x}", DATA + 61 * 68)
    );
    assert_eq!((rig.line(0), fault.pc), (1, rig.addresses[1]));
    assert!(rig.data().iter().all(|&dword| dword == 0));

    // Once the addresses are mended, the same instruction runs.
    rig.group.waves_mut()[0].write_register(vgpr(1), &[0; 256]).unwrap();
    rig.group.waves_mut()[0].resume(ResumeMode::Continue, false);
    assert_eq!((rig.run(), rig.data()[0]), (Outcome::Finished, 63));
}

#[test]
fn each_kind_of_fault_says_what_happened() {
    let cases = [
        (
            "buffer_load_dword v1, off, s[0:3], 0 offset:64",
            "4-byte load from private address 0x40, beyond the work-item's stack of 64 bytes",
        ),
        (
            "s_load_dwordx2 s[8:9], s[4:5], 0xffc",
            "8-byte load from address 0x700000ffc, which is unmapped from 0x700001000",
        ),
        (
            "global_atomic_add v0, v0, s[4:5] offset:2",
            "4-byte atomic operation on misaligned address 0x700000002",
        ),
        ("s_setpc_b64 s[10:11]", "jump to unmapped address 0x0"),
        ("s_setvskip s0, s1", "the simulator does not implement \"s_setvskip s0, s1\" at 0x100100"),
    ];
    for (instruction, description) in cases {
        assert_eq!(
            fault_of(&mut Rig::new(Arch::Gfx90a, 1, instruction)).problem.to_string(),
            description
        );
    }
}

#[test]
fn a_breakpoint_stops_only_waves_that_a_trigger_admits() {
    let mut rig =
        Rig::new(Arch::Gfx1030, 128, "v_add_nc_u32 v1, 1000, v0\n v_mov_b32 v1, 0\n s_endpgm");
    let condition = Condition::Binary(
        BinaryOp::Equal,
        Condition::LaneRegister(vgpr(1)).into(),
        Condition::Constant(1070).into(),
    );
    rig.observers.set_breakpoint(
        rig.addresses[1],
        &[Trigger { condition: Some(condition), ..Trigger::default() }],
    );
    assert_eq!((rig.run(), rig.line(2)), (event(2, Event::Breakpoint), 1));
    assert_eq!(rig.run(), Outcome::Blocked);

    rig.group.waves_mut()[2].resume(ResumeMode::Continue, false);
    assert_eq!(rig.run(), event(2, Event::Breakpoint));
    rig.group.waves_mut()[2].resume(ResumeMode::Continue, true);
    assert_eq!(rig.run(), Outcome::Finished);
}

#[test]
fn a_step_over_a_barrier_ends_when_the_others_arrive() {
    let mut rig = Rig::new(Arch::Gfx90a, 128, "s_barrier\n s_nop 0\n s_endpgm");
    rig.group.waves_mut()[0].resume(ResumeMode::Step, false);
    rig.group.waves_mut()[1].halt();
    assert_eq!(rig.run(), Outcome::Blocked);
    assert!(rig.group.waves()[0].is_at_barrier() && !rig.group.can_run());

    rig.group.waves_mut()[1].resume(ResumeMode::Continue, false);
    assert_eq!((rig.run(), rig.line(0)), (event(0, Event::Stepped), 1));
}

#[test]
fn stepping_a_lane_passes_code_that_it_sits_out_even_through_a_spill() {
    let source = "v_cmp_gt_u32 vcc, 8, v0
        s_and_saveexec_b64 s[10:11], vcc
        s_or_saveexec_b64 s[12:13], -1
        buffer_store_dword v0, off, s[0:3], 0
        s_mov_b64 exec, s[12:13]
        s_or_b64 exec, exec, s[10:11]
        s_endpgm";
    for (lane, end, line) in [(3, 2, 2), (40, 2, 6), (3, 3, 5)] {
        let mut rig = Rig::new(Arch::Gfx90a, 64, source);
        let range = rig.addresses[0]..rig.addresses[end];
        rig.group.waves_mut()[0].resume(ResumeMode::StepWhile { range, lane: Some(lane) }, false);
        assert_eq!((rig.run(), rig.line(0)), (event(0, Event::Stepped), line));
    }
}

#[test]
fn a_spinning_wave_lets_the_one_that_it_waits_for_run() {
    let source = "v_mov_b32 v1, 0
        v_cmp_gt_u32 vcc, 64, v0
        s_cbranch_vccz 6
        ds_read_b32 v2, v1
        v_cmp_eq_u32 vcc, 0, v2
        s_cbranch_vccnz 65532
        s_endpgm
        s_nop 0
        ds_write_b32 v1, v0
        s_endpgm";
    assert_eq!(Rig::new(Arch::Gfx90a, 128, source).run(), Outcome::Finished);
}

#[test]
fn watchpoints_fire_after_the_access_in_every_space() {
    let source = format!(
        "v_lshlrev_b32 v2, 2, v0
        v_mov_b32 v3, {:#x}
        global_store_dword v2, v0, s[4:5]
        ds_write2_b32 v2, v0, v0 offset1:128
        flat_load_dword v4, v[2:3]
        buffer_store_dword v0, off, s[0:3], 0 offset:8
        s_load_dword s8, s[4:5], 20
        s_endpgm",
        APERTURES.local_base >> 32
    );
    let cases = [
        (Address::global(DATA + 22), WatchKind::Write, Some((3, 1 << 5))),
        (Address::global(DATA + 22), WatchKind::Read, Some((7, u64::MAX))),
        (Address::global(DATA + 256), WatchKind::Access, None),
        (Address::new(AddressSpace::Local, 39), WatchKind::Write, Some((4, 0b11 << 9))),
        (Address::new(AddressSpace::Local, 40), WatchKind::Read, Some((5, 1 << 10))),
        (Address::new(AddressSpace::PrivateLane, 10), WatchKind::Write, Some((6, 1 << 7))),
        (Address::new(AddressSpace::PrivateLane, 12), WatchKind::Write, None),
        (
            Address::new(AddressSpace::PrivateWave, 2 * 256 + 12),
            WatchKind::Write,
            Some((6, 1 << 3)),
        ),
    ];
    for (address, kind, expected) in cases {
        let mut rig = Rig::new(Arch::Gfx90a, 64, &source);
        let owner = Some(Lane { thread: ThreadId(1), index: 7 });
        rig.observers.set_watchpoint(WatchId(9), &Watch { address, length: 2, kind, owner });
        match expected {
            None => assert_eq!(rig.run(), Outcome::Finished, "{address}"),
            Some((line, lanes)) => {
                assert_eq!(
                    (rig.run(), rig.line(0)),
                    (event(0, Event::Watchpoint { hits: vec![WatchId(9)], lanes }), line),
                    "{address}"
                );
            }
        }
    }
}

/// One lane, as the reference evaluator sees it.
struct LaneView<'a>(&'a Rig, u32);

fn unavailable<T>(value: Option<T>) -> TargetResult<T> {
    value.ok_or_else(|| wb_target::TargetError::Memory(Address::global(0)))
}

impl Machine for LaneView<'_> {
    fn arch(&self) -> wb_target::Arch {
        wb_target::Arch::Amdgpu(0x90a)
    }
    fn read_memory(&self, address: Address, buffer: &mut [u8]) -> TargetResult<()> {
        unavailable(self.0.group.read_memory(&self.0.memory, (0, self.1), address, buffer))
    }
    fn write_memory(&self, _: Address, _: &[u8]) -> TargetResult<()> {
        unavailable(None)
    }
    fn read_register(&self, register: RegisterId) -> TargetResult<Vec<u8>> {
        unavailable(self.0.group.waves()[0].read_register(register))
    }
    fn write_register(&self, _: RegisterId, _: &[u8]) -> TargetResult<()> {
        unavailable(None)
    }
    fn registers(&self) -> Vec<RegisterInfo> {
        self.0.group.registers()
    }
    fn lane(&self) -> u32 {
        self.1
    }
    fn wave_size(&self) -> u32 {
        64
    }
    fn work_item(&self) -> Option<WorkItem> {
        Some(self.0.group.place(0).work_item(64, self.1))
    }
}

fn random_condition(random: &mut Random, depth: u32) -> Condition {
    use BinaryOp::*;
    let child = |random: &mut Random| Box::new(random_condition(random, depth - 1));
    match if depth == 0 { 0 } else { random.bits() % 7 } {
        0 => {
            let constant =
                Condition::Constant(random.pick(&[0, 1, 4, 8, 9, 37, 64, u64::MAX, DATA]));
            let builtin = Condition::Builtin(
                random.pick(&[Builtin::ThreadIndex, Builtin::BlockSize]),
                random.pick(&[0, 0, 1]),
            );
            random.pick(&[
                constant.clone(),
                constant,
                builtin,
                Condition::Lane,
                Condition::LaneRegister(vgpr(1)),
                Condition::Register(sgpr(5)),
            ])
        }
        1 => Condition::Unary(
            random.pick(&[UnaryOp::SignExtend(4), UnaryOp::ZeroExtend(3), UnaryOp::SignedToFloat]),
            child(random),
        ),
        2 => {
            Condition::Select { test: child(random), then: child(random), otherwise: child(random) }
        }
        3 => Condition::Load {
            space: random.pick(&[
                AddressSpace::Local,
                AddressSpace::PrivateLane,
                AddressSpace::Generic,
            ]),
            size: random.pick(&[1, 4, 8]),
            address: child(random),
        },
        _ => Condition::Binary(
            random.pick(&[
                Add,
                Multiply,
                And,
                Equal,
                Equal,
                SignedLess,
                UnsignedRemainder,
                ShiftLeft,
                FloatLess,
            ]),
            child(random),
            child(random),
        ),
    }
}

#[test]
fn conditions_agree_with_the_reference_evaluator() {
    let source = "v_lshlrev_b32 v1, 2, v0
        ds_write_b32 v1, v0
        buffer_store_dword v0, off, s[0:3], 0 offset:4
        buffer_store_dword v1, off, s[0:3], 0 offset:8
        s_mov_b64 exec, s[20:21]
        s_trap 3
        s_trap 3";
    let mut rig = Rig::new(Arch::Gfx90a, 64, source);
    let mut random = Random(fastrand::Rng::with_seed(5));
    let mut stops = 0;
    for _ in 0..3000 {
        let condition = random_condition(&mut random, 3);
        let lanes = [random.bits() % 64, random.bits() % 64];
        let exec: u64 = 1 << lanes[0] | 1 << lanes[1];
        rig.group.reset(&rig.dispatch, 0);
        for half in 0..2 {
            rig.group.waves_mut()[0]
                .write_register(sgpr(20 + half), &((exec >> (32 * half)) as u32).to_le_bytes())
                .unwrap();
        }
        assert_eq!(rig.run(), event(0, Event::Trap(3)));
        let expected = lanes.iter().any(|&lane| condition.may_hold(&LaneView(&rig, lane)));
        rig.observers.set_breakpoint(
            rig.addresses[6],
            &[Trigger { condition: Some(condition.clone()), ..Trigger::default() }],
        );
        rig.group.waves_mut()[0].resume(ResumeMode::Continue, false);
        assert_eq!(
            rig.run() == event(0, Event::Breakpoint),
            expected,
            "{condition:?} in lanes {lanes:?}"
        );
        stops += u32::from(expected);
    }
    assert!((500..2500).contains(&stops), "{stops} stops say little");
}
