//! Call frames: backtraces, and selecting a frame.

mod describe;
mod details;
mod filtered;
mod launch;
mod python;

pub use describe::FrameOptions;
pub use filtered::filtered_text;

use crate::arguments::{next_word, split_id_list, take_flags};
use crate::settings::Field;
use crate::table::{Class, Complete, Table};
use crate::threads::ApplyFlags;
use crate::{Debugger, Result};
use filtered::BacktraceOptions;
use wb_engine::Selection;

pub fn register(table: &mut Table) {
    table.class = Class::Stack;
    table
        .add(
            "backtrace",
            backtrace,
            "List the call frames, innermost first.\nUsage: backtrace [-full] [OPTION...] [N | \
             -N]\nAn OPTION is -past-main, -interpreter, -frame-arguments, -raw-frame-arguments, -frame-info or \
             -entry-values, with the\nvalue that the setting of that name would take.\nN is how \
             many of the innermost, -N of the outermost. -full adds the locals.\n-no-filters \
             does without the scripts' frame filters, and -hide without the frames that they fold \
             away.\n\"backtrace \
             -merged\" shows one tree for all the stopped waves.\n\"backtrace -launch\" shows the host's \
             stack that launched the selected wave's kernel.",
        )
        .alias(&["bt", "where", "info stack", "info s"]);
    table
        .add(
            "frame",
            |debugger, which| debugger.select_frame(which).and_then(|()| debugger.show_frame(true)),
            "Select a frame, and show it.\nUsage: frame [[level] N | function NAME | address \
             STACK-ADDRESS]",
        )
        .alias(&["f"]);
    table.add("select-frame", Debugger::select_frame, "Like \"frame\", but show nothing.");
    table.add(
        "up",
        |it, count| shift(it, count, 1).and_then(|()| it.show_frame(true)),
        "Select the caller's frame.\nUsage: up [N]",
    );
    table
        .add(
            "down",
            |it, count| shift(it, count, -1).and_then(|()| it.show_frame(true)),
            "Select the callee's frame.\nUsage: down [N]",
        )
        .alias(&["do", "dow", "dwn"]);
    table.add("up-silently", |it, count| shift(it, count, 1), "Like \"up\", but show nothing.");
    table.add(
        "down-silently",
        |it, count| shift(it, count, -1),
        "Like \"down\", but show nothing.",
    );
    table
        .add(
            "frame apply",
            apply,
            "Run a command in some frames.\nUsage: frame apply all | N | -N | level N... [-q] [-c \
             | -s] COMMAND",
        )
        .complete(Complete::Command);
    table.add(
        "faas",
        |it, command| match command {
            "" => bail!("Please specify a command to apply on all frames"),
            _ => apply(it, &format!("all -s {command}")),
        },
        "The same as \"frame apply all -s\".",
    );
    table.setting(
        "backtrace past-main",
        Field::Flag(|it| &mut it.session.settings_mut().backtrace_past_main),
        "Whether backtraces should continue past \"main\" is {}.",
        "whether backtraces go on past main.",
    );
    table.setting(
        "backtrace interpreter",
        Field::Flag(|it| &mut it.session.settings_mut().backtrace_interpreter),
        "Listing the frames of Python's interpreter is {}.",
        "whether the frames of Python's interpreter are listed beside the Python ones.",
    );
    table.setting(
        "backtrace limit",
        Field::Limit(|it| &mut it.session.settings_mut().backtrace_limit),
        "An upper bound on the number of backtrace levels is {}.",
        "how many frames a backtrace has at most.",
    );
    describe::register(table);
    details::register(table);
    python::register(table);
}

impl Debugger {
    pub fn select_frame(&mut self, which: &str) -> Result {
        let level = self.frame_level(which)?;
        self.session.select_frame(level);
        Ok(())
    }

