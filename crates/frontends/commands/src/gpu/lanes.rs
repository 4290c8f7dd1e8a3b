//! The lanes of the selected wave.

use crate::arguments::{Numbers, basic_regex, next_word, split_id_list, take_flags};
use crate::grid::{Grid, marker};
use crate::table::{Complete, Table};
use crate::threads::ApplyFlags;
use crate::{Debugger, Result};
use wb_engine::{Selection, Thread};
use wb_session::gpu::LaneState;

const FILTERS: [&str; 3] = ["-all", "-active", "-inactive"];

pub fn register(table: &mut Table) {
    table.add(
        "lane",
        select,
        "Select a lane of the selected wave, or say which is selected.\nUsage: lane [NUMBER]",
    );
    table.add(
        "info lanes",
        list,
        "List the lanes of the selected wave.\nUsage: info lanes [-all | -active | -inactive] \
         [NUMBER...]\nA lane is A (active), I (inactive), R (running) or, with -all, U (unused: \
         it has no work-item).",
    );
    table
        .add(
            "lane apply",
            apply,
            "Run a command in some lanes.\nUsage: lane apply NUMBER... | all [-all | -active | \
             -inactive] [-q] [-c | -s] COMMAND\n-q leaves out the headings, -c goes on after an \
             error, -s hides errors and empty results.",
        )
        .complete(Complete::Command);
    table.add(
        "laas",
        |it, command| apply(it, &format!("all -s {command}")),
        "The same as \"lane apply all -s\".",
    );
    table.add(
        "lfaas",
        |it, command| apply(it, &format!("all -s -- frame apply all -s {command}")),
        "Run a command in every frame of every lane, hiding errors.",
    );
    table.add(
        "lane name",
        name,
        "Name the selected lane, or with no name undo that.\nUsage: lane name [NAME]",
    );
    table.add(
        "lane find",
        find,
        "Find lanes of the selected wave by name or target id.\nUsage: lane find REGEXP",
    );
}

fn lane_count(thread: &Thread) -> u32 {
    thread.wave.as_ref().map_or(1, |wave| wave.size)
}

impl Debugger {
    pub fn switch_to_lane(&mut self, text: &str) -> Result {
        let key = self.selected_thread()?.key;
        let lane = self.session.evaluate_lane(key, text)?;
        self.switch_to(Selection::of_lane(key, lane))
    }

    fn selected_thread(&self) -> Result<&Thread> {
        self.thread().ok_or_else(|| error!("No thread selected."))
    }

    /// With no flag, the lanes that have a work-item; but a lane asked for by number is always
    /// meant.
    fn passes_filter(&self, thread: &Thread, lane: u32, flags: &[&str], named: bool) -> bool {
        let [all, active, inactive] = FILTERS.map(|flag| flags.contains(&flag));
        match self.session.lane_state(thread, lane) {
            _ if all => true,
            state if active || inactive => {
                active && state == LaneState::Active || inactive && state == LaneState::Inactive
            }
            state => named || state != LaneState::Unused,
        }
    }
}

fn select(debugger: &mut Debugger, text: &str) -> Result {
    let thread = debugger.selected_thread()?;
    let lane = debugger.session.selection().lane;
    let key = thread.key;
    if text.is_empty() {
        say!(
            debugger,
            "[Current lane is {lane}, thread {} ({})]",
            debugger.session.engine().thread_id_text(key),
            thread.lane_label(lane)
        );
        return Ok(());
    }
    debugger.switch_to_lane(text)
}

