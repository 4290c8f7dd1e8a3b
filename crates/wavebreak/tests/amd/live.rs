//! Debugging through AMD's library.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use crate::support::compile::{compile, hip_target, source_path};
use crate::{SOURCE, debugger, directory, expect, line, program, support};

/// News of an access comes on time if the queue happens to be suspended just after it. So this plays
/// the commands until the output shows that it was late, and expects the texts every time.
#[track_caller]
fn expect_late(commands: &[&str], texts: &[&str], was_late: impl Fn(&str) -> bool) {
    let mut output = String::new();
    for _ in 0..6 {
        output = expect(&mut debugger(&program(), commands), texts);
        if was_late(&output) {
            return;
        }
    }
    panic!("it never stopped where late news would stop it\n{output}");
}

#[test]
#[ignore = "needs AMD's library"]
fn the_self_test_passes_and_leaves_a_report() {
    let directory = directory();
    let mut doctor = Command::new(support::debugger());
    doctor.args(["doctor", "--self-test"]).current_dir(&directory);
    expect(&mut doctor, &["not on a card", "10 of 10 cases passed"]);
    let report = std::fs::read_to_string(directory.path().join("wavebreak-self-test.txt")).unwrap();
    assert!(report.contains("ROCdbgapi 0.") && report.contains("$2 = 183"), "{report}");
}

#[test]
#[ignore = "needs AMD's library"]
fn a_program_finishes_after_detach() {
    let commands = [&format!("break {}", line("second")), "run store", "detach"];
    let output = expect(&mut debugger(&program(), &commands), &["Breakpoint 1, ", "first is 5"]);
    assert!(!output.contains("amd-dbgapi"), "{output}");
}

#[test]
#[ignore = "needs AMD's library"]
fn a_fault_reaches_the_runtime_after_detach() {
    let mut debugger = debugger(&program(), &["run stray", "detach"]);
    expect(debugger.env("AMD_LOG_LEVEL", "1"), &["SIGSEGV", "Memory "]);
}

#[test]
#[ignore = "needs AMD's library"]
fn a_watchpoint_hit_is_late_unless_memory_is_precise() {
    let commands = ["tbreak late", "run store", "watch -l *place", "continue", "continue"];
    expect_late(&commands, &["New value = 5", "first is 5"], |output| {
        !output.contains(&line("first")) && !output.contains(&line("second"))
    });
    if ["gfx90a", "gfx94", "gfx12"].iter().any(|name| hip_target().contains(name)) {
        let commands = [&["set amdgpu precise-memory on"], &commands[..]].concat();
        expect(&mut debugger(&program(), &commands), &["New value = 5", &line("first")]);
    }
}

#[test]
#[ignore = "needs AMD's library"]
fn a_watchpoint_hit_that_comes_with_a_breakpoint_is_reported() {
    let second = format!("break {}", line("second"));
    let setting = ["tbreak late", "run store", "watch -l *place", &second];
    let commands = [&setting[..], &["continue"; 3]].concat();
    let expected = ["New value = 5", "Breakpoint 3, ", &line("second"), "first is 5"];
    expect_late(&commands, &expected, |output| !output.contains(&line("first")));
}

#[test]
#[ignore = "needs AMD's library"]
fn a_fault_that_comes_with_a_breakpoint_leaves_the_pc_at_that() {
    let commands = [&format!("break {}", line("second")), "run stray"];
    let at_breakpoint = format!(") at {}", line("second"));
    expect_late(&commands, &["SIGSEGV"], |output| output.contains(&at_breakpoint));
}

#[test]
#[ignore = "needs AMD's library"]
fn a_watchpoint_hit_that_comes_with_a_signal_is_reported_after_it() {
    let setting = ["tbreak store_and_trap", "run trap", "watch -l *place"];
    let commands = [&setting[..], &["continue"; 3]].concat();
    expect_late(&commands, &["New value = 5", "first is 5"], |output| {
        output.split_once("SIGTRAP").is_some_and(|(_, rest)| rest.contains("New value = 5"))
    });
}

/// Nothing else suspends the queue meanwhile, which is what flushes a card's instruction caches.
#[test]
#[ignore = "needs AMD's library"]
fn a_wave_that_runs_in_a_loop_hits_a_new_breakpoint() {
    let on_host = format!("break {}", line("spinning"));
    let in_loop = format!("tbreak {}", line("loop"));
    let version = "show amdgpu version";
    let commands =
        ["set non-stop on", &on_host, "run spin", version, &in_loop, version, "continue"];
    let output = expect(&mut debugger(&program(), &commands), &["hit Temporary breakpoint 2"]);
    let counts = output.lines().filter_map(|line| line.split_once(" calls, ")).map(|it| it.1);
    assert_eq!(counts.collect::<BTreeSet<_>>().len(), 2, "{output}");
}

