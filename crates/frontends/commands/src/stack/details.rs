//! What is in one frame.

use crate::arguments::{basic_regex, next_word};
use crate::style::Style;
use crate::table::Table;
use crate::{Debugger, Result};
use wb_engine::Selection;
use wb_expr::language::python::PythonVariable;
use wb_target::Machine;

pub fn register(table: &mut Table) {
    table.add(
        "info locals",
        |it, filter| it.show_variables(false, filter, 0),
        "Show the selected frame's locals.\nUsage: info locals [-q] [-t TYPE-REGEXP] [NAME-REGEXP]",
    );
    table.add(
        "info args",
        |it, filter| it.show_variables(true, filter, 0),
        "Show the selected frame's arguments.\nUsage: info args [-q] [-t TYPE-REGEXP] \
         [NAME-REGEXP]",
    );
    table
        .add(
            "info frame",
            info_frame,
            "Show a frame's addresses and saved registers.\nUsage: info frame [FRAME]",
        )
        .alias(&["info f"]);
}

impl Debugger {
    pub(super) fn show_variables(
        &mut self,
        arguments: bool,
        mut filter: &str,
        indent: usize,
    ) -> Result {
        let mut quiet = false;
        let mut types = None;
        loop {
            filter = match next_word(filter) {
                ("-q", rest) => {
                    quiet = true;
                    rest
                }
                ("-t", rest) => {
                    types = Some(basic_regex(next_word(rest).0)?);
                    next_word(rest).1
                }
                ("--", rest) => rest,
                _ => break,
            };
        }
        let names = basic_regex(filter)?;
        let frame = self.session.selected_frame("No frame selected.")?;
        if frame.interpreted().is_some() {
            if types.is_some() {
                bail!("Python's variables cannot be chosen by their type.");
            }
            let is_wanted =
                |it: &PythonVariable| it.is_argument == arguments && names.is_match(&it.name);
            if !self.show_python_variables(is_wanted, indent)? && !quiet {
                say!(self, "No {}.", if arguments { "arguments" } else { "locals" });
            }
            return Ok(());
        }
        let passed = wb_expr::format_passed_arguments(
            &self.session.evaluation(self.session.selection()),
            false,
        );
        if arguments && !passed.is_empty() && types.is_none() {
            for (name, value) in passed.iter().filter(|(name, _)| names.is_match(name)) {
                say!(self, "{} = {value}", Style::Variable.of(name));
            }
            return Ok(());
        }
        if !frame.function().is_some_and(|function| function.has_debug_info()) {
            if !quiet {
                say!(self, "No symbol table info available.");
            }
            return Ok(());
        }
        let mut lines = String::new();
        let mut context = self.evaluation(self.session.selection());
        context.gather_notes();
        let mut variables = if arguments { frame.arguments() } else { frame.locals() };
        variables.retain(|it| {
            names.is_match(&it.name())
                && types
                    .as_ref()
                    .is_none_or(|types| types.is_match(&wb_expr::type_name(&it.ty(), &context)))
        });
        for (index, variable) in variables.iter().enumerate() {
            // Variables of one name are told apart by where they are declared. The innermost comes
            // first.
            let has_namesake = |others: &[wb_symbols::Variable]| {
                others.iter().any(|other| other.name() == variable.name())
            };
            let is_shadowed = has_namesake(&variables[..index]);
            let shadows = has_namesake(&variables[index + 1..]);
            let declared = if is_shadowed || shadows { variable.declared_at() } else { None };
            let note = declared.map(|at| {
                let file = at.file.name().rsplit('/').next().unwrap_or_default().to_owned();
                format!(
                    "\t<{}:{}{}>",
                    Style::File.of(file),
                    at.line,
                    if is_shadowed { ", shadowed" } else { "" }
                )
            });
            lines += &format!(
                "{:indent$}{} = {}{}\n",
                "",
                Style::Variable.of(variable.name()),
                wb_expr::format_variable(variable, indent / 2, &context),
                note.unwrap_or_default()
            );
        }
        let notes = context.take_notes();
        drop(context);
        out!(self, "{lines}");
        self.show_notes(notes);
        if variables.is_empty() && !quiet {
            let matching = if filter.is_empty() && types.is_none() { "" } else { "matching " };
            say!(self, "No {matching}{}.", if arguments { "arguments" } else { "locals" });
        }
        Ok(())
    }
}

fn info_frame(debugger: &mut Debugger, which: &str) -> Result {
    let selection =
        Selection { frame: debugger.frame_level(which)?, ..debugger.session.selection() };
    let frame = debugger.session.engine().frame(selection)?;
    let address = |frame: &wb_symbols::Frame| frame.cfa().unwrap_or_default();
    let view = debugger.session.engine().view(selection)?;
    let registers = view.registers();
    let name_of = |id| {
        registers.iter().find(|register| register.id == id).map_or("?", |register| &register.name)
    };
    let pc_name = name_of(view.arch().pc_register());
    let heading = if which.is_empty() {
        format!("Stack level {}, frame", selection.frame)
    } else {
        "Stack frame".into()
    };
    say!(debugger, "{heading} at {}:", address(&frame));
    let function = frame
        .function()
        .map(|it| format!(" in {}", Style::Function.of(it.name())))
        .unwrap_or_default();
    let place = frame
        .position()
        .map(|it| format!(" ({}:{})", Style::File.of(it.file.name()), it.line))
        .unwrap_or_default();
    let saved_pc = frame
        .return_address(&view)
        .ok()
        .flatten()
        .map_or("<not saved>".into(), |pc| format!("{pc:#x}"));
    say!(debugger, " {pc_name} = {:#x}{function}{place}; saved {pc_name} = {saved_pc}", frame.pc());
    let caller = debugger.session.engine().frame_at(selection, selection.frame + 1)?.map(
        |caller| match frame.is_inlined() {
            true => format!(" inlined into frame {}", selection.frame + 1),
            false if frame.is_gone() => " tail call frame".into(),
            false => format!(" called by frame at {}", address(&caller)),
        },
    );
    let callee = selection
        .frame
        .checked_sub(1)
        .and_then(|level| debugger.session.engine().frame_at(selection, level).ok()?);
    let neighbours: Vec<String> = caller
        .into_iter()
        .chain(callee.map(|callee| format!(" caller of frame at {}", address(&callee))))
        .collect();
    if !neighbours.is_empty() {
        say!(debugger, "{}", neighbours.join(","));
    }
    if let Some(language) = frame.function().and_then(|function| function.language()) {
        say!(debugger, " source language {}.", language.name());
    }
    let saved: Vec<String> = frame
        .saved_registers()
        .iter()
        .filter_map(|(id, place)| Some(format!("{} at {}", name_of(*id), place.address()?)))
        .collect();
    // On the host the arguments and locals are reckoned from where the frame pointer would be.
    let base = if frame.arch().is_gpu() {
        address(&frame)
    } else {
        wb_target::Address::global(wb_arch::HOST.frame_base(address(&frame).offset))
    };
    let arguments = debugger.arguments_text(selection);
    say!(
        debugger,
        " Arglist at {base}, args: {arguments}\n Locals at {base}, Previous frame's sp is {}",
        address(&frame)
    );
    if !saved.is_empty() {
        say!(debugger, " Saved registers:\n  {}", saved.join(", "));
    }
    Ok(())
}
