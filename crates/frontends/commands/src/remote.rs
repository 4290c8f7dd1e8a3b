//! Programs behind a stub of GDB's remote protocol.

use crate::settings::Field;
use crate::style::{Style, plain};
use crate::table::{Class, Table};
use crate::{Debugger, Result};

pub fn register(table: &mut Table) {
    table.class = Class::Files;
    table
        .add(
            "target remote",
            |it, address| connect(it, address, false),
            "Debug the host code of a program that gdbserver, Valgrind or QEMU runs.\nUsage: target \
             remote [HOST]:PORT | SOCKET\n       target remote | COMMAND",
        )
        .once();
    table
        .add(
            "target extended-remote",
            |it, address| connect(it, address, true),
            "The same as \"target remote\", and \"run\" and \"attach\" act on the stub's machine.",
        )
        .once();
    table
        .add(
            "disconnect",
            disconnect,
            "Close the connection to a stub, and leave its program stopped.",
        )
        .once();
    table.add("monitor", monitor, "Send a command to the stub itself.\nUsage: monitor COMMAND");
    table.setting(
        "remote exec-file",
        Field::Text(|it| &mut it.session.settings_mut().remote_program),
        "The remote exec-file is \"{}\".",
        "the path of the program that \"run\" starts on a stub's machine.\nWith none, it is the same as here.",
    );
}

fn connect(debugger: &mut Debugger, address: &str, is_extended: bool) -> Result {
    if address.is_empty() {
        bail!("Argument required (HOST:PORT, a socket, or | and a command).");
    }
    debugger.give_up_process()?;
    if debugger.is_typed() {
        say!(debugger, "Remote debugging using {}", Style::Plain.of(address));
    }
    debugger.output.console().flush();
    let has_process = debugger.session.connect(address, is_extended)?;
    debugger.show_events();
    if !has_process {
        return Ok(());
    }
    debugger.settle_mismatch()?;
    debugger.show_stop_place(true)
}

fn disconnect(debugger: &mut Debugger, _: &str) -> Result {
    if debugger.session.engine().connection().is_none() {
        bail!("There is no connection to a stub.");
    }
    debugger.session.disconnect();
    if debugger.is_typed() {
        say!(debugger, "Ending remote debugging.");
    }
    Ok(())
}

fn monitor(debugger: &mut Debugger, command: &str) -> Result {
    let printed = debugger.session.monitor(command)?;
    out!(debugger, "{}", plain(&printed));
    Ok(())
}
