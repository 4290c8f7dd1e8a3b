//! Evaluating expressions and showing their values.

use super::examine::Format;
use crate::style::Style;
use crate::table::{Class, Complete, Table};
use crate::{Debugger, Result};
use wb_engine::Engine;
use wb_expr::{Context, Expression, Value, evaluate, format_printf, format_value};

pub fn register(table: &mut Table) {
    table.class = Class::Data;
    table
        .add(
            "print",
            |debugger, text| print(debugger, text, true),
            "Show the value of an expression, and add it to the history.\nUsage: print [OPTION... \
             --] [/FORMAT] [EXPRESSION]\n\"print -lanes EXPRESSION\" shows it in every lane of \
             the wave, and -workgroup in the whole group.\n\"print -summary ARRAY\" gives an \
             array's extremes and counts its NaNs, and -heatmap also draws it.\n\"print -tile \
             [16x16] RESULT\" gathers a matrix instruction's result from the lanes.\nFORMAT is x \
             (hexadecimal), z (the same with zeros), d, u, o, t (binary), a (address), c \
             (character),\nf (floating point), s (string) or r (a container's own fields).\nAn \
             OPTION, such as -pretty or -elements 10, stands for the `set print` setting of that \
             name.\n`$` is the last value, `$N` the one of that number, `$NAME` a register or a \
             variable of your own.\n`FIRST@COUNT` is the array that starts at FIRST, and \
             `SPACE#ADDRESS` a pointer into a GPU address space.",
        )
        .alias(&["p", "inspect"])
        .complete(Complete::Expression);
    table
        .add(
            "call",
            |debugger, text| print(debugger, text, false),
            "Call a function of the program, and show its result if it has one.\nUsage: call \
             EXPRESSION",
        )
        .complete(Complete::Expression);
    table
        .add(
            "output",
            output,
            "Show a value alone: no history number, no line end.\nUsage: output [/FORMAT] \
             EXPRESSION",
        )
        .complete(Complete::Expression);
    table
        .add(
            "printf",
            printf,
            "Show values as C's printf would.\nUsage: printf \"FORMAT\", EXPRESSION...\n%V shows \
             a value as `print` does, and %V[OPTIONS] with options.",
        )
        .complete(Complete::Expression);
    table
        .add(
            "set",
            set,
            "Change a setting, or evaluate an expression for its effect.\nUsage: set SETTING \
             VALUE\n       set EXPRESSION",
        )
        .complete(Complete::Expression);
    table
        .add(
            "set variable",
            set,
            "Evaluate an assignment, even one that reads like a setting.\nUsage: set variable \
             LVALUE = EXPRESSION",
        )
        .alias(&["set var"])
        .complete(Complete::Expression);
    table.add(
        "init-if-undefined",
        initialise,
        "Set a convenience variable unless it has a value.\nUsage: init-if-undefined $NAME = \
         EXPRESSION",
    );
    table.add(
        "show values",
        show_values,
        "List ten values of the history: the last, or those around a number.\nUsage: show values \
         [NUMBER | +]",
    );
    table
        .add("show convenience", show_convenience, "List the convenience variables.")
        .alias(&["show conv"]);
    table.class = Class::Support;
    table.add(
        "echo",
        echo,
        "Write text, with C's backslash escapes and no line end of its own.\nUsage: echo TEXT",
    );
    table.add(
        "eval",
        eval,
        "Run the command that printf would write.\nUsage: eval \"FORMAT\", EXPRESSION...",
    );
}

impl Debugger {
    /// With no expression, a command takes the last value.
    pub(super) fn require_history(&self, expression: &str) -> Result {
        if expression.is_empty() && self.session.engine().values.store.history_length() == 0 {
            bail!("The history is empty.");
        }
        Ok(())
    }

    /// Takes `/FORMAT` off an expression, and returns its letter and whether it is raw.
    fn print_format<'a>(
        &mut self,
        text: &'a str,
        command: &str,
    ) -> Result<(Option<char>, bool, &'a str)> {
        let (format, rest) = Format::parse(text)?;
        match format {
            Format { size: Some(_), .. } => {
                bail!("Size letters are meaningless in \"{command}\" command.")
            }
            Format { count: Some(count), .. } if count != 1 => {
                bail!("Item count other than 1 is meaningless in \"{command}\" command.")
            }
            Format { letter: Some('i'), .. } => {
                bail!("Format letter \"i\" is meaningless in \"{command}\" command.")
            }
            Format { letter: Some(_), .. } => self.data.last_print_format = format.letter,
            _ => {}
        }
        Ok((
            if text.starts_with('/') { self.data.last_print_format } else { None },
            format.raw,
            rest,
        ))
    }
}

/// Nothing in the program's text may be taken for a style.
fn show_value(debugger: &Debugger, text: &str) {
    out!(debugger, "{}", crate::style::plain(text));
}

