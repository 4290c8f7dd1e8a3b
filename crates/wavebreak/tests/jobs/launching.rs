//! Jobs that the debugger starts.

use crate::driver::*;
use crate::support::compile::{compile, source_path};
use crate::support::terminal::PROMPT;

pub fn debug_ring(job: &mut Prompt) {
    let gather = place("ring.c", "gather");
    job.expect("break gather", &["Breakpoint 1 at ..."]);
    job.expect("break doubled if $_rank == 2", &["Breakpoint 2 at ..."]);
    job.expect(
        "run",
        &[
            &format!("Ranks [0-1, 3] hit Breakpoint 1, gather (...) at {gather}"),
            "...int total = 0;...",
            "Rank 2 hit Breakpoint 2, doubled (...) at ring.c:...",
        ],
    );
    job.expect("print -ranks steps", &["[0, 3] = 40", "[1] = 8", "[2] = -1"]);
    job.expect("print -ranks value", &["[0-1, 3] <error: No symbol \"value\" in ...>", "[2] = 20"]);
    job.expect(
        "bt -merged",
        &[
            &format!("main at {}: ranks [0-1, 3]", place("ring.c", "call")),
            &format!("  gather at {gather}: ranks [0-1, 3]"),
            &format!("main at {}: rank 2", place("ring.c", "steps")),
        ],
    );
    job.expect("rank 2", &["[Switching to rank 2, on ...]", "#0  doubled (value=20) at ..."]);
    job.expect("set var value = 50", &[]);
    job.expect("finish", &["Value returned is $1 = 100"]);
    job.expect("continue", &["Continuing rank 2 only.", "...Breakpoint 1..., gather () at ..."]);
    job.expect(
        "info ranks",
        &["* [2] ... hit Breakpoint 1, ...", "  [0-1, 3] ... hit Breakpoint 1, ..."],
    );
    job.expect("rank all", &["Commands act on ranks [0-3]."]);
    job.expect("print size", &["[0-3] = 4"]);
    job.expect("rank apply 1 3 print rank == $_rank", &["[1, 3] = 1"]);
    job.expect("next 2", &["Ranks [0-3] stopped in gather (...) at ..."]);
    job.expect("print -ranks /x total", &["[0-3] = 0xbc"]);
    job.expect("continue", &["[0] total 188, secret unseen", "Ranks [0-3] exited normally."]);
    job.expect("print $_exitcode", &["$1 = 0"]);
}

#[test]
fn open_mpi_is_debugged_from_one_prompt() {
    debug_ring(&mut Prompt::launch(&Mpi::Open.launcher(4), &Mpi::Open.compile("ring.c")));
}

#[test]
fn hydra_is_debugged_from_one_prompt() {
    debug_ring(&mut Prompt::launch(&Mpi::Hydra.launcher(4), &Mpi::Hydra.compile("ring.c")));
}

#[test]
fn kernels_stop_in_every_rank() {
    for mpi in [Mpi::Open, Mpi::Hydra] {
        let store = place("relax.hip", "store");
        let mut job = Prompt::launch(&mpi.launcher(2), &mpi.compile("relax.hip"));
        job.expect("set breakpoint pending on", &[]);
        job.expect(&format!("break {store} if threadIdx.x == 63"), &[]);
        job.expect("run", &[&format!("Ranks [0-1] hit Breakpoint 1, relax (...) at {store}")]);
        job.expect("print -ranks value", &["[0] = 63", "[1] = 163"]);
        job.expect("bt -merged", &[&format!("relax at {store}: 2 waves of ranks [0-1]")]);
        job.expect("rank 1", &[]);
        job.expect("print -lanes value", &["[0-63] = 100, 101 ... 163 (step 1)"]);
        job.expect("set var value = 1000", &[]);
        job.expect("rank all", &[]);
        job.expect("continue", &["[0] total 1063", "Ranks [0-1] exited normally."]);
    }
}

