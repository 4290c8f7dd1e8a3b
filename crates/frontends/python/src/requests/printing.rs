//! Values and addresses as text, and the options that govern that.

use crate::datum::{Datum, FromDatum};
use crate::host::{Held, Host};
use std::rc::Rc;
use wb_commands::Result;
use wb_engine::{InferiorId, Selection};
use wb_expr::{Detail, PrintOptions};
use wb_target::Address;

requests![format_value, print_options, format_address];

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
