//! The map of a dispatch's work-groups.

use crate::text::{BLUE, CYAN, Colour, DIM, GREEN, PLAIN, Pane, RED, Row, Size, YELLOW};
use wb_session::gpu::{GroupMap, GroupState};

/// Each has a shape of its own, so that the map can be read without colour.
const STATES: [(GroupState, &str, Colour, &str); 7] = [
    (GroupState::Selected, "◆", YELLOW, "selected"),
    (GroupState::Here, "■", GREEN, "at this pc"),
    (GroupState::AtBarrier, "▲", RED, "at a barrier"),
    (GroupState::Resident, "□", CYAN, "elsewhere"),
    (GroupState::Running, "▷", CYAN, "running"),
    (GroupState::Done, "▪", BLUE, "done"),
    (GroupState::NotStarted, "·", DIM, "not started"),
];

fn cell(state: GroupState) -> Row {
    let shown = STATES.iter().find(|(known, ..)| *known == state);
    shown.map(|(_, shape, colour, _)| Row::of(colour, shape)).unwrap_or_default()
}

fn legend(map: &GroupMap, width: usize) -> Vec<Row> {
    let mut rows: Vec<Row> = Vec::new();
    for (state, .., meaning) in STATES {
        let entry = match map.count_in(state) {
            0 => continue,
            _ if state == GroupState::Selected => {
                let [x, y, z] = map.place.group;
                format!(" ({x},{y},{z})")
            }
            count => format!(" {count} {meaning}"),
        };
        let entry = Row::of(PLAIN, " ").then(cell(state)).with(PLAIN, &entry);
        match rows.last_mut().filter(|last| last.width() + 1 + entry.width() <= width) {
            Some(last) => *last = std::mem::take(last).with(PLAIN, " ").then(entry),
            None => rows.push(entry),
        }
    }
    rows
}

/// The cells in a row, and the groups that each stands for. A grid keeps its own shape if that
/// fits.
fn arrangement(map: &GroupMap, columns: u64, rows: u64) -> (u64, u64) {
    let across = u64::from(map.place.groups_in_grid()[0]);
    let count = map.count();
    if across < count && across <= columns && count / across <= rows {
        return (across, 1);
    }
    let columns = if columns >= 8 { columns / 8 * 8 } else { columns };
    (columns, count.div_ceil(columns * rows).next_power_of_two())
}

pub fn draw(map: &GroupMap, size: Size) -> Pane {
    let legend = legend(map, size.width);
    let room = size.height.saturating_sub(2 + legend.len()).max(1) as u64;
    let (columns, share) = arrangement(map, size.width.saturating_sub(2).max(1) as u64, room);
    let gap = if 2 * columns.min(map.count()) < size.width as u64 { " " } else { "" };
    let starts: Vec<u64> = (0..map.count()).step_by(share as usize).collect();
    let row = |starts: &[u64]| {
        let cells =
            starts.iter().map(|&start| cell(map.state_of(start..start + share)).with(PLAIN, gap));
        cells.fold(Row::of(PLAIN, " "), Row::then)
    };
    let scale = if share == 1 { String::new() } else { format!(", {share} to a cell") };
    let note = Row::of(DIM, &format!(" {} waves{scale}", map.waves));
    let sizes = map.place.groups_in_grid().map(|size| size.to_string());
    let title = format!("Work-groups {}", sizes.join("×").trim_end_matches("×1"));
    Pane {
        title,
        rows: starts.chunks(columns as usize).map(row).chain([note]).chain(legend).collect(),
    }
}
