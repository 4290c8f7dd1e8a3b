//! Runs a program and all its descendants to their end, and gathers what they meet.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::Path;
use std::time::{Duration, Instant};

use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGINT, SIGSEGV, SIGTRAP};
use wb_engine::{Cause, Change, InferiorId};
use wb_session::{Event, Session, Stop};
use wb_simulated::journal::{self, Entry};
use wb_target::{Exit, Problem, Signal};

use super::complain;
use super::coverage::{Coverage, Gap};
use super::report::{Process, Report};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const CRASHES: [Signal; 5] = [SIGILL, SIGABRT, SIGBUS, SIGFPE, SIGSEGV];
/// After the first process has ended, how long the others have to load a GPU runtime.
const GRACE: Duration = Duration::from_secs(1);

/// What is remembered of a process for when it has gone.
struct Member {
    process: Process,
    uses_gpu: bool,
    /// It has loaded one itself. A forked child that never gets to exec only has its parent's.
    has_runtime: bool,
    has_cuda_code: bool,
    /// A kernel has failed, so that the runtime's abort is no news.
    has_failed: bool,
    /// The last signal that may turn out to be a crash.
    crash: Option<(Signal, Report)>,
}

pub struct Job<'a> {
    session: Session,
    first: InferiorId,
    journal: &'a Path,
    members: BTreeMap<InferiorId, Member>,
    /// How and when the first process ended.
    end: Option<(Exit, Instant)>,
    with_cuda_code: Vec<Process>,
    /// The first process, and each that has had a GPU runtime.
    processes: Vec<Process>,
    findings: Vec<Report>,
    coverage: Coverage,
}

pub struct Outcome {
    pub processes: Vec<Process>,
    pub exit: Exit,
    pub findings: Vec<Report>,
    pub coverage: Coverage,
}

impl<'a> Job<'a> {
    /// The first process has been started, and is selected.
    pub fn new(session: Session, journal: &'a Path) -> Self {
        Self {
            first: session.selection().inferior,
            session,
            journal,
            members: BTreeMap::new(),
            end: None,
            with_cuda_code: Vec::new(),
            processes: Vec::new(),
            findings: Vec::new(),
            coverage: Coverage::default(),
        }
    }

    /// `show` is given each process's distinct findings as they are made.
    pub fn run(mut self, show: &mut dyn FnMut(&Report) -> std::io::Result<()>) -> Result<Outcome> {
        let mut is_stopped = true;
        let mut shown = 0;
        let exit = loop {
            while let Some(event) = self.session.next_event() {
                is_stopped |= matches!(event, Event::Stopped(_));
                self.take_in(event)?;
            }
            self.findings[shown..].iter().try_for_each(&mut *show)?;
            shown = self.findings.len();
            if let Some(exit) = self.exit_if_over() {
                break exit;
            }
            if std::mem::take(&mut is_stopped) {
                self.session.prune_inferiors();
                self.session.resume_everything()?;
            }
            let patience = self.end.map(|_| GRACE);
            let wake = self.session.turn(&[], patience);
            if wake.interrupt || wake.terminate {
                self.interrupt()?;
            }
        };
        self.finish(exit)
    }

    fn live(&self) -> Vec<InferiorId> {
        self.session.engine().inferiors().filter(|it| it.is_live()).map(|it| it.id).collect()
    }

    fn exit_if_over(&self) -> Option<Exit> {
        let (exit, ended) = self.end?;
        let mut live = self.session.engine().inferiors().filter(|inferior| inferior.is_live());
        let is_in_grace = ended.elapsed() < GRACE;
        (!live.any(|inferior| is_in_grace || inferior.gpu().is_some())).then_some(exit)
    }

    fn finish(mut self, exit: Exit) -> Result<Outcome> {
        for id in self.live() {
            let process = self.member(id).map(|member| member.process.clone());
            self.coverage.left_running.extend(process);
            _ = self.session.detach(id);
        }
        let mut coverage = self.coverage;
        let journal = journal::read(self.journal)?;
        coverage.count(&journal);
        let is_explained = !coverage.gaps.is_empty();
        for process in &self.processes {
            let count = |wanted: fn(&Entry) -> bool| {
                journal.iter().filter(|(pid, entry)| *pid == process.pid && wanted(entry)).count()
            };
            let has_fault =
                self.findings.iter().any(|it| it.process.pid == process.pid && it.is_fatal());
            if count(|entry| matches!(entry, Entry::Failure)) > 0 {
                coverage.gaps.push(Gap::NoSimulator(process.clone()));
            } else if count(|it| matches!(it, Entry::Launch { .. }))
                > count(|it| matches!(it, Entry::End))
                && !has_fault
                && !is_explained
            {
                coverage.gaps.push(Gap::Unfinished(process.clone()));
            }
        }
        // A library may hold code for several vendors.
        self.with_cuda_code.retain(|process| !coverage.processes.contains(&process.pid));
        coverage.gaps.extend(self.with_cuda_code.into_iter().map(Gap::Cuda));
        Ok(Outcome { exit, processes: self.processes, findings: self.findings, coverage })
    }

    fn interrupt(&mut self) -> Result {
        self.coverage.gaps.push(Gap::Interrupted);
        self.end.get_or_insert((Exit::Signal(SIGINT), Instant::now()));
        Ok(self.live().into_iter().try_for_each(|id| self.session.kill(id).map(drop))?)
    }

