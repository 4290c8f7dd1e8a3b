//! The agent beside a rank: a whole debugger, whose user is the front end.
//!
//! It outlives its rank until the link closes, and then exits as the rank did. So a launcher does
//! not end the job because one rank has crashed.

mod aborts;
mod console;
mod group;
mod library_names;
mod output;
mod places;
mod standing;
mod stops;
mod uplink;
mod variables;

use crate::net::link::{Link, Secret};
use crate::parts::Subject;
use crate::protocol::{
    Answer, Cause, Detail, Ending, Identity, Leftovers, News, Order, Outcome, Request,
    SavedBreakpoint, State, Stop,
};
use crate::{saved_breakpoints, saved_values};
use console::Transcript;
use output::RankOutput;
use std::cell::{Cell, RefCell};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use uplink::{Orders, Uplink};
use wb_commands::jobs::Companion;
use wb_commands::table::Table;
use wb_commands::{Debugger, Result, guarded};
use wb_engine::Selection;
use wb_session::Session;
use wb_symbols::SourcePosition;

/// Which rank an agent is for.
pub struct Post {
    pub rank: u32,
    pub size: u32,
    pub subject: Option<Subject>,
}

struct Agent {
    post: Post,
    uplink: Uplink,
    orders: Orders,
    output: Arc<RankOutput>,
    transcript: Transcript,
    /// The order that is being carried out, until it has been answered.
    unanswered: Cell<Option<u64>>,
    is_to_interrupt: Cell<bool>,
    /// Why the rank last stopped, while it is still there.
    stop: RefCell<Option<Stop>>,
    /// The thread that `stop` describes, and its program counter then.
    stopped_at: Cell<Option<(Selection, u64)>>,
    /// What the front end was last told.
    told_state: RefCell<State>,
    told_selected: RefCell<Option<SourcePosition>>,
    told_breakpoints: RefCell<(u64, Vec<SavedBreakpoint>)>,
    groups: group::Groups,
    abort_breakpoints: Option<aborts::Breakpoints>,
}

/// Returns the exit status, once the link has closed or the agent has been told to end.
pub fn serve(session: Session, table: Table, link: Link, post: Post) -> io::Result<u8> {
    link.writer.start_heartbeat();
    let uplink = Uplink::new(link.writer, post.rank);
    let (orders, read_source) = Orders::start(link.reader, uplink.clone())?;
    let transcript = Transcript::default();
    let mut debugger = Debugger::new(session, table, Box::new(transcript.console()?));
    debugger.options.batch = true;
    debugger.options.thread_events = false;
    debugger.options.pending_breakpoints = Some(true);
    debugger.session.settings_mut().inferior_events = false;
    debugger.session.set_integer("_rank", Some(post.rank.into()));
    debugger.session.setup_mut().environment.remove(std::ffi::OsStr::new(Secret::VARIABLE));
    debugger.session.sources_mut().set_last_resort(read_source);
    let abort_breakpoints =
        (post.size > 1).then(|| aborts::Breakpoints::add(&mut debugger.session));
    let abort_breakpoints =
        abort_breakpoints.transpose().map_err(|it| io::Error::other(it.to_string()))?;
    let output = RankOutput::capture(uplink.clone())?;
    let groups = group::Groups::default();
    groups.pass_on_signals()?;
    uplink.tell(News::Joined { size: post.size, host: Identity::own().host });
    let agent = Rc::new(Agent {
        post,
        uplink,
        orders,
        output,
        transcript,
        unanswered: Cell::new(None),
        is_to_interrupt: Cell::new(false),
        stop: RefCell::new(None),
        stopped_at: Cell::new(None),
        told_state: RefCell::new(State::NoProcess),
        told_selected: RefCell::default(),
        told_breakpoints: RefCell::default(),
        groups,
        abort_breakpoints,
    });
    debugger.interfaces.observers.push(Rc::clone(&agent) as _);
    debugger.interfaces.companion = Some(Rc::clone(&agent) as _);
    while !debugger.session.engine().is_told_to_end() {
        if let Err(error) = guarded(&mut debugger, |debugger| agent.turn(debugger)) {
            debugger.report_error(&error);
        }
    }
    let status = match stops::state_without_process(&debugger) {
        Some(State::Ended(Ending::Code(code))) => code as u8,
        Some(State::Ended(Ending::Signal(signal))) => 128 + signal as u8,
        _ => 0,
    };
    debugger.shut_down(0);
    agent.groups.kill();
    Ok(status)
}

impl Agent {
    fn turn(&self, debugger: &mut Debugger) -> Result {
        debugger.show_events();
        debugger.run_due_commands()?;
        let has_worked = self.serve(debugger);
        let patience = (has_worked || debugger.session.has_events()).then_some(Duration::ZERO);
        debugger.session.turn(&[self.orders.doorbell.as_fd()], patience);
        Ok(())
    }

    /// Sends what has been printed, the program's own text first.
    fn tell_text(&self) {
        self.output.drain();
        let printed = self.transcript.take();
        if !printed.is_empty() {
            self.uplink.tell(News::Text(printed));
        }
    }

