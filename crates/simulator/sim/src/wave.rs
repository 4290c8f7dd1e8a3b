//! One wave: its registers, its private memory, and whether it may run.

use wb_amdgpu_isa::{Arch, Generation, WaveSize, scalar};
use wb_target::amdgpu::{self, Register};
use wb_target::{LaneMask, RegisterId, ResumeMode, ThreadId};

use crate::check::WaveChecks;
use crate::lower::mode;
use crate::registers::{self, RegisterFile, Registers, row, slot};
use crate::scratch::Scratch;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Progress {
    Ready,
    AtBarrier,
    Ended,
}

pub struct Wave {
    /// The caller's name for this wave, which triggers and watchpoints refer to. It starts as 0.
    pub id: ThreadId,
    /// Whether its end is reported as [`crate::Event::Ended`].
    pub followed: bool,
    pub(crate) arch: Arch,
    pub(crate) size: WaveSize,
    pub(crate) pc: u64,
    pub(crate) registers: RegisterFile,
    pub(crate) scratch: Scratch,
    pub(crate) progress: Progress,
    /// `None` while it is halted.
    pub(crate) mode: Option<ResumeMode>,
    /// The instruction at the pc is to run whether or not it has a breakpoint.
    pub(crate) step_over: bool,
    /// A step has executed its instruction, and ends as soon as the wave is past any barrier.
    pub(crate) stepped: bool,
    /// An instruction that has run although the pc still shows it, and the address after it.
    pub(crate) completed: Option<(u64, u64)>,
    pub(crate) checks: WaveChecks,
}

/// Where a register that is not per lane is kept.
enum Storage {
    Slots { first: usize, count: usize },
    Pc,
    Status,
}

impl Storage {
    fn of(id: RegisterId, arch: Arch, lanes: usize) -> Option<Storage> {
        let slots = |first: usize, count: usize| Some(Storage::Slots { first, count });
        let mask_slots = lanes / 32;
        let gfx9 = arch.generation() == Generation::Gfx9;
        match amdgpu::classify(id) {
            Register::Scalar(number) => slots(number as usize, 1),
            Register::Special(amdgpu::PC) => Some(Storage::Pc),
            Register::Special(amdgpu::STATUS) => Some(Storage::Status),
            Register::Special(amdgpu::EXEC) => slots(registers::EXEC, mask_slots),
            Register::Special(amdgpu::VCC) => slots(registers::VCC, mask_slots),
            Register::Special(amdgpu::M0) => slots(registers::M0, 1),
            Register::Special(amdgpu::MODE) => slots(slot::MODE, 1),
            Register::Special(amdgpu::TRAPSTS) => slots(slot::TRAPSTS, 1),
            Register::Special(amdgpu::FLAT_SCRATCH) if gfx9 => {
                slots(scalar::FLAT_SCRATCH.into(), 2)
            }
            Register::Special(amdgpu::FLAT_SCRATCH) => slots(slot::FLAT_SCRATCH, 2),
            Register::Special(amdgpu::XNACK_MASK) if gfx9 => slots(scalar::XNACK_MASK.into(), 2),
            Register::Special(amdgpu::XNACK_MASK) => slots(slot::FLAT_SCRATCH + 2, mask_slots),
            _ => None,
        }
    }
}

/// The value and the size in bytes of a register that all lanes share.
pub(crate) fn scalar_register(
    registers: &Registers,
    pc: u64,
    (arch, lanes): (Arch, usize),
    id: RegisterId,
) -> Option<(u64, usize)> {
    Some(match Storage::of(id, arch, lanes)? {
        Storage::Slots { first, count: 1 } => (registers.scalars[first].into(), 4),
        Storage::Slots { first, .. } => (registers.pair(first), 8),
        Storage::Pc => (pc, 8),
        Storage::Status => (registers.status(lanes).into(), 4),
    })
}

impl Wave {
    pub(crate) fn new(arch: Arch) -> Wave {
        Wave {
            id: ThreadId(0),
            followed: false,
            arch,
            size: arch.default_wave_size(),
            pc: 0,
            registers: RegisterFile::new(),
            scratch: Scratch::default(),
            progress: Progress::Ended,
            mode: None,
            step_over: false,
            stepped: false,
            completed: None,
            checks: WaveChecks::default(),
        }
    }

    pub fn pc(&self) -> u64 {
        self.pc
    }

    pub fn exec(&self) -> LaneMask {
        self.registers.exec()
    }

    /// The lanes that are active as far as the source code goes. Compiled code switches others on
    /// for a moment when it spills a whole register.
    pub fn active_lanes(&self) -> LaneMask {
        self.registers.active_lanes(self.size.lanes())
    }

    /// The lanes that a step may end in: none while whole registers are being spilled.
    pub(crate) fn lanes_for_stepping(&self) -> LaneMask {
        if self.registers.is_spilling(self.size.lanes()) { 0 } else { self.exec() }
    }

    /// Whether a step that has executed an instruction ends here.
    pub(crate) fn ends_step(&self, mode: &ResumeMode) -> bool {
        let ResumeMode::StepWhile { range, lane } = mode else { return true };
        let is_active =
            |lane: u32| self.lanes_for_stepping().checked_shr(lane).unwrap_or(1) & 1 != 0;
        !range.contains(&self.pc) && lane.is_none_or(is_active)
    }

