//! What a name means in Fortran: host association, `use` and common blocks.

use std::collections::{BTreeMap, BTreeSet};

use gimli::constants::*;
use wb_target::Machine;

use super::constructs::Visibility;
use super::{Domain, Entity, LexicalScope, MAX_ENCLOSING_SCOPES, block_entries, entity, indexed};
use crate::dwarf::Die;
use crate::dwarf::index::Kind;
use crate::names::NamePattern;
use crate::{
    Category, Declaration, Error, Frame, Function, Language, LoadedModule, Program, Result,
    Variable,
};

/// A common block, as one procedure declares it.
pub struct CommonBlock {
    pub name: String,
    pub variables: Vec<Variable>,
}

fn is_named(die: &Die, name: &str) -> bool {
    let own = crate::openmp::array_of_data(die).or_else(|| die.name());
    own.is_some_and(|own| own.eq_ignore_ascii_case(name))
}

fn line_of(die: &Die) -> u32 {
    die.declared_at().map_or(0, |at| at.line)
}

/// The search for one name through the modules that a procedure uses.
struct Search<'a> {
    scope: &'a LexicalScope,
    /// Each module is searched once for a name, however many others pass it on.
    visited: Vec<(String, String)>,
    visibility: Option<Visibility>,
}

impl Search<'_> {
    /// A name that a procedure, block or module declares, or gets by `use`.
    fn in_unit(&mut self, loaded: &LoadedModule, unit: &Die, name: &str) -> Option<Entity> {
        let entries = block_entries(unit);
        let is_visible = |die: &&Die| self.visibility.as_ref().is_none_or(|it| it.admits(die));
        let mut declared: Vec<&Die> =
            entries.iter().filter(|die| is_named(die, name)).filter(is_visible).collect();
        // The innermost construct's is the last to be declared.
        declared.sort_by_key(|die| std::cmp::Reverse(line_of(die)));
        if let Some(found) = declared.iter().find_map(|die| self.declared(loaded, die)) {
            return Some(found);
        }
        entries.iter().find_map(|die| match die.tag() {
            DW_TAG_imported_declaration => self.by_use_only(loaded, die, name),
            DW_TAG_imported_module => self.by_use(loaded, die, name),
            _ => None,
        })
    }

    fn declared(&mut self, loaded: &LoadedModule, die: &Die) -> Option<Entity> {
        let definition = || self.scope.declared(&die.qualified_name()?, Domain::Ordinary);
        match die.tag() {
            // A member of a namelist is marked so, although it has a location.
            DW_TAG_variable if die.flag(DW_AT_declaration) && !die.has(DW_AT_location) => {
                definition().or_else(|| entity(loaded, Kind::Variable, die.clone()))
            }
            DW_TAG_variable | DW_TAG_formal_parameter | DW_TAG_constant => {
                entity(loaded, Kind::Variable, die.clone())
            }
            DW_TAG_subprogram if die.ranges().is_empty() => definition(),
            DW_TAG_subprogram => entity(loaded, Kind::Function, die.clone()),
            DW_TAG_structure_type | DW_TAG_typedef => entity(loaded, Kind::Tag, die.clone()),
            _ => None,
        }
    }

    /// `use m, only: name`, or `name => other`.
    fn by_use_only(&mut self, loaded: &LoadedModule, import: &Die, name: &str) -> Option<Entity> {
        let source = import.reference(DW_AT_import)?;
        let local_name = import.string(DW_AT_name).or_else(|| source.name())?;
        if !local_name.eq_ignore_ascii_case(name) {
            return None;
        }
        // The entry may be a stub, or the abstract instance that link-time compilation leaves.
        let module = source.scopes().first().and_then(Die::name);
        let original = module.and_then(|module| self.in_module(&module, &source.name()?));
        original.or_else(|| self.declared(loaded, &source))
    }

    /// `use m`, whose children rename some of the module's names.
    fn by_use(&mut self, loaded: &LoadedModule, import: &Die, name: &str) -> Option<Entity> {
        let renames: Vec<Die> = import.children().collect();
        if let Some(found) = renames.iter().find_map(|it| self.by_use_only(loaded, it, name)) {
            return Some(found);
        }
        let mut renamed = renames.iter().filter_map(|rename| rename.reference(DW_AT_import));
        if renamed.any(|source| is_named(&source, name)) {
            return None;
        }
        let module = import.reference(DW_AT_import)?;
        self.in_module(&module.name()?, name).or_else(|| {
            let mut stubs = module.children().filter(|die| is_named(die, name));
            stubs.find_map(|die| self.declared(loaded, &die))
        })
    }

    fn in_module(&mut self, module: &str, name: &str) -> Option<Entity> {
        let key = (module.to_owned(), name.to_owned());
        if self.visited.contains(&key) {
            return None;
        }
        self.visited.push(key);
        // The index leads to the entry that has a location, which the module's own may not be.
        let qualified = format!("{module}::{}", name.to_ascii_lowercase());
        if let found @ Some(_) = self.scope.declared(&qualified, Domain::Ordinary) {
            return found;
        }
        let pattern = NamePattern::exact(module);
        self.scope.search_order().iter().find_map(|loaded| {
            let dwarf = loaded.module.dwarf()?;
            indexed(dwarf, &pattern, |kind| kind == Kind::Module, None)
                .find_map(|(_, definition)| self.in_unit(loaded, &definition, name))
        })
    }
}

