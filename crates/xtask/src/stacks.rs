//! Runs the programs of `tests/programs/libraries`, which check other people's GPU libraries
//! against the host, and samples of those libraries' own tests, on three simulated cards.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use crate::own_tests::{self, OwnTests};
use crate::shell::{self, Result, run};
use crate::{packages, roots};

const CARDS: [&str; 3] = ["gfx90a", "gfx942", "gfx1100"];
const SECONDS_ALLOWED: &str = "1800";

enum Program {
    /// `NAME.cpp`, and the libraries to link it with.
    Native(&'static str),
    /// `with_NAME.py`, and what it needs from PyPI.
    Python(&'static str),
    Own(&'static OwnTests),
}

struct Stack {
    name: &'static str,
    packages: &'static str,
    program: Program,
    /// The cards that it cannot run on, and why.
    exception: Option<(&'static str, &'static str)>,
}

const fn native(name: &'static str, packages: &'static str, libraries: &'static str) -> Stack {
    Stack { name, packages, program: Program::Native(libraries), exception: None }
}

const fn python(name: &'static str, packages: &'static str, wheel: &'static str) -> Stack {
    Stack { name, packages, program: Program::Python(wheel), exception: None }
}

const fn own(name: &'static str, packages: &'static str, tests: &'static OwnTests) -> Stack {
    Stack { name, packages, program: Program::Own(tests), exception: None }
}

const STACKS: &[Stack] = &[
    native("memory", "libamdhip64-dev", ""),
    native("rocblas", "librocblas-dev", "-lrocblas"),
    Stack {
        exception: Some(("gfx942", "Debian builds no kernels for it")),
        ..native("hipblaslt", "libhipblaslt-dev libhipblas-common-dev", "-lhipblaslt")
    },
    native("rocfft", "librocfft-dev", "-lrocfft"),
    native("rocsparse", "librocsparse-dev", "-lrocsparse"),
    native("rocsolver", "librocsolver-dev librocblas-dev", "-lrocsolver -lrocblas"),
    native("miopen", "libmiopen-dev", "-lMIOpen"),
    native("rccl", "librccl-dev", "-lrccl"),
    Stack {
        exception: Some(("gfx942", "the card has no images")),
        ..native("opencl", "rocm-opencl-icd ocl-icd-opencl-dev", "-lOpenCL")
    },
    python(
        "cupy",
        "python3 libhipblas-dev libhipfft0 libhiprand-dev libhipsparse-dev libhipcub-dev \
         librocthrust-dev",
        "cupy-rocm-7-0==14.2.0",
    ),
    python("triton", "python3-dev", "triton==3.9.0"),
    python("tinygrad", "python3", "tinygrad==0.14.0"),
    own("rocblas-test", "librocblas5-tests", &own_tests::ROCBLAS),
    Stack {
        exception: Some(("gfx942", "Debian builds no kernels for it")),
        ..own("hipblaslt-test", "libhipblaslt1-tests", &own_tests::HIPBLASLT)
    },
    own("rocsparse-test", "librocsparse1-tests", &own_tests::ROCSPARSE),
    own("rocsolver-test", "librocsolver0-tests", &own_tests::ROCSOLVER),
];

/// A stack, one of its kernels, and how the line that launches it is shown.
const LAUNCHES: [(&str, &str, &str); 2] = [
    ("cupy", "cupy_exp__float32_float32", "with_cupy.py:10\n"),
    ("triton", "product", "with_triton.py:61\n"),
];

struct Options {
    cards: Vec<String>,
    root: String,
    /// How many of a library's other kernels to try for each matrix product.
    kernels: Option<String>,
    wavebreak: Option<PathBuf>,
    names: Vec<String>,
}

fn parse(arguments: &[String]) -> Result<Options> {
    let mut options = Options {
        cards: Vec::new(),
        root: "experimental".into(),
        kernels: None,
        wavebreak: None,
        names: Vec::new(),
    };
    for argument in arguments {
        match argument.split_once('=') {
            Some(("--gpu", card)) => options.cards.push(card.into()),
            Some(("--root", root)) => options.root = root.into(),
            Some(("--kernels", count)) => options.kernels = Some(count.parse::<u32>()?.to_string()),
            Some(("--wavebreak", path)) => options.wavebreak = Some(path.into()),
            _ if STACKS.iter().any(|stack| stack.name == argument) => {
                options.names.push(argument.clone())
            }
            _ => {
                let names: Vec<&str> = STACKS.iter().map(|stack| stack.name).collect();
                return Err(format!(
                    "{argument} is neither an option nor one of {}",
                    names.join(", ")
                )
                .into());
            }
        }
    }
    if options.cards.is_empty() {
        options.cards = CARDS.map(String::from).into();
    }
    Ok(options)
}

fn sources() -> PathBuf {
    shell::workspace().join("tests/programs/libraries")
}

/// The debugger's arguments, up to the program, for a batch of commands.
fn batch<'a>(commands: &[&'a str]) -> Vec<&'a str> {
    let commands = commands.iter().flat_map(|&command| ["-ex", command]);
    ["-nx", "-batch"].into_iter().chain(commands).chain(["--args"]).collect()
}

struct Runner {
    options: Options,
    root: PathBuf,
    wavebreak: PathBuf,
    /// Holds what is built or downloaded for this root.
    directory: PathBuf,
}

