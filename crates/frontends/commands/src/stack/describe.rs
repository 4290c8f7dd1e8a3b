//! A frame in one line.

use crate::settings::Field;
use crate::style::Style;
use crate::table::Table;
use crate::{Debugger, Result};
use wb_engine::Selection;
use wb_session::{FrameInfo, Returned};
use wb_symbols::SourceFile;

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

impl FrameOptions {
    pub(super) fn always_shows_source(&self) -> bool {
        matches!(self.detail, Detail::SourceLine | Detail::SourceAndLocation)
    }

    pub(super) fn shows_only_source(&self) -> bool {
        self.detail == Detail::SourceLine
    }

    pub(super) fn is_short(&self) -> bool {
        self.detail == Detail::ShortLocation
    }
}

pub fn register(table: &mut Table) {
    const FILE_NAMES: [FileNames; 3] =
        [FileNames::Relative, FileNames::Basename, FileNames::Absolute];
    table.setting(
        "filename-display",
        Field::Choice {
            words: &["relative", "basename", "absolute"],
            get: |it| it.options.frames.file_names as usize,
            set: |it, index| {
                it.options.frames.file_names = FILE_NAMES[index];
                Ok(())
            },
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
            set: |it, index| {
                it.options.frames.detail = DETAILS[index];
                Ok(())
            },
        },
        "Printing of frame information is \"{}\".",
        "what is said of a frame: its function, address, file, and line of source.",
    );
    table.setting(
        "print finish",
        Field::Choice {
            words: &["on", "off"],
            get: |it| it.options.frames.hide_returned_value.into(),
            set: |it, index| {
                it.options.frames.hide_returned_value = index == 1;
                Ok(())
            },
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
            FileNames::Absolute => self.session.sources().find(file).display().to_string(),
        }
    }

    pub(super) fn arguments_text(&mut self, selection: Selection) -> String {
        wb_expr::format_arguments(&self.evaluation(selection))
    }

    pub(super) fn shows_address(&self, frame: &FrameInfo) -> bool {
        let is_wanted = match self.options.frames.detail {
            Detail::ShortLocation => false,
            Detail::LocationAndAddress => true,
            _ => frame.is_mid_line,
        };
        self.session.engine().values.options.address && is_wanted
    }

    /// As `#1  0x401136 in f (n=1) at a.c:3`, with or without the level.
    pub fn describe_frame(&mut self, selection: Selection, with_level: bool) -> String {
        let level = if with_level { format!("#{:<2} ", selection.frame) } else { String::new() };
        let frame = match self.session.frame_info(selection) {
            Ok(frame) => frame,
            Err(error) => return format!("{level}<error: {error}>"),
        };
        if let Some(name) = frame.role.placeholder() {
            return format!("{level}{}", Style::Metadata.of(name));
        }
        let address = if self.shows_address(&frame) {
            format!("{} in ", Style::Address.of(format!("{:#018x}", frame.pc)))
        } else {
            String::new()
        };
        let name = frame.function.as_deref().unwrap_or("??");
        let place = match (&frame.position, &frame.library) {
            _ if self.options.frames.detail == Detail::ShortLocation => String::new(),
            (Some(position), _) => {
                format!(" at {}:{}", Style::File.of(self.file_text(&position.file)), position.line)
            }
            (None, Some(library)) => format!(" from {}", Style::File.of(library)),
            (None, None) => String::new(),
        };
        format!(
            "{level}{address}{} ({}){place}",
            Style::Function.of(name),
            self.arguments_text(selection)
        )
    }

    /// A frame, and its source line if `with_source`, unless `print frame-info` says otherwise.
    pub(super) fn list_frame(
        &mut self,
        selection: Selection,
        with_level: bool,
        with_source: bool,
    ) -> Result {
        let detail = self.options.frames.detail;
        let with_source = matches!(detail, Detail::SourceLine | Detail::SourceAndLocation)
            || with_source && detail == Detail::Auto;
        let position =
            if with_source { self.session.engine().frame(selection)?.position() } else { None };
        if detail != Detail::SourceLine || position.is_none() {
            let line = self.describe_frame(selection, with_level);
            say!(self, "{line}");
        }
        if let Some(position) = position {
            say!(self, "{}", self.source_line(&position));
        }
        Ok(())
    }

    /// The selected frame and its source line.
    pub fn show_frame(&mut self, with_level: bool) -> Result {
        self.list_frame(self.session.selection(), with_level, true)?;
        self.session.look_at_frame();
        Ok(())
    }

    /// Only the source line, for a stop in the frame that the user already sees.
    pub fn show_frame_line(&mut self) -> Result {
        let frame = self.session.frame_info(self.session.selection())?;
        let is_enough = matches!(self.options.frames.detail, Detail::Auto | Detail::SourceLine);
        let (Some(position), true) = (frame.position.clone(), is_enough) else {
            return self.show_frame(false);
        };
        let address = if self.shows_address(&frame) {
            format!("{}\t", Style::Address.of(format!("{:#018x}", frame.pc)))
        } else {
            String::new()
        };
        say!(self, "{address}{}", self.source_line(&position));
        self.session.sources_mut().look_at(position);
        Ok(())
    }

    /// As `set print finish` wants it.
    pub fn returned_text<'a>(&self, text: &'a str) -> &'a str {
        if self.options.frames.hide_returned_value { "<not displayed>" } else { text }
    }

    pub fn show_returned(&self, returned: &Returned) {
        match returned {
            Returned::Unknown { type_name } => {
                say!(self, "Value returned has type: {type_name}. Cannot determine contents")
            }
            Returned::Value { history_number, text, note } => {
                self.show_notes(Vec::from_iter(note.clone()));
                let name = Style::Variable.of(format!("${history_number}"));
                say!(self, "Value returned is {name} = {}", self.returned_text(text));
            }
        }
    }
}