    pub fn size(&self) -> WaveSize {
        self.size
    }

    pub fn has_ended(&self) -> bool {
        self.progress == Progress::Ended
    }

    /// Its pc is then after the barrier.
    pub fn is_at_barrier(&self) -> bool {
        self.progress == Progress::AtBarrier
    }

    pub fn is_halted(&self) -> bool {
        self.mode.is_none()
    }

    /// How it was last resumed, unless it is halted.
    pub fn mode(&self) -> Option<&ResumeMode> {
        self.mode.as_ref()
    }

    /// Keeps it from running, and forgets any step in progress.
    pub fn halt(&mut self) {
        self.mode = None;
    }

    /// Lets it run. With `step_over`, a breakpoint at the pc is passed once.
    pub fn resume(&mut self, mode: ResumeMode, step_over: bool) {
        self.mode = Some(mode);
        self.step_over |= step_over;
        self.stepped = false;
        if let Some((_, next)) = self.completed.take().filter(|&(shown, _)| shown == self.pc) {
            self.pc = next;
            self.step_over = false;
            self.stepped = true;
        }
    }

    /// Shows the pc on an instruction that has run, until the wave is resumed.
    pub(crate) fn show_completed(&mut self, pc: u64, next: u64) {
        self.pc = pc;
        self.completed = Some((pc, next));
    }

    /// The part of its scratch that has been touched, with 64 lanes interleaved.
    pub fn scratch_bytes(&self) -> Vec<u8> {
        self.interleaved_scratch(64)
    }

    /// The part of its `private_wave` space that has been touched, and the size of the whole.
    pub fn touched_scratch(&self) -> (Vec<u8>, u64) {
        let lanes = self.size.lanes();
        (self.interleaved_scratch(lanes), u64::from(self.scratch.limit()) * lanes as u64)
    }

    fn interleaved_scratch(&self, lanes: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        for row in (0..).map_while(|row| self.scratch.row_at(4 * row)) {
            bytes.extend_from_slice(&row.0.map(u32::to_le_bytes).as_flattened()[..4 * lanes]);
        }
        bytes
    }

    /// Replaces the start of what [`Wave::scratch_bytes`] gives, as far as the wave's limit.
    pub fn set_scratch_bytes(&mut self, bytes: &[u8]) {
        let rows =
            self.scratch.rows_up_to((bytes.len() as u64 / 64).min(self.scratch.limit().into()));
        let dwords = rows.into_iter().flatten().flat_map(|row| &mut row.0);
        dwords
            .zip(bytes.as_chunks().0)
            .for_each(|(dword, bytes)| *dword = u32::from_le_bytes(*bytes));
    }

    /// Ends it where it stands.
    pub fn kill(&mut self) {
        self.progress = Progress::Ended;
    }

    #[inline]
    pub(crate) fn can_run(&self) -> bool {
        self.progress == Progress::Ready
            && self.mode.is_some()
            && self.registers.scalars[slot::HALT] == 0
    }

    /// From now on its arithmetic exceptions go to `trapsts` even if none traps. That makes its
    /// float instructions several times slower.
    pub fn record_exceptions(&mut self) {
        self.registers.scalars[slot::EXTRA_MODE] |= mode::RECORDS_EXCEPTIONS;
    }

    pub(crate) fn row_of(id: RegisterId) -> Option<usize> {
        match amdgpu::classify(id) {
            Register::Vector(number) => Some(row::VECTOR + number as usize),
            Register::Accumulation(number) => Some(row::ACCUMULATION + number as usize),
            _ => None,
        }
    }

    /// The whole register, little-endian; `None` if there is no such register.
    pub fn read_register(&self, id: RegisterId) -> Option<Vec<u8>> {
        if let Some(row) = Self::row_of(id) {
            return Some(
                self.registers.rows[row].0[..self.size.lanes()]
                    .iter()
                    .flat_map(|d| d.to_le_bytes())
                    .collect(),
            );
        }
        let (value, size) =
            scalar_register(&self.registers, self.pc, (self.arch, self.size.lanes()), id)?;
        let in_barrier = u64::from(id == amdgpu::STATUS && self.is_at_barrier()) << 12;
        Some((value | in_barrier).to_le_bytes()[..size].to_vec())
    }

    /// Replaces the first bytes of a register. `None` if there is no such register, or too many
    /// bytes.
    pub fn write_register(&mut self, id: RegisterId, bytes: &[u8]) -> Option<()> {
        let mut whole = self.read_register(id)?;
        whole.get_mut(..bytes.len())?.copy_from_slice(bytes);
        let dwords: Vec<u32> =
            whole.as_chunks().0.iter().map(|&dword| u32::from_le_bytes(dword)).collect();
        if let Some(row) = Self::row_of(id) {
            self.registers.rows[row].0[..dwords.len()].copy_from_slice(&dwords);
            return Some(());
        }
        match Storage::of(id, self.arch, self.size.lanes())? {
            Storage::Slots { first, count } => {
                self.registers.scalars[first..][..count].copy_from_slice(&dwords)
            }
            Storage::Pc => self.pc = wb_target::little_endian(&whole),
            Storage::Status => {
                self.registers.scalars[slot::SCC] = dwords[0] & 1;
                self.registers.scalars[slot::HALT] = dwords[0] >> registers::STATUS_HALT_BIT & 1;
            }
        }
        Some(())
    }
}
