//! Stands between the program and each followed function of the runtime, however it is found.

use core::arch::global_asm;
use core::ffi::{CStr, c_int, c_void};

use super::{message, message_with_callers, tell};
use crate::c::{self, Hidden};
use crate::calls::{
    FOLLOWED, FOLLOWED_WITH_ZERO, MAX_ARGUMENTS, SYMBOL_ADDRESS_AT, about, next,
    with_followed_functions,
};
use crate::device;

/// How far apart the functions' stubs are.
const STUB_BYTES: usize = 16;
const REGISTER_ARGUMENTS: usize = 6;

static HIDDEN: [Hidden; FOLLOWED.len()] = {
    let mut all = [const { Hidden::new(c"") }; FOLLOWED.len()];
    let mut index = 0;
    while index < all.len() {
        all[index] = Hidden::named(FOLLOWED_WITH_ZERO[index]);
        index += 1;
    }
    all
};

/// Each stub has the runtime's version, as in `runtime.rs`, and passes its number on.
macro_rules! stubs {
    ($($version:literal: $($name:literal)*;)*) => {
        global_asm!(
            ".text",
            ".p2align 4",
            ".globl wavebreak_stubs",
            ".hidden wavebreak_stubs",
            "wavebreak_stubs:",
            ".cfi_startproc",
            ".set stub_number, 0",
            $($(
                ".p2align 4",
                concat!(".globl hook_", $name),
                concat!(".type hook_", $name, ", @function"),
                concat!("hook_", $name, ": mov $stub_number, %r11d"),
                "jmp 2f",
                concat!(".symver hook_", $name, ", ", $name, "@", $version, ", remove"),
                ".set stub_number, stub_number + 1",
            )*)*
            "2: push %rbp",
            ".cfi_def_cfa_offset 16",
            ".cfi_offset %rbp, -16",
            "mov %rsp, %rbp",
            ".cfi_def_cfa_register %rbp",
            "push %r9; push %r8; push %rcx; push %rdx; push %rsi; push %rdi",
            "mov %r11, %rdi; mov %rsp, %rsi; lea 8(%rbp), %rdx",
            "call {}",
            "leave",
            ".cfi_def_cfa %rsp, 8",
            "ret",
            ".cfi_endproc",
            sym intercept,
            options(att_syntax),
        );
    };
}
with_followed_functions!(stubs);

unsafe extern "C" {
    static wavebreak_stubs: u8;

}

fn is_in_hip(address: u64) -> bool {
    let file = c::place_of(address).file;
    file.is_some_and(|file| file.to_bytes().windows(8).any(|part| part == b"amdhip64"))
}

/// Zero if the runtime does not know it.
fn address_of_symbol(symbol: u64) -> u64 {
    static HIDDEN: Hidden = Hidden::new(c"hipGetSymbolAddress");
    let mut address = 0;
    // SAFETY: this is the function's type, and it only looks the symbol up.
    unsafe { HIDDEN.get::<unsafe extern "C" fn(&mut u64, u64) -> c_int>()(&mut address, symbol) };
    address
}

/// # Safety
/// The arguments must suit the function with this number. `stack` is where its return address is.
unsafe extern "C" fn intercept(
    function: usize,
    registers: &[u64; REGISTER_ARGUMENTS],
    stack: *const u64,
) -> c_int {
    #[rustfmt::skip]
    type Function = unsafe extern "C" fn(
        u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64,
    ) -> c_int;
    // A runtime's first call starts the device, which must hear of that call too.
    let name = FOLLOWED[function];
    if name != "__hipUnregisterFatBinary" {
        device::started();
    }
    let mut call = message_with_callers(registers);
    call.function = function as u32;
    if name == "hsa_memory_allocate" {
        call.arguments[1] = super::gcc_maps::exact_size(registers[1]);
    }
    // SAFETY: every argument is an integer or a pointer, and a function ignores those that it does
    // not take. Above a caller's arguments lies more of its stack.
    unsafe {
        for index in REGISTER_ARGUMENTS..MAX_ARGUMENTS {
            call.arguments[index] = stack.add(1 + index - REGISTER_ARGUMENTS).read_volatile();
        }
        if name.starts_with("hipMemcpyToSymbol") {
            call.arguments[SYMBOL_ADDRESS_AT] = address_of_symbol(registers[0]);
        } else if name.starts_with("hipMemcpyFromSymbol") {
            call.arguments[SYMBOL_ADDRESS_AT] = address_of_symbol(registers[1]);
        }
        call.is_from_runtime = (name.starts_with("hsa") && is_in_hip(*stack)).into();
        crate::launches::before_followed_call(name, registers, stack);
        tell(about::CALL_BEGINS, &mut call);
        if call.next == next::SKIP {
            return 0;
        }
        let hidden: Function = HIDDEN[function].get();
        let mut arguments = call.arguments;
        loop {
            let [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p] = arguments;
            let status = hidden(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p);
            let mut end = message(&arguments);
            end.status = status;
            tell(about::CALL_ENDS, &mut end);
            if end.next == next::DESCRIBE_GRAPH {
                super::graphs::describe(end.arguments[0], end.arguments[1]);
            }
            if end.next != next::CALL_AGAIN {
                return status;
            }
            arguments = end.arguments;
        }
    }
}

/// What to hand out in place of a function that has been looked up by its name, if it is followed.
pub fn stub_for(name: &CStr, find: impl FnOnce() -> *mut c_void) -> Option<*mut c_void> {
    let function = FOLLOWED.iter().position(|it| it.as_bytes() == name.to_bytes())?;
    let stub = (&raw const wavebreak_stubs).wrapping_add(STUB_BYTES * function);
    HIDDEN[function].adopt(find()).then_some(stub.cast_mut().cast())
}
