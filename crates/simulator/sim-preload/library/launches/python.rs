//! The calling thread's Python frames. They cannot change while it is in a C function, so they are
//! read without the interpreter's lock, and no Python code runs.

use core::convert::Infallible;
use core::ffi::CStr;

use crate::c::{self, Once};
use crate::launch_format::{PYTHON_FRAMES, hash_of, item, mix};
use crate::python_layout::{Layout, OWNED_BY_INTERPRETER, TAG_BITS, UnknownVersion};
use crate::python_lines;

struct Interpreter {
    layout: Layout,
    text_type: u64,

    thread_state: extern "C" fn() -> u64,
    text_length: unsafe extern "C" fn(u64) -> isize,
    text_character: unsafe extern "C" fn(u64, isize) -> u32,
}

enum Step {
    Call {
        frame: u64,
        code: u64,
    },
    /// The calls since the last of these are run by the native frame that has this address.
    Activation(u64),
    Cut,
}

/// Only for addresses that the interpreter's own structures lead to.
fn number(address: u64, size: u64) -> u64 {
    // SAFETY: `Interpreter::find` has checked the layout, and a live frame holds on to its code.
    unsafe {
        match size {
            1 => (address as *const u8).read().into(),
            4 => (address as *const u32).read_unaligned().into(),
            _ => (address as *const u64).read_unaligned(),
        }
    }
}

fn word(address: u64) -> u64 {
    number(address, 8)
}

fn address_of(name: &CStr) -> Option<u64> {
    // SAFETY: any symbol has an address.
    unsafe { c::find(c::RTLD_DEFAULT, name) }
}

impl Interpreter {
    fn find() -> Option<Self> {
        // SAFETY: these are the functions' types.
        let (thread_state, text_length, text_character) = unsafe {
            (
                c::find(c::RTLD_DEFAULT, c"PyGILState_GetThisThreadState")?,
                c::find(c::RTLD_DEFAULT, c"PyUnicode_GetLength")?,
                c::find(c::RTLD_DEFAULT, c"PyUnicode_ReadChar")?,
            )
        };
        let read = |address: u64, bytes: &mut [u8]| {
            (address..).zip(bytes).for_each(|(at, byte)| *byte = number(at, 1) as u8);
            Ok::<(), UnknownVersion>(())
        };
        let layout = Layout::read(&read, &address_of).ok()?;
        // A build that traces references has a longer header.
        let type_of_type = word(address_of(c"PyCode_Type")? + layout.header - 8);
        (type_of_type == address_of(c"PyType_Type")?).then_some(Self {
            layout,
            text_type: address_of(c"PyUnicode_Type")?,
            thread_state,
            text_length,
            text_character,
        })
    }

    fn walk(&self, mut visit: impl FnMut(Step)) {
        let layout = &self.layout;
        let thread = (self.thread_state)();
        if thread == 0 || word(thread + layout.threads.id) != c::pthread_self() {
            return;
        }
        // Before 3.13 this is the innermost call of the evaluation loop.
        let mut record = word(thread + layout.threads.innermost);
        let mut frame = match layout.minor {
            10 => word(thread + 24),
            11 => word(record + 8),
            12 => word(record),
            _ => record,
        };
        let mut calls = 0;
        while frame != 0 {
            let mark = number(frame + layout.frame.entry_mark, 1);
            if layout.minor >= 12 && mark >= OWNED_BY_INTERPRETER {
                visit(Step::Activation(frame));
            } else if calls == PYTHON_FRAMES {
                return visit(Step::Cut);
            } else {
                calls += 1;
                visit(Step::Call { frame, code: word(frame + layout.frame.code) & !TAG_BITS });
            }
            if (layout.minor == 10 || layout.minor == 11 && mark != 0)
                && let Some(link) = layout.link_of_record(thread, record)
            {
                visit(Step::Activation(record));
                record = word(link);
            }
            frame = word(frame + layout.frame.previous);
        }
    }

