//! A connection's processes, and what is planted in them.

mod running;
mod stops;

use crate::failure;
use crate::reply::{Id, Reply};
use crate::stub::{Stub, shown};
use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::Instant;
use wb_target::{
    HostEvent, Signal, TargetError, TargetResult, ThreadId, Trigger, Watch, WatchId, WatchKind,
};

/// What a thread that the engine has let go is to do.
#[derive(Clone, Copy)]
struct Motion {
    steps: bool,
    /// The breakpoint at its pc has been seen.
    steps_over: bool,
    /// It has not been set going yet.
    is_new: bool,
}

#[derive(Default)]
pub struct Thread {
    pub name: Option<String>,
    motion: Option<Motion>,
    is_to_stop: bool,
    /// To be delivered when it next runs.
    signal: Option<Signal>,
    /// The pc and stack pointer at a breakpoint that it has left for a signal's handler.
    interrupted_at: Option<(u64, u64)>,
    /// The breakpoint that it was to step over, but was stopped at again before its turn came.
    yet_to_leave: Option<u64>,
}

pub enum Event {
    Plain(HostEvent),
    Forked { thread: ThreadId, child: u32, vfork: bool },
}

#[derive(Default)]
pub struct Process {
    pub events: Vec<Event>,
    pub is_gone: bool,
    pub was_attached: bool,
    pub catches_syscalls: bool,
    breakpoints: BTreeMap<u64, Vec<Trigger>>,
    hardware_breakpoints: BTreeSet<u64>,
    watches: BTreeMap<WatchId, Watch>,
    /// The thread whose `vfork` made it, while they share their memory.
    vfork_parent: Option<Id>,
}

pub struct Remote {
    pub stub: Stub,
    pub is_extended: bool,
    /// By the stub's ids.
    pub processes: BTreeMap<u32, Process>,
    pub threads: BTreeMap<Id, Thread>,
    /// It has `vCont`. A stub without, such as Valgrind, runs every thread whenever it runs one.
    names_threads: bool,
    is_running: bool,
    interrupt: running::Interrupt,
    /// This thread alone runs, since the breakpoint at this address is lifted for it.
    stepping_over: Option<(Id, u64)>,
    /// This thread alone runs, since its process's breakpoints are lifted for its `vfork`'s child.
    in_vfork: Option<Id>,
    /// When to set the threads going, and the timer that wakes the engine then.
    due: Option<Instant>,
    timer: Rc<OwnedFd>,
}

fn watch_packet(watch: &Watch) -> String {
    let kind = match watch.kind {
        WatchKind::Write => 2,
        WatchKind::Read => 3,
        WatchKind::Access => 4,
    };
    format!("{kind},{:x},{:x}", watch.address.offset, watch.length)
}

impl Remote {
    pub fn new(stub: Stub, is_extended: bool, timer: Rc<OwnedFd>) -> Self {
        Self {
            stub,
            is_extended,
            processes: BTreeMap::new(),
            threads: BTreeMap::new(),
            names_threads: false,
            is_running: false,
            interrupt: Default::default(),
            stepping_over: None,
            in_vfork: None,
            due: None,
            timer,
        }
    }

    /// Takes on the process of the stop that `request` is answered with, if there is one.
    pub fn adopt(&mut self, request: &str) -> TargetResult<Option<u32>> {
        self.halt()?;
        let packet = self.stub.ask(request)?;
        self.stub.forget_state();
        let thread = match Reply::parse(&packet) {
            Some(Reply::Stopped { thread, .. }) => thread,
            Some(_) => return Ok(None),
            None => return Err(failure(format!("The stub answered \"{}\".", shown(&packet)))),
        };
        let listed = self.stub.threads()?;
        let Some(first) = thread.or(listed.keys().next().copied()) else {
            return Err(failure("The stub lists no threads."));
        };
        self.stub.select(first)?;
        self.stub.read_layout()?;
        self.names_threads = self.stub.ask_text("vCont?")?.contains(";s");
        let own = listed.into_iter().filter(|(id, _)| id.process == first.process);
        self.threads.extend(own.map(|(id, name)| (id, Thread { name, ..Thread::default() })));
        self.threads.entry(first).or_default();
        let question = match first.process {
            0 => "qAttached".into(),
            process => format!("qAttached:{process:x}"),
        };
        let was_attached = self.stub.ask(&question)? == b"1";
        self.processes.insert(first.process, Process { was_attached, ..Process::default() });
        Ok(Some(first.process))
    }

    pub fn threads_of(&self, process: u32) -> Vec<Id> {
        self.threads.keys().copied().filter(|id| id.process == process).collect()
    }

    pub fn process(&mut self, process: u32) -> &mut Process {
        self.processes.entry(process).or_default()
    }

