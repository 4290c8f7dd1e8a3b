//! The keys of the full-screen interface. The line editor sees them first, on its own thread.

use crate::editor::{Editor, Outbox};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};
use rustyline::{
    Cmd, ConditionalEventHandler, Event, EventContext, EventHandler, KeyCode, KeyEvent, Modifiers,
    RepeatCount,
};
use std::io::{Write, stdin, stdout};
use std::sync::{Arc, Mutex, PoisonError};
use wb_commands::console::{Input, Key, LEAVE_FULL_SCREEN, ScreenMode};
use wb_sys::signals::SignalPipe;

#[derive(Clone, Default)]
pub struct SharedMode(Arc<Mutex<ScreenMode>>);

impl SharedMode {
    pub fn get(&self) -> ScreenMode {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn set(&self, mode: ScreenMode) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = mode;
    }
}

/// The terminal's modes for editing, from Ctrl-Z until the shell gives the terminal back. The
/// editor sets them again itself, but may do so before the process has stopped.
static SUSPENDED_MODES: Mutex<Option<Termios>> = Mutex::new(None);

struct Binding {
    outbox: Outbox,
    mode: SharedMode,
    /// In a lesser mode the key has its usual meaning.
    needs: ScreenMode,
    key: Key,
}

impl ConditionalEventHandler for Binding {
    fn handle(&self, _: &Event, _: RepeatCount, _: bool, _: &EventContext) -> Option<Cmd> {
        (self.mode.get() >= self.needs)
            .then(|| self.outbox.send(Input::Key(self.key)))
            .map(|()| Cmd::Noop)
    }
}

/// Makes the terminal fit for the shell, and leaves the rest of Ctrl-Z to the editor.
struct Suspension(SharedMode);

impl ConditionalEventHandler for Suspension {
    fn handle(&self, _: &Event, _: RepeatCount, _: bool, _: &EventContext) -> Option<Cmd> {
        *SUSPENDED_MODES.lock().ok()? = tcgetattr(stdin()).ok();
        if self.0.get() != ScreenMode::Off {
            _ = stdout().write_all(LEAVE_FULL_SCREEN.as_bytes()).and(stdout().flush());
        }
        None
    }
}

pub fn bind(editor: &mut Editor, outbox: &Outbox, mode: &SharedMode) {
    use ScreenMode::{ArrowsScroll, Off, On};
    let alone = |code: KeyCode, modifiers: Modifiers| vec![KeyEvent(code, modifiers)];
    let after_control_x = |second: KeyEvent| vec![KeyEvent::ctrl('X'), second];
    let bindings = [
        (after_control_x('a'.into()), Off, Key::Toggle),
        (after_control_x('A'.into()), Off, Key::Toggle),
        (after_control_x(KeyEvent::ctrl('A')), Off, Key::Toggle),
        (after_control_x('1'.into()), On, Key::FirstLayout),
        (after_control_x('2'.into()), On, Key::NextLayout),
        (after_control_x('o'.into()), On, Key::NextWindow),
        (vec![KeyEvent::ctrl('L')], On, Key::Redraw),
        (alone(KeyCode::PageUp, Modifiers::NONE), On, Key::Pages(-1)),
        (alone(KeyCode::PageDown, Modifiers::NONE), On, Key::Pages(1)),
        (alone(KeyCode::Up, Modifiers::NONE), ArrowsScroll, Key::Lines(-1)),
        (alone(KeyCode::Down, Modifiers::NONE), ArrowsScroll, Key::Lines(1)),
        (alone(KeyCode::Left, Modifiers::SHIFT), On, Key::Lanes(-1)),
        (alone(KeyCode::Right, Modifiers::SHIFT), On, Key::Lanes(1)),
    ];
    for (keys, needs, key) in bindings {
        let binding = Binding { outbox: outbox.clone(), mode: mode.clone(), needs, key };
        editor.bind_sequence(Event::KeySeq(keys), EventHandler::Conditional(Box::new(binding)));
    }
    editor.bind_sequence(
        KeyEvent::ctrl('Z'),
        EventHandler::Conditional(Box::new(Suspension(mode.clone()))),
    );
}

/// A new size, or a return from the shell, counts as a press of Ctrl-L.
pub fn watch_terminal(outbox: Outbox, mode: SharedMode) -> std::io::Result<()> {
    use rustix::event::{PollFd, PollFlags, poll};
    use rustix::process::Signal;
    let signals = SignalPipe::new(&[Signal::WINCH.as_raw(), Signal::CONT.as_raw()])?;
    let watch = move || {
        loop {
            _ = poll(&mut [PollFd::new(&signals, PollFlags::IN)], None);
            if !signals.take() {
                continue;
            }
            if let Some(modes) = SUSPENDED_MODES.lock().ok().and_then(|mut modes| modes.take()) {
                _ = tcsetattr(stdin(), OptionalActions::Now, &modes);
            }
            if mode.get() != ScreenMode::Off {
                outbox.send(Input::Key(Key::Redraw));
            }
        }
    };
    std::thread::Builder::new().name("terminal size".into()).spawn(watch).map(drop)
}
