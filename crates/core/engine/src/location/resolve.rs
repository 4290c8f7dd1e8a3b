//! From a location as it was written to the addresses that it means now.

use super::{Line, SourceSpec, Spec};
use crate::{Engine, Error, Inferior, Result, Selection, loader};
use wb_symbols::{CodeLocation, Function, Program, Resolution, SourcePosition};

/// An address that a location means.
#[derive(Clone)]
pub struct Found {
    pub address: u64,
    /// The innermost function that was meant, which may be an inlined instance.
    pub function: Option<Function>,
    pub position: Option<SourcePosition>,
    pub on_gpu: bool,
}

impl Found {
    pub fn at(program: &Program, address: u64) -> Self {
        Self {
            address,
            function: program.function_at(address),
            position: program.line_at(address).map(|line| line.position()),
            on_gpu: program.module_at(address).is_some_and(|loaded| loaded.module.arch().is_gpu()),
        }
    }
}

impl From<CodeLocation> for Found {
    fn from(CodeLocation { address, module, function, position }: CodeLocation) -> Self {
        Self { address, function, position, on_gpu: module.module.arch().is_gpu() }
    }
}

pub enum Unresolved {
    /// It may mean something once more code is loaded.
    NotFound(Error),
    /// It is in GPU code that the program carries, and that is not loaded yet.
    AwaitsGpu(Box<CodeLocation>),
    Invalid(Error),
}

impl From<Error> for Unresolved {
    fn from(error: Error) -> Self {
        Self::Invalid(error)
    }
}

impl From<Unresolved> for Error {
    fn from(unresolved: Unresolved) -> Self {
        match unresolved {
            Unresolved::NotFound(error) | Unresolved::Invalid(error) => error,
            Unresolved::AwaitsGpu(_) => {
                Self::new("That is in GPU code that has not been loaded yet.")
            }
        }
    }
}

fn not_found<T>(message: String) -> std::result::Result<T, Unresolved> {
    Err(Unresolved::NotFound(Error::of_kind(crate::ErrorKind::NotFound, message)))
}

const NO_SYMBOLS: &str = "No symbol table is loaded.  Use the \"file\" command.";

fn find_label(
    program: &Program,
    place: &SourceSpec,
    function: &str,
    label: &str,
) -> std::result::Result<Resolution, Unresolved> {
    let functions = program.find_functions(function, place.qualified);
    if functions.is_empty() {
        return not_found(format!("Function \"{function}\" not defined."));
    }
    let in_file =
        |function: &&Function| place.file.as_ref().is_none_or(|file| function.is_in_file(file));
    if let Some(file) = &place.file
        && !functions.iter().any(|function| in_file(&function))
    {
        return not_found(format!("Function \"{function}\" not defined in \"{file}\"."));
    }
    let locations: Vec<CodeLocation> =
        functions.iter().filter(in_file).filter_map(|function| function.label(label)).collect();
    if locations.is_empty() {
        return not_found(format!("No label \"{label}\" defined in function \"{function}\"."));
    }
    Ok(Resolution { locations, in_device_code: Vec::new() })
}

impl Inferior {
    fn resolve(&self, place: &SourceSpec) -> std::result::Result<Vec<Found>, Unresolved> {
        let program = &self.program;
        let has_debug_info =
            || program.modules().iter().any(|loaded| loaded.module.has_debug_info());
        if program.modules().is_empty() {
            return not_found(NO_SYMBOLS.into());
        }
        if let Some(file) =
            place.file.as_ref().filter(|file| program.find_source_files(file).is_empty())
        {
            // In `A:B`, A may be a function, and B a label in it.
            if !place.explicit
                && place.label.is_none()
                && !program.find_functions(file, place.qualified).is_empty()
            {
                return self.resolve(&SourceSpec {
                    file: None,
                    function: place.file.clone(),
                    label: place.function.clone(),
                    line: None,
                    ..*place
                });
            }
            return not_found(if has_debug_info() {
                format!("No source file named {file}.")
            } else {
                NO_SYMBOLS.into()
            });
        }
        let (resolution, absent) = match place {
            SourceSpec { function: Some(function), label: Some(label), .. } => {
                (find_label(program, place, function, label)?, String::new())
            }
            SourceSpec { function: Some(function), file, .. } => {
                let within =
                    file.as_ref().map(|file| format!(" in \"{file}\"")).unwrap_or_default();
                let resolution =
                    program.resolve_function(function, place.qualified, file.as_deref());
                (resolution, format!("Function \"{function}\" not defined{within}."))
            }
            SourceSpec { file: Some(file), line: Some(Line::Number(line)), .. } => {
                let within = if place.in_current_file {
                    "the current file".into()
                } else {
                    format!("file \"{file}\"")
                };
                (
                    program.resolve_line(file, *line),
                    format!("No compiled code for line {line} in {within}."),
                )
            }
            SourceSpec { label: Some(label), .. } => {
                return not_found(format!("No label \"{label}\" defined in current function."));
            }
            _ => return not_found(NO_SYMBOLS.into()),
        };
        let visible = resolution
            .locations
            .into_iter()
            .filter(|location| !loader::is_ours(&location.module.module));
        let found: Vec<Found> =
            visible.map(|location| self.past_resolver(location.into())).collect();
        match resolution.in_device_code.into_iter().next() {
            _ if !found.is_empty() => Ok(found),
            Some(location) => Err(Unresolved::AwaitsGpu(Box::new(location))),
            None => not_found(absent),
        }
    }
}

