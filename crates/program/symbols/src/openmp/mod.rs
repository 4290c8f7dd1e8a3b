//! The functions that compilers outline from OpenMP regions, and what their debug information gets
//! wrong.

mod loop_counters;

use gimli::constants::*;
pub(crate) use loop_counters::{CounterSlot, counter_slot};
use wb_target::Machine;

use crate::dwarf::Die;
use crate::location::operation::{Operation, decode};
use crate::names::{demangle, split_name};
use crate::{Frame, Function, Language, Type, TypeKind, Variable};

const LLVM_KERNEL: &str = "__omp_offloading_";
/// A flang region's functions, and the runtime's between them.
const MAX_REGION_FRAMES: usize = 16;
const FLANG_REGION: &str = "..omp_par";

/// In `libgomp`, where each thread of a team but the first goes at once, to wait for work.
pub(crate) const WORKER_ENTRY: &str = "gomp_gcn_enter_kernel";

/// `_QMgridPrelax` is `grid::relax`.
fn flang_name(mangled: &str) -> Option<String> {
    let path = mangled.strip_prefix("_Q")?;
    if path == "Qmain" {
        return Some("MAIN".to_owned());
    }
    let names = path.split(|c: char| c.is_ascii_uppercase()).filter(|name| !name.is_empty());
    Some(names.collect::<Vec<_>>().join("::"))
}

/// The routine that an outlined function's name says it came from, and the line if it says that.
fn origin(name: &str) -> Option<(String, Option<u32>)> {
    let (routine, line) = match name.strip_prefix(LLVM_KERNEL) {
        // After two numbers that stand for the file.
        Some(rest) => {
            let rest = rest.splitn(3, '_').nth(2)?;
            rest.rmatch_indices("_l").find_map(|(at, _)| {
                let digits = rest[at + 2..].split(|c: char| !c.is_ascii_digit()).next()?;
                Some((&rest[..at], Some(digits.parse().ok()?)))
            })?
        }
        None => {
            let marks = ["._omp_fn.", "_omp_outlined", ".omp_outlined", FLANG_REGION];
            (&name[..marks.iter().filter_map(|mark| name.find(mark)).min()?], None)
        }
    };
    Some((source_name(routine), line))
}

fn source_name(linkage_name: &str) -> String {
    let in_cpp = demangle(linkage_name).map(|signature| split_name(&signature).name.to_owned());
    in_cpp.or_else(|| flang_name(linkage_name)).unwrap_or_else(|| linkage_name.to_owned())
}

fn is_outlined(function: &Die) -> bool {
    function.name().is_some_and(|name| origin(&name).is_some())
}

/// gfortran gives a region an assumed-shape array `u` as `u.0`, the address of its data.
pub(crate) fn array_of_data(variable: &Die) -> Option<String> {
    if variable.tag() != DW_TAG_variable || !variable.inherited_flag(DW_AT_artificial) {
        return None;
    }
    let name = variable.name()?;
    let array = name.strip_suffix(".0")?;
    (variable.language() == Language::Fortran).then(|| array.to_owned())
}

/// Clang describes both a thread's private copy of a variable, and the original as a parameter.
pub(crate) fn drop_privatised(function: &Die, name: &str, entries: &mut Vec<Die>) {
    let is_named = |die: &Die| die.name().is_some_and(|own| own == name);
    let is_copy =
        |die: &Die| die.tag() == DW_TAG_variable && die.flag(DW_AT_artificial) && is_named(die);
    if entries.iter().any(is_copy) && is_outlined(function) {
        entries.retain(|die| die.tag() != DW_TAG_formal_parameter || !is_named(die));
    }
}

/// Where a flang region's variable stops being found, if that is later than its description says.
/// That ends at the last use, but unoptimised code gives no slot of its frame a second use.
pub(crate) fn end_of_slot(variable: &Die, expression: &[u8]) -> Option<u64> {
    let function = variable.parent().filter(|it| it.language() == Language::Fortran)?;
    flang_level(&function)?;
    let operations = decode(expression, variable.unit.header.encoding).ok()?;
    let ([(_, Operation::RegisterOffset(base, _))]
    | [(_, Operation::RegisterOffset(base, _)), (_, Operation::Load { .. })]) = operations[..]
    else {
        return None;
    };
    let frame_base = function.attribute(DW_AT_frame_base)?.block()?;
    let frame_base = decode(frame_base, variable.unit.header.encoding).ok()?;
    if !matches!(frame_base[..], [(_, Operation::Register(register))] if register == base) {
        return None;
    }
    function.ranges().iter().map(|range| range.end).max()
}

