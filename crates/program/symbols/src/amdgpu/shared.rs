//! Where a `__shared__` variable really is. This gathers the facts; [`super::lds_layout`] draws the
//! conclusion.

use crate::dwarf::clang::{holders_of_statics, llvm_version};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use gimli::constants::*;
use wb_amdgpu_isa::WaveSize;
use wb_target::{Address, AddressSpace, Machine};

use super::inlined_statics::{belongs_to, statics_prefix};
use super::lds_layout::{Candidate, Evidence, Finding, Owner, Problem, Site};
use super::lds_uses::{self, Uses};
use super::{code, shared_claim};
use crate::dwarf::{Die, cached};
use crate::function::{blocks_at, is_function_tag};
use crate::location::operation::decode;
use crate::{Absence, Frame, LoadedModule, Location, SourceFile, Symbol, Type, TypeKind, Variable};

/// The versions of LLVM whose order for variables of one size is known.
const KNOWN_VERSIONS: std::ops::RangeInclusive<u32> = 15..=23;
/// The optimiser splits no variable into more parts than this.
const MAX_PARTS: usize = 16;
/// Functions that a kernel does not call are read only up to this much code.
const MAX_UNRELATED_CODE: u64 = 2 << 20;

pub(super) const NO_STORAGE: &str = "this kernel has no storage for this __shared__ variable";

/// What the debug information says, none of which can be trusted as it stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum SharedClaim {
    /// Clang 15 to 19: in LDS, at an address that is always 0.
    NoAddress,
    /// Clang 21 and later: no location at all, which is also how an optimised-out variable looks.
    NoLocation,
    /// AMD's compiler: an offset for each kernel that uses it, without the block that called
    /// functions share.
    Offsets(Vec<u64>),
}

/// What was found for one kernel.
pub(super) struct KernelLayout {
    /// By the key of each variable's entry.
    findings: HashMap<u64, Finding>,
    functions_use_local_memory: bool,
}

/// The variable's place in the LDS of the kernel that `machine` runs, or the reason why that is not
/// known.
pub(crate) fn shared_variable_location(
    variable: &Variable,
    claim: &SharedClaim,
    _frame: Option<&Frame>,
    machine: &dyn Machine,
) -> Location {
    let module = variable.module();
    let die = variable.die.lineage().last().unwrap_or_else(|| variable.die.clone());
    let because = |why: &str| Location::absent(Absence::because(why));
    let mut sources = Sources::default();
    let unlocated = *claim == SharedClaim::NoLocation;
    if unlocated && !may_be_unlocated_shared(&die, &mut sources) {
        return Location::absent(Absence::OptimizedOut);
    }
    let Some(kernel) = machine
        .kernel_entry()
        .filter(|&entry| module.contains(entry))
        .and_then(|entry| module.symbol_at(entry))
    else {
        return if unlocated {
            Location::absent(Absence::OptimizedOut)
        } else {
            because("__shared__ memory exists only in a running kernel")
        };
    };
    let survey = || {
        Arc::new(
            Survey {
                module,
                wave_size: code::wave_size_of(machine),
                sources,
                inlined_owners: HashMap::new(),
            }
            .lay_out(&kernel),
        )
    };
    let layout =
        cached(&module.module.caches.amdgpu.layouts, module.to_file(kernel.address), survey);
    let at = |offset: u64| Location::memory(Address::new(AddressSpace::Local, offset));
    match (claim, layout.findings.get(&die.key()).copied().unwrap_or(Finding::Dropped)) {
        (SharedClaim::Offsets(offsets), _)
            if offsets.len() == 1
                && !layout.functions_use_local_memory
                && die.parent().is_some_and(|parent| parent != die.root()) =>
        {
            at(offsets[0])
        }
        (_, Finding::At(offset)) => at(offset),
        (_, Finding::Dropped) if unlocated => Location::absent(Absence::OptimizedOut),
        (_, Finding::Dropped) => because(NO_STORAGE),
        (_, Finding::Uncertain) => because(
            "the compiler did not record where this __shared__ variable is, and the code leaves \
             it open",
        ),
    }
}

