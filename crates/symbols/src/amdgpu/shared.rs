//! Where a `__shared__` variable really is.

use wb_target::Machine;

use crate::{Absence, Frame, Location, Variable};

/// What the debug information says, none of which can be trusted as it stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum SharedClaim {
    /// Clang 15 to 19: in LDS, at an address that is always 0.
    NoAddress,
    /// Clang 21 and later: no location at all, which is also how an optimised-out variable looks.
    NoLocation,
    /// AMD's compiler: an offset for each kernel that uses it, without the block that called functions share.
    Offsets(Vec<u64>),
}

/// The variable's place in the LDS of the kernel that `machine` runs, or the reason why that is not known.
pub(crate) fn shared_variable_location(
    _variable: &Variable,
    claim: &SharedClaim,
    _frame: Option<&Frame>,
    _machine: &dyn Machine,
) -> Location {
    Location::absent(match claim {
        SharedClaim::NoLocation => Absence::OptimizedOut,
        SharedClaim::NoAddress | SharedClaim::Offsets(_) => {
            Absence::because("the compiler did not record where this __shared__ variable is")
        }
    })
}
