//! The command line of `wavebreak check`.

use std::ffi::OsString;

use wb_target::{FindingKind, FindingKinds};

use super::formats::Format;

pub const USAGE: &str = "\
Usage: wavebreak check [OPTION...] PROGRAM [ARGUMENT...]
Runs PROGRAM and its children on a simulated AMD GPU, and reports stray accesses, races, use of
unwritten memory, partial barriers and misuse of the runtime.
  --enable=KIND,...          look for these too: not-finite, leak, misaligned, clamped,
                             unwritten-copy, host-access, or all
  --disable=KIND,...         do not look for these
  --nan                      the same as --enable=not-finite
  --suppressions=FILE        leave out the reports that FILE matches
  --write-suppressions=FILE  write a FILE that matches this run's reports
  --format=text|json|sarif   text goes to standard error, and the others to standard output
  --output=FILE              write there instead; with %p or %r, a file for each process or rank
  --allow-no-kernels         accept a run in which no kernel was launched
  --seed N                   shuffle the order of the waves
  --gpu=sim:ARCH             choose the simulated card
The exit status is 1 if a fault was found, 2 if something could not be checked, and otherwise the
program's.";

/// CTest puts this and a file's name before all other arguments of its memory checker.
pub const CTEST_OPTION: &str = "--log-file";

pub struct Options<'a> {
    pub gpu: &'a str,
    pub kinds: FindingKinds,
    pub seed: Option<u64>,
    pub allows_no_kernels: bool,
    pub suppressions: Vec<&'a str>,
    pub new_suppressions: Option<&'a str>,
    pub format: Format,
    pub output: Option<&'a str>,
    /// The program, then its arguments.
    pub command: &'a [OsString],
}

fn kinds_in(list: &str) -> Result<FindingKinds, String> {
    FindingKinds::from_list(list).map_err(|word| {
        let all: Vec<&str> = FindingKind::all().map(FindingKind::name).collect();
        format!("{word:?} is no kind that can be switched; these are: {}.", all.join(", "))
    })
}

/// `None` asks for the usage.
pub fn parse(mut arguments: &[OsString]) -> Result<Option<Options<'_>>, String> {
    let mut options = Options {
        gpu: "sim",
        kinds: FindingKinds::default(),
        seed: None,
        allows_no_kernels: false,
        suppressions: Vec::new(),
        new_suppressions: None,
        format: Format::Text,
        output: None,
        command: &[],
    };
    while let Some(argument) =
        arguments.first().and_then(|first| first.to_str()).filter(|text| text.starts_with('-'))
    {
        arguments = &arguments[1..];
        let (name, attached) = argument.split_once('=').unzip();
        let mut value = || {
            let given = attached.or_else(|| arguments.split_off_first()?.to_str());
            given.filter(|it| !it.is_empty()).ok_or(format!("{argument} needs a value."))
        };
        match name.unwrap_or(argument) {
            "--gpu" => options.gpu = value()?,
            "--format" => options.format = Format::from_name(value()?)?,
            "--seed" => {
                options.seed = Some(wb_simulated::parse_seed(value()?).map_err(|it| it + ".")?)
            }
            "--output" => options.output = Some(value()?),
            CTEST_OPTION => {
                options.output = Some(value()?);
                options.format = Format::CTest;
            }
            "--suppressions" => options.suppressions.push(value()?),
            "--write-suppressions" => options.new_suppressions = Some(value()?),
            "--enable" => {
                options.kinds = kinds_in(value()?)?.iter().fold(options.kinds, FindingKinds::with)
            }
            "--disable" => {
                options.kinds =
                    kinds_in(value()?)?.iter().fold(options.kinds, FindingKinds::without)
            }
            _ => match argument {
                "--allow-no-kernels" => options.allows_no_kernels = true,
                "--nan" => options.kinds = options.kinds.with(FindingKind::NotFinite),
                "--" => break,
                "-h" | "--help" => return Ok(None),
                _ => return Err(format!("unrecognized option {argument:?}.\n{USAGE}")),
            },
        }
    }
    if !options.gpu.starts_with("sim") {
        return Err("the checks run only on the simulator.".into());
    }
    if arguments.is_empty() {
        return Err(format!("which program?\n{USAGE}"));
    }
    options.command = arguments;
    Ok(Some(options))
}