impl LexicalScope {
    /// The blocks around the pc, then the procedure's hosts and their module.
    fn scoping_units(&self) -> Vec<Die> {
        let host = |die: &Die| match die.parent() {
            Some(parent) if die.tag() != DW_TAG_inlined_subroutine && parent != die.root() => {
                Some(parent)
            }
            _ => die.declaration().parent(),
        };
        let hosts = std::iter::successors(self.blocks.last().and_then(host), host)
            .take(MAX_ENCLOSING_SCOPES)
            .take_while(|die| *die != die.root());
        self.blocks.iter().cloned().chain(hosts).collect()
    }

    pub(super) fn fortran_local(&self, name: &str) -> Option<Entity> {
        let loaded = self.module.as_ref()?;
        let visibility = self.visibility();
        if let found @ Some(_) = visibility.as_ref().and_then(|it| self.rivals(name, it)) {
            return found;
        }
        let mut search = Search { scope: self, visited: Vec::new(), visibility };
        let found = self.scoping_units().iter().find_map(|unit| match unit.tag() {
            DW_TAG_module => search.in_module(&unit.name()?, name),
            _ => search.in_unit(loaded, unit, name),
        });
        found
            .or_else(|| {
                let mut around = self.function()?.variables_around_flang_loop().into_iter();
                around.find(|it| it.name().eq_ignore_ascii_case(name)).map(Entity::Variable)
            })
            .or_else(|| {
                let kernel = self.function()?.flang_kernel()?;
                let mut uses = kernel.children_tagged(|tag| tag == DW_TAG_imported_module);
                uses.find_map(|import| search.by_use(loaded, &import, name))
            })
    }

    /// The variables of one name, where it would take the source to choose among them.
    fn rivals(&self, name: &str, visibility: &Visibility) -> Option<Entity> {
        let mut namesakes: Vec<Die> = self.blocks.iter().flat_map(block_entries).collect();
        namesakes.retain(|die| is_named(die, name) && visibility.admits(die));
        let lines: BTreeSet<u32> = namesakes.iter().map(line_of).collect();
        let names = lines.iter().map(|line| format!("that of line {line}"));
        let is_in_doubt = lines.len() > 1 && namesakes.iter().any(|die| visibility.doubts(die));
        is_in_doubt.then(|| Entity::Ambiguous(names.collect()))
    }

