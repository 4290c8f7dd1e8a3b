//! Testing a busy breakpoint's condition inside the program, so that a thread which fails it does
//! not stop at all.
//!
//! The breakpoint's trap becomes a jump to a [`Trampoline`]. Only the covered instruction is
//! overwritten: where the jump is longer than that, the bytes that follow serve as the rest of its
//! distance, and the trampoline is put where they point. So no other thread, and no branch, can
//! land inside the jump. The engine never learns of any of this: a thread that stops in a
//! trampoline is taken out first, and whatever is in a jump's way turns it back into a trap.

use crate::process::Process;
use std::collections::{BTreeSet, HashMap};
use std::ops::{Range, RangeInclusive};
use wb_sys::Pid;
use wb_sys::maps::{self, Mapping};
use wb_sys::ptrace::Registers;
use wb_sys::wait::Status;
use wb_target::{Condition, ResumeMode, TargetResult};
use wb_x86::trampoline::{FRAME_DEPTH, SAVED, Trampoline};

/// A jump is planted after this many stops in vain, which cost about as much as planting it.
const PATIENCE: u32 = 64;
const PAGE: u64 = 4096;
const JUMP: u8 = 0xe9;
/// A prefix that changes nothing in a jump, but shifts its distance onto other bytes.
const PADDING: u8 = 0x48;

struct Placed {
    site: u64,
    start: u64,
    trampoline: Trampoline,
    /// What goes over the covered instruction, and the bytes after it that the jump relies on.
    jump: Vec<u8>,
    /// Its conditions have changed. A thread may still be inside.
    retired: bool,
}

impl Placed {
    fn range(&self) -> Range<u64> {
        self.start..self.start + self.trampoline.code.len() as u64
    }
}

#[derive(Default)]
pub struct InProcess {
    placed: Vec<Placed>,
    /// The pages that we have added to the process.
    pages: BTreeSet<u64>,
    stops_in_vain: HashMap<u64, u32>,
}

impl InProcess {
    pub fn conditions_changed(&mut self, site: u64) {
        self.stops_in_vain.remove(&site);
        self.placed
            .iter_mut()
            .filter(|placed| placed.site == site)
            .for_each(|placed| placed.retired = true);
    }

    /// For when every thread is stopped, and so outside.
    pub fn drop_retired(&mut self) {
        self.placed.retain(|placed| !placed.retired);
    }
}

fn pages_of(range: &Range<u64>) -> impl Iterator<Item = u64> + use<> {
    (range.start / PAGE..range.end.div_ceil(PAGE)).map(|page| page * PAGE)
}

/// The unmapped ranges, less the room that the heap and the stack grow into.
fn gaps(pid: Pid, mappings: &[Mapping]) -> Option<Vec<Range<u64>>> {
    const ROOM: u64 = 1 << 30;
    let status =
        String::from_utf8_lossy(&std::fs::read(format!("/proc/{pid}/stat")).ok()?).into_owned();
    let mut heap_end: u64 = status.rsplit_once(") ")?.1.split(' ').nth(44)?.parse().ok()?;
    let mut gaps = Vec::new();
    let mut from = 1 << 16;
    for mapping in mappings {
        let Range { start, end } = mapping.range;
        if mapping.name.as_os_str() == "[stack]" {
            break;
        }
        let is_above_heap = (from..start).contains(&heap_end);
        gaps.push(if is_above_heap { heap_end + ROOM } else { from }..start);
        from = end;
        if mapping.name.as_os_str() == "[heap]" {
            heap_end = end;
        }
    }
    Some(gaps)
}

/// The code and the globals of the file that `site` is in, which are mapped for as long as it is.
fn file_around(site: u64, mappings: &[Mapping]) -> Range<u64> {
    let mut own = mappings.iter().skip_while(|mapping| mapping.range.end <= site);
    let Some(mut last) = own.next().filter(|code| code.inode != 0) else { return 0..0 };
    let start = last.range.start;
    for next in own {
        let is_zeroed_data = last.inode != 0 && last.writable && next.name.as_os_str().is_empty();
        let is_same_file = last.inode != 0 && next.inode == last.inode;
        if next.range.start != last.range.end || !next.readable || !(is_same_file || is_zeroed_data)
        {
            break;
        }
        last = next;
    }
    start..last.range.end
}

