//! What a name means at a place in the program: C's blocks and files, C++'s namespaces.

mod blocks;
mod constructs;
mod fortran;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

pub use blocks::{Block, BlockKind, Named};
pub use fortran::CommonBlock;
use gimli::constants::*;

use crate::dwarf::index::Kind;
use crate::dwarf::{Die, Dwarf, is_class_tag};
use crate::function::{blocks_at, is_function_tag};
use crate::location::constant_bytes;
use crate::names::{NamePattern, canonical_name, is_transparent, split_name};
use crate::{Function, Language, LoadedModule, Program, SourceFile, Symbol, Type, Variable};

/// How many `using` directives and aliases one look-up follows in a row.
const MAX_IMPORT_DEPTH: usize = 16;
const MAX_BASE_DEPTH: usize = 8;
const MAX_ENCLOSING_SCOPES: usize = 64;

#[derive(Clone, Debug)]
pub enum Entity {
    Variable(Variable),
    /// The overloads of a name; never empty.
    Functions(Vec<Function>),
    Type(Type),
    /// An enumerator or a template's value argument: its type and bytes.
    Constant(Type, Vec<u8>),
    /// By its qualified name.
    Namespace(String),
    /// A module of Fortran, by its name.
    FortranModule(String),
    /// Something known only from the ELF symbol table.
    Symbol(LoadedModule, Symbol),
    /// The qualified names of variables that `using` directives make equally visible.
    Ambiguous(Vec<String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Domain {
    /// An identifier on its own. In C++ this includes the names of classes.
    Ordinary,
    /// A name after `struct`, `union`, `class` or `enum`.
    Tag,
    /// A name before `::`: types and namespaces.
    Qualifier,
}

/// A place from which names are looked up.
#[derive(Clone)]
pub struct LexicalScope {
    program: Program,
    module: Option<LoadedModule>,
    unit: Option<Die>,
    /// Innermost first, ending with the function.
    blocks: Vec<Die>,
    pc: Option<u64>,
    /// The line that macros are seen from, where there is no pc.
    listed: Option<crate::SourcePosition>,
    /// That of an interpreted frame, which has no unit.
    language: Option<Language>,
}

/// The entries of a block, with those that only its abstract instance has.
pub(crate) fn block_entries(block: &Die) -> Vec<Die> {
    let mut entries = block.stray_locals();
    for child in block.children() {
        let has_no_code =
            || !child.has(DW_AT_low_pc) && !child.has(DW_AT_ranges) && !block.ranges().is_empty();
        match child.tag() {
            DW_TAG_GNU_formal_parameter_pack | DW_TAG_common_block => {
                entries.extend(child.children())
            }
            DW_TAG_lexical_block if has_no_code() && !child.has(DW_AT_abstract_origin) => {
                entries.extend(block_entries(&child))
            }
            DW_TAG_call_site
            | DW_TAG_GNU_call_site
            | DW_TAG_lexical_block
            | DW_TAG_inlined_subroutine => {}
            _ => entries.push(child),
        }
    }
    let Some(origin) = block.reference(DW_AT_abstract_origin).filter(|origin| origin != block)
    else {
        return entries;
    };
    // Parameters go in the order of the source, which the abstract instance keeps.
    let mut merged = Vec::new();
    for model in origin.children().flat_map(|child| match child.tag() {
        DW_TAG_GNU_formal_parameter_pack => child.children().collect(),
        _ => vec![child],
    }) {
        match entries
            .iter()
            .position(|entry| entry.reference(DW_AT_abstract_origin).as_ref() == Some(&model))
        {
            Some(index) => merged.push(entries.remove(index)),
            None => merged.push(model),
        }
    }
    merged.extend(entries);
    // With several instances of one template, `Variable::own_instance` picks among them later.
    if let Some(holder) = crate::dwarf::clang::holders_of_statics(block).first() {
        let is_static =
            |child: &Die| child.tag() == DW_TAG_variable && !child.has(DW_AT_abstract_origin);
        merged.extend(holder.children().take_while(is_static));
    }
    merged
}

pub(crate) fn block_variables(module: &LoadedModule, block: &Die) -> Vec<Variable> {
    let is_variable = |die: &Die| {
        matches!(die.tag(), DW_TAG_variable | DW_TAG_formal_parameter | DW_TAG_constant)
            && die.name().is_some()
    };
    let variables =
        block_entries(block).into_iter().filter(is_variable).map(|die| Variable::new(module, die));
    variables.filter(|variable| !variable.is_declaration()).collect()
}

/// Whether a block is a scope of its own, rather than only a range of code.
pub(crate) fn declares_something(block: &Die) -> bool {
    let declares = |tag| {
        matches!(
            tag,
            DW_TAG_variable | DW_TAG_typedef | DW_TAG_imported_module | DW_TAG_imported_declaration
        )
    };
    is_function_tag(block.tag()) || block.children_tagged(declares).next().is_some()
}

/// The indexed entries with exactly this qualified name, those of the unit `first` before the
/// others.
pub(crate) fn indexed<'a>(
    dwarf: &'a Arc<Dwarf>,
    pattern: &'a NamePattern,
    wanted: impl Fn(Kind) -> bool,
    first: Option<u32>,
) -> impl Iterator<Item = (Kind, Die)> + 'a {
    let hits = dwarf.lookup(pattern);
    let possible = hits
        .iter()
        .filter(|(_, entry)| wanted(entry.kind) && !(entry.scoped && pattern.is_top_level()));
    let mut hits: Vec<_> = possible.copied().collect();
    hits.sort_by_key(|&(unit, _)| Some(unit) != first);
    hits.into_iter().filter_map(move |(unit, entry)| {
        let die = dwarf.entry(unit, entry.offset).filter(|die| !die.is_stray_local())?;
        let name = die.name().filter(|name| pattern.matches_last(name))?;
        let plainly_global =
            !entry.scoped && !die.has(DW_AT_specification) && !die.has(DW_AT_abstract_origin);
        let qualified = if plainly_global && pattern.is_top_level() {
            canonical_name(&name)
        } else {
            die.qualified_name()?
        };
        pattern.matches(&qualified).then_some((entry.kind, die))
    })
}

