//! The simulator's checks: turning them on, and reading what they found.

use crate::settings::{Field, on_off, parse_flag};
use crate::table::Table;
use std::fmt;
use wb_engine::Setup;
use wb_symbols::{Program, SourcePosition};

/// The simulated device and the library in the program both read this when the program starts.
const CHECK_VARIABLE: &str = "WAVEBREAK_SIM_CHECK";

pub fn register(table: &mut Table) {
    table.setting(
        "gpu check",
        Field::Custom {
            get: |it| on_off(it.inferior().setup.environment.contains_key(std::ffi::OsStr::new(CHECK_VARIABLE))).into(),
            set: |it, text| {
                let id = it.inferior().id;
                set_checks(&mut it.engine.inferior_mut(id)?.setup, parse_flag(text)?);
                if it.inferior().is_live() {
                    say!(it, "This takes effect when the program is next run.");
                }
                Ok(())
            },
        },
        "Checking of GPU code is {}.",
        "whether the simulator stops at stray accesses, races, use of unwritten memory and partial barriers.",
    );
}

pub fn set_checks(setup: &mut Setup, on: bool) {
    if on {
        setup.environment.insert(CHECK_VARIABLE.into(), "1".into());
    } else {
        setup.environment.remove(std::ffi::OsStr::new(CHECK_VARIABLE));
    }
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
    pub fn new(description: &'a str, program: &Program) -> Self {
        let place = |clause: &'a str| {
            let (what, addresses) = clause.split_once(" at ")?;
            let addresses = addresses.split(' ').map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
            let mut addresses: Vec<u64> = addresses.collect::<Option<_>>()?;
            // A stack runs from our own library through the program to the C library's start-up code.
            let is_foreign = |&address: &u64| {
                program.module_at(address).is_none_or(|loaded| {
                    loaded.module.name().contains("/libc.so") || loaded.module.name().contains("/libwavebreak-")
                })
            };
            if !addresses.iter().all(is_foreign) {
                addresses.retain(|address| !is_foreign(address));
            }
            let lines = |&address: &u64| {
                let callers = program.functions_at(address).into_iter().filter_map(|function| function.call_site());
                program
                    .line_at(address)
                    .map(|line| line.position())
                    .into_iter()
                    .chain(callers)
                    .map(move |at| (address, at))
            };
            let lines: Vec<_> = addresses.iter().flat_map(lines).filter(|(_, position)| position.line > 0).collect();
            let best = lines.iter().find(|(_, position)| !is_library_code(position)).or(lines.first()).cloned();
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
            Some(position) => write!(f, "{} at {}:{}", self.what, position.file.name(), position.line),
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
