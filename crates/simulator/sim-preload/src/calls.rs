//! The calls that the checks follow, and what the library and the device say to each other about
//! them. Both sides compile this file.
//!
//! The library knows only names. What a call means is the device's business.

/// Gives a macro each followed function's name and symbol version.
macro_rules! with_followed_functions {
    ($use:ident) => {
        $use! {
            "ROCR_1": "hsa_amd_memory_pool_allocate" "hsa_amd_memory_pool_free" "hsa_memory_allocate"
                "hsa_memory_free" "hsa_amd_ipc_memory_create";
            "hip_4.2": "hipMalloc" "hipExtMallocWithFlags" "hipMallocPitch" "hipMemAllocPitch"
                "hipMalloc3D" "hipMallocManaged" "hipHostMalloc" "hipHostAlloc" "hipMallocHost"
                "hipMemAllocHost" "hipFree" "hipHostFree" "hipFreeHost" "hipFreeArray"
                "hipMemGetAddressRange" "hipMemcpy" "hipMemcpyAsync" "hipMemcpyWithStream"
                "hipMemcpyHtoD" "hipMemcpyHtoDAsync" "hipMemcpyDtoH" "hipMemcpyDtoHAsync"
                "hipMemcpyDtoD" "hipMemcpyDtoDAsync" "hipMemcpyPeer" "hipMemcpyPeerAsync"
                "hipMemcpy2D" "hipMemcpy2DAsync" "hipMemcpy3D" "hipMemcpy3DAsync" "hipDrvMemcpy3D"
                "hipMemcpyParam2D" "hipMemcpyToArray" "hipMemcpyFromArray" "hipMemcpy2DToArray"
                "hipMemcpy2DFromArray" "hipMemcpyAtoH" "hipMemcpyHtoA" "hipMemcpyToSymbol"
                "hipMemcpyToSymbolAsync" "hipMemcpyFromSymbol" "hipMemcpyFromSymbolAsync"
                "hipMemset" "hipMemsetAsync" "hipMemsetD8" "hipMemsetD8Async" "hipMemsetD16"
                "hipMemsetD16Async" "hipMemsetD32" "hipMemsetD32Async" "hipMemset2D"
                "hipMemset2DAsync" "hipMemset3D" "hipMemset3DAsync" "hipMemcpyParam2DAsync"
                "hipDrvMemcpy3DAsync" "hipHostGetDevicePointer" "__hipRegisterManagedVar"
                "hipHccModuleLaunchKernel"
                "_Z24hipHccModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_"
                "hipLaunchKernel" "hipExtLaunchKernel"
                "hipLaunchCooperativeKernel" "hipModuleLaunchKernel" "hipExtModuleLaunchKernel"
                "_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j"
                "hipStreamCreate" "hipStreamCreateWithFlags" "hipStreamCreateWithPriority"
                "hipStreamDestroy" "hipStreamSynchronize" "hipStreamQuery" "hipStreamWaitEvent"
                "hipStreamAddCallback" "hipEventRecord" "hipEventSynchronize" "hipEventQuery"
                "hipEventElapsedTime" "hipEventDestroy" "hipDeviceSynchronize" "hipCtxSynchronize"
                "hipDeviceReset" "hipSetDevice" "hipDeviceEnablePeerAccess" "hipFuncSetAttribute"
                "hipGetSymbolAddress" "hipModuleLoad" "hipModuleLoadData" "hipModuleGetFunction"
                "hipModuleGetGlobal" "hipMemPrefetchAsync" "hipMemAdvise" "hipMallocArray"
                "__hipUnregisterFatBinary";
            "hip_4.3": "hipGraphInstantiate" "hipGraphExecDestroy" "hipGraphLaunch" "hipStreamBeginCapture" "hipStreamEndCapture"
                "hipWaitExternalSemaphoresAsync" "hipGraphDestroy" "hipGraphAddMemcpyNode"
                "hipGraphAddMemcpyNode1D" "hipGraphAddMemsetNode";
            "hip_4.4": "hipStreamWaitValue32" "hipStreamWaitValue64" "hipStreamWriteValue32"
                "hipStreamWriteValue64" "hipGraphMemcpyNodeSetParams" "hipGraphMemsetNodeSetParams";
            "hip_4.5": "hipGraphInstantiateWithFlags" "hipGraphDestroyNode" "hipGraphExecUpdate"
                "hipGraphMemcpyNodeSetParams1D" "hipGraphMemcpyNodeSetParamsFromSymbol"
                "hipGraphMemcpyNodeSetParamsToSymbol" "hipGraphExecMemcpyNodeSetParams"
                "hipGraphExecMemcpyNodeSetParams1D" "hipGraphExecMemcpyNodeSetParamsFromSymbol"
                "hipGraphExecMemcpyNodeSetParamsToSymbol" "hipGraphExecMemsetNodeSetParams";
            "hip_5.1": "hipMallocAsync" "hipMallocFromPoolAsync" "hipFreeAsync" "hipMemPoolCreate"
                "hipDeviceGetDefaultMemPool" "hipDeviceGetMemPool";
            "hip_5.2": "hipMemcpy_spt" "hipMemcpyAsync_spt" "hipMemcpy2D_spt" "hipMemcpy3D_spt"
                "hipMemcpyToSymbol_spt" "hipMemcpyFromSymbol_spt" "hipMemset_spt" "hipMemset2D_spt" "hipMemset3D_spt"
                "hipLaunchKernel_spt" "hipLaunchCooperativeKernel_spt" "hipStreamSynchronize_spt"
                "hipStreamQuery_spt" "hipStreamWaitEvent_spt" "hipEventRecord_spt";
            "hip_5.3": "hipMemcpy2DAsync_spt" "hipMemsetAsync_spt" "hipMemset2DAsync_spt"
                "hipGraphLaunch_spt" "hipStreamBeginCapture_spt" "hipStreamEndCapture_spt"
                "hipStreamAddCallback_spt" "hipLaunchHostFunc" "hipLaunchHostFunc_spt"
                "hipDeviceSetLimit" "hipGraphNodeSetEnabled";
            "hip_5.5": "hipModuleLaunchCooperativeKernel";
            "hip_6.1": "hipStreamBeginCaptureToGraph";
            "hip_6.2": "hipGraphNodeSetParams" "hipGraphExecNodeSetParams";
            "hip_6.4": "hipEventRecordWithFlags" "hipStreamBatchMemOp";
        }
    };
}
#[allow(unused_imports, reason = "only the library defines the functions")]
pub(crate) use with_followed_functions;

