//! The modules of one inferior, in run-time addresses.

use std::sync::Arc;

use crate::dwarf::Die;
use crate::names::NamePattern;
use crate::{Module, Section, Symbol, SymbolKind};

/// A module and where it is: a run-time address is the file's plus `bias`, wrapping.
#[derive(Clone, Debug)]
pub struct LoadedModule {
    pub module: Arc<Module>,
    pub bias: u64,
}

impl PartialEq for LoadedModule {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.module, &other.module) && self.bias == other.bias
    }
}

impl LoadedModule {
    pub fn new(module: Arc<Module>, bias: u64) -> Self {
        Self { module, bias }
    }

    pub fn to_file(&self, address: u64) -> u64 {
        address.wrapping_sub(self.bias)
    }

    pub fn to_runtime(&self, address: u64) -> u64 {
        address.wrapping_add(self.bias)
    }

    pub fn range_to_runtime(&self, range: std::ops::Range<u64>) -> std::ops::Range<u64> {
        self.to_runtime(range.start)..self.to_runtime(range.end)
    }

    pub fn contains(&self, address: u64) -> bool {
        self.module.contains(self.to_file(address))
    }

    pub fn relocate(&self, symbol: Symbol) -> Symbol {
        let bias = if symbol.kind == SymbolKind::ThreadLocal { 0 } else { self.bias };
        Symbol { address: symbol.address.wrapping_add(bias), ..symbol }
    }

    /// The ELF symbol with exactly this (mangled) name.
    pub fn symbol(&self, linkage_name: &str) -> Option<Symbol> {
        self.module.symbol(linkage_name).map(|symbol| self.relocate(symbol))
    }

    pub fn symbol_at(&self, address: u64) -> Option<Symbol> {
        self.module.symbol_at(self.to_file(address)).map(|symbol| self.relocate(symbol))
    }

    pub fn symbols_matching(&self, pattern: &NamePattern) -> Vec<Symbol> {
        self.module
            .symbol_table()
            .matching(pattern)
            .into_iter()
            .map(|symbol| self.relocate(symbol))
            .collect()
    }

    /// Whether an entry is of this module's debug information.
    pub(crate) fn describes(&self, entry: &Die) -> bool {
        self.module.dwarf().is_some_and(|dwarf| Arc::ptr_eq(dwarf, &entry.dwarf))
    }

    pub(crate) fn unit_at(&self, address: u64) -> Option<Die> {
        self.module.dwarf()?.unit_at(self.to_file(address))
    }
}

/// A clone is a snapshot: it does not see modules that are added later.
#[derive(Clone, Debug, Default)]
pub struct Program {
    modules: Arc<Vec<LoadedModule>>,
}

impl Program {
    pub fn new(modules: impl IntoIterator<Item = LoadedModule>) -> Self {
        Self { modules: Arc::new(modules.into_iter().collect()) }
    }

    /// Names are looked up in the order that modules were added, so the executable comes first.
    pub fn add(&mut self, module: Arc<Module>, bias: u64) -> LoadedModule {
        let loaded = LoadedModule::new(module, bias);
        Arc::make_mut(&mut self.modules).push(loaded.clone());
        loaded
    }

    pub fn insert(&mut self, index: usize, modules: &[LoadedModule]) {
        Arc::make_mut(&mut self.modules).splice(index..index, modules.iter().cloned());
    }

    pub fn retain(&mut self, keep: impl FnMut(&LoadedModule) -> bool) {
        Arc::make_mut(&mut self.modules).retain(keep);
    }

    pub fn modules(&self) -> &[LoadedModule] {
        &self.modules
    }

    pub fn executable(&self) -> Option<&LoadedModule> {
        self.modules.first()
    }

    /// Whether nothing has been added or removed since one was cloned from the other.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.modules, &other.modules)
    }

    pub fn module_at(&self, address: u64) -> Option<&LoadedModule> {
        self.modules.iter().find(|module| module.contains(address))
    }

    pub fn section_at(&self, address: u64) -> Option<(&LoadedModule, &Section)> {
        let loaded = self.module_at(address)?;
        Some((loaded, loaded.module.section_at(loaded.to_file(address))?))
    }

    /// The ELF symbol that covers an address.
    pub fn symbol_at(&self, address: u64) -> Option<Symbol> {
        match self.module_at(address) {
            Some(module) => module.symbol_at(address),
            None => self.modules.iter().find_map(|loaded| {
                loaded.module.processor().outlying_variable(&loaded.module, address)
            }),
        }
    }

    /// The ELF symbol with exactly this (mangled) name, from the first module that exports one, or
    /// else has one.
    pub fn symbol(&self, linkage_name: &str) -> Option<Symbol> {
        let mut local = None;
        for symbol in self.modules.iter().filter_map(|module| module.symbol(linkage_name)) {
            if symbol.global {
                return Some(symbol);
            }
            local = local.or(Some(symbol));
        }
        local
    }

    /// An address as `name` or `name+offset`, the way that it is shown between angle brackets.
    pub fn describe_address(&self, address: u64) -> Option<(String, u64)> {
        let symbol = self.symbol_at(address);
        // The debug information's name for a function is the one in its source, where aliases may
        // differ.
        let function = symbol
            .as_ref()
            .is_none_or(Symbol::is_code)
            .then(|| self.outer_function_at(address))
            .flatten();
        match function.filter(|function| {
            symbol.as_ref().is_none_or(|symbol| symbol.address == function.entry())
        }) {
            Some(function) => Some((function.signature(), address.wrapping_sub(function.entry()))),
            None => symbol.map(|symbol| {
                // GCC numbers the symbols of functions' static variables.
                let name = symbol.name();
                let is_described =
                    || self.module_at(address).is_some_and(|loaded| loaded.module.has_debug_info());
                let numbered =
                    name.split_once('.').filter(|(_, number)| number.parse::<u32>().is_ok());
                let name = match numbered {
                    Some((plain, _)) if !symbol.is_code() && is_described() => plain.to_owned(),
                    _ => name,
                };
                (name, address - symbol.address)
            }),
        }
    }

    /// Reads from the files, for when there is no process. Returns how many bytes there were.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        self.module_at(address)
            .map_or(0, |loaded| loaded.module.read(loaded.to_file(address), buffer))
    }

    /// The GPU code carried by the host modules that have debug information, loaded or not. Its
    /// addresses are those of the files, and mean nothing in the process.
    pub fn embedded_device_code(&self) -> Self {
        let has_described_code = |module: &Module| {
            (module.section(".hip_fatbin").is_some() || module.elf.offload_section().is_some())
                && module.has_debug_info()
        };
        let hosts = self
            .modules
            .iter()
            .filter(|it| has_described_code(&it.module) || it.module.has_packed_code_for_user());
        let modules = hosts.flat_map(|host| host.module.device_modules());
        Self::new(modules.map(|module| LoadedModule::new(module.clone(), 0)))
    }

    /// The problems met in any module since the last call, to be shown after `warning: `.
    pub fn take_warnings(&self) -> Vec<String> {
        if crate::dwarf::sections::Warnings::are_all_shown() {
            return Vec::new();
        }
        self.modules.iter().flat_map(|loaded| loaded.module.take_warnings()).collect()
    }
}
