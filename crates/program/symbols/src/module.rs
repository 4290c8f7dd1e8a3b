//! One executable, library or GPU code object, in the addresses of its file.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use object::elf;
use wb_target::Arch;

use crate::bytes::Bytes;
use crate::dwarf::Dwarf;
use crate::dwarf::sections::Warnings;
use crate::elf::bundle::BundleEntry;
use crate::elf::symbols::{Symbol, Symbols};
use crate::elf::{Elf, SMALLEST_MAPPED, Section, Segment, SegmentKind, debug_file, map_file};
use crate::frame::cfi::CallFrameInfo;
use crate::processor::{self, Processor};
use crate::{Error, Result};

/// Opening one reads only the headers. It holds no run-time state, so runs and inferiors can share
/// it.
pub struct Module {
    name: String,
    path: Option<PathBuf>,
    version: Option<FileVersion>,
    arch: Arch,
    ignores_symbols: bool,
    pub(crate) elf: Arc<Elf>,
    separate: OnceLock<Option<(PathBuf, Arc<Elf>)>>,
    separate_version: OnceLock<Option<FileVersion>>,
    dwarf: OnceLock<Option<Arc<Dwarf>>>,
    symbols: OnceLock<Symbols>,
    /// The exported names that have been asked for; stepping asks for the same few again and again.
    exports: Mutex<HashMap<String, Option<Symbol>>>,
    call_frames: OnceLock<CallFrameInfo>,
    device_modules: OnceLock<Vec<Arc<Module>>>,
    pub(crate) registered: OnceLock<Vec<Symbol>>,
    pub(crate) variable_slots: OnceLock<HashMap<u64, u64>>,
    pub(crate) caches: processor::Caches,
    warnings: Warnings,
}

#[derive(Clone, PartialEq, Eq)]
struct FileVersion {
    inode: u64,
    size: u64,
    modified: (i64, i64),
}

impl FileVersion {
    fn of(path: &Path) -> Option<Self> {
        let file = std::fs::metadata(path).ok()?;
        Some(Self {
            inode: file.ino(),
            size: file.size(),
            modified: (file.mtime(), file.mtime_nsec()),
        })
    }

    fn is_overwritten_at(&self, path: &Path) -> bool {
        self.size >= SMALLEST_MAPPED
            && Self::of(path).is_some_and(|now| now.inode == self.inode && now != *self)
    }
}

impl Module {
    pub fn open(path: &Path) -> Result<Arc<Self>> {
        Self::open_as(path, path)
    }

    /// For a file that is reached by another path than the one that it is known by.
    pub fn open_as(name: &Path, path: &Path) -> Result<Arc<Self>> {
        let version = FileVersion::of(path);
        let data = map_file(path).map_err(|error| {
            let cause = error.to_string();
            Error::File(format!(
                "{}: {}.",
                path.display(),
                cause.split(" (os error").next().unwrap_or_default()
            ))
        })?;
        let module = Self::parse(wb_sys::text::from_os(name), data)?;
        Ok(Arc::new(Self { path: Some(path.to_owned()), version, ..module }))
    }

    /// For images with no file of their own, such as GPU code objects and the vdso.
    pub fn from_bytes(
        name: &str,
        bytes: impl AsRef<[u8]> + Send + Sync + 'static,
    ) -> Result<Arc<Self>> {
        Self::parse(name.to_owned(), Bytes::new(bytes)).map(Arc::new)
    }

    fn parse(name: String, data: Bytes) -> Result<Self> {
        let refuse =
            |why: &str| Error::File(format!("\"{name}\": not in executable format: {why}"));
        let mut elf = Elf::parse(data).map_err(refuse)?;
        let Some(processor) = processor::of_file(&elf) else {
            let machine = elf.machine.0;
            return Err(refuse(&format!(
                "it is for another kind of processor (ELF machine {machine})"
            )));
        };
        let arch = processor.prepare(&mut elf);
        Ok(Self {
            name,
            path: None,
            version: None,
            arch,
            ignores_symbols: false,
            elf: Arc::new(elf),
            separate: OnceLock::new(),
            separate_version: OnceLock::new(),
            dwarf: OnceLock::new(),
            symbols: OnceLock::new(),
            exports: Mutex::default(),
            call_frames: OnceLock::new(),
            device_modules: OnceLock::new(),
            registered: OnceLock::new(),
            variable_slots: OnceLock::new(),
            caches: processor::Caches::default(),
            warnings: Warnings::default(),
        })
    }

