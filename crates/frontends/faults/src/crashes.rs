//! Where a host thread has crashed, which is not always where it has stopped.

use wb_engine::{Engine, Selection};
use wb_symbols::{Frame, FrameKind};

/// How deep the C library goes to send a signal.
const SENDING_FRAMES: usize = 4;
const HANDLING_FRAMES: usize = 64;

/// The level of the frame that a signal is about. A handler often prints a trace and then raises
/// the signal again, or aborts; then it is the frame that the handler has interrupted.
pub fn crashed_level(engine: &Engine, selection: Selection) -> usize {
    let frames = || engine.backtrace(Selection { frame: 0, ..selection });
    let sends = |frame: Frame| {
        let name = frame.function().map(|it| it.name()).or_else(|| frame.name());
        name.is_some_and(|name| ["raise", "gsignal", "kill"].iter().any(|it| name.ends_with(it)))
    };
    if !frames().take(SENDING_FRAMES).any(sends) {
        return 0;
    }
    let outer = frames().take(HANDLING_FRAMES).zip(1..);
    outer.filter(|(frame, _)| frame.kind() == FrameKind::Signal).last().map_or(0, |it| it.1)
}
