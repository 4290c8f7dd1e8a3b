//! Values and types as text.

mod aggregate;
mod container;
mod options;
mod passed;
mod scalar;
pub(crate) mod text;
mod types;
mod virtual_tables;
mod visualised;

pub use options::{EntryValues, FrameArguments, PrintOptions};
pub use passed::format_passed_arguments;
pub use scalar::{format_address, format_scalar, format_symbolic};
pub use text::format_string_at;
use text::{string_at, text_kind};
pub(crate) use types::describe_c_type;
pub use types::{TypeFlags, describe_type, scripted_type_name, type_name};
pub use virtual_tables::describe_virtual_tables;
pub(crate) use visualised::format_summary;
use wb_symbols::{Absence, Type, TypeKind, Variable};
use wb_target::{Address, AddressSpace};

use crate::builtin::Classify;
use crate::evaluate::arithmetic::complex_parts;
use crate::evaluate::members;
use crate::language::{Rules, rules};
use crate::{Context, Error, Overlay, Result, Value, dynamic_value, gpu_types, variable_value};

/// Values inside values are cut off here, whatever `max-depth` says.
const MAX_DEPTH: usize = 200;
/// One value's text ends here.
pub const MAX_OUTPUT_SIZE: usize = 64 << 20;

pub(crate) struct Printer<'a> {
    pub cx: &'a dyn Context,
    pub options: &'a PrintOptions,
    rules: &'static dyn Rules,
    pub out: String,
    /// Shows structs and arrays as `...`.
    summary: bool,
    /// How many levels in the first line is, as `info locals` indents.
    margin: usize,

    /// The static members shown within the enclosing structs, since one may be of its own class.
    statics: Vec<Address>,
    /// Whether the next struct is a static member, whose own static members then stay seen.
    in_static: bool,
    /// The enclosing structs, to which a reference may lead back.
    enclosing: Vec<(Address, u64)>,
    /// How many of the enclosing levels are anonymous members, which `max-depth` does not count.
    anonymous_levels: usize,
    /// How many scripts' visualisers enclose the value.
    visualisers: usize,
    /// Without it a reference is only its address.
    follows_references: bool,
}

/// A value as `print` shows it: a pointer or reference comes after its type.
pub fn format_value(value: &Value, cx: &dyn Context) -> Result<String> {
    let mut printer = Printer::new(cx);
    printer.top_level(value).map(|()| printer.out)
}

/// A value as it is shown inside another, or by `info locals`.
pub fn format_plain(value: &Value, cx: &dyn Context) -> Result<String> {
    let mut printer = Printer::new(cx);
    printer.value(value, 0).map(|()| printer.out)
}

/// What [`format_plain`] may leave out.
#[derive(Clone, Copy)]
pub struct Detail {
    /// Structs and arrays are shown as `...`.
    pub is_summary: bool,
    pub follows_references: bool,
}

pub fn format_in_detail(value: &Value, detail: Detail, cx: &dyn Context) -> Result<String> {
    let Detail { is_summary: summary, follows_references } = detail;
    let mut printer = Printer { summary, follows_references, ..Printer::new(cx) };
    printer.value(value, 0).map(|()| printer.out)
}

/// A variable for `info locals`, or why it cannot be read. Further lines are indented by `margin`
/// levels.
pub fn format_variable(variable: &Variable, margin: usize, cx: &dyn Context) -> String {
    let mut printer = Printer { margin, ..Printer::new(cx) };
    match variable_value(variable, cx).and_then(|value| printer.value(&value, 0)) {
        Ok(()) => printer.out,
        Err(error) => format!("<error reading variable {} ({error})>", variable.name()),
    }
}