#[test]
fn a_collectives_kernel_counts_as_a_call() {
    let mut job = Prompt::launch(&Mpi::Open.launcher(2), &Mpi::Open.compile("relax.hip"));
    job.expect("run collective &", &[]);
    let commands = ["continue &", "interrupt", "explain"];
    job.await_answer(
        &commands,
        "Rank 0 is in the kernel ncclDevKernel_AllReduce..., with the host in hipMemcpy, ...",
    );
    job.await_answer(&commands, "Rank 1 is in MPI_Allreduce, called from main at ...");
    let launch = format!("  It was launched in main at {}.", place("relax.hip", "collective"));
    assert!(!job.expect("explain", &[&launch]).contains("on the GPU"));
    job.expect("bt -merged", &["ncclDevKernel_AllReduce: 1 wave of rank 0"]);
    job.expect("rank 0", &[]);
    job.expect("focus block 0 thread 0", &[]);
    job.expect("set var cells[0] = 1", &[]);
    job.expect("rank all", &[]);
    job.expect("continue", &["[0] total 226", "Ranks [0-1] exited normally."]);
}

#[test]
fn a_crashed_rank_leaves_the_others_usable() {
    for mpi in [Mpi::Open, Mpi::Hydra] {
        let mut job = Prompt::launch(&mpi.launcher(3), &mpi.compile("ring.c"));
        job.expect("set parallel patience 1", &[]);
        let crash = format!("Rank 1 received signal SIGSEGV, ... at {}", place("ring.c", "crash"));
        job.expect("run crash", &[&crash, "Ranks [0, 2] are still running."]);
        job.expect("bt -merged", &["main at ...: rank 1", "Not shown: [0, 2] <running>"]);
        job.expect("explain", &[&format!("{crash}.")]);
        for command in ["print steps", "print -ranks steps"] {
            job.expect(command, &["Ranks [0, 2] are running, so only globals are seen there, ..."]);
        }
        job.await_answer(&["continue"], "Rank 1 terminated with signal SIGSEGV, ...");
        let waiting = "Ranks [0, 2] stopped in MPI_Allreduce, called from gather (...) at ...";
        job.await_answer(&["continue &", "interrupt"], waiting);
        job.expect(
            "print -ranks steps",
            &["[0, 2] = 40", "[1] <terminated with signal SIGSEGV, ...>"],
        );
        let rank = job.pid_of(0);
        job.expect("kill", &["Ranks [0, 2] were killed."]);
        assert!(!is_alive(rank));
        job.expect("set parallel patience unlimited", &[]);
        job.expect("run fail", &["[0] total 88, secret unseen", "Rank 1 exited with code 3."]);
        job.expect("print $_exitcode", &["$1 = 3"]);
    }
}

#[test]
fn an_abort_stops_its_rank_and_then_ends_the_job_with_its_status() {
    for mpi in [Mpi::Open, Mpi::Hydra] {
        let mut job = Prompt::launch(&mpi.launcher(3), &mpi.compile("ring.c"));
        job.expect("set parallel patience 1", &[]);
        let line = place("ring.c", "abort");
        let stop = format!("Rank 1 called MPI_Abort with error code 9, in main (...) at {line}");
        job.expect("run abort", &[&stop, "...// @abort", "Ranks [0, 2] are still running."]);
        job.expect("rank apply 1 print trouble", &["[1] = 0x... \"abort\""]);
        job.expect("info breakpoints", &["[0-2] No breakpoints, ..."]);
        let waiting = "Ranks [0, 2] are in MPI_Allreduce, ...";
        job.await_answer(&["rank apply 0 2 continue &", "interrupt", "explain"], waiting);
        job.expect("explain", &[&format!("{stop}."), waiting]);
        job.expect("set parallel patience unlimited", &[]);
        let end =
            format!("... ended by the launcher, after rank 1 called MPI_Abort in main at {line}.");
        let printed = job.expect("continue", &[&end]);
        assert!(!printed.contains("Quit") && !printed.contains("lost"), "{printed}");
        job.expect("print $_exitcode", &["$1 = 9"]);
    }
}

