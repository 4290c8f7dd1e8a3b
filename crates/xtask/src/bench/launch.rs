//! From starting the debugger to the first stop in a kernel.

use super::{Bench, median_time, peak_megabytes, report, report_figure};
use crate::shell::Result;

/// Prints the peak resident size of the debugger, which is this shell's parent, and of each
/// simulated device.
const PRINT_PEAKS: &str = "shell for pid in $PPID $(grep -lx wavebreak-gpu /proc/[0-9]*/comm | \
                           cut -d/ -f3); do grep VmHWM /proc/$pid/status; done";

pub fn run(bench: &Bench) -> Result {
    let program = bench.program("examples/blur.hip", "-O0")?;
    let to_stop = ["break blur.hip:19 if i == 326", "run"];
    let plain = median_time(bench.without_debugger().arg(&program), "pixel 63")?;
    let stopped = median_time(bench.debugger(&to_stop).arg(&program), "hit Breakpoint 1")?;
    report(
        "launch to the first kernel stop, and quit",
        stopped,
        "the whole run with no debugger",
        plain,
    );

    let peak =
        peak_megabytes(bench.debugger(&[to_stop[0], to_stop[1], PRINT_PEAKS]).arg(&program))?;
    report_figure("peak memory of the debugger and the device there", format!("{peak:>8} MB"));
    Ok(())
}
