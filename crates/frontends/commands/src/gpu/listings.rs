//! Agents, queues and dispatches.

use crate::arguments::{basic_regex, take_flags};
use crate::grid::{Grid, marker};
use crate::style::Style;
use crate::table::Table;
use crate::{Debugger, Result};
use wb_arch::{agent_label, dispatch_label, queue_label};
use wb_engine::{Inferior, InferiorId};
use wb_session::gpu::kernel_name;
use wb_target::{Dispatch, Queue, Wave};

pub fn register(table: &mut Table) {
    table.add("info agents", agents, "List the GPUs.\nUsage: info agents [ID...]");
    table.add("info queues", queues, "List the GPUs' queues.\nUsage: info queues [ID...]");
    table.add(
        "info dispatches",
        dispatches,
        "List the kernel launches in progress.\nUsage: info dispatches [-full] [ID...]",
    );
    table.add("info packets", packets, "Show how many packets each queue has yet to take.");
    table.add("queue find", find_queues, "Find queues by target id.\nUsage: queue find REGEXP");
    table.add(
        "dispatch find",
        find_dispatches,
        "Find dispatches by target id or kernel.\nUsage: dispatch find REGEXP",
    );
}

fn address(value: u64) -> String {
    Style::Address.of(format!("{value:#018x}")).to_string()
}

impl Debugger {
    fn gpu_id_text(&self, inferior: InferiorId, id: u64) -> String {
        if self.session.engine().has_several_inferiors() {
            format!("{inferior}.{id}")
        } else {
            id.to_string()
        }
    }

    /// The mark and the id that start a row. `of_wave` gives a wave's entity of this kind.
    fn row_start(
        &self,
        inferior: InferiorId,
        id: u64,
        of_wave: fn(&Wave) -> Option<u64>,
    ) -> Vec<String> {
        let selected = self
            .thread()
            .filter(|it| it.key.inferior == inferior)
            .and_then(|thread| of_wave(thread.wave.as_ref()?));
        vec![marker(selected == Some(id)), self.gpu_id_text(inferior, id)]
    }

    fn id_width(&self) -> usize {
        if self.session.engine().has_several_inferiors() { 6 } else { 4 }
    }

    fn show_listing(&self, grid: &Grid, noun: &str, wanted: &str) -> Result {
        if !grid.is_empty() {
            out!(self, "{grid}");
        } else if wanted.is_empty() {
            say!(self, "No {noun} are currently active.");
        } else {
            say!(self, "No active {noun} match '{wanted}'.");
        }
        Ok(())
    }
}

pub fn agents(debugger: &mut Debugger, wanted: &str) -> Result {
    let ids = debugger.parse_id_list(wanted)?;
    let columns = [
        ("", 1),
        ("Id", 2),
        ("State", 5),
        ("Target Id", 9),
        ("Architecture", 12),
        ("Device Name", 11),
        ("Cores", 5),
        ("Threads", 7),
        ("Location", 8),
    ];
    let mut grid = Grid::new(&columns);
    for (inferior, agent) in debugger
        .session
        .gpu_items(|gpu| gpu.agents())?
        .iter()
        .filter(|(it, agent)| ids.admits(it.id, agent.id))
    {
        let mut row = debugger.row_start(inferior.id, agent.id, |wave| Some(wave.agent));
        let architecture = wb_arch::processor_name(agent.arch);
        row.extend([
            if agent.debuggable { "A" } else { "U" }.into(),
            agent_label(agent),
            architecture,
            agent.name.clone(),
        ]);
        row.extend([
            agent.cores.to_string(),
            (agent.cores * agent.waves_per_core).to_string(),
            agent.location.clone(),
        ]);
        grid.row(row);
    }
    debugger.show_listing(&grid, "agents", wanted)
}

fn queues(debugger: &mut Debugger, wanted: &str) -> Result {
    let ids = debugger.parse_id_list(wanted)?;
    let columns = [
        ("", 1),
        ("Id", debugger.id_width()),
        ("Target Id", 9),
        ("Type", 12),
        ("Read", 6),
        ("Write", 6),
        ("Size", 8),
        ("Address", 18),
    ];
    let mut grid = Grid::new(&columns);
    for (inferior, queue) in debugger
        .session
        .gpu_items(|gpu| gpu.queues())?
        .iter()
        .filter(|(it, queue)| ids.admits(it.id, queue.id))
    {
        let mut row = debugger.row_start(inferior.id, queue.id, |wave| Some(wave.queue));
        let (read, write) = queue
            .indices
            .map(|(read, write)| (read.to_string(), write.to_string()))
            .unwrap_or_default();
        row.extend([
            queue_label(queue),
            queue.kind.clone(),
            read,
            write,
            queue.size.to_string(),
            address(queue.address),
        ]);
        grid.row(row);
    }
    debugger.show_listing(&grid, "queues", wanted)
}

fn packets(debugger: &mut Debugger, _: &str) -> Result {
    let mut grid = Grid::new(&[("Queue", 9), ("Waiting", 7), ("Packet Ids", 0)]);
    for (_, queue) in debugger.session.gpu_items(|gpu| gpu.queues())? {
        if let Some((read, write)) = queue.indices.filter(|(read, write)| write > read) {
            grid.row(vec![
                queue_label(&queue),
                (write - read).to_string(),
                format!("{read}-{}", write - 1),
            ]);
        }
    }
    debugger.show_listing(&grid, "packets", "")
}

