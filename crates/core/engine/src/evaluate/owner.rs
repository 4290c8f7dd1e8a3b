//! Whatever an evaluation reaches the engine through. A script that is called in the middle of an
//! evaluation borrows all of it, so that it can do whatever a command can.

use crate::Engine;
use std::any::Any;
use std::ops::{Deref, DerefMut};

pub trait EngineOwner: Any {
    fn owned_engine(&self) -> &Engine;

    fn owned_engine_mut(&mut self) -> &mut Engine;
}

impl EngineOwner for Engine {
    fn owned_engine(&self) -> &Engine {
        self
    }

    fn owned_engine_mut(&mut self) -> &mut Engine {
        self
    }
}

pub(crate) struct Owned<'a>(pub &'a mut dyn EngineOwner);

impl Deref for Owned<'_> {
    type Target = Engine;

    fn deref(&self) -> &Engine {
        self.0.owned_engine()
    }
}

impl DerefMut for Owned<'_> {
    fn deref_mut(&mut self) -> &mut Engine {
        self.0.owned_engine_mut()
    }
}

/// An evaluation's hold on the engine.
pub(super) enum Access<'a> {
    Whole(Owned<'a>),
    /// For a script that is asked something while the engine is being read.
    ReadOnly(&'a Engine),
}

impl Access<'_> {
    pub fn whole(&mut self) -> Option<&mut Engine> {
        match self {
            Self::Whole(owned) => Some(owned),
            Self::ReadOnly(_) => None,
        }
    }
}

impl Deref for Access<'_> {
    type Target = Engine;

    fn deref(&self) -> &Engine {
        match self {
            Self::Whole(owned) => owned,
            Self::ReadOnly(engine) => engine,
        }
    }
}
