//! Does the work of the runtime's copy and fill kernels directly, where it is long.
//!
//! A kernel is known by its name and its parameters. Any other is simulated, and so is one that would
//! fault or whose source and target overlap.

use std::ops::Range;

use wb_sim::{Dispatch, MemoryMap};

use crate::memory::{Memory, Unmapped};
use crate::{Device, loader};

/// Less is simulated about as soon as the kernel's name is found.
const SHORTEST: u64 = 1 << 20;
/// How many bytes make a worker's turn.
const PIECE: u64 = 4 << 20;
/// A fill writes this much at a time. Every pattern's length divides it.
const STRIP: u64 = 64 << 10;

#[derive(Clone)]
enum Source {
    Memory(u64),
    Pattern(Vec<u8>),
}

#[derive(Clone)]
pub struct Blit {
    source: Source,
    target: Range<u64>,
}

/// What a kernel does with its arguments, in a grid of so many work-items.
type Meaning = fn(&[u64], u64, &MemoryMap) -> Option<Blit>;

/// Each with the sizes of its parameters.
const KERNELS: [(&str, &[u64], Meaning); 6] = [
    ("__amd_rocclr_copyBuffer", &[8, 8, 8, 8, 8, 4], copy),
    ("__amd_rocclr_fillBufferAligned", &[8, 8, 8, 8, 8, 4, 8, 8], fill),
    // From ROCm 6 on, each work-item loops. ROCm 7 adds the size of a group.
    ("__amd_rocclr_copyBuffer", &[8, 8, 8, 4, 4, 8, 4], looping_copy),
    ("__amd_rocclr_copyBuffer", &[8, 8, 8, 4, 4, 8, 4, 4], looping_copy),
    ("__amd_rocclr_fillBufferAligned", &[8, 8, 4, 4, 8, 4], looping_fill),
    ("__amd_rocclr_fillBufferAligned", &[8, 8, 4, 4, 8, 4, 4], looping_fill),
];

fn copy(arguments: &[u64], items: u64, _: &MemoryMap) -> Option<Blit> {
    const BY_BYTES: u64 = 8;
    let &[from, to, from_index, to_index, count, remainder] = arguments else { return None };
    (1..=items).contains(&count).then_some(())?;
    let length = if remainder == BY_BYTES { count } else { 4 * (count - 1) + remainder };
    Blit::copy(element(from, from_index, 1)?, element(to, to_index, 1)?, length)
}

fn fill(arguments: &[u64], items: u64, memory: &MemoryMap) -> Option<Blit> {
    let &[bytes, shorts, dwords, longs, pattern, units, index, count] = arguments else {
        return None;
    };
    let targets = [(longs, 8), (dwords, 4), (shorts, 2), (bytes, 1)];
    let (to, unit) = targets.into_iter().find(|&(address, _)| address != 0)?;
    (count <= items).then_some(())?;
    let start = element(to, index, unit)?;
    Blit::fill(memory, pattern, units * unit, start..element(start, count, units * unit)?)
}

fn looping_copy(arguments: &[u64], items: u64, _: &MemoryMap) -> Option<Blit> {
    let &[from, to, length, remainder, unit @ (4 | 16), end, stride, ..] = arguments else {
        return None;
    };
    (stride == items && remainder == length % unit).then_some(())?;
    (to.checked_add(length - remainder)? == end).then_some(())?;
    Blit::copy(from, to, length)
}

fn looping_fill(arguments: &[u64], items: u64, memory: &MemoryMap) -> Option<Blit> {
    let &[to, pattern, units, unit @ (1 | 2 | 4 | 8 | 16), end, stride, ..] = arguments else {
        return None;
    };
    (stride == items * units).then_some(())?;
    Blit::fill(memory, pattern, units * unit, to..end)
}

fn element(array: u64, index: u64, size: u64) -> Option<u64> {
    array.checked_add(index.checked_mul(size)?)
}

/// The arguments of a kernel whose parameters have these sizes.
fn arguments(memory: &MemoryMap, mut address: u64, sizes: &[u64]) -> Option<Vec<u64>> {
    let next = |&size: &u64| {
        let mut bytes = [0; 8];
        address = address.checked_next_multiple_of(size)?;
        memory.read(address, &mut bytes[..size as usize]).ok()?;
        address += size;
        Some(u64::from_le_bytes(bytes))
    };
    sizes.iter().map(next).collect()
}

/// A kernel's name, and the sizes of its parameters.
pub type Signature = (String, Vec<u64>);

pub fn signature(device: &Device, loader_state: u64, kernel: u64) -> Option<Signature> {
    let module = loader::read_object(device, &loader::object_at(device, loader_state, kernel)?)?;
    let function = wb_symbols::Function::from_symbol(&module, module.symbol_at(kernel)?);
    let sizes = function.kernel_argument_layout().iter().map(|it| it.end - it.start).collect();
    Some((function.linkage_name(), sizes))
}

impl Blit {
    /// What one of the runtime's dispatches is to do. `signature` is asked only if it may be long.
    pub fn of(
        dispatch: &Dispatch,
        memory: &MemoryMap,
        mut signature: impl FnMut() -> Option<Signature>,
    ) -> Option<Blit> {
        let launch = dispatch.launch();
        let [items, 1, 1] = launch.grid_size else { return None };
        KERNELS.into_iter().find_map(|(name, sizes, meaning)| {
            let arguments = arguments(memory, launch.kernel_arguments, sizes)?;
            let blit = meaning(&arguments, items.into(), memory)?;
            (blit.is_worth_doing(memory) && signature()? == (name.into(), sizes.into()))
                .then_some(blit)
        })
    }

    fn copy(from: u64, to: u64, length: u64) -> Option<Blit> {
        let target = to..to.checked_add(length)?;
        (from.abs_diff(to) >= length).then_some(Blit { source: Source::Memory(from), target })
    }

    fn fill(memory: &MemoryMap, address: u64, size: u64, target: Range<u64>) -> Option<Blit> {
        let length = target.end.checked_sub(target.start)?;
        (length >= SHORTEST && STRIP.is_multiple_of(size) && length.is_multiple_of(size))
            .then_some(())?;
        let mut pattern = vec![0; size as usize];
        memory.read(address, &mut pattern).ok()?;
        Some(Blit { source: Source::Pattern(pattern), target })
    }

    pub fn length(&self) -> u64 {
        self.target.end - self.target.start
    }

    fn is_worth_doing(&self, memory: &MemoryMap) -> bool {
        let allows = |start, writes| memory.check(start, self.length() as usize, writes).is_ok();
        self.length() >= SHORTEST
            && allows(self.target.start, true)
            && !matches!(self.source, Source::Memory(from) if !allows(from, false))
    }

    /// Splits off a turn's work, if any is left.
    pub fn take_piece(&mut self) -> Option<Blit> {
        let length = Some(self.length().min(PIECE)).filter(|&length| length > 0)?;
        let target = self.target.start..self.target.start + length;
        let piece = Blit { source: self.source.clone(), target };
        self.target.start += length;
        if let Source::Memory(from) = &mut self.source {
            *from += length;
        }
        Some(piece)
    }

    pub fn carry_out(&self, memory: &Memory) -> Result<(), Unmapped> {
        let Range { start, end } = self.target;
        match &self.source {
            Source::Memory(from) => memory.copy(*from, start, self.length()),
            Source::Pattern(pattern) => {
                let strip = pattern.repeat(STRIP as usize / pattern.len());
                let write = |at: u64| memory.write(at, &strip[..STRIP.min(end - at) as usize]);
                (start..end).step_by(STRIP as usize).try_for_each(write)
            }
        }
    }
}
