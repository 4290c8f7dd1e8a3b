//! The value history and the convenience variables.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use crate::extension::Extension;
use crate::listing::{Listing, Place};
use crate::{Context, Result, Value};

#[derive(Default)]
pub struct Store {
    history: RefCell<Vec<Value>>,
    /// In the order that they were first set.
    variables: RefCell<Vec<(String, Value)>>,
    /// Those that the user has defined.
    pub macros: RefCell<wb_symbols::Macros>,
    extension: RefCell<Option<Rc<dyn Extension>>>,
    /// The convenience functions that scripts have defined.
    functions: RefCell<BTreeSet<String>>,
    pub(crate) listings: RefCell<HashMap<Place, Rc<Listing>>>,
}

impl Store {
    pub fn extension(&self) -> Option<Rc<dyn Extension>> {
        self.extension.borrow().clone()
    }

    pub fn set_extension(&self, extension: Option<Rc<dyn Extension>>) {
        self.extension.replace(extension);
    }

    /// Makes `$name` a function, which the extension runs.
    pub fn add_function(&self, name: &str) {
        self.functions.borrow_mut().insert(name.to_owned());
    }

    pub(crate) fn has_function(&self, name: &str) -> bool {
        self.functions.borrow().contains(name)
    }

    pub fn functions(&self) -> Vec<String> {
        self.functions.borrow().iter().cloned().collect()
    }

    /// To be called whenever the program may have changed.
    pub fn forget_listings(&self) {
        self.listings.take();
    }

    /// Adds a value to the history as it is now, and returns its number.
    pub fn record(&self, value: &Value, cx: &dyn Context) -> Result<usize> {
        let frozen = value.frozen(cx)?;
        let mut history = self.history.borrow_mut();
        history.push(frozen);
        Ok(history.len())
    }

    pub fn history_length(&self) -> usize {
        self.history.borrow().len()
    }

    /// `$N` for a positive number; otherwise that far back from the last.
    pub fn history(&self, number: i64) -> Result<Value> {
        let history = self.history.borrow();
        let absolute = if number > 0 { number } else { history.len() as i64 + number };
        match usize::try_from(absolute - 1).ok().map(|index| history.get(index)) {
            Some(Some(value)) => Ok(value.clone()),
            Some(None) => bail!("History has not yet reached ${number}."),
            None if number == 0 => Ok(Value::void()),
            None if history.is_empty() && number == -1 => bail!("History is empty."),
            None => bail!("History does not go back to $${}.", -number),
        }
    }

    /// `name` is without the `$`.
    pub fn variable(&self, name: &str) -> Option<Value> {
        self.variables.borrow().iter().find(|(own, _)| own == name).map(|(_, value)| value.clone())
    }

    /// The value must have been read already, as one made from a number or a string has.
    pub fn set_variable(&self, name: &str, value: Value) {
        let mut variables = self.variables.borrow_mut();
        match variables.iter_mut().find(|(own, _)| own == name) {
            Some((_, old)) => *old = value,
            None => variables.push((name.to_owned(), value)),
        }
    }

    pub fn remove_variable(&self, name: &str) {
        self.variables.borrow_mut().retain(|(own, _)| own != name);
    }

    pub fn variables(&self) -> Vec<(String, Value)> {
        self.variables.borrow().clone()
    }
}