#[test]
fn a_fatal_error_of_open_mpi_stops_its_rank_at_the_call() {
    let mut job = Prompt::launch(&Mpi::Open.launcher(2), &Mpi::Open.compile("ring.c"));
    job.expect("set parallel patience 1", &[]);
    let error = "met a fatal error in MPI_Send, called from main";
    let line = place("ring.c", "misaddress");
    job.expect("run misaddress", &[&format!("Rank 1 {error} (...) at {line}")]);
    job.expect("rank apply 1 print trouble", &["[1] = 0x... \"misaddress\""]);
    job.expect("set parallel patience unlimited", &[]);
    let end = format!("... ended by the launcher, after rank 1 {error} at {line}.");
    let printed = job.expect("continue", &[&end]);
    assert!(!printed.contains("lost"), "{printed}");
    job.expect("print $_exitcode", &["$1 = 6"]);
}

#[test]
fn a_flood_of_output_arrives_whole_and_in_order() {
    let launcher = plain_launcher(2);
    let (_, printed) = batch(&["--launcher", &launcher, "-ex", "run 30000", "/usr/bin/seq"]);
    for own in ["[0] ", "[1] "] {
        let lines =
            printed.lines().filter_map(|it| it.strip_prefix(own).or(it.strip_prefix("[0-1] ")));
        assert!(lines.map(|line| line.parse::<u32>().unwrap()).eq(1..=30000));
    }
}

#[test]
fn ctrl_c_stops_every_rank_and_not_the_launcher() {
    let mut job = Prompt::launch(&Mpi::Open.launcher(3), &Mpi::Open.compile("ring.c"));
    let start = job.0.shown.len();
    job.0.type_keys("run hang\n");
    job.await_line("[1] stuck");
    job.0.type_keys("\x03");
    assert!(job.0.read_until(|shown| shown[start..].ends_with(PROMPT)));
    let printed = job.0.shown[start..].replace("^C", "");
    assert_lines(&printed, &["Rank 1 stopped in ...main (...) at ring.c:..."]);
    assert!(printed.matches(" stopped in ").count() <= 3, "{printed}");
    job.expect("set var stuck = 0", &[]);
    job.expect("continue", &["[0] total 88, secret unseen", "Ranks [0-2] exited normally."]);
}

#[test]
fn breakpoints_keep_their_numbers_and_ranks_in_the_next_run() {
    let mut job = Prompt::launch(&plain_launcher(4), &tasks());
    job.expect("start", &["Ranks [0-3] hit Temporary breakpoint 1, main (...) at ..."]);
    job.expect("ranks 1-2", &["Commands act on ranks [1-2]."]);
    job.expect("break report", &["[1-2] Breakpoint 2 at ..."]);
    job.expect("rank apply 2 condition 2 steps == 0", &[]);
    job.expect("ranks 4", &["There is no rank 4: the job has ranks [0-3]."]);
    job.expect("ranks all", &[]);
    job.expect(
        &format!("dprintf {},\"at %d\\n\", steps", place("tasks.c", "call")),
        &["[0-3] Dprintf 3 at ..."],
    );
    for command in ["continue", "run"] {
        let printed = job
            .expect(command, &["Ranks [0, 2-3] exited normally.", "Rank 1 hit Breakpoint 2, ..."]);
        assert_lines(&printed, &["[1] at 8"]);
        assert_lines(&printed, &["[3] rank 3 took 40 steps"]);
        job.expect("print steps", &["[0, 2-3] <exited normally>", "[1] = 8"]);
        job.expect("continue", &["[1] rank 1 took 8 steps", "Rank 1 exited normally."]);
    }
}

