//! Seeded damage to the parts of a file that are parsed.

use super::exercise::exercise;
use wb_symbols::Module;

pub struct Random(pub fastrand::Rng);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0.usize(..limit.max(1))
    }

    pub fn damage(&mut self, bytes: &mut [u8]) {
        for _ in 0..=self.below(6) {
            let at = self.below(bytes.len());
            let length = [1, 1, 1, 4, 8][self.below(5)];
            let filler =
                [0, 0xff, 0x7f, 0x80, self.below(256) as u8, self.below(32) as u8][self.below(6)];
            bytes.iter_mut().skip(at).take(length).for_each(|byte| *byte = filler);
        }
    }
}

pub fn rounds() -> u64 {
    std::env::var("ROUNDS").map_or(150, |rounds| rounds.parse().unwrap())
}

/// Damages the headers, and the sections whose names start with one of `parsed`.
pub fn survives_damage(image: &[u8], parsed: &[&str]) {
    let whole = exercise(image);
    assert!(whole > 100, "the undamaged file gave only {whole} answers");
    let module = Module::from_bytes("whole", image.to_vec()).unwrap();
    let read = |name: &str| parsed.iter().any(|start| name.starts_with(start));
    let sections = module.sections().iter().filter(|section| read(&section.name));
    let mut regions: Vec<_> = sections
        .map(|section| section.file_offset as usize..(section.file_offset + section.size) as usize)
        .collect();
    regions.extend([0..1024, image.len() - 2048..image.len()]);
    let mut affected = 0;
    for seed in 0..rounds() {
        let mut random = Random(fastrand::Rng::with_seed(seed));
        let mut damaged = image.to_vec();
        let region = regions[random.below(regions.len())].clone();
        random.damage(&mut damaged[region]);
        let answers = std::panic::catch_unwind(|| exercise(&damaged));
        affected += u64::from(answers.unwrap_or_else(|_| panic!("seed {seed}")) != whole);
    }
    assert!(affected > rounds() / 10, "the damage did not reach the parsers");
    assert_eq!(exercise(&image[..image.len() / 2]), 0);
}
