//! All that a script's visualiser says of a value, for editors, which fetch children one by one.

use std::rc::Rc;

use wb_symbols::Type;
use wb_target::Address;

use crate::builtin::Classify;
use crate::extension::{Shown, Visualiser, visualiser_of};
use crate::print::format_summary;
use crate::print::text::read_string;
use crate::{Context, Result, Value, string_value};

/// A visualiser may give children without end.
pub const MOST_CHILDREN: usize = 10_000;

pub struct Listing {
    pub summary: Option<String>,
    pub hint: Option<String>,
    /// `None` if it cannot have any.
    pub children: Option<Vec<ListedChild>>,
}

pub struct ListedChild {
    pub name: String,
    value: Value,
    /// The script gave a string, which is not to be opened like an array.
    pub is_text: bool,
}

/// What a remembered listing is of. Lanes have different objects at one address.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Place {
    address: Address,
    thread: Option<i128>,
    lane: u32,
    maker: Option<String>,
    type_name: String,
}

impl Place {
    fn of(value: &Value, maker: Option<&str>, cx: &dyn Context) -> Option<Self> {
        Some(Self {
            address: value.address()?,
            thread: cx.computed_variable("_gthread").and_then(|it| it.to_integer(cx).ok()),
            lane: cx.machine().lane(),
            maker: maker.map(str::to_owned),
            type_name: format!("{:?}", value.ty()),
        })
    }
}

impl Listing {
    fn remembered(
        value: &Value,
        maker: Option<&str>,
        cx: &dyn Context,
    ) -> Result<Option<Rc<Self>>> {
        let place = Place::of(value, maker, cx);
        match place.and_then(|place| cx.store().listings.borrow().get(&place).cloned()) {
            Some(listing) => Ok(Some(listing)),
            None => Self::of(value, maker, cx),
        }
    }

    /// Asks the scripts afresh.
    pub fn of(value: &Value, maker: Option<&str>, cx: &dyn Context) -> Result<Option<Rc<Self>>> {
        let Some(visualiser) = visualiser_of(value, maker, cx)? else { return Ok(None) };
        let hint = visualiser.hint(cx)?;
        let listing = Rc::new(Self {
            summary: format_summary(&*visualiser, hint.as_deref(), cx),
            children: visualiser.has_children().then(|| children(&*visualiser, cx)),
            hint,
        });
        if let Some(place) = Place::of(value, maker, cx) {
            cx.store().listings.borrow_mut().insert(place, Rc::clone(&listing));
        }
        Ok(Some(listing))
    }
}

fn children(visualiser: &dyn Visualiser, cx: &dyn Context) -> Vec<ListedChild> {
    let mut children = Vec::new();
    while children.len() < MOST_CHILDREN {
        match visualiser.next_child(cx) {
            Ok(Some((name, shown))) => {
                let is_text = !matches!(shown, Shown::Value(_));
                children.push(ListedChild { name, value: value_of(shown, cx), is_text });
            }
            Ok(None) => break,
            Err(error) => {
                let name = format!("<error at {}>", children.len());
                children.push(ListedChild {
                    name,
                    value: string_value(&error.to_string()),
                    is_text: false,
                });
                break;
            }
        }
    }
    children
}

fn value_of(shown: Shown, cx: &dyn Context) -> Value {
    match shown {
        Shown::Text(text) => string_value(&text),
        Shown::Value(value) => value,
        Shown::Characters { address, element, length } => {
            let length = length.unwrap_or_else(|| length_of_string(address, &element, cx));
            Value::at(element.array(Some(length)), address)
        }
    }
}

fn length_of_string(address: Address, element: &Type, cx: &dyn Context) -> u64 {
    let width = element.size().max(1) as usize;
    (read_string(address, width, usize::MAX, cx).bytes.len() / width) as u64 + 1
}

/// `$_child(VALUE, INDEX [, MAKER])`.
pub(crate) fn child(arguments: &[Value], cx: &dyn Context) -> Result<Value> {
    let (value, index, maker) = match arguments {
        [value, index] => (value, index, None),
        [value, index, maker] if maker.ty().is_array() => (value, index, Some(maker.to_text(cx)?)),
        _ => bail!("Usage: $_child(VALUE, INDEX)"),
    };
    // The child's type depends on the contents.
    let cx = &crate::Overlay { dry_run: false, ..crate::Overlay::new(cx) };
    let value = &if value.address().is_some() { value.unread() } else { value.clone() };
    let listing = match Listing::remembered(value, maker.as_deref(), cx)? {
        None if value.ty().is_reference() => {
            Listing::remembered(&value.referent(cx)?, maker.as_deref(), cx)?
        }
        listing => listing,
    };
    let listing = listing.ok_or_else(|| error!("No script shows that value."))?;
    let index = usize::try_from(index.to_integer(cx)?).ok();
    let found = index.and_then(|index| listing.children.as_ref()?.get(index));
    found.map(|child| child.value.clone()).ok_or_else(|| error!("The value has no such child."))
}
