//! What each followed function's arguments mean. The positions are those of `hip_runtime_api.h` and
//! `hsa_ext_amd.h` on x86-64, where a `dim3` takes two and a larger structure starts at the
//! seventh.

use wb_sim::{Owner, Rows};
use wb_sim_preload::calls::{CallMessage, FOLLOWED};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum StreamName {
    Null,
    PerThread(u32),
    Handle(u64),
    /// Of the executable graph with this handle.
    Branch(u64, usize),
}

#[derive(Clone, Copy)]
pub enum Size {
    /// It is the second argument.
    Bytes(u64),
    /// So many rows, of a size that the runtime writes at this address.
    Pitched { rows: u64, pitch_at: u64 },
}

#[derive(Clone, Copy)]
pub struct Request {
    /// Where the runtime writes the block's address.
    pub result: u64,
    pub size: Size,
    pub owner: Owner,
    /// Its memory may not come straight from HSA, so the margin is asked of HIP.
    pub is_padded: bool,
    pub stream: Option<StreamName>,
}

#[derive(Clone, Copy)]
pub struct Transfer {
    /// `None` for a side that is no plain address, or that a fill lacks.
    pub to: Option<Rows>,
    pub from: Option<Rows>,
    pub is_fill: bool,
    pub stream: StreamName,
    /// The host waits for it.
    pub is_synchronous: bool,
    /// The argument that counts its bytes or rows.
    pub count_at: usize,
}

#[derive(Clone, Copy)]
pub enum Call {
    /// HSA's. The size is the second argument.
    AllocateFromHsa {
        result: u64,
    },
    FreeToHsa,
    ExportFromHsa,
    Allocate(Request),
    Free {
        stream: Option<StreamName>,
    },
    GetAddressRange,
    Transfer(Transfer),
    Launch {
        stream: StreamName,
        event: u64,
        graph: Option<u64>,
    },
    Instantiate {
        result: u64,
    },
    DestroyGraph(u64),
    CreateStream {
        result: u64,
        is_blocking: bool,
    },
    DestroyStream(StreamName),
    /// These three have waited if they succeed.
    WaitForStream(StreamName),
    WaitForEvents([u64; 2]),
    WaitForDevice,
    Record {
        event: u64,
        stream: StreamName,
    },
    DestroyEvent(u64),
    StreamWaits {
        stream: StreamName,
        event: u64,
    },
    Callback(StreamName),
    BeginCapture(StreamName),
    EndCapture(StreamName),
    /// It orders streams, or the host, by values in memory.
    OrderByValue,
    /// The program, or a library with kernels, is ending.
    Unload,
    /// Only its failure is of interest.
    Other,
}

/// As the user knows it.
pub fn name_of(message: &CallMessage) -> &'static str {
    match FOLLOWED.get(message.function as usize).copied().unwrap_or_default() {
        mangled if mangled.starts_with("_Z24") => &mangled[4..28],
        name => name.trim_end_matches("_spt"),
    }
}

struct Arguments<'a> {
    message: &'a CallMessage,
    name: &'static str,
}

