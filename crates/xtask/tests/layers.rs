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

#[test]
fn the_neutral_crates_name_no_vendor_and_no_processor() {
    let names =
        ["amd", "nvidia", "cuda", "nvcc", "rocm", "hsa", "x86", "gfx", "sgpr", "vgpr", "sass"];
    let neutral = ["core/engine/src", "core/session/src", "frontends/commands/src"];
    let mut found = Vec::new();
    for file in neutral.into_iter().flat_map(|folder| sources(crates_folder().join(folder))) {
        for (index, line) in fs::read_to_string(&file).unwrap().lines().enumerate() {
            let line = line.to_lowercase();
            let mut words = line.split(|it: char| !it.is_ascii_alphanumeric());
            if words.any(|word| names.iter().any(|name| word.starts_with(name))) {
                found.push(format!("{}:{}", file.display(), index + 1));
            }
        }
    }
    assert!(found.is_empty(), "{found:#?}");
}
