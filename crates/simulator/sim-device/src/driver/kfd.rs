//! The arguments of the ioctls in Linux's `kfd_ioctl.h`, up to their last field that is used.

use crate::layout::layouts;

layouts! {
    /// `kfd_ioctl_get_version_args`.
    pub struct Version {
        pub major: u32,
        pub minor: u32,
    }

    /// `kfd_ioctl_create_queue_args`.
    pub struct CreateQueue {
        pub ring_address: u64,
        pub write_pointer: u64,
        pub read_pointer: u64,
        pub doorbell_offset: u64,
        pub ring_size: u32,
        pub gpu_id: u32,
        pub kind: u32,
        _percentage: u32,
        _priority: u32,
        pub queue_id: u32,
        _end_of_pipe_buffer: [u64; 2],
        pub context_address: u64,
        pub context_size: u32,
        pub control_stack_size: u32,
    }

    /// `kfd_ioctl_destroy_queue_args`.
    pub struct DestroyQueue {
        pub queue_id: u32,
    }

    /// `kfd_ioctl_update_queue_args`.
    pub struct UpdateQueue {
        _ring_address: u64,
        pub queue_id: u32,
        _ring_size: u32,
        pub percentage: u32,
    }

    /// `kfd_ioctl_get_clock_counters_args`.
    pub struct ClockCounters {
        pub gpu: u64,
        pub cpu: u64,
        pub system: u64,
        pub system_frequency: u64,
    }

    /// `kfd_ioctl_get_process_apertures_new_args`.
    pub struct Apertures {
        pub entries: u64,
        pub count: u32,
    }

    /// `kfd_ioctl_set_scratch_backing_va_args`.
    pub struct ScratchBacking {
        pub shifted_address: u64,
        pub gpu_id: u32,
    }

    /// `kfd_ioctl_alloc_memory_of_gpu_args`.
    pub struct AllocateMemory {
        pub address: u64,
        pub size: u64,
        pub handle: u64,
        pub mapping_offset: u64,
        pub gpu_id: u32,
        pub flags: u32,
    }

    /// The start of `kfd_ioctl_free_memory_of_gpu_args` and `kfd_ioctl_export_dmabuf_args`.
    pub struct OfBuffer {
        pub handle: u64,
    }

    /// `kfd_ioctl_map_memory_to_gpu_args`, and the same for unmapping.
    pub struct MapMemory {
        pub handle: u64,
        _gpu_ids: u64,
        pub gpu_count: u32,
        pub done_count: u32,
    }

    /// `kfd_ioctl_get_available_memory_args`.
    pub struct AvailableMemory {
        pub bytes: u64,
        pub gpu_id: u32,
    }

    /// `kfd_ioctl_svm_args`. Its attributes follow.
    pub struct SharedVirtual {
        pub start: u64,
        pub size: u64,
        pub operation: u32,
        pub attribute_count: u32,
    }

    /// `kfd_ioctl_get_dmabuf_info_args`.
    pub struct DmabufInfo {
        pub size: u64,
        _metadata: u64,
        pub metadata_size: u32,
        pub gpu_id: u32,
        pub flags: u32,
    }

    /// `kfd_ioctl_import_dmabuf_args`.
    pub struct ImportDmabuf {
        pub address: u64,
        pub handle: u64,
        pub gpu_id: u32,
    }

    /// `kfd_ioctl_ipc_export_handle_args`.
    pub struct ExportHandle {
        pub handle: u64,
        pub name: [u64; 2],
        _gpu_id: u32,
        pub flags: u32,
    }

    /// `kfd_ioctl_ipc_import_handle_args`.
    pub struct ImportHandle {
        pub handle: u64,
        pub address: u64,
        pub mapping_offset: u64,
        pub name: [u64; 2],
        pub gpu_id: u32,
        pub flags: u32,
    }

    /// `kfd_ioctl_set_xnack_mode_args`. A negative mode asks for the present one.
    pub struct XnackMode {
        pub mode: i32,
    }

    /// `kfd_ioctl_runtime_enable_args`.
    pub struct RuntimeEnable {
        pub loader_state: u64,
        pub mode: u32,
        pub capabilities: u32,
    }

    /// `kfd_ioctl_dbg_trap_args`.
    pub struct DebugTrap {
        _pid: u32,
        pub operation: u32,
        pub arguments: [u8; 24],
    }

    /// The same in AMD's own driver of ROCm 5.
    pub struct OldDebugTrap {
        _exception_mask: u64,
        pub pointer: u64,
        _pid: u32,
        pub operation: u32,
        pub data: [u32; 2],
    }
}
