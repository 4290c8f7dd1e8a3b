//! `wavebreak doctor`: what was found, what is missing, and how to get it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use wb_sim_device::{Card, like_hardware, simulated_architectures};

use crate::gpu_choice::{GpuChoice, amd_card_is_usable};

const TOPOLOGY: &str = "/sys/devices/virtual/kfd/kfd/topology/nodes";

fn line(report: &mut String, topic: &str, text: impl std::fmt::Display) {
    *report += &format!("  {topic:<18}{text}\n");
}

fn missing(report: &mut String, topic: &str, what: &str, cure: &str) {
    line(report, topic, format!("missing: {what}"));
    line(report, "", format!("to get it: {cure}"));
}

pub fn main(arguments: &[OsString]) -> ExitCode {
    let options: Option<Vec<&str>> =
        arguments.iter().map(|word| word.to_str()?.strip_prefix("--gpu=")).collect();
    let choice = options.ok_or("Usage: wavebreak doctor [--gpu=CHOICE]".into());
    let choice = match choice.and_then(|options| GpuChoice::new(options.last().copied())) {
        Ok(choice) => choice,
        Err(reason) => {
            complain!("{reason}");
            return ExitCode::from(2);
        }
    };
    let report = &mut format!("wavebreak {}\n\nHost\n", env!("CARGO_PKG_VERSION"));
    host(report);
    *report += "\nHIP\n";
    hip(report);
    *report += "\nAMD cards\n";
    amd_cards(report);
    *report += "\nNVIDIA cards\n";
    nvidia_cards(report);
    *report += "\nSimulator\n";
    simulator(report, &choice);
    crate::print(&format!("{report}\n{}\n", verdict(&choice)))
}

fn host(report: &mut String) {
    let setting = |path: &str| {
        fs::read_to_string(path).map(|text| text.trim().to_owned()).unwrap_or_default()
    };
    line(report, "kernel", format!("Linux {}", setting("/proc/sys/kernel/osrelease")));
    let ptrace = match setting("/proc/sys/kernel/yama/ptrace_scope").as_str() {
        "" | "0" => "allowed",
        "1" => {
            "allowed for programs that we start; `attach` needs root, or: sysctl kernel.yama.ptrace_scope=0"
        }
        "2" => "allowed only for root; to allow it: sysctl kernel.yama.ptrace_scope=1",
        _ => {
            "forbidden until the next boot by kernel.yama.ptrace_scope, so nothing can be debugged"
        }
    };
    line(report, "ptrace", ptrace);
}

fn rocm_directory() -> PathBuf {
    env::var_os("ROCM_PATH").map_or("/opt/rocm".into(), PathBuf::from)
}

fn search_path(variable: &str) -> Vec<PathBuf> {
    env::var_os(variable).map(|list| env::split_paths(&list).collect()).unwrap_or_default()
}

fn find_program(name: &str) -> Option<PathBuf> {
    let directories = search_path("PATH").into_iter().chain([rocm_directory().join("bin")]);
    directories.map(|directory| directory.join(name)).find(|path| path.is_file())
}

/// The real file, whose name holds the version, of a library whose name starts with `prefix`.
fn find_library(prefix: &str) -> Option<PathBuf> {
    let usual = ["/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib", "/usr/local/lib"]
        .map(PathBuf::from);
    let directories = search_path("LD_LIBRARY_PATH")
        .into_iter()
        .chain([rocm_directory().join("lib")])
        .chain(usual);
    let mut entries =
        directories.filter_map(|directory| fs::read_dir(directory).ok()).flatten().flatten();
    entries
        .find(|entry| entry.file_name().to_string_lossy().starts_with(prefix))?
        .path()
        .canonicalize()
        .ok()
}

fn compiler_version(hipcc: &Path) -> String {
    // With a target given, hipcc does not go looking for a card.
    let output = Command::new(hipcc).args(["--offload-arch=gfx90a", "--version"]).output();
    let text = output
        .map(|output| String::from_utf8_lossy(&output.stdout).into_owned())
        .unwrap_or_default();
    text.lines().filter(|line| line.contains("version")).collect::<Vec<_>>().join("; ")
}

fn hip(report: &mut String) {
    let cure =
        |package: &str| format!("apt install {package} (Debian, Ubuntu), or install AMD's ROCm");
    match find_program("hipcc") {
        Some(path) => {
            line(report, "compiler", format!("{} ({})", path.display(), compiler_version(&path)))
        }
        None => missing(report, "compiler", "hipcc is not on PATH", &cure("hipcc")),
    }
    let libraries = [
        ("HIP runtime", "libamdhip64.so", "libamdhip64-dev"),
        ("HSA runtime", "libhsa-runtime64.so", "libhsa-runtime64-1"),
    ];
    for (topic, name, package) in libraries {
        match find_library(name) {
            Some(path) => line(report, topic, path.display()),
            None => missing(report, topic, name, &cure(package)),
        }
    }
}

