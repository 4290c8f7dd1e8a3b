//! The NVIDIA back end. Under `cargo test` it needs no card: it reads what nvcc makes, and plays
//! transcripts against recordings of the driver's API. Packed by `cargo xtask cuda-suite`, it plays
//! all of them on a card.

mod bench;
mod compiled;
#[path = "../../../program/symbols/tests/support/damage.rs"]
mod damage;
mod dumps;
#[path = "../../../program/symbols/tests/support/exercise.rs"]
mod exercise;
mod filters;
#[path = "../player/mod.rs"]
mod player;
mod scripted;
#[allow(dead_code)]
#[path = "../support/mod.rs"]
mod support;
mod waits;

use libtest_mimic::{Arguments, Failed, Trial};
use player::{Gpu, play_file, variants};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;
use support::compile::{compile, source_path};

#[derive(Clone)]
struct Case {
    name: String,
    text: String,
    variant: String,
}

/// How long a card is waited for.
fn patience() -> Duration {
    let seconds = std::env::var("PATIENCE").ok().and_then(|text| text.parse().ok());
    Duration::from_secs(seconds.unwrap_or(60))
}

fn gpu(choice: &str) -> Gpu {
    // nvcc gives host files their whole paths, and a recording's sources are where it was made.
    let sources =
        format!("directory {}:{}", source_path("gpu").display(), source_path("cuda").display());
    Gpu {
        is_cuda: true,
        environment: vec![("WAVEBREAK_GPU".into(), choice.into())],
        arguments: ["-iex", "set filename-display basename", "-iex", &sources]
            .map(String::from)
            .into(),
        patience: support::bundle().map(|_| patience()),
    }
}

/// All of tests/cuda, and those of tests/transcripts that have a line for CUDA.
fn cases() -> Vec<Case> {
    let mut all = Vec::new();
    for directory in ["cuda", "transcripts"] {
        for entry in std::fs::read_dir(support::repository().join("tests").join(directory)).unwrap()
        {
            let path = entry.unwrap().path();
            let text = std::fs::read_to_string(&path)
                .ok()
                .filter(|text| directory == "cuda" || text.contains("cuda: "));
            for (text, variant) in text
                .iter()
                .flat_map(|text| variants(text, &gpu("")).into_iter().map(move |it| (text, it)))
            {
                let name = format!("{} {variant}", path.file_stem().unwrap().display())
                    .trim_end()
                    .to_owned();
                all.push(Case { name, text: text.clone(), variant });
            }
        }
    }
    all.sort_by(|a, b| a.name.cmp(&b.name));
    all
}

impl Case {
    fn is_replayed(&self) -> bool {
        self.text.contains("$ replay ends")
    }

    fn recording(&self) -> PathBuf {
        support::repository()
            .join("tests/cuda/recordings")
            .join(self.name.replace(' ', "_") + ".gz")
    }

    fn compile(&self) {
        for line in
            self.text.lines().filter_map(|line| gpu("").select(line)?.strip_prefix("$ compile "))
        {
            let line = line.replace("{variant}", &self.variant) + " CC=nvcc";
            let words: Vec<&str> = line.split_whitespace().collect();
            compile(words[0], &words[1..]);
        }
    }

    fn play_on_card(&self, record: bool) -> Result<(), Failed> {
        let log = tempfile::NamedTempFile::new()?;
        let record = record && self.is_replayed();
        let keep = || {
            let file = record.then(|| std::fs::File::create(self.recording()).unwrap());
            file.map(|file| {
                Command::new("gzip").arg("-9nc").arg(log.path()).stdout(file).status().unwrap()
            });
            false
        };
        let choice =
            if record { format!("nvidia-record:{}", log.path().display()) } else { "auto".into() };
        play_file(&self.text, &self.variant, &gpu(&choice), &keep)
    }

    /// The program runs until it loads the driver's library, where a stand-in keeps it.
    fn replay(&self, edit: impl FnOnce(String) -> String) -> Result<(), Failed> {
        let directory = tempfile::tempdir()?;
        let log = directory.path().join("recording");
        let unpacked = Command::new("gzip").arg("-dc").arg(self.recording()).output()?;
        assert!(unpacked.status.success());
        std::fs::write(&log, edit(String::from_utf8(unpacked.stdout)?))?;
        std::fs::copy(
            compile("cuda/driver_stand_in.c", &["-shared", "-fPIC"]),
            directory.path().join("libcuda.so.1"),
        )?;
        let mut gpu = gpu(&format!("nvidia-replay:{}", log.display()));
        gpu.environment.push(("LD_LIBRARY_PATH".into(), directory.path().display().to_string()));
        gpu.environment.push(("CUDA_HOME".into(), support::nvcc::toolkit().display().to_string()));
        play_file(&self.text, &self.variant, &gpu, &|| true)
    }
}

