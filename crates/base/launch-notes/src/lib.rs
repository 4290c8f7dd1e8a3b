//! Finds where a kernel was launched, in the notes that the preload library keeps in the program.
//!
//! A dispatch from a queue of packets is found by its place there, which is exact. Any other is
//! found by its kernel, sizes and arguments, which several launches may share.

pub mod format;
mod stack;

pub use stack::{NotedFrame, NotedStack};

use std::collections::{HashMap, HashSet};

use format::{ARGUMENT_BYTES, ArgumentDigest, Header, LAUNCHES, Launch, WORDS, hash_of, kind};
use wb_target::{Address, Machine, TargetResult, little_endian};
use zerocopy::FromBytes;

/// What is known of a launch from the GPU's side.
#[derive(Clone, Debug, Default)]
pub struct Kernel {
    pub symbol: Vec<u8>,
    /// The work-groups of the grid, and the work-items of each.
    pub sizes: Option<([u32; 3], [u32; 3])>,
    /// The address of its queue's ring, and its packet's index.
    pub packet: Option<(u64, u64)>,
    /// As many of the first bytes as can be read.
    pub arguments: Vec<u8>,
    /// Its waves have all gone, so the host may have waited for it since.
    pub may_have_ended: bool,
}

#[derive(Clone, Debug)]
pub struct NotedCall {
    /// The kernel's number for the host thread.
    pub thread: u32,
    pub stack: NotedStack,
}

/// Each list has the distinct calls that it may have been, the latest first.
#[derive(Debug, Default)]
pub struct Origins {
    pub launches: Vec<NotedCall>,
    /// The launches are those of graphs.
    pub is_in_graph: bool,
    pub captures: Vec<NotedCall>,
}

pub struct Notes<'a> {
    machine: &'a dyn Machine,
    words_at: u64,
    words_written: u64,
    /// The latest first.
    launches: Vec<Launch>,
}

fn read(machine: &dyn Machine, address: u64, size: u64) -> TargetResult<Vec<u8>> {
    let mut bytes = vec![0; size as usize];
    machine.read_memory(Address::global(address), &mut bytes).map(|()| bytes)
}

impl Kernel {
    fn has_arguments(&self, noted: &ArgumentDigest) -> bool {
        let mut own = ArgumentDigest::default();
        for index in 0..ARGUMENT_BYTES / 4 {
            if noted.covered[index / 64] >> (index % 64) & 1 == 1 {
                // What cannot be read cannot tell it from another.
                let Some(word) = self.arguments.get(4 * index..4 * index + 4) else { return true };
                own.add(index, little_endian(word) as u32);
            }
        }
        own == *noted
    }
}

impl<'a> Notes<'a> {
    /// `variable` is the address of [`format::SYMBOL`]. `None` before the first launch.
    pub fn read(machine: &'a dyn Machine, variable: u64) -> Option<Self> {
        const HEADER_SIZE: u64 = size_of::<Header>() as u64;
        const LAUNCH_SIZE: u64 = size_of::<Launch>() as u64;
        let start = machine.read_u64(Address::global(variable)).ok().filter(|&it| it != 0)?;
        let header = Header::read_from_bytes(&read(machine, start, HEADER_SIZE).ok()?).ok()?;
        let size = header.launches_made.min(LAUNCHES) * LAUNCH_SIZE;
        let ring = read(machine, start + HEADER_SIZE, size).ok()?;
        let all = ring.chunks(LAUNCH_SIZE as usize).flat_map(Launch::read_from_bytes);
        let mut launches: Vec<Launch> = all.filter(|launch| launch.number != 0).collect();
        launches.sort_by_key(|launch| std::cmp::Reverse(launch.number));
        let words_at = start + HEADER_SIZE + LAUNCHES * LAUNCH_SIZE;
        Some(Self { machine, words_at, words_written: header.words_written, launches })
    }

    /// `None` if it has been written over.
    fn stack(&self, position: u64) -> Option<NotedStack> {
        if self.words_written.checked_sub(position)? > WORDS {
            return None;
        }
        let index = position % WORDS;
        let length = self.machine.read_u64(Address::global(self.words_at + 8 * index)).ok()?;
        let length = Some(length).filter(|&length| length < WORDS)?;
        let before_end = length.min(WORDS - index - 1);
        let mut bytes = read(self.machine, self.words_at + 8 * (index + 1), 8 * before_end).ok()?;
        bytes.extend(read(self.machine, self.words_at, 8 * (length - before_end)).ok()?);
        NotedStack::decode(bytes.chunks(8).map(little_endian))
    }

