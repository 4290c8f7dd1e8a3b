//! The full-screen interface. Its windows fill the top of the terminal, and the rest is a scrolling
//! region in which the line editor, the commands and the program itself write as they always do.

mod code;
mod groups;
mod highlight;
mod lanes;
mod ranks;
mod registers;
mod text;

use std::io::Write;
use text::{DIM, REVERSE, Row, Size};
use wb_commands::Debugger;
use wb_commands::console::LEAVE_FULL_SCREEN;
use wb_commands::jobs::RankMap;
use wb_commands::screen::{Layout, Painter, Window};

/// A smaller terminal has only the command window.
const SMALLEST: Size = Size { width: 20, height: 8 };
const FEWEST_ROWS: usize = 3;
/// The map of work-groups is left out of a narrower terminal.
const NARROWEST_WITH_MAP: usize = 60;

#[derive(Default)]
pub struct FullScreen {
    /// What is on the terminal, and that terminal's height, while it is ours.
    shown: Option<(Vec<Row>, usize)>,
    /// Listing thousands of waves takes a while, so the map is kept until the program moves or the
    /// selection does.
    map: Option<wb_session::gpu::GroupMap>,
    map_moment: Option<(u64, Option<wb_engine::ThreadKey>, Option<u32>)>,
    source: code::SourceWindow,
    assembly: code::AssemblyWindow,
    registers: registers::RegisterWindow,
}

/// In one piece, since the line editor writes from another thread.
fn send(text: &str) {
    let mut output = std::io::stdout().lock();
    _ = output.write_all(text.as_bytes()).and_then(|()| output.flush());
}

fn terminal_size() -> Size {
    let size =
        rustix::termios::tcgetwinsize(rustix::stdio::stdout()).ok().filter(|size| size.ws_row > 0);
    size.map_or(Size { width: 80, height: 24 }, |size| Size {
        width: size.ws_col.into(),
        height: size.ws_row.into(),
    })
}

/// A running thread may be held for a moment, somewhere that is of no interest.
fn stopped_frame(debugger: &Debugger) -> Option<wb_symbols::Frame> {
    debugger.thread().filter(|thread| !thread.is_running())?;
    debugger.session.engine().frame(debugger.session.selection()).ok()
}

fn status_line(debugger: &Debugger, width: usize) -> Row {
    if let Some(map) = debugger.rank_map() {
        return Row::of(REVERSE, &format!(" Commands act on {}", map.chosen))
            .fitted(width)
            .coloured(REVERSE);
    }
    let engine = debugger.session.engine();
    let inferior = debugger.inferior();
    let who = match debugger.thread() {
        Some(thread) => {
            let name =
                engine.thread_name(thread).map(|name| format!(" \"{name}\"")).unwrap_or_default();
            format!("Thread {}{name}", engine.thread_id_text(thread.key))
        }
        None if inferior.host().is_some() => "No thread".into(),
        None => "No process".into(),
    };
    let place = match stopped_frame(debugger) {
        Some(frame) => {
            let name = frame.function().map_or("??".into(), |function| function.name());
            let line = frame
                .position()
                .map(|position| format!("  line {}", position.line))
                .unwrap_or_default();
            format!("#{} {name}{line}  pc {:#x}", debugger.session.selection().frame, frame.pc())
        }
        None if engine.is_anything_running() => "running".into(),
        None => String::new(),
    };
    let core = if inferior.core_file.is_some() { "core file  " } else { "" };
    Row::of(REVERSE, &format!(" {core}{who}  {place}")).fitted(width).coloured(REVERSE)
}

impl FullScreen {
    /// The source, with the map of ranks below it.
    fn job_view(
        &mut self,
        debugger: &Debugger,
        map: &RankMap,
        size: Size,
        scrolled: i64,
        has_focus: bool,
    ) -> Vec<Row> {
        let pane = ranks::draw(map, Size { height: size.height / 2, ..size });
        let map_size = Size { height: (pane.rows.len() + 1).min(size.height / 2), ..size };
        let source_size = Size { height: size.height - map_size.height, ..size };
        let mut rows =
            self.source.draw(debugger, source_size, scrolled).framed(source_size, has_focus);
        if map_size.height > 0 {
            rows.extend(pane.framed(map_size, false));
        }
        rows
    }

    /// The source, with the map beside it and the lanes below.
    fn kernel_view(
        &mut self,
        debugger: &mut Debugger,
        size: Size,
        scrolled: i64,
        has_focus: bool,
    ) -> Vec<Row> {
        let lanes = if size.height >= 2 * FEWEST_ROWS {
            lanes::draw(debugger, size.width, size.height / 2)
        } else {
            None
        };
        let lanes_size =
            Size { height: lanes.as_ref().map_or(0, |pane| pane.rows.len() + 1), ..size };
        let is_stopped = !debugger.session.engine().is_anything_running();
        let moment = is_stopped.then(|| {
            (
                debugger.session.resumptions(),
                debugger.session.selection().thread,
                debugger.inferior().pid(),
            )
        });
        if std::mem::replace(&mut self.map_moment, moment) != moment || moment.is_none() {
            self.map = debugger.session.group_map().ok().flatten();
        }
        let map = if size.width >= NARROWEST_WITH_MAP { self.map.as_ref() } else { None };
        let map_width = map.as_ref().map_or(0, |_| ((size.width / 3) / 8 * 8).clamp(24, 64) + 2);
        let map_size = Size { width: map_width, height: size.height - lanes_size.height };
        let source_size =
            Size { width: size.width - map_width - usize::from(map.is_some()), ..map_size };
        let mut rows =
            self.source.draw(debugger, source_size, scrolled).framed(source_size, has_focus);
        if let Some(map) = map {
            let beside = groups::draw(map, map_size).framed(map_size, false);
            let borders = ["┬"].into_iter().chain(std::iter::repeat("│"));
            let join =
                |((left, border), right): ((Row, &str), Row)| left.with(DIM, border).then(right);
            rows = rows.into_iter().zip(borders).zip(beside).map(join).collect();
        }
        rows.extend(lanes.map(|pane| pane.framed(lanes_size, false)).unwrap_or_default());
        rows
    }