/// Where a kernel's `extern __shared__` arrays begin: after all its other local memory.
pub(crate) fn static_local_size(module: &LoadedModule, kernel: &Symbol) -> Option<u64> {
    let descriptor = module.module.symbol(&format!("{}.kd", kernel.linkage_name))?;
    Some(u32::from_le_bytes(*module.module.bytes_from(descriptor.address)?.first_chunk()?).into())
}

fn is_kernel(file: &crate::Module, function: &Symbol) -> bool {
    file.symbol(&format!("{}.kd", function.linkage_name)).is_some()
}

/// The lines of the source files that can be read.
#[derive(Default)]
struct Sources(HashMap<PathBuf, Vec<String>>);

impl Sources {
    fn lines(&mut self, file: &SourceFile) -> &[String] {
        self.0.entry(file.path().to_owned()).or_insert_with(|| {
            let text = file.read().unwrap_or_default();
            let code_of = |line: &str| line.split("//").next().unwrap_or_default().to_owned();
            String::from_utf8_lossy(&text).lines().map(code_of).collect()
        })
    }

    /// The words of a function's definition, from its first line to the brace that closes it.
    fn words_of_function(&mut self, function: &Die) -> Option<Vec<String>> {
        let at = function.declared_at()?;
        let text = function_text(self.lines(&at.file).get((at.line as usize).checked_sub(1)?..)?)?;
        Some(text.iter().flat_map(|line| words(line)).map(str::to_owned).collect())
    }

    /// Whether the statement that ends on or runs through this line says `__shared__`.
    fn declares_shared(&mut self, file: &SourceFile, line: u32) -> bool {
        let mut upwards = self.lines(file).get(..line as usize).unwrap_or_default().iter().rev();
        let own = upwards.next();
        let earlier = upwards.take_while(|text| !text.contains([';', '{', '}']));
        own.into_iter().chain(earlier).any(|text| text.contains("__shared__"))
    }
}

/// The lines of the function that these lines start with, up to the brace that closes it.
pub(super) fn function_text<T: AsRef<str>>(lines: &[T]) -> Option<&[T]> {
    let mut depth = 0;
    let last = lines.iter().map(T::as_ref).position(|line| {
        depth += line.matches('{').count() as i64 - line.matches('}').count() as i64;
        depth <= 0 && line.contains('}')
    })?;
    Some(&lines[..=last])
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_')
}

fn enclosing_function(die: &Die) -> Option<Die> {
    std::iter::successors(die.parent(), Die::parent).find(|parent| is_function_tag(parent.tag()))
}

/// A static variable looks like a local one, except that LLVM writes it before its function's
/// parameters.
fn may_be_unlocated_shared(die: &Die, sources: &mut Sources) -> bool {
    let ty = Type::of_entry(die);
    if die.flag(DW_AT_declaration)
        || die.has(DW_AT_const_value)
        || ty.size() == 0
        || ty.qualifiers().constant
    {
        return false;
    }
    let Some(function) = enclosing_function(die) else { return true };
    function
        .children_tagged(|tag| tag == DW_TAG_formal_parameter)
        .next()
        .is_some_and(|first| die.offset < first.offset)
        || die.declared_at().is_some_and(|at| sources.declares_shared(&at.file, at.line))
}

/// The offset and size of each scalar in a type, unless there are too many.
fn scalars_of(ty: &Type, offset: u64, scalars: &mut Vec<(u64, u64)>) -> Option<()> {
    match ty.bare_kind() {
        TypeKind::Array { element, vector: false, .. } if element.size() > 0 => {
            (0..ty.bare().array_length()?)
                .try_for_each(|index| scalars_of(element, offset + index * element.size(), scalars))
        }
        TypeKind::Record(_) if ty.bare().bases().is_empty() => {
            let mut fields = ty.bare().fields().iter().filter(|field| !field.is_static);
            fields
                .try_for_each(|field| scalars_of(&field.ty, offset + field.bit_offset / 8, scalars))
        }
        _ => {
            // Members of a union overlap, and count once.
            if scalars.last().is_none_or(|(start, size)| start + size <= offset) {
                scalars.push((offset, ty.size()));
            }
            (scalars.len() <= MAX_PARTS).then_some(())
        }
    }
}

