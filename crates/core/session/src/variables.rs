//! A value as a tree, for editors. Each node is an expression, so it can be evaluated again after
//! the program has moved.

use std::rc::Rc;
use wb_expr::gpu_types::{plain_type, small_float};
use wb_expr::library::{Contents, Labels, contents};
use wb_expr::listing::Listing;
use wb_expr::{Context, Value};
use wb_symbols::{Access, Type, TypeKind};
use wb_target::AddressSpace;

#[derive(Clone)]
pub struct Child {
    /// A member's name, an index, a base class, or `*name`.
    pub label: String,
    pub expression: String,
    /// For a member of a class.
    pub access: Option<Access>,
    /// An anonymous struct or union has no expression of its own: its members are reached through
    /// its parent's.
    pub anonymous: Option<Type>,
}

fn without_reference(ty: &Type) -> &Type {
    if let TypeKind::Reference { target, .. } = ty.bare_kind() { target.bare() } else { ty.bare() }
}

/// The record whose members a value shows: its own type, or the one that it points to.
pub fn record_of(ty: &Type) -> Option<&Type> {
    let ty = without_reference(ty);
    let shown = if let TypeKind::Pointer { target, .. } = ty.kind() { target.bare() } else { ty };
    (matches!(shown.kind(), TypeKind::Record(_)) && small_float(shown).is_none()).then_some(shown)
}

/// Whether the value is shown only through its children.
pub fn is_aggregate(ty: &Type) -> bool {
    let ty = without_reference(ty);
    matches!(ty.kind(), TypeKind::Record(_)) && small_float(ty).is_none()
        || array_length(ty).is_some()
}

pub fn array_length(ty: &Type) -> Option<u64> {
    let ty = without_reference(ty);
    // A Fortran string is shown whole, and an array that is not allocated says so.
    let has_elements = !ty.is_string() && !ty.has_descriptor();
    (matches!(ty.kind(), TypeKind::Array { .. }) && has_elements)
        .then(|| ty.array_length().unwrap_or(0))
}

pub fn child_count(ty: &Type, context: &dyn Context) -> u64 {
    array_length(ty).unwrap_or_else(|| children("", "", ty, 0..u64::MAX, context).len() as u64)
}

/// Of an array, only the elements in `range` are given.
pub fn children(
    label: &str,
    expression: &str,
    ty: &Type,
    range: std::ops::Range<u64>,
    context: &dyn Context,
) -> Vec<Child> {
    let child = |label: String, expression: String| Child {
        label,
        expression,
        access: None,
        anonymous: None,
    };
    if let Some(parts) = wb_expr::language::parts(expression, ty, range.clone(), context) {
        return parts.into_iter().map(|part| child(part.label, part.expression)).collect();
    }
    if let Some(length) = array_length(ty) {
        return (range.start..range.end.min(length))
            .map(|index| i128::from(without_reference(ty).first_index()) + i128::from(index))
            .map(|index| child(index.to_string(), format!("({expression})[{index}]")))
            .collect();
    }
    let pointee = if let TypeKind::Pointer { target, .. } = without_reference(ty).kind() {
        Some(target)
    } else {
        None
    };
    let Some(record) = record_of(ty) else {
        let leads_somewhere = pointee.is_some_and(|target| {
            !matches!(target.bare_kind(), TypeKind::Void | TypeKind::Function(_))
        });
        return leads_somewhere
            .then(|| child(format!("*{label}"), format!("*({expression})")))
            .into_iter()
            .collect();
    };
    record.complete_from(context.program());
    let plain = plain_type(record);
    let record = plain.as_ref().unwrap_or(record);
    let bases = record.bases().iter().map(|base| {
        let name = wb_expr::type_name(&base.ty, context);
        let cast = if pointee.is_some() {
            format!("(*(class {name}*) {expression})")
        } else {
            format!("((class {name}) {expression})")
        };
        child(name, cast)
    });
    let members =
        record.fields().iter().filter(|field| !field.is_static && !field.artificial).map(|field| {
            let arrow = if pointee.is_some() { "->" } else { "." };
            let member = child(field.name.clone(), format!("({expression}){arrow}{}", field.name));
            if !field.name.is_empty() {
                return Child { access: Some(field.access), ..member };
            }
            let keyword = if wb_expr::type_name(&field.ty, context).starts_with("union") {
                "union"
            } else {
                "struct"
            };
            Child {
                label: format!("<anonymous {keyword}>"),
                // A dot reaches through a pointer too.
                expression: expression.to_owned(),
                access: Some(field.access),
                anonymous: Some(field.ty.clone()),
            }
        });
    bases.chain(members).collect()
}

/// Items that are counted, in a container that does not record its length.
const MOST_COUNTED: usize = 100_000;

/// What a container or a string of the standard library holds, or what a script shows of a value,
/// in place of its members.
pub struct Holding {
    /// A string's text, or a container's kind and size.
    pub summary: String,
    /// `None` for a string.
    pub labels: Option<Labels>,
    pub length: u64,
    /// It has `operator[]`, which makes a better expression for an item.
    is_indexed: bool,
    /// What a script has said, and the way to show it that the client has named.
    scripted: Option<(Rc<Listing>, Option<String>)>,
}

impl Holding {
    fn without_children(summary: String) -> Self {
        Self { summary, labels: None, length: 0, is_indexed: false, scripted: None }
    }

    pub fn of_text(value: &Value, context: &dyn Context) -> Option<Self> {
        wb_expr::format_plain(value, context).ok().map(Self::without_children)
    }

