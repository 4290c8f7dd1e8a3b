//! Which call of the runtime each dispatch comes from.
//!
//! HIP writes a launch's packets before the call returns, in whichever queue the stream happens to
//! share. Launching calls are made to take turns, so the packets that appear during one are its
//! own.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use wb_sim::Operation;

use super::graphs::KernelCall;

/// One launching call.
pub struct Launch {
    pub operation: Arc<Operation>,
    /// The kernels of a graph that have yet to start. The operation comes after them all.
    pub nodes: Mutex<Vec<(KernelCall, Arc<Operation>)>>,
}

/// The index of each queue's next packet.
pub type Positions = HashMap<u32, u64>;

/// The indices of the packets that a call wrote to one queue.
type Packets = (Range<u64>, Arc<Launch>);

#[derive(Default)]
pub struct Launches {
    /// The call that is in progress, and where the queues stood before it.
    open: Option<(Arc<Launch>, Positions)>,
    /// For each queue, in order.
    written: HashMap<u32, VecDeque<Packets>>,
}

impl Launches {
    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }

    pub fn open(&mut self, launch: Arc<Launch>, positions: Positions) {
        // A queue's number may have been given to a new one.
        self.written.retain(|queue, launches| {
            launches
                .back()
                .is_some_and(|(last, _)| positions.get(queue).is_some_and(|&next| next >= last.end))
        });
        self.open = Some((launch, positions));
    }

    /// Gives the packets that the call has written, by queue.
    pub fn close(&mut self, positions: &Positions) -> Vec<(u32, Range<u64>)> {
        let Some((launch, before)) = self.open.take() else { return Vec::new() };
        let mut all = Vec::new();
        for (&queue, &end) in positions {
            let packets = before.get(&queue).copied().unwrap_or(0)..end;
            if !packets.is_empty() {
                self.written
                    .entry(queue)
                    .or_default()
                    .push_back((packets.clone(), Arc::clone(&launch)));
                all.push((queue, packets));
            }
        }
        all
    }

    pub fn launch_of(&mut self, queue: u32, packet: u64) -> Option<Arc<Launch>> {
        let written = self.written.entry(queue).or_default();
        while written.pop_front_if(|(packets, _)| packets.end <= packet).is_some() {}
        if let Some((packets, launch)) = written.front() {
            return packets.contains(&packet).then(|| Arc::clone(launch));
        }
        let (launch, before) = self.open.as_ref()?;
        before.get(&queue).is_none_or(|&start| start <= packet).then(|| Arc::clone(launch))
    }
}