    /// The variables of a `namelist` group.
    pub fn namelist(&self, name: &str) -> Option<Vec<Variable>> {
        let loaded = self.module.as_ref()?;
        let units = self.scoping_units();
        let mut groups =
            units.iter().flat_map(|unit| unit.children_tagged(|tag| tag == DW_TAG_namelist));
        let group = groups.find(|group| is_named(group, name))?;
        let variable = |item: Die| {
            let die = item.reference(DW_AT_namelist_item)?;
            let mut search = Search { scope: self, visited: Vec::new(), visibility: None };
            match search.declared(loaded, &die)? {
                Entity::Variable(variable) => Some(variable),
                _ => None,
            }
        };
        group.children().map(variable).collect()
    }

    /// `module::name`, which may be one that the module gets from another.
    pub fn in_fortran_module(&self, module: &str, name: &str) -> Option<Entity> {
        Search { scope: self, visited: Vec::new(), visibility: None }.in_module(module, name)
    }

    /// A procedure of any module or host, or a constant, whose `use` gfortran does not record.
    /// With no frame to say which modules are used, a variable too.
    pub(super) fn in_any_fortran_module(&self, name: &str) -> Option<Entity> {
        let pattern = NamePattern::function(name, false);
        let wanted = |kind| kind == Kind::Function || kind == Kind::Variable;
        let mut found: Vec<(String, Entity)> = Vec::new();
        for loaded in self.search_order() {
            let Some(dwarf) = loaded.module.dwarf() else { continue };
            for (kind, die) in indexed(dwarf, &pattern, wanted, None) {
                if die.tag() == DW_TAG_variable && self.pc.is_some() {
                    continue;
                }
                let qualified = die.qualified_name().unwrap_or_default();
                if die.language() == Language::Fortran && found.iter().all(|it| it.0 != qualified) {
                    found.extend(entity(&loaded, kind, die).map(|entity| (qualified, entity)));
                }
            }
        }
        if found.len() > 1 {
            return Some(Entity::Ambiguous(found.into_iter().map(|(name, _)| name).collect()));
        }
        found.pop().map(|(_, entity)| entity)
    }

    /// Those that the procedure, its hosts and its module declare.
    pub fn common_blocks(&self) -> Vec<CommonBlock> {
        let Some(loaded) = &self.module else { return Vec::new() };
        let describe = |block: Die| CommonBlock {
            name: block.name().unwrap_or_default(),
            variables: block.children().map(|die| Variable::new(loaded, die)).collect(),
        };
        let units = self.scoping_units();
        let blocks =
            units.iter().flat_map(|unit| unit.children_tagged(|tag| tag == DW_TAG_common_block));
        blocks.map(describe).collect()
    }
}

impl Function {
    /// Whether this is a Fortran `program`.
    pub fn is_main_program(&self) -> bool {
        self.die().is_some_and(is_main_program)
    }

    /// The procedure that contains this one.
    pub fn host(&self) -> Option<Self> {
        let parent = self.die()?.parent().filter(|it| it.tag() == DW_TAG_subprogram)?;
        Some(Self::described(self.module(), parent))
    }

    /// What a contained procedure is passed, to reach the variables in its host's `frame`. `None`
    /// if it uses none.
    ///
    /// GCC passes the address of a struct in that frame. DWARF does not say where that is, but the
    /// host's own calls show it.
    pub fn static_chain(
        &self,
        frame: Option<&Frame>,
        machine: &dyn Machine,
    ) -> Result<Option<u64>> {
        let Some(die) = self.die() else { return Ok(None) };
        if die.unit.is_from_gcc() && !die.has(DW_AT_static_link) {
            return Ok(None);
        }
        let from_code = || {
            let (pointer, size) = crate::processor::of(machine.arch()).frame_pointer()?;
            let base = frame?.register(pointer).read_number(machine, size).ok()?;
            Some(base.wrapping_add_signed(self.host()?.chain_offset_in_calls()?))
        };
        from_code().map(Some).ok_or_else(|| {
            let name = self.name();
            Error::Unsupported(format!("Cannot call {name}: its host's variables were not found."))
        })
    }

