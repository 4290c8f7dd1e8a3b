//! The Python files that the binary carries.

pub const BOOTSTRAP: &str = include_str!("../modules/_wavebreak.py");

macro_rules! files {
    ($($path:literal),* $(,)?) => {
        vec![$(($path, include_str!(concat!("../modules/", $path)))),*]
    };
}

/// Each one's path and text.
pub fn sources() -> Vec<(&'static str, &'static str)> {
    files![
        "gdb/FrameDecorator.py",
        "gdb/FrameIterator.py",
        "gdb/__init__.py",
        "gdb/_architecture.py",
        "gdb/_breakpoint.py",
        "gdb/_color.py",
        "gdb/_command.py",
        "gdb/_connection.py",
        "gdb/_constants.py",
        "gdb/_corefile.py",
        "gdb/_filters.py",
        "gdb/_frame.py",
        "gdb/_hooks.py",
        "gdb/_inferior.py",
        "gdb/_machine.py",
        "gdb/_manage.py",
        "gdb/_objfile.py",
        "gdb/_observer.py",
        "gdb/_parameter.py",
        "gdb/_posted.py",
        "gdb/_scripts.py",
        "gdb/_standard.py",
        "gdb/_streams.py",
        "gdb/_style.py",
        "gdb/_support.py",
        "gdb/_symbols.py",
        "gdb/_type.py",
        "gdb/_unwinding.py",
        "gdb/_value.py",
        "gdb/_visualise.py",
        "gdb/disassembler.py",
        "gdb/events.py",
        "gdb/printing.py",
        "gdb/prompt.py",
        "gdb/types.py",
        "gdb/unwinder.py",
        "gdb/xmethod.py",
        "wavebreak.py",
    ]
}
