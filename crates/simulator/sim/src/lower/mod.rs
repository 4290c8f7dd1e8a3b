//! Lowers instructions to operations.
//!
//! Modifiers become operations of their own, before and after the instruction's function, working
//! through temporary registers. So each function is written once, and an instruction without
//! modifiers pays nothing for them.

mod builder;
mod cross_lane;
mod half_overflow;
mod image;
mod matrix;
mod memory;
mod observing;
mod packed;
mod scalar;
mod scaled;
mod vector;

use wb_amdgpu_isa::{
    Arch, ControlFlow, DecodeError, Encoding, Instruction, MAX_INSTRUCTION_SIZE, WaveSize, decode,
};
use wb_target::{Address, Problem};

use crate::check::{PendingLoads, stop_if_found};
use crate::exec::simd::Level;
use crate::exec::{Block, Detail, Op, Role, control};
use crate::site::Site;
use crate::{Fault, FaultKind, MemoryMap, Observers};
use builder::Builder;

/// Keeps the time between looks at the budget short, and the stack shallow if handlers call rather
/// than jump.
const MAX_BLOCK_OPS: usize = 256;

/// Everything besides the code that decides what a block is lowered to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Variant {
    /// The mode register, less the bits that change nothing.
    pub mode: u32,
    pub arch: Arch,
    pub wave_size: WaveSize,
    pub purpose: Purpose,
    /// Bits of [`watched`].
    pub watched: u8,
}

