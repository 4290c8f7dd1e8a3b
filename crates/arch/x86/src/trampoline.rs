//! A breakpoint's condition as machine code. It runs the instruction that the breakpoint covers and
//! jumps back if the condition is false, and traps otherwise. A thread can be taken out of it at
//! any instruction.
//!
//! It must not fault: if the program has that signal blocked, the kernel unblocks it and forgets
//! its handler before a debugger hears of it.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Register};
use std::ops::Range;
use wb_target::{BinaryOp, Condition, RegisterId, UnaryOp, x86};

/// The program may have data in this many bytes below its stack pointer.
const RED_ZONE: u32 = 128;
const TEMPORARIES: u32 = 16;

// Offsets in the frame, which starts with the temporaries.
const RAX: u32 = 8 * TEMPORARIES;
const RCX: u32 = RAX + 8;
const RDX: u32 = RCX + 8;
const RSI: u32 = RDX + 8;
const RDI: u32 = RSI + 8;
const R10: u32 = RDI + 8;
const R11: u32 = R10 + 8;
const MXCSR: u32 = R11 + 8;
const OWN_MXCSR: u32 = MXCSR + 4;
const XMM0: u32 = MXCSR + 8;
const XMM1: u32 = XMM0 + 16;
const FLAGS: u32 = XMM1 + 16;
/// From the program's stack pointer down to the frame.
pub const FRAME_DEPTH: u32 = RED_ZONE + 8 + FLAGS;

/// The registers that the code changes, each with its offset in the frame and its size.
pub const SAVED: [(RegisterId, u32, usize); 11] = [
    (x86::RAX, RAX, 8),
    (x86::RCX, RCX, 8),
    (x86::RDX, RDX, 8),
    (x86::RSI, RSI, 8),
    (x86::RDI, RDI, 8),
    (x86::R10, R10, 8),
    (RegisterId(11), R11, 8),
    (x86::EFLAGS, FLAGS, 4),
    (x86::MXCSR, MXCSR, 4),
    (x86::xmm(0), XMM0, 16),
    (x86::xmm(1), XMM1, 16),
];

/// The general ones among them, each with its REX prefix and the rest of its number.
const SAVED_GENERAL: [(u8, u8, u32); 7] = [
    (0x48, 0, RAX),
    (0x48, 1, RCX),
    (0x48, 2, RDX),
    (0x48, 6, RSI),
    (0x48, 7, RDI),
    (0x4c, 2, R10),
    (0x4c, 3, R11),
];
/// A frame's variables are taken to lie within this many bytes of the stack pointer.
const LARGEST_FRAME: u32 = 1 << 20;

/// What has to be undone to take a thread out before some instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stage {
    /// How far the stack pointer has been lowered.
    pub depth: u32,
    /// The program's values of [`SAVED`] are in the frame.
    pub saved: bool,
    /// The covered instruction has been executed.
    pub passed: bool,
}

#[derive(Default)]
pub struct Trampoline {
    pub code: Vec<u8>,
    /// The length of the covered instruction.
    pub covered: usize,
    /// Each holds from its offset until the next.
    stages: Vec<(usize, Stage)>,
    /// The jumps that are taken where the condition has no defined value, and the debugger must
    /// decide.
    undecided: Vec<usize>,
    /// Memory that can be read for as long as the breakpoint is there.
    lasting: Range<u64>,
}

