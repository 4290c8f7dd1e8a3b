//! Putting hooks into a cubin before its functions are loaded, and taking them on afterwards.

use std::collections::{BTreeSet, HashMap, HashSet};

use object::LittleEndian as LE;
use object::elf::{FileHeader64, SHT_REL, SHT_RELA};
use object::read::elf::{FileHeader, SectionHeader};
use wb_sass::{Flow, Instruction, SIZE, assemble, filter};
use wb_target::little_endian;

use super::{Function, Hook, Hooks, MEMORY, PAD_SIZE, Pad, SLOT_SIZE, write_code};
use crate::api::{Api, u32_at};
use crate::driver::Argument::Out;
use crate::images::{CodeSection, code_sections};

/// What each thread has, unless its kernel needs more or the program asks for less.
pub const USUAL_STACK: u32 = 1024;

/// From the driver's record of a module to the copy of the cubin that it loads functions from.
/// These are not documented, so what they lead to is compared with the cubin before it is changed.
const POINTERS_TO_COPY: [u64; 2] = [0x58, 0x20];

/// One function's changes. Addresses count from its start.
struct Patch {
    /// Of the function in the file.
    offset: usize,
    hooks: Vec<Hook>,
    pads: Vec<Pad>,
    has_room_on_stack: bool,
    is_loaded: bool,
}

pub struct PatchedImage {
    /// Its address in the program, if we have changed it.
    copy: Option<u64>,
    patches: Vec<Patch>,
}

impl Patch {
    /// Each changed instruction's offset in the file, what it was, and what it is.
    fn changes(&self) -> impl Iterator<Item = (usize, Instruction, Instruction)> {
        let hooks = self.hooks.iter().map(|it| (it.address, it.original, it.slot));
        let pads = self.pads.iter().map(|it| (it.address + SIZE, padding(), it.link));
        hooks
            .chain(pads)
            .map(|(at, original, to)| (self.offset + at as usize, original, assemble::jump(to)))
    }
}

impl PatchedImage {
    /// The driver loads every context's functions from the one copy, but slots lead back to only one
    /// of them. It may have freed the copy, so only what is still ours is changed.
    fn restore_copy(&self, api: &Api) {
        let Some(copy) = self.copy else { return };
        for (offset, original, changed) in self.patches.iter().flat_map(Patch::changes) {
            let mut present = [0; SIZE as usize];
            let address = copy + offset as u64;
            if api.read_program(address, &mut present).is_ok() && present == changed.bytes() {
                _ = api.write_program(address, &original.bytes());
            }
        }
    }
}

fn padding() -> Instruction {
    const AS_COMPILED: u128 = 0x000f_c000 << 96 | 0x7918;
    Instruction::decode(assemble::SM, &AS_COMPILED.to_le_bytes()).expect("it has the size")
}

fn put(image: &mut [u8], offset: usize, instruction: Instruction) {
    if let Some(place) = image.get_mut(offset..).and_then(|rest| rest.first_chunk_mut()) {
        *place = instruction.bytes();
    }
}

fn instructions(code: &[u8]) -> impl Iterator<Item = (u64, Instruction)> {
    let decoded = code.chunks(SIZE as usize).map_while(|it| Instruction::decode(assemble::SM, it));
    (0..).step_by(SIZE as usize).zip(decoded)
}

/// What the driver is told about a cubin's code.
#[derive(Default)]
struct Notes {
    /// The instructions that it changes as it loads them, by section and offset.
    relocated: HashSet<(usize, u64)>,
    /// The stack that each kernel needs with all its calls, by symbol.
    stacks: HashMap<u32, u32>,
}

impl Notes {
    fn read(image: &[u8]) -> Option<Self> {
        const WITH_SIZE: u8 = 4;
        const LEAST_STACK: u8 = 0x12;
        let sections = FileHeader64::<LE>::parse(image).ok()?.sections(LE, image).ok()?;
        let mut notes = Self::default();
        for table in sections.iter().filter(|it| matches!(it.sh_type(LE), SHT_REL | SHT_RELA)) {
            let width = if table.sh_type(LE) == SHT_RELA { 24 } else { 16 };
            let entries = table.data(LE, image).ok()?.chunks_exact(width);
            let target = table.sh_info(LE) as usize;
            notes.relocated.extend(entries.map(|it| (target, little_endian(it) / SIZE * SIZE)));
        }
        let mut info = sections.section_by_name(LE, b".nv.info")?.1.data(LE, image).ok()?;
        while let Some(&[format, kind, low, high]) = info.split_off(..4) {
            let size = if format == WITH_SIZE { u16::from_le_bytes([low, high]) } else { 0 };
            let contents = info.split_off(..usize::from(size))?;
            if kind == LEAST_STACK {
                notes.stacks.insert(u32_at(contents, 0), u32_at(contents, 4));
            }
        }
        Some(notes)
    }

