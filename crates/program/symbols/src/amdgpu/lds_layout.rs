//! Which addresses a kernel's `__shared__` variables can have.
//!
//! LLVM packs the variables that functions use into one block at address 0, and the kernel's others
//! into a second. What it does not record is which variables went where, or were dropped or split.
//! So every possibility is laid out as LLVM would, and those are kept that give the kernel's size
//! and explain its code. An address is known when they all agree on it.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;

/// Past this many possibilities, nothing is claimed.
const MAX_LAYOUTS: usize = 50_000;
/// Private arrays that the optimiser moves to local memory take at least this much, after
/// everything else.
const SMALLEST_PROMOTED_ARRAY: u64 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// The kernel, or a function that has no code but where it is inlined.
    Kernel,
    /// A function that the kernel calls.
    Callee,
    /// One that it does not.
    Elsewhere,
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
    /// False if the debug information shows that it no longer exists as one variable.
    pub may_be_whole: bool,
    /// False if the source of the kernel and of what it calls can be read, and does not name it.
    pub may_be_named: bool,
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
    pub width: i64,
    pub exact: bool,
    pub indexed: bool,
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
    /// A callee finds some variable's offset in a table, so its code says nothing about that one.
    pub callees_look_up: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finding {
    At(u64),
    /// The kernel has no storage for it.
    Dropped,
    Uncertain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Block {
    Module,
    Kernel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Storage {
    block: Block,
    split: bool,
    /// Each part keeps the whole's alignment unless its own is above what its type needs, as in
    /// older versions.
    overaligned: bool,
}

/// `None` for a variable that the kernel has no storage for.
type Fate = Option<Storage>;

/// How variables of one size and alignment are ordered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Order {
    ByName,
    /// Up to LLVM 15: by definition, which the debug information gives only within one function.
    ByDefinition {
        file_scope_last: bool,
        functions_reversed: bool,
    },
    /// Backwards, which no compiler does. If only this explains the source, the rules here are
    /// wrong for it.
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
    storage: Storage,
}

impl Field {
    /// `slack` is how far below the field the access may start.
    fn is_touched_by(&self, evidence: &Evidence, slack: i64) -> bool {
        evidence.offset < self.range().end
            && self.range().start - slack < evidence.offset + evidence.width
    }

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

    /// Whether two of its fields could change places without moving any other.
    fn has_twins(&self) -> bool {
        let sizes: BTreeSet<u64> = self.fields.iter().map(|field| field.size).collect();
        sizes.len() < self.fields.len()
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

/// Places fields as LLVM's `performOptimizedStructLayout` does: each time, the one that needs the
/// least padding, and of those the most aligned, then the largest, then the first. Gives the size.
fn pack(fields: &mut [Field]) -> u64 {
    let mut end = 0u64;
    for placed in 0..fields.len() {
        let key = |field: &Field| {
            (end.next_multiple_of(field.alignment), Reverse(field.alignment), Reverse(field.size))
        };
        let best =
            (placed..fields.len()).min_by_key(|&index| key(&fields[index])).unwrap_or(placed);
        fields[placed..=best].rotate_right(1);
        fields[placed].address = end.next_multiple_of(fields[placed].alignment);
        end = fields[placed].address + fields[placed].size;
    }
    end
}

impl Problem<'_> {
    /// One finding for each candidate.
    pub fn solve(&self) -> Vec<Finding> {
        let constant = self.evidence.iter().filter(|evidence| !evidence.indexed);
        let constant: BTreeSet<_> = constant
            .flat_map(|at| {
                (at.offset..at.offset + at.width).map(|byte| (at.site == Site::Kernel, byte))
            })
            .collect();
        let mut search = Search {
            problem: self,
            fates: Vec::new(),
            layouts: Vec::new(),
            budget: MAX_LAYOUTS,
            splittable: constant.len() as u64,
        };
        search.fates.resize(self.candidates.len(), None);
        let layouts = search.choose_module_block(0, 0).map_or_else(Vec::new, |()| search.layouts);
        let any_fills = layouts.iter().any(|layout| layout.fills_total);
        let mut kept: Vec<&Layout> =
            layouts.iter().filter(|layout| layout.fills_total == any_fills).collect();
        // Folded constants and pointer variables can mislead both tests, so the true layout may
        // fail either.
        let explains_both =
            |layout: &&Layout| self.explains_source(layout) && self.explains_code(layout);
        if kept.iter().any(explains_both) {
            kept.retain(explains_both);
        } else if self.has_source() && kept.iter().any(|layout| self.explains_source(layout)) {
            kept.retain(|layout| self.explains_source(layout));
        } else if self.has_source() && !self.optimised {
            // Unoptimised code follows its source, so the rules here must be wrong for it.
            kept.retain(|layout| !layout.has_twins());
        } else if self.optimised && kept.iter().any(|layout| layout.fields.len() > 1) {
            kept.retain(|_| {
                self.candidates.iter().map(|candidate| candidate.size).sum::<u64>()
                    == self.total_size
            });
        }
        if self.version.is_some() {
            kept.retain(|layout| layout.order != Order::Contrary);
        }
        let finding = |candidate: usize| {
            // An address is given only for a variable that some instruction is seen to reach.
            let is_reached = |layout: &&Layout| {
                let mut own = layout.fields.iter().filter(|field| field.candidate == candidate);
                own.all(|field| {
                    self.is_used(field)
                        || self.candidates[candidate].owner == Owner::Callee
                            && self.explains_code(layout)
                })
            };
            let first = kept
                .first()
                .filter(|layout| is_reached(layout))
                .map(|layout| layout.finding(candidate));
            first
                .filter(|&first| kept.iter().all(|layout| layout.finding(candidate) == first))
                .unwrap_or(Finding::Uncertain)
        };
        (0..self.candidates.len()).map(finding).collect()
    }

    /// Up to LLVM 15 every kernel holds every variable that any function uses, and only those are
    /// in the first block.
    fn is_old(&self) -> bool {
        self.version.is_some_and(|version| version <= 15)
    }

    fn binds(&self, evidence: &Evidence) -> bool {
        let is_static = evidence.offset < self.total_size as i64;
        is_static && (evidence.site != Site::Elsewhere || self.is_old())
    }

    fn orders(&self) -> Vec<Order> {
        let by_definition = [(false, false), (false, true), (true, false), (true, true)].map(
            |(file_scope_last, functions_reversed)| Order::ByDefinition {
                file_scope_last,
                functions_reversed,
            },
        );
        let mut orders = vec![Order::Contrary];
        if self.is_old() || self.version.is_none() {
            orders.extend(by_definition);
        }
        if !self.is_old() {
            orders.push(Order::ByName);
        }
        orders
    }

    fn sort(&self, fields: &mut [Field], order: Order) {
        let name = |field: &Field| {
            let candidate = &self.candidates[field.candidate];
            let index = candidate.scalars.iter().position(|&(offset, _)| offset == field.part);
            match index {
                Some(index) if field.storage.split => format!("{}.{index}", candidate.linkage_name),
                _ => candidate.linkage_name.clone(),
            }
        };
        match order {
            Order::ByName => fields.sort_by_cached_key(name),
            Order::ByDefinition { file_scope_last, functions_reversed } => {
                fields.sort_by_key(|field| {
                    let Candidate { owner, scope, .. } = self.candidates[field.candidate];
                    (
                        (owner == Owner::File) == file_scope_last,
                        if functions_reversed { !scope } else { scope },
                    )
                })
            }
            Order::Contrary => {
                if !self.is_old() {
                    fields.sort_by_cached_key(name);
                }
                fields.reverse();
            }
        }
    }

    fn fields(&self, fates: &[Fate], block: Block) -> Vec<Field> {
        let mut fields = Vec::new();
        for (index, (candidate, fate)) in self.candidates.iter().zip(fates).enumerate() {
            let Some(storage) = fate.filter(|storage| storage.block == block) else { continue };
            let whole = [(0, candidate.size)];
            for &(part, size) in if storage.split { &candidate.scalars[..] } else { &whole } {
                let inherited = 1 << (candidate.alignment | part).trailing_zeros();
                let inherited = if inherited > size || !storage.overaligned {
                    inherited
                } else {
                    candidate.alignment
                };
                // Each is aligned for the widest access that fits it.
                let alignment = size.min(16).next_power_of_two().max(inherited);
                fields.push(Field { candidate: index, part, size, alignment, address: 0, storage });
            }
        }
        fields
    }

    fn lay_out(&self, fates: &[Fate], order: Order) -> Option<Layout> {
        let mut fields = Vec::new();
        let mut end = 0u64;
        for which in [Block::Module, Block::Kernel] {
            let mut block = self.fields(fates, which);
            self.sort(&mut block, order);
            let size = pack(&mut block);
            let start =
                end.next_multiple_of(block.iter().map(|field| field.alignment).max().unwrap_or(1));
            let natural = block.iter().map(|field| {
                self.candidates[field.candidate]
                    .natural_alignment
                    .min(field.size.next_power_of_two())
            });
            end = start + size.next_multiple_of(natural.max().unwrap_or(1));
            fields.extend(
                block.into_iter().map(|field| Field { address: start + field.address, ..field }),
            );
        }
        // The total is rounded up for an `extern __shared__` array that follows.
        let fills_total =
            [1, 2, 4, 8, 16].iter().any(|&unit| end.next_multiple_of(unit) == self.total_size);
        let leaves_room = self.optimised
            && end + SMALLEST_PROMOTED_ARRAY <= self.total_size
            && self.keeps_own(fates);
        let layout = Layout { fields, order, fills_total };
        ((fills_total || leaves_room) && self.is_possible(&layout, end as i64)).then_some(layout)
    }

    fn has_source(&self) -> bool {
        self.evidence.iter().any(|evidence| !evidence.named.is_empty())
    }

    fn keeps_own(&self, fates: &[Fate]) -> bool {
        self.candidates
            .iter()
            .zip(fates)
            .all(|(candidate, &fate)| candidate.owner != Owner::Kernel || fate.is_some())
    }

    /// The tests that the true layout always passes.
    fn is_possible(&self, layout: &Layout, end: i64) -> bool {
        let mut exact =
            self.evidence.iter().filter(|evidence| evidence.exact && self.binds(evidence));
        let in_a_variable = |evidence: &Evidence| match layout.field_at(evidence.offset) {
            Some(field) => {
                evidence.site == Site::Kernel
                    || !self.is_old()
                    || field.storage.block == Block::Module
            }
            None => !layout.fills_total && evidence.offset >= end,
        };
        exact.all(in_a_variable) && self.functions_use(&layout.fields)
    }

    /// Whether some function uses each field of the first block.
    fn functions_use(&self, fields: &[Field]) -> bool {
        fields.iter().filter(|field| field.storage.block == Block::Module).all(|field| {
            self.evidence
                .iter()
                .any(|evidence| evidence.site != Site::Kernel && field.is_touched_by(evidence, 0))
        })
    }

    fn is_used(&self, field: &Field) -> bool {
        let slack =
            |evidence: &Evidence| if evidence.indexed { 32.min(field.size as i64 / 4) } else { 0 };
        self.evidence
            .iter()
            .any(|evidence| self.binds(evidence) && field.is_touched_by(evidence, slack(evidence)))
    }

    /// Whether every address starts in a variable, and every variable is used.
    fn explains_code(&self, layout: &Layout) -> bool {
        let binding = || self.evidence.iter().filter(|evidence| self.binds(evidence));
        let lands = |evidence: &Evidence| {
            layout.field_at(evidence.offset).is_some_and(|field| {
                let reachable = evidence.site == Site::Kernel
                    || !self.is_old()
                    || field.storage.block == Block::Module;
                reachable
                    && !(evidence.indexed && field.storage.split)
                    && (!evidence.exact
                        || layout.field_at(evidence.offset + evidence.width - 1).is_some())
            })
        };
        let is_used = |field: &Field| {
            field.storage.block == Block::Module
                || self.callees_look_up && self.candidates[field.candidate].owner != Owner::Kernel
                || self.is_used(field)
        };
        binding().filter(|evidence| evidence.offset >= 0).all(lands)
            && layout.fields.iter().all(is_used)
    }

    /// Whether each line that names variables reaches one of them.
    fn explains_source(&self, layout: &Layout) -> bool {
        let reaches_named = |evidence: &Evidence| {
            // An index such as `i - 1` moves the constant part a little below its array.
            let slack = if evidence.exact { 0 } else { 32 };
            let reaches =
                |field: &&Field| field.is_touched_by(evidence, slack.min(field.size as i64 / 4));
            layout
                .fields
                .iter()
                .filter(reaches)
                .any(|field| evidence.named.contains(&field.candidate))
        };
        let mut named: Vec<&Evidence> = self
            .evidence
            .iter()
            .filter(|evidence| !evidence.named.is_empty() && evidence.site != Site::Elsewhere)
            // What reaches an `extern __shared__` array says nothing of the others on its line.
            .filter(|evidence| evidence.offset < self.total_size as i64)
            .collect();
        named.sort_by_key(|evidence| evidence.line);
        let is_named = |field: &Field| {
            field.storage.block == Block::Module || self.candidates[field.candidate].may_be_named
        };
        layout.fields.iter().all(is_named)
            && named
                .chunk_by(|a, b| a.line == b.line)
                .all(|line| line.iter().any(|evidence| reaches_named(evidence)))
    }
}

struct Search<'a> {
    problem: &'a Problem<'a>,
    fates: Vec<Fate>,
    layouts: Vec<Layout>,
    budget: usize,
    /// How many bytes the code reaches by constant addresses, as it does every part of a split
    /// variable.
    splittable: u64,
}

/// Both searches give `None` once there have been too many possibilities.
impl Search<'_> {
    /// The ways in which a candidate could be stored in a block.
    fn storages(&self, index: usize, block: Block) -> impl Iterator<Item = Storage> + use<> {
        let problem = self.problem;
        let candidate = &self.problem.candidates[index];
        let split = problem
            .candidates
            .iter()
            .zip(&self.fates)
            .filter(|(_, fate)| fate.is_some_and(|storage| storage.split));
        let parts = split
            .map(|(other, _)| other)
            .chain([candidate])
            .flat_map(|candidate| &candidate.scalars);
        let is_looked_up = problem.callees_look_up && candidate.owner == Owner::Callee;
        let fits = is_looked_up || parts.map(|(_, size)| size).sum::<u64>() <= self.splittable;
        let may_split = problem.optimised && candidate.scalars.len() > 1 && fits;
        let version = problem.version.unwrap_or(20);
        let ways = [
            (false, false, candidate.may_be_whole),
            (true, true, may_split && version < 22),
            (true, false, may_split && version > 19),
        ];
        ways.into_iter().filter(|way| way.2).map(move |(split, overaligned, _)| Storage {
            block,
            split,
            overaligned,
        })
    }

    /// Tries each candidate from `next` on, in and out of the first block.
    fn choose_module_block(&mut self, next: usize, size: u64) -> Option<()> {
        let problem = self.problem;
        self.budget = self.budget.checked_sub(1)?;
        let Some(candidate) = problem.candidates.get(next) else {
            let is_used = |order: Order| {
                let mut block = problem.fields(&self.fates, Block::Module);
                problem.sort(&mut block, order);
                pack(&mut block);
                problem.functions_use(&block)
            };
            return if problem.orders().into_iter().any(is_used) {
                self.choose_kernel_block(0, size)
            } else {
                Some(())
            };
        };
        self.choose_module_block(next + 1, size)?;
        let mut in_functions =
            problem.evidence.iter().filter(|evidence| evidence.site != Site::Kernel);
        // A kernel's own variable gets there through a lambda, or as an argument that the optimiser
        // made constant.
        let is_lent = |evidence: &Evidence| {
            problem.is_old() && (evidence.named.is_empty() || evidence.named.contains(&next))
        };
        let is_possible =
            in_functions.any(|evidence| candidate.owner != Owner::Kernel || is_lent(evidence));
        if is_possible && size + candidate.size <= problem.total_size {
            for storage in self.storages(next, Block::Module) {
                self.fates[next] = Some(storage);
                self.choose_module_block(next + 1, size + candidate.size)?;
            }
            self.fates[next] = None;
        }
        Some(())
    }

    /// Tries each other fate for the candidates from `next` on that are not in the first block.
    fn choose_kernel_block(&mut self, next: usize, size: u64) -> Option<()> {
        let problem = self.problem;
        self.budget = self.budget.checked_sub(1)?;
        let undecided = || (next..self.fates.len()).filter(|&index| self.fates[index].is_none());
        let Some(next) = undecided().next() else {
            self.layouts.extend(
                problem
                    .orders()
                    .into_iter()
                    .filter_map(|order| problem.lay_out(&self.fates, order)),
            );
            return Some(());
        };
        let padding: u64 =
            problem.candidates.iter().map(|candidate| candidate.alignment.max(16)).sum::<u64>()
                + 16;
        let most =
            size + undecided().map(|index| problem.candidates[index].size).sum::<u64>() + padding;
        if most < problem.total_size
            && !(problem.optimised && problem.keeps_own(&self.fates[..next]))
        {
            return Some(());
        }
        self.choose_kernel_block(next + 1, size)?;
        let candidate = &problem.candidates[next];
        if size + candidate.size <= problem.total_size && candidate.owner != Owner::Elsewhere {
            for storage in self.storages(next, Block::Kernel) {
                self.fates[next] = Some(storage);
                self.choose_kernel_block(next + 1, size + candidate.size)?;
            }
            self.fates[next] = None;
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn array(name: &str, element: u64, count: u64) -> Candidate {
        let linkage_name = name.into();
        let size = element * count;
        Candidate {
            linkage_name,
            size,
            alignment: element,
            natural_alignment: element,
            owner: Owner::Kernel,
            scope: 1,
            scalars: Vec::new(),
            may_be_whole: true,
            may_be_named: true,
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
            width: 1,
            exact: false,
            indexed: true,
            line,
            named: named.into(),
        });
        Problem {
            candidates,
            evidence: &evidence.collect::<Vec<_>>(),
            total_size,
            version,
            optimised: false,
            callees_look_up: false,
        }
        .solve()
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
