//! The few x86-64 and AVX2 instructions that traces are made of.

use super::table::Table;

/// The registers that hold addresses for the length of a trace, by their numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    Wave = 3,
    Frame = 5,
    Private = 13,
    /// The lowest byte of the current access.
    Memory = 14,
}

/// Registers that any step may change.
pub const RAX: u8 = 0;
/// In a loop over lanes, how far into each row it is.
pub const RCX: u8 = 1;
pub const RDX: u8 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub base: Base,
    pub offset: u32,
}

impl Address {
    pub fn plus(self, bytes: u32) -> Address {
        Address { offset: self.offset + bytes, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Register(u8),
    Memory(Address),
    /// That address, plus [`RCX`].
    InLoop(Address),
    /// Eight dwords that are kept after the code.
    Constants([u32; 8]),
}

impl Operand {
    pub fn constant(value: u32) -> Operand {
        Operand::Constants([value; 8])
    }
}

/// An AVX instruction's opcode map, prefix and opcode.
#[derive(Clone, Copy)]
pub struct Avx(u8, u8, u8);

impl Avx {
    pub const LOAD: Avx = Avx(1, 2, 0x6f);
    pub const STORE: Avx = Avx(1, 2, 0x7f);
    pub const BROADCAST: Avx = Avx(2, 1, 0x58);
    pub const ADD: Avx = Avx(1, 1, 0xfe);
    pub const SUBTRACT: Avx = Avx(1, 1, 0xfa);
    pub const MULTIPLY: Avx = Avx(2, 1, 0x40);
    pub const MULTIPLY_EVEN: Avx = Avx(1, 1, 0xf4);
    pub const AND: Avx = Avx(1, 1, 0xdb);
    pub const OR: Avx = Avx(1, 1, 0xeb);
    pub const XOR: Avx = Avx(1, 1, 0xef);
    pub const SHIFT_LEFT: Avx = Avx(2, 1, 0x47);
    pub const SHIFT_RIGHT: Avx = Avx(2, 1, 0x45);
    pub const SHIFT_RIGHT_SIGNED: Avx = Avx(2, 1, 0x46);
    pub const EQUAL: Avx = Avx(1, 1, 0x76);
    pub const GREATER: Avx = Avx(1, 1, 0x66);
    pub const FLOAT_ADD: Avx = Avx(1, 0, 0x58);
    pub const FLOAT_SUBTRACT: Avx = Avx(1, 0, 0x5c);
    pub const FLOAT_MULTIPLY: Avx = Avx(1, 0, 0x59);
    pub const PERMUTE: Avx = Avx(2, 1, 0x36);
    /// The destination is the addend.
    pub const MULTIPLY_ADD: Avx = Avx(2, 1, 0xb8);
    pub const SIGNS: Avx = Avx(1, 0, 0x50);
    pub const TEST: Avx = Avx(2, 1, 0x17);
    /// Each of these is followed by a byte.
    pub const FLOAT_COMPARE: Avx = Avx(1, 0, 0xc2);
    pub const SHUFFLE: Avx = Avx(1, 1, 0x70);
    pub const BLEND: Avx = Avx(3, 1, 0x02);
    pub const SELECT: Avx = Avx(3, 1, 0x4a);
}

#[derive(Clone, Copy)]
pub enum Condition {
    Below = 2,
    Equal = 4,
    NotEqual = 5,
    Above = 7,
    Less = 12,
    NotGreater = 14,
    Greater = 15,
}

/// By the number that the encoding gives each.
#[derive(Clone, Copy)]
pub enum Arithmetic {
    Add = 0,
    Or = 1,
    And = 4,
    Subtract = 5,
    Xor = 6,
    Compare = 7,
}

#[derive(Clone, Copy)]
pub enum Shift {
    Left = 4,
    Right = 5,
    RightSigned = 7,
}

/// The end of a jump whose target is yet to come.
pub struct Jump(usize);

#[derive(Default)]
pub struct Assembler {
    code: Vec<u8>,
    /// Where each displacement is, where its instruction ends, and what it is to reach.
    references: Vec<(usize, usize, [u32; 8])>,
}

impl Assembler {
    pub fn here(&self) -> usize {
        self.code.len()
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.code.extend_from_slice(bytes);
    }

    fn dword(&mut self, value: u32) {
        self.bytes(&value.to_le_bytes());
    }

    fn is_extended(operand: Operand) -> bool {
        match operand {
            Operand::Register(number) => number >= 8,
            Operand::Memory(address) | Operand::InLoop(address) => address.base as u8 >= 8,
            Operand::Constants(_) => false,
        }
    }

    /// The ModRM byte and what follows it, to the end of the instruction.
    fn operands(&mut self, register: u8, operand: Operand, immediate: &[u8]) {
        let register = (register & 7) << 3;
        match operand {
            Operand::Register(number) => self.bytes(&[0xc0 | register | number & 7]),
            Operand::Memory(Address { base, offset })
            | Operand::InLoop(Address { base, offset }) => {
                let mode = if offset < 128 { 0x40 } else { 0x80 };
                let base = base as u8 & 7;
                if matches!(operand, Operand::InLoop(_)) {
                    self.bytes(&[mode | register | 4, RCX << 3 | base]);
                } else {
                    self.bytes(&[mode | register | base]);
                }
                self.bytes(&offset.to_le_bytes()[..if offset < 128 { 1 } else { 4 }]);
            }
            Operand::Constants(values) => {
                self.bytes(&[register | 5]);
                let at = self.here();
                self.references.push((at, at + 4 + immediate.len(), values));
                self.dword(0);
            }
        }
        self.bytes(immediate);
    }

    fn vex(
        &mut self,
        Avx(map, prefix, opcode): Avx,
        is_wide: bool,
        [register, first]: [u8; 2],
        second: Operand,
    ) {
        let last = (!first & 15) << 3 | u8::from(is_wide) << 2 | prefix;
        let low_register = u8::from(register < 8) << 7;
        let is_extended = Self::is_extended(second);
        if map == 1 && !is_extended {
            self.bytes(&[0xc5, low_register | last, opcode]);
        } else {
            self.bytes(&[
                0xc4,
                low_register | 0x40 | u8::from(!is_extended) << 5 | map,
                last,
                opcode,
            ]);
        }
    }

    /// An instruction on eight lanes. One that has no first source takes 0.
    pub fn avx(&mut self, instruction: Avx, register: u8, first: u8, second: Operand) {
        self.vex(instruction, true, [register, first], second);
        self.operands(register, second, &[]);
    }

    pub fn avx_with(
        &mut self,
        instruction: Avx,
        register: u8,
        first: u8,
        second: Operand,
        byte: u8,
    ) {
        self.vex(instruction, true, [register, first], second);
        self.operands(register, second, &[byte]);
    }

    pub fn store_first_lane(&mut self, to: Address, register: u8) {
        self.vex(Avx(1, 1, 0x7e), false, [register, 0], Operand::Memory(to));
        self.operands(register, Operand::Memory(to), &[]);
    }

    fn integer(
        &mut self,
        opcode: u8,
        is_wide: bool,
        register: u8,
        operand: Operand,
        immediate: &[u8],
    ) {
        self.rex(is_wide, register, operand);
        self.bytes(&[opcode]);
        self.operands(register, operand, immediate);
    }

    fn rex(&mut self, is_wide: bool, register: u8, operand: Operand) {
        let rex =
            u8::from(is_wide) << 3 | (register >> 3) << 2 | u8::from(Self::is_extended(operand));
        if rex != 0 {
            self.bytes(&[0x40 | rex]);
        }
    }

    pub fn load(&mut self, register: u8, from: Operand) {
        match from {
            Operand::Constants([value, ..]) => self.set(register, value),
            _ => self.integer(0x8b, false, register, from, &[]),
        }
    }

    pub fn store(&mut self, to: Address, register: u8) {
        self.integer(0x89, false, register, Operand::Memory(to), &[]);
    }

    pub fn arithmetic(&mut self, operation: Arithmetic, register: u8, second: Operand) {
        let number = operation as u8;
        match second {
            Operand::Constants([value, ..]) => {
                self.integer(0x81, false, number, Operand::Register(register), &value.to_le_bytes())
            }
            _ => self.integer(number << 3 | 3, false, register, second, &[]),
        }
    }

    pub fn shift(&mut self, shift: Shift, register: u8, by: Operand) {
        let shifted = Operand::Register(register);
        if let Operand::Constants([by, ..]) = by {
            return self.integer(0xc1, false, shift as u8, shifted, &[by as u8]);
        }
        self.load(RCX, by);
        self.integer(0xd3, false, shift as u8, shifted, &[]);
    }

    /// Keeps the `half` of the product that is left in [`RAX`] or in [`RDX`].
    pub fn multiply(&mut self, register: u8, [first, second]: [Operand; 2], half: u8) {
        self.load(RAX, first);
        self.integer(0xf7, false, 4, second, &[]);
        self.load(register, Operand::Register(half));
    }

    pub fn compare(&mut self, [first, second]: [Operand; 2]) {
        match (first, second) {
            (_, Operand::Constants([value, ..])) => {
                self.integer(0x81, false, Arithmetic::Compare as u8, first, &value.to_le_bytes())
            }
            (Operand::Register(first), _) => self.arithmetic(Arithmetic::Compare, first, second),
            _ => {
                self.load(RAX, first);
                self.arithmetic(Arithmetic::Compare, RAX, second);
            }
        }
    }

    /// Loads a register if the last comparison came out so.
    pub fn load_if(&mut self, condition: Condition, register: u8, from: Operand) {
        self.rex(false, register, from);
        self.bytes(&[0x0f, 0x40 | condition as u8]);
        self.operands(register, from, &[]);
    }

    pub fn set(&mut self, register: u8, value: u32) {
        self.integer(0xc7, false, 0, Operand::Register(register), &value.to_le_bytes());
    }

    pub fn store_constant(&mut self, to: Address, value: u32) {
        self.integer(0xc7, false, 0, Operand::Memory(to), &value.to_le_bytes());
    }

    pub fn copy_dword(&mut self, to: Address, from: Address) {
        self.load(RAX, Operand::Memory(from));
        self.store(to, RAX);
    }

    /// Moves the signs of eight lanes into the top of [`RDX`], after those that it has.
    pub fn collect_signs(&mut self, register: u8) {
        self.avx(Avx::SIGNS, RAX, 0, Operand::Register(register));
        self.integer(0x09, true, RAX, Operand::Register(RDX), &[]);
        self.integer(0xc1, true, 1, Operand::Register(RDX), &[8]);
    }

    pub fn store_signs(&mut self, to: Address, lanes: usize) {
        if lanes == 32 {
            self.integer(0xc1, true, 5, Operand::Register(RDX), &[32]);
        }
        self.integer(0x89, true, RDX, Operand::Memory(to), &[]);
    }

    /// Makes [`Base::Memory`] what a call has returned, and jumps if that is null.
    pub fn take_pointer(&mut self) -> Jump {
        self.integer(0x8b, true, Base::Memory as u8, Operand::Register(RAX), &[]);
        self.integer(0x85, true, RAX, Operand::Register(RAX), &[]);
        self.jump_if(Condition::Equal)
    }

    /// Makes [`Base::Memory`] a place in a slice, whose start and length are at `slice`. Jumps
    /// unless so many bytes follow there.
    pub fn index_slice(&mut self, slice: Address, index: Operand, bytes: u32) -> Jump {
        self.load(RAX, index);
        self.integer(0x8b, true, Base::Memory as u8, Operand::Memory(slice), &[]);
        self.integer(0x03, true, Base::Memory as u8, Operand::Register(RAX), &[]);
        self.integer(0x81, true, 0, Operand::Register(RAX), &bytes.to_le_bytes());
        self.integer(0x3b, true, RAX, Operand::Memory(slice.plus(8)), &[]);
        self.jump_if(Condition::Above)
    }

    /// Joins an address in [`RCX`], which is a call's last argument. If it is in the
    /// [`super::frame::Window`] that lies at `window`, makes [`Base::Memory`] its mapping and jumps.
    pub fn index_window(&mut self, window: usize, [low, high]: [Operand; 2]) -> Jump {
        let field = |index: u32| Operand::Memory(Address { base: Base::Memory, offset: 8 * index });
        self.load(RCX, low);
        self.load(RAX, high);
        self.integer(0xc1, true, 4, Operand::Register(RAX), &[32]);
        self.integer(0x0b, true, RCX, Operand::Register(RAX), &[]);
        self.set_wide(Base::Memory as u8, window);
        self.integer(0x8b, true, RAX, Operand::Register(RCX), &[]);
        self.integer(0x2b, true, RAX, field(0), &[]);
        self.integer(0x8b, true, RDX, field(1), &[]);
        self.integer(0x8b, true, Base::Memory as u8, field(2), &[]);
        self.integer(0x03, true, Base::Memory as u8, Operand::Register(RAX), &[]);
        self.integer(0x3b, true, RAX, Operand::Register(RDX), &[]);
        self.jump_if(Condition::Below)
    }

    fn set_wide(&mut self, register: u8, value: usize) {
        self.bytes(&[0x48 | register >> 3, 0xb8 | register & 7]);
        self.bytes(&value.to_le_bytes());
    }

    /// Asks for a line to be brought to the second cache. Any address will do.
    pub fn prefetch(&mut self, address: Address) {
        let operand = Operand::Memory(address);
        self.bytes(&[0x40 | u8::from(Self::is_extended(operand)), 0x0f, 0x18]);
        self.operands(2, operand, &[]);
    }

    /// Gives where its body starts.
    pub fn begin_loop(&mut self) -> usize {
        self.bytes(&[0x31, 0xc9]);
        self.here()
    }

    pub fn end_loop(&mut self, body: usize, lanes: usize) {
        self.integer(0x83, false, 0, Operand::Register(RCX), &[32]);
        self.compare([Operand::Register(RCX), Operand::constant(4 * lanes as u32)]);
        let jump = self.jump_if(Condition::Below);
        self.patch(jump.0 - 4, jump.0, body);
    }

    pub fn jump_if(&mut self, condition: Condition) -> Jump {
        self.bytes(&[0x0f, 0x80 | condition as u8, 0, 0, 0, 0]);
        Jump(self.here())
    }

    pub fn jump_back(&mut self, target: usize) {
        self.bytes(&[0xe9, 0, 0, 0, 0]);
        self.patch(self.here() - 4, self.here(), target);
    }

    pub fn land(&mut self, jump: Jump) {
        self.patch(jump.0 - 4, jump.0, self.here());
    }

    fn patch(&mut self, at: usize, end: usize, target: usize) {
        self.code[at..at + 4].copy_from_slice(&(target.wrapping_sub(end) as u32).to_le_bytes());
    }

    /// Starts a [`super::trace::Code`]: saves registers, and takes its arguments.
    pub fn enter(&mut self) {
        const RSI: u8 = 6;
        const RDI: u8 = 7;
        self.bytes(&[0x53, 0x55, 0x41, 0x54, 0x41, 0x55, 0x41, 0x56]);
        let moves = [
            (Base::Wave as u8, RDI),
            (Base::Frame as u8, RSI),
            (Base::Private as u8, RDX),
            (12, RCX),
        ];
        for (to, from) in moves {
            self.integer(0x8b, true, to, Operand::Register(from), &[]);
        }
    }

    /// Returns [`RAX`].
    pub fn leave(&mut self) {
        self.bytes(&[0xc5, 0xf8, 0x77, 0x41, 0x5e, 0x41, 0x5d, 0x41, 0x5c, 0x5d, 0x5b, 0xc3]);
    }

    /// Calls a C function with the frame, the trace's context and `argument`.
    pub fn call(&mut self, function: usize, argument: usize) {
        self.bytes(&[0xc5, 0xf8, 0x77]);
        self.integer(0x8b, true, 7, Operand::Register(Base::Frame as u8), &[]);
        self.integer(0x8b, true, 6, Operand::Register(12), &[]);
        self.set_wide(RDX, argument);
        self.set_wide(RAX, function);
        self.bytes(&[0xff, 0xd0]);
    }

    /// The code, and after it its constants. It is to be placed at a multiple of 32.
    pub fn finish(mut self) -> Vec<u8> {
        self.code.resize(self.here().next_multiple_of(32), 0xcc);
        let mut placed = Table::default();
        for (at, end, values) in std::mem::take(&mut self.references) {
            let target = *placed.entry(values).or_insert_with(|| {
                values.into_iter().for_each(|value| self.dword(value));
                self.here() - 32
            });
            self.patch(at, end, target);
        }
        self.code
    }
}
