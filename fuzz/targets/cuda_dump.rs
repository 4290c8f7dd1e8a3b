//! The dumps of NVIDIA's driver. Seed it with `tests/cuda/recordings/*.dump.gz`, unpacked.
#![no_main]

use wb_gpu_nvidia::{NvidiaBackend, Source};
use wb_target::GpuBackend;

libfuzzer_sys::fuzz_target!(|dump: &[u8]| {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, dump).unwrap();
    if let Some(Ok(gpu)) = NvidiaBackend::new(Source::Card).open_dump(file.path(), None) {
        _ = gpu.waves();
    }
});
