//! One simulated card: its processor, and the numbers by which the runtime and a debugger know it.

use wb_amdgpu_isa::{Arch, Generation};

pub const COMPUTE_UNITS: u32 = 128;
pub const WAVES_PER_COMPUTE_UNIT: u32 = 32;
/// No work-group starts while a card holds this many waves.
pub const RESIDENT_WAVES: usize = (COMPUTE_UNITS * WAVES_PER_COMPUTE_UNIT) as usize;
pub const MAX_CARDS: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Card {
    pub index: u32,
    /// The exact name, such as `gfx1031`.
    pub processor: String,
    pub arch: Arch,
    pub xnack: bool,
    pub sram_ecc: bool,
}

impl Card {
    /// The card for a target id such as `gfx90a:xnack+`, if we simulate its processor.
    pub fn for_target(target: &str) -> Option<Self> {
        let arch =
            Arch::from_name(target).filter(|arch| simulated_architectures().contains(arch))?;
        let mut parts = target.split(':');
        let processor =
            parts.next().filter(|name| !name.ends_with("generic")).unwrap_or(arch.name());
        let features: Vec<&str> = parts.collect();
        let known =
            |feature: &&str| matches!(*feature, "xnack+" | "xnack-" | "sramecc+" | "sramecc-");
        features.iter().all(known).then(|| Self {
            index: 0,
            processor: processor.into(),
            arch,
            xnack: features.contains(&"xnack+"),
            sram_ecc: arch.supports_ecc() && !features.contains(&"sramecc-"),
        })
    }

    /// The inverse of [`Card::for_target`].
    pub fn target(&self) -> String {
        let feature = |on: bool, name: &'static str| if on { name } else { "" };
        let ecc_is_off = self.arch.supports_ecc() && !self.sram_ecc;
        [&self.processor, feature(ecc_is_off, ":sramecc-"), feature(self.xnack, ":xnack+")].concat()
    }

    /// Whether the runtime would load code that was compiled for `target` on this card.
    pub fn runs(&self, target: &str) -> bool {
        target.split(':').all(|part| match part {
            "xnack+" | "xnack-" => self.xnack == part.ends_with('+'),
            "sramecc+" | "sramecc-" => self.sram_ecc == part.ends_with('+'),
            _ if part.ends_with("generic") => Arch::from_name(part) == Some(self.arch),
            _ => part == self.processor,
        })
    }

    pub fn gpu_id(&self) -> u32 {
        22_001 + self.index
    }

    /// The digits of the name, read as hexadecimal.
    pub fn number(&self) -> u16 {
        u16::from_str_radix(self.processor.trim_start_matches("gfx"), 16).unwrap_or(0)
    }

    /// The driver's form of the name: gfx90a is 90010, gfx1030 is 100300.
    pub fn target_version(&self) -> u32 {
        let digit = |place: u32| u32::from(self.number()) >> (4 * place) & 0xf;
        (digit(3) * 10 + digit(2)) * 10_000 + digit(1) * 100 + digit(0)
    }

    /// Bus, device and function.
    pub fn pci_location(&self) -> u32 {
        (0xf0 + self.index) << 8
    }

    pub fn simds_per_compute_unit(&self) -> u32 {
        if self.arch.generation() == Generation::Gfx9 { 4 } else { 2 }
    }

    pub fn simd_count(&self) -> u32 {
        COMPUTE_UNITS * self.simds_per_compute_unit()
    }

    pub fn local_memory_size(&self) -> u64 {
        wb_sim::Dispatch::local_capacity(self.arch).into()
    }

    pub fn capability(&self) -> u32 {
        const WIDE_DOORBELLS: u32 = 0x2000;
        const FIRMWARE_SUPPORTS_DEBUGGING: u32 = 0x2000_0000;
        WIDE_DOORBELLS | FIRMWARE_SUPPORTS_DEBUGGING
    }

    /// The graphics driver's number for the family.
    pub fn family(&self) -> u32 {
        match self.arch.generation() {
            Generation::Gfx9 => 141,
            Generation::Gfx10 => 143,
            Generation::Gfx11 => 145,
            Generation::Gfx12 => 152,
        }
    }

    /// Whether the real card can stop a wave right after a faulting or watched access.
    pub fn has_precise_memory(&self) -> bool {
        self.arch.has_unified_registers() || self.arch.generation() == Generation::Gfx12
    }

    /// Whether the real card can be debugged in several processes at once.
    pub fn debugs_several_processes(&self) -> bool {
        !matches!(self.number(), 0x900 | 0x906 | 0x908 | 0x1010..=0x1012 | 0x1030..=0x1032)
    }
}

pub fn simulated_architectures() -> &'static [Arch] {
    &Arch::ALL
}

pub fn simulated_names() -> String {
    let names: Vec<&str> = simulated_architectures().iter().map(|arch| arch.name()).collect();
    format!("{} and their near relatives", names.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_id_gives_the_drivers_version_and_features() {
        let card = Card::for_target("gfx90a:sramecc+:xnack-").unwrap();
        assert_eq!((card.target_version(), card.sram_ecc, card.xnack), (90_010, true, false));
        assert!(Card::for_target("gfx942").unwrap().sram_ecc);
        assert_eq!(Card::for_target("gfx908:sramecc-").unwrap().target(), "gfx908:sramecc-");
        assert_eq!(Card::for_target("gfx1031").unwrap().target_version(), 100_301);
        assert_eq!(Card::for_target("gfx803"), None);
        assert_eq!(Card::for_target("gfx90a:fast"), None);
    }
}
