//! `return`: leaving a function early, with a result for each lane that called it.

use crate::{Engine, Error, Result, Selection};
use wb_expr::{Expression, Value};
use wb_symbols::{Function, Type, TypeKind};
use wb_target::{LaneMask, Machine, RegisterId, lanes_of};

/// What has been checked and worked out before anything is changed.
pub struct ForcedReturn {
    /// The lanes that made the call, and the register for them, where lanes return together.
    callers: Option<(RegisterId, LaneMask)>,
    /// Each lane and its result.
    results: Vec<(u32, Value)>,
}

fn result_type(function: Option<&Function>, text: &str, value: &Value) -> Result<Option<Type>> {
    match function.filter(|function| function.has_debug_info()) {
        Some(function) => {
            Ok(function.return_type().filter(|ty| !matches!(ty.bare_kind(), TypeKind::Void)))
        }
        None if text.starts_with('(') => Ok(Some(value.ty().clone())),
        None => Err(Error::new(
            "Return value type not available for selected stack frame.\nPlease use an explicit \
             cast of the value to return.",
        )),
    }
}

impl Engine {
    /// The lanes that are active now, and those that made the call which the selected frame is.
    fn lanes_of_call(
        &self,
        selection: Selection,
        exec: Option<RegisterId>,
    ) -> Result<Option<(LaneMask, LaneMask)>> {
        let view = self.view(selection)?;
        let (Some(thread), Some(exec)) = (view.thread, exec) else { return Ok(None) };
        let active = self.active_lanes(thread);
        let Some(caller) = self.frames_from(selection).nth(1) else { return Ok(None) };
        match caller.register(exec).read_number(&view, view.wave_size() as usize / 8) {
            Ok(callers) => Ok(Some((active, callers))),
            Err(_) if active.count_ones() == thread.used_lanes() => Ok(Some((active, active))),
            Err(_) => Err(Error::new(
                "Which lanes made this call is not known here, so they cannot be made to return.",
            )),
        }
    }

    pub fn prepare_return(&mut self, selection: Selection, text: &str) -> Result<ForcedReturn> {
        if self.frame(selection)?.interpreted().is_some() {
            return Err(Error::new("A Python frame cannot be made to return."));
        }
        let function = self.frame(selection)?.function().cloned();
        let exec = wb_arch::architecture(self.view(selection)?.arch()).exec_register();
        let lanes = self.lanes_of_call(selection, exec)?;
        let callers = exec.zip(lanes.map(|(_, callers)| callers));
        let mut results = Vec::new();
        if text.is_empty() {
            return Ok(ForcedReturn { callers, results });
        }
        let expression = Expression::parse(text, &self.evaluation(selection))?;
        if expression.needs_frame() && lanes.is_some_and(|(active, all)| all & !active != 0) {
            return Err(Error::new(
                "Inactive lanes would return too, and their locals may never have been set.\nGive \
                 a value that uses none.",
            ));
        }
        for lane in lanes_of(callers.map_or(1 << selection.lane, |(_, lanes)| lanes)) {
            let context = self.evaluation(Selection { lane, ..selection });
            let value = expression.evaluate(&context)?;
            if let Some(ty) = result_type(function.as_ref(), text, &value)? {
                let result = wb_expr::converted(&value, &ty, &context)?;
                results.push((lane, result.detached(&context)?));
            }
        }
        Ok(ForcedReturn { callers, results })
    }

    pub fn pop_frame(&mut self, selection: Selection, prepared: ForcedReturn) -> Result {
        self.unwind_to_caller(selection)?;
        let selection = Selection { frame: 0, ..selection };
        if let Some((exec, callers)) = prepared.callers {
            let context = self.evaluation(selection);
            let size = context.read_register(exec)?.len().min(8);
            context.write_register(exec, &callers.to_le_bytes()[..size])?;
        }
        for (lane, value) in prepared.results {
            let context = self.evaluation(Selection { lane, ..selection });
            let is_set = wb_expr::set_return_value(value.ty(), &value, &context)?;
            drop(context);
            if !is_set {
                self.warn(
                    "The place for the function's result is not known, so the value that you gave \
                     is ignored.",
                );
                break;
            }
        }
        Ok(())
    }
}
