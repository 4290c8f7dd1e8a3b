//! Compares the debugger with the truth on generated HIP programs, which mix storage classes,
//! translation units, templates, devices and optimisation levels. Each value that it prints must be
//! the one that the program then reports; it may refuse some, but only shared ones or in optimised
//! code.

mod generate;

use generate::Program;
use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

/// Comes before each answer.
const MARK: &str = "answer:";

fn number_from(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |number| number.parse().unwrap())
}

fn build(program: &Program, directory: &Path) {
    std::fs::create_dir_all(directory).unwrap();
    for (name, text) in &program.files {
        std::fs::write(directory.join(name), text).unwrap();
    }
    let sources = program.files.iter().map(|(name, _)| name).filter(|it| it.ends_with(".hip"));
    let output = Command::new("hipcc")
        .current_dir(directory)
        .env("HIP_PLATFORM", "amd")
        .args(["-g", "-w", "-std=c++17", "--offload-arch=gfx90a", "-o", "program"])
        .args(&program.flags)
        .args(std::env::var("HIPCC_FLAGS").unwrap_or_default().split_whitespace())
        .args(sources)
        .output()
        .expect("`cargo xtask test` installs hipcc");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// What the debugger said of each expression of each probe, in order.
fn answers(program: &Program, directory: &Path) -> Vec<String> {
    let locations: BTreeSet<_> = program.probes.iter().map(|probe| &probe.location).collect();
    let mut commands: Vec<String> = locations.iter().map(|it| format!("break {it}")).collect();
    commands.push("run truth.txt".into());
    for probe in &program.probes {
        commands.extend(probe.assigned.iter().map(|it| format!("set variable {it} += 1")));
        for expression in &probe.expressions {
            commands.push(format!("echo \\n{MARK}"));
            commands.push(format!("output {expression}"));
        }
        commands.extend(["echo \\n".into(), "continue".into()]);
    }
    let log = std::fs::File::create(directory.join("log.txt")).unwrap();
    Command::new("timeout")
        .args(["600", env!("CARGO_BIN_EXE_wavebreak"), "-nx", "-batch", "--gpu"])
        .arg(format!("sim:{}", vec!["gfx90a"; program.devices].join(",")))
        .args(commands.iter().flat_map(|command| ["-ex", command]))
        .arg("./program")
        .current_dir(directory)
        .stdout(log.try_clone().unwrap())
        .stderr(log)
        .status()
        .unwrap();
    let log = std::fs::read_to_string(directory.join("log.txt")).unwrap();
    let ended = log.lines().rfind(|line| line.starts_with("[Inferior"));
    assert!(ended.is_some_and(|it| it.ends_with("exited normally]")), "{}", directory.display());
    log.lines().filter_map(|line| line.strip_prefix(MARK)).map(str::to_owned).collect()
}

#[test]
fn each_value_is_the_programs_own_or_is_refused() {
    let first = number_from("FIRST_SEED", 0);
    let mut asked = 0;
    let mut refused = 0;
    let mut faults = Vec::new();
    for seed in first..first + number_from("ROUNDS", 4) {
        let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("truth/{seed}"));
        let program = generate::program(seed);
        build(&program, &directory);
        let answers = answers(&program, &directory);
        let truths = std::fs::read_to_string(directory.join("truth.txt")).unwrap();
        let questions: Vec<_> = (program.probes.iter())
            .flat_map(|probe| probe.expressions.iter().map(move |it| (&probe.location, it)))
            .collect();
        assert_eq!((answers.len(), truths.lines().count()), (questions.len(), questions.len()));
        let is_optimised = !program.flags.iter().any(|flag| flag == "-O0");
        for (((place, expression), answer), truth) in
            questions.iter().zip(answers).zip(truths.lines())
        {
            // A character follows its number.
            let number = answer.split(' ').next().and_then(|word| word.parse::<f64>().ok());
            let is_refusal = ["optimized out", "unavailable", "not available", "No symbol"]
                .iter()
                .any(|words| answer.contains(words));
            asked += 1;
            refused += usize::from(is_refusal);
            // The compiler does not record where shared memory is, and that cannot always be found.
            let may_refuse = is_optimised || expression.starts_with("tile");
            if number != Some(truth.parse().unwrap()) && !(is_refusal && may_refuse) {
                faults.push(format!("seed {seed}, {place}: {expression} is {truth}, not {answer}"));
            }
        }
    }
    println!("{asked} values asked for, {refused} refused, {} wrong", faults.len());
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(refused < asked / 2, "{refused} of {asked} were refused");
}
