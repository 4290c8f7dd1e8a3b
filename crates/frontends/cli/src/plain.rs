//! The console for pipes, files and terminals that cannot move the cursor. On a terminal it echoes
//! and completes.

use crate::screen::Screen;
use rustix::termios::{
    LocalModes, OptionalActions, SpecialCodeIndex, Termios, tcgetattr, tcsetattr,
};
use std::os::fd::BorrowedFd;
use wb_commands::console::{Completions, Console, Input, Stream};

const CONTROL_D: u8 = 4;
const BACKSPACE: u8 = 8;
const CONTROL_U: u8 = 21;
const CONTROL_V: u8 = 22;
const DELETE: u8 = 127;

pub struct PlainConsole {
    screen: Screen,
    prompt: String,
    line: Vec<u8>,
    /// The terminal's own modes, while we read key by key.
    modes: Option<Termios>,
    /// The last key was a TAB that added nothing, so another lists the candidates.
    fruitless_tab: bool,
}

fn stdin() -> BorrowedFd<'static> {
    rustix::stdio::stdin()
}

impl PlainConsole {
    pub fn new(screen: Screen) -> Self {
        Self { screen, prompt: String::new(), line: Vec::new(), modes: None, fruitless_tab: false }
    }

    fn echo(&mut self, text: &str) {
        if self.modes.is_some() {
            self.screen.write(Stream::Output, text);
        }
    }

    fn text(&self) -> String {
        wb_sys::text::from_bytes(&self.line)
    }

    fn finish_line(&mut self) -> String {
        self.screen.flush();
        if let Some(modes) = self.modes.take() {
            _ = tcsetattr(stdin(), OptionalActions::Now, &modes);
        }
        let text = self.text();
        self.line.clear();
        text
    }

    fn erase(&mut self, characters: usize) {
        let mut text = self.text();
        for _ in 0..characters {
            if text.pop().is_some() {
                self.echo("\x08 \x08");
            }
        }
        self.line = wb_sys::text::to_bytes(&text);
    }

    fn press(&mut self, key: u8) -> Option<Input> {
        let editing = self.modes.is_some();
        self.fruitless_tab &= key == b'\t';
        match key {
            b'\n' => {
                self.echo("\n");
                return Some(Input::Line(self.finish_line()));
            }
            CONTROL_D if editing => return self.line.is_empty().then(|| self.end()),
            b'\t' if editing => return Some(Input::Complete(self.text())),
            BACKSPACE | DELETE if editing => self.erase(1),
            // It quotes the next key, and only the keys above need that.
            CONTROL_V if editing => {}
            CONTROL_U if editing => self.erase(self.line.len()),
            _ => {
                self.line.push(key);
                // The bytes of a longer character are echoed together, once it is whole.
                let start = self.line.iter().rposition(|byte| byte & 0xc0 != 0x80).unwrap_or(0);
                if let Ok(character) = String::from_utf8(self.line[start..].to_vec()) {
                    self.echo(&character);
                }
            }
        }
        None
    }

    fn end(&mut self) -> Input {
        Some(self.finish_line()).filter(|rest| !rest.is_empty()).map_or(Input::End, Input::Line)
    }
}

impl Console for PlainConsole {
    fn write(&mut self, stream: Stream, text: &str) {
        self.screen.write(stream, text);
    }

    fn flush(&mut self) {
        self.screen.flush();
    }

    fn is_closed(&self) -> bool {
        self.screen.is_closed
    }

    fn has_colour(&self) -> bool {
        self.screen.has_colour()
    }

    fn set_colour(&mut self, on: bool) {
        self.screen.colour = on;
    }

    fn is_interactive(&self) -> bool {
        rustix::termios::isatty(stdin())
    }

    fn start_line(&mut self, prompt: &str, _: bool) {
        if let (None, Ok(modes)) = (&self.modes, tcgetattr(stdin())) {
            let mut by_key = modes.clone();
            by_key.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
            by_key.special_codes[SpecialCodeIndex::VMIN] = 1;
            self.modes = tcsetattr(stdin(), OptionalActions::Now, &by_key).ok().map(|()| modes);
        }
        prompt.clone_into(&mut self.prompt);
        self.screen.write(Stream::Output, prompt);
    }

    fn input(&self) -> BorrowedFd<'_> {
        stdin()
    }

    /// A byte at a time, since what follows the line may be meant for the program.
    fn take_input(&mut self) -> Option<Input> {
        loop {
            let mut key = [0];
            let input = match rustix::io::read(stdin(), &mut key) {
                Ok(1) => self.press(key[0]),
                Err(rustix::io::Errno::INTR | rustix::io::Errno::AGAIN) => return None,
                _ => Some(self.end()),
            };
            if input.is_some() || rustix::io::ioctl_fionread(stdin()).unwrap_or(0) == 0 {
                return input;
            }
        }
    }

    fn abandon_line(&mut self) -> bool {
        self.finish_line();
        true
    }

    fn offer(&mut self, Completions { start, candidates }: Completions) {
        let typed = self.text().split_off(start);
        let mut common =
            rustyline::completion::longest_common_prefix(&candidates).unwrap_or(&typed).to_owned();
        if candidates.len() == 1 && !common.ends_with('/') {
            common.push(' ');
        }
        let added = common.strip_prefix(&typed).unwrap_or_default();
        if std::mem::replace(&mut self.fruitless_tab, added.is_empty()) && !candidates.is_empty() {
            self.echo(&format!("\n{}  \n{}{}", candidates.join("  "), self.prompt, self.text()));
        } else if candidates.len() != 1 {
            self.echo("\x07");
        }
        self.line.extend(added.as_bytes());
        self.echo(added);
    }
}

impl Drop for PlainConsole {
    fn drop(&mut self) {
        self.finish_line();
    }
}
