//! The bugs that checks find. Each comes in a [`crate::Fault`], which has its address and places.

use serde::{Deserialize, Serialize};

use crate::{Access, AccessKind};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Finding {
    /// With what the access was probably meant for.
    OutOfBounds {
        access: Access,
        bounds: Bounds,
    },
    UseAfterFree {
        access: Access,
        bounds: Bounds,
    },
    StackOverflow {
        access: Access,
        limit: u32,
    },
    /// With another work-item of the same launch.
    Race {
        access: Access,
        other: AccessKind,
        block: [u32; 3],
        thread: [u32; 3],
    },
    /// So many lanes of one wave have read an address, changed the value and written it back.
    LostUpdate {
        access: Access,
        lanes: u32,
    },
    /// With work in another stream.
    StreamRace {
        access: Access,
        other: AccessKind,
    },
    /// The host has touched what the GPU may still be using. Whether it wrote is not always known.
    HostRace {
        is_store: bool,
        other: AccessKind,
    },
    Uninitialised {
        usage: Usage,
    },
    /// A value that a shuffle took from an inactive lane.
    InactiveLane {
        usage: Usage,
    },
    PartialBarrier {
        arrived: u32,
        all: u32,
    },
    /// The work-items that have not come to a barrier do nothing more.
    EarlyExit {
        arrived: u32,
        all: u32,
    },
    NotFinite {
        is_nan: bool,
        began_as_nan: bool,
        usage: Usage,
    },
    /// A register is read while the load into it may still be under way.
    MissingWait {
        register: String,
    },
    /// The runtime has refused a call. The error has the runtime's name for it.
    FailedCall {
        function: String,
        error: String,
        purpose: CallPurpose,
    },
    InvalidFree {
        function: String,
        /// The block that the address is in, if any.
        bounds: Option<Bounds>,
        was_freed: bool,
    },
    /// So many blocks from one place were never freed.
    Leak {
        blocks: u64,
        bytes: u64,
    },
    Misaligned {
        access: Access,
    },
    /// A buffer's range has made a load give zero, or has dropped a store.
    Clamped {
        access: Access,
    },
    /// The address is that of the first unwritten byte.
    UnwrittenCopy {
        access: Access,
        bounds: Bounds,
    },
    /// The host has touched the device's own memory.
    HostAccess {
        bounds: Bounds,
    },
}

/// A stretch of the space that the fault's address is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounds {
    pub of: BoundsOf,
    pub start: u64,
    pub size: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BoundsOf {
    Block,
    Variable,
    SharedMemory,
}

/// What was done with a bad value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Usage {
    Arithmetic,
    Comparison,
    Address,
    Atomic,
    Store,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CallPurpose {
    Launch,
    Copy,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Severity {
    Note,
    Warning,
    /// Only this fails a run.
    Error,
}

/// What users switch on and off, and suppress.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum FindingKind {
    OutOfBounds,
    UseAfterFree,
    StackOverflow,
    Race,
    WaveRace,
    StreamRace,
    HostRace,
    Uninitialised,
    InactiveLane,
    PartialBarrier,
    EarlyExit,
    MissingWait,
    RuntimeError,
    InvalidFree,
    FailedCall,
    NotFinite,
    Leak,
    Misaligned,
    Clamped,
    UnwrittenCopy,
    HostAccess,
}

impl FindingKind {
    pub const NAMES: [(Self, &str); 21] = [
        (Self::OutOfBounds, "out-of-bounds"),
        (Self::UseAfterFree, "use-after-free"),
        (Self::StackOverflow, "stack-overflow"),
        (Self::Race, "race"),
        (Self::WaveRace, "wave-race"),
        (Self::StreamRace, "stream-race"),
        (Self::HostRace, "host-race"),
        (Self::Uninitialised, "uninitialised"),
        (Self::InactiveLane, "inactive-lane"),
        (Self::PartialBarrier, "partial-barrier"),
        (Self::EarlyExit, "early-exit"),
        (Self::MissingWait, "missing-wait"),
        (Self::RuntimeError, "runtime-error"),
        (Self::InvalidFree, "invalid-free"),
        (Self::FailedCall, "failed-call"),
        (Self::NotFinite, "not-finite"),
        (Self::Leak, "leak"),
        (Self::Misaligned, "misaligned"),
        (Self::Clamped, "clamped"),
        (Self::UnwrittenCopy, "unwritten-copy"),
        (Self::HostAccess, "host-access"),
    ];

    pub fn all() -> impl Iterator<Item = Self> {
        Self::NAMES.into_iter().map(|(kind, _)| kind)
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::all().find(|kind| kind.name() == name)
    }

    pub fn severity(self) -> Severity {
        match self {
            Self::FailedCall => Severity::Note,
            Self::EarlyExit => Severity::Warning,
            _ => Severity::Error,
        }
    }

    pub fn is_default(self) -> bool {
        use FindingKind::{Clamped, HostAccess, Leak, Misaligned, NotFinite, UnwrittenCopy};
        !matches!(self, NotFinite | Leak | Misaligned | Clamped | UnwrittenCopy | HostAccess)
    }
}

