//! `symbol-file` and `exec-file`: a program's symbols and its code, from two files.

use crate::arguments::{file_name, take_flags};

use crate::style::Style;
use crate::table::{Class, Complete, Table};
use crate::{Debugger, Result};
use std::path::Path;
use wb_session::find_program;

pub fn register(table: &mut Table) {
    table.class = Class::Files;
    table
        .add(
            "symbol-file",
            symbol_file,
            "Take the program's symbols from another file of the same build, or use none.\nUsage: \
             symbol-file [FILE]\nThe program to run stays as it is. If there is none yet, this is \
             \"file\".",
        )
        .complete(Complete::File)
        .once();
    table
        .add(
            "exec-file",
            exec_file,
            "Like \"file\", with no questions. Symbols that are from the same build are \
             kept.\nUsage: exec-file [PROGRAM]",
        )
        .complete(Complete::File)
        .once();
}

impl Debugger {
    pub fn load_symbols(&mut self, path: &Path) -> Result {
        if self.inferior().main_module().is_none() {
            return self.load_program(path);
        }
        let path = find_program(path);
        self.session.load_symbols(Some(&path))?;
        if !self.options.batch {
            say!(self, "Reading symbols from {}...", Style::File.of(path.display()));
        }
        Ok(())
    }
}

fn symbol_file(debugger: &mut Debugger, arguments: &str) -> Result {
    let (_, name) = take_flags(arguments, &["-readnow"]);
    if name.starts_with('-') {
        bail!("Usage: symbol-file [FILE]\nTo move symbols by an offset, use add-symbol-file.");
    }
    let path = (!name.is_empty()).then(|| file_name(name));
    let described = debugger.inferior().main_module().filter(|main| main.has_symbols());
    let question = described.map(|main| match &path {
        Some(path) => format!("Load new symbol table from \"{}\"? ", path.display()),
        None => format!("Discard symbol table from `{}'? ", main.name()),
    });
    if let Some(question) = question
        && debugger.is_typed()
        && !debugger.confirm(&question)?
    {
        bail!("Not confirmed.");
    }
    if let Some(path) = path {
        return debugger.load_symbols(&path);
    }
    debugger.session.load_symbols(None)?;
    say!(debugger, "No symbol file now.");
    Ok(())
}

fn exec_file(debugger: &mut Debugger, name: &str) -> Result {
    if name.is_empty() {
        debugger.session.load_code(None)?;
        say!(debugger, "No executable file now.");
        return Ok(());
    }
    Ok(debugger.session.load_code(Some(&file_name(name)))?)
}
