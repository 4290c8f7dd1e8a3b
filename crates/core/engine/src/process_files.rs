//! Finding the files that a process really holds. The one at the same path may have been rebuilt
//! since, or be another machine's or another container's.

use crate::link_map::read_bytes;
use crate::{Error, Result, Settings};
use std::collections::HashMap;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use wb_symbols::{LoadedModule, Module, Program, Segment, SegmentKind};
use wb_sys::maps::{self, Mapping};
use wb_target::{CodeObject, CodeSource, Host};

pub(crate) const AT_ENTRY: u64 = 9;
const PAGE: u64 = 4096;
const CHUNK: u64 = 1 << 20;
/// It names the section headers, which `strip` moves.
const ELF_HEADER_SIZE: u64 = 64;
const MAX_CODE_OBJECT: u64 = 1 << 31;

/// Files that have been opened, so that a rerun or a second inferior indexes nothing again.
#[derive(Default)]
pub(crate) struct ModuleCache(HashMap<PathBuf, Arc<Module>>);

pub(crate) fn auxiliary_value(host: &dyn Host, key: u64) -> Option<u64> {
    host.auxiliary_vector().into_iter().find(|(other, _)| *other == key).map(|(_, value)| value)
}

/// Where a program's file would lie in a process that has this entry point.
pub(crate) fn program_bias(module: &Module, entry: u64) -> u64 {
    if module.is_position_independent() { entry.wrapping_sub(module.entry()) } else { 0 }
}

fn loads(module: &Module) -> impl Iterator<Item = &Segment> {
    module.segments().iter().filter(|segment| segment.kind == SegmentKind::Load)
}

/// `None` if the file has no build id, or the memory is not there to be read.
fn has_build_id_of(host: &dyn Host, module: &Module, bias: u64) -> Option<bool> {
    let id = module.build_id()?;
    let offset = (id.as_ptr().addr() - module.image().as_ptr().addr()) as u64;
    let segment = loads(module).find(|it| offset.wrapping_sub(it.file_offset) < it.file_size)?;
    let address = segment.address.wrapping_add(offset - segment.file_offset);
    Some(read_bytes(host, address.wrapping_add(bias), id.len() as u64).ok()? == id)
}

/// Compares a segment with the memory, as far as that can be read. `None` if none of it can.
fn has_contents_of(host: &dyn Host, module: &Module, segment: &Segment, bias: u64) -> Option<bool> {
    let bytes = module.image().slice(segment.file_offset, segment.file_size)?;
    let mut verdict = None;
    let mut done = ELF_HEADER_SIZE.saturating_sub(segment.file_offset);
    while done < segment.file_size {
        // A core file holds only the first page.
        let end = if done < PAGE { PAGE } else { done + CHUNK }.min(segment.file_size);
        let address = segment.address.wrapping_add(bias).wrapping_add(done);
        match read_bytes(host, address, end - done) {
            Ok(memory) if memory != bytes[done as usize..end as usize] => return Some(false),
            Ok(_) => verdict = Some(true),
            Err(_) => {}
        }
        done = end;
    }
    verdict
}

fn mappings(host: &dyn Host) -> Vec<Mapping> {
    if !host.is_local() {
        return Vec::new();
    }
    maps::read(live_thread(host)).unwrap_or_default()
}

/// `/proc` shows nothing of a process under the id of a first thread that has ended.
fn live_thread(host: &dyn Host) -> u32 {
    host.threads().first().map_or(host.pid(), |thread| thread.0 as u32)
}

fn is_mapped_file(path: &Path, mapping: &Mapping) -> bool {
    path.metadata().is_ok_and(|file| file.ino() == mapping.inode)
}

/// Whether the process has this file at `bias`. A core file that cannot tell is believed.
fn holds(host: &dyn Host, module: &Module, bias: u64) -> bool {
    if let Some(verdict) = has_build_id_of(host, module, bias) {
        return verdict;
    }
    let constant = loads(module).filter(|segment| !segment.writable);
    let mut verdicts = constant.map(|segment| has_contents_of(host, module, segment, bias));
    // Code may have been relocated or patched since it was loaded.
    let is_same_file = || {
        let start = loads(module).next().map_or(0, |first| first.address.wrapping_add(bias));
        let mapping = mappings(host).into_iter().find(|it| it.range.contains(&start));
        !module.is_stale()
            && module.path().zip(mapping).is_some_and(|(path, it)| is_mapped_file(path, &it))
    };
    verdicts.all(|verdict| verdict.unwrap_or(!host.is_live())) || is_same_file()
}

