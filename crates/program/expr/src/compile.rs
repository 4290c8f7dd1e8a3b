//! Compiles a breakpoint's condition into a [`Condition`], which a back end evaluates without
//! stopping. It must agree with the evaluator, so whatever is not certain to is left to that.

use wb_symbols::{FloatFormat, Formula, Type, TypeKind};
use wb_target::{AddressSpace, BinaryOp as Op, Condition, UnaryOp as Conversion};

use crate::builtin::Classify;
use crate::evaluate::arithmetic::{common_type, different_classes, promoted_field, stride};
use crate::evaluate::members;
use crate::syntax::{BinaryOp, CastKind, Node, UnaryOp, WorkItemName};
use crate::{Builtin, Context};

/// An object: where it is, and of what type.
pub(crate) struct Object {
    pub formula: Formula,
    pub ty: Type,
}

/// A scalar: an integer extended to 64 bits, an address, or the bits of an `f64`.
pub(crate) struct Scalar {
    pub code: Condition,
    pub ty: Type,
}

pub(crate) struct Compiler<'a> {
    pub cx: &'a dyn Context,
    pub pc: u64,
}

pub(crate) fn binary(op: Op, a: Condition, b: Condition) -> Condition {
    match (&a, &b) {
        (Condition::Constant(a), Condition::Constant(b)) if let Some(folded) = op.apply(*a, *b) => {
            Condition::Constant(folded)
        }
        (_, Condition::Constant(0)) if op == Op::Add => a,
        _ => Condition::Binary(op, a.into(), b.into()),
    }
}

fn unary(op: Conversion, operand: Condition) -> Condition {
    match (op, operand) {
        (_, Condition::Constant(value)) => Condition::Constant(op.apply(value)),
        (Conversion::ZeroExtend(64) | Conversion::SignExtend(64), operand) => operand,
        (_, operand) => Condition::Unary(op, operand.into()),
    }
}

pub(crate) fn select(test: Condition, then: Condition, otherwise: Condition) -> Condition {
    Condition::Select { test: test.into(), then: then.into(), otherwise: otherwise.into() }
}

fn narrowed(code: Condition, bits: u64, signed: bool) -> Condition {
    unary(
        if signed {
            Conversion::SignExtend(bits as u8)
        } else {
            Conversion::ZeroExtend(bits as u8)
        },
        code,
    )
}

impl Scalar {
    /// From the bits of a stored value.
    fn stored(bits: Condition, ty: &Type) -> Option<Self> {
        let code = match ty.float_format() {
            Some(FloatFormat::Single) => unary(Conversion::WidenSingle, bits),
            Some(FloatFormat::Double) => bits,
            None if (ty.is_integral() || ty.is_pointer()) && ty.size() <= 8 => {
                narrowed(bits, ty.size() * 8, ty.is_signed())
            }
            _ => return None,
        };
        Some(Self { code, ty: ty.clone() })
    }

    pub fn flag(code: Condition) -> Self {
        Self { code, ty: Builtin::Int.ty() }
    }

    /// Zero or one.
    pub fn truth(self) -> Condition {
        let op = if self.ty.float_format().is_some() { Op::FloatNotEqual } else { Op::NotEqual };
        binary(op, self.code, Condition::Constant(self.ty.null()))
    }

    fn is_flat(&self) -> bool {
        self.ty.pointer_space().is_none_or(|space| space.address_bits() == 64)
    }

    pub fn convert(self, ty: &Type) -> Option<Self> {
        let code = match (self.ty.float_format(), ty.float_format()) {
            _ if matches!(ty.bare_kind(), TypeKind::Bool) => self.truth(),
            _ if !self.is_flat() || ty.is_pointer() && ty.target().is_some_and(Type::is_record) => {
                return None;
            }
            (None, None) if ty.is_pointer() => {
                let space = self.ty.pointer_space().unwrap_or_default();
                return Some(Self { ty: ty.target()?.pointer_in(space), ..self });
            }
            (None, None) => return Self::stored(self.code, ty),
            (Some(_), None) if ty.is_signed() => {
                return Self::stored(unary(Conversion::FloatToSigned, self.code), ty);
            }
            (from, Some(to @ (FloatFormat::Single | FloatFormat::Double))) => {
                let from_integer = if self.ty.is_signed() {
                    Conversion::SignedToFloat
                } else {
                    Conversion::UnsignedToFloat
                };
                let wide = if from.is_some() { self.code } else { unary(from_integer, self.code) };
                if to == FloatFormat::Single {
                    unary(Conversion::RoundToSingle, wide)
                } else {
                    wide
                }
            }
            _ => return None,
        };
        Some(Self { code, ty: ty.clone() })
    }
}

