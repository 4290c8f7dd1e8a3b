//! Decodes DWARF expressions: version 5, GNU's additions, and LLVM's for GPUs.

use gimli::constants::*;

use crate::bytes::Cursor;
use crate::dwarf::form::Encoding;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation<'a> {
    Nop,
    Constant(u64),
    /// A file address, to be moved by the module's bias.
    Address(u64),
    IndexedAddress(u64),
    IndexedConstant(u64),
    TypedConstant(u32, &'a [u8]),
    Register(u32),
    RegisterOffset(u32, i64),
    TypedRegister(u32, u32),
    FrameOffset(i64),
    CallFrameAddress,
    Pick(u8),
    Drop,
    Swap,
    Rotate,
    /// An operation on the values at the top of the stack, by its opcode.
    Unary(DwOp),
    Binary(DwOp),
    PlusConstant(u64),
    Load {
        size: u8,
        ty: u32,
    },
    /// The address space is on the stack below the address.
    LoadFromSpace {
        size: u8,
    },
    Convert(u32),
    Reinterpret(u32),
    /// To the operation at this byte offset.
    Jump(usize),
    Branch(usize),
    Call(u32),
    StackValue,
    ImplicitValue(&'a [u8]),
    ImplicitPointer(u64, i64),
    VariableValue(u64),
    EntryValue(&'a [u8]),
    ParameterValue(u32),
    ThreadLocal,
    ObjectAddress,
    Piece {
        bits: u64,
        offset: u64,
    },
    // LLVM's, for heterogeneous debugging.
    FormSpaceAddress,
    PushLane,
    Offset,
    OffsetConstant(u64),
    BitOffset,
    EntryRegister(u32),
    Undefined,
    SpaceRegisterOffset(u32, i64),
    PieceEnd,
    Extend {
        bits: u64,
        count: u64,
    },
    /// No opcode: the lane's bit of a mask in these registers, as a byte.
    LaneBit(u32, Option<u32>),
    SelectPieces {
        bits: u64,
        count: u64,
    },
}

impl Operation<'_> {
    /// Whether only a compiler that describes lanes and address spaces itself would write this.
    pub fn is_heterogeneous(&self) -> bool {
        use Operation::*;
        matches!(
            self,
            FormSpaceAddress
                | PushLane
                | Offset
                | OffsetConstant(_)
                | BitOffset
                | SpaceRegisterOffset(..)
                | PieceEnd
        )
    }
}

/// The operations of an expression, each with its byte offset.
pub(crate) fn decode(expression: &[u8], encoding: Encoding) -> Result<Vec<(usize, Operation<'_>)>> {
    let mut input = Cursor::new(expression);
    let mut operations = Vec::new();
    while !input.at_end() {
        operations.push((input.position, decode_one(&mut input, encoding)?));
    }
    Ok(operations)
}

fn decode_one<'a>(input: &mut Cursor<'a>, encoding: Encoding) -> Result<Operation<'a>> {
    use Operation::*;
    let opcode = DwOp(input.u8()?);
    let reference_size =
        if encoding.version == 2 { encoding.address_size } else { encoding.offset_size };
    let target = |input: &mut Cursor| {
        input.signed(2).map(|by| input.position.wrapping_add_signed(by as isize))
    };
    Ok(match opcode {
        DwOp(n @ 0x30..=0x4f) => Constant((n - DW_OP_lit0.0).into()),
        DwOp(n @ 0x50..=0x6f) => Register((n - DW_OP_reg0.0).into()),
        DwOp(n @ 0x70..=0x8f) => RegisterOffset((n - DW_OP_breg0.0).into(), input.sleb()?),
        DwOp(n @ 0x08..=0x0f) => {
            let size = 1 << ((n - DW_OP_const1u.0) / 2);
            Constant(if n % 2 == 0 { input.unsigned(size)? } else { input.signed(size)? as u64 })
        }
        DW_OP_constu => Constant(input.uleb()?),
        DW_OP_consts => Constant(input.sleb()? as u64),
        DW_OP_addr => Address(input.unsigned(encoding.address_size)?),
        DW_OP_addrx | DW_OP_GNU_addr_index => IndexedAddress(input.uleb()?),
        DW_OP_constx | DW_OP_GNU_const_index => IndexedConstant(input.uleb()?),
        DW_OP_const_type | DW_OP_GNU_const_type => {
            let ty = input.uleb()? as u32;
            let size = input.u8()?;
            TypedConstant(ty, input.take(size.into())?)
        }
        DW_OP_regx => Register(input.uleb()? as u32),
        DW_OP_bregx => RegisterOffset(input.uleb()? as u32, input.sleb()?),
        DW_OP_regval_type | DW_OP_GNU_regval_type => {
            TypedRegister(input.uleb()? as u32, input.uleb()? as u32)
        }
        DW_OP_fbreg => FrameOffset(input.sleb()?),
        DW_OP_call_frame_cfa => CallFrameAddress,
        DW_OP_dup => Pick(0),
        DW_OP_over => Pick(1),
        DW_OP_pick => Pick(input.u8()?),
        DW_OP_drop => Drop,
        DW_OP_swap => Swap,
        DW_OP_rot => Rotate,
        DW_OP_abs | DW_OP_neg | DW_OP_not => Unary(opcode),
        DW_OP_and | DW_OP_div | DW_OP_minus | DW_OP_mod | DW_OP_mul | DW_OP_or | DW_OP_plus
        | DW_OP_shl | DW_OP_shr | DW_OP_shra | DW_OP_xor | DW_OP_eq | DW_OP_ge | DW_OP_gt
        | DW_OP_le | DW_OP_lt | DW_OP_ne => Binary(opcode),
        DW_OP_plus_uconst => PlusConstant(input.uleb()?),
        DW_OP_deref => Load { size: encoding.address_size, ty: 0 },
        DW_OP_deref_size => Load { size: input.u8()?, ty: 0 },
        DW_OP_deref_type | DW_OP_GNU_deref_type => {
            Load { size: input.u8()?, ty: input.uleb()? as u32 }
        }
        DW_OP_xderef => LoadFromSpace { size: encoding.address_size },
        DW_OP_xderef_size => LoadFromSpace { size: input.u8()? },
        DW_OP_convert | DW_OP_GNU_convert => Convert(input.uleb()? as u32),
        DW_OP_reinterpret | DW_OP_GNU_reinterpret => Reinterpret(input.uleb()? as u32),
        DW_OP_skip => Jump(target(input)?),
        DW_OP_bra => Branch(target(input)?),
        DW_OP_call2 => Call(input.unsigned(2)? as u32),
        DW_OP_call4 => Call(input.unsigned(4)? as u32),
        DW_OP_stack_value => StackValue,
        DW_OP_implicit_value => ImplicitValue(input.block()?),
        DW_OP_implicit_pointer | DW_OP_GNU_implicit_pointer => {
            ImplicitPointer(input.unsigned(reference_size)?, input.sleb()?)
        }
        DwOp(0xfd) => VariableValue(input.unsigned(reference_size)?),
        DW_OP_entry_value | DW_OP_GNU_entry_value => EntryValue(input.block()?),
        DW_OP_GNU_parameter_ref => ParameterValue(input.unsigned(4)? as u32),
        DW_OP_form_tls_address | DW_OP_GNU_push_tls_address => ThreadLocal,
        DW_OP_push_object_address => ObjectAddress,
        DW_OP_piece => Piece { bits: input.uleb()?.saturating_mul(8), offset: 0 },
        DW_OP_bit_piece => Piece { bits: input.uleb()?, offset: input.uleb()? },
        // 0xf0 marks a variable as not yet initialised.
        DW_OP_nop | DwOp(0xf0) => Nop,
        DwOp(0xe9) => decode_llvm(input.uleb()?, input)?,
        // The one-byte codes that came before `DW_OP_LLVM_user`.
        DwOp(n @ 0xe1..=0xe8) => decode_llvm((n - 0xe1 + 2).into(), input)?,
        DwOp(n @ 0xea..=0xec) => decode_llvm((n - 0xea + 10).into(), input)?,
        DwOp(n) => {
            return Err(Error::Unsupported(format!("Unhandled dwarf expression opcode {n:#x}")));
        }
    })
}

fn decode_llvm<'a>(code: u64, input: &mut Cursor<'a>) -> Result<Operation<'a>> {
    use Operation::*;
    Ok(match code {
        1 => Nop,
        2 => FormSpaceAddress,
        3 => PushLane,
        4 => Offset,
        5 => OffsetConstant(input.uleb()?),
        6 => BitOffset,
        7 => EntryRegister(input.uleb()? as u32),
        8 => Undefined,
        9 => SpaceRegisterOffset(input.uleb()? as u32, input.sleb()?),
        10 => PieceEnd,
        11 => Extend { bits: input.uleb()?, count: input.uleb()? },
        12 => SelectPieces { bits: input.uleb()?, count: input.uleb()? },
        _ => {
            return Err(Error::Unsupported(format!(
                "Unhandled dwarf expression opcode DW_OP_LLVM_user {code}"
            )));
        }
    })
}