    /// Brings what is known of a process up to date, if it still runs.
    fn member(&mut self, id: InferiorId) -> Option<&mut Member> {
        let Some(inferior) =
            self.session.engine().inferior(id).ok().filter(|it| it.pid().is_some())
        else {
            return self.members.get_mut(&id);
        };
        let uses_gpu = inferior.gpu().is_some();
        // Its environment changes only with an exec, and matters only once it has a GPU.
        let is_current = self.members.get(&id).is_some_and(|member| {
            inferior.executable.as_ref() == Some(&member.process.executable)
                && (member.uses_gpu || !uses_gpu)
        });
        if !is_current && let Some(process) = Process::of(inferior) {
            if uses_gpu || id == self.first {
                self.processes.retain(|known| known.pid != process.pid);
                self.processes.push(process.clone());
            }
            let new = || Member {
                process: process.clone(),
                uses_gpu,
                has_runtime: false,
                has_cuda_code: false,
                has_failed: false,
                crash: None,
            };
            self.members.entry(id).or_insert_with(new).process = process.clone();
        }
        let member = self.members.get_mut(&id)?;
        member.uses_gpu |= uses_gpu;

        member.has_cuda_code = inferior.has_section(".nv_fatbin");
        Some(member)
    }

    fn take_in(&mut self, event: Event) -> Result {
        match event {
            Event::Stopped(stop) => return self.on_stop(&stop),
            Event::Changed(Change::Warning(text)) => complain(format!("warning: {text}")),
            Event::Changed(Change::ProcessStarted { inferior, .. }) => _ = self.member(inferior),
            Event::Changed(Change::LibraryChanged { inferior, name, loaded }) => {
                if let Some(member) = self.member(inferior) {
                    member.has_runtime |= loaded && name.contains("/libhsa-runtime64");
                }
            }
            Event::Changed(Change::ProcessEnded { inferior, exit }) => self.on_end(inferior, exit),
            _ => {}
        }
        Ok(())
    }

    fn add(&mut self, finding: Report) {
        if !self
            .findings
            .iter()
            .any(|old| old.process.pid == finding.process.pid && old.is_same_fault(&finding))
        {
            self.findings.push(finding);
        }
    }

    fn on_stop(&mut self, stop: &Stop) -> Result {
        for cause in &stop.causes {
            match cause {
                Cause::Failed(reason) => self.coverage.gaps.push(Gap::Lost(reason.to_string())),
                Cause::Interrupted => {
                    let reason = "a process was stopped, or its GPU was lost";
                    self.coverage.gaps.push(Gap::Lost(reason.into()));
                    self.end_process(stop.inferior, SIGINT);
                }
                Cause::Signal { signal: SIGINT, .. } => self.interrupt()?,
                Cause::Signal { signal, fault } => {
                    self.on_signal(stop, *signal, fault.as_ref())?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn on_signal(
        &mut self,
        stop: &Stop,
        signal: Signal,
        fault: Option<&wb_target::Fault>,
    ) -> Result {
        let Some(Ok(thread)) =
            stop.place.and_then(|place| place.thread).map(|key| self.session.engine().thread(key))
        else {
            return Ok(());
        };
        let key = thread.key;
        let is_wave = thread.is_wave();
        let is_finding = fault.is_some_and(|fault| fault.finding().is_some());
        if !is_wave && !is_finding && !CRASHES.contains(&signal) {
            return Ok(());
        }
        let Some(process) = self.member(stop.inferior).map(|it| it.process.clone()) else {
            return Ok(());
        };
        let finding = Report::of_signal(self.session.engine(), key, process.clone(), signal, fault);
        let member = self.members.get_mut(&stop.inferior).ok_or("a process has been lost")?;
        if !is_wave && !is_finding {
            member.crash = Some((signal, finding));
            return Ok(());
        }
        member.has_failed |= signal != SIGTRAP;
        let problem = fault.map_or(&Problem::Unexplained, |fault| &fault.problem);
        if matches!(problem, Problem::NotSimulated(_) | Problem::Internal) {
            complain(finding);
            self.coverage.gaps.push(Gap::RefusedInstruction(process));
        } else {
            self.add(finding);
        }
        // The wave cannot get past it.
        if *problem != Problem::Unexplained && !is_finding {
            self.end_process(stop.inferior, signal);
        }
        Ok(())
    }

    fn end_process(&mut self, id: InferiorId, signal: Signal) {
        _ = self.session.kill(id);
        if id == self.first {
            self.end.get_or_insert((Exit::Signal(signal), Instant::now()));
        }
    }

    fn on_end(&mut self, id: InferiorId, exit: Option<Exit>) {
        if id == self.first {
            self.end.get_or_insert((exit.unwrap_or(Exit::Signal(SIGINT)), Instant::now()));
        }
        let Some(member) = self.members.remove(&id) else { return };
        if member.has_runtime && !member.uses_gpu {
            self.coverage.gaps.push(Gap::NoSimulator(member.process.clone()));
        }
        if member.has_cuda_code {
            self.with_cuda_code.push(member.process.clone());
        }
        // How a helper such as `yes` ends is its parent's business.
        if id != self.first && !member.uses_gpu || member.has_failed {
            return;
        }
        let Some(Exit::Signal(signal)) = exit else { return };
        match member.crash.filter(|(last, _)| *last == signal) {
            Some((_, finding)) => self.add(finding),
            // Workers that are forked from a program are often ended so.
            None if id != self.first && !self.has_launched(member.process.pid) => {}
            None => self.coverage.gaps.push(Gap::Killed(member.process, signal)),
        }
    }

    fn has_launched(&self, pid: u32) -> bool {
        journal::read(self.journal).map_or(true, |all| all.iter().any(|(it, _)| *it == pid))
    }
}
