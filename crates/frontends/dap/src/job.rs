//! A job of many ranks. The editor sees each set of ranks that are in the same state as one thread,
//! whose stack and variables are those of its lowest rank.

use crate::arguments::{self, Move};
use crate::bodies::{self, Details, Evaluated, Event, Field, Stopped, Value, field};
use crate::requests::call;
use crate::{Adapter, breakpoints, execution, wire};
use serde::de::IgnoredAny;
use serde_json::Value as Json;
use std::os::fd::AsFd;
use std::rc::Rc;
use std::time::{Duration, Instant};
use wb_commands::console::Input;
use wb_commands::{Error, Result};
use wb_job::protocol::{Cause, Inspection, State, Variable};
use wb_job::{Group, JobHandle, Plan, RankSet};

/// Beyond this many sets, the last thread's name counts the rest.
const LISTED_GROUPS: usize = 32;
const TICK: Duration = Duration::from_millis(100);
const PAGE: u64 = 1000;

/// A rank, and the level of one of its frames.
type Frame = (u32, usize);

pub struct Job {
    pub handle: Rc<JobHandle>,
    has_begun: bool,
    /// The ranks that were last seen running, and when that last changed.
    running: (RankSet, Instant),
    /// Those that have stopped since the editor was last told.
    untold: RankSet,
    /// Those whose last command was a step.
    stepping: RankSet,
    /// Known to the client by their index plus one. A node with no expression is a frame's locals.
    frames: Vec<Frame>,
    nodes: Vec<(Frame, Option<String>)>,
}

pub fn lead(adapter: &mut Adapter, plan: Plan) {
    let handle = wb_job::lead(&mut adapter.debugger, plan, adapter.gpu.clone());
    adapter.job = Some(Job {
        handle: Rc::new(handle),
        has_begun: false,
        running: (RankSet::default(), Instant::now()),
        untold: RankSet::default(),
        stepping: RankSet::default(),
        frames: Vec::new(),
        nodes: Vec::new(),
    });
}

fn job(adapter: &mut Adapter) -> Result<&mut Job> {
    adapter.job.as_mut().ok_or_else(|| Error::new("No job is being debugged."))
}

fn ranks_where(groups: &[Group], is_wanted: impl Fn(&State) -> bool) -> RankSet {
    groups.iter().filter(|group| is_wanted(&group.state)).map(|group| &group.ranks).collect()
}

impl Job {
    fn groups(&self) -> Vec<Group> {
        self.handle.groups().unwrap_or_default()
    }

    /// Whichever of these are stopped, or next stop, are news.
    fn expect_stops(&mut self, ranks: &RankSet) {
        self.running.0.add(ranks);
        self.frames.clear();
        self.nodes.clear();
    }

    fn group_of(&self, thread: u64) -> Result<Group> {
        let found =
            self.groups().into_iter().find(|it| it.ranks.contains(thread.wrapping_sub(1) as u32));
        found.ok_or_else(|| Error::new(format!("There is no thread {thread}.")))
    }

    fn frame(&self, id: usize) -> Result<Frame> {
        self.frames
            .get(id.wrapping_sub(1))
            .copied()
            .ok_or_else(|| Error::new(format!("There is no frame {id}.")))
    }

    fn value(&mut self, frame: Frame, variable: Variable) -> Value {
        let mut details = Details {
            type_name: Some(variable.type_name),
            indexed_variables: variable.length.map(|length| length.min(i32::MAX as u64)),
            ..Details::default()
        };
        if variable.has_children {
            self.nodes.push((frame, Some(variable.expression)));
            details.variables_reference = self.nodes.len();
        }
        Value { value: variable.text, details }
    }

