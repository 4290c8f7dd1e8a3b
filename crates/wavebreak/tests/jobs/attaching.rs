//! Jobs that were running before the debugger came, and their core files.

use crate::driver::*;
use crate::support::compile::{compile, source_path};
use crate::support::terminal::{PROMPT, Terminal};
use crate::support::{debugger, repository};
use std::process::Command;

/// For a job of `ring hang` with three ranks. `how` is the options that attach to it.
pub fn explain_and_release(environment: &[(&str, &str)], how: &[&str], job: &mut Background) {
    job.await_text("stuck", 1);
    let waiting = format!(
        "Ranks [0, 2] are in MPI_Allreduce, called from gather at {}.",
        place("ring.c", "reduce")
    );
    let mut prompt = Prompt::start(environment, how);
    assert_lines(&prompt.0.shown, &["Attached to ranks [0-2]."]);
    prompt.await_answer(&["continue &", "interrupt", "explain"], &waiting);
    let absent = format!("Rank 1 is in ...main at {}.", place("ring.c", "stuck"));
    prompt.expect(
        "explain",
        &[&waiting, "Rank 1 has not come to any call of MPI, RCCL or NCCL.", &absent],
    );
    prompt.expect("set var stuck = 0", &[]);
    prompt.expect("detach", &["Ranks [0-2] were detached."]);
    assert!(job.await_end(), "{}", job.printed());
    assert_lines(&job.printed(), &["total 88, secret unseen"]);
}

#[test]
fn a_hung_job_is_explained_and_let_go() {
    for mpi in [Mpi::Open, Mpi::Hydra] {
        // The script around each rank is not what is attached to, and `run` is not in the way.
        let scratch = tempfile::tempdir().unwrap();
        let run = format!("{} run --core={}/core", text(debugger()), scratch.path().display());
        let line =
            format!("{} sh -c '{run} {} hang; true'", mpi.launcher(3), mpi.compile("ring.c"));
        let mut job = Background::start(&line);
        explain_and_release(&[], &["--job", &job.pid()], &mut job);
    }
}

#[test]
fn an_attached_job_runs_on_when_the_front_end_dies() {
    let scratch = tempfile::tempdir().unwrap();
    let gate = scratch.path().join("gate");
    let mut job =
        Background::start(&format!("{} {} {}", plain_launcher(3), tasks(), gate.display()));
    job.await_text("waiting", 3);
    let mut prompt = Prompt::start(&[], &["--job", &job.pid()]);
    prompt.expect("break report", &["[0-2] Breakpoint 1 at tasks.c:..."]);
    prompt.expect("info breakpoints", &["Ranks [0-2]:", "1 ... in report at tasks.c:..."]);
    prompt.expect("rank apply 0 continue &", &[]);
    let ours = descendants(prompt.0.debugger.id());
    prompt.0.debugger.kill().unwrap();
    eventually("the agents ended", || !ours.iter().copied().any(is_alive));
    std::fs::write(gate, "").unwrap();
    assert!(job.await_end());
    assert_eq!(job.printed().matches(" steps\n").count(), 3, "{}", job.printed());
}

#[test]
fn a_job_of_several_launchers_is_attached_to_as_one() {
    let scratch = tempfile::tempdir().unwrap();
    let gate = scratch.path().join("gate");
    let mut launchers = [0, 1].map(|rank| {
        let rank = format!("RANK={rank} WORLD_SIZE=2 {} {}", tasks(), gate.display());
        Background::start(&format!("sh -c '{rank}; exit $?'"))
    });
    launchers.iter().for_each(|launcher| launcher.await_text("waiting", 1));
    let [here, there] = [launchers[0].pid(), format!("far:{}", launchers[1].pid())];
    // The remote shell leaves out the host, and runs the line here.
    let shell = "set parallel remote-shell sh -c 'eval \"$1\"'";
    let (is_well, printed) =
        batch(&["-iex", shell, "--job", &here, "--job", &there, "-ex", "print -ranks $_rank"]);
    assert_lines(&printed, &["Attached to ranks [0-1].", "[0] = 0", "[1] = 1"]);
    assert!(is_well);

    let other = Background::start("sleep 600");
    let (is_well, printed) = batch(&["-iex", shell, "--job", &format!("far:{}", other.pid())]);
    assert_lines(&printed, &[&format!("... no ranks were found under process {}.", other.pid())]);
    assert!(!is_well);
    assert_lines(&batch(&["--job", "-oX:1"]).1, &["... --job: \"-oX\" is not a host's name."]);
    std::fs::write(gate, "").unwrap();
    for launcher in &mut launchers {
        assert!(launcher.await_end());
        assert_eq!(launcher.printed().matches(" steps\n").count(), 1);
    }
}