/// Whether this file is the program that the process runs.
pub(crate) fn runs(host: &dyn Host, module: &Module) -> bool {
    let Some(entry) = auxiliary_value(host, AT_ENTRY) else { return true };
    let bias = program_bias(module, entry);
    module.entry().wrapping_add(bias) == entry
        && bias.is_multiple_of(PAGE)
        && holds(host, module, bias)
}

fn under(root: impl AsRef<Path>, path: &Path) -> PathBuf {
    root.as_ref().join(path.strip_prefix("/").unwrap_or(path))
}

fn in_root_of(host: &dyn Host, path: &Path) -> PathBuf {
    if !host.is_local() {
        return path.to_owned();
    }
    under(format!("/proc/{}/root", live_thread(host)), path)
}

/// The working directory of a live process.
pub(crate) fn directory_of(host: &dyn Host) -> Option<PathBuf> {
    if !host.is_local() {
        return None;
    }
    std::fs::read_link(format!("/proc/{}/cwd", live_thread(host))).ok()
}

/// A relative name is from the program's directory, not ours.
fn from_directory_of(host: &dyn Host, path: &Path) -> PathBuf {
    if path.is_absolute() {
        path.to_owned()
    } else {
        directory_of(host).unwrap_or_default().join(path)
    }
}

/// The ways to the file that a live process has mapped at an address.
fn ways_to_mapping(host: &dyn Host, address: u64) -> Vec<PathBuf> {
    let Some(mapping) = mappings(host).into_iter().find(|it| it.range.contains(&address)) else {
        return Vec::new();
    };
    let pid = live_thread(host);
    let name = &mapping.name;
    let mut ways = vec![name.clone(), in_root_of(host, name)];
    // A deleted library can be opened only with privileges, or through a descriptor left open.
    let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    let links = [format!("/proc/{pid}/exe").into(), mapping.file_link(pid)].into_iter();
    ways.extend(
        links.chain(descriptors.map(|it| it.path())).filter(|it| is_mapped_file(it, &mapping)),
    );
    ways
}

impl ModuleCache {
    pub fn open(&mut self, path: &Path) -> Result<Arc<Module>> {
        self.open_as(path, path)
    }

    fn open_as(&mut self, name: &Path, path: &Path) -> Result<Arc<Module>> {
        if let Some(module) = self.0.get(path).filter(|module| !module.is_stale()) {
            return Ok(Arc::clone(module));
        }
        let module = Module::open_as(name, path)?;
        self.0.insert(path.to_owned(), Arc::clone(&module));
        Ok(module)
    }

    /// The first file that `fits`, of the usual places and the process's own. It is at `inside`.
    fn find(
        &mut self,
        host: &dyn Host,
        (name, inside): (&Path, u64),
        usual: Vec<PathBuf>,
        fits: impl Fn(&Module) -> bool,
    ) -> Result<Arc<Module>> {
        let mut failure = None;
        let mut mismatch = None;
        let own = std::iter::once_with(|| ways_to_mapping(host, inside)).flatten();
        for path in usual.into_iter().chain(own) {
            match self.open_as(if path.starts_with("/proc") { name } else { &path }, &path) {
                Ok(module) if fits(&module) => return Ok(module),
                Ok(module) => _ = mismatch.get_or_insert(module),
                Err(error) => _ = failure.get_or_insert(error),
            }
        }
        let holder = if host.is_live() { "process has loaded" } else { "core file was made from" };
        let mismatch = mismatch.map(|module| {
            Error::new(format!("{} is not the build that the {holder}.", module.name()))
        });
        Err(mismatch.or(failure).unwrap_or_else(|| Error::new("No such file.")))
    }

    /// The program that a process runs, and the path that it knows that by.
    pub fn open_program(
        &mut self,
        host: &dyn Host,
        settings: &Settings,
    ) -> Option<(PathBuf, Result<Arc<Module>>)> {
        let path = host.executable()?;
        let mut usual = vec![path.clone()];
        if !settings.sysroot.is_empty() {
            usual.insert(0, under(wb_sys::text::to_path(&settings.sysroot), &path));
        }
        let entry = auxiliary_value(host, AT_ENTRY).unwrap_or(0);
        let module = self.find(host, (&path, entry), usual, |module| runs(host, module));
        Some((path, module))
    }