    /// One event for all the ranks that stop together, by the rule that ends a `continue`.
    fn next_stop(&mut self, groups: &[Group], patience: Option<Duration>) -> Option<Stopped> {
        let running = ranks_where(groups, |state| *state == State::Running);
        let stopped = ranks_where(groups, |state| matches!(state, State::Stopped(_)));
        if running != self.running.0 {
            self.untold.add(&self.running.0);
            self.running = (running, Instant::now());
        }
        self.untold = self.untold.within(&stopped);
        let (running, since) = &self.running;
        if !running.is_empty() && patience.is_none_or(|patience| since.elapsed() < patience) {
            return None;
        }
        let untold = std::mem::take(&mut self.untold);
        let stops = groups.iter().filter(|group| group.ranks.meets(&untold));
        let described = stops.filter_map(|group| match &group.state {
            State::Stopped(stop) => Some((group, &stop.cause)),
            _ => None,
        });
        let (group, cause) =
            described.min_by_key(|(_, cause)| (!cause.is_failure(), **cause == Cause::Plain))?;
        let (reason, hit) = match *cause {
            Cause::Breakpoint { temporary: true, .. } => ("entry", None),
            Cause::Breakpoint { number, .. } => ("breakpoint", Some(number)),
            Cause::Watchpoint { number, .. } => ("data breakpoint", Some(number)),
            Cause::Signal(_) | Cause::Abort { .. } | Cause::Catchpoint { .. } => {
                ("exception", None)
            }
            Cause::Plain if group.ranks.meets(&self.stepping) => ("step", None),
            Cause::Plain | Cause::Ended(_) => ("pause", None),
        };
        Some(Stopped {
            reason,
            thread_id: Some(thread_id(group)),
            all_threads_stopped: running.is_empty(),
            description: Some(thread_name(group)),
            hit_breakpoint_ids: hit.map(|number| vec![number]),
            ..Stopped::default()
        })
    }
}

fn thread_id(group: &Group) -> u64 {
    u64::from(group.ranks.first().unwrap_or(0)) + 1
}

fn thread_name(group: &Group) -> String {
    format!("{} {}", group.ranks, group.description)
}

/// `command` starts the ranks, unless they are to be attached to.
pub fn begin(adapter: &mut Adapter, command: Option<&str>) -> Result {
    if let Some(companion) = adapter.debugger.interfaces.companion.clone() {
        companion.start(&mut adapter.debugger)?;
    }
    if let Some(command) = command {
        adapter.debugger.execute(&format!("{command} &"))?;
    }
    let job = job(adapter)?;
    job.has_begun = true;
    job.expect_stops(&ranks_where(&job.groups(), |_| true));
    Ok(())
}

/// The client's next message. Meanwhile the job is served, and its stops and end are told.
pub fn next_message(adapter: &mut Adapter) -> Option<String> {
    let Adapter { debugger, job: Some(job), .. } = adapter else { return None };
    let companion = debugger.interfaces.companion.clone()?;
    loop {
        companion.serve(debugger);
        debugger.output.console().flush();
        let groups = job.groups();
        let patience = debugger.options.parallel.patience.map(|it| Duration::from_secs(it as u64));
        if let Some(stopped) = job.next_stop(&groups, patience) {
            job.expect_stops(&RankSet::default());
            // The front end never loads a library's or a kernel's code, so it called these pending.
            for &id in stopped.hit_breakpoint_ids.iter().flatten() {
                let breakpoint =
                    bodies::Breakpoint { id: Some(id), verified: true, ..Default::default() };
                wire::event(Event::Breakpoint { reason: "changed", breakpoint });
            }
            wire::event(Event::Stopped(stopped));
        }
        if job.has_begun
            && ranks_where(&groups, |it| matches!(it, State::Running | State::Stopped(_)))
                .is_empty()
        {
            job.has_begun = false;
            companion
                .exit_status()
                .into_iter()
                .for_each(|exit_code| wire::event(Event::Exited { exit_code }));
            wire::event(Event::Terminated {});
        }
        let doorbell = companion.doorbell();
        let mut console = debugger.output.console();
        let inputs: Vec<_> = doorbell.iter().map(AsFd::as_fd).chain([console.input()]).collect();
        if debugger.session.turn(&inputs, Some(TICK)).terminate {
            return None;
        }
        if wb_commands::interfaces::has_input(&**console) {
            return match console.take_input()? {
                Input::Line(message) => Some(message),
                _ => None,
            };
        }
    }
}