/// Where a jump that ends at `end` can lead, if only the low `free` bytes of its distance may be
/// chosen.
fn reach(end: u64, distance: [u8; 4], free: usize) -> RangeInclusive<u64> {
    let (least, most) = match free {
        4.. => (i32::MIN, i32::MAX),
        _ => {
            let mask = (1 << (8 * free)) - 1;
            (i32::from_le_bytes(distance) & !mask, i32::from_le_bytes(distance) | mask)
        }
    };
    end.saturating_add_signed(least.into())..=end.saturating_add_signed(most.into())
}

/// A filter of its own might end the program for a system call that it never makes.
fn filters_system_calls(pid: Pid) -> bool {
    let filters = |process: &str| {
        let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
        status.lines().filter(|line| line.starts_with("Seccomp")).collect::<String>()
    };
    filters(&pid.to_string()) != filters("self")
}

impl Process {
    /// A thread has stopped at `site` for nothing. If that keeps happening, the next ones will not.
    pub(crate) fn note_stop_in_vain(&mut self, tid: Pid, site: u64) {
        let count = self.in_process.stops_in_vain.entry(site).or_default();
        *count = count.wrapping_add(1);
        // After a refusal, each further try waits twice as long.
        if *count < PATIENCE || !count.is_power_of_two() {
            return;
        }
        let any_steps = self
            .threads
            .values()
            .any(|thread| thread.resumed && thread.mode != ResumeMode::Continue);
        if self.launched
            && !any_steps
            && !self.catch_syscalls
            && !self.memory.is_shared()
            && !filters_system_calls(tid)
            && !self.debug_registers.is_in_use()
            && self.plant_jump(tid, site).is_some()
        {
            self.in_process.stops_in_vain.remove(&site);
        }
    }

    fn plant_jump(&mut self, tid: Pid, site: u64) -> Option<()> {
        let is_current = |placed: &&Placed| placed.site == site && !placed.retired;
        if !self.in_process.placed.iter().any(|placed| is_current(&placed)) {
            let placed = self.lay_out(site)?;
            for page in pages_of(&placed.range())
                .filter(|page| !self.in_process.pages.contains(page))
                .collect::<Vec<_>>()
            {
                self.map_page(tid, page)?;
                self.in_process.pages.insert(page);
            }
            self.memory.write_raw(placed.start, &placed.trampoline.code).ok()?;
            self.in_process.placed.push(placed);
        }
        let placed = self.in_process.placed.iter().find(is_current)?;
        let planted = self.memory.plant_jump(site, &placed.jump, placed.trampoline.covered);
        if planted.is_none() {
            self.in_process.conditions_changed(site);
        }
        planted
    }

    fn lay_out(&self, site: u64) -> Option<Placed> {
        let triggers = self.triggers.get(&site)?.iter();
        let conditions: Vec<&Condition> =
            triggers.map(|trigger| trigger.condition.as_ref()).collect::<Option<_>>()?;
        let mut bytes = [0; wb_x86::MAX_LENGTH];
        let mut present = [0; wb_x86::MAX_LENGTH];
        self.memory
            .read(site, &mut bytes)
            .and_then(|()| self.memory.read_raw(site, &mut present))
            .ok()?;
        let mappings = maps::read(self.pid as u32).ok()?;
        let lasting = file_around(site, &mappings);
        let draft = Trampoline::new(&conditions, &bytes, site, site, lasting.clone())?;
        let covered = draft.covered;
        let size = draft.code.len() as u64;

        let gaps = gaps(self.pid, &mappings)?;
        let is_vacant = |range: &Range<u64>| {
            let is_usable = |page| {
                self.in_process.pages.contains(&page)
                    || gaps.iter().any(|gap| gap.start <= page && page + PAGE <= gap.end)
            };
            let overlaps = |other: Range<u64>| other.start < range.end && range.start < other.end;
            pages_of(range).all(is_usable)
                && !self.in_process.placed.iter().any(|placed| overlaps(placed.range()))
        };
        let mut candidates = Vec::new();
        for padding in 0..covered.min(4) {
            let end = site + padding as u64 + 5;
            let reach = reach(end, *present[padding + 1..].first_chunk()?, covered - padding - 1);
            let after_others = self.in_process.placed.iter().map(|placed| placed.range().end);
            let in_gaps = gaps.iter().flat_map(|gap| [gap.start, gap.end.saturating_sub(PAGE)]);
            let starts = after_others
                .chain(self.in_process.pages.iter().copied())
                .chain(in_gaps)
                .chain([*reach.start()]);
            candidates.extend(
                starts.filter(|start| reach.contains(start)).map(|start| (padding, end, start)),
            );
        }
        // Below the code is best: nothing grows there.
        candidates.sort_by_key(|&(_, _, start)| start > site);
        candidates.into_iter().filter(|&(_, _, start)| is_vacant(&(start..start + size))).find_map(
            |(padding, end, start)| {
                let jump = [
                    &vec![PADDING; padding][..],
                    &[JUMP],
                    &(start.wrapping_sub(end) as u32).to_le_bytes(),
                ]
                .concat();
                Some(Placed {
                    site,
                    start,
                    trampoline: Trampoline::new(&conditions, &bytes, site, start, lasting.clone())?,
                    jump,
                    retired: false,
                })
            },
        )
    }

