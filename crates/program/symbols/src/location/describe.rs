//! Where a variable is kept, in words.

use wb_target::Arch;

use super::operation::{Operation, decode};
use crate::dwarf::Die;
use crate::frame::register_id;
use crate::{Place, Program, Variable};

impl Variable {
    /// What follows "is" in `info address`.
    pub fn describe_location(&self, program: &Program) -> String {
        if self.constant().is_some() {
            return "constant".to_owned();
        }
        if let Some(Place::Memory(address)) =
            self.linked_location(program).map(|location| location.place)
        {
            return format!("static storage at address {address}");
        }
        let described = self.with_expressions(|die, expressions| match &expressions[..] {
            [(range, expression)] if range.end == u64::MAX => {
                self.describe_expression(die, expression)
            }
            list => {
                let ranges = list.iter().map(|(range, expression)| {
                    format!(
                        "\n  Range {:#x}-{:#x}: {}",
                        range.start,
                        range.end,
                        self.describe_expression(die, expression)
                    )
                });
                format!("multi-location:{}\n", ranges.collect::<String>())
            }
        });
        described.map_or_else(
            |error| error.to_string(),
            |described| described.unwrap_or_else(|| "optimized out".to_owned()),
        )
    }

    fn register_name(&self, number: u32) -> String {
        let arch = self.module().module.arch();
        let registers = if arch == Arch::X86_64 {
            wb_target::x86::registers()
        } else {
            wb_target::amdgpu::registers(64, 106, 256, 256)
        };
        let found = registers.into_iter().find(|register| register.id == register_id(arch, number));
        found.map_or_else(|| format!("register {number}"), |register| format!("${}", register.name))
    }

    fn describe_expression(&self, die: &Die, expression: &[u8]) -> String {
        use Operation::*;
        if let Some(words) =
            self.is_cuda().then(|| crate::nvidia::describe(die, expression)).flatten()
        {
            return words;
        }
        let decoded = decode(expression, die.unit.header.encoding).unwrap_or_default();
        let operations: Vec<Operation> =
            decoded.into_iter().map(|(_, operation)| operation).collect();
        let storage =
            |address| format!("static storage at address {:#x}", self.module().to_runtime(address));
        match operations[..] {
            [] => "optimized out".to_owned(),
            [Address(address)] => storage(address),
            [IndexedAddress(index)] => storage(die.unit.indexed_address(index).unwrap_or(0)),
            [Register(number)] => format!("a variable in {}", self.register_name(number)),
            [RegisterOffset(number, offset)] => {
                format!(
                    "a variable at offset {offset} from base reg {}",
                    self.register_name(number)
                )
            }
            [FrameOffset(offset)] => format!("a variable at frame base offset {offset}"),
            [Constant(value), StackValue] => format!("the constant {}", value as i64),
            [Constant(offset), ThreadLocal] => {
                format!(
                    "a thread-local variable at offset {offset:#x} in the thread-local storage for `{}'",
                    self.module().module.name()
                )
            }
            _ => format!("a variable with a computed location: {operations:?}"),
        }
    }
}