/// Whether a function's static variable hides what has its name outside the function.
#[derive(PartialEq, Eq)]
enum Standing {
    Visible,
    OutOfScope,
    Unknown,
}

fn has_member(class: &Type, name: &str, depth: usize) -> bool {
    class.fields().iter().any(|field| field.name == name)
        || depth < MAX_BASE_DEPTH
            && class.bases().iter().any(|base| has_member(&base.ty, name, depth + 1))
}

struct Declared {
    entity: Entity,
    /// Only another file than the scope's, in a library of the host, can name it.
    is_private_to_library: bool,
}

/// A `using` directive, a `using` declaration or a namespace alias.
struct Import {
    /// The prefix of the namespace that it stands in, or `None` in a block.
    home: Option<String>,
    /// The name that it introduces; `None` for a directive.
    name: Option<String>,
    source: Die,
}

impl Program {
    pub fn scope_at(&self, pc: u64) -> LexicalScope {
        let module = self.module_at(pc);
        let mut blocks = module.map(|module| blocks_at(module, pc)).unwrap_or_default();
        blocks.truncate(
            blocks.iter().position(|block| is_function_tag(block.tag())).map_or(0, |last| last + 1),
        );
        LexicalScope::at(self, module, blocks, pc)
    }

    /// The scope with no frame: the file that holds `main`.
    pub fn default_scope(&self) -> LexicalScope {
        let main = self.main_function();
        let unit = main.as_ref().and_then(|main| main.die().map(Die::root));
        LexicalScope {
            program: self.clone(),
            module: self.executable().cloned(),
            unit,
            blocks: Vec::new(),
            pc: None,
            listed: None,
            language: None,
        }
    }

    /// The scope of a source file's static names.
    pub fn file_scope(&self, suffix: &str) -> Option<LexicalScope> {
        self.modules().iter().find_map(|module| {
            let mut units = module.units_with_file(suffix);
            units.retain(|root| {
                root.dwarf.files(&root.unit).all().iter().any(|file| file.matches(suffix))
            });
            let is_primary =
                |root: &Die| SourceFile::new(&root.unit.name, &root.unit.directory).matches(suffix);
            let unit = units.into_iter().min_by_key(|root| !is_primary(root))?;
            Some(LexicalScope {
                program: self.clone(),
                module: Some(module.clone()),
                unit: Some(unit),
                blocks: Vec::new(),
                pc: None,
                listed: None,
                language: None,
            })
        })
    }

    /// The scope of a function's outermost block.
    pub fn function_scope(&self, function: &Function) -> LexicalScope {
        // GCC puts a C++ constructor's variables in a block of their own.
        let pc = function.after_prologue();
        let mut blocks = blocks_at(function.module(), pc);
        let end = blocks
            .iter()
            .position(|block| Some(block) == function.die())
            .map_or(0, |last| last + 1);
        blocks.truncate(end);
        let inlined = blocks.iter().rev().skip(1).position(|block| is_function_tag(block.tag()));
        blocks.drain(..inlined.map_or(0, |from_end| end - 1 - from_end));
        LexicalScope::at(self, Some(function.module()), blocks, pc)
    }
}