macro_rules! names {
    ($($version:literal: $($name:literal)*;)*) => {
        /// A message's `function` counts in this.
        pub const FOLLOWED: &[&str] = &[$($($name,)*)*];
        pub const FOLLOWED_WITH_ZERO: &[&str] = &[$($(concat!($name, "\0"),)*)*];
    };
}
with_followed_functions!(names);

/// The family of our own ioctls for the checks. Each takes a [`CallMessage`].
pub const CHECK_IOCTL: u8 = b'W';

/// What a message is about: its ioctl's number.
pub mod about {
    /// The answer has the arguments to call with.
    pub const CALL_BEGINS: u8 = 1;
    pub const CALL_ENDS: u8 = 2;
    /// The answer's arguments are an address, a size and the protection to give them, unless the
    /// size is zero. Then they are the range within which all guards lie.
    pub const NEXT_GUARD: u8 = 3;
    /// The argument is the address of a `SIGSEGV`. The answer's status is 1 if a guard caused it.
    pub const GUARD_HIT: u8 = 4;
    /// The arguments are a buffer, its size, and whether the system is to write to it.
    pub const SYSTEM_CALL: u8 = 5;
    pub const EXIT: u8 = 6;
    /// These take an address and a size.
    pub const POOL_BEGINS: u8 = 7;
    pub const POOL_ENDS: u8 = 8;
    pub const PIECE_ALLOCATED: u8 = 9;
    pub const PIECE_FREED: u8 = 10;
    /// An executable graph, a node, its [`super::node`] kind, and for a kernel its name and
    /// its `hipKernelNodeParams`.
    pub const GRAPH_NODE: u8 = 11;
    /// An executable graph, two arrays of nodes and their length. It comes after the nodes.
    pub const GRAPH_EDGES: u8 = 12;
    /// The arguments are the address and the size that `hipHostRegister` has accepted.
    pub const REGISTERED: u8 = 13;
    pub const UNREGISTERING: u8 = 14;
    pub const FORKING: u8 = 15;
}

/// The kinds of a graph's nodes.
pub mod node {
    pub const OTHER: u64 = 0;
    pub const MAY_CALL_HOST: u64 = 1;
    pub const TRANSFER: u64 = 2;
}

/// What an answer tells the library to do next.
pub mod next {
    pub const GO_ON: u32 = 0;
    /// Sleep for a moment, and send the same message again.
    pub const WAIT: u32 = 1;
    /// Leave the function uncalled, or call it again with the answer's arguments.
    pub const SKIP: u32 = 2;
    pub const CALL_AGAIN: u32 = 3;
    /// The answer's arguments are an executable graph, and the graph that it was made of.
    pub const DESCRIBE_GRAPH: u32 = 4;
}

/// No followed function has more.
pub const MAX_ARGUMENTS: usize = 16;
/// The argument in which the library adds the address of the variable that a copy names, or zero.
pub const SYMBOL_ADDRESS_AT: usize = MAX_ARGUMENTS - 1;

#[repr(C)]
#[derive(Clone, Copy, Default)]
#[cfg_attr(not(preloaded), derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable))]
pub struct CallMessage {
    pub function: u32,
    pub thread: u32,
    /// What the function has returned.
    pub status: i32,
    /// Not zero if HIP's runtime is the caller.
    pub is_from_runtime: u32,
    /// In the answer: one of [`next`].
    pub next: u32,
    /// In the answer: how many findings the debugger is to be stopped for.
    pub findings: u32,
    /// In the answer: not zero if [`about::NEXT_GUARD`] has news.
    pub guards_changed: u32,
    /// For how many milliseconds it has been told to wait.
    pub waited: u32,
    pub arguments: [u64; MAX_ARGUMENTS],
    /// Return addresses, innermost first, then zeros.
    pub callers: [u64; 24],
}
