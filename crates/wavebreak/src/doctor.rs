//! `wavebreak doctor`: what was found, what is missing, and how to get it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use wb_gpu_sim::NoCard;
use wb_sim_device::{Card, like_hardware, simulated_architectures};

use crate::gpu_choice::{self, GpuChoice};

const USAGE: &str = "Usage: wavebreak doctor [--gpu=CHOICE] [--self-test]
Says what is installed, what is missing and how to get it.
--self-test compiles a HIP program, debugs it in ten ways, and writes wavebreak-self-test.txt.";

fn line(report: &mut String, topic: &str, text: impl std::fmt::Display) {
    *report += &format!("  {topic:<18}{text}\n");
}

fn missing(report: &mut String, topic: &str, what: &str, cure: &str) {
    line(report, topic, format!("missing: {what}"));
    line(report, "", format!("to get it: {cure}"));
}

pub fn main(arguments: &[OsString]) -> ExitCode {
    let mut gpu = None;
    let mut tests_itself = false;
    for argument in arguments {
        match argument.to_str().unwrap_or_default() {
            "--self-test" => tests_itself = true,
            "-h" | "--help" => return crate::print(&format!("{USAGE}\n")),
            option if let Some(value) = option.strip_prefix("--gpu=") => gpu = Some(value),
            _ => {
                complain!("unrecognized option {argument:?}.\n{USAGE}");
                return ExitCode::from(2);
            }
        }
    }
    let choice = match GpuChoice::new(gpu) {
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
    *report += &format!("\n{}\n", verdict(&choice));
    if tests_itself { crate::self_test::main(&choice, report) } else { crate::print(report) }
}

fn host(report: &mut String) {
    let setting = |path: &str| {
        fs::read_to_string(path).map(|text| text.trim().to_owned()).unwrap_or_default()
    };
    line(report, "kernel", format!("Linux {}", setting("/proc/sys/kernel/osrelease")));
    let ptrace = match setting("/proc/sys/kernel/yama/ptrace_scope").as_str() {
        "" | "0" => "allowed",
        "1" => {
            "allowed for programs that we start; `attach` needs root, or: sysctl \
             kernel.yama.ptrace_scope=0"
        }
        "2" => "allowed only for root; to allow it: sysctl kernel.yama.ptrace_scope=1",
        _ => {
            "forbidden until the next boot by kernel.yama.ptrace_scope, so nothing can be debugged"
        }
    };
    line(report, "ptrace", ptrace);
    line(report, "Python", wb_python::describe_library().unwrap_or_else(|advice| advice));
}

fn rocm_directory() -> PathBuf {
    env::var_os("ROCM_PATH").map_or("/opt/rocm".into(), PathBuf::from)
}

fn search_path(variable: &str) -> Vec<PathBuf> {
    env::var_os(variable).map(|list| env::split_paths(&list).collect()).unwrap_or_default()
}

pub fn find_program(name: &str) -> Option<PathBuf> {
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
    for (index, card) in gpu_choice::amd_cards().iter().enumerate() {
        let known = Card::for_target(&card.processor).map_or("", |card| sharing(&card, true));
        let property = card.obstacle.as_deref().unwrap_or(known);
        line(report, &format!("device {index}"), format!("{}: {property}", card.processor));
    }
    if let Some(version) = env::var_os(gpu_choice::OVERRIDE_VARIABLE) {
        line(
            report,
            "override",
            format!("{}={}", gpu_choice::OVERRIDE_VARIABLE, version.display()),
        );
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

fn automatic_verdict() -> String {
    let cards = gpu_choice::amd_cards();
    let overridden = env::var_os(gpu_choice::OVERRIDE_VARIABLE);
    if let Some(NoCard::Unsuitable(reason)) = gpu_choice::reason_to_simulate(cards, &[], None) {
        return format!("HIP programs will run on the simulator, because {reason}.");
    }
    let able = cards.iter().filter(|card| card.obstacle.is_none());
    let mut names: Vec<String> =
        able.map(|card| gpu_choice::runs_as(&card.processor, overridden.as_deref())).collect();
    names.dedup();
    format!(
        "HIP programs with code for {} will run on the AMD card, and others on the simulator.",
        names.join(" or ")
    )
}

fn verdict(choice: &GpuChoice) -> String {
    match choice {
        GpuChoice::None => "GPU support is switched off: only host code can be debugged.".into(),
        GpuChoice::Auto if !gpu_choice::amd_cards().is_empty() => automatic_verdict(),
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
