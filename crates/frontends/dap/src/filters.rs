//! The stack as the scripts' frame filters have it.

use crate::Adapter;
use crate::bodies::{Source, StackFrame};
use wb_commands::Result;
use wb_commands::extension::{FilteredFrame, FrameParts};
use wb_engine::Selection;

pub struct View {
    pub frame: FilteredFrame,
    /// The protocol's stack is flat, so such a frame follows the one that took its place, greyed.
    is_elided: bool,
}

/// At least the first `count`. `None` if there are no filters.
pub fn filtered_stack(
    adapter: &mut Adapter,
    selection: Selection,
    count: usize,
) -> Result<Option<Vec<View>>> {
    let Some(extension) = adapter.debugger.extension() else { return Ok(None) };
    let wanted = FrameParts { arguments: false, locals: false };
    let frames =
        adapter.debugger.lend(selection, |it| extension.filter_frames(it, 0..count, wanted))?;
    Ok(frames.map(|frames| {
        let mut views = Vec::new();
        flatten(frames, false, &mut views);
        views
    }))
}

fn flatten(frames: Vec<FilteredFrame>, is_elided: bool, views: &mut Vec<View>) {
    for mut frame in frames {
        let elided = std::mem::take(&mut frame.elided);
        views.push(View { frame, is_elided });
        flatten(elided, true, views);
    }
}

impl View {
    /// `own_file` is the name of the real frame's source file.
    pub fn apply(&self, shown: &mut StackFrame, own_file: Option<&str>) {
        if let Some(function) = &self.frame.function {
            shown.name = function.clone();
        }
        // With no line, the file is a library.
        if let (Some(file), Some(line)) = (&self.frame.file, self.frame.line) {
            if own_file != Some(file) {
                let name = file.rsplit('/').next().map(str::to_owned);
                shown.source = Some(Source { name, path: file.clone(), source_reference: None });
            }
            shown.line = line;
            shown.column = 1;
        }
        if self.is_elided {
            shown.presentation_hint = Some("subtle");
        }
    }
}
