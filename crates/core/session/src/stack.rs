//! Call frames, as they are listed.

use crate::{Error, ErrorKind, Result, Session};
use serde::{Deserialize, Serialize};
use wb_engine::Selection;
use wb_symbols::{Frame, FrameKind, Function, SourcePosition};
use wb_target::Arch;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FrameRole {
    Function,
    SignalHandler,
    /// Where a function that the debugger called will return to.
    DebuggerCall,
}

impl FrameRole {
    /// What stands for the name of a frame that is no function's.
    pub fn placeholder(self) -> Option<&'static str> {
        match self {
            Self::Function => None,
            Self::SignalHandler => Some("<signal handler called>"),
            Self::DebuggerCall => Some("<function called from gdb>"),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FrameInfo {
    pub role: FrameRole,
    pub arch: Arch,
    pub pc: u64,
    /// The pc is in the middle of a line, or of a call, so the line does not say where it is.
    pub is_mid_line: bool,
    pub function: Option<String>,
    pub position: Option<SourcePosition>,
    /// Given where there is no position, unless the code is the program's own.
    pub library: Option<String>,
}

impl Session {
    /// `absent` is the message for when there is no thread.
    pub fn selected_frame(&self, absent: &str) -> Result<Frame> {
        if self.thread().is_none() {
            return Err(Error::of_kind(ErrorKind::NotRunning, absent));
        }
        self.engine.frame(self.selection)
    }

    /// The function that host code has called. If that has jumped on, as those of a library with a
    /// dispatch table do, it has no frame.
    pub fn function_called_at(&self, selection: Selection, return_address: u64) -> Option<String> {
        let view = self.engine.view(selection).ok()?;
        let target = wb_arch::HOST.call_target(&view, return_address)?;
        let symbol = view.inferior.program.symbol_at(target).filter(|it| it.address == target)?;
        let function = Function::from_symbol(view.inferior.program.module_at(target)?, symbol);
        Some(function.name().trim_end_matches("@plt").into())
    }

    pub fn frame_info(&self, selection: Selection) -> Result<FrameInfo> {
        let frame = self.engine.frame(selection)?;
        let role = match frame.kind() {
            FrameKind::Signal => FrameRole::SignalHandler,
            _ if self.engine.is_call_frame(selection, &frame) => FrameRole::DebuggerCall,
            _ => FrameRole::Function,
        };
        let position = frame.position();
        let is_mid_call = frame.lookup_pc() != frame.pc()
            && frame.interpreted().is_none()
            && position == frame.line_info().map(|line| line.position());
        let name = if self.engine.values.options.demangle {
            Function::name
        } else {
            Function::linkage_name
        };
        let library = frame
            .module()
            .filter(|&module| position.is_none() && Some(module) != frame.program().executable());
        Ok(FrameInfo {
            role,
            arch: frame.arch(),
            pc: frame.pc(),
            is_mid_line: is_mid_call || !frame.is_at_line_start(),
            function: frame.function().map(name).or_else(|| frame.name()),
            library: library.map(|loaded| loaded.module.name().to_owned()),
            position,
        })
    }
}
