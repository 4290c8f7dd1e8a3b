//! Where an AMDGPU function leaves its result: in the lane's share of the first vector registers.

use wb_symbols::{Location, Piece, RecordKeyword, Type, TypeKind};
use wb_target::amdgpu::vgpr;

use super::{leaves, padding};
use crate::builtin::Classify;

/// Clang returns an aggregate through memory when it counts more registers than this for it.
pub(super) const MAX_AGGREGATE_REGISTERS: u64 = 16;
const MAX_REGISTERS: usize = 32;

/// Clang's estimate, which counts a union's members one after another and an array by its size.
pub(super) fn estimated_registers(ty: &Type, depth: usize) -> u64 {
    match ty.bare_kind() {
        TypeKind::Record(_) if depth < 32 => ty
            .fields()
            .iter()
            .filter(|field| !field.is_static)
            .map(|field| estimated_registers(&field.ty, depth + 1))
            .fold(0, u64::saturating_add),
        _ => ty.size().div_ceil(4),
    }
}

fn holds_union(ty: &Type, depth: usize) -> bool {
    match ty.bare_kind() {
        TypeKind::Record(record) if record.keyword == RecordKeyword::Union || depth > 32 => true,
        TypeKind::Array { element, .. } => holds_union(element, depth + 1),
        _ => {
            let fields = ty.fields().iter().filter(|field| !field.is_static).map(|field| &field.ty);
            fields
                .chain(ty.bases().iter().map(|base| &base.ty))
                .any(|part| holds_union(part, depth + 1))
        }
    }
}

/// Whether a vector's elements are packed into registers, rather than having one each.
fn is_packed(ty: &Type) -> bool {
    !ty.is_vector() || ty.target().is_some_and(|element| element.size() >= 2)
}

/// Whether the caller passes the private address that the result goes to.
pub(super) fn is_returned_in_memory(ty: &Type) -> bool {
    ty.is_record()
        && (ty.is_passed_by_reference()
            || ty.size() > 8 && estimated_registers(ty, 0) > MAX_AGGREGATE_REGISTERS)
}

pub(super) fn result_location(ty: &Type, lane: u32) -> Option<Location> {
    let (mut pieces, mut next) = (Vec::new(), 0);
    let mut take = |bits: u64, pieces: &mut Vec<Piece>| {
        for word in 0..bits.div_ceil(32) {
            let location = Location::register(vgpr(next)).plus_bytes(4 * u64::from(lane));
            pieces.push(Piece { location, bits: (bits - 32 * word).min(32) });
            next += 1;
        }
    };
    if is_returned_in_memory(ty) || ty.size() > 4 * MAX_REGISTERS as u64 || !is_packed(ty) {
        return None;
    }
    let parts = leaves(ty, 4 * MAX_REGISTERS)?;
    // A union as large as its widest members are, all of whole registers, has the same layout
    // whichever is chosen.
    let all_words = parts
        .iter()
        .all(|(part, _, bits)| bits % 32 == 0 && *bits == part.size() * 8 && is_packed(part));
    let dense = (0..ty.size() * 8)
        .step_by(32)
        .all(|bit| parts.iter().any(|(_, offset, bits)| (*offset..offset + bits).contains(&bit)));
    if ty.size() <= 8 && !ty.is_complex() || all_words && dense {
        take(ty.size() * 8, &mut pieces);
        return Some(Location::composite(pieces));
    }
    // Otherwise each member has registers of its own. How unions and bit-fields are cut up is not
    // recorded.
    if holds_union(ty, 0) || parts.len() > MAX_REGISTERS {
        return None;
    }
    let mut done = 0;
    for (part, offset, bits) in parts {
        let gap = offset
            .checked_sub(done)
            .filter(|gap| bits == part.size() * 8 && is_packed(&part) && *gap < part.size() * 8)?;
        pieces.push(padding(gap));
        take(bits, &mut pieces);
        done = offset + bits;
    }
    pieces.push(padding((ty.size() * 8).checked_sub(done)?));
    Some(Location::composite(pieces))
}
