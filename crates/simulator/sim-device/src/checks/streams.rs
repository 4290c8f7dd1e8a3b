//! The order that the program has asked for, as a vector clock for each stream and event.
//!
//! All host threads share one clock, and all devices one null stream. Both err towards silence.

use std::collections::HashMap;
use std::sync::Arc;

use wb_sim::Operation;

use super::calls::StreamName;

/// For each stream, the number of its last operation that is known to have ended.
type Clock = Vec<u64>;
const NULL: usize = 0;

fn join(clock: &mut Clock, other: &[u64]) {
    clock.resize(clock.len().max(other.len()), 0);
    clock.iter_mut().zip(other).for_each(|(own, other)| *own = (*own).max(*other));
}

#[derive(Default)]
struct Stream {
    clock: Clock,
    /// It does not take turns with the null stream.
    is_independent: bool,
    /// While its work goes into a graph: the stream where that capture began.
    capture: Option<usize>,
}

#[derive(Default)]
struct Event {
    clock: Clock,
    capture: Option<usize>,
}

pub struct Streams {
    indices: HashMap<StreamName, usize>,
    streams: Vec<Stream>,
    /// The indices of those that have been destroyed.
    unused: Vec<usize>,
    events: HashMap<u64, Event>,
    pub host: Clock,
    /// A graph may record any event.
    graphs: Clock,
    count: u64,
    callbacks: Vec<Arc<Operation>>,
}

impl Default for Streams {
    fn default() -> Self {
        Self {
            indices: [(StreamName::Null, NULL)].into(),
            streams: vec![Stream::default()],
            unused: Vec::new(),
            events: HashMap::new(),
            host: Clock::new(),
            graphs: Clock::new(),
            count: 0,
            callbacks: Vec::new(),
        }
    }
}

impl Streams {
    fn index(&mut self, name: StreamName) -> usize {
        *self.indices.entry(name).or_insert_with(|| {
            self.unused.pop().unwrap_or_else(|| {
                self.streams.push(Stream::default());
                self.streams.len() - 1
            })
        })
    }

    pub fn create(&mut self, name: StreamName, is_blocking: bool) {
        let index = self.index(name);
        self.streams[index].is_independent = !is_blocking;
    }

    /// The runtime waits for it first.
    pub fn destroy(&mut self, name: StreamName) {
        self.wait_for_stream(name);
        if let StreamName::Handle(_) = name
            && let Some(index) = self.indices.remove(&name)
        {
            self.streams[index] = Stream::default();
            self.unused.push(index);
        }
    }

    /// Brings a stream's clock up to what anything put in it now comes after, and gives its index.
    fn catch_up(&mut self, name: StreamName) -> usize {
        let index = self.index(name);
        let mut clock = self.host.clone();
        for (other_index, other) in self.streams.iter().enumerate() {
            let take_turns = (index == NULL || other_index == NULL)
                && !other.is_independent
                && !self.streams[index].is_independent;
            if other_index == index || take_turns {
                join(&mut clock, &other.clock);
            }
        }
        self.streams[index].clock = clock;
        index
    }

    /// A number for the capture that the stream's work goes into.
    pub fn capture_of(&mut self, name: StreamName) -> Option<usize> {
        let index = self.index(name);
        self.streams[index].capture
    }

    pub fn is_capturing(&mut self, name: StreamName) -> bool {
        self.capture_of(name).is_some()
    }

    /// `None` if the work only goes into a graph.
    pub fn enqueue(&mut self, name: StreamName, stack: &[u64]) -> Option<Arc<Operation>> {
        if self.is_capturing(name) {
            return None;
        }
        let stream = self.catch_up(name);
        self.count += 1;
        let has_company = self.streams.len() > 1;
        let clock = &mut self.streams[stream].clock;
        clock.resize(clock.len().max(stream + 1), 0);
        clock[stream] = self.count;
        let follows = clock.clone();
        let stack = stack.to_vec();
        Some(Arc::new(Operation {
            stream,
            number: self.count,
            follows,
            stack,
            has_company,
            ..Operation::default()
        }))
    }

    pub fn note_graph(&mut self, launch: &Operation) {
        join(&mut self.graphs, &launch.follows);
    }