#[test]
fn a_process_with_no_ranks_is_refused_unharmed() {
    let other = Background::start("sleep 600");
    let (is_well, printed) = batch(&["--job", &other.pid(), "-ex", "explain"]);
    assert_lines(&printed, &["No ranks were found under process ...", "No job is being debugged."]);
    assert!(!is_well);
    eventually("it slept on", || {
        status_field(other.launcher.id(), "State:").unwrap().starts_with('S')
    });
}

#[test]
fn explain_gives_pythons_lines_and_the_calls_of_nccl() {
    let library = compile("jobs/collectives.c", &["-shared", "-fPIC", "-g0"]);
    let scratch = tempfile::tempdir().unwrap();
    let gate = scratch.path().join("gate");
    let script = source_path("jobs/train.py");
    let [script, library, gate_name] = [script, library, gate.clone()].map(text);
    let mut job = Background::start(&format!(
        "{} /usr/bin/python3 {script} {library} {gate_name}",
        plain_launcher(3)
    ));
    job.await_text("waiting", 3);
    let waiting = format!(
        "Ranks [0, 2] are in ncclAllReduce, called from step at ...{}.",
        place("train.py", "reduce")
    );
    let mut printed = String::new();
    eventually(&waiting, || {
        printed = batch(&["--job", &job.pid(), "-ex", "explain"]).1;
        find_line(&printed, &waiting).is_some()
    });
    assert_lines(
        &printed,
        &["Rank 1 has not come to ...", "Rank 1 is in ...load at ...train.py:..."],
    );
    std::fs::write(gate, "").unwrap();
    assert!(job.await_end());
    assert_eq!(job.printed().matches("done").count(), 3);
}

#[test]
fn explain_names_a_call_that_has_left_no_frame_and_not_the_librarys_threads() {
    for strip in ["-s", "-g0"] {
        let scratch = tempfile::tempdir().unwrap();
        let [library, gate] = ["librccl.so.1", "gate"].map(|name| text(scratch.path().join(name)));
        let flags = ["-DLIBRARY", "-shared", "-fPIC", "-O2", "-Wl,-soname,librccl.so.1", strip];
        let built = text(compile("jobs/tabled.c", &flags));
        std::fs::copy(&built, &library).unwrap();
        let program = text(compile("jobs/tabled.c", &[&built]));
        let path = format!("LD_LIBRARY_PATH={}", scratch.path().display());
        let mut job =
            Background::start(&format!("env {path} {} {program} {gate}", plain_launcher(3)));
        job.await_text("waiting", 2);
        job.await_text("late", 1);
        let printed = batch(&["--job", &job.pid(), "-ex", "explain"]).1;
        let [direct, indirect] = ["direct", "indirect"].map(|marker| place("tabled.c", marker));
        let unnamed = if strip == "-s" { "a function of librccl.so.1" } else { "ncclCommInitRank" };
        assert_lines(
            &printed,
            &[
                &format!("Rank 0 is in ncclCommInitRank, called from main at {direct}."),
                &format!("Rank 1 is in {unnamed}, called from main at {indirect}."),
                "Rank 2 has not come to any call of MPI, RCCL or NCCL.",
            ],
        );
        std::fs::write(gate, "").unwrap();
        assert!(job.await_end());
        assert_eq!(job.printed().matches("done").count(), 3);
    }
}