struct Survey<'a> {
    module: &'a LoadedModule,
    wave_size: WaveSize,
    sources: Sources,
    /// The function that each entry with no name holds the variables of, by the key of that entry.
    inlined_owners: HashMap<u64, Die>,
}

impl Survey<'_> {
    fn uses(&self, address: u64) -> Option<Arc<Uses>> {
        let file = &self.module.module;
        let symbol = file.symbol_at(address)?;
        let arch = code::arch_of(file)?;
        let bytes = code::bytes_of(file, &symbol)?;
        let find = || {
            let instructions = code::instructions(arch, self.wave_size, symbol.address, bytes);
            Arc::new(lds_uses::find(&instructions, is_kernel(file, &symbol)))
        };
        Some(cached(&file.caches.amdgpu.uses, symbol.address, find))
    }

    /// The functions whose code tells something, by their addresses in the file.
    fn functions(&self, kernel: u64) -> BTreeMap<u64, (Site, Arc<Uses>)> {
        let file = &self.module.module;
        let mut functions = BTreeMap::new();
        let mut pending = vec![kernel];
        while let Some(address) = pending
            .pop()
            .map(|callee| file.symbol_at(callee).map_or(kernel, |symbol| symbol.address))
        {
            if let (false, Some(uses)) = (functions.contains_key(&address), self.uses(address)) {
                pending.extend(&uses.callees);
                functions.insert(
                    address,
                    (if address == kernel { Site::Kernel } else { Site::Callee }, uses),
                );
            }
        }
        let mut budget = MAX_UNRELATED_CODE;
        for symbol in file.symbols().filter(Symbol::is_code) {
            if symbol.size <= budget
                && !functions.contains_key(&symbol.address)
                && !is_kernel(file, &symbol)
            {
                budget -= symbol.size;
                functions.extend(
                    self.uses(symbol.address).map(|uses| (symbol.address, (Site::Elsewhere, uses))),
                );
            }
        }
        functions
    }

    fn entry_at(&self, address: u64) -> Option<Die> {
        let unit = self.module.unit_at(self.module.to_runtime(address))?;
        Some(unit.at(unit.tree().function_at(address)?))
    }

    fn is_shared(&mut self, die: &Die) -> bool {
        let Some(location) = die.attribute(DW_AT_location) else {
            return !die.has(DW_AT_abstract_origin)
                && may_be_unlocated_shared(die, &mut self.sources);
        };
        let operations =
            location.block().and_then(|block| decode(block, die.unit.header.encoding).ok());
        operations.is_some_and(|operations| {
            // A variable that was split has such an expression for each part.
            (0..operations.len().min(3))
                .any(|skipped| shared_claim(&operations[skipped..]).is_some())
        })
    }

    /// The `__shared__` variables declared under `scope`, which is a unit or a function.
    fn variables_in(&mut self, scope: &Die, found: &mut Vec<Die>) {
        for child in scope.children() {
            match child.tag() {
                DW_TAG_variable if self.is_shared(&child) => found.push(child),
                DW_TAG_lexical_block | DW_TAG_namespace => self.variables_in(&child, found),
                _ => {}
            }
        }
    }

    /// The entries that may own variables which a function's code uses: its own, and those of what
    /// it has inlined.
    fn scopes_of(&mut self, function: &Die, scopes: &mut Vec<Die>) {
        if is_function_tag(function.tag()) {
            let holders = holders_of_statics(function);
            for holder in holders.iter().filter(|holder| holder.name().is_none()) {
                // Any instance's name sorts where the right one would, among other functions'.
                if belongs_to(self.module, holder, function) == Some(true)
                    || !self.inlined_owners.contains_key(&holder.key())
                {
                    self.inlined_owners.insert(holder.key(), function.clone());
                }
            }
            scopes.extend(function.lineage().chain(holders));
        }
        let nested = function
            .children_tagged(|tag| matches!(tag, DW_TAG_lexical_block | DW_TAG_inlined_subroutine));
        nested.for_each(|inner| self.scopes_of(&inner, scopes));
    }

    fn candidates(
        &mut self,
        functions: &BTreeMap<u64, (Site, Arc<Uses>)>,
    ) -> Vec<(Die, Candidate)> {
        // A function's variables may be under its abstract entry or under its copy out of line.
        let origin =
            |scope: &Die| scope.lineage().last().map_or(scope.key(), |origin| origin.key());
        let mut owners: HashMap<u64, Owner> = HashMap::new();
        let mut scopes: BTreeMap<u64, Die> = BTreeMap::new();
        let mut names = Some(HashSet::new());
        for (&address, (site, uses)) in functions {
            let matters = *site == Site::Kernel || !uses.accesses.is_empty() || uses.looks_up;
            if !matters {
                continue;
            }
            let Some(function) = self.entry_at(address) else { continue };
            let mut own_scopes = Vec::new();
            self.scopes_of(&function, &mut own_scopes);
            let own = match site {
                Site::Kernel => Owner::Kernel,
                Site::Callee => Owner::Callee,
                Site::Elsewhere => Owner::Elsewhere,
            };
            for scope in own_scopes {
                // What the kernel has inlined counts as called if there is a copy of it out of line
                // too.
                let merged = owners.entry(origin(&scope)).or_insert(own);
                *merged = if *merged == own { own } else { Owner::Callee };
                if own != Owner::Elsewhere
                    && !scope.has(DW_AT_abstract_origin)
                    && scope.name().is_some()
                {
                    names =
                        names.zip(self.sources.words_of_function(&scope)).map(|(mut all, more)| {
                            all.extend(more);
                            all
                        });
                }
                scopes.insert(scope.key(), scope);
            }
            scopes.insert(function.root().key(), function.root());
        }
        let mut candidates = Vec::new();
        for (key, scope) in scopes {
            let owner = owners.get(&origin(&scope)).copied().unwrap_or(Owner::File);
            let mut variables = Vec::new();
            self.variables_in(&scope, &mut variables);
            let mut repeats: HashMap<String, usize> = HashMap::new();
            for die in variables {
                let ty = Type::of_entry(&die);
                let name = die.name().unwrap_or_default();
                let earlier =
                    *repeats.entry(name.clone()).and_modify(|count| *count += 1).or_insert(0);
                let mut scalars = Vec::new();
                // A compiler that writes locations drops that of a variable which it splits.
                let located = die.has(DW_AT_location);
                let unreliable = writes_no_locations(&die);
                let splits = (unreliable || !located) && scalars_of(&ty, 0, &mut scalars).is_some();
                // Device code follows the host's rule for these.
                let is_large_array =
                    matches!(ty.bare_kind(), TypeKind::Array { .. }) && ty.size() >= 16;
                let candidate = Candidate {
                    linkage_name: die.linkage_name().unwrap_or_else(|| {
                        mangle(
                            self.inlined_owners.get(&key).unwrap_or(&scope),
                            owner,
                            &name,
                            earlier,
                        )
                    }),
                    size: ty.size(),
                    alignment: die
                        .constant(DW_AT_alignment)
                        .unwrap_or(if is_large_array { 16 } else { 1 })
                        .max(ty.alignment())
                        .min(1 << 16)
                        .next_power_of_two(),
                    natural_alignment: ty.alignment().clamp(1, 16),
                    owner,
                    scope: key,
                    scalars: if splits { scalars } else { Vec::new() },
                    may_be_whole: located || unreliable,
                    may_be_named: names.as_ref().is_none_or(|names| names.contains(&name)),
                };
                candidates.push((die, candidate));
            }
        }
        candidates.retain(|(_, candidate)| (1..1 << 20).contains(&candidate.size));
        candidates
    }

    fn evidence(
        &mut self,
        functions: &BTreeMap<u64, (Site, Arc<Uses>)>,
        variables: &[Die],
    ) -> Vec<Evidence> {
        let names: Vec<String> = variables.iter().map(|it| it.name().unwrap_or_default()).collect();
        let owners: Vec<Option<Die>> =
            variables.iter().map(|it| Some(enclosing_function(it)?.declaration())).collect();
        let mut seen = BTreeSet::new();
        let mut evidence = Vec::new();
        let mut line_numbers: HashMap<(u64, PathBuf, u32), u64> = HashMap::new();
        for (&function, (site, uses)) in functions {
            for access in &uses.accesses {
                let position = self.module.own_line_at(self.module.to_runtime(access.pc));
                let text = position
                    .as_ref()
                    .and_then(|at| self.sources.lines(&at.file).get(at.line as usize - 1).cloned());
                let is_named = |&index: &usize| {
                    text.iter().flat_map(|text| words(text)).any(|word| word == names[index])
                };
                let next = line_numbers.len() as u64 + 1;
                let line = position.map_or(0, |at| {
                    *line_numbers
                        .entry((function, at.file.path().to_owned(), at.line))
                        .or_insert(next)
                });
                if seen.insert((*site as u8, access.offset, access.width, access.exact, line)) {
                    let mut named: Vec<usize> = (0..names.len()).filter(is_named).collect();
                    // Each instance of a template has its own variable, and means that one.
                    let blocks = blocks_at(self.module, self.module.to_runtime(access.pc));
                    let code = blocks.iter().find(|it| is_function_tag(it.tag()));
                    let code = code.map(Die::declaration);
                    let is_own = |index: usize| code.is_some() && owners[index] == code;
                    let own: Vec<usize> = named.iter().copied().filter(|&it| is_own(it)).collect();
                    named
                        .retain(|&it| is_own(it) || own.iter().all(|&own| names[own] != names[it]));
                    evidence.push(Evidence {
                        site: *site,
                        offset: access.offset,
                        width: access.width,
                        exact: access.exact,
                        indexed: access.indexed,
                        line,
                        named,
                    });
                }
            }
        }
        evidence
    }

    fn lay_out(mut self, kernel: &Symbol) -> KernelLayout {
        let address = self.module.to_file(kernel.address);
        let functions = self.functions(address);
        let (dies, candidates): (Vec<Die>, Vec<Candidate>) =
            self.candidates(&functions).into_iter().unzip();
        let evidence = self.evidence(&functions, &dies);
        let entry = self.entry_at(address);
        let callees_look_up =
            functions.values().any(|(site, uses)| *site == Site::Callee && uses.looks_up);
        let problem = static_local_size(self.module, kernel).map(|total_size| Problem {
            candidates: &candidates,
            evidence: &evidence,
            total_size,
            callees_look_up,
            version: entry
                .as_ref()
                .and_then(llvm_version)
                .filter(|version| KNOWN_VERSIONS.contains(version)),
            // Clang describes the calls of optimised functions only.
            optimised: entry.is_none_or(|entry| {
                entry.has(DW_AT_call_all_calls) || entry.has(DW_AT_GNU_all_call_sites)
            }),
        });
        let findings =
            problem.map_or_else(|| vec![Finding::Uncertain; dies.len()], |problem| problem.solve());
        KernelLayout {
            findings: dies.iter().map(Die::key).zip(findings).collect(),
            functions_use_local_memory: callees_look_up
                || evidence.iter().any(|evidence| evidence.site != Site::Kernel),
        }
    }
}

fn writes_no_locations(die: &Die) -> bool {
    llvm_version(die).is_none_or(|version| version >= 20)
}

/// The symbol of a variable whose entry has none. `earlier` counts those of the same name in its
/// function.
fn mangle(scope: &Die, owner: Owner, name: &str, earlier: usize) -> String {
    if owner == Owner::File {
        return name.to_owned();
    }
    let discriminator = earlier.checked_sub(1).map(|index| format!("_{index}"));
    let prefix = statics_prefix(scope).unwrap_or_default();
    format!("{prefix}{}{name}{}", name.len(), discriminator.unwrap_or_default())
}
