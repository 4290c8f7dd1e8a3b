//! The code that tests a condition on the card, as NVIDIA's disassembler reads it.

use crate::scripted::trial;
use crate::support::nvcc::toolkit;
use libtest_mimic::Trial;
use wb_sass::filter::Filter;
use wb_target::nvidia::{STACK_POINTER, general, predicate};
use wb_target::{AddressSpace, BinaryOp, Builtin, Condition, UnaryOp};

const PAD: u64 = 0x7e12_3456_7890;
const FRAME: u32 = 4096;

fn binary(op: BinaryOp, a: Condition, b: u64) -> Condition {
    Condition::Binary(op, a.into(), Condition::Constant(b).into())
}

fn load(space: AddressSpace, size: u8, address: Condition) -> Condition {
    Condition::Load { space, size, address: address.into() }
}

fn listing(condition: &Condition) -> Option<String> {
    let code = Filter::compile(condition, FRAME, PAD)?.code;
    let bytes: Vec<u8> = code.iter().flat_map(|instruction| instruction.bytes()).collect();
    Some(wb_sass::disassemble(&toolkit().join("bin/nvdisasm"), 90, &bytes).unwrap().join("\n"))
}

fn each_operation_is_encoded_as_meant() {
    use BinaryOp::*;
    let id = || Condition::Register(general(20));
    let unary = |op| Condition::Unary(op, id().into());
    let on_stack = binary(Add, Condition::Register(STACK_POINTER), 24);
    let cases = [
        (id(), "STL [R1+-0x38], R0\nSTL.64 [R1+-0x30], R2"),
        (id(), "P2R R0, PR, RZ, 0x7f\nSTL [R1+-0x34], R0\nMOV R3, 0x0\nMOV R2, R20"),
        (id(), "VOTE.ANY P0, P0\n@!P0 BRA 0x1e0\nLDL R0, [R1+-0x34]\nR2P PR, R0, 0x7f"),
        (id(), "LDL.64 R12, [R1+-0x8]\nJMP 0x7e1234567890"),
        (Condition::Register(general(5)), "LDL R2, [R1+-0x24]"),
        (Condition::Register(predicate(1)), "LDL R2, [R1+-0x34]\nSHF.L.U64.HI R3, R2, 0x3e, R3"),
        (Condition::Builtin(Builtin::BlockIndex, 1), "S2R R2, SR_CTAID.Y"),
        (Condition::Builtin(Builtin::GridSize, 2), "LDC R2, c[0x0][0x14]"),
        (load(AddressSpace::PrivateLane, 2, on_stack), "LDL.U16 R2, [R1+0x18]"),
        (load(AddressSpace::Parameter, 8, Condition::Constant(0x218)), "LDC.64 R2, c[0x0][0x218]"),
        (binary(Subtract, id(), 1), "IADD3 R2, P0, R2, -R4, RZ\nIADD3.X R3, R3, ~R5, RZ, P0, !PT"),
        (binary(Multiply, id(), 3), "IMAD R0, R3, R4, R0\nIMAD.WIDE.U32 R2, R2, R4, RZ"),
        (binary(Xor, id(), 3), "LOP3.LUT R3, R3, R5, RZ, 0x3c, !PT"),
        (
            binary(SignedShiftRight, id(), 5),
            "SHF.R.S64 R2, R2, 0x5, R3\nSHF.R.S32.HI R3, RZ, 0x5, R3",
        ),
        (binary(SignedLess, id(), 3), "ISETP.LT.AND.EX P0, PT, R3, R5, PT, P0"),
        (binary(UnsignedDivide, id(), 3), "ISETP.LE.U32.AND.EX P2, PT, R5, R7, PT, P2"),
        (binary(SignedRemainder, id(), 0), "ISETP.LE.AND.EX P2, PT, R5, RZ, PT, P2"),
        (binary(SignedRemainder, id(), 0), "@P2 ISETP.EQ.U32.AND.EX P3, PT, RZ, RZ, PT, P3"),
        (
            binary(SignedRemainder, id(), 0),
            "ISETP.NE.U32.AND.EX P3, PT, RZ, RZ, PT, P3\nMOV R3, 0x0",
        ),
        (binary(SignedRemainder, id(), 0), "@P3 MOV R2, 0x1"),
        (binary(FloatSubtract, id(), 3), "DADD R2, R2, -R4"),
        (binary(FloatMultiply, id(), 3), "DMUL R2, R2, R4"),
        (binary(FloatNotEqual, id(), 3), "DSETP.NEU.AND P0, PT, R2, R4, PT"),
        (unary(UnaryOp::SignedToFloat), "I2F.F64.S64 R2, R2"),
        (unary(UnaryOp::RoundToSingle), "F2F.F32.F64 R2, R2\nF2F.F64.F32 R2, R2"),
    ];
    let all: Vec<String> = cases.iter().map(|(condition, _)| listing(condition).unwrap()).collect();
    for ((_, expected), listing) in cases.iter().zip(all) {
        assert!(listing.contains(expected), "no\n{expected}\nin\n{listing}");
    }
}

fn what_could_fault_is_left_to_the_debugger() {
    let id = || Condition::Register(general(20));
    let through_pointer = || load(AddressSpace::Generic, 4, id());
    let join = |test: Condition, then: Condition, otherwise: Condition| Condition::Select {
        test: test.into(),
        then: then.into(),
        otherwise: otherwise.into(),
    };
    let on_stack = |offset| {
        load(
            AddressSpace::PrivateLane,
            4,
            binary(BinaryOp::Add, Condition::Register(STACK_POINTER), offset),
        )
    };
    assert!(listing(&on_stack(4000)).unwrap().contains("LDL R2, [R1+0xfa0]"));
    assert_eq!(listing(&on_stack(5000)), None);
    assert_eq!(listing(&through_pointer()), None);
    assert_eq!(listing(&binary(BinaryOp::ShiftLeft, id(), 64)), None);
    assert_eq!(listing(&join(id(), Condition::Constant(1), through_pointer())), None);
    assert_eq!(listing(&join(through_pointer(), id(), Condition::Constant(0))), listing(&id()));
}

pub fn trials() -> Vec<Trial> {
    vec![
        trial("filters are encoded as meant", each_operation_is_encoded_as_meant),
        trial("filters leave out what could fault", what_could_fault_is_left_to_the_debugger),
    ]
}
