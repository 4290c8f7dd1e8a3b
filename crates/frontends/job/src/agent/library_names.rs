//! What the functions, kernels and files of MPI, RCCL, NCCL and `torch.distributed` are called.

use wb_symbols::Frame;

/// The name that users know a function of MPI, RCCL or NCCL by.
pub fn communication_call(function: &str) -> Option<String> {
    // The profiling interface's names are aliases, and Open MPI's Fortran has names of its own.
    let name = function.strip_prefix("ompi_").and_then(|rest| rest.strip_suffix("_f"));
    let name = name.map_or(function.into(), |name| format!("mpi_{name}"));
    let name = name.strip_prefix(['P', 'p']).unwrap_or(&name);
    let is_nccl = name.strip_prefix("nccl").is_some_and(|it| it.starts_with(char::is_uppercase));
    let is_mpi = ["MPI_", "MPIX_", "mpi_"].iter().any(|prefix| name.starts_with(prefix));
    (is_nccl || is_mpi).then(|| name.trim_end_matches("_impl").trim_end_matches('_').to_owned())
}

/// PyTorch's collectives wait in Python's frames, or in its own library with a back end such as Gloo.
pub fn torch_call(function: &str, frame: &Frame) -> Option<String> {
    if frame.interpreted().is_none() {
        let waits = ["c10d::Work::wait", "c10d::Reducer::finalize_backward"];
        return waits.into_iter().find(|name| function.starts_with(name)).map(String::from);
    }
    let is_its_file = frame.position()?.file.path().ends_with("distributed/distributed_c10d.py");
    (is_its_file && function.starts_with(char::is_lowercase))
        .then(|| format!("torch.distributed.{function}"))
}

pub fn is_communication_kernel(name: &str) -> bool {
    ["ncclKernel", "ncclDevKernel", "rcclKernel", "mscclKernel"].iter().any(|it| name.contains(it))
}

/// Such a kernel's function for one kind of collective.
pub fn is_collectives_work(function: &str) -> bool {
    ["ncclDevFunc_", "ncclFunction_"].iter().any(|it| function.starts_with(it))
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

/// RCCL or NCCL.
pub fn is_collectives_library(path: &str) -> bool {
    ["librccl.", "libnccl.", "librccl-", "libnccl-"]
        .iter()
        .any(|it| file_name(path).starts_with(it))
}

/// What a thread is started by.
pub fn is_thread_library(path: &str) -> bool {
    ["libc.so", "libc-", "libpthread", "libstdc++"].iter().any(|it| file_name(path).starts_with(it))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_go_by_the_names_that_users_write() {
        for (symbol, name) in [
            ("PMPI_Allreduce", Some("MPI_Allreduce")),
            ("pmpi_barrier_", Some("mpi_barrier")),
            ("ompi_recv_f", Some("mpi_recv")),
            ("pncclGroupEnd", Some("ncclGroupEnd")),
            ("ncclCommInitRank_impl", Some("ncclCommInitRank")),
            ("ompi_request_default_wait", None),
            ("MPIR_Barrier", None),
            ("poll", None),
        ] {
            assert_eq!(communication_call(symbol).as_deref(), name);
        }
    }
}
