//! The selected wave's lanes, and the expressions of `display` across them.

use crate::text::{BOLD, CYAN, DIM, GREEN, PLAIN, Pane, RED, REVERSE, Row, YELLOW};
use wb_commands::Debugger;
use wb_commands::scale::Scale;
use wb_commands::style::Style;
use wb_session::gpu::LaneState;
use wb_session::gpu::LaneValue;

const LANES_IN_A_RUN: usize = 8;
const WIDEST_LABEL: usize = 18;
const WIDEST_VALUE: usize = 14;

/// One cell for each lane, with a gap after every few.
fn strip(cells: impl Iterator<Item = Row>) -> Row {
    let spaced = |(lane, cell): (usize, Row)| {
        if (lane + 1) % LANES_IN_A_RUN == 0 { cell.with(PLAIN, " ") } else { cell }
    };
    cells.enumerate().map(spaced).fold(Row::default(), Row::then)
}

/// Bars for the numbers, and then their range.
fn bars(values: &[LaneValue]) -> Option<Row> {
    let reals = || values.iter().filter_map(|value| Some((value.number?.real(), &value.text)));
    reals().next()?;
    let scale = Scale::of(reals().map(|(real, _)| real));
    let bar = |value: &LaneValue| match value.number.map(|number| scale.mark(number.real())) {
        Some((bar, Some(level))) => Row::of(Style::Heat(level).rendition(), &bar.to_string()),
        Some((letter, None)) => Row::of(RED, &letter.to_string()),
        None => Row::of(PLAIN, " "),
    };
    let text_of =
        |wanted: f64| reals().find(|(real, _)| *real == wanted).map_or("", |(_, text)| text);
    let range = match (text_of(scale.least), text_of(scale.greatest)) {
        ("", _) => String::new(),
        (least, greatest) if least == greatest => format!(" all {least}"),
        (least, greatest) => format!(" {least} to {greatest}"),
    };
    Some(strip(values.iter().map(bar)).with(DIM, &range))
}

/// The values of as many lanes as fit, around the selected one. With no `label_width`, none are
/// shown.
fn table(
    watched: &[(Row, Vec<LaneValue>)],
    selected: usize,
    label_width: usize,
    width: usize,
) -> Vec<Row> {
    let text = |value: &LaneValue| {
        if value.is_inactive { "·".into() } else { value.text.clone() }
    };
    let values = || watched.iter().flat_map(|(_, values)| values);
    let Some(count) = watched.iter().map(|(_, values)| values.len()).max() else {
        return Vec::new();
    };
    let column =
        values().map(|value| text(value).chars().count()).max().unwrap_or(0).clamp(2, WIDEST_VALUE);
    let fitting = (width.saturating_sub(label_width) / (column + 1)).clamp(1, count.max(1));
    let first = selected.saturating_sub(fitting / 2).min(count.saturating_sub(fitting));
    let row = |label: Row, colour, cell: &dyn Fn(usize) -> String| {
        (first..first + fitting).fold(label.fitted(label_width), |row, lane| {
            let colour = if lane == selected { REVERSE } else { colour };
            row.then(Row::of(colour, &format!("{:>column$}", cell(lane))).fitted(column))
                .with(PLAIN, " ")
        })
    };
    let rows = watched.iter().map(|(label, values)| {
        row(label.clone(), PLAIN, &|lane| values.get(lane).map(text).unwrap_or_default())
    });
    [row(Row::of(DIM, " lane"), DIM, &|lane| lane.to_string())].into_iter().chain(rows).collect()
}

/// `None` unless a stopped wave is selected. Where rows are short, the bars give way to the values.
pub fn draw(debugger: &mut Debugger, width: usize, most_rows: usize) -> Option<Pane> {
    let thread = debugger.thread().filter(|thread| thread.is_wave() && !thread.is_running())?;
    let key = thread.key;
    let selection = debugger.session.selection();
    let wave = thread.wave.as_ref()?;
    let states: Vec<LaneState> =
        (0..wave.size).map(|lane| debugger.session.lane_state(thread, lane)).collect();
    let active = states.iter().filter(|state| **state == LaneState::Active).count();
    let item = wave.place.map(|place| place.work_item(wave.size, selection.lane).thread_index);
    let title = format!(
        "Lane {}{}{}; {active} of {} active",
        selection.lane,
        item.map(|[x, y, z]| format!(", thread ({x},{y},{z})")).unwrap_or_default(),
        if states.get(selection.lane as usize) == Some(&LaneState::Active) {
            ""
        } else {
            ", is inactive"
        },
        thread.used_lanes(),
    );
    let mut watched = Vec::new();
    for (expression, format) in
        debugger.displayed_expressions().into_iter().take(most_rows.saturating_sub(3))
    {
        let values = debugger.session.values_in_lanes(key, selection.frame, &expression, format);
        watched.extend(values.map(|values| (Row::of(CYAN, &format!(" {expression} ")), values)));
    }
    let strip_width = states.len() + states.len() / LANES_IN_A_RUN;
    let widest = watched.iter().map(|(label, _)| label.width()).max().unwrap_or(0);
    let label_width = widest.min(WIDEST_LABEL).min(width.saturating_sub(strip_width)).max(8);
    let lane = |(lane, state): (u32, &LaneState)| match (state, lane == selection.lane) {
        (LaneState::Active, true) => Row::of(YELLOW, "◆"),
        (_, true) => Row::of(YELLOW, "◇"),
        (LaneState::Active, _) => Row::of(GREEN, "■"),
        (LaneState::Inactive, _) => Row::of(DIM, "·"),
        _ => Row::of(PLAIN, " "),
    };
    let mut rows = vec![
        Row::of(BOLD, " active").fitted(label_width).then(strip((0..).zip(&states).map(lane))),
    ];
    let table = table(&watched, selection.lane as usize, label_width, width);
    let with_bars = watched
        .iter()
        .filter_map(|(label, values)| Some(label.clone().fitted(label_width).then(bars(values)?)));
    rows.extend(with_bars.take(most_rows.saturating_sub(2 + table.len())));
    rows.extend(table);
    if watched.is_empty() {
        rows.push(Row::of(DIM, " \"display EXPRESSION\" shows a value in every lane here."));
    }
    Some(Pane { title, rows })
}
