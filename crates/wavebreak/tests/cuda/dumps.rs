//! The driver's own dumps: made on a card, and opened anywhere.

use crate::scripted::{debug, trial};
use crate::support::compile::{compile, marked_line, source_path};
use libtest_mimic::Trial;
use std::io::{Seek, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;

const SOURCE: &str = "cuda/dumped.cu";
const LIGHT: &str = "skip_nonrelocated_elf_images,skip_global_memory,skip_shared_memory,\
                     skip_local_memory,skip_constbank_memory";

const FULL: &str = "skip_nonrelocated_elf_images";
const UNANNOUNCED: &str = "cuda/unannounced.cu";

#[derive(Clone, Copy)]
struct Kind {
    name: &'static str,
    source: &'static str,
    options: &'static [&'static str],
    argument: &'static str,
    /// The driver's.
    flags: &'static str,
}

const STORE: Kind =
    Kind { name: "store", source: SOURCE, options: &["CC=nvcc"], argument: "store", flags: FULL };
const KINDS: [Kind; 4] = [
    STORE,
    Kind { name: "light", flags: LIGHT, ..STORE },
    Kind { name: "assert", argument: "assert", ..STORE },
    Kind {
        name: "ended",
        source: UNANNOUNCED,
        options: &["-O2", "CC=nvcc"],
        argument: "sleep",
        flags: LIGHT,
    },
];

fn kept(name: &str) -> PathBuf {
    crate::support::repository().join(format!("tests/cuda/recordings/{name}.dump.gz"))
}

fn unpacked(name: &str) -> Vec<u8> {
    let output = Command::new("gzip").arg("-dc").arg(kept(name)).output().unwrap();
    assert!(output.status.success());
    output.stdout
}

fn ask(dump: &[u8], commands: &[&str]) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, dump).unwrap();
    let open = format!("target cudacore {}", file.path().display());
    let all = [&open[..]].into_iter().chain(commands.iter().copied()).map(String::from);
    debug(&all.collect::<Vec<_>>(), &[])
}

fn assert_has(text: &str, expected: &[&str]) {
    expected.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in:\n{text}"));
}

fn place(marker: &str) -> String {
    format!("dumped.cu:{}\n", marked_line(SOURCE, marker).unwrap())
}

/// The values follow from the source.
fn check(name: &str, dump: &[u8]) {
    let commands = [
        "bt",
        "p copy",
        "up",
        "p id",
        "p tile[26]",
        "p total",
        "p weights",
        "p/x out[200]",
        "p id = 1",
    ];
    let text = ask(dump, &commands);
    match name {
        "store" => assert_has(
            &text,
            &[
                "received signal SIGBUS",
                "Lane 5: 4-byte store to misaligned address",
                &place("poke"),
                &place("call"),
                "$1 = {93, 94, 95}",
                "$2 = 37\n$3 = 52\n$4 = 41\n$5 = {1, 2, 3, 4}\n$6 = 0x1010101",
                "a dump cannot be changed",
            ],
        ),
        "light" => assert_has(
            &text,
            &["holds no global or shared or local memory", &place("poke"), "Cannot access memory"],
        ),
        "ended" => {
            let line = format!("unannounced.cu:{}", marked_line(UNANNOUNCED, "store").unwrap());
            for text in [text, report_of(dump, None)] {
                assert_has(&text, &["by a wave that has since ended", &line]);
            }
        }
        _ => {
            assert_has(&text, &["Lane 5: assertion failed", &place("assert")]);
            // The driver has overwritten the registers.
            assert_has(&ask(dump, &["p id"]), &["$1 = <optimized out>"]);
        }
    }
}

