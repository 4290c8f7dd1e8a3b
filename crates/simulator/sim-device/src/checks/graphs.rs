//! The order within a graph, which is that of its edges.
//!
//! A dispatch does not say which node it is, so it is known by its kernel and its arguments.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use wb_sim::Operation;

use super::calls::{StreamName, Transfer};
use super::streams::Streams;

/// How many of a node's arguments are compared, by up to 8 bytes each.
pub const COMPARED_ARGUMENTS: usize = 16;

#[derive(Clone)]
pub struct KernelCall {
    pub name: String,
    /// What follows the last real one is meaningless.
    pub arguments: [u64; COMPARED_ARGUMENTS],
}

impl KernelCall {
    /// `layout` says where in `passed` each argument is.
    pub fn matches(&self, name: &str, passed: &[u8], layout: &[Range<u64>]) -> bool {
        let is_same = |(place, own): (&Range<u64>, &u64)| {
            let bytes = passed.get(place.start as usize..place.end.min(place.start + 8) as usize);
            bytes.is_some_and(|bytes| own.to_le_bytes().starts_with(bytes))
        };
        self.name == name && layout.iter().zip(&self.arguments).all(is_same)
    }
}

struct Node {
    handle: u64,
    kernel: Option<KernelCall>,
    /// These come earlier in the list.
    parents: Vec<usize>,
    /// The nodes of one branch follow each other, as in a stream.
    branch: usize,
}

#[derive(Default)]
pub struct Graph {
    nodes: Vec<Node>,
    branches: usize,
    pub calls_host: bool,
    /// How many of its nodes copy or fill.
    pub transfer_nodes: usize,
}

/// What holds copies and fills that have yet to run.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Holder {
    Capture(usize),
    Graph(u64),
    Executable(u64),
}

/// The copies and fills of graphs, as they were added. The runtime does not give them back whole.
#[derive(Default)]
pub struct GraphTransfers(HashMap<Holder, Vec<Transfer>>);

impl GraphTransfers {
    pub fn of(&self, holder: Holder) -> Vec<Transfer> {
        self.0.get(&holder).cloned().unwrap_or_default()
    }

    pub fn add(&mut self, holder: Holder, transfer: Transfer) {
        self.0.entry(holder).or_default().push(transfer);
    }

    pub fn copy(&mut self, from: Holder, to: Holder) {
        self.0.insert(to, self.of(from));
    }

    pub fn remove(&mut self, holder: Holder) {
        self.0.remove(&holder);
    }
}

impl Graph {
    pub fn add_node(&mut self, handle: u64, kernel: Option<KernelCall>) {
        self.nodes.push(Node { handle, kernel, parents: Vec::new(), branch: 0 });
    }

    /// Puts the nodes in an order that the edges allow, and into branches.
    pub fn connect(&mut self, edges: &[(u64, u64)]) {
        let mut waiting = std::mem::take(&mut self.nodes);
        let mut placed: HashMap<u64, usize> = HashMap::new();
        let mut branch_ends: Vec<usize> = Vec::new();
        let parents =
            |handle: u64| edges.iter().filter(move |edge| edge.1 == handle).map(|edge| edge.0);
        while let Some(ready) =
            waiting.iter().position(|node| parents(node.handle).all(|it| placed.contains_key(&it)))
        {
            let mut node = waiting.remove(ready);
            node.parents = parents(node.handle).map(|parent| placed[&parent]).collect();
            node.branch = branch_ends
                .iter()
                .position(|end| node.parents.contains(end))
                .unwrap_or(branch_ends.len());
            branch_ends.resize(branch_ends.len().max(node.branch + 1), 0);
            branch_ends[node.branch] = self.nodes.len();
            placed.insert(node.handle, self.nodes.len());
            self.nodes.push(node);
        }
        self.branches = branch_ends.len();
    }

    /// Makes an operation of each node, after which the stream goes on. A graph with one branch is
    /// no more than an operation of the stream.
    pub fn launch(
        &self,
        handle: u64,
        streams: &mut Streams,
        stream: StreamName,
        stack: &[u64],
    ) -> Vec<(KernelCall, Arc<Operation>)> {
        if self.branches < 2 || !streams.has_room_for(self.branches) {
            return Vec::new();
        }
        let Some(start) = streams.enqueue(stream, stack) else { return Vec::new() };
        let mut operations: Vec<Arc<Operation>> = Vec::new();
        for node in &self.nodes {
            let branch = StreamName::Branch(handle, node.branch);
            streams.create(branch, false);
            for earlier in node.parents.iter().map(|&parent| &operations[parent]).chain([&start]) {
                streams.make_follow(branch, earlier);
            }
            operations.extend(streams.enqueue(branch, stack));
        }
        operations.iter().for_each(|operation| streams.make_follow(stream, operation));
        let kernels = self.nodes.iter().zip(operations);
        kernels.filter_map(|(node, operation)| Some((node.kernel.clone()?, operation))).collect()
    }
}
