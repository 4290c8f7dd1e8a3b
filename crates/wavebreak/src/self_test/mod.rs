//! `wavebreak doctor --self-test`: debugs one small program in the ways that matter most, and
//! writes down all that happened.
//!
//! In `cases.txt`, `# NAME` starts a case, `(gdb) COMMAND` is a command and `$ start ARGUMENT` runs
//! the program by itself. Any other line is text that the output must have, in that order.
//! `{marker}` is the line of the program that ends with `// @marker`.

mod case;

use std::io::Write;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Instant;

use case::Bench;
use wb_sim_device::Card;
use wb_sys::files;

use crate::gpu_choice::{self, GpuChoice};

const SOURCE: &str = include_str!("subject.hip");
const CASES: &str = include_str!("cases.txt");
const REPORT: &str = "wavebreak-self-test.txt";

/// The value of `--gpu` for the cases, and the target to compile for.
fn pick_gpu(choice: &GpuChoice) -> Result<(String, String), String> {
    let simulated = |kind: &str, cards: &[Card]| {
        let target = cards.first().map_or("gfx90a".into(), Card::target);
        Ok((format!("{kind}:{target}"), target))
    };
    let cards = gpu_choice::amd_cards();
    let debuggable = cards.iter().find(|card| card.obstacle.is_none());
    match choice {
        GpuChoice::Sim(cards) => simulated("sim", cards),
        GpuChoice::AmdOnSim(cards) => simulated("amd-on-sim", cards),
        GpuChoice::Auto if debuggable.is_none() => simulated("sim", &[]),
        GpuChoice::Auto | GpuChoice::Amd => {
            let card = debuggable.or(cards.first()).ok_or("there is no AMD card to test")?;
            let overridden = std::env::var_os(gpu_choice::OVERRIDE_VARIABLE);
            Ok(("amd".into(), gpu_choice::runs_as(&card.processor, overridden.as_deref())))
        }
        GpuChoice::None | GpuChoice::Nvidia(_) => {
            Err("the self-test is for AMD GPUs, real or simulated".into())
        }
    }
}

fn compile(directory: &Path, target: &str) -> Result<(), String> {
    let hipcc = crate::doctor::find_program("hipcc").ok_or("hipcc is not on PATH")?;
    std::fs::write(directory.join("subject.hip"), SOURCE).map_err(|error| error.to_string())?;
    let mut command = Command::new(hipcc);
    command.args([
        "-g",
        "-O0",
        &format!("--offload-arch={target}"),
        "subject.hip",
        "-o",
        "subject",
    ]);
    let output = command.current_dir(directory).env("HIP_PLATFORM", "amd").output();
    let output = output.map_err(|error| format!("hipcc cannot be run: {error}"))?;
    if output.status.success() {
        return Ok(());
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    Err(format!("hipcc cannot compile for {target}:\n{}", complaint.trim_end()))
}

fn with_line_numbers(text: &str) -> String {
    let markers = (1..)
        .zip(SOURCE.lines())
        .filter_map(|(number, line)| Some((number, line.split_once("// @")?.1)));
    markers.fold(text.into(), |text: String, (number, marker): (u32, &str)| {
        text.replace(&format!("{{{marker}}}"), &format!("subject.hip:{number}"))
    })
}

/// What is shown as it happens, and the details that only the report has.
#[derive(Default)]
struct Record {
    summary: String,
    details: String,
}

impl Record {
    fn tell(&mut self, line: &str) {
        _ = writeln!(std::io::stdout(), "{line}");
        self.summary += &format!("{line}\n");
    }
}

/// Gives whether every case passed.
fn run_cases(choice: &GpuChoice, record: &mut Record) -> Result<bool, String> {
    let (gpu, target) = pick_gpu(choice)?;
    let device = if gpu == "amd" { "the AMD card" } else { "the simulator, not on a card" };
    record.tell(&format!("Testing --gpu={gpu} with {target} code, on {device}."));
    let directory = tempfile::tempdir().map_err(|error| error.to_string())?;
    compile(directory.path(), &target)?;
    let bench = Bench { directory: directory.path(), gpu: &gpu };
    let cases = with_line_numbers(CASES);
    let mut count = 0;
    let mut passed = 0;
    for (name, script) in
        cases.split("\n\n").filter_map(|case| case.strip_prefix("# ")?.split_once('\n'))
    {
        let start = Instant::now();
        let (output, failure) = bench.play(script).map_err(|error| error.to_string())?;
        let verdict = if failure.is_none() { "ok" } else { "FAILED" };
        record.tell(&format!("  {verdict:<8}{name} ({:.1} s)", start.elapsed().as_secs_f32()));
        count += 1;
        match failure {
            Some(reason) => record.tell(&format!("          {reason}")),
            None => passed += 1,
        }
        record.details += &format!("\n==== {name}: {verdict}\n{script}\n---- output\n{output}");
    }
    record.tell(&format!("{passed} of {count} cases passed."));
    Ok(passed == count)
}

/// `findings` is what `doctor` says of the machine.
pub fn main(choice: &GpuChoice, findings: &str) -> ExitCode {
    let mut record = Record::default();
    let status = match run_cases(choice, &mut record) {
        Ok(all_passed) => u8::from(!all_passed),
        Err(reason) => {
            record.tell(&format!("The self-test cannot run: {reason}."));
            2
        }
    };
    let report = format!("{}\n{findings}{}", record.summary, record.details);
    if let Err(error) = files::write(Path::new(REPORT), report.as_bytes()) {
        complain!("cannot write {REPORT}: {}.", wb_sys::describe(&error));
        return ExitCode::from(2);
    }
    record.tell(&format!("The report is in {REPORT}; attach it to a bug report."));
    ExitCode::from(status)
}
