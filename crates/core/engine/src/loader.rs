//! Which files are in a process and where: the program, its shared libraries and its GPU code
//! objects.

use crate::breakpoint::Site;
use crate::link_map::{Entry, Listing, Rendezvous, read_bytes, read_words};
use crate::process_files::{self, AT_ENTRY, auxiliary_value, program_bias};
use crate::{Change, Engine, Error, Event, Inferior, InferiorId, Result, ThreadKey};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use wb_symbols::{LoadedModule, Module, Program};
use wb_sys::text;
use wb_target::{CodeObject, Host, little_endian};

const AT_BASE: u64 = 7;
const AT_SYSINFO_EHDR: u64 = 33;
pub(crate) const OUR_PREFIX: &str = "libwavebreak-";

#[derive(Clone)]
pub struct Library {
    /// A path, or a code object's URI.
    pub name: String,
    pub loaded: LoadedModule,
    /// Its entry in the dynamic linker's list; 0 for a code object.
    pub(crate) link_map: u64,
}

impl Library {
    pub(crate) fn symbol(&self, name: &str) -> Option<u64> {
        let module = &self.loaded.module;
        module
            .exported_symbol(name)
            .or_else(|| module.symbol(name))
            .map(|symbol| self.loaded.to_runtime(symbol.address))
    }

    /// Unlike its bias or its name, this is no other library's.
    fn dynamic_section(&self) -> u64 {
        let segment = self.loaded.module.segment(wb_symbols::SegmentKind::Dynamic);
        self.loaded.to_runtime(segment.map_or(0, |segment| segment.address))
    }

    fn file_name(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or_default()
    }
}

/// Whether this is the library that we put in the program, which the user is not shown.
pub fn is_ours(module: &Module) -> bool {
    is_our_path(module.name())
}

pub(crate) fn is_our_path(path: &str) -> bool {
    path.rsplit('/').next().is_some_and(|name| name.starts_with(OUR_PREFIX))
}

/// The host libraries, indexed so that one more costs no more when there are many.
#[derive(Clone, Default)]
struct Libraries {
    /// In the order in which they came.
    all: BTreeMap<u64, Library>,
    by_file_name: BTreeSet<(String, u64)>,
    /// The names of the sections that any has had.
    sections: HashSet<String>,
}

impl Libraries {
    fn push(&mut self, library: Library) {
        let rank = self.all.last_key_value().map_or(0, |(last, _)| last + 1);
        self.by_file_name.insert((library.file_name().to_owned(), rank));
        self.sections.extend(library.loaded.module.sections().iter().map(|it| it.name.clone()));
        self.all.insert(rank, library);
    }

    fn remove(&mut self, is_gone: impl Fn(&Library) -> bool) -> Vec<Library> {
        let gone = self.all.extract_if(.., |_, library| is_gone(library));
        let forget = |(rank, library): (u64, Library)| {
            self.by_file_name.remove(&(library.file_name().to_owned(), rank));
            library
        };
        gone.map(forget).collect()
    }

    fn named(&self, prefix: &str) -> Vec<&Library> {
        let names = self.by_file_name.range((prefix.to_owned(), 0)..);
        let names = names.take_while(|(name, _)| name.starts_with(prefix));
        let ranks: BTreeSet<u64> = names.map(|&(_, rank)| rank).collect();
        ranks.iter().map(|rank| &self.all[rank]).collect()
    }
}

#[derive(Clone, Default)]
pub(crate) struct Loader {
    main: Option<Library>,
    libraries: Libraries,
    code_objects: Vec<Library>,
    /// The code objects that have come (true) and gone, until the catchpoints have had their turn.
    pub changed_code_objects: Vec<(String, bool)>,
    /// The user has had the libraries' symbols left out.
    is_discarded: bool,
    vdso: Option<LoadedModule>,
    /// The dynamic linker's `r_debug`, and the function that it calls around each change to it.
    rendezvous: Option<Rendezvous>,
    pub hook: Option<u64>,
    /// Listed libraries and code objects that could not be read, and have been warned of.
    unreadable: HashSet<(String, u64)>,
    pub entry: u64,
    /// What the resolvers of indirect functions have been seen to answer.
    pub chosen: HashMap<u64, u64>,
}

