//! Host threads and waves: listing, selecting, and running a command in each.

use crate::arguments::{next_word, split_id_list, take_flags};
use crate::grid::{Grid, marker};
use crate::style::Style;
use crate::table::{Class, Complete, Table};
use crate::{Debugger, Result};
use std::ops::RangeInclusive;
use wb_engine::{InferiorId, Selection, Thread, ThreadKey};

pub fn register(table: &mut Table) {
    table.class = Class::Running;
    table
        .add(
            "thread",
            select,
            "Select a thread or a wave, or say which is selected.\nUsage: thread [ID [LANE]]",
        )
        .alias(&["t"]);
    table.add(
        "info threads",
        |debugger, arguments| {
            list(debugger, arguments)?;
            if arguments.is_empty() {
                debugger.show_unstarted_groups();
            }
            Ok(())
        },
        "List host threads and resident waves.\nUsage: info threads [-gid] [-stopped] [-running] \
         [ID...]\nAn ID is N, N-M, INFERIOR.N or INFERIOR.*.",
    );
    table
        .add(
            "thread apply",
            apply,
            "Run a command in some threads.\nUsage: thread apply ID... | all [-ascending] [-q] \
             [-c | -s] COMMAND\n-q leaves out the headings, -c goes on after an error, -s hides \
             errors and empty results.",
        )
        .complete(Complete::Command);
    table.add(
        "taas",
        |it, command| shorthand(it, "all -s", command),
        "The same as \"thread apply all -s\".",
    );
    table.add(
        "tfaas",
        |it, command| shorthand(it, "all -s -- frame apply all -s", command),
        "Run a command in every frame of every thread, hiding errors.",
    );
    table.add(
        "thread name",
        name,
        "Name the selected thread, or with no name undo that.\nUsage: thread name [NAME]",
    );
    table.add(
        "thread find",
        find,
        "Find threads and lanes by name or target id.\nUsage: thread find REGEXP",
    );
}

/// How an `apply` command treats headings and errors.
#[derive(Clone, Copy)]
pub struct ApplyFlags {
    quiet: bool,
    go_on: bool,
    silent: bool,
}

impl ApplyFlags {
    pub fn new(flags: &[&str], command: &str) -> Result<Self> {
        let [quiet, go_on, silent] = ["-q", "-c", "-s"].map(|flag| flags.contains(&flag));
        if go_on && silent {
            bail!("{command}: -c and -s are mutually exclusive");
        }
        Ok(Self { quiet, go_on, silent })
    }
}

/// Entities of inferiors, as `2`, `1.3-5` or `2.*`.
pub struct IdList(Vec<(InferiorId, RangeInclusive<u64>)>);

impl IdList {
    /// An empty list stands for everything.
    pub fn admits(&self, inferior: InferiorId, number: u64) -> bool {
        self.0.is_empty()
            || self.0.iter().any(|(id, range)| *id == inferior && range.contains(&number))
    }
}

impl Debugger {
    pub fn parse_id_list(&mut self, text: &str) -> Result<IdList> {
        self.parse_ids_before(text, "")
    }

    /// An error quotes the text from the bad id on, which includes the `command` that follows the
    /// list.
    fn parse_ids_before(&mut self, mut text: &str, command: &str) -> Result<IdList> {
        let mut ranges = Vec::new();
        while let (word, rest) = next_word(text)
            && !word.is_empty()
        {
            let invalid =
                || error!("Invalid thread ID: {}", format!("{} {command}", text.trim()).trim_end());
            let number = |debugger: &mut Self, part: &str| match debugger.parse_signed(part) {
                Ok(number @ 0..) => Ok(number as u64),
                Ok(_) if word.starts_with('-') => Err(invalid()),
                Ok(_) if part.starts_with('$') => bail!("negative value: {word}"),
                Ok(_) => bail!("negative value"),
                Err(error) if part.starts_with('$') => Err(error!("{error}\n{}", invalid())),
                Err(_) => Err(invalid()),
            };
            let (inferior, numbers) = match word.split_once('.') {
                Some((inferior, numbers)) => (InferiorId(number(self, inferior)? as u32), numbers),
                None => (self.session.selection().inferior, word),
            };
            let range = match numbers.split_once('-').filter(|(first, _)| !first.is_empty()) {
                _ if numbers == "*" => 1..=u64::MAX,
                Some((first, last)) => number(self, first)?..=self.parse_number(last).unwrap_or(0),
                None => number(self, numbers).map(|only| only..=only)?,
            };
            if inferior.0 == 0 || *range.start() == 0 {
                return Err(invalid());
            }
            if range.is_empty() {
                bail!("inverted range");
            }
            ranges.push((inferior, range));
            text = rest;
        }
        Ok(IdList(ranges))
    }

