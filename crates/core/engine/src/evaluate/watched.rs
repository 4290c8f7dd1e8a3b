//! The value that a watchpoint is about.

use crate::{Engine, Error, InferiorId, Result, Selection};
use wb_expr::{Context, Expression, Value};
use wb_target::{Address, AddressSpace};

#[derive(Clone)]
pub(crate) enum Subject {
    Expression(Expression),
    /// Whatever is in this value's memory.
    Location(Value),
    /// The same, named before the program ran, and so before its addresses were known.
    EarlyLocation(Value, String),
}

/// One look at it.
#[derive(Clone)]
pub(crate) struct Observation {
    /// None if it cannot be read.
    value: Option<Value>,
    pub text: String,
    /// The memory that it was worked out from, with the value's own last.
    pub memory: Vec<(Address, u64)>,
    pub in_registers: bool,
}

impl Subject {
    pub fn new(
        engine: &mut Engine,
        selection: Selection,
        text: &str,
        by_location: bool,
    ) -> Result<Self> {
        let is_early = !engine.inferior(selection.inferior)?.is_live();
        let context = engine.evaluation(selection);
        let expression = Expression::parse(text, &context)?;
        if !by_location && expression.is_constant() {
            return Err(Error::new(format!("Cannot watch constant value `{text}'.")));
        }
        if !by_location {
            // Memory that cannot be read yet may become readable, but a member that does not exist
            // never will.
            expression.ty(&context).map(drop).or_else(|error| {
                if matches!(error, wb_expr::Error::Target(_)) { Ok(()) } else { Err(error) }
            })?;
            return Ok(Self::Expression(expression));
        }
        let value = in_memory(text, &context)?;
        Ok(if is_early { Self::EarlyLocation(value, text.into()) } else { Self::Location(value) })
    }

    pub fn needs_frame(&self) -> bool {
        matches!(self, Self::Expression(expression) if expression.needs_frame())
    }

    /// Looks the names up again, and says whether they are all to be found.
    pub fn rebind(&mut self, engine: &mut Engine, id: InferiorId) -> bool {
        let context = engine.evaluation(Selection::of_inferior(id));
        match self {
            Self::Expression(expression) => {
                let fresh = Expression::parse(expression.text(), &context);
                fresh.map(|fresh| *expression = fresh).is_ok()
            }
            Self::EarlyLocation(value, text) => {
                in_memory(text, &context).map(|fresh| *value = fresh).is_ok()
            }
            Self::Location(_) => true,
        }
    }

    pub fn observe(&self, engine: &mut Engine, selection: Selection) -> Observation {
        let context = engine.evaluation(selection);
        let watched = match self {
            Self::Expression(expression) => expression.watch(&context),
            Self::Location(value) | Self::EarlyLocation(value, _) => {
                return Observation::of(value.unread(), Vec::new(), &context);
            }
        };
        // The wave's raw scratch is only read to find registers that a call has saved.
        let memory = watched
            .memory
            .into_iter()
            .filter(|(address, _)| address.space != AddressSpace::PrivateWave)
            .collect();
        let seen = match watched.value {
            Ok(value) => Observation::of(value, memory, &context),
            Err(_) => {
                Observation { value: None, text: UNREADABLE.into(), memory, in_registers: false }
            }
        };
        Observation { in_registers: watched.uses_registers, ..seen }
    }
}

fn in_memory(text: &str, context: &dyn Context) -> Result<Value> {
    let value = Expression::parse(text, context)?.evaluate(context)?.referent(context)?;
    match value.location().map(|location| &location.storage) {
        Some(wb_symbols::Storage::Memory(_)) => Ok(value),
        _ => Err(Error::new("Attempt to take address of value not located in memory.")),
    }
}

const UNREADABLE: &str = "<unreadable>";

impl Observation {
    fn of(value: Value, mut memory: Vec<(Address, u64)>, context: &dyn Context) -> Self {
        if let Some(own) = value.extent() {
            memory.retain(|(address, length)| {
                address.space != own.0.space
                    || address.offset < own.0.offset
                    || address.offset + length > own.0.offset + own.1
            });
            memory.push(own);
        }
        let text = value.read(context).and_then(|()| wb_expr::format_value(&value, context));
        Self {
            value: text.is_ok().then_some(value),
            text: text.unwrap_or(UNREADABLE.into()),
            memory,
            in_registers: false,
        }
    }

    /// The same memory as it is now, for when the expression's own thread is running and cannot be
    /// asked.
    pub fn again(&self, engine: &mut Engine, selection: Selection) -> Self {
        match self.value.as_ref().filter(|value| value.extent().is_some()) {
            Some(value) => {
                Self::of(value.unread(), self.memory.clone(), &engine.evaluation(selection))
            }
            None => self.clone(),
        }
    }

    pub fn is_readable(&self) -> bool {
        self.value.is_some()
    }

    pub fn differs_from(&self, other: &Self) -> bool {
        match (&self.value, &other.value) {
            (Some(value), Some(other)) => !value.same_contents(other),
            (value, other) => value.is_some() != other.is_some(),
        }
    }
}