    /// The level that `frame`'s arguments name.
    fn frame_level(&mut self, which: &str) -> Result<usize> {
        self.session.selected_frame(if which.is_empty() {
            "No stack."
        } else {
            "No registers."
        })?;
        let (keyword, argument) = next_word(which);
        let is =
            |name: &str| name.starts_with(keyword) && (keyword == name || !argument.is_empty());
        if which.is_empty() {
            Ok(self.session.selection().frame)
        } else if is("function") {
            if argument.is_empty() {
                bail!("Missing function name argument");
            }
            let selection = self.session.selection();
            let is_that_call = |frame: wb_symbols::Frame| {
                frame.interpreted().is_some_and(|call| call.function == argument)
            };
            if let Some(level) = self.session.engine().backtrace(selection).position(is_that_call) {
                return Ok(level);
            }
            let functions = self.program().find_functions(argument, false);
            if functions.is_empty() {
                bail!("Function \"{argument}\" not defined.");
            }
            let level = self
                .session
                .engine()
                .backtrace(self.session.selection())
                .position(|frame| frame.function().is_some_and(|it| functions.contains(it)));
            level.ok_or_else(|| error!("No frame for function \"{argument}\"."))
        } else if is("address") {
            if argument.is_empty() {
                bail!("Missing address argument to view a frame");
            }
            let address = self.session.evaluate_address(argument)?;
            let level = self
                .session
                .engine()
                .backtrace(self.session.selection())
                .position(|frame| frame.id().stack == address);
            level.ok_or_else(|| error!("No frame at address {argument}."))
        } else if keyword == "view" {
            bail!("Frames outside the backtrace cannot be viewed.")
        } else {
            let text = if is("level") { argument } else { which };
            if text.is_empty() {
                bail!("Missing level argument");
            }
            let level = usize::try_from(self.session.evaluate_integer(text)?).ok();
            let exists = |&level: &usize| {
                self.session
                    .engine()
                    .frame_at(self.session.selection(), level)
                    .is_ok_and(|frame| frame.is_some())
            };
            level.filter(exists).ok_or_else(|| error!("No frame at level {text}."))
        }
    }

    /// The levels that a backtrace lists.
    fn listed_levels(&self) -> impl Iterator<Item = usize> {
        let selection = self.session.selection();
        let is_hidden = self.session.engine().interpreter_frames(selection);
        let frames = self.session.engine().backtrace(selection).enumerate();
        frames.filter(move |(level, frame)| !is_hidden(*level, frame)).map(|(level, _)| level)
    }

    /// The innermost `count` levels, or for a negative count the outermost.
    fn levels(&mut self, count: Option<i64>) -> std::ops::Range<usize> {
        match count {
            None => 0..usize::MAX,
            Some(count @ 0..) => 0..self.listed_levels().nth(count as usize).unwrap_or(usize::MAX),
            Some(count) => {
                let all: Vec<usize> = self.listed_levels().collect();
                all.get(all.len().saturating_sub(count.unsigned_abs() as usize)).map_or(0, |&it| it)
                    ..usize::MAX
            }
        }
    }
}

fn shift(debugger: &mut Debugger, text: &str, direction: i64) -> Result {
    debugger.session.selected_frame("No stack.")?;
    let count = if text.is_empty() { 1 } else { debugger.session.evaluate_integer(text)? };
    let current = debugger.session.selection().frame;
    let count = count.saturating_mul(direction);
    let steps = count.unsigned_abs() as usize;
    let listed = debugger.listed_levels();
    let level = if count >= 0 {
        listed.filter(|&level| level > current).take(steps).last()
    } else {
        let inner: Vec<usize> = listed.take_while(|&level| level < current).collect();
        inner.get(inner.len().saturating_sub(steps)).copied()
    };
    let level = level.unwrap_or(current);
    if level == current && text.is_empty() {
        bail!(
            "{}",
            if direction > 0 {
                "Initial frame selected; you cannot go up."
            } else {
                "Bottom (innermost) frame selected; you cannot go down."
            }
        );
    }
    debugger.session.select_frame(level);
    Ok(())
}

fn backtrace(debugger: &mut Debugger, arguments: &str) -> Result {
    if arguments == "-merged" {
        return debugger.show_merged_backtrace();
    }
    debugger.session.selected_frame("No stack.")?;
    if arguments == "-launch" {
        return debugger.show_launch_stack();
    }
    let (options, count, prefix) = backtrace_options(arguments);
    if !prefix.is_empty() {
        let flags = [
            (options.full, "-full "),
            (!options.filters, "-no-filters "),
            (!options.shows_elided, "-hide "),
        ];
        let flags: String =
            flags.iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| *flag).collect();
        return debugger.execute(&format!("{prefix}backtrace {flags}{count}"));
    }
    let count =
        (!count.is_empty()).then(|| debugger.session.evaluate_integer(count)).transpose()?;
    show_backtrace(debugger, options, count)
}

/// Takes off an option that stands for a setting, and gives the start of the `with` command for it.
fn take_setting(text: &str) -> Option<(String, &str)> {
    const SETTINGS: [(&str, &str, bool); 7] = [
        ("-past-main", "backtrace", false),
        ("-past-entry", "backtrace", false),
        ("-interpreter", "backtrace", false),
        ("-frame-arguments", "print", true),
        ("-frame-info", "print", true),
        ("-entry-values", "print", true),
        ("-raw-frame-arguments", "print", false),
    ];
    let (word, rest) = next_word(text);
    let (name, group, needs_value) =
        SETTINGS.iter().find(|(name, ..)| word.len() > 1 && name.starts_with(word))?;
    let (value, rest) = Some(next_word(rest))
        .filter(|(value, _)| *needs_value || matches!(*value, "on" | "off"))
        .unwrap_or(("on", rest));
    Some((format!("with {group} {} {value} -- ", &name[1..]), rest))
}

