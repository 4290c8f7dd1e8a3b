//! Plays a transcript through a terminal. docs/contributing/testing.md describes the format.

use crate::support::compile::{compile, hip_target, marked_line};
use crate::support::terminal::{PROMPT, Terminal};
use libtest_mimic::Failed;
use std::collections::HashMap;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

/// What a transcript is played on.
#[derive(Clone, Default)]
pub struct Gpu {
    pub is_cuda: bool,
    /// For the debugger.
    pub environment: Vec<(String, String)>,
    pub arguments: Vec<String>,
    pub patience: Option<Duration>,
}

impl Gpu {
    /// A line without its prefix, or `None` if it is for another back end.
    pub fn select<'a>(&self, line: &'a str) -> Option<&'a str> {
        let on_card = std::env::var("WAVEBREAK_GPU").is_ok_and(|choice| choice.starts_with("amd"));
        let target = hip_target();
        let is_wave32 =
            self.is_cuda || target.contains("=gfx1") && !target.contains("wavefrontsize64");
        let (applies, rest) = match line.split_once(": ") {
            Some((only @ ("sim" | "card"), rest)) => {
                (!self.is_cuda && (only == "card") == on_card, rest)
            }
            Some((only @ ("amd" | "cuda"), rest)) => (self.is_cuda == (only == "cuda"), rest),
            Some((only @ ("wave32" | "wave64"), rest)) => (is_wave32 == (only == "wave32"), rest),
            Some((only @ ("gfx12-card" | "not-gfx12-card"), rest)) => {
                ((on_card && target.contains("=gfx12")) == (only == "gfx12-card"), rest)
            }
            _ => return Some(line),
        };
        if applies { self.select(rest) } else { None }
    }
}

pub fn variants(text: &str, gpu: &Gpu) -> Vec<String> {
    let listed = text.lines().find_map(|line| gpu.select(line)?.strip_prefix("$ variants "));
    listed.unwrap_or("").split(" | ").map(str::to_owned).collect()
}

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
    gpu: Gpu,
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
            let marked = || {
                self.sources
                    .iter()
                    .find_map(|source| marked_line(source, &found[1]))
                    .map(|n| n.to_string())
            };
            self.names
                .get(&found[1])
                .cloned()
                .or_else(marked)
                .unwrap_or_else(|| found[0].to_owned())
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
        let gpu = self.gpu.clone();
        let mut environment: Vec<(&str, &str)> =
            gpu.environment.iter().map(|(name, value)| (&**name, &**value)).collect();
        environment.extend(words[..split].iter().filter_map(|word| word.split_once('=')));
        match &words[split..] {
            ["compile", source, flags @ ..] => {
                let stem = Path::new(source).file_stem().unwrap().to_str().unwrap();
                let flags = [flags, if gpu.is_cuda { &["CC=nvcc"] } else { &[] }].concat();
                self.names.insert(stem.into(), compile(source, &flags).to_str().unwrap().into());
                self.sources.push((*source).into());
            }
            ["source", source] => self.sources.push((*source).into()),
            ["wavebreak", arguments @ ..] => {
                let arguments: Vec<&str> = gpu
                    .arguments
                    .iter()
                    .map(String::as_str)
                    .chain(arguments.iter().copied())
                    .collect();
                let terminal = self.terminal.insert(Terminal::start(&environment, &arguments));
                terminal.patience = gpu.patience.unwrap_or(terminal.patience);
                self.command_start = 0;
                self.matched = 0;
            }
            ["start", program, arguments @ ..] => {
                let program = if *program == "wavebreak" {
                    crate::support::debugger()
                } else {
                    program.into()
                };
                let mut child = Command::new(program)
                    .args(arguments)
                    .envs(environment)
                    .stdout(Stdio::piped())
                    .spawn()
                    .unwrap();
                // The program says when it is ready.
                std::io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0]).unwrap();
                self.names.insert("pid".into(), child.id().to_string());
                self.background.push(child);
            }
            _ => panic!("unknown directive: {line}"),
        }
    }

    fn expect(&mut self, pattern: &str, past_prompt: bool) -> bool {
        let start = self.command_start;
        let from = self.matched;
        let over = |shown: &str| !past_prompt && shown[start..].contains(PROMPT);
        self.terminal()
            .read_until(|shown| find_line(&shown[from..], pattern).is_some() || over(shown));
        find_line(&self.terminal().shown[from..], pattern).map(|end| self.matched += end).is_some()
    }

    fn play(&mut self, line: &str) -> bool {
        if let Some(directive) = line.strip_prefix("$ ") {
            self.shell_line(directive);
        } else if let Some(command) = line.strip_prefix(PROMPT.trim_end()) {
            if !self.await_prompt() {
                return false;
            }
            let start = self.terminal().shown.len();
            let echo = format!("{}\n", command.trim_start());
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
            return self.await_prompt()
                && find_line(&self.terminal().shown[start..], pattern).is_none();
        } else if let Some((count, pattern)) =
            line.strip_prefix('~').and_then(|rest| rest.split_once(' '))
        {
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

/// At `$ replay ends`, it stops if `at_replay_end` says so.
pub fn play_file(
    text: &str,
    variant: &str,
    gpu: &Gpu,
    at_replay_end: &dyn Fn() -> bool,
) -> Result<(), Failed> {
    let mut player = Player::default();
    player.gpu = gpu.clone();
    let scratch = tempfile::tempdir_in(crate::support::scratch())?;
    player.names.insert("scratch".into(), scratch.path().to_str().unwrap().into());
    player.names.insert(
        "programs".into(),
        crate::support::compile::source_path("").to_str().unwrap().into(),
    );
    let lines =
        text.lines().enumerate().filter_map(|(index, line)| Some((index, gpu.select(line)?)));
    for (index, line) in lines.filter(|(_, line)| !line.starts_with("$ variants ")) {
        if line == "$ replay ends" {
            if player.await_prompt() && at_replay_end() {
                break;
            }
            continue;
        }
        // A variant may be the name of a marker.
        let line = player.expand(&line.replace("{variant}", variant));
        if !player.play(&line) {
            return Err(format!(
                "{}\n\nline {} failed: {line}",
                player.terminal().shown,
                index + 1
            )
            .into());
        }
    }
    if !player.await_prompt() || player.terminal().command("output 6 * 7") != "42" {
        return Err(format!("{}\n\nthe debugger no longer answers", player.terminal().shown).into());
    }
    Ok(())
}
