//! Broken files give fewer answers, and never a panic. Set `ROUNDS` for a longer search.

mod support;

use support::build;
use support::exercise::exercise;
use wb_symbols::{Bytes, Module, parse_bundles};

struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % limit.max(1)
    }

    fn damage(&mut self, bytes: &mut [u8]) {
        for _ in 0..=self.below(6) {
            let (at, length) = (self.below(bytes.len()), [1, 1, 1, 4, 8][self.below(5)]);
            let filler = [0, 0xff, 0x7f, 0x80, self.below(256) as u8, self.below(32) as u8][self.below(6)];
            bytes.iter_mut().skip(at).take(length).for_each(|byte| *byte = filler);
        }
    }
}

fn rounds() -> u64 {
    std::env::var("ROUNDS").map_or(150, |rounds| rounds.parse().unwrap())
}

fn survives_damage(name: &str, script: &str) {
    let image = std::fs::read(build(name, script)).unwrap();
    let whole = exercise(&image);
    assert!(whole > 100, "the undamaged file gave only {whole} answers");
    let module = Module::from_bytes(name, image.clone()).unwrap();
    let read =
        |name: &str| [".debug", ".eh_frame", ".symtab", ".rela", ".note"].iter().any(|start| name.starts_with(start));
    let sections = module.sections().iter().filter(|section| read(&section.name));
    let mut regions: Vec<_> =
        sections.map(|section| section.file_offset as usize..(section.file_offset + section.size) as usize).collect();
    regions.extend([0..1024, image.len() - 2048..image.len()]);
    let mut affected = 0;
    for seed in 0..rounds() {
        let (mut random, mut damaged) = (Random(seed), image.clone());
        let region = regions[random.below(regions.len())].clone();
        random.damage(&mut damaged[region]);
        let answers = std::panic::catch_unwind(|| exercise(&damaged));
        affected += u64::from(answers.unwrap_or_else(|_| panic!("seed {seed}")) != whole);
    }
    assert!(affected > rounds() / 10, "the damage did not reach the parsers");
    assert_eq!(exercise(&image[..image.len() / 2]), 0);
}

#[test]
fn optimised_host_code() {
    survives_damage("damaged_gcc", "g++ -g -O2 shapes.cc -o program");
}

#[test]
fn host_code_with_indexed_forms() {
    survives_damage("damaged_clang", "clang++-15 -gdwarf-5 shapes.cc -o program");
}

#[test]
fn device_code() {
    let script = "clang++-19 -g --target=amdgcn-amd-amdhsa -mcpu=gfx90a -nogpulib -c shapes.cc; ld.lld-19 -shared shapes.o -o program";
    survives_damage("damaged_device", script);
}

#[test]
fn offload_bundles() {
    let name = b"hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-";
    let numbers = [1, 128, 4, name.len() as u64].map(u64::to_le_bytes).concat();
    let mut bundle = [b"__CLANG_OFFLOAD_BUNDLE__", &numbers[..], name].concat();
    bundle.resize(128, 0);
    bundle.extend(b"code");
    let entries = parse_bundles(&Bytes::new(bundle.clone())).unwrap();
    assert_eq!((&*entries[0].target, &*entries[0].image), ("gfx90a:xnack-", &b"code"[..]));
    let refused = (0..20 * rounds()).filter(|&seed| {
        let mut damaged = bundle.clone();
        Random(seed).damage(&mut damaged);
        parse_bundles(&Bytes::new(damaged)).is_err()
    });
    assert!(refused.count() > 0);
}
