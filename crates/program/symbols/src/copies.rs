//! Variables that are not simply where their entry says. A `__device__` variable has a stand-in on
//! the host and a copy in each translation unit and on each GPU; a `__managed__` one is reached
//! through a pointer, and so is one that a library exports.

use std::collections::BTreeSet;
use std::sync::Arc;

use wb_target::{Address, Arch, Machine};

use crate::dwarf::Die;
use crate::dwarf::index::Kind;
use crate::location::operation::{Operation, decode};
use crate::names::NamePattern;
use crate::scope::indexed;
use crate::{Absence, LoadedModule, Location, Module, Program, Result, Symbol, Type, Variable};

/// Clang adds this to the name of a managed variable's initialiser, which is what the debug
/// information locates. The name itself goes to the pointer that the runtime fills in.
const MANAGED_SUFFIX: &str = ".managed";

impl Module {
    fn carries_device_code(&self) -> bool {
        [".hip_fatbin", ".nv_fatbin"].iter().any(|name| self.section(name).is_some())
    }

    /// The variables of this device code for which the host may have a stand-in.
    fn registered_variables(&self) -> &[Symbol] {
        self.registered.get_or_init(|| match self.arch() {
            Arch::Nvidia(_) => crate::nvidia::unmanaged_variables(&self.elf),
            _ => self.symbols().filter(|it| it.global && !it.is_code()).collect(),
        })
    }

    fn carries(&self, device_code: &Self) -> bool {
        self.device_modules().iter().any(|own| own.image()[..] == device_code.image()[..])
    }
}

impl LoadedModule {
    /// The address of the pointer to the managed variable whose initialiser is at `address`.
    fn managed_pointer(&self, address: u64) -> Option<u64> {
        if !matches!(self.module.arch(), Arch::Amdgpu(_)) && !self.module.carries_device_code() {
            return None;
        }
        let initialiser = self.module.symbol_at(self.to_file(address))?;
        let name = initialiser.linkage_name.strip_suffix(MANAGED_SUFFIX)?;
        // Each file that defines a static one has its own pair, and the table keeps their order.
        let table = self.module.symbol_table();
        let initialisers = table.all_named(&initialiser.linkage_name);
        let rank = initialisers.iter().position(|it| it.address == initialiser.address)?;
        Some(self.to_runtime(table.all_named(name).get(rank)?.address))
    }

    /// Where the program keeps what the file has at `address`.
    pub(crate) fn behind_indirection(
        &self,
        address: u64,
        machine: &dyn Machine,
    ) -> Result<Location> {
        let at = |address| Location::memory(Address::global(address));
        let Some(pointer) = self.managed_pointer(address) else { return Ok(at(address)) };
        Ok(match machine.read_u64(Address::global(pointer))? {
            0 if self.module.arch().is_gpu() => {
                Location::absent(Absence::because("the runtime has not yet given it to this GPU"))
            }
            // The runtime will copy the initialiser.
            0 => at(address),
            storage => at(storage),
        })
    }

    /// The variables of this name that have storage here, or had until they were optimised out.
    fn variables_named(&self, pattern: &NamePattern) -> Vec<Variable> {
        let Some(dwarf) = self.module.dwarf() else { return Vec::new() };
        indexed(dwarf, pattern, |kind| kind == Kind::Variable, None)
            .map(|(_, die)| Variable::new(self, die))
            .filter(|variable| variable.located().is_some() || !is_constant(&variable.ty()))
            .collect()
    }
}

impl Program {
    fn loaded_device_code(&self) -> impl Iterator<Item = &LoadedModule> {
        self.modules().iter().filter(|loaded| loaded.module.arch().is_gpu())
    }

    /// Where the program keeps a variable that is known only by its symbol.
    pub fn symbol_location(
        &self,
        module: &LoadedModule,
        symbol: &Symbol,
        machine: &dyn Machine,
    ) -> Result<Location> {
        let name = &symbol.linkage_name;
        let may_be_managed = module.module.section(".hip_fatbin").is_some()
            || matches!(module.module.arch(), Arch::Amdgpu(_));
        if may_be_managed
            && let Some(initialiser) = module.symbol(&format!("{name}{MANAGED_SUFFIX}"))
        {
            return module.behind_indirection(initialiser.address, machine);
        }
        let on_device = self.undescribed_twin(&module.module, symbol, false);
        Ok(on_device.unwrap_or_else(|| Location::memory(Address::global(symbol.address))))
    }

