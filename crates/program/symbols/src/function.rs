//! Functions: by name, by address, and where their breakpoints go.

use std::fmt;
use std::ops::Range;

use gimli::constants::*;

use crate::dwarf::Die;
use crate::dwarf::index::Kind;
use crate::names::{NamePattern, canonical_name, demangle, split_name};
use crate::{
    CodeLocation, Language, LineInfo, LoadedModule, Program, Resolution, SourcePosition, Symbol,
    SymbolKind, Type, TypeKind, Variable,
};

/// Clang puts the body of an OpenCL kernel in a function of its own, which the kernel only calls.
const KERNEL_BODY: &str = "__clang_ocl_kern_imp_";

/// The code of a function, or one inlined instance of it. It may be known only by its ELF symbol.
#[derive(Clone)]
pub struct Function {
    module: LoadedModule,
    origin: Origin,
}

#[derive(Clone)]
enum Origin {
    Described(Die),
    Symbol(Symbol),
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.module == other.module && self.die() == other.die() && self.entry() == other.entry()
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {:#x}", self.signature(), self.entry())
    }
}

pub(crate) fn is_function_tag(tag: DwTag) -> bool {
    matches!(tag, DW_TAG_subprogram | DW_TAG_inlined_subroutine)
}

/// The blocks, inlined instances and function around an address, innermost first.
pub(crate) fn blocks_at(module: &LoadedModule, address: u64) -> Vec<Die> {
    let file_address = module.to_file(address);
    let function = module
        .unit_at(address)
        .and_then(|unit| Some(unit.at(unit.tree().function_at(file_address)?)));
    let mut blocks: Vec<Die> =
        std::iter::successors(function, |outer| inner_block(outer, file_address)).collect();
    blocks.reverse();
    blocks
}

fn inner_block(outer: &Die, address: u64) -> Option<Die> {
    let is_block = |tag| {
        matches!(
            tag,
            DW_TAG_lexical_block
                | DW_TAG_inlined_subroutine
                | DW_TAG_try_block
                | DW_TAG_catch_block
        )
    };
    outer.children_tagged(is_block).find_map(|block| {
        match block.has(DW_AT_low_pc) || block.has(DW_AT_ranges) {
            true => block.covers(address).then_some(block),
            false => inner_block(&block, address),
        }
    })
}

/// Rust's linkage names end in a hash.
fn rust_name(die: &Die) -> Option<String> {
    if die.language() == Language::Rust { die.qualified_name() } else { None }
}

impl Function {
    pub(crate) fn described(module: &LoadedModule, die: Die) -> Self {
        Self { module: module.clone(), origin: Origin::Described(die) }
    }

    /// The function at a symbol's address, with its debug information if there is any.
    pub fn from_symbol(module: &LoadedModule, symbol: Symbol) -> Self {
        let described = module.functions_at(symbol.address).pop();
        let same = described
            .filter(|found| found.entry() == symbol.address && symbol.kind == SymbolKind::Function);
        same.unwrap_or(Self { module: module.clone(), origin: Origin::Symbol(symbol) })
    }

    pub(crate) fn die(&self) -> Option<&Die> {
        match &self.origin {
            Origin::Described(die) => Some(die),
            Origin::Symbol(_) => None,
        }
    }

    /// The symbol, for a function that has no debug information.
    pub fn symbol(&self) -> Option<&Symbol> {
        match &self.origin {
            Origin::Described(_) => None,
            Origin::Symbol(symbol) => Some(symbol),
        }
    }

    pub fn module(&self) -> &LoadedModule {
        &self.module
    }

    pub fn has_debug_info(&self) -> bool {
        self.die().is_some()
    }

    pub fn is_inlined(&self) -> bool {
        self.die().is_some_and(|die| die.tag() == DW_TAG_inlined_subroutine)
    }

    /// Whether the entry is that of a resolver, which returns the address of the real code.
    pub fn is_indirect(&self) -> bool {
        self.symbol().is_some_and(|symbol| symbol.kind == SymbolKind::Indirect)
    }

    /// Whether this is the host function that launches the kernel of the same name.
    pub fn is_kernel_stub(&self) -> bool {
        self.linkage_name().contains("__device_stub_")
            || self.name().contains("__device_stub_")
            || self.is_host_stand_in()
    }

    /// Whether this is where a GPU dispatch starts.
    pub fn is_kernel(&self) -> bool {
        !self.is_inlined() && self.module.module.processor().is_kernel(self)
    }

