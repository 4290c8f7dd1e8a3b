//! ROCgdb's listings of agents, queues, dispatches and lanes.

use crate::record::{address, list};
use crate::{Handler, Reply, Request, Session, Tuple, stack};
use wb_commands::gpu::listings::{
    agent_label, dispatch_label, fence_text, queue_label, sizes_text,
};
use wb_engine::Scope;
use wb_target::Wave;

pub const COMMANDS: &[(&str, Handler)] = &[
    ("agent-info", agents),
    ("queue-info", queues),
    ("dispatch-info", dispatches),
    ("lane-info", lanes),
];

fn current(session: &Session, of_wave: fn(&Wave) -> Option<u64>) -> Option<String> {
    let thread = session.debugger.thread()?;
    Some(format!("{}.{}", thread.key.inferior, of_wave(thread.wave.as_ref()?)?))
}

fn agents(session: &mut Session, request: &Request) -> Reply {
    let ids = session.debugger.parse_id_list(&request.arguments.join(" "))?;
    let all = session.debugger.gpu_items(|gpu| gpu.agents())?;
    let rows = all.iter().filter(|(inferior, agent)| ids.admits(inferior.id, agent.id)).map(
        |(inferior, agent)| {
            tuple! {
                "id" => format!("{}.{}", inferior.id, agent.id),
                "state" => if agent.debuggable { "A" } else { "U" },
                "target-id" => agent_label(agent),
                "architecture" => agent.arch.to_string().rsplit(':').next(),
                "name" => &agent.name,
                "cores" => agent.cores,
                "threads" => agent.cores * agent.waves_per_core,
                "location" => &agent.location,
            }
        },
    );
    Ok(
        tuple! { "agents" => list(rows), "current-agent-id" => current(session, |wave| Some(wave.agent)) },
    )
}

fn queues(session: &mut Session, request: &Request) -> Reply {
    let ids = session.debugger.parse_id_list(&request.arguments.join(" "))?;
    let all = session.debugger.gpu_items(|gpu| gpu.queues())?;
    let rows = all.iter().filter(|(inferior, queue)| ids.admits(inferior.id, queue.id)).map(
        |(inferior, queue)| {
            tuple! {
                "id" => format!("{}.{}", inferior.id, queue.id),
                "target-id" => queue_label(queue),
                "type" => &queue.kind,
                "read" => queue.indices.map(|(read, _)| read),
                "write" => queue.indices.map(|(_, write)| write),
                "size" => queue.size,
                "addr" => address(queue.address),
            }
        },
    );
    Ok(
        tuple! { "queues" => list(rows), "current-queue-id" => current(session, |wave| Some(wave.queue)) },
    )
}

fn dispatches(session: &mut Session, request: &Request) -> Reply {
    let ids = session.debugger.parse_id_list(&request.arguments.join(" "))?;
    let all = session.debugger.gpu_items(|gpu| gpu.dispatches())?;
    let rows =
        all.iter().filter(|(inferior, dispatch)| ids.admits(inferior.id, dispatch.id)).map(|(inferior, dispatch)| {
            tuple! {
                "id" => format!("{}.{}", inferior.id, dispatch.id),
                "target-id" => dispatch_label(dispatch),
                "grid" => sizes_text(dispatch, dispatch.grid_size),
                "cluster" => "-",
                "workgroup" => sizes_text(dispatch, dispatch.group_size),
                "fence" => fence_text(dispatch),
                "address-spaces" => format!("Shared({}), Private({})", dispatch.local_size, dispatch.private_size),
                "kernel-desc" => address(dispatch.kernel_descriptor),
                "kernel-args" => address(dispatch.kernel_arguments),
                "completion" => address(dispatch.completion_signal),
                "kernel-function" => address(dispatch.kernel_entry),
            }
        });
    Ok(
        tuple! { "dispatches" => list(rows), "current-dispatch-id" => current(session, |wave| Some(wave.place?.dispatch)) },
    )
}

fn lanes(session: &mut Session, request: &Request) -> Reply {
    let debugger = &mut *session.debugger;
    let numbers = debugger.parse_numbers(&request.arguments.join(" "))?;
    let Some((key, count)) = debugger.thread().map(|thread| (thread.key, thread.used_lanes()))
    else {
        bail!("No thread selected.")
    };
    let mut rows: Vec<Tuple> = Vec::new();
    for lane in (0..count).filter(|&lane| numbers.admits(lane.into())) {
        let thread = debugger.engine.thread(key)?;
        let (state, label) = (debugger.lane_state(thread, lane), thread.lane_label(lane));
        let frame =
            (state == 'A').then(|| stack::frame(debugger, Scope::of_lane(key, lane), true, true));
        rows.push(
            tuple! { "id" => lane, "state" => state, "target-id" => label, "frame" => frame },
        );
    }
    Ok(tuple! { "lanes" => list(rows) })
}
