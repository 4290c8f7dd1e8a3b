//! Where an AMDGPU function leaves its result: in the lane's share of the first vector registers.

use wb_symbols::names::{base_name, split_name};
use wb_symbols::{Access, Field, Location, Method, Piece, RecordKeyword, Type, TypeKind};
use wb_target::amdgpu::vgpr;

use crate::builtin::Classify;
use crate::call::padding;

/// Clang returns an aggregate through memory when it counts more registers than this for it.
pub(super) const MAX_AGGREGATE_REGISTERS: u64 = 16;
const MAX_DEPTH: usize = 16;
const MAX_REGISTERS: usize = 32;
/// From this version on, clang treats a member of an empty class as padding.
const FIRST_WITHOUT_EMPTY_MEMBERS: u32 = 19;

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

/// The scalars of the LLVM type that clang makes of a C++ one. Each takes registers of its own,
/// and so does each byte of padding that the type has to spell out.
#[derive(Default)]
struct Lowered {
    /// Their offsets and sizes, in bytes.
    scalars: Vec<(u64, u64)>,
    alignment: u64,
}

impl Lowered {
    fn of(ty: &Type, depth: usize) -> Option<Self> {
        let depth = depth.checked_sub(1)?;
        let repeated = |part: &Type, count: u64| {
            let one = Self::of(part, depth)?;
            let mut all = Self { alignment: one.alignment, ..Self::default() };
            for index in 0..count.min(ty.size()) {
                all.add(&one, index * part.size());
            }
            Some(all)
        };
        match ty.bare_kind() {
            TypeKind::Array { element, vector: false, .. } => repeated(element, ty.array_length()?),
            TypeKind::Complex(part) => repeated(part, 2),
            TypeKind::Record(record) => {
                let members = members(ty, depth)?;
                match record.keyword {
                    RecordKeyword::Union => Some(Self::of_union(ty, members)),
                    _ => Self::of_struct(ty, members, depth),
                }
            }
            _ => is_packed(ty)
                .then(|| Self { scalars: vec![(0, ty.size())], alignment: ty.bare().alignment() }),
        }
    }

    fn add(&mut self, part: &Self, offset: u64) {
        self.scalars.extend(part.scalars.iter().map(|&(start, size)| (offset + start, size)));
    }

    fn pad(&mut self, bytes: std::ops::Range<u64>) {
        self.scalars.extend(bytes.map(|offset| (offset, 1)));
    }

    /// It is stored as the first of its most aligned and then largest members.
    fn of_union(ty: &Type, members: Vec<Member>) -> Self {
        let stored = members.into_iter().rev().max_by_key(|it| (it.lowered.alignment, it.size));
        let (mut lowered, end) = stored.map_or((Self::default(), 0), |it| (it.lowered, it.size));
        lowered.alignment = lowered.alignment.max(1);
        lowered.pad(end..ty.size());
        lowered
    }

    fn of_struct(ty: &Type, members: Vec<Member>, depth: usize) -> Option<Self> {
        let natural = members.iter().map(|member| member.lowered.alignment).max().unwrap_or(1);
        // A derived class may use the tail padding of a class that is not plain data.
        let is_tight = members.iter().any(|member| member.offset % member.lowered.alignment != 0)
            || !ty.size().is_multiple_of(natural)
            || !data_size(ty).is_multiple_of(natural) && !is_plain_data(ty, depth);
        let mut lowered = Self { alignment: if is_tight { 1 } else { natural }, ..Self::default() };
        let mut end = 0u64;
        for member in members {
            let alignment = if is_tight { 1 } else { member.lowered.alignment };
            if member.offset < end {
                return None;
            }
            if member.offset != end.next_multiple_of(alignment) {
                lowered.pad(end..member.offset);
            }
            lowered.add(&member.lowered, member.offset);
            end = member.offset + member.size;
        }
        if ty.size() != end.next_multiple_of(lowered.alignment) {
            lowered.pad(end..ty.size());
        }
        Some(lowered)
    }
}

struct Member {
    offset: u64,
    size: u64,
    lowered: Lowered,
}

fn data_fields(ty: &Type) -> impl Iterator<Item = &Field> {
    ty.fields().iter().filter(|field| !field.is_static)
}

