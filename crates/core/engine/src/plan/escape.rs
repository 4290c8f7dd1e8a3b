//! Calls that do not return where they should: `longjmp`, and exceptions.

use super::{Position, Waypoint};
use wb_arch::HOST;
use wb_target::Machine;

const LONG_JUMPS: [&str; 2] = ["siglongjmp", "__longjmp_chk"];
const BEGIN_CATCH: &str = "__cxa_begin_catch";

fn entries(position: &Position, names: &[&str]) -> Vec<u64> {
    let on_host = position.engine.view(position.selection).is_ok_and(|view| !view.arch().is_gpu());
    if !on_host {
        return Vec::new();
    }
    let process = position.engine.process(position.selection.inferior);
    let libraries = process.into_iter().flat_map(|it| {
        it.loader
            .named("libc.")
            .chain(it.loader.named("libstdc++"))
            .chain(it.loader.named("libc++abi"))
    });
    libraries.flat_map(|library| names.iter().filter_map(|name| library.symbol(name))).collect()
}

/// Where a thread shows that it is about to land somewhere unexpected.
pub(super) fn waypoints(position: &Position) -> impl Iterator<Item = Waypoint> {
    entries(position, &LONG_JUMPS)
        .into_iter()
        .chain(entries(position, &[BEGIN_CATCH]))
        .map(Waypoint::anywhere)
}

/// If the thread is at one of those places, where it will land, when that can be told.
pub(super) fn landing(position: &Position) -> Option<Option<u64>> {
    let view = position.engine.view(position.selection).ok()?;
    if entries(position, &[BEGIN_CATCH]).contains(&position.pc) {
        return Some(HOST.return_address(&view).ok());
    }
    entries(position, &LONG_JUMPS).contains(&position.pc).then(|| HOST.long_jump_target(&view).ok())
}
