//! Runs the self-checking HIP programs of `tests/programs/sim` on the simulator.
//!
//! To spare the compiler's start-up, they are built as one executable for each set of flags, each
//! in a namespace. The ignored tests cover more flags and architectures, some with the newer
//! compiler of a Debian root.

use std::fmt::Write;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use libtest_mimic::{Arguments, Failed, Trial};

#[derive(Clone, Copy, Hash)]
struct Build {
    processor: &'static str,
    flags: &'static str,
    /// The name that `cargo xtask root` knows.
    root: Option<&'static str>,
}

const fn here(processor: &'static str, flags: &'static str) -> Build {
    Build { processor, flags, root: None }
}

const fn sid(processor: &'static str, flags: &'static str) -> Build {
    Build { processor, flags, root: Some("sid") }
}

/// Each program is a test of its own.
const MAIN: &[Build] = &[here("gfx90a", "-O0"), here("gfx90a", "-O2")];
/// All the programs make one test.
const OTHERS: &[Build] = &[here("gfx1030", "-O2")];
const IGNORED: &[Build] = &[
    here("gfx90a", "-O1"),
    here("gfx90a", "-O3"),
    here("gfx900", "-O2"),
    here("gfx906", "-O2"),
    here("gfx908", "-O2"),
    here("gfx1010", "-O2"),
    here("gfx1030", "-O0"),
    Build { processor: "gfx90a", flags: "-O2", root: Some("trixie") },
    Build { processor: "gfx1030", flags: "-O2 -mcode-object-version=4", root: Some("trixie") },
    Build { processor: "gfx90a", flags: "-O2", root: Some("experimental") },
    sid("gfx90a", "-O0"),
    sid("gfx942", "-O0"),
    sid("gfx942", "-O2"),
    // The runtime of sid does not know this processor.
    Build { processor: "gfx950", flags: "-O2", root: Some("experimental") },
    sid("gfx1100", "-O0"),
    sid("gfx1100", "-O2"),
    sid("gfx1151", "-O2"),
    // At -O0 clang 21 crashes on the cooperative barrier.
    sid("gfx1201", "-O2"),
];

fn sources() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/programs/sim")
}

