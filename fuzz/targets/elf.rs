//! ELF, DWARF, location expressions and call frame information. Seed it with small programs built
//! with `-g`.
#![no_main]

#[path = "../../crates/program/symbols/tests/support/exercise.rs"]
mod exercise;

libfuzzer_sys::fuzz_target!(|image: &[u8]| {
    _ = exercise::exercise(image);
});
