//! Addresses, which are a space and a number.

use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub enum AddressSpace {
    /// The process's own memory, and the only space a host thread has.
    #[default]
    Global,
    /// Global, local or private, told apart by [`Apertures`].
    Generic,
    /// A work-group's shared memory.
    Local,
    PrivateLane,
    /// The wave's raw scratch, in which the lanes' private memory is interleaved.
    PrivateWave,
    /// A kernel's parameters, on devices that keep them apart from global memory.
    Parameter,
}

impl AddressSpace {
    pub const ALL: [Self; 6] = [
        Self::Global,
        Self::Generic,
        Self::Local,
        Self::PrivateLane,
        Self::PrivateWave,
        Self::Parameter,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Global => "global",
            Self::Generic => "generic",
            Self::Local => "local",
            Self::PrivateLane => "private_lane",
            Self::PrivateWave => "private_wave",
            Self::Parameter => "parameter",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|space| space.name() == name)
    }

    pub fn address_bits(self) -> u32 {
        if matches!(self, Self::Global | Self::Generic) { 64 } else { 32 }
    }

    pub fn null(self) -> u64 {
        if self.address_bits() == 64 { 0 } else { 0xffff_ffff }
    }
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub struct Address {
    pub space: AddressSpace,
    pub offset: u64,
}

impl Address {
    pub const fn new(space: AddressSpace, offset: u64) -> Self {
        Self { space, offset }
    }

    pub const fn global(offset: u64) -> Self {
        Self::new(AddressSpace::Global, offset)
    }

    /// Moves within the space, wrapping at its width.
    #[must_use]
    pub fn plus(self, bytes: u64) -> Self {
        Self::new(
            self.space,
            self.offset.wrapping_add(bytes) & (u64::MAX >> (64 - self.space.address_bits())),
        )
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.space {
            AddressSpace::Global => write!(f, "{:#x}", self.offset),
            space => write!(f, "{}#{:#x}", space.name(), self.offset),
        }
    }
}

/// The windows of generic addresses that stand for local and private memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Apertures {
    pub local_base: u64,
    pub private_base: u64,
    /// Zero when the windows are not known.
    pub size: u64,
}

impl Apertures {
    /// The space that a generic address really names. Other addresses are returned as they are.
    pub fn resolve(&self, address: Address) -> Address {
        if address.space != AddressSpace::Generic {
            return address;
        }
        [(AddressSpace::Local, self.local_base), (AddressSpace::PrivateLane, self.private_base)]
            .into_iter()
            .map(|(space, base)| Address::new(space, address.offset.wrapping_sub(base)))
            .find(|candidate| candidate.offset < self.size)
            .unwrap_or(Address::global(address.offset))
    }

    /// The generic address of the same byte, if the space has one.
    pub fn to_generic(&self, address: Address) -> Option<u64> {
        match address.space {
            AddressSpace::Global | AddressSpace::Generic => Some(address.offset),
            AddressSpace::PrivateWave | AddressSpace::Parameter => None,
            _ if self.size == 0 => None,
            space if address.offset == space.null() => Some(0),
            AddressSpace::Local => Some(self.local_base + address.offset),
            AddressSpace::PrivateLane => Some(self.private_base + address.offset),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn generic_addresses_round_trip() {
        let apertures = Apertures { local_base: 1 << 48, private_base: 2 << 48, size: 1 << 32 };
        for address in [
            Address::global(0x7000),
            Address::new(AddressSpace::Local, 0),
            Address::new(AddressSpace::PrivateLane, 24),
        ] {
            let generic = apertures.to_generic(address).unwrap();
            assert_eq!(apertures.resolve(Address::new(AddressSpace::Generic, generic)), address);
        }
        assert_eq!(apertures.to_generic(Address::new(AddressSpace::Local, 0xffff_ffff)), Some(0));
    }
}
