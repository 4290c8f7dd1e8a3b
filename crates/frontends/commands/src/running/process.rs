//! Starting and ending processes.

use super::split_background;
use crate::settings::{Field, on_off, parse_flag};
use crate::style::Style;
use crate::table::{Complete, Table};
use crate::{Debugger, Result};
use wb_engine::{InferiorId, SchedulerLocking, signals};
use wb_session::{Attached, Movement, Start, StopAt, Wait};

pub fn register(table: &mut Table) {
    table
        .add(
            "run",
            |debugger, arguments| run(debugger, arguments, None),
            "Start the program.\nUsage: run [ARGUMENTS] [&]\nThe shell expands the arguments and \
             may redirect. With none, the last ones are used.",
        )
        .alias(&["r"])
        .complete(Complete::File)
        .once();
    table
        .add(
            "start",
            |it, arguments| run(it, arguments, Some(StopAt::Main)),
            "Start the program, and stop in main.\nUsage: start [ARGUMENTS]",
        )
        .once();
    table
        .add(
            "starti",
            |it, arguments| run(it, arguments, Some(StopAt::FirstInstruction)),
            "Start the program, stopped at its first instruction.\nUsage: starti [ARGUMENTS]",
        )
        .once();
    table
        .add("attach", attach, "Stop a running process and debug it.\nUsage: attach PID [&]")
        .once();
    table
        .add(
            "detach",
            |debugger, _| detach(debugger),
            "Let the process go on by itself, GPU work included.",
        )
        .once();
    table.add("kill", kill, "End the process.").alias(&["k"]).once();
    table
        .add(
            "interrupt",
            interrupt,
            "Stop a program that runs in the background.\nUsage: interrupt [-a]\nIn non-stop mode \
             it stops the selected thread, or with -a all.",
        )
        .once();
    table.add(
        "info program",
        info_program,
        "Say whether the program is running, and why it stopped.",
    );

    table.setting(
        "non-stop",
        Field::Custom {
            get: |it| on_off(it.session.engine().is_non_stop()).into(),
            set: |it, text| Ok(it.session.set_non_stop(parse_flag(text)?)?),
        },
        "Controlling the inferior in non-stop mode is {}.",
        "whether the other threads and waves go on when one stops.\nChanging it stops whatever is \
         running.",
    );
    const LOCKING: [SchedulerLocking; 4] = [
        SchedulerLocking::Off,
        SchedulerLocking::On,
        SchedulerLocking::Step,
        SchedulerLocking::Replay,
    ];
    table.setting(
        "scheduler-locking",
        Field::Choice {
            words: &["off", "on", "step", "replay"],
            get: |it| it.session.engine().settings.scheduler_locking as usize,
            set: |it, index| {
                it.session.settings_mut().scheduler_locking = LOCKING[index];
                Ok(())
            },
        },
        "Mode for locking scheduler during execution is \"{}\".",
        "when only the selected thread or wave runs: always (on), while stepping (step), or never.",
    );
    table.setting(
        "unwind-on-signal",
        Field::Flag(|it| &mut it.session.settings_mut().unwind_on_signal),
        "Unwinding of stack if a signal is received while in a call dummy is {}.",
        "whether a thread is put back as it was when a function that an expression calls gets a \
         signal.",
    );
    table.add(
        "set unwindonsignal",
        |it, flag| it.set_setting("unwind-on-signal", flag),
        "The older name of \"set unwind-on-signal\".",
    );
    table.add(
        "show unwindonsignal",
        |it, _| it.execute("show unwind-on-signal"),
        "The older name of \"show unwind-on-signal\".",
    );
    table.setting(
        "unwind-on-terminating-exception",
        Field::Flag(|it| &mut it.session.settings_mut().unwind_on_terminate),
        "Unwind stack if a C++ exception is unhandled while in a call dummy is {}.",
        "whether a thread is put back as it was when a function that an expression calls throws \
         out of it.",
    );
    table.setting(
        "unwind-on-timeout",
        Field::Flag(|it| &mut it.session.settings_mut().unwind_on_timeout),
        "Unwinding of stack if a timeout occurs while in a call dummy is {}.",
        "whether a thread is put back as it was when a function that an expression calls takes \
         too long.",
    );
    table.setting(
        "direct-call-timeout",
        Field::Limit(|it| &mut it.session.settings_mut().direct_call_timeout),
        "Timeout for direct inferior function calls is \"{}\".",
        "how many seconds a function may take that a command calls.",
    );
    table.setting(
        "indirect-call-timeout",
        Field::Limit(|it| &mut it.session.settings_mut().indirect_call_timeout),
        "Timeout for indirect inferior function calls is \"{}\".",
        "how many seconds a function may take that a breakpoint's condition calls.",
    );
    table.setting(
        "exec-done-display",
        Field::Flag(|it| &mut it.options.exec_done_display),
        "Notification of completion for asynchronous execution commands is {}.",
        "whether the end of a command in the background is announced.",
    );
    table.setting(
        "exec-file-mismatch",
        Field::Choice {
            words: MISMATCH_WORDS,
            get: |it| it.options.mismatch as usize,
            set: |it, index| {
                it.options.mismatch = [Mismatch::Ask, Mismatch::Warn, Mismatch::Off][index];
                Ok(())
            },
        },
        "exec-file-mismatch handling is currently \"{}\".",
        "what happens when a process that is attached to runs another file than the one named.",
    );
    table.setting(
        "may-call-functions",
        Field::Flag(|it| &mut it.session.settings_mut().may_call_functions),
        "Permission to call functions in the program is {}.",
        "whether expressions may call the program's functions.",
    );
    table.setting(
        "print thread-events",
        Field::Flag(|it| &mut it.options.thread_events),
        "Printing of thread events is {}.",
        "whether host threads are announced as they start and end.",
    );
}

