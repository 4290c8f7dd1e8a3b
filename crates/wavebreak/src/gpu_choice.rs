//! `--gpu=` and `WAVEBREAK_GPU`: which back ends serve a session.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::sync::OnceLock;

use rustix::fs::Access;
use wb_gpu_amd::{AmdBackend, Driver, InstalledCard};
use wb_gpu_nvidia::{NvidiaBackend, Source};
use wb_gpu_sim::{NoCard, Role, SimBackend, driver};
use wb_host::Tracer;
use wb_sim_device::{Card, Settings, gpu_targets, parse_cards, processor_of_version};
use wb_target::GpuBackend;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GpuChoice {
    /// A card if it can be debugged and the program has code for it, and the simulator otherwise.
    Auto,
    None,
    /// With no cards, one that suits the program.
    Sim(Vec<Card>),
    Amd,
    /// AMD's debugger library, over the simulated driver.
    AmdOnSim(Vec<Card>),
    Nvidia(Source),
}

impl GpuChoice {
    /// The option's value if it was given, else the environment's.
    pub fn new(option: Option<&str>) -> Result<Self, String> {
        let (source, text) = match option {
            Some(text) => ("--gpu", text.to_owned()),
            None => ("WAVEBREAK_GPU", env::var("WAVEBREAK_GPU").unwrap_or_default()),
        };
        Self::parse(text.trim()).map_err(|reason| format!("{source}: {reason}."))
    }

    fn parse(text: &str) -> Result<Self, String> {
        let (kind, list) =
            text.split_once(':').map_or((text, None), |(kind, list)| (kind, Some(list)));
        let cards = || list.map_or(Ok(Vec::new()), parse_cards);
        match (kind, list) {
            ("" | "auto", None) => Ok(Self::Auto),
            ("none", None) => Ok(Self::None),
            ("sim", _) => cards().map(Self::Sim),
            ("amd", None) => Ok(Self::Amd),
            ("amd-on-sim", _) => parse_cards(list.unwrap_or("gfx90a")).map(Self::AmdOnSim),
            ("nvidia", None) => Ok(Self::Nvidia(Source::Card)),
            ("nvidia-record", Some(file)) => Ok(Self::Nvidia(Source::Record(file.into()))),
            ("nvidia-replay", Some(file)) => Ok(Self::Nvidia(Source::Replay(file.into()))),
            _ => Err(format!(
                "{text:?} is not one of auto, none, sim, sim:ARCH, amd, amd-on-sim, nvidia, \
                 nvidia-record:FILE or nvidia-replay:FILE"
            )),
        }
    }
}

pub const OVERRIDE_VARIABLE: &str = "HSA_OVERRIDE_GFX_VERSION";

pub fn amd_cards() -> &'static [InstalledCard] {
    static CARDS: OnceLock<Vec<InstalledCard>> = OnceLock::new();
    CARDS.get_or_init(wb_gpu_amd::installed_cards)
}

/// The processor whose code the runtime loads on a card, given the value of [`OVERRIDE_VARIABLE`].
pub fn runs_as(processor: &str, overridden: Option<&OsStr>) -> String {
    overridden
        .and_then(|version| processor_of_version(version.to_str()?))
        .unwrap_or(processor.into())
}

/// A target's features are not compared, since the card's own are not known here.
fn has_code_for(targets: &[String], processor: &str) -> bool {
    targets.iter().filter_map(|target| target.split(':').next()).any(|name| {
        Card::for_target(processor).is_some_and(|card| card.runs(name))
            || name == "gfx11-generic" && processor.starts_with("gfx11")
    })
}

/// Why `auto` simulates for a program with code for these targets. One with none may load any.
pub fn reason_to_simulate(
    cards: &[InstalledCard],
    targets: &[String],
    overridden: Option<&OsStr>,
) -> Option<NoCard> {
    let mut reasons = Vec::new();
    for InstalledCard { processor, obstacle } in cards {
        let loaded = runs_as(processor, overridden);
        let reason = match obstacle {
            _ if !targets.is_empty() && !has_code_for(targets, &loaded) => {
                format!("the program has no code for this machine's {loaded}")
            }
            Some(obstacle) => format!("this machine's {processor} {obstacle}"),
            None => return None,
        };
        if !reasons.contains(&reason) {
            reasons.push(reason);
        }
    }
    Some(if reasons.is_empty() {
        NoCard::Absent
    } else {
        NoCard::Unsuitable(reasons.join(", and "))
    })
}

