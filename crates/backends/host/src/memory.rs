//! A process's memory, with the breakpoint instructions in it kept out of sight.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::rc::Rc;
use wb_sys::Pid;
use wb_target::{Address, TargetError, TargetResult};

pub const INT3: u8 = 0xcc;

#[derive(Clone, Default)]
struct Patches {
    /// The byte that each breakpoint replaced.
    originals: BTreeMap<u64, u8>,
    /// Which processes want each, of those that share the memory.
    claims: BTreeSet<(u64, Pid)>,
    /// The traps are out of the memory for now.
    lifted: bool,
    /// The processes that would have them lifted, but are running.
    moving: BTreeSet<Pid>,
    /// Places that once had one: a thread may have trapped there just before it was removed.
    former: HashSet<u64>,
    /// The breakpoints that are jumps for now: the bytes replaced, and how many the jump takes up.
    jumps: BTreeMap<u64, (Vec<u8>, usize)>,
}

pub struct Memory {
    pid: Pid,
    file: File,
    /// Shared between a vfork child and its parent, as the memory itself is.
    patches: Rc<RefCell<Patches>>,
}

/// Repeats a partial transfer, so that the error names the first byte out of reach.
fn transfer(
    address: u64,
    length: usize,
    mut part: impl FnMut(usize) -> io::Result<usize>,
) -> TargetResult<()> {
    let mut done = 0;
    while done < length {
        match part(done) {
            Ok(count) if count > 0 => done += count,
            _ => {
                return Err(TargetError::Memory(Address::global(
                    address.wrapping_add(done as u64),
                )));
            }
        }
    }
    Ok(())
}

impl Memory {
    pub fn open(pid: Pid) -> io::Result<Self> {
        let file = File::options().read(true).write(true).open(format!("/proc/{pid}/mem"))?;
        Ok(Self { pid, file, patches: Rc::default() })
    }

    /// Takes over the record of the breakpoints that a fork copied or shares.
    pub fn inherit(&mut self, parent: &Self, shared: bool) {
        self.patches =
            if shared { Rc::clone(&parent.patches) } else { Rc::new((*parent.patches).clone()) };
        if !shared {
            let mut patches = self.patches.borrow_mut();
            patches.claims.clear();
            patches.moving.clear();
        }
        self.withdraw_jumps(0..u64::MAX);
    }

    /// Whether another traced process runs in it too.
    pub fn is_shared(&self) -> bool {
        Rc::strong_count(&self.patches) > 1
    }

    /// Keeps the traps in only while some process that says so is running.
    pub fn set_moving(&self, is_moving: bool) {
        let mut patches = self.patches.borrow_mut();
        if is_moving {
            patches.moving.insert(self.pid);
        } else {
            patches.moving.remove(&self.pid);
        }
        let lifted = patches.moving.is_empty();
        if std::mem::replace(&mut patches.lifted, lifted) == lifted {
            return;
        }
        for (&address, &original) in &patches.originals {
            _ = self.write_raw(address, &[if lifted { original } else { INT3 }]);
        }
    }

    /// Removes every breakpoint, whoever wants it.
    pub fn unpatch_all(&self) {
        self.patches.borrow_mut().claims.clear();
        for address in self.patched() {
            _ = self.unpatch(address);
        }
    }

    pub fn read_raw(&self, address: u64, buffer: &mut [u8]) -> TargetResult<()> {
        if wb_sys::ptrace::read(self.pid, address, buffer) {
            return Ok(());
        }
        transfer(address, buffer.len(), |done| {
            self.file.read_at(&mut buffer[done..], address.wrapping_add(done as u64))
        })
    }

    pub fn write_raw(&self, address: u64, bytes: &[u8]) -> TargetResult<()> {
        transfer(address, bytes.len(), |done| {
            self.file.write_at(&bytes[done..], address.wrapping_add(done as u64))
        })
    }

