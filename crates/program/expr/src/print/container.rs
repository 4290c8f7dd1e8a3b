//! The standard library's types, shown as what they hold.

use super::text::{quote_string, text_kind};
use super::{MAX_OUTPUT_SIZE, Printer};
use crate::library::{Contents, Items, Labels};
use crate::{Result, Value, member};

impl Printer<'_> {
    pub(super) fn standard(&mut self, contents: Contents, depth: usize) -> Result<()> {
        match contents {
            Contents::Alias(value) => return self.value(&value, depth),
            Contents::Text(array) => self.counted_string(&array)?,
            Contents::Container { summary, labels, items, .. } => {
                self.out += &summary;
                self.items(labels, items, depth);
            }
        }
        Ok(())
    }

    pub(super) fn counted_string(&mut self, array: &Value) -> Result<()> {
        let (Some(element), Some(length)) = (array.ty().target(), array.ty().array_length()) else {
            return Ok(());
        };
        let shown = length.min(self.options.character_limit() as u64);
        let start = array.with_type(element.array(Some(shown)));
        let kind = text_kind(element).unwrap_or((element.size() as usize, ""));
        self.out += &quote_string(start.bytes(self.cx)?, kind, shown < length, self.options);
        Ok(())
    }

    fn items(&mut self, labels: Labels, items: Items, depth: usize) {
        let mut items = items.enumerate().peekable();
        if items.peek().is_none() {
            return;
        }
        self.out += " = ";
        if self.is_too_deep(depth) {
            return;
        }
        let on_own_lines =
            if labels == Labels::None { self.options.array } else { self.options.pretty };
        self.out += "{";
        for (index, item) in items {
            if index >= self.options.elements.unwrap_or(usize::MAX)
                || self.out.len() > MAX_OUTPUT_SIZE
            {
                self.out += "...";
                break;
            }
            self.separate(index == 0, on_own_lines, depth);
            let item = item.and_then(|item| item.read(self.cx).map(|()| item));
            let is_readable = item.is_ok();
            self.item(labels, index, item, depth + 1);
            if !is_readable {
                break;
            }
        }
        if on_own_lines {
            self.new_line(depth);
        }
        self.out += "}";
    }

    fn item(&mut self, labels: Labels, index: usize, item: Result<Value>, depth: usize) {
        match (labels, &item) {
            (Labels::Keys, Ok(pair)) => {
                self.out += "[";
                self.part(member(pair, "first", self.cx), depth);
                self.out += "] = ";
                return self.part(member(pair, "second", self.cx), depth);
            }
            (Labels::Named(name), _) => self.out += &format!("{name} = "),
            _ if labels == Labels::Indices || self.options.array_indexes => {
                self.out += &format!("[{index}] = ")
            }
            _ => {}
        }
        self.part(item, depth);
    }
}
