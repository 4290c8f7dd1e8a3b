//! MI's values. All text is quoted here, so nothing from the program can pose as a record.

use std::fmt::{self, Write};

#[derive(Clone, Debug, PartialEq)]
pub enum Field {
    Text(String),
    Tuple(Tuple),
    List(Vec<Field>),
    /// A list whose items all carry this name.
    Named(&'static str, Vec<Field>),
    /// A list of items that each have their own name, or none.
    Results(Tuple),
    /// A value under a name that a script chose. Its tuple gives it none.
    Pair(String, Box<Field>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tuple(pub Vec<(&'static str, Field)>);

/// `tuple! { "name" => value, ... }`. A value of `None` is left out.
macro_rules! tuple {
    ($($name:literal = $value:expr),* $(,)?) => {
        $crate::record::Tuple::default()$(.with($name, $value))*
    };
}

pub trait IntoField {
    fn into_field(self) -> Option<Field>;
}

macro_rules! text_fields {
    ($($ty:ty),*) => {
        $(impl IntoField for $ty {
            fn into_field(self) -> Option<Field> {
                Some(Field::Text(self.to_string()))
            }
        })*
    };
}

text_fields!(&str, String, &String, u32, u64, usize, i32, i64, bool, char);

impl IntoField for Field {
    fn into_field(self) -> Option<Field> {
        Some(self)
    }
}

impl IntoField for Tuple {
    fn into_field(self) -> Option<Field> {
        Some(Field::Tuple(self))
    }
}

impl<T: IntoField> IntoField for Option<T> {
    fn into_field(self) -> Option<Field> {
        self?.into_field()
    }
}

pub fn list<T: IntoField>(items: impl IntoIterator<Item = T>) -> Field {
    Field::List(items.into_iter().filter_map(T::into_field).collect())
}

pub fn named<T: IntoField>(name: &'static str, items: impl IntoIterator<Item = T>) -> Field {
    Field::Named(name, items.into_iter().filter_map(T::into_field).collect())
}

pub fn address(value: u64) -> String {
    format!("{value:#018x}")
}

impl Tuple {
    pub fn with(mut self, name: &'static str, value: impl IntoField) -> Self {
        self.0.extend(value.into_field().map(|value| (name, value)));
        self
    }

    pub fn and(mut self, mut more: Self) -> Self {
        self.0.append(&mut more.0);
        self
    }

    /// A field with no name stands bare, as the early versions have it in a breakpoint.
    fn items(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(name, value)| {
            if name.is_empty() { value.to_string() } else { format!("{name}={value}") }
        })
    }

    /// A whole line, such as `^done,a="1"`.
    pub fn record(&self, head: &str) -> String {
        self.items().fold(head.to_owned(), |line, item| line + "," + &item) + "\n"
    }
}

pub fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for c in wb_commands::style::plain(text).chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            '\n' => quoted += "\\n",
            '\t' => quoted += "\\t",
            '\r' => quoted += "\\r",
            _ if let Some(byte) = wb_sys::text::stray_byte(c) => _ = write!(quoted, "\\{byte:03o}"),
            _ if c.is_control() => {
                c.to_string().bytes().for_each(|byte| _ = write!(quoted, "\\{byte:03o}"))
            }
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let join = |items: &mut dyn Iterator<Item = String>| items.collect::<Vec<_>>().join(",");
        match self {
            Self::Text(text) => f.write_str(&quoted(text)),
            Self::Tuple(tuple) => write!(f, "{{{}}}", join(&mut tuple.items())),
            Self::Pair(name, value) => write!(f, "{name}={value}"),
            Self::Results(tuple) => write!(f, "[{}]", join(&mut tuple.items())),
            Self::List(items) => write!(f, "[{}]", join(&mut items.iter().map(Field::to_string))),
            Self::Named(name, items) => {
                write!(f, "[{}]", join(&mut items.iter().map(|item| format!("{name}={item}"))))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_end_its_string_or_its_line() {
        let tuple =
            tuple!["a" = "x\"\n*stopped\x1b", "b" = None::<u32>, "c" = named("n", [1u32, 2])];
        assert_eq!(
            tuple.record("^done"),
            "^done,a=\"x\\\"\\n*stopped\\033\",c=[n=\"1\",n=\"2\"]\n"
        );
    }
}