/// The flags, the count, and the `with` commands that the other options come to.
fn backtrace_options(mut text: &str) -> (BacktraceOptions, &str, String) {
    let mut prefix = String::new();
    let mut options = BacktraceOptions::default();
    loop {
        let (word, rest) = next_word(text);
        let is = |name: &str| {
            !word.is_empty()
                && word != "-"
                && (name.starts_with(word) || name[1..].starts_with(word))
        };
        if is("-full") {
            options.full = true;
            text = rest;
        } else if is("-no-filters") {
            options.filters = false;
            text = rest;
        } else if is("-hide") {
            options.shows_elided = false;
            text = rest;
        } else if word == "--" {
            text = rest;
        } else if let Some((setting, rest)) = take_setting(text) {
            prefix += &setting;
            text = rest;
        } else {
            break;
        }
    }
    if let Some(count) = text.strip_suffix(" full") {
        options.full = true;
        text = count;
    }
    (options, text, prefix)
}

impl Debugger {
    pub fn show_whole_backtrace(&mut self) -> Result {
        show_backtrace(self, BacktraceOptions::default(), None)
    }
}

fn show_backtrace(
    debugger: &mut Debugger,
    options: BacktraceOptions,
    count: Option<i64>,
) -> Result {
    let levels = debugger.levels(count);
    let is_hidden = debugger.session.engine().interpreter_frames(debugger.session.selection());
    debugger.warn_of_unread_python();
    if options.filters && debugger.show_filtered_backtrace(levels.clone(), options)? {
        return Ok(());
    }
    for level in levels.start.. {
        let selection = Selection { frame: level, ..debugger.session.selection() };
        let Some(frame) = debugger.session.engine().frame_at(selection, level)? else {
            debugger
                .session
                .engine()
                .unwind_error(selection)
                .iter()
                .for_each(|error| say!(debugger, "Backtrace stopped: {error}"));
            break;
        };
        if is_hidden(level, &frame) {
            continue;
        }
        if level == levels.end {
            if debugger.is_typed() {
                say!(debugger, "(More stack frames follow...)");
            }
            break;
        }
        if level % 64 == 63 {
            debugger.check_interrupt()?;
        }
        debugger.list_frame(selection, true, false)?;
        if options.full {
            debugger.with_selection(selection, |debugger| debugger.show_variables(false, "", 8))?;
        }
    }
    Ok(())
}

fn apply(debugger: &mut Debugger, arguments: &str) -> Result {
    debugger.session.selected_frame("No stack.")?;
    let (levels, rest): (Box<dyn Iterator<Item = usize>>, &str) = match next_word(arguments) {
        ("", _) => bail!("Missing COUNT argument."),
        ("all", rest) => (Box::new(0..), rest),
        ("level", rest) => {
            let (list, rest) = split_id_list(rest);
            let numbers = debugger.parse_numbers(list)?;
            for range in &numbers.0 {
                debugger.frame_level(&range.end().to_string())?;
            }
            if list.is_empty() {
                bail!("Missing LEVEL... argument");
            }
            (Box::new(numbers.0.into_iter().flatten().map(|level| level as usize)), rest)
        }
        (count, rest) => {
            let count = count
                .parse()
                .ok()
                .filter(|&count| count != 0)
                .ok_or_else(|| error!("Invalid COUNT argument."))?;
            (Box::new(debugger.levels(Some(count))), rest)
        }
    };
    if let Some((setting, after)) = take_setting(rest) {
        return debugger.execute(&format!(
            "{setting}frame apply {}{after}",
            &arguments[..arguments.len() - rest.len()]
        ));
    }
    let (flags, command) = take_flags(rest, &["-q", "-c", "-s"]);
    let flags = ApplyFlags::new(
        &flags,
        if arguments.starts_with("all") { "frame apply all" } else { "frame apply" },
    )?;
    if command.is_empty() {
        bail!("Please specify a command to apply on the selected frames");
    }
    let is_hidden = debugger.session.engine().interpreter_frames(debugger.session.selection());
    for level in levels {
        let selection = Selection { frame: level, ..debugger.session.selection() };
        let Some(frame) = debugger.session.engine().frame_at(selection, level)? else { break };
        if is_hidden(level, &frame) && !arguments.starts_with("level") {
            continue;
        }
        debugger.apply_in(
            selection,
            |debugger| debugger.describe_frame(selection, true),
            flags,
            command,
        )?;
    }
    Ok(())
}
