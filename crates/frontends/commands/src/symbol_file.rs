//! `symbol-file` and `exec-file`: a program's symbols and its code, from two files.

use crate::arguments::{file_name, take_flags};
use crate::files::find_program;
use crate::style::Style;
use crate::table::{Class, Complete, Table};
use crate::{Debugger, Result};
use std::path::Path;
use wb_symbols::Module;

pub fn register(table: &mut Table) {
    table.class = Class::Files;
    table
        .add(
            "symbol-file",
            symbol_file,
            "Take the program's symbols from another file of the same build, or use none.\n\
             Usage: symbol-file [FILE]\n\
             The program to run stays as it is. If there is none yet, this is \"file\".",
        )
        .complete(Complete::File)
        .once();
    table
        .add(
            "exec-file",
            exec_file,
            "Like \"file\", with no questions. Symbols that are from the same build are kept.\n\
             Usage: exec-file [PROGRAM]",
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
        let source = Module::open(&path)?;
        self.engine.use_symbols(self.scope.inferior, Some(&source))?;
        self.sources.forget_position();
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
    let question = described.filter(|_| debugger.is_typed()).map(|main| match &path {
        Some(path) => format!("Load new symbol table from \"{}\"? ", path.display()),
        None => format!("Discard symbol table from `{}'? ", main.name()),
    });
    if let Some(question) = question
        && !debugger.confirm(&question)?
    {
        bail!("Not confirmed.");
    }
    if let Some(path) = path {
        return debugger.load_symbols(&path);
    }
    debugger.engine.use_symbols(debugger.scope.inferior, None)?;
    debugger.sources.forget_position();
    say!(debugger, "No symbol file now.");
    Ok(())
}

fn exec_file(debugger: &mut Debugger, name: &str) -> Result {
    let id = debugger.scope.inferior;
    let before = debugger.inferior().main_module().and(debugger.program().executable().cloned());
    let path = (!name.is_empty()).then(|| find_program(&file_name(name)));
    debugger.engine.load_executable(id, path.as_deref())?;
    let Some(main) = debugger.inferior().main_module() else {
        say!(debugger, "No executable file now.");
        return Ok(());
    };
    if let Some(before) = before.map(|loaded| loaded.module)
        && before.has_debug_info()
        && !main.has_debug_info()
        && main.is_same_build(&before)
    {
        debugger.engine.use_symbols(id, Some(&before))?;
    }
    Ok(())
}
