//! OpenMP offload, by GCC's runtime and LLVM's.

use crate::{CompilerCall, Failures, GpuRuntime};
use std::path::Path;

pub struct OpenMp;

impl GpuRuntime for OpenMp {
    fn api_libraries(&self) -> &'static [&'static str] {
        &["libgomp.so", "libomptarget"]
    }

    /// GCC's own library runs the host's parallel regions too.
    fn libraries(&self) -> &'static [&'static str] {
        &["libgomp-plugin", "libomptarget"]
    }

    fn is_api_function(&self, name: &str) -> bool {
        name.starts_with("GOMP_target") || name.starts_with("__tgt_")
    }

    fn launchers(&self) -> &'static [&'static str] {
        &["GOMP_target_ext", "GOACC_parallel_keyed", "__tgt_target_kernel"]
    }

    /// These run an image's constructors and destructors.
    fn is_own_kernel(&self, name: &str) -> bool {
        matches!(name, "_init_array" | "_fini_array" | "amdgcn.device.init" | "amdgcn.device.fini")
    }

    fn is_header(&self, _: &Path, _: usize) -> bool {
        false
    }

    fn compilers(&self) -> &'static [(&'static str, &'static str, CompilerCall)] {
        &[]
    }

    fn failures(&self) -> Failures {
        Failures::Unseen
    }
}
