//! Compiles the nodes that only Fortran has into a breakpoint's condition. A descriptor is read at
//! each hit, since the array may have been allocated anew.

use wb_symbols::{Formula, Type};
use wb_target::{BinaryOp as Op, Condition};

use super::components::fixed_component;
use super::intrinsics::Function;
use super::syntax::{FortranNode, Operator, Subscript, is_default_real};
use super::types::Intrinsic;
use crate::Builtin;
use crate::builtin::Classify;
use crate::compile::{Compiler, Object, Scalar, binary, select};
use crate::syntax::{BinaryOp, Node};

const ZERO: Condition = Condition::Constant(0);
const ONE: Condition = Condition::Constant(1);

impl Compiler<'_> {
    fn target(&self, mut object: Object) -> Option<Object> {
        while object.ty.is_pointer() {
            if object.ty.target().is_some_and(|it| it.is_void() || it.signature().is_some()) {
                break;
            }
            object = self.pointee(object.load()?)?;
        }
        Some(object)
    }

    pub(crate) fn fortran_object(&self, node: &FortranNode) -> Option<Object> {
        match node {
            FortranNode::Target(pointer) => self.target(self.object(pointer)?),
            FortranNode::Dereference(pointer) => {
                let pointer = self.object(pointer).filter(|it| it.ty.is_pointer())?;
                self.pointee(pointer.load()?)
            }
            FortranNode::Component(object, name) => {
                let object = self.target(self.object(object)?)?;
                let (offset, ty) = fixed_component(&object.ty, name)?;
                object.part(ty, offset * 8)
            }
            FortranNode::Apply(array, subscripts) => {
                self.element(self.target(self.object(array)?)?, subscripts)
            }
            _ => None,
        }
    }

    fn index(&self, subscript: &Subscript) -> Option<Condition> {
        let Subscript::Index(node) = subscript else { return None };
        self.scalar(node).filter(|index| index.ty.is_integral()).map(|index| index.code)
    }

    fn element(&self, array: Object, subscripts: &[Subscript]) -> Option<Object> {
        let layout = array.ty.array_formula(&array.formula, self.cx.program(), self.pc)?;
        if layout.dimensions.len() != subscripts.len()
            || subscripts.is_empty()
            || layout.element.size() == 0
        {
            return None;
        }
        let mut address = layout.data.clone();
        let mut is_valid = match array.ty.has_changing_descriptor() {
            true => binary(Op::NotEqual, layout.data, ZERO),
            false => ONE,
        };
        let mut packed = Some(Condition::Constant(layout.element.size()));
        for (dimension, subscript) in layout.dimensions.into_iter().zip(subscripts) {
            let distance = binary(Op::Subtract, self.index(subscript)?, dimension.first);
            let stride = dimension.stride.or(packed)?;
            let is_inside = match dimension.count.clone() {
                Some(count) => binary(Op::UnsignedLess, distance.clone(), count),
                None => binary(Op::SignedLessOrEqual, ZERO, distance.clone()),
            };
            is_valid = binary(Op::And, is_valid, is_inside);
            address = binary(Op::Add, address, binary(Op::Multiply, distance, stride.clone()));
            packed = dimension.count.map(|count| binary(Op::Multiply, stride, count));
        }
        // Dividing by zero fails, and a hit whose test fails goes to the evaluator, which says why.
        if is_valid != ONE {
            address = binary(Op::UnsignedDivide, address, is_valid);
        }
        Some(Object { formula: Formula::Memory(layout.space, address), ty: layout.element })
    }

    /// A number or a logical. Arrays and strings are left to the evaluator.
    fn number(&self, node: &Node) -> Option<Scalar> {
        self.scalar(node).filter(|scalar| scalar.ty.is_number())
    }

    fn numbers(&self, left: &Node, right: &Node) -> Option<(Scalar, Scalar)> {
        let beside = |node: &Node, own: Scalar, other: &Type| {
            let is_single = other.float_format().is_some() && other.size() == 4;
            if is_default_real(node) && is_single {
                own.convert(&Builtin::Float.ty())
            } else {
                Some(own)
            }
        };
        let a = self.number(left)?;
        let b = beside(right, self.number(right)?, &a.ty)?;
        Some((beside(left, a, &b.ty)?, b))
    }

    pub(crate) fn fortran_scalar(&self, node: &FortranNode) -> Option<Scalar> {
        let truth = |node| self.number(node).map(Scalar::truth);
        match node {
            FortranNode::Real(value) => self.scalar(&Node::Literal(value.clone())),
            FortranNode::Negate(operand) => self.negated(self.number(operand)?),
            FortranNode::Not(operand) => {
                Some(Scalar::flag(binary(Op::Equal, truth(operand)?, ZERO)))
            }
            FortranNode::Binary(operator, a, b) => Some(Scalar::flag(match operator {
                Operator::Common(BinaryOp::And) => select(truth(a)?, truth(b)?, ZERO),
                Operator::Common(BinaryOp::Or) => select(truth(a)?, ONE, truth(b)?),
                Operator::Equivalent => binary(Op::Equal, truth(a)?, truth(b)?),
                Operator::NotEquivalent => binary(Op::NotEqual, truth(a)?, truth(b)?),
                Operator::Power if let Node::Literal(exponent) = b => {
                    let is_square =
                        exponent.ty().is_integral() && exponent.to_integer(self.cx) == Ok(2);
                    is_square.then_some(())?;
                    return self.arithmetic(BinaryOp::Multiply, self.number(a)?, self.number(a)?);
                }
                Operator::Common(op) => {
                    let (a, b) = self.numbers(a, b)?;
                    return self.arithmetic(*op, a, b);
                }
                Operator::Power | Operator::Concatenate => return None,
            })),
            FortranNode::Intrinsic(function, arguments) => {
                self.intrinsic(*function, &arguments.iter().flatten().collect::<Vec<_>>())
            }
            _ => self.fortran_object(node).filter(|object| !object.ty.is_array())?.load(),
        }
    }

    fn negated(&self, value: Scalar) -> Option<Scalar> {
        self.arithmetic(BinaryOp::Multiply, value, Scalar::flag(Condition::Constant(u64::MAX)))
    }

    fn intrinsic(&self, function: Function, arguments: &[&Node]) -> Option<Scalar> {
        let of_both = |op, a, b| {
            let (a, b) = self.numbers(a, b)?;
            self.arithmetic(op, a, b)
        };
        match (function, arguments) {
            (Function::Mod, [a, p]) => of_both(BinaryOp::Remainder, a, p),
            (Function::Iand, [a, b]) => of_both(BinaryOp::BitAnd, a, b),
            (Function::Ior, [a, b]) => of_both(BinaryOp::BitOr, a, b),
            (Function::Ieor, [a, b]) => of_both(BinaryOp::BitXor, a, b),
            (Function::Isnan, [a]) => of_both(BinaryOp::NotEqual, a, a),
            (Function::Abs, [a]) => {
                let is_negative =
                    self.arithmetic(BinaryOp::Less, self.number(a)?, Scalar::flag(ZERO))?;
                let negated = self.negated(self.number(a)?)?;
                let code = select(is_negative.code, negated.code, self.number(a)?.code);
                Some(Scalar { code, ty: negated.ty })
            }
            (Function::Dble, [a]) => self.number(a)?.convert(&Builtin::Double.ty()),
            (Function::Real, [a]) => self.number(a)?.convert(&Builtin::Float.ty()),
            (Function::Int, [a]) => self.number(a)?.convert(&Intrinsic::Integer.default_type()),
            _ => None,
        }
    }
}