pub fn answer(adapter: &mut Adapter, command: &str, arguments: &Json) -> Result<Json> {
    match command {
        "configurationDone" => call(adapter, arguments, execution::configuration_done),
        "setBreakpoints" => call(adapter, arguments, breakpoints::at_lines),
        "setFunctionBreakpoints" => call(adapter, arguments, breakpoints::at_functions),
        "setExceptionBreakpoints" => call(adapter, arguments, breakpoints::at_exceptions),
        "completions" => call(adapter, arguments, completions),
        "continue" => call(adapter, arguments, go_on),
        "next" => call(adapter, arguments, |it, request| step(it, request, "next")),
        "stepIn" => call(adapter, arguments, |it, request| step(it, request, "step")),
        "stepOut" => call(adapter, arguments, |it, request| step(it, request, "finish")),
        "pause" => call(adapter, arguments, |it, _: IgnoredAny| {
            job(it)?.stepping = RankSet::default();
            it.debugger.execute("rank apply all interrupt")
        }),
        "exceptionInfo" => call(adapter, arguments, exception_info),
        "threads" => call(adapter, arguments, threads),
        "stackTrace" => call(adapter, arguments, stack_trace),
        "scopes" => call(adapter, arguments, scopes),
        "variables" => call(adapter, arguments, variables),
        "evaluate" => call(adapter, arguments, evaluate),
        "terminate" => {
            call(adapter, arguments, |it, _: IgnoredAny| it.debugger.execute("rank apply all kill"))
        }
        "disconnect" => call(adapter, arguments, disconnect),
        // Editors send these two with nothing in them.
        "setInstructionBreakpoints" | "setDataBreakpoints"
            if arguments["breakpoints"] == serde_json::json!([]) =>
        {
            Ok(arguments.clone())
        }
        _ => bail!("The request \"{command}\" is not supported for a job."),
    }
}

fn completions(
    adapter: &mut Adapter,
    request: arguments::Completions,
) -> Result<Field<Vec<bodies::Completion>>> {
    crate::inspection::completions(adapter, arguments::Completions { frame_id: None, ..request })
}

fn disconnect(adapter: &mut Adapter, request: arguments::Disconnect) -> Result {
    if request.terminate_debuggee == Some(true) && job(adapter)?.has_begun {
        adapter.debugger.execute("rank apply all kill")?;
    }
    Err(Error::Exit(0))
}

fn resume(adapter: &mut Adapter, ranks: &RankSet, command: &str) -> Result {
    adapter.debugger.execute(&format!("rank apply {ranks} {command} &"))?;
    job(adapter)?.expect_stops(ranks);
    Ok(())
}

fn go_on(adapter: &mut Adapter, _: IgnoredAny) -> Result<Field<bool>> {
    let stopped = ranks_where(&job(adapter)?.groups(), |state| matches!(state, State::Stopped(_)));
    if !stopped.is_empty() {
        job(adapter)?.stepping.remove(&stopped);
        resume(adapter, &stopped, "continue")?;
    }
    Ok(field("allThreadsContinued", true))
}

fn step(adapter: &mut Adapter, request: Move, command: &str) -> Result {
    let group = job(adapter)?.group_of(request.thread_id)?;
    job(adapter)?.stepping.add(&group.ranks);
    resume(adapter, &group.ranks, command)
}

fn exception_info(adapter: &mut Adapter, request: Move) -> Result<bodies::Exception> {
    let group = job(adapter)?.group_of(request.thread_id)?;
    Ok(bodies::Exception {
        exception_id: group.ranks.to_string(),
        description: group.description,
        break_mode: "always",
    })
}

fn threads(adapter: &mut Adapter, _: IgnoredAny) -> Result<Field<Vec<bodies::Thread>>> {
    let mut groups = job(adapter)?.groups();
    groups.retain(|group| matches!(group.state, State::Running | State::Stopped(_)));
    // A fault must not be among those that are left out.
    let weight = |group: &Group| match &group.state {
        State::Stopped(stop) => (!stop.cause.is_failure(), stop.cause == Cause::Plain),
        _ => (true, true),
    };
    groups.sort_by_key(weight);
    let row = |group: &Group| bodies::Thread { id: thread_id(group), name: thread_name(group) };
    let mut rows: Vec<_> = groups.iter().take(LISTED_GROUPS).map(row).collect();
    let unlisted: u32 = groups.iter().skip(LISTED_GROUPS).map(|group| group.ranks.len()).sum();
    if let (Some(last), 1..) = (rows.last_mut(), unlisted) {
        last.name += &format!(" (and {unlisted} more ranks)");
    }
    Ok(field("threads", rows))
}

