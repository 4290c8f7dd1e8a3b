//! Reads a CPython program's frames and objects from its memory. Nothing is run in the program, and
//! no debug information is needed, so it works for stripped interpreters and core files.

mod arrays;
mod attributes;
mod collections;
mod dicts;
mod frames;
mod layout;
mod lines;
mod objects;
mod repr;

pub use arrays::{Array, Axis, Element};
pub use frames::{Activation, Call, Local};
pub use objects::{Contents, Object};
pub use repr::{Limits, float_repr};

pub use layout::UnknownVersion;

use layout::Layout;
use wb_symbols::{LoadedModule, Program};
use wb_target::{Address, Machine, TargetError};

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("Python's frames are shown for versions 3.10 to 3.15, and this is {0}.")]
    UnknownVersion(UnknownVersion),
    #[error(transparent)]
    Target(#[from] TargetError),
    #[error("The Python object at {0:#x} is damaged, or is being changed.")]
    Damaged(u64),
    #[error("{0}")]
    Unavailable(String),
}

impl From<UnknownVersion> for Error {
    fn from(version: UnknownVersion) -> Self {
        Self::UnknownVersion(version)
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// The interpreter of a stopped process.
pub struct Python<'a> {
    machine: &'a dyn Machine,
    layout: Layout,
}

/// Whether a module is the interpreter's library, or a program that has the interpreter in it.
pub fn is_interpreter(program: &Program, loaded: &LoadedModule) -> bool {
    (is_named_python(loaded) || program.executable() == Some(loaded))
        && loaded.module.exported_symbol("PyEval_EvalCode").is_some_and(|it| it.size > 0)
}

/// False for a program of the user's own that has the interpreter linked in.
pub fn is_named_python(loaded: &LoadedModule) -> bool {
    let name = loaded.module.name().rsplit('/').next().unwrap_or_default();
    name.starts_with("python") || name.starts_with("libpython")
}

impl<'a> Python<'a> {
    /// `None` if the program has no interpreter.
    pub fn find(program: &Program, machine: &'a dyn Machine) -> Option<Result<Self>> {
        let interpreter = program.modules().iter().find(|it| is_interpreter(program, it))?;
        // A program that embeds Python may have taken a variable over from the library.
        let address_of = |name: &std::ffi::CStr| {
            let name = name.to_str().ok()?;
            let mut modules = program.executable().into_iter().chain([interpreter]);
            modules.find_map(|it| Some(it.to_runtime(it.module.exported_symbol(name)?.address)))
        };
        let read =
            |address, bytes: &mut [u8]| Ok(machine.read_memory(Address::global(address), bytes)?);
        Some(Layout::read(&read, &address_of).map(|layout| Self { machine, layout }))
    }

    fn bytes(&self, address: u64, length: u64) -> Result<Vec<u8>> {
        const LARGEST: u64 = 256 << 20;
        if length > LARGEST {
            return Err(Error::Damaged(address));
        }
        let mut bytes = vec![0; length as usize];
        self.machine.read_memory(Address::global(address), &mut bytes)?;
        Ok(bytes)
    }

    fn number(&self, base: u64, offset: u64, size: u64) -> Result<u64> {
        Ok(wb_target::little_endian(&self.bytes(base.wrapping_add(offset), size)?))
    }

    fn word(&self, base: u64, offset: u64) -> Result<u64> {
        self.number(base, offset, 8)
    }

    fn words(&self, address: u64, count: u64) -> Result<Vec<u64>> {
        let bytes = self.bytes(address, count.saturating_mul(8))?;
        Ok(bytes.chunks(8).map(wb_target::little_endian).collect())
    }

    /// The address of a field, by its distance from the end of the header that every object has.
    fn field_address(&self, object: Object, offset: u64) -> u64 {
        object.0.wrapping_add(self.layout.header + offset)
    }

    fn field(&self, object: Object, offset: u64) -> Result<u64> {
        self.word(self.field_address(object, offset), 0)
    }

    /// The nodes of a linked list.
    fn chain(&self, mut node: u64, next: u64) -> Result<Vec<u64>> {
        const LONGEST: usize = 2_000_000;
        let mut nodes = Vec::new();
        while node != 0 {
            // A circle is met again at twice the distance.
            if nodes.len() == LONGEST || nodes.get(nodes.len() / 2) == Some(&node) {
                return Err(Error::Damaged(node));
            }
            nodes.push(node);
            node = self.word(node, next)?;
        }
        Ok(nodes)
    }
}
