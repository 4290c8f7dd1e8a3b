//! What the user's scripts add to expressions and to the way values are shown.

use std::any::Any;
use std::rc::Rc;

use wb_symbols::{Claim, Type, TypeKind};
use wb_target::{Address, RegisterId};

use crate::{Context, Result, Value};

/// A scripting language, once it has been started. [`crate::Store`] holds it.
pub trait Extension {
    /// How a script shows this value, if one does. `maker` names one way in place of the usual.
    fn visualiser(
        &self,
        value: &Value,
        maker: Option<&str>,
        cx: &dyn Context,
    ) -> Result<Option<Box<dyn Visualiser>>>;

    /// One of the functions given to [`crate::Store::add_function`].
    fn call_function(&self, name: &str, arguments: &[Value], cx: &dyn Context) -> Result<Value>;

    /// The methods of this name that scripts give to exactly this class.
    fn methods(
        &self,
        class: &Type,
        name: &str,
        cx: &dyn Context,
    ) -> Result<Vec<Box<dyn ScriptedMethod>>>;

    fn type_name(&self, ty: &Type, cx: &dyn Context) -> Option<String>;

    /// The verdict of a breakpoint's script on the thread or lane of `cx`.
    fn should_stop(&self, breakpoint: u32, cx: &dyn Context) -> bool;

    fn notify(&self, effect: Effect, cx: &dyn Context);

    /// Whether [`Self::unwind`] is worth asking.
    fn has_unwinders(&self) -> bool;

    /// What a script's unwinder says of the frame of `cx`, if one knows it.
    fn unwind(&self, cx: &dyn Context) -> Result<Option<Claim>>;

    /// Whether [`Self::disassemble`] is worth asking.
    fn has_disassemblers(&self) -> bool;

    /// The length and text that a script's disassembler gives an instruction, if one does.
    /// `built_in` is of a type that only the session and the script's bridge know.
    fn disassemble(
        &self,
        built_in: Rc<dyn Any>,
        cx: &dyn Context,
    ) -> Result<Option<(usize, String)>>;
}

/// What [`Context::lend`] gives.
pub enum Loan<'a> {
    Whole(&'a mut dyn Any),
    ReadOnly(&'a dyn Any),
}

/// Something that an expression does to the program.
pub enum Effect {
    Calling(u64),
    Called(u64),
    WroteRegister(RegisterId),
}

/// A script's view of one value.
pub trait Visualiser {
    /// `array`, `map` and `string` have a meaning here. Others are for editors.
    fn hint(&self, cx: &dyn Context) -> Result<Option<String>>;

    fn summary(&self, cx: &dyn Context) -> Result<Option<Shown>>;

    fn has_children(&self) -> bool;

    /// Each call gives another, with its name.
    fn next_child(&self, cx: &dyn Context) -> Result<Option<(String, Shown)>>;
}

pub enum Shown {
    Text(String),
    Value(Value),
    /// A string in the program, which without a length ends at a NUL.
    Characters {
        address: Address,
        element: Type,
        length: Option<u64>,
    },
}

pub trait ScriptedMethod {
    /// Without `this`.
    fn parameters(&self) -> &[Type];

    fn result_type(&self, this: &Value, arguments: &[Value], cx: &dyn Context) -> Result<Type>;

    fn call(&self, this: &Value, arguments: &[Value], cx: &dyn Context) -> Result<Value>;
}

/// The visualiser for a value that exists, unless values are to be shown raw.
pub(crate) fn visualiser_of(
    value: &Value,
    maker: Option<&str>,
    cx: &dyn Context,
) -> Result<Option<Box<dyn Visualiser>>> {
    let extension: Option<Rc<dyn Extension>> = cx.store().extension();
    let Some(extension) = extension.filter(|_| !cx.options().raw_values) else { return Ok(None) };
    // A large object is left unread, as its visualiser may need little of it.
    let is_absent = value.address().is_none() && value.absence(cx).is_ok_and(|it| it.is_some());
    if is_absent {
        return Ok(None);
    }
    extension.visualiser(value, maker, cx)
}

const FUNCTION_PREFIX: &str = "<internal function ";

/// What `$name` is, when that is a convenience function.
pub(crate) fn function_value(name: &str) -> Value {
    let ty = Type::new(TypeKind::Unknown, Some(&format!("{FUNCTION_PREFIX}{name}>")), 0);
    Value::from_bytes(ty, Vec::new())
}

/// The convenience function that a value of this type stands for.
pub fn function_name(ty: &Type) -> Option<&str> {
    ty.name()?.strip_prefix(FUNCTION_PREFIX)?.strip_suffix('>')
}