impl Variant {
    /// A number that no other variant has.
    #[inline(always)]
    pub fn bits(self) -> u64 {
        let rest = [self.arch as u8, self.wave_size as u8, self.purpose as u8, self.watched];
        u64::from(self.mode) | u64::from(u32::from_le_bytes(rest)) << 32
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Purpose {
    Run,
    /// One instruction, with its breakpoint.
    Step,
    /// One instruction, without.
    StepOver,
}

pub mod watched {
    pub const READS: u8 = 1;
    pub const WRITES: u8 = 2;
    pub const CHECKS: u8 = 4;
    /// NaNs and infinities, among the checks.
    pub const SPECIALS: u8 = 8;
    pub const RECORDING: u8 = 16;
    pub const REPLAY: u8 = 32;
    pub const SHUFFLING: u8 = 64;
}

/// Fields of the mode register.
pub mod mode {
    pub const FLOAT: u32 = 0xff;
    pub const DX10_CLAMP: u32 = 1 << 8;
    pub const IEEE: u32 = 1 << 9;
    /// The arithmetic exceptions that trap.
    pub const TRAPS: u32 = 0x7f << 12;
    pub const SATURATE_NARROW_FLOATS: u32 = 1 << 23;
    pub const INDEX_REGISTERS: u32 = 1 << 27;
    /// Not the hardware's: arithmetic exceptions are recorded even if none traps.
    pub const RECORDS_EXCEPTIONS: u32 = 1 << 29;
    /// Not the hardware's: the card's registers have ECC.
    pub const HAS_ECC: u32 = 1 << 30;
    /// Not the hardware's: the checks have to follow unwritten bits through the wave's registers.
    pub const HOLDS_UNDEFINED: u32 = 1 << 31;
    pub const SIGNIFICANT: u32 =
        FLOAT | DX10_CLAMP | IEEE | TRAPS | SATURATE_NARROW_FLOATS | INDEX_REGISTERS;
}

fn fault(kind: FaultKind, pc: u64, address: Option<u64>, problem: Problem) -> Box<Fault> {
    Box::new(Fault { kind, pc, lanes: 0, address: address.map(Address::global), problem })
}

fn illegal(instruction: String, pc: u64) -> Box<Fault> {
    fault(FaultKind::IllegalInstruction, pc, None, Problem::IllegalInstruction { instruction, pc })
}

fn fetch(memory: &MemoryMap, variant: Variant, pc: u64) -> Result<Instruction, Box<Fault>> {
    let mut bytes = [0; MAX_INSTRUCTION_SIZE];
    let readable = memory
        .read(pc, &mut bytes)
        .map_or_else(|end| end.wrapping_sub(pc) as usize, |()| bytes.len());
    decode(variant.arch, variant.wave_size, &bytes[..readable]).map_err(|error| match error {
        DecodeError::Truncated => {
            fault(FaultKind::Memory { write: false }, pc, Some(pc), Problem::BadJump { target: pc })
        }
        DecodeError::Illegal(word) => illegal(format!("{word:#010x}"), pc),
    })
}

/// Appends an instruction's operations. `check` is to come before them. Returns whether the block
/// may go on after it.
fn lower(
    ops: &mut Vec<Op>,
    instruction: &Instruction,
    level: Level,
    variant: Variant,
    pc: u64,
    check: Option<Op>,
) -> Result<bool, Box<Fault>> {
    if ["v_illegal", "s_code_end"].contains(&instruction.name) {
        return Err(illegal(instruction.to_string(), pc));
    }
    let first = ops.len();
    let next_pc = pc.wrapping_add(instruction.size.into());
    let mut builder = Builder::new(std::mem::take(ops), level, variant, next_pc);
    builder.may_find = check.is_some();
    builder.ops.extend(check);
    let lowered = match instruction.encoding {
        Encoding::Sop1 | Encoding::Sop2 | Encoding::Sopk | Encoding::Sopc | Encoding::Sopp => {
            builder.scalar(instruction, pc)
        }
        Encoding::Vop1 | Encoding::Vop2 | Encoding::Vopc | Encoding::Vop3 | Encoding::Vop3p => {
            builder.vector(instruction)
        }
        Encoding::Vopd => builder.dual(instruction),
        encoding if encoding.is_graphics() => builder.image(instruction),
        _ => builder.memory(instruction),
    };
    if lowered.is_none() {
        *ops = builder.ops;
        ops.truncate(first);
        let problem = Problem::NotSimulated(format!("\"{instruction}\" at {pc:#x}"));
        return Err(fault(FaultKind::Unimplemented, pc, None, problem));
    }
    let flow = instruction.control_flow(pc);
    builder.finish_instruction(flow == ControlFlow::Next);
    *ops = builder.ops;
    Ok(!builder.ends_block
        && matches!(flow, ControlFlow::Next | ControlFlow::ConditionalJump { .. }))
}

/// Makes a check end the instruction whose operations end at `end`, since a wave cannot stop after a
/// jump or a barrier.
fn append_to_former_instruction(ops: &mut Vec<Op>, end: usize, check: Op, variant: Variant) {
    let Some(former) = ops[..end].last() else { return };
    let lowered_for = variant.mode & mode::HOLDS_UNDEFINED;
    let mut added = [check, Op::new(stop_if_found).with_immediate(lowered_for.into())];
    for op in &mut added {
        op.pc = former.pc;
        op.size = former.size;
        op.instructions = former.instructions;
    }
    ops.splice(end..end, added);
}

fn stores_to_shared_memory(instruction: &Instruction) -> bool {
    instruction.name.starts_with("ds_write") || instruction.name.starts_with("ds_store")
}

/// Whether the simulator executes an instruction.
pub fn is_implemented(instruction: &Instruction, wave_size: WaveSize) -> bool {
    let variant = Variant {
        mode: 0xf0,
        arch: instruction.arch,
        wave_size,
        purpose: Purpose::Run,
        watched: 0,
    };
    let outcome = lower(&mut Vec::new(), instruction, Level::best(), variant, 0, None);
    !outcome.is_err_and(|fault| fault.kind == FaultKind::Unimplemented)
}

/// The operations from `pc` up to the first jump that is always taken. What cannot run faults only
/// when reached.
pub fn block(
    memory: &MemoryMap,
    observers: &Observers,
    level: Level,
    variant: Variant,
    mut pc: u64,
) -> Block {
    // Growing would copy them again and again.
    let mut ops =
        Vec::with_capacity(if variant.purpose == Purpose::Run { MAX_BLOCK_OPS + 16 } else { 0 });
    let mut instructions = 0;
    let mut loads = PendingLoads::default();
    let check_waits = |instruction: &Instruction, pc: u64, loads: &mut PendingLoads| {
        if variant.watched & watched::CHECKS != 0 { loads.step(instruction, pc) } else { None }
    };
    loop {
        let first = ops.len();
        let fetched = fetch(memory, variant, pc);
        if variant.purpose == Purpose::Run
            && variant.watched & watched::SHUFFLING == 0
            && fetched.as_ref().is_ok_and(stores_to_shared_memory)
        {
            ops.push(Op::new(control::give_way).with_role(Role::GiveWay));
        }
        if variant.purpose != Purpose::StepOver
            && let Some(triggers) = observers.breakpoints.get(&pc)
        {
            let op = Op::new(control::breakpoint).with_role(Role::Breakpoint);
            ops.push(op.with_detail(Detail::Site(Box::new(Site::new(triggers.clone())))));
        }
        let mut look_ahead = None;
        let lowered = fetched.and_then(|instruction| {
            let next_pc = pc.wrapping_add(instruction.size.into());
            let check = check_waits(&instruction, pc, &mut loads);
            if instruction.name == "v_add_co_u32"
                && check.is_none()
                && variant.purpose == Purpose::Run
                && variant.mode & mode::HOLDS_UNDEFINED == 0
                && !observers.breakpoints.contains_key(&next_pc)
                && let Ok(next) = fetch(memory, variant, next_pc)
                && let mut builder = Builder::new(Vec::new(), level, variant, next_pc)
                && builder.wide_addition(&instruction, &next).is_some()
            {
                check_waits(&next, next_pc, &mut loads);
                ops.append(&mut builder.ops);
                instructions += 1;
                return Ok((instruction.size + next.size, true));
            }
            let goes_on = lower(&mut ops, &instruction, level, variant, pc, check)?;
            if !loads.is_empty()
                && let Some(last) = ops.last()
            {
                let tested = [last.sources[0], last.sources[1]];
                let fetch = |pc| fetch(memory, variant, pc).ok();
                look_ahead = loads.look_past(&instruction, pc, tested, fetch);
            }
            Ok((instruction.size, goes_on))
        });
        let (size, goes_on) = lowered.unwrap_or_else(|fault| {
            ops.push(Op::new(control::fail).with_detail(Detail::Fault(fault)));
            (0, false)
        });
        instructions += 1;
        for op in &mut ops[first..] {
            op.pc = pc;
            op.size = size;
            op.instructions = instructions;
        }
        if let Some(report) = look_ahead {
            append_to_former_instruction(&mut ops, first, report, variant);
        }
        pc = pc.wrapping_add(size.into());
        // A load is followed to its wait, if that is not far.
        let longest = if loads.is_empty() { MAX_BLOCK_OPS } else { 2 * MAX_BLOCK_OPS };
        if !goes_on
            || variant.purpose != Purpose::Run
            || ops.len().max(instructions.into()) >= longest
        {
            return Block::new(ops, instructions, pc);
        }
    }
}
