//! `wavebreak run` and the simulated driver, under the real HIP runtime.

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

const SIGABRT: i32 = 6;

fn compile(source: &str, name: &str, processor: &str) -> PathBuf {
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(source);
    let mut hipcc = Command::new("hipcc");
    hipcc
        .args(["-w", "-g", "-O1", "-pthread", &format!("--offload-arch={processor}")])
        .arg(source)
        .arg("-o");
    assert!(hipcc.arg(&program).status().expect("`cargo xtask test` installs hipcc").success());
    program
}

static PROGRAM: LazyLock<PathBuf> =
    LazyLock::new(|| compile("tests/device/runtime.hip", "runtime", "gfx90a"));

fn wavebreak(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_wavebreak"));
    command.args(arguments).env_remove("WAVEBREAK_GPU").env_remove("WAVEBREAK_SIM_LIKE_HARDWARE");
    command
}

fn run_part(gpu: &str, part: &str) -> Output {
    wavebreak(&["run", &format!("--gpu={gpu}")]).arg(&*PROGRAM).arg(part).output().unwrap()
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

fn passes(gpu: &str, part: &str) {
    let output = run_part(gpu, part);
    assert!(output.status.success() && output.stdout.ends_with(b"ok\n"), "{part}: {output:?}");
}

#[test]
fn copies_of_every_size_and_shape_arrive() {
    passes("sim", "copies");
}

#[test]
fn kernels_reach_pinned_managed_and_registered_memory() {
    passes("sim", "host-memory");
}

#[test]
fn streams_run_side_by_side_and_wait_for_events() {
    passes("sim", "streams");
}

#[test]
fn two_cards_reach_each_other() {
    passes("sim:gfx90a,gfx90a", "peers");
}

#[test]
fn each_process_gets_a_device_that_is_not_its_child() {
    passes("sim", "processes");
}

#[test]
fn groups_that_wait_for_later_ones_are_not_starved() {
    passes("sim", "rendezvous");
}

#[test]
fn a_kernel_prints() {
    let output = text(&run_part("sim", "printf").stdout);
    let mut lines: Vec<&str> = output.lines().collect();
    lines.sort_unstable();
    assert_eq!(
        lines,
        ["block 0 of 3 says hello", "block 1 of 3 says hello", "block 2 of 3 says hello", "ok"]
    );
}

#[test]
fn a_failed_assertion_aborts_the_program() {
    let output = run_part("sim", "assert");
    assert_eq!(output.status.signal(), Some(SIGABRT));
    assert!(text(&[output.stdout, output.stderr].concat()).contains("threadIdx.x < limit' failed"));
}

#[test]
fn a_fault_names_its_work_item_and_reaches_the_runtime() {
    let output = run_part("sim", "fault");
    let errors = text(&output.stderr);
    assert_eq!(output.status.signal(), Some(SIGABRT));
    assert!(
        errors.contains("block (2,0,0), thread (5,0,0)") && errors.contains("on address 0x1000"),
        "{errors}"
    );
}

#[test]
fn the_device_ends_when_its_program_is_killed_in_mid_kernel() {
    let mut program =
        wavebreak(&["run"]).arg(&*PROGRAM).arg("endless").stdout(Stdio::piped()).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(program.stdout.take().unwrap()).read_line(&mut line).unwrap();
    let name = format!("/{}", program.id());
    let is_listening = || {
        let sockets = text(&std::fs::read("/proc/net/unix").unwrap());
        sockets.lines().any(|socket| socket.contains("@wavebreak-gpu/") && socket.ends_with(&name))
    };
    assert!(line == "launched\n" && is_listening());
    program.kill().unwrap();
    program.wait().unwrap();
    let deadline = Instant::now() + Duration::from_secs(30);
    while is_listening() {
        assert!(Instant::now() < deadline, "the device is still there");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn a_program_outlives_a_debugger_that_is_killed_while_attached() {
    let mut command = wavebreak(&["run", "--gpu=sim"]);
    let mut program = command
        .arg(&*PROGRAM)
        .arg("on-cue")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(program.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "launched");
    let mut debugger =
        wavebreak(&["-q", "-nx", "-batch", "-ex", &format!("attach {}", program.id())]);
    let session =
        debugger.args(["-ex", "info agents", "-ex", "shell kill -9 $PPID"]).output().unwrap();
    assert!(
        text(&session.stdout).contains("gfx90a") && session.status.signal() == Some(9),
        "{session:?}"
    );
    drop(program.stdin.take());
    assert_eq!(lines.next().unwrap(), "ok");
    assert!(program.wait().unwrap().success());
}

#[test]
fn a_program_without_a_gpu_runs_in_place_and_in_silence() {
    let mut command = wavebreak(&["run", "sh", "-c", "echo $$ $LD_PRELOAD; exit 7"]);
    let shell = command
        .env("LD_PRELOAD", "libm.so.6")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let pid = shell.id();
    let output = shell.wait_with_output().unwrap();
    assert!(text(&output.stdout).starts_with(&format!("{pid} libm.so.6:")));
    assert_eq!((output.status.code(), output.stderr.len()), (Some(7), 0));
    assert_eq!(wavebreak(&["run", "/no/such/program"]).output().unwrap().status.code(), Some(127));
}

#[test]
fn the_card_follows_the_programs_code() {
    let run = |processor: &str| {
        let program = compile("../../examples/blur.hip", &format!("blur-{processor}"), processor);
        wavebreak(&["run"]).arg(program).output().unwrap()
    };
    let simulated = run("gfx1030");
    assert_eq!(text(&simulated.stderr), "wavebreak: simulating a gfx1030 GPU.\n");
    assert_eq!(text(&simulated.stdout), "pixel 63 is 90, expected 125\n");
    assert!(
        text(&run("gfx803").stderr)
            .contains("has GPU code only for gfx803, which is not simulated")
    );
    assert!(
        text(&run_part("sim:gfx908", "quiet").stderr)
            .contains("only for gfx90a, but a gfx908 was asked for")
    );
}

#[test]
fn rocminfo_and_doctor_list_the_chosen_cards() {
    let agents =
        text(&wavebreak(&["run", "--gpu=sim:gfx908,gfx1030", "rocminfo"]).output().unwrap().stdout);
    assert!(agents.contains("amdhsa--gfx908") && agents.contains("amdhsa--gfx1030"), "{agents}");
    let mut doctor = wavebreak(&["doctor", "--gpu=sim:gfx908"]);
    let report = text(&doctor.env("WAVEBREAK_SIM_LIKE_HARDWARE", "1").output().unwrap().stdout);
    assert!(
        report.contains("hipcc") && report.contains("in only one process at a time"),
        "{report}"
    );
}

#[test]
fn a_program_without_hip_finds_none_and_one_driver_that_names_what_it_lacks() {
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("probes");
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/device/probes.c");
    assert!(Command::new("gcc").arg(source).arg("-o").arg(&program).status().unwrap().success());
    let output = wavebreak(&["run", "--gpu=sim"]).arg(program).output().unwrap();
    assert_eq!(text(&output.stdout), "runtime: 0 0 0 0\n111111 111111 111111 000000 4\n-1\n-1\n");
    assert_eq!(
        text(&output.stderr),
        "wavebreak: the simulated GPU does not provide system management events (ioctl 'K' \
         0x1f).\n"
    );
}

#[test]
fn an_override_of_the_processor_only_picks_the_card() {
    let overridden = |program: &Path, part: &[&str]| {
        let mut command = wavebreak(&["run"]);
        command.env("HSA_OVERRIDE_GFX_VERSION", "10.3.0").arg(program).args(part);
        text(&command.output().unwrap().stdout)
    };
    assert!(overridden(&PROGRAM, &["host-memory"]).ends_with("ok\n"));
    assert!(overridden(Path::new("rocminfo"), &[]).contains("amdhsa--gfx1030"));
}

#[test]
fn processes_share_a_block_by_its_handle() {
    passes("sim", "handles");
}
