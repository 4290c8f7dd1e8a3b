//! The commands that look only at a Python program's frames.

use crate::style::Style;
use crate::table::Table;
use crate::{Debugger, Result};
use wb_engine::Selection;

pub fn register(table: &mut Table) {
    table.add("py-bt", traceback, "List the thread's Python calls, innermost first.");
    table.add(
        "py-list",
        |it, lines| {
            in_python_frame(it, |it| {
                it.session.look_at_frame();
                crate::data::list_source(it, lines)
            })
        },
        "List the source of the nearest Python frame.\nUsage: py-list [FIRST[, LAST]]",
    );
    table.add(
        "py-locals",
        |it, _| in_python_frame(it, |it| it.show_python_variables(|_| true, 0).map(drop)),
        "Show the arguments and locals of the nearest Python frame.",
    );
}

/// That is the selected frame, or the first of its callers.
fn in_python_frame(debugger: &mut Debugger, work: impl FnOnce(&mut Debugger) -> Result) -> Result {
    debugger.session.selected_frame("No stack.")?;
    let selection = debugger.session.selection();
    let engine = debugger.session.engine();
    engine.python_calls(selection)?;
    let mut outer = engine.backtrace(selection).enumerate().skip(selection.frame);
    let found = outer.find(|(_, frame)| frame.interpreted().is_some());
    drop(outer);
    let Some((level, _)) = found else { bail!("No Python frame has called the selected one.") };
    debugger.with_selection(Selection { frame: level, ..selection }, work)
}

fn traceback(debugger: &mut Debugger, _: &str) -> Result {
    debugger.session.selected_frame("No stack.")?;
    let calls = debugger.session.engine().python_calls(debugger.session.selection())?;
    if calls.is_empty() {
        say!(debugger, "This thread is running no Python code.");
        return Ok(());
    }
    say!(debugger, "Traceback (most recent call first):");
    for call in calls {
        debugger.check_interrupt()?;
        let function = Style::Function.of(&call.function);
        let Some(position) = &call.position else {
            say!(debugger, "  In {function}, at no line");
            continue;
        };
        let file = Style::File.of(position.file.name());
        say!(debugger, "  File \"{file}\", line {}, in {function}", position.line);
        let text = debugger.session.sources().text(&position.file).ok();
        let index = (position.line as usize).wrapping_sub(1);
        if let Some(line) = text.as_ref().and_then(|text| text.lines.get(index)) {
            say!(debugger, "    {}", Style::Plain.of(line.trim()));
        }
    }
    Ok(())
}

impl Debugger {
    /// Says whether there were any.
    pub(super) fn show_python_variables(
        &mut self,
        is_wanted: impl Fn(&wb_expr::language::python::PythonVariable) -> bool,
        indent: usize,
    ) -> Result<bool> {
        let selection = self.session.selection();
        let mut variables =
            wb_expr::language::python::variables(&self.session.evaluation(selection))?;
        variables.retain(is_wanted);
        for variable in &variables {
            say!(self, "{:indent$}{} = {}", "", Style::Variable.of(&variable.name), variable.text);
        }
        Ok(!variables.is_empty())
    }

    /// Says once why a Python program's frames are missing.
    pub(super) fn warn_of_unread_python(&mut self) {
        if let Err(error) = self.session.engine().python_calls(self.session.selection())
            && self.python_warning.replace(error.to_string()) != Some(error.to_string())
        {
            warning!(self, "{error}");
        }
    }
}
