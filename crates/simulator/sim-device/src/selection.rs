//! Picks the card that suits the GPU code in a program and its libraries.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use object::{Object, ObjectSection, ReadCache};

use crate::card::{Card, simulated_names};
use crate::layout::{layouts, read};

const DEFAULT_TARGET: &str = "gfx90a";
/// A bundle's table of entries lies well within this.
const TABLE_LIMIT: u64 = 16 << 10;

layouts! {
    struct ElfHeader {
        _identity: [u8; 16],
        _kind: u16,
        machine: u16,
        _version: u32,
        _entry_and_tables: [u64; 3],
        flags: u32,
    }

    struct CompressedBundleHeader {
        _magic: u32,
        version: u16,
    }

    /// Its name follows it.
    struct BundleEntry {
        _offset: u64,
        _size: u64,
        name_length: u64,
    }
}

/// The files that a process has mapped as code, its executable first.
pub struct LoadedFiles(Vec<PathBuf>);

/// A file with GPU code, and the target ids that it has it for.
struct Bundle<'a> {
    path: &'a Path,
    targets: Vec<String>,
}

impl Bundle<'_> {
    fn runs_on(&self, card: &Card) -> bool {
        self.targets.iter().any(|target| card.runs(target))
    }

    fn describe(&self) -> String {
        format!("{:?} has GPU code only for {}", self.path, self.targets.join(", "))
    }
}

impl LoadedFiles {
    pub fn of(pid: i32) -> Self {
        let mut files: Vec<PathBuf> =
            fs::read_link(format!("/proc/{pid}/exe")).into_iter().collect();
        for mapping in wb_sys::maps::read(pid.cast_unsigned()).unwrap_or_default() {
            let is_file = mapping.name.is_absolute() && !mapping.deleted;
            if mapping.executable && is_file && !files.contains(&mapping.name) {
                files.push(mapping.name);
            }
        }
        Self(files)
    }

    /// From ROCm 7 on, HIP cannot copy pageable memory without the driver's shared virtual memory.
    /// Earlier versions are better off without: their managed memory then becomes memory that we
    /// map, and is as fast as any.
    pub fn need_shared_virtual_memory(&self) -> bool {
        let hip_version = |path: &PathBuf| {
            path.file_name()?
                .to_str()?
                .strip_prefix("libamdhip64.so.")?
                .split('.')
                .next()?
                .parse::<u32>()
                .ok()
        };
        self.0.iter().filter_map(hip_version).any(|major| major >= 7)
    }

    fn bundles(&self) -> Vec<Bundle<'_>> {
        self.0.iter().filter_map(|path| Some(Bundle { path, targets: targets_in(path)? })).collect()
    }

    pub fn pick_card(&self) -> Result<Card, String> {
        let asked_for =
            std::env::var("HSA_OVERRIDE_GFX_VERSION").ok().and_then(|it| processor_of_version(&it));
        let preferred = asked_for.filter(|name| Card::for_target(name).is_some());
        pick(&self.bundles(), preferred.as_deref().unwrap_or(DEFAULT_TARGET))
    }

    /// Why the runtime is going to refuse the program on cards that the user chose.
    pub fn mismatch(&self, cards: &[Card]) -> Option<String> {
        let bundles = self.bundles();
        let first = bundles.first()?;
        if crate::settings::is_like_linux()
            && std::env::var_os("HSA_OVERRIDE_GFX_VERSION").is_some()
        {
            return None;
        }
        let card = cards.iter().find(|card| !first.runs_on(card))?;
        Some(format!("{}, but a {} was asked for", first.describe(), card.target()))
    }
}

/// The target ids that a program's own file has GPU code for.
pub fn gpu_targets(program: &Path) -> Vec<String> {
    targets_in(program).unwrap_or_default()
}

/// `10.3.0` is gfx1030.
pub fn processor_of_version(version: &str) -> Option<String> {
    let numbers: Option<Vec<u8>> = version.split('.').map(|number| number.parse().ok()).collect();
    let [major, minor, stepping] = numbers?[..] else { return None };
    Some(format!("gfx{major}{minor:x}{stepping:x}"))
}

/// The first file must run; then as many of the others as can, and then `preferred` comes first.
fn pick(bundles: &[Bundle], preferred: &str) -> Result<Card, String> {
    let offered = bundles.iter().flat_map(|bundle| &bundle.targets).map(String::as_str);
    [preferred, DEFAULT_TARGET]
        .into_iter()
        .chain(offered)
        .filter_map(Card::for_target)
        .filter(|card| bundles.first().is_none_or(|first| first.runs_on(card)))
        .min_by_key(|card| bundles.iter().filter(|bundle| !bundle.runs_on(card)).count())
        .ok_or_else(|| {
            let found = bundles[0].describe();
            format!(
                "{found}, which is not simulated; compile with --offload-arch for one of {}",
                simulated_names()
            )
        })
}