impl Loader {
    pub fn named<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a Library> {
        let main = self.main.iter().filter(move |main| main.file_name().starts_with(prefix));
        main.chain(self.libraries.named(prefix))
    }

    pub fn has_section(&self, name: &str) -> bool {
        self.libraries.sections.contains(name)
            || self.main.as_ref().is_some_and(|main| main.loaded.module.section(name).is_some())
    }

    /// Drops the libraries that are not listed. Gives the entries that are new, and those
    /// libraries.
    fn compare_with(&mut self, mut entries: Vec<Entry>) -> (Vec<Entry>, Vec<Library>) {
        let program = entries.remove(0);
        self.main.iter_mut().for_each(|main| main.link_map = program.address);
        // Every namespace lists the linker, and the linker is known before its entry is.
        let mut listed = HashMap::new();
        entries.retain(|it| *listed.entry(it.dynamic).or_insert(it.address) == it.address);
        let went =
            self.libraries.remove(|library| !listed.contains_key(&library.dynamic_section()));
        for library in self.libraries.all.values_mut() {
            library.link_map = listed.remove(&library.dynamic_section()).unwrap_or(0);
        }
        entries.retain(|entry| listed.contains_key(&entry.dynamic));
        (entries, went)
    }

    pub fn for_child(&self) -> Self {
        Self { code_objects: Vec::new(), changed_code_objects: Vec::new(), ..self.clone() }
    }
}

fn read_vdso(host: &dyn Host, address: u64) -> Result<LoadedModule> {
    // Its section headers come last.
    let header = read_bytes(host, address, 64)?;
    let size = little_endian(&header[40..48])
        + little_endian(&header[58..60]) * little_endian(&header[60..62]);
    let module =
        Module::from_bytes("linux-vdso.so.1", read_bytes(host, address, size.min(1 << 20))?)?;
    Ok(LoadedModule::new(module, address))
}

impl Inferior {
    /// The shared libraries, then the GPU code objects.
    pub fn libraries(&self) -> impl DoubleEndedIterator<Item = &Library> {
        let loaded = self
            .process
            .iter()
            .flat_map(|it| it.loader.libraries.all.values().chain(&it.loader.code_objects));
        loaded.filter(|library| !is_ours(&library.loaded.module))
    }

    pub fn program_file(&self) -> Option<&Arc<Module>> {
        self.main.as_ref()
    }

    pub fn code_name(&self, address: u64) -> Option<String> {
        self.program.symbol_at(address).map(|symbol| symbol.name())
    }

    /// Where a module's thread-local block is for one thread. glibc describes its own structures
    /// for debuggers.
    pub(crate) fn thread_local_block(
        &self,
        thread: wb_target::ThreadId,
        module: &LoadedModule,
    ) -> Result<u64> {
        let process = self
            .process
            .as_ref()
            .ok_or_else(|| Error::new("Cannot access thread-local storage without a process."))?;
        let host = &*process.host;
        let loader = &process.loader;
        let pointer = little_endian(&host.read_register(thread, wb_arch::HOST.thread_pointer())?);
        let missing = || {
            Error::new(format!(
                "Cannot find thread-local storage for `{}' in this thread.",
                module.module.name()
            ))
        };
        let library =
            loader.named("").find(|library| library.loaded == *module).ok_or_else(missing)?;
        if pointer == 0 {
            return Err(missing());
        }
        let field = |name: &str| -> Result<u64> {
            let descriptor =
                loader.named("").find_map(|library| library.symbol(name)).ok_or_else(missing)?;
            let offset = little_endian(&read_bytes(host, descriptor + 8, 4)?);
            Ok(read_words::<1>(host, library.link_map + offset)?[0])
        };
        let (static_offset, index) = match library.link_map {
            0 => (0, 1),
            _ => (
                field("_thread_db_link_map_l_tls_offset")?,
                field("_thread_db_link_map_l_tls_modid")?,
            ),
        };
        if static_offset as i64 > 0 {
            return Ok(pointer - static_offset);
        }
        let [_, vector] = read_words(host, pointer)?;
        let [length] = read_words(host, vector.wrapping_sub(16))?;
        let [block] = read_words(host, vector.wrapping_add(16 * index))?;
        if index > length || matches!(block, 0 | u64::MAX) {
            let name = module.module.name();
            return Err(Error::new(format!(
                "The inferior has not yet allocated storage for thread-local variables in \
                 `{name}'."
            )));
        }
        Ok(block)
    }
}

