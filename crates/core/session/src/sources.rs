//! Finding and reading source files, and the line that the user is looking at.

use crate::Session;
use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;
use std::time::SystemTime;
use wb_symbols::{SourceFile, SourcePosition};

pub struct SourceText {
    pub path: PathBuf,
    pub lines: Vec<String>,
    modified: Option<SystemTime>,
}

/// Gives the text of a source file that this machine lacks.
pub type ReadSource = Box<dyn Fn(&SourceFile) -> Option<Vec<u8>>>;

#[derive(Default)]
pub struct Sources {
    /// Searched before the compilation directory and the working one.
    directories: Vec<PathBuf>,
    substitutions: Vec<(PathBuf, PathBuf)>,
    texts: RefCell<HashMap<SourceFile, Rc<SourceText>>>,
    position: Option<SourcePosition>,
    listed: Option<(u32, u32)>,
    /// Has the sources that were never saved, each under its whole path.
    copies: OnceCell<Option<tempfile::TempDir>>,
    last_resort: Option<ReadSource>,
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}

impl Sources {
    /// The line last shown, which bare line numbers refer to.
    pub fn position(&self) -> Option<&SourcePosition> {
        self.position.as_ref()
    }

    /// The first and last lines of the last listing, until a frame is shown.
    pub fn listed(&self) -> Option<(u32, u32)> {
        self.listed
    }

    pub fn look_at(&mut self, position: SourcePosition) {
        self.position = Some(position);
        self.listed = None;
    }

    pub(crate) fn forget_position(&mut self) {
        self.position = None;
        self.listed = None;
    }

    pub fn set_last_resort(&mut self, read: ReadSource) {
        self.last_resort = Some(read);
    }

    pub fn forget_texts(&self) {
        self.texts.take();
    }

    /// It is searched first.
    pub fn add_directory(&mut self, path: PathBuf) {
        self.directories.retain(|other| *other != path);
        self.directories.insert(0, path);
        self.forget_texts();
    }

    pub fn clear_directories(&mut self) {
        self.directories.clear();
        self.forget_texts();
    }

    pub fn substitutions(&self) -> &[(PathBuf, PathBuf)] {
        &self.substitutions
    }

    pub fn add_substitution(&mut self, from: &Path, to: &Path) {
        self.remove_substitutions(Some(from));
        self.substitutions.push((from.components().collect(), to.components().collect()));
    }

    /// With `None`, all of them.
    pub fn remove_substitutions(&mut self, from: Option<&Path>) {
        self.substitutions.retain(|(old, _)| from.is_some_and(|from| old != from));
        self.forget_texts();
    }

    pub fn search_path(&self) -> String {
        self.directories
            .iter()
            .map(|directory| format!("{}:", directory.display()))
            .collect::<String>()
            + "$cdir:$cwd"
    }

    /// Where a source file is now, or where it was if it cannot be found.
    pub fn find(&self, file: &SourceFile) -> PathBuf {
        let substituted = self
            .substitutions
            .iter()
            .find_map(|(from, to)| Some(to.join(file.path().strip_prefix(from).ok()?)));
        let recorded = substituted.unwrap_or_else(|| file.path().to_owned());
        let name = &*wb_sys::text::to_path(file.name());
        let tails = [
            name.strip_prefix("/").unwrap_or(name),
            recorded.strip_prefix("/").unwrap_or(&recorded),
            name.file_name().map_or(name, Path::new),
        ];
        let within = |directory: &Path| tails.map(|tail| directory.join(tail));
        let mut candidates: Vec<PathBuf> =
            self.directories.iter().flat_map(|directory| within(directory)).collect();
        candidates.insert(if name.is_absolute() { 0 } else { candidates.len() }, recorded.clone());
        candidates.extend(std::env::current_dir().iter().flat_map(|directory| within(directory)));
        candidates
            .into_iter()
            .find(|candidate| candidate.is_file())
            .or_else(|| file.download())
            .unwrap_or_else(|| recorded.clone())
    }

    /// The same for an editor that can only open files. A source that was compiled from memory is
    /// copied to a temporary one.
    pub fn find_or_copy(&self, file: &SourceFile) -> PathBuf {
        let path = self.find(file);
        if path.exists() { path } else { self.copy(file).unwrap_or(path) }
    }

    fn copy(&self, file: &SourceFile) -> Option<PathBuf> {
        let text = file.unsaved_text()?;
        let directory =
            self.copies.get_or_init(|| tempfile::TempDir::with_prefix("wavebreak-").ok());
        let mut path = directory.as_ref()?.path().to_owned();
        // The program has chosen the name, and must not choose where we write.
        path.extend(file.path().components().filter(|it| matches!(it, Component::Normal(_))));
        if std::fs::read(&path).ok().as_ref() != Some(&text) {
            std::fs::create_dir_all(path.parent()?).ok()?;
            std::fs::write(&path, text).ok()?;
        }
        Some(path)
    }

    /// The name that finds the source which `path` is a temporary copy of.
    pub(crate) fn original_of(&self, path: &str) -> Option<String> {
        let directory = self.copies.get()?.as_ref()?.path();
        Some(wb_sys::text::from_os(wb_sys::text::to_path(path).strip_prefix(directory).ok()?))
    }

    pub fn find_script(&self, name: &Path) -> Option<PathBuf> {
        self.directories
            .iter()
            .map(|directory| directory.join(name))
            .find(|candidate| candidate.is_file())
    }

    pub fn text(&self, file: &SourceFile) -> std::io::Result<Rc<SourceText>> {
        if let Some(text) =
            self.texts.borrow().get(file).filter(|text| text.modified == modified(&text.path))
        {
            return Ok(Rc::clone(text));
        }
        let path = self.find(file);
        let bytes = std::fs::read(&path).or_else(|error| {
            file.unsaved_text().or_else(|| self.last_resort.as_ref()?(file)).ok_or(error)
        })?;
        let lines = encoding_rs::UTF_8.decode(&bytes).0.lines().map(str::to_owned).collect();
        let text = Rc::new(SourceText { modified: modified(&path), path, lines });
        self.texts.borrow_mut().insert(file.clone(), Rc::clone(&text));
        Ok(text)
    }
}

impl Session {
    pub fn sources(&self) -> &Sources {
        &self.sources
    }

    pub fn sources_mut(&mut self) -> &mut Sources {
        &mut self.sources
    }

    /// The line that the user is looking at: the last one shown, or else the start of `main`.
    pub fn current_position(&self) -> Option<SourcePosition> {
        self.sources
            .position
            .clone()
            .or_else(|| self.program().main_function()?.breakpoint_location().position)
    }

    /// Makes the selected frame's line that one.
    pub fn look_at_frame(&mut self) {
        if let Some(position) =
            self.engine.frame(self.selection).ok().and_then(|frame| frame.position())
        {
            self.sources.look_at(position);
        }
    }

    /// Notes that some lines have been shown. With no frame, names are looked up from `middle`.
    pub fn note_listing(&mut self, middle: SourcePosition, first: u32, last: u32) {
        self.sources.position = Some(SourcePosition { line: last, ..middle.clone() });
        self.sources.listed = Some((first, last));
        self.engine.values.listed = Some(middle);
    }
}
