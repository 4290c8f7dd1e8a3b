//! Types the commands of docs/tutorial.md, and looks for the output that it shows.

// Compiling is the tutorial's own business.
#[allow(dead_code)]
mod support;

use std::path::Path;
use std::process::Command;
use support::terminal::{PROMPT, Terminal};

const QUESTION: &str = "(y or n) ";

fn in_shell(line: &str, directory: &Path) -> String {
    let installed = Path::new(env!("CARGO_BIN_EXE_wavebreak")).parent().unwrap();
    let path = format!("{}:{}", installed.display(), std::env::var("PATH").unwrap());
    let output = Command::new("sh")
        .args(["-c", line])
        .current_dir(directory)
        .env("PATH", path)
        .output()
        .unwrap();
    [output.stdout, output.stderr]
        .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
        .concat()
}

/// Types a line, and gives all that follows until the debugger wants more or has gone.
fn type_line(terminal: &mut Terminal, line: &str) -> String {
    let start = terminal.shown.len();
    terminal.type_keys(&format!("{line}\n"));
    terminal.read_until(|shown| [PROMPT, QUESTION].iter().any(|end| shown[start..].ends_with(end)));
    terminal.shown[start..].to_owned()
}

#[test]
fn the_tutorial_works_as_written() {
    let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    for name in ["softmax.hip", "total.hip", "total.py"] {
        let example = support::repository().join("examples").join(name);
        std::fs::copy(example, scratch.path().join(name)).unwrap();
    }
    let page = std::fs::read_to_string(support::repository().join("docs/tutorial.md")).unwrap();
    let mut debugger = None;
    let mut unread = String::new();
    let mut checked = 0;
    for line in page.lines().filter_map(|line| line.strip_prefix("    ")) {
        if let Some(program) =
            line.strip_prefix("$ wavebreak ").filter(|rest| !rest.starts_with("run "))
        {
            let mut arguments = vec!["--cd", scratch.path().to_str().unwrap()];
            arguments.extend(program.split(' '));
            let terminal = debugger.insert(Terminal::start(&[], &arguments));
            assert!(terminal.read_until(|shown| shown.contains(PROMPT)));
        } else if let Some(command) = line.strip_prefix("$ ") {
            unread = in_shell(command, scratch.path());
        } else if let Some(command) = line.strip_prefix(PROMPT) {
            unread = type_line(debugger.as_mut().unwrap(), command);
        } else if let Some((question, answer)) = line.split_once(QUESTION) {
            assert!(unread.contains(question), "no `{question}` in:\n{unread}");
            unread = type_line(debugger.as_mut().unwrap(), answer);
        } else {
            let pieces: Vec<String> = line.split("...").map(regex_lite::escape).collect();
            let found = regex_lite::Regex::new(&format!("(?m)^{}$", pieces.join(".*")))
                .unwrap()
                .find(&unread);
            unread.drain(..found.unwrap_or_else(|| panic!("no `{line}` in:\n{unread}")).end());
            checked += 1;
        }
    }
    assert!(checked > 20);
}