    /// How far from `%rbp` the struct is that unoptimised code passes to its contained procedures:
    /// `lea OFFSET(%rbp),REG; mov REG,%r10`, shortly before the call.
    fn chain_offset_in_calls(&self) -> Option<i64> {
        const CALL: u8 = 0xe8;
        const MAX_ARGUMENT_CODE: usize = 96;
        let module = self.module();
        let range = self.ranges().into_iter().next()?;
        let code = module.module.bytes_from(module.to_file(range.start))?;
        let code = code.get(..(range.end - range.start) as usize)?;
        let calls_contained = |at: usize| {
            let &[CALL, a, b, c, d, ..] = &code[at..] else { return false };
            let distance = i32::from_le_bytes([a, b, c, d]);
            let target = (range.start + at as u64 + 5).wrapping_add_signed(distance.into());
            module.functions_at(target).pop().is_some_and(|callee| {
                callee.entry() == target
                    && callee.host().as_ref() == Some(self)
                    && callee.die().is_some_and(|die| die.has(DW_AT_static_link))
            })
        };
        // The register is in bits 3 to 5 of both ModRM bytes.
        let is_pair =
            |load: u8, mode: u8, copy: u8| load & 0xc7 == mode && copy == load & 0x38 | 0xc2;
        let offset_at = |at: usize| match code[at..] {
            [0x48, 0x8d, load, offset, 0x49, 0x89, copy, ..] if is_pair(load, 0x45, copy) => {
                Some(i64::from(offset as i8))
            }
            [0x48, 0x8d, load, a, b, c, d, 0x49, 0x89, copy, ..] if is_pair(load, 0x85, copy) => {
                Some(i64::from(i32::from_le_bytes([a, b, c, d])))
            }
            _ => None,
        };
        let mut calls = (0..code.len()).filter(|&at| calls_contained(at));
        calls.find_map(|at| (at.saturating_sub(MAX_ARGUMENT_CODE)..at).rev().find_map(offset_at))
    }

    /// The `program` that this, a `main` of the compiler's making, calls.
    pub(crate) fn main_program(&self) -> Option<Self> {
        let unit = self.die()?.declaration().root();
        if unit.language() != Language::Fortran {
            return None;
        }
        let name = unit.children().find(is_main_program)?.name()?;
        let named = self.module().described_functions(&NamePattern::exact(&name), true);
        named.into_iter().find(Self::is_main_program)
    }
}

fn is_main_program(die: &Die) -> bool {
    die.language() == Language::Fortran
        && (die.inherited_flag(DW_AT_main_subprogram)
            || die.constant(DW_AT_calling_convention) == Some(DW_CC_program.0.into()))
}

impl Program {
    /// The functions or variables of Fortran's modules, by the module's name.
    pub fn module_members(
        &self,
        category: Category,
        wants_module: &dyn Fn(&str) -> bool,
        wants_name: &dyn Fn(&str) -> bool,
    ) -> BTreeMap<String, Vec<Declaration>> {
        let modules = self.declarations(Category::Modules, wants_module);
        let mut by_module: BTreeMap<String, Vec<Declaration>> = BTreeMap::new();
        let is_wanted = |name: &str| name.contains("::") && wants_name(name);
        for mut member in self.declarations(category, &is_wanted) {
            let outer = member.name.split("::").next();
            if let Some(module) = modules.iter().find(|module| Some(&*module.name) == outer)
                && member.language == Language::Fortran
            {
                // The compiler's own tables have no line.
                member.position = member.position.or_else(|| module.position.clone());
                by_module.entry(module.name.clone()).or_default().push(member);
            }
        }
        by_module
    }
}
