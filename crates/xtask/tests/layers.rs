//! The rules of docs/contributing/architecture.md that a machine can check.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

const TIERS: [&str; 7] = ["base", "arch", "program", "simulator", "backends", "core", "frontends"];

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

fn crates_folder() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

struct Crate {
    tier: usize,
    uses: Vec<String>,
}

/// By the folder's name. What only a crate's tests use does not count.
fn crates() -> BTreeMap<String, Crate> {
    let mut crates = BTreeMap::new();
    for (tier, name) in TIERS.iter().enumerate() {
        for folder in entries(&crates_folder().join(name)) {
            let manifest = fs::read_to_string(folder.join("Cargo.toml")).unwrap();
            let tables = manifest.split("\n[").filter(|it| !it.starts_with("dev-dependencies"));
            let own = tables.flat_map(str::lines).filter_map(|line| line.strip_prefix("wb-"));
            let uses =
                own.filter_map(|line| line.split(['.', ' ']).next()).map(String::from).collect();
            crates.insert(folder.file_name().unwrap().display().to_string(), Crate { tier, uses });
        }
    }
    crates
}

#[test]
fn a_crate_uses_only_its_own_tier_and_those_before_it() {
    let crates = crates();
    for (name, user) in &crates {
        for used in &user.uses {
            assert!(crates[used].tier <= user.tier, "{name} uses {used}");
        }
    }
}

#[test]
fn the_core_and_the_front_ends_reach_programs_only_through_the_seams() {
    let crates = crates();
    let is_behind_a_seam = |name: &str| match TIERS[crates[name].tier] {
        // The session opens and writes core files.
        "backends" => name != "corefile",
        "arch" => name != "arch",
        tier => tier == "simulator",
    };
    for (name, user) in &crates {
        if matches!(TIERS[user.tier], "core" | "frontends") {
            for used in &user.uses {
                assert!(!is_behind_a_seam(used), "{name} uses {used}");
            }
        }
    }
}

#[test]
fn no_front_end_needs_the_terminals() {
    for (name, user) in crates() {
        assert!(!user.uses.contains(&"cli".into()), "{name} uses cli");
    }
}

fn sources(path: PathBuf) -> Vec<PathBuf> {
    if path.is_dir() { entries(&path).flat_map(sources).collect() } else { vec![path] }
}

/// The places in a file that have a word which starts with one of `names`.
fn mentions(file: &Path, names: &[&str], is_read: impl Fn(&str) -> bool) -> Vec<String> {
    let has_name = |line: &str| {
        let line = line.to_lowercase();
        line.split(|it: char| !it.is_ascii_alphanumeric())
            .any(|word| names.iter().any(|name| word.starts_with(name)))
    };
    let text = fs::read_to_string(file).unwrap();
    let found = text.lines().zip(1..).filter(|(line, _)| is_read(line) && has_name(line));
    found.map(|(_, number)| format!("{}:{number}", file.display())).collect()
}

const PROCESSORS: [&str; 7] = ["amd", "nvidia", "x86", "gfx", "sgpr", "vgpr", "sass"];

#[test]
fn the_neutral_crates_name_no_vendor_and_no_processor() {
    let names = [&PROCESSORS[..], &["cuda", "nvcc", "rocm", "hsa"]].concat();
    let neutral = ["core/engine/src", "core/session/src", "frontends/commands/src"];
    let files = neutral.into_iter().flat_map(|folder| sources(crates_folder().join(folder)));
    let found: Vec<_> = files.flat_map(|file| mentions(&file, &names, |_| true)).collect();
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn symbols_and_expressions_keep_processors_in_their_own_modules() {
    let own = [
        "symbols/src/lib.rs",
        "symbols/src/processor.rs",
        "symbols/src/amdgpu",
        "symbols/src/nvidia",
        "symbols/src/x86.rs",
        "symbols/src/elf",
        "symbols/src/carried_code.rs",
        "symbols/src/copies.rs",
        "expr/src/arch",
        "expr/src/call/system_v.rs",
    ];
    let tier = crates_folder().join("program");
    let files = entries(&tier).flat_map(|folder| sources(folder.join("src")));
    let neutral = files.filter(|file| !own.iter().any(|it| file.starts_with(tier.join(it))));
    let is_code = |line: &str| !line.trim_start().starts_with("//");
    let found: Vec<_> = neutral.flat_map(|file| mentions(&file, &PROCESSORS, is_code)).collect();
    assert!(found.is_empty(), "{found:#?}");
}
