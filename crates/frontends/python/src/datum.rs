//! The data that pass between Rust and Python.

use crate::runtime::Object;
use std::any::Any;
use std::rc::Rc;
use wb_commands::Result;
use wb_engine::{InferiorId, Selection, ThreadKey};

#[derive(Clone)]
pub enum Datum {
    None,
    Bool(bool),
    Integer(i128),
    /// One that is too large for `Integer`.
    Large(u128),
    Float(f64),
    Text(String),
    Bytes(Vec<u8>),
    /// Python is given a tuple, and may give a list.
    List(Vec<Datum>),
    /// A dictionary, which only Rust gives.
    Record(Vec<(&'static str, Datum)>),
    /// Something of ours that Python only keeps, and hands back.
    Handle(Rc<dyn Any>),
    /// The reverse.
    Object(Rc<Object>),
}

macro_rules! record {
    ($($name:literal: $value:expr),* $(,)?) => {
        $crate::datum::Datum::Record(vec![$(($name, $crate::datum::IntoDatum::into_datum($value))),*])
    };
}

pub struct Bytes(pub Vec<u8>);

pub trait IntoDatum {
    fn into_datum(self) -> Datum;
}

pub trait FromDatum: Sized {
    fn from_datum(datum: Datum) -> Result<Self>;
}

fn mismatch<T>() -> Result<T> {
    let name = std::any::type_name::<T>().rsplit("::").next().unwrap_or_default();
    bail!("Python gave something else where a {} is needed.", name.trim_end_matches('>'))
}

macro_rules! plain {
    ($($ty:ty: $variant:ident),*) => {$(
        impl IntoDatum for $ty {
            fn into_datum(self) -> Datum {
                Datum::$variant(self)
            }
        }

        impl FromDatum for $ty {
            fn from_datum(datum: Datum) -> Result<Self> {
                if let Datum::$variant(value) = datum { Ok(value) } else { mismatch() }
            }
        }
    )*};
}

plain!(bool: Bool, i128: Integer, f64: Float, String: Text);

macro_rules! integers {
    ($($ty:ty),*) => {$(
        impl IntoDatum for $ty {
            fn into_datum(self) -> Datum {
                Datum::Integer(self as i128)
            }
        }

        impl FromDatum for $ty {
            fn from_datum(datum: Datum) -> Result<Self> {
                let number = i128::from_datum(datum)?;
                number.try_into().map_err(|_| error!("integer {number} out of range"))
            }
        }
    )*};
}

integers!(i32, u32, i64, u64, usize);

macro_rules! tuples {
    ($(($($part:ident),*))*) => {$(
        #[expect(non_snake_case, reason = "each part is named as its type")]
        impl<$($part: IntoDatum),*> IntoDatum for ($($part,)*) {
            fn into_datum(self) -> Datum {
                let ($($part,)*) = self;
                Datum::List(vec![$($part.into_datum()),*])
            }
        }

        impl<$($part: FromDatum),*> FromDatum for ($($part,)*) {
            fn from_datum(datum: Datum) -> Result<Self> {
                let Datum::List(items) = datum else { return mismatch() };
                let mut items = items.into_iter();
                Ok(($($part::from_datum(items.next().unwrap_or(Datum::None))?,)*))
            }
        }
    )*};
}

tuples!((A)(A, B)(A, B, C)(A, B, C, D)(A, B, C, D, E)(A, B, C, D, E, F, G, H));

impl IntoDatum for Datum {
    fn into_datum(self) -> Datum {
        self
    }
}

impl FromDatum for Datum {
    fn from_datum(datum: Datum) -> Result<Self> {
        Ok(datum)
    }
}

impl IntoDatum for () {
    fn into_datum(self) -> Datum {
        Datum::None
    }
}

impl FromDatum for () {
    fn from_datum(_: Datum) -> Result<Self> {
        Ok(())
    }
}

impl IntoDatum for &str {
    fn into_datum(self) -> Datum {
        Datum::Text(self.to_owned())
    }
}

impl IntoDatum for Bytes {
    fn into_datum(self) -> Datum {
        Datum::Bytes(self.0)
    }
}

impl FromDatum for Bytes {
    fn from_datum(datum: Datum) -> Result<Self> {
        if let Datum::Bytes(bytes) = datum { Ok(Self(bytes)) } else { mismatch() }
    }
}

impl<T: IntoDatum> IntoDatum for Option<T> {
    fn into_datum(self) -> Datum {
        self.map_or(Datum::None, T::into_datum)
    }
}

impl<T: FromDatum> FromDatum for Option<T> {
    fn from_datum(datum: Datum) -> Result<Self> {
        if let Datum::None = datum { Ok(None) } else { T::from_datum(datum).map(Some) }
    }
}

impl<T: IntoDatum> IntoDatum for Vec<T> {
    fn into_datum(self) -> Datum {
        Datum::List(self.into_iter().map(T::into_datum).collect())
    }
}

impl<T: FromDatum> FromDatum for Vec<T> {
    fn from_datum(datum: Datum) -> Result<Self> {
        let Datum::List(items) = datum else { return mismatch() };
        items.into_iter().map(T::from_datum).collect()
    }
}

impl<T: Any> IntoDatum for Rc<T> {
    fn into_datum(self) -> Datum {
        Datum::Handle(self)
    }
}

impl<T: Any> FromDatum for Rc<T> {
    fn from_datum(datum: Datum) -> Result<Self> {
        let Datum::Handle(handle) = datum else { return mismatch() };
        handle.downcast().or_else(|_| mismatch())
    }
}

impl IntoDatum for InferiorId {
    fn into_datum(self) -> Datum {
        self.0.into_datum()
    }
}

impl FromDatum for InferiorId {
    fn from_datum(datum: Datum) -> Result<Self> {
        u32::from_datum(datum).map(Self)
    }
}

impl IntoDatum for ThreadKey {
    fn into_datum(self) -> Datum {
        (self.inferior, self.number).into_datum()
    }
}

impl FromDatum for ThreadKey {
    fn from_datum(datum: Datum) -> Result<Self> {
        FromDatum::from_datum(datum).map(|(inferior, number)| Self { inferior, number })
    }
}

impl IntoDatum for Selection {
    fn into_datum(self) -> Datum {
        (self.inferior, self.thread, self.lane, self.frame).into_datum()
    }
}

impl FromDatum for Selection {
    fn from_datum(datum: Datum) -> Result<Self> {
        let (inferior, thread, lane, frame) = FromDatum::from_datum(datum)?;
        Ok(Self { inferior, thread, lane, frame })
    }
}
