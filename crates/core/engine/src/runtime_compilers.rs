//! Keeps the source of kernels that are compiled while the program runs. Their compilers leave no
//! file of it.

use crate::inferior::Process;
use crate::{Engine, ThreadKey, View};
use std::collections::HashMap;
use wb_arch::{CompilerCall, HOST, RUNTIMES};
use wb_symbols::{Module, remember_nameless_source, remember_source};
use wb_target::{Address, Machine, little_endian};

const MAX_TEXT_SIZE: usize = 16 << 20;
const MAX_CODE_SIZE: u64 = 256 << 20;
const MAX_HEADERS: u64 = 4096;
const PAGE: u64 = 4096;

/// A compiler may compile each text under a path of its own making, which only the code tells.
#[derive(Default)]
pub(crate) struct Compilations {
    /// By the handle that the compiler gave it, until its code is fetched.
    texts: HashMap<u64, Vec<u8>>,
    /// Each thread that is in a compiler, with where it will return and what it asked for.
    calls: HashMap<ThreadKey, (u64, CompilerCall, [u64; 6])>,
    has_advised: bool,
}

impl Process {
    fn compiler_entries(&self) -> impl Iterator<Item = (u64, CompilerCall)> {
        RUNTIMES.iter().flat_map(|runtime| runtime.compilers()).flat_map(
            |&(library, function, entry)| {
                let addresses = self.loader.named(library).filter_map(|it| it.symbol(function));
                addresses.map(move |address| (address, entry))
            },
        )
    }

    pub(crate) fn compiler_hooks(&self) -> impl Iterator<Item = u64> {
        let returns = self.compilations.calls.values().map(|(address, ..)| *address);
        self.compiler_entries().map(|(address, _)| address).chain(returns)
    }
}

fn read_text(view: &View, mut address: u64) -> Option<Vec<u8>> {
    let mut text = Vec::new();
    while text.len() < MAX_TEXT_SIZE {
        let mut rest_of_page = vec![0; (PAGE - address % PAGE) as usize];
        view.read_memory(Address::global(address), &mut rest_of_page).ok()?;
        if let Some(end) = rest_of_page.iter().position(|&byte| byte == 0) {
            text.extend(&rest_of_page[..end]);
            return Some(text);
        }
        address += rest_of_page.len() as u64;
        text.extend(rest_of_page);
    }
    None
}

/// The ELF image at an address. The linker puts the table of sections last.
fn read_code(view: &View, address: u64) -> Option<std::sync::Arc<Module>> {
    let mut header = [0; 64];
    view.read_memory(Address::global(address), &mut header).ok()?;
    let table = little_endian(&header[58..60]) * little_endian(&header[60..62]);
    let size = little_endian(&header[40..48]).checked_add(table)?;
    let mut image = vec![0; Some(size).filter(|&size| size <= MAX_CODE_SIZE)? as usize];
    view.read_memory(Address::global(address), &mut image).ok()?;
    Module::from_bytes("compiled code", image).ok()
}

/// Remembers all the texts by the names that the program gave. Gives the handle and the main text.
fn note_creation(view: &View, arguments: [u64; 6]) -> Option<(u64, Vec<u8>)> {
    let [handle, text, name, count, texts, names] = arguments;
    let item = |list, index: u64| view.read_u64(Address::global(list).plus(8 * index)).ok();
    for index in 0..u64::from(count as u32).min(MAX_HEADERS) {
        let header = read_text(view, item(texts, index)?)?;
        remember_source(view.read_c_string(item(names, index)?).into(), header);
    }
    let text = read_text(view, text)?;
    remember_source(view.read_c_string(name).into(), text.clone());
    Some((item(handle, 0)?, text))
}

/// A length of zero, or none, means that a piece ends with a NUL.
fn read_pieces(view: &View, arguments: [u64; 6]) -> Option<Vec<u8>> {
    let [_, count, texts, lengths, ..] = arguments;
    let item = |list, index: u64| view.read_u64(Address::global(list).plus(8 * index)).ok();
    let mut text = Vec::new();
    for index in 0..u64::from(count as u32) {
        let start = item(texts, index)?;
        let length = if lengths == 0 { 0 } else { item(lengths, index)? as usize };
        if text.len().saturating_add(length) > MAX_TEXT_SIZE {
            return None;
        }
        if length == 0 {
            text.extend(read_text(view, start)?);
        } else {
            let mut piece = vec![0; length];
            view.read_memory(Address::global(start), &mut piece).ok()?;
            text.extend(piece);
        }
    }
    Some(text)
}

/// As it is now, since a program may set variables for its own libraries.
fn read_environment(view: &View) -> Option<Vec<String>> {
    const MAX_VARIABLES: u64 = 1 << 16;
    let environ = view.inferior.program.symbol("__environ")?.address;
    let list = Address::global(view.read_u64(Address::global(environ)).ok()?);
    let entries = (0..MAX_VARIABLES).map_while(|index| view.read_u64(list.plus(8 * index)).ok());
    Some(entries.take_while(|&entry| entry != 0).map(|entry| view.read_c_string(entry)).collect())
}

impl Engine {
    /// To be called for a thread that is at a breakpoint.
    pub(crate) fn follow_compilers(&mut self, key: ThreadKey, pc: u64) -> Option<()> {
        let view = self.view(self.selection_of(key)).ok().filter(|view| !view.arch().is_gpu())?;
        let process = self.process(key.inferior).ok()?;
        let entered = process.compiler_entries().find(|(address, _)| *address == pc);
        if let Some((_, entry)) = entered {
            let return_address = HOST.return_address(&view).ok()?;
            let arguments =
                HOST.argument_registers().map(|it| view.read_register_u64(it).unwrap_or(0));
            if let CompilerCall::CreateFromPieces = entry {
                return read_pieces(&view, arguments).map(remember_nameless_source);
            }
            if let CompilerCall::Build { runtime, advice } = entry {
                if process.compilations.has_advised
                    || process.loader.named(runtime).next().is_none()
                {
                    return None;
                }
                let advice = advice(&view.read_c_string(arguments[3]), &read_environment(&view)?)?;
                self.process_mut(key.inferior).ok()?.compilations.has_advised = true;
                self.warn(advice.to_owned());
                return Some(());
            }
            let calls = &mut self.process_mut(key.inferior).ok()?.compilations.calls;
            calls.insert(key, (return_address, entry, arguments));
            self.refresh_sites(key.inferior);
            return Some(());
        }
        let &(_, entry, arguments) =
            process.compilations.calls.get(&key).filter(|it| it.0 == pc)?;
        let has_succeeded = HOST.result(&view).is_ok_and(|status| status as u32 == 0);
        let (created, file) = match entry {
            _ if !has_succeeded => (None, None),
            CompilerCall::CreateFromPieces | CompilerCall::Build { .. } => (None, None),
            CompilerCall::Create => (note_creation(&view, arguments), None),
            CompilerCall::GetCode => {
                (None, read_code(&view, arguments[1]).and_then(|it| it.main_source()))
            }
        };
        let compilations = &mut self.process_mut(key.inferior).ok()?.compilations;
        compilations.calls.remove(&key);
        compilations.texts.extend(created);
        if let Some(file) = file
            && let Some(text) = compilations.texts.remove(&arguments[0])
        {
            remember_source(file.path().to_owned(), text);
        }
        self.refresh_sites(key.inferior);
        Some(())
    }
}
