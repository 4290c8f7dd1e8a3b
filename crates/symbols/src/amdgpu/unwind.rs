//! Unwinding an AMDGPU frame for which the compiler wrote no call frame information.

use wb_target::{Address, AddressSpace, Machine};

use crate::frame::{Site, Unwound};
use crate::{Error, Result};

/// The frame's address, and where its caller's pc and changed registers are.
pub(crate) fn unwind_without_cfi(site: &Site, machine: &dyn Machine) -> Result<Unwound> {
    let function = site.function.as_ref();
    if function.is_some_and(|function| Some(function.entry()) == machine.kernel_entry() || function.is_kernel()) {
        return Ok(Unwound::outermost(Address::new(AddressSpace::PrivateWave, 0)));
    }
    Err(Error::Unwind("this device function has no call frame information".to_owned()))
}
