//! A job through the Debug Adapter Protocol.

use crate::driver::*;
use crate::support::compile::{marked_line, source_path};
use serde_json::{Value as Json, json};
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;

struct Editor {
    adapter: Child,
    messages: mpsc::Receiver<Json>,
    events: Vec<Json>,
    sent: u64,
}

impl Editor {
    fn start() -> Self {
        let mut command = Command::new(crate::support::debugger());
        command.arg("--interpreter=dap").envs(ENVIRONMENT.iter().copied());
        let mut adapter = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut output = BufReader::new(adapter.stdout.take().unwrap());
        let (sender, messages) = mpsc::channel();
        std::thread::spawn(move || {
            let mut header = String::new();
            while output.read_line(&mut header).is_ok_and(|count| count > 0) {
                let mut body = vec![0; header[15..].trim().parse::<usize>().unwrap() + 2];
                output.read_exact(&mut body).unwrap();
                _ = sender.send(serde_json::from_slice(&body).unwrap());
                header.clear();
            }
        });
        let mut editor = Self { adapter, messages, events: Vec::new(), sent: 0 };
        editor.ask("initialize", json!({}));
        editor
    }

    fn next(&mut self) -> Json {
        let message = self.messages.recv_timeout(std::time::Duration::from_secs(120));
        message.unwrap_or_else(|_| panic!("nothing came after {:#?}", self.events))
    }

    #[track_caller]
    fn ask(&mut self, command: &str, arguments: Json) -> Json {
        self.sent += 1;
        let body = json!({"seq": self.sent, "type": "request", "command": command, "arguments": arguments}).to_string();
        write!(
            self.adapter.stdin.as_mut().unwrap(),
            "Content-Length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
        loop {
            let message = self.next();
            if message["type"] == "response" {
                assert_eq!(message["success"], true, "{message}");
                return message["body"].clone();
            }
            self.events.push(message);
        }
    }

    fn event(&mut self, name: &str) -> Json {
        loop {
            if let Some(index) = self.events.iter().position(|event| event["event"] == name) {
                return self.events.remove(index)["body"].clone();
            }
            let message = self.next();
            self.events.push(message);
        }
    }

    fn thread_names(&mut self) -> String {
        let threads = self.ask("threads", json!({}))["threads"].clone();
        threads
            .as_array()
            .unwrap()
            .iter()
            .map(|it| format!("{}\n", it["name"].as_str().unwrap()))
            .collect()
    }

    fn top_frame(&mut self, thread: u64) -> Json {
        self.ask("stackTrace", json!({"threadId": thread}))["stackFrames"][0].clone()
    }

    fn printed(&self) -> String {
        self.events.iter().filter_map(|event| event["body"]["output"].as_str()).collect()
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        _ = self.adapter.kill();
        _ = self.adapter.wait();
    }
}

#[test]
fn an_editor_sees_sets_of_ranks_as_threads() {
    let line = |marker| marked_line("jobs/tasks.c", marker).unwrap();
    let source = json!({"path": source_path("jobs/tasks.c")});
    let mut editor = Editor::start();
    let setup = ["set parallel patience unlimited"];
    editor.ask(
        "launch",
        json!({"program": tasks(), "launcher": plain_launcher(12), "setupCommands": setup}),
    );
    let wanted = json!([{"line": line("call"), "condition": "$_rank != 1"}, {"line": line("report"), "condition": "steps == 8"}]);
    editor.ask("setBreakpoints", json!({"source": source, "breakpoints": wanted}));
    editor.ask("configurationDone", json!({}));
    let stop = editor.event("stopped");
    assert_eq!((&stop["reason"], &stop["allThreadsStopped"]), (&json!("breakpoint"), &json!(true)));
    assert_eq!(editor.event("breakpoint")["breakpoint"]["verified"], true);
    let names = editor.thread_names();
    assert_lines(
        &names,
        &["[0, 2-11] hit Breakpoint 1, main at ...", "[1] hit Breakpoint 2, report at ..."],
    );
    assert_eq!(names.lines().count(), 2);

    let frame = editor.top_frame(1);
    assert_eq!(frame["line"], line("call"));
    let scope = editor.ask("scopes", json!({"frameId": frame["id"]}))["scopes"][0].clone();
    assert_eq!(scope["name"], "Locals of rank 0");
    let locals =
        editor.ask("variables", json!({"variablesReference": scope["variablesReference"]}));
    let names =
        locals["variables"].as_array().unwrap().iter().find(|it| it["name"] == "names").unwrap();
    let items = editor.ask("variables", json!({"variablesReference": names["variablesReference"]}));
    assert!(items["variables"][3]["value"].as_str().unwrap().ends_with("\"RANK\""));
    let frame = editor.top_frame(2);
    let watch = json!({"expression": "steps", "frameId": frame["id"], "context": "watch"});
    assert_eq!(editor.ask("evaluate", watch)["result"], "8");
    let typed = json!({"expression": "print -ranks steps", "context": "repl"});
    assert_eq!(editor.ask("evaluate", typed)["result"], "[0, 2-11] = 40\n[1] = 8");

    editor.ask("stepIn", json!({"threadId": 1}));
    let stop = editor.event("stopped");
    assert_eq!((&stop["threadId"], &stop["reason"]), (&json!(1), &json!("step")));
    assert_lines(&editor.thread_names(), &["[0, 2-11] stopped in report at ..."]);
    let last = json!([{"line": line("call") + 1, "condition": "$_rank == 5"}]);
    editor.ask("setBreakpoints", json!({"source": source, "breakpoints": last}));
    editor.ask("continue", json!({"threadId": 1}));
    assert_eq!(editor.event("stopped")["threadId"], 6);
    editor.ask("continue", json!({"threadId": 6}));
    assert_eq!(editor.event("exited")["exitCode"], 0);
    editor.event("terminated");
    assert_lines(&editor.printed(), &["[1] rank 1 took 8 steps"]);
    assert!(
        editor.events.iter().all(|event| event["event"] != "stopped" && event["event"] != "thread")
    );
}

#[test]
fn an_editor_attaches_pauses_and_lets_go() {
    let scratch = tempfile::tempdir().unwrap();
    let gate = scratch.path().join("gate");
    let mut job =
        Background::start(&format!("{} {} {}", plain_launcher(3), tasks(), gate.display()));
    job.await_text("waiting", 3);
    let mut editor = Editor::start();
    editor.ask("attach", json!({"job": job.launcher.id()}));
    editor.ask("configurationDone", json!({}));
    editor.event("stopped");
    editor.ask("continue", json!({"threadId": 1}));
    assert_eq!(editor.thread_names(), "[0-2] running\n");
    editor.ask("pause", json!({"threadId": 1}));
    assert_eq!(editor.event("stopped")["reason"], "pause");
    editor.ask("disconnect", json!({}));
    std::fs::write(gate, "").unwrap();
    assert!(job.await_end());
    assert_eq!(job.printed().matches(" steps\n").count(), 3);
}
