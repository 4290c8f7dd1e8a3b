//! Arguments that debug information does not describe: a kernel's, from its code object, and a
//! Python function's.

use wb_symbols::{PassedArgument, PassedKind};
use wb_target::little_endian;

use super::FrameArguments;
use crate::Context;

/// The name and the value of each, for the selected frame. With `in_frame_line`, values are left
/// out as `set print frame-arguments` says.
pub fn format_passed_arguments(cx: &dyn Context, in_frame_line: bool) -> Vec<(String, String)> {
    let frame = cx.frame();
    if frame.as_ref().is_some_and(|frame| frame.interpreted().is_some()) {
        return crate::language::python::format_arguments(cx);
    }
    let function = frame.as_ref().and_then(|frame| frame.function());
    let passed = function.map(|it| it.passed_arguments(cx.machine())).unwrap_or_default();
    let shown = if in_frame_line { cx.options().frame_arguments } else { FrameArguments::All };
    let pair = |(index, argument): (usize, PassedArgument)| {
        let name = argument.name.map_or(format!("arg{index}"), |it| it.escape_debug().to_string());
        let value = argument.bytes.map(|bytes| format_bytes(argument.kind, &bytes, shown));
        (name, value.unwrap_or_else(|| "<unavailable>".into()))
    };
    passed.into_iter().enumerate().map(pair).collect()
}

/// Bytes of no stated type are shown in hexadecimal, since any other form would be a guess.
fn format_bytes(kind: PassedKind, bytes: &[u8], shown: FrameArguments) -> String {
    let is_scalar = (1..=8).contains(&bytes.len());
    if !(shown == FrameArguments::All || shown == FrameArguments::Scalars && is_scalar) {
        return "...".into();
    }
    if !is_scalar {
        let words: Vec<String> =
            bytes.chunks(4).map(|word| format!("{:#x}", little_endian(word))).collect();
        return format!("{{{}}}", words.join(", "));
    }
    let bits = little_endian(bytes);
    let unused = 64 - 8 * bytes.len();
    match (kind, bytes.len()) {
        (PassedKind::Signed, _) => ((bits << unused) as i64 >> unused).to_string(),
        (PassedKind::Unsigned, _) => bits.to_string(),
        (PassedKind::Float, 4) => format!("{:?}", f32::from_bits(bits as u32)),
        (PassedKind::Float, 8) => format!("{:?}", f64::from_bits(bits)),
        _ => format!("{bits:#x}"),
    }
}