impl LexicalScope {
    pub(crate) fn at(
        program: &Program,
        module: Option<&LoadedModule>,
        blocks: Vec<Die>,
        pc: u64,
    ) -> Self {
        let unit = blocks.last().map(Die::root).or_else(|| module?.unit_at(pc));
        Self {
            program: program.clone(),
            module: module.cloned(),
            unit,
            blocks,
            pc: Some(pc),
            listed: None,
            language: None,
        }
    }

    /// The same place with only its file's names and the program's.
    #[must_use]
    pub fn without_locals(&self) -> Self {
        Self { blocks: Vec::new(), ..self.clone() }
    }

    pub fn program(&self) -> &Program {
        &self.program
    }

    pub fn pc(&self) -> Option<u64> {
        self.pc
    }

    pub fn module(&self) -> Option<&LoadedModule> {
        self.module.as_ref()
    }

    /// The preprocessor macros in force here.
    pub fn macros(&self) -> crate::Macros {
        let Some(root) =
            self.unit.as_ref().filter(|root| root.has(DW_AT_macros) || root.has(DW_AT_GNU_macros))
        else {
            return crate::Macros::new();
        };
        let position =
            self.pc.and_then(|pc| self.module.as_ref()?.line_at(pc)).map(|line| line.position());
        let position = position.or_else(|| self.listed.clone());
        let mut macros = crate::macros::macros_at(root, position.as_ref());
        if let Some(at) = &position {
            for (name, body) in
                [("__LINE__", at.line.to_string()), ("__FILE__", format!("{:?}", at.file.name()))]
            {
                let name = name.to_owned();
                let origin = vec![at.clone()];
                macros.insert(name.clone(), crate::Macro { name, parameters: None, body, origin });
            }
        }
        macros
    }

    /// Every definition of a macro in this unit, in force here or not.
    pub fn macro_definitions(&self, name: &str) -> Vec<crate::Macro> {
        self.unit.iter().flat_map(|root| crate::macros::definitions(root, name)).collect()
    }

    /// The same scope, with the macros of a line.
    #[must_use]
    pub fn at_line(self, position: crate::SourcePosition) -> Self {
        Self { listed: Some(position), ..self }
    }

    pub fn language(&self) -> Option<Language> {
        self.language.or_else(|| self.unit.as_ref().map(Die::language))
    }

    pub(crate) fn in_language(self, language: Language) -> Self {
        Self { language: Some(language), ..self }
    }

    pub fn function(&self) -> Option<Function> {
        Some(Function::described(self.module.as_ref()?, self.blocks.last()?.clone()))
    }

    /// The classes around the function, innermost first.
    pub fn classes(&self) -> Vec<Type> {
        let scopes = self.blocks.last().map(Die::scopes).unwrap_or_default();
        scopes.iter().filter(|die| is_class_tag(die.tag())).map(Type::from_die).collect()
    }

    /// The class that the function is a member of.
    pub fn class(&self) -> Option<Type> {
        self.blocks
            .last()?
            .scopes()
            .first()
            .filter(|die| is_class_tag(die.tag()))
            .map(Type::from_die)
    }

    /// Whether `pc` is in the block that declares `variable`.
    pub fn holds(&self, variable: &Variable) -> bool {
        self.blocks.iter().any(|block| block_entries(block).contains(&variable.die))
    }

    /// The locals and parameters in scope, the innermost block's first.
    pub fn variables(&self) -> Vec<Variable> {
        let Some(module) = &self.module else { return Vec::new() };
        let mut own: Vec<_> =
            self.blocks.iter().flat_map(|block| block_variables(module, block)).collect();
        own.retain(|variable| self.standing_of(variable) != Standing::OutOfScope);
        if let Some(visibility) = self.visibility() {
            own.retain(|variable| visibility.admits(&variable.die));
        }
        if self.function().is_some_and(|function| function.is_outlined()) {
            // The private copies of one variable, of which only the innermost is in use.
            let mut seen = BTreeSet::new();
            own.retain(|it| it.declared_at().is_none_or(|at| seen.insert((it.name(), at.line))));
        }
        let mut around =
            self.function().map(|it| it.variables_around_flang_loop()).unwrap_or_default();
        around.retain(|outer| own.iter().all(|it| it.name() != outer.name()));
        own.extend(around);
        own
    }

    fn admits(&self, domain: Domain, kind: Kind, die: &Die) -> bool {
        match domain {
            Domain::Ordinary => {
                kind != Kind::Tag || die.language().is_cpp() || die.language() == Language::Fortran
            }
            Domain::Tag => kind == Kind::Tag,
            Domain::Qualifier => {
                matches!(kind, Kind::Tag | Kind::Typedef | Kind::Namespace | Kind::Module)
            }
        }
    }

