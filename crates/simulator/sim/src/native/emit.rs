//! Writes a plan as machine code.
//!
//! A value is computed when a step first needs it, together with all that it needs in turn, in one
//! loop over the lanes. What is wanted again later is given a home in the frame. To know which that
//! is, everything is gone through twice, the first time without any code.

use super::assembler::{Address, Assembler, Avx, Base, Condition, Jump, Operand, RAX};
use super::batch::{Batch, Sink};
use super::frame::{self, Room, address_of};
use super::graph::{Node, Place, Value};
use super::loads::load_row;
use super::plan::{Plan, Reach, Step};
use super::table::Table;
use super::uniform::{Recent, is_integer};

/// Where a trace's values are, each with the number of the step from which on it is there.
#[derive(Clone)]
pub struct Homes {
    addresses: Vec<Option<(Address, usize)>>,
    room: Room,
    /// For each exit, the step that takes it.
    steps: Vec<usize>,
    /// How many rows of private memory the code reads or writes.
    pub private_rows: usize,
}

pub(super) struct Emitter<'a> {
    pub plan: &'a Plan,
    pub code: Assembler,
    homes: Homes,
    step: usize,
    is_rehearsal: bool,
    /// The nodes that are read from their homes.
    pub is_kept: Vec<bool>,
    pub recent: Recent,
    /// What the frame's own registers hold.
    arguments: Table<Place, Value>,
    /// The places of the wave that are about to be written.
    overwritten: Table<Place, ()>,
}

/// The trace's code, which gives the number of the exit that it takes. Only at the last has it
/// brought the wave up to date.
pub fn trace(plan: &Plan) -> (Vec<u8>, Homes) {
    let homes = Homes {
        addresses: vec![None; plan.graph.size()],
        room: Room::default(),
        steps: vec![0; plan.exits.len()],
        private_rows: 0,
    };
    let last = plan.exits.len() - 1;
    Emitter::twice(plan, homes, |emitter| {
        let mut jumps = Vec::new();
        for (index, step) in plan.steps.iter().enumerate() {
            emitter.step = index;
            if let Some((jump, exit)) = emitter.take_step(step) {
                emitter.homes.steps[exit] = index;
                jumps.push((jump, exit));
            }
        }
        emitter.step = plan.steps.len();
        emitter.write_back(last);
        emitter.code.set(RAX, last as u32);
        let end = emitter.code.here();
        emitter.code.leave();
        for (jump, exit) in jumps {
            emitter.code.land(jump);
            emitter.code.set(RAX, exit as u32);
            emitter.code.jump_back(end);
        }
    })
}

/// The code that brings the wave up to date after the trace has taken one of its other exits.
pub fn exit(plan: &Plan, homes: &Homes, exit: usize) -> Vec<u8> {
    let mut homes = homes.clone();
    for home in &mut homes.addresses {
        home.take_if(|(_, since)| *since > homes.steps[exit]);
    }
    let write = |emitter: &mut Emitter<'_>| {
        emitter.write_back(exit);
        emitter.code.leave();
    };
    Emitter::twice(plan, homes, write).0
}

