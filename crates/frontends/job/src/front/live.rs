//! Waiting on a job: for its agents to join, to answer, to stop and to end. What they report
//! meanwhile is shown.

use super::choosing::Choice;
use super::job::Job;
use super::launcher::LauncherEvent;
use super::telling::Teller;
use super::wording::{ranks_text, ranks_that, refusal_text};
use crate::RankSet;
use crate::merged::Merged;
use crate::net::hub::Event;
use crate::protocol::{Answer, Ending, News, Outcome, Refusal, Report, Request, State};
use rustix::process::Signal;
use std::path::Path;
use std::time::{Duration, Instant};
use wb_commands::console::Stream;
use wb_commands::style::plain;
use wb_commands::{Debugger, Error, Result};
use wb_symbols::SourceFile;

/// How often a wait looks at the clock.
const TICK: Duration = Duration::from_millis(100);
/// A rank that prints without pause must not keep the user from being heard.
const MOST_AT_ONCE: usize = 1024;
/// How long the rest may take, once some ranks have answered.
const ANSWER_PATIENCE: Duration = Duration::from_secs(60);
/// The same for joining, after which a launch says what it waits for, and an attach goes on.
const JOIN_PATIENCE: Duration = Duration::from_secs(15);
const LONGEST_SOURCE: u64 = 4 << 20;
/// Another machine is given no other files of this one.
const SOURCE_EXTENSIONS: &str = "c cc cpp cxx c++ h hh hpp hxx inc inl tcc ipp hip cu cuh cl f for \
                                 f77 f90 f95 f03 f08 rs py s";

pub type Answers = Vec<(RankSet, Answer)>;

struct Question {
    id: u64,
    unanswered: RankSet,
    answers: Merged<Answer>,
}

pub struct Live {
    pub job: Job,
    pub choice: Choice,
    pub teller: Teller,
    /// Its ranks were running before we came.
    pub is_attached: bool,
    /// The agents have been given the breakpoints.
    pub has_begun: bool,
    question: Option<Question>,
    refusal: Option<Refusal>,
    /// When the wait in progress began, or was last interrupted.
    interrupted: Instant,
}

impl Live {
    pub fn new(job: Job, is_attached: bool) -> Self {
        Self {
            job,
            choice: Choice::default(),
            teller: Teller::default(),
            is_attached,
            has_begun: false,
            question: None,
            refusal: None,
            interrupted: Instant::now(),
        }
    }

    pub fn show_held(&mut self, debugger: &mut Debugger) {
        self.teller.show_held(debugger);
    }

    /// Never blocks. Says whether there was any.
    pub fn take_news(&mut self, debugger: &mut Debugger) -> bool {
        let now = Instant::now();
        let mut count = 0;
        while count < MOST_AT_ONCE
            && let Some(event) = self.job.next(now)
        {
            match event {
                Event::Report(report) => self.take_report(debugger, report),
                Event::Other(LauncherEvent::Line(line)) => show_launchers(debugger, &line),
                Event::Other(LauncherEvent::Ended { .. } | LauncherEvent::Restarted) => {}
            }
            count += 1;
        }
        self.teller.show_fresh(debugger);
        count > 0
    }

    fn take_report(&mut self, debugger: &mut Debugger, Report { ranks, news }: Report) {
        match news {
            News::Answer(id, answer) => match self.question.as_mut().filter(|it| it.id == id) {
                Some(question) => {
                    question.unanswered.remove(&ranks);
                    question.answers.add(&ranks, answer);
                }
                // Nobody waits for it any more.
                None => {
                    self.teller.take(debugger, &ranks, News::Text(answer.printed));
                    if let Outcome::Failed(error) = answer.outcome {
                        self.teller.take(debugger, &ranks, News::Failed(error));
                    }
                }
            },
            News::Breakpoints(saved) => {
                let own = debugger.session.engine().last_breakpoint_number();
                let last = saved.iter().map(|it| it.number).fold(own, u32::max);
                debugger.session.set_last_breakpoint_number(last);
            }
            News::WantsSource(file) => {
                let text = read_source(debugger, &file);
                self.job.send(&ranks, Request::Source(file, text));
            }
            News::Refused(refusal) if self.has_begun => {
                warning!(debugger, "{}", refusal_text(&refusal))
            }
            News::Refused(refusal) => self.refusal = Some(refusal),
            other => self.teller.take(debugger, &ranks, other),
        }
    }

