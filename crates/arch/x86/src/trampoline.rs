//! A breakpoint's condition as machine code. It runs the instruction that the breakpoint covers and
//! jumps back if the condition is false, and traps otherwise. A thread can be taken out of it at
//! any instruction.
//!
//! It must not fault: if the program has that signal blocked, the kernel unblocks it and forgets
//! its handler before a debugger hears of it.

use iced_x86::code_asm::*;
use iced_x86::{BlockEncoderOptions, Decoder, DecoderOptions, FlowControl};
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

/// The general ones among them.
const SAVED_GENERAL: [(AsmRegister64, u32); 7] =
    [(rax, RAX), (rcx, RCX), (rdx, RDX), (rsi, RSI), (rdi, RDI), (r10, R10), (r11, R11)];
/// In the order of their DWARF numbers.
const GENERAL: [AsmRegister64; 16] =
    [rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8, r9, r10, r11, r12, r13, r14, r15];
const VECTOR: [AsmRegisterXmm; 16] = [
    xmm0, xmm1, xmm2, xmm3, xmm4, xmm5, xmm6, xmm7, xmm8, xmm9, xmm10, xmm11, xmm12, xmm13, xmm14,
    xmm15,
];
const DEFAULT_MXCSR: u32 = 0x1f80;
const RT_SIGPROCMASK: u32 = 14;
const EINVAL: i32 = 22;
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

pub struct Trampoline {
    pub code: Vec<u8>,
    /// The length of the covered instruction.
    pub covered: usize,
    /// Each holds from its offset until the next.
    stages: Vec<(usize, Stage)>,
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
        let instruction = Decoder::with_ip(64, bytes, pc, DecoderOptions::NONE).decode();
        let is_plain = !instruction.is_invalid() && !instruction.is_string_instruction();
        if !is_plain || instruction.flow_control() != FlowControl::Next {
            return None;
        }
        let mut writer = Writer::new(pc, lasting).ok()?;
        writer.all(conditions, instruction).ok()?;
        let options = BlockEncoderOptions::RETURN_NEW_INSTRUCTION_OFFSETS;
        let block = writer.code.assemble_options(start, options).ok()?.inner;
        let offset = |index: usize| block.new_instruction_offsets[index] as usize;
        let stages = writer.stages.iter().map(|&(index, stage)| (offset(index), stage)).collect();
        Some(Self { code: block.code_buffer, covered: instruction.len(), stages })
    }

    pub fn stage_at(&self, offset: usize) -> Stage {
        self.stages
            .iter()
            .rfind(|(from, _)| *from <= offset)
            .map_or_else(Stage::default, |(_, stage)| *stage)
    }
}

/// The debugger must evaluate this condition itself.
struct Unsupported;

impl From<IcedError> for Unsupported {
    fn from(_: IcedError) -> Self {
        Self
    }
}

type Result<T = ()> = std::result::Result<T, Unsupported>;
type Assembled = std::result::Result<(), IcedError>;

struct Writer {
    code: CodeAssembler,
    pc: u64,
    /// Each holds from the instruction of that index until the next.
    stages: Vec<(usize, Stage)>,
    /// Where to go when the condition is true, or has no defined value.
    trap: CodeLabel,
    /// Memory that can be read for as long as the breakpoint is there.
    lasting: Range<u64>,
}

impl Writer {
    fn new(pc: u64, lasting: Range<u64>) -> Result<Self> {
        let mut code = CodeAssembler::new(64)?;
        let trap = code.create_label();
        Ok(Self { code, pc, stages: Vec::new(), trap, lasting })
    }

