//! The map of a job's ranks.

use crate::text::{BLUE, CYAN, Colour, DIM, GREEN, MAGENTA, PLAIN, Pane, RED, Row, Size, YELLOW};
use wb_commands::jobs::{RankGroup, RankMap, RankState};

/// Each place that ranks have stopped at has a shape of its own, as far as these go.
const PLACES: [(&str, Colour); 5] =
    [("■", GREEN), ("◆", YELLOW), ("▲", MAGENTA), ("●", CYAN), ("□", PLAIN)];

fn marks(groups: &[RankGroup]) -> Vec<(&'static str, Colour)> {
    let mut places = PLACES.into_iter();
    let mark = |group: &RankGroup| match group.state {
        RankState::Failed => ("✗", RED),
        RankState::Running => ("▷", CYAN),
        RankState::Ended => ("▪", BLUE),
        RankState::Stopped => places.next().unwrap_or(PLACES[PLACES.len() - 1]),
    };
    groups.iter().map(mark).collect()
}

pub fn draw(map: &RankMap, size: Size) -> Pane {
    let marks = marks(&map.groups);
    let count = |group: &RankGroup| group.runs.iter().map(|run| run.len()).sum::<usize>();
    let end = map.groups.iter().flat_map(|group| &group.runs).map(|run| run.end).max().unwrap_or(0);
    let columns = (size.width.saturating_sub(2) / 2 / 8 * 8).max(1) as u32;
    let room = (size.height.saturating_sub(2) / 2).max(1) as u32;
    let share = end.div_ceil(columns * room).next_power_of_two();
    // Where a cell stands for several ranks, the odd ones out show.
    let mut order: Vec<usize> = (0..map.groups.len()).collect();
    order.sort_by_key(|&index| {
        (map.groups[index].state != RankState::Failed, count(&map.groups[index]))
    });
    let mut cells = vec![(" ", PLAIN); end.div_ceil(share) as usize];
    for &index in order.iter().rev() {
        for run in &map.groups[index].runs {
            cells[(run.start / share) as usize..run.end.div_ceil(share) as usize]
                .fill(marks[index]);
        }
    }
    let row = |cells: &[(&str, Colour)]| {
        cells.iter().fold(Row::of(PLAIN, " "), |row, (shape, colour)| {
            row.with(colour, shape).with(PLAIN, " ")
        })
    };
    let mut rows: Vec<Row> = cells.chunks(columns as usize).map(row).collect();
    if share > 1 {
        rows.push(Row::of(DIM, &format!(" {share} to a cell")));
    }
    for (group, (shape, colour)) in map.groups.iter().zip(marks) {
        let meaning = format!(" {} {}", group.label, group.description);
        rows.push(Row::of(PLAIN, " ").with(colour, shape).with(PLAIN, &meaning));
    }
    Pane { title: format!("{} ranks", map.groups.iter().map(count).sum::<usize>()), rows }
}