    /// Has the thread call `mmap`, from the program's entry point, and puts it back as it was.
    fn map_page(&mut self, tid: Pid, page: u64) -> Option<()> {
        const SYSCALL: [u8; 2] = [0x0f, 0x05];
        let scratch = self.scratch_address()?;
        let before = self.threads[&tid].general().ok()?;
        let mut code = SYSCALL;
        let call = Registers {
            rip: scratch,
            rax: libc::SYS_mmap as u64,
            rdi: page,
            rsi: PAGE,
            rdx: (libc::PROT_READ | libc::PROT_EXEC) as u64,
            r10: (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE) as u64,
            r8: u64::MAX,
            r9: 0,
            ..before
        };
        self.memory
            .read_raw(scratch, &mut code)
            .and_then(|()| self.memory.write_raw(scratch, &SYSCALL))
            .ok()?;
        let status =
            self.threads[&tid].set_general(call).map(|()| self.step_once(tid, scratch, None));
        _ = self.memory.write_raw(scratch, &code);
        if let Some(death) = status.ok().filter(|status| !matches!(status, Status::Signal(_))) {
            self.mailbox.put_back(tid, death);
            return None;
        }
        let result = self.threads[&tid].general().ok()?.rax;
        self.threads[&tid].set_general(before).ok().filter(|()| result == page)
    }

    /// If the thread has stopped in a trampoline, moves it to the breakpoint or just past it. Gives
    /// the breakpoint's address if it is now there.
    pub(crate) fn leave_trampoline(&mut self, tid: Pid) -> TargetResult<Option<u64>> {
        if self.in_process.placed.is_empty() {
            return Ok(None);
        }
        let Some(thread) = self.threads.get(&tid) else {
            return Ok(None);
        };
        let general = thread.general()?;
        let Some(placed) =
            self.in_process.placed.iter().find(|placed| placed.range().contains(&general.rip))
        else {
            return Ok(None);
        };
        let stage = placed.trampoline.stage_at((general.rip - placed.start) as usize);
        let rsp = general.rsp.wrapping_add(stage.depth.into());
        let rip = placed.site + if stage.passed { placed.trampoline.covered as u64 } else { 0 };
        // The system call that it may have just made is ours, and not to be restarted.
        thread.set_general(Registers { rsp, rip, orig_rax: u64::MAX, ..general })?;
        if stage.saved {
            for (register, offset, size) in SAVED {
                let mut bytes = vec![0; size];
                self.memory.read_raw(rsp - u64::from(FRAME_DEPTH - offset), &mut bytes)?;
                thread.write_register(register, &bytes)?;
            }
        }
        Ok((!stage.passed).then_some(placed.site))
    }
}

#[cfg(test)]
mod tests {
    use super::reach;

    #[test]
    fn the_bytes_after_a_short_instruction_fix_the_top_of_the_distance() {
        assert_eq!(reach(0x1_0000_0000, [1, 2, 3, 4], 0), 0x1_0403_0201..=0x1_0403_0201);
        assert_eq!(reach(0x1_0000_0000, [1, 2, 0, 0x89], 2), 0x8900_0000..=0x8900_ffff);
        assert_eq!(reach(0x40_0000, [0; 4], 6), 0..=0x803f_ffff);
    }
}
