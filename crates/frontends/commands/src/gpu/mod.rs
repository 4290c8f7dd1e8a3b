//! The commands that exist for GPUs.

mod across;
mod arrays;
pub mod check;
mod crowds;
mod groups;
mod hangs;
mod lanes;
pub mod listings;
mod tiles;

pub use groups::coordinates;

use crate::grid::Grid;
use crate::settings::{on_off, parse_flag};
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

    table.add(
        "show endian",
        |it, _| {
            say!(it, "The target endianness is set automatically (currently little endian).");
            Ok(())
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
            debugger.session.settings_mut().lane_divergence = parse_flag(text)?;
            debugger.session.settings_changed();
            Ok(())
        },
        "Set whether steps and breakpoints heed which lanes are active.\nUsage: maintenance set \
         lane-divergence-support on | off",
    );
    table.add(
        "maintenance show lane-divergence-support",
        |it, _| {
            say!(
                it,
                "Support for lane divergence is {}.",
                on_off(it.session.engine().settings.lane_divergence)
            );
            Ok(())
        },
        "Show whether steps and breakpoints heed which lanes are active.",
    );
}

fn show_architecture(debugger: &mut Debugger, _: &str) -> Result {
    say!(
        debugger,
        "The target architecture is set to \"auto\" (currently \"{}\").",
        debugger.session.engine().view(debugger.session.selection())?.arch()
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
