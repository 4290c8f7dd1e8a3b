//! Expressions that are shown at every stop.

use super::examine::Format;
use crate::style::plain;
use crate::table::{Class, Complete, Table};
use crate::{Debugger, Result};
use wb_expr::{Context, Expression, format_value};
use wb_symbols::Function;

#[derive(Clone)]
pub struct Display {
    pub number: u32,
    pub enabled: bool,
    pub text: String,
    /// With a size, it is shown as `x` would.
    pub format: Format,
    /// The function whose variables it uses. It is known by name, so as to outlast a run and a
    /// rebuild.
    pub function: Option<String>,
}

pub fn register(table: &mut Table) {
    table.class = Class::Data;
    table
        .add(
            "display",
            display,
            "Show an expression now and at every stop; with none, show them all.\nUsage: \
             display[/FORMAT] [EXPRESSION]\nWith a size letter, or the format i or s, it is an \
             address to show as `x` does.",
        )
        .alias(&["disp"])
        .complete(Complete::Expression);
    table
        .add(
            "undisplay",
            undisplay,
            "Stop showing some expressions, or all.\nUsage: undisplay [NUMBER...]",
        )
        .alias(&["delete display"])
        .once();
    table.add(
        "enable display",
        |debugger, text| enable(debugger, text, true),
        "Show some expressions at stops again, or all.\nUsage: enable display [NUMBER...]",
    );
    table.add(
        "disable display",
        |debugger, text| enable(debugger, text, false),
        "Set some expressions aside, or all.\nUsage: disable display [NUMBER...]",
    );
    table
        .add("info display", list, "List the expressions that are shown at every stop.")
        .alias(&["info disp"]);
}

fn display(debugger: &mut Debugger, text: &str) -> Result {
    if text.is_empty() {
        debugger.show_displays();
        return Ok(());
    }
    let (mut format, text) = Format::parse(text)?;
    if format.size.is_some() || matches!(format.letter, Some('i' | 's')) {
        format.letter = format.letter.or(Some('x'));
        format.size = format.size.or(Some('b'));
    }
    let function = debugger
        .evaluating(|context| Expression::parse(text, context))?
        .function()
        .as_ref()
        .map(Function::signature);
    debugger.data.last_display_number += 1;
    let display = Display {
        number: debugger.data.last_display_number,
        enabled: true,
        text: text.to_owned(),
        format,
        function,
    };
    debugger.data.displays.push(display.clone());
    debugger.scripts.repeat.clear();
    debugger.show_display(&display);
    Ok(())
}

impl Debugger {
    pub fn displays(&self) -> &[Display] {
        &self.data.displays
    }

    pub fn set_displays(&mut self, displays: Vec<Display>) {
        let numbers = displays.iter().map(|display| display.number);
        self.data.last_display_number = numbers.fold(self.data.last_display_number, u32::max);
        self.data.displays = displays;
    }

    pub fn show_displays(&mut self) {
        for display in self.data.displays.clone().iter().filter(|display| display.enabled) {
            self.show_display(display);
        }
    }

    /// Those that are values, mean something here and change nothing, with their format letters.
    pub fn displayed_expressions(&mut self) -> Vec<(String, Option<char>)> {
        let mut displays = self.data.displays.clone();
        displays.retain(|display| {
            let is_value = display.enabled && display.format.size.is_none();
            is_value
                && self
                    .bind_display(display)
                    .is_some_and(|parsed| parsed.is_ok_and(|it| !it.is_assignment()))
        });
        displays.into_iter().map(|display| (display.text, display.format.letter)).collect()
    }

    /// The expression as it reads here, or `None` where its variables are out of scope.
    fn bind_display(&mut self, display: &Display) -> Option<wb_expr::Result<Expression>> {
        let context = self.session.evaluation(self.session.selection());
        let Some(wanted) = &display.function else {
            // It named no locals, so one that happens to have the same name here must not stand in.
            let outside = wb_expr::Overlay {
                scope: Some(context.scope().without_locals()),
                ..wb_expr::Overlay::new(&context)
            };
            return Some(
                Expression::parse(&display.text, &outside)
                    .or_else(|_| Expression::parse(&display.text, &context)),
            );
        };
        let parsed = Expression::parse(&display.text, &context).ok();
        parsed
            .filter(|expression| {
                expression.function().is_some_and(|function| function.signature() == *wanted)
            })
            .map(Ok)
    }

