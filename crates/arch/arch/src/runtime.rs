//! The libraries through which a program uses a GPU.

use std::path::Path;

pub const RUNTIMES: [&dyn GpuRuntime; 4] =
    [&crate::hip::Hip, &crate::cuda::Cuda, &crate::openmp::OpenMp, &crate::opencl::OpenCl];

/// A library is named by a part of its file name.
pub trait GpuRuntime {
    /// Those whose functions the program calls.
    fn api_libraries(&self) -> &'static [&'static str];
    /// Those and the ones below them.
    fn libraries(&self) -> &'static [&'static str];
    fn is_api_function(&self, name: &str) -> bool;
    /// Whether a function with no debug information is the runtime's, linked into the program.
    fn is_linked_in(&self, _name: &str) -> bool {
        false
    }

    /// The functions that launch kernels. Their first argument is the kernel's host stub or handle,
    /// or else something with no name.
    fn launchers(&self) -> &'static [&'static str];
    /// Whether a kernel is one of those with which it copies and fills.
    fn is_own_kernel(&self, _name: &str) -> bool {
        false
    }
    /// Whether a file is one of its headers, at most `depth` directories below their root.
    fn is_header(&self, path: &Path, depth: usize) -> bool;
    /// How the paths of its toolkit start, where that has a usual place of its own.
    fn install_prefix(&self) -> Option<&'static str> {
        None
    }

    /// The library and the name of each function that compiles kernels while the program runs.
    fn compilers(&self) -> &'static [(&'static str, &'static str, CompilerCall)];

    fn failures(&self) -> Failures;
    /// Where each GPU has its own copy of a variable, how to tell whose is whose.
    fn devices(&self) -> Option<&'static dyn DeviceQueries> {
        None
    }
}

pub fn is_in_toolkit(path: &Path) -> bool {
    RUNTIMES
        .iter()
        .filter_map(|it| it.install_prefix())
        .any(|it| path.to_string_lossy().starts_with(it))
}

pub fn is_api_library(name: &str) -> bool {
    RUNTIMES.iter().flat_map(|it| it.api_libraries()).any(|library| name.contains(library))
}

pub fn is_runtime_library(name: &str) -> bool {
    RUNTIMES.iter().flat_map(|it| it.libraries()).any(|library| name.contains(library))
}

#[derive(Clone, Copy)]
pub enum CompilerCall {
    /// Takes the place for a handle, a text, its name, and a count, texts and names of headers.
    Create,
    /// Takes a handle and a buffer for the code.
    GetCode,
    /// Takes a context, and a count, texts and lengths of the pieces of one source.
    CreateFromPieces,
    /// Takes options as its fourth argument. Where the library `runtime` is loaded, `advice` says
    /// from those and the program's environment what the user should know.
    Build { runtime: &'static str, advice: fn(&str, &[String]) -> Option<&'static str> },
}

/// How a debugger learns that a call of the runtime has failed.
#[derive(Clone, Copy)]
pub enum Failures {
    Returned(&'static ReturnedErrors),
    Reported(&'static ReportedErrors),
    Unseen,
}

/// The debugger looks at the result of each call.
pub struct ReturnedErrors {
    pub library: &'static str,
    /// Whether a function's result is a new error code.
    pub can_fail: fn(&str) -> bool,
    pub is_failure: fn(u32) -> bool,
    pub type_name: &'static str,
    /// The functions that give a code's name and its meaning.
    pub name_function: &'static str,
    pub text_function: &'static str,
}

/// The driver fills in some variables, and calls an empty function.
pub struct ReportedErrors {
    pub library: &'static str,
    pub reporter: &'static str,
    pub is_failure: fn(u32) -> bool,
    pub code_variable: &'static str,
    /// These three hold the addresses of strings.
    pub function_variable: &'static str,
    pub name_variable: &'static str,
    pub text_variable: &'static str,
}

/// A GPU is known by its PCI address, as `0000:4a:00.0`.
pub trait DeviceQueries {
    /// The library whose thread-local storage holds the last error, which these calls clear.
    fn library(&self) -> &'static str;
    fn current_device(&self, thread: &mut dyn Asker) -> Option<String>;
    fn owner_of(&self, thread: &mut dyn Asker, address: u64) -> Option<String>;
}

pub const ANSWER_SIZE: usize = 48;

#[derive(Clone, Copy)]
pub enum Argument {
    Number(u64),
    /// The address of room for the answer, which starts with its own size.
    Answer,
}

/// A stopped host thread in which functions of the runtime can be called.
pub trait Asker {
    /// Gives what the function wrote, if it returned 0.
    fn ask(&mut self, function: &str, arguments: &[Argument]) -> Option<[u8; ANSWER_SIZE]>;
}
