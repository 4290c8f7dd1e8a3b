//! The project's chores. Run `cargo xtask` for the list.

mod bench;
mod libraries;
mod packages;
mod roots;
mod shell;

use std::process::{Command, ExitCode};

use shell::{Result, cargo, run};

const USAGE: &str = "usage: cargo xtask COMMAND

  demo                    build wavebreak, then debug examples/blur.hip
  test [--gpu=CHOICE] [ARGUMENTS]
                          run the tests; ARGUMENTS go to `cargo test`
  bench [NAME...]         run the benchmarks, or those named
  libraries [--gpu=ARCH] [--sample=CASES] [--seconds=LIMIT] [--wavebreak=PATH] [NAME...]
                          run AMD's tests of rocRAND and rocPRIM on the simulator
  root NAME [COMMAND...]  run COMMAND under another ROCm: trixie, sid or experimental";

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let result = match arguments.split_first().map(|(command, rest)| (command.as_str(), rest)) {
        Some(("demo", [])) => demo(),
        Some(("test", rest)) => test(rest),
        Some(("bench", names)) => bench::main(names),
        Some(("libraries", rest)) => libraries::main(rest),
        Some(("root", [name, command @ ..])) => roots::main(name, command),
        _ => Err(USAGE.into()),
    };
    result.inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn test(arguments: &[String]) -> Result {
    packages::require(packages::TESTS)?;
    let mut command = cargo();
    command.args(["test", "--no-fail-fast"]);
    for argument in arguments {
        match argument.strip_prefix("--gpu=") {
            Some(choice) => command.env("WAVEBREAK_GPU", choice),
            None => command.arg(argument),
        };
    }
    run(&mut command)
}

fn demo() -> Result {
    packages::require(packages::HIP)?;
    let wavebreak = shell::build_release()?;
    let examples = shell::workspace().join("examples");
    let program = shell::compile_hip(&examples.join("blur.hip"), "-O0")?;
    run(Command::new(wavebreak).args(["-q", "-nx", "-batch", "-x"]).arg(examples.join("blur.gdb")).arg(&program))?;
    println!("\nTo go on by yourself: target/release/wavebreak {}", program.display());
    Ok(())
}
