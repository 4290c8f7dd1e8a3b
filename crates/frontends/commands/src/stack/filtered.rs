//! A backtrace as the scripts' frame filters have it.

use crate::extension::{FilteredFrame, FrameParts};
use crate::style::Style;
use crate::{Debugger, Result};
use std::ops::Range;
use wb_engine::Selection;
use wb_expr::{Context, Detail, FrameArguments, Value};

#[derive(Clone, Copy)]
pub struct BacktraceOptions {
    pub full: bool,
    pub filters: bool,
    pub shows_elided: bool,
}

impl Default for BacktraceOptions {
    fn default() -> Self {
        Self { full: false, filters: true, shows_elided: true }
    }
}

/// A value that a filter gave, or why there is none.
pub fn filtered_text(value: &wb_expr::Result<Value>, is_summary: bool, cx: &dyn Context) -> String {
    let detail = Detail { is_summary, follows_references: true };
    let text = value.clone().and_then(|value| wb_expr::format_in_detail(&value, detail, cx));
    text.unwrap_or_else(|error| format!("<error reading variable: {error}>"))
}

impl Debugger {
    /// False if there are no filters.
    pub(super) fn show_filtered_backtrace(
        &mut self,
        levels: Range<usize>,
        options: BacktraceOptions,
    ) -> Result<bool> {
        let Some(extension) = self.extension() else { return Ok(false) };
        let wanted = FrameParts { arguments: true, locals: options.full };
        let Some(frames) = extension.filter_frames(self, levels.clone(), wanted)? else {
            return Ok(false);
        };
        for frame in &frames {
            self.show_filtered(frame, options, 0)?;
        }
        let selection = self.session.selection();
        let has_more = frames.len() == levels.len()
            && self.session.engine().frame_at(selection, levels.end)?.is_some();
        if has_more && self.is_typed() {
            say!(self, "(More stack frames follow...)");
        }
        if !has_more && let Some(error) = self.session.engine().unwind_error(selection) {
            say!(self, "Backtrace stopped: {error}");
        }
        Ok(true)
    }

    fn show_filtered(
        &mut self,
        frame: &FilteredFrame,
        options: BacktraceOptions,
        indent: usize,
    ) -> Result {
        self.check_interrupt()?;
        let selection = Selection { frame: frame.level, ..self.session.selection() };
        let real = self.session.engine().frame(selection)?;
        if self.session.engine().interpreter_frames(selection)(frame.level, &real) {
            return Ok(());
        }
        let position = real.position().filter(|_| self.options.frames.always_shows_source());
        if position.is_none() || !self.options.frames.shows_only_source() {
            let line = self.describe_filtered(frame, selection)?;
            say!(self, "{:indent$}{line}", "");
        }
        if let Some(position) = position {
            say!(self, "{}", self.source_line(&position));
        }
        for (name, value) in &frame.locals {
            let text = filtered_text(value, false, &self.evaluation(selection));
            say!(self, "{:width$}{} = {text}", "", Style::Variable.of(name), width = indent + 8);
        }
        if options.shows_elided {
            for elided in &frame.elided {
                self.show_filtered(elided, options, indent + 4)?;
            }
        }
        Ok(())
    }

    fn describe_filtered(&mut self, frame: &FilteredFrame, selection: Selection) -> Result<String> {
        let info = self.session.frame_info(selection)?;
        let mut line = format!("#{:<2} ", frame.level);
        if let Some(name) = info.role.placeholder() {
            return Ok(format!("{line}{}", Style::Metadata.of(name)));
        }
        let is_own = |address: &u64| *address != info.pc;
        if let Some(address) = frame.address.filter(|it| self.shows_address(&info) || is_own(it)) {
            line += &format!("{} in ", Style::Address.of(format!("{address:#018x}")));
        }
        let name = Style::Function.of(frame.function.as_deref().unwrap_or("??"));
        line += &format!("{name} ({})", self.filtered_arguments(frame, selection));
        match (&frame.file, frame.line) {
            _ if self.options.frames.is_short() => {}
            (Some(file), Some(number)) => line += &format!(" at {}:{number}", Style::File.of(file)),
            (Some(file), None) if info.library.as_ref() == Some(file) => {
                line += &format!(" from {}", Style::File.of(file))
            }
            (Some(file), None) => line += &format!(" at {}", Style::File.of(file)),
            (None, _) => {}
        }
        Ok(line)
    }

    fn filtered_arguments(&mut self, frame: &FilteredFrame, selection: Selection) -> String {
        let mut context = self.evaluation(selection);
        context.options.pretty = false;
        context.options.array = false;
        context.options.raw_values = context.options.raw_frame_arguments;
        let shown = context.options.frame_arguments;
        if shown == FrameArguments::Presence && !frame.arguments.is_empty() {
            return "...".into();
        }
        let pairs = frame.arguments.iter().map(|(name, value)| match shown {
            FrameArguments::None => format!("{name}=..."),
            _ => format!(
                "{name}={}",
                filtered_text(value, shown == FrameArguments::Scalars, &context)
            ),
        });
        pairs.collect::<Vec<_>>().join(", ")
    }
}