    pub fn is_external(&self) -> bool {
        match &self.origin {
            Origin::Described(die) => die.inherited_flag(DW_AT_external),
            Origin::Symbol(symbol) => symbol.global,
        }
    }

    /// False when the optimiser changed how arguments and results are passed.
    pub fn follows_calling_convention(&self) -> bool {
        self.returns_by_convention() && !self.is_clone("constprop")
    }

    /// False when the optimiser may have dropped the result, or moved it.
    pub fn returns_by_convention(&self) -> bool {
        let convention =
            |die: &Die| die.holder(DW_AT_calling_convention)?.constant(DW_AT_calling_convention);
        self.die().and_then(convention) != Some(DW_CC_nocall.0.into())
            && !self.is_clone("isra")
            && !self.is_clone("part")
    }

    /// GCC describes an altered copy of a function just as the original. Only its symbol tells,
    /// as in `scale.isra.0`.
    fn is_clone(&self, kind: &str) -> bool {
        if self.is_inlined() {
            return false;
        }
        let symbol = self.module().symbol_at(self.entry());
        symbol.is_some_and(|it| it.linkage_name.split('.').skip(1).any(|part| part == kind))
    }

    pub fn is_from_gcc(&self) -> bool {
        self.die().is_some_and(|die| die.unit.is_from_gcc())
    }

    pub fn language(&self) -> Option<Language> {
        self.die().map(Die::language)
    }

    pub fn linkage_name(&self) -> String {
        match &self.origin {
            Origin::Described(die) => die.linkage_name().or_else(|| die.name()).unwrap_or_default(),
            Origin::Symbol(symbol) => symbol.linkage_name.clone(),
        }
    }

    /// The qualified name without parameters, as a backtrace shows it. A name that comes from a
    /// mangled symbol alone keeps them.
    pub fn name(&self) -> String {
        if let Some(region) = self.region_name() {
            return region;
        }
        match &self.origin {
            Origin::Described(die) if let Some(name) = rust_name(die) => name,
            Origin::Described(die) => match die.linkage_name().and_then(|name| demangle(&name)) {
                Some(signature) => split_name(&signature).name.to_owned(),
                None => self
                    .assembler_name(die)
                    .or_else(|| die.qualified_name())
                    .unwrap_or_else(|| "??".to_owned()),
            },
            Origin::Symbol(symbol) => symbol.name(),
        }
    }

    fn assembler_name(&self, die: &Die) -> Option<String> {
        if die.language() == Language::Fortran {
            return None;
        }
        if die.language() == Language::OpenCl {
            return die.name().map(|name| name.trim_start_matches(KERNEL_BODY).to_owned());
        }
        die.linkage_name().filter(|name| !name.starts_with("_Z"))
    }

    /// The qualified name with, in C++, the parameter types.
    pub fn signature(&self) -> String {
        if let Some(region) = self.region_name() {
            return region;
        }
        match &self.origin {
            Origin::Described(die) => rust_name(die).unwrap_or_else(|| signature(die)),
            Origin::Symbol(symbol) => symbol.name(),
        }
    }

    /// Its code. Optimised functions can be in several parts.
    pub fn ranges(&self) -> Vec<Range<u64>> {
        match &self.origin {
            Origin::Described(die) => {
                die.ranges().into_iter().map(|range| self.module.range_to_runtime(range)).collect()
            }
            Origin::Symbol(symbol) => {
                std::iter::once(symbol.address..symbol.address.saturating_add(symbol.size))
                    .collect()
            }
        }
    }

    pub fn contains(&self, address: u64) -> bool {
        self.ranges().iter().any(|range| range.contains(&address))
    }

    pub fn entry(&self) -> u64 {
        let ranges = self.ranges();
        let stated = self
            .die()
            .and_then(|die| die.address(DW_AT_entry_pc))
            .map(|pc| self.module.to_runtime(pc));
        let stated = stated.filter(|entry| ranges.iter().any(|range| range.contains(entry)));
        let entry = stated.or(ranges.first().map(|range| range.start)).unwrap_or(0);
        if !self.is_inlined() {
            return entry;
        }
        // Clang starts a call at the top of a loop in the padding above it, which runs only once.
        let aligned = self.module.module.processor().end_of_padding(&self.module, entry);
        aligned.filter(|end| ranges.iter().any(|range| range.contains(end))).unwrap_or(entry)
    }

