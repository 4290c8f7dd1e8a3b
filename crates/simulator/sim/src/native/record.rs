//! Runs a wave an operation at a time, and notes the path that it takes and what it meets there.

use wb_target::AddressSpace;

use super::graph::Place;
use super::shapes::Sample;
use crate::exec::access::{self, Space, access_of};
use crate::exec::{Block, Context, Cursor, Detail, Op, OperandWord, Reason, Role};
use crate::registers::{Registers, Row, lanes_of, row, slot};
use crate::snapshot::allocated_rows;

/// A trace runs only if the wave's turn has room for all of it.
const MAX_INSTRUCTIONS: u32 = 1500;
/// A short loop is gone round several times, which spares writing its registers back each time.
const MAX_PASSES: usize = 8;
const MAX_UNROLLED: u32 = 400;

/// An operation, and how many instructions there were in the blocks before its own.
#[derive(Clone, Copy)]
pub struct Position {
    pub op: Cursor<'static>,
    pub finished: u32,
}

impl Position {
    /// For an operation that has a role and is no jump, and so is not the last of its block.
    pub fn next(self) -> Position {
        assert!(!matches!(self.op.role, Role::Jump));
        // SAFETY: a block's last operation is a jump.
        Position { op: unsafe { self.op.next() }, ..self }
    }
}

#[derive(Clone, Copy)]
pub enum Seen {
    Nothing,
    Jumped(u64),
    /// All lanes used this private address, and [`address_operands`] had these values.
    Slot {
        address: u32,
        operands: [u32; 5],
    },
    /// Any other access of private memory.
    Private,
}

pub struct Observation {
    pub at: Position,
    pub exec: u64,
    pub seen: Seen,
    /// What it left in its results, unless those follow from a formula.
    pub results: Vec<Sample>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// Another trace may start there.
    Anywhere,
    Loop,
    /// The interpreter must run what comes next.
    Interpreter,
}

pub struct Recording {
    pub path: Vec<Observation>,
    pub end: Position,
    pub ending: Ending,
    /// Where the wave is, which may be beyond the end of the path that is kept.
    pub reached: Position,
    /// The wave as it was at the start.
    scalars: [u32; slot::COUNT],
    rows: Vec<(Place, Row)>,
}

/// All that decides where an access goes.
pub fn address_operands(op: &Op) -> [OperandWord; 5] {
    let [low, high, base, offset, ..] = op.sources;
    match access_of(op).space {
        Space::Buffer(_) => {
            let descriptor = OperandWord::scalar(base.index() & 127);
            [low, high, descriptor, offset, descriptor.plus(1)]
        }
        _ => [low, high, base, offset, OperandWord::ZERO],
    }
}

fn see_access(registers: &Registers, op: &Op, context: &Context<'_>) -> Seen {
    let mut lanes = lanes_of(registers.exec());
    let address = |lane: usize| access::target(registers, op, context, lane).address;
    let operands = |lane: usize| address_operands(op).map(|word| registers.lane(word, lane));
    let Some(first) = lanes.next() else { return Seen::Nothing };
    if address(first).space != AddressSpace::PrivateLane {
        return Seen::Nothing;
    }
    if access_of(op).is_scalar || lanes.any(|lane| operands(lane) != operands(first)) {
        return Seen::Private;
    }
    Seen::Slot { address: address(first).offset as u32, operands: operands(first) }
}

fn results_of(op: &Op, registers: &Registers) -> Vec<Sample> {
    match &op.role {
        Role::Function(function) if function.formula.is_none() => {
            op.results.iter().map(|&word| registers.all_lanes(word)).collect()
        }
        Role::Access if op.results[0] != OperandWord::DISCARD => {
            let dwords = 0..usize::from(access_of(op).bytes).div_ceil(4);
            dwords.map(|dword| registers.all_lanes(op.results[0].plus(dword))).collect()
        }
        _ => Vec::new(),
    }
}

/// The blocks that each function on the way has been through, to tell a loop from a jump that only
/// goes backwards.
struct Calls(Vec<(u64, Vec<u64>)>);

impl Calls {
    /// Whether this jump closes a loop.
    fn follow(&mut self, op: &Op, target: u64) -> bool {
        let (return_address, visited) = self.0.last_mut().expect("the first is never left");
        if matches!(op.role, Role::IndirectJump) {
            if *return_address == target {
                self.0.pop();
            } else {
                self.0.push((op.next_pc(), Vec::new()));
            }
            return false;
        }
        target <= op.pc && visited.contains(&target)
    }

