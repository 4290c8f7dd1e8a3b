//! The core files that AMD's runtime and the kernel write after a kernel has faulted.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::process::Command;

use crate::support::compile::hip_target;
use crate::{debugger, directory, expect, program, support};

const QUESTIONS: [&str; 10] = [
    "print value",
    "up",
    "print id",
    "print tile[127]",
    "print data[199]",
    "print table",
    "lane 9",
    "frame 1",
    "print id",
    "print data[0]",
];
const ANSWERS: [&str; 8] = [
    "stopped because of SIGSEGV",
    "$1 = 399",
    "$2 = 200",
    "$3 = 765",
    "$4 = 207",
    "$5 = {7, 8, 9}",
    "$6 = 201",
    "$7 = 8",
];

struct Crash {
    directory: tempfile::TempDir,
    /// Its name, which has the process's id.
    gpucore: String,
}

impl Crash {
    /// The host's core is renamed `host`, so that it is not found unasked.
    fn of(argument: &str, environment: &[(&str, &str)]) -> Self {
        let directory = directory();
        let mut shell = Command::new("sh");
        shell.args(["-c", r#"ulimit -c unlimited; exec "$0" run "$1" "$2""#]);
        shell.arg(support::debugger()).arg(program()).arg(argument).current_dir(&directory);
        shell.env("HSA_ENABLE_DEBUG", "1").env("HSA_COREDUMP_PATTERN", "gpucore.%p");
        let output = expect(shell.envs(environment.iter().copied()), &[]);
        let find = |start: &str| {
            let names = directory.path().read_dir().unwrap().map(|it| it.unwrap().file_name());
            let found = names.map(|it| it.into_string().unwrap()).find(|it| it.starts_with(start));
            found.unwrap_or_else(|| {
                panic!("no {start}; kernel.core_pattern must be `core`\n{output}")
            })
        };
        let gpucore = find("gpucore");
        let core = find("core");
        let crash = Self { directory, gpucore };
        std::fs::rename(crash.path(&core), crash.path("host")).unwrap();
        crash
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    #[track_caller]
    fn ask(&self, opening: &str, questions: &[&str], answers: &[&str]) -> String {
        let mut debugger = debugger(&program(), &[&[opening], questions].concat());
        expect(debugger.current_dir(&self.directory), answers)
    }

    /// Appends the GPU's segments to the host's core, last first as `roccoremerge` does, and drops
    /// its own empty ones for them.
    fn merge(&self) {
        let field = |bytes: &[u8], at: usize| wb_target::little_endian(&bytes[at..at + 8]);
        let headers = |file: &[u8]| -> Vec<Vec<u8>> {
            let table = file[field(file, 32) as usize..].chunks(56);
            table.take(field(file, 56) as u16 as usize).map(<[u8]>::to_vec).collect()
        };
        // The host's core may have gigabytes of holes.
        let file = File::options().read(true).write(true).open(self.path("merged")).unwrap();
        let mut start = vec![0; 1 << 20];
        let size = file.metadata().unwrap().len();
        file.read_exact_at(&mut start, 0).unwrap();
        let device = std::fs::read(self.path(&self.gpucore)).unwrap();
        let mut all = headers(&start);
        let mut added = headers(&device);
        all.retain(|own| {
            field(own, 32) != 0 || added.iter().all(|it| field(it, 16) != field(own, 16))
        });
        let mut end = size.next_multiple_of(8);
        for header in added.iter_mut().rev() {
            let length = field(header, 32);
            let bytes = &device[field(header, 8) as usize..];
            file.write_all_at(&bytes[..bytes.len().min(length as usize)], end).unwrap();
            header[8..16].copy_from_slice(&end.to_le_bytes());
            end = (end + length).next_multiple_of(4);
        }
        all.extend(added.into_iter().rev());
        let table = end.next_multiple_of(8);
        file.write_all_at(&all.concat(), table).unwrap();
        file.write_all_at(&table.to_le_bytes(), 32).unwrap();
        file.write_all_at(&(all.len() as u16).to_le_bytes(), 56).unwrap();
    }
}

#[test]
#[ignore = "needs the runtime of ROCm 6.4 or later"]
fn a_fault_is_shown_from_both_files_however_they_are_given() {
    let crash = Crash::of("crash", &[]);
    let gpucore = &crash.gpucore;
    crash.ask(&format!("target core host {gpucore}"), &QUESTIONS, &ANSWERS);
    crash.ask("core-file host", &["thread 1", "backtrace"], &["SIGSEGV", " abort ("]);

    let alone = ["add the host's core file", "$1 = {7, 8, 9}"];
    crash.ask(&format!("core-file {gpucore}"), &["print table"], &alone);

    let mut copy = Command::new("cp");
    assert!(
        copy.args(["host", "merged"]).current_dir(&crash.directory).status().unwrap().success()
    );
    crash.merge();
    std::fs::rename(crash.path("host"), crash.path("core")).unwrap();
    crash.ask(&format!("core-file {gpucore}"), &QUESTIONS, &ANSWERS);
    std::fs::rename(crash.path(gpucore), crash.path("core.gpu")).unwrap();
    crash.ask("core-file core", &QUESTIONS, &ANSWERS);
    crash.ask("core-file core.gpu", &QUESTIONS, &ANSWERS);
    std::fs::remove_file(crash.path("core.gpu")).unwrap();
    crash.ask("core-file merged", &QUESTIONS, &ANSWERS);

    // With no program named, its code is found by the paths in the core.
    let mut unnamed = Command::new(support::debugger());
    unnamed.args(["-nx", "-batch", "-c"]).arg(crash.path("merged"));
    expect(unnamed.args(["-ex", "print value"]), &ANSWERS[..2]);
}

/// The runtime then takes all its host memory from the driver.
#[test]
#[ignore = "needs the runtime of ROCm 6.4 or later"]
fn a_gpucore_that_has_the_waves_opens_alone() {
    let crash = Crash::of("crash", &[("HSA_USERPTR_FOR_PAGED_MEM", "0")]);
    crash.ask(&format!("core-file {}", crash.gpucore), &QUESTIONS, &ANSWERS);
}

#[test]
#[ignore = "needs the runtime of ROCm 6.4 or later"]
fn a_failed_assertion_is_shown_even_if_the_card_has_not_recorded_the_dispatch() {
    let crash = Crash::of("assert", &[("HSA_ENABLE_DEBUG", "0")]);
    let answers = ["stopped because of SIGABRT", "0x0, value=399) at card.hip", " crash ("];
    let output = crash.ask("core-file host", &["backtrace"], &answers);
    assert_eq!(output.contains("HSA_ENABLE_DEBUG=1"), hip_target().contains("gfx90a"), "{output}");
}

#[test]
#[ignore = "needs the runtime of ROCm 6.4 or later"]
fn anywhere_a_truncated_or_foreign_gpucore_opens_as_far_as_it_goes() {
    let crash = Crash::of("crash", &[]);
    let whole = std::fs::read(crash.path(&crash.gpucore)).unwrap();
    std::fs::remove_file(crash.path(&crash.gpucore)).unwrap();
    let note = whole.windows(8).position(|text| text == b"AMDGPU\0\0").unwrap() + 8;
    let open = |name: &str, bytes: &[u8], answers: &[&str]| {
        std::fs::write(crash.path(name), bytes).unwrap();
        crash.ask(&format!("target core host {name}"), &["info threads", "print 6 * 7"], answers)
    };
    let changed =
        |offset: usize, byte: u8| [&whole[..offset], &[byte], &whole[offset + 1..]].concat();
    let cut = open("cut", &whole[..note + 8192], &["cut is truncated", "card.hip:", "= 42"]);
    assert!(!cut.contains("another build") && !cut.contains("HSA_ENABLE_DEBUG"), "{cut}");
    open("cut", &whole[..note + 8], &["cut is truncated", "= 42"]);
    open("cut", &whole[..100], &["truncated within its headers", "= 42"]);
    open("newer", &changed(note, 2), &["has the unknown version 2", "= 42"]);
    open("gpucore.1", &whole, &["gpucore.1 is of another process", "= 42"]);
    // The top byte but one of the card's version.
    open(
        "other",
        &changed(note + 40 + 16 + 90, 2),
        &["The waves of a gfx", "cannot be read", "= 42"],
    );
}

#[test]
#[ignore = "needs the runtime of ROCm 6.4 or later"]
fn anywhere_a_truncated_host_core_still_goes_with_its_gpucore() {
    let crash = Crash::of("crash", &[]);
    File::options().write(true).open(crash.path("host")).unwrap().set_len(1 << 20).unwrap();
    let opening = format!("target core host {}", crash.gpucore);
    let answers = ["host is truncated", "missing or damaged", "$1 = {7, 8, 9}", "Thread 0x"];
    let output = crash.ask(&opening, &["print table", "info threads"], &answers);
    assert!(!output.contains("another process"), "{output}");
}
