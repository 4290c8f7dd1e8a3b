//! The demangler, with bounds on its work. It backtracks, so a malformed name takes time that is
//! exponential in its nesting, and back references can double the text again and again.

use std::fmt;
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use cpp_demangle::error::Error;
use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

const MAX_MANGLED_LENGTH: usize = 16 << 10;
const MAX_TEXT_LENGTH: usize = 1 << 20;
/// Up to this depth backtracking costs little, and nearly every name is within it.
const SHALLOW: u32 = 32;
/// Each `new` or `delete` in an expression doubles the work, in a single level of depth.
const DOUBLING_CODES: [&str; 4] = ["nw", "na", "dl", "da"];
const FEW_DOUBLINGS: usize = 8;
/// For any other name. A sound one needs about a thousandth of it.
const PATIENCE: Duration = Duration::from_secs(1);
/// The parser cannot be stopped, so no more than this many are left running.
const MAX_ABANDONED: usize = 2;

/// The names that were given up on, and that a thread is still parsing.
static ABANDONED: Mutex<Vec<(String, std::thread::JoinHandle<()>)>> = Mutex::new(Vec::new());

pub(super) fn demangle(mangled: &str) -> Option<String> {
    if mangled.len() > MAX_MANGLED_LENGTH {
        return None;
    }
    let doublings: usize = DOUBLING_CODES.iter().map(|code| mangled.matches(code).count()).sum();
    if doublings > FEW_DOUBLINGS {
        return demangle_deep(mangled);
    }
    match Symbol::new_with_options(mangled, &ParseOptions::default().recursion_limit(SHALLOW)) {
        Ok(symbol) => text_of(&symbol),
        Err(Error::TooMuchRecursion) => demangle_deep(mangled),
        Err(_) => None,
    }
}

fn demangle_deep(mangled: &str) -> Option<String> {
    {
        let mut abandoned = ABANDONED.lock().ok()?;
        abandoned.retain(|(_, thread)| !thread.is_finished());
        if abandoned.len() >= MAX_ABANDONED || abandoned.iter().any(|(name, _)| name == mangled) {
            return None;
        }
    }
    let (sender, receiver) = mpsc::channel();
    let name = mangled.to_owned();
    let parse = move || _ = sender.send(Symbol::new(&*name).ok().and_then(|it| text_of(&it)));
    let thread = std::thread::Builder::new().stack_size(8 << 20).spawn(parse).ok()?;
    let answer = receiver.recv_timeout(PATIENCE);
    if answer.is_err() {
        ABANDONED.lock().ok()?.push((mangled.to_owned(), thread));
    }
    answer.ok()?
}

fn text_of(symbol: &Symbol<&str>) -> Option<String> {
    let mut text = BoundedText(String::new());
    symbol.structured_demangle(&mut text, &DemangleOptions::new().no_return_type()).ok()?;
    Some(text.0)
}

struct BoundedText(String);

impl fmt::Write for BoundedText {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        if self.0.len() + more.len() > MAX_TEXT_LENGTH {
            return Err(fmt::Error);
        }
        self.0 += more;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn a_deep_name_is_demangled_and_one_that_is_cut_short_is_given_up() {
        let unclosed = format!("_Z1f{}i", "SaI".repeat(14));
        assert_eq!(demangle(&unclosed), None);
        let text = format!("f({}int>{})", "std::allocator<".repeat(14), " >".repeat(13));
        assert_eq!(demangle(&(unclosed + &"E".repeat(14))), Some(text));
    }

    #[test]
    fn a_name_that_would_take_days_is_given_up_and_others_are_still_demangled() {
        assert_eq!(demangle(&format!("_Z1aDT{}", "nw".repeat(45))), None);
        let word = "data".repeat(10);
        assert_eq!(demangle(&format!("_Z40{word}v")), Some(word + "()"));
    }

    #[test]
    fn a_name_that_doubles_with_each_parameter_is_left_mangled() {
        let doubled = |times: usize| {
            let digits = ('0'..='9').chain('A'..='Z').take(times);
            let pairs: String = digits.map(|last| format!("S_IS{last}_S{last}_E")).collect();
            format!("_Z1f1pIiiE{pairs}")
        };
        assert_eq!(demangle(&doubled(1)).unwrap(), "f(p<int, int>, p<p<int, int>, p<int, int> >)");
        assert_eq!(demangle(&doubled(36)), None);
    }
}
