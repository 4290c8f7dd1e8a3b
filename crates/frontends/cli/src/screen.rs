//! Writing to the standard streams, in colour where that is wanted.

use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use wb_commands::console::Stream;
use wb_commands::style;

pub struct Screen {
    output: BufWriter<Stdout>,
    can_colour: bool,
    pub colour: bool,
    /// Only errors are shown.
    pub silent: bool,
    /// The output is a pipe that nobody reads any more.
    pub is_closed: bool,
}

pub fn is_capable_terminal() -> bool {
    io::stdout().is_terminal()
        && std::env::var("TERM").is_ok_and(|name| !matches!(&*name, "" | "dumb" | "emacs"))
}

impl Screen {
    pub fn new(silent: bool) -> Self {
        let can_colour = is_capable_terminal()
            && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        Self {
            output: BufWriter::new(io::stdout()),
            can_colour,
            colour: true,
            silent,
            is_closed: false,
        }
    }

    pub fn has_colour(&self) -> bool {
        self.colour && self.can_colour
    }

    pub fn render(&self, text: &str) -> String {
        if self.has_colour() { style::coloured(text) } else { style::plain(text) }
    }

    /// A closed stream is not an error of the command that writes to it.
    pub fn write(&mut self, stream: Stream, text: &str) {
        let text = self.render(text);
        if !text.is_empty() {
            crate::progress::make_way(text.ends_with('\n'));
        }
        match stream {
            Stream::Output if self.silent => {}
            Stream::Output => {
                let written = self.output.write_all(&wb_sys::text::to_bytes(&text));
                self.note(written);
            }
            Stream::Error => {
                self.flush();
                _ = io::stderr().write_all(&wb_sys::text::to_bytes(&text));
            }
        }
    }

    pub fn flush(&mut self) {
        let flushed = self.output.flush();
        self.note(flushed);
    }

    fn note(&mut self, written: io::Result<()>) {
        self.is_closed |= written.is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe);
    }
}
