//! `watch`, `rwatch` and `awatch`.

use crate::arguments::take_flags;
use crate::settings::Field;
use crate::table::{Complete, Table};
use crate::{Debugger, Result};
use wb_engine::breakpoint::Kind;
use wb_session::{NewBreakpoint, Trigger};
use wb_target::WatchKind;

pub fn register(table: &mut Table) {
    table
        .add(
            "watch",
            |debugger, arguments| watch(debugger, arguments, WatchKind::Write),
            "Stop when a value changes, on the host or the GPU.\nUsage: watch [-l] EXPR [thread \
             ID] [if CONDITION]\n-l watches the memory that EXPR names now. Private memory is \
             that of the selected wave and lane,\nshared memory that of its work-group.",
        )
        .complete(Complete::Expression);
    table
        .add(
            "rwatch",
            |it, arguments| watch(it, arguments, WatchKind::Read),
            "Like \"watch\", but stop when the value is read.",
        )
        .complete(Complete::Expression);
    table
        .add(
            "awatch",
            |it, arguments| watch(it, arguments, WatchKind::Access),
            "Like \"watch\", but stop when the value is read or written.",
        )
        .complete(Complete::Expression);
    table.setting(
        "can-use-hw-watchpoints",
        Field::Custom {
            get: |it| u8::from(it.session.engine().settings.hardware_watchpoints).to_string(),
            set: |it, text| {
                it.session.settings_mut().hardware_watchpoints =
                    it.session.evaluate_integer(text)? != 0;
                Ok(())
            },
        },
        "Debugger's willingness to use watchpoint hardware is {}.",
        "whether new host watchpoints use the debug registers (1), or step the program (0).",
    );
}

impl Debugger {
    pub fn parse_watchpoint(&mut self, arguments: &str, kind: WatchKind) -> Result<NewBreakpoint> {
        let (flags, text) = take_flags(arguments, &["-location"]);
        if text.is_empty() {
            bail!("Argument required (expression to compute).");
        }
        let starts_qualifier = |&(at, _): &(usize, &str)| {
            let ends_operand = text[..at]
                .trim_end()
                .ends_with(|c: char| c.is_alphanumeric() || "_)]'\"".contains(c));
            ends_operand && wb_engine::location::starts_with_keyword(text[at..].trim_start())
        };
        let (expression, rest) = text.split_at(
            text.match_indices(' ').find(starts_qualifier).map_or(text.len(), |(at, _)| at),
        );
        let mut request = NewBreakpoint::new(Trigger::Watch {
            expression: expression.trim().into(),
            kind,
            by_location: !flags.is_empty(),
        });
        self.parse_qualifiers(rest, &mut request)?;
        Ok(request)
    }
}

fn watch(debugger: &mut Debugger, arguments: &str, kind: WatchKind) -> Result {
    let request = debugger.parse_watchpoint(arguments, kind)?;
    let number = debugger.session.add_breakpoint(debugger.session.selection(), request)?;
    if let Kind::Watch(watchpoint) = &debugger.session.engine().breakpoint(number)?.kind {
        say!(
            debugger,
            "{} {number}: {}",
            watch_title(watchpoint.kind, watchpoint.single_steps),
            watchpoint.text
        );
    }
    Ok(())
}

pub fn watch_title(kind: WatchKind, single_steps: bool) -> &'static str {
    match kind {
        WatchKind::Write if single_steps => "Watchpoint",
        WatchKind::Write => "Hardware watchpoint",
        WatchKind::Read => "Hardware read watchpoint",
        WatchKind::Access => "Hardware access (read/write) watchpoint",
    }
}
