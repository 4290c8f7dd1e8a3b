//! What the program's code objects, their debug information and their source tell the checks.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use parking_lot::Mutex;
use wb_sim::{
    APERTURES, Allocation, Checker, Contents, LaunchFacts, Owner, SourceLookup, Subscript, WaveAt,
};
use wb_symbols::{
    Domain, Entity, Frame, LexicalScope, LoadedModule, Module, Program, Section, SourcePosition,
    SymbolKind, Type, TypeKind, Variable,
};
use wb_target::amdgpu::{self, Register};
use wb_target::{
    Address, AddressSpace, Apertures, Arch, CodeObject, CodeSource, Machine, RegisterId,
    RegisterInfo, TargetError, TargetResult,
};

use super::expressions;
use crate::Device;
use crate::loader::Loader;
use crate::memory::PAGE_SIZE;

/// More than this between two variables is no padding, but data that has no symbol.
const WIDEST_PADDING: u64 = 256;
const LARGEST_CODE_OBJECT: u64 = 2 << 30;

#[derive(Default)]
pub struct Code(Mutex<Known>);

#[derive(Default)]
struct Known {
    /// By their load bias. `None` for one that cannot be read.
    objects: BTreeMap<u64, Option<Object>>,
    /// By the kernel's address: whether it is OpenMP's, and its heap's functions.
    kernels: HashMap<u64, (bool, Option<[u64; 2]>)>,
    sources: HashMap<PathBuf, Vec<Vec<u8>>>,
    number_reads: HashMap<u64, bool>,
}

struct Object {
    module: LoadedModule,
    /// The rows of the line tables that have been read, by their first address.
    columns: BTreeMap<u64, wb_symbols::ColumnRow>,
}

fn read_object(device: &Device, object: &CodeObject) -> Option<LoadedModule> {
    let read = |file: &std::fs::File, offset: u64, size: u64| {
        let mut bytes = vec![0; size.min(LARGEST_CODE_OBJECT) as usize];
        file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
    };
    let bytes = match &object.source {
        CodeSource::HostMemory { address, size } => read(device.memory.program(), *address, *size)?,
        CodeSource::File { path, offset, size } => {
            let directory = PathBuf::from(format!("/proc/{}/cwd", device.program.as_raw_pid()));
            let file = std::fs::File::open(directory.join(path)).ok()?;
            read(&file, *offset, size.or(file.metadata().ok()?.len().checked_sub(*offset))?)?
        }
        _ => return None,
    };
    Some(LoadedModule::new(Module::from_bytes(&object.uri, bytes).ok()?, object.load_bias))
}

/// Gives each `__device__` and `__constant__` variable its bounds.
fn declare_variables(loaded: &LoadedModule, checker: &Checker) {
    let module = &loaded.module;
    let is_data =
        |section: &&Section| [".data", ".bss", ".rodata"].contains(&section.name.as_str());
    for section in module.sections().iter().filter(is_data) {
        let mut variables: Vec<Range<u64>> = module
            .symbols()
            .filter(|it| {
                it.kind == SymbolKind::Data && it.size > 0 && section.range().contains(&it.address)
            })
            .filter(|it| {
                !it.linkage_name.ends_with(".kd") && !it.linkage_name.starts_with("__hip_cuid_")
            })
            .map(|it| it.address..it.address.saturating_add(it.size).min(section.range().end))
            .collect();
        variables.sort_by_key(|it| (it.start, std::cmp::Reverse(it.end)));
        variables.dedup_by(|later, earlier| later.start < earlier.end);
        let ends = std::iter::once(section.address).chain(variables.iter().map(|it| it.end));
        let starts = variables.iter().map(|it| it.start).chain([section.range().end]);
        // Constants such as strings have no symbols.
        let is_all_named = section.writable
            && module.section(".symtab").is_some()
            && ends.zip(starts).all(|(end, start)| start - end <= WIDEST_PADDING);
        let is_used = |other: &&Section| other.allocated && other.name != ".eh_frame";
        let later = module.sections().iter().filter(is_used).map(|other| other.address);
        let end = later.filter(|&start| start >= section.range().end).min().unwrap_or(u64::MAX);
        let end = end.min(section.range().end.next_multiple_of(PAGE_SIZE));
        let start = if is_all_named { section.address } else { section.range().end };
        if start < end && !variables.is_empty() {
            checker.add_pool(loaded.range_to_runtime(start..end));
        }
        for reserved in variables.into_iter().map(|range| loaded.range_to_runtime(range)) {
            let start = reserved.start;
            let size = reserved.end - reserved.start;
            let allocation = Allocation {
                start,
                size,
                reserved,
                owner: Owner::Variable,
                allocated_at: Vec::new(),
            };
            checker.add(allocation, Contents::Written);
        }
    }
}

