//! The full-screen interface and the progress lines, as a real terminal shows them.

// The terminal there is a dumb one.
#[allow(dead_code)]
mod support;

use std::process::Command;
use std::time::Duration;
use support::compile::{compile, marked_line};

/// The times at which to look again. Only a hang takes as long as they last.
fn moments() -> impl Iterator<Item = ()> {
    (0..2400).map(|_| std::thread::sleep(Duration::from_millis(50)))
}

/// A tmux server of its own, with one window.
struct Window(tempfile::TempDir);

impl Window {
    fn open(arguments: &[&str]) -> Self {
        let window = Self(tempfile::tempdir().unwrap());
        let start = [
            "-f",
            "/dev/null",
            "new-session",
            "-d",
            "-x",
            "120",
            "-y",
            "40",
            env!("CARGO_BIN_EXE_wavebreak"),
        ];
        window.tmux(&[&start[..], arguments].concat());
        window
    }

    fn tmux(&self, arguments: &[&str]) -> String {
        let mut tmux = Command::new("tmux");
        tmux.arg("-S").arg(self.0.path().join("socket")).arg("-u").args(arguments);
        tmux.env("LC_ALL", "C.UTF-8").env("XDG_STATE_HOME", self.0.path()).env_remove("TMUX");
        String::from_utf8(tmux.output().expect("`cargo xtask test` installs tmux").stdout).unwrap()
    }

    /// Waits until the screen has all these, and gives it.
    fn shows(&self, wanted: &[&str]) -> String {
        let screen = || self.tmux(&["capture-pane", "-p"]);
        let found = moments()
            .map(|()| screen())
            .find(|screen| wanted.iter().all(|text| screen.contains(text)));
        found.unwrap_or_else(|| panic!("not all of {wanted:?} in:\n{}", screen()))
    }

    /// tmux tells the program of a new size up to a quarter of a second later.
    fn resize(&self, columns: u16, rows: u16) {
        self.tmux(&["resize-window", "-x", &columns.to_string(), "-y", &rows.to_string()]);
        let terminal = self.tmux(&["display-message", "-p", "#{pane_tty}"]);
        let size =
            || Command::new("stty").args(["-F", terminal.trim(), "size"]).output().unwrap().stdout;
        let is_told = || size() == format!("{rows} {columns}\n").as_bytes();
        assert!(moments().any(|()| is_told()), "the terminal is not {columns} by {rows}");
    }

    fn enter(&self, line: &str, wanted: &[&str]) -> String {
        self.tmux(&["send-keys", line, "Enter"]);
        self.shows(wanted)
    }

    fn press(&self, keys: &[&str], wanted: &[&str]) -> String {
        self.shows(&["(gdb)\n"]);
        self.tmux(&[&["send-keys"], keys].concat());
        self.shows(wanted)
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}

#[test]
fn a_kernel_of_4096_waves_in_every_layout_and_size() {
    let program = compile("gpu/plate.hip", &[]);
    let line = marked_line("gpu/plate.hip", "blend").unwrap();
    let window = Window::open(&["-nx", "-q", "-tui", "--args", program.to_str().unwrap(), "512"]);
    window.shows(&["─ plate.hip ─", "int main(", "No process", "(gdb)"]);
    window.enter(&format!("break plate.hip:{line}"), &[&format!("● {line} ")]);
    let map = ["Work-groups 32×32", "4096 waves", "◆ (0,0,0)", "1023 at this pc"];
    window.enter(
        "run",
        &[&map[..], &[&format!("●▶{line} "), "56 of 64 active", "·◆■■■■■■ ■■■■■■■·"]].concat(),
    );
    window.enter("display heat", &["1 to 15.5", "▁"]);
    window.press(&["S-Right"], &["Lane 2, thread (2,0,0)", "·■◆■■■■■"]);

    window.resize(80, 24);
    let small = window.shows(&["to a cell", "Lane 2", "(gdb) display heat"]);
    assert!(small.lines().all(|row| row.chars().count() <= 80));
    window.resize(12, 4);
    window.resize(100, 50);
    window.enter("layout split", &["spread(float const*, float*, int) ─", "▶0x"]);
    window.enter("layout regs", &["General registers, in lane 2", "exec 0x7ffe7ffe7ffe7ffe"]);
    window.enter("layout src", &["int main("]);
    assert!(!window.press(&["PageUp"], &["#include <cmath>"]).contains("Work-groups"));

    window.enter("delete 1", &[&format!(" ▶{line} ")]);
    window.enter("continue", &["corner 766.5", "exited normally", "No process"]);
    assert!(!window.press(&["C-x", "a"], &["Reading symbols"]).contains('─'));
}

#[test]
fn a_long_kernel_says_how_far_it_has_come() {
    let window = Window::open(&["run", compile("gpu/hangs.hip", &[]).to_str().unwrap(), "flag"]);
    window.shows(&["wavebreak: a kernel has run for 4 s; 2 of its 2 work-groups have started."]);
}

#[test]
fn a_job_has_a_map_of_its_ranks() {
    let launcher = format!("{} 6", support::compile::source_path("jobs/launch").display());
    let program = compile("jobs/tasks.c", &[]);
    let patient = "set parallel patience unlimited";
    let window = Window::open(&[
        "-q",
        "-nx",
        "-tui",
        "-ex",
        patient,
        "--launcher",
        &launcher,
        program.to_str().unwrap(),
    ]);
    window.shows(&["No process", "(gdb)"]);
    window.enter("break report if $_rank != 2", &["Breakpoint 1"]);
    let here = format!("▶{} ", marked_line("jobs/tasks.c", "report").unwrap());
    let screen = window.enter(
        "run",
        &["6 ranks", "■ ■ ▪ ■ ■ ■", "■ [0-1, 3-5] hit Breakpoint 1", "▪ [2] exited normally"],
    );
    assert!(screen.replace("▶ ", "▶").contains(&here), "{screen}");
    window.press(&["rank 4", "Enter"], &["Commands act on rank 4"]);
    window.enter("next", &["■ ■ ▪ ■ ◆ ■", "◆ [4] stopped in report"]);
    window.enter("frame 1", &[&format!("▶{} ", marked_line("jobs/tasks.c", "call").unwrap())]);
}

#[test]
fn tab_indents_python_in_the_line_editor_and_still_completes_commands() {
    let window = Window::open(&["-nx", "-q"]);
    window.shows(&["(gdb)"]);
    window.enter("python", &["\n>"]);
    window.enter("for n in 1, 2:", &["for n in 1, 2:\n>"]);
    window.tmux(&["send-keys", "Tab", "last = n", "Enter", "print('last', last)", "Enter"]);
    // Without the space, tmux takes it for the name of a key.
    window.enter("end ", &["last 2\n(gdb)"]);
    window.press(&["disassemb", "Tab"], &["(gdb) disassemble"]);
}
