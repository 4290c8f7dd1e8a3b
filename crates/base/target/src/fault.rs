//! What a GPU can say about a signal.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Address, AddressSpace, Finding, LaneMask};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    /// The lanes at fault, or 0 if they are not known or it is a host thread's.
    pub lanes: LaneMask,
    /// What the first of those lanes tried to reach.
    pub address: Option<Address>,
    pub problem: Problem,
    pub related: Vec<RelatedPlace>,
    /// False when the wave may have run past the faulting instruction.
    pub exact: bool,
}

impl Fault {
    /// One that is exact, and has no related place.
    pub fn new(lanes: LaneMask, address: Option<Address>, problem: Problem) -> Self {
        Self { lanes, address, problem, related: Vec::new(), exact: true }
    }

    pub fn finding(&self) -> Option<&Finding> {
        match &self.problem {
            Problem::Finding(finding) => Some(finding),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Problem {
    /// The signal says all that is known.
    Unexplained,
    /// An exception that only its device has, in that back end's words.
    DeviceSpecific(String),
    /// The address is `None` if the device has lost it.
    BadAccess {
        access: Access,
        address: Option<u64>,
        reason: BadAddress,
    },
    BadJump {
        target: u64,
    },
    /// With the names of the exceptions.
    Arithmetic(Vec<String>),
    /// With the instruction's text or bits.
    IllegalInstruction {
        instruction: String,
        pc: u64,
    },
    /// With what is not, such as an instruction or a format.
    NotSimulated(String),
    /// What the instruction at the pc would run into.
    Foreseen(Box<Problem>),
    /// A bug of the simulator's.
    Internal,
    /// A check has found a bug, which the program can run past.
    Finding(Finding),
    /// In the device's words, of a wave that had ended when the device noticed.
    OfEndedWave {
        description: String,
        pc: Option<u64>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BadAddress {
    Unmapped,
    /// It starts in mapped memory, which ends at this address.
    UnmappedFrom(u64),
    /// The host has unmapped memory that it had given the GPU.
    UnmappedByHost,
    ReadOnly,
    Misaligned,
    OutsideAddressRange,
    /// With the size of the work-group's shared memory.
    BeyondShared(u32),
    /// With the size of the work-item's stack.
    BeyondStack(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    pub kind: AccessKind,
    /// 0 if it is not known.
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AccessKind {
    Load,
    Store,
    Atomic,
    /// The rest are the runtime's work.
    CopyFrom,
    CopyTo,
    Fill,
    Free,
    Allocate,
}

impl AccessKind {
    pub fn writes(self) -> bool {
        !matches!(self, Self::Load | Self::CopyFrom)
    }
}

/// Another place in the program that has to do with a fault.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RelatedPlace {
    pub role: PlaceRole,
    /// An address within the instruction, then within each of its callers. Never empty.
    pub stack: Vec<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PlaceRole {
    OtherAccess,
    /// Where the value came into a register.
    Loaded,
    Shuffled,
    Produced,
    /// Where an undefined value was first computed with.
    FirstUsed,
    /// The barrier that the lanes at fault have gone past.
    Barrier,
    Allocated,
    Freed,

    /// The host's call that asked for the other side of a race.
    OtherEnqueued,
}

/// What a GPU makes of a signal that a host thread has got.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HostSignal {
    /// It is the program's own.
    Foreign,
    /// The checks have caused it, and their handler must get it unannounced.
    Internal,
    /// The same, but it stands for a finding, at which the thread is to stop.
    Finding(Fault),
}

/// Such as `4-byte store to`.
impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.bytes > 0 {
            write!(f, "{}-byte ", self.bytes)?;
        }
        f.write_str(match self.kind {
            AccessKind::Load => "load from",
            AccessKind::Store => "store to",
            AccessKind::Atomic => "atomic operation on",
            AccessKind::CopyFrom => "copy from",
            AccessKind::CopyTo => "copy to",
            AccessKind::Fill => "fill of",
            AccessKind::Free => "free of",
            AccessKind::Allocate => "allocation of",
        })
    }
}

/// Such as `shared address 0x40`.
pub fn address_phrase(address: Address) -> String {
    let space = match address.space {
        AddressSpace::Local => "shared ",
        AddressSpace::PrivateLane => "private ",
        _ => "",
    };
    format!("{space}address {:#x}", address.offset)
}

/// Words that fit after "Lane 6: ". Of a finding they give only the kind, since the rest takes the
/// program's symbols. They are here because a device with no debugger has to say them too.
impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unexplained => Ok(()),
            Self::DeviceSpecific(words) | Self::OfEndedWave { description: words, .. } => {
                f.write_str(words)
            }
            Self::BadAccess { access, address: Some(address), reason } => {
                write!(f, "{access} {}", reason.phrase(*address))
            }
            Self::BadAccess { access, address: None, .. } => {
                write!(f, "{access} an unmapped address")
            }
            Self::BadJump { target } => write!(f, "jump to unmapped address {target:#x}"),
            Self::Arithmetic(names) => write!(f, "arithmetic exception: {}", names.join(", ")),
            Self::IllegalInstruction { instruction, pc } => {
                write!(f, "illegal instruction {instruction} at {pc:#x}")
            }
            Self::NotSimulated(what) => write!(f, "the simulator does not implement {what}"),
            Self::Foreseen(problem) => write!(f, "{problem}, which has yet to be executed"),
            Self::Internal => {
                f.write_str("internal error in the simulator, at or after this instruction")
            }
            Self::Finding(finding) => f.write_str(finding.kind().name()),
        }
    }
}

impl BadAddress {
    fn phrase(self, at: u64) -> String {
        match self {
            Self::Unmapped => format!("unmapped address {at:#x}"),
            Self::UnmappedFrom(end) => format!("address {at:#x}, which is unmapped from {end:#x}"),
            Self::UnmappedByHost => format!("unmapped host address {at:#x}"),
            Self::ReadOnly => format!("read-only address {at:#x}"),
            Self::Misaligned => format!("misaligned address {at:#x}"),
            Self::OutsideAddressRange => {
                format!("address {at:#x}, which is outside the address range")
            }
            Self::BeyondShared(size) => {
                format!("shared address {at:#x}, beyond the work-group's {size} bytes")
            }
            Self::BeyondStack(size) => {
                format!("private address {at:#x}, beyond the work-item's stack of {size} bytes")
            }
        }
    }
}