/// Flang splits a region into nested functions, and numbers them from the inside out.
fn flang_level(die: &Die) -> Option<(String, u32)> {
    let name = die.name()?;
    match name.split_once(FLANG_REGION) {
        Some((region, number)) => {
            Some((region.to_owned(), number.trim_start_matches('.').parse().unwrap_or(0)))
        }
        None => name.starts_with(LLVM_KERNEL).then_some((name, u32::MAX)),
    }
}

impl Function {
    /// Whether it is the body of an OpenMP region.
    pub fn is_outlined(&self) -> bool {
        self.die().is_some_and(is_outlined)
    }

    /// Whether it is a region of `routine`, which may be in another processor's code.
    pub fn is_outlined_from(&self, routine: &Self) -> bool {
        let Some((name, _)) = self.die().and_then(Die::name).and_then(|own| origin(&own)) else {
            return false;
        };
        let is_same_procedure = |die: Die| {
            die.language() == Language::Fortran && die.qualified_name() == Some(routine.name())
        };
        name == source_name(&routine.linkage_name())
            || self.routine().is_some_and(is_same_procedure)
    }

    /// GCC nests a region in its routine, which has the source's name.
    fn routine(&self) -> Option<Die> {
        let mut around = std::iter::successors(self.die().map(Die::declaration), Die::parent);
        around.find(|die| die.tag() == DW_TAG_subprogram && !is_outlined(die))
    }

    /// The outermost function of a flang region, which alone says what modules are used.
    pub(crate) fn flang_kernel(&self) -> Option<Die> {
        let outermost = Some((self.flang_level()?.0, u32::MAX));
        let unit = self.die()?.root();
        let modules: Vec<Die> = unit.children_tagged(|tag| tag == DW_TAG_module).collect();
        let mut entries = unit.children().chain(modules.iter().flat_map(Die::children));
        entries.find(|die| flang_level(die) == outermost)
    }

    /// For GPU code that was outlined, such as `main[omp region at line 13]`.
    pub(crate) fn region_name(&self) -> Option<String> {
        if !self.module().module.arch().is_gpu() {
            return None;
        }
        let own = self.die().and_then(Die::name).unwrap_or_else(|| self.linkage_name());
        let (routine, kernel_line) = origin(&own)?;
        let routine = self.routine().and_then(|die| die.qualified_name()).unwrap_or(routine);
        let first_row = || Some(self.module().line_at(self.entry())?.line);
        let line = self.declared_at().map(|at| at.line).filter(|&line| line > 0);
        Some(match kernel_line.or(line).or_else(first_row) {
            Some(line) => format!("{routine}[omp region at line {line}]"),
            None => format!("{routine}[omp region]"),
        })
    }

    /// Its region, and how far out in that it is. Flang gives the outer functions rows for the
    /// lines of the loop's body too.
    pub(crate) fn flang_level(&self) -> Option<(String, u32)> {
        flang_level(self.die().filter(|die| die.language() == Language::Fortran)?)
    }

    /// The variables of the functions that flang wraps around a loop's body, which has none itself.
    /// Each name is given once.
    pub(crate) fn variables_around_flang_loop(&self) -> Vec<Variable> {
        let (Some((region, level)), Some(die)) = (self.flang_level(), self.die()) else {
            return Vec::new();
        };
        let unit = die.root();
        let mut around: Vec<(u32, Die)> = unit
            .children_tagged(|tag| tag == DW_TAG_subprogram)
            .filter_map(|die| Some((flang_level(&die).filter(|it| it.0 == region)?.1, die)))
            .filter(|(other, _)| *other > level && *other != u32::MAX)
            .collect();
        around.sort_by_key(|(level, _)| *level);
        let is_variable = |tag| matches!(tag, DW_TAG_variable | DW_TAG_formal_parameter);
        let mut variables: Vec<Variable> = Vec::new();
        for die in around.iter().flat_map(|(_, function)| function.children_tagged(is_variable)) {
            let variable = Variable::new(self.module(), die);
            match variables.iter_mut().find(|inner| inner.name() == variable.name()) {
                None => variables.push(variable),
                Some(inner) if is_briefly_borrowed(inner) && !is_briefly_borrowed(&variable) => {
                    *inner = variable;
                }
                Some(_) => {}
            }
        }
        variables
    }
}

