//! What the client's requests say, as far as we read it. Unknown fields are ignored.

use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::PathBuf;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Initialize {
    pub lines_start_at1: Option<bool>,
    pub columns_start_at1: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Launch {
    pub program: PathBuf,
    pub launcher: Option<String>,
    #[serde(default)]
    pub setup_commands: Vec<String>,
    #[serde(default)]
    pub args: Vec<String>,
    #[serde(default)]
    pub cwd: String,
    pub env: Option<Environment>,
    #[serde(default)]
    pub stop_on_entry: bool,
    #[serde(default)]
    pub stop_at_beginning_of_main_subprogram: bool,
    #[serde(default)]
    pub record: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attach {
    pub program: Option<PathBuf>,
    #[serde(default)]
    pub setup_commands: Vec<String>,
    pub core_file: Option<PathBuf>,
    pub pid: Option<Pid>,
    /// A launcher's process id.
    pub job: Option<Pid>,
    pub slurm_job: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Disconnect {
    pub terminate_debuggee: Option<bool>,
}

/// Of `continue` and of every kind of step.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Move {
    pub thread_id: u64,
    pub granularity: Option<Granularity>,
}

#[derive(Deserialize)]
pub struct GotoTargets {
    pub source: Source,
    pub line: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Goto {
    pub thread_id: u64,
    pub target_id: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    pub path: Option<String>,
    #[serde(default)]
    pub source_reference: usize,
}

#[derive(Deserialize)]
pub struct Breakpoints<T> {
    pub breakpoints: Vec<Wanted<T>>,
}

#[derive(Deserialize)]
pub struct SourceBreakpoints {
    pub source: Source,
    #[serde(default)]
    pub breakpoints: Vec<Wanted<AtLine>>,
}

#[derive(Deserialize)]
pub struct Wanted<T> {
    #[serde(flatten)]
    pub place: T,
    #[serde(flatten)]
    pub qualifiers: Qualifiers,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Qualifiers {
    #[serde(default)]
    pub condition: String,
    #[serde(default)]
    pub hit_condition: String,
    #[serde(default)]
    pub log_message: String,
}

#[derive(Deserialize)]
pub struct AtLine {
    pub line: u32,
}

#[derive(Deserialize)]
pub struct AtFunction {
    pub name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AtInstruction {
    pub instruction_reference: String,
    #[serde(default)]
    pub offset: i64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AtData {
    pub data_id: String,
    pub access_type: Option<AccessType>,
}

#[derive(Deserialize)]
pub struct ExceptionBreakpoints {
    #[serde(default)]
    pub filters: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DataBreakpointInfo {
    #[serde(default)]
    pub variables_reference: usize,
    pub name: String,
    pub frame_id: Option<usize>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StackTrace {
    pub thread_id: u64,
    #[serde(default)]
    pub start_frame: usize,
    #[serde(default)]
    pub levels: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Completions {
    pub frame_id: Option<usize>,
    pub text: String,
    pub column: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Memory {
    pub memory_reference: String,
    #[serde(default)]
    pub offset: i64,
}

#[derive(Deserialize)]
pub struct ReadMemory {
    #[serde(flatten)]
    pub start: Memory,
    pub count: u64,
}

#[derive(Deserialize)]
pub struct WriteMemory {
    #[serde(flatten)]
    pub start: Memory,
    pub data: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Disassemble {
    #[serde(flatten)]
    pub start: Memory,
    #[serde(default)]
    pub instruction_offset: i64,
    pub instruction_count: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Scopes {
    pub frame_id: Option<usize>,
}

#[derive(Clone, Copy, Default, Deserialize)]
pub struct Format {
    #[serde(default)]
    pub hex: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Variables {
    pub variables_reference: usize,
    pub filter: Option<Filter>,
    #[serde(default)]
    pub start: u64,
    #[serde(default)]
    pub count: u64,
    #[serde(default)]
    pub format: Format,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SetVariable {
    pub variables_reference: usize,
    pub name: String,
    pub value: String,
    #[serde(default)]
    pub format: Format,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SetExpression {
    pub frame_id: Option<usize>,
    pub expression: String,
    pub value: String,
    #[serde(default)]
    pub format: Format,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Evaluate {
    pub frame_id: Option<usize>,
    pub expression: String,
    #[serde(default)]
    pub context: String,
    #[serde(default)]
    pub format: Format,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "an object whose values are strings or null")]
pub enum Environment {
    /// Null removes a variable.
    Variables(BTreeMap<String, Option<String>>),
    /// Lua cannot tell an empty object from an empty list.
    Empty([(); 0]),
}

/// An editor's process picker gives text.
#[derive(Deserialize)]
#[serde(untagged, expecting = "a process id")]
pub enum Pid {
    Number(u32),
    Text(String),
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Granularity {
    Statement,
    Line,
    Instruction,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum AccessType {
    Read,
    Write,
    ReadWrite,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Filter {
    Indexed,
    Named,
}