    fn all(&mut self, conditions: &[&Condition], mut covered: iced_x86::Instruction) -> Result {
        self.enter()?;
        for condition in conditions {
            self.value(condition, 0)?;
            self.code.test(rax, rax)?;
            self.code.jne(self.trap)?;
        }
        self.leave()?;

        // The assembler would take its address for a label.
        covered.set_ip(0);
        self.code.add_instruction(covered)?;
        self.mark(Stage { passed: true, ..Stage::default() });
        let mut way_back = self.code.create_label();
        self.code.jmp(qword_ptr(way_back))?;
        self.code.set_label(&mut way_back)?;
        self.code.dq(&[self.pc + covered.len() as u64])?;

        self.mark(Stage { depth: FRAME_DEPTH, saved: true, passed: false });
        self.code.set_label(&mut self.trap)?;
        self.code.int3()?;
        // This is never reached, but keeps the pc after the trap inside the code.
        Ok(self.code.int3()?)
    }

    fn mark(&mut self, stage: Stage) {
        self.stages.push((self.code.instructions().len(), stage));
    }

    /// An instruction can have only one label, so each gets an empty one of its own.
    fn land(&mut self, mut label: CodeLabel) -> Result {
        self.code.set_label(&mut label)?;
        Ok(self.code.zero_bytes()?)
    }

    fn move_stack(&mut self, from: u32, to: u32, saved: bool) -> Result {
        self.code.lea(rsp, rsp + (from as i32 - to as i32))?;
        self.mark(Stage { depth: to, saved, passed: false });
        Ok(())
    }

    fn enter(&mut self) -> Result {
        self.move_stack(0, RED_ZONE, false)?;
        self.code.pushfq()?;
        self.mark(Stage { depth: RED_ZONE + 8, ..Stage::default() });
        self.move_stack(RED_ZONE + 8, FRAME_DEPTH, false)?;
        for (register, slot) in SAVED_GENERAL {
            self.code.mov(rsp + slot, register)?;
        }
        self.code.movups(rsp + XMM0, xmm0)?;
        self.code.movups(rsp + XMM1, xmm1)?;
        self.code.stmxcsr(rsp + MXCSR)?;
        self.mark(Stage { depth: FRAME_DEPTH, saved: true, passed: false });
        Ok(())
    }

    fn leave(&mut self) -> Result {
        for (register, slot) in SAVED_GENERAL {
            self.code.mov(register, rsp + slot)?;
        }
        self.code.movups(xmm0, rsp + XMM0)?;
        self.code.movups(xmm1, rsp + XMM1)?;
        self.code.ldmxcsr(rsp + MXCSR)?;
        self.move_stack(FRAME_DEPTH, RED_ZONE + 8, true)?;
        self.code.popfq()?;
        self.mark(Stage { depth: RED_ZONE, ..Stage::default() });
        self.move_stack(RED_ZONE, 0, false)
    }

    /// Leaves the value in rax. The first `used` temporaries are taken.
    fn value(&mut self, condition: &Condition, used: u32) -> Result {
        match condition {
            Condition::Constant(value) => self.code.mov(rax, *value)?,
            Condition::Register(x86::RIP) => self.code.mov(rax, self.pc)?,
            Condition::Register(register) => self.register(*register)?,
            Condition::Load { size, address, .. } => {
                self.value(address, used)?;
                self.trap_unless_readable(is_in_frame(address))?;
                match size {
                    1 => self.code.movzx(eax, byte_ptr(rax))?,
                    2 => self.code.movzx(eax, word_ptr(rax))?,
                    4 => self.code.mov(eax, dword_ptr(rax))?,
                    8 => self.code.mov(rax, qword_ptr(rax))?,
                    _ => return Err(Unsupported),
                }
            }
            Condition::Unary(op, operand) => {
                self.value(operand, used)?;
                self.unary(*op)?;
            }
            Condition::Binary(op, a, b) if used < TEMPORARIES => {
                self.value(a, used)?;
                self.code.mov(rsp + 8 * used, rax)?;
                self.value(b, used + 1)?;
                self.code.mov(rcx, rax)?;
                self.code.mov(rax, rsp + 8 * used)?;
                self.binary(*op)?;
            }
            Condition::Select { test, then, otherwise } => {
                let is_false = self.code.create_label();
                let end = self.code.create_label();
                self.value(test, used)?;
                self.code.test(rax, rax)?;
                self.code.je(is_false)?;
                self.value(then, used)?;
                self.code.jmp(end)?;
                self.land(is_false)?;
                self.value(otherwise, used)?;
                self.land(end)?;
            }
            _ => return Err(Unsupported),
        }
        Ok(())
    }

