//! `target remote` and `extended-remote`, with gdbserver, Valgrind and QEMU.

#[allow(dead_code)]
#[path = "jobs/driver.rs"]
mod driver;
#[allow(dead_code)]
mod support;

use driver::*;
use std::io::{Read, Write};
use support::compile::compile;
use support::terminal::PROMPT;

fn program() -> String {
    text(compile("host/served.c", &[]))
}

fn under_gdbserver(mode: &str) -> Prompt {
    let mut prompt = Prompt::start(&[], &[&program()]);
    prompt
        .expect(&format!("target remote | gdbserver - {} {mode}", program()), &["... _start ..."]);
    prompt
}

/// What every stub can do, from the program's first instruction to its end.
fn debug_to_the_end(prompt: &mut Prompt) {
    prompt.expect("break square if number == 2", &[]);
    prompt.expect("continue", &["Breakpoint 1, square (number=2) at served.c:..."]);
    prompt.expect("backtrace", &["#1  ... in work (...", "#2  ... in main (argc=1, ..."]);
    prompt.expect("print square(9)", &["$1 = 81"]);
    prompt.expect("set var number = 10", &[]);
    prompt.expect("finish", &["Value returned is $2 = 100"]);
    prompt.expect("next 3", &["...pthread_mutex_unlock(&lock);"]);
    prompt.expect("print total", &["$3 = 101"]);
    prompt.expect("info sharedlibrary", &["...libc.so.6"]);
    prompt.expect("up", &[]);
    prompt.expect("set var half = 1.5", &[]);
    prompt.expect("continue", &["[Inferior 1 (process ...) exited with code 03]"]);
}

fn interrupt_and_release(prompt: &mut Prompt, is_spinning: impl Fn(&mut Prompt)) {
    let start = prompt.0.shown.len();
    prompt.0.type_keys("continue\n");
    is_spinning(prompt);
    prompt.0.type_keys("\x03");
    assert!(prompt.0.read_until(|shown| shown[start..].ends_with(PROMPT)));
    prompt.expect("backtrace", &["... in main (argc=2, ..."]);
    prompt.expect("set var spinning = 0", &[]);
    prompt.expect("continue", &["[Inferior 1 (process ...) exited normally]"]);
}

#[test]
fn gdbserver_serves_a_whole_session() {
    let mut prompt = under_gdbserver("");
    prompt.expect("run", &["The \"remote\" target has only its one process. ..."]);
    prompt.expect("info proc", &["No current process..."]);
    debug_to_the_end(&mut prompt);
    prompt.await_line("total 110, signals 0, no word");
    prompt.expect("run", &["Breakpoint 1, square (number=2) at served.c:..."]);
}

#[test]
fn no_threads_hit_is_lost_or_repeated() {
    let mut prompt = under_gdbserver("threads");
    prompt.expect("break square if number >= 10", &[]);
    let mut numbers = Vec::new();
    for _ in 0..4 {
        prompt.expect("continue", &["Thread ... hit Breakpoint 1, square (number=1...) at ..."]);
        numbers.push(prompt.0.command("output number"));
    }
    numbers.sort();
    assert_eq!(numbers, ["10", "11", "12", "13"]);
    prompt.expect("continue", &["[Inferior 1 (process ...) exited normally]"]);
    prompt.await_line("total 548, signals 0, no word");
    for _ in 0..10 {
        let mut prompt = under_gdbserver("threads");
        prompt.expect("break square", &[]);
        prompt.expect("ignore 1 100", &[]);
        prompt.expect("continue", &["[Inferior 1 (process ...) exited normally]"]);
        prompt.expect("info breakpoints", &["\tbreakpoint already hit 7 times"]);
    }
}

#[test]
fn watchpoints_signals_and_system_calls_are_reported() {
    let mut prompt = under_gdbserver("signals");
    prompt.expect("tbreak main", &[]);
    prompt.expect("continue", &[]);
    prompt.expect("watch total if total > 1", &["Hardware watchpoint 2: total"]);
    prompt.expect("continue", &["Old value = 1", "New value = 5"]);
    prompt.expect("delete", &[]);
    prompt.expect("continue", &["Program received signal SIGUSR1, ..."]);
    prompt.expect("print $_siginfo.si_signo", &["$1 = 10"]);
    prompt.expect("catch syscall write", &[]);
    prompt.expect("continue", &["Catchpoint 3 (call to syscall write), ..."]);
    prompt.expect("detach", &[]);
    prompt.await_line("total 14, signals 2, no word");
}

