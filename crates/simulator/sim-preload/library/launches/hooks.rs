//! The runtimes' functions at which launches are noted.
//!
//! Most are noted first and then reached by a jump, so no frame of ours is in a backtrace.

use core::arch::global_asm;
use core::ffi::{CStr, c_char, c_void};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::requests::{
    LEGACY_STREAM, PER_THREAD_STREAM, Request, cuda_launch, hip_capture, in_cuda_stream,
};
use super::{is_wanted, late_faults, note};
use crate::c::{self, Hidden};
use crate::launch_format::{Launch, kind};

/// What a function does, and how it takes its arguments.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// Every launch on an AMD card comes down to this.
    ReservesPackets,
    HipGraph,

    /// A captured launch makes no packet, so once this is called HIP's own launches are watched.
    BeginsCapture,
    HipByHostFunction,
    HipByHandle,
    /// The same, with the grid's size in work-items.
    HipByWorkItems,
    Cuda,
    CudaByConfiguration,
    CudaGraph,
    /// These show which launches have ended.
    WaitsForStream,
    WaitsForDefaultStream,
    WaitsForContext,
    WaitsForGivenContext,
    EndsContext,
    /// CUDA's libraries find the driver's functions by this.
    FindsCudaFunction,
}

struct Hook {
    name: &'static str,
    role: Role,
    /// Stream 0 is the thread's own.
    is_per_thread: bool,
    hidden: Hidden,
}

impl Hook {
    /// With 0 replaced by the stream that it stands for.
    fn stream(&self, given: u64) -> u64 {
        match given {
            0 if self.is_per_thread => PER_THREAD_STREAM,
            0 => LEGACY_STREAM,
            _ => given,
        }
    }
}

const STUB_BYTES: usize = 16;
const REGISTER_ARGUMENTS: usize = 6;

/// Each function's stub has its runtime's version, as in `runtime.rs`, and passes its number on.
/// The checks define HIP's functions themselves, and those that are `looked_up` are only handed out.
macro_rules! hooks {
    ($($role:ident $version:literal: $($name:literal)*;)*) => {
        const COUNT: usize = [$($($name,)*)*].len();
        static HOOKS: [Hook; COUNT] = [$($(Hook {
            name: $name,
            role: Role::$role,
            is_per_thread: matches!($name.as_bytes(), [.., b'_', b'p', b't', b's', b'z'] | [.., b'_', b's', b'p', b't']),
            hidden: Hidden::named(concat!($name, "\0")),
        },)*)*];
        global_asm!(
            ".text",
            ".p2align 4",
            ".globl wavebreak_launch_stubs",
            ".hidden wavebreak_launch_stubs",
            "wavebreak_launch_stubs:",
            ".cfi_startproc",
            ".set launch_number, 0",
            $($(
                ".p2align 4",
                concat!("launch_", $name, ": mov $launch_number, %r11d"),
                "jmp 2f",
                ".set launch_number, launch_number + 1",
                concat!(".ifc ", $version, ", ROCR_1; .set is_exported, 1; .else"),
                concat!(".ifc ", $version, ", WAVEBREAK; .set is_exported, 1; .else"),
                concat!(".ifc ", $version, ", looked_up; .set is_exported, 0; .else"),
                ".set is_exported, 1 - {checks}; .endif; .endif; .endif",
                ".if is_exported",
                concat!(".globl launch_", $name),
                concat!(".type launch_", $name, ", @function"),
                concat!(".size launch_", $name, ", 16"),
                concat!(".symver launch_", $name, ", ", $name, "@", $version, ", remove"),
                ".endif",
            )*)*
            "2: push %r9; push %r8; push %rcx; push %rdx; push %rsi; push %rdi; push %rdi",
            ".cfi_adjust_cfa_offset 56",
            "mov %r11, %rdi; lea 8(%rsp), %rsi",
            "call {enter}",
            "mov %rdx, %r11",
            "pop %rdi; pop %rdi; pop %rsi; pop %rdx; pop %rcx; pop %r8; pop %r9",
            ".cfi_adjust_cfa_offset -56",
            "test %r11, %r11",
            "jz 3f",
            "jmp *%r11",
            "3: ret",
            ".cfi_endproc",
            checks = const cfg!(checks) as u8,
            enter = sym enter,
            options(att_syntax),
        );
    };
}