impl Runner {
    /// Installs and builds what it needs, and gives its command.
    fn prepare(&self, stack: &Stack) -> Result<Vec<PathBuf>> {
        roots::install(&self.options.root, &self.root, stack.packages)?;
        match stack.program {
            Program::Native(libraries) => {
                let program = self.directory.join(stack.name);
                run(roots::enter(&self.root)?
                    .args(["g++", "-std=c++20", "-O1", "-w", "-D__HIP_PLATFORM_AMD__", "-o"])
                    .args([&program, &sources().join(format!("{}.cpp", stack.name))])
                    .args(libraries.split_whitespace())
                    .arg("-lamdhip64"))?;
                Ok(vec![program])
            }
            Program::Python(wheel) => {
                self.install_wheel(stack.name, wheel)?;
                run(roots::enter(&self.root)?
                    .args(["gcc", "-shared", "-o"])
                    .args([
                        self.directory.join("libroctracer64.so.4"),
                        sources().join("no_tracer.c"),
                    ])
                    .arg(format!(
                        "-Wl,--version-script={}",
                        sources().join("no_tracer.map").display()
                    )))?;
                Ok(vec!["python3".into(), sources().join(format!("with_{}.py", stack.name))])
            }
            Program::Own(tests) => tests.prepare(&self.root, &self.directory),
        }
    }

    fn wheels_of(&self, name: &str) -> PathBuf {
        self.directory.join(format!("python-{name}"))
    }

    /// The pip outside the root does it, since the user has configured that one.
    fn install_wheel(&self, name: &str, wheel: &str) -> Result {
        if self.wheels_of(name).join(name).exists() {
            return Ok(());
        }
        packages::require(&[("python3-pip", "pip3")])?;
        let version = roots::enter(&self.root)?.args(["python3", "--version"]).output()?.stdout;
        let version = String::from_utf8(version)?.replace("Python ", "--python-version=");
        run(Command::new("pip3")
            .args([
                "install",
                "--quiet",
                "--no-compile",
                "--only-binary=:all:",
                version.trim(),
                "--target",
            ])
            .arg(self.wheels_of(name))
            .args(["numpy", wheel]))
    }

    /// Gives the program's tally. Fails with all that was said, unless that includes `expected`.
    fn attempt(
        &self,
        stack: &Stack,
        card: &str,
        how: &[&str],
        program: &[PathBuf],
        expected: &str,
    ) -> Result<String> {
        let gpus = if stack.name == "rccl" { format!("{card},{card}") } else { card.into() };
        let output = roots::enter(&self.root)?
            .args([
                "ROCM_HOME=/usr",
                "PYTHONDONTWRITEBYTECODE=1",
                &format!("WAVEBREAK_GPU=sim:{gpus}"),
            ])
            .arg(format!("PYTHONPATH={}", self.wheels_of(stack.name).display()))
            .arg(format!("LD_LIBRARY_PATH={}", self.directory.display()))
            .args(self.options.kernels.iter().map(|count| format!("KERNELS={count}")))
            .args(["timeout", SECONDS_ALLOWED])
            .arg(&self.wavebreak)
            .args(how)
            .args(program)
            .stdin(Stdio::null())
            .output()?;
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        match said.lines().find(|line| line.starts_with("0 of ") || own_tests::is_tally(line)) {
            Some(tally) if output.status.success() && said.contains(expected) => Ok(tally.into()),
            _ => {
                Err(format!("`wavebreak {}` ended with {}:\n{said}", how.join(" "), output.status)
                    .into())
            }
        }
    }

    /// A Python program is also checked, and stopped in its first kernel. RCCL is also made to
    /// hang, for `explain`.
    fn run_on(&self, stack: &Stack, card: &str, program: &[PathBuf]) -> Result<String> {
        let tally = self.attempt(stack, card, &["run"], program, "")?;
        if matches!(stack.program, Program::Python(_)) {
            self.attempt(stack, card, &["check"], program, "no faults found")?;
            let session = batch(&["catch launch", "run", "delete 1", "continue"]);
            self.attempt(stack, card, &session, program, "hit Catchpoint 1 (launch of ")?;
        }
        if stack.name == "rccl" && card == CARDS[0] {
            run(roots::enter(&self.root)?
                .arg(sources().join("rccl_hang.sh"))
                .arg(&self.wavebreak))?;
        }
        for (_, kernel, line) in LAUNCHES.iter().filter(|(name, ..)| *name == stack.name) {
            let stop = format!("tbreak {kernel}");
            let session =
                batch(&["set breakpoint pending on", &stop, "run", "bt -launch", "continue"]);
            self.attempt(stack, card, &session, program, line)?;
        }
        Ok(tally)
    }
}

pub fn main(arguments: &[String]) -> Result {
    let mut options = parse(arguments)?;
    let wavebreak = options.wavebreak.take().map_or_else(shell::build_release, Ok)?;
    let directory = shell::target_directory().join(Path::new("stacks").join(&options.root));
    std::fs::create_dir_all(&directory)?;
    let runner = Runner { root: roots::prepare(&options.root)?, options, wavebreak, directory };
    let (Options { names, cards, .. }, mut failures) = (&runner.options, 0);
    for stack in
        STACKS.iter().filter(|it| names.is_empty() || names.iter().any(|name| name == it.name))
    {
        let program = runner.prepare(stack)?;
        for card in cards {
            let started = Instant::now();
            let verdict = match stack.exception {
                Some((excepted, why)) if excepted == card => format!("not run: {why}"),
                _ => runner.run_on(stack, card, &program).unwrap_or_else(|error| {
                    failures += 1;
                    format!("FAILED: {error}")
                }),
            };
            println!(
                "{:<14} {card:<8} {:>4} s  {verdict}",
                stack.name,
                started.elapsed().as_secs()
            );
        }
    }
    if failures == 0 { Ok(()) } else { Err(format!("{failures} runs failed").into()) }
}
