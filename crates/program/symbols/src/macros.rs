//! Preprocessor macros, which `-g3` records.

use std::collections::HashMap;

use gimli::constants::*;

use crate::bytes::{Cursor, text};
use crate::dwarf::Die;
use crate::dwarf::form::Attribute;
use crate::dwarf::sections::Id;
use crate::{Error, Result, SourceFile, SourcePosition};

const MAX_IMPORT_DEPTH: usize = 8;

#[derive(Clone, Debug)]
pub struct Macro {
    pub name: String,
    /// `None` for an object-like macro. A variadic one's last ends in `...`.
    pub parameters: Option<Vec<String>>,
    pub body: String,
    /// Where it is defined, and then where each file was included. Empty for the user's own.
    pub origin: Vec<SourcePosition>,
}

pub type Macros = HashMap<String, Macro>;

impl Macro {
    /// From what follows `#define`.
    pub fn parse(definition: &str) -> Option<Self> {
        let (name, rest) = definition.split_at(
            definition.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(definition.len()),
        );
        let (parameters, body) = match rest.strip_prefix('(') {
            Some(inside) => {
                let (list, body) = inside.split_once(')')?;
                (
                    Some(
                        list.split(',')
                            .map(|name| name.trim().to_owned())
                            .filter(|name| !name.is_empty())
                            .collect(),
                    ),
                    body,
                )
            }
            None => (None, rest),
        };
        (!name.is_empty()).then(|| Self {
            name: name.to_owned(),
            parameters,
            body: body.trim().to_owned(),
            origin: Vec::new(),
        })
    }
}

impl std::fmt::Display for Macro {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let parameters = self.parameters.as_ref().map(|names| format!("({})", names.join(", ")));
        write!(f, "{}{} {}", self.name, parameters.unwrap_or_default(), self.body)
    }
}

/// Replays a unit's directives as far as a line.
struct Replay<'a> {
    root: &'a Die,
    until: Option<&'a SourcePosition>,
    /// The open files, each with the line that included it.
    files: Vec<(SourceFile, u32)>,
    macros: Macros,
    finished: bool,
    /// Every definition so far of the name that is being followed.
    history: (&'a str, Vec<Macro>),
}

/// The macros in force at a position in a unit, or at its end.
pub(crate) fn macros_at(root: &Die, until: Option<&SourcePosition>) -> Macros {
    replay(root, until, "").macros
}

/// Each definition that a unit gives a name.
pub(crate) fn definitions(root: &Die, name: &str) -> Vec<Macro> {
    replay(root, None, name).history.1
}

fn replay<'a>(root: &'a Die, until: Option<&'a SourcePosition>, followed: &'a str) -> Replay<'a> {
    let mut replay = Replay {
        root,
        until,
        files: Vec::new(),
        macros: Macros::new(),
        finished: false,
        history: (followed, Vec::new()),
    };
    if let Some(table) = root.attribute(DW_AT_macros).or_else(|| root.attribute(DW_AT_GNU_macros)) {
        // What was read before a fault in the table still holds.
        let _ = replay.table(table.number, 0);
    }
    replay
}

impl Replay<'_> {
    fn reaches(&mut self, line: u32) -> bool {
        let is_past = |(file, _): &(SourceFile, u32)| {
            self.until.is_some_and(|until| until.file == *file && line >= until.line)
        };
        self.finished |= self.files.last().is_some_and(is_past);
        !self.finished
    }

    fn origin(&self, mut line: u32) -> Vec<SourcePosition> {
        let step = |(file, included_at): &(SourceFile, u32)| SourcePosition {
            file: file.clone(),
            line: std::mem::replace(&mut line, *included_at),
        };
        let primary = || SourcePosition {
            file: SourceFile::new(&self.root.unit.name, &self.root.unit.directory),
            line: 0,
        };
        if self.files.is_empty() {
            vec![primary()]
        } else {
            self.files.iter().rev().map(step).collect()
        }
    }

    fn table(&mut self, offset: u64, depth: usize) -> Result<()> {
        let unit = &self.root.unit;
        let mut input = Cursor::at(unit.header.sections.get(Id::Macro), offset as usize);
        let _version = input.unsigned(2)?;
        let flags = input.u8()?;
        let offset_size = if flags & 1 == 0 { 4 } else { 8 };
        input.take(if flags & 2 == 0 { 0 } else { offset_size.into() })?;
        while !self.finished {
            match DwMacro(input.u8()?) {
                DwMacro(0) => break,
                DW_MACRO_start_file => {
                    let line = input.uleb()? as u32;
                    let file = self.root.dwarf.files(unit).get(input.uleb()?);
                    self.reaches(line);
                    self.files.push((file.unwrap_or_else(|| SourceFile::new("", "")), line));
                }
                DW_MACRO_end_file => {
                    self.reaches(u32::MAX);
                    self.files.pop();
                }
                DW_MACRO_import if depth < MAX_IMPORT_DEPTH => {
                    self.table(input.unsigned(offset_size)?, depth + 1)?
                }
                kind => self.directive(kind, &mut input, offset_size)?,
            }
        }
        Ok(())
    }

    fn directive(&mut self, kind: DwMacro, input: &mut Cursor, offset_size: u8) -> Result<()> {
        let line = input.uleb()? as u32;
        let (form, number, bytes) = match kind {
            DW_MACRO_define | DW_MACRO_undef => (DW_FORM_string, 0, input.string()?),
            DW_MACRO_define_strp | DW_MACRO_undef_strp => {
                (DW_FORM_strp, input.unsigned(offset_size)?, &[][..])
            }
            DW_MACRO_define_strx | DW_MACRO_undef_strx => (DW_FORM_strx, input.uleb()?, &[][..]),
            _ => return Err(Error::malformed("unknown macro directive")),
        };
        let written = self.root.unit.string(&Attribute { form, number, bytes }).map(text);
        let Some(found) = written.as_deref().and_then(Macro::parse) else {
            return Ok(());
        };
        if !self.reaches(line) {
            return Ok(());
        }
        match kind {
            DW_MACRO_define | DW_MACRO_define_strp | DW_MACRO_define_strx => {
                let defined = Macro { origin: self.origin(line), ..found };
                self.history.1.extend((defined.name == self.history.0).then(|| defined.clone()));
                self.macros.insert(defined.name.clone(), defined)
            }
            _ => self.macros.remove(&found.name),
        };
        Ok(())
    }
}