impl Trampoline {
    /// The code to put at `start`, for the instruction in `bytes` that belongs at `pc`. `None` if
    /// that instruction cannot be moved, or the conditions need what only the debugger has.
    pub fn new(
        conditions: &[&Condition],
        bytes: &[u8],
        pc: u64,
        start: u64,
        lasting: Range<u64>,
    ) -> Option<Self> {
        let mut decoder = Decoder::with_ip(64, bytes, pc, DecoderOptions::NONE);
        let instruction = decoder.decode();
        let is_plain = !instruction.is_invalid() && !instruction.is_string_instruction();
        (is_plain && instruction.flow_control() == FlowControl::Next).then_some(())?;

        let mut this = Self { covered: instruction.len(), lasting, ..Self::default() };
        this.enter();
        for condition in conditions {
            this.value(condition, 0, pc)?;
            this.emit(&[0x48, 0x85, 0xc0]); // test %rax,%rax
            this.give_up_if(NOT_ZERO);
        }
        this.leave();

        let mut moved = bytes[..this.covered].to_vec();
        if instruction.memory_base() == Register::RIP {
            let end = start + (this.code.len() + moved.len()) as u64;
            let distance =
                i32::try_from(instruction.ip_rel_memory_address().wrapping_sub(end) as i64).ok()?;
            let at = decoder.get_constant_offsets(&instruction).displacement_offset();
            moved[at..at + 4].copy_from_slice(&distance.to_le_bytes());
        }
        this.emit(&moved);
        this.mark(Stage { passed: true, ..Stage::default() });
        this.emit(&[0xff, 0x25, 0, 0, 0, 0]); // jmp *0(%rip)
        this.emit(&(pc + this.covered as u64).to_le_bytes());

        std::mem::take(&mut this.undecided).into_iter().for_each(|jump| this.land(jump));
        this.mark(Stage { depth: FRAME_DEPTH, saved: true, passed: false });
        // The second is never reached, but keeps the pc after the trap inside the code.
        this.emit(&[0xcc, 0xcc]);
        Some(this)
    }

    pub fn stage_at(&self, offset: usize) -> Stage {
        self.stages
            .iter()
            .rfind(|(from, _)| *from <= offset)
            .map_or_else(Stage::default, |(_, stage)| *stage)
    }

    fn emit(&mut self, bytes: &[u8]) {
        self.code.extend(bytes);
    }

    fn mark(&mut self, stage: Stage) {
        self.stages.push((self.code.len(), stage));
    }

    /// An instruction whose operands are a register, by its number, and `offset(%rsp)`.
    fn on_stack(&mut self, opcode: &[u8], register: u8, offset: u32) {
        self.emit(opcode);
        self.emit(&[0x84 | register << 3, 0x24]);
        self.emit(&offset.to_le_bytes());
    }

    fn move_stack(&mut self, from: u32, to: u32, saved: bool) {
        self.on_stack(LEA, 4, from.wrapping_sub(to));
        self.mark(Stage { depth: to, saved, passed: false });
    }

    fn enter(&mut self) {
        self.move_stack(0, RED_ZONE, false);
        self.emit(&[0x9c]); // pushf
        self.mark(Stage { depth: RED_ZONE + 8, ..Stage::default() });
        self.move_stack(RED_ZONE + 8, FRAME_DEPTH, false);
        for (prefix, number, slot) in SAVED_GENERAL {
            self.on_stack(&[prefix, STORE[1]], number, slot);
        }
        [(0, XMM0), (1, XMM1)]
            .into_iter()
            .for_each(|(number, slot)| self.on_stack(&[0x0f, 0x11], number, slot));
        self.on_stack(&[0x0f, 0xae], 3, MXCSR); // stmxcsr
        self.mark(Stage { depth: FRAME_DEPTH, saved: true, passed: false });
    }

    fn leave(&mut self) {
        for (prefix, number, slot) in SAVED_GENERAL {
            self.on_stack(&[prefix, LOAD[1]], number, slot);
        }
        [(0, XMM0), (1, XMM1)]
            .into_iter()
            .for_each(|(number, slot)| self.on_stack(&[0x0f, 0x10], number, slot));
        self.on_stack(&[0x0f, 0xae], 2, MXCSR); // ldmxcsr
        self.move_stack(FRAME_DEPTH, RED_ZONE + 8, true);
        self.emit(&[0x9d]); // popf
        self.mark(Stage { depth: RED_ZONE, ..Stage::default() });
        self.move_stack(RED_ZONE, 0, false);
    }

    /// Gives the jump's end, for [`Self::land`].
    fn jump(&mut self, opcode: &[u8]) -> usize {
        self.emit(opcode);
        self.emit(&[0; 4]);
        self.code.len()
    }

