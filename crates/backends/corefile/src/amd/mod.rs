//! The GPU's state as AMD's runtime and ROCgdb leave it: a note that lists the driver's cards and
//! queues, and each queue's waves where the card has saved them in the process's memory.

mod code;
mod note;
mod queue;
mod segments;

use std::rc::Rc;

pub use note::{NOTE_OWNER, NOTE_TYPE, Note};
pub use segments::{SEGMENT_ALIGNMENT, Segment, add_segments};
use wb_amdgpu_isa::Arch;
use wb_target::{Signal, ThreadId};

use crate::gpu::SavedGpu;
use crate::memory::SavedMemory;
use crate::snapshot::Snapshot;

pub struct Reading {
    pub gpu: SavedGpu,
    /// The first wave that trapped, its first active lane and the signal.
    pub selected: Option<(ThreadId, u32, Option<Signal>)>,
    pub warnings: Vec<String>,
}

/// `program_code` is the code objects in the program's file.
pub fn read(
    note: &Note,
    memory: &Rc<SavedMemory>,
    program_code: &[&[u8]],
    is_truncated: bool,
) -> Reading {
    let mut snapshot = Snapshot::default();
    let mut warnings = Vec::new();
    let mut unread_queues = 0;
    let mut lacks_origins = false;
    for (id, card) in (1..).zip(&note.cards) {
        let arch = Arch::from_name(&card.processor());
        snapshot.agents.push(card.describe(id, arch.is_some()));
        let Some(arch) = arch else {
            warnings.push(format!("The waves of a {} cannot be read.", card.processor()));
            continue;
        };
        for entry in note.queues.iter().filter(|queue| queue.gpu_id == card.gpu_id) {
            let records_origins = note.records_origins || card.always_records_origins;
            let reader = queue::Reader { memory, card, agent: id, arch, entry, records_origins };
            let known_waves = snapshot.waves.len();
            unread_queues += usize::from(reader.add_to(&mut snapshot).is_none());
            lacks_origins |= !records_origins && snapshot.waves.len() > known_waves;
        }
    }
    let (code, is_of_program) = code::objects(note, memory, program_code);
    if !is_of_program && !is_truncated {
        warnings.push(
            "None of the program's GPU code is in the core file; is it of another build?".into(),
        );
    }
    if unread_queues > 0 && !note.may_be_of(memory) {
        warnings.push(
            "The runtime keeps the waves in host memory, so this file has only device \
             memory.\nFor the waves, add the host's core file of the same crash: target core CORE \
             GPUCORE"
                .into(),
        );
    } else if unread_queues > 0 {
        warnings.push(format!(
            "The waves of {unread_queues} of the GPU's queues are missing or damaged."
        ));
    }
    if lacks_origins {
        warnings.push(
            "The card did not record the waves' dispatches and work-groups. It does if the \
             program runs with HSA_ENABLE_DEBUG=1."
                .into(),
        );
    } else if snapshot.waves.iter().any(|saved| saved.wave.place.is_none()) {
        warnings.push("The dispatches of some waves are not in the core file.".into());
    }
    if let Some((_, _, Some(queue::SIGSEGV | queue::SIGBUS))) = snapshot.selected {
        warnings.push(
            "The wave may have run past the faulting instruction, and the card does not say which \
             lane was at fault."
                .into(),
        );
    }
    let first_wave =
        snapshot.waves.first().map(|saved| (saved.wave.id, queue::first_lane(saved), None));
    let selected = snapshot.selected.or(first_wave);
    Reading { gpu: SavedGpu::in_memory(snapshot, code, Rc::clone(memory)), selected, warnings }
}
