//! Offload bundles, plain and compressed.
#![no_main]

libfuzzer_sys::fuzz_target!(|section: &[u8]| {
    _ = wb_symbols::parse_bundles(&wb_symbols::Bytes::new(section.to_vec()));
});
