//! `watch`, `rwatch` and `awatch`.

use crate::arguments::take_flags;
use crate::settings::Field;
use crate::table::{Complete, Table};
use crate::{Debugger, Result};
use wb_engine::breakpoint::{Breakpoint, Kind};
use wb_target::WatchKind;

pub fn register(table: &mut Table) {
    table
        .add(
            "watch",
            |debugger, arguments| watch(debugger, arguments, WatchKind::Write),
            "Stop when a value changes, on the host or the GPU.\n\
             Usage: watch [-l] EXPR [thread ID] [if CONDITION]\n\
             -l watches the memory that EXPR names now. Private memory is that of the selected wave and lane,\n\
             shared memory that of its work-group.",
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
            get: |it| u8::from(it.engine.settings.hardware_watchpoints).to_string(),
            set: |it, text| {
                Ok(it.engine.settings.hardware_watchpoints = it.evaluate_integer(text)? != 0)
            },
        },
        "Debugger's willingness to use watchpoint hardware is {}.",
        "whether new host watchpoints use the debug registers (1), or step the program (0).",
    );
}

fn watch(debugger: &mut Debugger, arguments: &str, kind: WatchKind) -> Result {
    let (flags, text) = take_flags(arguments, &["-location"]);
    if text.is_empty() {
        bail!("Argument required (expression to compute).");
    }
    let starts_qualifier = |&(at, _): &(usize, &str)| {
        let ends_operand =
            text[..at].trim_end().ends_with(|c: char| c.is_alphanumeric() || "_)]'\"".contains(c));
        ends_operand && wb_engine::location::starts_with_keyword(text[at..].trim_start())
    };
    let (expression, rest) = text
        .split_at(text.match_indices(' ').find(starts_qualifier).map_or(text.len(), |(at, _)| at));
    let watchpoint = debugger.engine.draft_watchpoint(
        debugger.scope,
        expression.trim(),
        kind,
        !flags.is_empty(),
    )?;
    let mut breakpoint = Breakpoint::new(Kind::Watch(Box::new(watchpoint)));
    let force = debugger.parse_qualifiers(rest, &mut breakpoint)?;
    let draft = debugger.engine.draft_breakpoint(debugger.scope, breakpoint, force)?;
    let number = debugger.engine.add_watchpoint(draft.breakpoint)?;
    debugger.last_breakpoints = vec![number];
    if let Kind::Watch(watchpoint) = &debugger.engine.breakpoint(number)?.kind {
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