    /// A name declared in the function's blocks.
    pub fn local(&self, name: &str, domain: Domain) -> Option<Entity> {
        self.in_blocks(name, domain, Some(self))
    }

    /// The same for `FUNCTION::NAME`, which reaches the static variables of every block.
    pub fn member_of_function(&self, name: &str, domain: Domain) -> Option<Entity> {
        self.in_blocks(name, domain, None)
    }

    /// What to do about a static variable that Clang may have taken out of its block.
    fn standing_of(&self, variable: &Variable) -> Standing {
        let die = &variable.die;
        let (Some(function), Some(pc)) = (self.blocks.last(), self.pc) else {
            return Standing::Visible;
        };
        let may_be_hoisted = die.tag() == DW_TAG_variable
            && die.parent().is_some_and(|parent| parent.tag() == DW_TAG_subprogram)
            && !variable.needs_frame()
            && die.unit.is_from_clang()
            && die.language() != Language::Fortran;
        if !may_be_hoisted || !self.has_outer_namesake(variable) {
            return Standing::Visible;
        }
        let here = crate::hoisted::position_in(variable.module(), function, pc);
        match crate::hoisted::is_in_scope(die, here) {
            Some(true) => Standing::Visible,
            Some(false) => Standing::OutOfScope,
            None => Standing::Unknown,
        }
    }

    /// Whether the name would mean a member or another variable of this file, but for `variable`.
    fn has_outer_namesake(&self, variable: &Variable) -> bool {
        let name = variable.name();
        let is_ours = |other: &Variable| {
            other.module() == variable.module()
                && (other.is_external() || other.die.unit.index == variable.die.unit.index)
                && other.die != variable.die
        };
        self.classes().iter().any(|class| has_member(class, &name, 0))
            || matches!(
                self.search(&name, Domain::Ordinary, None),
                Some(Entity::Variable(other)) if is_ours(&other)
            )
    }

    /// `place` is where the name is used, if static variables are to keep to their blocks.
    fn in_blocks(&self, name: &str, domain: Domain, place: Option<&Self>) -> Option<Entity> {
        if self.language() == Some(Language::Fortran) && domain == Domain::Ordinary {
            return self.fortran_local(name);
        }
        let module = self.module.as_ref()?;
        let named = |die: &Die| die.name().is_some_and(|own| own == name);
        // GNU C's nested functions see the blocks that they were written in.
        let around = std::iter::successors(self.blocks.last().and_then(Die::parent), Die::parent);
        let around =
            around.take_while(|die| matches!(die.tag(), DW_TAG_subprogram | DW_TAG_lexical_block));
        let is_inlined =
            self.blocks.last().is_some_and(|function| function.tag() != DW_TAG_subprogram);
        let mut blocks = self.blocks.clone();
        if !is_inlined {
            blocks.extend(around);
        }
        for block in blocks {
            let block = &block;
            let mut tag = None;
            let mut entries = block_entries(block);
            crate::openmp::drop_privatised(block, name, &mut entries);
            if let Some(pc) = self.pc
                && domain == Domain::Ordinary
                && block.unit.is_from_clang()
                && is_function_tag(block.tag())
            {
                let is_namesake = |die: &&Die| {
                    matches!(die.tag(), DW_TAG_variable | DW_TAG_formal_parameter) && named(die)
                };
                let mut namesakes: Vec<Die> = entries.iter().filter(is_namesake).cloned().collect();
                // An inlined function's variable may be listed under two of its entries.
                let mut places = BTreeSet::new();
                namesakes.retain(|die| places.insert(die.declared_at().map(|at| at.line)));
                if namesakes.len() > 1 {
                    match crate::hoisted::in_scope(module, block, namesakes, pc) {
                        None => entries.retain(|die| !named(die)),
                        found => return found,
                    }
                } else if let (Some(only), Some(place)) = (namesakes.pop(), place) {
                    let line = only.declared_at().map_or(0, |at| at.line);
                    match place.standing_of(&Variable::new(module, only)) {
                        Standing::Visible => {}
                        Standing::OutOfScope => entries.retain(|die| !named(die)),
                        Standing::Unknown => {
                            let outer = "that outside the function".to_owned();
                            let names = vec![format!("that of line {line}"), outer];
                            return Some(Entity::Ambiguous(names));
                        }
                    }
                }
            }
            for die in entries {
                let (kind, die) = match die.tag() {
                    DW_TAG_enumeration_type if let Some(found) = die.children().find(named) => {
                        (Kind::Enumerator, found)
                    }
                    _ if !named(&die) => continue,
                    DW_TAG_variable | DW_TAG_formal_parameter if die.flag(DW_AT_declaration) => {
                        return self
                            .search(name, domain, None)
                            .or(Some(Entity::Variable(Variable::new(module, die))));
                    }
                    DW_TAG_variable | DW_TAG_formal_parameter => (Kind::Variable, die),
                    DW_TAG_typedef | DW_TAG_template_type_parameter => (Kind::Typedef, die),
                    DW_TAG_template_value_parameter if die.has(DW_AT_location) => {
                        (Kind::Variable, die)
                    }
                    DW_TAG_template_value_parameter => (Kind::Enumerator, die),
                    other if is_class_tag(other) || other == DW_TAG_enumeration_type => {
                        (Kind::Tag, die)
                    }
                    _ => continue,
                };
                match kind {
                    _ if !self.admits(domain, kind, &die) => {}
                    Kind::Tag => tag = entity(module, kind, die),
                    _ => return entity(module, kind, die),
                }
            }
            if tag.is_some() {
                return tag;
            }
            // What a block's `using` declaration names hides the variables of the blocks around it.
            if block
                .children_tagged(|tag| tag == DW_TAG_imported_declaration)
                .any(|die| die.reference(DW_AT_import).is_some_and(|source| named(&source)))
            {
                let imports = self.imports(std::slice::from_ref(block));
                let search = Search { scope: self, imports: &imports, domain, overloads: None };
                if let found @ Some(Entity::Variable(_)) =
                    search.through_imports(None, &[name], &mut Vec::new())
                {
                    return found;
                }
            }
        }
        None
    }