impl Engine {
    /// Reads a program's file, or with `None` forgets it.
    pub fn load_executable(&mut self, id: InferiorId, path: Option<&Path>) -> Result {
        let path = path.map(|path| std::path::absolute(path).unwrap_or_else(|_| path.to_owned()));
        let main = path.as_deref().map(|path| self.modules.open(path)).transpose()?;
        if let Some(module) =
            main.as_ref().filter(|module| module.arch().is_gpu() || module.is_core_file())
        {
            let what = if module.is_core_file() { "a core file" } else { "GPU code" };
            return Err(Error::new(format!("\"{}\" is {what}, not a program.", module.name())));
        }
        if let (Some(module), Some(host)) = (&main, self.inferior(id)?.host())
            && !process_files::runs(host, module)
        {
            let holder = if host.is_live() { "process runs" } else { "core file was made from" };
            self.warn(format!(
                "{} is not the build that the {holder}; values will be wrong.",
                module.name()
            ));
        }
        self.set_program(id, path, main)
    }

    fn set_program(
        &mut self,
        id: InferiorId,
        path: Option<PathBuf>,
        main: Option<Arc<Module>>,
    ) -> Result {
        if let Some(module) = main.clone() {
            std::thread::spawn(move || module.prepare_index());
        }
        let inferior = self.inferior_mut(id)?;
        inferior.executable = path;
        inferior.main = main;
        match self.keys_of(id).first() {
            Some(&thread) => self.map_program(thread),
            None => self.reset_program(id),
        }
        Ok(())
    }

    /// Reads the program that `host` runs, which is about to be the inferior's. If that build is
    /// nowhere to be found, the inferior has no symbols of its own.
    pub(crate) fn load_program_of(&mut self, id: InferiorId, host: &dyn Host) {
        let named = self.inferior(id).ok().and_then(|inferior| inferior.executable.clone());
        let (path, main) = match self.modules.open_program(host, &self.settings) {
            Some((path, Ok(module))) => (Some(path), Some(module)),
            Some((path, Err(error))) => {
                self.warn(format!(
                    "{error}\nThe program's symbols are not used; \"file\" reads them from a file \
                     that you name."
                ));
                (if host.is_live() { Some(path) } else { named }, None)
            }
            None => (named, None),
        };
        _ = self.set_program(id, path, main);
    }

    /// Replaces the inferior's program by the one that its process runs.
    pub fn load_running_program(&mut self, id: InferiorId) -> Result {
        let host =
            self.inferiors.get(&id).and_then(Inferior::host).ok_or_else(Error::not_running)?;
        let found = self.modules.open_program(host, &self.settings);
        let (path, module) =
            found.ok_or_else(|| Error::new("The process's program is not known."))?;
        self.set_program(id, Some(path), Some(module?))
    }

    /// Large files are read in place, so what we know of one is lost if it is written over.
    pub fn reopen_overwritten_files(&mut self) {
        for id in self.inferior_ids() {
            let Ok(inferior) = self.inferior_mut(id) else { continue };
            if !inferior.program.modules().iter().any(|it| it.module.is_overwritten()) {
                continue;
            }
            let added: Vec<_> =
                inferior.added_symbols.extract_if(.., |it| it.module.is_overwritten()).collect();
            let is_main = inferior.main.take_if(|main| main.is_overwritten()).is_some();
            let path = inferior.executable.clone();
            let mut main = inferior.main.clone();
            for gone in added {
                self.warn(format!(
                    "{} has been overwritten; its symbols are dropped.",
                    gone.module.name()
                ));
            }
            if is_main && let Some(path) = &path {
                self.notice(format!("`{}' has changed; re-reading symbols.", path.display()));
                main = self.reopen_program(id, path).inspect_err(|error| self.warn(error)).ok();
            }
            _ = self.set_program(id, path, main);
        }
    }