impl<'a> Emitter<'a> {
    fn twice(plan: &'a Plan, homes: Homes, write: impl Fn(&mut Emitter<'a>)) -> (Vec<u8>, Homes) {
        let start = |homes: Homes, is_rehearsal: bool, is_kept: Vec<bool>| Emitter {
            plan,
            code: Assembler::default(),
            homes,
            step: 0,
            is_rehearsal,
            is_kept,
            recent: Recent::default(),
            arguments: Table::default(),
            overwritten: Table::default(),
        };
        let mut rehearsal = start(homes.clone(), true, vec![false; plan.graph.size()]);
        write(&mut rehearsal);
        let mut emitter = start(homes, false, rehearsal.is_kept);
        emitter.code.enter();
        write(&mut emitter);
        (emitter.code.finish(), emitter.homes)
    }

    fn take_step(&mut self, step: &Step) -> Option<(Jump, usize)> {
        const MEMORY: Address = Address { base: Base::Memory, offset: 0 };
        match step {
            &Step::Reach { reach: Reach::Local { address, bytes }, exit } => {
                let [address] = self.integers([address]);
                Some((self.code.index_slice(frame::LOCAL, address, bytes), exit))
            }
            Step::Reach { reach: Reach::Global { address, span }, exit } => {
                let address = self.integers(*address);
                let window = std::ptr::from_ref(&**span).addr();
                let is_within = self.code.index_window(window, address);
                self.call(frame::reach as *const () as usize, window);
                let is_refused = self.code.take_pointer();
                self.code.land(is_within);
                // The next waves will most likely go on from here, too slowly for the processor to
                // foresee it.
                for line in 0..span.bytes.min(1024) / 128 * 2 {
                    self.code.prefetch(MEMORY.plus(2048 + 64 * line));
                }
                Some((is_refused, *exit))
            }
            &Step::Load { value, ref offsets, bytes } => {
                match self.home(value) {
                    Some(row) => load_row(&mut self.code, row, MEMORY, offsets, bytes),
                    None => {
                        let home = self.new_home(value);
                        self.code.copy_dword(home, MEMORY.plus(offsets[0]));
                    }
                }
                None
            }
            Step::Store(values) => {
                let places = (0..)
                    .step_by(4 * self.plan.graph.lanes)
                    .map(|at| Sink::Row(MEMORY.plus(at), None));
                self.batch(&places.zip(values.iter().copied()).collect::<Vec<_>>(), true);
                None
            }
            &Step::Guard { value, constant, is_equal, exit } => {
                Some((self.guard(value, constant, is_equal), exit))
            }
            Step::GuardShape { value, shape, exit } => {
                let row = self.force(*value);
                let base = self.dword(shape.base);
                let parts = shape.offsets[..self.plan.graph.lanes].as_chunks().0;
                self.code.avx(Avx::BROADCAST, 0, 0, base);
                self.code.avx(Avx::XOR, 1, 1, Operand::Register(1));
                for (at, &part) in (0..).step_by(32).zip(parts) {
                    self.code.avx(Avx::ADD, 2, 0, Operand::Constants(part));
                    self.code.avx(Avx::XOR, 2, 2, Operand::Memory(row.plus(at)));
                    self.code.avx(Avx::OR, 1, 1, Operand::Register(2));
                }
                self.code.avx(Avx::TEST, 1, 0, Operand::Register(1));
                Some((self.code.jump_if(Condition::NotEqual), *exit))
            }
            Step::Call { arguments, callee, results, exit } => {
                let mut stores = Vec::new();
                for &(place, value) in arguments {
                    if self.arguments.insert(place, value) != Some(value) {
                        stores.push((place, value));
                    }
                }
                self.store(&stores, Base::Frame);
                self.call(frame::call as *const () as usize, std::ptr::from_ref(&**callee).addr());
                let jump = exit.map(|exit| {
                    self.code.compare([Operand::Register(RAX), Operand::constant(0)]);
                    (self.code.jump_if(Condition::Equal), exit)
                });
                for &(place, value) in results {
                    let home = self.new_home(value);
                    self.code.copy_dword(home, address_of(place, Base::Frame));
                }
                jump
            }
        }
    }

    fn call(&mut self, function: usize, argument: usize) {
        self.recent = Recent::default();
        self.code.call(function, argument);
    }

    fn write_back(&mut self, exit: usize) {
        let exit = &self.plan.exits[exit];
        self.homes.private_rows = self.homes.private_rows.max(exit.private_rows);
        let changes = self.plan.changes(exit);
        self.overwritten = changes.iter().map(|&(place, _)| (place, ())).collect();
        self.store(&changes, Base::Wave);
    }

    /// Writes values to places of the wave or of the frame, as if all at once.
    fn store(&mut self, stores: &[(Place, Value)], registers: Base) {
        let mut rows = Vec::new();
        let mut dwords = Vec::new();
        for &(place, value) in stores {
            let address = address_of(place, registers);
            if let Place::Scalar(_) = place {
                dwords.push((address, value));
                continue;
            }
            let rest = self.peel_lanes(address, value, &mut dwords);
            if registers == Base::Frame {
                rows.push((Sink::Row(address, None), rest));
            } else if !self.plan.is_unchanged(place, rest) {
                rows.push((Sink::Row(address, Some(place)), rest));
            }
        }
        self.store_parts(&rows, &dwords);
    }

    /// Adds the single lanes that have been written in a row to `dwords`, and gives the rest.
    fn peel_lanes(
        &self,
        address: Address,
        mut row: Value,
        dwords: &mut Vec<(Address, Value)>,
    ) -> Value {
        let mut written = 0u64;
        while let Some(Node::WithLane([rest, value], lane)) = self.plan.graph.node(row) {
            if written >> lane & 1 == 0 {
                dwords.push((address.plus(4 * u32::from(lane)), value));
            }
            written |= 1 << lane;
            row = rest;
        }
        row
    }

    fn store_parts(&mut self, rows: &[(Sink, Value)], dwords: &[(Address, Value)]) {
        let is_node = |value: Value| matches!(value, Value::Node(_));
        let homes: Vec<Option<Address>> = dwords
            .iter()
            .map(|&(_, value)| is_node(value).then(|| self.force_safely(value)))
            .collect();
        if !rows.is_empty() {
            self.batch(rows, true);
        }
        for (&(address, value), home) in dwords.iter().zip(homes) {
            match (value, home) {
                (Value::Constant(constant), _) => self.code.store_constant(address, constant),
                (_, home) => self.code.copy_dword(address, home.expect("it is a node")),
            }
        }
    }

    /// Where a node is, if it needs no computing.
    pub fn home(&self, value: Value) -> Option<Address> {
        let Value::Node(number) = value else { return None };
        if let Some((address, _)) = self.homes.addresses[number as usize] {
            return Some(address);
        }
        match self.plan.graph.node(value)? {
            Node::Input(place) => Some(address_of(place, Base::Wave)),
            Node::ProducedRow(index) => Some(address_of(Place::Row(index), Base::Frame)),
            Node::Lane(whole, index) | Node::Half(whole, index) => {
                Some(self.home(whole)?.plus(4 * u32::from(index)))
            }
            _ => None,
        }
    }

    pub fn new_home(&mut self, value: Value) -> Address {
        let address = self.spare_for(value);
        self.settle(value, address);
        address
    }

    fn spare_for(&mut self, value: Value) -> Address {
        match self.plan.graph.node(value) {
            _ if self.plan.graph.varies(value) => self.homes.room.row(),
            Some(Node::Mask(_)) => self.homes.room.dwords(2),
            _ => self.homes.room.dwords(1),
        }
    }

    fn settle(&mut self, value: Value, address: Address) {
        self.homes.addresses[number(value)] = Some((address, self.step));
    }

    /// Makes sure that a node is in memory.
    fn force(&mut self, value: Value) -> Address {
        let node = self.plan.graph.node(value).expect("a constant has no home");
        if let Node::Lane(whole, _) | Node::Half(whole, _) = node {
            self.force(whole);
        }
        if let Node::Input(Place::Private(index)) = node {
            self.homes.private_rows = self.homes.private_rows.max(index as usize + 1);
        }
        if let Some(address) = self.home(value) {
            self.is_kept[number(value)] = true;
            return address;
        }
        if node.is_lanewise() {
            self.is_kept[number(value)] = true;
            self.batch(&[(Sink::Home, value)], self.plan.graph.varies(value));
            return self.home(value).expect("it has just been computed");
        }
        let address = self.spare_for(value);
        match node {
            Node::Mask(flag) => self.batch(&[(Sink::Mask(address), flag)], true),
            Node::Spread(mask) => self.spread(mask, address),
            Node::Column(first, count, dword) => {
                let items = self.force(first);
                let lanes = self.plan.graph.lanes as u32;
                // In a wave32, the items fill only the first half of each row.
                let offset = |lane: u32| {
                    let index = lane * u32::from(count) + u32::from(dword);
                    4 * (index / lanes * 64 + index % lanes)
                };
                let offsets: Vec<u32> = (0..lanes).map(offset).collect();
                load_row(&mut self.code, address, items, &offsets, 256 * u32::from(count));
            }
            Node::WithLane(..) => {
                let mut dwords = Vec::new();
                let rest = self.peel_lanes(address, value, &mut dwords);
                self.store_parts(&[(Sink::Row(address, None), rest)], &dwords);
            }
            _ => unreachable!("a call's results get their homes with it"),
        }
        self.settle(value, address);
        address
    }

    /// The same, but not in a part of the wave that is about to be written, if it is uniform.
    fn force_safely(&mut self, value: Value) -> Address {
        let address = self.force(value);
        let graph = &self.plan.graph;
        let input = match graph.node(value) {
            Some(Node::Lane(row, _)) => graph.node(row),
            node => node.filter(|_| !graph.varies(value)),
        };
        match input {
            Some(Node::Input(place))
                if address.base != Base::Frame && self.overwritten.contains_key(&place) =>
            {
                let copy = self.new_home(value);
                self.code.copy_dword(copy, address);
                copy
            }
            _ => address,
        }
    }

    /// A uniform value, in memory.
    pub fn dword(&mut self, value: Value) -> Operand {
        match value {
            Value::Constant(bits) => Operand::constant(bits),
            _ => Operand::Memory(self.force(value)),
        }
    }

    fn spread(&mut self, mask: [Value; 2], to: Address) {
        let halves = &mask[..self.plan.graph.lanes / 32];
        let homes: Vec<Operand> = halves.iter().map(|&half| self.dword(half)).collect();
        for (half, home) in (0..).zip(homes) {
            self.code.avx(Avx::BROADCAST, 0, 0, home);
            for part in 0..4 {
                let bits =
                    Operand::Constants(std::array::from_fn(|lane| 1 << (8 * part + lane as u32)));
                self.code.avx(Avx::AND, 1, 0, bits);
                self.code.avx(Avx::EQUAL, 1, 1, bits);
                self.code.avx(Avx::STORE, 1, 0, Operand::Memory(to.plus(128 * half + 32 * part)));
            }
        }
    }

    /// Whether a batch works a value out itself, rather than reading it.
    fn is_inside(&self, value: Value, varies: bool) -> bool {
        let graph = &self.plan.graph;
        graph.node(value).is_some_and(|node| node.is_lanewise())
            && graph.varies(value) == varies
            && self.home(value).is_none()
    }

    /// Adds the nodes that a batch has to work out for a value, each after its operands, and those
    /// that it reads.
    fn walk(
        &self,
        value: Value,
        varies: bool,
        seen: &mut Table<Value, ()>,
        found: &mut [Vec<Value>; 2],
    ) {
        let Some(node) = self.plan.graph.node(value) else { return };
        if seen.insert(value, ()).is_some() {
            return;
        }
        let is_inside = self.is_inside(value, varies);
        if is_inside {
            node.operands().iter().for_each(|&operand| self.walk(operand, varies, seen, found));
        }
        found[usize::from(!is_inside)].push(value);
    }

    /// Computes values together: in a loop over the lanes if it `varies`.
    fn batch(&mut self, outputs: &[(Sink, Value)], varies: bool) {
        // Making one operand ready may compute some of the others.
        let (order, ends) = loop {
            let mut seen = Table::default();
            let mut found = [Vec::new(), Vec::new()];
            let mut ends = Vec::new();
            for &(_, value) in outputs {
                self.walk(value, varies, &mut seen, &mut found);
                ends.push(found[0].len());
            }
            let [order, leaves] = found;
            let was_ready = leaves.iter().all(|&leaf| self.home(leaf).is_some());
            for leaf in leaves {
                if varies {
                    self.force_safely(leaf);
                } else {
                    self.force(leaf);
                }
            }
            if was_ready {
                break (order, ends);
            }
        };
        if self.is_rehearsal {
            let somewhere = Address { base: Base::Frame, offset: 0 };
            order.iter().for_each(|&value| self.settle(value, somewhere));
        } else if !varies
            && order.iter().all(|&it| self.plan.graph.node(it).is_some_and(is_integer))
        {
            self.compute_integers(&order);
        } else {
            Batch::write(self, &order, outputs.iter().copied().zip(ends), varies);
        }
    }
}

pub fn number(value: Value) -> usize {
    let Value::Node(number) = value else { unreachable!("a constant has no number") };
    number as usize
}
