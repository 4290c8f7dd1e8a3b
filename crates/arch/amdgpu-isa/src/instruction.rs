//! A decoded instruction.

use crate::{Arch, Encoding};

/// Numbers of scalar registers beyond the general ones. They are the same for every architecture
/// after decoding.
pub mod scalar {
    /// On gfx9 only; later these are s102 to s105.
    pub const FLAT_SCRATCH: u8 = 102;
    pub const XNACK_MASK: u8 = 104;
    pub const VCC: u8 = 106;
    pub const TTMP: u8 = 108;
    pub const M0: u8 = 124;
    /// Reads as zero and ignores writes.
    pub const NULL: u8 = 125;
    pub const EXEC: u8 = 126;
}

/// `Display` prints it as LLVM does.
#[derive(Clone, Debug, PartialEq)]
pub struct Instruction {
    pub arch: Arch,
    /// The mnemonic, without a suffix such as `_e32`.
    pub name: &'static str,
    pub encoding: Encoding,
    /// In bytes.
    pub size: u8,
    /// In printed order. Graphics instructions have none.
    pub operands: Vec<Operand>,
    pub modifiers: Modifiers,
    /// The second operation of a dual-issue instruction.
    pub dual: Option<Box<Instruction>>,
    pub(crate) suffix: &'static str,
    pub(crate) prints_op_sel: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The result; also the register that a SOPK instruction compares or updates.
    Destination,
    /// The lane mask that a comparison or a carry writes.
    MaskDestination,
    /// An ALU source, counted in printed order. A 16-bit immediate counts too.
    Source(u8),
    /// The vector part of an address. An image instruction may have several.
    Address,
    /// The scalar base of an address, or the descriptor of a buffer or an image.
    Base,
    Sampler,
    /// The scalar offset of a buffer or scalar memory access.
    ScalarOffset,
    /// What a store or atomic writes; 1 is the second operand of an LDS instruction. A buffer
    /// atomic returns its result in the same registers.
    Data(u8),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Operand {
    pub role: Role,
    pub value: Value,
    /// How many consecutive registers it takes.
    pub dwords: u8,
    /// Set where the encoding names half a register, from gfx11 on.
    pub half: Option<Half>,
    pub negate: bool,
    pub absolute: bool,
    pub sign_extend: bool,
    pub(crate) is_short_integer: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Half {
    Low,
    High,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    /// An SGPR, or one of [`scalar`].
    Scalar(u8),
    Vector(u8),
    Accumulation(u8),
    /// An inline constant from -16 to 64.
    Integer(i8),
    Float(InlineFloat),
    /// The dword after the instruction.
    Literal(u32),
    /// A field's own bits, such as `simm16`, not sign-extended.
    Immediate(u32),
    Special(Special),
    /// An optional register that is not used.
    Off,
}

/// An inline floating-point constant, whose bits depend on the type that reads it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InlineFloat(pub(crate) u8);

impl InlineFloat {
    pub fn value(self) -> f64 {
        const INVERSE_TWO_PI: f64 = f64::from_bits(0x3fc4_5f30_6dc9_c882);
        [0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, INVERSE_TWO_PI][usize::from(self.0)]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Special {
    SharedBase,
    SharedLimit,
    PrivateBase,
    PrivateLimit,
    PopsExitingWaveId,
    VccIsZero,
    ExecIsZero,
    Scc,
    LdsDirect,
}

/// Fields that a format lacks are zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Modifiers {
    pub clamp: bool,
    /// 1 doubles the result, 2 quadruples it, 3 halves it.
    pub omod: u8,
    /// One bit for each source; in VOP3, bit 3 is for the result.
    pub op_sel: u8,
    pub op_sel_hi: u8,
    pub neg_lo: u8,
    pub neg_hi: u8,
    pub sdwa: Option<Sdwa>,
    pub dpp: Option<Dpp>,
    /// Block broadcast and lane group pattern of a matrix instruction.
    pub cbsz: u8,
    pub abid: u8,
    pub blgp: u8,
    /// The byte offset of a memory access. An LDS instruction with two addresses has one in each
    /// low byte.
    pub offset: i32,
    pub offen: bool,
    pub idxen: bool,
    /// Also called `sc0`. On an atomic it asks for the old value.
    pub glc: bool,
    /// Also called `nt`.
    pub slc: bool,
    pub dlc: bool,
    /// Also called `sc1`.
    pub scc: bool,
    pub temporal_hint: u8,
    pub scope: u8,
    pub gds: bool,
    pub lds: bool,
    pub tfe: bool,
    pub data_format: u8,
    pub image: Option<Image>,
}

/// What an image instruction does, and with which parts of a texel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Image {
    pub action: ImageAction,
    /// A bit for each of the four components.
    pub components: u8,
    /// On gfx9 only the descriptor says it.
    pub shape: Option<ImageShape>,
    /// Derivatives come before the coordinates.
    pub derivatives: Option<Packing>,
    pub coordinates: Packing,
    pub is_array: bool,
    pub unnormalised: bool,
    /// Two components share a register.
    pub has_halves: bool,
}

impl Image {
    pub fn derivative_registers(self, shape: ImageShape) -> u8 {
        self.derivatives.map_or(0, |packing| 2 * packing.registers(shape.axes))
    }
}

/// Whether values have a register each, or 16 bits of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packing {
    Single,
    Paired,
}

impl Packing {
    pub fn registers(self, values: u8) -> u8 {
        if self == Packing::Paired { values.div_ceil(2) } else { values }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageAction {
    Load,
    Store,
    Sample,
    /// One component of each of the four texels that filtering would blend.
    Gather,
    Size,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageShape {
    pub axes: u8,
    /// A layer's number follows the coordinates.
    pub has_layers: bool,
}

impl ImageShape {
    /// From an instruction's `dim`, or a descriptor's type less 8. Cubes and multisampled images
    /// are for graphics.
    pub fn from_code(code: u32) -> Option<ImageShape> {
        match code {
            0..=2 => Some(ImageShape { axes: code as u8 + 1, has_layers: false }),
            4 | 5 => Some(ImageShape { axes: code as u8 - 3, has_layers: true }),
            _ => None,
        }
    }
}

/// Sub-dword addressing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sdwa {
    pub destination: Select,
    /// What becomes of the other bits: 0 zeroed, 1 sign-extended, 2 kept.
    pub unused: u8,
    pub sources: [Select; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Select {
    Byte(u8),
    Word(u8),
    Dword,
}

/// Data-parallel primitives: the first source comes from another lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dpp {
    pub control: DppControl,
    pub row_mask: u8,
    pub bank_mask: u8,
    /// A lane with no source reads zero, instead of being disabled.
    pub bound_control: bool,
    pub fetch_inactive: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DppControl {
    /// Two bits for each lane of four.
    QuadPermute(u8),
    RowShiftLeft(u8),
    RowShiftRight(u8),
    RowRotateRight(u8),
    WaveShiftLeft,
    WaveRotateLeft,
    WaveShiftRight,
    WaveRotateRight,
    RowMirror,
    RowHalfMirror,
    RowBroadcast15,
    RowBroadcast31,
    RowShare(u8),
    RowXor(u8),
    /// Three bits for each lane of eight.
    Permute8(u32),
}

/// Where execution goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ControlFlow {
    Next,
    Jump {
        target: u64,
    },
    ConditionalJump {
        target: u64,
    },
    /// `s_call_b64`; the return address goes to the pair that starts at SGPR `link`.
    Call {
        target: u64,
        link: u8,
    },
    /// `s_swappc_b64`.
    IndirectCall {
        link: u8,
    },
    /// `s_setpc_b64` through s[30:31].
    Return,
    /// `s_setpc_b64` through another pair: a tail call, a long branch, or a return by another
    /// convention.
    IndirectJump,
    Trap {
        id: u8,
    },
    End,
}

impl Instruction {
    pub fn operand(&self, role: Role) -> Option<&Operand> {
        self.operands.iter().find(|operand| operand.role == role)
    }

    pub fn destination(&self) -> Option<&Operand> {
        self.operand(Role::Destination)
    }

    pub fn source(&self, index: u8) -> Option<&Operand> {
        self.operand(Role::Source(index))
    }

    pub fn source_count(&self) -> u8 {
        self.operands.iter().filter(|operand| matches!(operand.role, Role::Source(_))).count() as u8
    }

    /// The bits of `simm16` or a like field, or 0.
    pub fn immediate(&self) -> u32 {
        let bits = |operand: &Operand| {
            if let Value::Immediate(bits) = operand.value { Some(bits) } else { None }
        };
        self.operands.iter().find_map(bits).unwrap_or(0)
    }

    /// Where execution goes if this instruction lies at `address`.
    pub fn control_flow(&self, address: u64) -> ControlFlow {
        let distance = i64::from(self.immediate() as i16) * 4 + 4;
        let target = address.wrapping_add_signed(distance);
        let link = match self.destination() {
            Some(Operand { value: Value::Scalar(register), .. }) => *register,
            _ => scalar::NULL,
        };
        match self.name {
            "s_branch" => ControlFlow::Jump { target },
            "s_call_b64" => ControlFlow::Call { target, link },
            "s_swappc_b64" => ControlFlow::IndirectCall { link },
            "s_setpc_b64" if self.operands[0].value == Value::Scalar(30) => ControlFlow::Return,
            "s_setpc_b64" | "s_rfe_b64" | "s_rfe_restore_b64" | "s_cbranch_join"
            | "s_cbranch_g_fork" => ControlFlow::IndirectJump,
            "s_trap" => ControlFlow::Trap { id: self.immediate() as u8 },
            name if name.starts_with("s_cbranch") || name.starts_with("s_subvector_loop") => {
                ControlFlow::ConditionalJump { target }
            }
            name if name.starts_with("s_endpgm") => ControlFlow::End,
            _ => ControlFlow::Next,
        }
    }

    /// Whether this is an LDS instruction such as `ds_read2_b32`.
    pub fn has_two_addresses(&self) -> bool {
        ["ds_read2", "ds_write2", "ds_wrxchg2"].iter().any(|name| self.name.starts_with(name))
            || self.name.contains("_2addr")
    }

    /// The result of a `v_bitop3` for each of the eight values of its three input bits.
    pub fn truth_table(&self) -> u8 {
        self.modifiers.neg_lo | self.modifiers.neg_hi << 3 | self.modifiers.omod << 6
    }

    pub fn is_matrix(&self) -> bool {
        is_matrix(self.name)
    }
}

/// Whether an instruction has the modifiers of the MFMA family.
pub(crate) fn is_matrix(name: &str) -> bool {
    name.starts_with("v_mfma") && name != "v_mfma_ld_scale_b32" || name.starts_with("v_smfmac")
}

impl Operand {
    pub(crate) fn new(role: Role, value: Value, dwords: u8) -> Operand {
        Operand {
            role,
            value,
            dwords,
            half: None,
            negate: false,
            absolute: false,
            sign_extend: false,
            is_short_integer: false,
        }
    }
}
