//! ROCgdb's listings of agents, queues, dispatches and lanes.

use crate::record::{address, list};
use crate::{Exchange, Handler, Reply, Request, Tuple, stack};
use wb_arch::{agent_label, dispatch_label, queue_label};
use wb_commands::gpu::listings::{fence_text, sizes_text};
use wb_engine::Selection;
use wb_session::gpu::LaneState;
use wb_target::Wave;

pub const COMMANDS: &[(&str, Handler)] = &[
    ("agent-info", agents),
    ("queue-info", queues),
    ("dispatch-info", dispatches),
    ("lane-info", lanes),
];

fn current(exchange: &Exchange, of_wave: fn(&Wave) -> Option<u64>) -> Option<String> {
    let thread = exchange.debugger.thread()?;
    Some(format!("{}.{}", thread.key.inferior, of_wave(thread.wave.as_ref()?)?))
}

fn agents(exchange: &mut Exchange, request: &Request) -> Reply {
    let ids = exchange.debugger.parse_id_list(&request.arguments.join(" "))?;
    let all = exchange.debugger.session.gpu_items(|gpu| gpu.agents())?;
    let rows = all.iter().filter(|(inferior, agent)| ids.admits(inferior.id, agent.id)).map(
        |(inferior, agent)| {
            tuple![
                "id" = format!("{}.{}", inferior.id, agent.id),
                "state" = if agent.debuggable { "A" } else { "U" },
                "target-id" = agent_label(agent),
                "architecture" = wb_arch::processor_name(agent.arch),
                "name" = &agent.name,
                "cores" = agent.cores,
                "threads" = agent.cores * agent.waves_per_core,
                "location" = &agent.location
            ]
        },
    );
    Ok(tuple![
        "agents" = list(rows),
        "current-agent-id" = current(exchange, |wave| Some(wave.agent))
    ])
}

fn queues(exchange: &mut Exchange, request: &Request) -> Reply {
    let ids = exchange.debugger.parse_id_list(&request.arguments.join(" "))?;
    let all = exchange.debugger.session.gpu_items(|gpu| gpu.queues())?;
    let rows = all.iter().filter(|(inferior, queue)| ids.admits(inferior.id, queue.id)).map(
        |(inferior, queue)| {
            tuple![
                "id" = format!("{}.{}", inferior.id, queue.id),
                "target-id" = queue_label(queue),
                "type" = &queue.kind,
                "read" = queue.indices.map(|(read, _)| read),
                "write" = queue.indices.map(|(_, write)| write),
                "size" = queue.size,
                "addr" = address(queue.address)
            ]
        },
    );
    Ok(tuple![
        "queues" = list(rows),
        "current-queue-id" = current(exchange, |wave| Some(wave.queue))
    ])
}

fn dispatches(exchange: &mut Exchange, request: &Request) -> Reply {
    let ids = exchange.debugger.parse_id_list(&request.arguments.join(" "))?;
    let all = exchange.debugger.session.gpu_items(|gpu| gpu.dispatches())?;
    let rows = all.iter().filter(|(inferior, dispatch)| ids.admits(inferior.id, dispatch.id)).map(
        |(inferior, dispatch)| {
            tuple![
                "id" = format!("{}.{}", inferior.id, dispatch.id),
                "target-id" = dispatch_label(dispatch),
                "grid" = sizes_text(dispatch, dispatch.grid_size),
                "cluster" = "-",
                "workgroup" = sizes_text(dispatch, dispatch.group_size),
                "fence" = fence_text(dispatch),
                "address-spaces" =
                    format!("Shared({}), Private({})", dispatch.local_size, dispatch.private_size),
                "kernel-desc" = address(dispatch.kernel_descriptor),
                "kernel-args" = address(dispatch.kernel_arguments),
                "completion" = address(dispatch.completion_signal),
                "kernel-function" = address(dispatch.kernel_entry)
            ]
        },
    );
    Ok(tuple![
        "dispatches" = list(rows),
        "current-dispatch-id" = current(exchange, |wave| Some(wave.place?.dispatch))
    ])
}

fn lanes(exchange: &mut Exchange, request: &Request) -> Reply {
    let debugger = &mut *exchange.debugger;
    let numbers = debugger.parse_numbers(&request.arguments.join(" "))?;
    let Some((key, count)) = debugger.thread().map(|thread| (thread.key, thread.used_lanes()))
    else {
        bail!("No thread selected.")
    };
    let mut rows: Vec<Tuple> = Vec::new();
    for lane in (0..count).filter(|&lane| numbers.admits(lane.into())) {
        let thread = debugger.session.engine().thread(key)?;
        let state = debugger.session.lane_state(thread, lane);
        let label = thread.lane_label(lane);
        let frame = (state == LaneState::Active)
            .then(|| stack::frame(debugger, Selection::of_lane(key, lane), true, true));
        rows.push(tuple![
            "id" = lane,
            "state" = state.letter(),
            "target-id" = label,
            "frame" = frame
        ]);
    }
    Ok(tuple!["lanes" = list(rows)])
}
