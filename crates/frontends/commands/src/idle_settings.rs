//! GDB's settings for machinery that wavebreak does without. Init files set them, so they are kept
//! and shown.

use crate::settings::Field;
use crate::table::{Class, Table};

/// Each name, its first value, and why it changes nothing.
const IDLE: &[(&str, &str, &str)] = &[
    (
        "basenames-may-differ",
        "off",
        "a source file is known by the name that it was compiled under",
    ),
    ("complaints", "0", "each file gets a few warnings about broken debug information"),
    ("data-directory", "built in", "nothing is read from one"),
    ("history filename", "wavebreak/history", "the history is kept in the user's state directory"),
    ("history save", "on", "the history is always kept"),
    ("history size", "10000", "that many lines are kept"),
    ("backtrace past-entry", "off", "backtraces end where the unwinding rules do"),
    ("breakpoint auto-hw", "on", "any code can take a software breakpoint"),
    ("code-cache", "on", "memory is always read afresh"),
    ("stack-cache", "on", "memory is always read afresh"),
    ("coerce-float-to-double", "on", "arguments are promoted as C does"),
    ("demangle-style", "auto", "there is one style on this platform"),
    ("host-charset", "auto; currently UTF-8", "output is UTF-8"),
    (
        "target-wide-charset",
        "auto; currently UTF-32",
        "wide strings are UTF-16 or UTF-32, by their width",
    ),
    ("index-cache enabled", "off", "indexes are built in the background"),
    ("opaque-type-resolution", "on", "opaque types are always looked up"),
    ("print symbol-loading", "full", "\"set verbose\" names libraries as they load"),
    ("range-stepping", "on", "a line is always stepped as a range"),
    ("remotecache", "off", "there are no remote targets"),
    ("remotetimeout", "2", "there are no remote targets"),
    ("startup-quietly", "off", "-q leaves out the greeting"),
];

pub fn register(table: &mut Table) {
    table.class = Class::Support;
    table.group("show history", "Show the settings of the history of commands.");
    for &(name, first, why) in IDLE {
        let shown = match name {
            "host-charset" => "The host character set is \"{}\".",
            "target-wide-charset" => "The target wide character set is \"{}\".",
            "demangle-style" => "The current C++ demangling style is \"{}\".",
            _ => "It is {}, and has no effect.",
        };
        table.setting(
            name,
            Field::Idle { name, first },
            shown,
            &format!("a value that has no effect: {why}."),
        );
    }
    table.add(
        "info mem",
        |it, _| {
            Ok(say!(
                it,
                "Using memory regions provided by the target.\nThere are no memory regions defined."
            ))
        },
        "List memory regions with attributes of their own. There are none.",
    );
    table.add(
        "show charset",
        |it, _| {
            ["host-charset", "target-charset", "target-wide-charset"]
                .iter()
                .try_for_each(|name| it.execute(&format!("show {name}")))
        },
        "Show the character sets of the terminal and of the program.",
    );
}
