//! Calls that do not return where they should: `longjmp`, and exceptions.

use super::{Position, Waypoint};
use wb_target::{Address, Machine, x86};

const LONG_JUMPS: [&str; 2] = ["siglongjmp", "__longjmp_chk"];
const BEGIN_CATCH: &str = "__cxa_begin_catch";

fn entries(position: &Position, names: &[&str]) -> Vec<u64> {
    let on_host = position.engine.view(position.scope).is_ok_and(|view| !view.arch().is_gpu());
    let process = position.engine.process(position.scope.inferior).ok().filter(|_| on_host);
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
    let view = position.engine.view(position.scope).ok()?;
    let word = |register, offset: u64| {
        view.read_u64(Address::global(view.read_register_u64(register).ok()? + offset)).ok()
    };
    if entries(position, &[BEGIN_CATCH]).contains(&position.pc) {
        return Some(word(x86::RSP, 0));
    }
    // glibc keeps the pc in the buffer's eighth word, scrambled with a guard from the thread's
    // control block.
    let unscrambled = || Some(word(x86::RDI, 56)?.rotate_right(17) ^ word(x86::FS_BASE, 0x30)?);
    entries(position, &LONG_JUMPS).contains(&position.pc).then(unscrambled)
}
