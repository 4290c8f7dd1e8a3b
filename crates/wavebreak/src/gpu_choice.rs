//! `--gpu=` and `WAVEBREAK_GPU`: which back ends serve a session.

use std::env;

use rustix::fs::Access;
use wb_gpu_amd::{AmdBackend, Driver};
use wb_gpu_nvidia::{NvidiaBackend, Source};
use wb_gpu_sim::{Role, SimBackend, driver};
use wb_host::Tracer;
use wb_sim_device::{Card, Settings, parse_cards};
use wb_target::GpuBackend;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GpuChoice {
    /// A card if there is one, and the simulator otherwise.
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
                "{text:?} is not one of auto, none, sim, sim:ARCH, amd, amd-on-sim, nvidia, nvidia-record:FILE or nvidia-replay:FILE"
            )),
        }
    }
}

pub fn amd_card_is_usable() -> bool {
    rustix::fs::access("/dev/kfd", Access::READ_OK | Access::WRITE_OK).is_ok()
}

/// AMD's driver serves only a process's tracer. NVIDIA's has only been tried with one that is.
pub fn tracer(option: Option<&str>) -> Result<Tracer, String> {
    let has_card = amd_card_is_usable() || std::path::Path::new("/dev/nvidiactl").exists();
    Ok(match GpuChoice::new(option)? {
        GpuChoice::Auto if has_card => Tracer::Debugger,
        GpuChoice::Amd | GpuChoice::AmdOnSim(_) | GpuChoice::Nvidia(_) => Tracer::Debugger,
        GpuChoice::Auto | GpuChoice::None | GpuChoice::Sim(_) => Tracer::Keeper,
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
                simulator(Role::UnderLibrary(Settings { cards, ..Settings::default() })),
                Box::new(library),
            ]
        }
        GpuChoice::Auto if amd_card_is_usable() => {
            vec![simulator(Role::AttachOnly), Box::new(AmdBackend::new(None)), nvidia(Source::Card)]
        }
        GpuChoice::Auto => vec![simulator(Role::Fallback), nvidia(Source::Card)],
        GpuChoice::Nvidia(source) => vec![nvidia(source)],
    })
}

#[cfg(test)]
mod tests {
    use super::*;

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
