//! Whole jobs, under real launchers. The ignored tests are `cargo xtask clusters`'s.

#[allow(dead_code)]
#[path = "../support/mod.rs"]
mod support;

mod attaching;
mod cluster;
mod clusters;
mod driver;
mod editors;
mod launching;
mod safety;