/// A parameter of the selected frame as a backtrace shows it: a name and a value, and perhaps a
/// second pair for its value on entry.
pub fn format_argument(variable: &Variable, cx: &dyn Context) -> Vec<(String, String)> {
    let name = variable.name();
    let settings = cx.options();
    if matches!(settings.frame_arguments, FrameArguments::None | FrameArguments::Presence) {
        return vec![(name, "...".to_owned())];
    }
    let options = PrintOptions {
        pretty: false,
        array: false,
        raw_values: settings.raw_frame_arguments,
        is_summary: settings.frame_arguments == FrameArguments::Scalars,
        ..settings.clone()
    };
    let cx = &Overlay::with_options(cx, &options);
    let show = |value: &Result<Value>| {
        let mut printer = Printer {
            summary: settings.frame_arguments == FrameArguments::Scalars,
            ..Printer::new(cx)
        };
        match value.clone().and_then(|value| printer.value(&value, 0)) {
            Ok(()) => printer.out,
            Err(error) => format!("{}<error reading variable: {error}>", printer.out),
        }
    };
    let value = variable_value(variable, cx);
    let mode = settings.entry_values;
    let on_entry = match cx.frame() {
        Some(frame) if mode != EntryValues::No => variable.entry_location(&frame, cx.machine()),
        _ => None,
    };
    let now = show(&value);
    let entry_name = format!("{name}@entry");
    let is_gone = now == Absence::OptimizedOut.to_string();
    // Every kernel has its arguments' entry values, which are only noise beside values that are
    // known.
    let wants_passed = || {
        matches!(mode, EntryValues::Only | EntryValues::Both | EntryValues::Preferred)
            || mode != EntryValues::No && is_gone
    };
    let on_entry =
        on_entry.or_else(|| wants_passed().then(|| variable.passed_to_kernel(cx.machine()))?);
    let on_entry = on_entry
        .map(|location| Value::located(variable.ty(), location))
        .filter(|value| value.bytes(cx).is_ok());
    let then = on_entry.clone().map(|value| show(&Ok(value)));
    let unknown = || Absence::OptimizedOut.to_string();
    match (mode, then) {
        (EntryValues::Only, then) => vec![(entry_name, then.unwrap_or_else(unknown))],
        (EntryValues::Both, then) => vec![(name, now), (entry_name, then.unwrap_or_else(unknown))],
        (EntryValues::Preferred, Some(then)) => vec![(entry_name, then)],
        (EntryValues::IfNeeded | EntryValues::Compact, Some(then)) if is_gone => {
            vec![(entry_name, then)]
        }
        (EntryValues::Compact | EntryValues::Default, Some(then)) => match value.ok().zip(on_entry)
        {
            Some((value, on_entry))
                if value.bytes(cx).is_ok() && value.same_contents(&on_entry) =>
            {
                vec![(format!("{name}={entry_name}"), now)]
            }
            _ => vec![(name, now), (entry_name, then)],
        },
        _ => vec![(name, now)],
    }
}

/// The parameters of the selected frame, as they stand between its parentheses.
pub fn format_arguments(cx: &dyn Context) -> String {
    let parameters = cx.frame().map(|frame| frame.arguments()).unwrap_or_default();
    let passed = format_passed_arguments(cx, true);
    let has_any = !parameters.is_empty() || !passed.is_empty();
    if cx.options().frame_arguments == FrameArguments::Presence && has_any {
        return "...".to_owned();
    }
    let pairs =
        parameters.iter().flat_map(|parameter| format_argument(parameter, cx)).chain(passed);
    pairs.map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(", ")
}

/// A class and those of its bases that are not virtual, each with its offset, the most derived
/// first.
fn fixed_parts(class: &Type) -> impl Iterator<Item = (Type, u64)> {
    let mut pending = vec![(class.clone(), 0u64)];
    let next = move || {
        let (ty, offset) = pending.pop()?;
        let bases = ty.bases().iter().rev().filter(|base| !base.is_virtual);
        pending.extend(bases.map(|base| (base.ty.clone(), offset.wrapping_add(base.offset))));
        Some((ty, offset))
    };
    std::iter::from_fn(next).take(members::MAX_SUBOBJECTS)
}

impl<'a> Printer<'a> {
    fn new(cx: &'a dyn Context) -> Self {
        Self {
            cx,
            options: cx.options(),
            rules: rules(cx.language()),
            out: String::new(),
            summary: false,
            margin: 0,

            statics: Vec::new(),
            in_static: false,
            enclosing: Vec::new(),
            anonymous_levels: 0,
            visualisers: 0,
            follows_references: true,
        }
    }

    fn type_name(&self, ty: &Type) -> String {
        self.rules.declare(ty, "")
    }

    /// The format letter that applies to numbers.
    pub fn number_format(&self) -> Option<char> {
        self.options.format.filter(|&letter| letter != 's')
    }

