//! Changing breakpoints that exist.

use crate::arguments::{next_word, take_flags};
use crate::table::{Complete, Table};
use crate::{Debugger, Result};
use wb_engine::breakpoint::{Disposition, Kind};
use wb_session::BreakpointChange;

pub fn register(table: &mut Table) {
    table
        .add("delete", delete, "Delete some breakpoints, or all.\nUsage: delete [NUMBER...]")
        .alias(&["d", "del"])
        .once();
    table.add("delete breakpoints", delete, "The same as \"delete\".").once();
    table
        .add(
            "clear",
            clear,
            "Delete the breakpoints at a place, by default this line.\nUsage: clear [LOCATION]",
        )
        .alias(&["cl"])
        .complete(Complete::Location)
        .once();
    table
        .add(
            "disable",
            |it, list| switch(it, list, BreakpointChange::Enable(false)),
            "Disable some breakpoints, or all.\nUsage: disable [NUMBER[.LOCATION]...]",
        )
        .alias(&["dis", "disa"]);
    table.add(
        "disable breakpoints",
        |it, list| switch(it, list, BreakpointChange::Enable(false)),
        "The same as \"disable\".",
    );
    table
        .add(
            "enable",
            |it, list| switch(it, list, BreakpointChange::Enable(true)),
            "Enable some breakpoints, or all.\nUsage: enable [NUMBER[.LOCATION]...]",
        )
        .alias(&["en"]);
    table.add(
        "enable breakpoints",
        |it, rest| it.execute(&format!("enable {rest}")),
        "The same as \"enable\".",
    );
    table.add(
        "enable once",
        |it, list| enable_as(it, list, Disposition::Disable(1)),
        "Enable breakpoints for one hit.\nUsage: enable once NUMBER...",
    );
    table.add(
        "enable delete",
        |it, list| enable_as(it, list, Disposition::Delete),
        "Enable breakpoints, to be deleted when hit.\nUsage: enable delete NUMBER...",
    );
    table.add(
        "enable count",
        enable_count,
        "Enable breakpoints for some hits.\nUsage: enable count COUNT NUMBER...",
    );
    table
        .add(
            "condition",
            condition,
            "Stop at a breakpoint only if an expression is true, or with none always.\nUsage: \
             condition [-force] NUMBER [EXPR]",
        )
        .complete(Complete::Condition);
    table.add(
        "ignore",
        ignore,
        "Pass a breakpoint some times before stopping.\nUsage: ignore NUMBER COUNT",
    );
    table
        .add(
            "commands",
            commands,
            "Run the lines that follow, up to \"end\", when breakpoints are hit.\nUsage: commands \
             [NUMBER...]\nA first line of \"silent\" leaves out the usual report.",
        )
        .once();
    for name in
        ["delete", "disable", "enable", "enable once", "enable delete", "ignore", "commands"]
    {
        let command = table.declare(name);
        table[command].complete = Complete::Breakpoints;
    }
    table.add(
        "silent",
        |_, _| Ok(()),
        "As the first of a breakpoint's commands, leave out the usual report.",
    );
}

impl Debugger {
    /// The breakpoints that a list names. Those that do not exist are remarked on.
    fn breakpoint_numbers(&mut self, list: &str) -> Result<Vec<u32>> {
        let numbers = self.parse_numbers(list)?;
        Ok(self.existing_breakpoints(numbers.0))
    }

    fn existing_breakpoints(&self, ranges: Vec<std::ops::RangeInclusive<u64>>) -> Vec<u32> {
        let last = u64::from(self.session.engine().last_breakpoint_number());
        let ranges = ranges
            .into_iter()
            .flat_map(|range| *range.start()..=(*range.end()).min(last.max(*range.start()) + 8));
        let exists = |&number: &u32| {
            self.session
                .engine()
                .breakpoint(number)
                .inspect_err(|error| say!(self, "{error}"))
                .is_ok()
        };
        ranges.map(|number| number.try_into().unwrap_or(u32::MAX)).filter(exists).collect()
    }

    fn all_breakpoints(&self) -> Vec<u32> {
        self.session.engine().breakpoints().map(|breakpoint| breakpoint.number).collect()
    }
}

