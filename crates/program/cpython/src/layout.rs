//! Where each version of CPython keeps things, on 64-bit Linux. From 3.13 the interpreter publishes
//! most of that in a table at the start of `_PyRuntime`, and only the table's own layout is needed.
//!
//! The preload library compiles this file and `lines.rs` too, so they use only `core`.

use core::ffi::CStr;
use core::fmt;

/// From 3.14 a frame's references carry flags in their low bits.
pub(crate) const TAG_BITS: u64 = 3;
/// From 3.12, the least `entry_mark` of a frame that the evaluation loop has made for itself.
pub(crate) const OWNED_BY_INTERPRETER: u64 = 3;

#[derive(Clone, Debug)]
pub enum UnknownVersion {
    Older,
    Release { major: u8, minor: u8, is_alpha: bool },
    UnusualBuild { minor: u8 },
}

impl fmt::Display for UnknownVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Older => f.write_str("an older one"),
            Self::Release { major, minor, is_alpha: false } => write!(f, "{major}.{minor}"),
            Self::Release { major, minor, .. } => write!(f, "an alpha release of {major}.{minor}"),
            Self::UnusualBuild { minor } => write!(f, "an unusual build of 3.{minor}"),
        }
    }
}

type ReadBytes<'a, E> = &'a dyn Fn(u64, &mut [u8]) -> Result<(), E>;
type AddressOf<'a> = &'a dyn Fn(&CStr) -> Option<u64>;

pub(crate) struct Layout {
    /// The 12 of 3.12.
    pub minor: u8,
    pub is_free_threaded: bool,
    /// The size of `PyObject`, whose last word is the type.
    pub header: u64,
    /// The address of the pointer to the first interpreter.
    pub interpreters: u64,
    pub threads: Threads,
    pub frame: Frame,
    pub code: Code,
}

pub(crate) struct Threads {
    pub next_interpreter: u64,
    pub first: u64,
    pub next: u64,
    /// Of the thread's `pthread_t`.
    pub id: u64,
    /// The innermost frame. Before 3.13 it is the innermost call of the evaluation loop.
    pub innermost: u64,
}

pub(crate) struct Frame {
    pub previous: u64,
    pub code: u64,
    pub instruction: u64,
    pub slots: u64,
    /// Of the byte that tells where the evaluation loop was entered.
    pub entry_mark: u64,
    pub globals: u64,
    pub locals: u64,
    /// A free-threaded interpreter has a copy of the bytecode for each thread, from 3.14.
    pub bytecode_index: Option<u64>,
}

#[derive(Default)]
pub(crate) struct Code {
    pub file: u64,
    pub name: u64,
    pub line_table: u64,
    pub first_line: u64,
    pub argument_count: u64,
    pub flags: u64,
    pub slot_names: u64,
    pub slot_kinds: u64,
    pub bytecode: u64,
    pub bytecode_copies: u64,
}

impl Layout {
    pub fn read<E: From<UnknownVersion>>(
        read: ReadBytes<E>,
        address_of: AddressOf,
    ) -> Result<Self, E> {
        let minor = minor_version(read, address_of)?;
        let unknown = || UnknownVersion::Release { major: 3, minor, is_alpha: false };
        let runtime = address_of(c"_PyRuntime").ok_or_else(unknown)?;
        match minor {
            10 => Ok(Self::of_3_10(runtime)),
            11 => Ok(Self::of_3_11(runtime)),
            12 => Ok(Self::of_3_12(runtime)),
            13..=15 => Self::published(read, runtime, minor),
            _ => Err(unknown().into()),
        }
    }

    /// A frame's instruction, which is negative before the first. `number` takes an address and a
    /// size.
    pub fn instruction_index<E>(
        &self,
        frame: u64,
        code: u64,
        number: &dyn Fn(u64, u64) -> Result<u64, E>,
    ) -> Result<i64, E> {
        let at = |base: u64, offset: u64, size: u64| number(base.wrapping_add(offset), size);
        if self.minor == 10 {
            return Ok((at(frame, self.frame.instruction, 4)? as i32).into());
        }
        let start = match self.frame.bytecode_index {
            None => code.wrapping_add(self.code.bytecode),
            Some(offset) => {
                let copies = at(code, self.code.bytecode_copies, 8)?;
                at(copies, 8 + 8 * at(frame, offset, 4)?, 8)?
            }
        };
        Ok(at(frame, self.frame.instruction, 8)?.wrapping_sub(start) as i64 / 2)
    }

    /// Before 3.12 each call of the evaluation loop links a record on the C stack. Gives the address
    /// of a record's link, unless it is the last, which is part of the thread's state.
    pub fn link_of_record(&self, thread: u64, record: u64) -> Option<u64> {
        const THREAD_STATE_SIZE: u64 = 280;
        match self.minor {
            10 => {
                (record.wrapping_sub(thread) >= THREAD_STATE_SIZE).then(|| record.wrapping_add(8))
            }
            _ => (record != 0).then(|| record.wrapping_add(16)),
        }
    }

