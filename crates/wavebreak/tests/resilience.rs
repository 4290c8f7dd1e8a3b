//! Whatever the user does to a running kernel, or to the debugger, nothing is lost and nothing is
//! left behind.

mod support;

use support::compile::{compile, marked_line};
use support::terminal::{PROMPT, Terminal};

fn start(program: &str, arguments: &[&str]) -> Terminal {
    let program = compile(program, &[]);
    let mut terminal =
        Terminal::start(&[], &[&["--args", program.to_str().unwrap()], arguments].concat());
    assert!(terminal.read_until(|shown| shown.contains(PROMPT)));
    terminal.command("set confirm off");
    terminal
}

fn random_commands(non_stop: bool, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut pick = move |count: usize| random.usize(..count);
    let lines = ["if", "even", "odd", "return", "count", "call"]
        .map(|marker| marked_line("gpu/waves.hip", marker).unwrap());
    let mut terminal = start("gpu/waves.hip", &["64"]);
    terminal.command(&format!("set non-stop {}", u8::from(non_stop)));
    terminal.command("break walk");
    terminal.command("run");
    for _ in 0..300 {
        let command = match pick(12) {
            0 => format!("break waves.hip:{}", lines[pick(lines.len())]),
            1 => format!("tbreak waves.hip:{} if n % 7 == {}", lines[pick(lines.len())], pick(7)),
            2 if pick(3) == 0 => format!("delete {}", 1 + pick(40)),
            2 | 3 => format!("lane {}", pick(32)),
            4 => format!("thread {}", 5 + pick(64)),
            5 => if non_stop { "interrupt -a" } else { "interrupt" }.into(),
            6 => if non_stop && pick(8) == 0 { "continue -a &" } else { "continue &" }.into(),
            // In the foreground a non-stop step would be waiting for a wave that an earlier `&` has
            // set going.
            _ => format!(
                "{}{}",
                ["step", "next", "stepi", "finish", "bt"][pick(5)],
                if non_stop { " &" } else { "" }
            )
            .replace("bt &", "bt"),
        };
        let answer = terminal.command(&command);
        assert!(!answer.contains("bug in wavebreak"), "{}", terminal.shown);
    }
    terminal.command("delete");
    // Waves that an earlier command left on their way may still stop, so go on until the end.
    for _ in 0..1000 {
        if terminal.shown.contains("exited normally") {
            break;
        }
        terminal.command(if non_stop { "continue -a" } else { "continue" });
    }
    assert!(terminal.read_until(|shown| shown.contains("exited normally")), "{}", terminal.shown);
    assert!(terminal.shown.contains("552 steps in each group"), "{}", terminal.shown);
}

#[test]
fn random_commands_in_all_stop_mode_leave_the_result_alone() {
    (1..=3).for_each(|seed| random_commands(false, seed));
}

#[test]
fn random_commands_in_non_stop_mode_leave_the_result_alone() {
    (1..=3).for_each(|seed| random_commands(true, seed));
}

/// The processes that were started with this in their environment, and are still alive.
fn survivors(mark: &str) -> usize {
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    processes
        .filter(|it| {
            std::fs::read(it.path().join("environ"))
                .is_ok_and(|text| String::from_utf8_lossy(&text).contains(mark))
        })
        .count()
}

#[test]
fn killing_the_debugger_in_a_kernel_leaves_no_process() {
    let mark = format!("WAVEBREAK_TEST_MARK={}", std::process::id());
    let mut terminal = start("gpu/waves.hip", &[]);
    terminal.command(&format!("set environment {mark}"));
    terminal.command("break walk");
    assert!(terminal.command("run").contains("hit Breakpoint 1"));
    assert!(survivors(&mark) >= 1);
    drop(terminal);
    let gone = (0..6000).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(10));
        survivors(&mark) == 0
    });
    assert!(gone);
}
