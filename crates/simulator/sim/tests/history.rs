//! Every moment of a recording is shown exactly as it was.

mod rig;

use rig::{DATA, Random, Rig};
use wb_sim::{Arch, Environment, Groups, History, MemoryMap, Outcome, WorkGroup};
use wb_target::amdgpu::{EXEC, PC, sgpr, vgpr};
use wb_target::{Address, AddressSpace, ResumeMode};

/// Its waves race through shared and global memory, read the clock, diverge and meet at a barrier,
/// thrice.
const RACING: &str = "v_lshlrev_b32 v1, 2, v0
    v_and_b32 v2, 28, v1
    s_mov_b32 s8, 3
    s_memtime s[10:11]
    s_load_dword s12, s[4:5], 0
    global_atomic_add v3, v2, v0, s[4:5] glc
    ds_add_rtn_u32 v4, v2, v3
    v_cmp_lt_u32 vcc, s8, v2
    s_and_saveexec_b64 s[14:15], vcc
    v_add3_u32 v5, v4, s10, v3
    global_store_short v1, v5, s[4:5] offset:64
    buffer_store_dword v5, off, s[0:3], 0 offset:8
    s_mov_b64 exec, s[14:15]
    s_barrier
    global_load_dwordx2 v[6:7], v1, s[4:5] offset:320
    s_sub_u32 s8, s8, 1
    s_cmp_lg_u32 s8, 0
    s_cbranch_scc1 -23
    s_endpgm";

fn state(group: &WorkGroup, memory: &MemoryMap) -> Vec<Vec<u8>> {
    let registers = || (0..8).map(vgpr).chain((8..16).map(sgpr)).chain([PC, EXEC]);
    let waves = group.waves().iter().filter(|wave| !wave.has_ended());
    let mut state: Vec<Vec<u8>> =
        waves.flat_map(|wave| registers().filter_map(|id| wave.read_register(id))).collect();
    let places = [
        (AddressSpace::Global, DATA, 1024),
        (AddressSpace::Local, 0, 32),
        (AddressSpace::PrivateLane, 8, 4),
    ];
    for (space, offset, size) in places
        .into_iter()
        .filter(|it| it.0 != AddressSpace::PrivateLane || !group.waves()[1].has_ended())
    {
        let mut bytes = vec![0; size];
        group.read_memory(memory, (1, 5), Address::new(space, offset), &mut bytes).unwrap();
        state.push(bytes);
    }
    state
}

#[test]
fn going_to_any_moment_gives_what_was_there() {
    let mut rig = Rig::new(Arch::Gfx90a, 192, RACING);
    // Eight vector registers.
    rig.memory.write(rig.dispatch.launch().kernel_object + 44, &1u32.to_le_bytes()).unwrap();
    let dispatch =
        wb_sim::Dispatch::new(Arch::Gfx90a, &rig.memory, rig.dispatch.launch().clone()).unwrap();
    let mut group = Box::new(WorkGroup::new(&dispatch, 0));
    let mut history = History::new(&dispatch, u64::MAX, None);
    let environment =
        Environment { memory: &rig.memory, observers: &rig.observers, code_version: 0 };
    let mut random = Random(fastrand::Rng::with_seed(5));
    let mut seen = Vec::new();
    group.waves_mut().iter_mut().for_each(|wave| wave.halt());
    while !group.is_finished() {
        let wave = &mut group.waves_mut()[random.bits() as usize % 3];
        wave.resume(
            if random.bits().is_multiple_of(8) { ResumeMode::Continue } else { ResumeMode::Step },
            false,
        );
        let outcome =
            rig.executor.run_recording(&mut group, &environment, Some(&mut history), &mut 5);
        assert!(
            !matches!(outcome, Outcome::Event { event: wb_sim::Event::Fault(_), .. }),
            "{outcome:?}"
        );
        group.waves_mut().iter_mut().for_each(|wave| wave.halt());
        if random.bits().is_multiple_of(10) {
            group.note_change();
        }
        seen.push((history.now(), state(&group, &rig.memory)));
    }
    assert!(seen.len() > 50);
    let mut groups = Groups::from([(0, group)]);
    for _ in 0..500 {
        let (moment, expected) = &seen[random.bits() as usize % seen.len()];
        history.go_to(*moment, &mut groups, &rig.memory, 0);
        assert!(state(&groups[&0], &rig.memory) == *expected, "at {moment:?}");
    }
}