    /// Where the device variable is that a symbol of `host` stands for, going by names alone. With
    /// `is_described`, a namesake that has debug information is known to be another variable.
    pub(crate) fn undescribed_twin(
        &self,
        host: &Module,
        stand_in: &Symbol,
        is_described: bool,
    ) -> Option<Location> {
        if host.arch().is_gpu()
            || host.section(".hip_fatbin").is_none() && !host.has_packed_code_for_user()
        {
            return None;
        }
        // nvcc makes the stand-in static, which changes its symbol but not its name.
        let name = stand_in.name();
        let is_twin = |symbol: &Symbol| symbol.size == stand_in.size && symbol.name() == name;
        let has_twin = |code: &Arc<Module>| {
            let described =
                || LoadedModule::new(code.clone(), 0).variables_named(&NamePattern::exact(&name));
            code.registered_variables().iter().any(is_twin)
                && (!is_described || described().is_empty())
        };
        if !host.device_modules().iter().any(has_twin) {
            return None;
        }
        let mut addresses = BTreeSet::new();
        for code in self.loaded_device_code() {
            let is_cuda = matches!(code.module.arch(), Arch::Nvidia(_));
            let twins = code.module.registered_variables().iter().filter(|it| is_twin(it));
            // A cubin's variable that the driver has not placed has only an offset.
            let placed = twins.filter(|it| match is_cuda {
                true => it.address >> 32 != 0,
                false => host.carries(&code.module),
            });
            addresses.extend(placed.map(|twin| code.to_runtime(twin.address)));
        }
        Some(match Vec::from_iter(addresses)[..] {
            [] => Location::absent(Absence::because("its GPU code has not been loaded")),
            [only] => Location::memory(Address::global(only)),
            _ => Location::absent(Absence::because(
                "it has several copies, and no debug information says which is meant",
            )),
        })
    }
}

fn is_constant(ty: &Type) -> bool {
    let elements = std::iter::successors(Some(ty), |ty| ty.array_length().and(ty.target()));
    elements.last().is_some_and(|element| element.qualifiers().constant)
}

/// Whether two entries come from compiling one source file, for the host or for a GPU.
fn is_same_source(one: &Die, other: &Die) -> bool {
    // nvcc hands the host's compiler a temporary file, which it names after the source.
    let is_made_from = |host: &Die, device: &Die| {
        let stem = std::path::Path::new(&device.unit.name).file_stem().unwrap_or_default();
        device.unit.is_from_nvcc
            && host.unit.name.ends_with(&format!("_{}.cudafe1.cpp", stem.display()))
    };
    (&one.unit.name, &one.unit.directory) == (&other.unit.name, &other.unit.directory)
        || is_made_from(one, other)
        || is_made_from(other, one)
}

impl Variable {
    fn is_cuda(&self) -> bool {
        matches!(self.module().module.arch(), Arch::Nvidia(_))
    }

    /// The address that the debug information gives, if it is the same all through the run.
    pub fn static_address(&self) -> Option<u64> {
        if let Some(own) = self.own_locations() {
            return own.static_address(self);
        }
        let die = self.located()?;
        let expression = die.attribute(gimli::DW_AT_location)?.block()?;
        let address = match decode(expression, die.unit.header.encoding).ok()?[..] {
            [(_, Operation::Address(address))] => address,
            [(_, Operation::IndexedAddress(index))] => die.unit.indexed_address(index)?,
            _ => return self.global_address_in_amds_dialect(),
        };
        Some(self.module().to_runtime(address))
    }

    /// AMD's compiler wraps the address in operations that name its space.
    fn global_address_in_amds_dialect(&self) -> Option<u64> {
        if !self.module().module.arch().is_gpu() || self.function().is_some() {
            return None;
        }
        Some(self.module().symbol(&self.linkage_name()).filter(|it| !it.is_code())?.address)
    }