    pub fn of(value: &Value, context: &dyn Context) -> Option<Self> {
        if let Some(summary) = wb_expr::language::python::object_text(value, context) {
            return Some(Self::without_children(summary));
        }
        if context.options().raw_values {
            return None;
        }
        if let Some(holding) = Self::by_script(value, None, context) {
            return Some(holding);
        }
        let value = value.referent(context).ok()?;
        if value.ty().has_variants() {
            let summary = wb_expr::format_plain(&value, context).ok()?;
            return Some(Self::without_children(summary));
        }
        let name = value.ty().bare().name()?;
        let is_indexed = ["std::vector<", "std::array<", "std::deque<"]
            .iter()
            .any(|start| name.starts_with(start));
        match contents(&value, context)? {
            Contents::Container { summary, labels, length, items } => {
                let length = length.unwrap_or_else(|| {
                    items.take(MOST_COUNTED).map_while(Result::ok).count() as u64
                });
                Some(Self { summary, labels: Some(labels), length, is_indexed, scripted: None })
            }
            _ => {
                let summary = wb_expr::format_plain(&value, context).ok()?;
                Some(Self { summary, labels: None, length: 0, is_indexed, scripted: None })
            }
        }
    }

    /// `maker` names one of the scripts' ways to show a value.
    pub fn by_script(value: &Value, maker: Option<&str>, context: &dyn Context) -> Option<Self> {
        let listing = match Listing::of(value, maker, context).ok()? {
            None if matches!(value.ty().bare_kind(), TypeKind::Reference { .. }) => {
                Listing::of(&value.referent(context).ok()?, maker, context).ok()??
            }
            listing => listing?,
        };
        let is_map = listing.hint.as_deref() == Some("map");
        let count = listing.children.as_ref().map(|children| children.len() as u64);
        Some(Self {
            summary: listing.summary.clone().unwrap_or_else(|| "{...}".into()),
            labels: count.map(|_| if is_map { Labels::Keys } else { Labels::Indices }),
            length: count.unwrap_or(0) / if is_map { 2 } else { 1 },
            is_indexed: false,
            scripted: Some((listing, maker.map(str::to_owned))),
        })
    }

    /// What kind of thing it is, in the words that editors know.
    pub fn hint(&self) -> Option<&str> {
        match (&self.scripted, self.labels) {
            (Some((listing, _)), _) => listing.hint.as_deref(),
            (None, None) => Some("string"),
            (None, Some(Labels::Keys)) => Some("map"),
            (None, Some(Labels::None | Labels::Indices)) => Some("array"),
            (None, Some(Labels::Named(_))) => None,
        }
    }

    /// Whether a script gave this child as a string. A map's keys and values take turns.
    pub fn is_text(&self, index: u64) -> bool {
        let children = self.scripted.as_ref().and_then(|(listing, _)| listing.children.as_ref());
        children.and_then(|all| all.get(index as usize)).is_some_and(|child| child.is_text)
    }

    /// The key and the value of a map's item.
    pub fn entry(&self, container: &str, index: u64) -> [Child; 2] {
        if self.scripted.is_some() {
            return [0, 1].map(|half| self.item(container, 2 * index + half));
        }
        let pair = self.item(container, index);
        [(0, "first"), (1, "second")].map(|(half, member)| Child {
            label: format!("[{}]", 2 * index + half),
            expression: format!("{}.{member}", pair.expression),
            ..pair.clone()
        })
    }

    pub fn item(&self, container: &str, index: u64) -> Child {
        if let Some((listing, maker)) = &self.scripted {
            let child = listing.children.iter().flatten().nth(index as usize);
            let maker = maker.as_ref().map(|it| format!(", {it:?}")).unwrap_or_default();
            return Child {
                label: child.map(|it| it.name.clone()).unwrap_or_default(),
                expression: format!("$_child({container}, {index}{maker})"),
                access: None,
                anonymous: None,
            };
        }
        let expression = if self.is_indexed {
            format!("({container})[{index}]")
        } else {
            format!("$_item({container}, {index})")
        };
        let label = if let Some(Labels::Named(name)) = self.labels {
            name.into()
        } else {
            format!("[{index}]")
        };
        Child { label, expression, access: None, anonymous: None }
    }
}

/// A pointer or reference to a base class, as one to the whole object: its expression and its type.
pub fn most_derived(
    expression: &str,
    value: &Value,
    context: &dyn Context,
) -> Option<(String, Type)> {
    let (object, is_pointer) = match value.ty().bare_kind() {
        TypeKind::Pointer { target, .. } => {
            (Value::at(target.clone(), value.to_address(context).ok()?), true)
        }
        TypeKind::Reference { .. } => (value.referent(context).ok()?, false),
        _ => return None,
    };
    let whole = wb_expr::dynamic_value(&object, context)?;
    let ty = if is_pointer {
        whole.ty().pointer()
    } else {
        whole.ty().reference_in(AddressSpace::Global, false)
    };
    let ty = ty.qualified(value.ty().qualifiers());
    // The distance is given outright, since a cast cannot undo a virtual base.
    let back = object.address()?.offset.wrapping_sub(whole.address()?.offset) as i64;
    let name = wb_expr::type_name(&whole.ty().pointer(), context);
    let start = if is_pointer { "" } else { "&" };
    let pointer = match back {
        0 => format!("({name}) (void *) {start}({expression})"),
        _ => format!("({name}) ((char *) {start}({expression}) - {back})"),
    };
    let is_other = !whole.ty().bare().is_same(object.ty().bare());
    is_other.then(|| (if is_pointer { pointer } else { format!("*{pointer}") }, ty))
}
