//! The PTX that nvcc keeps beside the machine code, which says what the registers named in the
//! debug information hold.

use crate::Module;
use crate::bytes::text;

pub(super) const SECTION: &str = ".nv_debug_ptx_txt";

/// Whether a 16-bit register of a function is set from a number, directly or through copies.
pub(super) fn is_constant(module: &Module, function: &str, register: &str) -> Option<bool> {
    const MOST_COPIES: usize = 4;
    let ptx = module.elf.contents(SECTION).ok()?;
    let body = &ptx[memchr::memmem::find(&ptx, format!(" {function}(").as_bytes())?..];
    let source_of = |register: &String| {
        let operand = memchr::memmem::find(body, format!("{register}, ").as_bytes())?;
        let start = body[..operand].iter().rposition(|&byte| byte == 0).map_or(0, |end| end + 1);
        let line = text(body[start..].split(|&byte| byte == b';').next()?);
        line.trim_start().starts_with("mov.").then(|| line.rsplit(' ').next().map(str::to_owned))?
    };
    let sources = std::iter::successors(Some(register.to_owned()), source_of);
    Some(sources.take(MOST_COPIES).any(|source| source.parse::<i64>().is_ok()))
}
