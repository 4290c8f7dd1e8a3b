//! Whole jobs, under real launchers. The ignored tests are `cargo xtask jobs`'s.

#[allow(dead_code)]
#[path = "../support/mod.rs"]
mod support;

mod attaching;
mod driver;
mod launching;
mod safety;
