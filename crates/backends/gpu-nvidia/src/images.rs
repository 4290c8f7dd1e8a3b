//! The program's cubins, as the driver has loaded them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use object::LittleEndian as LE;
use object::elf::{FileHeader64, SHF_EXECINSTR, SHT_SYMTAB, STT_FUNC, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader};
use wb_target::{CodeObject, CodeSource};

struct Image {
    handle: u64,
    device: u32,
    /// Counts images from 1.
    number: u32,
    bytes: Arc<[u8]>,
    loaded_functions: usize,
}

/// The code of one function.
struct Code {
    end: u64,
    handle: u64,
    device: u32,
    image: Arc<[u8]>,
    offset: usize,
}

#[derive(Default)]
pub struct Images {
    all: Vec<Image>,
    count: u32,
    code: BTreeMap<u64, Code>,
}

/// The name, addresses and offset of each function that has been loaded.
fn loaded_sections(image: &[u8]) -> Vec<(&[u8], Range<u64>, usize)> {
    let Ok(table) = FileHeader64::<LE>::parse(image).and_then(|header| header.sections(LE, image))
    else {
        return Vec::new();
    };
    let code =
        table.iter().filter(|it| it.sh_flags(LE).0 & SHF_EXECINSTR.0 != 0 && it.sh_addr(LE) != 0);
    let range =
        |it: &SectionHeader64<LE>| it.sh_addr(LE)..it.sh_addr(LE).saturating_add(it.sh_size(LE));
    code.map(|it| {
        (table.section_name(LE, it).unwrap_or_default(), range(it), it.sh_offset(LE) as usize)
    })
    .collect()
}

/// The driver gives addresses only to the sections of the functions that it loaded last, but to all
/// their symbols.
fn restore_section_addresses(image: &mut [u8]) -> Option<()> {
    let header = FileHeader64::<LE>::parse(&*image).ok()?;
    let sections = header.sections(LE, &*image).ok()?;
    let symbols = sections.symbols(LE, &*image, SHT_SYMTAB).ok()?;
    let mut starts = BTreeMap::new();
    for (index, symbol) in symbols.enumerate().filter(|(_, symbol)| symbol.st_type() == STT_FUNC) {
        if let Ok(Some(section)) = symbols.symbol_section(LE, symbol, index) {
            let start = starts.entry(section.0).or_insert(u64::MAX);
            *start = symbol.st_value.get(LE).min(*start);
        }
    }
    let (table, count) = (header.e_shoff(LE) as usize, sections.len());
    let (headers, _) =
        object::pod::slice_from_bytes_mut::<SectionHeader64<LE>>(image.get_mut(table..)?, count)
            .ok()?;
    starts.into_iter().try_for_each(|(section, start)| {
        headers.get_mut(section).map(|it| it.sh_addr.set(LE, start))
    })
}

impl Images {
    /// Adds an image, or replaces one of which more has been loaded. Gives where its assertions
    /// fail.
    pub fn put(&mut self, device: u32, handle: u64, mut bytes: Vec<u8>) -> Option<u64> {
        restore_section_addresses(&mut bytes);
        let bytes = Arc::<[u8]>::from(bytes);
        let sections = loaded_sections(&bytes);
        let assert_entry = sections
            .iter()
            .find(|(name, ..)| *name == crate::asserts::SECTION)
            .map(|(_, range, _)| range.start);
        let known = self
            .all
            .iter()
            .position(|image| image.handle == handle)
            .map(|at| self.all.remove(at).number);
        self.count += u32::from(known.is_none());
        let (number, loaded_functions) = (known.unwrap_or(self.count), sections.len());
        for (_, range, offset) in sections {
            self.code.insert(
                range.start,
                Code { end: range.end, handle, device, image: Arc::clone(&bytes), offset },
            );
        }
        self.all.push(Image { handle, device, number, bytes, loaded_functions });
        assert_entry
    }

    pub fn remove(&mut self, handle: u64) {
        self.all.retain(|image| image.handle != handle);
        self.code.retain(|_, code| code.handle != handle);
    }

    pub fn device_and_size(&self, handle: u64) -> Option<(u32, u64)> {
        self.all
            .iter()
            .find(|image| image.handle == handle)
            .map(|image| (image.device, image.bytes.len() as u64))
    }

    /// The device that has code at an address, and the image's bytes from there to the end of the
    /// function. Calls of the driver's routines have no target there.
    pub fn code_at(&self, address: u64) -> Option<(u32, &[u8])> {
        let (start, code) =
            self.code.range(..=address).next_back().filter(|(_, code)| address < code.end)?;
        let function = code.image.get(code.offset..)?.get(..(code.end - start) as usize)?;
        Some((code.device, &function[(address - start) as usize..]))
    }

    pub fn end_of_function(&self, address: u64) -> u64 {
        self.code.range(..=address).next_back().map_or(address, |(_, code)| code.end)
    }

    /// An image's name changes as its functions are loaded, since it must then be read again.
    pub fn code_objects(&self, pid: u32) -> Vec<CodeObject> {
        let describe = |image: &Image| CodeObject {
            uri: format!(
                "cuda://{pid}#image={}&functions={}",
                image.number, image.loaded_functions
            ),
            load_bias: 0,
            source: CodeSource::Shared(Arc::clone(&image.bytes)),
        };
        self.all.iter().map(describe).collect()
    }
}
