//! The arguments of the ioctls in Linux's `drm.h` and `amdgpu_drm.h`, up to their last field that is
//! used.

use crate::layout::layouts;

layouts! {
    /// The buffer is null when only the length is wanted.
    pub struct Text {
        pub length: u64,
        pub buffer: u64,
    }

    /// `drm_version`. Its texts are the name, the date and the description.
    pub struct Version {
        pub major: u32,
        pub minor: u32,
        _patch: u32,
        _padding: u32,
        pub texts: [Text; 3],
    }

    /// `drm_client`.
    pub struct Client {
        _index: u32,
        pub is_authenticated: u32,
    }

    /// `drm_amdgpu_info`.
    pub struct Info {
        pub answer: u64,
        pub answer_size: u32,
        pub query: u32,
    }

    /// `drm_amdgpu_info_device`. The clock is a wave's real-time one.
    pub struct DeviceInfo {
        _identity: [u32; 4],
        pub family: u32,
        _shaders: [u32; 2],
        pub clock_khz: u32,
    }

    /// The start of `drm_prime_handle` and `drm_gem_close`.
    pub struct OfBuffer {
        pub handle: u32,
    }

    /// The answer in `drm_amdgpu_gem_mmap`, which is asked with a handle.
    pub struct MappingOffset {
        pub offset: u64,
    }

    /// `drm_amdgpu_gem_va`.
    pub struct ChangeMapping {
        pub handle: u32,
        _padding: u32,
        pub operation: u32,
        pub flags: u32,
        pub address: u64,
        pub offset: u64,
        pub size: u64,
    }

    /// `drm_amdgpu_gem_metadata`.
    pub struct Metadata {
        pub handle: u32,
        pub operation: u32,
        _flags: u64,
        _tiling: u64,
        pub size: u32,
        pub bytes: [u8; 256],
    }

    /// `drm_amdgpu_gem_op`.
    pub struct BufferOperation {
        pub handle: u32,
        pub operation: u32,
        pub value: u64,
    }
}
