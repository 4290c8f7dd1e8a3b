//! nvcc's fat binaries, which carry GPU code inside a host file.

use crate::bytes::{Bytes, Cursor};
use crate::elf::{MAX_UNPACKED_SIZE, decompress};
use crate::{BundleEntry, Error, Result};

const MAGIC: u64 = 0xba55_ed50;
const MACHINE_CODE: u64 = 2;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
/// LZ4 cannot shrink anything by more.
const LZ4_BEST_RATIO: u64 = 255;

struct Entry {
    sm: u64,
    flags: u64,
    payload: Bytes,
    packed_size: u64,
    unpacked_size: u64,
}

/// The machine code of each fat binary in a `.nv_fatbin` section, for its newest architecture: the
/// sources are the same for all, and the driver hands over what it really loads.
pub(crate) fn parse_fatbins(section: &Bytes) -> Result<Vec<BundleEntry>> {
    let mut input = Cursor::new(section);
    let mut found = Vec::new();
    while let Some(padding) = input.rest().iter().position(|&byte| byte != 0) {
        let start = input.position + padding;
        input.position = start;
        if input.unsigned(4)? != MAGIC {
            return Err(Error::malformed("not a CUDA fat binary"));
        }
        let _version = input.unsigned(2)?;
        let header_size = input.unsigned(2)?;
        let size = input.unsigned(8)?;
        let body = section.slice(start as u64 + header_size.max(16), size).ok_or_else(cut_short)?;
        input.position = start + header_size.max(16) as usize + body.len();
        found.extend(
            entries(&body)?.into_iter().max_by_key(|entry| entry.sm).map(unpack).transpose()?,
        );
    }
    Ok(found)
}

fn cut_short() -> Error {
    Error::malformed("a CUDA fat binary is cut short")
}

fn entries(body: &Bytes) -> Result<Vec<Entry>> {
    const SHORTEST_HEADER: u64 = 64;
    let mut start = 0;
    let mut found = Vec::new();
    while start < body.len() {
        let field = |at: usize, size: u8| Cursor::at(body, start + at).unsigned(size);
        let header_size = field(4, 4)?.max(SHORTEST_HEADER);
        let payload = body.slice(start as u64 + header_size, field(8, 8)?).ok_or_else(cut_short)?;
        let next = start + header_size as usize + payload.len();
        if field(0, 2)? == MACHINE_CODE {
            let packed_size = field(16, 4)?;
            let sm = field(28, 4)?;
            let flags = field(40, 8)?;
            let unpacked_size = field(56, 8)?;
            found.push(Entry { sm, flags, payload, packed_size, unpacked_size });
        }
        start = next;
    }
    Ok(found)
}

fn unpack(Entry { sm, flags, payload, packed_size, unpacked_size }: Entry) -> Result<BundleEntry> {
    let packed = payload.get(..packed_size as usize).ok_or_else(cut_short)?;
    let image = if flags & ZSTD != 0 {
        decompress(packed, true, unpacked_size)?
    } else if flags & LZ4 != 0 {
        let size = unpacked_size.min(packed_size * LZ4_BEST_RATIO).min(MAX_UNPACKED_SIZE) as usize;
        let unpacked = lz4_flex::block::decompress(packed, size);
        Bytes::new(
            unpacked.map_err(|error| Error::malformed(format!("cannot decompress: {error}")))?,
        )
    } else {
        payload
    };
    Ok(BundleEntry { target: format!("sm_{sm}"), image })
}