fn a_damaged_dump_opens_as_far_as_it_goes() {
    let dump = unpacked("light");
    assert_has(&ask(&dump[..dump.len() - 2000], &[]), &["is truncated", "SIGBUS"]);
    assert_has(&ask(&dump[..dump.len() / 2], &[]), &["the dump is truncated"]);
    let mut random = fastrand::Rng::with_seed(1);
    let tables = section_table(&dump).filter(|(kind, _)| *kind != IMAGE).map(|(_, bytes)| bytes);
    let mut targets: Vec<_> = tables.filter(|bytes| !bytes.is_empty()).collect();
    targets.extend(std::iter::repeat_n(number(&dump, 40)..dump.len(), targets.len()));
    for _ in 0..20 {
        let mut damaged = dump.clone();
        for _ in 0..30 {
            damaged[random.usize(random.clone().choice(&targets).unwrap().clone())] = random.u8(..);
        }
        let text = ask(&damaged, &["info threads", "bt", "info cuda kernels", "echo end\\n"]);
        assert!(text.contains("end\n") && !text.contains("panicked"), "{text}");
    }
}

const IMAGE: u32 = 0x8000_0007;

fn number(bytes: &[u8], at: usize) -> usize {
    wb_target::little_endian(&bytes[at..]) as usize
}

fn section_table(dump: &[u8]) -> impl Iterator<Item = (u32, std::ops::Range<usize>)> {
    dump[number(dump, 40)..].chunks_exact(64).map(|header| {
        (number(header, 4) as u32, number(header, 24)..number(header, 24) + number(header, 32))
    })
}

/// The driver's own code is not ours to keep, so its sections are given the type that means none.
fn keep(Kind { name, source, .. }: Kind, mut dump: Vec<u8>) {
    let source = source.trim_start_matches("cuda/").as_bytes();
    let table = number(&dump, 40);
    let sections = section_table(&dump).collect::<Vec<_>>();
    for (index, (kind, bytes)) in sections.into_iter().enumerate() {
        if kind == IMAGE && !dump[bytes.clone()].windows(source.len()).any(|it| it == source) {
            dump[bytes].fill(0);
            dump[table + 64 * index + 4..][..4].fill(0);
        }
    }
    let plain = kept(name).with_extension("");
    std::fs::write(&plain, dump).unwrap();
    assert!(Command::new("gzip").arg("-9nf").arg(plain).status().unwrap().success());
}

fn make(kind: Kind, record: bool) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("dump");
    Command::new(compile(kind.source, kind.options))
        .arg(kind.argument)
        .current_dir(&directory)
        .env("CUDA_ENABLE_COREDUMP_ON_EXCEPTION", "1")
        .env("CUDA_COREDUMP_FILE", &path)
        .env("CUDA_COREDUMP_GENERATION_FLAGS", kind.flags)
        .output()
        .unwrap();
    let dump = std::fs::read(path).unwrap();
    if record {
        keep(kind, dump.clone());
    }
    check(kind.name, &dump);
}

fn run_says_where_a_kernel_faulted() {
    let directory = tempfile::tempdir().unwrap();
    let program = compile(SOURCE, &["CC=nvcc"]);
    let core = directory.path().join("core");
    let mut run = Command::new(crate::support::debugger());
    let output =
        run.arg("run").arg(format!("--core={}", core.display())).arg(&program).arg("store");
    let output = output.output().unwrap();
    assert!(!output.status.success());
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert_has(&text, &["Lane 5: 4-byte store", &place("poke"), &place("call")]);
    let arguments: [&Path; 2] = [&program, &core];
    assert_has(&debug(&["print total".into()], &arguments), &["$1 = 41"]);
}

fn run_names_the_launch_of_a_wave_that_has_ended() {
    let program = compile(UNANNOUNCED, &["-O2", "CC=nvcc"]);
    let run = |what| {
        Command::new(crate::support::debugger())
            .arg("run")
            .arg(&program)
            .arg(what)
            .output()
            .unwrap()
    };
    for what in ["exit", "reset", "sleep", "abruptly", "exec"] {
        let output = run(what);
        assert_eq!(output.status.signal(), Some(libc::SIGABRT), "{what}: {output:?}");
        let text = String::from_utf8(output.stderr).unwrap();
        assert_has(&text, &["by a wave that has since ended", "Launched by thread 1", "#0  main"]);
    }
    assert_eq!(run("fine").stdout, b"status 0, first 1\n");
}

