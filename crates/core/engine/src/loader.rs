//! Which files are in a process and where: the program, its shared libraries and its GPU code
//! objects.

use crate::{Engine, Error, Event, Inferior, InferiorId, Result, ThreadKey};
use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use wb_symbols::{LoadedModule, Module, Program};
use wb_target::{Address, CodeObject, CodeSource, Host, little_endian, x86};

const AT_BASE: u64 = 7;
const AT_ENTRY: u64 = 9;
const AT_SYSINFO_EHDR: u64 = 33;
/// A list that the program has corrupted may have no end.
const MAX_LIBRARIES: usize = 1 << 16;
const MAX_CODE_OBJECT: u64 = 1 << 31;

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

    fn file_name(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or_default()
    }
}

/// Whether this is the library that we put in the program, which the user is not shown.
pub(crate) fn is_ours(module: &Module) -> bool {
    module.name().rsplit('/').next().is_some_and(|name| name.starts_with("libwavebreak-"))
}

#[derive(Clone, Default)]
pub(crate) struct Loader {
    main: Option<Library>,
    libraries: Vec<Library>,
    code_objects: Vec<Library>,
    vdso: Option<LoadedModule>,
    /// The dynamic linker's `r_debug`, and the function that it calls around each change to it.
    rendezvous: Option<u64>,
    pub hook: Option<u64>,
    /// Listed libraries that could not be read, and have been warned of.
    unreadable: Vec<String>,
    pub entry: u64,
    /// What the resolvers of indirect functions have been seen to answer.
    pub chosen: HashMap<u64, u64>,
}

impl Loader {
    pub fn named<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a Library> {
        self.main
            .iter()
            .chain(&self.libraries)
            .filter(move |library| library.file_name().starts_with(prefix))
    }

    pub fn for_child(&self) -> Self {
        Self { code_objects: Vec::new(), ..self.clone() }
    }
}

/// Files that have been opened, so that a rerun or a second inferior indexes nothing again.
#[derive(Default)]
pub(crate) struct ModuleCache(HashMap<PathBuf, Arc<Module>>);

impl ModuleCache {
    /// A library that a process knows by `path`, which may have been on another machine.
    fn open_library(&mut self, path: &Path, settings: &crate::Settings) -> Result<Arc<Module>> {
        let rooted = (!settings.sysroot.is_empty())
            .then(|| Path::new(&settings.sysroot).join(path.strip_prefix("/").unwrap_or(path)));
        let directories =
            settings.library_path.split(':').filter(|directory| !directory.is_empty());
        let searched = directories
            .map(|directory| Path::new(directory).join(path.file_name().unwrap_or_default()));
        let first = rooted.unwrap_or_else(|| path.to_owned());
        self.open(
            &[first.clone()]
                .into_iter()
                .chain(searched)
                .find(|candidate| candidate.exists())
                .unwrap_or(first),
        )
    }

    fn open(&mut self, path: &Path) -> Result<Arc<Module>> {
        if let Some(module) = self.0.get(path).filter(|module| !module.is_stale()) {
            return Ok(Arc::clone(module));
        }
        let module = Module::open(path)?;
        self.0.insert(path.to_owned(), Arc::clone(&module));
        Ok(module)
    }
}

fn read_bytes(host: &dyn Host, address: u64, length: u64) -> Result<Vec<u8>> {
    let mut bytes = vec![0; length as usize];
    host.read_memory(None, Address::global(address), &mut bytes)?;
    Ok(bytes)
}

fn read_words<const N: usize>(host: &dyn Host, address: u64) -> Result<[u64; N]> {
    let bytes = read_bytes(host, address, 8 * N as u64)?;
    Ok(std::array::from_fn(|index| little_endian(&bytes[8 * index..])))
}

