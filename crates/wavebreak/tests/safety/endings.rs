//! However the debugger ends, at whatever prompt, an attached program gives its right result.

use crate::support::compile::{compile, marked_line};
use crate::support::terminal::{PROMPT, Terminal};
use crate::{Running, assert_has, debugger, output_of, send_signal, wait_until};
use rustix::process::Signal;
use std::io::Read;
use std::process::{Command, Stdio};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Ending {
    Signal(Signal),
    Quit,
    Detach,
}

const ENDINGS: [Ending; 4] =
    [Ending::Signal(Signal::KILL), Ending::Signal(Signal::TERM), Ending::Quit, Ending::Detach];

enum Step<'a> {
    /// A command, and what it must say.
    Run(&'a str, &'a str),
    /// A line after which there is another prompt than the usual one.
    Leave(&'a str, &'a str),
    Signal,
}
use Step::{Leave, Run};

fn end_in_state(mut program: Running, options: &[&str], steps: &[Step], ending: Ending) {
    let mut terminal = Terminal::start(&[], options);
    assert!(terminal.read_until(|shown| shown.contains(PROMPT)));
    terminal.command(&format!("attach {}", program.pid()));
    let mut signals = 0;
    for step in steps {
        match step {
            Run(line, wanted) => assert_has(&terminal.command(line), wanted),
            Leave(line, prompt) => {
                terminal.type_keys(&format!("{line}\n"));
                assert!(terminal.read_until(|shown| shown.ends_with(prompt)), "{}", terminal.shown);
            }
            Step::Signal => {
                send_signal(program.pid(), Signal::USR1);
                signals += 1;
            }
        }
    }
    if matches!(steps.last(), Some(Leave(..))) && !matches!(ending, Ending::Signal(_)) {
        terminal.type_keys("\x03");
        assert!(terminal.read_until(|shown| shown.ends_with(PROMPT)), "{}", terminal.shown);
    }
    match ending {
        Ending::Signal(signal) => send_signal(terminal.debugger.id(), signal),
        Ending::Quit => terminal.type_keys("quit\ny\n"),
        Ending::Detach => assert_has(&terminal.command("detach"), "detached]"),
    }
    if ending != Ending::Detach {
        terminal.read_until(|_| false);
    }
    wait_until(|| !program.is_traced());
    let right = format!("starts 1, signals {signals}, wrong 0\nexit status: 0");
    assert_eq!(program.finish(), right, "{ending:?} after:\n{}", terminal.shown);
}

fn end_host_program(options: &[&str], steps: &[Step]) {
    let program = compile("host/survivor.c", &[]);
    for ending in ENDINGS {
        end_in_state(Running::start(&mut Command::new(&program)), options, steps, ending);
    }
}

fn end_gpu_program(steps: &[Step]) {
    let program = compile("gpu/survivor.hip", &[]);
    for ending in ENDINGS {
        end_in_state(Running::on_simulator(&program), &[], steps, ending);
    }
}

/// With AMD's back end the debugger is the tracer itself, as it must be on a machine with a card.
fn end_stopped_host_program(steps: &[Step]) {
    end_host_program(&[], steps);
    end_host_program(&["--gpu=amd"], steps);
}

#[test]
fn just_attached() {
    end_stopped_host_program(&[
        Run("break add", "Breakpoint 1"),
        Run("watch rounds", "watchpoint"),
    ]);
}

#[test]
fn at_a_breakpoint_with_others_set() {
    end_stopped_host_program(&[
        Run("break add if step < 0", ""),
        Run("hbreak work", ""),
        Run("watch untouched", "Hardware watchpoint"),
        Run("break add", ""),
        Run("continue", "Breakpoint 4"),
    ]);
}

#[test]
fn at_a_watchpoint() {
    end_stopped_host_program(&[Run("watch rounds", ""), Run("continue", "New value")]);
}

#[test]
fn after_steps() {
    end_stopped_host_program(&[
        Run("tbreak add thread 2", ""),
        Run("continue", "Temporary breakpoint 1"),
        Run("next", "return next"),
        Run("stepi", ""),
    ]);
}

#[test]
fn at_a_system_call() {
    end_stopped_host_program(&[Run("catch syscall poll", ""), Run("continue", "Catchpoint 1")]);
}

#[test]
fn at_a_signal() {
    end_host_program(&[], &[Step::Signal, Run("continue", "received signal SIGUSR1")]);
}

#[test]
fn at_a_vfork() {
    let caught = Run("continue", "vforked process");
    end_stopped_host_program(&[Run("break execve", ""), Run("catch vfork", ""), caught]);
}

#[test]
fn running_in_the_background() {
    end_host_program(
        &[],
        &[
            Run("break add if step < 0", ""),
            Run("watch untouched", ""),
            Run("continue &", ""),
            Run("shell sleep 0.1", ""),
        ],
    );
}

#[test]
fn stepping_in_the_background() {
    let stop = Run("continue", "Temporary breakpoint 1");
    end_host_program(&[], &[Run("tbreak add thread 2", ""), stop, Run("step 1000000 &", "")]);
}

#[test]
fn with_one_thread_stopped_in_non_stop_mode() {
    end_host_program(
        &[],
        &[
            Run("set non-stop on", ""),
            Run("break add thread 2", ""),
            Run("watch untouched", ""),
            Run("continue -a", "Breakpoint 1"),
        ],
    );
}

