//! Asks the runtime for a graph's nodes and edges, and passes them to the device.

use core::ffi::{c_char, c_int};

use super::{message, tell};
use crate::c::Hidden;
use crate::calls::{about, node};

/// Nothing is told of a larger graph.
const MAX_NODES: usize = 256;
const MAX_EDGES: usize = 1024;

macro_rules! runtime {
    ($name:literal($($argument:expr => $kind:ty),*) -> $result:ty) => {{
        static HIDDEN: Hidden = Hidden::new($name);
        HIDDEN.get::<unsafe extern "C" fn($($kind),*) -> $result>()($($argument),*)
    }};
}

/// The numbers of a kernel's node and of a host function's.
fn node_types() -> (c_int, c_int) {
    const FIRST_TO_COUNT_FROM_0: c_int = 50_400_000;
    let mut version = 0;
    // SAFETY: this is the function's type.
    unsafe { runtime!(c"hipRuntimeGetVersion"(&mut version => &mut c_int) -> c_int) };
    if version < FIRST_TO_COUNT_FROM_0 { (1, 4) } else { (0, 3) }
}

/// # Safety
/// The runtime must have just made `executable` of `graph`.
#[inline(never)]
pub unsafe fn describe(executable: u64, graph: u64) {
    const FUNCTION_IN_PARAMETERS: usize = 3;
    let mut nodes = [0u64; MAX_NODES];
    let mut from = [0u64; MAX_EDGES];
    let mut to = [0u64; MAX_EDGES];
    let (kernel, host) = node_types();
    // SAFETY: these are the functions' types, and each is told how much room it has. `parameters`
    // is as large as a `hipKernelNodeParams`.
    unsafe {
        let list_nodes = |nodes: *mut u64, count: &mut usize| {
            runtime!(c"hipGraphGetNodes"(graph => u64, nodes => *mut u64, count => &mut usize) -> c_int)
                == 0
        };
        let list_edges = |from: *mut u64, to: *mut u64, count: &mut usize| {
            runtime!(c"hipGraphGetEdges"(graph => u64, from => *mut u64, to => *mut u64, count => &mut usize) -> c_int)
                == 0
        };
        let mut node_count = 0;
        let mut edge_count = 0;
        let null = core::ptr::null_mut();
        let is_listed = list_nodes(null, &mut node_count)
            && list_edges(null, null, &mut edge_count)
            && (1..=MAX_NODES).contains(&node_count)
            && edge_count <= MAX_EDGES
            && list_nodes(nodes.as_mut_ptr(), &mut node_count)
            && (edge_count == 0 || list_edges(from.as_mut_ptr(), to.as_mut_ptr(), &mut edge_count));
        if !is_listed {
            return;
        }
        for &handle in nodes.iter().take(node_count) {
            let mut kind = -1;
            let mut parameters = [0u64; 8];
            let mut name = core::ptr::null();
            runtime!(c"hipGraphNodeGetType"(handle => u64, &mut kind => &mut c_int) -> c_int);
            if kind == kernel {
                runtime!(c"hipGraphKernelNodeGetParams"(handle => u64, &mut parameters => &mut [u64; 8]) -> c_int);
                let function = parameters[FUNCTION_IN_PARAMETERS];
                name =
                    runtime!(c"hipKernelNameRefByPtr"(function => u64, 0 => u64) -> *const c_char);
            }
            let kind = match kind {
                // A child graph may hold a host function too.
                _ if kind == host || kind == host + 1 => node::MAY_CALL_HOST,
                _ if kernel < kind && kind < host => node::TRANSFER,
                _ => node::OTHER,
            };
            let facts = [executable, handle, kind, name as u64, parameters.as_ptr() as u64];
            tell(about::GRAPH_NODE, &mut message(&facts));
        }
        let edges = [executable, from.as_ptr() as u64, to.as_ptr() as u64, edge_count as u64];
        tell(about::GRAPH_EDGES, &mut message(&edges));
    }
}
