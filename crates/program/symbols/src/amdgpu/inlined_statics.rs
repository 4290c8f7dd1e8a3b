//! The static and shared variables of a template that is inlined in several instances. Clang keeps
//! each instance's under an entry with no name, so only their storage tells whose they are.

use gimli::constants::*;
use wb_target::Machine;

use super::shared::NO_STORAGE;
use crate::dwarf::Die;
use crate::dwarf::clang::holders_of_statics;
use crate::{Absence, Frame, LoadedModule, Storage, Variable};

/// How the symbols of a function's static variables start.
pub(super) fn statics_prefix(function: &Die) -> Option<String> {
    let plain = function.name().map(|name| format!("{}{name}", name.len()));
    let mangled = function.linkage_name().and_then(|it| Some(it.strip_prefix("_Z")?.to_owned()));
    Some(format!("_ZZ{}E", mangled.or(plain)?))
}

/// Whether one of the variables under `holder` has a symbol that names it as `function`'s. `None`
/// if they have no symbols.
pub(super) fn belongs_to(module: &LoadedModule, holder: &Die, function: &Die) -> Option<bool> {
    let mut variables = holder.children().map(|die| Variable::new(module, die));
    let symbol = variables.find_map(|variable| module.symbol_at(variable.static_address()?))?;
    Some(symbol.linkage_name.starts_with(&statics_prefix(function)?))
}

impl Variable {
    /// Whether it takes a frame to tell if this is the variable that its name means.
    pub fn needs_own_instance(&self) -> bool {
        self.is_static_of_inlined_function() || !self.rivals().is_empty()
    }

    /// Each kernel has room for the shared variables that it uses.
    pub(super) fn may_have_storage(&self, frame: &Frame, machine: &dyn Machine) -> bool {
        !self.location(frame.program(), Some(frame), machine).is_ok_and(
            |it| matches!(it.storage, Storage::Absent(why) if why == Absence::because(NO_STORAGE)),
        )
    }

    fn is_static_of_inlined_function(&self) -> bool {
        let is_holder = |die: Die| die.tag() == DW_TAG_subprogram && die.name().is_none();
        self.die.unit.is_from_clang() && self.die.parent().is_some_and(is_holder)
    }

    /// The variable of this name that belongs to the instance which `frame` runs.
    pub fn own_instance(&self, frame: &Frame, machine: &dyn Machine) -> Result<Self, Absence> {
        if !self.is_static_of_inlined_function() {
            return self.own_rival(frame, machine);
        }
        let function = frame.function();
        let holders = function.and_then(|it| it.die()).map(holders_of_statics).unwrap_or_default();
        let is_among = self.die.parent().is_some_and(|holder| holders.contains(&holder));
        let function = match function {
            Some(function) if is_among && holders.len() > 1 => function,
            _ => return Ok(self.clone()),
        };
        let is_namesake =
            |die: &Die| die.name() == self.die.name() && die.declared_at() == self.declared_at();
        let namesake = |holder: &Die| holder.children().find(is_namesake);
        let mut instances: Vec<Self> =
            holders.iter().filter_map(namesake).map(|die| Self::new(self.module(), die)).collect();
        let is_own = |it: &Self| belongs_to(self.module(), &it.die.parent()?, function.die()?);
        let verdicts: Option<Vec<bool>> = instances.iter().map(is_own).collect();
        if let Some(own) = verdicts.and_then(|all| all.iter().position(|&is_own| is_own)) {
            return Ok(instances.swap_remove(own));
        }
        let count = instances.len();
        instances.retain(|instance| instance.may_have_storage(frame, machine));
        match &instances[..] {
            [only] if count == holders.len() && !function.is_optimised() => Ok(only.clone()),
            _ => Err(Absence::because(
                "the compiler did not record which instance of the template has it",
            )),
        }
    }
}

impl crate::Function {
    /// Clang describes the calls of optimised functions only.
    pub(super) fn is_optimised(&self) -> bool {
        std::iter::successors(self.die().cloned(), Die::parent)
            .any(|die| die.has(DW_AT_call_all_calls) || die.has(DW_AT_GNU_all_call_sites))
    }
}
