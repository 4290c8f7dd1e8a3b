//! Several interfaces to one debugger, as when an editor speaks MI on a second terminal beside the
//! user's own.

use crate::arguments::{file_name, next_word};
use crate::console::{Console, Input, Stream};
use crate::settings::Field;
use crate::table::{Class, Complete, Table};
use crate::{Debugger, Error, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::fs::File;
use std::os::fd::AsFd;
use std::rc::Rc;
use std::time::Duration;
use wb_engine::{Selection, Wake};
use wb_session::Event;

/// A front end's way to learn what happens, at whichever interface that was asked for.
pub trait Observer {
    /// Between these two the event is shown as text, on every console.
    fn before(&self, _debugger: &mut Debugger, _event: &Event) {}
    fn after(&self, debugger: &mut Debugger, event: &Event);
    fn setting_changed(&self, _name: &str, _value: &str) {}

    /// A script's own news.
    fn notify(&self, _name: &str, _results: &[(String, crate::extension::Tree)]) {}
    /// A command may change breakpoints and the selection many times; only the outcome is news.
    fn command_ended(&self, _debugger: &mut Debugger, _chose_thread: bool) {}
}

/// The MI front end, as the commands reach it. `name` is `mi`, `mi3` or the like.
pub trait MachineInterface {
    fn open(&self, debugger: &mut Debugger, name: &str, terminal: File) -> Result<Guest>;
    fn execute(&self, debugger: &mut Debugger, name: &str, line: &str) -> Result;

    /// Whether a command, named without its dash, is built in.
    fn has_command(&self, name: &str) -> bool;
}

pub type Answer = Box<dyn FnMut(&mut Debugger, &str) -> Result>;

/// An interface that `new-ui` has added.
pub struct Guest {
    pub console: Box<dyn Console>,
    pub observer: Rc<dyn Observer>,
    pub answer: Answer,
}

#[derive(Default)]
pub struct Interfaces {
    pub observers: Vec<Rc<dyn Observer>>,
    pub machine: Option<Rc<dyn MachineInterface>>,
    pub companion: Option<Rc<dyn crate::jobs::Companion>>,
    /// MI's commands that resume the program return at once.
    pub asynchronous: bool,
    /// In the order of the output's other consoles. They are taken from here while one of them is
    /// being served.
    guests: Vec<(Rc<dyn Observer>, Answer)>,
    /// The guest whose command is running. The first interface's console has taken its place among
    /// the others.
    pub(crate) serving: Option<usize>,
    is_nested: bool,
}

pub fn register(table: &mut Table) {
    table.class = Class::Support;
    table
        .add(
            "new-ui",
            new_ui,
            "Also speak MI, on another terminal.\nUsage: new-ui mi | mi2 | mi3 | mi4 TERMINAL",
        )
        .complete(Complete::File)
        .once();
    table.setting(
        "mi-async",
        Field::Flag(|it| &mut it.interfaces.asynchronous),
        "Whether MI is in asynchronous mode is {}.",
        "whether MI's commands that resume the program return at once.",
    );
    for verb in ["set", "show"] {
        let setting = table.declare(&format!("{verb} mi-async"));
        table.add_alias(&format!("{verb} target-async"), setting, "");
    }
}

fn new_ui(debugger: &mut Debugger, arguments: &str) -> Result {
    let (name, path) = next_word(arguments);
    if path.is_empty() {
        bail!("Usage: new-ui INTERPRETER TTY");
    }
    if debugger.interfaces.serving.is_some() {
        bail!("Only the first interface can add another.");
    }
    let machine = debugger.machine_interface(name)?;
    let path = file_name(path);
    let flags = rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC;
    let terminal = rustix::fs::open(&path, flags, rustix::fs::Mode::empty());
    let terminal = terminal.map_err(|error| crate::file_error(&path, &error.into()))?;
    if !rustix::termios::isatty(&terminal) {
        bail!("{} is not a terminal.", path.display());
    }
    let Guest { console, observer, answer } = machine.open(debugger, name, terminal.into())?;
    debugger.output.others.get_mut().push(console);
    debugger.interfaces.observers.push(Rc::clone(&observer));
    debugger.interfaces.guests.push((observer, answer));
    say!(debugger, "New UI allocated");
    Ok(())
}

/// Any other failure is the business of the interface that met it.
fn only_exit(result: Result) -> Result {
    result.or_else(|error| if matches!(error, Error::Exit(_)) { Err(error) } else { Ok(()) })
}

pub fn has_input(console: &dyn Console) -> bool {
    poll(
        &mut [PollFd::from_borrowed_fd(console.input(), PollFlags::IN)],
        Some(&Timespec::default()),
    ) == Ok(1)
}

impl Debugger {
    pub(crate) fn machine_interface(&self, name: &str) -> Result<Rc<dyn MachineInterface>> {
        let machine = if matches!(name, "mi" | "mi2" | "mi3" | "mi4") {
            self.interfaces.machine.clone()
        } else {
            None
        };
        machine.ok_or_else(|| error!("Could not find interpreter \"{name}\"."))
    }

    /// One turn of the engine, in which the guests are served too. Says whether this console has
    /// input, if `reads`.
    pub(crate) fn wait(
        &mut self,
        reads: bool,
        wants_events: bool,
        patience: Option<Duration>,
    ) -> Result<Wake> {
        let companion = self.interfaces.companion.clone().filter(|_| wants_events);
        let has_served = companion.as_ref().is_some_and(|companion| companion.serve(self));
        let doorbell = companion.and_then(|companion| companion.doorbell());
        let has_news = has_served || wants_events && self.session.has_events();
        let patience = if has_news { Some(Duration::ZERO) } else { patience };
        let waiting = self
            .interfaces
            .serving
            .map_or(0..self.interfaces.guests.len(), |first| first..first + 1);
        // Only one other interface is served at a time, and none in the middle of a question or a
        // list of commands.
        let waiting = if wants_events && !self.interfaces.is_nested { waiting } else { 0..0 };
        let extension = self.extension().filter(|_| wants_events && !self.is_lent());
        let mut wake = {
            let own = self.output.console();
            let mut others = self.output.others.borrow_mut();
            others.iter_mut().for_each(|console| console.flush());
            let inputs = others[waiting.clone()]
                .iter()
                .chain(reads.then_some(&*own))
                .map(|console| console.input())
                .chain(doorbell.as_ref().map(AsFd::as_fd))
                .chain(extension.as_ref().map(|it| it.posted()));
            self.session.turn(&inputs.collect::<Vec<_>>(), patience)
        };
        if let (true, Some(extension)) = (wake.input, &extension) {
            extension.run_posted(self)?;
        }
        if wake.input && (!waiting.is_empty() || doorbell.is_some()) {
            self.show_events();
            match self.interfaces.serving {
                Some(first) => wake.interrupt |= self.serve_first(first)?,
                None => waiting.rev().try_for_each(|index| self.serve_guest(index))?,
            }
            wake.input = reads && has_input(&**self.output.console());
        } else if wake.input && extension.is_some() {
            wake.input = reads && has_input(&**self.output.console());
        }
        Ok(wake)
    }

    /// The user's own console stays of use while a guest waits for the program. Says whether Ctrl-C
    /// was typed there.
    fn serve_first(&mut self, index: usize) -> Result<bool> {
        self.output.swap_console(index);
        self.interfaces.is_nested = true;
        let input = self.output.console().take_input();
        let result = match &input {
            Some(Input::Line(line)) => self.execute_typed(line),
            Some(Input::End) => Err(Error::Exit(0)),
            Some(other) => {
                self.act_on(other.clone());
                Ok(())
            }
            None => Ok(()),
        };
        if let Err(error) = &result
            && error.is_failure()
        {
            self.report_error(error);
        }
        if matches!(input, Some(Input::Line(_) | Input::Interrupted)) {
            self.output.console().start_line(&self.prompt(), true);
        }
        self.interfaces.is_nested = false;
        self.output.swap_console(index);
        only_exit(result).map(|()| input == Some(Input::Interrupted))
    }

    fn serve_guest(&mut self, index: usize) -> Result {
        let console = &mut self.output.others.get_mut()[index];
        match has_input(&**console).then(|| console.take_input()).flatten() {
            Some(Input::Line(line)) => {
                let mut guests = std::mem::take(&mut self.interfaces.guests);
                self.output.swap_console(index);
                self.interfaces.serving = Some(index);
                let result = (guests[index].1)(self, &line);
                self.interfaces.guests = guests;
                self.interfaces.serving = None;
                self.output.swap_console(index);
                self.paint();
                only_exit(result)
            }
            Some(Input::End) => {
                let (gone, _) = self.interfaces.guests.remove(index);
                self.output.others.get_mut().remove(index);
                self.interfaces.observers.retain(|observer| !Rc::ptr_eq(observer, &gone));
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Tells every interface what `line` has changed. `before` is the selection and the count of
    /// resumptions then.
    pub fn announce_changes(&mut self, line: &str, before: (Selection, u64)) {
        if self.interfaces.observers.is_empty() {
            return;
        }
        // Choosing the selected thread again is how a user makes an editor show it.
        let command = self.table.resolve(line).ok().filter(|(_, arguments)| !arguments.is_empty());
        let name = command.map_or("", |(id, _)| &self.table[id].name);
        let chose_inferior = name == "inferior";
        let chose_thread = matches!(name, "inferior" | "thread" | "lane");
        let selection = self.session.selection();
        let old = before.0;
        if (chose_thread || selection != old)
            && self.session.resumptions() == before.1
            && !self.output.others.get_mut().is_empty()
        {
            let (text, _) = self.capture(|debugger| {
                if chose_inferior {
                    debugger.switch_to_inferior(selection.inferior)
                } else if chose_thread
                    || (selection.thread, selection.lane) != (old.thread, old.lane)
                {
                    debugger.switch_to(selection)
                } else {
                    debugger.show_frame(true)
                }
            });
            self.session.select(selection);
            self.output
                .others
                .get_mut()
                .iter_mut()
                .for_each(|console| console.write(Stream::Output, &text));
        }
        self.interfaces
            .observers
            .clone()
            .iter()
            .for_each(|observer| observer.command_ended(self, chose_thread));
    }

    /// Runs `change`, and tells the observers if it has made a difference to what `value` gives.
    pub(crate) fn changing_setting(
        &mut self,
        name: &str,
        value: impl Fn(&mut Self) -> String,
        change: impl FnOnce(&mut Self) -> Result,
    ) -> Result {
        let before = (!self.interfaces.observers.is_empty()).then(|| value(self));
        change(self)?;
        if let Some(now) = before.and_then(|before| Some(value(self)).filter(|now| *now != before))
        {
            self.interfaces
                .observers
                .iter()
                .for_each(|observer| observer.setting_changed(name, &now));
        }
        Ok(())
    }
}