/// The recording's only step is given the status of a call that never returned.
fn a_hung_driver_gives_a_prompt() -> Result<(), Failed> {
    let mut case = cases().into_iter().find(|case| case.name == "optimised").unwrap();
    case.text.truncate(case.text.find("$ replay ends").unwrap());
    case.text += "...driver has hung in moving a warp...\n(gdb) continue\n...The program is being \
                  ended: NVIDIA's driver has hung...\nProgram terminated with signal SIGKILL, \
                  Killed.\n$ replay ends\n";
    case.replay(|log| {
        let step = log.find("SingleStepWarp").unwrap();
        let status = step + log[step..].find(" = ").unwrap();
        format!("{} = fffc\n", &log[..status])
    })
}

/// The recording's warp, which stopped just after a store, is put before it with one bad address.
fn autostep_names_the_lane_before_the_store() -> Result<(), Failed> {
    let mut case = cases().into_iter().find(|case| case.name == "last-line").unwrap();
    case.text.truncate(case.text.find("(gdb)").unwrap());
    case.text += "(gdb) autostep unannounced.cu:{store}\n(gdb) run\nLane 9: 4-byte store to \
                  unmapped address 0x4000000024, which has yet...\n(gdb) print/d threadIdx.x\n$1 \
                  = 9\n$ replay ends\n";
    case.replay(|log| {
        let word_after = |text: &str| log.split(text).nth(1).unwrap().split(' ').next().unwrap();
        let exit = u64::from_str_radix(word_after(" SetBreakpoint 0 "), 16).unwrap();
        let store = exit - wb_sass::SIZE;
        let sm = word_after(" ReadRegister 0 ");
        let bytes = |pc: u64| format!("{:016x}", pc.swap_bytes())[..12].to_owned();
        let mut log = log
            .replace(&format!(" {exit:x} "), &format!(" {store:x} "))
            .replace(&bytes(exit), &bytes(store));
        for lane in 0..32 {
            let high = if lane == 9 { 0x40 } else { 0x20 };
            for low in [2, 4, 6] {
                let question = format!("0 ReadRegister 0 {sm} 0 {lane:x}");
                log += &format!("{question} {low} = 0 x{:02x}\n", 4 * lane);
                log += &format!("{question} {} = 0 x{high:02x}\n", low + 1);
            }
        }
        log + "0 ReadGlobalMemory 2000000000 1 = 0 x\n"
    })
}

fn main() {
    let (own, rest): (Vec<String>, Vec<String>) =
        std::env::args().partition(|word| word == "--record" || word == "--bench");
    let mut arguments = Arguments::from_iter(rest);
    let mut trials = Vec::new();
    if own.contains(&"--bench".into()) {
        return bench::main(arguments.filter.as_deref());
    } else if support::bundle().is_some() {
        // Several debuggers on one card hang.
        arguments.test_threads = Some(1);
        let cases = cases();
        let record = !own.is_empty();
        std::thread::scope(|scope| {
            cases.iter().for_each(|case| _ = scope.spawn(|| case.compile()))
        });
        trials.extend(
            cases
                .into_iter()
                .map(|case| Trial::test(case.name.clone(), move || case.play_on_card(record))),
        );
        trials.extend(scripted::trials().into_iter().chain(dumps::trials_on_card(record)));
    } else {
        let replayed = cases().into_iter().filter(Case::is_replayed);
        trials.extend(replayed.map(|case| {
            Trial::test(format!("replay {}", case.name), move || case.replay(|log| log))
        }));
        trials.push(Trial::test("hung driver", a_hung_driver_gives_a_prompt));
        trials.push(Trial::test("autostep", autostep_names_the_lane_before_the_store));
        trials
            .extend(compiled::trials().into_iter().chain(dumps::trials()).chain(filters::trials()));
    }
    libtest_mimic::run(&arguments, trials).exit();
}
