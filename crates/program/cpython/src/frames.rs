//! A thread's Python calls, and their variables.

use crate::layout::{OWNED_BY_INTERPRETER, TAG_BITS};
use crate::{Contents, Object, Python, Result, lines};

/// One Python frame.
#[derive(Clone, Debug)]
pub struct Call {
    pub address: u64,
    pub function: String,
    pub file: String,
    /// Some instructions belong to no line.
    pub line: Option<u32>,
}

/// The Python frames that one call of the interpreter's evaluation loop is running.
#[derive(Clone, Debug)]
pub struct Activation {
    /// An address in that call's frame on the C stack.
    pub stack_address: u64,
    /// Innermost first.
    pub calls: Vec<Call>,
}

#[derive(Clone, Debug)]
pub struct Local {
    pub name: String,
    pub is_argument: bool,
    /// `None` before it is assigned, and after `del`.
    pub value: Option<Object>,
}

impl Python<'_> {
    /// Innermost first. A thread is known by its `pthread_t`, which unlike its number is the same
    /// in every namespace.
    pub fn activations(&self, pthread: u64) -> Result<Vec<Activation>> {
        let threads = &self.layout.threads;
        let mut all = Vec::new();
        let first = self.word(self.layout.interpreters, 0)?;
        for interpreter in self.chain(first, threads.next_interpreter)? {
            for thread in self.chain(self.word(interpreter, threads.first)?, threads.next)? {
                if self.word(thread, threads.id)? == pthread {
                    all.extend(self.activations_of(thread)?);
                }
            }
        }
        // A thread that has entered a second interpreter has a state in each.
        all.sort_by_key(|activation| activation.stack_address);
        Ok(all)
    }

    fn activations_of(&self, thread: u64) -> Result<Vec<Activation>> {
        let innermost = self.word(thread, self.layout.threads.innermost)?;
        let groups = match self.layout.minor {
            10 => self.one_frame_each(thread, innermost)?,
            11 => self.between_marked_frames(innermost)?,
            12 => self.between_entry_frames(self.word(innermost, 0)?)?,
            _ => self.between_entry_frames(innermost)?,
        };
        let activation = |(stack_address, frames): (u64, Vec<u64>)| {
            let calls = frames.into_iter().filter_map(|frame| self.call(frame).transpose());
            Ok(Activation { stack_address, calls: calls.collect::<Result<_>>()? })
        };
        groups.into_iter().map(activation).collect()
    }

    /// In 3.10 each frame has its own call of the loop, which links a record on the C stack.
    fn one_frame_each(&self, thread: u64, mut record: u64) -> Result<Vec<(u64, Vec<u64>)>> {
        let frames = self.chain(self.word(thread, 24)?, self.layout.frame.previous)?;

        let mut records = Vec::new();
        while let Some(link) = self.layout.link_of_record(thread, record)
            && records.len() <= frames.len()
        {
            records.push(record);
            record = self.word(link, 0)?;
        }
        let pairs = records.into_iter().rev().zip(frames.into_iter().rev());
        Ok(pairs.map(|(record, frame)| (record, vec![frame])).collect())
    }

    /// In 3.11 the record has the innermost frame, and the outermost is marked.
    fn between_marked_frames(&self, record: u64) -> Result<Vec<(u64, Vec<u64>)>> {
        let layout = &self.layout.frame;
        let mut frames = self.chain(self.word(record, 8)?, layout.previous)?.into_iter();
        let mut groups = Vec::new();
        for record in self.chain(record, 16)? {
            let mut own = Vec::new();
            for frame in frames.by_ref() {
                own.push(frame);
                if self.number(frame, layout.entry_mark, 1)? != 0 {
                    break;
                }
            }
            groups.push((record, own));
        }
        Ok(groups)
    }

    /// From 3.12 each call of the loop links a frame of its own, which is on the C stack.
    fn between_entry_frames(&self, innermost: u64) -> Result<Vec<(u64, Vec<u64>)>> {
        let mut groups = Vec::new();
        let mut own = Vec::new();
        for frame in self.chain(innermost, self.layout.frame.previous)? {
            if self.number(frame, self.layout.frame.entry_mark, 1)? >= OWNED_BY_INTERPRETER {
                groups.push((frame, std::mem::take(&mut own)));
            } else {
                own.push(frame);
            }
        }
        Ok(groups)
    }

    fn code_of(&self, frame: u64) -> Result<u64> {
        Ok(self.word(frame, self.layout.frame.code)? & !TAG_BITS)
    }

    /// `None` for the frame that the interpreter makes to check what `__init__` returns.
    fn call(&self, frame: u64) -> Result<Option<Call>> {
        let code = self.code_of(frame)?;
        let text = |offset| self.whole_text(Object(self.word(code, offset)?));
        let file = text(self.layout.code.file)?;
        if file == "__init__" {
            return Ok(None);
        }
        let function = text(self.layout.code.name)?;
        Ok(Some(Call { address: frame, function, file, line: self.line(frame, code)? }))
    }

    fn line(&self, frame: u64, code: u64) -> Result<Option<u32>> {
        let layout = &self.layout.code;
        let first_line = self.number(code, layout.first_line, 4)?;
        let table = self.bytes_of(Object(self.word(code, layout.line_table)?))?;
        let number = |address, size| self.number(address, 0, size);
        let index = self.layout.instruction_index(frame, code, &number)?;
        Ok(lines::line(self.layout.minor, &table, first_line, index))
    }

    /// The name of each of a frame's slots, and whether it holds a cell that holds the value.
    fn slots(&self, code: u64) -> Result<Vec<(String, bool)>> {
        const CELL_OR_FREE: u8 = 0xc0;
        let names = |offset| -> Result<Vec<String>> {
            let names = self.tuple_items(Object(self.word(code, offset)?), u64::MAX)?;
            names.into_iter().map(|name| self.whole_text(name)).collect()
        };
        let own = names(self.layout.code.slot_names)?;
        if self.layout.minor == 10 {
            let cells = names(88)?.into_iter().chain(names(80)?).map(|name| (name, true));
            return Ok(own.into_iter().map(|name| (name, false)).chain(cells).collect());
        }
        let kinds = self.bytes_of(Object(self.word(code, self.layout.code.slot_kinds)?))?;
        Ok(own.into_iter().zip(kinds.iter().map(|kind| kind & CELL_OR_FREE != 0)).collect())
    }

    /// The arguments come first. At a module's top level these are its globals.
    pub fn locals(&self, frame: u64) -> Result<Vec<Local>> {
        const OPTIMIZED: u64 = 1;
        const STARRED: u64 = 4 | 8;
        let layout = &self.layout;
        let code = self.code_of(frame)?;
        let flags = self.number(code, layout.code.flags, 4)?;
        let argument_count = self.number(code, layout.code.argument_count, 4)?
            + self.number(code, layout.code.argument_count + 8, 4)?
            + u64::from((flags & STARRED).count_ones());
        let mut locals: Vec<Local> = Vec::new();
        for (index, (name, is_cell)) in (0..).zip(self.slots(code)?) {
            let mut value =
                Object::at(self.word(frame, layout.frame.slots + 8 * index)? & !TAG_BITS);
            // An argument is put in its cell only by the function's first instructions.
            if let Some(object) = value
                && is_cell
                && let Contents::Cell(inner) = self.contents(object)?
            {
                value = inner;
            }
            // In 3.10 an argument that has a cell is listed twice.
            match locals.iter_mut().find(|known| known.name == name) {
                Some(known) => known.value = known.value.or(value),
                None => locals.push(Local { name, is_argument: index < argument_count, value }),
            }
        }
        // Modules and class bodies keep theirs in a dictionary.
        if flags & OPTIMIZED == 0 {
            locals.retain(|local| local.value.is_some());
            for (name, value) in self.names_in(self.word(frame, layout.frame.locals)?)? {
                if locals.iter().all(|known| known.name != name) {
                    locals.push(Local { name, is_argument: false, value: Some(value) });
                }
            }
        }
        Ok(locals)
    }

    pub fn global(&self, frame: u64, name: &str) -> Result<Option<Object>> {
        let globals = self.names_in(self.word(frame, self.layout.frame.globals)?)?;
        Ok(globals.into_iter().find(|(own, _)| own == name).map(|(_, value)| value))
    }
}
