//! The runtime's list of code objects, which has the layout of the C library's `r_debug` and
//! `link_map`.

use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use wb_symbols::{LoadedModule, Module};
use wb_target::{CodeObject, CodeSource, TargetResult};

use crate::Device;

const FIRST_OBJECT: u64 = 8;
const BREAKPOINT: u64 = 16;
const STATE: u64 = 24;

const LOAD_BIAS: u64 = 0;
const NAME: u64 = 8;
const NEXT: u64 = 24;

/// A list longer than this has been overwritten into a loop.
const MAX_OBJECTS: usize = 1 << 20;
const MAX_URI: usize = 16 << 10;
const LARGEST_CODE_OBJECT: u64 = 2 << 30;

/// Reads the program's memory.
pub type Read<'a> = &'a dyn Fn(u64, &mut [u8]) -> TargetResult<()>;

#[derive(Clone, Copy)]
pub struct Loader {
    state: u64,
    /// The function that the runtime calls before and after each change.
    pub breakpoint: u64,
}

fn word(read: Read<'_>, address: u64) -> TargetResult<u64> {
    let mut bytes = [0; 8];
    read(address, &mut bytes)?;
    Ok(u64::from_le_bytes(bytes))
}

pub(crate) fn text(read: Read<'_>, mut address: u64) -> TargetResult<String> {
    const BLOCK: u64 = 256;
    let mut bytes = Vec::new();
    while !bytes.contains(&0) && bytes.len() < MAX_URI {
        // Aligned blocks never run into the next page.
        let mut block = vec![0; (BLOCK - address % BLOCK) as usize];
        read(address, &mut block)?;
        address += block.len() as u64;
        bytes.extend(block);
    }
    Ok(String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into())
}

impl Loader {
    pub fn at(read: Read<'_>, state: u64) -> TargetResult<Self> {
        Ok(Self { state, breakpoint: word(read, state + BREAKPOINT)? })
    }

    /// False between the two calls that surround a change.
    pub fn is_consistent(self, read: Read<'_>) -> TargetResult<bool> {
        Ok(word(read, self.state + STATE)? as u32 == 0)
    }

    pub fn code_objects(self, read: Read<'_>) -> TargetResult<Vec<CodeObject>> {
        let mut objects = Vec::new();
        let mut link = word(read, self.state + FIRST_OBJECT)?;
        for _ in 0..MAX_OBJECTS {
            if link == 0 {
                break;
            }
            let uri = text(read, word(read, link + NAME)?)?;
            if let Some(source) = CodeSource::from_uri(&uri) {
                objects.push(CodeObject { uri, load_bias: word(read, link + LOAD_BIAS)?, source });
            }
            link = word(read, link + NEXT)?;
        }
        Ok(objects)
    }
}

/// The code object that was loaded nearest below an address.
pub(crate) fn object_at(device: &Device, state: u64, address: u64) -> Option<CodeObject> {
    let read =
        |address, buffer: &mut [u8]| Ok(device.memory.program().read_exact_at(buffer, address)?);
    let all = Loader::at(&read, state).and_then(|it| it.code_objects(&read)).ok()?;
    all.into_iter().filter(|it| it.load_bias <= address).max_by_key(|it| it.load_bias)
}

pub(crate) fn read_object(device: &Device, object: &CodeObject) -> Option<LoadedModule> {
    let read = |file: &std::fs::File, offset: u64, size: u64| {
        let mut bytes = vec![0; size.min(LARGEST_CODE_OBJECT) as usize];
        file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
    };
    let bytes = match &object.source {
        CodeSource::HostMemory { address, size } => read(device.memory.program(), *address, *size)?,
        CodeSource::File { path, offset, size } => {
            let directory = PathBuf::from(format!("/proc/{}/cwd", device.program.as_raw_pid()));
            // The program may have left the directory from which it loaded a library.
            let tail = path.strip_prefix(".").unwrap_or(path);
            let mappings =
                wb_sys::maps::read(device.program.as_raw_pid() as u32).unwrap_or_default();
            let mapped = mappings.into_iter().find(|it| it.name.ends_with(tail));
            let file =
                std::fs::File::open(mapped.map_or(directory.join(path), |it| it.name)).ok()?;
            read(&file, *offset, size.or(file.metadata().ok()?.len().checked_sub(*offset))?)?
        }
        _ => return None,
    };
    Some(LoadedModule::new(Module::from_bytes(&object.uri, bytes).ok()?, object.load_bias))
}
