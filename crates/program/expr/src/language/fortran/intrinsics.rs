//! The intrinsic functions.

use wb_symbols::{Absence, FloatFormat, Type, TypeKind};

use super::arrays::{
    absence, assemble, characters, elementwise, extents, has_rank, require_present, visit_elements,
};
use super::classes::polymorphic_data;
use super::components::target;
use super::evaluate::beside;
use super::literal::string_value;
use super::operators::{from_double, to_double};
use super::types::Intrinsic;
use crate::builtin::Classify;
use crate::evaluate::arithmetic::{binary, common_type, complex_parts, make_complex, truth, unary};
use crate::evaluate::evaluate;
use crate::language::dimensions;
use crate::syntax::{BinaryOp, Node, UnaryOp};
use crate::{Context, Result, Value, converted};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Function {
    Abs,
    Aimag,
    All,
    Allocated,
    Any,
    Associated,
    Ceiling,
    Cmplx,
    /// `(re, im)`, which has no name.
    ComplexLiteral,
    Conjg,
    Count,
    Dble,
    DotProduct,
    Floor,
    Iand,
    Ieor,
    Index,
    Int,
    Ior,
    Isnan,
    Kind,
    Lbound,
    Len,
    LenTrim,
    Loc,
    Max,
    Maxloc,
    Maxval,
    Min,
    Minloc,
    Minval,
    Mod,
    Modulo,
    Nint,
    OfReal(Mathematical),
    Present,
    Rank,
    Real,
    Shape,
    Size,
    Sizeof,
    Sqrt,
    Sum,
    Trim,
    Ubound,
}

/// The functions of one real.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mathematical {
    Acos,
    Asin,
    Atan,
    Cos,
    Exp,
    /// C's function of this name is another.
    Gamma,
    Log,
    Log10,
    Sin,
    Tan,
    Tanh,
}

impl Mathematical {
    fn apply(self, x: f64) -> Result<f64> {
        Ok(match self {
            Self::Acos => x.acos(),
            Self::Asin => x.asin(),
            Self::Atan => x.atan(),
            Self::Cos => x.cos(),
            Self::Exp => x.exp(),
            Self::Gamma => bail!("GAMMA is not built in. On the host, call tgamma."),
            Self::Log => x.ln(),
            Self::Log10 => x.log10(),
            Self::Sin => x.sin(),
            Self::Tan => x.tan(),
            Self::Tanh => x.tanh(),
        })
    }
}

/// Each name, the names of its arguments, and how many of those are required.
const FUNCTIONS: &[(&str, Function, &[&str], usize)] = {
    use Function::*;
    const MANY: &[&str] = &["a1", "a2", "a3", "a4", "a5", "a6", "a7", "a8"];
    &[
        ("abs", Abs, &["a"], 1),
        ("acos", OfReal(Mathematical::Acos), &["x"], 1),
        ("aimag", Aimag, &["z"], 1),
        ("all", All, &["mask"], 1),
        ("allocated", Allocated, &["array"], 1),
        ("any", Any, &["mask"], 1),
        ("asin", OfReal(Mathematical::Asin), &["x"], 1),
        ("associated", Associated, &["pointer", "target"], 1),
        ("atan", OfReal(Mathematical::Atan), &["x"], 1),
        ("ceiling", Ceiling, &["a", "kind"], 1),
        ("cmplx", Cmplx, &["x", "y", "kind"], 1),
        ("conjg", Conjg, &["z"], 1),
        ("cos", OfReal(Mathematical::Cos), &["x"], 1),
        ("count", Count, &["mask"], 1),
        ("dble", Dble, &["a"], 1),
        ("dot_product", DotProduct, &["vector_a", "vector_b"], 2),
        ("exp", OfReal(Mathematical::Exp), &["x"], 1),
        ("floor", Floor, &["a", "kind"], 1),
        ("gamma", OfReal(Mathematical::Gamma), &["x"], 1),
        ("iand", Iand, &["i", "j"], 2),
        ("ieee_is_nan", Isnan, &["x"], 1),
        ("ieor", Ieor, &["i", "j"], 2),
        ("index", Index, &["string", "substring"], 2),
        ("int", Int, &["a", "kind"], 1),
        ("ior", Ior, &["i", "j"], 2),
        ("isnan", Isnan, &["x"], 1),
        ("kind", Kind, &["x"], 1),
        ("lbound", Lbound, &["array", "dim", "kind"], 1),
        ("len", Len, &["string"], 1),
        ("len_trim", LenTrim, &["string"], 1),
        ("loc", Loc, &["x"], 1),
        ("log", OfReal(Mathematical::Log), &["x"], 1),
        ("log10", OfReal(Mathematical::Log10), &["x"], 1),
        ("max", Max, MANY, 2),
        ("maxloc", Maxloc, &["array"], 1),
        ("maxval", Maxval, &["array"], 1),
        ("min", Min, MANY, 2),
        ("minloc", Minloc, &["array"], 1),
        ("minval", Minval, &["array"], 1),
        ("mod", Mod, &["a", "p"], 2),
        ("modulo", Modulo, &["a", "p"], 2),
        ("nint", Nint, &["a", "kind"], 1),
        ("present", Present, &["a"], 1),
        ("rank", Rank, &["a"], 1),
        ("real", Real, &["a", "kind"], 1),
        ("shape", Shape, &["source"], 1),
        ("sin", OfReal(Mathematical::Sin), &["x"], 1),
        ("size", Size, &["array", "dim", "kind"], 1),
        ("sizeof", Sizeof, &["x"], 1),
        ("sqrt", Sqrt, &["x"], 1),
        ("sum", Sum, &["array"], 1),
        ("tan", OfReal(Mathematical::Tan), &["x"], 1),
        ("tanh", OfReal(Mathematical::Tanh), &["x"], 1),
        ("trim", Trim, &["string"], 1),
        ("ubound", Ubound, &["array", "dim", "kind"], 1),
    ]
};

