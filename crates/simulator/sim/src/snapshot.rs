//! Copies of waves and work-groups, without the registers that their kernel was not given.

use wb_target::ThreadId;

use crate::registers::{Row, row, slot};
use crate::scratch::Scratch;
use crate::wave::Progress;
use crate::{Dispatch, Wave, WorkGroup};

/// The rows of the registers that a kernel was given.
pub fn allocated_rows(dispatch: &Dispatch) -> [std::ops::Range<usize>; 2] {
    let (_, vectors, accumulators) = dispatch.register_counts();
    [
        row::VECTOR..row::VECTOR + vectors as usize,
        row::ACCUMULATION..row::ACCUMULATION + accumulators as usize,
    ]
}

pub struct WaveSnapshot {
    id: ThreadId,
    pc: u64,
    progress: Progress,
    scalars: [u32; slot::DISCARD],
    rows: [Vec<Row>; 2],
    scratch: Scratch,
}

impl WaveSnapshot {
    pub fn of(wave: &Wave, dispatch: &Dispatch) -> Self {
        let is_alive = !wave.has_ended();
        Self {
            id: wave.id,
            pc: wave.pc,
            progress: wave.progress,
            scalars: std::array::from_fn(|index| wave.registers.scalars[index]),
            rows: allocated_rows(dispatch)
                .map(|rows| if is_alive { wave.registers.rows[rows].into() } else { vec![] }),
            scratch: if is_alive { wave.scratch.clone() } else { Scratch::default() },
        }
    }

    pub fn restore(&self, wave: &mut Wave) {
        wave.id = self.id;
        wave.pc = self.pc;
        wave.progress = self.progress;
        wave.registers.scalars[..slot::DISCARD].copy_from_slice(&self.scalars);
        for (first, rows) in [row::VECTOR, row::ACCUMULATION].into_iter().zip(&self.rows) {
            wave.registers.rows[first..][..rows.len()].copy_from_slice(rows);
        }
        wave.scratch = self.scratch.clone();
    }
}

pub struct GroupSnapshot {
    waves: Vec<WaveSnapshot>,
    local: Vec<u8>,
}

impl GroupSnapshot {
    pub fn of(group: &WorkGroup) -> Self {
        let waves =
            group.waves().iter().map(|wave| WaveSnapshot::of(wave, &group.dispatch)).collect();
        Self { waves, local: group.local.clone() }
    }

    /// About how many bytes a snapshot of the group takes.
    pub fn size_for(group: &WorkGroup) -> u64 {
        let rows: usize = allocated_rows(&group.dispatch).iter().map(|rows| rows.len()).sum();
        let wave_size = |wave: &Wave| {
            size_of::<WaveSnapshot>() + (rows + wave.scratch.touched_rows()) * size_of::<Row>()
        };
        (group.local.len() + group.waves().iter().map(wave_size).sum::<usize>()) as u64
    }

    /// `group` must have been reset to the one that this was taken of.
    pub fn restore(&self, group: &mut WorkGroup) {
        group.local.copy_from_slice(&self.local);
        self.waves
            .iter()
            .zip(group.waves_mut())
            .for_each(|(snapshot, wave)| snapshot.restore(wave));
    }
}
