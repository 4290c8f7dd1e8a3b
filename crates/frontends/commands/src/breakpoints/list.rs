//! Listing breakpoints, and saving them as a script.

use super::catch::command_words;
use crate::arguments::file_name;
use crate::style::Style;
use crate::table::{Complete, Table};
use crate::{Debugger, Result, file_error};
use std::fmt::Write;
use wb_engine::breakpoint::{Breakpoint, Catch, Caught, Disposition, Kind, Site};
use wb_engine::location::{SourceSpec, Spec};
use wb_target::WatchKind;

pub fn register(table: &mut Table) {
    table
        .add(
            "info breakpoints",
            |it, list| info(it, list, Listed::Users),
            "List breakpoints, watchpoints and catchpoints.\nUsage: info breakpoints [NUMBER...]",
        )
        .alias(&["info b"]);
    table.add(
        "info watchpoints",
        |it, list| info(it, list, Listed::Watchpoints),
        "List the watchpoints.\nUsage: info watchpoints [NUMBER...]",
    );
    table.add(
        "maintenance info breakpoints",
        |it, list| info(it, list, Listed::All),
        "List the breakpoints, with those that scripts keep to themselves.\nUsage: maintenance info breakpoints [NUMBER]",
    );
    table
        .add(
            "save breakpoints",
            save,
            "Write the breakpoints as a script for \"source\".\nUsage: save breakpoints FILE",
        )
        .complete(Complete::File);
}

pub fn disposition_name(breakpoint: &Breakpoint) -> &'static str {
    match breakpoint.disposition {
        Disposition::Keep => "keep",
        Disposition::Delete => "del",
        Disposition::Disable(_) => "dis",
    }
}

/// The locations that a listing shows, and whether each needs a row of its own.
pub fn shown_sites(breakpoint: &Breakpoint) -> (&[Site], bool) {
    let sites = if what(breakpoint).is_some() { &[] } else { &breakpoint.locations[..] };
    (
        sites,
        sites.len() > 1 || sites.iter().any(|site| !site.enabled || site.condition_error.is_some()),
    )
}

pub fn type_name(breakpoint: &Breakpoint) -> &'static str {
    match &breakpoint.kind {
        Kind::Code { hardware: false, .. } => "breakpoint",
        Kind::Code { hardware: true, .. } => "hw breakpoint",
        Kind::Print { .. } => "dprintf",
        Kind::Autostep { .. } => "autostep",
        Kind::Catch(_) => "catchpoint",
        Kind::Watch(watchpoint) => match watchpoint.kind {
            WatchKind::Write if watchpoint.single_steps => "watchpoint",
            WatchKind::Write => "hw watchpoint",
            WatchKind::Read => "read watchpoint",
            WatchKind::Access => "acc watchpoint",
        },
    }
}

pub fn location_text(breakpoint: &Breakpoint) -> String {
    breakpoint.spec().map(|spec| spec.to_string()).unwrap_or_default()
}

/// What a watchpoint or a catchpoint is for.
pub fn what(breakpoint: &Breakpoint) -> Option<String> {
    let catch = match &breakpoint.kind {
        Kind::Watch(watchpoint) => return Some(watchpoint.text.clone()),
        Kind::Catch(catch) => catch,
        _ => return None,
    };
    let words = command_words(catch);

    let (kind, arguments) = words.split_once(' ').unwrap_or((&words, ""));
    Some(match (catch, arguments) {
        (Catch::Launch(kernel), _) => {
            format!("launch of {}", kernel.as_deref().unwrap_or("any kernel"))
        }
        (Catch::ApiError, _) => "catch hiperr".into(),
        (Catch::Signals { .. }, "") => "signal <standard signals>".into(),
        (Catch::Signals { .. }, "all") => "signal <any signal>".into(),
        (Catch::Signals { .. }, _) => format!("signal {arguments}"),
        (Catch::Syscalls(_), "") => "syscall \"<any syscall>\" ".into(),
        (Catch::Syscalls(list), _) => {
            format!(
                "syscall{} \"{}\" ",
                if list.len() > 1 { "s" } else { "" },
                arguments.replace(' ', ", ")
            )
        }
        (Catch::Library { .. }, "") => format!("{kind} of library"),
        (Catch::Library { .. }, _) => format!("{kind} of library matching {arguments}"),
        (Catch::Exception { .. }, "") => format!("exception {kind}"),
        (Catch::Exception { .. }, _) => format!("exception {kind}\n\tmatching: {arguments}"),
        (Catch::Exec, _) if let Some(Caught::Exec { program }) = &breakpoint.last_caught => {
            format!("exec, program \"{program}\" ")
        }
        (Catch::Fork | Catch::Vfork, _)
            if let Some(Caught::Fork { pid, .. }) = breakpoint.last_caught =>
        {
            format!("{kind}, process {pid} ")
        }
        _ => kind.into(),
    })
}

