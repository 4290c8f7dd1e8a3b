//! Python as expressions see it: pretty-printers, functions, xmethods, type printers,
//! unwinders and disassemblers.

use crate::datum::{Bytes, Datum, FromDatum, IntoDatum};
use crate::extension::Python;
use crate::host::{Held, Host};
use crate::runtime;
use std::any::Any;
use std::cell::Cell;
use std::rc::Rc;
use wb_commands::{Error, Result};
use wb_expr::extension::{Effect, Extension, ScriptedMethod, Shown, Visualiser};
use wb_expr::{Context, Value};
use wb_session::Decoder;
use wb_symbols::{Claim, Type};
use wb_target::RegisterId;

thread_local! {
    /// Ctrl-C has ended one script, so the rest of the command is to call no more.
    pub static IS_INTERRUPTED: Cell<bool> = const { Cell::new(false) };
    /// Until a script has reached for a list of unwinders, frames cost no call of Python.
    pub static HAS_UNWINDERS: Cell<bool> = const { Cell::new(false) };
    pub static HAS_DISASSEMBLERS: Cell<bool> = const { Cell::new(false) };
}

fn within<T>(
    context: &dyn Context,
    work: impl FnOnce(&mut Host) -> Result<T>,
) -> wb_expr::Result<T> {
    let result = if IS_INTERRUPTED.get() {
        Err(Error::Interrupted)
    } else {
        Host::borrowed_from(context, |host| {
            runtime::interruptibly(host.terminal_owner(), || work(host))
        })
    };
    result.map_err(|error| match error {
        Error::Interrupted => {
            IS_INTERRUPTED.set(true);
            wb_expr::Error::Interrupted
        }
        error => wb_expr::Error::Other(error.to_string()),
    })
}

fn hold_all(host: &mut Host, values: &[Value]) -> Result<Vec<Rc<Held>>> {
    values.iter().map(|value| host.hold(value.clone())).collect()
}

fn call_for_value(host: &mut Host, hook: &str, arguments: impl IntoDatum) -> Result<Value> {
    let here = host.selection();
    match runtime::call::<Option<Rc<Held>>>(host, hook, arguments)? {
        Some(held) => host.release(&held, here),
        None => Ok(Value::void()),
    }
}

impl Extension for Python {
    fn visualiser(
        &self,
        value: &Value,
        maker: Option<&str>,
        context: &dyn Context,
    ) -> wb_expr::Result<Option<Box<dyn Visualiser>>> {
        within(context, |host| {
            let held = host.hold(value.clone())?;
            let found: Option<_> = runtime::call(host, "visualiser", (held, maker))?;
            Ok(found.map(|(view, has_children)| Box::new(Printer { view, has_children }) as _))
        })
    }

    fn call_function(
        &self,
        name: &str,
        arguments: &[Value],
        context: &dyn Context,
    ) -> wb_expr::Result<Value> {
        within(context, |host| {
            let arguments = hold_all(host, arguments)?;
            call_for_value(host, "call_function", (name, arguments))
        })
    }

    fn methods(
        &self,
        class: &Type,
        name: &str,
        context: &dyn Context,
    ) -> wb_expr::Result<Vec<Box<dyn ScriptedMethod>>> {
        within(context, |host| {
            let found: Vec<(Datum, Vec<Rc<Type>>)> =
                runtime::call(host, "xmethods", (Rc::new(class.clone()), name))?;
            let methods = found.into_iter().map(|(worker, parameters)| {
                let parameters = parameters.iter().map(|ty| Type::clone(ty)).collect();
                Box::new(Worker { worker, parameters }) as _
            });
            Ok(methods.collect())
        })
    }

    fn type_name(&self, ty: &Type, context: &dyn Context) -> Option<String> {
        within(context, |host| runtime::call(host, "type_name", (Rc::new(ty.clone()),))).ok()?
    }

    fn should_stop(&self, breakpoint: u32, context: &dyn Context) -> bool {
        // After a failure it is better to stop than to lose the place.
        within(context, |host| runtime::call(host, "should_stop", (breakpoint,))).unwrap_or(true)
    }

