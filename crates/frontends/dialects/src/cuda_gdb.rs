//! cuda-gdb's spellings. They work on every back end: a warp is a wave, and a kernel's number is
//! its dispatch's.

use std::collections::BTreeMap;
use wb_commands::breakpoints::add_catchpoint;
use wb_commands::gpu::{coordinates, listings};
use wb_commands::grid::{Grid, marker};
use wb_commands::settings::Field;
use wb_commands::style::Style;
use wb_commands::table::{Class, Complete, Table};
use wb_commands::{Debugger, Result};
use wb_engine::breakpoint::{Catch, Disposition, Kind};
use wb_engine::{Selection, Thread, ThreadKey};
use wb_session::BreakpointChange;
use wb_session::gpu::LaneState;
use wb_session::gpu::kernel_name;
use wb_target::{WavePlace, WorkItem};

const USAGE: &str =
    "Usage: cuda [kernel N] [block X,Y,Z] [thread X,Y,Z] [device N] [sm N] [warp N] [lane N]";

pub fn register(table: &mut Table) {
    table.class = Class::Files;
    table
        .add(
            "target cudacore",
            wb_commands::cores::core_file,
            "The same as \"core-file\", in cuda-gdb's spelling.",
        )
        .complete(Complete::File)
        .once();
    table.class = Class::Gpu;
    table.add(
        "cuda",
        select,
        "Select a thread of a kernel by its coordinates; with no values, show those of the \
         selected one.\nUsage: cuda [kernel N] [block X,Y,Z] [thread X,Y,Z] [device N] [sm N] \
         [warp N] [lane N]\n\"cuda attach\" debugs the selected inferior's kernels, and lets go \
         of another's.",
    );
    table.group("info cuda", "List the state of the GPU in cuda-gdb's terms.");
    table.add(
        "info cuda devices",
        |it, _| listings::agents(it, ""),
        "The same as \"info agents\".",
    );
    table.add("info cuda kernels", kernels, "List the kernels that are running.");
    table.add(
        "info cuda threads",
        threads,
        "List the kernels' threads, with those at one place on one line.",
    );
    table.add("info cuda blocks", blocks, "List the blocks that are running, in runs.");
    table.add("info cuda sms", sms, "List the multiprocessors that have warps, and which.");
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
        "whether each of the program's kernels stops at its start: application or none. It is \
         \"catch launch\".",
    );
    table.setting(
        "cuda api_failures",
        Field::Custom {
            get: |it| if error_catchpoint(it).is_some() { "stop" } else { "hide" }.into(),
            set: api_failures,
        },
        "What a failed call of the runtime does is set to {}.",
        "whether a failed call of the runtime or the driver stops: stop or hide. It is \"catch \
         hiperr\".",
    );
}

fn launch_catchpoint(debugger: &Debugger) -> Option<u32> {
    let mut all = debugger.session.engine().breakpoints();
    all.find(|it| matches!(it.kind, Kind::Catch(Catch::Launch(None)))).map(|it| it.number)
}

fn break_on_launch(debugger: &mut Debugger, text: &str) -> Result {
    match (text, launch_catchpoint(debugger)) {
        ("application" | "all", None) => {
            add_catchpoint(debugger, Catch::Launch(None), Disposition::Keep, None)
        }
        ("none", Some(number)) => {
            Ok(debugger.session.change_breakpoint(number, BreakpointChange::Delete)?)
        }
        ("application" | "all" | "none", _) => Ok(()),
        ("system", _) => {
            bail!("The driver's own kernels are not shown, so they cannot be stopped at.")
        }
        _ => bail!("\"application\", \"all\" or \"none\" expected."),
    }
}

fn error_catchpoint(debugger: &Debugger) -> Option<u32> {
    let mut all = debugger.session.engine().breakpoints();
    all.find(|it| matches!(it.kind, Kind::Catch(Catch::ApiError))).map(|it| it.number)
}