impl Arguments<'_> {
    fn stream_from(&self, handle: u64) -> StreamName {
        const LEGACY: u64 = 1;
        const PER_THREAD: u64 = 2;
        let per_thread = StreamName::PerThread(self.message.thread);
        match handle {
            0 if FOLLOWED[self.message.function as usize].ends_with("_spt") => per_thread,
            0 | LEGACY => StreamName::Null,
            PER_THREAD => per_thread,
            _ => StreamName::Handle(handle),
        }
    }

    fn stream(&self, index: usize) -> StreamName {
        self.stream_from(self.message.arguments[index])
    }

    /// `stream_at` counts for the form that takes a stream.
    fn transfer(&self, [to, from]: [Option<Rows>; 2], count_at: usize, stream_at: usize) -> Call {
        let is_synchronous = !self.name.ends_with("Async");
        let has_stream = !is_synchronous || self.name.ends_with("WithStream");
        let stream = if has_stream { self.stream(stream_at) } else { self.stream_from(0) };
        let is_fill = self.name.starts_with("hipMemset");
        Call::Transfer(Transfer { to, from, is_fill, stream, is_synchronous, count_at })
    }

    fn as_transfer(&self) -> Option<Call> {
        let a = &self.message.arguments;
        let line = |start: u64, width: u64| Some(Rows { start, width, pitch: width, count: 1 });
        let plane = |start, pitch, width, count| Some(Rows { start, width, pitch, count });
        Some(match self.name.trim_end_matches("Async") {
            "hipMemcpy" | "hipMemcpyWithStream" => {
                self.transfer([line(a[0], a[2]), line(a[1], a[2])], 2, 4)
            }
            "hipMemcpyHtoD" | "hipMemcpyDtoH" | "hipMemcpyDtoD" => {
                self.transfer([line(a[0], a[2]), line(a[1], a[2])], 2, 3)
            }
            "hipMemcpyPeer" => self.transfer([line(a[0], a[4]), line(a[2], a[4])], 4, 5),
            "hipMemcpy2D" => {
                self.transfer([plane(a[0], a[1], a[4], a[5]), plane(a[2], a[3], a[4], a[5])], 5, 7)
            }
            "hipMemcpyToSymbol" => self.transfer([None, line(a[1], a[2])], 2, 5),
            "hipMemcpyFromSymbol" => self.transfer([line(a[0], a[2]), None], 2, 5),
            "hipMemset" | "hipMemsetD8" => self.transfer([line(a[0], a[2]), None], 2, 3),
            "hipMemsetD16" => self.transfer([line(a[0], a[2].saturating_mul(2)), None], 2, 3),
            "hipMemsetD32" => self.transfer([line(a[0], a[2].saturating_mul(4)), None], 2, 3),
            "hipMemset2D" => self.transfer([plane(a[0], a[1], a[3], a[4]), None], 4, 5),
            // Of these only `hipMemcpy3DAsync` has a stream.
            name if name.contains("Memcpy") || name.contains("Memset") => {
                self.transfer([None; 2], 0, 1)
            }
            _ => return None,
        })
    }

    fn as_allocation(&self) -> Option<Call> {
        let a = &self.message.arguments;
        let plain = Request {
            result: a[0],
            size: Size::Bytes(a[1]),
            owner: Owner::Device,
            is_padded: false,
            stream: None,
        };
        let in_stream =
            |index| Request { is_padded: true, stream: Some(self.stream(index)), ..plain };
        Some(Call::Allocate(match self.name {
            "hipMalloc" | "hipExtMallocWithFlags" => plain,
            "hipMallocPitch" | "hipMemAllocPitch" => {
                Request { size: Size::Pitched { rows: a[3], pitch_at: a[1] }, ..plain }
            }
            "hipMalloc3D" => {
                let size = Size::Pitched {
                    rows: a[7].saturating_mul(a[8]),
                    pitch_at: a[0].wrapping_add(8),
                };
                Request { size, ..plain }
            }
            "hipMallocManaged" => Request { owner: Owner::Host, is_padded: true, ..plain },
            "hipHostMalloc" | "hipHostAlloc" | "hipMallocHost" | "hipMemAllocHost" => {
                Request { owner: Owner::Host, ..plain }
            }
            "hipMallocAsync" => in_stream(2),
            "hipMallocFromPoolAsync" => in_stream(3),
            _ => return None,
        }))
    }
}

