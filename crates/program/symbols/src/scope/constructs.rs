//! The names that Fortran's `block` and `associate` declare. Both compilers describe them as if they
//! held for the whole procedure, where they would hide the procedure's own.

use gimli::constants::*;

use super::LexicalScope;
use crate::dwarf::Die;
use crate::fortran_source::Constructs;
use crate::{Language, SourcePosition, Variable};

/// Which of a procedure's variables can be named at one place in it.
pub(super) struct Visibility {
    here: SourcePosition,
    /// `None` without the source.
    constructs: Option<Constructs>,
}

impl Visibility {
    pub fn admits(&self, die: &Die) -> bool {
        let declared = die.declared_at().filter(|at| at.file == self.here.file);
        let (Some(declared), DW_TAG_variable) = (declared, die.tag()) else { return true };
        match &self.constructs {
            Some(constructs) => constructs.reaches(declared.line, self.here.line),
            None => !is_in_block(die) || declared.line <= self.here.line,
        }
    }

    /// Whether a variable that it admits may yet be one of a construct that has ended.
    pub fn doubts(&self, die: &Die) -> bool {
        self.constructs.is_none() && is_in_block(die)
    }
}

fn is_in_block(die: &Die) -> bool {
    die.parent().is_some_and(|parent| parent.tag() == DW_TAG_lexical_block)
}

impl LexicalScope {
    /// `None` outside Fortran's code.
    pub(super) fn visibility(&self) -> Option<Visibility> {
        self.language().filter(|&language| language == Language::Fortran)?;
        let here =
            crate::hoisted::position_in(self.module.as_ref()?, self.blocks.last()?, self.pc?)?;
        Some(Visibility { constructs: Constructs::of_file(&here.file), here })
    }
}

impl Variable {
    /// Whether `pc` is at the very start of the variable's construct. gfortran gives an `associate`
    /// no code of its own, and sets its names as part of the first statement inside.
    pub(crate) fn is_yet_to_be_set(&self, pc: u64) -> bool {
        if self.language() != Language::Fortran || !is_in_block(&self.die) || !self.needs_frame() {
            return false;
        }
        let module = self.module();
        let line_of = |pc| Some(module.line_at(pc)?.line);
        let is_crossed = || {
            let declared = self.declared_at()?.line;
            let before = pc.checked_sub(1)?;
            let is_same_code = module.functions_at(before) == module.functions_at(pc);
            Some(is_same_code && line_of(before)? < declared && declared < line_of(pc)?)
        };
        is_crossed().unwrap_or(false)
    }
}