    /// Every row above the command window.
    fn compose(&mut self, debugger: &mut Debugger, size: Size) -> Vec<Row> {
        let screen = &mut debugger.screen;
        let mut windows = screen.windows();
        let scrolling = (screen.scrolling_window(), std::mem::take(&mut screen.scrolled));
        windows.pop();
        let usual = (size.height / 3) as i32;
        let most = (size.height - 1).saturating_sub(2 * windows.len()).max(1) as i32;
        let command_rows = (usual + screen.extra_command_rows).max(FEWEST_ROWS as i32).min(most);
        screen.extra_command_rows = command_rows - usual.max(FEWEST_ROWS as i32).min(most);
        let focus = screen.focus;
        let layout = screen.layout;
        let group = screen.registers;
        let mut rows = Vec::new();
        let mut heights = Vec::new();
        let room = size.height - 1 - command_rows as usize;
        for (index, &window) in windows.iter().enumerate() {
            let size = Size { height: (room - rows.len()) / (windows.len() - index), ..size };
            let scrolled = if window == scrolling.0 { scrolling.1 } else { 0 };
            let has_focus = window == focus;
            rows.extend(match (window, group) {
                (Window::Registers, Some(group)) => {
                    self.registers.draw(debugger, group, size, scrolled).framed(size, has_focus)
                }
                (Window::Assembly, _) => {
                    self.assembly.draw(debugger, size, scrolled).framed(size, has_focus)
                }
                _ if let (Layout::Gpu, Some(map)) = (layout, debugger.rank_map()) => {
                    self.job_view(debugger, &map, size, scrolled, has_focus)
                }
                _ if layout == Layout::Gpu => self.kernel_view(debugger, size, scrolled, has_focus),
                _ => self.source.draw(debugger, size, scrolled).framed(size, has_focus),
            });
            heights.push((window, size.height));
        }
        heights.push((Window::Command, command_rows as usize));
        debugger.screen.heights = heights;
        rows.push(status_line(debugger, size.width));
        rows
    }

    fn leave(&mut self) -> bool {
        self.shown.take().inspect(|_| send(LEAVE_FULL_SCREEN)).is_some()
    }
}

impl Painter for FullScreen {
    fn paint(&mut self, debugger: &mut Debugger) {
        let size = terminal_size();
        let is_spoiled = std::mem::take(&mut debugger.screen.is_spoiled);
        if self.shown.is_some() || debugger.screen.enabled {
            debugger.output.console().flush();
        }
        if !debugger.screen.enabled || size.width < SMALLEST.width || size.height < SMALLEST.height
        {
            if self.leave() {
                debugger.output.console().repeat_recent(0);
            }
            return;
        }
        let is_resized = |(rows, height): &(Vec<Row>, usize)| {
            (rows[0].width(), *height) != (size.width, size.height)
        };
        if self.shown.as_ref().is_none_or(is_resized) {
            self.source.forget_place();
            self.assembly.forget_place();
        }
        let rows = self.compose(debugger, size);
        let is_as_left = |shown: &(Vec<Row>, usize)| {
            !is_spoiled && !is_resized(shown) && shown.0.len() == rows.len()
        };
        let before = self.shown.as_ref().filter(|shown| is_as_left(shown)).map(|(rows, _)| rows);
        // The alternate screen, blank, with the cursor at the start of a region that scrolls by
        // itself.
        let start = format!(
            "\x1b[?1049h\x1b[2J\x1b[{top};{}r\x1b[{top}H",
            size.height,
            top = rows.len() + 1
        );
        let mut text = match (before, &self.shown) {
            (Some(_), _) => String::new(),
            (None, Some(_)) => format!("{LEAVE_FULL_SCREEN}{start}"),
            (None, None) => start,
        };
        let has_colour = debugger.output.console().has_colour();
        // With the cursor saved and hidden, and no wrapping in case the terminal has shrunk
        // meanwhile.
        text += "\x1b7\x1b[?25l\x1b[?7l";
        for (index, row) in rows
            .iter()
            .enumerate()
            .filter(|(index, row)| before.is_none_or(|it| it[*index] != **row))
        {
            text += &format!("\x1b[{}H{}", index + 1, row.render(has_colour));
        }
        send(&(text + "\x1b[?7h\x1b[?25h\x1b8"));
        if before.is_none() {
            debugger.output.console().repeat_recent(size.height - rows.len() - 1);
        }
        self.shown = Some((rows, size.height));
    }
}

impl Drop for FullScreen {
    fn drop(&mut self) {
        self.leave();
    }
}