    /// Waits for a moment, and says whether Ctrl-C came.
    fn pump(&mut self, debugger: &mut Debugger) -> Result<bool> {
        debugger.output.console().flush();
        let wake = debugger.session.turn(&[self.job.doorbell()], Some(TICK));
        debugger.check_told_to_end()?;
        self.take_news(debugger);
        // An editor's request to pause waits in a queue.
        let is_asked = debugger.session.engine().should_give_up(self.interrupted);
        if is_asked {
            self.interrupted = Instant::now();
        }
        Ok(wake.interrupt || is_asked)
    }

    /// Without `expected`, waits for as many ranks as the agents say that there are.
    pub fn await_agents(&mut self, debugger: &mut Debugger, expected: Option<&RankSet>) -> Result {
        // Only now, so that the ranks have not inherited it.
        crate::net::allow_many_links();
        let mut progress = (0, Instant::now());
        let mut has_said = false;
        loop {
            if let Some(refusal) = self.refusal.take() {
                bail!("{}", refusal_text(&refusal));
            }
            let members = &self.job.members;
            let missing = expected.unwrap_or(&RankSet::below(self.job.size)).without(members);
            if members.len() != progress.0 {
                progress = (members.len(), Instant::now());
            }
            let is_slow = progress.1.elapsed() > JOIN_PATIENCE;
            if !members.is_empty() && (missing.is_empty() || is_slow && self.is_attached) {
                self.job.stop_listening();
                return Ok(());
            }
            let whom =
                if members.is_empty() { "any rank".into() } else { format!("ranks {missing}") };
            if let (true, Some(launcher)) =
                (self.job.have_launchers_ended(), self.job.launchers.last())
            {
                let status = launcher.status.unwrap_or_default();
                bail!("{} ended ({status}) before {whom} had joined.", launcher.name);
            }
            if is_slow && !std::mem::replace(&mut has_said, true) {
                say!(debugger, "Still waiting for {whom} to join; Ctrl-C gives up.");
                if self.job.is_deaf_to_other_machines() {
                    say!(
                        debugger,
                        "If the launcher's output is redirected, other nodes need \"set parallel \
                         address HOST\"."
                    );
                }
            }
            if self.pump(debugger)? {
                return Err(Error::Interrupted);
            }
        }
    }

    /// Ranks that are lost or silent give no answer. Ctrl-C interrupts the ranks, and a second one
    /// the wait.
    pub fn ask(
        &mut self,
        debugger: &mut Debugger,
        ranks: &RankSet,
        request: Request,
    ) -> Result<Answers> {
        self.interrupted = Instant::now();
        let id = self.job.send(ranks, request);
        self.question =
            Some(Question { id, unanswered: ranks.clone(), answers: Merged::default() });
        let result = self.await_answers(debugger, ranks);
        let answers = self.question.take().map(|mut it| it.answers.take());
        result.map(|()| answers.unwrap_or_default())
    }

    fn await_answers(&mut self, debugger: &mut Debugger, asked: &RankSet) -> Result {
        let mut progress = (asked.len(), Instant::now());
        let mut was_interrupted = false;
        while let Some(question) = &self.question {
            let left = question.unanswered.without(&self.job.silent).without(&self.job.unlinked);
            if left.is_empty() {
                break;
            }
            if left.len() != progress.0 {
                progress = (left.len(), Instant::now());
            }
            if question.answers.depth() > 0 && progress.1.elapsed() > ANSWER_PATIENCE {
                warning!(debugger, "{} not answered.", ranks_that(&left, "has", "have"));
                break;
            }
            if self.pump(debugger)? {
                if std::mem::replace(&mut was_interrupted, true) {
                    return Err(Error::Interrupted);
                }
                self.job.send(asked, Request::Interrupt);
            }
        }
        Ok(())
    }