    fn tell_changes(&self, debugger: &mut Debugger) {
        let revision = debugger.session.engine().breakpoint_revision();
        let mut told = self.told_breakpoints.borrow_mut();
        if std::mem::replace(&mut told.0, revision) != revision {
            let saved = saved_breakpoints::all(debugger);
            if saved != told.1 {
                self.uplink.tell(News::Breakpoints(saved.clone()));
                told.1 = saved;
            }
        }
        let state = self.state(debugger);
        if state != *self.told_state.borrow() {
            self.output.finish_lines();
            self.uplink.tell(News::State(state.clone()));
            self.told_state.replace(state);
        }
        let selected = self.selected_line(debugger);
        if self.told_selected.replace(selected.clone()) != selected {
            self.uplink.tell(News::Selected(selected));
        }
    }

    fn answer(&self, debugger: &mut Debugger, id: u64, outcome: Outcome) {
        self.output.drain();
        self.tell_changes(debugger);
        self.uplink.tell(News::Answer(id, Answer { printed: self.transcript.take(), outcome }));
    }

    fn obey(&self, debugger: &mut Debugger, Order { id, request, .. }: Order) {
        self.unanswered.set(request.is_answered().then_some(id));
        // This may be in the middle of an earlier order's wait for a stop.
        let wait = debugger.session.suspend_wait();
        let result = self.orders.while_busy(|| guarded(debugger, |it| self.carry_out(it, request)));
        debugger.session.resume_wait(wait);
        debugger.session.engine().take_interrupt();
        // The closing of the link says it all.
        if debugger.session.engine().is_told_to_end() {
            return;
        }
        wb_sys::heap::release_unused();
        let outcome = result.unwrap_or_else(|error| Outcome::Failed(error.to_string()));
        match (self.unanswered.take(), outcome) {
            (Some(id), outcome) => self.answer(debugger, id, outcome),
            (None, Outcome::Failed(error)) => {
                self.tell_text();
                self.uplink.tell(News::Failed(error));
            }
            (None, _) => {}
        }
    }

    fn carry_out(&self, debugger: &mut Debugger, request: Request) -> Result<Outcome> {
        match request {
            Request::Commands { lines, detail, last_breakpoint } => {
                self.is_to_interrupt.set(false);
                self.transcript.set_detail(detail);
                debugger.options.is_for_merging = detail == Detail::Brief;
                let own = debugger.session.engine().last_breakpoint_number();
                debugger.session.set_last_breakpoint_number(last_breakpoint.max(own));
                debugger.run_lines(lines).map_err(|(_, error)| error)?;
            }
            Request::Load { program, arguments } => {
                debugger.session.setup_mut().arguments = arguments;
                debugger.load_program(&wb_sys::text::to_path(&program))?;
            }
            Request::Restore(saved) => saved_breakpoints::restore(debugger, &saved)?,
            Request::RestoreVariable(saved) => saved_values::restore_variable(debugger, &saved)?,
            Request::RestoreDisplays(saved) => saved_values::restore_displays(debugger, &saved),
            Request::Leftovers => {
                return Ok(Outcome::Leftovers(Box::new(Leftovers {
                    variables: saved_values::variables(debugger),
                    displays: saved_values::displays(debugger),
                    hits: saved_breakpoints::hits(debugger),
                })));
            }
            Request::Open => self.open(debugger)?,
            Request::Truth(text) => {
                return Ok(Outcome::Truth(debugger.session.evaluate_truth(&text)?));
            }
            Request::Pid => return Ok(Outcome::Pid(debugger.inferior().pid())),
            Request::Stacks { whole } => {
                return places::stacks(debugger, whole).map(Outcome::Stacks);
            }
            Request::Standing => {
                return standing::standing(debugger).map(Box::new).map(Outcome::Standing);
            }
            Request::Frames => return places::selected_frames(debugger).map(Outcome::Frames),
            Request::Inspect { frame, what } => {
                return variables::inspect(debugger, frame, what).map(Outcome::Variables);
            }
            Request::Interrupt => self.is_to_interrupt.set(true),
            Request::Source(..) => {}
        }
        Ok(Outcome::Done)
    }

    fn open(&self, debugger: &mut Debugger) -> Result {
        self.transcript.set_detail(Detail::Brief);
        match &self.post.subject {
            Some(Subject::Process(pid)) => _ = debugger.attach(*pid)?,
            Some(Subject::Core(path)) => {
                debugger.capture(|debugger| debugger.open_core(path)).1?;
                if let Ok(signal) = debugger.session.evaluate_integer("$_exitsignal") {
                    let selection = debugger.session.selection();
                    let whereabouts = places::signalled_whereabouts(debugger, selection);
                    self.stop
                        .replace(Some(Stop { cause: Cause::Signal(signal as i32), whereabouts }));
                }
            }
            None => {}
        }
        self.transcript.keep_only_errors();
        Ok(())
    }
}

impl Companion for Agent {
    fn doorbell(&self) -> Option<OwnedFd> {
        self.orders.doorbell.as_fd().try_clone_to_owned().ok()
    }

    fn serve(&self, debugger: &mut Debugger) -> bool {
        // An order that has got this far is waiting for the program.
        if let Some(id) = self.unanswered.take() {
            self.answer(debugger, id, Outcome::Resumed);
        }
        self.orders.set_waiting(debugger.session.is_waiting());
        // A stop that is under way may be one that a breakpoint's commands go on from.
        let is_interrupting =
            !debugger.session.engine().is_stop_due() && self.is_to_interrupt.take();
        if is_interrupting && debugger.session.engine().is_anything_running() {
            debugger.session.interrupt(debugger.session.engine().is_non_stop());
        }
        self.tell_text();
        self.tell_changes(debugger);
        let order = self.orders.next();
        order.map(|order| self.obey(debugger, order)).is_some()
    }
}
