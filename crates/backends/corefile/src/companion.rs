//! Opens a core file together with its other half. AMD's runtime writes device memory to
//! `gpucore.PID`, or from ROCm 7.2 on to `CORE.gpu`, and the kernel then writes the host's core.

use std::path::{Path, PathBuf};

use wb_target::TargetResult;

use crate::host::{Core, Part};

/// What is at hand besides the core file itself.
#[derive(Default)]
pub struct Surroundings<'a> {
    /// A core file that is open already, and may be the other half.
    pub open_core: Option<&'a Path>,
    /// The GPU code objects in the program's file.
    pub program_code: Vec<&'a [u8]>,
}

fn pid_in_name(path: &Path) -> Option<u32> {
    path.file_name()?.to_str()?.strip_prefix("gpucore.")?.parse().ok()
}

fn belong_together(host: &Part, device: &Part) -> bool {
    host.lacks_gpu()
        && device.is_device_only()
        && pid_in_name(&device.path).is_none_or(|pid| pid == host.pid())
        && device.amd_note.as_ref().is_some_and(|note| note.may_be_of(host.memory()))
}

/// Where the other half is by default.
fn usual_places(part: &Part) -> Vec<PathBuf> {
    let beside = |name: &str| part.path.with_file_name(name);
    match pid_in_name(&part.path) {
        Some(pid) if part.is_device_only() => vec![beside(&format!("core.{pid}")), beside("core")],
        None if part.is_device_only() => vec![part.path.with_extension("")],
        _ if part.lacks_gpu() => {
            vec![beside(&format!("gpucore.{}", part.pid())), part.path.with_added_extension("gpu")]
        }
        _ => Vec::new(),
    }
}

pub fn open(path: &Path, surroundings: &Surroundings) -> TargetResult<Core> {
    let mut part = Part::read(path)?;
    let named = surroundings.open_core.map(Path::to_owned);
    for other in named.iter().cloned().chain(usual_places(&part)).filter(|it| it.is_file()) {
        let Ok(other) = Part::read(&other) else { continue };
        if belong_together(&part, &other) {
            return Ok(part.join(other).finish(&surroundings.program_code));
        }
        if belong_together(&other, &part) {
            return Ok(other.join(part).finish(&surroundings.program_code));
        }
        if part.is_device_only() && other.lacks_gpu() && named.as_ref() == Some(&other.path) {
            let ours = path.display();
            let theirs = other.path.display();
            part.warnings
                .push(format!("{ours} is of another process than {theirs}, which is set aside."));
        }
    }
    Ok(part.finish(&surroundings.program_code))
}
