//! What the card can say of a fault.

use std::collections::HashMap;
use std::ops::Range;

use wb_sass::{Flow, MemoryAccess, SIZE};
use wb_target::nvidia::{general, predicate};
use wb_target::{
    Access, AccessKind, Address, AddressSpace, BadAddress, Fault, GpuEvent, Lane, Problem, Signal,
    ThreadId, lanes_of, little_endian,
};

use crate::api::Failure;
use crate::card::Card;
use crate::driver::Argument::Out;
use crate::driver::Status;
use crate::warps::Warp;

const MISALIGNED: [u32; 2] = [6, 11];
const BAD_ADDRESS: [u32; 5] = [1, 5, 10, 14, 30];
pub const ASSERT: u32 = 12;

/// `__trap()` and `__brkpt()` are the same instruction.
#[derive(Clone, Copy, PartialEq)]
pub enum Trap {
    Abort,
    Breakpoint,
    /// There is no PTX to tell by.
    Either,
}

/// What a read of a lane's address says of it.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    Mapped,
    Unmapped,
    /// A dump leaves out the host's memory, which the card may be able to reach.
    NotInDump,
}

fn meaning(exception: u32) -> (Signal, String) {
    let (signal, words) = match exception {
        1 | 10 | 14 | 30 => (libc::SIGSEGV, "access to an illegal address"),
        2 | 3 | 9 | 35 => (libc::SIGSEGV, "stack overflow"),
        4 | 26 | 27 => (libc::SIGILL, "illegal instruction"),
        5 => (libc::SIGSEGV, "access outside shared or local memory"),
        6 | 11 => (libc::SIGBUS, "access to a misaligned address"),
        7 => (libc::SIGSEGV, "access to an address space that the instruction cannot reach"),
        8 => (libc::SIGSEGV, "jump to an invalid address"),
        ASSERT => (libc::SIGABRT, "assertion failed"),
        13 => {
            (libc::SIGABRT, "bad call of the device runtime, such as of free with a wrong pointer")
        }
        15 | 16 => (libc::SIGSEGV, "system-wide atomic on memory that does not allow it"),
        17 => (libc::SIGSEGV, "access outside the cluster's shared memory"),
        18 | 34 => (libc::SIGSEGV, "access to a block of the cluster that has ended or not begun"),
        19 => (libc::SIGABRT, "stack corrupted"),
        20 => (libc::SIGSEGV, "access to tensor memory that is not allocated"),
        21 => (libc::SIGABRT, "tensor memory not freed at the kernel's end"),
        22 => (libc::SIGILL, "call that needs a newer driver"),
        23 => (libc::SIGBUS, "jump to a misaligned address"),
        24 => (libc::SIGSEGV, "pc beyond the address space"),
        25 => (libc::SIGILL, "use of a misaligned register"),
        28 => (libc::SIGILL, "use of a register that the kernel does not have"),
        29 => (libc::SIGSEGV, "load from an invalid address in constant memory"),
        31 => (libc::SIGABRT, "arrival at an mbarrier that is locked, or expects no more"),
        32 => (libc::SIGBUS, "uncorrectable error in the cluster's shared memory"),
        33 => (libc::SIGSEGV, "stack beyond the limit that the program set"),
        36 => (libc::SIGSEGV, "failed request to the tensor memory accelerator"),
        other => return (libc::SIGSEGV, format!("CUDA exception {other}")),
    };
    (signal, words.into())
}

fn sentence(words: &str) -> String {
    words[..1].to_uppercase() + &words[1..]
}

/// `None` if no lane's address is bad.
fn access_fault(
    access: MemoryAccess,
    bad: &[(Lane, Address)],
    is_misaligned: bool,
) -> Option<Fault> {
    let address = bad.first()?.1.offset;
    let kind = if access.is_store { AccessKind::Store } else { AccessKind::Load };
    let problem = Problem::BadAccess {
        access: Access { kind, bytes: access.size.into() },
        address: Some(address),
        reason: if is_misaligned { BadAddress::Misaligned } else { BadAddress::Unmapped },
    };
    let lanes = bad.iter().map(|(lane, _)| 1 << lane.index).sum();
    Some(Fault::new(lanes, Some(Address::global(address)), problem))
}