    fn reopen_program(&mut self, id: InferiorId, path: &Path) -> Result<Arc<Module>> {
        let module = self.modules.open(path)?;
        if self.inferior(id)?.host().is_some_and(|host| !process_files::runs(host, &module)) {
            let name = module.name();
            return Err(Error::new(format!(
                "{name} is now another build, so its symbols are not used."
            )));
        }
        Ok(module)
    }

    pub fn reload_executable_if_changed(&mut self, id: InferiorId) -> Result {
        let inferior = self.inferior(id)?;
        if let Some(path) = inferior.executable.clone()
            && inferior.main.as_ref().is_none_or(|it| it.is_stale())
        {
            self.notice(format!("`{}' has changed; re-reading symbols.", path.display()));
            self.load_executable(id, Some(&path))?;
        }
        Ok(())
    }

    /// Goes back to the program's file alone, at its own addresses.
    pub(crate) fn reset_program(&mut self, id: InferiorId) {
        let Ok(inferior) = self.inferior_mut(id) else { return };
        let main = inferior.main.clone().map(|module| LoadedModule::new(module, 0));
        inferior.program = Program::new(main.into_iter().chain(inferior.added_symbols.clone()));
        self.on_program_changed(id);
    }

    /// Finds the program, the dynamic linker and whatever it has loaded, in a process that is new
    /// to us.
    pub(crate) fn map_program(&mut self, thread: ThreadKey) {
        let id = thread.inferior;
        let Some(Inferior { main, process: Some(process), .. }) = self.inferiors.get_mut(&id)
        else {
            return;
        };
        let host = &*process.host;
        let entry = auxiliary_value(host, AT_ENTRY).unwrap_or(0);
        let library = |name: String, module, bias| Library {
            name,
            loaded: LoadedModule::new(module, bias),
            link_map: 0,
        };
        let interpreter = main.as_ref().and_then(|main| main.interpreter());
        let interpreter =
            interpreter.zip(auxiliary_value(host, AT_BASE)).and_then(|(path, base)| {
                let module =
                    self.modules.open_library(host, &self.settings, &path, (base, base)).ok()?;
                Some(library(text::from_os(path), module, base))
            });
        let main = main.clone().map(|main| {
            let bias = program_bias(&main, entry);
            library(main.name().to_owned(), main, bias)
        });
        let linker = interpreter.as_ref().or(main.as_ref());
        let named = linker.and_then(|linker| linker.symbol("_r_debug")).map(Rendezvous::at);
        let rendezvous = Rendezvous::find(host).or(named);
        let hook = linker.and_then(|linker| linker.symbol("_dl_debug_state"));
        let mut libraries = Libraries::default();
        interpreter.into_iter().for_each(|interpreter| libraries.push(interpreter));
        process.loader = Loader {
            hook: hook.or_else(|| rendezvous.as_ref()?.hook(host)),
            rendezvous,
            vdso: auxiliary_value(host, AT_SYSINFO_EHDR).and_then(|at| read_vdso(host, at).ok()),
            libraries,
            code_objects: std::mem::take(&mut process.loader.code_objects),
            main,
            entry,
            ..Loader::default()
        };
        self.read_link_map(id, true);
        self.finish_scan(thread);
    }

    /// Reads the dynamic linker's list if it is in a steady state, and gives the names that came
    /// (true) and went.
    pub(crate) fn rescan_libraries(&mut self, thread: ThreadKey) -> Vec<(String, bool)> {
        let changes = self.read_link_map(thread.inferior, false);
        self.finish_scan(thread);
        changes
    }

    fn finish_scan(&mut self, thread: ThreadKey) {
        self.read_handle(thread);
        self.probe_gpu(thread.inferior, self.thread(thread).ok().map(|thread| thread.id));
    }

