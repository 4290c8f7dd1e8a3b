//! The GPU code in a program that was built for OpenMP offload.

use object::elf::EM_AMDGPU;
use wb_target::little_endian;

use super::Elf;
use super::bundle::BundleEntry;
use crate::Result;

impl Elf {
    /// LLVM has a section for the images. GCC puts them among the program's data.
    pub(crate) fn offload_section(&self) -> Option<&'static str> {
        [(".llvm.offloading", ".llvm.offloading"), (".gnu.offload_funcs", ".data")]
            .into_iter()
            .find(|(mark, _)| self.section(mark).is_some())
            .map(|(_, holder)| holder)
    }

    pub(crate) fn offload_images(&self) -> Result<Vec<BundleEntry>> {
        let Some(section) = self.offload_section() else { return Ok(Vec::new()) };
        let contents = self.contents(section)?;
        let image_at = |start: usize| {
            let header = contents.get(start..start + 64)?;
            if little_endian(&header[18..20]) != u64::from(EM_AMDGPU.0) {
                return None;
            }
            // The linker puts the table of sections last.
            let table = little_endian(&header[58..60]) * little_endian(&header[60..62]);
            let size = little_endian(&header[40..48]).checked_add(table)?;
            let flags = little_endian(&header[48..52]) as u32;
            let target = wb_amdgpu_isa::Arch::processor_of_elf_flags(flags)?.to_owned();
            Some(BundleEntry { target, image: contents.slice(start as u64, size)? })
        };
        Ok(memchr::memmem::find_iter(&contents, b"\x7fELF").filter_map(image_at).collect())
    }
}