impl Card {
    /// The trap instruction that a warp has executed, if it is broken at no breakpoint of ours.
    pub fn trap_executed_by(&self, warp: &Warp) -> Option<u64> {
        if !warp.broken || self.sites.explains_trap_at(warp.real_pc()) {
            return None;
        }
        let is_trap =
            |&pc: &u64| self.instruction_at(pc).is_some_and(|it| it.flow(pc) == Flow::Trap);
        [warp.pc().wrapping_sub(SIZE), warp.pc()].into_iter().find(is_trap)
    }

    pub fn kind_of_trap(&self, address: u64) -> Trap {
        match self.images.ptx_statement_at(address) {
            Some(statement) if statement.contains("brkpt;") => Trap::Breakpoint,
            Some(_) => Trap::Abort,
            None => Trap::Either,
        }
    }

    fn reach(&self, lane: Lane, address: Address) -> Reach {
        if self.read_memory(Some(lane), address, &mut [0]).is_ok() {
            return Reach::Mapped;
        }
        match self.api.global_memory(address.offset, Out(&mut [0])) {
            Err(Failure(_, Status::NOT_ON_DEVICE)) => Reach::Mapped,
            Err(Failure(_, Status::NOT_IN_DUMP)) => Reach::NotInDump,
            _ => Reach::Unmapped,
        }
    }

    /// Whether the active lanes have come straight from `start`, with these registers unchanged.
    pub fn has_kept(&self, warp: &Warp, start: u64, registers: Range<u32>) -> bool {
        let keeps = |pc: u64| {
            self.instruction_at(pc).is_some_and(|it| {
                let goes_on = matches!(it.flow(pc), Flow::Next | Flow::Barrier)
                    || it.flow(pc) == Flow::Jump(pc + SIZE);
                let overwrites =
                    registers.clone().any(|register| it.may_change().contains(&register));
                // Lanes that rejoined the warp on the way never made the access.
                goes_on && !overwrites && !it.joins_lanes()
            })
        };
        start <= warp.pc() && (start..warp.pc()).step_by(SIZE as usize).all(keeps)
    }

    fn unreachable_of(&self, all: Vec<(Lane, Address)>) -> Vec<(Lane, Address)> {
        let reaches: Vec<Reach> = all.iter().map(|&(lane, at)| self.reach(lane, at)).collect();
        // Where other lanes' addresses are in the dump, the array is not the host's.
        let is_bad = |reach: &Reach| {
            *reach == Reach::Unmapped
                || *reach == Reach::NotInDump && reaches.contains(&Reach::Mapped)
        };
        all.into_iter().zip(&reaches).filter(|it| is_bad(it.1)).map(|it| it.0).collect()
    }

    fn culprits_of_load(
        &self,
        id: ThreadId,
        warp: &Warp,
        load: u64,
        access: MemoryAccess,
    ) -> Option<Fault> {
        let suspects = self.suspects_of_load(id, warp, load);
        let bad = self.unreachable_of(self.addresses_of_load(&suspects, warp, load));
        access_fault(access, &bad, false).or_else(|| {
            let [only] = suspects[..] else { return None };
            let access = Access { kind: AccessKind::Load, bytes: access.size.into() };
            let problem =
                Problem::BadAccess { access, address: None, reason: BadAddress::Unmapped };
            Some(Fault::new(1 << only.index, None, problem))
        })
    }

    /// The hardware flags every lane, so the culprits are found by trying each lane's address.
    fn culprits(&self, id: ThreadId, warp: &Warp, exception: u32) -> Option<Fault> {
        let start = warp.error_pc?;
        let access = self.instruction_at(start).filter(|it| !it.is_guarded())?.memory_access()?;
        if !self.has_kept(warp, start, access.low_register..access.low_register + 2) {
            // Otherwise the active lanes may not be those that made it.
            let is_bad_load = !access.is_store
                && BAD_ADDRESS.contains(&exception)
                && self.has_kept(warp, start, 0..0);
            return if is_bad_load { self.culprits_of_load(id, warp, start, access) } else { None };
        }
        let is_misaligned = MISALIGNED.contains(&exception);
        let lanes = lanes_of(warp.active).map(|index| Lane { thread: id, index });
        let mut bad: Vec<(Lane, Address)> =
            lanes.filter_map(|lane| Some((lane, self.address_in(lane, access)?))).collect();
        if is_misaligned {
            bad.retain(|(_, address)| !address.offset.is_multiple_of(access.size.into()));
        } else if BAD_ADDRESS.contains(&exception) {
            bad = self.unreachable_of(bad);
        } else {
            return None;
        }
        access_fault(access, &bad, is_misaligned)
    }

