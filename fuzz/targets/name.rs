//! Demangling, respelling and matching C++ names.
#![no_main]

use wb_symbols::names::{NamePattern, canonical_name};

libfuzzer_sys::fuzz_target!(|name: &str| {
    _ = NamePattern::function(name, false).matches(&canonical_name(name));
});
