//! A unit's scopes as a tree that can be walked, with the names that each declares.

use std::ops::Range;

use gimli::constants::*;

use super::{Entity, LexicalScope, block_entries, declares_something, entity, indexed};
use crate::dwarf::index::Kind;
use crate::dwarf::{Die, is_class_tag};
use crate::function::{blocks_at, is_function_tag};
use crate::names::NamePattern;
use crate::{
    Function, Language, LineInfo, LoadedModule, Program, SourceFile, SourcePosition, Type,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BlockKind {
    /// What a unit gives to the whole program.
    Global,
    /// What it keeps to itself.
    Static,
    /// A function's body, or a part of one.
    Code,
}

#[derive(Clone)]
pub struct Block {
    module: LoadedModule,
    die: Die,
    kind: BlockKind,
}

/// Something that has a name in the debug information.
#[derive(Clone)]
pub struct Named {
    module: LoadedModule,
    die: Die,
}

/// The same file, wherever it is loaded now.
fn reloaded(module: &LoadedModule, program: &Program) -> Option<LoadedModule> {
    let is_it = |it: &&LoadedModule| std::sync::Arc::ptr_eq(&it.module, &module.module);
    let mut copies = program.modules().iter().filter(is_it);
    copies.clone().find(|it| *it == module).or_else(|| copies.next()).cloned()
}

fn is_scope(die: &Die) -> bool {
    let is_block = is_function_tag(die.tag()) || die.tag() == DW_TAG_lexical_block;
    is_block && !die.ranges().is_empty() && declares_something(die)
}

impl Block {
    /// The innermost one around an address.
    pub fn at(program: &Program, address: u64) -> Option<Self> {
        let module = program.module_at(address)?;
        match blocks_at(module, address).into_iter().find(declares_something) {
            Some(die) => Some(Self::of_code(module, die)),
            None => Some(Self::of_unit(module, &module.unit_at(address)?)),
        }
    }

    pub fn of_scope(scope: &LexicalScope) -> Option<Self> {
        let module = scope.module.as_ref()?;
        match scope.blocks.iter().find(|die| declares_something(die)) {
            Some(die) => Some(Self::of_code(module, die.clone())),
            None => Some(Self::of_unit(module, scope.unit.as_ref()?)),
        }
    }

    fn of_code(module: &LoadedModule, die: Die) -> Self {
        Self { module: module.clone(), die, kind: BlockKind::Code }
    }

    fn of_unit(module: &LoadedModule, die: &Die) -> Self {
        Self { module: module.clone(), die: die.root(), kind: BlockKind::Static }
    }

    /// `None` once its file is no part of the program.
    pub fn as_loaded_in(&self, program: &Program) -> Option<Self> {
        Some(Self { module: reloaded(&self.module, program)?, ..self.clone() })
    }

    pub fn module(&self) -> &LoadedModule {
        &self.module
    }

    pub fn kind(&self) -> BlockKind {
        self.kind
    }

    /// With its kind, this tells it from the module's other blocks.
    pub fn key(&self) -> u64 {
        self.die.key()
    }

    pub fn static_block(&self) -> Self {
        Self::of_unit(&self.module, &self.die)
    }

    pub fn ranges(&self) -> Vec<Range<u64>> {
        self.die.ranges().into_iter().map(|range| self.module.range_to_runtime(range)).collect()
    }

    pub fn function(&self) -> Option<Named> {
        is_function_tag(self.die.tag()).then(|| self.named(self.die.clone()))
    }

    fn named(&self, die: Die) -> Named {
        Named { module: self.module.clone(), die }
    }

    pub fn parent(&self) -> Option<Self> {
        match self.kind {
            BlockKind::Global => None,
            BlockKind::Static => Some(Self { kind: BlockKind::Global, ..self.clone() }),
            BlockKind::Code => {
                let outer = std::iter::successors(self.die.parent(), Die::parent).find(is_scope);
                Some(
                    outer.map_or_else(|| self.static_block(), |it| Self::of_code(&self.module, it)),
                )
            }
        }
    }

    pub fn children(&self) -> Vec<Self> {
        if self.kind == BlockKind::Global {
            return vec![self.static_block()];
        }
        let mut found = Vec::new();
        let mut pending: Vec<Die> = self.die.children().collect();
        while let Some(die) = pending.pop() {
            if is_scope(&die) {
                found.push(Self::of_code(&self.module, die));
            } else if matches!(die.tag(), DW_TAG_namespace | DW_TAG_module | DW_TAG_lexical_block) {
                pending.extend(die.children());
            }
        }
        found.sort_by_key(|block| block.ranges().first().map(|range| range.start));
        found
    }

    /// Those that it declares itself, in their order.
    pub fn names(&self) -> Vec<Named> {
        let entries = match self.kind {
            BlockKind::Code => block_entries(&self.die),
            _ => self.die.children().collect(),
        };
        let mut names = Vec::new();
        let mut pending: Vec<Die> = entries.into_iter().rev().collect();
        while let Some(die) = pending.pop() {
            if matches!(die.tag(), DW_TAG_namespace | DW_TAG_module | DW_TAG_enumeration_type) {
                let inner: Vec<Die> = die.children().collect();
                pending.extend(inner.into_iter().rev());
            }
            let named = self.named(die);
            let belongs = match self.kind {
                BlockKind::Code => true,
                kind => named.is_global() == (kind == BlockKind::Global),
            };
            if belongs && named.is_definition() {
                names.push(named);
            }
        }
        names
    }

    /// Where names are looked up from inside it.
    pub fn scope(&self, program: &Program) -> LexicalScope {
        let around = std::iter::successors(Some(self.clone()), Self::parent);
        let mut blocks: Vec<Die> =
            around.take_while(|it| it.kind == BlockKind::Code).map(|it| it.die).collect();
        if let Some(last) = blocks.iter().position(|block| is_function_tag(block.tag())) {
            blocks.truncate(last + 1);
        }
        let is_code = self.kind == BlockKind::Code;
        LexicalScope {
            program: program.clone(),
            module: Some(self.module.clone()),
            unit: Some(self.die.root()),
            blocks,
            pc: self.ranges().first().filter(|_| is_code).map(|range| range.start),
            listed: None,
            language: None,
        }
    }

    /// The file that its unit was compiled from.
    pub fn file(&self) -> SourceFile {
        SourceFile::new(&self.die.unit.name, &self.die.unit.directory)
    }

    pub fn producer(&self) -> Option<String> {
        self.die.root().string(DW_AT_producer)
    }

    /// The rows of its unit's line table, as [`LoadedModule::line_tables`] gives them.
    pub fn line_table(&self) -> Vec<LineInfo> {
        self.module.line_table_of(&self.die)
    }
}

impl Named {
    /// What `name` was found to mean. `None` for what has no entry of its own.
    pub fn of(entity: &Entity, name: &str, program: &Program) -> Option<Self> {
        let die = match entity {
            Entity::Variable(variable) => {
                return Some(Self { module: variable.module().clone(), die: variable.die.clone() });
            }
            Entity::Functions(functions) => return Self::of_function(functions.first()?),
            Entity::Type(ty) => return Self::of_type(ty, program),
            Entity::Constant(ty, _) => {
                let own = name.rsplit("::").next();
                ty.bare().die()?.children().find(|die| die.name().as_deref() == own)?
            }
            _ => return None,
        };
        Self::in_program(die, program)
    }

    pub fn of_function(function: &Function) -> Option<Self> {
        Some(Self { module: function.module().clone(), die: function.die()?.clone() })
    }

    pub fn of_type(ty: &Type, program: &Program) -> Option<Self> {
        let mut parts = std::iter::successors(Some(ty), |ty| match ty.kind() {
            crate::TypeKind::Qualified(_, inner) => Some(inner),
            _ => ty.target(),
        });
        Self::in_program(parts.find_map(Type::die)?.clone(), program)
    }

    fn in_program(die: Die, program: &Program) -> Option<Self> {
        let module = program.modules().iter().find(|module| module.describes(&die))?;
        Some(Self { module: module.clone(), die })
    }

    /// Every definition of a qualified name outside functions, a unit's own included.
    pub fn all_in(module: &LoadedModule, name: &str) -> Vec<Self> {
        let Some(dwarf) = module.module.dwarf() else { return Vec::new() };
        let pattern = NamePattern::exact(name);
        let all = indexed(dwarf, &pattern, |_| true, None);
        all.map(|(_, die)| Self { module: module.clone(), die })
            .filter(Self::is_definition)
            .collect()
    }

    /// `None` once its file is no part of the program.
    pub fn as_loaded_in(&self, program: &Program) -> Option<Self> {
        Some(Self { module: reloaded(&self.module, program)?, die: self.die.clone() })
    }

    /// Tells it from the module's other names.
    pub fn key(&self) -> u64 {
        self.die.key()
    }

    fn kind(&self) -> Option<Kind> {
        Some(match self.die.tag() {
            DW_TAG_variable | DW_TAG_formal_parameter | DW_TAG_constant => Kind::Variable,
            DW_TAG_typedef | DW_TAG_base_type => Kind::Typedef,
            DW_TAG_enumerator => Kind::Enumerator,
            DW_TAG_enumeration_type => Kind::Tag,
            tag if is_class_tag(tag) => Kind::Tag,
            tag if is_function_tag(tag) => Kind::Function,
            _ => return None,
        })
    }

    fn is_definition(&self) -> bool {
        let exists = match self.kind() {
            Some(Kind::Function) => !self.die.ranges().is_empty(),
            Some(_) => !self.die.flag(DW_AT_declaration),
            None => self.die.tag() == DW_TAG_label,
        };
        exists && self.die.name().is_some()
    }

    /// `None` for a label.
    pub fn entity(&self) -> Option<Entity> {
        entity(&self.module, self.kind()?, self.die.clone())
    }

    pub fn label_address(&self) -> Option<u64> {
        Some(self.module.to_runtime(self.die.address(DW_AT_low_pc)?))
    }

    /// Whether it is the name after `struct`, `union`, `class` or `enum`.
    pub fn is_tag(&self) -> bool {
        self.kind() == Some(Kind::Tag)
    }

    /// Whether other units can name it.
    pub fn is_global(&self) -> bool {
        let is_of_class = matches!(self.kind(), Some(Kind::Tag | Kind::Enumerator));
        self.die.inherited_flag(DW_AT_external) || is_of_class && self.language().is_cpp()
    }

    pub fn is_artificial(&self) -> bool {
        self.die.inherited_flag(DW_AT_artificial)
    }

    /// Qualified, and for a C++ function with its parameters.
    pub fn name(&self) -> String {
        match self.kind() {
            Some(Kind::Function) => crate::function::signature(&self.die),
            _ => self.die.qualified_name().unwrap_or_default(),
        }
    }

    pub fn linkage_name(&self) -> Option<String> {
        self.die.linkage_name()
    }

    pub fn language(&self) -> Language {
        self.die.language()
    }

    pub fn declared_at(&self) -> Option<SourcePosition> {
        let of_enum = || self.die.parent().filter(|_| self.kind() == Some(Kind::Enumerator));
        self.die.declared_at().or_else(|| of_enum()?.declared_at())
    }

    pub fn unit(&self) -> Block {
        Block::of_unit(&self.module, &self.die)
    }
}
