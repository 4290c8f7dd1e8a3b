//! Everything of a kind: for completion, and for the commands that list symbols and sources.

use std::collections::BTreeSet;

use gimli::constants::*;

use crate::dwarf::Die;
use crate::dwarf::index::Kind;
use crate::names::split_name;
use crate::{Language, LoadedModule, Program, SourceFile, SourcePosition, Symbol, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Category {
    Functions,
    Variables,
    Types,
    Enumerators,
    /// Fortran's.
    Modules,
}

impl Category {
    fn holds(self, kind: Kind) -> bool {
        match self {
            Self::Functions => kind == Kind::Function,
            Self::Variables => kind == Kind::Variable,
            Self::Types => matches!(kind, Kind::Tag | Kind::Typedef),
            Self::Enumerators => kind == Kind::Enumerator,
            Self::Modules => kind == Kind::Module,
        }
    }
}

/// A function, variable or type that has debug information.
pub struct Declaration {
    /// Qualified, and for a C++ function with its parameters.
    pub name: String,
    pub ty: Type,
    pub position: Option<SourcePosition>,
    pub is_external: bool,
    pub language: Language,
}

/// A compilation unit.
pub struct UnitInfo {
    pub file: SourceFile,
    pub language: Language,
    pub producer: Option<String>,
    pub dwarf_version: u16,
    pub has_macros: bool,
}

impl LoadedModule {
    fn indexed_entries(&self, category: Category) -> impl Iterator<Item = Die> {
        self.module.dwarf().into_iter().flat_map(move |dwarf| {
            let entries = dwarf
                .index()
                .iter()
                .zip(0..)
                .flat_map(|(entries, unit)| entries.iter().map(move |e| (unit, e)));
            entries
                .filter(move |(_, entry)| category.holds(entry.kind))
                .filter_map(|(unit, e)| dwarf.entry(unit, e.offset))
        })
    }

    /// Every source file that the module's line tables name, once each.
    pub fn source_files(&self) -> Vec<SourceFile> {
        let Some(dwarf) = self.module.dwarf() else { return Vec::new() };
        let mut seen = std::collections::HashSet::new();
        let roots = (0..dwarf.unit_count()).filter_map(|index| dwarf.root(index));
        let files = roots.flat_map(|root| root.dwarf.files(&root.unit).all().to_vec());
        files
            .filter(|file| {
                !file.name().ends_with("<built-in>")
                    && !file.name().is_empty()
                    && seen.insert(file.clone())
            })
            .collect()
    }
}

fn full_name(category: Category, die: &Die) -> Option<String> {
    match category {
        Category::Functions => Some(crate::function::signature(die)),
        Category::Types => Type::from_die(die).name().map(str::to_owned),
        _ => die.qualified_name(),
    }
}

impl Program {
    /// The declarations whose names pass `wanted`. Each unit gives its own copy of a shared one.
    pub fn declarations(
        &self,
        category: Category,
        wanted: &dyn Fn(&str) -> bool,
    ) -> Vec<Declaration> {
        let declare = |die: Die| {
            let has_storage = category != Category::Variables
                || die.has(DW_AT_location)
                || die.has(DW_AT_const_value);
            let name = full_name(category, &die).filter(|name| has_storage && wanted(name))?;
            let ty = if category == Category::Variables {
                Type::of_entry(&die)
            } else {
                Type::from_die(&die)
            };
            let position = die.declared_at();
            let is_external = die.inherited_flag(DW_AT_external);
            Some(Declaration { name, ty, position, is_external, language: die.language() })
        };
        self.modules()
            .iter()
            .flat_map(|module| module.indexed_entries(category))
            .filter_map(declare)
            .collect()
    }

    /// The ELF symbols of functions or variables whose demangled names pass `wanted`, and that the
    /// debug information does not describe.
    pub fn undescribed_symbols(
        &self,
        category: Category,
        wanted: &dyn Fn(&str) -> bool,
    ) -> Vec<Symbol> {
        let mut found = Vec::new();
        for module in self.modules() {
            let code = category == Category::Functions;
            let mut symbols: Vec<Symbol> = module
                .module
                .symbols()
                .filter(|s| s.is_code() == code && wanted(&s.name()))
                .collect();
            if code {
                symbols.retain(|symbol| {
                    module.functions_at(module.to_runtime(symbol.address)).is_empty()
                });
            } else if !symbols.is_empty() {
                let variables = module.indexed_entries(Category::Variables);
                let described: BTreeSet<String> =
                    variables.filter_map(|die| die.qualified_name()).collect();
                symbols.retain(|symbol| !described.contains(&symbol.name()));
            }
            symbols.sort_by_key(|symbol| symbol.address);
            found.extend(symbols.into_iter().map(|symbol| module.relocate(symbol)));
        }
        found
    }

    /// The names that start with `prefix`, sorted, and no more than `limit`. A function is also
    /// offered by what follows any of its scopes, as a breakpoint may name it that way.
    pub fn complete(&self, prefix: &str, categories: &[Category], limit: usize) -> Vec<String> {
        let mut names = BTreeSet::new();
        let typed = split_name(prefix);
        let word = crate::names::base_name(typed.components.last().copied().unwrap_or_default());
        let wild = categories == [Category::Functions];
        let mut offer = |name: String| {
            let after_scope = || {
                name.match_indices("::")
                    .any(|(at, _)| name[at + 2..].starts_with(prefix) && !name[..at].contains('('))
            };
            if name.starts_with(prefix) || wild && after_scope() {
                names.insert(name);
            }
            names.len() < limit
        };
        'modules: for module in self.modules().iter().chain(self.embedded_device_code().modules()) {
            let modules = categories.contains(&Category::Variables).then_some(&Category::Modules);
            for &category in categories.iter().chain(modules) {
                // A linkage name holds the names of the scopes too, which spares working them out.
                let may_match = |die: &Die| {
                    die.name().is_some_and(|name| name.starts_with(word))
                        || die.linkage_name().is_some_and(|name| name.contains(word))
                        || die.language() == Language::Fortran
                };
                let described = module
                    .indexed_entries(category)
                    .filter(may_match)
                    .filter_map(|die| full_name(category, &die));
                let listed = matches!(category, Category::Functions | Category::Variables);
                let symbols =
                    module.module.symbol_table().all().take_while(|_| listed).filter(|symbol| {
                        symbol.is_code() == (category == Category::Functions)
                            && symbol.linkage_name.contains(word)
                    });
                if !described.chain(symbols.map(|symbol| symbol.name())).all(&mut offer) {
                    break 'modules;
                }
            }
        }
        names.into_iter().collect()
    }

    /// The source files whose names, or base names, start with `prefix`.
    pub fn complete_source_file(&self, prefix: &str) -> Vec<String> {
        let files = self.modules().iter().flat_map(LoadedModule::source_files);
        let spellings = files.flat_map(|file| {
            [file.name().to_owned(), file.name().rsplit('/').next().unwrap_or_default().to_owned()]
        });
        let names = spellings.filter(|name| {
            name.starts_with(prefix) && (prefix.contains('/') || !name.contains('/'))
        });
        names.collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// The unit that a source file was compiled in.
    pub fn unit_of(&self, file: &SourceFile) -> Option<UnitInfo> {
        let units = self.modules().iter().flat_map(|module| module.units_with_file(file.name()));
        let primary = |root: &Die| SourceFile::new(&root.unit.name, &root.unit.directory);
        let root = units.min_by_key(|root| primary(root) != *file)?;
        Some(UnitInfo {
            file: primary(&root),
            language: root.language(),
            producer: root.string(DW_AT_producer),
            dwarf_version: root.unit.header.encoding.version,
            has_macros: [DW_AT_macros, DW_AT_GNU_macros, DW_AT_macro_info]
                .iter()
                .any(|&name| root.has(name)),
        })
    }
}
