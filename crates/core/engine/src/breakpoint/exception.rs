//! The C++ exception that a thread is throwing or catching, from the headers that the Itanium ABI
//! puts before it.

use super::catch::ExceptionEvent;
use crate::{Engine, ThreadKey};
use wb_arch::HOST;
use wb_target::{Address, Machine};

/// The size of the unwinder's header, which the object follows.
const UNWINDER_HEADER: u64 = 32;
/// From the unwinder's header back to the `type_info` pointer, or in a dependent exception to the
/// primary one's.
const TYPE_BEFORE_HEADER: u64 = 80;
/// Where the unwinder's header is in the whole one of libstdc++, and in that of libc++abi.
const UNWINDER_OFFSETS: [u64; 2] = [80, 96];

/// Whether the class that starts an unwinder's header is C++'s, and if so whether
/// `std::rethrow_exception` made it.
fn is_dependent(class: u64) -> Option<bool> {
    (class.to_be_bytes()[4..7] == *b"C++").then_some(class & 0xff == 1)
}

impl Engine {
    /// The exception's type and address, at the entry of the runtime's function for `event`.
    pub(super) fn exception(
        &mut self,
        key: ThreadKey,
        event: ExceptionEvent,
    ) -> Option<(String, u64)> {
        let selection = self.selection_of(key);
        let being_handled = (event == ExceptionEvent::Rethrow).then(|| {
            self.evaluate_address(selection, "*((void **(*)(void)) __cxa_get_globals)()").ok()
        });
        let view = self.view(selection).ok()?;
        let word = |address: u64| view.read_u64(Address::global(address)).ok();
        let class_of = |header: u64| is_dependent(word(header)?);
        let argument = HOST.argument(&view, 0).ok()?;
        let (info, object) = if event == ExceptionEvent::Throw {
            (HOST.argument(&view, 1).ok()?, argument)
        } else {
            let header = match being_handled {
                Some(start) => UNWINDER_OFFSETS
                    .into_iter()
                    .filter_map(|it| start?.checked_add(it))
                    .find(|&it| class_of(it).is_some())?,
                None => argument,
            };
            let object = match class_of(header)? {
                // libc++abi has the primary exception one word earlier, and a copy of its type
                // here.
                true if word(header)?.to_be_bytes().starts_with(b"CLNG") => {
                    word(header.wrapping_sub(TYPE_BEFORE_HEADER + 8))?
                }
                true => word(header.wrapping_sub(TYPE_BEFORE_HEADER))?,
                false => header.wrapping_add(UNWINDER_HEADER),
            };
            (word(object.wrapping_sub(UNWINDER_HEADER + TYPE_BEFORE_HEADER))?, object)
        };
        let mangled = view.read_c_string(word(info.wrapping_add(8))?);
        let name =
            wb_symbols::names::demangle(&format!("_ZTI{}", mangled.trim_start_matches('*')))?;
        Some((name.replace("typeinfo for ", ""), object))
    }

    /// The exception that a thread is about to throw, rethrow or catch, as an expression.
    pub(crate) fn exception_expression(&mut self, key: ThreadKey) -> Option<String> {
        let view = self.view(self.selection_of(key)).ok()?;
        let pc = view.pc().ok()?;
        let symbol = view.inferior.program.symbol_at(pc).filter(|symbol| symbol.address == pc)?;
        let event = match symbol.linkage_name.as_str() {
            "__cxa_throw" => ExceptionEvent::Throw,
            "__cxa_rethrow" => ExceptionEvent::Rethrow,
            "__cxa_begin_catch" => ExceptionEvent::Catch,
            _ => return None,
        };
        self.exception(key, event).map(|(ty, address)| format!("*({ty} *) {address:#x}"))
    }
}