    pub fn parse_thread(&mut self, word: &str) -> Result<ThreadKey> {
        let key = match &self.parse_id_list(word)?.0[..] {
            [(inferior, range)] if range.start() == range.end() => {
                ThreadKey { inferior: *inferior, number: *range.start() }
            }
            _ => bail!("Invalid thread ID: {word}"),
        };
        self.session
            .engine()
            .inferior(key.inferior)
            .map_err(|_| error!("No inferior number '{}'", key.inferior))?;
        self.session.refresh_waves()?;
        let shown = if word.contains('.') {
            format!("{}.{}", key.inferior, key.number)
        } else {
            self.session.engine().thread_id_text(key)
        };
        self.session
            .engine()
            .thread(key)
            .map(|_| key)
            .map_err(|_| error!("Unknown thread {shown}."))
    }

    /// As `2 (Thread 0x... (LWP 7))`, or `9, lane 6 (...)`.
    pub(crate) fn thread_and_lane(&self, thread: &Thread, lane: u32) -> String {
        let lane_text = if thread.is_wave() { format!(", lane {lane}") } else { String::new() };
        format!(
            "{}{lane_text} ({})",
            self.session.engine().thread_id_text(thread.key),
            thread.lane_label(lane)
        )
    }

    pub(crate) fn show_selected_thread(&self) -> Result {
        let Some(key) = self.session.selection().thread else { bail!("No thread selected") };
        match self.thread() {
            Some(thread) => say!(
                self,
                "[Current thread is {}]",
                self.thread_and_lane(thread, self.session.selection().lane)
            ),
            None => {
                let label = self.session.engine().label_of_exited(key).unwrap_or("?");
                say!(
                    self,
                    "[Current thread is {} ({label}) (exited)]",
                    self.session.engine().thread_id_text(key)
                );
            }
        }
        Ok(())
    }

    /// Selects a thread and lane, and says so.
    pub fn switch_to(&mut self, selection: Selection) -> Result {
        self.session.select_lane(selection)?;
        let Some(thread) = self.thread() else { return Ok(()) };
        if thread.is_running() {
            say!(
                self,
                "[Switching to thread {}](running)",
                self.thread_and_lane(thread, selection.lane)
            );
            return Ok(());
        }
        say!(self, "[Switching to thread {}]", self.thread_and_lane(thread, selection.lane));
        if self.session.engine().active_lanes(thread) >> selection.lane & 1 == 0 {
            warning!(self, "Current lane is inactive.");
        }
        self.show_frame(true)
    }

    /// Runs one command of an `apply` with a selection of its own.
    pub fn apply_in(
        &mut self,
        selection: Selection,
        heading: impl FnOnce(&mut Self) -> String,
        flags: ApplyFlags,
        command: &str,
    ) -> Result {
        self.check_interrupt()?;
        self.with_selection(selection, |debugger| {
            let heading = if flags.quiet { String::new() } else { heading(debugger) + "\n" };
            let (text, result) = debugger.capture(|debugger| debugger.execute(command));
            match result {
                Ok(()) if flags.silent && text.is_empty() => {}
                Ok(()) => out!(debugger, "{heading}{text}"),
                Err(error) if error.is_failure() && flags.silent => {}
                Err(error) if error.is_failure() && flags.go_on => {
                    say!(debugger, "{heading}{text}{error}")
                }
                Err(error) => {
                    out!(debugger, "{heading}{text}");
                    return Err(error);
                }
            }
            Ok(())
        })
    }