    fn land(&mut self, jump: usize) {
        let distance = (self.code.len() - jump) as u32;
        self.code[jump - 4..jump].copy_from_slice(&distance.to_le_bytes());
    }

    fn give_up_if(&mut self, test: u8) {
        let jump = self.jump(&[0x0f, 0x80 | test]);
        self.undecided.push(jump);
    }

    fn flag(&mut self, test: u8) {
        self.emit(&[0x0f, 0x90 | test, 0xc0, 0x0f, 0xb6, 0xc0]); // setCC %al; movzbl %al,%eax
    }

    fn constant(&mut self, value: u64) {
        self.emit(&[0x48, 0xb8]);
        self.emit(&value.to_le_bytes());
    }

    /// Leaves the value in rax. The first `used` temporaries are taken.
    fn value(&mut self, condition: &Condition, used: u32, pc: u64) -> Option<()> {
        match condition {
            Condition::Constant(value) => self.constant(*value),
            Condition::Register(x86::RIP) => self.constant(pc),
            Condition::Register(register) => self.register(*register)?,
            Condition::Load { size, address, .. } => {
                self.value(address, used, pc)?;
                self.give_up_unless_readable(is_in_frame(address));
                self.emit(match size {
                    1 => &[0x0f, 0xb6, 0x00],
                    2 => &[0x0f, 0xb7, 0x00],
                    4 => &[0x8b, 0x00],
                    8 => &[0x48, 0x8b, 0x00],
                    _ => return None,
                });
            }
            Condition::Unary(op, operand) => {
                self.value(operand, used, pc)?;
                self.unary(*op);
            }
            Condition::Binary(op, a, b) if used < TEMPORARIES => {
                self.value(a, used, pc)?;
                self.on_stack(STORE, 0, 8 * used);
                self.value(b, used + 1, pc)?;
                self.emit(&[0x48, 0x89, 0xc1]); // mov %rax,%rcx
                self.on_stack(LOAD, 0, 8 * used);
                self.binary(*op);
            }
            Condition::Select { test, then, otherwise } => {
                self.value(test, used, pc)?;
                self.emit(&[0x48, 0x85, 0xc0]); // test %rax,%rax
                let to_otherwise = self.jump(&[0x0f, 0x80 | ZERO]);
                self.value(then, used, pc)?;
                let to_end = self.jump(&[0xe9]);
                self.land(to_otherwise);
                self.value(otherwise, used, pc)?;
                self.land(to_end);
            }
            _ => return None,
        }
        Some(())
    }

    /// Of the address in rax. Locals and globals are known to be, and the kernel is asked of the
    /// rest.
    fn give_up_unless_readable(&mut self, in_frame: bool) {
        let known = if in_frame {
            self.emit(&[0x48, 0x89, 0xc1, 0x48, 0x29, 0xe1]); // mov %rax,%rcx; sub %rsp,%rcx
            LARGEST_FRAME
        } else {
            self.emit(&[0x48, 0xb9]); // movabs $-start,%rcx
            self.emit(&self.lasting.start.wrapping_neg().to_le_bytes());
            self.emit(&[0x48, 0x01, 0xc1]); // add %rax,%rcx
            (self.lasting.end - self.lasting.start).saturating_sub(7).min(i32::MAX as u64) as u32
        };
        self.emit(&[0x48, 0x81, 0xf9]); // cmp $known,%rcx
        self.emit(&known.to_le_bytes());
        let is_known = self.jump(&[0x0f, 0x80 | BELOW]);
        // rt_sigprocmask(-1, address, 0, 8) reads the address, and only then refuses with EINVAL.
        self.emit(&[0x48, 0x89, 0xc6, 0x83, 0xcf, 0xff]); // mov %rax,%rsi; or $-1,%edi
        self.emit(&[0x31, 0xd2, 0x41, 0xba, 8, 0, 0, 0]); // xor %edx,%edx; mov $8,%r10d
        self.emit(&[0xb8, 14, 0, 0, 0, 0x0f, 0x05]); // mov $14,%eax; syscall
        self.emit(&[0x83, 0xf8, 0xea, 0x48, 0x89, 0xf0]); // cmp $-22,%eax; mov %rsi,%rax
        self.give_up_if(NOT_ZERO);
        self.land(is_known);
    }