#[test]
fn children_run_free_of_breakpoints_and_an_exec_is_followed() {
    let mut prompt = under_gdbserver("fork");
    prompt.expect("break square if number > 3", &[]);
    prompt.expect("continue", &["Breakpoint 1, square (number=10) at ..."]);
    prompt.expect("continue", &["[Inferior 1 (process ...) exited normally]"]);
    prompt.await_line("total 146, signals 0, no word");
    let mut prompt = under_gdbserver("exec");
    prompt.expect("break count", &[]);
    prompt.expect(
        "continue",
        &["process ... is executing new program: ...", "Breakpoint 1, count (number=14) at ..."],
    );
}

#[test]
fn ctrl_c_stops_a_program_under_gdbserver() {
    let mut prompt = under_gdbserver("spin");
    interrupt_and_release(&mut prompt, |prompt| prompt.await_line("spinning"));
    prompt.await_line("total 14, signals 0, no word");
}

#[test]
fn an_extended_stub_runs_and_attaches_and_outlasts_a_connection() {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let server = Background::start(&format!("gdbserver --multi 127.0.0.1:{port}"));
    let connect = format!("target extended-remote 127.0.0.1:{port}");
    let mut prompt = Prompt::start(&[], &[&program()]);
    prompt.expect(&connect, &[]);
    prompt.expect("set environment WORD = two words", &[]);
    prompt.expect("break square", &[]);
    prompt.expect("run", &["Breakpoint 1, square (number=1) at ..."]);
    prompt.expect("run", &["Breakpoint 1, square (number=1) at ..."]);
    prompt.expect("disconnect", &["Ending remote debugging."]);
    prompt.expect(&connect, &["square (number=1) at ..."]);
    prompt.expect("delete", &[]);
    prompt.expect("continue", &["[Inferior 1 (process ...) exited normally]"]);
    server.await_text("total 14, signals 0, two words", 1);

    let mut other = Background::start(&format!("{} spin", program()));
    other.await_text("spinning", 1);
    prompt.expect(&format!("attach {}", other.pid()), &[]);
    prompt.expect("print square(total)", &["$1 = 196"]);
    prompt.expect("set var spinning = 0", &[]);
    prompt.expect("detach", &[]);
    assert!(other.await_end());
    prompt.expect("set remote exec-file /no/program", &[]);
    prompt.expect("run", &["Running \"/no/program\" on the remote target failed; ..."]);
}

#[test]
fn valgrind_serves_a_whole_session_and_its_own_commands() {
    for mode in ["", "spin"] {
        let scratch = tempfile::tempdir().unwrap();
        let prefix = format!("--vgdb-prefix={}/pipe", scratch.path().display());
        let mut valgrind =
            Background::start(&format!("valgrind --vgdb-error=0 {prefix} {} {mode}", program()));
        valgrind.await_text("TO DEBUG THIS PROCESS", 1);
        let mut prompt = Prompt::start(&[], &[&program()]);
        prompt.expect(
            &format!("target remote | vgdb {prefix} --pid={}", valgrind.pid()),
            &["... _start ..."],
        );
        prompt.expect("monitor v.info n_errs_found", &["n_errs_found 0 ..."]);
        if mode == "spin" {
            interrupt_and_release(&mut prompt, |_| valgrind.await_text("spinning", 1));
            valgrind.await_text("total 14,", 1);
        } else {
            debug_to_the_end(&mut prompt);
            valgrind.await_text("total 110,", 1);
        }
        valgrind.await_end();
    }
}

#[test]
fn qemu_serves_a_whole_session() {
    let scratch = tempfile::tempdir().unwrap();
    let socket = scratch.path().join("socket");
    let qemu = Background::start(&format!("qemu-x86_64 -g {} {}", socket.display(), program()));
    let mut prompt = Prompt::start(&[], &[&program()]);
    prompt.await_answer(&[&format!("target remote {}", socket.display())], "... _start ...");
    debug_to_the_end(&mut prompt);
    qemu.await_text("total 110,", 1);
}

#[test]
fn a_stub_that_dies_or_talks_nonsense_is_an_error() {
    let mut prompt = under_gdbserver("spin");
    prompt.0.type_keys("continue &\n");
    prompt.await_line("spinning");
    let is_server = |&pid: &u32| status_field(pid, "Name:").is_some_and(|name| name == "gdbserver");
    signal(
        descendants(prompt.0.debugger.id()).into_iter().find(is_server).unwrap(),
        rustix::process::Signal::KILL,
    );
    prompt.await_line("Remote connection closed");
    prompt.expect("backtrace", &["No stack."]);
    for (reply, error) in [
        ("$OK#00", "...wrong checksum."),
        ("$* #4a", "...a bad run."),
        ("hello", "Remote connection closed"),
    ] {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        std::thread::spawn(move || {
            let (mut socket, _) = listener.accept().unwrap();
            socket.write_all(reply.as_bytes()).unwrap();
            socket.shutdown(std::net::Shutdown::Write).unwrap();
            _ = socket.read_to_end(&mut Vec::new());
        });
        prompt.expect(&format!("target remote {address}"), &[error]);
    }
}