/// The first index of such an array may be known only once its bounds have been read.
fn element_is_fortran(array: &Type) -> bool {
    crate::language::dimensions(array).1.bare().language() == Some(wb_symbols::Language::Fortran)
}

impl Object {
    pub fn part(self, ty: Type, bit_offset: u64) -> Option<Self> {
        let formula = match self.formula {
            Formula::Memory(space, address) => Formula::Memory(
                space,
                binary(Op::Add, address, Condition::Constant(bit_offset / 8)),
            ),
            Formula::Bits(bits, good) => Formula::Bits(
                binary(Op::UnsignedShiftRight, bits, Condition::Constant(bit_offset)),
                good.checked_sub(bit_offset)?,
            ),
        };
        Some(Self { formula, ty })
    }

    fn bits(self, size: u64) -> Option<Condition> {
        match self.formula {
            Formula::Memory(space, address) if (1..=8).contains(&size) => {
                Some(Condition::Load { space, size: size as u8, address: address.into() })
            }
            Formula::Bits(bits, good) if size * 8 <= good => Some(bits),
            _ => None,
        }
    }

    fn referent(self) -> Option<Self> {
        let ty = self.ty.clone();
        let TypeKind::Reference { target, space, .. } = ty.bare_kind() else { return Some(self) };
        Some(Self { formula: Formula::Memory(*space, self.bits(ty.size())?), ty: target.clone() })
    }

    pub fn load(self) -> Option<Scalar> {
        let ty = self.ty.clone();
        match (ty.bare_kind(), &self.formula) {
            (TypeKind::Array { first, .. }, _) if *first != 0 || element_is_fortran(&ty) => None,
            (TypeKind::Array { element, vector: false, .. }, Formula::Memory(space, address)) => {
                Some(Scalar { code: address.clone(), ty: element.pointer_in(*space) })
            }
            _ => Scalar::stored(self.bits(ty.size())?, &ty),
        }
    }
}

