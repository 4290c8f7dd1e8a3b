//! Memory as text: Intel's hex records, and Motorola's S-records. Both have 32-bit addresses.

use crate::Result;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Binary,
    Intel,
    Motorola,
}

fn sum(bytes: &[u8]) -> u8 {
    bytes.iter().fold(0, |sum, &byte| sum.wrapping_add(byte))
}

fn line(start: &str, fields: &[&[u8]], check: fn(u8) -> u8) -> String {
    let bytes = fields.concat();
    let digits: String =
        bytes.iter().chain([&check(sum(&bytes))]).map(|byte| format!("{byte:02X}")).collect();
    format!("{start}{digits}\r\n")
}

fn intel(kind: u8, offset: u16, data: &[u8]) -> String {
    line(":", &[&[data.len() as u8], &offset.to_be_bytes(), &[kind], data], u8::wrapping_neg)
}

fn motorola(start: &str, address: u32, data: &[u8]) -> String {
    line(start, &[&[data.len() as u8 + 5], &address.to_be_bytes(), data], |sum| !sum)
}

pub fn encode(encoding: Encoding, address: u64, bytes: Vec<u8>) -> Result<Vec<u8>> {
    if encoding == Encoding::Binary {
        return Ok(bytes);
    }
    if address.saturating_add(bytes.len() as u64) > 1 << 32 {
        bail!(
            "The address {address:#x} does not fit the 32 bits of this format; use \"dump \
             binary\"."
        );
    }
    // Each record stays within sixteen aligned bytes, and so within one of Intel's segments.
    let (head, rest) = bytes.split_at((address.wrapping_neg() as usize % 16).min(bytes.len()));
    let mut text = String::new();
    let mut at = address as u32;
    let mut segment = 0;
    for data in [head].into_iter().chain(rest.chunks(16)).filter(|data| !data.is_empty()) {
        if encoding == Encoding::Intel && std::mem::replace(&mut segment, at >> 16) != at >> 16 {
            text += &intel(4, 0, &at.to_be_bytes()[..2]);
        }
        text += &if encoding == Encoding::Intel {
            intel(0, at as u16, data)
        } else {
            motorola("S3", at, data)
        };
        at = at.wrapping_add(data.len() as u32);
    }
    text += &if encoding == Encoding::Intel { intel(1, 0, &[]) } else { motorola("S7", 0, &[]) };
    Ok(text.into_bytes())
}

/// The runs of bytes in a file of either kind, each with its address.
pub fn decode(text: &str) -> Option<Vec<(u64, Vec<u8>)>> {
    let number = |bytes: &[u8]| bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte));
    let mut runs = Vec::<(u64, Vec<u8>)>::new();
    let mut base = 0;
    for record in text.split_whitespace() {
        let (start, digits) =
            record.split_at_checked(if record.starts_with(':') { 1 } else { 2 })?;
        let pairs = (0..digits.len())
            .step_by(2)
            .map(|at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok());
        let bytes: Vec<u8> = pairs.collect::<Option<_>>()?;
        (sum(&bytes) == if start == ":" { 0 } else { 0xff }).then_some(())?;
        let (address, data) = match (start, &bytes[..]) {
            (":", [_, high, low, 0, data @ .., _]) => (base + number(&[*high, *low]), data),
            (":", [_, _, _, kind @ (2 | 4), high, low, _]) => {
                base = number(&[*high, *low]) << if *kind == 2 { 4 } else { 16 };
                continue;
            }
            ("S1" | "S2" | "S3", [_, rest @ .., _]) => {
                let (address, data) =
                    rest.split_at_checked(start[1..].parse::<usize>().ok()? + 1)?;
                (number(address), data)
            }
            _ if start.starts_with([':', 'S']) => continue,
            _ => return None,
        };
        match runs.last_mut().filter(|(start, run)| start + run.len() as u64 == address) {
            Some((_, run)) => run.extend(data),
            None => runs.push((address, data.to_vec())),
        }
    }
    Some(runs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_across_a_segment_come_back_whole() {
        let bytes: Vec<u8> = (0..100).collect();
        for encoding in [Encoding::Intel, Encoding::Motorola] {
            let text =
                String::from_utf8(encode(encoding, 0x40_ffe3, bytes.clone()).unwrap()).unwrap();
            assert_eq!(decode(&text), Some(vec![(0x40_ffe3, bytes.clone())]));
            assert_eq!(
                decode(&text.replacen("1011", "1012", 1)),
                None,
                "the checksum shows damage"
            );
        }
        assert_eq!(intel(0, 0x30, &[0x02, 0x33, 0x7a]), ":0300300002337A1E\r\n");
    }
}
