//! Settings. One declaration gives `set NAME`, `show NAME` and `with NAME`.

use crate::look::{self, Aspect, LookSetting};
use crate::table::{Action, Class, CommandId, Complete, Table};
use crate::{Debugger, Result};
use std::rc::Rc;

/// Where a setting's value lives.
#[derive(Clone, Copy)]
pub enum Field {
    Flag(fn(&mut Debugger) -> &mut bool),
    /// A count, or `unlimited`, which 0 also means.
    Limit(fn(&mut Debugger) -> &mut Option<usize>),
    Text(fn(&mut Debugger) -> &mut String),
    /// One that nothing reads.
    Idle(&'static crate::idle_settings::Idle),
    Look(LookSetting),
    /// A script keeps it, under this number.
    Scripted(u32),
    /// One of some words, by its index.
    Choice {
        words: &'static [&'static str],
        get: fn(&mut Debugger) -> usize,
        set: fn(&mut Debugger, usize) -> Result,
    },
    /// `get` must give something that `set` takes back.
    Custom {
        get: fn(&mut Debugger) -> String,
        set: fn(&mut Debugger, &str) -> Result,
    },
}

pub struct Setting {
    /// What `show` says, with `{}` for the value.
    pub shown: &'static str,
    pub field: Field,
}

pub fn parse_flag(text: &str) -> Result<bool> {
    let abbreviates =
        |words: [&str; 4]| text != "o" && words.iter().any(|word| word.starts_with(text));
    if abbreviates(["on", "1", "yes", "enable"]) {
        Ok(true)
    } else if abbreviates(["off", "0", "no", "disable"]) {
        Ok(false)
    } else {
        bail!("\"on\" or \"off\" expected.")
    }
}

pub fn on_off(flag: bool) -> &'static str {
    if flag { "on" } else { "off" }
}

pub fn parse_choice(words: &[&str], text: &str) -> Result<usize> {
    if text.is_empty() {
        bail!("Requires an argument. Valid arguments are {}.", words.join(", "));
    }
    let synonym = match text {
        "1" | "yes" | "enable" => "on",
        "0" | "no" | "disable" => "off",
        _ => text,
    };
    let matches: Vec<usize> =
        (0..words.len()).filter(|&index| words[index].starts_with(text)).collect();
    match (words.iter().position(|word| *word == text || *word == synonym), matches.as_slice()) {
        (Some(index), _) | (None, &[index]) => Ok(index),
        (None, []) => bail!("Undefined item: \"{text}\"."),
        _ => bail!("Ambiguous item \"{text}\"."),
    }
}

impl Setting {
    pub fn value(&self, debugger: &mut Debugger) -> String {
        match self.field {
            Field::Flag(field) => on_off(*field(debugger)).into(),
            Field::Limit(field) => {
                field(debugger).map_or("unlimited".into(), |limit| limit.to_string())
            }
            Field::Text(field) => field(debugger).clone(),
            Field::Idle(idle) => idle.value(debugger),
            Field::Look(look) => look.value(),
            Field::Scripted(id) => {
                let value =
                    debugger.start_extension().and_then(|it| it.setting_value(debugger, id));
                value.unwrap_or_else(|error| format!("<error: {error}>"))
            }
            Field::Choice { words, get, .. } => words[get(debugger)].into(),
            Field::Custom { get, .. } => get(debugger),
        }
    }

    pub fn set(&self, debugger: &mut Debugger, text: &str) -> Result {
        match self.field {
            Field::Flag(field) => *field(debugger) = parse_flag(text)?,
            Field::Limit(_) if text.is_empty() => {
                bail!("Argument required (integer to set it to, or \"unlimited\").")
            }
            Field::Limit(field) if "unlimited".starts_with(text) => *field(debugger) = None,
            Field::Limit(field) => {
                let number = debugger.session.evaluate_integer(text)?;
                let limit =
                    u32::try_from(number).map_err(|_| error!("integer {number} out of range"))?;
                *field(debugger) = (limit != 0).then_some(limit as usize);
            }
            Field::Text(field) => *field(debugger) = text.into(),
            Field::Idle(idle) => idle.set(debugger, text)?,
            Field::Look(look) => look.set(text)?,
            Field::Scripted(id) => {
                debugger.start_extension()?.change_setting(debugger, id, text)?
            }
            Field::Choice { words, set, .. } => set(debugger, parse_choice(words, text)?)?,
            Field::Custom { set, .. } => set(debugger, text)?,
        }
        debugger.session.settings_changed();
        Ok(())
    }