    /// A name that the functions around a lambda or a local class declare, or that is the
    /// function's own but is not described in it.
    fn in_enclosing_functions(&self, name: &str, domain: Domain) -> Option<Entity> {
        let module = self.module.as_ref()?;
        let function = self.blocks.last()?;
        if domain == Domain::Ordinary
            && let Some(variable) = module.module.processor().stray_static(module, function, name)
        {
            return Some(Entity::Variable(variable));
        }
        let outer = |die: &Die| die.declaration().parent();
        let around = std::iter::successors(outer(function), outer).take(MAX_ENCLOSING_SCOPES);
        let blocks: Vec<Die> = around
            .filter(|die| matches!(die.tag(), DW_TAG_subprogram | DW_TAG_lexical_block))
            .collect();
        if blocks.is_empty() {
            return None;
        }
        Self { blocks, ..self.clone() }.in_blocks(name, domain, Some(self))
    }

    /// A name, perhaps qualified, that is declared outside functions. It is looked for in the
    /// enclosing classes and namespaces from the inside out, and where `using` leads.
    pub fn global(&self, name: &str, domain: Domain) -> Option<Entity> {
        let pattern = NamePattern::function(name, false);
        if !pattern.has_parameters() {
            if let found @ Some(_) = self.in_enclosing_functions(name, domain) {
                return found;
            }
            // In CUDA code, what is in a namespace also goes by the mangled name that nvcc
            // describes it with.
            let is_cuda = self.unit.as_ref().is_some_and(|root| root.unit.is_from_nvcc);
            let plain = crate::names::demangle(name)
                .filter(|plain| is_cuda && split_name(plain).parameters.is_none());
            let found = self.search(plain.as_deref().unwrap_or(name), domain, None);
            if self.language() == Some(Language::Fortran) && domain == Domain::Ordinary {
                // Such as the `c` and `x` that the maths library keeps to itself.
                let is_private = |entity: &Entity| match entity {
                    Entity::Variable(it) => !it.is_external() && it.language() != Language::Fortran,
                    Entity::Constant(ty, _) => ty.language() != Some(Language::Fortran),
                    _ => false,
                };
                return found
                    .filter(|it| !is_private(it))
                    .or_else(|| self.in_any_fortran_module(name));
            }
            return found;
        }
        let mut functions = self.overloads(split_name(name).name);
        functions.retain(|function| function.takes(&pattern));
        (!functions.is_empty()).then_some(Entity::Functions(functions))
    }

    /// Every function that a name could mean, the nearest first.
    pub fn overloads(&self, name: &str) -> Vec<Function> {
        let found = RefCell::default();
        self.search(name, Domain::Ordinary, Some(&found));
        found.into_inner()
    }

    fn search(
        &self,
        name: &str,
        domain: Domain,
        overloads: Option<&RefCell<Vec<Function>>>,
    ) -> Option<Entity> {
        let name = canonical_name(name);
        let mut prefixes = vec![String::new()];
        if !name.starts_with("::") && self.language().is_some_and(Language::is_cpp) {
            for own in self.blocks.last().map(Die::scope_names).unwrap_or_default() {
                prefixes.push(format!("{}{own}::", prefixes[prefixes.len() - 1]));
            }
        }
        let components = split_name(name.trim_start_matches("::")).components;
        let imports = self.imports(&self.blocks);
        let search = Search { scope: self, imports: &imports, domain, overloads };
        let in_blocks = search.through_imports(None, &components, &mut Vec::new());
        in_blocks.or_else(|| {
            prefixes
                .iter()
                .rev()
                .find_map(|prefix| search.in_namespace(prefix, &components, &mut Vec::new()))
        })
    }