impl Debugger {
    fn site_address(&self, site: &Site) -> String {
        if self.options.is_for_merging {
            return format!("{:18}", "<PER RANK>");
        }
        Style::Address.of(format!("{:#018x}", site.place.address)).to_string()
    }

    fn site_cells(&self, site: &Site) -> String {
        let address = self.site_address(site);
        let place = match (&site.place.position, &site.place.function) {
            (Some(position), function) => {
                let function = function
                    .as_ref()
                    .map(|it| format!("in {} ", Style::Function.of(it.signature())))
                    .unwrap_or_default();
                format!("{function}at {}:{}", Style::File.of(position.file.name()), position.line)
            }
            (None, _) => self
                .session
                .engine()
                .inferior(site.inferior)
                .map(|it| crate::disassembly::symbolic(&it.program, site.place.address))
                .unwrap_or_default()
                .trim_start()
                .to_owned(),
        };
        let inferior = if self.session.engine().has_several_inferiors() {
            format!(" inf {}", site.inferior)
        } else {
            String::new()
        };
        format!("{address} {place}{inferior}")
    }

    fn show_details(&self, breakpoint: &Breakpoint) {
        let plural = |count: u64| if count == 1 { "" } else { "s" };
        breakpoint.condition.iter().for_each(|condition| say!(self, "\tstop only if {condition}"));
        breakpoint.thread.iter().for_each(|&key| {
            say!(self, "\tstop only in thread {}", self.session.engine().thread_id_text(key))
        });
        breakpoint.lane.iter().for_each(|lane| say!(self, "\tstop only in lane {lane}"));
        breakpoint.inferior.iter().for_each(|id| say!(self, "\tstop only in inferior {id}"));
        if breakpoint.hits > 0 {
            let noun =
                if matches!(breakpoint.kind, Kind::Catch(_)) { "catchpoint" } else { "breakpoint" };
            say!(self, "\t{noun} already hit {} time{}", breakpoint.hits, plural(breakpoint.hits));
        }
        if breakpoint.ignore_count > 0 {
            say!(self, "\tignore next {} hits", breakpoint.ignore_count);
        }
        if let Disposition::Disable(left @ 2..) = breakpoint.disposition {
            say!(
                self,
                "\tdisable {}{left} hits",
                if breakpoint.ignore_count > 0 { "additional " } else { "next " }
            );
        }
        for (depth, line) in self.nest(&breakpoint.commands) {
            say!(self, "{:width$}{line}", "", width = 8 + 2 * depth);
        }
        match (&breakpoint.kind, &self.session.engine().settings.dprintf_call) {
            (Kind::Print { arguments, .. }, None) => say!(self, "        printf {arguments}"),
            (Kind::Print { arguments, .. }, Some((function, channel))) => {
                say!(
                    self,
                    "        call (void) {function} ({channel}{}{arguments})",
                    if channel.is_empty() { "" } else { "," }
                );
            }
            _ => {}
        }
    }