    fn of_3_10(runtime: u64) -> Self {
        Self {
            minor: 10,
            is_free_threaded: false,
            header: 16,
            interpreters: runtime + 32,
            threads: Threads { next_interpreter: 0, first: 8, next: 8, id: 176, innermost: 48 },
            frame: Frame {
                previous: 24,
                code: 32,
                instruction: 96,
                slots: 352,
                entry_mark: 0,
                globals: 48,
                locals: 56,
                bytecode_index: None,
            },
            code: Code {
                file: 104,
                name: 112,
                line_table: 120,
                first_line: 40,
                argument_count: 16,
                flags: 36,
                slot_names: 72,
                ..Code::default()
            },
        }
    }

    fn of_3_11(runtime: u64) -> Self {
        Self {
            minor: 11,
            is_free_threaded: false,
            header: 16,
            interpreters: runtime + 40,
            threads: Threads { next_interpreter: 0, first: 16, next: 8, id: 152, innermost: 56 },
            frame: Frame {
                previous: 48,
                code: 32,
                instruction: 56,
                slots: 72,
                entry_mark: 68,
                globals: 8,
                locals: 24,
                bytecode_index: None,
            },
            code: Code {
                file: 112,
                name: 120,
                line_table: 136,
                first_line: 72,
                argument_count: 56,
                flags: 48,
                slot_names: 96,
                slot_kinds: 104,
                bytecode: 184,
                bytecode_copies: 0,
            },
        }
    }

    fn of_3_12(runtime: u64) -> Self {
        let earlier = Self::of_3_11(runtime);
        Self {
            minor: 12,
            threads: Threads { first: 72, id: 136, ..earlier.threads },
            frame: Frame {
                previous: 8,
                code: 0,
                entry_mark: 70,
                globals: 24,
                locals: 40,
                ..earlier.frame
            },
            code: Code { first_line: 68, argument_count: 52, bytecode: 192, ..earlier.code },
            ..earlier
        }
    }

    fn published<E: From<UnknownVersion>>(
        read: ReadBytes<E>,
        runtime: u64,
        minor: u8,
    ) -> Result<Self, E> {
        let mut table = [0; 512];
        read(runtime, &mut table)?;
        if !table.starts_with(b"xdebugpy") {
            return Err(UnknownVersion::UnusualBuild { minor }.into());
        }
        // A damaged table must not make sums overflow.
        let at = |position: usize| u64::from(u32::from_le_bytes(table.as_chunks().0[position / 4]));
        // Where the table's parts start, and where the thread's id is.
        let (thread, thread_id, frame, code) = match minor {
            13 => (168, 192, 232, 280),
            14 => (192, 216, 256, 320),
            _ => (192, 240, 320, 384),
        };
        let is_free_threaded = at(16) != 0;
        let has_bytecode_copies = is_free_threaded && minor >= 14;
        Ok(Self {
            minor,
            is_free_threaded,
            header: if is_free_threaded { 32 } else { 16 },
            interpreters: runtime + at(40),
            threads: Threads {
                next_interpreter: at(64),
                first: at(72),
                next: at(thread),
                id: at(thread_id),
                innermost: at(thread + 16),
            },
            frame: Frame {
                previous: at(frame),
                code: at(frame + 8),
                instruction: at(frame + 16),
                slots: at(frame + 24),
                entry_mark: at(frame + 32),
                globals: 24,
                locals: 40,
                bytecode_index: has_bytecode_copies.then(|| at(frame + 48)),
            },
            code: Code {
                file: at(code),
                name: at(code + 8),
                line_table: at(code + 24),
                first_line: at(code + 32),
                argument_count: at(code + 40),
                flags: at(code + 40).saturating_sub(4),
                slot_names: at(code + 48),
                slot_kinds: at(code + 56),
                bytecode: at(code + 64),
                bytecode_copies: at(code + 72),
            },
        })
    }
}

fn minor_version<E: From<UnknownVersion>>(
    read: ReadBytes<E>,
    address_of: AddressOf,
) -> Result<u8, E> {
    let Some(address) = address_of(c"Py_Version") else {
        // That variable came with 3.11, and this function with 3.10.
        return address_of(c"PyAIter_Check").map(|_| 10).ok_or(UnknownVersion::Older.into());
    };
    let mut version = [0; 4];
    read(address, &mut version)?;
    const ALPHA: u8 = 0xa;
    let [level, _, minor, major] = version;
    let is_alpha = level >> 4 == ALPHA;
    if major != 3 || is_alpha {
        return Err(UnknownVersion::Release { major, minor, is_alpha }.into());
    }
    Ok(minor)
}
