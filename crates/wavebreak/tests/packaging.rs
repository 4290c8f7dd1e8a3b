//! The manual page and the shell completions keep up with the options, and work.

use std::path::{Path, PathBuf};
use std::process::Command;

fn packaged(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../packaging").join(name)
}

/// What a command prints, which must have nothing to complain of.
fn output_of(command: &mut Command) -> String {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("{command:?}: {error}; `cargo xtask test` installs it"));
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success() && stderr.is_empty(), "{command:?}\n{stdout}{stderr}");
    stdout
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-')
}

#[test]
fn every_option_is_in_the_manual_page_and_the_completions() {
    let help = |arguments: &[&str]| {
        output_of(Command::new(env!("CARGO_BIN_EXE_wavebreak")).args(arguments))
    };
    let usage = [
        help(&["--help"]),
        help(&["run", "--help"]),
        help(&["check", "--help"]),
        help(&["doctor", "--help"]),
    ]
    .concat();
    let options: Vec<&str> =
        words(&usage).filter_map(|word| word.strip_prefix('-')).filter(|it| it.len() > 1).collect();
    assert!(options.contains(&"-gpu") && options.contains(&"tui"));
    let page = output_of(
        Command::new("groff")
            .args(["-man", "-ww", "-Tascii", "-P-cbou"])
            .arg(packaged("wavebreak.1")),
    );
    let scripts = ["bash", "fish", "zsh"]
        .map(|it| std::fs::read_to_string(packaged(&format!("wavebreak.{it}"))).unwrap());
    for (text, name) in
        [&page].into_iter().chain(&scripts).zip(["the manual page", "bash", "fish", "zsh"])
    {
        let is_there = |option: &&&str| {
            words(text).any(|word| word.trim_matches('-') == option.trim_matches('-'))
        };
        assert_eq!(options.iter().find(|option| !is_there(option)), None, "in {name}");
    }
}

#[test]
fn bash_completes_subcommands_options_and_their_values() {
    let complete = |line: &[&str]| {
        let script = r#"source "$0"; COMP_WORDS=(wavebreak "$@"); COMP_CWORD=$#
            _wavebreak wavebreak "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo -n "${COMPREPLY[*]}""#;
        output_of(
            Command::new("bash")
                .current_dir(packaged(""))
                .args(["-c", script, "./wavebreak.bash"])
                .args(line),
        )
    };
    assert_eq!(complete(&["ch"]), "check");
    assert_eq!(complete(&["-tu"]), "-tui");
    assert_eq!(complete(&["check", "--format", "=", "s"]), "sarif");
    assert_eq!(complete(&["run", "con"]), "control");
}

#[test]
fn the_scripts_pass_their_shells_checks() {
    output_of(
        Command::new("shellcheck")
            .args([packaged("wavebreak.bash"), packaged("vscode/adapter.sh")]),
    );
    output_of(Command::new("zsh").arg("-n").arg(packaged("wavebreak.zsh")));
}

#[test]
fn zsh_completes_a_subcommand_with_no_complaint() {
    let script = r#"zmodload zsh/zpty; zpty shell zsh -f
        zpty -w shell "autoload compinit; compinit -uD; _it() { source ${(q)0} }; compdef _it wavebreak"
        zpty -w shell 'wavebreak() { echo "<$1>"; exit }'
        zpty -w shell $'wavebreak doct\t'
        zpty -r shell"#;
    let shown = output_of(
        Command::new("zsh")
            .env("TERM", "dumb")
            .args(["-fc", script])
            .arg(packaged("wavebreak.zsh")),
    );
    assert!(shown.contains("<doctor>") && !shown.contains("_alternative"), "{shown}");
}
