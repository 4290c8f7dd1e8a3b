//! Plays each file of tests/transcripts through a terminal. docs/testing.md describes the format.

mod support;

use libtest_mimic::{Arguments, Failed, Trial};
use std::collections::HashMap;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use support::compile::{compile, marked_line};
use support::terminal::{PROMPT, Terminal};

/// `...` stands for any text within the line.
fn matches(pattern: &str, line: &str) -> bool {
    let pieces: Vec<String> = pattern.split("...").map(regex_lite::escape).collect();
    regex_lite::Regex::new(&format!("^{}$", pieces.join(".*"))).unwrap().is_match(line.trim_end())
}

/// The offset just past the first whole line that matches.
fn find_line(text: &str, pattern: &str) -> Option<usize> {
    let mut end = 0;
    let mut lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    lines
        .any(|line| {
            end += line.len();
            matches(pattern, line.trim_start_matches(PROMPT))
        })
        .then_some(end)
}

#[derive(Default)]
struct Player {
    names: HashMap<String, String>,
    sources: Vec<String>,
    terminal: Option<Terminal>,
    background: Vec<Child>,
    /// Where the last command's output starts, and how far it has been matched.
    command_start: usize,
    matched: usize,
}

impl Player {
    /// Replaces `{name}` with a program's path, a process id or the number of a marked line.
    fn expand(&self, line: &str) -> String {
        let name = regex_lite::Regex::new(r"\{([\w-]+)\}").unwrap();
        let expanded = name.replace_all(line, |found: &regex_lite::Captures| {
            let marked =
                || self.sources.iter().find_map(|source| marked_line(source, &found[1])).map(|n| n.to_string());
            self.names.get(&found[1]).cloned().or_else(marked).unwrap_or_else(|| found[0].to_owned())
        });
        expanded.into_owned()
    }

    fn terminal(&mut self) -> &mut Terminal {
        self.terminal.as_mut().expect("no `$ wavebreak` line yet")
    }

    fn await_prompt(&mut self) -> bool {
        let start = self.command_start;
        self.terminal().read_until(|shown| shown[start..].contains(PROMPT))
    }

    fn shell_line(&mut self, line: &str) {
        let words: Vec<&str> = line.split_whitespace().collect();
        let split = words.iter().position(|word| !word.contains('=')).unwrap();
        let environment: Vec<(&str, &str)> = words[..split].iter().filter_map(|word| word.split_once('=')).collect();
        match &words[split..] {
            ["compile", source, flags @ ..] => {
                let stem = Path::new(source).file_stem().unwrap().to_str().unwrap();
                self.names.insert(stem.into(), compile(source, flags).to_str().unwrap().into());
                self.sources.push((*source).into());
            }
            ["wavebreak", arguments @ ..] => {
                self.terminal = Some(Terminal::start(&environment, arguments));
                (self.command_start, self.matched) = (0, 0);
            }
            ["start", program, arguments @ ..] => {
                let program = if *program == "wavebreak" { env!("CARGO_BIN_EXE_wavebreak") } else { program };
                let mut child =
                    Command::new(program).args(arguments).envs(environment).stdout(Stdio::piped()).spawn().unwrap();
                // The program says when it is ready.
                std::io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0]).unwrap();
                self.names.insert("pid".into(), child.id().to_string());
                self.background.push(child);
            }
            _ => panic!("unknown directive: {line}"),
        }
    }

    fn expect(&mut self, pattern: &str, past_prompt: bool) -> bool {
        let (start, from) = (self.command_start, self.matched);
        let over = |shown: &str| !past_prompt && shown[start..].contains(PROMPT);
        self.terminal().read_until(|shown| find_line(&shown[from..], pattern).is_some() || over(shown));
        find_line(&self.terminal().shown[from..], pattern).map(|end| self.matched += end).is_some()
    }

    fn play(&mut self, line: &str) -> bool {
        let on_card = std::env::var("WAVEBREAK_GPU").is_ok_and(|choice| choice.starts_with("amd"));
        if let Some((only @ ("sim" | "card"), rest)) = line.split_once(": ") {
            return (only == "card") != on_card || self.play(rest);
        } else if let Some(directive) = line.strip_prefix("$ ") {
            self.shell_line(directive);
        } else if let Some(command) = line.strip_prefix(PROMPT.trim_end()) {
            if !self.await_prompt() {
                return false;
            }
            let (start, echo) = (self.terminal().shown.len(), format!("{}\n", command.trim_start()));
            self.terminal().type_keys(&echo);
            self.terminal().read_until(|shown| shown[start..].contains(&echo));
            let Some(at) = self.terminal().shown[start..].find(&echo) else { return false };
            self.command_start = start + at + echo.len();
            self.matched = self.command_start;
        } else if let Some(answer) = line.strip_prefix("> ") {
            self.terminal().type_keys(&format!("{answer}\n"));
        } else if line == "^C" {
            self.terminal().type_keys("\x03");
        } else if let Some(pattern) = line.strip_prefix("! ") {
            let start = self.command_start;
            return self.await_prompt() && find_line(&self.terminal().shown[start..], pattern).is_none();
        } else if let Some((count, pattern)) = line.strip_prefix('~').and_then(|rest| rest.split_once(' ')) {
            return (0..count.parse().unwrap_or(1)).all(|_| self.expect(pattern, true));
        } else if !line.is_empty() && !line.starts_with("// ") {
            return self.expect(line, false);
        }
        true
    }
}

impl Drop for Player {
    fn drop(&mut self) {
        self.terminal = None;
        for child in &mut self.background {
            _ = child.kill();
            _ = child.wait();
        }
    }
}

fn play_file(text: &str, variant: &str) -> Result<(), Failed> {
    let mut player = Player::default();
    player.names.insert("variant".into(), variant.into());
    let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    player.names.insert("scratch".into(), scratch.path().to_str().unwrap().into());
    for (index, line) in text.lines().enumerate().filter(|(_, line)| !line.starts_with("$ variants ")) {
        let line = player.expand(line);
        if !player.play(&line) {
            return Err(format!("{}\n\nline {} failed: {line}", player.terminal().shown, index + 1).into());
        }
    }
    if !player.await_prompt() || player.terminal().command("output 6 * 7") != "42" {
        return Err(format!("{}\n\nthe debugger no longer answers", player.terminal().shown).into());
    }
    Ok(())
}

fn main() {
    let repeats: u32 = std::env::var("REPEAT").map_or(1, |count| count.parse().unwrap());
    let mut trials = Vec::new();
    for entry in std::fs::read_dir(support::repository().join("tests/transcripts")).unwrap() {
        let path = entry.unwrap().path();
        let text = std::fs::read_to_string(&path).unwrap();
        let variants = text.lines().find_map(|line| line.strip_prefix("$ variants ")).unwrap_or("");
        for variant in variants.split(" | ").map(str::to_owned) {
            let (name, text) = (format!("{} {variant}", path.file_stem().unwrap().display()), text.clone());
            trials
                .push(Trial::test(name.trim_end(), move || (0..repeats).try_for_each(|_| play_file(&text, &variant))));
        }
    }
    trials.sort_by(|a, b| a.name().cmp(b.name()));
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
