//! Where each register lies in the kernel's two register sets. Core files hold the same two.

use std::ops::Range;
use wb_target::{RegisterId, x86};

/// The order of `user_regs_struct`.
const GENERAL: [RegisterId; 27] = [
    RegisterId(15),
    RegisterId(14),
    RegisterId(13),
    RegisterId(12),
    x86::RBP,
    x86::RBX,
    RegisterId(11),
    x86::R10,
    x86::R9,
    x86::R8,
    x86::RAX,
    x86::RCX,
    x86::RDX,
    x86::RSI,
    x86::RDI,
    x86::ORIG_RAX,
    x86::RIP,
    x86::CS,
    x86::EFLAGS,
    x86::RSP,
    x86::SS,
    x86::FS_BASE,
    x86::GS_BASE,
    x86::DS,
    x86::ES,
    x86::FS,
    x86::GS,
];

/// Where XSAVE says which components it holds.
const COMPONENTS: usize = 512;
const X87: u8 = 1;
const SSE: u8 = 2;
const AVX: u8 = 4;

/// A general register's word in `user_regs_struct`, and its size.
pub fn general_slot(register: RegisterId) -> Option<(usize, usize)> {
    let narrow = (x86::EFLAGS..=x86::GS).contains(&register);
    GENERAL
        .iter()
        .position(|&other| other == register)
        .map(|index| (index, if narrow { 4 } else { 8 }))
}

/// A register's bytes in the XSAVE area (a `ymm` register has two runs), and the components that
/// they belong to.
fn extended_runs(register: RegisterId) -> Option<([Range<usize>; 2], u8)> {
    let run = |start: usize, length: usize| start..start + length;
    let index = |first: RegisterId, count: u32| {
        register.0.checked_sub(first.0).filter(|&n| n < count).map(|n| n as usize)
    };
    let (low, components) = match register {
        x86::FCTRL => (run(0, 2), X87),
        x86::FSTAT => (run(2, 2), X87),
        x86::FTAG => (run(4, 1), X87),
        x86::MXCSR => (run(24, 4), SSE),
        _ if let Some(n) = index(x86::st(0), 8) => (run(32 + 16 * n, 10), X87),
        _ if let Some(n) = index(x86::xmm(0), 16) => (run(160 + 16 * n, 16), SSE),
        _ => {
            return index(x86::ymm(0), 16)
                .map(|n| ([run(160 + 16 * n, 16), run(576 + 16 * n, 16)], SSE | AVX));
        }
    };
    Some(([low, 0..0], components))
}

pub fn read_extended(state: &[u8], register: RegisterId) -> Option<Vec<u8>> {
    let ([low, high], _) = extended_runs(register)?;
    let mut bytes = [state.get(low)?, state.get(high)?].concat();
    if register == x86::FTAG {
        // XSAVE keeps one bit for each register, set when it is in use; the x87 has two, both set
        // when it is empty.
        let tags =
            (0..8).filter(|n| bytes[0] >> n & 1 == 0).fold(0u32, |tags, n| tags | 3 << (2 * n));
        bytes = tags.to_le_bytes().into();
    }
    bytes.resize(bytes.len().max(4), 0);
    Some(bytes)
}

pub fn write_extended(state: &mut [u8], register: RegisterId, bytes: &[u8]) -> Option<()> {
    let (runs, components) = extended_runs(register)?;
    let tags = wb_target::little_endian(bytes);
    let in_use = [(0..8).filter(|n| tags >> (2 * n) & 3 != 3).fold(0, |bits, n| bits | 1 << n)];
    let mut source = if register == x86::FTAG { &in_use } else { bytes }.iter();
    for run in runs {
        state.get_mut(run)?.iter_mut().zip(&mut source).for_each(|(byte, new)| *byte = *new);
    }
    *state.get_mut(COMPONENTS)? |= components;
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_listed_register_has_a_place_of_its_size() {
        for register in x86::registers() {
            let general = general_slot(register.id).map(|(_, size)| size);
            let size =
                general.or_else(|| read_extended(&[0; 1024], register.id).map(|bytes| bytes.len()));
            assert_eq!(size, Some(register.size as usize), "{}", register.name);
        }
    }

    #[test]
    fn xmm_is_the_low_half_of_ymm() {
        let mut state = [0; 1024];
        let value: Vec<u8> = (1..=32).collect();
        write_extended(&mut state, x86::ymm(3), &value).unwrap();
        assert_eq!(read_extended(&state, x86::ymm(3)).unwrap(), value);
        assert_eq!(read_extended(&state, x86::xmm(3)).unwrap(), value[..16]);
    }
}