    /// Until none of `ranks` runs, or one has stopped and nothing more has happened for a while.
    /// A rank that ends well starts no clock, as the others may simply have more to do.
    pub fn await_stops(&mut self, debugger: &mut Debugger, ranks: &RankSet) -> Result {
        let patience = debugger.options.parallel.patience.map(|it| Duration::from_secs(it as u64));
        let mut progress = (ranks.clone(), Instant::now());
        let mut was_interrupted = false;
        let mut has_hinted = false;
        loop {
            let running = ranks.within(&self.job.running()).without(&self.job.silent);
            if running.is_empty() {
                return Ok(());
            }
            if running != progress.0 {
                progress = (running.clone(), Instant::now());
            }
            let ended_well = self.job.states.ranks_where(|it| *it == State::Ended(Ending::Code(0)));
            let has_stopped = !ranks.without(&running).without(&ended_well).is_empty();
            let is_slow = patience.is_some_and(|patience| progress.1.elapsed() > patience);
            if is_slow && !has_stopped && !std::mem::replace(&mut has_hinted, true) {
                self.hint_at_held_ranks(debugger, &running);
            }
            if has_stopped && is_slow {
                self.show_held(debugger);
                say!(debugger, "{} still running.", ranks_that(&running, "is", "are"));
                return Ok(());
            }
            if self.pump(debugger)? {
                if std::mem::replace(&mut was_interrupted, true) {
                    return Err(Error::Interrupted);
                }
                self.job.send(&running, Request::Interrupt);
            }
        }
    }

    /// Ranks that go on alone never come out of a collective.
    fn hint_at_held_ranks(&self, debugger: &Debugger, running: &RankSet) {
        let held = self.job.states.ranks_where(|it| matches!(it, State::Stopped(_)));
        if !held.is_empty() {
            say!(
                debugger,
                "{} still running, and may be waiting for the stopped {}; Ctrl-C interrupts.",
                ranks_that(running, "is", "are"),
                ranks_text(&held)
            );
        }
    }

    /// The agents kill the ranks that they started and let the others go. Gives the launcher's
    /// exit status, if the job has ended by itself.
    pub fn close(&mut self, debugger: &mut Debugger) -> Option<i32> {
        self.show_held(debugger);
        debugger.output.console().flush();
        let ended = self.job.states.ranks_where(|it| matches!(it, State::Ended(_) | State::Lost));
        let mut is_natural = self.has_begun && !self.is_attached && ended == self.job.members;
        self.job.close_links();
        let is_letting_go = self.is_attached && !self.job.members.is_empty();
        let first_patience = if is_natural || is_letting_go { 30 } else { 2 };
        let steps = [(None, first_patience), (Some(Signal::TERM), 10), (Some(Signal::KILL), 5)];
        // An agent that is killed while it detaches could leave a breakpoint in its rank.
        for (signal, seconds) in steps.into_iter().take(if is_letting_go { 1 } else { 3 }) {
            if let Some(signal) = signal {
                self.job.launchers.iter().for_each(|launcher| launcher.signal(signal));
            }
            let deadline = Instant::now() + Duration::from_secs(seconds);
            while !self.job.have_launchers_ended()
                && Instant::now() < deadline
                && let Some(event) = self.job.next(deadline)
            {
                match event {
                    // A launcher's complaints of a job that we have killed would only mislead.
                    _ if !is_natural => {}
                    Event::Other(LauncherEvent::Line(line)) => show_launchers(debugger, &line),
                    Event::Other(LauncherEvent::Restarted) => {
                        warning!(debugger, "The launcher's restart of the ranks is not followed.");
                        is_natural = false;
                        break;
                    }
                    _ => {}
                }
            }
        }
        let launcher = self.job.launchers.first().filter(|_| is_natural)?;
        let status = launcher.status?;
        let lost = self.job.states.ranks_where(|it| *it == State::Lost);
        // It may be why they were lost.
        if !lost.is_empty() && !status.success() && !self.teller.is_lone {
            complain!(debugger, "{} has ended ({status}).", launcher.name);
        }
        status.code()
    }
}

fn show_launchers(debugger: &Debugger, line: &str) {
    debugger
        .output
        .write(Stream::Error, &format!("{}\n", plain(line.trim_end_matches(['\n', '\r']))));
}

fn read_source(debugger: &Debugger, file: &SourceFile) -> Option<Vec<u8>> {
    let path = debugger.session.sources().find(file);
    let extension = Path::extension(&path)?.to_str()?.to_lowercase();
    let is_source = SOURCE_EXTENSIONS.split(' ').any(|known| known == extension);
    let is_small = path.metadata().is_ok_and(|it| it.is_file() && it.len() <= LONGEST_SOURCE);
    if is_source && is_small { std::fs::read(path).ok() } else { None }
}
