//! Run control with no process. A seed decides what the user asks for and in which order the
//! program's threads and waves get on, and the program knows what really happened.

mod program;
mod scripted;

use program::{GPU_CODE, HOST_CODE, INSTRUCTION_SIZE, LAPS, LOOP_LENGTH, Program};
use scripted::{PID, Scripted};
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;
use wb_engine::location::Spec;
use wb_engine::{Cause, Change, Engine, StepKind, ThreadKey};
use wb_session::{Event, Movement, NewBreakpoint, Resume, Session, Stop, Trigger, Wait};
use wb_target::ThreadId;

const SEEDS: u64 = 200;
/// Which instruction of the loop has the breakpoint.
const BREAKPOINT: u64 = 2;

/// Every request and event goes through this, as it would to a session elsewhere.
fn sent<T: serde::Serialize + serde::de::DeserializeOwned>(message: T) -> T {
    serde_json::from_str(&serde_json::to_string(&message).unwrap()).unwrap()
}

/// A thread, and how many instructions it had executed.
type Moment = (ThreadId, u64);

struct User {
    session: Session,
    program: Rc<RefCell<Program>>,
    random: fastrand::Rng,
    hits: BTreeSet<Moment>,
    /// Where a thread was shown for another reason. A breakpoint there is no news.
    shown: BTreeSet<Moment>,
    /// Where each thread's step must end.
    steps: BTreeMap<ThreadId, u64>,
    has_exited: bool,
}

impl User {
    fn new(seed: u64, non_stop: bool, condition: Option<&str>) -> Self {
        let program = Rc::new(RefCell::new(Program::new(seed)));
        let [host, gpu] = [false, true].map(|is_gpu| Box::new(Scripted::new(&program, is_gpu)));
        let mut session = Session::new(Engine::new(host, vec![gpu]).unwrap(), |_, _, _, _| None);
        session.set_non_stop(non_stop).unwrap();
        session.attach(PID).unwrap();
        for code in [HOST_CODE, GPU_CODE] {
            let spec = Spec::Address((code + BREAKPOINT * INSTRUCTION_SIZE).to_string());
            let mut request = NewBreakpoint::new(Trigger::Code { spec, hardware: false });
            request.condition = condition.map(String::from);
            session.add_breakpoint(session.selection(), sent(request)).unwrap();
        }
        let (hits, shown, steps) = Default::default();
        let random = fastrand::Rng::with_seed(!seed);
        Self { session, program, random, hits, shown, steps, has_exited: false }
    }

    fn moment(&self, key: ThreadKey) -> Option<Moment> {
        let id = self.session.engine().thread(key).ok()?.id;
        Some((id, self.program.borrow().executed(id)?))
    }

    fn make_a_request(&mut self) {
        let engine = self.session.engine();
        if engine.is_anything_running() && self.random.u32(..20) == 0 {
            return self.session.interrupt(self.random.bool());
        }
        if engine.is_anything_running() && (!engine.is_non_stop() || self.random.bool()) {
            return;
        }
        self.session.refresh_waves().unwrap();
        let engine = self.session.engine();
        let stopped: Vec<_> =
            engine.threads().filter(|it| !it.is_running()).map(|it| it.key).collect();
        let Some(key) = self.random.choice(stopped) else { return };
        let Some((id, executed)) = self.moment(key) else { return };
        let count = self.random.u64(1..4);
        let movement = match self.random.u32(..4) {
            0 if engine.is_non_stop() => Movement::ContinueAll,
            1 | 2 => Movement::Step { kind: StepKind::Instruction, count },
            _ => Movement::Continue,
        };
        if let Movement::Step { .. } = movement {
            self.steps.insert(id, executed + count);
        }
        self.shown.insert((id, executed));
        self.session.select(engine.selection_of(key));
        self.session.resume(sent(Resume::new(movement, Wait::Background))).unwrap();
    }

    fn examine(&mut self, stop: &Stop) {
        let program = self.program.borrow();
        self.has_exited |= matches!(stop.causes[..], [Cause::Exited { .. }]);
        if !self.session.engine().is_non_stop() {
            assert_eq!([program.host.running(), program.gpu.running()], [[], []], "{stop:?}");
        }
        let Some(key) = stop.place.and_then(|place| place.thread) else { return };
        let Some((id, executed)) = self.moment(key) else { return };
        assert!(!program.host.is_running(id) && !program.gpu.is_running(id), "{stop:?}");
        for cause in &stop.causes {
            match cause {
                Cause::Breakpoint { .. } => {
                    assert_eq!(executed % LOOP_LENGTH, BREAKPOINT);
                    assert!(self.hits.insert((id, executed)), "hit twice: {stop:?}");
                }
                // Another stop that is due cuts a count of steps short.
                Cause::Stepped { .. } if stop.is_final && !self.session.engine().is_stop_due() => {
                    assert_eq!(executed, self.steps[&id])
                }
                Cause::Stepped { .. } => assert!(executed <= self.steps[&id]),
                Cause::Interrupted | Cause::Signal { .. } => _ = self.shown.insert((id, executed)),
                _ => panic!("{stop:?}"),
            }
        }
    }

    fn debug_to_the_end(&mut self) {
        for _ in 0..20_000 {
            while let Some(event) = self.session.next_event() {
                match sent(event) {
                    Event::Stopped(stop) => {
                        self.examine(&stop);
                        self.session.go_on_after(&stop).unwrap();
                    }
                    Event::Changed(Change::Warning(text)) => panic!("{text}"),
                    _ => {}
                }
            }
            if self.has_exited {
                return;
            }
            self.make_a_request();
            self.session.turn(&[], Some(Duration::ZERO));
        }
        panic!("the program never ended");
    }
}

fn every_arrival_is_one_stop(non_stop: bool) {
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let mut user = User::new(seed, non_stop, None);
        let program = user.program.borrow();
        let ids: Vec<_> =
            program.host.runners.keys().chain(program.gpu.runners.keys()).copied().collect();
        drop(program);
        user.debug_to_the_end();
        for id in ids {
            for arrival in (0..LAPS).map(|lap| (id, lap * LOOP_LENGTH + BREAKPOINT)) {
                assert!(
                    user.hits.contains(&arrival) || user.shown.contains(&arrival),
                    "{arrival:?} was lost"
                );
            }
        }
    }
}

#[test]
fn in_all_stop_mode_every_arrival_at_a_breakpoint_is_one_stop() {
    every_arrival_is_one_stop(false);
}

#[test]
fn in_non_stop_mode_every_arrival_at_a_breakpoint_is_one_stop() {
    every_arrival_is_one_stop(true);
}

#[test]
fn a_condition_that_never_holds_disturbs_no_step() {
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let mut user = User::new(seed, seed % 2 == 1, Some("1 == 2"));
        user.debug_to_the_end();
        assert_eq!(user.hits, BTreeSet::new());
    }
}