    /// The library that a process knows by `path`. `inside` is some address in it.
    pub fn open_library(
        &mut self,
        host: &dyn Host,
        settings: &Settings,
        path: &Path,
        (bias, inside): (u64, u64),
    ) -> Result<Arc<Module>> {
        let path = from_directory_of(host, path);
        let mut usual = vec![match &*settings.sysroot {
            "" => path.clone(),
            root => under(wb_sys::text::to_path(root), &path),
        }];
        let searched = settings.library_path.split(':').filter(|directory| !directory.is_empty());
        let file_name = path.file_name().unwrap_or_default();
        usual.extend(searched.map(|directory| wb_sys::text::to_path(directory).join(file_name)));
        self.find(host, (&path, inside), usual, |module| holds(host, module, bias))
    }
}

fn read_part(path: &Path, offset: u64, size: Option<u64>) -> Result<Vec<u8>> {
    let failed = |error: std::io::Error| Error::new(wb_sys::describe(&error));
    let file = std::fs::File::open(path).map_err(failed)?;
    let rest = file.metadata().map_err(failed)?.len().saturating_sub(offset);
    let mut bytes = vec![0; size.unwrap_or(rest).min(rest) as usize];
    file.read_exact_at(&mut bytes, offset).map_err(failed)?;
    Ok(bytes)
}

/// A code object that is part of a file, and whether the file is known to be the process's own.
fn read_code_file(
    host: &dyn Host,
    program: &Program,
    path: &Path,
    (offset, size): (u64, Option<u64>),
) -> Result<(Vec<u8>, bool)> {
    let path = maps::without_deleted_mark(path);
    let part_of =
        |loaded: &LoadedModule| Some(loaded.module.image().slice(offset, size?)?.to_vec());
    // The program may have changed its directory since it loaded a library by a relative path.
    if path.is_relative() {
        let tail = path.strip_prefix(".").unwrap_or(path);
        let is_named = |it: &&LoadedModule| wb_sys::text::to_path(it.module.name()).ends_with(tail);
        if let [only] = program.modules().iter().filter(is_named).collect::<Vec<_>>()[..]
            && let Some(bytes) = part_of(only)
        {
            return Ok((bytes, true));
        }
    }
    let path = &from_directory_of(host, path);
    let Some(mapping) = mappings(host).into_iter().find(|mapping| mapping.name == *path) else {
        return Ok((read_part(&in_root_of(host, path), offset, size)?, false));
    };
    let ways = ways_to_mapping(host, mapping.range.start);
    if let Some(way) = ways.iter().find(|way| is_mapped_file(way, &mapping)) {
        return Ok((read_part(way, offset, size)?, true));
    }
    match program.module_at(mapping.range.start).and_then(part_of) {
        Some(bytes) => Ok((bytes, true)),
        None => Ok((read_part(path, offset, size)?, false)),
    }
}

/// With `is_old`, it may have been loaded long ago, from a file that has since changed.
pub(crate) fn read_code_object(
    host: &dyn Host,
    program: &Program,
    object: CodeObject,
    is_old: bool,
) -> Result<Arc<Module>> {
    let (bytes, is_sure) = match object.source {
        CodeSource::Bytes(bytes) => (bytes, true),
        CodeSource::Shared(bytes) => return Ok(Module::from_bytes(&object.uri, bytes)?),
        CodeSource::HostMemory { address, size } => {
            (read_bytes(host, address, size.min(MAX_CODE_OBJECT))?, false)
        }
        CodeSource::File { path, offset, size } => {
            read_code_file(host, program, &path, (offset, size))?
        }
    };
    let module = Module::from_bytes(&object.uri, bytes)?;
    let differs =
        |code: &Segment| has_contents_of(host, &module, code, object.load_bias) == Some(false);
    let is_comparable = !wb_arch::architecture(module.arch()).loads_functions_apart();
    if is_old && !is_sure && is_comparable && loads(&module).filter(|it| it.executable).any(differs)
    {
        return Err(Error::new("it has changed since the process loaded it."));
    }
    Ok(module)
}
