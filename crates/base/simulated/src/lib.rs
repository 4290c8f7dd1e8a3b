//! What the front ends tell a simulated device through the program's environment, and what it tells
//! them back.

pub mod journal;

pub const SEED_VARIABLE: &str = "WAVEBREAK_SIM_SEED";

pub fn parse_seed(text: &str) -> Result<u64, String> {
    text.trim()
        .parse()
        .map_err(|_| format!("the seed {text:?} is not a whole number from 0 to {}", u64::MAX))
}
