//! What OpenCL C adds to C: the work-item functions, and the names of a vector's components.

use wb_symbols::{Absence, Location, Piece};
use wb_target::Builtin as Coordinate;

use crate::{Builtin, Context, Error, Result, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Query {
    /// One that is the same as in HIP.
    Common(Coordinate),
    GlobalId,
    GlobalOffset,
    GlobalSize,
    LocalSize,
}

impl Query {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "get_local_id" => Self::Common(Coordinate::ThreadIndex),
            "get_group_id" => Self::Common(Coordinate::BlockIndex),
            "get_num_groups" => Self::Common(Coordinate::GridSize),
            "get_enqueued_local_size" => Self::Common(Coordinate::BlockSize),
            "get_global_id" => Self::GlobalId,
            "get_global_offset" => Self::GlobalOffset,
            "get_global_size" => Self::GlobalSize,
            "get_local_size" => Self::LocalSize,
            _ => return None,
        })
    }

    pub fn evaluate(self, dimension: &Value, cx: &dyn Context) -> Result<Value> {
        let size_t = |number: u64| Value::from_integer(Builtin::UnsignedLong.ty(), number.into());
        if cx.is_dry_run() {
            return Ok(size_t(0));
        }
        let Ok(axis @ 0..3) = usize::try_from(dimension.to_integer(cx)?) else {
            bail!("The dimension must be 0, 1 or 2.")
        };
        let item = cx.machine().work_item().ok_or_else(|| error!("No work-item is selected."))?;
        let [local, group, size, groups] =
            [item.thread_index, item.block_index, item.block_size, item.grid_size]
                .map(|vector| u64::from(vector[axis]));
        let kernel = || cx.program().outer_function_at(cx.machine().kernel_entry()?);
        let passed = |name: &str| {
            let name = format!("{name}_{}", ["x", "y", "z"][axis]);
            kernel().and_then(|kernel| kernel.hidden_argument(&name, cx.machine())).ok_or_else(
                || Error::Absent(Absence::because("the kernel is not told, as it does not ask")),
            )
        };
        // The last group along an axis may be smaller.
        let global_size = || Ok::<_, Error>(passed("block_count")? * size + passed("remainder")?);
        Ok(size_t(match self {
            Self::Common(Coordinate::ThreadIndex) => local,
            Self::Common(Coordinate::BlockIndex) => group,
            Self::Common(Coordinate::BlockSize) => size,
            Self::Common(Coordinate::GridSize) => groups,
            Self::GlobalId => passed("global_offset")?.wrapping_add(group * size + local),
            Self::GlobalOffset => passed("global_offset")?,
            Self::GlobalSize => global_size()?,
            Self::LocalSize => size.min(global_size()?.saturating_sub(group * size)),
        }))
    }
}

/// The elements that such as `x`, `wzy`, `s0a` or `hi` picks from a vector of `length`.
pub(crate) fn components(name: &str, length: u64) -> Option<Vec<u64>> {
    // A vector of three is halved as one of four.
    let half = length.div_ceil(2);
    let by_letters = |letters: &str| name.chars().map(|c| Some(letters.find(c)? as u64)).collect();
    let picked: Vec<u64> = match name {
        "lo" => return Some((0..half).collect()),
        "hi" => return Some((half..2 * half).collect()),
        "even" => return Some((0..half).map(|index| 2 * index).collect()),
        "odd" => return Some((0..half).map(|index| 2 * index + 1).collect()),
        _ if let Some(digits) = name.strip_prefix(['s', 'S']) => {
            digits.chars().map(|c| c.to_digit(16).map(u64::from)).collect::<Option<_>>()?
        }
        _ => Option::or_else(by_letters("xyzw"), || by_letters("rgba"))?,
    };
    (!picked.is_empty() && picked.iter().all(|&index| index < length)).then_some(picked)
}

pub(crate) fn swizzle(vector: &Value, name: &str, cx: &dyn Context) -> Result<Value> {
    let length = vector.ty().array_length().unwrap_or(0);
    let (Some(picked), Some(element)) = (components(name, length), vector.ty().target()) else {
        bail!("A vector of {length} has no component named {name}.")
    };
    let parts: Vec<Value> = picked.iter().map(|&index| vector.element(element, index)).collect();
    if let [only] = &parts[..] {
        return Ok(only.clone());
    }
    let ty = element.vector(parts.len() as u64);
    let piece =
        |part: &Value| Some(Piece { location: part.location()?.clone(), bits: element.size() * 8 });
    if let (Some(pieces), false) = (parts.iter().map(piece).collect(), vector.read_only) {
        return Ok(Value::located(ty, Location::composite(pieces)));
    }
    let bytes = parts.iter().map(|part| part.bytes(cx)).collect::<Result<Vec<_>>>()?;
    Ok(Value::from_bytes(ty, bytes.concat()))
}