fn read_path(host: &dyn Host, address: u64) -> PathBuf {
    let mut bytes = vec![0; 4096];
    // A read that runs off the mapping has still filled in the start.
    _ = host.read_memory(None, Address::global(address), &mut bytes);
    bytes.truncate(bytes.iter().position(|&byte| byte == 0).unwrap_or(0));
    OsString::from_vec(bytes).into()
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

fn read_code_object(host: &dyn Host, object: CodeObject) -> Result<Arc<Module>> {
    let failed = |error: std::io::Error| Error::new(wb_sys::describe(&error));
    let bytes = match object.source {
        CodeSource::Bytes(bytes) => bytes,
        CodeSource::Shared(bytes) => return Ok(Module::from_bytes(&object.uri, bytes)?),
        CodeSource::HostMemory { address, size } => {
            read_bytes(host, address, size.min(MAX_CODE_OBJECT))?
        }
        CodeSource::File { path, offset, size } => {
            let file = std::fs::File::open(path).map_err(failed)?;
            let rest = file.metadata().map_err(failed)?.len().saturating_sub(offset);
            let mut bytes = vec![0; size.unwrap_or(rest).min(rest) as usize];
            file.read_exact_at(&mut bytes, offset).map_err(failed)?;
            bytes
        }
    };
    Ok(Module::from_bytes(&object.uri, bytes)?)
}

impl Inferior {
    /// The shared libraries, then the GPU code objects.
    pub fn libraries(&self) -> impl Iterator<Item = &Library> {
        let loaded = self
            .process
            .iter()
            .flat_map(|it| it.loader.libraries.iter().chain(&it.loader.code_objects));
        loaded.filter(|library| !is_ours(&library.loaded.module))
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
        let (host, loader) = (&*process.host, &process.loader);
        let pointer = little_endian(&host.read_register(thread, x86::FS_BASE)?);
        let missing = || {
            Error::new(format!(
                "Cannot find thread-local storage for `{}' in this thread.",
                module.module.name()
            ))
        };
        let library = loader
            .named("")
            .find(|library| library.loaded == *module)
            .filter(|_| pointer != 0)
            .ok_or_else(missing)?;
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
        let ([length], [block]) = (
            read_words(host, vector.wrapping_sub(16))?,
            read_words(host, vector.wrapping_add(16 * index))?,
        );
        if index > length || matches!(block, 0 | u64::MAX) {
            let name = module.module.name();
            return Err(Error::new(format!(
                "The inferior has not yet allocated storage for thread-local variables in `{name}'."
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
        if let Some(module) = main.clone() {
            std::thread::spawn(move || module.prepare_index());
        }
        let inferior = self.inferior_mut(id)?;
        (inferior.executable, inferior.main) = (path, main);
        match self.keys_of(id).first().filter(|_| self.process(id).is_ok()) {
            Some(&thread) => self.map_program(thread),
            None => self.reset_program(id),
        }
        Ok(())
    }

    pub fn reload_executable_if_changed(&mut self, id: InferiorId) -> Result {
        let inferior = self.inferior(id)?;
        if let Some(path) = inferior
            .executable
            .clone()
            .filter(|_| inferior.main.as_ref().is_some_and(|it| it.is_stale()))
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
        let auxiliary: HashMap<u64, u64> = process.host.auxiliary_vector().into_iter().collect();
        let entry = auxiliary.get(&AT_ENTRY).copied().unwrap_or(0);
        let library = |name: String, module, bias| Library {
            name,
            loaded: LoadedModule::new(module, bias),
            link_map: 0,
        };
        let interpreter =
            main.as_ref().and_then(|main| main.interpreter()).zip(auxiliary.get(&AT_BASE));
        let interpreter = interpreter.and_then(|(path, &base)| {
            Some(library(
                path.display().to_string(),
                self.modules.open_library(&path, &self.settings).ok()?,
                base,
            ))
        });
        let main = main.clone().map(|main| {
            let bias =
                if main.is_position_independent() { entry.wrapping_sub(main.entry()) } else { 0 };
            library(main.name().to_owned(), main, bias)
        });
        let linker = interpreter.as_ref().or(main.as_ref());
        process.loader = Loader {
            rendezvous: linker.and_then(|linker| linker.symbol("_r_debug")),
            hook: linker.and_then(|linker| linker.symbol("_dl_debug_state")),
            vdso: auxiliary
                .get(&AT_SYSINFO_EHDR)
                .and_then(|&address| read_vdso(&*process.host, address).ok()),
            libraries: interpreter.into_iter().collect(),
            code_objects: std::mem::take(&mut process.loader.code_objects),
            main,
            entry,
            unreadable: Vec::new(),
            chosen: HashMap::new(),
        };
        if self.rescan_libraries(thread).is_empty() {
            self.rebuild_program(id);
        }
    }

    /// Reads the dynamic linker's list if it is in a steady state, and gives the names that came
    /// (true) and went.
    pub(crate) fn rescan_libraries(&mut self, thread: ThreadKey) -> Vec<(String, bool)> {
        let id = thread.inferior;
        let changes = self.read_link_map(id).unwrap_or_default();
        let tid = self.thread(thread).ok().map(|thread| thread.id);
        let pointer = self
            .process(id)
            .ok()
            .zip(tid)
            .and_then(|(process, tid)| process.host.read_register(tid, x86::FS_BASE).ok());
        self.threads.entry(thread).and_modify(|thread| {
            thread.handle = pointer.map_or(thread.handle, |it| little_endian(&it))
        });
        for (name, loaded) in &changes {
            self.events.push_back(Event::LibraryChanged {
                inferior: id,
                name: name.clone(),
                loaded: *loaded,
            });
        }
        if !changes.is_empty() {
            self.rebuild_program(id);
        }
        self.probe_gpu(id, tid);
        changes
    }

    fn read_link_map(&mut self, id: InferiorId) -> Option<Vec<(String, bool)>> {
        let process = self.inferiors.get_mut(&id)?.process.as_mut()?;
        let (host, loader) = (&*process.host, &mut process.loader);
        let [_, mut next, _, state] = read_words(host, loader.rendezvous?).ok()?;
        if next == 0 || state as u32 != 0 {
            return None;
        }
        let (mut libraries, mut warnings) = (Vec::new(), Vec::new());
        for position in 0..MAX_LIBRARIES {
            let Some([bias, name, _, following]) =
                read_words(host, next).ok().filter(|_| next != 0)
            else {
                break;
            };
            let link_map = std::mem::replace(&mut next, following);
            let path = read_path(host, name);
            let name = path.display().to_string();
            if position == 0 {
                loader.main.iter_mut().for_each(|main| main.link_map = link_map);
            } else if let Some(known) = loader
                .libraries
                .iter()
                .find(|known| known.name == name && known.loaded.bias == bias)
            {
                libraries.push(Library { link_map, ..known.clone() });
            } else if name.contains('/') && !loader.unreadable.contains(&name) {
                // A relative name is from the program's directory, not ours.
                let directory = std::fs::read_link(format!("/proc/{}/cwd", host.pid()))
                    .ok()
                    .filter(|_| host.is_live())
                    .unwrap_or_default();
                match self.modules.open_library(&directory.join(path), &self.settings) {
                    Ok(module) => libraries.push(Library {
                        name,
                        loaded: LoadedModule::new(module, bias),
                        link_map,
                    }),
                    Err(error) => {
                        warnings.push(format!("Could not load shared library symbols: {error}"));
                        loader.unreadable.push(name);
                    }
                }
            }
        }
        let missing = |from: &[Library], among: &[Library]| -> Vec<Library> {
            from.iter()
                .filter(|library| among.iter().all(|other| other.loaded != library.loaded))
                .cloned()
                .collect()
        };
        let (came, went) =
            (missing(&libraries, &loader.libraries), missing(&loader.libraries, &libraries));
        loader.libraries = libraries;
        went.iter()
            .for_each(|library| process.sites.forget_unmapped(&mut *process.host, &library.loaded));
        let sites = || {
            self.breakpoints()
                .flat_map(|breakpoint| &breakpoint.locations)
                .filter(|site| site.inferior == id)
        };
        let emptied = went
            .iter()
            .filter(|library| sites().any(|site| library.loaded.contains(site.place.address)));
        warnings.extend(emptied.map(|it| {
            format!("Temporarily disabling breakpoints for unloaded shared library \"{}\"", it.name)
        }));
        warnings.into_iter().for_each(|warning| self.warn(warning));
        let changes =
            came.into_iter().map(|it| (it, true)).chain(went.into_iter().map(|it| (it, false)));
        Some(
            changes
                .filter(|(it, _)| !is_ours(&it.loaded.module))
                .map(|(it, loaded)| (it.name, loaded))
                .collect(),
        )
    }

    pub(crate) fn replace_code_objects(&mut self, id: InferiorId, objects: Vec<CodeObject>) {
        let Ok(process) = self.process_mut(id) else { return };
        let mut before = std::mem::take(&mut process.loader.code_objects);
        let mut events = Vec::new();
        for object in objects {
            let (name, bias) = (object.uri.clone(), object.load_bias);
            if let Some(index) =
                before.iter().position(|known| known.name == name && known.loaded.bias == bias)
            {
                process.loader.code_objects.push(before.swap_remove(index));
                continue;
            }
            match read_code_object(&*process.host, object) {
                Ok(module) => {
                    events.push(Event::LibraryChanged {
                        inferior: id,
                        name: name.clone(),
                        loaded: true,
                    });
                    process.loader.code_objects.push(Library {
                        name,
                        loaded: LoadedModule::new(module, bias),
                        link_map: 0,
                    });
                }
                Err(error) => events.push(Event::Warning(format!(
                    "Could not read the GPU code in {name}: {error}"
                ))),
            }
        }
        events.extend(before.into_iter().map(|gone| Event::LibraryChanged {
            inferior: id,
            name: gone.name,
            loaded: false,
        }));
        if !events.is_empty() {
            self.events.extend(events);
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
        let Some(inferior) = self.inferiors.get_mut(&id).filter(|_| discard) else { return };
        let main = inferior.program.executable().cloned();
        inferior
            .program
            .retain(|loaded| Some(loaded) == main.as_ref() || loaded.module.arch().is_gpu());
        self.threads_of(id).for_each(crate::Thread::forget_frames);
        self.on_program_changed(id);
    }

    pub(crate) fn rebuild_program(&mut self, id: InferiorId) {
        let Some(Inferior { program, added_symbols, process: Some(process), .. }) =
            self.inferiors.get_mut(&id)
        else {
            return;
        };
        let Loader { main, libraries, code_objects, vdso, .. } = &process.loader;
        // Our own library is there to be unwound through. It comes last, so that its `open` is not
        // taken for libc's.
        let (ours, theirs): (Vec<_>, Vec<_>) =
            libraries.iter().partition(|library| is_ours(&library.loaded.module));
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