    /// With `is_fresh`, the inferior's program is not yet that of its loader.
    fn read_link_map(&mut self, id: InferiorId, is_fresh: bool) -> Vec<(String, bool)> {
        let (came, went) = self.update_libraries(id).unwrap_or_default();
        for library in &went {
            let is_inside =
                |site: &Site| site.inferior == id && library.loaded.contains(site.place.address);
            if self.all_breakpoints().any(|breakpoint| breakpoint.locations.iter().any(is_inside)) {
                let name = &library.name;
                self.warn(format!(
                    "Temporarily disabling breakpoints for unloaded shared library \"{name}\""
                ));
            }
        }
        let all = came.iter().map(|it| (it, true)).chain(went.iter().map(|it| (it, false)));
        let (ours, changes): (Vec<_>, Vec<_>) = all.partition(|(it, _)| is_ours(&it.loaded.module));
        let changes: Vec<_> =
            changes.into_iter().map(|(it, came)| (it.name.clone(), came)).collect();
        self.announce_libraries(id, &changes);
        let is_discarded = self.process(id).is_ok_and(|process| process.loader.is_discarded);
        if is_fresh || !ours.is_empty() || is_discarded && !changes.is_empty() {
            self.rebuild_program(id);
        } else if !changes.is_empty() {
            self.amend_program(id, came, went);
        }
        changes
    }

    fn announce_libraries(&mut self, inferior: InferiorId, changes: &[(String, bool)]) {
        for (name, loaded) in changes.iter().cloned() {
            self.tell(Change::LibraryChanged { inferior, name, loaded });
        }
    }

    /// Gives the libraries that came, and those that went.
    fn update_libraries(&mut self, id: InferiorId) -> Option<(Vec<Library>, Vec<Library>)> {
        let process = self.inferiors.get_mut(&id)?.process.as_mut()?;
        let host = &*process.host;
        let loader = &mut process.loader;
        let (added, went) = match loader.rendezvous.as_mut()?.read(host)? {
            Listing::Added(entries) => (entries, Vec::new()),
            Listing::Removed(gone) => {
                (Vec::new(), loader.libraries.remove(|it| gone.contains(&it.link_map)))
            }
            Listing::Whole(entries) => loader.compare_with(entries),
        };
        let mut came = Vec::new();
        for entry in added {
            let path = entry.path(host);
            let bias = entry.bias;
            let name = text::from_os(&path);
            let is_vdso = name.starts_with("linux-vdso.") || name.starts_with("linux-gate.");
            if name.is_empty() || is_vdso || loader.unreadable.contains(&(name.clone(), bias)) {
                continue;
            }
            match self.modules.open_library(host, &self.settings, &path, (bias, entry.dynamic)) {
                Ok(module) => {
                    let loaded = LoadedModule::new(module, bias);
                    came.push(Library { name, loaded, link_map: entry.address });
                }
                Err(error) => {
                    let warning = format!("Could not load shared library symbols: {error}");
                    self.events.push_back(Event::Changed(Change::Warning(warning)));
                    loader.unreadable.insert((name, bias));
                }
            }
        }
        came.iter().for_each(|library| loader.libraries.push(library.clone()));
        for library in &went {
            process.sites.forget_unmapped(&mut *process.host, &library.loaded);
        }
        Some((came, went))
    }

    pub(crate) fn replace_code_objects(&mut self, id: InferiorId, objects: Vec<CodeObject>) {
        let Some(Inferior { program, process: Some(process), .. }) = self.inferiors.get_mut(&id)
        else {
            return;
        };
        let loader = &mut process.loader;
        let is_old = process.attached && loader.code_objects.is_empty();
        let known = std::mem::take(&mut loader.code_objects).into_iter();
        let mut before: BTreeMap<_, _> =
            known.map(|it| ((it.name.clone(), it.loaded.bias), it)).collect();
        let mut changes = Vec::new();
        for object in objects {
            let key = (object.uri.clone(), object.load_bias);
            if let Some(known) = before.remove(&key) {
                loader.code_objects.push(known);
                continue;
            }
            if loader.unreadable.contains(&key) {
                continue;
            }
            let (name, bias) = key;
            match process_files::read_code_object(&*process.host, program, object, is_old) {
                Ok(module) => {
                    changes.push((name.clone(), true));
                    let loaded = LoadedModule::new(module, bias);
                    loader.code_objects.push(Library { name, loaded, link_map: 0 });
                }
                Err(error) => {
                    let warning = format!("Could not read the GPU code in {name}: {error}");
                    self.events.push_back(Event::Changed(Change::Warning(warning)));
                    loader.unreadable.extend(is_old.then_some((name, bias)));
                }
            }
        }
        changes.extend(before.into_keys().map(|(name, _)| (name, false)));
        if !changes.is_empty() {
            loader.changed_code_objects.extend(changes.iter().cloned());
            self.announce_libraries(id, &changes);
            self.rebuild_program(id);
        }
    }