    /// The same file, described by the symbols and debug information of `source`, or by none.
    pub fn with_symbols_of(&self, source: Option<&Self>) -> Result<Arc<Self>> {
        let mut module = Self::parse(self.name.clone(), self.image().clone())?;
        module.path.clone_from(&self.path);
        module.version.clone_from(&self.version);
        let Some(source) = source else {
            module.ignores_symbols = true;
            return Ok(Arc::new(module));
        };
        if !self.is_same_build(source) {
            return Err(Error::File(format!(
                "\"{}\" is not from the same build as \"{}\", so its symbols would mislead.",
                source.name, self.name
            )));
        }
        let path = source.debug_file().or(source.path()).unwrap_or(Path::new(""));
        module.separate = Some((path.to_owned(), source.debug_elf().clone())).into();
        Ok(Arc::new(module))
    }

    /// By build id or, where one is missing, by where the sections lie.
    pub fn is_same_build(&self, other: &Self) -> bool {
        let layout = |module: &Self| -> Vec<_> {
            module.sections().iter().filter(|it| it.allocated).map(Section::range).collect()
        };
        match self.build_id().zip(other.build_id()) {
            Some((own, others)) => own == others,
            None => layout(self) == layout(other),
        }
    }

    /// The path, or the name given with the bytes.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// Whether the file has been replaced or changed since it was opened.
    pub fn is_stale(&self) -> bool {
        self.path.as_deref().is_some_and(|path| FileVersion::of(path) != self.version)
            || self.is_overwritten()
    }

    /// Whether the bytes that it reads in place have changed under it, as `cp` changes them.
    pub fn is_overwritten(&self) -> bool {
        let own = self.version.as_ref().zip(self.path());
        let separate_path = self.separate.get().and_then(|found| Some(&*found.as_ref()?.0));
        let separate = self.separate_version.get().and_then(Option::as_ref).zip(separate_path);
        own.into_iter().chain(separate).any(|(version, path)| version.is_overwritten_at(path))
    }

    pub fn arch(&self) -> Arch {
        self.arch
    }

    pub fn entry(&self) -> u64 {
        self.elf.entry
    }

    pub fn interpreter(&self) -> Option<PathBuf> {
        self.elf.interpreter().map(|path| OsStr::from_bytes(path).into())
    }

    /// Whether the file can be loaded at any address, as libraries and PIE executables can.
    pub fn is_position_independent(&self) -> bool {
        self.elf.kind == elf::ET_DYN
    }

    pub fn is_core_file(&self) -> bool {
        self.elf.kind == elf::ET_CORE
    }

