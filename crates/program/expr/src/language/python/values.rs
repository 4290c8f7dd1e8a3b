//! Python's objects as values. An object that is no number is held as its address and its text, so
//! that a value in the history still shows what it was after the object has been freed.

use wb_cpython::{Contents, Limits, Object, Python};
use wb_symbols::{Field, FloatFormat, RecordKeyword, Type, TypeKind};

use super::arrays;
use super::evaluate::Evaluator;
use crate::{Builtin, Context, FrameArguments, Result, Value};

/// The one field of an object's type. No program has such a name.
const MARK: &str = "<python object>";

pub(super) fn is_object(ty: &Type) -> bool {
    matches!(ty.kind(), TypeKind::Record(_)) && matches!(ty.fields(), [only] if only.name == MARK)
}

fn holding(type_name: &str, address: u64, text: &str) -> Value {
    let bytes = [&address.to_le_bytes(), text.as_bytes()].concat();
    let mut mark = Field::new(MARK, Builtin::UnsignedLong.ty(), 0);
    mark.artificial = true;
    let ty = Type::record(RecordKeyword::Class, Some(type_name), bytes.len() as u64, vec![mark]);
    Value::from_bytes(ty, bytes)
}

/// `None` for a value that is not a Python object.
pub fn object_text(value: &Value, cx: &dyn Context) -> Option<String> {
    if !is_object(value.ty()) {
        return None;
    }
    Some(String::from_utf8_lossy(value.bytes(cx).ok()?.get(8..)?).into())
}

/// The elements of an array or a tensor. Any other value is given back.
pub fn array_data(value: Value, cx: &dyn Context) -> Result<Value> {
    if !is_object(value.ty()) {
        return Ok(value);
    }
    let object = Object(wb_target::little_endian(&value.bytes(cx)?[..8]));
    let python = Evaluator::new(cx)?.python;
    let is_still_there =
        object.0 != 0 && object_text(&value, cx) == python.repr(object, limits(cx)).ok();
    match is_still_there.then(|| python.contents(object)).transpose()? {
        Some(Contents::Array(array)) => arrays::value(&array, cx),
        _ => Ok(value),
    }
}

pub(super) fn integer(integer: i64) -> Value {
    Value::from_integer(Type::integer("int", 8, true), integer.into())
}

pub(super) fn shape(lengths: &[u64]) -> Value {
    let comma = if lengths.len() == 1 { "," } else { "" };
    let lengths: Vec<String> = lengths.iter().map(u64::to_string).collect();
    holding("tuple", 0, &format!("({}{comma})", lengths.join(", ")))
}

pub(super) fn limits(cx: &dyn Context) -> Limits {
    const MOST_ELEMENTS: usize = 1 << 20;
    const DEEPEST: usize = 100;
    let options = cx.options();
    Limits {
        elements: options.elements.unwrap_or(MOST_ELEMENTS).min(MOST_ELEMENTS) as u64,
        depth: options.max_depth.unwrap_or(DEEPEST).min(DEEPEST),
    }
}

pub(super) fn of_object(python: &Python, object: Object, limits: Limits) -> Result<Value> {
    let name = python.type_name(object)?;
    Ok(match (python.contents(object)?, name.as_str()) {
        (Contents::Bool(truth), _) => Value::from_integer(Builtin::Bool.ty(), truth.into()),
        (Contents::Int(digits), "int") if let Ok(small) = digits.parse() => integer(small),
        (Contents::Float(number), "float") => {
            let ty = Type::new(TypeKind::Float(FloatFormat::Double), Some("float"), 8);
            Value::from_bytes(ty, number.to_le_bytes().into())
        }
        _ => holding(&name, object.0, &python.repr(object, limits)?),
    })
}

pub struct PythonVariable {
    pub name: String,
    pub is_argument: bool,
    pub text: String,
}

fn variables_within(
    cx: &dyn Context,
    limits: Limits,
    only_arguments: bool,
) -> Result<Vec<PythonVariable>> {
    let Evaluator { python, frame } = Evaluator::new(cx)?;
    let is_special = |name: &str| name.starts_with("__") && name.ends_with("__");
    let mut variables = Vec::new();
    for local in python.locals(frame)? {
        if local.is_argument || !only_arguments && !is_special(&local.name) {
            let text = match local.value.map(|object| python.repr(object, limits)) {
                None => "<unbound>".into(),
                Some(Ok(text)) => text,
                Some(Err(error)) => format!("<error: {error}>"),
            };
            let name = local.name.escape_debug().to_string();
            variables.push(PythonVariable { name, is_argument: local.is_argument, text });
        }
    }
    Ok(variables)
}

/// Those of the selected Python frame, without the likes of `__name__`.
pub fn variables(cx: &dyn Context) -> Result<Vec<PythonVariable>> {
    variables_within(cx, limits(cx), false)
}

/// The names and values for a frame's line, where by default only short ones are shown.
pub fn format_arguments(cx: &dyn Context) -> Vec<(String, String)> {
    const SHORT: Limits = Limits { elements: 30, depth: 1 };
    let (limits, longest) = match cx.options().frame_arguments {
        FrameArguments::All => (limits(cx), usize::MAX),
        FrameArguments::Scalars => (SHORT, 30),
        FrameArguments::None | FrameArguments::Presence => (SHORT, 0),
    };
    let pair = |it: PythonVariable| {
        (it.name, if it.text.len() <= longest { it.text } else { "...".into() })
    };
    variables_within(cx, limits, true).unwrap_or_default().into_iter().map(pair).collect()
}