hooks! {
    ReservesPackets "ROCR_1": "hsa_queue_add_write_index_screlease"
        "hsa_queue_add_write_index_relaxed" "hsa_queue_add_write_index_release"
        "hsa_queue_add_write_index_scacquire" "hsa_queue_add_write_index_scacq_screl";
    HipGraph "hip_4.3": "hipGraphLaunch";
    HipGraph "hip_5.3": "hipGraphLaunch_spt";
    BeginsCapture "hip_4.3": "hipStreamBeginCapture";
    BeginsCapture "hip_5.3": "hipStreamBeginCapture_spt";
    BeginsCapture "hip_6.1": "hipStreamBeginCaptureToGraph";
    HipByHostFunction "hip_4.2": "hipLaunchKernel" "hipExtLaunchKernel" "hipLaunchCooperativeKernel";
    HipByHostFunction "hip_5.2": "hipLaunchKernel_spt" "hipLaunchCooperativeKernel_spt";
    HipByHandle "hip_4.2": "hipModuleLaunchKernel";
    HipByHandle "hip_5.5": "hipModuleLaunchCooperativeKernel";
    HipByWorkItems "hip_4.2": "hipExtModuleLaunchKernel"
        "_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j";
    Cuda "WAVEBREAK": "cuLaunchKernel" "cuLaunchKernel_ptsz" "cuLaunchCooperativeKernel"
        "cuLaunchCooperativeKernel_ptsz";
    CudaByConfiguration "WAVEBREAK": "cuLaunchKernelEx" "cuLaunchKernelEx_ptsz";
    CudaGraph "WAVEBREAK": "cuGraphLaunch" "cuGraphLaunch_ptsz";
    WaitsForStream "looked_up": "cuStreamSynchronize" "cuStreamSynchronize_ptsz";
    WaitsForDefaultStream "looked_up": "cuMemcpyDtoH_v2";
    WaitsForContext "looked_up": "cuCtxSynchronize";
    WaitsForGivenContext "looked_up": "cuCtxSynchronize_v2";
    EndsContext "looked_up": "cuDevicePrimaryCtxReset" "cuDevicePrimaryCtxReset_v2"
        "cuDevicePrimaryCtxRelease" "cuDevicePrimaryCtxRelease_v2" "cuCtxDestroy_v2";
    FindsCudaFunction "WAVEBREAK": "cuGetProcAddress" "cuGetProcAddress_v2";
}

unsafe extern "C" {
    static wavebreak_launch_stubs: u8;
}

/// What to hand out in place of a function that has been looked up by its name, if it is noted.
pub fn stub_for(name: &CStr, find: impl FnOnce() -> *mut c_void) -> Option<*mut c_void> {
    let number = HOOKS.iter().position(|hook| hook.name.as_bytes() == name.to_bytes())?;
    let stub = (&raw const wavebreak_launch_stubs).wrapping_add(STUB_BYTES * number);
    HOOKS[number].hidden.adopt(find()).then_some(stub.cast_mut().cast())
}

/// A call of the program's.
struct Call<'a> {
    registers: &'a [u64; REGISTER_ARGUMENTS],
    /// Where its return address is.
    stack: *const u64,
}

impl Call<'_> {
    /// # Safety
    /// The function must have this argument.
    unsafe fn argument(&self, index: usize) -> u64 {
        match index.checked_sub(REGISTER_ARGUMENTS) {
            // SAFETY: the caller vouches that it was pushed.
            Some(pushed) => unsafe { self.stack.add(1 + pushed).read() },
            None => self.registers[index],
        }
    }
}

#[repr(C)]
struct Outcome {
    result: u64,
    /// The function to jump to, or null if it has given `result`.
    target: *const c_void,
}

/// # Safety
/// The registers must be those that the stub has pushed, of a call of the function with this number.
unsafe extern "C" fn enter(number: usize, registers: *const [u64; REGISTER_ARGUMENTS]) -> Outcome {
    let hook = &HOOKS[number];
    // SAFETY: the return address lies just above the registers, and each role has its arguments.
    unsafe {
        let call = Call { registers: &*registers, stack: registers.add(1).cast() };
        let result = match hook.role {
            _ if !is_wanted() => return Outcome { result: 0, target: hook.hidden.get() },
            Role::ReservesPackets => reserve_packets(hook, &call),
            Role::FindsCudaFunction => find_cuda_function(hook, &call),
            _ => {
                before(hook, &call);
                return Outcome { result: 0, target: hook.hidden.get() };
            }
        };
        Outcome { result, target: core::ptr::null() }
    }
}

/// # Safety
/// The arguments must be those of a call of the named function.
#[cfg(checks)]
pub unsafe fn before_followed_call(
    name: &str,
    registers: &[u64; REGISTER_ARGUMENTS],
    stack: *const u64,
) {
    if is_wanted()
        && let Some(hook) = HOOKS.iter().find(|hook| hook.name == name)
    {
        // SAFETY: the caller vouches for it.
        unsafe { before(hook, &Call { registers, stack }) };
    }
}

unsafe fn reserve_packets(hook: &Hook, call: &Call) -> u64 {
    let [queue, packet_count, ..] = *call.registers;
    // SAFETY: this is the function's type, and a queue's second word is its ring's address.
    let (first_packet, ring) = unsafe {
        let reserve: unsafe extern "C" fn(u64, u64) -> u64 = hook.hidden.get();
        (reserve(queue, packet_count), (queue as *const u64).add(1).read())
    };
    let launch = Launch {
        kind: kind::PACKETS,
        queue: ring,
        first_packet,
        packet_count,
        ..Launch::default()
    };
    c::keeping_errno(|| note(launch, Some(call.stack)));
    first_packet
}