/// What can be done with a card, from the kernel's description of it. `None` for a CPU.
fn describe_node(properties: &str) -> Option<String> {
    const DEBUGGING: u32 = 0x8000;
    const DEBUGGING_FIRMWARE: u32 = 0x2000_0000;
    let number = |name: &str| -> Option<u32> {
        properties.lines().find_map(|line| line.strip_prefix(name)?.parse().ok())
    };
    let version = number("gfx_target_version ").filter(|&version| version != 0)?;
    let processor = format!("gfx{}{:x}{:x}", version / 10_000, version / 100 % 100, version % 100);
    let property = match number("capability ").unwrap_or(0) {
        bits if bits & DEBUGGING == 0 => {
            "cannot be debugged with this driver; update it, or use --gpu=sim"
        }
        bits if bits & DEBUGGING_FIRMWARE == 0 => {
            "cannot be debugged with this firmware; update it, or use --gpu=sim"
        }
        _ => Card::for_target(&processor)
            .map_or("not a card that we know", |card| sharing(&card, true)),
    };
    Some(format!("{processor}: {property}"))
}

fn sharing(card: &Card, keeps_limits: bool) -> &'static str {
    match (card.debugs_several_processes(), keeps_limits) {
        (true, _) => "can be debugged in several processes at once",
        (false, true) => "can be debugged in only one process at a time",
        (false, false) => {
            "can be debugged in several processes at once (the real card: in only one)"
        }
    }
}

fn amd_cards(report: &mut String) {
    match wb_gpu_amd::check_driver() {
        Ok(version) => line(report, "driver", format!("/dev/kfd, interface {version}")),
        Err(reason) => line(report, "driver", format!("not usable: {reason}")),
    }
    match wb_gpu_amd::describe_library() {
        Ok(description) => {
            line(report, "debugger library", description.replace("\nLoaded", ", loaded"))
        }
        Err(reason) => line(
            report,
            "debugger library",
            format!("missing, and needed only for a card: {reason}"),
        ),
    }
    let nodes =
        (0..).map_while(|node| fs::read_to_string(format!("{TOPOLOGY}/{node}/properties")).ok());
    for (index, description) in
        nodes.filter_map(|properties| describe_node(&properties)).enumerate()
    {
        line(report, &format!("device {index}"), description);
    }
}

fn nvidia_cards(report: &mut String) {
    match wb_gpu_nvidia::describe_library() {
        Ok(description) => line(report, "driver", description),
        Err(reason) => return line(report, "driver", format!("not usable: {reason}")),
    }
    match wb_gpu_nvidia::describe_cards() {
        Ok(cards) => cards
            .iter()
            .enumerate()
            .for_each(|(index, card)| line(report, &format!("device {index}"), card)),
        Err(reason) => line(report, "devices", format!("not usable: {reason}")),
    }
    match wb_gpu_nvidia::find_disassembler() {
        Some(path) => line(report, "disassembler", path.display()),
        None => missing(
            report,
            "disassembler",
            "nvdisasm, which only `disassemble` needs",
            "install the CUDA toolkit",
        ),
    }
}

fn simulator(report: &mut String, choice: &GpuChoice) {
    match wb_sim_preload::install(false) {
        Ok(path) => line(report, "driver", path.display()),
        Err(error) => missing(
            report,
            "driver",
            &error.to_string(),
            "set XDG_CACHE_HOME to a directory that can be written",
        ),
    }
    line(report, "threads", std::thread::available_parallelism().map_or(1, usize::from));
    let limits =
        if like_hardware() { "kept" } else { "lifted; WAVEBREAK_SIM_LIKE_HARDWARE=1 keeps them" };
    line(report, "hardware's limits", limits);
    let cards = match choice {
        GpuChoice::Sim(cards) if !cards.is_empty() => cards.clone(),
        _ => simulated_architectures()
            .iter()
            .filter_map(|arch| Card::for_target(arch.name()))
            .collect(),
    };
    cards.iter().for_each(|card| line(report, &card.target(), sharing(card, like_hardware())));
}

fn verdict(choice: &GpuChoice) -> String {
    match choice {
        GpuChoice::None => "GPU support is switched off: only host code can be debugged.".into(),
        GpuChoice::Auto if amd_card_is_usable() => {
            match wb_gpu_amd::check_driver().and_then(|_| wb_gpu_amd::describe_library()) {
                Ok(_) => "HIP programs will run on the AMD card.".into(),
                Err(_) => {
                    "HIP programs will run on the AMD card, but only their host code can be debugged: see above.".into()
                }
            }
        }
        GpuChoice::Nvidia(_) => {
            "Only CUDA kernels will be debugged; HIP programs get no simulator.".into()
        }
        GpuChoice::Amd => "HIP programs will run on an AMD card, or not at all.".into(),
        GpuChoice::Sim(cards) | GpuChoice::AmdOnSim(cards) if !cards.is_empty() => {
            let names: Vec<String> = cards.iter().map(Card::target).collect();
            format!("HIP programs will run on the simulator, with {}.", names.join(" and "))
        }
        _ => "HIP programs will run on the simulator, with the GPU that they were compiled for."
            .into(),
    }
}

#[cfg(test)]
mod tests {
    use super::describe_node;

    #[test]
    fn a_card_that_cannot_be_debugged_is_named() {
        let card = |capability: u32| {
            describe_node(&format!("gfx_target_version 90008\ncapability {capability}\n"))
        };
        assert_eq!(
            card(0x2000_8000).unwrap(),
            "gfx908: can be debugged in only one process at a time"
        );
        assert!(
            card(0x8000).unwrap().contains("this firmware")
                && card(0).unwrap().contains("this driver")
        );
        assert_eq!(describe_node("gfx_target_version 0\n"), None);
    }
}
