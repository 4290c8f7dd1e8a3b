//! OpenCL, through the loader that every vendor's runtime sits behind.

use crate::{CompilerCall, Failures, GpuRuntime};
use std::path::Path;

const LOADER: &str = "libOpenCL";
const AMD_RUNTIME: &str = "libamdocl";

pub struct OpenCl;

/// AMD's runtime takes `-g` out of a program's options, but not out of those in the environment.
fn advice_on_options(options: &str, environment: &[String]) -> Option<&'static str> {
    let asks_for_symbols = |options: &str| options.split_whitespace().any(|word| word == "-g");
    let is_set =
        environment.iter().filter_map(|entry| entry.split_once('=')).any(|(name, value)| {
            matches!(name, "AMD_OCL_BUILD_OPTIONS" | "AMD_OCL_BUILD_OPTIONS_APPEND")
                && asks_for_symbols(value)
        });
    (asks_for_symbols(options) && !is_set).then_some(
        "AMD's OpenCL drops the -g that this program builds its kernels with. To see their lines \
         and variables, use \"set environment AMD_OCL_BUILD_OPTIONS_APPEND -g -O0\" and run again.",
    )
}

impl GpuRuntime for OpenCl {
    fn api_libraries(&self) -> &'static [&'static str] {
        &[LOADER]
    }

    fn libraries(&self) -> &'static [&'static str] {
        &[LOADER, AMD_RUNTIME]
    }

    fn is_api_function(&self, name: &str) -> bool {
        name.strip_prefix("cl").is_some_and(|rest| rest.starts_with(char::is_uppercase))
    }

    fn launchers(&self) -> &'static [&'static str] {
        &["clEnqueueNDRangeKernel", "clEnqueueTask"]
    }

    fn is_header(&self, _: &Path, _: usize) -> bool {
        false
    }

    fn compilers(&self) -> &'static [(&'static str, &'static str, CompilerCall)] {
        const BUILD: CompilerCall =
            CompilerCall::Build { runtime: AMD_RUNTIME, advice: advice_on_options };
        &[
            (LOADER, "clCreateProgramWithSource", CompilerCall::CreateFromPieces),
            (LOADER, "clBuildProgram", BUILD),
            (LOADER, "clCompileProgram", BUILD),
        ]
    }

    fn failures(&self) -> Failures {
        Failures::Unseen
    }
}
