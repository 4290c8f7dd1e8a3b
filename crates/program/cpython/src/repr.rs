//! Objects as text, the way Python's `repr` has the built-in ones.

use crate::{Array, Contents, Object, Python, Result};

#[derive(Clone, Copy)]
pub struct Limits {
    /// Items and characters, in all.
    pub elements: u64,
    pub depth: usize,
}

struct Writer<'a> {
    python: &'a Python<'a>,
    out: String,
    /// What is left of the elements.
    limits: Limits,
    enclosing: Vec<Object>,
}

impl Python<'_> {
    pub fn repr(&self, object: Object, limits: Limits) -> Result<String> {
        let mut writer = Writer { python: self, out: String::new(), limits, enclosing: Vec::new() };
        writer.object(object)?;
        Ok(writer.out)
    }
}

pub fn float_repr(number: f64) -> String {
    let text = format!("{number:?}").to_lowercase();
    match text
        .split_once('e')
        .and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?)))
    {
        Some((digits, power)) => format!("{digits}e{power:+03}"),
        None => text,
    }
}

fn complex_repr(real: f64, imaginary: f64) -> String {
    let short = |number| float_repr(number).trim_end_matches(".0").to_owned();
    if real.to_bits() == 0 {
        return format!("{}j", short(imaginary));
    }
    let sign = if short(imaginary).starts_with('-') { "" } else { "+" };
    format!("({}{sign}{}j)", short(real), short(imaginary))
}

fn quoted(points: &[u32], is_bytes: bool) -> String {
    let has = |letter: char| points.contains(&letter.into());
    let quote = if has('\'') && !has('"') { '"' } else { '\'' };
    let escaped = |&point: &u32| match char::from_u32(point) {
        Some('\n') => "\\n".into(),
        Some('\r') => "\\r".into(),
        Some('\t') => "\\t".into(),
        Some(letter) if letter == quote || letter == '\\' => format!("\\{letter}"),
        Some(letter @ ' '..='~') => letter.into(),
        Some(letter) if !is_bytes && !letter.is_ascii() && letter.escape_debug().len() == 1 => {
            letter.into()
        }
        _ if point <= 0xff => format!("\\x{point:02x}"),
        _ if point <= 0xffff => format!("\\u{point:04x}"),
        _ => format!("\\U{point:08x}"),
    };
    let body: String = points.iter().map(escaped).collect();
    format!("{}{quote}{body}{quote}", if is_bytes { "b" } else { "" })
}

fn array_repr(name: &str, array: &Array) -> String {
    let lengths: Vec<String> = array.axes.iter().map(|axis| axis.length.to_string()).collect();
    let comma = if lengths.len() == 1 { "," } else { "" };
    let dtype = array.element.map_or("?".into(), |element| element.name());
    format!("<{name} shape=({}{comma}) dtype={dtype} device={}>", lengths.join(", "), array.device)
}

fn unnamed(items: Vec<Object>) -> Vec<(Option<Object>, Object)> {
    items.into_iter().map(|item| (None, item)).collect()
}

