//! HIP, and the HSA runtime below it.

use crate::Argument::{Answer, Number};
use crate::{
    ANSWER_SIZE, Asker, CompilerCall, DeviceQueries, Failures, GpuRuntime, ReturnedErrors,
};
use std::path::Path;
use wb_target::little_endian;

const LIBRARY: &str = "libamdhip64";

/// The functions whose result is not a new `hipError_t`.
const NON_ERRORS: [&str; 11] = [
    "hipGetLastError",
    "hipExtGetLastError",
    "hipPeekAtLastError",
    "hipGetErrorName",
    "hipGetErrorString",
    "hipGetCmdName",
    "hipApiName",
    "hipKernelNameRef",
    "hipGetStreamDeviceId",
    "hipCreateChannelDesc",
    "hipRegisterTracerCallback",
];
/// `hipErrorNotReady` answers a question; it is no failure.
const NOT_READY: u32 = 600;

/// Where `hsa_amd_pointer_info_t` has `agentOwner`.
const OWNER_OFFSET: usize = 40;
const HSA_AMD_AGENT_INFO_BDFID: u64 = 0xa006;
const HSA_AMD_AGENT_INFO_DOMAIN: u64 = 0xa00f;

pub struct Hip;

fn can_fail(function: &str) -> bool {
    function.strip_prefix("hip").is_some_and(|rest| rest.starts_with(char::is_uppercase))
        && !NON_ERRORS.iter().any(|other| function.starts_with(other))
}

impl GpuRuntime for Hip {
    fn api_libraries(&self) -> &'static [&'static str] {
        &[LIBRARY]
    }

    fn libraries(&self) -> &'static [&'static str] {
        &[LIBRARY, "libhsa-runtime", "libhsakmt"]
    }

    fn is_api_function(&self, name: &str) -> bool {
        name.starts_with("hip")
    }

    fn launchers(&self) -> &'static [&'static str] {
        &[
            "hipLaunchKernel",
            "hipLaunchKernel_spt",
            "hipLaunchByPtr",
            "hipExtLaunchKernel",
            "hipLaunchCooperativeKernel",
            "hipModuleLaunchKernel",
            "hipModuleLaunchCooperativeKernel",
            "hipExtModuleLaunchKernel",
            "_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j",
            "hipGraphLaunch",
        ]
    }

    fn is_own_kernel(&self, name: &str) -> bool {
        name.starts_with("__amd_rocclr_")
    }

    fn is_header(&self, path: &Path, _: usize) -> bool {
        let path = path.to_string_lossy();
        ["/hip/amd_detail/", "/include/hip/", "/__clang_hip_"].iter().any(|it| path.contains(it))
    }

    fn install_prefix(&self) -> Option<&'static str> {
        Some("/opt/rocm")
    }

    fn compilers(&self) -> &'static [(&'static str, &'static str, CompilerCall)] {
        &[
            ("libhiprtc", "hiprtcCreateProgram", CompilerCall::Create),
            ("libhiprtc", "hiprtcGetCode", CompilerCall::GetCode),
            (LIBRARY, "hiprtcCreateProgram", CompilerCall::Create),
            (LIBRARY, "hiprtcGetCode", CompilerCall::GetCode),
        ]
    }

    fn failures(&self) -> Failures {
        Failures::Returned(&ReturnedErrors {
            library: LIBRARY,
            can_fail,
            is_failure: |code| code != 0 && code != NOT_READY,
            type_name: "hipError_t",
            name_function: "hipGetErrorName",
            text_function: "hipGetErrorString",
        })
    }

    fn devices(&self) -> Option<&'static dyn DeviceQueries> {
        Some(&Hip)
    }
}

impl DeviceQueries for Hip {
    fn library(&self) -> &'static str {
        LIBRARY
    }

    fn current_device(&self, thread: &mut dyn Asker) -> Option<String> {
        let device = little_endian(&thread.ask("hipGetDevice", &[Answer])?[..4]);
        let arguments = [Answer, Number(ANSWER_SIZE as u64), Number(device)];
        let location = thread.ask("hipDeviceGetPCIBusId", &arguments)?;
        Some(std::ffi::CStr::from_bytes_until_nul(&location).ok()?.to_str().ok()?.into())
    }

    fn owner_of(&self, thread: &mut dyn Asker, address: u64) -> Option<String> {
        let arguments = [Number(address), Answer, Number(0), Number(0), Number(0)];
        let block = thread.ask("hsa_amd_pointer_info", &arguments)?;
        let owner = Number(little_endian(&block[OWNER_OFFSET..]));
        let mut property = |which: u64| {
            let answer = thread.ask("hsa_agent_get_info", &[owner, Number(which), Answer])?;
            Some(little_endian(&answer[..4]))
        };
        let domain = property(HSA_AMD_AGENT_INFO_DOMAIN)?;
        let id = property(HSA_AMD_AGENT_INFO_BDFID)?;
        Some(format!("{domain:04x}:{:02x}:{:02x}.0", id >> 8 & 0xff, id >> 3 & 0x1f))
    }
}
