//! What the card can say of a fault.

use wb_sass::{Flow, MemoryAccess, SIZE};
use wb_target::nvidia::general;
use wb_target::{
    Address, AddressSpace, Fault, GpuEvent, Lane, Signal, ThreadId, lanes_of, little_endian,
};

use crate::card::Card;
use crate::warps::Warp;

const MISALIGNED: [u32; 2] = [6, 11];
const BAD_ADDRESS: [u32; 4] = [1, 5, 10, 14];
pub const ASSERT: u32 = 12;

fn meaning(exception: u32) -> (Signal, String) {
    let (signal, words) = match exception {
        1 | 10 | 14 => (libc::SIGSEGV, "access to an illegal address"),
        2 | 3 | 9 => (libc::SIGSEGV, "stack overflow"),
        4 => (libc::SIGILL, "illegal instruction"),
        5 => (libc::SIGSEGV, "access outside shared or local memory"),
        6 | 11 => (libc::SIGBUS, "access to a misaligned address"),
        7 => (libc::SIGSEGV, "access to an address space that the instruction cannot reach"),
        8 => (libc::SIGSEGV, "jump to an invalid address"),
        ASSERT => (libc::SIGABRT, "assertion failed"),
        13 => {
            (libc::SIGABRT, "bad call of the device runtime, such as of free with a wrong pointer")
        }
        17 => (libc::SIGSEGV, "access outside the cluster's shared memory"),
        18 => (libc::SIGSEGV, "access to a block of the cluster that has ended or not begun"),
        19 => (libc::SIGABRT, "stack corrupted"),
        other => return (libc::SIGSEGV, format!("CUDA exception {other}")),
    };
    (signal, words.into())
}

fn sentence(words: &str) -> String {
    words[..1].to_uppercase() + &words[1..]
}

impl Card {
    /// Whether a warp that is broken at no breakpoint of ours has executed a trap.
    pub fn has_trapped(&self, warp: &Warp) -> bool {
        let is_trap = |pc| self.instruction_at(pc).is_some_and(|it| it.flow(pc) == Flow::Trap);
        warp.broken
            && !self.is_planted(warp.pc())
            && (is_trap(warp.pc()) || is_trap(warp.pc().wrapping_sub(SIZE)))
    }

    /// The faulting access, if the warp has come straight from it and its address is still in the
    /// registers.
    fn intact_access(&self, warp: &Warp) -> Option<MemoryAccess> {
        let start = warp.error_pc.filter(|&pc| pc <= warp.pc())?;
        let faulting = self.instruction_at(start).filter(|it| !it.is_guarded())?;
        let access = faulting.memory_access()?;
        let keeps_address = |pc: u64| {
            self.instruction_at(pc).is_some_and(|it| {
                let (_, written) = it.written();
                let goes_on = matches!(it.flow(pc), Flow::Next | Flow::Barrier)
                    || it.flow(pc) == Flow::Jump(pc + SIZE);
                goes_on
                    && !written.contains(&access.low_register)
                    && !written.contains(&(access.low_register + 1))
            })
        };
        // Lanes that rejoined the warp on the way never made the access.
        let rejoins = |pc: u64| self.instruction_at(pc).is_none_or(|it| it.joins_lanes());
        (start..warp.pc())
            .step_by(SIZE as usize)
            .all(|pc| keeps_address(pc) && !rejoins(pc))
            .then_some(access)
    }

    /// The hardware flags every lane, so the culprits are found by trying each lane's address.
    fn culprits(&self, id: ThreadId, warp: &Warp, exception: u32) -> Option<Fault> {
        let access = self.intact_access(warp)?;
        let address_in = |lane: Lane| {
            let word = |n| {
                self.read_register(lane, general(access.low_register + n))
                    .map(|it| little_endian(&it))
                    .ok()
            };
            Some(
                Address::new(AddressSpace::Generic, word(1)? << 32 | word(0)?)
                    .plus(access.offset as u64),
            )
        };
        let is_misaligned = MISALIGNED.contains(&exception);
        let bad_address = |index: u32| {
            let lane = Lane { thread: id, index };
            let is_bad = |address: &Address| match is_misaligned {
                true => !address.offset.is_multiple_of(access.size.into()),
                false => {
                    BAD_ADDRESS.contains(&exception)
                        && self.read_memory(Some(lane), *address, &mut [0]).is_err()
                }
            };
            Some((index, address_in(lane).filter(is_bad)?.offset))
        };
        let bad: Vec<(u32, u64)> = lanes_of(warp.active).filter_map(bad_address).collect();
        let &(_, address) = bad.first()?;
        let (verb, kind) = (
            if access.is_store { "store to" } else { "load from" },
            if is_misaligned { "misaligned" } else { "unmapped" },
        );
        Some(Fault {
            lanes: bad.iter().map(|(lane, _)| 1 << lane).sum(),
            address: Some(Address::global(address)),
            description: format!("{}-byte {verb} {kind} address {address:#x}", access.size),
            exact: true,
        })
    }

    pub fn describe_fault(&self, id: ThreadId, warp: &Warp) -> (Signal, Fault) {
        let (signal, words) =
            warp.exception.map_or((libc::SIGABRT, "trap instruction".into()), meaning);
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
            Fault {
                lanes: if is_precise { warp.active.into() } else { 0 },
                address: None,
                description,
                exact: true,
            }
        };
        (
            signal,
            warp.exception
                .and_then(|exception| self.culprits(id, warp, exception))
                .unwrap_or_else(plain),
        )
    }

    /// A fault that is left only as its multiprocessor's, or that is in one of the driver's
    /// kernels.
    pub fn fault_without_warp(&self) -> Option<GpuEvent> {
        let mut faulted = (0..)
            .zip(&self.devices)
            .flat_map(|(at, it)| it.state.faulted_sms.iter().map(move |&sm| (at, sm)));
        let (exception, pc) = faulted
            .find_map(|(at, sm)| self.api.sm_exception(at, sm).ok().filter(|it| it.0 != 0))?;
        let (signal, words) = meaning(exception);
        Some(GpuEvent::FaultOfEndedWave { signal, pc, description: sentence(&words) })
    }
}