    /// What the ELF symbol tables know of a name.
    pub fn symbol(&self, name: &str) -> Option<Entity> {
        let pattern = NamePattern::exact(name);
        let found = self.search_order().into_iter().flat_map(|module| {
            let mut symbols = module.symbols_matching(&pattern);
            if name.ends_with("@plt") {
                symbols.extend(module.symbol(name));
            }
            symbols.into_iter().map(move |symbol| (module.clone(), symbol))
        });
        let best = found
            .min_by_key(|(module, symbol)| !symbol.global && Some(module) != self.module.as_ref());
        let (module, symbol) = best.or_else(|| {
            let stub = |module: &LoadedModule| {
                Some((module.clone(), module.symbol(&format!("{name}@plt"))?))
            };
            self.program.modules().iter().find_map(stub)
        })?;
        let function = symbol.is_code().then(|| Function::from_symbol(&module, symbol.clone()));
        Some(
            function
                .filter(Function::has_debug_info)
                .map_or(Entity::Symbol(module, symbol), |f| Entity::Functions(vec![f])),
        )
    }

    /// The ELF symbol with exactly this (mangled) name, as code here would reach it.
    pub fn linked_symbol(&self, linkage_name: &str) -> Option<Symbol> {
        let order = self.search_order();
        let exported = order
            .iter()
            .find_map(|module| Some(module.relocate(module.module.exported_symbol(linkage_name)?)));
        exported.or_else(|| order.iter().find_map(|module| module.symbol(linkage_name)))
    }

    /// The scope's own module, then those for the same processor, then the rest.
    fn search_order(&self) -> Vec<LoadedModule> {
        let mut modules = self.program.modules().to_vec();
        let on_gpu = self.module.as_ref().is_some_and(|own| own.module.arch().is_gpu());
        modules.sort_by_key(|module| {
            (Some(module) != self.module.as_ref(), module.module.arch().is_gpu() != on_gpu)
        });
        modules
    }

    fn imports(&self, blocks: &[Die]) -> Vec<Import> {
        let Some(root) = self.unit.as_ref().filter(|root| root.language().is_cpp()) else {
            return Vec::new();
        };
        let is_import = |tag| matches!(tag, DW_TAG_imported_module | DW_TAG_imported_declaration);
        let import = |home: Option<String>, die: Die| {
            let source = die.reference(DW_AT_import)?;
            let name = if die.tag() == DW_TAG_imported_module {
                None
            } else {
                die.string(DW_AT_name).or_else(|| source.name())
            };
            Some(Import { home, name, source })
        };
        let line = self
            .pc
            .and_then(|pc| self.module.as_ref()?.line_at(pc))
            .map(|info| u64::from(info.line));
        // GCC before 13 gives a directive the line where its block ends.
        let line = if root.unit.is_from_clang() { line } else { None };
        let reached = |die: &Die| {
            is_import(die.tag()) && die.constant(DW_AT_decl_line) <= line.or(Some(u64::MAX))
        };
        let in_blocks = blocks.iter().flat_map(block_entries).filter(reached);
        let mut imports: Vec<Import> = in_blocks.filter_map(|die| import(None, die)).collect();
        let mut namespaces = vec![(String::new(), root.clone())];
        while let Some((prefix, namespace)) = namespaces.pop() {
            for die in namespace.children_tagged(|tag| is_import(tag) || tag == DW_TAG_namespace) {
                match die.name() {
                    _ if is_import(die.tag()) => imports.extend(import(Some(prefix.clone()), die)),
                    Some(name) => {
                        // An inline namespace is as if a directive stood beside it.
                        if die.flag(DW_AT_export_symbols) && !is_transparent(&name) {
                            let home = Some(prefix.clone());
                            imports.push(Import { home, name: None, source: die.clone() });
                        }
                        namespaces.push((format!("{prefix}{name}::"), die));
                    }
                    None => namespaces.push((prefix.clone(), die)),
                }
            }
        }
        imports
    }

