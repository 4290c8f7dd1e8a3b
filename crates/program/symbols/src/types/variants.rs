//! Records whose members depend on the value of one of them, such as Rust's enums.

use gimli::constants::*;

use super::record::read_field;
use super::{Field, RecordKeyword, Type};
use crate::dwarf::Die;

impl Type {
    fn variant_part(&self) -> Option<Die> {
        self.class_entry()?.children_tagged(|tag| tag == DW_TAG_variant_part).next()
    }

    pub fn has_variants(&self) -> bool {
        self.variant_part().is_some()
    }

    /// The member that says which variant a value is. A record with a single variant has none.
    pub fn discriminant(&self) -> Option<Field> {
        Some(read_field(&self.variant_part()?.reference(DW_AT_discr)?, self.class_entry()?))
    }

    /// The record as it is when its [discriminant](Self::discriminant) has these bits.
    pub fn variant(&self, discriminant: u128) -> Self {
        let Some((class, part)) = self.class_entry().zip(self.variant_part()) else {
            return self.clone();
        };
        let variants: Vec<Die> = part.children_tagged(|tag| tag == DW_TAG_variant).collect();
        let is_intricate = |variant: &Die| {
            variant.has(DW_AT_discr_list)
                || variant.children_tagged(|tag| tag == DW_TAG_variant_part).next().is_some()
        };
        if variants.iter().any(is_intricate) {
            return Self::not_understood("a record with nested variants or ranges of them");
        }
        let width = self.discriminant().map_or(0, |field| {
            field.bit_size.map_or(field.ty.size().saturating_mul(8), u64::from).min(128)
        });
        let mask = u128::MAX.checked_shr(128 - width as u32).unwrap_or(0);
        let signed = self.discriminant().is_some_and(|field| {
            matches!(field.ty.bare_kind(), super::TypeKind::Integer { signed: true })
        });
        let is_selected = |variant: &&Die| {
            selector(variant, signed).is_some_and(|selector| (selector ^ discriminant) & mask == 0)
        };
        let is_default = |variant: &&Die| !variant.has(DW_AT_discr_value);
        let Some(chosen) =
            variants.iter().find(is_selected).or_else(|| variants.iter().find(is_default))
        else {
            let name = format!("<no variant has the discriminant {}>", discriminant & mask);
            return Self::new(super::TypeKind::Unknown, Some(&name), 0);
        };
        let own = chosen.children_tagged(|tag| tag == DW_TAG_member);
        let fields = self.fields().iter().cloned().chain(own.map(|die| read_field(&die, class)));
        Self::record(RecordKeyword::Struct, self.bare().name(), self.size(), fields.collect())
    }

    /// The members of all the variants, each under its own name.
    pub fn variant_fields(&self) -> Vec<Field> {
        let Some((class, part)) = self.class_entry().zip(self.variant_part()) else {
            return Vec::new();
        };
        let mut fields = Vec::new();
        for variant in part.children_tagged(|tag| tag == DW_TAG_variant) {
            let members = variant.children_tagged(|tag| tag == DW_TAG_member);
            fields.extend(members.map(|die| read_field(&die, class)));
        }
        fields
    }
}

fn selector(variant: &Die, signed: bool) -> Option<u128> {
    let attribute = variant.attribute(DW_AT_discr_value)?;
    Some(match attribute.constant() {
        Some(number) if attribute.is_signed() => i128::from(number as i64) as u128,
        // LLVM writes a negative one in the fewest bytes that hold it.
        Some(number) if signed => match attribute.form {
            DW_FORM_data1 => number as i8 as u128,
            DW_FORM_data2 => number as i16 as u128,
            DW_FORM_data4 => number as i32 as u128,
            _ => number as i64 as u128,
        },
        Some(number) => number.into(),
        None => attribute.bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte)),
    })
}