    fn show_display(&mut self, display: &Display) {
        let Some(expression) = self.bind_display(display) else { return };
        let Display { number, text, format, .. } = display;
        let shown = match (format.letter, format.size) {
            (Some(letter), Some(size)) => {
                let count = format.count.unwrap_or(1);
                let shown_count = if count == 1 { String::new() } else { count.to_string() };
                let shown_size =
                    if matches!(letter, 'i' | 's') { String::new() } else { size.to_string() };
                let gap = if count != 1 || letter == 'i' { "\n" } else { "  " };
                out!(self, "{number}: x/{shown_count}{letter}{shown_size} {text}{gap}");
                let address =
                    self.evaluating(|context| expression?.evaluate(context)?.to_address(context));
                address.and_then(|address| self.examine(address, count, letter, size))
            }
            (letter, _) => {
                out!(
                    self,
                    "{number}: {}{text} = ",
                    letter.map(|letter| format!("/{letter} ")).unwrap_or_default()
                );
                let mut notes = Vec::new();
                let value = self.evaluating(|context| {
                    context.gather_notes();
                    context.options.format = letter;
                    context.options.raw_values = context.options.raw_values || format.raw;
                    let text = format_value(&expression?.evaluate(context)?, context);
                    notes = context.take_notes();
                    text
                });
                value.map(|value| {
                    say!(self, "{}", plain(&value));
                    self.show_notes(notes);
                })
            }
        };
        if let Err(error) = shown {
            say!(self, "<error: {error}>");
        }
    }

    /// The numbers of the displays that a list names; an empty one names them all.
    fn chosen_displays(&mut self, text: &str) -> Result<Vec<u32>> {
        let numbers = self.parse_numbers(text)?;
        let existing: Vec<u32> = self.data.displays.iter().map(|display| display.number).collect();
        for number in numbers
            .iter()
            .take(1000)
            .filter(|&number| !existing.iter().any(|&own| u64::from(own) == number))
        {
            say!(self, "No display number {number}.");
        }
        Ok(existing.into_iter().filter(|&number| numbers.admits(number.into())).collect())
    }
}

fn undisplay(debugger: &mut Debugger, text: &str) -> Result {
    if !text.is_empty() || debugger.confirm("Delete all auto-display expressions? ")? {
        let chosen = debugger.chosen_displays(text)?;
        debugger.data.displays.retain(|display| !chosen.contains(&display.number));
    }
    Ok(())
}

fn enable(debugger: &mut Debugger, text: &str, enabled: bool) -> Result {
    let chosen = debugger.chosen_displays(text)?;
    debugger
        .data
        .displays
        .iter_mut()
        .filter(|display| chosen.contains(&display.number))
        .for_each(|display| display.enabled = enabled);
    Ok(())
}

fn list(debugger: &mut Debugger, _: &str) -> Result {
    if debugger.data.displays.is_empty() {
        say!(debugger, "There are no auto-display expressions now.");
        return Ok(());
    }
    say!(debugger, "Auto-display expressions now in effect:\nNum Enb Expression");
    for display in debugger.data.displays.clone() {
        let format = match (display.format.letter, display.format.size) {
            (Some(letter), Some(size)) => {
                format!("/{}{size}{letter} ", display.format.count.unwrap_or(1))
            }
            (letter, _) => letter.map(|letter| format!("/{letter} ")).unwrap_or_default(),
        };
        let note = if debugger.bind_display(&display).is_none() {
            " (cannot be evaluated in the current context)"
        } else {
            ""
        };
        say!(
            debugger,
            "{}:   {}  {format}{}{note}",
            display.number,
            if display.enabled { 'y' } else { 'n' },
            display.text
        );
    }
    Ok(())
}
