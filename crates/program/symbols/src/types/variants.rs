//! Records whose members depend on the value of one of them, such as Rust's enums.

use gimli::constants::*;

use super::record::read_field;
use super::{Field, RecordKeyword, Type, TypeKind};
use crate::dwarf::Die;

/// Damaged types can hold themselves.
const MOST_NESTING: u32 = 12;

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
            matches!(field.ty.bare_kind(), TypeKind::Integer { signed: true })
        });
        let is_selected = |variant: &&Die| {
            selector(variant, signed).is_some_and(|selector| (selector ^ discriminant) & mask == 0)
        };
        // A variant that can have no value may be given another's discriminant, or none.
        let is_possible = |variant: &&Die| !is_impossible(variant, class, MOST_NESTING);
        let selected = variants.iter().filter(is_selected).find(is_possible);
        let mut defaults: Vec<&Die> =
            variants.iter().filter(|it| !it.has(DW_AT_discr_value)).collect();
        if selected.is_none() && defaults.len() > 1 {
            defaults.retain(is_possible);
            if defaults.len() > 1 {
                return Self::not_understood("a record that does not say which variant it is");
            }
        }
        let Some(chosen) = selected.or(defaults.pop()) else {
            let name = format!("<no variant has the discriminant {}>", discriminant & mask);
            return Self::new(TypeKind::Unknown, Some(&name), 0);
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

/// Whether a variant has a member that can have no value.
fn is_impossible(variant: &Die, class: &Die, levels: u32) -> bool {
    let mut members = variant.children_tagged(|tag| tag == DW_TAG_member);
    members.any(|die| has_no_values(&read_field(&die, class).ty, levels))
}

/// As Rust's `!`, an enum with no variants, and whatever must hold one of those.
fn has_no_values(ty: &Type, levels: u32) -> bool {
    let Some(levels) = levels.checked_sub(1) else { return false };
    if let Some((class, part)) = ty.class_entry().zip(ty.variant_part()) {
        let mut variants = part.children_tagged(|tag| tag == DW_TAG_variant);
        return variants.all(|variant| is_impossible(&variant, class, levels));
    }
    match ty.bare_kind() {
        TypeKind::Record(record) if record.keyword != RecordKeyword::Union => {
            ty.fields().iter().any(|field| has_no_values(&field.ty, levels))
        }
        TypeKind::Array { element, .. } => {
            ty.array_length().is_some_and(|length| length > 0) && has_no_values(element, levels)
        }
        TypeKind::Enum(enumeration) => enumeration.enumerators.is_empty(),
        _ => ty.name() == Some("!"),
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
