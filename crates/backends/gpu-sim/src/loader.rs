//! The runtime's list of code objects, which has the layout of the C library's `r_debug` and
//! `link_map`.

use wb_target::{CodeObject, CodeSource, HostAccess, TargetResult};

const FIRST_OBJECT: u64 = 8;
const BREAKPOINT: u64 = 16;
const STATE: u64 = 24;

const LOAD_BIAS: u64 = 0;
const NAME: u64 = 8;
const NEXT: u64 = 24;

/// A list longer than this has been overwritten into a loop.
const MAX_OBJECTS: usize = 1 << 20;
const MAX_URI: usize = 16 << 10;

#[derive(Clone, Copy)]
pub struct Loader {
    state: u64,
    /// The function that the runtime calls before and after each change.
    pub breakpoint: u64,
}

fn word(host: &dyn HostAccess, address: u64) -> TargetResult<u64> {
    let mut bytes = [0; 8];
    host.read(address, &mut bytes)?;
    Ok(u64::from_le_bytes(bytes))
}

fn text(host: &dyn HostAccess, mut address: u64) -> TargetResult<String> {
    const BLOCK: u64 = 256;
    let mut bytes = Vec::new();
    while !bytes.contains(&0) && bytes.len() < MAX_URI {
        // Aligned blocks never run into the next page.
        let mut block = vec![0; (BLOCK - address % BLOCK) as usize];
        host.read(address, &mut block)?;
        address += block.len() as u64;
        bytes.extend(block);
    }
    Ok(String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into())
}

impl Loader {
    pub fn at(host: &dyn HostAccess, state: u64) -> TargetResult<Self> {
        Ok(Self { state, breakpoint: word(host, state + BREAKPOINT)? })
    }

    /// False between the two calls that surround a change.
    pub fn is_consistent(self, host: &dyn HostAccess) -> TargetResult<bool> {
        Ok(word(host, self.state + STATE)? as u32 == 0)
    }

    pub fn code_objects(self, host: &dyn HostAccess) -> TargetResult<Vec<CodeObject>> {
        let mut objects = Vec::new();
        let mut link = word(host, self.state + FIRST_OBJECT)?;
        for _ in 0..MAX_OBJECTS {
            if link == 0 {
                break;
            }
            let uri = text(host, word(host, link + NAME)?)?;
            if let Some(source) = CodeSource::from_uri(&uri) {
                objects.push(CodeObject { uri, load_bias: word(host, link + LOAD_BIAS)?, source });
            }
            link = word(host, link + NEXT)?;
        }
        Ok(objects)
    }
}
