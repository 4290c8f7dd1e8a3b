//! Lines whose code begins before an assignment that the source has above them. There a variable
//! that accumulates a result still has the constant that it started with.

use gimli::constants::*;

use crate::Variable;
use crate::hoisted::position_in;

impl Variable {
    /// The line above that of `pc` which has yet to give the variable its value, if the variable is
    /// a constant at `pc` and the line of `pc` goes on after the assignment.
    pub fn assignment_ahead_of(&self, pc: u64) -> Option<u32> {
        let module = self.module();
        let start = self
            .with_expressions(|_, expressions| {
                let (_, now) = expressions.iter().find(|(range, _)| range.contains(&pc))?;
                is_constant(now).then_some(())?;
                let varying = expressions.iter().filter(|(_, it)| !is_constant(it));
                varying.map(|(range, _)| range.start).min()
            })
            .ok()??;
        let start = start.filter(|&it| it > pc)?;
        let function = self.function()?;
        let position = |pc| position_in(module, function.die()?, pc);
        let here = position(pc)?;
        let assignment = position(start - 1).filter(|it| it.file == here.file)?;
        let is_between = self.declared_at()?.line < assignment.line && assignment.line < here.line;
        let next = |&pc: &u64| Some(module.line_at(pc)?.range.end).filter(|&end| end > pc);
        let mut later =
            std::iter::successors(Some(start), next).take_while(|&pc| function.contains(pc));
        (is_between && later.any(|pc| position(pc).as_ref() == Some(&here)))
            .then_some(assignment.line)
    }
}

fn is_constant(expression: &[u8]) -> bool {
    expression.first().is_some_and(|&first| {
        let first = DwOp(first);
        first == DW_OP_implicit_value
            || (DW_OP_lit0..=DW_OP_lit31).contains(&first) && expression.len() == 2
            || (DW_OP_const1u..=DW_OP_consts).contains(&first)
                && expression.last() == Some(&DW_OP_stack_value.0)
    })
}
