//! CUDA's runtime and driver.

use crate::{CompilerCall, Failures, GpuRuntime, ReportedErrors};
use std::path::Path;

/// `cudaErrorNotReady` answers a question; it is no failure.
const NOT_READY: u32 = 600;

pub struct Cuda;

impl GpuRuntime for Cuda {
    fn api_libraries(&self) -> &'static [&'static str] {
        &["libcudart", "libcuda.so"]
    }

    fn libraries(&self) -> &'static [&'static str] {
        &["libcuda"]
    }

    fn is_api_function(&self, name: &str) -> bool {
        name.starts_with("cu")
    }

    fn is_linked_in(&self, name: &str) -> bool {
        name.starts_with("cuda")
    }

    fn launchers(&self) -> &'static [&'static str] {
        &[
            "cudaLaunchKernel",
            "cudaLaunchKernel_ptsz",
            "cudaLaunchKernelExC",
            "cudaLaunchCooperativeKernel",
            "cudaGraphLaunch",
            "cuLaunchKernel",
            "cuLaunchKernelEx",
        ]
    }

    /// Their directory has no usual name, so it is known by a header that it holds.
    fn is_header(&self, path: &Path, depth: usize) -> bool {
        let mut directories = path.ancestors().skip(1).take(depth);
        path.to_string_lossy().contains("/__clang_cuda_")
            || directories.any(|directory| directory.join("cuda_runtime_api.h").exists())
    }

    fn compilers(&self) -> &'static [(&'static str, &'static str, CompilerCall)] {
        &[("libnvrtc", "nvrtcCreateProgram", CompilerCall::Create)]
    }

    fn failures(&self) -> Failures {
        Failures::Reported(&ReportedErrors {
            library: "libcuda.so",
            reporter: "cudbgReportDriverApiError",
            is_failure: |code| code != NOT_READY,
            code_variable: "cudbgReportedDriverApiErrorCode",
            function_variable: "cudbgReportedDriverApiErrorFuncNameAddr",
            name_variable: "cudbgReportedDriverApiErrorNameAddr",
            text_variable: "cudbgReportedDriverApiErrorStringAddr",
        })
    }
}