#[test]
fn variables_displays_and_hit_counts_outlast_a_run() {
    let mut job = Prompt::launch(&plain_launcher(3), &tasks());
    job.expect("set $count = 0", &[]);
    job.expect("print $wanted = 8", &[]);
    job.expect("break report", &[]);
    job.expect("run", &["Ranks [0-2] hit Breakpoint 1, ..."]);
    job.expect("set $count += 5", &[]);
    job.expect("set $own = steps", &[]);
    job.expect("set $name = \"halo\"", &[]);
    job.expect("display/x steps", &[]);
    job.expect("rank apply 1 display rank", &[]);
    let differing = "$own is void between runs, as the ranks differ: ...[1] = 8...";
    job.expect("continue", &["Ranks [0-2] exited normally.", differing]);
    job.expect("print $count", &["$2 = 5"]);
    job.expect("print $own", &["$3 = void"]);
    job.expect("info breakpoints", &["...breakpoint already hit 3 times"]);
    let printed = job.expect("run", &["[0, 2] 1: /x steps = 0x28"]);
    assert_eq!(printed.matches("2: rank = ").count(), 1, "{printed}");
    job.expect("print -ranks $own == $wanted", &["[0, 2] = 0", "[1] = 1"]);
    job.expect("print -ranks $name", &["[0-2] = \"halo\""]);
    job.expect("set $count *= 2", &[]);
    // This one ends the run before it, with the ranks still there.
    job.expect("run", &[]);
    job.expect("print -ranks $count", &["[0-2] = 10"]);
    job.expect("continue", &["[1] rank 1 took 8 steps"]);
    job.expect("set $own = 1", &[]);
    job.expect("run", &[]);
    job.expect("print -ranks $own", &["[0-2] = 1"]);
}

#[test]
fn a_breakpoint_for_one_hit_stops_each_rank_once() {
    let mut job = Prompt::launch(&plain_launcher(2), &tasks());
    job.expect("break report", &[]);
    job.expect("enable once 1", &[]);
    job.expect("run", &["Ranks [0-1] hit Breakpoint 1, ..."]);
    job.expect("info breakpoints", &["1 ... dis  n ..."]);
}

#[test]
fn a_rank_that_is_made_to_return_is_listed_in_its_caller() {
    let mut job = Prompt::launch(&plain_launcher(2), &tasks());
    job.expect("break report", &[]);
    job.expect("run", &[]);
    job.expect("print (int) getpid() > 0", &["[0-1] = 1"]);
    job.expect("rank apply 1 return", &[]);
    job.expect(
        "info ranks",
        &["* [0] ... hit Breakpoint 1, ...", "* [1] ... stopped in main at ..."],
    );
    let printed = job.expect("continue", &["[0] rank 0 took 40 steps"]);
    assert!(!printed.contains("rank 1 took"), "{printed}");
}

#[test]
fn a_rank_that_goes_on_alone_is_said_to_wait_for_the_others() {
    let mut job = Prompt::launch(&Mpi::Hydra.launcher(2), &Mpi::Hydra.compile("ring.c"));
    job.expect("tbreak gather", &[]);
    job.expect("run", &[]);
    job.expect("set parallel patience 1", &[]);
    job.expect("ranks 0", &[]);
    let start = job.0.shown.len();
    job.0.type_keys("continue\n");
    job.await_line("Rank 0 is still running, and may be waiting for the stopped rank 1; ...");
    job.0.type_keys("\x03");
    assert!(job.0.read_until(|shown| shown[start..].ends_with(PROMPT)));
    job.expect("ranks all", &[]);
    job.expect("set parallel patience unlimited", &[]);
    job.expect("continue", &["[0] total 48, secret unseen", "Ranks [0-1] exited normally."]);
}

#[test]
fn scripts_follow_the_ranks_values() {
    let script = "define bump\nset var steps += $arg0\nend\nset $bonus = 2\nbreak report\nrun\n\
                  if steps > 0\necho positive\\n\nend\neval \"bump %d\", $bonus\n\
                  with output-radix 16 -- print -ranks steps\nwatch rank\ndelete 2\n\
                  if steps == 42\necho wrong\\n\nend\n";
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, script).unwrap();
    let patient = "set parallel patience unlimited";
    let path = file.path().to_str().unwrap();
    let launcher = plain_launcher(3);
    let (is_well, printed) =
        batch(&["--launcher", &launcher, "-ex", patient, "-x", path, "-ex", "continue", &tasks()]);
    let disagreement = "Ranks [0, 2] and rank 1 disagree; select one with \"rank N\".";
    assert_lines(
        &printed,
        &["positive", "[0, 2] = 0x2a", "[1] = 0xa", disagreement, "[1] rank 1 took 10 steps"],
    );
    assert!(is_well && !printed.contains("wrong"), "{printed}");
}