    pub fn sections(&self) -> &[Section] {
        &self.elf.sections
    }

    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections().iter().find(|section| section.name == name)
    }

    pub fn section_at(&self, address: u64) -> Option<&Section> {
        self.sections()
            .iter()
            .find(|section| section.is_mapped() && section.range().contains(&address))
    }

    pub fn segments(&self) -> &[Segment] {
        &self.elf.segments
    }

    pub fn segment(&self, kind: SegmentKind) -> Option<&Segment> {
        self.elf.segment(kind)
    }

    pub fn build_id(&self) -> Option<&[u8]> {
        self.elf.build_id()
    }

    /// The description of the first ELF note with this owner and type.
    pub fn note(&self, owner: &str, kind: u32) -> Option<&[u8]> {
        self.elf.note(owner.as_bytes(), kind)
    }

    /// The whole file.
    pub fn image(&self) -> &Bytes {
        &self.elf.data
    }

    /// Whether loading the module maps this address.
    pub fn contains(&self, address: u64) -> bool {
        if self.arch_keeps_addresses_in_sections() {
            let has_placed_data = self.elf.kind == elf::ET_REL && !self.arch.is_gpu();
            return self.section_at(address).is_some_and(|it| it.executable || has_placed_data);
        }
        self.segments()
            .iter()
            .any(|segment| segment.kind == SegmentKind::Load && segment.range().contains(&address))
    }

    pub(crate) fn processor(&self) -> &'static dyn Processor {
        processor::of(self.arch)
    }

    fn arch_keeps_addresses_in_sections(&self) -> bool {
        self.processor().places_sections_singly() || self.segments().is_empty()
    }

    /// The file's bytes from `address` to the end of its segment.
    pub fn bytes_from(&self, address: u64) -> Option<&[u8]> {
        if !self.arch_keeps_addresses_in_sections() {
            return self.elf.bytes_from(address);
        }
        let section = self.section_at(address).filter(|section| section.has_contents)?;
        let contents =
            self.elf.data.get(section.file_offset as usize..)?.get(..section.size as usize)?;
        contents.get((address - section.address) as usize..)
    }

    /// Reads memory as it is before the program starts, and returns how many bytes there were.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        let mut done = 0;
        while done < buffer.len() {
            let at = address.wrapping_add(done as u64);
            let rest = &mut buffer[done..];
            let section = self.section_at(at);
            if section.is_none() && !self.sections().is_empty() && done == 0 {
                break;
            }
            let count = match (self.bytes_from(at), section) {
                (Some(bytes), _) if !bytes.is_empty() => {
                    let count = bytes.len().min(rest.len());
                    rest[..count].copy_from_slice(&bytes[..count]);
                    count
                }
                (_, Some(zeroed)) if !zeroed.has_contents => {
                    let count = (zeroed.range().end - at).min(rest.len() as u64) as usize;
                    rest[..count].fill(0);
                    count
                }
                _ => break,
            };
            done += count;
        }
        done
    }

    fn separate(&self) -> Option<&(PathBuf, Arc<Elf>)> {
        let find = || {
            let wanted = (!self.elf.has_dwarf()).then_some(&*self.elf)?;
            let found =
                debug_file::find(wanted, self.path(), &|warning| self.warnings.add(warning))?;
            self.separate_version.get_or_init(|| FileVersion::of(&found.path));
            Some((found.path, Arc::new(found.elf)))
        };
        self.separate.get_or_init(find).as_ref()
    }

    /// The separate file that the debug information comes from, if there is one.
    pub fn debug_file(&self) -> Option<&Path> {
        self.separate().map(|(path, _)| &**path)
    }

    fn debug_elf(&self) -> &Arc<Elf> {
        self.separate().map_or(&self.elf, |(_, elf)| elf)
    }

    pub fn has_debug_info(&self) -> bool {
        !self.ignores_symbols && self.debug_elf().has_dwarf()
    }

    pub(crate) fn dwarf(&self) -> Option<&Arc<Dwarf>> {
        let load = || {
            let elf = self.has_debug_info().then(|| self.debug_elf().clone())?;
            let supplement = debug_file::find_supplement(&elf, self.debug_file().or(self.path()));
            if supplement.is_none() && elf.section(".gnu_debugaltlink").is_some() {
                self.warnings.add(
                    "could not find the '.gnu_debugaltlink' file; some symbols will be missing"
                        .into(),
                );
            }
            Some(Arc::new(Dwarf::new(
                elf,
                supplement.map(|file| file.elf),
                self.path.clone(),
                self.warnings.clone(),
            )))
        };
        self.dwarf.get_or_init(load).as_ref()
    }

    /// Builds the index of names now. Call it on a spare thread to have it ready when it is needed.
    pub fn prepare_index(&self) {
        self.dwarf().map(|dwarf| dwarf.index());
    }

    pub(crate) fn call_frames(&self) -> &CallFrameInfo {
        self.call_frames
            .get_or_init(|| CallFrameInfo::new(self.elf.clone(), self.debug_elf().clone()))
    }

    pub(crate) fn symbol_table(&self) -> &Symbols {
        self.symbols.get_or_init(|| match self.ignores_symbols {
            true => Symbols::default(),
            false => Symbols::new(&self.elf, self.separate().map(|(_, elf)| &**elf)),
        })
    }

    pub fn has_symbols(&self) -> bool {
        !self.symbol_table().is_empty()
    }

    pub fn symbols(&self) -> impl Iterator<Item = Symbol> {
        self.symbol_table().all().chain(self.plt_stubs().iter().cloned())
    }

    pub fn plt_stubs(&self) -> &[Symbol] {
        self.symbol_table().stubs(&self.elf)
    }

    /// The symbol with exactly this (mangled) name. A global one is preferred.
    pub fn symbol(&self, linkage_name: &str) -> Option<Symbol> {
        if linkage_name.ends_with("@plt") {
            return self.plt_stubs().iter().find(|stub| stub.linkage_name == linkage_name).cloned();
        }
        self.symbol_table().by_linkage_name(linkage_name)
    }

    /// The symbol of this name that the dynamic linker sees.
    pub fn exported_symbol(&self, linkage_name: &str) -> Option<Symbol> {
        crate::dwarf::cached(&self.exports, linkage_name.to_owned(), || {
            crate::elf::symbols::exported(&self.elf, linkage_name)
        })
    }

    /// The symbol that covers an address.
    pub fn symbol_at(&self, address: u64) -> Option<Symbol> {
        self.symbol_table().at(&self.elf, self.section_at(address)?, address)
    }

    /// The same code as modules, so that it can be looked at before the runtime loads it.
    pub fn device_modules(&self) -> &[Arc<Self>] {
        self.device_modules.get_or_init(|| {
            let entries =
                self.bundle_entries().inspect_err(|error| self.warnings.add(error.to_string()));
            let open = |entry: BundleEntry| {
                Self::parse(format!("{} ({})", self.name, entry.target), entry.image).ok()
            };
            entries.unwrap_or_default().into_iter().filter_map(open).map(Arc::new).collect()
        })
    }

    /// The problems met in the file since the last call. Each is given once.
    pub fn take_warnings(&self) -> Vec<String> {
        self.warnings
            .take()
            .into_iter()
            .map(|warning| format!("{}: {warning}", self.name))
            .collect()
    }
}

impl std::fmt::Debug for Module {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}
