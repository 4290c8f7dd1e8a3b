//! cuda-gdb's spellings. They work on every back end: a warp is a wave, and a kernel's number is
//! its dispatch's.

use super::listings::kernel_name;
use crate::grid::{Grid, marker};
use crate::settings::Field;
use crate::style::Style;
use crate::table::Table;
use crate::{Debugger, Result};
use wb_engine::breakpoint::{Catch, Kind};
use wb_engine::{Scope, Thread, ThreadKey};
use wb_target::{WavePlace, WorkItem};

const USAGE: &str = "Usage: cuda [kernel N] [block X,Y,Z] [thread X,Y,Z] [lane N]";

pub fn register(table: &mut Table) {
    table.add(
        "cuda",
        select,
        "Select a thread of a kernel by its coordinates; with no values, show those of the selected one.\n\
         Usage: cuda [kernel N] [block X,Y,Z] [thread X,Y,Z] [lane N]",
    );
    table.group("info cuda", "List the state of the GPU in cuda-gdb's terms.");
    table.add(
        "info cuda devices",
        |it, _| it.execute("info agents"),
        "The same as \"info agents\".",
    );
    table.add("info cuda kernels", kernels, "List the kernels that are running.");
    table.add(
        "info cuda threads",
        threads,
        "List the kernels' threads, with those at one place on one line.",
    );
    table.add("info cuda warps", warps, "List the warps of the selected block.");
    table.add(
        "info cuda lanes",
        lanes,
        "List the lanes of the selected warp, each with its own pc.",
    );
    table.setting(
        "cuda break_on_launch",
        Field::Custom {
            get: |it| if launch_catchpoint(it).is_some() { "application" } else { "none" }.into(),
            set: break_on_launch,
        },
        "Breaking on kernel launches is set to {}.",
        "whether each of the program's kernels stops at its start: application or none. It is \"catch launch\".",
    );
}

fn launch_catchpoint(debugger: &Debugger) -> Option<u32> {
    let mut all = debugger.engine.breakpoints();
    all.find(|it| matches!(it.kind, Kind::Catch(Catch::Launch(None)))).map(|it| it.number)
}

fn break_on_launch(debugger: &mut Debugger, text: &str) -> Result {
    match (text, launch_catchpoint(debugger)) {
        ("application" | "all", None) => debugger.execute("catch launch"),
        ("none", Some(number)) => Ok(debugger.engine.delete_breakpoint(number)?),
        ("application" | "all" | "none", _) => Ok(()),
        ("system", _) => {
            bail!("The driver's own kernels are not shown, so they cannot be stopped at.")
        }
        _ => bail!("\"application\", \"all\" or \"none\" expected."),
    }
}

fn triple([x, y, z]: [u32; 3]) -> String {
    format!("({x},{y},{z})")
}

fn placed(thread: &Thread) -> Option<(WavePlace, u32)> {
    thread.wave.as_ref().and_then(|wave| Some((wave.place?, wave.size)))
}

impl Debugger {
    fn selected_warp(&self) -> Result<(&Thread, WavePlace, u32)> {
        let found = self
            .thread()
            .and_then(|thread| placed(thread).map(|(place, size)| (thread, place, size)));
        found.ok_or_else(|| error!("Focus is not set on any active CUDA kernel."))
    }

    /// `None` for a lane with no thread, or whose thread has ended.
    fn lane_pc(&self, thread: &Thread, lane: u32) -> Option<u64> {
        let is_live = lane < thread.used_lanes() && !self.engine.lane_has_ended(thread, lane);
        self.engine.view(Scope::of_lane(thread.key, lane)).ok().filter(|_| is_live)?.pc().ok()
    }

    fn pc_and_line(&self, pc: u64) -> [String; 3] {
        let line = self.program().line_at(pc);
        let file =
            line.as_ref().map_or("n/a".into(), |line| Style::File.of(line.file.name()).to_string());
        [
            Style::Address.of(format!("{pc:#018x}")).to_string(),
            file,
            line.map_or(0, |line| line.line).to_string(),
        ]
    }
}

