//! What whoever starts a program tells its device, through the program's environment.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::sync::LazyLock;
use std::{env, io};

use wb_sim::Translation;
use wb_sim_preload::protocol::{DEVICE_PROGRAM_VARIABLE, LIKE_LINUX_VARIABLE};

use crate::card::{Card, MAX_CARDS, simulated_names};
use wb_simulated::{SEED_VARIABLE, parse_seed};

const CARDS_VARIABLE: &str = "WAVEBREAK_SIM_CARDS";
const NATIVE_VARIABLE: &str = "WAVEBREAK_SIM_NATIVE";
const ANNOUNCE_VARIABLE: &str = "WAVEBREAK_SIM_ANNOUNCE";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    /// Empty for one card that suits the program's code.
    pub cards: Vec<Card>,
    /// The device says on the program's standard error that it has started.
    pub announce: bool,
    /// Shuffles the order in which waves run.
    pub seed: Option<u64>,
    /// The driver does as Linux's does even where that only harms: the runtime writes core files of
    /// its own, device memory is left out of the kernel's, and the processor can be overridden.
    pub like_linux: bool,
}

/// [`Settings::like_linux`], in the device.
pub(crate) fn is_like_linux() -> bool {
    env::var_os(OsStr::from_bytes(LIKE_LINUX_VARIABLE.to_bytes())).is_some()
}

/// Whether the simulator is to keep the limits that debugging has on real cards.
pub fn like_hardware() -> bool {
    env::var_os("WAVEBREAK_SIM_LIKE_HARDWARE")
        .is_some_and(|value| !value.is_empty() && value != "0")
}

/// When kernels' code is translated to the host's.
pub(crate) fn translation() -> Translation {
    match env::var(NATIVE_VARIABLE).as_deref() {
        Ok("never") => Translation::Never,
        Ok("always") => Translation::Always,
        _ => Translation::WhenHot,
    }
}

/// Whether launches are first tried both interpreted and as native code.
pub(crate) fn compares_native_code() -> bool {
    static COMPARES: LazyLock<bool> =
        LazyLock::new(|| env::var_os(NATIVE_VARIABLE).is_some_and(|value| value == "compare"));
    *COMPARES
}

/// Reads a list such as `gfx90a,gfx90a`.
pub fn parse_cards(list: &str) -> Result<Vec<Card>, String> {
    let cards = (0..).zip(list.split(',').map(str::trim)).map(|(index, target)| {
        let card = Card::for_target(&target.to_ascii_lowercase());
        let unknown = || {
            format!("{target:?} is not a GPU that is simulated; these are: {}", simulated_names())
        };
        card.map(|card| Card { index, ..card }).ok_or_else(unknown)
    });
    let cards = cards.collect::<Result<Vec<_>, _>>()?;
    if cards.len() > MAX_CARDS {
        Err(format!("at most {MAX_CARDS} GPUs can be simulated"))
    } else {
        Ok(cards)
    }
}

impl Settings {
    /// Makes a program with this environment, and all that it starts, use the simulator.
    pub fn apply(&self, environment: &mut BTreeMap<OsString, OsString>) -> io::Result<()> {
        let users = environment.get(OsStr::new("LD_PRELOAD")).map(OsString::as_os_str);
        let is_checked = environment.contains_key(OsStr::new(wb_target::FindingKinds::VARIABLE));
        let preload = wb_sim_preload::preload_list(users, &wb_sim_preload::install(is_checked)?);
        environment.insert("LD_PRELOAD".into(), preload);
        // A binary that was replaced while we run is still named by its old path.
        let program = env::current_exe()?.into_os_string();
        let program = program.as_bytes().strip_suffix(b" (deleted)").unwrap_or(program.as_bytes());
        let variable = OsStr::from_bytes(DEVICE_PROGRAM_VARIABLE.to_bytes());
        environment.insert(variable.into(), OsStr::from_bytes(program).into());
        let cards: Vec<String> = self.cards.iter().map(Card::target).collect();
        environment.insert(CARDS_VARIABLE.into(), cards.join(",").into());
        environment.insert(ANNOUNCE_VARIABLE.into(), u8::from(self.announce).to_string().into());
        environment.extend(self.seed.map(|seed| (SEED_VARIABLE.into(), seed.to_string().into())));
        let like_linux = OsStr::from_bytes(LIKE_LINUX_VARIABLE.to_bytes());
        if self.like_linux {
            environment.insert(like_linux.into(), "1".into());
        } else {
            environment.remove(like_linux);
        }
        // Otherwise HIP makes small copies with stores by the host, which the device's watchpoints
        // could not see.
        environment.entry("ROC_ENABLE_LARGE_BAR".into()).or_insert("0".into());
        Ok(())
    }

    pub(crate) fn from_environment() -> Result<Self, String> {
        let list = env::var(CARDS_VARIABLE).unwrap_or_default();
        Ok(Self {
            cards: if list.is_empty() { Vec::new() } else { parse_cards(&list)? },
            announce: env::var_os(ANNOUNCE_VARIABLE).is_some_and(|value| value == "1"),
            seed: env::var(SEED_VARIABLE).ok().map(|text| parse_seed(&text)).transpose()?,
            like_linux: is_like_linux(),
        })
    }
}
