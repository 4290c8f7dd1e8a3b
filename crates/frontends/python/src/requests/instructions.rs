//! Instructions, for `Architecture.disassemble` and for scripts' own disassemblers.

use crate::datum::Bytes;
use crate::host::Host;
use std::rc::Rc;
use wb_commands::Result;
use wb_session::Decoder;

requests![disassemble, use_disassemblers, decode_instruction];

/// One instruction's text and length.
fn disassemble(host: &mut Host, address: u64) -> Result<(String, usize)> {
    let instruction = host.debugger()?.session.instruction_at(address)?;
    let text = wb_commands::disassembly::instruction_text(&instruction);
    Ok((wb_commands::style::plain(&text), instruction.bytes.len()))
}

fn use_disassemblers(_: &mut Host, has_any: bool) -> Result {
    crate::expressions::HAS_DISASSEMBLERS.set(has_any);
    Ok(())
}

/// Its length, its text and the address that it names. `None` if more bytes are needed.
fn decode_instruction(
    host: &mut Host,
    decoder: Rc<Decoder>,
    Bytes(start): Bytes,
) -> Result<Option<(usize, String, Option<u64>)>> {
    Ok(decoder.decode(host.engine(), &start)?.map(|it| (it.length, it.text, it.reference)))
}