fn select(debugger: &mut Debugger, arguments: &str) -> Result {
    const AXES: [&str; 4] = ["kernel", "block", "thread", "lane"];
    let spaced = arguments.replace('(', " (").replace(", ", ",");
    let mut words = spaced.split_whitespace().peekable();
    let mut given: Vec<(&str, Option<&str>)> = Vec::new();
    while let Some(axis) = words.next() {
        if ["device", "sm", "warp", "grid"].contains(&axis) {
            bail!(
                "\"cuda {axis}\" is not supported; select a warp with \"thread N\", or by block and thread."
            );
        }
        if !AXES.contains(&axis) {
            bail!("{USAGE}");
        }
        given.push((axis, words.next_if(|word| !AXES.contains(word))));
    }
    let value =
        |axis: &str| given.iter().find(|(name, _)| *name == axis).and_then(|(_, value)| *value);
    if AXES.iter().all(|axis| value(axis).is_none()) {
        let (_, place, size) = debugger.selected_warp()?;
        let (lane, item) = (debugger.scope.lane, place.work_item(size, debugger.scope.lane));
        let values = [
            place.dispatch.to_string(),
            triple(item.block_index),
            triple(item.thread_index),
            lane.to_string(),
        ];
        let asked = AXES
            .iter()
            .zip(values)
            .filter(|(axis, _)| given.is_empty() || given.iter().any(|it| it.0 == **axis));
        say!(
            debugger,
            "{}",
            asked.map(|(axis, value)| format!("{axis} {value}")).collect::<Vec<_>>().join(", ")
        );
        return Ok(());
    }
    let coordinates: String =
        ["block", "thread"].iter().filter_map(|it| Some(format!(" {it} {}", value(it)?))).collect();
    if let Some(kernel) = value("kernel") {
        debugger.engine.refresh_waves()?;
        let is_of_kernel = |thread: &&Thread| {
            placed(thread).is_some_and(|(place, _)| place.dispatch.to_string() == kernel)
        };
        let first = debugger
            .engine
            .threads_of(debugger.scope.inferior)
            .find(is_of_kernel)
            .map(|thread| thread.key);
        let first =
            Scope::of_lane(first.ok_or_else(|| error!("No kernel {kernel} is running."))?, 0);
        if coordinates.is_empty() {
            debugger.switch_to(first)?;
        }
        debugger.scope = first;
    }
    if !coordinates.is_empty() {
        debugger.execute(&format!("focus{coordinates}"))?;
    }
    value("lane").map_or(Ok(()), |lane| debugger.execute(&format!("lane {lane}")))
}

fn show(debugger: &Debugger, grid: &Grid) -> Result {
    if grid.is_empty() {
        say!(debugger, "No CUDA kernels.");
    } else {
        out!(debugger, "{grid}");
    }
    Ok(())
}

fn columns(names: &[&str]) -> Grid {
    Grid::new(
        &std::iter::once(("", 1)).chain(names.iter().map(|name| (*name, 0))).collect::<Vec<_>>(),
    )
}

fn kernels(debugger: &mut Debugger, _: &str) -> Result {
    let mut grid = columns(&["Kernel", "Dev", "Grid", "GridDim", "BlockDim", "Invocation"]);
    let selected = debugger.selected_warp().ok().map(|(_, place, _)| place.dispatch);
    for (inferior, it) in debugger.gpu_items(|gpu| gpu.dispatches())? {
        let blocks = [0, 1, 2].map(|axis| it.grid_size[axis].div_ceil(it.group_size[axis].max(1)));
        let numbers = [it.id, it.agent - 1, it.packet_id].map(|number| number.to_string());
        let name = Style::Function.of(kernel_name(inferior, &it)).to_string();
        grid.row(
            [
                [marker(selected == Some(it.id))].as_slice(),
                &numbers,
                &[triple(blocks), triple(it.group_size), name],
            ]
            .concat(),
        );
    }
    show(debugger, &grid)
}

/// Threads that follow each other in their kernel and are at one pc.
struct Run {
    kernel: u64,
    pc: u64,
    first: WorkItem,
    last: WorkItem,
    count: u64,
    is_selected: bool,
}

