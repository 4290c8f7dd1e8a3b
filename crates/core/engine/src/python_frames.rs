//! Putting a Python program's frames among the native ones.
//!
//! Each follows the frame of the interpreter's loop that is running it. The interpreter's own
//! frames keep their levels, so a selection or a watchpoint can name one whether or not it is shown.

use std::collections::VecDeque;

use wb_cpython::{Activation, Call, Python};
use wb_symbols::{
    Frame, InterpretedCall, Language, LoadedModule, Program, SourceFile, SourcePosition,
};
use wb_target::Machine;

use crate::process_files::directory_of;
use crate::{Engine, Result, Selection, View};

/// A thread's Python calls that are yet to be met in unwinding it.
#[derive(Default)]
pub(crate) struct PythonCalls {
    /// `None` until a frame of the interpreter has been seen.
    ahead: Option<VecDeque<Activation>>,
    /// The stack pointer at the last frame's call.
    last_stack_address: u64,
}

fn activations(view: &View) -> wb_cpython::Result<Vec<Activation>> {
    let Some(python) = Python::find(&view.inferior.program, view) else { return Ok(Vec::new()) };
    python?.activations(view.read_register_u64(wb_arch::HOST.thread_pointer())?)
}

pub(crate) fn python_position(file: &str, line: u32, view: &View) -> SourcePosition {
    // Python keeps a script's path as it was given.
    let is_relative = !file.starts_with(['/', '<']);
    let directory = if is_relative { view.inferior.host().and_then(directory_of) } else { None };
    let file = SourceFile::new(file, &wb_sys::text::from_os(directory.unwrap_or_default()));
    SourcePosition { file, line }
}

fn interpreted(call: Call, view: &View) -> InterpretedCall {
    InterpretedCall {
        language: Language::Python,
        address: call.address,
        function: call.function,
        position: call.line.map(|line| python_position(&call.file, line, view)),
    }
}

fn is_in_interpreter(frame: &Frame) -> bool {
    frame.module().is_some_and(|loaded| wb_cpython::is_interpreter(frame.program(), loaded))
}

/// Not a function of a program that has the interpreter linked in.
fn is_interpreters_function(
    program: &Program,
    loaded: &LoadedModule,
    name: impl FnOnce() -> Option<String>,
) -> bool {
    wb_cpython::is_interpreter(program, loaded)
        && (wb_cpython::is_named_python(loaded)
            || name().is_some_and(|it| it.trim_start_matches('_').starts_with("Py")))
}

fn is_interpreters_own(frame: &Frame) -> bool {
    let is_own = |loaded| is_interpreters_function(frame.program(), loaded, || frame.name());
    frame.interpreted().is_none() && frame.module().is_some_and(is_own)
}

/// The interpreter, and its own extension modules, such as `ctypes`.
pub(crate) fn is_python_glue(
    program: &Program,
    loaded: &LoadedModule,
    name: impl FnOnce() -> Option<String>,
) -> bool {
    let path = loaded.module.name();
    is_interpreters_function(program, loaded, name)
        || path.contains("/lib-dynload/")
        || path.contains("/libffi")
}

fn is_glue(frame: &Frame) -> bool {
    let is_pythons = |loaded| is_python_glue(frame.program(), loaded, || frame.name());
    frame.position().is_none()
        || frame.interpreted().is_none() && frame.module().is_some_and(is_pythons)
}

impl PythonCalls {
    /// The frames that follow a native one. It is given each in turn, from the innermost.
    pub fn following(&mut self, frame: &Frame, view: &View) -> Vec<Frame> {
        let (Some(end), true) = (frame.cfa(), frame.is_real()) else { return Vec::new() };
        let extent = std::mem::replace(&mut self.last_stack_address, end.offset)..end.offset;
        if !is_in_interpreter(frame) {
            return Vec::new();
        }
        let ahead = self.ahead.get_or_insert_with(|| activations(view).unwrap_or_default().into());
        while ahead.front().is_some_and(|it| it.stack_address < extent.start) {
            ahead.pop_front();
        }
        let own = ahead.pop_front_if(|it| extent.contains(&it.stack_address));
        let calls = own.into_iter().flat_map(|activation| activation.calls);
        calls.map(|call| frame.running(interpreted(call, view))).collect()
    }
}

impl Engine {
    /// A host thread's Python calls, innermost first, whether or not its native stack can be
    /// unwound.
    pub fn python_calls(&self, selection: Selection) -> Result<Vec<InterpretedCall>> {
        let view = self.view(Selection { frame: 0, ..selection })?;
        if view.thread.is_none_or(|thread| thread.is_wave()) {
            return Ok(Vec::new());
        }
        let activations = activations(&view).map_err(wb_expr::Error::from)?;
        let calls = activations.into_iter().flat_map(|activation| activation.calls);
        Ok(calls.map(|call| interpreted(call, &view)).collect())
    }

    /// From a level to the outermost Python frame, without the glue between. `None` if
    /// the thread is running no Python.
    pub(crate) fn frames_to_python(
        &self,
        selection: Selection,
        first: usize,
    ) -> Option<Vec<Frame>> {
        const MOST_UNWOUND: usize = 1000;
        if self.python_calls(selection).ok()?.is_empty() {
            return None;
        }
        let outer = self.backtrace(selection).take(MOST_UNWOUND).skip(first);
        let mut frames: Vec<Frame> = outer.filter(|it| !is_glue(it)).collect();
        frames.truncate(frames.iter().rposition(|frame| frame.interpreted().is_some())? + 1);
        Some(frames)
    }

    /// Says of each level whether it is the interpreter's own work for the Python frames, which
    /// are shown in its place. Where a thread has stopped inside the interpreter, the frames up to
    /// the first Python one are not.
    pub fn interpreter_frames(
        &self,
        selection: Selection,
    ) -> impl Fn(usize, &Frame) -> bool + use<> {
        let has_python = self.python_calls(selection).is_ok_and(|calls| !calls.is_empty());
        let hides = has_python && !self.settings.backtrace_interpreter;
        let innermost = self.backtrace(selection).take_while(|it| hides && is_interpreters_own(it));
        let kept = innermost.count();
        move |level, frame| hides && level >= kept && is_interpreters_own(frame)
    }
}