fn stack_trace(
    adapter: &mut Adapter,
    request: arguments::StackTrace,
) -> Result<Field<Vec<bodies::StackFrame>>> {
    let rank = request.thread_id.wrapping_sub(1) as u32;
    job(adapter)?.group_of(request.thread_id)?;
    let all = Rc::clone(&job(adapter)?.handle).frames(&mut adapter.debugger, rank)?;
    let count = if request.levels == 0 { usize::MAX } else { request.levels };
    let mut rows = Vec::new();
    for (level, place) in all.into_iter().skip(request.start_frame).take(count) {
        job(adapter)?.frames.push((rank, level));
        rows.push(bodies::StackFrame {
            id: job(adapter)?.frames.len(),
            name: place.function.unwrap_or_else(|| "??".into()),
            source: place.position.as_ref().map(|position| adapter.source(position)),
            line: place.position.as_ref().map_or(0, |position| position.line),
            column: place.position.is_some().into(),
            instruction_pointer_reference: None,
            presentation_hint: None,
        });
    }
    Ok(field("stackFrames", rows))
}

fn scopes(adapter: &mut Adapter, request: arguments::Scopes) -> Result<Field<Vec<bodies::Scope>>> {
    let job = job(adapter)?;
    let frame = job.frame(request.frame_id.unwrap_or(0))?;
    job.nodes.push((frame, None));
    let locals = bodies::Scope {
        name: format!("Locals of rank {}", frame.0),
        presentation_hint: Some("locals"),
        expensive: false,
        variables_reference: job.nodes.len(),
    };
    Ok(field("scopes", vec![locals]))
}

fn inspect(adapter: &mut Adapter, (rank, level): Frame, what: Inspection) -> Result<Vec<Variable>> {
    Rc::clone(&job(adapter)?.handle).inspect(&mut adapter.debugger, rank, level, what)
}

fn variables(
    adapter: &mut Adapter,
    request: arguments::Variables,
) -> Result<Field<Vec<bodies::Variable>>> {
    let Some((frame, expression)) =
        job(adapter)?.nodes.get(request.variables_reference.wrapping_sub(1)).cloned()
    else {
        bail!("There is no variable {}; the job has moved since.", request.variables_reference)
    };
    if request.filter == Some(arguments::Filter::Named) && expression.is_some() {
        return Ok(field("variables", Vec::new()));
    }
    let count = if request.count == 0 { PAGE } else { request.count.min(PAGE) };
    let range = request.start..request.start.saturating_add(count);
    let what = expression
        .map_or(Inspection::Locals, |expression| Inspection::Children { expression, range });
    let found = inspect(adapter, frame, what)?;
    let job = job(adapter)?;
    let row = |variable: Variable| bodies::Variable {
        name: variable.name.clone(),
        evaluate_name: Some(variable.expression.clone()),
        value: job.value(frame, variable),
    };
    Ok(field("variables", found.into_iter().map(row).collect()))
}

/// The console takes commands, which act on the ranks that `ranks` and `rank` have chosen.
fn evaluate(adapter: &mut Adapter, request: arguments::Evaluate) -> Result<Evaluated> {
    let is_command = adapter.debugger.table.resolve(&request.expression).is_ok();
    if request.context == "repl" && (is_command || request.frame_id.is_none()) {
        let before = job(adapter)?.groups();
        let printed = adapter.command(&request.expression);
        let job = job(adapter)?;
        if job.groups() != before {
            job.expect_stops(&ranks_where(&job.groups(), |_| true));
        }
        return Ok(Evaluated { result: printed?.trim_end().into(), details: Details::default() });
    }
    let frame = job(adapter)?.frame(request.frame_id.unwrap_or(0))?;
    let found =
        inspect(adapter, frame, Inspection::Value(request.expression))?.pop().unwrap_or_default();
    let Value { value, details } = job(adapter)?.value(frame, found);
    Ok(Evaluated { result: value, details })
}