/// Where the last member ends.
fn data_size(ty: &Type) -> u64 {
    let fields = data_fields(ty).map(|it| (it.bit_offset / 8).saturating_add(it.ty.size()));
    let bases = ty.bases().iter().map(|base| base.offset.saturating_add(base.ty.size()));
    fields.chain(bases).max().unwrap_or(0)
}

fn is_empty(ty: &Type, depth: usize) -> bool {
    let parts = data_fields(ty).map(|field| &field.ty);
    let mut parts = parts.chain(ty.bases().iter().map(|base| &base.ty));
    ty.is_record() && depth > 0 && parts.all(|part| is_empty(part, depth - 1))
}

/// Whether a type is a POD in the sense of C++03, as far as debug information shows.
fn is_plain_data(ty: &Type, depth: usize) -> bool {
    let Some(depth) = depth.checked_sub(1) else { return false };
    if let TypeKind::Array { element, .. } = ty.bare_kind() {
        return is_plain_data(element, depth);
    }
    let name = ty.bare().name().and_then(|name| split_name(name).components.pop());
    let is_special =
        |method: &str| method == "operator=" || Some(base_name(method)) == name.map(base_name);
    !ty.is_reference()
        && ty.bases().is_empty()
        && ty.methods(is_special).iter().all(|it| it.artificial && !is_default_constructor(it))
        && data_fields(ty).all(|it| it.access == Access::Public && is_plain_data(&it.ty, depth))
}

/// The compiler writes one only if it has something to do, such as to initialise a member.
fn is_default_constructor(method: &Method) -> bool {
    method.name != "operator=" && method.signature.parameters.len() == 1
}

/// `None` with bit-fields, since how they are grouped is not recorded.
fn members(ty: &Type, depth: usize) -> Option<Vec<Member>> {
    let omits_empty = ty.llvm_version().is_none_or(|it| it >= FIRST_WITHOUT_EMPTY_MEMBERS);
    let mut parts = Vec::new();
    for base in ty.bases().iter().filter(|base| !is_empty(&base.ty, depth)) {
        if data_size(&base.ty) != base.ty.size() && !is_plain_data(&base.ty, depth) {
            return None;
        }
        parts.push((base.offset, &base.ty));
    }
    for field in data_fields(ty).filter(|field| !(omits_empty && is_empty(&field.ty, depth))) {
        if field.bit_size.is_some() {
            return None;
        }
        parts.push((field.bit_offset / 8, &field.ty));
    }
    let member = |(offset, part): (u64, &Type)| {
        offset.checked_add(part.size()).filter(|&end| end <= ty.size())?;
        Some(Member { offset, size: part.size(), lowered: Lowered::of(part, depth)? })
    };
    parts.into_iter().map(member).collect()
}

pub(super) fn result_location(ty: &Type, lane: u32) -> Option<Location> {
    if is_returned_in_memory(ty) || ty.size() > 4 * MAX_REGISTERS as u64 || !is_packed(ty) {
        return None;
    }
    let scalars = match ty.size() <= 8 && !ty.is_complex() {
        true => vec![(0, ty.size())],
        false => Lowered::of(ty, MAX_DEPTH)?.scalars,
    };
    let mut pieces = Vec::new();
    let mut registers = 0..MAX_REGISTERS as u32;
    let mut done = 0;
    for (offset, size) in scalars {
        pieces.push(padding(8 * offset.checked_sub(done)?));
        for start in (0..size).step_by(4) {
            let location = Location::register(vgpr(registers.next()?));
            let location = location.plus_bytes(4 * u64::from(lane));
            pieces.push(Piece { location, bits: 8 * (size - start).min(4) });
        }
        done = offset + size;
    }
    pieces.push(padding(8 * ty.size().checked_sub(done)?));
    Some(Location::composite(pieces))
}

/// GCC returns a scalar from `v8` on.
pub(super) fn gcc_result_location(ty: &Type, lane: u32) -> Option<Location> {
    const FIRST: u32 = 8;
    let word = |index| {
        let register = Location::register(wb_target::amdgpu::vgpr(FIRST + index));
        wb_symbols::Piece { location: register.plus_bytes(4 * u64::from(lane)), bits: 32 }
    };
    let is_scalar = ty.is_number() || ty.is_pointer();
    (is_scalar && ty.size() <= 8).then(|| Location::composite(vec![word(0), word(1)]))
}