    /// Looks for the libraries' files again, after the settings that say where have changed.
    pub fn reopen_libraries(&mut self) {
        for id in self.inferior_ids() {
            if let Some(&thread) = self.keys_of(id).first() {
                self.map_program(thread);
            }
        }
    }

    /// Changes which files give symbols beside the program's own.
    pub fn edit_added_symbols(
        &mut self,
        id: InferiorId,
        edit: impl FnOnce(&mut Vec<LoadedModule>),
    ) -> Result {
        edit(&mut self.inferior_mut(id)?.added_symbols);
        if self.process(id).is_ok() {
            self.rebuild_program(id)
        } else {
            self.reset_program(id)
        }
        Ok(())
    }

    /// Leaves the host libraries' symbols out, until the libraries next change or `discard` is
    /// false.
    pub fn discard_library_symbols(&mut self, id: InferiorId, discard: bool) {
        self.rebuild_program(id);
        if !discard {
            return;
        }
        let Some(inferior) = self.inferiors.get_mut(&id) else { return };
        inferior.process.iter_mut().for_each(|process| process.loader.is_discarded = true);
        let main = inferior.program.executable().cloned();
        inferior
            .program
            .retain(|loaded| Some(loaded) == main.as_ref() || loaded.module.arch().is_gpu());
        self.threads_of(id).for_each(crate::Thread::forget_frames);
        self.on_program_changed(id);
    }

    /// Has the effect of [`Self::rebuild_program`], for a change of the program's own libraries.
    fn amend_program(&mut self, id: InferiorId, came: Vec<Library>, went: Vec<Library>) {
        let Some(Inferior { program, added_symbols, process: Some(process), .. }) =
            self.inferiors.get_mut(&id)
        else {
            return;
        };
        let Loader { libraries, code_objects, vdso, .. } = &process.loader;
        let went: Vec<LoadedModule> = went.into_iter().map(|library| library.loaded).collect();
        if !went.is_empty() {
            program.retain(|loaded| !went.contains(loaded));
        }
        let ours = libraries.named(OUR_PREFIX).len();
        let later = code_objects.len() + ours + added_symbols.len() + vdso.iter().len();
        let came = Program::new(came.into_iter().map(|library| library.loaded));
        program.insert(program.modules().len() - later, came.modules());
        self.threads_of(id).for_each(crate::Thread::forget_frames);
        self.on_libraries_changed(id, &came, &went);
    }

    pub(crate) fn rebuild_program(&mut self, id: InferiorId) {
        let Some(Inferior { program, added_symbols, process: Some(process), .. }) =
            self.inferiors.get_mut(&id)
        else {
            return;
        };
        process.loader.is_discarded = false;
        let Loader { main, libraries, code_objects, vdso, .. } = &process.loader;
        // Our own library is there to be unwound through. It comes last, so that its `open` is not
        // taken for libc's.
        let (ours, theirs): (Vec<_>, Vec<_>) =
            libraries.all.values().partition(|library| is_ours(&library.loaded.module));
        let listed = main
            .iter()
            .chain(theirs)
            .chain(code_objects)
            .chain(ours)
            .map(|library| library.loaded.clone());
        *program = Program::new(listed.chain(added_symbols.clone()).chain(vdso.clone()));
        self.threads_of(id).for_each(crate::Thread::forget_frames);
        self.on_program_changed(id);
    }
}
