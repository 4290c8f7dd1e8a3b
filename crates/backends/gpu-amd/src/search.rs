//! Finds AMD's debugger library. It accepts only runtimes of about its own age, so the one beside
//! the program's runtime comes first.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub const FILE_NAME: &str = "librocm-dbgapi.so.0";
/// As Python's wheels have it.
const PLAIN_NAME: &str = "librocm-dbgapi.so";

pub fn runtime_directory(pid: u32) -> Option<PathBuf> {
    let mappings = wb_sys::maps::read(pid).ok()?;
    let is_runtime = |path: &&PathBuf| {
        path.file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b"libhsa-runtime64"))
    };
    Some(mappings.iter().map(|mapping| &mapping.name).find(is_runtime)?.parent()?.to_owned())
}

/// Attaching to another user's process must not run that user's code in the debugger.
fn is_trusted(path: &Path) -> bool {
    let own = rustix::process::geteuid().as_raw();
    let is_ours = |part: &Path| part.metadata().is_ok_and(|it| it.uid() == 0 || it.uid() == own);
    path.canonicalize().is_ok_and(|real| real.ancestors().all(is_ours))
}

pub fn open(runtime_directory: Option<&Path>) -> Result<libloading::Library, String> {
    let rocm = std::env::var_os("ROCM_PATH").map_or("/opt/rocm".into(), PathBuf::from);
    let beside =
        runtime_directory.into_iter().flat_map(|it| [it.join(FILE_NAME), it.join(PLAIN_NAME)]);
    let mut files: Vec<PathBuf> = beside.filter(|path| is_trusted(path)).collect();
    files.extend(Some(rocm.join("lib").join(FILE_NAME)).filter(|path| path.exists()));
    files.push(FILE_NAME.into());
    let mut first_failure = None;
    for file in &files {
        // SAFETY: its initialisers are those of an ordinary C++ library.
        match unsafe { libloading::Library::new(file) } {
            Ok(library) => return Ok(library),
            Err(error) => _ = first_failure.get_or_insert(linkers_words(&error)),
        }
    }
    let cure = if files.len() > 1 {
        format!("mend the installation of {}", files[0].display())
    } else {
        "install librocm-dbgapi0 (Debian, Ubuntu) or rocm-dbgapi, or set ROCM_PATH".into()
    };
    Err(format!("{FILE_NAME} cannot be loaded ({}); {cure}", first_failure.unwrap_or_default()))
}

pub fn linkers_words(error: &libloading::Error) -> String {
    std::error::Error::source(error).map_or_else(|| error.to_string(), ToString::to_string)
}