fn run_leaves_a_core_only_of_a_crash() {
    let directory = tempfile::tempdir().unwrap();
    let core = directory.path().join("core");
    let run = |ending: &str| {
        let product = std::fs::read_to_string(source_path("cuda/product.py")).unwrap();
        let mut command = Command::new(crate::support::debugger());
        command.arg("run").arg(format!("--core={}", core.display()));
        let output = command.args(["python3", "-uc", &(product + ending)]).output().unwrap();
        assert_eq!(output.stdout, b"corner is 1024\n", "{output:?}");
        output
    };
    assert!(run("").status.success() && !core.exists());
    let output = run("import ctypes; ctypes.string_at(8)");
    assert_eq!(output.status.signal(), Some(libc::SIGSEGV), "{output:?}");
    assert_has(&String::from_utf8(output.stderr).unwrap(), &["SIGSEGV", "string_at"]);
    assert!(core.exists());
}

/// What `wavebreak run` says of a dump that the driver pipes to it.
fn report_of(dump: &[u8], pid: Option<u32>) -> String {
    let mut input = tempfile::tempfile().unwrap();
    input.write_all(dump).unwrap();
    input.rewind().unwrap();
    let mut report = Command::new(crate::support::debugger());
    report.arg("--report-gpu-dump").args(pid.map(|pid| pid.to_string())).stdin(input);
    String::from_utf8(report.output().unwrap().stderr).unwrap()
}

/// The driver would let it go on.
fn a_program_whose_dump_is_cut_short_is_aborted() {
    let mut program = Command::new("sleep").arg("60").spawn().unwrap();
    let text = report_of(&unpacked("store")[..4096], Some(program.id()));
    assert_has(&text, &["a kernel has faulted", "the dump is truncated"]);
    assert_eq!(program.wait().unwrap().signal(), Some(libc::SIGABRT));
}

fn a_program_waits_for_a_late_dump_however_it_ends() {
    let library = compile("cuda/late_dump.c", &["-DLIBRARY", "-shared", "-fPIC"]);
    let program = compile("cuda/late_dump.c", &[library.to_str().unwrap()]);
    for ending in ["return", "_exit", "execvp", "execlp"] {
        let mut run = Command::new(crate::support::debugger());
        run.arg("run").arg(&program).arg(ending).env("WAVEBREAK_AWAIT_DUMPS", "1");
        assert_eq!(run.output().unwrap().status.code(), Some(7), "{ending}");
        let output = run.arg(wb_launch_notes::format::DUMP_READER).output().unwrap();
        assert_eq!(output.status.signal(), Some(libc::SIGABRT), "{ending}: {output:?}");
    }
}

fn a_report_warns_of_a_short_index_but_not_of_what_was_left_out() {
    let dump = unpacked("light");
    let text = report_of(&dump[..dump.len() - 2000], None);
    assert_has(&text, &["is truncated", "SIGBUS"]);
    assert!(!text.contains("holds no"), "{text}");
}

pub fn trials_on_card(record: bool) -> Vec<Trial> {
    let made = KINDS.map(|kind| trial(&format!("dump {}", kind.name), move || make(kind, record)));
    made.into_iter()
        .chain([
            trial("run with a dump", run_says_where_a_kernel_faulted),
            trial("run with a crash of the host", run_leaves_a_core_only_of_a_crash),
            trial("run with an ended wave", run_names_the_launch_of_a_wave_that_has_ended),
        ])
        .collect()
}

pub fn trials() -> Vec<Trial> {
    let opened = KINDS
        .map(|Kind { name, .. }| trial(&format!("dump {name}"), || check(name, &unpacked(name))));
    opened
        .into_iter()
        .chain([
            trial("damaged dumps", a_damaged_dump_opens_as_far_as_it_goes),
            trial("late dump", a_program_waits_for_a_late_dump_however_it_ends),
            trial("dump cut short", a_program_whose_dump_is_cut_short_is_aborted),
            trial(
                "report of a short index",
                a_report_warns_of_a_short_index_but_not_of_what_was_left_out,
            ),
        ])
        .collect()
}
