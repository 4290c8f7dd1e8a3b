//! Writes the code that fills a row from memory, where each lane's offset is known.

use super::assembler::{Address, Assembler, Avx, Operand};

/// Reads nothing beyond so many `bytes` at `from`.
pub fn load_row(code: &mut Assembler, to: Address, from: Address, offsets: &[u32], bytes: u32) {
    let parts = offsets.as_chunks::<8>().0;
    for (index, part) in parts.iter().enumerate() {
        if parts[..index].contains(part) {
            continue;
        }
        load_part(code, from, part, bytes);
        for (at, _) in (0..).step_by(32).zip(parts).filter(|(_, other)| *other == part) {
            code.avx(Avx::STORE, 0, 0, Operand::Memory(to.plus(at)));
        }
    }
}

/// Loads eight lanes into the first register.
fn load_part(code: &mut Assembler, from: Address, offsets: &[u32; 8], bytes: u32) {
    let memory = |offset: u32| Operand::Memory(from.plus(offset));
    let first = offsets[0];
    if (0..8).all(|lane| offsets[lane] == first + 4 * lane as u32) {
        return code.avx(Avx::LOAD, 0, 0, memory(first));
    }
    let start = offsets.iter().copied().fold(bytes.saturating_sub(32), u32::min);
    let distances = offsets.map(|offset| offset - start);
    if bytes >= 32 && *offsets != [first; 8] && distances.iter().all(|it| it & !28 == 0) {
        code.avx(Avx::LOAD, 1, 0, Operand::Constants(distances.map(|it| it / 4)));
        return code.avx(Avx::PERMUTE, 0, 1, memory(start));
    }
    code.avx(Avx::BROADCAST, 0, 0, memory(first));
    for lane in (1..8).filter(|&lane| !offsets[..lane].contains(&offsets[lane])) {
        let sharing = (lane..8).filter(|&other| offsets[other] == offsets[lane]).map(|it| 1 << it);
        code.avx(Avx::BROADCAST, 1, 0, memory(offsets[lane]));
        code.avx_with(Avx::BLEND, 0, 0, Operand::Register(1), sharing.sum());
    }
}
