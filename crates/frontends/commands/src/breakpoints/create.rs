//! `break` and its relatives.

use super::{Ambiguity, location_text};
use crate::arguments::next_word;
use crate::settings::Field;
use crate::style::Style;
use crate::support::{AUTO_ON_OFF, auto_index, auto_value};
use crate::table::{Complete, Table};
use crate::{Debugger, Result};
use wb_engine::InferiorId;
use wb_engine::breakpoint::{Breakpoint, Disposition, Draft, Kind};
use wb_engine::location::{SourceSpec, Spec};
use wb_session::{NewBreakpoint, Trigger};

#[derive(Default)]
pub struct DprintfOptions {
    calls: bool,
    function: Option<String>,
    channel: String,
}

pub fn register(table: &mut Table) {
    table
        .add(
            "break",
            |debugger, arguments| create(debugger, arguments, false, false),
            "Stop at a place, in host or GPU code.\nUsage: break [LOCATION] [thread ID] [lane N] \
             [inferior N] [-force-condition] [if CONDITION]\nLOCATION is [FILE:]LINE, \
             [FILE:]FUNCTION[:LABEL], +OFFSET, *ADDRESS, or a mix of\n-source FILE, -function \
             NAME, -label NAME, -line LINE and -qualified.\nA place in GPU code is pending until \
             that code loads. Its condition is tested in each active lane.",
        )
        .alias(&["b", "br", "bre", "brea"])
        .complete(Complete::Location);
    table
        .add(
            "tbreak",
            |it, arguments| create(it, arguments, true, false),
            "Like \"break\", but deleted when it is hit.",
        )
        .complete(Complete::Location);
    table
        .add(
            "hbreak",
            |it, arguments| create(it, arguments, false, true),
            "Like \"break\", but in a debug register, so the code is not changed.",
        )
        .complete(Complete::Location);
    table
        .add(
            "thbreak",
            |it, arguments| create(it, arguments, true, true),
            "Like \"hbreak\", but deleted when it is hit.",
        )
        .complete(Complete::Location);
    table.add(
        "rbreak",
        regex_break,
        "Stop in every function whose name matches.\nUsage: rbreak [FILE:]REGEXP",
    );
    table
        .add(
            "dprintf",
            dprintf,
            "Print at a place, once for each active lane, without stopping.\nUsage: dprintf \
             LOCATION,\"FORMAT\",EXPR...",
        )
        .complete(Complete::Location);
    table.setting(
        "breakpoint pending",
        Field::Choice {
            words: AUTO_ON_OFF,
            get: |it| auto_index(it.options.pending_breakpoints),
            set: |it, index| {
                it.options.pending_breakpoints = auto_value(index);
                Ok(())
            },
        },
        "Debugger's behavior regarding pending breakpoints is {}.",
        "whether a location that is not found makes a pending breakpoint; auto asks.",
    );
    table.setting(
        "multiple-symbols",
        Field::Choice {
            words: &["all", "ask", "cancel"],
            get: |it| it.options.ambiguity as usize,
            set: |it, index| {
                it.options.ambiguity = [Ambiguity::All, Ambiguity::Ask, Ambiguity::Cancel][index];
                Ok(())
            },
        },
        "How the debugger handles ambiguities in expressions is \"{}\".",
        "what a breakpoint on a name with several meanings does: take all, ask which, or cancel.",
    );
    table.setting(
        "breakpoint condition-evaluation",
        Field::Choice {
            words: &["host", "target", "auto"],
            get: |it| it.session.engine().settings.conditions_in_target.into(),
            set: |it, index| {
                it.session.settings_mut().conditions_in_target = index > 0;
                Ok(())
            },
        },
        "Breakpoint condition evaluation mode is {}.",
        "where the conditions of host breakpoints are tested.\n\"target\", or \"auto\", moves a \
         busy one into the program. \"host\" keeps all in the debugger, and is slower.",
    );
    table.setting(
        "breakpoint always-inserted",
        Field::Flag(|it| &mut it.options.always_inserted),
        "Always inserted breakpoint mode is {}.",
        "GDB's always-inserted mode, for scripts that do. Breakpoints always stay in place.",
    );
    table.setting(
        "dprintf-style",
        Field::Choice {
            words: &["gdb", "call"],
            get: |it| it.options.dprintf.calls.into(),
            set: |it, index| it.change_dprintf(|options| options.calls = index == 1),
        },
        "The style of usage for dynamic printf is \"{}\".",
        "whether the debugger prints for dprintf in host code, or calls the program to.",
    );
    table.setting(
        "dprintf-function",
        Field::Custom {
            get: |it| it.options.dprintf.function().into(),
            set: |it, name| it.change_dprintf(|options| options.function = Some(name.into())),
        },
        "The function to use for dynamic printf is \"{}\".",
        "the function that dprintf calls in the \"call\" style.",
    );
    table.setting(
        "dprintf-channel",
        Field::Custom {
            get: |it| it.options.dprintf.channel.clone(),
            set: |it, name| it.change_dprintf(|options| options.channel = name.into()),
        },
        "The channel to use for dynamic printf is \"{}\".",
        "a first argument for the function that dprintf calls.",
    );
}