impl Code {
    /// Reads the kernel's code object, if this is its first launch.
    pub fn facts_of(
        &self,
        device: &Device,
        checker: &Checker,
        loader_state: u64,
        kernel: u64,
    ) -> LaunchFacts {
        let known = &mut *self.0.lock();
        let (has_own_barrier_rules, heap_functions) =
            *known.kernels.entry(kernel).or_insert_with(|| {
                let read = |address, buffer: &mut [u8]| {
                    Ok(device.memory.program().read_exact_at(buffer, address)?)
                };
                let all = Loader::at(&read, loader_state)
                    .and_then(|it| it.code_objects(&read))
                    .unwrap_or_default();
                let listed =
                    all.iter().filter(|it| it.load_bias <= kernel).max_by_key(|it| it.load_bias);
                let object = listed.and_then(|listed| {
                    let entry = known.objects.entry(listed.load_bias).or_insert_with(|| {
                        let module =
                            read_object(device, listed).filter(|it| it.contains(kernel))?;
                        declare_variables(&module, checker);
                        Some(Object { module, columns: BTreeMap::new() })
                    });
                    entry.as_ref()
                });
                let Some(Object { module, .. }) = object else { return (false, None) };
                let name = module.symbol_at(kernel).map(|it| it.linkage_name).unwrap_or_default();
                let address = |name: &str| module.symbol(name).map(|symbol| symbol.address);
                let heap = address("__ockl_dm_alloc")
                    .map(|it| [it, address("__ockl_dm_dealloc").unwrap_or(it)]);
                (name.starts_with("__omp_offloading_") || name.contains("._omp_fn."), heap)
            });
        LaunchFacts { operation: None, has_own_barrier_rules, heap_functions }
    }

    /// A kernel's symbol, and where each of its arguments is passed.
    pub fn signature(&self, kernel: u64) -> Option<(String, Vec<Range<u64>>)> {
        let module = self.0.lock().object_at(kernel)?.module.clone();
        let function = wb_symbols::Function::from_symbol(&module, module.symbol_at(kernel)?);
        Some((function.linkage_name(), function.kernel_argument_layout()))
    }

    pub fn forget(&self, range: &Range<u64>) {
        let known = &mut *self.0.lock();
        if known.objects.extract_if(range.clone(), |_, _| true).count() > 0 {
            known.number_reads.clear();
        }
        known.kernels.retain(|kernel, _| !range.contains(kernel));
    }
}

impl Known {
    fn object_at(&mut self, address: u64) -> Option<&mut Object> {
        let (_, object) = self.objects.range_mut(..=address).next_back()?;
        object.as_mut().filter(|object| object.module.contains(address))
    }

    fn text(&mut self, position: &SourcePosition) -> Option<&[u8]> {
        let lines = self.sources.entry(position.file.path().to_owned()).or_insert_with(|| {
            let text = position.file.read().unwrap_or_default();
            text.split(|&byte| byte == b'\n').map(<[u8]>::to_vec).collect()
        });
        lines.get(position.line.checked_sub(1)? as usize).map(Vec::as_slice)
    }

    /// The name of the variable that an instruction's expression is of, and whether it has a
    /// subscript.
    fn name_at(&mut self, pc: u64) -> Option<(String, bool)> {
        let object = self.object_at(pc)?;
        let row_in = |columns: &BTreeMap<u64, wb_symbols::ColumnRow>| {
            columns
                .range(..=pc)
                .next_back()
                .map(|(_, row)| row)
                .filter(|row| row.range.contains(&pc))
                .cloned()
        };
        if row_in(&object.columns).is_none() && object.module.line_at(pc).is_some() {
            let rows = object.module.column_rows(pc);
            object.columns.extend(rows.into_iter().map(|row| (row.range.start, row)));
        }
        let row = row_in(&object.columns)?;
        let named = expressions::variable_at(self.text(&row.position)?, row.column)?;
        Some((named.name.to_owned(), named.is_subscripted))
    }

    /// The array that the innermost call of an atomic function names, with the address and the
    /// inlining depth of that call.
    fn atomic_target(&mut self, program: &Program, stack: &[u64]) -> Option<(String, u64, usize)> {
        const DEEPEST: usize = 3;
        for &address in stack.iter().take(DEEPEST) {
            let own = program.line_at(address).map(|line| line.position());
            let calls = program.functions_at(address).into_iter().filter_map(|it| it.call_site());
            for (depth, position) in own.into_iter().chain(calls).enumerate() {
                let named = self.text(&position).and_then(expressions::atomic_target);
                if let Some(named) = named {
                    return named.is_subscripted.then(|| (named.name.to_owned(), address, depth));
                }
            }
        }
        None
    }
}