    /// The first address at which the arguments can be read.
    pub fn after_prologue(&self) -> u64 {
        let entry = self.entry();
        let from_lines = match &self.origin {
            Origin::Described(die) if self.is_inlined() || die.language() == Language::Assembly => {
                return entry;
            }
            Origin::Described(die) => self.prologue_end_in_lines(die, self.module.to_file(entry)),
            Origin::Symbol(_) => None,
        };
        let end = from_lines.map_or_else(
            || entry.wrapping_add(self.frame_setup_length()),
            |end| self.module.to_runtime(end),
        );
        self.entry_after_preload().map_or(end, |start| start.max(end))
    }

    fn prologue_end_in_lines(&self, die: &Die, entry: u64) -> Option<u64> {
        let range = die.ranges().into_iter().find(|range| range.contains(&entry))?;
        let rows = || die.dwarf.lines(&die.unit).rows_in(&(entry..range.end));
        let second_row = rows().nth(1).map(|second| second.address);
        if let Some(end) = self.module.module.processor().prologue_end(self, second_row) {
            return Some(end);
        }
        if let Some(marked) = rows().find(|row| row.prologue_end) {
            return Some(marked.address);
        }
        if die.unit.has_location_lists() && !die.unit.is_from_clang() {
            return Some(entry);
        }
        if die.language() == Language::Fortran && !die.inherited_flag(DW_AT_artificial) {
            // gfortran sets up its arguments' bounds on the procedure's first and last lines.
            let first = rows().next()?;
            let last = rows().filter(|row| row.file == first.file).map(|row| row.line).max()?;
            let is_shaped = |parameter: &Variable| {
                parameter.ty().has_dynamic_length() || parameter.ty().has_descriptor()
            };
            let heading = self.parameters().iter().any(is_shaped).then(|| self.fortran_heading());
            let end = heading.flatten().map_or(first.line + 1, |heading| heading.next_line);
            let is_body = |line: u32| !(first.line..end).contains(&line) && line != last;
            if let Some(body) = rows().find(|row| is_body(row.line)) {
                return Some(body.address);
            }
        }
        second_row
    }

    fn frame_setup_length(&self) -> u64 {
        let file = &self.module.module;
        let code = file.bytes_from(self.module.to_file(self.entry())).unwrap_or_default();
        file.processor().frame_setup_length(self, code)
    }

    /// Where `break FUNCTION` stops.
    pub fn breakpoint_location(&self) -> CodeLocation {
        let address = self.after_prologue();
        // Code that starts with an inlined call is still at the line of that call.
        let inner =
            self.module.functions_at(address).into_iter().take_while(|inner| inner != self).last();
        let call = match inner {
            Some(inner) if self.has_debug_info() => inner.call_site(),
            _ => None,
        };
        let position =
            call.or_else(|| self.module.line_at(address).as_ref().map(LineInfo::position));
        CodeLocation {
            address,
            module: self.module.clone(),
            function: Some(self.clone()),
            position,
        }
    }

    pub fn declared_at(&self) -> Option<SourcePosition> {
        self.die()?.declared_at()
    }

    /// Where an inlined instance was called from.
    pub fn call_site(&self) -> Option<SourcePosition> {
        self.die()?.position(DW_AT_call_file, DW_AT_call_line)
    }

    /// The function's type, with `this` among the parameters of a method.
    pub fn ty(&self) -> Option<Type> {
        self.die().map(Type::from_die)
    }

    pub fn return_type(&self) -> Option<Type> {
        self.die().map(Type::of_entry)
    }

    pub fn parameters(&self) -> Vec<Variable> {
        let variables = self
            .die()
            .map(|die| crate::scope::block_variables(&self.module, die))
            .unwrap_or_default();
        variables.into_iter().filter(Variable::is_parameter).collect()
    }

    /// Every parameter, also those with no name.
    pub(crate) fn parameter_entries(&self) -> Vec<Die> {
        let entries = self.die().map(crate::scope::block_entries).unwrap_or_default();
        entries.into_iter().filter(|entry| entry.tag() == DW_TAG_formal_parameter).collect()
    }

    /// The labels that have code, with their names.
    pub fn labels(&self) -> Vec<(String, CodeLocation)> {
        let Some(die) = self.die() else { return Vec::new() };
        let labels =
            die.tree().descendants(die.offset).iter().filter(|node| node.tag == DW_TAG_label);
        let locate = |label: Die| {
            let address = self.module.to_runtime(label.address(DW_AT_low_pc)?);
            let position = label.declared_at();
            Some((
                label.name()?,
                CodeLocation {
                    address,
                    module: self.module.clone(),
                    function: Some(self.clone()),
                    position,
                },
            ))
        };
        labels.filter_map(|node| locate(die.at(node.offset))).collect()
    }

