//! The AMD GPUs of this machine, and what keeps each from being debugged.

use std::rc::Rc;

use wb_amdgpu_isa::Arch;

use crate::library::{InitializedLibrary, Library};

const TOPOLOGY: &str = "/sys/devices/virtual/kfd/kfd/topology/nodes";
/// Those of Ryzen processors, mostly. Installing the library would not help with them.
const IN_NO_LIBRARY: [&str; 9] = [
    "gfx902", "gfx909", "gfx90c", "gfx1013", "gfx1033", "gfx1034", "gfx1035", "gfx1036", "gfx1103",
];

pub struct InstalledCard {
    pub processor: String,
    /// Why it cannot be debugged, as the end of a sentence about it.
    pub obstacle: Option<String>,
}

/// From the kernel's description of a node. `None` for a CPU.
fn read_node(properties: &str) -> Option<InstalledCard> {
    const DEBUGGING: u32 = 0x8000;
    const DEBUGGING_FIRMWARE: u32 = 0x2000_0000;
    let number = |name: &str| -> Option<u32> {
        properties.lines().find_map(|line| line.strip_prefix(name)?.parse().ok())
    };
    let version = number("gfx_target_version ").filter(|&version| version != 0)?;
    let processor = format!("gfx{}{:x}{:x}", version / 10_000, version / 100 % 100, version % 100);
    let obstacle = match number("capability ").unwrap_or(0) {
        _ if Arch::from_name(&processor).is_none() => Some("is not known to this wavebreak"),
        bits if bits & DEBUGGING == 0 => Some("cannot be debugged with this driver"),
        bits if bits & DEBUGGING_FIRMWARE == 0 => Some("cannot be debugged with this firmware"),
        _ => None,
    };
    Some(InstalledCard { processor, obstacle: obstacle.map(Into::into) })
}

fn obstacle_in_library(library: &Result<Rc<Library>, String>, processor: &str) -> Option<String> {
    let machine =
        (0..=0xff).find(|&flags| Arch::processor_of_elf_flags(flags) == Some(processor))?;
    match library {
        Ok(library) if InitializedLibrary::knows_processor(library, machine) => None,
        _ if IN_NO_LIBRARY.contains(&processor) => {
            Some("is not supported by AMD's debugger library".into())
        }
        Ok(_) => Some("needs a newer version of AMD's debugger library".into()),
        Err(reason) => Some(format!("cannot be debugged: {reason}")),
    }
}

pub fn installed_cards() -> Vec<InstalledCard> {
    let nodes = std::fs::read_dir(TOPOLOGY).into_iter().flatten().count();
    // In a container, only the nodes of its own cards can be read.
    let read = |node: usize| std::fs::read_to_string(format!("{TOPOLOGY}/{node}/properties")).ok();
    let mut cards: Vec<_> = (0..nodes).filter_map(|node| read_node(&read(node)?)).collect();
    let driver = std::cell::LazyCell::new(crate::check_driver);
    let library = std::cell::LazyCell::new(|| Library::load(None, None).map(Rc::new));
    for card in cards.iter_mut().filter(|card| card.obstacle.is_none()) {
        card.obstacle = match &*driver {
            Ok(_) => obstacle_in_library(&library, &card.processor),
            Err(reason) => Some(format!("cannot be debugged: {reason}")),
        };
    }
    cards
}

#[cfg(test)]
mod tests {
    use super::read_node;

    #[test]
    fn a_card_that_cannot_be_debugged_is_named() {
        let card = |version: u32, capability: u32| {
            read_node(&format!("gfx_target_version {version}\ncapability {capability}\n")).unwrap()
        };
        let able = card(90008, 0x2000_8000);
        assert_eq!((&*able.processor, able.obstacle), ("gfx908", None));
        assert!(card(90008, 0x8000).obstacle.unwrap().contains("this firmware"));
        assert!(card(90008, 0).obstacle.unwrap().contains("this driver"));
        assert!(card(120500, 0x2000_8000).obstacle.unwrap().contains("not known"));
        assert!(read_node("gfx_target_version 0\n").is_none());
    }
}