    fn visit(&mut self, pc: u64) {
        self.0.last_mut().into_iter().for_each(|(_, visited)| visited.push(pc));
    }
}

impl Recording {
    /// What a place held at the start.
    pub fn initial(&self, place: Place) -> Option<Sample> {
        match place {
            Place::Scalar(index) => Some([self.scalars[index as usize]; 64]),
            _ => self.rows.iter().find(|row| row.0 == place).map(|row| row.1.0),
        }
    }

    /// Runs the wave from `start`, but finishes no block that would use up what is `left` of its
    /// turn. `block_at` gives a block's start, and whether it begins a loop.
    pub fn make(
        start: Cursor<'static>,
        registers: &mut Registers,
        context: &mut Context<'_>,
        left: i64,
        may_unroll: bool,
        mut block_at: impl FnMut(u64) -> (Cursor<'static>, bool),
    ) -> Recording {
        let vectors = allocated_rows(context.dispatch).into_iter().flatten();
        let vectors = vectors.chain(row::LANE..row::TRIAL);
        let vectors = vectors.map(|index| (Place::Row(index as u32), registers.rows[index]));
        let private = (0..1024).map_while(|index| {
            Some((Place::Private(index), *context.scratch.row_at(4 * u64::from(index))?))
        });
        let rows = vectors.chain(private).collect();
        let scalars = registers.scalars;
        let mut path = Vec::new();
        let mut calls = Calls(vec![(u64::MAX, Vec::new())]);
        let mut at = Position { op: start, finished: 0 };
        // The length of the path, and the position, each time that it came back to the start.
        let mut passes = Vec::new();
        let mut ending = loop {
            let op = at.op;
            let exec = registers.exec();
            let finished = at.finished + u32::from(op.instructions);
            let may_jump = matches!(op.role, Role::Jump | Role::IndirectJump | Role::Branch { .. });
            if may_jump && i64::from(finished) >= left {
                break Ending::Anywhere;
            }
            let Some(seen) = step(at, registers, context) else { break Ending::Interpreter };
            path.push(Observation { at, exec, seen, results: results_of(&op, registers) });
            calls.visit(op.pc);
            let Seen::Jumped(target) = seen else {
                at = at.next();
                continue;
            };
            let (next, begins_loop) = block_at(target);
            at = Position { op: next, finished };
            let closes_loop = calls.follow(&op, target);
            if closes_loop && std::ptr::eq(&*next, &*start) {
                passes.push((path.len(), at));
                if may_unroll && passes.len() < MAX_PASSES && finished < MAX_UNROLLED {
                    calls = Calls(vec![(u64::MAX, Vec::new())]);
                    continue;
                }
            }
            if closes_loop || begins_loop {
                break Ending::Loop;
            }
            if finished > MAX_INSTRUCTIONS {
                break Ending::Anywhere;
            }
        };
        let mut end = at;
        if let Some(&(length, position)) = passes.last() {
            path.truncate(length);
            end = position;
            ending = Ending::Loop;
        }
        Recording { path, end, ending, reached: at, scalars, rows }
    }
}

/// Runs one operation, unless that is for the interpreter to do.
fn step(at: Position, registers: &mut Registers, context: &mut Context<'_>) -> Option<Seen> {
    const MODES: [usize; 3] = [slot::MODE, slot::EXTRA_MODE, slot::HOLDS_UNDEFINED];
    let op = at.op;
    let seen = match (&op.role, &op.detail) {
        (Role::Other | Role::End, _) => return None,
        // The blocks after it are of another variant.
        _ if MODES.iter().any(|&mode| op.results.contains(&OperandWord::scalar(mode))) => {
            return None;
        }
        (Role::GiveWay, _) => {
            let goes_on = registers.exec() == 0 || registers.scalars[slot::MAY_BE_AHEAD] == 0;
            return goes_on.then_some(Seen::Nothing);
        }
        (Role::StopIfWatched, _) => return (!context.watching.has_hits()).then_some(Seen::Nothing),
        (Role::Breakpoint, Detail::Site(site)) => {
            return site.is_ruled_out(context).then_some(Seen::Nothing);
        }
        (Role::Access, _) => see_access(registers, &op, context),
        _ => Seen::Nothing,
    };
    let alone = Op { instructions: op.instructions + at.finished as u16, ..op.detached() };
    match Block::new(vec![alone], 0, 0).run(registers, context) {
        (0, Reason::Jump) => Some(Seen::Jumped(context.target)),
        (_, Reason::Jump) => Some(seen),
        _ => {
            context.event = None;
            None
        }
    }
}
