//! Where a variable is kept, in words.

use super::operation::{Operation, decode};
use crate::dwarf::Die;
use crate::{Program, Storage, Variable};

impl Variable {
    /// What follows "is" in `info address`.
    pub fn describe_location(&self, program: &Program) -> String {
        if self.constant().is_some() {
            return "constant".to_owned();
        }
        if let Some(Storage::Memory(address)) =
            self.linked_location(program).map(|location| location.storage)
        {
            return format!("static storage at address {address}");
        }
        if let Some(pointer) = self.managed_pointer() {
            return format!("managed memory, which the pointer at address {pointer:#x} leads to");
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
        let processor = self.module().module.processor();
        let found = processor
            .registers()
            .into_iter()
            .find(|register| register.id == processor.register_id(number));
        found.map_or_else(|| format!("register {number}"), |register| format!("${}", register.name))
    }

    fn describe_expression(&self, die: &Die, expression: &[u8]) -> String {
        use Operation::{Nop, Piece, PieceEnd};
        if let Some(words) = self.own_locations().and_then(|own| own.describe(die, expression)) {
            return words;
        }
        let mut decoded = match decode(expression, die.unit.header.encoding) {
            Ok(decoded) => decoded,
            Err(error) => return format!("at a location that cannot be read ({error})"),
        };
        let processor = self.module().module.processor();
        if processor.claims_shared_memory(&decoded) {
            return "a variable in the work-group's shared memory".to_owned();
        }
        if processor.rewrite(&mut decoded, Some(self.object())).is_err() {
            return "a variable in registers, of which only one is described".to_owned();
        }
        let operations = decoded.into_iter().map(|(_, operation)| operation);
        let operations: Vec<_> = operations.filter(|it| !matches!(it, Nop | PieceEnd)).collect();
        let piece = |operations: &[Operation]| match operations {
            [storage @ .., Piece { bits, .. }] => {
                let size = match bits % 8 {
                    0 => format!("{}-byte", bits / 8),
                    _ => format!("{bits}-bit"),
                };
                format!("{} [{size} piece]", self.describe_operations(die, storage))
            }
            whole => self.describe_operations(die, whole),
        };
        let pieces = operations.split_inclusive(|operation| matches!(operation, Piece { .. }));
        let pieces: Vec<String> = pieces.map(piece).collect();
        if pieces.is_empty() { "optimized out".to_owned() } else { pieces.join(", and ") }
    }

    /// The registers that a computation reads, after "from".
    fn inputs(&self, operations: &[Operation]) -> String {
        use Operation::*;
        let mut inputs = Vec::new();
        for operation in operations {
            let input = match *operation {
                Register(number)
                | RegisterOffset(number, _)
                | TypedRegister(number, _)
                | SpaceRegisterOffset(number, _) => self.register_name(number),
                FrameOffset(_) | CallFrameAddress => "the frame's address".to_owned(),
                EntryValue(_) | EntryRegister(_) | ParameterValue(_) => {
                    "what the function was called with".to_owned()
                }
                PushLane => "the lane's number".to_owned(),
                Load { .. } | LoadFromSpace { .. } => "memory".to_owned(),
                _ => continue,
            };
            if !inputs.contains(&input) {
                inputs.push(input);
            }
        }
        if inputs.is_empty() { "constants".to_owned() } else { inputs.join(" and ") }
    }

    fn describe_operations(&self, die: &Die, operations: &[Operation]) -> String {
        use Operation::*;
        let storage =
            |address| format!("static storage at address {:#x}", self.module().to_runtime(address));
        match *operations {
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
                    "a thread-local variable at offset {offset:#x} in the thread-local storage \
                     for `{}'",
                    self.module().module.name()
                )
            }
            [ImplicitValue(bytes)] => {
                let digits = bytes.iter().rev().map(|byte| format!("{byte:02x}"));
                format!("the constant with the bits 0x{}", digits.collect::<String>())
            }
            [ImplicitPointer(..)] => "a pointer that exists only in the debug information".into(),
            [Undefined] => "optimized out".to_owned(),
            [.., StackValue] => format!("a value computed from {}", self.inputs(operations)),
            _ => format!("a variable at a place computed from {}", self.inputs(operations)),
        }
    }
}