fn choose_for_program(
    program: &Path,
    environment: &BTreeMap<OsString, OsString>,
) -> Option<NoCard> {
    if amd_cards().is_empty() {
        return Some(NoCard::Absent);
    }
    let overridden = environment.get(OsStr::new(OVERRIDE_VARIABLE)).map(OsString::as_os_str);
    reason_to_simulate(amd_cards(), &gpu_targets(program), overridden)
}

fn amd_driver_opens() -> bool {
    rustix::fs::access("/dev/kfd", Access::READ_OK | Access::WRITE_OK).is_ok()
}

/// AMD's driver serves only a process's tracer.
pub fn tracer(option: Option<&str>) -> Result<Tracer, String> {
    Ok(match GpuChoice::new(option)? {
        GpuChoice::Auto if amd_driver_opens() => Tracer::Debugger,
        GpuChoice::Amd | GpuChoice::AmdOnSim(_) => Tracer::Debugger,
        GpuChoice::Auto | GpuChoice::None | GpuChoice::Sim(_) | GpuChoice::Nvidia(_) => {
            Tracer::Keeper
        }
    })
}

/// The back ends for a debugging session, given the value of `--gpu=` if there was one.
pub fn backends(option: Option<&str>) -> Result<Vec<Box<dyn GpuBackend>>, String> {
    let simulator = |role: Role| -> Box<dyn GpuBackend> { Box::new(SimBackend::new(role)) };
    let nvidia = |source: Source| -> Box<dyn GpuBackend> { Box::new(NvidiaBackend::new(source)) };
    Ok(match GpuChoice::new(option)? {
        GpuChoice::None => Vec::new(),
        GpuChoice::Sim(cards) => {
            vec![simulator(Role::Chosen(Settings { cards, ..Settings::default() }))]
        }
        GpuChoice::Amd => vec![Box::new(AmdBackend::new(None))],
        GpuChoice::AmdOnSim(cards) => {
            driver::expect_cards(cards.clone());
            let library = AmdBackend::new(Some(Driver {
                open: driver::open,
                ioctl: driver::ioctl,
                suspensions: driver::suspensions,
            }));
            vec![
                simulator(Role::UnderLibrary(Settings {
                    cards,
                    like_linux: true,
                    ..Settings::default()
                })),
                Box::new(library),
            ]
        }
        GpuChoice::Auto => {
            let mut all = vec![simulator(Role::Fallback(choose_for_program))];
            if amd_driver_opens() {
                all.push(Box::new(AmdBackend::new(None)));
            }
            all.push(nvidia(Source::Card));
            all
        }
        GpuChoice::Nvidia(source) => vec![nvidia(source)],
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_is_chosen_only_if_it_can_be_debugged_and_has_code() {
        let cards = [
            InstalledCard { processor: "gfx1036".into(), obstacle: Some("is unable".into()) },
            InstalledCard { processor: "gfx1101".into(), obstacle: None },
        ];
        let reason = |targets: &[&str], overridden: Option<&str>| {
            let targets: Vec<String> = targets.iter().map(ToString::to_string).collect();
            reason_to_simulate(&cards, &targets, overridden.map(OsStr::new))
        };
        for targets in [&[][..], &["gfx90a", "gfx1101:xnack-"], &["gfx11-generic"]] {
            assert_eq!(reason(targets, None), None);
        }
        assert_eq!(reason(&["gfx1100"], Some("11.0.0")), None);
        let both = "this machine's gfx1036 is unable, and the program has no code for this \
                    machine's gfx1101";
        assert_eq!(reason(&["gfx1036"], None), Some(NoCard::Unsuitable(both.into())));
        assert_eq!(reason_to_simulate(&[], &[], None), Some(NoCard::Absent));
    }

    #[test]
    fn a_choice_names_its_cards_or_its_mistake() {
        let Ok(GpuChoice::Sim(cards)) = GpuChoice::parse("sim:gfx90a:xnack+, gfx908") else {
            panic!("refused")
        };
        assert_eq!(cards.iter().map(Card::target).collect::<Vec<_>>(), ["gfx90a:xnack+", "gfx908"]);
        assert!(
            GpuChoice::parse("sim:gfx803")
                .unwrap_err()
                .contains("\"gfx803\" is not a GPU that is simulated")
        );
        assert!(GpuChoice::parse("none:gfx90a").unwrap_err().contains("is not one of"));
    }
}