/// Clang wraps a region in a function whose scalars are all `unsigned long`, with the value in the
/// low bytes. The function inside has the real types.
pub(crate) fn unwrapped_type(parameter: &Die) -> Option<Type> {
    if parameter.tag() != DW_TAG_formal_parameter || !parameter.inherited_flag(DW_AT_artificial) {
        return None;
    }
    let own = Type::of_entry(parameter);
    if own.name() != Some("unsigned long") {
        return None;
    }
    let wrapper = parameter.declaration().parent()?;
    let inner_name = wrapper.name().filter(|name| name.contains("omp_"))? + "_debug__";
    let unit = wrapper.root();
    let mut functions = unit.children_tagged(|tag| tag == DW_TAG_subprogram);
    let inner = functions.find(|it| it.string(DW_AT_name).as_ref() == Some(&inner_name))?;
    let namesake = inner.children().find(|it| it.name() == parameter.name())?;
    let ty = Type::of_entry(&namesake);
    (ty.size() <= own.size() && !matches!(ty.bare_kind(), TypeKind::Reference { .. })).then_some(ty)
}

/// In the function inside, clang describes a shared variable as a `restrict` pointer to it. The
/// wrapper has it as the reference that it is.
pub(crate) fn shared_type(parameter: &Die) -> Option<Type> {
    if parameter.tag() != DW_TAG_formal_parameter {
        return None;
    }
    let inner = parameter.declaration().parent()?.name()?;
    let wrapper_name = inner.strip_suffix("_debug__").filter(|name| name.contains("omp_"))?;
    let own = Type::of_entry(parameter);
    let TypeKind::Pointer { target, space } = own.bare_kind() else { return None };
    let unit = parameter.declaration().root();
    let mut functions = unit.children_tagged(|tag| tag == DW_TAG_subprogram);
    let wrapper = functions.find(|it| it.string(DW_AT_name).as_deref() == Some(wrapper_name))?;
    let namesake = wrapper.children().find(|it| it.name() == parameter.name())?;
    let is_shared = matches!(Type::of_entry(&namesake).bare_kind(), TypeKind::Reference { .. });
    is_shared.then(|| target.reference_in(*space, false))
}

impl Variable {
    /// Flang's types refer to the bounds that the kernel has, which it has lost by the time of the
    /// loop. The frames between have copies.
    pub(crate) fn copy_around_flang_loop(
        &self,
        frame: &Frame,
        machine: &dyn Machine,
    ) -> Option<(Self, Frame)> {
        let frames = std::iter::successors(Some(frame.clone()), |it| it.caller(machine).ok()?);
        frames.take(MAX_REGION_FRAMES).find_map(|frame| {
            let function = frame.function().filter(|it| it.flang_level().is_some())?;
            let die = function.die()?.children().find(|die| die.name() == Some(self.name()))?;
            Some((Self::new(function.module(), die), frame))
        })
    }
}

/// Whether a variable is the caller's, through a pointer that is described for only part of the
/// function.
fn is_briefly_borrowed(variable: &Variable) -> bool {
    let is_borrowed = variable.with_expressions(|die, expressions| {
        let (range, expression) = expressions.first()?;
        let operations = decode(expression, die.unit.header.encoding).ok()?;
        Some(range.end != u64::MAX && matches!(operations.last()?, (_, Operation::Load { .. })))
    });
    is_borrowed.ok().flatten().flatten().unwrap_or(false)
}

#[cfg(test)]
mod tests {
    use super::origin;

    #[test]
    fn each_compilers_names_give_the_routine() {
        for (name, routine, line) in [
            ("main._omp_fn.2", "main", None),
            ("__omp_offloading_fe00_9a_a_l2_l13_debug___omp_outlined", "a_l2", Some(13)),
            ("__omp_offloading_fe00_9a__ZN2ns1fEi_l7", "ns::f", Some(7)),
            ("__omp_offloading_fe00_9a__QMgridPrelax_l15..omp_par.2", "grid::relax", Some(15)),
            ("step_omp_outlined_debug__", "step", None),
        ] {
            assert_eq!(origin(name), Some((routine.to_owned(), line)), "{name}");
        }
        assert_eq!(origin("omp_get_thread_num"), None);
    }
}