    /// Empty if one has lost its stack, since the others would seem surer than they are.
    fn distinct<'b>(&self, launches: impl IntoIterator<Item = &'b Launch>) -> Vec<NotedCall> {
        let mut seen = HashSet::new();
        let mut calls: Vec<NotedCall> = Vec::new();
        for launch in launches.into_iter().filter(|it| seen.insert((it.thread, it.stack))) {
            let Some(stack) = self.stack(launch.stack) else { return Vec::new() };
            if !calls.iter().any(|call| call.thread == launch.thread && call.stack == stack) {
                calls.push(NotedCall { thread: launch.thread, stack });
            }
        }
        calls
    }

    fn of_kind(&self, kind: u32) -> impl Iterator<Item = &Launch> {
        self.launches.iter().filter(move |launch| launch.kind == kind)
    }

    /// Those of the same kernel and sizes.
    fn alike(&self, kind: u32, kernel: &Kernel) -> impl Iterator<Item = &Launch> {
        let hash = hash_of(&kernel.symbol);
        let sizes = kernel.sizes;
        self.of_kind(kind).filter(move |launch| {
            launch.kernel == hash && sizes.is_none_or(|it| it == (launch.groups, launch.group_size))
        })
    }

    fn fitting(&self, kind: u32, kernel: &Kernel) -> Vec<&Launch> {
        self.alike(kind, kernel).filter(|it| kernel.has_arguments(&it.arguments)).collect()
    }

    /// Leaves out those that a thread has waited for. Its next note shows that the wait is over.
    fn unfinished<'b>(&self, mut launches: Vec<&'b Launch>) -> Vec<&'b Launch> {
        let mut has_gone_on = HashSet::new();
        let mut last_waits = HashMap::new();
        for note in &self.launches {
            let stream = match note.kind {
                _ if has_gone_on.insert(note.thread) => continue,
                kind::STREAM_WAIT => Some(note.stream),
                kind::CONTEXT_WAIT => None,
                _ => continue,
            };
            last_waits.entry((note.context, stream)).or_insert((note.number, note.thread));
        }
        // Another thread's launch may have reached the driver only after the wait began.
        launches.retain(|launch| {
            let waits = [Some(launch.stream), None].map(|it| last_waits.get(&(launch.context, it)));
            let mut waits = waits.into_iter().flatten();
            !waits.any(|&(number, thread)| thread == launch.thread && number > launch.number)
        });
        launches
    }

    fn origins_of_packet(&self, kernel: &Kernel, queue: u64, index: u64) -> Option<Origins> {
        let launch = self.of_kind(kind::PACKETS).find(|launch| {
            launch.queue == queue && index.wrapping_sub(launch.first_packet) < launch.packet_count
        })?;
        let stack = self.stack(launch.stack)?;
        let mut graphs = self.of_kind(kind::GRAPH);
        let graph = graphs.find(|it| it.thread == launch.thread && it.number < launch.number);
        let is_in_graph =
            graph.and_then(|it| self.stack(it.stack)).is_some_and(|outer| stack.is_within(&outer));
        let mut captures = self.fitting(kind::CAPTURE, kernel);
        captures.retain(|capture| is_in_graph && capture.number < launch.number);
        Some(Origins {
            launches: vec![NotedCall { thread: launch.thread, stack }],
            is_in_graph,
            captures: self.distinct(captures),
        })
    }

    /// `later` says how many launches of the same kernel and sizes the GPU has been given since. It
    /// is asked only if there is a choice. `is_launching` says whether a thread is still in its
    /// last launch, which the GPU may not have been given yet.
    pub fn origins(
        &self,
        kernel: &Kernel,
        later: impl FnOnce() -> Option<usize>,
        is_launching: impl Fn(u32) -> bool,
    ) -> Origins {
        if let Some((queue, index)) = kernel.packet {
            return self.origins_of_packet(kernel, queue, index).unwrap_or_default();
        }
        let captures = self.fitting(kind::CAPTURE, kernel);
        let graphs = self.of_kind(kind::GRAPH);
        let first_capture = captures.last().map_or(0, |capture| capture.number);
        let mut graphs: Vec<&Launch> = graphs.filter(|it| it.number > first_capture).collect();
        let mut direct = self.fitting(kind::KERNEL, kernel);
        if !kernel.may_have_ended {
            graphs = self.unfinished(graphs);
            direct = self.unfinished(direct);
        }
        if direct.is_empty() {
            let launches = self.distinct(graphs);
            return Origins { is_in_graph: true, launches, captures: self.distinct(captures) };
        }
        if !captures.is_empty() && !graphs.is_empty() {
            let mut all = [direct, graphs].concat();
            all.sort_by_key(|launch| std::cmp::Reverse(launch.number));
            let launches = self.distinct(all);
            return Origins { is_in_graph: false, launches, captures: self.distinct(captures) };
        }
        let mut launches = self.distinct(direct.iter().copied());
        if launches.len() > 1
            && let Some(later) = later()
        {
            let numbers = self.count_back(kernel, later, is_launching);
            direct.retain(|launch| numbers.contains(&launch.number));
            if !direct.is_empty() {
                launches = self.distinct(direct);
            }
        }
        Origins { launches, ..Origins::default() }
    }

    /// The numbers that the launch may have.
    fn count_back(
        &self,
        kernel: &Kernel,
        later: usize,
        is_launching: impl Fn(u32) -> bool,
    ) -> Vec<u64> {
        let alike: Vec<&Launch> = self.alike(kind::KERNEL, kernel).collect();
        // Threads may reach the driver in another order than they made their notes.
        let Some(last) = alike.first().filter(|it| alike.iter().all(|at| at.thread == it.thread))
        else {
            return Vec::new();
        };
        let threads_last = self.launches.iter().find(|launch| launch.thread == last.thread);
        let is_unsure =
            threads_last.is_some_and(|it| it.number == last.number) && is_launching(last.thread);
        let possible = alike.iter().copied().skip(later).take(1 + usize::from(is_unsure));
        possible.map(|launch| launch.number).collect()
    }
}
