//! A setting is honoured, or says that it has no effect.

// Some of it is for the other tests.
#[allow(dead_code)]
mod support;

use std::path::Path;
use std::process::Command;
use support::compile::compile;
use support::terminal::{PROMPT, Terminal};

/// All that the debugger says, with `directory` as its home and its working directory.
fn said(directory: &Path, arguments: &[&str]) -> String {
    let mut debugger = Command::new(support::debugger());
    debugger.current_dir(directory).env("HOME", directory).env_remove("XDG_CONFIG_HOME");
    let output = debugger.arg("-batch").args(arguments).output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

fn type_lines(state: &Path, arguments: &[&str], lines: &[&str]) {
    let environment = [("TERM", "xterm"), ("XDG_STATE_HOME", state.to_str().unwrap())];
    let mut terminal = Terminal::start(&environment, arguments);
    assert!(terminal.read_until(|shown| shown.contains(PROMPT)));
    for (index, line) in lines.iter().enumerate() {
        let answer = format!("${} = ", index + 1);
        terminal.type_keys(&format!("{line}\n"));
        let is_answered = |shown: &str| {
            let count = shown.split_once(&answer[..2]).map(|(_, rest)| rest.contains(PROMPT));
            count == Some(true)
        };
        assert!(terminal.read_until(is_answered), "{}", terminal.shown);
    }
}

#[test]
fn the_history_is_saved_where_and_if_it_is_asked_to_be() {
    let state = tempfile::tempdir().unwrap();
    let usual = state.path().join("wavebreak/history");
    let other = state.path().join("other");
    type_lines(state.path(), &["-ex", "set history save off"], &["print 11"]);
    assert_eq!(std::fs::read_dir(state.path()).unwrap().count(), 0);

    let name = format!("set history filename {}", other.display());
    let arguments = ["-ex", &name, "-ex", "set history size 2"];
    type_lines(state.path(), &arguments, &["print 22", "print 33", "print 44"]);
    let saved = std::fs::read_to_string(other).unwrap();
    assert!(saved.ends_with("print 33\nprint 44\n") && !saved.contains("22"), "{saved}");
    assert!(!usual.exists());

    type_lines(state.path(), &[], &["print 55"]);
    assert!(std::fs::read_to_string(usual).unwrap().contains("print 55"));
}

#[test]
fn a_style_changes_what_the_terminal_is_sent() {
    let program = compile("host/basics.c", &[]);
    let commands = [
        "set style function foreground #0A141E",
        "set style function background 200",
        "set style function intensity bold",
        "set style highlight foreground red",
        "tbreak main",
        "run",
        "python print(ascii(gdb.execute('frame', to_string=True, styling=True)))",
    ];
    let mut arguments: Vec<&str> = commands.into_iter().flat_map(|line| ["-ex", line]).collect();
    arguments.push(program.to_str().unwrap());
    let mut terminal = Terminal::start(&[("TERM", "xterm"), ("NO_COLOR", "")], &arguments);
    assert!(terminal.read_until(|shown| shown.contains(PROMPT)));
    let main = "[38;2;10;20;30;48;5;200;1mmain";
    for wanted in [&format!("\x1b{main}"), &format!("\\x1b{main}"), "foreground has no effect"] {
        assert!(terminal.shown.contains(wanted), "no {wanted:?} in {:?}", terminal.shown);
    }
}

#[test]
fn auto_load_off_keeps_a_trusted_init_file_from_running() {
    let home = tempfile::tempdir().unwrap();
    std::fs::create_dir(home.path().join("work")).unwrap();
    std::fs::write(home.path().join("work/.gdbinit"), "echo it ran").unwrap();
    let start = |setting| {
        said(home.path(), &["--cd=work", "-iex", "set auto-load safe-path /", "-iex", setting])
    };
    assert_eq!(start("set auto-load local-gdbinit on"), "it ran");
    assert_eq!(start("set auto-load local-gdbinit off"), "");
    assert_eq!(start("set auto-load off"), "");
}

#[test]
fn an_ordinary_init_file_loads_whole() {
    let home = tempfile::tempdir().unwrap();
    let lines = [
        "set mem inaccessible-by-default off",
        r"set extended-prompt \w (gdb) ",
        "set tui border-kind ascii",
        "set tui compact-source on",
        "tui new-layout mine src 2 regs 1 status 0 cmd 1",
        "set history save on",
        "set style filename foreground green",
        "set index-cache enabled on",
        "set listsize 20",
    ];
    std::fs::write(home.path().join(".gdbinit"), lines.join("\n")).unwrap();
    let answer = said(home.path(), &["-ex", "show listsize"]);
    assert!(answer.ends_with(" 20.\n") && answer.lines().count() == 1, "{answer}");
}

#[test]
fn a_setting_with_no_effect_says_so() {
    let home = tempfile::tempdir().unwrap();
    for (name, untrue, true_anyway) in [
        ("endian", "big", "little"),
        ("architecture", "i386", "auto"),
        ("auto-solib-add", "off", "1"),
        ("backtrace past-entry", "on", "off"),
        ("auto-load guile-scripts", "on", "no"),
        ("host-charset", "ASCII", "utf-8"),
        ("debug frame", "1", "0"),
    ] {
        let set = |value| said(home.path(), &["-ex", &format!("set {name} {value}")]);
        assert!(set(untrue).starts_with(&format!("warning: Setting {name} has no effect: ")));
        assert_eq!(set(true_anyway), "");
    }
    let shown = said(home.path(), &["-ex", "set write on", "-ex", "show write"]);
    assert!(shown.starts_with("It is off"), "{shown}");
}

#[test]
fn a_symbol_file_describes_the_program_and_does_not_replace_it() {
    let home = tempfile::tempdir().unwrap();
    let program = compile("host/basics.c", &[]);
    for (option, name) in [("--only-keep-debug", "symbols"), ("--strip-all", "bare")] {
        let mut objcopy = Command::new("objcopy");
        assert!(
            objcopy
                .arg(option)
                .arg(&program)
                .arg(home.path().join(name))
                .status()
                .unwrap()
                .success()
        );
    }
    let run = ["-ex", "break main", "-ex", "run", "-ex", "continue"];
    let plainly = said(home.path(), &["-ex", "run", program.to_str().unwrap()]);
    let result = plainly.lines().next().unwrap();
    for start in [
        &["-s", "symbols", "bare"][..],
        &["-e", "bare", "-s", "symbols"],
        &["bare", "-ex", "symbol-file symbols"],
        &["-ex", "symbol-file symbols", "-ex", "exec-file bare"],
    ] {
        let answer = said(home.path(), &[start, &run].concat());
        assert!(
            answer.contains("Breakpoint 1, main (") && answer.contains("basics.c:"),
            "{answer}"
        );
        assert!(answer.contains(result), "{answer}");
    }
    let other = compile("host/gnu.c", &[]);
    let answer = said(home.path(), &["-s", other.to_str().unwrap(), "bare"]);
    assert!(answer.contains("is not from the same build as"), "{answer}");
    let answer =
        said(home.path(), &[program.to_str().unwrap(), "-ex", "symbol-file", "-ex", "run"]);
    assert!(answer.contains(result), "{answer}");
}

#[test]
fn batch_mode_has_no_colour() {
    let mut terminal =
        Terminal::start(&[("TERM", "xterm"), ("NO_COLOR", "")], &["-batch", "-ex", "print 12"]);
    assert!(terminal.read_until(|shown| shown.contains("12")));
    assert!(terminal.shown.starts_with("$1 = 12"), "{:?}", terminal.shown);
}