#[test]
fn explain_gives_the_lines_of_an_installed_python_package() {
    let library = compile("jobs/collectives.c", &["-shared", "-fPIC", "-g0"]);
    let scratch = tempfile::tempdir().unwrap();
    let gate = scratch.path().join("gate");
    let script = scratch.path().join("site-packages/train.py");
    std::fs::create_dir(script.parent().unwrap()).unwrap();
    std::fs::copy(source_path("jobs/train.py"), &script).unwrap();
    let [script, library, gate_name] = [script, library, gate.clone()].map(text);
    let line = format!("{} /usr/bin/python3 {script} {library} {gate_name}", plain_launcher(2));
    let mut job = Background::start(&line);
    job.await_text("waiting", 2);
    let reduce = place("train.py", "reduce");
    let waiting = format!("Rank 0 is in ncclAllReduce, called from step at ...{reduce}.");
    eventually(&waiting, || {
        find_line(&batch(&["--job", &job.pid(), "-ex", "explain"]).1, &waiting).is_some()
    });
    std::fs::write(gate, "").unwrap();
    assert!(job.await_end());
    assert_eq!(job.printed().matches("done").count(), 2);
}

#[test]
fn explain_knows_the_calls_of_torch_distributed() {
    let scratch = tempfile::tempdir().unwrap();
    let package = scratch.path().join("site-packages/distributed");
    std::fs::create_dir_all(&package).unwrap();
    let stand_in = "import os, time\ndef all_reduce(gate):\n    print('waiting', flush=True)\n    \
                    while not os.path.exists(gate): time.sleep(0.05)\n";
    std::fs::write(package.join("distributed_c10d.py"), stand_in).unwrap();
    let [script, gate] = ["train.py", "gate"].map(|name| text(scratch.path().join(name)));
    let lines = format!("import distributed_c10d as it\nit.all_reduce({gate:?})\nprint('done')\n");
    std::fs::write(&script, lines).unwrap();
    let python = format!("env PYTHONPATH={} /usr/bin/python3", package.display());
    let mut job = Background::start(&format!("{} {python} {script}", plain_launcher(2)));
    job.await_text("waiting", 2);
    assert_lines(
        &batch(&["--job", &job.pid(), "-ex", "explain"]).1,
        &[
            "Ranks [0-1] are in torch.distributed.all_reduce, called from <module> at ...train.py:2.",
            "Every rank shown is in a call of MPI, RCCL, NCCL or torch.distributed.",
        ],
    );
    std::fs::write(gate, "").unwrap();
    assert!(job.await_end());
    assert_eq!(job.printed().matches("done").count(), 2);
}

#[test]
fn each_faulting_rank_leaves_a_core_and_they_open_together() {
    let scratch = tempfile::tempdir().unwrap();
    let core = text(scratch.path().join("core"));
    let program = Mpi::Open.compile("relax.hip");
    let line = format!(
        "{} {} run --core={core} {program} fault 1500",
        Mpi::Open.launcher(4),
        text(debugger())
    );
    let mut job = Background::start(&line);
    assert!(!job.await_end());
    assert_eq!(std::fs::read_dir(scratch.path()).unwrap().count(), 2, "{}", job.printed());
    assert_lines(&job.printed(), &["In lane ..., in rank 3:"]);
    let mut prompt = Prompt::start(&[], &[&program, &format!("{core}.1"), &format!("{core}.3")]);
    let store = place("relax.hip", "store");
    assert_lines(
        &prompt.0.shown,
        &[&format!("Ranks [1, 3] received signal SIGSEGV, ... relax (...) at {store}")],
    );
    prompt.expect("print -ranks value", &["[1] = 100", "[3] = 300"]);
    prompt.expect("bt -merged", &[&format!("relax at {store}: 2 waves of ranks [1, 3]")]);
    let waves = format!("  In relax at {store}: 1 wave.");
    prompt.expect("explain", &["Ranks [1, 3], on the GPU:", &waves]);
}