    /// On an error the bytes before the address that it names are good.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> TargetResult<()> {
        let result = self.read_raw(address, buffer);
        let range = address..address.saturating_add(buffer.len() as u64);
        let patches = self.patches.borrow();
        let under_jumps =
            patches.jumps.iter().flat_map(|(&site, (replaced, _))| (site..).zip(replaced));
        let under_traps =
            patches.originals.range(range.clone()).map(|(&place, original)| (place, original));
        for (place, &original) in
            under_jumps.filter(|(place, _)| range.contains(place)).chain(under_traps)
        {
            buffer[(place - address) as usize] = original;
        }
        result
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> TargetResult<()> {
        let range = address..address.saturating_add(bytes.len() as u64);
        self.withdraw_jumps(range.clone());
        let mut patches = self.patches.borrow_mut();
        let mut patched = bytes.to_vec();
        let lifted = patches.lifted;
        for (&place, original) in patches.originals.range_mut(range) {
            let byte = &mut patched[(place - address) as usize];
            *original = *byte;
            if !lifted {
                *byte = INT3;
            }
        }
        self.write_raw(address, &patched)
    }

    /// Turns a breakpoint's trap into a jump, of which the bytes past the `covered` instruction
    /// must be there already.
    pub fn plant_jump(&self, site: u64, jump: &[u8], covered: usize) -> Option<()> {
        self.withdraw_jumps(site..site + jump.len() as u64);
        let mut present = vec![0; jump.len()];
        let own = covered.min(jump.len());
        self.read_raw(site, &mut present).ok()?;
        let is_alone =
            self.patches.borrow().originals.range(site + 1..site + covered as u64).next().is_none();
        (present[0] == INT3 && present[own..] == jump[own..] && is_alone).then_some(())?;
        self.patches
            .borrow_mut()
            .jumps
            .insert(site, (present[..own].to_vec(), jump.len().max(covered)));
        // The trap guards the rest while that is half written.
        self.write_raw(site + 1, &jump[1..own]).and_then(|()| self.write_raw(site, &jump[..1])).ok()
    }

    pub fn is_jump(&self, site: u64) -> bool {
        self.patches.borrow().jumps.contains_key(&site)
    }

    /// Turns the jumps that depend on some bytes back into traps.
    pub fn withdraw_jumps(&self, range: Range<u64>) {
        let jumps = &mut self.patches.borrow_mut().jumps;
        for (site, (replaced, _)) in
            jumps.extract_if(..range.end, |site, (_, span)| site + *span as u64 > range.start)
        {
            _ = self
                .write_raw(site, &[INT3])
                .and_then(|()| self.write_raw(site + 1, &replaced[1..]));
        }
    }

    pub fn original(&self, address: u64) -> Option<u8> {
        self.patches.borrow().originals.get(&address).copied()
    }

    pub fn is_patched(&self, address: u64) -> bool {
        self.original(address).is_some()
    }

    /// Whether a trap from this address came from a breakpoint of ours, not from the program's own
    /// `int3`.
    pub fn trap_is_ours(&self, address: u64) -> bool {
        let mut byte = [INT3];
        self.is_patched(address)
            || self.patches.borrow().former.contains(&address)
                && self.read_raw(address, &mut byte).is_ok()
                && byte != [INT3]
    }

    pub fn patched(&self) -> Vec<u64> {
        self.patches.borrow().originals.keys().copied().collect()
    }

    pub fn patch(&self, address: u64) -> TargetResult<()> {
        if !self.is_patched(address) {
            self.withdraw_jumps(address..address + 1);
            let mut original = [0];
            self.read_raw(address, &mut original)?;
            let lifted = self.patches.borrow().lifted;
            self.write_raw(address, if lifted { &original } else { &[INT3] })?;
            self.patches.borrow_mut().originals.insert(address, original[0]);
        }
        self.patches.borrow_mut().claims.insert((address, self.pid));
        Ok(())
    }

    pub fn unpatch(&self, address: u64) -> TargetResult<()> {
        self.patches.borrow_mut().claims.remove(&(address, self.pid));
        if self.patches.borrow().claims.range((address, 0)..=(address, Pid::MAX)).next().is_some() {
            return Ok(());
        }
        self.withdraw_jumps(address..address + 1);
        self.forget(address).map_or(Ok(()), |original| self.write_raw(address, &[original]))
    }

    pub fn forget(&self, address: u64) -> Option<u8> {
        let mut patches = self.patches.borrow_mut();
        patches.jumps.remove(&address);
        patches.claims.remove(&(address, self.pid));
        let original = patches.originals.remove(&address)?;
        patches.former.insert(address);
        Some(original)
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        let mut patches = self.patches.borrow_mut();
        patches.claims.retain(|&(_, owner)| owner != self.pid);
        patches.moving.remove(&self.pid);
    }
}