/// The kinds that are looked for. Its default is those that need no asking.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FindingKinds(u32);

impl Default for FindingKinds {
    fn default() -> Self {
        FindingKind::all().filter(|kind| kind.is_default()).collect()
    }
}

impl FromIterator<FindingKind> for FindingKinds {
    fn from_iter<I: IntoIterator<Item = FindingKind>>(kinds: I) -> Self {
        kinds.into_iter().fold(Self(0), Self::with)
    }
}

impl FindingKinds {
    /// Holds the [`FindingKinds::list`] of a program that is to be checked.
    pub const VARIABLE: &str = "WAVEBREAK_SIM_CHECK";

    #[inline]
    pub fn contains(self, kind: FindingKind) -> bool {
        self.0 >> kind as u32 & 1 != 0
    }

    #[must_use]
    pub fn with(self, kind: FindingKind) -> Self {
        Self(self.0 | 1 << kind as u32)
    }

    #[must_use]
    pub fn without(self, kind: FindingKind) -> Self {
        Self(self.0 & !(1 << kind as u32))
    }

    pub fn iter(self) -> impl Iterator<Item = FindingKind> {
        FindingKind::all().filter(move |&kind| self.contains(kind))
    }

    /// The names, with commas between them.
    pub fn list(self) -> String {
        self.iter().map(FindingKind::name).collect::<Vec<_>>().join(",")
    }

    /// Reads such a list, in which `all` and `default` stand for several. The error is the word
    /// that is no kind.
    pub fn from_list(list: &str) -> Result<Self, &str> {
        let mut kinds = Self(0);
        for word in list.split([',', ' ']).filter(|word| !word.is_empty()) {
            kinds = match word {
                "all" => FindingKind::all().collect(),
                "default" => Self(kinds.0 | Self::default().0),
                _ => kinds.with(FindingKind::from_name(word).ok_or(word)?),
            };
        }
        Ok(kinds)
    }
}

/// Something that the checks could not look for in a run, though its kind is switched on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Omission {
    /// A launch came from no call that is followed, or its order was set in a way that is not.
    OrderOfLaunches,
    /// Work may have raced with other work that was too old to be remembered.
    OrderOfOldWork,
    /// A graph has copies or fills whose extent is not known.
    TransfersOfGraphs,
    /// A kernel may signal the host through memory, or a callback was pending.
    RacesWithHost,
    /// A pool took memory back while the GPU stayed busy.
    BlocksOfPools,
    /// A kernel with shared or private memory has no debug information, or no source.
    BoundsOfVariables,
    Textures,
}

impl Omission {
    pub const ALL: [Self; 7] = [
        Self::OrderOfLaunches,
        Self::OrderOfOldWork,
        Self::TransfersOfGraphs,
        Self::RacesWithHost,
        Self::BlocksOfPools,
        Self::BoundsOfVariables,
        Self::Textures,
    ];
}

impl Finding {
    pub fn kind(&self) -> FindingKind {
        match self {
            Self::OutOfBounds { .. } => FindingKind::OutOfBounds,
            Self::UseAfterFree { .. } => FindingKind::UseAfterFree,
            Self::StackOverflow { .. } => FindingKind::StackOverflow,
            Self::Race { .. } => FindingKind::Race,
            Self::LostUpdate { .. } => FindingKind::WaveRace,
            Self::StreamRace { .. } => FindingKind::StreamRace,
            Self::HostRace { .. } => FindingKind::HostRace,
            Self::Uninitialised { .. } => FindingKind::Uninitialised,
            Self::InactiveLane { .. } => FindingKind::InactiveLane,
            Self::PartialBarrier { .. } => FindingKind::PartialBarrier,
            Self::EarlyExit { .. } => FindingKind::EarlyExit,
            Self::NotFinite { .. } => FindingKind::NotFinite,
            Self::MissingWait { .. } => FindingKind::MissingWait,
            Self::FailedCall { purpose: CallPurpose::Other, .. } => FindingKind::FailedCall,
            Self::FailedCall { .. } => FindingKind::RuntimeError,
            Self::InvalidFree { .. } => FindingKind::InvalidFree,
            Self::Leak { .. } => FindingKind::Leak,
            Self::Misaligned { .. } => FindingKind::Misaligned,
            Self::Clamped { .. } => FindingKind::Clamped,
            Self::UnwrittenCopy { .. } => FindingKind::UnwrittenCopy,
            Self::HostAccess { .. } => FindingKind::HostAccess,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kinds_are_read_back_from_their_names() {
        for (kind, name) in FindingKind::NAMES {
            assert_eq!(kind.name(), name);
        }
        let kinds = FindingKinds::default().with(FindingKind::Leak);
        assert_eq!(FindingKinds::from_list(&kinds.list()), Ok(kinds));
        assert_eq!(FindingKinds::from_list("leak, default"), Ok(kinds));
        assert_eq!(FindingKinds::from_list("race,rice"), Err("rice"));
    }
}
