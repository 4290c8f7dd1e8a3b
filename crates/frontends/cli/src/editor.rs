//! The console for real terminals. The line editor blocks, so it has a thread of its own.

use crate::keys::{self, SharedMode};
use crate::screen::Screen;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};
use rustyline::config::Configurer;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, ExternalPrinter};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use wb_commands::console::{Completions, Console, Input, ScreenMode, Stream};
use wb_commands::history::History;

/// About how many bytes of output are kept, to fill the command window of the full-screen
/// interface.
const RECENT_SIZE: usize = 16 << 10;

pub type Editor = rustyline::Editor<Helper, FileHistory>;

struct Prompt {
    text: String,
    is_command: bool,
    history: History,
}

/// The editor thread's way of reaching the event loop.
#[derive(Clone)]
pub struct Outbox {
    inputs: Sender<Input>,
    arrivals: Arc<PipeWriter>,
}

impl Outbox {
    pub fn send(&self, input: Input) {
        _ = self.inputs.send(input);
        _ = (&*self.arrivals).write_all(&[0]);
    }
}

pub struct Helper {
    outbox: Outbox,
    offers: Receiver<Completions>,
}

impl rustyline::completion::Completer for Helper {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &rustyline::Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        self.outbox.send(Input::Complete(line[..cursor].to_owned()));
        let Completions { start, mut candidates } = self.offers.recv().unwrap_or_default();
        if let [only] = &mut candidates[..]
            && !only.ends_with(['/', '\t'])
        {
            only.push(' ');
        }
        Ok((start, candidates))
    }
}

impl rustyline::hint::Hinter for Helper {
    type Hint = String;
}

impl rustyline::highlight::Highlighter for Helper {}
impl rustyline::validate::Validator for Helper {}
impl rustyline::Helper for Helper {}

pub struct EditorConsole {
    screen: Screen,
    prompts: Sender<Prompt>,
    offers: Sender<Completions>,
    inputs: Receiver<Input>,
    arrivals: PipeReader,
    printer: Box<dyn ExternalPrinter>,
    /// While a line is being edited: the terminal's own modes, and text waiting to go above that
    /// line.
    editing: Option<(Termios, String)>,
    mode: SharedMode,
    history: History,
    /// The last prompt, and the text that came before it.
    prompt: String,
    recent: String,
}

/// The history is a convenience: a file that cannot be read or written must not get in the way.
fn apply_history_settings(editor: &mut Editor, before: Option<&History>, now: &History) {
    _ = editor.set_max_history_size(now.size.unwrap_or(usize::MAX));
    if before.is_some_and(|before| (&before.file, before.save) == (&now.file, now.save)) {
        return;
    }
    // What was typed while saving was off, or for another file, must not be written later.
    if now.save {
        _ = editor.clear_history();
    }
    if let Some(path) = &now.file
        && (now.save || before.is_none())
    {
        _ = editor.load_history(path);
    }
}

fn save_history(editor: &mut Editor, settings: &History) {
    if let Some(path) = &settings.file
        && settings.save
    {
        _ = path.parent().map(std::fs::create_dir_all);
        _ = editor.append_history(path);
    }
}

fn edit_lines(mut editor: Editor, prompts: &Receiver<Prompt>, outbox: &Outbox) {
    let mut applied = None;
    for prompt in prompts {
        apply_history_settings(&mut editor, applied.as_ref(), &prompt.history);
        let history = applied.insert(prompt.history);
        outbox.send(match editor.readline(&prompt.text) {
            Ok(line) => {
                let is_users = prompt.is_command && !line.starts_with(wb_commands::SERVER_PREFIX);
                if is_users && editor.add_history_entry(&line).unwrap_or(false) {
                    save_history(&mut editor, history);
                }
                Input::Line(line)
            }
            Err(ReadlineError::Interrupted) => Input::Interrupted,
            Err(ReadlineError::Io(error)) if error.kind() == io::ErrorKind::InvalidData => {
                Input::Interrupted
            }
            Err(_) => Input::End,
        });
    }
}