impl Writer<'_> {
    fn object(&mut self, object: Object) -> Result<()> {
        let python = self.python;
        let name = python.type_name(object)?;
        let contents = python.contents(object)?;
        // A subclass may mean something else by what it holds, so it is named.
        let base = match contents {
            Contents::Int(_) => Some("int"),
            Contents::Float(_) => Some("float"),
            Contents::Text(_) => Some("str"),
            Contents::Bytes(_) => Some("bytes"),
            Contents::Tuple(_) => Some("tuple"),
            Contents::List(_) => Some("list"),
            Contents::Dict(_) => Some("dict"),
            Contents::Set(0) => Some(""),
            Contents::Set(_) => Some("set"),
            _ => None,
        };
        let is_named = base.is_some_and(|base| base != name);
        if is_named {
            self.out += &format!("{name}(");
        }
        self.contents(object, &name, contents)?;
        if is_named {
            self.out += ")";
        }
        Ok(())
    }

    fn contents(&mut self, object: Object, name: &str, contents: Contents) -> Result<()> {
        let python = self.python;
        let most = self.limits.elements;
        let text = match contents {
            Contents::None => "None".into(),
            Contents::Bool(true) => "True".into(),
            Contents::Bool(false) => "False".into(),
            Contents::Int(digits) => digits,
            Contents::Float(number) => float_repr(number),
            Contents::Complex(real, imaginary) => complex_repr(real, imaginary),
            Contents::Text(length) => self.text(&python.code_points(object, most)?, length, false),
            Contents::Bytes(length) => {
                let bytes = python.first_bytes(object, most)?;
                self.text(&bytes.into_iter().map(u32::from).collect::<Vec<_>>(), length, true)
            }
            Contents::Tuple(length) => {
                let end = if length == 1 { ",)" } else { ")" };
                let items = unnamed(python.tuple_items(object, most)?);
                return self.items(object, ["(", end], items, length);
            }
            Contents::List(length) => {
                let items = unnamed(python.list_items(object, most)?);
                return self.items(object, ["[", "]"], items, length);
            }
            Contents::Set(0) => String::new(),
            Contents::Set(length) => {
                let items = unnamed(python.set_items(object, most)?);
                return self.items(object, ["{", "}"], items, length);
            }
            Contents::Dict(length) => {
                let pairs = python.dict_items(object)?.into_iter();
                let items = pairs.map(|(key, value)| (Some(key), value)).collect();
                return self.items(object, ["{", "}"], items, length);
            }
            Contents::Range(bounds) => {
                let limits = Limits { elements: 1, depth: 0 };
                let [start, stop, step] = bounds.map(|bound| python.repr(bound, limits));
                match step?.as_str() {
                    "1" => format!("range({}, {})", start?, stop?),
                    step => format!("range({}, {}, {step})", start?, stop?),
                }
            }
            Contents::Function => {
                let own = python.whole_text(Object(python.field(object, 24)?))?;
                format!("<function {} at {:#x}>", own.escape_debug(), object.0)
            }
            Contents::Module => {
                let own = python.attribute(object, "__name__")?;
                format!("<module {}>", quoted(&python.code_points(own, 200)?, false))
            }
            Contents::Type => format!("<class '{}'>", python.name_of_type(object)?),
            Contents::Array(array) => array_repr(name, &array),
            Contents::Cell(_) => return self.instance(object, name),
            Contents::Other => return self.other(object, name),
        };
        self.out += &text;
        Ok(())
    }

    fn other(&mut self, object: Object, name: &str) -> Result<()> {
        let python = self.python;
        let most = self.limits.elements;
        let short_name = name.rsplit('.').next().unwrap_or(name);
        if let Some(arguments) = python.exception_arguments(object)? {
            let items = unnamed(python.tuple_items(arguments, most)?);
            let start = format!("{short_name}(");
            return self.items(object, [&start, ")"], items, python.field(arguments, 0)?);
        }
        if let Some((items, length)) = python.deque(object, most)? {
            return self.items(object, [&format!("{short_name}(["), "])"], unnamed(items), length);
        }
        if let Some((bytes, length)) = python.bytearray(object, most)? {
            let text =
                self.text(&bytes.into_iter().map(u32::from).collect::<Vec<_>>(), length, true);
            self.out += &format!("{short_name}({text})");
            return Ok(());
        }
        self.instance(object, name)
    }

    fn text(&mut self, points: &[u32], length: u64, is_bytes: bool) -> String {
        // A short string counts as the one element that it has been charged for.
        self.limits.elements = self.limits.elements.saturating_sub(points.len() as u64 / 16);
        quoted(points, is_bytes) + if (points.len() as u64) < length { "..." } else { "" }
    }

    /// One that cannot be read does not keep the others from being shown.
    fn part(&mut self, object: Object) {
        if let Err(error) = self.object(object) {
            self.out += &format!("<error: {error}>");
        }
    }

    fn may_enter(&self, object: Object) -> bool {
        self.enclosing.len() < self.limits.depth && !self.enclosing.contains(&object)
    }

    fn items(
        &mut self,
        owner: Object,
        [start, end]: [&str; 2],
        items: Vec<(Option<Object>, Object)>,
        length: u64,
    ) -> Result<()> {
        self.out += start;
        let mut shown = 0;
        if self.may_enter(owner) {
            self.enclosing.push(owner);
            for (key, value) in items {
                if self.limits.elements == 0 {
                    break;
                }
                self.out += if shown > 0 { ", " } else { "" };
                if let Some(key) = key {
                    self.part(key);
                    self.out += ": ";
                }
                self.part(value);
                self.limits.elements = self.limits.elements.saturating_sub(1);
                shown += 1;
            }
            self.enclosing.pop();
        }
        self.out += if shown < length { "..." } else { "" };
        self.out += end;
        Ok(())
    }

    /// Only the outermost shows its attributes, since objects lead to much of the program.
    fn instance(&mut self, object: Object, name: &str) -> Result<()> {
        self.out += &format!("<{name} object at {:#x}", object.0);
        if self.enclosing.is_empty() && self.may_enter(object) {
            self.enclosing.push(object);
            for (index, (name, value)) in self.python.stored_attributes(object)?.iter().enumerate()
            {
                self.out += if index == 0 { ": " } else { ", " };
                if self.limits.elements == 0 {
                    self.out += "...";
                    break;
                }
                self.out += &format!("{}=", name.escape_debug());
                self.part(*value);
                self.limits.elements = self.limits.elements.saturating_sub(1);
            }
            self.enclosing.pop();
        }
        self.out += ">";
        Ok(())
    }
}