fn api_failures(debugger: &mut Debugger, text: &str) -> Result {
    match text {
        "ignore" => warning!(debugger, "Failed calls are not listed; \"stop\" stops at each."),
        "stop_all" => warning!(debugger, "A call that answers \"not ready\" does not stop."),
        "stop" | "hide" => {}
        _ => bail!("\"stop\" or \"hide\" expected."),
    }
    match (text.starts_with("stop"), error_catchpoint(debugger)) {
        (true, None) => add_catchpoint(debugger, Catch::ApiError, Disposition::Keep, None),
        (false, Some(number)) => {
            Ok(debugger.session.change_breakpoint(number, BreakpointChange::Delete)?)
        }
        _ => Ok(()),
    }
}

fn triple([x, y, z]: [u32; 3]) -> String {
    format!("({x},{y},{z})")
}

fn selected_warp(debugger: &Debugger) -> Result<(&Thread, WavePlace, u32)> {
    let found = debugger
        .thread()
        .and_then(|thread| thread.placed().map(|(place, size)| (thread, place, size)));
    found.ok_or_else(|| error!("Focus is not set on any active CUDA kernel."))
}

/// A warp's device, its multiprocessor, and its place in that.
fn hardware_place(debugger: &Debugger, thread: &Thread) -> Option<[u64; 3]> {
    debugger.inferior().hardware_place(thread).map(|[agent, sm, warp]| [agent - 1, sm, warp])
}

fn selected_hardware_place(debugger: &Debugger) -> Result<[u64; 3]> {
    let place = hardware_place(debugger, selected_warp(debugger)?.0);
    place.ok_or_else(|| error!("This GPU does not tell where its waves are."))
}

/// The first warp at the given parts of a place. The parts before them are the selected warp's.
fn warp_at(debugger: &mut Debugger, given: [Option<&str>; 3]) -> Result<ThreadKey> {
    debugger.session.refresh_waves()?;
    let mut wanted = [None; 3];
    let selected = selected_hardware_place(debugger).ok();
    let last = given.iter().rposition(Option::is_some).unwrap_or(0);
    for (axis, text) in given.iter().enumerate().take(last + 1) {
        wanted[axis] = match text {
            Some(text) => Some(text.parse::<u64>().map_err(|_| error!("{USAGE}"))?),
            None => selected.map(|place| place[axis]),
        };
    }
    let fits = |place: [u64; 3]| (0..3).all(|axis| wanted[axis].is_none_or(|it| it == place[axis]));
    let mut waves = debugger
        .session
        .engine()
        .threads_of(debugger.session.selection().inferior)
        .filter(|it| it.is_wave());
    let found = waves.find(|thread| hardware_place(debugger, thread).is_some_and(fits));
    found.map(|thread| thread.key).ok_or_else(|| error!("No warp is known to be there."))
}

/// `None` for a lane with no thread, or whose thread has ended.
fn lane_pc(debugger: &Debugger, thread: &Thread, lane: u32) -> Option<u64> {
    let is_live =
        lane < thread.used_lanes() && !debugger.session.engine().lane_has_ended(thread, lane);
    if !is_live {
        return None;
    }
    debugger.session.engine().view(Selection::of_lane(thread.key, lane)).ok()?.pc().ok()
}

fn pc_and_line(debugger: &Debugger, pc: u64) -> [String; 3] {
    let line = debugger.program().line_at(pc);
    let file =
        line.as_ref().map_or("n/a".into(), |line| Style::File.of(line.file.name()).to_string());
    [
        Style::Address.of(format!("{pc:#018x}")).to_string(),
        file,
        line.map_or(0, |line| line.line).to_string(),
    ]
}