    fn top_level(&mut self, value: &Value) -> Result<()> {
        let ty = value.ty();
        let cx = self.cx;
        let is_indirect = ty.is_pointer() || ty.is_reference();
        if is_indirect && self.visualise(value, 0)? {
            return Ok(());
        }
        let is_c_string = match ty.unqualified().kind() {
            TypeKind::Pointer { target, .. } => matches!(
                target.unqualified().name(),
                Some("char" | "wchar_t" | "char16_t" | "char32_t")
            ),
            _ => false,
        };
        if self.number_format().is_some() && !ty.is_reference()
            || value.absence(cx)?.is_some_and(|why| why != Absence::SyntheticPointer)
        {
            return self.value(value, 0);
        }
        let object = if is_indirect {
            ty.target().and_then(|target| value.follow(target, cx).ok())
        } else {
            Some(value.clone())
        };
        let whole = match object {
            Some(object) if self.options.object => dynamic_value(&object, cx),
            _ => None,
        };
        let shown = match (whole, ty.bare_kind()) {
            (Some(whole), TypeKind::Pointer { .. }) => {
                crate::evaluate::convert::address_of(&whole, cx)?
            }
            (Some(whole), TypeKind::Reference { space, rvalue, .. }) => {
                crate::evaluate::convert::convert(
                    &whole,
                    &whole.ty().reference_in(*space, *rvalue),
                    cx,
                )?
            }
            (Some(whole), _) => {
                self.out += &format!("({}) ", self.type_name(whole.ty()));
                whole
            }
            (None, _) => value.clone(),
        };
        let points_to_method = match ty.bare_kind() {
            TypeKind::MemberPointer { target, .. } => target.signature().is_some(),
            _ => false,
        };
        // The type says what a method's address is, where `&virtual` and `NULL` need nothing more.
        let holds_address = points_to_method
            && value.raw_number(cx).is_ok_and(|bits| bits as u64 != 0 && bits % 2 == 0);
        if is_indirect && !is_c_string || holds_address {
            self.out += &format!(
                "({}) ",
                self.type_name(if points_to_method { ty.bare() } else { shown.ty() })
            );
        }
        self.value(&shown, 0)
    }

    /// Shows a part of a value. What is wrong with it does not keep the other parts from being
    /// shown.
    pub fn part(&mut self, value: Result<Value>, depth: usize) {
        if let Err(error) = value.and_then(|value| self.value(&value, depth)) {
            self.out += &format!("<error reading variable: {error}>");
        }
    }

    fn value(&mut self, value: &Value, depth: usize) -> Result<()> {
        if let Some(text) = crate::language::python::object_text(value, self.cx) {
            self.out += &text;
            return Ok(());
        }
        let ty = value.ty();
        ty.complete_from(self.cx.program());
        if self.visualise(value, depth)? {
            return Ok(());
        }
        if !self.options.raw_values
            && let Some(plain) = gpu_types::plain_type(ty)
        {
            return self.value(&value.with_type(plain), depth);
        }
        let is_aggregate = ty.referent().is_record() || ty.referent().is_array();
        let is_string = matches!(
            crate::library::template_name(ty.referent()),
            Some("basic_string" | "basic_string_view")
        );
        let is_aggregate =
            is_aggregate && !ty.is_string() && (!is_string || self.options.raw_values);
        if self.out.len() > MAX_OUTPUT_SIZE || self.summary && is_aggregate {
            self.out += "...";
            return Ok(());
        }
        if ty.is_incomplete() {
            self.out += "<incomplete type>";
            return Ok(());
        }
        let shown = match value.absence(self.cx)? {
            Some(Absence::SyntheticPointer) if ty.is_reference() => self.reference(value, depth),
            Some(why) => Err(Error::Absent(why)),
            None => self.present(value, depth),
        };
        match shown {
            Err(Error::Absent(why)) => self.out += &why.to_string(),
            other => other?,
        }
        Ok(())
    }

    pub fn exceeds_depth(&self, depth: usize) -> bool {
        depth >= MAX_DEPTH
            || self.options.max_depth.is_some_and(|limit| depth - self.anonymous_levels >= limit)
    }

    fn is_too_deep(&mut self, depth: usize) -> bool {
        let too_deep = self.exceeds_depth(depth);
        self.out += if too_deep { "{...}" } else { "" };
        too_deep
    }

