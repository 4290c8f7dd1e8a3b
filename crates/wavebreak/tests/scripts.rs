//! Python scripts: how they are found, what editors see of them, and other people's. The transcripts
//! `python-*.txt` have the rest.

// Some of it is for the other tests.
#[allow(dead_code)]
mod support;

use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use support::compile::{compile, marked_line, source_path};

fn batch(mut debugger: Command, program: &Path, early: &[&str], commands: &[&str]) -> String {
    debugger.args(["-nx", "-batch"]).args(early.iter().flat_map(|line| ["-iex", line]));
    debugger.args(commands.iter().flat_map(|line| ["-ex", line]));
    let output = debugger.arg(program).env("PYTHONDONTWRITEBYTECODE", "1").output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

fn debugger() -> Command {
    Command::new(support::debugger())
}

fn break_at(source: &str, marker: &str) -> String {
    let line = marked_line(&format!("scripts/{source}"), marker).unwrap();
    format!("break {source}:{line}")
}

#[track_caller]
fn assert_has(said: &str, wanted: &[&str]) {
    for part in wanted {
        assert!(said.contains(part), "no {part:?} in:\n{said}");
    }
}

/// A copy of the program, with its script beside it.
fn program_with_script(directory: &Path) -> PathBuf {
    let program = directory.join("shapes");
    std::fs::copy(compile("scripts/shapes.cc", &[]), &program).unwrap();
    std::fs::copy(source_path("scripts/shapes.py"), directory.join("shapes-gdb.py")).unwrap();
    program
}

#[test]
fn a_programs_script_runs_only_from_a_trusted_directory() {
    let directory = tempfile::tempdir().unwrap();
    let program = program_with_script(directory.path());
    let trust = format!("add-auto-load-safe-path {}", directory.path().display());
    let commands = ["break measure", "run", "print origin", "continue"];
    let said = |early: &[&str]| batch(debugger(), &program, early, &commands);
    assert_has(
        &said(&[]),
        &["was not run, as it is not trusted", "= {x = 10, y = 20}", "total 49"],
    );
    assert_has(&said(&[&trust]), &["= (10, 20)", "total 49"]);
    assert_has(&said(&[&trust, "set auto-load python-scripts off"]), &["= {x = 10, y = 20}"]);

    // A link in a trusted directory does not make its target trusted.
    let script = directory.path().join("shapes-gdb.py");
    std::fs::remove_file(&script).unwrap();
    std::os::unix::fs::symlink(source_path("scripts/shapes.py"), script).unwrap();
    assert_has(&said(&[&trust]), &["was not run, as it is not trusted"]);
}

#[test]
fn python_can_start_without_the_programs_environment() {
    let mut debugger = debugger();
    debugger.env("PYTHONHOME", "/nowhere");
    let early = ["set python ignore-environment on", "set python dont-write-bytecode on"];
    let commands = [
        "python print('started', sys.dont_write_bytecode)",
        "set python ignore-environment off",
        "run",
    ];
    assert_has(
        &batch(debugger, &compile("scripts/shapes.cc", &[]), &early, &commands),
        &["started True", "Python has started already", "total 49"],
    );
}

#[test]
fn editors_get_arguments_raw_only_when_that_is_asked_for_arguments() {
    let script = format!("source {}", source_path("scripts/shapes.py").display());
    let list = "interpreter-exec mi \"-stack-list-arguments 1 0 0\"";
    let said = |setting| {
        let commands = [&script, "break measure", "run", setting, list, "continue"];
        batch(debugger(), &compile("scripts/shapes.cc", &[]), &[], &commands)
    };
    assert_has(&said("set print raw-values on"), &[r#"value="(10, 20)""#, "total 49"]);
    assert_has(&said("set print raw-frame-arguments on"), &[r#"value="{x = 10, y = 20}""#]);
}

#[test]
fn python_is_not_loaded_until_a_script_needs_it() {
    let program = compile("scripts/standard.cc", &[]);
    let look =
        "shell grep -c libpython /proc/$PPID/maps | sed 's/^0$/absent/; s/^[1-9].*/present/'";
    let commands =
        [&break_at("standard.cc", "end"), "run", "print numbers", look, "python 1", look];
    let said = batch(debugger(), &program, &[], &commands);
    assert_has(&said, &["capacity 3 = {1, 2, 3}", "absent\n", "present\n"]);
}

#[test]
fn a_script_can_hand_a_value_on_to_the_built_in_printers() {
    let program = compile("scripts/standard.cc", &[]);
    let commands = [
        &break_at("standard.cc", "end"),
        "run",
        "python of = lambda name: gdb.default_visualizer(gdb.parse_and_eval(name))",
        "python items = lambda it: [(name, str(value)) for name, value in it.children()]",
        "python print(of('ages').to_string(), of('ages').display_hint(), items(of('ages')))",
        "python print([int(value) for _, value in of('many').children()] == list(range(100)))",
        "python key = gdb.default_visualizer(next(of('ages').children())[1])",
        "python print(key.display_hint(), key.to_string().value().string(length=3), of('1'))",
        "continue",
    ];
    let map = r#"std::map with 1 element map [('[0]', '"ann"'), ('[1]', '4')]"#;
    let said = batch(debugger(), &program, &[], &commands);
    assert_has(&said, &[map, "True\n", "string ann None", "exited normally"]);
}

#[test]
fn a_missing_or_broken_python_costs_only_the_script() {
    let program = compile("scripts/shapes.cc", &[]);
    let cases = [
        ("WAVEBREAK_LIBPYTHON", "The library in WAVEBREAK_LIBPYTHON cannot be used"),
        ("PYTHONHOME", "did not start"),
    ];
    for (variable, message) in cases {
        let mut broken = debugger();
        broken.env(variable, "/nonexistent");
        let said = batch(
            broken,
            &program,
            &[],
            &["break measure", "run", "python 1", "python 2", "continue"],
        );
        assert_has(&said, &[message, "total 49"]);
    }
    let report =
        debugger().arg("doctor").env("WAVEBREAK_LIBPYTHON", "/nonexistent").output().unwrap();
    assert_has(&String::from_utf8_lossy(&report.stdout), &[cases[0].1]);
}

#[test]
fn python_leaves_the_programs_signals_and_a_scripts_files_as_they_should_be() {
    let directory = tempfile::tempdir().unwrap();
    let notes = directory.path().join("notes");
    let write = format!("python notes = open({notes:?}, 'w'); notes.write('kept')");
    let run = "run SigIgn /proc/self/status";
    let ignored = |commands: &[&str]| {
        let said = batch(debugger(), Path::new("/usr/bin/grep"), &[], commands);
        said.lines().find(|line| line.starts_with("SigIgn")).map(str::to_owned).unwrap()
    };
    assert_eq!(ignored(&[&write, run]), ignored(&[run]));
    assert_eq!(std::fs::read_to_string(notes).unwrap(), "kept");
}

#[test]
fn numpy_reads_a_device_array() {
    let program = compile("scripts/cells.hip", &[]);
    let read = "python import numpy, wavebreak; cells = numpy.asarray(wavebreak.array('cells', (2, 8))); \
                print(cells.dtype, cells.shape, cells.sum(axis=1))";
    let commands =
        [&break_at("cells.hip", "copied").replace("break", "tbreak"), "run", read, "continue"];
    assert_has(
        &batch(debugger(), &program, &[], &commands),
        &["float32 (2, 8) [48. 52.]", "sum 100"],
    );
}

#[test]
fn mi_has_a_scripts_printers_filters_and_commands() {
    let directory = tempfile::tempdir().unwrap();
    let program = program_with_script(directory.path());
    let mut child = debugger();
    child.args(["-nx", "-q", "-i=mi", "-iex", "set auto-load safe-path /"]).arg(program);
    let mut child = child.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let requests = "-enable-pretty-printing\n-break-insert measure\n-exec-run\n-var-create p * path\n\
                    -var-list-children --all-values p\n-corner origin\nenable frame-filter all\n\
                    -enable-frame-filters\n-stack-list-frames\nset var path.count = 3\n\
                    -var-update --all-values p\n-exec-continue\n-gdb-exit\n";
    child.stdin.take().unwrap().write_all(requests.as_bytes()).unwrap();
    let said = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    assert_has(
        &said,
        &[
            r#"value="path trail",type="Route""#,
            r#"name="p.stop1",exp="stop1",numchild="0",value="(3, 4)""#,
            r#"^done,corner={x="10",both=["10","20"]}"#,
            r#"func="MEASURE""#,
            r#"new_children=[{name="p.stop2",exp="stop2",numchild="0",value="(0, 0)""#,
            "total 50",
        ],
    );
}

#[test]
fn mi_shows_a_child_that_is_a_string_as_one() {
    let printer = "python gdb.pretty_printers.append(lambda value: type('Words', (), \
                   {'children': lambda self: [('word', 'hello')]})() \
                   if value.type.code == gdb.TYPE_CODE_PTR else None)";
    let requests = [
        "-enable-pretty-printing",
        "-var-create v * &calls",
        "-var-list-children --all-values v",
        "-var-set-visualizer v None",
        "-var-evaluate-expression v",
    ];
    let commands = requests.map(|request| format!("interpreter-exec mi {request:?}"));
    let commands = commands.each_ref().map(String::as_str);
    assert_has(
        &batch(debugger(), &compile("scripts/shapes.cc", &[]), &[printer], &commands),
        &[r#"exp="word",numchild="0",value="\"hello\"""#, r#" <calls>""#],
    );
}

#[test]
fn a_block_that_was_found_before_the_run_still_has_its_own_types() {
    let directory = tempfile::tempdir().unwrap();
    let other = directory.path().join("other.c");
    std::fs::write(&other, "struct Point { char own; } point; void other(void) {}").unwrap();
    let command = format!(r#"c++ -g "$0" -x c {} -o "$1""#, other.display());
    let program = build(directory.path(), &command, "scripts/shapes.cc");
    let commands = [
        "python block = gdb.decode_line('other')[1][0].symtab.static_block()",
        "tbreak measure",
        "run",
        "python print(gdb.lookup_type('struct Point', block).keys())",
        "continue",
    ];
    assert_has(&batch(debugger(), &program, &[], &commands), &["['own']", "total 49"]);
}

#[test]
fn a_filtered_backtrace_keeps_the_variables_of_pythons_frames() {
    let source = format!("source {}", source_path("scripts/shapes.py").display());
    let run = "run -c 'f = lambda a: [id(a) for _ in [5]]; print(len(f(7)))'";
    let commands = [
        "tbreak PyRun_SimpleStringFlags",
        run,
        "tbreak builtin_id",
        "continue",
        "enable frame-filter all",
        "backtrace -frame-arguments all",
        "continue",
    ];
    assert_has(
        &batch(debugger(), Path::new("/usr/bin/python3.11-dbg"), &[&source], &commands),
        &["<LISTCOMP> (.0=<tuple_iterator object at ", "<LAMBDA> (a=7) at ", "\n1\n"],
    );
}

struct Editor {
    child: std::process::Child,
    replies: BufReader<std::process::ChildStdout>,
    output: String,
}

impl Editor {
    fn send(&mut self, command: &str, arguments: Value) {
        let message =
            json!({"seq": 1, "type": "request", "command": command, "arguments": arguments})
                .to_string();
        write!(
            self.child.stdin.as_ref().unwrap(),
            "Content-Length: {}\r\n\r\n{message}",
            message.len()
        )
        .unwrap();
    }

    /// The body of the next response or event of this name.
    fn wait_for(&mut self, name: &str) -> Value {
        loop {
            let mut header = String::new();
            self.replies.read_line(&mut header).unwrap();
            let mut bytes =
                vec![0; 2 + header["Content-Length: ".len()..].trim().parse::<usize>().unwrap()];
            self.replies.read_exact(&mut bytes).unwrap();
            let message: Value = serde_json::from_slice(&bytes).unwrap();
            assert_ne!(message["success"], false, "{message}");
            self.output += message["body"]["output"].as_str().unwrap_or_default();
            if message["command"] == name || message["event"] == name {
                return message["body"].clone();
            }
        }
    }

    fn ask(&mut self, command: &str, arguments: Value) -> Value {
        self.send(command, arguments);
        self.wait_for(command)
    }

    fn children(&mut self, frame: &Value, expression: &str) -> Vec<String> {
        let value = self.ask(
            "evaluate",
            json!({"expression": expression, "frameId": frame, "context": "watch"}),
        );
        let children =
            self.ask("variables", json!({"variablesReference": value["variablesReference"]}));
        let row = |it: &Value| {
            format!("{} is {}", it["name"].as_str().unwrap(), it["value"].as_str().unwrap())
        };
        children["variables"].as_array().unwrap().iter().map(row).collect()
    }
}

#[test]
fn dap_has_a_scripts_printers_and_filters() {
    let mut child =
        debugger().arg("-i=dap").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let replies = BufReader::new(child.stdout.take().unwrap());
    let mut editor = Editor { child, replies, output: String::new() };
    editor.ask("initialize", json!({"adapterID": "test"}));
    let source = format!("source {}", source_path("scripts/shapes.py").display());
    editor.ask("evaluate", json!({"expression": source, "context": "repl"}));
    editor.send("launch", json!({"program": compile("scripts/shapes.cc", &[])}));
    editor.ask("setFunctionBreakpoints", json!({"breakpoints": [{"name": "measure"}]}));
    editor.send("configurationDone", json!({}));
    let thread = editor.wait_for("stopped")["threadId"].clone();
    let main =
        editor.ask("stackTrace", json!({"threadId": thread}))["stackFrames"][1]["id"].clone();
    assert_eq!(editor.children(&main, "path"), ["stop0 is (1, 2)", "stop1 is (3, 4)"]);
    assert_eq!(editor.children(&main, "table"), ["[0] 7 is 70", "[1] 8 is 80"]);
    editor.ask("evaluate", json!({"expression": "enable frame-filter all", "context": "repl"}));
    let page = editor.ask("stackTrace", json!({"threadId": thread, "startFrame": 1, "levels": 5}));
    let [main] = &page["stackFrames"].as_array().unwrap()[..] else { panic!("{page}") };
    assert_eq!(main["name"], "MAIN");
    assert_eq!(main["line"], marked_line("scripts/shapes.cc", "call").unwrap());
    assert_eq!(editor.children(&main["id"], "table"), ["[0] 7 is 70", "[1] 8 is 80"]);
    editor.send("continue", json!({"threadId": thread}));
    editor.wait_for("terminated");
    assert_has(&editor.output, &["total 49"]);
    drop(editor.child.stdin.take());
    editor.child.wait().unwrap();
}

const STANDARD: &[&str] = &["set auto-load standard-scripts on"];

#[test]
fn the_cpp_librarys_scripts_run() {
    let commands = [
        &break_at("standard.cc", "end"),
        "run",
        "info locals",
        "whatis numbers",
        // Only their `at` has these words.
        "print numbers.at(5)",
        "print *owned + letters.size()",
        "python print(type(gdb.default_visualizer(gdb.parse_and_eval('ages'))))",
    ];
    let said = batch(debugger(), &compile("scripts/standard.cc", &[]), STANDARD, &commands);
    assert_has(
        &said,
        &[
            "numbers = std::vector of length 3, capacity 3 = {1, 2, 3}",
            r#"ages = std::map with 1 element = {["ann"] = 4}"#,
            "type = std::vector<int>\n",
            r#"Vector index "5" should not be >= 3."#,
            "= 8\n",
            "libstdcxx.v6.printers.StdMapPrinter",
        ],
    );
}

#[test]
fn cpythons_script_runs() {
    let run = r#"run -c 'f = lambda a: id(a); f({1: [2, "s"]})'"#;
    let commands = [
        "tbreak PyRun_SimpleStringFlags",
        run,
        "break builtin_id",
        "continue",
        "py-bt",
        "py-up",
        "py-print a",
    ];
    let said = batch(debugger(), Path::new("/usr/bin/python3.11-dbg"), STANDARD, &commands);
    assert_has(
        &said,
        &[
            "<built-in method id of module object",
            "line 1, in <lambda>",
            "local 'a' = {1: [2, 's']}",
        ],
    );
}

fn build(directory: &Path, command: &str, source: &str) -> PathBuf {
    let program = directory.join("program");
    let mut shell = Command::new("sh");
    assert!(
        shell
            .args(["-c", command])
            .arg(source_path(source))
            .arg(&program)
            .status()
            .unwrap()
            .success()
    );
    program
}

#[test]
fn glibs_scripts_run() {
    let directory = tempfile::tempdir().unwrap();
    let command = r#"cc -g "$0" -o "$1" $(pkg-config --cflags --libs glib-2.0)"#;
    let program = build(directory.path(), command, "scripts/lists.c");
    let commands = [
        &break_at("lists.c", "end"),
        "run",
        "print words",
        r#"gforeach word in words: printf "<%s>", $word"#,
    ];
    assert_has(&batch(debugger(), &program, &[], &commands), &[" = {0x", "<one><two>"]);
}

#[test]
fn rusts_scripts_run() {
    let directory = tempfile::tempdir().unwrap();
    let program = build(directory.path(), r#"rustc -g "$0" -o "$1""#, "scripts/collections.rs");
    let mut wrapper = Command::new("rust-gdb");
    wrapper.env("RUST_GDB", support::debugger());
    assert_has(
        &batch(wrapper, &program, &[], &[&break_at("collections.rs", "end"), "run", "info locals"]),
        &[
            ", collections::main () at ",
            r#"text = "owned""#,
            r#"borrowed = "borrowed""#,
            "numbers = Vec(size=3) = {1, 2, 3}",
            "squares = HashMap(size=1) = {[3] = 9}",
            "sorted = BTreeSet(size=2) = {4, 5}",
        ],
    );
}