    /// The address of the pointer through which a library reaches a variable that it exports. The
    /// dynamic linker may have pointed that at another file's variable of the same name.
    pub(crate) fn binding_slot(&self, program: &Program) -> Option<u64> {
        let loaded = self.module();
        let file = &self.module().module;
        if file.arch() != Arch::X86_64 {
            return None;
        }
        let address = loaded.to_file(self.static_address()?);
        let read = || crate::elf::symbols::variable_slots(&file.elf).unwrap_or_default();
        let slot = *file.variable_slots.get_or_init(read).get(&address)?;
        let stands_in =
            self.managed_pointer().is_some() || self.undescribed_twin(program).is_some();
        (!stands_in && program.modules().contains(loaded)).then(|| loaded.to_runtime(slot))
    }

    /// The address of the pointer through which the program reaches a managed variable.
    pub fn managed_pointer(&self) -> Option<u64> {
        self.module().managed_pointer(self.static_address()?)
    }

    /// Where the device variable is that this one stands for, if only the host's code is described.
    pub(crate) fn undescribed_twin(&self, program: &Program) -> Option<Location> {
        let host = self.module();
        host.module.carries_device_code().then_some(())?;
        let stand_in = host.symbol_at(self.static_address()?)?;
        program.undescribed_twin(&host.module, &stand_in, true)
    }

    /// Whether each GPU that loads the code has a copy of its own.
    pub fn is_copied_per_gpu(&self) -> bool {
        self.module().module.arch().is_gpu()
            && self.static_address().is_some()
            && self.managed_pointer().is_none()
    }

    fn is_private_to_its_file(&self) -> bool {
        let name = self.linkage_name();
        name.starts_with("_ZL") || name.contains("_GLOBAL__N_")
    }

    /// The variable in device code that this one stands for, seen from `unit`. That of a file which
    /// is not loaded yet is given rather than another file's.
    pub(crate) fn device_twin(
        &self,
        program: &Program,
        pattern: &NamePattern,
        unit: Option<&Die>,
    ) -> Option<Self> {
        let own = &self.module().module;
        let is_on_host = !own.arch().is_gpu();
        if is_on_host && (!own.carries_device_code() || self.managed_pointer().is_some()) {
            return None;
        }
        let embedded = program.embedded_device_code();
        let code = program.loaded_device_code().chain(embedded.modules());
        let mut twins: Vec<Self> = code.flat_map(|code| code.variables_named(pattern)).collect();
        twins.retain(|twin| twin.declared_at() == self.declared_at());
        // Two libraries may have been built from one source.
        twins.sort_by_cached_key(|twin| {
            let is_foreign = is_on_host && !twin.is_cuda() && !own.carries(&twin.module().module);
            (is_foreign, twin.located().is_none())
        });
        let from = |unit: &Die| twins.iter().find(|twin| is_same_source(&twin.die, unit));
        let linked = || twins.first().filter(|it| it.is_cuda() || !self.is_private_to_its_file());
        let twin = unit.and_then(from).or_else(|| from(&self.die)).or_else(linked)?;
        (!is_on_host || !self.is_constant_on_both_sides(twin)).then(|| twin.clone())
    }

    /// An ordinary constant that both sides use is whole on each. The runtime is not told of it.
    fn is_constant_on_both_sides(&self, twin: &Self) -> bool {
        let is_registered = || {
            let symbol = twin.static_address().and_then(|it| twin.module().symbol_at(it));
            twin.is_cuda() || symbol.is_none_or(|symbol| symbol.global)
        };
        is_constant(&self.ty())
            && (self.constant().is_some() || self.located().is_some() && !is_registered())
    }

    /// This variable of device code, wherever that code is loaded now.
    pub fn loaded_copies(&self, program: &Program) -> Vec<Self> {
        let own = &self.module().module;
        let pattern = NamePattern::exact(&self.qualified_name());
        let copy_in = |code: &LoadedModule| {
            if code.module.image()[..] == own.image()[..] {
                let die = code.module.dwarf()?.entry(self.die.unit.index, self.die.offset)?;
                return Some(Self::new(code, die));
            }
            // NVIDIA's driver relocates the image, and another kind of GPU has another image.
            if !self.is_cuda() && code.module.elf.flags == own.elf.flags {
                return None;
            }
            code.variables_named(&pattern).into_iter().find(|copy| {
                copy.declared_at() == self.declared_at() && is_same_source(&copy.die, &self.die)
            })
        };
        let mut copies: Vec<Self> = program.loaded_device_code().filter_map(copy_in).collect();
        let mut seen = std::collections::HashSet::new();
        copies.retain(|copy| copy.static_address().is_some_and(|it| it != 0 && seen.insert(it)));
        copies
    }
}
