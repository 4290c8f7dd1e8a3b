//! What the front end knows of a job, and its links to it. Nothing here prints.

use super::launcher::{Launcher, LauncherEvent, Role};
use crate::RankSet;
use crate::merged::ByRank;
use crate::net::hub::{Event, Hub};
use crate::net::link::Secret;
use crate::net::route::{CALL_FROM_AFAR, Endpoint, Route};
use crate::protocol::{
    AbortReason, Cause, Ending, News, Order, Report, Request, SavedBreakpoint, State, Stop,
    Whereabouts,
};
use std::collections::BTreeMap;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::process::Command;
use std::time::Instant;

pub struct Job {
    hub: Hub<LauncherEvent>,
    secret: Secret,
    /// Bound, until another machine calls.
    port: Option<OwnedFd>,
    is_closed: bool,
    last_order: u64,
    pub launchers: Vec<Launcher>,
    /// As the agents give it; 0 until one has joined.
    pub size: u32,
    /// The ranks that have joined, all together and by host.
    pub members: RankSet,
    pub hosts: BTreeMap<String, RankSet>,
    pub states: ByRank<State>,
    /// See [`News::Selected`].
    pub selected: ByRank<Option<wb_symbols::SourcePosition>>,
    pub silent: RankSet,
    /// Their links have closed, whether or not they had ended before.
    pub unlinked: RankSet,
    pub breakpoints: ByRank<Vec<SavedBreakpoint>>,
    /// A rank that has been let go on with its abort, and why and where it has aborted.
    pub aborting: Option<(u32, AbortReason, Whereabouts)>,
}

impl Job {
    pub fn new() -> io::Result<Self> {
        let secret = Secret::new()?;
        Ok(Self {
            hub: Hub::new(secret.clone())?,
            secret,
            port: None,
            is_closed: false,
            last_order: 0,
            launchers: Vec::new(),
            size: 0,
            members: RankSet::default(),
            hosts: BTreeMap::new(),
            states: ByRank::default(),
            selected: ByRank::default(),
            silent: RankSet::default(),
            unlinked: RankSet::default(),
            breakpoints: ByRank::default(),
            aborting: None,
        })
    }

    /// With an `address`, it listens there from the start.
    pub fn listen(&mut self, address: Option<&str>) -> io::Result<Route> {
        let (route, port) = Route::new(address)?;
        self.hub.listen(route.bind(Endpoint::FrontEnd)?)?;
        match address {
            Some(_) => self.hub.listen(port)?,
            None => self.port = Some(port),
        }
        Ok(route)
    }

    pub fn stop_listening(&mut self) {
        self.port = None;
        self.hub.stop_listening();
    }

    /// No other machine has asked for the port yet.
    pub fn is_deaf_to_other_machines(&self) -> bool {
        self.port.is_some()
    }

    pub fn close_links(&mut self) {
        self.port = None;
        self.is_closed = true;
        self.hub.close();
    }

    pub fn start(&mut self, command: Command, role: Role) -> io::Result<()> {
        self.launchers.push(Launcher::start(command, role, &self.secret, self.hub.inbox())?);
        Ok(())
    }

    pub fn have_launchers_ended(&self) -> bool {
        self.launchers.iter().all(|launcher| launcher.status.is_some())
    }

    pub fn doorbell(&self) -> BorrowedFd<'_> {
        self.hub.doorbell()
    }

    /// Gives the id that the answers will have.
    pub fn send(&mut self, ranks: &RankSet, request: Request) -> u64 {
        self.last_order += 1;
        self.hub.send(&Order { id: self.last_order, ranks: ranks.clone(), request });
        self.last_order
    }

    pub fn running(&self) -> RankSet {
        self.states.ranks_where(|state| *state == State::Running)
    }

    pub fn with_process(&self) -> RankSet {
        self.states.ranks_where(|state| matches!(state, State::Running | State::Stopped(_)))
    }

    /// For ranks that are about to go on. The launcher may end an agent before it can say more.
    pub fn expect_abort(&mut self, ranks: &RankSet) {
        let found = self.states.among(ranks).find_map(|(ranks, state)| match state {
            State::Stopped(Stop { cause: Cause::Abort { reason, .. }, whereabouts }) => {
                Some((ranks.first()?, *reason, whereabouts.clone()))
            }
            _ => None,
        });
        self.aborting = self.aborting.take().or(found);
    }

    /// The next thing to have happened, once it has been taken into account.
    pub fn next(&mut self, deadline: Instant) -> Option<Event<LauncherEvent>> {
        loop {
            let mut event = self.hub.next(Some(deadline))?;
            match &mut event {
                Event::Report(report) => self.note(report),
                Event::Other(LauncherEvent::Line(line)) if line.contains(CALL_FROM_AFAR) => {
                    if self.is_closed {
                        return Some(Event::Other(LauncherEvent::Restarted));
                    }
                    match self.port.take().map(|port| self.hub.listen(port)) {
                        Some(Err(error)) => *line = format!("Cannot listen for it: {error}.\n"),
                        _ => continue,
                    }
                }
                Event::Other(LauncherEvent::Line(_) | LauncherEvent::Restarted) => {}
                Event::Other(LauncherEvent::Ended { pid, status }) => {
                    let ended = self.launchers.iter_mut().filter(|it| it.pid == *pid);
                    ended.for_each(|launcher| launcher.status = Some(*status));
                }
            }
            return Some(event);
        }
    }

    fn note(&mut self, Report { ranks, news }: &mut Report) {
        match news {
            News::Joined { size, host } => {
                self.size = self.size.max(*size);
                self.members.add(ranks);
                self.hosts.entry(host.clone()).or_default().add(ranks);
                self.states.set(ranks, State::NoProcess);
            }
            News::State(state) => {
                self.aborting.take_if(|(rank, _, call)| {
                    let has_left = match &*state {
                        State::Stopped(stop) => stop.whereabouts != *call,
                        other => *other == State::NoProcess,
                    };
                    has_left && ranks.meets(&RankSet::one(*rank))
                });
                self.states.set(ranks, state.clone())
            }
            News::Selected(line) => self.selected.set(ranks, line.clone()),
            News::Breakpoints(saved) => self.breakpoints.set(ranks, saved.clone()),
            News::Silent => {
                ranks.remove(&self.silent);
                self.silent.add(ranks);
            }
            News::HeardAgain => self.silent.remove(ranks),
            News::Lost => {
                self.silent.remove(ranks);
                self.unlinked.add(ranks);
                // How a rank ended is worth more than that its agent has gone too.
                if self.size > 1 {
                    ranks.remove(&self.states.ranks_where(|it| matches!(it, State::Ended(_))));
                }
                let mut state = State::Lost;
                if let Some((by, reason, whereabouts)) = self.aborting.clone() {
                    let ending = Ending::Aborted { by, reason };
                    state = State::Ended(ending);
                    *news = News::Stop(Stop { cause: Cause::Ended(ending), whereabouts });
                }
                if !ranks.is_empty() {
                    self.states.set(ranks, state);
                }
            }
            _ => {}
        }
    }
}
