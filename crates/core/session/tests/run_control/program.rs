//! A program that is only data: threads and waves that go round a loop, in an order that a seed
//! decides. News of them comes late, as it does from a kernel or a card.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use wb_target::{Resume, ResumeMode, Stop, StopReason, ThreadId, Trigger};

pub const HOST_CODE: u64 = 0x1000;
pub const GPU_CODE: u64 = 0x8000;
pub const INSTRUCTION_SIZE: u64 = 4;
pub const LOOP_LENGTH: u64 = 5;
pub const LAPS: u64 = 4;
pub const MAIN_THREAD: ThreadId = ThreadId(100);

pub struct Runner {
    pub executed: u64,
    pub is_stopped: bool,
    pub is_stepping: bool,
    pub is_followed: bool,
    passes_breakpoint: bool,
}

pub enum News {
    Stopped(Stop),
    Ended(ThreadId),
}

/// The host's threads, or the GPU's waves.
pub struct Processor {
    code: u64,
    pub runners: BTreeMap<ThreadId, Runner>,
    pub breakpoints: BTreeMap<u64, Vec<Trigger>>,
    /// While it is paused, those that run all the same.
    pub paused_but_for: Option<BTreeSet<ThreadId>>,
    on_the_way: VecDeque<News>,
    pub arrived: Vec<News>,
}

impl Processor {
    fn new(code: u64, ids: std::ops::Range<u64>, is_stopped: bool) -> Self {
        let runner = || Runner {
            executed: 0,
            is_stopped,
            is_stepping: false,
            is_followed: false,
            passes_breakpoint: false,
        };
        Self {
            code,
            runners: ids.map(|id| (ThreadId(id), runner())).collect(),
            breakpoints: BTreeMap::new(),
            paused_but_for: None,
            on_the_way: VecDeque::new(),
            arrived: Vec::new(),
        }
    }

    pub fn pc(&self, id: ThreadId) -> Option<u64> {
        Some(self.code + self.runners.get(&id)?.executed % LOOP_LENGTH * INSTRUCTION_SIZE)
    }

    pub fn is_running(&self, id: ThreadId) -> bool {
        self.runners.get(&id).is_some_and(|runner| !runner.is_stopped)
            && self.paused_but_for.as_ref().is_none_or(|running| running.contains(&id))
    }

    pub fn running(&self) -> Vec<ThreadId> {
        self.runners.keys().copied().filter(|&id| self.is_running(id)).collect()
    }

    pub fn resume(&mut self, request: &Resume) {
        let id = request.thread;
        assert!(!self.is_running(id), "{id:?} was resumed while it ran");
        let is_unheard = |news: &News| matches!(news, News::Stopped(stop) if stop.thread == id);
        assert!(
            !self.on_the_way.iter().chain(&self.arrived).any(is_unheard),
            "{id:?} was resumed before its stop was heard of"
        );
        let runner = self.runners.get_mut(&id).expect("one that has ended was resumed");
        runner.is_stopped = false;
        runner.is_stepping = request.mode != ResumeMode::Continue;
        runner.is_followed = request.followed;
        // It holds until the instruction has been executed, even if a stop comes first.
        runner.passes_breakpoint |= request.step_over;
        if let Some(running) = &mut self.paused_but_for {
            running.insert(id);
        }
    }

    pub fn stop(&mut self, id: ThreadId, reason: StopReason) {
        let pc = self.pc(id).unwrap();
        self.runners.get_mut(&id).unwrap().is_stopped = true;
        self.on_the_way.push_back(News::Stopped(Stop { thread: id, pc, active_lanes: 1, reason }));
    }

    pub fn end(&mut self, id: ThreadId) {
        self.on_the_way.push_back(News::Ended(id));
    }

    pub fn deliver_all(&mut self) {
        self.arrived.extend(self.on_the_way.drain(..));
    }

    fn execute(&mut self, id: ThreadId) {
        let triggers = self.pc(id).and_then(|pc| self.breakpoints.get(&pc));
        let is_at_breakpoint =
            triggers.into_iter().flatten().any(|it| it.thread.is_none_or(|thread| thread == id));
        let runner = self.runners.get_mut(&id).unwrap();
        if !std::mem::take(&mut runner.passes_breakpoint) && is_at_breakpoint {
            return self.stop(id, StopReason::Breakpoint);
        }
        runner.executed += 1;
        if runner.executed == LAPS * LOOP_LENGTH {
            // Waves end in silence unless they are followed.
            let is_reported = runner.is_followed || self.code == HOST_CODE;
            self.runners.remove(&id);
            if is_reported {
                self.end(id);
            }
        } else if runner.is_stepping {
            self.stop(id, StopReason::Stepped);
        }
    }
}

pub struct Program {
    pub host: Processor,
    pub gpu: Processor,
    random: fastrand::Rng,
}

impl Program {
    /// As an attach finds it: the host's threads are stopped, and the waves run.
    pub fn new(seed: u64) -> Self {
        Self {
            host: Processor::new(HOST_CODE, MAIN_THREAD.0..MAIN_THREAD.0 + 3, true),
            gpu: Processor::new(GPU_CODE, 1..5, false),
            random: fastrand::Rng::with_seed(seed),
        }
    }

    pub fn executed(&self, id: ThreadId) -> Option<u64> {
        self.host.runners.get(&id).or(self.gpu.runners.get(&id)).map(|it| it.executed)
    }

    /// The main thread's last instruction waits for all the others.
    pub fn is_joining(&self, id: ThreadId) -> bool {
        id == MAIN_THREAD
            && self.executed(id) == Some(LAPS * LOOP_LENGTH - 1)
            && self.host.runners.len() + self.gpu.runners.len() > 1
    }

    pub fn pass_time(&mut self) {
        for _ in 0..self.random.usize(1..8) {
            let running = [self.host.running(), self.gpu.running()].concat();
            match self.random.choice(running) {
                Some(id) if self.is_joining(id) => {}
                Some(id) if id >= MAIN_THREAD => self.host.execute(id),
                Some(id) => self.gpu.execute(id),
                None => {}
            }
            let processor = if self.random.bool() { &mut self.host } else { &mut self.gpu };
            if self.random.bool() {
                processor.arrived.extend(processor.on_the_way.pop_front());
            }
        }
    }
}
