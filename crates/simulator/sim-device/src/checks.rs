//! Tells the simulator's checks about the program's blocks, and tells their findings with the
//! blocks' histories.

use std::collections::{HashMap, VecDeque};
use std::ffi::OsStr;
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::io::Errno;
use wb_sim::{Allocation, Checker, Finding, FindingKind, MemoryMap};
use wb_sim_preload::protocol::{
    BLOCK_ALLOCATED, BLOCK_CALLERS, BLOCK_FREED, BLOCK_OFFERED, CHECK_VARIABLE, reserved_size,
};

use crate::bytes::Fields;

/// Freed blocks are kept out of use until they add up to this many bytes.
const QUARANTINE_BYTES: u64 = 256 << 20;
/// The runtime packs blocks up to this size beside its own. A larger one is mapped alone.
const LARGEST_MARGIN: u64 = 2 << 20;

struct Block {
    size: u64,
    /// Return addresses, innermost first.
    allocated_by: Vec<u64>,
    freed_by: Option<Vec<u64>>,
}

#[derive(Default)]
struct Blocks {
    by_start: HashMap<u64, Block>,
    quarantine: VecDeque<u64>,
    quarantined_bytes: u64,
}

pub struct Checks {
    pub checker: Arc<Checker>,
    blocks: Mutex<Blocks>,
}

impl Checks {
    pub fn from_environment() -> Option<Checks> {
        std::env::var_os(OsStr::from_bytes(CHECK_VARIABLE.to_bytes())).map(|value| Checks {
            checker: Arc::new(Checker::new(value == "nan")),
            blocks: Mutex::default(),
        })
    }

    /// Answers a `BlockMessage`.
    pub fn serve(&self, memory: &MemoryMap, number: u8, message: &mut [u8]) -> Result<(), Errno> {
        let (start, size) = (message.u64_at(0), message.u64_at(8));
        let callers = (0..BLOCK_CALLERS)
            .map(|index| message.u64_at(16 + 8 * index))
            .take_while(|&at| at != 0)
            .collect();
        let blocks = &mut *self.blocks.lock();
        match number {
            BLOCK_ALLOCATED | BLOCK_OFFERED => {
                let reserved = start..start.checked_add(reserved_size(size)).ok_or(Errno::INVAL)?;
                if number == BLOCK_OFFERED
                    && size <= LARGEST_MARGIN
                    && self.checker.follows_unchecked(memory, start)
                {
                    self.checker.allocate(
                        memory,
                        Allocation { start, size: 0, reserved, id: start },
                        false,
                    );
                    message.set_u64(0, 0);
                } else {
                    self.checker.allocate(
                        memory,
                        Allocation { start, size, reserved, id: start },
                        true,
                    );
                    blocks
                        .by_start
                        .insert(start, Block { size, allocated_by: callers, freed_by: None });
                }
            }
            BLOCK_FREED => match blocks.by_start.get_mut(&start).ok_or(Errno::NOENT)? {
                Block { freed_by: Some(_), size, .. } => message.set_u64(8, *size),
                block => {
                    block.freed_by = Some(callers);
                    blocks.quarantined_bytes += reserved_size(block.size);
                    blocks.quarantine.push_back(start);
                    self.checker.free(start);
                    message.set_u64(0, self.release_oldest(blocks).unwrap_or(0));
                }
            },
            _ => return Err(Errno::NOTTY),
        }
        Ok(())
    }

    fn release_oldest(&self, blocks: &mut Blocks) -> Option<u64> {
        let is_full = blocks.quarantined_bytes > QUARANTINE_BYTES;
        let start = blocks.quarantine.pop_front_if(|_| is_full)?;
        // The address may have been handed out again, if the program reset the device.
        let block = blocks.by_start.get(&start).filter(|block| block.freed_by.is_some())?;
        blocks.quarantined_bytes =
            blocks.quarantined_bytes.saturating_sub(reserved_size(block.size));
        blocks.by_start.remove(&start);
        self.checker.forget(start);
        Some(start)
    }

    /// Rewrites the description as `KIND: WHAT`, then `; WHAT ELSE at ADDRESS...` for each other
    /// place involved. A debugger turns those into source lines. The addresses lie within
    /// instructions, innermost caller first.
    pub fn complete(&self, finding: &mut Finding) {
        let mut text = format!("{}: {}", finding.kind.name(), finding.description);
        if let Some(earlier) = &finding.earlier {
            let what = match finding.kind {
                FindingKind::Race => "the other access is",
                FindingKind::NotFinite => "it was produced",
                _ => "it was loaded",
            };
            _ = write!(text, "; {what} at {:#x}", earlier.pc);
            finding.caller.iter().for_each(|caller| _ = write!(text, " {caller:#x}"));
        }
        if let Some(block) = self.blocks.lock().by_start.get(&finding.allocation.unwrap_or(0)) {
            for (what, callers) in
                [("allocated", Some(&block.allocated_by)), ("freed", block.freed_by.as_ref())]
            {
                if let Some(callers) = callers.filter(|callers| !callers.is_empty()) {
                    _ = write!(text, "; the block was {what} at");
                    callers
                        .iter()
                        .for_each(|returns_to| _ = write!(text, " {:#x}", returns_to - 1));
                }
            }
        }
        finding.description = text;
    }
}
