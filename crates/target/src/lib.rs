//! The vocabulary shared by the engine and its back ends.
