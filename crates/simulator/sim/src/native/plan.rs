//! A trace between its translation and its machine code.
//!
//! Values are computed only when a step needs them, and the wave is brought up to date only when
//! the trace is left.

use super::frame::{Callee, Span};
use super::graph::{Graph, Node, Place, Value};
use super::record::Position;
use super::shapes::Shape;
use super::table::Table;

/// The lowest address of an access, and how far it goes.
pub enum Reach {
    Local { address: Value, bytes: u32 },
    Global { address: [Value; 2], span: Box<Span> },
}

pub enum Step {
    /// Finds memory for the loads and stores that follow, or takes the exit.
    Reach { reach: Reach, exit: usize },
    /// Gives each lane of a value the dword at its offset in that memory, which has so many bytes.
    Load { value: Value, offsets: Vec<u32>, bytes: u32 },
    /// Writes these values there, each lane after lane.
    Store(Vec<Value>),
    /// Takes the exit unless a uniform value is this constant, or with `is_equal` false, if it is.
    Guard { value: Value, constant: u32, is_equal: bool, exit: usize },
    /// Takes the exit unless each lane of a value has this shape.
    GuardShape { value: Value, shape: Box<Shape>, exit: usize },
    /// Fills places of the frame's registers, calls, and names the scalars that come back.
    Call {
        arguments: Vec<(Place, Value)>,
        callee: Box<Callee>,
        results: Vec<(Place, Value)>,
        exit: Option<usize>,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sequel {
    /// Nothing has been done, since the trace was made for other values.
    Mismatch,
    /// Another trace may start there.
    Anchor,
    /// The interpreter runs the rest of the block.
    Interpreter,
}

#[derive(Clone)]
pub struct Exit {
    pub at: Position,
    pub sequel: Sequel,
    /// The writes that have happened. Temporaries count only from `instruction` on.
    pub writes: usize,
    pub instruction: usize,
    /// How many rows of private memory have been touched.
    pub private_rows: usize,
}

pub struct Plan {
    pub graph: Graph,
    pub steps: Vec<Step>,
    pub writes: Vec<(Place, Value)>,
    /// What whole places are known to hold at the start.
    pub pinned: Table<Place, Value>,
    /// The last is where the trace ends.
    pub exits: Vec<Exit>,
    /// How many rows of private memory the whole path touches.
    pub private_rows: usize,
}

impl Plan {
    /// Whether a place has this value still, from before the trace.
    pub fn is_unchanged(&self, place: Place, value: Value) -> bool {
        self.graph.node(value) == Some(Node::Input(place))
            || self.pinned.get(&place) == Some(&value)
    }

    /// Whether so much of a long path is left to the interpreter's handlers, as with doubles, that
    /// the interpreter is faster.
    pub fn is_mostly_calls(&self, operations: usize) -> bool {
        const MANY_CALLS: usize = 16;
        const OPERATIONS_PER_CALL: usize = 6;
        let calls_handler = |step: &&Step| match step {
            Step::Call { callee, exit: None, .. } => matches!(**callee, Callee::Operations(_)),
            _ => false,
        };
        let calls = self.steps.iter().filter(calls_handler).count();
        calls >= MANY_CALLS && calls * OPERATIONS_PER_CALL > operations
    }

    /// What the wave lacks at an exit.
    pub fn changes(&self, exit: &Exit) -> Vec<(Place, Value)> {
        let mut latest = Table::default();
        let mut changes = Vec::new();
        for (index, &(place, value)) in self.writes[..exit.writes].iter().enumerate().rev() {
            if latest.insert(place, ()).is_none()
                && (index >= exit.instruction || !place.is_temporary())
                && !self.is_unchanged(place, value)
            {
                changes.push((place, value));
            }
        }
        changes.reverse();
        changes
    }
}

impl Place {
    fn is_temporary(self) -> bool {
        match self {
            Place::Scalar(index) => index as usize >= crate::registers::slot::TEMPORARY,
            Place::Row(index) => (index as usize) < crate::registers::row::VECTOR,
            Place::Private(_) => false,
        }
    }
}