impl DprintfOptions {
    fn function(&self) -> &str {
        self.function.as_deref().unwrap_or("printf")
    }
}

impl Debugger {
    fn change_dprintf(&mut self, change: impl FnOnce(&mut DprintfOptions)) -> Result {
        let options = &mut self.options.dprintf;
        change(options);
        self.session.settings_mut().dprintf_call =
            options.calls.then(|| (options.function().into(), options.channel.clone()));
        Ok(())
    }

    /// Reads `thread`, `lane`, `inferior` and `if` into the breakpoint.
    pub fn parse_qualifiers(&mut self, mut text: &str, breakpoint: &mut NewBreakpoint) -> Result {
        loop {
            text = text.trim();
            if let Some(condition) = text
                .strip_prefix("if")
                .filter(|rest| rest.is_empty() || rest.starts_with([' ', '\t', '(']))
            {
                let (condition, rest) = condition.split_at(trailing_qualifiers(condition));
                if condition.trim().is_empty() {
                    bail!("Argument required (boolean expression).");
                }
                breakpoint.condition = Some(condition.trim().to_owned());
                text = rest;
                continue;
            }
            let (keyword, rest) = next_word(text);
            let (value, after) = next_word(rest);
            let is = |name: &str| name.starts_with(keyword);
            match keyword {
                "" if breakpoint.thread.is_some() && breakpoint.inferior.is_some() => {
                    bail!("You can specify only one of thread, inferior, or task.")
                }
                "" => return Ok(()),
                "lane" | "-lane" => {
                    breakpoint.lane = Some(
                        self.parse_number(value)
                            .ok()
                            .filter(|&lane| lane < 64)
                            .ok_or_else(|| error!("Invalid lane: {value}"))?
                            as u32,
                    )
                }
                _ if is("-force-condition") => {
                    breakpoint.force_condition = true;
                    text = rest;
                    continue;
                }
                _ if is("thread") && breakpoint.thread.is_some() => {
                    bail!("You can specify only one thread.")
                }
                _ if is("thread") => breakpoint.thread = Some(self.parse_thread(value)?),
                _ if is("inferior") && breakpoint.inferior.is_some() => {
                    bail!("You can specify only one inferior.")
                }
                _ if is("inferior") => {
                    let id = InferiorId(
                        value
                            .parse()
                            .map_err(|_| error!("Junk '{value}' after inferior keyword."))?,
                    );
                    breakpoint.inferior = Some(
                        self.session
                            .engine()
                            .inferior(id)
                            .map_err(|_| error!("No inferior number '{id}'"))?
                            .id,
                    );
                }
                _ if is("task") && value.parse::<u64>().is_err() => {
                    bail!("Junk '{value}' after task keyword.")
                }
                _ if is("task") => bail!("Unknown task {value}."),
                _ => bail!("Junk at end of arguments."),
            }
            text = after;
        }
    }

    /// Makes the breakpoint, unless it would be pending and the user does not want that.
    pub(super) fn place_breakpoint(&mut self, request: NewBreakpoint) -> Result {
        let draft = self.session.draft_breakpoint(self.session.selection(), request.clone())?;
        if let Some(error) = draft.not_found() {
            if self.options.pending_breakpoints == Some(false) {
                return Err(error.clone().into());
            }
            complain!(self, "{error}");
            let question = format!(
                "Make {} pending on future shared library load? ",
                super::type_name(&draft.breakpoint)
            );
            if self.options.pending_breakpoints.is_none() && !self.ask(&question, Some(false))? {
                return Ok(());
            }
        }
        let Some(chosen) = self.choose_meanings(&draft.breakpoint)? else {
            return self.add_drafted(draft).map(drop);
        };
        let mut made = Vec::new();
        for meaning in chosen {
            let mut request = request.clone();
            if let Trigger::Code { spec, .. } | Trigger::Print { spec, .. } = &mut request.trigger {
                *spec = meaning;
            }
            let draft = self.session.draft_breakpoint(self.session.selection(), request)?;
            made.push(self.add_drafted(draft)?);
        }
        if made.len() > 1 {
            warning!(
                self,
                "Multiple breakpoints were set.\nUse the \"delete\" command to delete unwanted \
                 breakpoints."
            );
        }
        self.last_breakpoints = made;
        Ok(())
    }

