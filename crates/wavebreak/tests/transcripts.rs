//! Plays each file of tests/transcripts through a terminal. docs/contributing/testing.md describes
//! the format.

mod player;
mod support;

use libtest_mimic::{Arguments, Trial};
use player::{Gpu, play_file, variants};

fn main() {
    let repeats: u32 = std::env::var("REPEAT").map_or(1, |count| count.parse().unwrap());
    let mut trials = Vec::new();
    let directory = std::env::var("TRANSCRIPTS").unwrap_or("tests/transcripts".into());
    for entry in std::fs::read_dir(support::repository().join(directory)).unwrap() {
        let path = entry.unwrap().path();
        let text = std::fs::read_to_string(&path).unwrap();
        for variant in variants(&text, &Gpu::default()) {
            let name = format!("{} {variant}", path.file_stem().unwrap().display());
            let text = text.clone();
            trials.push(Trial::test(name.trim_end(), move || {
                (0..repeats)
                    .try_for_each(|_| play_file(&text, &variant, &Gpu::default(), &|| false))
            }));
        }
    }
    trials.sort_by(|a, b| a.name().cmp(b.name()));
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