impl Compiler<'_> {
    pub fn condition(&self, node: &Node) -> Option<Condition> {
        self.scalar(node).map(Scalar::truth)
    }

    pub fn pointee(&self, pointer: Scalar) -> Option<Object> {
        // A number cast to a pointer may be a generic address.
        let on_gpu = self.cx.program().module_at(self.pc)?.module.arch().is_gpu();
        let space = pointer.ty.pointer_space().map(|space| {
            if on_gpu && space == AddressSpace::Global { AddressSpace::Generic } else { space }
        })?;
        Some(Object {
            formula: Formula::Memory(space, pointer.code),
            ty: pointer.ty.target()?.clone(),
        })
    }

    pub fn object(&self, node: &Node) -> Option<Object> {
        let object = match node {
            Node::Variable(variable) => {
                if variable.needs_frame() && !self.cx.program().scope_at(self.pc).holds(variable) {
                    return None;
                }
                Object {
                    formula: variable.formula_at(self.cx.program(), self.pc)?,
                    ty: variable.ty(),
                }
            }
            Node::Unary(UnaryOp::Dereference, pointer) => self.pointee(self.scalar(pointer)?)?,
            Node::Index(base, index) => self.pointee(self.arithmetic(
                BinaryOp::Add,
                self.scalar(base)?,
                self.scalar(index)?,
            )?)?,
            Node::Member { object, member, arrow: false }
                if let Some(vector) = self.object(object).filter(|it| it.ty.is_vector()) =>
            {
                let [index] =
                    crate::opencl::components(&member.name, vector.ty.array_length()?)?[..]
                else {
                    return None;
                };
                let element = vector.ty.target()?.clone();
                let bit_offset = index * element.size() * 8;
                vector.part(element, bit_offset)?
            }
            Node::Member { .. } => {
                let (object, field) =
                    self.field(node).filter(|(_, field)| field.bit_size.is_none())?;
                object.part(field.ty, field.bit_offset)?
            }
            Node::Fortran(node) => self.fortran_object(node)?,
            _ => return None,
        };
        object.referent()
    }

    /// The object that a member is in, and the member with its offset in that.
    fn field(&self, node: &Node) -> Option<(Object, wb_symbols::Field)> {
        let Node::Member { object, member, arrow } = node else { return None };
        let object = match self.object(object) {
            Some(object) if object.ty.is_record() && !arrow => object,
            Some(pointer) => self.pointee(pointer.load()?)?,
            None => self.pointee(self.scalar(object)?)?,
        };
        if member.class.is_some() {
            return None;
        }
        let declarer = members::declarer(&object.ty, &member.name).ok()??;
        let mut field =
            members::own_field(&declarer.ty, &member.name).filter(|field| !field.is_static)?;
        field.bit_offset = field.bit_offset.wrapping_add(declarer.fixed_offset()?.wrapping_mul(8));
        Some((object, field))
    }

    fn bit_field(&self, node: &Node) -> Option<Scalar> {
        let (object, field) = self.field(node)?;
        let bits = u64::from(field.bit_size?);
        let shift = field.bit_offset % 8;
        let stored = object
            .part(field.ty.clone(), field.bit_offset - shift)?
            .bits((shift + bits).div_ceil(8))?;
        let code = narrowed(
            binary(Op::UnsignedShiftRight, stored, Condition::Constant(shift)),
            bits,
            field.ty.is_signed(),
        );
        Some(Scalar { code, ty: promoted_field(&field.ty, field.bit_size) })
    }

    pub fn scalar(&self, node: &Node) -> Option<Scalar> {
        let zero = Condition::Constant(0);
        let one = Condition::Constant(1);
        let unsigned = |code| Some(Scalar { code, ty: Builtin::UnsignedInt.ty() });
        let arch = self.cx.program().module_at(self.pc)?.module.arch();
        match node {
            Node::Literal(value) => Scalar::stored(
                Condition::Constant(value.raw_number(self.cx).ok()? as u64),
                value.ty(),
            ),
            Node::WorkItem(WorkItemName::WarpSize) if arch.is_gpu() => {
                unsigned(Condition::WaveSize)
            }
            Node::Convenience(name) if matches!(&**name, "_lane" | "laneid") && arch.is_gpu() => {
                Some(Scalar::flag(Condition::Lane))
            }
            Node::Member { object, member, .. }
                if let Node::WorkItem(WorkItemName::Vector(builtin)) = **object =>
            {
                if !arch.is_gpu() {
                    return None;
                }
                let axis = ["x", "y", "z"].iter().position(|axis| *axis == member.name)?;
                unsigned(Condition::Builtin(builtin, axis as u8))
            }
            Node::WorkItemQuery(crate::opencl::Query::Common(builtin), dimension)
                if arch.is_gpu() =>
            {
                let Condition::Constant(axis @ 0..3) = self.scalar(dimension)?.code else {
                    return None;
                };
                Some(Scalar {
                    code: Condition::Builtin(*builtin, axis as u8),
                    ty: Builtin::UnsignedLong.ty(),
                })
            }
            Node::Register(name) => {
                let (register, None) = crate::registers::find_register(name, arch, self.cx)? else {
                    return None;
                };
                Scalar::stored(
                    Condition::Register(register.id),
                    &crate::registers::register_type(&register),
                )
            }
            Node::Unary(UnaryOp::Not, operand) => {
                Some(Scalar::flag(binary(Op::Equal, self.condition(operand)?, zero)))
            }
            Node::Unary(UnaryOp::AddressOf, operand) => {
                let Object { formula: Formula::Memory(space, code), ty } = self.object(operand)?
                else {
                    return None;
                };
                Some(Scalar { code, ty: ty.pointer_in(space) })
            }
            Node::Unary(op @ (UnaryOp::Negate | UnaryOp::Complement), operand) => {
                let op = if *op == UnaryOp::Negate { BinaryOp::Multiply } else { BinaryOp::BitXor };
                self.arithmetic(
                    op,
                    self.scalar(operand)?,
                    Scalar::flag(Condition::Constant(u64::MAX)),
                )
            }
            Node::Binary(BinaryOp::And, a, b) => {
                Some(Scalar::flag(select(self.condition(a)?, self.condition(b)?, zero)))
            }
            Node::Binary(BinaryOp::Or, a, b) => {
                Some(Scalar::flag(select(self.condition(a)?, one, self.condition(b)?)))
            }
            Node::Binary(op, a, b) => self.arithmetic(*op, self.scalar(a)?, self.scalar(b)?),
            Node::Conditional(test, then, otherwise) => {
                let then = self.scalar(then)?;
                let otherwise = self.scalar(otherwise)?;
                then.ty.is_same(&otherwise.ty).then_some(())?;
                Some(Scalar {
                    code: select(self.condition(test)?, then.code, otherwise.code),
                    ty: then.ty,
                })
            }
            Node::Fortran(node) => self.fortran_scalar(node),
            Node::Cast(CastKind::Plain, ty, operand) => self.scalar(operand)?.convert(ty),
            _ => self.object(node).map_or_else(|| self.bit_field(node), Object::load),
        }
    }

    pub fn arithmetic(&self, op: BinaryOp, a: Scalar, b: Scalar) -> Option<Scalar> {
        use BinaryOp::*;
        if matches!(op, Greater | GreaterOrEqual) {
            return self.arithmetic(if op == Greater { Less } else { LessOrEqual }, b, a);
        }
        if a.ty.is_pointer() && b.ty.is_integral() && matches!(op, Add | Subtract) {
            let step = Some(stride(&a.ty, self.cx).ok()?)
                .filter(|&step| a.ty.target().is_some_and(|target| target.size() == step))?;
            let distance = binary(Op::Multiply, b.code, Condition::Constant(step));
            return Scalar::stored(
                binary(if op == Add { Op::Add } else { Op::Subtract }, a.code, distance),
                &a.ty,
            );
        }
        // One may have to be moved to a base, which the full evaluation does.
        if different_classes(&a.ty, &b.ty).is_some() {
            return None;
        }
        let is_shift = matches!(op, ShiftLeft | ShiftRight);
        let ty = match a.ty.is_pointer() || b.ty.is_pointer() {
            true if op.is_comparison() && a.ty.float_format().or(b.ty.float_format()).is_none() => {
                Builtin::UnsignedLong.ty()
            }
            true => return None,
            false => common_type(&a.ty, if is_shift { &a.ty } else { &b.ty }),
        };
        let count_fits = matches!(b.code, Condition::Constant(count) if count < ty.size() * 8);
        if is_shift && !(count_fits && b.ty.is_integral()) {
            return None;
        }
        let (is_float, pick) =
            (
                ty.float_format().is_some(),
                |signed, unsigned| if ty.is_signed() { signed } else { unsigned },
            );
        let machine_op = match (op, is_float) {
            (Add, true) => Op::FloatAdd,
            (Subtract, true) => Op::FloatSubtract,
            (Multiply, true) => Op::FloatMultiply,
            (Divide, true) => Op::FloatDivide,
            (Equal, true) => Op::FloatEqual,
            (NotEqual, true) => Op::FloatNotEqual,
            (Less, true) => Op::FloatLess,
            (LessOrEqual, true) => Op::FloatLessOrEqual,
            (Add, _) => Op::Add,
            (Subtract, _) => Op::Subtract,
            (Multiply, _) => Op::Multiply,
            (Divide, _) => pick(Op::SignedDivide, Op::UnsignedDivide),
            (Equal, _) => Op::Equal,
            (NotEqual, _) => Op::NotEqual,
            (Less, _) => pick(Op::SignedLess, Op::UnsignedLess),
            (LessOrEqual, _) => pick(Op::SignedLessOrEqual, Op::UnsignedLessOrEqual),
            (Remainder, false) => pick(Op::SignedRemainder, Op::UnsignedRemainder),
            (ShiftLeft, false) => Op::ShiftLeft,
            (ShiftRight, false) => pick(Op::SignedShiftRight, Op::UnsignedShiftRight),
            (BitAnd, false) => Op::And,
            (BitOr, false) => Op::Or,
            (BitXor, false) => Op::Xor,
            _ => return None,
        };
        let code = binary(machine_op, a.convert(&ty)?.code, b.convert(&ty)?.code);
        match is_float {
            _ if op.is_comparison() => Some(Scalar::flag(code)),
            true => Scalar { code, ty: Builtin::Double.ty() }.convert(&ty),
            false => Scalar::stored(code, &ty),
        }
    }
}
