//! Cases for a card whose commands are worked out, not written down.

use crate::support::compile::{compile, marked_line};
use libtest_mimic::Trial;
use std::path::Path;
use std::process::{Command, Stdio};

/// All that a batch session prints.
pub fn debug(commands: &[String], arguments: &[&Path]) -> String {
    let output = Command::new("timeout")
        .arg((2 * crate::patience()).as_secs().to_string())
        .arg(crate::support::debugger())
        .args(["-nx", "-q", "-batch", "-iex", "set filename-display basename"])
        .args(commands.iter().flat_map(|line| ["-ex", line]))
        .args(arguments)
        .stdin(Stdio::null())
        .output()
        .unwrap();
    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
}

/// The launch has four times the warps that the card holds.
fn a_breakpoint_on_each_line_changes_no_result() {
    const SOURCE: &str = "cuda/crowded.cu";
    let [first, last] = ["first", "last"].map(|marker| marked_line(SOURCE, marker).unwrap());
    let one_line = |line| {
        let condition = "blockIdx.x == 200 && blockIdx.y == 11 && threadIdx.y == 0";
        let set = format!("tbreak crowded.cu:{line} if {condition}");
        [set, "run".into(), "print blockIdx.x".into(), "continue".into()]
    };
    let commands: Vec<String> = (first..=last).flat_map(one_line).collect();
    let text =
        debug(&commands, &["--args".as_ref(), &compile(SOURCE, &["CC=nvcc"]), "16".as_ref()]);
    let runs = last - first + 1;
    assert_eq!(text.matches(" = 200\n").count(), runs, "{text}");
    assert_eq!(text.matches("status 0, wrong 0").count(), runs, "{text}");
    assert!(!text.contains("warning: The driver"), "{text}");
}

/// The kernel counts for itself the warps in which each condition holds, of 131,072.
fn conditions_on_the_card_hold_where_the_programs_own_do() {
    const SOURCE: &str = "cuda/conditions.cu";
    let program = compile(SOURCE, &["CC=nvcc"]);
    let listed = Command::new(&program).arg("list").output().unwrap().stdout;
    let conditions: Vec<&str> = std::str::from_utf8(&listed).unwrap().lines().collect();
    let [next, test] = ["next", "test"].map(|marker| marked_line(SOURCE, marker).unwrap());
    let mut commands = vec![format!("break conditions.cu:{next}"), "run".into()];
    for condition in &conditions {
        commands.extend([
            format!("break conditions.cu:{test} if {condition}"),
            "ignore $bpnum 1000000".into(),
            "continue".into(),
            "info breakpoints $bpnum".into(),
            "delete $bpnum".into(),
        ]);
    }
    let text = debug(&commands, &[&program]);
    let rounds: Vec<&str> = text.split("status 0, warps ").skip(1).collect();
    assert_eq!(rounds.len(), conditions.len(), "{text}");
    assert!(!text.contains("which is slow"), "{text}");
    for (condition, round) in conditions.iter().zip(rounds) {
        let warps = round.lines().next().unwrap();
        let hits = round.split("already hit ").nth(1).and_then(|rest| rest.split(' ').next());
        assert_eq!(hits.unwrap_or("0"), warps, "{condition}\n{text}");
        assert_ne!(warps, "0", "{condition} tests nothing");
    }
}

/// `ROUNDS` makes the search longer.
fn random_steps_change_no_result() {
    const SOURCE: &str = "cuda/phases.cu";
    let program = compile(SOURCE, &["CC=nvcc"]);
    let lines = marked_line(SOURCE, "barrier").unwrap()..=marked_line(SOURCE, "end").unwrap();
    let rounds = std::env::var("ROUNDS").map_or(12, |text| text.parse().unwrap());
    for seed in 0..rounds {
        let mut random = fastrand::Rng::with_seed(seed);
        let stop = |random: &mut fastrand::Rng| {
            let [block, thread] = [random.usize(..1024), random.usize(..40)];
            let line = random.usize(lines.clone());
            format!("tbreak phases.cu:{line} if blockIdx.x == {block} && threadIdx.x == {thread}")
        };
        let mut commands = vec![stop(&mut random), "run".into()];
        commands.extend((0..10).map(|_| match random.usize(..6) {
            0 => format!("next {}", random.usize(1..6)),
            1 => format!("stepi {}", random.usize(1..6)),
            2 => format!("advance {}", random.usize(lines.clone())),
            3 => format!("cuda thread {}", random.usize(..1024)),
            4 => stop(&mut random),
            _ => "step".into(),
        }));
        commands.extend(["delete".into(), "continue".into()]);
        let text = debug(&commands, &[&program]);
        let is_right = text.contains("hit Temporary") && text.contains("status 0, wrong 0");
        assert!(is_right, "{commands:?}\n{text}");
    }
}

pub fn trial(name: &str, test: impl FnOnce() + Send + 'static) -> Trial {
    Trial::test(name, || {
        test();
        Ok(())
    })
}

pub fn trials() -> Vec<Trial> {
    vec![
        trial("each line", a_breakpoint_on_each_line_changes_no_result),
        trial("random steps", random_steps_change_no_result),
        trial("conditions on the card", conditions_on_the_card_hold_where_the_programs_own_do),
    ]
}