    /// Of the address in rax. Locals and globals are known to be, and the kernel is asked of the
    /// rest.
    fn trap_unless_readable(&mut self, in_frame: bool) -> Result {
        let code = &mut self.code;
        let known = if in_frame {
            code.mov(rcx, rax)?;
            code.sub(rcx, rsp)?;
            LARGEST_FRAME as i32
        } else {
            code.mov(rcx, self.lasting.start.wrapping_neg())?;
            code.add(rcx, rax)?;
            (self.lasting.end - self.lasting.start).saturating_sub(7).min(i32::MAX as u64) as i32
        };
        let is_known = code.create_label();
        code.cmp(rcx, known)?;
        code.jb(is_known)?;
        // rt_sigprocmask(-1, address, 0, 8) reads the address, and only then refuses with EINVAL.
        code.mov(edi, -1)?;
        code.mov(rsi, rax)?;
        code.xor(edx, edx)?;
        code.mov(r10d, 8)?;
        code.mov(eax, RT_SIGPROCMASK)?;
        code.syscall()?;
        code.cmp(eax, -EINVAL)?;
        code.mov(rax, rsi)?;
        code.jne(self.trap)?;
        self.land(is_known)
    }

    fn register(&mut self, register: RegisterId) -> Result {
        let saved = SAVED.iter().find(|(saved, _, size)| *saved == register && *size >= 8);
        let vector = register.0.wrapping_sub(x86::xmm(0).0);
        if let Some(&(_, slot, _)) = saved {
            self.code.mov(rax, rsp + slot)?;
        } else if register == x86::RSP {
            self.code.lea(rax, rsp + FRAME_DEPTH)?;
        } else if let Some(&general) = GENERAL.get(register.0 as usize) {
            self.code.mov(rax, general)?;
        } else {
            self.code.movq(rax, *VECTOR.get(vector as usize).ok_or(Unsupported)?)?;
        }
        Ok(())
    }

    /// Runs `work` with rax in xmm0 and rcx in xmm1, and takes xmm0 back. It rounds to nearest and
    /// raises nothing, whatever the program has chosen for itself.
    fn floating(&mut self, work: impl FnOnce(&mut CodeAssembler) -> Assembled) -> Result {
        self.code.mov(dword_ptr(rsp + OWN_MXCSR), DEFAULT_MXCSR)?;
        self.code.ldmxcsr(rsp + OWN_MXCSR)?;
        self.code.movq(xmm0, rax)?;
        self.code.movq(xmm1, rcx)?;
        work(&mut self.code)?;
        Ok(self.code.movq(rax, xmm0)?)
    }

    fn unary(&mut self, op: UnaryOp) -> Result {
        match op {
            UnaryOp::ZeroExtend(bits) => {
                self.code.shl(rax, 64 - i32::from(bits))?;
                self.code.shr(rax, 64 - i32::from(bits))?;
            }
            UnaryOp::SignExtend(bits) => {
                self.code.shl(rax, 64 - i32::from(bits))?;
                self.code.sar(rax, 64 - i32::from(bits))?;
            }
            UnaryOp::SignedToFloat => self.floating(|code| code.cvtsi2sd(xmm0, rax))?,
            UnaryOp::UnsignedToFloat => {
                self.code.test(rax, rax)?;
                self.code.js(self.trap)?;
                self.unary(UnaryOp::SignedToFloat)?;
            }
            UnaryOp::FloatToSigned => {
                // cvttsd2si gives the least integer for what is out of range, and only that
                // overflows when lessened.
                self.floating(|code| code.cvttsd2si(rcx, xmm0))?;
                self.code.mov(rax, rcx)?;
                self.code.cmp(rax, 1)?;
                self.code.jo(self.trap)?;
            }
            UnaryOp::WidenSingle => self.floating(|code| code.cvtss2sd(xmm0, xmm0))?,
            UnaryOp::RoundToSingle => self.floating(|code| {
                code.cvtsd2ss(xmm0, xmm0)?;
                code.cvtss2sd(xmm0, xmm0)
            })?,
        }
        Ok(())
    }

