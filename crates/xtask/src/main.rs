//! The project's chores. Run `cargo xtask` for the list.

mod amd;
mod architectures;
mod bench;
mod clusters;
mod cuda;
mod install_test;
mod libraries;
mod offload;
mod own_tests;
mod package;
mod packages;
mod pythons;
mod roots;
mod shell;
mod stacks;
mod suite;
mod transcripts;
mod vscode;

use std::process::{Command, ExitCode};

use shell::{Result, cargo, run};

const USAGE: &str = "usage: cargo xtask COMMAND

  demo                    build wavebreak, then debug examples/blur.hip
  test [--gpu=CHOICE] [ARGUMENTS]
                          run the tests; ARGUMENTS go to `cargo test`. With amd or amd-on-sim,
                          play the GPU transcripts through AMD's debugger library;
                          amd-on-sim:ARCH picks the card, and --root=ROOT the version of ROCm
  suite [--gpu=CHOICE] [--raise] LIST...
                          run lists of GDB's own tests, and fail if the score drops
  bench [NAME...]         run the benchmarks, or those named
  libraries [--gpu=ARCH] [--sample=CASES] [--seconds=LIMIT] [--check] [--wavebreak=PATH]
            [--only=CASE] [--except=CASE] [NAME...]
                          run AMD's tests of rocRAND and rocPRIM on the simulator
  stacks [--gpu=ARCH] [--root=ROOT] [--kernels=COUNT] [--wavebreak=PATH] [NAME...]
                          check AMD's libraries, OpenCL, CuPy, Triton and tinygrad against the host
  offload [NAME]          debug OpenMP offload from GCC and LLVM, flang's Fortran, and OpenCL
  clusters [NAME]         debug jobs under Slurm and torchrun, and over hosts made of namespaces
  pythons [NAME...]       read the frames of each version of CPython, and each library's arrays
  architectures [NAME...] play the GPU transcripts and run the checks' tests on each family of
                          simulated cards, in each wave size
  cuda-suite [ARGUMENTS]  pack the tests for NVIDIA cards into target/cuda-suite; with ARGUMENTS
                          (--all, --record, --bench or a name), run them here too
  deb, vsix               build the Debian package, or the VS Code extension
  vscode-test             debug a kernel in VS Code, as code-server in a headless browser
  install-test            install with cargo and from the package, and try both as an ordinary user
  root NAME [COMMAND...]  run COMMAND under another ROCm: trixie, sid or experimental";

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let result = match arguments.split_first().map(|(command, rest)| (command.as_str(), rest)) {
        Some(("demo", [])) => demo(),
        Some(("test", rest)) => test(rest),
        Some(("cuda-suite", rest)) => cuda::suite(rest),
        Some(("deb", [])) => {
            shell::build_release().and_then(|binary| package::deb(&binary)).map(drop)
        }
        Some(("install-test", [])) => install_test::main(),
        Some(("vsix", [])) => package::vsix().map(drop),
        Some(("vscode-test", [])) => vscode::test(),
        Some(("suite", rest)) => suite::main(rest),
        Some(("architectures", names)) => architectures::main(names),
        Some(("bench", names)) => bench::main(names),
        Some(("libraries", rest)) => libraries::main(rest),
        Some(("offload", name)) => offload::main(name),
        Some(("clusters", name)) => clusters::main(name),
        Some(("pythons", names)) => pythons::main(names),
        Some(("stacks", rest)) => stacks::main(rest),
        Some(("root", [name, command @ ..])) => roots::main(name, command),
        _ => Err(USAGE.into()),
    };
    result
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn test(arguments: &[String]) -> Result {
    packages::require(packages::TESTS)?;
    let (choices, rest): (Vec<&String>, Vec<&String>) =
        arguments.iter().partition(|word| word.starts_with("--gpu="));
    match choices.last().and_then(|choice| choice.strip_prefix("--gpu=")) {
        Some(choice) if choice.starts_with("amd") => amd::conformance(choice, &rest),
        choice => run(cargo()
            .args(["test", "--no-fail-fast"])
            .args(rest)
            .envs(choice.map(|gpu| ("WAVEBREAK_GPU", gpu)))),
    }
}

fn demo() -> Result {
    packages::require(packages::HIP)?;
    let wavebreak = shell::build_release()?;
    let examples = shell::workspace().join("examples");
    let program = shell::compile_hip(&examples.join("blur.hip"), "-O0")?;
    run(Command::new(wavebreak)
        .args(["-q", "-nx", "-batch", "-x"])
        .arg(examples.join("blur.gdb"))
        .arg(&program))?;
    println!("\nTo go on by yourself: target/release/wavebreak {}", program.display());
    Ok(())
}
