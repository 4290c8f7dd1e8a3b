//! What a check has covered, and why it may not be trusted.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::{Value, json};
use wb_simulated::journal::Entry;
use wb_target::Omission;

use super::formats::process_json;
use super::report::Process;

/// Something that went unchecked.
pub enum Gap {
    NoKernel,
    Interrupted,
    Cuda(Process),
    RefusedInstruction(Process),
    /// It has loaded the runtime, but has lost the environment or the device has failed.
    NoSimulator(Process),
    /// It has ended while a kernel of its own ran.
    Unfinished(Process),
    Killed(Process, wb_target::Signal),
    /// The debugger lost hold of a process or of its GPU.
    Lost(String),
}

#[derive(Default)]
pub struct Coverage {
    /// Those that launched a kernel.
    pub processes: BTreeSet<u32>,
    pub launches: u64,
    pub blocks: u64,
    pub gaps: Vec<Gap>,
    /// Those with no GPU runtime that outlived the job, such as daemons.
    pub left_running: Vec<Process>,
    /// How many distinct reports were left out.
    pub suppressed: usize,
    /// The default kinds that were switched off.
    pub disabled: Vec<&'static str>,
    /// Unlike a gap, these leave the rest of the check good.
    pub omissions: BTreeSet<Omission>,
}

fn describe(omission: Omission) -> &'static str {
    match omission {
        Omission::OrderOfLaunches => "races between launches whose order is not known",
        Omission::OrderOfOldWork => "races with work far back in another stream",
        Omission::TransfersOfGraphs => "some of a graph's copies and fills",
        Omission::RacesWithHost => "host races while kernels signal or callbacks are pending",
        Omission::BlocksOfPools => "pooled blocks after the GPU stayed busy",
        Omission::BoundsOfVariables => "bounds of arrays that have no -g, source or known place",
        Omission::Textures => "textures and formatted buffers",
    }
}

impl Coverage {
    pub fn count(&mut self, journal: &[(u32, Entry)]) {
        for &(pid, entry) in journal {
            match entry {
                Entry::Launch { blocks } => {
                    self.processes.insert(pid);
                    self.launches += 1;
                    self.blocks = self.blocks.saturating_add(blocks);
                }
                Entry::Omitted(omission) => _ = self.omissions.insert(omission),
                Entry::End | Entry::Failure => {}
            }
        }
    }

    pub fn omitted(&self) -> Vec<&'static str> {
        self.omissions.iter().copied().map(describe).collect()
    }

    pub fn to_json(&self) -> Value {
        json!({
            "complete": self.gaps.is_empty(),
            "processes": self.processes.len(),
            "launches": self.launches,
            "blocks": self.blocks,
            "unchecked": self.gaps.iter().map(Gap::to_string).collect::<Value>(),
            "omitted": self.omitted(),
            "suppressed": self.suppressed,
            "disabled": self.disabled,
            "leftRunning": self.left_running.iter().map(process_json).collect::<Value>(),
        })
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoKernel => {
                write!(f, "no kernel ran on the simulator (--allow-no-kernels accepts that)")
            }
            Self::Interrupted => write!(f, "the run was interrupted"),
            Self::Cuda(process) => write!(f, "{process} uses CUDA, which cannot be checked"),
            Self::RefusedInstruction(process) => {
                write!(f, "{process} came to an instruction that is not simulated")
            }
            Self::NoSimulator(process) => write!(f, "the simulator did not start in {process}"),
            Self::Unfinished(process) => write!(f, "{process} ended before its kernels did"),
            Self::Killed(process, signal) => {
                write!(f, "{process} was ended by {}", wb_engine::signals::name(*signal))
            }
            Self::Lost(reason) => f.write_str(reason.trim_end_matches('.')),
        }
    }
}

/// Such as `3 launches (96 blocks) of 1 process`.
impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counted = |count: u64, word: &str, ending: &str| {
            format!("{count} {word}{}", if count == 1 { "" } else { ending })
        };
        write!(
            f,
            "{} ({}) of {}",
            counted(self.launches, "launch", "es"),
            counted(self.blocks, "block", "s"),
            counted(self.processes.len() as u64, "process", "es")
        )
    }
}