    fn register(&mut self, register: RegisterId) -> Option<()> {
        let vector = register.0.wrapping_sub(x86::xmm(0).0) as u8;
        match SAVED.iter().find(|(saved, _, size)| *saved == register && *size >= 8) {
            Some(&(_, slot, _)) => self.on_stack(LOAD, 0, slot),
            None if register == x86::RSP => self.on_stack(LEA, 0, FRAME_DEPTH),
            None if register.0 < 16 => {
                let number = [0, 2, 1, 3, 6, 7, 5]
                    .get(register.0 as usize)
                    .copied()
                    .unwrap_or(register.0 as u8);
                self.emit(&[0x48 | (number >> 3) << 2, 0x89, 0xc0 | (number & 7) << 3]);
            }
            None if (x86::xmm(2)..=x86::xmm(15)).contains(&register) => {
                self.emit(&[0x66, 0x48 | (vector >> 3) << 2, 0x0f, 0x7e, 0xc0 | (vector & 7) << 3]);
            }
            None => return None,
        }
        Some(())
    }

    /// Floating-point work rounds to nearest and raises nothing, whatever the program has chosen
    /// for itself.
    fn floating(&mut self, code: &[u8]) {
        self.on_stack(&[0xc7], 0, OWN_MXCSR);
        self.emit(&0x1f80u32.to_le_bytes());
        self.on_stack(&[0x0f, 0xae], 2, OWN_MXCSR); // ldmxcsr
        self.emit(&[0x66, 0x48, 0x0f, 0x6e, 0xc0, 0x66, 0x48, 0x0f, 0x6e, 0xc9]); // movq %rax,%xmm0; movq %rcx,%xmm1
        self.emit(code);
        self.emit(&[0x66, 0x48, 0x0f, 0x7e, 0xc0]); // movq %xmm0,%rax
    }

    fn unary(&mut self, op: UnaryOp) {
        const FROM_INTEGER: &[u8] = &[0xf2, 0x48, 0x0f, 0x2a, 0xc0];
        match op {
            UnaryOp::ZeroExtend(bits) | UnaryOp::SignExtend(bits) => {
                let right = if matches!(op, UnaryOp::SignExtend(_)) { 0xf8 } else { 0xe8 };
                let unused = 64u8.wrapping_sub(bits);
                self.emit(&[0x48, 0xc1, 0xe0, unused, 0x48, 0xc1, right, unused]); // shl, then sar or shr
            }
            UnaryOp::SignedToFloat => self.floating(FROM_INTEGER),
            UnaryOp::UnsignedToFloat => {
                self.emit(&[0x48, 0x85, 0xc0]); // test %rax,%rax
                self.give_up_if(SIGN);
                self.floating(FROM_INTEGER);
            }
            UnaryOp::FloatToSigned => {
                // cvttsd2si gives the least integer for what is out of range, and only that
                // overflows when lessened.
                self.floating(&[0xf2, 0x48, 0x0f, 0x2c, 0xc8]);
                self.emit(&[0x48, 0x89, 0xc8, 0x48, 0x83, 0xf8, 1]); // mov %rcx,%rax; cmp $1,%rax
                self.give_up_if(OVERFLOW);
            }
            UnaryOp::WidenSingle => self.floating(&[0xf3, 0x0f, 0x5a, 0xc0]),
            UnaryOp::RoundToSingle => {
                self.floating(&[0xf2, 0x0f, 0x5a, 0xc0, 0xf3, 0x0f, 0x5a, 0xc0])
            }
        }
    }

