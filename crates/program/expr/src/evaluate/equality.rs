//! `==` on structs, arrays and containers, where the program has no operator to call. Equal values
//! may differ in their padding, in the sign of a zero, and in where they keep their items.

use wb_symbols::{Language, MAX_TYPE_DEPTH, RecordKeyword, Type, TypeKind};

use super::arithmetic::binary;
use super::members::{base_value, class_name, field_value};
use crate::builtin::Classify;
use crate::gpu_types::{plain_type, unwrapped};
use crate::library::{self, Contents, Items, contents, template_name};
use crate::syntax::BinaryOp;
use crate::{Context, Result, Value};

pub(crate) fn are_equal(a: &Value, b: &Value, cx: &dyn Context) -> Result<bool> {
    if cx.is_dry_run() {
        return Ok(false);
    }
    Comparison { cx, depth: 0 }.wholes(a, b)
}

#[derive(Clone, Copy)]
struct Comparison<'a> {
    cx: &'a dyn Context,
    depth: usize,
}

impl Comparison<'_> {
    fn wholes(self, a: &Value, b: &Value) -> Result<bool> {
        let cx = self.cx;
        if let (Some(left), Some(right)) = (contents(a, cx), contents(b, cx)) {
            match (left, right) {
                (Contents::Text(left), Contents::Text(right)) => return self.wholes(&left, &right),
                (Contents::Container { items, .. }, Contents::Container { items: others, .. }) => {
                    return self.containers(a, b, items, others);
                }
                // Iterators are equal if they are at one place, whatever is there.
                _ => {}
            }
        }
        // HIP keeps the axes of a `float4` in a union.
        if let Some(plain) = plain_type(a.ty()).filter(Classify::is_record)
            && a.ty().is_same(b.ty())
        {
            return self.members(&a.with_type(plain.clone()), &b.with_type(plain));
        }
        if a.ty().is_record() && a.ty().size() != b.ty().size() {
            bail!("Invalid type combination in equality test.");
        }
        match (a.ty().bare_kind(), b.ty().bare_kind()) {
            (TypeKind::Array { element, .. }, TypeKind::Array { element: other, .. })
                if !are_equal_by_bytes(element, other) =>
            {
                self.in_order(library::elements(a.clone()), library::elements(b.clone()))
            }
            (TypeKind::Record(record), _)
                if record.keyword != RecordKeyword::Union
                    && a.ty().bare().is_same(b.ty().bare())
                    && !a.ty().has_variants()
                    && a.ty().bare().language() != Some(Language::Fortran) =>
            {
                self.members(a, b)
            }
            _ => Ok(a.bytes(cx)? == b.bytes(cx)?),
        }
    }

    /// Members and items are compared by their own operator, if they have one.
    fn parts(self, a: &Value, b: &Value) -> Result<bool> {
        let cx = self.cx;
        if self.depth >= MAX_TYPE_DEPTH {
            bail!("The values are nested too deeply to compare.");
        }
        let a = unwrapped(a.referent(cx)?, cx)?;
        let b = unwrapped(b.referent(cx)?, cx)?;
        if let Some(result) = super::operator("==", &[a.clone(), b.clone()], cx)? {
            return result.is_true(cx);
        }
        let is_aggregate = |value: &Value| value.ty().is_record() || value.ty().is_array();
        if is_aggregate(&a) && is_aggregate(&b) {
            return Self { depth: self.depth + 1, ..self }.wholes(&a, &b);
        }
        binary(BinaryOp::Equal, &a, &b, cx)?.is_true(cx)
    }

    fn members(self, a: &Value, b: &Value) -> Result<bool> {
        let cx = self.cx;
        let class = a.ty();
        for base in class.bases() {
            if !self.parts(&base_value(a, base, cx)?, &base_value(b, base, cx)?)? {
                return Ok(false);
            }
        }
        for field in class.fields().iter().filter(|field| !field.is_static && !field.artificial) {
            if self.parts(&field_value(a, field, cx)?, &field_value(b, field, cx)?)? {
                continue;
            }
            if field.ty.is_pointer() && may_own_what_it_points_to(class) {
                bail!(
                    "The program has no operator== for {}, and the two differ in the pointer {}. \
                     Compare what it points to.",
                    class_name(class),
                    field.name
                );
            }
            return Ok(false);
        }
        Ok(true)
    }

    fn containers(self, a: &Value, b: &Value, items: Items, others: Items) -> Result<bool> {
        match template_name(a.ty()).unwrap_or_default() {
            "variant" => {
                let index = |value| library::call_method(value, "index", &[], self.cx);
                if let (Some(left), Some(right)) = (index(a), index(b))
                    && !self.parts(&left?, &right?)?
                {
                    return Ok(false);
                }
                self.in_order(items, others)
            }
            name if name.starts_with("unordered_") => self.in_any_order(items, others),
            _ => self.in_order(items, others),
        }
    }

    fn in_order(self, items: Items, mut others: Items) -> Result<bool> {
        for item in items {
            let Some(other) = others.next() else { return Ok(false) };
            if !self.parts(&item?, &other?)? {
                return Ok(false);
            }
        }
        Ok(others.next().is_none())
    }

    fn in_any_order(self, items: Items, others: Items) -> Result<bool> {
        let mut unmatched = others.collect::<Result<Vec<_>>>()?;
        for item in items {
            let Some(index) = self.position(&item?, &unmatched)? else { return Ok(false) };
            unmatched.remove(index);
        }
        Ok(unmatched.is_empty())
    }

    fn position(self, item: &Value, others: &[Value]) -> Result<Option<usize>> {
        for (index, other) in others.iter().enumerate() {
            if self.parts(item, other)? {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }
}

fn are_equal_by_bytes(a: &Type, b: &Type) -> bool {
    a.is_integral() && b.is_integral() && a.size() == b.size()
}

/// A class with its own way of being copied may hold equal contents at another address.
fn may_own_what_it_points_to(class: &Type) -> bool {
    class.is_passed_by_reference()
        && !template_name(class).is_some_and(|name| name.contains("_iter") || name == "pair")
}
