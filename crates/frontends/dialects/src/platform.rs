//! GDB's commands that name the host's processor.

use wb_arch::Syntax;
use wb_commands::idle_settings::{Idle, fixed};
use wb_commands::settings::Field;
use wb_commands::table::{Class, Table};

/// Scripts look for `--with-amd-dbgapi` to learn whether a debugger handles AMD GPUs.
pub const CONFIGURATION: &str = "This debugger was configured as follows:\n   configure \
                                 --host=x86_64-linux-gnu --target=x86_64-linux-gnu\n\t     \
                                 --with-amd-dbgapi\n\t     --without-guile\n\t     \
                                 --with-python\n";

static ARCHITECTURE: Idle =
    fixed("architecture", &["auto", "i386:x86-64"], "each thread has its own architecture");

pub fn register(table: &mut Table) {
    table.class = Class::Status;
    table.add(
        "show configuration",
        |debugger, _| {
            out!(debugger, "{CONFIGURATION}");
            Ok(())
        },
        "Show what the debugger was built with.",
    );
    table.class = Class::Support;
    table.unshown_setting(ARCHITECTURE.name, Field::Idle(&ARCHITECTURE), &ARCHITECTURE.help());
    table.class = Class::Data;
    table.setting(
        "disassembly-flavor",
        Field::Choice {
            words: &["att", "intel"],
            get: |it| (*it.session.syntax_mut() == Syntax::Intel).into(),
            set: |it, index| {
                *it.session.syntax_mut() = [Syntax::Att, Syntax::Intel][index];
                Ok(())
            },
        },
        "The disassembly flavor is \"{}\".",
        "the syntax of x86 instructions: att or intel.",
    );
}
