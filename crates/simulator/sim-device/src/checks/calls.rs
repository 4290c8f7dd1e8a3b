//! What each followed function's arguments mean. The positions are those of `hip_runtime_api.h` and
//! `hsa_ext_amd.h` on x86-64, where a `dim3` takes two and a larger structure starts at the
//! seventh.

use wb_sim::{Owner, Rows};
use wb_sim_preload::calls::{CallMessage, FOLLOWED, SYMBOL_ADDRESS_AT};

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
    /// Its bytes are marked as unwritten. Pinned memory often holds flags that count on zero.
    pub is_poisoned: bool,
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
    pub count_at: Option<usize>,
    /// The address of the variable that it names.
    pub symbol: Option<u64>,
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
    /// A `__managed__` variable gets its memory.
    AllocateVariable {
        result: u64,
        size: u64,
    },
    GetAddressRange,
    GetDevicePointer {
        result: u64,
        host: u64,
    },
    Transfer(Transfer),
    Launch {
        stream: StreamName,
        event: u64,
        graph: Option<u64>,
    },
    Instantiate {
        result: u64,
        graph: u64,
    },
    DestroyExecutable(u64),
    DestroyGraph(u64),
    AddTransferNode {
        graph: u64,
        transfer: Transfer,
    },
    /// Any graph's copies and fills may now be others.
    ChangeGraph,
    CreateStream {
        result: u64,
        is_blocking: bool,
    },
    DestroyStream(StreamName),
    /// These three have waited if they succeed.
    WaitForStream(StreamName),
    WaitForEvents([u64; 2]),
    WaitForDevice,
    ResetDevice,
    /// It gets a pool's handle.
    UsePool,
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
    EndCapture {
        stream: StreamName,
        result: u64,
    },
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
    /// Reads eight bytes of the program.
    word: &'a dyn Fn(u64) -> u64,
}

fn line(start: u64, width: u64) -> Option<Rows> {
    Some(Rows { start, width, pitch: width, count: 1 })
}

fn plane(start: u64, pitch: u64, width: u64, count: u64) -> Option<Rows> {
    Some(Rows { start, width, pitch, count })
}

/// What a `hipExtent` covers of a `hipPitchedPtr`, from a `hipPos` on. If there are gaps between its
/// planes, it is only the first.
fn volume(pointer: [u64; 4], [x, y, z]: [u64; 3], extent: [u64; 3]) -> Option<Rows> {
    let [start, pitch, _, plane_height] = pointer;
    let [width, height, depth] = extent;
    let row = z.wrapping_mul(plane_height).wrapping_add(y);
    let planes = if plane_height == height { depth } else { depth.min(1) };
    let start = start.wrapping_add(row.wrapping_mul(pitch)).wrapping_add(x);
    plane(start, pitch, width, height.saturating_mul(planes))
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

    fn words_at<const N: usize>(&self, address: u64) -> [u64; N] {
        std::array::from_fn(|index| (self.word)(address.wrapping_add(8 * index as u64)))
    }

    /// `stream_at` counts for the form that takes a stream.
    fn transfer(&self, [to, from]: [Option<Rows>; 2], stream_at: usize) -> Transfer {
        let is_synchronous = !self.name.ends_with("Async");
        let has_stream = !is_synchronous || self.name.ends_with("WithStream");
        let stream = if has_stream { self.stream(stream_at) } else { self.stream_from(0) };
        let is_fill = self.name.contains("Memset");
        Transfer { to, from, is_fill, stream, is_synchronous, count_at: None, symbol: None }
    }

    fn counted(&self, sides: [Option<Rows>; 2], count_at: usize, stream_at: usize) -> Transfer {
        Transfer { count_at: Some(count_at), ..self.transfer(sides, stream_at) }
    }

    /// The sides of a `hipMemcpy3DParms`, unless one is an array.
    fn volumes(&self, parameters: u64) -> [Option<Rows>; 2] {
        const SIDE_BYTES: u64 = 64;
        let sides = [SIDE_BYTES, 0].map(|at| self.words_at::<8>(parameters.wrapping_add(at)));
        if sides.iter().any(|[array, ..]| *array != 0) {
            return [None; 2];
        }
        let extent = self.words_at(parameters.wrapping_add(2 * SIDE_BYTES));
        sides.map(|[_, x, y, z, pointer @ ..]| volume(pointer, [x, y, z], extent))
    }

    fn as_transfer(&self) -> Option<Transfer> {
        let a = &self.message.arguments;
        let symbol = Some(a[SYMBOL_ADDRESS_AT]).filter(|&address| address != 0);
        let in_symbol = symbol.and_then(|address| line(address.wrapping_add(a[3]), a[2]));
        Some(match self.name.trim_end_matches("Async") {
            "hipMemcpy" | "hipMemcpyWithStream" => {
                self.counted([line(a[0], a[2]), line(a[1], a[2])], 2, 4)
            }
            "hipMemcpyHtoD" | "hipMemcpyDtoH" | "hipMemcpyDtoD" => {
                self.counted([line(a[0], a[2]), line(a[1], a[2])], 2, 3)
            }
            "hipMemcpyPeer" => self.counted([line(a[0], a[4]), line(a[2], a[4])], 4, 5),
            "hipMemcpy2D" => {
                self.counted([plane(a[0], a[1], a[4], a[5]), plane(a[2], a[3], a[4], a[5])], 5, 7)
            }
            "hipMemcpy3D" => self.transfer(self.volumes(a[0]), 1),
            "hipMemcpyToSymbol" => {
                Transfer { symbol, ..self.counted([in_symbol, line(a[1], a[2])], 2, 5) }
            }
            "hipMemcpyFromSymbol" => {
                Transfer { symbol, ..self.counted([line(a[0], a[2]), in_symbol], 2, 5) }
            }
            "hipMemset" | "hipMemsetD8" => self.counted([line(a[0], a[2]), None], 2, 3),
            "hipMemsetD16" => self.counted([line(a[0], a[2].saturating_mul(2)), None], 2, 3),
            "hipMemsetD32" => self.counted([line(a[0], a[2].saturating_mul(4)), None], 2, 3),
            "hipMemset2D" => self.counted([plane(a[0], a[1], a[3], a[4]), None], 4, 5),
            "hipMemset3D" => {
                let to = volume([a[6], a[7], a[8], a[9]], [0; 3], [a[10], a[11], a[12]]);
                self.transfer([to, None], 1)
            }
            // Those that have a stream have it second.
            name if name.contains("Memcpy") => self.transfer([None; 2], 1),
            _ => return None,
        })
    }

    fn as_graph_change(&self) -> Option<Call> {
        let a = &self.message.arguments;
        let sides = match self.name {
            "hipGraphAddMemcpyNode" => self.volumes(a[4]),
            "hipGraphAddMemcpyNode1D" => [line(a[4], a[6]), line(a[5], a[6])],
            "hipGraphAddMemsetNode" => {
                let [start, element_size, height, pitch, _, width] = self.words_at(a[4]);
                let width = width.saturating_mul((element_size as u32).into());
                [plane(start, pitch, width, height), None]
            }
            name if name.starts_with("hipGraph") => return Some(Call::ChangeGraph),
            _ => return None,
        };
        Some(Call::AddTransferNode { graph: a[1], transfer: self.transfer(sides, 0) })
    }

    fn as_allocation(&self) -> Option<Call> {
        let a = &self.message.arguments;
        let plain = Request {
            result: a[0],
            size: Size::Bytes(a[1]),
            owner: Owner::Device,
            is_padded: false,
            is_poisoned: true,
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
                Request { owner: Owner::Host, is_poisoned: false, ..plain }
            }
            "hipMallocAsync" => in_stream(2),
            "hipMallocFromPoolAsync" => in_stream(3),
            _ => return None,
        }))
    }
}