impl Function {
    pub(super) fn named(name: &str) -> Option<Self> {
        FUNCTIONS.iter().find(|it| it.0 == name).map(|it| it.1)
    }

    /// In capitals, for messages.
    fn name(self) -> String {
        FUNCTIONS.iter().rfind(|it| it.1 == self).map_or("cmplx", |it| it.0).to_ascii_uppercase()
    }

    fn parameters(self) -> (&'static [&'static str], usize) {
        FUNCTIONS.iter().find(|it| it.1 == self).map_or((&[], 0), |it| (it.2, it.3))
    }

    /// Whether a pointer that it is given is not to be followed first.
    pub(super) fn asks_about_pointers(self) -> bool {
        matches!(self, Self::Allocated | Self::Associated | Self::Present)
    }

    /// Puts the arguments that have keywords in their places.
    pub(super) fn in_order(self, given: Vec<(Option<String>, Node)>) -> Result<Vec<Option<Node>>> {
        let (parameters, required) = self.parameters();
        let usage =
            || malformed!("The arguments of {} are ({}).", self.name(), parameters.join(", "));
        let mut arguments = vec![None; parameters.len()];
        for (position, (keyword, node)) in given.into_iter().enumerate() {
            let position = match keyword {
                Some(keyword) => {
                    parameters.iter().position(|it| *it == keyword).ok_or_else(usage)?
                }
                None => position,
            };
            let free = arguments.get_mut(position).filter(|slot| slot.is_none());
            *free.ok_or_else(usage)? = Some(node);
        }
        if arguments[..required].iter().any(Option::is_none) {
            return Err(usage());
        }
        Ok(arguments)
    }
}

/// A call, with its arguments evaluated.
struct Call<'a> {
    function: Function,
    /// Those that are neither `dim` nor `kind`.
    values: Vec<Value>,
    dimension: Option<i128>,
    kind: Option<i128>,
    cx: &'a dyn Context,
}