fn threads(debugger: &mut Debugger, _: &str) -> Result {
    debugger.engine.refresh_waves()?;
    let mut runs: Vec<Run> = Vec::new();
    for thread in debugger.engine.threads_of(debugger.scope.inferior) {
        let Some((place, size)) = placed(thread) else { continue };
        for (lane, pc) in (0..size).filter_map(|lane| Some((lane, debugger.lane_pc(thread, lane)?)))
        {
            let (kernel, item) = (place.dispatch, place.work_item(size, lane));
            let is_selected =
                (Some(thread.key), lane) == (debugger.scope.thread, debugger.scope.lane);
            match runs.last_mut().filter(|run| (run.kernel, run.pc) == (kernel, pc)) {
                Some(run) => {
                    (run.last, run.count, run.is_selected) =
                        (item, run.count + 1, run.is_selected || is_selected)
                }
                None => {
                    runs.push(Run { kernel, pc, first: item, last: item, count: 1, is_selected })
                }
            }
        }
    }
    let mut grid = columns(&[
        "Kernel",
        "BlockIdx",
        "ThreadIdx",
        "To BlockIdx",
        "To ThreadIdx",
        "Count",
        "PC",
        "Filename",
        "Line",
    ]);
    for Run { kernel, pc, first, last, count, is_selected } in runs {
        let ends = [first.block_index, first.thread_index, last.block_index, last.thread_index]
            .map(triple);
        grid.row(
            [
                [marker(is_selected), kernel.to_string()].as_slice(),
                &ends,
                &[count.to_string()],
                &debugger.pc_and_line(pc),
            ]
            .concat(),
        );
    }
    show(debugger, &grid)
}

fn warps(debugger: &mut Debugger, _: &str) -> Result {
    debugger.engine.refresh_waves()?;
    let (selected, own, _) = debugger.selected_warp()?;
    let mut grid = columns(&[
        "Thread",
        "Wp",
        "Active Lanes Mask",
        "Divergent Lanes Mask",
        "BlockIdx",
        "First Active ThreadIdx",
        "PC",
        "Filename",
        "Line",
    ]);
    let id = |key: ThreadKey| debugger.engine.thread_id_text(key);
    for thread in debugger.engine.threads_of(debugger.scope.inferior) {
        let in_block =
            placed(thread).filter(|(it, _)| (it.dispatch, it.group) == (own.dispatch, own.group));
        let Some(((place, size), (pc, active))) =
            in_block.zip(thread.wave.as_ref().and_then(|it| it.position))
        else {
            continue;
        };
        let live: u64 = (0..size)
            .filter(|&lane| debugger.lane_pc(thread, lane).is_some())
            .map(|lane| 1 << lane)
            .sum();
        let masks = [active, live & !active].map(|mask| format!("{mask:#010x}"));
        let first = place.work_item(size, active.trailing_zeros() % size);
        let start =
            [marker(thread.key == selected.key), id(thread.key), place.index_in_group.to_string()];
        grid.row(
            [
                start.as_slice(),
                &masks,
                &[place.group, first.thread_index].map(triple),
                &debugger.pc_and_line(pc),
            ]
            .concat(),
        );
    }
    show(debugger, &grid)
}

fn lanes(debugger: &mut Debugger, _: &str) -> Result {
    let (thread, place, size) = debugger.selected_warp()?;
    let mut grid = columns(&["Ln", "State", "ThreadIdx", "PC", "Filename", "Line"]);
    for (lane, pc) in (0..size).filter_map(|lane| Some((lane, debugger.lane_pc(thread, lane)?))) {
        let state = if debugger.lane_state(thread, lane) == 'A' { "active" } else { "divergent" };
        let start = [
            marker(lane == debugger.scope.lane),
            lane.to_string(),
            state.into(),
            triple(place.work_item(size, lane).thread_index),
        ];
        grid.row([start.as_slice(), &debugger.pc_and_line(pc)].concat());
    }
    show(debugger, &grid)
}
