//! Where a kernel's arguments were passed. They stay there when the registers that they were loaded
//! into are reused.

use wb_target::{Address, AddressSpace};

use crate::Variable;
use crate::bytes::{Cursor, text};

/// A record of `.nv.info` in this format has a size and that many bytes; the others hold two bytes.
const SIZED: u8 = 4;
const PARAMETER_BANK: u8 = 0x0a;
const PARAMETER: u8 = 0x17;

/// The kernel that a variable is a parameter of, its place among them, and its address.
fn arguments(variable: &Variable) -> Option<(String, u64, Address)> {
    let kernel =
        variable.function().filter(|function| variable.is_parameter() && function.is_kernel())?;
    let parameters = kernel.parameters();
    let ordinal = parameters.iter().position(|parameter| parameter == variable)? as u64;
    let section = variable
        .module()
        .module
        .elf
        .contents(&format!(".nv.info.{}", kernel.linkage_name()))
        .ok()?;
    let mut input = Cursor::new(&section);
    let mut base = None;
    let mut offsets = Vec::new();
    while !input.at_end() {
        let format = input.u8().ok()?;
        let attribute = input.u8().ok()?;
        let size = input.unsigned(2).ok()?;
        let record = input.take(if format == SIZED { size } else { 0 }).ok()?;
        let half_word = |at: usize| Cursor::at(record, at).unsigned(2).ok();
        match attribute {
            PARAMETER_BANK => base = half_word(4),
            PARAMETER => offsets.push((half_word(4)?, half_word(6)?)),
            _ => {}
        }
    }
    // A parameter with no name may have no entry, and the others could then not be told apart.
    let (_, offset) = offsets
        .iter()
        .find(|(number, _)| *number == ordinal && offsets.len() == parameters.len())?;
    Some((kernel.linkage_name(), ordinal, Address::new(AddressSpace::Parameter, base? + offset)))
}

pub(super) fn passed_at(variable: &Variable) -> Option<Address> {
    arguments(variable).map(|(.., address)| address)
}

/// The PTX register that an argument is loaded into once and for all. nvcc may name only where it
/// was passed, but an assignment must go to what the code reads.
pub(super) fn loaded_into(variable: &Variable) -> Option<String> {
    let (kernel, ordinal, _) = arguments(variable)?;
    let ptx = variable.module().module.elf.contents(super::ptx::SECTION).ok()?;
    let operand = format!(", [{kernel}_param_{ordinal}];");
    let [end] = memchr::memmem::find_iter(&ptx, &operand).collect::<Vec<_>>()[..] else {
        return None;
    };
    let start = ptx[..end].iter().rposition(u8::is_ascii_whitespace)? + 1;
    Some(text(&ptx[start..end]))
}
