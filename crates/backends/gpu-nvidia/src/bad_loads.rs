//! Finding the lanes of a bad load that has overwritten its own address, as most do.

use wb_sass::{Code, Flow, SIZE};
use wb_target::nvidia::general;
use wb_target::{Address, AddressSpace, Lane, ThreadId, lanes_of, little_endian};

use crate::card::Card;
use crate::inspect::LaneView;
use crate::placement::ControlFlow;
use crate::warps::Warp;

/// How many instructions before the load are looked at.
const LONGEST_LEAD: u64 = 64;

impl Card {
    /// A load that fails gives zero. These are the active lanes that are not known to have got
    /// something else.
    pub fn suspects_of_load(&self, id: ThreadId, warp: &Warp, load: u64) -> Vec<Lane> {
        let result = self.instruction_at(load).map_or(0..0, |it| it.written().1);
        let is_kept = self.has_kept(warp, load + SIZE, result.clone());
        let has_zero = |&lane: &Lane| {
            let word = |number| self.read_register(lane, general(number));
            result.clone().all(|number| word(number).map_or(true, |it| little_endian(&it) == 0))
        };
        let lanes = lanes_of(warp.active).map(|index| Lane { thread: id, index });
        lanes.filter(|lane| !is_kept || has_zero(lane)).collect()
    }

    /// The first of the instructions that every lane executes in turn on its way to an address.
    fn start_of_lead(&self, address: u64) -> u64 {
        let function = self.images.function_at(address);
        let code = |at| self.images.instruction_at(at);
        let flow = ControlFlow::new(&code, function.clone());
        let runs_into = |at: u64| {
            let before = code(at - SIZE).filter(|it| !it.joins_lanes());
            !flow.is_label(at) && before.is_some_and(|it| it.flow(at - SIZE) == Flow::Next)
        };
        let mut start = address;
        while start > function.start && address - start < LONGEST_LEAD * SIZE && runs_into(start) {
            start -= SIZE;
        }
        start
    }

    /// For lanes that have come straight from the load. Empty unless each one's can be worked out,
    /// which takes the toolkit's disassembler.
    pub fn addresses_of_load(
        &self,
        lanes: &[Lane],
        warp: &Warp,
        load: u64,
    ) -> Vec<(Lane, Address)> {
        let all = || {
            let start = self.start_of_lead(load);
            let stretch = |_| Some(start..warp.pc().max(load + SIZE));
            let mut code = Code::default();
            let first = LaneView(self, *lanes.first()?);
            code.extend(&wb_sass::disassembler().ok()?, &first, vec![start], &stretch).ok()?;
            let with_address = |&lane: &Lane| {
                let address = wb_sass::address_of_load(&LaneView(self, lane), &code, start, load)?;
                Some((lane, Address::new(AddressSpace::Generic, address)))
            };
            lanes.iter().map(with_address).collect::<Option<Vec<_>>>()
        };
        all().unwrap_or_default()
    }
}