fn targets_in(path: &Path) -> Option<Vec<String>> {
    hip_targets_in(path).or_else(|| offload_targets_in(path))
}

/// OpenMP's images are plain ELF files: LLVM's in a section of their own, and GCC's among the data.
fn offload_targets_in(path: &Path) -> Option<Vec<String>> {
    const AMDGPU: u16 = 224;
    let cache = ReadCache::new(File::open(path).ok()?);
    let file = object::File::parse(&cache).ok()?;
    let in_data = || file.section_by_name(".gnu.offload_funcs").and(file.section_by_name(".data"));
    let contents = file.section_by_name(".llvm.offloading").or_else(in_data)?.data().ok()?;
    let target = |header: &[u8]| {
        let flags = read::<ElfHeader>(header).flags;
        let feature = |name: &str, shift: u32| match flags >> shift & 3 {
            2 => format!(":{name}-"),
            3 => format!(":{name}+"),
            _ => String::new(),
        };
        let processor = wb_amdgpu_isa::Arch::processor_of_elf_flags(flags)?;
        Some(format!("{processor}{}{}", feature("sramecc", 10), feature("xnack", 8)))
    };
    let headers = contents
        .windows(64)
        .filter(|it| it.starts_with(b"\x7fELF") && read::<ElfHeader>(it).machine == AMDGPU);
    Some(headers.filter_map(target).collect::<Vec<_>>()).filter(|targets| !targets.is_empty())
}

fn hip_targets_in(path: &Path) -> Option<Vec<String>> {
    let cache = ReadCache::new(File::open(path).ok()?);
    let (offset, _) =
        object::File::parse(&cache).ok()?.section_by_name(".hip_fatbin")?.file_range()?;
    let mut file = cache.into_inner();
    let mut header = [0; 8];
    file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(&mut header)).ok()?;
    let mut table = Vec::new();
    if header.starts_with(b"CCOB") {
        let header_size = [20, 24, 32]
            .get(usize::from(read::<CompressedBundleHeader>(&header).version).checked_sub(1)?)?;
        file.seek(SeekFrom::Start(offset + header_size)).ok()?;
        ruzstd::decoding::StreamingDecoder::new(file)
            .ok()?
            .take(TABLE_LIMIT)
            .read_to_end(&mut table)
            .ok()?;
    } else {
        header.chain(file).take(TABLE_LIMIT).read_to_end(&mut table).ok()?;
    }
    targets_in_table(&table).filter(|targets| !targets.is_empty())
}

fn targets_in_table(table: &[u8]) -> Option<Vec<String>> {
    let (count, mut rest) = table.strip_prefix(b"__CLANG_OFFLOAD_BUNDLE__")?.split_at_checked(8)?;
    let mut targets = Vec::new();
    for _ in 0..read::<u64>(count) {
        let (fields, after_fields) = rest.split_at_checked(size_of::<BundleEntry>())?;
        let (name, after_name) =
            after_fields.split_at_checked(read::<BundleEntry>(fields).name_length as usize)?;
        let name = String::from_utf8_lossy(name);
        targets.extend(name.find("gfx").map(|start| name[start..].escape_debug().to_string()));
        rest = after_name;
    }
    Some(targets)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn picked(files: &[&[&str]]) -> Result<String, String> {
        let bundle = |targets: &&[&str]| Bundle {
            path: Path::new("app"),
            targets: targets.iter().map(ToString::to_string).collect(),
        };
        pick(&files.iter().map(bundle).collect::<Vec<_>>(), DEFAULT_TARGET)
            .map(|card| card.target())
    }

    #[test]
    fn the_card_suits_the_executable_and_its_libraries() {
        assert_eq!(picked(&[]).unwrap(), "gfx90a");
        assert_eq!(picked(&[&["gfx906", "gfx90a:xnack-"]]).unwrap(), "gfx90a");
        assert_eq!(picked(&[&["gfx803", "gfx90a:xnack+"]]).unwrap(), "gfx90a:xnack+");
        assert_eq!(picked(&[&["gfx90a", "gfx908"], &["gfx906", "gfx908"]]).unwrap(), "gfx908");
        assert!(
            picked(&[&["gfx803"], &["gfx90a"]])
                .unwrap_err()
                .contains("only for gfx803, which is not simulated")
        );
    }
}
