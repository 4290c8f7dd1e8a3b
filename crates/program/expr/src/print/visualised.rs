//! Values as a script's visualiser shows them.

use super::text::{quote_string, string_at, text_kind};
use super::{MAX_DEPTH, MAX_OUTPUT_SIZE, Printer};
use crate::extension::{Shown, Visualiser, visualiser_of};
use crate::{Context, Overlay, PrintOptions, Result, Value};

/// The text that stands before the children.
pub(crate) fn format_summary(
    visualiser: &dyn Visualiser,
    hint: Option<&str>,
    cx: &dyn Context,
) -> Option<String> {
    let mut printer = Printer::new(cx);
    printer.summary_of(visualiser, hint, 0).then_some(printer.out)
}

impl Printer<'_> {
    /// False if no script shows this value.
    pub(super) fn visualise(&mut self, value: &Value, depth: usize) -> Result<bool> {
        let Some(visualiser) = visualiser_of(value, None, self.cx)? else { return Ok(false) };
        // A summary may be the very value that it sums up.
        if self.visualisers >= MAX_DEPTH {
            self.out += "{...}";
            return Ok(true);
        }
        let hint = visualiser.hint(self.cx)?;
        self.visualisers += 1;
        let has_summary = self.summary_of(&*visualiser, hint.as_deref(), depth);
        if visualiser.has_children() {
            self.children_of(&*visualiser, hint.as_deref(), has_summary, depth);
        }
        self.visualisers -= 1;
        Ok(true)
    }

    /// Says whether there was one.
    fn summary_of(
        &mut self,
        visualiser: &dyn Visualiser,
        hint: Option<&str>,
        depth: usize,
    ) -> bool {
        let shown = match visualiser.summary(self.cx) {
            Ok(None) => return false,
            Ok(Some(Shown::Text(text))) if hint == Some("string") => {
                let bytes = wb_sys::text::to_bytes(&text);
                self.out += &quote_string(&bytes, (1, ""), false, self.options);
                Ok(())
            }
            Ok(Some(Shown::Value(value))) => {
                let options = PrintOptions { address: false, ..self.options.clone() };
                self.with_options(&options, |printer| printer.value(&value, depth))
            }
            Ok(Some(shown)) => self.shown(shown, depth),
            Err(error) => Err(error),
        };
        if let Err(error) = shown {
            self.out += &format!("<error reading variable: {error}>");
        }
        true
    }

    fn with_options(
        &mut self,
        options: &PrintOptions,
        print: impl FnOnce(&mut Printer) -> Result<()>,
    ) -> Result<()> {
        let cx = Overlay::with_options(self.cx, options);
        let mut inner = Printer {
            out: std::mem::take(&mut self.out),
            summary: self.summary,
            margin: self.margin,
            visualisers: self.visualisers,
            ..Printer::new(&cx)
        };
        let result = print(&mut inner);
        self.out = inner.out;
        result
    }

    fn shown(&mut self, shown: Shown, depth: usize) -> Result<()> {
        match shown {
            Shown::Text(text) => self.script_text(&text),
            Shown::Value(value) => return self.value(&value, depth),
            Shown::Characters { address, element, length: Some(length) } => {
                return self.counted_string(&Value::at(element.array(Some(length)), address));
            }
            Shown::Characters { address, element, length: None } => {
                let kind = text_kind(&element).unwrap_or((element.size() as usize, ""));
                self.out += &string_at(address, kind, self.cx).0;
            }
        }
        Ok(())
    }

    /// It may hold the program's bytes, which must not act on a terminal.
    fn script_text(&mut self, text: &str) {
        for character in text.chars() {
            if character.is_control() && !matches!(character, '\n' | '\t') {
                self.out += &format!("\\{:03o}", u32::from(character));
            } else {
                self.out.push(character);
            }
        }
    }

    fn children_of(
        &mut self,
        visualiser: &dyn Visualiser,
        hint: Option<&str>,
        has_summary: bool,
        depth: usize,
    ) {
        let cx = self.cx;
        let mut children = std::iter::from_fn(|| visualiser.next_child(cx).transpose()).peekable();
        if children.peek().is_none() {
            return;
        }
        if has_summary {
            self.out += " = ";
        }
        if self.summary || self.exceeds_depth(depth) {
            self.out += "{...}";
            return;
        }
        let is_map = hint == Some("map");
        let is_array = hint == Some("array");
        let on_own_lines = if is_array { self.options.array } else { self.options.pretty };
        let limit = self.options.elements.unwrap_or(usize::MAX);
        self.out += "{";
        for (index, child) in children.enumerate() {
            let is_key = is_map && index % 2 == 0;
            let starts_item = is_key || !is_map;
            if starts_item && (index >= limit || self.out.len() > MAX_OUTPUT_SIZE) {
                if on_own_lines {
                    self.new_line(depth + 1);
                }
                self.out += "...";
                break;
            }
            if starts_item {
                self.separate(index == 0, on_own_lines, depth);
            }
            let (name, shown) = match child {
                Ok(child) => child,
                Err(error) => {
                    self.out += &format!("<error reading variable: {error}>");
                    break;
                }
            };
            if is_key {
                self.out += "[";
            } else if is_array && self.options.array_indexes {
                self.out += &format!("[{index}] = ");
            } else if !is_array && !is_map {
                self.script_text(&name);
                self.out += " = ";
            }
            // A key is of no use as `{...}`, so it may go one level deeper.
            self.anonymous_levels += usize::from(is_key);
            if let Err(error) = self.shown(shown, depth + 1) {
                self.out += &format!("<error reading variable: {error}>");
            }
            self.anonymous_levels -= usize::from(is_key);
            if is_key {
                self.out += "] = ";
            }
        }
        if on_own_lines {
            self.new_line(depth);
        }
        self.out += "}";
    }
}
