//! What the device tells a person unasked: where a kernel faulted, and how far a long one has come.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::process::{Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use crate::{Device, say};

/// Starts wavebreak as the reporter of a fault. After it come the program's id, the signal, and
/// `focus`'s arguments.
pub const REPORT_ARGUMENT: &str = "--report-gpu-fault";

const TICK: Duration = Duration::from_secs(1);
const FIRST_NEWS: u64 = 4;
const LONGEST_SILENCE: u64 = 64;

/// A work-item that has faulted with no debugger there.
pub struct FaultReport {
    pub signal: i32,
    pub block: [u32; 3],
    pub thread: [u32; 3],
}

/// The runtime ends the program when it hears of a fault, so it hears only once a debugger has had
/// a look.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum FaultReporting {
    #[default]
    NotNeeded,
    InProgress,
    Done,
}

pub fn start(device: &'static Device, reports: Receiver<FaultReport>) -> std::io::Result<()> {
    let shows_progress =
        std::io::stderr().is_terminal() && std::env::var("TERM").is_ok_and(|name| name != "dumb");
    let mut seconds = HashMap::new();
    let serve = move || {
        loop {
            match reports.recv_timeout(if shows_progress { TICK } else { Duration::MAX }) {
                Ok(report) => report_fault(device, &report),
                Err(RecvTimeoutError::Timeout) => seconds = tell_progress(device, &seconds),
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    };
    std::thread::Builder::new().name("gpu-notices".into()).spawn(serve).map(drop)
}

fn report_fault(device: &Device, FaultReport { signal, block, thread }: &FaultReport) {
    device.halted().pause();
    let mut reporter = Command::new("/proc/self/exe");
    reporter
        .arg(REPORT_ARGUMENT)
        .args([device.program.as_raw_pid(), *signal].map(|number| number.to_string()));
    reporter.args(block.iter().chain(thread).map(u32::to_string));
    if let Err(error) = reporter.stdin(Stdio::null()).status() {
        say(&format!("cannot look for the fault's source line: {error}."));
    }
    // The wave faults again, since the instruction has had no effect.
    let mut state = device.halted();
    state.fault_reporting = FaultReporting::Done;
    state.unpause();
}

/// Takes and gives how long each dispatch has run, by its queue and packet. Time in a debugger does
/// not count.
fn tell_progress(device: &Device, before: &HashMap<(u32, u64), u64>) -> HashMap<(u32, u64), u64> {
    let state = device.lock();
    let mut now = HashMap::new();
    let mut news = Vec::new();
    for (&queue, run) in
        state.queues.iter().filter_map(|(id, queue)| Some((id, queue.run.as_ref()?)))
    {
        let key = (queue, run.packet.index);
        let is_running = !state.paused && !run.internal && run.workers > 0;
        let seconds = before.get(&key).map_or(0, |seconds| seconds + u64::from(is_running));
        if is_running
            && seconds >= FIRST_NEWS
            && (seconds.is_power_of_two() || seconds.is_multiple_of(LONGEST_SILENCE))
        {
            let count = run.dispatch.group_count();
            let waiting: u64 = run.unstarted_groups().map(|groups| groups.end - groups.start).sum();
            news.push(format!(
                "a kernel has run for {seconds} s; {} of its {count} work-groups have started.",
                count - waiting
            ));
        }
        now.insert(key, seconds);
    }
    drop(state);
    news.iter().for_each(|line| say(line));
    now
}
