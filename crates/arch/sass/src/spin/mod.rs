//! Finds what a stopped lane waits for, by running a copy of it while all else stands still. The
//! program is only read.
//!
//! It follows `nvdisasm`'s text, which changes less between chips than the encoding does. Only what
//! waiting loops are made of is understood, and anything else ends the attempt with no answer.

mod address;
mod arithmetic;
mod code;
mod lane;
mod step;
mod syntax;

pub use address::address_of_load;
pub use code::Code;
use lane::Lane;
use wb_target::{Machine, Polling};

/// Instructions in which to settle into a loop, and again in which to come round it.
const LAP: usize = 10_000;

/// `None` if the lane gets on by itself, or does something that cannot be copied.
pub fn find_spin(machine: &dyn Machine, code: &Code) -> Option<Polling> {
    let mut lane = Lane::copy(machine)?;
    let stopped_at = lane.own.pc;
    (0..LAP).try_for_each(|_| lane.step(code))?;
    lane.traffic = Default::default();
    let start = lane.own.clone();
    let mut laps = 0;
    let mut has_begun = false;
    let mut repeats_exactly = false;
    for _ in 0..LAP {
        lane.step(code)?;
        has_begun |= lane.own.pc == stopped_at;
        laps += usize::from(lane.own.pc == start.pc);
        repeats_exactly = lane.own == start;
        if repeats_exactly {
            break;
        }
    }
    let reads = lane.traffic.reads;
    // A loop that works through an array reads something new each time round.
    let is_polling =
        !lane.traffic.changed && (repeats_exactly || (1..laps / 4).contains(&reads.len()));
    is_polling.then_some(Polling { reads, repeats_exactly, has_begun })
}
