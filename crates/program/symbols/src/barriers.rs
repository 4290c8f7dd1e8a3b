//! Lines whose code begins before a barrier that the source has above them. An optimiser moves
//! arithmetic up past a barrier, so there the other waves have not yet written their shared memory.

use crate::{LoadedModule, SourcePosition};

/// The line that each function at an address is at, from the one that is not inlined inwards.
fn call_chain(module: &LoadedModule, address: u64) -> Vec<SourcePosition> {
    let functions = module.functions_at(address);
    let mut chain: Vec<_> = functions.iter().rev().filter_map(|it| it.call_site()).collect();
    chain.extend(module.own_line_at(address).map(|row| row.position()));
    chain
}

/// Where the barrier is, in the function in which it and the other code part, if it is first there.
fn if_earlier(barrier: &[SourcePosition], other: &[SourcePosition]) -> Option<SourcePosition> {
    let (barrier, other) = barrier.iter().zip(other).find(|(barrier, other)| barrier != other)?;
    (barrier.file == other.file && barrier.line < other.line).then(|| barrier.clone())
}

impl LoadedModule {
    /// The address and line of the last barrier that the source has before the code at `address`,
    /// but that comes only after that code.
    pub fn barrier_ahead_of(&self, address: u64) -> Option<(u64, SourcePosition)> {
        if !self.module.arch().is_gpu() {
            return None;
        }
        // A region's barriers come after its body, but are on its directive's line.
        if self.functions_at(address).iter().any(crate::Function::is_outlined) {
            return None;
        }
        let function = self.module.symbol_at(self.to_file(address))?;
        let barriers = self.module.processor().barriers_in(&self.module, &function);
        let barriers = barriers.iter().map(|&barrier| self.to_runtime(barrier));
        let (behind, ahead): (Vec<u64>, Vec<u64>) = barriers.partition(|&it| it < address);
        if ahead.is_empty() {
            return None;
        }
        let here = call_chain(self, address);
        // In an unrolled loop, the copy ahead belongs to the next time round.
        let mut seen: Vec<_> = behind.into_iter().map(|it| call_chain(self, it)).collect();
        let mut last = None;
        for barrier in ahead {
            let chain = call_chain(self, barrier);
            if seen.contains(&chain) {
                continue;
            }
            let Some(position) = if_earlier(&chain, &here) else { break };
            last = Some((barrier, position));
            seen.push(chain);
        }
        last
    }

    /// Where the line at `address` goes on after such a barrier, if it does.
    pub(crate) fn past_barriers(&self, address: u64) -> Option<u64> {
        let (mut next, _) = self.barrier_ahead_of(address)?;
        let here = call_chain(self, address);
        let function = self.symbol_at(address)?;
        loop {
            let end = self.line_at(next)?.range.end;
            if end <= next || end - function.address >= function.size {
                return None;
            }
            next = end;
            if call_chain(self, next).starts_with(&here) {
                return Some(next);
            }
        }
    }
}
