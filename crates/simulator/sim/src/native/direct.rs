//! Translates a load or store whose addresses have a shape to moves of whole vectors, after one test
//! of the range that they cover.

use std::cell::Cell;

use super::frame::{Callee, Span};
use super::graph::{Node, Primitive, Value, ZERO};
use super::plan::{Reach, Sequel, Step};
use super::record::Observation;
use super::shapes::Premise;
use super::translate::{Translator, place_of};
use crate::APERTURES;
use crate::exec::access::{Kind, Space, access_of};
use crate::exec::{Context, Op};
use crate::semantics::formula::Argument;
use crate::semantics::split::Split;

/// Where the lanes of an access go.
struct Layout {
    lowest: [Value; 2],
    offsets: [u32; 64],
    /// From the lowest byte to the highest.
    bytes: u32,
    is_local: bool,
}

impl Translator<'_> {
    /// `None`, with no step added, if it has to be a call.
    pub fn direct_access(&mut self, observation: &Observation, is_logged: bool) -> Option<()> {
        let op = &*observation.at.op;
        let access = access_of(op);
        let is_plain = access.bytes >= 4 && !matches!(access.kind, Kind::Atomic(_));
        (is_plain && !self.is_cautious).then_some(())?;
        let mut premises = Vec::new();
        let layout = self.layout(op, &mut premises)?;
        let lanes = self.lanes();
        let dwords = usize::from(access.bytes / 4);
        let is_dense = (0..lanes).all(|lane| layout.offsets[lane] == (4 * dwords * lane) as u32);
        let is_partial = self.exec() != self.full_exec();
        let stored = if access.writes() { self.stored_rows(op)? } else { Vec::new() };
        let is_quick = match access.kind {
            // It may be an atomic access, whose dwords must not be parted.
            _ if dwords > 1 && access.is_coherent => false,
            // Other groups may be writing between the active lanes.
            Kind::Store => is_dense && (!is_partial || layout.is_local && dwords == 1),
            _ if dwords == 1 || is_dense => true,
            _ => layout.offsets.chunks(8).all(|part| part.iter().all(|&it| it == part[0])),
        };
        let [low, high] = [self.sample(layout.lowest[0])?[0], self.sample(layout.lowest[1])?[0]];
        let span = Box::new(Span {
            window: Cell::default(),
            bytes: layout.bytes,
            writes: access.writes(),
            hint: Cell::new(0),
            logged_after: (is_logged && access.writes())
                .then(|| self.at.finished + u32::from(op.instructions) - 1),
        });
        (is_quick && is_reachable(self.context, &span, &layout, [low, high])).then_some(())?;

        self.accept(premises);
        if is_logged && !access.is_scalar {
            self.guard_lanes(true);
        }
        self.reach(&layout, span);
        if access.writes() {
            self.store(&layout, stored);
            return Some(());
        }
        let items = (is_dense && dwords > 1).then(|| self.load_items(&layout, dwords));
        for dword in 0..dwords {
            let value = match items {
                Some(first) => {
                    self.graph.get_mut().add(Node::Column(first, dwords as u8, dword as u8))
                }
                None => self.load(&layout, 4 * dword as u32),
            };
            self.note_result(observation, dword, value);
            let place = place_of(op.results[0].plus(dword));
            if access.is_scalar {
                self.write(place, value);
            } else {
                self.write_lanes(place, value);
            }
        }
        if is_logged && !layout.is_local {
            self.log(op, dwords);
        }
        Some(())
    }

    /// Loads from one address that follow each other, as a kernel's arguments do, share one test.
    fn reach(&mut self, layout: &Layout, span: Box<Span>) {
        let latest = self.steps.iter_mut().rev().find_map(|step| match step {
            Step::Reach { reach, .. } => Some(reach),
            _ => None,
        });
        if let Some(Reach::Global { address, span: earlier }) = latest
            && *address == layout.lowest
            && !(layout.is_local || span.writes || earlier.writes)
        {
            earlier.bytes = earlier.bytes.max(span.bytes);
            return;
        }
        let exit = self.exit(Sequel::Anchor);
        let reach = match layout.is_local {
            true => Reach::Local { address: layout.lowest[0], bytes: layout.bytes },
            false => Reach::Global { address: layout.lowest, span },
        };
        self.steps.push(Step::Reach { reach, exit });
    }

    /// What a dense store leaves in memory, if that needs no shuffling: as in a copy or a fill.
    fn stored_rows(&mut self, op: &Op) -> Option<Vec<Value>> {
        let dwords = access_of(op).bytes / 4;
        let data: Vec<Value> =
            (0..dwords).map(|dword| self.active(op.sources[4].plus(dword.into()))).collect();
        let graph = self.graph.get_mut();
        if dwords == 1 {
            return Some(data);
        }
        if let Some(Node::Column(first, ..)) = graph.node(data[0])
            && let Some(Node::ProducedRow(row)) = graph.node(first)
            && (0..)
                .zip(&data)
                .all(|(dword, &it)| graph.node(it) == Some(Node::Column(first, dwords, dword)))
        {
            return Some(
                (row..row + u32::from(dwords))
                    .map(|row| graph.add(Node::ProducedRow(row)))
                    .collect(),
            );
        }
        (dwords.is_power_of_two() && !data.iter().any(|&it| graph.varies(it))).then_some(())?;
        let mut pattern = data[0];
        for (dword, &value) in data.iter().enumerate().skip(1) {
            let lanes = (dword..32).step_by(dwords.into()).map(|lane| 1 << lane).sum();
            let flag = graph.spread([Value::Constant(lanes); 2]);
            pattern = graph.select(flag, value, pattern);
        }
        Some(vec![pattern; dwords.into()])
    }

    fn store(&mut self, layout: &Layout, mut rows: Vec<Value>) {
        let exec = self.exec();
        if exec != self.full_exec() {
            let old = self.load(layout, 0);
            let graph = self.graph.get_mut();
            let flag = graph.spread(exec);
            rows[0] = graph.select(flag, rows[0], old);
        }
        self.steps.push(Step::Store(rows));
    }

    /// Copies the memory of a dense load to neighbouring rows as it is, and gives the first.
    fn load_items(&mut self, layout: &Layout, dwords: usize) -> Value {
        let rows = Layout { offsets: std::array::from_fn(|lane| 4 * lane as u32), ..*layout };
        let first = self.load(&rows, 0);
        for row in 1..dwords {
            self.load(&rows, (4 * self.lanes() * row) as u32);
        }
        first
    }

    fn load(&mut self, layout: &Layout, skipped: u32) -> Value {
        let is_uniform = layout.offsets == [layout.offsets[0]; 64];
        let value = if is_uniform { self.new_scalar() } else { self.take_row().1 };
        let offsets =
            layout.offsets[..self.lanes()].iter().map(|offset| offset + skipped).collect();
        self.steps.push(Step::Load { value, offsets, bytes: layout.bytes });
        value
    }

    /// Adds the registers that have just been loaded to the recording.
    fn log(&mut self, op: &Op, dwords: usize) {
        let mut call = self.begin_call();
        let pass = |dword: usize| {
            let value = self.read(place_of(op.results[0].plus(dword)));
            self.pass(&mut call, dword, value)
        };
        let words = (0..dwords).map(pass).collect();
        self.push_call(call, Callee::Log { words, are_rows: op.results[0].is_row() }, None);
    }

    fn layout(&mut self, op: &Op, premises: &mut Vec<Premise>) -> Option<Layout> {
        let access = access_of(op);
        matches!(access.space, Space::Global | Space::Generic | Space::Local).then_some(())?;
        let [low, high] = [0, 1].map(|half| match access.is_scalar {
            true => self.scalar(op.sources[half]),
            false => self.active(op.sources[half]),
        });
        let low = self.shape(low, premises)?;
        let high = self.shape(high, premises).filter(|shape| shape.span() == 0)?;
        // A shared address has only its low dword, which may as well wrap.
        if access.space != Space::Local {
            self.premise_no_wrap(&low, premises)?;
        }
        let scalar = [2, 3].map(|index| self.scalar(op.sources[index]));
        // A kernel's arguments are reached from their start, so that their loads share an address.
        let is_argument = access.is_scalar && op.immediate < 128 && op.immediate.is_multiple_of(4);
        let skipped = if is_argument { op.immediate as u32 } else { 0 };
        let immediate =
            [op.immediate as u32 - skipped, (op.immediate >> 32) as u32].map(Value::Constant);
        let [vector, scalar, immediate] =
            [[low.base, high.base], scalar, immediate].map(|it| Split::term(&self.graph, it));
        let mut lowest = vector.plus_with_carry(scalar).0.plus_with_carry(immediate).0.dwords();
        if access.is_scalar {
            lowest[0] = self.binary(Primitive::And, lowest[0], Value::Constant(!3));
        }
        let aperture = (APERTURES.local_base >> 32) as u32;
        let is_local = match access.space {
            Space::Generic if self.sample(lowest[1])?[0] == aperture => {
                let difference = self.binary(Primitive::Xor, lowest[1], Value::Constant(aperture));
                self.premise(difference, premises)?;
                true
            }
            space => space == Space::Local,
        };
        if is_local {
            lowest[1] = ZERO;
        }
        Some(Layout {
            lowest,
            offsets: low.offsets.map(|offset| offset + skipped),
            bytes: skipped + low.span() + u32::from(access.bytes),
            is_local,
        })
    }
}

/// Whether the recorded wave would have passed the test of its range.
fn is_reachable(
    context: &Context<'_>,
    span: &Span,
    layout: &Layout,
    [low, high]: [u32; 2],
) -> bool {
    if layout.is_local {
        return low as usize + layout.bytes as usize <= context.local.len();
    }
    span.find(context, u64::from(low) | u64::from(high) << 32).is_some()
}
