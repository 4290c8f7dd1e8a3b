//! The program's cubins, as the driver has loaded them.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Range;
use std::sync::Arc;

use object::LittleEndian as LE;
use object::elf::{FileHeader64, SHF_EXECINSTR, SHT_SYMTAB, STT_FUNC, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader};
use wb_sass::Instruction;
use wb_target::{CodeObject, CodeSource};

struct Image {
    handle: u64,
    device: u32,
    /// Counts images from 1.
    number: u32,
    bytes: Arc<[u8]>,
    loaded_functions: usize,
    /// The entries of those of them that are kernels.
    kernels: HashSet<u64>,
}

/// The code of one function.
struct Code {
    end: u64,
    handle: u64,
    device: u32,
    sm: u16,
    image: Arc<[u8]>,
    offset: usize,
}

#[derive(Default)]
pub struct Images {
    all: Vec<Image>,
    count: u32,
    code: BTreeMap<u64, Code>,
}

/// The section of one function.
pub struct CodeSection<'a> {
    pub name: &'a [u8],
    pub index: usize,
    /// The index of the function's symbol.
    pub symbol: u32,
    /// 0 until it is loaded.
    pub address: u64,
    pub offset: usize,
    pub size: usize,
}

pub fn code_sections(image: &[u8]) -> Vec<CodeSection<'_>> {
    let Ok(table) = FileHeader64::<LE>::parse(image).and_then(|header| header.sections(LE, image))
    else {
        return Vec::new();
    };
    let is_code = |it: &SectionHeader64<LE>| {
        it.sh_flags(LE).0 & SHF_EXECINSTR.0 != 0 && it.data(LE, image).is_ok()
    };
    let code = table.iter().enumerate().filter(|(_, it)| is_code(it));
    code.map(|(index, it)| CodeSection {
        name: table.section_name(LE, it).unwrap_or_default(),
        index,
        symbol: it.sh_info(LE) & 0xff_ffff,
        address: it.sh_addr(LE),
        offset: it.sh_offset(LE) as usize,
        size: it.sh_size(LE) as usize,
    })
    .collect()
}

/// The driver gives addresses only to the sections of the functions that it loaded last, but to all
/// their symbols.
pub fn restore_section_addresses(image: &mut [u8]) -> Option<()> {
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
    let table = header.e_shoff(LE) as usize;
    let count = sections.len();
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
    pub fn put(&mut self, (device, sm): (u32, u16), handle: u64, bytes: Vec<u8>) -> Option<u64> {
        let bytes = Arc::<[u8]>::from(bytes);
        let mut sections = code_sections(&bytes);
        sections.retain(|section| section.address != 0);
        let assert_entry =
            sections.iter().find(|it| it.name == crate::asserts::SECTION).map(|it| it.address);
        let known = self
            .all
            .iter()
            .position(|image| image.handle == handle)
            .map(|at| self.all.remove(at).number);
        self.count += u32::from(known.is_none());
        let number = known.unwrap_or(self.count);
        let loaded_functions = sections.len();
        for CodeSection { address, offset, size, .. } in sections {
            let end = address.saturating_add(size as u64);
            let image = Arc::clone(&bytes);
            self.code.insert(address, Code { end, handle, device, sm, image, offset });
        }
        let mut kernels = wb_symbols::cubin_kernel_entries(&bytes);
        kernels.retain(|&entry| entry != 0);
        self.all.push(Image { handle, device, number, bytes, loaded_functions, kernels });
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
        let (start, code) = self.holder(address)?;
        let function = code.image.get(code.offset..)?.get(..(code.end - start) as usize)?;
        Some((code.device, &function[(address - start) as usize..]))
    }

    fn holder(&self, address: u64) -> Option<(u64, &Code)> {
        let (&start, code) = self.code.range(..=address).next_back()?;
        (address < code.end).then_some((start, code))
    }

    pub fn instruction_at(&self, address: u64) -> Option<Instruction> {
        Instruction::decode(self.holder(address)?.1.sm, self.code_at(address)?.1)
    }

    /// Empty where there is no code.
    pub fn function_at(&self, address: u64) -> Range<u64> {
        self.holder(address).map_or(address..address, |(start, code)| start..code.end)
    }

    pub fn ptx_statement_at(&self, address: u64) -> Option<String> {
        let (start, code) = self.holder(address)?;
        wb_symbols::cubin_ptx_statement(&code.image, code.offset as u64 + (address - start))
    }

    /// The entries of the kernels of each image that has code at one of the addresses.
    pub fn kernels_near(&self, addresses: impl Iterator<Item = u64>) -> BTreeSet<u64> {
        let handles: BTreeSet<u64> =
            addresses.filter_map(|at| Some(self.holder(at)?.1.handle)).collect();
        let images = self.all.iter().filter(|image| handles.contains(&image.handle));
        images.flat_map(|image| &image.kernels).copied().collect()
    }

    pub fn bytes(&self, handle: u64) -> Option<&[u8]> {
        self.all.iter().find(|image| image.handle == handle).map(|image| &*image.bytes)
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