    pub fn label(&self, name: &str) -> Option<CodeLocation> {
        self.labels().into_iter().find_map(|(found, location)| (found == name).then_some(location))
    }

    /// Whether the function has the parameters that a pattern spells out.
    pub(crate) fn takes(&self, pattern: &NamePattern) -> bool {
        pattern.matches_parameters(&self.signature())
            || self.die().is_some_and(|die| pattern.matches_parameters(&declared_signature(die)))
    }

    /// Whether the function is defined in, or was compiled as part of, a file that `suffix` may
    /// mean.
    pub fn is_in_file(&self, suffix: &str) -> bool {
        let unit_file = |die: &Die| crate::SourceFile::new(&die.unit.name, &die.unit.directory);
        self.declared_at().is_some_and(|position| position.file.matches(suffix))
            || self.die().is_some_and(|die| unit_file(die).matches(suffix))
    }
}

pub(crate) fn signature(die: &Die) -> String {
    match die.linkage_name() {
        _ if die.language() == Language::Fortran => die.qualified_name().unwrap_or_default(),
        Some(name) => demangle(&name).unwrap_or(name),
        None if !die.language().is_cpp() => die.name().unwrap_or_default(),
        None => declared_signature(die),
    }
}

/// The signature with types as the source spells them, typedefs included.
fn declared_signature(die: &Die) -> String {
    let ty = Type::from_die(die);
    let TypeKind::Function(signature) = ty.kind() else { return String::new() };
    canonical_name(&(die.qualified_name().unwrap_or_default() + &signature.written_parameters()))
}

fn is_named(die: &Die, pattern: &NamePattern) -> bool {
    if !die.name().is_some_and(|name| pattern.matches_last(&name)) {
        return false;
    }
    let demangled = die.linkage_name().and_then(|name| demangle(&name));
    match demangled {
        Some(signature) if pattern.matches(&signature) => true,
        _ if pattern.has_parameters() => pattern.matches(&declared_signature(die)),
        _ => die.qualified_name().is_some_and(|name| pattern.matches(&name)),
    }
}

impl LoadedModule {
    /// The inlined instances around an address, innermost first, and then the function that they
    /// are in. Only those with debug information.
    pub fn functions_at(&self, address: u64) -> Vec<Function> {
        let functions =
            blocks_at(self, address).into_iter().filter(|block| is_function_tag(block.tag()));
        functions.map(|die| Function::described(self, die)).collect()
    }

    /// The functions of a name that the debug information describes.
    pub(crate) fn described_functions(
        &self,
        pattern: &NamePattern,
        with_inlined: bool,
    ) -> Vec<Function> {
        let Some(dwarf) = self.module.dwarf() else { return Vec::new() };
        let mut found = Vec::new();
        for (unit, entry) in
            dwarf.lookup(pattern).iter().filter(|(_, entry)| entry.kind == Kind::Function)
        {
            let Some(die) = dwarf.entry(*unit, entry.offset) else { continue };
            let has_code =
                !die.ranges().is_empty() && (with_inlined || die.tag() == DW_TAG_subprogram);
            let is_inlined_somewhere = with_inlined && die.has(DW_AT_inline);
            if !(has_code || is_inlined_somewhere) || !is_named(&die, pattern) {
                continue;
            }
            if is_inlined_somewhere {
                let instances =
                    die.tree().nodes.iter().filter(|node| node.tag == DW_TAG_inlined_subroutine);
                let origin =
                    |offset| die.unit.attribute(offset, DW_AT_abstract_origin)?.local_reference();
                let instances = instances.filter(|node| origin(node.offset) == Some(die.offset));
                found.extend(
                    instances
                        .map(|node| die.at(node.offset))
                        .filter(|die| !die.ranges().is_empty()),
                );
            }
            found.extend(has_code.then_some(die));
        }
        found.into_iter().map(|die| Function::described(self, die)).collect()
    }