    fn add_drafted(&mut self, draft: Draft) -> Result<u32> {
        if self.is_typed() {
            self.note_others_at_same_place(&draft);
        }
        let number = self.session.add_drafted(draft)?;
        self.announce_breakpoint(number)?;
        Ok(number)
    }

    fn note_others_at_same_place(&self, Draft { breakpoint, .. }: &Draft) {
        for site in &breakpoint.locations {
            let others: Vec<String> = self
                .session
                .engine()
                .breakpoints_at(site.inferior, site.place.address)
                .map(|other| {
                    let thread = match (other.thread, breakpoint.thread) {
                        (Some(key), _) => {
                            format!(" (thread {})", self.session.engine().thread_id_text(key))
                        }
                        (None, Some(_)) => " (all threads)".into(),
                        (None, None) => String::new(),
                    };
                    format!(
                        "{}{thread}{}",
                        other.number,
                        if other.enabled { "" } else { " (disabled)" }
                    )
                })
                .collect();
            let list = match &others[..] {
                [] => continue,
                [only] => format!(" {only}"),
                [first @ .., last] => format!("s {} and {last}", first.join(", ")),
            };
            say!(
                self,
                "Note: breakpoint{list} also set at pc {}.",
                Style::Address.of(format!("{:#x}", site.place.address))
            );
        }
    }

    /// Says where a new breakpoint is not what was asked for.
    pub fn warn_about_breakpoint(&self, breakpoint: &Breakpoint) {
        if let Some(displacement) = breakpoint.spec().and_then(|spec| {
            self.session.engine().displacement(self.session.selection().inferior, &spec)
        }) {
            warning!(self, "{displacement}");
        }
        for (index, site) in breakpoint.locations.iter().enumerate() {
            if let Some(error) = &site.condition_error {
                warning!(
                    self,
                    "failed to validate condition at location {}, disabling:\n  {error}",
                    index + 1
                );
            }
        }
    }

    pub fn announce_breakpoint(&self, number: u32) -> Result {
        let breakpoint = self.session.engine().breakpoint(number)?;
        self.warn_about_breakpoint(breakpoint);
        self.describe_new_breakpoint(breakpoint);
        Ok(())
    }

    fn describe_new_breakpoint(&self, breakpoint: &Breakpoint) {
        let kind = match (&breakpoint.kind, breakpoint.is_temporary()) {
            (Kind::Print { .. }, _) => "Dprintf",
            (Kind::Autostep { .. }, _) => "Autostep",
            (Kind::Code { hardware: true, .. }, _) => "Hardware assisted breakpoint",
            (_, true) => "Temporary breakpoint",
            (_, false) => "Breakpoint",
        };
        let number = breakpoint.number;
        let text = location_text(breakpoint);
        let Some(first) = breakpoint.locations.first() else {
            return say!(self, "{kind} {number} ({text}) pending.");
        };
        let address = Style::Address.of(format!("{:#x}", first.place.address));
        match (breakpoint.locations.len(), &first.place.position) {
            (1, Some(position)) if self.options.is_for_merging => {
                say!(
                    self,
                    "{kind} {number} at {}:{}.",
                    Style::File.of(position.file.name()),
                    position.line
                )
            }
            (count, _) if self.options.is_for_merging => {
                say!(
                    self,
                    "{kind} {number} at {text}, in {count} place{}.",
                    if count == 1 { "" } else { "s" }
                )
            }
            (1, None) if first.place.function.as_ref().is_some_and(|it| it.is_indirect()) => {
                say!(self, "{kind} {number} at gnu-indirect-function resolver at {address}")
            }
            (1, Some(position)) => say!(
                self,
                "{kind} {number} at {address}: file {}, line {}.",
                Style::File.of(position.file.name()),
                position.line
            ),
            (1, None) => say!(self, "{kind} {number} at {address}"),
            (count, Some(_)) => {
                say!(self, "{kind} {number} at {address}: {text}. ({count} locations)")
            }
            (count, None) => say!(self, "{kind} {number} at {address} ({count} locations)"),
        }
    }
}

