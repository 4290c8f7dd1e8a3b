//! ROCgdb's `amdgpu` settings.

use wb_arch::Precision;
use wb_commands::settings::{Field, on_off, parse_flag};
use wb_commands::table::{Class, Table};
use wb_commands::{Debugger, Result};

pub fn register(table: &mut Table) {
    table.class = Class::Gpu;
    table.setting(
        "amdgpu precise-memory",
        Field::Custom {
            get: |it| on_off(it.inferior().setup.precise_memory).into(),
            set: |it, text| set_precision(it, text, |setup| &mut setup.precise_memory),
        },
        "AMDGPU precise memory access reporting is {}.",
        "whether a card stops right at a faulting or watched access, which is slow. The simulator \
         always does.",
    );
    table.setting(
        "amdgpu precise-alu-exceptions",
        Field::Custom {
            get: |it| on_off(it.inferior().setup.precise_alu_exceptions).into(),
            set: |it, text| set_precision(it, text, |setup| &mut setup.precise_alu_exceptions),
        },
        "AMDGPU precise ALU exceptions reporting is {}.",
        "whether a card stops right at an arithmetic exception that the kernel has enabled.\nThe \
         simulator always does. With this on, it also records the others in $trapsts, however \
         large the launch.",
    );
    table.add(
        "show amdgpu precise-memory",
        |it, _| show_precision(it, Precision::Memory),
        "Show whether memory accesses are reported precisely.",
    );
    table.add(
        "show amdgpu precise-alu-exceptions",
        |it, _| show_precision(it, Precision::Arithmetic),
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
}

fn set_precision(
    debugger: &mut Debugger,
    text: &str,
    field: fn(&mut wb_engine::Setup) -> &mut bool,
) -> Result {
    *field(debugger.session.setup_mut()) = parse_flag(text)?;
    debugger.session.apply_gpu_settings();
    Ok(())
}

fn show_version(debugger: &mut Debugger, _: &str) -> Result {
    match debugger.inferior().gpu() {
        Some(gpu) => say!(debugger, "{}", gpu.version()),
        None => say!(debugger, "{}; the program is not using a GPU.", wb_commands::VERSION),
    }
    Ok(())
}

fn show_precision(debugger: &mut Debugger, precision: Precision) -> Result {
    let setup = &debugger.inferior().setup;
    let (memory, arithmetic) =
        debugger.session.engine().gpu_precision(debugger.session.selection().inferior);
    let (wanted, active) = match precision {
        Precision::Memory => (setup.precise_memory, memory),
        Precision::Arithmetic => (setup.precise_alu_exceptions, arithmetic),
    };
    let state = if active { "enabled" } else { "disabled" };
    say!(debugger, "{} is {} (currently {state}).", precision.title(), on_off(wanted));
    Ok(())
}