    fn target_id(&self, thread: &Thread) -> String {
        let name = self
            .session
            .engine()
            .thread_name(thread)
            .map(|name| format!(" \"{}\"", Style::Plain.of(name)));
        thread.label() + &name.unwrap_or_default()
    }
}

fn select(debugger: &mut Debugger, arguments: &str) -> Result {
    let (id, lane) = next_word(arguments);
    if id.is_empty() {
        return debugger.show_selected_thread();
    }
    let key = debugger.parse_thread(id)?;
    let selection = if lane.is_empty() {
        debugger.session.engine().selection_of(key)
    } else {
        Selection::of_lane(key, debugger.session.evaluate_lane(key, lane)?)
    };
    debugger.switch_to(selection)
}

fn list(debugger: &mut Debugger, arguments: &str) -> Result {
    let (flags, wanted) = take_flags(arguments, &["-gid", "-stopped", "-running"]);
    if wanted.starts_with('-') {
        bail!("Unrecognized option at: {wanted}");
    }
    let ids = debugger.parse_id_list(wanted)?;
    debugger.session.refresh_waves()?;
    let [global, stopped, running] =
        ["-gid", "-stopped", "-running"].map(|flag| flags.contains(&flag));
    let is_wanted = |it: &&Thread| {
        ids.admits(it.key.inferior, it.key.number)
            && (stopped == running || it.is_running() == running)
    };
    let keys: Vec<ThreadKey> =
        debugger.session.engine().threads().filter(is_wanted).map(|thread| thread.key).collect();
    debugger.session.engine().prefetch_frames(&keys);
    let mut columns = vec![("", 1), ("Id", 4), ("GId", 4), ("Target Id", 17), ("Frame", 0)];
    columns.retain(|(heading, _)| global || *heading != "GId");
    let mut grid = Grid::new(&columns);
    for key in keys {
        debugger.check_interrupt()?;
        let thread = debugger.session.engine().thread(key)?;
        let mut cells = vec![
            marker(Some(key) == debugger.session.selection().thread),
            debugger.session.engine().thread_id_text(key),
        ];
        cells.extend(global.then(|| thread.global.to_string()));
        cells.push(debugger.target_id(thread));
        cells.push(if thread.is_running() {
            "(running)".into()
        } else {
            debugger.describe_frame(debugger.session.engine().selection_of(key), false)
        });
        grid.row(cells);
    }
    match (
        grid.is_empty(),
        debugger
            .session
            .selection()
            .thread
            .filter(|&key| debugger.session.engine().thread(key).is_err()),
    ) {
        (true, _) if arguments.is_empty() => say!(debugger, "No threads."),
        (true, _) => say!(debugger, "No threads matched."),
        (false, Some(key)) if arguments.is_empty() => {
            let id = debugger.session.engine().thread_id_text(key);
            say!(
                debugger,
                "{grid}\nThe current thread <Thread ID {id}> has terminated.  See `help thread'."
            );
        }
        (false, None) if arguments.is_empty() && debugger.session.selection().thread.is_none() => {
            say!(debugger, "{grid}\nNo selected thread.  See `help thread'.")
        }
        (false, _) => out!(debugger, "{grid}"),
    }
    Ok(())
}

fn shorthand(debugger: &mut Debugger, start: &str, command: &str) -> Result {
    if command.is_empty() {
        bail!(
            "Please specify a command to apply on {}all threads",
            if start.contains("frame") { "all frames of " } else { "" }
        );
    }
    apply(debugger, &format!("{start} {command}"))
}

