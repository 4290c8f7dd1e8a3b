//! NVIDIA's compiler, which needs no GPU.

use std::path::PathBuf;
use std::process::Command;

const PACKAGES: [&str; 6] = [
    "nvidia-cuda-nvcc==13.0.88",
    "nvidia-cuda-crt==13.0.88",
    "nvidia-nvvm==13.0.88",
    "nvidia-cuda-runtime==13.0.96",
    "nvidia-cuda-cccl==13.0.85",
    "nvidia-cuda-nvdisasm==13.2.86",
];

/// Recordings hold the code that this version makes, so it is installed into the user's cache
/// whatever is on PATH.
pub fn toolkit() -> PathBuf {
    let home_cache = || PathBuf::from(std::env::var_os("HOME").unwrap()).join(".cache");
    let cache =
        std::env::var_os("XDG_CACHE_HOME").map_or_else(home_cache, PathBuf::from).join("wavebreak");
    let directory = cache.join("cuda-13.0");
    std::fs::create_dir_all(&cache).unwrap();
    let lock = std::fs::File::create(cache.join("cuda.lock")).unwrap();
    lock.lock().unwrap();
    if !directory.join("nvidia/cu13/bin/nvdisasm").exists() {
        let mut pip = Command::new("python3");
        let output = pip
            .args(["-m", "pip", "install", "--quiet", "--upgrade", "--target"])
            .arg(&directory)
            .args(PACKAGES)
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "installing nvcc: {}",
            String::from_utf8_lossy(&output.stderr)
        );
    }
    directory.join("nvidia/cu13")
}

/// With full debug information, or with `-O2` only lines.
pub fn command(flags: &[&str]) -> Command {
    let own = super::bundle().is_none().then(toolkit);
    let mut nvcc =
        Command::new(own.as_ref().map_or("nvcc".into(), |toolkit| toolkit.join("bin/nvcc")));
    nvcc.args(own.iter().map(|toolkit| format!("-L{}/lib", toolkit.display())));
    nvcc.args([
        "-g",
        if flags.contains(&"-O2") { "-lineinfo" } else { "-G" },
        "-x",
        "cu",
        "-I",
        "../cuda",
    ]);
    if !flags.iter().any(|flag| flag.starts_with("-arch")) {
        nvcc.arg(if own.is_some() { "-arch=sm_90" } else { "-arch=native" });
    }
    nvcc
}