fn variable_in(scope: &LexicalScope, name: &str) -> Option<Variable> {
    match scope.local(name, Domain::Ordinary).or_else(|| scope.global(name, Domain::Ordinary))? {
        Entity::Variable(variable) => Some(variable),
        _ => None,
    }
}

/// Whether it is a number, or an array of them.
fn has_numbers(ty: &Type) -> bool {
    use TypeKind::{Array, Bool, Character, Enum, Float, Integer};
    match ty.bare_kind() {
        Array { element, vector: false, .. } => has_numbers(element),
        kind => matches!(kind, Bool | Integer { .. } | Character { .. } | Float(_) | Enum(_)),
    }
}

impl SourceLookup for Code {
    fn array_at(&self, wave: &WaveAt<'_>) -> Subscript {
        let known = &mut *self.0.lock();
        let own_pc = wave.stack[0];
        let Some(module) = known.object_at(own_pc).map(|it| it.module.clone()) else {
            return Subscript::None;
        };
        let arch = module.module.arch();
        let program = Program::new([module]);
        let named = match known.name_at(own_pc) {
            _ if wave.is_atomic => known.atomic_target(&program, wave.stack),
            Some((name, true)) => Some((name, own_pc, 0)),
            _ => return Subscript::None,
        };
        let Some((name, pc, depth)) = named else { return Subscript::Unplaced };
        let machine = RunningWave { wave, pc, arch };
        let Ok(frame) = Frame::innermost(&program, &machine, depth) else {
            return Subscript::Unplaced;
        };
        let is_array = |it: &Variable| {
            matches!(it.ty().bare_kind(), TypeKind::Array { .. }) && it.ty().size() > 0
        };
        let Some(variable) = variable_in(&frame.scope(), &name).filter(is_array) else {
            return if wave.is_atomic { Subscript::Unplaced } else { Subscript::None };
        };
        let location = variable.location(&program, Some(&frame), &machine);
        match location.ok().and_then(|it| it.address()).map(|it| APERTURES.resolve(it)) {
            // A caller's frame is not where the registers say.
            Some(start) if start.space != AddressSpace::PrivateLane || pc == own_pc => {
                let ty = variable.ty();
                let has_own_place =
                    known.object_at(own_pc).is_some_and(|it| it.columns.contains_key(&own_pc));
                Subscript::Array {
                    start,
                    size: ty.size(),
                    has_numbers: has_numbers(&ty),
                    has_own_place,
                }
            }
            _ => Subscript::Unplaced,
        }
    }

    fn reads_number_at(&self, pc: u64) -> bool {
        let known = &mut *self.0.lock();
        if let Some(&answer) = known.number_reads.get(&pc) {
            return answer;
        }
        let mut variable = || {
            let (name, _) = known.name_at(pc)?;
            variable_in(&Program::new([known.object_at(pc)?.module.clone()]).scope_at(pc), &name)
        };
        let answer = variable().is_some_and(|variable| has_numbers(&variable.ty()));
        known.number_reads.insert(pc, answer);
        answer
    }
}

/// As much of a wave as it takes to place a variable.
struct RunningWave<'a> {
    wave: &'a WaveAt<'a>,
    pc: u64,
    arch: Arch,
}

fn not_shown<T>() -> TargetResult<T> {
    Err(TargetError::Unsupported("The checks do not look at that.".into()))
}

impl Machine for RunningWave<'_> {
    fn arch(&self) -> Arch {
        self.arch
    }

    fn read_memory(&self, _: Address, _: &mut [u8]) -> TargetResult<()> {
        not_shown()
    }

    fn write_memory(&self, _: Address, _: &[u8]) -> TargetResult<()> {
        not_shown()
    }

    fn read_register(&self, register: RegisterId) -> TargetResult<Vec<u8>> {
        match amdgpu::classify(register) {
            Register::Special(amdgpu::PC) => Ok(self.pc.to_le_bytes().into()),
            Register::Scalar(number) => Ok(self.wave.scalars[number as usize].to_le_bytes().into()),
            _ => not_shown(),
        }
    }

    fn write_register(&self, _: RegisterId, _: &[u8]) -> TargetResult<()> {
        not_shown()
    }

    fn registers(&self) -> Vec<RegisterInfo> {
        amdgpu::registers(self.wave.lanes, 102, 0, 0)
    }

    fn wave_size(&self) -> u32 {
        self.wave.lanes
    }

    fn apertures(&self) -> Option<Apertures> {
        Some(APERTURES)
    }

    fn kernel_entry(&self) -> Option<u64> {
        Some(self.wave.kernel)
    }
}