    /// Of rax and rcx.
    fn binary(&mut self, op: BinaryOp) -> Result {
        use BinaryOp::*;
        match op {
            Add => self.code.add(rax, rcx)?,
            Subtract => self.code.sub(rax, rcx)?,
            Multiply => self.code.imul_2(rax, rcx)?,
            SignedDivide | UnsignedDivide | SignedRemainder | UnsignedRemainder => {
                self.divide(op)?
            }
            And => self.code.and(rax, rcx)?,
            Or => self.code.or(rax, rcx)?,
            Xor => self.code.xor(rax, rcx)?,
            ShiftLeft => self.shift(|code| code.shl(rax, cl))?,
            SignedShiftRight => self.shift(|code| code.sar(rax, cl))?,
            UnsignedShiftRight => self.shift(|code| code.shr(rax, cl))?,
            Equal => self.compare(|code| code.sete(al))?,
            NotEqual => self.compare(|code| code.setne(al))?,
            SignedLess => self.compare(|code| code.setl(al))?,
            SignedLessOrEqual => self.compare(|code| code.setle(al))?,
            UnsignedLess => self.compare(|code| code.setb(al))?,
            UnsignedLessOrEqual => self.compare(|code| code.setbe(al))?,
            FloatAdd => self.floating(|code| code.addsd(xmm0, xmm1))?,
            FloatSubtract => self.floating(|code| code.subsd(xmm0, xmm1))?,
            FloatMultiply => self.floating(|code| code.mulsd(xmm0, xmm1))?,
            FloatDivide => self.floating(|code| code.divsd(xmm0, xmm1))?,
            FloatEqual => self.compare_floats(|code| code.cmpeqsd(xmm0, xmm1))?,
            FloatLess => self.compare_floats(|code| code.cmpltsd(xmm0, xmm1))?,
            FloatLessOrEqual => self.compare_floats(|code| code.cmplesd(xmm0, xmm1))?,
            FloatNotEqual => self.compare_floats(|code| code.cmpneqsd(xmm0, xmm1))?,
        }
        Ok(())
    }

    fn divide(&mut self, op: BinaryOp) -> Result {
        let code = &mut self.code;
        // Only the divisors 0 and -1 can fault.
        code.lea(rdx, rcx + 1)?;
        code.cmp(rdx, 2)?;
        code.jb(self.trap)?;
        if matches!(op, BinaryOp::SignedDivide | BinaryOp::SignedRemainder) {
            code.cqo()?;
            code.idiv(rcx)?;
        } else {
            code.xor(edx, edx)?;
            code.div(rcx)?;
        }
        if matches!(op, BinaryOp::SignedRemainder | BinaryOp::UnsignedRemainder) {
            code.mov(rax, rdx)?;
        }
        Ok(())
    }

    fn shift(&mut self, shift: impl FnOnce(&mut CodeAssembler) -> Assembled) -> Result {
        self.code.cmp(rcx, 63)?;
        self.code.ja(self.trap)?;
        Ok(shift(&mut self.code)?)
    }

    fn compare(&mut self, set: impl FnOnce(&mut CodeAssembler) -> Assembled) -> Result {
        self.code.cmp(rax, rcx)?;
        set(&mut self.code)?;
        Ok(self.code.movzx(eax, al)?)
    }

    fn compare_floats(&mut self, compare: impl FnOnce(&mut CodeAssembler) -> Assembled) -> Result {
        self.floating(compare)?;
        Ok(self.code.and(eax, 1)?)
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
