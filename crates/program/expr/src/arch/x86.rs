use wb_symbols::{Location, Piece, Type};
use wb_target::{Address, RegisterInfo, x86};

use super::Processor;
use crate::call::system_v;
use crate::{Context, Result};

pub(super) struct X86;

impl Processor for X86 {
    fn standard_register(&self, name: &str) -> Option<&'static str> {
        match name {
            "pc" => Some("rip"),
            "sp" => Some("rsp"),
            "fp" => Some("rbp"),
            "ps" => Some("eflags"),
            _ => None,
        }
    }

    fn all_registers(&self) -> Vec<RegisterInfo> {
        x86::registers()
    }

    /// Such as `eax` or `r8w`.
    fn register_part(&self, name: &str) -> Option<(String, u64, u32)> {
        if name.len() > 2
            && name.is_ascii()
            && let Some(suffix) = name.strip_prefix('r').and_then(|rest| rest.chars().last())
            && name[1..name.len() - 1].parse::<u8>().is_ok()
        {
            let size = [('d', 4), ('w', 2), ('l', 1), ('b', 1)]
                .iter()
                .find(|(letter, _)| *letter == suffix)?
                .1;
            return Some((name[..name.len() - 1].to_owned(), 0, size));
        }
        ["ax", "bx", "cx", "dx", "si", "di", "bp", "sp"].iter().find_map(|word| {
            let byte = word.strip_suffix('x').unwrap_or(word);
            let (offset, size) = match name {
                _ if name.strip_prefix('e') == Some(word) => (0, 4),
                _ if name == *word => (0, 2),
                _ if name.strip_suffix('l') == Some(byte) => (0, 1),
                _ if name.strip_suffix('h') == Some(byte) && byte.len() == 1 => (1, 1),
                _ => return None,
            };
            Some((format!("r{word}"), offset, size))
        })
    }

    fn knows_convention(&self, ty: &Type) -> bool {
        system_v::unknown_convention(ty).is_none()
    }

    fn result_address(&self, cx: &dyn Context) -> Result<Option<Address>> {
        Ok(Some(Address::global(cx.machine().read_register_u64(x86::RAX)?)))
    }

    fn after_writing_result(&self, pieces: &[Piece], cx: &dyn Context) -> Result<()> {
        system_v::push_extended_results(pieces, cx)
    }

    fn result_location(&self, ty: &Type, _: &dyn Context) -> Option<Location> {
        system_v::result_location(ty)
    }
}