    fn address_in(&self, lane: Lane, access: MemoryAccess) -> Option<Address> {
        let word = |number| self.read_register(lane, general(number)).ok();
        let low = little_endian(&word(access.low_register)?);
        let high = little_endian(&word(access.low_register + 1)?);
        Some(Address::new(AddressSpace::Generic, high << 32 | low).plus(access.offset as u64))
    }

    /// What would become of the load or store that a warp is about to execute, if it is to be
    /// checked.
    pub fn coming_fault(&self, id: ThreadId) -> Option<(Signal, Fault)> {
        const PAGE: u64 = 4096;
        let (_, warp) = self.warp(id).ok()?;
        if !self.sites.checked.contains_key(&warp.pc()) {
            return None;
        }
        let instruction = self.instruction_at(warp.pc())?;
        let access = instruction.memory_access()?;
        let executes = |lane: &Lane| {
            let (number, wanted) = instruction.guard();
            let is_wanted = |value: Vec<u8>| (little_endian(&value) != 0) == wanted;
            !instruction.is_guarded()
                || self.read_register(*lane, predicate(number)).is_ok_and(is_wanted)
        };
        let lanes = lanes_of(warp.active).map(|index| Lane { thread: id, index }).filter(executes);
        let with_address = lanes.filter_map(|lane| Some((lane, self.address_in(lane, access)?)));
        let (mut aligned, misaligned): (Vec<_>, Vec<_>) = with_address
            .partition(|(_, address)| address.offset.is_multiple_of(access.size.into()));
        let (signal, mut fault) = if misaligned.is_empty() {
            let mut pages = HashMap::new();
            aligned.retain(|&(lane, at)| {
                *pages.entry(at.offset / PAGE).or_insert_with(|| self.reach(lane, at))
                    == Reach::Unmapped
            });
            (libc::SIGSEGV, access_fault(access, &aligned, false)?)
        } else {
            (libc::SIGBUS, access_fault(access, &misaligned, true)?)
        };
        fault.problem = Problem::Foreseen(Box::new(fault.problem));
        Some((signal, fault))
    }

    pub fn describe_fault(&self, id: ThreadId, warp: &Warp) -> (Signal, Fault) {
        let trap = || match self.trap_executed_by(warp).map(|at| self.kind_of_trap(at)) {
            Some(Trap::Either) => "trap instruction; if it is a __brkpt(), \"signal 0\" goes on",
            _ => "trap instruction",
        };
        let (signal, words) =
            warp.exception.map_or_else(|| (libc::SIGABRT, trap().into()), meaning);
        let is_precise = matches!(warp.exception, None | Some(ASSERT));
        let plain = || {
            let description = match warp.error_pc {
                _ if is_precise => words.clone(),
                Some(_) => format!("{}; the card does not say in which lane", sentence(&words)),
                None => format!(
                    "{}, at or before this place; the card does not say where",
                    sentence(&words)
                ),
            };
            let lanes = if is_precise { warp.active.into() } else { 0 };
            Fault::new(lanes, None, Problem::DeviceSpecific(description))
        };
        (
            signal,
            warp.exception
                .and_then(|exception| self.culprits(id, warp, exception))
                .unwrap_or_else(plain),
        )
    }

    /// The exceptions that the multiprocessors hold, each with its pc. One stays there after its
    /// warp has ended, and the driver does not always announce it.
    pub fn held_exceptions(&self) -> Vec<(u32, Option<u64>)> {
        let mut found = Vec::new();
        for device in self.devices_in_use() {
            let count = self.devices[device as usize].agent.cores;
            let sms = self.api.faulted_sms(device, count).unwrap_or_default().into_iter();
            let exceptions = sms.filter_map(|sm| self.api.sm_exception(device, sm).ok());
            found.extend(exceptions.filter(|(code, _)| *code != 0));
        }
        found.dedup();
        found
    }

    /// For a fault whose warp has ended, or is in one of the driver's kernels.
    pub fn describe_fault_without_warp(&self, (exception, pc): (u32, Option<u64>)) -> GpuEvent {
        let (signal, words) = meaning(exception);
        let pc = pc.map(|pc| self.hooks.shown_pc(pc));
        GpuEvent::FaultOfEndedWave { signal, pc, description: sentence(&words) }
    }
}