    /// The callback runs after what is in its stream, and can tell other host threads so.
    pub fn add_callback(&mut self, name: StreamName) {
        if !self.is_capturing(name) {
            self.wait_for_stream(name);
            let callback = self.enqueue(name, &[]);
            self.callbacks.extend(callback);
        }
    }

    pub fn has_callbacks(&mut self) -> bool {
        self.callbacks.retain(|callback| !callback.is_within(&self.host));
        !self.callbacks.is_empty()
    }

    pub fn record(&mut self, event: u64, name: StreamName) {
        let index = self.catch_up(name);
        let Stream { clock, capture, .. } = &self.streams[index];
        self.events.insert(event, Event { clock: clock.clone(), capture: *capture });
    }

    pub fn destroy_event(&mut self, event: u64) {
        self.events.remove(&event);
    }

    pub fn make_wait(&mut self, name: StreamName, event: u64) {
        let index = self.catch_up(name);
        let stream = &mut self.streams[index];
        join(&mut stream.clock, &self.graphs);
        if let Some(event) = self.events.get(&event) {
            join(&mut stream.clock, &event.clock);
            stream.capture = stream.capture.or(event.capture);
        }
    }

    pub fn make_follow(&mut self, name: StreamName, earlier: &Operation) {
        let index = self.index(name);
        join(&mut self.streams[index].clock, &earlier.follows);
    }

    /// Every operation carries a number for each stream.
    pub fn has_room_for(&self, count: usize) -> bool {
        const MAX_STREAMS: usize = 1024;
        self.indices.len() + count <= MAX_STREAMS
    }

    /// Frees the numbers of a graph's branches, as far as the host has waited for them.
    pub fn destroy_branches(&mut self, graph: u64) {
        let is_over = |name: &StreamName, index: &mut usize| {
            matches!(*name, StreamName::Branch(handle, _) if handle == graph)
                && self.streams[*index].clock.get(*index) <= self.host.get(*index)
        };
        let over: Vec<usize> = self.indices.extract_if(is_over).map(|(_, index)| index).collect();
        for index in over {
            self.streams[index] = Stream::default();
            self.unused.push(index);
        }
    }

    pub fn begin_capture(&mut self, name: StreamName) {
        let index = self.index(name);
        self.streams[index].capture = Some(index);
    }

    pub fn end_capture(&mut self, name: StreamName) {
        let origin = self.index(name);
        let streams = self.streams.iter_mut().map(|stream| &mut stream.capture);
        for capture in streams.chain(self.events.values_mut().map(|event| &mut event.capture)) {
            capture.take_if(|it| *it == origin);
        }
    }

    pub fn wait_for_stream(&mut self, name: StreamName) {
        let index = self.catch_up(name);
        join(&mut self.host, &self.streams[index].clock);
    }

    pub fn wait_for_event(&mut self, event: u64) {
        join(&mut self.host, &self.graphs);
        if let Some(event) = self.events.get(&event) {
            join(&mut self.host, &event.clock);
        }
    }

    pub fn wait_for_all(&mut self) {
        self.streams.iter().for_each(|stream| join(&mut self.host, &stream.clock));
    }

    /// The number of the last operation, if the host has waited for every one.
    pub fn settled(&self) -> Option<u64> {
        let own = |clock: &Clock, index: usize| clock.get(index).copied().unwrap_or(0);
        let mut streams = self.streams.iter().enumerate();
        streams
            .all(|(index, it)| own(&it.clock, index) <= own(&self.host, index))
            .then_some(self.count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_was_asked_for_orders_two_streams() {
        let [a, b, apart] = [10, 11, 12].map(StreamName::Handle);
        let mut streams = Streams::default();
        streams.create(apart, false);
        let follows = |streams: &mut Streams, name, earlier: &Operation| {
            earlier.is_within(&streams.enqueue(name, &[]).unwrap().follows)
        };
        let first = streams.enqueue(a, &[]).unwrap();
        assert!(follows(&mut streams, a, &first) && !follows(&mut streams, b, &first));
        assert!(
            follows(&mut streams, StreamName::Null, &first) && follows(&mut streams, b, &first)
        );
        streams.make_wait(apart, 7);
        streams.record(7, a);
        assert!(!follows(&mut streams, apart, &first));
        streams.make_wait(apart, 7);
        assert!(follows(&mut streams, apart, &first));
        assert_eq!(streams.settled(), None);
        streams.wait_for_all();
        assert_eq!(streams.settled(), Some(7));
    }
}
