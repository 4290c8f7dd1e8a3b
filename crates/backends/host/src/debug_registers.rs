//! Sharing the four x86 debug registers among watchpoints and hardware breakpoints.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use wb_sys::{Pid, ptrace};
use wb_target::{TargetError, TargetResult, Watch, WatchId, WatchKind};

const SLOTS: usize = 4;
const STATUS: usize = 6;
const CONTROL: usize = 7;

/// The values are those of the control register's R/W field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Access {
    Execute = 0,
    Write = 1,
    ReadOrWrite = 3,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Slot {
    address: u64,
    length: u64,
    access: Access,
}

#[derive(Clone, Default)]
pub struct DebugRegisters {
    watches: BTreeMap<WatchId, Vec<Slot>>,
    breakpoints: BTreeSet<u64>,
    /// Counts changes, so that each thread knows whether its copy is current.
    pub generation: u64,
}

/// The aligned pieces that cover a watch exactly; more than fit are cut short after the first too
/// many.
fn pieces(watch: &Watch) -> Vec<Slot> {
    let access = if watch.kind == WatchKind::Write { Access::Write } else { Access::ReadOrWrite };
    let mut address = watch.address.offset;
    let mut left = watch.length;
    let next = || {
        let length =
            [8, 4, 2, 1].into_iter().find(|&size| address.is_multiple_of(size) && size <= left)?;
        let slot = Slot { address, length, access };
        address = address.wrapping_add(length);
        left -= length;
        Some(slot)
    };
    std::iter::from_fn(next).take(SLOTS + 1).collect()
}

impl DebugRegisters {
    fn slots(&self) -> Vec<Slot> {
        let breakpoints = self.breakpoints.iter().map(|&address| Slot {
            address,
            length: 1,
            access: Access::Execute,
        });
        self.watches
            .values()
            .flatten()
            .copied()
            .chain(breakpoints)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect()
    }

    fn change(&mut self, edit: impl FnOnce(&mut Self)) -> TargetResult<()> {
        let mut changed = self.clone();
        edit(&mut changed);
        if changed.slots().len() > SLOTS {
            return Err(TargetError::Unsupported(
                "The processor's four debug registers do not suffice.".into(),
            ));
        }
        changed.generation += 1;
        *self = changed;
        Ok(())
    }

    pub fn set_watch(&mut self, id: WatchId, watch: Option<&Watch>) -> TargetResult<()> {
        self.change(|registers| match watch {
            Some(watch) => _ = registers.watches.insert(id, pieces(watch)),
            None => _ = registers.watches.remove(&id),
        })
    }

    pub fn set_breakpoint(&mut self, address: u64, on: bool) -> TargetResult<()> {
        self.change(|all| {
            _ = if on { all.breakpoints.insert(address) } else { all.breakpoints.remove(&address) }
        })
    }

    pub fn is_watching(&self) -> bool {
        !self.watches.is_empty()
    }

    pub fn is_in_use(&self) -> bool {
        self.is_watching() || !self.breakpoints.is_empty()
    }

    pub fn has_breakpoint(&self, address: u64) -> bool {
        self.breakpoints.contains(&address)
    }

    pub fn clear(&mut self) {
        *self = Self { generation: self.generation + 1, ..Self::default() };
    }

    pub fn install(&self, tid: Pid) -> io::Result<()> {
        ptrace::set_debug_register(tid, CONTROL, 0)?;
        let mut control = 0;
        for (index, slot) in self.slots().into_iter().enumerate() {
            // The kernel refuses its own addresses, which the program cannot touch anyway.
            if ptrace::set_debug_register(tid, index, slot.address).is_ok() {
                let length = if slot.length == 8 { 2 } else { slot.length - 1 };
                control |=
                    1 << (2 * index) | (slot.access as u64 | length << 2) << (16 + 4 * index);
            }
        }
        ptrace::set_debug_register(tid, CONTROL, control)
    }

    /// The watchpoints that made this thread trap.
    pub fn take_hits(&self, tid: Pid) -> Vec<WatchId> {
        if self.watches.is_empty() {
            return Vec::new();
        }
        let status = ptrace::debug_register(tid, STATUS).unwrap_or(0);
        if status & 0xf != 0 {
            _ = ptrace::set_debug_register(tid, STATUS, 0);
        }
        let fired: Vec<Slot> = self
            .slots()
            .into_iter()
            .enumerate()
            .filter(|(index, _)| status >> index & 1 == 1)
            .map(|(_, slot)| slot)
            .collect();
        self.watches
            .iter()
            .filter(|(_, slots)| slots.iter().any(|slot| fired.contains(slot)))
            .map(|(id, _)| *id)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use wb_target::Address;

    fn watch(address: u64, length: u64) -> Watch {
        Watch { address: Address::global(address), length, kind: WatchKind::Write, owner: None }
    }

    #[test]
    fn an_unaligned_range_is_covered_exactly() {
        let lengths: Vec<u64> = pieces(&watch(0x1003, 7)).iter().map(|slot| slot.length).collect();
        assert_eq!(lengths, [1, 4, 2]);
    }

    #[test]
    fn equal_ranges_share_a_register_and_a_refusal_changes_nothing() {
        let mut registers = DebugRegisters::default();
        registers.set_watch(WatchId(1), Some(&watch(0x1000, 32))).unwrap();
        registers.set_watch(WatchId(2), Some(&watch(0x1008, 8))).unwrap();
        assert!(registers.set_watch(WatchId(3), Some(&watch(0x2000, 1))).is_err());
        assert_eq!(registers.watches.len(), 2);
    }
}
