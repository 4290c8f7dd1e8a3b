//! The debugged program's side of the API: variables and functions that its copy of the driver's
//! library exports.

use std::fs::File;

use wb_target::{HostAccess, TargetResult};

use crate::library::version_in_use;

pub const LIBRARY: &str = "libcuda.so";

/// Functions may load lazily, stops come as events, a fault outlives its warp, and contexts change
/// unannounced.
const CAPABILITIES: u32 = 0xf;

/// What both copies of the library must be told, to find each other.
pub fn client_variables(session: u32) -> [(&'static str, u32); 3] {
    [
        ("cudbgApiClientPid", std::process::id()),
        ("cudbgApiClientRevision", version_in_use()[2]),
        ("cudbgSessionId", session),
    ]
}

pub fn export(host: &dyn HostAccess, name: &str) -> TargetResult<u64> {
    host.symbol(LIBRARY, name)
        .ok_or_else(|| crate::refusal(format!("the program's libcuda.so lacks {name}")))
}

pub fn get(host: &dyn HostAccess, name: &str) -> TargetResult<u32> {
    let mut word = [0; 4];
    host.read(export(host, name)?, &mut word).map(|()| u32::from_le_bytes(word))
}

pub fn set(host: &dyn HostAccess, name: &str, value: u32) -> TargetResult<()> {
    host.write(export(host, name)?, &value.to_le_bytes())
}

pub fn introduce_debugger(host: &dyn HostAccess, session: u32) -> TargetResult<()> {
    let mut variables =
        client_variables(session).into_iter().chain([("cudbgDebuggerCapabilities", CAPABILITIES)]);
    variables.try_for_each(|(name, value)| set(host, name, value))
}

/// The variables that are zero in a program with no debugger.
pub fn signs_of_debugger(host: &dyn HostAccess) -> TargetResult<Vec<u64>> {
    ["cudbgIpcFlag", "cudbgDebuggerCapabilities", "cudbgDebuggerInitialized", "cudbgApiClientPid"]
        .into_iter()
        .map(|name| export(host, name))
        .collect()
}

pub fn forget_debugger(host: &dyn HostAccess) -> TargetResult<()> {
    signs_of_debugger(host)?.into_iter().try_for_each(|address| host.write(address, &[0; 4]))
}

pub fn memory_of(pid: u32) -> std::io::Result<File> {
    File::options().read(true).write(true).open(format!("/proc/{pid}/mem"))
}

/// Whether `cuInit` has run, which opens this device.
pub fn has_started_cuda(pid: u32) -> bool {
    let files = std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    files
        .filter_map(|file| file.path().read_link().ok())
        .any(|target| target.ends_with("nvidia-uvm"))
}

/// Device memory is a range that the process has reserved and may not touch, which a debugger reads
/// as zeros. This read, unlike those, heeds the protection.
pub fn is_readable(pid: u32, address: u64) -> bool {
    wb_sys::ptrace::read(pid as i32, address, &mut [0])
}
