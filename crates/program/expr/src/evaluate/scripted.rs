//! Calls of the methods and operators that scripts give to the program's classes.

use wb_symbols::{Signature, Type};

use super::convert::{address_of, convert};
use super::members;
use super::overload::{best, ranks};
use crate::builtin::Classify;
use crate::{Context, Result, Value};

/// `None` if no script has such a method, or the class's own fits the arguments better.
pub(super) fn call_method(
    object: &Value,
    name: &str,
    arguments: &[Value],
    cx: &dyn Context,
) -> Result<Option<Value>> {
    let Some(extension) = cx.store().extension() else { return Ok(None) };
    if !object.ty().referent().is_record() {
        return Ok(None);
    }
    let object = object.referent(cx)?;
    let rank = |parameters: &[Type]| {
        let parameters = parameters.to_vec();
        let result = Type::void();
        let signature =
            Signature { result, parameters, artificial: 0, variadic: false, prototyped: true };
        ranks(&signature, arguments, cx)
    };
    let mut candidates = Vec::new();
    let mut classes = std::collections::VecDeque::from([object.ty().bare().clone()]);
    while let Some(class) = classes.pop_front() {
        for method in extension.methods(&class, name, cx)? {
            let ranks = rank(method.parameters());
            candidates.push(((class.clone(), method), ranks));
        }
        classes.extend(class.bases().iter().map(|base| base.ty.bare().clone()));
    }
    let Some(((class, method), scripted_ranks)) = best(candidates.into_iter()) else {
        return Ok(None);
    };
    for declarer in members::declarers(object.ty(), name) {
        let own = members::own_methods(&declarer.ty, name).into_iter().map(|method| {
            let signature = method.signature;
            ((), rank(signature.parameters.get(signature.artificial..).unwrap_or_default()))
        });
        let hides = members::base_path(&declarer.ty, &class).is_some_and(|it| !it.path.is_empty());
        if best(own)
            .is_some_and(|((), ranks)| ranks < scripted_ranks || hides && ranks == scripted_ranks)
        {
            return Ok(None);
        }
    }
    let this = address_of(&convert(&object, &class, cx)?, cx)?;
    if cx.is_dry_run() {
        let ty = method.result_type(&this, arguments, cx)?;
        return Ok(Some(Value::absent(ty, wb_symbols::Absence::OptimizedOut)));
    }
    method.call(&this, arguments, cx).map(Some)
}
