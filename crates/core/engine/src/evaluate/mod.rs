//! Expressions, evaluated for a selected thread, lane and frame.

mod context;
mod copies;
mod forced_return;
mod owner;
mod regions;
mod signal_info;
mod variables;
mod watched;

pub use context::Evaluation;
pub use forced_return::ForcedReturn;
pub use owner::EngineOwner;
pub(crate) use owner::Owned;
pub(crate) use watched::{Observation, Subject};

use crate::{Engine, Error, InferiorId, Result, Selection};
use std::rc::Rc;
use wb_expr::{Context, Expression, Overlay, PrintOptions, Store, Value};
use wb_symbols::{CodeLocation, TypeKind};
use wb_target::Condition;

/// The value history, the convenience variables, and how values are shown.
#[derive(Default)]
pub struct Values {
    pub store: Rc<Store>,
    pub options: PrintOptions,
    /// With no frame, names are looked up from the line that was listed last.
    pub listed: Option<wb_symbols::SourcePosition>,
    /// The front end's settings as text, for `$_gdb_setting`.
    pub settings: std::collections::HashMap<String, String>,
}

/// A condition as it is understood at one place.
#[derive(Clone)]
pub(crate) struct Test {
    pub expression: Expression,
    /// The same for a back end to run, if it can be put that way.
    pub compiled: Option<Condition>,
}

impl Engine {
    pub fn evaluate_integer(&mut self, selection: Selection, text: &str) -> Result<i64> {
        let context = self.evaluation(selection);
        Ok(wb_expr::evaluate(text, &context)?.to_integer(&context)? as i64)
    }

    pub fn evaluate_address(&mut self, selection: Selection, text: &str) -> Result<u64> {
        let context = self.evaluation(selection);
        Ok(wb_expr::evaluate(text, &context)?.to_address(&context)?.offset)
    }

    pub fn evaluate_truth(&mut self, selection: Selection, text: &str) -> Result<bool> {
        let context = self.evaluation(selection);
        Ok(Expression::parse(text, &context)?.holds(&context)?)
    }

    /// The integer in `$name`, or `None` if it has not been set.
    pub(crate) fn evaluate_variable(
        &mut self,
        selection: Selection,
        name: &str,
    ) -> Result<Option<i64>> {
        let context = self.evaluation(selection);
        let value = wb_expr::evaluate(name, &context)?;
        if value.is_void() {
            return Ok(None);
        }
        if !matches!(value.ty().bare_kind(), TypeKind::Integer { .. }) {
            return Err(Error::new(
                "Convenience variables used in line specs must have integer values.",
            ));
        }
        Ok(Some(value.to_integer(&context)? as i64))
    }

    pub(crate) fn evaluate_for_effect(&mut self, selection: Selection, text: &str) -> Result {
        Ok(wb_expr::evaluate(text, &self.evaluation(selection)).map(drop)?)
    }

    /// Sets a convenience variable, named without its `$`, or with `None` makes it void.
    pub fn set_integer(&mut self, name: &str, value: Option<i64>) {
        match value {
            Some(value) => self.values.store.set_variable(name, Value::integer(value)),
            None => self.values.store.remove_variable(name),
        }
    }

    pub(crate) fn check_expression(&mut self, selection: Selection, text: &str) -> Result {
        Ok(Expression::parse(text, &self.evaluation(selection)).map(drop)?)
    }

    pub(crate) fn compile_condition(
        &mut self,
        id: InferiorId,
        address: u64,
        text: &str,
    ) -> Result<Test> {
        let base = self.evaluation(Selection::of_inferior(id));
        let context =
            Overlay { scope: Some(base.program().scope_at(address)), ..Overlay::new(&base) };
        let expression = Expression::parse(text, &context)?;
        Ok(Test { compiled: expression.compile(&context), expression })
    }

    pub(crate) fn check_in_unloaded_code(
        &mut self,
        id: InferiorId,
        location: &CodeLocation,
        text: &str,
    ) -> Result {
        let base = self.evaluation(Selection::of_inferior(id));
        // The code's own addresses come first, and the host's names are there too, as they will be
        // once it loads.
        let program = wb_symbols::Program::new(
            [location.module.clone()].into_iter().chain(base.program().modules().iter().cloned()),
        );
        let context =
            Overlay { scope: Some(program.scope_at(location.address)), ..Overlay::new(&base) };
        Ok(Expression::parse(text, &context).map(drop)?)
    }
}