unsafe fn find_cuda_function(hook: &Hook, call: &Call) -> u64 {
    let [name, found, version, flags, outcome, _] = *call.registers;
    // SAFETY: this is the function's type. Having succeeded, it was given a name and a pointer.
    unsafe {
        let find: unsafe extern "C" fn(u64, u64, u64, u64, u64) -> u32 = hook.hidden.get();
        let status = find(name, found, version, flags, outcome);
        let found = found as *mut *mut c_void;
        let is_wanted =
            |name: &CStr| HOOKS.iter().any(|it| it.name.as_bytes().starts_with(name.to_bytes()));
        // The version and the flags choose among several symbols.
        if status == 0
            && is_wanted(CStr::from_ptr(name as *const c_char))
            && let Some(symbol) = c::place_of(*found as u64).symbol
            && let Some(stub) = stub_for(symbol, || *found)
        {
            *found = stub;
        }
        status.into()
    }
}

unsafe fn request(hook: &Hook, call: &Call) -> Option<Request> {
    // SAFETY: the role says which arguments the function has.
    let argument = |index| unsafe { call.argument(index) };
    let triple = |first: usize| [0, 1, 2].map(|axis| argument(first + axis) as u32);
    let mut request = match hook.role {
        Role::HipByHostFunction => {
            let packed = |first: usize| {
                [argument(first) as u32, (argument(first) >> 32) as u32, argument(first + 1) as u32]
            };
            Request {
                function: argument(0),
                groups: packed(1),
                group_size: packed(3),
                stream: argument(7),
                arguments: core::ptr::null(),
            }
        }
        Role::CudaByConfiguration => {
            // SAFETY: the driver is about to read it.
            let &Configuration { groups, group_size, stream, .. } =
                unsafe { (argument(0) as *const Configuration).as_ref() }?;
            Request {
                function: argument(1),
                groups,
                group_size,
                stream,
                arguments: argument(2) as _,
            }
        }
        _ => Request {
            function: argument(0),
            groups: triple(1),
            group_size: triple(4),
            stream: argument(8),
            arguments: argument(9) as _,
        },
    };
    if hook.role == Role::HipByWorkItems {
        let Request { groups: items, group_size, .. } = request;
        request.groups = [0, 1, 2].map(|axis| items[axis].div_ceil(group_size[axis].max(1)));
    }
    request.stream = hook.stream(request.stream);
    (request.function != 0).then_some(request)
}

/// The start of a `CUlaunchConfig`.
#[repr(C)]
struct Configuration {
    groups: [u32; 3],
    group_size: [u32; 3],
    shared_bytes: u32,
    stream: u64,
}

fn wait(hook: &Hook, first_argument: u64) -> Option<Launch> {
    match hook.role {
        Role::WaitsForStream => in_cuda_stream(kind::STREAM_WAIT, hook.stream(first_argument)),
        Role::WaitsForDefaultStream => in_cuda_stream(kind::STREAM_WAIT, hook.stream(0)),
        Role::WaitsForGivenContext if first_argument != 0 => {
            Some(Launch { kind: kind::CONTEXT_WAIT, context: first_argument, ..Launch::default() })
        }
        _ => in_cuda_stream(kind::CONTEXT_WAIT, 0),
    }
}

unsafe fn before(hook: &Hook, call: &Call) {
    static HAS_HIP_CAPTURED: AtomicBool = AtomicBool::new(false);
    // SAFETY: the caller vouches for the call.
    c::keeping_errno(|| unsafe {
        if matches!(hook.role, Role::Cuda | Role::CudaByConfiguration | Role::CudaGraph) {
            late_faults::note_launch();
        }
        let launch = match hook.role {
            Role::EndsContext => return late_faults::wait(),
            Role::BeginsCapture => return HAS_HIP_CAPTURED.store(true, Relaxed),
            Role::HipGraph => Some(Launch { kind: kind::GRAPH, ..Launch::default() }),
            Role::CudaGraph => in_cuda_stream(kind::GRAPH, hook.stream(call.argument(1))),
            Role::WaitsForStream
            | Role::WaitsForDefaultStream
            | Role::WaitsForContext
            | Role::WaitsForGivenContext => {
                return wait(hook, call.registers[0]).into_iter().for_each(|wait| note(wait, None));
            }
            Role::Cuda | Role::CudaByConfiguration => {
                request(hook, call).and_then(|request| cuda_launch(&request))
            }
            _ if HAS_HIP_CAPTURED.load(Relaxed) => request(hook, call)
                .and_then(|request| hip_capture(&request, hook.role == Role::HipByHostFunction)),
            _ => None,
        };
        launch.into_iter().for_each(|launch| note(launch, Some(call.stack)));
    })
}
