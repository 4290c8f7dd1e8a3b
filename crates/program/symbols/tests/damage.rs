//! Broken files give fewer answers, and never a panic. Set `ROUNDS` for a longer search.

mod support;

use support::build;
use support::damage::{Random, rounds, survives_damage};
use wb_symbols::{Bytes, parse_bundles};

fn damage_output_of(name: &str, script: &str) {
    let image = std::fs::read(build(name, script)).unwrap();
    survives_damage(&image, &[".debug", ".eh_frame", ".symtab", ".rela", ".note"]);
}

#[test]
fn optimised_host_code() {
    damage_output_of("damaged_gcc", "g++ -g -O2 shapes.cc -o program");
}

#[test]
fn host_code_with_indexed_forms() {
    damage_output_of("damaged_clang", "clang++-15 -gdwarf-5 shapes.cc -o program");
}

#[test]
fn device_code() {
    let script = "clang++-19 -g --target=amdgcn-amd-amdhsa -mcpu=gfx90a -nogpulib -c shapes.cc; \
                  ld.lld-19 -shared shapes.o -o program";
    damage_output_of("damaged_device", script);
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
        Random(fastrand::Rng::with_seed(seed)).damage(&mut damaged);
        parse_bundles(&Bytes::new(damaged)).is_err()
    });
    assert!(refused.count() > 0);
}