    pub fn show(&self, debugger: &mut Debugger) -> String {
        if let Field::Scripted(id) = self.field {
            let shown = debugger.start_extension().and_then(|it| it.show_setting(debugger, id));
            return shown.unwrap_or_else(|error| error.to_string());
        }
        self.shown.replacen("{}", &self.value(debugger), 1)
    }
}

impl Debugger {
    /// Sets one, and tells the interfaces.
    pub(crate) fn change_setting(
        &mut self,
        id: CommandId,
        setting: &Setting,
        value: &str,
    ) -> Result {
        let name = self.table[id].name.replacen("set ", "", 1);
        self.changing_setting(&name, |it| setting.value(it), |it| setting.set(it, value))
    }

    /// By its whole name, without `set`.
    pub fn setting(&self, name: &str) -> Result<(CommandId, Rc<Setting>)> {
        let id = self.table.exactly(&format!("set {name}"));
        match id.map(|id| (id, &self.table[id].action)) {
            Some((id, Action::Set(setting))) => Ok((id, Rc::clone(setting))),
            _ => bail!("There is no setting \"{name}\"."),
        }
    }

    pub fn set_setting(&mut self, name: &str, value: &str) -> Result {
        let (id, setting) = self.setting(name)?;
        self.change_setting(id, &setting, value)
    }

    /// If a line is the `set` of a setting, that setting's name and present value.
    pub fn setting_named_by(&mut self, line: &str) -> Option<(String, String)> {
        let command = self.table[self.table.resolve(line).ok()?.0].clone();
        let Action::Set(setting) = command.action else { return None };
        Some((command.name.trim_start_matches("set ").to_owned(), setting.value(self)))
    }
}

impl Table {
    /// `help` goes on from "Set " and from "Show ".
    pub fn setting(&mut self, name: &str, field: Field, shown: &'static str, help: &str) {
        let complete = match field {
            Field::Flag(_) => Complete::Words(&["off", "on"]),
            Field::Limit(_) => Complete::Words(&["unlimited"]),
            Field::Choice { words, .. } => Complete::Words(words),
            Field::Text(_) | Field::Custom { .. } => Complete::File,
            Field::Idle(_) => Complete::Nothing,
            Field::Look(it) if it.aspect == Aspect::Intensity => Complete::Words(look::INTENSITIES),
            Field::Look(_) => Complete::Words(look::COLOURS),
            Field::Scripted(id) => Complete::Scripted(id),
        };
        let setting = Rc::new(Setting { shown, field });
        self.define(
            &format!("set {name}"),
            Action::Set(Rc::clone(&setting)),
            format!("Set {help}").into(),
        )
        .complete(complete);
        let class = std::mem::replace(&mut self.class, Class::Status);
        self.define(&format!("show {name}"), Action::Show(setting), format!("Show {help}").into());
        self.class = class;
    }

    /// Only the `set` of a setting.
    pub fn unshown_setting(&mut self, name: &str, field: Field, help: &str) {
        let action = Action::Set(Rc::new(Setting { shown: "", field }));
        let words = if let Field::Idle(idle) = field { idle.truths } else { &[] };
        self.define(&format!("set {name}"), action, format!("Set {help}").into())
            .complete(Complete::Words(words));
    }
}

pub fn register(table: &mut Table) {
    table.class = Class::Support;
    table
        .add(
            "with",
            with,
            "Run a command with a setting changed for it alone.\nUsage: with SETTING [VALUE] [-- \
             COMMAND]\nWith no COMMAND, the previous one is run again.",
        )
        .alias(&["w"]);
}

fn with(debugger: &mut Debugger, arguments: &str) -> Result {
    if arguments.is_empty() {
        bail!("Missing arguments.");
    }
    let padded = format!(" {arguments} ");
    let (change, command) = padded.split_once(" -- ").unwrap_or((arguments, ""));
    if change.trim().is_empty() {
        bail!("Missing setting before '--' delimiter.");
    }
    let (id, value) = debugger.table.resolve(&format!("set {change}"))?;
    let Action::Set(setting) = debugger.table[id].action.clone() else {
        if debugger.table[id].name == "set" {
            bail!("Undefined set command: \"{value}\".  Try \"help set\".");
        }
        bail!("Cannot use this setting with the \"with\" command");
    };
    let command = if command.trim().is_empty() {
        debugger.scripts.previous_line.clone()
    } else {
        command.to_owned()
    };
    if command.is_empty() {
        bail!("No previous command to relaunch");
    }
    let before = setting.value(debugger);
    setting.set(debugger, &value)?;
    let result = debugger.execute(&command);
    setting.set(debugger, &before).and(result)
}