pub(super) fn call(
    function: Function,
    arguments: &[Option<Node>],
    cx: &dyn Context,
) -> Result<Value> {
    use Function::*;
    if let (Sizeof, Some(Some(operand))) = (function, arguments.first()) {
        let size = crate::evaluate::type_of(operand, cx)?.referent().size();
        return Ok(Value::integer(size as i64));
    }
    let mut call = Call { function, values: Vec::new(), dimension: None, kind: None, cx };
    for (position, node) in arguments.iter().enumerate() {
        let Some(node) = node else { continue };
        let value = evaluate(node, cx)?.referent(cx)?;
        match function.parameters().0.get(position) {
            Some(&"dim") => call.dimension = Some(value.to_integer(cx)?),
            Some(&"kind") => call.kind = Some(value.to_integer(cx)?),
            _ => {
                let other = call.values.first().unwrap_or(&value).clone();
                call.values.push(beside(node, value, &other, cx)?);
            }
        }
    }
    let subject = &call.values[0];
    match function {
        Allocated | Associated | Present | Loc | Kind | Rank => call.inquiry(subject),
        Lbound | Ubound | Shape | Size => call.bounds(subject),
        Len | LenTrim | Trim => call.of_string(subject),
        Index => call.position_of_substring(),
        DotProduct => call.dot_product(),
        All | Any | Count | Sum | Maxval | Minval | Maxloc | Minloc => call.reduction(subject),
        _ => elementwise(&call.values, &|scalars| call.elemental(scalars), cx),
    }
}

/// Whether the processor can compute with it, which is far quicker than the general arithmetic.
fn is_native(ty: &Type) -> bool {
    matches!(ty.float_format(), Some(FloatFormat::Single | FloatFormat::Double))
}

fn native(value: &Value, cx: &dyn Context) -> Result<f64> {
    let bits = value.raw_number(cx)?;
    Ok(match value.ty().size() {
        4 => f32::from_bits(bits as u32).into(),
        _ => f64::from_bits(bits as u64),
    })
}