    fn show_breakpoint(&self, breakpoint: &Breakpoint, type_width: usize) {
        let disposition = disposition_name(breakpoint);
        let (sites, lists_sites) = shown_sites(breakpoint);
        let rest = match (what(breakpoint), sites) {
            (Some(what), _) => format!("{:18} {what}", ""),
            (None, []) => format!("{:18} {}", "<PENDING>", location_text(breakpoint)),
            (None, [site])
                if !lists_sites
                    && matches!(
                        breakpoint.spec(),
                        Some(Spec::Source(SourceSpec { label: Some(_), .. }))
                    ) =>
            {
                format!("{} {}", self.site_address(site), location_text(breakpoint))
            }
            (None, [site]) if !lists_sites => self.site_cells(site),
            (None, _) => format!("{:18} ", "<MULTIPLE>"),
        };
        let enabled = if breakpoint.enabled { "y" } else { "n" };
        say!(
            self,
            "{:<7} {:type_width$} {disposition:4} {enabled:3} {rest}",
            breakpoint.number.cast_signed(),
            type_name(breakpoint)
        );
        self.show_details(breakpoint);
        if !lists_sites {
            return;
        }
        for (index, site) in sites.iter().enumerate() {
            let enabled = match (site.condition_error.is_some(), site.enabled, breakpoint.enabled) {
                (true, ..) => "N*",
                (_, false, _) => "n",
                (_, true, false) => "y-",
                (_, true, true) => "y",
            };
            let number = format!("{}.{}", breakpoint.number.cast_signed(), index + 1);
            say!(
                self,
                "{number:7} {:type_width$} {:4} {enabled:3} {}",
                "",
                "",
                self.site_cells(site)
            );
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Listed {
    Watchpoints,
    Users,
    All,
}

fn info(debugger: &mut Debugger, list: &str, listed: Listed) -> Result {
    let only_watchpoints = listed == Listed::Watchpoints;
    let numbers = match list.parse::<i32>() {
        Ok(number) if listed == Listed::All => {
            debugger.parse_numbers(&number.cast_unsigned().to_string())?
        }
        _ => debugger.parse_numbers(list)?,
    };
    let wanted = |it: &&Breakpoint| {
        numbers.admits(it.number.into())
            && (listed == Listed::All || !it.is_internal)
            && (!only_watchpoints || matches!(it.kind, Kind::Watch(_)))
    };
    let shown: Vec<&Breakpoint> =
        debugger.session.engine().all_breakpoints().filter(wanted).collect();
    let Some(type_width) = shown.iter().map(|breakpoint| type_name(breakpoint).len().max(14)).max()
    else {
        match (list, only_watchpoints) {
            ("", true) => say!(debugger, "No watchpoints."),
            ("", false) => {
                say!(debugger, "No breakpoints, watchpoints, tracepoints, or catchpoints.")
            }
            (_, true) => say!(debugger, "No watchpoint matching '{list}'."),
            (_, false) => say!(
                debugger,
                "No breakpoint, watchpoint, tracepoint, or catchpoint matching '{list}'."
            ),
        }
        return Ok(());
    };
    say!(debugger, "Num     {:type_width$} Disp Enb Address            What", "Type");
    shown.iter().for_each(|breakpoint| debugger.show_breakpoint(breakpoint, type_width));
    if let Some(site) = shown.iter().flat_map(|breakpoint| shown_sites(breakpoint).0).next_back() {
        debugger
            .session
            .engine()
            .values
            .store
            .set_variable("_", wb_expr::code_pointer(site.place.address));
    }
    if shown
        .iter()
        .flat_map(|breakpoint| &breakpoint.locations)
        .any(|site| site.condition_error.is_some())
    {
        say!(debugger, "(*): Breakpoint condition is invalid at this location.");
    }
    Ok(())
}

/// The commands that make a breakpoint again.
pub fn script_for(debugger: &Debugger, breakpoint: &Breakpoint) -> String {
    let temporary = if breakpoint.is_temporary() { "t" } else { "" };
    let command = match &breakpoint.kind {
        Kind::Code { spec, hardware } => {
            format!("{temporary}{}break {spec}", if *hardware { "h" } else { "" })
        }
        Kind::Autostep { spec, lines } => format!("autostep {spec} for {lines} lines"),
        Kind::Print { spec, arguments } => format!("dprintf {spec},{arguments}"),
        Kind::Catch(catch) => format!("{temporary}catch {}", command_words(catch)),
        Kind::Watch(watchpoint) => {
            let command = match watchpoint.kind {
                WatchKind::Write => "watch",
                WatchKind::Read => "rwatch",
                WatchKind::Access => "awatch",
            };
            format!("{command} {}", watchpoint.text)
        }
    };
    let mut script = format!("with breakpoint pending on -- {command}");
    breakpoint
        .thread
        .iter()
        .for_each(|key| _ = write!(script, " thread {}.{}", key.inferior, key.number));
    breakpoint.lane.iter().for_each(|lane| _ = write!(script, " lane {lane}"));
    breakpoint.inferior.iter().for_each(|id| _ = write!(script, " inferior {id}"));
    script.push('\n');
    breakpoint
        .condition
        .iter()
        .for_each(|condition| _ = writeln!(script, "  condition $bpnum {condition}"));
    if breakpoint.ignore_count > 0 {
        _ = writeln!(script, "  ignore $bpnum {}", breakpoint.ignore_count);
    }
    if !breakpoint.commands.is_empty() {
        let lines = debugger
            .nest(&breakpoint.commands)
            .into_iter()
            .map(|(depth, line)| format!("{}{line}\n", " ".repeat(4 + 2 * depth)));
        _ = writeln!(script, "  commands\n{}  end", lines.collect::<String>());
    }
    if !breakpoint.enabled {
        script += "disable $bpnum\n";
    }
    for (index, _) in breakpoint.locations.iter().enumerate().filter(|(_, site)| !site.enabled) {
        _ = writeln!(script, "disable $bpnum.{}", index + 1);
    }
    script
}

fn save(debugger: &mut Debugger, name: &str) -> Result {
    if name.is_empty() {
        bail!("Argument required (file name in which to save breakpoints).");
    }
    let script: String = debugger
        .session
        .engine()
        .breakpoints()
        .map(|breakpoint| script_for(debugger, breakpoint))
        .collect();
    if script.is_empty() {
        warning!(debugger, "Nothing to save.");
        return Ok(());
    }
    let path = file_name(name);
    wb_sys::files::write(&path, &wb_sys::text::to_bytes(&script))
        .map_err(|error| file_error(&path, &error))?;
    if debugger.is_typed() {
        say!(debugger, "Saved to file '{}'.", Style::File.of(path.display()));
    }
    Ok(())
}