/// Where the qualifiers that follow a condition start, as in `if x > 1 thread 2`.
fn trailing_qualifiers(text: &str) -> usize {
    let mut head = text.trim_end();
    loop {
        let Some((before, last)) = head.rsplit_once(' ') else { return head.len() };
        let (earlier, keyword) = before.trim_end().rsplit_once(' ').unwrap_or(("", ""));
        let takes_value = ["inferior", "-lane", "lane"].contains(&keyword)
            || keyword.starts_with('t')
                && ["thread", "task"].iter().any(|it| it.starts_with(keyword));
        let ends_operand =
            earlier.trim_end().ends_with(|c: char| c.is_alphanumeric() || "_)]'\"".contains(c));
        if last.starts_with("-force") && "-force-condition".starts_with(last) {
            head = before.trim_end();
        } else if takes_value
            && ends_operand
            && last.starts_with(|c: char| c.is_alphanumeric() || c == '$')
        {
            head = earlier.trim_end();
        } else {
            return head.len();
        }
    }
}

fn create(debugger: &mut Debugger, arguments: &str, temporary: bool, hardware: bool) -> Result {
    // Other debuggers' guides put the lane first.
    let (lane, arguments) = match next_word(arguments) {
        ("-lane", rest) => (format!("lane {}", next_word(rest).0), next_word(rest).1),
        _ => (String::new(), arguments),
    };
    let (mut spec, rest) = debugger.session.parse_location(arguments)?;
    let abbreviated = if let Spec::Address(text) = &mut spec {
        text.split_off(trailing_qualifiers(text))
    } else {
        String::new()
    };
    let mut breakpoint = NewBreakpoint::new(Trigger::Code { spec, hardware });
    if temporary {
        breakpoint.disposition = Disposition::Delete;
    }
    debugger.parse_qualifiers(&format!("{lane} {abbreviated} {rest}"), &mut breakpoint)?;
    debugger.place_breakpoint(breakpoint)
}

fn dprintf(debugger: &mut Debugger, arguments: &str) -> Result {
    if arguments.is_empty() || arguments.starts_with(',') {
        bail!("Format string required");
    }
    let (spec, rest) = debugger.session.parse_location(arguments)?;
    let arguments = rest.trim().trim_start_matches(',').trim().to_owned();
    match arguments.chars().next() {
        None => bail!("Format string required"),
        Some('"') => {
            debugger.place_breakpoint(NewBreakpoint::new(Trigger::Print { spec, arguments }))
        }
        Some(_) => bail!("Bad format string"),
    }
}

fn regex_break(debugger: &mut Debugger, arguments: &str) -> Result {
    let (file, pattern) = match arguments.split_once(':').filter(|(_, rest)| !rest.starts_with(':'))
    {
        Some((file, pattern)) => (Some(file.trim()), pattern.trim()),
        None => (None, arguments),
    };
    let regex = crate::arguments::basic_regex(pattern)?;
    let declared = debugger
        .program()
        .declarations(wb_symbols::Category::Functions, &|name| regex.is_match(name));
    let placed = declared.iter().filter_map(|it| Some((&it.position.as_ref()?.file, it)));
    let in_file = placed.filter(|(source, _)| file.is_none_or(|file| source.matches(file)));
    let functions: std::collections::BTreeMap<_, _> =
        in_file.map(|(source, it)| ((source.name(), &it.name), it)).collect();
    let mut made = Vec::new();
    for ((source, name), declaration) in functions {
        debugger.check_interrupt()?;
        let place = SourceSpec {
            file: Some(source.into()),
            function: Some(name.clone()),
            qualified: true,
            explicit: true,
            ..SourceSpec::default()
        };
        let before = debugger.session.engine().last_breakpoint_number();
        debugger.place_breakpoint(NewBreakpoint::new(Trigger::Code {
            spec: Spec::Source(place),
            hardware: false,
        }))?;
        say!(
            debugger,
            "{}",
            crate::data::declaration_text(declaration, wb_symbols::Category::Functions)
        );
        made.extend(before + 1..=debugger.session.engine().last_breakpoint_number());
    }
    match made[..] {
        [] => say!(debugger, "No breakpoints made."),
        [only] => say!(debugger, "Successfully created breakpoint {only}."),
        [first, .., last] => say!(debugger, "Successfully created breakpoints {first}-{last}."),
    }
    debugger.last_breakpoints = made;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::trailing_qualifiers;

    #[test]
    fn a_condition_may_use_the_keywords_as_names() {
        for (text, condition) in [
            (" x > 1 thread 2", " x > 1"),
            (" x == thread", " x == thread"),
            (" 3 < thread && lane == 2", " 3 < thread && lane == 2"),
            (" (a) t 1.2 -force-condition", " (a)"),
        ] {
            assert_eq!(&text[..trailing_qualifiers(text)], condition);
        }
    }
}