    /// Every function that a breakpoint on the name would stop in, inlined instances included.
    pub fn find_functions(&self, pattern: &NamePattern) -> Vec<Function> {
        let mut found = self.described_functions(pattern, true);
        let symbols = self.symbols_matching(pattern).into_iter().filter(Symbol::is_code);
        found.extend(symbols.map(|symbol| Function::from_symbol(self, symbol)));
        found.retain(|function| {
            !function.is_kernel_stub() || pattern.text().contains("__device_stub__")
        });
        found.sort_by_cached_key(|function| {
            (function.entry(), function.is_inlined(), !function.is_indirect())
        });
        found.dedup_by_key(|function| function.entry());
        found
    }
}

impl Program {
    /// What a backtrace would show for one address: each of [`Self::functions_at`], or one unknown
    /// function, with the line that it has come to.
    pub fn calls_at(&self, address: u64) -> Vec<(Option<Function>, Option<SourcePosition>)> {
        let is_known = |position: &SourcePosition| position.line > 0;
        let mut position = self.line_at(address).map(|line| line.position());
        let mut calls = Vec::new();
        for function in self.functions_at(address) {
            let own = std::mem::replace(&mut position, function.call_site());
            calls.push((Some(function), own.filter(is_known)));
        }
        if calls.is_empty() {
            calls.push((None, position.filter(is_known)));
        }
        calls
    }

    /// The inlined instances around an address, innermost first, and then the function that they
    /// are in.
    pub fn functions_at(&self, address: u64) -> Vec<Function> {
        let Some(module) = self.module_at(address) else { return Vec::new() };
        let mut functions = module.functions_at(address);
        if functions.is_empty() {
            let symbol = module.symbol_at(address).filter(Symbol::is_code);
            functions.extend(
                symbol.map(|symbol| Function {
                    module: module.clone(),
                    origin: Origin::Symbol(symbol),
                }),
            );
        }
        functions
    }

    /// The innermost function at an address, which may be an inlined instance.
    pub fn function_at(&self, address: u64) -> Option<Function> {
        self.functions_at(address).into_iter().next()
    }

    /// The function whose code holds an address, whatever is inlined there.
    pub fn outer_function_at(&self, address: u64) -> Option<Function> {
        self.functions_at(address).pop()
    }

    /// How many inlined instances start at an address. A thread that stops there has not entered
    /// them yet.
    pub fn inlined_entries_at(&self, address: u64) -> usize {
        let starts_here = |f: &&Function| {
            f.is_inlined() && (f.entry() == address || !f.contains(address.wrapping_sub(1)))
        };
        self.functions_at(address).iter().take_while(starts_here).count()
    }

    /// The functions of a name, with C++'s wild matching unless `qualified`. A PLT stub stands in
    /// for a function whose library is not loaded.
    pub fn find_functions(&self, name: &str, qualified: bool) -> Vec<Function> {
        let pattern = NamePattern::function(name, qualified);
        let found: Vec<_> =
            self.modules().iter().flat_map(|module| module.find_functions(&pattern)).collect();
        if !found.is_empty() {
            return found;
        }
        if name.contains(|c: char| c.is_ascii_uppercase()) {
            let mut found = self.find_functions(&name.to_ascii_lowercase(), qualified);
            found.retain(|function| function.language() == Some(Language::Fortran));
            if !found.is_empty() {
                return found;
            }
        }
        let spelled_out = self.without_typedefs(name).unwrap_or_else(|| name.to_owned());
        let respelled = (spelled_out != canonical_name(name)).then(|| spelled_out.clone());
        for other_name in respelled.into_iter().chain(self.in_base_classes(&spelled_out)) {
            let pattern = NamePattern::function(&other_name, qualified);
            let found: Vec<_> =
                self.modules().iter().flat_map(|module| module.find_functions(&pattern)).collect();
            if !found.is_empty() {
                return found;
            }
        }
        let stubs = self
            .modules()
            .iter()
            .flat_map(|module| module.module.plt_stubs().iter().map(move |s| (module, s)));
        let named = |stub: &Symbol| {
            let function = stub.linkage_name.trim_end_matches("@plt");
            stub.linkage_name == name
                || function.contains(pattern.linkage_fragment())
                    && pattern.matches_linkage_name(function)
        };
        let stubs = stubs.filter(|(_, stub)| named(stub));
        stubs
            .map(|(module, stub)| Function::from_symbol(module, module.relocate(stub.clone())))
            .collect()
    }