/// What to do when a process that is attached to runs another file than the one that was named.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Mismatch {
    #[default]
    Ask,
    Warn,
    Off,
}

const MISMATCH_WORDS: &[&str] = &["ask", "warn", "off"];

fn run(debugger: &mut Debugger, arguments: &str, stop_at: Option<StopAt>) -> Result {
    debugger.session.engine().check_can_start()?;
    let (arguments, wait) = split_background(arguments);
    let question =
        "The program being debugged has been started already.\nStart it from the beginning? ";
    if debugger.inferior().is_live() && debugger.is_typed() && !debugger.confirm(question)? {
        bail!("Program not restarted.");
    }
    let prepared = debugger.session.prepare_start(Start { stop_at, record: false, wait })?;
    debugger.show_events();
    if let Some(number) = prepared.main_breakpoint() {
        debugger.announce_breakpoint(number)?;
    }
    if !arguments.is_empty() {
        arguments.clone_into(&mut debugger.session.setup_mut().arguments);
    }
    if debugger.is_typed()
        && let Some(program) = &debugger.inferior().executable
    {
        say!(
            debugger,
            "Starting program: {} {}",
            Style::File.of(program.display()),
            debugger.inferior().setup.arguments
        );
    }
    debugger.output.console().flush();
    debugger.session.start(prepared)?;
    if stop_at != Some(StopAt::FirstInstruction) {
        return debugger.wait_for_stop();
    }
    debugger.show_events();
    say!(debugger, "\nProgram stopped.");
    debugger.run_stop_hook();
    debugger.show_stop_place(true)
}

fn attach(debugger: &mut Debugger, arguments: &str) -> Result {
    let (pid, wait) = split_background(arguments);
    let pid = parse_pid(pid)?;
    debugger.session.engine().check_can_start()?;
    debugger.give_up_process()?;
    match &debugger.inferior().executable {
        _ if !debugger.is_typed() => {}
        Some(program) => say!(
            debugger,
            "Attaching to program: {}, process {pid}",
            Style::File.of(program.display())
        ),
        None => say!(debugger, "Attaching to process {pid}"),
    }
    match debugger.attach(pid)? {
        Attached::Faulted => Ok(()),
        _ if wait == Wait::Background => debugger.move_on(Movement::ContinueProcess, wait),
        Attached::Wave => debugger.switch_to(debugger.session.selection()),
        Attached::HostThread => {
            debugger.show_stop_place(true)?;
            if !debugger.is_typed() {
                debugger.report_attached_threads();
            }
            Ok(())
        }
    }
}

pub fn parse_pid(text: &str) -> Result<u32> {
    if text.is_empty() {
        bail!("Argument required (process-id to attach).");
    }
    text.parse()
        .ok()
        .filter(|&pid| pid <= i32::MAX as u32)
        .ok_or_else(|| error!("Illegal process-id: {text}."))
}

impl Debugger {
    /// Also does as `exec-file-mismatch` says.
    pub fn attach(&mut self, pid: u32) -> Result<Attached> {
        let attached = self.session.attach(pid)?;
        self.show_events();
        self.settle_mismatch().map(|()| attached)
    }

    pub(crate) fn settle_mismatch(&mut self) -> Result {
        let how = self.options.mismatch;
        if how == Mismatch::Off {
            return Ok(());
        }
        let Some((named, actual)) = self.inferior().mismatched_program() else {
            return Ok(());
        };
        let named = named.display();
        let actual = actual.display();
        let handling = MISMATCH_WORDS[how as usize];
        warning!(
            self,
            "Build ID mismatch between current exec-file {named}\nand automatically determined \
             exec-file {actual}\nexec-file-mismatch handling is currently \"{handling}\""
        );
        if how == Mismatch::Ask
            && self.confirm(&format!("Load new symbol table from \"{actual}\"? "))?
        {
            self.session.load_running_program()?;
            say!(self, "Reading symbols from {}...", Style::File.of(actual));
            self.show_events();
        }
        Ok(())
    }