pub fn decode(message: &CallMessage, word: &dyn Fn(u64) -> u64) -> Call {
    const NON_BLOCKING: u64 = 1;
    let arguments = Arguments { message, name: name_of(message), word };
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
        "__hipRegisterManagedVar" => Call::AllocateVariable { result: a[1], size: a[4] },
        "hipHostGetDevicePointer" => Call::GetDevicePointer { result: a[0], host: a[1] },
        "hipHccModuleLaunchKernel" => launch(8, a[12]),
        "hipMemGetAddressRange" => Call::GetAddressRange,
        "hipLaunchKernel" | "hipLaunchCooperativeKernel" => launch(7, 0),
        "hipExtLaunchKernel" => launch(7, a[9]),
        "hipModuleLaunchKernel" | "hipModuleLaunchCooperativeKernel" => launch(8, 0),
        "hipExtModuleLaunchKernel" => launch(8, a[12]),
        "hipGraphLaunch" => Call::Launch { stream: stream(1), event: 0, graph: Some(a[0]) },
        "hipGraphInstantiate" | "hipGraphInstantiateWithFlags" => {
            Call::Instantiate { result: a[0], graph: a[1] }
        }
        "hipGraphExecDestroy" => Call::DestroyExecutable(a[0]),
        "hipGraphDestroy" => Call::DestroyGraph(a[0]),
        "hipStreamCreate" => Call::CreateStream { result: a[0], is_blocking: true },
        "hipStreamCreateWithFlags" | "hipStreamCreateWithPriority" => {
            Call::CreateStream { result: a[0], is_blocking: a[1] & NON_BLOCKING == 0 }
        }
        "hipStreamDestroy" => Call::DestroyStream(stream(0)),
        "hipStreamSynchronize" | "hipStreamQuery" => Call::WaitForStream(stream(0)),
        "hipEventSynchronize" | "hipEventQuery" => Call::WaitForEvents([a[0]; 2]),
        "hipEventElapsedTime" => Call::WaitForEvents([a[1], a[2]]),
        "hipDeviceSynchronize" | "hipCtxSynchronize" | "hipFreeArray" => Call::WaitForDevice,
        "hipDeviceReset" => Call::ResetDevice,
        "hipMemPoolCreate" | "hipDeviceGetDefaultMemPool" | "hipDeviceGetMemPool" => Call::UsePool,
        "hipEventRecord" | "hipEventRecordWithFlags" => {
            Call::Record { event: a[0], stream: stream(1) }
        }
        "hipEventDestroy" => Call::DestroyEvent(a[0]),
        "hipStreamWaitEvent" => Call::StreamWaits { stream: stream(0), event: a[1] },
        "hipStreamAddCallback" | "hipLaunchHostFunc" => Call::Callback(stream(0)),
        "hipStreamBeginCapture" | "hipStreamBeginCaptureToGraph" => Call::BeginCapture(stream(0)),
        "hipStreamEndCapture" => Call::EndCapture { stream: stream(0), result: a[1] },
        "hipStreamWaitValue32"
        | "hipStreamWaitValue64"
        | "hipStreamWriteValue32"
        | "hipStreamWriteValue64"
        | "hipStreamBatchMemOp"
        | "hipWaitExternalSemaphoresAsync" => Call::OrderByValue,
        _ => arguments
            .as_allocation()
            .or_else(|| arguments.as_graph_change())
            .or_else(|| arguments.as_transfer().map(Call::Transfer))
            .unwrap_or(Call::Other),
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
