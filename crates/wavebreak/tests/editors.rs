//! A stop in a kernel, driven through GDB/MI and through the Debug Adapter Protocol.

// The terminal is for the other tests.
#[allow(dead_code)]
mod support;

use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use support::compile::{compile, marked_line, source_path};

struct Client {
    debugger: Child,
    output: BufReader<ChildStdout>,
}

impl Client {
    /// `timeout` turns a hang into an end of file.
    fn start(interpreter: &str) -> Self {
        let mut command = Command::new("timeout");
        command.args(["300", env!("CARGO_BIN_EXE_wavebreak"), "-nx", "-q", "-i", interpreter]);
        let mut debugger = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { output: BufReader::new(debugger.stdout.take().unwrap()), debugger }
    }

    fn send(&mut self, text: &str) {
        self.debugger.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    fn line_starting(&mut self, start: &str) -> String {
        (&mut self.output)
            .lines()
            .map(Result::unwrap)
            .inspect(|line| println!("{line}"))
            .find(|line| line.starts_with(start))
            .expect(start)
    }

    fn mi(&mut self, command: &str) -> String {
        self.send(&format!("7{command}\n"));
        self.line_starting("7^")
    }

    fn message_where(&mut self, field: &str, value: &str) -> Value {
        loop {
            let length: usize = self.line_starting("Content-Length: ")[16..].parse().unwrap();
            let mut body = vec![0; length + 2];
            self.output.read_exact(&mut body).unwrap();
            let message: Value = serde_json::from_slice(&body).unwrap();
            println!("{message}");
            if message[field] == value {
                return message;
            }
        }
    }

    fn request(&mut self, command: &str, arguments: Value) -> Value {
        let body = json!({ "seq": 1, "type": "request", "command": command, "arguments": arguments }).to_string();
        self.send(&format!("Content-Length: {}\r\n\r\n{body}", body.len()));
        let response = self.message_where("type", "response");
        assert_eq!(response["success"], true);
        response["body"].clone()
    }

    fn variable(&mut self, parent: &Value, name: &str) -> Value {
        let all = self.request("variables", json!({ "variablesReference": parent["variablesReference"] }));
        all["variables"].as_array().unwrap().iter().find(|variable| variable["name"] == name).expect(name).clone()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        drop(self.debugger.stdin.take());
        self.debugger.wait().unwrap();
    }
}

#[test]
fn the_main_job_through_mi() {
    let (program, line) = (compile("gpu/blur.hip", &[]), marked_line("gpu/blur.hip", "store").unwrap());
    let mut client = Client::start("mi");
    assert_eq!(client.mi(&format!("-file-exec-and-symbols {}", program.display())), "7^done");
    assert!(client.mi("-no-such-command").starts_with("7^error,msg=\"Undefined MI command"));
    assert!(client.mi("-break-insert \"open").starts_with("7^error"));
    assert!(client.mi(&format!("-break-insert -c \"i == 326\" blur.hip:{line}")).contains("addr=\"<PENDING>\""));
    assert_eq!(client.mi("-exec-run"), "7^running");
    let stop = client.line_starting("*stopped");
    assert!(stop.contains("hit-lanes=\"6\"") && stop.contains("lane-id=\"6\"") && stop.contains("func=\"blur\""));
    assert!(client.mi("-var-create v * pixel").contains("value=\"978\",type=\"int\""));
    assert_eq!(client.mi("-data-evaluate-expression --lane 7 pixel"), "7^done,value=\"981\"");
    assert!(client.mi("-lane-info 7").contains("id=\"7\",state=\"A\""));
    assert!(client.mi("-dispatch-info").contains("workgroup=\"[256,1,1]\""));
    client.mi("-data-evaluate-expression --lane 7 sum=5000");
    client.mi("-exec-continue");
    assert_eq!(client.line_starting("result["), "result[326] = 978, result[327] = 1250");
    assert_eq!(client.line_starting("*stopped"), "*stopped,reason=\"exited-normally\"");
}

#[test]
fn the_main_job_through_dap() {
    let (program, line) = (compile("gpu/blur.hip", &[]), marked_line("gpu/blur.hip", "call").unwrap());
    let mut client = Client::start("dap");
    assert_eq!(client.request("initialize", json!({ "adapterID": "wavebreak" }))["supportsDataBreakpoints"], true);
    client.send("Content-Length: 5\r\n\r\n{nope");
    assert_eq!(client.message_where("type", "response")["success"], false);
    client.request("launch", json!({ "program": program }));
    let breakpoints = json!([{ "line": line, "condition": "i == 326" }]);
    client.request(
        "setBreakpoints",
        json!({ "source": { "path": source_path("gpu/blur.hip") }, "breakpoints": breakpoints }),
    );
    client.request("configurationDone", json!({}));
    let wave = json!({ "threadId": client.message_where("event", "stopped")["body"]["threadId"] });
    client.request("next", wave.clone());
    assert_eq!(client.message_where("event", "stopped")["body"]["reason"], "step");
    let frame = client.request("stackTrace", wave.clone())["stackFrames"][0].clone();
    assert_eq!((&frame["name"], &frame["line"]), (&json!("blur"), &json!(line + 1)));
    let locals = client.request("scopes", json!({ "frameId": frame["id"] }))["scopes"][0].clone();
    let sum = client.variable(&locals, "sum");
    assert_eq!(sum["value"], "3912");
    let lanes = client.variable(&sum, "[all lanes]");
    assert_eq!(client.variable(&lanes, "lane 7")["value"], "3924");
    client.request(
        "setVariable",
        json!({ "variablesReference": lanes["variablesReference"], "name": "lane 7", "value": "5000" }),
    );
    let listing = json!({ "memoryReference": frame["instructionPointerReference"], "instructionOffset": -2, "instructionCount": 4 });
    assert_eq!(
        client.request("disassemble", listing)["instructions"][2]["address"],
        frame["instructionPointerReference"]
    );
    client.request("continue", wave);
    let printed = std::iter::repeat_with(|| client.message_where("event", "output"))
        .find(|it| it["body"]["category"] == "stdout");
    assert_eq!(printed.unwrap()["body"]["output"], "result[326] = 978, result[327] = 1250\n");
}