    /// `Base::method` for each class that the class in `Derived::method` inherits from, the nearest
    /// first.
    fn in_base_classes(&self, name: &str) -> Vec<String> {
        const MAX_BASES: usize = 256;
        let split = split_name(name);
        let [class @ .., method] = &split.components[..] else { return Vec::new() };
        let class = (!class.is_empty())
            .then(|| self.default_scope().global(&class.join("::"), crate::Domain::Tag));
        let Some(Some(crate::Entity::Type(class))) = class else { return Vec::new() };
        let mut classes = vec![class];
        let mut next = 0;
        while next < MAX_BASES
            && let Some(class) = classes.get(next).cloned()
        {
            classes.extend(class.bases().iter().map(|base| base.ty.clone()));
            next += 1;
        }
        let parameters = &name[split.name.len()..];
        classes[1..]
            .iter()
            .filter_map(|base| Some(format!("{}::{method}{parameters}", base.bare().name()?)))
            .collect()
    }

    /// A function's name with the typedefs among its scopes and parameters replaced, as its symbol
    /// has it.
    fn without_typedefs(&self, name: &str) -> Option<String> {
        let canonical = canonical_name(name);
        canonical.contains([':', '(']).then_some(())?;
        let scope = self.default_scope();
        let spelling = crate::Spelling::new(true);
        let is_name = |c: char| c.is_alphanumeric() || c == '_';
        let mut spelled_out = String::new();
        let mut rest = canonical.as_str();
        while let Some(start) = rest.find(is_name) {
            let (word, tail) = rest[start..]
                .split_at(rest[start..].find(|c| !is_name(c)).unwrap_or(rest.len() - start));
            spelled_out += &rest[..start];
            let own_start = spelled_out.trim_end_matches(|c| is_name(c) || c == ':').len();
            let is_type = tail.starts_with("::") || spelled_out.contains(['(', '<']);
            match is_type
                .then(|| {
                    scope.global(
                        &format!("{}{word}", &spelled_out[own_start..]),
                        crate::Domain::Qualifier,
                    )
                })
                .flatten()
            {
                Some(crate::Entity::Type(ty))
                    if matches!(ty.kind(), TypeKind::Typedef(_))
                        && !spelled_out[own_start..].starts_with("::") =>
                {
                    spelled_out.truncate(own_start);
                    spelled_out +=
                        &spelling.declare_with(&ty, "", true, &mut |base| spelling.base_name(base));
                }
                _ => spelled_out += word,
            }
            rest = tail;
        }
        // A parameter's own `const` is no part of a signature.
        let whole = canonical_name(&(spelled_out + rest));
        let (name, parameters) = whole.split_at(split_name(&whole).name.len());
        Some(name.to_owned() + &parameters.replace(" const,", ",").replace(" const)", ")"))
    }

    /// The variables of a name, one for each file that has its own.
    pub fn find_variables(&self, name: &str) -> Vec<Variable> {
        let pattern = NamePattern::exact(name);
        let in_module = |loaded: &LoadedModule| -> Vec<Variable> {
            let found = loaded.module.dwarf().into_iter().flat_map(|dwarf| {
                crate::scope::indexed(dwarf, &pattern, |kind| kind == Kind::Variable, None)
            });
            found.map(|(_, die)| Variable::new(loaded, die)).collect()
        };
        self.modules().iter().flat_map(in_module).collect()
    }

    /// Where a breakpoint on `FUNCTION` or `FILE:FUNCTION` goes.
    pub fn resolve_function(
        &self,
        name: &str,
        qualified: bool,
        file_suffix: Option<&str>,
    ) -> Resolution {
        let locate = |program: &Self| {
            let mut functions = program.find_functions(name, qualified);
            if functions.iter().any(|function| function.language() == Some(Language::OpenCl)) {
                let bodies = program.find_functions(&format!("{KERNEL_BODY}{name}"), true);
                let has_body = |it: &Function| bodies.iter().any(|body| body.module == it.module);
                functions.retain(|function| !has_body(function));
                functions.extend(bodies);
            }
            functions
                .retain(|function| file_suffix.is_none_or(|suffix| function.is_in_file(suffix)));
            functions.iter().map(Function::breakpoint_location).collect()
        };
        Resolution { locations: locate(self), in_device_code: locate(&self.embedded_device_code()) }
    }

    /// The executable's `main`, or its Fortran `program`. In C this needs no index.
    pub fn main_function(&self) -> Option<Function> {
        let executable = self.executable()?;
        match executable.symbol("main").filter(Symbol::is_code) {
            Some(symbol) => {
                let main = Function::from_symbol(executable, symbol);
                main.main_program().or(Some(main))
            }
            None => executable
                .described_functions(&NamePattern::exact("main"), false)
                .into_iter()
                .next(),
        }
    }
}