#[test]
fn each_rank_that_crashes_in_host_code_leaves_a_core_and_an_abort_none() {
    // Open MPI has a handler of its own, which prints a trace and raises the signal again.
    for (mpi, trace) in [(Mpi::Open, "*** End of error message ***"), (Mpi::Hydra, "")] {
        let scratch = tempfile::tempdir().unwrap();
        let core = text(scratch.path().join("core"));
        let program = mpi.compile("ring.c");
        let line = format!("{} {} run --core={core} {program}", mpi.launcher(4), text(debugger()));
        let count = || std::fs::read_dir(scratch.path()).unwrap().count();
        let mut job = Background::start(&format!("{line} abort"));
        job.await_end();
        assert_eq!((job.launcher.wait().unwrap().code(), count()), (Some(9), 0));

        let mut job = Background::start(&format!("{line} crashes"));
        assert!(!job.await_end());
        assert_eq!(count(), 3, "{}", job.printed());
        let report = "wavebreak: rank 3 has received SIGSEGV, Segmentation fault, in host code:";
        assert_lines(&job.printed(), &[&format!("...{trace}"), report]);
        let [first, second, third] = [1, 2, 3].map(|rank| format!("{core}.{rank}"));
        let mut prompt = Prompt::start(&[], &[&program, &first, &second, &third]);
        let [store, assert] = ["crashes", "assert"].map(|marker| place("ring.c", marker));
        for stop in [
            format!(
                "Ranks [1, 3] received signal SIGSEGV, Segmentation fault, in main (...) at {store}"
            ),
            format!("Rank 2 received signal SIGABRT, ..., called from main (...) at {assert}"),
        ] {
            assert_lines(&prompt.0.shown, &[&stop]);
        }
        prompt.expect("print -ranks steps", &["[1] = 8", "[2-3] = 40"]);
        prompt.expect("bt -merged", &[&format!("main at {store}: ranks [1, 3]")]);
    }
}

/// Types the commands under "A hang" in docs/jobs.md, and looks for the output that it shows.
#[test]
fn the_manuals_hang_is_found_as_written() {
    let scratch = tempfile::tempdir_in(crate::support::scratch()).unwrap();
    let directory = scratch.path();
    std::fs::copy(repository().join("examples/halo.hip"), directory.join("halo.hip")).unwrap();
    std::os::unix::fs::symlink("/usr/bin/mpirun.openmpi", directory.join("mpirun")).unwrap();
    std::os::unix::fs::symlink(debugger(), directory.join("wavebreak")).unwrap();
    let path = format!("{}:{}", directory.display(), std::env::var("PATH").unwrap());
    let shell = |line: &str| {
        Background::of(
            Command::new("sh").args(["-c", line]).current_dir(directory).env("PATH", &path),
        )
    };
    let page = std::fs::read_to_string(repository().join("docs/jobs.md")).unwrap();
    let section = page.split("\n## ").find(|section| section.starts_with("A hang")).unwrap();
    let mut steps: Vec<(&str, Vec<&str>)> = Vec::new();
    for line in section.lines().filter_map(|line| line.strip_prefix("    ")) {
        if line.starts_with("$ ") || line.starts_with(PROMPT) {
            steps.push((line, Vec::new()));
        } else {
            steps.last_mut().unwrap().1.push(line);
        }
    }
    assert!(steps.len() > 8);
    let mut job: Option<Background> = None;
    let mut prompt: Option<Terminal> = None;
    for (line, shown) in steps {
        let line = line.replace("$!", &job.as_ref().map(Background::pid).unwrap_or_default());
        if let Some(command) = line.strip_prefix(PROMPT) {
            assert_lines(&prompt.as_mut().unwrap().command(command), &shown);
        } else if let Some(command) = line[2..].strip_suffix(" &") {
            job = Some(shell(&format!("exec {command}")));
        } else if let Some(pid) =
            line.strip_prefix("$ wavebreak --job ").filter(|it| !it.contains(' '))
        {
            prompt = Some(Prompt::start(&[], &["--job", pid]).0);
        } else if line == "$ wait" {
            assert!(job.as_mut().unwrap().await_end());
        } else {
            // The reader has waited until the job hung.
            let log = || std::fs::read_to_string(directory.join("halo.log")).unwrap_or_default();
            eventually("the job began", || {
                job.is_none() || log().matches("smoothing").count() == 4
            });
            let mut printed = String::new();
            eventually(&line, || {
                let mut command = shell(&line[2..]);
                assert!(command.await_end(), "{line}:\n{}", command.printed());
                printed = command.printed();
                shown.iter().take(2).all(|line| find_line(&printed, line).is_some())
            });
            assert_lines(&printed, &shown);
        }
    }
}
