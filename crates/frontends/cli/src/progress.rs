//! A line on the terminal that says how far long work has come, and goes away again.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The cursor's line holds nothing, neither a prompt nor part of a command's output.
static LINE_IS_FREE: AtomicBool = AtomicBool::new(true);
static IS_SHOWN: AtomicBool = AtomicBool::new(false);

pub fn start() {
    if crate::screen::is_capable_terminal() {
        // Without it the work is only quieter.
        _ = wb_symbols::progress::show_with(show);
    }
}

fn show(text: &str) {
    let mut output = std::io::stdout().lock();
    if !LINE_IS_FREE.load(Relaxed) || !IS_SHOWN.swap(!text.is_empty(), Relaxed) && text.is_empty() {
        return;
    }
    let width = rustix::termios::tcgetwinsize(&output).map_or(0, |size| usize::from(size.ws_col));
    let text: String = text
        .chars()
        .filter(|c| !c.is_control())
        .take(if width == 0 { 79 } else { width - 1 })
        .collect();
    _ = write!(output, "\r\x1b[K{text}\r").and_then(|()| output.flush());
}

/// To be called before anything else is written, with whether that will end its line.
pub fn make_way(ends_line: bool) {
    let _output = std::io::stdout().lock();
    show("");
    LINE_IS_FREE.store(ends_line, Relaxed);
}
