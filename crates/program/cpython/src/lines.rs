//! A code object's table of lines.

/// The line of the instruction at `index`, which is negative before the first.
pub(crate) fn line(minor: u8, table: &[u8], first_line: u64, index: i64) -> Option<u32> {
    let first_line = first_line as i64;
    let line = match u64::try_from(index) {
        Err(_) => first_line,
        Ok(index) if minor == 10 => in_pairs(table, first_line, index)?,
        Ok(index) => in_locations(table, first_line, index)?,
    };
    u32::try_from(line).ok()
}

/// The format of 3.10: pairs of a length in bytes and a change of line.
fn in_pairs(table: &[u8], first_line: i64, index: u64) -> Option<i64> {
    const NO_LINE: i8 = -128;
    let mut line = first_line;
    let mut end = 0;
    for pair in table.chunks_exact(2) {
        let change = pair[1] as i8;
        end += u64::from(pair[0] / 2);
        if change != NO_LINE {
            line += i64::from(change);
        }
        if index < end {
            return (change != NO_LINE).then_some(line);
        }
    }
    None
}

/// The format from 3.11. An entry starts with the only byte of it that has its top bit set.
fn in_locations(table: &[u8], first_line: i64, index: u64) -> Option<i64> {
    const NO_LINE: u8 = 15;
    let mut line = first_line;
    let mut end = 0;
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        let form = entry[0] >> 3 & 15;
        end += u64::from(entry[0] & 7) + 1;
        line += match form {
            10..=12 => i64::from(form - 10),
            13 | 14 => signed_varint(&entry[1..]),
            _ => 0,
        };
        if index < end {
            return (form != NO_LINE).then_some(line);
        }
    }
    None
}

/// Six bits to a byte, the lowest first, with the sign in the lowest bit of all.
fn signed_varint(bytes: &[u8]) -> i64 {
    let mut bits = 0;
    for (position, byte) in bytes.iter().take(6).enumerate() {
        bits |= i64::from(byte & 63) << (6 * position);
        if byte & 64 == 0 {
            break;
        }
    }
    if bits & 1 == 1 { -(bits >> 1) } else { bits >> 1 }
}
