//! Python's frames and objects, against what the program says of itself. `PYTHON` names the
//! interpreter.

#[allow(dead_code)]
mod support;

use std::fs::read_to_string;
use std::path::Path;
use std::process::Command;

use regex_lite::Regex;
use support::compile::source_path;

const TO_PYTHON: &str = "frame function innermost";

fn python() -> String {
    std::env::var("PYTHON").unwrap_or("/usr/bin/python3".into())
}

fn debug(directory: &Path, commands: &[&str], arguments: &[&str]) -> String {
    let output = Command::new(support::debugger())
        .args(["-q", "-nx", "-batch", "-ex", "handle SIGUSR1 nopass"])
        .args(commands.iter().flat_map(|command| ["-ex", command]))
        .args(arguments)
        .current_dir(directory)
        .env("PYTHONDONTWRITEBYTECODE", "1")
        .env("LC_ALL", "C.UTF-8")
        .output()
        .unwrap();
    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
}

fn run(directory: &Path, program: &str, argument: &str, commands: &[&str]) -> String {
    let script = source_path(program).display().to_string();
    let commands = [&["run"], commands, &["continue"]].concat();
    debug(directory, &commands, &["--args", &python(), &script, argument])
}

fn matches(pattern: &str, output: &str, order: [usize; 3]) -> String {
    let pattern = Regex::new(pattern).unwrap();
    let line = |found: regex_lite::Captures| order.map(|it| &found[it]).join(" ") + "\n";
    pattern.captures_iter(output).map(line).collect()
}

/// The output has `bt`, `py-bt` and the program's own commands.
fn assert_agrees(directory: &Path, output: &str) {
    let frames = read_to_string(directory.join("frames")).unwrap();
    let listed = matches(r"(?m)^#\d+ +(\S+) \(.*\) at .*/(\w+\.py):(\d+)$", output, [1, 2, 3]);
    assert_eq!(listed, frames, "{output}");
    let traced = matches(r#"File ".*/(\w+\.py)", line (\d+), in (\S+)"#, output, [3, 1, 2]);
    assert_eq!(traced, frames, "{output}");
    assert!(!output.contains("_PyEval_EvalFrame"), "{output}");
    let answers = read_to_string(directory.join("answers")).unwrap();
    assert!(output.contains(&answers), "expected:\n{answers}\nfound:\n{output}");
}

#[test]
fn frames_and_objects_are_the_programs_own_in_any_thread_and_in_a_core() {
    for place in ["main", "thread"] {
        let directory = tempfile::tempdir().unwrap();
        let directory = directory.path();
        let look = [
            "set print elements 1000",
            "bt",
            "py-bt",
            &format!("select-{TO_PYTHON}"),
            "source commands",
        ];
        let output =
            run(directory, "python/objects.py", place, &[&look[..], &["gcore core"]].concat());
        assert_agrees(directory, &output);
        assert!(output.contains("result [3]"), "{output}");
        assert_agrees(directory, &debug(directory, &look, &[&python(), "core"]));
    }
}

#[test]
fn a_python_frame_is_selected_and_listed_and_refuses_what_it_cannot_do() {
    let directory = tempfile::tempdir().unwrap();
    let commands = [
        "py-locals",
        "py-list",
        TO_PYTHON,
        "up",
        "print depth",
        "up 4",
        "down",
        "print depth",
        "bt -interpreter",
        "print depth + 1",
        "set var depth = 1",
        "print errno",
        "watch depth",
        "finish",
        "print self.result",
        "print $_siginfo.si_signo",
    ];
    let output = run(directory.path(), "python/objects.py", "main", &commands);
    for expected in [
        "\ncircle = [1, [...]]\n",
        "\t            stop(expect(commands))\n",
        "innermost (count=3, text=\"a'b\") at ",
        "recurse (self=..., depth=0, shared=7, rest=(1, 2)) at ",
        "\t        return innermost(3)\n$1 = 0\n",
        "$2 = 3\n",
        "_PyEval_EvalFrameDefault",
        "nothing can be assigned.\nIn a Python frame",
        "No name \"errno\" in this Python frame.",
        "Python's variables cannot be watched.",
        "A Python frame cannot be run to its end.",
        "'Model' has no stored attribute 'result'.",
        "$3 = 10\n",
        "result [3]",
    ] {
        assert!(output.contains(expected), "{expected:?} is not in:\n{output}");
    }
}

#[test]
fn what_a_class_computes_is_refused_and_what_it_stores_is_shown() {
    let directory = tempfile::tempdir().unwrap();
    let commands = [
        "frame function <module>",
        "print table['a']",
        "print len(table)",
        "print proxy.value",
        "print table",
        "print point",
        "print masked[2]",
    ];
    let output = run(directory.path(), "python/overrides.py", "main", &commands);
    for expected in [
        "'Table' has its own __getitem__",
        "'Table' has its own __len__",
        "'Proxy' has its own __getattribute__",
        "$1 = Table({'a': [1, 2]})\n",
        ": x=3>\n",
        "'MaskedArray' has its own __getitem__",
        "result 2 0 42 3",
    ] {
        assert!(output.contains(expected), "{expected:?} is not in:\n{output}");
    }
}

#[test]
fn each_kernel_knows_the_python_lines_that_launched_it() {
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path();
    let library = support::compile::compile("gpu/origins.hip", &["-shared", "-fPIC"]);
    let line = support::compile::marked_line("gpu/origins.hip", "add").unwrap();
    let script = format!(
        "set breakpoint pending on\nbreak origins.hip:{line}\ncommands\nbt -launch\ncontinue\nend"
    );
    std::fs::write(directory.join("script"), script).unwrap();
    let program = source_path("python/launches.py").display().to_string();
    let arguments = ["--args", &python(), &program, &library.display().to_string()];
    let output = debug(directory, &["source script", "run"], &arguments);
    let noted = matches(r"(?m)^  #\d+ +(\S+) at .*/(\w+\.py):(\d+)$", &output, [1, 2, 3]);
    assert_eq!(noted, read_to_string(directory.join("stacks")).unwrap(), "{output}");
    assert_eq!(output.matches("#0  launch at ").count(), 10, "{output}");
    assert!(!output.contains(" from /") && output.contains("total is 184"), "{output}");
}

fn assert_arrays_agree(library: &str) {
    let directory = tempfile::tempdir().unwrap();
    let look = ["bt", "py-bt", "select-frame function <module>", "source commands"];
    let output = run(directory.path(), "python/arrays.py", library, &look);
    assert_agrees(directory.path(), &output);
    assert!(output.contains("result right"), "{output}");
}

#[test]
fn numpy_arrays() {
    assert_arrays_agree("numpy");
}

#[test]
#[ignore = "cargo xtask pythons installs it"]
fn torch_tensors() {
    assert_arrays_agree("torch");
}

#[test]
#[ignore = "cargo xtask pythons installs it"]
fn cupy_arrays() {
    assert_arrays_agree("cupy");
}

#[test]
#[ignore = "cargo xtask pythons installs it"]
fn an_unknown_version_gets_one_message() {
    let directory = tempfile::tempdir().unwrap();
    let output = run(directory.path(), "python/objects.py", "main", &["bt", "bt"]);
    assert_eq!(output.matches("Python's frames are shown for versions").count(), 1, "{output}");
    assert!(
        output.contains("_PyEval_EvalFrameDefault") && output.contains("result [3]"),
        "{output}"
    );
}
