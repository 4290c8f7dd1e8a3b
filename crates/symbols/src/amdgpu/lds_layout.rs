//! Which addresses a kernel's `__shared__` variables can have.
//!
//! LLVM packs the variables that functions use into one block at address 0, and the kernel's others into a second.
//! What it does not record is which variables went where, or were dropped or split. So every possibility is laid out
//! as LLVM would, and those are kept that give the kernel's size and explain its code. An address is known when they
//! all agree on it.

use std::cmp::Reverse;
use std::ops::Range;

/// Past this many possibilities, nothing is claimed.
const MAX_LAYOUTS: usize = 50_000;
/// Private arrays that the optimiser moves to local memory take at least this much, after everything else.
const SMALLEST_PROMOTED_ARRAY: u64 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// The kernel, or a function that has no code but where it is inlined.
    Kernel,
    Function,
    File,
}

#[derive(Clone, Debug)]
pub struct Candidate {
    pub linkage_name: String,
    pub size: u64,
    pub alignment: u64,
    /// The alignment of its widest scalar.
    pub natural_alignment: u64,
    pub owner: Owner,
    /// Tells variables of one function from those of another.
    pub scope: u64,
    /// The offsets and sizes of its scalars, if the optimiser could have made a variable of each.
    pub scalars: Vec<(u64, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Site {
    Kernel,
    /// A function that the kernel calls.
    Callee,
    /// A function that it does not.
    Elsewhere,
}

#[derive(Clone, Debug)]
pub struct Evidence {
    pub site: Site,
    pub offset: i64,
    pub exact: bool,
    /// Tells source lines apart.
    pub line: u64,
    /// The candidates that its source line names.
    pub named: Vec<usize>,
}

pub struct Problem<'a> {
    /// In the order of their debug entries.
    pub candidates: &'a [Candidate],
    pub evidence: &'a [Evidence],
    /// The kernel's own figure for its static local memory.
    pub total_size: u64,
    /// The major version of LLVM, if its rules are known.
    pub version: Option<u32>,
    pub optimised: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finding {
    At(u64),
    /// The kernel has no storage for it.
    Dropped,
    Uncertain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fate {
    Dropped,
    InKernelBlock,
    Split,
    InModuleBlock,
}

/// How variables of one size and alignment are ordered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Order {
    ByName,
    /// Up to LLVM 15: by definition, which the debug information gives only within one function.
    ByDefinition {
        file_scope_last: bool,
        functions_reversed: bool,
    },
    /// Backwards, which no compiler does. If only this explains the source, the rules here are wrong for it.
    Contrary,
}

#[derive(Clone, Debug)]
struct Field {
    candidate: usize,
    /// Where this field starts in its variable.
    part: u64,
    size: u64,
    alignment: u64,
    address: u64,
    fate: Fate,
}

impl Field {
    fn range(&self) -> Range<i64> {
        self.address as i64..(self.address + self.size) as i64
    }
}

struct Layout {
    fields: Vec<Field>,
    order: Order,
    fills_total: bool,
}

impl Layout {
    fn field_at(&self, offset: i64) -> Option<&Field> {
        self.fields.iter().find(|field| field.range().contains(&offset))
    }

    fn finding(&self, candidate: usize) -> Finding {
        let mut starts = self
            .fields
            .iter()
            .filter(|field| field.candidate == candidate)
            .map(|field| field.address.checked_sub(field.part));
        match starts.next() {
            None => Finding::Dropped,
            Some(Some(first)) if starts.all(|start| start == Some(first)) => Finding::At(first),
            Some(_) => Finding::Uncertain,
        }
    }
}

/// Places fields as LLVM's `performOptimizedStructLayout` does: each time, the one that needs the least padding, and
/// of those the most aligned, then the largest, then the first. Gives the size.
fn pack(fields: &mut [Field]) -> u64 {
    let mut end = 0u64;
    for placed in 0..fields.len() {
        let key =
            |field: &Field| (end.next_multiple_of(field.alignment), Reverse(field.alignment), Reverse(field.size));
        let best = (placed..fields.len()).min_by_key(|&index| key(&fields[index])).unwrap_or(placed);
        fields[placed..=best].rotate_right(1);
        fields[placed].address = end.next_multiple_of(fields[placed].alignment);
        end = fields[placed].address + fields[placed].size;
    }
    end
}

impl Problem<'_> {
    /// One finding for each candidate.
    pub fn solve(&self) -> Vec<Finding> {
        let mut search = Search { problem: self, fates: Vec::new(), layouts: Vec::new(), budget: MAX_LAYOUTS };
        let layouts = if search.extend(0) { search.layouts } else { Vec::new() };
        let any_fills = layouts.iter().any(|layout| layout.fills_total);
        let mut kept: Vec<&Layout> = layouts.iter().filter(|layout| layout.fills_total == any_fills).collect();
        // Folded constants and pointer variables can mislead these two tests, so each counts only if some layout passes.
        for test in [Self::explains_code, Self::explains_source] {
            if kept.iter().any(|layout| test(self, layout)) {
                kept.retain(|layout| test(self, layout));
            }
        }
        if self.version.is_some() {
            kept.retain(|layout| layout.order != Order::Contrary);
        }
        let finding = |candidate: usize| {
            let first = kept.first().map(|layout| layout.finding(candidate));
            first
                .filter(|&first| kept.iter().all(|layout| layout.finding(candidate) == first))
                .unwrap_or(Finding::Uncertain)
        };
        (0..self.candidates.len()).map(finding).collect()
    }

    /// Up to LLVM 15 every kernel holds every variable that any function uses, and only those are in the first block.
    fn is_old(&self) -> bool {
        self.version.is_some_and(|version| version <= 15)
    }

    fn binds(&self, evidence: &Evidence) -> bool {
        let is_static = evidence.offset < self.total_size as i64;
        is_static && (evidence.site != Site::Elsewhere || self.is_old())
    }

    fn fates(&self, candidate: &Candidate) -> Vec<Fate> {
        let in_functions = self.evidence.iter().any(|evidence| evidence.site != Site::Kernel);
        let options = [
            (Fate::Dropped, true),
            (Fate::InKernelBlock, true),
            (Fate::Split, self.optimised && candidate.scalars.len() > 1),
            (Fate::InModuleBlock, in_functions && (candidate.owner != Owner::Kernel || self.is_old())),
        ];
        options.into_iter().filter_map(|(fate, possible)| possible.then_some(fate)).collect()
    }

    fn orders(&self) -> Vec<Order> {
        let by_definition = [(false, false), (false, true), (true, false), (true, true)]
            .map(|(file_scope_last, functions_reversed)| Order::ByDefinition { file_scope_last, functions_reversed });
        let mut orders = vec![Order::Contrary];
        orders.extend(by_definition.into_iter().filter(|_| self.is_old() || self.version.is_none()));
        orders.extend((!self.is_old()).then_some(Order::ByName));
        orders
    }

    fn sort(&self, fields: &mut [Field], order: Order) {
        let name = |field: &Field| {
            let candidate = &self.candidates[field.candidate];
            let index = candidate.scalars.iter().position(|&(offset, _)| offset == field.part);
            let suffix = index.filter(|_| field.fate == Fate::Split).map(|index| format!(".{index}"));
            candidate.linkage_name.clone() + &suffix.unwrap_or_default()
        };
        match order {
            Order::ByName => fields.sort_by_cached_key(name),
            Order::ByDefinition { file_scope_last, functions_reversed } => fields.sort_by_key(|field| {
                let Candidate { owner, scope, .. } = self.candidates[field.candidate];
                ((owner == Owner::File) == file_scope_last, if functions_reversed { !scope } else { scope })
            }),
            Order::Contrary => {
                if !self.is_old() {
                    fields.sort_by_cached_key(name);
                }
                fields.reverse();
            }
        }
    }

    fn fields(&self, fates: &[Fate], in_module_block: bool) -> Vec<Field> {
        let mut fields = Vec::new();
        for (index, (candidate, &fate)) in self.candidates.iter().zip(fates).enumerate() {
            let whole = [(0, candidate.size)];
            let parts: &[(u64, u64)] = match fate {
                _ if (fate == Fate::InModuleBlock) != in_module_block => &[],
                Fate::Dropped => &[],
                Fate::Split => &candidate.scalars,
                _ => &whole,
            };
            for &(part, size) in parts {
                let inherited = 1 << (candidate.alignment | part).trailing_zeros();
                // Each is aligned for the widest access that fits it.
                let alignment = size.min(16).next_power_of_two().max(inherited);
                fields.push(Field { candidate: index, part, size, alignment, address: 0, fate });
            }
        }
        fields
    }

    fn lay_out(&self, fates: &[Fate], order: Order) -> Option<Layout> {
        let (mut fields, mut end) = (Vec::new(), 0u64);
        for in_module_block in [true, false] {
            let mut block = self.fields(fates, in_module_block);
            self.sort(&mut block, order);
            let size = pack(&mut block);
            let start = end.next_multiple_of(block.iter().map(|field| field.alignment).max().unwrap_or(1));
            let natural = block
                .iter()
                .map(|field| self.candidates[field.candidate].natural_alignment.min(field.size.next_power_of_two()));
            end = start + size.next_multiple_of(natural.max().unwrap_or(1));
            fields.extend(block.into_iter().map(|field| Field { address: start + field.address, ..field }));
        }
        // The total is rounded up for an `extern __shared__` array that follows.
        let fills_total =
            [1, 2, 4, 8, 16, 32, 64, 128].iter().any(|&unit| end.next_multiple_of(unit) == self.total_size);
        let leaves_room = self.optimised && end + SMALLEST_PROMOTED_ARRAY <= self.total_size && self.keeps_own(fates);
        let layout = Layout { fields, order, fills_total };
        ((fills_total || leaves_room) && self.is_possible(&layout, end as i64)).then_some(layout)
    }

    fn keeps_own(&self, fates: &[Fate]) -> bool {
        self.candidates
            .iter()
            .zip(fates)
            .all(|(candidate, &fate)| candidate.owner != Owner::Kernel || fate != Fate::Dropped)
    }

    /// The tests that the true layout always passes.
    fn is_possible(&self, layout: &Layout, end: i64) -> bool {
        let mut exact = self.evidence.iter().filter(|evidence| evidence.exact && self.binds(evidence));
        let in_a_variable = |evidence: &Evidence| match layout.field_at(evidence.offset) {
            Some(field) => evidence.site == Site::Kernel || !self.is_old() || field.fate == Fate::InModuleBlock,
            None => !layout.fills_total && evidence.offset >= end,
        };
        let mut module_block = layout.fields.iter().filter(|field| field.fate == Fate::InModuleBlock);
        let used_by_a_function = |field: &Field| {
            self.evidence
                .iter()
                .any(|evidence| evidence.site != Site::Kernel && field.range().contains(&evidence.offset))
        };
        exact.all(in_a_variable) && module_block.all(used_by_a_function)
    }

    /// Whether every address starts in a variable, and every variable is used.
    fn explains_code(&self, layout: &Layout) -> bool {
        let binding = || self.evidence.iter().filter(|evidence| self.binds(evidence));
        let lands = |evidence: &Evidence| {
            layout.field_at(evidence.offset).is_some_and(|field| {
                let reachable = evidence.site == Site::Kernel || !self.is_old() || field.fate == Fate::InModuleBlock;
                reachable && (evidence.exact || field.fate != Fate::Split)
            })
        };
        let is_used = |field: &Field| {
            field.fate == Fate::InModuleBlock || binding().any(|evidence| field.range().contains(&evidence.offset))
        };
        binding().filter(|evidence| evidence.offset >= 0).all(lands) && layout.fields.iter().all(is_used)
    }

    /// Whether each line that names variables reaches one of them.
    fn explains_source(&self, layout: &Layout) -> bool {
        let reaches_named = |evidence: &Evidence| {
            let dynamic = evidence.offset >= self.total_size as i64;
            dynamic || layout.field_at(evidence.offset).is_some_and(|field| evidence.named.contains(&field.candidate))
        };
        let mut named: Vec<&Evidence> = self
            .evidence
            .iter()
            .filter(|evidence| !evidence.named.is_empty() && evidence.site != Site::Elsewhere)
            .collect();
        named.sort_by_key(|evidence| evidence.line);
        named.chunk_by(|a, b| a.line == b.line).all(|line| line.iter().any(|evidence| reaches_named(evidence)))
    }
}

struct Search<'a> {
    problem: &'a Problem<'a>,
    fates: Vec<Fate>,
    layouts: Vec<Layout>,
    budget: usize,
}

