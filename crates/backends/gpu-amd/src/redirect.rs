//! Gives the library another kernel driver, by changing the two imports through which it reaches
//! the real one.

use std::ffi::{CStr, OsStr, c_char, c_int, c_uint, c_ulong};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::{Object, ObjectSymbol, ObjectSymbolTable, RelocationTarget};
use rustix::mm::MprotectFlags;

/// Stand-ins for the C library's functions.
#[derive(Clone, Copy)]
pub struct Driver {
    pub open: unsafe extern "C" fn(*const c_char, c_int, c_uint) -> c_int,
    pub ioctl: unsafe extern "C" fn(c_int, c_ulong, *mut u8) -> c_int,
    /// How often it has been asked to suspend queues.
    pub suspensions: fn() -> u64,
}

/// The path and the load address of the library that holds an address.
pub fn origin_of(address: usize) -> Option<(PathBuf, usize)> {
    // SAFETY: all zeros is a valid `Dl_info`, and on success its name is a C string.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address as _, &mut found) != 0).then(|| {
            (
                OsStr::from_bytes(CStr::from_ptr(found.dli_fname).to_bytes()).into(),
                found.dli_fbase as usize,
            )
        })
    }
}

impl Driver {
    /// # Safety
    /// The library at `path` must be the one that is loaded at `base`, and no thread may be in it.
    pub(crate) unsafe fn install(&self, path: &Path, base: usize) -> Result<(), String> {
        const PAGE: usize = 4096;
        let fail = |reason: &dyn std::fmt::Display| {
            format!("{} cannot be given the simulated driver: {reason}", path.display())
        };
        let bytes = std::fs::read(path).map_err(|error| fail(&error))?;
        let file = object::File::parse(&*bytes).map_err(|error| fail(&error))?;
        let (Some(symbols), Some(relocations)) =
            (file.dynamic_symbol_table(), file.dynamic_relocations())
        else {
            return Err(fail(&"it imports nothing"));
        };
        for (offset, relocation) in relocations {
            let RelocationTarget::Symbol(index) = relocation.target() else { continue };
            let replacement = match symbols.symbol_by_index(index).and_then(|symbol| symbol.name())
            {
                Ok("open" | "open64") => self.open as usize,
                Ok("ioctl") => self.ioctl as usize,
                _ => continue,
            };
            let slot = base + offset as usize;
            // SAFETY: by the caller's word, the slot is where the loader put that function's
            // address, and nothing reads it meanwhile.
            unsafe {
                let writable = MprotectFlags::READ | MprotectFlags::WRITE;
                rustix::mm::mprotect((slot / PAGE * PAGE) as _, PAGE, writable)
                    .map_err(|error| fail(&error))?;
                *(slot as *mut usize) = replacement;
            }
        }
        Ok(())
    }
}
