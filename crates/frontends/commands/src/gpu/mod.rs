//! The commands that exist for GPUs.

mod across;
mod arrays;
pub mod check;
mod crowds;
mod cuda;
mod fault_text;
mod groups;
mod hangs;
mod lanes;
pub mod listings;
mod stray_addresses;
mod tiles;
mod variable_names;

pub use across::LaneValue;
pub use groups::{GroupMap, GroupState};

use crate::grid::Grid;
use crate::settings::{Field, on_off, parse_flag};
use crate::table::{Class, Table};
use crate::{Debugger, Result};
use wb_target::{AddressSpace, Machine};

pub fn register(table: &mut Table) {
    table.class = Class::Gpu;
    check::register(table);
    lanes::register(table);
    groups::register(table);
    arrays::register(table);
    hangs::register(table);
    crowds::register(table);
    listings::register(table);
    cuda::register(table);
    table.setting(
        "amdgpu precise-memory",
        Field::Custom {
            get: |it| on_off(it.inferior().setup.precise_memory).into(),
            set: |it, text| set_precision(it, text, |setup| &mut setup.precise_memory),
        },
        "AMDGPU precise memory access reporting is {}.",
        "whether a card stops right at a faulting or watched access, which is slow. The simulator always does.",
    );
    table.setting(
        "amdgpu precise-alu-exceptions",
        Field::Custom {
            get: |it| on_off(it.inferior().setup.precise_alu_exceptions).into(),
            set: |it, text| set_precision(it, text, |setup| &mut setup.precise_alu_exceptions),
        },
        "AMDGPU precise ALU exceptions reporting is {}.",
        "whether a card stops right at an arithmetic exception. The simulator always does.",
    );
    table.add(
        "show amdgpu precise-memory",
        |it, _| show_precision(it, true),
        "Show whether memory accesses are reported precisely.",
    );
    table.add(
        "show amdgpu precise-alu-exceptions",
        |it, _| show_precision(it, false),
        "Show whether arithmetic exceptions are reported precisely.",
    );
    table.add(
        "set amdgpu lds-exception",
        |_, text| {
            if parse_flag(text)? {
                bail!("No supported GPU raises exceptions for shared memory that is out of range.")
            } else {
                Ok(())
            }
        },
        "Only \"off\" is supported: the GPUs that have this exception are not.",
    );
    table.add(
        "show amdgpu version",
        show_version,
        "Show which library or simulator drives the GPU.",
    );
    table.add(
        "show endian",
        |it, _| {
            Ok(say!(it, "The target endianness is set automatically (currently little endian)."))
        },
        "Show the byte order.",
    );
    table.add("show architecture", show_architecture, "Show the selected thread's architecture.");
    table.add(
        "maintenance print address-spaces",
        address_spaces,
        "List the GPU's address spaces, for SPACE#ADDRESS.",
    );
    table.add(
        "maintenance set lane-divergence-support",
        |debugger, text| {
            debugger.engine.settings.lane_divergence = parse_flag(text)?;
            Ok(debugger.engine.settings_changed())
        },
        "Set whether steps and breakpoints heed which lanes are active.\nUsage: maintenance set lane-divergence-support on | off",
    );
    table.add(
        "maintenance show lane-divergence-support",
        |it, _| {
            Ok(say!(
                it,
                "Support for lane divergence is {}.",
                on_off(it.engine.settings.lane_divergence)
            ))
        },
        "Show whether steps and breakpoints heed which lanes are active.",
    );
}

fn set_precision(
    debugger: &mut Debugger,
    text: &str,
    field: fn(&mut wb_engine::Setup) -> &mut bool,
) -> Result {
    *field(&mut debugger.inferior_mut().setup) = parse_flag(text)?;
    debugger.engine.apply_gpu_settings(debugger.scope.inferior);
    Ok(())
}

fn show_precision(debugger: &mut Debugger, memory: bool) -> Result {
    let (setup, active) =
        (&debugger.inferior().setup, debugger.engine.gpu_precision(debugger.scope.inferior));
    let (what, wanted, active) = if memory {
        ("memory access", setup.precise_memory, active.0)
    } else {
        ("ALU exceptions", setup.precise_alu_exceptions, active.1)
    };
    say!(
        debugger,
        "AMDGPU precise {what} reporting is {} (currently {}).",
        on_off(wanted),
        if active { "enabled" } else { "disabled" }
    );
    Ok(())
}

fn show_version(debugger: &mut Debugger, _: &str) -> Result {
    match debugger.inferior().gpu() {
        Some(gpu) => say!(debugger, "{}", gpu.version()),
        None => say!(debugger, "{}; the program is not using a GPU.", crate::VERSION),
    }
    Ok(())
}

fn show_architecture(debugger: &mut Debugger, _: &str) -> Result {
    say!(
        debugger,
        "The target architecture is set to \"auto\" (currently \"{}\").",
        debugger.engine.view(debugger.scope)?.arch()
    );
    Ok(())
}

fn address_spaces(debugger: &mut Debugger, _: &str) -> Result {
    use AddressSpace::{Generic, Global, Local, PrivateLane, PrivateWave};
    let mut grid = Grid::new(&[
        ("Name", 12),
        ("DWARF", 5),
        ("Addr Bits", 9),
        ("Null Address", 18),
        ("Access", 0),
    ]);
    for (space, dwarf) in
        [(Global, 0), (Generic, 1), (Local, 3), (PrivateLane, 5), (PrivateWave, 6)]
    {
        grid.row(vec![
            space.name().into(),
            dwarf.to_string(),
            space.address_bits().to_string(),
            format!("{:#x}", space.null()),
            "all".into(),
        ]);
    }
    out!(debugger, "{grid}");
    Ok(())
}
