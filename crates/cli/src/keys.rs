//! The keys of the full-screen interface. The line editor sees them first, on its own thread.

use crate::editor::{Editor, Outbox};
use rustyline::{Cmd, ConditionalEventHandler, Event, EventContext, EventHandler, KeyCode, KeyEvent, Modifiers};
use std::io::Write;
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

struct Binding {
    outbox: Outbox,
    mode: SharedMode,
    /// In a lesser mode the key has its usual meaning.
    needs: ScreenMode,
    /// `None` for Ctrl-Z, which the editor goes on to act on once the shell can have the terminal.
    key: Option<Key>,
}

impl ConditionalEventHandler for Binding {
    fn handle(&self, _: &Event, _: rustyline::RepeatCount, _: bool, _: &EventContext) -> Option<Cmd> {
        match self.key {
            _ if self.mode.get() < self.needs => return None,
            Some(key) => self.outbox.send(Input::Key(key)),
            None => _ = std::io::stdout().write_all(LEAVE_FULL_SCREEN.as_bytes()).and(std::io::stdout().flush()),
        }
        self.key.map(|_| Cmd::Noop)
    }
}

pub fn bind(editor: &mut Editor, outbox: &Outbox, mode: &SharedMode) {
    use ScreenMode::{ArrowsScroll, Off, On};
    let alone = |code: KeyCode, modifiers: Modifiers| vec![KeyEvent(code, modifiers)];
    let after_control_x = |second: KeyEvent| vec![KeyEvent::ctrl('X'), second];
    let bindings = [
        (after_control_x('a'.into()), Off, Some(Key::Toggle)),
        (after_control_x('A'.into()), Off, Some(Key::Toggle)),
        (after_control_x(KeyEvent::ctrl('A')), Off, Some(Key::Toggle)),
        (after_control_x('1'.into()), On, Some(Key::FirstLayout)),
        (after_control_x('2'.into()), On, Some(Key::NextLayout)),
        (after_control_x('o'.into()), On, Some(Key::NextWindow)),
        (vec![KeyEvent::ctrl('L')], On, Some(Key::Redraw)),
        (vec![KeyEvent::ctrl('Z')], On, None),
        (alone(KeyCode::PageUp, Modifiers::NONE), On, Some(Key::Pages(-1))),
        (alone(KeyCode::PageDown, Modifiers::NONE), On, Some(Key::Pages(1))),
        (alone(KeyCode::Up, Modifiers::NONE), ArrowsScroll, Some(Key::Lines(-1))),
        (alone(KeyCode::Down, Modifiers::NONE), ArrowsScroll, Some(Key::Lines(1))),
        (alone(KeyCode::Left, Modifiers::SHIFT), On, Some(Key::Lanes(-1))),
        (alone(KeyCode::Right, Modifiers::SHIFT), On, Some(Key::Lanes(1))),
    ];
    for (keys, needs, key) in bindings {
        let binding = Binding { outbox: outbox.clone(), mode: mode.clone(), needs, key };
        editor.bind_sequence(Event::KeySeq(keys), EventHandler::Conditional(Box::new(binding)));
    }
}

/// A new size, or a return from the shell, counts as a press of Ctrl-L.
pub fn watch_terminal(outbox: Outbox, mode: SharedMode) -> std::io::Result<()> {
    use rustix::event::{PollFd, PollFlags, poll};
    use rustix::process::Signal;
    let signals = SignalPipe::new(&[Signal::WINCH.as_raw(), Signal::CONT.as_raw()])?;
    let watch = move || {
        loop {
            _ = poll(&mut [PollFd::new(&signals, PollFlags::IN)], None);
            if signals.take() && mode.get() != ScreenMode::Off {
                outbox.send(Input::Key(Key::Redraw));
            }
        }
    };
    std::thread::Builder::new().name("terminal size".into()).spawn(watch).map(drop)
}