fn delete(debugger: &mut Debugger, list: &str) -> Result {
    let numbers = if list.is_empty() {
        debugger.all_breakpoints()
    } else {
        debugger.breakpoint_numbers(list)?
    };
    let asks = list.is_empty() && !numbers.is_empty() && debugger.is_typed();
    if asks
        && !debugger
            .confirm("Delete all breakpoints, watchpoints, tracepoints, and catchpoints? ")?
    {
        return Ok(());
    }
    // One may have deleted itself while the question waited.
    numbers.into_iter().for_each(|number| {
        _ = debugger.session.change_breakpoint(number, BreakpointChange::Delete)
    });
    Ok(())
}

fn clear(debugger: &mut Debugger, location: &str) -> Result {
    let (spec, _) = debugger.session.parse_location(location).map_err(|error| {
        if location.is_empty() { error!("No source file specified.") } else { error.into() }
    })?;
    let numbers = debugger.session.breakpoints_at(&spec, location.is_empty())?;
    if numbers.is_empty() {
        bail!("No breakpoint at {}.", if location.is_empty() { "this line" } else { location });
    }
    if debugger.is_typed() || numbers.len() > 1 {
        let listed: String = numbers.iter().map(|number| format!("{number} ")).collect();
        say!(debugger, "Deleted breakpoint{} {listed}", if numbers.len() > 1 { "s" } else { "" });
    }
    Ok(numbers.into_iter().try_for_each(|number| {
        debugger.session.change_breakpoint(number, BreakpointChange::Delete)
    })?)
}

/// `N`, `N-M`, or with `what` a location's number or range.
fn checked_range(
    debugger: &mut Debugger,
    text: &str,
    context: &str,
    what: &str,
) -> Result<std::ops::RangeInclusive<u64>> {
    let (first, last) =
        text.split_once('-').filter(|(first, _)| !first.is_empty()).unwrap_or((text, text));
    let mut number = |word: &str| match debugger.parse_number(word) {
        Ok(number @ 1..) => Ok(number),
        Err(error) if word.starts_with('$') => Err(error),
        _ if word.starts_with('-') => bail!("Negative {what} number '{word}'"),
        _ if word.is_empty() => bail!("Bad {what} number at or near: '{context}'"),
        _ => bail!("Bad {what} number '{word}'"),
    };
    let range = number(first)?..=number(last)?;
    if range.is_empty() {
        bail!("Inverted {what} range at '{text}'");
    }
    Ok(range)
}

fn switch(debugger: &mut Debugger, list: &str, change: BreakpointChange) -> Result {
    if list.is_empty() {
        for number in debugger.all_breakpoints() {
            debugger.session.change_breakpoint(number, change.clone())?;
        }
    }
    for word in list.split_whitespace() {
        let Some((number, locations)) = word.split_once('.') else {
            let range = checked_range(debugger, word, word, "breakpoint")?;
            for number in debugger.existing_breakpoints(vec![range]) {
                debugger.session.change_breakpoint(number, change.clone())?;
            }
            continue;
        };
        if number.contains('-') && !number.starts_with('-')
            || number.starts_with(char::is_alphabetic)
        {
            bail!("Bad breakpoint number '{}'", if number.contains('-') { number } else { word });
        }
        let number = *checked_range(debugger, number, word, "breakpoint")?.start() as u32;
        let (context, what) = if locations.is_empty() {
            (word, "breakpoint")
        } else {
            (locations, "breakpoint location")
        };
        let enabled = !matches!(change, BreakpointChange::Enable(false));
        for location in checked_range(debugger, locations, context, what)? {
            debugger.session.change_breakpoint(
                number,
                BreakpointChange::EnableLocation { location: location as usize, enabled },
            )?;
        }
    }
    Ok(())
}

fn enable_as(debugger: &mut Debugger, list: &str, disposition: Disposition) -> Result {
    if list.is_empty() {
        bail!("Argument required (one or more breakpoint numbers).");
    }
    switch(debugger, list, BreakpointChange::EnableWith(disposition))
}

fn enable_count(debugger: &mut Debugger, arguments: &str) -> Result {
    let (count, list) = next_word(arguments);
    if count.is_empty() {
        bail!("Argument required (hit count).");
    }
    let count = debugger.parse_number(count)?.try_into().unwrap_or(u32::MAX);
    enable_as(debugger, list, Disposition::Disable(count))
}

