//! What calling a device function needs to know beyond its type.

use rmpv::Value;

use crate::Function;

/// The type of the note that describes a code object's kernels.
const NT_AMDGPU_METADATA: u32 = 32;

impl Function {
    /// The major version of the clang that compiled it.
    pub fn llvm_version(&self) -> Option<u32> {
        super::shared::llvm_version(self.die()?)
    }

    /// How far into a kernel's arguments those begin that the runtime adds.
    pub fn hidden_arguments_offset(&self) -> Option<u64> {
        let metadata = rmpv::decode::read_value(&mut self.module().module.note("AMDGPU", NT_AMDGPU_METADATA)?).ok()?;
        let name = self.linkage_name();
        let kernel = metadata["amdhsa.kernels"].as_array()?.iter().find(|it| it[".name"].as_str() == Some(&name))?;
        let is_hidden =
            |argument: &&Value| argument[".value_kind"].as_str().is_some_and(|it| it.starts_with("hidden_"));
        kernel[".args"].as_array()?.iter().find(is_hidden)?[".offset"].as_u64()
    }
}