fn list(debugger: &mut Debugger, arguments: &str) -> Result {
    let (flags, wanted) = take_flags(arguments, &FILTERS);
    if wanted.starts_with('-') {
        bail!("Unrecognized option at: {wanted}");
    }
    let numbers = debugger.parse_numbers(wanted)?;
    let key = debugger.selected_thread()?.key;
    let mut grid = Grid::new(&[("", 1), ("Id", 4), ("State", 5), ("Target Id", 17), ("Frame", 0)]);
    for lane in
        (0..lane_count(debugger.selected_thread()?)).filter(|&lane| numbers.admits(lane.into()))
    {
        let thread = debugger.selected_thread()?;
        if !debugger.passes_filter(thread, lane, &flags, !wanted.is_empty()) {
            continue;
        }
        let name =
            thread.lane_names.get(&lane).map(|name| format!(" \"{name}\"")).unwrap_or_default();
        let state = debugger.session.lane_state(thread, lane);
        let label = thread.lane_label(lane) + &name;
        let frame = match state {
            _ if thread.is_running() => "(running)".into(),
            LaneState::Active => debugger.describe_frame(Selection::of_lane(key, lane), false),
            LaneState::Inactive if debugger.session.engine().lane_has_ended(thread, lane) => {
                "(ended)".into()
            }
            LaneState::Inactive if thread.has_own_lanes() => {
                debugger.describe_frame(Selection::of_lane(key, lane), false)
            }
            LaneState::Inactive => "(inactive)".into(),
            _ => "(unused)".into(),
        };
        grid.row(vec![
            marker(lane == debugger.session.selection().lane),
            lane.to_string(),
            state.letter().into(),
            label,
            frame,
        ]);
    }
    if !grid.is_empty() {
        out!(debugger, "{grid}");
    } else if wanted.is_empty() {
        say!(debugger, "No lanes.");
    } else {
        say!(debugger, "No lanes match '{wanted}'.");
    }
    Ok(())
}

fn apply(debugger: &mut Debugger, arguments: &str) -> Result {
    let (numbers, rest) = match (next_word(arguments), split_id_list(arguments)) {
        (("all", rest), _) => (Numbers::default(), rest),
        (_, ("", _)) => bail!("Please specify a lane ID list"),
        (_, (list, rest)) => (debugger.parse_numbers(list)?, rest),
    };
    let (flags, command) = take_flags(rest, &["-all", "-active", "-inactive", "-q", "-c", "-s"]);
    let apply_flags = ApplyFlags::new(&flags, "lane apply")?;
    if command.is_empty() {
        bail!("Please specify a command following the lane ID list");
    }
    let key = debugger.selected_thread()?.key;
    let count = u64::from(lane_count(debugger.selected_thread()?));
    let named = !numbers.0.is_empty();
    for range in if named { numbers.0 } else { vec![0..=count - 1] } {
        for lane in *range.start()..=(*range.end()).min(count.max(*range.start())) {
            let thread = debugger.session.engine().thread(key)?;
            if lane >= count {
                warning!(debugger, "Lane {lane} does not exist on this thread.");
            } else if debugger.passes_filter(thread, lane as u32, &flags, named) {
                let heading = format!("\nLane {lane} ({}):", thread.lane_label(lane as u32));
                debugger.apply_in(
                    Selection::of_lane(key, lane as u32),
                    |_| heading,
                    apply_flags,
                    command,
                )?;
            }
        }
    }
    Ok(())
}

fn name(debugger: &mut Debugger, name: &str) -> Result {
    let key = debugger.selected_thread()?.key;
    let lane = debugger.session.selection().lane;
    Ok(debugger.session.name_lane(key, lane, (!name.is_empty()).then(|| name.into()))?)
}

fn find(debugger: &mut Debugger, pattern: &str) -> Result {
    if pattern.is_empty() {
        bail!("Command requires an argument.");
    }
    let regex = basic_regex(pattern)?;
    let thread = debugger.selected_thread()?;
    let mut found = None;
    for lane in 0..thread.used_lanes() {
        let name = thread.lane_names.get(&lane).map(|name| ("name", name.clone()));
        for (what, text) in name
            .into_iter()
            .chain([("target id", thread.lane_label(lane))])
            .filter(|(_, text)| regex.is_match(text))
        {
            say!(debugger, "Lane {lane} has {what} '{text}'");
            found = Some(lane.into());
        }
    }
    if found.is_none() {
        say!(debugger, "No lanes match '{pattern}'");
    }
    debugger.session.set_integer("_lane_find", found);
    Ok(())
}
