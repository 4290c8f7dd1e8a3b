//! Frames that a script unwinds, in place of the debug information.

use std::rc::Rc;

use wb_target::{Address, Machine, RegisterId};

use super::{Frame, Physical, Unwound};
use crate::{Absence, Location};

/// What a script says of a frame that it knows.
pub struct Claim {
    /// These two stay the same all through the call, and tell it from others.
    pub stack: u64,
    pub code: u64,
    /// The caller's. Those that are left out are not known.
    pub registers: Vec<(RegisterId, Vec<u8>)>,
}

impl Frame {
    #[must_use]
    pub fn claimed(&self, claim: &Claim, machine: &dyn Machine) -> Self {
        let location = |wanted: RegisterId| {
            let given = claim.registers.iter().find(|(id, _)| *id == wanted);
            given.map_or(Location::absent(Absence::NotSaved), |(_, bytes)| Location::value(bytes))
        };
        let unwound = Unwound {
            return_address: Some(location(self.arch().pc_register())),
            saved: machine.registers().iter().map(|it| (it.id, location(it.id))).collect(),
            // The debug information's own frame address is the one that its variables count from.
            ..Unwound::outermost(self.cfa().unwrap_or(Address::global(claim.stack)))
        };
        let physical = Physical {
            unwound: Ok(unwound),
            claimed: Some((claim.stack, claim.code)),
            ..Physical::clone(&self.physical)
        };
        Self { physical: Rc::new(physical), ..self.clone() }
    }

    pub fn is_claimed(&self) -> bool {
        self.physical.claimed.is_some()
    }
}