    /// Halts the stub, and makes it mean this process.
    pub fn enter(&mut self, process: u32) -> TargetResult<&mut Stub> {
        self.halt()?;
        // The first thread may have ended while others go on.
        let mut outcome = Err(TargetError::Exited);
        for id in self.threads_of(process) {
            outcome = self.stub.select(id);
            if outcome != Err(TargetError::Exited) {
                break;
            }
        }
        outcome.map(|()| &mut self.stub)
    }

    fn plant(&mut self, process: u32, address: u64, on: bool) -> TargetResult<()> {
        let request = format!("{}0,{address:x},1", if on { 'Z' } else { 'z' });
        match self.enter(process)?.order(&request, "set breakpoints") {
            Err(TargetError::Failed(_)) if self.stub.broken.is_none() => {
                Err(TargetError::Memory(wb_target::Address::global(address)))
            }
            outcome => outcome,
        }
    }

    fn plant_all(&mut self, process: u32, on: bool) {
        let addresses: Vec<u64> = self.process(process).breakpoints.keys().copied().collect();
        addresses.into_iter().for_each(|address| _ = self.plant(process, address, on));
    }

    fn are_lifted(&self, process: u32) -> bool {
        self.in_vfork.is_some_and(|id| id.process == process)
    }

    /// With `None` it is removed.
    pub fn set_breakpoint(
        &mut self,
        process: u32,
        address: u64,
        triggers: Option<&[Trigger]>,
    ) -> TargetResult<()> {
        if self.process(process).breakpoints.contains_key(&address) != triggers.is_some() {
            self.halt()?;
            if !self.are_lifted(process) {
                let planted = self.plant(process, address, triggers.is_some());
                if triggers.is_some() {
                    planted?;
                }
            }
        }
        let breakpoints = &mut self.process(process).breakpoints;
        match triggers {
            Some(triggers) => breakpoints.insert(address, triggers.to_vec()),
            None => breakpoints.remove(&address),
        };
        Ok(())
    }

    pub fn set_hardware_breakpoint(
        &mut self,
        process: u32,
        address: u64,
        on: bool,
    ) -> TargetResult<()> {
        if self.process(process).hardware_breakpoints.contains(&address) != on {
            let request = format!("{}1,{address:x},1", if on { 'Z' } else { 'z' });
            self.enter(process)?.order(&request, "set a hardware breakpoint")?;
            let planted = &mut self.process(process).hardware_breakpoints;
            if on {
                planted.insert(address)
            } else {
                planted.remove(&address)
            };
        }
        Ok(())
    }

    pub fn set_watch(
        &mut self,
        process: u32,
        id: WatchId,
        watch: Option<&Watch>,
    ) -> TargetResult<()> {
        if let Some(old) = self.process(process).watches.remove(&id) {
            self.enter(process)?
                .order(&format!("z{}", watch_packet(&old)), "remove a watchpoint")?;
        }
        if let Some(watch) = watch {
            self.enter(process)?
                .order(&format!("Z{}", watch_packet(watch)), "set that watchpoint")?;
            self.process(process).watches.insert(id, watch.clone());
        }
        Ok(())
    }

    fn remove_everything(&mut self, process: u32) {
        self.plant_all(process, false);
        for address in self.process(process).hardware_breakpoints.clone() {
            _ = self.set_hardware_breakpoint(process, address, false);
        }
        for id in self.process(process).watches.clone().into_keys() {
            _ = self.set_watch(process, id, None);
        }
    }

    pub fn detach(&mut self, process: u32) -> TargetResult<()> {
        self.halt()?;
        self.remove_everything(process);
        if let Some(parent) =
            self.process(process).vfork_parent.filter(|it| self.threads.contains_key(it))
        {
            self.plant_all(parent.process, false);
            self.in_vfork = Some(parent);
        }
        let request = if process == 0 { "D".into() } else { format!("D;{process:x}") };
        self.stub.order(&request, "detach")?;
        self.forget(process);
        Ok(())
    }

    /// A stub that cannot be interrupted finds its connection closed.
    pub fn kill(&mut self, process: u32) {
        if self.halt().is_ok() && !self.process(process).is_gone {
            let request = format!("vKill;{process:x}");
            if process == 0 || self.stub.order(&request, "kill").is_err() {
                _ = self.stub.attempt(|packets| packets.send("k"));
            }
        }
        self.forget(process);
    }

    /// Leaves the processes stopped, for another debugger.
    pub fn disconnect(&mut self) {
        if self.halt().is_ok() {
            for process in self.processes.keys().copied().collect::<Vec<_>>() {
                self.remove_everything(process);
            }
        }
        self.processes.values_mut().for_each(|process| process.is_gone = true);
        self.stub.give_up("Remote connection closed".into());
    }

    fn forget(&mut self, process: u32) {
        self.process(process).is_gone = true;
        self.threads.retain(|id, _| id.process != process);
        self.in_vfork.take_if(|id| id.process == process);
        self.stub.forget_state();
        if !self.is_extended && self.threads.is_empty() {
            self.stub.give_up("Remote connection closed".into());
        }
    }
}
