//! All that Python may ask of the debugger. Each request is a function of `_wavebreak`, with the
//! name and the arguments of the Rust function that serves it.

macro_rules! requests {
    ($($function:ident),* $(,)?) => {
        pub fn requests() -> Vec<$crate::requests::Request> {
            vec![$($crate::requests::Request::new(stringify!($function), $function)),*]
        }
    };
}

mod breakpoints;
pub mod commands;
mod frames;
mod gpu;
mod instructions;
mod printing;
pub mod programs;
mod symbols;
mod threads;
mod types;
mod values;

use crate::datum::{Datum, FromDatum, IntoDatum};
use crate::host::Host;
use wb_commands::Result;

type Run = dyn Fn(&mut Host, Datum) -> Result<Datum>;

pub struct Request {
    pub name: &'static str,
    pub run: Box<Run>,
}

impl Request {
    fn new<A>(name: &'static str, function: impl Function<A> + 'static) -> Self {
        let run = move |host: &mut Host, arguments: Datum| {
            function.apply(host, &mut Vec::<Datum>::from_datum(arguments)?.into_iter())
        };
        Self { name, run: Box::new(run) }
    }
}

/// A function of a host and of some arguments, whose types are `A`.
trait Function<A> {
    fn apply(&self, host: &mut Host, arguments: &mut std::vec::IntoIter<Datum>) -> Result<Datum>;
}

macro_rules! functions {
    ($(($($argument:ident),*))*) => {$(
        impl<T, R: IntoDatum, $($argument: FromDatum),*> Function<($($argument,)*)> for T
        where
            T: Fn(&mut Host, $($argument),*) -> Result<R>,
        {
            fn apply(&self, host: &mut Host, _arguments: &mut std::vec::IntoIter<Datum>) -> Result<Datum> {
                let result = self(host, $($argument::from_datum(_arguments.next().unwrap_or(Datum::None))?),*);
                result.map(R::into_datum)
            }
        }
    )*};
}

functions!(()(A)(A, B)(A, B, C)(A, B, C, D)(A, B, C, D, E)(A, B, C, D, E, F));

pub fn all() -> Vec<Request> {
    let topics = [
        breakpoints::requests,
        commands::requests,
        frames::requests,
        gpu::requests,
        instructions::requests,
        printing::requests,
        programs::requests,
        symbols::requests,
        threads::requests,
        types::requests,
        values::requests,
    ];
    topics.into_iter().flat_map(|requests| requests()).collect()
}
