//! A frame in one line.

use crate::settings::Field;
use crate::style::Style;
use crate::table::Table;
use crate::{Debugger, Result};
use wb_engine::Scope;
use wb_expr::Context;
use wb_symbols::{Frame, FrameKind, Function, SourceFile};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum FileNames {
    #[default]
    Relative,
    Basename,
    Absolute,
}

/// What is said of a frame.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Detail {
    #[default]
    Auto,
    SourceLine,
    Location,
    SourceAndLocation,
    LocationAndAddress,
    ShortLocation,
}

#[derive(Clone, Copy, Default)]
pub struct FrameOptions {
    detail: Detail,
    file_names: FileNames,
    hide_returned_value: bool,
}

pub fn register(table: &mut Table) {
    const FILE_NAMES: [FileNames; 3] =
        [FileNames::Relative, FileNames::Basename, FileNames::Absolute];
    table.setting(
        "filename-display",
        Field::Choice {
            words: &["relative", "basename", "absolute"],
            get: |it| it.options.frames.file_names as usize,
            set: |it, index| Ok(it.options.frames.file_names = FILE_NAMES[index]),
        },
        "Filenames are displayed as \"{}\".",
        "how a frame's source file is named.",
    );
    const DETAILS: [Detail; 6] = {
        use Detail::*;
        [Auto, SourceLine, Location, SourceAndLocation, LocationAndAddress, ShortLocation]
    };
    table.setting(
        "print frame-info",
        Field::Choice {
            words: &[
                "auto",
                "source-line",
                "location",
                "source-and-location",
                "location-and-address",
                "short-location",
            ],
            get: |it| it.options.frames.detail as usize,
            set: |it, index| Ok(it.options.frames.detail = DETAILS[index]),
        },
        "Printing of frame information is \"{}\".",
        "what is said of a frame: its function, address, file, and line of source.",
    );
    table.setting(
        "print finish",
        Field::Choice {
            words: &["on", "off"],
            get: |it| it.options.frames.hide_returned_value.into(),
            set: |it, index| Ok(it.options.frames.hide_returned_value = index == 1),
        },
        "Printing of return value after `finish' is {}.",
        "whether \"finish\" shows the value that was returned.",
    );
}

impl Debugger {
    fn file_text(&self, file: &SourceFile) -> String {
        match self.options.frames.file_names {
            FileNames::Relative => file.name().to_owned(),
            FileNames::Basename => file.name().rsplit('/').next().unwrap_or_default().to_owned(),
            FileNames::Absolute => self.sources.find(file).display().to_string(),
        }
    }

    pub(super) fn arguments_text(&mut self, scope: Scope) -> String {
        wb_expr::format_arguments(&self.engine.evaluation(scope))
    }

    fn shows_address(&self, frame: &Frame) -> bool {
        let is_mid_call = frame.lookup_pc() != frame.pc()
            && frame.position() == frame.line_info().map(|line| line.position());
        let is_wanted = match self.options.frames.detail {
            Detail::ShortLocation => false,
            detail => {
                detail == Detail::LocationAndAddress || is_mid_call || !frame.is_at_line_start()
            }
        };
        self.engine.values.options.address && is_wanted
    }

