//! The files that the selected inferior's symbols come from.

use crate::{Result, Session};
use std::path::{Path, PathBuf};
use wb_symbols::{LoadedModule, Module};

/// A bare name that is not in the working directory is looked for on the PATH.
pub fn find_program(path: &Path) -> PathBuf {
    if path.exists() || path.components().count() != 1 {
        return path.to_owned();
    }
    let directories = std::env::var_os("PATH").unwrap_or_default();
    let mut candidates = std::env::split_paths(&directories).map(|directory| directory.join(path));
    candidates.find(|candidate| candidate.is_file()).unwrap_or_else(|| path.to_owned())
}

impl Session {
    /// With `None` it is forgotten.
    pub fn load_program(&mut self, path: Option<&Path>) -> Result {
        self.engine.load_executable(self.selection.inferior, path.map(find_program).as_deref())?;
        self.sources.forget_position();
        Ok(())
    }

    /// The same, but symbols that are from the same build are kept.
    pub fn load_code(&mut self, path: Option<&Path>) -> Result {
        let id = self.selection.inferior;
        let before = self.inferior().main_module().and(self.program().executable().cloned());
        self.engine.load_executable(id, path.map(find_program).as_deref())?;
        if let (Some(before), Some(main)) = (before, self.inferior().main_module())
            && before.module.has_debug_info()
            && !main.has_debug_info()
            && main.is_same_build(&before.module)
        {
            self.engine.use_symbols(id, Some(&before.module))?;
        }
        Ok(())
    }

    /// Describes the program by another file of its build, or by none. If there is no program yet,
    /// that file becomes it.
    pub fn load_symbols(&mut self, path: Option<&Path>) -> Result {
        if path.is_some() && self.inferior().main_module().is_none() {
            return self.load_program(path);
        }
        let source = path.map(|path| Module::open(&find_program(path))).transpose()?;
        self.engine.use_symbols(self.selection.inferior, source.as_deref())?;
        self.sources.forget_position();
        Ok(())
    }

    /// Replaces the program by the one that the process runs.
    pub fn load_running_program(&mut self) -> Result {
        self.engine.load_running_program(self.selection.inferior)?;
        self.sources.forget_position();
        Ok(())
    }

    /// For code that the dynamic linker does not know of.
    pub fn add_symbols(&mut self, module: LoadedModule) -> Result {
        self.engine.edit_added_symbols(self.selection.inferior, |added| added.push(module))
    }

    pub fn remove_symbols(&mut self, is_meant: impl Fn(&LoadedModule) -> bool) -> Result {
        let mut found = false;
        self.engine.edit_added_symbols(self.selection.inferior, |added| {
            found = added.extract_if(.., |it| is_meant(it)).count() > 0;
        })?;
        if !found {
            bail!("No symbol file found");
        }
        Ok(())
    }

    /// Leaves the host libraries' symbols out until the libraries next change, or takes them back.
    pub fn discard_library_symbols(&mut self, discard: bool) {
        self.engine.discard_library_symbols(self.selection.inferior, discard);
    }

    /// After the settings that say where they are have changed.
    pub fn reopen_libraries(&mut self) {
        self.engine.reopen_libraries();
    }

    /// To be called before a request, whenever other programs may have run.
    pub fn reopen_overwritten_files(&mut self) {
        self.engine.reopen_overwritten_files();
    }
}
