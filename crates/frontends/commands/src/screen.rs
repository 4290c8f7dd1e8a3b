//! What the full-screen interface is to show, and the commands that choose it. A [`Painter`] does
//! the drawing.

use crate::arguments::next_word;
use crate::console::{Key, ScreenMode};
use crate::grid::Grid;
use crate::settings::parse_choice;
use crate::table::{Class, Complete, Table};
use crate::{Debugger, Result};
use wb_target::RegisterGroup;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Layout {
    /// The source and, while there are waves, the work-groups and the lanes.
    #[default]
    Gpu,
    Source,
    Assembly,
    Split,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Window {
    Source,
    Assembly,
    Registers,
    #[default]
    Command,
}

const LAYOUTS: [Layout; 4] = [Layout::Gpu, Layout::Source, Layout::Assembly, Layout::Split];
const LAYOUT_WORDS: &[&str] = &["gpu", "src", "asm", "split", "regs", "next", "prev"];
const WINDOWS: [Window; 4] = [Window::Source, Window::Assembly, Window::Registers, Window::Command];
const WINDOW_WORDS: &[&str] = &["src", "asm", "regs", "cmd", "next", "prev"];
const GROUP_WORDS: &[&str] = &["general", "float", "vector", "scalar", "system"];
const GROUPS: [RegisterGroup; 5] = [
    RegisterGroup::General,
    RegisterGroup::Float,
    RegisterGroup::Vector,
    RegisterGroup::Scalar,
    RegisterGroup::System,
];

pub trait Painter {
    /// Brings the terminal up to date with the debugger's [`Screen`] and its selection.
    fn paint(&mut self, debugger: &mut Debugger);
}

#[derive(Default)]
pub struct Screen {
    /// Only a terminal that can move its cursor has one.
    pub painter: Option<Box<dyn Painter>>,
    pub enabled: bool,
    pub layout: Layout,
    /// The group in the register window, if that is shown.
    pub registers: Option<RegisterGroup>,
    pub focus: Window,
    /// The rows that `winheight` has given to the command window, or taken from it.
    pub extra_command_rows: i32,
    /// The heights that the windows last had, which the painter notes.
    pub heights: Vec<(Window, usize)>,
    /// The layouts that the user has named, each with whether it shows the registers.
    named_layouts: std::collections::HashMap<String, (Layout, bool)>,
    /// What the painter has yet to do: scroll by this many lines, and start from a blank terminal.
    pub scrolled: i64,
    pub is_spoiled: bool,
}

impl Screen {
    /// From the top down.
    pub fn windows(&self) -> Vec<Window> {
        let code: &[Window] = match self.layout {
            Layout::Gpu | Layout::Source => &[Window::Source],
            Layout::Assembly => &[Window::Assembly],
            Layout::Split => &[Window::Source, Window::Assembly],
        };
        let registers = self.registers.map(|_| Window::Registers);
        registers.into_iter().chain(code.iter().copied()).chain([Window::Command]).collect()
    }

    /// The one in focus, or else the first that shows code.
    pub fn scrolling_window(&self) -> Window {
        match (self.focus, self.layout) {
            (Window::Command, Layout::Assembly) => Window::Assembly,
            (Window::Command, _) => Window::Source,
            (focus, _) => focus,
        }
    }

    fn height_of(&self, window: Window) -> usize {
        self.heights.iter().find(|(known, _)| *known == window).map_or(0, |(_, height)| *height)
    }

    fn arrange(&mut self, layout: Layout, registers: Option<RegisterGroup>) {
        self.layout = layout;
        self.registers = registers;
        if !self.windows().contains(&self.focus) {
            self.focus = Window::Command;
        }
    }
}

pub fn register(table: &mut Table) {
    table.class = Class::Support;
    table.group("tui", "The full-screen interface.");
    table.add(
        "tui enable",
        |debugger, _| debugger.enable_screen(),
        "Show the source, and a kernel's work-groups and lanes, above the prompt.\nExpressions \
         given to \"display\" are shown across the lanes.\nCtrl-X A turns it on and off, Page Up \
         and Page Down scroll, and Shift with Left or Right changes lanes.",
    );
    table.add(
        "tui disable",
        |debugger, _| {
            debugger.screen.enabled = false;
            Ok(())
        },
        "Go back to the plain command line.",
    );
    table
        .add(
            "layout",
            layout,
            "Choose the windows of the full-screen interface, and turn it on.\nUsage: layout gpu \
             | src | asm | split | regs | next | prev",
        )
        .alias(&["tui layout"])
        .complete(Complete::Words(LAYOUT_WORDS));
    table.add(
        "tui new-layout",
        new_layout,
        "Name a choice of windows, for \"layout\". Their order and sizes stay the usual \
         ones.\nUsage: tui new-layout NAME WINDOW WEIGHT [WINDOW WEIGHT]...",
    );
    table
        .add(
            "tui reg",
            registers,
            "Show a group of registers in a window.\nUsage: tui reg general | float | vector | \
             scalar | system",
        )
        .complete(Complete::Words(GROUP_WORDS));
    table
        .add(
            "tui focus",
            focus,
            "Choose the window that the arrow keys scroll.\nUsage: tui focus src | asm | regs | \
             cmd | next | prev",
        )
        .alias(&["fs"])
        .complete(Complete::Words(WINDOW_WORDS));
    table
        .add(
            "winheight",
            window_height,
            "Change a window's height, at the expense of the command window.\nUsage: winheight \
             WINDOW [+ | -]ROWS",
        )
        .alias(&["wh"])
        .complete(Complete::Words(&WINDOW_WORDS[..4]));
    table.add("refresh", refresh, "Draw the full-screen interface afresh.").alias(&["tui refresh"]);
    table.class = Class::Status;
    table.add("info win", list_windows, "List the windows of the full-screen interface.");
}

fn neighbour<T: Copy + PartialEq>(all: &[T], current: T, forwards: bool) -> T {
    let index = all.iter().position(|item| *item == current).unwrap_or(0);
    all[(index + if forwards { 1 } else { all.len() - 1 }) % all.len()]
}

impl Debugger {
    pub fn enable_screen(&mut self) -> Result {
        if self.screen.painter.is_none() {
            bail!("Cannot enable the TUI: it needs a terminal that can move its cursor.");
        }
        self.screen.enabled = true;
        Ok(())
    }

    pub fn paint(&mut self) {
        let Some(mut painter) = self.screen.painter.take() else { return };
        self.output.console().set_screen_mode(match (self.screen.enabled, self.screen.focus) {
            (false, _) => ScreenMode::Off,
            (true, Window::Command) => ScreenMode::On,
            (true, _) => ScreenMode::ArrowsScroll,
        });
        let painted = crate::guarded(self, |debugger| {
            painter.paint(debugger);
            Ok(())
        });
        self.screen.painter = Some(painter);
        if let Err(error) = painted {
            self.screen.enabled = false;
            complain!(self, "{error}");
        }
    }

    pub(crate) fn press(&mut self, key: Key) {
        let screen = &mut self.screen;
        match key {
            Key::Toggle => screen.enabled ^= true,
            Key::NextLayout => screen.arrange(neighbour(&LAYOUTS, screen.layout, true), None),
            Key::FirstLayout => screen.arrange(Layout::default(), None),
            Key::NextWindow => screen.focus = neighbour(&screen.windows(), screen.focus, true),
            Key::Redraw => screen.is_spoiled = true,
            Key::Lines(count) => screen.scrolled += count,
            Key::Pages(count) => {
                screen.scrolled += count
                    * screen.height_of(screen.scrolling_window()).saturating_sub(2).max(1) as i64
            }
            Key::Lanes(count) => {
                let Some(thread) = self.session.thread() else { return };
                let last = thread.used_lanes().saturating_sub(1);
                let lane = self.session.selection().lane.saturating_add_signed(count).min(last);
                _ = self
                    .session
                    .select_lane(wb_engine::Selection { lane, ..self.session.selection() });
            }
        }
    }
}

fn new_layout(debugger: &mut Debugger, arguments: &str) -> Result {
    let (name, rest) = next_word(arguments);
    let words = rest.split([' ', '\t', '{', '}']);
    let windows: Vec<&str> = words.filter(|word| word.starts_with(char::is_alphabetic)).collect();
    let is_known = |word: &str| word == "status" || WINDOW_WORDS[..4].contains(&word);
    if let Some(unknown) = windows.iter().find(|word| !is_known(word)) {
        bail!("Unknown window: {unknown}");
    }
    let layout = match (windows.contains(&"src"), windows.contains(&"asm")) {
        _ if windows.is_empty() => bail!("Usage: tui new-layout NAME WINDOW WEIGHT..."),
        (true, true) => Layout::Split,
        (false, true) => Layout::Assembly,
        (_, false) => Layout::Source,
    };
    debugger.screen.named_layouts.insert(name.into(), (layout, windows.contains(&"regs")));
    Ok(())
}

fn layout(debugger: &mut Debugger, word: &str) -> Result {
    if let Some(&(layout, has_registers)) = debugger.screen.named_layouts.get(word) {
        debugger.enable_screen()?;
        debugger.screen.arrange(layout, has_registers.then_some(RegisterGroup::General));
        return Ok(());
    }
    let index = parse_choice(LAYOUT_WORDS, word)?;
    let was_enabled = debugger.screen.enabled;
    debugger.enable_screen()?;
    let screen = &mut debugger.screen;
    match LAYOUT_WORDS[index] {
        "regs" => screen.arrange(screen.layout, screen.registers.or(Some(RegisterGroup::General))),
        "next" | "prev" if !was_enabled => {}
        step @ ("next" | "prev") => {
            screen.arrange(neighbour(&LAYOUTS, screen.layout, step == "next"), None)
        }
        _ => screen.arrange(LAYOUTS[index], None),
    }
    Ok(())
}

fn registers(debugger: &mut Debugger, word: &str) -> Result {
    let group = GROUPS[parse_choice(GROUP_WORDS, word)?];
    debugger.enable_screen()?;
    debugger.screen.registers = Some(group);
    Ok(())
}

/// Whether `focus WORD` is about a window, as it is in GDB, rather than a work-item.
pub fn names_window(word: &str) -> bool {
    WINDOW_WORDS.contains(&word)
}

fn shown_window(screen: &Screen, word: &str) -> Result<Window> {
    let index = parse_choice(WINDOW_WORDS, word)?;
    match WINDOWS.get(index) {
        Some(window) if screen.windows().contains(window) => Ok(*window),
        Some(_) => bail!("Window \"{}\" is not in the current layout.", WINDOW_WORDS[index]),
        None => Ok(neighbour(&screen.windows(), screen.focus, WINDOW_WORDS[index] == "next")),
    }
}

pub fn focus(debugger: &mut Debugger, word: &str) -> Result {
    let window = shown_window(&debugger.screen, word)?;
    debugger.enable_screen()?;
    debugger.screen.focus = window;
    say!(debugger, "Focus set to {} window.", WINDOW_WORDS[window as usize]);
    Ok(())
}

fn window_height(debugger: &mut Debugger, arguments: &str) -> Result {
    let (word, rows) = next_word(arguments);
    let window = shown_window(&debugger.screen, word)?;
    let rows = rows.replace(' ', "");
    let number: i16 = rows.parse().map_err(|_| error!("Usage: winheight WINDOW [+ | -]ROWS"))?;
    debugger.enable_screen()?;
    debugger.paint();
    let screen = &mut debugger.screen;
    let growth = i32::from(number)
        - if rows.starts_with(['+', '-']) { 0 } else { screen.height_of(window) as i32 };
    screen.extra_command_rows += if window == Window::Command { growth } else { -growth };
    Ok(())
}

fn refresh(debugger: &mut Debugger, _: &str) -> Result {
    debugger.screen.is_spoiled = true;
    debugger.enable_screen()
}

fn list_windows(debugger: &mut Debugger, _: &str) -> Result {
    if !debugger.screen.enabled {
        say!(debugger, "The TUI is not active.");
        return Ok(());
    }
    debugger.paint();
    let mut grid = Grid::new(&[("Name", 10), ("Lines", 5), ("Focus", 0)]);
    for &(window, height) in &debugger.screen.heights {
        let focus = if window == debugger.screen.focus { "(has focus)" } else { "" };
        grid.row(vec![WINDOW_WORDS[window as usize].into(), height.to_string(), focus.into()]);
    }
    out!(debugger, "{grid}");
    Ok(())
}
