//! A context with no process, whose memory is the program's file. The fuzz target shares it.

use wb_expr::{Context, PrintOptions, Store};
use wb_symbols::{Frame, LexicalScope, Program};
use wb_target::{Address, Arch, Machine, RegisterId, RegisterInfo, TargetError, TargetResult};

#[derive(Default)]
pub struct AtRest {
    pub program: Program,
    pub store: Store,
    pub options: PrintOptions,
}

impl Context for AtRest {
    fn program(&self) -> &Program {
        &self.program
    }

    fn machine(&self) -> &dyn Machine {
        self
    }

    fn frame(&self) -> Option<Frame> {
        None
    }

    fn store(&self) -> &Store {
        &self.store
    }

    fn options(&self) -> &PrintOptions {
        &self.options
    }

    fn scope(&self) -> LexicalScope {
        self.program.scope_at(self.program.main_function().map_or(0, |main| main.entry()))
    }
}

impl Machine for AtRest {
    fn arch(&self) -> Arch {
        Arch::X86_64
    }

    fn read_memory(&self, address: Address, buffer: &mut [u8]) -> TargetResult<()> {
        let count = self.program.read(address.offset, buffer);
        if count == buffer.len() {
            Ok(())
        } else {
            Err(TargetError::Memory(address.plus(count as u64)))
        }
    }

    fn write_memory(&self, address: Address, _: &[u8]) -> TargetResult<()> {
        Err(TargetError::Memory(address))
    }

    fn read_register(&self, _: RegisterId) -> TargetResult<Vec<u8>> {
        Err(TargetError::NoRegisters)
    }

    fn write_register(&self, _: RegisterId, _: &[u8]) -> TargetResult<()> {
        Err(TargetError::NoRegisters)
    }

    fn registers(&self) -> Vec<RegisterInfo> {
        Vec::new()
    }
}

/// Does everything that can be done with a line of text, and returns the value shown or the error.
pub fn exercise(text: &str, context: &AtRest) -> String {
    let _ = wb_expr::format_printf(text, context);
    let shown = wb_expr::Expression::parse(text, context).and_then(|expression| {
        let _ = expression.compile(context).map(|condition| condition.evaluate(context));
        let _ = expression.ty(context).map(|ty| {
            wb_expr::describe_type(&ty, wb_expr::TypeFlags::new(&context.options), context)
        });
        wb_expr::format_value(&expression.evaluate(context)?, context)
    });
    shown.unwrap_or_else(|error| error.to_string())
}