fn files() -> Vec<PathBuf> {
    let mut files: Vec<PathBuf> =
        sources().read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

fn programs() -> Vec<String> {
    let name = |file: &PathBuf| Some(file.file_name()?.to_str()?.strip_suffix(".hip")?.to_string());
    let mut names: Vec<String> = files().iter().filter_map(name).collect();
    // It uses a second queue, after which ROCm 5.2 no longer hears the first one's `malloc` and
    // `printf`.
    names.sort_by_key(|name| name == "cooperative");
    names
}

/// A program that runs those that its arguments name.
fn combined_source() -> String {
    let mut source = String::from("#include \"accuracy.h\"\n");
    let mut calls = String::new();
    for name in programs() {
        writeln!(source, "namespace program_{name} {{\n#include \"{name}.hip\"\n}}").unwrap();
        writeln!(calls, "if (!strcmp(*argv, \"{name}\")) status |= program_{name}::main();")
            .unwrap();
    }
    source
        + &format!(
            "int main(int, char **argv) {{ int status = 0; while (*++argv) {{ puts(*argv); \
             fflush(stdout); checks = failures = 0;\n{calls}}} return status; }}\n"
        )
}

impl Build {
    fn name(self) -> String {
        let words = [self.root.unwrap_or(""), self.processor, self.flags];
        words
            .join(" ")
            .split_whitespace()
            .map(|word| word.trim_start_matches('-'))
            .collect::<Vec<_>>()
            .join("-")
    }

    fn command(self, program: &str) -> Command {
        let Some(root) = self.root else { return Command::new(program) };
        let mut command = Command::new(env!("CARGO"));
        command.args(["xtask", "root", root, program]);
        command
    }

    fn compile(self) -> Result<PathBuf, Failed> {
        let mut hasher = DefaultHasher::new();
        (self, combined_source()).hash(&mut hasher);
        files()
            .iter()
            .try_for_each(|file| std::fs::read(file).map(|bytes| bytes.hash(&mut hasher)))?;
        let directory = Path::new(env!("CARGO_TARGET_TMPDIR"))
            .join(format!("programs-{:016x}", hasher.finish()));
        std::fs::create_dir_all(&directory)?;
        let lock = std::fs::File::create(directory.join("lock"))?;
        lock.lock()?;
        let [source, unfinished, executable] =
            ["all.hip", "unfinished", "all"].map(|name| directory.join(name));
        if !executable.exists() {
            std::fs::write(&source, combined_source())?;
            let mut hipcc = self.command("hipcc");
            hipcc.env("HIP_PLATFORM", "amd").args([
                "-std=c++17",
                "-w",
                &format!("--offload-arch={}", self.processor),
            ]);
            // From ROCm 6 on, hipRTC is a library of its own.
            hipcc.args(self.root.filter(|&root| root != "trixie").map(|_| "-lhiprtc"));
            succeed(
                hipcc
                    .args(self.flags.split(' '))
                    .arg("-I")
                    .arg(sources())
                    .arg(source)
                    .arg("-o")
                    .arg(&unfinished),
            )?;
            std::fs::rename(unfinished, &executable)?;
        }
        Ok(executable)
    }

    fn run(self, programs: &[String]) -> Result<(), Failed> {
        self.output(programs, "when-hot").map(drop)
    }

    /// Few of the programs run long enough to become native code by themselves.
    fn run_both_ways(self, programs: &[String]) -> Result<(), Failed> {
        let interpreted = self.output(programs, "never")?;
        let native = self.output(programs, "always")?;
        let difference = interpreted.lines().zip(native.lines()).find(|(a, b)| a != b);
        difference.map_or(Ok(()), |(a, b)| Err(format!("native code printed {b}, not {a}").into()))
    }

    /// The device compares each kernel's registers and memory, turn by turn.
    fn compare_state(self, programs: &[String]) -> Result<(), Failed> {
        let output = self.output(programs, "compare")?;
        let count = |text: &str| output.lines().filter(|line| line.contains(text)).count();
        let translated = count("is the same in native code") - count("with 0 traces");
        let has_avx2 = std::arch::is_x86_feature_detected!("avx2");
        let is_thorough = translated > count("the kernel at") * 9 / 10 || !has_avx2;
        if count("differs") == 0 && is_thorough { Ok(()) } else { Err(output.into()) }
    }

    fn output(self, programs: &[String], translation: &str) -> Result<String, Failed> {
        let mut command = self.command("env");
        command
            .args([&format!("WAVEBREAK_SIM_NATIVE={translation}"), "timeout"])
            .args(["300", env!("CARGO_BIN_EXE_wavebreak"), "run", "--gpu=sim"])
            .arg(self.compile()?)
            .args(programs);
        let output = succeed(&mut command)?;
        let passed = output.lines().filter(|line| line.starts_with("0 of ")).count();
        if passed == programs.len() { Ok(output) } else { Err(output.into()) }
    }
}

fn succeed(command: &mut Command) -> Result<String, Failed> {
    let output = command.output()?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if output.status.success() {
        Ok(text)
    } else {
        Err(format!("{command:?}: {}\n{text}", output.status).into())
    }
}

fn main() {
    let mut trials = Vec::new();
    for program in programs() {
        for &build in MAIN {
            let programs = [program.clone()];
            trials.push(Trial::test(format!("{}::{program}", build.name()), move || {
                build.run(&programs)
            }));
        }
    }
    for (builds, ignored) in [(OTHERS, false), (IGNORED, true)] {
        let trial = |&build: &Build| {
            Trial::test(build.name(), move || build.run(&programs())).with_ignored_flag(ignored)
        };
        trials.extend(builds.iter().map(trial));
    }
    for (builds, ignored) in [(MAIN, false), (OTHERS, false), (IGNORED, true)] {
        let trial = |&build: &Build| {
            let run = move || build.run_both_ways(&programs());
            Trial::test(format!("both-ways::{}", build.name()), run).with_ignored_flag(ignored)
        };
        trials.extend(builds.iter().map(trial));
        let trial = |&build: &Build| {
            let run = move || build.compare_state(&programs());
            Trial::test(format!("same-state::{}", build.name()), run).with_ignored_flag(ignored)
        };
        trials.extend(builds.iter().map(trial));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