#[test]
fn pythons_commands_look_at_each_rank() {
    let script = "class Twice(gdb.Command):\n  def invoke(self, text, _):\n    \
                  print(2 * int(gdb.parse_and_eval(text)))\nTwice('twice', gdb.COMMAND_NONE)\n";
    let file = tempfile::NamedTempFile::with_suffix(".py").unwrap();
    std::fs::write(&file, script).unwrap();
    let mut job = Prompt::start(
        &[],
        &["--launcher", &plain_launcher(3), "-x", file.path().to_str().unwrap(), &tasks()],
    );
    job.expect("set parallel patience unlimited", &[]);
    job.expect("break report", &[]);
    job.expect("run", &[]);
    job.expect("twice steps", &["[0, 2] 80", "[1] 16"]);
    job.expect("python print(gdb.parse_and_eval('steps'))", &["[0, 2] 40", "[1] 8"]);
    job.expect("continue", &["[1] rank 1 took 8 steps"]);
}

#[test]
fn a_breakpoints_commands_run_in_each_rank() {
    let mut job = Prompt::launch(&plain_launcher(2), &tasks());
    job.expect("start", &[]);
    job.expect("break report", &[]);
    let start = job.0.shown.len();
    job.0.type_keys("commands\nsilent\nset var steps = 5\ncontinue\nend\n");
    assert!(job.0.read_until(|shown| shown[start..].ends_with(PROMPT)));
    let printed =
        job.expect("continue", &["[1] rank 1 took 5 steps", "Ranks [0-1] exited normally."]);
    assert!(!printed.contains("Breakpoint"), "{printed}");
}

#[test]
fn a_launcher_that_fails_shows_its_own_message() {
    let program = tasks();
    let (is_well, printed) = batch(&["--launcher=mpirun.openmpi --bogus", "-ex", "run", &program]);
    assert_lines(
        &printed,
        &[
            "...unknown option \"--bogus\"",
            "mpirun.openmpi ended (...) before any rank had joined.",
        ],
    );
    assert!(!is_well);
    let (_, printed) = batch(&["--launcher=/no/launcher", "-ex", "run", &program]);
    assert_lines(&printed, &["Cannot run /no/launcher: No such file or directory."]);
}

pub fn debug_over_ssh(launcher: &str) {
    // The path that the program has for its source is on neither side.
    let directory = source_path("jobs");
    let moved = format!("-fdebug-prefix-map={}=/no/such/place", directory.display());
    let program = text(compile("jobs/tasks.c", &[&moved]));
    let mut job = Prompt::start(&[], &["--cd", &text(directory), "--launcher", launcher, &program]);
    job.expect("break report", &["Breakpoint 1 at ..."]);
    for _ in 0..2 {
        job.expect("run", &["Breakpoint 1, report () at tasks.c:...", "...// @report"]);
        job.expect("up", &["#1  ... in main (argc=1, ...", "...// @call"]);
        job.expect("set var steps = 7", &[]);
        job.expect(
            "continue",
            &["rank 0 took 7 steps", "[Inferior 1 (process ...) exited normally]"],
        );
    }
    job.expect(&format!("file {}", text(compile("gpu/waves.hip", &[]))), &[]);
    job.expect("delete", &[]);
    job.expect("tbreak walk", &[]);
    job.expect("run 1", &["...Temporary breakpoint 2, with lanes [0-31], walk ..."]);
    job.expect("print -lanes threadIdx.x", &["[0-31] = 0, 1 ... 31 (step 1)"]);
    job.expect("continue", &["... steps...", "[Inferior 1 (process ...) exited normally]"]);
}

#[test]
fn one_program_elsewhere_is_shown_with_the_sources_here() {
    debug_over_ssh(&format!("{} node7", source_path("jobs/elsewhere/ssh").display()));
}