impl EditorConsole {
    pub fn new(screen: Screen) -> rustyline::Result<Self> {
        let config = Config::builder().completion_type(CompletionType::List);
        let mut editor = rustyline::Editor::with_config(config.bracketed_paste(false).build())?;
        let printer = Box::new(editor.create_external_printer()?);
        let (arrivals, announcer) = io::pipe()?;
        let ((prompts, asked), (offers, offered), (sender, inputs)) =
            (channel(), channel(), channel());
        let outbox = Outbox { inputs: sender, arrivals: Arc::new(announcer) };
        editor.set_helper(Some(Helper { outbox: outbox.clone(), offers: offered }));
        let mode = SharedMode::default();
        keys::bind(&mut editor, &outbox, &mode);
        keys::watch_terminal(outbox.clone(), mode.clone())?;
        std::thread::Builder::new()
            .name("line editor".into())
            .spawn(move || edit_lines(editor, &asked, &outbox))?;
        let (prompt, recent) = Default::default();
        Ok(Self {
            screen,
            prompts,
            offers,
            inputs,
            arrivals,
            printer,
            editing: None,
            mode,
            history: History::default(),
            prompt,
            recent,
        })
    }

    fn remember(&mut self, text: &str) {
        self.recent += text;
        if self.recent.len() > 2 * RECENT_SIZE {
            self.recent.drain(..self.recent.ceil_char_boundary(self.recent.len() - RECENT_SIZE));
        }
    }
}

impl Console for EditorConsole {
    fn write(&mut self, stream: Stream, text: &str) {
        self.remember(text);
        match &mut self.editing {
            Some((_, waiting)) => *waiting += text,
            None => self.screen.write(stream, text),
        }
    }

    fn flush(&mut self) {
        if let Some((_, waiting)) = self.editing.as_mut().filter(|(_, waiting)| !waiting.is_empty())
        {
            _ = self.printer.print(self.screen.render(&std::mem::take(waiting)));
        }
        self.screen.flush();
    }

    fn is_closed(&self) -> bool {
        self.screen.is_closed
    }

    fn set_colour(&mut self, on: bool) {
        self.screen.colour = on;
    }

    fn set_history(&mut self, settings: &History) {
        self.history = settings.clone();
    }

    fn has_colour(&self) -> bool {
        self.screen.has_colour()
    }

    fn set_screen_mode(&mut self, mode: ScreenMode) {
        self.mode.set(mode);
    }

    fn repeat_recent(&mut self, lines: usize) {
        let start = self.recent.rmatch_indices('\n').nth(lines).map_or(0, |(end, _)| end + 1);
        match self.editing {
            Some(_) => _ = self.printer.print(self.screen.render(&self.recent[start..])),
            None => self.screen.write(Stream::Output, &self.recent[start..]),
        }
    }

    fn is_interactive(&self) -> bool {
        true
    }

    fn start_line(&mut self, prompt: &str, is_command: bool) {
        if self.editing.is_none() {
            self.screen.flush();
            self.editing = tcgetattr(io::stdin()).ok().map(|modes| (modes, String::new()));
            self.prompt = wb_commands::style::plain(prompt);
            crate::progress::make_way(false);
            let text = self.prompt.clone();
            let history = self.history.clone();
            _ = self.prompts.send(Prompt { text, is_command, history });
        }
    }

    fn input(&self) -> BorrowedFd<'_> {
        self.arrivals.as_fd()
    }

    fn take_input(&mut self) -> Option<Input> {
        _ = self.arrivals.read(&mut [0]);
        let input = self.inputs.try_recv().unwrap_or(Input::End);
        if let Input::Line(line) = &input {
            self.remember(&format!(
                "{}{}\n",
                self.prompt,
                wb_commands::style::Style::Plain.of(line)
            ));
        }
        if !matches!(input, Input::Complete(_) | Input::Key(_))
            && let Some((_, waiting)) = self.editing.take()
        {
            crate::progress::make_way(true);
            self.screen.write(Stream::Output, &waiting);
        }
        Some(input)
    }

    fn abandon_line(&mut self) -> bool {
        false
    }

    fn offer(&mut self, completions: Completions) {
        _ = self.offers.send(completions);
    }
}

impl Drop for EditorConsole {
    /// The editor's thread cannot be told to let go, so undo its modes for it.
    fn drop(&mut self) {
        self.flush();
        if let Some((modes, _)) = &self.editing {
            _ = tcsetattr(io::stdin(), OptionalActions::Now, modes);
        }
    }
}
