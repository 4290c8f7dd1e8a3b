//! Values and addresses as text, and the options that govern that.

use crate::datum::{Datum, FromDatum, IntoDatum};
use crate::host::{Held, Host};
use std::rc::Rc;
use wb_commands::Result;
use wb_engine::{InferiorId, Selection};
use wb_expr::library::{Contents, Labels, contents};
use wb_expr::{Detail, PrintOptions};
use wb_target::Address;

requests![format_value, print_options, format_address, standard_contents, standard_items];

/// By the names that `Value.format_string` has for them.
fn flags(options: &mut PrintOptions) -> [(&'static str, &mut bool); 11] {
    [
        ("raw", &mut options.raw_values),
        ("pretty_arrays", &mut options.array),
        ("pretty_structs", &mut options.pretty),
        ("array_indexes", &mut options.array_indexes),
        ("symbols", &mut options.symbol),
        ("unions", &mut options.unions),
        ("address", &mut options.address),
        ("nibbles", &mut options.nibbles),
        ("actual_objects", &mut options.object),
        ("static_members", &mut options.static_members),
        ("summary", &mut options.is_summary),
    ]
}

fn format_value(host: &mut Host, held: Rc<Held>, changes: Vec<(String, Datum)>) -> Result<String> {
    let mut options = PrintOptions { is_summary: false, ..host.print_options().clone() };
    let mut follows_references = false;
    for (name, value) in changes {
        let limit = || {
            Ok::<_, wb_commands::Error>(
                Some(usize::from_datum(value.clone())?).filter(|&it| it > 0),
            )
        };
        match name.as_str() {
            "deref_refs" => follows_references = bool::from_datum(value)?,
            "max_elements" => options.elements = limit()?,
            "max_characters" => options.characters = Some(limit()?),
            "repeat_threshold" => options.repeats = limit()?,
            "max_depth" => options.max_depth = usize::try_from(i64::from_datum(value)?).ok(),
            "format" => options.format = String::from_datum(value)?.chars().next(),
            _ => match flags(&mut options).into_iter().find(|(own, _)| *own == name) {
                Some((_, flag)) => *flag = bool::from_datum(value)?,
                None => bail!("There is no option {name}."),
            },
        }
    }
    let detail = Detail { is_summary: options.is_summary, follows_references };
    let mut context = host.context_of(&held);
    context.options = options;
    Ok(wb_expr::format_in_detail(&held.value, detail, &context)?)
}

fn print_options(host: &mut Host) -> Result<Datum> {
    let mut options = host.print_options().clone();
    let limits = record! {
        "max_elements": options.elements.unwrap_or(0),
        "max_characters": options.characters.unwrap_or(options.elements).unwrap_or(0),
        "repeat_threshold": options.repeats.unwrap_or(0),
        "max_depth": options.max_depth.map_or(-1, |depth| depth as i64),
        "format": options.format.map(String::from),
    };
    let flags = flags(&mut options).map(|(name, flag)| (name, Datum::Bool(*flag)));
    Ok(Datum::List(vec![limits, Datum::Record(flags.into())]))
}

fn format_address(host: &mut Host, inferior: InferiorId, address: u64) -> Result<String> {
    let context = host.evaluation(Selection::of_inferior(inferior));
    Ok(wb_expr::format_address(Address::global(address), &context))
}

/// A `set print` setting as `find_setting` gives it, for a script that has only the engine.
pub fn print_setting(host: &Host, name: &str) -> Option<(&'static str, String)> {
    let options = &host.engine().values.options;
    let flag = |is_on| ("flag", String::from(if is_on { "on" } else { "off" }));
    let limit = |it: Option<usize>| ("limit", it.map_or("unlimited".into(), |it| it.to_string()));
    Some(match name.strip_prefix("print ")? {
        "address" => flag(options.address),
        "array" => flag(options.array),
        "array-indexes" => flag(options.array_indexes),
        "object" => flag(options.object),
        "pretty" => flag(options.pretty),
        "static-members" => flag(options.static_members),
        "symbol" => flag(options.symbol),
        "union" => flag(options.unions),
        "elements" => limit(options.elements),
        "max-depth" => limit(options.max_depth),
        "repeats" => limit(options.repeats),
        _ => return None,
    })
}

/// What a type of the standard library holds: a form, and a value or else a summary and a label.
fn standard_contents(host: &mut Host, held: Rc<Held>) -> Result<Option<(&'static str, Datum)>> {
    let (form, value) = match contents(&held.value, &host.context_of(&held)) {
        None => return Ok(None),
        Some(Contents::Text(value)) => ("string", value),
        Some(Contents::Alias(value)) => ("alias", value),
        Some(Contents::Container { summary, labels, .. }) => {
            let (form, label) = match labels {
                Labels::None => ("array", None),
                Labels::Keys => ("map", None),
                Labels::Indices => ("items", None),
                Labels::Named(name) => ("items", Some(name)),
            };
            return Ok(Some((form, (summary, label).into_datum())));
        }
    };
    Ok(Some((form, host.derive(&held, |_, _| Ok(value))?.into_datum())))
}

fn standard_items(
    host: &mut Host,
    held: Rc<Held>,
    first: usize,
    most: usize,
) -> Result<Vec<Rc<Held>>> {
    let items: Vec<_> = match contents(&held.value, &host.context_of(&held)) {
        Some(Contents::Container { items, .. }) => items.skip(first).take(most).collect(),
        _ => bail!("The container can no longer be read."),
    };
    items.into_iter().map(|item| host.derive(&held, |_, _| item)).collect()
}