#[test]
#[ignore = "needs AMD's library"]
fn a_watchpoint_is_deleted_while_its_hit_is_on_the_way() {
    let on_host = format!("break {}", line("spinning"));
    let commands = [
        "set non-stop on",
        &on_host,
        "run spin",
        // It shares its watch register with `count[0]`.
        "watch -l count[1]",
        "shell sleep 0.5",
        "delete",
        "set var flags[0] = 1",
        "continue",
    ];
    let output = expect(&mut debugger(&program(), &commands), &["first is ", "exited normally"]);
    assert!(!output.contains("amd-dbgapi"), "{output}");
}

#[test]
#[ignore = "needs AMD's library"]
fn scc_is_in_the_register_that_the_processor_has_it_in_and_a_write_halts_nothing() {
    let register = if hip_target().contains("gfx12") { "$state_priv" } else { "$status" };
    let stop = format!("tbreak {}", line("compared"));
    let print = format!("print {register}");
    let write = format!("set {register} = (int) {register}");
    let commands = [&stop, "run store", &print, &write, "continue"];
    expect(&mut debugger(&program(), &commands), &["$1 = [", " SCC ", "first is 5"]);
}

#[test]
#[ignore = "needs AMD's library"]
fn scc_is_in_the_copy_of_a_wave_that_explain_runs() {
    let commands = [&format!("tbreak {}", line("branch")), "run scc", "explain"];
    expect(&mut debugger(&program(), &commands), &["Looping for ever"]);
}

#[test]
#[ignore = "needs AMD's library"]
fn anywhere_breakpoints_are_hit_in_code_for_an_overridden_processor() {
    let program = compile(SOURCE, &["--offload-arch=gfx1030"]);
    let mut debugger = debugger(&program, &["break late", "run store", "info agents", "continue"]);
    debugger.arg("--gpu=amd-on-sim:gfx1031").env("HSA_OVERRIDE_GFX_VERSION", "10.3.0");
    expect(&mut debugger, &["hit Breakpoint 1, ", "gfx1031", "first is 5"]);
}

#[test]
#[ignore = "needs AMD's library"]
fn anywhere_a_card_is_debugged_beside_an_integrated_gpu() {
    let program = compile(SOURCE, &["--offload-arch=gfx1030", "--offload-arch=gfx1036"]);
    let commands = ["tbreak late", "run store", "watch -l *place", "continue", "continue"];
    let mut debugger = debugger(&program, &commands);
    let expected = [
        "is not supported by AMD's debugger library",
        "breakpoint 1",
        "cannot watch",
        "first is 5",
    ];
    expect(debugger.arg("--gpu=amd-on-sim:gfx1030,gfx1036"), &expected);
}

#[test]
#[ignore = "needs AMD's library"]
fn anywhere_a_runtime_that_cannot_be_debugged_can_end() {
    let mut debugger = debugger(&compile("host/odd_runtime.c", &["-rdynamic"]), &["run"]);
    expect(&mut debugger, &["Only host code can be debugged", "started 0, ended 0"]);
}

#[test]
#[ignore = "needs AMD's library"]
fn anywhere_a_newer_library_beside_the_programs_runtime_is_used() {
    let rocm = directory();
    let system = Path::new("/usr/lib/x86_64-linux-gnu");
    let runtime = "libhsa-runtime64.so.1";
    std::fs::copy(system.join(runtime), rocm.path().join(runtime)).unwrap();
    let mut gcc = Command::new("gcc");
    gcc.args(["-shared", "-fPIC", "-o", "librocm-dbgapi.so.0", "-Wl,--no-as-needed"]);
    gcc.arg(source_path("host/newer_dbgapi.c")).arg(system.join("librocm-dbgapi.so.0"));
    assert!(gcc.current_dir(&rocm).status().unwrap().success());
    let path = format!("set environment LD_LIBRARY_PATH={}", rocm.path().display());
    let commands =
        [&*path, "break card.hip:put", "run crash", "show amdgpu version", "up", "print tile[5]"];
    let expected = ["ROCdbgapi 0.82.1", "$1 = 399"];
    expect(&mut debugger(&program(), &commands), &expected);
}

/// The debugger itself runs on the simulated driver, and takes that for the machine's.
#[test]
#[ignore = "needs AMD's library"]
fn anywhere_auto_simulates_for_a_program_with_no_code_for_the_card() {
    let on_machine = |arguments: &[&str]| {
        let mut command = Command::new(support::debugger());
        command.args(["run", "--gpu=amd-on-sim:gfx908"]).arg(support::debugger());
        command.args(arguments).env_remove("WAVEBREAK_GPU");
        command
    };
    let verdict = "with code for gfx908 will run on the AMD card, and others on the simulator";
    expect(&mut on_machine(&["doctor"]), &["gfx908: can be debugged", verdict]);
    let mut session = on_machine(&["-nx", "-batch", "-ex", "break late", "-ex", "run store"]);
    let expected = ["the program has no code for this machine's gfx908", "hit Breakpoint 1, "];
    expect(session.arg(program()), &expected);
}
