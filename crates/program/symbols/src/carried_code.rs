//! The GPU code that a host file carries, in each toolkit's container.

use wb_target::Arch;

use crate::bytes::Bytes;
use crate::elf::bundle::parse_bundles;
use crate::{BundleEntry, Function, Module, Result, nvidia};

impl Module {
    /// The GPU code that this host file carries, for every architecture that it was built for. For
    /// a cubin, itself with the functions that are not loaded yet.
    pub fn bundle_entries(&self) -> Result<Vec<BundleEntry>> {
        let placed = |target, image: &Bytes| {
            Some(BundleEntry { target, image: nvidia::with_all_code_placed(image)? })
        };
        if matches!(self.arch(), Arch::Nvidia(_)) {
            return Ok(placed("not loaded".into(), self.image()).into_iter().collect());
        }
        let cuda = nvidia::parse_fatbins(&self.elf.contents(".nv_fatbin")?)?;
        let mut entries = parse_bundles(&self.elf.contents(".hip_fatbin")?)?;
        entries.extend(cuda.into_iter().filter_map(|entry| placed(entry.target, &entry.image)));
        entries.extend(self.elf.offload_images()?);
        Ok(entries)
    }

    /// Whether it has CUDA code that is worth unpacking before the driver loads it. A library's can
    /// be gigabytes.
    pub(crate) fn has_packed_code_for_user(&self) -> bool {
        match self.arch() {
            Arch::Nvidia(_) => self.section(".debug_line").is_some(),
            _ => {
                self.section(".nv_fatbin").is_some()
                    && (self.interpreter().is_some() || self.has_debug_info())
            }
        }
    }
}

impl Function {
    /// Whether it stands on the host for a kernel of the same name, which its file carries.
    pub(crate) fn is_host_stand_in(&self) -> bool {
        nvidia::is_host_stand_in(self)
    }
}
