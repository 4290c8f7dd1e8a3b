//! GDB's settings for machinery that wavebreak does without. Init files set them, so they are
//! accepted. One that asks for something other than what happens says so when it is set.

use crate::settings::{Field, on_off, parse_flag};
use crate::table::{Class, Table};
use crate::{Debugger, Result};

pub struct Idle {
    pub name: &'static str,
    /// The values that describe what happens anyway, the usual one first.
    pub truths: &'static [&'static str],
    pub why: &'static str,
    /// No value of it changes anything that a user relies on.
    pub is_harmless: bool,
}

pub const fn fixed(name: &'static str, truths: &'static [&'static str], why: &'static str) -> Idle {
    Idle { name, truths, why, is_harmless: false }
}

const fn harmless(name: &'static str, truths: &'static [&'static str], why: &'static str) -> Idle {
    Idle { name, truths, why, is_harmless: true }
}

const ON: &[&str] = &["on"];
const OFF: &[&str] = &["off"];
const ON_OR_AUTO: &[&str] = &["on", "auto"];
const AFRESH: &str = "memory is always read afresh";
const NO_REMOTE: &str = "a stub's memory is not cached, and it has 30 seconds to answer";
const OWN_LOOK: &str = "the full-screen interface has one look";

#[rustfmt::skip]
static IDLE: &[Idle] = &[
    fixed("auto-load guile-scripts", OFF, "there is no Guile"),
    fixed("auto-load libthread-db", OFF, "threads are found without that library"),
    fixed("auto-solib-add", ON, "a library's symbols are read when they are needed"),
    fixed("backtrace past-entry", OFF, "backtraces end where the unwinding rules do"),
    fixed("basenames-may-differ", OFF, "a source file is known by the name it was compiled under"),
    fixed("breakpoint auto-hw", ON, "any code can take a software breakpoint"),
    fixed("case-sensitive", ON_OR_AUTO, "the case of names always matters"),
    fixed("check range", &["off", "auto"], "subscripts are not checked"),
    fixed("coerce-float-to-double", ON, "arguments are promoted as C does"),
    fixed("complaints", &["0"], "each file gets a few warnings about broken debug information"),
    fixed("cp-abi", &["auto", "gnu-v3"], "there is one C++ ABI on this platform"),
    fixed("demangle-style", &["auto", "gnu-v3"], "there is one style on this platform"),
    fixed("displaced-stepping", &["auto"], "each back end chooses how to step over a breakpoint"),
    fixed("editing", ON, "lines can be edited whenever the input is a terminal"),
    fixed("endian", &["auto", "little"], "all targets are little-endian"),
    fixed("history expansion", OFF, "an exclamation mark is ordinary text"),
    fixed("history remove-duplicates", &["1"], "only a line that repeats the last is left out"),
    fixed("host-charset", &["auto; currently UTF-8", "auto", "UTF-8"], "output is UTF-8"),
    fixed("libthread-db-search-path", &["none"], "threads are found without that library"),
    fixed("mem inaccessible-by-default", OFF, "all memory may be read"),
    fixed("opaque-type-resolution", ON, "opaque types are always looked up"),
    fixed("osabi", &["auto", "default", "GNU/Linux"], "programs are for Linux"),
    fixed("range-stepping", ON, "a line is always stepped as a range"),
    fixed("script-extension", &["soft", "strict"], "a file that ends in .py is always Python"),
    fixed("startup-quietly", OFF, "-q leaves out the greeting"),
    fixed(
        "target-wide-charset",
        &["auto; currently UTF-32", "auto", "UTF-32"],
        "wide strings are UTF-16 or UTF-32, by their width",
    ),
    fixed("tui mouse-events", OFF, "the mouse is left to the terminal"),
    fixed("write", OFF, "programs and core files are never written to"),
    harmless("code-cache", ON, AFRESH),
    harmless("dcache line-size", &["64"], AFRESH),
    harmless("dcache size", &["4096"], AFRESH),
    harmless("debuginfod verbose", &["1"], "downloads show their progress"),
    harmless("index-cache directory", &["none"], "indexes are built in the background"),
    harmless("index-cache enabled", OFF, "indexes are built in the background"),
    harmless("print symbol-loading", &["full"], "\"set verbose\" names libraries as they load"),
    harmless("remotecache", OFF, NO_REMOTE),
    harmless("remotetimeout", &["2"], NO_REMOTE),
    harmless("stack-cache", ON, AFRESH),
    harmless("trust-readonly-sections", OFF, AFRESH),
    harmless("tui active-border-mode", &["bold-standout"], OWN_LOOK),
    harmless("tui border-kind", &["acs"], OWN_LOOK),
    harmless("tui border-mode", &["normal"], OWN_LOOK),
    harmless("tui compact-source", OFF, OWN_LOOK),
    harmless("tui tab-width", &["8"], OWN_LOOK),
];

static TARGET_NON_STOP: Idle =
    fixed("target-non-stop", ON_OR_AUTO, "threads are always controlled one by one");

impl Idle {
    pub fn help(&self) -> String {
        format!("a value that has no effect: {}.", self.why)
    }

    pub fn value(&self, debugger: &Debugger) -> String {
        debugger.options.idle.get(self.name).map_or(self.truths[0], String::as_str).into()
    }

    pub fn set(&self, debugger: &mut Debugger, text: &str) -> Result {
        let is_flag = self.truths.iter().any(|truth| matches!(*truth, "on" | "off"));
        let text = match parse_flag(text) {
            Ok(flag) if is_flag => on_off(flag),
            _ => text,
        };
        if self.is_harmless {
            debugger.options.idle.insert(self.name, text.into());
        } else if !self.truths.iter().any(|truth| truth.eq_ignore_ascii_case(text)) {
            warning!(debugger, "Setting {} has no effect: {}.", self.name, self.why);
        }
        Ok(())
    }
}

pub fn register(table: &mut Table) {
    table.class = Class::Support;
    for idle in IDLE {
        let shown = match idle.name {
            "host-charset" => "The host character set is \"{}\".",
            "target-wide-charset" => "The target wide character set is \"{}\".",
            "demangle-style" => "The current C++ demangling style is \"{}\".",
            _ => "It is {}, and has no effect.",
        };
        let help = idle.help();
        // These have commands of their own, which say what is in force.
        if matches!(idle.name, "editing" | "endian") {
            table.unshown_setting(idle.name, Field::Idle(idle), &help);
        } else {
            table.setting(idle.name, Field::Idle(idle), shown, &help);
        }
    }
    table.add(
        "maintenance set target-non-stop",
        |debugger, text| TARGET_NON_STOP.set(debugger, text),
        "Accepted for GDB's scripts: it is always so.",
    );

    table.add(
        "info mem",
        |it, _| {
            say!(
                it,
                "Using memory regions provided by the target.\nThere are no memory regions \
                 defined."
            );
            Ok(())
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