    /// The entity with exactly this qualified name.
    fn declared(&self, name: &str, domain: Domain) -> Option<Entity> {
        let pattern = NamePattern::exact(name);
        let modules = self.search_order();
        // The code for a GPU can be asked about its types before it is loaded.
        let found = self.declared_in(&modules, &pattern, domain).map(|found| {
            if found.is_private_to_library && domain == Domain::Ordinary {
                self.rather_than(&found.entity, &modules, &pattern).unwrap_or(found.entity)
            } else {
                found.entity
            }
        });
        let found = found.or_else(|| {
            let unloaded =
                self.declared_in(self.program.embedded_device_code().modules(), &pattern, domain);
            unloaded.map(|it| it.entity).filter(|entity| !matches!(entity, Entity::Functions(_)))
        })?;
        let twin = match &found {
            Entity::Variable(variable) if !self.is_own_device_code(variable.module()) => {
                variable.device_twin(&self.program, &pattern, self.unit.as_ref())
            }
            _ => None,
        };
        Some(twin.map_or(found, Entity::Variable))
    }

    /// What a name more likely means than something that a library keeps to one of its files. A
    /// program is often stopped in the C library, which has its own `lock`, `state` and `buffer`.
    fn rather_than(
        &self,
        private: &Entity,
        modules: &[LoadedModule],
        pattern: &NamePattern,
    ) -> Option<Entity> {
        let is_executable = |module| Some(module) == self.program.executable();
        let is_variable = matches!(private, Entity::Variable(_));
        modules.iter().filter(|module| is_variable || is_executable(module)).find_map(|module| {
            let found =
                self.declared_in(std::slice::from_ref(module), pattern, Domain::Ordinary)?;
            let is_better = match &found.entity {
                Entity::Variable(it) => !it.is_declaration() && !found.is_private_to_library,
                Entity::Functions(_) | Entity::Constant(..) => is_executable(module),
                _ => false,
            };
            is_better.then_some(found.entity)
        })
    }

    fn is_own_device_code(&self, module: &LoadedModule) -> bool {
        module.module.arch().is_gpu() && self.module.as_ref() == Some(module)
    }

    fn declared_in(
        &self,
        modules: &[LoadedModule],
        pattern: &NamePattern,
        domain: Domain,
    ) -> Option<Declared> {
        let mut fallback: Option<(u8, Declared)> = None;
        for module in modules {
            let Some(dwarf) = module.module.dwarf() else { continue };
            let own_unit = match &self.unit {
                Some(root) if Some(module) == self.module.as_ref() => Some(root.unit.index),
                _ => None,
            };
            let mut seen_kinds = Vec::new();
            // A class's name is hidden by anything else of that name, and every unit has a copy of
            // the class.
            let classes = indexed(dwarf, pattern, |kind| kind == Kind::Tag, own_unit).take(1);
            for (kind, die) in
                indexed(dwarf, pattern, |kind| kind != Kind::Tag && domain != Domain::Tag, own_unit)
                    .chain(classes)
            {
                let is_type =
                    !matches!(kind, Kind::Function | Kind::Variable | Kind::VariableDeclaration);
                if !self.admits(domain, kind, &die)
                    || kind == Kind::Function && seen_kinds.contains(&kind)
                {
                    continue;
                }
                let in_own_unit = Some(die.unit.index) == own_unit;
                // Lower is better: what is visible here, then other files' private names, then mere
                // declarations.
                let rank = match kind {
                    Kind::VariableDeclaration => 4,
                    Kind::Variable
                        if Variable::new(module, die.clone()).stray_owner().is_some() =>
                    {
                        continue;
                    }
                    Kind::Variable
                        if !die.has(DW_AT_location)
                            && !die.has(DW_AT_const_value)
                            && !in_own_unit =>
                    {
                        3
                    }
                    Kind::Tag if domain == Domain::Ordinary => 1,
                    _ if is_type || in_own_unit || die.inherited_flag(DW_AT_external) => 0,
                    _ => 2,
                };
                let is_private_to_library = !in_own_unit
                    && !die.inherited_flag(DW_AT_external)
                    && !module.module.arch().is_gpu()
                    && Some(module) != self.program.executable();
                let found = match kind {
                    Kind::Function => overloads(module, pattern, own_unit),
                    _ => entity(module, kind, die),
                };
                let found = found.map(|entity| Declared { entity, is_private_to_library });
                seen_kinds.push(kind);
                match found {
                    Some(found) if rank == 0 => return Some(found),
                    Some(found) if fallback.as_ref().is_none_or(|(best, _)| rank < *best) => {
                        fallback = Some((rank, found))
                    }
                    _ => {}
                }
            }
            if fallback.as_ref().is_some_and(|(rank, _)| *rank <= 2) {
                break;
            }
        }
        fallback.map(|(_, found)| found)
    }
}