#[test]
fn watchpoints_fit_the_debug_registers_and_outlast_a_run() {
    let mut job = Prompt::launch(&plain_launcher(2), &text(compile("jobs/tally.c", &[])));
    job.expect("watch -l total", &[]);
    job.expect(&format!("break {}", place("tally.c", "ready")), &[]);
    job.expect("run", &["Ranks [0-1] hit Breakpoint 2, ..."]);
    job.expect("watch -l *cell", &["[0-1] Hardware watchpoint 3: -location *cell"]);
    job.expect("watch first", &["[0-1] Hardware watchpoint 4: first"]);
    job.expect("watch -l second", &["[0-1] Hardware watchpoint 5: -location second"]);
    job.expect("continue", &["Ranks [0-1] hit Watchpoint 4 (first), ..."]);
    job.expect("disable 3 5", &[]);
    job.expect("run", &["warning: Watchpoint 4 deleted ...", "Ranks [0-1] hit Breakpoint 2, ..."]);
    job.expect("enable 3 5", &[]);
    job.expect("continue", &["Ranks [0-1] hit Watchpoint 5 (-location second), ..."]);
    job.expect("continue", &["Ranks [0-1] hit Watchpoint 1 (-location total), ..."]);
    job.expect("continue", &["[0] Old value = 0, new value = 10", "[1] Old ... new value = 11"]);
    job.expect("delete", &[]);
    job.expect("continue", &["[1] sum 17, signals 0", "Ranks [0-1] exited normally."]);
}

#[test]
fn a_signal_that_the_launcher_passes_on_reaches_the_rank() {
    let mut job = Prompt::launch(&plain_launcher(2), &text(compile("jobs/tally.c", &[])));
    job.expect("handle SIGUSR1 nostop noprint", &[]);
    job.expect(&format!("break {}", place("tally.c", "ready")), &[]);
    job.expect("run wait", &[]);
    job.expect("next", &["Ranks [0-1] stopped in main ..."]);
    for rank in 0..2 {
        signal(parent(job.pid_of(rank)).unwrap(), rustix::process::Signal::USR1);
    }
    job.expect("continue", &["[1] sum 17, signals 1", "Ranks [0-1] exited normally."]);
}

#[test]
fn a_launcher_that_starts_the_ranks_again_is_ended() {
    let launcher = "sh -c 'export RANK=0 WORLD_SIZE=1; \"$@\"; \"$@\"' sh";
    let address = "set parallel address 127.0.0.1";
    let (_, printed) = batch(&["--launcher", launcher, "-ex", address, "-ex", "run", &tasks()]);
    assert_lines(
        &printed,
        &["[0] rank 0 took 40 steps", "warning: The launcher's restart of the ranks is not ..."],
    );
}

#[test]
fn what_cannot_lead_a_job_is_refused_with_advice() {
    for (options, advice) in [
        (["--launcher=mpirun", "-i=mi"], "MI cannot be spoken for a job; ..."),
        (["--launcher=mpirun", "-i=dap"], "in DAP, a job is named by the request: ..."),
        (["--launcher=srun torchrun", "python3"], "torchrun needs --no-python, ..."),
    ] {
        let (is_well, printed) = batch(&options);
        assert_lines(&printed, &[&format!("wavebreak: {advice}")]);
        assert!(!is_well);
    }
}

#[test]
fn a_script_hears_what_happened_during_a_shell_command() {
    let launcher = plain_launcher(2);
    let program = tasks();
    let mut arguments = vec!["--launcher", &launcher, &program];
    let script = ["set parallel patience unlimited", "start", "rank apply 1 continue &"];
    let script = script.into_iter().chain(["shell sleep 1", "info ranks", "continue"]);
    arguments.extend(script.flat_map(|command| ["-ex", command]));
    eventually("the rank's end was listed", || {
        let (_, printed) = batch(&arguments);
        assert_lines(&printed, &["[0] rank 0 took 40 steps"]);
        find_line(&printed, "* [1] ... exited normally").is_some()
    });
}
