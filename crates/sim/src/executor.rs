//! Runs work-groups.

use crate::{Event, Fault, FaultKind, MemoryMap, Observers, Outcome, WorkGroup};

/// What running waves see of the world.
#[derive(Clone, Copy)]
pub struct Environment<'a> {
    pub memory: &'a MemoryMap,
    pub observers: &'a Observers,
    /// Change it after code has been loaded or written to, and the executor drops what it has decoded.
    pub code_version: u64,
}

/// One thread's means of running work-groups. It keeps the code that it has decoded.
#[derive(Default)]
pub struct Executor {}

impl Executor {
    /// Runs the group's waves in turn for about `*budget` wave instructions, and subtracts those that ran.
    pub fn run(&mut self, group: &mut WorkGroup, _environment: &Environment<'_>, _budget: &mut i64) -> Outcome {
        let Some(index) = group.waves().iter().position(crate::Wave::can_run) else { return Outcome::Blocked };
        let wave = &mut group.waves[index];
        wave.halt();
        let description = "the simulator executes no instructions yet".to_string();
        let fault =
            Fault { kind: FaultKind::Unimplemented, pc: wave.pc, lanes: wave.exec(), address: None, description };
        Outcome::Event { wave: index, event: Event::Fault(Box::new(fault)) }
    }
}