fn condition(debugger: &mut Debugger, arguments: &str) -> Result {
    let (flags, arguments) = take_flags(arguments, &["-force"]);
    let (number, expression) = next_word(arguments);
    if number.is_empty() {
        bail!("Argument required (breakpoint number).");
    }
    let number = debugger
        .parse_number(number)
        .map_err(|_| error!("Bad breakpoint argument: '{arguments}'"))? as u32;
    debugger.set_condition(number, expression, !flags.is_empty())?;
    if expression.is_empty() && debugger.is_typed() {
        say!(debugger, "Breakpoint {number} now unconditional.");
    }
    Ok(())
}

impl Debugger {
    /// Also says at which locations it has become invalid, or valid again.
    pub fn set_condition(&mut self, number: u32, expression: &str, force: bool) -> Result {
        if !expression.is_empty() && self.session.engine().breakpoint(number)?.asks_script {
            bail!(
                "Only one stop condition allowed.  There is currently a Python stop condition defined for this breakpoint."
            );
        }
        let was_invalid: Vec<bool> = self
            .session
            .engine()
            .breakpoint(number)?
            .locations
            .iter()
            .map(|it| it.condition_error.is_some())
            .collect();
        let text = (!expression.is_empty()).then(|| expression.into());
        self.session.change_breakpoint(number, BreakpointChange::Condition { text, force })?;
        for (index, (site, was_invalid)) in
            self.session.engine().breakpoint(number)?.locations.iter().zip(was_invalid).enumerate()
        {
            match &site.condition_error {
                Some(error) => warning!(
                    self,
                    "failed to validate condition at location {number}.{}, disabling:\n  {error}",
                    index + 1
                ),
                None if was_invalid => {
                    say!(
                        self,
                        "Breakpoint {number}'s condition is now valid at location {}, enabling.",
                        index + 1
                    )
                }
                None => {}
            }
        }
        Ok(())
    }
}

pub fn ignore_text(number: u32, count: u64) -> String {
    match count {
        0 => format!("Will stop next time breakpoint {number} is reached."),
        1 => format!("Will ignore next crossing of breakpoint {number}."),
        _ => format!("Will ignore next {count} crossings of breakpoint {number}."),
    }
}

fn ignore(debugger: &mut Debugger, arguments: &str) -> Result {
    let (number, count) = next_word(arguments);
    if number.is_empty() {
        bail!("Argument required (a breakpoint number).");
    }
    let number = debugger
        .parse_number(number)
        .map_err(|_| error!("bad breakpoint number: '{arguments}'"))? as u32;
    if count.is_empty() {
        bail!("Second argument (specified ignore-count) is missing.");
    }
    let count = debugger.session.evaluate_integer(count)?.max(0) as u64;
    debugger.session.change_breakpoint(number, BreakpointChange::IgnoreCount(count))?;
    if debugger.is_typed() {
        say!(debugger, "{}", ignore_text(number, count));
    }
    Ok(())
}

fn commands(debugger: &mut Debugger, list: &str) -> Result {
    let latest = match (
        list,
        debugger.session.engine().last_breakpoint_number(),
        &debugger.last_breakpoints[..],
    ) {
        ("", 0, _) => bail!("Argument required (one or more breakpoint numbers)."),
        ("", newest, [first, .., last]) if *last == newest => format!("{first}-{last}"),
        ("", newest, _) => newest.to_string(),
        _ => list.to_owned(),
    };
    let numbers = debugger.breakpoint_numbers(&latest)?;
    if numbers.is_empty() && !debugger.in_script() {
        return Ok(());
    }
    if debugger.is_typed() {
        say!(
            debugger,
            "Type commands for breakpoint(s) {latest}, one per line.\nEnd with a line saying just \
             \"end\"."
        );
    }
    let lines = debugger.read_block(0)?;
    for number in numbers {
        if matches!(debugger.session.engine().breakpoint(number)?.kind, Kind::Print { .. })
            && !lines.is_empty()
        {
            bail!(
                "A dprintf does not stop, so it cannot have commands; use \"break\" with \
                 \"printf\" and \"continue\"."
            );
        }
        debugger.session.change_breakpoint(number, BreakpointChange::Commands(lines.clone()))?;
    }
    Ok(())
}