    fn has_room_on_stack(&self, function: &CodeSection, code: &[u8]) -> bool {
        const UNBOUNDED: u32 = u32::MAX;
        let fits = |used: u32, size: u32| used <= size.max(USUAL_STACK) - filter::STACK_NEEDED;
        match self.stacks.get(&function.symbol) {
            Some(&UNBOUNDED) => false,
            // What a kernel's calls need is free while its own lines run.
            Some(&needed) => {
                fits(frames(code).max().filter(|&it| it > 0).unwrap_or(needed), needed)
            }
            // A device function may be called by any of the kernels.
            None => self.stacks.values().max().is_some_and(|&needed| fits(needed, 0)),
        }
    }
}

/// How much of the stack a function has taken before each instruction. After a return from the
/// middle, this says too little.
fn frames(code: &[u8]) -> impl Iterator<Item = u32> {
    instructions(code).scan(0u32, |taken, (_, instruction)| {
        let change = instruction.stack_change().unwrap_or(0);
        Some(std::mem::replace(taken, taken.saturating_sub_signed(change)))
    })
}

/// The offsets of the pads that fit in after the jump to itself that ends a function.
fn pad_offsets(code: &[u8]) -> Vec<u64> {
    let last = instructions(code).filter(|(_, it)| *it != padding()).last();
    let Some((end, _)) = last.filter(|(at, it)| it.flow(*at) == Flow::Jump(*at)) else {
        return Vec::new();
    };
    (end + SIZE..code.len() as u64 - SIZE).step_by(PAD_SIZE as usize).collect()
}

impl Hooks {
    fn plan(&mut self, image: &[u8], lines: &BTreeSet<u64>) -> Option<Vec<Patch>> {
        let notes = Notes::read(image)?;
        let mut patches = Vec::new();
        for section in code_sections(image).iter().filter(|section| section.address == 0) {
            let code = image.get(section.offset..)?.get(..section.size)?;
            let is_barrier = |at: u64| {
                let instruction =
                    code.get(at as usize..).and_then(|it| Instruction::decode(assemble::SM, it));
                instruction.is_some_and(|it| it.flow(at) == Flow::Barrier)
            };
            // A kernel has no stack pointer before its first instruction.
            let movable: Vec<_> = instructions(code)
                .skip(1)
                .filter(|(at, _)| lines.contains(&(section.offset as u64 + at)))
                .filter(|&(at, it)| {
                    it.is_movable() || it.joins_all_lanes() && is_barrier(at + SIZE)
                })
                .filter(|(at, _)| !notes.relocated.contains(&(section.index, *at)))
                .collect();
            let pads = pad_offsets(code);
            if movable.is_empty() || pads.is_empty() {
                continue;
            }
            let size = (movable.len() + pads.len()) as u64 * SLOT_SIZE;
            let Some(start) = self.allocate(size) else { break };
            let mut slots = (start..).step_by(SLOT_SIZE as usize);
            let hooks = movable.into_iter().zip(&mut slots);
            let frames: Vec<u32> = frames(code).collect();
            let hooks = hooks.map(|((address, original), slot)| {
                let frame = frames[(address / SIZE) as usize];
                Hook { address, original, slot, frame }
            });
            patches.push(Patch {
                offset: section.offset,
                hooks: hooks.collect(),
                pads: slots.zip(pads).map(|(link, address)| Pad { address, link }).collect(),
                has_room_on_stack: notes.has_room_on_stack(section, code),
                is_loaded: false,
            });
        }
        Some(patches)
    }

    /// Hooks the functions of a new image that have yet to be loaded, where that can be done.
    pub fn patch(&mut self, api: &Api, handle: u64, image: &[u8]) -> Option<()> {
        let lines: BTreeSet<u64> = wb_symbols::cubin_line_starts(image).into_iter().collect();
        lines.first()?;
        let copy = POINTERS_TO_COPY.into_iter().try_fold(handle, |record, offset| {
            let mut pointer = [0; 8];
            api.read_program(record + offset, &mut pointer).ok()?;
            Some(u64::from_le_bytes(pointer))
        })?;
        let patches = self.plan(image, &lines)?;
        let offsets = || patches.iter().flat_map(Patch::changes).map(|(offset, ..)| offset);
        let span = offsets().min()?..offsets().max()? + SIZE as usize;
        let mut theirs = vec![0; image.len()];
        api.read_program(copy + span.start as u64, &mut theirs[span.clone()]).ok()?;
        for (offset, original, changed) in patches.iter().flat_map(Patch::changes) {
            if !theirs[offset..].starts_with(&original.bytes()) {
                return None;
            }
            put(&mut theirs, offset, changed);
        }
        api.write_program(copy + span.start as u64, &theirs[span]).ok()?;
        self.images.insert(handle, PatchedImage { copy: Some(copy), patches });
        Some(())
    }