pub fn decode(message: &CallMessage) -> Call {
    const NON_BLOCKING: u64 = 1;
    let arguments = Arguments { message, name: name_of(message) };
    let a = &message.arguments;
    let stream = |index: usize| arguments.stream(index);
    let launch =
        |index: usize, event: u64| Call::Launch { stream: stream(index), event, graph: None };
    match arguments.name {
        "hsa_amd_memory_pool_allocate" => Call::AllocateFromHsa { result: a[3] },
        "hsa_memory_allocate" => Call::AllocateFromHsa { result: a[2] },
        "hsa_amd_memory_pool_free" | "hsa_memory_free" => Call::FreeToHsa,
        "hsa_amd_ipc_memory_create" => Call::ExportFromHsa,
        "hipFree" | "hipHostFree" | "hipFreeHost" => Call::Free { stream: None },
        "hipFreeAsync" => Call::Free { stream: Some(stream(1)) },
        "__hipUnregisterFatBinary" => Call::Unload,
        "hipMemGetAddressRange" => Call::GetAddressRange,
        "hipLaunchKernel" | "hipLaunchCooperativeKernel" => launch(7, 0),
        "hipExtLaunchKernel" => launch(7, a[9]),
        "hipModuleLaunchKernel" | "hipModuleLaunchCooperativeKernel" => launch(8, 0),
        "hipExtModuleLaunchKernel" => launch(8, a[12]),
        "hipGraphLaunch" => Call::Launch { stream: stream(1), event: 0, graph: Some(a[0]) },
        "hipGraphInstantiate" | "hipGraphInstantiateWithFlags" => {
            Call::Instantiate { result: a[0] }
        }
        "hipGraphExecDestroy" => Call::DestroyGraph(a[0]),
        "hipStreamCreate" => Call::CreateStream { result: a[0], is_blocking: true },
        "hipStreamCreateWithFlags" | "hipStreamCreateWithPriority" => {
            Call::CreateStream { result: a[0], is_blocking: a[1] & NON_BLOCKING == 0 }
        }
        "hipStreamDestroy" => Call::DestroyStream(stream(0)),
        "hipStreamSynchronize" | "hipStreamQuery" => Call::WaitForStream(stream(0)),
        "hipEventSynchronize" | "hipEventQuery" => Call::WaitForEvents([a[0]; 2]),
        "hipEventElapsedTime" => Call::WaitForEvents([a[1], a[2]]),
        "hipDeviceSynchronize" | "hipCtxSynchronize" | "hipDeviceReset" | "hipFreeArray" => {
            Call::WaitForDevice
        }
        "hipEventRecord" | "hipEventRecordWithFlags" => {
            Call::Record { event: a[0], stream: stream(1) }
        }
        "hipEventDestroy" => Call::DestroyEvent(a[0]),
        "hipStreamWaitEvent" => Call::StreamWaits { stream: stream(0), event: a[1] },
        "hipStreamAddCallback" | "hipLaunchHostFunc" => Call::Callback(stream(0)),
        "hipStreamBeginCapture" | "hipStreamBeginCaptureToGraph" => Call::BeginCapture(stream(0)),
        "hipStreamEndCapture" => Call::EndCapture(stream(0)),
        "hipStreamWaitValue32"
        | "hipStreamWaitValue64"
        | "hipStreamWriteValue32"
        | "hipStreamWriteValue64"
        | "hipStreamBatchMemOp"
        | "hipWaitExternalSemaphoresAsync" => Call::OrderByValue,
        _ => arguments.as_allocation().or_else(|| arguments.as_transfer()).unwrap_or(Call::Other),
    }
}

pub const INVALID_VALUE: i32 = 1;
pub const INVALID_DEVICE_POINTER: i32 = 17;
/// It is a query's answer, and no failure.
pub const NOT_READY: i32 = 600;

pub fn error_name(status: i32) -> String {
    let name = match status {
        INVALID_VALUE => "InvalidValue",
        2 => "OutOfMemory",
        3 => "NotInitialized",
        4 => "Deinitialized",
        9 => "InvalidConfiguration",
        12 => "InvalidPitchValue",
        13 => "InvalidSymbol",
        INVALID_DEVICE_POINTER => "InvalidDevicePointer",
        21 => "InvalidMemcpyDirection",
        98 => "InvalidDeviceFunction",
        100 => "NoDevice",
        101 => "InvalidDevice",
        200 => "InvalidImage",
        209 => "NoBinaryForGpu",
        215 => "UnsupportedLimit",
        301 => "FileNotFound",
        400 => "InvalidHandle",
        500 => "NotFound",
        701 => "LaunchOutOfResources",
        704 => "PeerAccessAlreadyEnabled",
        709 => "ContextIsDestroyed",
        719 => "LaunchFailure",
        720 => "CooperativeLaunchTooLarge",
        801 => "NotSupported",
        900 => "StreamCaptureUnsupported",
        901 => "StreamCaptureInvalidated",
        906 => "StreamCaptureImplicit",
        _ => return format!("error {status}"),
    };
    format!("hipError{name}")
}
