//! The functions that a lane can come to, disassembled.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::path::Path;

use wb_target::{Address, Arch, Machine};

use super::syntax::Statement;
use crate::text::disassemble;
use crate::{Flow, Instruction, SIZE};

/// Further functions are left out once this many bytes have been gathered, since `nvdisasm` would
/// take seconds.
const MOST_AT_ONCE: usize = 1 << 19;

pub(super) struct Line {
    pub instruction: Instruction,
    pub statement: Option<Statement>,
    /// The address that the statement's relative targets count from.
    pub origin: u64,
}

#[derive(Default)]
pub struct Code(HashMap<u64, Line>);

impl Code {
    /// Adds the functions around `places` and all that they call, in one run of `nvdisasm`, which
    /// is slow to start.
    pub fn extend(
        &mut self,
        disassembler: &Path,
        machine: &dyn Machine,
        mut places: Vec<u64>,
        function_at: &dyn Fn(u64) -> Option<Range<u64>>,
    ) -> Result<(), String> {
        let Arch::Nvidia(sm) = machine.arch() else { return Ok(()) };
        let mut all = Vec::new();
        let mut found = BTreeMap::new();
        while all.len() < MOST_AT_ONCE
            && let Some(place) = places.pop()
        {
            if self.0.contains_key(&place) || found.contains_key(&place) {
                continue;
            }
            let Some(range) = function_at(place) else { continue };
            let origin = range.start - all.len() as u64;
            let mut bytes = vec![0; (range.end - range.start) as usize];
            machine
                .read_memory(Address::global(range.start), &mut bytes)
                .map_err(|error| error.to_string())?;
            for (address, bytes) in range.step_by(SIZE as usize).zip(bytes.chunks(SIZE as usize)) {
                let Some(instruction) = Instruction::decode(sm, bytes) else { break };
                if let Flow::Call(Some(callee)) = instruction.flow(address) {
                    places.push(callee);
                }
                found.insert(address, (instruction, origin));
                all.extend(bytes);
            }
        }
        if !all.is_empty() {
            let texts = disassemble(disassembler, sm, &all)?;
            self.0.extend(found.into_iter().map(|(address, (instruction, origin))| {
                let statement = Statement::parse(&texts[((address - origin) / SIZE) as usize]);
                (address, Line { instruction, statement, origin })
            }));
        }
        Ok(())
    }

    pub(super) fn at(&self, address: u64) -> Option<&Line> {
        self.0.get(&address)
    }
}
