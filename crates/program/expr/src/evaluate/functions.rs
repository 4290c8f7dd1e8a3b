//! Convenience functions: `$_strlen` and the like.

use std::collections::HashMap;

use super::arithmetic::complex_parts;
use crate::builtin::Classify;
use crate::{Context, Result, Value, format_plain, string_value};

pub(super) const NAMES: [&str; 15] = [
    "_child",
    "_regex",
    "_caller_matches",
    "_any_caller_matches",
    "_shell",
    "_item",
    "_isvoid",
    "_strlen",
    "_streq",
    "_memeq",
    "_as_string",
    "_creal",
    "_cimag",
    "_caller_is",
    "_any_caller_is",
];

pub(super) fn call(name: &str, arguments: &[Value], cx: &dyn Context) -> Option<Result<Value>> {
    let flag = |holds: bool| Value::integer(holds.into());
    if cx.store().has_function(name) {
        // Its result's type is not known without running it.
        if cx.is_dry_run() {
            return Some(Ok(Value::integer(0)));
        }
        return Some(cx.store().extension()?.call_function(name, arguments, cx));
    }
    Some(match (name, arguments) {
        ("_child", _) => crate::listing::child(arguments, cx),
        ("_isvoid", [value]) => Ok(flag(value.is_void())),
        ("_isvoid", _) => Err(error!("You must provide one argument for $_isvoid.")),
        ("_strlen", [text]) => {
            crate::printf::string_bytes(text, 1, cx).map(|bytes| Value::integer(bytes.len() as i64))
        }
        ("_item", [container, index]) => item(container, index, cx),
        ("_streq", [a, b]) => a.to_text(cx).and_then(|a| Ok(flag(a == b.to_text(cx)?))),
        ("_memeq", [a, b, length]) => same_memory(a, b, length, cx).map(flag),
        ("_as_string", [value]) => format_plain(value, cx).map(|text| string_value(&text)),
        ("_creal" | "_cimag", [value]) if value.ty().is_complex() => {
            Ok(complex_parts(value)[usize::from(name == "_cimag")].clone())
        }
        ("_creal" | "_cimag", [_]) => Err(error!("expected a complex number")),
        ("_regex", [text, pattern]) => {
            matcher(pattern, cx).and_then(|matches| Ok(flag(matches(&text.to_text(cx)?))))
        }
        ("_caller_is" | "_any_caller_is", [function, levels @ ..]) if levels.len() < 2 => function
            .to_text(cx)
            .and_then(|wanted| {
                caller_is(&|own| own == wanted, levels.first(), name.contains("any"), cx)
            })
            .map(flag),
        ("_caller_matches" | "_any_caller_matches", [pattern, levels @ ..]) if levels.len() < 2 => {
            matcher(pattern, cx)
                .and_then(|matches| caller_is(&matches, levels.first(), name.contains("any"), cx))
                .map(flag)
        }
        ("_shell", [_]) if cx.is_dry_run() => Ok(Value::integer(0)),
        ("_shell", [command]) if command.ty().is_array() => {
            command.to_text(cx).and_then(|command| shell(&command))
        }
        ("_shell", [_]) => Err(error!("Argument must be a string.")),
        ("_shell", _) => Err(error!("You must provide one argument for $_shell.")),
        _ if NAMES.contains(&name) => Err(error!("Wrong number of arguments for ${name}.")),
        _ => return cx.convenience_function(name, arguments),
    })
}

/// An item of any standard container, by its place in it.
fn item(container: &Value, index: &Value, cx: &dyn Context) -> Result<Value> {
    let Some(crate::library::Contents::Container { mut items, .. }) =
        crate::library::contents(&container.referent(cx)?, cx)
    else {
        bail!("That is not a container of the standard library.")
    };
    let index = usize::try_from(index.to_integer(cx)?).ok();
    index
        .and_then(|index| items.nth(index))
        .unwrap_or_else(|| Err(error!("The container has no such item.")))
}

fn same_memory(a: &Value, b: &Value, length: &Value, cx: &dyn Context) -> Result<bool> {
    let bytes = crate::Builtin::Char.ty().array(Some(length.to_integer(cx)? as u64));
    let at = |value: &Value| value.to_address(cx).map(|address| Value::at(bytes.clone(), address));
    Ok(at(a)?.bytes(cx)? == at(b)?.bytes(cx)?)
}

/// The pattern has to match from the start of a text.
fn matcher(pattern: &Value, cx: &dyn Context) -> Result<impl Fn(&str) -> bool + use<>> {
    let regex = regex_lite::Regex::new(&format!("^(?:{})", pattern.to_text(cx)?));
    regex
        .map(|regex| move |text: &str| regex.is_match(text))
        .map_err(|error| error!("Invalid regexp: {error}"))
}

/// The command's exit status, as a shell would give it.
fn shell(command: &str) -> Result<Value> {
    use std::os::unix::process::ExitStatusExt;
    let shell = std::env::var_os("SHELL").unwrap_or_else(|| "/bin/sh".into());
    let status = std::process::Command::new(&shell).args(["-c", command]).status();
    let status = status.map_err(|error| error!("{}: {error}", shell.display()))?;
    Ok(Value::integer(
        status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(-1).into(),
    ))
}

fn caller_is(
    wanted: &dyn Fn(&str) -> bool,
    levels: Option<&Value>,
    any: bool,
    cx: &dyn Context,
) -> Result<bool> {
    let levels = levels.map_or(Ok(1), |levels| levels.to_integer(cx))?;
    let levels = usize::try_from(levels).map_err(|_| error!("nframes must be >= 0"))?;

    let frames = std::iter::successors(cx.frame(), |frame| {
        if frame.is_main() { None } else { frame.caller(cx.machine()).ok().flatten() }
    });
    let mut considered = frames.take(levels.saturating_add(1)).skip(if any { 0 } else { levels });
    Ok(considered.any(|frame| frame.function().is_some_and(|function| wanted(&function.name()))))
}

/// `$_gdb_setting` or `$_gdb_setting_str`, given each setting's full name and its value as text.
pub fn setting_value(
    function: &str,
    arguments: &[Value],
    settings: &HashMap<String, String>,
    cx: &dyn Context,
) -> Result<Value> {
    let [name] = arguments else { bail!("You must provide one argument to {function}") };
    let name = match name.to_text(cx) {
        Ok(text) if name.ty().is_array() => text,
        _ => bail!("First argument of {function} must be a string."),
    };
    let text = settings.get(&name).ok_or_else(|| {
        error!("First argument of {function} must be a valid setting of the 'show' command.")
    })?;
    Ok(match (function, text.as_str()) {
        ("_gdb_setting", "on") => Value::integer(1),
        ("_gdb_setting", "off" | "unlimited") => Value::integer(0),
        ("_gdb_setting", number) if let Ok(number) = number.parse() => Value::integer(number),
        _ => string_value(text),
    })
}