    /// As `#1  0x401136 in f (n=1) at a.c:3`, with or without the level.
    pub fn describe_frame(&mut self, scope: Scope, with_level: bool) -> String {
        let level = if with_level { format!("#{:<2} ", scope.frame) } else { String::new() };
        let frame = match self.engine.frame(scope) {
            Ok(frame) if frame.kind() == FrameKind::Signal => {
                return format!("{level}{}", Style::Metadata.of("<signal handler called>"));
            }
            Ok(frame) if self.engine.is_call_frame(scope, &frame) => {
                return format!("{level}{}", Style::Metadata.of("<function called from gdb>"));
            }
            Ok(frame) => frame,
            Err(error) => return format!("{level}<error: {error}>"),
        };
        let address = if self.shows_address(&frame) {
            format!("{} in ", Style::Address.of(format!("{:#018x}", frame.pc())))
        } else {
            String::new()
        };
        let name = frame.function().map_or(
            "??".into(),
            if self.engine.values.options.demangle {
                Function::name
            } else {
                Function::linkage_name
            },
        );
        let is_library =
            |module: &&wb_symbols::LoadedModule| Some(*module) != frame.program().executable();
        let place = match (frame.position(), frame.module().filter(is_library)) {
            _ if self.options.frames.detail == Detail::ShortLocation => String::new(),
            (Some(position), _) => {
                format!(" at {}:{}", Style::File.of(self.file_text(&position.file)), position.line)
            }
            (None, Some(library)) => format!(" from {}", Style::File.of(library.module.name())),
            (None, None) => String::new(),
        };
        format!(
            "{level}{address}{} ({}){place}",
            Style::Function.of(name),
            self.arguments_text(scope)
        )
    }

    /// A frame, and its source line if `with_source`, unless `print frame-info` says otherwise.
    pub(super) fn list_frame(
        &mut self,
        scope: Scope,
        with_level: bool,
        with_source: bool,
    ) -> Result {
        let detail = self.options.frames.detail;
        let with_source = matches!(detail, Detail::SourceLine | Detail::SourceAndLocation)
            || with_source && detail == Detail::Auto;
        let position = if with_source { self.engine.frame(scope)?.position() } else { None };
        if detail != Detail::SourceLine || position.is_none() {
            let line = self.describe_frame(scope, with_level);
            say!(self, "{line}");
        }
        Ok(position.iter().for_each(|position| say!(self, "{}", self.source_line(position))))
    }

    /// The selected frame and its source line.
    pub fn show_frame(&mut self, with_level: bool) -> Result {
        self.list_frame(self.scope, with_level, true)?;
        if let Some(position) = self.engine.frame(self.scope)?.position() {
            self.sources.forget_position();
            self.sources.position = Some(position);
        }
        Ok(())
    }

    /// Only the source line, for a stop in the frame that the user already sees.
    pub fn show_frame_line(&mut self) -> Result {
        let frame = self.engine.frame(self.scope)?;
        let is_enough = matches!(self.options.frames.detail, Detail::Auto | Detail::SourceLine);
        let Some(position) = frame.position().filter(|_| is_enough) else {
            return self.show_frame(false);
        };
        let address = if self.shows_address(&frame) {
            format!("{}\t", Style::Address.of(format!("{:#018x}", frame.pc())))
        } else {
            String::new()
        };
        say!(self, "{address}{}", self.source_line(&position));
        self.sources.forget_position();
        self.sources.position = Some(position);
        Ok(())
    }

    pub fn show_returned_value(&mut self, function: &Function) -> Result {
        let Some(ty) = function
            .return_type()
            .filter(|ty| !matches!(ty.bare_kind(), wb_symbols::TypeKind::Void))
        else {
            return Ok(());
        };
        let context = self.engine.evaluation(self.scope);
        let value = function
            .returns_by_convention()
            .then(|| wb_expr::return_value(&ty, &context))
            .transpose()?
            .flatten();
        let Some(value) = value else {
            say!(
                self,
                "Value returned has type: {}. Cannot determine contents",
                wb_expr::type_name(&ty, &context)
            );
            return Ok(());
        };
        let frame = context.frame();
        if let Some(note) = frame.and_then(|frame| wb_expr::inactive_lane_note(&frame, &context)) {
            complain!(self, "note: {note}");
        }
        let number = context.store().record(&value, &context)?;
        let text = if self.options.frames.hide_returned_value {
            "<not displayed>".into()
        } else {
            wb_expr::format_value(&value, &context)?
        };
        say!(self, "Value returned is {} = {text}", Style::Variable.of(format!("${number}")));
        self.run.returned = Some((number, text));
        Ok(())
    }
}
