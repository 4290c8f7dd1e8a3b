//! Python as the commands see it.

use crate::datum::{Datum, FromDatum, IntoDatum};
use crate::events::{self, News};
use crate::host::{Held, Host};
use crate::requests::commands::{completion_kind, tree_fields};
use crate::runtime;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io::Read;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, IntoRawFd};
use std::os::unix::net::UnixStream;
use std::rc::Rc;
use wb_commands::extension::{Completer, Extension, FilteredFrame, FrameParts, Script, Tree};
use wb_commands::{Debugger, Error, Result};
use wb_engine::Selection;
use wb_session::Event;
use wb_symbols::LoadedModule;

thread_local! {
    /// The names of the scripts' MI commands, without their dashes.
    pub static MACHINE_COMMANDS: RefCell<BTreeSet<String>> = RefCell::default();
}

pub struct Python {
    /// `gdb.post_event` writes to its other end.
    posted: UnixStream,
    news: RefCell<News>,
}

pub fn start(debugger: &mut Debugger) -> Result<Rc<dyn Extension>> {
    let options = debugger.extensions.start_options;
    let host = &mut Host::of(debugger);
    runtime::start(host, crate::requests::all(), options.ignores_environment)?;
    let (posted, writer) = UnixStream::pair()?;
    posted.set_nonblocking(true)?;
    runtime::call::<()>(host, "begin", (writer.into_raw_fd(), options.writes_no_bytecode))?;
    let python = Rc::new(Python { posted, news: Default::default() });
    host.engine().values.store.set_extension(Some(python.clone()));
    Ok(python)
}

fn call<T: FromDatum>(debugger: &mut Debugger, hook: &str, arguments: impl IntoDatum) -> Result<T> {
    runtime::call(&mut Host::of(debugger), hook, arguments)
}

/// For hooks that no command is waiting for.
fn tell(debugger: &mut Debugger, hook: &str, arguments: impl IntoDatum) {
    let program = Host::of(debugger).terminal_owner();
    match runtime::interruptibly(program, || call::<()>(debugger, hook, arguments)) {
        Ok(()) => {}
        Err(Error::Exit(status)) => debugger.exit_soon(status),
        Err(error) => complain!(debugger, "{error}"),
    }
}

type NamedValues = Vec<(String, Option<Rc<Held>>, Option<String>)>;

fn filtered_frame(host: &mut Host, datum: Datum) -> Result<FilteredFrame> {
    let (level, address, function, file, line, arguments, locals, elided): (
        _,
        _,
        _,
        _,
        _,
        _,
        _,
        Vec<Datum>,
    ) = FromDatum::from_datum(datum)?;
    let place = Selection { frame: level, ..host.selection() };
    let mut values = |values: NamedValues| {
        let values = values.into_iter().map(|(name, held, why_not)| {
            let value = match held {
                Some(held) => host.release(&held, place).map_err(|error| error.to_string()),
                None => Err(why_not.unwrap_or_default()),
            };
            (name, value.map_err(wb_expr::Error::Other))
        });
        values.collect()
    };
    let arguments = values(arguments);
    let locals = values(locals);
    let elided = elided.into_iter().map(|it| filtered_frame(host, it)).collect::<Result<_>>()?;
    Ok(FilteredFrame { level, address, function, file, line, arguments, locals, elided })
}

impl Extension for Python {
    fn run(&self, debugger: &mut Debugger, script: Script, owner: Option<&LoadedModule>) -> Result {
        let owner = owner.map(crate::requests::programs::module_id);
        let result = match script {
            Script::Text(text) => call(debugger, "run_text", (text, owner)),
            Script::File(path) => call(debugger, "run_file", (wb_sys::text::from_os(path), owner)),
            Script::Interactive(text) => call(debugger, "interact", (text,)),
        };
        debugger.output.console().flush();
        result
    }

    fn manage(&self, debugger: &mut Debugger, command: &str, arguments: &str) -> Result {
        call(debugger, "manage", (command, arguments))
    }

    fn observe(&self, debugger: &mut Debugger, event: &Event) {
        let Some((name, details)) = events::describe(debugger, event) else { return };
        tell(debugger, "observe", (name, details));
    }

    fn catch_up(&self, debugger: &mut Debugger) {
        let changes = self.news.borrow_mut().take(debugger);
        if let Some(changes) = changes {
            tell(debugger, "catch_up", (changes,));
        }
    }

    fn begin_request(&self) {
        crate::expressions::IS_INTERRUPTED.set(false);
    }

    fn before_prompt(&self, debugger: &mut Debugger) {
        let prompt = debugger.options.prompt.clone();
        match call(debugger, "before_prompt", (prompt,)) {
            Ok(Some(prompt)) => debugger.options.prompt = prompt,
            Ok(None) => {}
            Err(Error::Exit(status)) => debugger.exit_soon(status),
            Err(error) => complain!(debugger, "{error}"),
        }
    }

    fn posted(&self) -> BorrowedFd<'_> {
        self.posted.as_fd()
    }

    fn run_posted(&self, debugger: &mut Debugger) -> Result {
        if (&self.posted).read(&mut [0; 4096]).is_ok() {
            tell(debugger, "run_posted", Vec::<Datum>::new());
        }
        Ok(())
    }

    fn complete(&self, debugger: &mut Debugger, id: u32, text: &str, word: &str) -> Completer {
        match call(debugger, "complete", (id, text, word)) {
            Ok(Datum::Text(kind)) => Completer::Like(completion_kind(&kind)),
            reply => Completer::Words(reply.and_then(FromDatum::from_datum).unwrap_or_default()),
        }
    }

    fn setting_value(&self, debugger: &mut Debugger, id: u32) -> Result<String> {
        call(debugger, "setting_value", (id,))
    }

    fn change_setting(&self, debugger: &mut Debugger, id: u32, text: &str) -> Result {
        call(debugger, "change_setting", (id, text))
    }

    fn show_setting(&self, debugger: &mut Debugger, id: u32) -> Result<String> {
        call(debugger, "show_setting", (id,))
    }

    fn filter_frames(
        &self,
        debugger: &mut Debugger,
        levels: Range<usize>,
        wanted: FrameParts,
    ) -> Result<Option<Vec<FilteredFrame>>> {
        debugger.lend(debugger.session.selection(), |debugger| {
            let end = Some(levels.end).filter(|&end| end < usize::MAX);
            let arguments = (levels.start, end, wanted.arguments, wanted.locals);
            let frames: Option<Vec<Datum>> = call(debugger, "filter_frames", arguments)?;
            let host = &mut Host::of(debugger);
            frames
                .map(|all| all.into_iter().map(|it| filtered_frame(host, it)).collect())
                .transpose()
        })
    }

    fn has_machine_command(&self, name: &str) -> bool {
        MACHINE_COMMANDS.with_borrow(|names| names.contains(name))
    }

    fn run_machine_command(
        &self,
        debugger: &mut Debugger,
        name: &str,
        arguments: &[String],
    ) -> Result<Vec<(String, Tree)>> {
        tree_fields(call(debugger, "run_machine_command", (name, arguments.to_vec()))?)
    }

    fn before_exit(&self, debugger: &mut Debugger, status: i32) {
        tell(debugger, "observe", ("exiting", record! {"code": status}));
    }

    fn shut_down(&self, debugger: &mut Debugger) {
        runtime::shut_down(&mut Host::of(debugger));
    }
}