/// The functions of a name in a module. The unit's own static function hides those of other units.
fn overloads(
    module: &LoadedModule,
    pattern: &NamePattern,
    own_unit: Option<u32>,
) -> Option<Entity> {
    let mut functions = module.described_functions(pattern, false);
    functions.sort_by_key(|function| {
        (function.die().map(|die| die.unit.index) != own_unit, !function.is_external())
    });
    let mut signatures = std::collections::HashSet::new();
    functions.retain(|function| signatures.insert(function.signature()));
    (!functions.is_empty()).then_some(Entity::Functions(functions))
}

fn entity(module: &LoadedModule, kind: Kind, die: Die) -> Option<Entity> {
    Some(match kind {
        Kind::Variable | Kind::VariableDeclaration => Entity::Variable(Variable::new(module, die)),
        Kind::Function => Entity::Functions(vec![Function::described(module, die)]),
        Kind::Typedef if die.tag() == DW_TAG_template_type_parameter => {
            Entity::Type(Type::of_entry(&die))
        }
        Kind::Tag | Kind::Typedef => Entity::Type(Type::from_die(&die)),
        Kind::Namespace => Entity::Namespace(die.qualified_name()?),
        Kind::Module => Entity::FortranModule(die.name()?),
        Kind::Enumerator => {
            let ty = if die.tag() == DW_TAG_enumerator {
                Type::from_die(&die.parent()?)
            } else {
                Type::of_entry(&die)
            };
            let bytes = constant_bytes(&die, &ty)?;
            Entity::Constant(ty, bytes)
        }
    })
}

struct Search<'a> {
    scope: &'a LexicalScope,
    imports: &'a [Import],
    domain: Domain,
    /// Where functions are gathered, if the search is to go on past them.
    overloads: Option<&'a RefCell<Vec<Function>>>,
}

impl Search<'_> {
    fn declared(&self, name: &str) -> Option<Entity> {
        match (self.scope.declared(name, self.domain)?, self.overloads) {
            (Entity::Functions(functions), Some(overloads)) => {
                overloads.borrow_mut().extend(functions);
                None
            }
            (found, _) => Some(found),
        }
    }

    /// `path` holds the namespaces being searched, since directives may lead in a circle.
    fn in_namespace(
        &self,
        prefix: &str,
        components: &[&str],
        path: &mut Vec<String>,
    ) -> Option<Entity> {
        let name = format!("{prefix}{}", components.join("::"));
        if path.len() >= MAX_IMPORT_DEPTH || path.contains(&name) {
            return None;
        }
        if let Some(found) = self.declared(&name) {
            return Some(found);
        }
        path.push(name);
        let found = self.imports_below(prefix, components, path);
        path.pop();
        found
    }

    fn imports_below(
        &self,
        prefix: &str,
        components: &[&str],
        path: &mut Vec<String>,
    ) -> Option<Entity> {
        self.through_imports(Some(prefix), components, path).or_else(|| match components {
            [first, rest @ ..] if !rest.is_empty() => {
                self.imports_below(&format!("{prefix}{first}::"), rest, path)
            }
            _ => None,
        })
    }

    fn through_imports(
        &self,
        home: Option<&str>,
        components: &[&str],
        path: &mut Vec<String>,
    ) -> Option<Entity> {
        let (first, rest) = components.split_first()?;
        let mut found =
            self.imports.iter().filter(|import| import.home.as_deref() == home).filter_map(
                |import| {
                    if import.name.as_ref().is_some_and(|name| name != first) {
                        return None;
                    }
                    // An alias may name another alias.
                    let sources = std::iter::successors(Some(import.source.clone()), |die| {
                        die.reference(DW_AT_import)
                    });
                    let source = sources.take(MAX_IMPORT_DEPTH).last()?;
                    let name =
                        source.scope_prefix() + &source.scope_name().or_else(|| source.name())?;
                    let entity = match import.name {
                        None => self.in_namespace(&(name + "::"), components, path),
                        Some(_) if rest.is_empty() => self.declared(&name),
                        Some(_) => self.in_namespace(&(name + "::"), rest, path),
                    };
                    Some((entity?, import.name.is_none()))
                },
            );
        let (first, by_directive) = found.next()?;
        let name_of = |entity: &Entity| {
            if let Entity::Variable(it) = entity { it.die.qualified_name() } else { None }
        };
        if !by_directive {
            return Some(first);
        }
        let Some(name) = name_of(&first) else { return Some(first) };
        let (directed, declared): (Vec<_>, Vec<_>) =
            found.partition(|(_, by_directive)| *by_directive);
        let names: BTreeSet<String> =
            directed.iter().filter_map(|(it, _)| name_of(it)).chain([name]).collect();
        Some(match declared.into_iter().next() {
            Some((hiding, _)) => hiding,
            None if names.len() > 1 => Entity::Ambiguous(names.into_iter().collect()),
            None => first,
        })
    }
}