impl Call<'_> {
    fn result_type(&self, intrinsic: Intrinsic) -> Result<Type> {
        intrinsic.of_kind(self.kind.unwrap_or(4))
    }

    fn inquiry(&self, subject: &Value) -> Result<Value> {
        let cx = self.cx;
        let (bounds, element) = dimensions(subject.ty());
        match self.function {
            Function::Present => match absence(subject) {
                Some(Absence::NotPresent) => Ok(truth(false, cx)),
                Some(Absence::NotAllocated | Absence::NotAssociated) => Ok(truth(true, cx)),
                _ => require_present(subject).map(|()| truth(true, cx)),
            },
            Function::Loc => {
                require_present(subject)?;
                let address = subject.location().and_then(|it| it.address_of_byte(0));
                let address =
                    address.ok_or_else(|| error!("The argument of LOC is not in memory."))?;
                converted(&Value::pointer(element, address), &Intrinsic::Integer.of_kind(8)?, cx)
            }
            Function::Rank if subject.ty().is_assumed_rank() => {
                require_present(subject).map(|()| Value::void())
            }
            Function::Rank => Ok(Value::integer(bounds.len() as i64)),
            Function::Kind => match element.bare_kind() {
                TypeKind::Array { element: part, .. } | TypeKind::Complex(part) => {
                    Ok(Value::integer(part.size() as i64))
                }
                TypeKind::Float(FloatFormat::Extended) => Ok(Value::integer(10)),
                _ if element.is_number() => Ok(Value::integer(element.size() as i64)),
                _ => bail!("argument to kind must be an intrinsic type"),
            },
            _ => {
                let pointer = polymorphic_data(subject.clone(), cx)?;
                if !pointer.ty().is_pointer() && !pointer.ty().is_array() {
                    let what =
                        if self.function == Function::Allocated { "arrays" } else { "pointers" };
                    bail!("{} can only be applied to {what}", self.function.name());
                }
                Ok(truth(self.is_associated(&pointer)?, cx))
            }
        }
    }

    fn leads_somewhere(&self, pointer: &Value) -> Result<bool> {
        match absence(pointer) {
            Some(Absence::NotAllocated | Absence::NotAssociated) => Ok(false),
            _ if pointer.ty().is_pointer() => pointer.is_true(self.cx),
            _ => require_present(pointer).map(|()| true),
        }
    }

    fn is_associated(&self, pointer: &Value) -> Result<bool> {
        let Some(other) = self.values.get(1) else { return self.leads_somewhere(pointer) };
        let other = polymorphic_data(other.clone(), self.cx)?;
        let a = target(pointer.clone(), self.cx)?;
        let b = target(other.clone(), self.cx)?;
        let ((ours, element), (theirs, other_element)) = (dimensions(a.ty()), dimensions(b.ty()));
        let is_alike = ours.len() == theirs.len()
            && std::mem::discriminant(element.bare_kind())
                == std::mem::discriminant(other_element.bare_kind())
            && (element.size() == other_element.size() || !element.is_number());
        if !is_alike {
            bail!("arguments to associated must be of same type and kind");
        }
        if !self.leads_somewhere(pointer)? || !self.leads_somewhere(&other)? {
            return Ok(false);
        }
        if a.ty().signature().is_some() || a.ty().is_pointer() {
            return Ok(a.to_address(self.cx)? == b.to_address(self.cx)?);
        }
        let shape = extents(&a)?;
        // The first element, and the second along each dimension, settle where all of them are.
        let mut offsets = vec![0];
        let mut stride = element.size();
        for &length in &shape {
            offsets.extend((length > 1).then_some(stride));
            stride = stride.saturating_mul(length);
        }
        let at = |value: &Value, offset| value.location()?.address_of_byte(offset);
        Ok(shape == extents(&b)?
            && a.ty().size() > 0
            && offsets.into_iter().all(|offset| at(&a, offset) == at(&b, offset)))
    }

    fn bounds(&self, array: &Value) -> Result<Value> {
        let name = self.function.name();
        let bounds = dimensions(array.ty()).0;
        let ty = self.result_type(Intrinsic::Integer)?;
        if bounds.is_empty() && self.function != Function::Shape {
            bail!("{name} can only be applied to arrays");
        }
        if let Some(chosen) = self.dimension
            && !(1..=bounds.len() as i128).contains(&chosen)
        {
            match self.function {
                Function::Size => {
                    bail!("DIM argument to SIZE must be between 1 and {}", bounds.len())
                }
                _ => bail!("{name} dimension must be from 1 to {}", bounds.len()),
            }
        }
        match (absence(array), self.function) {
            (Some(Absence::NotAllocated | Absence::NotAssociated), Function::Shape) => {
                bail!("The array passed to SHAPE must be allocated or associated")
            }
            (Some(Absence::NotAllocated | Absence::NotAssociated), _) => {
                bail!("{name} can only be used on allocated/associated arrays")
            }
            _ if array.ty().has_descriptor() => require_present(array)?,
            _ => {}
        }
        let mut numbers = Vec::new();
        for (dimension, number) in bounds.iter().zip(1..) {
            if self.dimension.is_some_and(|chosen| chosen != number) {
                continue;
            }
            let answer = match (self.function, dimension.length) {
                (Function::Lbound, Some(0)) => Some(1),
                (Function::Lbound, _) => Some(dimension.first.into()),
                (Function::Ubound, Some(1..)) => dimension.last(),
                (_, length) => length.map(i128::from),
            };
            numbers
                .push(answer.ok_or_else(|| error!("The size of dimension {number} is assumed."))?);
        }
        if self.function == Function::Size {
            let size = numbers.into_iter().fold(1, i128::saturating_mul);
            let is_large = self.kind.is_none() && size > i32::MAX.into();
            return Ok(Value::from_integer(
                if is_large { Intrinsic::Integer.of_kind(8)? } else { ty },
                size,
            ));
        }
        let values: Vec<Value> =
            numbers.into_iter().map(|number| Value::from_integer(ty.clone(), number)).collect();
        match self.dimension {
            Some(_) => Ok(values[0].clone()),
            None => assemble(&[values.len() as u64], &ty, &values, self.cx),
        }
    }

    fn of_string(&self, string: &Value) -> Result<Value> {
        let element = dimensions(string.ty()).1;
        if !element.is_string() || has_rank(string.ty()) && self.function != Function::Len {
            bail!("{} can only be applied to a string", self.function.name());
        }
        if let (Function::Len, Some(length)) = (self.function, element.array_length()) {
            return Ok(Value::integer(length as i64));
        }
        let codes = characters(string, self.cx)?;
        let length = codes.iter().rposition(|&code| code != b' '.into()).map_or(0, |last| last + 1);
        match (self.function, element.target()) {
            (Function::Trim, Some(character)) => {
                let trimmed = Type::string(character, Some(length as u64));
                string.with_type(trimmed).detached(self.cx)
            }
            (Function::Trim, None) => Ok(string_value(Vec::new())),
            _ => Ok(Value::integer(length as i64)),
        }
    }

    fn position_of_substring(&self) -> Result<Value> {
        if !self.values.iter().all(|value| value.ty().is_string()) {
            bail!("INDEX can only be applied to strings");
        }
        let string = characters(&self.values[0], self.cx)?;
        let wanted = characters(&self.values[1], self.cx)?;
        let found = (0..=string.len()).find(|&at| string[at..].starts_with(&wanted));
        Ok(Value::integer(found.map_or(0, |at| at as i64 + 1)))
    }

    fn dot_product(&self) -> Result<Value> {
        let is_vector = |value: &Value| {
            let (bounds, element) = dimensions(value.ty());
            bounds.len() == 1 && element.is_number()
        };
        if !self.values.iter().all(is_vector) {
            bail!("DOT_PRODUCT can only be applied to vectors of integers or reals");
        }
        let multiply = |pair: &[Value]| binary(BinaryOp::Multiply, &pair[0], &pair[1], self.cx);
        let products = elementwise(&self.values, &multiply, self.cx)?;
        let sum = Call { function: Function::Sum, values: Vec::new(), ..*self };
        sum.reduction(&products)
    }

    fn reduction(&self, array: &Value) -> Result<Value> {
        if !has_rank(array.ty()) {
            bail!("{} can only be applied to arrays", self.function.name());
        }
        let cx = self.cx;
        match self.function {
            Function::Sum if is_native(dimensions(array.ty()).1) => {
                let ty = dimensions(array.ty()).1;
                let mut single = 0f32;
                let mut double = 0f64;
                visit_elements(array, cx, |_, next| {
                    let next = native(&next, cx)?;
                    single += next as f32;
                    double += next;
                    Ok(())
                })?;
                Ok(from_double(ty, if ty.size() == 4 { single.into() } else { double }))
            }
            Function::Sum => {
                let mut sum = converted(&Value::integer(0), dimensions(array.ty()).1, cx)?;
                visit_elements(array, cx, |_, next| {
                    sum = binary(BinaryOp::Add, &sum, &next, cx)?;
                    Ok(())
                })?;
                Ok(sum)
            }
            Function::Maxval | Function::Minval => self.extreme_element(array)?.1.detached(cx),
            Function::Maxloc | Function::Minloc => {
                self.position(array, self.extreme_element(array)?.0)
            }
            _ => {
                let mut true_ones = 0;
                let mut false_ones = 0;
                visit_elements(array, cx, |_, next| {
                    if next.is_true(cx)? {
                        true_ones += 1;
                    } else {
                        false_ones += 1;
                    }
                    Ok(())
                })?;
                Ok(match self.function {
                    Function::All => truth(false_ones == 0, cx),
                    Function::Any => truth(true_ones > 0, cx),
                    _ => Value::integer(true_ones),
                })
            }
        }
    }

    /// The first of the greatest or least elements, and how many come before it.
    fn extreme_element(&self, array: &Value) -> Result<(u64, Value)> {
        let mut best: Option<(u64, Value)> = None;
        visit_elements(array, self.cx, |index, next| {
            match &best {
                Some((_, so_far)) if !self.beats(&next, so_far)? => {}
                _ => best = Some((index, next)),
            }
            Ok(())
        })?;
        best.ok_or_else(|| error!("The array is empty."))
    }

    /// As the standard has it, each dimension counts from 1 whatever its lower bound.
    fn position(&self, array: &Value, mut index: u64) -> Result<Value> {
        let ty = self.result_type(Intrinsic::Integer)?;
        let mut subscripts = Vec::new();
        for length in extents(array)? {
            subscripts.push(Value::from_integer(ty.clone(), (index % length + 1).into()));
            index /= length;
        }
        assemble(&[subscripts.len() as u64], &ty, &subscripts, self.cx)
    }

    fn extreme(&self, values: &[Value]) -> Result<Value> {
        let mut best = &values[0];
        for value in values {
            if self.beats(value, best)? {
                best = value;
            }
        }
        best.detached(self.cx)
    }

    /// A NaN is passed over, unless there is nothing else.
    fn beats(&self, value: &Value, best: &Value) -> Result<bool> {
        let is_most = matches!(self.function, Function::Max | Function::Maxval | Function::Maxloc);
        if is_native(value.ty()) && is_native(best.ty()) {
            let value = native(value, self.cx)?;
            let best = native(best, self.cx)?;
            let is_better = if is_most { value > best } else { value < best };
            return Ok(is_better || best.is_nan() && !value.is_nan());
        }
        let better = if is_most { BinaryOp::Greater } else { BinaryOp::Less };
        if self.holds(BinaryOp::NotEqual, best, best)? {
            return self.holds(BinaryOp::Equal, value, value);
        }
        self.holds(better, value, best)
    }

    fn holds(&self, op: BinaryOp, a: &Value, b: &Value) -> Result<bool> {
        binary(op, a, b, self.cx)?.is_true(self.cx)
    }

    fn is_negative(&self, value: &Value) -> Result<bool> {
        self.holds(BinaryOp::Less, value, &Value::integer(0))
    }

    fn elemental(&self, values: &[Value]) -> Result<Value> {
        use Function::*;
        let cx = self.cx;
        if !values.iter().all(|it| it.ty().is_number() || it.ty().is_complex()) {
            bail!("The arguments of {} must be numbers.", self.function.name());
        }
        let a = &values[0];
        let zero = Value::integer(0);
        let b = values.get(1).unwrap_or(&zero);
        let [real, imaginary] = complex_parts(a);
        match self.function {
            Abs if a.ty().is_complex() => {
                Ok(from_double(real.ty(), to_double(&real, cx)?.hypot(to_double(&imaginary, cx)?)))
            }
            Abs if self.is_negative(a)? => unary(UnaryOp::Negate, a, cx),
            Abs => a.detached(cx),
            Aimag => imaginary.detached(cx),
            Conjg if a.ty().is_complex() => unary(UnaryOp::Complement, a, cx),
            Conjg => bail!("argument to CONJG must be complex"),
            Cmplx if a.ty().is_complex() => {
                converted(a, &self.result_type(Intrinsic::Complex)?, cx)
            }
            Cmplx => {
                converted(&make_complex(a, b, cx)?, &self.result_type(Intrinsic::Complex)?, cx)
            }
            ComplexLiteral => {
                let kind = if a.ty().size().max(b.ty().size()) > 8 { 16 } else { 8 };
                converted(&make_complex(a, b, cx)?, &Intrinsic::Complex.of_kind(kind)?, cx)
            }
            Dble => converted(a, &Intrinsic::Real.of_kind(8)?, cx),
            Real if a.ty().is_complex() && self.kind.is_none() => real.detached(cx),
            Real => converted(a, &self.result_type(Intrinsic::Real)?, cx),
            Int => converted(a, &self.result_type(Intrinsic::Integer)?, cx),
            Floor | Ceiling | Nint => self.rounded(a),
            Iand => binary(BinaryOp::BitAnd, a, b, cx),
            Ior => binary(BinaryOp::BitOr, a, b, cx),
            Ieor => binary(BinaryOp::BitXor, a, b, cx),
            Isnan => binary(BinaryOp::NotEqual, a, a, cx),
            Max | Min => self.extreme(values),
            Mod | Modulo => self.remainder(a, b),
            OfReal(function) if a.ty().float_format().is_some() => {
                Ok(from_double(a.ty(), function.apply(to_double(a, cx)?)?))
            }
            Sqrt if a.ty().float_format().is_some() => {
                Ok(from_double(a.ty(), to_double(a, cx)?.sqrt()))
            }
            _ => bail!("argument to {} must be of type float", self.function.name()),
        }
    }

    fn rounded(&self, value: &Value) -> Result<Value> {
        if value.ty().float_format().is_none() {
            bail!("argument to {} must be of type float", self.function.name());
        }
        let number = to_double(value, self.cx)?;
        let whole = match self.function {
            Function::Floor => number.floor(),
            Function::Ceiling => number.ceil(),
            _ => number.round(),
        };
        Ok(Value::from_integer(self.result_type(Intrinsic::Integer)?, whole as i128))
    }

    /// `mod` has the sign of `a`, and `modulo` that of `p`.
    fn remainder(&self, a: &Value, p: &Value) -> Result<Value> {
        let cx = self.cx;
        let remainder = if a.ty().is_integral() && p.ty().is_integral() {
            binary(BinaryOp::Remainder, a, p, cx)?
        } else {
            from_double(&common_type(a.ty(), p.ty()), to_double(a, cx)? % to_double(p, cx)?)
        };
        let has_other_sign = self.is_negative(&remainder)? != self.is_negative(p)?;
        if self.function == Function::Modulo && remainder.is_true(cx)? && has_other_sign {
            return binary(BinaryOp::Add, &remainder, p, cx);
        }
        Ok(remainder)
    }
}
