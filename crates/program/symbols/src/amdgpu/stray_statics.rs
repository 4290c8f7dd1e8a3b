//! The static and shared variables of a function whose lambda uses them. In device code, Clang may
//! describe these as its file's, so that every instance of a template seems to have them all.

use gimli::constants::*;
use wb_target::{Arch, Machine};

use super::inlined_statics::statics_prefix;
use crate::dwarf::Die;
use crate::{Absence, Frame, LoadedModule, Variable};

fn may_have_strays(module: &LoadedModule, die: &Die) -> bool {
    matches!(module.module.arch(), Arch::Amdgpu(_)) && die.unit.is_from_clang()
}

fn file_variables(module: &LoadedModule, die: &Die, name: &str) -> Vec<Variable> {
    let root = die.root();
    let variables = root.children_tagged(|tag| tag == DW_TAG_variable);
    let named = variables.filter(|die| die.name().is_some_and(|own| own == name));
    named.map(|die| Variable::new(module, die)).collect()
}

/// The static variable that `function` declares, or that the function around it does.
pub(crate) fn stray_static(module: &LoadedModule, function: &Die, name: &str) -> Option<Variable> {
    if !may_have_strays(module, function) {
        return None;
    }
    let own = statics_prefix(function);
    let symbol = function.linkage_name().unwrap_or_default();
    file_variables(module, function, name).into_iter().find(|variable| {
        let owner = variable.stray_owner();
        owner.is_some_and(|owner| symbol.starts_with(&owner) || Some(owner) == own)
    })
}

impl Variable {
    fn may_be_stray(&self) -> bool {
        may_have_strays(self.module(), &self.die)
            && self.die.parent() == Some(self.die.root())
            && self.die.linkage_name().is_none()
            && !self.die.has(DW_AT_const_value)
            && !self.is_declaration()
    }

    /// For a static variable that has strayed, the part of its symbol that names its function.
    pub(crate) fn stray_owner(&self) -> Option<String> {
        if !self.may_be_stray() {
            return None;
        }
        let symbol = self.module().symbol_at(self.static_address()?)?.linkage_name;
        let name = self.name();
        let (owner, _) = symbol.rsplit_once(&format!("{}{name}", name.len()))?;
        owner.starts_with("_ZZ").then(|| owner.to_owned())
    }

    /// Clang may define a stray twice. The code then uses the second, whose symbol ends in a
    /// number, while the debug information gives the first.
    pub(crate) fn second_definition(&self) -> Option<u64> {
        self.stray_owner()?;
        let first = self.module().symbol_at(self.static_address()?)?.linkage_name + ".";
        let second = self.module().module.symbols().find(|symbol| {
            symbol.linkage_name.strip_prefix(&first).is_some_and(|it| it.parse::<u32>().is_ok())
        })?;
        Some(self.module().to_runtime(second.address))
    }

    /// This variable and its namesakes, if a shared one has strayed among them. That has no symbol
    /// to say whose it is.
    pub fn rivals(&self) -> Vec<Self> {
        let is_unowned = |it: &Self| it.may_be_stray() && it.stray_owner().is_none();
        if !is_unowned(self) {
            return Vec::new();
        }
        let mut rivals = file_variables(self.module(), &self.die, &self.name());
        rivals.retain(is_unowned);
        if rivals.len() < 2 {
            rivals.clear();
        }
        rivals
    }

    /// Which of its rivals the code that `frame` runs means by this variable's name.
    pub(super) fn own_rival(&self, frame: &Frame, machine: &dyn Machine) -> Result<Self, Absence> {
        let mut rivals = self.rivals();
        if rivals.is_empty() || frame.module() != Some(self.module()) {
            return Ok(self.clone());
        }
        rivals.retain(|rival| rival.may_have_storage(frame, machine));
        match &rivals[..] {
            [only] if frame.function().is_some_and(|it| !it.is_optimised()) => Ok(only.clone()),
            _ => Err(Absence::because(
                "the compiler did not record which variable of this name is this function's",
            )),
        }
    }
}