    /// Of rax and rcx.
    fn binary(&mut self, op: BinaryOp) {
        use BinaryOp::*;
        const SIGNED_DIVIDE: &[u8] = &[0x48, 0x99, 0x48, 0xf7, 0xf9];
        const UNSIGNED_DIVIDE: &[u8] = &[0x31, 0xd2, 0x48, 0xf7, 0xf1];
        const REMAINDER: &[u8] = &[0x48, 0x89, 0xd0];
        let compare = |this: &mut Self, test| {
            this.emit(&[0x48, 0x39, 0xc8]);
            this.flag(test);
        };
        let shift = |this: &mut Self, kind| {
            this.emit(&[0x48, 0x83, 0xf9, 63]); // cmp $63,%rcx
            this.give_up_if(ABOVE);
            this.emit(&[0x48, 0xd3, kind]);
        };
        let compare_floats = |this: &mut Self, predicate| {
            this.floating(&[0xf2, 0x0f, 0xc2, 0xc1, predicate]); // cmpsd
            this.emit(&[0x83, 0xe0, 1]); // and $1,%eax
        };
        if matches!(op, SignedDivide | UnsignedDivide | SignedRemainder | UnsignedRemainder) {
            // Only the divisors 0 and -1 can fault.
            self.emit(&[0x48, 0x8d, 0x51, 1, 0x48, 0x83, 0xfa, 2]); // lea 1(%rcx),%rdx; cmp $2,%rdx
            self.give_up_if(BELOW);
        }
        match op {
            Add => self.emit(&[0x48, 0x01, 0xc8]),
            Subtract => self.emit(&[0x48, 0x29, 0xc8]),
            Multiply => self.emit(&[0x48, 0x0f, 0xaf, 0xc1]),
            SignedDivide => self.emit(SIGNED_DIVIDE),
            UnsignedDivide => self.emit(UNSIGNED_DIVIDE),
            SignedRemainder => self.emit(&[SIGNED_DIVIDE, REMAINDER].concat()),
            UnsignedRemainder => self.emit(&[UNSIGNED_DIVIDE, REMAINDER].concat()),
            And => self.emit(&[0x48, 0x21, 0xc8]),
            Or => self.emit(&[0x48, 0x09, 0xc8]),
            Xor => self.emit(&[0x48, 0x31, 0xc8]),
            ShiftLeft => shift(self, 0xe0),
            SignedShiftRight => shift(self, 0xf8),
            UnsignedShiftRight => shift(self, 0xe8),
            Equal => compare(self, ZERO),
            NotEqual => compare(self, NOT_ZERO),
            SignedLess => compare(self, LESS),
            SignedLessOrEqual => compare(self, LESS_OR_EQUAL),
            UnsignedLess => compare(self, BELOW),
            UnsignedLessOrEqual => compare(self, BELOW_OR_EQUAL),
            FloatAdd => self.floating(&[0xf2, 0x0f, 0x58, 0xc1]),
            FloatSubtract => self.floating(&[0xf2, 0x0f, 0x5c, 0xc1]),
            FloatMultiply => self.floating(&[0xf2, 0x0f, 0x59, 0xc1]),
            FloatDivide => self.floating(&[0xf2, 0x0f, 0x5e, 0xc1]),
            FloatEqual => compare_floats(self, 0),
            FloatLess => compare_floats(self, 1),
            FloatLessOrEqual => compare_floats(self, 2),
            FloatNotEqual => compare_floats(self, 4),
        }
    }
}

/// Whether an address is a fixed distance from the stack pointer or the frame pointer.
fn is_in_frame(address: &Condition) -> bool {
    match address {
        Condition::Register(x86::RSP | x86::RBP) => true,
        Condition::Binary(BinaryOp::Add | BinaryOp::Subtract, base, distance) => {
            matches!(**distance, Condition::Constant(_)) && is_in_frame(base)
        }
        _ => false,
    }
}

const LOAD: &[u8] = &[0x48, 0x8b];
const STORE: &[u8] = &[0x48, 0x89];
const LEA: &[u8] = &[0x48, 0x8d];

// The processor's condition codes.
const OVERFLOW: u8 = 0x0;
const BELOW: u8 = 0x2;
const ZERO: u8 = 0x4;
const NOT_ZERO: u8 = 0x5;
const BELOW_OR_EQUAL: u8 = 0x6;
const ABOVE: u8 = 0x7;
const SIGN: u8 = 0x8;
const LESS: u8 = 0xc;
const LESS_OR_EQUAL: u8 = 0xe;
