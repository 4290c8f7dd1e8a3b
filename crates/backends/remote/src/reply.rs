//! Why a stub says that it has stopped.

/// A process's id and a thread's. A stub that has one process gives no id for it: that is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Id {
    pub process: u32,
    pub thread: u64,
}

pub fn number(text: &str) -> Option<u64> {
    u64::from_str_radix(text, 16).ok()
}

impl Id {
    pub fn parse(text: &str) -> Option<Self> {
        let (process, thread) = match text.strip_prefix('p') {
            Some(both) => both.split_once('.')?,
            None => ("0", text),
        };
        Some(Self { process: number(process)?.try_into().ok()?, thread: number(thread)? })
    }
}

impl std::fmt::Display for Id {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.process != 0 {
            write!(f, "p{:x}.", self.process)?;
        }
        write!(f, "{:x}", self.thread)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    /// Only the signal says.
    Unstated,
    /// The pc has been put back to the trap instruction.
    Trap,
    Watch(u64),
    Syscall {
        number: u64,
        entering: bool,
    },
    Fork {
        child: Id,
        vfork: bool,
    },
    VforkDone,
    Exec,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    Stopped {
        signal: u8,
        thread: Option<Id>,
        reason: Reason,
    },
    /// `value` is the protocol's number of the signal that killed it, or its exit code.
    Ended {
        process: Option<u32>,
        was_killed: bool,
        value: u8,
    },
    /// The threads that were let run have all ended.
    NothingRuns,
    Output(Vec<u8>),
}

impl Reply {
    pub fn parse(packet: &[u8]) -> Option<Self> {
        let (kind, rest) = str::from_utf8(packet).ok()?.split_at_checked(1)?;
        match kind {
            "N" => Some(Self::NothingRuns),
            "O" => hex::decode(rest).ok().map(Self::Output),
            "W" | "X" => {
                let (value, process) = rest.split_once(";process:").unwrap_or((rest, ""));
                let process = number(process).map(|process| process as u32);
                Some(Self::Ended { process, was_killed: kind == "X", value: number(value)? as u8 })
            }
            "S" | "T" => {
                let (signal, fields) = rest.split_at_checked(2)?;
                let mut thread = None;
                let mut reason = Reason::Unstated;
                for (name, value) in fields.split(';').filter_map(|field| field.split_once(':')) {
                    match name {
                        "thread" => thread = Some(Id::parse(value)?),
                        "swbreak" => reason = Reason::Trap,
                        "watch" | "rwatch" | "awatch" => reason = Reason::Watch(number(value)?),
                        "syscall_entry" | "syscall_return" => {
                            reason = Reason::Syscall {
                                number: number(value)?,
                                entering: name == "syscall_entry",
                            }
                        }
                        "fork" | "vfork" => {
                            reason =
                                Reason::Fork { child: Id::parse(value)?, vfork: name == "vfork" }
                        }
                        "vforkdone" => reason = Reason::VforkDone,
                        "exec" => reason = Reason::Exec,
                        _ => {}
                    }
                }
                Some(Self::Stopped { signal: number(signal)? as u8, thread, reason })
            }
            _ => None,
        }
    }
}
