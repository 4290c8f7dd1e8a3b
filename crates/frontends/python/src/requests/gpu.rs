//! Waves, lanes, dispatches and arrays, for the `wavebreak` module.

use crate::datum::{Bytes, Datum};
use crate::host::{Held, Host};
use std::rc::Rc;
use wb_commands::Result;
use wb_engine::{InferiorId, Selection, ThreadKey};
use wb_session::numbers::Numeric;
use wb_target::Machine;

requests![wave_facts, work_item, agents, dispatches, needs_frame, array_contents];

fn wave_facts(host: &mut Host, key: ThreadKey) -> Result<Datum> {
    let thread = host.engine().thread(key)?;
    let Some(wave) = &thread.wave else { bail!("That thread is not a GPU wave.") };
    Ok(record! {
        "size": wave.size,
        "used_lanes": thread.used_lanes(),
        "active_mask": host.engine().active_lanes(thread),
        "architecture": wb_arch::processor_name(wave.arch),
        "agent": wave.agent,
        "dispatch": wave.place.map(|it| it.dispatch),
        "group": wave.place.map(|it| it.group.to_vec()),
        "index_in_group": wave.place.map(|it| it.index_in_group),
    })
}

/// A lane's `threadIdx`.
fn work_item(host: &mut Host, place: Selection) -> Result<Option<Vec<u32>>> {
    Ok(host.engine().view(place)?.work_item().map(|it| it.thread_index.to_vec()))
}

fn agents(host: &mut Host, id: InferiorId) -> Result<Vec<Datum>> {
    let Some(gpu) = host.engine().inferior(id)?.gpu() else { return Ok(Vec::new()) };
    let describe = |agent: wb_target::Agent| {
        record! {
            "id": agent.id,
            "name": agent.name,
            "architecture": wb_arch::processor_name(agent.arch),
            "cores": agent.cores,
        }
    };
    Ok(gpu.agents()?.into_iter().map(describe).collect())
}

fn dispatches(host: &mut Host, id: InferiorId) -> Result<Vec<Datum>> {
    let inferior = host.engine().inferior(id)?;
    let Some(gpu) = inferior.gpu() else { return Ok(Vec::new()) };
    let describe = |dispatch: wb_target::Dispatch| {
        record! {
            "id": dispatch.id,
            "agent": dispatch.agent,
            "queue": dispatch.queue,
            "kernel": wb_session::gpu::kernel_name(inferior, &dispatch),
            "grid_size": dispatch.grid_size.to_vec(),
            "group_size": dispatch.group_size.to_vec(),
        }
    };
    Ok(gpu.dispatches()?.into_iter().map(describe).collect())
}

/// Whether an expression uses variables that end with their frame.
fn needs_frame(host: &mut Host, place: Selection, text: String) -> Result<bool> {
    Ok(wb_expr::Expression::parse(&text, &host.evaluation(place))?.needs_frame())
}

/// The bytes, the shape, and the element as Python's `struct` module names it.
fn array_contents(host: &mut Host, held: Rc<Held>) -> Result<(Bytes, Vec<u64>, String)> {
    let home = host.home_of(&held);
    let array = host
        .debugger()?
        .with_selection(home, |it| Ok(it.session.array_contents(&held.value)?))?;
    let letter = match array.element {
        Numeric::Bool => '?',
        Numeric::Integer { size, signed } => {
            let letter = ['b', 'h', 'i', 'q'][size.ilog2() as usize];
            if signed { letter } else { letter.to_ascii_uppercase() }
        }
        Numeric::Double => 'd',
        _ => 'f',
    };
    Ok((Bytes(array.bytes), array.shape, letter.into()))
}
