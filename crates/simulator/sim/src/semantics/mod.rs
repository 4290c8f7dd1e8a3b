//! What each ALU instruction computes for one lane, declared once for all architectures.
//!
//! Names are those of gfx9, without the `v_` or `s_`; [`canonical`] maps later names onto them.

pub mod compare;
pub mod float;
pub mod formula;
pub mod integer;
pub mod narrow;
pub mod real;
pub mod scalar;
pub mod split;

use std::borrow::Cow;

use wb_amdgpu_isa::{Generation, Instruction};

use crate::exec::exceptions::Raises;
use crate::exec::lanewise::Function;

/// Pieces of later names, and what gfx9 calls them.
const RENAMED: &[(&str, &str)] = &[
    ("_nc_", "_"),
    ("_num_", "_"),
    ("dx9_zero", "legacy"),
    ("pk_norm", "pknorm"),
    ("pk_rtz", "pkrtz"),
    ("mad_co_", "mad_"),
    ("add_co_ci_", "addc_co_"),
    ("sub_co_ci_", "subb_co_"),
    ("subrev_co_ci_", "subbrev_co_"),
    ("_not0", "n1"),
    ("_not1", "n2"),
    ("dot2acc", "dot2c"),
    ("dual_", ""),
];

/// An instruction's name in these tables.
pub fn canonical(instruction: &Instruction) -> Cow<'static, str> {
    let name = Cow::Borrowed(&instruction.name[2..]);
    if instruction.arch.generation() == Generation::Gfx9 {
        return name;
    }
    RENAMED.iter().fold(
        name,
        |name, (new, old)| if name.contains(new) { name.replace(new, old).into() } else { name },
    )
}

/// A vector instruction other than a comparison.
pub fn vector(name: &str) -> Option<Function> {
    integer::find(name).or_else(|| real::find(name)).map(|function| classify(name, function))
}

/// Marks a function as one that computes, unless compilers use it to copy, select and repack
/// values.
pub fn classify(name: &str, function: Function) -> Function {
    const MOVING: &[&str] = &[
        "mov",
        "cmov",
        "accvgpr",
        "cndmask",
        "cselect",
        "not",
        "and",
        "or",
        "xor",
        "bitop3",
        "lshl_b",
        "lshlrev",
        "lshl_or",
        "lshr",
        "ashr",
        "align",
        "bf",
        "perm",
        "pack",
        "sext",
        "cvt_u32_u16",
        "cvt_i32_i16",
    ];
    // Division passes through NaNs on its way to right results, and its last step looks at the
    // operands again.
    let makes_specials_from =
        (!name.starts_with("div_scale")).then_some(name.starts_with("div_fixup").into());
    let raises = match name.split('_').next().unwrap_or(name) {
        _ if !function.result.is_float() || name.starts_with("div_scale") => Raises::Nothing,
        _ if name.starts_with("div_fixup") => Raises::ForQuotient,
        _ if name.starts_with("rcp_iflag") => Raises::ForIntegerReciprocal,
        "rcp" | "rsq" | "log" => Raises::WithPoleAtZero,
        _ => Raises::Usual,
    };
    let function = Function { makes_specials_from, raises, ..function };
    if MOVING.iter().any(|prefix| name.starts_with(prefix)) {
        function
    } else {
        function.computing()
    }
}