fn apply(debugger: &mut Debugger, arguments: &str) -> Result {
    let (list, rest) = match next_word(arguments) {
        ("", _) => bail!("Please specify a thread ID list"),
        ("all", rest) => (None, rest),
        _ if split_id_list(arguments).0.is_empty() => bail!("Invalid thread ID: {arguments}"),
        _ => (
            Some(
                debugger
                    .parse_ids_before(split_id_list(arguments).0, split_id_list(arguments).1)?,
            ),
            split_id_list(arguments).1,
        ),
    };
    let (flags, command) = take_flags(rest, &["-ascending", "-q", "-c", "-s"]);
    let apply_flags =
        ApplyFlags::new(&flags, if list.is_some() { "thread apply" } else { "thread apply all" })?;
    if command.is_empty() {
        bail!(
            "Please specify a command {}",
            if list.is_some() {
                "following the thread ID list"
            } else {
                "at the end of 'thread apply all'"
            }
        );
    }
    debugger.session.refresh_waves()?;
    let mut keys: Vec<ThreadKey> =
        debugger.session.engine().threads().map(|thread| thread.key).collect();
    if let Some(IdList(ranges)) = &list {
        let last = |id: InferiorId| {
            keys.iter().filter(|key| key.inferior == id).map(|key| key.number).max().unwrap_or(0)
        };
        let expand = |(inferior, range): &(InferiorId, RangeInclusive<u64>)| {
            let inferior = *inferior;
            let is_star = *range.end() == u64::MAX;
            let numbers =
                *range.start()..=(*range.end()).min(last(inferior).max(*range.start()) + 64);
            let known = &keys;
            numbers
                .map(move |number| ThreadKey { inferior, number })
                .filter(move |key| !is_star || known.binary_search(key).is_ok())
        };
        keys = ranges.iter().flat_map(expand).collect();
    } else if !flags.contains(&"-ascending") {
        keys.reverse();
    }
    debugger.session.engine().prefetch_frames(&keys);
    let starred =
        list.iter().flat_map(|IdList(ranges)| ranges).filter(|(_, range)| *range.end() == u64::MAX);
    let unknown: Vec<InferiorId> = starred
        .map(|(id, _)| *id)
        .filter(|&id| debugger.session.engine().inferior(id).is_err())
        .collect();
    for key in keys {
        let id = debugger.session.engine().thread_id_text(key);
        match debugger
            .session
            .engine()
            .thread(key)
            .map(|thread| format!("\nThread {id} ({}):", debugger.target_id(thread)))
        {
            Ok(heading) => debugger.apply_in(
                debugger.session.engine().selection_of(key),
                |_| heading,
                apply_flags,
                command,
            )?,

            Err(_) if list.is_some() => warning!(debugger, "Unknown thread {id}"),
            Err(_) => {}
        }
    }
    unknown.iter().for_each(|id| warning!(debugger, "Unknown inferior {id}"));
    Ok(())
}

fn name(debugger: &mut Debugger, name: &str) -> Result {
    let key = debugger.session.selection().thread.ok_or_else(|| error!("No thread selected"))?;
    Ok(debugger.session.name_thread(key, (!name.is_empty()).then(|| name.into()))?)
}

fn find(debugger: &mut Debugger, pattern: &str) -> Result {
    if pattern.is_empty() {
        bail!("Command requires an argument.");
    }
    let regex = crate::arguments::basic_regex(pattern)?;
    debugger.session.refresh_waves()?;
    let mut any = false;
    for thread in debugger.session.engine().threads() {
        let id = debugger.session.engine().thread_id_text(thread.key);
        let name_kind = if thread.given_name.is_some() { "name" } else { "target name" };
        let own = debugger
            .session
            .engine()
            .thread_name(thread)
            .map(|name| (id.clone(), name_kind, name))
            .into_iter();
        let lanes = (0..if thread.is_wave() { thread.used_lanes() } else { 0 })
            .map(|lane| (format!("{id}, lane {lane}"), "target id", thread.lane_label(lane)));
        for (who, what, text) in own
            .chain([(id.clone(), "target id", thread.label())])
            .chain(lanes)
            .filter(|(.., text)| regex.is_match(text))
        {
            any = true;
            say!(debugger, "Thread {who} has {what} '{}'", Style::Plain.of(text));
        }
    }
    if !any {
        say!(debugger, "No threads match '{pattern}'");
    }
    Ok(())
}
