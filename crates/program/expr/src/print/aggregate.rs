//! Arrays, structs and classes.

use wb_symbols::{Field, RecordKeyword, Type, TypeKind};

use super::text::{quote_string, text_kind};
use super::{MAX_OUTPUT_SIZE, Printer, format_address};
use crate::builtin::Classify;
use crate::evaluate::members::{base_value, class_name, field_value};
use crate::{Result, Value};

impl Printer<'_> {
    pub(super) fn array(&mut self, value: &Value, element: &Type, depth: usize) -> Result<()> {
        let length = value.ty().array_length().unwrap_or(0);
        if length == 0 || element.size() == 0 {
            // An array of unknown length is shown as the address that it stands for.
            self.out += &value.address().map_or(Ok("{}".to_owned()), |address| {
                self.pointer(&Value::pointer(element, address), element)
            })?;
            return Ok(());
        }
        let as_text = matches!(self.options.format, None | Some('s')) && !value.ty().is_vector();
        let bytes = value.leading_bytes(self.cx)?;
        let is_whole = bytes.len() as u64 == value.ty().size()
            || bytes.len() / element.size() as usize >= self.options.character_limit();
        let kind = if as_text && is_whole { text_kind(element) } else { None };
        match kind {
            Some(kind) => self.string(bytes, kind, (bytes.len() as u64) < value.ty().size()),
            None if self.is_too_deep(depth) => {}
            None => self.elements(value, element, length, depth),
        }
        Ok(())
    }

    fn string(&mut self, mut bytes: &[u8], kind: (usize, &str), mut more: bool) {
        let is_nul = |unit: &[u8]| unit.iter().all(|&byte| byte == 0);
        if self.options.null_stop
            && let Some(end) = bytes.chunks(kind.0).position(is_nul)
        {
            let shown = end.min(self.options.character_limit());
            bytes = &bytes[..shown * kind.0];
            more = shown < end;
        } else if !more && bytes.rchunks(kind.0).next().is_some_and(is_nul) {
            bytes = &bytes[..bytes.len() - kind.0];
        }
        self.out += &quote_string(bytes, kind, more, self.options);
    }

    /// Starts an element or a field.
    pub fn separate(&mut self, first: bool, on_own_line: bool, depth: usize) {
        self.out += if first {
            ""
        } else if on_own_line {
            ","
        } else {
            ", "
        };
        if on_own_line {
            self.new_line(depth + 1);
        }
    }

    fn elements(&mut self, array: &Value, element: &Type, length: u64, depth: usize) {
        let limit = self.options.elements.unwrap_or(usize::MAX);
        let mut shown = 0;
        let mut index = 0;
        self.out += "{";
        while index < length && shown < limit && self.out.len() < MAX_OUTPUT_SIZE {
            self.separate(index == 0, self.options.array, depth);
            if self.options.array_indexes {
                let label = i128::from(array.ty().first_index()) + i128::from(index);
                self.out += &format!("[{label}] = ");
            }
            let value = array.element(element, index);
            let threshold = self.options.repeats.unwrap_or(usize::MAX);
            let same = |next: &u64| {
                threshold < usize::MAX && array.element(element, *next).same_contents(&value)
            };
            let run = 1 + (index + 1..length).take_while(same).count();

            self.part(Ok(value), depth + 1);

            if run > threshold {
                self.out += &format!(" <repeats {run} times>");
                index += run as u64;
                shown += threshold;
            } else {
                index += 1;
                shown += 1;
            }
        }

        self.out += if index < length { "..." } else { "" };
        if self.options.array {
            self.new_line(depth);
        }
        self.out += "}";
    }

    pub(super) fn record(&mut self, value: &Value, depth: usize) -> Result<()> {
        let is_union = match value.ty().bare_kind() {
            TypeKind::Record(record) => record.keyword == RecordKeyword::Union,
            _ => false,
        };
        if is_union && depth > 0 && !self.options.unions {
            self.out += "{...}";
        } else if !self.is_too_deep(depth) {
            let seen = self.statics.len();
            let is_static = std::mem::take(&mut self.in_static);
            let outer = self.enclosing.len();
            self.enclosing.extend(value.extent());
            self.class(value, depth, &mut Vec::new());
            self.enclosing.truncate(outer);
            if !is_static {
                self.statics.truncate(seen);
            }
        }
        Ok(())
    }

    /// `shared` names the virtual bases shown so far: each is shown once.
    fn class(&mut self, value: &Value, depth: usize, shared: &mut Vec<String>) {
        let ty = value.ty();
        let pretty = self.options.pretty;
        self.out += "{";
        for base in ty.bases() {
            let name = class_name(&base.ty);
            if base.is_virtual && shared.iter().any(|shown| shown == name) {
                continue;
            }
            shared.extend(base.is_virtual.then(|| name.to_owned()));
            if pretty {
                self.new_line(depth + 1);
            }
            self.out += &format!("<{name}> = ");
            match base_value(value, base, self.cx)
                .and_then(|part| part.read(self.cx).map(|()| part))
            {
                Err(_) => self.out += "<invalid address>",
                Ok(part) if part.ty().is_incomplete() => self.out += "<incomplete type>",
                Ok(part) if self.visualise(&part, depth + 1).unwrap_or(false) => {}
                Ok(_) if self.is_too_deep(depth + 1) => {}
                Ok(part) => self.class(&part, depth + 1, shared),
            }
            self.out += ", ";
        }
        let fields: Vec<&Field> = ty
            .fields()
            .iter()
            .filter(|field| self.options.static_members || !field.is_static)
            .collect();
        if fields.is_empty() {
            self.out += "<No data fields>}";
            return;
        }
        if pretty && !ty.bases().is_empty() {
            self.new_line(depth + 1);
            self.out += &format!("members of {}:", class_name(ty));
        }
        for (index, field) in fields.into_iter().enumerate() {
            self.separate(index == 0, pretty, depth);
            self.anonymous_levels += usize::from(field.name.is_empty());
            self.field(value, field, depth + 1);
            self.anonymous_levels -= usize::from(field.name.is_empty());
        }
        if pretty {
            self.new_line(depth);
        }
        self.out += "}";
    }

    /// Under `set print vtbl`, the entries of the table that a class's methods have.
    fn virtual_functions(&mut self, class: &Type, table: wb_target::Address) {
        let methods = class.methods(|_| self.options.virtual_tables);
        let slots =
            methods.iter().filter_map(|method| Some(method.virtual_slot? + 1)).max().unwrap_or(0);
        let entries = (0..slots.min(1 << 16))
            .map_while(|slot| self.cx.machine().read_u64(table.plus(8 * slot)).ok());
        let entries: Vec<String> =
            entries.map(|code| format_address(wb_target::Address::global(code), self.cx)).collect();
        if !entries.is_empty() {
            self.out += &format!(" {{{}}}", entries.join(", "));
        }
    }

    fn field(&mut self, object: &Value, field: &Field, depth: usize) {
        self.out += if field.is_static { "static " } else { "" };
        if !field.name.is_empty() {
            self.out += &format!("{} = ", field.name);
        }

        let value = field_value(object, field, self.cx);
        let address = match &value {
            Ok(value) if field.is_static && !field.ty.is_number() => value.address(),
            _ => None,
        };
        match (address, &value) {
            (Some(address), _) if self.statics.contains(&address) => {
                self.out += "<same as static member of an already seen type>"
            }
            (Some(address), _) => {
                self.statics.push(address);
                self.in_static = true;
                self.part(value, depth);
                self.in_static = false;
            }
            (_, Ok(table))
                if field.artificial
                    && field.name.starts_with("_vptr")
                    && self.options.format.is_none() =>
            {
                match table.stored_address(self.cx) {
                    Ok(address) => {
                        self.out += &format_address(address, self.cx);
                        self.virtual_functions(object.ty(), address);
                    }
                    Err(_) => self.part(value, depth),
                }
            }
            _ => self.part(value, depth),
        }
    }
}
