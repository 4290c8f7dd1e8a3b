//! Tests native code on real kernels: runs some of a launch's groups both ways, on copies of memory,
//! and compares all their state after every turn.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use wb_sim::{
    Backing, Dispatch, Environment, Event, Executor, MemoryMap, Observers, Outcome, Random, Region,
    SimdLevel, Translation, WorkGroup,
};
use wb_target::{Address, AddressSpace};

/// Larger regions are left out, so an access of one faults both ways.
const LARGEST_REGION: u64 = 16 << 20;
/// The first group to take a path only records it, and those after it run the native code.
const GROUPS: usize = 4;
/// For each group, since it may wait for others or for the host.
const TURNS: usize = 32;
const BUDGETS: [i64; 4] = [200, 3_000, 20_000, 20_000];

/// One way of running the launch.
struct Side {
    executor: Executor,
    map: MemoryMap,
    /// What the map points into.
    copies: Vec<Vec<u8>>,
}

impl Side {
    fn new(translation: Translation, original: &[(Region, Vec<u8>)]) -> Side {
        let mut copies: Vec<Vec<u8>> = original.iter().map(|(_, bytes)| bytes.clone()).collect();
        let mut map = MemoryMap::default();
        for ((region, _), copy) in original.iter().zip(&mut copies) {
            let backing = Backing::Direct(copy.as_mut_ptr());
            // SAFETY: the side keeps the copy, and looks at it only while nothing runs.
            unsafe { map.insert(Region { backing, ..*region }) };
        }
        Side { executor: Executor::with_translation(SimdLevel::best(), translation), map, copies }
    }

    /// How the turn ended, what is left of it, and all that a debugger could see of the group.
    fn turn(&mut self, group: &mut WorkGroup, mut budget: i64) -> (Outcome, i64, Vec<Vec<u8>>) {
        let observers = &Observers::default();
        let environment = Environment { memory: &self.map, observers, code_version: 0 };
        let outcome = self.executor.run(group, &environment, &mut budget);
        let mut local = vec![0; group.dispatch().local_size() as usize];
        group.read_memory(&self.map, (0, 0), Address::new(AddressSpace::Local, 0), &mut local);
        let mut state = vec![local];
        let registers = group.registers();
        for wave in group.waves().iter().filter(|wave| !wave.has_ended()) {
            state.extend(registers.iter().filter_map(|register| wave.read_register(register.id)));
            state.push(wave.scratch_bytes());
        }
        (outcome, budget, state)
    }
}

/// Gives how many traces ran beside the interpreter, or where the two first differed.
fn compare(
    dispatch: &Dispatch,
    original: &[(Region, Vec<u8>)],
    translation: Translation,
) -> Result<usize, String> {
    let mut sides = [Translation::Never, translation].map(|it| Side::new(it, original));
    let mut random = Random(dispatch.group_count());
    for round in 0..GROUPS {
        let index = if round == 0 { 0 } else { random.next_number() % dispatch.group_count() };
        // Each has a dispatch of its own, which counts the waves at a barrier of the whole grid.
        let start = |side: &Side| {
            let own = Dispatch::new(dispatch.arch(), &side.map, dispatch.launch().clone());
            own.map(|own| WorkGroup::new(&own, index)).map_err(|error| error.to_string())
        };
        let mut groups = [start(&sides[0])?, start(&sides[1])?];
        for turn in 0..TURNS {
            let budget = BUDGETS[random.next_number() as usize % BUDGETS.len()];
            let [first, second] = [0, 1].map(|side| sides[side].turn(&mut groups[side], budget));
            if first != second {
                return Err(format!("the waves of group {index}, after turn {turn}"));
            }
            let is_message = matches!(first.0, Outcome::Event { event: Event::Message(_), .. });
            if !is_message && !matches!(first.0, Outcome::Preempted | Outcome::Sleeping) {
                break;
            }
        }
        if sides[0].copies != sides[1].copies {
            return Err(format!("global memory, after group {index}"));
        }
    }
    Ok(sides[1].executor.translated_traces())
}

/// Compares the first launch of each kernel, and tells the program's standard error.
pub fn report(dispatch: &Dispatch, memory: &MemoryMap) {
    static SEEN: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());
    let kernel = dispatch.kernel_address();
    if dispatch.group_count() == 0 || !SEEN.lock().insert(kernel) {
        return;
    }
    let copy = |region: &Region| {
        let mut bytes = vec![0; region.length as usize];
        memory.read(region.start, &mut bytes).ok().map(|()| (region.clone(), bytes))
    };
    let small = memory.regions().iter().filter(|region| region.length <= LARGEST_REGION);
    let original: Vec<_> = small.filter_map(copy).collect();
    let verdict = match compare(dispatch, &original, Translation::Always) {
        Ok(traces) => format!("is the same in native code, with {traces} traces"),
        // It reads the clock.
        Err(_) if compare(dispatch, &original, Translation::Never).is_err() => {
            "is not the same twice even when interpreted".into()
        }
        Err(place) => format!("differs in native code: {place}"),
    };
    crate::say(&format!("the kernel at {kernel:#x} {verdict}."));
}
