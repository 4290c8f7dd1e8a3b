//! The static and shared variables of a template that is inlined in several instances. Clang keeps
//! each instance's under an entry with no name, so only their storage tells whose they are.

use gimli::constants::*;
use wb_target::Machine;

use super::shared::{NO_STORAGE, holders_of_statics};
use crate::dwarf::Die;
use crate::{Absence, Frame, Place, Variable};

impl Variable {
    pub fn is_static_of_inlined_function(&self) -> bool {
        let is_holder = |die: Die| die.tag() == DW_TAG_subprogram && die.name().is_none();
        self.die.unit.is_from_clang() && self.die.parent().is_some_and(is_holder)
    }

    /// Whether a variable beside this one has a symbol that names it as `function`'s.
    fn is_named_after(&self, function: &str) -> bool {
        let start = format!("_ZZ{}E", function.trim_start_matches("_Z"));
        let Some(holder) = self.die.parent() else { return false };
        holder.children().map(|die| Self::new(self.module(), die)).any(|variable| {
            let symbol = variable.static_address().and_then(|it| self.module().symbol_at(it));
            symbol.is_some_and(|symbol| symbol.linkage_name.starts_with(&start))
        })
    }

    /// The variable of this name that belongs to the instance which `frame` runs.
    pub fn own_instance(&self, frame: &Frame, machine: &dyn Machine) -> Result<Self, Absence> {
        let function = frame.function().filter(|_| self.is_static_of_inlined_function());
        let holders = function.and_then(|it| it.die()).map(holders_of_statics).unwrap_or_default();
        let is_among = self.die.parent().is_some_and(|holder| holders.contains(&holder));
        let Some(function) = function.filter(|_| is_among && holders.len() > 1) else {
            return Ok(self.clone());
        };
        let namesake = |holder: &Die| holder.children().find(|die| die.name() == self.die.name());
        let mut instances: Vec<Self> =
            holders.iter().filter_map(namesake).map(|die| Self::new(self.module(), die)).collect();
        let linkage_name = function.linkage_name();
        if let Some(own) = instances.iter().find(|it| it.is_named_after(&linkage_name)) {
            return Ok(own.clone());
        }
        // Each kernel has room for the shared variables of the instances that it uses.
        let count = instances.len();
        instances.retain(|instance| {
            let location = instance.location(frame.program(), Some(frame), machine);
            !location.is_ok_and(
                |it| matches!(it.place, Place::Absent(why) if why == Absence::because(NO_STORAGE)),
            )
        });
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
    fn is_optimised(&self) -> bool {
        std::iter::successors(self.die().cloned(), Die::parent)
            .any(|die| die.has(DW_AT_call_all_calls) || die.has(DW_AT_GNU_all_call_sites))
    }
}
