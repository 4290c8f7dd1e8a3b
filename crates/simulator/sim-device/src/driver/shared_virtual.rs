//! Shared virtual memory: ranges of the program that the GPU reaches at the same addresses.
//!
//! From ROCm 7 on, the runtime uses it for managed memory, and for the program's own data in a
//! copy. Managed memory is fresh when we hear of it, so it is replaced with shared memory. The
//! driver is never told that a range has gone.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use rustix::io::Errno;

use super::buffer::{Buffer, Description};
use super::program_maps::ProgramMaps;
use super::{Reply, kfd};
use crate::Device;
use crate::layout::{layouts, read, view};
use crate::memory::Mapping;

const SET_ATTRIBUTES: u32 = 0;

const PREFERRED_LOCATION: u32 = 0;
const PREFETCH_LOCATION: u32 = 1;
const ACCESS: u32 = 2;
const ACCESS_IN_PLACE: u32 = 3;
const NO_ACCESS: u32 = 4;
const SET_FLAGS: u32 = 5;
const CLEAR_FLAGS: u32 = 6;

const NO_LOCATION: u32 = u32::MAX;
const HOST_ACCESS_AND_COHERENT: u32 = 3;
const DEFAULT_GRANULARITY: u32 = 9;
/// More than there can be threads between registering a range and mapping it.
const REMEMBERED_REGISTRATIONS: usize = 1024;

layouts! {
    #[derive(PartialEq, Eq)]
    struct Attribute {
        kind: u32,
        value: u32,
    }
}

struct Managed {
    range: Range<u64>,
    buffer: Arc<Buffer>,
}

pub struct SharedVirtual {
    device: &'static Device,
    /// By their starts.
    managed: BTreeMap<u64, Managed>,
    /// What has been set for managed memory, oldest first. It is only advice, but can be asked for.
    advice: Vec<(Range<u64>, Attribute)>,
    /// The runtime sets the flags of the program's own data before it gives the GPU access.
    registered: VecDeque<Range<u64>>,
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

impl SharedVirtual {
    pub fn new(device: &'static Device) -> Self {
        Self { device, managed: BTreeMap::new(), advice: Vec::new(), registered: VecDeque::new() }
    }

    /// Serves a `kfd_ioctl_svm_args`.
    pub fn serve(&mut self, argument: &mut [u8]) -> Result<Reply, Errno> {
        let (header, attributes) = argument.split_at_mut(size_of::<kfd::SharedVirtual>());
        let kfd::SharedVirtual { start, size, operation, attribute_count } = read(header);
        let range = start..start.checked_add(size).ok_or(Errno::INVAL)?;
        let entries = attributes.chunks_exact_mut(size_of::<Attribute>());
        let entries = entries.take(attribute_count as usize);
        if operation == SET_ATTRIBUTES {
            return self.set(range, &entries.map(|entry| read(entry)).collect::<Vec<_>>());
        }
        for entry in entries {
            *view(entry) = self.get(&range, read(entry));
        }
        Ok(Reply::default())
    }

    fn has_managed(&self, range: &Range<u64>) -> bool {
        self.managed.range(..range.end).next_back().is_some_and(|(_, it)| overlap(&it.range, range))
    }

    /// To be called before a range is put to a new use, since managed memory may have been there.
    pub fn forget_freed_in(&mut self, range: &Range<u64>) {
        if self.has_managed(range)
            && let Some(maps) = ProgramMaps::of(self.device.program)
        {
            self.forget_freed(&maps);
        }
    }

    fn forget_freed(&mut self, maps: &ProgramMaps) {
        let freed = self.managed.extract_if(.., |_, it| !maps.shows(&it.range, it.buffer.offset));
        for (_, Managed { range, .. }) in freed {
            self.device.memory.unmap(range.start, range.end - range.start);
            self.advice.retain(|(advised, _)| !overlap(advised, &range));
        }
    }

    fn set(&mut self, range: Range<u64>, attributes: &[Attribute]) -> Result<Reply, Errno> {
        self.forget_freed_in(&range);
        let gives_access = attributes.iter().all(|it| matches!(it.kind, ACCESS | ACCESS_IN_PLACE));
        let registration = self.registered.iter().position(|other| overlap(other, &range));
        let mut reply = Reply::default();
        match registration {
            _ if self.has_managed(&range) => {}
            Some(index) if gives_access => _ = self.registered.remove(index),
            None if gives_access => reply = self.share_if_fresh(&range)?,
            _ => {
                self.registered.truncate(REMEMBERED_REGISTRATIONS);
                self.registered.push_front(range.clone());
            }
        }
        if self.has_managed(&range) {
            for &attribute in attributes {
                self.advice.retain(|old| *old != (range.clone(), attribute));
                self.advice.push((range.clone(), attribute));
            }
        }
        self.device.memory.map_shared_virtual(range.start, range.end);
        Ok(reply)
    }

    fn share_if_fresh(&mut self, range: &Range<u64>) -> Result<Reply, Errno> {
        let maps = ProgramMaps::of(self.device.program);
        let Some(maps) =
            maps.filter(|maps| !range.is_empty() && maps.is_plain(range) && maps.is_fresh(range))
        else {
            return Ok(Reply::default());
        };
        self.forget_freed(&maps);
        let memory = &self.device.memory;
        let size = range.end - range.start;
        let buffer = Buffer::new(memory, Description { size, ..Description::default() })?;
        memory.map(Mapping { start: range.start, size, backing: buffer.backing(), writable: true });
        let reply = buffer.show_to_program(range.start, 0, size);
        self.managed.insert(range.start, Managed { range: range.clone(), buffer });
        reply
    }

    /// What all of a range agrees on.
    fn get(&self, range: &Range<u64>, question: Attribute) -> Attribute {
        let edges = self.advice.iter().flat_map(|(advised, _)| [advised.start, advised.end]);
        let others =
            edges.filter(|edge| range.contains(edge)).map(|edge| self.get_at(edge, question));
        others.fold(self.get_at(range.start, question), |all, one| match all.kind {
            _ if all == one => all,
            PREFERRED_LOCATION | PREFETCH_LOCATION => Attribute { value: NO_LOCATION, ..all },
            ACCESS | ACCESS_IN_PLACE | NO_ACCESS => Attribute { kind: NO_ACCESS, ..all },
            SET_FLAGS | CLEAR_FLAGS => Attribute { value: all.value & one.value, ..all },
            _ => Attribute { value: all.value.min(one.value), ..all },
        })
    }

    fn get_at(&self, address: u64, Attribute { kind, value }: Attribute) -> Attribute {
        let given =
            self.advice.iter().filter(|(range, _)| range.contains(&address)).map(|(_, it)| *it);
        let last =
            |default: u32| given.clone().rfind(|it| it.kind == kind).map_or(default, |it| it.value);
        let flags = given.clone().fold(HOST_ACCESS_AND_COHERENT, |flags, it| match it.kind {
            SET_FLAGS => flags | it.value,
            CLEAR_FLAGS => flags & !it.value,
            _ => flags,
        });
        let value = match kind {
            ACCESS | ACCESS_IN_PLACE | NO_ACCESS => {
                let access = given
                    .clone()
                    .rfind(|it| matches!(it.kind, ACCESS..=NO_ACCESS) && it.value == value);
                return access.unwrap_or(Attribute { kind: NO_ACCESS, value });
            }
            PREFERRED_LOCATION | PREFETCH_LOCATION => last(NO_LOCATION),
            SET_FLAGS => flags,
            CLEAR_FLAGS => !flags,
            _ => last(DEFAULT_GRANULARITY),
        };
        Attribute { kind, value }
    }
}