    fn present(&mut self, value: &Value, depth: usize) -> Result<()> {
        let ty = value.ty();
        let cx = self.cx;
        if let Some(contents) =
            (!self.options.raw_values).then(|| crate::library::contents(value, cx)).flatten()
        {
            return self.standard(contents, depth);
        }
        if self.rules.print(self, value, depth)? {
            return Ok(());
        }
        let text = match ty.bare_kind() {
            TypeKind::Array { element, .. } => return self.array(value, element, depth),
            TypeKind::Record(_) if ty.has_variants() => {
                return self.present(&value.active_variant(cx)?, depth);
            }
            TypeKind::Record(_) => return self.record(value, depth),
            TypeKind::Reference { .. } => return self.reference(value, depth),
            TypeKind::Complex(_) => {
                let [real, imaginary] = complex_parts(value);
                format!("{} + {}i", format_plain(&real, cx)?, format_plain(&imaginary, cx)?)
            }
            TypeKind::Void => "void".to_owned(),
            TypeKind::Unknown | TypeKind::Namespace => ty
                .name()
                .filter(|name| name.starts_with('<'))
                .unwrap_or("<unknown type>")
                .to_owned(),
            TypeKind::Function(_) => match (self.number_format(), value.to_address(cx)?) {
                (Some(letter), address) => format_scalar(
                    &Value::at(crate::Builtin::UnsignedChar.ty(), address),
                    letter,
                    false,
                    cx,
                )?,
                (None, address) => {
                    format!("{{{}}} {}", self.type_name(ty), format_address(address, cx))
                }
            },
            _ if let Some(letter) = self.number_format() => {
                format_scalar(value, letter, false, cx)?
            }
            TypeKind::Pointer { target, .. } => self.pointer(value, target)?,
            TypeKind::MemberPointer { class, target } => {
                self.member_pointer(value, class, target)?
            }
            _ => scalar::natural(value, cx)?,
        };
        self.out += &text;
        Ok(())
    }

    fn pointer(&self, value: &Value, target: &Type) -> Result<String> {
        let address = value.stored_address(self.cx)?;
        let cx = self.cx;
        if target.signature().is_some() {
            return Ok(format_address(address, cx));
        }
        let symbol = self.options.symbol.then(|| format_symbolic(address, cx)).flatten();
        let is_null = address.offset == address.space.null();
        let kind = text_kind(target)
            .or((self.options.format == Some('s') && target.size() == 1 && target.is_integral())
                .then_some((1, "")));
        let string = match kind {
            Some(kind) if !is_null => {
                Some(string_at(crate::value::resolve_generic(address, cx), kind, cx).0)
            }
            _ => None,
        };
        let number = self.options.address.then(|| address.to_string());
        Ok([number, symbol, string].into_iter().flatten().collect::<Vec<_>>().join(" "))
    }

    fn member_pointer(&self, value: &Value, class: &Type, target: &Type) -> Result<String> {
        let bits = value.raw_number(self.cx)?;
        let number = bits as u64;
        let adjustment = (bits >> 64) as i64;
        if target.signature().is_none() {
            let field_at = |ty: &Type, base: u64| {
                let field = ty.fields().iter().find(|field| {
                    !field.is_static && base.wrapping_add(field.bit_offset / 8) == number
                })?;
                Some(format!("&{}::{}", members::class_name(ty), field.name))
            };
            let unnamed =
                || if number == u64::MAX { "NULL".to_owned() } else { (number as i64).to_string() };
            return Ok(fixed_parts(class)
                .find_map(|(ty, base)| field_at(&ty, base))
                .unwrap_or_else(unnamed));
        }
        let in_slot = |ty: &Type| {
            ty.methods(|_| true).into_iter().find(|method| method.virtual_slot == Some(number / 8))
        };
        let mut adjusted = fixed_parts(class).filter(|(_, base)| *base == adjustment as u64);
        let text = match adjusted.find_map(|(ty, _)| Some((in_slot(&ty)?, ty))) {
            _ if number == 0 => return Ok("NULL".to_owned()),
            _ if number.is_multiple_of(2) => {
                format_address(Address::new(AddressSpace::Global, number), self.cx)
            }
            Some((method, owner)) => {
                let owner = members::class_name(&owner);
                let parameters = method.signature.written_parameters();
                return Ok(format!("&virtual {owner}::{}{parameters}", method.name));
            }
            None => format!("&virtual table offset {}", number / 8),
        };
        Ok(if adjustment == 0 { text } else { format!("{text}, this adjustment {adjustment}") })
    }

    fn reference(&mut self, value: &Value, depth: usize) -> Result<()> {
        let referent = value.referent(self.cx)?;
        if let Some((address, _)) =
            referent.extent().filter(|it| referent.ty().is_record() && self.enclosing.contains(it))
        {
            self.out += &format!("@{address}");
            return Ok(());
        }
        if !self.follows_references {
            if let (true, Some(address)) = (self.options.address, referent.address()) {
                self.out += &format!("@{address}");
            }
            return Ok(());
        }
        let is_string = self.summary && referent.ty().is_record();
        if self.options.address && !is_string {
            match value.stored_address(self.cx).ok().or(referent.address()) {
                Some(address) => self.out += &format!("@{address}: "),
                None => self.out += &format!("{}: ", Absence::SyntheticPointer),
            }
        }
        self.value(&referent, depth)
    }

    pub fn new_line(&mut self, depth: usize) {
        self.out += "\n";
        self.out += &"  ".repeat(self.margin + depth);
    }
}
