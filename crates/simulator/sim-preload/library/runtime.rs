//! The functions that this library defines in place of the runtime's.
//!
//! Each has the runtime's version, and not as its default one. So only code that was linked with
//! the runtime finds it, and a program that probes for HIP by a weak symbol or `dlsym` does not.

use crate::c::Hidden;
use crate::{device, registered};

macro_rules! export {
    ($($name:literal at $version:literal => $function:path,)*) => {$(
        core::arch::global_asm!(
            concat!(".globl hook_", $name),
            concat!(".type hook_", $name, ", @function"),
            concat!("hook_", $name, ": jmp {}"),
            concat!(".symver hook_", $name, ", ", $name, "@", $version, ", remove"),
            sym $function,
        );
    )*};
}

#[cfg(checks)]
pub(crate) use export;

export! {
    "hipHostRegister" at "hip_4.2" => registered::hip_host_register,
    "hipHostUnregister" at "hip_4.2" => registered::hip_host_unregister,
    "hsa_signal_wait_scacquire" at "ROCR_1" => wait_for_signal,
}

/// HIP waits for a kernel by spinning, which would take a core from the simulator, so ask the
/// runtime to block.
unsafe extern "C" fn wait_for_signal(
    signal: u64,
    test: u32,
    value: i64,
    timeout: u64,
    hint: u32,
) -> i64 {
    static HIDDEN: Hidden = Hidden::new(c"hsa_signal_wait_scacquire");
    const BLOCKED: u32 = 0;
    let hint = device::running().map_or(hint, |device| {
        device.wake();
        BLOCKED
    });
    // SAFETY: this is the hidden function's type, and the hint is only a hint.
    unsafe {
        HIDDEN.get::<unsafe extern "C" fn(u64, u32, i64, u64, u32) -> i64>()(
            signal, test, value, timeout, hint,
        )
    }
}