    fn notify(&self, effect: Effect, context: &dyn Context) {
        let event = match effect {
            Effect::Calling(address) => ("calling", record! {"address": address}),
            Effect::Called(address) => ("called", record! {"address": address}),
            Effect::WroteRegister(id) => ("register_written", record! {"number": id.0}),
        };
        _ = within(context, |host| runtime::call::<()>(host, "observe", event));
    }

    fn has_disassemblers(&self) -> bool {
        HAS_DISASSEMBLERS.get()
    }

    fn disassemble(
        &self,
        built_in: Rc<dyn Any>,
        context: &dyn Context,
    ) -> wb_expr::Result<Option<(usize, String)>> {
        within(context, |host| {
            let decoder = Rc::<Decoder>::from_datum(Datum::Handle(built_in))?;
            let arguments = (host.selection(), decoder.address, decoder.arch.to_string(), decoder);
            runtime::call(host, "disassemble", arguments)
        })
    }

    fn has_unwinders(&self) -> bool {
        HAS_UNWINDERS.get()
    }

    fn unwind(&self, context: &dyn Context) -> wb_expr::Result<Option<Claim>> {
        within(context, |host| {
            let place = host.selection();
            let found: Option<(_, _, Vec<(u32, Bytes)>)> = runtime::call(host, "unwind", (place,))?;
            Ok(found.map(|(stack, code, registers)| {
                let registers = registers.into_iter().map(|(id, it)| (RegisterId(id), it.0));
                Claim { stack, code, registers: registers.collect() }
            }))
        })
    }
}

/// One pretty-printer, with its place among its children.
struct Printer {
    view: Datum,
    has_children: bool,
}

fn shown(host: &mut Host, datum: Datum) -> Result<Shown> {
    let here = host.selection();
    Ok(match datum {
        Datum::Text(text) => Shown::Text(text),
        Datum::List(_) => {
            let (pointer, length): (Rc<Held>, _) = FromDatum::from_datum(datum)?;
            let address = pointer.value.to_address(&host.context_of(&pointer))?;
            let element = pointer.value.ty().target().cloned().unwrap_or_else(Type::void);
            Shown::Characters { address, element, length }
        }
        _ => Shown::Value(host.release(&*Rc::<Held>::from_datum(datum)?, here)?),
    })
}

impl Visualiser for Printer {
    fn hint(&self, context: &dyn Context) -> wb_expr::Result<Option<String>> {
        within(context, |host| runtime::call(host, "hint", (self.view.clone(),)))
    }

    fn summary(&self, context: &dyn Context) -> wb_expr::Result<Option<Shown>> {
        within(context, |host| {
            let summary: Option<Datum> = runtime::call(host, "summary", (self.view.clone(),))?;
            summary.map(|it| shown(host, it)).transpose()
        })
    }

    fn has_children(&self) -> bool {
        self.has_children
    }

    fn next_child(&self, context: &dyn Context) -> wb_expr::Result<Option<(String, Shown)>> {
        within(context, |host| {
            let child: Option<(String, Datum)> =
                runtime::call(host, "next_child", (self.view.clone(),))?;
            child.map(|(name, it)| Ok((name, shown(host, it)?))).transpose()
        })
    }
}

struct Worker {
    worker: Datum,
    parameters: Vec<Type>,
}

impl Worker {
    fn arguments(
        &self,
        host: &mut Host,
        this: &Value,
        rest: &[Value],
    ) -> Result<impl IntoDatum + use<>> {
        Ok((self.worker.clone(), host.hold(this.clone())?, hold_all(host, rest)?))
    }
}

impl ScriptedMethod for Worker {
    fn parameters(&self) -> &[Type] {
        &self.parameters
    }

    fn result_type(
        &self,
        this: &Value,
        arguments: &[Value],
        context: &dyn Context,
    ) -> wb_expr::Result<Type> {
        within(context, |host| {
            let arguments = self.arguments(host, this, arguments)?;
            runtime::call(host, "xmethod_result_type", arguments).map(Rc::unwrap_or_clone)
        })
    }

    fn call(
        &self,
        this: &Value,
        arguments: &[Value],
        context: &dyn Context,
    ) -> wb_expr::Result<Value> {
        within(context, |host| {
            let arguments = self.arguments(host, this, arguments)?;
            call_for_value(host, "call_xmethod", arguments)
        })
    }
}
