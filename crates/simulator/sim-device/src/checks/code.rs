//! What the program's code objects, their debug information and their source tell the checks.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::path::PathBuf;

use parking_lot::Mutex;
use wb_sim::{
    APERTURES, Allocation, Checker, Contents, LaunchFacts, Owner, SourceLookup, Subscript, WaveAt,
};
use wb_symbols::{
    Domain, Entity, Frame, LexicalScope, LoadedModule, Program, Section, SourcePosition,
    SymbolKind, Type, TypeKind, Variable,
};
use wb_target::amdgpu::{self, Register};
use wb_target::{
    Address, Apertures, Arch, Machine, RegisterId, RegisterInfo, TargetError, TargetResult,
};

use super::{expressions, pointers};
use crate::Device;
use crate::loader;
use crate::memory::PAGE_SIZE;

/// More than this between two variables is no padding, but data that has no symbol.
const WIDEST_PADDING: u64 = 256;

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
    /// By the kernel's address.
    has_source: HashMap<u64, bool>,
    /// The source has subscripted an array whose place is not known.
    has_unplaced_array: bool,
}

struct Object {
    module: LoadedModule,
    /// The rows of the line tables that have been read, by their first address.
    columns: BTreeMap<u64, wb_symbols::ColumnRow>,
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

fn gcc_runtime_code(loaded: &LoadedModule) -> Vec<Range<u64>> {
    let is_runtimes =
        |name: &str| ["gomp_", "GOMP_", "omp_get_"].iter().any(|it| name.starts_with(it));
    let functions =
        loaded.module.symbols().filter(|it| it.is_code() && is_runtimes(&it.linkage_name));
    functions
        .map(|it| loaded.relocate(it))
        .map(|it| it.address..it.address.saturating_add(it.size))
        .collect()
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
                let listed = loader::object_at(device, loader_state, kernel);
                let object = listed.and_then(|listed| {
                    let entry = known.objects.entry(listed.load_bias).or_insert_with(|| {
                        let module = loader::read_object(device, &listed)
                            .filter(|it| it.contains(kernel))?;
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
        let object = if has_own_barrier_rules { known.object_at(kernel) } else { None };
        let runtime_code = object.map(|it| gcc_runtime_code(&it.module)).unwrap_or_default();
        LaunchFacts { operation: None, has_own_barrier_rules, heap_functions, runtime_code }
    }

    /// Whether the kernel has debug information, and its source can be read.
    pub fn has_source(&self, kernel: u64) -> bool {
        let known = &mut *self.0.lock();
        if let Some(&answer) = known.has_source.get(&kernel) {
            return answer;
        }
        let module = known.object_at(kernel).map(|object| object.module.clone());
        let position = module.and_then(|module| {
            let entry = module.symbol_at(kernel)?.linkage_name;
            let entry = module.symbol(entry.trim_end_matches(".kd"))?.address;
            module.functions_at(entry).pop()?.declared_at()
        });
        let answer = position.is_some_and(|it| !known.lines(&it).concat().is_empty());
        known.has_source.insert(kernel, answer);
        answer
    }

    pub fn has_unplaced_array(&self) -> bool {
        self.0.lock().has_unplaced_array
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
            known.has_source.clear();
        }
        known.kernels.retain(|kernel, _| !range.contains(kernel));
    }
}

impl Known {
    fn object_at(&mut self, address: u64) -> Option<&mut Object> {
        let (_, object) = self.objects.range_mut(..=address).next_back()?;
        object.as_mut().filter(|object| object.module.contains(address))
    }

    fn lines(&mut self, position: &SourcePosition) -> &[Vec<u8>] {
        self.sources.entry(position.file.path().to_owned()).or_insert_with(|| {
            let text = position.file.read().unwrap_or_default();
            text.split(|&byte| byte == b'\n').map(<[u8]>::to_vec).collect()
        })
    }

    fn text(&mut self, position: &SourcePosition) -> Option<&[u8]> {
        self.lines(position).get(position.line.checked_sub(1)? as usize).map(Vec::as_slice)
    }

    /// Enough lines to hold most functions, without their `//` comments.
    fn text_from(&mut self, position: &SourcePosition) -> Option<Vec<u8>> {
        const LINES: usize = 1000;
        let lines = self.lines(position).get(position.line.checked_sub(1)? as usize..)?;
        let code = lines.iter().take(LINES).map(|line| {
            &line[..line.windows(2).position(|pair| pair == b"//").unwrap_or(line.len())]
        });
        Some(code.collect::<Vec<_>>().join(&b'\n'))
    }

    /// The variable that an instruction's expression is of.
    fn mention_at(&mut self, pc: u64) -> Option<Mention> {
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
        let line = self.text(&row.position)?.to_vec();
        let mention = |name: &str, is_subscripted, is_in_macro| Mention {
            name: name.to_owned(),
            is_subscripted,
            is_in_macro,
            level: 0,
            depth: 0,
        };
        if let Some(name) = expressions::macro_at(&line, row.column) {
            let earlier = &self.lines(&row.position)[..row.position.line as usize];
            let mut arrays = earlier.iter().filter_map(|it| expressions::array_of_macro(it, name));
            if let (Some(array), None) = (arrays.next(), arrays.next()) {
                return Some(mention(array, true, true));
            }
        }
        let named = expressions::variable_at(&line, row.column)?;
        Some(mention(named.name, named.is_subscripted, false))
    }

    /// The array that the innermost call of an atomic function names.
    fn atomic_target(&mut self, program: &Program, stack: &[u64]) -> Option<Mention> {
        const DEEPEST: usize = 3;
        for (level, &address) in stack.iter().take(DEEPEST).enumerate() {
            let own = program.line_at(address).map(|line| line.position());
            let calls = program.functions_at(address).into_iter().filter_map(|it| it.call_site());
            for (depth, position) in own.into_iter().chain(calls).enumerate() {
                if let Some(name) = self.text(&position).and_then(expressions::atomic_target) {
                    let name = name.to_owned();
                    return Some(Mention {
                        name,
                        is_subscripted: true,
                        is_in_macro: false,
                        level,
                        depth,
                    });
                }
            }
        }
        None
    }

    /// What the pointer that is mentioned in a frame was made from.
    fn root_of(
        &mut self,
        wave: &WaveAt<'_>,
        frame: &Frame,
        pointer: &Variable,
        mention: &Mention,
    ) -> Option<Mention> {
        let mut root = mention.clone();
        if !pointer.is_parameter() {
            // A global pointer may be changed anywhere.
            pointer.function()?;
            let text = self.text_from(&pointer.declared_at()?)?;
            root.name = pointers::root_of_local(&text, &mention.name)?.to_owned();
            return Some(root);
        }
        let function = frame.function()?;
        let call = if function.is_inlined() {
            root.depth += 1;
            function.call_site()?
        } else {
            root.level += 1;
            root.depth = 0;
            frame.program().line_at(*wave.stack.get(root.level)?)?.position()
        };
        let definition = self.text_from(&function.declared_at()?)?;
        let call = self.text_from(&call)?;
        let name = function.name();
        let name = name.split('<').next()?.rsplit([':', ' ']).next()?;
        root.name = pointers::root_of_parameter(&definition, &call, name, &mention.name)?.into();
        Some(root)
    }

    /// Follows a mention through pointers to an array, and gives its type and address. The
    /// `extern __shared__` array has no type. `mention`
    /// is left where the trail ends.
    fn array_of(
        &mut self,
        wave: &WaveAt<'_>,
        program: &Program,
        arch: Arch,
        mention: &mut Mention,
    ) -> Result<(Option<Type>, Address), Subscript> {
        const LONGEST_TRAIL: usize = 8;
        for step in 0..LONGEST_TRAIL {
            let machine = RunningWave { wave, level: mention.level, arch };
            let frame =
                Frame::innermost(program, &machine, mention.depth).or(Err(Subscript::Unplaced))?;
            let scope = frame.scope();
            if scope.local(&mention.name, Domain::Ordinary).is_none()
                && let Some(element) = scope.extern_shared_type(&mention.name)
            {
                let start = program.extern_shared_address(&machine);
                return match start {
                    Some(start) if !element.contains('*') => Ok((None, start)),
                    _ => Err(Subscript::Unplaced),
                };
            }
            let variable = variable_in(&scope, &mention.name).ok_or(Subscript::None)?;
            let ty = variable.ty();
            match ty.bare_kind() {
                // What was taken from it may be one of its elements.
                _ if step > 0 && holds_pointers(&ty) => break,
                TypeKind::Array { .. } if ty.size() > 0 => {
                    let location = variable.location(program, Some(&frame), &machine);
                    let address = location.ok().and_then(|it| it.address());
                    self.has_unplaced_array |= address.is_none();
                    let start = APERTURES.resolve(address.ok_or(Subscript::Unplaced)?);
                    return Ok((Some(ty), start));
                }
                TypeKind::Pointer { .. } => {
                    let is_passed = variable.is_parameter()
                        && frame.function().is_some_and(|it| !it.is_inlined() && !it.is_kernel());
                    let unknown = if is_passed { Subscript::Unplaced } else { Subscript::None };
                    *mention = self.root_of(wave, &frame, &variable, mention).ok_or(unknown)?;
                }
                _ => break,
            }
        }
        Err(Subscript::None)
    }
}

/// A variable's name in the source of one of a wave's frames.
#[derive(Clone)]
struct Mention {
    name: String,
    is_subscripted: bool,
    /// All that is in a macro's arguments has the same place.
    is_in_macro: bool,
    /// An index into the wave's stack, and how many inlined functions are left out there.
    level: usize,
    depth: usize,
}

/// Whether it is an array of pointers, or a pointer to one.
fn holds_pointers(ty: &Type) -> bool {
    match ty.bare_kind() {
        TypeKind::Array { element: inner, .. } | TypeKind::Pointer { target: inner, .. } => {
            matches!(inner.bare_kind(), TypeKind::Pointer { .. }) || holds_pointers(inner)
        }
        _ => false,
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
        let mention = if wave.is_atomic {
            known.atomic_target(&program, wave.stack)
        } else {
            known.mention_at(own_pc).filter(|it| it.is_subscripted)
        };
        let Some(mut mention) = mention else {
            return if wave.is_atomic { Subscript::Unplaced } else { Subscript::None };
        };
        let (ty, start) = match known.array_of(wave, &program, arch, &mut mention) {
            Ok(array) => array,
            // Another caller may give an array.
            Err(_) if wave.is_atomic || mention.level > 0 => return Subscript::Unplaced,
            Err(answer) => return answer,
        };
        Subscript::Array {
            start,
            size: ty.as_ref().map(Type::size),
            has_numbers: ty.as_ref().is_some_and(has_numbers) && !mention.is_in_macro,
            has_own_place: known
                .object_at(own_pc)
                .is_some_and(|it| it.columns.contains_key(&own_pc)),
        }
    }

    fn reads_number_at(&self, pc: u64) -> bool {
        let known = &mut *self.0.lock();
        if let Some(&answer) = known.number_reads.get(&pc) {
            return answer;
        }
        let mut variable = || {
            let name = known.mention_at(pc)?.name;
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
    /// It seems to be at this place of its stack.
    level: usize,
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
            Register::Special(amdgpu::PC) => Ok(self.wave.stack[self.level].to_le_bytes().into()),
            Register::Scalar(number) if self.level == 0 => {
                Ok(self.wave.scalars[number as usize].to_le_bytes().into())
            }
            Register::Scalar(number) => {
                let mut known = self.wave.callers_scalars.get(self.level - 1).into_iter().flatten();
                let scalar = known.find(|(own, _)| *own == number as usize);
                scalar.map_or_else(not_shown, |(_, value)| Ok(value.to_le_bytes().into()))
            }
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