fn select(debugger: &mut Debugger, arguments: &str) -> Result {
    const AXES: [&str; 7] = ["kernel", "block", "thread", "device", "sm", "warp", "lane"];
    const HARDWARE: [&str; 3] = ["device", "sm", "warp"];
    if arguments == "attach" {
        debugger.session.claim_gpu()?;
        debugger.show_events();
        say!(
            debugger,
            "The kernels of inferior {} are debugged.",
            debugger.session.selection().inferior
        );
        return Ok(());
    }
    let spaced = arguments.replace('(', " (").replace(", ", ",");
    let mut words = spaced.split_whitespace().peekable();
    let mut given: Vec<(&str, Option<&str>)> = Vec::new();
    while let Some(axis) = words.next() {
        if !AXES.contains(&axis) {
            bail!("{USAGE}");
        }
        given.push((axis, words.next_if(|word| !AXES.contains(word))));
    }
    let value =
        |axis: &str| given.iter().find(|(name, _)| *name == axis).and_then(|(_, value)| *value);
    if AXES.iter().all(|axis| value(axis).is_none()) {
        let (_, place, size) = selected_warp(debugger)?;
        let lane = debugger.session.selection().lane;
        let item = place.work_item(size, debugger.session.selection().lane);
        let mut values = vec![
            ("kernel", place.dispatch.to_string()),
            ("block", triple(item.block_index)),
            ("thread", triple(item.thread_index)),
        ];
        if given.iter().any(|(axis, _)| HARDWARE.contains(axis)) {
            let place = selected_hardware_place(debugger)?.map(|number| number.to_string());
            values.extend(HARDWARE.into_iter().zip(place));
        }
        values.push(("lane", lane.to_string()));
        let asked = values
            .iter()
            .filter(|(axis, _)| given.is_empty() || given.iter().any(|it| it.0 == *axis));
        say!(
            debugger,
            "{}",
            asked.map(|(axis, value)| format!("{axis} {value}")).collect::<Vec<_>>().join(", ")
        );
        return Ok(());
    }
    if HARDWARE.iter().any(|axis| value(axis).is_some()) {
        let warp = warp_at(debugger, HARDWARE.map(value))?;
        debugger.switch_to(debugger.session.engine().selection_of(warp))?;
    }
    let block = value("block").map(coordinates).transpose()?;
    let item = value("thread").map(coordinates).transpose()?;
    let has_coordinates = block.is_some() || item.is_some();
    if let Some(kernel) = value("kernel") {
        debugger.session.refresh_waves()?;
        let is_of_kernel = |thread: &&Thread| {
            thread.placed().is_some_and(|(place, _)| place.dispatch.to_string() == kernel)
        };
        let first = debugger
            .session
            .engine()
            .threads_of(debugger.session.selection().inferior)
            .find(is_of_kernel)
            .map(|thread| thread.key);
        let first =
            Selection::of_lane(first.ok_or_else(|| error!("No kernel {kernel} is running."))?, 0);
        if !has_coordinates {
            debugger.switch_to(first)?;
        }
        debugger.session.select(first);
    }
    if has_coordinates {
        debugger.focus(block, item)?;
    }
    value("lane").map_or(Ok(()), |lane| debugger.switch_to_lane(lane))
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
    let selected = selected_warp(debugger).ok().map(|(_, place, _)| place.dispatch);
    for (inferior, it) in debugger.session.gpu_items(|gpu| gpu.dispatches())? {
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
    debugger.session.refresh_waves()?;
    let mut runs: Vec<Run> = Vec::new();
    for thread in debugger.session.engine().threads_of(debugger.session.selection().inferior) {
        let Some((place, size)) = thread.placed() else { continue };
        for (lane, pc) in
            (0..size).filter_map(|lane| Some((lane, lane_pc(debugger, thread, lane)?)))
        {
            let kernel = place.dispatch;
            let item = place.work_item(size, lane);
            let is_selected = (Some(thread.key), lane)
                == (debugger.session.selection().thread, debugger.session.selection().lane);
            match runs.last_mut().filter(|run| (run.kernel, run.pc) == (kernel, pc)) {
                Some(run) => {
                    run.last = item;
                    run.count += 1;
                    run.is_selected |= is_selected;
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
                &pc_and_line(debugger, pc),
            ]
            .concat(),
        );
    }
    show(debugger, &grid)
}

fn blocks(debugger: &mut Debugger, _: &str) -> Result {
    debugger.session.refresh_waves()?;
    let number = |place: WavePlace| {
        let ([across, down, _], [x, y, z]) = (place.groups_in_grid(), place.group.map(u64::from));
        (place.dispatch, (z * u64::from(down) + y) * u64::from(across) + x)
    };
    let places = debugger
        .session
        .engine()
        .threads_of(debugger.session.selection().inferior)
        .filter_map(Thread::placed);
    let resident: BTreeMap<_, _> = places.map(|(place, _)| (number(place), place.group)).collect();
    let resident: Vec<((u64, u64), [u32; 3])> = resident.into_iter().collect();
    let selected = selected_warp(debugger).ok().map(|(_, place, _)| number(place));
    let mut grid = columns(&["Kernel", "BlockIdx", "To BlockIdx", "Count", "State"]);
    for run in resident.chunk_by(|(a, _), (b, _)| *b == (a.0, a.1 + 1)) {
        let (((kernel, _), first), (_, last)) = (run[0], run[run.len() - 1]);
        grid.row(vec![
            marker(run.iter().any(|(number, _)| Some(*number) == selected)),
            kernel.to_string(),
            triple(first),
            triple(last),
            run.len().to_string(),
            "running".into(),
        ]);
    }
    show(debugger, &grid)
}

fn sms(debugger: &mut Debugger, _: &str) -> Result {
    debugger.session.refresh_waves()?;
    let mut masks: BTreeMap<[u64; 2], u64> = BTreeMap::new();
    for thread in debugger
        .session
        .engine()
        .threads_of(debugger.session.selection().inferior)
        .filter(|it| it.is_wave())
    {
        let Some([device, sm, warp]) = hardware_place(debugger, thread) else {
            bail!("This GPU does not tell where its waves are.");
        };
        *masks.entry([device, sm]).or_default() |= 1 << (warp % 64);
    }
    let selected = selected_hardware_place(debugger).ok().map(|[device, sm, _]| [device, sm]);
    let mut grid = columns(&["Dev", "SM", "Active Warps Mask"]);
    for (place @ [device, sm], mask) in masks {
        let marker = marker(selected == Some(place));
        grid.row(vec![marker, device.to_string(), sm.to_string(), format!("{mask:#018x}")]);
    }
    show(debugger, &grid)
}

fn warps(debugger: &mut Debugger, _: &str) -> Result {
    debugger.session.refresh_waves()?;
    let (selected, own, _) = selected_warp(debugger)?;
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
    let id = |key: ThreadKey| debugger.session.engine().thread_id_text(key);
    for thread in debugger.session.engine().threads_of(debugger.session.selection().inferior) {
        let in_block =
            thread.placed().filter(|(it, _)| (it.dispatch, it.group) == (own.dispatch, own.group));
        let Some(((place, size), (pc, active))) =
            in_block.zip(thread.wave.as_ref().and_then(|it| it.position))
        else {
            continue;
        };
        let live: u64 = (0..size)
            .filter(|&lane| lane_pc(debugger, thread, lane).is_some())
            .map(|lane| 1 << lane)
            .sum();
        let masks = [active, live & !active].map(|mask| format!("{mask:#010x}"));
        let first = place.work_item(size, active.trailing_zeros() % size);
        let slot =
            hardware_place(debugger, thread).map_or(place.index_in_group.into(), |[.., warp]| warp);
        let start = [marker(thread.key == selected.key), id(thread.key), slot.to_string()];
        grid.row(
            [
                start.as_slice(),
                &masks,
                &[place.group, first.thread_index].map(triple),
                &pc_and_line(debugger, pc),
            ]
            .concat(),
        );
    }
    show(debugger, &grid)
}

fn lanes(debugger: &mut Debugger, _: &str) -> Result {
    let (thread, place, size) = selected_warp(debugger)?;
    let mut grid = columns(&["Ln", "State", "ThreadIdx", "PC", "Filename", "Line"]);
    for (lane, pc) in (0..size).filter_map(|lane| Some((lane, lane_pc(debugger, thread, lane)?))) {
        let state = if debugger.session.lane_state(thread, lane) == LaneState::Active {
            "active"
        } else {
            "divergent"
        };
        let start = [
            marker(lane == debugger.session.selection().lane),
            lane.to_string(),
            state.into(),
            triple(place.work_item(size, lane).thread_index),
        ];
        grid.row([start.as_slice(), &pc_and_line(debugger, pc)].concat());
    }
    show(debugger, &grid)
}