    /// Makes room in the selected inferior for another process or a core file.
    pub fn give_up_process(&mut self) -> Result {
        if self.inferior().is_live()
            && !self.confirm("A program is being debugged already.  Kill it? ")?
        {
            bail!("Program not killed.");
        }
        self.session.give_up_process()?;
        self.show_events();
        Ok(())
    }

    pub fn detach(&mut self, id: InferiorId) -> Result {
        let inferior = self.session.engine().inferior(id)?;
        let pid = inferior.pid().ok_or_else(wb_engine::Error::not_running)?;
        if self.is_typed() && inferior.obstacle_to_detach().is_none() {
            let program = inferior.executable.clone().unwrap_or_default();
            say!(
                self,
                "Detaching from program: {}, process {pid}",
                Style::File.of(program.display())
            );
        }
        self.output.console().flush();
        self.session.detach(id)?;
        self.announce_end(id, pid, "detached");
        Ok(())
    }

    pub fn kill(&mut self, id: InferiorId) -> Result {
        let pid = self.session.kill(id)?;
        self.announce_end(id, pid, "killed");
        Ok(())
    }

    fn announce_end(&mut self, id: InferiorId, pid: u32, how: &str) {
        self.show_events();
        if self.session.engine().settings.inferior_events {
            say!(self, "[Inferior {id} (process {pid}) {how}]");
        }
    }
}

fn detach(debugger: &mut Debugger) -> Result {
    if debugger.inferior().host().is_some_and(|host| !host.is_live()) {
        return debugger.close_core();
    }
    debugger.detach(debugger.session.selection().inferior)
}

fn kill(debugger: &mut Debugger, _: &str) -> Result {
    if !debugger.inferior().is_live() {
        return Err(wb_engine::Error::not_running().into());
    }
    if !debugger.confirm("Kill the program being debugged? ")? {
        bail!("Not confirmed.");
    }
    debugger.kill(debugger.session.selection().inferior)
}

fn interrupt(debugger: &mut Debugger, arguments: &str) -> Result {
    let all = arguments == "-a";
    if all && !debugger.session.engine().is_non_stop() {
        bail!("`-a' is meaningless in all-stop mode.");
    }
    debugger.session.interrupt(all);
    // A script goes straight on to its next command, which expects the stop.
    let still_running = |it: &Debugger| {
        if all || !it.session.engine().is_non_stop() {
            it.session.engine().is_anything_running()
        } else {
            it.thread().is_some_and(|it| it.is_running())
        }
    };
    while !debugger.is_typed() && still_running(debugger) {
        if debugger
            .session
            .turn(&[], debugger.session.has_events().then_some(std::time::Duration::ZERO))
            .interrupt
        {
            return Err(crate::Error::Interrupted);
        }
        debugger.check_interrupt()?;
        debugger.show_events();
    }
    Ok(())
}

fn info_program(debugger: &mut Debugger, _: &str) -> Result {
    let last = debugger.session.last_stop();
    let shown = if debugger.session.engine().is_non_stop() { None } else { last.shown };
    let thread =
        shown.and_then(|(key, _)| debugger.session.engine().thread(key).ok()).or(debugger.thread());
    let (Some(thread), true) = (thread, debugger.inferior().is_live()) else {
        say!(debugger, "The program being debugged is not being run.");
        return Ok(());
    };
    if thread.is_running() {
        bail!("Selected thread is running.");
    }
    let origin = if debugger.inferior().was_attached() { "attached" } else { "child" };
    let which =
        if debugger.session.engine().is_non_stop() { "Selected" } else { "Last stopped for" };
    say!(
        debugger,
        "{which} thread {} ({}).",
        debugger.session.engine().thread_id_text(thread.key),
        thread.label()
    );
    say!(debugger, "\tUsing the running image of {origin} {}.", thread.label());
    say!(
        debugger,
        "Program stopped at {:#x}.",
        debugger.session.engine().view(debugger.session.engine().selection_of(thread.key))?.pc()?
    );
    for &number in &last.breakpoints {
        match debugger.session.engine().breakpoint(number) {
            Ok(_) => say!(debugger, "It stopped at breakpoint {number}."),
            Err(_) => say!(debugger, "It stopped at a breakpoint that has since been deleted."),
        }
    }
    if let Some(signal) = last.signal {
        say!(
            debugger,
            "It stopped at signal {}, {}.",
            signals::name(signal),
            signals::description(signal)
        );
    }
    if last.was_stepped {
        say!(debugger, "It stopped after being stepped.");
    }
    if debugger.is_typed() {
        say!(debugger, "Type \"info stack\" or \"info registers\" for more information.");
    }
    Ok(())
}