    /// Finds the hooks that an earlier session has left in an image. They are hidden, but not used.
    pub fn adopt(&mut self, api: &Api, device: u32, handle: u64, image: &[u8]) {
        if api.global_memory(MEMORY.start, Out(&mut [0])).is_err() {
            return;
        }
        let mut patches = Vec::new();
        for section in code_sections(image).into_iter().filter(|section| section.address != 0) {
            let mut code = vec![0; section.size];
            _ = api.read_code(device, section.address, &mut code);
            let original = |address: u64, slot: u64| {
                let mut bytes = [0; SIZE as usize];
                api.global_memory(slot, Out(&mut bytes)).ok()?;
                let moved = Instruction::decode(assemble::SM, &bytes)?;
                Some(match moved.absolute_jump() {
                    None if moved.is_movable() || moved.joins_all_lanes() => moved,
                    Some(target) if !MEMORY.contains(&target) => {
                        assemble::branch(target.wrapping_sub(section.address + address) as i64)
                    }
                    _ => padding(),
                })
            };
            let hooks = instructions(&code).filter_map(|(address, instruction)| {
                let slot = instruction.absolute_jump().filter(|to| MEMORY.contains(to))?;
                Some(Hook { address, original: original(address, slot)?, slot, frame: 0 })
            });
            let hooks: Vec<Hook> = hooks.collect();
            if !hooks.is_empty() {
                let offset = section.offset;
                let pads = Vec::new();
                patches.push(Patch {
                    offset,
                    hooks,
                    pads,
                    has_room_on_stack: false,
                    is_loaded: false,
                });
            }
        }
        self.images.insert(handle, PatchedImage { copy: None, patches });
    }

    /// Fills the slots of the functions that have just been loaded, and takes our changes out of
    /// the image as the driver gave it.
    pub fn note_loaded(&mut self, api: &Api, handle: u64, image: &mut [u8]) -> crate::api::Result {
        let Some(patched) = self.images.get_mut(&handle) else { return Ok(()) };
        let addresses: HashMap<usize, (u64, usize)> =
            code_sections(image).iter().map(|it| (it.offset, (it.address, it.size))).collect();
        for patch in &mut patched.patches {
            patch.changes().for_each(|(offset, original, _)| put(image, offset, original));
            let Some(&(start @ 1.., size)) = addresses.get(&patch.offset) else { continue };
            if std::mem::replace(&mut patch.is_loaded, true) {
                continue;
            }
            let hooks = patch.hooks.iter().map(|it| Hook { address: start + it.address, ..*it });
            let hooks: Vec<Hook> = hooks.collect();
            if let (Some(device), Some(_)) = (self.device, patched.copy) {
                let mut loaded = [0; SIZE as usize];
                api.read_code(device, hooks[0].address, &mut loaded)?;
                if loaded != assemble::jump(hooks[0].slot).bytes() {
                    continue;
                }
                let slots: Vec<Instruction> = hooks.iter().flat_map(Hook::stand_in).collect();
                write_code(api, hooks[0].slot, &slots)?;
            }
            self.by_slot.extend(hooks.iter().map(|hook| (hook.slot, hook.address)));
            self.by_address.extend(hooks.iter().map(|hook| (hook.address, *hook)));
            let pads = patch.pads.iter().map(|it| Pad { address: start + it.address, ..*it });
            let function = Function {
                image: handle,
                end: start + size as u64,
                pads: pads.collect(),
                has_room_on_stack: patch.has_room_on_stack,
            };
            self.functions.insert(start, function);
        }
        Ok(())
    }

    pub fn forget_image(&mut self, api: &Api, handle: u64) {
        self.images.remove(&handle).inspect(|image| image.restore_copy(api));
        for (start, function) in self.functions.extract_if(.., |_, it| it.image == handle) {
            for (_, hook) in self.by_address.extract_if(start..function.end, |_, _| true) {
                self.by_slot.remove(&hook.slot);
            }
            self.arming.forget(start..function.end);
        }
    }

    /// Functions that are loaded from now on get no hooks.
    pub fn restore_copies(&self, api: &Api) {
        self.images.values().for_each(|image| image.restore_copy(api));
    }

    /// Nobody would fill the slots of a function that is loaded once we have gone.
    pub fn unpatch(&mut self, api: &Api) {
        self.device = None;
        self.restore_copies(api);
        for image in self.images.values_mut() {
            if image.copy.take().is_some() {
                image.patches.retain(|patch| patch.is_loaded);
            }
        }
    }
}
