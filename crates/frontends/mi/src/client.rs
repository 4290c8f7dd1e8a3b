//! The three ways to speak MI: on the standard streams, on a terminal given to `new-ui`, and by
//! `interpreter-exec`.

use crate::console::{MiConsole, Wire, send_program_output};
use crate::variables::Variables;
use crate::{Exchange, events};
use std::cell::RefCell;
use std::fs::File;
use std::rc::Rc;
use wb_commands::interfaces::{Guest, MachineInterface};
use wb_commands::table::Table;
use wb_commands::{Debugger, Error, Result};

/// What lasts from one command to the next.
#[derive(Default)]
struct Client {
    variables: Variables,
    registers: Vec<Option<Vec<u8>>>,
}

impl Client {
    fn answer(&mut self, debugger: &mut Debugger, wire: &Rc<Wire>, line: &str) -> Result {
        let Self { variables, registers } = self;
        Exchange { debugger, wire: Rc::clone(wire), variables, registers }.answer(line)
    }
}

/// Holds the client that `interpreter-exec` stands in for.
#[derive(Default)]
struct Offer(RefCell<Client>);

/// Lets the commands `new-ui` and `interpreter-exec` use MI.
pub fn offer(debugger: &mut Debugger) {
    debugger.interfaces.machine = Some(Rc::new(Offer::default()));
}

impl MachineInterface for Offer {
    fn has_command(&self, name: &str) -> bool {
        crate::handler(name).is_some()
    }

    fn open(&self, debugger: &mut Debugger, name: &str, terminal: File) -> Result<Guest> {
        let wire = Rc::new(Wire::new(name, Some(terminal.try_clone()?)));
        let mut client = Client::default();
        events::announce_inferiors(&wire, debugger);
        events::note_state(&wire, debugger);
        wire.prompt();
        let console = Box::new(MiConsole::new(Rc::clone(&wire), terminal, &debugger.session)?);
        let observer = Rc::clone(&wire);
        Ok(Guest {
            console,
            observer,
            answer: Box::new(move |debugger, line| client.answer(debugger, &wire, line)),
        })
    }

    fn execute(&self, debugger: &mut Debugger, name: &str, line: &str) -> Result {
        let Ok(mut client) = self.0.try_borrow_mut() else {
            bail!("interpreter-exec mi cannot be nested.")
        };
        let wire = Rc::new(Wire::new(name, None));
        events::note_state(&wire, debugger);
        // It alone is to be told, and only of this command.
        let others = std::mem::replace(&mut debugger.interfaces.observers, vec![wire.clone()]);
        let result = client.answer(debugger, &wire, line);
        debugger.interfaces.observers = others;
        debugger.output.write_records(&wire.gathered.take());
        result
    }
}

/// Talks MI on the standard streams until told to exit, and gives the exit status.
/// `prepare` does what the command line asks for, and says whether a conversation is to follow.
pub fn run(
    session: wb_session::Session,
    table: Table,
    name: &str,
    prepare: impl FnOnce(&mut Debugger) -> Result<bool>,
) -> std::io::Result<i32> {
    let (input, output) = wb_stdio::protocol_streams()?;
    let for_program = output.try_clone()?;
    let relay = wb_stdio::Relay::start(move |text| send_program_output(&for_program, text))?;
    let wire = Rc::new(Wire { relay: Some(relay), ..Wire::new(name, Some(output)) });
    let console = MiConsole::new(Rc::clone(&wire), input, &session)?;
    let mut debugger = Debugger::new(session, table, Box::new(console));
    debugger.interfaces.observers.push(wire.clone());
    offer(&mut debugger);
    debugger.show_events();
    let status = match converse(&mut debugger, &wire, prepare) {
        Err(Error::Exit(status)) => status,
        _ => 0,
    };
    debugger.shut_down(status);
    Ok(status)
}

fn converse(
    debugger: &mut Debugger,
    wire: &Rc<Wire>,
    prepare: impl FnOnce(&mut Debugger) -> Result<bool>,
) -> Result {
    let goes_on = prepare(debugger)?;
    wire.prompt();
    let mut client = Client::default();
    if !goes_on {
        return Ok(());
    }
    loop {
        match debugger.read_line("", true) {
            Ok(Some(line)) => client.answer(debugger, wire, &line)?,
            Ok(None) => return Ok(()),
            Err(Error::Interrupted) => debugger.session.interrupt(true),
            Err(error) => return Err(error),
        }
    }
}
