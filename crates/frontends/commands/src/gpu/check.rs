//! The simulator's checks: turning them and shuffling on, and reading what they found.

pub use super::stray_addresses::describe_stray_address;
use crate::Debugger;
use crate::settings::Field;
use crate::table::Table;
use std::ffi::OsStr;
use std::fmt;
use wb_engine::Setup;
use wb_symbols::{Program, SourcePosition};

// The simulated device and the library in the program read these when the program starts.
const CHECK_VARIABLE: &str = "WAVEBREAK_SIM_CHECK";
const SEED_VARIABLE: &str = "WAVEBREAK_SIM_SEED";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Checks {
    Off,
    On,
    /// Also for NaNs and infinities.
    WithNan,
}

pub fn register(table: &mut Table) {
    table.setting(
        "gpu check",
        Field::Choice {
            words: &["off", "on", "nan"],
            get: |it| variable(it, CHECK_VARIABLE).map_or(0, |value| 1 + usize::from(value == "nan")),
            set: |it, index| {
                change_setup(it, |setup| set_checks(setup, [Checks::Off, Checks::On, Checks::WithNan][index]))
            },
        },
        "Checking of GPU code is {}.",
        "whether the simulator stops at stray accesses, races, use of unwritten memory and partial barriers.\n\
         With \"nan\" it also stops where a NaN or an infinity that arithmetic has made is stored.",
    );
    table.setting(
        "gpu seed",
        Field::Custom {
            get: |it| variable(it, SEED_VARIABLE).unwrap_or("off".into()),
            set: |it, text| {
                let seed = text.parse::<u64>().ok();
                if seed.is_none() && text != "off" {
                    bail!("The seed must be a whole number from 0 to {}, or \"off\".", u64::MAX);
                }
                change_setup(it, |setup| set_seed(setup, seed))
            },
        },
        "The seed for the order of waves is {}.",
        "the seed by which the simulator shuffles the order of waves, or \"off\".",
    );
}

fn variable(debugger: &Debugger, name: &str) -> Option<String> {
    debugger
        .inferior()
        .setup
        .environment
        .get(OsStr::new(name))
        .map(|value| value.to_string_lossy().into_owned())
}

fn change_setup(debugger: &mut Debugger, change: impl FnOnce(&mut Setup)) -> crate::Result {
    change(&mut debugger.engine.inferior_mut(debugger.scope.inferior)?.setup);
    if debugger.inferior().is_live() {
        say!(debugger, "This takes effect when the program is next run.");
    }
    Ok(())
}

fn set_variable(setup: &mut Setup, name: &str, value: Option<&str>) {
    match value {
        Some(value) => setup.environment.insert(name.into(), value.into()),
        None => setup.environment.remove(OsStr::new(name)),
    };
}

pub fn set_checks(setup: &mut Setup, checks: Checks) {
    let value = if checks == Checks::WithNan { "nan" } else { "1" };
    set_variable(setup, CHECK_VARIABLE, (checks != Checks::Off).then_some(value));
}

pub fn set_seed(setup: &mut Setup, seed: Option<u64>) {
    set_variable(setup, SEED_VARIABLE, seed.map(|seed| seed.to_string()).as_deref());
}

/// Whether a line belongs to the compiler or to an installed library, rather than to the user.
pub fn is_library_code(position: &SourcePosition) -> bool {
    ["/usr/include", "/usr/lib", "/usr/bin", "/opt/rocm"]
        .iter()
        .any(|prefix| position.file.path().to_string_lossy().starts_with(prefix))
}

/// Another place that has to do with a fault.
pub struct RelatedPlace<'a> {
    /// Such as "the block was allocated".
    pub what: &'a str,
    pub address: u64,
    pub position: Option<SourcePosition>,
}

/// A fault's description, with its clauses `; WHAT at ADDRESS...` looked up in the program.
pub struct Explanation<'a> {
    pub summary: &'a str,
    pub related: Vec<RelatedPlace<'a>>,
}

impl<'a> Explanation<'a> {
    /// The kind and the message of what a check has found, if this is no plain fault.
    pub fn finding(&self) -> Option<(&'a str, &'a str)> {
        self.summary.split_once(": ")
    }

    pub fn new(description: &'a str, program: &Program) -> Self {
        let place = |clause: &'a str| {
            let (what, addresses) = clause.split_once(" at ")?;
            let addresses = addresses
                .split(' ')
                .map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
            let mut addresses: Vec<u64> = addresses.collect::<Option<_>>()?;
            // A stack runs from our own library through the program to the C library's start-up
            // code.
            let is_foreign = |&address: &u64| {
                program.module_at(address).is_none_or(|loaded| {
                    loaded.module.name().contains("/libc.so")
                        || loaded.module.name().contains("/libwavebreak-")
                })
            };
            if !addresses.iter().all(is_foreign) {
                addresses.retain(|address| !is_foreign(address));
            }
            let lines = |&address: &u64| {
                let callers = program
                    .functions_at(address)
                    .into_iter()
                    .filter_map(|function| function.call_site());
                program
                    .line_at(address)
                    .map(|line| line.position())
                    .into_iter()
                    .chain(callers)
                    .map(move |at| (address, at))
            };
            let lines: Vec<_> = addresses
                .iter()
                .flat_map(lines)
                .filter(|(_, position)| position.line > 0)
                .collect();
            let best = lines
                .iter()
                .find(|(_, position)| !is_library_code(position))
                .or(lines.first())
                .cloned();
            Some(RelatedPlace {
                what,
                address: best.as_ref().map_or(addresses[0], |it| it.0),
                position: best.map(|it| it.1),
            })
        };
        let (summary, clauses) = description.split_once("; ").unwrap_or((description, ""));
        match clauses.split("; ").map(place).collect() {
            Some(related) => Self { summary, related },
            None => Self { summary: description, related: Vec::new() },
        }
    }
}

impl fmt::Display for RelatedPlace<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.position {
            Some(position) => {
                write!(f, "{} at {}:{}", self.what, position.file.name(), position.line)
            }
            None => write!(f, "{} at {:#x}", self.what, self.address),
        }
    }
}

impl fmt::Display for Explanation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.summary)?;
        self.related.iter().try_for_each(|place| write!(f, "; {place}"))
    }
}
