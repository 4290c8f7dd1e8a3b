//! Indirect functions, such as `strlen`: the symbol is a resolver, which picks the code when the
//! function is linked.

use crate::location::Found;
use crate::{Engine, Inferior, ThreadKey};
use wb_arch::HOST;
use wb_symbols::Function;
use wb_target::Address;

/// A resolver that has a breakpoint is running, and its answer is awaited.
struct ResolverCall {
    thread: ThreadKey,
    return_address: u64,
    resolver: u64,
}

#[derive(Default)]
pub(crate) struct ResolverCalls(Vec<ResolverCall>);

impl ResolverCalls {
    pub fn return_addresses(&self) -> impl Iterator<Item = (ThreadKey, u64)> {
        self.0.iter().map(|call| (call.thread, call.return_address))
    }
}

impl Inferior {
    /// The code that a resolver has picked, if it has been seen to, or its answer is in some
    /// module's linkage table.
    pub(crate) fn chosen_by(&self, resolver: &Function) -> Option<Function> {
        let process = self.process.as_ref()?;
        let own = resolver.module();
        let slots =
            self.program.modules().iter().filter(|loaded| !loaded.module.arch().is_gpu()).flat_map(
                |loaded| {
                    let address = (loaded == own).then(|| own.to_file(resolver.entry()));
                    loaded
                        .module
                        .slots_for(&resolver.linkage_name(), address)
                        .into_iter()
                        .map(|slot| loaded.to_runtime(slot))
                },
            );
        let linked = slots.filter_map(|slot| {
            let mut bytes = [0; 8];
            process
                .host
                .read_memory(None, Address::global(slot), &mut bytes)
                .ok()
                .map(|()| u64::from_le_bytes(bytes))
        });
        // A slot that has not been filled yet leads to no function's entry.
        let mut answers =
            process.loader.chosen.get(&resolver.entry()).copied().into_iter().chain(linked);
        answers.find_map(|code| {
            self.program.outer_function_at(code).filter(|function| function.entry() == code)
        })
    }

    /// A breakpoint on a resolver is meant for the code that it picks.
    pub(crate) fn past_resolver(&self, found: Found) -> Found {
        let Some(resolver) = found.function.clone().filter(Function::is_indirect) else {
            return found;
        };
        match self.chosen_by(&resolver) {
            Some(chosen) => chosen.breakpoint_location().into(),
            None => Found { address: resolver.entry(), position: None, ..found },
        }
    }
}

impl Engine {
    pub(crate) fn await_resolver(&mut self, thread: ThreadKey, resolver: u64) {
        let Ok(view) = self.view(self.selection_of(thread)) else { return };
        let Ok(return_address) = HOST.return_address(&view) else { return };
        if let Ok(process) = self.process_mut(thread.inferior) {
            process.resolver_calls.0.push(ResolverCall { thread, return_address, resolver });
        }
        self.refresh_sites(thread.inferior);
    }

    /// Moves breakpoints to the resolver's answer, if the thread has just come back from one.
    pub(crate) fn take_resolver_result(&mut self, thread: ThreadKey, pc: u64) {
        let Ok(process) = self.process_mut(thread.inferior) else { return };
        let returned = process
            .resolver_calls
            .0
            .extract_if(.., |it| (it.thread, it.return_address) == (thread, pc))
            .last();
        let Some(ResolverCall { resolver, .. }) = returned else { return };
        let answer =
            self.view(self.selection_of(thread)).ok().and_then(|view| HOST.result(&view).ok());
        if let Ok(process) = self.process_mut(thread.inferior) {
            process.loader.chosen.extend(answer.map(|code| (resolver, code)));
        }
        self.on_program_changed(thread.inferior);
    }
}
