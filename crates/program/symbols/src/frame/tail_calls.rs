//! The functions that jumped to a frame's function and so left no frame, as far as the call sites
//! determine them.

use gimli::constants::*;
use wb_target::Machine;

use super::{Frame, call_sites, called_function, is_tail_call};
use crate::dwarf::Die;
use crate::{Function, LoadedModule, Program, SymbolKind};

/// The search gives up after looking at this many tail calls.
const MAX_SITES: usize = 256;

/// The address after each jump that is certain to have been made between a caller and its callee,
/// first to last.
pub(super) fn between(caller: &Frame, callee: &Function, machine: &dyn Machine) -> Vec<u64> {
    let called = || {
        if caller.arch().is_gpu() {
            return None;
        }
        let site = caller.site_in_progress()?;
        let address = match called_function(&site) {
            _ if caller.calls(&site, callee, machine) => return None,
            Some(origin) => entry_of(caller.program(), caller.module()?, origin)?,
            None => caller.call_target(&site, machine)?,
        };
        caller.program().outer_function_at(address).filter(|function| function.entry() == address)
    };
    let mut search = Search {
        program: caller.program(),
        goal: callee.entry(),
        path: Vec::new(),
        paths: Vec::new(),
        seen: 0,
    };
    match called().and_then(|first| search.explore(&first)) {
        Some(()) => common_ends(&search.paths),
        None => Vec::new(),
    }
}

fn entry_of(program: &Program, module: &LoadedModule, origin: Die) -> Option<u64> {
    let function = Function::described(module, origin);
    if !function.ranges().is_empty() {
        return Some(function.entry());
    }
    let name = function.linkage_name();
    let symbol = if function.is_external() { program.symbol(&name) } else { module.symbol(&name) };
    symbol.filter(|symbol| symbol.kind == SymbolKind::Function).map(|symbol| symbol.address)
}

/// GCC gives this address, and clang that of the jump itself.
pub(super) fn address_after(site: &Die, module: &LoadedModule) -> Option<u64> {
    let from_jump = || {
        let jump = site.address(DW_AT_call_pc)?;
        let length = match module.module.bytes_from(jump)?.first()? {
            0xe9 => 5,
            0x0f => 6,
            _ => 2,
        };
        Some(jump + length)
    };
    let after = site
        .address(DW_AT_call_return_pc)
        .or_else(|| site.address(DW_AT_low_pc))
        .or_else(from_jump)?;
    Some(module.to_runtime(after))
}

struct Search<'a> {
    program: &'a Program,
    goal: u64,
    path: Vec<u64>,
    paths: Vec<Vec<u64>>,
    seen: usize,
}

impl Search<'_> {
    /// `None` if some jump may lead anywhere, so that no path is certain.
    fn explore(&mut self, function: &Function) -> Option<()> {
        let is_goal = function.entry() == self.goal;
        if is_goal {
            self.paths.push(self.path.clone());
        }
        let complete = [
            DW_AT_call_all_calls,
            DW_AT_call_all_tail_calls,
            DW_AT_GNU_all_call_sites,
            DW_AT_GNU_all_tail_call_sites,
        ];
        let Some(die) = function.die().filter(|die| complete.iter().any(|&flag| die.flag(flag)))
        else {
            return is_goal.then_some(());
        };
        for site in call_sites(die).filter(is_tail_call) {
            self.seen += 1;
            if self.seen > MAX_SITES {
                return None;
            }
            let after = address_after(&site, function.module())?;
            if self.path.contains(&after) {
                continue;
            }
            let entry = called_function(&site)
                .and_then(|origin| entry_of(self.program, function.module(), origin));
            match entry
                .and_then(|entry| self.program.outer_function_at(entry))
                .filter(Function::has_debug_info)
            {
                Some(next) => {
                    self.path.push(after);
                    self.explore(&next)?;
                    self.path.pop();
                }
                // Where the callee itself may go on to says nothing about how it was reached.
                None if is_goal || entry.is_some_and(|entry| entry != self.goal) => {}
                None if entry.is_some() => self.paths.push([&self.path[..], &[after]].concat()),
                None => return None,
            }
        }
        Some(())
    }
}

/// The jumps with which every path starts, and those with which every path ends.
fn common_ends(paths: &[Vec<u64>]) -> Vec<u64> {
    let Some(shortest) = paths.iter().min_by_key(|path| path.len()) else { return Vec::new() };
    let length = shortest.len();
    let head = (0..=length)
        .rfind(|&count| paths.iter().all(|path| path.starts_with(&shortest[..count])))
        .unwrap_or(0);
    let tail = (head..=length)
        .find(|&from| paths.iter().all(|path| path.ends_with(&shortest[from..])))
        .unwrap_or(length);
    [&shortest[..head], &shortest[tail..]].concat()
}

#[cfg(test)]
mod tests {
    use super::common_ends;

    #[test]
    fn only_the_jumps_that_all_paths_share_are_kept() {
        assert_eq!(common_ends(&[vec![1, 2, 3]]), [1, 2, 3]);
        assert_eq!(common_ends(&[vec![1, 2, 4], vec![1, 3, 5, 4]]), [1, 4]);
        assert_eq!(common_ends(&[vec![1], vec![2]]), []);
    }
}