    /// Code that is compiled after other code has been freed often gets all the same addresses, so
    /// this goes by contents too.
    fn identity(&self, code: u64) -> u64 {
        const NOT_HASHED: u64 = u64::MAX;
        const MOST_HASHED: usize = 64;
        let layout = &self.layout;
        // A string and a bytes object both start with a length and a hash.
        let [name, file, table] = [layout.code.name, layout.code.file, layout.code.line_table]
            .map(|offset| word(code + offset) + layout.header);
        let lines = match word(table + 8) {
            NOT_HASHED => self.line_table(code).chunks(MOST_HASHED).next().map_or(0, hash_of),
            hash => hash,
        };
        let is_plain_text = word(file - 8) == self.text_type;
        // Paths differ most at their ends. This is the end of one that is ASCII, and within any other.
        let before_text = if layout.minor <= 11 { 32 } else { 24 };
        let end = file + before_text + word(file);
        let path = if is_plain_text { word(end - 8) ^ word(end - 16).rotate_left(4) } else { 0 };
        let parts = [
            code,
            file,
            path,
            word(file + 8),
            word(name + 8),
            lines,
            word(table),
            number(code + layout.code.first_line, 4),
        ];
        parts.into_iter().fold(0, |all: u64, part| all.rotate_left(23) ^ part)
    }

    fn line_table(&self, code: u64) -> &[u8] {
        let table = word(code + self.layout.code.line_table) + self.layout.header;
        // SAFETY: a bytes object has its length, its hash and then its contents.
        unsafe { core::slice::from_raw_parts((table + 16) as *const u8, word(table) as usize) }
    }

    fn line(&self, frame: u64, code: u64) -> Option<u32> {
        let layout = &self.layout;
        let table = self.line_table(code);
        let read = |address, size| Ok::<u64, Infallible>(number(address, size));
        let Ok(index) = layout.instruction_index(frame, code, &read);
        python_lines::line(layout.minor, table, number(code + layout.code.first_line, 4), index)
    }

    fn encode_text(&self, text: u64, put: &mut dyn FnMut(u64)) {
        const LONGEST: isize = 4096;
        let mut pending = 0;
        let mut count = 0;
        // SAFETY: it is a string, and these functions only read it.
        for index in 0..unsafe { (self.text_length)(text) }.min(LONGEST) {
            // SAFETY: as above.
            let point = unsafe { (self.text_character)(text, index) };
            // A byte of a path that is not UTF-8 is kept as a surrogate.
            let mut bytes = [point as u8; 4];
            let length = char::from_u32(point).map_or(1, |it| it.encode_utf8(&mut bytes).len());
            for &byte in bytes[..length].iter().filter(|&&byte| byte != 0) {
                pending |= u64::from(byte) << (8 * count);
                count = (count + 1) % 8;
                if count == 0 {
                    put(core::mem::take(&mut pending));
                }
            }
        }
        put(pending);
    }
}

fn interpreter() -> Option<&'static Interpreter> {
    static INTERPRETER: Once<Interpreter> = Once::new();
    INTERPRETER.get(Interpreter::find)
}

/// The same for the same calls.
pub fn fingerprint() -> u64 {
    let mut hash = 0;
    let Some(interpreter) = interpreter() else { return hash };
    let size = if interpreter.layout.minor == 10 { 4 } else { 8 };
    interpreter.walk(|step| {
        if let Step::Call { frame, code } = step {
            let instruction = number(frame + interpreter.layout.frame.instruction, size);
            hash = mix(hash ^ instruction, interpreter.identity(code));
        }
    });
    hash
}

/// Gives the frames as a stack's items, and says whether there are any.
pub fn encode(put: &mut dyn FnMut(u64)) -> bool {
    let Some(interpreter) = interpreter() else { return false };
    let layout = &interpreter.layout;
    let mut has_calls = false;
    interpreter.walk(|step| match step {
        Step::Call { frame, code } => {
            has_calls = true;
            put(item::PYTHON);
            put(interpreter.line(frame, code).unwrap_or(0).into());
            interpreter.encode_text(word(code + layout.code.name), put);
            interpreter.encode_text(word(code + layout.code.file), put);
        }
        Step::Activation(address) => {
            put(item::ACTIVATION);
            put(address);
        }
        Step::Cut => put(item::CUT),
    });
    has_calls
}
