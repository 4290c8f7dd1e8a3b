//! What expressions need to know of each kind of processor.

mod amdgpu;
mod nvidia;
mod x86;

use wb_symbols::{Frame, Location, Piece, Type};
use wb_target::{Address, Arch, Machine, RegisterId, RegisterInfo};

use crate::{Context, Result};

/// Only one kind of GPU can run a call.
pub(crate) use amdgpu::call::call as call_device_function;

pub(crate) trait Processor {
    /// The register that `pc`, `sp`, `fp` or `ps` stands for.
    fn standard_register(&self, name: &str) -> Option<&'static str>;

    /// The registers that may be named when there is no thread to ask.
    fn all_registers(&self) -> Vec<RegisterInfo> {
        Vec::new()
    }

    /// For a name of a part of a register: the whole one's name, the offset and the size.
    fn register_part(&self, _name: &str) -> Option<(String, u64, u32)> {
        None
    }

    /// Whether all the lanes of a wave have the one copy of a register.
    fn is_shared_by_lanes(&self, _register: RegisterId) -> bool {
        false
    }

    /// Whether the selected lane seems to be in `frame`, but sits out its code.
    fn is_lane_inactive(&self, _frame: &Frame, _machine: &dyn Machine) -> bool {
        false
    }

    /// Where a function that returns a `ty` leaves it, unless that is in memory that the caller
    /// chose.
    fn result_location(&self, ty: &Type, cx: &dyn Context) -> Option<Location>;

    /// False if the debug information does not tell how a `ty` is returned.
    fn knows_convention(&self, _ty: &Type) -> bool {
        true
    }

    /// The memory that the caller chose, if that can be told after the return.
    fn result_address(&self, _cx: &dyn Context) -> Result<Option<Address>> {
        Ok(None)
    }

    fn after_writing_result(&self, _pieces: &[Piece], _cx: &dyn Context) -> Result<()> {
        Ok(())
    }
}

pub(crate) fn processor(arch: Arch) -> &'static dyn Processor {
    match arch {
        Arch::X86_64 => &x86::X86,
        Arch::Amdgpu(_) => &amdgpu::Amdgpu,
        Arch::Nvidia(_) => &nvidia::Nvidia,
    }
}