pub fn fence_text(dispatch: &Dispatch) -> String {
    let scoped = |letter: char, scope: u8| {
        ["a", "s"].get(usize::from(scope).checked_sub(1)?).map(|scope| format!("{letter}{scope}"))
    };
    let parts = [
        dispatch.barrier.then(|| "B".to_owned()),
        scoped('A', dispatch.acquire_scope),
        scoped('R', dispatch.release_scope),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("|")
}

pub fn sizes_text(dispatch: &Dispatch, sizes: [u32; 3]) -> String {
    format!(
        "[{}]",
        sizes
            .iter()
            .take(dispatch.dimensions.max(1).into())
            .map(u32::to_string)
            .collect::<Vec<_>>()
            .join(",")
    )
}

fn dispatches(debugger: &mut Debugger, arguments: &str) -> Result {
    let (flags, wanted) = take_flags(arguments, &["-full"]);
    let ids = debugger.parse_id_list(wanted)?;
    let full = !flags.is_empty();
    let mut columns = vec![
        ("", 1),
        ("Id", debugger.id_width()),
        ("Target Id", 9),
        ("Grid", 4),
        ("Cluster", 7),
        ("Workgroup", 9),
        ("Fence", 7),
    ];
    if full {
        columns.extend(
            ["Address Spaces", "Kernel Descriptor", "Kernel Args", "Completion Signal"]
                .map(|it| (it, 0)),
        );
    }
    columns.push(("Kernel Function", 0));
    let mut grid = Grid::new(&columns);
    for (inferior, dispatch) in debugger
        .session
        .gpu_items(|gpu| gpu.dispatches())?
        .iter()
        .filter(|(it, dispatch)| ids.admits(it.id, dispatch.id))
    {
        let mut row =
            debugger.row_start(inferior.id, dispatch.id, |wave| Some(wave.place?.dispatch));
        let [grid_size, group_size] =
            [dispatch.grid_size, dispatch.group_size].map(|sizes| sizes_text(dispatch, sizes));
        row.extend([
            dispatch_label(dispatch),
            grid_size,
            "-".into(),
            group_size,
            fence_text(dispatch),
        ]);
        if full && dispatch.queue == 0 {
            row.extend([
                format!("Shared({})", dispatch.local_size),
                "-".into(),
                "-".into(),
                "-".into(),
            ]);
        } else if full {
            let signal = if dispatch.completion_signal == 0 {
                "(nil)".into()
            } else {
                address(dispatch.completion_signal)
            };
            let spaces =
                format!("Shared({}), Private({})", dispatch.local_size, dispatch.private_size);
            row.extend([
                spaces,
                address(dispatch.kernel_descriptor),
                address(dispatch.kernel_arguments),
                signal,
            ]);
        }
        row.push(Style::Function.of(kernel_name(inferior, dispatch)).to_string());
        grid.row(row);
    }
    debugger.show_listing(&grid, "dispatches", wanted)?;
    if wanted.is_empty() && debugger.session.refresh_waves().is_ok() {
        debugger.show_unstarted_groups();
    }
    Ok(())
}

/// Each candidate is who, which property, and its text.
fn show_matches(
    debugger: &Debugger,
    pattern: &str,
    noun: &str,
    candidates: Vec<(String, &str, String)>,
) -> Result {
    if pattern.is_empty() {
        bail!("Command requires an argument.");
    }
    let regex = basic_regex(pattern)?;
    let found: Vec<_> = candidates.into_iter().filter(|(.., text)| regex.is_match(text)).collect();
    found.iter().for_each(|(who, what, text)| {
        say!(debugger, "{who} has {what} '{}'", Style::Plain.of(text))
    });
    if found.is_empty() {
        say!(debugger, "No {noun} match '{pattern}'");
    }
    Ok(())
}

fn find_queues(debugger: &mut Debugger, pattern: &str) -> Result {
    let describe = |(inferior, queue): (&Inferior, Queue)| {
        (
            format!("Queue {}", debugger.gpu_id_text(inferior.id, queue.id)),
            "Target Id",
            queue_label(&queue),
        )
    };
    show_matches(
        debugger,
        pattern,
        "queues",
        debugger.session.gpu_items(|gpu| gpu.queues())?.into_iter().map(describe).collect(),
    )
}

fn find_dispatches(debugger: &mut Debugger, pattern: &str) -> Result {
    let describe = |(inferior, dispatch): (&Inferior, Dispatch)| {
        let who = format!("Dispatch {}", debugger.gpu_id_text(inferior.id, dispatch.id));
        [
            (who.clone(), "Target Id", dispatch_label(&dispatch)),
            (who, "Kernel Function", kernel_name(inferior, &dispatch)),
        ]
    };
    show_matches(
        debugger,
        pattern,
        "dispatches",
        debugger
            .session
            .gpu_items(|gpu| gpu.dispatches())?
            .into_iter()
            .flat_map(describe)
            .collect(),
    )
}