fn print(debugger: &mut Debugger, text: &str, shows_void: bool) -> Result {
    if debugger.print_across(text)? {
        return Ok(());
    }
    let mut options = debugger.session.engine().values.options.clone();
    let (format, raw, text) = debugger.print_format(options.apply_flags(text)?, "print")?;
    debugger.require_history(text)?;
    options.format = format;
    options.raw_values = options.raw_values || raw;
    let shown = debugger.evaluating_with_notes(|context| {
        context.options = options;
        let value =
            if text.is_empty() { context.store().history(0)? } else { evaluate(text, context)? };
        if value.is_void() && !shows_void {
            return Ok(None);
        }
        let shown = format_value(&value, context)?;
        Ok(Some((context.store().record(&value, context)?, shown)))
    })?;
    if let Some((number, shown)) = shown {
        if !debugger.options.is_for_merging {
            out!(debugger, "{} ", Style::Variable.of(format!("${number}")));
        }
        out!(debugger, "= ");
        show_value(debugger, &(shown + "\n"));
    }
    Ok(())
}

fn output(debugger: &mut Debugger, text: &str) -> Result {
    let (format, raw, text) = debugger.print_format(text, "output")?;
    let shown = debugger.evaluating(|context| {
        context.options.format = format;
        context.options.raw_values = context.options.raw_values || raw;
        format_value(&evaluate(text, context)?, context)
    })?;
    show_value(debugger, &shown);
    Ok(())
}

fn printf(debugger: &mut Debugger, text: &str) -> Result {
    let shown = debugger.evaluating(|context| format_printf(text, context))?;
    show_value(debugger, &shown);
    Ok(())
}

fn eval(debugger: &mut Debugger, text: &str) -> Result {
    let command = debugger.evaluating(|context| format_printf(text, context))?;
    let command = debugger.substitute_arguments(&command)?;
    // The spaces around a command are dropped, but the line end that `echo` is given is meant.
    debugger.execute(&if command.starts_with("echo ") {
        command.replace('\n', "\\n")
    } else {
        command
    })
}

fn echo(debugger: &mut Debugger, text: &str) -> Result {
    // A final backslash keeps the spaces before it; one before a space has lost that space to
    // trimming.
    let kept_space =
        if text.ends_with('\\') && debugger.scripts.current_line.ends_with(' ') { " " } else { "" };
    out!(debugger, "{}", wb_expr::parse_escapes(&format!("{text}{kept_space}"))?);
    Ok(())
}

fn set(debugger: &mut Debugger, text: &str) -> Result {
    debugger.evaluating_with_notes(|context| {
        let expression = Expression::parse(text, context)?;
        if !expression.is_assignment() {
            context.warn("Expression is not an assignment (and might have no effect)");
        }
        expression.evaluate(context).map(drop)
    })
}

fn initialise(debugger: &mut Debugger, text: &str) -> Result {
    let expression = debugger.evaluating(|context| Expression::parse(text, context))?;
    let Some(name) = expression.assigned_variable() else {
        bail!("Init-if-undefined requires an assignment to a convenience variable.")
    };
    if debugger.session.engine().values.store.variable(name).is_some_and(|value| !value.is_void()) {
        return Ok(());
    }
    debugger.evaluating(|context| expression.evaluate(context).map(drop))
}

fn text_of(value: &Value, context: &dyn Context) -> String {
    format_value(value, context).unwrap_or_else(|error| format!("<error: {error}>"))
}

fn show_values(debugger: &mut Debugger, text: &str) -> Result {
    let length = debugger.session.engine().values.store.history_length() as i64;
    let first = match text {
        "" => length - 9,
        "+" => debugger.data.next_history_value,
        number => debugger.session.evaluate_integer(number)?.saturating_sub(5),
    }
    .clamp(1, length + 1);
    for number in first..(first + 10).min(length + 1) {
        let shown = debugger
            .evaluating(|context| Ok(text_of(&context.store().history(number)?, context)))?;
        show_value(debugger, &format!("${number} = {shown}\n"));
    }
    debugger.data.next_history_value = first + 10;
    debugger.scripts.repeat = "show values +".into();
    Ok(())
}

fn show_convenience(debugger: &mut Debugger, _: &str) -> Result {
    let listed = debugger.evaluating(|context| {
        let computed = Engine::COMPUTED_VARIABLES
            .iter()
            .filter_map(|name| Some((name.to_string(), context.computed_variable(name)?)));
        let all = context.store().variables().into_iter().rev().chain(computed);
        Ok(all
            .map(|(name, value)| format!("${name} = {}\n", text_of(&value, context)))
            .collect::<String>())
    })?;
    show_value(debugger, &listed);
    Ok(())
}