impl Engine {
    /// Takes a location off the front of `text`.
    pub fn parse_location<'a>(
        &mut self,
        selection: Selection,
        text: &'a str,
    ) -> Result<(Spec, &'a str)> {
        Spec::parse(text, &mut |name| match self.evaluate_variable(selection, name)? {
            Some(line) => u32::try_from(line)
                .map(Some)
                .map_err(|_| Error::new(format!("{name} is not a line number."))),
            None => Ok(None),
        })
    }

    /// Rewrites what depends on where the user is (`12`, `+2`, a label, nothing at all), so that it
    /// keeps its meaning.
    pub fn anchor_location(
        &self,
        selection: Selection,
        spec: Spec,
        current: Option<&SourcePosition>,
    ) -> Result<Spec> {
        let mut place = match spec {
            Spec::Address(_) => return Ok(spec),
            Spec::Here => {
                let frame = self
                    .frame(selection)
                    .map_err(|_| Error::new("No default breakpoint address now."))?;
                return Ok(Spec::Address(format!("{:#x}", frame.pc())));
            }
            Spec::Source(place) => place,
        };
        if let (Some(line), None) = (place.line, &place.function) {
            let is_relative = place.file.is_none() || matches!(line, Line::Offset(_));
            let current = if is_relative { current } else { None };
            if let Some(current) = current {
                place.in_current_file = place.file.is_none();
                place.file.get_or_insert_with(|| wb_sys::text::from_os(current.file.path()));
            }
            if let (Line::Offset(offset), Some(current)) = (line, current) {
                place.line = Some(Line::Number(
                    (i64::from(current.line) + offset).clamp(1, u32::MAX.into()) as u32,
                ));
            }
        }
        let label = match (&place.function, &place.label) {
            (None, Some(label)) => Some(label.clone()),
            (Some(bare_word), None) if place.file.is_none() && !place.explicit => {
                Some(bare_word.clone())
            }
            _ => None,
        };
        let function = label.as_ref().and_then(|_| self.frame(selection).ok()?.function().cloned());
        if let Some((label, function)) =
            label.zip(function).filter(|(label, function)| function.label(label).is_some())
        {
            let is_function = place.function.is_some()
                && !self
                    .inferior(selection.inferior)?
                    .program
                    .find_functions(&label, false)
                    .is_empty();
            if !is_function {
                place.function = Some(function.name());
                place.label = Some(label);
            }
        }
        Ok(Spec::Source(place))
    }

    /// Says so if a line has no code, and what stands in for it is in a function further down.
    pub fn displacement(&self, id: crate::InferiorId, spec: &Spec) -> Option<String> {
        let Spec::Source(SourceSpec { function: None, file: Some(file), line, .. }) = spec else {
            return None;
        };
        let Some(Line::Number(wanted)) = *line else { return None };
        let Resolution { locations, in_device_code } =
            self.inferior(id).ok()?.program.resolve_line(file, wanted);
        locations.iter().chain(&in_device_code).find_map(|location| {
            let function = location.function.as_ref()?;
            let position = location.position.as_ref()?;
            let start = function.declared_at().filter(|start| start.file == position.file)?;
            // A line just above a function holds its result type, or a comment on it.
            (position.line >= start.line && start.line > wanted.saturating_add(1)).then(|| {
                format!(
                    "Line {wanted} has no code. The next that has is line {}, in {}.",
                    position.line,
                    function.name()
                )
            })
        })
    }

    /// Where a location is in the GPU code that the program carries, loaded or not.
    pub(crate) fn unloaded_gpu_locations(
        &self,
        id: crate::InferiorId,
        spec: &Spec,
    ) -> Vec<CodeLocation> {
        let (Ok(Inferior { program, .. }), Spec::Source(place)) = (self.inferior(id), spec) else {
            return Vec::new();
        };
        match place {
            SourceSpec { function: Some(name), .. } => {
                program
                    .resolve_function(name, place.qualified, place.file.as_deref())
                    .in_device_code
            }
            SourceSpec { file: Some(file), line: Some(Line::Number(line)), .. } => {
                program.resolve_line(file, *line).in_device_code
            }
            _ => Vec::new(),
        }
    }

    /// The addresses of an anchored location in the selected inferior.
    pub fn resolve_location(
        &mut self,
        selection: Selection,
        spec: &Spec,
    ) -> std::result::Result<Vec<Found>, Unresolved> {
        match spec {
            Spec::Here => Err(Error::new("No default breakpoint address now.").into()),
            Spec::Address(expression) => {
                let address = self.evaluate_address(selection, expression)?;
                Ok(vec![Found::at(&self.inferior(selection.inferior)?.program, address)])
            }
            Spec::Source(place) => self.inferior(selection.inferior)?.resolve(place),
        }
    }
}