impl Search<'_> {
    /// Tries every fate for the remaining candidates. False if there were too many.
    fn extend(&mut self, size_so_far: u64) -> bool {
        let problem = self.problem;
        let Some(budget) = self.budget.checked_sub(1) else { return false };
        self.budget = budget;
        let remaining = &problem.candidates[self.fates.len()..];
        let Some(candidate) = remaining.first() else {
            self.layouts.extend(problem.orders().into_iter().filter_map(|order| problem.lay_out(&self.fates, order)));
            return true;
        };
        let padding: u64 = problem.candidates.iter().map(|candidate| candidate.alignment.max(16)).sum::<u64>() + 128;
        let most = size_so_far + remaining.iter().map(|candidate| candidate.size).sum::<u64>() + padding;
        if most < problem.total_size && !(problem.optimised && problem.keeps_own(&self.fates)) {
            return true;
        }
        problem.fates(candidate).into_iter().all(|fate| {
            let size = size_so_far + if fate == Fate::Dropped { 0 } else { candidate.size };
            self.fates.push(fate);
            let finished = size > problem.total_size || self.extend(size);
            self.fates.pop();
            finished
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn array(name: &str, element: u64, count: u64) -> Candidate {
        let (linkage_name, size) = (name.into(), element * count);
        Candidate {
            linkage_name,
            size,
            alignment: element,
            natural_alignment: element,
            owner: Owner::Kernel,
            scope: 1,
            scalars: Vec::new(),
        }
    }

    fn solve(
        candidates: &[Candidate],
        total_size: u64,
        version: Option<u32>,
        accesses: &[(i64, &[usize])],
    ) -> Vec<Finding> {
        let evidence = (0..).zip(accesses).map(|(line, &(offset, named))| Evidence {
            site: Site::Kernel,
            offset,
            exact: false,
            line,
            named: named.into(),
        });
        Problem { candidates, evidence: &evidence.collect::<Vec<_>>(), total_size, version, optimised: false }.solve()
    }

    #[test]
    fn smaller_variables_fill_the_gaps() {
        let candidates = [array("c", 1, 3), array("d", 8, 5), array("s", 2, 7), array("i", 4, 2)];
        let found = solve(&candidates, 72, Some(19), &[(64, &[]), (0, &[]), (48, &[]), (40, &[])]);
        assert_eq!(found, [64, 0, 48, 40].map(Finding::At));
    }

    #[test]
    fn twins_are_ordered_by_the_compilers_rule_or_else_by_the_source() {
        let twins = [array("b", 4, 64), array("a", 4, 64)];
        let unnamed: &[(i64, &[usize])] = &[(0, &[]), (256, &[])];
        assert_eq!(solve(&twins, 512, Some(15), unnamed), [0, 256].map(Finding::At));
        assert_eq!(solve(&twins, 512, Some(19), unnamed), [256, 0].map(Finding::At));
        assert_eq!(solve(&twins, 512, None, unnamed), [Finding::Uncertain; 2]);
        let b_first: &[(i64, &[usize])] = &[(0, &[0]), (256, &[1])];
        assert_eq!(solve(&twins, 512, None, b_first), [0, 256].map(Finding::At));
        assert_eq!(solve(&twins, 512, Some(19), b_first), [Finding::Uncertain; 2]);
    }

    #[test]
    fn when_one_twin_was_dropped_only_the_source_can_say_which() {
        let twins = [array("a", 4, 64), array("b", 4, 64)];
        assert_eq!(solve(&twins, 256, Some(19), &[(0, &[])]), [Finding::Uncertain; 2]);
        assert_eq!(solve(&twins, 256, Some(19), &[(0, &[1])]), [Finding::Dropped, Finding::At(0)]);
    }
}
