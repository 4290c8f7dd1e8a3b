//! Clang's offload bundles, which carry GPU code objects inside a host file.

use super::decompress;
use crate::bytes::{Bytes, Cursor, text};
use crate::{Error, Result};

const PLAIN_MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED_MAGIC: &[u8] = b"CCOB";

/// One code object of a bundle.
#[derive(Clone)]
pub struct BundleEntry {
    /// The processor and its features, such as `gfx90a:xnack-`.
    pub target: String,
    pub image: Bytes,
}

/// The device entries of all the bundles in a `.hip_fatbin` section.
pub fn parse_bundles(section: &Bytes) -> Result<Vec<BundleEntry>> {
    let mut entries = Vec::new();
    let mut position = 0;
    // Bundles are separated by zero padding.
    while let Some(padding) = section[position..].iter().position(|&byte| byte != 0) {
        position += padding;
        let rest =
            section.slice(position as u64, (section.len() - position) as u64).unwrap_or_default();
        position += if rest.starts_with(COMPRESSED_MAGIC) {
            parse_compressed(&rest, &mut entries)?
        } else {
            parse_plain(&rest, &mut entries)?
        };
    }
    Ok(entries)
}

/// Returns the bundle's size.
fn parse_plain(bundle: &Bytes, entries: &mut Vec<BundleEntry>) -> Result<usize> {
    let mut header = Cursor::new(bundle);
    if header.take(PLAIN_MAGIC.len() as u64)? != PLAIN_MAGIC {
        return Err(Error::malformed("not an offload bundle"));
    }
    let mut end = 0;
    for _ in 0..header.unsigned(8)? {
        let offset = header.unsigned(8)?;
        let size = header.unsigned(8)?;
        let name_size = header.unsigned(8)?;
        let name = text(header.take(name_size)?);
        let image = bundle
            .slice(offset, size)
            .ok_or_else(|| Error::malformed("offload bundle is cut short"))?;
        end = end.max((offset + size) as usize);
        if !name.starts_with("host-") && size > 0 {
            let target = name.find("-gfx").map_or(&*name, |dash| &name[dash + 1..]).to_owned();
            entries.push(BundleEntry { target, image });
        }
    }
    Ok(end.max(header.position))
}

fn parse_compressed(bundle: &Bytes, entries: &mut Vec<BundleEntry>) -> Result<usize> {
    let mut header = Cursor::at(bundle, COMPRESSED_MAGIC.len());
    let version = header.unsigned(2)?;
    let method = header.unsigned(2)?;
    let width = match version {
        2 => 4,
        3 => 8,
        _ => {
            return Err(Error::malformed(format!(
                "compressed offload bundle of unknown version {version}"
            )));
        }
    };
    let total = header.unsigned(width)?;
    let unpacked_size = header.unsigned(width)?;
    let _hash = header.take(8)?;
    let packed = header.take(total.saturating_sub(header.position as u64))?;
    parse_plain(&decompress(packed, method == 1, unpacked_size)?, entries)?;
    Ok(header.position)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_that_the_data_cannot_reach_is_refused() {
        let bundle = b"CCOB\x02\0\x01\0\x1c\0\0\0\xfe\xff\xff\xffdigest..\x28\xb5\x2f\xfd";
        assert!(
            parse_bundles(&Bytes::new(bundle.to_vec()))
                .is_err_and(|error| error.to_string().contains("too large"))
        );
    }
}
