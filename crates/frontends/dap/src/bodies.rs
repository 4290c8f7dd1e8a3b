//! What our responses and events say. A field that is `None` is left out on the wire.

use serde::Serialize;

#[derive(Serialize)]
#[serde(tag = "event", content = "body", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Event {
    Initialized,
    Process { name: String, system_process_id: u32, is_local_process: bool },
    Thread { reason: &'static str, thread_id: u64 },
    Breakpoint { reason: &'static str, breakpoint: Breakpoint },
    Stopped(Stopped),
    Continued { thread_id: u64, all_threads_continued: bool },
    Invalidated { areas: [&'static str; 1] },
    Output { category: &'static str, output: String },
    Exited { exit_code: i32 },
    Terminated {},
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stopped {
    pub reason: &'static str,
    pub thread_id: Option<u64>,
    pub all_threads_stopped: bool,
    pub text: Option<String>,
    pub description: Option<String>,
    pub hit_breakpoint_ids: Option<Vec<u32>>,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Exception {
    pub exception_id: String,
    pub description: String,
    pub break_mode: &'static str,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Breakpoint {
    pub id: Option<u32>,
    pub verified: bool,
    pub reason: Option<&'static str>,
    pub message: Option<String>,
    pub line: Option<u32>,
    pub instruction_reference: Option<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DataBreakpointInfo {
    pub data_id: Option<String>,
    pub description: String,
    pub access_types: Option<[&'static str; 3]>,
    pub can_persist: Option<bool>,
}

#[derive(Serialize)]
pub struct GotoTarget {
    pub id: u32,
    pub label: String,
    pub line: u32,
}

#[derive(Serialize)]
pub struct Thread {
    pub id: u64,
    pub name: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    pub name: Option<String>,
    pub path: String,
    pub source_reference: Option<usize>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StackFrame {
    pub id: usize,
    pub name: String,
    pub source: Option<Source>,
    pub line: u32,
    pub column: u32,
    pub instruction_pointer_reference: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub presentation_hint: Option<&'static str>,
}

#[derive(Serialize)]
pub struct Module {
    pub id: String,
    pub name: String,
    pub path: String,
}

#[derive(Serialize)]
pub struct Completion {
    pub label: String,
    pub length: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Memory {
    pub address: String,
    pub data: String,
    pub unreadable_bytes: u64,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Instruction {
    pub address: String,
    pub instruction: String,
    pub instruction_bytes: Option<String>,
    pub location: Option<Source>,
    pub line: Option<u32>,
    pub presentation_hint: Option<&'static str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Scope {
    pub name: String,
    pub presentation_hint: Option<&'static str>,
    pub expensive: bool,
    pub variables_reference: usize,
}

/// What a variable and the result of an expression have in common.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Details {
    #[serde(rename = "type")]
    pub type_name: Option<String>,
    pub variables_reference: usize,
    pub indexed_variables: Option<u64>,
    pub named_variables: Option<u64>,
    pub memory_reference: Option<String>,
}

#[derive(Default, Serialize)]
pub struct Value {
    pub value: String,
    #[serde(flatten)]
    pub details: Details,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Variable {
    pub name: String,
    pub evaluate_name: Option<String>,
    #[serde(flatten)]
    pub value: Value,
}

#[derive(Serialize)]
pub struct Evaluated {
    pub result: String,
    #[serde(flatten)]
    pub details: Details,
}

/// A body with one field, such as `{"threads": [...]}`.
pub type Field<T> = std::collections::BTreeMap<&'static str, T>;

pub fn field<T>(name: &'static str, value: T) -> Field<T> {
    Field::from([(name, value)])
}
