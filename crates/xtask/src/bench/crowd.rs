//! Commands with 4,096 waves stopped at one breakpoint.

use super::{Bench, STAMP, median_time, report, stages, timed};
use crate::shell::Result;

pub fn run(bench: &Bench) -> Result {
    let program = bench.program("tests/programs/gpu/waves.hip", "-O0")?;
    let plain = median_time(bench.without_debugger().arg(&program).arg("4096"), "552 steps")?;
    // In non-stop mode every wave gets to the breakpoint, and reports it, before the script goes
    // on.
    let script = crate::shell::target_directory().join("crowd.gdb");
    std::fs::write(
        &script,
        "while $_inferior_thread_count < 4096 + $host\n  interrupt -a\n  thread apply 1 continue \
         &\n  shell sleep 0.1\nend\n",
    )?;
    let wait = format!("source {}", script.display());
    let to_crowd = [
        "set non-stop on",
        "break waves.hip:22",
        "run 4096",
        "set $host = 3",
        &wait,
        "interrupt -a",
    ];
    let measured = [STAMP, "info threads", STAMP, "delete", "continue -a", STAMP];
    let (_, output) = timed(
        bench.debugger(&[&to_crowd[..], &measured].concat()).arg(&program),
        "(4095,0,0)/0 \"walk\"",
    )?;
    let (listing, ending) = stages(&output)?;
    report(
        "info threads with 4,096 waves stopped",
        listing,
        "the whole run with no debugger",
        plain,
    );
    report(
        "delete and continue from there to the exit",
        ending,
        "the whole run with no debugger",
        plain,
    );

    let core = crate::shell::target_directory().join("crowd.core");
    let write = format!("gcore {}", core.display());
    let open = format!("core-file {}", core.display());
    let measured = ["set confirm off", STAMP, &write, STAMP, &open, STAMP];
    let (_, output) = timed(
        bench.debugger(&[&to_crowd[..], &measured].concat()).arg(&program),
        "Core was generated",
    )?;
    std::fs::remove_file(&core)?;
    let (writing, opening) = stages(&output)?;
    report("writing a core file of 4,096 waves", writing, "the whole run with no debugger", plain);
    report("opening it", opening, "the whole run with no debugger", plain);
    Ok(())
}