#[test]
fn in_calls_that_did_not_return() {
    end_stopped_host_program(&[
        Run("break add", ""),
        Run("print add(1, 2)", "will be abandoned"),
        Run("delete 1", ""),
        Run("print crashes()", "SIGSEGV"),
        Run("backtrace", "add (sum=1, step=2)"),
    ]);
}

#[test]
fn in_the_middle_of_a_call() {
    end_host_program(
        &[],
        &[Run("break add if 0", ""), Leave("call never_returns()", "returns()\n")],
    );
}

#[test]
fn at_a_question() {
    end_stopped_host_program(&[Run("break add", ""), Leave("kill", "(y or n) ")]);
}

#[test]
fn in_a_list_of_commands() {
    end_stopped_host_program(&[Run("break add", ""), Leave("commands", "\n>")]);
}

#[test]
fn at_a_breakpoint_in_a_kernel() {
    let line = marked_line("gpu/survivor.hip", "grow").unwrap();
    end_gpu_program(&[
        Run("break hipMemcpy", ""),
        Run("disable 1", ""),
        Run(&format!("break survivor.hip:{line} if item == 70"), ""),
        Run("continue", "Breakpoint 2"),
        Run("watch -l totals[200]", "watchpoint"),
        Run("next", ""),
        Run("enable 1", ""),
    ]);
}

#[test]
fn with_kernels_running_in_the_background() {
    let line = marked_line("gpu/survivor.hip", "grow").unwrap();
    end_gpu_program(&[
        Run(&format!("break survivor.hip:{line} if item < 0"), ""),
        Run("catch launch", ""),
        Run("ignore 2 1000000", ""),
        Run("watch starts", ""),
        Run("continue &", ""),
        Run("shell sleep 0.1", ""),
    ]);
}

#[test]
fn in_a_kernels_past() {
    let line = marked_line("gpu/survivor.hip", "grow").unwrap();
    end_gpu_program(&[
        Run("record", ""),
        Run(&format!("break survivor.hip:{line} if item == 0"), ""),
        Run("continue", "Breakpoint 1"),
        Run("continue", "Breakpoint 1"),
        Run("next", ""),
        Run("reverse-next", "totals[item] += item"),
    ]);
}

#[test]
fn sigquit_ends_nothing() {
    assert_has(&output_of(&mut debugger(&["shell kill -QUIT $PPID", "print 6 * 7"])), "$1 = 42");
}

#[test]
fn a_scripts_loop_ends_with_a_signal_or_a_closed_pipe() {
    let script = tempfile::NamedTempFile::new().unwrap();
    for (body, signal) in [
        ("", Some(Signal::TERM)),
        ("set $a = 1", Some(Signal::HUP)),
        ("shell exec sleep 2", Some(Signal::TERM)),
        ("print 1", None),
    ] {
        std::fs::write(&script, format!("shell echo\nwhile 1\n{body}\nend\n")).unwrap();
        let mut command = debugger(&[]);
        let mut child =
            command.arg("-x").arg(script.path()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        match signal {
            Some(signal) => send_signal(child.id(), signal),
            None => drop(child.stdout.take()),
        }
        wait_until(|| child.try_wait().unwrap().is_some());
        assert!(child.wait().unwrap().code().is_some());
    }
}

#[test]
fn a_shadow_stack_refuses_calls_and_forced_returns() {
    let kernel = compile("host/shadow-stack.c", &["-shared", "-fPIC"]);
    let commands = ["unset environment LD_PRELOAD", "tbreak visit", "run", "print visit(0, 1)"];
    let mut command = debugger(&[&commands[..], &["return 5", "continue"]].concat());
    let said = output_of(command.env("LD_PRELOAD", kernel).arg(compile("host/masked.c", &[])));
    assert_has(&said, "Cannot call a function in a thread that has a shadow stack.");
    assert_has(&said, "Cannot force a return in a thread that has a shadow stack.");
    assert_has(&said, "sum 2999,");
}

fn kill_device_of(pid: u32) {
    let own_files = std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
    let is_memory = |path: &std::path::PathBuf| {
        path.read_link().is_ok_and(|name| name.to_string_lossy().contains("memfd:wavebreak-gpu"))
    };
    let memory = own_files.map(|file| file.path()).find(is_memory).unwrap().metadata().unwrap();
    let inode = std::os::unix::fs::MetadataExt::ino(&memory);
    let all = std::fs::read_dir("/proc").unwrap().flatten();
    let mut others = all.filter_map(|it| it.file_name().to_str()?.parse::<u32>().ok());
    let shares_it = |other: &u32| {
        let mappings = wb_sys::maps::read(*other).unwrap_or_default();
        *other != pid
            && mappings
                .iter()
                .any(|it| it.inode == inode && it.name.ends_with("memfd:wavebreak-gpu"))
    };
    send_signal(others.find(shares_it).unwrap(), Signal::KILL);
}

#[test]
fn the_devices_death_is_told_with_a_debugger_and_without() {
    let path = compile("gpu/survivor.hip", &[]);
    let program = Running::on_simulator(&path);
    let mut terminal = Terminal::start(&[], &["-p", &program.pid().to_string()]);
    assert!(terminal.read_until(|shown| shown.ends_with(PROMPT)));
    terminal.type_keys("continue\n");
    assert!(terminal.read_until(|shown| shown.contains("Continuing.")));
    kill_device_of(program.pid());
    assert!(terminal.read_until(|shown| shown.ends_with(PROMPT)), "{}", terminal.shown);
    assert_has(&terminal.shown, "The simulated GPU's process has died");

    let mut program = Running::on_simulator(&path);
    kill_device_of(program.pid());
    assert_has(&program.finish(), "SIGABRT");
}
