//! Writing down what the API is asked and answers, and giving those answers again without a card.
//!
//! A line is the microseconds taken, the call, its arguments, `=`, the status, and what it wrote.
//! Numbers and bytes are in hexadecimal, bytes after an `x` and without their trailing zeros.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::Instant;

use crate::driver::{Argument, Call, Driver, Notifier, Status};

fn bytes_text(bytes: &[u8]) -> String {
    format!(
        " x{}",
        hex::encode(&bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)])
    )
}

pub fn question(call: Call, arguments: &[Argument]) -> String {
    let words = arguments.iter().map(|argument| match argument {
        Argument::Number(number) => format!(" {number:x}"),
        Argument::In(bytes) => bytes_text(bytes),
        Argument::Out(_) => String::new(),
    });
    format!("{call:?}{}", words.collect::<String>())
}

fn outputs<'a>(arguments: &'a mut [Argument]) -> impl Iterator<Item = &'a mut [u8]> {
    arguments
        .iter_mut()
        .filter_map(|it| if let Argument::Out(bytes) = it { Some(&mut **bytes) } else { None })
}

/// Whether the answers to other calls may be different after it.
fn changes_state(call: Call) -> bool {
    use Call::*;
    matches!(call, Initialize | Finalize | AcknowledgeSyncEvents | RequestCleanupOnDetach)
        || matches!(call, SuspendDevice | ResumeDevice | SingleStepWarp | ResumeWarpsUntilPc)
        || format!("{call:?}").starts_with("Write")
}

pub struct Recorder {
    driver: Box<dyn Driver>,
    file: File,
}

impl Recorder {
    pub fn new(driver: Box<dyn Driver>, path: &Path) -> Result<Self, String> {
        Ok(Self {
            driver,
            file: File::create(path).map_err(|error| format!("{}: {error}", path.display()))?,
        })
    }
}

impl Driver for Recorder {
    fn call(&self, call: Call, arguments: &mut [Argument]) -> Status {
        outputs(arguments).for_each(|bytes| bytes.fill(0));
        let started = Instant::now();
        let status = self.driver.call(call, arguments);
        if status != Status::NO_EVENT {
            let mut line = format!(
                "{} {} = {:x}",
                started.elapsed().as_micros(),
                question(call, arguments),
                status.0
            );
            line.extend(outputs(arguments).map(|bytes| bytes_text(bytes)).chain(["\n".into()]));
            _ = (&self.file).write_all(line.as_bytes());
        }
        status
    }

    fn start_outcome(&self) -> Option<Status> {
        self.driver.start_outcome()
    }

    fn batch(&self, work: &mut dyn FnMut()) {
        self.driver.batch(work);
    }
}

#[derive(Clone)]
struct Answer {
    status: Status,
    outputs: Vec<Vec<u8>>,
}

/// The time from one change of state to the next. Within it, the debugger may ask in any order, and
/// need not ask all.
#[derive(Default)]
struct Period {
    answers: HashMap<String, Answer>,
    events: RefCell<VecDeque<Answer>>,
    end: Option<(String, Answer)>,
}

pub struct Replayer {
    periods: Vec<Period>,
    current: Cell<usize>,
    notifier: Notifier,
}

fn parse_line(line: &str) -> Option<(Call, &str, Answer)> {
    let (question, answer) = line.split_once(' ')?.1.split_once(" = ")?;
    let mut words = answer.split_whitespace();
    let status = Status(u32::from_str_radix(words.next()?, 16).ok()?);
    let outputs =
        words.map(|word| hex::decode(word.strip_prefix('x')?).ok()).collect::<Option<_>>()?;
    Some((Call::from_name(question.split(' ').next()?)?, question, Answer { status, outputs }))
}

impl Replayer {
    pub fn open(path: &Path, notifier: &Notifier) -> Result<Self, String> {
        let text = std::fs::read_to_string(path)
            .map_err(|error| format!("{}: {error}", path.display()))?;
        let mut periods = Vec::new();
        let mut period = Period::default();
        for (line, number) in text.lines().zip(1..) {
            let (call, question, answer) = parse_line(line)
                .ok_or_else(|| format!("{}:{number}: this is no recorded call", path.display()))?;
            if changes_state(call) {
                periods.push(Period {
                    end: Some((question.into(), answer)),
                    ..std::mem::take(&mut period)
                });
            } else if call == Call::GetNextEvent {
                period.events.get_mut().push_back(answer);
            } else {
                period.answers.insert(question.into(), answer);
            }
        }
        periods.push(period);
        Ok(Self { periods, current: Cell::new(0), notifier: notifier.clone() })
    }

    fn answer(&self, call: Call, question: &str) -> Result<Answer, Status> {
        let period = &self.periods[self.current.get()];
        if call == Call::GetNextEvent {
            return period.events.borrow_mut().pop_front().ok_or(Status::NO_EVENT);
        }
        if !changes_state(call) {
            return period.answers.get(question).cloned().ok_or(Status::NOT_RECORDED);
        }
        let (_, answer) = period
            .end
            .as_ref()
            .filter(|(expected, _)| expected == question)
            .ok_or(Status::NOT_RECORDED)?;
        self.current.set(self.current.get() + 1);
        self.notifier.notify();
        Ok(answer.clone())
    }
}

impl Driver for Replayer {
    fn call(&self, call: Call, arguments: &mut [Argument]) -> Status {
        let answer = match self.answer(call, &question(call, arguments)) {
            Ok(answer) => answer,
            Err(status) => return status,
        };
        for (buffer, recorded) in outputs(arguments).zip(answer.outputs) {
            buffer.fill(0);
            buffer.iter_mut().zip(recorded).for_each(|(byte, value)| *byte = value);
        }
        answer.status
    }
}
